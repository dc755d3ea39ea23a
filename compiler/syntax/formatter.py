"""Formats the text of a spec by changing its whitespace, and the length of its rulers.

The source supplies the tokens, comments and line breaks, so literals and parentheses stay
as written. The printer supplies the spacing, the indentation and the alignment.
"""

import re
from collections.abc import Container, Iterable, Iterator, Sequence
from itertools import pairwise

from treewright.compiler.syntax import nodes as syntax
from treewright.compiler.syntax import printer
from treewright.compiler.syntax.diagnostics import (
    Diagnostics,
    Source,
    Span,
    SpecError,
    get_display_width,
)
from treewright.compiler.syntax.parser import Line, nest_lines, parse
from treewright.runtime.errors import TreewrightError

# Whitespace and comments, then a string literal or any other single character.
_TOKEN = re.compile(
    r'(?P<trivia>(?:\s|#.*)*+)(?P<token>"""(?s:.*?)"""(?!")|"(?:[^"\\\n]|\\.)*+"|.)'
)
# `self-employed` is more often text that lacks its quotes than a subtraction.
_HYPHENATED_WORD = re.compile(r"[^\W\d]\w*(-[^\W\d]\w*)+")


def format_source(text: str, name: str = "spec.tw") -> str:
    """Return `text` formatted, with its byte-order mark and its first kind of line end.

    Raise `SpecError` for a syntax error, and `TreewrightError` if the result would not
    parse to the same syntax tree. Messages refer to the spec by `name`.
    """
    source = Source(text, name)
    statements = parse(Diagnostics(source))
    formatted = _Formatter(source, statements).format_file()
    if formatted != source.text:
        _verify_same_syntax(statements, Source(formatted, name))
    byte_order_mark = "\ufeff" if text.startswith("\ufeff") else ""
    line_end = re.search(r"\r\n?|\n", text)
    return byte_order_mark + formatted.replace("\n", line_end[0] if line_end else "\n")


def _verify_same_syntax(expected: list[syntax.TopLevel], formatted: Source) -> None:
    try:
        actual = parse(Diagnostics(formatted))
    except SpecError as error:
        cause = f"the result would not parse: {error.diagnostics[0].message}"
    else:
        if _strip_spans(tuple(actual)) == _strip_spans(tuple(expected)):
            return
        cause = "the result would have a different meaning"
    raise TreewrightError(f"{formatted.name}: cannot format: {cause}")


def _strip_spans(node: object) -> object:
    if not isinstance(node, tuple):
        return node
    return type(node), [_strip_spans(item) for item in node if type(item) is not Span]


def _iter_statements(
    statements: Iterable[syntax.Statement],
) -> Iterator[syntax.Statement]:
    for statement in statements:
        yield statement
        if isinstance(statement, syntax.Declaration):
            yield from _iter_statements(statement.body)


class _Formatter:
    def __init__(self, source: Source, statements: list[syntax.TopLevel]) -> None:
        self.source = source
        self.statements = {
            statement.span: statement for statement in _iter_statements(statements)
        }
        self.cell_cache: dict[str, str] = {}  # by source text
        self.output: list[str] = []
        self.offset = 0  # in the source, of the end of the last line in `output`
        # The indentation, in the source, of that line and its headings.
        self.open_indents: list[int] = []

    def format_file(self) -> str:
        self.write_block(nest_lines(self.source.text), 0)
        self.write_trivia(len(self.source.text), 0)
        text = "\n".join(self.output).strip("\n")
        return f"{text}\n" if text else ""

    def write_block(
        self, lines: Sequence[Line], depth: int, mask: syntax.Mask | None = None
    ) -> None:
        indent = printer.INDENT * depth
        aligned = _align_mask(mask, lines) if mask else self.align_table(lines)
        for line in lines:
            self.write_trivia(line.span.start, depth)
            text = self.source.get_excerpt(line.span)
            if line.span in aligned and "\n" not in text:
                self.output.append(indent + aligned[line.span])
            else:
                self.output.append(indent + self.format_line(line.span, indent))
            self.offset = line.span.end
            self.open_indents[depth:] = [line.indent]
            if line.children:
                heading = self.statements.get(line.span)
                inner_mask = heading if isinstance(heading, syntax.Mask) else None
                self.write_block(line.children, depth + 1, inner_mask)

    def write_trivia(self, end: int, next_depth: int) -> None:
        """Write the comments and blank lines from `self.offset` to `end`.

        A comment takes `next_depth`, unless it is indented as far as a block that ends.
        """
        lines = self.source.text[self.offset : end].split("\n")
        if self.output:
            self.output[-1] += _format_trailing_comment(lines.pop(0))
        if lines and end < len(self.source.text):
            lines.pop()  # the indentation of the next statement
        for line in lines:
            if comment := line.strip():
                column = len(line[: line.index("#")].expandtabs(4))
                depth = sum(indent <= column for indent in self.open_indents[1:])
                self.output.append(printer.INDENT * max(depth, next_depth) + comment)
            elif self.output and self.output[-1]:
                self.output.append("")

    def align_table(self, lines: Sequence[Line]) -> dict[Span, str]:
        """Return the text of each ruler and each single-line row among `lines`."""
        rows: dict[Span, list[str]] = {}
        rulers: dict[Span, str] = {}
        for line in lines:
            text = self.source.get_excerpt(line.span)
            if text[0] != "|" or "\n" in text:
                continue
            if isinstance(row := self.statements.get(line.span), syntax.Row):
                rows[line.span] = [self.format_cell(cell) for cell in row.cells]
            else:
                rulers[line.span] = text
        if not rows:
            return {}
        padded_rows = printer.align_rows([*rows.values()])
        aligned = dict(zip(rows, map(printer.join_cells, padded_rows), strict=True))
        for span, ruler in rulers.items():
            aligned[span] = _resize_ruler(ruler, padded_rows[0])
        return aligned

    def format_cell(self, cell: syntax.Cell) -> str:
        if cell.kind == "empty":
            return ""
        text = self.source.get_excerpt(cell.span)
        if text not in self.cell_cache:
            spaces = set(self.find_spaces(cell))
            self.cell_cache[text] = self.join_tokens(cell.span, spaces, "")
        return self.cell_cache[text]

    def format_line(self, span: Span, indent: str) -> str:
        """Return the logical line at `span`, without the indentation of its first line."""
        spaces: Iterable[int]
        match statement := self.statements.get(span):
            case None | syntax.Comment():  # a docstring, a ruler or a row of a mask
                text = self.source.get_excerpt(span)
                if text.startswith('"""'):
                    return _indent_docstring(text, indent)
                tokens = self.list_tokens(span)
                spaces = (token.start("token") for token in tokens if token["trivia"])
            case syntax.Declaration():
                spaces = [statement.name.span.start]
            case syntax.Mask():
                spaces = []
            case syntax.Row():
                spaces = self.find_row_spaces(statement)
            case _:
                spaces = self.find_spaces(statement)
        return self.join_tokens(span, set(spaces), indent)

    def list_tokens(self, span: Span) -> list[re.Match[str]]:
        tokens = []
        offset = span.start
        while token := _TOKEN.match(self.source.text, offset, span.end):
            tokens.append(token)
            offset = token.end()
        return tokens

    def join_tokens(self, span: Span, spaces: Container[int], indent: str) -> str:
        """Return the tokens in `span`, with a space before each offset in `spaces`."""
        parts = []
        for token in self.list_tokens(span):
            if "\n" in token["trivia"]:
                parts.append(_format_line_break(token["trivia"], indent))
                # A line continues another only if it is indented, even at the top level.
                is_closing = indent and token["token"] in (")", "]")
                parts.append(indent if is_closing else indent + printer.INDENT)
            elif token.start("token") in spaces:
                parts.append(" ")
            parts.append(token["token"])
        return "".join(parts)

    def find_row_spaces(self, row: syntax.Row) -> Iterator[int]:
        for token in self.list_tokens(row.span)[1:]:
            if token["token"] == "|":
                yield token.start("token")
        for cell in row.cells:
            if cell.kind != "empty":
                yield cell.span.start
                yield from self.find_spaces(cell)

    def find_spaces(self, node: printer.InlineNode) -> Iterator[int]:
        """Yield the offset of each token of `node` that the printer puts after a space."""
        if isinstance(node, syntax.Value):
            return
        separators, children = printer.split_node(node)
        starts = [node.span.start, *(child.span.end for child in children)]
        ends = [*(child.span.start for child in children), node.span.end]
        for separator, start, end in zip(separators, starts, ends, strict=True):
            yield from _find_separator_spaces(
                separator, self.list_tokens(Span(start, end))
            )
            if separator.endswith(" "):
                yield end
        takes_choices = isinstance(node, syntax.Cell | syntax.Setting)
        for child in children:
            if not (
                takes_choices
                and _HYPHENATED_WORD.fullmatch(self.source.text, *child.span)
            ):
                yield from self.find_spaces(child)


def _find_separator_spaces(
    separator: str, tokens: Sequence[re.Match[str]]
) -> Iterator[int]:
    """Yield the offset of each of `tokens` that follows a space in `separator`."""
    characters = re.findall(r" ?\S", separator)
    if [token["token"] for token in tokens] == [text[-1] for text in characters]:
        for token, text in zip(tokens, characters, strict=True):
            if text[0] == " ":
                yield token.start("token")
        return
    # The source has parentheses, an optional comma, or modifiers in another order.
    for previous, token in pairwise(tokens):
        starts_word = token["trivia"] or previous["token"] == ":"
        if starts_word and token["token"].isalpha() and previous["token"] != "(":
            yield token.start("token")


def _format_trailing_comment(trivia: str) -> str:
    return f"  {trivia.strip()}".rstrip()


def _format_line_break(trivia: str, indent: str) -> str:
    """Return the comments and line ends in `trivia`, which is inside a statement."""
    first, *comments, _ = trivia.split("\n")
    lines = [_format_trailing_comment(first)]
    for comment in map(str.strip, comments):
        lines.append(comment and indent + printer.INDENT + comment)
    return re.sub(r"\n{3,}", "\n\n", "\n".join(lines) + "\n")


def _indent_docstring(literal: str, indent: str) -> str:
    """Replace the margin that `inspect.cleandoc` removes from `literal` by `indent`."""
    first, *lines = literal.removesuffix('"""').split("\n")
    if not lines:
        return literal
    lines = [line.expandtabs() for line in lines]
    margins = [len(line) - len(line.lstrip(" ")) for line in lines if line.strip(" ")]
    margin = min(margins, default=0)
    *middle, last = (line[margin:] if margins else "" for line in lines)
    middle = [line and indent + line for line in middle]
    last = indent + (last if last.strip() else "")
    return "\n".join([first, *middle, last]) + '"""'


def _resize_ruler(ruler: str, header: Sequence[str]) -> str:
    """Fit `ruler` to the padded cells of `header`, and keep its Markdown colons."""
    cells = [cell.strip() for cell in ruler[1:-1].split("|")]
    for index, (cell, heading) in enumerate(zip(cells, header, strict=False)):
        dash_count = max(get_display_width(heading) + 2 - cell.count(":"), 2)
        cells[index] = re.sub("-+", "-" * dash_count, cell)
    return f"|{'|'.join(cells)}|"


def _align_mask(mask: syntax.Mask, lines: Sequence[Line]) -> dict[Span, str]:
    spans = (line.span for line in lines)
    return dict(zip(spans, printer.format_mask(mask, ""), strict=True))
