"""The implementation of each operator on whole columns.

Every value but text is a float, and NaN marks a row as unresolved: a division by zero,
an inexact integer, or an operator that has no implementation. A decimal is computed
exactly, in scaled integers, where it can be. Otherwise it has an error bound, so a test
of it is resolved unless its value is within that bound of the threshold.
"""

import operator as builtin_operator
from collections.abc import Callable, Sequence
from datetime import MAXYEAR
from typing import Any

import numpy as np
import polars as pl

from treewright.compiler.backends.arrays.decimals import (
    evaluate_exactly,
    get_rounding_scale,
)
from treewright.compiler.backends.arrays.interval_index import FLOAT_ENCODED_TYPES
from treewright.compiler.ir.nodes import Constant, Operation
from treewright.compiler.ir.operators import (
    CALENDAR_WEIGHTS,
    COMPARISONS,
    DATE_PARTS,
    DIVISIONS,
    PERIOD_PARTS,
    ROUNDINGS,
    Operator,
)
from treewright.compiler.ir.types import DATE, TEMPORAL, Type, TypeKind
from treewright.runtime.io.frames.columns import (
    EPOCH_ORDINAL,
    MICROSECONDS_PER_DAY,
    Column,
    make_unresolved_column,
    mask_inexact_integers,
)
from treewright.runtime.io.frames.kernels import Floats
from treewright.runtime.io.frames.scaling import (
    MAX_UNIT_DIGITS,
    make_scaled_column,
    unscale,
)

type _Implementation = Callable[[Operation, Sequence[Column]], Column]

_RELATIVE_ERROR = 2.0**-50  # of a float that stands for a decimal, with a margin
_ABSOLUTE_ERROR = 1e-300  # covers underflow
_MAX_TEXT_LENGTH = 2**32

_UFUNCS: dict[Operator, Callable[..., Any]] = {
    Operator.ADD: np.add,
    Operator.SUBTRACT: np.subtract,
    Operator.DATE_DIFFERENCE: np.subtract,
    Operator.TIME_DIFFERENCE: np.subtract,
    Operator.MULTIPLY: np.multiply,
    Operator.DIVIDE: np.divide,
    Operator.DURATION_RATIO: np.divide,
    Operator.FLOOR_DIVIDE: np.floor_divide,
    Operator.MODULO: np.mod,
    Operator.NEGATE: np.negative,
    Operator.ABS: np.abs,
    Operator.CONVERT: np.positive,
    Operator.NOT: lambda truth: 1 - truth,
    # Python returns the first of equal operands, which decides the sign of a zero.
    Operator.MIN: lambda a, b: np.where(a == b, a, np.minimum(a, b)),
    Operator.MAX: lambda a, b: np.where(a == b, a, np.maximum(a, b)),
    Operator.EQUAL: np.equal,
    Operator.NOT_EQUAL: np.not_equal,
    Operator.LESS: np.less,
    Operator.LESS_EQUAL: np.less_equal,
    Operator.GREATER: np.greater,
    Operator.GREATER_EQUAL: np.greater_equal,
}
_INEXACT_OPERATORS = (Operator.ADD, Operator.SUBTRACT, Operator.MULTIPLY, *DIVISIONS)
# A part of a time of day: its unit in microseconds, and its number of values.
_CLOCK_PARTS = {
    Operator.TIME: (1, MICROSECONDS_PER_DAY),
    Operator.HOUR: (MICROSECONDS_PER_DAY / 24, 24),
    Operator.MINUTE: (60e6, 60),
}
# What to add before taking the floor. A value at a boundary is left unresolved.
_ROUNDING_OFFSETS = {
    Operator.ROUND: 0.5,
    Operator.ROUND_EVEN: 0.5,
    Operator.FLOOR: 0,
    Operator.CEILING: 1,
}


def evaluate_operation(
    operation: Operation, operands: Sequence[Column], row_count: int
) -> Column:
    """Apply `operation` to its evaluated `operands`."""
    if not all(
        node.type.kind in FLOAT_ENCODED_TYPES
        for node in (operation, *operation.operands)
    ):
        return _evaluate_text_operation(operation, operands, row_count)
    if result := evaluate_exactly(operation, operands):
        return result
    if implementation := _FLOAT_OPERATORS.get(operation.operator):
        return implementation(operation, list(map(unscale, operands)))
    return make_unresolved_column(row_count)


def get_error_bound(column: Column) -> Floats:
    """Return the maximum distance of each float from the decimal that it stands for."""
    if column.error_bound is not None:
        return column.error_bound
    return compute_rounding_error(column.get_values())


def compute_rounding_error(values: Floats) -> Floats:
    """Return the maximum error of rounding each of `values` to a float."""
    return np.abs(values) * _RELATIVE_ERROR + _ABSOLUTE_ERROR


def _evaluate_bool_op(operation: Operation, operands: Sequence[Column]) -> Column:
    """Short-circuit, so that an unresolved operand matters only if it is reached."""
    neutral_value = 1 if operation.operator == Operator.AND else 0
    truth = operands[0].get_values()
    for operand in operands[1:]:
        truth = np.where(truth == neutral_value, operand.get_values(), truth)
    return Column(truth)


def _evaluate_conversion(operation: Operation, operands: Sequence[Column]) -> Column:
    (operand,) = operands
    is_float = operation.operands[0].type.kind == TypeKind.FLOAT
    if is_float or operand.error_bound is not None:
        return make_unresolved_column(len(operand.get_values()))
    if operation.operands[0].type.kind == TypeKind.DECIMAL:
        values = operand.get_values()  # a computed zero may have the wrong sign
        operands = [Column(np.where(values == 0, np.nan, values))]
    return _evaluate_arithmetic(operation, operands)


def _evaluate_division(operation: Operation, operands: Sequence[Column]) -> Column:
    if operation.type.kind == TypeKind.DURATION:  # Python rounds it to microseconds
        return make_unresolved_column(len(operands[0].get_values()))
    return _evaluate_arithmetic(operation, operands)


def _evaluate_arithmetic(operation: Operation, operands: Sequence[Column]) -> Column:
    operator, result_type = operation.operator, operation.type
    if result_type.kind == TypeKind.DATE:  # a date counts days, not microseconds
        operands = [
            (
                Column(column.get_values() / MICROSECONDS_PER_DAY)
                if node.type.kind == TypeKind.DURATION
                else column
            )
            for node, column in zip(operation.operands, operands, strict=True)
        ]
    if len(operands) == 1:
        return _apply_ufunc(operator, operands, result_type)
    result = operands[0]
    for operand in operands[1:]:
        result = _apply_ufunc(operator, [result, operand], result_type)
    return result


def _apply_ufunc(
    operator: Operator, operands: Sequence[Column], result_type: Type
) -> Column:
    """Apply `operator` to one or two `operands`, and propagate their error bounds."""
    arrays = [operand.get_values() for operand in operands]
    left, right = arrays[0], arrays[-1]
    values = _UFUNCS[operator](*arrays).astype(np.float64)
    is_unresolved = np.isnan(left) | np.isnan(right)
    for operand in operands:
        if operand.null_mask is not None:
            is_unresolved |= operand.null_mask
    if operator in DIVISIONS:
        is_unresolved |= right == 0
    is_inexact = any(operand.error_bound is not None for operand in operands)
    error = None
    if operator in COMPARISONS and is_inexact:
        margin = get_error_bound(operands[0]) + get_error_bound(operands[1])
        is_unresolved |= ~(np.abs(left - right) > margin)
    elif result_type.kind == TypeKind.DECIMAL and (
        is_inexact or operator in _INEXACT_OPERATORS
    ):
        left_error = get_error_bound(operands[0])
        right_error = get_error_bound(operands[-1])
        if operator == Operator.MULTIPLY:
            error = np.abs(left) * right_error + np.abs(right) * left_error
            error += left_error * right_error
        elif operator in DIVISIONS:
            is_unresolved |= ~(np.abs(right) > 2 * right_error)
            error = 2 * (left_error + np.abs(values) * right_error) / np.abs(right)
        else:
            error = left_error + right_error
        error += compute_rounding_error(values)
        error *= 1 + 4 * _RELATIVE_ERROR
        is_unresolved |= ~np.isfinite(error)
    elif result_type.kind == TypeKind.DATE:
        is_unresolved |= (values < 1) | (values >= DATE.domain.bounds[1][0])
    elif result_type.kind in (TypeKind.INT, *TEMPORAL):
        values = mask_inexact_integers(values + 0.0)  # an int has no negative zero
    values[is_unresolved] = np.nan
    return Column(values, error_bound=error)


def _extract_date_part(operation: Operation, operands: Sequence[Column]) -> Column:
    part, values = operation.operator, operands[0].get_values()
    if part in _CLOCK_PARTS:
        unit, count = _CLOCK_PARTS[part]
        return Column(values // unit % count)
    if operation.operands[0].type.kind == TypeKind.DATE:
        days = values - EPOCH_ORDINAL
    else:
        days = values // MICROSECONDS_PER_DAY
    if part == Operator.DATE:
        return Column(days + EPOCH_ORDINAL)
    return Column(_compute_calendar_part(days, part))


def _compute_calendar_part(epoch_days: Floats, part: Operator) -> Floats:
    days = pl.Series(epoch_days, nan_to_null=True).cast(pl.Int32, strict=False)
    values: Floats = getattr(days.cast(pl.Date).dt, part)().cast(pl.Float64).to_numpy()
    return values


def _count_periods(operation: Operation, operands: Sequence[Column]) -> Column:
    """Compute `years` or `months`, as `CALENDAR_WEIGHTS` describes."""
    start, end = (
        sum(
            weight * _compute_calendar_part(operand.get_values() - EPOCH_ORDINAL, part)
            for part, weight in CALENDAR_WEIGHTS.items()
        )
        for operand in operands
    )
    period = CALENDAR_WEIGHTS[PERIOD_PARTS[operation.operator]]
    return Column(np.trunc((end - start) / period) + 0.0)


def _make_dates(_operation: Operation, operands: Sequence[Column]) -> Column:
    year, month, day = (operand.get_values() for operand in operands)
    is_valid = (year >= 1) & (year <= MAXYEAR) & (month >= 1) & (month <= 12)
    months = np.where(is_valid, (year - 1970) * 12 + month - 1, 0).astype(np.int64)
    month_start, month_end = (
        bound.astype("datetime64[M]").astype("datetime64[D]").astype(np.int64)
        for bound in (months, months + 1)
    )
    is_valid &= (day >= 1) & (day <= month_end - month_start)
    return Column(np.where(is_valid, month_start + day - 1 + EPOCH_ORDINAL, np.nan))


def _round_column(operation: Operation, operands: Sequence[Column]) -> Column:
    """Leave a row unresolved if a value within its error bound would round otherwise."""
    values = operands[0].get_values()
    scale = get_rounding_scale(operation)
    if scale is None or not 0 <= scale <= MAX_UNIT_DIGITS:
        return make_unresolved_column(len(values))
    multiplier = 10.0**scale
    scaled = values * multiplier + _ROUNDING_OFFSETS[operation.operator]
    margin = 4 * get_error_bound(operands[0]) * multiplier + _RELATIVE_ERROR
    low, high = np.floor(scaled - margin), np.floor(scaled + margin)
    result = make_scaled_column(np.where(low == high, low + 0.0, np.nan), scale)
    return Column(result.values) if operation.type.kind == TypeKind.INT else result


def _evaluate_text_operation(
    operation: Operation, operands: Sequence[Column], row_count: int
) -> Column:
    """Apply `operation` to operands that are text, lists of text, or constant ints."""
    is_list = operation.operands[0].type.item is not None
    implementations = _LIST_OPERATORS if is_list else _TEXT_OPERATORS
    if operation.operator not in implementations:
        return make_unresolved_column(row_count)
    arguments: list[pl.Expr | int] = []
    for node, column in zip(operation.operands, operands, strict=True):
        value = node.value if isinstance(node, Constant) else None
        if operation.operator == Operator.SUBSTRING and isinstance(value, int):
            arguments.append(max(-_MAX_TEXT_LENGTH, min(value, _MAX_TEXT_LENGTH)))
        elif column.dictionary is None:
            return make_unresolved_column(row_count)
        elif isinstance(node, Constant):
            arguments.append(pl.lit(value, pl.String))
        else:
            arguments.append(pl.lit(_decode_dictionary(column)))
    result = pl.select(implementations[operation.operator](*arguments)).to_series()
    if len(result) != row_count:
        return make_unresolved_column(row_count)
    if result.dtype != pl.String:
        return Column(result.cast(pl.Float64).to_numpy())
    codes = np.where(result.is_null().to_numpy(), np.nan, np.arange(row_count))
    return Column(codes, dictionary=result)


def _decode_dictionary(column: Column) -> pl.Series:
    """Return the value of each row, with null for a null or unresolved one."""
    assert column.dictionary is not None
    codes = column.values
    if codes is None:
        return column.dictionary
    if column.null_mask is not None:
        codes = np.where(column.null_mask, np.nan, codes)
    return column.dictionary.gather(pl.Series(codes, nan_to_null=True).cast(pl.UInt32))


def _keep_ascii(text: pl.Expr) -> pl.Expr:
    """Return null for other text: Polars and Python may differ in Unicode version."""
    return pl.when(text.str.len_bytes() == text.str.len_chars()).then(text)


def _slice_text(text: pl.Expr, start: int, length: int | None = None) -> pl.Expr:
    suffix = text.str.slice(start - 1 if start > 0 else start)
    return suffix if length is None else suffix.str.slice(0, max(length, 0))


# `Batch.evaluate` handles CONDITIONAL, whose branches may have any type.
_FLOAT_OPERATORS: dict[Operator, _Implementation] = (
    dict.fromkeys(_UFUNCS, _evaluate_arithmetic)
    | dict.fromkeys(DATE_PARTS, _extract_date_part)
    | dict.fromkeys(PERIOD_PARTS, _count_periods)
    | dict.fromkeys(ROUNDINGS, _round_column)
    | {
        Operator.MAKE_DATE: _make_dates,
        Operator.AND: _evaluate_bool_op,
        Operator.OR: _evaluate_bool_op,
        Operator.CONVERT: _evaluate_conversion,
        Operator.DIVIDE: _evaluate_division,
    }
)
_TEXT_OPERATORS: dict[Operator, Callable[..., Any]] = {
    Operator.EQUAL: builtin_operator.eq,
    Operator.NOT_EQUAL: builtin_operator.ne,
    Operator.CONCATENATE: builtin_operator.add,
    Operator.STARTS_WITH: lambda text, prefix: text.str.starts_with(prefix),
    Operator.ENDS_WITH: lambda text, suffix: text.str.ends_with(suffix),
    Operator.CONTAINS: lambda text, part: text.str.contains(part, literal=True),
    Operator.LENGTH: lambda text: text.str.len_chars(),
    Operator.UPPER: lambda text: _keep_ascii(text).str.to_uppercase(),
    Operator.LOWER: lambda text: _keep_ascii(text).str.to_lowercase(),
    Operator.SUBSTRING: _slice_text,
}
_LIST_OPERATORS: dict[Operator, Callable[..., Any]] = {
    Operator.CONTAINS: lambda items, item: pl.when(item.is_not_null()).then(
        items.list.contains(item)
    ),
    Operator.LENGTH: lambda items: items.list.len(),
}
