"""Interval arithmetic: the range of a result, from the ranges of its operands."""

import math
from typing import NamedTuple


class NumericRange(NamedTuple):
    """A closed interval. Each end is an integer or infinite."""

    low: float
    high: float


UNBOUNDED = NumericRange(-math.inf, math.inf)
NON_NEGATIVE = NumericRange(0, math.inf)


def infer_sum(left: NumericRange, right: NumericRange) -> NumericRange:
    return NumericRange(left.low + right.low, left.high + right.high)


def infer_difference(left: NumericRange, right: NumericRange) -> NumericRange:
    return infer_sum(left, infer_negation(right))


def infer_product(left: NumericRange, right: NumericRange) -> NumericRange:
    # 0 * inf is 0 here, not NaN.
    corners = [x * y if x and y else 0 for x in left for y in right]
    return NumericRange(min(corners), max(corners))


def infer_quotient(dividend: NumericRange, divisor: NumericRange) -> NumericRange:
    return NON_NEGATIVE if dividend.low >= 0 and divisor.low >= 0 else UNBOUNDED


def infer_floor_quotient(dividend: NumericRange, divisor: NumericRange) -> NumericRange:
    if dividend.low >= 0 and dividend.high < math.inf and divisor.low > 0:
        return NumericRange(0, dividend.high // divisor.low)
    return infer_quotient(dividend, divisor)


def infer_remainder(_dividend: NumericRange, divisor: NumericRange) -> NumericRange:
    return NumericRange(0, max(0, divisor.high - 1)) if divisor.low >= 0 else UNBOUNDED


def infer_power(base: NumericRange, _exponent: NumericRange) -> NumericRange:
    return NON_NEGATIVE if base.low >= 0 else UNBOUNDED


def infer_negation(operand: NumericRange) -> NumericRange:
    return NumericRange(-operand.high, -operand.low)


def infer_absolute_value(operand: NumericRange) -> NumericRange:
    low, high = operand
    return NumericRange(max(0, low, -high), max(-low, high))


def infer_minimum(*operands: NumericRange) -> NumericRange:
    return NumericRange(*map(min, zip(*operands, strict=True)))


def infer_maximum(*operands: NumericRange) -> NumericRange:
    return NumericRange(*map(max, zip(*operands, strict=True)))


def infer_rounded(
    number: NumericRange, scale: NumericRange = NON_NEGATIVE
) -> NumericRange:
    """Return `number`: only a negative `scale` can round across an integer end."""
    return number if scale.low >= 0 else UNBOUNDED
