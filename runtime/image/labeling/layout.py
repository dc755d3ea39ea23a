"""The bit layout of a packed image. A 2D image is a volume of one plane.

One or two rows form a *band*, and a *run* is a range of columns in which the band's
pixels are all connected. Bands are concatenated in one flat array of words:

    [ empty lead ][ band 0 ][ band 1 ] ... [ empty band ][ band 0 of the next plane ] ...

Every band ends in zero bits and every plane in empty bands, so each neighbour of a word
is at a fixed offset, and kernels need no border tests.

`bits` has one such array, a *layer*, for each row of a band. When labeling by value, it
has the foreground layer; and until the runs are linked, layers of the pixels that equal
their left neighbour and their neighbour in each earlier adjacent row. `starts` marks
the first column of each run and `ranks` counts the runs before each word, so a pixel's
run is found with one population count. Runs are numbered from 1.
"""

from treewright.runtime.image.bitrows import Word, Words
from treewright.runtime.image.labeling.union_find import Indices
from treewright.runtime.jit.decorators import inline
from treewright.runtime.jit.instructions import (
    clear_lowest_bit,
    count_ones,
    count_trailing_zeros,
    get_unchecked_view,
)

# Ordinary tuples, because passing a named tuple to Numba costs microseconds.
type Layout = tuple[int, int, int, int, int, int, int, int]
# The indices of a layout's fields. The last four are in words.
DEPTH, HEIGHT, WIDTH, BAND_ROWS = range(4)
BAND_STRIDE, PLANE_STRIDE, LEAD_WORDS, LAYER_STRIDE = range(4, 8)
# (first plane, last plane + 1, first row, last row + 1)
type Rows = tuple[int, int, int, int]
# (bits, starts, ranks, layout)
type Runs = tuple[Words, Words, Indices, Layout]


def compute_layout(
    shape: tuple[int, ...], band_rows: int, radius: tuple[int, ...]
) -> Layout:
    """Return a volume's layout for kernels of `radius` planes, bands and columns."""
    (depth, height, width), (plane_radius, band_radius, column_radius) = shape, radius
    band_stride = (width + max(column_radius, 1) + 63) // 64
    plane_stride = band_stride * (-(-height // band_rows) + max(band_radius, 1))
    lead_words = (
        plane_radius * plane_stride
        + band_radius * band_stride
        + column_radius // 64
        + 1
    )
    return (
        depth,
        height,
        width,
        band_rows,
        band_stride,
        plane_stride,
        lead_words,
        lead_words + depth * plane_stride + 1,
    )


compute_layout_inline = inline(compute_layout)


@inline
def locate_row(layout: Layout, z: int, y: int) -> tuple[int, int]:
    """Return the index of a row's first word within its layer, and the layer's offset."""
    _, _, _, band_rows, band_stride, plane_stride, lead_words, layer_stride = layout
    is_paired = band_rows - 1
    return (
        lead_words + z * plane_stride + (y >> is_paired) * band_stride,
        (y & is_paired) * layer_stride,
    )


@inline
def find_run_index(starts: Words, ranks: Indices, position: int) -> int:
    """Return the last run that starts at or before the bit at `position`."""
    word = position >> 6
    preceding_starts = get_unchecked_view(starts)[word] << (~position & 63)
    run: int = get_unchecked_view(ranks)[word] + count_ones(preceding_starts)
    return run


@inline
def list_bits(word: Word, position: int, positions: Indices, count: int) -> int:
    """Append the position of each set bit to `positions[:count]`; return the new count.

    Writing four entries unconditionally avoids a mispredicted branch for most words.
    `positions` needs capacity for 64 more entries.
    """
    new_count = count + count_ones(word)
    while True:
        for lane in range(4):
            positions[count + lane] = position + count_trailing_zeros(word)
            word = clear_lowest_bit(word)
        count += 4
        if count >= new_count:
            return new_count
