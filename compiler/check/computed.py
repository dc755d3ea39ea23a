"""Computed cells: those that name a variable or hold a formula.

Each becomes an inline variable, so that the left table is checked as the right one.

| fare   | euros   |        | fare | fare > cap | euros   |
| > cap  | cap * 2 |        | -    | true       | cap * 2 |
| <= cap | fare    |        | -    | false      | fare    |

A constant cell on a field of an optional record tests a let instead, which is null
where the record is.
"""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from treewright.compiler.check import operators
from treewright.compiler.check.cells import (
    check_constant_cell,
    expand_comparisons,
    reject_commas_in_numbers,
)
from treewright.compiler.check.derived_variables import (
    make_derived_variable,
    make_non_null_test,
    make_nullable_field,
)
from treewright.compiler.check.expressions import ExpressionChecker, UndeclaredNameError
from treewright.compiler.ir.expressions import (
    iter_implied_domains,
    make_structural_key,
    negate,
)
from treewright.compiler.ir.intervals import ALL_VALUES, NOT_NULL, IntervalSet
from treewright.compiler.ir.nodes import (
    Condition,
    Constant,
    Expression,
    Output,
    Rule,
    Variable,
    VariableRef,
    make_bool_op,
    make_membership_test,
)
from treewright.compiler.ir.operators import EQUALITIES, MATCHES, Operator
from treewright.compiler.ir.printing import format_expression
from treewright.compiler.ir.types import Scalar, Type, TypeKind
from treewright.compiler.syntax import nodes as syntax
from treewright.compiler.syntax.diagnostics import Span
from treewright.compiler.syntax.syntax_errors import (
    CompileError,
    reject_ambiguous_expression,
)
from treewright.runtime.io.tabular import cell_parsing

MAX_COMPUTED_CELLS = 1000  # distinct input cells in one table

Cells = Mapping[Variable, IntervalSet]


class UnprovedResult(NamedTuple):
    """An output cell whose inferred range exceeds the domain of `output`."""

    variable: Variable
    output: Output
    span: Span
    rule_number: int | None  # None in the default


def fill_rule_cells(rule: Rule, cells: Cells, columns: Sequence[Variable]) -> Rule:
    """Return `rule` with a cell for each of `columns`; those not in `cells` match all."""
    return rule._replace(
        cells=tuple([cells.get(column, ALL_VALUES) for column in columns])
    )


class ComputedColumns:
    """A bool column for each distinct test. A test and its negation share one."""

    def __init__(self) -> None:
        self.columns: list[Variable] = []
        self._columns_by_key: dict[Hashable, tuple[Variable, IntervalSet]] = {}

    def get_or_add_column(
        self, test: Expression, span: Span
    ) -> tuple[Variable, IntervalSet]:
        """Return the column for `test`, and the column's values where `test` is true."""
        if make_structural_key(test) not in self._columns_by_key:
            if len(self.columns) == MAX_COMPUTED_CELLS:
                message = f"at most {MAX_COMPUTED_CELLS:,} different cells may compute"
                raise CompileError(span, message, "split the table")
            column = make_derived_variable(
                format_expression(test), test, span, inline=True
            )
            self.columns.append(column)
            for truth, polarity_test in ((False, negate(test)), (True, test)):
                self._columns_by_key[make_structural_key(polarity_test)] = (
                    column,
                    IntervalSet.from_ordinals([truth]),
                )
        return self._columns_by_key[make_structural_key(test)]


class ComputedCellChecker(ComputedColumns):
    """Checks the cells of a `table` that are not constants."""

    def __init__(self, checker: ExpressionChecker) -> None:
        super().__init__()
        self.checker = checker
        self.source = checker.scope.diagnostics.source
        self.unproved_results: list[UnprovedResult] = []
        self._results: dict[Hashable, Variable] = {}
        # The range column of each field of an optional record.
        self.nullable_fields: dict[Variable, Variable] = {}

    def is_constant_cell(self, cell: syntax.Cell, column_type: Type) -> bool:
        return all(self._is_constant_test(test, column_type) for test in cell.tests)

    def _is_constant_test(self, test: syntax.Test, column_type: Type) -> bool:
        """Return whether `test` has only literals. A choice hides a variable's name."""
        return all(
            operator not in MATCHES
            and isinstance(end, syntax.Value)
            and (
                self.checker.is_literal(end)
                or end.text in column_type.choices
                or (
                    column_type.kind == TypeKind.BOOL
                    and cell_parsing.is_boolean(end.text)
                )
            )
            for operator, end in expand_comparisons(test)
        )

    @contextmanager
    def _explain_unquoted_text(self, span: Span) -> Iterator[None]:
        """Report `self-employed` as text without quotes, rather than as a subtraction."""
        try:
            yield
        except UndeclaredNameError:
            reject_ambiguous_expression(self.source.get_excerpt(span), span)
            raise

    def check_input_cell(
        self, cell: syntax.Cell, column: Variable, constant_cells: Cells
    ) -> Cells:
        """Return each variable that `cell` tests, with the values that match.

        `constant_cells` are those of the same row, which may exclude null.
        """
        if cell.kind == "or":
            check_constant_cell(cell, column.type)
        reject_commas_in_numbers(cell, column.type)
        # A cell on a field of an optional record matches only if the record is there.
        owners = column.non_null_requirements if column.owner else frozenset()
        is_scalar = not (column.type.fields or column.type.item)
        if owners and is_scalar and self.is_constant_cell(cell, column.type):
            return self._check_field_cell(cell, column)

        def check(checker: ExpressionChecker) -> Expression:
            tests = (self._check_test(test, column, checker) for test in cell.tests)
            matches = make_bool_op(Operator.OR, tests)
            return negate(matches) if cell.kind == "not" else matches

        test, non_null_requirements = self.checker.check_with_null_guards(
            check,
            lambda variable: variable in owners
            or _excludes_null(constant_cells, variable),
        )
        if non_null_requirements:
            # The tree may reach this test before the cells that guard it.
            guard = make_non_null_test(non_null_requirements)
            test = make_bool_op(
                Operator.AND, [guard, check(self.checker.assume(guard, True))]
            )
        if isinstance(test, Condition) and test.subject.variable is column:
            return {column: test.values}
        if isinstance(test, Constant):
            return {column: ALL_VALUES if test.value else IntervalSet()}
        return dict([self.get_or_add_column(test, cell.span)])

    def _check_field_cell(self, cell: syntax.Cell, field: Variable) -> Cells:
        """Check a constant `cell` on a field of an optional record."""
        values = check_constant_cell(cell, field.type)
        if field not in self.nullable_fields:
            self.nullable_fields[field] = make_nullable_field(field)
        column = self.nullable_fields[field]
        if not (field.type.optional and values.has_null):
            return {column: values & NOT_NULL}
        # `column` is also null where the record is, and `cell` does not match there.
        guard = make_non_null_test(field.non_null_requirements)
        guard_column, guard_values = self.get_or_add_column(guard, cell.span)
        return {column: values, guard_column: guard_values}

    def _check_test(
        self, test: syntax.Test, column: Variable, checker: ExpressionChecker
    ) -> Expression:
        column_type = column.type
        name = syntax.Value("word", column.name, test.span)
        if self._is_constant_test(test, column_type):
            values = check_constant_cell(
                syntax.Cell("list", (test,), test.span), column_type
            )
            return make_membership_test(
                checker.make_reference(column, test.span), values
            )
        if isinstance(test, syntax.Unary | syntax.Items) and not column_type.item:
            if column_type.kind != TypeKind.BOOL:
                reject_ambiguous_expression(
                    self.source.get_excerpt(test.span), test.span
                )
        if isinstance(test, syntax.Items) and not column_type.item:
            raise CompileError(
                test.span, f"`{column.name}` is not a list", "remove `[ ]`"
            )
        with self._explain_unquoted_text(test.span):
            if not isinstance(test, syntax.Comparison | syntax.Range):
                if (
                    column_type.kind != TypeKind.BOOL
                    and checker.check(test, column_type).type.kind == TypeKind.BOOL
                ):
                    return checker.check_condition(test)
            elif (
                column_type.optional
                and expand_comparisons(test)[0][0] not in EQUALITIES
            ):
                guard = make_membership_test(
                    checker.make_reference(column, test.span), NOT_NULL
                )
                comparison = checker.assume(guard, True).check_test(test, name)
                return make_bool_op(Operator.AND, [guard, comparison])
            return checker.check_test(test, name)

    def check_output_cell(
        self,
        node: syntax.Expression,
        output: Output,
        cells: Cells,
        rule_number: int | None,
    ) -> Scalar | Variable:
        """Return the value of the output cell `node`, in a row with the input `cells`."""
        expected_type = output.type
        domains = self._infer_domains(cells)

        def check(checker: ExpressionChecker) -> Expression:
            with self._explain_unquoted_text(node.span):
                actual = checker.coerce(node, expected_type, f"`{output.name}`")
            return operators.fold_constant(actual, node.span)

        value, non_null_requirements = self.checker.check_with_null_guards(
            check, lambda variable: _excludes_null(domains, variable)
        )
        may_exceed = value.type.may_exceed(expected_type)
        if isinstance(value, Constant):
            if may_exceed:
                text = self.source.get_excerpt(node.span)
                message = f"`{text}` is outside the domain of `{output.name}`"
                raise CompileError(node.span, message, "widen that domain")
            return value.value
        result = self._get_result_variable(value, node.span, non_null_requirements)
        if may_exceed:
            tests = [
                make_membership_test(variable.reference, values)
                for variable, values in domains.items()
            ]
            narrowed = check(
                self.checker.assume(make_bool_op(Operator.AND, tests), True)
            )
            if narrowed.type.may_exceed(expected_type):
                self.unproved_results.append(
                    UnprovedResult(result, output, node.span, rule_number)
                )
        return result

    def _get_result_variable(
        self, value: Expression, span: Span, non_null_requirements: frozenset[Variable]
    ) -> Variable:
        if isinstance(value, VariableRef) and not value.assumed:
            return value.variable
        result = make_derived_variable(
            self.source.get_unwrapped_excerpt(span),
            value,
            span,
            inline=True,
            non_null_requirements=non_null_requirements,
        )
        return self._results.setdefault(make_structural_key(value), result)

    def _infer_domains(self, cells: Cells) -> Cells:
        """Return the possible values of each named variable, given that `cells` match."""
        fields = {column: field for field, column in self.nullable_fields.items()}
        domains: dict[Variable, IntervalSet] = {}
        for column, values in cells.items():
            implied = [(column, values)]
            if field := fields.get(column):
                guard = make_non_null_test(field.non_null_requirements)
                implied = [*iter_implied_domains(guard, True), (field, values)]
            elif column.inline and column.definition:
                implied = list(iter_implied_domains(column.definition, True in values))
            for variable, possible in implied:
                domains[variable] = domains.get(variable, ALL_VALUES) & possible
        return domains


def _excludes_null(cells: Cells, variable: Variable) -> bool:
    return not cells.get(variable, ALL_VALUES).has_null
