"""Months, quarters and ISO weeks, such as Apr-2008, each read as its first day."""

import re
from collections.abc import Iterable
from datetime import datetime

from treewright.runtime.io.tabular.cell_parsing import CellParseError
from treewright.runtime.io.tabular.dates import (
    MONTH_NAME,
    expand_two_digit_year,
    parse_month,
)

_MONTH = r"(?P<month>0?[1-9]|1[0-2])"
_QUARTER = r"Q(?P<quarter>[1-4])"
_YEAR = r"(?P<year>(?:19|20)\d\d)"
_YEAR_OR_DAY = r"(?P<year>\d{4}|\d\d?)"
_PATTERNS = [
    re.compile(pattern, re.ASCII | re.IGNORECASE)
    for pattern in (
        rf"{MONTH_NAME},?[-/ ]?'?{_YEAR_OR_DAY}",
        rf"{_YEAR_OR_DAY}[-/ ]?{MONTH_NAME}",
        rf"{_YEAR}(?:[-/]|[- ]?M){_MONTH}",
        rf"{_MONTH}[-/]{_YEAR}",
        rf"{_YEAR}[-/ ]?{_QUARTER}",
        rf"{_QUARTER}[-/ ]?{_YEAR}",
        rf"{_YEAR}-?W(?P<week>[0-5]\d)",
    )
]
_SEASON = re.compile(r"\d\d(\d\d)[-/](\d\d)", re.ASCII)
_MAX_LENGTH = len("September., '2024")


def _match_period(text: str) -> dict[str, str] | None:
    for pattern in _PATTERNS if len(text) <= _MAX_LENGTH else ():
        if match := pattern.fullmatch(text):
            return match.groupdict()
    return None


def is_period(text: str) -> bool:
    return _match_period(text) is not None


def is_season(text: str) -> bool:
    """Return whether `text` can be two consecutive years, such as 2011-12."""
    match = _SEASON.fullmatch(text)
    return match is not None and (int(match[1]) + 1) % 100 == int(match[2])


def has_unambiguous_years(texts: Iterable[str]) -> bool:
    """Return whether any period's number, as in Jan-99, cannot be a day of the month."""
    periods = filter(None, map(_match_period, texts))
    return any(not 1 <= int(fields["year"]) <= 31 for fields in periods)


def parse_period(text: str, first_year: int | None, has_years: bool) -> datetime:
    """Return the period's start. `has_years` is the column's `has_unambiguous_years`."""
    fields = _match_period(text)
    if fields is None:
        raise ValueError(text)
    year, digit_count = int(fields["year"]), len(fields["year"])
    if digit_count == 1:
        raise CellParseError(
            f"{text!r} is a date with no year. Add the year, or declare the column "
            "discrete with --discrete"
        )
    if digit_count == 2:
        if first_year is None and not has_years:
            raise CellParseError(
                f"{text!r} is ambiguous: {fields['year']} may be a year or a day of the "
                "month. If it is a year, give --first-year 2000 or another start; if "
                "not, add the year, or declare the column discrete with --discrete",
                suggested_options={"first_year": ("2000",)},
            )
        year = expand_two_digit_year(year, first_year, text)
    if "week" in fields:
        return datetime.fromisocalendar(year, int(fields["week"]), 1)
    if "quarter" in fields:
        return datetime(year, 3 * int(fields["quarter"]) - 2, 1)
    return datetime(year, parse_month(fields["month"]), 1)
