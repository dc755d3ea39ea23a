"""Repeats a filter's passes until a round of them changes nothing.

Passes visit only the tiles on a worklist. A tile is removed once nothing within the
filter's radius has changed for a whole round, so the work is proportional to the
changes, not to the image's area.

A filter that both adds and removes pixels may never converge. To detect a cycle, a
third buffer holds a snapshot from rounds 1, 2, 4, 8 and so on (Brent's algorithm).
"""

import functools
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from treewright.runtime.errors import ImageError
from treewright.runtime.image.bitrows import ALL, NONE, Bytes, Word, Words
from treewright.runtime.image.filters.bitmaps import (
    ONES,
    WRAP,
    Layout,
    Triple,
    compute_layout,
    fill_border,
    load_planes,
    store_planes,
)
from treewright.runtime.image.filters.loops import Program
from treewright.runtime.image.inputs import as_bytes
from treewright.runtime.image.windows import run_loop
from treewright.runtime.jit.decorators import get_entry_point, inline, kernel, routine
from treewright.runtime.jit.instructions import (
    assume_no_aliasing,
    get_pointer,
    get_unchecked_view,
)

TILE_WORDS = 32  # consecutive words of a strip
# Python handles Ctrl-C only between kernel calls. A call is also allowed at least 64
# visits per tile, to amortise repacking the image.
MAX_VISITS_PER_CALL = 1 << 22
MAX_EXTRA_ROUNDS = 1024

_CONVERGED, _CYCLING, _UNFINISHED = range(3)
_UNLIMITED = 1 << 62


def repeat_until_converged(
    program: Program,
    borders: set[int],
    shape: Triple,
    radius: Triple,
    pixels: Bytes,
    result: NDArray[np.bool_],
    max_rounds: int | None,
) -> int:
    """Fill `result`, and return the number of words computed."""
    layout, dependents = _plan_tiles(shape, radius)
    tile_count = layout.strip_count * layout.strip_stride // TILE_WORDS
    words = np.empty(3 * layout.buffer_size + 2 * layout.strip_stride, np.uint64)
    refills_border = len(borders) > 1 or max(borders) > ONES
    image = pixels.ravel()
    flat_result = result.ravel()

    # A filter that only removes pixels, or only adds them, converges within this limit.
    remaining_rounds = (
        pixels.size + MAX_EXTRA_ROUNDS if max_rounds is None else int(max_rounds)
    )
    visit_count = 0
    while True:
        # The worklist, then the last pass for which each tile stays on it.
        schedule = np.zeros(2 * tile_count, np.int64)
        if WRAP in borders:
            schedule[tile_count:][_find_edge_tiles(layout, shape[0])] = _UNLIMITED
        limits = (
            min(remaining_rounds, _UNLIMITED),
            max(MAX_VISITS_PER_CALL, 64 * tile_count),
            int(refills_border),
        )
        status, round_count, new_visit_count = _get_entry_point()(
            program, layout, image, flat_result, words, schedule, dependents, *limits
        )
        remaining_rounds -= round_count
        visit_count += new_visit_count
        if status == _CONVERGED or (max_rounds is not None and not remaining_rounds):
            return visit_count * TILE_WORDS
        if max_rounds is None and (status == _CYCLING or not remaining_rounds):
            raise ImageError(
                "the filter does not settle on this image: pass max_rounds to stop it"
            )
        image = as_bytes(flat_result)


@functools.lru_cache(maxsize=256)
def _plan_tiles(shape: Triple, radius: Triple) -> tuple[Layout, NDArray[np.int64]]:
    """Return the layout, and the tiles that depend on a tile.

    The latter is a flat array of (tile offset, mask of the columns read) pairs.
    """
    layout = compute_layout(shape, radius, TILE_WORDS)
    planes, rows, columns = radius
    word_offsets = [
        z * layout.plane_stride + y
        for z in range(-planes, planes + 1)
        for y in range(-rows, rows + 1)
    ]
    tile_offsets = sorted(
        {
            (offset_words + end) // TILE_WORDS
            for offset_words in word_offsets
            for end in (0, TILE_WORDS - 1)
        }
    )
    masks_by_side = {
        0: -1,
        -1: (1 << columns) - 1,
        1: -1 << 64 - columns if columns else 0,
    }
    dependents = [
        (strip_offset * layout.strip_stride // TILE_WORDS + offset, bits)
        for strip_offset, bits in masks_by_side.items()
        for offset in tile_offsets
    ]
    return layout, np.array(dependents, np.int64).ravel()


def _find_edge_tiles(layout: Layout, depth: int) -> NDArray[np.bool_]:
    """Return which tiles read the border, and so the opposite edge when wrapping."""
    strip = np.zeros(layout.strip_stride, np.bool_)
    rows = strip[: depth * layout.plane_stride].reshape(depth, -1)
    rows[:] = True
    planes = rows[layout.border_planes : depth - layout.border_planes]
    planes[:, layout.border_rows : max(layout.height - layout.border_rows, 0)] = False
    planes[:, layout.height :] = False
    edges = np.tile(strip.reshape(-1, TILE_WORDS).any(axis=1), (layout.strip_count, 1))
    edges[0] = edges[max(layout.width - layout.border_columns, 0) // 64 :] = True
    return edges.ravel()


@functools.cache
def _get_entry_point() -> Callable[..., tuple[int, int, int]]:
    layout, integers = _plan_tiles((1, 1, 1), (0, 0, 0))
    flat_result, words = np.empty(1, np.bool_), np.empty(1, np.uint64)
    arrays = as_bytes(flat_result), flat_result, words, integers, integers
    return get_entry_point(_run_rounds, integers[None], layout, *arrays, 0, 0, 0)


@kernel
def _run_rounds(
    program: Program,
    layout: Layout,
    image: Bytes,
    result: NDArray[np.bool_],
    words: Words,
    schedule: NDArray[np.int64],
    dependents: NDArray[np.int64],
    max_rounds: int,
    max_visits: int,
    refills_border: int,
) -> tuple[int, int, int]:
    """Return the status, the number of rounds run and the number of tile visits."""
    pass_count = len(program)
    tile_count = len(schedule) >> 1
    depth = len(image) // (layout.height * layout.width)
    worklist = get_unchecked_view(schedule)
    last_active_pass = get_pointer(schedule, tile_count)
    dependent_view = get_unchecked_view(dependents)
    source = get_pointer(words, layout.origin)
    target = get_pointer(source, layout.buffer_size)
    snapshot = get_pointer(target, layout.buffer_size)
    image_mask = get_pointer(words, 3 * layout.buffer_size)
    load_planes(layout, source, image, 0, depth)
    _fill_image_mask(layout, image_mask, depth)
    for tile in range(tile_count):
        worklist[tile] = tile
        last_active_pass[tile] += pass_count - 1

    status, worklist_length, added, removed = _UNFINISHED, tile_count, NONE, NONE
    pass_number = round_count = snapshot_round = visit_count = 0
    while (
        status == _UNFINISHED and round_count < max_rounds and visit_count < max_visits
    ):
        status = _CONVERGED
        for index in range(pass_count):
            instruction = get_pointer(program, index * program.shape[1])
            if refills_border or pass_number < 2:
                fill_border(layout, source, depth, instruction[1])
            visit_count += worklist_length
            # A tile added during this pass cannot change in it.
            for position in range(worklist_length):
                tile = worklist[position]
                old = get_pointer(source, tile * TILE_WORDS)
                new = get_pointer(target, tile * TILE_WORDS)
                run_loop(
                    instruction[0],
                    (
                        old,
                        new,
                        TILE_WORDS,
                        layout.plane_stride,
                        layout.strip_stride,
                        0,
                        instruction,
                    ),
                )
                gains, losses = _find_changes(layout, image_mask, tile, source, target)
                if gains | losses:
                    status = _UNFINISHED
                    added, removed = added | gains, removed | losses
                    for word_index in range(0, len(dependents), 2):
                        dependent_tile = tile + dependent_view[word_index]
                        if (gains | losses) & np.uint64(dependent_view[word_index + 1]):
                            if (
                                0 <= dependent_tile < tile_count
                                and last_active_pass[dependent_tile]
                                < pass_number + pass_count
                            ):
                                if last_active_pass[dependent_tile] < pass_number:
                                    worklist[worklist_length] = dependent_tile
                                    worklist_length += 1
                                last_active_pass[dependent_tile] = (
                                    pass_number + pass_count
                                )
            visited_count = worklist_length
            worklist_length = 0
            for position in range(visited_count):
                worklist[worklist_length] = worklist[position]
                # Branch-free compaction.
                worklist_length += last_active_pass[worklist[position]] > pass_number
            source, target, pass_number = target, source, pass_number + 1
        round_count += 1

        if added and removed and status == _UNFINISHED:
            equals_snapshot = snapshot_round > 0
            for tile in range(tile_count):
                if not equals_snapshot:
                    break
                if last_active_pass[tile] >= snapshot_round * pass_count:
                    gains, losses = _find_changes(
                        layout, image_mask, tile, source, snapshot
                    )
                    equals_snapshot = not gains | losses
            if equals_snapshot:
                # Passes may undo each other, so that the round as a whole changes
                # nothing.
                status = _CONVERGED if round_count == snapshot_round + 1 else _CYCLING
            elif round_count >= 2 * snapshot_round:
                snapshot_round = round_count
                for word_index in range(tile_count * TILE_WORDS):
                    snapshot[word_index] = source[word_index]
    store_planes(layout, source, result, 0, depth)
    return status, round_count, visit_count


@inline
def _fill_image_mask(layout: Layout, image_mask: Words, depth: int) -> None:
    """Set the bits that are image pixels: for any strip but the last, then the last."""
    row = 0
    end = depth * layout.plane_stride
    for word_index in range(layout.strip_stride):
        word = ALL if row < layout.height and word_index < end else NONE
        image_mask[word_index] = word
        image_mask[layout.strip_stride + word_index] = word >> np.uint64(
            -layout.width & 63
        )
        row = row + 1 if row + 1 < layout.plane_stride else 0


@routine
def _find_changes(
    layout: Layout, image_mask: Words, tile: int, old: Words, new: Words
) -> tuple[Word, Word]:
    """Return the columns where `tile` gained and lost pixels; restore its border."""
    assume_no_aliasing()
    start = tile * TILE_WORDS
    strip = start // layout.strip_stride
    mask_offset = (
        start - (strip - (strip == layout.strip_count - 1)) * layout.strip_stride
    )
    gains = losses = NONE
    for word_index in range(TILE_WORDS):
        before = old[start + word_index]
        changed = (before ^ new[start + word_index]) & image_mask[
            mask_offset + word_index
        ]
        new[start + word_index] = before ^ changed
        gains |= changed & ~before
        losses |= changed & before
    return gains, losses
