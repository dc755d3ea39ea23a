"""The dynamic program's loops, written once and run either interpreted or compiled.

A cube gives each axis a state. If its cells share an action it is a leaf, and otherwise

    key(cube) = min over splits of  test_cost * weight(cube) + 1 + key(no) + key(yes)

Test costs are multiples of a unit larger than any tree, so a key orders trees by cost and
then by size. Cubes are numbered in mixed radix, which puts each after its parts.

The low axes form a *block* of a few hundred cubes, and the loops step through the states
of the *outer* axes a block at a time. Splits of outer axes are then sums and minimums of
whole blocks, which vectorise. Weights and actions are never stored for every cube: they
are folded along each outer axis as its state changes.
"""

from typing import NamedTuple, Protocol


class Words(Protocol):
    """A list of integers, or an array of 64-bit ones."""

    def __getitem__(self, index: int, /) -> int: ...
    def __setitem__(self, index: int, value: int, /) -> None: ...
    def __len__(self) -> int: ...


class Block(NamedTuple):
    cell_cubes: Words  # the cube of each single cell
    # Every split inside a block, each after those of its parts:
    parent_cubes: Words
    no: Words
    yes: Words
    test_costs: Words


class OuterAxes(NamedTuple):
    first_state: Words  # of each axis, and one past the last
    span: Words  # words in one channel once this axis and all above it are folded
    scratch: Words  # where each axis puts that fold
    # For each state of each axis:
    classes: Words
    fetches: Words  # 1 if testing here fetches a lazy input
    first_split: Words
    # For each split, with its parts as distances back from the whole:
    no: Words
    yes: Words
    test_costs: Words


class Channels(NamedTuple):
    """Weights, perhaps counts of wasted fetches, then each word of the action sets."""

    total: int
    summed: int  # how many fold by sum; the rest fold by intersection
    length: int


def get_unchecked_view(words: Words) -> Words:
    """Return `words`. Compiled code replaces this to skip negative-index checks."""
    return words


def sweep(
    keys: Words,
    cells: Words,
    folded: Words,
    best: Words,
    state: Words,
    start: Words,
    block: Block,
    outer: OuterAxes,
    channels: Channels,
    infinite_key: int,
) -> None:
    """Fill `keys`. The four arrays after `cells` are zeroed working space."""
    size, axes = len(best), len(state)
    fold_low_axes(cells, folded, size, block, channels)
    changed = axes - 1
    for base in range(0, len(keys), size):
        for axis in range(changed, -1, -1):
            start[axis] = fold_outer_axis(
                folded, start[axis + 1], axis, state[axis], outer, channels
            )
        mark_leaves(best, folded, start[0], channels, infinite_key)
        for axis in range(axes):
            current = outer.first_state[axis] + state[axis]
            split_outer(best, keys, base, folded, start[0], current, outer, channels)
        split_block(best, folded, start[0], block)
        solved = get_unchecked_view(keys)
        for cube in range(size):
            solved[base + cube] = best[cube]
        for changed in range(axes):
            state[changed] += 1
            if (
                outer.first_state[changed] + state[changed]
                < outer.first_state[changed + 1]
            ):
                break
            state[changed] = 0


def fold_low_axes(
    cells: Words, folded: Words, size: int, block: Block, channels: Channels
) -> None:
    """Fold the cells over every state of the low axes, which is done only once."""
    block_cell_count, cell_count = len(block.cell_cubes), len(cells) // channels.total
    source, words = get_unchecked_view(cells), get_unchecked_view(folded)
    for channel in range(channels.total):
        for row in range(cell_count // block_cell_count):
            offset = channel * channels.length + row * size
            for block_cell in range(block_cell_count):
                cell = channel * cell_count + row * block_cell_count + block_cell
                words[offset + block.cell_cubes[block_cell]] = source[cell]
            for split in range(len(block.parent_cubes)):
                no = words[offset + block.no[split]]
                yes = words[offset + block.yes[split]]
                both = no + yes if channel < channels.summed else no & yes
                words[offset + block.parent_cubes[split]] = both


def fold_outer_axis(
    folded: Words,
    above: int,
    axis: int,
    state: int,
    outer: OuterAxes,
    channels: Channels,
) -> int:
    """Fold the slices that a state holds, and return where the result starts."""
    classes, span = outer.classes[outer.first_state[axis] + state], outer.span[axis]
    if classes & (classes - 1) == 0:
        return above + state * span
    words = get_unchecked_view(folded)
    for channel in range(channels.total):
        target = channel * channels.length + outer.scratch[axis]
        source = channel * channels.length + above
        rest, accumulated = classes, -1
        while rest:
            if rest & 1:
                if accumulated < 0:
                    accumulated = source
                elif channel < channels.summed:
                    for i in range(span):
                        words[target + i] = words[accumulated + i] + words[source + i]
                    accumulated = target
                else:
                    for i in range(span):
                        words[target + i] = words[accumulated + i] & words[source + i]
                    accumulated = target
            rest >>= 1
            source += span
    return outer.scratch[axis]


def mark_leaves(
    best: Words, folded: Words, start: int, channels: Channels, infinite_key: int
) -> None:
    """Set `best` to 0 for the cubes that are leaves, and to `infinite_key` for others."""
    words = get_unchecked_view(folded)
    for cube in range(len(best)):
        best[cube] = infinite_key
    for channel in range(channels.summed, channels.total):
        actions = channel * channels.length + start
        for cube in range(len(best)):
            best[cube] = 0 if words[actions + cube] else best[cube]


def split_outer(
    best: Words,
    keys: Words,
    base: int,
    folded: Words,
    weights: int,
    state: int,
    outer: OuterAxes,
    channels: Channels,
) -> None:
    words, solved = get_unchecked_view(folded), get_unchecked_view(keys)
    fetches, wasted_fetches = outer.fetches[state] != 0, weights + channels.length
    for split in range(outer.first_split[state], outer.first_split[state + 1]):
        no, yes = base - outer.no[split], base - outer.yes[split]
        test_cost = outer.test_costs[split]
        for cube in range(len(best)):
            key = (
                test_cost * words[weights + cube]
                + solved[no + cube]
                + solved[yes + cube]
            )
            key = min(best[cube], key + 1)
            best[cube] = best[cube] if fetches and words[wasted_fetches + cube] else key


def split_block(best: Words, folded: Words, weights: int, block: Block) -> None:
    words, keys = get_unchecked_view(folded), get_unchecked_view(best)
    for split in range(len(block.parent_cubes)):
        cube = block.parent_cubes[split]
        parts = keys[block.no[split]] + keys[block.yes[split]]
        key = block.test_costs[split] * words[weights + cube] + parts + 1
        old = keys[cube]
        keys[cube] = key if key < old else old  # interpreted, `min` is slower


ROUTINES = (fold_low_axes, fold_outer_axis, mark_leaves, split_outer, split_block)
