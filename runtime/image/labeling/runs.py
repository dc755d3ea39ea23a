"""Kernels that pack pixels, find their runs, and label the runs once linked."""

import numpy as np

from treewright.runtime.image.bitrows import Bytes, Word, Words, make_low_mask, pack_row
from treewright.runtime.image.labeling.layout import (
    BAND_ROWS,
    BAND_STRIDE,
    LAYER_STRIDE,
    WIDTH,
    Layout,
    Rows,
    Runs,
    find_run_index,
    locate_row,
)
from treewright.runtime.image.labeling.union_find import Indices
from treewright.runtime.image.windows import read_shifted_word
from treewright.runtime.jit.decorators import inline, kernel
from treewright.runtime.jit.instructions import (
    clear_lowest_bit,
    count_ones,
    count_trailing_zeros,
    get_pointer,
    get_unchecked_view,
    select_branchless,
)


@kernel
def pack_rows(pixels: Bytes, rows: Rows, layout: Layout, bits: Words) -> None:
    """Pack `rows` into `bits`; `pixels` starts with those rows."""
    pixel_offset = 0
    width = layout[WIDTH]
    for z in range(rows[0], rows[1]):
        for y in range(rows[2], rows[3]):
            word, layer_offset = locate_row(layout, z, y)
            pack_row(pixels, pixel_offset, width, bits, layer_offset + word)
            pixel_offset += width


@kernel
def invert_rows(layout: Layout, bits: Words) -> None:
    """Exchange the foreground and the background of a packed binary image."""
    depth, height, width = layout[:3]
    for z in range(depth):
        for y in range(height):
            row = get_pointer(bits, sum(locate_row(layout, z, y)))
            for x in range(0, width, 64):
                row[x >> 6] ^= make_low_mask(width - x)


@kernel
def find_runs(runs: Runs, by_value: bool) -> int:
    """Fill `starts` and `ranks`, and return the number of runs."""
    bits, starts, ranks, layout = runs
    first_layer = get_unchecked_view(bits)
    second_layer = get_pointer(
        bits, layout[LAYER_STRIDE] if by_value or layout[BAND_ROWS] == 2 else 0
    )
    start_view, rank_view = get_unchecked_view(starts), get_unchecked_view(ranks)
    start_view[0] = 0
    for word in range(1, len(starts)):
        if by_value:
            start_view[word] = first_layer[word] & ~second_layer[word]
        else:
            left = read_shifted_word(first_layer, word, -1) | read_shifted_word(
                second_layer, word, -1
            )
            start_view[word] = (first_layer[word] | second_layer[word]) & ~left
    count = 0
    for word in range(len(starts)):
        rank_view[word] = count
        count += count_ones(start_view[word])
    return count


@kernel
def assign_run_labels(runs: Runs, parent: Indices) -> int:
    """Replace each run's parent with its component's label, and return the count.

    Components are numbered in the raster order of their first pixels, as in SciPy.
    Roots are in that order if a band is one row. In a band of two, the components that
    start in its first row are numbered first, and their roots hold the negated label.
    """
    depth, _, _, band_rows, band_stride, plane_stride, lead_words, _ = runs[3]
    parent_view, rank_view = get_unchecked_view(parent), get_unchecked_view(runs[2])
    count = 0
    step = band_stride if band_rows == 2 else depth * plane_stride
    for start in range(lead_words, lead_words + depth * plane_stride, step):
        first_run = rank_view[start] + 1
        last_run = rank_view[start + step]
        if band_rows == 2 and first_run <= last_run:
            count = _number_first_row(runs, start, parent, count)
        for run in range(first_run, last_run + 1):
            run_parent = parent_view[run]
            count += run_parent == run
            inherited = parent_view[select_branchless(run_parent < 0, run, run_parent)]
            parent_view[run] = select_branchless(
                run_parent == run, count, abs(inherited)
            )
    return count


@inline
def _number_first_row(runs: Runs, start: int, parent: Indices, count: int) -> int:
    bits, starts, ranks, layout = runs
    bit_view = get_unchecked_view(bits)
    parent_view = get_unchecked_view(parent)
    band_stride = layout[BAND_STRIDE]
    last_numbered_run = get_unchecked_view(ranks)[start]
    above_offset = layout[LAYER_STRIDE] - band_stride
    for word in range(start, start + band_stride):
        candidates = _find_uncovered_run_ends(
            bit_view[word], bit_view[word + above_offset]
        )
        while candidates:
            run = find_run_index(
                starts, ranks, 64 * word + count_trailing_zeros(candidates)
            )
            while run > last_numbered_run and 0 < parent_view[run] < run:
                run = parent_view[run]
            if run > last_numbered_run and parent_view[run] == run:
                count += 1
                parent_view[run] = -count
            candidates = clear_lowest_bit(candidates)
    return count


@inline
def _find_uncovered_run_ends(row: Word, row_above: Word) -> Word:
    """Return the last pixel of each run of `row` that has no foreground above it.

    Only such a run can start a component. Adding one at its left end carries a bit just
    past its right end, or out of the word.
    """
    uncovered = row & ~row_above
    carried = uncovered + (row & ~(row << 1))
    return np.uint64((carried & ~row) >> 1 | (uncovered & ~carried) >> 63 << 63)
