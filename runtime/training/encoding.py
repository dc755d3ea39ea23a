"""A training set as YaDT stores it: each column's distinct values, and an id a row."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from treewright.runtime.errors import DataError
from treewright.runtime.io.tabular.metadata import Attribute, Metadata
from treewright.runtime.io.tabular.ordering import has_order
from treewright.runtime.io.tabular.table import Column, Numbers, Table
from treewright.runtime.io.tabular.value_types import Value, get_value_type
from treewright.runtime.jit.threads import map_threaded
from treewright.runtime.model.memory import Array
from treewright.runtime.model.roles import (
    find_class_column,
    find_weights_column,
    get_target,
)
from treewright.runtime.training.numbering import (
    encode_numbers,
    find_present_codes,
    renumber_codes,
)

MAX_CLASSES = 10_000
MAX_ROWS = 2**31 - 1
_MIN_MEAN_WEIGHT = 0.1
_MAX_WEIGHT = 1e100
_MIN_PARALLEL_ROWS = 100_000  # on fewer, threads only wait for the GIL


class EncodedColumn(NamedTuple):
    """Row i holds `values[ids[i] - 1]`, or is unknown if its id is 0."""

    ids: Array
    values: Array | Sequence[Value]


@dataclass(frozen=True)
class TrainingSet:
    metadata: Metadata  # every column, with the values found where discrete or class
    attributes: Sequence[int]  # the columns that can be tested
    columns: Sequence[EncodedColumn]  # one for each of `attributes`
    class_count: int
    labels: Array
    weights: Array | None

    @property
    def row_count(self) -> int:
        return len(self.labels)

    @property
    def target(self) -> Attribute:
        return get_target(self.metadata)

    def get_attribute(self, attribute: int) -> Attribute:
        """Return the metadata of `columns[attribute]`."""
        return self.metadata[self.attributes[attribute]]

    @property
    def nbytes(self) -> int:
        """The memory that the ids, the lists of numbers and the weights take."""
        parts = [
            self.labels,
            self.weights,
            *(part for column in self.columns for part in column),
        ]
        return sum(part.nbytes for part in parts if isinstance(part, np.ndarray))


def encode_table(table: Table, workers: int = 1) -> TrainingSet:
    table = select_weighted_rows(table)
    columns = map_columns(
        lambda i: encode_column(table.metadata[i], table.columns[i]),
        list_encoded_columns(table.metadata),
        table.row_count,
        workers,
    )
    return build_training_set(table.metadata, columns, get_weights(table))


def select_weighted_rows(table: Table) -> Table:
    """Drop the rows of weight 0, so that they add no value or class."""
    weights = get_weights(table)
    if weights is not None and not weights.all():
        table = take_rows(table, np.flatnonzero(weights))
    if not 0 < table.row_count <= MAX_ROWS:
        raise DataError(
            f"training needs from 1 to {MAX_ROWS:,} rows with a weight above zero, "
            f"not {table.row_count:,}"
        )
    return table


def map_columns[Result](
    function: Callable[[int], Result], indices: list[int], row_count: int, workers: int
) -> list[Result]:
    """Apply `function` to each column index, on threads if `row_count` is large."""
    return map_threaded(
        function, indices, workers if row_count >= _MIN_PARALLEL_ROWS else 1
    )


def list_encoded_columns(metadata: Metadata) -> list[int]:
    """Return the indices of the testable columns, then of the class column."""
    tested = [i for i, a in enumerate(metadata) if a.role in ("discrete", "continuous")]
    return [*tested, find_class_column(metadata)]


def build_training_set(
    source_metadata: Metadata, columns: Sequence[EncodedColumn], weights: Array | None
) -> TrainingSet:
    """`columns` are those that `list_encoded_columns` lists."""
    column_indices, target = list_encoded_columns(source_metadata), columns[-1]
    if weights is not None and (weights == 1).all():
        weights = None
    return TrainingSet(
        record_values(source_metadata, dict(zip(column_indices, columns, strict=True))),
        column_indices[:-1],
        columns[:-1],
        len(target.values),
        target.ids - 1,
        weights,
    )


def record_values(source: Metadata, columns: Mapping[int, EncodedColumn]) -> Metadata:
    """Return `source` with the values of its discrete and class `columns`."""
    metadata = list(source)
    for index, column in columns.items():
        if metadata[index].role != "continuous":
            metadata[index] = replace(metadata[index], values=tuple(column.values))
    target = metadata[find_class_column(source)]
    if len(target.values) > MAX_CLASSES:
        raise DataError(
            f"the class column {target.name!r} has {len(target.values):,} "
            f"different values, and the limit is {MAX_CLASSES:,}: is it the right column?"
        )
    return tuple(metadata)


def are_weights_too_small(weights: Array) -> bool:
    """Return whether positive `weights` look like fractions, not counts of rows."""
    return bool(
        weights.mean() < _MIN_MEAN_WEIGHT or weights.sum() < 1.5 < len(weights) / 2
    )


def validate_weight_scale(weights: Array | None) -> None:
    """Raise unless weights are on the scale of row counts, as C4.5's limits assume."""
    if weights is not None and (
        weights.max() > _MAX_WEIGHT or are_weights_too_small(weights)
    ):
        raise DataError(
            f"the weights are on the wrong scale: {len(weights):,} rows weigh "
            f"{weights.sum():.6g} in all, but a weight of 1 counts as one case. "
            "Scale the weights so that they average about 1"
        )


def get_weights(table: Table) -> Array | None:
    index = find_weights_column(table.metadata)
    if index is None or not isinstance(column := table.columns[index], Numbers):
        return None
    return np.asarray(column.values, np.float64)


def take_rows(table: Table, rows: Array) -> Table:
    """Return `table` with only `rows`."""

    def take(column: Column | None) -> Column | None:
        if isinstance(column, Numbers):
            missing_mask = (
                None if column.missing_mask is None else column.missing_mask[rows]
            )
            return Numbers(column.values[rows], missing_mask)
        return column and column.take(rows)

    return table._replace(
        columns=[take(column) for column in table.columns],
        row_count=len(rows),
        format_location=lambda row: table.format_location(int(rows[row])),
    )


def encode_column(attribute: Attribute, column: Column | None) -> EncodedColumn:
    assert column is not None
    if isinstance(column, Numbers):
        return EncodedColumn(*encode_numbers(column.values, column.missing_mask))
    codes, values = np.ascontiguousarray(column.codes, np.int64), column.values
    span = len(values) + 1  # with -1, for unknown
    present = [code for code in find_present_codes(codes, -1, span).tolist() if code]
    key = get_value_type(attribute.type).key
    present.sort(key=lambda code: key(values[code - 1]))
    if has_order(attribute) or (attribute.values and attribute.role != "continuous"):
        declared = {value: index for index, value in enumerate(attribute.values)}
        present.sort(key=lambda code: declared.get(values[code - 1], len(declared)))
    ids = renumber_codes(codes, -1, span, np.array(present, np.intp))
    return EncodedColumn(ids, [values[code - 1] for code in present])
