"""Integers as gates, so that a sum of pixels is computed for 64 positions at once."""

import functools
import itertools
from collections import defaultdict
from dataclasses import dataclass

from treewright.compiler.masks.logic.gates import (
    FALSE,
    TRUE,
    Gate,
    make_and,
    make_gate,
    make_mux,
    make_or,
    negate,
)


@dataclass(frozen=True)
class BitVector:
    """`low`, plus the weight of each term whose gate is 1. Weights are positive."""

    terms: tuple[tuple[int, Gate], ...] = ()
    low: int = 0

    @staticmethod
    def from_gate(gate: Gate) -> BitVector:
        if gate.kind == "constant":
            return BitVector(low=int(gate is TRUE))
        return BitVector(((1, gate),))

    @property
    def high(self) -> int:
        return self.low + sum(weight for weight, _ in self.terms)

    @functools.cached_property
    def bits(self) -> tuple[Gate, ...]:
        """The number less `low` in binary, lowest bit first, by carry-save adders."""
        addends_by_bit: defaultdict[int, list[Gate]] = defaultdict(list)
        for weight, gate in self.terms:
            for bit_index in range(weight.bit_length()):
                if weight >> bit_index & 1 and gate is not FALSE:
                    addends_by_bit[bit_index].append(gate)
        bits = []
        for bit_index in range((self.high - self.low).bit_length()):
            pending = addends_by_bit[bit_index]
            while len(pending) > 1:
                addends = pending[:3]
                pending = [*pending[3:], make_gate("sum", addends)]
                addends_by_bit[bit_index + 1].append(make_gate("carry", addends))
            bits.append(pending[0] if pending else FALSE)
        return tuple(bits)

    def to_binary(self) -> BitVector:
        """Return the same number with one term for each binary digit."""
        digits = enumerate(self.bits)
        return BitVector(
            tuple((1 << i, b) for i, b in digits if b is not FALSE), self.low
        )

    def __add__(self, other: BitVector) -> BitVector:
        return BitVector(self.terms + other.terms, self.low + other.low)

    def __neg__(self) -> BitVector:
        return BitVector(tuple((w, negate(s)) for w, s in self.terms), -self.high)

    def __sub__(self, other: BitVector) -> BitVector:
        return self + -other

    def __mul__(self, other: BitVector) -> BitVector:
        product = BitVector()
        for weight, gate in ((self.low, TRUE), *self.to_binary().terms):
            for scale, factor in ((other.low, TRUE), *other.to_binary().terms):
                both = BitVector.from_gate(make_and([gate, factor]))
                size = abs(weight * scale)
                terms = tuple((size, s) for _, s in both.terms if size)
                part = BitVector(terms, size * both.low)
                product += part if weight * scale > 0 else -part
        return product

    def compare_at_least(self, bound: int) -> Gate:
        if not self.low < bound <= self.high:
            return TRUE if bound <= self.low else FALSE
        holds = TRUE
        for bit_index, bit in enumerate(self.bits):
            holds = (make_and if bound - self.low >> bit_index & 1 else make_or)(
                [bit, holds]
            )
        return holds

    def compare_equal(self, value: int) -> Gate:
        if not self.low <= value <= self.high:
            return FALSE
        offset = value - self.low
        return make_and(
            b if offset >> i & 1 else negate(b) for i, b in enumerate(self.bits)
        )


def select_bit_vector(test: Gate, yes: BitVector, no: BitVector) -> BitVector:
    low = min(yes.low, no.low)
    sides = [
        BitVector(((n.low - low, TRUE), *n.to_binary().terms)).bits for n in (yes, no)
    ]
    digits = enumerate(itertools.zip_longest(*sides, fillvalue=FALSE))
    return BitVector(tuple((1 << i, make_mux(test, *pair)) for i, pair in digits), low)
