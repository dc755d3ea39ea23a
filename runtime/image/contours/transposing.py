"""Transposes packed layers, so that a Fortran-order image is packed without a copy."""

import numpy as np

from treewright.runtime.image.array_types import Integers
from treewright.runtime.image.bitrows import Words
from treewright.runtime.image.contours.packing import (
    NORTH,
    NORTH_EAST,
    NORTH_WEST,
    WEST,
)
from treewright.runtime.image.labeling.layout import (
    BAND_STRIDE,
    HEIGHT,
    LAYER_STRIDE,
    LEAD_WORDS,
    WIDTH,
    Layout,
)
from treewright.runtime.image.windows import read_shifted_word
from treewright.runtime.jit.decorators import inline, kernel
from treewright.runtime.jit.instructions import get_pointer, stack_array

# For each layer of the image: the layer of its transpose that compares the same pairs of
# pixels, and the rows and columns by which the marked pixel of a pair is offset there.
_SOURCES = {
    0: (0, 0, 0),
    WEST: (NORTH, 0, 0),
    NORTH_WEST: (NORTH_WEST, 0, 0),
    NORTH: (WEST, 0, 0),
    NORTH_EAST: (NORTH_EAST, 1, -1),
}


def transpose_layers(bits: Words, source_layout: Layout, layout: Layout) -> Words:
    """Return the layers of an image of `layout`, given the `bits` of its transpose."""
    source_layers = bits.reshape(-1, source_layout[LAYER_STRIDE])
    layers = np.zeros((len(source_layers), layout[LAYER_STRIDE]), np.uint64)
    for index, layer in enumerate(layers):
        source, rows, columns = _SOURCES[index]
        _transpose_layer(
            source_layers[source], source_layout, rows, columns, layer, layout
        )
    return layers.ravel()


@kernel
def _transpose_layer(
    source: Words,
    source_layout: Layout,
    rows: int,
    columns: int,
    target: Words,
    layout: Layout,
) -> None:
    """Set target pixel (y, x) to source pixel (x + `rows`, y + `columns`)."""
    source_stride, stride = source_layout[BAND_STRIDE], layout[BAND_STRIDE]
    block = stack_array(64)
    for x in range(0, layout[WIDTH], 64):
        for y in range(0, layout[HEIGHT], 64):
            first_word = (
                source_layout[LEAD_WORDS] + (x + rows) * source_stride + (y >> 6)
            )
            for row in range(64):
                block[row] = 0
            for row in range(min(64, layout[WIDTH] - x)):
                block[row] = read_shifted_word(
                    source, first_word + row * source_stride, columns
                )
            _swap_quadrants(block, 32, 0x00000000FFFFFFFF)
            _swap_quadrants(block, 16, 0x0000FFFF0000FFFF)
            _swap_quadrants(block, 8, 0x00FF00FF00FF00FF)
            _swap_quadrants(block, 4, 0x0F0F0F0F0F0F0F0F)
            _swap_quadrants(block, 2, 0x3333333333333333)
            _swap_quadrants(block, 1, 0x5555555555555555)
            words = get_pointer(target, layout[LEAD_WORDS] + y * stride + (x >> 6))
            for row in range(min(64, layout[HEIGHT] - y)):
                words[row * stride] = block[row]


@inline
def _swap_quadrants(block: Integers, side: int, low_columns: int) -> None:
    """In each square of 2 * `side` bits a side, swap the quadrants off its diagonal."""
    for first_row in range(0, 64, 2 * side):
        for row in range(first_row, first_row + side):
            difference = (block[row] >> side ^ block[row + side]) & low_columns
            block[row] ^= difference << side
            block[row + side] ^= difference
