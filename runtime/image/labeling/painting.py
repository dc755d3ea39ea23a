"""Writes each run's label over its pixels, one SIMD vector at a time.

The runs within a vector of pixels are numbered consecutively, so one load fetches all
their labels. A shuffle then gives each lane the label at index k, where k runs have
started since the first lane. Each vector width computes that shuffle in its own way.
"""

import platform
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from llvmlite import ir
from numba.core import cgutils
from numpy.typing import NDArray

from treewright.runtime.image.bitrows import (
    load_vector,
    open_write_buffer,
    prefetch_word,
    store_vector,
)
from treewright.runtime.image.labeling.layout import Rows, Runs, locate_row
from treewright.runtime.image.labeling.union_find import Indices
from treewright.runtime.jit.decorators import kernel
from treewright.runtime.jit.instructions import (
    BIT,
    BYTE,
    INT32,
    INT64,
    Builder,
    Value,
    broadcast_scalar,
    call_llvm,
    define_intrinsic,
    get_unchecked_view,
    has_feature,
    unpack_tuple,
)

# Maps a word of pixels to the vectors of their labels.
type Painter = Callable[[Value], Iterable[Value]]

# One for the background, plus those that a vector load reads past the last run.
LABEL_PADDING = 17
# In pixels. Hardware prefetching does not keep up with the stores.
PREFETCH_DISTANCE = 1024


@kernel
def paint_rows(
    runs: Runs, labels: Indices, rows: Rows, out: NDArray[Any], is_zeroed: bool
) -> None:
    """Write `labels[i]` to the pixels of run i, and 0 elsewhere unless `is_zeroed`.

    `out` starts with `rows`, the first of which starts a band. Elements of `out` after
    those rows may be overwritten.
    """
    bits, starts, ranks, layout = runs
    bit_view = get_unchecked_view(bits)
    start_view = get_unchecked_view(starts)
    rank_view = get_unchecked_view(ranks)
    _, _, width, band_rows, band_stride, _, _, layer_stride = layout
    offset = painted_until = 0
    word_count = width + 63 >> 6
    prefetch_distance = max(PREFETCH_DISTANCE, 2 * width * (band_rows - 1))
    for z in range(rows[0], rows[1]):
        for y in range(rows[2], rows[3], band_rows):
            start = offset
            first_word = locate_row(layout, z, y)[0]
            is_pair = int(band_rows == 2 and y + 1 < rows[3])
            offset += width << is_pair
            # No run starts in the band.
            if rank_view[first_word] == rank_view[first_word + band_stride]:
                continue
            if painted_until < start and not is_zeroed:
                _zero_range(out, painted_until, start)
            band = start_view, rank_view, labels, width
            if offset + 64 > out.size:  # a word may overrun `out`
                for row in range(is_pair + 1):
                    for column in range(word_count):
                        word, x = first_word + column, start + row * width + 64 * column
                        pixels = (bit_view[word + row * layer_stride],)
                        _paint_words(*band, word, pixels, out, x, out.size - x)
            elif is_pair:
                # The first row's last word may overrun the second, so it comes first.
                column = word_count - 1
                for next_column in range(word_count):
                    word, x = first_word + column, start + 64 * column
                    prefetch_word(out, x + prefetch_distance)
                    prefetch_word(out, x + prefetch_distance + width)
                    top, bottom = bit_view[word], bit_view[word + layer_stride]
                    if top | bottom or not is_zeroed:
                        _paint_words(*band, word, (top, bottom), out, x, 64)
                    column = next_column
            else:
                for column in range(word_count):
                    word, x = first_word + column, start + 64 * column
                    prefetch_word(out, x + prefetch_distance)
                    if bit_view[word] or not is_zeroed:
                        _paint_words(*band, word, (bit_view[word],), out, x, 64)
            painted_until = offset
    if not is_zeroed:
        _zero_range(out, painted_until, offset)


@define_intrinsic(type(None))
def _zero_range(builder: Builder, out: Value, start: Value, stop: Value) -> None:
    """Zero with memset, which skips reading cache lines and is twice as fast as stores."""
    size = builder.mul(builder.sub(stop, start), INT64(out.type.pointee.width // 8))
    cgutils.memset(builder, builder.gep(out, [start]), size, 0)  # type: ignore[no-untyped-call]


@define_intrinsic(type(None))
def _paint_words(
    builder: Builder,
    start_view: Value,
    rank_view: Value,
    labels: Value,
    width: Value,
    word: Value,
    band_words: Value,
    out: Value,
    offset: Value,
    capacity: Value,
) -> None:
    """Paint the 64 columns of `word` at `out[offset]`, and the next row `width` later.

    `band_words` has a word of pixels for each row; the rows share their runs.
    """
    starts = builder.load(builder.gep(start_view, [word]))
    rank = builder.load(builder.gep(rank_view, [word]))
    first_run = builder.add(builder.sext(rank, INT64), builder.and_(starts, INT64(1)))
    labels = builder.gep(labels, [first_run])
    later_starts = builder.lshr(starts, INT64(1))
    rows = unpack_tuple(builder, band_words)
    output_type = out.type.pointee
    resize = (
        builder.trunc if output_type.width < labels.type.pointee.width else builder.zext
    )

    def store(paint: Painter) -> None:
        x = offset
        for pixels in rows:
            with open_write_buffer(builder, out, x, capacity) as target:
                for index, vector in enumerate(paint(pixels)):
                    vector_type = ir.VectorType(output_type, vector.type.count)
                    address = builder.gep(target, [INT64(index * vector_type.count)])
                    store_vector(builder, resize(vector, vector_type), address)
            x = builder.add(x, width)

    if (
        labels.type.pointee != INT32
        or has_feature("avx512f")
        or not _get_byte_shuffle_intrinsic()
    ):
        return store(_make_popcount_painter(builder, labels, later_starts))
    # With narrow vectors, skipping empty words saves more than a misprediction costs.
    make_painter = (
        _make_lane_table_painter if has_feature("avx2") else _make_byte_table_painter
    )
    is_empty = builder.icmp_unsigned("==", builder.or_(rows[0], rows[-1]), INT64(0))
    with builder.if_else(is_empty) as (if_empty, if_not_empty):
        with if_empty:
            store(lambda _: [ir.VectorType(INT32, 64)(None)])
        with if_not_empty:
            store(make_painter(builder, labels, later_starts))


def _make_popcount_painter(builder: Builder, labels: Value, starts: Value) -> Painter:
    """Use 16 lanes, each with its own population count. This works on any processor."""
    indices = ir.VectorType(INT32, 16)
    vectors = []
    earlier_lane_masks = indices([(1 << lane) - 1 for lane in range(16)])
    for first_lane in range(0, 64, 16):
        start_bits = _extract_bits(builder, starts, first_lane, 16)
        earlier_starts = builder.and_(
            broadcast_scalar(builder, builder.trunc(start_bits, INT32), 16),
            earlier_lane_masks,
        )
        shuffle_indices = call_llvm(
            builder, "llvm.ctpop.v16i32", indices, earlier_starts
        )
        loaded_labels = load_vector(builder, labels, 16)
        painted = loaded_labels.type(None)
        for lane in map(INT32, range(16)):
            label = builder.extract_element(
                loaded_labels, builder.extract_element(shuffle_indices, lane)
            )
            painted = builder.insert_element(painted, label, lane)
        vectors.append(painted)
        labels = builder.gep(labels, [builder.ctpop(start_bits)])

    def paint(pixels: Value) -> Iterator[Value]:
        foreground = builder.bitcast(pixels, ir.VectorType(BIT, 64))
        for first_lane, painted in zip(range(0, 64, 16), vectors, strict=True):
            mask = builder.shuffle_vector(
                foreground, foreground, indices([*range(first_lane, first_lane + 16)])
            )
            yield builder.select(mask, painted, painted.type(None))

    return paint


def _make_lane_table_painter(builder: Builder, labels: Value, starts: Value) -> Painter:
    """Use 8 lanes, for AVX2: a table gives the shuffle for each byte of `starts`."""
    counts = (
        _count_starts_before(byte, lane) for byte in range(256) for lane in range(8)
    )
    table = _get_constant_table(builder, "lanes", bytes(counts))
    vector_type = ir.VectorType(INT32, 8)
    vectors = []
    for start_bits in _iter_bytes(builder, starts):
        shuffle_indices = load_vector(
            builder, builder.gep(table, [builder.shl(start_bits, INT64(3))]), 8
        )
        operands = load_vector(builder, labels, 8), builder.zext(
            shuffle_indices, vector_type
        )
        vectors.append(
            call_llvm(builder, "llvm.x86.avx2.permd", vector_type, *operands)
        )
        labels = builder.gep(labels, [builder.ctpop(start_bits)])

    def paint(pixels: Value) -> Iterator[Value]:
        for first_lane, painted in zip(range(0, 64, 8), vectors, strict=True):
            # `psign` gives 0 where its second operand is 0, which must not be negative.
            if first_lane % 24 == 0:
                part = builder.trunc(builder.lshr(pixels, INT64(first_lane)), INT32)
                copies = broadcast_scalar(builder, part, 8)
            lane_bits = vector_type([1 << first_lane % 24 + lane for lane in range(8)])
            operands = painted, builder.and_(copies, lane_bits)
            yield call_llvm(builder, "llvm.x86.avx2.psign.d", vector_type, *operands)

    return paint


def _make_byte_table_painter(builder: Builder, labels: Value, starts: Value) -> Painter:
    """Use 4 lanes, for SSSE3 and NEON, whose byte shuffles also zero the background.

    Four bits of `starts` and four of pixels select a shuffle, and the bytes to advance
    by.
    """
    entries = bytearray()
    for key in range(256):
        for lane in range(4):
            source = (
                4 * _count_starts_before(key, lane) if key >> 4 + lane & 1 else 0x80
            )
            entries += bytes(range(source, source + 4))
        entries += (4 * _count_starts_before(key, 4)).to_bytes(16, "little")
    table = _get_constant_table(builder, "bytes", entries)
    low_nibbles = INT64(0x0F0F0F0F0F0F0F0F)
    high_nibbles = INT64(~0x0F0F0F0F0F0F0F0F)
    nibble_bits = INT64(4)

    def paint(pixels: Value) -> Iterator[Value]:
        even = builder.or_(
            builder.and_(starts, low_nibbles),
            builder.and_(builder.shl(pixels, nibble_bits), high_nibbles),
        )
        odd = builder.or_(
            builder.and_(builder.lshr(starts, nibble_bits), low_nibbles),
            builder.and_(pixels, high_nibbles),
        )
        source = builder.bitcast(labels, BYTE.as_pointer())
        halves = _iter_bytes(builder, even), _iter_bytes(builder, odd)
        for key in (next(halves[group & 1]) for group in range(16)):
            entry = builder.gep(table, [builder.shl(key, INT64(5))])
            loaded_labels = load_vector(builder, source, 16)
            shuffle_indices = load_vector(builder, entry, 16)
            painted = call_llvm(
                builder,
                _get_byte_shuffle_intrinsic(),
                loaded_labels.type,
                loaded_labels,
                shuffle_indices,
            )
            yield builder.bitcast(painted, ir.VectorType(INT32, 4))
            step = builder.bitcast(builder.gep(entry, [INT64(16)]), INT64.as_pointer())
            source = builder.gep(source, [builder.load(step)])

    return paint


def _get_byte_shuffle_intrinsic() -> str:
    """Return the LLVM name of the target's byte shuffle, or "" if it has none."""
    if platform.machine().lower() in ("aarch64", "arm64"):
        return "llvm.aarch64.neon.tbl1.v16i8"
    has_ssse3 = has_feature("ssse3") or has_feature("sse4.2")
    return "llvm.x86.ssse3.pshuf.b.128" if has_ssse3 else ""


def _count_starts_before(starts: int, lane: int) -> int:
    return (starts & (1 << lane) - 1).bit_count()


def _extract_bits(
    builder: Builder, word: Value, first_bit: int, bit_count: int
) -> Value:
    return builder.and_(
        builder.lshr(word, INT64(first_bit)), INT64((1 << bit_count) - 1)
    )


def _iter_bytes(builder: Builder, word: Value) -> Iterator[Value]:
    """Yield each byte of `word`, loaded from the stack when needed.

    Without the memory barrier, LLVM extracts them all first, and spills registers.
    """
    with builder.goto_entry_block():
        slot = builder.alloca(INT64)
    builder.store(word, slot)
    barrier_type = ir.FunctionType(ir.VoidType(), [slot.type])
    builder.asm(barrier_type, "", "r,~{memory}", [slot], side_effect=True)
    for index in range(8):
        address = builder.gep(builder.bitcast(slot, BYTE.as_pointer()), [INT64(index)])
        yield builder.zext(builder.load(address), INT64)


def _get_constant_table(
    builder: Builder, name: str, content: bytes | bytearray
) -> Value:
    constant = cgutils.make_bytearray(content)  # type: ignore[no-untyped-call]
    table = builder.module.globals.get(name) or cgutils.global_constant(builder, name, constant)  # type: ignore[no-untyped-call]
    table.align = 64
    return builder.bitcast(table, BYTE.as_pointer())
