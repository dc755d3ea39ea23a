// How the script represents, compares and tests values.
//
//   bool, int                  a BigInt
//   date                       a BigInt: Python's ordinal of the day
//   time, duration             a BigInt: microseconds
//   datetime, instant          a BigInt: microseconds since 1970
//   float, string, decimal     a number, a string, an object of decimal.js
//   list, record               an array
//   choice                     its text; but its ordinal, which sets hold, is its index

const ORDINAL_OF_1970 = 719_163n;
const MICROSECONDS_PER_DAY = 86_400_000_000n;
const MICROSECONDS_PER_UNIT = {
  w: 7n * MICROSECONDS_PER_DAY,
  d: MICROSECONDS_PER_DAY,
  h: 3_600_000_000n,
  min: 60_000_000n,
  s: 1_000_000n,
};

const floorModulo = (a, b) => ((a % checkDivisor(b)) + b) % b;
const floorDivide = (a, b) => (a - floorModulo(a, b)) / b;

const dateToTimestamp = (date) => (date - ORDINAL_OF_1970) * MICROSECONDS_PER_DAY;
const timestampToDate = (timestamp) =>
  floorDivide(timestamp, MICROSECONDS_PER_DAY) + ORDINAL_OF_1970;
const toJsDate = (timestamp) => new Date(Number(floorDivide(timestamp, 1000n)));

const END_OF_DATES = 3_652_060n; // the day after 9999-12-31
const TIMESTAMP_RANGE = [dateToTimestamp(1n), dateToTimestamp(END_OF_DATES)];

/** The half-open range of each type that Python bounds. */
const TYPE_RANGES = {
  date: [1n, END_OF_DATES],
  datetime: TIMESTAMP_RANGE,
  instant: TIMESTAMP_RANGE,
  duration: [-999_999_999n * MICROSECONDS_PER_DAY, 1_000_000_000n * MICROSECONDS_PER_DAY],
};

function isInTypeRange(type, value) {
  if (type === "float") return Number.isFinite(value);
  const [start, end] = TYPE_RANGES[type] ?? [];
  return start === undefined || (start <= value && value < end);
}

function toOrdinal({ type, choices }, value) {
  return type === "choice" && value !== null ? choices.indexOf(value) : value;
}

/** Return -1, 0 or 1. Numbers of different types compare exactly, and so do two strings. */
function compareValues(a, b) {
  if (typeof a === "object" || typeof b === "object")
    [a, b] = alignDecimals(toDecimal(a), toDecimal(b));
  if (a < b) return -1;
  return a > b ? 1 : 0;
}

function areEqual(a, b) {
  if (a === null || b === null) return a === b;
  if (!Array.isArray(a)) return compareValues(a, b) === 0;
  return a.length === b.length && a.every((item, index) => areEqual(item, b[index]));
}

/** Decode an ordinal of `type` that `encode_ordinal` wrote in javascript.py. */
function decodeOrdinal(type, text) {
  const decoders = { string: String, choice: Number, float: Number, decimal: parseDecimal };
  return (decoders[type] ?? BigInt)(text);
}

/** The first argument is an `IntervalSet`: membership toggles at each of its bounds. */
function setContains([bounds, unboundedBelow, hasNull], ordinal, type) {
  if (ordinal === null) return hasNull;
  let isInside = unboundedBelow;
  for (const [text, isAbove] of bounds) {
    const order = compareValues(ordinal, decodeOrdinal(type, text));
    if (order > 0 || (order === 0 && !isAbove)) isInside = !isInside;
  }
  return isInside;
}

const isValueInSet = (field, value, set) => setContains(set, toOrdinal(field, value), field.type);

const isOptional = ({ domain }) => Boolean(domain?.[2]);

/** Return `value`, or throw if the domain or scale of `field` excludes it. A model has neither. */
function checkDomain(field, value) {
  if (field.domain && !isValueInSet(field, value, field.domain)) {
    const text = field.type === "choice" ? value : formatValue(field, value);
    throw new EvaluationError(`${text} is outside ${field.domainText}`, field);
  }
  if (field.scale !== undefined && value !== null && exceedsScale(toDecimal(value), field.scale)) {
    throw new EvaluationError(`${formatValue(field, value)} has ${field.scaleExcessText}`, field);
  }
  return value;
}
