"""Turns translated cells into rows and a default, with spans that name the sheet's cells.

Each line is printed into the `Source`, for diagnostics to quote. Only the expressions that
the user wrote are parsed.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

from treewright.compiler.importers.drafts.nodes import make_default
from treewright.compiler.importers.spreadsheet.column_translator import TranslatedCell
from treewright.compiler.syntax import nodes as syntax
from treewright.compiler.syntax.diagnostics import Diagnostics, SheetOrigin, Span
from treewright.compiler.syntax.node_builder import shift_cell
from treewright.compiler.syntax.parser import parse_lines
from treewright.compiler.syntax.printer import (
    align_cells,
    format_node,
    get_cell_offsets,
    join_cells,
    locate_node,
)


class SheetLine(NamedTuple):
    cells: Sequence[TranslatedCell]
    cell_locations: Sequence[str]
    origin: SheetOrigin  # without its `cells`

    def get_origin(self, cell_offsets: Sequence[int]) -> SheetOrigin:
        cells = zip(cell_offsets, self.cell_locations, strict=True)
        return self.origin._replace(cells=tuple(cells))


def include_rows(
    lines: Sequence[SheetLine], diagnostics: Diagnostics
) -> list[syntax.Row]:
    """Return the row of each of `lines`, except those with a reported syntax error."""
    format_cell = functools.cache(_format_cell)
    locate_cell = functools.cache(functools.partial(locate_node, start=0))
    columns = zip(*(map(format_cell, line.cells) for line in lines), strict=True)
    aligned_rows = list(zip(*map(align_cells, columns), strict=True))
    spans = diagnostics.source.include(
        [
            (join_cells(texts), line.get_origin(get_cell_offsets(texts, 0)))
            for line, texts in zip(lines, aligned_rows, strict=True)
        ]
    )
    rows = []
    for line, texts, span in zip(lines, aligned_rows, spans, strict=True):
        cells: list[syntax.Cell] = []
        offsets = get_cell_offsets(texts, span.start)
        for cell, text, offset in zip(line.cells, texts, offsets, strict=True):
            if isinstance(cell, str):
                with_bars = Span(offset - len("| "), offset + len(f"{text} |"))
                (parsed,) = parse_lines([with_bars], diagnostics)
                cells += parsed.cells if isinstance(parsed, syntax.Row) else ()
            else:
                cells.append(shift_cell(locate_cell(cell), offset))
        if len(cells) == len(texts):
            rows.append(syntax.Row(tuple(cells), span, line.origin.note))
    return rows


def include_default(line: SheetLine, diagnostics: Diagnostics) -> list[syntax.Setting]:
    """Return the `default` setting for `line`, or nothing if it has a syntax error."""
    texts = [_format_cell(cell) for cell in line.cells]
    offsets = [len("default ")]
    for text in texts[:-1]:
        offsets.append(offsets[-1] + len(f"{text}, "))
    source_line = f"default {', '.join(texts)}"
    (span,) = diagnostics.source.include([(source_line, line.get_origin(offsets))])
    literals = []
    for cell in line.cells:
        match cell:
            case syntax.Cell("list", (syntax.Value() as literal,)):
                literals.append(literal)
    if len(literals) == len(texts):
        return [locate_node(make_default(literals), span.start)]
    (parsed,) = parse_lines([span], diagnostics)
    return [parsed] if isinstance(parsed, syntax.Setting) else []


def _format_cell(cell: TranslatedCell) -> str:
    return cell if isinstance(cell, str) else format_node(cell)
