"""A trained tree as C4.5 prints it.

outlook = overcast: yes (4)
outlook = sunny
|   humidity <= 75: yes (2)
|   humidity > 75: no (4/1)
"""

from treewright.runtime.model.formats import formatting
from treewright.runtime.model.tree import TreeModel


def format_tree(tree: TreeModel) -> str:
    """Return a line for each branch. A leaf shows its class and (weight/errors)."""
    if tree.node_count == 1:
        return f"{_format_leaf(tree, 0)}\n"
    lines = []
    for node, depth, label in formatting.walk_depth_first(tree):
        if node:
            column_name = formatting.format_tested_column(tree, int(tree.parents[node]))
            suffix = f": {_format_leaf(tree, node)}" if tree.is_leaf[node] else ""
            lines.append(f"{'|   ' * (depth - 1)}{column_name} {label}{suffix}\n")
    return "".join(lines)


def _format_leaf(tree: TreeModel, node: int) -> str:
    weights = float(tree.weights[node]), formatting.compute_error_weight(tree, node)
    support = "/".join(map(formatting.format_weight, weights)).removesuffix("/0")
    return f"{formatting.format_node_class(tree, node)} ({support})"
