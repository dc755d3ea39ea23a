"""Douglas and Peucker's simplification of closed borders."""

import numpy as np
from numpy.typing import NDArray

from treewright.runtime.image.array_types import Floats, Integers
from treewright.runtime.jit.decorators import inline, kernel
from treewright.runtime.jit.instructions import (
    INT64,
    Builder,
    Value,
    define_intrinsic,
    get_pointer,
    get_unchecked_view,
    select_branchless,
)
from treewright.runtime.jit.threads import (
    choose_thread_count,
    map_subranges,
)

MIN_POINTS_PER_WORKER = 1 << 15

# The Freeman code by the signs of a step's row and column, each plus 1.
_CODES = np.array([[3, 2, 1], [4, -1, 0], [5, 6, 7]], np.int8)


def simplify_borders(
    points: NDArray[np.int32],
    offsets: Integers,
    tolerance: float,
    spacing: Floats,
    workers: int | None,
) -> tuple[NDArray[np.int32], NDArray[np.int8], Integers]:
    """Return the points, codes and offsets of the simplified borders."""
    successors = np.empty(len(points), np.int64)
    thread_count = choose_thread_count(len(points), MIN_POINTS_PER_WORKER, workers)
    counts = map_subranges(
        lambda first, stop: _link_vertices(
            points, offsets, first, stop, tolerance, spacing, successors
        ),
        len(offsets) - 1,
        thread_count,
    )
    count = sum(counts)
    fields = (
        np.empty((count, 2), np.int32),
        np.empty(count, np.int8),
        np.empty_like(offsets),
    )
    _gather_vertices(points, offsets, successors, *fields)
    return fields


@kernel
def _link_vertices(
    points: NDArray[np.int32],
    offsets: Integers,
    first_border: int,
    stop_border: int,
    tolerance: float,
    spacing: Floats,
    successors: Integers,
) -> int:
    """Store the index of the next kept point at each kept point; return their number.

    The border's stop index stands for its first point, so the list needs no stack.
    """
    successor_view = get_unchecked_view(successors)
    sizes = spacing[0], spacing[1]
    count = 0
    for border in range(first_border, stop_border):
        first, stop = offsets[border], offsets[border + 1]
        start, end = first, stop
        while start < stop:
            end_point = get_pointer(points, 2 * (end if end < stop else first))
            farthest = _find_farthest(points, start, end, end_point, tolerance, sizes)
            if farthest > start:
                successor_view[farthest] = end
                end = farthest
                continue
            successor_view[start] = end
            count += 1
            start, end = end, successor_view[min(end, stop - 1)]
    return count


@inline
def _find_farthest(
    points: NDArray[np.int32],
    start: int,
    end: int,
    end_point: NDArray[np.int32],
    tolerance: float,
    sizes: tuple[float, float],
) -> int:
    """Return the first farthest point from a segment; `start` if within `tolerance`.

    Squared distances are multiplied by the squared length, so that they are exact.
    """
    point_view = get_unchecked_view(points)
    start_row, start_column = point_view[2 * start], point_view[2 * start + 1]
    dy, dx = (end_point[0] - start_row) * sizes[0], (
        end_point[1] - start_column
    ) * sizes[1]
    squared_length = dy * dy + dx * dx
    if squared_length == 0:
        dx = 1.0  # any direction gives the distance from a point
    threshold = tolerance * tolerance * (dy * dy + dx * dx)
    # Non-negative floats are ordered as their bits are, and integers need no branch.
    best, farthest = _get_bits(threshold), start
    for index in range(start + 1, end):
        y = (point_view[2 * index] - start_row) * sizes[0]
        x = (point_view[2 * index + 1] - start_column) * sizes[1]
        across, along = y * dx - x * dy, y * dy + x * dx
        beyond = along - min(max(along, 0.0), squared_length)
        distance = _get_bits(across * across + beyond * beyond)
        farthest = select_branchless(distance > best, index, farthest)
        best = max(best, distance)
    return farthest


@define_intrinsic(int)
def _get_bits(builder: Builder, number: Value) -> Value:
    return builder.bitcast(number, INT64)


@kernel
def _gather_vertices(
    points: NDArray[np.int32],
    offsets: Integers,
    successors: Integers,
    vertices: NDArray[np.int32],
    codes: NDArray[np.int8],
    vertex_offsets: Integers,
) -> None:
    count = vertex_offsets[0] = 0
    for border in range(1, len(offsets)):
        index, stop = offsets[border - 1], offsets[border]
        while index < stop:
            point, vertex = get_pointer(points, 2 * index), get_pointer(
                vertices, 2 * count
            )
            index = get_unchecked_view(successors)[index]
            end = get_pointer(
                points, 2 * (index if index < stop else offsets[border - 1])
            )
            vertex[0], vertex[1] = point[0], point[1]
            dy, dx = end[0] - point[0], end[1] - point[1]
            code = _CODES[min(max(dy, -1), 1) + 1, min(max(dx, -1), 1) + 1]
            has_code = (dy == 0) | (dx == 0) | (abs(dy) == abs(dx))
            get_unchecked_view(codes)[count] = select_branchless(has_code, code, -1)
            count += 1
        vertex_offsets[border] = count
