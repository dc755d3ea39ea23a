"""One axis of the transform: `target[x]` is the minimum of `source[j] + costs[j - x]`.

`source` and `target` are offsets into `values`, and `costs` points to the middle of a
table of squared offsets. Unless `ids` is None, it has the layout of `values`, and
`ids[target + x]` becomes the largest id among the sources that give the minimum.

A block of `LANES` pixels near its sources searches a growing window. Otherwise the line
is searched in time that does not depend on the distances.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from treewright.runtime.image.array_types import Integers
from treewright.runtime.image.bitrows import Word
from treewright.runtime.image.distances.vectors import (
    LANES,
    Vector,
    add_lanes,
    broadcast,
    compare_at_least,
    keep_where_equal,
    load_lanes,
    max_lanes,
    min_lanes,
    reduce_min,
    store_lanes,
)
from treewright.runtime.jit.decorators import fragment, inline, separate
from treewright.runtime.jit.instructions import (
    count_trailing_zeros,
    get_pointer,
    get_unchecked_view,
)

WINDOW_STEP = 4  # how far a window grows between two tests for completion

type Squares = NDArray[np.float32 | np.uint16]
type Ids = NDArray[np.unsignedinteger[Any]]


@inline
def search_window(
    values: Squares,
    ids: Ids | None,
    costs: Squares,
    source: int,
    target: int,
    stride: int,
    live_lanes: Word,
    max_radius: int,
    length: int,
) -> bool:
    """Transform one block, along a line of `length` pixels that are `stride` apart.

    Return False, and store nothing, if a lane in `live_lanes` needs a window of more
    than `max_radius`.
    """
    best = load_lanes(values, source)
    radius = 0
    while (
        radius < length - 1
        and compare_at_least(best, broadcast(costs[radius + 1])) & live_lanes
    ):
        if radius >= max_radius:
            return False
        for _ in range(WINDOW_STEP):
            radius += 1
            nearer = min_lanes(
                load_lanes(values, source - radius * stride),
                load_lanes(values, source + radius * stride),
            )
            best = min_lanes(best, add_lanes(nearer, broadcast(costs[radius])))
    store_lanes(values, target, best)
    if ids is not None:
        best_ids = broadcast(type(ids[0])(0))
        for offset in range(-radius, radius + 1):
            index = source + offset * stride
            squares = add_lanes(load_lanes(values, index), broadcast(costs[offset]))
            best_ids = max_lanes(
                best_ids, keep_where_equal(load_lanes(ids, index), squares, best)
            )
        store_lanes(ids, target, best_ids)
    return True


@separate
def search_line(
    values: Squares,
    ids: Ids | None,
    costs: Squares,
    source: int,
    target: int,
    start: int,
    length: int,
    bounds: Integers,
) -> None:
    """Transform the blocks of a contiguous line, from the one that holds pixel `start`.

    The index of a pixel's nearest source never decreases along the line. So a block
    needs only the sources from its first pixel's nearest to the next block's.
    """
    block_count = (length + LANES - 1) // LANES
    line = get_pointer(values, source)
    _find_block_bounds(line, costs, length, block_count, get_unchecked_view(bounds))
    for block in range(start // LANES, block_count):
        x = block * LANES
        first, last = bounds[block + 1], bounds[block + 2]
        best = load_lanes(values, source + x)
        for index in range(first, last + 1):
            squares = _add_costs(line[index], costs, x - index)
            best = min_lanes(best, squares)
        store_lanes(values, target + x, best)
        if ids is not None:
            best_ids = broadcast(type(ids[0])(0))
            for index in range(first, last + 1):
                squares = _add_costs(line[index], costs, x - index)
                candidates = broadcast(get_pointer(ids, source)[index])
                best_ids = max_lanes(
                    best_ids, keep_where_equal(candidates, squares, best)
                )
            store_lanes(ids, target + x, best_ids)


@fragment
def _add_costs(square: Any, costs: Squares, offset: int) -> Vector:
    return add_lanes(broadcast(square), load_lanes(costs, offset))


@fragment
def _find_block_bounds(
    line: Squares, costs: Squares, length: int, block_count: int, bounds: Integers
) -> None:
    """Set `bounds[block + 1]` to the first nearest source of each block's first pixel.

    Blocks are taken in bisection order, so each searches between two known bounds.
    """
    end = block_count + 2
    bounds[0], bounds[end] = 0, length - 1
    gap = 1
    while 2 * gap < end:
        gap *= 2
    while gap:
        for bound in range(gap, end, 2 * gap):
            first, last = bounds[bound - gap], bounds[min(bound + gap, end)]
            pixel_costs = get_pointer(costs, (1 - bound) * LANES)
            bounds[bound] = _find_nearest_source(line, pixel_costs, first, last)
        gap //= 2


@fragment
def _find_nearest_source(line: Squares, costs: Squares, first: int, last: int) -> int:
    """Return the first index up to `last` that minimises `line[index] + costs[index]`."""
    best = _sum_lanes(line, costs, first)
    for index in range(first + LANES, last + 1, LANES):
        best = min_lanes(best, _sum_lanes(line, costs, index))
    minimum = broadcast(reduce_min(best))
    for index in range(first, last + 1, LANES):
        matches = compare_at_least(minimum, _sum_lanes(line, costs, index))
        if matches:
            return min(index + count_trailing_zeros(matches), last)
    return last


@fragment
def _sum_lanes(line: Squares, costs: Squares, index: int) -> Vector:
    return add_lanes(load_lanes(line, index), load_lanes(costs, index))
