"""Rows as surveys, reports and other libraries export them."""

import zipfile
from datetime import date, datetime, time, timedelta
from decimal import Decimal

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

from tests.runtime.io.tabular.rows import describe_columns, to_column_lists
from treewright.runtime.errors import DataError
from treewright.runtime.io.tabular.grid import read_grid
from treewright.runtime.io.tabular.training import read_training


@pytest.fixture
def read_text(tmp_path):
    def read(text, **options):
        (tmp_path / "t.csv").write_text(text)
        return read_training(tmp_path / "t.csv", **options)

    return read


def format_column(values):
    return "x,y\n" + "".join(f'"{v}",{"ab"[i % 2]}\n' for i, v in enumerate(values))


def test_every_unknown_marker_applies(read_text):
    unknown = ["-1", "NA", "9999"]
    table = read_text(format_column([4, "-1.0", "NA", 9999]), unknown=unknown)
    assert to_column_lists(table)["x"] == [4, None, None, None]
    frame = pl.DataFrame({"x": [4, -1, 9999], "z": ["NA", "u", "v"], "y": [*"aba"]})
    result = to_column_lists(read_training(frame, unknown=unknown))
    assert (result["x"], result["z"]) == ([4, None, None], [None, "u", "v"])


@pytest.mark.parametrize(
    "text",
    ["Apr-2008", "April 2008", "2008-04", "4/2008", "2008M04", "2008Q2", "Q2 2008"],
)
def test_period_is_its_first_day(read_text, text):
    table = read_text(format_column([text, "Dec-99", "Jan-05"]))
    assert to_column_lists(table)["x"] == [
        date(2008, 4, 1),
        date(1999, 12, 1),
        date(2005, 1, 1),
    ]


def test_short_year_may_be_a_day(read_text):
    text = format_column(["Mar-11", "12-Apr"])
    with pytest.raises(DataError, match=r"line 2 .*'Mar-11'.*--first-year"):
        read_text(text)
    table = read_text(text, first_year=2000)
    assert to_column_lists(table)["x"] == [date(2011, 3, 1), date(2012, 4, 1)]


def test_pandas_periods_are_dates():
    frame = pd.DataFrame({"x": pd.period_range("2020-12", periods=2, freq="M"), "y": 1})
    assert to_column_lists(read_training(frame))["x"] == [
        datetime(2020, 12, 1),
        datetime(2021, 1, 1),
    ]


@pytest.mark.parametrize(
    "values",
    [
        ["2010-11", "2011-12", "2012-13"],
        ["Jan", "May"],
        [f"{row}{seat}" for row in range(1, 7) for seat in "ABC"] * 3,
    ],
)
def test_seasons_and_codes_stay_categories(read_text, values):
    assert describe_columns(read_text(format_column(values)))[0] == (
        "x",
        "string",
        "discrete",
    )


@pytest.mark.parametrize(
    ("values", "suffix"),
    [
        ([f"£{n}{'km'[n % 2]}" for n in range(1, 15)] + ["undisclosed"], "m"),
        ([f"{n}.5 {['MB', 'GB'][n % 2]}" for n in range(14)], "MB"),
        ([*range(900, 910), *(f"1.{n}K" for n in range(6))], "K"),
        ([f"{n} billion €" for n in range(14)], "billion"),
    ],
)
def test_suffix_is_named(read_text, values, suffix):
    with pytest.raises(DataError, match=f"column 'x'.* suffix '{suffix}'.*--discrete"):
        read_text(format_column(values))


@pytest.mark.parametrize(
    "subheader", [",Response,Response", "Row number,Your team?,Would you return?"]
)
def test_second_header_row_is_rejected(read_text, subheader):
    rows = "".join(f"{n},{'uv'[n % 2]},{'aab'[n % 3]}\n" for n in range(30))
    text = f"n,team,y\n{subheader}\n{rows}"
    with pytest.raises(DataError, match=r"line 2: .* second header row"):
        read_text(text, ignore=["n"])
    assert read_text(text, ignore=["n"], header=True).row_count == 31


@pytest.mark.parametrize(
    ("array", "expected"),
    [
        (pa.array([Decimal("2.75"), None], pa.decimal256(60, 2)), 2.75),
        (pa.array([date(2023, 5, 6), None], pa.date64()), date(2023, 5, 6)),
        (pa.array([60, None], pa.timestamp("s", "+05:45")), datetime(1970, 1, 1, 0, 1)),
    ],
)
def test_arrow_types(array, expected, tmp_path):
    table = pa.table({"x": array, "y": ["a", "b"]})
    pq.write_table(table, tmp_path / "t.parquet")
    frame = table.to_pandas(types_mapper=pd.ArrowDtype)
    for data in (table, frame, tmp_path / "t.parquet", {"x": array, "y": ["a", "b"]}):
        assert to_column_lists(read_training(data))["x"] == [expected, None]


def test_polars_uint128(tmp_path):
    frame = pl.DataFrame(
        {"x": pl.Series([2**100, None], dtype=pl.UInt128), "y": [1, 2]}
    )
    frame.write_parquet(tmp_path / "t.parquet")
    for data in (frame, tmp_path / "t.parquet"):
        assert to_column_lists(read_training(data))["x"] == [2**100, None]


@pytest.mark.parametrize("dtype", ["category", pd.SparseDtype("float32")])
def test_wrapped_float32_is_the_value_that_it_prints_as(dtype):
    column = pd.Series([0.3, 0.7], dtype="float32").astype(dtype)
    table = read_training(pd.DataFrame({"x": column, "y": [1, 2]}), discrete=["x"])
    assert to_column_lists(table)["x"] == [0.3, 0.7]


def write_workbook(path, rows, options=None):
    """Each cell is a value, or a value and a built-in number format's id."""
    with xlsxwriter.Workbook(path, options) as book:
        sheet = book.add_worksheet()
        for line, row in enumerate(rows):
            for column, cell in enumerate(row):
                value, format_id = cell if isinstance(cell, tuple) else (cell, 0)
                style = book.add_format({"num_format": format_id})
                sheet.write(line, column, value, style)
    return path


def rewrite_archive(path, old, new):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content.replace(old, new))


@pytest.mark.parametrize(
    ("format_id", "serial", "expected"),
    [
        *((format_id, 45000, date(2023, 3, 15)) for format_id in (27, 31, 57, 81)),
        (32, 0.75, time(18)),
        (79, 1.5, timedelta(hours=36)),
    ],
)
def test_locale_date_formats(tmp_path, format_id, serial, expected):
    path = write_workbook(tmp_path / "t.xlsx", [["x", "y"], [(serial, 14), "a"]])
    rewrite_archive(path, b'numFmtId="14"', b'numFmtId="%d"' % format_id)
    text = "36:00:00" if isinstance(expected, timedelta) else str(expected)
    assert read_grid(path).rows[1].cells == (text, "a")


@pytest.mark.parametrize("inline", [False, True])
def test_string_escapes_are_decoded_once(tmp_path, inline):
    texts = ["a_x000D_b", "ax005F_b", "a\r\nb", "a\x01b"]
    path = write_workbook(tmp_path / "t.xlsx", [texts], {"constant_memory": inline})
    assert read_grid(path).rows[0].cells == (*texts[:2], "a\nb", texts[3])


def test_totals_row_is_not_data(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        columns = [{"header": "x", "total_function": "sum"}, {"header": "y"}]
        options = {"data": [[1, "a"], [2, "b"]], "columns": columns, "total_row": True}
        book.add_worksheet().add_table("B2:C5", options)
    assert to_column_lists(read_training(tmp_path / "t.xlsx")) == {
        "x": [1, 2],
        "y": ["a", "b"],
    }


@pytest.mark.parametrize("suffix", [".xls", ".xlsx"])
@pytest.mark.parametrize(
    ("content", "format_name"),
    [
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", r"\(.xls\)"),
        (b"<html><table><tr><td>1</td></tr></table></html>", "HTML"),
        (b'<Workbook xmlns="urn:schemas-microsoft-com:office:spreadsheet">', "2003"),
        ({"xl/workbook.bin": ""}, "xlsb"),
        ({"mimetype": "application/vnd.oasis.opendocument.spreadsheet"}, "ods"),
        (
            {"xl/workbook.xml": "http://purl.oclc.org/ooxml/spreadsheetml/main"},
            "Strict",
        ),
    ],
)
def test_unsupported_format_is_named(tmp_path, content, format_name, suffix):
    path = tmp_path / f"t{suffix}"
    if isinstance(content, bytes):
        path.write_bytes(content)
    else:
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr(*next(iter(content.items())))
    for read in (read_grid, read_training):
        with pytest.raises(DataError, match=f"format is .*{format_name}"):
            read(path)
