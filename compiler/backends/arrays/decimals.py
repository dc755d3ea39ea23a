"""Exact decimal arithmetic on columns of scaled integers.

Each result is a column with a `scale`, in which a row that overflows is unresolved. It
is None if the operation is inexact, or too many rows overflow: the caller then computes
with approximate floats. A column may hold one value, which NumPy broadcasts.
"""

import functools
from collections.abc import Callable, Sequence
from decimal import Decimal
from fractions import Fraction

import numpy as np

from treewright.compiler.ir.nodes import Constant, Expression, Operation
from treewright.compiler.ir.operators import ROUNDINGS, Operator
from treewright.compiler.ir.types import TypeKind
from treewright.runtime.io.frames.columns import Column
from treewright.runtime.io.frames.kernels import Floats
from treewright.runtime.io.frames.scaling import (
    MAX_UNIT_DIGITS,
    MAX_UNRESOLVED_FRACTION,
    make_scaled_column,
    rescale,
)

_MAX_SCALE = 20  # a float holds every power of ten up to 10**22 exactly
_ONE = Column(np.ones(1), scale=0, magnitude=1)
# A float quotient of two integers below `UNIT_LIMIT` is an integer or a tie only if the
# exact quotient is one. So these round it as they would the exact quotient.
_ROUNDING_FUNCTIONS: dict[Operator, Callable[[Floats], Floats]] = {
    Operator.ROUND: lambda values: np.trunc(values + np.copysign(0.5, values)),
    Operator.ROUND_EVEN: np.rint,
    Operator.FLOOR: np.floor,
    Operator.CEILING: np.ceil,
}


def evaluate_exactly(operation: Operation, operands: Sequence[Column]) -> Column | None:
    """Apply `operation` to its evaluated `operands`, if scaled integers can."""
    if operation.operator in ROUNDINGS:
        scaled = _convert_operands(operation.operands[:1], operands[:1])
        result = scaled and _round_ratio(operation, scaled[0], _ONE)
        return _accept_result(result or None, operands)
    implementation = _EXACT_OPERATORS.get(operation.operator)
    if operation.type.kind != TypeKind.DECIMAL or not implementation:
        return None
    scaled = _convert_operands(operation.operands, operands)
    return (
        _accept_result(implementation(operation, scaled), operands) if scaled else None
    )


def round_quotient(
    rounding: Operation, division: Operation, operands: Sequence[Column]
) -> Column | None:
    """Apply `rounding` to the quotient of `division`'s `operands`, even one like 1 / 3.

    The generated function rounds the quotient to 34 digits first. With operands of 15
    digits, that cannot move it to or across a boundary of `rounding`.
    """
    scaled = _convert_operands(division.operands, operands)
    return _accept_result(_round_ratio(rounding, *scaled), operands) if scaled else None


def get_rounding_scale(rounding: Operation) -> int | None:
    """Return the decimal places that `rounding` keeps, if they are a constant."""
    if len(rounding.operands) == 1:
        return 0
    scale = rounding.operands[1]
    return (
        scale.value
        if isinstance(scale, Constant) and isinstance(scale.value, int)
        else None
    )


def compute_reciprocal(divisor: Expression) -> tuple[int, int] | None:
    """Return the units and scale of 1 / `divisor`, if it is a terminating constant."""
    if not isinstance(divisor, Constant):
        return None
    if isinstance(divisor.value, int | Decimal) and divisor.value:
        reciprocal = 1 / Fraction(divisor.value)
        for scale in range(_MAX_SCALE + 1):
            if 10**scale % reciprocal.denominator == 0:
                return int(reciprocal * 10**scale), scale
    return None


def _convert_operands(
    nodes: Sequence[Expression], columns: Sequence[Column]
) -> list[Column] | None:
    """Return `columns` as scaled integers, with one value for each constant."""
    scaled = []
    for node, column in zip(nodes, columns, strict=True):
        if isinstance(node, Constant):
            column = column._replace(values=column.get_values()[:1])
        if node.type.kind in (TypeKind.BOOL, TypeKind.INT):
            column = make_scaled_column(column.get_values(), 0)
        elif column.scale is None:
            return None
        scaled.append(column)
    return scaled


def _accept_result(result: Column | None, operands: Sequence[Column]) -> Column | None:
    """Return `result`, unless it has too many unresolved rows that `operands` have not."""
    if result is None or (result.scale or 0) > _MAX_SCALE:
        return None
    values, row_count = result.get_values(), len(operands[0].get_values())
    if len(values) != row_count:  # every operand is a constant
        values = np.repeat(values, row_count)
    is_unresolved = np.isnan(values)
    tolerance = MAX_UNRESOLVED_FRACTION * row_count
    if np.count_nonzero(is_unresolved) > tolerance:
        for operand in operands:
            is_unresolved &= ~np.isnan(operand.get_values())
        if np.count_nonzero(is_unresolved) > tolerance:
            return None
    return Column(values, scale=result.scale, magnitude=result.magnitude)


def _get_scale(column: Column) -> int:
    assert column.scale is not None
    return column.scale


def _apply_aligned(
    ufunc: np.ufunc,
    bound_magnitude: Callable[[list[float]], float],
    _operation: Operation,
    operands: Sequence[Column],
) -> Column:
    """Reduce `operands` with `ufunc`, at the largest of their scales."""
    scale = max(map(_get_scale, operands))
    aligned = [rescale(operand, scale) for operand in operands]
    units = functools.reduce(ufunc, (operand.get_values() for operand in aligned))
    magnitude = bound_magnitude([operand.magnitude for operand in aligned])
    return make_scaled_column(units, scale, magnitude)


def _apply_unary(
    ufunc: np.ufunc, _operation: Operation, operands: Sequence[Column]
) -> Column:
    return operands[0]._replace(values=ufunc(operands[0].get_values()))


def _multiply(left: Column, right: Column) -> Column:
    return make_scaled_column(
        left.get_values() * right.get_values(),
        _get_scale(left) + _get_scale(right),
        left.magnitude * right.magnitude,
    )


def _divide_by_constant(
    operation: Operation, operands: Sequence[Column]
) -> Column | None:
    if not (reciprocal := compute_reciprocal(operation.operands[1])):
        return None
    units, scale = reciprocal
    return _multiply(operands[0], make_scaled_column(np.array([float(units)]), scale))


def _round_ratio(
    rounding: Operation, dividend: Column, divisor: Column
) -> Column | None:
    scale = get_rounding_scale(rounding)
    if scale is None or abs(scale) > MAX_UNIT_DIGITS:
        return None
    # After this shift, the ratio of the units is the quotient times 10**scale.
    shift = scale + _get_scale(divisor) - _get_scale(dividend)
    if shift >= 0 and divisor is _ONE and rounding.type.kind == TypeKind.DECIMAL:
        return dividend
    dividend = rescale(dividend, _get_scale(dividend) + max(shift, 0))
    divisor = rescale(divisor, _get_scale(divisor) - min(shift, 0))
    units = _ROUNDING_FUNCTIONS[rounding.operator](
        dividend.get_values() / divisor.get_values()
    )
    units += 0.0  # no rounding returns a negative zero
    # Measuring the magnitude also makes a division by zero unresolved.
    result = rescale(make_scaled_column(units, scale), max(scale, 0))
    return Column(result.values) if rounding.type.kind == TypeKind.INT else result


_EXACT_OPERATORS: dict[
    Operator, Callable[[Operation, Sequence[Column]], Column | None]
] = {
    Operator.ADD: functools.partial(_apply_aligned, np.add, sum),
    Operator.SUBTRACT: functools.partial(_apply_aligned, np.subtract, sum),
    Operator.MIN: functools.partial(_apply_aligned, np.minimum, max),
    Operator.MAX: functools.partial(_apply_aligned, np.maximum, max),
    Operator.NEGATE: functools.partial(_apply_unary, np.negative),
    Operator.ABS: functools.partial(_apply_unary, np.abs),
    Operator.CONVERT: lambda _, operands: operands[0],
    Operator.MULTIPLY: lambda _, operands: _multiply(*operands),
    Operator.DIVIDE: _divide_by_constant,
}
