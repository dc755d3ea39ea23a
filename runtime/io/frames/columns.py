"""Converts a frame's column to the arrays that the kernels read.

Every value but text becomes a float: a decimal the float that prints as it, a date its
ordinal, and a time its microseconds. NaN marks a row as unresolved, because its value
is invalid or no float holds it exactly. The generated function evaluates such rows.
"""

import sys
from collections.abc import Sequence
from datetime import date, time
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from treewright.runtime.io.frames.kernels import Floats
from treewright.runtime.io.tabular.floats import to_printed_float64

type Rows = NDArray[np.intp]  # row indices, in ascending order
type Mask = NDArray[np.bool_]

EXACT_INTEGER_LIMIT = 2.0**53
MICROSECONDS_PER_DAY = 86_400e6
EPOCH_ORDINAL = date(1970, 1, 1).toordinal()
_MAX_ROUND_TRIP_DIGITS = sys.float_info.dig  # from a decimal to a float and back
_DTYPE_BY_PYTHON_TYPE = {
    str: pl.String,
    bool: pl.Boolean,
    float: pl.Float64,
    date: pl.Date,
}
_MICROSECOND_DTYPES = {
    "datetime": pl.Datetime,
    "instant": pl.Datetime,
    "time": pl.Time,
    "duration": pl.Duration,
}


class ListItems(NamedTuple):
    """The items of many lists. List `n` has the rows `offsets[n]:offsets[n + 1]`."""

    offsets: NDArray[np.intp]
    column: Column


class Column(NamedTuple):
    # For text, indices into `dictionary`, or None if that has one entry for each row.
    # For a list, indices into `dictionary` or `items`. For a record, any number.
    values: Floats | None
    null_mask: Mask | None = None  # a null number's value is NaN
    dictionary: pl.Series | None = None
    error_bound: Floats | None = None  # absolute, of a computed decimal
    is_float32: bool = False  # `values` are exact float32s, not yet as they print
    scale: int | None = None  # `values` are integers: the decimals times 10**scale
    magnitude: float = np.inf  # with a `scale`, an upper bound of `abs(values)`
    exponents: Floats | None = None  # of each row's `Decimal` object, if tracked
    fields: tuple[Column, ...] = ()  # of a record; arbitrary where it is NaN
    items: ListItems | None = None

    def get_values(self) -> Floats:
        """Return `values`, which only a column of text may lack."""
        assert self.values is not None
        return self.values

    def take(self, rows: NDArray[np.integer]) -> Column:
        """Return the column of the rows with the indices `rows`."""
        values = _take_optional(self.values, rows)
        dictionary = self.dictionary
        if values is None and dictionary is not None:
            dictionary = dictionary.gather(rows)
        return self._replace(
            values=values,
            null_mask=_take_optional(self.null_mask, rows),
            dictionary=dictionary,
            error_bound=_take_optional(self.error_bound, rows),
            exponents=_take_optional(self.exponents, rows),
            fields=tuple(field.take(rows) for field in self.fields),
        )

    def get_values_or_codes(self) -> Floats:
        """Return `values`, which for text are each row's index into `dictionary`."""
        if self.values is not None:
            return self.values
        assert self.dictionary is not None
        return np.arange(float(len(self.dictionary)))

    def mask_rows(self, mask: Mask, null_mask: Mask | None = None) -> Column:
        """Make the rows in `mask` unresolved, or null if they are also in `null_mask`."""
        if not mask.any():
            return self
        if self.null_mask is not None:
            null_mask = np.where(
                mask, False if null_mask is None else null_mask, self.null_mask
            )
        values = np.where(mask, np.nan, self.get_values_or_codes())
        return self._replace(values=values, null_mask=null_mask)

    def widen(self) -> Column:
        """Return the column with each float32 replaced by the number that it prints as."""
        if not self.is_float32:
            return self
        values = widen_floats(pl.Series(self.values).cast(pl.Float32))
        return self._replace(values=_to_floats(values), is_float32=False)


def widen_floats(series: pl.Series) -> pl.Series:
    """Replace each float32 or float16, in lists too, by the float64 that it prints as."""
    if isinstance(series.dtype, pl.Array):
        series = series.arr.to_list()
    if series.dtype == pl.List(pl.Float16):
        item = pl.element().map_batches(widen_floats, pl.Float64, is_elementwise=True)
        return series.list.eval(item)
    if series.dtype == pl.List(pl.Float32):
        return series.cast(pl.List(pl.String)).cast(pl.List(pl.Float64))
    if series.dtype == pl.Float32:
        return series.cast(pl.String).cast(pl.Float64)
    if series.dtype == pl.Float16:  # Polars prints it with the digits of a float32
        widened_series = pl.Series(to_printed_float64(series.to_numpy()))
        return widened_series.set(series.is_null(), None)
    return series


def make_unresolved_column(row_count: int) -> Column:
    return Column(np.full(row_count, np.nan))


def get_null_mask(series: pl.Series) -> Mask | None:
    return series.is_null().to_numpy() if series.has_nulls() else None


def compute_offsets(lengths: NDArray[np.integer]) -> NDArray[np.intp]:
    """Return the start of each list in their concatenation, and then its end."""
    return np.concatenate([np.zeros(1, np.intp), np.cumsum(lengths, dtype=np.intp)])


def list_item_rows(
    offsets: NDArray[np.intp], lists: NDArray[np.intp]
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Return the rows of the items of the lists with the indices `lists`, and each length."""
    starts = offsets.take(lists)
    lengths = offsets.take(lists + 1) - starts
    shifts = np.repeat(starts - compute_offsets(lengths)[:-1], lengths)
    return shifts + np.arange(len(shifts)), lengths


def flatten_lists(series: pl.Series) -> tuple[NDArray[np.intp], pl.Series]:
    """Return the offsets and the items of a `pl.List` series. A null list has no items."""
    lengths = series.list.len().fill_null(0).to_numpy()
    items = series.explode(empty_as_null=False, keep_nulls=False)
    return compute_offsets(lengths), items


def mask_inexact_integers(values: Floats) -> Floats:
    """Replace the integers that a float may have rounded by NaN."""
    if (
        len(values)
        and -EXACT_INTEGER_LIMIT < values.min() <= values.max() < EXACT_INTEGER_LIMIT
    ):
        return values
    return np.where(np.abs(values) < EXACT_INTEGER_LIMIT, values, np.nan)


def convert_series(series: pl.Series, kind: str) -> Column:
    """Convert `series` for an input whose `TypeKind` has the value `kind`."""
    null_mask = get_null_mask(series)
    if series.dtype == pl.Object:
        series = _infer_typed_series(series.to_list(), kind)
    if kind not in ("string", "one of"):
        return Column(
            _encode_as_floats(series, kind),
            null_mask,
            is_float32=series.dtype == pl.Float32,
        )
    if isinstance(series.dtype, pl.Enum):
        return Column(
            _to_floats(series.to_physical()), null_mask, series.dtype.categories
        )
    if series.dtype in (pl.String, pl.Categorical):
        return Column(None, null_mask, series.cast(pl.String))
    return make_unresolved_column(len(series))._replace(null_mask=null_mask)


def convert_choice_series(series: pl.Series, choices: Sequence[str]) -> Column:
    """Convert strings to indices into `choices`. Any other string is unresolved."""
    null_mask = get_null_mask(series)
    column = convert_series(series.cast(pl.Enum(choices), strict=False), "one of")
    return column._replace(null_mask=null_mask)


def convert_list_series(series: pl.Series, choices: Sequence[str]) -> Column:
    """Convert `series` for a list of strings, limited to `choices` if there are any."""
    null_mask = get_null_mask(series)
    if series.dtype == pl.Object:
        lists = [None if value is None else _list_items(value) for value in series]
        if {type(item) for items in lists for item in items or ()} <= {str, type(None)}:
            series = pl.Series(lists, dtype=pl.List(pl.String))
    if series.dtype in (pl.List(pl.Enum), pl.List(pl.Categorical)):
        series = series.cast(pl.List(pl.String))
    if series.dtype != pl.List(pl.String):
        return make_unresolved_column(len(series))._replace(null_mask=null_mask)
    item = pl.element()
    is_valid_item = series.list.eval(
        item.is_in(choices).fill_null(False) if choices else item.is_not_null()
    )
    is_valid = is_valid_item.list.all().fill_null(False).to_numpy()
    return Column(np.where(is_valid, np.arange(len(series)), np.nan), null_mask, series)


def _list_items(value: Any) -> list[Any]:
    """Return the items of `value`, or an invalid null item if it is not a list."""
    return [*value] if type(value) in (list, tuple, np.ndarray) else [None]


def _to_floats(series: pl.Series) -> Floats:
    return np.ascontiguousarray(series.to_numpy(), np.float64)


def _encode_as_floats(series: pl.Series, kind: str) -> Floats:
    dtype = series.dtype
    is_zoned = bool(getattr(dtype, "time_zone", None))
    if kind == "bool" and dtype == pl.Boolean:
        return _to_floats(series.cast(pl.UInt8))
    if kind in ("bool", "int", "float", "decimal") and dtype.is_integer():
        is_wide = dtype in (pl.Int128, pl.UInt128)  # NumPy has no such dtype
        return mask_inexact_integers(
            _to_floats(series.cast(pl.Float64) if is_wide else series)
        )
    if kind in ("float", "decimal") and dtype.is_float():
        return _to_floats(series)
    if kind == "decimal" and isinstance(dtype, pl.Decimal):
        units = _to_floats(series.to_physical().cast(pl.Int64, strict=False))
        if dtype.scale <= _MAX_ROUND_TRIP_DIGITS:
            if (
                np.count_nonzero(np.abs(units) < 10.0**_MAX_ROUND_TRIP_DIGITS)
                == series.count()
            ):
                return units / 10.0**dtype.scale
        return _to_floats(_parse_short_decimals(series.cast(pl.String)))
    if kind == "date" and dtype == pl.Date:
        return _to_floats(series.to_physical()) + EPOCH_ORDINAL
    if (
        kind in _MICROSECOND_DTYPES
        and dtype == _MICROSECOND_DTYPES[kind]
        and is_zoned == (kind == "instant")
    ):
        ticks, unit = series.to_physical(), getattr(dtype, "time_unit", "ns")
        if unit == "ns":
            return mask_inexact_integers(
                _to_floats(
                    (ticks // 1000).set((ticks % 1000 != 0).fill_null(True), None)
                )
            )
        return mask_inexact_integers(_to_floats(ticks) * (1000 if unit == "ms" else 1))
    return np.full(len(series), np.nan)


def _parse_short_decimals(texts: pl.Series) -> pl.Series:
    """Parse `texts` as floats, with null for a decimal that would lose digits."""
    digits = texts.str.strip_chars("-0.").str.len_bytes()
    is_exact = (digits <= _MAX_ROUND_TRIP_DIGITS) & texts.str.contains(
        r"^[-.\d]{1,60}$"
    )
    return texts.cast(pl.Float64, strict=False).set(~is_exact.fill_null(False), None)


def _infer_typed_series(values: list[Any], kind: str) -> pl.Series:
    """Return `values` with a native dtype if they have one built-in type."""
    types = set(map(type, values)) - {type(None)}
    if kind == "decimal" and types <= {Decimal, int}:
        return _parse_short_decimals(pl.Series(list(map(str, values)), dtype=pl.String))
    if types == {time} and not any(value and value.tzinfo for value in values):
        return pl.Series(values, dtype=pl.Time)
    if types == {int}:
        return pl.Series(values, dtype=pl.Int64, strict=False)
    if len(types) == 1 and (dtype := _DTYPE_BY_PYTHON_TYPE.get(types.pop())):
        try:
            return pl.Series(values, dtype=dtype)
        except UnicodeError:  # half of a surrogate pair
            pass
    return pl.Series(values, dtype=pl.Object)


def _take_optional(
    array: NDArray[Any] | None, rows: NDArray[Any]
) -> NDArray[Any] | None:
    return None if array is None else array.take(rows)
