"""Checks a table's `input`, `output` and `let` lines."""

from fractions import Fraction
from typing import NamedTuple

from treewright.compiler.check.body import Body
from treewright.compiler.check.cells import (
    read_cost,
    report_errors,
)
from treewright.compiler.check.derived_variables import make_derived_variable
from treewright.compiler.check.expressions import ExpressionChecker
from treewright.compiler.check.scope import (
    Scope,
    normalize_identifier,
)
from treewright.compiler.check.types import check_column_names, check_type, get_ranking
from treewright.compiler.ir.nodes import (
    Output,
    Variable,
)
from treewright.compiler.ir.types import (
    Type,
)
from treewright.compiler.syntax import nodes as syntax
from treewright.compiler.syntax.syntax_errors import CompileError

MAX_COLUMNS = 250  # inputs, lets and outputs together


class Columns(NamedTuple):
    """Keyed by normalized name. A value is None if its declaration has an error."""

    inputs: dict[str, Variable | None]  # parameters, lets, then the header's fields
    outputs: dict[str, Output | None]


def read_columns(body: Body, scope: Scope) -> Columns:
    diagnostics = scope.diagnostics
    lines = [
        *body.get_all(syntax.Column, "input"),
        *body.get_all(syntax.Column, "output"),
    ]
    lets = body.get_all(syntax.Let)
    names = [
        *(name for line in lines for name in line.names),
        *(let.name for let in lets),
    ]
    if len(names) > MAX_COLUMNS:
        message = f"a table has at most {MAX_COLUMNS} inputs, lets and outputs"
        diagnostics.add_error(names[MAX_COLUMNS].span, message, "split it into several")
        diagnostics.raise_on_errors()
    check_column_names(sorted(names, key=lambda name: name.span), diagnostics)

    columns = Columns({}, {})
    for line in lines:
        keys = {normalize_identifier(name.text): name for name in line.names}
        placeholders = dict.fromkeys(keys)
        (columns.inputs if line.keyword == "input" else columns.outputs).update(
            placeholders
        )
        with report_errors(diagnostics):
            for key, name in keys.items():
                value_type = check_type(line, name, scope)
                if line.keyword == "input":
                    columns.inputs[key] = _make_input(line, name, value_type)
                else:
                    columns.outputs[key] = _make_output(line, name, value_type)
    checker = ExpressionChecker(columns.inputs, scope)
    for let in lets:
        columns.inputs[normalize_identifier(let.name.text)] = check_let(
            let, checker, can_assume_non_null=True
        )
    return columns


def _make_input(line: syntax.Column, name: syntax.Value, value_type: Type) -> Variable:
    if line.is_async and not line.lazy:
        message = "only a lazy input can be async"
        raise CompileError(line.span, message, "write `async lazy`")
    cost = read_cost(line.cost) if line.cost else Fraction(1)
    return Variable(
        name.text, value_type, name.span, cost, line.lazy, is_async=line.is_async
    )


def _make_output(line: syntax.Column, name: syntax.Value, value_type: Type) -> Output:
    if value_type.element_type.fields:
        message = f"an output cannot hold a record, as `{line.type.text}` does"
        raise CompileError(line.type.span, message, "give each field an output")
    return Output(name.text, value_type, get_ranking(line, value_type))


def check_let(
    let: syntax.Let, checker: ExpressionChecker, can_assume_non_null: bool = False
) -> Variable | None:
    """Return the variable that `let` defines, or None after reporting its error.

    With `can_assume_non_null`, a row's cells must exclude the nulls that it cannot take.
    """
    with report_errors(checker.scope.diagnostics):
        value, non_null_requirements = checker.check_with_null_guards(
            lambda guarded: guarded.check(let.expression), lambda _: can_assume_non_null
        )
        cost = read_cost(let.cost) if let.cost else None
        return make_derived_variable(
            let.name.text,
            value,
            let.name.span,
            cost,
            non_null_requirements=non_null_requirements,
        )
    return None
