"""Applies each of a filter's passes once, on bands small enough to stay in the cache.

Each band is filtered as if it were the whole image, with a halo of extra planes so that
its artificial edges do not affect the result.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from treewright.runtime.image.bitrows import Bytes, Words
from treewright.runtime.image.filters.bitmaps import (
    Layout,
    Triple,
    compute_layout,
    fill_border,
    load_planes,
    store_planes,
)
from treewright.runtime.image.filters.loops import Program
from treewright.runtime.image.inputs import as_bytes
from treewright.runtime.image.windows import run_loop
from treewright.runtime.jit.decorators import get_entry_point, large_kernel
from treewright.runtime.jit.instructions import get_pointer

type Runner = Callable[..., None]
# An alias, because a nested function's annotations are built at every call.
type BoolArray = NDArray[np.bool_]

BAND_WORDS = 2048


class Bands(NamedTuple):
    layout: Layout
    depth: int  # of the image
    band_depth: int  # planes in a band
    halo: int  # extra planes on each side of a band


def split_into_bands(shape: Triple, radius: Triple, halo: int, wraps: bool) -> Bands:
    depth, height, width = shape
    band_depth = max(64 * BAND_WORDS // (height * (width + 63)), 16 * halo, 1)
    if wraps and halo:
        band_depth = depth
    else:
        band_count = -(-depth // band_depth)
        band_depth = -(-depth // band_count)
    layout = compute_layout(
        (min(depth, band_depth + 2 * halo), height, width), radius, alignment=1
    )
    return Bands(layout, depth, band_depth, halo)


def make_band_runner(program: Program, bands: Bands) -> Runner:
    """Return a function that filters planes `start:stop` of an image; all by default."""
    entry_point = _get_entry_point()
    buffer_size = 2 * bands.layout.buffer_size

    def run(
        image: Bytes, result: BoolArray, start: int = 0, stop: int = bands.depth
    ) -> None:
        words = np.empty(buffer_size, np.uint64)
        entry_point(program, bands, image.ravel(), result.ravel(), words, start, stop)

    return run


@functools.cache
def _get_entry_point() -> Callable[..., None]:
    bands = split_into_bands((1, 1, 1), (0, 0, 0), 0, False)
    result = np.empty(1, np.bool_)
    program, words = np.empty((1, 1), np.int64), np.empty(1, np.uint64)
    return get_entry_point(
        _run_bands, program, bands, as_bytes(result), result, words, 0, 0
    )


@large_kernel
def _run_bands(
    program: Program,
    bands: Bands,
    image: Bytes,
    result: NDArray[np.bool_],
    words: Words,
    start: int,
    stop: int,
) -> None:
    layout, depth, band_depth, halo = bands
    for top in range(start, stop, band_depth):
        bottom = min(top + band_depth, stop)
        load_start = max(top - halo, 0)
        load_stop = min(bottom + halo, depth)
        source = get_pointer(words, layout.origin)
        target = get_pointer(source, layout.buffer_size)
        load_planes(layout, source, image, load_start, load_stop)
        word_count = (layout.strip_count - 1) * layout.strip_stride + (
            load_stop - load_start
        ) * layout.plane_stride
        word_count -= 2 * layout.border_rows
        for index in range(len(program)):
            instruction = get_pointer(program, index * program.shape[1])
            fill_border(layout, source, load_stop - load_start, instruction[1])
            sizes = word_count, layout.plane_stride, layout.strip_stride, 0
            run_loop(
                instruction[0], (source, target, *sizes, get_pointer(instruction, 2))
            )
            source, target = target, source
        band_result = get_pointer(source, (top - load_start) * layout.plane_stride)
        store_planes(layout, band_result, result, top, bottom)
