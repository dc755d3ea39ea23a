"""The solver's back end: `ENCODERS` maps each strict operator to its term.

An encoder takes the theory, the `Operation` and its operands' terms. The `raises` of its
result covers only the operator's own errors.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from fractions import Fraction

import z3

from treewright.compiler.analysis.smt import dates, terms, texts
from treewright.compiler.analysis.smt.aggregates import reduce_segments
from treewright.compiler.analysis.smt.formulas import EVALUATION_ERRORS
from treewright.compiler.analysis.smt.rounding import (
    DECIMAL_FORMAT,
    FLOAT_FORMAT,
    PRINTED_FORMAT,
)
from treewright.compiler.analysis.smt.terms import (
    ONE,
    ZERO,
    Boolean,
    Segment,
    Term,
    compare,
    conjoin,
    disjoin,
    imply,
    invert,
    make_number,
    select,
)
from treewright.compiler.analysis.smt.theory import (
    MAX_SHORT_DIGITS,
    TEMPORAL_RANGES,
    Theory,
)
from treewright.compiler.ir.interpreter import Environment
from treewright.compiler.ir.nodes import Constant, Operation
from treewright.compiler.ir.operators import OPERATORS, Operator, Reduction
from treewright.compiler.ir.types import (
    DECIMAL_DIGITS,
    MICROSECONDS_PER_DAY,
    TYPES,
    TypeKind,
)

type OperatorEncoder = Callable[..., Term]

_HALF = make_number(Fraction(1, 2))


def _encode_uninterpreted(theory: Theory, node: Operation, *operands: Term) -> Term:
    """Return an unknown function of `operands`, which the interpreter gives points of."""
    operand_types = [operand.type for operand in node.operands]
    result_type = TYPES[node.type.kind]

    def evaluate_point(model: z3.ModelRef, result: Term) -> Boolean:
        try:
            constants = tuple(
                Constant(theory.decode(model, operand, value_type), value_type)
                for operand, value_type in zip(operands, operand_types, strict=True)
            )
            point = Operation(node.operator, constants, node.type)
            value = Environment({}).evaluate(point)
        except (*EVALUATION_ERRORS, TypeError):  # an operand may be null in `model`
            return True
        is_at_point = conjoin(
            theory.is_equal(
                operand, theory.make_constant(constant.value, constant.type)
            )
            for operand, constant in zip(operands, constants, strict=True)
        )
        expected = theory.make_constant(value, result_type)
        return imply(is_at_point, theory.is_equal(result, expected))

    def make_result() -> Term:
        result = theory.make_unconstrained(result_type)
        if node.operator in (Operator.UPPER, Operator.LOWER):
            text = theory.to_text(operands[0])
            is_ascii = theory.texts.make_ascii_flag(text)
            theory.replay_conditions.append(is_ascii)
            changed = texts.change_ascii_case(text, node.operator == Operator.UPPER)
            result = theory.select(is_ascii, Term(changed), result)
        theory.refiners.append(functools.partial(evaluate_point, result=result))
        return result._replace(is_inexact=result_type.kind == TypeKind.DECIMAL)

    result = theory.memoize((node.operator, node.type.kind), operands, make_result)
    _add_range_fact(theory, node, operands, result)
    return result


def _add_range_fact(
    theory: Theory, node: Operation, operands: Sequence[Term], result: Term
) -> None:
    """State the range that the checker inferred for `node` from those of its operands."""
    if node.type.bounded:
        premises = (
            terms.is_in_intervals(terms.to_number(term), operand.type.domain)
            for term, operand in zip(operands, node.operands, strict=True)
        )
        conclusion = terms.is_in_intervals(result, node.type.domain)
        theory.add_fact(imply(conjoin(premises), conclusion))


def _has_only_factors(number: int, base: int) -> bool:
    """Return whether `number` divides some power of `base`."""
    return pow(base, number.bit_length(), abs(number) or 1) == 0


def round_result(
    theory: Theory, exact: Term, kind: TypeKind, is_inexact: bool = False
) -> Term:
    """Return the result of arithmetic of `kind` whose true value is `exact`."""
    if kind == TypeKind.FLOAT:
        return theory.round_to_format(exact, FLOAT_FORMAT)
    if kind == TypeKind.DECIMAL and is_inexact:
        return theory.round_to_format(exact, DECIMAL_FORMAT)
    if kind in TEMPORAL_RANGES:
        is_valid = terms.is_in_intervals(exact, TEMPORAL_RANGES[kind])
        return exact._replace(raises=invert(is_valid))
    return exact


def _convert_operands(
    theory: Theory, node: Operation, operands: Sequence[Term]
) -> list[Term]:
    """Return `operands` as numbers. Python converts an int beside a float to a float."""
    kinds = [operand.type.kind for operand in node.operands]
    return [
        (
            theory.round_to_format(term, FLOAT_FORMAT)
            if kind == TypeKind.INT and TypeKind.FLOAT in kinds
            else terms.to_number(term)
        )
        for term, kind in zip(operands, kinds, strict=True)
    ]


def _define_arithmetic(compute: Callable[[Term, Term], Term]) -> OperatorEncoder:
    def encode(theory: Theory, node: Operation, *operands: Term) -> Term:
        left, right = _convert_operands(theory, node, operands)
        exact = compute(left, right)
        if node.operator == Operator.MULTIPLY:
            if not (left.is_constant or right.is_constant):
                theory.factors += (term for term in (left, right) if term.candidates)
        kind = node.type.kind
        is_inexact = left.is_inexact or right.is_inexact
        if node.operator == Operator.MULTIPLY and kind == TypeKind.FLOAT:
            if _is_power_of_two(left) or _is_power_of_two(right):
                return exact
        result = round_result(theory, exact, kind, is_inexact)
        if is_inexact or kind == TypeKind.FLOAT:
            _add_range_fact(theory, node, operands, result)
        return result

    return encode


def _is_power_of_two(term: Term) -> bool:
    return term.is_constant and _has_only_factors(term.value * term.denominator, 2)


def _encode_division(theory: Theory, node: Operation, *operands: Term) -> Term:
    dividend, divisor = _convert_operands(theory, node, operands)
    result = terms.divide(dividend, divisor)
    kind = node.type.kind
    if kind == TypeKind.DURATION:
        microseconds = terms.scale(result, MICROSECONDS_PER_DAY)
        result = _round_half_even(microseconds)
        result = terms.scale(result, Fraction(1, MICROSECONDS_PER_DAY))
    elif kind == TypeKind.FLOAT:
        is_float = node.operands[0].type.kind == TypeKind.FLOAT
        if not (is_float and _is_power_of_two(divisor)):
            result = theory.round_to_format(result, FLOAT_FORMAT)
    elif (
        node.operator == Operator.DURATION_RATIO
        or dividend.is_inexact
        or divisor.is_inexact
        or not divisor.candidates
        or not all(_has_only_factors(x.numerator, 10) for x in divisor.candidates)
    ):  # the quotient may not terminate
        result = theory.round_to_format(result, DECIMAL_FORMAT)
    return result._replace(raises=divisor.value == 0)


def _encode_floor_division(_: Theory, __: Operation, *operands: Term) -> Term:
    dividend, divisor = map(terms.to_number, operands)
    if divisor.candidates:
        quotient = terms.split_by_candidates(
            divisor, lambda x: terms.floor(terms.divide(dividend, make_number(x)))
        )
    elif divisor.is_constant:
        quotient = terms.floor(terms.divide(dividend, divisor))
    else:  # Z3's integer division rounds down only if the divisor is positive
        left, right, _denominator = terms.align_numerators(dividend, divisor)
        quotient = Term(select(right > 0, left / right, -left / -right))
    return quotient._replace(raises=divisor.value == 0)


def _encode_modulo(theory: Theory, node: Operation, *operands: Term) -> Term:
    dividend, divisor = map(terms.to_number, operands)
    if divisor.candidates or divisor.is_constant:
        quotient = _encode_floor_division(theory, node, dividend, divisor)
        remainder = terms.subtract(dividend, terms.multiply(quotient, divisor))
    else:
        left, right, denominator = terms.align_numerators(dividend, divisor)
        value = select(right > 0, left % right, -(-left % -right))
        remainder = Term(value, denominator)
    return remainder._replace(raises=divisor.value == 0)


def _encode_power(theory: Theory, node: Operation, *operands: Term) -> Term:
    base, exponent = map(terms.to_number, operands)
    if node.type.kind == TypeKind.INT:  # the exponent is a small constant
        return functools.reduce(terms.multiply, [base] * exponent.value, ONE)
    raises = disjoin(
        [
            conjoin([base.value == 0, exponent.value < 0]),
            conjoin([base.value < 0, invert(terms.is_integer(exponent))]),
        ]
    )
    return _encode_uninterpreted(theory, node, *operands)._replace(raises=raises)


def _select_extreme(extreme: Operator, left: Term, right: Term) -> Term:
    relation = operator.le if extreme == Operator.MIN else operator.ge
    return terms.select_number(compare(relation, left, right), left, right)


def _encode_extreme(_: Theory, node: Operation, *operands: Term) -> Term:
    return functools.reduce(functools.partial(_select_extreme, node.operator), operands)


def _encode_conversion(theory: Theory, node: Operation, operand: Term) -> Term:
    number = terms.to_number(operand)
    if node.type.kind == TypeKind.FLOAT:
        number = theory.round_to_format(number, FLOAT_FORMAT)
        _add_range_fact(theory, node, [operand], number)
    return number


def _round_half_up(number: Term) -> Term:
    """Round to the nearest integer, and a half away from zero."""
    return terms.select_number(
        number.value >= 0,
        terms.floor(terms.add(number, _HALF)),
        terms.ceil(terms.subtract(number, _HALF)),
    )


def _round_half_even(number: Term) -> Term:
    shifted = terms.add(number, _HALF)
    rounded = terms.floor(shifted)
    is_tie = compare(operator.eq, rounded, shifted)
    is_odd_tie = conjoin([is_tie, rounded.value % 2 == 1])
    return terms.select_number(is_odd_tie, terms.subtract(rounded, ONE), rounded)


def _define_rounding(round_to_integer: Callable[[Term], Term]) -> OperatorEncoder:
    def encode(
        theory: Theory, node: Operation, number: Term, scale: Term = ZERO
    ) -> Term:
        scales = scale.candidates or ()
        if not scales or max(map(abs, scales)) > DECIMAL_DIGITS:
            return _encode_uninterpreted(theory, node, number, scale)
        if node.operands[0].type.kind == TypeKind.FLOAT:
            if len(node.operands) > 1 or node.operator == Operator.ROUND:
                number = theory.round_to_format(number, PRINTED_FORMAT)

        def round_to_scale(digit_count: Fraction) -> Term:
            factor = Fraction(10) ** int(digit_count)
            return terms.scale(
                round_to_integer(terms.scale(number, factor)), 1 / factor
            )

        result = terms.split_by_candidates(scale, round_to_scale)
        return result._replace(is_inexact=max(scales) >= MAX_SHORT_DIGITS)

    return encode


def _encode_comparison(_: Theory, node: Operation, left: Term, right: Term) -> Term:
    relation = OPERATORS[node.operator].get_evaluator(TypeKind.BOOL)
    return Term(compare(relation, terms.to_number(left), terms.to_number(right)))


def _get_fraction(days: Term) -> Term:
    return terms.subtract(days, terms.floor(days))


def _get_remainder(number: Term, modulus: int) -> Term:
    return Term(terms.floor(number).value % modulus)


def _encode_date_part(theory: Theory, node: Operation, timestamp: Term) -> Term:
    year, month, day = dates.split_date(theory, timestamp)
    parts = {Operator.YEAR: year, Operator.MONTH: month, Operator.DAY: day}
    return Term(parts[node.operator])


def _encode_concatenation(
    theory: Theory, node: Operation, left: Term, right: Term
) -> Term:
    if node.type.item:
        if len(left.segments) + len(right.segments) > terms.MAX_PARTS:
            raise OverflowError("a list has too many parts to encode")
        return Term(segments=left.segments + right.segments)
    return theory.memoize(
        node.operator,
        [left, right],
        lambda: Term(texts.concatenate(theory.to_text(left), theory.to_text(right))),
    )


def _encode_length(theory: Theory, node: Operation, operand: Term) -> Term:
    if node.operands[0].type.item:
        return terms.get_list_length(operand.segments)
    return Term(theory.to_text(operand).length)


def _encode_affix_test(theory: Theory, node: Operation, *operands: Term) -> Term:
    text, affix = map(theory.to_text, operands)
    start = 0 if node.operator == Operator.STARTS_WITH else text.length - affix.length
    return Term(theory.texts.is_match(text, affix, start))


def _encode_contains(
    theory: Theory, node: Operation, container: Term, part: Term
) -> Term:
    if not node.operands[0].type.item:
        index = theory.texts.find(theory.to_text(container), theory.to_text(part))
        return Term(index >= 0)
    is_part = functools.partial(theory.is_equal, part)
    return Term(theory.has_item(container.segments, is_part))


def _encode_substring(theory: Theory, node: Operation, *operands: Term) -> Term:
    text, start = theory.to_text(operands[0]), operands[1].value
    from_end = select(text.length + start < 0, 0, text.length + start)
    offset = select(start > 0, start - 1, select(start == 0, 0, from_end))
    count = operands[2].value if len(operands) > 2 else text.length
    return theory.memoize(
        node.operator, operands, lambda: Term(texts.slice_text(text, offset, count))
    )


def _encode_partition(theory: Theory, node: Operation, *operands: Term) -> Term:
    """Encode `substring_before` or `substring_after`."""
    text, separator = map(theory.to_text, operands)
    index = theory.texts.find(text, separator)
    if node.operator == Operator.SUBSTRING_BEFORE:
        offset, count = 0, index
    else:
        offset, count = index + separator.length, select(index < 0, 0, text.length)
    return theory.memoize(
        node.operator, operands, lambda: Term(texts.slice_text(text, offset, count))
    )


def _define_reduction(reduction: Reduction) -> OperatorEncoder:
    return lambda theory, node, items: reduce_segments(
        theory, reduction, items.segments, node.type.kind
    )


# `AND`, `OR` and `CONDITIONAL` evaluate only some operands, so `encoder.py` has them.
ENCODERS: dict[Operator, OperatorEncoder] = {
    Operator.NOT: lambda _, __, operand: Term(invert(operand.value)),
    Operator.EQUAL: lambda theory, _, *pair: Term(theory.is_equal(*pair)),
    Operator.NOT_EQUAL: lambda theory, _, *pair: Term(invert(theory.is_equal(*pair))),
    Operator.LESS: _encode_comparison,
    Operator.LESS_EQUAL: _encode_comparison,
    Operator.GREATER: _encode_comparison,
    Operator.GREATER_EQUAL: _encode_comparison,
    Operator.ADD: _define_arithmetic(terms.add),
    Operator.SUBTRACT: _define_arithmetic(terms.subtract),
    Operator.MULTIPLY: _define_arithmetic(terms.multiply),
    Operator.DIVIDE: _encode_division,
    Operator.FLOOR_DIVIDE: _encode_floor_division,
    Operator.MODULO: _encode_modulo,
    Operator.POWER: _encode_power,
    Operator.NEGATE: lambda _, __, operand: terms.scale(terms.to_number(operand), -1),
    Operator.ABS: lambda _, __, operand: terms.get_absolute_value(operand),
    Operator.MIN: _encode_extreme,
    Operator.MAX: _encode_extreme,
    Operator.CONVERT: _encode_conversion,
    Operator.ROUND: _define_rounding(_round_half_up),
    Operator.ROUND_EVEN: _define_rounding(_round_half_even),
    Operator.FLOOR: _define_rounding(terms.floor),
    Operator.CEILING: _define_rounding(terms.ceil),
    Operator.DATE_DIFFERENCE: lambda _, __, *pair: terms.floor(terms.subtract(*pair)),
    Operator.TIME_DIFFERENCE: lambda _, __, *pair: terms.subtract(*pair),
    Operator.DURATION_RATIO: _encode_division,
    Operator.YEARS: lambda theory, _, *pair: dates.count_periods(theory, 12, *pair),
    Operator.MONTHS: lambda theory, _, *pair: dates.count_periods(theory, 1, *pair),
    Operator.MAKE_DATE: lambda _, __, *parts: dates.make_date(*parts),
    Operator.YEAR: _encode_date_part,
    Operator.MONTH: _encode_date_part,
    Operator.DAY: _encode_date_part,
    Operator.WEEKDAY: lambda _, __, days: terms.add(
        _get_remainder(terms.subtract(days, ONE), 7), ONE
    ),
    Operator.HOUR: lambda _, __, days: _get_remainder(terms.scale(days, 24), 24),
    Operator.MINUTE: lambda _, __, days: _get_remainder(terms.scale(days, 24 * 60), 60),
    Operator.DATE: lambda _, __, days: terms.floor(days),
    Operator.TIME: lambda _, __, days: _get_fraction(days),
    Operator.CONCATENATE: _encode_concatenation,
    Operator.LENGTH: _encode_length,
    Operator.TO_STRING: _encode_uninterpreted,
    Operator.UPPER: _encode_uninterpreted,
    Operator.LOWER: _encode_uninterpreted,
    Operator.SUBSTRING: _encode_substring,
    Operator.SUBSTRING_BEFORE: _encode_partition,
    Operator.SUBSTRING_AFTER: _encode_partition,
    Operator.STARTS_WITH: _encode_affix_test,
    Operator.ENDS_WITH: _encode_affix_test,
    Operator.CONTAINS: _encode_contains,
    Operator.MAKE_LIST: lambda _, __, *items: Term(
        segments=tuple(Segment(True, item) for item in items)
    ),
    Operator.LIST_SUM: _define_reduction(Reduction.SUM),
    Operator.LIST_MIN: _define_reduction(Reduction.MIN),
    Operator.LIST_MAX: _define_reduction(Reduction.MAX),
}
