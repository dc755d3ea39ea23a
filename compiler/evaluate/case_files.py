"""A file with one row for each case of a table, read column by column."""

import json
from collections.abc import Callable, Iterable, Sequence
from datetime import timedelta
from decimal import Decimal
from fractions import Fraction
from itertools import dropwhile
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Unpack

import numpy as np
from numpy.typing import NDArray

from treewright.compiler.evaluate.case_cells import (
    convert_json_value,
    get_error_path,
    parse_case_cell,
    parse_non_null_value,
)
from treewright.compiler.evaluate.case_columns import CaseBatch, map_distinct_rows
from treewright.compiler.evaluate.exact_json import format_json, parse_json
from treewright.compiler.evaluate.module_runner import UNFETCHED
from treewright.compiler.importers.spreadsheet.header import derive_column_name
from treewright.compiler.ir.nodes import Variable
from treewright.compiler.ir.types import DECIMAL, Type, format_duration
from treewright.runtime.errors import DataError
from treewright.runtime.io.tabular.cell_format import CellFormat
from treewright.runtime.io.tabular.cell_parsing import clean_cell
from treewright.runtime.io.tabular.grid import (
    MAX_CELLS,
    Grid,
    Row,
    is_title,
    parse_first_rows,
    read_grid,
    read_standard_csv,
)
from treewright.runtime.io.tabular.layout import SAMPLE_ROWS
from treewright.runtime.io.tabular.names import (
    format_name_hint,
    match_names,
    normalize_name,
)
from treewright.runtime.io.tabular.options import (
    ReadOptions,
    get_unknown_texts,
    validate_read_options,
)
from treewright.runtime.io.tabular.streams import (
    is_workbook,
    read_text,
    strip_compression_suffix,
)
from treewright.runtime.io.tabular.table import DictionaryColumn

if TYPE_CHECKING:
    import polars as pl

_WEIGHT_COLUMN_NAMES = ("frequency", "count")
# In bytes. Parsing a smaller file in Python takes less time than importing Polars.
_LARGE_FILE_THRESHOLD = 1 << 20


class _TextColumns(NamedTuple):
    grid: Grid  # only its first row, the header, is needed
    columns: list[DictionaryColumn]  # with values in order of first occurrence
    lines: Any  # the line number on which each row starts
    # Of JSON lines: each value as JSON, which is empty where a line lacks the key.
    json_columns: list[DictionaryColumn] | None = None


class CaseFile:
    def __init__(self, path: Path, **read_options: Unpack[ReadOptions]) -> None:
        validate_read_options(read_options)
        if _is_parquet(path):
            cells = _read_parquet(path, read_options)
        elif is_json_lines(path):
            cells = _read_json_lines(path, read_options)
        else:
            cells = _read_large_text(path, read_options) or _transpose_grid(
                read_grid(path, **read_options)
            )
        grid, self.columns, self._lines, self._json_columns = cells
        self.path = path
        self.header = grid.rows[0].cells
        self.row_count = len(cells.lines)
        self.derived_names = [
            derive_column_name(cell) if cell else "" for cell in self.header
        ]
        if not self.row_count:
            raise DataError(f"{path}: there are no cases below the header")
        # `Grid.infer_cell_format` needs only the distinct texts of each column.
        distinct_texts = (Row(0, tuple(column.values)) for column in self.columns)
        self._grid = grid._replace(rows=[grid.rows[0], *distinct_texts])

    def format_location(self, row: int, column: int | None = None) -> str:
        if _is_parquet(self.path):
            return f"{self.path}, row {row + 1}"
        return self._grid.format_location(int(self._lines[row]), column)

    def find_column(self, name: str) -> int | None:
        """Return the index of the column `name`, or of one that `import` would so name."""
        for labels in (self.header, self.derived_names):
            matches = [
                label
                for label in labels
                if normalize_name(label) == normalize_name(name)
            ]
            if len(matches) > 1 and matches.count(name) != 1:
                raise DataError(f"{self.path}: several columns are named {name!r}")
            if matches:
                return match_names([name], labels)[0]
        return None

    def list_input_columns(self, name: str, value_type: Type) -> list[str]:
        """Return [`name`], or for a record with no column, its fields' dotted names."""
        is_dotted = any(
            normalize_name(label).startswith(f"{normalize_name(name)}.")
            for label in self.header
        )
        if not (value_type.fields and is_dotted):
            return [name]
        if self.find_column(name) is not None:
            raise DataError(
                f"{self.path}: {name} is given both as a column and by its fields"
            )
        return [
            column_name
            for field_name, field_type in value_type.fields
            for column_name in self.list_input_columns(
                f"{name}.{field_name}", field_type
            )
        ]

    def _get_column_index(self, name: str) -> int:
        if (index := self.find_column(name)) is None:
            raise self.make_missing_column_error(name)
        return index

    def read_column(
        self,
        name: str,
        parse: Callable[[str, CellFormat], object],
        separator: str | None = None,
        rows: NDArray[Any] | None = None,
    ) -> DictionaryColumn:
        """Parse the column `name`, in all or only these `rows`.

        `separator` splits a cell that has several values.
        """
        column = self.columns[self._get_column_index(name)]
        unknown_texts = get_unknown_texts(self._grid.read_options)
        texts = [cell for cell in column.values if cell not in unknown_texts]
        if separator:
            texts = [part.strip() for cell in texts for part in cell.split(separator)]
        cell_format = self._grid.infer_cell_format(texts)
        return self._parse_cells(
            name,
            column,
            lambda cell: parse("" if cell in unknown_texts else cell, cell_format),
            rows,
        )

    def _parse_cells(
        self,
        name: str,
        column: DictionaryColumn,
        parse: Callable[[str], object],
        rows: NDArray[Any] | None,
    ) -> DictionaryColumn:
        codes, cells = (
            column if rows is None else column.take(rows).drop_unused_values()
        )
        values: list[object] = []
        try:
            for cell in cells:
                values.append(parse(cell))
        except ValueError as error:
            row = int(np.argmax(codes == len(values)))
            location = self.format_location(
                row if rows is None else int(rows[row]), self.find_column(name)
            )
            path = name + get_error_path(error)
            raise DataError(f"{location}, column {path!r}: {error}") from None
        return DictionaryColumn(codes, values)

    def read_weights(self, parameters: Iterable[Variable]) -> Sequence[Fraction | int]:
        """Read the frequency or count column, unless it is one of `parameters`.

        Without one, every case has weight 1.
        """

        def parse(cell: str, cell_format: CellFormat) -> Fraction:
            count = parse_non_null_value(cell, cell_format, DECIMAL)
            if not isinstance(count, Decimal) or count < 0:
                raise ValueError(f"{cell!r} is not a count")
            return Fraction(count)

        parameter_names = {normalize_name(parameter.name) for parameter in parameters}
        for name in _WEIGHT_COLUMN_NAMES:
            if name not in parameter_names and self.find_column(name) is not None:
                return self.read_column(name, parse).to_list()
        return [1] * self.row_count

    def read_input(self, parameter: Variable) -> DictionaryColumn:
        return self._read_values(parameter.name, parameter.type, parameter.lazy)

    def _read_values(
        self,
        name: str,
        value_type: Type,
        is_lazy: bool = False,
        rows: NDArray[Any] | None = None,
    ) -> DictionaryColumn:
        def parse_cell(cell: str, cell_format: CellFormat) -> object:
            return parse_case_cell(cell, cell_format, value_type, is_lazy)

        def parse_json_cell(cell: str) -> object:
            if is_lazy and (not cell or (cell == "null" and not value_type.optional)):
                return UNFETCHED
            if not cell:
                raise ValueError("the key is missing")
            return convert_json_value(parse_json(cell), value_type)

        if self.list_input_columns(name, value_type) != [name]:
            return self._read_dotted_records(name, value_type, is_lazy, rows)
        if self._json_columns is None:
            return self.read_column(name, parse_cell, rows=rows)
        if is_lazy and self.find_column(name) is None:
            return DictionaryColumn(np.zeros(self.row_count, np.intp), [UNFETCHED])
        column = self._json_columns[self._get_column_index(name)]
        return self._parse_cells(name, column, parse_json_cell, rows)

    def _read_dotted_records(
        self, name: str, record_type: Type, is_lazy: bool, rows: NDArray[Any] | None
    ) -> DictionaryColumn:
        """A record that is optional or lazy is absent where all its cells are empty."""
        rows = np.arange(self.row_count) if rows is None else rows
        is_present = np.full(len(rows), not (record_type.optional or is_lazy))
        empty_texts = {"", "null", *get_unknown_texts(self._grid.read_options)}
        for column_name in self.list_input_columns(name, record_type):
            column = self.columns[self._get_column_index(column_name)].take(rows)
            is_present |= column.compute_mask(lambda cell: cell not in empty_texts)
        fields = [
            self._read_values(f"{name}.{field_name}", field_type, rows=rows[is_present])
            for field_name, field_type in record_type.fields
        ]
        records = map_distinct_rows(lambda *values: values, *fields)
        if is_present.all():
            return records
        codes = np.full(len(rows), len(records.values))
        codes[is_present] = records.codes
        absent = None if record_type.optional else UNFETCHED
        return DictionaryColumn(codes, [*records.values, absent])

    def read_cases(self, parameters: Iterable[Variable]) -> CaseBatch:
        return CaseBatch(
            {parameter: self.read_input(parameter) for parameter in parameters},
            self.row_count,
        )

    def make_missing_column_error(self, name: str) -> DataError:
        hint = format_name_hint(name, self.header)
        return DataError(f"{self.path}: there is no column {name!r}; {hint}")


def _transpose_grid(grid: Grid) -> _TextColumns:
    columns = zip(*(row.cells for row in grid.rows[1:]), strict=True)
    return _TextColumns(
        grid,
        [*map(DictionaryColumn.from_values, columns)],
        [row.line for row in grid.rows[1:]],
    )


def _read_large_text(path: Path, read_options: ReadOptions) -> _TextColumns | None:
    """Parse a large text file with Polars, with the same result as `read_grid`.

    Return None for a workbook, a small file or ragged rows.
    """
    if (
        is_workbook(path)
        or not path.is_file()
        or path.stat().st_size < _LARGE_FILE_THRESHOLD
    ):
        return None
    import polars as pl

    from treewright.runtime.io.tabular.blocks import Block

    text, separator = read_standard_csv(path, read_options)
    rows = parse_first_rows(text, separator, SAMPLE_ROWS, str(path))
    header = next(dropwhile(is_title, rows) if separator in text else iter(rows), None)
    if header is None:
        return None
    block = Block(text.removesuffix("\n") + "\n", 1, separator, header.width)
    try:
        block.select_rows(str(path), header.line + 1, keep_empty=True)
    except DataError:  # some row is too short or too long
        return None
    parsed = block.parse_columns(
        dict.fromkeys(range(header.width), pl.String), [], False
    )
    columns = [
        _encode_as_text(series.fill_null(""), clean_cell) for series in parsed.values()
    ]
    is_filled = np.logical_or.reduce([column.compute_mask(bool) for column in columns])
    if not is_filled.all():
        columns = [
            DictionaryColumn.from_values(column.take(is_filled).to_list())
            for column in columns
        ]
    header = header._replace(cells=header.cells[: header.width])
    grid = Grid([header], separator, str(path), None, read_options)
    return _TextColumns(grid, columns, block.lines[is_filled])


def is_json_lines(path: Path) -> bool:
    return strip_compression_suffix(path).suffix.lower() in (".jsonl", ".ndjson")


def _read_json_lines(path: Path, read_options: ReadOptions) -> _TextColumns:
    def format_as_cell(text: str) -> str:
        if text.startswith('"'):
            return str(parse_json(text))
        return "" if text == "null" else text

    objects: dict[int, dict[str, Any]] = {}
    lines = read_text(path, read_options.get("encoding")).split("\n")
    for line_number, line in enumerate(lines, 1):
        try:
            if line.strip():
                objects[line_number] = parse_json(line)
            if not isinstance(objects.get(line_number, {}), dict):
                raise ValueError("each line must be a JSON object")
        except ValueError as error:
            raise DataError(f"{path}, line {line_number}: {error}") from None
    if not objects:
        raise DataError(f"{path}: the file is empty")
    keys = tuple(dict.fromkeys(key for case in objects.values() for key in case))
    if len(keys) * len(objects) > MAX_CELLS:
        raise DataError(f"{path}: its lines and keys span over {MAX_CELLS:,} cells")
    json_columns = [
        DictionaryColumn.from_values(
            [format_json(case[key]) if key in case else "" for case in objects.values()]
        )
        for key in keys
    ]
    grid = Grid([Row(0, keys)], ",", str(path), None, read_options | {"decimal": "."})
    columns = [column.map(format_as_cell) for column in json_columns]
    return _TextColumns(grid, columns, list(objects), json_columns)


def _is_parquet(path: Path) -> bool:
    return path.suffix.lower() == ".parquet"


def _read_parquet(path: Path, read_options: ReadOptions) -> _TextColumns:
    import polars as pl

    def format_value(value: object) -> str:
        if isinstance(value, list | dict):
            return json.dumps(value, ensure_ascii=False, default=format_value)
        if isinstance(value, timedelta):
            return format_duration(value)
        return "" if value is None else str(value)

    def replace_float32(dtype: Any) -> Any:
        """Return `dtype` with text for each Float32, which gives its shortest decimal."""
        if isinstance(dtype, pl.List):
            return pl.List(replace_float32(dtype.inner))
        if isinstance(dtype, pl.Struct):
            return pl.Struct({f.name: replace_float32(f.dtype) for f in dtype.fields})
        return pl.String if dtype == pl.Float32 else dtype

    from treewright.runtime.io.tabular.parquet import read_parquet_frame

    frame = read_parquet_frame(path)
    frame = frame.with_columns(pl.col(pl.Float32, pl.Float64).fill_nan(None))
    frame = frame.cast({name: replace_float32(t) for name, t in frame.schema.items()})
    header = Row(0, tuple(frame.columns))
    grid = Grid([header], ",", str(path), None, read_options | {"decimal": "."})
    return _TextColumns(
        grid,
        [_encode_as_text(series, format_value) for series in frame],
        range(1, len(frame) + 1),
    )


def _encode_as_text(
    series: pl.Series, format_value: Callable[[Any], str]
) -> DictionaryColumn:
    import polars as pl

    if series.dtype.is_nested() or series.dtype == pl.Object:
        return DictionaryColumn.from_values([*map(format_value, series.to_list())])
    indexed = series.to_frame("cell").with_row_index("row")
    first_rows = indexed.select(pl.col("row").first().over("cell"))["row"].to_numpy()
    is_first = first_rows == np.arange(len(series))
    codes = (np.cumsum(is_first) - 1)[first_rows]
    column = DictionaryColumn(codes, series.filter(is_first).to_list())
    return column.map(format_value).deduplicate_values()
