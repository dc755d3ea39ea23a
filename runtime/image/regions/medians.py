"""The median intensity of each object, by quickselect."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from treewright.runtime.image.array_types import Floats, Integers
from treewright.runtime.image.regions.moments import as_intensity_volume
from treewright.runtime.image.regions.runs import (
    GroupedRuns,
    get_run_coordinates,
    map_objects,
    prefetch_run,
)
from treewright.runtime.jit.decorators import inline, kernel
from treewright.runtime.jit.instructions import get_pointer, get_unchecked_view


def compute_medians(
    runs: GroupedRuns, areas: Integers, channel: NDArray[Any], workers: int | None
) -> Floats:
    """Return the median of `channel` over each object, or NaN if it has a NaN."""
    values = as_intensity_volume(channel)
    medians = np.empty(len(areas))

    def fill(coordinates: Integers, offsets: Integers, first: int, stop: int) -> None:
        buffer = np.empty(2 * areas[first:stop].max(initial=0), values.dtype)
        _fill_medians(coordinates, offsets, first, stop, values, buffer, medians)

    map_objects(fill, runs, workers)
    return medians


@kernel
def _fill_medians(
    coordinates: Integers,
    offsets: Integers,
    first_object: int,
    stop_object: int,
    values: NDArray[Any],
    buffer: NDArray[Any],
    medians: Floats,
) -> None:
    _, height, width = values.shape
    for object_index in range(first_object, stop_object):
        count = nan_count = 0
        for run in range(offsets[object_index], offsets[object_index + 1]):
            prefetch_run(values, coordinates, run, 0)
            z, y, start, stop = get_run_coordinates(coordinates, run)
            source = get_pointer(values, (z * height + y) * width + start)
            target = get_pointer(buffer, count)
            for x in range(stop - start):
                target[x] = value = source[x]
                nan_count += value != value
            count += stop - start
        medians[object_index] = np.nan if nan_count else _select_median(buffer, count)


@inline
def _select_median(buffer: NDArray[Any], count: int) -> float:
    """Return the median of `buffer[:count]`; the next `count` elements are scratch.

    Each round partitions into the other half without a branch: the values below the
    pivot from the front, and those above it from the back.
    """
    view = get_unchecked_view(buffer)
    rank, length, start, target = count >> 1, count, 0, count
    previous_pivot = view[0]  # the largest value before the range, once there is one
    random = 0
    while True:
        random = (random * 1103515245 + 12345) & 0x7FFFFFFF  # no input is a worst case
        first, last = view[start], view[start + length - 1]
        pivot = max(
            min(first, last), min(max(first, last), view[start + random % length])
        )
        low, high = target, target + length - 1
        for index in range(start, start + length):
            view[low] = view[high] = value = view[index]
            low += value < pivot
            high -= value > pivot
        if target + rank < low:
            start, length = target, low - target
        elif target + rank > high:
            start, length = high + 1, target + length - 1 - high
            rank -= start - target
            previous_pivot = pivot
        else:
            break
        target = count - target
    if count & 1 or target + rank > low:
        return float(pivot)
    predecessor = view[target] if rank else previous_pivot
    for index in range(target, low):
        predecessor = max(predecessor, view[index])
    return float(predecessor) / 2 + float(pivot) / 2
