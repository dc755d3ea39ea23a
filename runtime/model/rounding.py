"""Rounding a tree's numbers when training ends, so that every format shows short ones.

The model itself holds the rounded numbers, so it agrees exactly with its exports.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from treewright.runtime.model.sparse import SparseRows

MIN_DECIMALS = 4
COUNT_DIGITS = 6  # the significant digits that a count keeps, at least
PROBABILITY_DIGITS = 3  # likewise for a probability
_MAX_COUNT_DECIMALS = 22  # a higher power of ten is not exact as a float
_MAX_PROBABILITY_DECIMALS = 15
_MAX_ROUNDED_COUNT = 1e9


def round_counts(counts: SparseRows, labels: NDArray[np.int32]) -> SparseRows:
    """Round `counts`, keeping each node's label as the first class of highest count."""
    values = counts.values.copy()
    selected = np.flatnonzero((values % 1 != 0) & (values < _MAX_ROUNDED_COUNT))
    decimals = _count_decimals(values[selected], COUNT_DIGITS)
    is_roundable = decimals <= _MAX_COUNT_DECIMALS
    selected, scales = selected[is_roundable], 10.0 ** decimals[is_roundable]
    # Rounding twice gives one result for sums that differ only by their order.
    values[selected] = np.rint((values[selected] * scales).round(3)) / scales

    # Where rounding made a tie that an earlier class would win, the counts stay exact.
    nodes = counts.row_indices
    is_label = counts.columns == labels[nodes]
    label_counts = counts.sum_rows(np.where(is_label, values, 0))
    is_tied = (values >= label_counts[nodes]) & (counts.columns < labels[nodes])
    stays_exact = counts.sum_rows(is_tied)[nodes] > 0
    return replace(counts, values=np.where(stays_exact, counts.values, values))


def round_probabilities(probabilities: NDArray[np.float64]) -> NDArray[np.float64]:
    """Round each row by the largest remainder method, so that its sum stays 1.

    A row gets the decimals that its smallest probability needs, so none becomes 0.
    """
    smallest = probabilities.min(
        axis=1, keepdims=True, where=probabilities > 0, initial=1
    )
    decimals = _count_decimals(smallest, PROBABILITY_DIGITS)
    scales = 10.0 ** np.minimum(decimals, _MAX_PROBABILITY_DECIMALS)
    remainders, units = np.modf(probabilities * scales)
    ranks = np.argsort(-remainders, axis=1, kind="stable").argsort(axis=1)
    shortfalls = scales - units.sum(axis=1, keepdims=True)
    rounded = np.where(ranks < shortfalls, units + 1, units) / scales
    return np.where(decimals <= _MAX_PROBABILITY_DECIMALS, rounded, probabilities)


def _count_decimals(values: NDArray[np.float64], digits: int) -> NDArray[np.float64]:
    """Return the decimals that keep `digits` significant digits of each of `values`."""
    return np.asarray(np.maximum(MIN_DECIMALS, digits - 1 - np.floor(np.log10(values))))
