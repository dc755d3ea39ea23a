"""Type inference and value parsing for a column of a rule sheet."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from decimal import Decimal
from typing import cast

from treewright.compiler.importers.drafts.cells import (
    Cell,
    Range,
    UnsupportedError,
    Value,
    quote_text,
    to_range,
)
from treewright.compiler.importers.spreadsheet.conditions import QUOTED_PATTERN
from treewright.runtime.io.tabular import cell_format, cell_parsing, dates
from treewright.runtime.io.tabular.grid import Grid
from treewright.runtime.io.tabular.scalars import CellTypeError, parse_scalar

NUMERIC_TYPES = ("int", "decimal", "float")
DATE_TYPES = ("date", "datetime", "instant")
_STRING_TYPE_HINT = "correct it, or add `: string` to the column's name"
_CODE_PATTERN = re.compile(r"0\d+")
_UNIT_SUFFIX_PATTERN = re.compile(r"(.*\d\)?)( ?)((?:[^\W\d_]|°)(?:[^\W\d]|[./²³])*)")
_CURRENCY_PREFIX_PATTERN = re.compile(
    r"(USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD) ?([-(]?\d.*)"
)
_FRACTION_PATTERN = re.compile(r"\d+ \d+/\d+|\d* ?[¼½¾]")
# An integer with any other suffix, such as 4G or 2B, is a code.
_MEASUREMENT_UNITS = frozenset(
    {"k", "bn", "g", "kg", "lb", "lbs", "oz", "cm", "mm", "km", "ml", "h", "min"}
)
_MULTIPLIER_PATTERN = re.compile(
    r"k|m|mm|mn|mio|b|bn|thousands?|millions?|billions?", re.I
)


def _split_unit_suffix(text: str) -> tuple[str, str]:
    """Split `text` into an amount and its unit: USD 5 and 5 USD give ("5", "USD")."""
    if match := _CURRENCY_PREFIX_PATTERN.fullmatch(text):
        text = f"{match[2]} {match[1]}"
    match = _UNIT_SUFFIX_PATTERN.fullmatch(text)
    return (
        (match[1], match[3])
        if match and cell_format.is_amount(match[1])
        else (text, "")
    )


def reject_unevaluated_formula(text: str, grid: Grid) -> None:
    """Reject a workbook's error, or formula with no value. In CSV, =5 is a condition."""
    try:
        if grid.sheet is not None:
            cell_format.reject_malformed_cell(text, check_numbers=False)
    except cell_parsing.CellParseError as cause:
        message = str(cause)
        if text.startswith("="):
            message += "; recalculate the workbook in a spreadsheet, and save it"
        raise UnsupportedError(message) from None


def infer_column_type(texts: Collection[str], *, has_ranges: bool = False) -> str:
    """Return the type of at least half of `texts`. Parsing reports the others.

    In a column that `has_ranges`, 2B is a number and a unit.
    """
    type_counts = Counter(
        _infer_text_type(text, has_ranges) for text in texts if text != "null"
    )
    if type_counts["code"] or not type_counts:
        return "string"
    if type_counts["bool"] == type_counts.total():
        return "bool"
    if not has_ranges and _are_phrases(texts):
        return "string"
    value_type = max(("decimal", "date"), key=type_counts.__getitem__)
    return (
        value_type if 2 * type_counts[value_type] >= type_counts.total() else "string"
    )


def _is_quantity_phrase(text: str) -> bool:
    """Return whether `text` is a number and a noun, such as 30 days."""
    amount, unit = _split_unit_suffix(text)
    return (
        text == f"{amount} {unit}"
        and unit.isalpha()
        and not (
            unit.isupper()
            or unit in _MEASUREMENT_UNITS
            or _MULTIPLIER_PATTERN.fullmatch(unit)
        )
    )


def _are_phrases(texts: Collection[str]) -> bool:
    """Return whether quantities such as "30 days" are text.

    They are if the column has other text or several units, and no plain number.
    """
    non_null_texts = [text for text in texts if text != "null"]
    numeric_texts = [
        text for text in non_null_texts if _infer_text_type(text) in ("decimal", "date")
    ]
    units = {_normalize_unit(_split_unit_suffix(text)[1]) for text in numeric_texts}
    # `3O days` is a mistyped number, so it is not evidence of text.
    has_text = any(
        not text[:1].isdigit() for text in {*non_null_texts} - {*numeric_texts}
    )
    return (has_text or len(units) > 1) and all(map(_is_quantity_phrase, numeric_texts))


def _infer_text_type(text: str, has_ranges: bool = False) -> str:
    if text.isalpha():
        return "string" if cell_parsing.parse_boolean(text) is None else "bool"
    if _CODE_PATTERN.fullmatch(text):
        return "code"
    if dates.detect_date_type(text):
        return "date"
    amount, unit = _split_unit_suffix(text)
    if text == amount + unit and unit and amount.isdigit():
        return "decimal" if has_ranges or unit in _MEASUREMENT_UNITS else "string"
    if _FRACTION_PATTERN.fullmatch(text):
        return "decimal"  # so that parsing reports it
    return (
        "decimal"
        if cell_format.is_amount(amount) and re.search(r"\d", text)
        else "string"
    )


class ValueParser:
    """Parses the values of one column, all of which must have the same unit."""

    def __init__(
        self,
        grid: Grid,
        declared_type: str | None,
        texts: Collection[str],
        *,
        has_ranges: bool = False,
        number_samples: Collection[str] | None = None,
    ) -> None:
        """Infer the type, format and unit from `texts`, which are the column's values.

        If there are `number_samples`, only those determine the decimal separator.
        """
        self.type = declared_type or infer_column_type(texts, has_ranges=has_ranges)
        self.is_ordered = self.type not in ("string", "bool")
        self.is_declared = bool(declared_type)
        samples = texts
        if self.type not in DATE_TYPES:
            numbers = texts if number_samples is None else number_samples
            samples = [_split_unit_suffix(text)[0] for text in numbers]
        self.cell_format = grid.infer_cell_format(samples)
        self.has_codes = any(map(_CODE_PATTERN.fullmatch, texts))
        units = map(_get_unit, texts if self.type in NUMERIC_TYPES else ())
        self.unit = next(filter(None, units), "")

    def parse_cell(self, text_cell: Cell) -> Cell:
        cell = text_cell._replace(tests=tuple(map(self._parse_test, text_cell.tests)))
        lows = [test.low for test in cell.ranges if test.high is None]
        highs = [test.high for test in cell.ranges if test.low is None]
        if lows and highs and min(lows) < max(highs):
            raise UnsupportedError(
                "as a list this takes every value; join a range with `and`"
            )
        return cell

    def _parse_test(self, test: Value | Range) -> Value | Range:
        if not isinstance(test, Range):
            return self.parse_value(str(test))
        if "null" in test:
            raise UnsupportedError("null cannot be compared by order")
        low, high = (
            self.parse_value(end) if end else end for end in (test.low, test.high)
        )
        parsed_range = test._replace(low=low, high=high)
        if (
            low is not None
            and high is not None
            and parsed_range.low > parsed_range.high
        ):
            raise UnsupportedError(
                f"the range from {test.low} to {test.high} runs backwards"
            )
        return low if parsed_range == Range(low, low, True, True) else parsed_range

    def parse_value(self, text: str) -> Value:
        if text == "null":
            return None
        try:
            if self.type == "string":
                return self._parse_string(text)
            cell_format.reject_malformed_cell(text, check_numbers=False)
            if self.type in NUMERIC_TYPES:
                return self._parse_number(text)
            return cast(Value, parse_scalar(text, self.type, self.cell_format))
        except CellTypeError:
            if self.type == "bool":
                raise UnsupportedError(
                    f"{quote_text(text)} is neither yes nor no"
                ) from None
            value_type = "number" if self.type in NUMERIC_TYPES else self.type
            article = "an" if value_type == "instant" else "a"
            raise self._make_type_error(
                f"{quote_text(text)} is not {article} {value_type}"
            ) from None
        except cell_parsing.CellParseError as cause:
            raise UnsupportedError(
                str(cause), suggested_options=cause.suggested_options
            ) from cause

    def _make_type_error(self, message: str) -> UnsupportedError:
        if self.is_declared:
            return UnsupportedError(f"{message}, as its column is; correct it")
        return UnsupportedError(
            f"{message}, as others in its column are; {_STRING_TYPE_HINT}"
        )

    def _parse_string(self, text: str) -> str:
        if QUOTED_PATTERN.fullmatch(text):
            return text[1:-1]
        cell_format.reject_malformed_cell(text, check_numbers=not self.is_declared)
        if (
            not self.is_declared
            and not self.has_codes
            and _infer_text_type(text) in ("decimal", "date")
            and not _is_quantity_phrase(text)
        ):
            raise UnsupportedError(
                f"{quote_text(text)} is a number or a date among text; {_STRING_TYPE_HINT}"
            )
        return text

    def _parse_number(self, text: str) -> Decimal:
        amount, unit = _split_unit_suffix(text)
        number = cast(Decimal, parse_scalar(amount, "decimal", self.cell_format))
        if _MULTIPLIER_PATTERN.fullmatch(unit) and (unit != "mm" or amount[0] in "$€£"):
            raise UnsupportedError(
                f"in {quote_text(text)}, {quote_text(unit)} may be a unit or a multiple; "
                "write the whole number, and any unit in the column's name"
            )
        text_unit = _get_unit(text) or (
            "" if self.unit == "%" and number else self.unit
        )
        if _normalize_unit(text_unit) != _normalize_unit(self.unit):
            raise self._make_type_error(
                f"{quote_text(text)} is not in {quote_text(self.unit)}"
            )
        return number


def _normalize_unit(unit: str) -> str:
    """Remove differences of letter case and of a plural ending."""
    return unit.casefold().rstrip("s")


def _get_unit(text: str) -> str:
    amount, unit = _split_unit_suffix(text)
    return (
        cell_format.split_unit(amount)[1] + unit
        if cell_format.is_amount(amount)
        else ""
    )


def are_integer_literals(values: Collection[Value]) -> bool:
    numbers = (value for value in values if isinstance(value, Decimal))
    return all(number.as_tuple().exponent == 0 for number in numbers)


def has_integer_steps(cells: Sequence[Cell]) -> bool:
    """Return whether `cells` imply an integer column, as 18-64 beside 65+ does."""
    if not are_integer_literals(
        [value for cell in cells for value in cell.iter_values()]
    ):
        return False
    ranges = [to_range(test) for cell in cells for test in cell.tests]
    ends = {r.high for r in ranges if r.high_included and isinstance(r.high, Decimal)}
    starts = {r.low for r in ranges if r.low_included}
    has_adjacent_ranges = any(end + 1 in starts for end in ends)
    return has_adjacent_ranges or not any(cell.ranges for cell in cells)
