"""The cheapest tree of a grid. Ties go to fewer tests, then to the earlier axis."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from treewright.compiler.ir.tree import Node
from treewright.compiler.optimise import layout
from treewright.compiler.optimise.axes import Axis
from treewright.compiler.optimise.bits import iter_set_bits, union
from treewright.compiler.optimise.grid import Grid
from treewright.compiler.optimise.merge import TiedSubtrees, build_merged_tree
from treewright.compiler.optimise.problem import Split
from treewright.compiler.optimise.sweep import Words

# Work is counted in visits to a cube. The budget admits 16 conditions.
WORK_BUDGET = 400_000_000
MAX_CUBES = 45_000_000  # a word each
MAX_CELLS = 1 << 17
JIT_WORK_THRESHOLD = 1_000_000  # takes about as long as importing Numba
_MAX_BIG_INTEGER_WORK = 20_000_000
_KEY_BITS = 62
_TIE_SEARCH_TEST_COUNTS = range(64, 1000)  # smaller trees gain little from merging
_MAX_TIED_NODES = 2000


class ExactSolution(NamedTuple):
    """A shared tree whose splits hold axis indices and whose leaves hold action indices.

    If the numbers had to be rounded, `min_cost` is only a bound on every tree's cost.
    """

    tree: Node[Split, int]
    min_cost: int
    rounded: bool


def estimate_work(axes: Sequence[Axis], actions: int = 1) -> int:
    """Return the cube visits needed to solve, or more than WORK_BUDGET past a limit."""
    cubes = 1
    for axis in axes:
        if axis.exceeds_class_limit or (cubes := cubes * axis.state_count) > MAX_CUBES:
            return WORK_BUDGET + 1
    if math.prod(axis.classes for axis in axes) > MAX_CELLS:
        return WORK_BUDGET + 1
    splits = [cubes // axis.state_count * axis.split_count for axis in axes]
    channels = 2 + (actions - 1) // layout.WORD_BITS
    return sum(splits) + channels * max([cubes, *splits])


def count_actions(sets: Sequence[int]) -> int:
    return union(set(sets)).bit_count()


def solve_grid(axes: Sequence[Axis], grid: Grid) -> ExactSolution:
    """Solve a grid whose lazy axes come last."""
    divisor = math.gcd(*set(grid.weights)) or 1
    if divisor > 1:
        grid = grid._replace(weights=[w // divisor for w in grid.weights])
    work, dropped_bits = estimate_work(axes), 0
    fits_word = layout.compute_max_key(axes, grid).bit_length() <= _KEY_BITS
    if not fits_word and work > _MAX_BIG_INTEGER_WORK:
        axes, grid, dropped_bits = _round_down(axes, grid)
        fits_word = True
    should_compile = fits_word and work > JIT_WORK_THRESHOLD
    engine = layout.load_compiled_engine() if should_compile else layout.INTERPRETED
    keys = layout.solve_keys(axes, grid, engine)
    cost = int(keys[len(keys) - 1]) // len(grid.actions)
    tree = build_merged_tree(
        _TreeReconstructor(axes, keys, len(grid.actions)).reconstruct_subtrees(
            grid, len(keys) - 1
        )
    )
    return ExactSolution(tree, cost * divisor << dropped_bits, dropped_bits > 0)


def _round_down(axes: Sequence[Axis], grid: Grid) -> tuple[Sequence[Axis], Grid, int]:
    """Drop low bits from the costs or the weights, whichever are longer, until keys fit."""
    dropped = 0
    while (excess := layout.compute_max_key(axes, grid).bit_length() - _KEY_BITS) > 0:
        shift = (excess + 1) // 2
        if max(grid.weights) > max(axis.cost + axis.fetch_cost for axis in axes):
            grid = grid._replace(weights=[weight >> shift for weight in grid.weights])
        else:
            axes = [
                a._replace(cost=a.cost >> shift, fetch_cost=a.fetch_cost >> shift)
                for a in axes
            ]
        dropped += shift
    return axes, grid, dropped


class _TreeReconstructor:
    """Rebuilds the optimal trees, by finding the splits that attain each cube's key."""

    def __init__(self, axes: Sequence[Axis], keys: Words, unit: int) -> None:
        self.axes, self.keys, self.unit = axes, keys, unit
        self.strides = layout.compute_strides(axes)
        self.nodes: dict[int, TiedSubtrees] = {}
        self.structure_ids: dict[tuple[tuple[Split, int, int], ...], int] = {(): 0}
        tests = int(keys[len(keys) - 1]) % unit
        self.max_tied_nodes = _MAX_TIED_NODES if tests in _TIE_SEARCH_TEST_COUNTS else 0

    def reconstruct_subtrees(self, grid: Grid, cube: int) -> TiedSubtrees:
        if self.keys[cube] == 0:
            return TiedSubtrees(0, grid.find_common_actions(), [])
        alternatives = []
        for split, box_classes, no, yes in self.iter_optimal_splits(grid, cube):
            for side, part in (split.no, no), (split.yes, yes):
                if part not in self.nodes:
                    keep = [side >> c & 1 for c in iter_set_bits(box_classes)]
                    self.nodes[part] = self.reconstruct_subtrees(
                        grid.select_cells(split.variable, keep), part
                    )
            alternatives.append((split, self.nodes[no], self.nodes[yes]))
            if len(self.nodes) >= self.max_tied_nodes:
                break
        structure = tuple(
            (split, no.structure_id, yes.structure_id)
            for split, no, yes in alternatives
        )
        return TiedSubtrees(
            self.structure_ids.setdefault(structure, len(self.structure_ids)),
            0,
            alternatives,
        )

    def iter_optimal_splits(
        self, grid: Grid, cube: int
    ) -> Iterator[tuple[Split, int, int, int]]:
        """Yield (split, classes of the state, no cube, yes cube) for each optimal split."""
        keys, weight = self.keys, sum(grid.weights) * self.unit
        for axis_index, axis in enumerate(self.axes):
            stride = self.strides[axis_index]
            state = cube % self.strides[axis_index + 1] // stride
            if state < axis.classes:
                continue
            if axis.lazy and axis.is_first_test(state) and any(grid.wasted_fetches):
                continue
            sets, splits = axis.states
            children_key = int(keys[cube]) - 1 - axis.get_test_cost(state) * weight
            for no, yes in splits[state]:
                parts = cube + (no - state) * stride, cube + (yes - state) * stride
                if keys[parts[0]] + keys[parts[1]] == children_key:
                    yield Split(axis_index, sets[yes], sets[no]), sets[state], *parts
