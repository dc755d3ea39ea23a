"""Finds a table whose names are declared, among the titles and notes on its sheet."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from treewright.compiler.importers.drafts.cells import UnsupportedError
from treewright.compiler.importers.drafts.draft import (
    make_column_name_allocator,
    to_snake_case,
)
from treewright.compiler.importers.spreadsheet import header
from treewright.compiler.importers.spreadsheet.band_pairs import merge_band_ends
from treewright.compiler.importers.spreadsheet.conditions import (
    is_keyword,
)
from treewright.compiler.importers.spreadsheet.header import SheetColumn
from treewright.runtime.io.tabular.grid import Grid, Row

MAX_ROWS_ABOVE_HEADER = 100
_PARENTHETICAL = re.compile(r" ?[(\[][^()\[\]]*[)\]]$")  # as in `Weight (kg)`
_FOOTNOTE = re.compile(r"(\*+|#|notes?:|source:) ?[^\W\d]", re.I)


class TableLayout(NamedTuple):
    header_row: Row
    lines: list[int]  # of the rules
    columns: list[SheetColumn]  # from left to right
    names: dict[SheetColumn, str]  # of the columns that are declared


def find_table(
    grid: Grid, inputs: Sequence[str], outputs: Sequence[str]
) -> TableLayout:
    """Return the table whose header is the first row with the most declared names."""
    declared = [*inputs, *outputs]
    matches_by_row = [
        _match_declared_names(_parse_header(row), declared)
        for row in grid.rows[:MAX_ROWS_ABOVE_HEADER]
    ]
    index = max(
        range(len(matches_by_row)), key=lambda index: len(matches_by_row[index])
    )
    header_row = grid.rows[index]
    rows = [row for row in grid.rows[index + 1 :] if row.cells != header_row.cells]
    is_output = {
        column.index: name in outputs for column, name in matches_by_row[index].items()
    }
    columns = _trim_columns(_parse_header(header_row), is_output, rows)
    rows = drop_comment_rows(rows, header_row, columns, is_output, grid.merged_lines)
    for column in columns:
        column.texts = [row.cells[column.index] for row in rows]
    columns = [column for column in columns if column.label or any(column.texts)]
    if columns and header.extract_allowed_values(columns):
        del rows[0]
    for column in columns:
        column.domain = ""  # the spec's domains hold

    names = _match_declared_names(columns, declared)
    for column in columns:
        if column in names:
            column.role = "output" if names[column] in outputs else "input"
        elif column.role != "note":
            column.role = "input"
        column.is_marked_input = column in names
    merge_band_ends(columns, grid)
    names = _match_declared_names(columns, declared)
    # The labels of a band's two ends need not contain the name of its input.
    unnamed = [column for column in columns if column.is_merged and column not in names]
    unmatched = [name for name in inputs if name not in names.values()]
    if len(unnamed) == len(unmatched) == 1:
        names[unnamed[0]] = unmatched[0]
    return TableLayout(header_row, [row.line for row in rows], columns, names)


def _parse_header(row: Row) -> list[SheetColumn]:
    """Parse `row` as a header, discarding types and domains: the spec's apply."""
    columns = [SheetColumn(index, label, []) for index, label in enumerate(row.cells)]
    for column in filter(lambda column: column.label, columns):
        with suppress(UnsupportedError):
            header.parse_label_annotations(column)
        column.type, column.domain = None, ""
    return columns


def _match_declared_names(
    columns: Sequence[SheetColumn], names: Sequence[str]
) -> dict[SheetColumn, str]:
    """Match each name to a column: exactly, in snake case, or without a parenthetical."""
    matches: dict[SheetColumn, str] = {}
    unmatched = list(names)
    for key in (
        str,
        _normalize_label,
        lambda label: _normalize_label(_PARENTHETICAL.sub("", label)),
    ):
        names_by_key = {key(name): name for name in reversed(unmatched)}
        for column in columns:
            if names_by_key and column.label and column not in matches:
                if name := names_by_key.pop(key(column.label), None):
                    matches[column] = name
                    unmatched.remove(name)
    return matches


def _normalize_label(label: str) -> str:
    return (
        make_column_name_allocator()
        .allocate_name(to_snake_case(label))
        .replace("_", "")
    )


def _trim_columns(
    columns: list[SheetColumn], is_output: dict[int, bool], rows: Sequence[Row]
) -> list[SheetColumn]:
    """Drop the columns beyond an empty one, outside of the declared and note columns."""
    table_indices = [
        *is_output,
        *(column.index for column in columns if column.role == "note"),
    ]
    empty_indices = [
        column.index
        for column in columns
        if not column.label and not any(row.cells[column.index] for row in rows)
    ]
    first = min(table_indices, default=0)
    last = max(table_indices, default=len(columns))
    start = max((index + 1 for index in empty_indices if index < first), default=0)
    stop = min((index for index in empty_indices if index > last), default=len(columns))
    return columns[start:stop]


def drop_comment_rows(
    rows: Sequence[Row],
    header_row: Row,
    columns: Sequence[SheetColumn],
    is_output: Mapping[int, bool],
    merged_lines: frozenset[int],
) -> list[Row]:
    """Return `rows` without the headings between rules and the footnotes below them."""
    indices = [column.index for column in columns if column.role != "note"]

    def get_filled_cells(row: Row) -> dict[int, str]:
        return {index: row.cells[index] for index in indices if row.cells[index]}

    def has_single_input(row: Row) -> bool:
        cells = get_filled_cells(row)
        return len(cells) == 1 and not any(map(is_output.get, cells))

    def is_comment(row: Row) -> bool:
        cells = get_filled_cells(row)
        text, *others = set(cells.values()) or [""]
        if others or not text:
            return not text
        if row.line in merged_lines and len(cells) > 1 and indices[0] in cells:
            return not is_keyword(text)
        return _FOOTNOTE.match(text) is not None and has_single_input(row)

    kept = [row for row in rows if not is_comment(row)]
    end = len(kept)
    while end and has_single_input(kept[end - 1]):
        end -= 1
    # Straight below the rules, a row with one cell may be an unfinished rule.
    last = kept[end - 1].line if end else header_row.line
    return kept[:end] if end < len(kept) and kept[end].line > last + 1 else kept
