"""Linear scans of rules, for the subtables whose trees would be too large."""

import itertools
from collections.abc import Callable
from fractions import Fraction

from treewright.compiler.optimise import distribution
from treewright.compiler.optimise.bits import iter_set_bits
from treewright.compiler.optimise.boxes import has_overlap
from treewright.compiler.optimise.distribution import WeightedBox
from treewright.compiler.optimise.problem import (
    Box,
    LinearScan,
    Policy,
    RuleTable,
    Step,
)
from treewright.compiler.optimise.subtable import IndexedRules, Subtable

_ONE = 1 << 64  # probabilities are fixed-point, to keep long products short


def can_scan(subtable: Subtable) -> bool:
    """Return whether the first match decides: no overlapping rule can exclude its action."""
    if subtable.rules.policy is not Policy.ANY:
        return True
    live = [subtable.rules.table.rules[r] for r in iter_set_bits(subtable.live)]
    choosing = [rule for rule in live if rule.actions.bit_count() > 1]
    return not any(
        rule.actions != other.actions and has_overlap(rule.box, other.box)
        for rule, other in itertools.product(choosing, live)
    )


def build_scan_step(
    table: RuleTable,
    rule: int,
    box: Box,
    unfetched: Callable[[int], bool] | None = None,
) -> Step:
    """Return the tests of `rule` that `box` leaves open, cheapest first and lazy last."""

    def get_sort_key(index: int) -> tuple[bool, int, Fraction | int]:
        variable = table.variables[index]
        lazy = unfetched(index) if unfetched else variable.lazy
        # A variable has more guards than any of its guards has.
        return (
            lazy,
            variable.guards.bit_count(),
            variable.cost + variable.fetch_cost * lazy,
        )

    untested = [v for v, cell in enumerate(table.rules[rule].box) if box[v] & ~cell]
    return Step(rule, tuple(sorted(untested, key=get_sort_key)))


def build_linear_scan(subtable: Subtable) -> LinearScan:
    rules, steps = subtable.rules, []
    for rule in iter_set_bits(subtable.live):
        steps.append(
            build_scan_step(rules.table, rule, subtable.box, subtable.is_unfetched)
        )
        if not steps[-1].variables and rules.policy is not Policy.COLLECT:
            break
    if rules.policy is Policy.ANY:  # any match will do, so fetch as late as possible
        steps.sort(key=lambda step: any(map(subtable.is_unfetched, step.variables)))
    return LinearScan(tuple(steps))


def estimate_scan_cost(
    rules: IndexedRules,
    leaf: LinearScan,
    weighted_boxes: list[WeightedBox],
    fetched: frozenset[int],
) -> Fraction:
    """Return the expected cost of the scan `leaf`, assuming independent tests.

    A cell of an ordered variable is charged a test for each of its ends.
    """
    cells: dict[int, dict[int, int]] = {}
    for rule, variables in leaf.steps:
        for variable in variables:
            cells.setdefault(variable, {})[rules.table.rules[rule].box[variable]] = 0
    weight = distribution.sum_weights(weighted_boxes)
    for variable, probabilities in cells.items():
        weights = distribution.compute_marginal(
            weighted_boxes, variable, list(probabilities)
        )
        cells[variable] = {
            cell: w * _ONE // weight
            for cell, w in zip(probabilities, weights, strict=True)
        }
    unfetched = {v: _ONE for v in cells if rules.axes[v].lazy and v not in fetched}
    cost, reach_probability = 0, _ONE
    for rule, variables in leaf.steps:
        passing = reach_probability
        for variable in variables:
            axis, cell = rules.axes[variable], rules.table.rules[rule].box[variable]
            edges = (cell ^ cell >> 1) & rules.full_domain[variable] >> 1
            cost += axis.cost * passing * (edges.bit_count() if axis.ordered else 1)
            if variable in unfetched:
                fetching = passing * unfetched[variable] // _ONE
                cost += axis.fetch_cost * fetching
                unfetched[variable] -= (
                    passing * unfetched[variable] // max(reach_probability, 1)
                )
            passing = passing * cells[variable][cell] // _ONE
        if rules.policy is not Policy.COLLECT:
            reach_probability -= passing
    return Fraction(cost, _ONE)
