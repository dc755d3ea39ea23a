"""Connected components of images and volumes: labels and statistics."""

from __future__ import annotations  # `inspect.signature` evaluates them otherwise

import functools
import math
from collections.abc import Callable
from importlib import import_module
from typing import (
    TYPE_CHECKING,
    Any,
    Literal,
    Protocol,
    TypedDict,
    Unpack,
    overload,
)

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from treewright.runtime.errors import ImageError
from treewright.runtime.image.inputs import validate_image_shape
from treewright.runtime.image.labeling.components import Components
from treewright.runtime.image.labeling.measuring import ComponentStats as ComponentStats
from treewright.runtime.image.labeling.options import (
    Wrap,
    check_output,
    prepare_pixels,
    resolve_connectivity,
    resolve_wrapped_axes,
)
from treewright.runtime.image.labeling.run_labeler import RunLabeler, is_direct_output
from treewright.runtime.image.labeling.stacks import StackComponents, map_stack
from treewright.runtime.image.labeling.transposed import build_components
from treewright.runtime.image.outputs import (
    as_label_dtype,
    check_label_dtype,
    choose_label_dtype,
)
from treewright.runtime.io.dask_collections import is_lazy

if TYPE_CHECKING:
    from dask.array.core import Array as DaskArray

    from treewright.dask.labeling import ChunkedComponents, LazyStats

type Labels = NDArray[np.integer[Any]]


class Chunked(Protocol):
    """A Dask array. Dask's own class would be `Any` where Dask is not installed."""

    def __dask_keys__(self) -> object: ...


class Options(TypedDict, total=False):
    workers: int | None
    wrap: Wrap
    by_value: bool
    background: float | None


@overload
def label(
    image: Chunked,
    connectivity: int | None = None,
    *,
    batch: bool = False,
    dtype: DTypeLike | None = None,
    **options: Unpack[Options],
) -> tuple[DaskArray, DaskArray]: ...
@overload
def label(
    image: ArrayLike,
    connectivity: int | None = None,
    *,
    batch: Literal[False] = False,
    dtype: DTypeLike | None = None,
    out: Labels | None = None,
    **options: Unpack[Options],
) -> tuple[Labels, int]: ...
@overload
def label(
    image: ArrayLike,
    connectivity: int | None = None,
    *,
    batch: Literal[True],
    dtype: DTypeLike | None = None,
    out: Labels | None = None,
    **options: Unpack[Options],
) -> tuple[Labels, NDArray[np.int64]]: ...
def label(
    image: Any,
    connectivity: int | None = None,
    *,
    workers: int | None = None,
    wrap: Wrap = False,
    by_value: bool = False,
    background: float | None = 0,
    batch: bool = False,
    dtype: DTypeLike | None = None,
    out: Labels | None = None,
) -> tuple[Any, Any]:
    """Number the connected components from 1, in raster order; return labels and count.

    Given a Dask array, both are lazy, and the labels have its chunks.

    Args:
        image: A 2D or 3D array. Every value but `background` is foreground.
        connectivity: 4 or 8 in 2D; 6, 18 or 26 in 3D. The default is the largest.
        workers: Threads for a large image; all cores by default.
        wrap: Whether opposite edges touch: for all axes, or one flag an axis.
        by_value: Join only neighbours of equal value.
        background: The value that gets label 0. With `by_value`, None means no value.
        batch: The first axis holds separate images, each with a count of its own.
        dtype: The integer type of the labels: int32 by default, unless it is too small.
        out: An integer array of the image's shape to write the labels into.
    """
    has_default_options = (
        type(image) is np.ndarray and wrap is False and background == 0
    )
    if (
        has_default_options
        and dtype is None
        and (out is None or (not batch and is_direct_output(out, image)))
    ):
        shape = validate_image_shape(image.shape, batch) if batch else image.shape
        labeler = get_labeler(shape, connectivity, by_value)
        if not batch:
            return labeler.label(image, workers, 0, out)
        if result := labeler.label_small_stack(image, workers):
            return result
    dtype = None if dtype is None else as_label_dtype(dtype)
    options = connectivity, workers, wrap, by_value, background
    if is_lazy(image):
        if out is not None:
            raise ImageError("lazy labels take no out; use their store() or to_zarr()")
        if batch:
            label_dtype = (
                choose_label_dtype(math.prod(image.shape[1:]))
                if dtype is None
                else dtype
            )
            labels = map_stack(
                functools.partial(_label_stack, options, label_dtype), image
            )
            # 0 if there are no pixels.
            reduce_labels = labels.max if labels.size else labels.sum
            return labels, reduce_labels(tuple(range(1, labels.ndim))).astype(np.int64)
        lazy_components = find_chunked_components(image, *options)
        return lazy_components.build_labels(dtype), lazy_components.count()
    build = find_stack_components if batch else find_components
    components = build(image, *options)
    if out is None:
        out = components.allocate_output(
            choose_label_dtype(components.count) if dtype is None else dtype
        )
    check_output(out, dtype, components.shape)
    check_label_dtype(out.dtype, components.count)
    components.paint(out)
    return out, (
        components.counts
        if isinstance(components, StackComponents)
        else components.count
    )


def _label_stack(
    options: tuple[Any, ...], dtype: DTypeLike, stack: NDArray[Any]
) -> Labels:
    connectivity, workers, wrap, by_value, background = options
    return label(
        stack,
        connectivity,
        workers=workers or 1,
        wrap=wrap,
        by_value=by_value,
        background=background,
        batch=True,
        dtype=dtype,
    )[0]


@overload
def component_stats(
    image: Chunked, connectivity: int | None = None, **options: Unpack[Options]
) -> LazyStats: ...
@overload
def component_stats(
    image: ArrayLike,
    connectivity: int | None = None,
    *,
    batch: Literal[False] = False,
    **options: Unpack[Options],
) -> ComponentStats: ...
@overload
def component_stats(
    image: ArrayLike,
    connectivity: int | None = None,
    *,
    batch: Literal[True],
    **options: Unpack[Options],
) -> list[ComponentStats]: ...
def component_stats(
    image: Any,
    connectivity: int | None = None,
    *,
    workers: int | None = None,
    wrap: Wrap = False,
    by_value: bool = False,
    background: float | None = 0,
    batch: bool = False,
) -> ComponentStats | LazyStats | list[ComponentStats]:
    """Return the area, bounding box and centroid of each component that `label` finds.

    With `by_value`, also return its value. With `batch`, return a list with an entry
    for each image.
    """
    is_mask = type(image) is np.ndarray and background == 0 and not (by_value or batch)
    if is_mask and wrap is False:
        labeler = get_labeler(image.shape, connectivity, False)
        stats = labeler.measure_small_mask(image, workers)
        if stats is not None:
            return stats
    options = connectivity, workers, wrap, by_value, background
    if batch:
        return find_stack_components(image, *options).compute_stats_by_image(by_value)
    if is_lazy(image):
        return find_chunked_components(image, *options, measure=True).compute_stats()
    # Free the runs first, so that the result reuses their memory and causes no page
    # faults.
    return find_components(image, *options).prepare_stats(by_value)()


def find_components(
    image: ArrayLike,
    connectivity: int | None,
    workers: int | None,
    wrap: Wrap,
    by_value: bool,
    background: float | None,
    build: Callable[..., Components] = build_components,
) -> Components:
    array = prepare_pixels(image, by_value, background)
    labeler = get_labeler(array.shape, connectivity, by_value)
    wrapped_axes = resolve_wrapped_axes(wrap, array.ndim)
    return build(labeler, array, workers, wrap=wrapped_axes, background=background)


def find_stack_components(
    stack: ArrayLike,
    connectivity: int | None,
    workers: int | None,
    wrap: Wrap,
    by_value: bool,
    background: float | None,
) -> StackComponents:
    array = prepare_pixels(stack, by_value, background)
    shape = validate_image_shape(array.shape, batch=True)
    labeler = get_labeler(shape, connectivity, by_value)
    wrapped_axes = resolve_wrapped_axes(wrap, len(shape))
    build = functools.partial(
        build_components,
        labeler,
        workers=workers,
        wrap=wrapped_axes,
        background=background,
    )
    return StackComponents(build, array, wraps=bool(wrapped_axes))


def find_chunked_components(
    image: Any,
    connectivity: int | None,
    workers: int | None,
    wrap: Wrap,
    by_value: bool,
    background: float | None,
    measure: bool = False,
) -> ChunkedComponents:
    from treewright.dask.labeling import ChunkedComponents

    build = functools.partial(
        find_components,
        connectivity=resolve_connectivity(image.shape, connectivity),
        # Dask parallelises across chunks.
        workers=1 if workers is None else workers,
        wrap=False,
        by_value=by_value,
        background=background,
        build=Components,  # a chunk's memory order may change between the passes
    )
    return ChunkedComponents(
        image, build, resolve_wrapped_axes(wrap, image.ndim), measure
    )


_LABELERS: dict[tuple[int, int | None, bool], RunLabeler] = {}


def get_labeler(
    shape: tuple[int, ...], connectivity: int | None, by_value: bool
) -> RunLabeler:
    try:
        return _LABELERS[len(shape), connectivity, by_value]
    except KeyError, TypeError:
        name = f"LABEL_{resolve_connectivity(shape, connectivity)}"
    module = import_module(
        f"treewright.generated.label_{'values' if by_value else 'binary'}"
    )
    labeler: RunLabeler = getattr(module, name)
    return _LABELERS.setdefault((len(shape), connectivity, by_value), labeler)
