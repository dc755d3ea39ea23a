"""Filters a Dask array: each chunk is filtered with an overlap from its neighbours.

Only the array's own methods are used, so generated modules need not import Dask.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treewright.runtime.image.inputs import as_image, drop_empty_chunks

type FilterFunction = Callable[[NDArray[Any]], NDArray[np.bool_]]


def filter_chunks(
    apply_filter: FilterFunction, image: Any, halo: list[int], wraps: bool
) -> Any:
    """Return a lazy result with the same chunks; `halo` is the filter's total radius."""
    image = drop_empty_chunks(image)
    as_image(np.broadcast_to(np.empty((), image.dtype), image.shape))
    if not image.size:
        return image.astype(np.bool_)
    chunks = [
        _merge_small_chunks(lengths, radius)
        for lengths, radius in zip(image.chunks, halo, strict=True)
    ]
    overlaps = [
        radius if len(lengths) > 1 else 0
        for lengths, radius in zip(chunks, halo, strict=True)
    ]
    if wraps:
        apply_filter = functools.partial(_filter_wrapped, apply_filter, overlaps)
    filtered = image.rechunk(tuple(chunks)).map_overlap(
        apply_filter,
        depth=tuple(overlaps),
        boundary="periodic" if wraps else "none",
        meta=np.empty((0,) * image.ndim, np.bool_),
    )
    return filtered.rechunk(image.chunks)


def _merge_small_chunks(lengths: tuple[int, ...], min_length: int) -> tuple[int, ...]:
    """Merge adjacent chunk `lengths` until each is at least `min_length`."""
    merged = []
    pending_length = 0
    for length in lengths:
        pending_length += length
        if pending_length >= min_length:
            merged.append(pending_length)
            pending_length = 0
    if not merged:
        return (pending_length,)
    return (*merged[:-1], merged[-1] + pending_length)


def _filter_wrapped(
    apply_filter: FilterFunction,
    overlaps: list[int],
    block: NDArray[Any],
    block_info: Any = None,
) -> NDArray[np.bool_]:
    """Filter `block` with the image's edges rolled to the block's edges.

    This is needed because only some of the passes may wrap.
    """
    chunk_index = block_info[0]["chunk-location"]
    chunk_counts = block_info[0]["num-chunks"]
    shifts = np.array(overlaps) * [
        int(index == count - 1) - int(index == 0)
        for index, count in zip(chunk_index, chunk_counts, strict=True)
    ]
    axes = tuple(range(block.ndim))
    return np.roll(apply_filter(np.roll(block, shifts, axes)), -shifts, axes)
