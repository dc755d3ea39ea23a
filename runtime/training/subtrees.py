"""A tree while it is being trained: taking a subtree out, and putting subtrees in."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from treewright.runtime.jit.decorators import kernel
from treewright.runtime.model.memory import Array
from treewright.runtime.training.records import COUNT_DTYPE, LEAF, NODE_DTYPE


class GrownTree(NamedTuple):
    """A tree whose tests are on ids. Children follow their parents."""

    nodes: Array
    counts: Array  # each node owns a range: the weights of the classes that it holds

    @property
    def has_missing_values(self) -> bool:
        """Whether, as grafting last counted them, some test's cases lack its value."""
        return bool(
            (self.nodes["has_missing"] & (self.nodes["attribute"] != LEAF)).any()
        )

    def get_children(self, node: int) -> range:
        first, branches = self.nodes[["first_child", "child_count"]][node].tolist()
        return range(first, first + branches)

    def extract_subtree(self, root: int) -> GrownTree:
        """A copy of `root` and all below it, with nodes and counts in breadth-first order."""
        order = np.empty(len(self.nodes), np.intp)
        nodes = self.nodes.take(order[: _list_nodes(self.nodes, root, order)])
        branches = nodes["child_count"] * (nodes["attribute"] != LEAF)
        nodes["first_child"] = branches.cumsum() - branches + 1
        sizes = nodes["class_count"]
        starts = sizes.cumsum() - sizes
        indices = np.repeat(nodes["count_start"] - starts, sizes)
        indices += np.arange(len(indices))
        nodes["count_start"] = starts
        return GrownTree(nodes, self.counts.take(indices))

    def replace_subtrees(self, subtrees: Mapping[int, GrownTree]) -> GrownTree:
        """A copy in which each of these nodes is replaced by its subtree."""
        top, parts = self.nodes.copy(), []
        node_count, count_size = len(top), len(self.counts)
        for root, subtree in subtrees.items():
            nodes = subtree.nodes.copy()
            nodes["first_child"] += node_count - 1
            nodes["count_start"] += count_size
            # The test of the root's parent determines this weight.
            nodes["present_weight"][0] = top["present_weight"][root]
            top[root] = nodes[0]
            parts.append(nodes[1:])
            node_count, count_size = node_count + len(nodes) - 1, count_size + len(
                subtree.counts
            )
        counts = [self.counts, *(subtree.counts for subtree in subtrees.values())]
        return GrownTree(
            np.concatenate([top, *parts], dtype=NODE_DTYPE),
            np.concatenate(counts, dtype=COUNT_DTYPE),
        )


@kernel
def _list_nodes(nodes: Array, root: int, order: Array) -> int:
    order[0], size, position = root, 1, 0
    while position < size:
        node = nodes[order[position]]
        if node.attribute != LEAF:
            for child in range(node.first_child, node.first_child + node.child_count):
                order[size] = child
                size += 1
        position += 1
    return size
