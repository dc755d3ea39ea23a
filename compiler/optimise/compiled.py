"""The sweep as machine code. Importing this module imports Numba."""

from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any

import numpy as np

from treewright.compiler.optimise import sweep as source
from treewright.compiler.optimise.sweep import Words
from treewright.runtime.jit.decorators import kernel, routine
from treewright.runtime.jit.instructions import get_unchecked_view

# The compiled copies use these globals, so that the originals stay interpreted.
_compiled_globals: dict[str, object] = vars(source) | {
    "get_unchecked_view": get_unchecked_view
}


def _copy_function(function: Callable[..., Any]) -> Callable[..., Any]:
    return FunctionType(function.__code__, _compiled_globals)


_compiled_globals.update(
    {
        function.__name__: routine(_copy_function(function))
        for function in source.ROUTINES
    }
)
sweep = kernel(_copy_function(source.sweep))


def make_int64_array(values: Sequence[int]) -> Words:
    return np.array(values, np.int64)


def allocate_zeros(count: int) -> Words:
    return np.zeros(count, np.int64)
