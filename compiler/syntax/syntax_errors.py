"""`CompileError`, and the message and hint for a line that does not parse."""

import re
import unicodedata
from collections.abc import Collection

from treewright.compiler.syntax.diagnostics import Diagnostics, Span, join_phrases


class CompileError(Exception):
    """An error in one line or cell. The caller reports it and continues."""

    def __init__(self, span: Span, message: str, hint: str) -> None:
        super().__init__(span, message, hint)
        self.span = span
        self.message = message
        self.hint = hint

    def __str__(self) -> str:
        return self.message

    def report(self, diagnostics: Diagnostics) -> None:
        diagnostics.add_error(self.span, self.message, self.hint)


# (pattern, message, hint). Each pattern is matched near the offset where parsing
# failed. Its first group is underlined, and the two templates can quote any group.
_KNOWN_ERRORS = [
    (r"(=([<>]))", "`{0}` is not a comparison", "write `{1}=`"),
    (r"(<>)", "`<>` is not a comparison", "write `!=`, or `not(...)`"),
    (r"([<>] +=)", "a comparison has no space in it", "remove the space"),
    (r"\| *(=)[^=<>]", "a cell needs no `=`", "write the value alone"),
    (r"\| *(\*) *\|", "`*` is not a cell", "write `-` to match anything"),
    (r"(&&?)", "`{0}` is not an operator", "write `and`"),
    (r"(\^)", "`^` is not an operator", "write `**` for a power"),
    (
        r"\d:\d\d(?:\.\d+)?( ?(?:Z|UTC|GMT)\b|[-+]\d\d:?\d\d|@[\w/]+)",
        "this is not how a time zone is written",
        "only an `instant` has one, as in 2024-01-31T17:30Z or 2024-01-31T18:30+01:00",
    ),
    (r"(\d:\d\d ?[AaPp][Mm])\b", "there is no 12-hour clock", "write 17:30"),
    (
        r"((\d{4}-\d\d-\d\d) (\d\d:[\d:]+\d))",
        "a `T` joins a date to its time",
        "write {1}T{2}",
    ),
    (
        r"\b(\d+ ?(?:mo|months?|y|yrs?|years?))\b",
        "a duration cannot be in months or years, whose lengths vary",
        'use days, or `.year` and `.month` of a date; if it is text, write "{0}"',
    ),
    (
        r"\b(\d+ ?(?:m|ms|mins|hrs?|secs?|(?:second|minute|hour|day|week)s?))\b",
        "`{0}` is not a duration",
        'use w, d, h, min and s, as in 1h30min; if it is text, write "{0}"',
    ),
    (
        r"\b((?:for|some|every) +\w+ +in)\b",
        "a loop must be the only argument of a function such as `count` or `any`",
        "write it as in `any(x > 1 for x in items)`",
    ),
    (
        r"\w(\[)",
        "a list has no indexes or filters",
        "write `count(x for x in items if ...)`, for example",
    ),
    (
        r"({)",
        "there are no braces",
        "declare a `record`; an example writes one as `Name(field=1)`",
    ),
    (
        r": *(?:\w+ +)*?(enum +[\w\"]+)",
        "an `enum` needs a name",
        "declare `type NAME = enum a, b` at the top level, or write `one of a, b`",
    ),
    (
        r"^(enum +(\w+) *[:=].*)",
        "an `enum` is a `type`",
        "write `type {1} = enum a, b`",
    ),
    (r"\b(await +\w+)", "there is no `await`", "declare the input `async lazy`"),
    (r"\bimport +(\*)", "`*` cannot be imported", "list the names"),
    (
        r"\b((?:matches|like) +\")",
        "there are no patterns",
        "use `starts with`, `ends with` or `contains`",
    ),
    (
        r"\b(is +(?:not +)?(?:null|[Nn]one))",
        "there is no `is`",
        "write `== null` or `!= null`",
    ),
    (r"\b(not +in)\b", "there is no `not in`", "write `not x in [a, b]`"),
    (r"\b(between +\S+ +and)\b", "there is no `between`", "write `a <= x and x <= b`"),
    (r"\b(if\b[^|]*\bthen)\b", "there is no `then`", "write `a if condition else b`"),
    (
        r"(\?)",
        "`?` is not an operator or a value",
        "name the input, or write `a if c else b`",
    ),
    (
        r"[<>]=? *[\w.]+ *([<>]=?)",
        "comparisons do not chain",
        "write `a < b and b < c`",
    ),
    (
        r"\bof +(list +of|optional +\w+)",
        "a list cannot hold lists or nulls",
        "write `list of TYPE`, or `optional list of TYPE`",
    ),
    (r"('([^']*)')", "text takes double quotes", 'write "{1}"'),
    (
        r"\| *(>=? *([\w.-]+) +and +<=? *([\w.-]+))",
        "a cell cannot hold `and`",
        "write a range, such as `[{1}..{2})`; a square bracket includes its end",
    ),
    (
        r"(?:\||\bin) *(([\d.]*\d) *(?:\.\.|-|to) *([\d.]*\d)) *(?:\||$)",
        "a range needs brackets",
        "write `[{1}..{2}]`; a round bracket leaves its end out",
    ),
    (
        r"(([\[(])([\d.-]+), *([\d.-]+)([\])]))",
        "the ends of a range are separated by `..`",
        "write `{1}{2}..{3}{4}`",
    ),
    (
        r"(\][\w.-]+\.\.|\.\.[\w.-]+\[)",
        "a bracket faces the wrong way",
        "leave an end out with a round bracket, as in `(1..5)`",
    ),
    (
        r"(\d{1,4}[/.-]\d{1,2}[/.-]\d{1,4})",
        "`{0}` is an ambiguous date",
        "write year-month-day, as in 2024-01-31",
    ),
    (r"\| *(not +([^|(]*[^|( ]))", "`not` needs parentheses", "write `not({1})`"),
    (
        r"(([\d.]+ ?%) *[|,)\]]?)",
        "`{1}` is not a number",
        "write a fraction, such as 0.05",
    ),
    (
        r"(?:[|,]|\bof|^default) *(\w+(?:[-/ .+']\w+)+|\d+[^\W\d]\w*) *(?:[|,]|$)",
        "`{0}` is neither one word nor a number",
        'if it is text, put it in quotes: "{0}"',
    ),
]

_TOKEN_DESCRIPTIONS = {
    "NAME": "a name",
    "NUMBER": "a number",
    "TEXT": "quoted text",
    "COMPARE": "a comparison",
    "COLON": "`:`",
    "COMMA": "`,`",
    "VBAR": "`|`",
    "EQUAL": "`=`",
    "LPAR": "`(`",
    "RPAR": "`)`",
    "RSQB": "`]`",
    "THROUGH": "`..`",
    "ARROW": "`->`",
    "OF": "`of`",
    "ELSE": "`else`",
    "$END": "the end of the line",
}

_EXAMPLE_LINES = {
    "|": "| < 18 | a, b | not(c) | [1..5) | - | result |",
    "input": "input age: lazy optional int in [0..130] cost 5",
    "output": "output decision: one of approve, decline",
    "let": "let ratio = debt / max(income, 1)",
    "from ": "from common import Money, Region",
    "type ": "type Money = decimal places 2 in [0..)",
    "example": "example 17, student -> decline",
    "assert": "assert net <= income` or `assert net increases with income",
}

_SEARCH_RADIUS = 120
_UNQUOTED_NON_ASCII = re.compile(r'"(?:[^"\\]|\\.)*"|#.*|([^\x00-\x7f\s])')


def reject_ambiguous_expression(
    text: str, span: Span, numbers_only: bool = False
) -> None:
    """Raise if the cell `text` parses as an expression, but matches a known error."""
    # The last pattern is that of unquoted text.
    for pattern, message, hint in _KNOWN_ERRORS[:-1] if numbers_only else _KNOWN_ERRORS:
        if (match := re.search(pattern, f"|{text}|")) and match[1] == text:
            groups = match.groups()
            raise CompileError(span, message.format(*groups), hint.format(*groups))


def explain_syntax_error(
    line: str, start: int, offset: int, expected: Collection[str]
) -> CompileError:
    """Return the error for `line`, where the parser `expected` other tokens at `offset`.

    `start` is the offset of `line` in the source.
    """
    if line[offset : offset + 1] == '"' and line.count('"') % 2:
        span = Span(start + offset, start + len(line))
        return CompileError(span, "this text has no closing quote", 'end it with `"`')
    for character in _UNQUOTED_NON_ASCII.finditer(line, 0, offset + 1):
        if character[1] and not f"a{character[1]}".isidentifier():
            return explain_invalid_name(
                character[1], Span(start + character.start(), start + character.end())
            )
    for pattern, message, hint in _KNOWN_ERRORS:
        for position in range(max(0, offset - _SEARCH_RADIUS), offset + 1):
            match = re.compile(pattern).match(line, position, offset + _SEARCH_RADIUS)
            if match and match.start(1) <= offset < match.end(1):
                span = Span(start + match.start(1), start + match.end(1))
                groups = match.groups()
                return CompileError(span, message.format(*groups), hint.format(*groups))

    unexpected = re.match(r"\w{1,40}|.?", line[offset:], re.DOTALL)
    word = unexpected[0] if unexpected else ""
    message = f"did not expect `{word}` here" if word else "this line ends too soon"
    descriptions = [
        description
        for token, description in _TOKEN_DESCRIPTIONS.items()
        if token in expected
    ]
    hint = (
        f"put {join_phrases(descriptions, 'or')} here" if descriptions else "remove it"
    )
    if line.startswith("|") and not word:
        hint = "end the row with `|`"
    for keyword, example in _EXAMPLE_LINES.items():
        if line.startswith(keyword):
            hint += f"; such a line looks like `{example}`"
    return CompileError(Span(start + offset, start + offset + len(word)), message, hint)


_ASCII_REPLACEMENTS = {
    "\N{LESS-THAN OR EQUAL TO}": "<=",
    "\N{GREATER-THAN OR EQUAL TO}": ">=",
    "\N{NOT EQUAL TO}": "!=",
    "\N{MINUS SIGN}": "-",
    "\N{EN DASH}": "-",
    "\N{EM DASH}": "-",
    "\N{HORIZONTAL ELLIPSIS}": "..",
    "\N{RIGHTWARDS ARROW}": "->",
    "\N{LEFT DOUBLE QUOTATION MARK}": '"',
    "\N{RIGHT DOUBLE QUOTATION MARK}": '"',
    "\N{DOUBLE LOW-9 QUOTATION MARK}": '"',
}


def explain_invalid_name(name: str, span: Span) -> CompileError:
    """Return the error for the first character of `name` that no identifier may have."""
    index = next(
        (
            offset
            for offset, candidate in enumerate(name)
            if not f"a{candidate}".isidentifier()
        ),
        0,
    )
    character = name[index]
    replacement = _ASCII_REPLACEMENTS.get(character) or unicodedata.normalize(
        "NFKC", character
    )
    character_name = unicodedata.name(character, f"U+{ord(character):04X}").lower()
    return CompileError(
        Span(span.start + index, span.start + index + 1),
        f"`{character}` ({character_name}) is not allowed here",
        (
            f"write `{replacement}`"
            if replacement.isascii()
            else "remove it, or put the text in quotes"
        ),
    )
