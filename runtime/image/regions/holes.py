"""The holes of each object, from its runs alone: all other values count as background.

Gap i is the range of flat positions between runs i - 1 and i of an object. Only a gap
within one row can be part of a hole. A union-find joins adjacent gaps; its member 0
stands for every gap that reaches the edge of the image.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from treewright.runtime.image.array_types import Integers
from treewright.runtime.image.connectivities import list_adjacent_rows
from treewright.runtime.image.labeling.union_find import union
from treewright.runtime.image.memory_order import get_memory_order
from treewright.runtime.image.regions.runs import (
    GroupedRuns,
    as_id_volume,
    as_unsigned,
    copy_image,
    find_runs_threaded,
    get_run_coordinates,
    group_runs,
    map_objects,
)
from treewright.runtime.jit.decorators import inline, kernel
from treewright.runtime.jit.instructions import get_pointer, get_unchecked_view


class Holes(NamedTuple):
    roots: Integers  # for each gap, the first gap of its hole, or 0
    areas: Integers  # at the index of each root
    object_areas: Integers  # for each object, the sum over its holes


def find_holes(
    runs: GroupedRuns, shape: tuple[int, ...], connectivity: int, workers: int | None
) -> Holes:
    """`shape` bounds the coordinates of `runs`; `connectivity` is the background's."""
    roots, areas = np.zeros((2, len(runs.coordinates) + 1), np.int64)
    holes = Holes(roots, areas, np.zeros(len(runs.offsets) - 1, np.int64))
    # With a padding row and column, a position outside the image is in no run.
    strides = (shape[-2] + 1) * (shape[-1] + 1), shape[-1] + 1
    rows = list_adjacent_rows(connectivity)
    map_objects(_join_gaps, runs, workers, strides, rows, *holes)
    return holes


def fill_object_holes(
    labels: NDArray[Any], connectivity: int, max_area: float | None, workers: int | None
) -> NDArray[Any]:
    """Give each background pixel the value whose hole around it is the smallest."""
    order = get_memory_order(labels)
    result = copy_image(order.orient(labels), workers)
    volume = as_id_volume(result)
    runs = group_runs(find_runs_threaded(volume, workers))
    holes = find_holes(runs, volume.shape, connectivity, workers)
    gaps = holes.roots.nonzero()[0]
    if len(gaps):
        areas = holes.areas[holes.roots[gaps]]
        gap_count = None if max_area is None else np.count_nonzero(areas <= max_area)
        gaps = gaps[areas.argsort(kind="stable")[:gap_count]]
        _fill_gaps(runs.coordinates, gaps, as_unsigned(result).reshape(volume.shape))
    return order.orient(result)


@kernel
def _join_gaps(
    coordinates: Integers,
    offsets: Integers,
    first_object: int,
    stop_object: int,
    strides: tuple[int, int],
    adjacent_rows: Integers,
    roots: Integers,
    areas: Integers,
    object_areas: Integers,
) -> None:
    root_view = get_unchecked_view(roots)
    for object_index in range(first_object, stop_object):
        first, stop = offsets[object_index], offsets[object_index + 1]
        closed_count = 0
        for gap in range(first + 1, stop):
            z, y, _, _ = get_run_coordinates(coordinates, gap)
            previous_z, previous_y, _, _ = get_run_coordinates(coordinates, gap - 1)
            is_closed = (z == previous_z) & (y == previous_y)
            root_view[gap] = gap * is_closed
            closed_count += is_closed
        if not closed_count:
            continue
        for row_index in range(len(adjacent_rows)):
            row = get_pointer(adjacent_rows, 3 * row_index)
            offset = row[0] * strides[0] + row[1] * strides[1]
            _join_row(coordinates, first, stop, strides, offset, row[2], roots)
        for gap in range(first + 1, stop):
            root_view[gap] = root = root_view[root_view[gap]]
            if root:
                length = coordinates[gap, 2] - coordinates[gap - 1, 3]
                areas[root] += length
                object_areas[object_index] += length


@inline
def _join_row(
    coordinates: Integers,
    first: int,
    stop: int,
    strides: tuple[int, int],
    offset: int,
    reach: int,
    roots: Integers,
) -> None:
    """Join each gap with those that it overlaps, moved by `offset` and `reach` wider."""
    first_overlap = first
    for gap in range(first + 1, stop):
        if not get_unchecked_view(roots)[gap]:
            continue  # its neighbours join it from their side
        low = _locate_run(coordinates, gap - 1, strides)[1] + offset - reach
        high = _locate_run(coordinates, gap, strides)[0] + offset + reach
        while (
            first_overlap < stop
            and _locate_run(coordinates, first_overlap, strides)[0] <= low
        ):
            first_overlap += 1
        for other in range(first_overlap, stop + 1):
            if (
                other > first
                and _locate_run(coordinates, other - 1, strides)[1] >= high
            ):
                break
            union(roots, gap, other)


@inline
def _locate_run(
    coordinates: Integers, run: int, strides: tuple[int, int]
) -> tuple[int, int]:
    """Return the flat positions of the run's start and stop."""
    z, y, start, stop = get_run_coordinates(coordinates, run)
    row = z * strides[0] + y * strides[1]
    return row + start, row + stop


@kernel
def _fill_gaps(coordinates: Integers, gaps: Integers, volume: NDArray[Any]) -> None:
    """Give the zeros in each of `gaps`, in order, the value of the run that follows."""
    _, height, width = volume.shape
    for index in range(len(gaps)):
        z, y, stop, _ = get_run_coordinates(coordinates, gaps[index])
        row = get_pointer(volume, (z * height + y) * width)
        value = row[stop]
        for x in range(coordinates[gaps[index] - 1, 3], stop):
            row[x] = row[x] if row[x] else value
