"""The representation of a trained tree, and the rule by which it predicts.

A row starts at the root with weight 1.0 and a score of 0.0 for each class. The walk is
depth first, in the order of the branches:

- A present value follows its branch, with the weight unchanged. So does a missing one,
  if the test has a branch for it. A category never seen in training is missing.
- Otherwise a missing value is distributed: it follows each branch, with weight
  `weight * (weights[child] / weights[node])`. A leaf's weight is its counts, summed in
  class order, and a test's is its children's weights, summed from left to right.
- A leaf does `scores[c] += weight * distributions[leaf, c]` for each class.

The scores are the probabilities. A row that was never distributed gets its leaf's class, and
any other the first class with the highest score. Whatever follows these steps in 64-bit
floats gets the same scores, bit for bit.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from treewright.runtime.io.tabular.metadata import Attribute, Metadata
from treewright.runtime.io.tabular.value_types import Value
from treewright.runtime.model.options import Options
from treewright.runtime.model.roles import get_target
from treewright.runtime.model.sparse import SparseRows

LEAF = -1

Operator = Literal["<=", ">", "in", "is known", "is unknown"]


class Branch(NamedTuple):
    """One branch of a test: the rows for which `attribute operator operand` holds."""

    child: int
    attribute: Attribute
    operator: Operator
    operand: Any  # a threshold, a tuple of categories for "in", or None
    takes_missing: bool  # if no branch of a test does, missing values follow them all


@dataclass(frozen=True, eq=False)
class TreeModel:
    """Nodes are numbered breadth first from the root, 0, so siblings are neighbours.

    The fields are flat, for the kernels; `get_branches` decodes a node. A continuous test
    has two branches: `value <= threshold` and the rest, or, with no threshold, present
    and missing values. A discrete test has one for each of its `sets`, by default each
    value alone. A leaf that no training case reached has counts of zero.
    """

    metadata: Metadata  # every training column, with `values` where discrete or class
    options: Options
    split_columns: NDArray[np.int32]  # node -> index into `metadata`, or LEAF
    thresholds: Sequence[Value | None]  # node -> a value of the attribute's own type
    counts: NDArray[np.float64] | SparseRows  # node, class -> training weight
    labels: NDArray[np.int32]  # node -> index into `classes`
    # node -> for each branch, indices into its attribute's `values`
    sets: Mapping[int, Sequence[Sequence[int]]] = field(default_factory=dict)
    missing_branch: Mapping[int, int] = field(default_factory=dict)  # by node
    probabilities: NDArray[np.float64] | None = None  # unless they are counts / weight

    def get_branches(self, node: int) -> list[Branch]:
        """Return `node`'s branches, in order. A leaf has none."""
        if self.is_leaf[node]:
            return []
        attribute = self.metadata[self.split_columns[node]]
        threshold = self.thresholds[node]
        tests: list[tuple[Operator, Any]] = [("<=", threshold), (">", threshold)]
        if attribute.role == "discrete":
            values = attribute.values
            sets = self.sets.get(node) or [[code] for code in range(len(values))]
            tests = [("in", tuple(values[code] for code in codes)) for codes in sets]
        if tests[-1][1] in (None, ()):
            tests = [("is known", None), ("is unknown", None)]
        first = int(self.first_child[node])
        missing_branch = self.missing_branch.get(node)
        return [
            Branch(first + index, attribute, *test, index == missing_branch)
            for index, test in enumerate(tests)
        ]

    def get_incoming_branch(self, node: int) -> Branch:
        parent = int(self.parents[node])
        return self.get_branches(parent)[node - self.get_children(parent).start]

    @property
    def distributes_missing(self) -> bool:
        """Whether any test distributes missing values among its branches."""
        return len(self.missing_branch) < self.node_count - self.leaf_count

    @cached_property
    def is_leaf(self) -> NDArray[np.bool_]:
        """Whether each node is a leaf."""
        return np.asarray(self.split_columns == LEAF)

    @cached_property
    def is_binary(self) -> bool:
        """Whether it is a small tree, or scikit-learn's: each row reaches one leaf."""
        is_two_way = bool(np.isin(self.branch_counts, (0, 2)).all())
        return (
            is_two_way
            and self.probabilities is not None
            and not self.distributes_missing
        )

    @cached_property
    def target(self) -> Attribute:
        return get_target(self.metadata)

    @property
    def classes(self) -> tuple[Value, ...]:
        return self.target.values

    @cached_property
    def branch_counts(self) -> NDArray[np.int64]:
        """How many children each node has."""
        widths = [len(a.values) if a.role == "discrete" else 2 for a in self.metadata]
        branches = np.array([*widths, 0], np.int64)[self.split_columns]
        branches[list(self.sets)] = list(map(len, self.sets.values()))
        return branches

    @cached_property
    def first_child(self) -> NDArray[np.int64]:
        return np.cumsum(self.branch_counts) - self.branch_counts + 1

    def get_children(self, node: int) -> range:
        first = int(self.first_child[node])
        return range(first, first + int(self.branch_counts[node]))

    @cached_property
    def parents(self) -> NDArray[np.int64]:
        """The parent of each node. The root counts as its own parent."""
        return np.append(0, np.repeat(np.arange(self.node_count), self.branch_counts))

    @cached_property
    def sparse_counts(self) -> SparseRows:
        return SparseRows.from_dense(self.counts)

    @cached_property
    def weights(self) -> NDArray[np.float64]:
        """The training weight of each node, summed as the module docstring specifies."""
        weights = self.sparse_counts.sum_rows(self.sparse_counts.values)
        weights[~self.is_leaf] = 0
        for start, stop in reversed(list(pairwise(self._level_starts))[1:]):
            np.add.at(weights, self.parents[start:stop], weights[start:stop].copy())
        return weights

    @cached_property
    def weight_fractions(self) -> NDArray[np.float64]:
        """Each node's weight, divided by its parent's, or 0 if that is 0."""
        totals = self.weights[self.parents]
        return self.weights / np.where(totals > 0, totals, 1)

    @cached_property
    def distributions(self) -> NDArray[np.float64]:
        return np.asarray(self.sparse_distributions)

    @cached_property
    def sparse_distributions(self) -> SparseRows:
        """Each node's class probabilities. An empty leaf is certain of its label."""
        if self.probabilities is not None:
            return SparseRows.from_dense(self.probabilities)
        counts = self.sparse_counts
        totals = counts.sum_rows(counts.values)
        probabilities = counts.values / totals[counts.row_indices]
        is_empty = totals == 0
        positions = counts.starts[:-1][is_empty]
        return SparseRows(
            counts.starts + np.append(0, is_empty.cumsum()),
            np.insert(counts.columns, positions, self.labels[is_empty]),
            np.insert(probabilities, positions, 1.0),
            counts.width,
        )

    @cached_property
    def used_columns(self) -> tuple[int, ...]:
        """The columns that some node tests, as indices into `metadata`."""
        return tuple(np.flatnonzero(np.bincount(self.split_columns + 1)[1:]).tolist())

    @property
    def node_count(self) -> int:
        """The number of tests and leaves, which C4.5 calls the size."""
        return len(self.split_columns)

    @property
    def leaf_count(self) -> int:
        return int(np.count_nonzero(self.is_leaf))

    @property
    def depth(self) -> int:
        """The number of tests on the longest path."""
        return len(self._level_starts) - 2

    @cached_property
    def _level_starts(self) -> list[int]:
        """The first node of each level, and then the number of nodes."""
        starts = [0, 1]
        while starts[-1] < self.node_count:
            starts.append(int(self.first_child[starts[-1]]))
        return starts
