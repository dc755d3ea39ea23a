"""Fills the holes of a crop whose rows fit in one word, by flooding from its border.

At this size, passing a labeler's buffers to its kernel takes longer than the flood.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treewright.runtime.image.bitrows import (
    ALL,
    NONE,
    ONE,
    Bytes,
    make_low_mask,
    pack_word,
    spread_down,
    spread_up,
    unpack_word,
)
from treewright.runtime.image.inputs import as_bytes
from treewright.runtime.image.memory_order import get_memory_order
from treewright.runtime.jit.decorators import get_entry_point, kernel
from treewright.runtime.jit.instructions import stack_array

MAX_CROP_SIDE = 64
_PADDED_ROWS = MAX_CROP_SIDE + 2
_BOOL = np.dtype(np.bool_)


def fill_crop_holes(image: NDArray[Any]) -> NDArray[np.bool_] | None:
    """Fill the 4-connected holes; return None unless `image` is a 2D crop of bytes."""
    if image.ndim != 2 or image.dtype.char not in "?Bb":
        return None
    height, width = shape = image.shape
    if not (0 < height <= MAX_CROP_SIDE and 0 < width <= MAX_CROP_SIDE):
        return None
    if image.flags.c_contiguous or not get_memory_order(image).is_fortran:
        filled = np.empty(shape, _BOOL)
        _get_flood()(image.ravel(), height, width, filled)
        return filled
    filled = np.empty((width, height), _BOOL)
    _get_flood()(image.ravel("F"), width, height, filled)
    return filled.T


@functools.cache
def _get_flood() -> Callable[..., None]:
    """Return the entry point of `_flood`, which takes any one-byte dtype."""
    pixels, out = as_bytes(np.empty(0, np.uint8)), np.empty((0, 0), np.uint8)
    return get_entry_point(_flood, pixels, 0, 0, out)


@kernel
def _flood(pixels: Bytes, height: int, width: int, out: Bytes) -> None:
    """Sweep down and up in turn, until no more background is reached."""
    background, reached = stack_array(_PADDED_ROWS), stack_array(_PADDED_ROWS)
    sides = ONE | ONE << np.uint64(width - 1)
    for y in range(height):
        foreground = pack_word(pixels, y * width, len(pixels) - y * width)
        background[y + 1] = ~foreground & make_low_mask(width)
        reached[y + 1] = NONE
    reached[0] = reached[height + 1] = ALL
    y, step, has_changed = 0, 1, True
    while has_changed:
        has_changed = False
        for _ in range(height):
            y += step
            row = np.uint64(background[y])
            seeds = (np.uint64(reached[y - 1] | reached[y + 1]) | sides) & row
            if seeds & ~np.uint64(reached[y]):
                links = row & row << ONE
                reached[y] = spread_down(spread_up(seeds, links), links)
                has_changed = True
        y, step = y + step, -step
    for y in range(height):
        unpack_word(out, y * width, len(pixels) - y * width, ~reached[y + 1])
