"""The operations that differ between engines, with their most common implementation.

Where an engine might round or wrap a value, the query raises an error instead. An
operation that an engine can never do exactly raises `UnsupportedSqlError`.
"""

from collections.abc import Iterable, Sequence
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any, ClassVar

from sqlglot import exp

from treewright.compiler.backends.sql import nodes as sql
from treewright.compiler.backends.sql.nodes import (
    Sql,
    UnsupportedSqlError,
    make_binary_op,
    make_call,
    make_cast,
    make_number,
    make_string,
)
from treewright.compiler.ir.nodes import Variable
from treewright.compiler.ir.operators import Operator
from treewright.compiler.ir.types import INT, Type, TypeKind

# Two fewer than the generated function's 34, so that a quotient can be compared by multiplying.
MAX_DECIMAL_DIGITS = 32
DIVISION_BY_ZERO_MESSAGE = "a rule divides by zero"
_OUTPUT_PRECISION = 38

_PYTHON_RANGES = {
    "date": (date.min, date.max),
    "time": (time.min, time.max),
    "datetime": (datetime.min, datetime.max),
    "instant": (datetime.min, datetime.max),
    "duration": ("-999999999 days", "999999999 days 86399999999 microseconds"),
}


def get_type_name(value_type: Type) -> str:
    if value_type.item:
        return f"list of {get_type_name(value_type.item)}"
    return "string" if value_type.choices else value_type.kind


class Dialect:
    name: ClassVar[str]  # of the dialect in SQLGlot
    display_name: ClassVar[str]
    sql_types: ClassVar[dict[str, str]] = {
        "bool": "BOOLEAN",
        "int": "BIGINT",
        "float": "DOUBLE",
        "decimal": "DECIMAL",
        "string": "TEXT",
        "date": "DATE",
        "datetime": "TIMESTAMP",
        "instant": "TIMESTAMP",  # in UTC, so that the session's zone changes nothing
        "time": "TIME",
        "duration": "INTERVAL",
        "list of string": "ARRAY<TEXT>",
    }
    accepted_column_types: ClassVar[dict[str, tuple[str, ...]]]  # by type name
    collation: ClassVar[str]  # the collation that compares code points
    substring_search_function: ClassVar[str] = "STRPOS"
    has_list_lambdas: ClassVar[bool] = False  # and lists of structs
    list_length_function: ClassVar[str] = "LEN"
    min_max_functions: ClassVar[dict[Operator, str]] = {
        Operator.MIN: "LEAST",
        Operator.MAX: "GREATEST",
    }

    def __init__(self, input_scale: int, column_names: Iterable[str]) -> None:
        self.input_scale = input_scale  # of decimal inputs, on DuckDB
        self.computed_columns: dict[str, Sql] = {}  # selected with the source's columns
        self._column_names = {name.lower() for name in column_names}

    def add_computed_column(self, value: Sql) -> Sql:
        """Return a reference to `value`, which is then computed once for each row."""
        if not value.find(exp.Column):  # it reads the parameter of a lambda
            return value
        for name, existing in self.computed_columns.items():
            if existing == value:
                return sql.make_column_reference(name)
        name = f"value {len(self.computed_columns) + 1}"
        while name in self._column_names:
            name += "'"
        self.computed_columns[name] = value
        return sql.make_column_reference(name)

    def add_optimization_fence(self, select: Sql) -> Sql:
        """Stop the planner from merging `select` into the query that reads it.

        It would repeat each column's expression at every use, and run checks on rows
        that a view's join excludes.
        """
        return select.offset(0, copy=False)

    def escape_literals(self, query: Sql) -> Sql:
        """Rewrite the literals of `query` whose parsing depends on a session setting."""
        return query

    def make_unsupported_error(self, action: str) -> UnsupportedSqlError:
        return UnsupportedSqlError(f"{self.display_name} cannot {action} exactly")

    def require_list_lambdas(self, action: str) -> None:
        if not self.has_list_lambdas:
            raise UnsupportedSqlError(
                f"{self.display_name} cannot {action}: "
                "that needs DuckDB's lists of structs and their lambda functions"
            )

    def get_sql_type(self, value_type: Type) -> str:
        type_name = get_type_name(value_type)
        if type_name not in self.sql_types:
            raise self.make_unsupported_error(f"hold a value of type `{type_name}`")
        return self.sql_types[type_name]

    def make_runtime_error(
        self, value_type: Type, message: str, actual: Sql = None
    ) -> Sql:
        """Return an expression of `value_type` that stops the query when evaluated.

        The error's text is `message`, followed by the value of `actual`.
        """
        raise NotImplementedError

    def make_operator_error(
        self, value_type: Type, message: str, actual: Sql = None
    ) -> Sql:
        """Return a runtime error that need not precede the other errors of its row."""
        return sql.mark_as_operator_error(
            self.make_runtime_error(value_type, message, actual)
        )

    def reject_zero_divisor(self, divisor: Sql, value: Sql, value_type: Type) -> Sql:
        """Return `value`; the query fails where `divisor` is zero."""
        is_zero = make_binary_op(divisor, "==", make_number(0))
        error = self.make_operator_error(value_type, DIVISION_BY_ZERO_MESSAGE)
        return self.make_typed_case([(is_zero, error)], value, value_type)

    # Columns

    def get_column_type(self, column: Sql) -> Sql:
        return make_call("TYPEOF", column)

    def has_type(self, column: Sql, value_type: Type) -> Sql:
        self.get_sql_type(value_type)
        return self.has_column_type(
            column, self.accepted_column_types[get_type_name(value_type)]
        )

    def has_column_type(self, column: Sql, type_names: Sequence[str]) -> Sql:
        return sql.make_string_membership_test(self.get_column_type(column), type_names)

    def read_column(self, column: Sql, value_type: Type) -> Sql:
        """Convert a column that passes `has_type` to `value_type`.

        A float32 is read as the shortest decimal that it prints as.
        """
        value = make_cast(column, self.get_sql_type(value_type))
        return (
            self.add_collate_clause(value)
            if get_type_name(value_type) == "string"
            else value
        )

    def convert_to_instant(self, timestamp: Sql) -> Sql:
        """Return the zoned value of a timestamp in UTC."""
        return make_call(
            "TIMEZONE", make_string("UTC"), make_cast(timestamp, "TIMESTAMP")
        )

    def is_in_python_range(self, value: Sql, value_type: Type) -> Sql:
        """Test whether Python's class for the temporal `value_type` can hold `value`."""
        low, high = (
            (
                make_cast(make_string(bound), "INTERVAL")
                if isinstance(bound, str)
                else self.make_literal(bound, value_type)
            )
            for bound in _PYTHON_RANGES[value_type.kind]
        )
        return sql.make_range_test(value, low, high)

    def apply_binary_collation(self, value: Sql, value_type: Type) -> Sql:
        """Return an operand that, if it is text, is compared by code points."""
        return value

    def reject_nul(self, value: Sql) -> Sql:
        """Return text that LENGTH and SUBSTR can process; the query fails otherwise."""
        return value

    def add_collate_clause(self, value: Sql) -> Sql:
        return exp.Collate(
            this=sql.parenthesize(value), expression=sql.make_identifier(self.collation)
        )

    def make_violation_tests(self, column: Sql, value_type: Type) -> list[Sql]:
        """Return tests for the values of an accepted column that `value_type` lacks."""
        printed = make_cast(column, "TEXT")
        if value_type.kind == TypeKind.BOOL:
            return [
                sql.make_not(
                    sql.make_string_membership_test(
                        printed, ["true", "false", "1", "0"]
                    )
                )
            ]
        if value_type.kind in (TypeKind.FLOAT, TypeKind.DECIMAL):
            invalid_texts = ["nan", "-nan"]
            if value_type.kind == TypeKind.DECIMAL:
                invalid_texts += ["inf", "-inf", "infinity", "-infinity"]
            lowercase = make_call("LOWER", printed)
            return [sql.make_string_membership_test(lowercase, invalid_texts)]
        value = self.read_column(column, value_type)
        if value_type.kind == TypeKind.DURATION:  # a month has no fixed length
            return [
                make_binary_op(
                    self.extract_part(part, value, INT), "!=", make_number(0)
                )
                for part in ("year", "month")
            ]
        if value_type.item:
            null_index = make_call("ARRAY_POSITION", value, exp.Null())
            violations = [sql.make_not_null_test(null_index)]
            if choices := value_type.item.choices:
                allowed = self.make_array(
                    [self.make_literal(choice, value_type.item) for choice in choices],
                    value_type.item,
                )
                violations.append(sql.make_not(self.contains_all(allowed, value)))
            return violations
        return []

    def contains_all(self, items: Sql, subset: Sql) -> Sql:
        return exp.ArrayContainsAll(this=items, expression=subset)

    def contains_item(self, items: Sql, item: Sql, item_type: Type) -> Sql:
        # A PostgreSQL array's indices may start at 0 or below.
        return sql.make_not_null_test(make_call("ARRAY_POSITION", items, item))

    # Values

    def make_literal(self, value: Any, value_type: Type) -> Sql:
        sql_type = self.get_sql_type(value_type)
        if value is None:
            return exp.Null()
        if value_type.item:
            return self.make_array(
                [self.make_literal(item, value_type.item) for item in value],
                value_type.item,
            )
        if value_type.kind == TypeKind.DURATION:
            seconds, microseconds = divmod(abs(value) // value.resolution, 10**6)
            printed = f"{seconds} seconds"
            if microseconds:
                printed += f" {microseconds} microseconds"
            node = make_cast(make_string(printed), sql_type)
            return sql.make_unary_minus(node) if value.days < 0 else node
        if value_type.kind == TypeKind.BOOL:
            return exp.Boolean(this=bool(value))
        if isinstance(value, str):
            if "\0" in value:
                raise self.make_unsupported_error("hold text with a NUL in it")
            return make_string(value)
        if value_type.kind == TypeKind.INT and not -(2**63) < value < 2**63:
            raise self.make_unsupported_error(f"hold {value} in 64 bits")
        if value_type.kind in (TypeKind.INT, TypeKind.DECIMAL):
            return make_number(format(Decimal(value), "f"))
        if value_type.kind == TypeKind.INSTANT:
            value = value.replace(tzinfo=None)
        return make_cast(make_string(str(value)), sql_type)

    def unify_types(self, values: Sequence[Sql], value_type: Type) -> Sequence[Sql]:
        """Convert `values` to one SQL type, as the branches of a CASE need."""
        return values

    def make_typed_case(
        self, branches: Sequence[tuple[Sql, Sql]], otherwise: Sql, value_type: Type
    ) -> Sql:
        *values, last = self.unify_types(
            [*(value for _, value in branches), otherwise], value_type
        )
        node = sql.make_case(
            zip((test for test, _ in branches), values, strict=True), last
        )
        return set_scale(node, get_scale(last))

    def exceeds_scale(self, value: Sql, scale: int) -> Sql:
        """Test whether the decimal input `value` has more than `scale` decimal places."""
        return make_binary_op(
            make_call("ROUND", value, make_number(scale)), "!=", value
        )

    def cast_to_scale(self, value: Sql, scale: int, is_list: bool = False) -> Sql:
        """Convert an output of at most `scale` decimal places to a fixed-point type."""
        sql_type = f"DECIMAL({_OUTPUT_PRECISION}, {scale})"
        return make_cast(value, f"ARRAY<{sql_type}>" if is_list else sql_type)

    def convert_decimal_input(self, value: Sql, variable: Variable) -> Sql:
        """Convert `value`, of the input `variable`, for use in arithmetic or a result."""
        return value

    def check_decimal_precision(self, value: Sql, scale: int) -> Sql:
        """Return the decimal `value`; the query fails if it has too many digits."""
        raise self.make_unsupported_error("do decimal arithmetic")

    def check_decimal_operand(self, value: Sql) -> Sql:
        """Apply `check_decimal_precision` to `value` at its own scale."""
        return self.check_decimal_precision(value, get_scale(value))

    def remove_precision_check(self, value: Sql) -> Sql:
        """Undo `check_decimal_precision`, where it does not also set the SQL type."""
        return value

    def convert_int_to_decimal(self, value: Sql) -> Sql:
        return sql.make_widening_cast(value, "DECIMAL")

    def widen_decimal(self, value: Sql) -> Sql:
        """Cast `value` to a decimal, because a literal such as 3 is an int in SQL."""
        return value if _is_wide_decimal(value) else self.convert_int_to_decimal(value)

    def widen_int(self, value: Sql) -> Sql:
        """Return `value` as a 64-bit int: small constants have 32 bits."""
        return value if is_int64(value) else sql.make_widening_cast(value, "BIGINT")

    def convert_step_value(self, value: Sql, value_type: Type) -> Sql:
        """Give `value` the full width that arithmetic expects of a column."""
        if value_type.kind == TypeKind.DECIMAL:
            return self.widen_decimal(value)
        return self.widen_int(value) if value_type.kind == TypeKind.INT else value

    def convert_to_float(self, decimal: Sql) -> Sql:
        """Return the nearest float, which DuckDB's direct cast can miss."""
        return make_cast(make_cast(decimal, "TEXT"), "DOUBLE")

    def check_int_overflow(self, value: Sql, value_type: Type) -> Sql:
        """Return the int `value`; the query fails if it has overflowed."""
        return value

    def divide_ints(self, left: Sql, right: Sql) -> Sql:
        """Divide two ints, truncating toward zero."""
        return make_binary_op(left, "/", right)

    def is_nan(self, value: Sql) -> Sql:
        return make_binary_op(value, "==", make_cast(make_string("NaN"), "DOUBLE"))

    def count_days_between(self, last: Sql, first: Sql) -> Sql:
        return make_cast(make_binary_op(last, "-", first), "BIGINT")

    def make_date(self, year: Sql, month: Sql, day: Sql) -> Sql:
        """Return that date; the query fails if `year` has no such `month` and `day`."""
        parts = (make_cast(part, "INT") for part in (year, month, day))
        return make_call("MAKE_DATE", *parts)

    def extract_part(self, part: str, value: Sql, value_type: Type) -> Sql:
        if part in ("date", "time"):
            return make_cast(value, self.get_sql_type(value_type))
        part_name = make_string("isodow" if part == "weekday" else part)
        return make_cast(make_call("DATE_PART", part_name, value), "BIGINT")

    def convert_to_microseconds(self, duration: Sql) -> Sql:
        seconds = exp.Extract(this=exp.Var(this="EPOCH"), expression=duration)
        return make_binary_op(seconds, "*", make_number(10**6))

    def multiply_duration(self, duration: Sql, factor: Sql) -> Sql:
        raise self.make_unsupported_error("multiply a duration")

    def divide_decimals_to_integer(self, left: Sql, right: Sql) -> Sql:
        """Divide two decimals, truncating toward zero."""
        return make_call("DIV", left, right)

    def make_array(self, values: Sequence[Sql], value_type: Type) -> Sql:
        return make_cast(
            exp.Array(expressions=list(values)),
            f"ARRAY<{self.get_sql_type(value_type)}>",
        )


def is_int64(value: Sql) -> bool:
    """Return whether the int expression `value` is known to have 64 bits."""
    match value:
        case exp.Column():
            return True
        case exp.Cast():
            return bool(value.to.is_type("BIGINT"))
        case exp.Binary():
            return is_int64(value.right) or is_int64(value.left)
        case exp.Unary():
            return is_int64(value.this)
    return False


def _is_wide_decimal(value: Sql) -> bool:
    """Return whether the decimal expression `value` is known not to be an int in SQL."""
    match value:
        case exp.Cast() | exp.Column():
            return True
        case exp.Binary() | exp.Paren():
            return _is_wide_decimal(value.this)
    return False


def get_scale(value: Sql) -> int:
    """Return the number of decimal places of `value`, which DuckDB's casts need."""
    if isinstance(value, exp.Literal):
        return len(value.this.partition(".")[2])
    return int(value.meta.get("scale", 0))


def set_scale(value: Sql, scale: int) -> Sql:
    value.meta["scale"] = scale
    return value
