"""Decides how each field of a record is read. A field has no local of its own.

It is a plain path, `order.coupon.code`, where mypy knows that no record on that path is
null. Elsewhere its reference is deferred, and each such record is checked as it is read.
"""

from collections.abc import Iterable
from dataclasses import replace

from treewright.compiler.ir.expressions import iter_implied_domains, map_references
from treewright.compiler.ir.nodes import (
    Aggregate,
    Call,
    Condition,
    Constant,
    Expression,
    Operation,
    Variable,
    VariableRef,
)
from treewright.compiler.ir.operators import Operator


def list_optional_owners(variable: Variable) -> list[Variable]:
    """Return the optional records on the path to `variable`, the outermost first."""
    if not (owner := variable.owner):
        return []
    return list_optional_owners(owner) + ([owner] if owner.type.optional else [])


def defer_field(reference: VariableRef) -> VariableRef:
    is_narrowed = reference.variable.type.optional and not reference.type.optional
    return replace(reference, deferred=True, assumed=is_narrowed)


def defer_unguarded_fields(
    expression: Expression, non_null_variables: frozenset[Variable]
) -> Expression:
    """Defer each field that needs more than `non_null_variables` and its own guards."""

    def visit(
        operand: Expression, guards: Iterable[Expression] = (), truth: bool = True
    ) -> Expression:
        guarded_variables = (
            variable
            for guard in guards
            for variable, values in iter_implied_domains(guard, truth)
            if not values.has_null
        )
        return defer_unguarded_fields(
            operand, non_null_variables.union(guarded_variables)
        )

    def defer_if_unguarded(reference: VariableRef) -> VariableRef:
        if non_null_variables.issuperset(list_optional_owners(reference.variable)):
            return reference
        return defer_field(reference)

    match expression:
        case Constant() | VariableRef() | Condition():
            return map_references(expression, defer_if_unguarded)
        case Operation(Operator.AND | Operator.OR as operator, terms):
            operands = [
                visit(term, terms[:index], operator == Operator.AND)
                for index, term in enumerate(terms)
            ]
        case Operation(Operator.CONDITIONAL, (if_true, condition, if_false)):
            operands = [
                visit(if_true, [condition]),
                visit(condition),
                visit(if_false, [condition], truth=False),
            ]
        case Aggregate(_, _, (source, condition, element)):
            operands = [visit(source), visit(condition), visit(element, [condition])]
        case Call(table, arguments):
            operands = [
                map_references(a, _defer_in_lambda) if p.lazy else visit(a)
                for a, p in zip(arguments, table.parameters, strict=True)
            ]
        case _:
            operands = list(map(visit, expression.operands))
    return replace(expression, operands=tuple(operands))


def _defer_in_lambda(reference: VariableRef) -> VariableRef:
    """mypy does not carry the narrowing of an attribute into a lambda."""
    variable = reference.variable
    if list_optional_owners(variable) or (variable.owner and variable.type.optional):
        return defer_field(reference)
    return reference
