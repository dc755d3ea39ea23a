"""Real servers, which `.ci/with-databases` starts, and SQLite beside them."""

import os
import re
import tracemalloc
from datetime import date, datetime
from types import SimpleNamespace
from urllib.parse import quote

import numpy as np
import pytest
import sqlalchemy

import treewright
from tests.runtime.io.tabular.rows import describe_columns, to_column_lists
from treewright.runtime.errors import DataError
from treewright.runtime.io.tabular.training import read_training

DIALECTS = ["postgresql", "mariadb", "sqlite"]


def parametrize_dialects(*dialects):
    return pytest.mark.parametrize("db", dialects, indirect=True)


@pytest.fixture
def db(request, tmp_path):
    """An empty database. `run` takes SQL with double quotes around names."""
    dialect, name = request.param, f"scratch{os.getpid()}"
    url = sqlalchemy.make_url(f"sqlite:///{tmp_path}/scratch.db")

    def run(*statements):
        options = {"poolclass": sqlalchemy.NullPool, "isolation_level": "AUTOCOMMIT"}
        with sqlalchemy.create_engine(url, **options).connect() as connection:
            connection.execution_options(no_parameters=True)
            for sql in statements:
                sql = sql.replace('"', "`") if dialect == "mariadb" else sql
                connection.exec_driver_sql(sql)

    if dialect != "sqlite":
        if not (server_url := os.environ.get(f"TREEWRIGHT_{dialect.upper()}")):
            pytest.skip("run the tests under .ci/with-databases")
        url = sqlalchemy.make_url(server_url)
        run(f"DROP DATABASE IF EXISTS {name}", f"CREATE DATABASE {name}")
        url = url.set(database=name)
    return SimpleNamespace(dialect=dialect, run=run, url=url.render_as_string(False))


# The declared type, two literals, the inferred type and role, and the values.
DIGIT_STRINGS = ("'10'", "'200'", "string", "discrete", "10", "200")
BOOLEANS = ("boolean", "discrete", True, False)
LARGE_INTEGER = 2**53 + 1
PORTABLE_TYPES = {
    "varchar(9)": DIGIT_STRINGS,
    "char(9)": DIGIT_STRINGS,
    "boolean": ("true", "false", *BOOLEANS),
    "bigint": (1, LARGE_INTEGER, "integer", "continuous", 1, LARGE_INTEGER),
    "smallint": (1, 0, "integer", "continuous", 1, 0),
    "numeric(20)": (1, LARGE_INTEGER, "integer", "continuous", 1, LARGE_INTEGER),
    "numeric(9, 2)": (0.3, 2, "double", "continuous", 0.3, 2),
    "float4": (0.1, 1.2345678, "double", "continuous", 0.1, 1.2345678),
    "date": ("'2024-01-02'",) * 2 + ("date", "continuous") + (date(2024, 1, 2),) * 2,
    "time": ("'00:01:30'", "'13:00:00'", "double", "continuous", 90, 46800),
}
TYPES = {
    "sqlite": {"text": ("'10'", "'200'", "integer", "continuous", 10, 200)},
    "postgresql": {
        "text": DIGIT_STRINGS,
        "size": DIGIT_STRINGS,
        "interval": ("'1 min'", "'1 day'", "double", "continuous", 60, 86400),
        "money": (5, 1234.5, "double", "continuous", 5, 1234.5),
        "bit(1)": ("B'1'", "B'0'", "string", "discrete", "1", "0"),
    },
    "mariadb": {
        "text": DIGIT_STRINGS,
        "enum('10', '200')": DIGIT_STRINGS,
        "bit(1)": (1, 0, *BOOLEANS),
        "bit(12)": (300, 0, "integer", "continuous", 300, 0),
        "tinyint": (1, 0, "integer", "continuous", 1, 0),
        "tinyint(1)": (1, 5, "integer", "continuous", 1, 5),
        "bigint unsigned": (1, 2**64 - 1, "integer", "continuous", 1, 2**64 - 1),
    },
}


@parametrize_dialects(*DIALECTS)
def test_declared_types_override_inference(db):
    if db.dialect == "postgresql":
        db.run("CREATE TYPE size AS ENUM ('10', '200')")
    actual, expected = {}, {}
    for index, (sql_type, row) in enumerate(
        (PORTABLE_TYPES | TYPES[db.dialect]).items()
    ):
        db.run(
            f"CREATE TABLE t{index} (x {sql_type}, y int)",
            f"INSERT INTO t{index} VALUES ({row[0]}, 1), ({row[1]}, 1), (NULL, 1)",
        )
        methods = {"table": f"t{index}", "query": f"SELECT * FROM t{index}"}
        for method in ["table"] if db.dialect == "sqlite" else methods:
            table = read_training(db.url, **{method: methods[method]})
            xs = to_column_lists(table)["x"]
            if getattr(table.columns[0].values, "dtype", None) == "float32":
                xs = [x and float(str(np.float32(x))) for x in xs]
            actual[sql_type, method] = (*describe_columns(table)[0][1:], *xs)
            expected[sql_type, method] = (*row[2:], None)
    assert actual == expected


@parametrize_dialects("postgresql", "mariadb")
def test_zoned_timestamps_are_in_utc(db):
    timestamps = [datetime(2023, 10, 29, hour, 30) for hour in (0, 1)]
    if db.dialect == "postgresql":
        sql_type, utc = "timestamptz", "SET timezone = 'UTC'"
        url = f"{db.url}&options=-c timezone%3DEurope/Paris"
    else:
        sql_type, utc = "timestamp", "SET time_zone = '+00:00'"
        url = f"{db.url}&init_command=SET time_zone%3D'-05:00'"
    rows = ", ".join(f"('{timestamp}', 1)" for timestamp in timestamps)
    db.run(utc, f"CREATE TABLE t (x {sql_type}, y int)", f"INSERT INTO t VALUES {rows}")
    assert to_column_lists(read_training(url))["x"] == timestamps


@parametrize_dialects(*DIALECTS)
def test_rows_keep_their_order(db):
    numbers = [n * 7919 % 5003 for n in range(5003)]
    db.run(
        "CREATE TABLE t (n int PRIMARY KEY, wide text, f float4, x int, y int)",
        "INSERT INTO t VALUES "
        + ", ".join(f"({n}, 'w', {x}, {x}, 1)" for n, x in enumerate(numbers)),
        "CREATE INDEX narrow ON t (x, y)",
        "CREATE VIEW v AS SELECT * FROM t",
    )
    for table in "t", "v":
        read = read_training(db.url, table=table, ignore=["n", "wide", "f"])
        assert to_column_lists(read)["x"] == numbers
    for x in "x", "f AS x":
        query = f"SELECT {x}, y FROM t WHERE wide LIKE 'w%' ORDER BY x DESC"
        for ending, count in (" -- all", None), (" LIMIT 9;", 9):
            read = read_training(db.url, query=query + ending)
            assert to_column_lists(read)["x"] == sorted(numbers, reverse=True)[:count]


@pytest.mark.parametrize(
    "name", ["top 5%", "%s %%", "a.b", "Order", "it's :x", "größe"]
)
@parametrize_dialects(*DIALECTS)
def test_any_name_is_found(db, name):
    db.run(
        f'CREATE TABLE "{name}" ("{name}" int, y int)',
        f'INSERT INTO "{name}" VALUES (7, 1)',
    )
    for url in db.url, f"{db.url}#{name}", f"{db.url}#{quote(name.upper())}":
        assert to_column_lists(read_training(url)) == {name: [7], "y": [1]}
    with pytest.raises(DataError, match="no table 'other'; there are"):
        read_training(db.url, table="other")


@parametrize_dialects("postgresql", "mariadb")
def test_schemas_views_and_metadata(db):
    schema = f"Other {os.getpid()}"
    view = "MATERIALIZED VIEW" if db.dialect == "postgresql" else "VIEW"
    db.run(
        f'CREATE SCHEMA "{schema}"',
        f'CREATE {view} "{schema}"."v.1" AS SELECT 5 AS x, 1 AS y',
        "CREATE TABLE meta (name char(9), type char(9), role char(9))",
        "INSERT INTO meta VALUES ('x', 'string', 'discrete'), ('y', 'integer', 'class')",
    )
    table = read_training(db.url, f"{db.url}#meta", table=f"{schema}.v.1")
    assert to_column_lists(table) == {"x": ["5"], "y": [1]}
    with pytest.raises(DataError, match="no rows"):
        read_training(db.url, query="SELECT * FROM meta WHERE 1 = 2")


@parametrize_dialects(*DIALECTS)
def test_an_ignored_column_is_not_kept_in_memory(db):
    db.run(
        "CREATE TABLE t (x int, note text, y int)",
        f"INSERT INTO t VALUES (1, '{'n' * 1000}', 1)",
        *["INSERT INTO t SELECT * FROM t"] * 15,
    )
    read_training(db.url, query="SELECT 1 AS x, 2 AS y")
    for options, max_fraction in ({}, 0.15), ({"query": "SELECT * FROM t"}, 0.6):
        tracemalloc.start()
        try:
            assert read_training(db.url, ignore=["note"], **options).row_count == 2**15
            assert tracemalloc.get_traced_memory()[1] < max_fraction * 1000 * 2**15
        finally:
            tracemalloc.stop()


@parametrize_dialects("postgresql", "mariadb")
def test_a_server_is_never_changed(db):
    db.run(
        "CREATE TABLE t AS SELECT 1 AS x, 2 AS y",
        "CREATE SEQUENCE s",
    )
    step = "nextval('s')" if db.dialect == "postgresql" else "nextval(s)"
    for query in (
        "DROP TABLE t",
        "DELETE FROM t RETURNING *",
        f"SELECT {step}, y FROM t",
    ):
        with pytest.raises(DataError, match="cannot read"):
            read_training(db.url, query=query)
    assert treewright.train(db.url, table="t").classes == (2,)


@parametrize_dialects("postgresql", "mariadb")
@pytest.mark.parametrize("password", ["s3cret", "s3@cret", "s3%40cret", "s3#cret"])
def test_a_failed_login_shows_no_credentials(db, password):
    url = re.sub("//[^@]*@", f"//stranger:{password}@", db.url)
    with pytest.raises(DataError) as rejected_url:
        read_training(url)
    assert not re.search("s3|cret|stranger", str(rejected_url.value))
