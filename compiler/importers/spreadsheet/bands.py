"""The `bands` option: whether a column holds upper edges, lower edges or exact values."""

from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import NamedTuple

from treewright.compiler.importers.drafts.cells import (
    Range,
    UnsupportedError,
    quote_text,
)
from treewright.compiler.importers.drafts.draft import to_snake_case
from treewright.compiler.importers.spreadsheet import band_ranges, values
from treewright.compiler.importers.spreadsheet.band_ranges import Band, Edge
from treewright.compiler.importers.spreadsheet.header import SheetColumn
from treewright.compiler.ir.policies import HitPolicy
from treewright.compiler.syntax.diagnostics import join_phrases, make_spelling_hint
from treewright.runtime.io.tabular.grid import Grid

MODES = ("upper", "lower", "exact")
UNNAMED = ""  # the key of a mode that is given without a column's name


class BandResolution(NamedTuple):
    modes: dict[SheetColumn, str]  # of the columns that the option applies to
    ambiguities: dict[SheetColumn, str]  # why each remaining column needs the option
    spans: dict[SheetColumn, Range]  # the values that each column of bands covers


def parse_band_option(text: str) -> dict[str, str]:
    """Parse `upper` or `weight=upper, zone=exact` into modes by snake-case name."""
    modes: dict[str, str] = {}
    for item in filter(str.strip, text.split(",")):
        name, _, mode = (part.strip() for part in item.rpartition("="))
        if mode not in MODES:
            raise UnsupportedError(
                f"`bands` takes {join_phrases(MODES, 'or')}, or NAME= before one of them, "
                f"not {quote_text(item)}"
            )
        if modes.setdefault(to_snake_case(name) if name else UNNAMED, mode) != mode:
            raise UnsupportedError(
                f"`bands` is given twice, the second time {quote_text(item)}"
            )
    return modes


def resolve_bands(
    names: Mapping[SheetColumn, str], grid: Grid, option: Mapping[str, str], policy: str
) -> BandResolution:
    """Rewrite as ranges the input columns that `option` declares to be edges.

    `names` has every input column, from left to right, with its name in the spec.
    """
    parsed = {
        column: bands
        for column in names
        if (bands := band_ranges.parse_bands(column, grid))
    }
    ambiguities = {}
    for column, bands in parsed.items():
        key_columns = [other for other in names if other is not column]
        groups = band_ranges.group_rows(key_columns, len(bands))
        if reason := _describe_ambiguity(column, bands, groups, policy):
            ambiguities[column] = reason
    modes = _assign_modes(names, option, [*parsed], [*ambiguities])
    # A column's bands start again wherever another condition changes, except the
    # edges to its right: those subdivide its bands.
    pending = [column for column in names if modes.get(column, "exact") != "exact"]
    for column in list(pending):
        key_columns = [other for other in names if other not in pending]
        _rewrite_column(column, parsed[column], key_columns, modes[column] == "upper")
        pending.remove(column)
    spans = {
        column: band_ranges.compute_span(bands)
        for column, bands in parsed.items()
        if column.is_merged or modes.get(column, "exact") != "exact"
    }
    unresolved = {
        column: reason for column, reason in ambiguities.items() if column not in modes
    }
    return BandResolution(modes, unresolved, spans)


def _assign_modes(
    names: Mapping[SheetColumn, str],
    option: Mapping[str, str],
    candidates: Sequence[SheetColumn],
    ambiguous: Sequence[SheetColumn],
) -> dict[SheetColumn, str]:
    columns_by_name = {to_snake_case(name): column for column, name in names.items()}
    modes = {}
    for name, mode in option.items():
        if name == UNNAMED:
            continue
        if (column := columns_by_name.get(name)) is None:
            hint = make_spelling_hint(name, [*columns_by_name])
            raise UnsupportedError(f"`bands` names no input {quote_text(name)}: {hint}")
        if column not in candidates and mode != "exact":
            raise UnsupportedError(
                f"{quote_text(column.label)} cannot hold {mode} edges: each of its cells "
                "must be one unambiguous number, date or range"
            )
        modes[column] = mode
    if (default := option.get(UNNAMED)) is None:
        return modes
    remaining = [column for column in ambiguous if column not in modes]
    if default != "exact":
        remaining = remaining or [
            column for column in candidates if column not in modes
        ]
        if not remaining:
            raise UnsupportedError(
                f"no input can hold {default} edges: each cell of its column must be "
                "one unambiguous number, date or range"
            )
        if len(remaining) > 1:
            items = [f"`{names[column]}=`" for column in remaining]
            raise UnsupportedError(
                f"several columns may hold {default} edges; give `bands` a mode for "
                f"each, after {join_phrases(items)}"
            )
    return modes | dict.fromkeys(remaining, default)


def _has_bare_edges(bands: Sequence[Band]) -> bool:
    """Return whether bare values may be edges. Beside a range such as `3-5`, no."""
    ranges = [band for band in bands if isinstance(band, Range)]
    return len(ranges) < len(bands) and not any(r.low and r.high for r in ranges)


def _describe_ambiguity(
    column: SheetColumn,
    bands: Sequence[Band],
    groups: Sequence[Sequence[int]],
    policy: str,
) -> str | None:
    if _has_bare_edges(bands):
        if _is_flag_or_count(bands):
            return None
        edge = next(band for band in bands if isinstance(band, Edge))
        return (
            f"{quote_text(edge.text)} may be the upper edge of a band, the lower edge, "
            "or an exact value"
        )
    if not column.is_merged:
        return None
    for rows in groups:
        for below, above in band_ranges.iter_neighbours(bands[row] for row in rows):
            if (step := band_ranges.measure_step(below, above)) is None:
                continue
            high, low = below.high, above.low
            if step == 0 and policy != HitPolicy.FIRST:
                return (
                    f"{quote_text(high.text)} ends one band and starts the next, so either "
                    "the upper or the lower edges are included"
                )
            is_integer = values.are_integer_literals([high.value, low.value])
            if step and (not is_integer or column.type in ("decimal", "float")):
                return (
                    f"no band has the values between {quote_text(high.text)} and "
                    f"{quote_text(low.text)}, unless the upper or the lower edges decide"
                )
    return None


def _is_flag_or_count(bands: Sequence[Band]) -> bool:
    """Return whether the values are 0 and 1, or count up to a comparison: `0`, `1`, `2+`."""
    numbers = {band.value for band in bands if isinstance(band, Edge)}
    if not all(isinstance(number, Decimal) for number in numbers):
        return False
    if not values.are_integer_literals(numbers):
        return False
    ends = {e.value for b in bands if isinstance(b, Range) for e in b[:2] if e}
    if not ends:
        return numbers == {0, 1}
    is_consecutive = max(numbers | ends) - min(numbers | ends) < len(numbers | ends)
    return is_consecutive and (0 in numbers or numbers.isdisjoint(ends))


def _rewrite_column(
    column: SheetColumn,
    bands: list[Band],
    key_columns: Sequence[SheetColumn],
    upper: bool,
) -> None:
    """Replace the column's `bands` and texts with ranges, group by group."""
    groups = band_ranges.group_rows(key_columns, len(bands))
    has_edges = _has_bare_edges(bands)
    if has_edges and len(groups) == len(bands) > 1:
        labels = join_phrases([quote_text(other.label) for other in key_columns])
        raise UnsupportedError(
            f"{quote_text(column.label)} has no sequence of bands, since no two rules agree "
            f"in {labels}; mark any of those that is an output with `out:`"
        )
    convert = band_ranges.expand_edges if has_edges else band_ranges.join_neighbours
    for rows in groups:
        rows = [row for row in rows if column.texts[row] != "null"]
        replacements = convert([bands[row] for row in rows], upper=upper)
        for row in rows:
            if (band := replacements.get(bands[row])) is not None:
                bands[row] = band
                column.texts[row] = band_ranges.format_band(band)
