"""Kernels that flag the components which touch the border, or contain a seed."""

from treewright.runtime.image.bitrows import ONE, Bytes, Word, pack_word
from treewright.runtime.image.labeling.layout import (
    BAND_STRIDE,
    WIDTH,
    Rows,
    Runs,
    find_run_index,
    locate_row,
)
from treewright.runtime.image.labeling.union_find import Indices
from treewright.runtime.jit.decorators import inline, kernel
from treewright.runtime.jit.instructions import (
    clear_lowest_bit,
    count_trailing_zeros,
    get_pointer,
    get_unchecked_view,
    prefetch,
)


@kernel
def flag_border_components(
    runs: Runs, labels: Indices, rows: Rows, faces: Rows, flags: Indices
) -> None:
    """Set `flags[label]` to 1 for the components that reach the border within `rows`.

    `faces` has the two planes and the two rows that are on it, which may be out of range.
    """
    bits, _, _, layout = runs
    last_column = layout[WIDTH] - 1
    for z in range(rows[0], rows[1]):
        is_face = z == faces[0] or z == faces[1]
        for y in range(rows[2], rows[3]):
            first_word, layer_offset = locate_row(layout, z, y)
            row = get_pointer(bits, first_word + layer_offset)
            if is_face or y == faces[2] or y == faces[3]:
                for word in range(layout[BAND_STRIDE]):
                    _flag_pixels(runs, labels, first_word + word, row[word], flags)
                continue
            for column in (0, last_column):
                if row[column >> 6] >> (column & 63) & ONE:
                    _flag_pixel(runs, labels, 64 * first_word + column, flags)


@kernel
def flag_seeded_components(
    runs: Runs, labels: Indices, rows: Rows, seeds: Bytes, flags: Indices
) -> None:
    """Set `flags[label]` to 1 at each non-zero of `seeds`, which holds `rows`."""
    bits, _, _, layout = runs
    width = layout[WIDTH]
    row_start = 0
    for z in range(rows[0], rows[1]):
        for y in range(rows[2], rows[3]):
            first_word, layer_offset = locate_row(layout, z, y)
            row = get_pointer(bits, first_word + layer_offset)
            for word in range(width + 63 >> 6):
                index = row_start + 64 * word
                prefetch(seeds, index + 2048)
                pixels = row[word] & pack_word(seeds, index, len(seeds) - index)
                _flag_pixels(runs, labels, first_word + word, pixels, flags)
            row_start += width


@inline
def _flag_pixels(
    runs: Runs, labels: Indices, word: int, pixels: Word, flags: Indices
) -> None:
    """Flag the components of `pixels`, foreground bits at index `word` of a layer."""
    pixels &= ~(pixels << ONE) | get_unchecked_view(runs[1])[word]
    while pixels:
        _flag_pixel(runs, labels, 64 * word + count_trailing_zeros(pixels), flags)
        pixels = clear_lowest_bit(pixels)


@inline
def _flag_pixel(runs: Runs, labels: Indices, position: int, flags: Indices) -> None:
    run = find_run_index(runs[1], runs[2], position)
    get_unchecked_view(flags)[get_unchecked_view(labels)[run]] = 1
