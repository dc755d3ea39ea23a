"""Scoring every binary test of a node at once, from its histogram.

A histogram has a row for each class and a column for each cell. Each cell stands for
the test that sends its feature's bins up to it to the left. Categories are first sorted
along the main axis of their class distributions, which for two classes is exact.
"""

from typing import NamedTuple

import numpy as np

from treewright.runtime.jit.decorators import inline, kernel, routine
from treewright.runtime.jit.instructions import get_pointer, get_unchecked_view
from treewright.runtime.model.memory import Array
from treewright.runtime.training.small.binning import MAX_BINS, BinnedData

GROWING, FINAL = 0, 1  # a test's two scores: to grow on from, and with two leaves
ENTROPY_WEIGHT = 0.3  # the loss of a bit of entropy
MIN_RELATIVE_LOSS = 1 - 1e-5  # a test must gain more than float32's rounding error
_NO_TEST = np.float32(np.inf)
_MIN_SIZE = np.float32(1e-20)  # in place of 0, as a divisor


class LossParameters(NamedTuple):
    """A tree's loss is the weighted sum of its errors and entropy, plus its penalties."""

    min_leaf_weight: float  # the weight of a leaf
    split_penalties: Array  # by cell: what its test adds to the loss
    prior: float  # keeps a light category's rank in the order near the middle
    error_weight: float  # 1, or 0 for the log loss
    class_weights: Array  # from the costs


class SplitScores(NamedTuple):
    """The scores of one node's tests, and scratch arrays."""

    scores: Array  # GROWING or FINAL, cell
    order: Array  # the cells, with each feature's categories sorted
    totals: Array  # by class
    sizes: Array  # by cell
    restarts: Array  # by cell: all ones at the start of each feature but the first
    left: Array  # class, cell -> the weight on the left of the cell's test
    sums: Array  # five rows by cell
    keys: Array  # by bin
    axis: Array  # by class

    @classmethod
    def allocate(cls, binned: BinnedData) -> SplitScores:
        cells = int(binned.starts[-1])
        restarts = np.zeros(cells, np.int32)
        restarts[binned.starts[1:-1]] = -1
        return cls(
            scores=np.empty((2, cells), np.float32),
            order=np.arange(cells, dtype=np.uint32),
            totals=np.empty(binned.class_count, np.int32),
            sizes=np.empty(cells, np.int32),
            restarts=restarts,
            left=np.empty((binned.class_count, cells), np.int32),
            sums=np.empty((5, cells), np.float32),
            keys=np.empty(MAX_BINS),
            axis=np.empty(binned.class_count),
        )


@kernel
def score_node(
    binned: BinnedData,
    parameters: LossParameters,
    rows: Array,
    histogram: Array,
    split_scores: SplitScores,
) -> float:
    """Fill the histogram and scores of `rows`, and return their loss as a leaf."""
    fill_histogram(binned, rows, histogram)
    loss = score_leaf(binned, parameters, histogram, split_scores.totals)
    score_tests(binned, parameters, histogram, split_scores)
    return loss


@routine
def fill_histogram(binned: BinnedData, rows: Array, histogram: Array) -> None:
    counts, bins = get_unchecked_view(histogram), get_unchecked_view(binned.by_row)
    starts, features = get_unchecked_view(binned.starts), len(binned.starts) - 1
    for index in range(histogram.size):
        counts[index] = 0
    for row in rows:
        weight, base = binned.weights[row], binned.labels[row] * histogram.shape[1]
        for feature in range(features):
            counts[base + starts[feature] + bins[row * features + feature]] += weight


@routine
def score_leaf(
    binned: BinnedData, parameters: LossParameters, histogram: Array, totals: Array
) -> float:
    """Return the node's loss as a leaf, and put the weight of each class in `totals`."""
    for label in range(binned.class_count):
        total = 0
        for cell in range(binned.starts[1]):
            total += histogram[label, cell]
        totals[label] = total
    return compute_leaf_loss(totals, parameters.class_weights, parameters.error_weight)


@routine
def compute_leaf_loss(
    totals: Array, class_weights: Array, error_weight: float
) -> float:
    size = max_total = entropy = 0.0
    for label in range(len(totals)):
        total = totals[label] * class_weights[label]
        size, max_total = size + total, max(max_total, total)
    for label in range(len(totals)):
        if totals[label]:
            weight = totals[label] * class_weights[label]
            entropy += weight * _compute_surprisal(np.float32(weight / size))
    return error_weight * (size - max_total) + ENTROPY_WEIGHT * entropy


@routine
def score_tests(
    binned: BinnedData,
    parameters: LossParameters,
    histogram: Array,
    split_scores: SplitScores,
) -> None:
    """Needs `split_scores.totals`. Each loop over cells but the running sums is vectorised."""
    cells, size, weighted_size = len(split_scores.order), 0, 0.0
    sizes, sums = get_unchecked_view(split_scores.sizes), split_scores.sums
    per_left, per_right, entropy = sums[0], sums[1], sums[2]
    max_left, max_right = sums[3], sums[4]
    for cell in range(cells):
        sizes[cell] = 0
    for label in range(binned.class_count):
        total = split_scores.totals[label]
        if total:
            size += total
            weighted_size += total * parameters.class_weights[label]
            for cell in range(cells if len(binned.unordered) else 0):
                sizes[cell] += histogram[label, cell]
    for feature in binned.unordered:
        start, stop = binned.starts[feature], binned.starts[feature + 1]
        if stop - start > 2:
            _sort_categories(
                histogram, start, stop, size, parameters.prior, split_scores
            )
    for cell in range(cells):
        sizes[cell] = 0
    flat_sums = get_unchecked_view(sums)
    for index in range(sums.size):
        flat_sums[index] = 0
    for label in range(binned.class_count):
        total = split_scores.totals[label]
        if total:
            left = split_scores.left[label]
            weight = np.float32(parameters.class_weights[label])
            _accumulate_left_weights(histogram[label], total, split_scores, left)
            for cell in range(cells):
                sizes[cell] += left[cell]
                per_left[cell] += weight * np.float32(left[cell])
                per_right[cell] += weight * np.float32(np.int32(total - left[cell]))
    for cell in range(cells):
        per_left[cell] = np.float32(1) / max(per_left[cell], _MIN_SIZE)
        per_right[cell] = np.float32(1) / max(per_right[cell], _MIN_SIZE)
    for label in range(binned.class_count):
        total = split_scores.totals[label]
        if total:
            left = split_scores.left[label]
            weight = np.float32(parameters.class_weights[label])
            for cell in range(cells):
                low = weight * np.float32(left[cell])
                high = weight * np.float32(np.int32(total - left[cell]))
                bits = low * _compute_surprisal(low * per_left[cell])
                entropy[cell] += bits + high * _compute_surprisal(
                    high * per_right[cell]
                )
                max_left[cell] = max(max_left[cell], low)
                max_right[cell] = max(max_right[cell], high)
    growing, final = split_scores.scores[GROWING], split_scores.scores[FINAL]
    error_weight = np.float32(parameters.error_weight)
    for cell in range(cells):
        allowed = min(sizes[cell], size - sizes[cell]) >= parameters.min_leaf_weight
        loss = (
            np.float32(ENTROPY_WEIGHT) * entropy[cell]
            + parameters.split_penalties[cell]
        )
        loss = loss if allowed else _NO_TEST
        errors = np.float32(weighted_size) - max_left[cell] - max_right[cell]
        growing[cell], final[cell] = loss, loss + error_weight * errors


@routine
def store_sides(binned: BinnedData, order: Array, cell: int, sides: Array) -> int:
    """Set `sides` to whether each bin goes right at `cell`, and return its feature."""
    feature = 0
    while binned.starts[feature + 1] <= cell:
        feature += 1
    start = binned.starts[feature]
    for index in range(start, binned.starts[feature + 1]):
        sides[order[index] - start] = index > cell
    return feature


@inline
def _compute_surprisal(probability: np.float32) -> np.float32:
    """`-log2(probability)` to six digits, and finite at 0. A library call is not vectorised."""
    word = np.float32(probability).view(np.int32)
    exponent = np.int32(np.int32(word - 0x3F3504F3) >> 23)  # leaves 0.71 to 1.41
    rest = np.int32(word - (exponent << 23)).view(np.float32)
    ratio = (rest - np.float32(1)) / (rest + np.float32(1))
    square = ratio * ratio
    series = np.float32(0.9614706) + square * np.float32(0.5989786)
    return -(np.float32(exponent) + ratio * (np.float32(2.8853913) + square * series))


@routine
def _accumulate_left_weights(
    counts: Array, total: int, split_scores: SplitScores, left: Array
) -> None:
    """Set `left` to the weight on the left of each cell's test."""
    order, restarts = split_scores.order, get_unchecked_view(split_scores.restarts)
    cumulative_weight = 0
    for cell in range(len(order)):
        cumulative_weight += counts[order[cell]] - (total & restarts[cell])
        left[cell] = cumulative_weight


@routine
def _sort_categories(
    histogram: Array,
    start: int,
    stop: int,
    size: int,
    prior: float,
    split_scores: SplitScores,
) -> None:
    """Two steps of the power method, from the axis of the heaviest class."""
    totals = get_unchecked_view(split_scores.totals)
    keys = get_unchecked_view(split_scores.keys)
    sizes = get_pointer(split_scores.sizes, start)
    order = get_pointer(split_scores.order, start)
    (classes, cells), bins, heaviest = histogram.shape, stop - start, 0
    for label in range(classes):
        heaviest = label if totals[label] > totals[heaviest] else heaviest
    class_fraction, present = totals[heaviest] / size, 0
    counts = get_pointer(histogram, heaviest * cells + start)
    for index in range(bins):
        keys[index] = (counts[index] - class_fraction * sizes[index]) / (
            sizes[index] + prior
        )
        present += sizes[index] > 0
    axis = get_unchecked_view(split_scores.axis)
    for _ in range(2 if min(classes, present) > 2 else 0):
        mean = 0.0
        for label in range(classes):
            if totals[label]:
                counts = get_pointer(histogram, label * cells + start)
                class_fraction, projection = totals[label] / size, 0.0
                for index in range(bins):
                    projection += keys[index] * (
                        counts[index] - class_fraction * sizes[index]
                    )
                axis[label] = projection
                mean += class_fraction * projection
        for index in range(bins):
            key, counts = -mean * sizes[index], get_pointer(histogram, start + index)
            for label in range(classes):
                if totals[label]:
                    key += axis[label] * counts[label * cells]
            keys[index] = key / (sizes[index] + prior)
    for index in range(bins):
        position = index
        while position and keys[order[position - 1] - start] > keys[index]:
            order[position] = order[position - 1]
            position -= 1
        order[position] = start + index
