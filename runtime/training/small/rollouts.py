"""Judging a test by the trees that greedy growth makes below it.

Leaves split best first. Only the smaller child's rows are counted: the other's histogram
is its parent's less that. A dynamic program then finds the best subtree of each size.
"""

from typing import NamedTuple

import numpy as np

from treewright.runtime.jit.decorators import kernel, routine
from treewright.runtime.jit.instructions import get_unchecked_view
from treewright.runtime.model.memory import Array, Record, to_int64
from treewright.runtime.training.small.binning import MAX_BINS, BinnedData
from treewright.runtime.training.small.splits import (
    FINAL,
    GROWING,
    MIN_RELATIVE_LOSS,
    LossParameters,
    SplitScores,
    fill_histogram,
    score_leaf,
    score_tests,
    store_sides,
)

# In `left_leaf_counts`. Any other value is the left child's leaves.
AS_LEAF, AS_STUMP = 0, -1

NODE_DTYPE = np.dtype(
    [
        ("start", np.int64),
        ("stop", np.int64),
        ("slot", np.int64),  # of its histogram
        ("remaining_depth", np.int64),  # the tests that a path from here may still make
        ("left", np.int64),  # the first of its two children, or 0
        ("is_scored", np.bool_),
        ("loss", np.float64),  # as a leaf
        ("gain", np.float64),  # of its GROWING test; until it is scored, a bound
        ("penalty", np.float64),  # of that test
        ("stump_loss", np.float64),  # the loss with its FINAL test
        ("max_leaves", np.int64),  # more leaves than this do no better
    ],
    align=True,
)


class Rollout(NamedTuple):
    nodes: Array
    features: Array  # node, GROWING or FINAL
    sides: Array  # node, GROWING or FINAL, bin -> whether it goes right
    losses: Array  # node, leaf limit
    left_leaf_counts: Array  # node, leaf limit

    @classmethod
    def allocate(cls, grown: int, max_leaves: int) -> Rollout:
        """Allocate for growing `grown` leaves, and for tree sizes up to `max_leaves`."""
        nodes = 2 * grown - 1
        return cls(
            np.empty(nodes, NODE_DTYPE),
            np.empty((nodes, 2), np.int64),
            np.empty((nodes, 2, MAX_BINS), np.bool_),
            np.empty((nodes, max_leaves + 1)),
            np.empty((nodes, max_leaves + 1), np.int16),
        )


@kernel
def run_rollout(
    binned: BinnedData,
    parameters: LossParameters,
    root: tuple[Array, Array, Array, int, int],
    workspace: tuple[SplitScores, Array, Array, Array],
    rollout: Rollout,
) -> None:
    """Grow greedily from `root`: its rows, histogram, cell order, first test and depth."""
    node_rows, histogram, order, first, remaining_depth = root
    split_scores, rows, scratch_rows, histograms = workspace
    nodes = rollout.nodes
    for index in range(len(node_rows)):
        rows[index] = node_rows[index]
    source, copy = get_unchecked_view(histogram), get_unchecked_view(histograms)
    for index in range(histogram.size):
        copy[index] = source[index]
    _init_node(nodes[0], 0, len(node_rows), to_int64(0), remaining_depth)
    nodes[0]["loss"] = score_leaf(binned, parameters, histogram, split_scores.totals)
    nodes[0]["penalty"] = parameters.split_penalties[first]
    _store_test(binned, order, first, rollout, to_int64(0), to_int64(GROWING))
    node_count, chosen = 1, to_int64(0)
    while chosen >= 0 and node_count < len(nodes):
        parent = nodes[chosen]
        start, stop, slot = parent["start"], parent["stop"], parent["slot"]
        bins = binned.by_feature[rollout.features[chosen, GROWING]]
        sides = rollout.sides[chosen, GROWING]
        middle = start + _partition_stably(rows[start:stop], scratch_rows, bins, sides)
        new_slot, child_depth_limit = node_count // 2 + 1, parent["remaining_depth"] - 1
        left_smaller = middle - start <= stop - middle
        _init_node(
            nodes[node_count],
            start,
            middle,
            new_slot if left_smaller else slot,
            child_depth_limit,
        )
        _init_node(
            nodes[node_count + 1],
            middle,
            stop,
            slot if left_smaller else new_slot,
            child_depth_limit,
        )
        smaller = rows[start:middle] if left_smaller else rows[middle:stop]
        fill_histogram(binned, smaller, histograms[new_slot])
        larger_histogram = get_unchecked_view(histograms[slot])
        smaller_histogram = get_unchecked_view(histograms[new_slot])
        for index in range(histogram.size):
            larger_histogram[index] -= smaller_histogram[index]
        for child in nodes[node_count : node_count + 2]:
            loss = score_leaf(
                binned, parameters, histograms[child["slot"]], split_scores.totals
            )
            child["loss"], child["gain"] = loss, loss if child_depth_limit else 0.0
        parent["left"], parent["gain"], node_count = node_count, 0.0, node_count + 2
        chosen = _choose_next_leaf(
            binned, parameters, split_scores, histograms, rollout, node_count
        )
    for node in range(node_count - 1, -1, -1):
        _find_best_subtrees(rollout, node)


@routine
def _init_node(
    node: Record, start: int, stop: int, slot: int, remaining_depth: int
) -> None:
    node.start, node.stop, node.slot, node.remaining_depth = (
        start,
        stop,
        slot,
        remaining_depth,
    )
    node.left, node.is_scored, node.stump_loss = 0, False, np.inf


@routine
def _partition_stably(
    rows: Array, scratch_rows: Array, bins: Array, sides: Array
) -> int:
    """Partition `rows` stably by side, and return how many go left."""
    lows = get_unchecked_view(rows)
    highs = get_unchecked_view(scratch_rows)
    left = 0
    right = 0
    for row in rows:
        lows[left] = highs[right] = row
        side = sides[bins[row]]
        left, right = left + 1 - side, right + side
    for index in range(right):
        lows[left + index] = highs[index]
    return left


@routine
def _choose_next_leaf(
    binned: BinnedData,
    parameters: LossParameters,
    split_scores: SplitScores,
    histograms: Array,
    rollout: Rollout,
    node_count: int,
) -> int:
    """Return the leaf of largest gain, or -1. Leaves are scored only when needed."""
    nodes = rollout.nodes
    while True:
        best = 0
        for index in range(node_count):
            best = index if nodes[index]["gain"] > nodes[best]["gain"] else best
        node = nodes[best]
        if node["is_scored"] or not best:
            return best or -1
        histogram = histograms[node["slot"]]
        score_leaf(binned, parameters, histogram, split_scores.totals)
        score_tests(binned, parameters, histogram, split_scores)
        for score_kind in range(2):
            scores = split_scores.scores[score_kind]
            cell = 0
            lowest = np.float32(np.inf)
            for index in range(len(scores)):
                if scores[index] < lowest:
                    cell, lowest = index, scores[index]
            _store_test(binned, split_scores.order, cell, rollout, best, score_kind)
            if score_kind == GROWING:
                node["penalty"] = parameters.split_penalties[cell]
                gain = node["loss"] - split_scores.scores[FINAL, cell] + node["penalty"]
            else:
                node["stump_loss"] = lowest
        node["is_scored"], node["gain"] = True, gain


@routine
def _store_test(
    binned: BinnedData,
    order: Array,
    cell: int,
    rollout: Rollout,
    node: int,
    score_kind: int,
) -> None:
    sides = rollout.sides[node, score_kind]
    rollout.features[node, score_kind] = store_sides(binned, order, cell, sides)


@routine
def _find_best_subtrees(rollout: Rollout, node_index: int) -> None:
    node = rollout.nodes[node_index]
    losses = rollout.losses
    left_leaf_counts = rollout.left_leaf_counts[node_index]
    best, left, limit = losses[node_index], node["left"], losses.shape[1] - 1
    split = node["stump_loss"] < node["loss"] * MIN_RELATIVE_LOSS
    for leaves in range(limit + 1):
        best[leaves] = node["stump_loss"] if split and leaves > 1 else node["loss"]
        left_leaf_counts[leaves] = AS_STUMP if split and leaves > 1 else AS_LEAF
    node["max_leaves"] = 2
    if left:
        low = rollout.nodes[left]["max_leaves"]
        high = rollout.nodes[left + 1]["max_leaves"]
        node["max_leaves"] = min(low + high, limit)
        lows, highs = losses[left, : low + 1], losses[left + 1, : high + 1]
        _combine_subtrees(lows, highs, node["penalty"], best, left_leaf_counts)


@kernel
def allocate_leaves(
    lows: Array, highs: Array, penalty: float, best: Array, left_leaf_counts: Array
) -> None:
    """Lower `best[k]` to the least loss of two subtrees with at most k leaves in all."""
    _combine_subtrees(lows, highs, penalty, best, left_leaf_counts)


@routine
def _combine_subtrees(
    lows: Array, highs: Array, penalty: float, best: Array, left_leaf_counts: Array
) -> None:
    for leaves in range(2, len(best)):
        total = min(leaves, len(lows) + len(highs) - 2)
        if total < leaves and best[leaves - 1] < best[leaves]:
            best[leaves] = best[leaves - 1]
            left_leaf_counts[leaves] = left_leaf_counts[leaves - 1]
            continue
        for low in range(max(1, total - len(highs) + 1), min(total, len(lows))):
            loss = lows[low] + highs[total - low] + penalty
            if loss < best[leaves] * MIN_RELATIVE_LOSS:
                best[leaves], left_leaf_counts[leaves] = loss, low
