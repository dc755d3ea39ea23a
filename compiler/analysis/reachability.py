"""Formulas for when a table's rules match, and when its expressions are evaluated."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property
from typing import NamedTuple

from treewright.compiler.analysis.smt.formulas import AllOf, AnyOf, Formula, Not, Raises
from treewright.compiler.ir.intervals import ALL_VALUES, IntervalSet
from treewright.compiler.ir.nodes import (
    Aggregate,
    Call,
    Expression,
    Operation,
    Table,
    Variable,
    VariableRef,
    get_output_variables,
    make_membership_test,
)
from treewright.compiler.ir.operators import REDUCTION_OPERATORS, Operator
from treewright.compiler.ir.policies import ORDERED_POLICIES
from treewright.compiler.ir.types import BOOL
from treewright.compiler.optimise.bits import iter_bit_runs


class Evaluation(NamedTuple):
    """`node`, a part of the definition of `variable`, may be evaluated if `condition`."""

    variable: Variable
    node: Expression
    condition: Formula


class Reachability:
    """A rule is an index into `table.rules`, and a set of rules is a bitset of them."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self.is_ordered = table.policy in ORDERED_POLICIES

    @cached_property
    def _cells(self) -> list[dict[Variable, IntervalSet]]:
        return [
            {
                column: values
                for column, values in zip(self.table.columns, rule.cells, strict=True)
                if values != ALL_VALUES
            }
            for rule in self.table.rules
        ]

    @cached_property
    def matches(self) -> list[Formula]:
        """For each rule, the formula that all of its cells match."""
        return [_make_match(cells) for cells in self._cells]

    @cached_property
    def make_any_match(self) -> Callable[[int], Formula]:
        """From a set of rules, the formula that one of them matches."""
        return _make_range_lookup(self.matches, AnyOf)

    @cached_property
    def make_no_match(self) -> Callable[[int], Formula]:
        """From a set of rules, the formula that each has a cell that evaluates to false."""
        failures = [
            AnyOf(
                [
                    make_membership_test(column.reference, ~cell)
                    for column, cell in cells.items()
                ]
            )
            for cells in self._cells
        ]
        return _make_range_lookup(failures, AllOf)

    def get_result_condition(self, rule: int | None) -> Formula:
        """Return the formula that the result of `rule`, or the default if None, is used."""
        if rule is None:
            return self.make_no_match((1 << len(self.table.rules)) - 1)
        earlier_rules = (1 << rule) - 1 if self.is_ordered else 0
        return AllOf([self.matches[rule], self.make_no_match(earlier_rules)])

    def _get_column_condition(self, column: Variable) -> Formula:
        """Return the formula that the columns that guard `column` leave a use for it."""
        guards = {other for other in self.table.columns if other.can_guard(column)}
        uses: list[Formula] = []
        is_undecided: Formula = AllOf(())
        for cells in self._cells:
            match = _make_match(
                {guard: cells[guard] for guard in cells if guard in guards}
            )
            if column in cells:
                uses.append(AllOf([match, is_undecided]))
            elif self.is_ordered and guards.issuperset(cells):
                is_undecided = AllOf([Not(match), is_undecided])
        return AnyOf(uses)

    def iter_evaluations(
        self, is_selected: Callable[[Expression], object]
    ) -> Iterator[Evaluation]:
        """Yield the selected nodes of the table's lets and computed cells."""
        table = self.table
        selected = {
            variable
            for variable in table.derived
            if any(is_selected(node) for node, _ in _walk_guarded(variable, AllOf(())))
        }
        if not selected:
            return
        uses: defaultdict[Variable, list[Formula]] = defaultdict(list)
        results = [(index, rule.results) for index, rule in enumerate(table.rules)]
        for index, alternatives in [*results, (None, (table.default or (),))]:
            for variable in get_output_variables(alternatives):
                uses[variable].append(self.get_result_condition(index))
        # Each variable comes before those that it reads.
        for variable in (*table.computed, *reversed(table.lets)):
            if selected.isdisjoint(variable.dependencies):
                continue
            if variable in table.columns:
                uses[variable].append(self._get_column_condition(variable))
            for node, condition in _walk_guarded(variable, AnyOf(uses[variable])):
                if isinstance(node, VariableRef):
                    uses[node.variable].append(condition)
                if is_selected(node):
                    yield Evaluation(variable, node, condition)


def _make_match(cells: dict[Variable, IntervalSet]) -> Formula:
    return AllOf(
        [make_membership_test(column.reference, cell) for column, cell in cells.items()]
    )


def _walk_guarded(
    variable: Variable, condition: Formula
) -> Iterator[tuple[Expression, Formula]]:
    """Yield each node that defines `variable`, with the formula that it is evaluated."""
    pending = [(variable.definition, condition)] if variable.definition else []
    while pending:
        node, condition = pending.pop()
        yield node, condition
        guards = [AllOf([condition, *tests]) for tests in _list_operand_guards(node)]
        pending += reversed([*zip(node.operands, guards, strict=True)])


def _list_operand_guards(node: Expression) -> Sequence[Sequence[Formula]]:
    """Return, for each operand, what must hold for `node` to evaluate it."""
    match node:
        case Operation(Operator.AND | Operator.OR as operator, operands):
            tests = operands if operator == Operator.AND else [*map(_negate, operands)]
            return [tests[:index] for index in range(len(operands))]
        case Operation(Operator.CONDITIONAL, (_, test, _)):
            return [[test], [], [_negate(test)]]
        case Aggregate(reduction, item, (source, condition, _)):
            # Outside its aggregate, `item` is an input that stands for any one item.
            guards: list[Formula] = [
                Operation(Operator.CONTAINS, (source, item.reference), BOOL)
            ]
            if reduction not in REDUCTION_OPERATORS:  # it may stop before that item
                guards.append(Raises(node))
            return [[], guards, [*guards, condition]]
        case Call(table):
            # An error in a lazy argument counts only if the callee fetches it.
            return [[Raises(node)] * parameter.lazy for parameter in table.parameters]
    return [[]] * len(node.operands)


def _negate(test: Expression) -> Expression:
    return Operation(Operator.NOT, (test,), BOOL)


def _make_range_lookup(
    formulas: Sequence[Formula], combine: Callable[[Sequence[Formula]], Formula]
) -> Callable[[int], Formula]:
    """Return a function from a bitset of indices to those `formulas`, combined.

    Its results share the nodes of a segment tree, so a run of indices adds few nodes.
    """

    @cache
    def get_node(start: int, size: int) -> Formula:
        half = size // 2
        if not half:
            return formulas[start]
        return combine([get_node(start, half), get_node(start + half, half)])

    def combine_indices(indices: int) -> Formula:
        nodes = []
        for start, stop in iter_bit_runs(indices):
            while start < stop:
                size = 1 << (stop - start).bit_length() - 1
                size = min(size, start & -start or size)
                nodes.append(get_node(start, size))
                start += size
        return combine(nodes)

    return combine_indices
