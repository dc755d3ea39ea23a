"""How generated logic reads a packed image, and the loop that runs that logic.

A window is a position in the packed image: 64 adjacent pixels of a row. Logic reads the
words at constant offsets from it, (row, column) or (plane, row, column).

The loop around each logic function is compiled separately and called by address, so the
calling kernels are compiled once for all filters and labelers.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from treewright.runtime.image.bitrows import NONE, ONE, Word, Words
from treewright.runtime.image.connectivities import Step
from treewright.runtime.jit.decorators import (
    compile_c_address,
    inline,
    make_closure_kernel,
)
from treewright.runtime.jit.instructions import (
    BIT,
    INT64,
    Builder,
    Value,
    call_llvm,
    define_intrinsic,
    unpack_tuple,
)

# (words, index, band stride, plane stride, layer stride, 1 if a band has two rows,
# stride to the next 64 pixels of a row, 1 if the axes are reversed, the loop's results,
# the result row of each direction as 4-bit fields). Strides are in words.
type Window = tuple[Words, int, int, int, int, int, int, int, Words, int]
# A word for each pixel of a mask; bit i is for the mask placed at the window's pixel i.
type Pixels = tuple[Word, ...]

# If logic returns several words, each has a row of results. The stride between rows is
# a constant, so that the loop is vectorised, and not a power of two, to avoid cache
# conflicts.
RESULT_STRIDE = 520


@functools.cache
def make_word_loop(
    logic: Callable[[Window], Word | Pixels],
    band_rows: int = 1,
    neighbours: tuple[Step, ...] = (),
) -> Callable[..., None]:
    """Return a kernel that stores `logic(window)` for each word.

    `neighbours` are the offsets that `logic` passes to `equal`.
    """
    is_paired = band_rows - 1
    slots = sum(
        slot << 4 * (9 * z + 3 * y + x + 13)
        for slot, (z, y, x) in enumerate(neighbours)
    )

    def run_logic(
        words: Words,
        results: Words,
        count: int,
        band_stride: int,
        plane_stride: int,
        layer_stride: int,
        _: Any,
    ) -> None:
        for index in range(count):
            window = (
                words,
                index,
                band_stride,
                plane_stride,
                layer_stride,
                is_paired,
                1,
                0,
                results,
                slots,
            )
            _store_results(results, index, logic(window))

    return make_closure_kernel(run_logic, logic, for_c=True)


@functools.cache
def compile_loop(loop: Callable[..., None], constant: int | None = None) -> int:
    """Compile `loop`, and return its address for `run_loop`.

    A loop takes words, results, four integers and operands. If `constant` is given, the
    loop is specialised for that value of the fourth integer.
    """
    numba: Any = types
    words = numba.CPointer(types.uint64)
    integer = types.int64
    fourth_type = integer if constant is None else numba.literal(constant)
    integers = integer, integer, integer, fourth_type
    return compile_c_address(loop, (words, words, *integers, numba.CPointer(integer)))


@define_intrinsic(type(None))
def run_loop(builder: Builder, address: Value, arguments: Value) -> None:
    """Call the loop at `address` with a tuple of its arguments."""
    values = unpack_tuple(builder, arguments)
    loop = ir.FunctionType(ir.VoidType(), [value.type for value in values])
    builder.call(builder.inttoptr(address, loop.as_pointer()), values)


@define_intrinsic(np.uint64)
def shifted(builder: Builder, window: Value, offset: Value) -> Value:
    """Return the foreground bits of the 64 pixels at `offset` from the window."""
    return _read_at_offset(builder, window, offset, layer=0)


@define_intrinsic(np.uint64)
def continues(builder: Builder, window: Value, offset: Value) -> Value:
    """Return which of the 64 pixels at `offset` equal their left neighbour."""
    return _read_at_offset(builder, window, offset, layer=1)


@define_intrinsic(np.uint64)
def equal(builder: Builder, window: Value, offset: Value) -> Value:
    """Return which of the window's pixels equal their neighbour at `offset`.

    These bits are precomputed in the loop's results, a row for each of its
    `neighbours`.
    """
    _, index, *_, results, slots = unpack_tuple(builder, window)
    direction = INT64(4 * 13)
    for step, weight in zip(_unpack_offset(builder, offset), (36, 12, 4), strict=True):
        direction = builder.add(direction, builder.mul(step, INT64(weight)))
    slot = builder.and_(builder.lshr(slots, direction), INT64(15))
    row = builder.mul(slot, INT64(RESULT_STRIDE))
    return builder.load(builder.gep(builder.gep(results, [index]), [row]))


@define_intrinsic(np.uint64)
def read_shifted_word(
    builder: Builder, words: Value, index: Value, columns: Value
) -> Value:
    """Return the 64 pixels that lie `columns` to the right of those in `words[index]`."""
    return _load_shifted(builder, words, index, columns, INT64(1))


@inline
def add_bits(first: Word, second: Word, third: Word = NONE) -> tuple[Word, Word]:
    """Return the sum and carry words of a bitwise full adder."""
    partial_sum = first ^ second
    return partial_sum ^ third, first & second | partial_sum & third


@inline
def each_pixel(tree: Callable[[Pixels, Word], int], pixels: Pixels) -> Word:
    """Evaluate `tree` at each of the 64 bits of `pixels`, and pack the results."""
    result, bit = NONE, ONE
    while bit:
        if tree(pixels, bit):
            result |= bit
        bit <<= ONE
    return result


@define_intrinsic(type(None))
def _store_results(
    builder: Builder, results: Value, index: Value, result: Value
) -> None:
    words = [result] if result.type == INT64 else unpack_tuple(builder, result)
    for row, word in enumerate(words):
        address = builder.gep(
            builder.gep(results, [index]), [INT64(row * RESULT_STRIDE)]
        )
        builder.store(word, address)


def _read_at_offset(
    builder: Builder, window: Value, offset: Value, layer: int
) -> Value:
    (
        words,
        index,
        band_stride,
        plane_stride,
        layer_stride,
        is_paired,
        strip_stride,
        reverse,
        *_,
    ) = unpack_tuple(builder, window)
    steps = unpack_tuple(builder, offset)
    is_reversed = builder.trunc(reverse, BIT)
    pairs = zip(reversed(steps), steps, strict=True)
    z, y, x = [INT64(0), *(builder.select(is_reversed, *pair) for pair in pairs)][-3:]
    layers = builder.add(builder.and_(y, is_paired), INT64(layer))
    for count, stride in (
        (z, plane_stride),
        (builder.ashr(y, is_paired), band_stride),
        (layers, layer_stride),
    ):
        words = builder.gep(words, [builder.mul(count, stride)])
    return _load_shifted(builder, words, index, x, strip_stride)


def _load_shifted(
    builder: Builder, words: Value, index: Value, columns: Value, strip_stride: Value
) -> Value:
    low = builder.gep(
        words,
        [
            builder.add(
                index, builder.mul(builder.ashr(columns, INT64(6)), strip_stride)
            )
        ],
    )
    pair = builder.load(builder.gep(low, [strip_stride])), builder.load(low)
    return call_llvm(builder, "llvm.fshr.i64", INT64, *pair, columns)


def _unpack_offset(builder: Builder, offset: Value) -> list[Value]:
    return [INT64(0), *unpack_tuple(builder, offset)][-3:]
