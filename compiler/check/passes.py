"""Checks one pass of a filter, as a table whose inputs are the mask's pixels."""

from collections.abc import Sequence
from contextlib import suppress

from treewright.compiler.check import operators
from treewright.compiler.check.body import Body
from treewright.compiler.check.cells import (
    AlreadyReportedError,
    is_wildcard,
    report_errors,
)
from treewright.compiler.check.columns import check_let
from treewright.compiler.check.computed import Cells, ComputedColumns, fill_rule_cells
from treewright.compiler.check.expressions import ExpressionChecker
from treewright.compiler.check.proofs import prove_rules
from treewright.compiler.check.ranges import get_numeric_range
from treewright.compiler.check.rows import read_rows
from treewright.compiler.check.scope import normalize_identifier
from treewright.compiler.ir.intervals import ALL_VALUES, IntervalSet
from treewright.compiler.ir.nodes import (
    Call,
    Condition,
    Constant,
    Expression,
    Operation,
    Output,
    Result,
    Rule,
    Table,
    Variable,
    VariableRef,
)
from treewright.compiler.ir.operators import DIVISIONS, Operator
from treewright.compiler.ir.policies import HitPolicy
from treewright.compiler.ir.types import BIT, INT, Type, TypeKind
from treewright.compiler.masks.circuits import (
    MAX_TRUTH_TABLE_PIXELS,
    Circuit,
    PatternSpace,
)
from treewright.compiler.masks.logic.bdd import BddStepLimitError
from treewright.compiler.syntax import nodes as syntax
from treewright.compiler.syntax.diagnostics import Span
from treewright.compiler.syntax.syntax_errors import CompileError
from treewright.runtime.io.tabular import cell_parsing

MAX_MAGNITUDE = 4096
MAX_LINES = 1024  # rows of a table, or `let` lines
# A truth table stores a bit for each pattern and row, and computes one for each gate.
MAX_TRUTH_TABLE_BITS = 1 << 31
MAX_GATE_EVALUATIONS = 1 << 35


class PixelChecker(ExpressionChecker):
    """Restricts expressions to small integers, of which any but 0 counts as true."""

    def check(
        self, node: syntax.Expression, context_type: Type | None = None
    ) -> Expression:
        if isinstance(node, syntax.Value) and self.is_literal(node):
            if node.kind == "word" and cell_parsing.is_boolean(node.text):
                node = node._replace(text=node.text.lower())
        checked = super().check(node, context_type)
        unsupported_operators = (*DIVISIONS, Operator.POWER, Operator.CONVERT)
        is_unsupported = (
            isinstance(checked, Operation) and checked.operator in unsupported_operators
        )
        if (
            is_unsupported
            or isinstance(checked, Call)
            or checked.type.kind not in (TypeKind.INT, TypeKind.BOOL)
        ):
            hint = "use whole numbers, and no division, power, rounding or table"
            raise CompileError(node.span, "a filter cannot compute this", hint)
        if checked.type.optional:
            raise CompileError(node.span, "a filter has no null", "use 0")
        if max(map(abs, get_numeric_range(checked.type))) > MAX_MAGNITUDE:
            message = f"a filter's numbers stay within {MAX_MAGNITUDE:,} of zero"
            raise CompileError(
                node.span, f"{message}, and this may not", "use smaller coefficients"
            )
        return checked

    def check_condition(self, node: syntax.Expression) -> Expression:
        checked = self.check(node)
        if checked.type.kind == TypeKind.BOOL:
            return checked
        return operators.check_comparison(
            Operator.NOT_EQUAL, [checked, Constant(0, INT)], node.span
        )

    def extend_with_lets(self, body: Body) -> PixelChecker:
        """Return a checker whose variables include the `let` lines of `body`."""
        variables = dict(self.variables)
        checker = PixelChecker(variables, self.scope)
        with report_errors(body.diagnostics):
            for let in _check_line_count(
                body.get_all(syntax.Let), MAX_LINES, "`let` lines"
            ):
                if (key := normalize_identifier(let.name.text)) in variables:
                    message = f"`{let.name.text}` is already a pixel or a `let`"
                    body.diagnostics.add_error(
                        let.name.span, message, "choose another name"
                    )
                    continue
                if let.cost:
                    message = "a filter has no costs"
                    body.diagnostics.add_error(let.cost.span, message, "remove it")
                variables[key] = check_let(let, checker)
        return checker


def _check_line_count[Line: (syntax.Let, syntax.Row)](
    lines: list[Line], max_count: int, description: str
) -> list[Line]:
    if len(lines) > max_count:
        message = (
            f"this filter may have at most {max_count:,} {description} in one place"
        )
        raise CompileError(
            lines[max_count].span, message, "sum up several cases with a `let`"
        )
    return lines


def check_pass(body: Body, checker: PixelChecker) -> Circuit | None:
    """Read the rows, the default and the policy of a filter or one of its passes."""
    diagnostics = body.diagnostics
    with report_errors(diagnostics):
        circuit = Circuit(_build_table(body, checker))
        with suppress(BddStepLimitError):
            if not circuit.has_truth_tables:
                circuit.build_bdd(circuit.sets)  # lowering needs it, and cannot fail
            if (
                circuit.gate_count << max(_count_truth_table_pixels(circuit.pixels), 19)
                <= MAX_GATE_EVALUATIONS
            ):
                prove_rules(PatternSpace(circuit), diagnostics)
                return circuit
        message = "this is too much logic to check on every pattern of the mask"
        raise CompileError(body.declaration.span, message, "use fewer pixels or rows")
    return None


def _count_truth_table_pixels(pixels: Sequence[object]) -> int:
    """Return the number of `pixels`, or 0 if they are too many for a truth table."""
    return len(pixels) if len(pixels) <= MAX_TRUTH_TABLE_PIXELS else 0


def _build_table(body: Body, checker: PixelChecker) -> Table:
    rows = body.get_all(syntax.Row)
    default = body.get_setting("default")
    policy = (
        body.get_choice("policy", [HitPolicy.ANY, HitPolicy.FIRST]) or HitPolicy.ANY
    )
    variables = [variable for variable in checker.variables.values() if variable]
    pixels = tuple(variable for variable in variables if not variable.definition)
    if not rows and not default:
        hint = "add a table whose last column is `result`, or a `default`"
        raise CompileError(body.declaration.span, "nothing here gives a result", hint)
    if default and len(default.arguments) != 1:
        raise CompileError(
            default.span, "`default` takes one value", "write `default 0`"
        )
    _check_line_count(
        rows[1:],
        min(MAX_LINES, MAX_TRUTH_TABLE_BITS >> _count_truth_table_pixels(pixels)),
        "rows",
    )
    columns, rules = _build_rules(rows, checker) if rows else ((), ())
    return Table(
        declaration=body.declaration,
        policy=policy,
        parameters=pixels,
        lets=tuple(variables[len(pixels) :]),
        columns=columns,
        outputs=(Output("result", BIT),),
        rules=rules,
        default=default and _check_results(default.arguments, checker)[0],
    )


def _build_rules(
    rows: Sequence[syntax.Row], checker: PixelChecker
) -> tuple[tuple[Variable, ...], tuple[Rule, ...]]:
    """Return the columns and the rules. A computed cell adds a column."""
    diagnostics = checker.scope.diagnostics
    if (grid := read_rows(rows, [*checker.variables, "result"], diagnostics)) is None:
        raise AlreadyReportedError
    *names, last = grid.columns.values()
    if last.text != "result":
        hint = "end each row with the pixel's new value, under `result`"
        raise CompileError(last.span, "the last column must be `result`", hint)
    computed = ComputedColumns()
    rules: list[tuple[Rule, Cells]] = []
    for number, row in enumerate(grid.rows, 1):
        with report_errors(diagnostics):
            cells: dict[Variable, IntervalSet] = {}
            for name, cell in zip(names, row.cells, strict=False):
                if is_wildcard(cell):
                    continue
                test = checker.check_cell(cell, name)
                if isinstance(test, Condition):
                    cells[test.subject.variable] = test.values
                    continue
                column, values = computed.get_or_add_column(test, cell.span)
                cells[column] = cells.get(column, ALL_VALUES) & values
            results = _check_result_cell(row.cells[-1], checker)
            rules.append((Rule(number, (), results, row.span), cells))
    if len(rules) < len(rows) - 1:
        raise AlreadyReportedError
    named_columns = (
        checker.variables[normalize_identifier(name.text)] for name in names
    )
    columns = (*filter(None, named_columns), *computed.columns)
    return columns, tuple(
        fill_rule_cells(rule, cells, columns) for rule, cells in rules
    )


def _check_result_cell(cell: syntax.Cell, checker: PixelChecker) -> tuple[Result, ...]:
    if cell.kind == "anything":
        return (0,), (1,)
    if cell.kind != "or" and (cell.kind != "list" or len(cell.tests) > 1):
        raise _make_result_error(cell.span)
    return _check_results(cell.tests, checker)


def _check_results(
    choices: Sequence[syntax.Test], checker: PixelChecker
) -> tuple[Result, ...]:
    results: list[Result] = []
    for choice in choices:
        value = checker.check(choice) if isinstance(choice, syntax.Value) else None
        if (
            not isinstance(value, VariableRef | Constant)
            or value.type.domain & ~BIT.domain
        ):
            raise _make_result_error(choice.span)
        results.append(
            (value.variable if isinstance(value, VariableRef) else value.value,)
        )
    return tuple(results)


def _make_result_error(span: Span) -> CompileError:
    hint = "write 0, 1, `0 or 1`, a pixel, or a `let` that is always 0 or 1"
    return CompileError(span, "a result is a pixel's new value, 0 or 1", hint)
