"""Type-checks a table's `assert` lines, in which each output is a call of the table."""

from collections.abc import Iterable, Sequence

from treewright.compiler.analysis.smt.formulas import (
    make_self_calls,
)
from treewright.compiler.check.cells import report_errors
from treewright.compiler.check.expressions import ExpressionChecker
from treewright.compiler.check.scope import Scope, normalize_identifier
from treewright.compiler.ir.nodes import (
    Assertion,
    Expression,
    Invariant,
    Monotonicity,
    Table,
    Variable,
    VariableRef,
    make_field_access,
)
from treewright.compiler.ir.policies import HitPolicy
from treewright.compiler.ir.printing import format_type
from treewright.compiler.ir.types import Type, TypeKind
from treewright.compiler.syntax import nodes as syntax
from treewright.compiler.syntax.diagnostics import Span, make_spelling_hint
from treewright.compiler.syntax.syntax_errors import CompileError


def check_assertions(
    nodes: Iterable[syntax.Assert], table: Table, scope: Scope
) -> tuple[Assertion, ...]:
    checker = _ClaimChecker(table, scope)
    assertions = []
    for node in nodes:
        with report_errors(scope.diagnostics):
            text = scope.diagnostics.source.get_excerpt(node.span)
            claim = checker.check_claim(node)
            assertions.append(Assertion(claim, checker.outputs, text, node.span))
    return tuple(assertions)


class _ClaimChecker:
    def __init__(self, table: Table, scope: Scope) -> None:
        self.table = table
        self.source = scope.diagnostics.source
        self.outputs = tuple(_define_outputs(table))
        variables = {
            normalize_identifier(variable.name): variable
            for variable in (*self.outputs, *table.parameters, *table.lets)
        }
        if table.policy == HitPolicy.COLLECT_COUNT:  # the name that `run` gives it
            variables.setdefault("count", self.outputs[0])
        self.checker = ExpressionChecker(variables, scope)

    def check_claim(self, node: syntax.Assert) -> Invariant | Monotonicity:
        for output in self.outputs:
            if output.type.item and (
                output.type.item.optional or output.type.item.item
            ):
                message = (
                    f"an assertion takes `{output.name}` as the list of its results, "
                    "and a list cannot hold nulls or lists"
                )
                raise CompileError(node.span, message, "change the output's type")
        if node.input is None:
            return Invariant(self.checker.check_condition(node.expression))
        value, non_null_requirements = self.checker.check_with_null_guards(
            lambda checker: checker.check(node.expression), lambda _: True
        )
        text = " ".join(self.source.get_excerpt(node.expression.span).split())
        _require_order(text, value.type, node.expression.span)
        subject = Variable(
            text,
            value.type,
            definition=value,
            non_null_requirements=non_null_requirements,
        )
        parameter = self._find_parameter(node.input)
        _require_order(parameter.name, parameter.type, node.input.span)
        return Monotonicity(subject, parameter, node.direction == "increases")

    def _find_parameter(self, node: syntax.Expression) -> Variable:
        """Return the input that `node` names, or the field of a non-optional input."""
        text = self.source.get_excerpt(node.span)
        variable = self.checker.variables.get(normalize_identifier(text))
        if isinstance(node, syntax.Member):
            field = self.checker.check(node)
            variable = field.variable if isinstance(field, VariableRef) else None
        if variable is None or not variable.is_independent:
            message = f"`{text}` is not an input of `{self.table.name}`"
            names = (parameter.name for parameter in self.table.parameters)
            raise CompileError(node.span, message, make_spelling_hint(text, names))
        return variable


def _require_order(text: str, value_type: Type, span: Span) -> None:
    if not (value_type.ordered or value_type.kind == TypeKind.BOOL):
        message = f"`{text}` is {format_type(value_type)}, which has no order"
        raise CompileError(span, message, "use a number, a date, a time or a bool")


def _define_outputs(table: Table) -> list[Variable]:
    """Return a variable for each output, defined by a call of `table` on its own inputs."""
    values: Sequence[Expression] = make_self_calls(table)
    if fields := values[0].type.fields:
        values = [make_field_access(values[0], index) for index in range(len(fields))]
    return [
        Variable(output.name, value.type, definition=value)
        for output, value in zip(table.outputs, values, strict=False)
    ]
