"""The items of an unknown list past its explicit ones, and true facts about them.

A run is summarized by functions of an item. An extreme is the function's value at a
witness, an unknown item that is instantiated against the other witnesses. A total is an
unknown number, which is positive only if the function is positive at some witness. The
facts are added once a model needs the run. A case repeats the run's first item.
"""

import functools
import itertools
import operator
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import NamedTuple, Protocol

import z3

from treewright.compiler.analysis.smt import terms
from treewright.compiler.analysis.smt.terms import (
    ONE,
    ZERO,
    Boolean,
    ItemFunction,
    Relation,
    Term,
    compare,
    conjoin,
    imply,
    invert,
    make_key,
)

_MAX_RELATED_TOTALS = 8  # the most recent; each pair of them may need a witness
_MAX_RELATED_WITNESSES = 24


class RunTheory(Protocol):
    """What a run uses of `Theory`."""

    context: z3.Context
    replay_conditions: list[Boolean]
    refiners: list[Callable[[z3.ModelRef], Boolean]]
    is_inside_run: bool

    def add_fact(self, fact: Boolean) -> None: ...
    def is_equal(self, left: Term, right: Term) -> Boolean: ...


class _Extreme(NamedTuple):
    function: ItemFunction
    relation: Relation | None
    witness: Term
    value: Term


class _Total(NamedTuple):
    function: ItemFunction
    value: Term


class Run:
    """`length` items, if that is positive. `make_item` returns a new unknown item."""

    def __init__(
        self, theory: RunTheory, length: Term, make_item: Callable[[], Term]
    ) -> None:
        self.length = length
        self.is_present: Boolean = length.value > 0
        self.first_item = make_item()
        self._theory = theory
        self._make_item = make_item
        self._extremes: dict[Hashable, _Extreme] = {}
        self._totals: dict[Hashable, _Total] = {}
        self._stated_lemmas: set[Hashable] = set()

    def _wrap_function(self, function: ItemFunction) -> ItemFunction:
        """Return `function`, cached by item, and with `is_inside_run` set during a call."""
        results: dict[Hashable, tuple[Term, Term]] = {}

        def apply(item: Term) -> Term:
            if (key := make_key(item)) not in results:
                theory = self._theory
                was_inside, theory.is_inside_run = theory.is_inside_run, True
                try:
                    results[key] = item, function(item)
                finally:
                    theory.is_inside_run = was_inside
            return results[key][1]

        return apply

    def _register[Summary](
        self, summaries: dict[Hashable, Summary], key: Hashable, summary: Summary
    ) -> None:
        """Keep `summary` for lemmas, unless another summary's function asks for it.

        Each lemma about that function would otherwise add a summary, without end.
        """
        if not self._theory.is_inside_run:
            if not (self._extremes or self._totals):
                self._theory.refiners.append(self._refine)
            summaries[key] = summary

    def _require_for_replay(self, left: Term, right: Term) -> None:
        is_equal = self._theory.is_equal(left, right)
        self._theory.replay_conditions.append(imply(self.is_present, is_equal))

    def encode_extreme(
        self, function: ItemFunction, relation: Relation | None = None
    ) -> Term:
        """Return the value of `function` that has `relation` to all its other values.

        Null values do not count, so the result is null only if they all are. Without
        `relation`, it is the first value.
        """
        function = self._wrap_function(function)
        first_value = function(self.first_item)
        key = make_key(first_value), relation
        if key in self._extremes and not self._theory.is_inside_run:
            return self._extremes[key].value
        witness = self._make_item()
        extreme = _Extreme(function, relation, witness, function(witness))
        self._require_for_replay(extreme.value, first_value)
        self._register(self._extremes, key, extreme)
        return extreme.value

    def encode_any(self, predicate: Callable[[Term], Boolean]) -> Boolean:
        """Return whether some item satisfies `predicate`."""
        match = self.encode_extreme(
            lambda item: ZERO._replace(is_null=invert(predicate(item)))
        )
        return invert(match.is_null)

    def encode_total(self, function: ItemFunction) -> Term:
        """Return the exact sum of the number `function` over the items."""
        function = self._wrap_function(function)
        first_value = function(self.first_item)
        repeated = terms.multiply(first_value, self.length)
        if first_value.is_constant:
            return repeated
        key = make_key(first_value)
        if key in self._totals and not self._theory.is_inside_run:
            return self._totals[key].value
        make_number = z3.FreshReal if first_value.is_real else z3.FreshInt
        total = Term(make_number(ctx=self._theory.context), first_value.denominator)
        if candidates := first_value.candidates:
            low, high = (
                terms.scale(self.length, extreme(candidates)) for extreme in (min, max)
            )
            bounds = compare(operator.le, low, total), compare(operator.le, total, high)
            self._theory.add_fact(imply(self.is_present, conjoin(bounds)))
        self._require_for_replay(total, repeated)
        self._register(self._totals, key, _Total(function, total))
        return total

    def _refine(self, model: z3.ModelRef) -> Boolean:
        if not terms.evaluate_bool(model, self.is_present):
            return True
        lemmas = [*self._iter_total_lemmas(model), *self._iter_extreme_lemmas()]
        return imply(self.is_present, conjoin(lemmas))

    def _is_new_lemma(self, *key: Hashable) -> bool:
        is_new = key not in self._stated_lemmas
        self._stated_lemmas.add(key)
        return is_new

    def _iter_extreme_lemmas(self) -> Iterator[Boolean]:
        extremes = list(self._extremes.values())
        witnesses = [extreme.witness for extreme in extremes[-_MAX_RELATED_WITNESSES:]]
        for extreme, item in itertools.product(extremes, [self.first_item, *witnesses]):
            if self._is_new_lemma(extreme.function, make_key(item)):
                value = extreme.function(item)
                tests = [invert(extreme.value.is_null)]
                if extreme.relation:
                    tests.append(compare(extreme.relation, extreme.value, value))
                yield imply(invert(value.is_null), conjoin(tests))

    def _iter_total_lemmas(self, model: z3.ModelRef) -> Iterator[Boolean]:
        totals = list(self._totals.values())
        for total in totals:
            if self._is_new_lemma(total.function):
                yield from self._iter_bound_lemmas(total)
        length = _Total(_get_one, self.length)
        for first, second in itertools.combinations(totals[-_MAX_RELATED_TOTALS:], 2):
            yield self._make_excess_lemma(model, [first], [second])
            yield self._make_excess_lemma(model, [second], [first])
            # Two counts may partition the items.
            yield self._make_excess_lemma(model, [first, second], [length])
            yield self._make_excess_lemma(model, [length], [first, second])

    def _iter_bound_lemmas(self, total: _Total) -> Iterator[Boolean]:
        """Yield the linear bounds that the extremes of its function put on `total`."""
        low, high = (
            self.encode_extreme(total.function, relation)
            for relation in (operator.le, operator.ge)
        )
        other_count = terms.subtract(self.length, ONE)
        for relation, inner, outer in (
            (operator.ge, low, high),
            (operator.le, high, low),
        ):
            for factor in (0, 1):
                # One item is at `outer`, and the others are at least at `inner`.
                bound = terms.add(outer, terms.scale(other_count, factor))
                yield imply(
                    compare(relation, inner, terms.make_number(factor)),
                    compare(relation, total.value, bound),
                )

    def _make_excess_lemma(
        self, model: z3.ModelRef, larger: Sequence[_Total], smaller: Sequence[_Total]
    ) -> Boolean:
        """If `larger` sum to more than `smaller` in `model`, return that an item does."""

        def is_excess(get_term: Callable[[_Total], Term]) -> Boolean:
            left, right = (
                functools.reduce(terms.add, map(get_term, side))
                for side in (larger, smaller)
            )
            return compare(operator.gt, left, right)

        premise = is_excess(lambda total: total.value)
        key = (tuple(total.function for total in side) for side in (larger, smaller))
        if not (terms.evaluate_bool(model, premise) and self._is_new_lemma(*key)):
            return True
        witness = self._make_item()
        return imply(premise, is_excess(lambda total: total.function(witness)))


def _get_one(_: Term) -> Term:
    return ONE
