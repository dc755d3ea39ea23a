"""A column of band edges, parsed into ranges and formatted as conditions again."""

import re
from collections.abc import Hashable, Iterable, Iterator, Sequence
from datetime import date, timedelta
from decimal import Decimal
from itertools import pairwise
from typing import Any, NamedTuple

from treewright.compiler.importers.drafts.cells import Range, UnsupportedError, to_range
from treewright.compiler.importers.spreadsheet import conditions
from treewright.compiler.importers.spreadsheet.columns import ConditionParser
from treewright.compiler.importers.spreadsheet.header import SheetColumn
from treewright.runtime.io.tabular.grid import Grid


class Edge(NamedTuple):
    """Ordered by `value`. `text` is the sheet's spelling of it."""

    value: Any
    text: str


# A bare value, or a range whose ends are `Edge`s. `Range()` is a cell with no bound.
type Band = Edge | Range

UNBOUNDED = Range()
_NO_BOUND = re.compile(
    f"{conditions.OPEN_END_PATTERN.pattern}|{conditions.ELSE_PATTERN.pattern}|default|null",
    re.I,
)


def parse_bands(column: SheetColumn, grid: Grid) -> list[Band] | None:
    """Return each cell's band, or None unless each is one ordered value or range."""
    texts = [text for text in column.texts if not _NO_BOUND.fullmatch(text)]
    bounded = SheetColumn(column.index, column.label, texts, type=column.type)
    value_parser = ConditionParser(bounded, grid).value_parser
    if not texts or not value_parser.is_ordered or value_parser.type == "list":
        return None

    def parse_edge(text: str | None) -> Edge | None:
        return None if text is None else Edge(value_parser.parse_value(text), text)

    bands: dict[str, Band] = {}
    try:
        for text in dict.fromkeys(texts):
            cell = conditions.parse_ordered_condition(
                text, value_parser.cell_format.decimal_separator
            )
            if cell.negated or len(cell.tests) > 1 or "null" in cell.iter_values():
                return None
            if isinstance(test := cell.tests[0], Range):
                low, high = parse_edge(test.low), parse_edge(test.high)
                bands[text] = test._replace(low=low, high=high)
            else:
                bands[text] = Edge(value_parser.parse_value(str(test)), str(test))
    except UnsupportedError:  # reported with its location when the column is read
        return None
    return [bands.get(text, UNBOUNDED) for text in column.texts]


def format_band(band: Range) -> str:
    comparisons = band.iter_comparisons()
    return " and ".join(f"{operator} {edge.text}" for operator, edge in comparisons)


def group_rows(key_columns: Sequence[SheetColumn], row_count: int) -> list[list[int]]:
    """Partition the row indices by their conditions in `key_columns`."""
    groups: dict[Hashable, list[int]] = {}
    for row in range(row_count):
        texts = (column.texts[row] for column in key_columns)
        key = tuple(
            "" if conditions.WILDCARD_PATTERN.fullmatch(t) else t for t in texts
        )
        groups.setdefault(key, []).append(row)
    return list(groups.values())


def iter_neighbours(bands: Iterable[Band]) -> Iterator[tuple[Range, Range]]:
    """Yield each distinct range with the next one in ascending order."""
    ranges = {b: None for b in bands if isinstance(b, Range) and b != UNBOUNDED}
    return pairwise(sorted(ranges, key=_get_sort_key))


def _get_sort_key(band: Range) -> tuple[object, ...]:
    low, high = (end and end.value for end in (band.low, band.high))
    return low is not None, low, high is None, high


def measure_step(below: Range, above: Range) -> Decimal | None:
    """Return the distance between two included ends that adjoin, or else None.

    Ends adjoin if they are equal, or one unit, day or last decimal digit apart.
    """
    if not (below.high and below.high_included and above.low and above.low_included):
        return None
    high, low = below.high.value, above.low.value
    if high == low:
        return Decimal(0)
    if type(high) is date:
        return Decimal(1) if low - high == timedelta(days=1) else None
    if not isinstance(high, Decimal):
        return None
    exponent = min(int(end.as_tuple().exponent) for end in (high, low))
    steps = (Decimal(1).scaleb(-scale) for scale in range(max(-exponent, 0) + 1))
    return next((step for step in steps if low - high == step), None)


def join_neighbours(bands: Iterable[Band], *, upper: bool) -> dict[Band, Range]:
    """Map ranges to ones that meet exactly, keeping their `upper` or lower ends."""
    joined: dict[Band, Range] = {}
    for below, above in iter_neighbours(bands):
        if measure_step(below, above) is None:
            continue
        if upper:
            joined[above] = above._replace(low=below.high, low_included=False)
        else:
            joined[below] = below._replace(high=above.low, high_included=False)
    return joined


def expand_edges(bands: Sequence[Band], *, upper: bool) -> dict[Band, Range]:
    """Map each bare edge to its band, and `UNBOUNDED` to the band beyond the last."""

    def mirror_if_lower(band: Range) -> Range:
        """Return `band`, mirrored for lower edges so that they act as upper edges."""
        low, high, low_included, high_included = band
        return band if upper else Range(high, low, high_included, low_included)

    ranges = {
        band: (
            Range(None, band, False, True)
            if isinstance(band, Edge)
            else mirror_if_lower(band)
        )
        for band in bands
    }
    closed = [band for band in ranges if ranges[band].high is not None]
    closed.sort(key=lambda band: ranges[band].high.value, reverse=not upper)
    expanded: dict[Band, Range] = {}
    previous = remainder = UNBOUNDED
    for band in closed:
        edge, included = ranges[band].high, ranges[band].high_included
        if remainder.low is None or remainder.low.value != edge.value:
            previous = remainder  # `5` and `5.0` are one edge
        if isinstance(band, Edge):
            expanded[band] = mirror_if_lower(
                previous._replace(high=edge, high_included=True)
            )
        remainder = Range(edge, None, not included, False)
    if closed and not any(band.low for band in ranges.values()):
        expanded[UNBOUNDED] = mirror_if_lower(remainder)
    return expanded


def compute_span(bands: Sequence[Band]) -> Range:
    """Return the smallest range of values that contains all of `bands`."""
    ranges = [to_range(band) for band in bands]
    span = UNBOUNDED
    if all(band.low for band in ranges):
        first = min(ranges, key=lambda band: (band.low.value, not band.low_included))
        span = span._replace(low=first.low.value, low_included=first.low_included)
    if all(band.high for band in ranges):
        last = max(ranges, key=lambda band: (band.high.value, band.high_included))
        span = span._replace(high=last.high.value, high_included=last.high_included)
    return span
