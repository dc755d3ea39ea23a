"""A training set as the search reads it: a byte for each value, and integer weights.

A feature is a column's bins in some order. A continuous column with missing values
gives two, one with those values first and one with them last, so that a plain cut
learns their side. A cell is one bin of one feature. No bin depends on the row order.
"""

from collections.abc import Container, Sequence
from typing import NamedTuple

import numpy as np

from treewright.runtime.io.tabular.metadata import Attribute, Metadata
from treewright.runtime.io.tabular.table import Column, Numbers, Table
from treewright.runtime.io.tabular.value_types import Value
from treewright.runtime.jit.decorators import kernel
from treewright.runtime.jit.instructions import (
    get_unchecked_view,
    select_branchless,
    stack_array,
)
from treewright.runtime.model.memory import Array, get_address, load
from treewright.runtime.model.options import Options, resolve_objective
from treewright.runtime.model.roles import get_target
from treewright.runtime.training.encoding import (
    encode_column,
    get_weights,
    list_encoded_columns,
    map_columns,
    record_values,
    select_weighted_rows,
    validate_weight_scale,
)

MAX_BINS = 256
NO_BIN = -1
_MIN_BINS = 32
# By objective. Greedy growth, which does most for the log loss, cuts within bins.
_CASES_PER_CELL = {"log_loss": 128, "error": 16}
_BLOCK_ROWS = 8
_MAX_CLASSES = 256  # the lightest classes beyond these are searched as one
_MAX_EXACT_INTEGER = 2**53


class OrderedColumn(NamedTuple):
    """A column as float64 keys that sort as its values do."""

    keys: Array  # by row; NaN if missing
    dtype: np.dtype[np.generic]  # of the values
    values: Array | Sequence[Value] | None  # by key, unless each key is its value


class OrderedFeature(NamedTuple):
    column: int  # an index into the metadata
    missing_bin: int
    source: OrderedColumn
    min_keys: Array  # by bin
    max_keys: Array


class CategoricalFeature(NamedTuple):
    column: int
    missing_bin: int
    bin_by_code: Array  # by index into the attribute's values


type Feature = OrderedFeature | CategoricalFeature


class BinnedData(NamedTuple):
    """What the kernels read."""

    by_row: Array  # row, feature -> bin
    by_feature: Array
    starts: Array  # each feature's first cell, then the number of cells
    unordered: Array  # the features whose bins are categories
    labels: Array
    weights: Array  # integers, so that histograms subtract exactly
    class_count: int
    unit_weight: float  # the weight of one case


class BinnedTable(NamedTuple):
    metadata: Metadata  # with the values found where discrete or class
    features: list[Feature]
    data: BinnedData
    labels: Array  # by row: an index into the classes
    weights: Array | None
    label_by_class: Array  # what `data.labels` holds for each class

    @property
    def target(self) -> Attribute:
        return get_target(self.metadata)


def bin_table(
    table: Table, options: Options, ordered_columns: Container[int], workers: int
) -> BinnedTable:
    """Bin `table`. Discrete columns in `ordered_columns` are cut in their `values`' order."""
    table = select_weighted_rows(table)
    weights = get_weights(table)
    validate_weight_scale(weights)
    integer_weights, unit_weight = _make_integer_weights(weights, table.row_count)
    *tested, class_column = list_encoded_columns(table.metadata)
    encoded = {
        index: encode_column(table.metadata[index], table.columns[index])
        for index in (*tested, class_column)
        if table.metadata[index].role != "continuous" and index not in ordered_columns
    }
    metadata = record_values(table.metadata, encoded)
    labels = encoded[class_column].ids - 1
    totals = np.bincount(labels, integer_weights)
    class_count = min(len(totals), _MAX_CLASSES)
    label_by_class = np.arange(len(totals))
    if len(totals) > class_count:
        ranks = _rank_descending(totals)
        label_by_class = np.minimum(ranks, class_count - 1)
    cases_per_class = totals.sum() / unit_weight / class_count
    cases_per_cell = _CASES_PER_CELL[resolve_objective(options, len(totals))]
    bin_count = int(np.clip(cases_per_class / cases_per_cell, _MIN_BINS, MAX_BINS - 1))
    minority_rows = np.flatnonzero(labels != totals.argmax())
    quantile_weights = None if weights is None else integer_weights

    def bin_column(index: int) -> Sequence[tuple[Feature, Array]]:
        attribute = metadata[index]
        if index in encoded:
            ids = encoded[index].ids
            return _bin_categories(index, ids, len(attribute.values), integer_weights)
        source = _make_ordered_column(attribute, table.columns[index])
        return _bin_numbers(index, source, bin_count, quantile_weights, minority_rows)

    pairs = [
        pair
        for column_pairs in map_columns(bin_column, tested, table.row_count, workers)
        for pair in column_pairs
    ]
    features = [feature for feature, _ in pairs]
    by_feature = np.array([bins for _, bins in pairs], np.uint8)
    by_feature = by_feature.reshape(len(pairs), table.row_count)
    data = BinnedData(
        by_row=np.ascontiguousarray(by_feature.T),
        by_feature=by_feature,
        starts=np.append(0, np.cumsum(by_feature.max(axis=1).astype(np.intp) + 1)),
        unordered=np.flatnonzero([isinstance(f, CategoricalFeature) for f in features]),
        labels=label_by_class.astype(np.uint8).take(labels),
        weights=integer_weights,
        class_count=class_count,
        unit_weight=unit_weight,
    )
    return BinnedTable(metadata, features, data, labels, weights, label_by_class)


def _rank_descending(totals: Array) -> Array:
    return np.argsort(np.argsort(-totals, kind="stable"))


def _make_integer_weights(weights: Array | None, row_count: int) -> tuple[Array, float]:
    if weights is None:
        return np.ones(row_count, np.int32), 1.0
    if weights.sum() < 2**31 and not (weights % 1).any():
        return weights.astype(np.int32), 1.0
    unit_weight = float(2 ** np.floor(np.log2((2**31 - len(weights)) / weights.sum())))
    return np.maximum(weights * unit_weight, 1).astype(np.int32), unit_weight


def _bin_categories(
    column: int, ids: Array, value_count: int, weights: Array
) -> list[tuple[CategoricalFeature, Array]]:
    """Give missing values the first bin. The rarest categories share the last one."""
    has_missing = not ids.all()
    if value_count + has_missing < 2:
        return []
    ranks = np.arange(value_count)
    if value_count >= MAX_BINS:
        totals = np.bincount(ids, weights, value_count + 1)[1:]
        ranks = _rank_descending(totals)
    bin_by_id = np.append(0, ranks + has_missing).clip(max=MAX_BINS - 1)
    feature = CategoricalFeature(column, 0 if has_missing else NO_BIN, bin_by_id[1:])
    return [(feature, bin_by_id.astype(np.uint8).take(ids))]


def _make_ordered_column(attribute: Attribute, column: Column | None) -> OrderedColumn:
    if isinstance(column, Numbers) and (
        column.values.dtype.kind == "f"
        or max(-int(column.values.min()), int(column.values.max())) < _MAX_EXACT_INTEGER
    ):
        keys = np.ascontiguousarray(column.values, np.float64)
        if column.missing_mask is not None:
            keys = np.where(column.missing_mask, np.nan, keys)
        return OrderedColumn(keys, column.values.dtype, None)
    ids, values = encode_column(attribute, column)
    key_by_id = np.append(np.nan, np.arange(len(values)))
    if attribute.role == "discrete":  # the rows may lack some of its values
        key_by_id[1:], values = [*map(attribute.values.index, values)], attribute.values
    return OrderedColumn(key_by_id.take(ids), key_by_id.dtype, values)


def _bin_numbers(
    column: int,
    source: OrderedColumn,
    bin_count: int,
    weights: Array | None,
    minority_rows: Array,
) -> list[tuple[OrderedFeature, Array]]:
    keys, cumulative_weights = _sort_keys(source.keys, weights)
    has_missing = len(keys) < len(source.keys)
    if not len(keys) or (keys[0] == keys[-1] and not has_missing):
        return []
    is_last = np.append(keys[1:] != keys[:-1], True)
    max_keys = keys if is_last.all() else keys[is_last]
    if len(max_keys) > bin_count:
        # Quantiles of the rows, of the rows outside the majority class, and of the
        # distinct values. The last two put cuts near rare classes and in long tails.
        minority_weights = None if weights is None else weights[minority_rows]
        minority = _sort_keys(source.keys.take(minority_rows), minority_weights)
        quantiles = [
            _find_quantiles(keys, cumulative_weights, bin_count // 2),
            _find_quantiles(*minority, bin_count // 3),
            _find_quantiles(max_keys, None, bin_count // 6),
        ]
        max_keys = np.unique(np.concatenate(quantiles))
    min_keys = keys[np.append(0, keys.searchsorted(max_keys[:-1], "right"))]
    bounds = np.full(MAX_BINS, np.inf)
    bounds[: len(max_keys)] = max_keys
    bins = np.empty(len(source.keys), np.uint8)
    _find_bins(get_address(source.keys), bounds, len(max_keys), bins)
    if not has_missing:
        return [(OrderedFeature(column, NO_BIN, source, min_keys, max_keys), bins)]
    limits = np.append([min_keys, max_keys], [[np.nan], [np.nan]], axis=1)
    return [
        (
            OrderedFeature(column, 0, source, *np.roll(limits, 1, axis=1)),
            (bins + 1) * (bins != len(max_keys)),
        ),
        (OrderedFeature(column, len(max_keys), source, *limits), bins),
    ]


def _sort_keys(keys: Array, weights: Array | None) -> tuple[Array, Array | None]:
    """Return the present `keys` in ascending order, and their cumulative weights."""
    if weights is None:
        keys = np.sort(keys)
        return keys[: keys.searchsorted(np.nan)], None
    order = np.argsort(keys)[: len(keys) - np.count_nonzero(np.isnan(keys))]
    return keys[order], weights[order].cumsum()


def _find_quantiles(keys: Array, cumulative_weights: Array | None, count: int) -> Array:
    """Return `count` evenly spaced quantiles of the sorted `keys`, up to the maximum."""
    if not len(keys):
        return keys
    total = len(keys) if cumulative_weights is None else cumulative_weights[-1]
    ranks = (np.arange(1, count + 1) * total - 1) // count
    if cumulative_weights is not None:
        ranks = cumulative_weights.searchsorted(ranks, "right")
    return np.asarray(keys[ranks])


@kernel
def _find_bins(keys: int, bound_array: Array, bound_count: int, bins: Array) -> None:
    """Set `bins` to the number of bounds below each key, or to `bound_count` for NaN.

    Several rows are bisected together, without branches, so that their loads overlap.
    """
    bounds, first_step = get_unchecked_view(bound_array), 1
    while 2 * first_step < bound_count:
        first_step *= 2
    indices, last_row = stack_array(_BLOCK_ROWS), len(bins) - 1
    for start in range(0, len(bins), _BLOCK_ROWS):
        step = first_step
        for lane in range(_BLOCK_ROWS):
            indices[lane] = 0
        while step:
            for lane in range(_BLOCK_ROWS):
                key = load(np.float64, keys + 8 * min(start + lane, last_row))
                index = indices[lane]
                is_above = bounds[index + step - 1] < key
                indices[lane] = select_branchless(is_above, index + step, index)
            step //= 2
        for lane in range(_BLOCK_ROWS):
            row = min(start + lane, last_row)
            key = load(np.float64, keys + 8 * row)
            bins[row] = select_branchless(key != key, bound_count, indices[lane])
