"""Reads a spreadsheet's table into a draft, inferring names, roles and types."""

import re
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from pathlib import Path

from treewright.compiler.importers.drafts import cells, draft
from treewright.compiler.importers.drafts.cells import (
    MATCH_ALL,
    Cell,
    Range,
    UnsupportedError,
    Value,
    quote_text,
)
from treewright.compiler.importers.drafts.draft import (
    Column,
    ErrorCollector,
    Row,
    Table,
    to_snake_case,
)
from treewright.compiler.importers.spreadsheet import (
    bands,
    columns,
    conditions,
    header,
    values,
)
from treewright.compiler.importers.spreadsheet.band_pairs import merge_band_ends
from treewright.compiler.importers.spreadsheet.header import SheetColumn
from treewright.compiler.importers.spreadsheet.layout import drop_comment_rows
from treewright.compiler.importers.spreadsheet.merged_cells import (
    reject_ambiguous_blanks,
)
from treewright.compiler.ir.identifiers import NameAllocator
from treewright.compiler.ir.policies import SINGLE_POLICIES, HitPolicy
from treewright.compiler.syntax.diagnostics import (
    escape_line,
    join_phrases,
    make_spelling_hint,
)
from treewright.runtime.errors import TreewrightError
from treewright.runtime.io.progress import log
from treewright.runtime.io.tabular.grid import Grid

_ARITHMETIC = re.compile(
    r"\w\)? ?[*\xd7] ?[\w($]|\d ?% of |\w [+/x] [\d$(]|\d [+/x] \w|^\w+\(\D*\d.*\)$"
)


def read_sheet(
    grid: Grid,
    outputs: str | None,
    policy: str | None,
    types: Mapping[str, str],
    band_option: str,
) -> tuple[Table, dict[str, str]]:
    """Return the table, and the mode that `band_option` gives each input, by name."""
    path = Path(grid.name)
    roles = header.parse_banner_roles(grid.rows[0].cells)
    header_row, *rows = grid.rows[1:] if roles and len(grid.rows) > 1 else grid.rows
    table = Table(
        NameAllocator().allocate_name(
            to_snake_case(path.name.partition(".")[0] or "table")
        )
    )
    sources = [
        SheetColumn(index, label, [], roles.get(index))
        for index, label in enumerate(header_row.cells)
        if label or any(row.cells[index] for row in rows)
    ]
    errors = ErrorCollector()
    with errors.locate_errors(str(path)):
        modes = bands.parse_band_option(band_option)
    errors.raise_if_errors()
    with errors.locate_errors(grid.format_location(header_row.line)):
        for source in sources:
            header.parse_label_annotations(source)
        # Which are the outputs is not known yet, so a footnote must start on the left.
        is_output = {
            source.index: source is not sources[0] or source.role == "output"
            for source in sources
        }
        rows = drop_comment_rows(
            rows, header_row, sources, is_output, grid.merged_lines
        )
        if not rows:
            raise TreewrightError(f"{path}: there are no rules below the header")
        for source in sources:
            source.texts = [row.cells[source.index] for row in rows]
        if header.extract_allowed_values(sources):
            del rows[0]
        table.policy = header.extract_rule_numbering(sources) or table.policy
        header.assign_roles(sources, outputs)
        exact_names = [name for name, mode in modes.items() if mode == "exact"]
        for notice in merge_band_ends(sources, grid, exact_names):
            log.warning("%s", escape_line(f"{path}: {notice}"))
    for source in sources:
        source.type = types.get(to_snake_case(source.label), source.type)
    with errors.locate_errors(str(path)):
        table.policy = _parse_policy(policy) if policy else table.policy
    errors.raise_if_errors()
    lines = [row.line for row in (*rows, header_row)]
    resolved_modes = _SheetReader(table, grid, lines, errors).read_columns(
        sources, modes
    )
    errors.raise_if_errors()
    return table, resolved_modes


def _parse_policy(name: str) -> HitPolicy:
    policy = draft.POLICY_LETTERS.get(name, re.sub("[-_]", " ", name).lower())
    if policy not in HitPolicy:
        hint = make_spelling_hint(policy, HitPolicy)
        raise UnsupportedError(f"{quote_text(name)} is not a policy: {hint}")
    return HitPolicy(policy)


class _SheetReader:
    def __init__(
        self, table: Table, grid: Grid, lines: list[int], errors: ErrorCollector
    ) -> None:
        self.table = table
        self.grid = grid
        self.errors = errors
        self.lines = lines  # of the rules, and last of the header
        self.names = draft.make_column_name_allocator()
        self.numeric_labels: list[str] = []  # the labels of the numeric inputs

    def locate_errors(
        self, source: SheetColumn | None, row: int
    ) -> AbstractContextManager[None]:
        if source is None:
            return self.errors.locate_errors(self.grid.format_location(self.lines[row]))
        location = self.grid.format_location(self.lines[row], source.index)
        return self.errors.locate_errors(
            f"{location}, column {quote_text(source.label)}"
        )

    def read_columns(
        self, sources: list[SheetColumn], modes: Mapping[str, str]
    ) -> dict[str, str]:
        """Fill in the table, and return the band mode of each input that has one."""
        table = self.table
        inputs, outputs, notes = (
            [source for source in sources if source.role == role]
            for role in ("input", "output", "note")
        )
        columns.reject_totals_row(sources[0], self.locate_errors)
        resolution = bands.BandResolution({}, {}, {})
        names = {source: to_snake_case(source.label) for source in inputs}
        with self.locate_errors(None, -1):
            resolution = bands.resolve_bands(names, self.grid, modes, table.policy)
        self.reject_ambiguous_bands(resolution.ambiguities)
        # Under the other policies, a row that matches anything is a rule like any other.
        may_be_blank = table.policy in (HitPolicy.UNIQUE, HitPolicy.FIRST)
        default_row = columns.extract_default_row(inputs, may_be_blank=may_be_blank)
        tests = [self.read_conditions(source) for source in inputs]
        results = [self.read_results(source) for source in outputs]
        columns.reject_missing_results(outputs, self.locate_errors)
        self.errors.raise_if_errors()
        for source, column in zip(inputs, tests, strict=True):
            columns.resolve_else_cells(source, inputs, column, self.locate_errors)
        if self.grid.sheet is None:
            reject_ambiguous_blanks(
                inputs, tests, results, table.policy, default_row, self.locate_errors
            )
        table.tested_columns = list(table.inputs)
        for row in range(len(self.lines) - 1):
            note = columns.join_notes(notes, row)
            table.rows.append(
                Row([t[row] for t in tests], [r[row] for r in results], note)
            )
        if default_row is not None:
            table.default = table.rows.pop(default_row).results
        input_columns = dict(zip(inputs, table.inputs, strict=True))
        if default_row is None and table.policy in SINGLE_POLICIES:
            # A value beyond the outermost band has no answer.
            for source, span in resolution.spans.items():
                if not source.domain and span != Range():
                    input_columns[source].domain = Cell((span,))
        return {
            input_columns[source].name: mode
            for source, mode in resolution.modes.items()
        }

    def reject_ambiguous_bands(self, ambiguities: Mapping[SheetColumn, str]) -> None:
        for source, reason in ambiguities.items():
            prefix = f"{to_snake_case(source.label)}=" if len(ambiguities) > 1 else ""
            modes = bands.MODES[:2] if source.is_merged else bands.MODES
            hint = f"pass {join_phrases([f'--bands {prefix}{mode}' for mode in modes], 'or')}"
            if prefix and not source.is_merged:
                hint += (
                    ". For an output, use --outputs; for the two ends of a range, "
                    "name the columns `Min NAME` and `Max NAME`"
                )
            with self.locate_errors(source, -1):
                raise UnsupportedError(f"{reason}; {hint}")

    def read_conditions(self, source: SheetColumn) -> list[Cell]:
        parser = columns.ConditionParser(source, self.grid)
        value_parser = parser.value_parser
        type_name = value_parser.type
        parsed_cells = columns.parse_column_cells(
            source, parser.parse_condition, MATCH_ALL, self.locate_errors
        )
        column = self.build_column(
            source,
            value_parser,
            parser.parse_condition,
            values.has_integer_steps(parsed_cells),
        )
        column.optional |= any(None in cell.tests for cell in parsed_cells)
        is_inferred = not source.type and not source.domain
        if (
            type_name == "string"
            and is_inferred
            and all(cell.is_list for cell in parsed_cells)
        ):
            column.domain = cells.union_cells(parsed_cells)
        self.table.inputs.append(column)
        if type_name in values.NUMERIC_TYPES:
            self.numeric_labels.append(source.label)
        return parsed_cells

    def read_results(self, source: SheetColumn) -> list[Value]:
        parser = columns.ResultParser(source, self.grid)
        value_parser = parser.value_parser
        type_name = value_parser.type
        labels = "|".join(map(re.escape, self.numeric_labels)) or "(?!)"
        input_arithmetic = re.compile(rf"(^|[-+*/(] ?)({labels})($| ?[-+*/])", re.I)

        def parse_result(text: str) -> Value:
            value = parser.parse_result(text)
            if (
                type_name == "string"
                and not source.type
                and not conditions.QUOTED_PATTERN.fullmatch(text)
            ):
                if _ARITHMETIC.search(text) or input_arithmetic.search(text):
                    raise UnsupportedError(
                        f"{quote_text(text)} looks like a formula, whose type cannot be told; "
                        "write the spec with `rows`, or add `: string` to the column's name if it is text"
                    )
            return value

        def parse_domain(text: str) -> Cell:
            parse = (
                conditions.parse_ordered_condition
                if value_parser.is_ordered
                else conditions.parse_text_condition
            )
            return value_parser.parse_cell(parse(text))

        parsed_cells = columns.parse_column_cells(
            source, parse_result, None, self.locate_errors
        )
        column = self.build_column(
            source,
            value_parser,
            parse_domain,
            values.are_integer_literals(parsed_cells),
        )
        column.optional |= None in parsed_cells
        if not source.domain:
            column.domain = draft.infer_choices(parsed_cells, self.table.policy)
        self.table.outputs.append(column)
        return parsed_cells

    def build_column(
        self,
        source: SheetColumn,
        value_parser: values.ValueParser,
        parse_domain: Callable[[str], Cell],
        is_integer: bool,
    ) -> Column:
        type_name = source.type or (
            "int"
            if value_parser.type == "decimal" and is_integer
            else value_parser.type
        )
        label = (
            f"{source.label}, in {value_parser.unit}"
            if value_parser.unit[-1:].isalpha()
            else source.label
        )
        name = self.names.allocate_name(to_snake_case(source.label))
        column = Column(name, label, type_name, optional=source.optional)
        with self.locate_errors(source, -1):
            column.domain = parse_domain(source.domain) if source.domain else MATCH_ALL
        return column
