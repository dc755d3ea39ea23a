"""Runs a labeler's word logic, and unites the runs that it marks as adjacent."""

from typing import Any

import numpy as np

from treewright.runtime.image.bitrows import ONE, Word, Words, make_low_mask, pack_word
from treewright.runtime.image.labeling.layout import Runs, find_run_index
from treewright.runtime.image.labeling.union_find import Indices, union
from treewright.runtime.image.labeling.values import Values, mark_equal
from treewright.runtime.image.windows import RESULT_STRIDE, read_shifted_word, run_loop
from treewright.runtime.jit.decorators import inline, kernel
from treewright.runtime.jit.instructions import (
    clear_lowest_bit,
    count_ones,
    count_trailing_zeros,
    get_pointer,
    get_unchecked_view,
    select_branchless,
    stack_array,
)

type NeighbourOffset = tuple[int, int]  # words and columns
type Pairs = tuple[Indices, Indices]

BLOCK_WORDS = RESULT_STRIDE // 64 * 64  # words marked at a time
MAX_LINKS = 16
_MARK_BUFFER_WORDS = MAX_LINKS * RESULT_STRIDE
BATCH_PAIRS = 256
# One iteration scans 64 words, and may write two pairs past the count.
BUFFER_CAPACITY = BATCH_PAIRS + 64 * 64 + 2


@kernel
def link_runs(
    runs: Runs, loop: int, links: Indices, values: Values | None, parent: Indices
) -> None:
    """Fill `parent`, the union-find forest of the runs.

    `links` has a row for each word that `loop` outputs: the neighbour's offset in
    planes, bands and columns, and, when labeling by value, the layer that compares with
    its row.
    """
    (
        bits,
        _,
        _,
        (depth, _, _, _, band_stride, plane_stride, lead_words, layer_stride),
    ) = runs
    for run in range(len(parent)):
        get_unchecked_view(parent)[run] = run
    marks: Any = stack_array(_MARK_BUFFER_WORDS)
    stop = lead_words + depth * plane_stride - band_stride
    for start in range(lead_words, stop, BLOCK_WORDS):
        count = min(BLOCK_WORDS, stop - start)
        if values is not None:
            mark_equal(runs, values, links, start, count, marks)
        pointers = get_pointer(bits, start), marks
        run_loop(
            loop,
            (
                *pointers,
                count,
                band_stride,
                plane_stride,
                layer_stride,
                get_unchecked_view(links),
            ),
        )
        for link in range(len(links)):
            step = get_pointer(links, 4 * link)
            neighbour_offset = step[0] * plane_stride + step[1] * band_stride, (
                0 if values is None else step[2]
            )
            row = get_pointer(marks, link * RESULT_STRIDE)
            _unite_marked_runs(runs, row, start, count, neighbour_offset, parent)


@inline
def _unite_marked_runs(
    runs: Runs,
    marks: Words,
    start: int,
    length: int,
    neighbour_offset: NeighbourOffset,
    parent: Indices,
) -> None:
    """List the pairs, then unite them.

    One long loop has fewer branch mispredictions than many short ones.
    """
    pairs = stack_array(BUFFER_CAPACITY), stack_array(BUFFER_CAPACITY)
    count = 0
    for block in range(0, length, 64):
        nonzero_words = pack_word(marks, block, 64) & make_low_mask(length - block)
        while nonzero_words:
            word = block + count_trailing_zeros(nonzero_words)
            bits = np.uint64(marks[word])
            count = _list_pairs(
                runs, start + word, bits, neighbour_offset, pairs, count
            )
            nonzero_words = clear_lowest_bit(nonzero_words)
        if count >= BATCH_PAIRS or block + 64 >= length:
            _unite_pairs(pairs, count, parent)
            count = 0


@inline
def _list_pairs(
    runs: Runs,
    word: int,
    marks: Word,
    neighbour_offset: NeighbourOffset,
    pairs: Pairs,
    count: int,
) -> int:
    """Append the two runs at each set bit of `marks` to `pairs`; return the new count.

    As in `list_bits`, several entries are written unconditionally.
    """
    starts, ranks = get_unchecked_view(runs[1]), get_unchecked_view(runs[2])
    word_offset, columns = neighbour_offset
    run_starts = starts[word]
    run_rank = np.int64(ranks[word])
    neighbour_starts = read_shifted_word(starts, word + word_offset, columns)
    neighbour_rank: Any = np.int64(ranks[word + word_offset])
    if columns:
        neighbour_rank = find_run_index(
            starts, ranks, 64 * (word + word_offset) + columns - 1
        )
    new_count = count + count_ones(marks)
    while True:
        for lane in range(3):
            prefix_mask = marks ^ marks - ONE
            pairs[0][count + lane] = run_rank + count_ones(run_starts & prefix_mask)
            pairs[1][count + lane] = neighbour_rank + count_ones(
                neighbour_starts & prefix_mask
            )
            marks = clear_lowest_bit(marks)
        count += 3
        if count >= new_count:
            return new_count


@inline
def _unite_pairs(pairs: Pairs, count: int, parent: Indices) -> None:
    """Unite the first `count` pairs.

    Most runs are still roots, and just take their neighbour's parent. The pairs that
    need a full union are deferred, branch-free, to the part of `pairs` already read.
    """
    parent_view = get_unchecked_view(parent)
    runs, neighbours = pairs
    deferred_count = 0
    for index in range(count):
        run = runs[index]
        run_parent, neighbour_parent = parent_view[run], parent_view[neighbours[index]]
        parent_view[run] = select_branchless(
            run_parent == run, neighbour_parent, run_parent
        )
        runs[deferred_count], neighbours[deferred_count] = run_parent, neighbour_parent
        deferred_count += (run_parent != run) & (run_parent != neighbour_parent)
    for index in range(deferred_count):
        union(parent, runs[index], neighbours[index])
