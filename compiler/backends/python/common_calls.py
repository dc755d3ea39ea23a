"""Common subexpression elimination for calls of tables and classifiers."""

from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import replace

from treewright.compiler.ir.expressions import (
    list_unconditional_operands,
    make_structural_key,
)
from treewright.compiler.ir.nodes import (
    Call,
    Condition,
    Constant,
    Expression,
    Table,
    Variable,
    VariableRef,
    walk,
)


def extract_common_calls(table: Table) -> dict[Variable, Expression]:
    """Return the definition of each let and computed cell, with repeated calls shared.

    Each call that two formulas always make, or one makes twice, becomes a new lazy
    variable. The result is in dependency order.
    """
    definitions = {
        variable: variable.definition
        for variable in table.derived
        if variable.definition
    }
    while calls := _find_repeated_calls(definitions):
        definitions = _extract_calls(definitions, calls)
    return definitions


def _find_repeated_calls(definitions: dict[Variable, Expression]) -> set[Hashable]:
    """Return the keys of the repeated calls that are inside no other repeated call."""
    calls = [call for d in definitions.values() for call in _iter_movable_calls(d)]
    counts = Counter(map(make_structural_key, calls))
    repeated = {key for key, count in counts.items() if count > 1}
    return repeated - {
        make_structural_key(inner)
        for call in calls
        if make_structural_key(call) in repeated
        for operand in call.operands
        for inner in _iter_movable_calls(operand)
    }


def _iter_movable_calls(expression: Expression) -> Iterator[Call]:
    """Yield the calls that `expression` always makes, and that rely on no guard."""
    if isinstance(expression, Call) and _is_unguarded(expression):
        yield expression
    for operand in list_unconditional_operands(expression):
        yield from _iter_movable_calls(operand)


def _is_unguarded(call: Call) -> bool:
    return all(
        node.type == node.variable.type and not node.variable.non_null_requirements
        for node in walk(call)
        if isinstance(node, VariableRef)
    )


def _extract_calls(
    definitions: dict[Variable, Expression], keys: set[Hashable]
) -> dict[Variable, Expression]:
    rewritten: dict[Variable, Expression] = {}
    variables: dict[Hashable, Variable] = {}

    def rewrite(expression: Expression, owner: Variable | None = None) -> Expression:
        """`owner` is the variable that `expression` defines, if any."""
        if isinstance(expression, Constant | VariableRef | Condition):
            return expression
        is_movable = isinstance(expression, Call) and _is_unguarded(expression)
        key = make_structural_key(expression) if is_movable else None
        if key in variables:
            return variables[key].reference
        if isinstance(expression, Call) and key in keys:
            if owner and not owner.inline:  # a let already names it
                variables[key] = owner
                return expression
            name = f"{expression.table.declaration.name.text}_result"
            variable = Variable(name, expression.type, lazy=True, definition=expression)
            variables[key] = variable
            rewritten[variable] = expression
            return variable.reference
        unconditional = list_unconditional_operands(expression)
        operands = tuple(
            rewrite(operand) if operand in unconditional else operand
            for operand in expression.operands
        )
        return replace(expression, operands=operands)

    for variable, definition in definitions.items():
        rewritten[variable] = rewrite(definition, variable)
    return rewritten
