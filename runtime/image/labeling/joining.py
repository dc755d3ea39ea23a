"""Merges *pieces*: the components of a stripe, of a chunk, or of an image that wraps.

Pieces are numbered from 1 in the raster order of their first pixels. The first piece of
a component is its root, and the others are *absorbed*. A root's label is its number
minus the number of absorbed pieces before it, so an unmerged piece takes no memory.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from treewright.runtime.image.array_types import Integers
from treewright.runtime.image.connectivities import (
    SHIFT_SLICES,
    Step,
    list_neighbour_steps,
)
from treewright.runtime.image.labeling.union_find import Indices, union
from treewright.runtime.image.outputs import choose_label_dtype
from treewright.runtime.jit.decorators import kernel
from treewright.runtime.jit.instructions import get_unchecked_view, select_branchless

NO_PAIRS = np.empty((2, 0), np.int64)
_EDGE_SLICES = {-1: slice(1), 0: slice(None), 1: slice(-1, None)}


class Merges(NamedTuple):
    absorbed: Integers  # ascending
    labels: Integers  # of the absorbed pieces

    def label(self, pieces: Indices) -> Indices:
        """Replace ascending pieces with their labels, in place."""
        _label_pieces(self.absorbed, self.labels, pieces)
        return pieces


def merge_pieces(pairs: Integers) -> Merges:
    """Merge the pieces in each column of the two-row array `pairs`."""
    pieces, piece_indices = np.unique(pairs, return_inverse=True)
    set_indices, _ = enumerate_sets(len(pieces), piece_indices.reshape(2, -1))
    is_root = np.diff(np.maximum.accumulate(set_indices), prepend=-1) > 0
    absorbed, roots = pieces[~is_root], pieces[is_root][set_indices[~is_root]]
    return Merges(absorbed, roots - absorbed.searchsorted(roots))


def enumerate_sets(member_count: int, pairs: Integers) -> tuple[Indices, int]:
    """Return each member's set index after uniting `pairs`, and the number of sets.

    Sets are numbered from 0, in the order of their first members.
    """
    set_indices = np.arange(member_count, dtype=choose_label_dtype(member_count))
    return set_indices, _number_sets(set_indices, pairs)


@kernel
def _number_sets(parent: Indices, pairs: Integers) -> int:
    for pair in range(pairs.shape[1]):
        union(parent, pairs[0, pair], pairs[1, pair])
    parent_view = get_unchecked_view(parent)
    count = 0
    for member in range(len(parent)):
        is_root = parent_view[member] == member
        parent_view[member] = select_branchless(
            is_root, count, parent_view[parent_view[member]]
        )
        count += is_root
    return count


@kernel
def _label_pieces(absorbed: Integers, labels: Integers, pieces: Indices) -> None:
    absorbed_before = 0
    absorbed_count = len(absorbed)
    for index, piece in enumerate(pieces):
        while absorbed_before < absorbed_count and absorbed[absorbed_before] < piece:
            step = 1  # galloping search past other chunks' pieces
            while (
                absorbed_before + 2 * step < absorbed_count
                and absorbed[absorbed_before + 2 * step] < piece
            ):
                step *= 2
            absorbed_before += step
        is_absorbed = (
            absorbed_before < absorbed_count and absorbed[absorbed_before] == piece
        )
        pieces[index] = (
            labels[absorbed_before] if is_absorbed else piece - absorbed_before
        )


class Face(NamedTuple):
    """The first or last slice along z, y or x, as a 3D array."""

    pieces: NDArray[Any]  # 0 is the background
    values: NDArray[Any] | None  # only when labeling by value

    def crop(self, slices_by_step: dict[int, slice], step: Step, sign: int) -> Face:
        index = tuple(slices_by_step[sign * offset] for offset in step)
        values = None if self.values is None else self.values[index]
        return Face(self.pieces[index], values)


def find_adjacent_pairs(near: Face, far: Face, step: Step, max_hops: int) -> Integers:
    """Return the distinct pairs of pieces that touch across a face, edge or corner.

    `step` leads from the block of `near` to that of `far`. `max_hops` defines the
    connectivity.
    """
    near = near.crop(_EDGE_SLICES, step, 1)
    far = far.crop(_EDGE_SLICES, step, -1)
    key_base = int(far.pieces.max(initial=0)) + 1
    pair_keys = []
    for lateral_step in list_neighbour_steps(max_hops - sum(map(abs, step))):
        near_part = near.crop(SHIFT_SLICES, lateral_step, -1)
        far_part = far.crop(SHIFT_SLICES, lateral_step, 1)
        is_adjacent = np.logical_and(near_part.pieces, far_part.pieces)
        if near_part.values is not None:
            is_adjacent &= near_part.values == far_part.values
        near_pieces, far_pieces = (
            face.pieces[is_adjacent].astype(np.int64) for face in (near_part, far_part)
        )
        pair_keys.append(
            _drop_consecutive_duplicates(near_pieces * key_base + far_pieces)
        )
    return np.array(
        np.divmod(
            _drop_consecutive_duplicates(np.sort(np.concatenate(pair_keys))), key_base
        )
    )


def _drop_consecutive_duplicates(keys: Integers) -> Integers:
    distinct: Integers = keys[np.diff(keys, prepend=-1) != 0]
    return distinct
