"""Checks a table's rows and its `default`, and builds its rules."""

import itertools
import math
from collections.abc import Sequence
from fractions import Fraction

from treewright.compiler.check.cells import (
    check_constant_cell,
    check_literal_in_domain,
    is_wildcard,
    report_errors,
)
from treewright.compiler.check.columns import Columns
from treewright.compiler.check.computed import Cells, ComputedCellChecker
from treewright.compiler.check.examples import (
    check_count,
    get_result_outputs,
    is_null,
)
from treewright.compiler.check.expressions import ExpressionChecker
from treewright.compiler.check.rows import Rows
from treewright.compiler.check.scope import Scope
from treewright.compiler.ir.intervals import ALL_VALUES, IntervalSet
from treewright.compiler.ir.nodes import (
    Output,
    Result,
    Rule,
    Table,
    Variable,
    get_output_variables,
)
from treewright.compiler.ir.policies import RANKING_POLICIES, HitPolicy
from treewright.compiler.ir.types import Scalar, TypeKind
from treewright.compiler.syntax import nodes as syntax
from treewright.compiler.syntax.syntax_errors import CompileError

MAX_ALTERNATIVES = 256  # in one row, over all of its outputs
FREQUENCY, RULE = "frequency", "rule"  # columns, unless a declared name hides them


class RuleReader:
    """Builds a rule from each row. A column whose declaration has an error is skipped."""

    def __init__(
        self, grid: Rows, declared: Columns, policy: HitPolicy, scope: Scope
    ) -> None:
        self.policy = policy
        self.diagnostics = scope.diagnostics
        self.computed = ComputedCellChecker(ExpressionChecker(declared.inputs, scope))
        indices = {key: index for index, key in enumerate(grid.columns)}
        self.columns = [
            (indices[key], column)
            for key, column in declared.inputs.items()
            if column and key in indices
        ]
        self.outputs = [
            (indices[key], output)
            for key, output in declared.outputs.items()
            if output and indices
        ]
        declared_names = {*declared.inputs, *declared.outputs}
        self.frequency_index, self.name_index = (
            None if key in declared_names else indices.get(key)
            for key in (FREQUENCY, RULE)
        )
        self.rule_numbers: dict[str, int] = {}  # by rule name
        self.constant_cell_cache: dict[tuple[int, str], IntervalSet] = {}

    def get_all_columns(self) -> tuple[Variable, ...]:
        return (
            *(column for _, column in self.columns),
            *self.computed.nullable_fields.values(),
            *self.computed.columns,
        )

    def read_rule(self, number: int, row: syntax.Row) -> tuple[Rule, Cells] | None:
        """Return the rule and, separately, its cells: a later row may add columns."""
        failures_before = self.diagnostics.failure_count
        cells = self.read_input_cells(row)
        alternatives = []
        frequency = None
        name = ""
        for index, output in self.outputs:
            with report_errors(self.diagnostics):
                alternatives.append(
                    self.read_alternatives(row.cells[index], output, cells, number)
                )
        if self.frequency_index is not None:
            with report_errors(self.diagnostics):
                frequency = _check_frequency(row.cells[self.frequency_index])
        if self.name_index is not None:
            with report_errors(self.diagnostics):
                name = self.read_rule_name(row.cells[self.name_index], number)
        if math.prod(map(len, alternatives)) > MAX_ALTERNATIVES:
            message = f"this row offers more than {MAX_ALTERNATIVES} results"
            self.diagnostics.add_error(row.span, message, "offer fewer alternatives")
        if self.diagnostics.failure_count > failures_before:
            return None
        results = tuple(itertools.product(*alternatives))
        return Rule(number, (), results, row.span, frequency, name, row.comment), cells

    def read_rule_name(self, cell: syntax.Cell, number: int) -> str:
        match cell.tests:
            case ():
                return ""
            case (syntax.Value(_, name),) if cell.kind == "list":
                if (
                    name
                    and (first_number := self.rule_numbers.setdefault(name, number))
                    != number
                ):
                    message = f"rule {first_number} is already called `{name}`"
                    raise CompileError(cell.span, message, "rename one of them")
                return name
        hint = "write one word, or put the name in quotes"
        raise CompileError(cell.span, "this is not the name of a rule", hint)

    def read_input_cells(self, row: syntax.Row) -> Cells:
        """Check the input cells of `row`.

        Constant cells come first, since they can exclude null for the computed cells.
        """
        constant_cells: dict[Variable, IntervalSet] = {}
        computed_cells = []
        for index, column in self.columns:
            cell = row.cells[index]
            key = (index, self.diagnostics.source.get_excerpt(cell.span))
            if key not in self.constant_cell_cache and not column.non_null_requirements:
                if self.computed.is_constant_cell(cell, column.type):
                    with report_errors(self.diagnostics):
                        self.constant_cell_cache[key] = check_constant_cell(
                            cell, column.type
                        )
                    if key not in self.constant_cell_cache:  # each use is reported
                        constant_cells[column] = ALL_VALUES
                        continue
            if key in self.constant_cell_cache:
                constant_cells[column] = self.constant_cell_cache[key]
            else:
                computed_cells.append((cell, column))
        cells = dict(constant_cells)
        for cell, column in computed_cells:
            with report_errors(self.diagnostics):
                if not is_wildcard(cell):
                    tests = self.computed.check_input_cell(cell, column, constant_cells)
                    for tested, values in tests.items():
                        cells[tested] = cells.get(tested, ALL_VALUES) & values
        return cells

    def read_alternatives(
        self, cell: syntax.Cell, output: Output, cells: Cells, rule_number: int
    ) -> list[Scalar | Variable]:
        values = [test for test in cell.tests if isinstance(test, syntax.Expression)]
        if cell.kind == "or":
            if self.policy not in (HitPolicy.UNIQUE, HitPolicy.ANY, HitPolicy.FIRST):
                message = f"under `{self.policy}` a rule gives exactly one result"
                raise CompileError(cell.span, message, "keep one of the alternatives")
        elif (
            cell.kind == "not"
            and output.type.kind == TypeKind.BOOL
            and len(values) == len(cell.tests) == 1
        ):
            values = [syntax.Unary("not", values[0], cell.span)]
        elif cell.kind != "list" or len(values) != 1 or len(cell.tests) != 1:
            hint = "write one value, or `a or b` if either will do"
            if cell.kind == "list" and output.type.numeric:
                hint += "; write a number as 12000 or 0.5"
            raise CompileError(cell.span, f"`{output.name}` is an output", hint)
        results = [
            self.read_result(value, output, cells, rule_number) for value in values
        ]
        if (
            len(results) > 1
            and output.type.kind == TypeKind.BOOL
            and get_output_variables([tuple(results)])
        ):
            message = "`or` here offers a choice: the table may give either value"
            hint = "for true when either is, put it in parentheses"
            self.diagnostics.add_warning(cell.span, message, hint)
        return results

    def read_result(
        self,
        node: syntax.Expression,
        output: Output,
        cells: Cells,
        rule_number: int | None,
    ) -> Scalar | Variable:
        if isinstance(node, syntax.Value):
            is_choice = node.text in output.type.choices
            if is_choice or self.computed.checker.is_literal(node):
                return check_literal_in_domain(node, output.type)
        result = self.computed.check_output_cell(node, output, cells, rule_number)
        if isinstance(result, Variable) and output.ranking:
            if self.policy in RANKING_POLICIES:
                message = f"`{self.policy}` ranks this output, so it must be a constant"
                raise CompileError(node.span, message, "write a value")
        return result

    def read_default(self, setting: syntax.Setting, table: Table) -> Result:
        outputs = get_result_outputs(table)
        values: Sequence[syntax.Expression] = setting.arguments
        if len(values) != len(outputs):
            values = setting.expressions or values
        if is_null(values):
            return ()
        check_count(
            values, [output.name for output in outputs], setting.span, "default"
        )
        return tuple(
            self.read_result(value, output, {}, None)
            for value, output in zip(values, outputs, strict=True)
        )


def _check_frequency(cell: syntax.Cell) -> Fraction:
    match cell:
        case syntax.Cell("list", (syntax.Value("number", text),)) if text[0] != "-":
            return Fraction(text)
    hint = "give a count or a share, 0 or more"
    raise CompileError(cell.span, "this is not a frequency", hint)
