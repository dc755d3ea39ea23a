"""Operations that Python lacks. The interpreter calls them, and modules copy them."""

from datetime import date, datetime, time, timedelta
from decimal import MAX_EMAX, MAX_PREC, ROUND_HALF_EVEN, ROUND_HALF_UP, Context, Decimal

ROUNDING_CONTEXT = Context(prec=35, rounding=ROUND_HALF_EVEN)
UNROUNDED_CONTEXT = Context(prec=MAX_PREC, Emax=MAX_EMAX)


def round_decimal(
    number: Decimal | float, places: int = 0, rounding: str = ROUND_HALF_UP
) -> Decimal:
    # A float counts as it prints.
    exact = number if isinstance(number, Decimal) else Decimal(str(number))
    places = min(places, 33 - exact.adjusted())  # 34 digits at most
    quantum = ROUNDING_CONTEXT.scaleb(1, -places)
    result = exact.quantize(quantum, rounding, ROUNDING_CONTEXT)
    return ROUNDING_CONTEXT.add(result, 0)  # 1200 and 0, not 1.2E+3 and -0


def exceeds_scale(number: Decimal, scale: int) -> bool:
    shifted = number.scaleb(scale, UNROUNDED_CONTEXT)
    return shifted != shifted.to_integral_value()


def raise_to_power(base: Decimal | int, exponent: Decimal | int) -> Decimal:
    if not base and exponent < 0:
        raise ZeroDivisionError("0 has no negative power")
    context = Context(prec=34, rounding=ROUND_HALF_EVEN)
    result = context.power(base, exponent) if exponent else Decimal(1)
    if exponent == int(exponent):
        return result
    return context.add(context.normalize(result), 0)  # 10, not 10.000... or 1E+1


def divide_durations(duration: timedelta, unit: timedelta) -> Decimal:
    context = Context(prec=34, rounding=ROUND_HALF_EVEN)
    tick = timedelta.resolution
    return context.divide(duration // tick, unit // tick)


def substring(text: str, start: int, length: int | None = None) -> str:
    rest = text[start - 1 if start > 0 else start :]
    return rest if length is None else rest[: max(length, 0)]


def substring_before(text: str, separator: str) -> str:
    return text[: max(text.find(separator), 0)]


def substring_after(text: str, separator: str) -> str:
    return text.partition(separator)[2] if separator else text


def count_months(start: date, end: date) -> int:
    if end < start:
        return -count_months(end, start)
    months = (end.year - start.year) * 12 + end.month - start.month
    return months - 1 if end.day < start.day else months


def count_years(start: date, end: date) -> int:
    if end < start:
        return -count_years(end, start)
    years = end.year - start.year
    return years - 1 if (end.month, end.day) < (start.month, start.day) else years


def subtract_times(end: time, start: time) -> timedelta:
    return datetime.combine(date.min, end) - datetime.combine(date.min, start)
