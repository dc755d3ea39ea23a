"""Loaded rows, as one typed column for each attribute."""

from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from treewright.runtime.io.tabular.metadata import Metadata


class Numbers(NamedTuple):
    """A continuous or weights column. Dates are days and datetimes microseconds.

    `values` has a native integer dtype, float32 or float64. It may be a strided, read-
    only view of the caller's data. A missing value is NaN or, in an integer column, a
    row that is set in `missing_mask`.
    """

    values: NDArray[Any]
    missing_mask: NDArray[np.bool_] | None = None

    def get_missing_mask(self) -> NDArray[np.bool_]:
        """Return which rows are NaN or masked."""
        return np.isnan(self.values) if self.missing_mask is None else self.missing_mask

    def take(self, rows: NDArray[Any]) -> Numbers:
        values, mask = self
        return Numbers(values[rows], None if mask is None else mask[rows])


class DictionaryColumn(NamedTuple):
    """Row i holds `values[codes[i]]`, or is missing if its code is -1.

    `codes` has a signed integer dtype and may be read-only. `values` are in no
    particular order, and some may be unused. They are distinct in a column that was
    read from a source, but may repeat after `map` or `fill_missing`.

    The methods that look up each row's value require a column with no missing rows.
    """

    codes: NDArray[Any]
    values: Sequence[Any]

    @staticmethod
    def from_values(values: Collection[Any]) -> DictionaryColumn:
        """Encode `values`, numbering distinct ones in order of first occurrence."""
        code_by_value = {
            value: code for code, value in enumerate(dict.fromkeys(values))
        }
        codes = np.fromiter(
            map(code_by_value.__getitem__, values), np.int32, len(values)
        )
        return DictionaryColumn(codes, list(code_by_value))

    def get_missing_mask(self) -> NDArray[np.bool_]:
        return self.codes < 0

    def count_values(self) -> NDArray[np.intp]:
        """Return the number of rows that hold each of `values`."""
        return np.bincount(self.codes[self.codes >= 0], minlength=len(self.values))

    def get_value(self, row: int) -> Any:
        return self.values[self.codes[row]]

    def take(self, rows: NDArray[Any]) -> DictionaryColumn:
        return DictionaryColumn(self.codes[rows], self.values)

    def to_list(self) -> list[Any]:
        values = np.fromiter(self.values, object, len(self.values))
        return list(values[self.codes].tolist())

    def map(self, function: Callable[[Any], Any]) -> DictionaryColumn:
        """Apply `function` once to each of `values`, including unused ones."""
        return DictionaryColumn(self.codes, list(map(function, self.values)))

    def deduplicate_values(self) -> DictionaryColumn:
        """Return an equal column in which equal values share one code."""
        return DictionaryColumn.from_values(self.values).take(self.codes)

    def drop_unused_values(self) -> DictionaryColumn:
        """Return an equal column without the values that no row holds."""
        is_used = np.zeros(len(self.values) + 1, bool)  # the last is for the code -1
        is_used[self.codes] = True
        used_codes = np.flatnonzero(is_used[:-1]).tolist()
        new_codes = np.append(np.cumsum(is_used[:-1]) - 1, -1)
        values = [self.values[code] for code in used_codes]
        return DictionaryColumn(new_codes[self.codes], values)

    def compute_mask(self, predicate: Callable[[Any], object]) -> NDArray[np.bool_]:
        """Return which rows hold a value that satisfies `predicate`."""
        matches = map(bool, map(predicate, self.values))
        return np.take(np.fromiter(matches, bool, len(self.values)), self.codes)

    def fill_missing(
        self, compute_values: Callable[[NDArray[Any]], DictionaryColumn]
    ) -> DictionaryColumn:
        """Fill the missing rows with `compute_values` of their indices."""
        rows = np.flatnonzero(self.codes < 0)
        if not len(rows):
            return self
        computed = compute_values(rows)
        codes = self.codes.astype(np.intp)
        codes[rows] = computed.codes + len(self.values)
        return DictionaryColumn(codes, [*self.values, *computed.values])


type Column = Numbers | DictionaryColumn


class Table(NamedTuple):
    """`columns[i]` belongs to `metadata[i]`, and is None if it was not selected."""

    metadata: Metadata
    columns: list[Column | None]
    row_count: int
    format_location: Callable[[int], str]  # row -> "adult.csv, line 17", for messages
    is_inferred: bool = False  # some of the metadata was inferred from the rows
    # The columns whose `values` are in ascending order.
    ordered_indices: tuple[int, ...] = ()
