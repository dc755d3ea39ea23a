"""The branches of a skeleton's graph: paths whose inner nodes have exactly two edges."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from treewright.runtime.image.array_types import Floats, Integers
from treewright.runtime.image.skeletons.graphs import (
    MIN_JUNCTION_DEGREE,
    Degrees,
    Graph,
)
from treewright.runtime.jit.decorators import large_kernel
from treewright.runtime.jit.instructions import get_pointer, get_unchecked_view

# A branch's kind is its number of ends at a junction, unless it is a cycle.
END_TO_JUNCTION = 1
CYCLE = 3

_VISITED = -1


class Paths(NamedTuple):
    """Branch i has the nodes `nodes[offsets[i] : offsets[i + 1]]`, with both its ends."""

    nodes: Integers
    offsets: Integers
    lengths: Floats
    ends: Integers  # a row for each branch: its first and last node
    kinds: Integers

    def compute_means(self, node_values: NDArray[np.generic]) -> Floats:
        path_values = node_values.take(self.nodes)
        sums = np.add.reduceat(path_values, self.offsets[:-1], dtype=np.float64)
        means: Floats = sums / (self.offsets[1:] - self.offsets[:-1])
        return means


def trace_branches(graph: Graph) -> Paths:
    """Return the branches in order of their first node, and isolated cycles last."""
    edge_count = len(graph.edges)
    slot_offsets = np.empty(len(graph.degrees) + 1, np.int64)
    slots = np.empty(2 * edge_count, np.int64)
    _build_adjacency(graph.degrees, graph.edges, slot_offsets, slots)
    paths = Paths(
        nodes=np.empty(2 * edge_count, np.int64),
        offsets=np.empty(edge_count + 1, np.int64),
        lengths=np.empty(edge_count),
        ends=np.empty((edge_count, 2), np.int64),
        kinds=np.empty(edge_count, np.int64),
    )
    count = _walk_paths(graph.degrees, graph.step_lengths, slot_offsets, slots, *paths)
    return Paths(
        paths.nodes[: paths.offsets[count]],
        paths.offsets[: count + 1],
        paths.lengths[:count].copy(),
        paths.ends[:count].copy(),
        paths.kinds[:count].copy(),
    )


def find_spur_nodes(graph: Graph, min_length: float) -> Integers:
    """Return the nodes of end-to-junction branches below `min_length`, less junctions."""
    paths = trace_branches(graph)
    is_spur = (paths.kinds == END_TO_JUNCTION) & (paths.lengths < min_length)
    nodes = paths.nodes[is_spur.repeat(np.diff(paths.offsets))]
    spur_nodes: Integers = nodes[graph.degrees[nodes] < MIN_JUNCTION_DEGREE]
    return spur_nodes


@large_kernel
def _build_adjacency(
    degrees: Degrees, edges: Integers, slot_offsets: Integers, slots: Integers
) -> None:
    """From `slot_offsets[node]`, store `16 * neighbour + direction` in ascending order."""
    offset_view, slot_view = get_unchecked_view(slot_offsets), get_unchecked_view(slots)
    slot_count = 0
    for node in range(len(degrees)):
        slot_count += get_unchecked_view(degrees)[node]
        offset_view[node] = slot_count
    offset_view[len(degrees)] = slot_count
    for index in range(len(edges) - 1, -1, -1):
        edge = get_pointer(edges, 3 * index)
        for side in range(2):
            offset_view[edge[side]] -= 1
            slot_view[offset_view[edge[side]]] = 16 * edge[1 - side] + edge[2]


@large_kernel
def _walk_paths(
    degrees: Degrees,
    step_lengths: Floats,
    slot_offsets: Integers,
    slots: Integers,
    nodes: Integers,
    offsets: Integers,
    lengths: Floats,
    ends: Integers,
    kinds: Integers,
) -> int:
    """Fill the arrays of a `Paths`, and return the number of branches."""
    degree_view, node_view = get_unchecked_view(degrees), get_unchecked_view(nodes)
    offset_view, slot_view = get_unchecked_view(slot_offsets), get_unchecked_view(slots)
    count = node_count = offsets[0] = 0
    for starts_cycles in range(2):
        for start in range(len(degrees)):
            if (degree_view[start] == 2) != starts_cycles:
                continue
            for first_slot in range(offset_view[start], offset_view[start + 1]):
                if slot_view[first_slot] == _VISITED:
                    continue
                node, slot, length = start, first_slot, 0.0
                node_view[node_count] = node
                node_count += 1
                while True:
                    previous, node = node, slot_view[slot] >> 4
                    length += get_unchecked_view(step_lengths)[slot_view[slot] & 15]
                    slot_view[slot] = _VISITED
                    node_view[node_count] = node
                    node_count += 1
                    first = slot = offset_view[node]
                    while slot_view[slot] >> 4 != previous:
                        slot += 1
                    slot_view[slot] = _VISITED
                    if degree_view[node] != 2 or node == start:
                        break
                    slot = 2 * first + 1 - slot  # the node's other edge
                junction_count = (degree_view[start] > 1) + (degree_view[node] > 1)
                kinds[count] = CYCLE if node == start else junction_count
                ends[count, 0], ends[count, 1] = start, node
                lengths[count] = length
                count += 1
                offsets[count] = node_count
    return count
