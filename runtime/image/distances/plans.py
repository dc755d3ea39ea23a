"""The constants and scratch buffers of a transform."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from treewright.runtime.errors import ImageError
from treewright.runtime.image.distances.lines import WINDOW_STEP, Squares
from treewright.runtime.image.distances.vectors import LANES
from treewright.runtime.image.inputs import resolve_spacing
from treewright.runtime.image.memory_order import MemoryOrder

PIXELS_PER_THREAD = 1 << 18  # below this, starting a thread costs more than it saves
MAX_WINDOW_RADIUS = 64
MAX_SPACING_RATIO = 1e9  # keeps squared distances within float32

type Weights = tuple[float, ...]  # the squared size of a pixel along each axis


class Layout(NamedTuple):
    """The shape of a plane, and offsets into the scratch buffer and the cost table.

    Planes and lines in the scratch buffer are padded with `Metric.out_of_range`.
    """

    height: int
    width: int
    row_stride: int
    max_row_radius: int  # beyond this, `search_line` is faster than `search_window`
    along_z: int  # a plane of squared distances along the first axis
    along_y: int  # the same, along the first two axes
    column: int  # a contiguous copy of a column of `along_z`
    line: int  # the transform of one row or column
    costs_y: int
    costs_x: int


class Metric(NamedTuple):
    """Scalars, each in the dtype of the array that it is used with."""

    min_source: Any  # a source is a pixel from `min_source` to `max_source`
    max_source: Any
    max_steps: Any  # along the first axis, this many steps are out of range
    weight_z: Any
    out_of_range: Any  # exceeds every squared distance that is needed


class Plan(NamedTuple):
    layout: Layout
    metric: Metric
    costs: Squares
    scratch_size: int


def compute_weights(
    spacing: Any, dimensions: int, order: MemoryOrder
) -> tuple[Weights, float]:
    """Return the weights in memory order, and their unit: the smallest pixel size."""
    if spacing is None:
        return (1.0,) * dimensions, 1.0
    sizes = order.orient_axes(resolve_spacing(spacing, dimensions)).tolist()
    unit = min(sizes)
    if max(sizes) > MAX_SPACING_RATIO * unit:
        raise ImageError(
            f"the sizes in spacing may differ by a factor of at most"
            f" {MAX_SPACING_RATIO:g}, but are {spacing!r}"
        )
    return tuple((size / unit) ** 2 for size in sizes), unit


@functools.lru_cache(256)
def build_plan(
    shape: tuple[int, ...],
    weights: Weights,
    out_of_range: float,
    sources: tuple[int, int],
    pixel_type: type[np.unsignedinteger[Any]],
    step_type: type[np.unsignedinteger[Any]],
    square_type: type[np.float32 | np.uint16],
) -> Plan:
    """Plan the transform of a non-empty image. In 2D, each row is a plane."""
    depth, *_, width = shape
    height = math.prod(shape[1:-1])
    # An odd number of blocks, so that a column's cache lines spread over the cache.
    row_stride = (math.ceil((width + MAX_WINDOW_RADIUS) / LANES) | 1) * LANES
    padding_rows = min(height + WINDOW_STEP, MAX_WINDOW_RADIUS) if height > 1 else 0
    along_z = padding_rows * row_stride + MAX_WINDOW_RADIUS
    along_y = along_z + (height + padding_rows) * row_stride if height > 1 else along_z
    column = along_y + (height + 1) * row_stride
    line = column + (height // LANES + 3) * LANES
    # A power of two, so that images of different shapes share a cost table.
    max_offset = 1 << (max(height, width) + 2 * LANES).bit_length()
    layout = Layout(
        height,
        width,
        row_stride,
        2 * MAX_WINDOW_RADIUS // np.dtype(square_type).itemsize,
        along_z,
        along_y,
        column,
        line,
        costs_y=max_offset,
        costs_x=3 * max_offset + 1,
    )
    metric = Metric(
        pixel_type(sources[0]),
        pixel_type(sources[1]),
        step_type(count_max_steps(depth, weights[0], out_of_range)),
        square_type(weights[0]),
        square_type(out_of_range),
    )
    costs = _build_costs(weights[-2:], max_offset, np.dtype(square_type))
    return Plan(layout, metric, costs, line + max_offset)


@functools.lru_cache(32)
def _build_costs(weights: Weights, max_offset: int, dtype: np.dtype[Any]) -> Squares:
    """Return the weighted squares of the offsets within `max_offset`, for y, then x."""
    costs = np.outer(weights, np.arange(-max_offset, max_offset + 1.0) ** 2).ravel()
    if dtype == np.uint16:
        costs = np.minimum(costs, np.iinfo(np.uint16).max)
    return costs.astype(dtype)


def count_max_steps(depth: int, weight: float, out_of_range: float) -> int:
    """Return a number of steps along the first axis that no source in range needs."""
    return int(min(math.sqrt(out_of_range / weight) + 1, depth))
