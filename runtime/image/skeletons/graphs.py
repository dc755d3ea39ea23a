"""The graph of a skeleton: a node for each pixel, and an edge between neighbours.

Where strokes meet, several adjacent pixels have three neighbours or more, and form
cycles that are artefacts of the grid. Of the edges among such pixels, only a minimum
spanning forest is kept.

Nodes are numbered in raster order. A direction is an index into `STEPS`.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from treewright.runtime.image.array_types import Floats, Integers
from treewright.runtime.image.connectivities import list_neighbour_steps
from treewright.runtime.image.labeling.union_find import find_root, union
from treewright.runtime.image.outputs import collect_rows
from treewright.runtime.image.raster_indices import to_volume_shape, unravel_index
from treewright.runtime.jit.decorators import large_kernel, separate
from treewright.runtime.jit.instructions import (
    get_pointer,
    get_unchecked_view,
    stack_array,
)

# The steps to the neighbours that follow a pixel in raster order.
STEPS = np.array([step for step in list_neighbour_steps(3) if step > (0, 0, 0)])
MIN_JUNCTION_DEGREE = 3

_REMOVED = -1  # the direction of an edge that is not in the graph

type Degrees = NDArray[np.uint8]


class Graph(NamedTuple):
    degrees: Degrees
    edges: Integers  # a row for each edge: its two nodes and its direction
    step_lengths: Floats  # by direction


def build_graph(pixels: Integers, shape: tuple[int, ...], sizes: Floats) -> Graph:
    """Build the graph of `pixels`, ascending raster indices into an image of `shape`."""
    step_lengths = np.sqrt(STEPS[:, -len(shape) :] ** 2 @ sizes**2)
    degrees = np.empty(len(pixels), np.uint8)

    def list_edges(edges: Integers) -> int:
        degrees.fill(0)
        return _list_edges(pixels, to_volume_shape(shape), degrees, edges)

    (edges,) = collect_rows(list_edges, len(pixels) * 3 // 2, (np.int64, 3))
    buffers = np.arange(len(pixels)), np.empty(len(edges), np.int64)
    edge_count = _remove_junction_cycles(degrees, edges, step_lengths, *buffers)
    return Graph(degrees, edges[:edge_count], step_lengths)


@large_kernel
def _list_edges(
    pixels: Integers, shape: tuple[int, ...], degrees: Degrees, edges: Integers
) -> int:
    """Store as many edges as fit, ordered by their nodes; return the number of all.

    A pixel's later neighbours lie in five rows, and each row has a cursor into `pixels`.
    """
    depth, height, width = shape
    pixel_view, degree_view = get_unchecked_view(pixels), get_unchecked_view(degrees)
    node_count = len(pixels)
    cursors = stack_array(5)
    for row in range(5):
        cursors[row] = 0
    edge_count = 0
    for node in range(node_count):
        pixel = pixel_view[node]
        z, y, x = unravel_index(pixel, height, width)
        for row in range(5 if z < depth - 1 else 2):
            step_z = int(row >= 2)
            step_y = row - 3 * step_z
            if not 0 <= y + step_y < height:
                continue
            center = pixel + (step_z * height + step_y) * width
            first, last = center - (x > 0), center + (x < width - 1)
            other = max(cursors[row], node + 1)
            while other < node_count and pixel_view[other] < first:
                other += 1
            cursors[row] = other
            while other < node_count and pixel_view[other] <= last:
                if edge_count < len(edges):
                    edge = get_pointer(edges, 3 * edge_count)
                    edge[0], edge[1] = node, other
                    edge[2] = 3 * row + pixel_view[other] - center - 1
                degree_view[node] += 1
                degree_view[other] += 1
                edge_count += 1
                other += 1
    return edge_count


@large_kernel
def _remove_junction_cycles(
    degrees: Degrees,
    edges: Integers,
    step_lengths: Floats,
    parents: Integers,
    junction_edges: Integers,
) -> int:
    """Apply Kruskal's algorithm to the edges between junction pixels.

    Move the edges that remain to the start of `edges`, and return their number.
    """
    degree_view, candidates = get_unchecked_view(degrees), get_unchecked_view(
        junction_edges
    )
    candidate_count = 0
    for index in range(len(edges)):
        edge = get_pointer(edges, 3 * index)
        candidates[candidate_count] = index
        degree = min(degree_view[edge[0]], degree_view[edge[1]])
        candidate_count += degree >= MIN_JUNCTION_DEGREE
    length = 0.0
    while candidate_count:  # a pass for each distinct length, shortest first
        length = _find_next_length(step_lengths, length)
        longer_count = 0
        for index in range(candidate_count):
            edge = get_pointer(edges, 3 * candidates[index])
            if step_lengths[edge[2]] > length:
                candidates[longer_count] = candidates[index]
                longer_count += 1
            elif find_root(parents, edge[0]) != find_root(parents, edge[1]):
                union(parents, edge[0], edge[1])
            else:
                degree_view[edge[0]] -= 1
                degree_view[edge[1]] -= 1
                edge[2] = _REMOVED
        candidate_count = longer_count
    edge_count = 0
    for index in range(len(edges)):
        edge, target = get_pointer(edges, 3 * index), get_pointer(edges, 3 * edge_count)
        target[0], target[1], target[2] = edge[0], edge[1], edge[2]
        edge_count += edge[2] != _REMOVED
    return edge_count


@separate
def _find_next_length(step_lengths: Floats, length: float) -> float:
    """Return the least of `step_lengths` that exceeds `length`, or else infinity."""
    next_length = np.inf
    for step_length in step_lengths:
        if step_length > length:
            next_length = min(next_length, step_length)
    return next_length
