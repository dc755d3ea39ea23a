"""Detection of a file's title, header and first data row, from a sample of rows."""

import math
import re
from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

from treewright.runtime.errors import DataError
from treewright.runtime.io.tabular.cell_format import is_amount
from treewright.runtime.io.tabular.cell_parsing import (
    MISSING_MARKERS,
    POSSIBLE_MISSING_MARKERS,
)
from treewright.runtime.io.tabular.dates import detect_date_type, parse_seconds
from treewright.runtime.io.tabular.grid import Row, is_title
from treewright.runtime.io.tabular.names import format_value_list, normalize_name
from treewright.runtime.io.tabular.options import ReadOptions, get_unknown_texts

SAMPLE_ROWS = 200
_MAX_TITLE_ROWS = 30
# What SurveyMonkey and Qualtrics write in their extra header rows.
_SURVEY_LABEL_PATTERN = re.compile(r'(?:Open-Ended )?Response|\{"ImportId":.*')
_MAX_SUBHEADER_PROBABILITY = 0.002


class Layout(NamedTuple):
    names: Sequence[str] | None
    width: int
    first_data_line: int  # the first line that may hold a row


def find_layout(
    rows: list[Row],
    expected_names: Sequence[str],
    read_options: ReadOptions,
    source_name: str,
    is_scoring: bool,
    merged_lines: Collection[int] = (),
) -> Layout:
    """Find the header and the data in `rows`, or raise DataError if that is ambiguous.

    `expected_names` are the column names that the caller knows, if any. `merged_lines`
    are the lines of a sheet on which a merged cell spans several columns.
    """
    has_header = read_options.get("header")
    field_count = Counter(len(row.cells) for row in reversed(rows)).most_common(1)[0][0]
    header_index = (
        None if has_header is False else _find_row_with_names(rows, expected_names)
    )
    if header_index is None and has_header is not False:
        header_index = _guess_header_index(rows, field_count)
        missing_markers = {
            *MISSING_MARKERS,
            *POSSIBLE_MISSING_MARKERS,
            *get_unknown_texts(read_options),
        }
        if not has_header:
            has_header = _is_header(
                rows[header_index],
                rows[header_index + 1 :],
                missing_markers,
                len(expected_names) > 1,
            )
        if has_header is None:
            raise DataError(
                f"{source_name}, line {rows[header_index].line}: "
                f"{format_value_list(rows[header_index].cells)} may name the "
                "columns or be a row; say which with --header or --no-header"
            )
        header_index = header_index if has_header else None
    if header_index is None:
        # Without a header, a line is a title only if it cannot be a data row.
        first_data_line = 1
        while len(rows[0].cells) != field_count and is_title(rows[0]):
            if _has_data_in_first_cell(rows[0], rows[1:]):
                break
            first_data_line = rows[0].line + 1
            rows = rows[1:]
        width = max(min(row.width, field_count) for row in rows)
        return Layout(
            None, field_count if width < len(expected_names) else width, first_data_line
        )
    names = rows[header_index].cells
    width = max(min(row.width, len(names)) for row in rows[header_index:])
    layout = Layout(names[:width], width, rows[header_index].line + 1)
    if read_options.get("header"):
        return layout
    for row in rows[:header_index]:
        if row.line not in merged_lines and _may_be_row(
            row, rows[header_index + 1 :], width
        ):
            raise DataError(
                f"{source_name}, line {row.line}: this may be a row, but the header "
                f"seems to be below it, on line {rows[header_index].line}. Move it, or "
                "give --header if it is a title, or --no-header if there is no header"
            )
    data_rows = [row for row in rows[header_index + 1 :] if row.cells != names]
    if data_rows and _is_subheader(data_rows, read_options, is_scoring):
        raise DataError(
            f"{source_name}, line {data_rows[0].line}: "
            f"{format_value_list(data_rows[0].cells)} looks like a second "
            "header row, since no other row has these values. Remove it, or give "
            "--header if it is data and the header is a single row"
        )
    return layout


def _is_subheader(rows: list[Row], read_options: ReadOptions, is_scoring: bool) -> bool:
    """Return whether `rows[0]` holds column labels or units instead of values.

    With `is_scoring`, values that occur only in that row are not evidence of this.
    """
    missing_markers = {*MISSING_MARKERS, *get_unknown_texts(read_options)}
    labels = {
        index: cell
        for index, cell in enumerate(rows[0].cells)
        if cell not in missing_markers and cell.lower() not in POSSIBLE_MISSING_MARKERS
    }
    if len(rows) < 3 or any(map(_is_numeric_cell, labels.values())):
        return False
    columns = [
        Counter(row.cells[index] for row in rows if index < len(row.cells))
        for index in range(len(rows[0].cells))
    ]
    unique_labels = [
        label for index, label in labels.items() if columns[index][label] == 1
    ]
    if any(map(_SURVEY_LABEL_PATTERN.fullmatch, unique_labels)):
        return True
    if is_scoring or len(unique_labels) < max(len(labels), 2):
        return False
    # The probability that a random row is an outlier in each of those columns.
    probability = math.prod(
        sum(count == 1 and not _is_numeric_cell(cell) for cell, count in column.items())
        / len(rows)
        for cell, column in zip(rows[0].cells, columns, strict=True)
        if column[cell] == 1
    )
    return probability < _MAX_SUBHEADER_PROBABILITY


def _may_be_row(row: Row, following_rows: list[Row], width: int) -> bool:
    """Return whether `row`, which is above the header, could be data.

    A title differs from the table in width, or is mostly empty cells.
    """
    if not row.width <= width <= len(row.cells):
        return row.filled_count > 1 and all(
            map(_is_numeric_cell, filter(None, row.cells))
        )
    if width == 1 and not all(_is_value(other.cells[0]) for other in following_rows):
        return not row.cells[0].startswith("# ")  # possibly a value of a text column
    return _has_data_in_first_cell(row, following_rows) or (
        2 * row.filled_count > width and not is_title(row)
    )


def _has_data_in_first_cell(row: Row, following_rows: list[Row]) -> bool:
    """Return whether the first non-empty cell of `row` could be a value of its column."""
    index, cell = next((index, cell) for index, cell in enumerate(row.cells) if cell)
    return _is_value(cell) or any(
        other.cells[index : index + 1] == (cell,) for other in following_rows
    )


def _is_value(cell: str) -> bool:
    return cell in MISSING_MARKERS or _is_numeric_cell(cell)


def _find_row_with_names(rows: list[Row], expected_names: Sequence[str]) -> int | None:
    names = {normalize_name(name) for name in expected_names}
    best_index, best_count = None, 0
    for index, row in enumerate(rows[:_MAX_TITLE_ROWS] if names else ()):
        match_count = len(names.intersection(map(normalize_name, row.cells)))
        if match_count > best_count and 2 * match_count > min(
            len(names), len(row.cells)
        ):
            best_index, best_count = index, match_count
        if best_count == len(names):
            break
    return best_index


def _guess_header_index(rows: list[Row], field_count: int) -> int:
    """Return the first row with the most names, above the first row with numbers."""
    candidates: list[int] = []
    has_numbers = False
    for index, row in enumerate(rows[:_MAX_TITLE_ROWS]):
        if field_count > 1 and is_title(row) and row.cells[0]:
            continue
        if row.width <= field_count <= len(row.cells) and any(
            map(_is_numeric_cell, row.cells)
        ):
            has_numbers = True
            if not candidates:
                candidates.append(index)
            if 2 * row.filled_count > field_count:
                break
        else:
            candidates.append(index)

    def count_names(index: int) -> int:
        # A merged title repeats one text. A header's first cell may be empty, above
        # the row labels.
        row = rows[index]
        count = len(set(row.cells) - {""}) if has_numbers else row.filled_count
        return count if row.cells[0] else count + 1

    return max(candidates or [0], key=count_names)


def _is_numeric_cell(cell: str) -> bool:
    return (
        is_amount(cell)
        or bool(detect_date_type(cell))
        or parse_seconds(cell) is not None
    )


def _is_year(cell: str) -> bool:
    return len(cell) == 4 and cell.isdecimal() and cell[:2] in ("19", "20")


def _is_header(
    candidate: Row,
    following_rows: list[Row],
    missing_markers: set[str],
    has_other_names: bool,
) -> bool | None:
    """Return whether `candidate` is a header, or None if the evidence is ambiguous."""
    numeric_cells: list[str] = []
    # Counts of the candidate's non-numeric cells, by the contents of their columns.
    above_numbers_count = above_categories_count = new_count = repeated_count = 0
    # Files that were joined repeat their header, and rows may repeat too.
    different_rows = [row for row in following_rows if row.cells != candidate.cells]
    is_repeated = len(different_rows) < len(following_rows)
    following_rows = different_rows or following_rows
    for index, cell in enumerate(candidate.cells):
        column = dict.fromkeys(
            row.cells[index] for row in following_rows if index < len(row.cells)
        )
        present_texts = [
            text for text in column if not {text, text.lower()} & missing_markers
        ][:20]
        if _is_year(cell) and present_texts and not any(map(_is_year, present_texts)):
            continue  # a year may be a column name, so it is not evidence of data
        if _is_numeric_cell(cell):
            numeric_cells.append(cell)
        elif cell in column and cell not in MISSING_MARKERS:
            repeated_count += 1
        elif not {cell, cell.lower()} & missing_markers:
            new_count += 1
            if 3 * len(column) <= 2 * len(following_rows):
                above_categories_count += 1
            if 2 * sum(map(_is_numeric_cell, present_texts)) > len(present_texts):
                above_numbers_count += 1
    if not numeric_cells:
        if (
            above_numbers_count
            or above_categories_count > repeated_count
            or (new_count and not repeated_count)
        ):
            return None if is_repeated and not above_numbers_count else True
        return False if repeated_count >= 3 * new_count else None
    if above_numbers_count:
        return (
            True
            if above_numbers_count >= len(numeric_cells) and not repeated_count
            else None
        )
    # pandas numbers an array's columns, but a short run of numbers may well be a row.
    if (
        repeated_count
        or len(numeric_cells) < 2
        or numeric_cells != list(map(str, range(len(numeric_cells))))
    ):
        return False
    if has_other_names:
        return None if len(numeric_cells) > 3 else False
    if len(numeric_cells) > 4:
        return True
    return None if new_count or len(numeric_cells) > 2 else False
