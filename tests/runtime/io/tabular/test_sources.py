import sqlite3
from contextlib import closing
from datetime import date, datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest

import treewright
from tests.runtime.io.tabular.rows import describe_columns, to_column_lists
from treewright.runtime.errors import DataError
from treewright.runtime.io.tabular.databases import redact_url
from treewright.runtime.io.tabular.metadata import Attribute
from treewright.runtime.io.tabular.scoring import RowReader
from treewright.runtime.io.tabular.training import read_training

COLUMNS = {
    "n": [1, None, 2**53 + 1],
    "x": [0.5, 1.5, None],
    "k": ["007", None, "größe"],
    "b": [True, None, False],
    "d": [date(2024, 1, 2), None, date(1960, 5, 6)],
    "t": [None, datetime(2024, 1, 2, 3, 4, 5, 6), datetime(1969, 1, 1)],
    "y": ["a", "b", "a"],
}
TYPES = ["integer", "double", "string", "boolean", "date", "datetime", "string"]
SOURCES = {
    "dict": lambda frame: frame.to_dict(as_series=False),
    "rows": lambda frame: frame.to_dicts(),
    "polars": lambda frame: frame,
    "categorical": lambda frame: frame.cast({pl.String: pl.Categorical}),
    "lazy": lambda frame: frame.lazy(),
    "arrow": lambda frame: frame.to_arrow(),
    "pandas arrow": lambda frame: frame.to_pandas(use_pyarrow_extension_array=True),
    "pandas objects": lambda frame: pd.DataFrame(frame.to_dicts(), dtype=object),
    "pandas nullable": lambda frame: pd.DataFrame(
        frame.to_dicts(), dtype=object
    ).astype(
        {
            "n": "Int64",
            "x": "Float64",
            "k": "str",
            "b": "boolean",
            "t": "datetime64[ns]",
        }
    ),
}


@pytest.mark.parametrize("copies", [1, 700])
@pytest.mark.parametrize("source", SOURCES)
def test_every_source_gives_the_same_table(source, copies):
    columns = {name: values * copies for name, values in COLUMNS.items()}
    table = read_training(SOURCES[source](pl.DataFrame(columns)))
    assert to_column_lists(table) == columns
    assert [attribute.type for attribute in table.metadata] == TYPES


def test_parquet(tmp_path):
    pl.DataFrame(COLUMNS).write_parquet(tmp_path / "a[1].pq")
    assert to_column_lists(read_training(tmp_path / "a[1].pq")) == COLUMNS
    (tmp_path / "cut.parquet").write_bytes((tmp_path / "a[1].pq").read_bytes()[:-30])
    with pytest.raises(DataError, match="cannot read"):
        read_training(tmp_path / "cut.parquet")


def test_numbers_are_not_copied():
    array = np.arange(12.0).reshape(4, 3)
    for data in (array, pd.DataFrame(array, copy=False)):
        assert np.shares_memory(read_training(data).columns[0].values, array)
    assert to_column_lists(read_training(array, target=0))["column1"] == [0, 3, 6, 9]


def test_numbers_that_a_reader_left_as_strings():
    frame = pd.DataFrame({"x": ["1", "?", "3"], "zip": ["10", "20", "30"], "y": 1})
    assert [
        type_name for _, type_name, _ in describe_columns(read_training(frame))
    ] == [
        "integer",
        "string",
        "integer",
    ]
    with pytest.raises(DataError, match=r"row 2.*column 'x': 'oops'"):
        read_training(frame.replace("?", "oops"))


@pytest.mark.parametrize(
    "data, options, message",
    [
        ({"x": [1], "y": [1]}, {"target": "z"}, "no column 'z'"),
        ({"x": [], "y": []}, {}, "no rows"),
        ({"x": [[1]], "y": [1]}, {}, "column 'x': cells must be"),
        ({"x": [1], "w": [-1], "y": [1]}, {"weights": "w"}, "not negative"),
        (pd.DataFrame([[1, 2, 3]], columns=list("aay")), {}, "2 columns are named"),
        (np.zeros(3), {}, "needs two"),
        (42, {}, "cannot read rows"),
        (
            {"x": [1.5], "y": [1]},
            {"metadata": [("x", "integer", "continuous"), ("y", "string", "class")]},
            "not a whole number",
        ),
    ],
)
def test_invalid_input_is_rejected(data, options, message):
    with pytest.raises(DataError, match=message):
        read_training(data, **options)


def test_metadata_files(tmp_path):
    path = tmp_path / "m.names"
    data = {"a:b": [1], "y": [2]}
    for text in (
        "a:b,integer,discrete,a note\ny,string,class\n",
        "Columns\n\nRole;Name;Type\r\nDiscrete; a:b; INTEGER\r\nclass;y;string",
    ):
        path.write_text(text)
        assert to_column_lists(read_training(data, path)) == {"a:b": [1], "y": ["2"]}
    path.write_text("a,integer,continuous\ny,strng,class\n")
    with pytest.raises(DataError, match=r"m\.names, line 2: unknown type 'strng'"):
        read_training(data, path)


@pytest.fixture
def database(tmp_path):
    connection = sqlite3.connect(tmp_path / "d.db")
    connection.executescript("""
        CREATE TABLE "my rows" (x TEXT, d TEXT, y);
        INSERT INTO "my rows" VALUES ('1', '2024-01-02', 'a:b'), (NULL, NULL, 'c');
        CREATE TABLE meta (name, datatype, attributetype);
        INSERT INTO meta VALUES ('x', 'string', 'discrete'), ('y', 'string', 'class');
    """)
    connection.close()
    return f"sqlite:///{tmp_path}/d.db"


def test_database_tables_queries_and_metadata(database):
    expected = {"x": [1, None], "d": [date(2024, 1, 2), None], "y": ["a:b", "c"]}
    assert to_column_lists(read_training(database, table="my rows")) == expected
    assert (
        to_column_lists(read_training(f"{database}#my rows", f"{database}#meta"))["x"][
            0
        ]
        == "1"
    )
    assert (
        read_training(
            database, query="SELECT * FROM 'my rows' WHERE y = 'a:b';"
        ).row_count
        == 1
    )
    with pytest.raises(DataError, match=r"name a table.*'meta', 'my rows'"):
        read_training(database)


def test_a_database_is_never_changed(database, tmp_path):
    before = (tmp_path / "d.db").read_bytes()
    for query in ("DROP TABLE meta", "SELECT 1); DROP TABLE meta; --"):
        with pytest.raises(DataError, match="cannot read"):
            read_training(database, query=query)
    with pytest.raises(DataError, match="no such file"):
        read_training(database.replace("d.db", "new.db"))
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]


@pytest.mark.parametrize(
    "url",
    [
        "nosuchdriver://me:s3cret@host/db",
        "nosuchdriver://me:p@s3cret@host:port/db",
        "nosuchdriver://me:a?s3cret#x@host/db#t",
        "nosuchdriver://host/db?password=x#s3cret",
        "nosuchdriver://host/db?password=a@s3cret",
    ],
)
def test_no_credentials_in_messages(url):
    with pytest.raises(DataError) as refused:
        read_training(url)
    assert "s3cret" not in str(refused.value) + redact_url(url)


def test_scoring_matches_names_and_spellings(caplog):
    metadata = (
        Attribute("Top speed", "double", "continuous"),
        Attribute("windy", "string", "discrete", ("FALSE", "TRUE")),
        Attribute("code", "string", "discrete", ("007", "Oslo")),
        Attribute("y", "string", "class", ("a",)),
    )
    reader = RowReader(metadata, [0, 1, 2])
    frame = pd.DataFrame({"code": [7, 8], "windy": [True, False], "top_speed": [1, 2]})
    expected = {"Top speed": [1, 2], "windy": ["TRUE", "FALSE"], "code": ["007", None]}
    assert to_column_lists(reader.read(frame)) == expected
    assert (
        to_column_lists(reader.read([[1, "TRUE", "007"], [2, "FALSE", "Rome"]]))
        == expected
    )
    assert "never saw 'Rome'" in caplog.text
    with pytest.raises(DataError, match="'OSLO'; did you mean 'Oslo'"):
        reader.read([[2, "FALSE", "OSLO"]])
    assert reader.read(frame.iloc[0]).row_count == 1
    assert reader.read(frame.iloc[:0]).row_count == 0
    with pytest.raises(DataError, match="missing column 'windy'"):
        reader.read(frame.drop(columns="windy"))


def test_an_added_type_has_its_own_order_and_midpoint(tmp_path):
    treewright.register_type(
        "version",
        lambda text: tuple(map(int, text.split("."))),
        format=lambda parts: ".".join(map(str, parts)),
    )
    rows = [{"v": f"1.{minor}", "y": "ab"[minor > 9]} for minor in range(4, 16)]
    metadata = [("v", "version", "continuous"), ("y", "string", "class")]
    treewright.train(rows, metadata).save(tmp_path / "m.twm")
    model = treewright.load_model(tmp_path / "m.twm")
    assert "v <= 1.9: a" in str(model)
    assert model.predict({"v": ["1.2", "1.100"]}).tolist() == ["a", "b"]
    with pytest.raises(DataError, match="'one' is not a valid version"):
        model.predict({"v": "one"})


@pytest.mark.parametrize("dtype", ["str", "object", "category"])
def test_long_sliced_and_chunked_columns_of_text(dtype):
    strings = ["a", "größe", "x" * 40, "x\0", None] * 300
    frame = pd.DataFrame({"k": pd.Series(strings, dtype=dtype), "y": 1})
    frame = pd.concat([frame[3:], frame[::-2]])
    for data in frame, pl.from_pandas(frame, rechunk=False):
        assert to_column_lists(read_training(data))["k"] == strings[3:] + strings[::-2]


def read_for_scoring(metadata, data, **options):
    inputs = [
        index for index, a in enumerate(metadata) if a.role not in ("class", "ignore")
    ]
    return to_column_lists(RowReader(metadata, inputs).read(data, **options))


XZ = (Attribute("x", "integer", "continuous"), Attribute("z", "double", "continuous"))


def test_an_index_that_pandas_saved_is_no_column(tmp_path):
    pd.DataFrame({"x": [1, 2, 3], "y": "a"}, [7, 3, 4]).to_parquet(tmp_path / "p")
    roles = [role for _, _, role in describe_columns(read_training(tmp_path / "p"))]
    assert roles == ["continuous", "class", "ignore"]


def test_unnamed_columns_are_found_again(tmp_path):
    (tmp_path / "t.csv").write_text("column2,,y\n1,2,a\n3,4,b\n")
    metadata = read_training(tmp_path / "t.csv").metadata
    assert read_for_scoring(metadata, tmp_path / "t.csv") == {
        "column2": [1, 3],
        "column2_": [2, 4],
    }


def test_python_rows_match_by_name_or_are_rejected():
    frame = pd.DataFrame({"z": [timedelta(minutes=1)], "x": [5]})
    for data in list(frame.itertuples()), frame.iloc[0], frame.to_dict("list"):
        assert read_for_scoring(XZ, data) == {"x": [5], "z": [60]}
    with pytest.raises(DataError, match="found a dict in place of a list"):
        read_for_scoring(XZ, frame.to_dict())


def test_a_number_matches_its_string_category():
    metadata = (Attribute("k", "string", "discrete", ("007", "1.50")),)
    assert read_for_scoring(metadata, {"k": [7, 1.5, "7"]}) == {
        "k": ["007", "1.50", None]
    }


def test_the_unknown_option_holds_for_numbers():
    data = {"x": np.array([-999, 1]), "z": [2, -999.0]}
    assert read_for_scoring(XZ, data, unknown="-999") == {
        "x": [None, 1],
        "z": [2, None],
    }
    with pytest.raises(DataError, match="unknown must be a string"):
        read_for_scoring(XZ, data, unknown=-999)


@pytest.mark.parametrize("container", [list, np.array])
def test_an_unknown_number_does_not_match_a_boolean(container):
    data = {"flag": container([False, True]), "n": [0, 1], "y": ["a", "b"]}
    columns = to_column_lists(read_training(data, unknown="0"))
    assert columns == {"flag": [False, True], "n": [None, 1], "y": ["a", "b"]}


@pytest.mark.parametrize(
    ("content", "xs"),
    [
        ("x,z\n1,\n,\n\n3,4\n", [1, None, 3]),
        ("x,z\n1,?\n,\n3,4\n", [1, None, 3]),
        ("id,x,z\na,1,\n,,\nb,3,4\n", [1, None, 3]),
        ("?,?\n3,4\n", [None, 3]),
    ],
)
def test_empty_cells_are_scored_where_they_can_be_a_row(tmp_path, content, xs):
    (tmp_path / "t.csv").write_text(content)
    assert read_for_scoring(XZ, tmp_path / "t.csv")["x"] == xs


def test_a_database_file_may_have_any_name(tmp_path):
    with closing(sqlite3.connect(path := tmp_path / "a%41?#1.db")) as database:
        database.execute("CREATE TABLE t AS SELECT 1 AS x, 2 AS z")
    assert read_for_scoring(XZ, path) == {"x": [1], "z": [2]}


def test_unreadable_input_is_named_in_the_error(tmp_path):
    pl.DataFrame(COLUMNS).write_ipc(tmp_path / "t.feather")
    out_of_range = np.array(["12000-01-01"], "datetime64[D]")
    for data, options, cause in [
        (tmp_path / "t.feather", {}, "Arrow files.* are not read"),
        ({"x": np.array([b"\xff"]), "y": [1]}, {}, "column 'x': cells must be text"),
        ({"x": [1], "y": out_of_range}, {}, "outside the years"),
        (COLUMNS, {"target": [1, 2, 3]}, "by its name or position"),
        (COLUMNS, {"metadata": [1, 2]}, "entry 1: expected a name"),
    ]:
        with pytest.raises(DataError, match=cause):
            read_training(data, **options)
