"""Labels a small image, or a stack of them, in one kernel call.

On a small image, each line of Python costs as much as labeling a few rows. So the
kernel computes the layout itself, in a scratch buffer that is reused between calls.
"""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from treewright.runtime.image.bitrows import Bytes, Words
from treewright.runtime.image.inputs import as_volume
from treewright.runtime.image.labeling.flags import (
    flag_border_components,
    flag_seeded_components,
)
from treewright.runtime.image.labeling.layout import (
    LAYER_STRIDE,
    Rows,
    Runs,
    compute_layout_inline,
)
from treewright.runtime.image.labeling.linking import link_runs
from treewright.runtime.image.labeling.measuring import (
    Accumulators,
    accumulate_rows,
    clear_accumulators,
)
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
from treewright.runtime.image.outputs import Labels
from treewright.runtime.jit.decorators import get_entry_point, inline, kernel
from treewright.runtime.jit.instructions import get_unchecked_view

# (rows per band, layers, radius in planes, and the `loop` and `links` of `link_runs`)
type LinkParameters = tuple[int, int, int, int, Indices]
# The `background` and `rows` of `pack_values`.
type ValueParameters = tuple[Values, Indices]
# Two views of one buffer, which holds the layers, `starts`, `ranks` and the run labels.
type Scratch = tuple[Words, Indices]
# One of the actions below, and the flat seeds for KEEP_SEEDED.
type Selection = tuple[int, Bytes]
CLEAR_BORDER, FILL_HOLES, KEEP_SEEDED = range(3)
type Output = Literal["labels", "mask", "stats"]

MAX_SMALL_IMAGE_PIXELS = 1 << 21
# A low estimate. If it is too high, the image is repacked in a larger buffer.
ESTIMATED_PIXELS_PER_RUN = 16
MAX_POOLED_WORDS = 1 << 15

NO_COUNTS = np.empty(0, np.int64)


def make_small_labeler(
    linker: RunLinker, output: Output, dtype: np.dtype[Any]
) -> SmallImageLabeler | None:
    """Return None if the kernel cannot label an image of `dtype`."""
    if dtype.kind not in ("iu" if linker.by_value else "buif"):
        return None
    return SmallImageLabeler(linker, output, dtype.itemsize)


class SmallImageLabeler:
    def __init__(self, linker: RunLinker, output: Output, item_size: int) -> None:
        self.is_converted = item_size > 1 and not linker.by_value
        self.parameters = (
            linker.band_rows,
            linker.layer_count,
            linker.dimensions - 2,
            linker.loop_address,
            linker.links,
        )
        background = np.zeros(1, "u1" if self.is_converted else f"u{item_size}")
        self.by_value = (background, linker.earlier_rows) if linker.by_value else None
        # A buffer is popped while in use, so that no two threads share one.
        self.scratch_pool: list[Scratch] = []
        pixels = as_volume(background).ravel()
        labels = np.empty(0, np.int8 if output == "mask" else np.int32)
        self.entry_point: Callable[..., int] = get_entry_point(
            _label_images,
            pixels,
            0,
            0,
            self.parameters,
            self.by_value,
            _allocate_scratch(0),
            None if output == "stats" else labels,
            NO_COUNTS,
            (CLEAR_BORDER, pixels) if output == "mask" else None,
            np.empty((0, 0)) if output == "stats" else None,
        )

    def label(
        self,
        pixels: NDArray[Any],
        labels: NDArray[Any] | None,
        counts: Indices = NO_COUNTS,
        selection: Selection | None = None,
        accumulators: Accumulators | None = None,
    ) -> int:
        """Label `pixels` into `labels`, which is flat, and return the count.

        With `counts`, the first axis holds images. For the output "mask", `labels` is a
        bool array, and `selection` is required. For "stats", `labels` is None, and
        `accumulators` has a row for each possible component.
        """
        try:
            scratch = self.scratch_pool.pop()
        except IndexError:
            scratch = _allocate_scratch(0)
        shape = pixels.shape
        flat_pixels = (pixels != 0 if self.is_converted else pixels).ravel()
        entry_point = self.entry_point
        is_poolable = True
        while (
            count := entry_point(
                flat_pixels,
                shape[-2],
                shape[-1],
                self.parameters,
                self.by_value,
                scratch,
                labels,
                counts,
                selection,
                accumulators,
            )
        ) < 0:
            scratch = _allocate_scratch(-count)
            is_poolable = -count <= MAX_POOLED_WORDS
        if is_poolable:
            self.scratch_pool.append(scratch)
        return count


def _allocate_scratch(size: int) -> Scratch:
    words = np.empty(size, np.uint64)
    return words, words.view(np.int32)


@kernel
def _label_images(
    pixels: Values,
    height: int,
    width: int,
    parameters: LinkParameters,
    by_value: ValueParameters | None,
    scratch: Scratch,
    labels: Labels | None,
    counts: Indices,
    selection: Selection | None,
    accumulators: Accumulators | None,
) -> int:
    """Return the last image's count, or minus the words that `scratch` needs.

    Each test of an argument for None is decided at compile time.
    """
    band_rows, layer_count, plane_radius, loop, links = parameters
    size = len(pixels) // (len(counts) or 1)
    depth = size // (height * width)
    layout = compute_layout_inline(
        (depth, height, width), band_rows, (plane_radius, 1, 1)
    )
    rows = (0, depth, 0, height)
    layer_stride = layout[LAYER_STRIDE]
    words, integers = scratch
    starts_offset = layer_count * layer_stride
    ranks_offset = 2 * (layer_count + 1) * layer_stride
    if len(integers) < ranks_offset + layer_stride:
        estimated_runs = size // ESTIMATED_PIXELS_PER_RUN + LABEL_PADDING
        return -((ranks_offset + layer_stride + estimated_runs) >> 1) - 1

    for word in range(starts_offset):
        get_unchecked_view(words)[word] = 0
    runs = (
        words,
        words[starts_offset : starts_offset + layer_stride],
        integers[ranks_offset:],
        layout,
    )
    count = 0
    for index in range(len(counts) or 1):
        image = pixels[index * size :]
        if by_value is None:
            pack_rows(image, rows, layout, words)
        else:
            pack_values(image, by_value[0], by_value[1], layout, words)
        if selection is not None:
            if selection[0] == FILL_HOLES:
                invert_rows(layout, words)
        label_count = find_runs(runs, by_value is not None) + LABEL_PADDING
        end = ranks_offset + layer_stride + label_count
        if len(integers) < end + (0 if selection is None else label_count):
            return -end  # twice the required words, so that a stack rarely restarts
        run_labels = integers[ranks_offset + layer_stride : end]
        if by_value is None:
            link_runs(runs, loop, links, None, run_labels)
        else:
            link_runs(runs, loop, links, image, run_labels)
        count = assign_run_labels(runs, run_labels)
        if selection is not None:
            faces = plane_radius - 1, plane_radius * depth - 1, 0, height - 1
            flags = integers[end : end + count + 1]
            _select_runs(runs, run_labels, rows, faces, selection, flags)
        if labels is not None:
            out = labels[index * size :]
            paint_rows(runs, run_labels, rows, out, False)
            if selection is not None:
                for pixel in range(size if selection[0] == FILL_HOLES else 0):
                    get_unchecked_view(out)[pixel] ^= 1
        if accumulators is not None:
            clear_accumulators(accumulators, count)
            accumulate_rows(runs, run_labels, rows, (0, 0), False, accumulators)
        if len(counts):
            get_unchecked_view(counts)[index] = count
    return count


@inline
def _select_runs(
    runs: Runs,
    labels: Indices,
    rows: Rows,
    faces: Rows,
    selection: Selection,
    flags: Indices,
) -> None:
    """Replace each run's label with 1 if the run is painted, and else with 0.

    For FILL_HOLES the runs are the background's, and the painted image is inverted.
    """
    action, seeds = selection
    label_view, flag_view = get_unchecked_view(labels), get_unchecked_view(flags)
    for label in range(len(flags)):
        flag_view[label] = 0
    if action == KEEP_SEEDED:
        flag_seeded_components(runs, labels, rows, seeds, flags)
    else:
        flag_border_components(runs, labels, rows, faces, flags)
    for run in range(1, len(labels) - LABEL_PADDING + 1):
        label_view[run] = flag_view[label_view[run]] != (action == CLEAR_BORDER)
