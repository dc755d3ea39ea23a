"""Sources for NumPy arrays and for Python lists and dicts."""

import functools
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from numbers import Number
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treewright.runtime.errors import DataError
from treewright.runtime.io.tabular.cell_format import parse_unknown_numbers
from treewright.runtime.io.tabular.floats import to_printed_float64
from treewright.runtime.io.tabular.metadata import Attribute
from treewright.runtime.io.tabular.options import ReadOptions
from treewright.runtime.io.tabular.source import (
    LoadedColumns,
    RawColumn,
    ReadContext,
)
from treewright.runtime.io.tabular.table import DictionaryColumn, Numbers


class MemorySource:
    """An in-memory table. `read_column` is called only for selected columns."""

    def __init__(
        self,
        name: str,
        names: Sequence[str] | None,
        shape: tuple[int, int],
        read_column: Callable[[int], RawColumn],
        read_options: ReadOptions,
    ) -> None:
        self.name = name
        self.names = names
        self._row_count, self.width = shape
        self._read_column = read_column
        self._read_options = read_options

    def load(self, selected_columns: Mapping[int, Attribute | None]) -> LoadedColumns:
        columns = {}
        for index in selected_columns:
            try:
                columns[index] = self._read_column(index)
            except (TypeError, UnicodeDecodeError) as error:
                column_label = repr(self.names[index]) if self.names else index + 1
                raise DataError(
                    f"{self.name}, column {column_label}: cells must be text, numbers, "
                    f"booleans or dates ({error}); convert the column or ignore it"
                ) from None
        if self._read_options:
            for number in parse_unknown_numbers(self._read_options):
                columns = {
                    index: _mask_unknown_number(number, raw)
                    for index, raw in columns.items()
                }
        return LoadedColumns(
            columns,
            self._row_count,
            ReadContext(make_row_locator(self.name), self._read_options),
        )


def _mask_unknown_number(number: object, raw: RawColumn) -> RawColumn:
    """Mark the rows that equal `number`, from the `unknown` option, as missing."""
    column = raw.column
    if isinstance(column, DictionaryColumn):
        codes = [
            code
            for code, value in enumerate(column.values)
            if type(value) is not bool and isinstance(value, Number) and value == number
        ]
        return mask_rows(raw, np.isin(column.codes, codes))
    return (
        raw if raw.kind.startswith("date") else mask_rows(raw, column.values == number)
    )


def make_row_locator(name: str) -> Callable[[int], str]:
    return lambda row: f"{name}, row {row + 1} (position {row})"


def read_array(values: NDArray[Any]) -> RawColumn:
    """Convert a one-dimensional array. Numeric arrays are not copied."""
    if type(values) is not np.ndarray and np.ma.isMaskedArray(values):
        return mask_rows(read_array(np.ma.getdata(values)), np.ma.getmaskarray(values))
    dtype = values.dtype
    kind = dtype.kind
    if not dtype.isnative:
        return read_array(values.astype(dtype.newbyteorder("=")))
    if kind in "iu":
        return RawColumn("integer", Numbers(values))
    if dtype == np.float16:
        return RawColumn(
            "double", Numbers(_build_float16_table().take(values.view(np.uint16)))
        )
    if kind == "f":
        is_supported = dtype.itemsize in (4, 8)
        return RawColumn(
            "double", Numbers(values if is_supported else values.astype(np.float64))
        )
    if kind == "b":
        codes = (values.view(np.uint8) != 0).view(np.int8)
        return RawColumn("category", DictionaryColumn(codes, (False, True)))
    if kind == "M":
        is_date = np.datetime_data(dtype)[0] in "YMWD"
        timestamps = values.astype("datetime64[D]" if is_date else "datetime64[us]")
        raw = RawColumn(
            "date" if is_date else "datetime", Numbers(timestamps.view(np.int64))
        )
        return mask_rows(raw, np.isnat(timestamps))
    if kind == "m":
        return RawColumn("double", Numbers(values / np.timedelta64(1, "s")))
    if kind in "cV":
        raise TypeError(f"found {dtype}")
    return read_objects((values.astype(str) if kind == "S" else values).tolist())


def read_objects(values: Sequence[Any]) -> RawColumn:
    column = DictionaryColumn.from_values(values)
    if has_ambiguous_equality(column.values):
        column = DictionaryColumn.from_values(list(map(_canonicalize_value, values)))
    return RawColumn("objects", column)


def has_ambiguous_equality(values: Sequence[Any]) -> bool:
    """Return whether `==` may merge any of `values` with a different value.

    That happens with float32 and float16, and with aware datetimes in the hour that
    repeats at the end of daylight saving time.
    """
    value_types = set(map(type, values))
    if any(issubclass(value_type, datetime) for value_type in value_types):
        return any(_canonicalize_value(value) is not value for value in values)
    return np.float32 in value_types or np.float16 in value_types


def _canonicalize_value(value: Any) -> Any:
    if isinstance(value, np.float32 | np.float16):
        return float(str(value))
    needs_conversion = isinstance(value, datetime) and value.tzinfo not in (None, UTC)
    return value.astimezone(UTC) if needs_conversion else value


@functools.cache
def _build_float16_table() -> NDArray[np.float64]:
    """Return the float64 value of every float16 bit pattern."""
    return to_printed_float64(np.arange(2**16, dtype=np.uint16).view(np.float16))


def mask_rows(raw: RawColumn, missing_mask: NDArray[np.bool_]) -> RawColumn:
    """Return `raw` with the rows in `missing_mask` marked as missing."""
    column = raw.column
    if not missing_mask.any():
        return raw
    if isinstance(column, DictionaryColumn):
        column = DictionaryColumn(
            np.where(missing_mask, -1, column.codes), column.values
        )
    elif column.values.dtype.kind == "f":
        column = Numbers(np.where(missing_mask, np.nan, column.values))
    else:
        if column.missing_mask is not None:
            missing_mask = missing_mask | column.missing_mask
        column = Numbers(np.where(missing_mask, 0, column.values), missing_mask)
    return RawColumn(raw.kind, column)


def open_numpy_array(array: NDArray[Any], read_options: ReadOptions) -> MemorySource:
    names = array.dtype.names
    if names is not None and array.ndim == 1:
        return MemorySource(
            "the array",
            names,
            (len(array), len(names)),
            lambda index: read_array(array[names[index]]),
            read_options,
        )
    if array.ndim != 2:
        raise DataError(
            f"the array has {array.ndim} dimension(s); it needs two, rows by columns"
        )
    if isinstance(array, np.matrix):
        array = np.asarray(array)
    shape = (len(array), array.shape[1])
    return MemorySource(
        "the array",
        None,
        shape,
        lambda index: read_array(array[:, index]),
        read_options,
    )


def open_row_list(rows: Sequence[Any], read_options: ReadOptions) -> MemorySource:
    """Open `rows`, which must be all dicts, all named tuples or all lists."""
    names = None
    if rows and hasattr(rows[0], "_fields"):
        names = rows[0]._fields
    elif rows and all(isinstance(row, Mapping) for row in rows):
        keys = list(dict.fromkeys(key for row in rows for key in row))
        names = [str(key) for key in keys]
        rows = [[row.get(key) for key in keys] for row in rows]
    for row_index, row in enumerate(rows):
        if not isinstance(row, list | tuple | np.ndarray) or len(row) != len(rows[0]):
            raise DataError(
                f"{make_row_locator('the list')(row_index)}: rows must all be dicts, "
                "or all be lists of one length"
            )
    return MemorySource(
        "the list",
        names,
        (len(rows), len(rows[0]) if rows else 0),
        lambda index: read_objects([row[index] for row in rows]),
        read_options,
    )
