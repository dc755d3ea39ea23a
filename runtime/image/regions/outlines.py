"""The pixels on each object's outline, and sums of local rules over them.

A pixel's pattern has a bit for each cell of the 3x3 square around it, in raster order,
set where the id equals the pixel's. In a volume it covers the first 15 cells of the
cube. A rule is a table with a weight for each pattern, and must be 0 in an object's
interior.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from treewright.runtime.image.array_types import Floats, Integers
from treewright.runtime.image.bitrows import (
    ALL,
    NONE,
    ONE,
    compare_to_value,
    make_low_mask,
)
from treewright.runtime.image.regions.runs import (
    Box,
    ObjectRuns,
    as_unsigned,
    find_runs,
    get_run_coordinates,
    prefetch_run,
)
from treewright.runtime.jit.decorators import inline, kernel
from treewright.runtime.jit.instructions import (
    clear_lowest_bit,
    count_trailing_zeros,
    get_pointer,
    get_unchecked_view,
    stack_array,
)

# The (z, y) offsets of the rows in a pattern. They are tuples so that loops unroll.
_ROW_OFFSETS = {
    2: ((0, -1), (0, 0), (0, 1)),
    3: ((-1, -1), (-1, 0), (-1, 1), (0, -1), (0, 0)),
}
_SEGMENT_LENGTH = 62  # pixels per word, leaving a bit for the neighbour at each end


class Outline(NamedTuple):
    patterns: NDArray[np.uint16]
    positions: Integers  # in the flattened labels
    ends: Integers  # for each run, the end of its pixels in both arrays


def find_outline(labels: NDArray[Any], runs: ObjectRuns, dimensions: int) -> Outline:
    area = int((runs.coordinates[:, 3] - runs.coordinates[:, 2]).sum())
    patterns, positions = np.empty(area, np.uint16), np.empty(area, np.int64)
    outline = Outline(patterns, positions, np.empty(len(runs.coordinates), np.int64))
    count = _list_outline(
        as_unsigned(labels), runs.coordinates, _ROW_OFFSETS[dimensions], *outline
    )
    return Outline(patterns[:count], positions[:count], outline.ends)


def restrict_to_border(
    labels: NDArray[Any], box: Box, outline: Outline, is_border: NDArray[np.bool_]
) -> Outline:
    """Return the 2D `outline` with its patterns restricted to `is_border` pixels."""
    _, height, width = labels.shape
    _, top, left, _, bottom, right = box
    halo_top = max(top - 1, 0)
    halo_bottom = min(bottom + 1, height)
    strips = [
        (0, halo_top, left, 1, top, right),
        (0, bottom, left, 1, halo_bottom, right),
        (0, halo_top, max(left - 1, 0), 1, halo_bottom, left),
        (0, halo_top, right, 1, halo_bottom, min(right + 1, width)),
    ]
    halo_outlines = [
        find_outline(labels, find_runs(labels, strip), 2)
        for strip in strips
        if strip[1] < strip[4] and strip[2] < strip[5]
    ]
    # A byte for each pixel, with a padding row at each end.
    marks = np.zeros((height + 2) * width + 2, np.uint8)
    for part in (outline, *halo_outlines):
        _mark_border_pixels(part.patterns, part.positions, is_border, width, marks)
    patterns = np.empty_like(outline.patterns)
    _mask_patterns(outline.patterns, outline.positions, marks, width, patterns)
    return outline._replace(patterns=patterns)


def add_rule(outline: Outline, runs: ObjectRuns, weights: Floats) -> Floats:
    sums = np.zeros(len(runs.ids))
    _add_weights(outline.patterns, outline.ends, runs.object_indices, weights, sums)
    return sums


@kernel
def _list_outline(
    labels: NDArray[Any],
    coordinates: Integers,
    row_offsets: tuple[tuple[int, int], ...],
    patterns: NDArray[np.uint16],
    positions: Integers,
    ends: Integers,
) -> int:
    depth, height, width = labels.shape
    words = stack_array(5)
    count = 0
    for run in range(len(coordinates)):
        prefetch_run(labels, coordinates, run, row_offsets[-1][1] * width)
        z, y, start, stop = get_run_coordinates(coordinates, run)
        row = (z * height + y) * width
        object_id = get_unchecked_view(labels)[row + start]
        for x in range(start, stop, _SEGMENT_LENGTH):
            interior = ALL
            for index in range(len(row_offsets)):
                neighbour_z = z + row_offsets[index][0]
                neighbour_y = y + row_offsets[index][1]
                word = NONE
                if 0 <= neighbour_z < depth and 0 <= neighbour_y < height:
                    word = _compare_row_to_id(
                        labels,
                        (neighbour_z * height + neighbour_y) * width,
                        x,
                        object_id,
                    )
                words[index] = np.int64(word)
                interior &= word & word >> ONE & word >> np.uint64(2)
            pending = ~interior & make_low_mask(min(stop - x, _SEGMENT_LENGTH))
            while pending:
                bit = count_trailing_zeros(pending)
                pending = clear_lowest_bit(pending)
                pattern = 0
                for index in range(len(row_offsets)):
                    pattern |= (words[index] >> bit & 7) << 3 * index
                get_unchecked_view(patterns)[count] = pattern
                get_unchecked_view(positions)[count] = row + x + bit
                count += 1
        ends[run] = count
    return count


@inline
def _compare_row_to_id(
    labels: NDArray[Any], row: int, x: int, object_id: Any
) -> np.uint64:
    """Return which of the row's 64 pixels from `x - 1` equal `object_id`."""
    first = max(x - 1, 0)
    width = labels.shape[2]
    word = compare_to_value(labels, row + first, labels.size - row - first, object_id)
    word &= make_low_mask(width - first)
    return word if x else word << ONE


@kernel
def _mark_border_pixels(
    patterns: NDArray[np.uint16],
    positions: Integers,
    is_border: NDArray[np.bool_],
    width: int,
    marks: NDArray[np.uint8],
) -> None:
    for index in range(len(patterns)):
        get_unchecked_view(marks)[positions[index] + width + 1] = get_unchecked_view(
            is_border
        )[patterns[index]]


@kernel
def _mask_patterns(
    patterns: NDArray[np.uint16],
    positions: Integers,
    marks: NDArray[np.uint8],
    width: int,
    masked_patterns: NDArray[np.uint16],
) -> None:
    for index in range(len(patterns)):
        marked = 0
        for row in range(3):
            row_marks = get_pointer(marks, positions[index] + row * width)
            marked |= (row_marks[0] + 2 * row_marks[1] + 4 * row_marks[2]) << 3 * row
        masked_patterns[index] = patterns[index] & marked


@kernel
def _add_weights(
    patterns: NDArray[np.uint16],
    ends: Integers,
    object_indices: Integers,
    weights: Floats,
    sums: Floats,
) -> None:
    pattern_mask = len(weights) - 1  # a short table reads only a pattern's low bits
    start = 0
    for run in range(len(ends)):
        total = 0.0
        for index in range(start, ends[run]):
            total += get_unchecked_view(weights)[
                get_unchecked_view(patterns)[index] & pattern_mask
            ]
        sums[object_indices[run]] += total
        start = ends[run]
