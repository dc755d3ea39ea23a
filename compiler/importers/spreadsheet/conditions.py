"""Parses the conditions in spreadsheet cells: `>= 18`, `18-65`, `gold, silver`.

The resulting cells hold raw strings, which `values` converts.
"""

import re
from collections.abc import Collection

from treewright.compiler.importers.drafts.cells import (
    Cell,
    Range,
    UnsupportedError,
    collapse_whitespace,
    quote_text,
)
from treewright.runtime.io.tabular import cell_parsing

BLANK_TEXTS = ("", "-", "\N{EN DASH}", "\N{EM DASH}")
WILDCARD_PATTERN = re.compile(
    r"[-\u2013\u2014*]*|\(?(any|all|anything|any value|don't care)\)?", re.I
)
ELSE_PATTERN = re.compile(
    r"\(?(otherwise|(everything |anything |all )?else|(all|any) others?)\)?:?", re.I
)
_INFINITY = r"[-+\u2212]?(?:inf|infinity|∞)"
# In a column of band edges, a cell that leaves its end unbounded.
OPEN_END_PATTERN = re.compile(
    rf"{WILDCARD_PATTERN.pattern}|{_INFINITY}|\+|\.{{3}}|…|no (?:limit|max|min)(?:imum)?|unlimited"
    r"|(?:and |or |& )?(?:more|over|above|up|higher|less|under|below)",
    re.I,
)
QUOTED_PATTERN = re.compile(r"""["“][^"“”]*["”]|(?<!\w)'[^']*'(?!\w)""")
QUOTE_TEXT_HINT = "put it in quotes if it is text"

_DASHES = dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2212", "-")
_ASCII_SYMBOLS = str.maketrans({"≤": "<=", "≥": ">=", "≠": "!=", "~": "..", **_DASHES})
_PREFIX_OPERATORS = {
    "<=": r"<=|=<|(?:at most|up to(?: and including)?|no more than|max(?:imum)?) ",
    ">=": r">=|=>|(?:at least|no less than|from|since|min(?:imum)?) ",
    "<": r"<|(?:under|below|before|(?:less|fewer) than) ",
    ">": r">|(?:over|above|after|(?:more|greater) than) ",
}
_LESS = "less|fewer|under|below|lower|younger|earlier"
_MORE = "more|over|above|up|higher|older|later"
_SUFFIX_OPERATORS = {
    "<=": rf" (?:or|and) (?:{_LESS})",
    ">=": rf" ?\+| (?:or|and) (?:{_MORE})",
}
_BOUNDS = [
    *(
        (operator, re.compile(rf"(?:{p}) ?(.+)()", re.I))
        for operator, p in _PREFIX_OPERATORS.items()
    ),
    *(
        (operator, re.compile(rf"(.*\d.*?)(?:{p})((?: \S+)?)", re.I))
        for operator, p in _SUFFIX_OPERATORS.items()
    ),
]
_AMOUNT = r"[-+]?[$€£¥₹]? ?\.?\d[\d.,:' ]*+[^\s\d-]*+"
_FROM_TO = re.compile(
    rf"({_AMOUNT}) ?- ?({_AMOUNT})|between (.+) and (.+)"
    r"|(?:from )?([^<>=]*?\d[^<>=]*?)(?: ?\.\. ?| to | through | - )([^<>=]*\d.*)",
    re.I,
)
_TO_INFINITY = re.compile(rf"(.*\d.*?) ?(?:-|\.\.|to) ?(?!-){_INFINITY}", re.I)
_BRACKETS = re.compile(r"([\[(\]]) ?(.*?) ?\.\. ?(.*?) ?([\])\[])")
_AND = re.compile(r" ?(?: and |&&?| ) ?(?=[<>])", re.I)
_NEGATION = re.compile(r"(?:not|not in) ?\((.+)\)|(?:!=|<>|≠) ?(.+)", re.I)
_NEGATING_WORD = re.compile(
    r"(?:(not)|(?:all |any )?except|all but|other than) (.+)", re.I
)
_LIST = re.compile(r"(?:in|one of) ?\((.+)\)|\[([^.]+)\]|==? ?(?![<>])(.+)", re.I)
_OR = re.compile(rf" or (?!(?:{_LESS}|{_MORE})\b(?! ?(?:than )?[\d$€£]))", re.I)
_ITEM = re.compile(rf"(?:{QUOTED_PATTERN.pattern}|[^,;|])++")
# The commas in 1,5 and in Jan 5, 2024 are not list separators.
_ORDERED_ITEM = re.compile(
    rf"(?:{QUOTED_PATTERN.pattern}|(?<=\d),(?=\d)|[a-z]{{3}}\.? \d\d?, (?=\d{{4}})|[^,;|])++",
    re.I,
)
_DIGITS_AND_COMMAS = re.compile(r"\(?[-\d.]+(,[-\d.]+)+\)?")
MAX_TEST_LENGTH = 200

# Conditions that a spec cannot hold.
_UNSUPPORTED_SYNTAX = re.compile(
    r"[,;| ]+$|.*\*|.*\w%$(?<!\d%)|%\w|.*\w\?|!|\w+\(.*\)$|(is|like|matches|neither) "
    r"|(starts?|begins?|ends?|starting|beginning|ending) with |(does not )?contains? ",
    re.I,
)
_CALENDAR = (
    "mon|tue|wed|thu|fri|sat|sun|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
)
_NON_NUMERIC_RANGE = re.compile(
    rf".*[<>≤≥]|[\[(\]] ?-?\d|([a-z]|({_CALENDAR})[a-z]*)( ?(-|\u2013|\.\.) ?| to )"
    rf"([a-z]|({_CALENDAR})[a-z]*)$",
    re.I,
)
# These are values in some sheets, and conditions in others.
_AMBIGUOUS_WORD = re.compile(
    r"\(?(others?|rest|default|blank|empty|missing|na)\)?$|non[- ]", re.I
)
_DITTO = re.compile(r"""["”〃]|''|ditto|(same )?as above""", re.I)
_RANGE_AS_DATE = re.compile(rf"\d\d?-({_CALENDAR})|({_CALENDAR})-\d\d?", re.I)
_CONJUNCTION = re.compile(r" ?/ ?| (?:and|&|\+) ", re.I)


def parse_ordered_condition(
    text: str, decimal_separator: cell_parsing.DecimalSeparator | None = None
) -> Cell:
    """Parse a condition on numbers or dates. `decimal_separator` disambiguates 1,5."""
    text, negated = _unwrap_list(collapse_whitespace(text.translate(_ASCII_SYMBOLS)))
    if not negated and (match := _NEGATING_WORD.fullmatch(text)):
        text, negated = match[2], True
    tests: list[str | Range] = []
    for item in _split_items(_ORDERED_ITEM, text):
        test = _parse_test(item)
        words = map(str, Cell((test,)).iter_values())
        if _DIGITS_AND_COMMAS.fullmatch(item) and not all(
            (
                cell_parsing.normalize_number(w, decimal_separator)
                if decimal_separator
                else cell_parsing.is_number(w)
            )
            for w in words
        ):
            tests += map(_parse_test, item.split(","))
        else:
            tests.append(test)
    return Cell(tuple(tests), negated)


def find_ambiguous_list(text: str) -> str | None:
    """Return an item such as 1,5 or 100,200, which may be a number or a list."""
    items = _split_items(_ORDERED_ITEM, _unwrap_list(text)[0])
    candidates = (item for item in items if _DIGITS_AND_COMMAS.fullmatch(item))
    return next((item for item in candidates if not re.search(r",0\d", item)), None)


def parse_text_condition(text: str, literal_words: Collection[str] = ()) -> Cell:
    """Parse a condition on strings. `literal_words` are known to be values."""
    inner, negated = _unwrap_list(text)
    if not negated and (match := _NEGATING_WORD.fullmatch(inner)):
        inner, negated = match[2], True
        if match[1] and inner.casefold() not in literal_words:  # as in `not started`
            raise UnsupportedError(
                f"{quote_text(text)} may be a value or a condition; write "
                f"{quote_text(f'not({inner})')} for the condition, or {QUOTE_TEXT_HINT}"
            )
    items = _split_items(_ITEM, inner)
    has_or = _OR.search(QUOTED_PATTERN.sub("", inner))
    if any(
        "\n" in item
        or (has_or and " " in item and item.casefold() not in literal_words)
        for item in items
        if not QUOTED_PATTERN.fullmatch(item)
    ):
        raise UnsupportedError(
            f"{quote_text(text)} may be one value or several; use commas, or {QUOTE_TEXT_HINT}"
        )
    return Cell(tuple(items), negated)


def collect_literal_words(texts: Collection[str]) -> set[str]:
    """Return the items that must be values: not `very low`, in `no or very low`."""
    return {
        item.strip("\"'“”").casefold()
        for text in texts
        for item in _split_items(_ITEM, text)
        if " " not in item or not _OR.search(text)
    }


def reject_unsupported_condition(word: str, *, is_declared: bool) -> None:
    """Raise if `word` looks like a pattern, a range or a ditto mark."""
    if _DITTO.fullmatch(word):
        raise UnsupportedError(
            f"{quote_text(word)} may mean the cell above; repeat that cell"
        )
    if not is_declared and _RANGE_AS_DATE.fullmatch(word):
        raise UnsupportedError(
            f"{quote_text(word)} may be a range that a spreadsheet took for a date; "
            f"write a range as `1 to 2`, or {QUOTE_TEXT_HINT}"
        )
    if (
        _UNSUPPORTED_SYNTAX.match(word)
        or _NEGATING_WORD.match(word)
        or _NEGATION.match(word)
    ):
        raise UnsupportedError(
            f"{quote_text(word)} looks like a condition that cannot be read; "
            f"list the values, or {QUOTE_TEXT_HINT}"
        )
    test = _parse_test(word.translate(_ASCII_SYMBOLS))
    is_range = isinstance(test, Range) and all(
        re.search(r"\d", end) for _, end in test.iter_comparisons()
    )
    if not is_declared and (is_range or _NON_NUMERIC_RANGE.match(word)):
        raise UnsupportedError(
            f"{quote_text(word)} compares with no number or date; list the values, "
            "or add `: string` to the column's name if it is text"
        )


def reject_ambiguous_word(
    word: str, literal_words: Collection[str], *, is_closed: bool
) -> None:
    """Raise if `word` may be a condition, such as `other` or `a/b`.

    A column that `is_closed` lists all its values, so its function rejects any other.
    """
    parts = _CONJUNCTION.split(word.casefold())
    is_compound = len(parts) > 1 and (
        not is_closed or any(part in literal_words for part in parts)
    )
    if is_compound or (not is_closed and _AMBIGUOUS_WORD.match(word)):
        raise UnsupportedError(
            f"{quote_text(word)} may be a value or a condition; "
            f"write a list with commas, `not(...)`, `else` or `null`, or {QUOTE_TEXT_HINT}"
        )


def is_keyword(text: str) -> bool:
    """Return whether `text` is a wildcard or an `else`, and so names no value."""
    return bool(WILDCARD_PATTERN.fullmatch(text) or ELSE_PATTERN.fullmatch(text))


def is_negated(text: str) -> bool:
    return bool(_NEGATION.fullmatch(text) or _NEGATING_WORD.fullmatch(text))


def _unwrap_list(text: str) -> tuple[str, bool]:
    """Return a list without its keyword and brackets, and whether it is negated."""
    negation = _NEGATION.fullmatch(text)
    match = negation or _LIST.fullmatch(text)
    return next(filter(None, match.groups())) if match else text, bool(negation)


def _split_items(item_pattern: re.Pattern[str], text: str) -> list[str]:
    items: list[str] = []
    for item in map(str.strip, item_pattern.findall(text)):
        items += [item] if QUOTED_PATTERN.fullmatch(item) else _OR.split(f" {item}")
    return [item.strip() for item in items if item.strip()] or [text]


def _parse_test(text: str) -> str | Range:
    if QUOTED_PATTERN.fullmatch(text) or len(text) > MAX_TEST_LENGTH:
        return text
    if len(sides := _AND.split(text, maxsplit=1)) > 1:
        lower, upper = sorted(
            map(_parse_bound, sides), key=lambda side: side.low is None
        )
        if lower.low and upper.high:
            return lower._replace(high=upper.high, high_included=upper.high_included)
        return text
    if (match := _BRACKETS.fullmatch(text)) and (match[2] or match[3]):
        opening, low, high, closing = match.groups()
        low, high = (re.sub(f"(?i)^{_INFINITY}$", "", end) for end in (low, high))
        if not low and not high:
            return text
        return Range(low or None, high or None, opening == "[", closing == "]")
    if match := _TO_INFINITY.fullmatch(text):
        return Range(low=match[1].strip(), low_included=True)
    if match := _FROM_TO.fullmatch(text):
        low, high = (end.strip() for end in match.groups() if end)
        if high.endswith("%") and low[-1].isdigit():  # 10-20% starts at 10%
            low += "%"
        return Range(low, high, True, True)
    return bound if (bound := _parse_bound(text)) != Range() else text


def _parse_bound(text: str) -> Range:
    for operator, pattern in _BOUNDS:
        if match := pattern.fullmatch(text):
            return Range.from_comparison(operator, match[1] + match[2])
    return Range()
