import gzip
import io
from datetime import date, datetime

import pytest
from scipy.io.arff import loadarff

from tests.runtime.io.tabular.rows import describe_columns, to_column_lists
from treewright.runtime.errors import DataError
from treewright.runtime.io.tabular import arff
from treewright.runtime.io.tabular.training import read_training

HEADER = """% it's a comment
@RELATION 'a shop'

@attribute 'unit price' REAL [0, 99]
@attribute floor {2, 1,007} % digits, and yet categories
@Attribute region {NA,'South, far', "it's"}
@data
"""
EXPECTED = {
    "unit price": [1.25, 0, None],
    "floor": ["1", "2", "007"],
    "region": ["South, far", "NA", "it's"],
}


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        (tmp_path / "t.arff.gz").write_bytes(gzip.compress(content.encode()))
        return read_training(tmp_path / "t.arff.gz", **options)

    return read


@pytest.mark.parametrize(
    "rows",
    [
        "1.250,1,'South, far'\n0,2,NA\n?,007,'it\\'s'",
        '1.250 1 "South, far" % why\n\n% more\n0\t2, NA, {1}\r\n?,007,"it\'s"\n',
        "{0 1.250, 1 1, 2 'South, far'}\n{}\n{0 ?, 1 007,2 \"it's\"}\n",
    ],
)
def test_dense_and_sparse_rows_have_the_declared_types(read, rows):
    table = read(HEADER + rows)
    assert to_column_lists(table) == EXPECTED
    assert describe_columns(table)[1] == ("floor", "string", "discrete")


def test_scipy_reads_the_same(read):
    content = (
        "@relation r\n@attribute x numeric\n@attribute y {a,b}\n@data\n"
        "007,a\n1e2,b\n-2.5,a\n"
    )
    scipy_rows, _ = loadarff(io.StringIO(content))
    actual = to_column_lists(read(content))
    assert actual == {
        "x": scipy_rows["x"].tolist(),
        "y": scipy_rows["y"].astype(str).tolist(),
    }


@pytest.mark.parametrize(
    "pattern, cell, value",
    [
        ("", "2024-02-01T13:05:00", datetime(2024, 2, 1, 13, 5)),
        ("dd/MM/yyyy", "01/02/2024", date(2024, 2, 1)),
        ("'MM/dd/yy HH:mm Z'", "'01/02/24 01:00 +0100'", datetime(2024, 1, 2)),
        ("yyyyMMdd", "20240201", date(2024, 2, 1)),
    ],
)
def test_dates_follow_their_pattern(read, pattern, cell, value):
    header = f"@relation r\n@attribute d date {pattern}\n@attribute y string\n@data\n"
    assert to_column_lists(read(f"{header}{cell},1\n?,2\n")) == {
        "d": [value, None],
        "y": ["1", "2"],
    }


@pytest.mark.parametrize(
    "row, message",
    [
        ("1,3,NA", "column 'floor': '3' is not among"),
        ("cheap,1,NA", "'cheap' is not a number"),
        ("1,1", "has 2 cell"),
        ("1,1,'NA", "does not end"),
        ("1,1,NA,{2}", "weight in braces"),
        ("{2 NA, 1 1}", "indices rising"),
        ("{3 1}", "indices rising"),
        ("{1}", "indices rising"),
    ],
)
def test_a_bad_row_is_named(read, row, message):
    with pytest.raises(DataError, match=f"line 9.*{message}"):
        read(f"{HEADER}1,1,NA\n{row}\n")


def test_headers_and_limits(read, monkeypatch):
    with pytest.raises(DataError, match="line 2: the type of bag must be"):
        read("@relation r\n@attribute bag relational\n")
    with pytest.raises(DataError, match="line 1: expected"):
        read("a,b\n1,2\n")
    with pytest.raises(DataError, match="no rows"):
        read(HEADER)
    with pytest.raises(DataError, match="over 100,000,000 cells"):
        wide = "".join(f"@attribute a{n} real\n" for n in range(1000))
        read(f"{wide}@data\n" + "{}\n" * 100_001)
    monkeypatch.setattr(arff, "MAX_ATTRIBUTES", 2)
    with pytest.raises(DataError, match="line 6: over 2 attributes"):
        read(HEADER)
