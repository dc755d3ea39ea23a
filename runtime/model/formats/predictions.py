"""A model's predictions for rows, as CSV, Parquet or a workbook."""

import io
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import date
from decimal import Decimal
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from treewright.runtime.errors import DataError
from treewright.runtime.io.files import write_file
from treewright.runtime.io.progress import log
from treewright.runtime.io.tabular.cell_parsing import escape_formula
from treewright.runtime.io.tabular.options import Data, ReadOptions
from treewright.runtime.io.tabular.quoting import quote_cell
from treewright.runtime.io.tabular.table import DictionaryColumn
from treewright.runtime.io.tabular.value_types import BUILT_IN_TYPES, get_value_type
from treewright.runtime.model.formats.formatting import list_output_names
from treewright.runtime.model.tree import TreeModel

Columns = dict[str, DictionaryColumn]

_ROWS_PER_BLOCK = 1 << 16
_NEEDS_QUOTES = re.compile(r"""[,;\t"\r\n]|'\Z|\A\Z""")
# Excel decodes _xHHHH_ as a character, and openpyxl does not escape it.
_XML_ESCAPE_START = re.compile("_(?=x[0-9A-Fa-f]{4}_)")
_MAX_SHEET_ROWS = 1 << 20
_MAX_SHEET_COLUMNS = 1 << 14
_MAX_CELL_LENGTH = 32_767


def compute_predictions(
    tree: TreeModel,
    data: Data,
    read_options: ReadOptions,
    keep: Sequence[str],
    proba: bool,
    leaf: bool,
    workers: int | None,
) -> Columns:
    """Return the `keep` columns, and then those that `list_output_names` names."""
    from treewright.runtime.model.scoring import Scorer  # writing needs no Numba

    class_type = get_value_type(tree.target.type)
    keep = list(dict.fromkeys(keep))
    class_names = list(map(class_type.format, tree.classes))
    names = list_output_names(tree, proba, leaf)
    if conflicts := [name for name in keep if name in names]:
        raise DataError(
            f"cannot keep a column named {conflicts[0]!r} beside the new one"
        )
    scorer = Scorer(tree)
    table, columns = scorer.reader.read_with_kept_columns(data, keep, read_options)
    classes = tree.classes if class_type.name in BUILT_IN_TYPES else class_names
    columns.append(DictionaryColumn(scorer.predict_labels(table, workers), classes))
    for scores in scorer.predict_probabilities(table, workers).T if proba else ():
        distinct, codes = np.unique(scores, return_inverse=True)
        columns.append(DictionaryColumn(codes, distinct.tolist()))
    if leaf:
        nodes = scorer.find_terminal_nodes(table, workers)
        columns.append(DictionaryColumn(nodes, range(tree.node_count)))
    return dict(zip([*keep, *names], columns, strict=True))


def write_columns(
    columns: Columns, path: Path, raw: bool, dtypes: Mapping[str, Any] = {}
) -> None:
    """Write `columns` to `path`: as .parquet or .xlsx by its extension, else as CSV.

    `dtypes` has the Polars dtype of each Parquet column that must not be inferred.
    """
    suffix = path.suffix.lower()
    if suffix == ".parquet":
        write_file(path, lambda stream: _write_parquet(columns, stream, dtypes))
    elif suffix == ".xlsx":
        write_file(path, lambda stream: _write_workbook(columns, stream, path))
    else:
        blocks = map(str.encode, iter_csv_blocks(columns, raw))
        write_file(path, lambda stream: stream.writelines(blocks))


def iter_csv_blocks(columns: Columns, raw: bool) -> Iterator[str]:
    """Yield the header, then blocks of rows. Unless `raw`, escape formulas."""
    escaped_cells: list[str] = []

    def format_cells(values: Sequence[object], codes: Any) -> list[str]:
        texts = list(map(str, values))
        escaped = texts if raw else list(map(escape_formula, texts))
        if escaped != texts:
            escaped_cells.extend(
                escaped[c]
                for c in np.unique(codes)
                if c >= 0 and escaped[c] != texts[c]
            )
        return list(map(quote_csv_cell, escaped))

    header = format_cells(list(columns), range(len(columns)))
    lookups = [
        (c, np.array([*format_cells(v, c), ""], object)) for c, v in columns.values()
    ]
    if escaped_cells:
        log.warning(
            f"put an apostrophe before {len(escaped_cells)} value(s) that a spreadsheet would "
            f"run, as in {escaped_cells[0]!r}; write .parquet or .xlsx, which need none, "
            "or give --raw"
        )
    yield ",".join(header) + "\n"
    for start in range(0, _count_rows(columns), _ROWS_PER_BLOCK):
        block = [
            t.take(c[start : start + _ROWS_PER_BLOCK]).tolist() for c, t in lookups
        ]
        lines = map(",".join, zip(*block, strict=True)) if len(block) > 1 else block[0]
        yield "\n".join(lines) + "\n"


def _count_rows(columns: Columns) -> int:
    return len(next(iter(columns.values())).codes)


def quote_csv_cell(text: str) -> str:
    """Quote `text` if needed. A spreadsheet may split at a semicolon or a tab too."""
    return quote_cell(text) if _NEEDS_QUOTES.search(text) else text


def _write_parquet(
    columns: Columns, stream: BinaryIO, dtypes: Mapping[str, Any]
) -> None:
    import polars as pl

    series = [
        pl.Series(
            name,
            [*values, None],
            dtypes.get(name, None if values else pl.String),
            strict=False,
        ).gather(codes.astype(np.int64))
        for name, (codes, values) in columns.items()
    ]
    pl.DataFrame(series).write_parquet(stream)


def _write_workbook(columns: Columns, stream: BinaryIO, path: Path) -> None:
    import openpyxl
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

    def convert_value(value: Any) -> Any:
        """Return `value` as text wherever a spreadsheet's own type would change it."""
        if isinstance(value, date):
            return value if value.year > 1900 else str(value)
        if isinstance(value, int | float):
            return value if abs(value) < 10**15 else str(value)
        if isinstance(value, Decimal):
            return value if len(value.as_tuple().digits) <= 15 else str(value)
        value = _XML_ESCAPE_START.sub("_x005F_", value)
        if len(value) > _MAX_CELL_LENGTH or ILLEGAL_CHARACTERS_RE.search(value):
            raise DataError(f"{path}: no cell can hold {value[:60]!r}; write .parquet")
        return value

    def make_cell(value: Any) -> Any:
        if isinstance(value, str):
            value = WriteOnlyCell(sheet, value)
            value.data_type = "s"  # or else =1+1 is a formula, and #N/A an error
        return value

    row_count = _count_rows(columns)
    if row_count >= _MAX_SHEET_ROWS or len(columns) > _MAX_SHEET_COLUMNS:
        raise DataError(f"{path}: the table is too large for a sheet; write .parquet")
    header = list(map(convert_value, columns))
    stored = [
        np.array([*map(convert_value, values), None], object).take(codes)
        for codes, values in columns.values()
    ]
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet("predictions")
    try:
        sheet.append(list(map(make_cell, header)))
        for row in zip(*stored, strict=True):
            sheet.append(list(map(make_cell, row)))
        sheet.close()
    except OSError:
        # Left open, the sheet's temporary file would fail again in a finalizer.
        with suppress(Exception):
            sheet.close()
        raise
    archive = io.BytesIO()  # after a failed write, openpyxl leaves its ZipFile open
    book.save(archive)
    stream.write(archive.getbuffer())
