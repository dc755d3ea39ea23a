import bz2
import gzip
import lzma
import os
import random
import zipfile
from datetime import date, datetime

import polars as pl
import pytest

from tests.runtime.io.tabular.rows import describe_columns, to_column_lists
from treewright.runtime.errors import DataError
from treewright.runtime.io.tabular import grid, streams, text, text_columns
from treewright.runtime.io.tabular.grid import read_grid
from treewright.runtime.io.tabular.training import read_training

CLEAN = """age,pay,joined,NA,code,y
34,1234.5,2024-01-15,NA,007,yes
?,-999,2023-11-02,Zürich,12,no
29,0.25,2022-03-28,NA,007,yes
61,?,2021-07-04,Oslo,5,no
"""
EXPECTED = {
    "age": [34, None, 29, 61],
    "pay": [1234.5, -999, 0.25, None],
    "joined": [
        date(2024, 1, 15),
        date(2023, 11, 2),
        date(2022, 3, 28),
        date(2021, 7, 4),
    ],
    "NA": ["NA", "Zürich", "NA", "Oslo"],
    "code": ["007", "12", "007", "5"],
    "y": ["yes", "no", "yes", "no"],
}
LINES = CLEAN.splitlines()


def format_with_dates(date_format):
    changed = CLEAN
    for day in EXPECTED["joined"]:
        changed = changed.replace(str(day), day.strftime(date_format))
    return changed


VARIANTS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "grouped": CLEAN.replace(",", ";")
    .replace("1234.5", "1.234,5")
    .replace("0.2", "0,2"),
    "quoted thousands": CLEAN.replace("1234.5", '"1,234.5"'),
    "single quotes": "\n".join("'" + r.replace(",", "','") + "'" for r in LINES),
    "amounts": CLEAN.replace("1234.5", '"$1,234.50"').replace("-999", "(999)"),
    "space after quotes": "\n".join('"' + r.replace(",", '" ,"') + '" ' for r in LINES),
    "byte-order mark": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "spaces": CLEAN.replace(",", " , "),
    "space before quotes": "\n".join('"' + r.replace(",", '", "') + '"' for r in LINES),
    "empty cells": CLEAN.replace("?", ""),
    "empty rows": "\n\n  \n,,,,,\n".join(LINES),
    "title": "Staff, 2024\nExported by hand\n\n" + CLEAN,
    "padded title": "Staff,,,,,\n,,,,,\n" + CLEAN,
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "decomposed accents": CLEAN.replace("ü", "u\u0308"),
    "day first": format_with_dates("%d.%m.%Y"),
    "month first": format_with_dates("%m/%d/%y"),
    "short years": format_with_dates("%d.%m.%y"),
    "month names": format_with_dates("%d %b %Y"),
    "month names first": format_with_dates('"%B %d, %Y"'),
}


@pytest.fixture(params=["one block", "many blocks"])
def read(request, tmp_path, monkeypatch):
    """Reads text as a small file is read, and as a large one is."""
    if request.param == "many blocks":
        monkeypatch.setattr(text, "HEAD_CHARACTERS", 100)
        monkeypatch.setattr(text, "BLOCK_CHARACTERS", 200)

    def read(content, *arguments, name="rows.csv", **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_training(path, *arguments, **options)

    return read


@pytest.mark.parametrize("variant", VARIANTS)
def test_csv_variants_give_the_clean_result(read, variant):
    table = read(VARIANTS[variant])
    assert to_column_lists(table) == EXPECTED
    assert describe_columns(table) == describe_columns(read(CLEAN))


def test_header_in_another_case_and_order_or_absent(read):
    metadata = describe_columns(read(CLEAN))
    flipped = [",".join(line.split(",")[::-1]) for line in LINES]
    assert (
        to_column_lists(read("\n".join([flipped[0].upper(), *flipped[1:]]), metadata))
        == EXPECTED
    )
    assert to_column_lists(read("\n".join(LINES[1:]), metadata)) == EXPECTED
    assert list(to_column_lists(read("\n".join(LINES[1:]))).values()) == list(
        EXPECTED.values()
    )


def test_a_first_row_is_never_taken_for_a_header(read):
    assert read("1.5,2,rare\n" + "3.5,4,usual\n" * 20).row_count == 21
    assert read("a,x\n" + "a,y\nb,x\n" * 10).row_count == 21
    assert read("land,2019,2020,y\n" + "a,1,2,p\nb,3,4,q\n" * 10).row_count == 20


def test_a_pandas_index_is_ignored(read):
    table = read(",x,y\n0,5,a\n1,6,b\n")
    assert to_column_lists(table) == {"x": [5, 6], "y": ["a", "b"]}


@pytest.mark.parametrize("compress", [gzip.compress, bz2.compress, lzma.compress])
def test_compressed(read, compress):
    packed = compress(CLEAN.encode())
    assert to_column_lists(read(packed)) == EXPECTED
    with pytest.raises(DataError, match="cannot read"):
        read(packed[:-20])


def test_zip_and_zstandard(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("rows.csv", CLEAN)
    frame = pl.read_csv(CLEAN.encode(), infer_schema=False)
    frame.write_csv(tmp_path / "a.csv.zst", compression="zstd")
    assert to_column_lists(read_training(tmp_path / "a.zip")) == EXPECTED
    assert to_column_lists(read_training(tmp_path / "a.csv.zst")) == EXPECTED
    for path in tmp_path / "a.zip", tmp_path / "a.csv.zst":
        packed = path.read_bytes()
        path.write_bytes(packed[:4] + bytes(99) + packed[103:])
        with pytest.raises(DataError, match="cannot read"):
            read_training(path)


LONG_CSV = "x,k,y\n" + "".join(f"{n},k{n % 3},a\n" for n in range(200))


@pytest.mark.parametrize(
    "row, message",
    [
        ("about 5,k1,a", r"line 202 \(row 201\), column 'x': 'about 5' is not a"),
        ("n/a,k1,a", "line 202.*--unknown n/a"),
        ("5,k1", "line 202: the row has 2 cell"),
        ("5,k1,a,b", "line 202: the row has 4 cell"),
        ("5,k1,", "line 202.*class is unknown"),
        ("?,?,?", "line 202.*class is unknown"),
        ('5,"k1,a', "line 202: a quoted cell"),
        ('"1,234",k1,a', "line 202.*ambiguous.*--decimal"),
    ],
)
def test_a_bad_row_is_named(read, row, message):
    with pytest.raises(DataError, match=f"rows.csv, {message}"):
        read(f"{LONG_CSV}{row}\n7,k1,b\n")


def test_ambiguity_names_the_option(read):
    days = "d,y\n01/02/2024,a\n03/04/2024,b\n"
    with pytest.raises(DataError, match=r"line 2.*--dates day-first"):
        read(days)
    assert to_column_lists(read(days, dates="month-first"))["d"][0] == date(2024, 1, 2)
    with pytest.raises(DataError, match=r"line 3.*not UTF-8.*--encoding"):
        read(CLEAN.encode("cp1252"))
    assert to_column_lists(read(CLEAN.encode("cp1252"), encoding="cp1252")) == EXPECTED
    assert to_column_lists(read(CLEAN.encode("utf-16"), encoding="utf-16")) == EXPECTED
    assert to_column_lists(read(f"{LONG_CSV}NA,k1,b\n", unknown="NA"))["x"][-2:] == [
        199,
        None,
    ]


def test_an_unknown_date_says_nothing_of_the_order_of_days_and_months(read):
    days = "d,y\n99/99/9999,a\n01/02/2024,b\n"
    with pytest.raises(DataError, match=r"line 3.*--dates day-first"):
        read(days, unknown="99/99/9999")
    actual = to_column_lists(read(f"{days}12/25/2024,a\n", unknown="99/99/9999"))["d"]
    assert actual == [None, date(2024, 1, 2), date(2024, 12, 25)]


def test_numbers_keep_their_value_whatever_comes_later(read):
    assert to_column_lists(read(f"{LONG_CSV}0.5,k1,b\n?,k1,b\n"))["x"][-3:] == [
        199,
        0.5,
        None,
    ]
    assert to_column_lists(read(f"{LONG_CSV}{2**53 + 1},k1,b\n"))["x"][-1] == 2**53 + 1
    assert to_column_lists(read(f"{LONG_CSV}{2**63 + 1},k1,b\n"))["x"][-1] == 2**63 + 1


def test_categories_that_are_partly_numbers_stay_discrete(read):
    doors = "doors,y\n" + "2,a\n3,a\n4,b\n5more,b\n" * 9
    assert describe_columns(read(doors))[0] == ("doors", "string", "discrete")


def test_times(read):
    table = read("t,y\n2024-01-31T23:30+01:00,a\n31/01/2024 1:05 PM,b\n2024-02-01,b\n")
    assert to_column_lists(table)["t"] == [
        datetime(2024, 1, 31, 22, 30),
        datetime(2024, 1, 31, 13, 5),
        datetime(2024, 2, 1),
    ]


def test_any_text_survives_quoting(read):
    rng = random.Random(0)
    values = [
        "a" + "".join(rng.choices('ab,;"\n\t é', k=rng.randrange(6))) + "z"
        for _ in range(300)
    ]
    written = pl.DataFrame({"n": range(300), "k": values, "y": "c"}).write_csv()
    assert to_column_lists(read(written, discrete="k"))["k"] == values


def test_a_long_cell(read):
    long = "a\nb" * 100_000
    assert to_column_lists(read(f'k,y\n"{long}",p\nc,q\n', discrete="k"))["k"] == [
        long,
        "c",
    ]


def test_random_input_raises_only_data_errors(read):
    rng = random.Random(0)
    for _ in range(150):
        content = bytearray(CLEAN.encode())
        for _ in range(rng.randrange(1, 6)):
            index = rng.randrange(len(content) + 1)
            content[index : index + rng.choice([0, 1, 40])] = rng.choices(
                b',;"\n\0\xff 9e-?', k=2
            )
        try:
            assert read(bytes(content)).row_count > 0
        except DataError as error:
            assert "rows.csv" in str(error)


def test_c45_files(read, tmp_path):
    (tmp_path / "golf.names").write_text(
        "| a comment: here\nplay, stay.\n\nsky: sun, rain\\, heavy,\n  snow.\n"
        "id: ignore.\nheat: continuous. | degrees\n"
    )
    rows = "| test\nsun, 1, 20.5, play.\nrain\\, heavy, 2, ?, stay. | wet\n"
    assert to_column_lists(read(rows, name="golf.data", target="golf")) == {
        "sky": ["sun", "rain, heavy"],
        "heat": [20.5, None],
        "golf": ["play", "stay"],
    }
    with pytest.raises(DataError, match=r"line 4.*'hail' is not among"):
        read(f"{rows}hail, 3, 1, stay\n", name="golf.data")


def test_the_original_adult_files(corpus):
    directory = corpus / "training"
    first, second = (
        to_column_lists(
            read_training(directory / "uci-originals" / name, target="income")
        )
        for name in ("adult.data.gz", "adult.test.gz")
    )
    combined = to_column_lists(
        read_training(directory / "adult.csv.gz", directory / "adult.names")
    )
    assert {name: first[name] + second[name] for name in first} == combined


def test_a_grid_keeps_text_and_lines(tmp_path):
    (tmp_path / "t.csv").write_text('Rules;\n\na; b;\n?;"x\ny"\n-\n')
    grid = read_grid(tmp_path / "t.csv")
    assert grid.rows == [(3, ("a", "b")), (4, ("?", "x\ny")), (6, ("-", ""))]


@pytest.mark.parametrize(
    "content, rows",
    [
        ("0,1,a\n" + "1,0,a\n0,1,b\n", 3),
        ("?,?,a\n" + "1,0,a\n0,1,b\n", 3),
        ("3,4,rare\n" + "1,0,a\n0,1,b\n", 3),
        ("0,1,2,3,4\n" + "1,0,1,0,1\n", 1),
        ("land,2019,y\n" + "a,1,p\nb,3,q\n", 2),
        ("food,drink,eat\n" + "rice,tea,eat\nfish,ale,skip\n" * 2, 4),
        ("Ann,Lee,yes\n" + "Bo,Ek,no\nCy,Ng,yes\n", None),
        ("size,buy\n" + "1,buy\n2,sell\n", 2),
        ("0,1,2\n" + "1.0,0.5,1\n", None),
        ("0,1,label\n" + "1,0,a\n", None),
        ("food,eat\n" + "rice,eat\nfish,skip\n", None),
        ("oops,5,a\n" + "1,0,a\n0,1,b\n", None),
    ],
)
def test_the_first_row_is_a_header_data_or_ambiguous(read, content, rows):
    if rows is None:
        with pytest.raises(DataError, match=r"line 1: .*--header or --no-header"):
            read(content)
    else:
        assert read(content).row_count == rows


@pytest.mark.parametrize("above", ["no,no,no", "1,2,", "7,,", "1,1,1,", "1,2", ",a,"])
def test_a_row_above_the_header_is_ambiguous(read, above):
    content = f"Staff,,\n{above}\nx,k,y\n1,a,no\n2,b,no\n"
    with pytest.raises(DataError, match=r"line 2: .*--header"):
        read(content, [(name, "string", "discrete") for name in "xky"], target="y")
    assert read(content, target="y", discrete="k", header=True).row_count == 2


def test_a_first_row_is_never_taken_for_a_title(read):
    for first in "?", "5", "r":
        with pytest.raises(DataError, match="line 1: the row has 1 cell"):
            read(f"{first}\nr,2,p\ns,3,q\n")
    assert read("Staff\nr,2,p\ns,3,q\n").row_count == 2
    with pytest.raises(DataError, match="line 1: this may be a row"):
        read("red\ncolour\nblue\n", target="colour")


def test_a_repeated_header_is_rejected(read):
    with pytest.raises(DataError, match=r"line 4.*header is repeated"):
        read("x,y\n1,a\n2,b\n" * 2)
    with pytest.raises(DataError, match=r"line 4.*header is repeated"):
        read("k,y\nr,a\ns,b\n" * 2, target="y")
    with pytest.raises(DataError, match="--header or --no-header"):
        read("k,y\nr,a\ns,b\n" * 2)


def test_a_point_among_semicolons_may_group_thousands(read):
    content = "x;y\n999;a\n1.500;b\n"
    with pytest.raises(DataError, match=r"line 3.*1\.500 with --decimal.*1500 with"):
        read(content)
    assert to_column_lists(read(content, decimal=","))["x"] == [999, 1500]
    assert to_column_lists(read(content + "0.125;b\n"))["x"] == [999, 1.5, 0.125]
    assert to_column_lists(read(content.replace(";", ",")))["x"] == [999, 1.5]


def test_text_over_the_length_limit_is_rejected(read, tmp_path, monkeypatch):
    monkeypatch.setattr(streams, "MAX_TEXT_LENGTH", 100)
    monkeypatch.setattr(text, "HEAD_CHARACTERS", 200)
    with pytest.raises(DataError, match="a line is over 100"):
        read(gzip.compress(b"x" * 1000))
    with pytest.raises(DataError, match="the file is over 100"):
        read_grid(tmp_path / "rows.csv")
    monkeypatch.setattr(grid, "MAX_COLUMNS", 5)
    with pytest.raises(DataError, match="line 1: over 5 columns"):
        read(CLEAN)


def test_other_columns_do_not_select_the_decimal_separator(read):
    content = "host\tmass\ty\n10.100.200.250\t2.125\ta\n110.100.200.250\t3.500\tb\n"
    table = read(content, discrete="host")
    assert to_column_lists(table)["mass"] == [2.125, 3.5]
    assert describe_columns(read("host,y\n110.100.200.250,a\n"))[0][1] == "string"
    beside_commas = "rate\tmass\ty\n0,5\t2.125\ta\n"
    with pytest.raises(DataError, match=r"column 'mass'.*ambiguous"):
        read(beside_commas)
    assert to_column_lists(read(beside_commas, ignore="rate"))["mass"] == [2.125]
    with pytest.raises(DataError, match=r"column 'b'.*ambiguous"):
        read('a,b,y\n0.5,"1,250",p\n')


def test_a_late_cell_counts_as_much_as_an_early_one(read):
    codes = "zip,y\n" + "".join(f"{10_000 + n % 3},a\n" for n in range(300))
    assert to_column_lists(read(codes + "01234,b\n"))["zip"][-2:] == ["10002", "01234"]
    thousands = "x,y\n" + "1.250,a\n" * 100
    assert to_column_lists(read(thousands + '"2,5",b\n'))["x"][-2:] == [1250, 2.5]
    versions = "v,y\n" + "1.10,a\n1.1,a\n" * 30 + "new,b\nold,b\n" * 40
    assert to_column_lists(read(versions))["v"][:2] == ["1.10", "1.1"]


def test_the_numeric_fast_path_matches_text_parsing(read, monkeypatch):
    def read_or_get_error(content, options):
        try:
            table = read(content, **options)
        except DataError as error:
            return str(error)
        return describe_columns(table), to_column_lists(table)

    valid_cells = ["7", "-12", "2.50", "2,5", "1.250", "1,250", "?", ""]
    irregular_cells = [
        "007",
        "1e3",
        "nan",
        " 4 ",
        "+3",
        "NA",
        "5%",
        "9" * 19,
        "9" * 25,
        "-12.0",
        "x",
    ]
    rng = random.Random(1)
    for _ in range(80):
        separator = rng.choice(",;\t")
        columns = [rng.choices(rng.sample(valid_cells, 2), k=60) for _ in range(2)]
        for _ in range(rng.randrange(3)):
            rng.choice(columns)[rng.randrange(60)] = rng.choice(
                valid_cells + irregular_cells
            )
        rows = [("a", "b", "y"), *zip(*columns, "pq" * 30, strict=True)]
        quoted = ([f'"{c}"' if separator in c else c for c in row] for row in rows)
        content = "\n".join(map(separator.join, quoted))
        options = rng.choice(
            [{}, {}, {"decimal": ","}, {"decimal": "."}, {"unknown": "-12"}]
        )
        with monkeypatch.context() as patch:
            patch.setattr(
                text_columns, "_is_numeric_attribute", lambda attribute: False
            )
            patch.setattr(
                text_columns.TextColumn, "_try_cast_to_numbers", lambda _, c, s: c
            )
            as_text = read_or_get_error(content, options)
        assert read_or_get_error(content, options) == as_text, (content, options)


def test_text_among_many_numbers_is_reported_early(read, monkeypatch):
    monkeypatch.setattr(text_columns, "_EARLY_CHECK_THRESHOLD", 5)
    with pytest.raises(DataError, match=r"line 22.*--unknown NA"):
        read(LONG_CSV.replace("\n20,", "\nNA,") + "9,k1,a\n" * 50)


@pytest.mark.parametrize(
    "column, message",
    [
        (["red", "#REF!", "blue"], "line 3.*spreadsheet's error"),
        (["=A1*2", "=A2*2"], "line 2.*formula"),
        (["5", "7-", "8-"], "line 3.*not a number"),
        (['"1,23,456"', '"2,34,567"'], "line 2.*not a number"),
        ([f"{n} kg" for n in range(12)], "line 2.*not a number"),
        (["2024-01-15", "45003"] * 2, "line 3.*not a valid datetime"),
        (["24-01-15"], "line 2.*year first or last"),
        (["5%", "10"], "line 3.*same unit"),
        (["$5", "€6"], "line 3.*same unit"),
        (["59:30", "1:02:15"], "line 3.*same unit"),
        (["5/30/24", "5/30/45"], "line 3.*1945 with --first-year 1900, or 2045"),
    ],
)
def test_malformed_values_are_not_categories(read, column, message):
    content = "x,y\n" + "".join(f"{cell},a\n" for cell in column)
    with pytest.raises(DataError, match=message):
        read(content, header=True)
    assert describe_columns(read(content, header=True, discrete="x"))[0][1] == "string"


def test_times_of_day_and_percentages_are_numbers(read):
    table = read("at,share,y\n9:30,5%,a\n1:05 PM,12.5%,b\n")
    assert to_column_lists(table)["at"] == [34_200, 47_100]
    assert to_column_lists(table)["share"] == [0.05, 0.125]
    table = read("at,open,y\n00:30:00+01:00,9:00-17:00,a\n00:00:05Z,8:00-12:00,b\n")
    assert to_column_lists(table)["at"] == [84_600, 5]
    assert describe_columns(table)[1][1] == "string"


def test_nonstandard_quoting(read):
    content = "k,y\n'Oak, East','it\\'s'\n5\" disk,'tis\nO'Neil,'a b'\n"
    assert to_column_lists(read(content)) == {
        "k": ["Oak, East", '5" disk', "O'Neil"],
        "y": ["it's", "'tis", "a b"],
    }
    assert to_column_lists(read("k,y\n'a',b\n", quote='"'))["k"] == ["'a'"]
    spaced = 'x   y\n 1  "a b" \n22  c\n'
    assert to_column_lists(read(spaced, separator="space")) == {
        "x": [1, 22],
        "y": ["a b", "c"],
    }


@pytest.mark.parametrize("marker", ["NA", "<NA>", "null", "?", ""])
def test_rows_with_no_class(read, marker, caplog):
    content = f"x,y\n1,10\n2,{marker}\n3,20\nn/a,{marker}\n"
    with pytest.raises(DataError, match=r"line 3.*--skip-unlabelled"):
        read(content)
    assert to_column_lists(read(content, skip_unlabelled=True)) == {
        "x": [1, 3],
        "y": [10, 20],
    }
    assert "skipped 2 row(s) with no class" in caplog.text


def test_skipped_rows_leave_the_numbers_of_the_others(read):
    table = read("x,z,y\n1,?,a\n2,0.5,?\n?,1.5,b\n", skip_unlabelled=True)
    assert to_column_lists(table) == {"x": [1, None], "z": [None, 1.5], "y": ["a", "b"]}


def test_na_may_be_a_class(read):
    with pytest.raises(DataError, match="may be a class"):
        read("x,y\n1,NA\n2,EU\n", unknown="-999")
    assert to_column_lists(read("x,y\n1,NA\n2,EU\n", unknown="?"))["y"] == ["NA", "EU"]
    assert to_column_lists(read("x,y\n1,none\n2,-\n"))["y"] == ["none", "-"]


def test_a_pipe_is_read(tmp_path):
    reader, writer = os.pipe()
    os.write(writer, gzip.compress(CLEAN.encode()))
    os.close(writer)
    assert to_column_lists(read_training(f"/dev/fd/{reader}")) == EXPECTED
    os.close(reader)
