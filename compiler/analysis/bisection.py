"""Narrows a pair of values of an ordered type to two adjacent values, by bisection."""

import math
from collections.abc import Callable
from datetime import timedelta
from decimal import Decimal
from fractions import Fraction

from treewright.compiler.ir.intervals import Ordinal
from treewright.compiler.ir.scales import measure_scale
from treewright.compiler.ir.types import Scalar, Type, add_clamped, to_microseconds

MIN_CONTINUOUS_SCALE = 2  # of the values tried for a float, or a decimal with no scale


def bisect_pair(
    value_type: Type,
    low: Scalar,
    high: Scalar,
    predicate: Callable[[Scalar, Scalar], bool],
) -> tuple[Scalar, Scalar]:
    """Return a pair from `low` to `high` that satisfies `predicate`, as they do.

    The two are adjacent in the domain, unless neither half of a pair satisfies it.
    """
    grid = _Grid(value_type, value_type.to_ordinal(low), value_type.to_ordinal(high))
    start, stop = (grid.get_index(value_type.to_ordinal(end)) for end in (low, high))
    while (middle := grid.find_index_between(start, stop)) is not None:
        if predicate(grid.get_value(start), grid.get_value(middle)):
            stop = middle
        elif predicate(grid.get_value(middle), grid.get_value(stop)):
            start = middle
        else:
            break
    return grid.get_value(start), grid.get_value(stop)


class _Grid:
    """Evenly spaced values of a type, among them the ordinals `low` and `high`."""

    def __init__(self, value_type: Type, low: Ordinal, high: Ordinal) -> None:
        self.type = value_type
        self.origin = low
        self.scale = value_type.scale or 0
        if value_type.numeric and not value_type.discrete and value_type.scale is None:
            scales = (measure_scale(Decimal(str(end))) for end in (low, high))
            self.scale = max(MIN_CONTINUOUS_SCALE, *scales)

    def get_index(self, ordinal: Ordinal) -> int:
        """Return the index of the greatest value on the grid that is at most `ordinal`."""
        if self.type.discrete:
            return int(ordinal)
        if self.type.numeric:
            return math.floor(Fraction(str(ordinal)) * Fraction(10) ** self.scale)
        return to_microseconds(ordinal) - to_microseconds(self.origin)

    def get_ordinal(self, index: int) -> Ordinal:
        if self.type.discrete:
            return index
        if self.type.numeric:
            return type(self.origin)(f"{index}e-{self.scale}")
        return add_clamped(self.origin, timedelta(microseconds=index))

    def get_value(self, index: int) -> Scalar:
        return self.type.from_ordinal(self.get_ordinal(index))

    def find_index_between(self, start: int, stop: int) -> int | None:
        """Return the midpoint or, if the domain excludes it, an index at a bound."""
        domain = self.type.domain
        candidates = [(start + stop) // 2]
        for ordinal, _ in domain.bounds:
            candidates += (self.get_index(ordinal) + offset for offset in (-1, 0, 1))
        between = (index for index in candidates if start < index < stop)
        return next(
            (
                candidate
                for candidate in between
                if self.get_ordinal(candidate) in domain
            ),
            None,
        )
