"""The objects of a chunked label image. Each chunk goes through the in-memory engine."""

from collections.abc import Callable
from typing import Any

import dask.array as da
import numpy as np
from dask.array.core import Array
from dask.array.overlap import ensure_minimum_chunksize, overlap
from dask.delayed import Delayed, delayed
from numpy.typing import NDArray

from treewright.dask.reducing import reduce_tree
from treewright.runtime.image.regions.scanning import list_ids
from treewright.runtime.image.regions.sums import (
    SumPlan,
    Sums,
    merge_sums,
    sum_block,
    validate_unmasked,
)


def measure_chunks(
    labels: Array, intensity: Any, plan: SumPlan, finish: Callable[[Sums], Any]
) -> Delayed:
    labels, depth = _rechunk_for_halo(labels, plan.halo)
    blocks: Any = overlap(labels, depth, "none").to_delayed()
    if intensity is not None:
        chunks = labels.chunks + intensity.shape[labels.ndim :]
        intensity = (
            da.asanyarray(intensity).rechunk(chunks).to_delayed().reshape(blocks.shape)
        )
    starts = [np.cumsum((0, *sides)).tolist() for sides in labels.chunks]
    shared, parts = delayed(plan, traverse=False), []
    for index in np.ndindex(blocks.shape):
        origin = [starts[axis][i] for axis, i in enumerate(index)]
        shape = [labels.chunks[axis][i] for axis, i in enumerate(index)]
        halo = [min(start, plan.halo) for start in origin]
        values = None if intensity is None else intensity[index]
        parts.append(
            delayed(_sum_chunk)(blocks[index], values, shared, origin, shape, halo)
        )
    table: Delayed = delayed(finish)(reduce_tree(merge_sums, parts))
    return table


def collect_ids_lazily(labels: Array) -> Delayed:
    blocks = _fill_masked(labels).to_delayed().ravel()
    return reduce_tree(_merge_ids, [delayed(list_ids)(block) for block in blocks])


def map_with_ids(erase: Callable[..., Any], labels: Array, ids: Any) -> Any:
    meta = np.empty((0,) * labels.ndim, labels.dtype.newbyteorder("="))
    return _fill_masked(labels).map_blocks(erase, delayed(ids), meta=meta)


def map_with_halo(mark: Callable[..., Any], labels: Array) -> NDArray[np.bool_]:
    ready, depth = _rechunk_for_halo(labels, 1)
    meta = np.empty((0,) * labels.ndim, bool)
    marks: NDArray[np.bool_] = ready.map_overlap(mark, depth, "none", meta=meta)
    return marks


def _rechunk_for_halo(labels: Array, halo: int) -> tuple[Array, dict[int, int]]:
    """The labels in chunks no thinner than a halo, and the halo along each axis."""
    chunks = tuple(
        ensure_minimum_chunksize(halo, sides) if sum(sides) > halo else (sum(sides),)
        for sides in labels.chunks
    )
    depth = {axis: halo if len(sides) > 1 else 0 for axis, sides in enumerate(chunks)}
    return _fill_masked(labels).rechunk(chunks), depth


def _fill_masked(labels: Array) -> Any:
    return da.ma.filled(labels, 0)


def _sum_chunk(labels: NDArray[Any], intensity: Any, *location: Any) -> Sums:
    values = None if intensity is None else np.asarray(validate_unmasked(intensity))
    return sum_block(labels, values, *location)


def _merge_ids(parts: list[NDArray[Any]]) -> NDArray[Any]:
    return np.unique(np.concatenate(parts))
