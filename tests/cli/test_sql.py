import sqlite3
from contextlib import closing

import polars as pl
import pytest

import treewright
from treewright.cli.main import main

SPEC = """
table size:
    input n: int
    output big: bool
    | n    | big   |
    | > 9  | true  |
    | <= 9 | false |
"""


def run_sql_command(*arguments):
    with pytest.raises(SystemExit) as exit:
        main(["sql", *map(str, arguments), "--dialect", "sqlite"])
    return exit.value.code


def run_query(path):
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute("CREATE TABLE cases AS SELECT 3 AS n UNION ALL SELECT 12")
        return database.execute(path.read_text()).fetchall()


def test_writes_and_checks_a_query(tmp_path):
    spec, query = tmp_path / "size.tw", tmp_path / "size.sql"
    spec.write_text(SPEC)
    assert run_sql_command(spec, "--check") == 1 and not query.exists()
    assert run_sql_command(spec, "--keep", "n", "--rule", "--schema", "main") == 0
    assert run_query(query) == [(3, 0, 2), (12, 1, 1)]
    assert run_sql_command(spec, "--check") == 1
    assert (run_sql_command(spec), run_sql_command(spec, "--check")) == (0, 0)


def test_replaces_only_generated_files(tmp_path, capsys):
    spec, query = tmp_path / "size.tw", tmp_path / "size.sql"
    spec.write_text(SPEC)
    query.write_text("SELECT 1")
    assert run_sql_command(spec) == run_sql_command(spec, "-o", spec) == 1
    assert (spec.read_text(), query.read_text()) == (SPEC, "SELECT 1")
    assert "did not generate" in capsys.readouterr().err


def test_writes_a_models_query(tmp_path):
    rows = pl.DataFrame({"n": range(20), "size": ["small"] * 10 + ["big"] * 10})
    model = treewright.train(rows, target="size", max_leaves=2)
    model.save(tmp_path / "saved.sql", dialect="sqlite")
    model.save(tmp_path / "size.twm")
    assert run_sql_command(tmp_path / "size.twm") == 0
    for name in "saved.sql", "size.sql":
        assert run_query(tmp_path / name) == [("small",), ("big",)]
