"""The pandas adapter. pandas is already imported if the caller has a frame."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from treewright.runtime.io.tabular.arrays import (
    MemorySource,
    has_ambiguous_equality,
    mask_rows,
    read_array,
    read_objects,
)
from treewright.runtime.io.tabular.floats import to_printed_float64
from treewright.runtime.io.tabular.options import ReadOptions
from treewright.runtime.io.tabular.source import RawColumn
from treewright.runtime.io.tabular.table import DictionaryColumn

if TYPE_CHECKING:
    import polars as pl

_MAX_UNFACTORIZED_ROWS = 32


def open_pandas_frame(frame: Any, read_options: ReadOptions) -> MemorySource:
    # Making a Series for each column would cost more than scoring a small frame does.
    get_column = getattr(
        frame, "_get_column_array", lambda index: frame.iloc[:, index].array
    )
    return MemorySource(
        "the data frame",
        list(map(str, frame.columns.tolist())),
        frame.shape,
        lambda index: read_pandas_array(get_column(index)),
        read_options,
    )


class MaskedNumbers(NamedTuple):
    values: NDArray[Any]
    missing_mask: NDArray[np.bool_] | None  # None if only NaN can be missing


def unwrap_numbers(array: Any) -> MaskedNumbers | None:
    """Return a NumPy, nullable, sparse or Arrow array of numbers or bools, else None."""
    if isinstance(array, pd.arrays.NumpyExtensionArray):
        array = np.asarray(array)
    dtype = array.dtype
    if dtype.kind not in "iufb":
        return None
    if isinstance(dtype, np.dtype):
        return MaskedNumbers(array, None)
    numpy_dtype = getattr(dtype, "numpy_dtype", None) or dtype.subtype
    values = array.to_numpy(numpy_dtype, na_value=numpy_dtype.type(0))
    return MaskedNumbers(values, np.asarray(array.isna()))


def read_pandas_array(array: Any) -> RawColumn:
    """Read a column for training or scoring, without importing Polars if possible."""
    if numbers := unwrap_numbers(array):
        column = read_array(numbers.values)
        if numbers.missing_mask is None:
            return column
        return mask_rows(column, numbers.missing_mask)
    if isinstance(array, pd.arrays.NumpyExtensionArray):
        array = np.asarray(array)
    dtype = array.dtype
    if isinstance(dtype, np.dtype) and dtype.kind != "O":
        return read_array(np.asarray(array))
    if isinstance(dtype, pd.CategoricalDtype):
        labels = dtype.categories
        if labels.dtype.kind == "f":
            labels = to_printed_float64(labels.to_numpy())
        kind = "ordered" if dtype.ordered else "category"
        return RawColumn(kind, DictionaryColumn(array.codes, labels.tolist()))
    if isinstance(dtype, pd.DatetimeTZDtype):
        return read_array(np.asarray(array.tz_convert(None)))
    if isinstance(dtype, pd.ArrowDtype):
        from treewright.runtime.io.tabular.arrow_tables import read_arrow_array

        return read_arrow_array(array.__arrow_array__())
    if len(array) > _MAX_UNFACTORIZED_ROWS:
        codes, values = pd.factorize(array)
        if not has_ambiguous_equality(distinct := values.tolist()):
            return RawColumn("objects", DictionaryColumn(codes, distinct))
    return read_objects(np.asarray(array, object).tolist())


def convert_pandas_series(column: Any, expects_dates: bool) -> pl.Series:
    """Convert a column for a decision table, keeping time zones and invalid values.

    pandas has no date dtype, so with `expects_dates` a midnight is read as a date.
    """
    import polars as pl

    dtype = column.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        if dtype.categories.inferred_type == "string":
            labels = list(dtype.categories)
            categories = pl.Series(labels, dtype=pl.Enum(labels))
        else:
            categories = convert_pandas_series(
                dtype.categories.to_series(), expects_dates
            )
        codes = pl.Series(column.cat.codes.to_numpy())
        return categories.gather(codes.set(codes < 0, None))
    if getattr(dtype, "storage", "") == "pyarrow":
        from treewright.runtime.io.tabular.arrow_tables import convert_arrow_array

        series = convert_arrow_array(column.array.__arrow_array__())
        is_naive_timestamp = getattr(series.dtype, "time_zone", "") is None
        if expects_dates and is_naive_timestamp:
            return convert_pandas_series(pd.Series(series.to_numpy()), expects_dates)
        return series
    if isinstance(dtype, pd.SparseDtype) and dtype.subtype.kind != "f":
        return convert_pandas_series(column.sparse.to_dense(), expects_dates)
    if numbers := unwrap_numbers(column.array):
        series = pl.Series(numbers.values)
        if numbers.missing_mask is None:
            return series
        return series.set(pl.Series(numbers.missing_mask), None)
    if expects_dates and isinstance(dtype, np.dtype) and dtype.kind == "M":
        timestamps = column.to_numpy()
        ticks, is_missing = timestamps.view(np.int64), np.isnat(timestamps)
        ticks_per_day = np.timedelta64(1, "D") // np.timedelta64(1, column.dt.unit)
        days = ticks // ticks_per_day  # faster than `dt.normalize`
        is_midnight = (days * ticks_per_day == ticks) | is_missing
        if is_midnight.all():
            return pl.Series(days).set(pl.Series(is_missing), None).cast(pl.Date)
        column = column.astype(object).mask(is_midnight, column.dt.date)
    elif dtype.kind in "mM":
        rounded = column.dt.as_unit("us")
        if ((rounded == column) | column.isna()).all():
            series = pl.Series(rounded.to_numpy(f"{dtype.kind}8[us]"))
            is_zoned = isinstance(dtype, pd.DatetimeTZDtype)
            return series.dt.replace_time_zone("UTC") if is_zoned else series
    objects = column.to_numpy(object, copy=True)
    objects[column.isna().to_numpy()] = None
    return pl.Series(objects.tolist(), dtype=pl.Object)
