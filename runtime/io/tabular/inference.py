"""Inference of a column's type and role from its values."""

import re
from collections.abc import Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

from treewright.runtime.io.tabular import cell_parsing, dates
from treewright.runtime.io.tabular.cell_format import (
    find_suffix,
    is_amount,
    is_number_like,
    reject_malformed_cell,
    split_unit,
)
from treewright.runtime.io.tabular.convert import is_missing, parse_distinct_values
from treewright.runtime.io.tabular.metadata import Attribute, Role
from treewright.runtime.io.tabular.periods import is_period, is_season
from treewright.runtime.io.tabular.source import CATEGORY_KINDS, RawColumn, ReadContext
from treewright.runtime.io.tabular.table import DictionaryColumn, Numbers
from treewright.runtime.io.tabular.value_types import DATE_TYPES, NUMBER_TYPES

_INTEGER_PATTERN = re.compile(r"[-+]?\d+")
# 007 and account numbers are not quantities.
_CODE_PATTERN = re.compile(r"0\d+|\d{20,}")
_INTEGER_LABEL_PATTERN = re.compile(r"0|-?[1-9]\d{0,17}")
_IP_ADDRESS_PATTERN = re.compile(r"(?:(?:1?\d?\d|2[0-4]\d|25[0-5])(?:\.(?=\d)|$)){4}")
_VERSION_OR_PHONE_PATTERN = re.compile(r"\d+(?:\.\d+){2,}|.*\d \d.*")
# A column may mix these magnitudes and units. Other mixed suffixes are codes: 12A, 14C.
_UNIT_PATTERN = re.compile(
    r"[kmbt]|[mbt]n|mm|mio\.?|mrd\.?|[mb]il|thousand|(?:m|b|tr)illion|lakh|cr(?:ore)?"
    r"|[kmgt]i?b|[mk]?g|lbs?|oz|[ck]m|ft|in|mi|[mc]?l|m?s|sec|min|h|hrs?|[km]?wh?"
    r"|(?:hour|day|week|month|year)s?",
    re.IGNORECASE,
)
_MAX_STRAY_VALUES = 3
_MAX_CATEGORY_COUNT = 10
_MAX_STRAY_FRACTION = 0.05


def infer_attribute(
    name: str, raw: RawColumn, role: Role | None, context: ReadContext
) -> Attribute:
    """Infer a column's type, and its role unless the caller gives `role`."""
    if role == "weights":
        return Attribute(name, "double", role)
    if isinstance(raw.column, Numbers):
        return Attribute(name, raw.kind, role or "continuous")
    if role is not None or raw.kind in CATEGORY_KINDS:
        type_name = _infer_label_type(raw, raw.column, context)
    else:
        type_name = _infer_column_type(
            raw.column, context, trust_strings=raw.kind == "objects"
        )
        role = "continuous" if type_name in (*NUMBER_TYPES, *DATE_TYPES) else None
    if type_name == "string" and raw.kind == "text" and role != "discrete":
        parse_distinct_values(
            raw.column, _reject_formula_or_error, name, type_name, context
        )
    return Attribute(name, type_name, role or "discrete")


def _reject_formula_or_error(value: Any) -> None:
    """Reject a spreadsheet formula or error, which must not become a category."""
    try:
        reject_malformed_cell(str(value).strip(), check_numbers=False)
    except cell_parsing.CellParseError as error:
        hint = "correct it, name it with --unknown, or declare the column's type"
        raise cell_parsing.CellParseError(f"{error}; {hint}") from None


def _get_present_values(
    column: DictionaryColumn, context: ReadContext
) -> dict[int, Any]:
    return {
        code: value
        for code, value in enumerate(column.values)
        if not is_missing(value, context)
    }


def _infer_label_type(
    raw: RawColumn, column: DictionaryColumn, context: ReadContext
) -> str:
    """Infer a type for categories that preserves their text, so 007 stays a string."""
    values = _get_present_values(column, context).values()
    if raw.kind == "text" and all(isinstance(value, str) for value in values):
        are_integers = values and all(
            _INTEGER_LABEL_PATTERN.fullmatch(value.strip()) for value in values
        )
        return "integer" if are_integers else "string"
    types = {
        "string" if isinstance(value, str) else _infer_value_type(value)
        for value in values
    }
    return _unify_types(types) or "string"


def _unify_types(types: set[str]) -> str | None:
    """Return the type that can represent all of `types`, or None."""
    if len(types) == 1:
        return next(iter(types))
    if types == {"integer", "double"}:
        return "double"
    return "datetime" if types == {"date", "datetime"} else None


def _infer_value_type(value: Any) -> str:
    """Return the type of one value, or "code" for digits that are not a quantity."""
    if isinstance(value, str):
        text = value.strip()
        if _CODE_PATTERN.fullmatch(text):
            return "code"
        if is_amount(text) and not _IP_ADDRESS_PATTERN.fullmatch(text):
            digits, unit = split_unit(text)
            return (
                "integer"
                if _INTEGER_PATTERN.fullmatch(digits) and unit != "%"
                else "double"
            )
        if cell_parsing.is_boolean(text):
            return "boolean"
        if dates.parse_seconds(text) is not None:
            return "double"
        return dates.detect_date_type(text) or ("date" if is_period(text) else "string")
    if isinstance(value, bool | np.bool_):
        return "boolean"
    if isinstance(value, int | np.integer):
        return "integer"
    if isinstance(value, Real | Decimal | time | timedelta):
        return "double"
    if isinstance(value, datetime | np.datetime64) or hasattr(value, "start_time"):
        return "datetime"
    return "date" if isinstance(value, date) else "string"


def _infer_column_type(
    column: DictionaryColumn, context: ReadContext, trust_strings: bool
) -> str:
    """Infer the type of a column with no declared role.

    A few stray strings do not change a numeric or date type, so that conversion reports
    them. With `trust_strings`, strings that are all plain numbers remain strings.
    """
    present_values = _get_present_values(column, context)
    if all(
        isinstance(value, str) and is_season(value.strip())
        for value in present_values.values()
    ):
        return "string"
    types = {code: _infer_value_type(value) for code, value in present_values.items()}
    distinct_types = set(types.values())
    if "code" in distinct_types:
        if "double" not in distinct_types:
            return "string"
        types = {
            code: value_type.replace("code", "double")
            for code, value_type in types.items()
        }
        distinct_types.remove("code")
    type_name = _unify_types(distinct_types)
    if type_name in NUMBER_TYPES and trust_strings:
        # No missing-value marker or unit forced these to be strings, so it is deliberate.
        texts = [value.strip() for value in column.values if isinstance(value, str)]
        are_strings = all(isinstance(value, str) for value in present_values.values())
        if are_strings and all(map(cell_parsing.is_number, texts)):
            return "string"
    if type_name is not None and type_name != "string":
        return type_name
    strings = [
        str(present_values[code]).strip()
        for code in present_values
        if types[code] == "string"
    ]
    if distinct_types <= {"string", "integer", "double"} and strings:
        if _are_malformed_numbers(strings) or _are_quantities(
            strings, len(present_values)
        ):
            return "double"
        # 2h is a duration only beside a value such as 1h30min.
        if all(map(dates.has_unit_duration_format, strings)) and any(
            dates.parse_seconds(str(value).strip()) is not None
            for value in present_values.values()
        ):
            return "double"
    for family in (NUMBER_TYPES, DATE_TYPES):
        if type_name := _unify_types(distinct_types.intersection(family)):
            strays = {
                code: present_values[code]
                for code, value_type in types.items()
                if value_type not in family
            }
            if _are_stray_values(strays, present_values, column):
                return type_name
    # Dates mixed with numbers, which may be serial dates, are reported by conversion.
    return (
        "datetime"
        if distinct_types and distinct_types <= {*NUMBER_TYPES, *DATE_TYPES}
        else "string"
    )


def _are_malformed_numbers(strings: list[str]) -> bool:
    """Return whether all `strings` are malformed numbers, such as 5- or 1,2,3."""
    return all(
        is_number_like(text) and not _VERSION_OR_PHONE_PATTERN.fullmatch(text)
        for text in strings
    )


def _are_quantities(strings: list[str], value_count: int) -> bool:
    """Return whether nearly all `strings` are quantities such as $450K or 12 kg.

    `value_count` is the number of distinct values in the column, numbers included.
    """
    suffixes = [suffix for suffix in map(find_suffix, strings) if suffix]
    stray_count = len(strings) - len(suffixes)
    if not suffixes or stray_count > _MAX_STRAY_VALUES:
        return False
    if all(map(_UNIT_PATTERN.fullmatch, suffixes)):
        return value_count - stray_count > _MAX_CATEGORY_COUNT
    return len(suffixes) > _MAX_CATEGORY_COUNT and len(set(suffixes)) == 1


def _are_stray_values(
    strays: Mapping[int, Any],
    present_values: Mapping[int, Any],
    column: DictionaryColumn,
) -> bool:
    """Return whether `strays` are data errors, unlike "more" among 2, 4 and "more".

    Both mappings are from dictionary code to value.
    """
    if all(
        str(value).strip().casefold() in cell_parsing.POSSIBLE_MISSING_MARKERS
        for value in strays.values()
    ):
        return True
    counts = column.count_values()
    stray_row_count = int(counts[list(strays)].sum())
    row_count = int(counts[list(present_values)].sum())
    if 2 * stray_row_count >= row_count:
        return False
    has_many_numbers = len(present_values) - len(strays) > _MAX_CATEGORY_COUNT
    return stray_row_count <= max(1, _MAX_STRAY_FRACTION * row_count) or (
        has_many_numbers and len(strays) <= _MAX_STRAY_VALUES
    )
