"""Translates operators on text, lists and times, rounding and powers.

A `translate_` function returns None if its operation has no exact SQL equivalent.
"""

from datetime import MAXYEAR
from decimal import Decimal
from typing import Protocol

from sqlglot import exp

from treewright.compiler.backends.sql import nodes as sql
from treewright.compiler.backends.sql.dialects import Dialect, get_scale, set_scale
from treewright.compiler.backends.sql.nodes import (
    Sql,
    make_binary_op,
    make_call,
    make_cast,
    make_number,
)
from treewright.compiler.ir.expressions import resolve_let
from treewright.compiler.ir.nodes import Constant, Expression, Operation
from treewright.compiler.ir.operators import CALENDAR_WEIGHTS, PERIOD_PARTS, Operator
from treewright.compiler.ir.types import DATE, DECIMAL, INT, STRING, Type, TypeKind

_MAX_EXPONENT = 8
_MAX_ROUNDING_SCALE = 12
_MAX_TEXT_LENGTH = 10**9
_ROUNDING_FUNCTIONS = {
    Operator.ROUND: "ROUND",
    Operator.ROUND_EVEN: "ROUND",
    Operator.FLOOR: "FLOOR",
    Operator.CEILING: "CEIL",
}


class OperandTranslator(Protocol):
    dialect: Dialect

    def translate_expression(self, expression: Expression) -> Sql: ...
    def translate_operands(self, operation: Operation) -> list[Sql]: ...
    def translate_as_number(self, expression: Expression, value_type: Type) -> Sql: ...
    def make_checked_op(
        self, left: Sql, operator: str, right: Sql, value_type: Type
    ) -> Sql: ...


# Text. LIKE is not used, because it has wildcards and may ignore letter case.


def _translate_text(translator: OperandTranslator, expression: Expression) -> Sql:
    """Return text that LENGTH and SUBSTR can process, with a binary collation."""
    dialect = translator.dialect
    text = dialect.reject_nul(translator.translate_expression(expression))
    return dialect.apply_binary_collation(text, STRING)


def _clamp_position(dialect: Dialect, position: Sql) -> Sql:
    return make_call(dialect.min_max_functions[Operator.MAX], position, make_number(1))


def translate_concatenation(
    translator: OperandTranslator, operation: Operation
) -> Sql | None:
    if operation.type.item:
        return None
    return sql.make_operator_chain("||", translator.translate_operands(operation))


def translate_length(translator: OperandTranslator, operation: Operation) -> Sql:
    (operand,) = operation.operands
    if operand.type.item:
        items = translator.translate_expression(resolve_let(operand))
        length = make_call(translator.dialect.list_length_function, items)
    else:
        length = make_call("LENGTH", _translate_text(translator, operand))
    return make_cast(length, "BIGINT")


def translate_affix_test(translator: OperandTranslator, operation: Operation) -> Sql:
    """Translate `starts with` or `ends with`."""
    text = _translate_text(translator, operation.operands[0])
    affix = translator.translate_expression(operation.operands[1])
    affix = translator.dialect.reject_nul(affix)
    affix_length = make_call("LENGTH", affix)
    if operation.operator == Operator.STARTS_WITH:
        actual = make_call("SUBSTR", text, make_number(1), affix_length)
    else:
        offset = make_binary_op(make_call("LENGTH", text), "-", affix_length)
        actual = make_call("SUBSTR", text, make_binary_op(offset, "+", make_number(1)))
    return make_binary_op(actual, "==", affix)


def translate_contains(
    translator: OperandTranslator, operation: Operation
) -> Sql | None:
    if operation.operands[0].type.item:
        return _translate_list_membership(translator, operation)
    dialect = translator.dialect
    text, part = translator.translate_operands(operation)
    text = dialect.apply_binary_collation(text, STRING)
    position = make_call(dialect.substring_search_function, text, part)
    return make_binary_op(position, ">", make_number(0))


def translate_substring(
    translator: OperandTranslator, operation: Operation
) -> Sql | None:
    """Translate a `substring` whose start and length are constants."""
    bounds = []
    for operand in map(resolve_let, operation.operands[1:]):
        value = operand.value if isinstance(operand, Constant) else None
        if not isinstance(value, int) or abs(value) >= _MAX_TEXT_LENGTH:
            return None
        bounds.append(value)
    text = _translate_text(translator, operation.operands[0])
    start, *lengths = bounds
    if start < 0:
        from_end = make_binary_op(
            make_call("LENGTH", text), "-", make_number(-start - 1)
        )
        position = _clamp_position(translator.dialect, from_end)
    else:
        position = make_number(max(start, 1))
    return make_call(
        "SUBSTR", text, position, *(make_number(max(length, 0)) for length in lengths)
    )


def translate_partition(translator: OperandTranslator, operation: Operation) -> Sql:
    """Translate `substring_before` or `substring_after`."""
    dialect = translator.dialect
    text = _translate_text(translator, operation.operands[0])
    separator = translator.translate_expression(operation.operands[1])
    position = make_call(dialect.substring_search_function, text, separator)
    if operation.operator == Operator.SUBSTRING_BEFORE:
        length = make_binary_op(_clamp_position(dialect, position), "-", make_number(1))
        return make_call("SUBSTR", text, make_number(1), length)
    start = make_binary_op(position, "+", make_call("LENGTH", separator))
    is_present = make_binary_op(position, ">", make_number(0))
    return sql.make_case(
        [(is_present, make_call("SUBSTR", text, start))], sql.make_string("")
    )


def _translate_list_membership(
    translator: OperandTranslator, operation: Operation
) -> Sql | None:
    dialect = translator.dialect
    items, item = resolve_let(operation.operands[0]), operation.operands[1]
    item_type = items.type.item
    if not (
        isinstance(items, Constant) and isinstance(items.value, tuple) and item_type
    ):
        return dialect.contains_item(
            translator.translate_expression(items),
            translator.translate_expression(item),
            item.type,
        )
    if not items.value:
        return sql.make_bool_op("or", [])
    if item_type.numeric and item_type.kind != item.type.kind:
        return None
    literals = [dialect.make_literal(value, item_type) for value in items.value]
    node = translator.translate_expression(item)
    node = dialect.apply_binary_collation(node, item_type)
    if item_type.kind != TypeKind.DECIMAL:
        return sql.make_membership_test(node, literals)
    tests = [make_binary_op(node, "==", literal) for literal in literals]
    return sql.make_bool_op("or", tests)


# Dates, times and durations


def translate_temporal_part(translator: OperandTranslator, operation: Operation) -> Sql:
    (value,) = translator.translate_operands(operation)
    return translator.dialect.extract_part(operation.operator, value, operation.type)


def translate_date_difference(
    translator: OperandTranslator, operation: Operation
) -> Sql:
    last, first = translator.translate_operands(operation)
    return translator.dialect.count_days_between(last, first)


def translate_period_count(translator: OperandTranslator, operation: Operation) -> Sql:
    """Translate `years` or `months`, as `CALENDAR_WEIGHTS` describes."""
    dialect = translator.dialect
    start, end = translator.translate_operands(operation)
    terms = []
    for part, weight in CALENDAR_WEIGHTS.items():
        last, first = (dialect.extract_part(part, day, INT) for day in (end, start))
        term = make_binary_op(last, "-", first)
        terms.append(
            term if weight == 1 else make_binary_op(term, "*", make_number(weight))
        )
    period = CALENDAR_WEIGHTS[PERIOD_PARTS[operation.operator]]
    return dialect.divide_ints(sql.make_operator_chain("+", terms), make_number(period))


def translate_date_constructor(
    translator: OperandTranslator, operation: Operation
) -> Sql:
    dialect = translator.dialect
    year, month, day = translator.translate_operands(operation)
    is_valid_year = sql.make_range_test(year, make_number(1), make_number(MAXYEAR))
    error = dialect.make_operator_error(DATE, "a year is out of range: ", year)
    return sql.make_case(
        [(sql.make_not(is_valid_year), error)], dialect.make_date(year, month, day)
    )


def translate_time_difference(
    translator: OperandTranslator, operation: Operation
) -> Sql:
    end, start = translator.translate_operands(operation)
    day = make_cast(sql.make_string("2000-01-01"), "DATE")
    return make_binary_op(
        make_binary_op(day, "+", end), "-", make_binary_op(day, "+", start)
    )


def translate_temporal_arithmetic(
    translator: OperandTranslator, operation: Operation
) -> Sql | None:
    """Translate an arithmetic operator whose result has a temporal type."""
    dialect, value_type = translator.dialect, operation.type
    sql_type = dialect.get_sql_type(value_type)
    operands = translator.translate_operands(operation)
    left, right = operands[0], operands[-1]
    match operation.operator:
        case Operator.NEGATE:
            return sql.make_unary_minus(left)
        case Operator.ABS:
            return make_call("GREATEST", left, sql.make_unary_minus(left))
        case Operator.ADD | Operator.SUBTRACT:
            node = make_binary_op(left, operation.operator, right)
        case Operator.MULTIPLY if operation.operands[0].type.kind == TypeKind.DURATION:
            node = dialect.multiply_duration(left, right)
        case Operator.MULTIPLY:
            node = dialect.multiply_duration(right, left)
        case _:
            return None
    if value_type.kind == TypeKind.DATE:
        node = make_cast(node, sql_type)
    error = dialect.make_operator_error(
        value_type, f"the resulting {value_type.kind} is out of range"
    )
    is_out_of_range = sql.make_not(dialect.is_in_python_range(node, value_type))
    return sql.make_case([(is_out_of_range, error)], node)


# Powers and rounding


def translate_power(translator: OperandTranslator, operation: Operation) -> Sql | None:
    """Expand an int or decimal to a small constant power as a product."""
    base, exponent = operation.operands
    factor_count = exponent.value if isinstance(exponent, Constant) else None
    if (
        operation.type.kind == TypeKind.FLOAT
        or not isinstance(factor_count, int)
        or not 0 < factor_count <= _MAX_EXPONENT
    ):
        return None
    product = factor = translator.translate_as_number(base, operation.type)
    for _ in range(factor_count - 1):
        product = translator.make_checked_op(product, "*", factor, operation.type)
    return product


def translate_rounding(
    translator: OperandTranslator, operation: Operation
) -> Sql | None:
    """Translate the rounding of an int or decimal to a constant scale."""
    dialect, operator = translator.dialect, operation.operator
    number, *scale_operands = operation.operands
    scale = getattr(scale_operands[0], "value", None) if scale_operands else 0
    if (
        not isinstance(scale, int)
        or abs(scale) > _MAX_ROUNDING_SCALE
        or number.type.kind == TypeKind.FLOAT
    ):
        return None
    definition = resolve_let(number)
    is_quotient = (
        isinstance(definition, Operation) and definition.operator == Operator.DIVIDE
    )
    if operator == Operator.ROUND and scale_operands and scale >= 0 and not is_quotient:
        value = translator.translate_as_number(number, DECIMAL)
        value = dialect.check_decimal_operand(value)
        rounded = make_call("ROUND", value, make_number(scale))
        # Rounding adds no digits, so this only sets the type.
        node = dialect.remove_precision_check(
            dialect.check_decimal_precision(rounded, scale)
        )
    else:
        multiplier = Decimal(1).scaleb(scale)
        if operator == Operator.ROUND and is_quotient:
            node = _round_quotient(translator, definition, multiplier)
        else:
            value = translator.translate_as_number(number, DECIMAL)
            scaled = (
                _multiply_decimals(translator, value, multiplier)
                if scale
                else dialect.check_decimal_operand(value)
            )
            node = _round_to_integer(translator, scaled, operator)
        if scale_operands:
            node = _multiply_decimals(translator, node, 1 / multiplier)
    return make_cast(node, "BIGINT") if operation.type.kind == TypeKind.INT else node


def _multiply_decimals(
    translator: OperandTranslator, value: Sql, factor: Sql | Decimal
) -> Sql:
    if isinstance(factor, Decimal):
        factor = translator.dialect.make_literal(factor, DECIMAL)
    return translator.make_checked_op(value, "*", factor, DECIMAL)


def _round_quotient(
    translator: OperandTranslator, quotient: Expression, multiplier: Decimal
) -> Sql:
    """Round `quotient * multiplier` to an integer, half away from zero.

    The magnitude of the nearest integer to a / b is (2|a| + |b|) // 2|b|.
    """
    dialect = translator.dialect
    dividend, divisor = (
        translator.translate_as_number(operand, DECIMAL)
        for operand in quotient.operands
    )
    abs_dividend = set_scale(make_call("ABS", dividend), get_scale(dividend))
    abs_divisor = set_scale(make_call("ABS", divisor), get_scale(divisor))
    doubled = _multiply_decimals(translator, abs_dividend, 2 * multiplier)
    magnitude = dialect.divide_decimals_to_integer(
        translator.make_checked_op(doubled, "+", abs_divisor, DECIMAL),
        _multiply_decimals(translator, abs_divisor, Decimal(2)),
    )
    sign = make_binary_op(make_call("SIGN", dividend), "*", make_call("SIGN", divisor))
    rounded = _multiply_decimals(translator, magnitude, sign)
    return dialect.reject_zero_divisor(divisor, rounded, DECIMAL)


def _round_to_integer(
    translator: OperandTranslator, value: Sql, operator: Operator
) -> Sql:
    rounded = make_call(_ROUNDING_FUNCTIONS[operator], value)
    if operator != Operator.ROUND_EVEN:
        return rounded
    difference = translator.make_checked_op(value, "-", rounded, DECIMAL)
    is_tie = make_binary_op(make_call("ABS", difference), "==", make_number("0.5"))
    half = make_call("ROUND", _multiply_decimals(translator, value, Decimal("0.5")))
    even = _multiply_decimals(translator, half, Decimal(2))
    return exp.Paren(
        this=translator.dialect.make_typed_case([(is_tie, even)], rounded, DECIMAL)
    )
