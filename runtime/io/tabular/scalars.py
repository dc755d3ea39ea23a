"""`parse_scalar`, which converts a cell's text to a value of a known type.

Specs, command-line values, case files, rule sheets and training data all use it, so a
text has one meaning everywhere. docs/cells.md lists the formats. The compiler imports
this module, so it must not import NumPy or Polars.
"""

import math
from collections.abc import Callable
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import NamedTuple

from treewright.runtime.io.tabular import dates
from treewright.runtime.io.tabular.cell_format import CellFormat
from treewright.runtime.io.tabular.cell_parsing import CellParseError, require_boolean

type ScalarValue = bool | int | float | Decimal | str | date | time | timedelta

_DEFAULT_FORMAT = CellFormat()


class CellTypeError(CellParseError):
    """`text` is in none of the formats of `value_type`."""

    def __init__(self, text: str, value_type: str) -> None:
        super().__init__(f"{text!r} is not {_SCALAR_TYPES[value_type].description}")


def parse_scalar(
    text: str, value_type: str, cell_format: CellFormat = _DEFAULT_FORMAT
) -> ScalarValue:
    """Parse `text`, which has no padding and is not a missing-value marker.

    `value_type` is a scalar type as a spec names it, such as "int" or "instant".
    Raise `CellTypeError` if `text` is not of that type, and its base class
    `CellParseError` if `text` is ambiguous or the type cannot hold all of it.
    """
    parse = _SCALAR_TYPES[value_type].parse
    try:
        return parse(text, cell_format)
    except CellParseError:
        raise
    except OverflowError:
        raise CellParseError(
            f"{text!r} is out of range for type {value_type}"
        ) from None
    except ValueError:
        raise CellTypeError(text, value_type) from None


def to_exact_date(timestamp: datetime, text: str) -> date:
    """Return the date of `timestamp`, which must be midnight, naive or in UTC.

    `text` is the cell, for the error message.
    """
    if timestamp.utcoffset():
        raise CellParseError(
            f"{text!r} has a time zone, so its date is ambiguous; write only the date"
        )
    if timestamp.time() != time.min:
        raise CellParseError(
            f"{text!r} has a time of day, which type date cannot hold; write only the "
            "date, or use type datetime"
        )
    return timestamp.date()


def _parse_decimal(text: str, cell_format: CellFormat) -> Decimal:
    number = Decimal(cell_format.normalize_number(text))
    if not number.is_finite():
        raise ValueError(text)
    return number


def _parse_int(text: str, cell_format: CellFormat) -> int:
    number = _parse_decimal(text, cell_format)
    if number != int(number):
        raise ValueError(text)
    return int(number)


def _parse_float(text: str, cell_format: CellFormat) -> float:
    number = float(_parse_decimal(text, cell_format))
    if math.isinf(number):
        raise OverflowError(text)
    return number + 0.0  # converts -0.0 to 0.0


def _parse_date(text: str, cell_format: CellFormat) -> date:
    return to_exact_date(cell_format.parse_timestamp(text), text)


def _parse_time(text: str, cell_format: CellFormat) -> time:
    value = dates.parse_time(text)
    if value.tzinfo:
        raise CellParseError(f"{text!r} has a time zone; write the local time")
    return value


def _parse_datetime(text: str, cell_format: CellFormat) -> datetime:
    timestamp = cell_format.parse_timestamp(text)
    if timestamp.tzinfo:
        raise CellParseError(
            f"{text!r} has a time zone; write the local time, or use type instant"
        )
    return timestamp


def _parse_instant(text: str, cell_format: CellFormat) -> datetime:
    timestamp = cell_format.parse_timestamp(text)
    if not timestamp.tzinfo:
        raise CellParseError(
            f"{text!r} has no time zone; write it as text that ends in Z or an offset "
            "such as +01:00"
        )
    return timestamp.astimezone(UTC)


def _parse_duration(text: str, cell_format: CellFormat) -> timedelta:
    duration = dates.parse_duration(text)
    if cell_format.has_clock_seconds and text.count(":") == 1:
        raise CellParseError(
            f"{text!r} is ambiguous beside durations that have seconds; write "
            f"{text}:00 or 0:{text}"
        )
    return duration


class _ScalarType(NamedTuple):
    parse: Callable[[str, CellFormat], ScalarValue]
    description: str  # completes "... is not"


_SCALAR_TYPES = {
    "bool": _ScalarType(lambda text, _: require_boolean(text), "true or false"),
    "int": _ScalarType(_parse_int, "an integer"),
    "float": _ScalarType(_parse_float, "a number"),
    "decimal": _ScalarType(_parse_decimal, "a number"),
    "string": _ScalarType(lambda text, _: text, "a string"),
    "date": _ScalarType(_parse_date, "a date such as 2024-01-31"),
    "time": _ScalarType(_parse_time, "a time such as 17:30"),
    "datetime": _ScalarType(_parse_datetime, "a datetime such as 2024-01-31 17:30"),
    "instant": _ScalarType(_parse_instant, "an instant such as 2024-01-31T17:30Z"),
    "duration": _ScalarType(_parse_duration, "a duration such as 1h30min or 1:30:00"),
}
