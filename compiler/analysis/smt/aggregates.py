"""Reductions of a list: its count, sum, extremes, `any`, `all` and first item."""

import operator
from collections.abc import Callable, Sequence
from typing import NamedTuple

from treewright.compiler.analysis.smt import terms
from treewright.compiler.analysis.smt.rounding import DECIMAL_FORMAT, FLOAT_FORMAT
from treewright.compiler.analysis.smt.terms import (
    ONE,
    ZERO,
    Boolean,
    ItemFunction,
    Relation,
    Segment,
    Term,
    compare,
    conjoin,
    disjoin,
    imply,
    invert,
)
from treewright.compiler.analysis.smt.theory import Theory
from treewright.compiler.ir.operators import Reduction
from treewright.compiler.ir.types import TYPES, TypeKind

_EXTREME_RELATIONS = {Reduction.MIN: operator.le, Reduction.MAX: operator.ge}


class Element(NamedTuple):
    """What an item contributes to a reduction. `value.raises` covers both fields."""

    is_included: Boolean
    value: Term


type ElementEncoder = Callable[[Term], Element]


def _include_item(item: Term) -> Element:
    return Element(True, item)


def reduce_segments(
    theory: Theory,
    reduction: Reduction,
    segments: Sequence[Segment],
    kind: TypeKind,
    encode_element: ElementEncoder = _include_item,
) -> Term:
    """Return the `reduction` of the elements of `segments`, which raises if one does."""
    if reduction in (Reduction.ANY, Reduction.ALL, Reduction.FIRST):
        return _search_segments(theory, reduction, segments, encode_element)
    raises = theory.has_item(segments, lambda item: encode_element(item).value.raises)
    if reduction in _EXTREME_RELATIONS:
        relation = _EXTREME_RELATIONS[reduction]
        result = _encode_extreme(theory, relation, segments, encode_element)
    else:

        def encode_addend(item: Term) -> Term:
            is_included, value = encode_element(item)
            addend = ONE if reduction == Reduction.COUNT else terms.to_number(value)
            return terms.select_number(is_included, addend, ZERO)

        result = _encode_sum(theory, segments, kind, encode_addend)
    return result._replace(raises=raises)


def _encode_extreme(
    theory: Theory,
    relation: Relation,
    segments: Sequence[Segment],
    encode_element: ElementEncoder,
) -> Term:
    def encode_candidate(item: Term) -> Term:
        is_included, value = encode_element(item)
        return value._replace(is_null=invert(is_included), raises=False)

    result = ZERO._replace(is_null=True)
    for is_present, item, run in segments:
        candidate = (
            run.encode_extreme(encode_candidate, relation)
            if run
            else encode_candidate(item)
        )
        is_better = disjoin([result.is_null, compare(relation, candidate, result)])
        result = theory.select(
            conjoin([is_present, invert(candidate.is_null), is_better]),
            candidate._replace(is_null=False),
            result,
        )
    return result


def _encode_sum(
    theory: Theory,
    segments: Sequence[Segment],
    kind: TypeKind,
    encode_addend: ItemFunction,
) -> Term:
    result = ZERO
    for segment in segments:
        is_present, item, run = segment
        addend = encode_addend(item)
        if not (kind == TypeKind.FLOAT or result.is_inexact or addend.is_inexact):
            # Z3 is faster on a sum of conditionals than on a conditional of sums.
            addend = run.encode_total(encode_addend) if run else addend
            result = terms.add(result, terms.select_number(is_present, addend, ZERO))
            continue
        if run:
            updated = _add_rounded_run(theory, result, segment, kind, encode_addend)
        else:
            number_format = FLOAT_FORMAT if kind == TypeKind.FLOAT else DECIMAL_FORMAT
            updated = theory.round_to_format(terms.add(result, addend), number_format)
        result = terms.select_number(is_present, updated, result)
    return result


def _add_rounded_run(
    theory: Theory,
    subtotal: Term,
    segment: Segment,
    kind: TypeKind,
    encode_addend: ItemFunction,
) -> Term:
    """Return an unknown sum, which is below `subtotal` only if an addend is negative."""

    def make_sum() -> Term:
        result = theory.make_unconstrained(TYPES[kind])
        for relation in (operator.lt, operator.gt):

            def has_sign(item: Term, relation: Relation = relation) -> Boolean:
                return compare(relation, encode_addend(item), ZERO)

            has_changed = compare(relation, result, subtotal)
            theory.add_fact(imply(has_changed, theory.has_item([segment], has_sign)))
        return result._replace(is_inexact=kind == TypeKind.DECIMAL)

    if theory.is_inside_run:  # the first item may then be in the addend's formula too
        return make_sum()
    operands = [subtotal, Term(segments=(segment,)), encode_addend(segment.item)]
    return theory.memoize("sum", operands, make_sum)


def _search_segments(
    theory: Theory,
    reduction: Reduction,
    segments: Sequence[Segment],
    encode_element: ElementEncoder,
) -> Term:
    """Encode a reduction that stops at the first element that decides it, or raises."""

    def is_decisive(item: Term) -> Boolean:
        is_included, value = encode_element(item)
        tests = [is_included, invert(value.raises)]
        if reduction != Reduction.FIRST:
            is_any = reduction == Reduction.ANY
            tests.append(terms.select(value.value, is_any, not is_any))
        return conjoin(tests)

    def encode_match(item: Term) -> Term:
        """Return a record of the result, which is null unless `item` decides it."""
        value = Term(reduction == Reduction.ANY)
        if reduction == Reduction.FIRST:
            value = encode_element(item).value._replace(raises=False)
        return Term(fields=(value,), is_null=invert(is_decisive(item)))

    def is_failing(item: Term) -> Boolean:
        return encode_element(item).value.raises

    result = Term(reduction == Reduction.ALL, is_null=reduction == Reduction.FIRST)
    for index, (is_present, item, run) in enumerate(reversed(segments)):
        match = run.encode_extreme(encode_match) if run else encode_match(item)
        (value,) = match.fields
        raises = run.encode_any(is_failing) if run else is_failing(item)
        if run and raises is not False:  # either of the two items may come first
            is_error_first = theory.memoize(
                "order", [match, Term(raises)], theory.make_bool
            )
            raises = conjoin([raises, disjoin([match.is_null, is_error_first])])
        if reduction == Reduction.FIRST and not index:
            result = value._replace(is_null=True)
        result = theory.select(
            conjoin([is_present, invert(match.is_null)]), value, result
        )
        raises = disjoin([conjoin([is_present, raises]), result.raises])
        result = result._replace(raises=raises)
    return result
