"""A module's LibCST nodes as text, with the lines on which each statement falls.

Black is slow on tens of thousands of lines, and would leave the short ones as LibCST
prints them. So it sees only the distinct statements that are too long, each at its depth.
"""

import builtins
import symtable
import textwrap
from collections.abc import Iterable, Sequence
from functools import cache
from typing import NamedTuple

import libcst as cst

from treewright.compiler.backends.python.cst_builders import Line, format_node
from treewright.compiler.backends.python.text import (
    fits_line_length,
    format_with_black,
    wrap_comment,
)

_PASS = cst.IndentedBlock([cst.SimpleStatementLine([cst.Pass()])])


class RenderedModule(NamedTuple):
    text: str
    # The source map: each statement's first and last line, from 1. The key is the node
    # that ends its first line, which `with_changes` preserves.
    spans: dict[object, tuple[int, int]]

    def get_line_range(self, first: Line, last: Line) -> tuple[int, int]:
        return self.spans[_get_span_key(first)][0], self.spans[_get_span_key(last)][1]


def _get_span_key(statement: Line) -> object:
    if isinstance(statement, cst.EmptyLine):
        return statement
    if isinstance(statement, cst.SimpleStatementLine):
        return statement.trailing_whitespace
    if isinstance(statement.body, cst.SimpleStatementSuite):
        return statement.body.trailing_whitespace
    assert isinstance(statement.body, cst.IndentedBlock)
    return statement.body.header


def render_module(
    statements: Sequence[Line], verbatim_statements: Iterable[Line] = ()
) -> RenderedModule:
    """`verbatim_statements` were copied from source files, and keep their layout."""
    printer = _Printer(set(verbatim_statements))
    printer.print_suite(statements, 0)
    return RenderedModule("\n".join(printer.lines) + "\n", printer.spans)


def validate_names(source: str, external_names: Iterable[str]) -> None:
    """Raise SyntaxError or NameError unless `source` parses and binds each global it reads."""
    scopes = [symtable.symtable(source, "<generated module>", "exec")]
    defined = {s.get_name() for s in scopes[0].get_symbols() if s.is_local()}
    defined.update(external_names, vars(builtins))
    defined.add("__conditional_annotations__")  # CPython's own
    for scope in scopes:  # grows as nested scopes are found
        scopes += scope.get_children()
        for name in sorted(set(scope.get_identifiers()) - defined):
            symbol = scope.lookup(name)
            if symbol.is_global() and not symbol.is_local():
                raise NameError(
                    f"internal error: generated code in `{scope.get_name()}` "
                    f"reads the undefined name `{name}`"
                )


class _Printer:
    def __init__(self, verbatim_statements: set[Line]) -> None:
        self.verbatim_statements = verbatim_statements
        self.lines: list[str] = []
        self.spans: dict[object, tuple[int, int]] = {}
        self.format_node = cache(format_node)
        self.wrap_statement = cache(_wrap_statement)

    def print_suite(self, statements: Iterable[object], depth: int) -> None:
        for statement in statements:
            if isinstance(statement, cst.EmptyLine):
                comment = statement.comment
                self.lines.append("    " * depth + comment.value if comment else "")
                continue
            assert isinstance(
                statement, cst.SimpleStatementLine | cst.BaseCompoundStatement
            )
            if statement in self.verbatim_statements:
                self.lines += _wrap_statement(format_node(statement).strip(), depth)
                continue
            leading = statement.leading_lines
            comments = (index for index, line in enumerate(leading) if line.comment)
            first_line = len(self.lines) + 1 + next(comments, len(leading))
            self.print_suite(leading, depth)
            if isinstance(statement, cst.SimpleStatementLine):
                self.print_simple_statement(statement, depth)
            elif isinstance(statement, cst.If):
                self.print_if(statement, depth)
            elif isinstance(statement, cst.Try) or isinstance(
                statement.body, cst.SimpleStatementSuite
            ):
                code = format_node(statement.with_changes(leading_lines=())).rstrip()
                self.lines += self.wrap_statement(code, depth)
            else:
                stub = statement.with_changes(body=_PASS, leading_lines=())
                code = format_node(stub).rstrip()
                self.lines += self.wrap_statement(code, depth)[:-1]
                self.print_suite(statement.body.body, depth + 1)
            self.spans[_get_span_key(statement)] = first_line, len(self.lines)

    def print_if(self, statement: cst.If, depth: int, is_elif: bool = False) -> None:
        """Print an `if`; an `else` that holds only another becomes an `elif`."""
        test = self.format_node(statement.test)
        if is_elif:
            stub = f"if _:\n    pass\nelif {test}:\n    pass"
            self.lines += self.wrap_statement(stub, depth)[2:-1]
        else:
            self.lines += self.wrap_statement(f"if {test}:\n    pass", depth)[:-1]
        self.print_suite(statement.body.body, depth + 1)
        if not statement.orelse:
            return
        suite = statement.orelse.body.body
        if len(suite) == 1 and isinstance(inner := suite[0], cst.If):
            first_line = len(self.lines) + 1
            self.print_if(inner, depth, is_elif=True)
            self.spans[_get_span_key(inner)] = first_line, len(self.lines)
        else:
            self.lines.append("    " * depth + "else:")
            self.print_suite(suite, depth + 1)

    def print_simple_statement(self, line: cst.SimpleStatementLine, depth: int) -> None:
        (statement,) = line.body
        comment = line.trailing_whitespace.comment
        indent = "    " * depth
        items = self.format_returned_items(statement)
        code = f"return {', '.join(items)}" if items else self.format_node(statement)
        if isinstance(statement, cst.Expr) and isinstance(
            statement.value, cst.SimpleString
        ):
            self.lines += (indent + code).split("\n")  # a docstring, already wrapped
        elif comment and fits_line_length(f"{indent}{code}  {comment.value}"):
            self.lines.append(f"{indent}{code}  {comment.value}")
        else:
            self.lines += wrap_comment(comment.value, depth) if comment else []
            wrapped = (
                None if fits_line_length(indent + code) else _wrap_return(items, indent)
            )
            self.lines += wrapped or self.wrap_statement(code, depth)

    def format_returned_items(self, statement: cst.BaseSmallStatement) -> list[str]:
        """Return the items of `return a, b, c`, or [] for any other statement."""
        value = statement.value if isinstance(statement, cst.Return) else None
        if not isinstance(value, cst.Tuple) or value.lpar or len(value.elements) < 3:
            return []
        return [self.format_node(element.value) for element in value.elements]


def _wrap_return(items: Sequence[str], indent: str) -> list[str] | None:
    """Return a long `return a, b, c` as Black wraps it, or None if Black must.

    A classifier with many classes can have a thousand, and each run of Black is slow.
    """
    lines = [f"{indent}    {item}," for item in items]
    if not lines or not all(map(fits_line_length, lines)):
        return None
    return [f"{indent}return (", *lines, f"{indent})"]


def _wrap_statement(code: str, depth: int) -> list[str]:
    """Return the lines of `code` at indentation `depth`, wrapped by Black if too long."""
    indent = "    " * depth
    if not all(fits_line_length(indent + line) for line in code.split("\n")):
        code = format_with_black(code, depth)
    return textwrap.indent(code, indent).split("\n")
