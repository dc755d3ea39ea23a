"""Scans that collect the ids of a label image in hash tables.

A scan kernel takes a volume, a range of flat pixel indices and an empty table. It
returns the index at which it stopped because the table was full, and the entry count.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treewright.runtime.image.array_types import Integers
from treewright.runtime.image.bitrows import (
    make_low_mask,
    pack_word,
    prefetch_word,
)
from treewright.runtime.image.connectivities import Step
from treewright.runtime.image.memory_order import get_memory_order
from treewright.runtime.image.raster_indices import compute_raster_strides
from treewright.runtime.image.regions.hash_tables import (
    Slots,
    allocate_table,
    get_entry,
    insert_key,
)
from treewright.runtime.image.regions.runs import (
    as_id_volume,
    find_differences,
    find_run_starts,
    map_ranges,
    read_id,
)
from treewright.runtime.jit.decorators import kernel
from treewright.runtime.jit.instructions import (
    clear_lowest_bit,
    count_trailing_zeros,
)

_MIN_CAPACITY = 2047
_PIXELS_PER_KEY = 1024  # an estimate for the first table


def list_ids(labels: NDArray[Any], workers: int | None = 1) -> NDArray[Any]:
    """Return the distinct positive ids, in ascending order."""
    return np.sort(list_ids_in_raster_order(labels, workers))


def list_ids_in_raster_order(labels: NDArray[Any], workers: int | None) -> NDArray[Any]:
    """Return the distinct positive ids, in the raster order of their first pixels."""
    order = get_memory_order(labels)
    volume = as_id_volume(order.orient(labels))
    strides = compute_raster_strides(labels.shape, order)
    entries, has_repeats = scan_volume(_scan_first_pixels, volume, 2, strides, workers)
    ids = entries[:, 0]
    if order.is_fortran:
        ids = ids.take(entries[:, 1].argsort())
    if has_repeats:
        ids = ids.take(np.sort(np.unique(ids, return_index=True)[1]))
    ids = ids.astype(labels.dtype.newbyteorder("="))
    return ids if labels.dtype.kind == "u" else ids[ids > 0]


def scan_volume(
    scan: Callable[..., tuple[int, int]],
    volume: NDArray[Any],
    column_count: int,
    operand: object,
    workers: int | None,
) -> tuple[Integers, bool]:
    """Return the entries of the tables that `scan` fills, and whether keys may repeat."""
    depth, height, width = volume.shape

    def scan_rows(first_row: int, stop_row: int) -> list[Integers]:
        index, stop = first_row * width, stop_row * width
        capacity = max((stop - index) // _PIXELS_PER_KEY, _MIN_CAPACITY)
        parts = []
        while index < stop:
            slots, entries = allocate_table(capacity, column_count)
            index, count = scan(volume, index, stop, slots, entries, operand)
            parts.append(entries[1 : count + 1])
            capacity *= 4
        return parts or [np.empty((0, column_count), np.int64)]

    results = map_ranges(scan_rows, depth * height, volume.size, workers)
    parts = [entries for parts in results for entries in parts]
    return (parts[0], False) if len(parts) == 1 else (np.concatenate(parts), True)


@kernel
def _scan_first_pixels(
    volume: NDArray[Any],
    start: int,
    stop: int,
    slots: Slots,
    entries: Integers,
    strides: Step,
) -> tuple[int, int]:
    """Add each non-zero id, with its minimum of `strides` @ (z, y, x).

    The minimum is at a pixel that differs from its predecessor along every axis.
    """
    _, height, width = volume.shape
    count = 0
    for row in range(start // width, stop // width):
        z, y = divmod(row, height)
        for x in range(max(start - row * width, 0), width, 64):
            index = row * width + x
            if count + 64 >= len(entries):
                return index, count
            prefetch_word(volume, index + 1024)
            candidates = make_low_mask(width - x)
            if y:
                candidates &= find_differences(volume, index, width)
            if candidates:
                candidates &= find_run_starts(volume, index)
                candidates &= pack_word(volume, index, volume.size - index)
            if candidates and z:
                candidates &= find_differences(volume, index, height * width)
            while candidates:
                bit = count_trailing_zeros(candidates)
                candidates = clear_lowest_bit(candidates)
                position = z * strides[0] + y * strides[1] + (x + bit) * strides[2]
                key = (read_id(volume, index + bit),)
                entry_index = insert_key(slots, entries, count, key)
                entry = get_entry(entries, entry_index)
                if entry_index > count or position < entry[1]:
                    entry[1] = position
                count = max(count, entry_index)
    return stop, count
