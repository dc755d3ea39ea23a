"""A tree's risk, which is the probability of one class, and the tests that raise it."""

import numpy as np
from numpy.typing import NDArray

from treewright.runtime.model.classes import find_class, find_risk_class
from treewright.runtime.model.conditions import ColumnCondition, compute_path_conditions
from treewright.runtime.model.tree import TreeModel

RISK_DECIMALS = 9  # a smaller difference between two risks is rounding error


def select_risk_class(tree: TreeModel, positive: object = None) -> int | None:
    """Return the index of `positive`, else of the tree's own positive class.

    Without either, it is 1 or True, or the rarer of two classes; of more, it is None.
    """
    if positive is not None:
        return find_class(str(positive), tree.target, "positive")
    label = find_risk_class(tree.options, tree.target)
    if label is not None or len(tree.classes) != 2:
        return label
    return int(tree.counts[0][1] <= tree.counts[0][0])


def compute_node_risks(tree: TreeModel, label: int) -> NDArray[np.float64]:
    """Return each node's probability of class `label`: for a test, its leaves' mean."""
    risks = tree.sparse_distributions.take_from_rows(label)
    for node in np.flatnonzero(~tree.is_leaf)[::-1].tolist():
        children = tree.get_children(node)
        weights = tree.weights[children] if tree.weights[node] else None
        risks[node] = np.average(risks[children], weights=weights)
    return risks


def rank_reasons(tree: TreeModel, label: int) -> dict[int, list[ColumnCondition]]:
    """Return each leaf's conditions that raise the risk of `label`, the most first.

    A column's effect is the sum of the changes of risk at its tests on the path. The side
    of a test that a monotone constraint makes the safer one never raises it, even if
    the cases there are riskier for other reasons.
    """
    risks, paths = compute_node_risks(tree, label), compute_path_conditions(tree)
    safer_branches = _find_safer_branches(tree, label)
    effects: list[dict[int, float]] = [{}]
    for node, parent in enumerate(tree.parents[1:].tolist(), 1):
        column = int(tree.split_columns[parent])
        change = risks[node] - risks[parent]
        if node in safer_branches:
            change = min(change, 0)
        effect = effects[parent].get(column, 0) + change
        effects.append(effects[parent] | {column: effect})
    reasons = {}
    for leaf in np.flatnonzero(tree.is_leaf).tolist():
        rounded = {c: round(e, RISK_DECIMALS) for c, e in effects[leaf].items()}
        columns = sorted(rounded, key=rounded.__getitem__, reverse=True)
        reasons[leaf] = [paths[leaf][c] for c in columns if rounded[c] > 0]
    return reasons


def _find_safer_branches(tree: TreeModel, label: int) -> set[int]:
    """Return the nodes on the side of a monotone test with the lower risk of `label`."""
    if not tree.options.monotone:
        return set()
    from treewright.runtime.training.small.monotone import resolve_monotone

    nodes = set()
    for column, sign in resolve_monotone(tree.options, tree.metadata).items():
        is_increasing = (sign > 0) == (label == 1)  # `sign` is for class 1
        for node in np.flatnonzero(tree.split_columns == column).tolist():
            low, high = tree.get_branches(node)  # by value, for ordered categories too
            if low.operator != "is known":
                nodes.add(low.child if is_increasing else high.child)
    return nodes
