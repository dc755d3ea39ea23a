"""Collapsing useless subtrees, and C4.5's error-based pruning from the stored counts."""

import math
from typing import NamedTuple, Self

import numpy as np

from treewright.runtime.jit.decorators import inline, kernel, routine
from treewright.runtime.model.memory import Array, Record
from treewright.runtime.model.options import Options
from treewright.runtime.training.records import EPSILON, LEAF
from treewright.runtime.training.subtrees import GrownTree

# The simpler choice wins unless it is worse by this many errors.
PRUNING_TOLERANCE = 0.1

# C4.5 interpolates in this table instead of using the exact normal quantile.
_LEVELS = (0, 0.001, 0.005, 0.01, 0.05, 0.10, 0.20, 0.40, 1.0)
_DEVIATIONS = (4.0, 3.09, 2.58, 2.33, 1.65, 1.28, 0.84, 0.25, 0.0)


class Confidence(NamedTuple):
    level: float
    deviations: float

    @classmethod
    def from_level(cls, level: float) -> Self:
        return cls(float(level), float(np.interp(level, _LEVELS, _DEVIATIONS)))


def collapse_subtrees(nodes: Array) -> float:
    """Make a leaf of each node whose subtree makes as many errors. Returns the root's."""
    prune_subtrees(nodes, Confidence(0.0, 0.0), False)
    return float(nodes["subtree_errors"][0])


def prune_by_errors(grown: GrownTree, options: Options) -> GrownTree:
    """Return the collapsed tree after error-based pruning, if `options` ask for it."""
    if options.prune == "error":
        prune_subtrees(grown.nodes, Confidence.from_level(options.confidence), True)
    return grown.extract_subtree(0)


def estimate_errors_as_leaves(nodes: Array, confidence: float) -> Array:
    """Return the estimated errors that each node would have as a leaf."""
    leaves = nodes.copy()
    leaves["attribute"] = LEAF
    prune_subtrees(leaves, Confidence.from_level(confidence), True)
    return leaves["subtree_errors"]


@routine
def estimate_errors(weight: float, errors: float, confidence: Confidence) -> float:
    """Return the upper confidence limit on the errors of a leaf."""
    if weight <= 0:
        return 0.0
    if errors >= 0.9999:
        return errors + _compute_added_errors(weight, errors, confidence.deviations)
    added: float = weight * (1 - confidence.level ** (1 / weight))
    if errors >= 1e-6:
        added += errors * (
            _compute_added_errors(weight, 1.0, confidence.deviations) - added
        )
    return errors + added


@inline
def _compute_added_errors(weight: float, errors: float, z: float) -> float:
    corrected_errors = errors + 0.5
    if corrected_errors >= weight:
        return 0.67 * (weight - errors)
    spread = z * math.sqrt(
        corrected_errors * (1 - corrected_errors / weight) + z * z / 4
    )
    return weight * (corrected_errors + z * z / 2 + spread) / (weight + z * z) - errors


@kernel
def prune_subtrees(nodes: Array, confidence: Confidence, by_estimate: bool) -> None:
    """Make a leaf of each node whose subtree does no better.

    Going by training errors, this is C4.5's collapsing; by estimate, its pruning.
    """
    for index in range(len(nodes) - 1, -1, -1):
        node = nodes[index]
        leaf_errors = node.error
        if by_estimate:
            leaf_errors = estimate_errors(node.weight, leaf_errors, confidence)
        if node.attribute != LEAF:
            node.subtree_errors = sum_child_errors(node, nodes)
            if node.subtree_errors < leaf_errors - (
                PRUNING_TOLERANCE if by_estimate else EPSILON
            ):
                continue
        node.attribute, node.subtree_errors = LEAF, leaf_errors


@inline
def sum_child_errors(node: Record, nodes: Array) -> float:
    total = 0.0
    for child in range(node.first_child, node.first_child + node.child_count):
        total += nodes[child].subtree_errors
    return total
