"""Filling the holes of a mask, or those of each value of an integer image."""

from __future__ import annotations  # `inspect.signature` evaluates them otherwise

import functools
from typing import TYPE_CHECKING, Any, Literal, TypedDict, Unpack, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from treewright.labeling import Chunked, find_chunked_components, get_labeler
from treewright.runtime.image.inputs import (
    as_image,
    check_area,
    drop_empty_chunks,
    map_images,
    validate_id_dtype,
    validate_image_shape,
)
from treewright.runtime.image.labeling.components import Components
from treewright.runtime.image.labeling.crops import fill_crop_holes
from treewright.runtime.image.labeling.options import resolve_connectivity
from treewright.runtime.image.labeling.selection import select_open_background
from treewright.runtime.image.labeling.small_images import FILL_HOLES
from treewright.runtime.image.labeling.stacks import StackComponents, map_stack
from treewright.runtime.image.memory_order import C_ORDER, get_memory_order
from treewright.runtime.image.regions.holes import fill_object_holes
from treewright.runtime.io.dask_collections import is_lazy

if TYPE_CHECKING:
    from dask.array.core import Array as DaskArray


class FillOptions(TypedDict, total=False):
    max_area: int | None
    workers: int | None
    batch: bool


@overload
def fill_holes(
    image: Chunked, connectivity: int | None = None, **options: Unpack[FillOptions]
) -> DaskArray: ...
@overload
def fill_holes(
    image: ArrayLike,
    connectivity: int | None = None,
    *,
    by_value: Literal[False] = False,
    **options: Unpack[FillOptions],
) -> NDArray[np.bool_]: ...
@overload
def fill_holes(
    image: ArrayLike,
    connectivity: int | None = None,
    *,
    by_value: bool,
    **options: Unpack[FillOptions],
) -> NDArray[Any]: ...
def fill_holes(
    image: Any,
    connectivity: int | None = None,
    *,
    max_area: int | None = None,
    by_value: bool = False,
    workers: int | None = None,
    batch: bool = False,
) -> NDArray[Any] | DaskArray:
    """Return the foreground, plus the background that is not connected to the border.

    `connectivity` is that of the background, and the smallest by default. Holes of more
    than `max_area` pixels are not filled.

    With `by_value`, return a copy of the integer image in which the zeros in a hole of
    one value have that value. The innermost hole decides, and no other pixel changes.
    """
    has_defaults = connectivity is None and max_area is None and not (by_value or batch)
    if has_defaults and type(image) is np.ndarray and workers in (None, 1):
        filled = fill_crop_holes(image)
        if filled is not None:
            return filled
    is_dask = not by_value and is_lazy(image)
    array = image if is_dask else as_image(image)
    shape = validate_image_shape(array.shape, batch) if batch else array.shape
    if connectivity is None:
        connectivity = 2 * len(shape)  # the faces of a pixel
    if max_area is None and not (by_value or batch or is_dask):
        return get_labeler(shape, connectivity, False).select(
            array, workers, FILL_HOLES
        )
    check_area("max_area", max_area)
    if by_value and array.dtype != bool:
        validate_id_dtype(array.dtype)
        fill = functools.partial(
            fill_object_holes,
            connectivity=resolve_connectivity(shape, connectivity),
            max_area=max_area,
            workers=workers,
        )
        return map_images(fill, array) if batch else fill(array)
    if is_dask:
        return _fill_holes_lazily(array, connectivity, max_area, workers, batch)
    labeler = get_labeler(shape, connectivity, False)
    build = functools.partial(Components, labeler, workers=workers, inverted=True)
    order = C_ORDER if batch else get_memory_order(array)
    background = (
        StackComponents(build, array, False) if batch else build(order.orient(array))
    )
    is_open = background.find_border_components()
    if max_area is not None:
        is_open |= background.compute_stats().area > max_area
    open_background = background.select(is_open)
    return order.orient(np.logical_not(open_background, out=open_background))


def _fill_holes_lazily(
    image: Any,
    connectivity: int,
    max_area: int | None,
    workers: int | None,
    batch: bool,
) -> DaskArray:
    from dask.array.ma import filled as unmasked

    if batch:
        run = functools.partial(
            fill_holes,
            connectivity=connectivity,
            max_area=max_area,
            workers=workers or 1,
            batch=True,
        )
        stack: DaskArray = map_stack(run, image)
        return stack
    options = connectivity, workers, False, False, 0
    is_background = unmasked(drop_empty_chunks(image), 0) == 0
    background = find_chunked_components(is_background, *options, measure=True)
    selector = functools.partial(select_open_background, image.shape, max_area)
    filled: DaskArray = ~background.select(selector)
    return filled
