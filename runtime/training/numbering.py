"""Replacing a column's numbers by ids, in the cheapest way that suits them.

    a table indexed by value   integers of a small range
    a hash table               few distinct values
    one sort                   the rest

Each method returns the ids, in the narrowest type that holds them, and the sorted values.
"""

import numpy as np

from treewright.runtime.jit.decorators import kernel
from treewright.runtime.jit.hashing import hash_word
from treewright.runtime.jit.instructions import get_unchecked_view
from treewright.runtime.model.memory import Array, get_address, load, store

_MAX_HASHED_VALUES = 1 << 14


def allocate_ids(rows: int, values: int) -> Array:
    """Allocate ids, with the padding that a four-byte load or store needs."""
    return np.empty(rows + 3, np.min_scalar_type(values))[:rows]


def encode_numbers(
    column: Array, missing_mask: Array | None = None
) -> tuple[Array, Array]:
    """NaN, and each row in `missing_mask`, gets the id 0."""
    if missing_mask is not None:
        return _encode_present(column, ~missing_mask)
    if column.dtype == np.float32:  # its values must stay narrow to keep their meaning
        ids, values = encode_numbers(column.astype(np.float64))
        return ids, values.astype(np.float32)
    is_integer = column.dtype.kind != "f"
    if column.dtype != np.uint64:
        column = np.ascontiguousarray(column, np.int64 if is_integer else np.float64)
    else:
        column = np.ascontiguousarray(column)
    if column.dtype == np.int64 and len(column):
        lowest, highest = int(column.min()), int(column.max())
        if highest - lowest < 2 * len(column) + 1024:
            present = find_present_codes(column, lowest, highest - lowest + 1)
            return (
                renumber_codes(column, lowest, highest - lowest + 1, present),
                present + lowest,
            )
    if hashed := _encode_by_hashing(column):
        return hashed
    if not is_integer and (missing := np.isnan(column)).any():
        return _encode_present(column, ~missing)
    return _encode_by_sorting(column)


def find_ids(subset: Array, values: Array) -> Array:
    """Return the ids of `subset`, a part of the sorted `values` of a column."""
    if len(subset) and subset.dtype.kind == values.dtype.kind == "i":
        lowest = int(values[0])
        if (span := int(values[-1]) - lowest + 1) < 16 * len(subset):
            indices = values.astype(np.intp) - lowest
            return renumber_codes(subset.astype(np.int64), lowest, span, indices)
    return values.searchsorted(subset) + 1


def find_present_codes(codes: Array, lowest: int, span: int) -> Array:
    """Return the offsets from `lowest` that occur in the contiguous 64-bit `codes`."""
    present = np.zeros(span, np.uint8)
    _mark_present_codes(get_address(codes), len(codes), lowest, present)
    return np.flatnonzero(present.view(np.bool_))


def renumber_codes(codes: Array, lowest: int, span: int, ordered: Array) -> Array:
    """Give the code `lowest + ordered[i]` the id i + 1, and any other the id 0."""
    table = np.zeros(span, np.uint32)
    table[ordered] = np.arange(1, len(ordered) + 1)
    return _translate_codes(codes, lowest, table, len(ordered))


def _translate_codes(codes: Array, lowest: int, table: Array, values: int) -> Array:
    ids = allocate_ids(len(codes), values)
    _look_up_ids(
        get_address(codes), len(codes), lowest, table, get_address(ids), ids.itemsize
    )
    return ids


def _encode_present(column: Array, is_present: Array) -> tuple[Array, Array]:
    present_ids, values = encode_numbers(column[is_present])
    ids = allocate_ids(len(column), len(values))
    ids[:] = 0
    ids[is_present] = present_ids
    return ids, values


def _encode_by_hashing(column: Array) -> tuple[Array, Array] | None:
    max_values = min(len(column) // 8 + 64, _MAX_HASHED_VALUES)
    slots = np.zeros(4 << max_values.bit_length(), np.uint16)
    seen, codes = np.empty(max_values + 1, np.uint64), np.empty(len(column), np.int64)
    count = _assign_codes(get_address(column), codes, slots, seen)
    if count > max_values:
        return None
    distinct = seen[1 : count + 1].view(column.dtype)
    is_present = distinct == distinct
    values = np.unique(distinct[is_present])  # also makes one value of 0.0 and -0.0
    table = ((np.searchsorted(values, distinct) + 1) * is_present).astype(np.uint32)
    return _translate_codes(codes, 1, table, len(values)), values


def sort_with_rows(column: Array) -> tuple[Array, Array]:
    """Return the rows in ascending order of `column`, which has no NaN, and their values.

    It sorts keys that carry their row in the low bits: far quicker than `argsort`.
    """
    row_mask = (1 << len(column).bit_length()) - 1
    floats = column.astype(np.float64, copy=False)
    keys = np.empty(len(column), np.int64)
    _make_keys(get_address(floats), row_mask, keys)
    keys.sort()
    rows = keys & row_mask
    ordered = column.take(rows)
    if (ordered[1:] < ordered[:-1]).any():  # some differ only in the bits given up
        has_equal_key = (keys[1:] ^ keys[:-1]).view(np.uint64) <= row_mask
        tied = np.flatnonzero(
            np.append(has_equal_key, False) | np.append(False, has_equal_key)
        )
        sorted_ties = tied[np.argsort(ordered[tied])]
        rows[tied], ordered[tied] = rows[sorted_ties], ordered[sorted_ties]
    return rows, ordered


def _encode_by_sorting(column: Array) -> tuple[Array, Array]:
    rows, ordered = sort_with_rows(column)
    is_new = np.append(True, ordered[1:] != ordered[:-1])
    values = ordered if is_new.all() else ordered[is_new]
    ids = allocate_ids(len(column), len(values))
    ids[rows] = np.cumsum(is_new, dtype=ids.dtype)
    return ids, values


@kernel
def _mark_present_codes(codes: int, rows: int, lowest: int, present: Array) -> None:
    marks = get_unchecked_view(present)
    for row in range(rows):
        marks[load(np.int64, codes + 8 * row) - lowest] = 1


@kernel
def _look_up_ids(
    codes: int, rows: int, lowest: int, table: Array, ids: int, width: int
) -> None:
    id_table = get_unchecked_view(table)
    for row in range(rows):
        # The next id overwrites whatever of these four bytes is not needed.
        store(
            np.uint32,
            ids + width * row,
            id_table[load(np.int64, codes + 8 * row) - lowest],
        )


@kernel
def _assign_codes(
    column: int, codes: Array, slot_array: Array, seen_array: Array
) -> int:
    """Number distinct 64-bit words from 1, until `seen_array` is full."""
    slots, seen = get_unchecked_view(slot_array), get_unchecked_view(seen_array)
    count, last_slot = 0, len(slot_array) - 1
    for row in range(len(codes)):
        word = load(np.uint64, column + 8 * row)
        slot = np.int64(hash_word(word ^ word >> 32) >> 40) & last_slot
        while slots[slot] and seen[slots[slot]] != word:
            slot = (slot + 1) & last_slot
        if not slots[slot]:
            count += 1
            if count == len(seen_array):
                break
            slots[slot], seen[count] = count, word
        codes[row] = slots[slot]
    return count


@kernel
def _make_keys(floats: int, row_mask: int, keys: Array) -> None:
    """Integers in the order of the floats, with the row in place of the last bits."""
    for row in range(len(keys)):
        bits = load(np.int64, floats + 8 * row)
        keys[row] = (bits ^ (bits >> 63 & 0x7FFFFFFFFFFFFFFF)) & ~row_mask | row
