"""Sets of cases as reduced ordered binary decision diagrams (Bryant's method).

They stand in for truth tables where there are too many cases to have a bit each. A diagram
is a tree whose equal parts are one object, and that tests the last input first.
"""

import operator
from collections.abc import Callable
from dataclasses import dataclass

from treewright.compiler.ir.tree import Branch, Leaf, Node

BinaryOperator = Callable[[int, int], int]

MAX_BDD_STEPS = 1_000_000

_LEAVES: tuple[Node[int, int], ...] = Leaf(0), Leaf(1)


class BddStepLimitError(Exception):
    """More than MAX_BDD_STEPS were needed. Steps are counted, so this is reproducible."""


class BddManager:
    """Builds the diagrams over `input_count` inputs, and caches every operation."""

    def __init__(self, input_count: int) -> None:
        self.unique_table: dict[object, Node[int, int]] = {}
        self.operation_cache: dict[object, Node[int, int]] = {}
        self.empty_set, self.full_set = (Bdd(self, leaf) for leaf in _LEAVES)
        self.columns = [
            Bdd(self, self._make_node(i, *_LEAVES)) for i in range(input_count)
        ]

    def apply_operator(
        self, operation: BinaryOperator, left: Node[int, int], right: Node[int, int]
    ) -> Node[int, int]:
        """Return `operation`, which is `&`, `|` or `^`, applied to two diagrams."""
        if isinstance(right, Leaf):
            left, right = right, left
        if isinstance(left, Leaf):
            no, yes = operation(left.value, 0), operation(left.value, 1)
            if isinstance(right, Leaf):
                return _LEAVES[yes if right.value else no]
            if no <= yes:
                return right if no < yes else _LEAVES[no]
        if (result := self.operation_cache.get((operation, left, right))) is None:
            if len(self.operation_cache) >= MAX_BDD_STEPS:
                raise BddStepLimitError
            top = max(n.test for n in (left, right) if isinstance(n, Branch))
            (a, b), (c, d) = _get_cofactors(left, top), _get_cofactors(right, top)
            result = self._make_node(
                top,
                self.apply_operator(operation, a, c),
                self.apply_operator(operation, b, d),
            )
            self.operation_cache[operation, left, right] = result
        return result

    def _make_node(
        self, index: int, no: Node[int, int], yes: Node[int, int]
    ) -> Node[int, int]:
        if no is yes:
            return no
        if (index, no, yes) not in self.unique_table:
            self.unique_table[index, no, yes] = Branch(index, (no, yes))
        return self.unique_table[index, no, yes]


def _get_cofactors(node: Node[int, int], index: int) -> tuple[Node[int, int], ...]:
    if isinstance(node, Branch) and node.test == index:
        return node.children
    return node, node


@dataclass(frozen=True)
class Bdd:
    """The cases that `tree` takes to 1. It has the operators of a truth table."""

    manager: BddManager
    tree: Node[int, int]

    def __and__(self, other: Bdd) -> Bdd:
        return self._apply(operator.and_, other)

    def __or__(self, other: Bdd) -> Bdd:
        return self._apply(operator.or_, other)

    def __xor__(self, other: Bdd) -> Bdd:
        return self._apply(operator.xor, other)

    def __bool__(self) -> bool:
        return self.tree is not _LEAVES[0]

    def find_first_assignment(self) -> int:
        """Return the lowest satisfying assignment: bit i is the value of input i."""
        case, node = 0, self.tree
        while isinstance(node, Branch):
            holds = node.children[0] is _LEAVES[0]
            case |= holds << node.test
            node = node.children[holds]
        return case

    def _apply(self, operation: BinaryOperator, other: Bdd) -> Bdd:
        return Bdd(
            self.manager, self.manager.apply_operator(operation, self.tree, other.tree)
        )
