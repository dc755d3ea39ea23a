"""Choosing a test for a subtable that is too large to solve exactly.

A subtable of n rules is estimated to need about log2(n) more tests, so the best test is
the one that leaves the fewest live rules, on average and per unit cost.
"""

import itertools
import operator
from collections.abc import Iterator
from typing import NamedTuple

from treewright.compiler.optimise import distribution
from treewright.compiler.optimise.bits import (
    LOG_UNIT,
    find_lowest_bit,
    iter_set_bits,
    log2,
    union,
)
from treewright.compiler.optimise.problem import Policy
from treewright.compiler.optimise.subtable import Column, Subtable

_LOOK_AHEAD_CANDIDATES = 3
_MAX_SINGLETON_GROUPS = 16
_MIN_CHAIN_LENGTH = 18  # a shorter one may fit the exact solver, and is cheap to rank


class SplitCandidate(NamedTuple):
    column: Column
    yes: int  # a set of the column's groups
    no: int
    no_probability: int  # in LOG_UNITs
    estimated_cost: int  # of this subtree, on the same scale in every subtable

    def split_subtable(self, subtable: Subtable) -> tuple[Subtable, Subtable]:
        no, yes = (
            subtable.make_child(self.column, iter_set_bits(s))
            for s in (self.no, self.yes)
        )
        return no, yes


class _Side(NamedTuple):
    """One side of a split: a set of a column's groups."""

    groups: int
    live: int
    always: int  # the rules that all of these groups admit
    weight: int

    def merge(self, other: _Side) -> _Side:
        return _Side(
            self.groups | other.groups,
            self.live | other.live,
            self.always & other.always,
            self.weight + other.weight,
        )


def choose_first_declared(subtable: Subtable) -> SplitCandidate:
    """Split the first declared variable between its first class and the others."""
    column = subtable.columns[0]
    rest = (1 << column.axis.classes) - 2
    yes, no = (1, rest) if column.axis.nullable else (rest, 1)
    return SplitCandidate(column, yes, no, 0, 0)


def choose_split(subtable: Subtable, *, look_ahead: bool) -> SplitCandidate:
    """Return the split of least estimated cost, with one level of `look_ahead` if asked."""
    if (variable := _find_chain_head(subtable)) is not None:
        return SplitCandidate(subtable.build_column(variable), 0b10, 0b01, 0, 0)
    median_cost = _get_median_cost(subtable)
    candidates = _rank_candidates(subtable, median_cost)[:_LOOK_AHEAD_CANDIDATES]
    if not look_ahead or len(candidates) == 1:
        return candidates[0]

    def estimate_with_look_ahead(candidate: SplitCandidate) -> int:
        no, yes = (
            (
                0
                if child.find_common_actions()
                else _rank_candidates(child, median_cost)[0].estimated_cost
            )
            for child in candidate.split_subtable(subtable)
        )
        below = no * candidate.no_probability + yes * (
            LOG_UNIT - candidate.no_probability
        )
        return candidate.column.axis.cost * LOG_UNIT**2 + below // LOG_UNIT

    return min(candidates, key=estimate_with_look_ahead)


def _find_chain_head(subtable: Subtable) -> int | None:
    """Return the variable to test first if the subtable is a chain, or else None.

    In a chain each rule has one yes-or-no variable of its own, and all of them have the
    same costs and probabilities. Looking ahead cannot then improve on the order of the
    rules, unless all but a few of them share an action.
    """
    variables = subtable.cells
    rules = subtable.rules
    head = next(iter(variables))
    uncertain_count = (subtable.live ^ subtable.certain).bit_count()
    is_chain = (
        len(variables) == subtable.condition_count == uncertain_count
        and len(variables) >= _MIN_CHAIN_LENGTH
        and rules.axes[head].classes == 2
        and not rules.axes[head].ordered
        and all(rules.axes[variable] == rules.axes[head] for variable in variables)
        and [box for box, _ in subtable.weighted_boxes] == [subtable.box]
        and not subtable.has_pending_guard(head)
        and not rules.intersect_actions(_drop_candidate_rules(subtable.live))
    )
    return head if is_chain else None


def _drop_candidate_rules(rules: int) -> int:
    for _ in range(_LOOK_AHEAD_CANDIDATES):
        rules &= rules - 1
    return rules


def _get_median_cost(subtable: Subtable) -> int:
    costs = sorted(column.axis.cost for column in subtable.columns)
    return max(costs[len(costs) // 2], 1)


def _rank_candidates(subtable: Subtable, median_cost: int) -> list[SplitCandidate]:
    """Return each variable's best split, best first. Lazy variables wait for the others."""
    columns = subtable.columns
    constrained = [subtable.live ^ column.always_admitted for column in columns]
    seen = list(itertools.accumulate(constrained, operator.or_, initial=0))
    constrained_twice = union(map(operator.and_, constrained, seen, strict=False))
    candidates = [
        _find_best_split(
            subtable, column, subtable.certain | rules & ~constrained_twice, median_cost
        )
        for column, rules in zip(columns, constrained, strict=True)
        if not column.axis.lazy
        or (columns[0].axis.lazy and not subtable.has_pending_guard(column.variable))
    ]
    return sorted(
        candidates,
        key=lambda c: c.estimated_cost + c.column.axis.fetch_cost * LOG_UNIT**2,
    )


def _find_best_split(
    subtable: Subtable, column: Column, satisfied_elsewhere: int, median_cost: int
) -> SplitCandidate:
    policy, default = subtable.rules.policy, bool(subtable.rules.table.default)

    def count_outcomes(side: _Side) -> int:
        certain = side.always & satisfied_elsewhere
        if policy is Policy.COLLECT:
            return (side.live ^ certain).bit_count() + 1
        if not certain:
            return side.live.bit_count() + default or 1
        if policy is Policy.FIRST:
            return (side.live & ((certain & -certain) - 1)).bit_count() + 1
        return 1

    best = None
    for no, yes in _iter_split_sides(subtable, column):
        no_outcomes, yes_outcomes = count_outcomes(no), count_outcomes(yes)
        # Rules count as much as weight does, or rare cases would bloat the code.
        no_probability = no_outcomes * LOG_UNIT // (no_outcomes + yes_outcomes)
        if subtable.weight:
            no_probability = (
                no_probability + no.weight * LOG_UNIT // subtable.weight
            ) // 2
        below = no_probability * log2(no_outcomes) + (LOG_UNIT - no_probability) * log2(
            yes_outcomes
        )
        estimated_cost = column.axis.cost * LOG_UNIT**2 + below * median_cost
        if best is None or estimated_cost < best.estimated_cost:
            best = SplitCandidate(
                column, yes.groups, no.groups, no_probability, estimated_cost
            )
    assert best is not None
    if not column.axis.ordered and best.yes & 1:
        return SplitCandidate(
            column,
            best.no,
            best.yes,
            LOG_UNIT - best.no_probability,
            best.estimated_cost,
        )
    return best


def _iter_split_sides(
    subtable: Subtable, column: Column
) -> Iterator[tuple[_Side, _Side]]:
    """Yield the (no, yes) sides of every threshold, or of some membership tests."""
    weights = distribution.compute_marginal(
        subtable.weighted_boxes, column.variable, column.groups
    )
    sides = [
        _Side(1 << group, rules, rules, weight)
        for group, (rules, weight) in enumerate(
            zip(column.admitted, weights, strict=True)
        )
    ]
    if not column.axis.ordered:
        # Groups that one rule names become neighbours, and so stay together.
        sides.sort(key=lambda side: find_lowest_bit(side.live ^ column.always_admitted))
    below = list(itertools.accumulate(sides, _Side.merge))
    above = list(itertools.accumulate(reversed(sides), _Side.merge))[::-1]
    if column.axis.nullable:
        yield above[1], sides[0]
        return
    yield from zip(below, above[1:], strict=False)
    if not column.axis.ordered and len(sides) <= _MAX_SINGLETON_GROUPS:
        for index in range(1, len(sides) - 1):
            yield below[index - 1].merge(above[index + 1]), sides[index]
