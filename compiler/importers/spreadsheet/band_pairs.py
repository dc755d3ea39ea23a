"""Merges two adjacent columns that hold the ends of a band into one column of ranges."""

import re
from collections.abc import Collection, Sequence
from itertools import takewhile

from treewright.compiler.importers.drafts.cells import Range, quote_text
from treewright.compiler.importers.drafts.draft import to_snake_case
from treewright.compiler.importers.spreadsheet import band_ranges, conditions, values
from treewright.compiler.importers.spreadsheet.header import (
    SheetColumn,
    has_rule_id_label,
)
from treewright.runtime.io.tabular.grid import Grid

_LOWER_END = re.compile(r"(?:min\.?|minimum|from)[ _](.+)|(.+)[ _](?:min|from)", re.I)
_UPPER_END = re.compile(r"(?:max\.?|maximum|to)[ _](.+)|(.+)[ _](?:max|to)", re.I)


def merge_band_ends(
    columns: list[SheetColumn], grid: Grid, excluded_names: Collection[str] = ()
) -> list[str]:
    """Merge each pair of end columns in `columns`, and return a notice for each.

    A pair is named like `Min age` and `Max age`, or has ranges that follow one another.
    """
    notices = []
    for index in reversed(range(len(columns) - 1)):
        low, high = columns[index : index + 2]
        if low.role != "input" or high.role != "input" or high.is_merged:
            continue
        if (texts := _merge_texts(low, high)) is None:
            continue
        label = _get_shared_subject(low, high)
        if not label:
            names = {to_snake_case(low.label), to_snake_case(high.label)}
            if (low.is_marked_input and high.is_marked_input) or not names.isdisjoint(
                excluded_names
            ):
                continue
            if any(map(_is_rule_attribute, (low, high))):
                continue
            others = [c for c in columns if c.role == "input" and c not in (low, high)]
            if not _is_band_sequence(SheetColumn(low.index, "", texts), others, grid):
                continue
            marked = (column.label for column in (low, high) if column.is_marked_input)
            label = next(marked, None) or _find_common_words(low.label, high.label)
        notices.append(
            f"{quote_text(low.label)} and {quote_text(high.label)} are read as the ends of "
            "one range; for two inputs, put `in:` before each input's name"
        )
        low.label = label
        low.texts = texts
        low.is_merged = True
        del columns[index + 1]
    return notices


def _is_rule_attribute(column: SheetColumn) -> bool:
    return has_rule_id_label(column) or column.label.lower() == "frequency"


def _merge_texts(low: SheetColumn, high: SheetColumn) -> list[str] | None:
    """Return each row's condition, or None if some cell is not the end of a range."""
    texts = []
    for ends in zip(low.texts, high.texts, strict=True):
        stated = [end for end in ends if not conditions.OPEN_END_PATTERN.fullmatch(end)]
        if stated and all(map(conditions.ELSE_PATTERN.fullmatch, stated)):
            texts.append(stated[0])
            continue
        bounds = [*map(_format_bound, ends, (">=", "<="), strict=True)]
        if None in bounds:
            return None
        texts.append(" and ".join(filter(None, bounds)))
    return texts


def _format_bound(text: str, operator: str) -> str | None:
    if conditions.OPEN_END_PATTERN.fullmatch(text):
        return ""
    cell = conditions.parse_ordered_condition(text)
    if len(cell.tests) == 1 and cell.ranges and not cell.negated:  # as in `over 500`
        (own_operator, text), *others = cell.ranges[0].iter_comparisons()
        if others or own_operator[0] != operator[0]:
            return None
        operator = own_operator
    is_ordered = values.infer_column_type([text]) in ("decimal", "date")
    return f"{operator} {text}" if is_ordered else None


def _get_shared_subject(low: SheetColumn, high: SheetColumn) -> str:
    """Return `age` for `Min age` and `Max age`, and "" for any other pair."""
    lower, upper = _LOWER_END.fullmatch(low.label), _UPPER_END.fullmatch(high.label)
    if not lower or not upper or low.is_marked_input or high.is_marked_input:
        return ""
    subject = lower[1] or lower[2]
    return subject if subject.casefold() == (upper[1] or upper[2]).casefold() else ""


def _is_band_sequence(
    merged: SheetColumn, others: Sequence[SheetColumn], grid: Grid
) -> bool:
    """Return whether the ranges are disjoint and mostly adjoin, overall or within each group."""
    if (bands := band_ranges.parse_bands(merged, grid)) is None:
        return False
    closed = [b for b in bands if isinstance(b, Range) and b.low and b.high]
    if any(band.low.value > band.high.value for band in closed):
        return False
    if len(closed) > 1 and all(band.low.value == band.high.value for band in closed):
        return False
    for key_columns in (others, ()):
        pairs = [
            pair
            for rows in band_ranges.group_rows(key_columns, len(bands))
            for pair in band_ranges.iter_neighbours(bands[row] for row in rows)
        ]
        if pairs and all(
            below.high and above.low and below.high.value <= above.low.value
            for below, above in pairs
        ):
            gap_count = sum(
                band_ranges.measure_step(below, above) is None
                and below.high.value != above.low.value
                for below, above in pairs
            )
            # Two closed ranges often adjoin by chance.
            has_evidence = len(pairs) > 1 or not (pairs[0][0].low and pairs[0][1].high)
            if has_evidence and 2 * gap_count <= len(pairs):
                return True
    return False


def _find_common_words(first_label: str, second_label: str) -> str:
    """Return the words that both labels have, as a name for the merged column."""
    first, second = (
        to_snake_case(label).split("_") for label in (first_label, second_label)
    )
    common = [word for word in first if word in second]
    if common in (first, second):  # as in `Income over` and `Income not over`
        aligned = zip(first, second, strict=False)
        common = [word for word, _ in takewhile(lambda p: p[0] == p[1], aligned)]
    elif common == first[-1:] and len(first) > 2:  # `Net income over`, `But not over`
        common = first[:-1]
    return " ".join(common) or "value"
