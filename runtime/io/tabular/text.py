"""A source for delimited text, read in blocks to bound memory use."""

import io
import re
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import chain
from typing import Any, TextIO

from treewright.runtime.errors import DataError
from treewright.runtime.io.progress import log, log_progress
from treewright.runtime.io.tabular import grid, streams
from treewright.runtime.io.tabular.blocks import Block
from treewright.runtime.io.tabular.cell_format import detect_point_evidence
from treewright.runtime.io.tabular.layout import SAMPLE_ROWS, find_layout
from treewright.runtime.io.tabular.matching import (
    get_column_names,
    reject_repeated_header,
)
from treewright.runtime.io.tabular.metadata import Attribute
from treewright.runtime.io.tabular.options import (
    Location,
    ReadOptions,
    get_unknown_texts,
)
from treewright.runtime.io.tabular.quoting import (
    Dialect,
    format_unclosed_quote_error,
    normalize_quoting,
)
from treewright.runtime.io.tabular.source import LoadedColumns, ReadContext
from treewright.runtime.io.tabular.table import DictionaryColumn
from treewright.runtime.io.tabular.text_columns import TextColumn, parse_block

HEAD_CHARACTERS = 1 << 18
BLOCK_CHARACTERS = 1 << 23

_C45_COMMENT_PATTERN = re.compile(r"\|(?<![^ \t.\n]\|).*")
_C45_PERIOD_PATTERN = re.compile(r"\.(?<!\\\.)[ \t]*$", re.MULTILINE)


class TextSource:
    """A delimited text file. With `is_scoring`, rows of empty cells are kept."""

    def __init__(
        self,
        stream: TextIO,
        path: Location,
        expected_names: Sequence[str],
        read_options: ReadOptions,
        is_scoring: bool,
    ) -> None:
        self.name = str(path)
        self._stream = stream
        self._read_options = read_options
        self._is_scoring = is_scoring
        self._next_line = 1  # the line number at which the next read starts
        self._dialect = Dialect(",", read_options.get("quote"), streams.is_c45(path))
        self.names, self.width, self._first_data_line = self._read_header(
            expected_names
        )

    def _read_header(
        self, expected_names: Sequence[str]
    ) -> tuple[Sequence[str] | None, int, int]:
        """Return the column names if any, the column count and the first data line."""
        head = self._read_lines(HEAD_CHARACTERS, 5)  # several rows, even wide ones
        separator = grid.choose_separator(head, self._read_options, self.name)
        has_escapes = self._dialect.escapes and separator != "|"
        self._dialect = self._dialect._replace(separator=separator, escapes=has_escapes)
        for text in self._iter_standard_csv():
            if rows := grid.parse_first_rows(
                text, separator, SAMPLE_ROWS, self.name, self._next_line
            ):
                return find_layout(
                    rows,
                    expected_names,
                    self._read_options,
                    self.name,
                    self._is_scoring,
                )
            self._next_line += text.count("\n")
        if self._is_scoring and head.strip("\n"):  # every row has only empty cells
            return None, max(line.count(separator) for line in head.split("\n")) + 1, 1
        raise DataError(f"{self.name}: the file is empty")

    def load(self, selected_columns: Mapping[int, Attribute | None]) -> LoadedColumns:
        log_progress(f"reading {self.name}")
        block_starts: list[int] = []
        block_lines: list[Any] = []

        def format_row_location(row: int, first_row: int = 0) -> str:
            block = bisect_right(block_starts, row + first_row) - 1
            line = block_lines[block][row + first_row - block_starts[block]]
            return f"{self.name}, line {line} (row {row + first_row + 1})"

        separator = self._dialect.separator
        context = ReadContext(format_row_location, self._read_options)
        names = get_column_names(self)
        columns = {
            index: TextColumn(names[index], attribute, context)
            for index, attribute in selected_columns.items()
        }
        pending_columns = columns
        while True:  # at most twice, since a column is reread as text
            block_starts.clear()
            block_lines.clear()
            row_count = 0
            empty_lines = []
            for block in self._iter_blocks():
                block_starts.append(row_count)
                block_lines.append(_compact_line_numbers(block.lines))
                empty_lines += block.empty_lines.tolist()
                block_context = context._replace(
                    format_location=partial(format_row_location, first_row=row_count)
                )
                active_columns = {
                    index: column
                    for index, column in pending_columns.items()
                    if not column.needs_reread
                }
                parsed = parse_block(
                    block, active_columns, get_unknown_texts(self._read_options)
                )
                for index, cells in parsed.items():
                    active_columns[index].add_chunk(cells, separator, block_context)
                row_count += len(block.lines)
            pending_columns = {
                index: column
                for index, column in pending_columns.items()
                if column.needs_reread
            }
            if not pending_columns:
                break
            for column in pending_columns.values():
                column.chunks = []
                column.needs_reread = False
        if empty_lines:
            log.warning(
                f"{self.name}: skipped {len(empty_lines)} row(s) of empty cells, "
                f"the first on line {empty_lines[0]}"
            )
        raw_columns = {
            index: column.concatenate_chunks(context)
            for index, column in columns.items()
        }
        reject_repeated_header(self, raw_columns, context)
        texts = (
            column.values
            for _, column in raw_columns.values()
            if isinstance(column, DictionaryColumn)
        )
        comma_examples = (
            "0,5" for column in columns.values() if column.decimal_separator == ","
        )
        point_evidence = detect_point_evidence(
            separator, map(str, chain(comma_examples, *texts))
        )
        return LoadedColumns(
            raw_columns, row_count, context._replace(point_evidence=point_evidence)
        )

    def _iter_blocks(self) -> Iterator[Block]:
        for text in self._iter_standard_csv():
            block = Block(text, self._next_line, self._dialect.separator, self.width)
            block.select_rows(self.name, self._first_data_line, self._is_scoring)
            self._next_line = block.next_line
            yield block

    def _iter_standard_csv(self) -> Iterator[str]:
        """Yield the whole file as standard CSV, in chunks that end at row boundaries."""
        self._stream.seek(0)
        self._next_line = 1
        size = HEAD_CHARACTERS
        while text := self._read_lines(size, 5):
            text, remainder = normalize_quoting(text, self._dialect)
            while remainder:  # a quoted cell may continue past the end of the chunk
                can_close = '"' not in remainder[1:].replace('""', "")
                continuation = self._read_to_quote() if can_close else ""
                if (
                    not continuation
                    or len(text) + len(remainder) > streams.MAX_TEXT_LENGTH
                ):
                    line = self._next_line + text.count("\n")
                    raise DataError(
                        format_unclosed_quote_error(f"{self.name}, line {line}")
                    )
                continuation, remainder = normalize_quoting(
                    remainder + continuation, self._dialect
                )
                text += continuation
            yield text
            size = BLOCK_CHARACTERS

    def _read_to_quote(self) -> str:
        """Read lines up to the first that may close a quoted cell."""
        continuation = io.StringIO()
        while line := self._read_lines(0):
            continuation.write(line)
            if line.count('"') % 2 or continuation.tell() > streams.MAX_TEXT_LENGTH:
                break
        return continuation.getvalue()

    def _read_lines(self, character_count: int, line_count: int = 1) -> str:
        """Read `character_count` characters, and then `line_count` more lines."""
        text = streams.read_lines(
            self._stream, character_count, line_count, self.name, self._next_line
        )
        if not self._dialect.escapes:
            return text
        # C4.5 starts a comment with a bar, and may end a row with a period.
        return _C45_PERIOD_PATTERN.sub(
            "", _C45_COMMENT_PATTERN.sub("", text) if "|" in text else text
        )


def _compact_line_numbers(lines: Any) -> Any:
    """Return `lines` as a range if they are consecutive, to save memory."""
    is_run = len(lines) and lines[-1] - lines[0] == len(lines) - 1
    return range(lines[0], lines[-1] + 1) if is_run else lines
