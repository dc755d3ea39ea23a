"""Reads an input from a frame, with a series for each field of a record.

A Polars struct cannot hold objects, as pandas' decimals and dates are, so records and
their lists have their own types here.
"""

import itertools
import math
from collections.abc import Iterator, Mapping
from datetime import datetime, time
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from treewright.compiler.ir.types import Type, TypeKind
from treewright.runtime.errors import DataError
from treewright.runtime.io.frames.columns import (
    EXACT_INTEGER_LIMIT,
    Mask,
    Rows,
    compute_offsets,
    flatten_lists,
    list_item_rows,
    widen_floats,
)
from treewright.runtime.io.frames.libraries import normalize_series, read_input_series


class RecordSeries(NamedTuple):
    path: str
    fields: tuple[InputSeries, ...]
    null_mask: Mask


class ListSeries(NamedTuple):
    """List `n` has the rows `offsets[n]:offsets[n + 1]` of `items`."""

    offsets: NDArray[np.intp]
    items: InputSeries
    null_mask: Mask


type InputSeries = pl.Series | RecordSeries | ListSeries


def read_input(
    frame: Any, path: str, value_type: Type, is_nullable: bool
) -> InputSeries:
    """Read the column `path` or, for a record, a column `path.FIELD` for each field."""
    is_nullable |= value_type.optional
    field_paths = dict(value_type.iter_field_paths(path))
    if field_paths.keys().isdisjoint(frame.columns):
        series = read_input_series(frame, path, value_type.kind, is_nullable)
        return _split_series(series, path, value_type)
    if path in frame.columns:
        raise DataError(
            f"the frame has both the column {path!r} and columns for its fields; "
            "drop one or the other"
        )
    if value_type.optional and not value_type.has_required_field:
        raise DataError(
            f"{path} needs a struct column: all its fields are optional, "
            "so their columns cannot show whether it is null"
        )
    fields = tuple(
        read_input(frame, f"{path}.{name}", field_type, is_nullable)
        for name, field_type in value_type.fields
    )
    records = RecordSeries(path, fields, np.zeros(len(frame), bool))
    if value_type.optional:
        return records._replace(null_mask=_find_null_rows(records))
    return records


def _find_null_rows(series: InputSeries) -> Mask:
    """Return a mask of the nulls, and of the records whose fields are all null."""
    if isinstance(series, pl.Series):
        return series.is_null().to_numpy()
    if isinstance(series, ListSeries):
        return series.null_mask
    has_null_fields: Mask = np.logical_and.reduce(
        list(map(_find_null_rows, series.fields))
    )
    return series.null_mask | has_null_fields


def _split_series(series: pl.Series, path: str, value_type: Type) -> InputSeries:
    """Split `series` into its fields or items, if `value_type` contains records."""
    if value_type.fields:
        fields = []
        for name, field_type in value_type.fields:
            field = _get_field_series(series, path, name, field_type.kind)
            field = normalize_series(field, field_type.kind, field_type.optional)
            fields.append(_split_series(field, f"{path}.{name}", field_type))
        return RecordSeries(path, tuple(fields), _find_null_rows(series))
    if not (value_type.item and value_type.item.fields):
        return series
    if series.dtype == pl.List:
        offsets, items = flatten_lists(series)
    else:
        lists = [() if value is None else value for value in series.to_list()]
        for value in lists:
            if not isinstance(value, list | tuple | np.ndarray):
                raise DataError(f"{path} must hold lists, not {value!r}")
        offsets = compute_offsets(np.array(list(map(len, lists)), np.intp))
        items = pl.Series([*itertools.chain(*lists)], dtype=pl.Object)
    records = _split_series(items, f"{path}[]", value_type.item)
    return ListSeries(offsets, records, _find_null_rows(series))


def _get_field_series(
    records: pl.Series, path: str, name: str, kind: TypeKind
) -> pl.Series:
    """Return the field `name` of structs, of mappings, or of objects' attributes."""
    if records.dtype == pl.Struct:
        if name not in (names := records.struct.fields):
            field_names = ", ".join(map(repr, names))
            raise DataError(f"{path} has no field named {name!r}: {field_names}")
        return records.struct.field(name)

    def get_field(record: Any) -> object:
        try:
            if isinstance(record, Mapping):
                return record[name]
            return None if record is None else getattr(record, name)
        except AttributeError, KeyError:
            raise DataError(
                f"{path} has no field named {name!r} in {record!r}"
            ) from None

    values = [_restore_value(get_field(record), kind) for record in records.to_list()]
    return pl.Series(values, dtype=pl.Object)


def _restore_value(value: object, kind: TypeKind) -> object:
    """Undo pandas' conversion of a null or an int to a float, or a date to a datetime."""
    if isinstance(value, float):
        if (
            kind == TypeKind.INT
            and abs(value) < EXACT_INTEGER_LIMIT
            and value.is_integer()
        ):
            return int(value)
        return None if math.isnan(value) else value
    if kind == TypeKind.DATE and isinstance(value, datetime):
        return value.date() if value == datetime.combine(value, time.min) else value
    return value


def list_arguments(series: InputSeries, value_type: Type, rows: Rows) -> list[Any]:
    """Return the values in `rows` for the generated function. A record is a tuple."""
    if isinstance(series, pl.Series):
        return widen_floats(series.gather(rows)).to_list()
    null_flags = series.null_mask.take(rows).tolist()
    if isinstance(series, ListSeries):
        assert value_type.item
        item_rows, lengths = list_item_rows(series.offsets, rows)
        items = iter(list_arguments(series.items, value_type.item, item_rows))
        lists = [list(itertools.islice(items, length)) for length in lengths.tolist()]
        return [None if flag else x for x, flag in zip(lists, null_flags, strict=True)]
    fields = (
        list_arguments(field, field_type, rows)
        for field, (_, field_type) in zip(series.fields, value_type.fields, strict=True)
    )
    null_record = None if value_type.optional else _NullRecord(series.path)
    pairs = zip(zip(*fields, strict=True), null_flags, strict=True)
    return [null_record if is_null else record for record, is_null in pairs]


class _NullRecord:
    """Null for a record that is not optional. It raises when the function unpacks it."""

    def __init__(self, path: str) -> None:
        self._path = path

    def __iter__(self) -> Iterator[object]:
        raise TypeError(f"{self._path} must be a record, not None")
