"""Builds a whole query: a chain of common table expressions, each reading the last.

source    the columns that are read, and their conversions
inputs    the validated inputs
step N    the previous columns, and the `let`s and calls that depend only on them
"""

import sqlite3
from collections.abc import Mapping, Sequence
from contextlib import closing

from sqlglot import exp

from treewright.compiler.backends.sql import nodes as sql
from treewright.compiler.backends.sql.decisions import (
    RULE_OUTPUT_INDEX,
    OutputTranslator,
    RulesTranslator,
    TableTranslator,
)
from treewright.compiler.backends.sql.dialects import Dialect
from treewright.compiler.backends.sql.engines import DIALECTS, PostgreSQL, SQLite
from treewright.compiler.backends.sql.expressions import ExpressionTranslator
from treewright.compiler.backends.sql.inputs import (
    InputReader,
    InputTranslator,
    list_column_variables,
    read_input,
)
from treewright.compiler.backends.sql.nodes import Sql, UnsupportedSqlError
from treewright.compiler.backends.sql.printing import format_query
from treewright.compiler.backends.sql.scheduling import schedule_steps
from treewright.compiler.backends.sql.steps import StepRegistry
from treewright.compiler.evaluate.loaded_table import LoweredTable
from treewright.compiler.ir.nodes import Variable
from treewright.compiler.ir.policies import LISTING_POLICIES
from treewright.compiler.ir.types import BOOL, TypeKind
from treewright.runtime.errors import DataError
from treewright.runtime.io.tabular.names import make_unique_name

_MAX_COLUMN_COUNT = 1600  # PostgreSQL's limit, which is the lowest
_MAX_POSTGRESQL_NAME_BYTES = 63  # longer names are silently truncated


def build_table_query(
    loaded: LoweredTable,
    source: str | Sequence[str],
    dialect_name: str,
    keep: Sequence[str],
    input_scale: int,
    columns: Mapping[str, str] = {},
    read_value: InputReader = read_input,
    dialects: Mapping[str, type[Dialect]] = DIALECTS,
) -> str:
    """Return the query's text. `columns` maps an input's name to its column's name."""
    if dialect_name not in dialects:
        raise DataError(
            f"dialect must be duckdb, postgres or sqlite, not {dialect_name!r}"
        )
    parts = [source] if isinstance(source, str) else list(source)
    if not 1 <= len(parts) <= 3:
        raise DataError(
            f"source must be a name, after an optional catalog and schema, not {source!r}"
        )
    if not isinstance(input_scale, int) or input_scale < 0:
        raise DataError(f"places must be a non-negative integer, not {input_scale!r}")
    keep = [keep] if isinstance(keep, str) else list(keep)
    inputs = {
        variable: columns.get(variable.name, variable.name)
        for parameter in loaded.plan.table.parameters
        for variable in list_column_variables(parameter)
    }
    dialect = dialects[dialect_name](input_scale, map(str, [*keep, *inputs.values()]))
    try:
        _validate_names(dialect, parts, distinct=False)
        _validate_names(dialect, [*keep, *loaded.column_names])
        _validate_names(dialect, list(dict.fromkeys([*keep, *inputs.values()])))
        query = _build_query(loaded, dialect, parts, keep, inputs, read_value)
        if isinstance(dialect, SQLite):
            _validate_sqlite_depth(query, [*keep, *inputs.values()])
        return format_query(dialect.escape_literals(query), dialect.name)
    except (UnsupportedSqlError, RecursionError) as error:
        is_too_deep = isinstance(error, RecursionError)
        cause = "the query would be too deeply nested" if is_too_deep else error
        raise UnsupportedSqlError(
            f"{loaded.path}: `{loaded.plan.name}`: {cause}"
        ) from None


def _build_query(
    loaded: LoweredTable,
    dialect: Dialect,
    source: Sequence[str],
    keep: Sequence[str],
    inputs: Mapping[Variable, str],
    read_value: InputReader,
) -> Sql:
    steps = StepRegistry(dialect, [*keep, *inputs.values()])
    translator = TableTranslator(loaded.plans, steps)
    reader = InputTranslator(translator, keep, inputs, read_value)
    for parameter in loaded.plan.table.parameters:
        reader.add_parameter(parameter)
    selected_columns, checks = reader.selected_columns, reader.checks
    expression_translator = translator.make_expression_translator(reader.values)
    outputs = _translate_outputs(loaded, expression_translator)
    stages, outputs = schedule_steps(steps, outputs)
    if len(selected_columns) + sum(map(len, stages)) > _MAX_COLUMN_COUNT:
        raise UnsupportedSqlError(
            f"the query would need over {_MAX_COLUMN_COUNT:,} columns "
            "for its inputs, lets and calls"
        )
    kept = {name: sql.make_column_reference(name) for name in keep}
    source_columns = {name: sql.make_column_reference(name) for name in inputs.values()}
    placeholder = {"one": sql.make_number(1)}  # a SELECT needs a column
    source_select = _make_select(
        kept | source_columns | dialect.computed_columns or placeholder
    )
    inputs_select = _make_select(selected_columns or placeholder)
    if checks:
        is_valid = sql.make_case(checks, dialect.make_literal(True, BOOL))
        inputs_select.set("where", exp.Where(this=is_valid))
    selects = {
        "source": dialect.add_optimization_fence(source_select),
        "inputs": inputs_select,
    }
    for number, stage in enumerate(stages, 1):
        select = _make_select(stage, exp.Star())
        selects[f"step {number}"] = dialect.add_optimization_fence(select)
    query = _make_select(kept | dict(zip(loaded.column_names, outputs, strict=True)))
    return _chain_selects(source, selects, query)


def _translate_outputs(
    loaded: LoweredTable, translator: ExpressionTranslator
) -> list[Sql]:
    dialect, rules = translator.dialect, RulesTranslator(loaded.plan, translator)
    is_list = loaded.plan.table.policy in LISTING_POLICIES
    outputs = []
    for index, value_type in enumerate(loaded.output_types):
        value = OutputTranslator(rules, index).build_expression()
        if value_type.scale is not None:
            value = dialect.cast_to_scale(value, value_type.scale, is_list)
        if value_type.kind == TypeKind.INSTANT:
            if is_list:
                raise dialect.make_unsupported_error("list instants")
            value = dialect.convert_to_instant(value)
        outputs.append(value)
    if loaded.with_rule:
        outputs.append(OutputTranslator(rules, RULE_OUTPUT_INDEX).build_expression())
    return outputs


def _make_select(columns: Mapping[str, Sql], *leading: Sql) -> Sql:
    aliases = [
        (
            value
            if isinstance(value, exp.Column) and value.name == name and not value.table
            else exp.Alias(this=value, alias=sql.make_identifier(name))
        )
        for name, value in columns.items()
    ]
    return exp.Select(expressions=[*leading, *aliases])


def _chain_selects(
    source: Sequence[str], selects: Mapping[str, Sql], query: Sql
) -> Sql:
    """Make `selects` the WITH clause of `query`. Each reads the previous one's rows."""

    def make_table(*parts: str) -> Sql:
        names = map(sql.make_identifier, reversed(parts))
        return exp.Table(
            **dict(zip(("this", "db", "catalog"), names, strict=False)),
            alias=exp.TableAlias(this=sql.make_identifier(sql.SOURCE_ALIAS)),
        )

    table = make_table(*source)
    for name, select in selects.items():
        name = make_unique_name(name, [source[-1].lower()])
        alias = exp.TableAlias(this=sql.make_identifier(name))
        query = query.with_(alias, select.from_(table, copy=False), copy=False)
        table = make_table(name)
    return query.from_(table, copy=False)


def _validate_names(
    dialect: Dialect, names: Sequence[str], distinct: bool = True
) -> None:
    is_case_sensitive = isinstance(dialect, PostgreSQL)
    seen = set()
    for name in names:
        if not isinstance(name, str) or not name or "\0" in name:
            raise UnsupportedSqlError(f"{name!r} is not a valid table or column name")
        if is_case_sensitive and len(name.encode()) > _MAX_POSTGRESQL_NAME_BYTES:
            raise UnsupportedSqlError(f"PostgreSQL would truncate the name {name!r}")
        key = name.encode() if is_case_sensitive else name.encode().lower()
        if distinct and key in seen:
            raise UnsupportedSqlError(
                f"{dialect.display_name} would find two columns named {name!r}"
            )
        seen.add(key)


def _validate_sqlite_depth(query: Sql, columns: Sequence[str]) -> None:
    """Have SQLite compile `query`, because its parser has small depth limits."""
    query = query.copy()
    row = _make_select(dict.fromkeys(columns or ["one"], exp.Null()))
    table = query.ctes[0].find(exp.Table)
    table.replace(exp.Subquery(this=row, alias=table.args["alias"]))
    with closing(sqlite3.connect(":memory:")) as database:
        try:
            database.execute(f"EXPLAIN {format_query(query, SQLite.name)}")
        except sqlite3.Error as error:
            raise UnsupportedSqlError(
                f"the query is too deeply nested for SQLite: {error}"
            ) from None
