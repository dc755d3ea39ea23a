"""Evaluates a table's tree over a box, without entering its formulas or its calls.

A `let` or a computed cell is one more variable of the box, independent of the inputs.
A box may therefore contain no real case.
"""

from collections.abc import Sequence
from functools import cache, partial
from typing import Any

from treewright.compiler.analysis.diff.search import (
    EvaluationError,
    Search,
    SplitRequiredError,
)
from treewright.compiler.analysis.diff.variables import (
    TRUE,
    SharedVariables,
    convert_values,
)
from treewright.compiler.evaluate.module_runner import get_result_types
from treewright.compiler.ir.interpreter import aggregate_results
from treewright.compiler.ir.nodes import (
    Condition,
    Constant,
    Expression,
    Operation,
    Result,
    Table,
    Variable,
    VariableRef,
)
from treewright.compiler.ir.operators import Operator
from treewright.compiler.ir.policies import LISTING_POLICIES
from treewright.compiler.ir.tree import Branch
from treewright.compiler.lower.decisions import Decision
from treewright.compiler.lower.tables import TablePlan

type Term = Constant | VariableRef  # of a shared variable
# The terms of each result. Several results are a list, or the operands of an aggregate.
type Terms = tuple[tuple[Term, ...], ...]


class TableSearch(Search):
    def __init__(self, variables: SharedVariables, can_fail: bool) -> None:
        super().__init__()
        self.variables = variables
        self.can_fail = can_fail
        self._list_lazy_inputs = cache(_list_lazy_inputs)

    def start_evaluation(self, plan: TablePlan) -> Any:
        """Return the first step of the tree of `plan`. The last returns `Terms`."""
        for parameter in plan.table.parameters:
            if not parameter.lazy:
                self._check_domain(parameter)
        return partial(self._advance, plan, plan.tree, ())

    def _advance(
        self, plan: TablePlan, node: Decision, accumulated: tuple[int, ...]
    ) -> Any:
        if isinstance(node, Branch):
            is_true = self.evaluate_condition(plan.make_condition(node.test.splits))
            if (rule := node.test.accumulated_rule) is not None:
                accumulated, is_true = accumulated + (rule,) * is_true, False
            return partial(self._advance, plan, node.children[is_true], accumulated)
        table, results = plan.table, node.value.results
        if results is None:
            rules = [table.rules[index] for index in accumulated]
            results = aggregate_results(table, rules)
        return self.evaluate_results(table, results)

    def _check_domain(self, parameter: Variable) -> None:
        for test in self.variables.list_domain_tests(parameter):
            if not self.test_membership(test.subject.variable, test.values):
                raise EvaluationError

    def _read_variable(self, variable: Variable) -> Variable:
        """Return the shared `variable`, or raise if its evaluation fails in the box."""
        shared = self.variables.get_shared_variable(variable)
        for parameter in self._list_lazy_inputs(variable):
            self._check_domain(parameter)
        failure = self.variables.failures.get(shared)
        if failure and self.test_membership(failure, TRUE):
            raise EvaluationError
        return shared

    def evaluate_condition(self, condition: Expression) -> bool:
        """Evaluate a boolean combination of `Condition` nodes."""
        match condition:
            case Constant(value):
                return bool(value)
            case Condition(subject, values):
                shared = self._read_variable(subject.variable)
                values = convert_values(values, subject.type, shared.type)
                return self.test_membership(shared, values)
            case Operation(Operator.NOT, (operand,)):
                return not self.evaluate_condition(operand)
        assert isinstance(condition, Operation)
        short_circuit_value = condition.operator == Operator.OR
        first_split = None
        for operand in condition.operands:
            try:
                if self.evaluate_condition(operand) == short_circuit_value:
                    return short_circuit_value
            except SplitRequiredError as split:
                # If no operand can fail, a later one may make the split unnecessary.
                if self.can_fail:
                    raise
                first_split = first_split or split
        if first_split:
            raise first_split
        return not short_circuit_value

    def evaluate_results(self, table: Table, results: Sequence[Result]) -> Terms:
        value_types = get_result_types(table)
        terms: Terms = tuple(
            tuple(
                (
                    self._read_variable(value).reference
                    if isinstance(value, Variable)
                    else Constant(value, value_type)
                )
                for value, value_type in zip(result, value_types, strict=False)
            )
            for result in results
        )
        is_scalar = table.policy not in LISTING_POLICIES and len(value_types) == 1
        if is_scalar and terms in ((), ((),)):
            return ((Constant(None, value_types[0].with_null()),),)
        return terms


def _list_lazy_inputs(variable: Variable) -> list[Variable]:
    """Return the lazy inputs that evaluating `variable` may fetch."""
    inputs = (
        source
        for source in variable.dependencies
        if source.lazy and not source.definition
    )
    return sorted(inputs, key=lambda source: source.name)
