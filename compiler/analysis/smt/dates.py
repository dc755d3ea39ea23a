"""The Gregorian calendar, as linear constraints.

Years start on 1 March here, so that a leap day is the last day of its year.
"""

import calendar
import itertools
import operator
from datetime import MAXYEAR, date
from fractions import Fraction
from typing import NamedTuple

import z3

from treewright.compiler.analysis.smt import terms
from treewright.compiler.analysis.smt.terms import (
    Boolean,
    Term,
    conjoin,
    disjoin,
    invert,
    select,
)
from treewright.compiler.analysis.smt.texts import Integer
from treewright.compiler.analysis.smt.theory import Theory
from treewright.compiler.ir.intervals import IntervalSet
from treewright.compiler.ir.types import DATE

_EPOCH = date(1, 3, 1).toordinal() - 365  # 1 March of the year 0
# The years and the days of each cycle of leap years, from the longest.
_CYCLES = [(400, 146_097), (100, 36_524), (4, 1461), (1, 365)]
_MAX_MONTH_LENGTH = 31
_KEYS_PER_DAY = Fraction(400 * 12 * _MAX_MONTH_LENGTH, 146_097)
_KEY_ERROR_RANGE = IntervalSet.from_bounds((-3, False), (4, True))  # of that estimate
_MAX_MONTH_LEMMAS = 4  # for one date
_MAX_ORDERED_DATES = 16  # the most recent, which a new date is compared with


class DateParts(NamedTuple):
    year: Integer
    month: Integer
    day: Integer


def _divide_integer(dividend: Integer, divisor: int) -> Integer:
    return terms.floor(Term(dividend, divisor)).value


def _get_month_start(month_index: Integer) -> Integer:
    """Return the days before a month. March has index 0, and 5 months have 153 days."""
    return _divide_integer(153 * month_index + 2, 5)


def make_date(*operands: Term) -> Term:
    """Return the date of a year, month and day, which raises if there is none."""
    year, month, day = (terms.to_number(operand).value for operand in operands)
    month_index = select(month < 3, month + 9, month - 3)
    march_year = select(month < 3, year - 1, year)
    fourths, centuries, cycles = (
        _divide_integer(march_year, period) for period in (4, 100, 400)
    )
    month_start = _get_month_start(month_index)
    is_leap = conjoin([year % 4 == 0, disjoin([year % 100 != 0, year % 400 == 0])])
    month_length = select(
        month == 2,
        select(is_leap, 29, 28),
        _get_month_start(month_index + 1) - month_start,
    )
    ranges = (year, MAXYEAR), (month, 12), (day, month_length)
    is_valid = conjoin(conjoin([part >= 1, part <= limit]) for part, limit in ranges)
    year_start = _EPOCH + 365 * march_year + fourths - centuries + cycles
    return Term(year_start + month_start + day - 1, raises=invert(is_valid))


def _split_ordinal(theory: Theory, ordinal: Term) -> tuple[Integer, Integer]:
    """Return the year of a date, and the days from that year's start to it."""

    def make_parts() -> tuple[Integer, Integer]:
        _, centuries, fourths, years = counts = [
            theory.make_integer().value for _ in _CYCLES
        ]
        pairs = list(zip(counts, _CYCLES, strict=True))
        offset = ordinal.value - _EPOCH - sum(n * days for n, (_, days) in pairs)
        limits = (centuries, 3), (fourths, 24), (years, 3), (offset, 365)
        is_leap = conjoin([years == 3, disjoin([fourths < 24, centuries == 3])])
        for part, limit in limits:
            theory.add_fact(conjoin([part >= 0, part <= limit]))
        theory.add_fact(disjoin([offset < 365, is_leap]))
        return sum(count * length for count, (length, _) in pairs), offset

    return theory.memoize("calendar", [ordinal], make_parts)


def split_date(theory: Theory, timestamp: Term) -> DateParts:
    """Return the parts of a date or a datetime, with years that start in January."""
    year, offset = _split_ordinal(theory, terms.floor(timestamp))
    month_index = _divide_integer(5 * offset + 2, 153)
    is_next_year = month_index >= 10
    return DateParts(
        select(is_next_year, year + 1, year),
        select(is_next_year, month_index - 9, month_index + 3),
        offset - _get_month_start(month_index) + 1,
    )


def count_periods(theory: Theory, month_count: int, start: Term, end: Term) -> Term:
    """Return the whole periods of `month_count` months, rounded toward zero."""
    start_key, end_key = (_get_key(theory, ordinal) for ordinal in (start, end))
    periods = Term(end_key - start_key, month_count * _MAX_MONTH_LENGTH)
    return terms.select_number(
        periods.value >= 0, terms.floor(periods), terms.ceil(periods)
    )


def _compute_key(year: Integer, month: Integer, day: Integer) -> Integer:
    """Return the number of a day, if each month had 31 of them."""
    return (year * 12 + month - 1) * _MAX_MONTH_LENGTH + day


def _get_key(theory: Theory, ordinal: Term) -> Integer:
    return theory.memoize("date key", [ordinal], lambda: _make_key(theory, ordinal))


def _make_key(theory: Theory, ordinal: Term) -> Integer:
    """Return an unknown for the `_compute_key` of a date, increasing and nearly linear.

    Most proofs need no more, and Z3 is slow on the calendars of many dates. Where a model
    is wrong, a lemma gives the keys of that month; after a few, the whole calendar.
    """
    ordinal = terms.floor(ordinal)
    key = theory.make_integer().value
    estimate = terms.scale(ordinal, _KEYS_PER_DAY)
    error = terms.subtract(Term(key - _compute_key(1, 1, 0)), estimate)
    theory.add_fact(terms.is_in_intervals(error, _KEY_ERROR_RANGE))
    for other_ordinal, other_key in theory.date_keys[-_MAX_ORDERED_DATES:]:
        for relation in (operator.le, operator.ge):
            theory.add_fact(
                relation(key, other_key) == relation(ordinal.value, other_ordinal)
            )
    theory.date_keys.append((ordinal.value, key))
    lemma_counter = itertools.count()

    def refine(model: z3.ModelRef) -> Boolean:
        value = int(terms.evaluate_number(model, ordinal))
        if value not in DATE.domain:
            return True
        lemma = _make_month_lemma(ordinal.value, key, date.fromordinal(value))
        if terms.evaluate_bool(model, lemma):
            return True
        if not terms.evaluate_bool(model, theory.is_replayable()):
            return True  # exact dates would not make a case of this model
        if next(lemma_counter) < _MAX_MONTH_LEMMAS:
            return lemma
        return key == _compute_key(*split_date(theory, ordinal))

    if ordinal.is_constant and ordinal.value in DATE.domain:
        constant = date.fromordinal(ordinal.value)
        theory.add_fact(_make_month_lemma(ordinal.value, key, constant))
    else:
        theory.refiners.append(refine)
    return key


def _make_month_lemma(ordinal: Integer, key: Integer, day: date) -> Boolean:
    """Return the fact that relates `key` to `ordinal`, exactly in the month of `day`."""
    ordinal_day = ordinal - (day.toordinal() - day.day)
    key_day = key - _compute_key(day.year, day.month, 0)
    _, month_length = calendar.monthrange(day.year, day.month)
    skipped_count = _MAX_MONTH_LENGTH - month_length
    return select(
        ordinal_day > month_length,
        key_day >= ordinal_day + skipped_count,
        select(ordinal_day < 1, key_day <= ordinal_day, key_day == ordinal_day),
    )
