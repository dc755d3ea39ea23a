"""Copies of a label image with some ids erased, or with its ids numbered from 1."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treewright.runtime.image.array_types import Integers
from treewright.runtime.image.bitrows import (
    NONE,
    ONE,
    Word,
    Words,
    copy_masked_word,
    fill_half_word,
    make_low_mask,
    prefetch_word,
    spread_down,
    spread_up,
)
from treewright.runtime.image.memory_order import MemoryOrder, get_memory_order
from treewright.runtime.image.outputs import allocate_image, get_max_id
from treewright.runtime.image.regions.hash_tables import (
    Slots,
    allocate_table,
    find_entry_index,
    insert_key,
)
from treewright.runtime.image.regions.runs import (
    as_id_volume,
    as_unsigned,
    find_differences,
    find_run_starts,
    map_ranges,
    read_id,
)
from treewright.runtime.image.windows import read_shifted_word
from treewright.runtime.jit.decorators import kernel
from treewright.runtime.jit.instructions import (
    clear_lowest_bit,
    count_trailing_zeros,
    get_unchecked_view,
)

_HALF_WORD_BIT = np.uint64(1 << 32)
# A sparse table has few collisions, each of which is a mispredicted branch.
_SLOT_SURPLUS, _MAX_SURPLUS_KEYS = 4, 1 << 16


def select_ids(
    labels: NDArray[Any], ids: NDArray[Any], keeps: bool, workers: int | None
) -> NDArray[Any]:
    """Return a native-endian copy with only `ids` if `keeps`, and else without them.

    Negative values stay. Elements of `ids` that cannot be ids of `labels` are ignored.
    """
    table = _build_table(ids, labels.dtype)
    order = get_memory_order(labels)
    volume = as_id_volume(order.orient(labels))
    return _select_listed(labels, order, volume, table, keeps, workers)


def erase_border_ids(
    labels: NDArray[Any], erases_one: Callable[[int], bool], workers: int | None
) -> NDArray[Any] | None:
    """Return a native-endian copy of `labels` without the ids that are on its border.

    If exactly one id is there, return None unless `erases_one(id)`.
    """
    order = get_memory_order(labels)
    volume = as_id_volume(order.orient(labels))
    depth, height, width = volume.shape
    is_volume = labels.ndim == 3
    face_pixels = 2 * (depth * (height + width) + is_volume * height * width)
    _, entries = table = allocate_table(face_pixels, 1)
    count = _insert_border_ids(volume, is_volume, get_max_id(labels.dtype), *table)
    if count == 1 and not erases_one(int(entries[1, 0]) % 2**64):
        return None
    return _select_listed(labels, order, volume, table, False, workers)


def number_ids(
    labels: NDArray[Any], ids: NDArray[Any], dtype: np.dtype[Any], workers: int | None
) -> NDArray[Any]:
    """Return a native-endian image with i + 1 for `ids[i]`, and 0 for all other values.

    `ids` are distinct ids of `labels`.
    """
    order = get_memory_order(labels)
    source = order.orient(labels)
    result = allocate_image(source.shape, dtype.newbyteorder("="))
    out = as_unsigned(result).ravel()
    table = _build_table(ids, labels.dtype)
    number_runs = functools.partial(_number_runs, as_id_volume(source), *table, out)
    map_ranges(number_runs, len(out), len(out), workers)
    return order.orient(result)


def _build_table(ids: NDArray[Any], dtype: np.dtype[Any]) -> tuple[Slots, Integers]:
    capacity = len(ids) + min(_SLOT_SURPLUS * len(ids), _MAX_SURPLUS_KEYS)
    table = allocate_table(capacity, 1)
    max_id = min(get_max_id(dtype), get_max_id(ids.dtype))
    _insert_valid_ids(ids.astype(np.int64), max_id, *table)
    return table


def _select_listed(
    labels: NDArray[Any],
    order: MemoryOrder,
    volume: NDArray[Any],
    table: tuple[Slots, Integers],
    keeps: bool,
    workers: int | None,
) -> NDArray[Any]:
    shape = order.orient_axes(labels.shape)
    result = allocate_image(shape, labels.dtype.newbyteorder("="))
    out = as_unsigned(result).ravel()
    max_id = get_max_id(labels.dtype)

    def select_range(start: int, stop: int) -> None:
        kept_bits = np.empty((stop - start) // 64 + 1, np.uint64)
        _select_runs(volume, *table, keeps, max_id, kept_bits, out, start, stop)

    map_ranges(select_range, len(out), len(out), workers)
    return order.orient(result)


@kernel
def _insert_border_ids(
    volume: NDArray[Any],
    is_volume: bool,
    max_id: np.uint64,
    slots: Slots,
    entries: Integers,
) -> int:
    """Add the ids on the border to an empty table; return their number."""
    depth, height, width = volume.shape
    count = previous_value = 0
    for z in range(depth):
        is_face = is_volume and (z == 0 or z == depth - 1)
        for y in range(height):
            step = 1 if is_face or y == 0 or y == height - 1 else max(width - 1, 1)
            for x in range(0, width, step):
                value = read_id(volume, (z * height + y) * width + x)
                if value != previous_value and np.uint64(value) - ONE < max_id:
                    count = max(count, insert_key(slots, entries, count, (value,)))
                    previous_value = value
    return count


@kernel
def _insert_valid_ids(
    ids: Integers, max_id: np.uint64, slots: Slots, entries: Integers
) -> None:
    count = 0
    for index in range(len(ids)):
        object_id = get_unchecked_view(ids)[index]
        if np.uint64(object_id) - ONE < max_id:
            count = max(count, insert_key(slots, entries, count, (object_id,)))


@kernel
def _select_runs(
    volume: NDArray[Any],
    slots: Slots,
    entries: Integers,
    keeps: bool,
    max_id: np.uint64,
    kept_bits: Words,
    out: NDArray[Any],
    start: int,
    stop: int,
) -> None:
    """Fill `out[start:stop]`. `kept_bits` gets a bit for each of those pixels.

    A run with a pixel that equals the one above it shares its result, and needs no lookup.
    """
    distance = max(volume.shape[2], 64)
    kept_view = get_unchecked_view(kept_bits)
    for index in range(start, stop, 64):
        prefetch_word(volume, index + 1024)
        prefetch_word(out, index + 1024)
        word = (index - start) >> 6
        inside = make_low_mask(stop - index)
        starts = find_run_starts(volume, index)
        known: Word = NONE
        kept: Word = NONE
        if index - distance >= start:
            known = ~find_differences(volume, index, distance) & inside
            kept = known & read_shifted_word(kept_view, word, -distance)
            known, kept = spread_down(known, ~starts), spread_down(kept, ~starts)
        pending = starts & ~known & inside
        while pending:
            bit = count_trailing_zeros(pending)
            pending = clear_lowest_bit(pending)
            value = read_id(volume, index + bit)
            is_listed = find_entry_index(slots, entries, (value,)) != 0
            is_kept = (is_listed == keeps) | (np.uint64(value) > max_id)
            kept |= np.uint64(is_kept) << np.uint64(bit)
        kept_view[word] = kept = spread_up(kept & starts, ~starts)
        copy_masked_word(volume, out, index, stop - index, kept)


@kernel
def _number_runs(
    volume: NDArray[Any],
    slots: Slots,
    entries: Integers,
    out: NDArray[Any],
    start: int,
    stop: int,
) -> None:
    """Write 32 pixels from each run's start; the next run overwrites the excess."""
    for word_start in range(start, stop, 64):
        prefetch_word(volume, word_start + 1024)
        prefetch_word(out, word_start + 1024)
        starts = find_run_starts(volume, word_start) | _HALF_WORD_BIT
        starts &= make_low_mask(stop - word_start)
        while starts:
            index = word_start + count_trailing_zeros(starts)
            starts = clear_lowest_bit(starts)
            number = find_entry_index(slots, entries, (read_id(volume, index),))
            fill_half_word(out, index, stop - index, np.int64(number))
