"""The objects of a label image: their selection, numbering, boundaries and contacts.

Positive integers are ids, and an object is all the pixels of one id, joined or not. A
bool image is labelled first, at `connectivity`, which is the largest by default.
"""

import functools
from collections.abc import Iterable, Sequence
from typing import Any, Literal, cast

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from treewright.labeling import Labels, find_chunked_components, get_labeler, label
from treewright.runtime.errors import ImageError
from treewright.runtime.image.inputs import (
    as_image,
    as_label_image,
    resolve_spacing,
    validate_label_image,
)
from treewright.runtime.image.labeling.options import resolve_connectivity
from treewright.runtime.image.labeling.selection import select_border_objects
from treewright.runtime.image.labeling.small_images import CLEAR_BORDER
from treewright.runtime.image.memory_order import get_memory_order
from treewright.runtime.image.outputs import (
    as_label_dtype,
    check_label_dtype,
    choose_label_dtype,
)
from treewright.runtime.image.regions.contacts import Contacts as Contacts
from treewright.runtime.image.regions.contacts import find_contacts
from treewright.runtime.image.regions.mapping import (
    erase_border_ids,
    number_ids,
    select_ids,
)
from treewright.runtime.image.regions.neighbours import mark_boundaries
from treewright.runtime.image.regions.runs import split_into_slabs
from treewright.runtime.image.regions.scanning import (
    list_ids,
    list_ids_in_raster_order,
)
from treewright.runtime.io.dask_collections import is_lazy, validate_chunk_sizes
from treewright.runtime.jit.threads import resolve_worker_count


def keep_objects(
    labels: ArrayLike,
    which: ArrayLike,
    *,
    connectivity: int | None = None,
    workers: int | None = None,
) -> NDArray[Any]:
    """Return a copy with only the objects in `which`. A bool image stays bool.

    `which` lists ids, or has a bool for each row of `measure`'s table, as
    `table["area"] > 50` does. A bool image has the ids that `label` gives it at
    `connectivity`, so pass the one that `which` was computed with.
    """
    return _select(labels, which, connectivity, workers, keeps=True)


def drop_objects(
    labels: ArrayLike,
    which: ArrayLike,
    *,
    connectivity: int | None = None,
    workers: int | None = None,
) -> NDArray[Any]:
    """Return a copy without the objects that `keep_objects` would keep."""
    return _select(labels, which, connectivity, workers, keeps=False)


def clear_border(
    labels: ArrayLike,
    *,
    by_value: bool | None = None,
    connectivity: int | None = None,
    workers: int | None = None,
) -> NDArray[Any]:
    """Return a copy without the objects that touch the edge of the image.

    With `by_value`, each id is one object. Without it, the image is a mask, whose
    objects are its components at `connectivity`. By default it is a mask if it has one
    positive value, such as 255. A bool image is always a mask.
    """
    image, thread_count = validate_labels(labels, workers)
    connectivity = resolve_connectivity(image.shape, connectivity)
    is_bool = image.dtype.kind == "b"
    if is_lazy(image):
        is_mask = is_bool or by_value is False
        options = connectivity, workers, False, not is_mask, 0
        selector = functools.partial(select_border_objects, image.shape, by_value)
        pixels = image > 0 if is_mask and not is_bool else image
        components = find_chunked_components(pixels, *options, measure=True)
        if pixels is image:
            return cast(NDArray[Any], components.erase(selector))
        return cast(NDArray[Any], image * ~components.select(selector))
    if not is_bool and by_value is not False:
        cleared = erase_border_ids(
            image, lambda id_: by_value or _has_other_id(image, id_), thread_count
        )
        if cleared is not None:
            return cleared
    labeler = get_labeler(image.shape, connectivity, False)
    if is_bool:
        return labeler.select(image, workers, CLEAR_BORDER)
    is_positive = image > 0
    is_kept = labeler.select(is_positive, workers, CLEAR_BORDER) == is_positive
    return np.asarray(image * is_kept)


def _has_other_id(labels: NDArray[Any], object_id: Any) -> bool:
    """Return whether `labels` holds a positive value other than `object_id`."""
    image = get_memory_order(labels).orient(labels)
    parts = (image[start:stop] for start, stop in split_into_slabs(image.shape))
    return any(((part > 0) & (part != object_id)).any() for part in parts)


def find_boundaries(
    labels: ArrayLike,
    connectivity: int | None = None,
    *,
    mode: Literal["thick", "inner", "outer"] = "thick",
    workers: int | None = None,
) -> NDArray[np.bool_]:
    """Return the mask of the pixels that have a neighbour of another value.

    Mode "inner" keeps only object pixels. "outer" keeps background pixels, and object
    pixels that touch another object, even at a corner. `connectivity` is 4 or 8 in 2D,
    and 6, 18 or 26 in 3D. The default is the smallest.
    """
    image, thread_count = validate_labels(labels, workers)
    if connectivity is None:
        connectivity = 2 * image.ndim  # the faces of a pixel
    connectivity = resolve_connectivity(image.shape, connectivity)
    if mode not in ("thick", "inner", "outer"):
        raise ImageError(f"mode must be 'thick', 'inner' or 'outer', not {mode!r}")
    mark = functools.partial(
        mark_boundaries,
        connectivity=connectivity,
        mode=mode,
        workers=thread_count,
    )
    if is_lazy(image):
        from treewright.dask.regions import map_with_halo

        return map_with_halo(mark, image)
    return mark(image)


def renumber(
    labels: ArrayLike, *, dtype: DTypeLike | None = None, workers: int | None = None
) -> tuple[Labels, Labels]:
    """Number the objects from 1, in the raster order of their first pixels.

    Return the new labels and `old_ids`, in which `old_ids[i]` is the id that became i,
    and `old_ids[0]` is 0. `dtype` is that of the new labels, as in `label`.
    """
    image = to_label_image(as_label_image(labels), None, workers)
    ids = list_ids_in_raster_order(image, workers)
    label_dtype = choose_label_dtype(len(ids))
    if dtype is not None:
        label_dtype = as_label_dtype(dtype)
        check_label_dtype(label_dtype, len(ids))
    old_ids = np.zeros(len(ids) + 1, ids.dtype)
    old_ids[1:] = ids
    numbers = number_ids(image, ids, label_dtype, workers)
    return numbers.astype(label_dtype, copy=False), old_ids


def contacts(
    labels: ArrayLike,
    connectivity: int | None = None,
    spacing: float | Sequence[float] | None = None,
    *,
    workers: int | None = None,
) -> Contacts:
    """Return the columns `label_a`, `label_b` and `area` for the objects that touch.

    Args:
        labels: A 2D or 3D array of ids. The components of a bool image never touch.
        connectivity: 4 or 8 in 2D; 6, 18 or 26 in 3D. The default is the largest.
            Objects that share only edges or corners have an area of 0.
        spacing: The size of a pixel: one number, or one for each axis.
        workers: Threads for a large image; all cores by default.
    """
    image = as_label_image(labels)
    connectivity = resolve_connectivity(image.shape, connectivity)
    sizes = resolve_spacing(spacing, image.ndim)
    if image.dtype.kind == "b":
        image = to_label_image(image, connectivity, workers)
    return find_contacts(image, connectivity, sizes, workers)


def validate_labels(labels: Any, workers: int | None) -> tuple[Any, int | None]:
    """Return `labels` as a NumPy or Dask array, and `workers` for each call on it."""
    image = to_array(labels)
    validate_label_image(image)
    if workers is None:
        return image, None if isinstance(image, np.ndarray) else 1
    return image, resolve_worker_count(workers)


def to_array(data: Any) -> Any:
    if not is_lazy(data):
        return as_image(data)
    from dask.array.core import asanyarray

    validate_chunk_sizes(data)
    return asanyarray(data)


def to_label_image(image: Any, connectivity: int | None, workers: int | None) -> Any:
    if image.dtype.kind == "b":
        return label(image, connectivity, workers=workers)[0]
    if connectivity is not None:
        raise ImageError(
            f"connectivity applies only to a bool image, and {image.dtype} values are"
            " ids; omit it, or if the image is a mask, pass image > 0"
        )
    return image


def _parse_selection(which: Any) -> NDArray[Any]:
    if not hasattr(which, "__array__") and isinstance(which, Iterable):
        which = list(which)
        if all(type(item) is int for item in which):
            # NumPy would convert to float if small ids are mixed with ids from 2^63.
            return np.array([id_ for id_ in which if 0 < id_ < 1 << 64], np.uint64)
    try:
        selected = np.asarray(which)
    except ValueError:  # ragged lists
        pass
    else:
        if selected.ndim < 2 and selected.dtype.kind in "biu":
            return selected.ravel()
        if selected.shape == (0,):
            return np.empty(0, np.int64)
    raise ImageError("`which` must be a list of ids, or one bool for each object")


def _select(
    labels: Any, which: Any, connectivity: int | None, workers: int | None, keeps: bool
) -> NDArray[Any]:
    image, thread_count = validate_labels(labels, workers)
    selected: Any = _parse_selection(which)
    ids = to_label_image(image, connectivity, workers)
    if selected.dtype.kind == "b":
        select_flagged: Any = _select_flagged_ids
        if is_lazy(ids):
            from dask.delayed import delayed

            select_flagged = delayed(select_flagged)
        selected = select_flagged(_collect_ids(ids, thread_count), selected)
    result: NDArray[Any]
    if is_lazy(ids):
        from treewright.dask.regions import map_with_ids

        select = functools.partial(select_ids, keeps=keeps, workers=thread_count)
        result = map_with_ids(select, ids, selected)
    else:
        result = select_ids(ids, selected, keeps, thread_count)
    return result != 0 if image.dtype.kind == "b" else result


def _select_flagged_ids(ids: NDArray[Any], flags: NDArray[np.bool_]) -> NDArray[Any]:
    if len(flags) != len(ids):
        raise ImageError(
            f"there are {len(ids):,} objects but {len(flags):,} flags; give one for each"
            " row of this image's own table, or give ids"
        )
    return ids[flags]


def _collect_ids(labels: Any, thread_count: int | None) -> Any:
    if is_lazy(labels):
        from treewright.dask.regions import collect_ids_lazily

        return collect_ids_lazily(labels)
    return list_ids(labels, thread_count)
