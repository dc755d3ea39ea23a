"""Machine instructions that Numba does not expose, written as portable LLVM IR.

They can be called only from compiled code, and none checks bounds.
"""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from llvmlite import binding, ir
from numba import extending, types
from numba.core import cgutils, config
from numpy.typing import NDArray

type Value = Any  # an LLVM value; llvmlite has no type annotations
type Builder = Any

BIT, BYTE, INT32, INT64 = (ir.IntType(bits) for bits in (1, 8, 32, 64))

_intrinsic: Any = extending.intrinsic
_NUMBA_RETURN_TYPES = {
    int: types.int64,
    np.uint64: types.uint64,
    type(None): types.void,
}


def define_intrinsic[Result](
    return_type: type[Result],
) -> Callable[[Callable[..., Value]], Callable[..., Result]]:
    """Return a decorator that makes `build(builder, *operands)` a Numba intrinsic.

    Compiled code calls it as `build(*operands)`. An array operand is passed as a
    pointer to its first element.
    """
    return define_typed_intrinsic(lambda *_: _NUMBA_RETURN_TYPES[return_type])


def define_typed_intrinsic(
    infer_return_type: Callable[..., Any],
) -> Callable[[Callable[..., Value]], Callable[..., Any]]:
    """Like `define_intrinsic`, with a Numba return type that depends on the operands'."""

    def define(build: Callable[..., Value]) -> Callable[..., Any]:
        def generate(
            context: Any, builder: Builder, signature: Any, values: Any
        ) -> Value:
            operands = [
                _unwrap_operand(context, builder, numba_type, value)
                for numba_type, value in zip(signature.args, values, strict=True)
            ]
            return build(builder, *operands) or context.get_dummy_value()

        @functools.wraps(build)
        def infer_signature(_: Any, *argument_types: Any) -> Any:
            return infer_return_type(*argument_types)(*argument_types), generate

        return cast(Callable[..., Any], _intrinsic(infer_signature))

    return define


def _unwrap_operand(
    context: Any, builder: Builder, numba_type: Any, value: Value
) -> Value:
    if isinstance(numba_type, types.Array):
        return context.data_model_manager[numba_type].get(builder, value, "data")
    return value


def call_llvm(builder: Builder, name: str, return_type: Any, *operands: Value) -> Value:
    """Emit a call to the LLVM intrinsic `name`, such as `llvm.ctpop.v16i32`."""
    signature = ir.FunctionType(return_type, [operand.type for operand in operands])
    function = builder.module.globals.get(name) or ir.Function(
        builder.module, signature, name
    )
    return builder.call(function, operands)


@functools.cache
def has_feature(name: str) -> bool:
    """Return whether Numba's target CPU has the feature `name`, such as `avx2`."""
    features = vars(config)["CPU_FEATURES"]
    if features is None:
        features = binding.get_host_cpu_features().flatten()
    return f"+{name}" in features.split(",")


def unpack_tuple(builder: Builder, tuple_value: Value) -> list[Value]:
    """Return the elements of an LLVM tuple value."""
    return [
        builder.extract_value(tuple_value, index)
        for index in range(len(tuple_value.type))
    ]


def broadcast_scalar(builder: Builder, value: Value, lane_count: int) -> Value:
    zero_vector = ir.VectorType(value.type, lane_count)(None)
    first_lane = builder.insert_element(zero_vector, value, INT32(0))
    return builder.shuffle_vector(
        first_lane, zero_vector, ir.VectorType(INT32, lane_count)(None)
    )


if TYPE_CHECKING:

    def get_unchecked_view[Array](array: Array) -> Array: ...

    def get_pointer[Array](array: Array, index: int) -> Array: ...

    def stack_array(length: int) -> NDArray[np.int64]: ...

else:

    @extending.intrinsic
    def get_unchecked_view(_, array):
        """Return a flat pointer to a contiguous array, with no negative-index check.

        The pointer does not keep the array alive, so take it only from an argument.
        """

        def generate(context, builder, signature, values):
            return _unwrap_operand(context, builder, array, values[0])

        return types.CPointer(array.dtype)(array), generate

    @extending.intrinsic
    def get_pointer(_, array, index):
        """Like `get_unchecked_view`, but point to element `index`."""

        def generate(context, builder, signature, values):
            return builder.gep(
                _unwrap_operand(context, builder, array, values[0]), [values[1]]
            )

        return types.CPointer(array.dtype)(array, index), generate

    @extending.intrinsic(prefer_literal=True)
    def stack_array(_, length):
        """Allocate `length` int64 values on the caller's stack; `length` is a literal."""

        def generate(context, builder, signature, values):
            array = cgutils.alloca_once(builder, INT64, length.literal_value)
            array.align = 64  # so that no vector spans two cache lines
            return array

        return types.CPointer(types.int64)(length), generate


@define_intrinsic(int)
def count_ones(builder: Builder, word: Value) -> Value:
    return builder.ctpop(word)


@define_intrinsic(int)
def count_trailing_zeros(builder: Builder, word: Value) -> Value:
    """Return the index of the lowest set bit, or 64 if `word` is 0."""
    return builder.cttz(word, BIT(False))


@define_intrinsic(np.uint64)
def clear_lowest_bit(builder: Builder, word: Value) -> Value:
    return builder.and_(word, builder.sub(word, INT64(1)))


def emit_prefetch(builder: Builder, array: Value, index: Value) -> None:
    """Prefetch the cache line of `array[index]`; `index` may be out of bounds."""
    address = builder.bitcast(builder.gep(array, [index]), BYTE.as_pointer())
    is_write, locality, is_data_cache = INT32(0), INT32(3), INT32(1)
    call_llvm(
        builder,
        "llvm.prefetch.p0",
        ir.VoidType(),
        address,
        is_write,
        locality,
        is_data_cache,
    )


prefetch = define_intrinsic(type(None))(emit_prefetch)


@define_intrinsic(int)
def select_branchless(
    builder: Builder, condition: Value, if_true: Value, if_false: Value
) -> Value:
    """Return `if_true if condition else if_false` for integers, without a branch."""
    choice = builder.select(
        condition, builder.sext(if_true, INT64), builder.sext(if_false, INT64)
    )
    choice.set_metadata("unpredictable", builder.module.add_metadata([]))
    return choice


@define_intrinsic(type(None))
def assume_no_aliasing(builder: Builder) -> None:
    """Mark the calling function's pointer arguments `noalias`.

    Memory written through one argument must not be accessed through another. Without
    this, vectorised loops test for overlap and repeat loads.
    """
    for argument in builder.function.args:
        if isinstance(argument.type, ir.PointerType):
            argument.add_attribute("noalias")
