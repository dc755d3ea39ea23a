"""Strings, as a length and a function from each index to a code point.

Z3's own theory of strings is slow, and its time is not in proportion to `rlimit`. A
test against a constant prefix, suffix or whole string is exact here. Any other test
quantifies over indices, and is instantiated where a model contradicts it.
"""

import sys
from collections.abc import Callable, Hashable, Iterator, Sequence
from string import ascii_lowercase
from typing import Any

import z3

from treewright.compiler.analysis.smt.terms import (
    MAX_PARTS,
    Boolean,
    Term,
    Text,
    conjoin,
    disjoin,
    evaluate_bool,
    evaluate_number,
    get_identity,
    imply,
    invert,
    select,
)

type Integer = Any  # an int or a Z3 integer

MAX_DECODED_LENGTH = 2000
_MAX_ASCII = 127
_MAX_INSTANCE_DISTANCE = 16  # from a symbolic index


def make_constant_text(constant: str) -> Text:
    def get_code(index: Integer) -> Integer:
        cases = [
            (index == offset, ord(character))
            for offset, character in enumerate(constant)
        ]
        return _select_first(cases) if cases else 0

    return Text(len(constant), get_code, constant)


def select_text(cases: Sequence[tuple[Boolean, Text]]) -> Text:
    """Return the text of the first case whose condition holds, or else of the last."""
    return Text(
        _select_first([(test, text.length) for test, text in cases]),
        lambda index: _select_first([(test, x.get_code(index)) for test, x in cases]),
        part_count=max(text.part_count for _, text in cases),
    )


def _select_first(cases: Sequence[tuple[Boolean, Integer]]) -> Integer:
    result = cases[-1][1]
    for condition, value in cases[-2::-1]:
        result = select(condition, value, result)
    return result


def concatenate(left: Text, right: Text) -> Text:
    def get_code(index: Integer) -> Integer:
        codes = left.get_code(index), right.get_code(index - left.length)
        return select(index < left.length, *codes)

    part_count = left.part_count + right.part_count
    if part_count > MAX_PARTS:
        raise OverflowError("a string has too many parts to encode")
    return Text(left.length + right.length, get_code, part_count=part_count)


def slice_text(text: Text, start: Integer, count: Integer) -> Text:
    """Return at most `count` characters of `text` from `start`, which is not negative."""
    rest = text.length - start
    length = select(count < rest, count, rest)
    return Text(
        select(length < 0, 0, length),
        lambda index: text.get_code(start + index),
        part_count=text.part_count,
    )


def change_ascii_case(text: Text, is_upper: bool) -> Text:
    """Return `text` with its ASCII letters in upper case, or in lower case."""
    old_first, new_first = map(ord, "aA" if is_upper else "Aa")

    def get_code(index: Integer) -> Integer:
        code = text.get_code(index)
        is_letter = conjoin(
            [code >= old_first, code < old_first + len(ascii_lowercase)]
        )
        return select(is_letter, code + (new_first - old_first), code)

    return Text(text.length, get_code)


def decode_text(model: z3.ModelRef, text: Text) -> str:
    length = _evaluate_integer(model, text.length)
    if length > MAX_DECODED_LENGTH:
        raise OverflowError("the string is too long to decode")
    codes = (_evaluate_integer(model, text.get_code(index)) for index in range(length))
    return "".join(map(chr, codes))


def _evaluate_integer(model: z3.ModelRef, value: Integer) -> int:
    return int(evaluate_number(model, Term(value)))


class TextTheory:
    """The unknown strings of one solver, and the quantified tests of them."""

    def __init__(
        self, context: z3.Context, add_fact: Callable[[Boolean], None]
    ) -> None:
        self._context = context
        self._add_fact = add_fact
        self._matches: dict[Hashable, tuple[Text, Text, Integer, Boolean]] = {}
        self._searches: dict[tuple[Text, Text], Integer] = {}
        self.lengths: list[Integer] = []  # of the unknown strings
        self._witness_indices: list[Integer] = []

    @property
    def is_exact(self) -> bool:
        return not self._witness_indices

    def make_unknown(self) -> Text:
        length = z3.FreshInt(ctx=self._context)
        self._add_fact(length >= 0)
        self.lengths.append(length)
        codes = z3.FreshFunction(length.sort(), length.sort())

        def get_code(index: Integer) -> Integer:
            code = codes(index)
            self._add_fact(conjoin([code >= 0, code <= sys.maxunicode]))
            return code

        return Text(length, get_code)

    def _make_index(self) -> Integer:
        self._witness_indices.append(z3.FreshInt(ctx=self._context))
        return self._witness_indices[-1]

    def make_ascii_flag(self, text: Text) -> Boolean:
        """Return a bool that is true if `text` is ASCII, and may be true otherwise."""
        is_ascii = z3.FreshBool(ctx=self._context)
        index = self._make_index()
        non_ascii_tests = [
            index >= 0,
            index < text.length,
            text.get_code(index) > _MAX_ASCII,
        ]
        self._add_fact(disjoin([is_ascii, conjoin(non_ascii_tests)]))
        return is_ascii

    def is_equal(self, left: Text, right: Text) -> Boolean:
        if left is right:
            return True
        if left.constant is not None:
            left, right = right, left
        return conjoin([left.length == right.length, self.is_match(left, right, 0)])

    def is_match(self, text: Text, part: Text, start: Integer) -> Boolean:
        """Return whether `text` has `part` at the index `start`."""
        is_in_bounds = conjoin([start >= 0, start + part.length <= text.length])
        if part.constant is not None:
            tests = (
                text.get_code(start + offset) == ord(character)
                for offset, character in enumerate(part.constant)
            )
            return conjoin([is_in_bounds, *tests])
        key = text, part, get_identity(start)
        if key not in self._matches:
            are_codes_equal = z3.FreshBool(ctx=self._context)
            self._matches[key] = text, part, start, are_codes_equal
            has_mismatch = invert(_is_equal_at(text, part, start, self._make_index()))
            self._add_fact(disjoin([are_codes_equal, has_mismatch]))
        return conjoin([is_in_bounds, self._matches[key][-1]])

    def find(self, text: Text, part: Text) -> Integer:
        """Return the first index of `part` in `text`, or -1."""
        if (text, part) not in self._searches:
            index = self._searches[text, part] = self._make_index()
            self._add_fact(disjoin([index == -1, self.is_match(text, part, index)]))
        return self._searches[text, part]

    def iter_lemmas(self, model: z3.ModelRef) -> Iterator[Boolean]:
        """Yield the instances of quantified facts that `model` contradicts."""
        anchors = [
            (witness, _evaluate_integer(model, witness))
            for witness in self._witness_indices
        ]

        def iter_indices(index: int, length: Integer) -> Iterator[Integer]:
            """Yield `index`, and terms that equal it in `model`."""
            yield index
            for anchor, value in [(length, _evaluate_integer(model, length)), *anchors]:
                if value >= 0 and abs(index - value) <= _MAX_INSTANCE_DISTANCE:
                    yield anchor + (index - value) if index != value else anchor

        for text, part, start, are_codes_equal in list(self._matches.values()):
            if evaluate_bool(model, are_codes_equal):
                for offset in range(len(decode_text(model, part))):
                    if not evaluate_bool(
                        model, _is_equal_at(text, part, start, offset)
                    ):
                        for index in iter_indices(offset, part.length):
                            yield imply(
                                are_codes_equal, _is_equal_at(text, part, start, index)
                            )
        for (text, part), first in self._searches.items():
            actual = decode_text(model, text).find(decode_text(model, part))
            if actual not in (-1, _evaluate_integer(model, first)):
                for index in iter_indices(actual, text.length):
                    is_earlier = conjoin([first >= 0, first <= index])
                    yield imply(self.is_match(text, part, index), is_earlier)


def _is_equal_at(text: Text, part: Text, start: Integer, index: Integer) -> Boolean:
    """Return whether `part`, if it has `index`, equals `text` there, from `start` on."""
    has_index = conjoin([index >= 0, index < part.length])
    return imply(has_index, text.get_code(start + index) == part.get_code(index))
