"""A compressed sparse row matrix, for the counts of trees with many classes."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class SparseRows:
    """Row i has `values[k]` in `columns[k]`, for k from `starts[i]` to `starts[i + 1]`.

    A row's columns ascend. Indexing gives a dense row, and `np.asarray` all of them.
    """

    starts: NDArray[np.int64]
    columns: NDArray[np.int32]
    values: NDArray[np.float64]
    width: int

    @classmethod
    def from_dense(cls, rows: NDArray[np.float64] | SparseRows) -> SparseRows:
        if isinstance(rows, SparseRows):
            return rows
        row_indices, columns = np.nonzero(rows)
        starts = np.searchsorted(row_indices, np.arange(len(rows) + 1))
        return cls(starts, columns.astype(np.int32), rows[rows != 0], rows.shape[1])

    @cached_property
    def row_indices(self) -> NDArray[np.int64]:
        """The row of each value."""
        return np.repeat(np.arange(len(self)), np.diff(self.starts))

    def sum_rows(self, values: NDArray[Any]) -> NDArray[np.float64]:
        """Sum `values`, which parallel `self.values`, by row and from left to right."""
        return np.asarray(np.bincount(self.row_indices, values, len(self)), np.float64)

    def take_from_rows(self, columns: NDArray[Any] | int) -> NDArray[np.float64]:
        """Return each row's value in `columns`: one column for all, or one for each."""
        requested = np.broadcast_to(columns, len(self))[self.row_indices]
        return self.sum_rows(np.where(self.columns == requested, self.values, 0))

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, row: int) -> NDArray[np.float64]:
        dense, entries = np.zeros(self.width), slice(*self.starts[row : row + 2])
        dense[self.columns[entries]] = self.values[entries]
        return dense

    def __array__(self, dtype: object = None, copy: object = None) -> NDArray[Any]:
        dense = np.zeros((len(self), self.width))
        dense[self.row_indices, self.columns] = self.values
        return dense

    def tolist(self) -> list[list[float]]:
        return [self[row].tolist() for row in range(len(self))]
