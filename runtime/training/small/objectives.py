"""The loss that the search lowers for each objective, and the score of a final tree."""

from typing import NamedTuple

import numpy as np

from treewright.runtime.model.classes import build_cost_matrix
from treewright.runtime.model.memory import Array
from treewright.runtime.model.options import Options, resolve_objective
from treewright.runtime.training.small.binning import BinnedData, BinnedTable
from treewright.runtime.training.small.search import LookAheadSearch
from treewright.runtime.training.small.splits import ENTROPY_WEIGHT, LossParameters

_PRIOR_CASES = 5
# By objective. With less, the search would ignore the risk of the cheaper class.
_MIN_RELATIVE_CLASS_WEIGHTS = {"log_loss": 0.01, "error": 1e-6}
_NOISE_LEAVES = 32  # of the greedy tree that estimates the noise
_NOISE_ERRORS_PER_BIT = 3.5  # for each bit that names a test, at a loss of 1 a case
_ENTROPY_PER_BIT = 0.5  # likewise, for the log loss
_LOOK_AHEAD_PENALTY_BITS = 10
_SHRINKAGE_CASES = 100


class SearchLoss(NamedTuple):
    parameters: LossParameters
    # A look-ahead tree must beat a greedy one by this, times the root of its leaf count.
    look_ahead_penalty: float
    # Greedy growth discounts the gain of a test with a branch of about this weight.
    shrinkage: float


def compute_class_weights(table: BinnedTable, options: Options) -> Array:
    """Return, by class, the mean extra cost of misclassifying it. Rows average 1."""
    costs = build_cost_matrix(options, table.target)
    if costs is None:
        return np.ones(len(table.target.values))
    regrets = (costs - costs.min(axis=1, keepdims=True)).sum(axis=1)
    min_weight = _MIN_RELATIVE_CLASS_WEIGHTS[resolve_objective(options, len(costs))]
    weights = np.maximum(regrets / (regrets.max() or 1), min_weight)
    totals = np.bincount(table.labels, table.data.weights)
    return np.asarray(weights / np.average(weights, weights=totals))


def build_search_loss(
    table: BinnedTable, options: Options, rows: Array, remaining_depth: int
) -> SearchLoss:
    """Charge each test for the bits that name it among its feature's.

    Otherwise a wide search finds tests that are good only by chance. For errors, the
    charge grows with the noise: the loss that a greedy tree leaves on `rows`, as a
    fraction of the root's and for each case.
    """
    binned, unit_weight = table.data, table.data.unit_weight
    counts_errors = resolve_objective(options, len(table.target.values)) == "error"
    class_weights = np.zeros(binned.class_count)
    class_weights[table.label_by_class] = compute_class_weights(table, options)
    parameters = LossParameters(
        min_leaf_weight=float(options.min_cases) * unit_weight,
        split_penalties=np.zeros(binned.starts[-1], np.float32),
        prior=_PRIOR_CASES * unit_weight,
        error_weight=float(counts_errors),
        class_weights=class_weights,
    )
    if counts_errors:
        weight = float(binned.weights[rows].sum())
        # A larger tree would explain the noise too.
        cases = int(weight / unit_weight)
        leaves = min(_NOISE_LEAVES, 4 + cases * (binned.class_count - 1) // 60)
        search = LookAheadSearch(binned, parameters, 0, leaves, 1)
        losses = search.compute_greedy_losses(rows, leaves, remaining_depth)
        noise = max(losses[-1] / (losses[1] or 1), 0.01)
        penalty_per_bit = (
            ENTROPY_WEIGHT * noise + _NOISE_ERRORS_PER_BIT * losses[-1] / weight
        )
        look_ahead_penalty, shrinkage = 10 * penalty_per_bit * noise**6, 0
    else:
        penalty_per_bit = ENTROPY_WEIGHT * _ENTROPY_PER_BIT
        look_ahead_penalty, shrinkage = (
            ENTROPY_WEIGHT * _LOOK_AHEAD_PENALTY_BITS,
            _SHRINKAGE_CASES,
        )
    parameters.split_penalties[:] = (
        penalty_per_bit * unit_weight * _compute_description_bits(binned)
    )
    return SearchLoss(
        parameters, look_ahead_penalty * unit_weight, shrinkage * unit_weight
    )


def _compute_description_bits(binned: BinnedData) -> Array:
    """Return, by cell, the bits that identify its cut or a category set of its size."""
    bins = np.diff(binned.starts)
    sizes, unordered = np.repeat(bins, bins), np.zeros(len(bins), bool)
    bin_indices = np.arange(len(sizes)) - np.repeat(binned.starts[:-1], bins)
    unordered[binned.unordered] = True
    # The logs of binomial coefficients, which come back to 0 at each feature's end.
    sets = np.log2((sizes - bin_indices) / (bin_indices + 1)).cumsum()
    return np.asarray(np.where(np.repeat(unordered, bins), sets, np.log2(sizes)))


def compute_log_losses(counts: Array, probabilities: Array) -> Array:
    """Return each node's log loss, summed over its `counts`."""
    logs = np.log(probabilities, out=np.zeros(counts.shape), where=counts > 0)
    return np.asarray(-(counts * logs).sum(axis=1))


def compute_costs(counts: Array, labels: Array, costs: Array | None) -> Array:
    """Return the cost of predicting each node's label for its `counts`."""
    if costs is None:
        return np.asarray(counts.sum(axis=1) - counts[np.arange(len(counts)), labels])
    return np.asarray((counts * costs.T[labels]).sum(axis=1))
