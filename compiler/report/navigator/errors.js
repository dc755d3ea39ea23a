// The errors that stop the evaluation of a case.

const OVERFLOW_MESSAGE = "a value is out of range";
const NEGATIVE_BASE_MESSAGE = "a negative number has no fractional power";

/** `field` is the input at fault, if there is one. */
class EvaluationError extends Error {
  constructor(message, field) {
    super(field ? `${field.name}: ${message}` : message);
    this.field = field;
  }
}

/** The control of `field` is blank. */
class MissingInputError extends EvaluationError {
  constructor(field) {
    super("there is no value", field);
  }
}

function checkDivisor(divisor) {
  if (!divisor) throw new EvaluationError("division by zero");
  return divisor;
}

/** Return {value}, or {error} if `action` throws an EvaluationError. */
function captureError(action) {
  try {
    return { value: action() };
  } catch (error) {
    if (error instanceof EvaluationError) return { error };
    throw error;
  }
}
