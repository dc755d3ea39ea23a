"""A block of standard CSV. Polars parses its cells; this module finds its rows."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from treewright.runtime.errors import DataError

_PADDING = b' \t"'


class Block:
    """Complete CSV records. Call `select_rows`, and then `parse_columns`.

    `lines` holds the line number on which each row starts. `empty_lines` holds those of
    the empty rows that `select_rows` dropped.
    """

    def __init__(self, text: str, first_line: int, separator: str, width: int) -> None:
        self._separator = separator
        self._width = width
        # A synthetic header fixes the column count, independently of the first row.
        header = separator.join(f"c{index}" for index in range(width))
        self._bytes = b"".join((header.encode(), b"\n", text.encode()))
        self._data = data = np.frombuffer(self._bytes, np.uint8)
        is_separator = data == ord(separator)
        row_ends = np.flatnonzero(data == ord("\n"))
        self.next_line = first_line + len(row_ends) - 1
        lines = np.arange(first_line, self.next_line + 1)
        if '"' in text:
            is_quoted = np.logical_xor.accumulate(data == ord('"'))
            is_separator = is_separator & ~is_quoted
            lines = lines[~is_quoted[row_ends]]
            row_ends = row_ends[~is_quoted[row_ends]]
        self._is_separator = is_separator
        self._row_ends = row_ends
        self.lines = lines[:-1]
        # A popcount of 64-bit words is much cheaper than listing separator offsets.
        bits = np.packbits(is_separator, bitorder="little")
        self._separator_words = np.append(
            bits, np.zeros(8 - len(bits) % 8, np.uint8)
        ).view("<u8")
        self._cumulative_counts = np.bitwise_count(self._separator_words).cumsum(
            dtype=np.int64
        )
        self._separators_before_row = self._count_separators_before(row_ends)

    def select_rows(self, name: str, first_data_line: int, keep_empty: bool) -> None:
        """Keep the rows from `first_data_line` on. Raise DataError at a ragged one."""
        cell_counts = np.diff(self._separators_before_row) + 1
        ends = self._row_ends[1:]
        is_data = self.lines >= first_data_line
        is_empty = self._are_empty(self._row_ends[:-1], ends)
        is_invalid = (cell_counts < self._width) & ~is_empty
        if len(long_rows := np.flatnonzero(cell_counts > self._width)):
            surplus_starts = np.flatnonzero(self._is_separator)[
                self._separators_before_row[long_rows] + self._width - 1
            ]
            is_invalid[long_rows] = ~self._are_empty(surplus_starts, ends[long_rows])
        if len(invalid_rows := np.flatnonzero(is_invalid & is_data)):
            row = invalid_rows[0]
            hint = f"put quotes around a value that holds {self._separator!r}"
            if cell_counts[row] < self._width:
                hint = "write ? or leave a cell empty for an unknown value"
            raise DataError(
                f"{name}, line {self.lines[row]}: the row has {cell_counts[row]} "
                f"cell(s), but the table has {self._width} columns; {hint}"
            )
        # A blank line is a row only in a table of one column.
        is_data &= ~is_empty | (cell_counts > 1) | (self._width == 1)
        self._is_kept = is_data if keep_empty else is_data & ~is_empty
        self.empty_lines = self.lines[is_data & ~self._is_kept]
        self.lines = self.lines[self._is_kept]

    def parse_columns(
        self,
        types: Mapping[int, type[pl.DataType]],
        null_values: list[str],
        has_decimal_commas: bool,
    ) -> dict[int, pl.Series]:
        """Parse the columns in `types`. Polars raises if a cell has another type."""
        if not types:
            return {}
        frame = pl.read_csv(
            self._bytes,
            separator=self._separator,
            schema={
                f"c{index}": types.get(index, pl.String) for index in range(self._width)
            },
            columns=sorted(types),
            null_values=null_values,
            decimal_comma=has_decimal_commas,
            truncate_ragged_lines=True,
        )
        assert frame.height == len(self._is_kept)
        frame = frame if self._is_kept.all() else frame.filter(self._is_kept)
        return {index: frame[f"c{index}"] for index in types}

    def find_columns_containing(self, character: str) -> set[int]:
        return self._find_columns_at(np.flatnonzero(self._data == ord(character)))

    def find_columns_with_leading_zeros(self) -> set[int]:
        data = self._data
        is_cell_start = (data[:-1] == ord(self._separator)) | (data[:-1] <= ord('"'))
        zero_offsets = np.flatnonzero(is_cell_start & (data[1:] == ord("0"))) + 1
        return self._find_columns_at(
            zero_offsets[data[zero_offsets + 1] - ord("0") < 10]
        )

    def _find_columns_at(self, offsets: NDArray[Any]) -> set[int]:
        rows = np.searchsorted(self._row_ends, offsets) - 1
        columns = (
            self._count_separators_before(offsets) - self._separators_before_row[rows]
        )
        return set(np.unique(columns[(rows >= 0) & self._is_kept[rows]]).tolist())

    def _count_separators_before(self, offsets: NDArray[Any]) -> NDArray[Any]:
        later_bits = self._separator_words[offsets >> 6] >> (offsets & 63).astype(
            np.uint64
        )
        return np.asarray(
            self._cumulative_counts[offsets >> 6] - np.bitwise_count(later_bits)
        )

    def _are_empty(self, starts: NDArray[Any], ends: NDArray[Any]) -> NDArray[np.bool_]:
        """Return whether each open byte range holds only padding and separators."""
        padding = _PADDING + self._separator.encode()
        is_empty = np.ones(len(ends), bool)
        for offset in (1, 2, 3):  # the first bytes decide nearly every row
            if not is_empty.any():
                break
            is_empty &= np.isin(
                self._data[np.minimum(starts + offset, ends)], [*padding, ord("\n")]
            )
        for row in np.flatnonzero(is_empty & (ends - starts > 4)).tolist():
            is_empty[row] = not self._bytes[starts[row] + 1 : ends[row]].strip(padding)
        return is_empty
