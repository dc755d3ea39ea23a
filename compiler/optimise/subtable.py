"""The part of a rule table that remains after some tests.

Sets of rules are integers too: bit r stands for rule r. Fewer rules tell fewer classes
apart, so each subtable groups the classes anew, and shrinks much faster than its box.
"""

import functools
import itertools
import operator
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from treewright.compiler.optimise import distribution
from treewright.compiler.optimise.axes import Axis
from treewright.compiler.optimise.bits import (
    compute_common_denominator,
    find_lowest_bit,
    iter_set_bits,
    union,
)
from treewright.compiler.optimise.boxes import replace_classes
from treewright.compiler.optimise.distribution import WeightedBox
from treewright.compiler.optimise.problem import Box, Policy, RuleTable, Split


class IndexedRules:
    """A table with integer costs, and a list of each rule's cells other than `-`."""

    def __init__(self, table: RuleTable) -> None:
        self.table, self.policy = table, table.policy
        self.full_domain = distribution.make_full_box(table)
        test_costs = [(v.cost, v.fetch_cost if v.lazy else 0) for v in table.variables]
        self.scale = compute_common_denominator(itertools.chain(*test_costs))
        self.axes = [
            Axis(
                v.classes,
                int(cost * self.scale),
                v.ordered,
                v.ordered and v.nullable,
                v.lazy,
                int(fetch_cost * self.scale),
            )
            for v, (cost, fetch_cost) in zip(table.variables, test_costs, strict=True)
        ]
        self.cells = [
            [
                (v, cell)
                for v, cell in enumerate(rule.box)
                if cell != self.full_domain[v]
            ]
            for rule in table.rules
        ]

    def make_root_subtable(self) -> Subtable:
        live = sum(1 << r for r, rule in enumerate(self.table.rules) if all(rule.box))
        return Subtable(
            self, self.full_domain, live, distribution.build_distribution(self.table)
        )

    def get_allowed_actions(self, matching: int) -> int:
        """Return the allowed actions where exactly the `matching` rules match; -1 for any."""
        table = self.table
        if self.policy is Policy.COLLECT:
            if table.combine is None:
                raise ValueError("a collecting table needs `combine`")
            return 1 << table.combine(tuple(iter_set_bits(matching)))
        if not matching:
            return table.default or -1
        if self.policy is Policy.FIRST:
            return table.rules[find_lowest_bit(matching)].actions
        return (
            self.intersect_actions(matching)
            or table.rules[find_lowest_bit(matching)].actions
        )

    def intersect_actions(self, rules: int) -> int:
        shared = -1
        for rule in iter_set_bits(rules):
            if not (shared := shared & self.table.rules[rule].actions):
                break
        return shared


class Column(NamedTuple):
    """A variable that still matters: groups of its classes, and the rules each admits."""

    variable: int
    axis: Axis  # over the groups
    groups: list[int]
    admitted: list[int]
    always_admitted: int  # the rules that every group admits


class Subtable:
    def __init__(
        self,
        rules: IndexedRules,
        box: Box,
        live: int,
        weighted_boxes: list[WeightedBox],
    ) -> None:
        self.rules, self.box, self.weighted_boxes = rules, box, weighted_boxes
        self.weight = distribution.sum_weights(weighted_boxes)
        self.certain = 0  # the live rules that match every case in the box
        self.condition_count = 0
        self.cells: dict[int, dict[int, int]] = defaultdict(lambda: defaultdict(int))
        for rule in iter_set_bits(live):
            before, bit = self.condition_count, 1 << rule
            for variable, cell in rules.cells[rule]:
                if (kept := cell & box[variable]) != box[variable]:
                    self.cells[variable][kept] |= bit
                    self.condition_count += 1
            if self.condition_count == before:
                self.certain |= bit
                if rules.policy is Policy.FIRST:
                    live &= 2 * bit - 1
                    break
        self.live = live

    def find_common_actions(self) -> int:
        """Return the actions that are allowed in every case, or 0 if none is evident."""
        rules, default = self.rules, self.rules.table.default
        if self.live == self.certain:
            return rules.get_allowed_actions(self.live)
        if rules.policy is Policy.COLLECT:
            return 0
        if rules.policy is Policy.ANY and self.certain:
            allowed = rules.get_allowed_actions(self.certain)
            if allowed.bit_count() == 1:
                return allowed
        falls_through = default and not self.certain
        return rules.intersect_actions(self.live) & (default if falls_through else -1)

    def make_child(self, column: Column, groups: Iterable[int]) -> Subtable:
        chosen = list(groups)
        classes = union(column.groups[g] for g in chosen)
        return Subtable(
            self.rules,
            replace_classes(self.box, column.variable, classes),
            union(column.admitted[g] for g in chosen),
            distribution.narrow_distribution(
                self.weighted_boxes, column.variable, classes
            ),
        )

    def make_split(self, column: Column, yes_groups: int, no_groups: int) -> Split:
        """Convert a test of groups to a test of classes, in a canonical form."""
        yes = union(column.groups[g] for g in iter_set_bits(yes_groups))
        no = union(column.groups[g] for g in iter_set_bits(no_groups))
        axis = self.rules.axes[column.variable]
        all_classes = self.rules.full_domain[column.variable]
        if axis.nullable and yes == 1:
            no = all_classes ^ 1
        elif axis.ordered:
            below = (yes & -yes) - 1
            yes, no = all_classes & ~below, below & ~int(axis.nullable)
        return Split(column.variable, yes, no)

    def is_unfetched(self, variable: int) -> bool:
        untested = self.box[variable] == self.rules.full_domain[variable]
        return self.rules.axes[variable].lazy and untested

    def has_pending_guard(self, variable: int) -> bool:
        """Return whether a guard of `variable` is still untested."""
        guards = self.rules.table.variables[variable].guards
        return any(guard in self.cells for guard in iter_set_bits(guards))

    @functools.cached_property
    def columns(self) -> list[Column]:
        """The variables that matter, in declared order, with unfetched lazy ones last."""
        order = sorted(self.cells, key=lambda v: (self.is_unfetched(v), v))
        return [self.build_column(variable) for variable in order]

    def build_column(self, variable: int) -> Column:
        axis, box_classes = self.rules.axes[variable], self.box[variable]
        cells, lazy = self.cells[variable], self.is_unfetched(variable)
        always = self.live & ~union(cells.values())
        nullable = axis.nullable and box_classes & 1 == 1
        groups, admitted = (
            _group_ordered_classes(box_classes, cells, always, nullable)
            if axis.ordered
            else _group_unordered_classes(box_classes, cells, always)
        )
        fetch_cost = axis.fetch_cost if lazy else 0
        axis = Axis(len(groups), axis.cost, axis.ordered, nullable, lazy, fetch_cost)
        return Column(variable, axis, groups, admitted, always)


def _group_ordered_classes(
    box_classes: int, cells: dict[int, int], always: int, nullable: bool
) -> tuple[list[int], list[int]]:
    """Split the classes at each point where a rule starts or stops matching."""
    changes: dict[int, int] = defaultdict(int, {find_lowest_bit(box_classes): 0})
    if nullable:
        changes[1] = 0
    for cell, rules in cells.items():
        for edge in iter_set_bits((cell ^ cell << 1) & box_classes):
            changes[edge] ^= rules
    edges = sorted(changes)
    ends = [*edges[1:], box_classes.bit_length()]
    groups = [(1 << end) - (1 << edge) for edge, end in zip(edges, ends, strict=True)]
    steps: Sequence[int] = [changes[edge] for edge in edges]
    return groups, list(itertools.accumulate(steps, operator.xor, initial=always))[1:]


def _group_unordered_classes(
    box_classes: int, cells: dict[int, int], always: int
) -> tuple[list[int], list[int]]:
    """Group the classes that admit the same rules, visiting each cell's shorter side."""
    common_rules, exceptions = always, defaultdict[int, int](int)
    for cell, rules in cells.items():
        if 2 * cell.bit_count() > box_classes.bit_count():
            common_rules, cell = common_rules | rules, box_classes ^ cell
        for class_index in iter_set_bits(cell):
            exceptions[class_index] |= rules
    by_rules: dict[int, int] = defaultdict(int)
    for class_index, rules in exceptions.items():
        by_rules[common_rules ^ rules] |= 1 << class_index
    if other_classes := box_classes & ~union(by_rules.values()):
        by_rules[common_rules] |= other_classes
    admitted = sorted(by_rules, key=lambda rules: find_lowest_bit(by_rules[rules]))
    return [by_rules[rules] for rules in admitted], admitted
