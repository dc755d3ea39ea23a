"""Numba's compiler pipeline, without the passes that kernels and routines do not need.

They use no reference counting, so variable lifetimes need no analysis.

This module replaces private Numba passes, so pyproject.toml bounds Numba's version.
Measured gain: without it, the README's image example compiles 1.35 times as long.
"""

import copy
import functools
from types import BuiltinFunctionType
from typing import Any, ClassVar, cast

from numba.core import (
    compiler,
    compiler_machinery,
    ir_utils,
    ssa,
    targetconfig,
    typed_passes,
    types,
    untyped_passes,
)

from treewright.runtime.jit import linking
from treewright.runtime.jit.lowering import BUILTIN_INTRINSICS, KernelLower

_Compiler: Any = compiler.Compiler
_ReconstructSSA: Any = untyped_passes.ReconstructSSA
_StripPhis: Any = typed_passes.PreLowerStripPhis
_NativeLowering: Any = typed_passes.NativeLowering
_register_pass = cast(Any, compiler_machinery).register_pass(True, analysis_only=False)


@_register_pass
class _FastReconstructSSA(_ReconstructSSA):  # type: ignore[misc]
    _name = "treewright_to_ssa"

    def run_pass(self, state: Any) -> bool:
        return _rebuild_definitions(cast(Any, ssa).reconstruct_ssa(state.func_ir))


@_register_pass
class _FastStripPhis(_StripPhis):  # type: ignore[misc]
    _name = "treewright_from_ssa"

    def run_pass(self, state: Any) -> bool:
        return _rebuild_definitions(self._strip_phi_nodes(state.func_ir))


@_register_pass
class _KernelLowering(_NativeLowering):  # type: ignore[misc]
    _name = "treewright_lowering"
    lowering_class = KernelLower


def _rebuild_definitions(function: Any) -> bool:
    function._definitions = cast(Any, ir_utils).build_definitions(function.blocks)
    return True


_PASS_REPLACEMENTS = {
    _NativeLowering: _KernelLowering,
    # These handle array expressions, closures and `with` blocks.
    typed_passes.NopythonRewrites: None,
    untyped_passes.InlineClosureLikes: None,
    untyped_passes.WithLifting: None,
    # These compute variable lifetimes.
    untyped_passes.IRProcessing: None,
    typed_passes.IRLegalization: None,
    _ReconstructSSA: _FastReconstructSSA,
    _StripPhis: _FastStripPhis,
}


# The shared flags object and typing context for each repr of the flags.
_STATE_BY_FLAGS: dict[str, tuple[Any, Any]] = {}
_SCALAR_TYPES = types.Number, types.Boolean, types.CPointer, types.RangeIteratorType


def _remove_literals(numba_type: Any) -> Any:
    if type(numba_type) is types.Tuple:
        return cast(Any, types).Tuple(list(map(_remove_literals, numba_type)))
    return cast(Any, types).unliteral(numba_type)


def _make_caching_context(context: Any) -> Any:
    """Return a copy of the typing context that caches calls on scalar types."""

    @functools.cache
    def resolve_cached(function: Any, arguments: Any) -> Any:
        return context.resolve_function_type(function, arguments, {})

    def resolve(function: Any, arguments: Any, keywords: Any) -> Any:
        if isinstance(function, types.Dispatcher):
            # Otherwise a routine is also compiled for each constant passed to it.
            arguments = tuple(map(_remove_literals, arguments))
        if keywords or not all(
            isinstance(argument, _SCALAR_TYPES) for argument in arguments
        ):
            return context.resolve_function_type(function, arguments, keywords)
        return resolve_cached(function, tuple(arguments))

    @functools.cache
    def resolve_builtin(function: Any) -> Any:
        return context.resolve_value_type(BUILTIN_INTRINSICS.get(function, function))

    def resolve_value_type(value: Any) -> Any:
        is_builtin = value is int or isinstance(value, BuiltinFunctionType)
        return (resolve_builtin if is_builtin else context.resolve_value_type)(value)

    caching_context = copy.copy(context)
    caching_context.resolve_value_type = resolve_value_type
    caching_context.resolve_function_type = resolve
    return caching_context


class KernelCompiler(_Compiler):  # type: ignore[misc]
    library: Any = linking.KernelLibrary
    pass_replacements: ClassVar[dict[Any, Any]] = _PASS_REPLACEMENTS

    def define_pipelines(self) -> Any:
        target, name = self.state.targetctx.codegen(), self.state.func_id.func_qualname
        self.state.library = self.library(target, name)
        (pipeline,) = super().define_pipelines()
        passes = [
            (self.pass_replacements.get(compiler_pass, compiler_pass), description)
            for compiler_pass, description in pipeline.passes
        ]
        pipeline.passes = [entry for entry in passes if entry[0]]
        # Numba compares the flags often, which is fast only for identical objects.
        if (key := repr(self.state.flags)) not in _STATE_BY_FLAGS:
            _STATE_BY_FLAGS[key] = self.state.flags.copy(), _make_caching_context(
                self.state.typingctx
            )
        flags, self.state.typingctx = _STATE_BY_FLAGS[key]
        pipeline.run = cast(Any, targetconfig).ConfigStack().enter(flags)(pipeline.run)
        return [pipeline]


class AllocatingCompiler(KernelCompiler):
    """Keeps the passes that reference counting needs."""

    pass_replacements: ClassVar[dict[Any, Any]] = {_NativeLowering: _KernelLowering}


class RolledCompiler(KernelCompiler):
    library = linking.NoUnrollLibrary


class RoutineCompiler(KernelCompiler):
    library = linking.RoutineLibrary


class FragmentCompiler(KernelCompiler):
    library = linking.FragmentLibrary


class SeparateCompiler(KernelCompiler):
    library = linking.NoInlineLibrary
