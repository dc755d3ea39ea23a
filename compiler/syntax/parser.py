"""Splits a spec into logical lines, nests them by indentation, and parses each."""

import functools
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from lark import Lark, Token, Tree, UnexpectedInput, UnexpectedToken

from treewright import grammar
from treewright.compiler.syntax import nodes as syntax
from treewright.compiler.syntax.diagnostics import NO_SPAN, Diagnostics, Span
from treewright.compiler.syntax.node_builder import NodeBuilder, shift_cell
from treewright.compiler.syntax.syntax_errors import CompileError, explain_syntax_error

MAX_SPEC_LENGTH = 4_000_000  # characters
MAX_LINE_LENGTH = 400_000  # including its continuation lines
MAX_LINES = 25_000  # in one declaration
MAX_HEADING_DEPTH = 3

_LINE = re.compile(
    r'([^\S\n]*+)((?:"""(?s:.*?)(?:"""(?!")|\Z)|"(?:[^"\\\n]|\\.)*+"?|[^#"\n]++)*+).*\n?'
)
_COMMENT = re.compile(r"[^\S\n]*#+(.*)")
_CELL = re.compile(r'\|(?:"(?:[^"\\\n]|\\.)*+"|[^|"#]++)*+(?=\|)')
_CONTINUED_END = re.compile(r"([-,(\[+*/>]|\b(and|or|if|else))\Z")
_CONTINUATION_START = re.compile(r"[-+*/)\]]|(and|or)\b")
_DEFAULT = re.compile(r"default\b(?!.*:$)")
_EXPRESSION_KEYWORD = re.compile(r"(let|default|assert)\b")
_LET_CONTINUATION_START = re.compile(r"(if|else|for)\b")


class Line(NamedTuple):
    """A logical line. Only a heading has `children`."""

    span: Span
    indent: int
    children: list[Line]


def parse(diagnostics: Diagnostics) -> list[syntax.TopLevel]:
    """Return the top-level statements of `diagnostics.source`, or raise `SpecError`."""
    if len(diagnostics.source.text) > MAX_SPEC_LENGTH:
        message = f"this spec is longer than {MAX_SPEC_LENGTH:,} characters"
        diagnostics.add_error(NO_SPAN, message, "split it into several files")
        diagnostics.raise_on_errors()
    parser = _LineParser(diagnostics)
    statements: list[syntax.TopLevel] = []
    for line in nest_lines(diagnostics.source.text):
        statement = parser.parse_statement(line, 0)
        match statement:
            case None:
                pass
            case syntax.Declaration():
                statements.append(statement)
            case syntax.Let() | syntax.Import() | syntax.Column("type"):
                statements.append(statement)
                for child in line.children[:1]:
                    _make_top_level_error(child.span, statement).report(diagnostics)
            case _:
                _make_top_level_error(line.span, statement).report(diagnostics)
    diagnostics.raise_on_errors()
    return statements


def parse_lines(
    spans: Iterable[Span], diagnostics: Diagnostics
) -> list[syntax.Statement | str | None]:
    """Parse the lines that `Source.include` added. A reported error gives None."""
    parser = _LineParser(diagnostics)
    return [parser.parse_statement(Line(span, 0, []), 0) for span in spans]


def _make_top_level_error(
    span: Span, statement: syntax.Statement | str
) -> CompileError:
    if isinstance(statement, syntax.Setting) and len(statement.arguments) == 1:
        if statement.keyword in ("table", "labeler", "filter", "classifier", "record"):
            end = Span(span.end, span.end)
            return CompileError(end, "a heading ends with a colon", "add `:`")
        if statement.keyword == "import":
            hint = f"write `from {statement.arguments[0].text} import NAME`"
            return CompileError(span, "an import lists the names that it takes", hint)
    hint = "indent it under a heading such as `table NAME:`, or make it a `#` comment"
    return CompileError(span, "this line belongs to no declaration", hint)


@functools.cache
def _load_grammar() -> Lark:
    return grammar.load(
        "tw",
        start=["line", "computed", "mask_row", "record_line"],
        maybe_placeholders=False,
    )


def _iter_logical_lines(text: str) -> Iterator[Line]:
    """Yield each line that has code, joined with its continuation lines."""
    pending = None
    previous_code = ""
    for match in _LINE.finditer(text):
        code = match[2].rstrip()
        if not code:
            continue
        span = Span(match.start(2), match.start(2) + len(code))
        indent = len(match[1].expandtabs(4))
        if pending is None:
            pending = Line(span, indent, [])
        elif (
            (indent > pending.indent and _CONTINUED_END.search(previous_code[-5:]))
            or (indent and indent >= pending.indent and _CONTINUATION_START.match(code))
            or (
                _LET_CONTINUATION_START.match(code)
                and _EXPRESSION_KEYWORD.match(text, pending.span.start)
                and indent > pending.indent
            )
        ):
            pending = pending._replace(span=pending.span.extend_to(span))
        else:
            yield pending
            pending = Line(span, indent, [])
        previous_code = code
    if pending is not None:
        yield pending


def nest_lines(text: str) -> list[Line]:
    headings = [Line(NO_SPAN, -1, [])]
    for line in _iter_logical_lines(text):
        while line.indent <= headings[-1].indent:
            headings.pop()
        headings[-1].children.append(line)
        # Every top-level line gets children, so an invalid heading is one error.
        if text[line.span.end - 1] == ":" or len(headings) == 1:
            headings.append(line)
    return headings[0].children


class _LineParser:
    def __init__(self, diagnostics: Diagnostics) -> None:
        self.diagnostics = diagnostics
        # By source text: the parsed cell, and the offset of its first occurrence.
        self.cell_cache: dict[str, tuple[syntax.Cell | None, int]] = {}

    def parse_tree(self, span: Span, start: str) -> Tree[Token]:
        text = self.diagnostics.source.get_excerpt(span)
        if len(text) > MAX_LINE_LENGTH:
            message = f"this line is longer than {MAX_LINE_LENGTH:,} characters"
            raise CompileError(span, message, "shorten it")
        if text.count('"""') == 1 and text.startswith('"""'):
            opening = Span(span.start, span.start + 3)
            raise CompileError(
                opening, "this docstring never ends", 'close it with `"""`'
            )
        try:
            return _load_grammar().parse(text, start=start)
        except UnexpectedInput as error:
            if start == "line" and (text[0] == "|" or _DEFAULT.match(text)):
                return self.parse_tree(span, "computed")
            offset = error.pos_in_stream or 0
            expected = getattr(error, "allowed", ())
            if isinstance(error, UnexpectedToken):
                offset = len(text) if error.token.type == "$END" else offset
                expected = error.accepts or error.expected
            raise explain_syntax_error(
                text, span.start, offset, expected or ()
            ) from None

    def parse_literal_row(self, span: Span) -> syntax.Row | None:
        """Parse a row of literal cells, each distinct cell once. Return None for others."""
        text = self.diagnostics.source.text
        offset = span.start
        cells = []
        if span.end - span.start > MAX_LINE_LENGTH:
            return None
        while match := _CELL.match(text, offset, span.end):
            if match[0] not in self.cell_cache:
                self.cell_cache[match[0]] = (
                    self.parse_literal_cell(Span(offset, match.end() + 1)),
                    offset,
                )
            cell, first_offset = self.cell_cache[match[0]]
            if cell is None:
                return None
            cells.append(
                shift_cell(cell, offset - first_offset)
                if offset != first_offset
                else cell
            )
            offset = match.end()
        return (
            syntax.Row(tuple(cells), span) if cells and offset + 1 == span.end else None
        )

    def parse_literal_cell(self, span: Span) -> syntax.Cell | None:
        """Parse the cell at `span`, which includes both bars, or return None.

        Errors are reported later, when the whole row is parsed.
        """
        source = self.diagnostics.source
        with suppress(UnexpectedInput, CompileError):
            tree = _load_grammar().parse(source.get_excerpt(span), start="line")
            if tree.data == "row":
                return NodeBuilder(span, source).build_cells(tree)[0]
        return None

    def attach_comment(self, row: syntax.Row) -> syntax.Row:
        comment = _COMMENT.match(self.diagnostics.source.text, row.span.end)
        return row._replace(comment=comment[1].strip()) if comment else row

    def parse_statement(
        self, line: Line, depth: int, start: str = "line"
    ) -> syntax.Statement | str | None:
        """Parse `line`. A docstring gives its text; a ruler or an error gives None."""
        try:
            if depth > MAX_HEADING_DEPTH:
                raise CompileError(
                    line.span, "this line is nested too deep", "unindent it"
                )
            if len(line.children) > MAX_LINES:
                message = f"there are more than {MAX_LINES:,} lines under this one"
                raise CompileError(line.span, message, "split the declaration")
            if row := self.parse_literal_row(line.span):
                return self.attach_comment(row)
            tree = self.parse_tree(line.span, start)
            if tree.data == "field" and tree.children[0] == "default":  # `x - 8:15`
                tree = self.parse_tree(line.span, "computed")
            if tree.data == "ruler":
                return None
            if tree.data == "mask":
                return self.parse_mask(line)
            builder = NodeBuilder(line.span, self.diagnostics.source)
            if tree.data == "docstring":
                return builder.build_value(tree).text
            if tree.data == "defaults":
                return syntax.Setting(
                    "default", (), line.span, builder.build_operands(tree)
                )
            statement = builder.build_statement(tree)
        except CompileError as error:
            error.report(self.diagnostics)
            return None
        if isinstance(statement, syntax.Declaration):
            return self.parse_body(statement, line, depth)
        if isinstance(statement, syntax.Setting) and statement.keyword == "default":
            with suppress(CompileError):  # `fare - 1` is two values, or one expression
                computed = builder.build_operands(
                    self.parse_tree(line.span, "computed")
                )
                return statement._replace(expressions=computed)
        return (
            self.attach_comment(statement)
            if isinstance(statement, syntax.Row)
            else statement
        )

    def parse_body(
        self, heading: syntax.Declaration, line: Line, depth: int
    ) -> syntax.Declaration:
        body: list[syntax.Statement] = []
        start = "record_line" if heading.kind == "record" else "line"
        for child in line.children:
            statement = self.parse_statement(child, depth + 1, start)
            if isinstance(statement, str):
                if child is not line.children[0]:
                    hint = "move it up, or make it a `#` comment"
                    message = "a docstring comes straight after its heading"
                    self.diagnostics.add_error(child.span, message, hint)
                heading = heading._replace(docstring=statement or None)
            elif isinstance(statement, syntax.Import) or (
                isinstance(statement, syntax.Column) and statement.keyword == "type"
            ):
                message = "an import or a `type` line cannot be inside a declaration"
                self.diagnostics.add_error(child.span, message, "unindent it")
            elif statement is not None:
                body.append(statement)
        return heading._replace(body=tuple(body))

    def parse_mask(self, line: Line) -> syntax.Mask:
        if not line.children:
            hint = "draw its pixels below, indented further"
            raise CompileError(line.span, "this mask is empty", hint)
        rows = [self.parse_mask_row(row.span) for row in line.children]
        for row, row_line in zip(rows, line.children, strict=True):
            if len(row) != len(rows[0]) or any(
                len(plane_row) != len(rows[0][0]) for plane_row in row
            ):
                raise CompileError(
                    row_line.span,
                    "the rows and planes of a mask must all be the same size",
                    "fill the positions that are not read with `.`",
                )
        return syntax.Mask(tuple(zip(*rows, strict=True)), line.span)

    def parse_mask_row(self, span: Span) -> list[tuple[syntax.Value | None, ...]]:
        """Return one row of each plane."""
        planes: list[list[syntax.Value | None]] = [[]]
        builder = NodeBuilder(span, self.diagnostics.source)
        for token in self.parse_tree(span, "mask_row").scan_values(lambda _: True):
            if token == "/":
                planes.append([])
            else:
                planes[-1].append(
                    None if token == "." else builder.build_token_value(token)
                )
        if not all(planes):
            raise CompileError(span, "a plane is empty", "put `/` only between planes")
        return [tuple(plane) for plane in planes]
