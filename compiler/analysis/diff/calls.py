"""Which calls a case makes: as a condition for the solver, and as a trace.

Both follow the compiled tree, and evaluate a `let` where the tree first reads it.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, lru_cache
from typing import Any

from treewright.compiler.analysis.diff.variables import (
    EVALUATION_ERRORS,
    CaseEnvironment,
)
from treewright.compiler.evaluate.batch_evaluator import BatchEvaluator, CallFunction
from treewright.compiler.evaluate.module_runner import UNFETCHED, iter_calls
from treewright.compiler.ir.expressions import negate
from treewright.compiler.ir.nodes import (
    Aggregate,
    Call,
    Constant,
    Expression,
    Operation,
    Output,
    Result,
    Table,
    Variable,
    VariableRef,
    get_output_variables,
    make_bool_op,
)
from treewright.compiler.ir.operators import Operator, Reduction
from treewright.compiler.ir.policies import HitPolicy
from treewright.compiler.ir.tree import (
    find_leaf_value,
    fold,
    sort_topologically,
)
from treewright.compiler.ir.types import BOOL
from treewright.compiler.lower.decisions import DecisionTest, LeafResult
from treewright.compiler.lower.tables import TablePlan

_FALSE = Constant(False, BOOL)
_MAX_CACHED_CALLS = 10_000


def make_reach_condition(
    plan: TablePlan, get_goal: Callable[[Table], Expression | None]
) -> Expression:
    """Return the condition that the table of `plan` makes a call that meets a goal.

    `get_goal` returns a condition over a callee's variables, or None if it has no goal.
    """
    table = plan.table

    @cache
    def make_predicate(callee: Table) -> Table | None:
        if (goal := get_goal(callee)) is None:
            return None
        result = Variable("goal", BOOL, definition=goal, inline=True)
        return Table(
            callee.declaration,
            HitPolicy.FIRST,
            callee.parameters,
            callee.lets,
            columns=(),
            outputs=(Output("goal", BOOL),),
            rules=(),
            default=(result,),
        )

    @cache
    def visit_variable(variable: Variable) -> Expression:
        if variable.is_bound or not variable.definition:
            return _FALSE
        return _make_shared(visit(variable.definition))

    def visit(expression: Expression) -> Expression:
        match expression:
            case VariableRef(variable):
                return visit_variable(variable)
            case Operation(Operator.AND | Operator.OR as operator, operands):
                rest: Expression = _FALSE
                for operand in reversed(operands):
                    guard = operand if operator == Operator.AND else negate(operand)
                    rest = _make_any([visit(operand), _make_guarded(guard, rest)])
                return rest
            case Operation(Operator.CONDITIONAL, (if_true, condition, if_false)):
                return visit_branch(condition, visit(if_false), visit(if_true))
            case Aggregate(_, item, (source, condition, element)):
                in_item = visit_branch(condition, _FALSE, visit(element))
                if in_item is not _FALSE:
                    operands = source, Constant(True, BOOL), in_item
                    in_item = Aggregate(Reduction.ANY, item, operands, BOOL)
                return _make_any([visit(source), in_item])
        conditions = list(map(visit, expression.operands))
        if isinstance(expression, Call):
            if predicate := make_predicate(expression.table):
                conditions.append(replace(expression, table=predicate, type=BOOL))
        return _make_any(conditions)

    def visit_branch(
        condition: Expression, if_false: Expression, if_true: Expression
    ) -> Expression:
        return _make_any(
            [
                visit(condition),
                _make_guarded(condition, if_true),
                _make_guarded(negate(condition), if_false),
            ]
        )

    def visit_results(results: Sequence[Result]) -> Expression:
        return _make_any(list(map(visit_variable, get_output_variables(results))))

    def visit_leaf(leaf: LeafResult) -> Expression:
        if leaf.results is not None:
            return visit_results(leaf.results)
        no_match = make_bool_op(
            Operator.AND,
            (negate(table.get_rule_condition(table.rules[i])) for i in leaf.rules),
        )
        return _make_guarded(no_match, visit_results([table.default or ()]))

    def visit_test(test: DecisionTest, children: Sequence[Expression]) -> Expression:
        condition = plan.make_condition(test.splits)
        if test.accumulated_rule is None:
            return _make_shared(visit_branch(condition, *children))
        if_true = visit_results(table.rules[test.accumulated_rule].results)
        return _make_any([visit_branch(condition, _FALSE, if_true), *children])

    return fold(plan.tree, visit_leaf, visit_test)


def _make_any(conditions: Sequence[Expression]) -> Expression:
    operands = [condition for condition in conditions if condition is not _FALSE]
    return make_bool_op(Operator.OR, operands) if operands else _FALSE


def _make_guarded(guard: Expression, condition: Expression) -> Expression:
    if condition is _FALSE:
        return _FALSE
    return make_bool_op(Operator.AND, [guard, condition])


def _make_shared(condition: Expression) -> Expression:
    """Return `condition` as a variable, so that it is encoded once for all its uses."""
    if isinstance(condition, Constant | VariableRef):
        return condition
    return Variable("reached", BOOL, definition=condition).reference


class CallTrace(CaseEnvironment):
    """The variables of one call of a table, and the calls that it makes directly."""

    def __init__(
        self, plan: TablePlan, arguments: Sequence[object], call: CallFunction
    ) -> None:
        pairs = zip(plan.table.parameters, arguments, strict=True)
        super().__init__(
            {parameter: value for parameter, value in pairs if value is not UNFETCHED},
            call,
        )
        self.plan = plan
        self.arguments = tuple(arguments)
        self._calls: list[tuple[Table, Sequence[object]]] = []

    def call_table(self, table: Table, arguments: Sequence[object]) -> Any:
        self._calls.append((table, arguments))
        return super().call_table(table, arguments)

    def list_calls(self) -> list[tuple[Table, Sequence[object]]]:
        """Evaluate the table. This must precede any other evaluation."""
        table = self.plan.table
        results: list[Result] = []

        def get_child_index(test: DecisionTest) -> int:
            is_true = bool(self.evaluate(self.plan.make_condition(test.splits)))
            if test.accumulated_rule is None:
                return is_true
            results.extend(table.rules[test.accumulated_rule].results * is_true)
            return 0

        leaf_results = find_leaf_value(self.plan.tree, get_child_index).results
        if leaf_results is None:
            leaf_results = tuple(results) or (table.default or (),)
        for variable in get_output_variables(leaf_results):
            self.evaluate(variable.reference)
        return list(self._calls)


class CallTracer:
    """Lists the calls of tables that a case of `table` makes, directly or not."""

    def __init__(self, table: Table, evaluator: BatchEvaluator) -> None:
        self.table = table
        plans = {
            plan.table: plan for plan in evaluator.plans if isinstance(plan, TablePlan)
        }
        tables = sort_topologically(
            [table], lambda caller: [call.table for call in iter_calls(caller)]
        )
        # The plans of `table` and of its callees, each callee before its callers.
        self.plans = {
            callee: plans[callee]
            for callee in tables
            if callee in plans and not callee.is_model
        }
        self.callees = {
            caller: [call.table for call in iter_calls(caller)] for caller in self.plans
        }
        # Without memoization, each level of a trace would run all the levels below it.
        self.evaluator = evaluator.memoized if self.callees.get(table) else evaluator
        self._trace_call = lru_cache(_MAX_CACHED_CALLS)(self._trace_new_call)

    def _trace_new_call(
        self, table: Table, *arguments: object
    ) -> tuple[CallTrace, list[tuple[Table, Sequence[object]]]]:
        trace = CallTrace(self.plans[table], arguments, self.evaluator.runner.call)
        if not self.callees[table]:
            return trace, []
        try:
            return trace, trace.list_calls()
        except EVALUATION_ERRORS:  # in the argument of a lazy input that is not fetched
            return trace, []

    def iter_calls(self, arguments: Sequence[object]) -> Iterator[CallTrace]:
        """Yield the call of `table` with `arguments`, and then each distinct call."""
        pending = [(self.table, *arguments)]
        visited = set(pending)
        while pending:
            trace, calls = self._trace_call(*pending.pop())
            yield trace
            for callee, callee_arguments in calls:
                key = callee, *callee_arguments
                if callee in self.plans and key not in visited:
                    visited.add(key)
                    pending.append(key)
