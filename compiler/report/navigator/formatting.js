// Prints values as `treewright run` does, which is `Type.format_literal` in ir/types.py.

/** Return `value` without an exponent, and a zero without a sign: Python's format "zf". */
function formatFixedPoint({ isNegative, coefficient, exponent }) {
  const scale = Math.max(-exponent, 0);
  const digits = String(coefficient * getPowerOfTen(exponent + scale)).padStart(scale + 1, "0");
  const text = scale ? `${digits.slice(0, -scale)}.${digits.slice(-scale)}` : digits;
  return isNegative && coefficient ? `-${text}` : text;
}

/** Return Python's `str(value)`. */
function formatDecimal(value) {
  const sign = value.isNegative ? "-" : "";
  const adjusted = getAdjustedExponent(value);
  if (value.exponent <= 0 && adjusted >= -6)
    return sign + formatFixedPoint({ ...value, isNegative: false });
  const mantissa = String(value.coefficient).replace(/^\d(?=\d)/, "$&.");
  return `${sign}${mantissa}E${adjusted < 0 ? "" : "+"}${adjusted}`;
}

/** Return Python's `repr(number)`, without a final ".0". */
function formatFloat(number) {
  if (Object.is(number, -0)) return "-0";
  const magnitude = Math.abs(number);
  if (!number || (magnitude >= 1e-4 && magnitude < 1e16)) return String(number);
  return number.toExponential().replace(/(?<=e[+-])\d$/, "0$&");
}

const formatDate = (date) => toJsDate(dateToTimestamp(date)).toJSON().slice(0, 10);

/** Return the time of day of `timestamp`, with seconds and microseconds only if it has them. */
function formatTime(timestamp) {
  const text = toJsDate(timestamp).toJSON().slice(11, 19);
  const microseconds = floorModulo(timestamp, MICROSECONDS_PER_UNIT.s);
  return microseconds
    ? `${text}.${String(microseconds).padStart(6, "0")}`
    : text.replace(/:00$/, "");
}

const formatDatetime = (timestamp) =>
  `${formatDate(timestampToDate(timestamp))}T${formatTime(timestamp)}`;

function formatDuration(duration) {
  let text = duration < 0n ? "-" : "";
  let remainder = absInteger(duration);
  for (const unit of ["d", "h", "min"]) {
    const count = remainder / MICROSECONDS_PER_UNIT[unit];
    if (count) text += `${count}${unit}`;
    remainder %= MICROSECONDS_PER_UNIT[unit];
  }
  return remainder || !duration ? `${text}${Number(remainder) / 1e6}s` : text;
}

const FORMATTERS = {
  bool: (value) => (value ? "true" : "false"),
  int: String,
  float: formatFloat,
  decimal: formatDecimal,
  string: JSON.stringify,
  date: formatDate,
  time: formatTime,
  datetime: formatDatetime,
  instant: (timestamp) => `${formatDatetime(timestamp)}Z`,
  duration: formatDuration,
};

function formatValue(field, value) {
  if (value === null) return "null";
  if (field.item) return `[${value.map((item) => formatValue(field.item, item)).join(", ")}]`;
  if (field.fields) {
    const formatField = (part, index) => `${part.key}=${formatValue(part, value[index])}`;
    return `(${field.fields.map(formatField).join(", ")})`;
  }
  if (field.type === "choice") return field.literals[toOrdinal(field, value)];
  return FORMATTERS[field.type](value);
}
