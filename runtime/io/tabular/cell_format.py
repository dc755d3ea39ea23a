"""The number and date format of a column, for data and for imported tables.

1. A column's `CellFormat` comes from the read options and from all of its own cells.
2. If a cell still has two interpretations, `AmbiguousValueError` gives both, and the
   option that selects one. The caller adds the cell's location.
3. Text that `reject_malformed_cell` recognizes as a malformed number, a formula or a
   spreadsheet error is never inferred to be a string.
"""

import re
from collections.abc import Collection, Iterable
from datetime import datetime
from decimal import Decimal
from typing import Literal, NamedTuple

from treewright.runtime.io.tabular import cell_parsing, dates
from treewright.runtime.io.tabular.cell_parsing import (
    AmbiguousValueError,
    CellParseError,
)
from treewright.runtime.io.tabular.options import ReadOptions, get_unknown_texts

# How likely the point in 1.250 is to be a decimal point, given the file's format. It is
# "doubtful" in CSV with semicolons, which locales that group digits with points write,
# and "certain" in a workbook, whose numbers are always formatted with a decimal point.
type PointEvidence = Literal["usual", "doubtful", "certain"]

_CURRENCY_PATTERN = re.compile(r"[$€£¥₹] ?| [$€£¥₹]")
_SPREADSHEET_ERROR_PATTERN = re.compile(
    r"#(?:N/A|[A-Z][A-Z/0_]{2,11}[!?]|GETTING_DATA|#{3,})|Err:\d{3}", re.ASCII
)
_SUFFIXED_NUMBER_PATTERN = re.compile(
    r"[-+(]?(?:[A-Z]{0,2}[$€£¥₹] ?)?-?\.?\d[\d.,]*\s?([^\d\s.,()$€£¥₹]\D{0,9}?)"
    r"(?:\s?[$€£¥₹])?\)?"
)
_FORMULA_PATTERN = re.compile(r"=\s*[\w(+\-\"'$]")
_UNDERSCORED_NUMBER_PATTERN = re.compile(r"[-+]?\d{1,3}(?:_\d{3})+(?:\.\d+)?")
_NUMBER_LIKE_PATTERN = re.compile(r"[-+(]?[.,]*\d[\d.,' ]*(?:[eE][-+]?\d+)?[-)]?")


class CellFormat(NamedTuple):
    """A column's number and date format. A field is None if it is undetermined."""

    decimal_separator: cell_parsing.DecimalSeparator | None = None
    date_order: dates.DateOrder | None = None
    first_year: int | None = None
    point_evidence: PointEvidence = "usual"
    has_clock_seconds: bool = False  # a text file's column has a cell in H:MM:SS

    def normalize_number(self, text: str) -> str:
        """Return `text` in Python's number syntax: 5% is 0.05, $5 is 5, (5) is -5."""
        digits, unit = split_unit(text)
        normalized = cell_parsing.normalize_number(
            digits, self.decimal_separator or "."
        )
        if normalized is None and _UNDERSCORED_NUMBER_PATTERN.fullmatch(digits):
            return self.normalize_number(text.replace("_", ""))
        if normalized is None:
            if not cell_parsing.is_number(digits):
                raise ValueError(text)
            raise CellParseError(
                f"{text!r} does not have {self.decimal_separator or '.'!r} as its "
                "decimal mark, as its column does. Correct it, or name the mark with "
                "--decimal",
                suggested_options={"decimal": (".", ",")},
            )
        if self.decimal_separator is None and (
            "," in digits or ("." in digits and self.point_evidence == "doubtful")
        ):
            with_comma = cell_parsing.normalize_number(digits, ",")
            if with_comma is not None and with_comma != normalized:
                raise AmbiguousValueError(
                    text, "decimal", {".": normalized, ",": with_comma}
                )
        return (
            f"{Decimal(normalized).scaleb(-2, cell_parsing.EXACT_DECIMAL_CONTEXT):f}"
            if unit == "%"
            else normalized
        )

    def parse_timestamp(self, text: str) -> datetime:
        """Parse a date and an optional time. The result is aware if `text` has a zone."""
        return dates.parse_datetime(text, self.date_order, self.first_year)


def infer_cell_format(
    cells: Collection[str],
    read_options: ReadOptions,
    point_evidence: PointEvidence = "usual",
) -> CellFormat:
    """Infer the format of a column from `cells`, which are all of its stripped texts."""
    detected_separator = cell_parsing.detect_decimal_separator(
        split_unit(cell)[0] for cell in cells
    )
    if detected_separator and point_evidence == "certain":
        detected_separator = "."
    return CellFormat(
        read_options.get("decimal") or detected_separator,
        read_options.get("dates") or dates.detect_date_order(cells),
        read_options.get("first_year"),
        point_evidence,
        point_evidence != "certain" and any(cell.count(":") == 2 for cell in cells),
    )


def detect_point_evidence(separator: str, cells: Iterable[str]) -> PointEvidence:
    """Judge a text file by its `separator` and by any decimal commas in `cells`.

    Decimal commas in other columns make a point doubtful, but never decide its meaning.
    """
    comma_texts = (split_unit(cell.strip())[0] for cell in cells if "," in cell)
    is_doubtful = separator == ";" or (
        separator != ","
        and any(
            cell_parsing.detect_decimal_separator([text]) == "," for text in comma_texts
        )
    )
    return "doubtful" if is_doubtful else "usual"


def parse_unknown_numbers(read_options: ReadOptions) -> list[int | float]:
    """Return the numbers in the `unknown` option, so that -999 also matches -999.0."""
    numbers = (
        cell_parsing.normalize_number(text, ".")
        for text in get_unknown_texts(read_options)
    )
    return [
        cell_parsing.parse_normalized_number(number) for number in numbers if number
    ]


def split_unit(text: str) -> tuple[str, str]:
    """Split an amount into its signed digits and its percent or currency sign, or "".

    Accounting parentheses become a minus sign.
    """
    if text[:1].isdigit() and text[-1].isdigit():
        return text, ""
    unit = "%" if text.endswith("%") else ""
    if unit:
        text = text[:-1].rstrip()
    elif currency := _CURRENCY_PATTERN.search(text):
        before, after = text[: currency.start()], text[currency.end() :]
        if not before.strip("-+(") or not after.strip(")"):
            unit, text = currency[0].strip(), before + after.lstrip()
    if text.startswith("(") and text.endswith(")"):
        text = f"-{text[1:-1].strip()}"
    return text, unit


def find_suffix(text: str) -> str | None:
    """Return the magnitude or unit after a number: K for $450K, kg for 12 kg."""
    match = _SUFFIXED_NUMBER_PATTERN.fullmatch(text)
    return match[1] if match else None


def is_amount(text: str) -> bool:
    """Return whether `text` is a number in some `CellFormat`."""
    return cell_parsing.is_number(split_unit(text)[0])


def is_number_like(text: str) -> bool:
    """Return whether `text` has only a number's characters, as 1,2,3.4 and 5- do."""
    return _NUMBER_LIKE_PATTERN.fullmatch(split_unit(text)[0]) is not None


def reject_malformed_cell(text: str, *, check_numbers: bool = True) -> None:
    """Raise `CellParseError` if `text` is a spreadsheet error or a formula.

    With `check_numbers`, also reject malformed numbers, such as 1.2.3.
    """
    if _SPREADSHEET_ERROR_PATTERN.fullmatch(text):
        raise CellParseError(f"{text!r} is a spreadsheet's error, not a value")
    if _FORMULA_PATTERN.match(text):
        raise CellParseError(
            f"{text!r} is a formula, and the file does not hold its value"
        )
    if check_numbers and is_number_like(text) and not is_amount(text):
        raise CellParseError(f"{text!r} looks like a number, but cannot be read as one")
