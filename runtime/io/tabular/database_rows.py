"""A source that streams a database table or query, with its declared types."""

import re
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from decimal import Decimal
from types import NoneType
from typing import Any, cast
from urllib.parse import unquote

import numpy as np

from treewright.runtime.errors import DataError
from treewright.runtime.io.tabular.arrays import MemorySource, read_array, read_objects
from treewright.runtime.io.tabular.databases import (
    connect_read_only,
    get_dialect_name,
    is_url,
    redact_url,
)
from treewright.runtime.io.tabular.metadata import Attribute
from treewright.runtime.io.tabular.names import format_value_list, match_names
from treewright.runtime.io.tabular.options import Location, ReadOptions
from treewright.runtime.io.tabular.source import LoadedColumns, RawColumn

_TABLE_FRAGMENT_PATTERN = re.compile(r"#([^#@/?&=]+)$")
_BATCH_ROWS = 4096
# The types that cannot be identified from their Python values.
_TYPES_BY_DRIVER_CODE = {
    "mysql": {1: "tinyint", 4: "float32", 7: "timestamp", 16: "bit"},
    "postgresql": {790: "money"},
}
# Without a cast, MySQL's FLOAT has only six digits, and money is formatted by locale.
_CASTS: dict[str | None, str] = {"float32": " * 1e0", "money": "::numeric"}
# A covering index could return a subset of the columns in a different row order.
_NO_INDEX_HINTS = {"sqlite": " NOT INDEXED", "mysql": " USE INDEX ()"}


class DatabaseSource:
    """A table or query. A URL may end in #TABLE. `exit_stack` closes the connection."""

    def __init__(
        self, location: Location, read_options: ReadOptions, exit_stack: ExitStack
    ) -> None:
        self.name = location = str(location)
        self._read_options = read_options
        self._is_table = False
        table, query = read_options.get("table"), read_options.get("query")
        if is_url(location):
            if fragment := _TABLE_FRAGMENT_PATTERN.search(location):
                location, table = location[: fragment.start()], table or fragment[1]
            self.name = redact_url(location)
        if table and query:
            raise DataError(f"{self.name}: give a table or a query, not both")
        self._connection = exit_stack.enter_context(
            connect_read_only(location, self.name)
        )
        self._dialect = get_dialect_name(self._connection)
        self._query = query and query.strip().rstrip(";")
        self._sqlite_types: dict[str, str] = {}
        self._from_clause = (
            f"({self._query}\n) source_query" if query else self._resolve_table(table)
        )
        # Using the query as a subquery also rejects other kinds of statement.
        with self._execute(f"SELECT * FROM {self._from_clause} WHERE 1 = 0") as result:
            self._names = list(result.keys())
            self._types = list(map(self._get_column_type, result.cursor.description))
        self.names: Sequence[str] | None = self._names
        self.width = len(self._names)

    def load(self, selected_columns: Mapping[int, Attribute | None]) -> LoadedColumns:
        sql, result_indices = self._build_select(list(selected_columns) or [0])
        if any(self._types[index] == "timestamp" for index in selected_columns):
            self._connection.exec_driver_sql("SET time_zone = '+00:00'")
        batches: dict[int, list[Any]] = {index: [] for index in selected_columns}
        row_count = 0
        with self._execute(sql) as result:
            for batch in result.partitions(_BATCH_ROWS):
                row_count += len(batch)
                for index, cells in zip(
                    result_indices, zip(*batch, strict=True), strict=True
                ):
                    if index in batches:
                        batches[index].append(_pack_batch(cells, self._types[index]))
        return MemorySource(
            self.name,
            self.names,
            (row_count, self.width),
            lambda index: _concatenate_batches(batches.pop(index), self._types[index]),
            self._read_options,
        ).load(selected_columns)

    def _execute(self, sql: str) -> Any:
        options = {"no_parameters": True, "stream_results": True}
        return self._connection.exec_driver_sql(sql, execution_options=options)

    def _quote_identifier(self, name: str) -> str:
        dialect = self._connection.dialect
        quoted = dialect.identifier_preparer.quote(name)
        # SQLAlchemy doubles % for parameter substitution, which is disabled here.
        return quoted.replace("%%", "%") if "format" in dialect.paramstyle else quoted

    def _resolve_table(self, requested_name: str | None) -> str:
        """Return the quoted name of a table or view, given as NAME or SCHEMA.NAME."""
        import sqlalchemy

        inspector = sqlalchemy.inspect(self._connection)
        schema, table = None, requested_name
        if (
            requested_name
            and "." in requested_name
            and not inspector.has_table(requested_name)
        ):
            schema_name, table_name = requested_name.split(".", 1)
            schemas = inspector.get_schema_names()
            if (index := match_names([schema_name], schemas)[0]) is not None:
                schema, table = schemas[index], table_name
        tables = inspector.get_table_names(schema)
        names = [*tables, *inspector.get_view_names(schema)]
        with suppress(NotImplementedError):
            names += inspector.get_materialized_view_names(schema)
        if table is None and len(names) != 1:
            raise DataError(
                f"{self.name}: name a table with --table, or give a --query; "
                f"there are {format_value_list(names) or 'no tables'}"
            )
        table = table or names[0]
        if table not in names:
            (index,) = match_names([unquote(table)], names)
            if index is None and not inspector.has_table(table, schema):
                available = format_value_list(names) or "none"
                raise DataError(
                    f"{self.name}: no table {requested_name!r}; there are {available}"
                )
            table = table if index is None else names[index]
        self.name = f"{self.name}#{requested_name or table}"
        self._is_table = table in tables
        if self._dialect == "sqlite":
            columns = inspector.get_columns(table, schema)
            self._sqlite_types = {
                column["name"]: str(column["type"]) for column in columns
            }
        return ".".join(map(self._quote_identifier, filter(None, (schema, table))))

    def _get_column_type(self, description: Sequence[Any]) -> str | None:
        name, code, _, size = description[:4]
        if self._dialect == "sqlite":
            # SQLite keeps dates, and anything imported from a CSV file, as TEXT.
            declared_type = self._sqlite_types.get(name, "")
            if declared_type == "BOOLEAN":
                return "boolean"
            return None if "CHAR" in declared_type else "text"
        column_type = (
            _TYPES_BY_DRIVER_CODE[self._dialect].get(code)
            if self._dialect in _TYPES_BY_DRIVER_CODE
            else None
        )
        return (
            "boolean"
            if column_type in ("tinyint", "bit") and size == 1
            else column_type
        )

    def _build_select(self, required_indices: list[int]) -> tuple[str, Sequence[int]]:
        """Return a SELECT that preserves row order, and the indices of its columns."""
        from_clause = self._from_clause
        result_indices = list(range(self.width))
        if self._query:
            if not any(self._types[index] in _CASTS for index in required_indices):
                return self._query, result_indices
            if getattr(self._connection.dialect, "is_mariadb", False):
                # MariaDB ignores ORDER BY in a subquery that has no LIMIT.
                from_clause = f"(({self._query}\n) LIMIT {2**64 - 1}) source_query"
        elif self._dialect == "postgresql":
            for setting in "enable_indexonlyscan", "synchronize_seqscans":
                self._connection.exec_driver_sql(f"SET LOCAL {setting} = off")
            result_indices = required_indices
        elif self._is_table and self._dialect in _NO_INDEX_HINTS:
            from_clause += _NO_INDEX_HINTS[self._dialect]
            result_indices = required_indices
        columns = [
            self._quote_identifier(self._names[index])
            + _CASTS.get(self._types[index], "")
            for index in result_indices
        ]
        return f"SELECT {', '.join(columns)} FROM {from_clause}", result_indices


def fetch_table(url: str) -> tuple[str, list[str], list[Sequence[Any]]]:
    """Return a small table's name for messages, its column names and its rows."""
    with ExitStack() as exit_stack:
        source = DatabaseSource(url, {}, exit_stack)
        rows = source._execute(f"SELECT * FROM {source._from_clause}").all()
    return source.name, source._names, rows


def _pack_batch(cells: Sequence[Any], declared_type: str | None) -> Any:
    """Compact a batch of one column: numbers to a masked array, strings by interning."""
    cell_types = set(map(type, cells)) - {NoneType}
    if cell_types == {bytes} and declared_type in ("bit", "boolean"):
        cells, cell_types = [cell and int.from_bytes(cell) for cell in cells], {int}
    if cell_types == {str}:
        return list(map({}.setdefault, cells, cells, strict=False))
    if cell_types in ({int}, {float}):
        objects = np.array(cells, object)
        missing_mask = np.equal(objects, np.array(None))
        objects[missing_mask] = 0
        dtype = np.float32 if declared_type == "float32" else cell_types.pop()
        with suppress(OverflowError):
            return np.ma.array(objects.astype(dtype), mask=missing_mask)
    return cells


def _concatenate_batches(batches: list[Any], declared_type: str | None) -> RawColumn:
    dtypes = {getattr(batch, "dtype", None) for batch in batches}
    if len(dtypes) == 1 and None not in dtypes and declared_type != "boolean":
        return read_array(cast(Any, np.ma).concatenate(batches))
    cells = [
        cell
        for batch in batches
        for cell in (batch.tolist() if isinstance(batch, np.ndarray) else batch)
    ]
    present_values = {cell for cell in cells if cell is not None}
    if declared_type == "float32":
        cells = [cell and np.float32(cell) for cell in cells]
    elif declared_type == "boolean" and present_values <= {0, 1}:
        cells = [None if cell is None else bool(cell) for cell in cells]
    elif all(
        isinstance(value, Decimal) and value.as_tuple().exponent == 0
        for value in present_values
    ):
        cells = [None if cell is None else int(cell) for cell in cells]
    raw = read_objects(cells)
    if declared_type == "text":
        return raw._replace(kind="text")
    is_text = all(isinstance(cell, str) for cell in present_values)
    return raw._replace(kind="category") if is_text else raw
