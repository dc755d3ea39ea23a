"""Parsing of numbers and booleans, and normalization of cell text."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from decimal import MAX_PREC, Context
from typing import Literal

from treewright.runtime.errors import DataError

type DecimalSeparator = Literal[".", ","]

MISSING_MARKERS = ("", "?")
# In lower case. These count as missing only if the `unknown` option lists them.
POSSIBLE_MISSING_MARKERS = frozenset(
    {"na", "<na>", "n/a", "#n/a", "nat", "null", "none", "-", "--", ".", "\\n"}
)
# Independent of the precision of the caller's decimal context.
EXACT_DECIMAL_CONTEXT = Context(prec=MAX_PREC)
# In lower case. Only true and false cause a column to be inferred as boolean.
BOOLEAN_VALUES = {"true": True, "false": False, "yes": True, "no": False}
BOOLEAN_VALUES |= {"y": True, "n": False, "1": True, "0": False}


class CellParseError(DataError):
    """A cell is invalid. The caller adds the cell's location to the message."""


class AmbiguousValueError(CellParseError):
    """`candidates` maps each value of the read option `option` to what `text` means."""

    def __init__(
        self, text: str, option: str, candidates: Mapping[str, object]
    ) -> None:
        flag = "--" + option.replace("_", "-")
        alternatives = ", or ".join(
            f"{value} with {flag} {choice}" for choice, value in candidates.items()
        )
        super().__init__(
            f"{text!r} is ambiguous, so say which is meant: {alternatives}",
            suggested_options={option: tuple(candidates)},
        )


def parse_boolean(text: str) -> bool | None:
    """Return the value of `text` in a boolean column, or None if it is invalid."""
    return BOOLEAN_VALUES.get(text.lower())


def require_boolean(text: str) -> bool:
    """Like `parse_boolean`, but raise ValueError if `text` is invalid."""
    if (value := parse_boolean(text)) is None:
        raise ValueError(text)
    return value


def is_boolean(text: str) -> bool:
    """Return whether `text` is a boolean even in a column with no declared type."""
    return text.lower() in ("true", "false")


def _compile_number_pattern(
    decimal_separator: str, group_separator: str
) -> re.Pattern[str]:
    integer_part = (
        rf"(?:\d+|[1-9]\d{{0,2}}([{group_separator} '\u2019])\d{{3}}(?:\1\d{{3}})*)"
    )
    mantissa = rf"{integer_part}(?:[{decimal_separator}]\d*)?|[{decimal_separator}]\d+"
    return re.compile(
        rf"[-+]?(?:(?:{mantissa})(?:e[-+]?\d{{1,4}})?|nan|inf|infinity)",
        re.ASCII | re.IGNORECASE,
    )


_NUMBER_PATTERNS = {
    ".": _compile_number_pattern(".", ","),
    ",": _compile_number_pattern(",", "."),
}
_NORMALIZATION_TABLES = {
    ".": str.maketrans("", "", ", '\u2019"),
    ",": str.maketrans(",", ".", ". '\u2019"),
}
# Text that a spreadsheet evaluates. A lone sign is harmless, and so is a number.
_FORMULA_PATTERN = re.compile(r"'*(?:=.|[-+@].*[\w(])", re.DOTALL)


def clean_cell(cell: str) -> str:
    """Strip padding, undo `escape_formula`, and normalize Unicode to NFC."""
    text = cell.strip()
    if text.startswith("'") and _is_formula(text):
        text = text[1:]
    if text.isascii():
        return text
    return unicodedata.normalize("NFC", text).replace("\xa0", " ")


def escape_formula(text: str) -> str:
    """Prefix an apostrophe if a spreadsheet would evaluate `text` as a formula."""
    return f"'{text}" if _is_formula(text.lstrip()) else text


def _is_formula(text: str) -> bool:
    return bool(_FORMULA_PATTERN.match(text)) and not _NUMBER_PATTERNS["."].fullmatch(
        text
    )


def _normalize_symbols(text: str) -> str:
    if text.isascii():
        return text
    # NFKC is limited to spaces and full-width forms, since it would turn 10² into 102.
    return "".join(
        (
            unicodedata.normalize("NFKC", character)
            if character.isspace() or character >= "\uff00"
            else character
        )
        for character in text.replace("\u2212", "-")
    )


def normalize_number(text: str, decimal_separator: DecimalSeparator) -> str | None:
    """Return `text` in Python's number syntax, or None if it is not a number."""
    text = _normalize_symbols(text)
    return (
        text.translate(_NORMALIZATION_TABLES[decimal_separator])
        if _NUMBER_PATTERNS[decimal_separator].fullmatch(text)
        else None
    )


def is_number(text: str) -> bool:
    """Return whether `text` is a number with either decimal separator."""
    text = _normalize_symbols(text)
    return bool(
        _NUMBER_PATTERNS["."].fullmatch(text) or _NUMBER_PATTERNS[","].fullmatch(text)
    )


def parse_normalized_number(normalized: str) -> int | float:
    """Convert a result of `normalize_number`. Integers keep all their digits."""
    return int(normalized) if normalized.lstrip("+-").isdigit() else float(normalized)


def detect_decimal_separator(texts: Iterable[str]) -> DecimalSeparator | None:
    """Return the separator of the first number that is valid with only one of them."""
    for text in texts:
        if "," in text or "." in text:
            with_point = normalize_number(text, ".")
            with_comma = normalize_number(text, ",")
            if (with_point is None) != (with_comma is None):
                return "," if with_point is None else "."
    return None


def normalize_category(text: str) -> str:
    """Remove differences of letter case, Unicode form, padding and a final period."""
    return unicodedata.normalize("NFKC", text).casefold().strip().removesuffix(".")
