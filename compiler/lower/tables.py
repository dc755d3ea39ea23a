"""Lowers a checked table to a plan, through the optimiser."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cache, cached_property
from typing import Any, Self

from treewright.compiler.analysis.column_partition import ColumnPartition
from treewright.compiler.analysis.rule_space import RuleSpace
from treewright.compiler.check.scope import Scope
from treewright.compiler.ir.expressions import negate
from treewright.compiler.ir.interpreter import aggregate_results
from treewright.compiler.ir.nodes import (
    Expression,
    Result,
    Table,
    Variable,
    collect_dependencies,
    get_output_variables,
    make_bool_op,
)
from treewright.compiler.ir.operators import Operator
from treewright.compiler.ir.policies import (
    LISTING_POLICIES,
    UNORDERED_POLICIES,
    HitPolicy,
)
from treewright.compiler.ir.printing import format_expression
from treewright.compiler.ir.tree import Branch, Leaf, Node, list_post_order
from treewright.compiler.lower.decisions import (
    DecisionTest,
    DecisionTreeBuilder,
    LeafResult,
    Splits,
    expand_tiebreaks,
)
from treewright.compiler.lower.plan import BranchLabels, Plan
from treewright.compiler.lower.rule_order import (
    add_shortcuts,
    build_accumulating_tree,
    make_linear_scan,
)
from treewright.compiler.optimise import problem
from treewright.compiler.optimise.bits import iter_set_bits
from treewright.compiler.optimise.measure import RuleTree, compute_expected_cost
from treewright.compiler.optimise.problem import Number, Policy, RuleTable
from treewright.compiler.optimise.rules import solve_rules
from treewright.compiler.optimise.scans import can_scan
from treewright.compiler.optimise.subtable import IndexedRules
from treewright.compiler.syntax.diagnostics import Diagnostics, Span, join_phrases
from treewright.runtime.errors import TreewrightError

type CaseCounts = Sequence[tuple[tuple[int, ...], Number]]

MAX_RULES_IN_COMMENT = 8
MAX_TIEBREAKS_PER_RULE = 2


@dataclass(frozen=True, kw_only=True, eq=False)
class TablePlan(Plan[DecisionTest, LeafResult]):
    decisions: DecisionTreeBuilder
    solution: problem.Solution[problem.Split, problem.Outcome]  # the optimiser's own

    @property
    def space(self) -> RuleSpace:
        """The table, with the partition of each of its columns."""
        return self.decisions.space

    @property
    def table(self) -> Table:
        return self.decisions.table

    @property
    def name(self) -> str:
        return self.table.name

    def with_trees(self, trees: Sequence[Node[Any, Any]]) -> Self:
        decisions = self._get_builder("tree")
        return replace(self, tree=decisions.build_tree(trees[0]), decisions=decisions)

    def _get_builder(self, method: str) -> DecisionTreeBuilder:
        if method == self.table.method:
            return self.decisions
        return self._make_builder(replace(self.table, method=method))

    def _make_builder(self, table: Table) -> DecisionTreeBuilder:
        """Return a builder for `table`, which differs from this plan's in an option."""
        decisions = self.decisions
        return DecisionTreeBuilder(
            RuleSpace(table), decisions.problem, decisions.actions
        )

    def with_rule_tests(self) -> TablePlan:
        """Return this plan with `explain`, and a tree that always identifies the rules."""
        plan: TablePlan | None = self
        if not self.table.explain:
            decisions = self._make_builder(replace(self.table, explain=True))
            tree = decisions.build_tree(self.solution.tree)
            plan = _finish_plan(replace(self, tree=tree, decisions=decisions))
        assert plan is not None  # `lower_table` has accepted the table's method
        return replace(plan, tree=expand_tiebreaks(plan.tree))

    def with_method(self, method: str) -> TablePlan | None:
        """Return the plan for `method`, or None if a linear scan would be wrong."""
        rule_table = self.decisions.problem
        solved = self.solution.tree
        if method == "rules" and not can_scan(
            IndexedRules(rule_table).make_root_subtable()
        ):
            return None
        decisions = self._get_builder(method)
        space = decisions.space
        emitted_tree: RuleTree = solved
        if method == "rules":
            emitted_tree = make_linear_scan(space, rule_table, space.full_domain)
        elif self.table.collects:
            emitted_tree = build_accumulating_tree(solved, space, rule_table)
        plan = replace(
            self, tree=decisions.build_tree(emitted_tree), decisions=decisions
        )
        if emitted_tree is solved:
            cost, optimal = self.solution.expected_cost, self.solution.optimal
            return replace(plan, expected_cost=float(cost), optimal=optimal)
        tree = add_shortcuts(plan.tree, solved, decisions)
        estimate = float(compute_expected_cost(emitted_tree, rule_table))
        return replace(plan, tree=tree, expected_cost=estimate, optimal=False)

    @cached_property
    def make_condition(self) -> Callable[[Splits], Expression]:
        """A cached function from splits to the condition that all of them hold."""
        columns = self.space.columns
        return cache(
            lambda splits: make_bool_op(
                Operator.AND,
                (columns[index].get_condition(yes, no) for index, yes, no in splits),
            )
        )

    def get_branch_conditions(self, test: DecisionTest) -> Sequence[Expression]:
        yes = self.make_condition(test.splits)
        return [negate(yes), yes] if test.accumulated_rule is None else [yes]

    def describe_test(self, test: DecisionTest) -> BranchLabels:
        if test.accumulated_rule is None:
            return super().describe_test(test)
        text = (
            f"collect {self.format_origin(LeafResult(None, (test.accumulated_rule,)))}"
        )
        if test.splits:
            text += f" if {format_expression(self.make_condition(test.splits))}"
        return BranchLabels(text, ("next",))

    def format_leaf(self, value: LeafResult) -> str:
        if value.results is None:
            return "what was collected"
        texts = [self.table.format_result(result) for result in value.results]
        if self.table.policy in LISTING_POLICIES:
            return "; ".join(texts) or "nothing"
        if len(texts) > 1:
            return (
                f"{self.table.policy.removeprefix('collect ')} of {join_phrases(texts)}"
            )
        return "".join(texts)

    def get_source_rows(self, value: LeafResult) -> Sequence[Span]:
        rows = sorted(self.table.rules[rule].span for rule in value.rules)
        default = self.table.default_span
        return [*rows, default] if value.default and default else rows

    def format_origin(self, leaf: LeafResult) -> str:
        """Return the rules of `leaf`: "rule 3", "late or lost", "rule 1 or 4, or default"."""
        if self.table.is_model:
            return ""
        rules = sorted(self.table.rules[rule] for rule in leaf.rules)
        if not rules:
            return self.table.fallback_label
        if any(rule.label for rule in rules):
            prefix, names = "", [rule.label or f"rule {rule.number}" for rule in rules]
        else:
            prefix, names = "rule ", [str(rule.number) for rule in rules]
        if len(rules) == 1 and rules[0].name and rules[0].comment:
            names = [f"{rules[0].name}: {rules[0].comment}"]
        text = join_phrases(names, "or", MAX_RULES_IN_COMMENT)
        return prefix + text + (", or default" if leaf.default else "")


def lower_table(table: Table, scope: Scope) -> TablePlan:
    space = RuleSpace(table)
    plan = solve_table(space, _read_case_counts(space, scope), by_rule=False)
    _report_unused_inputs(plan, scope.diagnostics)
    if (finished_plan := _finish_plan(plan)) is None:
        message = "rules that overlap offer different alternatives, so the first "
        hint = "use `policy first` or `method tree`, or remove the `or`"
        scope.diagnostics.add_error(
            table.declaration.span, f"{message}may not do", hint
        )
    return finished_plan or plan


def _finish_plan(plan: TablePlan) -> TablePlan | None:
    """Adapt the optimiser's tree to `explain` and `method`; None as for `with_method`."""
    table = plan.table
    leaves = (
        node.value for node in list_post_order(plan.tree) if isinstance(node, Leaf)
    )
    tiebreaks = sum(len(leaf.tiebreaks) for leaf in leaves)
    if tiebreaks > MAX_TIEBREAKS_PER_RULE * len(table.rules):
        # A tree that tells the rules apart is then shorter, but it could fetch more.
        if not (table.has_alternatives or any(column.lazy for column in table.columns)):
            plan = solve_table(
                plan.space, plan.decisions.problem.case_counts, by_rule=True
            )
    if table.method == "tree" and not table.collects:
        return plan
    return plan.with_method(table.method)


def _read_case_counts(space: RuleSpace, scope: Scope) -> CaseCounts:
    if (profile := space.table.profile) is None:
        return ()
    from treewright.compiler.lower.table_profiles import read_profile  # slow to import

    try:
        return read_profile(scope.directory / profile.text, space)
    except TreewrightError as error:
        hint = "give UTF-8 CSV, with a column for each input and a row for each case"
        scope.diagnostics.add_error(profile.span, str(error), hint)
        return ()


class _ActionIndex:
    """Assigns an index to each of the distinct outcomes of a table."""

    def __init__(self, table: Table, by_rule: bool) -> None:
        self.table = table
        self.by_rule = by_rule
        self.outcomes: list[tuple[Result, ...]] = []
        self.indices: dict[object, int] = {}

    def get_index(self, results: tuple[Result, ...]) -> int:
        # 5 and 5.00 are equal, but each rule gives its own unless rules must agree.
        key = results if self.table.policy == HitPolicy.ANY else repr(results)
        if key not in self.indices or self.by_rule:
            self.indices[key] = len(self.outcomes)
            self.outcomes.append(results)
        return self.indices[key]

    def get_action_mask(self, results: Sequence[Result]) -> int:
        return sum({1 << self.get_index((result,)) for result in results})

    def combine_rules(self, matching: tuple[int, ...]) -> int:
        rules = [self.table.rules[rule] for rule in sorted(matching)]
        return self.get_index(aggregate_results(self.table, rules))


def solve_table(space: RuleSpace, case_counts: CaseCounts, by_rule: bool) -> TablePlan:
    """With `by_rule`, no two rules count as giving the same result."""
    table = space.table
    actions = _ActionIndex(table, by_rule)
    is_single_hit = not table.collects
    rules = [
        problem.Rule(
            box,
            actions.get_action_mask(rule.results) if is_single_hit else 0,
            rule.frequency,
        )
        for rule, box in zip(table.rules, space.boxes, strict=True)
    ]
    is_unordered = table.policy in UNORDERED_POLICIES and not by_rule
    defaults = [table.default] if is_single_hit and table.default is not None else []
    rule_table = RuleTable(
        variables=[
            _make_problem_variable(partition, table) for partition in space.columns
        ],
        rules=rules,
        policy=(
            Policy.ANY
            if is_unordered
            else Policy.FIRST if is_single_hit else Policy.COLLECT
        ),
        default=actions.get_action_mask(defaults),
        combine=None if is_single_hit else actions.combine_rules,
        case_counts=case_counts,
    )
    start_time = time.perf_counter()
    solution = solve_rules(rule_table)
    decisions = DecisionTreeBuilder(space, rule_table, actions.outcomes)
    return TablePlan(
        solve_seconds=time.perf_counter() - start_time,
        declaration=table.declaration,
        tree=decisions.build_tree(solution.tree),
        variables=(
            *table.parameters,
            *table.lets,
            *(column for column in table.columns if column.inline),
        ),
        expected_cost=float(solution.expected_cost),
        optimal=solution.optimal,
        lower_bound=float(solution.lower_bound),
        problems=[rule_table],
        decisions=decisions,
        solution=solution,
    )


def _find_guard_columns(column: Variable, table: Table) -> int:
    """Return the mask of columns whose cells may exclude an error in `column`."""
    return sum(
        1 << index
        for index, other in enumerate(table.columns)
        if other.can_guard(column)
    )


def _make_problem_variable(
    partition: ColumnPartition, table: Table
) -> problem.Variable:
    column = partition.variable
    # Once a lazy value is there, testing it again is as cheap as any other test.
    cost = min(column.cost, Fraction(1)) if column.lazy else column.cost
    return problem.Variable(
        classes=len(partition.rules),
        ordered=partition.ordered,
        nullable=partition.ordered and column.type.optional,
        cost=cost,
        lazy=column.lazy,
        fetch_cost=column.cost - cost,
        guards=_find_guard_columns(column, table),
    )


def _report_unused_inputs(plan: TablePlan, diagnostics: Diagnostics) -> None:
    """Warn of each input or let that the tree does not read."""
    table = plan.table
    used: set[Variable] = set()
    for node in list_post_order(plan.tree):
        if isinstance(node, Branch):
            used.update(table.columns[split.variable] for split in node.test.splits)
            if node.test.accumulated_rule is not None:
                used.update(
                    get_output_variables(
                        table.rules[node.test.accumulated_rule].results
                    )
                )
        else:
            used.update(get_output_variables(node.value.results or ()))
            if node.value.results is None:
                used.update(get_output_variables([table.default or ()]))
    dependencies = collect_dependencies(used)
    for variable in (*table.parameters, *table.lets):
        if variable not in dependencies:
            message = f"`{variable.name}` never matters: {_explain_unused_variable(plan.space, variable)}"
            diagnostics.add_warning(
                variable.span, message, "remove it, or correct the rules"
            )


def _explain_unused_variable(space: RuleSpace, variable: Variable) -> str:
    if variable not in space.table.columns:
        return "no rule depends on it"
    index = space.table.columns.index(variable)
    column = space.columns[index]
    testing_rules = list(
        iter_set_bits(
            column.find_failing_rules(column.all_classes)
            & space.find_intersecting_rules(space.full_domain)
        )
    )
    if not testing_rules:
        return "every rule takes any value of it"
    numbers = sorted(space.table.rules[rule].number for rule in testing_rules)
    noun = "rules" if len(numbers) > 1 else "rule"
    box = space.boxes[testing_rules[0]]
    other = variable.type.format_literal(
        column.sample(column.all_classes & ~box[index])
    )
    return (
        f"it is tested in {noun} "
        f"{join_phrases([str(number) for number in numbers])}, but one result will do "
        f"whether given {space.format_witness(box)} or {variable.name} = {other} instead"
    )
