"""Allocating the arrays that kernels fill."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from treewright.runtime.errors import ImageError

type Labels = NDArray[np.signedinteger[Any]]

HUGE_PAGE_BYTES = 1 << 21
MMAP_THRESHOLD_BYTES = 1 << 25  # from this size, malloc never reuses freed memory
INT32_MAX = 2**31 - 1
_INT32, _INT64 = np.dtype(np.int32), np.dtype(np.int64)


def choose_label_dtype(count: int) -> np.dtype[np.signedinteger[Any]]:
    return _INT64 if count > INT32_MAX else _INT32


def as_label_dtype(dtype: DTypeLike) -> np.dtype[Any]:
    """Convert `dtype` to a NumPy integer dtype, or raise ImageError."""
    try:
        label_dtype = np.dtype(dtype)
    except TypeError as error:
        raise ImageError(f"labels need an integer type, not {dtype!r}") from error
    check_label_dtype(label_dtype, 0)
    return label_dtype


@functools.cache
def get_max_id(dtype: np.dtype[Any]) -> np.uint64:
    return np.uint64(np.iinfo(dtype).max)


def check_label_dtype(dtype: np.dtype[Any], count: int) -> None:
    if dtype.kind not in "iu":
        raise ImageError(f"labels need an integer type, not {dtype}")
    if count > get_max_id(dtype):
        required_dtype = np.min_scalar_type(count)
        raise ImageError(
            f"{count:,} components do not fit in {dtype}; use {required_dtype}"
        )


def allocate_image[Item: np.generic](
    shape: tuple[int, ...], dtype: np.dtype[Item]
) -> NDArray[Item]:
    """Like `np.empty`, but a large array is zeroed and aligned to huge pages.

    Otherwise its two ends cause up to a thousand small page faults, which take as long
    as painting all the rest. The padding around it is never accessed.
    """
    byte_count = math.prod(shape) * dtype.itemsize
    if byte_count < MMAP_THRESHOLD_BYTES:
        return np.empty(shape, dtype)
    block = np.zeros(
        (byte_count // HUGE_PAGE_BYTES + 2) * HUGE_PAGE_BYTES + 4096, np.uint8
    )
    start = -block.ctypes.data % HUGE_PAGE_BYTES
    return block[start : start + byte_count].view(dtype).reshape(shape)


def collect_rows(
    fill: Callable[..., int], capacity: int, *row_dtypes: DTypeLike
) -> list[NDArray[Any]]:
    """Return the rows that `fill(*buffers)` writes, to a buffer for each dtype.

    `fill` returns their number, and counts those that do not fit, so a retry succeeds.
    """
    while True:
        buffers = [np.empty(capacity, dtype) for dtype in row_dtypes]
        count = fill(*buffers)
        if count <= capacity:
            return [buffer[:count] for buffer in buffers]
        capacity = count


def is_zero_initialized(array: NDArray[Any]) -> bool:
    """Return whether `array`, fresh from `allocate_image`, is known to hold zeros."""
    return array.nbytes >= MMAP_THRESHOLD_BYTES
