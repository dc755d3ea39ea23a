"""Finds results that a fixed-width dtype cannot hold exactly."""

from collections.abc import Callable, Iterable
from datetime import timedelta
from typing import Any

import polars as pl

from treewright.runtime.io.tabular.cell_parsing import EXACT_DECIMAL_CONTEXT

_MAX_DURATION = timedelta(microseconds=2**63 - 1)


def find_overflow(values: Iterable[Any], dtype: pl.DataType) -> tuple[int, str] | None:
    """Return the index of the first value that `dtype` cannot hold, and the reason."""
    if not (check := _make_range_check(dtype)):
        return None
    for index, value in enumerate(values):
        if value and (reason := check(value)):
            return index, reason
    return None


def _make_range_check(dtype: Any) -> Callable[[Any], str | None] | None:
    """Return a function from a nonzero value to the reason that it does not fit."""
    if isinstance(dtype, pl.List):
        if check_item := _make_range_check(dtype.inner):
            return lambda items: next(
                filter(None, map(check_item, filter(None, items))), None
            )
        return None
    if dtype == pl.Int64:
        return lambda value: (
            None if -(2**63) <= value < 2**63 else "does not fit in a 64-bit integer"
        )
    if dtype == pl.Duration:
        return lambda value: (
            None if abs(value) <= _MAX_DURATION else "exceeds 2**63 microseconds"
        )
    if not isinstance(dtype, pl.Decimal):
        return None
    scale, integer_digits = dtype.scale, dtype.precision - dtype.scale

    def check_decimal(value: Any) -> str | None:
        if value.adjusted() >= integer_digits:
            return f"is {value}, with over {integer_digits} digits before the point"
        units = EXACT_DECIMAL_CONTEXT.scaleb(value, scale)
        if units != units.to_integral_value():
            return (
                f"is {value}, with over {scale} decimal places; round it in the table"
            )
        return None

    return check_decimal
