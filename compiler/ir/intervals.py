"""Sets of ordinals, as unions of intervals.

`Type.to_ordinal` maps every value to an ordinal, so one set class serves all types.
"""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

type Ordinal = Any  # all the ordinals of one set have the same Python type
type Bound = tuple[Ordinal, bool]  # just below the ordinal, or just above it if True
type Interval = tuple[Bound | None, Bound | None]  # None at an unbounded end


class IntervalSet(NamedTuple):
    """A set of ordinals, and possibly null. Membership toggles at each of `bounds`."""

    bounds: tuple[Bound, ...] = ()
    unbounded_below: bool = False  # whether it contains everything below `bounds[0]`
    has_null: bool = False

    @staticmethod
    def from_bounds(low: Bound | None, high: Bound | None) -> IntervalSet:
        if low is not None and high is not None and low >= high:
            return IntervalSet()
        bounds = tuple(bound for bound in (low, high) if bound is not None)
        return IntervalSet(bounds, unbounded_below=low is None)

    @staticmethod
    def from_ordinals(ordinals: Iterable[Ordinal]) -> IntervalSet:
        distinct = set(ordinals)
        bounds = tuple(
            (ordinal, is_above)
            for ordinal in sorted(distinct - {None})
            for is_above in (False, True)
        )
        return IntervalSet(bounds, has_null=None in distinct)

    @staticmethod
    def union(sets: Sequence[IntervalSet]) -> IntervalSet:
        if len(sets) == 1:
            return sets[0]
        # Sweep the bounds in order. `depth` counts the sets that cover the position.
        events = sorted(
            (bound, -1 if index % 2 != operand.unbounded_below else 1)
            for operand in sets
            for index, bound in enumerate(operand.bounds)
        )
        depth = sum(operand.unbounded_below for operand in sets)
        unbounded_below = depth > 0
        bounds = []
        for bound, group in groupby(events, key=itemgetter(0)):
            was_covered = depth > 0
            depth += sum(change for _, change in group)
            if was_covered != (depth > 0):
                bounds.append(bound)
        has_null = any(operand.has_null for operand in sets)
        return IntervalSet(tuple(bounds), unbounded_below, has_null)

    def __invert__(self) -> IntervalSet:
        return IntervalSet(self.bounds, not self.unbounded_below, not self.has_null)

    def __and__(self, other: IntervalSet) -> IntervalSet:
        return ~IntervalSet.union([~self, ~other])

    def __bool__(self) -> bool:
        return bool(self.bounds) or self.unbounded_below or self.has_null

    def __contains__(self, ordinal: Ordinal) -> bool:
        if ordinal is None:
            return self.has_null
        is_toggled = bisect_right(self.bounds, (ordinal, False)) % 2 == 1
        return is_toggled != self.unbounded_below

    def iter_intervals(self) -> Iterator[Interval]:
        ends: list[Bound | None] = [None] if self.unbounded_below else []
        ends += [*self.bounds, None]
        return zip(ends[::2], ends[1::2], strict=False)


ALL_VALUES = ~IntervalSet()
NOT_NULL = IntervalSet(unbounded_below=True)
