"""A small text file or a sheet as rows of strings, with their line numbers."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from itertools import dropwhile, islice
from typing import NamedTuple, Unpack

from treewright.runtime.errors import DataError
from treewright.runtime.io.tabular.cell_format import (
    CellFormat,
    detect_point_evidence,
    infer_cell_format,
)
from treewright.runtime.io.tabular.cell_parsing import clean_cell
from treewright.runtime.io.tabular.options import (
    Location,
    ReadOptions,
    validate_read_options,
)
from treewright.runtime.io.tabular.quoting import (
    Dialect,
    format_unclosed_quote_error,
    normalize_quoting,
)
from treewright.runtime.io.tabular.streams import is_workbook, read_text

# The comma is last, so that it loses ties: it may be a decimal comma.
_SEPARATORS = "\t;|,"
_SEPARATOR_SAMPLE_ROWS = 60
_RECORD_PATTERN = re.compile(r'((?:[^"\n]++|"[^"]*+")*+)\n?')
MAX_COLUMNS = 1_000_000
MAX_CELLS = 1 << 26  # of a grid, whose short rows are padded


class Row(NamedTuple):
    line: int
    cells: tuple[str, ...]

    @property
    def filled_count(self) -> int:
        return len(self.cells) - self.cells.count("")

    @property
    def width(self) -> int:
        """The number of cells up to the last that is not empty."""
        return len(list(dropwhile(lambda cell: not cell, reversed(self.cells))))


class Grid(NamedTuple):
    rows: list[Row]  # all equally long
    separator: str
    name: str
    sheet: str | None  # the title of a workbook's sheet, or None for a text file
    read_options: ReadOptions
    # The lines that have a cell merged across columns.
    merged_lines: frozenset[int] = frozenset()

    def format_location(self, line: int, column: int | None = None) -> str:
        """Format the location of a row, or of a cell. `column` is zero-based."""
        if self.sheet is None:
            return f"{self.name}, line {line}"
        from treewright.runtime.io.tabular.workbooks import format_cell_reference

        return f"{self.name}, {format_cell_reference(self.sheet, line, column)}"

    def infer_cell_format(self, cells: Collection[str]) -> CellFormat:
        """Infer the format of a column from `cells`, which are all of its texts."""
        if self.sheet is not None:
            return infer_cell_format(cells, self.read_options, "certain")
        all_cells = (cell for row in self.rows for cell in row.cells)
        return infer_cell_format(
            cells, self.read_options, detect_point_evidence(self.separator, all_cells)
        )


def iter_nonempty_rows(records: Iterable[tuple[int, Iterable[str]]]) -> Iterator[Row]:
    rows = (Row(line, tuple(map(clean_cell, cells))) for line, cells in records)
    return (row for row in rows if row.filled_count)


def parse_first_rows(
    text: str, separator: str, max_rows: int | None, name: str, line: int = 1
) -> list[Row]:
    """Parse up to `max_rows` non-empty rows of standard CSV, which may be ragged."""

    cell_pattern = re.compile(rf'(?:"((?:[^"]++|"")*+)"|(.*?)){re.escape(separator)}')

    def iter_records(line: int) -> Iterator[tuple[int, list[str]]]:
        for match in _RECORD_PATTERN.finditer(text):
            record = match[1]
            if record.count(separator) >= MAX_COLUMNS:
                raise DataError(f"{name}, line {line}: over {MAX_COLUMNS:,} columns")
            if '"' in record:
                cells = cell_pattern.findall(record + separator)
                yield line, [
                    quoted.replace('""', '"') or unquoted for quoted, unquoted in cells
                ]
            else:
                yield line, record.split(separator)
            line += record.count("\n") + 1

    return list(islice(iter_nonempty_rows(iter_records(line)), max_rows))


def choose_separator(text: str, read_options: ReadOptions, name: str) -> str:
    """Return the `separator` option, or the one that gives the most rows one width."""
    if (requested_separator := read_options.get("separator")) is not None:
        requested_separator = {"\\t": "\t", "tab": "\t", "space": " "}.get(
            requested_separator, requested_separator
        )
        if not re.fullmatch(r"""(?![\r\n"'\\]|[^\W_])[\0-\x7f]""", requested_separator):
            raise DataError(
                f"the separator must be one character, not {requested_separator!r}"
            )
        return requested_separator

    def score_separator(separator: str) -> int:
        standard_csv, _ = normalize_quoting(
            sample, Dialect(separator, read_options.get("quote"))
        )
        rows = parse_first_rows(standard_csv, separator, _SEPARATOR_SAMPLE_ROWS, name)
        widths = Counter(len(row.cells) for row in rows if len(row.cells) > 1)
        max_frequency = max(widths.values(), default=0)
        return max_frequency if 3 * max_frequency >= len(rows) else 0

    sample = "\n".join(text[: 1 << 20].split("\n", 1000)[:1000])
    scores = {
        separator: score_separator(separator)
        for separator in _SEPARATORS
        if separator in sample
    }
    if any(scores.values()) or (scores and not sample.strip(f'{_SEPARATORS} "\n')):
        return max(scores, key=scores.__getitem__)
    return ","


def is_title(row: Row) -> bool:
    """Return whether `row`, above a table of several columns, is a title or comment."""
    return row.filled_count == 1 or row.cells[0].startswith(("# ", "sep="))


def read_standard_csv(path: Location, read_options: ReadOptions) -> tuple[str, str]:
    """Return the whole file converted to standard CSV, and its separator."""
    text = read_text(path, read_options.get("encoding"))
    separator = choose_separator(text, read_options, str(path))
    text, remainder = normalize_quoting(
        text, Dialect(separator, read_options.get("quote"))
    )
    if remainder:
        line = text.count("\n") + 1
        raise DataError(format_unclosed_quote_error(f"{path}, line {line}"))
    return text, separator


def read_grid(path: Location, **read_options: Unpack[ReadOptions]) -> Grid:
    """Read a small text file or a sheet, dropping empty rows and any title."""
    validate_read_options(read_options)
    sheet_title = None
    separator = ","
    merged_lines: set[int] = set()
    if is_workbook(path):
        from treewright.runtime.io.tabular.workbooks import format_cell, read_sheet

        sheet_title, sheet_rows, merged_lines = read_sheet(
            path, read_options.get("sheet")
        )
        decimal_separator = read_options.get("decimal") or "."
        texts = (
            (line, [format_cell(value, decimal_separator) for value in row])
            for line, row in sheet_rows.items()
        )
        rows = list(iter_nonempty_rows(texts))
    else:
        text, separator = read_standard_csv(path, read_options)
        rows = parse_first_rows(text, separator, None, str(path))
    if not rows:
        raise DataError(f"{path}: the {'sheet' if sheet_title else 'file'} is empty")
    rows = list(dropwhile(is_title, rows)) or rows
    width = max(row.width for row in rows)
    if len(rows) * width > MAX_CELLS:
        raise DataError(f"{path}: the table spans over {MAX_CELLS:,} cells")
    padded_rows = [Row(row.line, (row.cells + ("",) * width)[:width]) for row in rows]
    return Grid(
        padded_rows,
        separator,
        str(path),
        sheet_title,
        read_options,
        frozenset(merged_lines),
    )
