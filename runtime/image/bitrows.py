"""Bit-packed rows: 64 pixels per word, with the leftmost pixel in the lowest bit.

Indices are into the flattened array. Every access covers 64 elements, because masked
loads and stores are very slow without AVX-512. `capacity` is the number of elements
that may be accessed; below 64, the access goes through a stack buffer.
"""

import contextlib
from collections.abc import Iterator

import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numpy.typing import NDArray

from treewright.runtime.jit.decorators import inline
from treewright.runtime.jit.instructions import (
    BIT,
    BYTE,
    INT64,
    Builder,
    Value,
    broadcast_scalar,
    define_intrinsic,
    emit_prefetch,
    get_unchecked_view,
    has_feature,
    prefetch,
)

type Bytes = NDArray[np.uint8]
type Word = np.uint64
type Words = NDArray[np.uint64]

NONE = np.uint64(0)
ONE = np.uint64(1)
ALL = ~NONE


@inline
def make_low_mask(count: int) -> Word:
    """Return a word with the lowest `count` bits set."""
    return ALL if count >= 64 else (ONE << np.uint64(count)) - ONE


@inline
def spread_up(seeds: Word, links: Word) -> Word:
    """Extend `seeds` to higher bits, through each bit that `links` joins to the one below.

    A carry runs through each range of links.
    """
    entries = seeds << ONE & links
    return seeds | entries | (links + entries ^ links) & links


@inline
def spread_down(seeds: Word, links: Word) -> Word:
    """Like `spread_up`, towards lower bits, by shifts of doubling length."""
    links >>= ONE
    for power in range(6):
        shift = ONE << np.uint64(power)
        seeds |= seeds >> shift & links
        links &= links >> shift
    return seeds


@define_intrinsic(type(None))
def prefetch_word(builder: Builder, pixels: Value, index: Value) -> None:
    """Prefetch each cache line of 64 pixels, starting at `index`."""
    item_type = pixels.type.pointee
    item_bits = {ir.FloatType(): 32, ir.DoubleType(): 64}.get(
        item_type
    ) or item_type.width
    for offset in range(0, 64, 512 // item_bits):
        emit_prefetch(builder, pixels, builder.add(index, INT64(offset)))


@inline
def pack_row(
    pixels: Bytes, index: int, width: int, words: Words, word_offset: int
) -> None:
    """Pack `width` pixels from `index` into `words[word_offset:]`, zero-padded."""
    target = get_unchecked_view(words)
    full_word_count = width >> 6
    for word_index in range(full_word_count):
        prefetch(pixels, index + 64 * word_index + 2048)
        target[word_offset + word_index] = pack_word(
            pixels, index + 64 * word_index, 64
        )
    if width & 63:
        index += 64 * full_word_count
        last_word = pack_word(pixels, index, pixels.size - index)
        target[word_offset + full_word_count] = last_word & make_low_mask(width & 63)


@define_intrinsic(np.uint64)
def pack_word(builder: Builder, pixels: Value, index: Value, capacity: Value) -> Value:
    """Return a word with a bit set for each of 64 pixels that is non-zero."""
    vector = _load_pixels(builder, pixels, index, capacity)
    return builder.not_(_compare_vectors(builder, vector, vector.type(None)))


@define_intrinsic(np.uint64)
def compare_pixel_words(
    builder: Builder,
    left: Value,
    left_index: Value,
    right: Value,
    right_index: Value,
    capacity: Value,
) -> Value:
    """Return a word with a bit set where 64 pixels of two arrays are equal."""
    return _compare_vectors(
        builder,
        _load_pixels(builder, left, left_index, capacity),
        _load_pixels(builder, right, right_index, capacity),
    )


@define_intrinsic(np.uint64)
def compare_to_value(
    builder: Builder, pixels: Value, index: Value, capacity: Value, value: Value
) -> Value:
    """Return a word with a bit set for each of 64 pixels that equals `value`."""
    return _compare_vectors(
        builder,
        _load_pixels(builder, pixels, index, capacity),
        broadcast_scalar(builder, value, 64),
    )


@define_intrinsic(type(None))
def unpack_word(
    builder: Builder, pixels: Value, index: Value, capacity: Value, word: Value
) -> None:
    """Write the bits of `word` as bytes of 0 and 1."""
    bits = builder.bitcast(word, ir.VectorType(BIT, 64))
    with open_write_buffer(builder, pixels, index, capacity) as target:
        store_vector(builder, builder.zext(bits, ir.VectorType(BYTE, 64)), target)


@define_intrinsic(type(None))
def fill_half_word(
    builder: Builder, pixels: Value, index: Value, capacity: Value, value: Value
) -> None:
    """Write the low bits of `value` to 32 pixels; 32 more may be overwritten."""
    vector = broadcast_scalar(builder, builder.trunc(value, pixels.type.pointee), 32)
    with open_write_buffer(builder, pixels, index, capacity) as target:
        store_vector(builder, vector, target)


@define_intrinsic(type(None))
def copy_masked_word(
    builder: Builder,
    pixels: Value,
    out: Value,
    index: Value,
    capacity: Value,
    word: Value,
) -> None:
    """Copy 64 pixels to `out`, with 0 for those whose bit in `word` is clear."""
    vector = _load_pixels(builder, pixels, index, capacity)
    bits = builder.bitcast(word, ir.VectorType(BIT, 64))
    with open_write_buffer(builder, out, index, capacity) as target:
        store_vector(builder, builder.select(bits, vector, vector.type(None)), target)


@contextlib.contextmanager
def open_write_buffer(
    builder: Builder, array: Value, index: Value, capacity: Value
) -> Iterator[Value]:
    """Yield a pointer for 64 elements; at most `capacity` are written to `array`."""
    address, buffer, is_short = _get_access_pointers(builder, array, index, capacity)
    yield builder.select(is_short, buffer, address)
    with builder.if_then(is_short, likely=False):
        _copy_elements(builder, address, buffer, capacity)


def load_vector(builder: Builder, address: Value, lanes: int) -> Value:
    vector_type = ir.VectorType(address.type.pointee, lanes)
    return builder.load(builder.bitcast(address, vector_type.as_pointer()), align=1)


def store_vector(builder: Builder, vector: Value, address: Value) -> None:
    builder.store(vector, builder.bitcast(address, vector.type.as_pointer()), align=1)


def _load_pixels(
    builder: Builder, array: Value, index: Value, capacity: Value
) -> Value:
    address, buffer, is_short = _get_access_pointers(builder, array, index, capacity)
    with builder.if_then(is_short, likely=False):
        _copy_elements(builder, buffer, address, capacity)
    return load_vector(builder, builder.select(is_short, buffer, address), 64)


def _get_access_pointers(
    builder: Builder, array: Value, index: Value, capacity: Value
) -> tuple[Value, ...]:
    with builder.goto_entry_block():
        buffer = builder.alloca(array.type.pointee, 64)
    return (
        builder.gep(array, [index]),
        buffer,
        builder.icmp_signed("<", capacity, INT64(64)),
    )


def _copy_elements(
    builder: Builder, target: Value, source: Value, count: Value
) -> None:
    item_size = builder.ptrtoint(builder.gep(target.type(None), [INT64(1)]), INT64)
    cgutils.raw_memcpy(builder, target, source, count, item_size)  # type: ignore[no-untyped-call]


def _compare_vectors(builder: Builder, left: Value, right: Value) -> Value:
    is_integer = isinstance(left.type.element, ir.IntType)
    compare = builder.icmp_unsigned if is_integer else builder.fcmp_ordered
    word = builder.bitcast(compare("==", left, right), INT64)
    if has_feature("avx512f"):
        return word
    # Without mask registers, a vector of 64 bits that crosses a branch is moved bit by
    # bit. An empty instruction stops LLVM from turning the word back into a vector.
    identity = ir.FunctionType(INT64, [INT64])
    return builder.asm(identity, "", "=r,0", [word], side_effect=False)
