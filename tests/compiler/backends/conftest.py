import os
import sqlite3
from contextlib import closing

import pytest

from tests.compiler.backends.engines import Engine
from treewright.compiler.backends.arrays.frames import FrameEvaluator


@pytest.fixture(scope="module", params=["sqlite", "duckdb", "postgres"])
def engine(request):
    if request.param == "sqlite":
        connection, error = sqlite3.connect(":memory:"), sqlite3.Error
    elif request.param == "duckdb":
        import duckdb

        settings = {"threads": 1, "autoinstall_known_extensions": False}
        connection, error = duckdb.connect(config=settings), duckdb.Error
    elif url := os.environ.get("TREEWRIGHT_POSTGRESQL"):
        import psycopg

        connection = psycopg.connect(url.replace("+psycopg", ""), autocommit=True)
        error = psycopg.Error
    else:
        pytest.skip("run under .ci/with-databases")
    with closing(connection):
        yield Engine(request.param, connection, error)


@pytest.fixture
def unresolved_rows(monkeypatch):
    """The indices of the rows that were passed to the generated function."""
    recorded = []
    call_functions = FrameEvaluator._call_functions

    def record_rows(self, format_row, inputs, rows):
        recorded.extend(rows)
        return call_functions(self, format_row, inputs, rows)

    monkeypatch.setattr(FrameEvaluator, "_call_functions", record_rows)
    return recorded
