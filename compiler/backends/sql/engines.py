"""The dialects of PostgreSQL, DuckDB and SQLite."""

import math
import sys
from collections.abc import Sequence
from decimal import Decimal
from fractions import Fraction
from typing import Any, ClassVar

from sqlglot import exp

from treewright.compiler.backends.sql import nodes as sql
from treewright.compiler.backends.sql.dialects import (
    MAX_DECIMAL_DIGITS,
    Dialect,
    get_scale,
    get_type_name,
    set_scale,
)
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
    format_shortest_duckdb,
    format_shortest_postgres,
)
from treewright.compiler.ir.floats import MAX_EXACT_INTEGER, is_float_representable
from treewright.compiler.ir.nodes import Variable
from treewright.compiler.ir.operators import Operator
from treewright.compiler.ir.types import (
    DATE,
    DECIMAL,
    MICROSECONDS_PER_DAY,
    STRING,
    Type,
    TypeKind,
)

_MAX_ROUND_TRIP_DIGITS = sys.float_info.dig


class PostgreSQL(Dialect):
    name, display_name, collation = "postgres", "PostgreSQL", "C"
    list_length_function = "CARDINALITY"
    _INTEGERS = ("smallint", "integer", "bigint")
    _NUMBERS = (*_INTEGERS, "real", "double precision", "numeric")
    accepted_column_types: ClassVar = {
        "bool": ("boolean", *_INTEGERS),
        "int": _INTEGERS,
        "float": _NUMBERS,
        "decimal": _NUMBERS,
        "date": ("date",),
        "datetime": ("timestamp without time zone",),
        "instant": ("timestamp with time zone",),
        "time": ("time without time zone",),
        "duration": ("interval",),
    }
    # An enum has a name of its own, so text is recognized by exclusion.
    _NON_TEXT_TYPES = (
        *_NUMBERS,
        *("boolean", "bytea", "money", "interval"),
        *("date", "time", "timetz", "timestamp", "timestamptz"),
    )

    def make_runtime_error(
        self, value_type: Type, message: str, actual: Sql = None
    ) -> Sql:
        # The planner folds constants, but not a call of CONCAT.
        suffixes = (
            [make_call("QUOTE_NULLABLE", make_cast(actual, "TEXT"))] if actual else []
        )
        error_text = make_call("CONCAT", make_string(message), *suffixes)
        if get_type_name(value_type) == "string":
            error_text = make_cast(error_text, "INT")
        return make_cast(error_text, self.get_sql_type(value_type))

    def get_column_type(self, column: Sql) -> Sql:
        # COALESCE turns a domain into its base type.
        return make_call("PG_TYPEOF", make_call("COALESCE", column, exp.Null()))

    def has_column_type(self, column: Sql, type_names: Sequence[str]) -> Sql:
        # By OID, because `quote_all_identifiers` changes a type's name as text.
        oids = exp.Cast(
            this=make_string(f"{{{','.join(type_names)}}}"),
            to=exp.Var(this="REGTYPE[]"),
        )
        test = exp.EQ(
            this=self.get_column_type(column), expression=make_call("ANY", oids)
        )
        return exp.Paren(this=test)  # so that `make_not` does not invert the operator

    def has_type(self, column: Sql, value_type: Type) -> Sql:
        self.get_sql_type(value_type)
        if get_type_name(value_type.element_type) != "string":
            return super().has_type(column, value_type)
        suffix = "[]" if value_type.item else ""
        excluded = [name + suffix for name in self._NON_TEXT_TYPES]
        ending = make_call(
            "RIGHT", make_cast(self.get_column_type(column), "TEXT"), make_number(2)
        )
        return make_binary_op(
            make_binary_op(
                ending, "==" if value_type.item else "!=", make_string("[]")
            ),
            "and",
            sql.make_not(self.has_column_type(column, excluded)),
        )

    def read_column(self, column: Sql, value_type: Type) -> Sql:
        # No float or temporal value is cast to text, where settings choose the format.
        if value_type.kind == TypeKind.INSTANT:
            return make_call("TIMEZONE", make_string("UTC"), column)
        if value_type.kind in (TypeKind.FLOAT, TypeKind.DECIMAL):
            return self.add_computed_column(self._read_number(column, value_type))
        if value_type.kind == TypeKind.BOOL:
            # There is no cast from bigint to boolean.
            return make_cast(make_cast(column, "TEXT"), "BOOLEAN")
        value = super().read_column(column, value_type)
        return self.add_collate_clause(value) if value_type.item else value

    def _read_number(self, column: Sql, value_type: Type) -> Sql:
        """Return null for a column of another type, which `has_type` then reports."""
        formats = {"real": FLOAT32}
        if value_type.kind == TypeKind.DECIMAL:
            formats["double precision"] = FLOAT64
        branches = []
        for type_name, float_format in formats.items():
            value = make_cast(
                format_shortest_postgres(column, float_format),
                self.get_sql_type(value_type),
            )
            value = (
                make_call("TRIM_SCALE", value)
                if value_type.kind == TypeKind.DECIMAL
                else value
            )
            branches.append((self.has_column_type(column, [type_name]), value))
        branches.append(
            (
                self.has_type(column, value_type),
                make_cast(column, self.get_sql_type(value_type)),
            )
        )
        return sql.make_case(branches, exp.Null())

    def multiply_duration(self, duration: Sql, factor: Sql) -> Sql:
        """Multiply as numerics, because `*` on an interval rounds to 53 bits."""
        total = make_binary_op(
            make_cast(self.convert_to_microseconds(duration), "DECIMAL"), "*", factor
        )
        days = make_cast(
            make_call("DIV", total, make_number(MICROSECONDS_PER_DAY)), "INT"
        )
        remainder = make_cast(
            make_binary_op(total, "%", make_number(MICROSECONDS_PER_DAY)), "DOUBLE"
        )
        seconds = make_binary_op(remainder, "/", make_number(10**6))
        zero = make_number(0)
        return make_call("MAKE_INTERVAL", zero, zero, zero, days, zero, zero, seconds)

    def escape_literals(self, query: Sql) -> Sql:
        """Use E'...', whose backslashes ignore `standard_conforming_strings`."""
        escapes = str.maketrans({"\\": "\\\\", "'": "''", "\n": "\\n"})

        def escape_literal(node: Sql) -> Sql:
            if isinstance(node, exp.Literal) and "\\" in node.this:
                return exp.Var(this=f"E'{node.this.translate(escapes)}'")
            return node

        return query.transform(escape_literal)

    def check_decimal_precision(self, value: Sql, scale: int) -> Sql:
        if value.meta.get("is_precision_checked"):
            return value
        too_long_pattern = make_string(
            f"^-?[0.]*[1-9]([.]?[0-9]){{{MAX_DECIMAL_DIGITS - 1}}}[0.]*[1-9].*"
        )
        error_text = make_string(f"a decimal of more than {MAX_DECIMAL_DIGITS} digits")
        checked = make_cast(
            make_call(
                "REGEXP_REPLACE", make_cast(value, "TEXT"), too_long_pattern, error_text
            ),
            "DECIMAL",
        )
        checked.meta["is_precision_checked"] = True
        return checked

    def remove_precision_check(self, value: Sql) -> Sql:
        if not value.meta.get("is_precision_checked"):
            return value
        as_text = value.this.expressions[0]
        return as_text.this


class DuckDB(Dialect):
    name, display_name, collation = "duckdb", "DuckDB", "C"
    has_list_lambdas = True
    _INTEGERS = tuple(
        f"{prefix}{type_name}"
        for prefix in ("", "U")
        for type_name in ("TINYINT", "SMALLINT", "INTEGER", "BIGINT", "HUGEINT")
    )
    accepted_column_types: ClassVar = {
        "bool": ("BOOLEAN", *_INTEGERS),
        "int": (*_INTEGERS, "BIGNUM"),
        "float": (*_INTEGERS, "BIGNUM", "FLOAT", "DOUBLE", "DECIMAL"),
        "decimal": (*_INTEGERS, "FLOAT", "DOUBLE", "DECIMAL"),
        "date": ("DATE",),
        "datetime": ("TIMESTAMP", "TIMESTAMP_S", "TIMESTAMP_MS", "TIMESTAMP_NS"),
        "instant": ("TIMESTAMP WITH TIME ZONE", "TIMESTAMPTZ_NS"),
        "time": ("TIME", "TIME_NS"),
        "duration": ("INTERVAL",),
        "list of string": ("VARCHAR[]", "ENUM[]"),
        "string": ("VARCHAR", "ENUM"),
        "record": ("STRUCT",),
        "list of record": ("STRUCT[]",),
    }

    def make_runtime_error(
        self, value_type: Type, message: str, actual: Sql = None
    ) -> Sql:
        if actual is None:
            return make_call("ERROR", make_string(message))
        printed = make_call("COALESCE", make_cast(actual, "TEXT"), make_string("NULL"))
        return make_call("ERROR", make_call("CONCAT", make_string(message), printed))

    def get_column_type(self, column: Sql) -> Sql:
        # Strip a type's parameters, as in ENUM('a')[2] and DECIMAL(9,2).
        parameters = make_string("(?s)[(].*[)]|[0-9]+")
        name = make_call("TYPEOF", column)
        return make_call(
            "REGEXP_REPLACE", name, parameters, make_string(""), make_string("g")
        )

    def read_column(self, column: Sql, value_type: Type) -> Sql:
        if value_type.kind in (TypeKind.FLOAT, TypeKind.DECIMAL):
            return self.add_computed_column(self._read_number(column, value_type))
        value = super().read_column(column, value_type)
        if value_type.kind == TypeKind.INSTANT:
            # TIMEZONE would use the session's `Calendar`.
            return make_call("MAKE_TIMESTAMP", self._read_epoch_microseconds(column))
        if value_type.kind == TypeKind.DATETIME:
            return self.truncate_nanoseconds(column, value_type)
        if value_type.kind == TypeKind.TIME:
            truncated = self.truncate_nanoseconds(column, value_type)
            return sql.make_case(
                [(self.has_column_type(column, ["TIME_NS"]), truncated)], value
            )
        return value

    def _read_number(self, column: Sql, value_type: Type) -> Sql:
        is_float32 = self.has_column_type(column, ["FLOAT"])
        shortest = format_shortest_duckdb(column)
        if value_type.kind == TypeKind.FLOAT:
            is_number = self.has_type(column, value_type)
            branches = [(is_float32, shortest), (is_number, make_cast(column, "TEXT"))]
            return make_cast(sql.make_case(branches, exp.Null()), "DOUBLE")
        # No one type holds every decimal, but each compares exactly with short constants.
        # The type of a sum is DOUBLE for a FLOAT, and exact for a DECIMAL or an int.
        total = make_call("LIST_SUM", exp.Array(expressions=[column]))
        return sql.make_case(
            [(is_float32, make_call("CAST_TO_TYPE", shortest, total))], column
        )

    def truncate_nanoseconds(self, column: Sql, value_type: Type) -> Sql:
        """Truncate as text, because a direct cast rounds to the nearest microsecond."""
        length = len("00:00:00.000000")
        if value_type.kind != TypeKind.TIME:
            length += len("1970-01-01 ")
        return make_cast(
            make_call("LEFT", make_cast(column, "TEXT"), make_number(length)),
            self.get_sql_type(value_type),
        )

    def _read_epoch_microseconds(self, column: Sql) -> Sql:
        """Return null for infinity. Nanoseconds are rounded down."""
        instant = make_cast(column, "TIMESTAMPTZ")
        rounded_up = sql.make_case(
            [
                (
                    self.has_column_type(column, ["TIMESTAMPTZ_NS"]),
                    make_binary_op(
                        make_call("CAST_TO_TYPE", instant, column), ">", column
                    ),
                )
            ],
            exp.false(),
        )
        return make_binary_op(
            make_call("EPOCH_US", instant), "-", make_cast(rounded_up, "INT")
        )

    def convert_to_instant(self, timestamp: Sql) -> Sql:
        return make_call(
            "MAKE_TIMESTAMPTZ", make_call("EPOCH_US", make_cast(timestamp, "TIMESTAMP"))
        )

    def make_violation_tests(self, column: Sql, value_type: Type) -> list[Sql]:
        violations = super().make_violation_tests(column, value_type)
        if value_type.kind == TypeKind.INSTANT:
            violations.append(sql.make_null_test(self.read_column(column, value_type)))
        if value_type.kind == TypeKind.DECIMAL:  # a UHUGEINT is read as a DOUBLE
            is_large = make_binary_op(
                make_cast(column, "DOUBLE"), ">=", make_number(MAX_EXACT_INTEGER)
            )
            is_unsigned = self.has_column_type(column, ["UHUGEINT"])
            violations.append(make_binary_op(is_unsigned, "and", is_large))
        return violations

    def add_optimization_fence(self, select: Sql) -> Sql:
        # It merges no projections, and pushes no fallible expression below a join.
        return select

    def apply_binary_collation(self, value: Sql, value_type: Type) -> Sql:
        is_input = isinstance(value, exp.Column) and not sql.is_step_reference(value)
        if get_type_name(value_type) != "string" or isinstance(value, exp.Collate):
            return value
        # `read_column` has collated each text input.
        return value if is_input else self.add_collate_clause(value)

    def contains_all(self, items: Sql, subset: Sql) -> Sql:
        return super().contains_all(_encode_items(items), _encode_items(subset))

    def contains_item(self, items: Sql, item: Sql, item_type: Type) -> Sql:
        if get_type_name(item_type) == "string":
            items, item = _encode_items(items), make_call("ENCODE", item)
        return super().contains_item(items, item, item_type)

    def make_literal(self, value: Any, value_type: Type) -> Sql:
        if value_type.kind == TypeKind.DECIMAL and value is not None:
            if (
                len(format(value, "f").lstrip("-0").replace(".", ""))
                > _MAX_ROUND_TRIP_DIGITS
            ):
                raise self.make_unsupported_error(
                    f"use {value}, which has over {_MAX_ROUND_TRIP_DIGITS} digits,"
                )
        return super().make_literal(value, value_type)

    def unify_types(self, values: Sequence[Sql], value_type: Type) -> Sequence[Sql]:
        """Cast decimals to their largest scale, because DuckDB's coercion may round."""
        if value_type.kind != TypeKind.DECIMAL:
            return values
        scale = max(map(get_scale, values))
        return [
            (
                make_number(format(Decimal(value.this), f".{scale}f"))
                if isinstance(value, exp.Literal) and scale <= _MAX_ROUND_TRIP_DIGITS
                else self.check_decimal_precision(value, scale)
            )
            for value in values
        ]

    def _convert_to_fixed_point(self, value: Sql, scale: int) -> Sql:
        return self.check_decimal_precision(make_cast(value, "TEXT"), scale)

    def exceeds_scale(self, value: Sql, scale: int) -> Sql:
        fixed_point = self._convert_to_fixed_point(value, scale)
        as_double = make_cast(make_cast(fixed_point, "TEXT"), "DOUBLE")
        is_double = make_binary_op(
            make_call("TYPEOF", value), "==", make_string("DOUBLE")
        )
        return sql.make_case(
            [(is_double, make_binary_op(as_double, "!=", value))],
            make_binary_op(fixed_point, "!=", value),
        )

    def convert_decimal_input(self, value: Sql, variable: Variable) -> Sql:
        if variable.type.scale is not None:  # it is checked with the input's type
            return self._convert_to_fixed_point(value, variable.type.scale)
        scale = self.input_scale
        message = f"{variable.name} must have at most {scale} decimal places, not "
        error = self.make_runtime_error(DECIMAL, message, value)
        node = sql.make_case(
            [(self.exceeds_scale(value, scale), error)],
            self._convert_to_fixed_point(value, scale),
        )
        return set_scale(node, scale)

    def check_decimal_precision(self, value: Sql, scale: int) -> Sql:
        if scale >= MAX_DECIMAL_DIGITS:
            raise self.make_unsupported_error(
                f"hold a product with {scale} decimal places"
            )
        converted = make_cast(value, f"DECIMAL({MAX_DECIMAL_DIGITS}, {scale})")
        is_converted = isinstance(value, exp.Cast) and value.to == converted.to
        return set_scale(value if is_converted else converted, scale)

    def convert_int_to_decimal(self, value: Sql) -> Sql:
        return self.check_decimal_precision(value, 0)

    def widen_decimal(self, value: Sql) -> Sql:
        return self.check_decimal_operand(value)

    def convert_step_value(self, value: Sql, value_type: Type) -> Sql:
        if value_type.kind == TypeKind.DECIMAL:  # `widen_decimal` casts it at each use
            return value
        return super().convert_step_value(value, value_type)

    def divide_ints(self, left: Sql, right: Sql) -> Sql:
        return make_binary_op(left, "//", right)

    def divide_decimals_to_integer(self, left: Sql, right: Sql) -> Sql:
        unit = make_number(10 ** max(get_scale(left), get_scale(right)))
        dividend, divisor = (
            make_cast(make_binary_op(operand, "*", unit), "INT128")
            for operand in (left, right)
        )
        return self.convert_int_to_decimal(self.divide_ints(dividend, divisor))

    def multiply_duration(self, duration: Sql, factor: Sql) -> Sql:
        """Multiply as integers, because `*` on an interval takes a 32-bit factor."""
        return make_call(
            "TO_MICROSECONDS",
            make_binary_op(make_call("EPOCH_US", duration), "*", factor),
        )

    def convert_to_microseconds(self, duration: Sql) -> Sql:
        return make_call(
            "EPOCH_US",
            make_binary_op(
                make_cast(make_string("1970-01-01"), "TIMESTAMP"), "+", duration
            ),
        )

    def make_array(self, values: Sequence[Sql], value_type: Type) -> Sql:
        if value_type.kind == TypeKind.DECIMAL:  # `unify_types` has cast them
            return exp.Array(expressions=list(values))
        return super().make_array(values, value_type)


def _encode_items(items: Sql) -> Sql:
    """Return a DuckDB list of text as a list of blobs, to which no collation applies."""
    item = sql.make_identifier("item")
    return sql.make_list_call(
        "LIST_TRANSFORM", items, [item], make_call("ENCODE", item)
    )


class SQLite(Dialect):
    """A decimal is the float that prints as it, and a date is text."""

    name, display_name, collation = "sqlite", "SQLite", "BINARY"
    substring_search_function = "INSTR"
    sql_types: ClassVar = {
        "bool": "INT",
        "int": "INT",
        "float": "DOUBLE",
        "decimal": "DOUBLE",
        "string": "TEXT",
        "date": "TEXT",
    }
    accepted_column_types: ClassVar = {
        "bool": ("integer",),
        "int": ("integer",),
        "float": ("integer", "real"),
        "decimal": ("integer", "real"),
        "date": ("text",),
        "string": ("text",),
    }
    min_max_functions: ClassVar = {Operator.MIN: "MIN", Operator.MAX: "MAX"}

    def make_runtime_error(
        self, value_type: Type, message: str, actual: Sql = None
    ) -> Sql:
        # Only a trigger can raise an error, but a bad JSON path is quoted in one.
        error_text = make_string(message)
        error_text = (
            make_binary_op(error_text, "||", make_call("QUOTE", actual))
            if actual
            else error_text
        )
        return make_call("JSON_EXTRACT", make_string("{}"), error_text)

    def read_column(self, column: Sql, value_type: Type) -> Sql:
        if self.get_sql_type(value_type) == "TEXT":
            return self.add_collate_clause(make_cast(column, "TEXT"))
        return (
            make_cast(column, "DOUBLE") if value_type.kind == TypeKind.FLOAT else column
        )

    def make_violation_tests(self, column: Sql, value_type: Type) -> list[Sql]:
        if value_type.kind == TypeKind.BOOL:
            return [
                sql.make_not(
                    sql.make_membership_test(column, [make_number(0), make_number(1)])
                )
            ]
        if value_type.kind == TypeKind.DECIMAL:
            return [
                sql.make_membership_test(
                    column, [make_number("9e999"), make_number("-9e999")]
                )
            ]
        if value_type.kind == TypeKind.DATE:
            return [self._is_invalid_date(column)]
        return []

    def _is_invalid_date(self, text: Sql) -> Sql:
        normalized = make_call("DATE", text, make_string("+0 days"))
        return sql.make_not(
            make_binary_op(
                normalized, "is not distinct from", self.add_collate_clause(text)
            )
        )

    def make_date(self, year: Sql, month: Sql, day: Sql) -> Sql:
        text = make_call("PRINTF", make_string("%04d-%02d-%02d"), year, month, day)
        error = self.make_operator_error(DATE, "there is no such date: ", text)
        return sql.make_case([(self._is_invalid_date(text), error)], text)

    def make_literal(self, value: Any, value_type: Type) -> Sql:
        if value is None or value_type.kind not in (
            TypeKind.BOOL,
            TypeKind.FLOAT,
            TypeKind.DECIMAL,
            TypeKind.DATE,
        ):
            return super().make_literal(value, value_type)
        if value_type.kind == TypeKind.DATE:
            return make_string(str(value))
        if value_type.kind == TypeKind.DECIMAL and not (
            is_float_representable(value) and -1e15 < value < 1e15
        ):
            raise self.make_unsupported_error(f"hold the decimal {value}")
        return (
            make_number(int(value))
            if value_type.kind == TypeKind.BOOL
            else _make_exact_float_literal(float(value))
        )

    def exceeds_scale(self, value: Sql, scale: int) -> Sql:
        # ROUND would convert an integer to the nearest float.
        return super().exceeds_scale(self.convert_to_float(value), scale)

    def cast_to_scale(self, value: Sql, scale: int, is_list: bool = False) -> Sql:
        return value

    def check_int_overflow(self, value: Sql, value_type: Type) -> Sql:
        overflowed = make_binary_op(
            make_call("TYPEOF", value), "!=", make_string("integer")
        )
        error = self.make_operator_error(value_type, "an int overflows 64 bits")
        return sql.add_guard(overflowed, error, value, "int")

    def convert_int_to_decimal(self, value: Sql) -> Sql:
        return value

    def widen_int(self, value: Sql) -> Sql:
        return value

    def convert_to_float(self, decimal: Sql) -> Sql:
        return make_cast(decimal, "DOUBLE")

    def reject_nul(self, value: Sql) -> Sql:
        if isinstance(value, exp.Literal) or (
            isinstance(value, exp.Anonymous) and value.name == "SUBSTR"
        ):
            return value
        has_nul = make_binary_op(
            make_call("INSTR", value, make_call("CHAR", make_number(0))),
            ">",
            make_number(0),
        )
        message = "SQLite cannot measure or slice text that contains a NUL character"
        return sql.make_case(
            [(has_nul, self.make_operator_error(STRING, message))], value
        )

    def is_nan(self, value: Sql) -> Sql:
        return sql.make_null_test(value)

    def count_days_between(self, last: Sql, first: Sql) -> Sql:
        return make_cast(
            make_binary_op(
                make_call("JULIANDAY", last), "-", make_call("JULIANDAY", first)
            ),
            "INT",
        )

    def extract_part(self, part: str, value: Sql, value_type: Type) -> Sql:
        field = {"year": "%Y", "month": "%m", "day": "%d", "weekday": "%w"}[part]
        node = make_cast(make_call("STRFTIME", make_string(field), value), "INT")
        if part != "weekday":
            return node
        return make_binary_op(
            make_binary_op(
                make_binary_op(node, "+", make_number(6)), "%", make_number(7)
            ),
            "+",
            make_number(1),
        )

    def make_array(self, values: Sequence[Sql], value_type: Type) -> Sql:
        raise self.make_unsupported_error("hold a list of results")


def _make_exact_float_literal(value: float) -> Sql:
    """Return an expression that SQLite evaluates to exactly `value`.

    SQLite may misparse the last bit of a literal that is long or near a rounding
    boundary, so such a value is built from integers.
    """
    if math.isinf(value):
        return make_number("9e999" if value > 0 else "-9e999")
    printed = Decimal(repr(value))
    _, digits, exponent = printed.as_tuple()
    error_in_ulps = abs(Fraction(printed) - Fraction(value)) / Fraction(math.ulp(value))
    lower_gap_in_ulps = math.ulp(math.nextafter(value, 0)) / math.ulp(value)
    if (
        len(digits) <= _MAX_ROUND_TRIP_DIGITS
        and abs(int(exponent)) <= 22
        and error_in_ulps < 0.49 * lower_gap_in_ulps
    ):
        return make_number(repr(value))
    fraction, power = math.frexp(value)
    node = make_cast(make_number(int(fraction * 2**53)), "DOUBLE")
    power -= 53
    while power:
        step = max(-62, min(62, power))
        node = make_binary_op(
            node, "*" if step > 0 else "/", make_number(2 ** abs(step))
        )
        power -= step
    return node


DIALECTS: dict[str, type[Dialect]] = {
    "duckdb": DuckDB,
    "postgres": PostgreSQL,
    "postgresql": PostgreSQL,
    "sqlite": SQLite,
}
