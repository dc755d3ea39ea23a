// Python's `decimal` arithmetic, in the context that generated modules use. A decimal is
// {isNegative, coefficient, exponent}, so 50.00 and 50 differ, and so do -0 and 0.

const DECIMAL_PRECISION = 34;
const MAX_DECIMAL_EXPONENT = 999_999;
const MAX_EXACT_POWER = 10_000n; // a larger power is computed from a logarithm
const FIXED_POINT_DIGITS = 100;
const POWER_GUARD_DIGITS = 23;
const DECIMAL_PATTERN = /^([+-]?)(?=\.?\d)(\d*)\.?(\d*)(?:e([+-]?\d+))?$/i;

const absInteger = (integer) => (integer < 0n ? -integer : integer);
const countDigits = (integer) => absInteger(integer).toString().length;
const getPowerOfTen = (exponent) => 10n ** BigInt(exponent);
const getSignedCoefficient = ({ isNegative, coefficient }) =>
  isNegative ? -coefficient : coefficient;

/** Return the exponent of the most significant digit, as `Decimal.adjusted` does. */
const getAdjustedExponent = ({ coefficient, exponent }) => exponent + countDigits(coefficient) - 1;

function makeDecimal(signedCoefficient, exponent = 0) {
  return {
    isNegative: signedCoefficient < 0n,
    coefficient: absInteger(signedCoefficient),
    exponent,
  };
}

/** Parse `text` exactly. Return undefined if it is not a finite number in Python's syntax. */
function parseDecimal(text) {
  const [, sign, integerPart, fraction, exponent = 0] = DECIMAL_PATTERN.exec(text) ?? [];
  if (sign === undefined) return undefined;
  const coefficient = BigInt(integerPart + fraction);
  return { isNegative: sign === "-", coefficient, exponent: Number(exponent) - fraction.length };
}

/** Convert any number to a decimal. A float is converted as it prints. */
function toDecimal(number) {
  if (typeof number === "object") return number;
  if (typeof number === "bigint") return makeDecimal(number);
  if (!Number.isFinite(number)) throw new EvaluationError(`cannot round ${number}`);
  return parseDecimal(String(number));
}

function decimalToFloat({ isNegative, coefficient, exponent }) {
  return Number(`${isNegative ? "-" : ""}${coefficient}e${exponent}`);
}

/** Return whether a decimal has more than `scale` decimal places, without trailing zeros. */
function exceedsScale({ coefficient, exponent }, scale) {
  const excess = -exponent - scale;
  return excess > 0 && /[1-9]/.test(coefficient.toString().slice(-excess));
}

/** Return the signed coefficients of `a` and `b` at the smaller of their exponents. */
function alignDecimals(a, b) {
  const exponent = Math.min(a.exponent, b.exponent);
  return [a, b].map(
    (value) => getSignedCoefficient(value) * getPowerOfTen(value.exponent - exponent),
  );
}

/** For each rounding mode, whether a truncated `quotient` must be incremented. */
const ROUNDING_MODES = {
  ROUND_HALF_UP: ({ remainder, divisor }) => 2n * remainder >= divisor,
  ROUND_HALF_EVEN: ({ quotient, remainder, divisor }) =>
    2n * remainder > divisor || (2n * remainder === divisor && quotient % 2n === 1n),
  ROUND_FLOOR: ({ remainder, isNegative }) => remainder > 0n && isNegative,
  ROUND_CEILING: ({ remainder, isNegative }) => remainder > 0n && !isNegative,
  ROUND_DOWN: () => false,
};

/** Return `dividend / divisor`, rounded. Both are magnitudes, and `isNegative` is the sign. */
function divideMagnitudes(dividend, divisor, isNegative, mode) {
  const quotient = dividend / divisor;
  const remainder = dividend % divisor;
  return ROUNDING_MODES[mode]({ quotient, remainder, divisor, isNegative })
    ? quotient + 1n
    : quotient;
}

/** Return `value` padded or rounded to `exponent`. */
function quantizeDecimal(value, exponent, mode = "ROUND_HALF_EVEN") {
  const { isNegative, coefficient } = value;
  const shift = exponent - value.exponent;
  if (shift <= 0) return { isNegative, coefficient: coefficient * getPowerOfTen(-shift), exponent };
  // Every divisor above ten times the coefficient rounds alike, so a huge one is not built.
  const divisor = getPowerOfTen(Math.min(shift, countDigits(coefficient) + 1));
  return {
    isNegative,
    coefficient: divideMagnitudes(coefficient, divisor, isNegative, mode),
    exponent,
  };
}

function roundToPrecision(value, precision = DECIMAL_PRECISION) {
  // Rounding up 99...9 adds a digit, which a second iteration removes.
  while (countDigits(value.coefficient) > precision) {
    value = quantizeDecimal(value, value.exponent + countDigits(value.coefficient) - precision);
  }
  if (getAdjustedExponent(value) > MAX_DECIMAL_EXPONENT)
    throw new EvaluationError(OVERFLOW_MESSAGE);
  return value;
}

/** Remove trailing zeros from a non-zero coefficient, without passing `maxExponent`. */
function stripTrailingZeros({ isNegative, coefficient, exponent }, maxExponent = Infinity) {
  while (coefficient && exponent < maxExponent && coefficient % 10n === 0n) {
    coefficient /= 10n;
    exponent += 1;
  }
  return { isNegative, coefficient, exponent };
}

const flipSign = (value) => ({ ...value, isNegative: !value.isNegative });

function addDecimals(a, b, precision = DECIMAL_PRECISION) {
  const [x, y] = alignDecimals(a, b);
  const total = makeDecimal(x + y, Math.min(a.exponent, b.exponent));
  if (a.isNegative && b.isNegative) total.isNegative = true; // -0 + -0 is -0
  return roundToPrecision(total, precision);
}

function multiplyDecimals(a, b) {
  return roundToPrecision({
    isNegative: a.isNegative !== b.isNegative,
    coefficient: a.coefficient * b.coefficient,
    exponent: a.exponent + b.exponent,
  });
}

function divideDecimals(a, b, precision = DECIMAL_PRECISION) {
  checkDivisor(b.coefficient);
  const isNegative = a.isNegative !== b.isNegative;
  const idealExponent = a.exponent - b.exponent;
  if (!a.coefficient) return { isNegative, coefficient: 0n, exponent: idealExponent };
  const shift = precision + countDigits(b.coefficient) + 1;
  const dividend = a.coefficient * getPowerOfTen(shift);
  // The sticky digit records a non-zero remainder, which breaks what would look like a tie.
  const stickyDigit = dividend % b.coefficient ? 1n : 0n;
  const coefficient = 10n * (dividend / b.coefficient) + stickyDigit;
  const quotient = { isNegative, coefficient, exponent: idealExponent - shift - 1 };
  return roundToPrecision(stripTrailingZeros(quotient, idealExponent), precision);
}

function roundToInteger(value, mode) {
  return getSignedCoefficient(quantizeDecimal(value, 0, mode));
}

/** Round `value` to `scale` decimal places, as `round(x, scale)` does in ir/functions.py. */
function roundToScale(value, scale, mode) {
  const maxScale = DECIMAL_PRECISION - 1 - getAdjustedExponent(value);
  const result = quantizeDecimal(value, -Math.min(Number(scale), maxScale), mode);
  // Adding zero gives 1200 and 0, not 1.2E+3 and -0. The extra digit holds a carry.
  return addDecimals(result, makeDecimal(0n), DECIMAL_PRECISION + 1);
}

/** Return `base ** exponent`, with the special cases of the power in ir/functions.py. */
function raiseDecimal(base, exponent) {
  if (!exponent.coefficient) return makeDecimal(1n);
  if (exponent.isNegative) checkDivisor(base.coefficient);
  const integerExponent = roundToInteger(exponent, "ROUND_DOWN");
  if (compareValues(integerExponent, exponent)) {
    if (!base.coefficient) return makeDecimal(0n);
    if (base.isNegative) throw new EvaluationError(NEGATIVE_BASE_MESSAGE);
    return addDecimals(stripTrailingZeros(approximatePower(base, exponent)), makeDecimal(0n));
  }
  const count = absInteger(integerExponent);
  const isNegative = base.isNegative && count % 2n === 1n;
  if (!base.coefficient) return { isNegative, coefficient: 0n, exponent: 0 };
  const isPowerOfTen = stripTrailingZeros(base).coefficient === 1n;
  if (count > MAX_EXACT_POWER && base.coefficient !== 1n) {
    const power = { ...approximatePower(base, exponent), isNegative };
    return isPowerOfTen && exponent.isNegative ? stripTrailingZeros(power) : power;
  }
  const power = {
    isNegative,
    coefficient: base.coefficient ** count,
    exponent: base.exponent * Number(count),
  };
  return exponent.isNegative ? divideDecimals(makeDecimal(1n), power) : roundToPrecision(power);
}

/** Return `abs(base) ** exponent`, computed in fixed point as exp(exponent * ln(abs(base))). */
function approximatePower(base, exponent) {
  const one = getPowerOfTen(FIXED_POINT_DIGITS);
  const toFixedPoint = (value) => getSignedCoefficient(quantizeDecimal(value, -FIXED_POINT_DIGITS));
  const computeLogarithm = (x) => {
    // ln(x) = 2 atanh((x - 1) / (x + 1)), whose series converges quickly for x from 1 to 10.
    const ratio = ((x - one) * one) / (x + one);
    let total = 0n;
    for (let term = ratio, divisor = 1n; term; divisor += 2n) {
      total += term / divisor;
      term = (term * ratio * ratio) / (one * one);
    }
    return 2n * total;
  };
  const lnTen = computeLogarithm(10n * one);
  const mantissa = toFixedPoint(makeDecimal(base.coefficient, 1 - countDigits(base.coefficient)));
  const lnBase = computeLogarithm(mantissa) + BigInt(getAdjustedExponent(base)) * lnTen;
  const lnPower = (lnBase * toFixedPoint(exponent)) / one;
  const remainder = lnPower % lnTen;
  let coefficient = 0n;
  for (let term = one, index = 1n; term; index++) {
    coefficient += term;
    term = (term * remainder) / (one * index);
  }
  const power = makeDecimal(coefficient, Number(lnPower / lnTen) - FIXED_POINT_DIGITS);
  // Python also rounds twice, so a power within the guard digits of a tie counts as one.
  return roundToPrecision(roundToPrecision(power, DECIMAL_PRECISION + POWER_GUARD_DIGITS));
}
