"""What `treewright train` prints about a tree's size and errors."""

from dataclasses import replace
from typing import TYPE_CHECKING

from treewright.runtime.model.formats.formatting import compute_error_weight
from treewright.runtime.model.roles import find_weights_column
from treewright.runtime.model.tree import TreeModel
from treewright.runtime.training.metrics import Confusion, format_count, format_grid

if TYPE_CHECKING:
    from treewright.runtime.training.small.validation import SizeScores


def format_tree_size(tree: TreeModel) -> str:
    leaves = tree.is_leaf.nonzero()[0].tolist()
    error_weight = sum(compute_error_weight(tree, leaf) for leaf in leaves)
    total_weight = tree.weights[0]
    summary = f"{format_count(error_weight)} of {format_count(total_weight)} cases"
    if weighted := _describe_weights(tree):
        summary += f", {weighted}"
    return (
        f"Tree size: {tree.node_count} nodes, {tree.leaf_count} leaves, {tree.depth} levels\n"
        f"Training error: {error_weight / total_weight:.2%} ({summary})"
    )


def format_size_scores(sizes: SizeScores, is_weighted: bool, has_costs: bool) -> str:
    """Return a table of the first 16 sizes, and of later ones that lower the error."""
    measure, format_spec = ("cost", ".4f") if has_costs else ("error", ".2%")
    cells = [["leaves", measure, "standard error", "log loss", ""]]
    for index, error in enumerate(sizes.errors):
        is_listed = index < 16 or error < sizes.errors[:index].min()
        if is_listed or index + 1 in (sizes.best_leaf_count, len(sizes.errors)):
            cells.append(
                [
                    str(index + 1),
                    format(error, format_spec),
                    format(sizes.error_margins[index], format_spec),
                    f"{sizes.log_losses[index]:.3f}",
                    "<- auto" if index + 1 == sizes.best_leaf_count else "",
                ]
            )
    title = f"Cross-validated {'weighted ' * is_weighted}{measure} against size:"
    return "\n".join([title, *format_grid(cells), ""])


def format_evaluation(title: str, confusion: Confusion, tree: TreeModel) -> str:
    weighted = _describe_weights(tree)
    lines = [
        f"\n{title}: {confusion.error_rate:.2%} ({confusion.errors} of "
        f"{confusion.rows} rows{', not weighted' if weighted else ''})"
    ]
    lines += [*confusion.format_class_tables(), confusion.format_scores()]
    if confusion.parts[0].weights is not None:
        weighted_confusion = replace(confusion, weighted=True)
        lines.append(
            f"The same, {weighted}: error {weighted_confusion.error_rate:.2%}, {weighted_confusion.format_scores()}"
        )
    return "\n".join(lines)


def _describe_weights(tree: TreeModel) -> str:
    column = find_weights_column(tree.metadata)
    return "" if column is None else f"weighted by {tree.metadata[column].name!r}"
