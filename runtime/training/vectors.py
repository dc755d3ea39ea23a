"""The vector and atomic instructions that the learner's inner loops rest on."""

from llvmlite import ir

from treewright.runtime.jit.instructions import (
    INT32,
    INT64,
    Builder,
    Value,
    broadcast_scalar,
    define_intrinsic,
)

COMPARE_WIDTH = 32  # how many ids `compare_less_than` compares


@define_intrinsic(int)
def compare_less_than(builder: Builder, ids: Value, limit: Value) -> Value:
    """Bit i tells whether `ids[i] < limit`, for the first COMPARE_WIDTH 32-bit ids."""
    limits = broadcast_scalar(builder, builder.trunc(limit, INT32), COMPARE_WIDTH)
    smaller = builder.icmp_unsigned(
        "<", _load_vector(builder, ids, limits.type), limits
    )
    return builder.zext(builder.bitcast(smaller, ir.IntType(COMPARE_WIDTH)), INT64)


@define_intrinsic(int)
def find_changes(builder: Builder, words: Value, start: Value, mask: Value) -> Value:
    """Bit i tells whether `words[start + i]` and the next differ within `mask`."""
    masks = broadcast_scalar(builder, mask, 64)
    here = builder.gep(words, [start])
    after = builder.gep(here, [INT64(1)])
    changed = builder.xor(
        _load_vector(builder, here, masks.type),
        _load_vector(builder, after, masks.type),
    )
    differs = builder.icmp_unsigned(
        "!=", builder.and_(changed, masks), masks.type(None)
    )
    return builder.bitcast(differs, INT64)


@define_intrinsic(int)
def fetch_and_increment(builder: Builder, counter: Value) -> Value:
    """Add one to a counter that threads share, and return what it was."""
    return builder.atomic_rmw("add", counter, INT64(1), "monotonic")


def _load_vector(builder: Builder, pointer: Value, vector_type: Value) -> Value:
    return builder.load(builder.bitcast(pointer, vector_type.as_pointer()), align=1)
