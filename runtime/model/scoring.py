"""Predicting with a trained tree. Only the columns that it tests are read."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from typing import Any, Unpack

import numpy as np

from treewright.runtime.io.tabular.floats import compute_float32_limits
from treewright.runtime.io.tabular.options import Data, ReadOptions
from treewright.runtime.io.tabular.scoring import RowReader
from treewright.runtime.io.tabular.table import DictionaryColumn, Numbers, Table
from treewright.runtime.io.tabular.value_types import (
    Value,
    get_value_type,
    to_number,
)
from treewright.runtime.jit.threads import choose_thread_count, map_subranges
from treewright.runtime.model import routing
from treewright.runtime.model.memory import Array, get_address
from treewright.runtime.model.tree import TreeModel

_INT64 = np.iinfo(np.int64)
_MAX_DENSE_SIZE = 1 << 22  # the most probabilities to hold at once, beside the answer
_MIN_ROWS_PER_THREAD = 4 * routing.BLOCK_SIZE


class Scorer:
    """A tree's tests, packed for the kernels. Build it once; threads may share it."""

    def __init__(self, tree: TreeModel) -> None:
        self.tree = tree
        self.classes = _make_class_array(tree.classes)
        self.reader = RowReader(tree.metadata, tree.used_columns)
        self._labels = np.where(tree.is_leaf, tree.labels, -1).astype(np.intp)
        self._threshold_keys: dict[int, list[Any]] = {}  # sorted, by column
        self._tests = tests = np.zeros(tree.node_count, routing.TEST_DTYPE)
        tests["first_child"] = tree.first_child
        tests["branch_count"] = tree.branch_counts
        tests["column_index"] = np.searchsorted(
            np.array(tree.used_columns, np.intp), tree.split_columns
        )
        self._max_branch_count = int(tree.branch_counts.max())
        tests["missing_branch"] = tests["lookup"] = -1
        lookups: list[int] = []
        for node in {*tree.sets, *tree.missing_branch}:
            missing_branch = tree.missing_branch.get(node, -1)
            attribute = tree.metadata[tree.split_columns[node]]
            if attribute.role == "continuous":
                tests["missing_branch"][node] = missing_branch
                continue
            tests["lookup"][node] = start = len(lookups)
            lookups += [missing_branch + 1, *range(1, len(attribute.values) + 1)]
            for branch, codes in enumerate(tree.sets.get(node, ()), 1):
                for code in codes:
                    lookups[start + code + 1] = branch
        self._lookups = np.array(lookups, np.int32)
        for column in tree.used_columns:
            self._describe_tests(column, np.flatnonzero(tree.split_columns == column))
        tests["float32_limit"] = compute_float32_limits(tests["float_limit"])

    def read(self, data: Data, **read_options: Unpack[ReadOptions]) -> Table:
        return self.reader.read(data, **read_options)

    def predict(
        self, data: Data, workers: int | None = 1, **read_options: Unpack[ReadOptions]
    ) -> Array:
        """Return the class of each row."""
        return self.classes.take(
            self.predict_labels(self.read(data, **read_options), workers)
        )

    def predict_labels(self, table: Table, workers: int | None = 1) -> Array:
        """Return the class of each row, as an index into the tree's classes."""
        columns = self._describe_columns(table)
        reached = self._route_rows(columns, table.row_count, workers)
        labels = self._labels.take(reached)
        distributed_rows = np.flatnonzero(labels < 0)
        block = min(routing.BLOCK_SIZE, _MAX_DENSE_SIZE // len(self.classes))
        for start in range(0, len(distributed_rows), block):
            rows = distributed_rows[start : start + block]
            labels[rows] = self._accumulate_scores(columns, rows, reached).argmax(
                axis=1
            )
        return labels

    def predict_probabilities(self, table: Table, workers: int | None = 1) -> Array:
        """Return each row's probability of each class."""
        columns = self._describe_columns(table)
        reached = self._route_rows(columns, table.row_count, workers)
        if self.tree.node_count * len(self.classes) > _MAX_DENSE_SIZE:
            return self._accumulate_scores(columns, np.arange(table.row_count), reached)
        scores = self.tree.distributions.take(reached, axis=0)
        distributed_rows = np.flatnonzero(self._labels.take(reached) < 0)
        if len(distributed_rows):
            scores[distributed_rows] = self._accumulate_scores(
                columns, distributed_rows, reached
            )
        return scores

    def find_terminal_nodes(self, table: Table, workers: int | None = 1) -> Array:
        """Return each row's leaf, or else the first test that distributes it."""
        return self._route_rows(self._describe_columns(table), table.row_count, workers)

    def _describe_tests(self, column: int, nodes: Array) -> None:
        attribute, tests = self.tree.metadata[column], self._tests
        if attribute.role == "discrete":
            tests["discrete"][nodes] = True
            return
        # No present value is above these limits, which a test with no threshold keeps.
        tests["float_limit"][nodes] = math.inf
        tests["integer_limit"][nodes] = tests["rank"][nodes] = _INT64.max
        nodes = nodes[[self.tree.thresholds[n] is not None for n in nodes.tolist()]]
        value_type = get_value_type(attribute.type)
        get_key = to_number if value_type.is_numeric else value_type.key
        keys = [get_key(self.tree.thresholds[node]) for node in nodes.tolist()]
        self._threshold_keys[column] = sorted_keys = sorted(keys)
        tests["rank"][nodes] = [bisect_left(sorted_keys, limit) for limit in keys]
        if value_type.is_numeric:
            tests["float_limit"][nodes] = [_floor_to_float(limit) for limit in keys]
            tests["integer_limit"][nodes] = [_floor_to_int64(limit) for limit in keys]

    def _describe_columns(self, table: Table) -> _ColumnDescriptors:
        columns = _ColumnDescriptors()
        for index in self.tree.used_columns:
            column = table.columns[index]
            assert column is not None
            if index not in self._threshold_keys:
                assert isinstance(column, DictionaryColumn)
                columns.add(column.codes, None, is_ranked=True)
            elif isinstance(column, DictionaryColumn):
                key = get_value_type(self.tree.metadata[index].type).key
                ranks = self._compute_ranks(
                    index, [key(value) for value in column.values]
                )
                columns.add(
                    ranks[column.codes], column.get_missing_mask(), is_ranked=True
                )
            elif self._is_beyond_int64(index, column):
                values, codes = np.unique(column.values, return_inverse=True)
                columns.add(
                    self._compute_ranks(index, values.tolist())[codes],
                    column.missing_mask,
                    is_ranked=True,
                )
            else:
                columns.add(column.values, column.missing_mask, is_ranked=False)
        return columns

    def _is_beyond_int64(self, index: int, column: Numbers) -> bool:
        dtype, sorted_keys = column.values.dtype, self._threshold_keys[index]
        return dtype == np.uint64 or (
            dtype.kind != "f" and bool(sorted_keys) and sorted_keys[0] < _INT64.min
        )

    def _compute_ranks(self, index: int, keys: Sequence[Any]) -> Array:
        """Return the count of thresholds below each key, then a filler for code -1."""
        return np.array(
            [*(bisect_left(self._threshold_keys[index], key) for key in keys), 0]
        )

    def _route_rows(
        self, columns: _ColumnDescriptors, row_count: int, workers: int | None
    ) -> Array:
        reached, sources = np.empty(row_count, np.intp), columns.to_array()
        thread_count = choose_thread_count(row_count, _MIN_ROWS_PER_THREAD, workers)
        block = min(max(row_count, 1), routing.BLOCK_SIZE)

        def route_range(start: int, stop: int) -> None:
            buffers = routing.RoutingBuffers(
                rows=np.empty(2 * block, np.int64),
                sort_indices=np.empty(block, np.uint32),
                cursors=np.empty(self._max_branch_count + 1, np.uint32),
                pending=np.empty(3 * self.tree.node_count + 3, np.int64),
            )
            routing.route_rows(
                sources, self._tests, self._lookups, buffers, start, stop, reached
            )

        map_subranges(route_range, row_count, thread_count)
        return reached

    def _accumulate_scores(
        self, columns: _ColumnDescriptors, rows: Array, reached: Array
    ) -> Array:
        tree, probabilities = self.tree, self.tree.sparse_distributions
        scores = np.zeros((len(rows), len(tree.classes)))
        pending = np.empty(tree.node_count, np.int64)
        weights = np.empty(tree.node_count)
        routing.accumulate_scores(
            columns.to_array(),
            self._tests,
            self._lookups,
            tree.weight_fractions,
            (probabilities.starts, probabilities.columns, probabilities.values),
            rows,
            reached[rows],
            pending,
            weights,
            scores,
        )
        return scores


class _ColumnDescriptors:
    """Columns' addresses, with references that keep their memory allocated."""

    def __init__(self) -> None:
        self._references: list[Array | None] = []
        self._fields: list[int] = []

    def add(self, values: Array, missing_mask: Array | None, is_ranked: bool) -> None:
        if values.dtype.kind == "u":
            values = values.astype(np.promote_types(values.dtype, np.int8))
        if missing_mask is not None:
            missing_mask = np.ascontiguousarray(missing_mask)
        self._references += values, missing_mask
        self._fields += routing.ColumnDescriptor(
            address=get_address(values),
            stride=values.strides[0],
            size=-values.itemsize if values.dtype.kind == "f" else values.itemsize,
            missing_mask_address=(
                0 if missing_mask is None else get_address(missing_mask)
            ),
            is_ranked=is_ranked,
        )

    def to_array(self) -> Array:
        return np.array(self._fields, np.int64).reshape(
            -1, len(routing.ColumnDescriptor._fields)
        )


def _floor_to_float(number: int | float) -> float:
    nearest = float(number)
    return nearest if nearest <= number else math.nextafter(nearest, -math.inf)


def _floor_to_int64(number: int | float) -> int:
    return math.floor(min(max(number, _INT64.min), _INT64.max))


def _make_class_array(values: Sequence[Value]) -> Array:
    """Return `values` in a numeric or boolean dtype, where one holds them exactly."""
    value_types = set(map(type, values))
    if value_types in ({int}, {float}, {bool}):
        array = np.array(values)
        if type(array.item(0)) in value_types:
            return array
    return np.fromiter(values, object, len(values))
