"""The cases of a table whose cells or columns compute, and so depend on each other.

The bitset search, which takes the columns and the families of computed cells as
independent, runs first. The solver then decides whether what it found has a real case.
"""

import contextlib
from collections.abc import Sequence

from treewright.compiler.analysis.cell_families import merge_cell_families
from treewright.compiler.analysis.reachability import Reachability
from treewright.compiler.analysis.rule_space import (
    PROOF_STEP_LIMIT,
    RuleSpace,
    StepLimitError,
)
from treewright.compiler.analysis.smt.formulas import (
    EVALUATION_ERRORS,
    AllOf,
    Case,
    Formula,
    Verdict,
)
from treewright.compiler.analysis.table_solver import TableSolver
from treewright.compiler.ir.printing import format_expression
from treewright.compiler.optimise.bits import iter_set_bits
from treewright.compiler.optimise.boxes import intersect_boxes
from treewright.compiler.optimise.problem import Box

_STEPS_PER_QUERY = 300
_SHADOWING_STEP_LIMIT = 500  # of the bitset search, before the solver takes over
_MAX_EXHAUSTED_CHECKS = 20
_MAX_ENCODED_BLOCKERS = 50_000  # in all queries on whether a rule can fire


class DependentRuleSpace(RuleSpace):
    independent = False

    def __init__(self, solver: TableSolver, reachability: Reachability) -> None:
        super().__init__(solver.table)
        self.solver = solver
        self.reachability = reachability
        self._independent_space = RuleSpace(merge_cell_families(solver.table))
        self.earlier_overlaps = self._independent_space.earlier_overlaps
        self._encoded_blocker_count = 0
        self._firing_verdicts: dict[int, bool] = {}
        self._witnesses: dict[Box, Case | None] = {}

    def _is_impossible(self, formulas: Sequence[Formula]) -> bool:
        self.steps += _STEPS_PER_QUERY
        if self.solver.exhausted_check_count > _MAX_EXHAUSTED_CHECKS:
            raise StepLimitError
        return self.solver.is_impossible(formulas)

    def is_feasible(self, box: Box, disagreeing: Sequence[int] = ()) -> bool:
        return all(box) and not self._is_impossible([*self.get_tests(box).values()])

    def _find_blockers(self, rule: int) -> int:
        """Return earlier rules that take every case that `rule` loses to any rule."""
        if not self.reachability.is_ordered:
            return 0
        blockers = self._independent_space.earlier_blockers[rule]
        return blockers & self.earlier_overlaps[rule]

    def _can_fire(self, rule: int) -> bool:
        """Return false if it is proved that no case uses the result of `rule`."""
        if rule not in self._firing_verdicts:
            blockers = self._find_blockers(rule)
            if self._encoded_blocker_count > _MAX_ENCODED_BLOCKERS:
                blockers = 0
            self._encoded_blocker_count += blockers.bit_count()
            reachability = self.reachability
            fires = AllOf(
                [reachability.matches[rule], reachability.make_no_match(blockers)]
            )
            self._firing_verdicts[rule] = not self.solver.is_quickly_refuted([fires])
        return self._firing_verdicts[rule]

    def can_match(self, rule: int) -> bool:
        box = self.boxes[rule]
        if not all(box) or all(column.is_independent for column in self.get_tests(box)):
            return all(box)
        return self._can_fire(rule) or not self.solver.is_quickly_refuted(
            [self.reachability.matches[rule]]
        )

    def find_shadowing_rules(self, rule: int, steps: int) -> int:
        with contextlib.suppress(StepLimitError):
            steps = min(steps, _SHADOWING_STEP_LIMIT)
            space, blockers = self._independent_space, self._find_blockers(rule)
            if space.find_uncovered_box(space.boxes[rule], blockers, steps) is None:
                return space.find_shadowing_rules(rule, steps)
        if self._can_fire(rule):
            return 0
        reachability = self.reachability
        earlier_rules = self.earlier_overlaps[rule]
        match = reachability.matches[rule]
        rules = 0  # only those that take a case from it
        while True:
            formulas = [match, reachability.make_no_match(rules)]
            verdict, case = self.solver.find_case(formulas, shrink=False)
            if verdict == Verdict.IMPOSSIBLE:
                return rules
            winners = (
                other
                for other in iter_set_bits(earlier_rules)
                if case and case.satisfies(reachability.matches[other])
            )
            if (winner := next(winners, None)) is None:
                return earlier_rules
            rules |= 1 << winner

    def _can_overlap(self, rule: int, other_rules: int) -> bool:
        reachability = self.reachability
        return bool(other_rules) and not self._is_impossible(
            [reachability.matches[rule], reachability.make_any_match(other_rules)]
        )

    def find_first_overlap(self, rule: int) -> int | None:
        pending = [list(iter_set_bits(self.earlier_overlaps[rule]))]
        while pending:  # bisect, with the earlier half first
            rules = pending.pop()
            if self._can_overlap(rule, sum(1 << other for other in rules)):
                if len(rules) > 1:
                    pending += rules[len(rules) // 2 :], rules[: len(rules) // 2]
                elif self._has_witness(
                    intersect_boxes(self.boxes[rule], self.boxes[rules[0]])
                ):
                    return rules[0]
        return None

    def find_conflict(
        self, rule: int, rules_by_result: Sequence[int], steps: int
    ) -> tuple[list[int], Box] | None:
        if not self._can_overlap(
            rule, self.earlier_overlaps[rule] & ~rules_by_result[0]
        ):
            return None
        return super().find_conflict(rule, rules_by_result, steps)

    def find_gap(self) -> Box | None:
        with contextlib.suppress(StepLimitError):
            if self._independent_space.find_gap() is None:
                return None
        is_gap = self.reachability.get_result_condition(None)
        verdict, case = self.solver.find_case([is_gap])
        if verdict == Verdict.IMPOSSIBLE:
            return None
        if case is None:  # search box by box, to name one that cannot be ruled out
            return self.find_uncovered_box(
                self.full_domain, self.all_rules_mask, PROOF_STEP_LIMIT
            )
        box = self._find_box(case)
        self._witnesses[box] = case
        return box

    def _find_box(self, case: Case) -> Box:
        """Return the classes of `case`; all classes for a column that raises."""
        box = list(self.full_domain)
        for index, column in enumerate(self.columns):
            with contextlib.suppress(*EVALUATION_ERRORS):
                ordinal = column.type.to_ordinal(case[column.variable])
                box[index] = 1 << column.find_class(ordinal)
        return tuple(box)

    def _has_witness(self, box: Box) -> bool:
        """Look for a case in `box`, and return false if it is proved to have none."""
        if box not in self._witnesses:
            verdict, case = self.solver.find_case([*self.get_tests(box).values()])
            if verdict == Verdict.IMPOSSIBLE:
                return False
            self._witnesses[box] = case
        return True

    def format_witness(self, box: Box, disagreeing: Sequence[int] = ()) -> str:
        """Return a case that was run and lies in `box`, or else the tests of `box`."""
        tests = self.get_tests(box)
        if not self._has_witness(box) or (case := self._witnesses[box]) is None:
            condition = " and ".join(
                format_expression(test, nested=True) for test in tests.values()
            )
            return f"any case where {condition} (there may be none, but that cannot be proved)"
        columns = [
            column
            for column in self.table.columns
            if column in tests or not column.inline
        ]
        # A field of an optional record has the name of its nullable column.
        lets = {
            column.name: column
            for column in tests
            if not (column.is_independent or column.inline)
        }
        parts = (
            self.solver.format_inputs(case, columns),
            case.format_values(list(lets.values())),
        )
        return ", ".join(filter(None, parts))
