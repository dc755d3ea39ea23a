"""Merges the computed cells that differ only in a constant into one ordered column.

    x < 2 * k    x < 5 * k    become    t < 2    t < 5

With `k >= 0`, each of those tests implies the next, so some value `t` gives them all the
same truth values. The bitset search then sees such implications without the solver. They
need only monotonicity, so rounding does not affect them.
"""

import math
from collections import defaultdict
from collections.abc import Hashable
from dataclasses import replace
from datetime import timedelta
from decimal import Decimal
from typing import NamedTuple

from treewright.compiler.ir.expressions import make_comparison_set, make_structural_key
from treewright.compiler.ir.intervals import ALL_VALUES, IntervalSet, Ordinal
from treewright.compiler.ir.nodes import (
    Constant,
    Expression,
    Operation,
    Table,
    Variable,
)
from treewright.compiler.ir.operators import MIRRORED, ORDERINGS, Operator
from treewright.compiler.ir.types import DECIMAL

_NEGATIVE_NUMBERS = make_comparison_set(Operator.LESS, 0)


class _Member(NamedTuple):
    """A test that is true where the column of its `family` is in `values`."""

    family: Hashable
    values: IntervalSet


def merge_cell_families(table: Table) -> Table:
    """Return `table` with one column for each family, or `table` itself if it has none.

    Every case of `table` has a case there that matches the same rules. The new columns
    have no definition, so the result serves only the bitset search.
    """
    members = [
        _find_member(column.definition) if column.inline else None
        for column in table.columns
    ]
    if not any(members):
        return table
    kept_indices = [index for index, member in enumerate(members) if not member]
    families = dict.fromkeys(member.family for member in members if member)
    rules = []
    for rule in table.rules:
        merged: defaultdict[Hashable, IntervalSet] = defaultdict(lambda: ALL_VALUES)
        for member, cell in zip(members, rule.cells, strict=True):
            if member and cell != ALL_VALUES:
                sides = [(False, ~member.values), (True, member.values)]
                merged[member.family] &= IntervalSet.union(
                    [values for truth, values in sides if truth in cell]
                )
        cells = [rule.cells[index] for index in kept_indices]
        rules.append(
            rule._replace(cells=(*cells, *(merged[family] for family in families)))
        )
    columns = [table.columns[index] for index in kept_indices]
    columns += (Variable("", DECIMAL) for _ in families)
    return replace(table, columns=tuple(columns), rules=tuple(rules))


def _find_member(test: Expression | None) -> _Member | None:
    match test:
        case Operation(Operator.NOT, (operand,)) if member := _find_member(operand):
            return member._replace(values=~member.values)
        case Operation(Operator.AND | Operator.OR as operator, operands):
            members = [member for member in map(_find_member, operands) if member]
            if (
                len(members) < len(operands)
                or len({member.family for member in members}) > 1
            ):
                return None
            if operator == Operator.OR:
                values = IntervalSet.union([member.values for member in members])
            else:
                values = ~IntervalSet.union([~member.values for member in members])
            return members[0]._replace(values=values)
        case Operation(
            Operator.STARTS_WITH | Operator.ENDS_WITH as operator,
            (subject, Constant(str(affix))),
        ):
            step = 1 if operator == Operator.STARTS_WITH else -1
            codes = tuple(map(ord, affix[::step]))
            values = IntervalSet.from_bounds(
                (codes, False), ((*codes, math.inf), False)
            )
            return _Member((operator, make_structural_key(subject)), values)
        case Operation(operator, (left, right)) if operator in ORDERINGS:
            return _find_threshold(operator, left, right) or _find_threshold(
                MIRRORED[operator], right, left
            )
    return None


def _find_threshold(
    operator: Operator, subject: Expression, bound: Expression
) -> _Member | None:
    """Return the member for `subject <operator> bound`, if `bound` has a parameter."""
    if (parameterized := _find_parameter(bound)) is None:
        return None
    function, parameter = parameterized
    # `x <= 2 * k` does not imply `x < 5 * k`, since `k` may be 0.
    includes_bound = operator in (Operator.LESS_EQUAL, Operator.GREATER)
    family = make_structural_key(subject), function, bound.type.kind, includes_bound
    return _Member(family, make_comparison_set(operator, parameter))


def _find_parameter(bound: Expression) -> tuple[Hashable, Ordinal] | None:
    """Return the key of a non-decreasing function, and its argument that gives `bound`."""
    match bound:
        case Operation(Operator.SUBTRACT, (other, Constant() as constant)):
            pass
        case Operation(
            Operator.ADD | Operator.MULTIPLY,
            (other, Constant() as constant) | (Constant() as constant, other),
        ):
            pass
        case _:
            return None
    if bound.operator == Operator.MULTIPLY and (
        not other.type.numeric or other.type.domain & _NEGATIVE_NUMBERS
    ):
        return None
    function = bound.operator, make_structural_key(other), constant.type.kind
    value: Ordinal = constant.value
    if bound.operator == Operator.SUBTRACT:
        if not (constant.type.numeric or isinstance(value, timedelta)):
            return None
        value = value.copy_negate() if isinstance(value, Decimal) else -value
    return function, value
