"""Evaluates a spec's tables on a batch of cases: the results, and the deciding rules."""

import operator
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache, cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from treewright.compiler.analysis.column_partition import ColumnPartition
from treewright.compiler.backends.python.linking import ModuleMode, make_flat_name
from treewright.compiler.evaluate.case_columns import (
    CaseBatch,
    intersect_bitsets,
    map_distinct_rows,
)
from treewright.compiler.evaluate.module_runner import (
    UNFETCHED,
    ModuleRunner,
    Results,
    UnfetchedInputError,
    get_result_columns,
    is_error_result,
    iter_calls,
)
from treewright.compiler.ir.interpreter import Environment
from treewright.compiler.ir.nodes import Call, Expression, Rule, Table, Variable
from treewright.compiler.ir.policies import LISTING_POLICIES, HitPolicy
from treewright.compiler.lower.plan import AnyPlan
from treewright.compiler.lower.tables import TablePlan
from treewright.compiler.modules import emit_module
from treewright.compiler.optimise.bits import iter_set_bits
from treewright.runtime.io.tabular.table import DictionaryColumn

if TYPE_CHECKING:
    from treewright.compiler.backends.arrays.cases import CaseArrays

type CallFunction = Callable[[Table, Sequence[object]], Any]

_MIN_ARRAY_CASES = 100_000  # fewer cases take less time than loading Numba


class MatchedRules(NamedTuple):
    rules: tuple[Rule, ...]  # the deciding rules; empty for the default
    is_exact: bool  # False if an unfetched input would select among `rules`

    def format_rules(self, table: Table) -> str:
        if not self.rules:
            return table.fallback_label
        text = (", " if self.is_exact else " or ").join(
            map(format_rule_name, self.rules)
        )
        return text if self.is_exact else f"perhaps {text}"


class BatchEvaluator:
    """Calls the generated functions, after trying a large batch as arrays."""

    def __init__(
        self, plans: Sequence[AnyPlan], module_text: str | None = None
    ) -> None:
        """`module_text` is the module of `plans`, if it is generated and standalone."""
        self.plans = plans
        self._module_text = module_text
        self._tables = {
            plan.name: plan for plan in plans if isinstance(plan, TablePlan)
        }

    @cached_property
    def runner(self) -> ModuleRunner:
        return self._make_runner(memoize=False)

    @cached_property
    def memoized(self) -> BatchEvaluator:
        """An evaluator that caches every call of a table, for tracing nested calls."""
        evaluator = BatchEvaluator(self.plans)
        evaluator.runner = self._make_runner(memoize=True)
        return evaluator

    def _make_runner(self, *, memoize: bool) -> ModuleRunner:
        tables = [plan.table for plan in self._tables.values()]
        return ModuleRunner(tables, self._runner_text, memoize=memoize)

    @cached_property
    def _runner_text(self) -> str:
        calls = (
            call for plan in self._tables.values() for call in iter_calls(plan.table)
        )
        names = set(
            map(make_flat_name, [*self._tables, *(c.table.name for c in calls)])
        )
        plans = [plan for plan in self.plans if make_flat_name(plan.name) in names]
        if self._module_text and len(plans) == len(self.plans):
            return self._module_text
        return emit_module(plans, "spec.tw", mode=ModuleMode.MEMORY)

    def compute_results(self, table: Table, cases: CaseBatch) -> DictionaryColumn:
        """Return each case's `Results` or `ErrorResult`."""
        return self._compute_results(table, cases, self._make_arrays(cases))

    def evaluate_cases(
        self, table: Table, cases: CaseBatch
    ) -> tuple[DictionaryColumn, DictionaryColumn]:
        """Return `compute_results`, and each case's `MatchedRules` (None if it failed)."""
        arrays = self._make_arrays(cases)
        results = self._compute_results(table, cases, arrays)
        failed = DictionaryColumn(
            results.compute_mask(is_error_result).astype(np.intp), [False, True]
        )
        matched_rules = self._find_matched_rules(table, cases, results, arrays)
        return results, map_distinct_rows(
            lambda rules, has_failed: None if has_failed else rules,
            matched_rules,
            failed,
        )

    def _make_arrays(self, cases: CaseBatch) -> CaseArrays | None:
        if cases.size < _MIN_ARRAY_CASES:
            return None
        from treewright.compiler.backends.arrays.cases import CaseArrays

        return CaseArrays(cases, self._tables)

    def _compute_results(
        self, table: Table, cases: CaseBatch, arrays: CaseArrays | None
    ) -> DictionaryColumn:
        def try_call(*arguments: object) -> object:
            return self.runner.try_call(table, arguments)

        def call_rows(rows: Any) -> DictionaryColumn:
            return cases.take(rows).map_inputs(try_call, table.parameters)

        if arrays is None:
            return cases.map_inputs(try_call, table.parameters)
        resolved = arrays.evaluate_table(table).map(
            lambda results: _normalize_results(table, results)
        )
        return resolved.fill_missing(call_rows)

    def _find_matched_rules(
        self,
        table: Table,
        cases: CaseBatch,
        results: DictionaryColumn,
        arrays: CaseArrays | None,
    ) -> DictionaryColumn:
        """Match the cells directly, so that the module needs no `explain`.

        A case is matched against only the rules that can return its `results`.
        """
        space, rule_count = self._tables[table.name].space, len(table.rules)
        candidates = _find_candidate_rules(table, results)

        def find_matching_rules(partition: ColumnPartition) -> DictionaryColumn:
            """Return bitsets of the possible matches, and above those the certain ones."""

            def compute_bitset(number: int | None) -> int:
                class_mask = partition.all_classes if number is None else 1 << number
                certain = space.all_rules_mask & ~partition.find_failing_rules(
                    class_mask
                )
                return (
                    partition.find_intersecting_rules(class_mask)
                    | certain << rule_count
                )

            testing_rules = partition.find_failing_rules(partition.all_classes)
            is_needed = candidates.compute_mask(partial(operator.and_, testing_rules))
            return self._classify_cases(partition, cases, is_needed, arrays).map(
                cache(compute_bitset)
            )

        def select_rules(bits: int) -> MatchedRules:
            possible, certain = bits & space.all_rules_mask, bits >> rule_count
            if table.policy in (HitPolicy.FIRST, HitPolicy.PRIORITY) and certain:
                certain &= -certain  # the first certain match; no later rule can win
                possible &= 2 * certain - 1
            return make_matched_rules(possible, possible == certain)

        @cache
        def make_matched_rules(rules: int, is_exact: bool) -> MatchedRules:
            return MatchedRules(
                tuple(table.rules[index] for index in iter_set_bits(rules)), is_exact
            )

        all_bits = space.all_rules_mask | space.all_rules_mask << rule_count
        bitsets = [
            candidates.map(lambda rules: rules | rules << rule_count),
            *map(find_matching_rules, space.columns),
        ]
        return intersect_bitsets(bitsets, all_bits, cases.size).map(select_rules)

    def _classify_cases(
        self,
        partition: ColumnPartition,
        cases: CaseBatch,
        is_needed: NDArray[np.bool_],
        arrays: CaseArrays | None,
    ) -> DictionaryColumn:
        """Return each case's class in `partition`, or None if it cannot be evaluated.

        Without `arrays`, the class is also None where `is_needed` is false.
        """
        column = partition.variable

        def find_class(values: dict[Variable, Any]) -> int | None:
            environment = ModuleEnvironment(values, self.runner.call)
            try:
                is_null = any(
                    environment[variable] is None
                    for variable in column.non_null_requirements
                )
                return partition.find_class(
                    False if is_null else column.type.to_ordinal(environment[column])
                )
            except (
                ArithmeticError,
                KeyError,
                TypeError,
                UnfetchedInputError,
                ValueError,
            ):
                return None

        if arrays is None:
            classes = DictionaryColumn(np.where(is_needed, -1, 0), [None])
        else:
            classes = arrays.classify_rows(partition)
        return classes.fill_missing(
            lambda rows: cases.take(rows).map_dependencies(find_class, column)
        )


class ModuleEnvironment(Environment):
    """Calls other tables' generated code, which has chosen among their `or` results."""

    def __init__(self, values: dict[Variable, Any], call: CallFunction) -> None:
        super().__init__(values)
        self.call = call

    def call_table(self, table: Table, arguments: Sequence[object]) -> Any:
        return self.call(table, arguments)

    def evaluate_node(self, expression: Expression) -> Any:
        if not isinstance(expression, Call):
            return super().evaluate_node(expression)
        return self.call_table(
            expression.table, [*map(self._evaluate_argument, expression.operands)]
        )

    def _evaluate_argument(self, expression: Expression) -> object:
        try:
            return self.evaluate_node(expression)
        except ArithmeticError, KeyError, UnfetchedInputError, ValueError:
            return UNFETCHED


def _find_candidate_rules(table: Table, results: DictionaryColumn) -> DictionaryColumn:
    """Return for each case the bitset of the rules that can return its `results`."""
    column_count = len(get_result_columns(table))
    rules_by_results: defaultdict[Results, int] = defaultdict(int)
    unconstrained_rules = 0  # those that `results` cannot exclude
    for index, rule in enumerate(table.rules):
        for result in rule.results:
            is_computed = any(isinstance(value, Variable | tuple) for value in result)
            if table.collects or is_computed or len(result) != column_count:
                unconstrained_rules |= 1 << index
            else:
                rules_by_results[_normalize_results(table, (result,))] |= 1 << index
    constant_rules = results.map(rules_by_results.get).deduplicate_values()
    return constant_rules.map(lambda rules: (rules or 0) | unconstrained_rules)


def _normalize_results(table: Table, results: Any) -> Results:
    """Convert `Outcome.results` to the form that `ModuleRunner.try_call` returns."""
    if results == ((),):
        return None
    if table.policy not in LISTING_POLICIES and results in ((), ((None,),)):
        return None if table.default == () else ((None,),)
    return cast(Results, results)


def format_rule_name(rule: Rule) -> str:
    name = f"rule {rule.number}"
    return f"{name} ({rule.label})" if rule.label else name
