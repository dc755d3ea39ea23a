"""A sheet's table as statements of a spec, for a table that has a `rows` setting."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from decimal import Decimal

from treewright.compiler.importers.drafts import nodes
from treewright.compiler.importers.drafts.cells import UnsupportedError, quote_text
from treewright.compiler.importers.drafts.declarations import collapse_to_line
from treewright.compiler.importers.spreadsheet import bands, columns, header
from treewright.compiler.importers.spreadsheet.column_translator import (
    ColumnTranslator,
    TranslatedCell,
)
from treewright.compiler.importers.spreadsheet.header import SheetColumn
from treewright.compiler.importers.spreadsheet.layout import find_table
from treewright.compiler.importers.spreadsheet.merged_cells import warn_if_merged
from treewright.compiler.importers.spreadsheet.statements import (
    SheetLine,
    include_default,
    include_rows,
)
from treewright.compiler.ir.policies import HitPolicy
from treewright.compiler.ir.types import TYPES, Type, TypeKind
from treewright.compiler.syntax import nodes as syntax
from treewright.compiler.syntax.diagnostics import (
    Diagnostics,
    SheetOrigin,
    Span,
    escape_line,
    join_phrases,
    make_spelling_hint,
)
from treewright.compiler.syntax.printer import format_node
from treewright.runtime.errors import TreewrightError
from treewright.runtime.io.tabular.grid import Grid


def format_options_hint(error: TreewrightError) -> str | None:
    """Return the read options that `error` suggests, as a `rows` line spells them."""
    options = [
        " ".join(map(format_node, nodes.make_read_option(name, value)))
        for name, option_values in error.suggested_options.items()
        for value in option_values or ["..."]
    ]
    if not options:
        return None
    alternatives = join_phrases([f"`{option}`" for option in options], "or")
    return f"on the `rows` line, write the option as {alternatives}"


class SheetRowTranslator:
    """Translates `grid` for a table with these declarations, reporting errors by cell."""

    def __init__(
        self,
        grid: Grid,
        inputs: Mapping[str, Type],
        outputs: Mapping[str, Type],
        constants: Sequence[str],
        diagnostics: Diagnostics,
    ) -> None:
        self.grid = grid
        self.diagnostics = diagnostics
        self.outputs = outputs
        self.column_types = {**inputs, **outputs}
        self.variable_types: dict[str, Type | None] = {
            **dict.fromkeys(constants),
            **inputs,
        }
        self.layout = find_table(grid, [*inputs], [*outputs])
        self.error_count = 0

    def format_location(self, line: int, column: SheetColumn | None) -> str:
        """Return the location of a cell, or of the whole row if `column` is None."""
        if self.grid.sheet is None:
            if column is None:
                return f"line {line}"
            return f"line {line}, column {quote_text(column.label)}"
        if column is None:
            start = self.format_location(line, self.layout.columns[0])
            end = self.format_location(line, self.layout.columns[-1])
            return f"{start}:{end.rpartition('!')[2]}"
        location = self.grid.format_location(line, column.index)
        return location.removeprefix(f"{self.grid.name}, ")

    def include_cells(self, line: int, column: SheetColumn | None) -> Span:
        """Add the sheet's own text to the source, for a diagnostic to point at."""
        cells = next(row.cells for row in self.grid.rows if row.line == line)
        quoted_columns = [column] if column else self.layout.columns
        text = escape_line(" | ".join(cells[c.index] for c in quoted_columns))
        origin = SheetOrigin(self.grid.name, self.format_location(line, column))
        (span,) = self.diagnostics.source.include([(text, origin)])
        return span

    def report_error(
        self, line: int, column: SheetColumn | None, message: str, hint: str | None
    ) -> None:
        self.error_count += 1
        self.diagnostics.add_error(self.include_cells(line, column), message, hint)

    @contextmanager
    def locate_errors(self, column: SheetColumn | None, row: int) -> Iterator[None]:
        try:
            yield
        except UnsupportedError as error:
            line = self.layout.lines[row]
            self.report_error(line, column, str(error), format_options_hint(error))

    def build_statements(
        self, policy: str, band_option: str, *, has_default: bool
    ) -> list[syntax.Row | syntax.Setting]:
        """Return the header, the rules and any default; nothing if a cell has an error."""
        self.check_header()
        if self.error_count:
            return []
        header_row, lines, all_columns, names = self.layout
        translators = {
            column: ColumnTranslator(
                column, self.column_types[names[column]], self.variable_types, self.grid
            )
            for column in all_columns
            if column in names
        }
        inputs = [column for column in translators if column.role == "input"]
        columns_by_name = {name: column for column, name in names.items()}
        outputs = [columns_by_name[name] for name in self.outputs]
        for column in inputs:
            translators[column].reject_keyword_choices(self.locate_errors)
        first = all_columns[0]
        if first not in names or not self.column_types[names[first]].choices:
            columns.reject_totals_row(first, self.locate_errors)
        columns.reject_missing_results(outputs, self.locate_errors)
        self.resolve_bands(inputs, band_option, policy)
        if self.error_count:
            return []
        warn_if_merged(inputs, self.grid)
        # Under the other policies, a row that matches anything is a rule like any other.
        may_be_blank = policy == HitPolicy.UNIQUE and not has_default
        default_row = columns.extract_default_row(inputs, may_be_blank=may_be_blank)
        if default_row is not None and has_default:
            message = "this row is a default, and the spec gives one too"
            self.report_error(lines[default_row], None, message, "keep one of them")

        headings, cells, note_columns = self.translate_columns(translators, inputs)
        if self.error_count:
            return []
        sheet_lines = [self.make_line(header_row.line, headings)]
        for row, line in enumerate(lines):
            if row != default_row:
                note = columns.join_notes(note_columns, row)
                row_cells = {column: cells[column][row] for column in cells}
                sheet_lines.append(self.make_line(line, row_cells, note))
        rows = include_rows(sheet_lines, self.diagnostics)
        if default_row is None:
            return [*rows]
        results = {column: cells[column][default_row] for column in outputs}
        default_line = self.make_line(lines[default_row], results)
        return [*rows, *include_default(default_line, self.diagnostics)]

    def make_line(
        self, line: int, cells: Mapping[SheetColumn, TranslatedCell], note: str = ""
    ) -> SheetLine:
        location = self.format_location(line, None)
        origin = SheetOrigin(self.grid.name, location, (), collapse_to_line(note))
        cell_locations = [self.format_location(line, column) for column in cells]
        return SheetLine([*cells.values()], cell_locations, origin)

    def resolve_bands(
        self, inputs: Sequence[SheetColumn], option: str, policy: str
    ) -> None:
        """Apply the `bands` option. Without it, read cells as exact, with a warning."""
        line = self.layout.header_row.line
        names = {column: self.layout.names[column] for column in inputs}
        try:
            modes = bands.parse_band_option(option)
            resolution = bands.resolve_bands(names, self.grid, modes, policy)
        except UnsupportedError as error:
            self.report_error(line, None, str(error), None)
            return
        for column, reason in resolution.ambiguities.items():
            if not _is_enumeration(column):
                self.diagnostics.add_warning(
                    self.include_cells(line, column),
                    f"{reason}; the cells are read as exact",
                    f'add `bands "{names[column]}=upper"` to the `rows` line, '
                    "or `lower` or `exact`",
                )

    def check_header(self) -> None:
        header_row, lines, all_columns, names = self.layout
        line = header_row.line
        unmatched = [name for name in self.column_types if name not in names.values()]
        if missing := [f"`{name}`" for name in self.outputs if name in unmatched]:
            message = f"there is no column for {join_phrases(missing)}"
            self.report_error(line, None, message, "give every output a column")
        if not names:
            return
        for column in all_columns:
            if column in names or column.role == "note":
                continue
            if self.get_builtin_name(column):
                continue
            message = f"{quote_text(column.label)} is not declared"
            hint = "declare it, or call it `Note`"
            if not column.label:
                message = "this column has no name"
            elif any(other.label == column.label for other in names):
                message = f"{quote_text(column.label)} already has a column"
                hint = "keep one"
            elif unmatched:
                hint = make_spelling_hint(column.label, unmatched)
            self.report_error(line, column, message, hint)
        if not lines and not self.error_count:
            self.report_error(line, None, "there are no rules below this header", None)

    def get_builtin_name(self, column: SheetColumn) -> str | None:
        """Return `frequency` or `rule` for those columns, which need no declaration."""
        label = column.label.lower()
        if label == "frequency":
            return "frequency"
        may_name_rules = label.startswith("rule") or column is self.layout.columns[0]
        return "rule" if may_name_rules and header.has_rule_id_label(column) else None

    def translate_columns(
        self,
        translators: Mapping[SheetColumn, ColumnTranslator],
        inputs: Sequence[SheetColumn],
    ) -> tuple[
        dict[SheetColumn, TranslatedCell],
        dict[SheetColumn, list[TranslatedCell]],
        list[SheetColumn],
    ]:
        """Return each column's heading, each column's cells, and the note columns."""
        headings: dict[SheetColumn, TranslatedCell] = {}
        cells: dict[SheetColumn, list[TranslatedCell]] = {}
        note_columns = []
        used_names = set(self.column_types)
        locate_errors = self.locate_errors
        for column in self.layout.columns:
            name = self.layout.names.get(column) or self.get_builtin_name(column) or ""
            if column in inputs:
                translator = translators[column]
                cells[column] = translator.translate_conditions(inputs, locate_errors)
            elif column in translators:
                cells[column] = translators[column].translate_results(locate_errors)
            elif header.is_rule_numbering(column):
                continue
            elif not name or name in used_names:
                note_columns.append(column)
                continue
            elif name == "frequency":
                translator = ColumnTranslator(column, TYPES["decimal"], {}, self.grid)
                cells[column] = translator.translate_results(locate_errors)
            else:
                cells[column] = [_build_rule_name(text) for text in column.texts]
            used_names.add(name)
            headings[column] = nodes.make_cell(nodes.make_name(name))
        return headings, cells, note_columns


def _build_rule_name(text: str) -> syntax.Cell:
    if name := collapse_to_line(text):
        return nodes.make_cell(nodes.make_literal(name, bare=True))
    return nodes.WILDCARD_CELL


def _is_enumeration(column: SheetColumn) -> bool:
    """Return whether an int `column` has consecutive values, with no band between."""
    if column.type != TypeKind.INT or column.is_merged:
        return False
    numbers = {Decimal(text) for text in column.texts if text.isdecimal()}
    return bool(numbers) and max(numbers) - min(numbers) < len(numbers)
