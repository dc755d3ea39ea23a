"""Nodes that hold their rows, and splits that cut them at exact values."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from treewright.runtime.jit.decorators import kernel
from treewright.runtime.jit.instructions import get_unchecked_view
from treewright.runtime.model.memory import Array
from treewright.runtime.training.small.binning import (
    MAX_BINS,
    NO_BIN,
    BinnedData,
    BinnedTable,
    OrderedFeature,
)
from treewright.runtime.training.small.objectives import SearchLoss
from treewright.runtime.training.small.splits import (
    FINAL,
    MIN_RELATIVE_LOSS,
    LossParameters,
    SplitScores,
    compute_leaf_loss,
    fill_histogram,
    score_leaf,
    score_tests,
    store_sides,
)

_LEFT, _RIGHT, _BOUNDARY = range(3)  # where a bin's rows go


class BinTest(NamedTuple):
    feature: int
    sides: Array  # by bin: whether it goes right


@dataclass(eq=False, slots=True)
class Node:
    rows: Array
    counts: Array  # by label, in integer weights
    loss: float  # as a leaf
    remaining_depth: int  # the tests that a path from here may still make
    histogram: Array | None = None
    # The greedy test and its priority, which is 0 if no test gains, or None until scored.
    best_test: BinTest | None = None
    priority: float | None = None


@dataclass(eq=False, slots=True)
class Split:
    """A test of a node. If it asks only whether a value is missing, those go right."""

    feature: int
    sides: Array  # by bin; for a threshold, not valid in the two bins next to it
    # For a threshold: the highest key on the left, and the lowest on the right.
    gap: tuple[float, float] | None
    missing_side: bool
    children: tuple[Node, Node]
    penalty: float
    is_reversed: bool  # the children are in the opposite order to the `BinTest`'s


class NodeSplitter:
    """Scores and splits nodes. Each result is cached, since the trees of a path share nodes."""

    def __init__(self, table: BinnedTable, loss: SearchLoss, signs: Array) -> None:
        """`signs` is 1 or -1 for a cell whose test must raise or lower label 1's rate."""
        self.table, self.binned, self.parameters = table, table.data, loss.parameters
        self.starts: list[int] = table.data.starts.tolist()
        self.shape = table.data.class_count, self.starts[-1]
        split_scores = SplitScores.allocate(table.data)
        self.scoring = table.data, loss.parameters, split_scores, signs, loss.shrinkage
        # Kept outside the nodes, where they would make reference cycles.
        self.splits: dict[tuple[Node, int, bytes], Split | None] = {}
        self.parent_and_sibling: dict[Node, tuple[Node, Node]] = {}

    def make_root(self, rows: Array, remaining_depth: int) -> Node:
        histogram = self._count_cells(rows)
        counts = histogram[:, : self.starts[1]].sum(axis=1, dtype=np.int32)
        return Node(
            rows,
            counts,
            self._compute_loss(counts),
            remaining_depth,
            histogram=histogram,
        )

    def get_priority(self, node: Node) -> float:
        """Return the discounted gain of the node's greedy test, scoring it if needed."""
        if node.priority is None:
            node.priority = 0.0
            if node.loss and node.remaining_depth:
                sides = np.zeros(MAX_BINS, np.bool_)
                feature, node.priority = _find_best_test(
                    *self.scoring, self._get_histogram(node), sides
                )
                node.best_test = BinTest(feature, sides)
        return node.priority

    def _get_histogram(self, node: Node) -> Array:
        """Count only the smaller sibling, and subtract it from the parent's histogram."""
        if node.histogram is None:
            parent, sibling = self.parent_and_sibling.get(node, (None, None))
            if parent and sibling and parent.histogram is not None:
                smaller, larger = sorted((node, sibling), key=lambda n: len(n.rows))
                smaller.histogram = self._count_cells(smaller.rows)
                larger.histogram, parent.histogram = parent.histogram, None
                larger.histogram -= smaller.histogram
            else:
                node.histogram = self._count_cells(node.rows)
        assert node.histogram is not None
        return node.histogram

    def _count_cells(self, rows: Array) -> Array:
        histogram = np.empty(self.shape, np.int32)
        _fill_histogram(self.binned, rows, histogram)
        return histogram

    def _compute_loss(self, counts: Array) -> float:
        parameters = self.parameters
        return _compute_loss(counts, parameters.class_weights, parameters.error_weight)

    def split_node(self, node: Node, test: BinTest) -> Split | None:
        """Return the node's split by `test`, or None if a branch would be too light."""
        start, stop = self.starts[test.feature : test.feature + 2]
        sides = test.sides[: stop - start]
        key = node, test.feature, sides.tobytes()
        if key not in self.splits:
            self.splits[key] = self._make_split(node, test.feature, sides.copy())
        return self.splits[key]

    def _make_split(self, node: Node, index: int, sides: Array) -> Split | None:
        binned, parameters = self.binned, self.parameters
        feature, bins = self.table.features[index], binned.by_feature[index]
        start = self.starts[index]
        if node.histogram is None:
            bin_counts = np.zeros((binned.class_count, len(sides)), np.int32)
            _count_bins(node.rows, bins, binned.labels, binned.weights, bin_counts)
        else:
            bin_counts = node.histogram[:, start : start + len(sides)].copy()
        penalty = float(
            parameters.split_penalties[start + np.count_nonzero(~sides) - 1]
        )
        is_present = bin_counts.any(axis=0)
        has_missing = feature.missing_bin != NO_BIN and is_present[feature.missing_bin]
        if has_missing:
            is_present[feature.missing_bin] = False
        (low_bins,) = (is_present & ~sides).nonzero()
        (high_bins,) = (is_present & sides).nonzero()
        has_two_sides = bool(len(low_bins) and len(high_bins))
        is_reversed = not len(low_bins)
        if not has_two_sides:  # it can only separate the missing values
            if not has_missing or sides[feature.missing_bin] == is_reversed:
                return None
            sides = np.arange(len(sides)) == feature.missing_bin
        counts = np.empty((2, binned.class_count), np.int32)
        if _count_sides(bin_counts, sides, counts) < parameters.min_leaf_weight:
            return None
        gap = None
        if has_two_sides and isinstance(feature, OrderedFeature):
            adjacent_bins = int(low_bins[-1]), int(high_bins[0])
            rows, cut, gap = self._cut_at_value(
                node, feature, bins, sides, adjacent_bins, counts, penalty
            )
        else:
            rows = np.empty_like(node.rows)
            cut = _partition_by_zone(node.rows, bins, sides.astype(np.uint8), rows)[0]
        # A category or a missing value that no row here has takes the heavier branch.
        left_weight, right_weight = counts.sum(axis=1).tolist()
        missing_side = (
            bool(sides[feature.missing_bin])
            if has_missing
            else right_weight > left_weight
        )
        if has_two_sides and gap is None:
            sides[~is_present] = right_weight > left_weight
            if feature.missing_bin != NO_BIN:
                sides[feature.missing_bin] = missing_side
        left, right = (
            Node(part, totals, self._compute_loss(totals), node.remaining_depth - 1)
            for part, totals in ((rows[:cut], counts[0]), (rows[cut:], counts[1]))
        )
        self.parent_and_sibling |= {left: (node, right), right: (node, left)}
        return Split(
            index, sides, gap, missing_side, (left, right), penalty, is_reversed
        )

    def _cut_at_value(
        self,
        node: Node,
        feature: OrderedFeature,
        bins: Array,
        sides: Array,
        adjacent_bins: tuple[int, int],
        counts: Array,
        penalty: float,
    ) -> tuple[Array, int, tuple[float, float]]:
        """Move a threshold to the lowest loss within `adjacent_bins`, updating `counts`.

        Return the node's rows, the index of the first on the right, and the gap there.
        """
        binned, parameters = self.binned, self.parameters
        zones, rows = sides.astype(np.uint8), np.empty_like(node.rows)
        outer_keys = []
        for bin_index in adjacent_bins:
            key = feature.max_keys[bin_index]
            # A bin of one value is not searched: its key bounds the others.
            if feature.min_keys[bin_index] < key:
                zones[bin_index], key = _BOUNDARY, np.nan
            outer_keys.append(key)
        start, stop = _partition_by_zone(node.rows, bins, zones, rows)
        boundary_rows = rows[start:stop]
        keys = np.empty(stop - start + 2)
        keys[0], keys[-1] = outer_keys
        offset = 0
        if start < stop:
            boundary_keys = feature.source.keys.take(boundary_rows)
            order = boundary_keys.argsort()
            boundary_rows[:], keys[1:-1] = boundary_rows[order], boundary_keys[order]
            offset = _find_best_cut(
                (
                    keys,
                    binned.labels.take(boundary_rows),
                    binned.weights.take(boundary_rows),
                ),
                keys[1:-1].searchsorted(feature.max_keys[adjacent_bins[0]], "right"),
                counts,
                (parameters.class_weights, parameters.error_weight),
                parameters.min_leaf_weight,
                penalty,
            )
        return rows, start + offset, (float(keys[offset]), float(keys[offset + 1]))


@kernel
def _fill_histogram(binned: BinnedData, rows: Array, histogram: Array) -> None:
    fill_histogram(binned, rows, histogram)


@kernel
def _compute_loss(counts: Array, class_weights: Array, error_weight: float) -> float:
    return compute_leaf_loss(counts, class_weights, error_weight)


@kernel
def _find_best_test(
    binned: BinnedData,
    parameters: LossParameters,
    split_scores: SplitScores,
    signs: Array,
    shrinkage: float,
    histogram: Array,
    sides: Array,
) -> tuple[int, float]:
    """Set `sides` to the test of highest priority. Return its feature and priority."""
    totals, size = split_scores.totals, 0.0
    loss = score_leaf(binned, parameters, histogram, totals)
    score_tests(binned, parameters, histogram, split_scores)
    for total in totals:
        size += total
    scores, best_cell, best_priority = split_scores.scores[FINAL], 0, 0.0
    for cell in range(len(scores)):
        gain = loss * MIN_RELATIVE_LOSS - scores[cell]
        if gain <= best_priority:
            continue
        left_size = split_scores.sizes[cell]
        if (
            signs[cell] * (split_scores.left[1, cell] * size - totals[1] * left_size)
            > 0
        ):
            continue
        effective_size = left_size * (size - left_size) / size
        noise = (scores[cell] - parameters.split_penalties[cell]) / loss
        priority = gain * effective_size / (effective_size + shrinkage * noise**2)
        if priority > best_priority:
            best_cell, best_priority = cell, priority
    return store_sides(binned, split_scores.order, best_cell, sides), best_priority


@kernel
def _count_bins(
    rows: Array, bins: Array, labels: Array, weights: Array, counts: Array
) -> None:
    for row in rows:
        counts[labels[row], bins[row]] += weights[row]


@kernel
def _count_sides(bin_counts: Array, sides: Array, counts: Array) -> int:
    """Set `counts` by side and label, and return the weight of the lighter side."""
    left_weight = right_weight = 0
    for label in range(counts.shape[1]):
        left = right = 0
        for index in range(len(sides)):
            left += 0 if sides[index] else bin_counts[label, index]
            right += bin_counts[label, index] if sides[index] else 0
        counts[_LEFT, label], counts[_RIGHT, label] = left, right
        left_weight, right_weight = left_weight + left, right_weight + right
    return min(left_weight, right_weight)


@kernel
def _partition_by_zone(
    rows: Array, bins: Array, zones: Array, output: Array
) -> tuple[int, int]:
    """Put `rows` in `output` by zone: left, boundary, right. Return the boundary's range."""
    slots, start, stop = get_unchecked_view(output), 0, len(rows)
    has_boundary = False
    for row in rows:
        zone = zones[bins[row]]
        slots[start] = slots[stop - 1] = row
        start, stop = start + (zone == _LEFT), stop - (zone == _RIGHT)
        has_boundary |= zone == _BOUNDARY
    index = start
    for row in rows if has_boundary else rows[:0]:
        if zones[bins[row]] == _BOUNDARY:
            slots[index] = row
            index += 1
    return start, stop


@kernel
def _find_best_cut(
    boundary: tuple[Array, Array, Array],
    initial_cut: int,
    counts: Array,
    loss_weights: tuple[Array, float],
    min_leaf_weight: float,
    min_gain: float,
) -> int:
    """Return how many sorted `boundary` rows go left, and update `counts` to match.

    `boundary` has their keys, with one more at each end, and their labels and weights.
    """
    keys, labels, weights = boundary
    left, right = counts[_LEFT], counts[_RIGHT]
    best_cut = initial_cut
    best_loss = compute_leaf_loss(left, *loss_weights) - min_gain
    best_loss += compute_leaf_loss(right, *loss_weights)
    for index in range(initial_cut):
        left[labels[index]] -= weights[index]
        right[labels[index]] += weights[index]
    left_weight = total_weight = 0
    for label in range(len(left)):
        left_weight += left[label]
        total_weight += left[label] + right[label]
    for cut in range(len(labels) + 1):
        is_allowed = min(left_weight, total_weight - left_weight) >= min_leaf_weight
        if is_allowed and keys[cut] < keys[cut + 1]:
            loss = compute_leaf_loss(left, *loss_weights)
            loss += compute_leaf_loss(right, *loss_weights)
            if loss < best_loss:
                best_cut, best_loss = cut, loss
        if cut < len(labels):
            left[labels[cut]] += weights[cut]
            right[labels[cut]] -= weights[cut]
            left_weight += weights[cut]
    for index in range(best_cut, len(labels)):
        left[labels[index]] -= weights[index]
        right[labels[index]] += weights[index]
    return best_cut
