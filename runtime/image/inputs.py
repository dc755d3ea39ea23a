"""Validation and conversion of image arguments, so that kernels need no checks."""

import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from treewright.runtime.errors import ImageError
from treewright.runtime.image.array_types import Floats
from treewright.runtime.io.dask_collections import is_lazy, validate_chunk_sizes

MAX_PIXEL_SIZE = 1e30  # keeps distances within float32

_REAL_TYPES = int, float, np.integer, np.floating
_UNIT_SIZES = np.ones(3)
_NEW_AXES = {1: (None, None), 2: None, 3: ...}  # the index that gives three axes


def as_image(
    image: ArrayLike, dimensions: int | None = None, name: str = "image"
) -> NDArray[Any]:
    """Convert `image` to a numeric array with `dimensions` axes; errors call it `name`."""
    if type(image) is np.ndarray:
        array: NDArray[Any] = image
    elif isinstance(image, np.ma.MaskedArray):
        array = image.filled(0)
    elif is_lazy(image):
        raise ImageError(
            "this function needs the whole array at once, and cannot work chunk by chunk;"
            " if the Dask array fits in memory, call its compute() first"
        )
    elif _is_labels_and_count(image):
        raise ImageError(
            f"the {name} is a tuple such as the (labels, count) that label returns;"
            " unpack it, and pass only the labels"
        )
    else:
        try:
            array = np.asarray(image)
        except ValueError as error:
            raise ImageError(f"the {name}'s rows differ in length") from error
    if array.dtype.kind not in "buifc":
        element_type = "text" if array.dtype.kind in "SU" else array.dtype
        raise ImageError(
            f"the {name} must be an array of numbers, not of {element_type}"
        )
    if dimensions is not None and array.ndim != dimensions:
        validate_image_shape(array.shape, False, dimensions)
    return array


def as_label_image(labels: ArrayLike) -> NDArray[Any]:
    """Convert the argument `labels` to a 2D or 3D array of integers or bools."""
    image = as_image(labels)
    validate_label_image(image)
    return image


def validate_label_image(image: Any) -> None:
    """Raise ImageError unless the NumPy or Dask array `image` can hold ids."""
    validate_image_shape(image.shape, batch=False)
    validate_id_dtype(image.dtype)


def validate_id_dtype(dtype: np.dtype[Any]) -> None:
    if dtype.kind not in "biu":
        raise ImageError(
            f"labels must be integers or bool, not {dtype};"
            " threshold the image, or round its ids with np.rint(labels).astype(int)"
        )


def resolve_spacing(spacing: Any, dimensions: int) -> Floats:
    """Validate the argument `spacing`, and return a pixel's size along each axis."""
    if spacing is None:
        return _UNIT_SIZES[:dimensions].copy()
    try:
        sizes = np.asarray(spacing)
    except ValueError:  # ragged sequences
        sizes = np.empty(0)
    is_numeric = sizes.dtype.kind in "iuf" and sizes.shape in ((), (dimensions,))
    if not (is_numeric and np.isfinite(sizes).all() and (sizes > 0).all()):
        raise ImageError(
            f"spacing must be a positive number, or {dimensions} of them, not {spacing!r}"
        )
    sizes = np.full(dimensions, sizes, np.float64)
    if not (1 / MAX_PIXEL_SIZE <= sizes.min() and sizes.max() <= MAX_PIXEL_SIZE):
        raise ImageError(
            f"spacing must be from {1 / MAX_PIXEL_SIZE:g} to {MAX_PIXEL_SIZE:g},"
            f" not {spacing!r}; use another unit"
        )
    return sizes


def _is_labels_and_count(value: object) -> bool:
    if not isinstance(value, tuple) or len(value) != 2:
        return False
    min_ndim, max_ndim = sorted(getattr(item, "ndim", 0) for item in value)
    return min_ndim < 2 <= max_ndim


def validate_image_shape(
    shape: tuple[int, ...], batch: bool, dimensions: int | None = None, hint: str = ""
) -> tuple[int, ...]:
    """Return the shape of the image, or with `batch` that of each image in the stack.

    Raise ImageError, with `hint` appended, unless it has `dimensions` axes; by default
    2 or 3.
    """
    if len(shape) - batch in ((dimensions,) if dimensions else (2, 3)):
        return shape[1:] if batch else shape
    dimensions_text = f"{dimensions}D" if dimensions else "2D or 3D"
    expected = (
        f"stack of {dimensions_text} images" if batch else f"{dimensions_text} image"
    )
    raise ImageError(f"expected a {expected}, not one of shape {tuple(shape)}{hint}")


def check_same_shape(name: str, array: NDArray[Any], shape: tuple[int, ...]) -> None:
    """Raise ImageError unless the argument `name` has `shape`, which is the image's."""
    if array.shape != shape:
        raise ImageError(f"{name} has shape {array.shape}, but the image has {shape}")


def check_count(name: str, count: Any) -> None:
    """Raise ImageError unless the option `name` is None or a non-negative integer."""
    if count is not None and not hasattr(count, "__index__"):
        raise ImageError(f"{name} must be an integer, not {count!r}")
    if count is not None and count < 0:
        raise ImageError(f"{name} cannot be negative, and is {count}")


def check_area(name: str, area: Any) -> None:
    """Raise ImageError unless the option `name` is None or a number."""
    if area is not None and (not hasattr(area, "__float__") or math.isnan(area)):
        raise ImageError(f"{name} must be a number of pixels, not {area!r}")


def as_distance(name: str, distance: Any) -> float:
    """Convert the argument `name`, which must be a number of at least 0."""
    if not (isinstance(distance, _REAL_TYPES) and distance >= 0):
        raise ImageError(f"{name} must be a number of at least 0, not {distance!r}")
    is_huge = isinstance(distance, int) and distance > sys.float_info.max
    return math.inf if is_huge else float(distance)


def drop_empty_chunks(array: Any) -> Any:
    """Return the Dask array without its chunks of length 0, which Dask slices wrongly."""
    if not hasattr(array, "map_overlap"):
        array = array.data  # unwrap an xarray DataArray
    validate_chunk_sizes(array)
    for axis, lengths in enumerate(array.chunks):
        if len(lengths) > 1 and 0 in lengths:
            nonempty_chunks = np.flatnonzero(lengths).tolist() or [0]
            array = array.blocks[(slice(None),) * axis + (nonempty_chunks,)]
    return array


def map_images(
    function: Callable[[NDArray[Any]], NDArray[Any]], stack: NDArray[Any]
) -> NDArray[Any]:
    """Return the stack of `function(image)`, which keeps each image's shape and dtype."""
    result = np.empty(stack.shape, stack.dtype.newbyteorder("="))
    for index, image in enumerate(stack):
        result[index] = function(image)
    return result


def is_contiguous_bytes(image: NDArray[Any]) -> bool:
    """Return whether kernels can read `image` without a copy."""
    return image.itemsize == 1 and image.flags.c_contiguous


def to_foreground_bytes(image: ArrayLike) -> NDArray[np.uint8]:
    """Return C-contiguous bytes, non-zero in the foreground; a view if possible."""
    array = as_image(image)
    return as_bytes(
        array if is_contiguous_bytes(array) else np.not_equal(array, 0, order="C")
    )


def as_bytes(image: NDArray[Any]) -> NDArray[np.uint8]:
    """Return a uint8 view, always read-only so that each kernel has one overload."""
    pixels = image.view(np.uint8)
    pixels.setflags(write=False)
    return pixels


def as_volume(image: NDArray[Any], dtype: Any = None) -> NDArray[Any]:
    """Return a 3D, contiguous, native-endian, read-only array, to limit overloads."""
    if dtype is None and not image.dtype.isnative:
        dtype = image.dtype.newbyteorder("=")
    contiguous = np.ascontiguousarray(image, dtype)
    if not contiguous.flags.aligned:
        contiguous = contiguous.copy()
    volume = contiguous[_NEW_AXES[contiguous.ndim]]
    volume.setflags(write=False)
    return volume
