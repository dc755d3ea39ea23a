"""Parsers for dates, times of day and durations in ISO 8601 and spreadsheet formats.

The `parse_*` functions raise `CellParseError` for ambiguous text, and a plain
`ValueError` for text in no supported format.
"""

import re
from collections.abc import Iterable
from datetime import UTC, date, datetime, time, timedelta, timezone
from fractions import Fraction
from typing import Literal

from treewright.runtime.io.iso_dates import parse_iso_datetime, parse_iso_time
from treewright.runtime.io.tabular.cell_parsing import (
    AmbiguousValueError,
    CellParseError,
)

type DateOrder = Literal["day-first", "month-first"]

DURATION_UNIT_SECONDS = {"w": 604_800, "d": 86_400, "h": 3600, "min": 60, "s": 1}

# Not taken from the locale, so that a file parses identically on every machine.
_MONTH_NAMES = (
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
)
_MONTH_NUMBERS = {
    name[:length].lower(): number
    for number, name in enumerate(_MONTH_NAMES, 1)
    for length in (3, 4, len(name))
}
# Excel and POSIX assign these two-digit years to the same century, and no others.
_UNAMBIGUOUS_YEARS = {year % 100: year for year in range(1969, 2030)}

_FLAGS = re.ASCII | re.IGNORECASE
_MINUTE_AND_SECOND = (
    r":(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d)(?:[.,](?P<fraction>\d+))?)?"
)
_TIME = (
    rf"(?P<hour>\d\d?){_MINUTE_AND_SECOND}(?u:\s)?(?P<meridiem>[ap]m)? ?(?P<zone>Z|UTC"
    r"|GMT|(?P<zone_sign>[-+])(?P<zone_hours>[01]\d|2[0-3])"
    r":?(?P<zone_minutes>[0-5]\d)?)?"
)
_TIME_PATTERN = re.compile(_TIME, _FLAGS)
_CLOCK_DURATION_PATTERN = re.compile(rf"-?(?P<hour>\d+){_MINUTE_AND_SECOND}", _FLAGS)
_DURATION_TERM = rf"(\d+(?:\.\d+)?) ?({'|'.join(DURATION_UNIT_SECONDS)}) ?"
_UNIT_DURATION_PATTERN = re.compile(rf"-?(?:{_DURATION_TERM})+", re.ASCII)
_UNAMBIGUOUS_SECONDS_PATTERN = re.compile(
    rf"-?(?:\d{{1,3}}:|(?:{_DURATION_TERM}){{2}})", re.ASCII
)

MONTH_NAME = rf"(?P<month>{'|'.join(_MONTH_NUMBERS)})\.?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?"
_YEAR = r"(?P<year>\d{4}|\d\d)"


def _compile_date_pattern(date_pattern: str) -> re.Pattern[str]:
    return re.compile(rf"{date_pattern}(?:(?:T|,? +){_TIME})?", _FLAGS)


# The groups assume day-first order. Without slashes, a two-digit year requires a
# two-digit day and month, which excludes version numbers such as 1.2.10.
_YEAR_LAST_PATTERN = _compile_date_pattern(
    r"(?P<day>\d\d?)[-/.](?P<month>\d\d?)[-/.](?P<year>\d{4}|(?<=/)\d\d"
    r"|(?<=[0-3]\d\.[0-3]\d\.)\d\d|(?<=[0-3]\d-[0-3]\d-)(?P<dashed_year>\d\d))"
)
_DATE_PATTERNS = (
    _compile_date_pattern(r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)"),
    _compile_date_pattern(rf"{_DAY}[-/ ]?{MONTH_NAME},?[-/ ]?{_YEAR}"),
    _compile_date_pattern(rf"{MONTH_NAME}[-/ ]{_DAY},?[-/ ]{_YEAR}"),
    _YEAR_LAST_PATTERN,
)


def _match_date(text: str) -> re.Match[str] | None:
    for pattern in _DATE_PATTERNS:
        if match := pattern.fullmatch(text):
            return match
    return None


def detect_date_type(text: str) -> Literal["date", "datetime"] | None:
    """Return the type whose format `text` has. The date itself is not validated."""
    match = _match_date(text)
    if match is None:
        return None
    return "datetime" if match["hour"] else "date"


def detect_date_order(texts: Iterable[str]) -> DateOrder | None:
    """Return the order of the first of `texts` that is valid in only one order."""
    for text in texts:
        if (match := _YEAR_LAST_PATTERN.fullmatch(text)) and not match["dashed_year"]:
            if int(match["day"]) > 12:
                return "day-first"
            if int(match["month"]) > 12:
                return "month-first"
    return None


def to_naive_utc(timestamp: datetime) -> datetime:
    """Convert an aware `timestamp` to naive UTC. Return a naive one unchanged."""
    if timestamp.tzinfo is None:
        return timestamp
    return timestamp.astimezone(UTC).replace(tzinfo=None)


def parse_month(text: str) -> int:
    """Parse a month's number, or a name that `MONTH_NAME` matches."""
    return _MONTH_NUMBERS.get(text.lower()) or int(text)


def expand_two_digit_year(year: int, first_year: int | None, text: str) -> int:
    """Return the four-digit form of `year`. `text` is the cell, for the error message."""
    if first_year is not None:
        return first_year + (year - first_year) % 100
    if year not in _UNAMBIGUOUS_YEARS:
        raise AmbiguousValueError(
            text, "first_year", {"1900": 1900 + year, "2000": 2000 + year}
        )
    return _UNAMBIGUOUS_YEARS[year]


def parse_datetime(
    text: str, date_order: DateOrder | None, first_year: int | None
) -> datetime:
    """Parse a date and an optional time. The result is aware if `text` has a zone."""
    try:
        return parse_iso_datetime(text)
    except ValueError:
        if (match := _match_date(text)) is None:
            raise
    time_of_day = _build_time(match) if match["hour"] else time()
    return datetime.combine(_build_date(match, date_order, first_year), time_of_day)


def _build_date(
    match: re.Match[str], date_order: DateOrder | None, first_year: int | None
) -> date:
    text, day = match.string, int(match["day"])
    month = parse_month(match["month"])
    if match.re is _YEAR_LAST_PATTERN:
        if date_order is None and match["dashed_year"]:
            raise CellParseError(
                f"{text!r} may have its year first or last. If it is last, give --dates "
                "day-first or --dates month-first; if not, write it with four digits",
                suggested_options={"dates": ("day-first", "month-first")},
            )
        if date_order is None and day != month and {day, month} <= {*range(1, 13)}:
            candidates = {
                "day-first": f"{day} {_MONTH_NAMES[month - 1]}",
                "month-first": f"{month} {_MONTH_NAMES[day - 1]}",
            }
            raise AmbiguousValueError(text, "dates", candidates)
        if date_order == "month-first":
            day, month = month, day
    year = int(match["year"])
    if len(match["year"]) == 2:
        year = expand_two_digit_year(year, first_year, text)
    return date(year, month, day)


def parse_time(text: str) -> time:
    """Parse a time of day. The result is aware if `text` has a zone."""
    if match := _TIME_PATTERN.fullmatch(text):
        return _build_time(match)
    # ISO 8601 reads 17 as 17:00, but it may be 0017 without its leading zeros.
    if len(text) == 2:
        raise ValueError(f"{text!r} has no minutes")
    return parse_iso_time(text)


def _build_time(match: re.Match[str]) -> time:
    hour, meridiem = int(match["hour"]), (match["meridiem"] or "").lower()
    if meridiem == "am" and hour > 12:
        raise ValueError(f"hour {hour} contradicts AM")
    if meridiem == "am" and hour == 12:
        hour = 0
    elif meridiem == "pm" and hour < 12:
        hour += 12
    zone = None
    if match["zone"]:
        offset = timedelta(
            hours=int(match["zone_hours"] or 0), minutes=int(match["zone_minutes"] or 0)
        )
        zone = timezone(-offset if match["zone_sign"] == "-" else offset)
    minute, second = int(match["minute"]), int(match["second"] or 0)
    return time(hour, minute, second, _parse_microseconds(match["fraction"]), zone)


def _parse_microseconds(fraction: str | None) -> int:
    """Convert the decimals of a second, truncating as `fromisoformat` does."""
    return int(fraction[:6].ljust(6, "0")) if fraction else 0


def parse_duration(text: str) -> timedelta:
    """Parse H:MM, H:MM:SS, or terms with units such as 1h30min."""
    if match := _CLOCK_DURATION_PATTERN.fullmatch(text):
        minutes = 60 * int(match["hour"]) + int(match["minute"])
        seconds = 60 * minutes + int(match["second"] or 0)
        duration = timedelta(0, seconds, _parse_microseconds(match["fraction"]))
    elif _UNIT_DURATION_PATTERN.fullmatch(text):
        total_seconds = sum(
            Fraction(amount) * DURATION_UNIT_SECONDS[unit]
            for amount, unit in re.findall(_DURATION_TERM, text)
        )
        duration = timedelta(microseconds=int(total_seconds * 1_000_000))
    else:
        raise ValueError(f"{text!r} is not a duration")
    return -duration if text.startswith("-") else duration


def has_unit_duration_format(text: str) -> bool:
    """Return whether `text` consists of terms with units, such as 90min or 1h30min."""
    return _UNIT_DURATION_PATTERN.fullmatch(text) is not None


def to_seconds(value: time | timedelta) -> float:
    """Return a duration in seconds, or a time's seconds since midnight (UTC if aware)."""
    if isinstance(value, time):
        offset = value.utcoffset() or timedelta()
        seconds = 3600 * value.hour + 60 * value.minute + value.second
        value = (timedelta(0, seconds, value.microsecond) - offset) % timedelta(1)
    return value.total_seconds()


def parse_seconds(text: str) -> float | None:
    """Return `text` in seconds if it is a time or a duration whatever its column's type.

    Return None for all other text. That includes 1730, which may be a number, 30s and
    2024:01, which may be categories, and 9:00-17:00, which is a range.
    """
    if not _UNAMBIGUOUS_SECONDS_PATTERN.match(text):
        return None
    try:
        if (match := _TIME_PATTERN.fullmatch(text)) and (
            match["meridiem"] or match["zone"]
        ):
            is_range = match["zone_sign"] and not match["second"]
            return None if is_range else to_seconds(_build_time(match))
        return to_seconds(parse_duration(text))
    except ValueError, OverflowError:
        return None
