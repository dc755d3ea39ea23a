"""A source for one sheet of an .xlsx workbook."""

from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any

from treewright.runtime.errors import DataError
from treewright.runtime.io.tabular.arrays import read_objects
from treewright.runtime.io.tabular.cell_format import is_amount
from treewright.runtime.io.tabular.cell_parsing import clean_cell
from treewright.runtime.io.tabular.grid import iter_nonempty_rows
from treewright.runtime.io.tabular.layout import SAMPLE_ROWS, find_layout
from treewright.runtime.io.tabular.matching import (
    get_column_names,
    reject_repeated_header,
)
from treewright.runtime.io.tabular.metadata import Attribute
from treewright.runtime.io.tabular.names import (
    normalize_name,
)
from treewright.runtime.io.tabular.options import (
    Location,
    ReadOptions,
    get_unknown_texts,
)
from treewright.runtime.io.tabular.source import LoadedColumns, ReadContext
from treewright.runtime.io.tabular.workbooks import (
    ErrorCell,
    format_cell,
    format_cell_reference,
    read_sheet,
)


class WorkbookSource:
    """A sheet of training or scoring data. Cells keep their types."""

    def __init__(
        self,
        path: Location,
        expected_names: Sequence[str],
        read_options: ReadOptions,
        is_scoring: bool,
    ) -> None:
        self.name = str(path)
        self._read_options = read_options
        self._title, rows, merged_lines = read_sheet(path, read_options.get("sheet"))
        self._first_column = min(
            (_find_first_filled(row) for row in rows.values()), default=0
        )
        texts = (
            (line, map(format_cell, row[self._first_column :]))
            for line, row in rows.items()
        )
        if not (sample_rows := list(islice(iter_nonempty_rows(texts), SAMPLE_ROWS))):
            raise DataError(f"{path}: the sheet is empty")
        self.names, self.width, first_data_line = find_layout(
            sample_rows,
            expected_names,
            read_options,
            self.name,
            is_scoring,
            merged_lines,
        )
        lines = [line for line in rows if line >= first_data_line]
        # Scoring keeps empty rows, so that predictions align with the sheet's rows.
        first = first_data_line if self.names else lines[0]
        self._lines = range(first, lines[-1] + 1) if is_scoring and lines else lines
        self._rows = [rows.get(line) for line in self._lines]

    def load(self, selected_columns: Mapping[int, Attribute | None]) -> LoadedColumns:
        def format_location(row: int, column: int | None = None) -> str:
            column = None if column is None else column + self._first_column
            reference = format_cell_reference(self._title, self._lines[row], column)
            return f"{self.name}, {reference}"

        names = get_column_names(self)
        unknown_texts = get_unknown_texts(self._read_options)
        positions = {normalize_name(name): index for index, name in enumerate(names)}
        context = ReadContext(
            format_location,
            self._read_options,
            format_cell_location=lambda row, name: format_location(
                row, positions.get(normalize_name(name))
            ),
        )
        columns = {}
        for index in selected_columns:
            cells = [
                row[self._first_column + index] if row else None for row in self._rows
            ]
            for row, cell in enumerate(cells):
                if isinstance(cell, ErrorCell) and cell not in unknown_texts:
                    hint = "correct it, or name it with --unknown"
                    if cell.startswith("="):
                        hint = "recalculate the workbook in a spreadsheet, and save it"
                    raise context.make_error(
                        row, names[index], f"{cell} has no value; {hint}"
                    )
            raw = read_objects(
                [clean_cell(cell) if isinstance(cell, str) else cell for cell in cells]
            )
            # Numbers often reach a sheet as text by accident.
            texts = [cell for cell in dict.fromkeys(cells) if isinstance(cell, str)]
            if texts and all(
                type(text) is str and is_amount(text.strip()) for text in texts
            ):
                raw = raw._replace(kind="text")
            columns[index] = raw
        reject_repeated_header(self, columns, context)
        return LoadedColumns(columns, len(self._rows), context)


def _find_first_filled(row: list[Any]) -> int:
    return next((index for index, cell in enumerate(row) if cell is not None), len(row))
