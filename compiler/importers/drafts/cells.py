"""Conditions as sets of values, with union, intersection and complement."""

import datetime
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

from treewright.runtime.errors import TreewrightError


class Months(int):
    """A duration in years and months, which a spec holds as an int."""


Temporal = datetime.date | datetime.time | datetime.timedelta | Months
type Value = bool | Decimal | str | Temporal | None

MAX_QUOTE_LENGTH = 80
UNORDERED_TYPE_MESSAGE = "only numbers, dates and times can be compared by order"
_TYPE_NAMES = {
    bool: "bool",
    Decimal: "decimal",
    str: "string",
    datetime.date: "date",
    datetime.datetime: "datetime",
    datetime.time: "time",
    datetime.timedelta: "duration",
    Months: "months",
}


class UnsupportedError(TreewrightError):
    """Input that a spec cannot express. The handler adds the location."""


class Range(NamedTuple):
    """An interval. An end that is None is unbounded."""

    low: Any = None
    high: Any = None
    low_included: bool = False
    high_included: bool = False

    @staticmethod
    def from_comparison(operator: str, end: Any) -> Range:
        """Return the range of the values that are `<`, `<=`, `>` or `>=` `end`."""
        is_included = operator.endswith("=")
        if operator.startswith("<"):
            return Range(high=end, high_included=is_included)
        return Range(low=end, low_included=is_included)

    def iter_comparisons(self) -> Iterator[tuple[str, Any]]:
        """Yield the operator and the value of each bounded end, the lower end first."""
        if self.low is not None:
            yield ">=" if self.low_included else ">", self.low
        if self.high is not None:
            yield "<=" if self.high_included else "<", self.high

    def contains(self, region: Region) -> bool:
        """Return whether a value, or all of an open interval, is inside this range."""
        if region is None:
            return False
        if isinstance(region, Range):
            starts_before = self.low is None or (
                region.low is not None and self.low <= region.low
            )
            ends_after = self.high is None or (
                region.high is not None and self.high >= region.high
            )
        else:
            starts_before = self.low is None or (
                self.low_included if self.low == region else self.low < region
            )
            ends_after = self.high is None or (
                self.high_included if self.high == region else self.high > region
            )
        return bool(starts_before and ends_after)


# One value, or an open interval. `Range()` also stands for all values that are not named.
type Region = Value | Range


class Cell(NamedTuple):
    """Matches the values that pass one of `tests`, or every value if there are none."""

    tests: tuple[Value | Range, ...] = ()
    negated: bool = False

    def iter_values(self) -> Iterator[Value]:
        for test in self.tests:
            if isinstance(test, Range):
                yield from (end for _, end in test.iter_comparisons())
            else:
                yield test

    @property
    def ranges(self) -> list[Range]:
        return [test for test in self.tests if isinstance(test, Range)]

    @property
    def is_list(self) -> bool:
        return bool(self.tests) and not self.ranges and not self.negated

    def make_matcher(self) -> Callable[[Region], bool]:
        ranges = self.ranges
        values = set(self.tests).difference(ranges)

        def matches(region: Region) -> bool:
            passes = (
                not self.tests
                or region in values
                or any(interval.contains(region) for interval in ranges)
            )
            return passes != self.negated

        return matches

    def filter_values(self, is_possible: Callable[[Value], bool]) -> Cell:
        """Return this cell without the values that fail `is_possible`."""
        if not self.tests:
            return self
        tests = [t for t in self.tests if isinstance(t, Range) or is_possible(t)]
        return make_list_cell(tests, self.negated)


MATCH_ALL = Cell()
MATCH_NONE = Cell(negated=True)
NULL = Cell((None,))
NOT_NULL = Cell((None,), negated=True)


def to_range(test: object) -> Range:
    """Return `test` if it is a range, or else the range of that one value."""
    return test if isinstance(test, Range) else Range(test, test, True, True)


def make_list_cell(tests: Iterable[Value | Range], negated: bool = False) -> Cell:
    """Return a cell of `tests`. Unlike in `Cell`, an empty list matches nothing."""
    tests = tuple(tests)
    return Cell(tests, negated if tests else not negated)


def collapse_whitespace(text: str) -> str:
    return " ".join(text.split())


def quote_text(text: str) -> str:
    """Return `text` in backticks for a message, on one line and truncated."""
    text = collapse_whitespace(text)
    if len(text) > MAX_QUOTE_LENGTH:
        text = f"{text[:MAX_QUOTE_LENGTH]}..."
    return f"`{text}`"


def infer_common_type(values: Iterable[Value]) -> str | None:
    """Return the type name of the non-null `values`; raise if they have several."""
    return get_single_type(
        "instant" if getattr(value, "tzinfo", None) else _TYPE_NAMES[type(value)]
        for value in values
        if value is not None
    )


def get_single_type(type_names: Iterable[str | None]) -> str | None:
    """Return the one name in `type_names` other than None; raise if there are several."""
    names = sorted(filter(None, set(type_names)))
    if len(names) > 1:
        raise UnsupportedError(f"it mixes {names[0]} and {names[1]} values")
    return names[0] if names else None


def are_all_integers(values: Iterable[Value]) -> bool:
    return all(value == int(value) for value in values if isinstance(value, Decimal))


def make_comparison_cell(operator: str, value: Value) -> Cell:
    if operator in ("==", "!="):
        return Cell((value,), negated=operator == "!=")
    if not isinstance(value, Decimal | Temporal):
        raise UnsupportedError(UNORDERED_TYPE_MESSAGE)
    return Cell((Range.from_comparison(operator, value),))


def negate_cell(cell: Cell) -> Cell:
    return cell._replace(negated=not cell.negated)


def union_cells(cells: Iterable[Cell]) -> Cell:
    cells = [cell for cell in cells if cell != MATCH_NONE]
    if len(cells) == 1:
        return cells[0]
    if all(cell.tests and not cell.negated for cell in cells):  # keep the tests' order
        return make_list_cell(test for cell in cells for test in cell.tests)
    return _combine_cells(cells, any)


def intersect_cells(*cells: Cell) -> Cell:
    restrictions = [cell for cell in dict.fromkeys(cells) if cell != MATCH_ALL]
    if len(restrictions) == 1:
        return restrictions[0]
    if all(cell.negated for cell in restrictions):
        return negate_cell(union_cells(map(negate_cell, restrictions)))
    return _combine_cells(restrictions, all)


def partition_values(cells: Sequence[Cell]) -> list[Region]:
    """Split the non-null values into regions that each of `cells` matches all or none of.

    If there are ranges, the regions ascend. Otherwise the last one is `Range()`.
    """
    values: list[Any] = [
        value for cell in cells for value in cell.iter_values() if value is not None
    ]
    infer_common_type(values)
    if not any(cell.ranges for cell in cells):
        return [*dict.fromkeys(values), Range()]
    regions: list[Region] = []
    for low, high in itertools.pairwise([None, *sorted(set(values)), None]):
        regions += [Range(low, high), high]
    return regions[:-1]


def _combine_cells(
    cells: Sequence[Cell], combine: Callable[[Iterable[bool]], bool]
) -> Cell:
    """Return the cell that matches where `combine`, `any` or `all`, of `cells` do."""
    regions = partition_values(cells)
    matchers = [cell.make_matcher() for cell in cells]

    def is_matched(region: Region) -> bool:
        return combine(matches(region) for matches in matchers)

    if not any(cell.ranges for cell in cells):
        *values, others = regions
        negated = is_matched(others)
        exceptions = (v for v in (*values, None) if is_matched(v) != negated)
        return make_list_cell(exceptions, negated)
    runs = itertools.groupby(regions, is_matched)
    tests = [_merge_regions(list(run)) for is_inside, run in runs if is_inside]
    if tests == [Range()]:
        return MATCH_ALL if is_matched(None) else NOT_NULL
    if is_matched(None):
        tests.append(None)
    return make_list_cell(tests)


def _merge_regions(regions: Sequence[Region]) -> Value | Range:
    """Return one test for adjacent `regions`."""
    if len(regions) == 1:
        return regions[0]
    first, last = to_range(regions[0]), to_range(regions[-1])
    return Range(first.low, last.high, first.low_included, last.high_included)
