"""Lists the edits to the text of a table, and to the constants that it uses."""

import difflib
import textwrap
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from treewright.compiler.syntax import nodes as syntax
from treewright.compiler.syntax.diagnostics import Source
from treewright.compiler.syntax.printer import format_node, join_cells

_MAX_TEXT_LENGTH = 160


class _Statement(NamedTuple):
    text: str
    cells: tuple[str, ...] = ()  # of a row
    rule_number: int = 0  # 0 for the header, and for other statements


def list_edits(
    declarations: Sequence[syntax.Declaration], sources: Sequence[Source]
) -> list[str]:
    """Return a line for each edit. Both arguments have the old version first."""
    old, new = map(_list_statements, declarations, sources, strict=True)
    return [
        *_iter_constant_edits(declarations),
        *_iter_statement_edits(old, new),
    ]


def _truncate_text(text: str) -> str:
    if len(text) <= _MAX_TEXT_LENGTH:
        return text
    return textwrap.shorten(text, _MAX_TEXT_LENGTH, placeholder=" ...")


def _list_statements(
    declaration: syntax.Declaration, source: Source
) -> list[_Statement]:
    statements, row_count = [], 0
    for statement in declaration.body:
        if isinstance(statement, syntax.Row):
            cells = tuple(
                source.get_unwrapped_excerpt(cell.span) for cell in statement.cells
            )
            statements.append(_Statement(join_cells(cells), cells, row_count))
            row_count += 1
        elif not isinstance(statement, syntax.Example):
            statements.append(_Statement(source.get_unwrapped_excerpt(statement.span)))
    return statements


def _iter_statement_edits(
    old: Sequence[_Statement], new: Sequence[_Statement]
) -> Iterator[str]:
    old_header, header = (
        next((statement.cells for statement in statements if statement.cells), ())
        for statements in (old, new)
    )
    matcher = difflib.SequenceMatcher(
        None,
        [statement.text for statement in old],
        [statement.text for statement in new],
    )
    for tag, old_start, old_stop, new_start, new_stop in matcher.get_opcodes():
        if tag == "equal":
            continue
        removed, added = old[old_start:old_stop], new[new_start:new_stop]
        are_rules = all(statement.rule_number for statement in (*removed, *added))
        if are_rules and len(removed) == len(added) and old_header == header:
            for before, after in zip(removed, added, strict=True):
                cells = zip(header, before.cells, after.cells, strict=True)
                yield from (
                    f"rule {after.rule_number}, {column}: "
                    f"{_truncate_text(old_cell)} -> {_truncate_text(new_cell)}"
                    for column, old_cell, new_cell in cells
                    if old_cell != new_cell
                )
        else:
            yield from (f"- {_truncate_text(statement.text)}" for statement in removed)
            yield from (f"+ {_truncate_text(statement.text)}" for statement in added)


def _iter_constant_edits(declarations: Sequence[syntax.Declaration]) -> Iterator[str]:
    old, new = (
        {use.name.text: use.expression for use in declaration.constant_uses}
        for declaration in declarations
    )
    for name in filter(old.__contains__, new):
        before, after = _list_literals(old[name]), _list_literals(new[name])
        if before == after:
            continue
        changes = [
            f"{verb} {_truncate_text(', '.join(items))}"
            for verb, items in [
                ("removed", [item for item in before if item not in after]),
                ("added", [item for item in after if item not in before]),
            ]
            if items
        ]
        if isinstance(new[name], syntax.Items) and changes:
            yield f"let {name}: {'; '.join(changes)}"
        else:
            yield f"let {name}: {_truncate_text(', '.join(before))} -> {_truncate_text(', '.join(after))}"


def _list_literals(value: syntax.Expression) -> dict[str, None]:
    items = value.items if isinstance(value, syntax.Items) else (value,)
    return dict.fromkeys(map(format_node, items))
