"""Prints syntax nodes as the text of a spec. This is the inverse of `parser`.

`_get_parts` gives the concrete syntax of each node that fits on one line. `format_spec`
adds indentation, line breaks and alignment, and `locate_node` gives spans to nodes that
were built and not parsed.
"""

import json
from collections.abc import Iterable, Iterator, Sequence
from enum import IntEnum
from itertools import groupby, zip_longest
from typing import Any, NamedTuple, assert_never

from treewright.compiler.syntax import nodes as syntax
from treewright.compiler.syntax.diagnostics import Span, get_display_width

LINE_WIDTH = 88
INDENT = "    "
MAX_ALIGNED_CELL_WIDTH = 60

type InlineStatement = (
    syntax.Setting
    | syntax.Field
    | syntax.Column
    | syntax.Import
    | syntax.Let
    | syntax.Example
    | syntax.Assert
)
type InlineNode = syntax.Test | syntax.Cell | syntax.ImportedName | InlineStatement


class Precedence(IntEnum):
    """The levels of the expression grammar, loosest first."""

    IF, OR, AND, NOT, RELATION, SUM, PRODUCT, SIGN, POWER, ATOM = range(10)


# Each operator's precedence, and the least that its left and right operands need.
_BINARY_PRECEDENCE = {
    # An `and` under an `or` keeps its parentheses, for the reader.
    "or": (Precedence.OR, Precedence.OR, Precedence.NOT),
    "and": (Precedence.AND, Precedence.AND, Precedence.NOT),
    "+": (Precedence.SUM, Precedence.SUM, Precedence.PRODUCT),
    "-": (Precedence.SUM, Precedence.SUM, Precedence.PRODUCT),
    "*": (Precedence.PRODUCT, Precedence.PRODUCT, Precedence.SIGN),
    "/": (Precedence.PRODUCT, Precedence.PRODUCT, Precedence.SIGN),
    "//": (Precedence.PRODUCT, Precedence.PRODUCT, Precedence.SIGN),
    "%": (Precedence.PRODUCT, Precedence.PRODUCT, Precedence.SIGN),
    "**": (Precedence.POWER, Precedence.ATOM, Precedence.SIGN),
}
_RELATION_PRECEDENCE = (Precedence.RELATION, Precedence.SUM, Precedence.SUM)
_COMMA = ", "
_BREAKABLE_OPERATORS = (" if ", " else ", " and ", " or ", " for ")
_COMMA_SEPARATED_SETTINGS = ("default", "block", "increasing", "decreasing")


class _Child(NamedTuple):
    node: InlineNode
    min_precedence: Precedence = Precedence.IF

    @property
    def needs_parentheses(self) -> bool:
        return get_precedence(self.node) < self.min_precedence


type _Part = str | _Child


class _Token(NamedTuple):
    text: str
    depth: int  # the number of enclosing groups, calls and lists


def format_spec(items: Iterable[syntax.Comment | syntax.TopLevel]) -> str:
    """Return the text of a file. Adjacent imports, types or constants form one block."""
    blocks: list[list[str]] = []
    for node_type, group in groupby(items, type):
        if node_type in (syntax.Comment, syntax.Declaration):
            blocks += [_format_statement(item, "") for item in group]
        else:
            blocks.append(_format_body([*group], ""))
    return "\n\n".join("\n".join(lines) for lines in blocks if lines) + "\n"


def format_node(node: InlineNode) -> str:
    """Return `node` on one line, without its comment."""
    if isinstance(node, syntax.Value):
        return _format_value(node)
    return "".join(token.text for token in _iter_tokens(node))


def align_cells(texts: Sequence[str]) -> list[str]:
    """Pad the `texts` of one column to the same display width."""
    width = min(max(map(get_display_width, texts)), MAX_ALIGNED_CELL_WIDTH)
    return [text + " " * (width - get_display_width(text)) for text in texts]


def align_rows(rows: Sequence[Sequence[str]]) -> list[list[str]]:
    """Pad the cells of `rows`, which may differ in length, to align their columns."""
    columns = [align_cells(column) for column in zip_longest(*rows, fillvalue="")]
    return [
        [column[index] for column in columns[: len(row)]]
        for index, row in enumerate(rows)
    ]


def split_node(node: InlineNode) -> tuple[list[str], list[InlineNode]]:
    """Return the text before, between and after the children of `node`, and those."""
    separators = [""]
    children = []
    for part in _get_parts(node):
        if isinstance(part, str):
            separators[-1] += part
        elif part.node[:2] == ("word", "one of"):  # its span is that of the choices
            separators[-1] += "one of"
        else:
            children.append(part.node)
            separators.append("")
    return separators, children


def get_precedence(node: InlineNode) -> Precedence:
    match node:
        case syntax.Value("number" | "duration", text) if text.startswith("-"):
            return Precedence.SIGN
        case syntax.Unary(operator):
            return Precedence.NOT if operator == "not" else Precedence.SIGN
        case syntax.Binary(operator):
            return _BINARY_PRECEDENCE.get(operator, _RELATION_PRECEDENCE)[0]
        case syntax.Conditional():
            return Precedence.IF
    return Precedence.ATOM


def locate_node[Node: InlineNode](node: Node, start: int) -> Node:
    """Return `node` with the spans that it has where its text begins at `start`.

    The checker quotes and compares nodes by their spans, so a node that was not parsed
    needs this, and its `format_node` text at that offset in the `Source`.
    """
    offset = start
    children = []
    for part in _get_parts(node):
        if isinstance(part, str):
            offset += len(part)
            continue
        if part.needs_parentheses:
            child = locate_node(part.node, offset + 1)
            child = child._replace(span=Span(offset, child.span.end + 1))
        else:
            child = locate_node(part.node, offset)
        children.append(child)
        offset = child.span.end
    located: Node = _replace_children(node, children)._replace(span=Span(start, offset))
    return located


def locate_table(table: syntax.Declaration) -> tuple[str, syntax.Declaration]:
    """Return a text for the diagnostics of `table`, and `table` with spans in it."""
    heading = f"{table.kind} {table.name.text}:"
    name = locate_node(table.name, len(f"{table.kind} "))
    lines = [heading]
    offset = len(heading)
    body: list[syntax.Statement] = []
    for statement in table.body:
        start = offset + len(f"\n{INDENT}")
        match statement:
            case syntax.Row(cells):
                texts = [format_node(cell) for cell in cells]
                text = join_cells(texts)
                starts = get_cell_offsets(texts, start)
                cells = tuple(map(locate_node, cells, starts, strict=True))
                span = Span(start, start + len(text))
                body.append(statement._replace(cells=cells, span=span))
            case syntax.Mask() | syntax.Declaration() | syntax.Comment():
                raise ValueError(f"cannot locate a {type(statement).__name__} node")
            case _:
                text = format_node(statement)
                body.append(locate_node(statement, start))
        lines.append(INDENT + text)
        offset = start + len(text)
    located = table._replace(name=name, body=tuple(body), span=Span(0, len(heading)))
    return "\n".join(lines), located


def join_cells(texts: Iterable[str]) -> str:
    return f"| {' | '.join(texts)} |"


def get_cell_offsets(texts: Iterable[str], start: int) -> list[int]:
    """Return the offset of each of `texts`, where `join_cells(texts)` is at `start`."""
    offsets = []
    for text in texts:
        offsets.append(start + len("| "))
        start += len(f"| {text} ")
    return offsets


def _replace_children(node: Any, children: Sequence[InlineNode]) -> Any:
    """Replace the child nodes of `node`. Fields are declared in the order of printing."""
    if not children:
        return node
    if isinstance(node, syntax.Setting) and node.expressions:
        is_plain = node.arguments == node.expressions
        arguments: Any = tuple(children) if is_plain else ()
        expressions: Any = tuple(children)
        return node._replace(arguments=arguments, expressions=expressions)
    remaining = iter(children)

    def replace_field(value: object) -> object:
        if type(value) is tuple:
            return tuple(next(remaining) for _ in value)
        return next(remaining) if hasattr(value, "span") else value

    return node._make(map(replace_field, node))


def _format_value(value: syntax.Value) -> str:
    if value.kind == "text":
        return json.dumps(value.text, ensure_ascii=not value.text.isprintable())
    return value.text


def _get_parts(node: InlineNode) -> list[_Part]:
    match node:
        case syntax.Value():
            return [_format_value(node)]
        case syntax.Unary("not", operand):
            return ["not ", _Child(operand, Precedence.NOT)]
        case syntax.Unary(operator, operand):
            return [operator, _Child(operand, Precedence.ATOM)]
        case syntax.Binary(operator, left, right):
            _, left_min, right_min = _BINARY_PRECEDENCE.get(
                operator, _RELATION_PRECEDENCE
            )
            if operator == "or" and get_precedence(left) == Precedence.AND:
                left_min = Precedence.NOT
            return [_Child(left, left_min), f" {operator} ", _Child(right, right_min)]
        case syntax.Conditional(if_true, condition, if_false):
            return [
                _Child(if_true, Precedence.OR),
                " if ",
                _Child(condition, Precedence.OR),
                " else ",
                _Child(if_false),
            ]
        case syntax.Call(function, arguments):
            return [_Child(function), "(", *_join_nodes(arguments), ")"]
        case syntax.Member(owner, name):
            return [_Child(owner, Precedence.ATOM), ".", _Child(name)]
        case syntax.Items(items, _, is_square):
            opening, closing = "[]" if is_square else "()"
            return [opening, *_join_nodes(items), closing]
        case syntax.Named(name, value):
            return [_Child(name), "=", _Child(value)]
        case syntax.Generator():
            return _get_generator_parts(node)
        case syntax.Comparison(operator, value):
            return [f"{operator} ", _make_cell_operand(value, Precedence.SUM)]
        case syntax.Range():
            return _get_range_parts(node)
        case syntax.Cell():
            return _get_cell_parts(node)
        case syntax.Setting():
            return _get_setting_parts(node)
        case syntax.Field(keyword, names, words):
            return [f"{keyword} ", *_join_nodes(names), ": ", *_join_nodes(words, " ")]
        case syntax.Column():
            return _get_column_parts(node)
        case syntax.ImportedName(name, alias):
            return [_Child(name), *_get_optional_parts(" as ", alias)]
        case syntax.Import(module, names):
            return ["from ", _Child(module), " import ", *_join_nodes(names)]
        case syntax.Let(name, expression, cost):
            definition: list[_Part] = ["let ", _Child(name), " = ", _Child(expression)]
            return definition + _get_optional_parts(" cost ", cost)
        case syntax.Example(arguments, results):
            return ["example ", *_join_nodes(arguments), " -> ", *_join_nodes(results)]
        case syntax.Assert(expression, direction, input_name):
            suffix = _get_optional_parts(f" {direction} with ", input_name)
            return ["assert ", _Child(expression), *suffix]
    assert_never(node)


def _join_nodes(nodes: Iterable[InlineNode], separator: str = _COMMA) -> list[_Part]:
    return _join_children(map(_Child, nodes), separator)


def _join_children(children: Iterable[_Child], separator: str = _COMMA) -> list[_Part]:
    parts: list[_Part] = []
    for child in children:
        if parts:
            parts.append(separator)
        parts.append(child)
    return parts


def _get_optional_parts(prefix: str, node: InlineNode | None) -> list[_Part]:
    return [] if node is None else [prefix, _Child(node)]


def _make_cell_operand(
    node: syntax.Test, min_precedence: Precedence = Precedence.IF
) -> _Child:
    """Force parentheses where a cell would be read as something else.

    Without them, `a or b` offers two results, and `1 - 2` is rejected as a mistyped range.
    """
    match node:
        case syntax.Binary("or") | syntax.Binary(
            "-", syntax.Value("number"), syntax.Value("number")
        ):
            return _Child(node, Precedence.ATOM)
    return _Child(node, min_precedence)


def _get_generator_parts(node: syntax.Generator) -> list[_Part]:
    parts: list[_Part] = [_Child(node.element), " for ", _Child(node.variable)]
    parts += [" in ", _Child(node.source, Precedence.OR)]
    if node.condition is not None:
        parts += [" if ", _Child(node.condition, Precedence.OR)]
    return parts


def _get_range_parts(node: syntax.Range) -> list[_Part]:
    parts: list[_Part] = ["[" if node.includes_low else "("]
    if node.low is not None:
        parts.append(_make_cell_operand(node.low, Precedence.SUM))
    parts.append("..")
    if node.high is not None:
        parts.append(_make_cell_operand(node.high, Precedence.SUM))
    parts.append("]" if node.includes_high else ")")
    return parts


def _get_cell_parts(cell: syntax.Cell) -> list[_Part]:
    operands = [_make_cell_operand(test) for test in cell.tests]
    match cell.kind:
        case "anything":
            return ["-"]
        case "empty":
            return []
        case "or":
            return _join_children(operands, " or ")
        case "not":
            return ["not(", *_join_children(operands), ")"]
    if format_node(cell.tests[0]).startswith("not ("):  # it would negate the whole cell
        operands[0] = _Child(cell.tests[0], Precedence.ATOM)
    return _join_children(operands)


def _get_setting_parts(setting: syntax.Setting) -> list[_Part]:
    if setting.expressions and setting.arguments:  # it parses both ways, and still must
        values = _join_nodes(setting.expressions)
    elif setting.expressions:
        values = _join_children(map(_make_cell_operand, setting.expressions))
    elif setting.keyword in _COMMA_SEPARATED_SETTINGS:
        values = _join_nodes(setting.arguments)
    else:
        values = _join_nodes(setting.arguments, " ")
    return [setting.keyword, " ", *values] if values else [setting.keyword]


def _get_column_parts(column: syntax.Column) -> list[_Part]:
    parts: list[_Part] = [] if column.keyword == "field" else [f"{column.keyword} "]
    parts += [*_join_nodes(column.names), " = " if column.keyword == "type" else ": "]
    if column.is_async:
        parts.append("async ")
    if column.lazy:
        parts.append("lazy ")
    if column.optional:
        parts.append("optional ")
    if column.is_list:
        parts.append("list of ")
    parts.append(_Child(column.type))
    if column.choices:
        parts += [" ", *_join_nodes(column.choices)]
    parts += _get_optional_parts(" places ", column.scale)
    parts += _get_optional_parts(" in ", column.domain)
    return parts + _get_optional_parts(" cost ", column.cost)


def _iter_tokens(node: InlineNode) -> Iterator[_Token]:
    """Iterate with a stack, since a chain of operators can exceed the recursion limit."""
    stack: list[tuple[_Part, int]] = [(_Child(node), 0)]
    while stack:
        part, depth = stack.pop()
        if isinstance(part, str):
            yield _Token(part, depth)
            continue
        parts = _get_parts(part.node)
        if part.needs_parentheses:
            parts = ["(", *parts, ")"]
            depth += 1
        elif isinstance(part.node, syntax.Call | syntax.Items):
            depth += 1
        stack += [(inner, depth) for inner in reversed(parts)]


def _format_statement(statement: syntax.Statement, indent: str) -> list[str]:
    match statement:
        case syntax.Comment(text):
            return [f"{indent}# {line}".rstrip() for line in text.split("\n")]
        case syntax.Declaration(kind, name, docstring, body):
            return [
                f"{indent}{kind} {name.text}:",
                *_format_docstring(docstring, indent + INDENT),
                *_format_body(body, indent + INDENT),
            ]
        case syntax.Mask():
            return [f"{indent}mask:", *format_mask(statement, indent + INDENT)]
        case syntax.Row():
            return _format_rows([statement], indent)[0]
        case syntax.Let() | syntax.Assert() | syntax.Setting("default", _, _, (_,)):
            lines = _wrap_expression(statement, indent)
        case _:
            lines = _wrap_list(statement, indent)
    lines[-1] = _append_comment(lines[-1], statement.comment)
    return lines


def _append_comment(line: str, comment: str) -> str:
    return f"{line}  # {comment}" if comment else line


def _format_body(body: Sequence[syntax.Statement], indent: str) -> list[str]:
    rows = [statement for statement in body if isinstance(statement, syntax.Row)]
    formatted_rows = iter(_format_rows(rows, indent))
    lines: list[str] = []
    is_before_header = True
    for statement in body:
        if not isinstance(statement, syntax.Row):
            lines += _format_statement(statement, indent)
            continue
        if is_before_header and lines:
            lines.append("")
        is_before_header = False
        lines += next(formatted_rows)
    return lines


def _format_rows(rows: Sequence[syntax.Row], indent: str) -> list[list[str]]:
    """Return the lines of each row, aligned. The header's lines include the ruler."""
    texts = [[format_node(cell) for cell in row.cells] for row in rows]
    formatted = []
    for index, (row, cells) in enumerate(zip(rows, align_rows(texts), strict=True)):
        lines = [_append_comment(indent + join_cells(cells), row.comment)]
        if index == 0:
            dashes = ("-" * (get_display_width(cell) + 2) for cell in cells)
            lines.append(f"{indent}|{'|'.join(dashes)}|")
        formatted.append(lines)
    return formatted


def _format_docstring(docstring: str | None, indent: str) -> list[str]:
    if not docstring:
        return []
    if '"""' in docstring:
        raise ValueError(f"a docstring cannot contain triple quotes: {docstring!r}")
    later_lines = [line for line in docstring.split("\n")[1:] if line.strip()]
    # The parser removes the indentation that all lines after the first one share.
    is_indented = later_lines and all(line[0] == " " for line in later_lines)
    opening = '"""\n' if is_indented else '"""'
    closing = ' """' if docstring.endswith(('"', "\\")) else '"""'
    lines = f"{opening}{docstring}{closing}".split("\n")
    return [indent + line if line else "" for line in lines]


def format_mask(mask: syntax.Mask, indent: str) -> list[str]:
    planes = []
    for plane in mask.planes:
        names = [[pixel.text if pixel else "." for pixel in row] for row in plane]
        columns = map(align_cells, zip(*names, strict=True))
        planes.append([" ".join(row) for row in zip(*columns, strict=True)])
    return [indent + " / ".join(row).rstrip() for row in zip(*planes, strict=True)]


def _wrap_list(statement: InlineStatement, indent: str) -> list[str]:
    """Break after a comma outside of brackets, where a line is full."""
    items = [""]
    for token in _iter_tokens(statement):
        if token == (_COMMA, 0):
            items.append("")
        else:
            items[-1] += token.text
    lines = [indent + items[0]]
    for item in items[1:]:
        if len(f"{lines[-1]}, {item},") > LINE_WIDTH:
            lines[-1] += ","
            lines.append(indent + INDENT + item)
        else:
            lines[-1] += _COMMA + item
    return lines


def _wrap_expression(statement: InlineStatement, indent: str) -> list[str]:
    """Break a long line between its cases, and elsewhere only where a line is full."""
    line = indent + format_node(statement)
    if len(line) <= LINE_WIDTH:
        return [line]
    clauses = _split_clauses(statement)
    case_count = sum(clause[0].startswith(" if ") for clause in clauses)
    case_prefix = " else " if case_count > 1 else " if "
    lines = [indent]
    for clause in clauses:
        for index, segment in enumerate(clause):
            upcoming = "".join(clause) if index == 0 else segment
            is_full = len(lines[-1] + upcoming) > LINE_WIDTH
            starts_case = index == 0 and segment.startswith(case_prefix)
            if lines[-1] != indent and (is_full or starts_case):
                lines.append(indent + INDENT + segment.lstrip())
            else:
                lines[-1] += segment
    return lines


def _split_clauses(statement: InlineStatement) -> list[list[str]]:
    """Split at each possible line break. A break outside of brackets starts a clause."""
    clauses = [[""]]
    for text, depth in _iter_tokens(statement):
        if text == _COMMA:
            clauses[-1][-1] += ","
            clauses[-1].append(" ")
        elif text not in _BREAKABLE_OPERATORS:
            clauses[-1][-1] += text
        elif depth:
            clauses[-1].append(text)
        else:
            clauses.append([text])
    return clauses
