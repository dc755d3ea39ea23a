import zipfile
from datetime import date, time, timedelta

import openpyxl
import pytest
import xlsxwriter

from tests.runtime.io.tabular.rows import describe_columns, to_column_lists
from treewright.runtime.errors import DataError
from treewright.runtime.io.tabular import workbooks
from treewright.runtime.io.tabular.grid import read_grid
from treewright.runtime.io.tabular.scalars import parse_scalar
from treewright.runtime.io.tabular.scoring import RowReader
from treewright.runtime.io.tabular.training import read_training


@pytest.fixture
def book():
    book = openpyxl.Workbook()
    sheet = book.active
    sheet.title = "Sales"
    for row in [
        ["Spring sales"],
        [],
        ["rate", "day", "at", "zip", "y"],
        [0.07, date(2024, 2, 1), time(9, 30), "10", "a"],
        [1.125, date(1945, 3, 2), time(1), "20", None],
        [],
        [None, date(2024, 4, 3), time(2), None, "=b"],
    ]:
        sheet.append([None, *row])
    sheet["B4"].number_format = "0%"
    sheet["B5"].number_format = '0.0"%"'
    sheet["E4"].number_format = sheet["E5"].number_format = "@"
    sheet["F7"].data_type = "s"
    sheet.merge_cells("B1:F1")
    sheet.merge_cells("F4:F5")
    book.create_sheet("Empty")
    return book


@pytest.fixture
def save_workbook(book, tmp_path):
    def save(old=b"", new=b""):
        book.save(tmp_path / "draft.xlsx")
        with (
            zipfile.ZipFile(tmp_path / "draft.xlsx") as temporary_path,
            zipfile.ZipFile(tmp_path / "t.xlsx", "w", zipfile.ZIP_DEFLATED) as archive,
        ):
            for name in temporary_path.namelist():
                archive.writestr(name, temporary_path.read(name).replace(old, new))
        return tmp_path / "t.xlsx"

    return save


def test_cells_keep_their_types(save_workbook):
    table = read_training(save_workbook())
    assert to_column_lists(table) == {
        "rate": [0.07, 1.125, None],
        "day": [date(2024, 2, 1), date(1945, 3, 2), date(2024, 4, 3)],
        "at": [34_200, 3600, 7200],
        "zip": ["10", "20", None],
        "y": ["a", "a", "=b"],
    }
    assert describe_columns(table)[3] == ("zip", "string", "discrete")
    scored = RowReader(table.metadata, [0]).read(save_workbook())
    assert to_column_lists(scored) == {"rate": [0.07, 1.125, None, None]}


def test_a_grid_has_the_cells_as_displayed(save_workbook):
    grid = read_grid(save_workbook())
    assert grid.rows[1] == (4, ("", "7%", "2024-02-01", "09:30:00", "10", "a"))
    assert grid.format_location(5, 1).endswith("t.xlsx, Sales!B5")
    assert (
        grid.infer_cell_format(["1.125", "2,5"]).normalize_number(grid.rows[2].cells[1])
        == "1.125"
    )


@pytest.mark.parametrize("hours", [-26, -1.5, 1.5, 26])
def test_a_duration_cell_keeps_its_value_in_a_grid(book, save_workbook, hours):
    book.active["B4"] = timedelta(hours=hours)
    book.active["B4"].number_format = "[h]:mm:ss"
    text = read_grid(save_workbook()).rows[1].cells[1]
    assert parse_scalar(text, "duration") == timedelta(hours=hours)


def test_merged_title_and_numbers_stored_as_text(book, save_workbook):
    book.active["B2"], book.active["F2"] = "Inputs", "Result"
    book.active.merge_cells("B2:E2")
    book.active["B4"], book.active["B5"] = "1,5", "2"
    assert to_column_lists(read_training(save_workbook()))["rate"] == [1.5, 2, None]


def test_formulas_give_their_saved_values(book, save_workbook):
    book.active["B7"] = "=1+2"
    with pytest.raises(DataError, match=r"Sales!B7.*=1\+2 has no value"):
        read_training(save_workbook())
    path = save_workbook(b"<f>1+2</f><v />", b"<f>1+2</f><v>3</v>")
    assert to_column_lists(read_training(path))["rate"][-1] == 3


@pytest.mark.parametrize("value", ["#DIV/0!", "n/a"])
def test_a_bad_cell_is_named(book, save_workbook, value):
    book.active["B7"] = value
    with pytest.raises(DataError, match=r"Sales!B7, column 'rate'.*--unknown"):
        read_training(save_workbook())
    assert read_training(save_workbook(), unknown=value).row_count == 3
    assert read_training(save_workbook(), ignore="rate").row_count == 3


def test_one_of_several_sheets_is_named(book, save_workbook):
    book["Empty"]["A1"] = "notes"
    assert read_training(save_workbook()).row_count == 3
    for row in ["a", "b"], [1, 2]:
        book["Empty"].append(row)
    with pytest.raises(DataError, match="'Sales', 'Empty' with --sheet"):
        read_training(save_workbook())
    with pytest.raises(DataError, match="no sheet 'x'"):
        read_training(save_workbook(), sheet="x")
    assert read_training(save_workbook(), sheet="sales").row_count == 3


@pytest.mark.parametrize(
    "old, new, message",
    [
        (b"<sheetData>", b"<sheetData>" + b" " * 5_000_000, "unpacks to over"),
        (b"</sheetData>", b"</sheet>", "cannot read"),
        (b"<worksheet", b'<!DOCTYPE a [<!ENTITY b "c">]><worksheet', "cannot read"),
        (
            b"</sheetData>",
            b'<row r="999"><c r="XFD999"><v>1</v></c></row></sheetData>',
            "spans over",
        ),
    ],
    ids=["bomb", "damaged", "entity", "far cell"],
)
def test_limits(save_workbook, old, new, message):
    with pytest.raises(DataError, match=message):
        read_training(save_workbook(old, new), sheet="Sales")


@pytest.mark.parametrize(
    "options", [{}, {"date_1904": True}, {"constant_memory": True}]
)
def test_workbooks_from_xlsxwriter(tmp_path, options):
    formats = [14, "[h]:mm", "00000", "General", "General"]
    rows = [
        [date(2024, 1, 13), timedelta(hours=36), 2134, "a\r\nb", "p"],
        [date(1999, 5, 2), timedelta(hours=1), 90210, "c", "q"],
    ]
    with xlsxwriter.Workbook(tmp_path / "t.xlsx", options) as book:
        sheet, hidden = book.add_worksheet(), book.add_worksheet()
        sheet.write_row(0, 0, ["day", "took", "zip", "note", "y", "twice"])
        sheet.set_row(2, options={"hidden": True})
        for line, row in enumerate(rows, 1):
            hidden.write_row(line, 0, [1, 2])
            for index, (value, number_format) in enumerate(
                zip(row, formats, strict=True)
            ):
                sheet.write(
                    line, index, value, book.add_format({"num_format": number_format})
                )
            sheet.write_formula(line, 5, "=2*3")
        hidden.hide()
    with pytest.raises(DataError, match=r"F2.*=2\*3 has no value"):
        read_training(tmp_path / "t.xlsx", target="y")
    assert to_column_lists(read_training(tmp_path / "t.xlsx", ignore="twice")) == {
        "day": [date(2024, 1, 13), date(1999, 5, 2)],
        "took": [129_600, 3600],
        "zip": ["02134", "90210"],
        "note": ["a\nb", "c"],
        "y": ["p", "q"],
    }


def test_the_limit_on_bytes(save_workbook, monkeypatch):
    monkeypatch.setattr(workbooks, "MAX_UNPACKED_BYTES", 1000)
    with pytest.raises(DataError, match="unpacks to over 1,000 bytes"):
        read_training(save_workbook())
