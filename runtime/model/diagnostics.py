"""The warning for a tree that has no test."""

from treewright.runtime.io.progress import log
from treewright.runtime.model.roles import has_weights
from treewright.runtime.model.tree import TreeModel


def warn_if_single_leaf(tree: TreeModel, automatic: bool = False) -> None:
    """Set `automatic` if `max_leaves` was "auto", which training replaces by a number."""
    options = tree.options
    is_requested = options.max_depth == 0 or (options.max_leaves == 1 and not automatic)
    if tree.node_count > 1 or len(tree.classes) == 1 or is_requested:
        return
    hints = ["more rows or other columns", "a lower min_cases"]
    if options.max_leaves is None and options.prune != "none":
        hints.append("prune none, or a higher confidence")
    if tree.weights[0] > 2 * len(tree.classes) * tree.counts[0].min():
        hints.append("more weight for the rare classes")
        if options.max_leaves is None:
            hints.append("max_leaves, which keeps tests that change only the risk")
    if has_weights(tree.metadata):
        hints.append("a larger scale for the weights, of which 1 counts as one case")
    log.warning(
        f"the tree is one leaf: it answers {tree.classes[tree.labels[0]]!r} for every "
        f"row, though there are {len(tree.classes)} classes. Try {'; '.join(hints)}"
    )
