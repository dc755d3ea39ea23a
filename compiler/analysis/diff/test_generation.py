"""Finds a small set of cases that reaches every rule and both sides of each bound.

A goal is a condition over the variables of the table or of a table that it calls. A case
meets it if one of the calls that the case makes does.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import timedelta
from decimal import Decimal
from functools import cache, lru_cache, partial
from itertools import islice
from typing import Any, NamedTuple

from treewright.compiler.analysis.bisection import bisect_pair
from treewright.compiler.analysis.cell_families import merge_cell_families
from treewright.compiler.analysis.diff.calls import (
    CallTrace,
    CallTracer,
    make_reach_condition,
)
from treewright.compiler.analysis.diff.candidates import (
    CandidateGenerator,
    bind_arguments,
    get_boundary_pair,
)
from treewright.compiler.analysis.diff.fingerprints import Fingerprints
from treewright.compiler.analysis.diff.queries import CaseSolver, SearchResult
from treewright.compiler.analysis.diff.search import Box, SpecialOutcome
from treewright.compiler.analysis.diff.table_search import TableSearch
from treewright.compiler.analysis.diff.variables import (
    EVALUATION_ERRORS,
    InputValues,
    SharedVariables,
    make_variable_test,
)
from treewright.compiler.analysis.rule_space import RuleSpace
from treewright.compiler.analysis.smt.formulas import (
    AllOf,
    Formula,
    Not,
    Raises,
    Substitution,
    make_self_calls,
    make_substitution,
)
from treewright.compiler.evaluate.batch_evaluator import BatchEvaluator
from treewright.compiler.evaluate.module_runner import is_error_result, iter_calls
from treewright.compiler.ir.expressions import negate
from treewright.compiler.ir.intervals import ALL_VALUES, Bound, IntervalSet, Ordinal
from treewright.compiler.ir.nodes import (
    Aggregate,
    Call,
    Condition,
    Constant,
    Expression,
    Operation,
    Table,
    Variable,
    VariableRef,
    collect_dependencies,
    get_output_variables,
    make_bool_op,
    make_membership_test,
    walk,
)
from treewright.compiler.ir.operators import ORDERINGS, Operator, Reduction
from treewright.compiler.ir.policies import HitPolicy
from treewright.compiler.ir.types import (
    BOOL,
    DECIMAL,
    DURATION,
    FLOAT,
    INT,
    TYPES,
    Scalar,
    TypeKind,
)
from treewright.compiler.lower.tables import TablePlan
from treewright.compiler.optimise.bits import iter_set_bits, union

type Arguments = tuple[object, ...]  # a value for each input

_GOAL_STEP_LIMIT = 100_000
_MAX_BOXES_PER_GOAL = 3  # whose candidates are tried before the solver
_MAX_REUSED_CALLS = 50  # that are tried before a search
_MAX_CACHED_CASES = 256  # whose traces are kept
_MAX_BINDINGS = 4  # of a callee's inputs to its callers'
_MAX_CONTEXTS = 3  # earlier cases that call a table, which are adapted to a new goal
_MAX_TOTAL_BOUNDS = 8  # of one column, that are combined with the bounds of its filter
# For each kind, the distance from a computed boundary to the case beyond it.
_BOUNDARY_OFFSETS = {
    TypeKind.INT: Constant(1, INT),
    TypeKind.DECIMAL: Constant(Decimal("0.01"), DECIMAL),
    TypeKind.FLOAT: Constant(0.01, FLOAT),
    TypeKind.DATE: Constant(timedelta(days=1), DURATION),
    **dict.fromkeys(
        [TypeKind.DATETIME, TypeKind.INSTANT, TypeKind.DURATION],
        Constant(timedelta(minutes=1), DURATION),
    ),
}


def find_covering_cases(plan: TablePlan, evaluator: BatchEvaluator) -> list[Arguments]:
    """Return the cases. A goal has none if it is infeasible or the solver gives up."""
    cover = _CoveringSet(plan, evaluator)
    for table_plan in reversed(cover.tracer.plans.values()):  # callers first
        search = _GoalSearch(table_plan, cover.fingerprints, cover.tracer.evaluator)
        for tags, goal in _iter_goals(table_plan):
            cover.add_case_for_goal(search, goal, tags)
    return list(cover.cases)


class _GoalSearch:
    """Finds arguments for one table that meet a goal, without the solver."""

    def __init__(
        self, plan: TablePlan, fingerprints: Fingerprints, evaluator: BatchEvaluator
    ) -> None:
        self.table = plan.table
        self.call = evaluator.runner.call
        self.variables = SharedVariables([self.table], fingerprints)
        self.search = TableSearch(self.variables, fingerprints.can_fail(self.table))
        self.candidates = CandidateGenerator(
            self.variables.inputs.values(), [self.table]
        )
        self._has_calls = any(iter_calls(self.table))

    def find_case(self, goal: Expression) -> SearchResult:
        search = self.search
        search.steps = search.splits = _GOAL_STEP_LIMIT
        outcomes = search.iter_outcomes(lambda: search.evaluate_condition(goal), {})
        boxes = (
            (box, outcome)
            for box, outcome in outcomes
            if outcome in (True, SpecialOutcome.UNEXPLORED)
        )
        is_proved_empty = True
        for box, outcome in islice(boxes, _MAX_BOXES_PER_GOAL):
            is_proved_empty = False
            for case in self._iter_candidates(box) if outcome is True else ():
                if self.variables.make_environment(case, self.call).is_in_box(box):
                    return SearchResult(case)
        return SearchResult(None, is_proved_empty)

    def _iter_candidates(self, box: Box) -> Iterator[InputValues]:
        case = self.candidates.make_case(box)
        derived = [variable for variable in box if variable.definition]
        yield from self.candidates.iter_variations(
            case, box, collect_dependencies(derived)
        )
        # The solver would have to encode every callee, and bisection only runs them.
        for variable in derived if self._has_calls else ():
            for bound in box[variable].bounds[:2] if variable.type.ordered else ():
                yield from self._iter_crossings(case, box, variable, bound)

    def _iter_crossings(
        self, case: InputValues, box: Box, variable: Variable, bound: Bound
    ) -> Iterator[InputValues]:
        """Yield variations of `case` in one input, where `variable` crosses `bound`."""

        @cache
        def is_below(name: str, value: Scalar) -> bool:
            environment = self.variables.make_environment(
                {**case, name: value}, self.call
            )
            return (variable.type.to_ordinal(environment[variable]), False) < bound

        def has_crossing(name: str, low: Scalar, high: Scalar) -> bool:
            return is_below(name, low) != is_below(name, high)

        for name, parameter in self.variables.inputs.items():
            value_type = parameter.type.restrict(box.get(parameter, ALL_VALUES))
            if parameter not in variable.dependencies or not value_type.numeric:
                continue
            samples: list[Any] = self.candidates.list_samples(parameter, box)
            ends = sorted(sample for sample in samples if sample is not None)
            pair: Sequence[Scalar] = ()
            with suppress(*EVALUATION_ERRORS):
                if ends and has_crossing(name, ends[0], ends[-1]):
                    pair = bisect_pair(
                        value_type, ends[0], ends[-1], partial(has_crossing, name)
                    )
            yield from ({**case, name: value} for value in pair)


class _CallPath(NamedTuple):
    """When a table is called, and how to state its variables in the root's inputs."""

    condition: Formula
    substitute: Substitution


class _CoveringSet:
    def __init__(self, plan: TablePlan, evaluator: BatchEvaluator) -> None:
        self.table = plan.table
        self.tracer = CallTracer(self.table, evaluator)
        self._try_call = partial(self.tracer.evaluator.runner.try_call, self.table)
        self._uncached_runner = evaluator.runner  # a cache would hide perturbed results
        self.fingerprints = Fingerprints(evaluator.plans)
        self.candidates = CandidateGenerator(self.table.parameters, [self.table])
        self.solver = CaseSolver(self.table.parameters)
        self.cases: dict[Arguments, None] = {}
        # Each call with its case. The tag None has all the calls of a table.
        self._calls_by_tag: defaultdict[
            tuple[Table, object], list[tuple[InputValues, CallTrace]]
        ] = defaultdict(list)
        self._trace_case = lru_cache(_MAX_CACHED_CASES)(self._trace_new_case)
        self._call_sites: dict[Table, list[tuple[Table, Call]]] = {}  # by callee
        for caller in self.tracer.plans:
            for call in iter_calls(caller):
                self._call_sites.setdefault(call.table, []).append((caller, call))
        self._get_call_path = cache(self._find_call_path)
        self._success_formulas: list[Formula] = []  # all hold where there is an answer
        if self.fingerprints.can_fail(self.table):
            self._success_formulas += (
                Not(Raises(call)) for call in make_self_calls(self.table)
            )

    def add_case_for_goal(
        self, search: _GoalSearch, goal: Expression, tags: list[object]
    ) -> None:
        """Add a case that meets `goal`, unless one that is likely to do so does."""
        table = search.table
        # The latest cases come first: they were made for `table`, or for its callers.
        earlier_calls = (
            pair
            for key in (*tags, None)
            for pair in islice(
                reversed(self._calls_by_tag[table, key]), _MAX_REUSED_CALLS
            )
        )
        witnesses = []
        for call, earlier_case in {call: case for case, call in earlier_calls}.items():
            if _is_goal_met(call, goal):
                if self._is_result_used(table, earlier_case):
                    return
                witnesses.append(earlier_case)

        def is_witness(case: InputValues) -> bool:
            calls = self._trace_case(self._get_arguments(case)).get(table, ())
            return any(_is_goal_met(call, goal) for call in calls)

        case = witnesses[0] if witnesses else self._find_case(search, goal, is_witness)
        if case is None:
            return
        # A test detects an edit to `table` only if the answer depends on its result.
        variations = self.candidates.iter_variations(case, {}, self.table.parameters)
        sensitive_cases = filter(partial(self._is_result_used, table), variations)
        case = next(filter(is_witness, sensitive_cases), case)
        if (arguments := self._get_arguments(case)) in self.cases:
            return
        self.cases[arguments] = None
        for callee, calls in self._trace_case(arguments).items():
            for tag in (None, *tags) if callee is table else (None,):
                self._calls_by_tag[callee, tag] += ((case, call) for call in calls)

    def _find_case(
        self,
        search: _GoalSearch,
        goal: Expression,
        is_witness: Callable[[InputValues], bool],
    ) -> InputValues | None:
        local_case, is_proved_empty = search.find_case(goal)
        if is_proved_empty:
            return None
        if local_case is not None:
            for candidate in self._iter_candidates(search.table, local_case):
                if is_witness(candidate):
                    return candidate
        condition = self._make_root_formula(search.table, goal)
        case = self.solver.find_case([condition, *self._success_formulas]).case
        if case is None or not is_witness(case):
            return None
        return self.candidates.simplify_case(case, is_witness)

    def _is_result_used(self, table: Table, case: InputValues) -> bool:
        """Return whether the answer to `case` changes if `table` returns another value."""
        if table is self.table:
            return True
        arguments = self._get_arguments(case)
        results = self._try_call(arguments)
        with self._uncached_runner.transform_results(table, _perturb_value):
            return self._uncached_runner.try_call(self.table, arguments) != results

    def _get_arguments(self, case: InputValues) -> Arguments:
        return tuple(case[parameter.name] for parameter in self.table.parameters)

    def _trace_new_case(self, arguments: Arguments) -> dict[Table, list[CallTrace]]:
        """Return the calls that a case makes, by table; none if it has no answer."""
        calls: dict[Table, list[CallTrace]] = {}
        if not is_error_result(self._try_call(arguments)):
            for call in self.tracer.iter_calls(arguments):
                calls.setdefault(call.plan.table, []).append(call)
        return calls

    def _iter_candidates(
        self, table: Table, local_case: InputValues
    ) -> Iterator[InputValues]:
        """Yield cases whose inputs that reach `table` unchanged are as in `local_case`."""
        contexts = [
            case for case, _ in self._calls_by_tag[table, None][-_MAX_CONTEXTS:]
        ]
        for binding in islice(self._iter_bindings(table, local_case), _MAX_BINDINGS):
            for context in contexts or [self.candidates.make_case({})]:
                yield {**context, **binding}

    def _iter_bindings(self, table: Table, case: InputValues) -> Iterator[InputValues]:
        if table is self.table:
            yield case
        for caller, call in self._call_sites.get(table, ()):
            yield from self._iter_bindings(caller, bind_arguments(call, case))

    def _find_call_path(self, table: Table) -> _CallPath | None:
        """Return the only chain of calls that leads to `table`, or None if it has more."""
        if table is self.table:
            return _CallPath(AllOf(()), lambda expression: expression)
        (caller, call), *other_sites = self._call_sites[table]
        reads_item = any(
            isinstance(node, VariableRef) and node.variable.is_bound
            for node in walk(call)
        )
        if other_sites or reads_item or not (path := self._get_call_path(caller)):
            return None
        goals = {table: Constant(True, BOOL)}
        is_called = make_reach_condition(self.tracer.plans[caller], goals.get)
        arguments = map(path.substitute, call.operands)
        return _CallPath(
            AllOf([path.condition, path.substitute(is_called)]),
            make_substitution(dict(zip(table.parameters, arguments, strict=True))),
        )

    def _make_root_formula(self, table: Table, goal: Expression) -> Formula:
        """Return the formula on the inputs that some call of `table` meets `goal`."""
        if path := self._get_call_path(table):  # encoded once for all goals below it
            return AllOf([path.condition, path.substitute(goal)])
        goals = {table: goal}
        for caller, plan in self.tracer.plans.items():  # callees first
            if not goals.keys().isdisjoint(self.tracer.callees[caller]):
                goals[caller] = make_reach_condition(plan, goals.get)
        return goals[self.table]


def _perturb_value(value: Any) -> Any:
    """Return `value` with each number incremented and each bool negated."""
    if isinstance(value, bool):
        return not value
    if isinstance(value, int | float | Decimal):
        return value + 1
    if isinstance(value, tuple):  # a record is a named tuple
        return getattr(value, "_make", tuple)(map(_perturb_value, value))
    return value


def _is_goal_met(call: CallTrace, goal: Expression) -> bool:
    try:
        return bool(call.evaluate(goal))
    except EVALUATION_ERRORS:
        return False


def _iter_goals(plan: TablePlan) -> Iterator[tuple[list[object], Expression]]:
    """Yield each condition to meet, after the tags under which its case is filed.

    At a bound, the rule's other cells match and no earlier rule does, so moving only
    that bound changes the deciding rule.
    """
    table, space = plan.table, plan.space
    blockers = RuleSpace(merge_cell_families(table)).earlier_blockers
    negated_conditions = [
        negate(table.get_rule_condition(rule)) for rule in table.rules
    ]

    def make_first_match_condition(
        index: int, column_index: int | None = None, *ordinals: Ordinal
    ) -> Expression:
        """Return the condition that rule `index` matches and no earlier rule does.

        The cell at `column_index`, if given, is replaced by `ordinals`.
        """
        rule, box = table.rules[index], list(space.boxes[index])
        if column_index is not None:
            cells = list(rule.cells)
            cells[column_index] = IntervalSet.from_ordinals(ordinals)
            box[column_index] = union(
                1 << space.columns[column_index].find_class(ordinal)
                for ordinal in ordinals
            )
            rule = rule._replace(cells=tuple(cells))
        shadowing_rules = 0
        # Where rules are disjoint, the computed cells of the others add only work.
        is_disjoint = table.policy == HitPolicy.UNIQUE and (
            column_index is None or table.columns[column_index].inline
        )
        if not (table.collects or is_disjoint):
            shadowing_rules = (
                space.find_intersecting_rules(tuple(box)) & blockers[index]
            )
        others = (negated_conditions[other] for other in iter_set_bits(shadowing_rules))
        return make_bool_op(Operator.AND, [table.get_rule_condition(rule), *others])

    bound_counts: Counter[Variable] = Counter()
    for index, rule in enumerate(table.rules):
        for column_index, (column, cell) in enumerate(
            zip(table.columns, rule.cells, strict=True)
        ):
            if cell == ALL_VALUES:
                continue
            for ordinal in _list_boundary_ordinals(
                column, cell, space.columns[column_index].ordered
            ):
                tags: list[object] = [index, (column_index, ordinal)]
                at_bound = make_first_match_condition(index, column_index, ordinal)
                # At a bound of a total, a single item can change the deciding rule.
                if not column.inline and _has_aggregate(column):
                    bound_counts[column] += 1
                    if bound_counts[column] <= _MAX_TOTAL_BOUNDS:
                        for boundary in _iter_formula_boundaries(column):
                            yield tags, make_bool_op(Operator.AND, [at_bound, boundary])
                yield tags, at_bound
            if column.type.kind == TypeKind.BOOL:
                for boundary in _iter_formula_boundaries(column):
                    has_any_truth_value = make_first_match_condition(
                        index, column_index, False, True
                    )
                    yield [index, boundary], make_bool_op(
                        Operator.AND, [has_any_truth_value, boundary]
                    )
        for boundary in _iter_formula_boundaries(*get_output_variables(rule.results)):
            yield [index, boundary], make_bool_op(
                Operator.AND, [make_first_match_condition(index), boundary]
            )
        yield [index], make_first_match_condition(index)
    if table.default is not None or table.collects:
        yield [], make_bool_op(Operator.AND, negated_conditions)
        for boundary in _iter_formula_boundaries(
            *get_output_variables([table.default or ()])
        ):
            yield [boundary], make_bool_op(
                Operator.AND, [*negated_conditions, boundary]
            )


def _has_aggregate(variable: Variable) -> bool:
    nodes = walk(variable.definition) if variable.definition else ()
    return any(isinstance(node, Aggregate) for node in nodes)


def _list_boundary_ordinals(
    column: Variable, cell: IntervalSet, is_ordered: bool
) -> list[Ordinal]:
    """Return the ordinals on both sides of each bound of `cell`.

    For a computed cell, return both truth values.
    """
    value_type = column.type
    if column.inline:
        return [False not in cell, False in cell]
    ordinals = [
        ordinal
        for bound in cell.bounds
        if is_ordered
        for ordinal in get_boundary_pair(value_type, bound)
    ]
    return [
        ordinal for ordinal in dict.fromkeys(ordinals) if ordinal in value_type.domain
    ]


def _iter_formula_boundaries(*variables: Variable) -> Iterator[Expression]:
    """Yield conditions for both sides of each comparison that `variables` compute."""
    for variable in variables:
        if variable.definition:
            yield from map(make_variable_test, _iter_boundaries(variable.definition))


def _iter_boundaries(node: Expression) -> Iterator[Expression]:
    operands = node.operands
    if isinstance(node, Aggregate):
        source, condition, element = operands
        operands = (source,)
        true = Constant(True, BOOL)
        # Some item is at each boundary, and on each side of the filter.
        pairs: list[tuple[Expression, Expression]] = [
            (true, test) for test in _iter_boundaries(condition)
        ]
        pairs += ((condition, test) for test in _iter_boundaries(element))
        if not isinstance(condition, Constant):
            pairs += (true, condition), (true, negate(condition))
        for pair in pairs:
            yield Aggregate(Reduction.ANY, node.item, (source, *pair), BOOL)
    elif isinstance(node, Condition) and (value_type := node.subject.type).ordered:
        for bound in node.values.bounds:
            for ordinal in get_boundary_pair(value_type, bound):
                if ordinal in value_type.domain:
                    values = IntervalSet.from_ordinals([ordinal])
                    yield make_membership_test(node.subject, values)
    elif isinstance(node, Operation) and node.operator in ORDERINGS:
        yield Operation(Operator.EQUAL, operands, BOOL)
        low, high = operands
        if node.operator in (Operator.GREATER, Operator.LESS_EQUAL):
            low, high = high, low
        if (kind := low.type.kind) in _BOUNDARY_OFFSETS:
            offset = _BOUNDARY_OFFSETS[kind]
            if (quantum := low.type.quantum) and quantum == high.type.quantum:
                offset = Constant(quantum, DECIMAL)
            above = Operation(Operator.ADD, (low, offset), TYPES[kind])
            yield Operation(Operator.EQUAL, (high, above), BOOL)
    for operand in operands:
        yield from _iter_boundaries(operand)
