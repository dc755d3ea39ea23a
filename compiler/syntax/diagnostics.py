"""Errors and warnings with a location in a spec, collected so that one run shows all.

offer.tw:9:7: error: `=<` is not a comparison
    | =< 18 | deny |
      ^^
    fix: write `<=`
"""

import difflib
import re
import unicodedata
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Literal, NamedTuple

from treewright.runtime.errors import TreewrightError
from treewright.runtime.io.display import escape_control_characters

MAX_ERRORS = 100  # after which the run stops
MAX_PRINTED_DIAGNOSTICS = 30
MAX_EXCERPT_WIDTH = 160


class Span(NamedTuple):
    """A half-open range of offsets in `Source.text`."""

    start: int
    end: int

    def extend_to(self, last: Span) -> Span:
        return Span(self.start, last.end)


NO_SPAN = Span(0, 0)  # of a node that no source text produced


class SheetOrigin(NamedTuple):
    """The location in a spreadsheet of a line that was translated from its row."""

    file: str
    row: str  # "Prices!A5:D5", or "line 5"
    cells: tuple[tuple[int, str], ...] = ()  # (offset in the line, location)
    note: str = ""


class Source:
    """A spec's text with normalized line endings, and its name in diagnostics.

    `include` appends the rows that its tables read from sheets.
    """

    def __init__(self, text: str, name: str) -> None:
        text = text.removeprefix("\ufeff")
        self.text = text.replace("\r\n", "\n").replace("\r", "\n")
        self.name = name
        self.origins: dict[int, SheetOrigin] = {}  # by line number
        # Of an imported spec: the root spec's import through which it was loaded.
        self.import_span: Span | None = None

    def include(self, lines: Sequence[tuple[str, SheetOrigin]]) -> list[Span]:
        """Append `lines`, each with its origin's note as a comment; return their spans."""
        spans = []
        line_starts = self._line_starts  # cached before `self.lines` grows
        line_count = len(self.lines)
        end = len(self.text)
        for line, origin in lines:
            spans.append(Span(end + 1, end + 1 + len(line)))
            line_starts.append(end + 1)
            self.lines.append(f"{line}  # {origin.note}" if origin.note else line)
            self.origins[len(line_starts)] = origin
            end += 1 + len(self.lines[-1])
        self.text = "\n".join([self.text, *self.lines[line_count:]])
        return spans

    def format_location(self, span: Span) -> str:
        """Return "line 6", or "Prices!B5" for a row or cell of a sheet."""
        line_number = self.get_line_number(span)
        if (origin := self.origins.get(line_number)) is None:
            return f"line {line_number}"
        offset = self.get_column_number(span) - 1
        for start, location in reversed(origin.cells):
            if start <= offset:
                return location
        return origin.row

    @cached_property
    def lines(self) -> list[str]:
        return self.text.split("\n")

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *accumulate(len(line) + 1 for line in self.lines[:-1])]

    def get_line_number(self, span: Span) -> int:
        return bisect_right(self._line_starts, span.start)

    def get_column_number(self, span: Span) -> int:
        return span.start - self._line_starts[self.get_line_number(span) - 1] + 1

    def get_excerpt(self, span: Span) -> str:
        return self.text[span.start : span.end]

    def get_unwrapped_excerpt(self, span: Span) -> str:
        """Return the excerpt on one line, with a space for each line break."""
        return " ".join(map(str.strip, self.get_excerpt(span).split("\n")))


@dataclass(frozen=True)
class Diagnostic:
    severity: Literal["error", "warning"]
    source: Source
    span: Span
    message: str
    hint: str | None = None

    def __str__(self) -> str:
        line_number = self.source.get_line_number(self.span)
        column = self.source.get_column_number(self.span)
        line = self.source.lines[line_number - 1]
        prefix = line[: column - 1].lstrip()[-MAX_EXCERPT_WIDTH:]
        suffix = line[column - 1 :].rstrip()[:MAX_EXCERPT_WIDTH]
        underlined = suffix[: self.span.end - self.span.start]
        location = f"{self.source.name}:{line_number}:{column}"
        if origin := self.source.origins.get(line_number):
            location = f"{origin.file}, {self.source.format_location(self.span)}"
        lines = [
            f"{location}: {self.severity}: {self.message}",
            f"    {prefix}{suffix}",
            f"    {' ' * get_display_width(prefix)}{'^' * max(1, get_display_width(underlined))}",
            *([f"    fix: {self.hint}"] if self.hint else []),
        ]
        return "\n".join(map(escape_line, lines))


class SpecError(TreewrightError, ValueError):
    """A spec cannot be compiled. `diagnostics` lists the errors, then the warnings."""

    def __init__(self, diagnostics: Sequence[Diagnostic]) -> None:
        super().__init__(diagnostics)
        self.diagnostics = tuple(diagnostics)

    def __str__(self) -> str:
        return format_diagnostics(self.diagnostics)


class Diagnostics:
    """Collects the errors and warnings of one spec."""

    def __init__(self, source: Source, *, needs_warnings: bool = True) -> None:
        self.source = source
        self.needs_warnings = needs_warnings  # if not, the costly ones may be left out
        self.errors: list[Diagnostic] = []
        self.warnings: list[Diagnostic] = []
        # Failed checks: each error, and each use of something that has an error.
        self.failure_count = 0

    def derive_for_import(self, source: Source) -> Diagnostics:
        """Return a collector for `source` that shares `errors`, but not `warnings`."""
        diagnostics = Diagnostics(source, needs_warnings=False)
        diagnostics.errors = self.errors
        return diagnostics

    def add_error(self, span: Span, message: str, hint: str | None = None) -> None:
        self.failure_count += 1
        self.errors.append(Diagnostic("error", self.source, span, message, hint))
        if len(self.errors) >= MAX_ERRORS:
            self.raise_on_errors()

    def add_warning(self, span: Span, message: str, hint: str | None = None) -> None:
        self.warnings.append(Diagnostic("warning", self.source, span, message, hint))

    def raise_on_errors(self) -> None:
        if self.errors:
            raise SpecError([*_sort_unique(self.errors), *_sort_unique(self.warnings)])


def _sort_unique(diagnostics: Iterable[Diagnostic]) -> list[Diagnostic]:
    return sorted(
        dict.fromkeys(diagnostics),
        key=lambda diagnostic: (diagnostic.source.name, diagnostic.span.start),
    )


def format_diagnostics(diagnostics: Sequence[Diagnostic]) -> str:
    blocks = [str(diagnostic) for diagnostic in diagnostics[:MAX_PRINTED_DIAGNOSTICS]]
    if len(diagnostics) > MAX_PRINTED_DIAGNOSTICS:
        blocks.append(f"... and {len(diagnostics) - MAX_PRINTED_DIAGNOSTICS} more")
    return "\n".join(blocks)


def make_spelling_hint(word: str, choices: Iterable[str]) -> str:
    """Return a hint that names the closest of `choices` to `word`, or else all."""
    by_lowercase = {choice.lower(): choice for choice in choices}
    if not by_lowercase:
        return "remove it"
    if matches := difflib.get_close_matches(word.lower()[:80], list(by_lowercase), n=1):
        return f"did you mean `{by_lowercase[matches[0]]}`?"
    quoted = [f"`{choice}`" for choice in by_lowercase.values()]
    return f"use {join_phrases(quoted, 'or')}"


def join_phrases(
    phrases: Sequence[str], conjunction: str = "and", max_count: int = 12
) -> str:
    """Return "a, b and c". Past `max_count` phrases, the last counts those omitted."""
    if len(phrases) > max_count:
        phrases = [*phrases[: max_count - 1], f"{len(phrases) - max_count + 1} more"]
    return f" {conjunction} ".join(
        filter(None, [", ".join(phrases[:-1]), *phrases[-1:]])
    )


def format_count(count: int, singular: str, plural: str = "") -> str:
    """Return "1 test" or "1,200 tests". `plural` is for a noun that does not add "s"."""
    return f"{count:,} {singular if count == 1 else plural or f'{singular}s'}"


def escape_line(text: str) -> str:
    """Replace tabs and line breaks by spaces, and escape other control characters."""
    return (
        text
        if text.isprintable()
        else escape_control_characters(re.sub(r"\s", " ", text))
    )


def get_display_width(text: str) -> int:
    """Return the number of terminal columns that `text` occupies."""
    if text.isascii() and text.isprintable():
        return len(text)
    return sum(
        2 if unicodedata.east_asian_width(character) in "WF" else 1
        for character in escape_line(text)
        if unicodedata.category(character) not in ("Mn", "Me")
    )
