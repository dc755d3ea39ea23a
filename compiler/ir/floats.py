"""Comparisons of floats with exact numbers. A float counts as the decimal it prints as."""

import math
from decimal import Decimal

from treewright.compiler.ir.intervals import Bound

MAX_EXACT_INTEGER = 2**53  # up to this, a float holds every integer


def is_float_representable(number: Decimal | int) -> bool:
    """Return whether some float prints as `number`."""
    return Decimal(repr(float(Decimal(number)))) == number


def find_first_float(bound: Bound) -> float:
    """Return the least float above `bound`."""
    threshold, is_above = bound
    nearest = float(Decimal(threshold))
    printed_value = (
        Decimal(repr(nearest)) if isinstance(threshold, Decimal) else nearest
    )
    is_past_bound = (
        printed_value > threshold if is_above else printed_value >= threshold
    )
    return nearest if is_past_bound else math.nextafter(nearest, math.inf)
