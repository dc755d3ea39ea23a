"""Packs an image that may hold several values into the bit layers that walkers read.

The first layer is the foreground. In each of the others, a bit is set if the pixel is
foreground and equals one of its earlier neighbours.
"""

import numpy as np

from treewright.runtime.image.bitrows import (
    NONE,
    Word,
    Words,
    compare_pixel_words,
    compare_to_value,
    make_low_mask,
    pack_word,
    prefetch_word,
)
from treewright.runtime.image.labeling.layout import (
    LAYER_STRIDE,
    WIDTH,
    Layout,
    locate_row,
)
from treewright.runtime.image.labeling.values import Values
from treewright.runtime.jit.decorators import inline, kernel
from treewright.runtime.jit.instructions import (
    count_trailing_zeros,
    get_pointer,
    get_unchecked_view,
)

LAYER_COUNT = 5
WEST, NORTH_WEST, NORTH, NORTH_EAST = range(1, LAYER_COUNT)


@kernel
def pack_mask(
    pixels: Values, top: int, bottom: int, layout: Layout, bits: Words, value: Values
) -> bool:
    """Pack the foreground of rows `top:bottom`, and store its value in `value[0]`.

    `value[0]` must be 0 on entry. Returns False, unfinished, at a second non-zero value.
    """
    width, expected = layout[WIDTH], value[0]
    for y in range(top, bottom):
        words = get_pointer(bits, locate_row(layout, 0, y)[0])
        mismatches = NONE
        for x in range(0, width, 64):
            index = y * width + x
            prefetch_word(pixels, index + 2048)
            # A constant capacity removes the bounds test.
            if pixels.size - index >= 64:
                foreground = pack_word(pixels, index, 64)
                matches = compare_to_value(pixels, index, 64, expected)
            else:
                foreground = pack_word(pixels, index, pixels.size - index)
                matches = compare_to_value(pixels, index, pixels.size - index, expected)
            words[x >> 6] = foreground = foreground & make_low_mask(width - x)
            if expected == 0 and foreground:
                expected = get_unchecked_view(pixels)[
                    index + count_trailing_zeros(foreground)
                ]
                matches = compare_to_value(pixels, index, pixels.size - index, expected)
            mismatches |= foreground & ~matches
        if mismatches:
            return False
    value[0] = expected
    return True


@kernel
def pack_layers(
    pixels: Values, top: int, bottom: int, layout: Layout, bits: Words
) -> None:
    """Fill every layer of `bits` for rows `top:bottom`."""
    width, layer_stride = layout[WIDTH], layout[LAYER_STRIDE]
    for y in range(top, bottom):
        row = locate_row(layout, 0, y)[0]
        west_carry = north_west_carry = NONE
        for x in range(0, width, 64):
            index = y * width + x
            word = get_pointer(bits, row + (x >> 6))
            prefetch_word(pixels, index + 2048)
            word[0] = pack_word(pixels, index, pixels.size - index)
            word[0] = foreground = word[0] & make_low_mask(width - x)
            # Comparing from the next pixel on, then shifting, avoids reading index -1.
            west = _compare_pixels(pixels, index + 1, 1)
            word[WEST * layer_stride] = (west << 1 | west_carry) & foreground
            west_carry = west >> 63
            if y == 0:
                continue
            north_west = _compare_pixels(pixels, index + 1, width + 1)
            word[NORTH_WEST * layer_stride] = (
                north_west << 1 | north_west_carry
            ) & foreground
            north_west_carry = north_west >> 63
            word[NORTH * layer_stride] = (
                _compare_pixels(pixels, index, width) & foreground
            )
            north_east = _compare_pixels(pixels, index, width - 1)
            word[NORTH_EAST * layer_stride] = (
                north_east & foreground & make_low_mask(width - x - 1)
            )


@inline
def _compare_pixels(pixels: Values, index: int, distance: int) -> Word:
    """Return which of the 64 pixels from `index` equal the pixel `distance` earlier."""
    count = pixels.size - index
    return np.uint64(
        compare_pixel_words(pixels, index, pixels, index - distance, count)
    )
