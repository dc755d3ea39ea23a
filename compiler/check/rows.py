"""Checks a table's header, and that each row has a cell for each column."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from treewright.compiler.check.scope import normalize_identifier
from treewright.compiler.syntax import nodes as syntax
from treewright.compiler.syntax.diagnostics import Diagnostics, Span, make_spelling_hint

MAX_ROWS = 20_000


class Rows(NamedTuple):
    columns: dict[str, syntax.Value]  # by normalized name, from left to right
    rows: list[syntax.Row]  # below the header, each with a cell for every column


def report_too_many_rows(span: Span, diagnostics: Diagnostics) -> None:
    message = f"a table has at most {MAX_ROWS:,} rows"
    diagnostics.add_error(span, message, "split it into several tables")


def read_rows(
    rows: Sequence[syntax.Row], declared_names: Iterable[str], diagnostics: Diagnostics
) -> Rows | None:
    """Split `rows` into header and body. Return None if the header has an error."""
    header, *body_rows = rows
    if len(body_rows) > MAX_ROWS:
        report_too_many_rows(body_rows[MAX_ROWS].span, diagnostics)
        return None
    names = {normalize_identifier(name): name for name in declared_names}
    columns: dict[str, syntax.Value] = {}
    for cell in header.cells:
        name = cell.tests[0] if cell.kind == "list" and len(cell.tests) == 1 else None
        if not isinstance(name, syntax.Value) or name.kind not in ("word", "text"):
            hint = "begin with a row that names the columns"
            diagnostics.add_error(cell.span, "this is not the name of a column", hint)
            return None
        if normalize_identifier(name.text) not in names:
            message = f"`{name.text}` is not declared"
            diagnostics.add_error(
                name.span, message, make_spelling_hint(name.text, names.values())
            )
        elif columns.setdefault(normalize_identifier(name.text), name) is not name:
            message = f"`{name.text}` already has a column"
            diagnostics.add_error(name.span, message, "keep one of them")
    if len(columns) < len(header.cells):
        return None
    for row in body_rows:
        if len(row.cells) != len(columns):
            message = (
                f"the header has {len(columns)} cells, but this row {len(row.cells)}"
            )
            hint = "give each column a cell; `-` matches anything"
            diagnostics.add_error(row.span, message, hint)
    return Rows(columns, [row for row in body_rows if len(row.cells) == len(columns)])
