"""Conversion of nonstandard quoting to standard CSV, the only form Polars parses.

The nonstandard forms are padding around quotes, Weka's single quotes, C4.5's backslash
escapes, and a quote inside an unquoted cell.
"""

import re
from typing import NamedTuple

import numpy as np

# Line breaks become spaces, to preserve line numbers.
_ESCAPED_CHARACTERS = {"n": " ", "r": " ", "t": "\t"}


class Dialect(NamedTuple):
    separator: str
    quote: str | None = None  # None accepts both " and '
    escapes: bool = False  # in unquoted cells, a backslash escapes the next character


def quote_cell(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'


def unescape_backslashes(text: str) -> str:
    return re.sub(
        r"\\(.)", lambda match: _ESCAPED_CHARACTERS.get(match[1], match[1]), text
    )


def normalize_quoting(text: str, dialect: Dialect) -> tuple[str, str]:
    """Convert complete lines of `text` to standard CSV.

    Return the converted text, and the unconverted rest from the first unclosed quote.
    """
    if _is_standard(text, dialect):
        return text, ""
    separator = re.escape(dialect.separator)
    padding = "[{}]*+".format(" \t".replace(dialect.separator, ""))
    cell_end = rf"{padding}(?=[{separator}\n]|\Z)"
    cell_character = rf"[^{separator}\n]"
    alternatives = [rf'(?P<bare>[^{separator}\n"]*+"{cell_character}*+)']
    if dialect.escapes:
        alternatives.insert(
            0, rf"(?P<escaped>[^{separator}\n\\]*+\\.(?:\\.|{cell_character})*+)"
        )
    if dialect.quote != '"':
        alternatives.insert(0, rf"'(?P<single>(?:[^'\\\n]++|\\.|'')++)'{cell_end}")
    if dialect.quote != "'":
        alternatives.insert(
            0, rf'(?P<double>"(?:[^"]++|"")*+"){cell_end}|(?P<rest>"(?s:.*))'
        )
    space_runs = r"| +(?=[ \n])|(?<![^\n]) +" if dialect.separator == " " else ""
    rest = ""

    def rewrite_cell(match: re.Match[str]) -> str:
        nonlocal rest
        group_name = match.lastgroup
        cell = match[group_name] if group_name else ""
        if group_name == "rest":
            rest, cell = cell, ""
        elif group_name == "single":
            cell = unescape_backslashes(cell.replace("''", "'"))
        elif group_name == "escaped":
            cell = re.sub(r"\\(.)", r"\1", cell)
        return quote_cell(cell) if cell and group_name != "double" else cell

    return (
        re.sub(
            rf"(?<!{cell_character}){padding}(?:{'|'.join(alternatives)}){space_runs}",
            rewrite_cell,
            text,
        ),
        rest,
    )


def _is_standard(text: str, dialect: Dialect) -> bool:
    if dialect.separator == " " or (dialect.escapes and "\\" in text):
        return False
    if '"' not in text and "'" not in text:
        return True
    data = np.frombuffer(f"\n{text}\n".encode(), np.uint8)
    boundaries = list(f'{dialect.separator}\n"'.encode())
    double_quotes = np.flatnonzero(data == ord('"'))
    single_quotes = np.flatnonzero(data == ord("'"))
    single_quotes = single_quotes[
        np.searchsorted(double_quotes, single_quotes) % 2 == 0
    ]
    return bool(
        dialect.quote != "'"
        and len(double_quotes) % 2 == 0
        and np.isin(data[double_quotes[::2] - 1], boundaries).all()
        and np.isin(data[double_quotes[1::2] + 1], boundaries).all()
        and not np.isin(data[single_quotes - 1], [*boundaries, *b" \t"]).any()
    )


def format_unclosed_quote_error(location: str) -> str:
    return (
        f"{location}: a quoted cell does not end properly; "
        'a quote inside quotes is written twice, as in "5"" disk"'
    )
