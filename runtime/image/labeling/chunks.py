"""The tasks that label an image in chunks. Each chunk's components are its *pieces*.

A chunk's summary holds its faces and the rows where its pieces start, but not its
interior. The pieces that start in one row of one chunk form a *group*. They are
consecutive in the whole image's raster order, so sorting the groups numbers every
piece.
"""

import itertools
import zlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from treewright.runtime.errors import ImageError
from treewright.runtime.image.array_types import Integers
from treewright.runtime.image.connectivities import Step, list_earlier_steps
from treewright.runtime.image.labeling.components import Components
from treewright.runtime.image.labeling.joining import (
    NO_PAIRS,
    Face,
    Merges,
    find_adjacent_pairs,
    merge_pieces,
)
from treewright.runtime.image.labeling.measuring import (
    Accumulators,
    add_accumulators,
    allocate_accumulators,
)
from treewright.runtime.image.outputs import check_label_dtype, choose_label_dtype

type ComponentFinder = Callable[[NDArray[Any]], Components]

# Until the join, a piece's id is (chunk index << PIECE_BITS) + its local label.
PIECE_BITS = 40


class ChunkGrid:
    """The origins and adjacency of the chunks, which are indexed in raster order."""

    def __init__(self, lengths: Sequence[Sequence[int]], wrap: Sequence[int]) -> None:
        axes = ((1,), *lengths)[-3:]
        starts = [list(itertools.accumulate(axis, initial=0))[:-1] for axis in axes]
        self.shape = tuple(map(len, axes))
        self.wrap = wrap
        self.origins = list(itertools.product(*starts))
        self.chunk_indices = {
            grid_position: chunk_index
            for chunk_index, grid_position in enumerate(np.ndindex(self.shape))
        }

    def list_shared_faces(self, grid_position: Step) -> list[tuple[int, int]]:
        """Return the axis and side, 0 or -1, of each face that is adjacent to a chunk."""
        return [
            (axis, side)
            for axis, length in enumerate(self.shape)
            for side in (0, -1)
            if axis in self.wrap or grid_position[axis] != side % length
        ]

    def iter_earlier_chunks(
        self, grid_position: Step, max_hops: int
    ) -> Iterator[tuple[Step, int]]:
        """Yield (step, chunk index) for each adjacent chunk at an earlier step."""
        for step in list_earlier_steps(max_hops):
            neighbour_cell = [
                index + offset
                for index, offset in zip(grid_position, step, strict=True)
            ]
            for axis in self.wrap:
                neighbour_cell[axis] %= self.shape[axis]
            if (
                chunk_index := self.chunk_indices.get(tuple(neighbour_cell))
            ) is not None:
                yield step, chunk_index


class ChunkRecord(NamedTuple):
    """One chunk's input to `join_chunks`."""

    fingerprint: int
    origin: Step
    # Where groups start, as row indices through all planes of the image.
    rows: Integers
    sizes: Integers  # of those groups
    accumulators: Accumulators | None = None
    values: NDArray[Any] | None = None  # of the pieces, when measuring by value
    pairs: Integers = NO_PAIRS


class ChunkSummary(NamedTuple):
    record: ChunkRecord
    faces: dict[tuple[int, int], Face]  # by axis and side


class Numbering(NamedTuple):
    component_count: int
    fingerprints: list[int]
    first_groups: Integers  # of each chunk, then the number of groups
    sizes: Integers  # of the groups, in chunk order
    first_pieces: Integers  # of the groups
    merges: Merges

    def get_chunk_labels(self, chunk: int) -> Integers:
        """Return the final label of each piece of `chunk`."""
        groups = slice(*self.first_groups[chunk : chunk + 2])
        sizes = self.sizes[groups]
        pieces = np.repeat(
            self.first_pieces[groups] - _compute_offsets(sizes)[:-1], sizes
        )
        return self.merges.label(pieces + np.arange(len(pieces)))


def summarise_chunk(
    find_components: ComponentFinder,
    block: NDArray[Any],
    origin: Step,
    image_height: int,
    sides: Sequence[tuple[int, int]],
    measure: bool,
) -> ChunkSummary:
    components = find_components(block)
    rows = components.find_first_pixels((image_height, 1, 0))
    group_starts = np.flatnonzero(np.diff(rows, prepend=-1))
    record = ChunkRecord(
        _compute_fingerprint(components),
        origin,
        rows[group_starts] + origin[0] * image_height + origin[1],
        np.diff(group_starts, append=components.count),
        components.compute_accumulators() if measure else None,
        components.read_values() if measure and components.labeler.by_value else None,
    )
    return ChunkSummary(
        record, {side: components.extract_face(*side) for side in sides}
    )


def link_chunk(
    chunk_index: int,
    summary: ChunkSummary,
    max_hops: int,
    steps: Sequence[tuple[Step, int]],
    *others: ChunkSummary,
) -> ChunkRecord:
    """Return the chunk's record, with the pairs of pieces that touch earlier chunks."""
    pairs = [NO_PAIRS]
    for (step, other_index), other in zip(steps, others, strict=True):
        axis = step.index(-1)
        local_pairs = find_adjacent_pairs(
            summary.faces[axis, 0], other.faces[axis, -1], step, max_hops
        )
        pairs.append(
            local_pairs + (np.array([[chunk_index], [other_index]]) << PIECE_BITS)
        )
    return summary.record._replace(pairs=np.hstack(pairs))


def join_chunks(records: Sequence[ChunkRecord]) -> Numbering:
    rows = np.concatenate([record.rows for record in records])
    sizes = np.concatenate([record.sizes for record in records])
    first_groups = _compute_offsets([len(record.sizes) for record in records])
    row_order = np.argsort(rows, kind="stable")  # a row's chunks stay left to right
    first_pieces = np.empty_like(sizes)
    first_pieces[row_order] = _compute_offsets(sizes[row_order])[:-1] + 1

    piece_ids = np.hstack([record.pairs for record in records])
    group_offsets = _compute_offsets(sizes)
    chunks, local_labels = np.divmod(piece_ids, 1 << PIECE_BITS)
    # Indices into all pieces, in chunk order.
    piece_indices = group_offsets[first_groups[chunks]] + local_labels - 1
    groups = group_offsets.searchsorted(piece_indices, "right") - 1
    merges = merge_pieces(first_pieces[groups] + piece_indices - group_offsets[groups])
    count = int(group_offsets[-1]) - len(merges.absorbed)
    fingerprints = [record.fingerprint for record in records]
    return Numbering(count, fingerprints, first_groups, sizes, first_pieces, merges)


def join_accumulators(
    numbering: Numbering, records: Sequence[ChunkRecord]
) -> Accumulators:
    totals = allocate_accumulators(numbering.component_count)
    for chunk, record in enumerate(records):
        assert record.accumulators is not None
        add_accumulators(
            totals,
            numbering.get_chunk_labels(chunk),
            record.accumulators,
            record.origin,
        )
    return totals


def join_values(
    numbering: Numbering, records: Sequence[ChunkRecord], dtype: np.dtype[Any]
) -> NDArray[Any]:
    values = np.empty(numbering.component_count, dtype)
    for chunk, record in enumerate(records):
        values[numbering.get_chunk_labels(chunk) - 1] = record.values
    return values


def label_chunk(
    find_components: ComponentFinder,
    block: NDArray[Any],
    numbering: Numbering,
    chunk: int,
    dtype: np.dtype[Any],
) -> NDArray[Any]:
    check_label_dtype(dtype, numbering.component_count)
    components = _recompute_components(find_components, block, numbering, chunk)
    label_dtype = choose_label_dtype(numbering.component_count)
    labels = np.concatenate(([0], numbering.get_chunk_labels(chunk)), dtype=label_dtype)
    return components.paint_new_image(dtype, labels)


def erase_chunk(
    find_components: ComponentFinder,
    block: NDArray[Any],
    numbering: Numbering,
    chunk: int,
    is_selected: NDArray[np.bool_],
) -> NDArray[Any]:
    """Return `block` with 0 for the selected components and for masked pixels."""
    is_erased = select_chunk(find_components, block, numbering, chunk, is_selected)
    return np.asarray(np.ma.filled(block, 0) * ~is_erased)


def select_chunk(
    find_components: ComponentFinder,
    block: NDArray[Any],
    numbering: Numbering,
    chunk: int,
    is_selected: NDArray[np.bool_],
) -> NDArray[np.bool_]:
    components = _recompute_components(find_components, block, numbering, chunk)
    return components.select(is_selected[numbering.get_chunk_labels(chunk) - 1])


def _recompute_components(
    find_components: ComponentFinder,
    block: NDArray[Any],
    numbering: Numbering,
    chunk: int,
) -> Components:
    components = find_components(block)
    if _compute_fingerprint(components) != numbering.fingerprints[chunk]:
        raise ImageError(
            "the image changed between the two passes of labeling; if it is random"
            " or still being written, persist or store it first"
        )
    return components


def _compute_fingerprint(components: Components) -> int:
    checksum = components.count & 0xFFFFFFFF
    for stripe in components.stripes:
        checksum = zlib.crc32(stripe.runs[0].data, checksum)
        # The foreground bits do not depend on the values.
        if components.labeler.by_value:
            for part in stripe.runs[1], stripe.run_labels:
                checksum = zlib.crc32(part.data, checksum)
    return checksum


def _compute_offsets(sizes: Integers | list[int]) -> Integers:
    """Return the start offset of each of `sizes` when concatenated, then the total."""
    return np.cumulative_sum(sizes, dtype=np.int64, include_initial=True)
