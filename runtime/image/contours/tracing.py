"""Traces contours, split among threads at empty rows, which no border crosses."""

import functools
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treewright.runtime.image.array_types import Integers
from treewright.runtime.image.bitrows import Bytes, Words
from treewright.runtime.image.contours.chains import (
    BORDER_COLUMNS,
    Codes,
    Contours,
    Points,
    list_points,
)
from treewright.runtime.image.contours.following import (
    Moves,
    TurnRule,
    count_capacities,
    follow_borders,
    tabulate_moves,
)
from treewright.runtime.image.contours.packing import (
    LAYER_COUNT,
    pack_layers,
    pack_mask,
)
from treewright.runtime.image.contours.transposing import transpose_layers
from treewright.runtime.image.inputs import as_bytes
from treewright.runtime.image.labeling.components import count_labeling_threads
from treewright.runtime.image.labeling.layout import (
    BAND_STRIDE,
    HEIGHT,
    LAYER_STRIDE,
    Layout,
    Runs,
    compute_layout,
    compute_layout_inline,
)
from treewright.runtime.image.labeling.runs import find_runs, pack_rows
from treewright.runtime.image.labeling.stripes import build_runs, pack_foreground
from treewright.runtime.image.labeling.values import Values, to_comparable_volume
from treewright.runtime.image.memory_order import get_memory_order
from treewright.runtime.jit.arrays import fill_array
from treewright.runtime.jit.decorators import allocating_kernel, get_entry_point, inline
from treewright.runtime.jit.instructions import get_unchecked_view
from treewright.runtime.jit.threads import (
    map_subranges,
    map_threaded,
    resolve_worker_count,
)

MAX_SMALL_PIXELS = 1 << 16  # up to here, a mask of bytes is traced in one kernel call


def trace_contours(
    image: NDArray[Any],
    find_starts: int,
    turn_rule: TurnRule,
    by_value: bool | None,
    workers: int | None,
) -> Contours:
    """Trace all borders.

    `find_starts` is the address of the loop that marks start pixels.
    """
    if workers is not None:
        resolve_worker_count(workers)
    if image.itemsize == 1 and 0 < image.size <= MAX_SMALL_PIXELS:
        is_mask = by_value is False or image.dtype.kind == "b"
        height, width = image.shape
        trace, moves = _prepare_small_mask_tracer(turn_rule, width)
        fields = trace(image.ravel(), height, width, is_mask, find_starts, moves)
        if len(fields[2]):
            return Contours(*fields)
    thread_count = count_labeling_threads(image.size, workers)
    image = image if image.size else np.zeros((1, 1), bool)
    layout = compute_layout((1, *image.shape), band_rows=1, radius=(0, 1, 1))
    if get_memory_order(image).is_fortran:
        source_layout = compute_layout((1, *image.T.shape), 1, (0, 1, 1))
        bits = _pack_image(image.T, source_layout, by_value, thread_count)
        bits = transpose_layers(bits, source_layout, layout)
    else:
        bits = _pack_image(image, layout, by_value, thread_count)
    band_stride = layout[BAND_STRIDE]
    layers = bits if len(bits) > layout[LAYER_STRIDE] else None
    runs, run_labels = build_runs(bits, layout, by_value=layers is not None)
    moves = tabulate_moves(turn_rule, band_stride)
    visited_labels = np.zeros(2 * len(run_labels), run_labels.dtype)

    def follow_stripe(rows: tuple[int, int]) -> tuple[Integers, Codes, int]:
        max_borders, max_codes = count_capacities(runs, *rows, layers)
        borders = np.empty((max_borders, BORDER_COLUMNS), np.int64)
        codes = np.empty(max_codes, np.int8)
        border_count, code_count, component_count = follow_borders(
            runs, *rows, find_starts, moves, visited_labels, layers, borders, codes
        )
        return borders[:border_count], codes[:code_count], component_count

    row_ranges = _split_at_empty_rows(runs, thread_count)
    stripes = map_threaded(follow_stripe, row_ranges, thread_count)
    codes = np.concatenate([codes for _, codes, _ in stripes])
    points = np.empty((len(codes), 2), np.int32)
    starts = [0, *itertools.accumulate(len(codes) for _, codes, _ in stripes)]

    def list_stripe_points(index: int) -> None:
        borders, stripe_codes, _ = stripes[index]
        stripe_points = points[starts[index] : starts[index + 1]]
        list_points(borders, stripe_codes, 64 * band_stride, stripe_points)

    map_threaded(list_stripe_points, range(len(stripes)), thread_count)
    offsets, labels, holes = [np.zeros(1, np.int64)], [], []
    label_offset = 0
    for start, (borders, _, count) in zip(starts, stripes, strict=False):
        offsets.append(borders[:, 1] + start)
        labels.append(borders[:, 2] + label_offset)
        holes.append(borders[:, 3] != 0)
        label_offset += count
    return Contours(points, codes, *map(np.concatenate, (offsets, labels, holes)))


@functools.lru_cache(maxsize=256)
def _prepare_small_mask_tracer(
    turn_rule: TurnRule, width: int
) -> tuple[Callable[..., tuple[Any, ...]], Moves]:
    """Return `_trace_small_mask` for any one-byte dtype, and its moves for `width`."""
    layout = compute_layout((1, 1, width), band_rows=1, radius=(0, 1, 1))
    moves = tabulate_moves(turn_rule, layout[BAND_STRIDE])
    pixels = as_bytes(np.empty(0, np.uint8))
    return get_entry_point(_trace_small_mask, pixels, 0, 0, False, 0, moves), moves


@allocating_kernel
def _trace_small_mask(
    pixels: Bytes,
    height: int,
    width: int,
    is_mask: bool,
    find_starts: int,
    moves: Moves,
) -> tuple[Points, Codes, Integers, Integers, NDArray[np.bool_]]:
    """Return the fields of `Contours`.

    Unless `is_mask`, `offsets` is empty if `pixels` has several non-zero values.
    """
    layout = compute_layout_inline((1, height, width), 1, (0, 1, 1))
    word_count = layout[LAYER_STRIDE]
    words = np.empty(2 * word_count, np.uint64)
    bits, ranks = words[:word_count], np.empty(word_count, np.int32)
    runs = bits, words[word_count:], ranks, layout
    fill_array(bits, 0)
    pack_rows(pixels, (0, 1, 0, height), layout, bits)
    is_traced = is_mask or _has_one_value(pixels)
    run_labels = np.empty(2 * find_runs(runs, False) + 2, np.int32)
    fill_array(run_labels, 0)
    bottom = height * is_traced
    max_borders, max_codes = count_capacities(runs, 0, bottom, None)
    borders = np.empty((max_borders, BORDER_COLUMNS), np.int64)
    codes = np.empty(max_codes, np.int8)
    count, code_count, _ = follow_borders(
        runs, 0, bottom, find_starts, moves, run_labels, None, borders, codes
    )
    points = np.empty((code_count, 2), np.int32)
    list_points(borders[:count], codes, 64 * layout[BAND_STRIDE], points)
    offsets = np.empty(count + is_traced, np.int64)
    labels, is_hole = np.empty(count, np.int64), np.empty(count, np.bool_)
    fill_array(offsets, 0)
    for index in range(count):
        offsets[index + 1], labels[index] = borders[index, 1], borders[index, 2]
        is_hole[index] = borders[index, 3] != 0
    return points, codes[:code_count], offsets, labels, is_hole


@inline
def _has_one_value(pixels: Bytes) -> bool:
    """Return whether all the non-zero pixels are equal: each has every bit of any."""
    pixel_view = get_unchecked_view(pixels)
    any_bits, common_bits = np.uint8(0), np.uint8(255)
    for index in range(len(pixels)):
        pixel = pixel_view[index]
        any_bits = np.uint8(any_bits | pixel)
        common_bits = np.uint8(common_bits & (pixel if pixel else np.uint8(255)))
    return not any_bits & ~common_bits


def _pack_image(
    image: NDArray[Any], layout: Layout, by_value: bool | None, thread_count: int
) -> Words:
    """Return the foreground layer of a mask, or all the layers of a label image."""
    bits = np.zeros(layout[LAYER_STRIDE], np.uint64)
    if by_value is None and (image.dtype.kind == "c" or image.itemsize > 8):
        by_value = False
    if image.dtype != bool and (by_value or by_value is None):
        pixels, _ = to_comparable_volume(image, background=0)
        if _try_pack_mask(pixels, layout, bits, thread_count):
            return bits
        if by_value or image.dtype.kind != "f" or (np.rint(image) == image).all():
            layers = np.zeros(LAYER_COUNT * layout[LAYER_STRIDE], np.uint64)
            map_subranges(
                lambda start, stop: pack_layers(pixels, start, stop, layout, layers),
                len(image),
                thread_count,
            )
            return layers

    def pack_stripe(start: int, stop: int) -> None:
        words = bits[start * layout[BAND_STRIDE] :]
        pack_foreground(image[None, start:stop], layout, words)

    map_subranges(pack_stripe, len(image), thread_count)
    return bits


def _try_pack_mask(
    pixels: Values, layout: Layout, bits: Words, thread_count: int
) -> bool:
    """Pack the foreground into `bits`, unless `pixels` has several non-zero values."""

    def pack_stripe(start: int, stop: int) -> Any:
        """Return the stripe's one value, 0 if it is blank, or None if it has several."""
        value = np.zeros(1, pixels.dtype)
        is_uniform = pack_mask(pixels, start, stop, layout, bits, value)
        return value.item() if is_uniform else None

    values = set(map_subranges(pack_stripe, layout[HEIGHT], thread_count)) - {0}
    return None not in values and len(values) <= 1


def _split_at_empty_rows(runs: Runs, thread_count: int) -> list[tuple[int, int]]:
    """Return (start, stop) row ranges that hold about equal numbers of runs."""
    _, _, ranks, (_, height, _, _, band_stride, _, lead_words, _) = runs
    if thread_count == 1:
        return [(0, height)]
    runs_before_row = ranks[lead_words::band_stride][: height + 1]
    empty_rows = np.append(np.flatnonzero(np.diff(runs_before_row) == 0), height)
    target_run_counts = (
        np.arange(1, thread_count) * int(runs_before_row[-1]) // thread_count
    )
    boundaries = empty_rows[
        np.searchsorted(runs_before_row[empty_rows], target_run_counts)
    ].tolist()
    return list(itertools.pairwise(sorted({0, *boundaries, height})))
