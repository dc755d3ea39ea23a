"""ISO 8601 dates and times, parsed identically on every Python version.

`fromisoformat` alone reads 24:00 as 00:00, drops the last digits of the date 2024013112
and takes the offset in 2024-01-31-05:00 for a time of day. These functions raise
ValueError for all three.
"""

import re
from datetime import date, datetime, time

_DATE = r"\d{4}(?:-\d\d-\d\d|\d{4}|-W\d\d(?:-\d)?|W\d{2,3})"
_HOUR, _FRACTION = r"(?:[01]\d|2[0-3])", r"(?:[.,]\d+)?"
_CLOCK = rf"{_HOUR}(?::[0-5]\d(?::[0-5]\d{_FRACTION})?|[0-5]\d(?:[0-5]\d{_FRACTION})?)?"
_TIME = rf"{_CLOCK}(?: ?(?:Z|[-+]{_CLOCK}))?"
_DATE_PATTERN = re.compile(_DATE, re.ASCII)
_TIME_PATTERN = re.compile(rf"T?{_TIME}", re.ASCII)
_DATETIME_PATTERN = re.compile(rf"{_DATE}(?:[Tt _]{_TIME})?", re.ASCII)


def parse_iso_date(text: str) -> date:
    """Parse a calendar date or a week date, in basic or extended format."""
    if not _DATE_PATTERN.fullmatch(text):
        raise ValueError(f"{text!r} is not an ISO 8601 date")
    return date.fromisoformat(text)


def parse_iso_time(text: str) -> time:
    """Parse a time from 00:00 to 23:59:59.999999, with an optional UTC offset."""
    if not _TIME_PATTERN.fullmatch(text):
        raise ValueError(f"{text!r} is not an ISO 8601 time from 00:00 to 23:59:59")
    return time.fromisoformat(text)


def parse_iso_datetime(text: str) -> datetime:
    """Parse a date and an optional time, which defaults to 00:00."""
    if not _DATETIME_PATTERN.fullmatch(text):
        raise ValueError(
            f"{text!r} is not an ISO 8601 date with a time from 00:00 to 23:59:59"
        )
    return datetime.fromisoformat(text)
