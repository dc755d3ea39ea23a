"""Narrows the type of a numeric result to the range that its operands allow."""

import math
from collections.abc import Sequence

from treewright.compiler.ir.floats import MAX_EXACT_INTEGER
from treewright.compiler.ir.intervals import IntervalSet
from treewright.compiler.ir.operators import NUMBER_CONSTRUCTORS, OPERATORS, Operator
from treewright.compiler.ir.ranges import (
    NON_NEGATIVE,
    UNBOUNDED,
    NumericRange,
    infer_product,
)
from treewright.compiler.ir.types import TYPES, Type, TypeKind


def get_numeric_range(value_type: Type) -> NumericRange:
    """Return the narrowest integer range that contains a number's or bool's domain."""
    intervals = list(value_type.get_closed_domain().iter_intervals())
    if not intervals or not (value_type.numeric or value_type.kind == TypeKind.BOOL):
        return UNBOUNDED
    (low, _), (_, high) = intervals[0], intervals[-1]
    return _drop_large_bounds(
        math.floor(low[0]) if low else -math.inf,
        math.ceil(high[0]) if high else math.inf,
    )


def _drop_large_bounds(low: float, high: float) -> NumericRange:
    """Drop each bound that a float could round across."""
    return NumericRange(
        low if abs(low) <= MAX_EXACT_INTEGER else -math.inf,
        high if abs(high) <= MAX_EXACT_INTEGER else math.inf,
    )


def infer_result_type(
    operator: Operator, result_kind: TypeKind, operand_types: Sequence[Type]
) -> Type:
    """Return the scalar type `result_kind`, narrowed to what `operator` can return."""
    result_type = TYPES[result_kind]
    if not result_type.numeric:
        return result_type
    operand_ranges = map(get_numeric_range, operand_types)
    result_range = OPERATORS[operator].infer_range(*operand_ranges)
    return _restrict_to_range(result_type, _drop_large_bounds(*result_range))


def infer_sum_type(element_type: Type) -> Type:
    """Return the type of a sum of any number of values of the numeric `element_type`."""
    result_type = TYPES[element_type.kind]._replace(scale=element_type.scale)
    result_range = infer_product(get_numeric_range(element_type), NON_NEGATIVE)
    return _restrict_to_range(result_type, result_range)


def _restrict_to_range(number_type: Type, numeric_range: NumericRange) -> Type:
    low, high = numeric_range
    make_number = NUMBER_CONSTRUCTORS[number_type.kind]
    return number_type.restrict(
        IntervalSet.from_bounds(
            (make_number(low), False) if low > -math.inf else None,
            (make_number(high), True) if high < math.inf else None,
        )
    )
