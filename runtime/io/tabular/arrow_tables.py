"""Reads PyArrow data, first converting the types that Polars rejects or misreads."""

from base64 import b64decode
from collections.abc import Sequence
from typing import Any

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from treewright.runtime.io.tabular.arrays import MemorySource, read_objects
from treewright.runtime.io.tabular.options import Location, ReadOptions
from treewright.runtime.io.tabular.ordering import merge_orders
from treewright.runtime.io.tabular.polars_frames import (
    Scan,
    read_series,
    report_read_errors,
)
from treewright.runtime.io.tabular.source import RawColumn, Source
from treewright.runtime.io.tabular.table import DictionaryColumn

_MAX_DECIMAL_PRECISION = 38  # in Polars
_STRING_TYPES = (pa.string(), pa.large_string(), pa.string_view())


def open_arrow_table(data: Any, read_options: ReadOptions) -> Source:
    """Open a Table, RecordBatch or RecordBatchReader."""
    table = data.read_all() if isinstance(data, pa.RecordBatchReader) else data
    return MemorySource(
        "the data frame",
        table.column_names,
        table.shape,
        lambda index: read_arrow_array(table.column(index)),
        read_options,
    )


def read_arrow_array(array: Any) -> RawColumn:
    """Read an Array or ChunkedArray."""
    dtype = array.type
    if pa.types.is_run_end_encoded(dtype):
        return read_arrow_array(pc.run_end_decode(array))
    if pa.types.is_dictionary(dtype):
        if dtype.value_type not in _STRING_TYPES:
            return read_arrow_array(array.cast(dtype.value_type))
        return _read_ordered_dictionary(array) if dtype.ordered else read_series(array)
    if pa.types.is_nested(dtype):
        raise TypeError(f"found {dtype}")
    if pa.types.is_decimal(dtype):
        values = array.to_pylist()
        if dtype.scale <= 0:
            values = [None if value is None else int(value) for value in values]
        return read_objects(values)
    return read_series(convert_arrow_array(array))


def convert_arrow_array(array: Any) -> pl.Series:
    """Return a series with the values of `array`, as objects if no dtype holds them."""
    if pa.types.is_run_end_encoded(array.type):
        array = pc.run_end_decode(array)
    if isinstance(array.type, pa.ListViewType | pa.LargeListViewType):
        array = pa.array(array.to_pylist(), pa.large_list(array.type.value_type))
    if (arrow_type := _find_supported_type(array.type)) is None:
        return pl.Series(array.to_pylist(), dtype=pl.Object)
    # A date64 with a time of day is truncated.
    return pl.Series(array.cast(arrow_type, safe=not pa.types.is_date64(array.type)))


def _find_supported_type(arrow_type: Any) -> Any:
    """Return an equivalent type that Polars imports correctly, or None."""
    if pa.types.is_dictionary(arrow_type):
        return _find_supported_type(arrow_type.value_type)
    if isinstance(arrow_type, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
        item_type = _find_supported_type(arrow_type.value_type)
        return None if item_type is None else pa.large_list(item_type)
    if pa.types.is_struct(arrow_type):
        fields = [
            (field.name, _find_supported_type(field.type)) for field in arrow_type
        ]
        is_supported = all(field_type is not None for _, field_type in fields)
        return pa.struct(fields) if is_supported else None
    if pa.types.is_decimal(arrow_type):
        if 0 <= arrow_type.scale <= arrow_type.precision <= _MAX_DECIMAL_PRECISION:
            return pa.decimal128(arrow_type.precision, arrow_type.scale)
        return None
    if pa.types.is_date64(arrow_type):
        return pa.date32()
    if pa.types.is_timestamp(arrow_type) and arrow_type.tz:
        return pa.timestamp(arrow_type.unit, "UTC")
    return None if pa.types.is_nested(arrow_type) else arrow_type


def _read_ordered_dictionary(array: Any) -> RawColumn:
    chunks = array.chunks if isinstance(array, pa.ChunkedArray) else [array]
    order = merge_orders(chunk.dictionary.drop_null().to_pylist() for chunk in chunks)
    if order is None:
        raise TypeError("its chunks do not determine one order of the categories")
    texts = array.cast(pa.large_string())
    codes = pc.index_in(texts, pa.array(order, pa.large_string())).fill_null(-1)
    return RawColumn(
        "ordered", DictionaryColumn(codes.to_numpy(zero_copy_only=False), order)
    )


def scan_parquet_if_needed(path: Location) -> Scan | None:
    """Return None if Polars reads every column of the file correctly."""
    try:
        with pq.ParquetFile(path) as file:
            schema = file.schema_arrow
            # PyArrow reads a date64 as a date32; the stored schema has the original.
            stored = (file.metadata.metadata or {}).get(b"ARROW:schema")
        fields = (
            pa.ipc.read_schema(pa.py_buffer(b64decode(stored))) if stored else schema
        )
    except pa.ArrowException, OSError:  # Polars' 128-bit integers, or a damaged file
        return None
    if any(map(_needs_conversion, fields)):
        return _ParquetScan(path, schema.names)
    return None


def _needs_conversion(field: Any) -> bool:
    dtype = field.type
    if pa.types.is_timestamp(dtype):
        return bool(dtype.tz and dtype.tz[0] in "+-")
    if pa.types.is_dictionary(dtype):
        is_enum = any(key.startswith(b"_PL_ENUM") for key in field.metadata or ())
        return dtype.ordered and not is_enum
    return bool(pa.types.is_decimal256(dtype) or pa.types.is_date64(dtype))


class _ParquetScan(Scan):
    def __init__(self, path: Location, column_names: Sequence[str]) -> None:
        self.name = str(path)
        self.column_names = column_names

    def read_columns(self, indices: Sequence[int]) -> tuple[Sequence[Any], int]:
        names = [self.column_names[index] for index in indices]
        with (
            report_read_errors(self.name, pa.ArrowException, OSError),
            pq.ParquetFile(self.name) as file,
        ):
            table = file.read(names)
            return [table.column(name) for name in names], file.metadata.num_rows

    def convert_to_raw_column(self, column: Any) -> RawColumn:
        return read_arrow_array(column)

    def convert_to_series(self, column: Any) -> pl.Series:
        return convert_arrow_array(column)
