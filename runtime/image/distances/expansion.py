"""Gives each background pixel the id of the nearest object, up to a distance."""

import functools
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treewright.runtime.image.distances.plans import (
    PIXELS_PER_THREAD,
    Weights,
    build_plan,
    count_max_steps,
)
from treewright.runtime.image.distances.transform import run_transform
from treewright.runtime.image.inputs import as_volume
from treewright.runtime.image.outputs import allocate_image
from treewright.runtime.image.regions.runs import as_unsigned
from treewright.runtime.jit.threads import map_stripes

_MAX_FLOAT32_ROOT = 1e19


def expand_ids(
    labels: NDArray[Any],
    distance: float,
    weights: Weights,
    unit: float,
    workers: int | None,
) -> NDArray[Any]:
    """Return the expanded `labels` in C order. Among equally near ids, the largest wins."""
    volume = as_volume(labels)
    result = allocate_image(labels.shape, volume.dtype)
    if not labels.size:
        return result
    pixels, nearest_ids = as_unsigned(volume).ravel(), as_unsigned(result).ravel()
    out_of_range = _find_out_of_range_square(distance, unit)
    max_steps = count_max_steps(len(labels), weights[0], out_of_range)
    step_type = np.uint16 if max_steps < 2**16 - 1 else np.uint32
    max_id = 2 ** (8 * volume.itemsize - (volume.dtype.kind == "i")) - 1
    id_type: Any = pixels.dtype.type
    plan = build_plan(
        labels.shape,
        weights,
        out_of_range,
        (1, max_id),
        id_type,
        step_type,
        np.float32,
    )
    arrays = pixels, allocate_image(pixels.shape, np.dtype(step_type)), nearest_ids
    expand_planes = functools.partial(run_transform, plan, *arrays, None, None)
    map_stripes(expand_planes, labels, PIXELS_PER_THREAD, workers)
    return result


@functools.lru_cache(32)
def _find_out_of_range_square(distance: float, unit: float) -> float:
    """Return the least float32 whose root, times `unit`, is more than `distance`."""
    if distance / unit > _MAX_FLOAT32_ROOT:
        return math.inf
    square = np.float32((distance / unit) ** 2)
    if math.sqrt(square) * unit <= distance:
        square = np.nextafter(square, math.inf)
    return float(square)
