"""Scale inference: the most decimal places that a result has, from its operands' types.

Rounding a result to 34 digits only removes decimal places, so each rule holds for inexact
results too. None stands for a scale that is unknown.
"""

from decimal import Decimal
from fractions import Fraction

from treewright.compiler.ir.types import (
    MAX_SCALE,
    Scalar,
    Type,
    TypeKind,
)
from treewright.runtime.io.tabular.cell_parsing import EXACT_DECIMAL_CONTEXT


def get_scale(value_type: Type) -> int | None:
    """Return the scale of a number, or of a list's items. That of an int is 0."""
    value_type = value_type.element_type
    return 0 if value_type.kind in (TypeKind.BOOL, TypeKind.INT) else value_type.scale


def set_scale(value_type: Type, scale: int | None) -> Type:
    """Return a decimal type, or a list of one, with `scale`; any other type unchanged."""
    if value_type.item:
        return value_type._replace(item=set_scale(value_type.item, scale))
    if value_type.kind != TypeKind.DECIMAL:
        return value_type
    return value_type._replace(
        scale=None if scale is None or scale > MAX_SCALE else scale
    )


def measure_scale(value: Scalar) -> int:
    """Return the decimal places of `value` or of its items, without trailing zeros."""
    if isinstance(value, tuple):
        return max(map(measure_scale, value), default=0)
    if not isinstance(value, Decimal):
        return 0
    return max(0, -int(EXACT_DECIMAL_CONTEXT.normalize(value).as_tuple().exponent))


def infer_maximum(*operands: Type) -> int | None:
    scales = [scale for scale in map(get_scale, operands) if scale is not None]
    return max(scales, default=0) if len(scales) == len(operands) else None


def infer_product(left: Type, right: Type) -> int | None:
    left_scale, right_scale = get_scale(left), get_scale(right)
    if left_scale is None or right_scale is None:
        return None
    return left_scale + right_scale


def infer_quotient(dividend: Type, divisor: Type) -> int | None:
    """Return None unless `divisor` is a constant whose reciprocal terminates."""
    scale, constant = get_scale(dividend), _get_only_value(divisor)
    if scale is None or not constant:
        return None
    denominator = (Fraction(1, 10**scale) / constant).denominator
    candidates = range(MAX_SCALE + 1)
    return next(
        (result for result in candidates if 10**result % denominator == 0), None
    )


def infer_power(base: Type, exponent: Type) -> int | None:
    scale, constant = get_scale(base), _get_only_value(exponent)
    if scale is None or constant is None or constant < 0 or constant.denominator > 1:
        return None
    return scale * constant.numerator


def infer_rounded(number: Type, places: Type) -> int | None:
    """Return the lesser of `number`'s scale and the greatest value of `places`."""
    scale = get_scale(number)
    intervals = list(places.get_closed_domain().iter_intervals())
    if not intervals or not (high := intervals[-1][1]):
        return scale
    max_places: int = max(high[0], 0)
    return max_places if scale is None else min(scale, max_places)


def _get_only_value(value_type: Type) -> Fraction | None:
    match list(value_type.domain.iter_intervals()):
        case [((low, _), _) as interval] if value_type.is_singleton(interval):
            return Fraction(low)
    return None
