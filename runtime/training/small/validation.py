"""Cross-validating every size of a growth path, and choosing one."""

from typing import NamedTuple

import numpy as np

from treewright.runtime.io.progress import log_progress
from treewright.runtime.model.classes import build_cost_matrix, select_min_cost_classes
from treewright.runtime.model.memory import Array
from treewright.runtime.model.options import Options, resolve_objective
from treewright.runtime.training.small.binning import BinnedTable, OrderedFeature
from treewright.runtime.training.small.leaves import smooth_counts
from treewright.runtime.training.small.nodes import Split
from treewright.runtime.training.small.objectives import (
    compute_class_weights,
    compute_costs,
    compute_log_losses,
)
from treewright.runtime.training.small.path import CandidateTree, grow_path
from treewright.runtime.training.small.shuffling import shuffle_by_content

MAX_AUTO_LEAVES = 64
FOLD_COUNT = 5
_LOG_LOSS_TOLERANCE = 0.002  # as a fraction of the best size's gain over one leaf


class SizeScores(NamedTuple):
    """Cross-validated scores of trees with at most 1, 2, 3 and more leaves."""

    errors: Array  # the mean cost of a case: without costs, the error rate
    error_margins: Array  # one standard error
    log_losses: Array  # with costs, each class is weighted by its cost
    best_leaf_count: int


def cross_validate_path(
    table: BinnedTable, options: Options, workers: int, seed: int
) -> SizeScores:
    """Score every size up to `options.max_leaves`, with one growth path for each fold."""
    max_leaves = MAX_AUTO_LEAVES if options.max_leaves == "auto" else options.max_leaves
    assert isinstance(max_leaves, int)
    rows = shuffle_by_content(table, seed)
    fold_count = min(FOLD_COUNT, len(rows)) if len(rows) > 1 else 0
    sums = np.zeros((max_leaves, 3))
    for fold in range(fold_count):
        log_progress(f"trying every size on fold {fold + 1} of {fold_count}")
        held_out = slice(fold, None, FOLD_COUNT)
        path = grow_path(table, options, max_leaves, workers, np.delete(rows, held_out))
        losses = _score_path(table, options, path, np.sort(rows[held_out]))
        sums += losses.take(np.arange(max_leaves), axis=0, mode="clip")
    total_weight = table.data.weights.sum() / table.data.unit_weight
    errors, squared_errors, log_losses = sums.T / total_weight
    variances = (squared_errors - errors**2).clip(0)
    margins = np.sqrt(variances / min(total_weight, len(rows)))
    best_index = 0
    if resolve_objective(options, len(table.target.values)) == "error":
        best_index = (errors <= errors.min() + margins[errors.argmin()]).argmax()
    if not best_index:  # also where one leaf has few errors, as with a rare class
        tolerance = _LOG_LOSS_TOLERANCE * (log_losses[0] - log_losses.min())
        best_index = (log_losses <= log_losses.min() + tolerance).argmax()
    return SizeScores(errors, margins, log_losses, int(best_index) + 1)


def _score_path(
    table: BinnedTable, options: Options, path: list[CandidateTree], rows: Array
) -> Array:
    """Return each tree's sums of cost, squared cost and log loss over held-out `rows`."""
    binned = table.data
    index_by_node, node_rows, parents = {path[0].root: 0}, [rows], [0]
    for tree in path:
        for node, split in tree.splits.items():  # a parent precedes its children
            if split.children[0] not in index_by_node:
                parent = index_by_node[node]
                sides = _find_sides(table, split, node_rows[parent])
                for child, side in zip(split.children, (~sides, sides), strict=True):
                    index_by_node[child] = len(parents)
                    node_rows.append(node_rows[parent].compress(side))
                    parents.append(parent)
    counts = np.array(
        [
            np.bincount(
                binned.labels.take(part), binned.weights.take(part), binned.class_count
            )
            for part in node_rows
        ]
    )
    counts = counts / binned.unit_weight
    training_counts = (
        np.array([node.counts for node in index_by_node]) / binned.unit_weight
    )
    probabilities = smooth_counts(training_counts, np.array(parents), options)[0]
    # One class for each label. They differ only where rare classes share a label.
    classes = np.unique(table.label_by_class, return_index=True)[1]
    costs = build_cost_matrix(options, table.target)
    costs = (
        1 - np.eye(len(classes)) if costs is None else costs[np.ix_(classes, classes)]
    )
    labels = select_min_cost_classes(probabilities, costs)
    class_weights = compute_class_weights(table, options)[classes]
    probabilities *= class_weights
    probabilities /= probabilities.sum(axis=1, keepdims=True)
    losses = np.column_stack(
        [
            compute_costs(counts, labels, costs),
            compute_costs(counts, labels, costs**2),
            compute_log_losses(counts * class_weights, probabilities),
        ]
    )
    return np.array(
        [
            losses[[index_by_node[leaf] for leaf in tree.leaves]].sum(axis=0)
            for tree in path
        ]
    )


def _find_sides(table: BinnedTable, split: Split, rows: Array) -> Array:
    """Return whether each of `rows` goes right."""
    feature = table.features[split.feature]
    if split.gap is None:
        bins = table.data.by_feature[split.feature].take(rows)
        return np.asarray(split.sides.take(bins))
    assert isinstance(feature, OrderedFeature)
    (low, high), keys = split.gap, feature.source.keys.take(rows)
    midpoint = low / 2 + high / 2
    threshold = midpoint if midpoint < high else low
    return np.asarray(~(keys <= threshold) if split.missing_side else keys > threshold)
