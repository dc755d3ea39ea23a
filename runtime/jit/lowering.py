"""Shorter LLVM IR for loops, operators, `min`, `max`, `int` and the wrappers of kernels.

Compile time is proportional to the length of the IR, and Numba's general code for these
makes up a third of it.

This module overrides private Numba methods, so pyproject.toml bounds Numba's version.
Measured gain: without it, the README's image example compiles 1.25 times as long.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any, cast

from llvmlite import ir
from numba import extending, types
from numba.core import callwrapper, cgutils, lowering, pythonapi
from numba.cpython import builtins

from treewright.runtime.jit.instructions import INT64, Builder, Value

_Lower: Any = lowering.Lower
_PyCallWrapper: Any = callwrapper.PyCallWrapper
_NativeValue: Any = pythonapi.NativeValue
_cgutils: Any = cgutils


def _define_extremum(comparison: Callable[..., bool]) -> Any:
    def infer_signature(typing_context: Any, *operand_types: Any) -> Any:
        def generate(context: Any, builder: Builder, _: Any, values: Any) -> Value:
            operands = _cgutils.unpack_tuple(builder, values[0])
            return cast(Any, builtins).do_minmax(
                context, builder, operand_types, operands, comparison
            )

        if len(operand_types) < 2:
            return None  # an iterable is not supported
        packed_type = cast(Any, types).StarArgTuple(operand_types)
        return typing_context.unify_types(*operand_types)(packed_type), generate

    return cast(Any, extending).intrinsic(infer_signature)


# Numba compiles each of these as a function of its own, once for each signature.
BUILTIN_INTRINSICS: dict[object, Any] = {
    min: _define_extremum(operator.lt),
    max: _define_extremum(operator.gt),
    int: builtins.cast_int,
}


class KernelLower(_Lower):  # type: ignore[misc]
    def lower_expr(self, result_type: Any, expression: Any) -> Value:
        match expression.op:
            case "pair_first" | "pair_second":
                index = int(expression.op == "pair_second")
                return self.builder.extract_value(self._load(expression.value), index)
            case "call" if result_type == types.range_state64_type:
                if not expression.vararg:
                    return self._lower_range(expression.args)
            case "getiter" if result_type == types.range_iter64_type:
                if step := self._find_constant_step(expression.value):
                    return self._lower_iterator(self._load(expression.value), step)
            case "iternext":
                if self.typeof(expression.value.name) == types.range_iter64_type:
                    return self._lower_next(self._load(expression.value))
        return super().lower_expr(result_type, expression)

    def lower_binop(self, result_type: Any, expression: Any, function: Any) -> Value:
        """Unlike Numba, reuse the inferred signature of an operator on integers."""
        signature = self.fndesc.calltypes[expression]
        is_integral = all(isinstance(type_, types.Integer) for type_ in signature.args)
        if not is_integral or function is operator.pow:
            return super().lower_binop(result_type, expression, function)
        variables = expression.lhs, expression.rhs
        operands = map(self._cast_var, variables, signature.args, strict=True)
        generate = self.context.get_function(function, signature)
        result = generate(self.builder, tuple(operands))
        return self.context.cast(
            self.builder, result, signature.return_type, result_type
        )

    def alloca(self, name: str, numba_type: Any) -> Value:
        """Allocate a variable, without computing its size for a debugger."""
        return _cgutils.alloca_once(
            self.builder, self.context.get_value_type(numba_type)
        )

    def _load(self, variable: Any) -> Value:
        return self.loadvar(variable.name)

    def _find_constant_step(self, variable: Any) -> int | None:
        call, *others = self.func_ir._definitions[variable.name]
        if others or getattr(call, "op", None) != "call" or call.vararg:
            return None
        if len(call.args) < 3:
            return 1
        return getattr(self.typeof(call.args[2].name), "literal_value", None)

    def _lower_range(self, arguments: list[Any]) -> Value:
        """Return (start, stop, step)."""
        fields = [self._cast_var(argument, types.int64) for argument in arguments]
        if len(fields) == 1:
            fields.insert(0, INT64(0))
        return _pack_struct(self.builder, *[*fields, INT64(1)][:3])

    def _lower_iterator(self, state: Value, step: int) -> Value:
        """Return (pointer to the next value, stop, step, pointer to the count)."""
        builder = self.builder
        start, stop = builder.extract_value(state, 0), builder.extract_value(state, 1)
        count = builder.sub(stop, start)
        if step != 1:
            rounding = INT64(step - 1 if step > 0 else step + 1)
            count = builder.sdiv(builder.add(count, rounding), INT64(step))
        value_pointer = _cgutils.alloca_once_value(builder, start)
        count_pointer = _cgutils.alloca_once_value(builder, count)
        return _pack_struct(builder, value_pointer, stop, INT64(step), count_pointer)

    def _lower_next(self, iterator: Value) -> Value:
        """Return (value, whether it is in the range), and advance `iterator`."""
        builder = self.builder
        value_pointer, step, count_pointer = (
            builder.extract_value(iterator, index) for index in (0, 2, 3)
        )
        value, count = builder.load(value_pointer), builder.load(count_pointer)
        builder.store(builder.add(value, step), value_pointer)
        builder.store(builder.sub(count, INT64(1), flags=["nsw"]), count_pointer)
        return _pack_struct(builder, value, builder.icmp_signed(">", count, INT64(0)))

    def create_cpython_wrapper(self, release_gil: bool = False) -> None:
        callee = self._declare_in_new_module()
        arguments = self.fndesc, self.env, self.call_helper, release_gil
        _KernelWrapper(self.context, callee.module, callee, *arguments).build()
        self.library.add_ir_module(callee.module)

    def create_cfunc_wrapper(self) -> None:
        """Define the C wrapper of a function that returns None and cannot raise."""
        callee = self._declare_in_new_module()
        argument_types = self.fndesc.argtypes
        signature = ir.FunctionType(
            ir.VoidType(), list(map(self.context.get_value_type, argument_types))
        )
        name = self.fndesc.llvm_cfunc_wrapper_name
        wrapper = ir.Function(callee.module, signature, name)
        builder = ir.IRBuilder(wrapper.append_basic_block())
        self.call_conv.call_function(
            builder, callee, types.none, argument_types, wrapper.args, ("noinline",)
        )
        builder.ret_void()
        self.library.add_ir_module(callee.module)

    def _declare_in_new_module(self) -> Value:
        module = self.context.create_module("wrapper")
        return ir.Function(module, self.function.function_type, self.function.name)


class _KernelWrapper(_PyCallWrapper):  # type: ignore[misc]
    """Tests for an error once for each argument, however many items it has."""

    def build_wrapper(self, api: Any, builder: Builder, *arguments: Value) -> None:
        context, unbox_other = self.context, api.to_native_value
        failures: list[Value] = []

        def unbox_array(array_type: Any, boxed: Value) -> Value:
            pointer = _cgutils.alloca_once(builder, context.get_value_type(array_type))
            status = api.numba_array_adaptor(
                boxed, builder.bitcast(pointer, api.voidptr)
            )
            array = builder.load(pointer)
            item_size = context.data_model_manager[array_type].get(
                builder, array, "itemsize"
            )
            expected_size = context.get_abi_sizeof(
                context.get_data_type(array_type.dtype)
            )
            failures.append(_cgutils.is_not_null(builder, status))
            failures.append(builder.icmp_signed("!=", item_size, INT64(expected_size)))
            return array

        def unbox(numba_type: Any, boxed: Value) -> Value:
            if numba_type == types.int64:
                return api.long_as_longlong(boxed)
            if isinstance(numba_type, types.Array) and not context.enable_nrt:
                return unbox_array(numba_type, boxed)
            if isinstance(numba_type, types.BaseTuple):
                items = [
                    unbox(item_type, api.tuple_getitem(boxed, index))
                    for index, item_type in enumerate(cast(Any, numba_type))
                ]
                return context.make_tuple(builder, numba_type, items)
            return unbox_other(numba_type, boxed).value

        def unbox_argument(numba_type: Any, boxed: Value) -> Any:
            failures.clear()
            value = unbox(numba_type, boxed)
            is_error = functools.reduce(builder.or_, failures, api.c_api_error())
            return _NativeValue(value, is_error=is_error)

        api.to_native_value = unbox_argument
        super().build_wrapper(api, builder, *arguments)


def _pack_struct(builder: Builder, *fields: Value) -> Value:
    return _cgutils.make_anonymous_struct(builder, fields)
