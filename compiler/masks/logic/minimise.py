"""Few gates for a truth table with don't-care cases.

A table is two integers with a bit for each case: `on` must give 1, `off` must give 0.
The search splits a table into the OR, AND or XOR of two tables with fewer inputs, handing
the don't-cares of one to the other, and compares that with its factored sum of products.
"""

import functools
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from itertools import combinations

from treewright.compiler.masks.logic.covers import compute_cover, factor_products
from treewright.compiler.masks.logic.gates import (
    Gate,
    build_truth_columns,
    compute_truth_tables,
    count_gates,
    make_and,
    make_input,
    make_or,
    make_xor,
    negate,
    substitute_inputs,
)

Solver = Callable[[int, int], Gate]
Split = Callable[[Solver], Gate]

MAX_SPLIT_CANDIDATES = 2
# Counted in products factored, not seconds, so the result is the same everywhere.
SEARCH_BUDGET = 12_000


def minimise(inputs: Sequence[Gate], on: int, off: int) -> Gate:
    """Return few gates that give 1 on `on` and 0 on `off`. Bit i of a case is `inputs[i]`."""
    return _Search(inputs).minimise(on, off)


def minimise_function(
    inputs: Sequence[str], allowed: Callable[[Mapping[str, bool]], Collection[bool]]
) -> Gate:
    """Minimise the function whose permitted outputs `allowed` returns for each case.

    Where inputs can be dropped, later ones are dropped first.
    """
    on = off = 0
    for case in range(1 << len(inputs)):
        outputs = allowed({name: bool(case >> i & 1) for i, name in enumerate(inputs)})
        on |= (False not in outputs) << case
        off |= (True not in outputs) << case
    return minimise(list(map(make_input, inputs)), on, off)


def minimise_over(
    conditions: Sequence[Gate], inputs: Sequence[Gate], on: int, off: int
) -> Gate | None:
    """Minimise in terms of `conditions`; return None if they do not determine the result.

    Combinations of conditions that no input produces are don't-cares.
    """
    tables = compute_truth_tables(conditions, inputs)
    narrow_on = narrow_off = 0
    pending = [(0, 0, on | off)]
    while pending:
        index, case, cases = pending.pop()
        if index == len(conditions):
            narrow_on |= bool(cases & on) << case
            narrow_off |= bool(cases & off) << case
        elif cases:
            within = cases & tables[index]
            pending.append((index + 1, case, cases ^ within))
            pending.append((index + 1, case | 1 << index, within))
    if narrow_on & narrow_off:
        return None
    return minimise_with_gate_inputs(conditions, narrow_on, narrow_off)


def minimise_with_gate_inputs(conditions: Sequence[Gate], on: int, off: int) -> Gate:
    """Like `minimise`, for inputs that are gates themselves."""
    placeholders = {
        make_input(str(index)): condition for index, condition in enumerate(conditions)
    }
    return substitute_inputs(minimise(list(placeholders), on, off), placeholders)


class _Search:
    def __init__(self, inputs: Sequence[Gate]) -> None:
        self.inputs = inputs
        self.columns = build_truth_columns(len(inputs))
        self.literals = [s for gate in inputs for s in (gate, negate(gate))]
        self.budget = SEARCH_BUDGET
        self.factor = functools.cache(self._factor)
        self.minimise = functools.cache(self._minimise)

    def _factor(self, on: int, off: int) -> Gate:
        """Return the factored sum of products of the table or of its negation."""
        on, off, _ = self._remove_inputs(on, off)
        cover = compute_cover(on, off, len(self.inputs))
        opposite = compute_cover(off, on, len(self.inputs))
        self.budget -= len(cover) + len(opposite)
        forms = factor_products(cover, self.literals), negate(
            factor_products(opposite, self.literals)
        )
        return min(forms, key=count_gates)

    def _minimise(self, on: int, off: int) -> Gate:
        candidates = [self.factor(on, off)]
        on, off, support = self._remove_inputs(on, off)
        if count_gates(candidates[0]) >= len(support) > 1:
            tried = [
                (split(self.factor), split)
                for split in self._iter_splits(on, off, support)
                if self.budget > 0
            ]
            tried.sort(key=lambda pair: count_gates(pair[0]))
            for estimate, split in tried[:MAX_SPLIT_CANDIDATES]:
                candidates += [estimate, split(self.minimise)]
        return min(candidates, key=count_gates)

    def _quantify(self, cases: int, *indices: int) -> int:
        """Return `cases`, existentially quantified over the inputs at `indices`."""
        for index in indices:
            high = cases & self.columns[index]
            cases |= high >> (1 << index) | (cases ^ high) << (1 << index)
        return cases

    def _remove_inputs(self, on: int, off: int) -> tuple[int, int, list[int]]:
        """Use don't-cares to drop inputs, last first; return (on, off, remaining inputs)."""
        support: list[int] = []
        for index in reversed(range(len(self.inputs))):
            wide_on, wide_off = self._quantify(on, index), self._quantify(off, index)
            if wide_on & wide_off:
                support.insert(0, index)
            else:
                on, off = wide_on, wide_off
        return on, off, support

    def _iter_splits(self, on: int, off: int, support: list[int]) -> Iterator[Split]:
        for index in support:
            column = self.columns[index]
            flip = (on | off) & column
            if not self._quantify(on ^ flip, index) & self._quantify(off ^ flip, index):
                yield functools.partial(
                    self._split_by_xor, index, on ^ flip, off ^ flip
                )
        for sides in self._find_input_partitions(on, off, support):
            yield functools.partial(self._split_by_or, on, off, sides)
        for sides in self._find_input_partitions(off, on, support):
            yield functools.partial(self._split_by_and, on, off, sides)
        for index in support:
            yield functools.partial(self._split_by_cofactors, index, on, off)

    def _find_input_partitions(
        self, on: int, off: int, support: list[int]
    ) -> list[list[list[int]]]:
        """Return pairs of input sets such that `on` is an OR of parts that each omit one."""
        candidates: list[list[list[int]]] = []
        for first, second in combinations(support, 2):
            sides = [[first], [second]]
            quantified_off = [self._quantify(off, first), self._quantify(off, second)]
            if on & quantified_off[0] & quantified_off[1]:
                continue
            for index in (i for i in support if i not in (first, second)):
                for side in sorted((0, 1), key=lambda side: len(sides[side])):
                    wider = self._quantify(quantified_off[side], index)
                    if not on & wider & quantified_off[1 - side]:
                        quantified_off[side] = wider
                        sides[side] = sorted([*sides[side], index])
                        break
            if sorted(sides) not in candidates:
                candidates.append(sorted(sides))
        return sorted(candidates, key=lambda sides: -len(sides[0]) * len(sides[1]))[:6]

    def _split_by_or(
        self, on: int, off: int, sides: list[list[int]], solve: Solver
    ) -> Gate:
        left_only, right_only = sides
        left_off = self._quantify(off, *right_only)
        right_off = self._quantify(off, *left_only)
        left = solve(self._quantify(on & right_off, *right_only), left_off)
        [done] = compute_truth_tables([left], self.inputs)
        return make_or([left, solve(self._quantify(on & ~done, *left_only), right_off)])

    def _split_by_and(
        self, on: int, off: int, sides: list[list[int]], solve: Solver
    ) -> Gate:
        opposite = self._split_by_or(off, on, sides, solve)
        parts = opposite.operands if opposite.kind == "|" else [opposite]
        return make_and(map(negate, parts))

    def _split_by_xor(self, index: int, on: int, off: int, solve: Solver) -> Gate:
        rest = solve(self._quantify(on, index), self._quantify(off, index))
        return make_xor(self.inputs[index], rest)

    def _split_by_cofactors(self, index: int, on: int, off: int, solve: Solver) -> Gate:
        parts = []
        for side, cases in enumerate((self.columns[index], ~self.columns[index])):
            rest = solve(*(self._quantify(part & cases, index) for part in (on, off)))
            parts.append(make_and([self.literals[2 * index + side], rest]))
        return make_or(parts)
