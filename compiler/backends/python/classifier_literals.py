"""A trained tree as a literal of nested dicts, with a line for each branch.

    _PLAY_TREE = {
        ("outlook", "==", "overcast"): {"yes": 4},
        ("outlook", "in", "rain", "sunny"): {
            ("humidity", "<=", 75): {"yes": 5},
            ("humidity", ">", 75): {"no": 4, "yes": 1},
        },
    }

`runtime/model/formats/embedded.py` documents and parses the format.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import libcst as cst

from treewright.compiler.backends.python import cst_builders as py
from treewright.compiler.backends.python.classifier_columns import ClassifierColumns
from treewright.compiler.backends.python.cst_builders import Statement
from treewright.compiler.backends.python.if_trees import SourceRange
from treewright.compiler.backends.python.text import (
    fits_line_length,
    format_with_black,
)
from treewright.compiler.ir.tree import Branch, Node
from treewright.runtime.model.tree import Branch as ModelBranch

MAX_NESTING_DEPTH = 8  # a deeper subtree becomes a constant of its own
_INDENT = "    "

type PlanNode = Node[int, int]


class _Fragment(cst.SimpleString):
    """Formatted lines of a literal, which the renderer copies as it does a docstring.

    Each is a statement of its own, so that the source map can locate every branch.
    """

    def _validate(self) -> None:
        """Accept any text: a fragment is not a complete expression."""


class _Entry(NamedTuple):
    key: list[str]  # the source of the test's items
    nodes: list[PlanNode]  # several only for empty leaves of one class


class TreeLiteral:
    """The assignments of a plan's tree and of its outlined subtrees.

    `format_leaf` gives the source of a leaf's value, or that of each item of its dict.
    """

    def __init__(
        self,
        root: PlanNode,
        columns: ClassifierColumns,
        format_leaf: Callable[[int], str | list[str]],
    ) -> None:
        self._root, self._columns, self._format_leaf = root, columns, format_leaf
        self.name = columns.allocate_constant("TREE").value
        self.source_range = SourceRange()
        self._pending = [(self.name, root, self.source_range)]
        # `_pending` grows during the loop, and a subtree must precede its use.
        assignments = [self._emit_assignment(*item) for item in self._pending]
        self.statements = [line for lines in reversed(assignments) for line in lines]

    def iter_branches(self) -> Iterator[tuple[tuple[int, ...], list[int]]]:
        """Yield each entry in pre-order: its indices from the root, and its node ids."""
        pending: list[tuple[tuple[int, ...], list[PlanNode]]] = [((), [self._root])]
        while pending:
            indices, nodes = pending.pop()
            if indices:
                yield indices, [
                    n.test if isinstance(n, Branch) else n.value for n in nodes
                ]
            if isinstance(nodes[0], Branch):
                entries = enumerate(self._list_entries(nodes[0]))
                pending += reversed([((*indices, i), e.nodes) for i, e in entries])

    def _emit_assignment(
        self, name: str, root: PlanNode, source_range: SourceRange
    ) -> list[Statement]:
        if isinstance(root, Branch):
            body = self._emit_branches(root, source_range, depth=1)
            any_type = self._columns.module.add_import("typing", "Any").value
            opening = _make_fragment(f"{name}: dict[{any_type}, {any_type}] = {{")
            lines = [opening, *body, _make_fragment("}")]
        else:
            value = cst.parse_expression(_join_leaf(self._format_leaf(root.value)))
            lines = [py.make_assignment(name, value)]
        source_range.first, source_range.last = lines[0], lines[-1]
        return lines

    def _emit_branches(
        self, split: Branch[int, int], parent_range: SourceRange, depth: int
    ) -> list[Statement]:
        lines: list[Statement] = []
        for key, nodes in self._list_entries(split):
            node, source_range, start = nodes[0], SourceRange(), len(lines)
            parent_range.children.update(dict.fromkeys(nodes, source_range))
            if not isinstance(node, Branch):
                value = self._format_leaf(node.value)
                lines.append(_make_fragment(_format_entry(key, value, depth)))
            elif depth < MAX_NESTING_DEPTH:
                lines.append(_make_fragment(_format_opening(key, depth)))
                lines += self._emit_branches(node, source_range, depth + 1)
                lines.append(_make_fragment(_INDENT * depth + "},"))
            else:
                name = self._columns.allocate_constant(f"SUBTREE_{node.test}").value
                self._pending.append((name, node, source_range))
                lines.append(_make_fragment(_format_entry(key, name, depth)))
            source_range.first, source_range.last = lines[start], lines[-1]
        return lines

    def _list_entries(self, split: Branch[int, int]) -> list[_Entry]:
        """Return an entry for each branch. Empty leaves of one class share a last one."""
        model, column = self._columns.model, self._columns.get_split_column(split.test)
        groups: dict[object, tuple[str, list[Any], list[PlanNode]]] = {}
        pairs = zip(model.get_branches(split.test), split.children, strict=True)
        for branch, node in sorted(pairs, key=lambda pair: self._is_empty(pair[0])):
            operator, operands = _describe_branch(branch)
            group: object = node
            if self._is_empty(branch):
                group = int(model.labels[branch.child])
            _, values, nodes = groups.setdefault(group, (operator, [], []))
            values += operands
            nodes.append(node)
        entries = []
        for operator, values, nodes in groups.values():
            symbol = "==" if operator == "in" and len(values) == 1 else operator
            items = [self._columns.parameters[column], symbol, *values]
            entries.append(_Entry(list(map(self._columns.format_value, items)), nodes))
        return entries

    def _is_empty(self, branch: ModelBranch) -> bool:
        """Return whether `branch` is a category of C4.5's that no training row took."""
        model = self._columns.model
        is_category = branch.operator == "in" and not model.is_binary
        return is_category and not model.weights[branch.child]


def _describe_branch(branch: ModelBranch) -> tuple[str, list[Any]]:
    """Return the operator and the operands of `branch`, where None means missing."""
    if branch.operand is None:
        return ("is not" if branch.operator == "is known" else "is"), [None]
    operands = list(branch.operand) if branch.operator == "in" else [branch.operand]
    return branch.operator, [*operands, None] if branch.takes_missing else operands


def _make_fragment(text: str) -> Statement:
    return py.make_expression_statement(_Fragment(text))


def _join_leaf(value: str | Sequence[str]) -> str:
    return value if isinstance(value, str) else f"{{{', '.join(value)}}}"


def _format_entry(key: Sequence[str], value: str | list[str], depth: int) -> str:
    margin, head = _INDENT * depth, f"({', '.join(key)}):"
    if fits_line_length(line := f"{margin}{head} {_join_leaf(value)},"):
        return line
    if isinstance(value, list):
        # A tree of many classes has thousands of these: too many for a run of Black each.
        items = [f"{margin}{_INDENT}{item}," for item in value]
        lines = [f"{margin}{head} {{", *items, f"{margin}}},"]
        if all(map(fits_line_length, lines)):
            return "\n".join(lines)
    return "\n".join(_wrap_entry(line.strip(), depth))


def _format_opening(key: Sequence[str], depth: int) -> str:
    """Return the lines from `key` up to the opening brace of its subtree."""
    opening = f"({', '.join(key)}): {{"
    if fits_line_length(line := _INDENT * depth + opening):
        return line
    return "\n".join(_wrap_entry(opening + "0: 0,},", depth)[:-2])


def _wrap_entry(entry: str, depth: int) -> list[str]:
    """Return the lines into which Black wraps a dict's `entry`, `depth` levels in."""
    lines = format_with_black(f"_ = {{{entry}}}", depth - 1).split("\n")
    return [_INDENT * (depth - 1) + line for line in lines[1:-1]]
