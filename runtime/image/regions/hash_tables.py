"""Hash tables for kernels, whose keys are ids or pairs of ids.

`entries` has a row for each key, in insertion order: the key's columns, then the
caller's. `slots` holds indices of entries, with linear probing. Entry 0 is never used,
so index 0 means that a key is absent. An id is stored as its unsigned bit pattern.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from treewright.runtime.image.array_types import Integers
from treewright.runtime.jit.decorators import inline, kernel
from treewright.runtime.jit.hashing import hash_word
from treewright.runtime.jit.instructions import (
    count_trailing_zeros,
    get_pointer,
    get_unchecked_view,
)

type Slots = NDArray[np.int32]
type Key = tuple[int, ...]


def allocate_table(capacity: int, column_count: int) -> tuple[Slots, Integers]:
    """Return the slots and entries of an empty table for `capacity` keys."""
    entries = np.empty((capacity + 1, column_count), np.int64)
    return np.zeros(2 << capacity.bit_length(), np.int32), entries


def index_ids(ids: NDArray[Any]) -> tuple[Integers, NDArray[Any]]:
    """Return each id's index among the distinct ids, and those ids in ascending order."""
    slots, entries = allocate_table(len(ids), 1)
    indices = ids.astype(np.int64)
    count = _insert_ids(slots, entries, indices)
    distinct_ids = entries[1 : count + 1, 0].astype(ids.dtype)
    order = distinct_ids.argsort()
    ranks = np.empty(count + 1, np.int64)
    ranks[1:][order] = np.arange(count)
    return ranks.take(indices), distinct_ids.take(order)


@kernel
def _insert_ids(slots: Slots, entries: Integers, ids: Integers) -> int:
    """Fill an empty table, replace each id with its entry's index; return the count."""
    count = 0
    id_view = get_unchecked_view(ids)
    for index in range(len(ids)):
        id_view[index] = entry = insert_key(slots, entries, count, (id_view[index],))
        count = max(count, entry)
    return count


@inline
def insert_key(slots: Slots, entries: Integers, count: int, key: Key) -> Any:
    """Return the index of `key`'s entry, in a table of `count` entries.

    An absent key gets entry `count + 1`, with zeros in its other columns.
    """
    slot = get_pointer(slots, _find_slot(slots, entries, key))
    if slot[0] == 0:
        slot[0] = count + 1
        entry = get_entry(entries, count + 1)
        for column in range(entries.shape[1]):
            entry[column] = 0
        for column in range(len(key)):
            entry[column] = key[column]
    return np.int64(slot[0])


@inline
def find_entry_index(slots: Slots, entries: Integers, key: Key) -> int:
    """Return the index of `key`'s entry, or 0."""
    index: int = get_unchecked_view(slots)[_find_slot(slots, entries, key)]
    return index


@inline
def get_entry(entries: Integers, index: int) -> Integers:
    return get_pointer(entries, index * entries.shape[1])


@inline
def _find_slot(slots: Slots, entries: Integers, key: Key) -> int:
    """Return the slot that holds `key`, or the empty one in which it belongs."""
    digest = np.uint64(0)
    for column in range(len(key)):
        digest = hash_word(digest + np.uint64(key[column]))
    slot: Any = np.int64(digest >> np.uint64(64 - count_trailing_zeros(len(slots))))
    while True:
        index = get_unchecked_view(slots)[slot]
        difference = 0
        for column in range(len(key)):
            difference |= get_entry(entries, index)[column] ^ key[column]
        # One branch for a hit and a miss, so that only a collision is mispredicted.
        if min(np.uint64(index), np.uint64(difference)) == 0:
            return int(slot)
        slot = slot + 1 & len(slots) - 1
