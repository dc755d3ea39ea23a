"""The cases and options that one tree, or one subtree, is trained from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from treewright.runtime.model.memory import Array, get_address
from treewright.runtime.model.options import Options
from treewright.runtime.training.encoding import TrainingSet
from treewright.runtime.training.numbering import allocate_ids
from treewright.runtime.training.records import (
    ANY,
    COLUMN_DTYPE,
    Cases,
    GrowthOptions,
    Scratch,
)

NO_LIMIT = 2**31 - 1


@dataclass(frozen=True)
class Problem:
    """Weighted rows to grow a tree from. `columns` points into `ids`."""

    ids: Sequence[Array]
    columns: Array
    labels: Array
    weights: Array | None
    growth_options: GrowthOptions
    nlogn_table: (
        Array  # n * log2(n), at least up to the number of cases if they all weigh 1
    )
    rows: Array | None = None  # of `ids`, if not all of them
    varying: Array | None = None  # attributes not known to be constant, if not all

    @classmethod
    def from_training_set(
        cls, training: TrainingSet, options: Options, weight: float | None = None
    ) -> Self:
        """`weight` is that of the whole training set, if these rows are part of it."""
        columns = np.zeros(len(training.columns), COLUMN_DTYPE)
        columns["value_count"] = [len(column.values) for column in training.columns]
        columns["discrete"] = [
            training.get_attribute(index).role == "discrete"
            for index in range(len(columns))
        ]
        # By weight, not by rows, so that a weight of 3 is the same as three copies.
        if weight is None:
            weight = (
                training.row_count
                if training.weights is None
                else training.weights.sum()
            )
        is_many_valued = columns["discrete"] & (columns["value_count"] >= 0.3 * weight)
        columns["is_averaged"] = ~is_many_valued | is_many_valued.all()
        depth = NO_LIMIT if options.max_depth is None else int(options.max_depth)
        growth_options = GrowthOptions(
            class_count=training.class_count,
            min_cases=float(options.min_cases),
            max_depth=min(depth, NO_LIMIT),
            by_ratio=options.criterion == "gain_ratio",
            depth_first=options.growth == "depth_first",
        )
        ids = [column.ids for column in training.columns]
        return cls.from_arrays(
            ids, columns, training.labels, training.weights, growth_options
        )

    @classmethod
    def from_arrays(
        cls,
        ids: Sequence[Array],
        columns: Array,
        labels: Array,
        weights: Array | None,
        growth_options: GrowthOptions,
        nlogn_table: Array | None = None,
    ) -> Self:
        """Build the problem for these rows. Each of `ids` comes from `allocate_ids`."""
        if nlogn_table is None:
            nlogn_table = build_nlogn_table(len(labels) if weights is None else 0)
        return cls(
            ids,
            _assign_addresses(ids, columns),
            labels,
            weights,
            growth_options,
            nlogn_table,
        )

    @property
    def size(self) -> int:
        return len(self.labels)

    def allocate_scratch(self) -> Scratch:
        value_count = int(self.columns["value_count"].max(initial=1))
        return Scratch.allocate(
            self.size, value_count, self.growth_options.class_count, self.nlogn_table
        )

    def allocate_cases(self, nodes: Array, capacity: int) -> Cases:
        """Allocate `capacity` times the cases, and assign them to the root of `nodes`."""
        cases, size = Cases.allocate(capacity * self.size), self.size
        cases.rows[:size] = (
            np.arange(size, dtype=np.uint32) if self.rows is None else self.rows
        )
        cases.labels[:size] = self.labels
        if self.weights is not None:
            cases.weights[:size] = self.weights
        root = nodes[0]
        root["start"], root["stop"], root["free_index"] = 0, size, size
        root["parent"] = 0
        root["has_unit_weights"] = self.weights is None
        root["reweighted_attribute"] = ANY
        return cases

    def compact_rows(self) -> Self:
        """Return the problem with its rows copied to contiguous arrays."""
        rows = np.asarray(self.rows, np.intp)
        ids = [
            column.take(rows, out=allocate_ids(len(rows), value_count), mode="clip")
            for column, value_count in zip(
                self.ids, self.columns["value_count"].tolist(), strict=True
            )
        ]
        return replace(
            self, ids=ids, columns=_assign_addresses(ids, self.columns), rows=None
        )


def build_nlogn_table(cases: int) -> Array:
    nlogn_table = np.arange(cases + 1, dtype=np.float64)
    nlogn_table[1:] *= np.log2(nlogn_table[1:])
    return nlogn_table


def _assign_addresses(ids: Sequence[Array], columns: Array) -> Array:
    columns = columns.copy()
    columns["address"] = [get_address(column) for column in ids]
    columns["width"] = [column.itemsize for column in ids]
    return columns
