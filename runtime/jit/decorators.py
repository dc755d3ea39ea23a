"""Decorators that set every Numba option.

    @kernel             Called from Python; releases the GIL and is cached on disk.
    @allocating_kernel  A kernel that may allocate arrays or copy between them.
    @large_kernel       A kernel compiled without loop unrolling.
    @routine            Called only from compiled code.
    @inline             A routine that is inlined into each caller.
    @fragment           A routine that is optimised only as part of its callers.
    @separate           A fragment that is never inlined.

All except `allocating_kernel` disable reference counting, and routines have no Python
wrapper. Both reduce call overhead and compile time.
"""

import sys
from collections.abc import Callable
from typing import Any, cast

import numba

from treewright.runtime.jit.kernel_cache import KernelCache
from treewright.runtime.jit.passes import (
    AllocatingCompiler,
    FragmentCompiler,
    KernelCompiler,
    RolledCompiler,
    RoutineCompiler,
    SeparateCompiler,
)

_COMMON_OPTIONS = {
    "nogil": True,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "_nrt": False,
    "pipeline_class": KernelCompiler,
}
_ROUTINE_OPTIONS = {"no_cpython_wrapper": True}


def kernel[Function: Callable[..., Any]](
    function: Function, **options: Any
) -> Function:
    """Compile `function` on its first call from Python."""
    dispatcher = _make_dispatcher(function, **options)
    cast(Any, dispatcher)._cache = KernelCache(function)
    return dispatcher


def allocating_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Like `kernel`, with Numba's runtime (NRT)."""
    return kernel(function, _nrt=True, pipeline_class=AllocatingCompiler)


def large_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Like `kernel`, but unroll loops only in its routines, to reduce compile time."""
    return kernel(function, pipeline_class=RolledCompiler)


def routine[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` for calls from other compiled code."""
    return _make_dispatcher(
        function, **_ROUTINE_OPTIONS, pipeline_class=RoutineCompiler
    )


def inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Like `routine`, and force inlining into each caller."""
    return _make_dispatcher(
        function, **_ROUTINE_OPTIONS, pipeline_class=RoutineCompiler, forceinline=True
    )


def fragment[Function: Callable[..., Any]](function: Function) -> Function:
    """Like `routine`, but optimise only within callers, to reduce compile time."""
    return _make_dispatcher(
        function, **_ROUTINE_OPTIONS, pipeline_class=FragmentCompiler
    )


def separate[Function: Callable[..., Any]](function: Function) -> Function:
    """Like `fragment`, but never inline: one huge function is slow to optimise."""
    return _make_dispatcher(
        function, **_ROUTINE_OPTIONS, pipeline_class=SeparateCompiler
    )


def make_closure_kernel[Function: Callable[..., Any]](
    function: Function, routine_function: Any, for_c: bool = False
) -> Function:
    """Compile `function`, a closure over `routine_function`, as a kernel.

    It is named and cached after `routine_function`, so call this while that module is
    imported: later the file may have changed. With `for_c`, the kernel has a C wrapper
    instead of a Python wrapper.
    """
    routine_function = getattr(routine_function, "py_func", routine_function)
    function.__module__ = routine_function.__module__
    function.__qualname__ = f"{routine_function.__qualname__}_{function.__name__}"
    dispatcher = _make_dispatcher(
        function, no_cpython_wrapper=for_c, no_cfunc_wrapper=not for_c
    )
    # A function unpickled from another process may not match any local file.
    if (
        getattr(sys.modules.get(routine_function.__module__), "__dict__", None)
        is routine_function.__globals__
    ):
        cast(Any, dispatcher)._cache = KernelCache(routine_function)
    return dispatcher


def compile_c_address(c_kernel: Any, signature: Any) -> int:
    """Compile `c_kernel` for `signature`, and return the address of its C wrapper."""
    c_kernel.compile(signature)
    compiled = c_kernel.overloads[signature]
    name = compiled.fndesc.llvm_cfunc_wrapper_name
    return int(compiled.library.get_pointer_to_function(name))


def get_entry_point(kernel: Any, *sample_arguments: object) -> Callable[..., Any]:
    """Return the overload for `sample_arguments`, bypassing Numba's type dispatch."""
    typeof = cast(Any, numba).typeof
    return cast(
        Callable[..., Any], kernel.compile(tuple(map(typeof, sample_arguments)))
    )


def _make_dispatcher[Function: Callable[..., Any]](
    function: Function, **options: Any
) -> Function:
    # Numba ignores annotations, but would evaluate them to read the signature.
    function.__annotations__ = {}
    dispatcher = cast(Any, numba.njit)(**_COMMON_OPTIONS | options)(function)
    # Loading a cached kernel needs no search of every package for Numba extensions.
    dispatcher._compilation_chain_init_hook = lambda: None
    if (function.__module__ or "").startswith("treewright."):
        # Pickle by name, not by code, so that the receiver uses its disk cache.
        dispatcher.__reduce_ex__ = lambda _: function.__qualname__
    return cast(Function, dispatcher)
