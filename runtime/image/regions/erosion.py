"""Erosion of every value of an integer image at once."""

import functools
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from treewright.runtime.errors import ImageError
from treewright.runtime.image.filters.footprints import (
    BOXES,
    Border,
    Footprint,
    get_border_name,
)
from treewright.runtime.image.inputs import (
    map_images,
    validate_id_dtype,
    validate_image_shape,
)
from treewright.runtime.image.memory_order import C_ORDER, MemoryOrder, get_memory_order
from treewright.runtime.image.regions.neighbours import (
    Plan,
    erase_mismatches,
    plan_comparisons,
)

# For each axis, how far a footprint extends before and after its center.
type Margins = list[tuple[int, int]]


def erode_by_value(
    image: NDArray[Any],
    footprint: ArrayLike | None,
    border: Border | None,
    batch: bool,
    workers: int | None,
) -> NDArray[Any]:
    validate_id_dtype(image.dtype)
    dimensions = len(validate_image_shape(image.shape, batch))
    cells = BOXES[dimensions] if footprint is None else Footprint.from_array(footprint)
    order = C_ORDER if batch else get_memory_order(image)
    plan, margins = _plan_erosion(cells, dimensions, order)
    border_name = "1" if border is None else get_border_name(border)

    def erode(labels: NDArray[Any]) -> NDArray[Any]:
        if border_name in ("nearest", "wrap") and labels.size:
            padded = np.pad(
                labels, margins, "wrap" if border_name == "wrap" else "edge"
            )
            crop = tuple(slice(before, -after or None) for before, after in margins)
            return erase_mismatches(padded, plan, workers)[crop].copy()
        result = erase_mismatches(labels, plan, workers)
        for axis, (before, after) in enumerate(margins if border_name == "0" else ()):
            slices = result.swapaxes(0, axis)
            slices[:before] = slices[max(len(slices) - after, 0) :] = 0
        return result

    return (
        map_images(erode, image) if batch else order.orient(erode(order.orient(image)))
    )


@functools.lru_cache(maxsize=16)
def _plan_erosion(
    footprint: Footprint, dimensions: int, order: MemoryOrder
) -> tuple[Plan, Margins]:
    cells = order.orient(footprint.to_array())
    if cells.ndim != dimensions:
        raise ImageError(
            f"the footprint is {cells.ndim}D, but the image is {dimensions}D"
        )
    center = tuple(side // 2 for side in cells.shape)
    if not cells[center]:
        raise ImageError("with by_value, the footprint's center cell must be set")
    offsets = np.argwhere(cells) - center
    margins = [(-int(column.min()), int(column.max())) for column in offsets.T]
    steps = ((0, *offset)[-3:] for offset in offsets.tolist())
    return plan_comparisons(steps), margins
