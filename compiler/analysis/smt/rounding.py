"""The rounding of inexact results, to a float or to 34 digits.

Each format's rounding is an uninterpreted function. The solver starts with a bound on
its relative error, and learns further true facts where a model contradicts them.
"""

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from decimal import Context, Decimal
from fractions import Fraction
from itertools import pairwise
from typing import Any, NamedTuple

import z3

from treewright.compiler.analysis.smt import terms
from treewright.compiler.analysis.smt.terms import Boolean, Term, compare, imply
from treewright.compiler.ir.floats import MAX_EXACT_INTEGER
from treewright.compiler.ir.types import DECIMAL_CONTEXT, DECIMAL_DIGITS

_ANCHOR_CONTEXT = Context(prec=12)  # recovers the spec's constant from a value near it


class NumberFormat(NamedTuple):
    name: str
    relative_error: Fraction
    find_nearest: Callable[[Fraction], Any]
    find_neighbors: Callable[[Any], tuple[Any, Any]]
    to_fraction: Callable[[Any], Fraction] = Fraction

    def round(self, number: Fraction) -> Fraction:
        return self.to_fraction(self.find_nearest(number))


FLOAT_FORMAT = NumberFormat(
    "float",
    Fraction(1, 2**53),
    float,
    lambda x: (math.nextafter(x, -math.inf), math.nextafter(x, math.inf)),
)
# The decimal that the nearest float prints as.
PRINTED_FORMAT = FLOAT_FORMAT._replace(
    name="printed", to_fraction=lambda x: Fraction(Decimal(repr(x)))
)
DECIMAL_FORMAT = NumberFormat(
    "decimal",
    Fraction(5, 10**DECIMAL_DIGITS),
    lambda x: DECIMAL_CONTEXT.divide(x.numerator, x.denominator),
    lambda x: (DECIMAL_CONTEXT.next_minus(x), DECIMAL_CONTEXT.next_plus(x)),
)


class Rounding(NamedTuple):
    """`result` is `exact`, rounded to some format."""

    exact: Term
    result: Term


def make_error_bound(rounding: Rounding, number_format: NumberFormat) -> Boolean:
    """Return the fact that bounds the relative error of `rounding`."""
    exact, result = rounding
    inner = terms.scale(exact, 1 - number_format.relative_error)
    outer = terms.scale(exact, 1 + number_format.relative_error)
    return terms.disjoin(
        terms.conjoin(
            [compare(operator.le, low, result), compare(operator.le, result, high)]
        )
        for low, high in ((inner, outer), (outer, inner))
    )


def iter_lemmas(
    roundings: Sequence[Rounding], number_format: NumberFormat, model: z3.ModelRef
) -> Iterator[Boolean]:
    """Yield true facts about `roundings`, if `model` rounds any of them wrongly."""
    points = []
    for rounding in roundings:
        exact, result = (terms.evaluate_number(model, term) for term in rounding)
        # A rounded number rounds to itself.
        fixed_point = Rounding(rounding.result, rounding.result)
        points += [(exact, result, rounding), (result, result, fixed_point)]
        if number_format.round(exact) != result:
            short = _ANCHOR_CONTEXT.divide(exact.numerator, exact.denominator)
            for anchor in dict.fromkeys([exact, Fraction(short)]):
                yield from _iter_anchor_lemmas(rounding, number_format, anchor)
            yield _make_integer_lemma(rounding)
    points.sort(key=lambda point: point[:2])
    for (x, rounded_x, first), (y, rounded_y, second) in pairwise(points):
        if rounded_x > rounded_y or (x == y and rounded_x != rounded_y):
            for relation in (operator.le, operator.ge):  # rounding is monotone
                yield imply(
                    compare(relation, first.exact, second.exact),
                    compare(relation, first.result, second.result),
                )


def _make_integer_lemma(rounding: Rounding) -> Boolean:
    """Return the fact that an integer of moderate size rounds to itself."""
    exact, result = rounding
    if exact.is_real:
        return True
    limit = terms.make_number(MAX_EXACT_INTEGER)
    is_small = compare(operator.le, terms.get_absolute_value(exact), limit)
    return imply(
        terms.conjoin([is_small, terms.is_integer(exact)]),
        compare(operator.eq, exact, result),
    )


def _iter_anchor_lemmas(
    rounding: Rounding, number_format: NumberFormat, anchor: Fraction
) -> Iterator[Boolean]:
    """Yield the facts that determine `rounding` near `anchor`, and bound it elsewhere."""
    nearest = number_format.find_nearest(anchor)
    if not nearest:
        return
    below, above = number_format.find_neighbors(nearest)
    for low, high in ((below, nearest), (nearest, above)):
        midpoint = (Fraction(low) + Fraction(high)) / 2
        rounds_down = number_format.find_nearest(midpoint) == low
        is_low = compare(
            operator.le if rounds_down else operator.lt,
            rounding.exact,
            terms.make_number(midpoint),
        )
        low_term, high_term = (
            terms.make_number(number_format.to_fraction(end)) for end in (low, high)
        )
        yield terms.select(
            is_low,
            compare(operator.le, rounding.result, low_term),
            compare(operator.ge, rounding.result, high_term),
        )
