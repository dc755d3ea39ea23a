// The operators that the formulas from javascript.py call, with Python's semantics.

const FLOAT_QUOTIENT_PRECISION = 120; // digits of an int / int, before it becomes a float

const findMinimum = (values) => findExtreme(values, -1);
const findMaximum = (values) => findExtreme(values, 1);

/** Return the first of the `values` that lie furthest in `direction`, or null if there is none. */
function findExtreme(values, direction) {
  if (!values.length) return null;
  return values.reduce((best, value) => (compareValues(value, best) === direction ? value : best));
}

function checkTypeRange(type, value) {
  if (!isInTypeRange(type, value)) throw new EvaluationError(`a ${type} is out of range`);
  return value;
}

/** Return the whole months from the date `start` to the date `end`, rounded toward zero. */
function countMonths(start, end) {
  if (end < start) return -countMonths(end, start);
  const [first, last] = [start, end].map((date) => toJsDate(dateToTimestamp(date)));
  const years = last.getUTCFullYear() - first.getUTCFullYear();
  const months = years * 12 + last.getUTCMonth() - first.getUTCMonth();
  return BigInt(last.getUTCDate() < first.getUTCDate() ? months - 1 : months);
}

function makeDate(...parts) {
  const text = parts.map((part, index) => String(part).padStart(index ? 2 : 4, "0")).join("-");
  const date = parseDate(text);
  if (date === undefined) throw new EvaluationError(`there is no date(${parts.join(", ")})`);
  return checkTypeRange("date", date);
}

/** `start` counts code points from 1, or from the end if it is negative. */
function getSubstring(text, start, length) {
  const suffix = [...text].slice(Number(start > 0n ? start - 1n : start));
  return suffix.slice(0, Math.max(0, Number(length ?? suffix.length))).join("");
}

const getSubstringBefore = (text, separator) => text.slice(0, Math.max(0, text.indexOf(separator)));

function getSubstringAfter(text, separator) {
  const index = text.indexOf(separator);
  return index < 0 ? "" : text.slice(index + separator.length);
}

function containsItem(container, item) {
  if (typeof container === "string") return container.includes(item);
  return container.some((candidate) => areEqual(candidate, item));
}

/** Return `duration / divisor`, rounded to a microsecond. */
function divideDuration(duration, divisor) {
  const isNegative = duration < 0n !== checkDivisor(divisor) < 0n;
  const magnitude = divideMagnitudes(
    absInteger(duration),
    absInteger(divisor),
    isNegative,
    "ROUND_HALF_EVEN",
  );
  return isNegative ? -magnitude : magnitude;
}

function toFloat(number) {
  if (typeof number === "object") return decimalToFloat(number);
  return typeof number === "bigint" ? checkTypeRange("float", Number(number)) : number;
}

function rejectNaN(number) {
  if (Number.isNaN(number)) throw new EvaluationError("a value is NaN");
  return number;
}

function raiseFloat(base, exponent) {
  if (exponent < 0) checkDivisor(base);
  if (Number.isNaN(base ** exponent)) throw new EvaluationError(NEGATIVE_BASE_MESSAGE);
  return checkTypeRange("float", base ** exponent);
}

/** Return `operations` with `convertOperand` applied to operands and `checkResult` to results. */
function wrapOperations(operations, convertOperand, checkResult = (result) => result) {
  const entries = Object.entries(operations).map(([name, operation]) => [
    name,
    (...operands) => checkResult(operation(...operands.map(convertOperand))),
  ]);
  return Object.fromEntries(entries);
}

const NATIVE_OPERATIONS = {
  add: (a, b) => a + b,
  subtract: (a, b) => a - b,
  multiply: (a, b) => a * b,
  negate: (a) => -a,
};

const INTEGER = {
  ...NATIVE_OPERATIONS,
  divide: divideDuration, // the only division whose result is a BigInt
  floorDivide,
  modulo: floorModulo,
  abs: absInteger,
  power: (a, b) => a ** b,
  convert: (a) => roundToInteger(toDecimal(a), "ROUND_DOWN"),
};

const FLOAT = {
  ...wrapOperations({ ...NATIVE_OPERATIONS, abs: Math.abs, power: raiseFloat }, toFloat, rejectNaN),
  convert: toFloat,
  divide(a, b) {
    if (typeof a === "number" || typeof b === "number")
      return rejectNaN(toFloat(a) / checkDivisor(toFloat(b)));
    // Python divides two ints exactly, and rounds only the quotient.
    const quotient = divideDecimals(toDecimal(a), toDecimal(b), FLOAT_QUOTIENT_PRECISION);
    return checkTypeRange("float", decimalToFloat(quotient));
  },
};

const DECIMAL = wrapOperations(
  {
    add: addDecimals,
    subtract: (a, b) => addDecimals(a, flipSign(b)),
    multiply: multiplyDecimals,
    divide: divideDecimals,
    negate: (a) => roundToPrecision({ ...a, isNegative: !a.isNegative && a.coefficient > 0n }),
    abs: (a) => roundToPrecision({ ...a, isNegative: false }),
    power: raiseDecimal,
    convert: (a) => a,
  },
  toDecimal,
);

/** Return an int, or a decimal if there is a `scale`. */
function roundNumber(mode, number, scale) {
  if (scale !== undefined) {
    // A float counts as Python prints it, and zero as 0.0, which has a digit after the point.
    return roundToScale(number === 0 ? makeDecimal(0n, -1) : toDecimal(number), scale, mode);
  }
  if (mode === "ROUND_HALF_UP")
    return roundToInteger(roundToScale(toDecimal(number), 0, mode), mode);
  // The other modes are Python's built-in functions, which use the exact value of a large float.
  return Number.isInteger(number) ? BigInt(number) : roundToInteger(toDecimal(number), mode);
}
