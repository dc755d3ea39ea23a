"""Searches all the cases of a table without enumerating them.

A box has a bitset of classes for each column, and each rule is a box. A set of rules is
a bitset of indices into `table.rules`.
"""

from collections.abc import Sequence
from functools import cached_property

from treewright.compiler.analysis.column_partition import ColumnPartition
from treewright.compiler.ir.nodes import Condition, Table, Variable
from treewright.compiler.optimise.bits import (
    find_lowest_bit,
    iter_bit_runs,
    iter_set_bits,
)
from treewright.compiler.optimise.boxes import (
    compute_volume,
    intersect_boxes,
    narrow_box,
)
from treewright.compiler.optimise.problem import Box

PROOF_STEP_LIMIT = 3_000_000
_QUICK_CHECK_STEP_LIMIT = 200
_STEPS_PER_RULE_PAIR = 20
_MAX_SCANNED_CLASSES = 8


class StepLimitError(Exception):
    """A search exceeded its step limit, which is the same on every machine."""


class RuleSpace:
    """Assumes independent columns. A subclass overrides `is_feasible` if they are not."""

    independent = True

    def __init__(self, table: Table) -> None:
        self.table = table
        self.columns = [
            ColumnPartition(column, [rule.cells[index] for rule in table.rules])
            for index, column in enumerate(table.columns)
        ]
        cells = zip(*(column.cells for column in self.columns), strict=True)
        self.boxes: list[Box] = list(cells) or [()] * len(table.rules)
        self.full_domain: Box = tuple(column.all_classes for column in self.columns)
        self.all_rules_mask = (1 << len(table.rules)) - 1
        self.steps = 0  # taken by all searches so far

    def is_feasible(self, box: Box, disagreeing: Sequence[int] = ()) -> bool:
        """Return whether `box` has a real case where the `disagreeing` rules differ."""
        return all(box)

    def can_match(self, rule: int) -> bool:
        """Return false if `rule` is proved to match no case."""
        return self.is_feasible(self.boxes[rule])

    def find_shadowing_rules(self, rule: int, steps: int) -> int:
        """Return earlier rules that together match every case of `rule`, or 0.

        Raise `StepLimitError` if that takes more than `steps`.
        """
        box, earlier_rules = self.boxes[rule], self.earlier_overlaps[rule]
        if covering_rules := earlier_rules & self.find_covering_rules(box):
            return covering_rules & -covering_rules
        is_covered = self.find_uncovered_box(box, earlier_rules, steps) is None
        return earlier_rules if is_covered else 0

    def find_intersecting_rules(self, box: Box) -> int:
        """Return the rules that match at least one case in `box`."""
        rules = self.all_rules_mask
        for column, classes in zip(self.columns, box, strict=True):
            rules &= column.find_intersecting_rules(classes)
        return rules

    def find_covering_rules(self, box: Box) -> int:
        """Return the rules that match every case in `box`."""
        rules = self.all_rules_mask
        for column, classes in zip(self.columns, box, strict=True):
            rules &= ~column.find_failing_rules(classes)
        return rules

    def find_contained_rules(self, box: Sequence[int]) -> int:
        """Return the rules that match no case outside `box`."""
        rules = self.all_rules_mask
        for column, classes in zip(self.columns, box, strict=True):
            rules &= ~column.find_intersecting_rules(column.all_classes & ~classes)
        return rules

    def get_tests(self, box: Sequence[int]) -> dict[Variable, Condition]:
        """Return the test of each column that `box` narrows."""
        return {
            column.variable: column.get_condition(
                classes, column.all_classes & ~classes
            )
            for column, classes in zip(self.columns, box, strict=True)
            if classes != column.all_classes
        }

    def find_uncovered_box(self, box: Box, rules: int, steps: int) -> Box | None:
        """Return a part of `box` that none of `rules` matches, or None.

        Raise `StepLimitError` if that takes more than `steps`.
        """
        limit = self.steps + steps
        pending = [(box, rules & self.find_intersecting_rules(box))]
        while pending:
            box, rules = pending.pop()
            if not rules and self.is_feasible(box):
                return box
            self.steps += len(box)
            if self.steps > limit:
                raise StepLimitError
            failing_by_column = [
                column.find_failing_rules(classes) & rules
                for column, classes in zip(self.columns, box, strict=True)
            ]
            for index, classes in self._choose_branches(box, rules, failing_by_column):
                remaining = rules & self.columns[index].find_intersecting_rules(
                    box[index] & classes
                )
                pending.append((narrow_box(box, index, classes), remaining))
        return None

    def is_provably_covered(self, rules: int, box: Box) -> bool:
        """Return whether a short search proves that `rules` cover `box`."""
        try:
            return self.find_uncovered_box(box, rules, _QUICK_CHECK_STEP_LIMIT) is None
        except StepLimitError:
            return False

    def can_match_first(self, rule: int, box: Box, candidate_rules: int = -1) -> bool:
        """Return whether `rule` may match a case in `box` that no earlier rule does.

        Only the earlier rules in the bitset `candidate_rules` count.
        """
        earlier = candidate_rules & ((1 << rule) - 1)
        return not self.is_provably_covered(
            earlier, intersect_boxes(box, self.boxes[rule])
        )

    def _choose_branches(
        self, box: Box, rules: int, failing_by_column: list[int]
    ) -> list[tuple[int, int]]:
        """Return the (column index, class mask) branches that split `box`.

        The branch most likely to contain a gap is last. Return [] if one of `rules`
        covers `box`.
        """
        # The rules that fail in at least one, two and three columns.
        failing_once = failing_twice = failing_thrice = 0
        for failing in failing_by_column:
            failing_thrice |= failing_twice & failing
            failing_twice |= failing_once & failing
            failing_once |= failing
        if rules & ~failing_once or not rules:
            return []
        if (
            not (failing_one_column := failing_once & ~failing_twice)
            and self.independent
        ):
            # A class that fails every rule that tests its column dominates the others.
            for index, failing in enumerate(failing_by_column):
                if failing and box[index].bit_count() <= _MAX_SCANNED_CLASSES:
                    for class_index in iter_set_bits(box[index]):
                        if not self.columns[index].rules[class_index] & failing:
                            return [(index, 1 << class_index)]
        rule = find_lowest_bit(
            failing_one_column or failing_twice & ~failing_thrice or rules
        )
        index = next(
            index
            for index, failing in enumerate(failing_by_column)
            if failing >> rule & 1
        )
        return [(index, self.boxes[rule][index]), (index, ~self.boxes[rule][index])]

    @cached_property
    def earlier_overlaps(self) -> list[int]:
        """For each rule, the bitset of earlier rules whose boxes intersect its box."""
        return [
            self.find_intersecting_rules(box) & ((1 << rule) - 1)
            for rule, box in enumerate(self.boxes)
        ]

    @cached_property
    def earlier_blockers(self) -> list[int]:
        """For each rule, earlier rules that together match all that any earlier rule does.

        A rule is left out if its box lies within that of a later one.
        """
        blockers = [0]
        for rule, box in enumerate(self.boxes[:-1]):
            blockers.append(blockers[-1] & ~self.find_contained_rules(box) | 1 << rule)
        return blockers

    def find_first_overlap(self, rule: int) -> int | None:
        """Return the first earlier rule that shares a real case with `rule`, or None."""
        for other in iter_set_bits(self.earlier_overlaps[rule]):
            if self.is_feasible(intersect_boxes(self.boxes[rule], self.boxes[other])):
                return other
            self.steps += _STEPS_PER_RULE_PAIR
            if self.steps > PROOF_STEP_LIMIT:
                raise StepLimitError
        return None

    def find_gap(self) -> Box | None:
        """Return a box that no rule matches, or None."""
        if not any(self.earlier_overlaps):
            gap = self._find_gap_by_volume()
            if gap is None or self.is_feasible(gap):
                return gap
        return self.find_uncovered_box(
            self.full_domain, self.all_rules_mask, PROOF_STEP_LIMIT
        )

    def _find_gap_by_volume(self) -> Box | None:
        """Bisect for a gap. Disjoint rules cover a box if their volumes sum to its."""
        box = self.full_domain
        if self._is_covered_by_volume(box):
            return None
        for index in range(len(box)):
            while box[index].bit_count() > 1:
                ((start, stop),) = iter_bit_runs(box[index])
                lower = (1 << (start + stop) // 2) - 1
                is_covered = self._is_covered_by_volume(narrow_box(box, index, lower))
                box = narrow_box(box, index, ~lower if is_covered else lower)
        return box

    def _is_covered_by_volume(self, box: Box) -> bool:
        parts = (
            intersect_boxes(box, self.boxes[rule])
            for rule in iter_set_bits(self.find_intersecting_rules(box))
        )
        return sum(map(compute_volume, parts)) == compute_volume(box)

    def find_conflict(
        self, rule: int, rules_by_result: Sequence[int], steps: int
    ) -> tuple[list[int], Box] | None:
        """Return overlapping rules, up to `rule`, with no common result, and their box.

        `rules_by_result` has, for each result of `rule`, the rules that also allow that
        result.
        """
        limit, earlier = self.steps + steps, (1 << rule) - 1
        pending = [([rule], self.boxes[rule], rules_by_result)]
        while pending:
            group, box, remaining = pending.pop()
            if self.steps > limit:
                raise StepLimitError
            for other in iter_set_bits(
                self.find_intersecting_rules(box) & earlier & ~remaining[0]
            ):
                self.steps += len(box)
                compatible = [rules for rules in remaining if rules >> other & 1]
                shared = intersect_boxes(box, self.boxes[other])
                if compatible:
                    pending.append(([*group, other], shared, compatible))
                elif self.is_feasible(shared, [*group, other]):
                    return sorted([*group, other]), shared
        return None

    def format_witness(self, box: Box, disagreeing: Sequence[int] = ()) -> str:
        """Return one case in `box`, as "age = 17, member = true"."""
        parts = [
            f"{column.name} = {column.type.format_literal(classes.sample(classes_mask))}"
            for column, classes, classes_mask in zip(
                self.table.columns, self.columns, box, strict=True
            )
        ]
        return ", ".join(parts) or "any input"
