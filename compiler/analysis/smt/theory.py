"""Builds the terms of each type in one Z3 context, and reads them back from a model."""

import functools
import operator
from collections.abc import Callable, Hashable, Iterator, Sequence
from datetime import datetime, time, timedelta
from decimal import Decimal
from fractions import Fraction
from itertools import accumulate
from typing import Any

import z3

from treewright.compiler.analysis.smt import rounding, terms, texts
from treewright.compiler.analysis.smt.rounding import NumberFormat, Rounding
from treewright.compiler.analysis.smt.runs import Run
from treewright.compiler.analysis.smt.terms import (
    Boolean,
    Segment,
    Term,
    Text,
    compare,
    conjoin,
    disjoin,
    imply,
    invert,
    select,
)
from treewright.compiler.ir.intervals import IntervalSet
from treewright.compiler.ir.types import (
    DATE,
    MICROSECONDS_PER_DAY,
    Scalar,
    Type,
    TypeKind,
)

EXPLICIT_ITEM_COUNT = 4  # of an unknown list; any further items form one run
MAX_DECODED_RUN_LENGTH = 1000
MAX_SHORT_DIGITS = 17  # a decimal constant with more is treated as inexact


def _make_closed_range(low: object, high: object) -> IntervalSet:
    return IntervalSet.from_bounds((low, False), (high, True))


# The values that Python can represent. A result outside them raises `OverflowError`.
TEMPORAL_RANGES = {
    TypeKind.DATE: DATE.domain,
    TypeKind.TIME: _make_closed_range(time.min, time.max),
    TypeKind.DATETIME: _make_closed_range(datetime.min, datetime.max),
    TypeKind.INSTANT: _make_closed_range(datetime.min, datetime.max),
    TypeKind.DURATION: _make_closed_range(timedelta.min, timedelta.max),
}


class Theory:
    """The terms of one solver, and `facts` about them that hold in every case."""

    def __init__(self) -> None:
        self.context = z3.Context()
        self.facts: list[Boolean] = []
        # Conditions under which the interpreter can replay a model.
        self.replay_conditions: list[Boolean] = []
        # Each returns true facts about an uninterpreted term, given a model.
        self.refiners: list[Callable[[z3.ModelRef], Boolean]] = []
        # The ordinal and the key of each date that `dates.count_periods` has read.
        self.date_keys: list[tuple[texts.Integer, texts.Integer]] = []
        # The factors of products that have candidates to split a query on.
        self.factors: list[Term] = []
        self.runs: list[Run] = []
        # Whether a function of a run's item is being encoded.
        self.is_inside_run = False
        self.roundings: dict[NumberFormat, list[Rounding]] = {}
        self.texts = texts.TextTheory(self.context, self.add_fact)
        self._make_constant_text = functools.cache(texts.make_constant_text)
        self._choice_ids: dict[object, int] = {}
        self._cache: dict[Hashable, tuple[Sequence[Term], Any]] = {}

    def add_fact(self, fact: Boolean) -> None:
        if fact is not True:
            self.facts.append(fact)

    def memoize[Value](
        self, name: Hashable, operands: Sequence[Term], compute: Callable[[], Value]
    ) -> Value:
        """Return `compute()`, called once for each `name` and identical `operands`."""
        key = name, *map(terms.make_key, operands)
        if key not in self._cache:
            self._cache[key] = operands, compute()
        result: Value = self._cache[key][1]
        return result

    def make_bool(self) -> Boolean:
        return z3.FreshBool(ctx=self.context)

    def make_integer(self) -> Term:
        return Term(z3.FreshInt(ctx=self.context))

    @property
    def is_exact(self) -> bool:
        """Whether no term has facts that are added only when a model contradicts them."""
        return self.texts.is_exact and not (self.roundings or self.refiners)

    def make_constant(self, value: Any, value_type: Type) -> Term:
        if value is None:
            return self._make_placeholder(value_type)._replace(is_null=True)
        if value_type.fields:
            field_types = (field_type for _, field_type in value_type.fields)
            return Term(
                fields=tuple(map(self.make_constant, value, field_types, strict=True))
            )
        if value_type.item:
            items = (self.make_constant(item, value_type.item) for item in value)
            return Term(segments=tuple(Segment(True, item) for item in items))
        if value_type.choices or isinstance(value, str):
            return Term(self._get_choice_id(value), choices=(value,))
        if value_type.kind == TypeKind.BOOL:
            return Term(bool(value))
        number = terms.make_number(terms.to_fraction(value))
        size = max(abs(number.value), number.denominator)
        is_long = isinstance(value, Decimal) and size >= 10**MAX_SHORT_DIGITS
        return number._replace(is_inexact=is_long)

    def _make_placeholder(self, value_type: Type) -> Term:
        if value_type.fields:
            fields = (self._make_placeholder(field) for _, field in value_type.fields)
            return Term(fields=tuple(fields))
        if value_type.ordered:
            return terms.ZERO
        values = {TypeKind.BOOL: False, TypeKind.STRING: "", TypeKind.LIST: ()}
        value = value_type.choices[0] if value_type.choices else values[value_type.kind]
        return self.make_constant(value, value_type)

    def _get_choice_id(self, choice: object) -> int:
        return self._choice_ids.setdefault(choice, len(self._choice_ids))

    def make_unknown(self, value_type: Type) -> Term:
        """Return a new term that can be any value of `value_type`."""
        term = self.make_unconstrained(value_type)
        if not (value_type.item or value_type.fields):
            self.add_fact(self.is_in_domain(term, value_type))
        if value_type.kind == TypeKind.INT:
            term = term._replace(candidates=_list_integers(value_type))
        return term

    def make_unconstrained(self, value_type: Type) -> Term:
        """Return a new term of `value_type`, ignoring the domain of a scalar."""
        kind = value_type.kind
        scale = value_type.scale
        if value_type.fields:
            fields = (self.make_unknown(field) for _, field in value_type.fields)
            term = Term(fields=tuple(fields))
        elif value_type.item:
            term = self._make_unknown_list(value_type.item)
        elif value_type.choices:
            term = self.make_integer()._replace(choices=value_type.choices)
        elif kind == TypeKind.BOOL:
            term = Term(self.make_bool())
        elif kind == TypeKind.STRING:
            term = Term(self.texts.make_unknown())
        elif scale is not None:
            term = self.make_integer()._replace(denominator=10**scale)
        elif kind in (TypeKind.FLOAT, TypeKind.DECIMAL):
            term = Term(z3.FreshReal(ctx=self.context))
        elif value_type.discrete:
            term = self.make_integer()
        else:
            term = self.make_integer()._replace(denominator=MICROSECONDS_PER_DAY)
            self.add_fact(terms.is_in_intervals(term, TEMPORAL_RANGES[kind]))
        if kind == TypeKind.FLOAT:
            floats = self.roundings.setdefault(rounding.FLOAT_FORMAT, [])
            floats.append(Rounding(term, term))
        return term._replace(is_null=value_type.optional and self.make_bool())

    def _make_unknown_list(self, item_type: Type) -> Term:
        length = self.make_integer()
        self.add_fact(length.value >= 0)
        segments = [
            Segment(length.value > index, self.make_unknown(item_type))
            for index in range(EXPLICIT_ITEM_COUNT)
        ]
        run_length = Term(length.value - EXPLICIT_ITEM_COUNT)
        run = Run(self, run_length, functools.partial(self.make_unknown, item_type))
        self.runs.append(run)
        return Term(segments=(*segments, Segment(run.is_present, run.first_item, run)))

    def has_item(
        self, segments: Sequence[Segment], predicate: Callable[[Term], Boolean]
    ) -> Boolean:
        """Return whether some item of `segments` satisfies `predicate`."""
        tests = []
        for is_present, item, run in segments:
            holds = predicate(item)
            if run and not isinstance(holds, bool):
                holds = run.encode_any(predicate)
            tests.append(conjoin([is_present, holds]))
        return disjoin(tests)

    def to_text(self, term: Term) -> Text:
        """Return the characters of a string or an enum."""
        if isinstance(term.value, Text):
            return term.value
        if len(term.choices) == 1:
            return self._make_constant_text(term.choices[0])

        def select_choice() -> Text:
            return texts.select_text(
                [
                    (self._is_string(term, choice), self._make_constant_text(choice))
                    for choice in term.choices
                ]
            )

        return self.memoize("text", [term], select_choice)

    def _is_string(self, term: Term, constant: str) -> Boolean:
        if term.is_text:
            return self.texts.is_equal(term.value, self._make_constant_text(constant))
        return term.value == self._get_choice_id(constant)

    def is_member(self, term: Term, values: IntervalSet, value_type: Type) -> Boolean:
        """Return whether `term` is in `values`, a set of ordinals of `value_type`."""
        if value_type.choices:
            is_member = disjoin(
                term.value == self._get_choice_id(choice)
                for index, choice in enumerate(value_type.choices)
                if index in values
            )
        elif value_type.kind == TypeKind.BOOL:
            is_member = select(term.value, True in values, False in values)
        elif value_type.ordered:
            is_member = terms.is_in_intervals(term, values)
        else:
            constants = (
                self.make_constant(x, value_type) for x, _ in values.bounds[::2]
            )
            is_listed = disjoin(self.is_equal(term, x) for x in constants)
            is_member = invert(is_listed) if values.unbounded_below else is_listed
        return select(term.is_null, values.has_null, is_member)

    def is_in_domain(self, term: Term, value_type: Type) -> Boolean:
        """Return whether an input of `value_type` accepts `term`."""
        tests = [self.is_member(term, value_type.domain, value_type)]
        if (item_type := value_type.item) and item_type.ordered:
            has_invalid_item = self.has_item(
                term.segments, lambda item: invert(self.is_in_domain(item, item_type))
            )
            tests.append(imply(has_invalid_item, term.is_null))
        elif (scale := value_type.scale) is not None:
            has_scale = terms.is_integer(terms.scale(term, 10**scale))
            tests.append(disjoin([term.is_null, has_scale]))
        return conjoin(tests)

    def is_equal(self, left: Term, right: Term) -> Boolean:
        """Return whether `left == right` in Python."""
        if left.fields:
            pairs = zip(left.fields, right.fields, strict=True)
            is_equal = conjoin(self.is_equal(*pair) for pair in pairs)
        elif left.value is None:
            is_equal = self._is_equal_list(left.segments, right.segments)
        elif left.is_text and right.is_text:
            is_equal = self.texts.is_equal(left.value, right.value)
        elif left.is_text or right.is_text:
            is_equal = disjoin(
                conjoin([self._is_string(left, choice), self._is_string(right, choice)])
                for choice in left.choices or right.choices
            )
        elif left.is_bool and right.is_bool:
            is_equal = select(left.value, right.value, invert(right.value))
        else:
            is_equal = compare(
                operator.eq, terms.to_number(left), terms.to_number(right)
            )
        return select(
            left.is_null, right.is_null, conjoin([invert(right.is_null), is_equal])
        )

    def _is_equal_list(
        self, left: tuple[Segment, ...], right: tuple[Segment, ...]
    ) -> Boolean:
        lists = [Term(segments=left), Term(segments=right)]
        if terms.make_key(lists[0]) == terms.make_key(lists[1]):
            return True
        *left_indices, left_length = _list_start_indices(left)
        *right_indices, right_length = _list_start_indices(right)
        tests = [compare(operator.eq, left_length, right_length)]
        for first, first_index in zip(left, left_indices, strict=True):
            for second, second_index in zip(right, right_indices, strict=True):
                if not (first.run or second.run):
                    same_index = compare(operator.eq, first_index, second_index)
                    premise = conjoin([first.is_present, second.is_present, same_index])
                    tests.append(imply(premise, self.is_equal(first.item, second.item)))
        has_run = disjoin(part.is_present for part in left + right if part.run)
        tests.append(imply(has_run, self.memoize("equal", lists, self.make_bool)))
        return conjoin(tests)

    def select(self, condition: Boolean, if_true: Term, if_false: Term) -> Term:
        """Return `if_true` where `condition` holds, and `if_false` elsewhere."""
        if isinstance(condition, bool):
            return if_true if condition else if_false
        if if_true.fields:
            pairs = zip(if_true.fields, if_false.fields, strict=True)
            term = Term(fields=tuple(self.select(condition, *pair) for pair in pairs))
        elif if_true.value is None:
            branches = (condition, if_true), (invert(condition), if_false)
            segments = (
                segment._replace(is_present=conjoin([guard, segment.is_present]))
                for guard, branch in branches
                for segment in branch.segments
            )
            term = Term(segments=tuple(segments))
        elif if_true.is_text or if_false.is_text:
            cases = [(condition, self.to_text(if_true)), (True, self.to_text(if_false))]
            operands = [Term(condition), if_true, if_false]
            term = Term(self.memoize("if", operands, lambda: texts.select_text(cases)))
        elif if_true.choices or if_true.is_bool:
            choices = tuple(dict.fromkeys(if_true.choices + if_false.choices))
            term = Term(
                select(condition, if_true.value, if_false.value), choices=choices
            )
        else:
            term = terms.select_number(condition, if_true, if_false)
        return term._replace(
            is_null=select(condition, if_true.is_null, if_false.is_null),
            raises=select(condition, if_true.raises, if_false.raises),
        )

    def round_to_format(self, exact: Term, number_format: NumberFormat) -> Term:
        """Return the number `exact`, rounded to `number_format`."""

        def make_result() -> Term:
            if exact.candidates:
                return terms.split_by_candidates(
                    exact, lambda value: terms.make_number(number_format.round(value))
                )
            application = Rounding(exact, Term(z3.FreshReal(ctx=self.context)))
            self.add_fact(rounding.make_error_bound(application, number_format))
            self.roundings.setdefault(number_format, []).append(application)
            return application.result

        result = self.memoize(number_format, [exact], make_result)
        return result._replace(is_inexact=number_format is rounding.DECIMAL_FORMAT)

    def is_replayable(
        self,
        max_text_length: int = texts.MAX_DECODED_LENGTH,
        max_run_length: int = MAX_DECODED_RUN_LENGTH,
    ) -> Boolean:
        tests = [length <= max_text_length for length in self.texts.lengths]
        tests += (run.length.value <= max_run_length for run in self.runs)
        return conjoin([*self.replay_conditions, *tests])

    def iter_lemmas(self, model: z3.ModelRef) -> Iterator[Boolean]:
        """Yield true facts about uninterpreted terms, which `model` may contradict."""
        for number_format, roundings in self.roundings.items():
            yield from rounding.iter_lemmas(roundings, number_format, model)
        for refine in self.refiners:
            yield refine(model)
        yield from self.texts.iter_lemmas(model)

    def decode(self, model: z3.ModelRef, term: Term, value_type: Type) -> Scalar:
        """Return the value of `term` in `model`. A run repeats its first item."""
        if terms.evaluate_bool(model, term.is_null):
            return None
        if value_type.fields:
            pairs = zip(term.fields, value_type.fields, strict=True)
            return tuple(
                self.decode(model, field, field_type)
                for field, (_, field_type) in pairs
            )
        if value_type.item:
            items: list[Scalar] = []
            for segment in term.segments:
                length = terms.evaluate_number(model, terms.get_list_length([segment]))
                if length > MAX_DECODED_RUN_LENGTH:
                    raise OverflowError("the list is too long to decode")
                if length:
                    item = self.decode(model, segment.item, value_type.item)
                    items += [item] * int(length)
            return tuple(items)
        if term.is_bool:
            return terms.evaluate_bool(model, term.value)
        if term.is_text:
            return texts.decode_text(model, term.value)
        number = terms.evaluate_number(model, term)
        if term.choices:
            choice: Scalar = next(
                (
                    candidate
                    for candidate in term.choices
                    if self._get_choice_id(candidate) == number
                ),
                None,
            )
            return choice
        return terms.from_fraction(number, value_type.kind)


def _list_start_indices(segments: Sequence[Segment]) -> list[Term]:
    """Return the index at which each of `segments` starts, then the list's length."""
    lengths = (terms.get_list_length([segment]) for segment in segments)
    return list(accumulate(lengths, terms.add, initial=terms.ZERO))


def _list_integers(int_type: Type) -> frozenset[Fraction] | None:
    """Return the members of `int_type`'s domain, if they are few."""
    members: list[int] = []
    for low, high in int_type.canonicalize(int_type.domain).iter_intervals():
        if not (low and high) or len(members) + high[0] - low[0] > terms.MAX_CANDIDATES:
            return None
        members += range(low[0], high[0])
    return frozenset(map(Fraction, members)) or None
