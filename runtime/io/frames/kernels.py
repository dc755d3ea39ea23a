"""The loops that evaluate many rows. A table is passed as arrays, so it is not compiled."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from treewright.runtime.jit.decorators import allocating_kernel, inline, kernel
from treewright.runtime.jit.instructions import (
    get_pointer,
    get_unchecked_view,
    select_branchless,
    stack_array,
)

type Floats = NDArray[np.float64]
type Codes = NDArray[np.int32]
type Words = NDArray[np.uint64]

_BLOCK_ROWS = 1024
_INTERLEAVED_ROWS = 256  # rows that advance in lockstep, so that their loads overlap
_NO_LEAF = -(1 << 31)
_MAX_LINEAR_SEARCH_STARTS = (
    24  # up to here, comparing with all of them beats a binary search
)


@kernel
def add_number_labels(
    values: Floats, starts: Floats, labels: Codes, out: Codes
) -> None:
    """Add to `out` `labels[n]` for a value >= n of `starts`, or `labels[-1]` for NaN."""
    if len(starts) > _MAX_LINEAR_SEARCH_STARTS:
        lows, bounds = stack_array(_INTERLEAVED_ROWS), get_unchecked_view(starts)
        for first in range(0, len(values), _INTERLEAVED_ROWS):
            block_values, count = get_pointer(values, first), min(
                _INTERLEAVED_ROWS, len(values) - first
            )
            for row in range(count):
                lows[row] = 0
            remaining = len(starts) + 1
            while remaining > 1:  # one step of the binary search for every row
                half = remaining >> 1
                for row in range(count):
                    reached = block_values[row] >= bounds[lows[row] + half - 1]
                    lows[row] += select_branchless(reached, half, 0)
                remaining -= half
            for row in range(count):
                interval = (
                    lows[row]
                    if block_values[row] == block_values[row]
                    else len(labels) - 1
                )
                get_unchecked_view(out)[first + row] += get_unchecked_view(labels)[
                    interval
                ]
        return
    for first in range(0, len(values), _BLOCK_ROWS):
        block, sums = (
            values[first : first + _BLOCK_ROWS],
            out[first : first + _BLOCK_ROWS],
        )
        lowest, nan_label = labels[0], labels[-1]
        for row in range(len(block)):
            sums[row] += lowest if block[row] == block[row] else nan_label
        for interval in range(len(starts)):
            start, step = starts[interval], labels[interval + 1] - labels[interval]
            for row in range(len(block)):  # branch-free, so that it is vectorized
                sums[row] += step * (block[row] >= start)


@inline
def _hash_view(head: Any, tail: Any, hashing: Words) -> Any:
    return (head * hashing[0] + tail * hashing[1]) >> hashing[2]


@kernel
def add_string_labels(
    views: Words,
    hashing: Words,
    keys: Words,
    labels: Codes,
    default_label: int,
    out: Codes,
) -> None:
    """Add the label of each short string, from a hash table with no collisions.

    `views` and `keys` hold two words a string: Arrow's length and first twelve bytes.
    """
    for row in range(len(out)):
        head, tail = views[2 * row], views[2 * row + 1]
        slot = _hash_view(head, tail, hashing)
        differs = (keys[slot + slot] ^ head) | (keys[slot + slot + np.uint64(1)] ^ tail)
        # Branch-free, because a match is unpredictable.
        out[row] += default_label + (labels[slot] - default_label) * (differs == 0)


@kernel
def apply_lookup(lookup: Codes, codes: Codes) -> None:
    """Replace each of `codes` by its entry in `lookup`."""
    for row in range(len(codes)):
        codes[row] = lookup[np.uint32(codes[row])]


@allocating_kernel
def walk_tree(
    classes: Codes,
    unresolved_classes: Codes,
    tests: Codes,
    sets: NDArray[np.uint8],
    root: int,
) -> Codes:
    """Return each row's leaf, or -1 if a test meets its column's unresolved class.

    `classes` has the shape (columns, rows). A row of `tests` holds a column index, the
    byte offset of its bitset of classes in `sets`, and its false and true branches.
    Leaf n is the branch ~n.
    """
    row_count = classes.shape[1]
    leaves, active_rows = np.empty(row_count, np.int32), stack_array(_INTERLEAVED_ROWS)
    class_values, nodes, fields = (
        get_unchecked_view(classes),
        get_unchecked_view(leaves),
        get_unchecked_view(tests),
    )
    for start in range(0, row_count, _INTERLEAVED_ROWS):
        count = min(_INTERLEAVED_ROWS, row_count - start)
        for row in range(start, start + count):
            nodes[row], active_rows[row - start] = root, row
        if root < 0:
            continue
        while count:  # one step for every row that has not reached a leaf
            active_count = 0
            for index in range(count):
                row = active_rows[index]
                test = get_pointer(fields, 4 * nodes[row])
                class_index = class_values[test[0] * row_count + row]
                bit = (
                    get_unchecked_view(sets)[test[1] + (class_index >> 3)]
                    >> (class_index & 7)
                    & 1
                )
                is_unresolved = (
                    class_index == get_unchecked_view(unresolved_classes)[test[0]]
                )
                nodes[row] = select_branchless(
                    is_unresolved, _NO_LEAF, np.int64(test[2 + bit])
                )
                active_rows[active_count] = row
                active_count += nodes[row] >= 0  # branch-free
            count = active_count
    for row in range(row_count):
        nodes[row] = -1 if nodes[row] == _NO_LEAF else ~nodes[row]
    return leaves
