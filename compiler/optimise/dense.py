"""Trees for tables that list every combination of their conditions, as masks do."""

import itertools
import operator
from collections import Counter
from collections.abc import Iterator
from fractions import Fraction

from treewright.compiler.ir.tree import (
    Branch,
    Leaf,
    Node,
    map_tests,
    merge_equal_subtrees,
)
from treewright.compiler.optimise import exact
from treewright.compiler.optimise.axes import Axis
from treewright.compiler.optimise.bits import (
    compute_common_denominator,
    find_lowest_bit,
)
from treewright.compiler.optimise.grid import Grid
from treewright.compiler.optimise.problem import DenseTable, Solution, Strategy

_TOTAL_BUDGET_FACTOR = 3  # for all the subtables of a table that is too large


def solve_dense(
    table: DenseTable, strategy: Strategy = Strategy.OPTIMAL
) -> Solution[int, int]:
    """Return a tree whose tests are condition indices, with an action index at each leaf."""
    grid = _make_grid(table)
    if strategy is Strategy.FIXED_ALTERNATIVES:
        grid = grid.with_fixed_alternatives()
    builder = _Builder(table, strategy)
    tree = merge_equal_subtrees(
        builder.build_subtree(grid, exact.WORK_BUDGET * _TOTAL_BUDGET_FACTOR)
    )
    bound = Fraction(builder.min_cost, builder.scale * sum(grid.weights))
    cost = bound if builder.is_solved_exactly else compute_dense_cost(tree, table)
    if strategy is not Strategy.OPTIMAL:
        return Solution(tree, cost, Fraction(0), optimal=cost == 0)
    return Solution(tree, cost, bound, optimal=cost == bound)


def compute_reach_probabilities[Action](
    tree: Node[int, Action], table: DenseTable
) -> dict[Node[int, Action], Fraction]:
    """Return the probability of reaching each node, summed over its paths if shared."""
    grid = _make_grid(table)
    weights: Counter[Node[int, Action]] = Counter()
    for node, weight in _iter_node_weights(tree, grid):
        weights[node] += weight
    return {node: Fraction(w, weights[tree]) for node, w in weights.items()}


def compute_dense_cost[Action](tree: Node[int, Action], table: DenseTable) -> Fraction:
    """Return the expected cost of `tree` under the costs and weights of `table`."""
    costs = (
        table.costs[node.test] * probability
        for node, probability in compute_reach_probabilities(tree, table).items()
        if isinstance(node, Branch)
    )
    return sum(costs, Fraction(0))


def _iter_node_weights[Action](
    node: Node[int, Action], grid: Grid
) -> Iterator[tuple[Node[int, Action], int]]:
    yield node, sum(grid.weights)
    if isinstance(node, Branch):
        for branch, half in zip(node.children, grid.split_axis(node.test), strict=True):
            yield from _iter_node_weights(branch, half)


def _make_grid(table: DenseTable) -> Grid:
    cells = 1 << len(table.costs)
    weights = table.weights if table.weights and any(table.weights) else [1] * cells
    if len(table.actions) != cells or len(weights) != cells or not all(table.actions):
        raise ValueError("each combination needs a weight and at least one action")
    return Grid((2,) * len(table.costs), table.actions, weights)


class _Builder:
    """Splits greedily until a subtable fits the work budget, then solves it exactly.

    Any tree for the whole table serves each subtable too, so the subtables' least costs
    add up to a lower bound.
    """

    def __init__(self, table: DenseTable, strategy: Strategy) -> None:
        self.strategy = strategy
        self.scale = compute_common_denominator(table.costs)
        self.costs = [int(cost * self.scale) for cost in table.costs]
        self.min_cost = 0
        self.is_solved_exactly = False

    def build_subtree(self, grid: Grid, budget: int) -> Node[int, int]:
        if common := grid.find_common_actions():
            return Leaf(find_lowest_bit(common))
        undecided = [i for i, size in enumerate(grid.shape) if size == 2]
        if self.strategy is Strategy.DECLARED_ORDER:
            condition = next(i for i in undecided if _affects_actions(grid, i))
        else:
            axes = [Axis(2, self.costs[i]) for i in undecided]
            work = exact.estimate_work(axes, exact.count_actions(grid.actions))
            if self.strategy is not Strategy.GREEDY and work <= min(
                budget, exact.WORK_BUDGET
            ):
                return self.solve_exactly(grid, undecided, axes)
            condition = max(undecided, key=lambda i: self.score_condition(grid, i))
        no, yes = (
            self.build_subtree(half, budget // 2) for half in grid.split_axis(condition)
        )
        return Branch(condition, (no, yes))

    def solve_exactly(
        self, grid: Grid, conditions: list[int], axes: list[Axis]
    ) -> Node[int, int]:
        solved = exact.solve_grid(axes, grid._replace(shape=(2,) * len(axes)))
        self.min_cost += solved.min_cost
        self.is_solved_exactly = len(axes) == len(self.costs) and not solved.rounded
        return map_tests(solved.tree, lambda split: conditions[split.variable])

    def score_condition(self, grid: Grid, condition: int) -> tuple[Fraction, int, bool]:
        """Return the weight per unit cost of the cases where `condition` changes the action.

        Every tree must test the condition in those cases, however late, so this looks
        all the way down.
        """
        no, yes = grid.split_axis(condition)
        forced = list(
            map(
                operator.not_, map(operator.and_, no.actions, yes.actions, strict=False)
            )
        )
        weight = sum(sum(itertools.compress(h.weights, forced)) for h in (no, yes))
        test_cost = self.costs[condition] or Fraction(1, len(grid.actions))
        return Fraction(weight) / test_cost, sum(forced), no.actions != yes.actions


def _affects_actions(grid: Grid, condition: int) -> bool:
    no, yes = grid.split_axis(condition)
    return no.actions != yes.actions
