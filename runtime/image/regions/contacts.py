"""The pairs of ids that touch in a label image, and the area of their shared faces."""

import functools
from typing import Any, TypedDict

import numpy as np
from numpy.typing import NDArray

from treewright.runtime.image.array_types import Floats, Integers
from treewright.runtime.image.bitrows import (
    ALL,
    ONE,
    Word,
    make_low_mask,
    pack_word,
    prefetch_word,
)
from treewright.runtime.image.connectivities import list_adjacent_rows
from treewright.runtime.image.memory_order import get_memory_order
from treewright.runtime.image.outputs import get_max_id
from treewright.runtime.image.regions.hash_tables import (
    Slots,
    get_entry,
    insert_key,
)
from treewright.runtime.image.regions.runs import (
    as_id_volume,
    find_differences,
    find_run_starts,
    read_id,
)
from treewright.runtime.image.regions.scanning import (
    scan_volume,
)
from treewright.runtime.jit.decorators import inline, kernel
from treewright.runtime.jit.instructions import (
    clear_lowest_bit,
    count_trailing_zeros,
    get_pointer,
)

_MAX_KEYS_PER_WORD = 64 * 13  # a key for each pixel's earlier neighbours


class Contacts(TypedDict):
    """A row for each pair of ids that touch, in ascending order."""

    label_a: NDArray[np.integer[Any]]
    """The smaller id."""
    label_b: NDArray[np.integer[Any]]
    """The larger id."""
    area: Floats
    """The area of the faces that they share; in 2D, the length of the sides."""


def find_contacts(
    labels: NDArray[Any], connectivity: int, spacing: Floats, workers: int | None
) -> Contacts:
    order = get_memory_order(labels)
    volume = as_id_volume(order.orient(labels))
    rows = _list_earlier_rows(connectivity)
    entries, _ = scan_volume(_scan_contacts, volume, 5, rows, workers)
    sorted_rows = np.lexsort(entries.view(np.uint64).T[1::-1])
    sizes = (1.0, *order.orient_axes(spacing).tolist())
    pairs, area = np.empty((2, len(entries)), np.int64), np.empty(len(entries))
    max_id = get_max_id(labels.dtype)
    count = _merge_contacts(entries, sorted_rows, max_id, sizes[-3:], pairs, area)
    ids = pairs[:, :count].astype(labels.dtype.newbyteorder("="))
    return {"label_a": ids[0], "label_b": ids[1], "area": area[:count]}


@functools.cache
def _list_earlier_rows(connectivity: int) -> Integers:
    rows = list_adjacent_rows(connectivity)
    return rows[: len(rows) // 2]


@kernel
def _merge_contacts(
    entries: Integers,
    sorted_rows: Integers,
    max_id: np.uint64,
    sizes: tuple[float, ...],
    pairs: Integers,
    areas: Floats,
) -> int:
    """Write each distinct pair of ids, and its area for pixels of `sizes`.

    Return the number of pairs. Faces are counted first, so no rounding depends on how
    the image was split.
    """
    depth, height, width = sizes
    count = z_faces = y_faces = x_faces = 0
    for index in range(len(sorted_rows)):
        entry = get_entry(entries, sorted_rows[index])
        if np.uint64(entry[1]) > max_id:  # as unsigned, a negative value is the larger
            continue
        if (
            not count
            or pairs[0, count - 1] != entry[0]
            or pairs[1, count - 1] != entry[1]
        ):
            pairs[0, count], pairs[1, count] = entry[0], entry[1]
            count += 1
            z_faces = y_faces = x_faces = 0
        z_faces += entry[2]
        y_faces += entry[3]
        x_faces += entry[4]
        areas[count - 1] = z_faces * height * width + depth * (
            y_faces * width + x_faces * height
        )
    return count


@kernel
def _scan_contacts(
    volume: NDArray[Any],
    start: int,
    stop: int,
    slots: Slots,
    entries: Integers,
    earlier_rows: Integers,
) -> tuple[int, int]:
    """Add each pair of adjacent non-zero ids, with its face counts across z, y and x."""
    _, height, width = volume.shape
    table = slots, entries
    count = 0
    for row in range(start // width, stop // width):
        z, y = divmod(row, height)
        for x in range(max(start - row * width, 0), width, 64):
            index = row * width + x
            if count + _MAX_KEYS_PER_WORD >= len(entries):
                return index, count
            prefetch_word(volume, index + 1024)
            inside = make_low_mask(width - x)
            foreground = pack_word(volume, index, volume.size - index) & inside
            follows_object = x > 0 and read_id(volume, index - 1) != 0
            after_object = (foreground << ONE | np.uint64(follows_object)) & inside
            if not foreground | after_object:
                continue
            starts = find_run_starts(volume, index)
            faces = starts & foreground & after_object
            count = _add_pairs(volume, index, -1, faces, ALL, 4, table, count)
            for row_index in range(len(earlier_rows)):
                step = get_pointer(earlier_rows, 3 * row_index)
                dz, dy, reach = step[0], step[1], step[2]
                if z + dz < 0 or not 0 <= y + dy < height:
                    continue
                offset = (dz * height + dy) * width
                differences = find_differences(volume, index, -offset) & inside
                if not differences:
                    continue
                other = index + offset
                other_starts = find_run_starts(volume, other)
                other_foreground = pack_word(volume, other, volume.size - other)
                breaks = starts | other_starts
                heads = breaks & differences & foreground & other_foreground
                column = 0 if dz and dy else 3 + dz
                count = _add_pairs(
                    volume, index, offset, heads, breaks | ~inside, column, table, count
                )
                # Elsewhere, a diagonal pair also touches without the step along x.
                corners = (
                    starts
                    & other_starts
                    & differences
                    & (differences << ONE | np.uint64(x > 0))
                )
                if reach and corners:
                    count = _add_pairs(
                        volume, index, offset - 1, corners, corners, 0, table, count
                    )
                    count = _add_pairs(
                        volume, index - 1, offset + 1, corners, corners, 0, table, count
                    )
    return stop, count


@inline
def _add_pairs(
    volume: NDArray[Any],
    index: int,
    offset: int,
    heads: Word,
    breaks: Word,
    column: int,
    table: tuple[Slots, Integers],
    count: int,
) -> int:
    """Insert the pair of each pixel in `heads` and its neighbour; return the new count.

    Unless `column` is 0, add to it the number of pixels up to the next of `breaks`.
    """
    slots, entries = table
    while heads:
        bit = count_trailing_zeros(heads)
        heads = clear_lowest_bit(heads)
        first = np.uint64(read_id(volume, index + bit))
        second = np.uint64(read_id(volume, index + bit + offset))
        low, high = min(first, second), max(first, second)
        if low and low != high:
            key: Any = np.int64(low), np.int64(high)
            entry_index = insert_key(slots, entries, count, key)
            count = max(count, entry_index)
            later_breaks = (breaks >> ONE | ONE << np.uint64(63)) >> np.uint64(bit)
            length = count_trailing_zeros(later_breaks) + 1
            get_entry(entries, entry_index)[column] += length if column else 0
    return count
