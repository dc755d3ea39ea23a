"""The area and the Feret diameter of each object's convex image.

As in scikit-image, the hull is that of the midpoints of the pixels' sides. The convex
image has the pixels whose centres lie in or on it, and its diameter is again measured
between midpoints of sides.
"""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from treewright.runtime.errors import ImageError
from treewright.runtime.image.array_types import Floats, Integers
from treewright.runtime.image.labeling.measuring import HIGH, LOW, Accumulators
from treewright.runtime.image.regions.runs import (
    GroupedRuns,
    get_run_coordinates,
    map_objects,
)
from treewright.runtime.jit.decorators import inline, kernel, routine
from treewright.runtime.jit.instructions import get_pointer
from treewright.runtime.jit.threads import map_threaded

_FACE_CENTERS = np.vstack([np.eye(3), -np.eye(3)]) / 2
_TOLERANCE = 1e-9
_MAX_UNFILTERED_POINTS = 512  # more are first reduced to the vertices of their hull


class Hulls(NamedTuple):
    pixel_counts: Integers
    diameters: Floats  # zeros, unless a spacing is given


def measure_polygons(
    runs: GroupedRuns, accumulators: Accumulators, spacing: Floats | None, workers: int
) -> Hulls:
    hulls = Hulls(np.empty(len(accumulators), np.int64), np.zeros(len(accumulators)))
    height = int((accumulators[:, HIGH + 1] - accumulators[:, LOW + 1]).max(initial=0))
    sizes = np.empty(0) if spacing is None else np.append(0, spacing)

    def measure_objects(
        coordinates: Integers, offsets: Integers, first: int, stop: int
    ) -> None:
        rows, chain, ends = np.empty((3, 3 * height, 3), np.int64)
        _measure_polygons(
            coordinates, offsets, first, stop, sizes, rows, chain, ends, *hulls
        )

    map_objects(measure_objects, runs, workers)
    return hulls


def measure_polyhedra(
    runs: GroupedRuns, accumulators: Accumulators, spacing: Floats | None, workers: int
) -> Hulls:
    try:
        from scipy.spatial import ConvexHull, QhullError
    except ImportError as error:
        raise ImageError(
            "convex hulls in 3D need an extra: pip install 'treewright[hulls]'"
        ) from error
    hulls = Hulls(np.empty(len(accumulators), np.int64), np.zeros(len(accumulators)))

    def select_vertices(points: Integers) -> Integers:
        with suppress(QhullError):  # a planar object keeps all its points
            points = points[ConvexHull(points).vertices]
        return points

    def measure_object(index: int) -> None:
        object_runs = runs.coordinates[runs.offsets[index] : runs.offsets[index + 1]]
        low, high = accumulators[index, LOW:].astype(np.int64).reshape(2, 3)
        points = np.vstack([object_runs[:, :3], object_runs[:, [0, 1, 3]] - [0, 0, 1]])
        vertices = select_vertices(points - low)
        facets = ConvexHull(
            (vertices[:, None] + _FACE_CENTERS).reshape(-1, 3)
        ).equations
        depth, height, width = (high - low).tolist()
        ends = np.empty((2 * depth * height, 3), np.int64)
        ends = ends[: _list_row_ends(facets, depth, height, width, ends)]
        hulls.pixel_counts[index] = (ends[1::2, 2] - ends[::2, 2] + 1).sum()
        if spacing is not None:
            if len(ends) > _MAX_UNFILTERED_POINTS:
                ends = select_vertices(ends)
            hulls.diameters[index] = _find_diameter(ends, len(ends), spacing)

    map_threaded(measure_object, range(len(accumulators)), workers)
    return hulls


@kernel
def _measure_polygons(
    coordinates: Integers,
    offsets: Integers,
    first_object: int,
    stop_object: int,
    spacing: Floats,
    rows: Integers,
    chain: Integers,
    ends: Integers,
    pixel_counts: Integers,
    diameters: Floats,
) -> None:
    """`rows`, `chain` and `ends` are scratch; `spacing` is empty for no diameters."""
    for object_index in range(first_object, stop_object):
        # Collect the object's rows as (y, first x, minus last x).
        row_count = 0
        for run in range(offsets[object_index], offsets[object_index + 1]):
            _, y, start, stop = get_run_coordinates(coordinates, run)
            if row_count == 0 or rows[row_count - 1, 0] != y:
                rows[row_count, 0], rows[row_count, 1] = y, start
                row_count += 1
            rows[row_count - 1, 2] = 1 - stop
        for side in range(2):
            _list_side_columns(rows, row_count, side, chain, ends)
        pixel_count = end_count = 0
        for row in range(rows[row_count - 1, 0] - rows[0, 0] + 1):
            first, last = ends[2 * row, 2], -ends[2 * row + 1, 2]
            if first <= last:
                pixel_count += last - first + 1
                end_count = _append_row_ends(ends, end_count, 0, row, first, last)
        pixel_counts[object_index] = pixel_count
        if len(spacing):
            diameters[object_index] = _find_diameter(ends, end_count, spacing)


@routine
def _list_side_columns(
    rows: Integers, row_count: int, side: int, chain: Integers, ends: Integers
) -> None:
    """Store the first column inside the hull for its row i in `ends[2 * i + side, 2]`.

    The side is found by Andrew's monotone chain, in units of half a pixel.
    """
    chain_length = 0
    for row in range(row_count):
        for half_offset in range(-1, 2):
            y = 2 * (rows[row, 0] - rows[0, 0]) + half_offset
            x = 2 * rows[row, 1 + side] - (half_offset == 0)
            if chain_length and chain[chain_length - 1, 0] == y:
                chain_length -= 1
                x = min(x, chain[chain_length, 1])
            while chain_length > 1:
                y0, x0 = chain[chain_length - 2, 0], chain[chain_length - 2, 1]
                y1, x1 = chain[chain_length - 1, 0], chain[chain_length - 1, 1]
                if (x1 - x0) * (y - y0) < (x - x0) * (y1 - y0):
                    break
                chain_length -= 1
            chain[chain_length, 0], chain[chain_length, 1] = y, x
            chain_length += 1
    for segment in range(chain_length - 1):
        y0, x0 = chain[segment, 0], chain[segment, 1]
        dy, dx = chain[segment + 1, 0] - y0, chain[segment + 1, 1] - x0
        for y in range(y0 + (y0 & 1), y0 + dy, 2):
            ends[y + side, 2] = -(-(x0 * dy + dx * (y - y0)) // (2 * dy))


@inline
def _append_row_ends(
    ends: Integers, count: int, z: int, y: int, first: int, last: int
) -> int:
    points = get_pointer(ends, 3 * count)
    points[0], points[1], points[2] = z, y, first
    points[3], points[4], points[5] = z, y, last
    return count + 2


@kernel
def _find_diameter(pixels: Integers, count: int, spacing: Floats) -> float:
    """Return the largest distance between the side midpoints of `pixels[:count]`.

    They are in any order. A pixel is skipped if no corner of the bounding box is farther
    from it than the best pair so far.
    """
    low = high = pixels[0, 0], pixels[0, 1], pixels[0, 2]
    for index in range(count):
        pixel = get_pointer(pixels, 3 * index)
        low = min(low[0], pixel[0]), min(low[1], pixel[1]), min(low[2], pixel[2])
        high = max(high[0], pixel[0]), max(high[1], pixel[1]), max(high[2], pixel[2])
    sizes = spacing[0], spacing[1], spacing[2]
    best = 0.0
    for index in range(count):
        pixel = get_pointer(pixels, 3 * index)
        z, y, x = pixel[0], pixel[1], pixel[2]
        dz, dy = max(z - low[0], high[0] - z), max(y - low[1], high[1] - y)
        if _compute_squared_span(dz, dy, max(x - low[2], high[2] - x), sizes) > best:
            for other_index in range(index, count):
                other = get_pointer(pixels, 3 * other_index)
                span = _compute_squared_span(
                    abs(other[0] - z), abs(other[1] - y), abs(other[2] - x), sizes
                )
                best = max(best, span)
    return float(np.sqrt(best))


@inline
def _compute_squared_span(
    dz: int, dy: int, dx: int, sizes: tuple[float, float, float]
) -> float:
    """Return the squared distance between the farthest side midpoints of two pixels.

    Those are opposite sides, which add a pixel to the distance along one axis.
    """
    depth, height, width = sizes
    z, y, x = dz * depth, dy * height, dx * width
    gain = max(
        (2 * z + depth) * depth, (2 * y + height) * height, (2 * x + width) * width
    )
    return z * z + y * y + x * x + gain


@kernel
def _list_row_ends(
    facets: Floats, depth: int, height: int, width: int, ends: Integers
) -> int:
    """Store the first and last voxel of each row in the polyhedron; return how many."""
    count = 0
    for z in range(depth):
        for y in range(height):
            min_x = 0.0
            max_x = width - 1.0
            for facet in range(len(facets)):
                slack = (
                    _TOLERANCE
                    - facets[facet, 0] * z
                    - facets[facet, 1] * y
                    - facets[facet, 3]
                )
                if facets[facet, 2] > 0:
                    max_x = min(max_x, slack / facets[facet, 2])
                elif facets[facet, 2] < 0:
                    min_x = max(min_x, slack / facets[facet, 2])
                elif slack < 0:
                    max_x = -1.0
            if np.ceil(min_x) <= np.floor(max_x):
                first, last = int(np.ceil(min_x)), int(np.floor(max_x))
                count = _append_row_ends(ends, count, z, y, first, last)
    return count
