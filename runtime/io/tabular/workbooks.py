"""Reading of one sheet of an .xlsx workbook, with openpyxl."""

import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing
from datetime import datetime, time, timedelta
from decimal import Decimal
from enum import IntEnum
from typing import Any, NamedTuple

from openpyxl.cell.read_only import ReadOnlyCell
from openpyxl.cell.text import Text
from openpyxl.packaging.relationship import get_dependents, get_rels_path
from openpyxl.reader.excel import ExcelReader
from openpyxl.utils import get_column_letter, range_boundaries
from openpyxl.utils.escape import unescape

# The public readers either lose merged cells or make an object for every empty one.
from openpyxl.worksheet._reader import FORMULA_TAG, VALUE_TAG, WorkSheetParser
from openpyxl.xml.constants import REL_NS, SHARED_STRINGS, SHEET_MAIN_NS
from openpyxl.xml.functions import fromstring, iterparse

from treewright.runtime.errors import DataError
from treewright.runtime.io.tabular.file_formats import (
    reject_archive_format,
    reject_stream_format,
)
from treewright.runtime.io.tabular.names import (
    format_value_list,
    match_names,
)
from treewright.runtime.io.tabular.options import (
    Location,
)

MAX_UNPACKED_BYTES = 1 << 28
MAX_CELLS = 10_000_000  # from A1 to the last row and column in use
MAX_COMPRESSION_RATIO = 100  # real workbooks unpack to 5 to 30 times their size

_FORMAT_LITERAL_PATTERN = re.compile(r'"[^"]*"|[\\_*].|\[[^]]*]')  # in a number format
# Built-in number formats of East Asian and Thai locales, which openpyxl does not list.
_LOCALE_DATE_FORMAT_IDS = {*range(27, 37), *range(50, 59), *range(71, 82)}
_THAI_DURATION_FORMAT_ID = 79
_UNCALCULATED_PATTERN = re.compile(rb'fullCalcOnLoad="(1|true)"')


class Percentage(float):
    """A number with a percentage format."""


class _TextCell(str):
    """A cell with the text format, whose digits must not be parsed as a number."""


class ErrorCell(str):
    """An error value, or a formula with no saved value."""


class _SheetContent(IntEnum):
    EMPTY = 0
    NOTES = 1
    TABLE = 2  # at least two rows of several cells


class Sheet(NamedTuple):
    title: str
    rows: dict[int, list[Any]]  # by row number, equally long; None is an empty cell
    merged_lines: set[int]  # the rows in which a merged cell spans several columns


def format_cell_reference(title: str, line: int, column: int | None) -> str:
    """Return a reference such as Sales!B5, or Sales!5:5 if `column` is None."""
    if column is None:
        return f"{title}!{line}:{line}"
    return f"{title}!{get_column_letter(column + 1)}{line}"


def format_cell(value: Any, decimal_separator: str = ".") -> str:
    """Format a cell as text. Floats are rounded to a spreadsheet's 15 digits."""
    if isinstance(value, float):
        is_percentage = isinstance(value, Percentage)
        number = Decimal(f"{value * 100 if is_percentage else value:.15g}")
        return f"{number:f}".replace(".", decimal_separator) + (
            "%" if is_percentage else ""
        )
    if isinstance(value, timedelta) and value.days < 0:
        return f"-{format_cell(-value)}"
    if isinstance(value, timedelta) and value.days > 0:  # as 26:00:00, with no days
        hours, _, rest = str(value % timedelta(days=1)).partition(":")
        return f"{24 * value.days + int(hours)}:{rest}"
    return "" if value is None else str(value)


def read_sheet(path: Location, name: str | None) -> Sheet:
    """Read the sheet `name`, or if it is None the only visible sheet with a table."""
    try:
        with open(path, "rb") as file, warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about features that saving would drop
            reject_stream_format(file, path)
            archive = zipfile.ZipFile(file)
            reject_archive_format(archive, path)
            unpacked_bytes = sum(part.file_size for part in archive.infolist())
            max_bytes = min(
                MAX_UNPACKED_BYTES,
                max(1 << 22, MAX_COMPRESSION_RATIO * file.seek(0, 2)),
            )
            if unpacked_bytes > max_bytes:
                raise DataError(
                    f"{path}: the workbook unpacks to over {max_bytes:,} bytes, the limit "
                    "for a file of its size; save the sheet as CSV"
                )
            book = _WorkbookReader(file, read_only=True, keep_links=False).load()
            # openpyxl reports this flag as set wherever the file leaves it out.
            is_stale = (
                "xl/workbook.xml" in archive.namelist()
                and _UNCALCULATED_PATTERN.search(archive.read("xl/workbook.xml"))
            )
            with closing(book):
                return _read_cells(
                    _choose_sheet(book, name, path), bool(is_stale), path
                )
    except DataError:
        raise
    except Exception as error:  # openpyxl has no error of its own for a damaged file
        raise DataError(f"{path}: cannot read the workbook: {error}") from None


class _WorkbookReader(ExcelReader):  # type: ignore[misc]
    def load(self) -> Any:
        self.read()
        for index, style in enumerate(self.wb._cell_styles):
            if style.numFmtId in _LOCALE_DATE_FORMAT_IDS:
                self.wb._date_formats = {*self.wb._date_formats, index}
            if style.numFmtId == _THAI_DURATION_FORMAT_ID:
                self.wb._timedelta_formats = {*self.wb._timedelta_formats, index}
        return self.wb

    def read_strings(self) -> None:
        """Keep shared strings escaped, like inline ones. openpyxl deletes `x005F_`."""
        if (part := self.package.find(SHARED_STRINGS)) is None:
            return
        with self.archive.open(part.PartName[1:]) as source:
            for _, element in iterparse(source):
                if element.tag == f"{{{SHEET_MAIN_NS}}}si":
                    self.shared_strings.append(Text.from_tree(element).content)
                    element.clear()


class _SheetParser(WorkSheetParser):  # type: ignore[misc]
    """Yields a formula's saved value, or an `ErrorCell` if it has none.

    A workbook `is_stale` if it requests calculation on load. XlsxWriter writes such
    workbooks, with 0 as each formula's value.
    """

    def __init__(self, sheet: Any, is_stale: bool = False) -> None:
        book = sheet.parent
        self._placeholder_values = (None, "0") if is_stale else (None,)
        formats = book.epoch, book._date_formats, book._timedelta_formats
        super().__init__(sheet._get_source(), sheet._shared_strings, True, *formats)

    def parse_cell(self, element: Any) -> dict[str, Any]:
        cell: dict[str, Any] = super().parse_cell(element)
        formula = element.find(FORMULA_TAG)
        if (
            formula is not None
            and _get_saved_value(element) in self._placeholder_values
        ):
            cell["value"] = ErrorCell(f"={formula.text or 'FORMULA()'}")
        elif cell["data_type"] == "e":
            cell["value"] = ErrorCell(cell["value"])
        return cell


def _get_saved_value(element: Any) -> str | None:
    """Return a formula's saved value, or None. Only a string result may be empty."""
    text: str | None = element.findtext(VALUE_TAG)
    return text if element.get("t") in ("str", "inlineStr") else text or None


def _choose_sheet(book: Any, name: str | None, path: Location) -> Any:
    if name is not None:
        titles = [sheet.title for sheet in book.worksheets]
        (index,) = match_names([name], titles)
        if index is None:
            raise DataError(
                f"{path}: no sheet {name!r}; there are {format_value_list(titles)}"
            )
        return book.worksheets[index]
    visible = (sheet for sheet in book.worksheets if sheet.sheet_state == "visible")
    content_by_sheet = {sheet: _classify_sheet(sheet) for sheet in visible}
    best_content = max(content_by_sheet.values(), default=_SheetContent.EMPTY)
    candidates = [
        sheet
        for sheet, content in content_by_sheet.items()
        if content == best_content and content != _SheetContent.EMPTY
    ]
    if len(candidates) > 1:
        titles = [sheet.title for sheet in candidates]
        raise DataError(
            f"{path}: name one of {format_value_list(titles)} with --sheet",
            suggested_options={"sheet": ()},
        )
    return (candidates or book.worksheets)[0]


def _classify_sheet(sheet: Any) -> _SheetContent:
    content = _SheetContent.EMPTY
    wide_row_count = 0
    for _, cells in _SheetParser(sheet).parse():
        filled_count = sum(cell["value"] is not None for cell in cells)
        if filled_count:
            content = _SheetContent.NOTES
        if filled_count > 1:
            wide_row_count += 1
        if wide_row_count == 2:
            return _SheetContent.TABLE
    return content


def _find_totals_rows(sheet: Any) -> Iterator[tuple[int, range]]:
    """Yield the row number and column indices of each Excel table's totals row."""
    archive, path = sheet.parent._archive, get_rels_path(sheet._worksheet_path)
    if path not in archive.namelist():
        return
    for relationship in get_dependents(archive, path).find(f"{REL_NS}/table"):
        table = fromstring(archive.read(relationship.target))
        if int(table.get("totalsRowCount", 0)):
            left, _, right, bottom = range_boundaries(table.get("ref"))
            yield bottom, range(left - 1, right)


def _read_cells(sheet: Any, is_stale: bool, path: Location) -> Sheet:
    def check_size(cell_count: int) -> None:
        if cell_count > MAX_CELLS:
            raise DataError(
                f"{path}: {sheet.title!r} spans over {MAX_CELLS:,} cells; save it as CSV"
            )

    parser = _SheetParser(sheet, is_stale)
    width = 0
    rows: dict[int, list[Any]] = {}
    format_by_style: dict[int, str] = {}
    for line, cells in parser.parse():
        for cell in cells:
            value, style = cell["value"], cell["style_id"]
            if value is None or value == "":
                continue
            if style not in format_by_style:
                number_format = ReadOnlyCell(sheet, **cell).number_format or ""
                format_by_style[style] = _FORMAT_LITERAL_PATTERN.sub("", number_format)
            width = max(width, cell["column"])
            row = rows.setdefault(line, [])
            row += [None] * (cell["column"] - len(row))
            row[cell["column"] - 1] = _apply_number_format(
                value, format_by_style[style]
            )
        check_size(line * width if line in rows else 0)
    for line, columns in _find_totals_rows(sheet):
        row = [
            None if index in columns else value
            for index, value in enumerate(rows.pop(line, []))
        ]
        if row.count(None) < len(row):
            rows[line] = row
    # A title is often merged across the table, and is still one cell.
    lines = sorted(rows)
    first_table_line = next(
        (line for line in lines if len(rows[line]) - rows[line].count(None) > 1), 0
    )
    for row in rows.values():
        row += [None] * (width - len(row))
    merged_cell_count = 0
    merged_lines = set()
    for merged in parser.merged_cells.mergeCell if parser.merged_cells else ():
        left, first, right, last = merged.bounds
        if first in rows and last >= first_table_line and left <= width:
            values = [rows[first][left - 1]] * (min(right, width) - left + 1)
            merged_cell_count += (last - first + 1) * len(values)
            check_size(merged_cell_count)
            for line in filter(rows.__contains__, range(first, last + 1)):
                rows[line][left - 1 : right] = values
            if right > left:
                merged_lines.add(first)
    return Sheet(sheet.title, {line: rows[line] for line in lines}, merged_lines)


def _apply_number_format(value: Any, number_format: str) -> Any:
    """Convert `value` to the type that its `number_format` implies."""
    if type(value) is str:
        if "_x" in value:  # each _xHHHH_ is a UTF-16 code unit
            encoded = unescape(value).encode("utf-16", "surrogatepass")
            value = encoded.decode("utf-16", "replace").replace("\r\n", "\n")
        return _TextCell(value) if number_format == "@" else value
    if isinstance(value, datetime) and value.time() == time():
        return value.date()
    if type(value) in (int, float) and "%" in number_format:
        return Percentage(value)
    if type(value) is int and value >= 0 and not number_format.strip("0"):
        code = str(value).zfill(len(number_format))  # a postcode, as in 00000
        return value if code == str(value) else code
    return value
