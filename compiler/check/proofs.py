"""Reports gaps, overlaps and dead rules, each with a concrete input as its witness."""

import contextlib
from collections.abc import Iterable
from itertools import islice

from treewright.compiler.analysis.rule_space import (
    PROOF_STEP_LIMIT,
    RuleSpace,
    StepLimitError,
)
from treewright.compiler.ir.nodes import Result
from treewright.compiler.ir.policies import (
    LISTING_POLICIES,
    ORDERED_POLICIES,
    HitPolicy,
)
from treewright.compiler.optimise.bits import iter_set_bits
from treewright.compiler.optimise.boxes import intersect_boxes, replace_classes
from treewright.compiler.optimise.problem import Box
from treewright.compiler.syntax.diagnostics import Diagnostics, join_phrases

WARNING_STEP_LIMIT = 20_000
MAX_REPORTED_ERRORS = 20  # of each kind, in one table

# These have a result even if no rule matches.
_TOTAL_POLICIES = (*LISTING_POLICIES, HitPolicy.COLLECT_SUM, HitPolicy.COLLECT_COUNT)


def prove_rules(space: RuleSpace, diagnostics: Diagnostics) -> None:
    table = space.table
    prover = _Prover(space, diagnostics)
    try:
        if table.policy == HitPolicy.UNIQUE:
            prover.report_overlaps()
        if table.policy == HitPolicy.ANY:
            prover.report_conflicts()
        if table.default is None and table.policy not in _TOTAL_POLICIES:
            prover.report_gap()
    except StepLimitError:
        message = f"the rules of `{table.name}` are too complex to prove correct"
        hint = "use `policy first` with a `default`, or split the table"
        diagnostics.add_error(table.declaration.span, message, hint)
    if diagnostics.needs_warnings:
        prover.report_dead_rules()


class _Prover:
    def __init__(self, space: RuleSpace, diagnostics: Diagnostics) -> None:
        self.space = space
        self.table = space.table
        self.diagnostics = diagnostics

    def format_rules(self, rules: Iterable[int]) -> str:
        """Return "rule 1 (line 6) and rule 3 (line 8)" for the indices `rules`."""
        format_location = self.diagnostics.source.format_location
        sorted_rules = sorted(
            (self.table.rules[rule_index] for rule_index in rules),
            key=lambda rule: rule.number,
        )
        return join_phrases(
            [
                f"rule {rule.number} ({format_location(rule.span)})"
                for rule in sorted_rules
            ],
            max_count=6,
        )

    def report_overlaps(self) -> None:
        space = self.space
        overlaps = (
            (rule, space.find_first_overlap(rule)) for rule in range(len(space.boxes))
        )
        pairs = ((rule, other) for rule, other in overlaps if other is not None)
        for rule, other in islice(pairs, MAX_REPORTED_ERRORS):
            witness = space.format_witness(
                intersect_boxes(space.boxes[rule], space.boxes[other])
            )
            results_agree = (
                self.table.rules[rule].results == self.table.rules[other].results
            )
            self.diagnostics.add_error(
                self.table.rules[rule].span,
                f"{self.format_rules([other, rule])} both match {witness}",
                "narrow one of them, or allow it with "
                + ("`policy any`" if results_agree else "`policy first`"),
            )

    def report_conflicts(self) -> None:
        rules_by_result: dict[Result, int] = {}
        for index, rule in enumerate(self.table.rules):
            for result in rule.results:
                rules_by_result[result] = rules_by_result.get(result, 0) | 1 << index
        error_count = 0
        for index, rule in enumerate(self.table.rules):
            steps = PROOF_STEP_LIMIT - self.space.steps
            conflict = self.space.find_conflict(
                index, [rules_by_result[result] for result in rule.results], steps
            )
            if conflict is None:
                continue
            group, box = conflict
            self.diagnostics.add_error(
                rule.span,
                f"{self.format_rules(group)} match {self.space.format_witness(box, group)}, "
                "but do not agree on the result",
                "make them agree, narrow one of them, or use `policy first`",
            )
            if (error_count := error_count + 1) == MAX_REPORTED_ERRORS:
                return

    def report_gap(self) -> None:
        space = self.space
        if (gap := space.find_gap()) is None:
            return
        message = f"no rule of `{self.table.name}` matches {space.format_witness(gap)}"
        if not any(column.inline for column in self.table.columns) and (
            adjacent_rules := self.find_adjacent_rules(gap)
        ):
            message += f"; nearest to it: {self.format_rules(adjacent_rules)}"
        hint = "add a rule for such cases, widen one, or give a `default`"
        self.diagnostics.add_error(self.table.declaration.span, message, hint)

    def find_adjacent_rules(self, gap: Box) -> list[int]:
        """Return up to two rules that match the witness of `gap` in all but one column."""
        witness = tuple(
            1 << column.find_class(column.type.to_ordinal(column.sample(classes)))
            for column, classes in zip(self.space.columns, gap, strict=True)
        )
        adjacent_rules: list[int] = []
        for index, column in enumerate(self.space.columns):
            adjacent_classes = (
                witness[index] << 1 | witness[index] >> 1
            ) & column.all_classes
            adjacent_rules += iter_set_bits(
                self.space.find_intersecting_rules(
                    replace_classes(witness, index, adjacent_classes)
                )
            )
        return adjacent_rules[:2]

    def report_dead_rules(self) -> None:
        step_limit = self.space.steps + PROOF_STEP_LIMIT
        can_shadow = self.table.policy in ORDERED_POLICIES
        for index, box in enumerate(self.space.boxes):
            if 0 in box and not self.table.columns[box.index(0)].inline:
                self.report_impossible_cell(index, box.index(0))
            elif not self.space.can_match(index):
                self.warn_of_dead_rule(index, "no case matches all of its cells")
            elif can_shadow and self.space.earlier_overlaps[index]:
                steps = min(WARNING_STEP_LIMIT, step_limit - self.space.steps)
                with contextlib.suppress(StepLimitError):
                    if rules := self.space.find_shadowing_rules(index, steps):
                        self.report_shadowed_rule(index, rules)

    def report_impossible_cell(self, index: int, column_index: int) -> None:
        column = self.table.columns[column_index]
        values = column.type.format_domain()
        if column.type.optional:
            values += ", null"
        reason = (
            f"`{column.name}` is always {values}, and its cell matches none of that"
        )
        self.warn_of_dead_rule(index, reason)

    def report_shadowed_rule(self, index: int, earlier_rules: int) -> None:
        witness = self.space.format_witness(self.space.boxes[index])
        reason = f"every case that it matches, such as {witness}, goes to "
        is_first_policy = self.table.policy == HitPolicy.FIRST
        hint = "move it up" if is_first_policy else "rank its output higher"
        self.warn_of_dead_rule(
            index, reason + self.format_rules(iter_set_bits(earlier_rules)), hint
        )

    def warn_of_dead_rule(
        self, index: int, reason: str, hint: str = "correct its cells"
    ) -> None:
        rule = self.table.rules[index]
        message = f"rule {rule.number} can never fire: {reason}"
        self.diagnostics.add_warning(rule.span, message, f"{hint}, or remove it")
