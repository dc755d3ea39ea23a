"""Column value types, including those that users register."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import Any

from treewright.runtime.errors import DataError
from treewright.runtime.io.iso_dates import parse_iso_date, parse_iso_datetime
from treewright.runtime.io.tabular.cell_parsing import require_boolean

# str, int, float, bool, date, datetime, or whatever a user's type parses to.
type Value = Hashable

NUMBER_TYPES = ("integer", "float", "double")
DATE_TYPES = ("date", "datetime")

_EPOCH = datetime(1970, 1, 1)
_MICROSECOND = timedelta(microseconds=1)


@dataclass(frozen=True)
class ValueType:
    """A column type. Saved models use `format` and its inverse, `parse`.

    Continuous columns of a type with `is_numeric` are stored as numbers. Those of other
    types are dictionary-encoded, ordered by `key` and split near `midpoint`.
    """

    name: str
    parse: Callable[[str], Any]
    format: Callable[[Any], str] = str
    key: Callable[[Any], Any] = lambda value: value
    midpoint: Callable[[Any, Any], Any] = lambda low, high: low
    is_numeric: bool = False


class UnknownNameError(DataError):
    """`name` is none of `valid_names`. `category` is "type" or "role"."""

    def __init__(
        self,
        message: str,
        *,
        category: str = "",
        name: str = "",
        valid_names: Sequence[str] = (),
    ) -> None:
        super().__init__(message)
        self.category = category
        self.name = name
        self.valid_names = valid_names


BUILT_IN_TYPES = {
    value_type.name: value_type
    for value_type in (
        ValueType("integer", int, is_numeric=True),
        ValueType("float", float, is_numeric=True),
        ValueType("double", float, is_numeric=True),
        ValueType("string", str),
        ValueType("boolean", require_boolean),
        ValueType("date", parse_iso_date, is_numeric=True),
        ValueType("datetime", parse_iso_datetime, is_numeric=True),
    )
}
_registered_types: dict[str, ValueType] = {}


def register_type(
    name: str,
    parse: Callable[[str], Any],
    *,
    key: Callable[[Any], Any] | None = None,
    midpoint: Callable[[Any, Any], Any] | None = None,
    format: Callable[[Any], str] = str,
) -> None:
    """Add a type that metadata can name.

    `parse` turns a cell's text into a hashable value or raises ValueError, and `format`
    turns it back. Values are ordered by `key`, as in `sorted`. A cut between two values
    falls on the largest training value that is not above their `midpoint`; without
    one, it falls on the lower of the two.
    """
    if name.lower() in BUILT_IN_TYPES:
        raise DataError(f"the type {name!r} is built in; choose another name")
    if not name.isidentifier():
        raise DataError(f"a type's name must be one word, not {name!r}")
    _registered_types[name.lower()] = ValueType(
        name.lower(),
        parse,
        format,
        key or ValueType.key,
        midpoint or ValueType.midpoint,
    )


def is_known_type(name: str) -> bool:
    return name in BUILT_IN_TYPES or name in _registered_types


def get_value_type(name: str) -> ValueType:
    """Return the built-in or registered type `name`, or raise `UnknownNameError`."""
    value_type = BUILT_IN_TYPES.get(name) or _registered_types.get(name)
    if value_type is None:
        type_names = [*BUILT_IN_TYPES, *_registered_types]
        raise UnknownNameError(
            f"unknown type {name!r}: use one of {', '.join(type_names)}, "
            "or add it with treewright.register_type",
            category="type",
            name=name,
            valid_names=type_names,
        )
    return value_type


def to_number(value: int | float | date) -> int | float:
    """Return `value` as a continuous column stores it.

    A date is days since 1970, and a datetime is microseconds since 1970.
    """
    if isinstance(value, datetime):
        return (value - _EPOCH) // _MICROSECOND
    if isinstance(value, date):
        return (value - _EPOCH.date()).days
    return value


def from_number(type_name: str, number: int | float) -> int | float | date:
    """Invert `to_number` for a column of type `type_name`."""
    try:
        if type_name == "datetime":
            return _EPOCH + int(number) * _MICROSECOND
        if type_name == "date":
            return _EPOCH.date() + timedelta(days=int(number))
    except OverflowError:
        raise DataError(f"a {type_name} lies outside the years 1 to 9999") from None
    return int(number) if type_name == "integer" else float(number)
