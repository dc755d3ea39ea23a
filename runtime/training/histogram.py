"""Listing a node's cases in the order of one attribute, by the cheapest of three methods.

The result is a *histogram*: entries of an id and a class, with their running weight.

    value-by-class counts   when the table is small beside the node (RainForest)
    sorting                 for a handful of cases, comparing all pairs at once
    counting sort           otherwise, on the ranks of the ids that are present

No method has a branch that depends on the data, and each is linear in the node's size.
"""

from treewright.runtime.jit.decorators import fragment, routine
from treewright.runtime.jit.instructions import count_ones
from treewright.runtime.model.counting_sort import convert_ranks_to_indices
from treewright.runtime.model.memory import Record, to_int64
from treewright.runtime.training.partitioning import count_cells, load_id
from treewright.runtime.training.records import (
    LABEL_BITS,
    MAX_CACHED_CELLS,
    Cases,
    Scratch,
)
from treewright.runtime.training.vectors import COMPARE_WIDTH, compare_less_than


@routine
def build_histogram(
    column: Record, node: Record, class_count: int, cases: Cases, scratch: Scratch
) -> tuple[int, bool]:
    """Returns the number of entries, and whether each weighs 1 with `cumulative_weights` unset."""
    address, width = column.address, column.width
    start, size = node.start, node.stop - node.start
    lowest, highest = 0, column.value_count
    if (highest + 1) * class_count > size:
        lowest, highest = highest, 0
        for i in range(size):
            scratch.ids[i] = value = load_id(address, width, cases.rows[start + i])
            lowest = value if value < lowest else lowest
            highest = value if value > highest else highest
        if lowest == highest:
            return 0, True
    span = highest - lowest + 1
    if span < size and span * class_count <= size * (
        4 if span * class_count <= MAX_CACHED_CELLS else 2
    ):
        count_cells(
            address,
            width,
            lowest,
            span,
            class_count,
            scratch.labels,
            to_int64(0),
            node,
            cases,
            scratch.cells,
        )
        size = _list_cells(lowest, span, class_count, scratch)
    else:
        if size <= COMPARE_WIDTH:
            _sort_small(size, scratch)
        else:
            distinct_count = _rank_ids(size, lowest, span, scratch)
            if distinct_count < size:
                convert_ranks_to_indices(
                    scratch.ranks, size, distinct_count, scratch.cursors
                )
        for i in range(size):
            entry = to_int64(scratch.ids[i]) << LABEL_BITS | scratch.labels[i]
            scratch.entries[scratch.ranks[i]] = entry
        if node.has_unit_weights:
            return size, True
        for i in range(size):
            scratch.cumulative_weights[scratch.ranks[i] + 1] = cases.weights[start + i]
    scratch.cumulative_weights[0] = total = 0.0
    for i in range(1, size + 1):
        total += scratch.cumulative_weights[i]
        scratch.cumulative_weights[i] = total
    return size, False


@fragment
def _list_cells(lowest: int, span: int, class_count: int, scratch: Scratch) -> int:
    """Move the cells that are not zero into the entries."""
    size, cell = 0, 0
    for value in range(lowest, lowest + span):
        for label in range(class_count):
            weight = scratch.cells[cell]
            scratch.cells[cell] = 0.0
            scratch.entries[size] = value << LABEL_BITS | label
            scratch.cumulative_weights[size + 1] = weight
            size += weight > 0
            cell += 1
    return size


@fragment
def _sort_small(size: int, scratch: Scratch) -> None:
    """Rank each case by counting the smaller ids, and the equal ones before it."""
    for i in range(size):
        value = to_int64(scratch.ids[i])
        smaller = compare_less_than(scratch.ids, value) & ((1 << size) - 1)
        earlier = compare_less_than(scratch.ids, value + 1) & ((1 << i) - 1)
        scratch.ranks[i] = count_ones(smaller | earlier)


@fragment
def _rank_ids(size: int, lowest: int, span: int, scratch: Scratch) -> int:
    """Rank each id among the distinct ones present, and count those.

    An id's rank is the number of bits before its own in a bitmap of them all. Where
    the bitmap would dwarf the node, the high bits are ranked first, which squeezes out
    its empty words, and then six more bits at a time.
    """
    ids, ranks, bitmap = scratch.ids, scratch.ranks, scratch.bitmap
    shift = 0
    while span >> shift > 256 * size:
        shift += 6
    for i in range(size):
        ranks[i] = (ids[i] - lowest) >> shift
    word_count = (span >> shift >> 6) + 1
    while True:
        for word in range(word_count):
            bitmap[word] = 0
        for i in range(size):
            bit = to_int64(ranks[i])
            bitmap[bit >> 6] |= 1 << (bit & 63)
        distinct_count = 0
        for word in range(word_count):
            scratch.bits_before[word] = distinct_count
            distinct_count += count_ones(bitmap[word])
        for i in range(size):
            bit = to_int64(ranks[i])
            earlier = bitmap[bit >> 6] & ~(-1 << (bit & 63))
            ranks[i] = scratch.bits_before[bit >> 6] + count_ones(earlier)
        if shift == 0:
            return distinct_count
        shift, word_count = shift - 6, distinct_count
        for i in range(size):
            ranks[i] = to_int64(ranks[i]) << 6 | (ids[i] - lowest) >> shift & 63
