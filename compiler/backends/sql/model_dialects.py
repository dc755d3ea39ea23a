"""The dialects for a trained model, whose `predict` accepts more types than a table."""

from datetime import datetime
from typing import Any, ClassVar

from sqlglot import exp

from treewright.compiler.backends.sql import nodes as sql
from treewright.compiler.backends.sql.dialects import Dialect
from treewright.compiler.backends.sql.engines import DuckDB, PostgreSQL, SQLite
from treewright.compiler.backends.sql.nodes import (
    Sql,
    make_binary_op,
    make_call,
    make_cast,
    make_number,
    make_string,
)
from treewright.compiler.backends.sql.shortest_floats import (
    FLOAT32,
    FLOAT64,
    format_scientific,
    format_shortest_postgres,
)
from treewright.compiler.ir.floats import MAX_EXACT_INTEGER
from treewright.compiler.ir.types import DATETIME, DURATION, FLOAT, INT, Type, TypeKind

type ValueAndValidity = tuple[Sql, Sql]

_DIGITS = make_string("0123456789")
_MAX_MAGNITUDE = 10**20  # beyond every 64-bit threshold
# For any normal float x, x + |x| * this rounds to the next float above x.
_NEXT_FLOAT_FACTOR = 1.4e-16


class ModelDialect(Dialect):
    """Each reader returns a value, and the condition under which that value is valid."""

    def read_float(self, column: Sql) -> ValueAndValidity:
        """Read a number, or a time of day or a duration in seconds."""
        raise NotImplementedError

    def read_ceiling(self, column: Sql, as_float: Sql) -> Sql:
        """Round up, which preserves every comparison with an integer threshold."""
        raise NotImplementedError

    def read_float_ceiling(self, column: Sql, as_float: Sql) -> Sql:
        """Round a 64-bit integer up to a float, where `as_float` is the nearest one.

        That preserves every comparison with a float threshold.
        """
        magnitude = make_call("ABS", as_float)
        may_be_rounded = make_binary_op(
            make_binary_op(magnitude, ">=", make_number(MAX_EXACT_INTEGER)),
            "and",
            sql.make_range_test(as_float, make_number(-(2**63)), make_number(2**64)),
        )
        factor = make_cast(make_number(_NEXT_FLOAT_FACTOR), "DOUBLE")
        next_float = make_binary_op(
            as_float, "+", make_binary_op(magnitude, "*", factor)
        )
        branches = [
            (sql.make_not(may_be_rounded), as_float),
            (self._is_rounded_down(column, as_float), next_float),
        ]
        return sql.make_case(branches, as_float)

    def _is_rounded_down(self, column: Sql, as_float: Sql) -> Sql:
        """Test whether `column` is an integer that exceeds `as_float`."""
        raise NotImplementedError

    def read_timestamp(self, column: Sql) -> ValueAndValidity:
        """Read a date or a timestamp; a zoned one is converted to UTC."""
        raise NotImplementedError


class _TypedModelDialect(ModelDialect):
    """For engines with typed columns. Every cast must compile for every accepted type."""

    float_types: ClassVar[tuple[str, ...]]

    def _read_number_as_float(self, column: Sql) -> Sql:
        raise NotImplementedError

    def _convert_to_wide_int(self, value: Sql, is_float: bool) -> Sql:
        raise NotImplementedError

    def read_float(self, column: Sql) -> ValueAndValidity:
        is_number = self.has_type(column, FLOAT)
        temporal_types = [
            *self.accepted_column_types["time"],
            *self.accepted_column_types["duration"],
        ]
        is_temporal = self.has_column_type(column, temporal_types)
        duration = make_cast(make_cast(column, "TEXT"), "INTERVAL")
        seconds = make_binary_op(
            make_cast(self.convert_to_microseconds(duration), "DOUBLE"),
            "/",
            make_number(10**6),
        )
        has_months = sql.make_bool_op(
            "or", self.make_violation_tests(duration, DURATION)
        )
        value = sql.make_case(
            [(is_number, self._read_number_as_float(column)), (is_temporal, seconds)],
            exp.Null(),
        )
        is_valid = sql.make_case([(is_temporal, sql.make_not(has_months))], is_number)
        return self.add_computed_column(value), is_valid

    def _is_integer(self, column: Sql) -> Sql:
        pattern = make_string("^-?[0-9]{1,20}([.]0*)?$")
        return make_binary_op(
            exp.RegexpLike(this=make_cast(column, "TEXT"), expression=pattern),
            "and",
            sql.make_not(self.has_column_type(column, self.float_types)),
        )

    def _is_rounded_down(self, column: Sql, as_float: Sql) -> Sql:
        exact = self._convert_to_wide_int(make_cast(column, "TEXT"), is_float=False)
        rounded = self._convert_to_wide_int(as_float, is_float=True)
        return sql.make_case(
            [(self._is_integer(column), make_binary_op(exact, ">", rounded))],
            exp.false(),
        )

    def read_ceiling(self, column: Sql, as_float: Sql) -> Sql:
        printed = make_cast(column, "TEXT")
        is_integer = self._is_integer(column)
        clamped = make_call(
            "LEAST",
            make_call("GREATEST", as_float, make_number(-float(_MAX_MAGNITUDE))),
            make_number(float(_MAX_MAGNITUDE)),
        )
        is_missing = make_binary_op(
            sql.make_null_test(as_float), "or", self.is_nan(as_float)
        )
        return sql.make_case(
            [
                (is_missing, exp.Null()),
                (is_integer, self._convert_to_wide_int(printed, is_float=False)),
            ],
            self._convert_to_wide_int(make_call("CEIL", clamped), is_float=True),
        )

    def make_literal(self, value: Any, value_type: Type) -> Sql:
        if (
            value_type.kind == TypeKind.INT
            and value is not None
            and abs(value) < _MAX_MAGNITUDE
        ):
            return make_number(value)
        return super().make_literal(value, value_type)

    def _is_timestamp(self, column: Sql, value: Sql) -> Sql:
        names = [
            name
            for kind in ("date", "datetime", "instant")
            for name in self.accepted_column_types[kind]
        ]
        in_range = make_call(
            "COALESCE", self.is_in_python_range(value, DATETIME), exp.false()
        )
        return sql.make_case(
            [(self.has_column_type(column, names), in_range)], exp.false()
        )


class PostgreSQLModelDialect(_TypedModelDialect, PostgreSQL):
    float_types = ("real", "double precision")

    def _read_number_as_float(self, column: Sql) -> Sql:
        # A time cannot be cast to a float, but TO_CHAR accepts both.
        exact = format_scientific(column, FLOAT64.max_digits)
        printed = make_cast(column, "TEXT")
        is_finite = sql.make_not(
            sql.make_string_membership_test(printed, ["NaN", "Infinity", "-Infinity"])
        )
        shortest = format_shortest_postgres(exact, FLOAT32)
        finite = sql.make_case(
            [
                (self.has_column_type(column, ["real"]), shortest),
                (self.has_column_type(column, ["double precision"]), exact),
            ],
            printed,
        )
        return make_cast(sql.make_case([(is_finite, finite)], printed), "DOUBLE")

    def _convert_to_wide_int(self, value: Sql, is_float: bool) -> Sql:
        digit_count = len(str(_MAX_MAGNITUDE))
        return make_cast(
            format_scientific(value, digit_count) if is_float else value, "DECIMAL"
        )

    def read_timestamp(self, column: Sql) -> ValueAndValidity:
        in_utc = make_cast(
            make_call("TIMEZONE", make_string("UTC"), column), "TIMESTAMP"
        )
        is_zoned = self.has_column_type(column, self.accepted_column_types["instant"])
        value = sql.make_case([(is_zoned, in_utc)], make_cast(column, "TIMESTAMP"))
        return value, self._is_timestamp(column, value)


class DuckDBModelDialect(_TypedModelDialect, DuckDB):
    float_types = ("FLOAT", "DOUBLE")

    def _read_number_as_float(self, column: Sql) -> Sql:
        return self._read_number(column, FLOAT)

    def _convert_to_wide_int(self, value: Sql, is_float: bool) -> Sql:
        return make_cast(value, "INT128")

    def read_timestamp(self, column: Sql) -> ValueAndValidity:
        truncated = self.truncate_nanoseconds(column, DATETIME)
        value = sql.make_case(
            [(self.has_column_type(column, ["TIMESTAMP_NS"]), truncated)],
            make_call("MAKE_TIMESTAMP", make_call("EPOCH_US", column)),
        )
        return value, self._is_timestamp(column, value)


class SQLiteModelDialect(ModelDialect, SQLite):
    """A time is ISO 8601 text. Timestamps are compared as text of one fixed format."""

    def make_literal(self, value: Any, value_type: Type) -> Sql:
        if isinstance(value, datetime):
            return make_string(value.isoformat(" ", "microseconds"))
        return super().make_literal(value, value_type)

    def read_float(self, column: Sql) -> ValueAndValidity:
        after_hours = make_call("LTRIM", column, _DIGITS)  # as in ":30:15.25"
        is_time = sql.make_bool_op(
            "and",
            [
                _match_glob(column, "[0-9]*"),
                sql.make_bool_op(
                    "or",
                    [
                        _match_glob(after_hours, ":[0-5][0-9]" + seconds)
                        for seconds in ("", ":[0-5][0-9]", ":[0-5][0-9].[0-9]*")
                    ],
                ),
                sql.make_not(_match_glob(_slice_text(after_hours, 8), "*[^0-9]*")),
            ],
        )
        fields = [  # a cast reads the leading digits
            (column, 3600 * 10**6),
            (_slice_text(after_hours, 2), 60 * 10**6),
            (_slice_text(after_hours, 5), 10**6),
            (_pad_microseconds(_slice_text(after_hours, 8)), 1),
        ]
        terms = [
            make_binary_op(make_cast(field, "INT"), "*", make_number(microseconds))
            for field, microseconds in fields
        ]
        seconds = make_binary_op(
            sql.make_operator_chain("+", terms), "/", make_number(1e6)
        )
        is_number = self.has_type(column, FLOAT)
        value = sql.make_case([(is_number, self.read_column(column, FLOAT))], seconds)
        return self.add_computed_column(value), make_binary_op(is_number, "or", is_time)

    def _is_rounded_down(self, column: Sql, as_float: Sql) -> Sql:
        # SQLite compares an integer with a float exactly.
        is_greater = make_binary_op(column, ">", as_float)
        return make_binary_op(self.has_type(column, INT), "and", is_greater)

    def read_ceiling(self, column: Sql, as_float: Sql) -> Sql:
        truncated = make_cast(as_float, "INT")
        ceiling = make_binary_op(
            truncated, "+", make_binary_op(as_float, ">", truncated)
        )
        return sql.make_case([(self.has_type(column, INT), column)], ceiling)

    def read_timestamp(self, column: Sql) -> ValueAndValidity:
        # SQLite's date functions round to milliseconds, so the fraction bypasses them.
        has_fraction = make_binary_op(
            _slice_text(column, 20, 1), "==", make_string(".")
        )
        tail = _slice_text(column, 21)
        zone = make_call("LTRIM", tail, _DIGITS)
        digit_count = make_binary_op(
            make_call("LENGTH", tail), "-", make_call("LENGTH", zone)
        )
        fraction = make_call("SUBSTR", tail, make_number(1), digit_count)
        without_fraction = make_binary_op(_slice_text(column, 1, 19), "||", zone)
        parts = [
            make_call(
                "DATETIME",
                sql.make_case([(has_fraction, without_fraction)], column),
                make_string("+0 days"),
            ),
            make_string("."),
            _pad_microseconds(
                sql.make_case([(has_fraction, fraction)], make_string(""))
            ),
        ]
        value = self.add_computed_column(sql.make_operator_chain("||", parts))
        day = _slice_text(column, 1, 10)
        is_date = make_binary_op(
            make_call("DATE", day, make_string("+0 days")), "is not distinct from", day
        )
        # DATETIME accepts the hour 24, but `predict` does not.
        is_hour = make_binary_op(_slice_text(column, 12, 2), "<", make_string("24"))
        is_parsed = sql.make_not_null_test(value)
        return value, sql.make_bool_op("and", [is_date, is_hour, is_parsed])

    def extract_part(self, part: str, value: Sql, value_type: Type) -> Sql:
        if part == "date":
            return _slice_text(value, 1, 10)
        return super().extract_part(part, value, value_type)


def _match_glob(value: Sql, pattern: str) -> Sql:
    return make_call("GLOB", make_string(pattern), value)


def _slice_text(value: Sql, *start_and_length: int) -> Sql:
    return make_call("SUBSTR", value, *map(make_number, start_and_length))


def _pad_microseconds(fraction_digits: Sql) -> Sql:
    return _slice_text(
        make_binary_op(fraction_digits, "||", make_string("000000")), 1, 6
    )


MODEL_DIALECTS: dict[str, type[Dialect]] = {
    "duckdb": DuckDBModelDialect,
    "postgres": PostgreSQLModelDialect,
    "postgresql": PostgreSQLModelDialect,
    "sqlite": SQLiteModelDialect,
}
