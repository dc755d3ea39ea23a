"""Trees for tables of rules over many-valued variables.

A table that fits the work budget is solved exactly. Any other is split greedily until
its subtables fit theirs. A split copies the rules that lie on both its sides, so each
subtable also has a budget of copies; once that is spent, its rules are scanned.
Both budgets are handed down in proportion to rules, which keeps the time and the code
near-linear in the table.
"""

import heapq
from collections import Counter
from fractions import Fraction
from typing import NamedTuple, cast

from treewright.compiler.ir.tree import (
    Branch,
    Leaf,
    list_post_order,
    map_tests,
    merge_equal_subtrees,
)
from treewright.compiler.optimise import distribution, exact, greedy, scans
from treewright.compiler.optimise.bits import find_lowest_bit
from treewright.compiler.optimise.measure import (
    RuleTree,
    compute_weighted_cost,
    iter_visits,
)
from treewright.compiler.optimise.problem import (
    LinearScan,
    Outcome,
    Policy,
    RuleTable,
    Solution,
    Split,
    Strategy,
)
from treewright.compiler.optimise.subtable import IndexedRules, Subtable
from treewright.compiler.optimise.tabulate import tabulate_subtable

_COPIES_PER_RULE = 4
_EXTRA_COPIES = 300
_SUBTABLE_WORK = 600_000  # shared by all subtables; too little to be worth compiling
_MIN_WORK_PER_COPY = 300
_LOOK_AHEAD_BUDGET = 10_000  # conditions and weighted boxes visited, over all levels
_MAX_GREEDY_LEVELS = 60
# A split that nearly doubles the rules achieves nothing.
MAX_RULE_GROWTH = Fraction(9, 5)
_SMALL_SUBTABLE_RULES = 4


class _Subtree(NamedTuple):
    tree: RuleTree
    min_cost: int  # no tree for this subtable costs less


def compute_rule_copy_limit(rules: int) -> int:
    """Return the total number of rules that the leaves of a table's tree may hold."""
    return _COPIES_PER_RULE * rules + _EXTRA_COPIES


def solve_rules(
    table: RuleTable, strategy: Strategy = Strategy.OPTIMAL
) -> Solution[Split, Outcome]:
    rules = IndexedRules(table)
    root = rules.make_root_subtable()
    builder = _Builder(root, strategy)
    tree, bound = builder.build_subtree(root, builder.copy_budget, 0)
    tree = merge_equal_subtrees(tree)
    cost = compute_weighted_cost(tree, rules, root.weighted_boxes)
    if strategy is not Strategy.OPTIMAL:
        bound = 0
    elif cost > bound:
        bound = max(bound, _compute_huffman_bound(tree, root))
    estimated = table.policy is not Policy.COLLECT and any(
        isinstance(node, Leaf) and isinstance(node.value, LinearScan)
        for node in list_post_order(tree)
    )
    unit = root.weight * rules.scale
    return Solution(
        tree,
        max(cost, Fraction(bound)) / unit,
        Fraction(bound, unit),
        optimal=cost == bound and not estimated,
    )


class _Builder:
    def __init__(self, root: Subtable, strategy: Strategy) -> None:
        self.strategy = strategy
        self.uses_exact_solver = strategy in (
            Strategy.OPTIMAL,
            Strategy.FIXED_ALTERNATIVES,
        )
        self.copy_budget = compute_rule_copy_limit(root.live.bit_count())
        self.work_per_copy = max(_SUBTABLE_WORK // self.copy_budget, _MIN_WORK_PER_COPY)
        level_work = root.condition_count + len(root.weighted_boxes)
        self.look_ahead_levels = _LOOK_AHEAD_BUDGET // level_work
        self.is_uniform = len(root.weighted_boxes) == 1

    def build_subtree(
        self, subtable: Subtable, copy_budget: int, level: int
    ) -> _Subtree:
        if actions := subtable.find_common_actions():
            return _Subtree(Leaf(find_lowest_bit(actions)), 0)
        min_cost = 0
        if solved := self.solve_exactly(subtable, copy_budget, level):
            is_too_large = _is_too_large(solved.tree, subtable, copy_budget, level)
            if not is_too_large and not _can_skip_guard(subtable):
                return solved
            min_cost = solved.min_cost
        built = self.split_greedily(subtable, copy_budget, level)
        return built._replace(min_cost=max(built.min_cost, min_cost))

    def solve_exactly(
        self, subtable: Subtable, copy_budget: int, level: int
    ) -> _Subtree | None:
        # Each variable at least doubles the cases, so there is no need to group them.
        if not self.uses_exact_solver or 1 << len(subtable.cells) > exact.MAX_CELLS:
            return None
        columns = subtable.columns
        axes = [column.axis for column in columns]
        budget = exact.WORK_BUDGET
        if level:
            budget = min(budget, copy_budget * self.work_per_copy)
        if exact.estimate_work(axes) > budget:
            return None
        grid = tabulate_subtable(
            subtable, max_actions=_compute_test_limit(subtable, copy_budget, level) + 1
        )
        if grid is None:
            return None
        if self.strategy is Strategy.FIXED_ALTERNATIVES:
            grid = grid.with_fixed_alternatives()
        if exact.estimate_work(axes, exact.count_actions(grid.actions)) > budget:
            return None
        solved = exact.solve_grid(axes, grid)
        tree = map_tests(
            cast(RuleTree, solved.tree),
            lambda s: subtable.make_split(columns[s.variable], s.yes, s.no),
        )
        # A tree for the whole table serves each subtable, but it may also draw on
        # variables that the subtable has dropped, or have fetched earlier.
        comparable = level == 0 or (self.is_uniform and not grid.wasted_fetches)
        return _Subtree(tree, solved.min_cost if comparable else 0)

    def split_greedily(
        self, subtable: Subtable, copy_budget: int, level: int
    ) -> _Subtree:
        if self.strategy is Strategy.DECLARED_ORDER:
            choice = greedy.choose_first_declared(subtable)
        else:
            look_ahead = self.uses_exact_solver and level <= self.look_ahead_levels
            choice = greedy.choose_split(subtable, look_ahead=look_ahead)
        children = choice.split_subtable(subtable)
        before = subtable.live.bit_count()
        sizes = [child.live.bit_count() for child in children]
        after = sum(sizes)
        is_futile = before > _SMALL_SUBTABLE_RULES and after > before * MAX_RULE_GROWTH
        if self.strategy is Strategy.DECLARED_ORDER:
            is_futile = False
        if (
            is_futile or after > copy_budget or level >= _MAX_GREEDY_LEVELS
        ) and scans.can_scan(subtable):
            return _Subtree(Leaf(scans.build_linear_scan(subtable)), 0)
        no, yes = (
            self.build_subtree(child, copy_budget * size // after, level + 1)
            for child, size in zip(children, sizes, strict=True)
        )
        min_cost = no.min_cost + yes.min_cost
        if (
            isinstance(no.tree, Leaf)
            and isinstance(yes.tree, Leaf)
            and no.tree.value == yes.tree.value
        ):
            return _Subtree(no.tree, min_cost)
        split = subtable.make_split(choice.column, choice.yes, choice.no)
        return _Subtree(Branch(split, (no.tree, yes.tree)), min_cost)


def _compute_test_limit(subtable: Subtable, copy_budget: int, level: int) -> int:
    """Return the test count up to which a tree counts as near-linear in `subtable`."""
    if subtable.rules.policy is Policy.COLLECT:
        return 8 + 4 * subtable.condition_count
    return (copy_budget if level else 64) + (
        2 if level else 8
    ) * subtable.condition_count


def _is_too_large(
    tree: RuleTree, subtable: Subtable, copy_budget: int, level: int
) -> bool:
    tests = sum(isinstance(node, Branch) for node in list_post_order(tree))
    return tests > _compute_test_limit(subtable, copy_budget, level)


def _can_skip_guard(subtable: Subtable) -> bool:
    """Return whether the exact solver could test a lazy variable before its guard.

    It defers a single lazy variable, but takes several in any order.
    """
    lazy = [column.variable for column in subtable.columns if column.axis.lazy]
    return len(lazy) > 1 and any(map(subtable.has_pending_guard, lazy))


def _compute_huffman_bound(tree: RuleTree, root: Subtable) -> int:
    """Return a lower bound on cost: the length of the Huffman code of the actions.

    Leaving out the cases that are scanned only lowers the bound.
    """
    table = root.rules.table
    allowed = [table.default, *(rule.actions for rule in table.rules)]
    if any(actions.bit_count() > 1 for actions in allowed):
        return 0
    by_action: Counter[int] = Counter()
    for node, weighted_boxes, _ in iter_visits(tree, root.rules, root.weighted_boxes):
        if isinstance(node, Leaf) and not isinstance(node.value, LinearScan):
            by_action[node.value] += distribution.sum_weights(weighted_boxes)
    weights, bits = sorted(by_action.values()), 0
    while len(weights) > 1:
        joined = heapq.heappop(weights) + heapq.heappop(weights)
        heapq.heappush(weights, joined)
        bits += joined
    return bits * min(column.axis.cost for column in root.columns)
