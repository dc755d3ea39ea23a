"""Trees in Graphviz's DOT language."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from treewright.runtime.io.display import escape_control_characters
from treewright.runtime.model.formats import formatting
from treewright.runtime.model.tree import TreeModel


class DotNode(NamedTuple):
    label: str  # may have several lines
    parent: int | None  # the index of an earlier node
    edge_label: str  # the label of the arrow from the parent
    is_leaf: bool


def format_digraph(name: str, nodes: Iterable[DotNode]) -> str:
    lines = [
        f"digraph {_quote_label(name)} {{",
        "    rankdir=LR; nodesep=0.12; ranksep=0.3;",
        '    node [shape=box, style=rounded, height=0.3, fontname="Helvetica", fontsize=11];',
        '    edge [fontname="Helvetica", fontsize=10, color="#999999"];',
        "    edge [arrowhead=none, tailport=e, headport=w];",
    ]
    for index, dot_node in enumerate(nodes):
        fill = (
            ', style="rounded,filled", fillcolor="#eeeeee"' if dot_node.is_leaf else ""
        )
        lines.append(f"    n{index} [label={_quote_label(dot_node.label)}{fill}];")
        if dot_node.parent is not None:
            lines.append(
                f"    n{dot_node.parent} -> n{index} [label={_quote_label(dot_node.edge_label)}];"
            )
    return "\n".join([*lines, "}\n"])


def format_dot(tree: TreeModel) -> str:
    return format_digraph(tree.target.name, iter_dot_nodes(tree))


def iter_dot_nodes(tree: TreeModel) -> Iterator[DotNode]:
    path: list[int] = []
    for index, (node, depth, edge_label) in enumerate(
        formatting.walk_depth_first(tree)
    ):
        path[depth:] = [index]
        is_leaf = bool(tree.is_leaf[node])
        if is_leaf:
            error_weight = formatting.compute_error_weight(tree, node)
            support = formatting.format_support(float(tree.weights[node]), error_weight)
            label = f"{formatting.format_node_class(tree, node)}\n{support}"
        else:
            label = formatting.format_tested_column(tree, node)
        yield DotNode(label, path[-2] if depth else None, edge_label, is_leaf)


def _quote_label(text: str) -> str:
    # Graphviz reads backslash escapes and HTML entities even in a plain label.
    lines = (
        escape_control_characters(line)
        .replace("\\", "\\\\")
        .replace('"', '\\"')
        .replace("&", "&amp;")
        for line in text.split("\n")
    )
    return '"' + "\\n".join(lines) + '"'
