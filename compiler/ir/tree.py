"""The decision tree type of tables, masks and trained models.

It is generic in its tests and leaf values. Nodes compare by identity, and equal
subtrees may be one shared object, so a tree with a million paths can be a small graph.
Traversals visit a shared node once and are iterative, as trained trees can be deep.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import ClassVar


@dataclass(frozen=True, eq=False, slots=True)
class Leaf[Value]:
    value: Value
    children: ClassVar[tuple[()]] = ()


@dataclass(frozen=True, eq=False, slots=True)
class Branch[Test, Value]:
    """A test, whose outcome indexes `children`. For a boolean test, 0 is false."""

    test: Test
    children: tuple[Node[Test, Value], ...]


type Node[Test, Value] = Branch[Test, Value] | Leaf[Value]


@dataclass(frozen=True)
class TreeSize:
    tests: int
    leaves: int
    levels: int  # tests on the longest path
    shared_tests: int  # tests left once equal subtrees are merged


def sort_topologically[Vertex](
    roots: Sequence[Vertex], get_successors: Callable[[Vertex], Sequence[Vertex]]
) -> list[Vertex]:
    """Return the vertices reachable from `roots`, each after all of its successors."""
    ordered: dict[Vertex, None] = {}
    pending = [(root, False) for root in reversed(roots)]
    while pending:
        vertex, expanded = pending.pop()
        if vertex in ordered:
            continue
        if expanded or not (successors := get_successors(vertex)):
            ordered[vertex] = None
        else:
            pending.append((vertex, True))
            pending += [(successor, False) for successor in successors[::-1]]
    return list(ordered)


def list_post_order[Test, Value](
    root: Node[Test, Value],
) -> list[Node[Test, Value]]:
    return sort_topologically([root], attrgetter("children"))


def fold[Test, Value, Result](
    root: Node[Test, Value],
    convert_leaf: Callable[[Value], Result],
    combine: Callable[[Test, Sequence[Result]], Result],
) -> Result:
    """Reduce the tree bottom-up: `combine` takes a test and its children's results."""
    folded: dict[Node[Test, Value], Result] = {}
    for node in list_post_order(root):
        if isinstance(node, Leaf):
            folded[node] = convert_leaf(node.value)
        else:
            folded[node] = combine(
                node.test, [folded[child] for child in node.children]
            )
    return folded[root]


def map_tests[Test, Value, NewTest](
    root: Node[Test, Value], convert_test: Callable[[Test], NewTest]
) -> Node[NewTest, Value]:
    """Return the tree with `convert_test` applied to each test."""
    make_leaf: Callable[[Value], Node[NewTest, Value]] = Leaf
    return fold(
        root,
        make_leaf,
        lambda test, children: Branch(convert_test(test), tuple(children)),
    )


def merge_equal_subtrees[Test, Value](
    root: Node[Test, Value],
) -> Node[Test, Value]:
    """Return the tree with equal subtrees shared as one object."""
    leaves: dict[Value, Node[Test, Value]] = {}
    branches_by_key: dict[Hashable, Node[Test, Value]] = {}

    def intern_leaf(value: Value) -> Node[Test, Value]:
        return leaves.setdefault(value, Leaf(value))

    def intern_branch(
        test: Test, children: Sequence[Node[Test, Value]]
    ) -> Node[Test, Value]:
        return branches_by_key.setdefault(
            (test, *children), Branch(test, tuple(children))
        )

    return fold(root, intern_leaf, intern_branch)


def expand_shared_subtrees[Test, Value](
    root: Node[Test, Value],
) -> Node[Test, Value]:
    """Return a copy with no shared nodes. It recurses, so `root` must be shallow."""
    if isinstance(root, Leaf):
        return Leaf(root.value)
    return Branch(root.test, tuple(map(expand_shared_subtrees, root.children)))


def measure_tree[Test, Value](
    root: Node[Test, Value],
) -> TreeSize:
    """Return the size of the expanded tree, and its test count with sharing."""
    nodes = list_post_order(merge_equal_subtrees(root))
    sizes: dict[Node[Test, Value], tuple[int, int, int]] = {}
    for node in nodes:
        sizes[node] = 0, 1, 0
        if node.children:
            tests, leaves, levels = zip(
                *map(sizes.__getitem__, node.children), strict=True
            )
            sizes[node] = 1 + sum(tests), sum(leaves), 1 + max(levels)
    return TreeSize(*sizes[nodes[-1]], sum(isinstance(node, Branch) for node in nodes))


def find_leaf_value[Test, Value](
    root: Node[Test, Value], get_child_index: Callable[[Test], int]
) -> Value:
    """Return the value of the leaf that `get_child_index` leads to from `root`."""
    node = root
    while isinstance(node, Branch):
        node = node.children[get_child_index(node.test)]
    return node.value
