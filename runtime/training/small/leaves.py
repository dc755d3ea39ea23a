"""The probabilities and the class that a small tree's leaves give."""

from dataclasses import replace

import numpy as np

from treewright.runtime.jit.decorators import kernel, routine
from treewright.runtime.model.classes import build_cost_matrix, select_min_cost_classes
from treewright.runtime.model.memory import Array
from treewright.runtime.model.options import Options, resolve_objective
from treewright.runtime.model.rounding import round_probabilities
from treewright.runtime.model.tree import TreeModel
from treewright.runtime.training.small.monotone import enforce_monotone

_MAX_ITERATIONS = 200
_ABSENT_CLASS_WEIGHT = 0.5  # for a class that a fold, or the rows of a refit, lack
_MIN_PSEUDOCOUNT = 2
_NOISE_CHI_SQUARED = 10  # about what the best of many tests reaches by chance
# By objective. This is added if a test explains nothing.
_NOISE_PSEUDOCOUNTS = {"log_loss": 40.0, "error": 0.0}


def fit_leaves(tree: TreeModel, counts: Array) -> TreeModel:
    """Return `tree` with `counts`, by node and class, and the answers that they give."""
    tree = replace(tree, counts=counts)
    probabilities, priors, prior_weights = smooth_counts(
        counts, tree.parents, tree.options
    )
    # Calibrate the leaves' priors, so that the mean probability is the class frequency.
    is_leaf = tree.is_leaf
    counts = counts[is_leaf]
    priors = priors[is_leaf]
    prior_weights = prior_weights[is_leaf]
    sizes = counts.sum(axis=1, keepdims=True)
    totals = (prior_weights * counts).sum(axis=0)
    if totals.all():  # otherwise a class would get the probability 0
        _calibrate_priors(priors, prior_weights * sizes, totals, np.empty_like(totals))
    rates = counts / np.where(sizes > 0, sizes, 1)
    probabilities[is_leaf] = (1 - prior_weights) * rates + prior_weights * priors
    if tree.probabilities is not None:  # a node that no row reaches keeps its own
        is_empty = tree.weights == 0
        probabilities[is_empty] = tree.probabilities[is_empty]
    enforce_monotone(tree, probabilities)
    probabilities = round_probabilities(probabilities)
    labels = select_min_cost_classes(
        probabilities, build_cost_matrix(tree.options, tree.target)
    )
    return replace(tree, labels=labels, probabilities=probabilities)


def smooth_counts(
    counts: Array, parents: Array, options: Options
) -> tuple[Array, Array, Array]:
    """Return each node's probabilities, its prior, and the prior's fraction of them.

    The prior is about the parent's probabilities. A parent must precede its children.
    """
    counts = np.ascontiguousarray(counts, np.float64)
    totals = np.where(counts[0] > 0, counts[0], _ABSENT_CLASS_WEIGHT)
    probabilities, priors = np.empty_like(counts), np.empty_like(counts)
    prior_weights = np.empty((len(counts), 1))
    noise_pseudocount = _NOISE_PSEUDOCOUNTS[resolve_objective(options, counts.shape[1])]
    _smooth_counts(
        counts,
        parents,
        totals / totals.sum(),
        noise_pseudocount,
        (probabilities, priors, prior_weights),
    )
    return probabilities, priors, prior_weights


@kernel
def _smooth_counts(
    counts: Array,
    parents: Array,
    frequencies: Array,
    noise_pseudocount: float,
    outputs: tuple[Array, Array, Array],
) -> None:
    """Give each node a prior with a pseudocount of cases outside its majority class.

    The pseudocount grows with the fraction of the parent's Gini impurity that remains
    in the node and its sibling, and falls with the significance of their test.
    """
    probabilities, priors, prior_weights = outputs
    for node in range(len(counts)):
        parent, prior = parents[node], priors[node]
        size = parent_size = 0.0
        for label in range(len(prior)):
            size += counts[node, label]
            parent_size += counts[parent, label]
        impurity = remaining_impurity = 0.0
        for label in range(len(prior)):
            total, own = counts[parent, label], counts[node, label]
            impurity += _compute_impurity(total, parent_size)
            remaining_impurity += _compute_impurity(own, size)
            remaining_impurity += _compute_impurity(total - own, parent_size - size)
        noise = min(remaining_impurity / impurity, 1.0) if impurity > 0 else 0.0
        chi_squared = parent_size * (1 - noise)
        pseudocount = _MIN_PSEUDOCOUNT + noise_pseudocount * noise / (
            1 + (chi_squared / _NOISE_CHI_SQUARED) ** 2
        )
        majority = 0
        for label in range(len(prior)):
            inherited = probabilities[parent, label] if node else frequencies[label]
            # One case at the root's frequencies keeps the prior above 0.
            prior[label] = (inherited * parent_size + frequencies[label]) / (
                parent_size + 1
            )
            majority = label if prior[label] > prior[majority] else majority
        rate = counts[node, majority] / size if size else 1.0
        fraction = min(rate, prior[majority], 1 - 1e-6)
        prior_size = 0.5 + pseudocount * fraction / (1 - fraction)
        prior_weights[node, 0] = prior_size / (size + prior_size)
        for label in range(len(prior)):
            smoothed_count = counts[node, label] + prior_size * prior[label]
            probabilities[node, label] = smoothed_count / (size + prior_size)


@routine
def _compute_impurity(count: float, size: float) -> float:
    """Return one class's term of the Gini impurity, times `size`."""
    return count * (1 - count / size) if size > 0 else 0.0


@kernel
def _calibrate_priors(
    priors: Array, prior_weights: Array, target_totals: Array, factors: Array
) -> None:
    """Scale `priors` by class, until their weighted sums equal `target_totals`."""
    leaf_count, class_count = priors.shape
    for _ in range(_MAX_ITERATIONS):
        has_converged = True
        for label in range(class_count):
            class_total = 0.0
            for leaf in range(leaf_count):
                class_total += prior_weights[leaf, 0] * priors[leaf, label]
            factors[label] = target_totals[label] / class_total
            has_converged &= abs(factors[label] - 1) < 1e-7
        if has_converged:
            return
        for leaf in range(leaf_count):
            total = 0.0
            for label in range(class_count):
                total += priors[leaf, label] * factors[label]
            for label in range(class_count):
                priors[leaf, label] = priors[leaf, label] * factors[label] / total
