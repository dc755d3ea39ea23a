"""A connection to each SQL engine, which loads cases and runs a table's query."""

from datetime import date, datetime, time, timedelta
from decimal import Decimal

import pytest

from tests.compiler.backends.cases import normalize_value

COLUMN_TYPES = {
    bool: "BOOLEAN",
    int: "INTEGER",
    float: "DOUBLE PRECISION",
    Decimal: "DECIMAL(30, 12)",
    date: "DATE",
    datetime: "TIMESTAMP",
    time: "TIME",
    timedelta: "INTERVAL",
    list: "TEXT[]",
    tuple: "TEXT[]",
}
# The session settings that affect a construct in the queries, at unusual values.
# SQLite has none: `case_sensitive_like` affects only LIKE, which no query uses.
SESSION_SETTINGS = {
    "sqlite": [],
    "duckdb": [
        "TimeZone = 'Europe/Berlin'",
        "Calendar = 'japanese'",
        "default_collation = 'nocase.noaccent'",
        "integer_division = true",
        "ieee_floating_point_ops = false",
        "disable_timestamptz_casts = true",
    ],
    "postgres": [
        "TimeZone = 'Europe/Berlin'",
        "DateStyle = 'German, MDY'",
        "IntervalStyle = 'sql_standard'",
        "extra_float_digits = -3",
        "standard_conforming_strings = off",
        "quote_all_identifiers = on",
        "transform_null_equals = on",
        "array_nulls = off",
    ],
}


def parametrize_engine(*dialects):
    """Return a mark that limits the `engine` fixture to `dialects`."""
    return pytest.mark.parametrize("engine", dialects, indirect=True, scope="module")


class Engine:
    def __init__(self, dialect, connection, error):
        self.dialect, self.connection, self.error = dialect, connection, error

    def infer_types(self, cases):
        """Return the SQL type of each column, from its values that are not null."""
        types = []
        for column in zip(*cases, strict=True):
            values = [value for value in column if value is not None]
            if getattr(values[0], "tzinfo", None):
                types.append("TIMESTAMPTZ")
            elif type(values[0]) is int and max(map(abs, values)) >= 2**31:
                types.append("BIGINT")
            else:
                types.append(COLUMN_TYPES.get(type(values[0]), "TEXT"))
        return types

    def load(self, names, cases, types=(), source="cases"):
        def quote_identifier(name):
            return '"' + name.replace('"', '""') + '"'

        types = types or self.infer_types(cases)
        columns = ", ".join(
            f"{quote_identifier(n)} {t}" for n, t in zip(names, types, strict=True)
        )
        self.connection.execute(f"DROP TABLE IF EXISTS {quote_identifier(source)}")
        self.connection.execute(
            f"CREATE TEMP TABLE {quote_identifier(source)} (id INT, {columns})"
        )
        placeholder = "%s" if self.dialect == "postgres" else "?"
        row = f"({', '.join([placeholder] * (len(names) + 1))})"
        self.connection.execute(
            f"INSERT INTO {quote_identifier(source)} VALUES {', '.join([row] * len(cases))}",
            [
                self.convert_for_storage(v)
                for n, case in enumerate(cases)
                for v in (n, *case)
            ],
        )

    def convert_for_storage(self, value):
        if isinstance(value, list | tuple):
            return list(map(self.convert_for_storage, value))
        if self.dialect == "sqlite" and isinstance(value, Decimal | date):
            return float(value) if isinstance(value, Decimal) else str(value)
        return value

    def run(self, table, source="cases", **options):
        query = table.to_sql(source, dialect=self.dialect, keep=["id"], **options)
        # The settings apply to the query, but not to how the driver decodes its rows.
        execute, settings = self.connection.execute, SESSION_SETTINGS[self.dialect]
        execute("DROP TABLE IF EXISTS results")
        try:
            for setting in settings:
                execute(f"SET {setting}")
            execute(f"CREATE TEMP TABLE results AS {query}")
        finally:
            for setting in settings:
                execute(f"RESET {setting.split()[0]}")
        rows = sorted(execute("SELECT * FROM results").fetchall())
        return [normalize_value(row[1:]) for row in rows]

    def load_expressions(self, *expressions):
        """Create `cases`, with one row for each SQL expression for its column `x`."""
        rows = [f"SELECT {n} AS id, {sql} AS x" for n, sql in enumerate(expressions)]
        self.connection.execute("DROP TABLE IF EXISTS cases")
        self.connection.execute(
            f"CREATE TEMP TABLE cases AS {' UNION ALL '.join(rows)}"
        )
