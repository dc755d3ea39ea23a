"""Reads input columns from pandas and Polars, and builds each library's result frame."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from treewright.runtime.errors import DataError
from treewright.runtime.io.frames.columns import EXACT_INTEGER_LIMIT, widen_floats
from treewright.runtime.io.frames.kernels import Codes
from treewright.runtime.io.optional_libraries import is_instance_of
from treewright.runtime.jit.threads import map_threaded

_PANDAS_DTYPES: dict[pl.DataType, str] = {
    pl.Boolean(): "bool",
    pl.Int64(): "int64",
    pl.Float64(): "float64",
    pl.String(): "str",
    pl.Datetime("us"): "datetime64[us]",
    pl.Datetime("us", "UTC"): "datetime64[us, UTC]",
    pl.Duration("us"): "timedelta64[us]",
}
_NULLABLE_PANDAS_DTYPES = {"bool": "boolean", "int64": "Int64"}


class OutputColumn(NamedTuple):
    dtype: pl.DataType
    is_optional: bool
    codes: Codes  # indices into the concatenation of `chunks`
    chunks: Sequence[list[Any] | pl.Series]

    def list_values(self) -> list[Any]:
        """Return the concatenation of `chunks`, as Python objects."""
        values: list[Any] = []
        for chunk in self.chunks:
            values += chunk if isinstance(chunk, list) else chunk.to_list()
        return values


def is_pandas(frame: object) -> bool:
    return is_instance_of(frame, "pandas", "DataFrame")


def get_supported_dtype(frame: Any, dtype: pl.DataType) -> pl.DataType:
    """Return `dtype`, or `pl.Object` if the library of `frame` has no equivalent."""
    if is_pandas(frame) and dtype not in _PANDAS_DTYPES and dtype != pl.Enum:
        return pl.Object()
    return dtype


def read_input_series(frame: Any, name: str, kind: str, is_nullable: bool) -> pl.Series:
    """Return the column `name`, with null for every kind of missing value."""
    if (count := list(frame.columns).count(name)) != 1:
        column_names = ", ".join(map(repr, frame.columns))
        raise DataError(
            f"the frame has {count or 'no'} columns named {name!r}: {column_names}"
        )
    series = frame[name]
    if is_pandas(frame):
        from treewright.runtime.io.tabular.pandas_frames import convert_pandas_series

        series = convert_pandas_series(series, expects_dates=kind == "date")
    return normalize_series(series, kind, is_nullable)


def normalize_series(series: pl.Series, kind: str, is_nullable: bool) -> pl.Series:
    """Replace NaN by null, and convert floats for an input of the `TypeKind` `kind`."""
    if series.dtype.is_float():
        series = series.fill_nan(None) if series.is_nan().any() else series
        if kind == "int" and (is_nullable or series.has_nulls()):
            return _restore_integers(series.cast(pl.Float64))
    # Interval indexes read Float32 in place. Only computing with it needs a conversion.
    return series if series.dtype == pl.Float32 else widen_floats(series)


def _restore_integers(floats: pl.Series) -> pl.Series:
    """Convert back to ints a column that pandas made float to hold a missing value."""
    is_exact = (floats == floats.floor()) & (floats.abs() < EXACT_INTEGER_LIMIT)
    if is_exact.all():
        return floats.cast(pl.Int64)
    pairs = zip(floats, is_exact, strict=True)
    return pl.Series(
        [int(value) if is_integer else value for value, is_integer in pairs],
        dtype=pl.Object,
    )


def format_row_label(frame: Any, row: int, row_offset: int) -> str:
    """`row_offset` is the position of a Polars `frame` in the query that produced it."""
    if not is_pandas(frame):
        return f"row {row_offset + row}"
    (label,) = frame.index[row : row + 1].tolist()
    if frame.index.is_unique:
        return f"row {label!r}"
    return f"row {label!r} (position {row})"


def build_result_frame(
    input_frame: Any, outputs: Mapping[str, OutputColumn], workers: int
) -> Any:
    if not is_pandas(input_frame):
        return pl.DataFrame(
            {
                name: _convert_to_polars(output, workers)
                for name, output in outputs.items()
            }
        )
    pd = sys.modules["pandas"]
    columns = {}
    for name, output in outputs.items():
        values = _convert_to_pandas(pd, output).take(output.codes)
        columns[name] = pd.Series(values, input_frame.index, values.dtype, copy=False)
    return pd.DataFrame(columns, copy=False)


def _convert_to_pandas(pd: Any, output: OutputColumn) -> Any:
    dtype, values = output.dtype, output.list_values()
    if isinstance(dtype, pl.Enum):
        return pd.Categorical(values, dtype.categories.to_list())
    if dtype == pl.Object:
        return np.fromiter(values, object, len(values))
    name = _PANDAS_DTYPES[dtype]
    if output.is_optional:
        name = _NULLABLE_PANDAS_DTYPES.get(name, name)
    series = pd.Series(values, dtype=name)
    return series.to_numpy() if isinstance(series.dtype, np.dtype) else series.array


def _convert_to_polars(output: OutputColumn, workers: int) -> pl.Series:
    if output.dtype == pl.Object:
        values = output.list_values()
        return pl.Series(
            [values[code] for code in output.codes.tolist()], dtype=pl.Object
        )
    distinct = pl.concat(
        [_convert_chunk(chunk, output.dtype) for chunk in output.chunks], rechunk=True
    )
    parts = np.array_split(output.codes.view(np.uint32), workers)
    return pl.concat(map_threaded(distinct.gather, parts, workers), rechunk=False)


def _convert_chunk(chunk: list[Any] | pl.Series, dtype: pl.DataType) -> pl.Series:
    if isinstance(chunk, pl.Series):
        return chunk.cast(dtype)
    if dtype == pl.List:
        chunk = list(map(_convert_tuples_to_lists, chunk))
    return pl.Series(chunk, dtype=dtype)


def _convert_tuples_to_lists(value: Any) -> Any:
    if isinstance(value, tuple):
        return list(map(_convert_tuples_to_lists, value))
    return value
