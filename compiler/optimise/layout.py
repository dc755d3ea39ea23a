"""Lays a grid and its axes out as the flat arrays that the sweep walks."""

import itertools
import operator
from collections.abc import Callable, Sequence
from typing import NamedTuple

from treewright.compiler.optimise import sweep
from treewright.compiler.optimise.axes import Axis
from treewright.compiler.optimise.bits import iter_set_bits
from treewright.compiler.optimise.grid import Grid
from treewright.compiler.optimise.sweep import Block, Channels, OuterAxes, Words

WORD_BITS = 63
_MAX_BLOCK_SIZE = 256  # stays in the first-level cache
_MIN_BLOCK_SIZE = 32  # pays for starting a vector loop
_MAX_BLOCK_SPLITS = 50_000


class Engine(NamedTuple):
    sweep: Callable[..., None]
    make_array: Callable[[Sequence[int]], Words]
    allocate_zeros: Callable[[int], Words]


INTERPRETED = Engine(sweep.sweep, list, lambda count: [0] * count)


def load_compiled_engine() -> Engine:
    from treewright.compiler.optimise import compiled

    return Engine(compiled.sweep, compiled.make_int64_array, compiled.allocate_zeros)


def compute_strides(axes: Sequence[Axis]) -> list[int]:
    """Return the stride of each axis, followed by the number of cubes."""
    counts = (axis.state_count for axis in axes)
    return list(itertools.accumulate(counts, operator.mul, initial=1))


def compute_max_key(axes: Sequence[Axis], grid: Grid) -> int:
    max_path_cost = sum(a.cost * (a.classes - 1) + a.fetch_cost for a in axes)
    return (max(sum(grid.weights), 1) * max(max_path_cost, 1) + 1) * len(grid.actions)


def solve_keys(axes: Sequence[Axis], grid: Grid, engine: Engine) -> Words:
    """Return each cube's minimum cost times the cell count, plus its tree's test count."""
    unit, block_axis_count = len(grid.actions), _count_block_axes(axes)
    stride = compute_strides(axes)
    sizes = (axis.classes for axis in axes[block_axis_count:])
    *spans, top = itertools.accumulate(
        sizes, operator.mul, initial=stride[block_axis_count]
    )
    *scratch, length = itertools.accumulate(spans, initial=top)
    summed = (
        [grid.weights, grid.wasted_fetches] if grid.wasted_fetches else [grid.weights]
    )
    actions = [grid.actions] if engine is INTERPRETED else _pack_actions(grid.actions)
    channels = Channels(len(summed) + len(actions), len(summed), length)
    first_state, *by_state = _build_outer_arrays(
        axes[block_axis_count:], stride[block_axis_count:], unit
    )
    keys = engine.allocate_zeros(stride[-1])
    engine.sweep(
        keys,
        engine.make_array(list(itertools.chain(*summed, *actions))),
        engine.allocate_zeros(channels.total * length),
        engine.allocate_zeros(stride[block_axis_count]),
        engine.allocate_zeros(len(spans)),
        engine.allocate_zeros(len(spans) + 1),
        Block(
            *map(engine.make_array, _build_block_arrays(axes[:block_axis_count], unit))
        ),
        OuterAxes(*map(engine.make_array, (first_state, spans, scratch, *by_state))),
        channels,
        compute_max_key(axes, grid),
    )
    return keys


def _count_block_axes(axes: Sequence[Axis]) -> int:
    size = 1
    for count, axis in enumerate(axes):
        fits = size * axis.state_count <= _MAX_BLOCK_SIZE or (
            size < _MIN_BLOCK_SIZE and size * axis.split_count <= _MAX_BLOCK_SPLITS
        )
        if axis.lazy or not fits:
            return count
        size *= axis.state_count
    return len(axes)


def _build_block_arrays(axes: Sequence[Axis], unit: int) -> list[Sequence[int]]:
    cell_cubes, heights = [0], [0]
    splits: list[tuple[int, int, int, int]] = []
    for axis in axes:
        size, states = len(heights), axis.states
        splits = [
            (parent + shift, no + shift, yes + shift, test_cost)
            for shift in range(0, size * axis.state_count, size)
            for parent, no, yes, test_cost in splits
        ]
        splits += [
            (parent * size + low, no * size + low, yes * size + low, axis.cost * unit)
            for parent, pairs in enumerate(states.splits)
            for no, yes in pairs
            for low in range(size)
        ]
        cell_cubes = [
            c * size + cube for c in range(axis.classes) for cube in cell_cubes
        ]
        heights = [c.bit_count() + height for c in states.classes for height in heights]
    # Cubes of one height do not depend on each other, so their splits can overlap.
    splits.sort(key=lambda split: heights[split[0]])
    return [cell_cubes, *([split[field] for split in splits] for field in range(4))]


def _build_outer_arrays(
    axes: Sequence[Axis], stride: Sequence[int], unit: int
) -> list[list[int]]:
    first_state, first_split = [0], [0]
    columns: list[list[int]] = [[], [], [], [], []]
    classes, fetches, no_offsets, yes_offsets, test_costs = columns
    for axis, step in zip(axes, stride, strict=False):
        classes += axis.states.classes
        first_state.append(len(classes))
        for state, pairs in enumerate(axis.states.splits):
            fetches.append(int(axis.lazy and axis.is_first_test(state)))
            no_offsets += [(state - no) * step for no, _ in pairs]
            yes_offsets += [(state - yes) * step for _, yes in pairs]
            test_costs += [axis.get_test_cost(state) * unit] * len(pairs)
            first_split.append(len(test_costs))
    return [
        first_state,
        classes,
        fetches,
        first_split,
        no_offsets,
        yes_offsets,
        test_costs,
    ]


def _pack_actions(actions: Sequence[int]) -> list[Sequence[int]]:
    """Renumber the actions in use, and cut each set into machine words."""
    new_indices: dict[int, int] = {}
    packed = {
        allowed: sum(
            1 << new_indices.setdefault(a, len(new_indices))
            for a in iter_set_bits(allowed)
        )
        for allowed in set(actions)
    }
    words: list[Sequence[int]] = []
    for shift in range(0, len(new_indices), WORD_BITS):
        word = {key: (bits >> shift) % (1 << WORD_BITS) for key, bits in packed.items()}
        words.append(list(map(word.__getitem__, actions)))
    return words
