"""Counts the pixels of each value."""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treewright.runtime.jit.decorators import kernel
from treewright.runtime.jit.instructions import get_unchecked_view
from treewright.runtime.jit.threads import map_stripes

type Counts = NDArray[np.int64]
type Histogram = tuple[NDArray[Any], Counts]  # ascending values, and their counts

PIXELS_PER_THREAD = 1 << 20  # the minimum that justifies a thread
BYTE_TABLES_SIZE = 4 * 256


def compute_histogram(image: NDArray[Any], workers: int | None = 1) -> Histogram:
    """Return the distinct finite values, and the number of pixels with each."""
    pixels = list_unmasked(image)
    if not has_short_codes(pixels.dtype):
        values, counts = np.unique(pixels, return_counts=True)
        return values[np.isfinite(values)], counts[np.isfinite(values)]
    codes = np.require(pixels.view(f"u{pixels.itemsize}"), requirements="A")
    codes.setflags(write=False)  # so that the kernel has one overload

    def count_part(start: int, stop: int) -> Counts:
        counts = np.zeros(max(256**codes.itemsize, BYTE_TABLES_SIZE), np.int64)
        count_codes(codes[start:stop], counts)
        return counts[: 256**codes.itemsize]

    parts = map_stripes(count_part, codes, PIXELS_PER_THREAD, workers)
    counts = functools.reduce(np.add, parts)
    (present_codes,) = (counts != 0).nonzero()
    values = present_codes.astype(codes.dtype).view(pixels.dtype)
    order = values.argsort(kind="stable")
    return values[order], counts[present_codes[order]]


def list_unmasked(image: NDArray[Any]) -> NDArray[Any]:
    """Return the unmasked pixels in any order, as a contiguous 1D array."""
    if type(image) is not np.ndarray:  # `np.ma` is slow to import
        image = np.asarray(np.ma.compressed(image))
    return image.ravel("K")


def has_short_codes(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "iu" and dtype.itemsize <= 2


@kernel
def count_codes(codes: NDArray[Any], counts: Counts) -> None:
    """Add the number of each code to `counts`, which is zeros on entry.

    Bytes use four tables, so that equal neighbours do not form a dependency chain.
    """
    pixels, tables = get_unchecked_view(codes), get_unchecked_view(counts)
    stride = 256 if codes.itemsize == 1 else 0
    unrolled_length = len(codes) & ~3
    for index in range(0, unrolled_length, 4):
        for lane in range(4):
            tables[lane * stride + pixels[index + lane]] += 1
    for index in range(unrolled_length, len(codes)):
        tables[pixels[index]] += 1
    for code in range(stride):
        tables[code] += tables[256 + code] + tables[512 + code] + tables[768 + code]
