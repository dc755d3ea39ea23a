"""Estimating a trained tree's leaves again from new rows, with its tests unchanged."""

import math
from dataclasses import replace

import numpy as np

from treewright.runtime.errors import DataError
from treewright.runtime.io.progress import log
from treewright.runtime.io.tabular.names import format_value_list
from treewright.runtime.io.tabular.table import Table
from treewright.runtime.model.memory import Array
from treewright.runtime.model.rounding import round_counts
from treewright.runtime.model.scoring import Scorer
from treewright.runtime.model.sparse import SparseRows
from treewright.runtime.model.tree import LEAF, TreeModel
from treewright.runtime.training.encoding import (
    get_weights,
    take_rows,
    validate_weight_scale,
)
from treewright.runtime.training.evaluation import get_actual_classes
from treewright.runtime.training.small.leaves import fit_leaves

_MAX_RETAINED_WEIGHT = 0.1  # of all the C4.5 leaves that no new row reaches


def refit_tree(tree: TreeModel, table: Table) -> TreeModel:
    """Return `tree` with the counts, probabilities and classes that `table` gives.

    A leaf that no row reaches keeps its probabilities, and is named in a warning.
    """
    validate_weight_scale(get_weights(table))
    _validate_classes(tree, table)
    counts = _count_leaf_classes(tree, table)
    is_empty = tree.is_leaf & ~counts.any(axis=1)
    if tree.probabilities is None:
        is_empty &= tree.weights > 0  # C4.5 has leaves that never had a row
    if is_empty.any():
        log.warning(
            f"{is_empty.sum()} of {tree.leaf_count} leaves get no row, and keep their "
            f"earlier estimates: {format_value_list(np.flatnonzero(is_empty).tolist())}"
        )
    if tree.probabilities is not None:
        return fit_leaves(tree, _sum_subtrees(tree, counts))
    if is_empty.any():
        # Counts are all that a C4.5 leaf has, so they stay, on a negligible scale.
        exponent = math.log10(_MAX_RETAINED_WEIGHT / tree.weights[is_empty].sum())
        scale = 10.0 ** min(math.floor(exponent), 0)
        counts[is_empty] = np.asarray(tree.counts)[is_empty] * scale
    counts = _sum_subtrees(tree, counts)
    labels = np.where(counts.any(axis=1), counts.argmax(axis=1), tree.labels)
    labels = labels.astype(np.int32)
    rounded = round_counts(SparseRows.from_dense(counts), labels)
    return replace(tree, counts=rounded, labels=labels)


def _validate_classes(tree: TreeModel, table: Table) -> None:
    codes, values = get_actual_classes(table)
    if (is_unseen := codes >= len(tree.classes)).any():
        row = int(is_unseen.argmax())
        raise DataError(
            f"{table.format_location(row)}: refit cannot add the class "
            f"{values[codes[row]]!r} to a model; train a new one"
        )
    present = np.flatnonzero(np.bincount(codes, get_weights(table)))
    if len(present) < min(2, len(tree.classes)):
        raise DataError(
            f"refit needs rows of two or more of the classes "
            f"{format_value_list(tree.classes)}, and the rows have {len(present)}"
        )


def _count_leaf_classes(tree: TreeModel, table: Table) -> Array:
    """Return the weight of each class at each leaf, by node.

    As in C4.5's training, a test distributes a missing value in proportion to the weight
    of the present ones that take each branch.
    """
    shape, weights = (tree.node_count, len(tree.classes)), get_weights(table)
    weights = np.ones(table.row_count) if weights is None else weights
    labels = get_actual_classes(table).codes
    nodes = Scorer(tree).find_terminal_nodes(table)
    if tree.is_leaf[nodes].all():
        cells = nodes * shape[1] + labels
        return np.bincount(cells, weights, math.prod(shape)).reshape(shape)
    counts, pending = np.zeros(shape), [(0, np.arange(table.row_count), weights)]
    while pending:
        node, rows, weights = pending.pop()
        if not (children := tree.get_children(node)):
            counts[node] = np.bincount(labels[rows], weights, shape[1])
            continue
        branches = _find_branches(tree, node, table, rows)
        totals = np.bincount(branches + 1, weights, len(children) + 1)[1:]
        totals = totals if totals.any() else tree.weights[children]
        for branch in np.flatnonzero(totals).tolist():
            fractions = np.where(branches < 0, totals[branch] / totals.sum(), 1)
            is_kept = (branches == branch) | (branches < 0)
            child_weights = (weights * fractions)[is_kept]
            pending.append((children[branch], rows[is_kept], child_weights))
    return counts


def _find_branches(tree: TreeModel, node: int, table: Table, rows: Array) -> Array:
    """Return the branch of `node` that each of `rows` takes, or -1 if it takes all."""
    column, branch_count = tree.split_columns[node], int(tree.branch_counts[node])
    stump = replace(
        tree,
        split_columns=np.array([column, *[LEAF] * branch_count], np.int32),
        thresholds=[tree.thresholds[node], *[None] * branch_count],
        labels=np.zeros(1 + branch_count, np.int32),
        sets={0: tree.sets[node]} if node in tree.sets else {},
        missing_branch=(
            {0: tree.missing_branch[node]} if node in tree.missing_branch else {}
        ),
    )
    columns = [cells if i == column else None for i, cells in enumerate(table.columns)]
    tested = take_rows(table._replace(columns=columns), rows)
    return Scorer(stump).find_terminal_nodes(tested) - 1


def _sum_subtrees(tree: TreeModel, counts: Array) -> Array:
    """Return the leaves' `counts`, with the sum of its children's at each test."""
    counts = counts.copy()
    for node in range(tree.node_count - 1, 0, -1):
        counts[tree.parents[node]] += counts[node]
    return counts
