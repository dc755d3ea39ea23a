"""Area, bounding box, centroid and first pixel of each component, from its runs."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treewright.runtime.image.bitrows import ONE
from treewright.runtime.image.connectivities import Step
from treewright.runtime.image.labeling.layout import (
    BAND_STRIDE,
    Rows,
    Runs,
    find_run_index,
    list_bits,
    locate_row,
)
from treewright.runtime.image.labeling.union_find import Indices
from treewright.runtime.image.windows import read_shifted_word
from treewright.runtime.jit.decorators import inline, kernel
from treewright.runtime.jit.instructions import (
    clear_lowest_bit,
    count_trailing_zeros,
    get_pointer,
    get_unchecked_view,
    stack_array,
)

# A row for each component, with these columns; all but AREA are three wide, for z, y
# and x. Floats are exact up to 2^53, and beyond that they round where int64 would
# overflow.
type Accumulators = NDArray[np.float64]
AREA, SUM, LOW, HIGH, COLUMNS = 0, 1, 4, 7, 10
_INITIAL_ROW = np.array([0.0] * 4 + [np.inf] * 3 + [-np.inf] * 3)

BATCH_EDGES = 512
BUFFER_CAPACITY = BATCH_EDGES + 128


@dataclass(frozen=True, eq=False)
class ComponentStats:
    """Row i of each array describes label i + 1. Coordinates are in NumPy's order."""

    area: NDArray[np.int64]
    """The number of pixels."""
    bbox: NDArray[np.int64]
    """The lowest coordinates, then one past the highest: (top, left, bottom, right)."""
    centroid: NDArray[np.float64]
    """The mean coordinates: (row, column)."""
    value: NDArray[Any] | None = None
    """With `by_value`, the value of the component's pixels in the image."""

    def __len__(self) -> int:
        return len(self.area)


def allocate_accumulators(count: int) -> Accumulators:
    return _INITIAL_ROW[None].repeat(count, axis=0)


@inline
def clear_accumulators(accumulators: Accumulators, count: int) -> None:
    """Give the first `count` rows the values that `allocate_accumulators` does."""
    for row in range(count):
        for column in range(COLUMNS):
            get_pointer(accumulators, row * COLUMNS)[column] = _INITIAL_ROW[column]


def build_component_stats(
    accumulators: Accumulators, dimensions: int, values: NDArray[Any] | None = None
) -> ComponentStats:
    count = len(accumulators)
    area, bbox = np.empty(count, np.int64), np.empty((count, 2 * dimensions), np.int64)
    centroid = np.empty((count, dimensions))
    _fill_stats(accumulators, area, bbox, centroid)
    return ComponentStats(area, bbox, centroid, values)


@kernel
def _fill_stats(
    accumulators: Accumulators,
    area: Indices,
    bbox: Indices,
    centroid: NDArray[np.float64],
) -> None:
    dimensions = centroid.shape[1]
    for row in range(len(accumulators)):
        area[row] = accumulators[row, AREA]
        for axis in range(dimensions):
            accumulator = get_pointer(
                accumulators, row * COLUMNS + 3 - dimensions + axis
            )
            bbox[row, axis], bbox[row, dimensions + axis] = (
                accumulator[LOW],
                accumulator[HIGH],
            )
            centroid[row, axis] = accumulator[SUM] / accumulators[row, AREA]


@kernel
def add_accumulators(
    totals: Accumulators, labels: Indices, parts: Accumulators, origin: Step
) -> None:
    """Add `parts[i]`, measured from `origin`, to the accumulator of label `labels[i]`."""
    for row in range(len(parts)):
        total = get_pointer(totals, (labels[row] - 1) * COLUMNS)
        part = get_pointer(parts, row * COLUMNS)
        total[AREA] += part[AREA]
        for axis, shift in enumerate(origin):
            total[SUM + axis] += part[SUM + axis] + part[AREA] * shift
            total[LOW + axis] = min(total[LOW + axis], part[LOW + axis] + shift)
            total[HIGH + axis] = max(total[HIGH + axis], part[HIGH + axis] + shift)


@kernel
def accumulate_rows(
    runs: Runs,
    labels: Indices,
    rows: Rows,
    origin: Step,
    by_value: bool,
    accumulators: Accumulators,
) -> None:
    """Add the foreground runs in `rows` to their components' accumulators.

    `origin` is the plane and row of the whole image at which `runs` starts.
    """
    bits, starts, ranks, layout = runs
    edges = stack_array(BUFFER_CAPACITY)
    label_view = get_unchecked_view(labels)
    band_stride = layout[BAND_STRIDE]
    for z in range(rows[0], rows[1]):
        for y in range(rows[2], rows[3]):
            start, layer_offset = locate_row(layout, z, y)
            row = get_pointer(bits, layer_offset + start)
            count = 0
            for word in range(band_stride):
                changes = row[word] ^ read_shifted_word(row, word, -1)
                if by_value:
                    changes |= get_unchecked_view(starts)[start + word]
                count = list_bits(changes, 64 * word, edges, count)
                if count < BATCH_EDGES and word < band_stride - 1:
                    continue
                edge = 0
                while edge < count - 1:
                    x, end = edges[edge], edges[edge + 1]
                    label = label_view[find_run_index(starts, ranks, 64 * start + x)]
                    accumulator = get_pointer(accumulators, (label - 1) * COLUMNS)
                    accumulate_run(accumulator, origin[0] + z, origin[1] + y, x, end)
                    # Between two values, the same edge also starts a run.
                    edge += 1 if by_value and row[end >> 6] >> (end & 63) & ONE else 2
                if edge < count:  # a run continues into the next word
                    edges[0] = edges[edge]
                count -= edge


@inline
def accumulate_run(accumulator: Accumulators, z: int, y: int, x: int, end: int) -> None:
    left, right = float(x), float(end)
    length = right - left
    accumulator[AREA] += length
    accumulator[SUM] += z * length
    accumulator[SUM + 1] += y * length
    accumulator[SUM + 2] += (left + right - 1) * 0.5 * length
    accumulator[LOW] = min(accumulator[LOW], z)
    accumulator[LOW + 1] = min(accumulator[LOW + 1], y)
    accumulator[LOW + 2] = min(accumulator[LOW + 2], left)
    accumulator[HIGH] = z + 1
    accumulator[HIGH + 1] = max(accumulator[HIGH + 1], y + 1)
    accumulator[HIGH + 2] = max(accumulator[HIGH + 2], right)


@kernel
def find_first_pixels(
    runs: Runs,
    labels: Indices,
    origin: Step,
    by_value: bool,
    strides: Step,
    first_pixels: Indices,
) -> None:
    """Lower `first_pixels[i]` to the minimum of `strides` @ (z, y, x) over label i.

    The minimum is at a pixel with no connected predecessor along any axis, so only
    those are tested.
    """
    bits, starts, ranks, layout = runs
    depth, height, _, _, band_stride, plane_stride, lead_words, _ = layout
    bit_view = get_unchecked_view(bits)
    first_pixel_view = get_unchecked_view(first_pixels)
    for z in range(depth):
        for y in range(height):
            start, layer_offset = locate_row(layout, z, y)
            row = (origin[0] + z) * strides[0] + (origin[1] + y) * strides[1]
            above_offset = sum(locate_row(layout, z, y - 1)) - start
            for word in range(start, start + band_stride):
                if by_value:
                    candidates = get_unchecked_view(starts)[word]
                else:
                    connected = (
                        read_shifted_word(bit_view, layer_offset + word, -1)
                        | bit_view[above_offset + word]
                    )
                    if lead_words > plane_stride:  # the connectivity spans planes
                        connected |= bit_view[word + layer_offset - plane_stride]
                    candidates = bit_view[layer_offset + word] & ~connected
                while candidates:
                    bit = 64 * word + count_trailing_zeros(candidates)
                    label = get_unchecked_view(labels)[
                        find_run_index(starts, ranks, bit)
                    ]
                    pixel_index = row + (bit - 64 * start) * strides[2]
                    first_pixel_view[label] = min(first_pixel_view[label], pixel_index)
                    candidates = clear_lowest_bit(candidates)
