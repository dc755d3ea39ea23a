"""Border following on bit-packed rows, driven by a transition table.

Each step depends on the previous one, so two walkers follow a border in opposite
directions until they meet. A walker's state is one integer:

    16 * (its pixel's bit index) + 8 * (its last step passed background on the east) + code

`code` is the chain code of its last step, in the border's forward direction. Walkers
write the label on each run that they pass, which marks the border as visited.

In a label image, a walker treats every value but its own as background, and `layers` is
the output of `pack_layers`. For a mask `layers` is None, and Numba removes those
branches at compile time.
"""

import functools
import itertools
from collections.abc import Callable

import numpy as np
from llvmlite import ir
from numpy.typing import NDArray

from treewright.runtime.image.array_types import Integers
from treewright.runtime.image.bitrows import Words
from treewright.runtime.image.contours.chains import (
    BORDER_COLUMNS,
    NO_STEP,
    STEPS,
    Codes,
)
from treewright.runtime.image.contours.packing import (
    NORTH,
    NORTH_EAST,
    NORTH_WEST,
    WEST,
)
from treewright.runtime.image.labeling.layout import (
    BAND_STRIDE,
    LAYER_STRIDE,
    Layout,
    Runs,
    find_run_index,
)
from treewright.runtime.image.labeling.union_find import Indices
from treewright.runtime.image.windows import read_shifted_word, run_loop
from treewright.runtime.jit.decorators import inline, kernel, routine
from treewright.runtime.jit.instructions import (
    BYTE,
    INT64,
    Builder,
    Value,
    clear_lowest_bit,
    count_ones,
    count_trailing_zeros,
    define_intrinsic,
    get_pointer,
    get_unchecked_view,
    stack_array,
)

# By walker, 3x3 pattern and code: the next state, minus 16 * the current bit index.
type Moves = NDArray[np.int32]
type TurnRule = Callable[..., int]

MAX_SIDE_LENGTH = 100_000_000  # so that a move to the next row fits in 32 bits

_PASSED_EAST = 8
_BACKWARD_OFFSET = 512 * 8  # of the backward walker's moves in the table
_ISOLATED_PIXEL = 0b000_010_000
_BATCH_WORDS = 512  # searched for start pixels at a time


@functools.lru_cache(maxsize=64)
def tabulate_moves(turn_rule: TurnRule, band_stride: int) -> Moves:
    """Return the transition table for rows of `band_stride` words."""
    row_steps, other_terms = _compute_move_terms(turn_rule)
    return row_steps * np.int32(16 * 64 * band_stride) + other_terms


@functools.cache
def _compute_move_terms(turn_rule: TurnRule) -> tuple[Moves, Moves]:
    """Return each move's step in rows, and the sum of its other terms."""
    turns = np.array(
        [
            turn_rule(*neighbours)
            for neighbours in itertools.product((False, True), repeat=7)
        ]
    )
    backward, pattern, code = np.indices((2, 512, 8)).reshape(3, -1, 1)
    # The backward walker mirrors the forward one, and faces the opposite direction.
    turn_sign, direction = 1 - 2 * backward, code ^ 4 * backward
    eighths = np.arange(-3, 4)
    search_directions = (direction + turn_sign * eighths) % 8
    is_foreground = pattern >> (STEPS @ [3, 1] + 4)[search_directions] & 1
    turn_eighths = turns[is_foreground @ (64 >> np.arange(7))][:, None]
    passed_east = ((search_directions == 0) & (eighths < turn_eighths)).any(
        axis=1, keepdims=True
    )
    new_direction = (direction + turn_sign * turn_eighths) % 8
    other_terms = (
        16 * STEPS[new_direction, 1]
        + _PASSED_EAST * passed_east
        + (new_direction ^ 4 * backward)
    )
    return STEPS[new_direction.ravel(), 0].astype(np.int32), other_terms.ravel().astype(
        np.int32
    )


@kernel
def count_capacities(
    runs: Runs, top: int, bottom: int, layers: Words | None
) -> tuple[int, int]:
    """Return upper bounds on the borders and the codes in rows `top:bottom`."""
    bits, _, ranks, (_, _, _, _, band_stride, _, lead_words, layer_stride) = runs
    first_word = lead_words + top * band_stride
    stop_word = lead_words + bottom * band_stride
    rank_view = get_unchecked_view(ranks)
    run_count = int(rank_view[stop_word] - rank_view[first_word])
    if layers is None:
        edge_count = _count_mask_edges(bits, first_word, stop_word, band_stride)
    else:
        edge_count = _count_label_edges(layers, first_word, stop_word, layer_stride)
    return run_count, 2 * run_count + edge_count


@kernel
def follow_borders(
    runs: Runs,
    top: int,
    bottom: int,
    find_starts: int,
    moves: Moves,
    run_labels: Indices,
    layers: Words | None,
    borders: Integers,
    codes: Codes,
) -> tuple[int, int, int]:
    """Follow the borders in rows `top:bottom`, which lie between empty rows.

    Return the numbers of borders, codes and components. `borders` gets a row for each
    border, with its start pixel's bit index in the image, the end of its codes, its
    label, and 1 for a hole. `find_starts` is the address of a filter loop. `run_labels`
    has two zeros per run; a border that passes the run's east end writes the second.
    """
    bits, starts, ranks, (_, _, _, _, band_stride, _, lead_words, layer_stride) = runs
    first_word = lead_words + top * band_stride
    stop_word = lead_words + bottom * band_stride
    label_view = get_unchecked_view(run_labels)
    start_bits = stack_array(_BATCH_WORDS)
    border_count = component_count = code_count = 0
    for batch_start in range(first_word, stop_word, _BATCH_WORDS):
        batch_length = min(_BATCH_WORDS, stop_word - batch_start)
        words = get_pointer(bits, batch_start)
        if layers is None:
            run_loop(
                find_starts,
                (words, start_bits, batch_length, band_stride, 0, 0, start_bits),
            )
        else:
            _find_label_starts(words, start_bits, batch_length, layer_stride)
        for word_index in range(batch_length):
            candidates = np.uint64(start_bits[word_index])
            while candidates:
                bit = count_trailing_zeros(candidates)
                candidates = clear_lowest_bit(candidates)
                pixel = 64 * (batch_start + word_index) + bit
                if layers is None:
                    is_hole = int(
                        ~get_unchecked_view(bits)[batch_start + word_index] >> bit & 1
                    )
                    pixel -= is_hole
                else:
                    is_hole = _read_bit(layers, 64 * NORTH_EAST * layer_stride + pixel)
                run = find_run_index(starts, ranks, pixel)
                label = int(label_view[2 * run])
                if label_view[2 * run + 1] or (label and not is_hole):
                    continue
                if not is_hole:
                    label = component_count = component_count + 1
                code_count = _follow_border(
                    runs,
                    layers,
                    moves,
                    pixel,
                    is_hole,
                    label,
                    label_view,
                    codes,
                    code_count,
                )
                border = get_pointer(borders, BORDER_COLUMNS * border_count)
                border[0], border[1] = pixel - 64 * lead_words, code_count
                border[2], border[3] = label, is_hole
                border_count += 1
    return border_count, code_count, component_count


@inline
def _count_mask_edges(
    bits: Words, first_word: int, stop_word: int, band_stride: int
) -> int:
    """Count the horizontal edges between foreground and background.

    Every step passes an edge, so this bounds the number of codes.
    """
    count = 0
    word_view = get_unchecked_view(bits)
    for word in range(first_word, stop_word + band_stride):
        count += count_ones(word_view[word] ^ word_view[word - band_stride])
    return count


@inline
def _count_label_edges(
    layers: Words, first_word: int, stop_word: int, layer_stride: int
) -> int:
    """Count the horizontal edges of all objects: two for each vertical run of a value."""
    count = 0
    word_view = get_unchecked_view(layers)
    for word in range(first_word, stop_word):
        count += count_ones(word_view[word] & ~word_view[NORTH * layer_stride + word])
    return 2 * count


@inline
def _find_label_starts(
    words: Words, starts: Integers, count: int, layer_stride: int
) -> None:
    """Mark the pixels of `count` words at which a border of a label image may begin.

    An outer border begins at a pixel that equals no earlier neighbour. A hole's begins
    at the end of a run that equals its north-east neighbour.
    """
    for index in range(count):
        word = get_pointer(words, index)
        north_east = word[NORTH_EAST * layer_stride]
        above = (
            word[NORTH_WEST * layer_stride] | word[NORTH * layer_stride] | north_east
        )
        outer = word[0] & ~(word[WEST * layer_stride] | above)
        starts[index] = outer | north_east & ~read_shifted_word(
            word, WEST * layer_stride, 1
        )


@routine
def _follow_border(
    runs: Runs,
    layers: Words | None,
    moves: Moves,
    pixel: int,
    is_hole: int,
    label: int,
    run_labels: Indices,
    codes: Codes,
    end: int,
) -> int:
    """Append one border's codes at `codes[end]`, and return the new end index."""
    bits, starts, ranks, layout = runs
    move_view, code_view = get_unchecked_view(moves), get_unchecked_view(codes)
    if _read_pattern(bits, layers, layout, pixel) == _ISOLATED_PIXEL:
        code_view[end] = NO_STEP
        return end + 1
    # Both walkers start as if from the adjacent background: west, or east in a hole.
    forward_state = 16 * pixel + 4 * is_hole
    backward_state = forward_state ^ 4
    tail = len(codes)  # the backward walker's codes are stored from the end
    while True:
        pixel = forward_state >> 4
        step = move_view[
            8 * _read_pattern(bits, layers, layout, pixel) + (forward_state & 7)
        ]
        run_labels[2 * find_run_index(starts, ranks, pixel) + (step >> 3 & 1)] = label
        edge = 16 * pixel + (step & 7)
        forward_state = 16 * pixel + step
        if edge == backward_state & ~_PASSED_EAST:
            break
        code_view[end] = step & 7
        end += 1

        pixel = backward_state >> 4
        step = move_view[
            _BACKWARD_OFFSET
            + 8 * _read_pattern(bits, layers, layout, pixel)
            + (backward_state & 7)
        ]
        run_labels[2 * find_run_index(starts, ranks, pixel) + (step >> 3 & 1)] = label
        backward_state = 16 * pixel + step
        if edge == backward_state & ~_PASSED_EAST:
            break
        tail -= 1
        code_view[tail] = step & 7
    for index in range(len(codes) - tail):
        code_view[end + index] = code_view[tail + index]
    return end + len(codes) - tail


@inline
def _read_pattern(bits: Words, layers: Words | None, layout: Layout, pixel: int) -> int:
    """Return the 3x3 pattern around `pixel`, in raster order from the lowest bit."""
    if layers is None:
        return _read_mask_pattern(bits, 8 * layout[BAND_STRIDE], pixel)
    return _read_label_pattern(
        bits, 64 * layout[BAND_STRIDE], 64 * layout[LAYER_STRIDE], pixel
    )


@inline
def _read_mask_pattern(bits: Words, row_bytes: int, pixel: int) -> int:
    byte_index, shift = (pixel - 1) >> 3, (pixel - 1) & 7
    above = _load_two_bytes(bits, byte_index - row_bytes) >> shift & 7
    below = _load_two_bytes(bits, byte_index + row_bytes) >> shift & 7
    return above + 8 * (_load_two_bytes(bits, byte_index) >> shift & 7) + 64 * below


@inline
def _read_label_pattern(
    layers: Words, row_bits: int, layer_bits: int, pixel: int
) -> int:
    """Read the pattern from `layers`; equality with a later neighbour is at its bit."""
    below = pixel + row_bits
    return (
        _read_bit(layers, NORTH_WEST * layer_bits + pixel)
        | _read_bit(layers, NORTH * layer_bits + pixel) << 1
        | _read_bit(layers, NORTH_EAST * layer_bits + pixel) << 2
        | _read_bit(layers, WEST * layer_bits + pixel) << 3
        | _ISOLATED_PIXEL
        | _read_bit(layers, WEST * layer_bits + pixel + 1) << 5
        | _read_bit(layers, NORTH_EAST * layer_bits + below - 1) << 6
        | _read_bit(layers, NORTH * layer_bits + below) << 7
        | _read_bit(layers, NORTH_WEST * layer_bits + below + 1) << 8
    )


@inline
def _read_bit(words: Words, position: int) -> int:
    return int(
        np.int64(get_unchecked_view(words)[position >> 6]) >> (position & 63) & 1
    )


@define_intrinsic(int)
def _load_two_bytes(builder: Builder, words: Value, byte_index: Value) -> Value:
    address = builder.gep(builder.bitcast(words, BYTE.as_pointer()), [byte_index])
    pair = builder.load(builder.bitcast(address, ir.IntType(16).as_pointer()), align=1)
    return builder.zext(pair, INT64)
