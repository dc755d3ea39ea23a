"""Converts a range of an input's rows to a `Column`, and validates nested values."""

from typing import NamedTuple

import numpy as np
import polars as pl

from treewright.compiler.backends.arrays.exponents import read_exponents
from treewright.compiler.backends.arrays.input_series import (
    InputSeries,
    ListSeries,
    RecordSeries,
)
from treewright.compiler.backends.arrays.interval_index import find_invalid_rows
from treewright.compiler.ir.types import TEXT_KINDS, Type, TypeKind
from treewright.runtime.io.frames.columns import (
    Column,
    ListItems,
    Mask,
    convert_choice_series,
    convert_list_series,
    convert_series,
    flatten_lists,
)
from treewright.runtime.io.frames.libraries import normalize_series
from treewright.runtime.io.frames.scaling import enforce_scale
from treewright.runtime.io.frames.string_views import MAX_INLINE_BYTES


class InputConverter(NamedTuple):
    has_calls: bool  # whether the table calls others, which read the columns again
    reads_exponents: bool

    def convert_rows(
        self, series: InputSeries, value_type: Type, rows: slice
    ) -> Column:
        """Convert `rows`. A record or list with an invalid part is unresolved."""
        if isinstance(series, RecordSeries):
            return self._convert_records(series, value_type, rows)
        if isinstance(series, ListSeries):
            return self._convert_lists(series, value_type, rows)
        series = series.slice(rows.start, rows.stop - rows.start)
        if (item_type := value_type.item) and item_type.kind in TEXT_KINDS:
            return convert_list_series(series, item_type.choices)
        if item_type and series.dtype == pl.List:
            offsets, items = flatten_lists(series)
            items = normalize_series(items, item_type.kind, False)
            lists = ListSeries(offsets, items, series.is_null().to_numpy())
            return self._convert_lists(lists, value_type, slice(0, len(series)))
        has_long_choice = any(
            len(choice.encode()) > MAX_INLINE_BYTES for choice in value_type.choices
        )
        if self.has_calls and has_long_choice and series.dtype == pl.String:
            # Long strings are slow to look up, so do it once for all called tables.
            return convert_choice_series(series, value_type.choices)
        column = convert_series(series, value_type.kind)
        if self.reads_exponents and value_type.kind == TypeKind.DECIMAL:
            return column._replace(exponents=read_exponents(series))
        return column

    def _convert_part(
        self, series: InputSeries, value_type: Type, rows: slice
    ) -> tuple[Column, Mask]:
        """Return the column of a field or of items, and the mask of its invalid rows."""
        column = self.convert_rows(series, value_type, rows).widen()
        if value_type.scale is not None:
            column = enforce_scale(column, value_type.scale)
        return column, find_invalid_rows(column, value_type, rows.stop - rows.start)

    def _convert_records(
        self, series: RecordSeries, value_type: Type, rows: slice
    ) -> Column:
        null_mask = series.null_mask[rows]
        fields, missing_mask = [], null_mask.copy()
        for field, (_, field_type) in zip(
            series.fields, value_type.fields, strict=True
        ):
            column, invalid_mask = self._convert_part(field, field_type, rows)
            fields.append(column)
            missing_mask |= invalid_mask
        records = Column(np.zeros(len(null_mask)), fields=tuple(fields))
        return records.mask_rows(missing_mask, null_mask)

    def _convert_lists(
        self, series: ListSeries, value_type: Type, rows: slice
    ) -> Column:
        assert value_type.item
        offsets = series.offsets[rows.start : rows.stop + 1]
        item_rows = slice(int(offsets[0]), int(offsets[-1]))
        items, invalid_mask = self._convert_part(
            series.items, value_type.item, item_rows
        )
        offsets = offsets - offsets[0]
        null_mask = series.null_mask[rows]
        missing_mask = null_mask.copy()
        invalid_items = np.flatnonzero(invalid_mask)
        missing_mask[np.searchsorted(offsets, invalid_items, "right") - 1] = True
        lists = Column(
            np.arange(float(len(null_mask))), items=ListItems(offsets, items)
        )
        return lists.mask_rows(missing_mask, null_mask)
