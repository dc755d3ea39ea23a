"""Vectors of `LANES` non-negative numbers, which compiled code keeps in registers.

LLVM vectorises a loop over pixels, but not a search that stops when all the pixels of a
block are done. Lanes are compared as unsigned integers, which orders non-negative floats
correctly too. No access checks bounds.
"""

from collections.abc import Callable
from typing import Any, cast

from llvmlite import ir
from numba import extending, types

from treewright.runtime.image.bitrows import load_vector, store_vector
from treewright.runtime.jit.instructions import (
    INT64,
    Builder,
    Value,
    broadcast_scalar,
    call_llvm,
    define_typed_intrinsic,
)

LANES = 32

type Vector = Any

_extending: Any = extending


class _VectorType(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        cast(Any, super()).__init__(f"Vector({dtype})")


@_extending.register_model(_VectorType)
class _VectorModel(_extending.models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector_type: _VectorType) -> None:
        lane_type = manager.lookup(vector_type.dtype).get_value_type()
        super().__init__(manager, vector_type, ir.VectorType(lane_type, LANES))


def _define_lane_operation(build: Callable[..., Value]) -> Callable[..., Vector]:
    """Define an intrinsic whose result has the type of its first operand."""
    return define_typed_intrinsic(lambda vector, *_: vector)(build)


@define_typed_intrinsic(lambda array, _: _VectorType(array.dtype))
def load_lanes(builder: Builder, array: Value, index: Value) -> Value:
    return load_vector(builder, builder.gep(array, [index]), LANES)


@define_typed_intrinsic(lambda *_: types.void)
def store_lanes(builder: Builder, array: Value, index: Value, vector: Value) -> None:
    store_vector(builder, vector, builder.gep(array, [index]))


@define_typed_intrinsic(_VectorType)
def broadcast(builder: Builder, value: Value) -> Value:
    return broadcast_scalar(builder, value, LANES)


@_define_lane_operation
def add_lanes(builder: Builder, left: Value, right: Value) -> Value:
    """Add each pair of lanes. Integers saturate."""
    if isinstance(left.type.element, ir.IntType):
        return _call_on_integers(builder, "uadd.sat", left, right)
    return builder.fadd(left, right)


@_define_lane_operation
def min_lanes(builder: Builder, left: Value, right: Value) -> Value:
    return _call_on_integers(builder, "umin", left, right)


@_define_lane_operation
def max_lanes(builder: Builder, left: Value, right: Value) -> Value:
    return _call_on_integers(builder, "umax", left, right)


@_define_lane_operation
def keep_where_equal(
    builder: Builder, vector: Value, left: Value, right: Value
) -> Value:
    """Return `vector` with 0 in the lanes where `left` and `right` differ."""
    is_equal = _compare(builder, "==", left, right)
    return builder.select(is_equal, vector, vector.type(None))


@define_typed_intrinsic(lambda *_: types.uint64)
def compare_at_least(builder: Builder, left: Value, right: Value) -> Value:
    """Return a word with a bit set for each lane where `left >= right`."""
    bits = builder.bitcast(_compare(builder, ">=", left, right), ir.IntType(LANES))
    return builder.zext(bits, INT64)


@define_typed_intrinsic(lambda vector: vector.dtype)
def reduce_min(builder: Builder, vector: Value) -> Value:
    integers = _as_integers(builder, vector)
    lane_type = integers.type.element
    name = f"llvm.vector.reduce.umin.v{LANES}{lane_type}"
    minimum = call_llvm(builder, name, lane_type, integers)
    return builder.bitcast(minimum, vector.type.element)


def _as_integers(builder: Builder, vector: Value) -> Value:
    if isinstance(vector.type.element, ir.FloatType):
        return builder.bitcast(vector, ir.VectorType(ir.IntType(32), LANES))
    return vector


def _compare(builder: Builder, operator: str, left: Value, right: Value) -> Value:
    return builder.icmp_unsigned(
        operator, _as_integers(builder, left), _as_integers(builder, right)
    )


def _call_on_integers(builder: Builder, name: str, left: Value, right: Value) -> Value:
    operands = _as_integers(builder, left), _as_integers(builder, right)
    vector_type = operands[0].type
    full_name = f"llvm.{name}.v{LANES}{vector_type.element}"
    result = call_llvm(builder, full_name, vector_type, *operands)
    return builder.bitcast(result, left.type)
