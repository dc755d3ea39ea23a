// Parses the text of a control. It accepts the common formats of Python's `parse_scalar`, with the
// same values. Any other text is an error whose message has an example.

const GROUPED_NUMBER_PATTERN = /^[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?$/;
const AMBIGUOUS_NUMBER_PATTERN = /^[+-]?[1-9]\d{0,2},\d{3}$/;
const MINUTE_AND_SECOND = String.raw`:([0-5]\d)(?::([0-5]\d)(?:\.(\d+))?)?`;
const CLOCK_PATTERN = new RegExp(String.raw`^(\d+)${MINUTE_AND_SECOND}$`);
const DURATION_TERM = String.raw`(\d+(?:\.\d+)?) ?(w|d|h|min|s) ?`;
const LIST_ITEM_PATTERN = /\s*("(?:[^"\\]|\\.)*"|'[^'\\]*'|[^\s,;"'][^,;]*)\s*(?:,|$)/gy;
const BOOLEAN_VALUES = new Map([
  ...["true", "yes", "y", "1"].map((text) => [text, 1n]),
  ...["false", "no", "n", "0"].map((text) => [text, 0n]),
]);

function parseNumber(text) {
  if (/e[+-]?\d{5}/i.test(text)) return undefined;
  return parseDecimal(GROUPED_NUMBER_PATTERN.test(text) ? text.replaceAll(",", "") : text);
}

function parseInteger(text) {
  const number = parseNumber(text);
  if (!number) return undefined;
  const integer = roundToInteger(number, "ROUND_DOWN");
  return compareValues(integer, number) === 0 ? integer : undefined;
}

function parseFloat64(text) {
  const number = parseNumber(text);
  return number ? decimalToFloat(number) + 0 : undefined; // adding 0 converts -0 to 0
}

/** Parse H:MM or H:MM:SS, with any number of hours. */
function parseClock(text) {
  const [, hours, minutes, seconds = 0, fraction = ""] = CLOCK_PATTERN.exec(text) ?? [];
  if (hours === undefined) return undefined;
  const { h, min, s } = MICROSECONDS_PER_UNIT;
  const microseconds = BigInt(fraction.slice(0, 6).padEnd(6, "0"));
  return BigInt(hours) * h + BigInt(minutes) * min + BigInt(seconds) * s + microseconds;
}

function parseTime(text) {
  const [, clock = "", meridiem] = /^(\d\d?:[\d:.]+)(?: ?([ap])m)?$/i.exec(text) ?? [];
  const time = parseClock(clock);
  const noon = MICROSECONDS_PER_DAY / 2n;
  const limit = meridiem ? noon + MICROSECONDS_PER_UNIT.h : MICROSECONDS_PER_DAY;
  if (time === undefined || time >= limit) return undefined;
  if (!meridiem) return time;
  return (time % noon) + (meridiem.toLowerCase() === "p" ? noon : 0n);
}

function parseDate(text) {
  const jsDate = new Date(`${text}T00:00Z`);
  // JavaScript reads 30 February as a day in March.
  if (!/^\d{4}-\d\d-\d\d$/.test(text) || !jsDate.toJSON()?.startsWith(text)) return undefined;
  return timestampToDate(BigInt(jsDate.getTime()) * 1000n);
}

function parseDatetime(text) {
  const [, dateText = "", timeText = "00:00"] = /^(.{10})(?:[T ](.+))?$/.exec(text) ?? [];
  const date = parseDate(dateText);
  const time = parseTime(timeText);
  return date === undefined || time === undefined ? undefined : dateToTimestamp(date) + time;
}

function parseInstant(text) {
  const [, localText = "", sign, offsetText = "00:00"] =
    /^(.*:.*?) ?(?:Z|([-+])(\d\d:\d\d))$/.exec(text) ?? [];
  const localTime = parseDatetime(localText);
  const offset = parseTime(offsetText);
  if (localTime === undefined || offset === undefined) return undefined;
  return sign === "-" ? localTime + offset : localTime - offset;
}

/** Parse terms with units, such as 1h30min. A fraction of a microsecond is truncated. */
function parseDurationTerms(text) {
  if (!new RegExp(`^(?:${DURATION_TERM})+$`).test(text)) return undefined;
  let total = makeDecimal(0n);
  for (const [, amount, unit] of text.matchAll(new RegExp(DURATION_TERM, "g"))) {
    const term = multiplyDecimals(parseDecimal(amount), makeDecimal(MICROSECONDS_PER_UNIT[unit]));
    total = addDecimals(total, term);
  }
  return roundToInteger(total, "ROUND_DOWN");
}

function parseDuration(text) {
  const unsignedText = text.replace(/^-/, "");
  const magnitude = parseClock(unsignedText) ?? parseDurationTerms(unsignedText);
  return magnitude !== undefined && text.startsWith("-") ? -magnitude : magnitude;
}

/** For each type, a parser that returns undefined on failure, and what completes "... is not". */
const PARSERS = {
  bool: [(text) => BOOLEAN_VALUES.get(text.toLowerCase()), "true or false"],
  int: [parseInteger, "an integer such as 1200"],
  float: [parseFloat64, "a number such as 1200.50"],
  decimal: [parseNumber, "a number such as 1200.50"],
  string: [(text) => text, "a string"],
  date: [parseDate, "a date such as 2024-01-31"],
  time: [parseTime, "a time such as 17:30"],
  datetime: [parseDatetime, "a datetime such as 2024-01-31 17:30"],
  instant: [parseInstant, "an instant such as 2024-01-31T17:30Z"],
  duration: [parseDuration, "a duration such as 1h30min or 1:30:00"],
};

function parseScalar(field, text) {
  const makeError = (problem) => new EvaluationError(`'${text}' ${problem}`, field);
  if (field.type === "choice") {
    if (field.choices.includes(text)) return text;
    throw makeError(`is not one of ${field.choices.join(", ")}`);
  }
  const [parse, description] = PARSERS[field.type];
  const value = parse(text);
  if (value === undefined) throw makeError(`is not ${description}`);
  if (field.type !== "string" && AMBIGUOUS_NUMBER_PATTERN.test(text)) {
    throw makeError(`is ambiguous; write ${text.replace(",", "")} or ${text.replace(",", ".")}`);
  }
  if (!isInTypeRange(field.type, value)) throw makeError(`is out of range for type ${field.type}`);
  return checkDomain(field, value);
}

/** Parse comma-separated items, optionally in brackets, each bare or in either kind of quotes. */
function parseList(field, text) {
  const syntaxError = new EvaluationError(
    `'${text}' is not a list such as a, b or ["a", "b"]`,
    field,
  );
  const isBracketed = text.startsWith("[");
  if (isBracketed && !text.endsWith("]")) throw syntaxError;
  const body = isBracketed ? text.slice(1, -1).trim() : text;
  const matches = [...body.matchAll(LIST_ITEM_PATTERN)];
  if (sum(matches.map(([match]) => match.length)) < body.length) throw syntaxError;
  const unquoteItem = (item) => {
    if (isBracketed && ["null", "None", "nan"].includes(item)) {
      throw new EvaluationError(`'${text}' holds a null, which a list cannot`, field);
    }
    if (item.startsWith("'")) return item.slice(1, -1);
    try {
      return item.startsWith('"') ? JSON.parse(item) : item;
    } catch {
      throw syntaxError;
    }
  };
  return matches.map(([, item]) => parseScalar(field.item, unquoteItem(item.trimEnd())));
}

/** `text` is the JSON of a list control: for each item, the texts of its fields by name. */
function decodeItemTexts(text) {
  try {
    return JSON.parse(text || "[]").map((texts) => new Map(Object.entries(texts)));
  } catch {
    return []; // the address has malformed JSON, so the control displays no items
  }
}

function parseRecord(record, texts) {
  return record.fields.map((field) => {
    const text = texts.get(field.name);
    if (text === null && isOptional(field)) return null;
    return field.fields ? parseRecord(field, texts) : parseInput(field, String(text ?? ""));
  });
}

function parseRecordList(field, text) {
  return decodeItemTexts(text).map((texts, index) => {
    const { value, error } = captureError(() => parseRecord(field.item, texts));
    if (error instanceof MissingInputError) throw new MissingInputError(field);
    if (error) throw new EvaluationError(`item ${index + 1}, ${error.message}`, field);
    return value;
  });
}

/** Return the value of a control. `text` is null if the control is set to null. */
function parseInput(field, text) {
  if (text === null) return null;
  if (field.fields) throw new MissingInputError(field); // its fields have the controls
  if (field.item?.fields) return parseRecordList(field, text);
  const isText = field.type === "string" || field.type === "choice";
  if (!isText) text = text.trim();
  if (text === "" || (text === "?" && !isText)) throw new MissingInputError(field);
  if (!isText && isOptional(field) && text.toLowerCase() === "null") return null;
  if (field.item) return parseList(field, text);
  return parseScalar(field, isText && text === '""' ? "" : text);
}
