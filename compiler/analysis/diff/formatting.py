"""Formats a box as a condition, with the names that the spec gives its constants."""

import re
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace

from treewright.compiler.analysis.diff.search import Box
from treewright.compiler.analysis.diff.variables import TRUE, FailureVariable
from treewright.compiler.backends.python.spec_constants import SpecConstants
from treewright.compiler.ir.expressions import make_structural_key, negate
from treewright.compiler.ir.intervals import NOT_NULL, IntervalSet
from treewright.compiler.ir.nodes import (
    Condition,
    Constant,
    Expression,
    Operation,
    Variable,
    list_variables,
    walk,
)
from treewright.compiler.ir.operators import MIRRORED, Operator
from treewright.compiler.ir.printing import format_expression, get_cell_connector
from treewright.compiler.ir.types import BOOL, Scalar, Type, TypeKind

_INCLUSIVE_COMPARISONS = (Operator.LESS_EQUAL, Operator.GREATER_EQUAL)
# A quoted string, or a number, date or word. The `..` of a range is not matched.
_LITERAL = re.compile(r'"(?:\\.|[^"\\])*"|[\w:+-]+(?:\.\d\w*)?')


def format_box(box: Box, constants: Sequence[SpecConstants] = ()) -> str:
    """Format `box`. `constants` are those of each version of the table."""
    tests = (
        _format_test(variable, values, constants)
        for variable, values in _merge_comparisons(box).items()
    )
    return " and ".join(tests) or "always"


def _merge_comparisons(box: Box) -> Box:
    """Replace the computed cells `a <= b` and `a >= b` with `a == b`."""
    merged = dict(box)
    variables_by_test: dict[Hashable, Variable] = {}
    for variable, values in box.items():
        test = variable.definition
        if not (variable.inline and test and test.type.kind == TypeKind.BOOL):
            continue
        test = test if True in values else negate(test)
        if isinstance(test, Operation) and test.operator in _INCLUSIVE_COMPARISONS:
            variables_by_test[make_structural_key(test)] = variable
            converse = replace(test, operator=MIRRORED[test.operator])
            if other := variables_by_test.pop(make_structural_key(converse), None):
                equality = replace(test, operator=Operator.EQUAL)
                replacement = Variable("", BOOL, definition=equality, inline=True)
                merged = {
                    (replacement if key is other else key): (
                        TRUE if key is other else part
                    )
                    for key, part in merged.items()
                    if key is not variable
                }
    return merged


def format_case(example: Mapping[str, str]) -> str:
    return ", ".join(f"{name} = {text}" for name, text in example.items()) or "always"


def format_value(
    value_type: Type, value: Scalar, constants: Sequence[SpecConstants]
) -> str:
    """Return the name of `value` if every version gives it that name, or its literal."""
    matches = {version.find_constant(value) for version in constants}
    if len(matches) == 1 and (constant := matches.pop()):
        return constant.name
    return value_type.format_literal(value)


def _format_test(
    variable: Variable, values: IntervalSet, constants: Sequence[SpecConstants]
) -> str:
    value_type = variable.type
    if isinstance(variable, FailureVariable):
        return f"{variable.subject.name} {'fails' if True in values else 'has a value'}"
    if variable.inline and variable.definition and value_type.kind == TypeKind.BOOL:
        test = _remove_null_guards(variable.definition)
        if True not in values:
            # `x > y` is not the negation of `x <= y` where either may be null.
            is_guarded = test is not variable.definition
            test = (
                Operation(Operator.NOT, (test,), BOOL) if is_guarded else negate(test)
            )
        literals = (node for node in walk(test) if isinstance(node, Constant))
        text = _substitute_names(format_expression(test), literals, constants)
        is_disjunction = isinstance(test, Operation) and test.operator == Operator.OR
        return f"({text})" if is_disjunction else text
    domain = value_type.restrict(values).domain
    intervals = list(domain.iter_intervals())
    if len(intervals) == 1 and value_type.is_singleton(intervals[0]):
        values = domain
    elif value_type.ordered and value_type.discrete:
        values = _move_bounds_to_constants(value_type, values, constants)
    cell = value_type.format_set(values)
    subject = variable.name + get_cell_connector(cell)
    members, is_complement = value_type.enumerate_values(values) or ([], False)
    if members:
        text = ", ".join(_format_members(value_type, members, constants))
        return subject + (f"not({text})" if is_complement else text)
    bounds = (
        Constant(value_type.from_ordinal(ordinal), value_type)
        for ordinal, _ in values.bounds
        if value_type.ordered
    )
    return subject + _substitute_names(cell, bounds, constants)


def _remove_null_guards(test: Expression) -> Expression:
    """Return a computed cell as it is written, without the guards that it implies."""
    match test:
        case Operation(Operator.AND, (*guards, last)) if all(
            isinstance(guard, Condition)
            and guard.values == NOT_NULL
            and guard.subject.variable in list_variables(last)
            for guard in guards
        ):
            return last
    return test


def _move_bounds_to_constants(
    value_type: Type, values: IntervalSet, constants: Sequence[SpecConstants]
) -> IntervalSet:
    """Rewrite `< 5001` as `<= 5000` where only the latter value has a name."""

    def is_named(ordinal: int) -> bool:
        return ordinal in value_type.domain and any(
            version.find_constant(value_type.from_ordinal(ordinal))
            for version in constants
        )

    bounds = (
        (
            (ordinal - 1, True)
            if not is_above and is_named(ordinal - 1) and not is_named(ordinal)
            else (ordinal, is_above)
        )
        for ordinal, is_above in values.bounds
    )
    return values._replace(bounds=tuple(bounds))


def _format_members(
    value_type: Type, members: Sequence[Scalar], constants: Sequence[SpecConstants]
) -> list[str]:
    """Format `members`, with the name of each list that is the same in every version."""
    partitions = [version.partition_by_lists(members)[0] for version in constants]
    lists = {
        name: items
        for partition in partitions
        for name, items in partition.items()
        if all(other.get(name) == items for other in partitions)
    }
    named_members = {item for items in lists.values() for item in items}
    return [
        *lists,
        *(
            format_value(value_type, member, constants)
            for member in members
            if member not in named_members
        ),
    ]


def _substitute_names(
    text: str, literals: Iterable[Constant], constants: Sequence[SpecConstants]
) -> str:
    names = {
        format_expression(literal): format_value(literal.type, literal.value, constants)
        for literal in literals
    }
    return _LITERAL.sub(lambda match: names.get(match[0], match[0]), text)
