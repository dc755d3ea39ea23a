"""The distance transform, and its three outputs: distances, a threshold or nearest ids."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treewright.runtime.image.array_types import Integers
from treewright.runtime.image.bitrows import Bytes
from treewright.runtime.image.distances.lines import Ids, Squares
from treewright.runtime.image.distances.planes import (
    Steps,
    load_plane,
    sweep_forward,
    transform_row,
)
from treewright.runtime.image.distances.plans import (
    PIXELS_PER_THREAD,
    Layout,
    Metric,
    Plan,
    Weights,
    build_plan,
)
from treewright.runtime.image.distances.vectors import LANES
from treewright.runtime.jit.decorators import get_entry_point, large_kernel
from treewright.runtime.jit.instructions import get_pointer
from treewright.runtime.jit.threads import map_stripes

type Distances = NDArray[np.float32]

# Numba's dispatch on named tuples takes longer than the transform of a small image.
_ENTRY_POINTS: dict[object, Callable[..., None]] = {}


def fill_distances(
    pixels: Bytes, result: Distances, weights: Weights, unit: float, workers: int | None
) -> None:
    """Fill `result` with the distances to the zeros of `pixels`. Both are in C order."""
    if not pixels.size:
        return
    plan = build_plan(
        pixels.shape, weights, math.inf, (0, 0), np.uint8, np.uint32, np.float32
    )
    flat_result = result.ravel()
    arrays = pixels.ravel(), flat_result.view(np.uint32), flat_result
    fill_planes = functools.partial(run_transform, plan, *arrays, unit, None)
    map_stripes(fill_planes, pixels, PIXELS_PER_THREAD, workers)


def run_transform(
    plan: Plan,
    pixels: NDArray[Any],
    steps: Steps,
    result: NDArray[Any],
    unit: float | None,
    is_negated: bool | None,
    start: int,
    stop: int,
) -> None:
    """Fill planes `start:stop` of `result`. The arrays are flat, and `pixels` is read-only.

    With `unit`, the result is the distance in that unit. With `is_negated`, it is whether
    a source is in range, or the opposite. With neither, it is the id of the nearest
    source in range, or 0.
    """
    layout, metric, costs, scratch_size = plan
    plane_size = layout.height * layout.width
    id_buffers: tuple[Any, ...] = None, None, None
    if unit is None and is_negated is None:
        ids = np.empty(scratch_size, result.dtype)
        id_buffers = ids, np.empty(plane_size, result.dtype), result
    arguments = (
        layout,
        metric,
        costs,
        np.empty(scratch_size, costs.dtype),
        np.empty(plane_size, steps.dtype),
        np.empty(max(layout.height, layout.width) // LANES + 4, np.int64),
        *id_buffers,
        pixels,
        steps,
        result,
        unit,
        is_negated,
        start,
        stop,
    )
    key = pixels.itemsize, steps.itemsize, unit is None, is_negated is None
    if key not in _ENTRY_POINTS:
        _ENTRY_POINTS[key] = get_entry_point(_transform_planes, *arguments)
    _ENTRY_POINTS[key](*arguments)


@large_kernel
def _transform_planes(
    layout: Layout,
    metric: Metric,
    costs: Squares,
    values: Squares,
    counts: Steps,
    bounds: Integers,
    ids: Ids | None,
    running_ids: Ids | None,
    nearest_ids: Ids | None,
    pixels: NDArray[Any],
    steps: Steps,
    result: NDArray[Any],
    unit: float | None,
    is_negated: bool | None,
    start: int,
    stop: int,
) -> None:
    squares = get_pointer(values, layout.line)
    sweep_forward(
        metric, pixels, steps, nearest_ids, counts, running_ids, values, start, stop
    )
    for z in range(stop - 1, start - 1, -1):
        load_plane(
            layout,
            metric,
            costs,
            steps,
            nearest_ids,
            counts,
            running_ids,
            values,
            ids,
            bounds,
            z,
        )
        for y in range(layout.height):
            transform_row(layout, costs, values, ids, bounds, y)
            row = get_pointer(result, (z * layout.height + y) * layout.width)
            for x in range(layout.width):
                if unit is not None:
                    row[x] = np.sqrt(squares[x]) * np.float32(unit)
                is_in_range = squares[x] < metric.out_of_range
                if is_negated is not None:
                    row[x] = is_in_range != is_negated
                if ids is not None:
                    row[x] = get_pointer(ids, layout.line)[x] * is_in_range
