"""Merges columns that were each evaluated for some of the rows of a batch."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from treewright.compiler.backends.arrays.functions import (
    compute_rounding_error,
    get_error_bound,
)
from treewright.compiler.ir.operators import Operator
from treewright.runtime.io.frames.columns import Column, Rows
from treewright.runtime.io.frames.kernels import Floats
from treewright.runtime.io.frames.scaling import (
    UNIT_LIMIT,
    make_scaled_column,
    rescale,
    unscale,
)

_AGGREGATE_UFUNCS: dict[Operator, np.ufunc] = {
    Operator.ADD: np.add,
    Operator.MIN: np.minimum,
    Operator.MAX: np.maximum,
}


class PartialColumn(NamedTuple):
    rows: Rows
    column: Column  # with a value for each of `rows`


def merge_columns(parts: Sequence[PartialColumn], row_count: int) -> Column:
    """Return the union of the disjoint `parts`. A row in none of them is unresolved."""
    if len(parts) == 1 and len(parts[0].rows) == row_count:
        return parts[0].column
    parts = _align_scales(parts, UNIT_LIMIT)
    columns = [column for _, column in parts]
    values = np.full(row_count, np.nan)
    dictionaries: list[pl.Series] = []
    null_mask = error = exponents = None
    if any(column.null_mask is not None for column in columns):
        null_mask = np.zeros(row_count, bool)
    if any(column.error_bound is not None for column in columns):
        error = np.zeros(row_count)
    if any(column.exponents is not None for column in columns):
        exponents = np.full(row_count, np.nan)
    for rows, column in parts:
        if column.fields or column.items:
            pass  # merging these is not implemented, so the rows stay unresolved
        elif column.dictionary is None:
            values[rows] = column.get_values()
        else:
            values[rows] = column.get_values_or_codes() + sum(map(len, dictionaries))
            dictionaries.append(column.dictionary)
        if null_mask is not None and column.null_mask is not None:
            null_mask[rows] = column.null_mask
        if error is not None:
            error[rows] = get_error_bound(column)
        if exponents is not None and column.exponents is not None:
            exponents[rows] = column.exponents
    return Column(
        values,
        null_mask,
        pl.concat(dictionaries) if dictionaries else None,
        error,
        scale=columns[0].scale if columns else None,
        magnitude=max((column.magnitude for column in columns), default=np.inf),
        exponents=exponents,
    )


def aggregate_columns(
    operator: Operator,
    parts: Sequence[PartialColumn],
    row_count: int,
    is_int: bool,
    max_term_count: int,
) -> Column:
    """Reduce the ints or decimals that `parts` have for each row with `operator`.

    A row occurs at most `max_term_count` times in `parts`, and may repeat within one.
    A row in none of them has the sum 0, and an arbitrary minimum or maximum.
    """
    if is_int:
        parts = [
            PartialColumn(rows, make_scaled_column(column.get_values(), 0))
            for rows, column in parts
        ]
    # Limit each term, so that no partial sum is rounded.
    parts = _align_scales(parts, UNIT_LIMIT / max_term_count)
    scale, ufunc = parts[0].column.scale, _AGGREGATE_UFUNCS[operator]
    identity = {Operator.ADD: 0, Operator.MIN: UNIT_LIMIT}.get(operator, -UNIT_LIMIT)
    if scale is None and identity:
        identity *= np.inf
    values = np.full(row_count, identity, float)
    for rows, column in parts:
        ufunc.at(values, rows, column.get_values())
    if is_int:
        return Column(values)
    if scale is not None:
        magnitude = max_term_count * max(column.magnitude for _, column in parts)
        is_sum = operator == Operator.ADD
        exponents = _compute_sum_exponents(parts, row_count) if is_sum else None
        return Column(values, scale=scale, magnitude=magnitude, exponents=exponents)
    error = np.zeros(row_count)
    for rows, column in parts:
        # Each addition rounds a partial sum, which the sum of the magnitudes bounds.
        rounding_error = max_term_count * compute_rounding_error(column.get_values())
        np.add.at(error, rows, get_error_bound(column) + rounding_error)
    return Column(values, error_bound=error)


def _compute_sum_exponents(
    parts: Sequence[PartialColumn], row_count: int
) -> Floats | None:
    exponents = np.zeros(row_count)
    for rows, column in parts:
        if column.exponents is None:
            return None
        np.minimum.at(exponents, rows, column.exponents)
    return exponents


def _align_scales(
    parts: Sequence[PartialColumn], limit: float
) -> Sequence[PartialColumn]:
    """Convert `parts` to their largest scale, or to floats if one has no scale."""
    scales = [column.scale for _, column in parts if column.scale is not None]
    if len(scales) < len(parts):
        return [PartialColumn(rows, unscale(column)) for rows, column in parts]
    return [
        PartialColumn(rows, rescale(column, max(scales), limit))
        for rows, column in parts
    ]
