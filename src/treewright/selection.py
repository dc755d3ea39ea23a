"""Selecting connected components, without making a label image."""

from __future__ import annotations  # `inspect.signature` evaluates them otherwise

import functools
from typing import TYPE_CHECKING, Any, Literal, Unpack, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from treewright.labeling import (
    Chunked,
    Options,
    find_chunked_components,
    find_components,
    find_stack_components,
    get_labeler,
)
from treewright.runtime.errors import ImageError
from treewright.runtime.image.inputs import (
    as_image,
    check_area,
    check_count,
    check_same_shape,
)
from treewright.runtime.image.labeling.options import Wrap, prepare_pixels
from treewright.runtime.image.labeling.selection import Criteria
from treewright.runtime.image.labeling.small_images import KEEP_SEEDED
from treewright.runtime.image.labeling.stacks import StackComponents, map_stack
from treewright.runtime.image.labeling.values import can_hold
from treewright.runtime.image.memory_order import C_ORDER, get_memory_order
from treewright.runtime.image.regions.runs import copy_image
from treewright.runtime.io.dask_collections import is_lazy

if TYPE_CHECKING:
    from dask.array.core import Array as DaskArray


class SelectionOptions(Options, total=False):
    min_area: int
    max_area: int | None
    largest: int | None
    which: ArrayLike | None
    batch: bool


@overload
def keep_components(
    image: Chunked,
    connectivity: int | None = None,
    *,
    per_value: bool = False,
    **options: Unpack[SelectionOptions],
) -> DaskArray: ...
@overload
def keep_components(
    image: ArrayLike,
    connectivity: int | None = None,
    *,
    per_value: Literal[False] = False,
    seeds: ArrayLike | None = None,
    **options: Unpack[SelectionOptions],
) -> NDArray[np.bool_]: ...
@overload
def keep_components(
    image: ArrayLike,
    connectivity: int | None = None,
    *,
    per_value: bool,
    seeds: ArrayLike | None = None,
    **options: Unpack[SelectionOptions],
) -> NDArray[Any]: ...
def keep_components(
    image: Any,
    connectivity: int | None = None,
    *,
    min_area: int = 0,
    max_area: int | None = None,
    largest: int | None = None,
    seeds: ArrayLike | None = None,
    which: ArrayLike | None = None,
    per_value: bool = False,
    workers: int | None = None,
    wrap: Wrap = False,
    by_value: bool = False,
    background: float | None = 0,
    batch: bool = False,
) -> NDArray[Any] | DaskArray:
    """Return the mask of the components that meet every given condition.

    The other arguments are those of `label`.

    Args:
        min_area: The fewest pixels that a component may have.
        max_area: The most pixels that it may have.
        largest: Keep only this many of those that meet the other conditions. The
            earlier component wins a tie.
        seeds: An array of the image's shape. A component must contain a non-zero of it.
        which: A bool for each row of `component_stats`, which must be true.
        per_value: Implies `by_value`. `largest` counts within each value, and the result
            is a copy of the image with `background` in place of the other components.
    """
    check_area("min_area", min_area)
    check_area("max_area", max_area)
    check_count("largest", largest)
    if per_value and background is None:
        raise ImageError("per_value needs a background to write, not background=None")
    criteria = Criteria(min_area or 0, max_area, largest, per_value, _as_flags(which))
    options = connectivity, workers, wrap, by_value or per_value, background
    if not is_lazy(image):
        is_binary_image = not (by_value or per_value or batch) and wrap is False
        if (
            seeds is None
            or which is not None
            or criteria.needs_stats
            or not is_binary_image
        ):
            return _select_components(criteria, options, batch, image, seeds)
        array = prepare_pixels(image, False, background)
        labeler = get_labeler(array.shape, connectivity, False)
        return labeler.select(
            array, workers, KEEP_SEEDED, _as_seeds(seeds, array.shape)
        )
    if seeds is not None or (batch and which is not None) or (per_value and background):
        raise ImageError(
            "on a Dask array, keep_components cannot take seeds, `which` with batch, or"
            " per_value with a background but 0; call the array's compute() first"
        )
    if batch:
        run = functools.partial(_select_components, criteria, options, batch)
        stack: DaskArray = map_stack(run, image)
        return stack
    components = find_chunked_components(image, *options, measure=True)
    if per_value:
        return components.erase(criteria.reject)
    return components.select(criteria.select)


def _as_flags(which: ArrayLike | None) -> NDArray[np.bool_] | None:
    if which is None:
        return None
    flags = as_image(which, name="argument `which`")
    if flags.ndim != 1 or (flags.size and flags.dtype != bool):
        raise ImageError(
            "`which` must have one bool for each component, not be an array of"
            f" {flags.dtype} with shape {flags.shape}"
        )
    return flags.astype(np.bool_)


def _as_seeds(seeds: ArrayLike, shape: tuple[int, ...]) -> NDArray[Any]:
    array = as_image(seeds, name="seed image")
    check_same_shape("seeds", array, shape)
    return array


def _select_components(
    criteria: Criteria,
    options: tuple[Any, ...],
    batch: bool,
    image: ArrayLike,
    seeds: ArrayLike | None = None,
) -> NDArray[Any]:
    components = (find_stack_components if batch else find_components)(image, *options)
    counts = components.counts if isinstance(components, StackComponents) else None
    is_seeded: Any = True
    if seeds is not None:
        is_seeded = components.find_seeded_components(
            _as_seeds(seeds, components.shape)
        )
    if criteria.needs_stats:
        stats = components.compute_stats(criteria.per_value)
        is_kept = criteria.select(stats, counts, is_seeded)
    else:
        count = components.count if counts is None else int(counts.sum())
        is_kept = criteria.select_flagged(count) & is_seeded
    if not criteria.per_value:
        return components.select(is_kept)
    _, workers, _, _, background = options
    array = as_image(image)
    fill_value = _convert_background(background, array.dtype)
    order = C_ORDER if batch else get_memory_order(array)
    result = order.orient(copy_image(order.orient(array), workers))
    np.copyto(result, fill_value, where=components.select(~is_kept))
    return result


def _convert_background(background: float, dtype: np.dtype[Any]) -> NDArray[Any]:
    if background != 0 and not can_hold(dtype, background):
        raise ImageError(
            f"per_value cannot write the background {background!r} to an image of {dtype}"
        )
    return np.array(background, dtype)
