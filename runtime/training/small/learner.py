"""Training a tree with few leaves."""

from dataclasses import replace

import numpy as np

from treewright.runtime.io.progress import log_progress
from treewright.runtime.io.tabular.table import Table
from treewright.runtime.jit.threads import resolve_worker_count
from treewright.runtime.model.classes import (
    build_cost_matrix,
    find_positive_class,
    select_min_cost_classes,
)
from treewright.runtime.model.memory import Array
from treewright.runtime.model.options import Options, resolve_objective
from treewright.runtime.model.tree import TreeModel
from treewright.runtime.training.small.binning import BinnedTable, bin_table
from treewright.runtime.training.small.conversion import ModelBuilder
from treewright.runtime.training.small.monotone import (
    find_monotone_columns,
    order_monotone_columns,
)
from treewright.runtime.training.small.objectives import (
    compute_costs,
    compute_log_losses,
)
from treewright.runtime.training.small.path import CandidateTree, grow_path
from treewright.runtime.training.small.validation import SizeScores, cross_validate_path

_TIE_TOLERANCE = 1e-13  # for sums that differ only by rounding


def train_small_tree(
    table: Table, options: Options, workers: int | None = None
) -> TreeModel:
    """Train the best tree that the search finds with at most `max_leaves` leaves."""
    workers = resolve_worker_count(workers)
    binned = _bin_and_validate(table, options, workers)
    if options.max_leaves == "auto":
        sizes = cross_validate_path(binned, options, workers, 0)
        options = replace(options, max_leaves=sizes.best_leaf_count)
    assert isinstance(options.max_leaves, int)
    log_progress(f"searching for the best tree with {options.max_leaves} leaves")
    path = grow_path(binned, options, options.max_leaves, workers)
    return _select_best_model(binned, options, path)


def cross_validate_sizes(
    table: Table, options: Options, workers: int | None = None, seed: int = 0
) -> SizeScores:
    """Cross-validate every size up to `max_leaves`."""
    workers = resolve_worker_count(workers)
    binned = _bin_and_validate(table, options, workers)
    return cross_validate_path(binned, options, workers, seed)


def _bin_and_validate(table: Table, options: Options, workers: int) -> BinnedTable:
    table = order_monotone_columns(table, options)
    ordered_columns = find_monotone_columns(options, table.metadata)
    binned = bin_table(table, options, ordered_columns, workers)
    # Report a misspelled class before the search, not after it.
    build_cost_matrix(options, binned.target)
    find_positive_class(options, binned.target)
    return binned


def _select_best_model(
    table: BinnedTable, options: Options, path: list[CandidateTree]
) -> TreeModel:
    """Return the model of `path` that is best on the training rows, or the last of a tie.

    A longer path only adds candidates, so a larger `max_leaves` is never worse, even
    after smoothing and rounding. A tree's unsmoothed score is a lower bound on its
    model's, so most models are never built.
    """
    builder = ModelBuilder(table, options)
    costs = build_cost_matrix(options, table.target)
    objective = resolve_objective(options, len(table.target.values))

    def compute_scores(counts: Array, probabilities: Array) -> Array:
        if objective == "log_loss":
            return compute_log_losses(counts, probabilities)
        return compute_costs(
            counts, select_min_cost_classes(probabilities, costs), costs
        )

    leaves = list({leaf: None for tree in path for leaf in tree.leaves})
    counts = np.array(list(map(builder.count_classes, leaves)), np.float64)
    bounds = compute_scores(counts, counts / counts.sum(axis=1, keepdims=True))
    bound_by_leaf = dict(zip(leaves, bounds.tolist(), strict=True))
    best_model, best_score = None, np.inf
    for tree in {id(tree): tree for tree in reversed(path)}.values():
        if sum(map(bound_by_leaf.__getitem__, tree.leaves)) < best_score:
            model = builder.build_model(tree.root, tree.splits)
            assert model.probabilities is not None
            scores = compute_scores(np.asarray(model.counts), model.probabilities)
            score = scores[model.is_leaf].sum()
            if score < best_score:
                best_model, best_score = model, score * (1 - _TIE_TOLERANCE)
    assert best_model is not None
    return best_model
