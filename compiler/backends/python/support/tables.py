"""The helpers that a table's module copies, to check and to fetch its inputs."""

from collections.abc import Callable, Collection, Hashable, Mapping
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal, getcontext, setcontext
from enum import StrEnum
from fractions import Fraction
from math import isnan
from numbers import Integral, Real
from typing import Any, get_args


def _coerce_bool(name: str, value: object) -> bool:
    if isinstance(value, Hashable) and value in {False, True}:
        return bool(value)
    raise TypeError(f"{name} must be true or false, not {value!r}")


def _coerce_string(name: str, value: object) -> str:
    if isinstance(value, str):
        return value
    raise TypeError(f"{name} must be a string, not {value!r}")


def _coerce_int(name: str, value: object) -> int:
    if isinstance(value, (int, Integral)) and not isinstance(value, bool):
        return int(value)
    raise TypeError(f"{name} must be an int, not {value!r}")


def _coerce_float(name: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, (float, int, Real)):
        raise TypeError(f"{name} must be a float, not {value!r}")
    if isnan(value):
        raise ValueError(f"{name} must be a number, not NaN")
    is_narrow = getattr(value, "itemsize", 8) < 8  # a NumPy float32 counts as it prints
    return float(str(value) if is_narrow else value)


def _coerce_decimal(name: str, value: object) -> Decimal:
    if isinstance(value, (bool, Fraction)) or not isinstance(value, (Decimal, Real)):
        raise TypeError(f"{name} must be a Decimal, not {value!r}")
    number = Decimal(str(value))  # a float counts as it prints: 0.1 is exactly 0.1
    if not number.is_finite():
        raise ValueError(f"{name} must be a finite number, not {value!r}")
    return number


def _coerce_date(name: str, value: object) -> date:
    if isinstance(value, date) and not isinstance(value, datetime):
        return value
    raise TypeError(f"{name} must be a date with no time of day, not {value!r}")


def _coerce_datetime(name: str, value: object) -> datetime:
    if not isinstance(value, datetime) or isnan(value.year):  # pandas' NaT
        raise TypeError(f"{name} must be a datetime, not {value!r}")
    if value.tzinfo is not None:
        raise ValueError(f"{name} must have no time zone, not {value!r}")
    return value


def _coerce_instant(name: str, value: object) -> datetime:
    if not isinstance(value, datetime) or isnan(value.year):  # pandas' NaT
        raise TypeError(f"{name} must be a datetime, not {value!r}")
    if value.utcoffset() is None:
        raise ValueError(f"{name} must have a time zone, not {value!r}")
    return value.astimezone(UTC)  # Python ignores the offset within one zone


def _coerce_time(name: str, value: object) -> time:
    if not isinstance(value, time):
        raise TypeError(f"{name} must be a time, not {value!r}")
    if value.tzinfo is not None:
        raise ValueError(f"{name} must have no time zone, not {value!r}")
    return value


def _coerce_duration(name: str, value: object) -> timedelta:
    if isinstance(value, timedelta):
        return value
    raise TypeError(f"{name} must be a timedelta, not {value!r}")


def _coerce_enum[T: StrEnum](name: str, value: object, enum: type[T]) -> T:
    if isinstance(value, str) and value in enum:
        return enum(value)
    error_type = ValueError if isinstance(value, str) else TypeError
    raise error_type(f"{name} must be one of {tuple(map(str, enum))}, not {value!r}")


def _coerce_list(name: str, value: object) -> Collection[Any]:
    if isinstance(value, Collection) and not isinstance(value, (str, bytes, Mapping)):
        return value
    raise TypeError(f"{name} must be a list, not {value!r}")


def _require_not_none[T](value: T | None) -> T:
    assert value is not None  # the rule's input cells exclude None
    return value


def _make_choice_error(name: str, value: object, choices: object) -> Exception:
    error_type = ValueError if isinstance(value, str) else TypeError
    return error_type(f"{name} must be one of {get_args(choices)}, not {value!r}")


def _make_record_error(name: str, value: object, error: AttributeError) -> Exception:
    actual = type(value).__name__
    return TypeError(f"{name}.{error.name} is missing: {actual} has no such attribute")


def _make_lazy_input_error(name: str, value: object) -> Exception:
    return TypeError(f"{name} is lazy: pass a function that gives it, not {value!r}")


def _memoize[T](function: Callable[[], T]) -> Callable[[], T]:
    results: list[T] = []

    def get_result() -> T:
        if not results:
            results.append(function())
        return results[0]

    return get_result


def _bind_decimal_context[T](function: Callable[[], T]) -> Callable[[], T]:
    """Make `function` run in the caller's decimal context, and not in this module's."""
    caller_context = getcontext()

    def call_in_context() -> T:
        previous_context = getcontext()
        setcontext(caller_context)
        try:
            return function()
        finally:
            setcontext(previous_context)

    return call_in_context
