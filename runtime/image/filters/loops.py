"""The compiled loop of one filter pass, and the program table that lists the passes."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treewright.runtime.image.bitrows import Word, Words
from treewright.runtime.image.windows import Window
from treewright.runtime.jit.decorators import make_closure_kernel
from treewright.runtime.jit.instructions import assume_no_aliasing

# Takes (words, results, count, plane stride, strip stride, is_reversed, operands).
type Loop = Callable[..., None]
# A row for each pass: the address of its loop, its border, then the loop's operands.
type Program = NDArray[np.int64]


@functools.cache
def make_pass_loop(logic: Callable[[Window], Word]) -> Loop:
    """Return a kernel that stores `logic(window)` for each word."""

    def run_pass(
        words: Words,
        results: Words,
        count: int,
        plane_stride: int,
        strip_stride: int,
        is_reversed: int,
        _: Any,
    ) -> None:
        assume_no_aliasing()
        for index in range(count):
            results[index] = logic(
                (
                    words,
                    index,
                    1,
                    plane_stride,
                    0,
                    0,
                    strip_stride,
                    is_reversed,
                    results,
                    0,
                )
            )

    return make_closure_kernel(run_pass, logic, for_c=True)
