"""The result of a comparison, and the merging of changed boxes into regions."""

from bisect import bisect_right
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from treewright.compiler.analysis.diff.search import Box, SpecialOutcome
from treewright.compiler.analysis.rule_space import RuleSpace
from treewright.compiler.evaluate.case_columns import CaseBatch, intersect_bitsets
from treewright.compiler.ir.interpreter import Environment
from treewright.compiler.ir.nodes import (
    Rule,
    Table,
    Variable,
)
from treewright.compiler.ir.policies import HitPolicy
from treewright.compiler.optimise.bits import iter_set_bits
from treewright.compiler.optimise.boxes import replace_classes
from treewright.compiler.syntax.diagnostics import NO_SPAN
from treewright.compiler.syntax.nodes import make_empty_declaration
from treewright.runtime.io.tabular.table import DictionaryColumn

MAX_REGIONS = 2000

type Status = Literal["added", "removed", "changed", "unchanged", "unproved"]
# A box and a key for how its result changed, which is None if it did not.
type ChangedBox = tuple[Box, Hashable]
type EnvironmentFactory = Callable[[dict[Variable, Any]], Environment]


@dataclass
class Region:
    when: str
    before: str
    after: str
    box: Box
    certain: bool = True  # some input in it is known to change
    example: dict[str, str] | None = None
    cases: int | None = None
    answers: tuple[str, str] | None = None  # of both versions, for `example`


class ProbabilityRegion(NamedTuple):
    """A region in which a model's probabilities changed, most of all that of `label`."""

    when: str
    label: str
    before: float
    after: float


@dataclass
class Difference:
    status: Status
    regions: list[Region] = field(default_factory=list)
    complete: bool = True  # every input whose answer changed lies in some region
    notes: list[str] = field(default_factory=list)
    cases: int | None = None
    cases_changed: int | None = None
    edits: list[str] = field(default_factory=list)  # to the text of a table
    changed_callees: list[str] = field(default_factory=list)  # that it calls directly
    # These are for a model. The regions are sorted by shift, the largest first.
    probability_regions: list[ProbabilityRegion] = field(default_factory=list)
    required: list[str] = field(default_factory=list)  # parameters that became so
    mean_shift: float | None = None  # of the cases' probabilities
    largest_shift: float | None = None

    @property
    def is_inherited(self) -> bool:
        """Whether only a callee was edited. `regions` then has at most one case."""
        return bool(self.changed_callees) and not self.edits

    @staticmethod
    def from_regions(regions: list[Region], complete: bool) -> Difference:
        difference = Difference("unchanged", regions, complete)
        if regions or not complete:
            certain = any(region.certain for region in regions)
            difference.status = "changed" if certain else "unproved"
        if not complete:
            difference.notes.append(
                "Some inputs could not be searched, and they may change."
            )
        return difference

    def count_cases(
        self,
        total: int,
        changed: CaseBatch,
        allowed_regions: DictionaryColumn | None = None,
        make_environment: EnvironmentFactory = Environment,
    ) -> None:
        """Count each `changed` case under the first region that contains it.

        `allowed_regions` has, for each case, a bitset of the regions it may count
        under.
        """
        regions = self.regions
        self.cases, self.cases_changed = total, changed.size
        if changed.size:
            self.status = "changed"
        columns = [
            changed.map_dependencies(
                _make_region_finder(regions, variable, make_environment), variable
            )
            for variable in dict.fromkeys(
                variable for region in regions for variable in region.box
            )
        ]
        all_regions_mask = (1 << len(regions)) - 1
        containing_regions = intersect_bitsets(
            [*columns, *filter(None, [allowed_regions])], all_regions_mask, changed.size
        )
        first_regions = np.array(
            [(bits & -bits).bit_length() for bits in containing_regions.values], int
        )
        counts = np.bincount(
            first_regions[containing_regions.codes], minlength=len(regions) + 1
        )
        for region, count in zip(regions, counts[1:].tolist(), strict=True):
            region.cases, region.certain = count, region.certain or count > 0
        regions.sort(key=lambda region: -(region.cases or 0))


def _make_region_finder(
    regions: Sequence[Region], variable: Variable, make_environment: EnvironmentFactory
) -> Callable[[dict[Variable, Any]], int]:
    """Return a function from a case to the `regions` that allow its `variable`."""
    parts = {
        1 << index: region.box[variable]
        for index, region in enumerate(regions)
        if variable in region.box
    }
    bounds = sorted({bound for part in parts.values() for bound in part.bounds})
    unconstrained = ~sum(parts)
    cache: dict[int | None, int] = {}

    def find_regions(values: dict[Variable, Any]) -> int:
        try:
            ordinal = variable.type.to_ordinal(make_environment(values)[variable])
            interval_index = (
                None if ordinal is None else bisect_right(bounds, (ordinal, False))
            )
        except ArithmeticError, LookupError, TypeError, ValueError:
            return unconstrained  # a formula has no value here, so no test led to it
        if interval_index not in cache:
            cache[interval_index] = unconstrained | sum(
                bit for bit, part in parts.items() if ordinal in part
            )
        return cache[interval_index]

    return find_regions


def merge_boxes(
    changed_boxes: Sequence[ChangedBox], order: Sequence[Variable]
) -> tuple[list[tuple[Box, Hashable]], bool]:
    """Return a few large boxes for each change, and whether they cover all changes.

    `changed_boxes` partition all cases. Each that is not yet covered is expanded as far
    as it intersects only boxes with the same change, as Espresso expands a cube.
    """
    boxes_by_change: dict[Hashable, int] = {}
    for index, (_, change) in enumerate(changed_boxes):
        boxes_by_change[change] = boxes_by_change.get(change, 0) | 1 << index
    complete = not boxes_by_change.pop(SpecialOutcome.UNEXPLORED, 0)
    boxes_by_change.pop(None, 0)
    if not boxes_by_change:
        return [], complete
    used = dict.fromkeys(variable for box, _ in changed_boxes for variable in box)
    variables = [
        variable for variable in dict.fromkeys([*order, *used]) if variable in used
    ]
    space = _build_rule_space([box for box, _ in changed_boxes], variables)
    merged: list[tuple[Box, Hashable]] = []
    for change, same_change in boxes_by_change.items():
        uncovered = same_change
        for box_index in sorted(
            iter_set_bits(same_change),
            key=lambda box_index: len(changed_boxes[box_index][0]),
        ):
            if uncovered >> box_index & 1 and len(merged) < MAX_REGIONS:
                expanded = _expand_box(
                    space,
                    list(space.boxes[box_index]),
                    space.all_rules_mask & ~same_change,
                )
                uncovered &= ~space.find_contained_rules(expanded)
                tests = space.get_tests(expanded).items()
                merged.append(({column: test.values for column, test in tests}, change))
        complete &= not uncovered
    space = _build_rule_space([box for box, _ in merged], variables)
    kept = space.all_rules_mask
    for index in reversed(range(len(merged))):
        if space.is_provably_covered(kept ^ 1 << index, space.boxes[index]):
            kept ^= 1 << index
    return [merged[index] for index in iter_set_bits(kept)], complete


def _build_rule_space(boxes: Sequence[Box], variables: Sequence[Variable]) -> RuleSpace:
    """Return a space whose rules are `boxes`, to search sets of them at once."""
    rules = tuple(
        Rule(
            0,
            tuple(box.get(variable, variable.type.domain) for variable in variables),
            (),
            NO_SPAN,
        )
        for box in boxes
    )
    declaration = make_empty_declaration("table", "")
    return RuleSpace(
        Table(declaration, HitPolicy.ANY, (), (), tuple(variables), (), rules)
    )


def _expand_box(space: RuleSpace, box: list[int], others: int) -> list[int]:
    """Expand `box` without intersecting the boxes in the bitset `others`.

    Entire conditions are dropped first, those on formulas before those on inputs.
    """
    for drop_only in (True, False):
        for index, column in reversed(list(enumerate(space.columns))):
            if box[index] != column.all_classes:
                conflicts = others & space.find_intersecting_rules(
                    replace_classes(tuple(box), index, column.all_classes)
                )
                if not (conflicts and drop_only):
                    free = (
                        class_index
                        for class_index, rules in enumerate(column.rules)
                        if not rules & conflicts
                    )
                    box[index] = sum(1 << class_index for class_index in free)
    return box
