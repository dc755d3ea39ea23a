"""Kernels for labeling by value, where a run is a range of equal pixels in a row."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treewright.runtime.errors import ImageError
from treewright.runtime.image.bitrows import (
    ALL,
    NONE,
    Word,
    Words,
    compare_pixel_words,
    compare_to_value,
    make_low_mask,
    pack_word,
    prefetch_word,
)
from treewright.runtime.image.inputs import as_volume
from treewright.runtime.image.labeling.layout import Layout, Runs, locate_row
from treewright.runtime.image.labeling.union_find import Indices
from treewright.runtime.image.windows import RESULT_STRIDE, read_shifted_word
from treewright.runtime.jit.decorators import inline, kernel
from treewright.runtime.jit.instructions import (
    assume_no_aliasing,
    clear_lowest_bit,
    count_trailing_zeros,
    get_pointer,
    get_unchecked_view,
    stack_array,
)

type Values = NDArray[Any]

# Adjacent to a row: one above it, and three in the previous plane.
_MAX_EARLIER_ROWS = 4


def to_comparable_volume(
    image: Values, background: float | None
) -> tuple[Values, Values]:
    """Return `image` and `background` as arrays that kernels can compare.

    The second array is empty if no pixel could equal `background`.
    """
    if image.dtype.kind == "c" or image.itemsize > 8:
        raise ImageError(f"cannot label by value an image of {image.dtype}")
    if image.dtype == bool:
        image = np.not_equal(image.view(np.uint8), 0).view(np.uint8)  # true can be 255
    native_dtype = (
        np.float32 if image.dtype.char == "e" else image.dtype.newbyteorder("=")
    )
    if background is not None and can_hold(image.dtype, background):
        background_array = np.full(1, background, image.dtype).astype(native_dtype)
    else:
        background_array = np.empty(0, native_dtype)
    # Equality is the same for signed and unsigned integers, so they share kernels.
    kernel_dtype = native_dtype if image.dtype.kind == "f" else f"u{image.itemsize}"
    return as_volume(image, native_dtype).view(kernel_dtype), background_array.view(
        kernel_dtype
    )


def can_hold(dtype: np.dtype[Any], value: float) -> bool:
    if dtype.kind == "f":
        return True
    if dtype.kind == "b":
        return value in (0, 1)
    limits = np.iinfo(dtype)
    return (
        math.isfinite(value)
        and value == int(value)
        and limits.min <= int(value) <= limits.max
    )


@kernel
def pack_values(
    pixels: Values, background: Values, rows: Indices, layout: Layout, bits: Words
) -> None:
    """Fill every layer of `bits`, reading the image from memory only once.

    Layer 2 + i marks the pixels that equal the pixel at offset `rows[i]` (planes,
    rows).
    """
    assume_no_aliasing()
    depth, height, width, _, band_stride, plane_stride, _, layer_stride = layout
    pixel_offsets = stack_array(_MAX_EARLIER_ROWS)
    word_offsets = stack_array(_MAX_EARLIER_ROWS)
    for index in range(len(rows)):
        dz, dy = rows[index, 0], rows[index, 1]
        pixel_offsets[index] = (dz * height + dy) * width
        word_offsets[index] = dz * plane_stride + dy * band_stride
    row_offsets = pixel_offsets, word_offsets, len(rows)
    for z in range(depth):
        for y in range(height):
            row = (z * height + y) * width
            word_offset = locate_row(layout, z, y)[0]
            carry = NONE
            for x in range(0, width, 64):
                position = row + x
                word = get_pointer(bits, word_offset + (x >> 6))
                prefetch_word(pixels, position + 2048)
                image_mask = make_low_mask(width - x)
                capacity = pixels.size - position
                if capacity > 64:  # a constant capacity removes the bounds tests
                    equals_right = _pack_layer_words(
                        pixels,
                        position,
                        65,
                        background,
                        image_mask,
                        row_offsets,
                        word,
                        layer_stride,
                    )
                else:
                    equals_right = _pack_layer_words(
                        pixels,
                        position,
                        capacity,
                        background,
                        image_mask,
                        row_offsets,
                        word,
                        layer_stride,
                    )
                word[layer_stride] = (equals_right << 1 | carry) & word[0]
                carry = equals_right >> 63


@inline
def _pack_layer_words(
    pixels: Values,
    position: int,
    capacity: int,
    background: Values,
    image_mask: Word,
    row_offsets: tuple[Indices, Indices, int],
    word: Words,
    layer_stride: int,
) -> Word:
    """Store a word of each layer but 1; return the pixels equal to their right."""
    pixel_offsets, word_offsets, row_count = row_offsets
    word[0] = _pack_foreground_word(pixels, position, background, capacity) & image_mask
    for index in range(row_count):
        # A row outside the image has no foreground, so any pixels can be compared.
        equal_bits = compare_pixel_words(
            pixels, position, pixels, max(position + pixel_offsets[index], 0), capacity
        )
        word[(2 + index) * layer_stride] = equal_bits & word[word_offsets[index]]
    return compare_pixel_words(pixels, position, pixels, position + 1, capacity - 1)


@inline
def _pack_foreground_word(
    pixels: Values, position: int, background: Values, capacity: int
) -> Word:
    if len(background) == 0:
        return ALL
    if background[0] != background[0]:  # NaN, the one value unequal to itself
        return compare_pixel_words(pixels, position, pixels, position, capacity)
    return ~compare_to_value(pixels, position, capacity, background[0])


@inline
def mark_equal(
    runs: Runs,
    pixels: Values,
    links: Indices,
    start: int,
    count: int,
    equal_bits: Words,
) -> None:
    """Mark the pixels of `count` words from `start` that equal each linked neighbour.

    Equality along a diagonal usually follows from a vertical and a horizontal equality,
    so pixels are reread only where three runs meet.
    """
    (
        bits,
        _,
        _,
        (_, height, width, _, band_stride, plane_stride, lead_words, layer_stride),
    ) = runs
    foreground = get_pointer(bits, start)
    equals_left = get_pointer(bits, layer_stride + start)
    values = get_unchecked_view(pixels)
    undecided = stack_array(RESULT_STRIDE)
    for link in range(len(links)):
        step = get_pointer(links, 4 * link)
        dz, dy, dx = step[0], step[1], step[2]
        marks = get_pointer(equal_bits, link * RESULT_STRIDE)
        word_offset = dz * plane_stride + dy * band_stride
        vertical = get_pointer(bits, step[3] * layer_stride + start)
        if dx == 0:
            for position in range(count):
                marks[position] = vertical[position]
            continue
        if dx < 0:  # two calls, so that the shifts are constants
            _mark_diagonal(
                foreground,
                equals_left,
                vertical,
                word_offset,
                -1,
                count,
                marks,
                undecided,
            )
        else:
            _mark_diagonal(
                foreground,
                equals_left,
                vertical,
                word_offset,
                1,
                count,
                marks,
                undecided,
            )
        pixel_offset = (dz * height + dy) * width + dx
        for block in range(0, count, 64):
            pending = pack_word(undecided, block, 64) & make_low_mask(count - block)
            while pending:
                position = block + count_trailing_zeros(pending)
                z, plane_offset = divmod(start + position - lead_words, plane_stride)
                y, column = divmod(plane_offset, band_stride)
                first_pixel = (z * height + y) * width + 64 * column
                undecided_bits = np.uint64(undecided[position])
                while undecided_bits:
                    bit = count_trailing_zeros(undecided_bits)
                    is_equal = (
                        values[first_pixel + bit]
                        == values[first_pixel + bit + pixel_offset]
                    )
                    marks[position] |= np.uint64(is_equal) << bit
                    undecided_bits = clear_lowest_bit(undecided_bits)
                pending = clear_lowest_bit(pending)


@inline
def _mark_diagonal(
    foreground: Words,
    equals_left: Words,
    vertical: Words,
    word_offset: int,
    dx: int,
    count: int,
    marks: Words,
    undecided: Any,
) -> None:
    for position in range(count):
        vertical_here = vertical[position]
        vertical_beside = read_shifted_word(vertical, position, dx)
        horizontal_here = read_shifted_word(equals_left, position, max(dx, 0))
        horizontal_neighbour = read_shifted_word(
            equals_left, position + word_offset, max(dx, 0)
        )
        both_foreground = foreground[position] & read_shifted_word(
            foreground, position + word_offset, dx
        )
        marks[position] = (
            horizontal_neighbour & vertical_here | horizontal_here & vertical_beside
        )
        undecided[position] = both_foreground & ~(
            horizontal_here | horizontal_neighbour | vertical_here | vertical_beside
        )
