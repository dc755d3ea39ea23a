"""The layout of the bitmaps that alternate as a pass's input and output.

A buffer is a sequence of strips, each 64 pixels wide, with a word for every row of
every plane. Extra rows, planes and strips hold the border, so a pass is one loop over
words with no special case, which the compiler vectorises even for a narrow image.

Each row of a 2D image counts as a plane, so work is always split along the first axis.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from treewright.runtime.image.bitrows import (
    ALL,
    NONE,
    ONE,
    Bytes,
    Words,
    pack_word,
    unpack_word,
)
from treewright.runtime.jit.decorators import inline, routine, separate
from treewright.runtime.jit.instructions import prefetch

type Triple = tuple[int, int, int]

# Border modes: the values of the pixels outside the image.
ZEROS, ONES, NEAREST, WRAP = range(4)
BORDERS = {"0": ZEROS, "1": ONES, "nearest": NEAREST, "wrap": WRAP}


class Layout(NamedTuple):
    height: int
    width: int
    border_planes: int  # on each side
    border_rows: int
    border_columns: int
    strip_count: int  # excluding the border
    plane_stride: int  # in words, as are the remaining fields
    strip_stride: int
    buffer_size: int
    origin: int  # the index of the image's first word in a buffer


def compute_layout(shape: Triple, radius: Triple, alignment: int) -> Layout:
    """Return the layout for a volume of `shape` and a mask of `radius`.

    A strip's length is an odd multiple of `alignment`, so that strips map to different
    cache sets.
    """
    (depth, height, width), (planes, rows, columns) = shape, radius
    plane_stride = height + 2 * rows
    strip_stride = (
        -(-(depth + 2 * planes) * plane_stride // alignment) | 1
    ) * alignment
    strip_count = -(-width // 64)
    left_strips = -(-columns // 64)
    right_strips = columns // 64 + 1
    buffer_size = (
        (left_strips + strip_count + right_strips) * strip_stride
        + planes * plane_stride
        + rows
        + alignment
    )
    origin = left_strips * strip_stride + planes * plane_stride + rows
    return Layout(
        height,
        width,
        *radius,
        strip_count,
        plane_stride,
        strip_stride,
        buffer_size,
        origin,
    )


def to_volume_geometry(
    shape: tuple[int, ...], radius: tuple[int, ...]
) -> tuple[Triple, Triple]:
    """Return `shape` and `radius` along three axes.

    A stack of 2D images is a volume.
    """
    if len(shape) == 2:
        return (shape[0], 1, shape[1]), (radius[0], 0, radius[1])
    planes, rows, columns = (0, *radius)[-3:]
    return (shape[0], shape[1], shape[2]), (planes, rows, columns)


@separate
def load_planes(
    layout: Layout, words: Words, image: Bytes, start: int, stop: int
) -> None:
    """Pack planes `start:stop` of `image` into `words`, from index 0."""
    _, width, _, _, _, strip_count, plane_stride, strip_stride, _, _ = layout
    pixel_offset = start * layout.height * width
    group_count, group_rows = _count_row_groups(layout, stop - start)
    for group_start in range(0, group_count * plane_stride, plane_stride):
        for row in range(group_start, group_start + group_rows):
            # A constant capacity removes the bounds test from each load.
            if pixel_offset + 64 * strip_count <= len(image):
                for strip_index in range(strip_count):
                    prefetch(image, pixel_offset + 64 * strip_index + 2048)
                    words[row + strip_index * strip_stride] = pack_word(
                        image, pixel_offset + 64 * strip_index, 64
                    )
            else:
                for strip_index in range(strip_count):
                    pixel = pixel_offset + 64 * strip_index
                    word_index = row + strip_index * strip_stride
                    words[word_index] = pack_word(image, pixel, len(image) - pixel)
            pixel_offset += width


@separate
def store_planes(
    layout: Layout, words: Words, result: NDArray[np.bool_], start: int, stop: int
) -> None:
    """Invert `load_planes`. A row may overrun into the next, which is written later."""
    _, width, _, _, _, strip_count, plane_stride, strip_stride, _, _ = layout
    pixel_offset, end = start * layout.height * width, stop * layout.height * width
    group_count, group_rows = _count_row_groups(layout, stop - start)
    for group_start in range(0, group_count * plane_stride, plane_stride):
        for row in range(group_start, group_start + group_rows):
            if pixel_offset + 64 * strip_count <= end:
                for strip_index in range(strip_count):
                    unpack_word(
                        result,
                        pixel_offset + 64 * strip_index,
                        64,
                        words[row + strip_index * strip_stride],
                    )
            else:
                for strip_index in range(strip_count):
                    pixel = pixel_offset + 64 * strip_index
                    unpack_word(
                        result,
                        pixel,
                        end - pixel,
                        words[row + strip_index * strip_stride],
                    )
            pixel_offset += width


@inline
def _count_row_groups(layout: Layout, plane_count: int) -> tuple[int, int]:
    """Return the number of row groups with no border inside, and the rows in each."""
    if layout.border_rows:
        return plane_count, layout.height
    return 1, plane_count * layout.height


@routine
def fill_border(layout: Layout, words: Words, depth: int, border: int) -> None:
    """Set the pixels around an image of `depth` planes that starts at `words[0]`."""
    (
        height,
        width,
        border_planes,
        border_rows,
        border_columns,
        strip_count,
        plane_stride,
        strip_stride,
        _,
        _,
    ) = layout
    fill = ALL if border == ONES else NONE
    for z in range(-border_planes, depth + border_planes):
        for y in range(-border_rows, height + border_rows):
            if z < 0 or z >= depth or y < 0 or y >= height:
                source = _map_to_inside(
                    z, depth, border
                ) * plane_stride + _map_to_inside(y, height, border)
                for start in range(0, strip_count * strip_stride, strip_stride):
                    word = fill if border <= ONES else words[start + source]
                    words[start + z * plane_stride + y] = word

    first_word = -border_planes * plane_stride - border_rows
    word_count = (depth + 2 * border_planes) * plane_stride
    x = -border_columns if border_columns else width
    while x < width + border_columns:
        start = first_word + (x >> 6) * strip_stride
        bit = np.uint64(x & 63)
        if border <= ONES:  # fill the rest of this word
            image_mask = (ONE << bit) - ONE
            for index in range(word_count):
                words[start + index] = (
                    words[start + index] & image_mask | fill & ~image_mask
                )
            x |= 63
        else:
            source_x = _map_to_inside(x, width, border)
            source = first_word + (source_x >> 6) * strip_stride
            shift = np.uint64(source_x & 63)
            for index in range(word_count):
                pixel = words[source + index] >> shift & ONE
                words[start + index] = (
                    words[start + index] & ~(ONE << bit) | pixel << bit
                )
        x = width if x == -1 else x + 1


@inline
def _map_to_inside(index: int, size: int, border: int) -> int:
    """Return the index in 0..`size` - 1 that supplies the pixel at `index`."""
    if border == WRAP:
        return index % size
    return 0 if index < 0 else index if index < size else size - 1
