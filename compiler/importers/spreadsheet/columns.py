"""Parses a sheet's columns into conditions and results, inferring undeclared types."""

import re
from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager

from treewright.compiler.importers.drafts.cells import (
    MATCH_ALL,
    MATCH_NONE,
    Cell,
    UnsupportedError,
    Value,
    negate_cell,
    quote_text,
    union_cells,
)
from treewright.compiler.importers.spreadsheet import conditions, values
from treewright.compiler.importers.spreadsheet.conditions import (
    BLANK_TEXTS,
    ELSE_PATTERN,
    QUOTED_PATTERN,
    WILDCARD_PATTERN,
)
from treewright.compiler.importers.spreadsheet.header import SheetColumn
from treewright.runtime.io.tabular import cell_parsing
from treewright.runtime.io.tabular.grid import Grid

# Reports an `UnsupportedError` at a column and row index; at the whole row for None.
type ErrorLocator = Callable[[SheetColumn | None, int], AbstractContextManager[None]]

_TOTALS_LABEL = re.compile(r"((grand |sub)?totals?|sum):?", re.I)


class ConditionParser:
    """Parses the cells of an input column."""

    def __init__(
        self, column: SheetColumn, grid: Grid, choices: Collection[str] = ()
    ) -> None:
        self.grid = grid
        self.texts = dict.fromkeys(
            text
            for text in (*column.texts, column.domain)
            if not conditions.is_keyword(text)
        )
        raw_cells = {
            text: conditions.parse_ordered_condition(text) for text in self.texts
        }
        words = {
            text: [*map(str, raw_cell.iter_values())]
            for text, raw_cell in raw_cells.items()
        }
        all_words = [word for cell_words in words.values() for word in cell_words]
        has_ranges = any(raw_cell.ranges for raw_cell in raw_cells.values())
        # A lone 1,2 may be a list, so it shows no decimal comma.
        unambiguous_words = [
            w for t in words if not conditions.find_ambiguous_list(t) for w in words[t]
        ]
        self.value_parser = values.ValueParser(
            grid,
            column.type,
            all_words,
            has_ranges=has_ranges,
            number_samples=unambiguous_words,
        )
        self.literal_words = conditions.collect_literal_words(self.texts) | {
            *map(str.casefold, choices)
        }
        self.choices = set(choices)
        self.is_closed = all(
            text in self.texts and not conditions.is_negated(text)
            for text in column.texts
        )
        self.spellings: dict[str, str] = {}

    def parse_condition(self, text: str) -> Cell:
        if text not in self.texts:
            return MATCH_ALL
        values.reject_unevaluated_formula(text, self.grid)
        parser = self.value_parser
        parse = self._parse_ordered if parser.is_ordered else self._parse_strings
        return parser.parse_cell(parse(text))

    def _parse_ordered(self, text: str) -> Cell:
        separator = self.value_parser.cell_format.decimal_separator
        cell = conditions.parse_ordered_condition(text, separator)
        item = conditions.find_ambiguous_list(text)
        is_separator_known = self.grid.read_options.get("decimal") or separator == ","
        if (
            item
            and not is_separator_known
            and any("," in str(word) for word in cell.iter_values())
        ):
            raise UnsupportedError(
                f"{quote_text(item)} may be a list or hold a number; write "
                f"{quote_text(item.replace(',', ', '))}, or name the mark with --decimal",
                suggested_options={"decimal": (".", ",")},
            )
        return cell

    def _parse_strings(self, text: str) -> Cell:
        """Parse a condition on strings, rejecting any that looks like another syntax."""
        raw_cell = conditions.parse_text_condition(text, self.literal_words)
        for word in map(str, raw_cell.iter_values()):
            if QUOTED_PATTERN.fullmatch(word) or word in self.choices:
                continue
            conditions.reject_unsupported_condition(
                word, is_declared=self.value_parser.is_declared
            )
            if self.value_parser.is_declared or self.value_parser.type == "bool":
                continue
            conditions.reject_ambiguous_word(
                word, self.literal_words, is_closed=self.is_closed
            )
            first_spelling = self.spellings.setdefault(
                cell_parsing.normalize_category(word), word
            )
            if first_spelling != word:
                raise UnsupportedError(
                    f"{quote_text(word)} is {quote_text(first_spelling)} above; correct it, "
                    f"or {conditions.QUOTE_TEXT_HINT}"
                )
        return raw_cell


class ResultParser:
    """Parses the cells of an output column."""

    def __init__(self, column: SheetColumn, grid: Grid) -> None:
        words = [text for text in column.texts if text not in BLANK_TEXTS]
        self.value_parser = values.ValueParser(grid, column.type, words)

    def parse_result(self, text: str) -> Value:
        return None if text in BLANK_TEXTS else self.value_parser.parse_value(text)


def parse_column_cells[Parsed](
    column: SheetColumn,
    parse: Callable[[str], Parsed],
    placeholder: Parsed,
    locate_errors: ErrorLocator,
) -> list[Parsed]:
    """Return `parse` of each cell, or `placeholder` where it raises.

    An error is reported only at the first cell that has its text.
    """
    cache: dict[str, Parsed] = {}
    for row, text in enumerate(column.texts):
        if text not in cache:
            cache[text] = placeholder
            with locate_errors(column, row):
                cache[text] = parse(text)
    return [cache[text] for text in column.texts]


def join_notes(note_columns: Sequence[SheetColumn], row: int) -> str:
    return "; ".join(filter(None, (column.texts[row] for column in note_columns)))


def reject_totals_row(first: SheetColumn, locate_errors: ErrorLocator) -> None:
    with locate_errors(first, len(first.texts) - 1):
        if _TOTALS_LABEL.fullmatch(word := first.texts[-1]):
            raise UnsupportedError(
                f"a row of totals is no rule; delete it, or put {quote_text(word)} in quotes"
            )


def reject_missing_results(
    outputs: Sequence[SheetColumn], locate_errors: ErrorLocator
) -> None:
    for row in range(len(outputs[0].texts)):
        with locate_errors(None, row):
            if not any(column.texts[row] for column in outputs):
                raise UnsupportedError(
                    "this row has no result; write `null` if it is none"
                )


def extract_default_row(
    inputs: Sequence[SheetColumn], *, may_be_blank: bool
) -> int | None:
    """Clear the row of only `else` and wildcards, and return its index.

    With `may_be_blank`, a last row of only wildcards counts too.
    """
    rows = list(zip(*(column.texts for column in inputs), strict=True))
    if len(rows) < 2:
        return None
    for row, texts in enumerate(rows):
        is_last = row == len(rows) - 1
        non_wildcards = [text for text in texts if not WILDCARD_PATTERN.fullmatch(text)]
        if all(
            ELSE_PATTERN.fullmatch(t) or (is_last and t.lower() == "default")
            for t in non_wildcards
        ):
            if non_wildcards or (is_last and may_be_blank):
                for column in inputs:
                    column.texts[row] = ""
                return row
    return None


def resolve_else_cells(
    column: SheetColumn,
    inputs: Sequence[SheetColumn],
    cells: list[Cell],
    locate_errors: ErrorLocator,
) -> None:
    """Replace each `else` in `cells` with the complement of the rest of `column`.

    It could also mean the complement among the rules whose other conditions are the same,
    so it is an error if those two differ.
    """
    else_rows = [
        row for row, text in enumerate(column.texts) if ELSE_PATTERN.fullmatch(text)
    ]
    if not else_rows:
        return
    other_conditions = [
        tuple(other.texts[row] for other in inputs if other is not column)
        for row in range(len(cells))
    ]
    cells_by_group: dict[tuple[str, ...], set[Cell]] = {
        key: set() for key in other_conditions
    }
    for key, cell in zip(other_conditions, cells, strict=True):
        if cell != MATCH_ALL:
            cells_by_group[key].add(cell)
    explicit_cells = dict.fromkeys(cell for cell in cells if cell.tests)
    for row in else_rows:
        with locate_errors(column, row):
            if not explicit_cells or len(cells_by_group[other_conditions[row]]) < len(
                explicit_cells
            ):
                raise UnsupportedError(
                    f"{quote_text(column.texts[row])} does not show which values it leaves "
                    "out; write `not(...)`, or `-` under the policy `first`"
                )
            remainder = negate_cell(union_cells(explicit_cells))
            if remainder == MATCH_NONE:
                raise UnsupportedError(
                    f"{quote_text(column.texts[row])} matches nothing, since the other "
                    "cells of its column cover every value; delete this row"
                )
            cells[row] = remainder
