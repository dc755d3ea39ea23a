"""A float as its shortest decimal, found by trying precisions until one converts back.

A cast to text will not do. On PostgreSQL `extra_float_digits` makes it round, and on
DuckDB it prints some float32 values with more digits than they need.
"""

from collections.abc import Callable
from decimal import Decimal
from typing import NamedTuple

from sqlglot import exp

from treewright.compiler.backends.sql import nodes as sql
from treewright.compiler.backends.sql.nodes import (
    Sql,
    make_binary_op,
    make_call,
    make_cast,
    make_number,
    make_string,
)


class FloatFormat(NamedTuple):
    sql_type: str
    precision_bits: int
    min_normal: float
    min_digits: int  # every decimal of this many digits survives a round trip
    max_digits: int  # every float survives a round trip through this many digits


FLOAT32 = FloatFormat("FLOAT", 24, 2.0**-126, 6, 9)
FLOAT64 = FloatFormat("DOUBLE", 53, 2.0**-1022, 15, 17)


def format_shortest_postgres(column: Sql, float_format: FloatFormat) -> Sql:
    """Return the text of `column`, a float, with the digits that Python would print."""
    value = make_cast(column, float_format.sql_type)
    # A subnormal has less precision, so its search starts at one digit.
    scale = exp.Column(
        this=sql.make_identifier("n"), table=sql.make_identifier("scales")
    )
    pattern = make_call(
        "CONCAT",
        make_string("9."),
        make_call("REPEAT", make_string("9"), scale),
        make_string("EEEE"),
    )
    candidate = make_call("TO_CHAR", value, pattern)
    scales = exp.Table(
        this=make_call(
            "GENERATE_SERIES", make_number(0), make_number(float_format.max_digits - 1)
        ),
        alias=exp.TableAlias(
            this=sql.make_identifier("scales"), columns=[sql.make_identifier("n")]
        ),
    )
    search = (
        exp.select(candidate)
        .from_(scales)
        .where(make_binary_op(make_cast(candidate, float_format.sql_type), "==", value))
        .order_by(exp.Ordered(this=scale))
        .limit(1)
    )
    wide_value = make_cast(
        format_scientific(value, float_format.max_digits + 4), "DECIMAL"
    )
    return _search_precisions(
        value, wide_value, float_format, format_scientific, search.subquery()
    )


def format_shortest_duckdb(column: Sql) -> Sql:
    """Return the text of `column`, a float32, with the digits that NumPy would print."""

    def format_digits(value: Sql, digit_count: int) -> Sql:
        return make_call("PRINTF", make_string(f"%.{digit_count - 1}e"), value)

    value = make_cast(column, FLOAT32.sql_type)
    return _search_precisions(
        value,
        make_cast(value, "DOUBLE"),
        FLOAT32,
        format_digits,
        make_cast(value, "TEXT"),
    )


def _search_precisions(
    value: Sql,
    wide_value: Sql,
    float_format: FloatFormat,
    format_digits: Callable[[Sql, int], Sql],
    subnormal_text: Sql,
) -> Sql:
    """Return the first text that converts back to `value`, from the fewest digits up.

    `wide_value` is `value` in a type with more precision.
    """
    sql_type, precision_bits, min_normal, min_digits, max_digits = float_format
    candidates = [
        format_digits(value, digit_count)
        for digit_count in range(min_digits, max_digits)
    ]
    # The rounding interval of a power of two is asymmetric, so the shortest decimal may
    # be the one nearest to the interval's center rather than to the value.
    center = make_binary_op(
        wide_value, "*", make_number(1 + Decimal(2) ** -(precision_bits + 2))
    )
    candidates.append(format_digits(center, max_digits - 1))
    magnitude = make_call("ABS", value)
    is_special = make_binary_op(  # NaN is greater than infinity
        make_binary_op(magnitude, "==", make_number(0)),
        "or",
        make_binary_op(magnitude, ">=", make_string("Infinity")),
    )
    return sql.make_case(
        [
            (is_special, make_cast(value, "TEXT")),
            (make_binary_op(magnitude, "<", make_number(min_normal)), subnormal_text),
            *(
                (make_binary_op(make_cast(candidate, sql_type), "==", value), candidate)
                for candidate in candidates
            ),
        ],
        format_digits(value, max_digits),
    )


def format_scientific(value: Sql, digit_count: int) -> Sql:
    """Return `value` as text with `digit_count` significant digits, on PostgreSQL."""
    return make_call("TO_CHAR", value, make_string(f"9.{'9' * (digit_count - 1)}EEEE"))
