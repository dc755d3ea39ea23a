"""Two-pass labeling, with a decision tree to choose each block's provisional label.

The image is packed with an empty margin, so no tree needs a border case and empty
blocks cost nothing. Provisional labels, one per block, are stored in the output until
it is painted.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from treewright.runtime.errors import ImageError
from treewright.runtime.image.bitrows import ONE, Word, Words
from treewright.runtime.image.connectivities import list_earlier_steps
from treewright.runtime.image.inputs import as_image
from treewright.runtime.image.labeling.actions import NEW_LABEL
from treewright.runtime.image.labeling.layout import (
    BAND_STRIDE,
    DEPTH,
    HEIGHT,
    PLANE_STRIDE,
    Layout,
    Runs,
    compute_layout,
    locate_row,
)
from treewright.runtime.image.labeling.painting import paint_rows
from treewright.runtime.image.labeling.runs import assign_run_labels
from treewright.runtime.image.labeling.stripes import build_runs, pack_foreground
from treewright.runtime.image.labeling.union_find import Indices, find_root, union
from treewright.runtime.image.outputs import INT32_MAX, Labels, allocate_image
from treewright.runtime.image.windows import Pixels, Window
from treewright.runtime.jit.decorators import inline, kernel, make_closure_kernel
from treewright.runtime.jit.instructions import (
    clear_lowest_bit,
    count_trailing_zeros,
    get_unchecked_view,
)
from treewright.runtime.jit.threads import resolve_worker_count

# (log2 of a block's depth, height and width; blocks per plane; blocks per row)
type BlockGrid = tuple[int, int, int, int, int]

_EVEN_BITS = np.uint64(0x5555555555555555)
_DIRECTIONS = np.array(list_earlier_steps(3))  # in the order of the bits of an action


class TreeLabeler:
    """The labeler generated for `method tree`. `reach` is the mask's radius."""

    def __init__(
        self,
        read_mask: Callable[[Window], Pixels],
        tree: Callable[[Pixels, Word], int],
        *,
        block: tuple[int, ...],
        reach: tuple[int, ...],
    ) -> None:
        self.scan = _make_scan_kernel(read_mask, tree)
        self.block = block
        self.radius = reach

    def label(self, image: ArrayLike, workers: int | None) -> tuple[Labels, int]:
        if workers is not None:
            resolve_worker_count(workers)
        array = as_image(image, len(self.block))
        labels = allocate_image(array.shape, np.dtype(np.int32))
        if not labels.size:
            return labels, 0
        layout = compute_layout((1, *array.shape)[-3:], 1, (0, *self.radius)[-3:])
        depth, height, width, *_, lead_words, layer_stride = layout
        # The mask may also read later rows.
        bits = np.zeros(layer_stride + lead_words, np.uint64)
        pack_foreground(array.reshape(depth, height, width), layout, bits)
        runs, run_labels = build_runs(bits, layout)
        if len(run_labels) > INT32_MAX:
            raise ImageError("the image has too many runs for int32 labels")
        z_shift, y_shift, x_shift = (length - 1 for length in (1, *self.block)[-3:])
        blocks_per_row = width + x_shift >> x_shift
        blocks = (
            z_shift,
            y_shift,
            x_shift,
            (height + y_shift >> y_shift) * blocks_per_row,
            blocks_per_row,
        )
        flat_labels = labels.ravel()
        steps = _DIRECTIONS @ (*blocks[3:], 1)
        parent = np.empty(len(run_labels), np.int32)  # at most one new label per run
        provisional_count = self.scan(bits, layout, blocks, steps, flat_labels, parent)
        first_runs = np.zeros(provisional_count + 1, np.int32)
        _link_through_blocks(runs, blocks, flat_labels, parent, first_runs, run_labels)
        count = assign_run_labels(runs, run_labels)
        paint_rows(runs, run_labels, (0, depth, 0, height), flat_labels, False)
        return labels, count


def _make_scan_kernel(
    read_mask: Callable[[Window], Pixels], tree: Callable[[Pixels, Word], int]
) -> Callable[..., int]:
    def scan(
        bits: Words,
        layout: Layout,
        blocks: BlockGrid,
        directions: Indices,
        provisional: Labels,
        parent: Indices,
    ) -> int:
        """Run the first pass, and return the number of provisional labels."""
        depth, height, _, _, band_stride, plane_stride, _, _ = layout
        words, labels = get_unchecked_view(bits), get_unchecked_view(provisional)
        count = 0
        steps = get_unchecked_view(directions)
        for z in range(0, depth, 1 + blocks[0]):
            for y in range(0, height, 1 + blocks[1]):
                start = locate_row(layout, z, y)[0]
                first_block = _locate_block_row(blocks, z, y)
                for word in range(band_stride):
                    pending = _find_occupied_blocks(words, start + word, layout, blocks)
                    if not pending:
                        continue
                    window = (
                        words,
                        start + word,
                        band_stride,
                        plane_stride,
                        0,
                        0,
                        1,
                        0,
                        words,
                        0,
                    )
                    pixels = read_mask(window)
                    while pending:
                        x = 64 * word + count_trailing_zeros(pending)
                        index = first_block + (x >> blocks[2])
                        remaining = clear_lowest_bit(pending)
                        sources = tree(pixels, pending ^ remaining)
                        if sources == NEW_LABEL:
                            count += 1
                            label = get_unchecked_view(parent)[count] = count
                        else:
                            label = labels[index + steps[count_trailing_zeros(sources)]]
                            while sources := sources & sources - 1:
                                other_label = labels[
                                    index + steps[count_trailing_zeros(sources)]
                                ]
                                label = union(parent, label, other_label)
                        labels[index], pending = label, remaining
        return count

    return make_closure_kernel(scan, tree)


@inline
def _locate_block_row(blocks: BlockGrid, z: int, y: int) -> int:
    """Return the index of the first block in the row of pixel (z, y)."""
    return (z >> blocks[0]) * blocks[3] + (y >> blocks[1]) * blocks[4]


@inline
def _find_occupied_blocks(
    words: Any, index: int, layout: Layout, blocks: BlockGrid
) -> Word:
    """Return a word with a bit at the first column of each block that has foreground."""
    next_plane = index + blocks[0] * layout[PLANE_STRIDE]
    row_offset = blocks[1] * layout[BAND_STRIDE]
    columns = (
        words[index]
        | words[index + row_offset]
        | words[next_plane]
        | words[next_plane + row_offset]
    )
    if blocks[2]:
        columns = (columns | columns >> ONE) & _EVEN_BITS
    return np.uint64(columns)


@kernel
def _link_through_blocks(
    runs: Runs,
    blocks: BlockGrid,
    provisional: Labels,
    parent: Indices,
    first_runs: Indices,
    run_parent: Indices,
) -> None:
    """Point each run to the first one whose block has an equivalent label."""
    _, starts, _, layout = runs
    first_run_view = get_unchecked_view(first_runs)
    run = 0
    for z in range(layout[DEPTH]):
        for y in range(layout[HEIGHT]):
            start = locate_row(layout, z, y)[0]
            first_block = _locate_block_row(blocks, z, y)
            for word in range(layout[BAND_STRIDE]):
                pending = get_unchecked_view(starts)[start + word]
                while pending:
                    x, run = 64 * word + count_trailing_zeros(pending), run + 1
                    label = get_unchecked_view(provisional)[
                        first_block + (x >> blocks[2])
                    ]
                    root = find_root(parent, label)
                    first_run_view[root] = first_run_view[root] or run
                    get_unchecked_view(run_parent)[run] = first_run_view[root]
                    pending = clear_lowest_bit(pending)
