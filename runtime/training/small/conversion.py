"""From a grown tree to a model, with tests on the columns' own values."""

from collections.abc import Mapping
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from treewright.runtime.io.tabular.floats import to_printed_float64
from treewright.runtime.io.tabular.value_types import Value, from_number
from treewright.runtime.model.memory import Array
from treewright.runtime.model.options import Options
from treewright.runtime.model.tree import LEAF, TreeModel
from treewright.runtime.training.ordinals import convert_ordinal_tests
from treewright.runtime.training.small.binning import (
    BinnedTable,
    CategoricalFeature,
    OrderedColumn,
)
from treewright.runtime.training.small.leaves import fit_leaves
from treewright.runtime.training.small.nodes import Node, Split


class _ModelTest(NamedTuple):
    """A test as `TreeModel` holds it."""

    column: int
    threshold: Value | None
    sets: list[list[int]]
    missing_branch: int


_NO_TEST = _ModelTest(LEAF, None, [], 0)


class ModelBuilder:
    """Builds models of trees that share nodes."""

    def __init__(self, table: BinnedTable, options: Options) -> None:
        self.table, self.options = table, options
        self.count_classes = cache(partial(_count_classes, table))
        self.convert_split = cache(partial(_convert_split, table))

    def build_model(self, root: Node, splits: Mapping[Node, Split]) -> TreeModel:
        """Return the model of a tree, less any test whose two leaves get pooled."""
        nodes, tests = [root], []
        for node in nodes:  # grows as it goes, so the order is breadth first
            split = splits.get(node)
            tests.append(self.convert_split(split) if split else _NO_TEST)
            nodes += split.children if split else ()
        counts = np.array(list(map(self.count_classes, nodes)), np.float64)
        model = TreeModel(
            metadata=self.table.metadata,
            options=self.options,
            split_columns=np.array([test.column for test in tests], np.int32),
            thresholds=[test.threshold for test in tests],
            counts=counts,
            labels=np.empty(0, np.int32),
            sets={index: test.sets for index, test in enumerate(tests) if test.sets},
            missing_branch={
                index: test.missing_branch
                for index, test in enumerate(tests)
                if test is not _NO_TEST
            },
        )
        model = fit_leaves(convert_ordinal_tests(model), counts)
        if self.options.monotone and (pooled := _find_pooled_tests(model)):
            removed = {nodes[index] for index in pooled}
            kept = {node: s for node, s in splits.items() if node not in removed}
            return self.build_model(root, kept)
        return model


def _find_pooled_tests(model: TreeModel) -> list[int]:
    """Return the nodes whose children are two leaves with equal probabilities."""
    is_leaf, probabilities = model.is_leaf, model.distributions
    is_equal = (probabilities[1::2] == probabilities[2::2]).all(axis=1)
    return [*map(int, model.parents[1::2][is_leaf[1::2] & is_leaf[2::2] & is_equal])]


def _count_classes(table: BinnedTable, node: Node) -> Array:
    """Return the node's exact weight of each class."""
    class_count = len(table.label_by_class)
    if table.weights is None and class_count == len(node.counts):
        return node.counts
    rows, weights = node.rows, None
    if table.weights is not None:  # sorted, since rounding depends on the order
        rows = rows[table.weights[rows].argsort()]
        weights = table.weights[rows]
    return np.bincount(table.labels[rows], weights, class_count)


def _convert_split(table: BinnedTable, split: Split) -> _ModelTest:
    feature = table.features[split.feature]
    attribute, threshold, sides = table.metadata[feature.column], None, None
    if isinstance(feature, CategoricalFeature):
        sides = split.sides[feature.bin_by_code]
    elif attribute.role == "discrete":  # ordered, with a monotone constraint
        ranks = np.arange(len(attribute.values))
        sides = ranks > (np.mean(split.gap) if split.gap else np.inf)
    elif split.gap:
        threshold = _choose_threshold(attribute.type, feature.source, split.gap)
    sets = (
        [] if sides is None else [np.flatnonzero(s).tolist() for s in (~sides, sides)]
    )
    return _ModelTest(feature.column, threshold, sets, int(split.missing_side))


def _choose_threshold(
    type_name: str, column: OrderedColumn, gap: tuple[float, float]
) -> Value:
    """Return a short threshold midway between the values of the two keys in `gap`."""
    if column.values is None:
        values = (np.array(gap) + 0.0).astype(column.dtype)  # 0.0 in place of -0.0
    elif isinstance(column.values, np.ndarray):
        values = column.values[list(map(int, gap))]
    else:
        return column.values[int(gap[0])]
    low, high = to_printed_float64(values).tolist()
    if isinstance(low, int) and type_name not in ("float", "double"):
        return from_number(type_name, (low + high) // 2)
    midpoint, tolerance = low / 2 + high / 2, high / 8 - low / 8
    for digits in range(17):
        rounded = float(f"{midpoint:.{digits}e}")
        if abs(rounded - midpoint) <= tolerance and low <= rounded < high:
            return from_number(type_name, rounded)
    return from_number(type_name, low)
