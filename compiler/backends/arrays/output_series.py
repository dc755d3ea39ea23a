"""Converts a computed output to a Polars series, or to `Decimal` objects."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl

from treewright.compiler.backends.arrays.exponents import (
    compute_coefficients,
    make_decimal_objects,
)
from treewright.compiler.backends.arrays.merging import PartialColumn
from treewright.compiler.ir.types import Type, TypeKind
from treewright.runtime.io.frames.columns import EPOCH_ORDINAL, Column, Rows
from treewright.runtime.io.frames.scaling import (
    UNIT_LIMIT,
    convert_to_decimal_series,
    rescale,
    try_scale,
)

_NON_DECIMAL_KINDS = (TypeKind.BOOL, TypeKind.INT, TypeKind.FLOAT, TypeKind.DATE)


class ComputedRows(NamedTuple):
    rows: Rows
    values: pl.Series | list[Any]  # one for each of `rows`


def convert_output(
    part: PartialColumn, value_type: Type, dtype: pl.DataType
) -> tuple[ComputedRows | None, Rows]:
    """Return the resolved rows of `part`, if any, and the indices of the others.

    `dtype` is that of the output column.
    """
    rows = part.rows
    if value_type.kind in _NON_DECIMAL_KINDS:
        column: Column | None = part.column
    elif value_type.kind == TypeKind.DECIMAL:
        column = _fit_decimals(try_scale(part.column), dtype)
    else:
        column = None
    if column is None:
        return None, rows
    is_unresolved = np.isnan(column.get_values())
    if column.null_mask is not None and value_type.optional:
        is_unresolved &= ~column.null_mask
    unresolved_rows = rows[is_unresolved]
    if len(unresolved_rows):
        indices = np.flatnonzero(~is_unresolved)
        rows, column = rows[indices], column.take(indices)
    if value_type.kind == TypeKind.DECIMAL and dtype == pl.Object:
        return ComputedRows(rows, make_decimal_objects(column)), unresolved_rows
    return ComputedRows(rows, _make_series(column, value_type.kind)), unresolved_rows


def _fit_decimals(column: Column, dtype: pl.DataType) -> Column | None:
    """Return `column` with the rows that `dtype` cannot hold unresolved."""
    if not isinstance(dtype, pl.Decimal):
        return compute_coefficients(column)
    if column.scale is None:
        return None
    scale = min(column.scale, dtype.scale)
    limit = 10.0 ** (dtype.precision - dtype.scale + scale)
    return rescale(column, scale, min(limit, UNIT_LIMIT))


def _make_series(column: Column, kind: TypeKind) -> pl.Series:
    if kind == TypeKind.DECIMAL:
        return convert_to_decimal_series(column)
    series = pl.Series(column.get_values(), nan_to_null=True)
    if kind == TypeKind.DATE:
        return (series - EPOCH_ORDINAL).cast(pl.Int32).cast(pl.Date)
    if kind == TypeKind.FLOAT:
        return series
    return series.cast(pl.Boolean if kind == TypeKind.BOOL else pl.Int64)
