"""Converts a column of decimals to and from scaled integers.

At scale 2, 12.34 is 1234 units. The units are stored as floats, so that NaN still marks
an unresolved row. They stay below `UNIT_LIMIT`, where float arithmetic is exact.
"""

import sys
from decimal import Decimal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from treewright.runtime.io.frames.columns import Column
from treewright.runtime.io.frames.kernels import Floats

MAX_UNIT_DIGITS = sys.float_info.dig  # that survive a round trip through a float
UNIT_LIMIT = 10.0**MAX_UNIT_DIGITS
# If scaling would leave a larger fraction of the rows unresolved, then approximate
# floats are faster, because they resolve most of those rows.
MAX_UNRESOLVED_FRACTION = 0.02
_MAX_MONEY_SCALE = 4  # a scale up to this leaves enough digits for arithmetic
# The golden ratio spreads a sample evenly, whatever the period of the data.
_SAMPLE_POSITIONS = np.arange(256) * (5**0.5 - 1) / 2 % 1


def measure_magnitude(values: Floats) -> float:
    """Return the maximum absolute value, ignoring NaN."""
    return float(
        max(np.fmax.reduce(values, initial=0), -np.fmin.reduce(values, initial=0))
    )


def make_scaled_column(
    units: Floats, scale: int, magnitude: float = np.inf, limit: float = UNIT_LIMIT
) -> Column:
    """Return a column of `units`, with those of `limit` or more unresolved.

    `magnitude` bounds the units. They are inspected only if it is not below `limit`.
    """
    if magnitude >= limit and (magnitude := measure_magnitude(units)) >= limit:
        units = np.where(np.abs(units) < limit, units, np.nan)
        magnitude = measure_magnitude(units)
    return Column(units, scale=scale, magnitude=magnitude)


def scale_floats(column: Column, scale: int) -> Column:
    """Convert floats that print as decimals. One with over `scale` places is unresolved."""
    units, is_exact = _round_to_units(column.get_values(), scale)
    units[~is_exact] = np.nan
    return _copy_metadata(make_scaled_column(units, scale), column)


def _copy_metadata(result: Column, source: Column) -> Column:
    return result._replace(null_mask=source.null_mask, exponents=source.exponents)


@np.errstate(over="ignore")
def _round_to_units(values: Floats, scale: int) -> tuple[Floats, NDArray[np.bool_]]:
    units = values * 10.0**scale
    np.rint(units, out=units)
    return units, units / 10.0**scale == values


def _sample_values(values: Floats) -> Floats:
    if len(values) <= len(_SAMPLE_POSITIONS):
        return values
    indices: NDArray[np.intp] = (_SAMPLE_POSITIONS * len(values)).astype(np.intp)
    return values[indices]


def infer_scale(values: Floats) -> int | None:
    """Return a scale that fits nearly all of a sample of `values`, if there is one."""
    sample = _sample_values(values)
    if (is_nan := np.isnan(sample)).any():
        is_sparse = 2 * np.count_nonzero(is_nan) > len(sample)
        sample = (
            _sample_values(values[~np.isnan(values)]) if is_sparse else sample[~is_nan]
        )
    for scale in range(MAX_UNIT_DIGITS + 1):
        units, is_exact = _round_to_units(sample, scale)
        miss_count = np.count_nonzero(~is_exact | (np.abs(units) >= UNIT_LIMIT))
        tolerance = MAX_UNRESOLVED_FRACTION if scale >= _MAX_MONEY_SCALE else 0
        if miss_count <= tolerance * len(sample):
            return scale
    return None


def try_scale(column: Column) -> Column:
    """Return `column` scaled, or unchanged if it is approximate or no scale fits it."""
    if column.scale is not None or column.error_bound is not None:
        return column
    scale = infer_scale(column.get_values())
    return column if scale is None else scale_floats(column, scale)


def enforce_scale(column: Column, max_scale: int) -> Column:
    """Return an input's `column`, with rows of over `max_scale` places unresolved."""
    column, scale = column.widen(), min(max_scale, MAX_UNIT_DIGITS)
    if scale > _MAX_MONEY_SCALE:
        inferred_scale = infer_scale(column.get_values())
        scale = scale if inferred_scale is None else min(scale, inferred_scale)
    return scale_floats(column, scale)


def rescale(column: Column, scale: int, limit: float = UNIT_LIMIT) -> Column:
    """Convert a scaled `column`. A row that is inexact or overflows is unresolved."""
    assert column.scale is not None
    units, shift = column.get_values(), scale - column.scale
    if not shift and column.magnitude < limit:
        return column
    if shift > 0:
        units = units * 10.0**shift
    elif shift < 0:
        units = units / 10.0**-shift
        units[units != np.rint(units)] = np.nan
    result = make_scaled_column(units, scale, column.magnitude * 10.0**shift, limit)
    return _copy_metadata(result, column)


def unscale(column: Column) -> Column:
    """Return `column` with each scaled decimal as the float that prints as it."""
    if column.scale is None:
        return column
    return Column(column.get_values() / 10.0**column.scale, column.null_mask)


def convert_to_decimal_series(column: Column) -> pl.Series:
    """Return the decimals of a scaled `column`, with null for NaN."""
    assert column.scale is not None
    units = pl.Series(column.get_values()).cast(pl.Int64, strict=False)
    quantum = pl.Series([Decimal(f"1e-{column.scale}")])
    return units.cast(pl.Decimal(scale=0)) * quantum
