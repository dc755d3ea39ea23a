"""The pixels that differ from a neighbour: erosion by value, and boundaries.

A footprint holds one value if both ends of every edge of a spanning tree are equal. For
each distinct step along an edge, a bit layer marks the pixels that differ from the pixel
one step later. Each edge then costs one OR of shifted words. A box or a ball has a
tree of unit steps, so its pixels are compared once along each axis.
"""

import functools
import itertools
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treewright.runtime.image.array_types import Integers
from treewright.runtime.image.bitrows import (
    ALL,
    NONE,
    Words,
    compare_pixel_words,
    copy_masked_word,
    make_low_mask,
    pack_word,
    prefetch_word,
    unpack_word,
)
from treewright.runtime.image.connectivities import (
    CONNECTIVITIES,
    Step,
    list_neighbour_steps,
)
from treewright.runtime.image.labeling.layout import (
    LAYER_STRIDE,
    LEAD_WORDS,
    Layout,
    Rows,
    compute_layout,
    locate_row,
)
from treewright.runtime.image.memory_order import get_memory_order
from treewright.runtime.image.outputs import allocate_image
from treewright.runtime.image.regions.runs import as_id_volume, as_unsigned, map_ranges
from treewright.runtime.image.windows import read_shifted_word
from treewright.runtime.jit.decorators import inline, kernel
from treewright.runtime.jit.instructions import (
    assume_no_aliasing,
    get_pointer,
    get_unchecked_view,
)

# For each pass over the image: its steps, and a row for each edge with the index of its
# step and the offset of its earlier end. Then the radius along z, y and x.
type Plan = tuple[list[tuple[Integers, Integers]], Step]

_CENTER = (0, 0, 0)
_STEPS_PER_PASS = 4
_BLOCK_WORDS = 512  # combined at a time, so that they stay in the cache
_BOOL = np.dtype(np.bool_)


def plan_comparisons(offsets: Iterable[Step], is_transitive: bool = True) -> Plan:
    """Plan the comparison of a pixel with those at `offsets`, given along (z, y, x).

    If `is_transitive`, a cell may be compared with another that is nearer the center.
    That one is inside the image whenever the cell is.
    """
    cells = {*offsets, _CENTER}
    anchors_by_step: dict[Step, list[Step]] = {}
    for cell in sorted(cells - {_CENTER}):
        nearer_cells = (
            (*cell[:axis], offset - (1 if offset > 0 else -1), *cell[axis + 1 :])
            for axis, offset in enumerate(cell)
            if offset and is_transitive
        )
        parent = next((other for other in nearer_cells if other in cells), _CENTER)
        anchor, end = sorted((cell, parent))
        step = tuple(last - first for first, last in zip(anchor, end, strict=True))
        anchors_by_step.setdefault(step, []).append(anchor)
    passes = []
    for steps in itertools.batched(anchors_by_step, _STEPS_PER_PASS, strict=False):
        edges = [
            (step_index, *anchor)
            for step_index, step in enumerate(steps)
            for anchor in anchors_by_step[step]
        ]
        passes.append((np.array(steps, np.int64), np.array(edges, np.int64)))
    return passes, tuple(np.abs(list(cells)).max(axis=0).tolist())


def erase_mismatches(
    labels: NDArray[Any], plan: Plan, workers: int | None
) -> NDArray[Any]:
    """Return a C-order copy with 0 for the pixels that differ from one in `plan`."""

    def erase(volume: NDArray[Any], layout: Layout, rows: Rows, out: Any) -> None:
        marks = _mark_mismatches(volume, plan, layout, objects_only=False)
        _copy_unmarked(volume, marks, layout, rows, out)

    return _map_stripes(erase, labels, plan[1], labels.dtype.newbyteorder("="), workers)


def mark_boundaries(
    labels: NDArray[Any], connectivity: int, mode: str, workers: int | None
) -> NDArray[np.bool_]:
    """Return the pixels that differ from a neighbour, restricted by `mode`."""
    plan = _plan_neighbourhood(*CONNECTIVITIES[connectivity], True)

    def mark(volume: NDArray[Any], layout: Layout, rows: Rows, out: Any) -> None:
        marks = object_marks = _mark_mismatches(volume, plan, layout, False)
        if mode == "outer":
            corner_plan = _plan_neighbourhood(labels.ndim, labels.ndim, False)
            object_marks = _mark_mismatches(volume, corner_plan, layout, True)
        options = mode == "thick", mode == "outer"
        _unpack_marks(volume, marks, object_marks, *options, layout, rows, out)

    order = get_memory_order(labels)
    return order.orient(
        _map_stripes(mark, order.orient(labels), plan[1], _BOOL, workers)
    )


@functools.cache
def _plan_neighbourhood(dimensions: int, max_hops: int, is_transitive: bool) -> Plan:
    steps = list_neighbour_steps(max_hops)
    offsets = (step for step in steps if dimensions == 3 or not step[0])
    return plan_comparisons(offsets, is_transitive)


def _map_stripes(
    fill: Callable[[NDArray[Any], Layout, Rows, NDArray[Any]], None],
    labels: NDArray[Any],
    radius: Step,
    dtype: np.dtype[Any],
    workers: int | None,
) -> NDArray[Any]:
    """Return a new image, filled by `fill(volume, layout, rows, out)` for each stripe.

    `volume` includes a halo, and `out` holds the pixels of its `rows`.
    """
    result = allocate_image(labels.shape, dtype)
    halo = radius[-labels.ndim]

    def fill_stripe(start: int, stop: int) -> None:
        first = min(start, halo)
        volume = as_id_volume(labels[start - first : stop + halo])
        last = first + stop - start
        rows = (
            (0, 1, first, last)
            if labels.ndim == 2
            else (first, last, 0, labels.shape[1])
        )
        layout = compute_layout(volume.shape, 1, radius)
        fill(volume, layout, rows, as_unsigned(result[start:stop]).ravel())

    if labels.size:
        map_ranges(fill_stripe, len(labels), labels.size, workers)
    return result


def _mark_mismatches(
    volume: NDArray[Any], plan: Plan, layout: Layout, objects_only: bool
) -> Words:
    """Return a bit layer; if `objects_only`, comparisons with 0 are ignored."""
    marks = np.zeros(layout[LAYER_STRIDE], np.uint64)
    for steps, edges in plan[0]:
        # Each layer's lead is also the padding after the previous one.
        word_count = len(steps) * layout[LAYER_STRIDE] + layout[LEAD_WORDS]
        layers = np.zeros(word_count, np.uint64)
        _add_mismatches(volume, steps, edges, objects_only, layout, layers, marks)
    return marks


@kernel
def _add_mismatches(
    volume: NDArray[Any],
    steps: Integers,
    edges: Integers,
    objects_only: bool,
    layout: Layout,
    layers: Words,
    marks: Words,
) -> None:
    assume_no_aliasing()
    depth, height, _, _, band_stride, plane_stride, lead_words, layer_stride = layout
    for z in range(depth):
        for y in range(height):
            for step_index in range(len(steps)):
                step = get_pointer(steps, 3 * step_index)
                if z + step[0] < depth and 0 <= y + step[1] < height:
                    word = step_index * layer_stride + locate_row(layout, z, y)[0]
                    words = get_pointer(layers, word)
                    _pack_differences(volume, z * height + y, step, objects_only, words)
    stop = lead_words + depth * plane_stride
    for start in range(lead_words, stop, _BLOCK_WORDS):
        target = get_pointer(marks, start)
        for edge_index in range(len(edges)):
            edge = get_pointer(edges, 4 * edge_index)
            offset = (
                edge[0] * layer_stride + edge[1] * plane_stride + edge[2] * band_stride
            )
            source, columns = get_pointer(layers, start + offset), edge[3]
            for word in range(min(_BLOCK_WORDS, stop - start)):
                target[word] |= read_shifted_word(source, word, columns)


@inline
def _pack_differences(
    volume: NDArray[Any], row: int, step: Integers, objects_only: bool, words: Words
) -> None:
    """Mark the pixels of `row` whose neighbour at `step` is in the image and differs."""
    _, height, width = volume.shape
    dx = step[2]
    offset = (step[0] * height + step[1]) * width + dx
    for x in range(0, width - max(dx, 0) if -dx < width else 0, 64):
        index = row * width + x
        other = index + offset
        prefetch_word(volume, other + 1024)
        capacity = volume.size - other
        differences = ~compare_pixel_words(volume, index, volume, other, capacity)
        differences &= make_low_mask(width - max(dx, 0) - x)
        differences &= ~make_low_mask(max(-dx - x, 0))
        if objects_only and differences:
            differences &= pack_word(volume, index, capacity)
            differences &= pack_word(volume, other, capacity)
        words[x >> 6] = differences


@kernel
def _copy_unmarked(
    volume: NDArray[Any], marks: Words, layout: Layout, rows: Rows, out: NDArray[Any]
) -> None:
    _, height, width = volume.shape
    pixels = get_pointer(volume, (rows[0] * height + rows[2]) * width)
    row_start = 0
    for z in range(rows[0], rows[1]):
        for y in range(rows[2], rows[3]):
            words = get_pointer(marks, locate_row(layout, z, y)[0])
            for x in range(0, width, 64):
                index = row_start + x
                prefetch_word(pixels, index + 1024)
                prefetch_word(out, index + 1024)
                copy_masked_word(pixels, out, index, len(out) - index, ~words[x >> 6])
            row_start += width


@kernel
def _unpack_marks(
    volume: NDArray[Any],
    marks: Words,
    object_marks: Words,
    keeps_all: bool,
    keeps_background: bool,
    layout: Layout,
    rows: Rows,
    out: NDArray[np.uint8],
) -> None:
    """Write `marks`; unless `keeps_all`, an object's pixel must be in `object_marks`."""
    _, height, width = volume.shape
    pixels = get_pointer(volume, (rows[0] * height + rows[2]) * width)
    background_marks = ALL if keeps_background else NONE
    row_start = 0
    for z in range(rows[0], rows[1]):
        for y in range(rows[2], rows[3]):
            first_word = locate_row(layout, z, y)[0]
            for x in range(0, width, 64):
                index, word_index = row_start + x, first_word + (x >> 6)
                word = get_unchecked_view(marks)[word_index]
                if not keeps_all:
                    prefetch_word(pixels, index + 1024)
                    objects = pack_word(pixels, index, len(out) - index)
                    allowed = get_unchecked_view(object_marks)[word_index]
                    word &= objects & allowed | ~objects & background_marks
                unpack_word(out, index, len(out) - index, word)
            row_start += width
