"""The components of one stripe of an image, found on one thread and stored as runs."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from treewright.runtime.image.bitrows import Words
from treewright.runtime.image.inputs import as_bytes, is_contiguous_bytes
from treewright.runtime.image.labeling.layout import (
    BAND_ROWS,
    DEPTH,
    HEIGHT,
    LAYER_STRIDE,
    WIDTH,
    Layout,
    Runs,
)
from treewright.runtime.image.labeling.linking import link_runs
from treewright.runtime.image.labeling.painting import LABEL_PADDING, paint_rows
from treewright.runtime.image.labeling.run_linker import RunLinker
from treewright.runtime.image.labeling.runs import (
    assign_run_labels,
    find_runs,
    invert_rows,
    pack_rows,
)
from treewright.runtime.image.labeling.union_find import Indices
from treewright.runtime.image.labeling.values import Values, pack_values
from treewright.runtime.image.outputs import choose_label_dtype
from treewright.runtime.jit.decorators import kernel
from treewright.runtime.jit.instructions import get_unchecked_view

# (start, end of the overlap, stop) of a stripe, along z or y
type Span = tuple[int, int, int]

BLOCK_PIXELS = 1 << 18  # converted at a time, so that the copy stays in the cache


class Stripe:
    """`labels[run]` is the label of a run's component: initially from 1 to `count`."""

    def __init__(
        self,
        labeler: RunLinker,
        full_volume: NDArray[Any],
        axis: int,
        span: Span,
        layout: Layout,
        buffer: Words,
        background: Values | None,
        inverted: bool,
    ) -> None:
        """Label the `span` of `full_volume`.

        `buffer` has `count_buffer_words(layout)` words. When labeling by value,
        `full_volume` and `background` come from `to_comparable_volume`.
        """
        start, overlap_stop, stop = span
        volume = full_volume[:, start:stop] if axis else full_volume[start:stop]
        self.origin = (0, start) if axis else (start, 0)
        self.region = np.s_[:, overlap_stop:stop] if axis else np.s_[overlap_stop:stop]
        overlap = (0, overlap_stop - start) if axis else (overlap_stop - start, 0)
        self.own_rows = overlap[0], layout[DEPTH], overlap[1], layout[HEIGHT]
        self.runs = split_run_buffer(buffer, layout)
        if background is None:
            bits = self.runs[0]
            values = None
            bits.fill(0)
            pack_foreground(volume, layout, bits)
            if inverted:
                invert_rows(layout, bits)
        else:
            bits = np.zeros(labeler.layer_count * layout[LAYER_STRIDE], np.uint64)
            values = volume.ravel()
            pack_values(values, background, labeler.earlier_rows, layout, bits)
            # Only linking needs the other layers.
            self.runs[0][:] = bits[: layout[LAYER_STRIDE]]
        all_layers = bits, *self.runs[1:]
        self._labels = allocate_run_labels(all_layers, labeler.by_value)
        link_runs(all_layers, labeler.loop_address, labeler.links, values, self._labels)
        self.count = assign_run_labels(self.runs, self._labels)
        self._pending_table: Indices | None = None

    @property
    def labels(self) -> Indices:
        """The run labels.

        Renumbering is deferred to here, to run on the painting thread.
        """
        if self._pending_table is not None:
            table = self._pending_table
            self._pending_table = None
            self._labels = self._labels.astype(
                np.result_type(table, self._labels), copy=False
            )
            _map_labels(table, self._labels, self._labels)
        return self._labels

    @property
    def run_labels(self) -> Indices:
        return self.labels[1 : 1 - LABEL_PADDING]

    def get_overlap_labels(self) -> Indices:
        """Return the labels of the runs that are shared with the previous stripe."""
        _, _, ranks, (_, _, _, _, band_stride, plane_stride, lead_words, _) = self.runs
        return self.run_labels[
            : ranks[lead_words + (plane_stride if self.own_rows[0] else band_stride)]
        ]

    def renumber(self, table: Indices) -> None:
        """Replace each label i with `table[i]`."""
        self._labels = self.labels
        self._pending_table = table

    def paint(
        self, full_volume: NDArray[Any], values: Indices | None, is_zeroed: bool
    ) -> None:
        run_values = self.labels
        if values is not None:
            run_values = np.empty(len(run_values), values.dtype)
            _map_labels(values, self.labels, run_values)
        paint_rows(
            self.runs,
            run_values,
            self.own_rows,
            full_volume[self.region].ravel(),
            is_zeroed,
        )

    def extract_face(self, axis: int, side: int) -> Indices:
        """Return the labels of the first (`side` 0) or last (-1) slice along `axis`."""
        (
            bits,
            starts,
            ranks,
            (*shape, band_rows, band_stride, plane_stride, lead_words, layer_stride),
        ) = self.runs
        first = self.own_rows[0], self.own_rows[2], 0
        coordinates = list(map(np.arange, first, shape, strict=False))
        coordinates[axis] = np.array([side % shape[axis]])
        z, y, x = np.ix_(*coordinates)
        word = lead_words + z * plane_stride + y // band_rows * band_stride + x // 64
        shift = (63 - x % 64).astype(np.uint64)
        is_foreground = bits[y % band_rows * layer_stride + word] << shift >> 63
        runs = ranks[word] + np.bitwise_count(starts[word] << shift)
        return self.labels.take(np.where(is_foreground, runs, 0))


def pack_foreground(volume: NDArray[Any], layout: Layout, bits: Words) -> None:
    """Pack the non-zero pixels of `volume`."""
    depth, height, width = volume.shape
    if is_contiguous_bytes(volume):
        pack_rows(as_bytes(volume.ravel()), (0, depth, 0, height), layout, bits)
        return
    rows_per_block = max(BLOCK_PIXELS // width, 1)
    planes_per_block = max(rows_per_block // height, 1)
    for z in range(0, depth, planes_per_block):
        for y in range(0, height, rows_per_block):
            block = np.not_equal(
                volume[z : z + planes_per_block, y : y + rows_per_block], 0, order="C"
            )
            block_rows = z, z + len(block), y, y + block.shape[1]
            pack_rows(as_bytes(block.ravel()), block_rows, layout, bits)


def count_buffer_words(layout: Layout) -> int:
    """Return the number of words needed for the foreground, `starts` and `ranks`."""
    rank_bytes = layout[LAYER_STRIDE] * _choose_index_dtype(layout).itemsize
    return (layout[BAND_ROWS] + 1) * layout[LAYER_STRIDE] + (rank_bytes + 7) // 8


def split_run_buffer(buffer: Words, layout: Layout) -> Runs:
    starts_offset = layout[BAND_ROWS] * layout[LAYER_STRIDE]
    ranks_offset = (layout[BAND_ROWS] + 1) * layout[LAYER_STRIDE]
    integers = buffer[ranks_offset:].view(_choose_index_dtype(layout))
    return (
        buffer[:starts_offset],
        buffer[starts_offset:ranks_offset],
        integers[: layout[LAYER_STRIDE]],
        layout,
    )


def _choose_index_dtype(layout: Layout) -> np.dtype[Any]:
    return choose_label_dtype(
        layout[DEPTH] * layout[HEIGHT] * layout[WIDTH] + LABEL_PADDING
    )


def allocate_run_labels(runs: Runs, by_value: bool) -> Indices:
    """Find the runs of a packed image, and allocate a padded array for their labels."""
    return np.empty(find_runs(runs, by_value) + LABEL_PADDING, runs[2].dtype)


def build_runs(
    bits: Words, layout: Layout, by_value: bool = False
) -> tuple[Runs, Indices]:
    """Return the runs of a packed image, and the result of `allocate_run_labels`."""
    starts = np.empty(layout[LAYER_STRIDE], np.uint64)
    runs = (
        bits,
        starts,
        np.empty(layout[LAYER_STRIDE], _choose_index_dtype(layout)),
        layout,
    )
    return runs, allocate_run_labels(runs, by_value)


@kernel
def _map_labels(table: Indices, labels: Indices, out: Indices) -> None:
    for run in range(1, len(labels) - LABEL_PADDING + 1):
        get_unchecked_view(out)[run] = get_unchecked_view(table)[
            get_unchecked_view(labels)[run]
        ]
