"""Pixels as raster indices: their flat indices in C order, whatever the memory order.

An algorithm that visits pixels in this order breaks ties alike in every memory order.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from treewright.runtime.image.array_types import Integers
from treewright.runtime.image.bitrows import Bytes, make_low_mask, pack_word
from treewright.runtime.image.connectivities import Step
from treewright.runtime.image.inputs import to_foreground_bytes
from treewright.runtime.image.memory_order import MemoryOrder, get_memory_order
from treewright.runtime.jit.decorators import inline, large_kernel
from treewright.runtime.jit.instructions import (
    clear_lowest_bit,
    count_trailing_zeros,
    get_unchecked_view,
)
from treewright.runtime.jit.threads import map_stripes

PIXELS_PER_THREAD = 1 << 22  # below this, starting a thread costs more than it saves


def to_volume_shape(shape: tuple[int, ...]) -> tuple[int, ...]:
    """Return `shape` with three axes; a 2D image is one plane."""
    return (1, *shape)[-3:]


def compute_raster_strides(shape: tuple[int, ...], order: MemoryOrder) -> Step:
    """Return the raster index's stride along each of the three axes of memory."""
    _, height, width = to_volume_shape(shape)
    strides = order.orient_axes((height * width, width, 1)[-len(shape) :])
    return (0, *strides)[-3:]


@inline
def unravel_index(index: int, height: int, width: int) -> tuple[int, int, int]:
    # Unsigned division needs no correction for the sign.
    row = np.uint64(index) // np.uint64(width)
    z = np.int64(row // np.uint64(height))
    return int(z), int(np.int64(row) - z * height), int(index - np.int64(row) * width)


def list_foreground(image: NDArray[Any], workers: int | None) -> Integers:
    """Return the raster indices of the non-zero pixels of `image`, in ascending order."""
    order = get_memory_order(image)
    pixels = to_foreground_bytes(order.orient(image))
    strides = compute_raster_strides(image.shape, order)

    def list_stripe(start: int, stop: int) -> Integers:
        stripe = pixels[start:stop]
        indices = np.empty(np.count_nonzero(stripe), np.int64)
        volume = stripe.reshape(to_volume_shape(stripe.shape))
        _list_pixels(volume, strides, start * strides[-image.ndim], indices)
        return indices

    stripes = map_stripes(list_stripe, pixels, PIXELS_PER_THREAD, workers)
    indices = stripes[0] if len(stripes) == 1 else np.concatenate(stripes)
    if order.is_fortran:
        indices.sort()
    return indices


@large_kernel
def _list_pixels(pixels: Bytes, strides: Step, origin: int, indices: Integers) -> None:
    depth, height, width = pixels.shape
    count = 0
    for z in range(depth):
        for y in range(height):
            row = (z * height + y) * width
            row_index = origin + z * strides[0] + y * strides[1]
            for left in range(0, width, 64):
                word = pack_word(pixels, row + left, pixels.size - row - left)
                word &= make_low_mask(width - left)
                while word:
                    x = left + count_trailing_zeros(word)
                    get_unchecked_view(indices)[count] = row_index + x * strides[2]
                    count += 1
                    word = clear_lowest_bit(word)
