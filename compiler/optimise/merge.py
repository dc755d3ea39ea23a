"""Choosing among equally good trees so that more subtrees come out equal.

Two subtrees with the same tests can be made one if each pair of their leaves shares an
action. Large subtrees choose first, since joining them saves the most. Where tests tie
on both cost and size, a later one is kept if it leaves fewer subtrees and no more levels.
"""

import operator
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from treewright.compiler.ir.tree import Branch, Leaf, Node, merge_equal_subtrees
from treewright.compiler.optimise.bits import find_lowest_bit
from treewright.compiler.optimise.problem import Split

_MAX_GROUPS_TRIED = 128  # keeps joining linear in the tree
_SEARCH_BUDGET = 8_000  # leaves, over all the trees tried

type _Leaves = tuple[int, ...]  # the action sets of a subtree, left to right


@dataclass(eq=False, slots=True)
class TiedSubtrees:
    """A leaf's allowed actions, or a node's equally good splits, the preferred one first.

    Nodes of one `structure_id` have the same alternatives at every level, so they choose alike.
    """

    structure_id: int
    actions: int
    alternatives: list[tuple[Split, TiedSubtrees, TiedSubtrees]]


class _Shape(NamedTuple):
    """A subtree without its actions. `no` and `yes` are the ids of earlier shapes."""

    split: Split
    no: int
    yes: int


def build_merged_tree(root: TiedSubtrees) -> Node[Split, int]:
    """Return a shared tree with one action index at each leaf."""
    best, budget = _CandidateTree(root, {}), _SEARCH_BUDGET
    for structure_id, alternative_count in list(best.alternative_counts.items()):
        for alternative in range(1, alternative_count):
            budget -= len(best.leaves)
            if budget < 0 or structure_id not in best.alternative_counts:
                break
            candidate = _CandidateTree(root, best.chosen | {structure_id: alternative})
            if (
                candidate.subtree_count < best.subtree_count
                and candidate.levels <= best.levels
            ):
                best = candidate
    return best.build_tree()


class _CandidateTree:
    """The tree that takes the `chosen` alternative of each structure, subtrees merged."""

    def __init__(self, root: TiedSubtrees, chosen: dict[int, int]) -> None:
        self.chosen = chosen
        self.alternative_counts: dict[int, int] = {}  # by structure id
        self.shape_ids: dict[_Shape, int] = {}  # 0 is a leaf
        self.widths, self.heights = [1], [0]
        leaves: list[int] = []
        self.root_shape = self.intern_shape(root, leaves)
        self.leaves, self.levels = tuple(leaves), self.heights[self.root_shape]
        self.groups: dict[int, dict[_Leaves, _Leaves]] = {}
        self.subtree_count = self.group_subtrees()

    def intern_shape(self, node: TiedSubtrees, leaves: list[int]) -> int:
        if not node.alternatives:
            leaves.append(node.actions)
            return 0
        if len(node.alternatives) > 1:
            self.alternative_counts[node.structure_id] = len(node.alternatives)
        split, first, second = node.alternatives[self.chosen.get(node.structure_id, 0)]
        no, yes = self.intern_shape(first, leaves), self.intern_shape(second, leaves)
        shape_id = self.shape_ids.setdefault(_Shape(split, no, yes), len(self.widths))
        if shape_id == len(self.widths):
            self.widths.append(self.widths[no] + self.widths[yes])
            self.heights.append(1 + max(self.heights[no], self.heights[yes]))
        return shape_id

    def group_subtrees(self) -> int:
        """Group the subtrees of each shape, and return the number of groups."""
        subtrees_by_shape: list[list[_Leaves]] = [[] for _ in self.widths]
        subtrees_by_shape[self.root_shape].append(self.leaves)
        count = 0
        for (_, no, yes), shape_id in reversed(self.shape_ids.items()):
            self.groups[shape_id] = _group_subtrees(subtrees_by_shape[shape_id])
            for joined in dict.fromkeys(self.groups[shape_id].values()):
                subtrees_by_shape[no].append(joined[: self.widths[no]])
                subtrees_by_shape[yes].append(joined[self.widths[no] :])
                count += 1
        return count

    def build_tree(self) -> Node[Split, int]:
        shapes = list(self.shape_ids)

        def build(shape_id: int, leaves: _Leaves) -> Node[Split, int]:
            if shape_id == 0:
                return Leaf(find_lowest_bit(leaves[0]))
            split, no, yes = shapes[shape_id - 1]
            joined, middle = self.groups[shape_id][leaves], self.widths[no]
            return Branch(
                split, (build(no, joined[:middle]), build(yes, joined[middle:]))
            )

        return merge_equal_subtrees(build(self.root_shape, self.leaves))


def _group_subtrees(subtrees: Iterable[_Leaves]) -> dict[_Leaves, _Leaves]:
    """Map each subtree to the intersection of its group, most constrained first."""
    distinct = {leaves: leaves for leaves in subtrees}
    if len(distinct) == 1:
        return distinct
    joined: list[_Leaves] = []
    group_of = {}
    for leaves in sorted(distinct, key=_count_allowed_actions):
        has_choice = _count_allowed_actions(leaves) > len(leaves)
        for group in range(min(len(joined), _MAX_GROUPS_TRIED) if has_choice else 0):
            if all(map(operator.and_, leaves, joined[group], strict=False)):
                joined[group] = tuple(
                    map(operator.and_, leaves, joined[group], strict=False)
                )
                break
        else:
            group = len(joined)
            joined.append(leaves)
        group_of[leaves] = group
    return {leaves: joined[group] for leaves, group in group_of.items()}


def _count_allowed_actions(leaves: _Leaves) -> int:
    return sum(map(int.bit_count, leaves))
