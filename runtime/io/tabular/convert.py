"""Conversion of a raw column to the type and role of its attribute.

Text is parsed once for each distinct cell. Numeric arrays are not copied.
"""

import math
from collections.abc import Callable, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import cache
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treewright.runtime.io.tabular import cell_parsing, dates
from treewright.runtime.io.tabular.cell_format import (
    find_suffix,
    infer_cell_format,
    parse_unknown_numbers,
    split_unit,
)
from treewright.runtime.io.tabular.floats import to_printed_float64
from treewright.runtime.io.tabular.metadata import Attribute
from treewright.runtime.io.tabular.names import format_value_list
from treewright.runtime.io.tabular.options import get_unknown_texts
from treewright.runtime.io.tabular.periods import (
    has_unambiguous_years,
    is_period,
    parse_period,
)
from treewright.runtime.io.tabular.scalars import to_exact_date
from treewright.runtime.io.tabular.source import RawColumn, ReadContext, remap_codes
from treewright.runtime.io.tabular.table import Column, DictionaryColumn, Numbers
from treewright.runtime.io.tabular.value_types import (
    BUILT_IN_TYPES,
    DATE_TYPES,
    NUMBER_TYPES,
    Value,
    from_number,
    get_value_type,
    to_number,
)

_MICROSECONDS_PER_DAY = 86_400_000_000
_MAX_IDENTITY_CODES = 256  # integers below this are their own dictionary codes
_MAX_EXACT_INTEGER = 2**256
# These may not be mixed, because 4:30 beside 1:04:30 may be minutes and seconds.
_CLOCK_UNIT = "H:MM"
_SECONDS_UNIT = "H:MM:SS"  # also for a duration such as 1h30min
_TYPE_DESCRIPTIONS = {
    "integer": "a whole number",
    "float": "a number",
    "double": "a number",
    "boolean": "true or false",
}


def is_stored_as_numbers(attribute: Attribute) -> bool:
    """Return whether the attribute's column is `Numbers` and not a dictionary."""
    if attribute.role == "continuous":
        return get_value_type(attribute.type).is_numeric
    return attribute.role == "weights"


def find_first_row(codes: NDArray[Any], target_codes: Sequence[int]) -> int | None:
    """Return the index of the first row with one of `target_codes`, or None."""
    rows = np.flatnonzero(np.isin(codes, target_codes))
    return int(rows[0]) if len(rows) else None


def check_declared_values(
    column: DictionaryColumn, attribute: Attribute, context: ReadContext
) -> None:
    """Raise DataError at a value that is not in a non-empty `attribute.values`."""
    allowed_values = set(attribute.values)

    def check_value(value: Value) -> None:
        if value not in allowed_values:
            raise cell_parsing.CellParseError(
                f"{value!r} is not among the declared values "
                f"{format_value_list(attribute.values)}"
            )

    if allowed_values:
        parse_distinct_values(
            column, check_value, attribute.name, attribute.type, context
        )


def is_missing(value: Any, context: ReadContext) -> bool:
    if isinstance(value, str):
        text = value.strip()
        return text in cell_parsing.MISSING_MARKERS or text in get_unknown_texts(
            context.read_options
        )
    # Comparing with itself gives False for NaN and NaT, and NA for pandas' NA.
    equals_itself = value == value
    return value is None or not (equals_itself is True or equals_itself is np.True_)


def convert_column(
    raw: RawColumn, attribute: Attribute, context: ReadContext
) -> Column:
    """Convert a training column. Raise DataError at a value that its type excludes."""
    if not is_stored_as_numbers(attribute):
        return to_categories(raw, attribute, context)
    numbers = to_numbers(raw, attribute, context)
    if isinstance(numbers, DictionaryColumn):
        return numbers
    values = numbers.values
    if attribute.type == "integer" and values.dtype.kind == "f":
        invalid_rows = np.flatnonzero((np.floor(values) < values) | np.isinf(values))
        if len(invalid_rows):
            message = (
                f"{values[invalid_rows[0]]} is not a whole number; make the type double"
            )
            raise context.make_error(int(invalid_rows[0]), attribute.name, message)
    return numbers


def to_numbers(raw: RawColumn, attribute: Attribute, context: ReadContext) -> Column:
    """Convert a continuous column. Integers keep all their digits.

    The result is a `DictionaryColumn` only for an integer attribute that exceeds 64
    bits.
    """
    column = raw.column
    type_name = attribute.type
    if isinstance(column, Numbers):
        if raw.kind == type_name or (
            raw.kind in NUMBER_TYPES and type_name in NUMBER_TYPES
        ):
            return column
        if (raw.kind, type_name) == ("date", "datetime"):
            return column._replace(
                values=column.values.astype(np.int64) * _MICROSECONDS_PER_DAY
            )
        if (raw.kind, type_name) == ("datetime", "date"):
            return column._replace(values=column.values // _MICROSECONDS_PER_DAY)
        column = _encode_dictionary(raw)
    make_parser = (
        _make_number_parser if type_name in NUMBER_TYPES else _make_date_parser
    )
    parsed = parse_distinct_values(
        column,
        make_parser(column, type_name, context),
        attribute.name,
        type_name,
        context,
    )
    numbers = [None if value is None else to_number(value) for value in parsed]
    present = [number for number in numbers if number is not None]
    if all(
        isinstance(number, int) and -(2**63) <= number < 2**63 for number in present
    ):
        dtype: type = np.int64
    elif all(isinstance(number, int) and 0 <= number < 2**64 for number in present):
        dtype = np.uint64
    elif (type_name, attribute.role) == ("integer", "continuous") and all(
        isinstance(number, int) and abs(number) < _MAX_EXACT_INTEGER
        for number in present
    ):
        return to_categories(raw, attribute, context)
    else:
        floats = [math.nan if number is None else number for number in numbers]
        return Numbers(np.array([*floats, math.nan], np.float64).take(column.codes))
    lookup: NDArray[Any] = np.array([*(number or 0 for number in numbers), 0], dtype)
    missing_mask = np.array([*(number is None for number in numbers), True]).take(
        column.codes
    )
    return Numbers(
        lookup.take(column.codes), missing_mask if missing_mask.any() else None
    )


def to_categories(
    raw: RawColumn, attribute: Attribute, context: ReadContext
) -> DictionaryColumn:
    """Convert a discrete column, merging equal values and coding missing ones as -1."""
    codes, values = parse_typed_values(raw, attribute, context)
    present = dict.fromkeys(values)
    present.pop(None, None)
    if len(present) == len(values):
        return DictionaryColumn(codes, values)
    code_by_value = {value: code for code, value in enumerate(present)}
    new_codes = (code_by_value.get(value, -1) for value in values)
    return DictionaryColumn(remap_codes(codes, new_codes), list(code_by_value))


def parse_typed_values(
    raw: RawColumn, attribute: Attribute, context: ReadContext
) -> DictionaryColumn:
    """Parse the distinct values as `attribute.type`. Results may repeat, or be None."""
    column = _encode_dictionary(raw)
    type_name = attribute.type
    parse: Callable[[Any], Value]
    if type_name == "string":
        parse = _to_clean_text if raw.kind == "text" else _to_text
    elif type_name in NUMBER_TYPES:
        parse = _make_numeric_category_parser(
            _make_number_parser(column, type_name, context), type_name
        )
    elif type_name in DATE_TYPES:
        parse = _make_date_parser(column, type_name, context)
    else:
        parse = _make_type_parser(
            get_value_type(type_name).parse, type_name in BUILT_IN_TYPES
        )
    values = parse_distinct_values(column, parse, attribute.name, type_name, context)
    return DictionaryColumn(column.codes, values)


def _encode_dictionary(raw: RawColumn) -> DictionaryColumn:
    if isinstance(raw.column, DictionaryColumn):
        return raw.column
    values, missing_mask = raw.column
    distinct_values: Sequence[Any]
    if (
        values.dtype.kind == "i"
        and len(values)
        and values.min() >= 0
        and (max_value := int(values.max())) < min(len(values), _MAX_IDENTITY_CODES)
    ):
        codes, distinct_values = values, range(max_value + 1)
    else:
        unique_values, codes = np.unique(values, return_inverse=True)
        distinct_values = to_printed_float64(unique_values).tolist()
    if missing_mask is not None:
        codes = np.where(missing_mask, -1, codes)
    if raw.kind in DATE_TYPES:
        distinct_values = [from_number(raw.kind, number) for number in distinct_values]
    return DictionaryColumn(codes, distinct_values)


def parse_distinct_values(
    column: DictionaryColumn,
    parse: Callable[[Any], Value],
    name: str,
    type_name: str,
    context: ReadContext,
) -> list[Any]:
    """Apply `parse` to each of `column.values`, giving None for a missing one.

    Raise DataError at the first row whose value fails. Unused values may fail.
    """
    parsed: list[Any] = []
    failures: dict[int, Exception] = {}
    for code, value in enumerate(column.values):
        try:
            parsed.append(None if is_missing(value, context) else parse(value))
        except (ValueError, ArithmeticError) as error:
            parsed.append(None)
            failures[code] = error
    if failures and (row := find_first_row(column.codes, list(failures))) is not None:
        code = int(column.codes[row])
        message = _format_parse_error(column.values[code], type_name, failures[code])
        raise context.make_error(row, name, message)
    return parsed


def _format_parse_error(value: Any, type_name: str, error: Exception) -> str:
    text = str(value).strip()
    quoted_text = repr(text if len(text) <= 60 else f"{text[:57]}...")
    if isinstance(error, cell_parsing.CellParseError):
        return str(error)
    description = _TYPE_DESCRIPTIONS.get(type_name, f"a valid {type_name}")
    message = f"{quoted_text} is not {description}"
    if type_name not in BUILT_IN_TYPES:
        return f"{message}: {error}"
    if text.casefold() in cell_parsing.POSSIBLE_MISSING_MARKERS:
        return f"{message}. If it means unknown, use the option --unknown {text}"
    if type_name in NUMBER_TYPES and (suffix := find_suffix(text)):
        return (
            f"{message}: it has the suffix {suffix!r}. Write every value as a plain "
            "number in one unit, or declare the column discrete with --discrete"
        )
    return (
        f"{message}. Correct it, write ? if it is unknown, "
        "or declare the column discrete"
    )


def _get_present_texts(column: DictionaryColumn, context: ReadContext) -> list[str]:
    """Return the stripped strings in `column` that are not missing-value markers."""
    texts = (value.strip() for value in column.values if isinstance(value, str))
    return [text for text in texts if not is_missing(text, context)]


def _make_number_parser(
    column: DictionaryColumn, type_name: str, context: ReadContext
) -> Callable[[Any], int | float | None]:
    texts = _get_present_texts(column, context)
    cell_format = infer_cell_format(texts, context.read_options, context.point_evidence)
    unknown_numbers = parse_unknown_numbers(context.read_options)
    unit_example = next(filter(_get_unit, texts), "")
    unit = _get_unit(unit_example)

    def parse_text(text: str) -> int | float:
        if unit == _SECONDS_UNIT and dates.has_unit_duration_format(text):
            return dates.to_seconds(dates.parse_duration(text))
        if (number := dates.parse_seconds(text)) is None:
            number = cell_parsing.parse_normalized_number(
                cell_format.normalize_number(text)
            )
        # A bare 5 is unambiguous beside $4, but not beside 4% or 4:30.
        text_unit = _get_unit(text) if unit else ""
        if (
            text_unit != unit
            and number
            and number not in unknown_numbers
            and (text_unit or unit in ("%", _CLOCK_UNIT, _SECONDS_UNIT))
        ):
            raise cell_parsing.CellParseError(
                f"{text!r} may not be in the same unit as {unit_example!r}; "
                "write them alike"
            )
        return number

    def parse(value: Any) -> int | float | None:
        if isinstance(value, str):
            number = parse_text(value.strip())
        elif isinstance(value, int | np.integer | np.bool_):
            number = int(value)
        elif isinstance(value, Decimal):
            number = float(value)
            if type_name == "integer" and number.is_integer() and value == int(value):
                number = int(value)
        elif isinstance(value, Real):
            number = float(value)
        elif isinstance(value, time | timedelta):
            number = dates.to_seconds(value)
        else:
            raise ValueError(value)
        return None if math.isnan(number) or number in unknown_numbers else number

    return parse


def _get_unit(text: str) -> str:
    """Return a percent or currency sign, a unit of time, or an empty string."""
    if dates.parse_seconds(text) is not None:
        return _CLOCK_UNIT if text.count(":") == 1 else _SECONDS_UNIT
    digits, unit = split_unit(text)
    return unit if unit and cell_parsing.is_number(digits) else ""


def _make_numeric_category_parser(
    parse_number: Callable[[Any], int | float | None], type_name: str
) -> Callable[[Any], Value]:
    def parse(value: Any) -> Value:
        number = parse_number(value)
        if number is None:
            return None
        if type_name == "integer" and number != int(number):
            raise ValueError(value)
        return int(number) if type_name == "integer" else float(number)

    return parse


def _make_date_parser(
    column: DictionaryColumn, type_name: str, context: ReadContext
) -> Callable[[Any], date]:
    texts = _get_present_texts(column, context)
    cell_format = infer_cell_format(texts, context.read_options)
    has_years = cache(lambda: has_unambiguous_years(texts))

    def parse(value: Any) -> date:
        if isinstance(value, np.datetime64):
            value = value.astype("datetime64[us]").item()
        elif hasattr(value, "start_time"):  # a pandas Period
            value = value.start_time
        if isinstance(value, str):
            try:
                timestamp = cell_format.parse_timestamp(text := value.strip())
            except ValueError:
                if not is_period(text):
                    raise
                timestamp = parse_period(text, cell_format.first_year, has_years())
        elif isinstance(value, datetime):
            timestamp = datetime.combine(value, value.timetz())
        elif isinstance(value, date):
            timestamp = datetime.combine(value, time())
        else:
            raise ValueError(value)
        if type_name == "date" and isinstance(value, str):
            return to_exact_date(timestamp, text)
        timestamp = dates.to_naive_utc(timestamp)
        return timestamp.date() if type_name == "date" else timestamp

    return parse


def _to_clean_text(value: Any) -> str:
    return cell_parsing.clean_cell(value) if isinstance(value, str) else _to_text(value)


def _to_text(value: Any) -> str:
    # One missing value turns a pandas integer column into floats.
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value).strip()


def _make_type_parser(
    parse: Callable[[str], Value], is_built_in: bool
) -> Callable[[Any], Value]:
    def parse_cell(value: Value) -> Value:
        if not (is_built_in or isinstance(value, str | int | float)):
            return value  # already an instance of the registered type
        try:
            return parse(_to_clean_text(value))
        except (LookupError, TypeError) as error:
            raise ValueError(error) from error

    return parse_cell
