"""Converts drafts to the syntax nodes of a spec."""

import re
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Set
from decimal import Decimal
from types import MappingProxyType

from treewright.compiler.importers.drafts import nodes
from treewright.compiler.importers.drafts.cells import (
    MATCH_ALL,
    Cell,
    Range,
    Value,
    collapse_whitespace,
)
from treewright.compiler.importers.drafts.draft import (
    Column,
    Formula,
    RecordDraft,
    Spec,
    Table,
)
from treewright.compiler.ir.policies import HitPolicy
from treewright.compiler.syntax import nodes as syntax
from treewright.compiler.syntax.diagnostics import NO_SPAN, escape_line
from treewright.compiler.syntax.printer import INDENT, LINE_WIDTH


class CellBuilder:
    """Builds the nodes of one column's cells.

    The choices are written without quotes, unless one of them is in `variable_names`.
    """

    def __init__(self, column: Column, variable_names: Set[str] = frozenset()) -> None:
        self.column = column
        choices = column.choices
        self.is_bare = bool(choices) and variable_names.isdisjoint(choices)

    def build_value(self, value: Value) -> syntax.Value:
        if self.column.type == "int" and isinstance(value, Decimal):
            if value == int(value):
                value = Decimal(int(value))
        return nodes.make_literal(value, bare=self.is_bare)

    def build_result(self, result: Value | Formula) -> syntax.Expression:
        if isinstance(result, Formula):
            return result.expression
        return self.build_value(result)

    def build_condition(self, cell: Cell | syntax.Cell) -> syntax.Cell:
        if isinstance(cell, syntax.Cell):
            return cell
        if cell == MATCH_ALL:
            return nodes.WILDCARD_CELL
        tests = map(self._build_cell_test, cell.tests)
        return nodes.make_cell(*tests, negated=cell.negated)

    def _build_cell_test(self, test: Value | Range) -> syntax.Test:
        """Like `build_test`, but a range with one end becomes a comparison."""
        if isinstance(test, Range) and (test.low is None) != (test.high is None):
            ((operator, end),) = test.iter_comparisons()
            return syntax.Comparison(operator, self.build_value(end), NO_SPAN)
        return self.build_test(test)

    def build_test(self, test: Value | Range) -> syntax.Test:
        if not isinstance(test, Range):
            return self.build_value(test)
        low = None if test.low is None else self.build_value(test.low)
        high = None if test.high is None else self.build_value(test.high)
        return syntax.Range(low, high, test.low_included, test.high_included, NO_SPAN)


def collapse_to_line(text: str) -> str:
    return escape_line(collapse_whitespace(text))


def _build_comment(text: str) -> syntax.Comment:
    lines = textwrap.wrap(escape_line(text), LINE_WIDTH - len("# "))
    return syntax.Comment("\n".join(lines), NO_SPAN)


def build_spec(
    spec: Spec, rows_setting: syntax.Setting | None = None
) -> list[syntax.Comment | syntax.TopLevel]:
    """Return the nodes of `spec`. `rows_setting` replaces a table's rules and default."""
    return [
        *map(_build_comment, spec.comments),
        *(nodes.make_import(*item) for item in sorted(spec.imports.items())),
        *(_build_record(record, spec.record_names) for record in spec.records),
        *(build_declaration(t, spec.record_names, rows_setting) for t in spec.tables),
    ]


def _build_record(
    record: RecordDraft, record_names: Mapping[str, str]
) -> syntax.Declaration:
    fields = tuple(
        _build_column("field", CellBuilder(column), record_names)
        for column in record.fields
    )
    docstring = _wrap_docstring(record.description)
    name = nodes.make_name(record.name)
    return syntax.Declaration("record", name, docstring, fields, NO_SPAN)


def build_declaration(
    table: Table,
    record_names: Mapping[str, str] = MappingProxyType({}),
    rows_setting: syntax.Setting | None = None,
) -> syntax.Declaration:
    input_names = {column.name for column in table.inputs}
    outputs = [CellBuilder(column, input_names) for column in table.outputs]
    body: list[syntax.Statement] = []
    if table.policy != HitPolicy.UNIQUE:
        policy_words = map(nodes.make_name, table.policy.split())
        body.append(nodes.make_setting("policy", *policy_words))
    for column in table.inputs:
        if not column.formula:
            body.append(_build_column("input", CellBuilder(column), record_names))
    for column in table.inputs:
        if column.formula:
            name = nodes.make_name(column.name)
            body.append(syntax.Let(name, column.formula, None, NO_SPAN))
    body += (_build_column("output", output, record_names) for output in outputs)
    if rows_setting:
        body.append(rows_setting)
    elif table.rows:
        body += _build_rows(table, outputs)
    if table.default is not None and not rows_setting:
        results = map(CellBuilder.build_result, outputs, table.default, strict=False)
        body.append(nodes.make_default(results))
    elif table.has_gap:
        default = nodes.make_default([nodes.make_literal(None)])
        body.append(default._replace(comment="as in DMN, where no rule matches"))
    docstring = _wrap_docstring(table.description)
    return syntax.Declaration(
        "table", nodes.make_name(table.name), docstring, tuple(body), NO_SPAN
    )


def _build_column(
    keyword: str, builder: CellBuilder, record_names: Mapping[str, str]
) -> syntax.Column:
    column = builder.column
    type_name = "int" if column.type == "months" else column.type or "string"
    item_type = type_name.removeprefix("list of ")
    choices = tuple(map(builder.build_value, column.choices))
    tests = [builder.build_test(t) for t in column.domain.tests if t is not None]
    has_domain = tests and not choices and not column.domain.negated
    return syntax.Column(
        keyword=keyword,
        names=(nodes.make_name(column.name),),
        type=nodes.make_name(
            "one of" if choices else record_names.get(item_type, item_type)
        ),
        choices=choices,
        scale=None,
        lazy=False,
        optional=column.optional,
        domain=nodes.make_cell(*tests) if has_domain else None,
        cost=None,
        span=NO_SPAN,
        is_list=type_name.startswith("list of "),
        comment=_format_column_comment(column),
    )


def _format_column_comment(column: Column) -> str:
    """Return the unit of `column`, or its label if that says more than its name."""
    if column.type == "months":
        return "in months"
    if _normalize_label(column.label) == _normalize_label(column.name):
        return ""
    return escape_line(column.label).rstrip(" #")


def _normalize_label(label: str) -> str:
    return "".join(filter(str.isalnum, label)).casefold()


def _build_rows(table: Table, outputs: list[CellBuilder]) -> Iterator[syntax.Row]:
    inputs = [CellBuilder(column) for column in table.tested_columns]
    names = (nodes.make_name(builder.column.name) for builder in (*inputs, *outputs))
    yield syntax.Row(_make_cells(names), NO_SPAN)
    for row in table.rows:
        conditions = map(CellBuilder.build_condition, inputs, row.cells, strict=False)
        results = map(CellBuilder.build_result, outputs, row.results, strict=False)
        cells = (*conditions, *_make_cells(results))
        yield syntax.Row(cells, NO_SPAN, collapse_to_line(row.note))


def _make_cells(expressions: Iterable[syntax.Expression]) -> tuple[syntax.Cell, ...]:
    return tuple(nodes.make_cell(expression) for expression in expressions)


def _wrap_docstring(description: str) -> str | None:
    text = re.sub('"{2,}', '"', collapse_to_line(description))
    if not text:
        return None
    quotes = '"""'  # they count towards the width of the first and last lines
    lines = textwrap.wrap(
        f"{quotes}{text}{quotes}",
        LINE_WIDTH - len(INDENT),
        break_long_words=False,
        break_on_hyphens=False,
    )
    return "\n".join(lines)[len(quotes) : -len(quotes)]
