"""Reads rows from Polars frames, and from Arrow streams through Polars."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Protocol

import polars as pl

from treewright.runtime.errors import DataError
from treewright.runtime.io.tabular.arrays import MemorySource, read_array, read_objects
from treewright.runtime.io.tabular.metadata import Attribute
from treewright.runtime.io.tabular.options import ReadOptions
from treewright.runtime.io.tabular.source import LoadedColumns, RawColumn, Source
from treewright.runtime.io.tabular.table import DictionaryColumn, Numbers

_MAX_PYTHON_ROWS = 512  # up to here, Python objects are faster than a Polars cast
_POLARS_ERRORS = (pl.exceptions.PolarsError, pl.exceptions.PanicException)


def open_polars_frame(data: Any, read_options: ReadOptions) -> Source:
    if isinstance(data, pl.LazyFrame):
        return ScanSource(PolarsScan(data, "the data frame"), read_options)
    frame = data if isinstance(data, pl.DataFrame) else pl.DataFrame(data)
    return MemorySource(
        "the data frame",
        frame.columns,
        frame.shape,
        lambda index: read_series(frame.to_series(index)),
        read_options,
    )


class Scan(Protocol):
    """Columnar data, of which only the selected columns are ever read."""

    name: str
    column_names: Sequence[str]

    def read_columns(self, indices: Sequence[int]) -> tuple[Sequence[Any], int]:
        """Return the columns at `indices` in the library's own type, and the row count."""

    def convert_to_raw_column(self, column: Any) -> RawColumn: ...
    def convert_to_series(self, column: Any) -> pl.Series: ...


class PolarsScan(Scan):
    def __init__(self, frame: pl.LazyFrame, name: str) -> None:
        self.name = name
        self._frame = frame
        with report_read_errors(name, *_POLARS_ERRORS):
            self.column_names = frame.collect_schema().names()

    def read_columns(self, indices: Sequence[int]) -> tuple[Sequence[Any], int]:
        with report_read_errors(self.name, *_POLARS_ERRORS):
            # The row count needs at least one column.
            frame = self._frame.select(pl.nth(list(indices) or [0])).collect()
        return frame.get_columns()[: len(indices)], frame.height

    def convert_to_raw_column(self, column: pl.Series) -> RawColumn:
        return read_series(column)

    def convert_to_series(self, column: pl.Series) -> pl.Series:
        return column


class ScanSource:
    def __init__(self, scan: Scan, read_options: ReadOptions) -> None:
        self.name = scan.name
        self.names: Sequence[str] | None = scan.column_names
        self.width = len(scan.column_names)
        self._scan = scan
        self._read_options = read_options

    def load(self, attributes: Mapping[int, Attribute | None], /) -> LoadedColumns:
        columns, row_count = self._scan.read_columns(list(attributes))
        column_by_index = dict(zip(attributes, columns, strict=True))
        return MemorySource(
            self.name,
            self.names,
            (row_count, self.width),
            lambda index: self._scan.convert_to_raw_column(column_by_index[index]),
            self._read_options,
        ).load(attributes)


@contextmanager
def report_read_errors(name: str, *error_types: type[BaseException]) -> Iterator[None]:
    """Convert a library's errors to a DataError that names the source."""
    try:
        yield
    except error_types as error:
        cause = str(error).partition("\n")[0]
        raise DataError(f"{name}: cannot read: {cause}") from None


def read_series(values: Any) -> RawColumn:
    """Read a Polars or Arrow column, without a copy if it is one chunk with no null."""
    series = values if isinstance(values, pl.Series) else pl.Series(values)
    if isinstance(series.dtype, pl.Decimal) and series.dtype.scale == 0:
        return read_objects(series.cast(pl.Int128).to_list())
    dtype = series.dtype
    if dtype.is_integer() and dtype not in (pl.Int128, pl.UInt128):
        if not series.has_nulls():
            return RawColumn("integer", Numbers(series.to_numpy()))
        missing_mask = series.is_null().to_numpy()
        return RawColumn(
            "integer", Numbers(series.fill_null(0).to_numpy(), missing_mask)
        )
    if dtype.is_float() or isinstance(dtype, pl.Date | pl.Datetime | pl.Duration):
        return read_array(series.to_numpy())
    if isinstance(dtype, pl.Boolean):
        codes = series.cast(pl.Int8).fill_null(-1).to_numpy()
        return RawColumn("category", DictionaryColumn(codes, (False, True)))
    if isinstance(dtype, pl.Enum):
        return RawColumn("ordered", _read_codes(series, dtype.categories))
    if dtype.is_nested():
        raise TypeError(f"found {dtype}")
    kind = "category" if isinstance(dtype, pl.Categorical) else "objects"
    if len(series) <= _MAX_PYTHON_ROWS or not isinstance(
        dtype, pl.String | pl.Categorical
    ):
        return RawColumn(kind, read_objects(series.to_list()).column)
    if isinstance(dtype, pl.Categorical):
        values = dtype.categories.to_series()
        # The dictionary is shared, and may be far larger than this column needs.
        if len(values) <= _MAX_PYTHON_ROWS:
            return RawColumn(kind, _read_codes(series, values))
    categories = pl.Categories.random()
    encoded = series.cast(pl.String).cast(pl.Categorical(categories))
    return RawColumn(kind, _read_codes(encoded, categories.to_series()))


def _read_codes(series: pl.Series, values: pl.Series) -> DictionaryColumn:
    codes = series.to_physical().cast(pl.Int32)
    codes = codes.fill_null(-1) if codes.has_nulls() else codes
    return DictionaryColumn(codes.to_numpy(), values.to_list())
