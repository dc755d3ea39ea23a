"""The probability distribution over the cases of a rule table, as weighted boxes."""

import bisect
import itertools
import operator
from collections import Counter
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

from treewright.compiler.optimise.bits import (
    compute_common_denominator,
    find_run_boundaries,
)
from treewright.compiler.optimise.boxes import (
    compute_volume,
    has_overlap,
    replace_classes,
)
from treewright.compiler.optimise.problem import Box, Number, Policy, RuleTable

# Past this, a rule's frequency is also spread over cases that earlier rules take.
_MAX_PIECES = 32
_MAX_RULES_SUBTRACTED = 256


class WeightedBox(NamedTuple):
    """Cases of equal weight. The weights of overlapping boxes add up."""

    box: Box
    weight: int  # of all those cases together, so a multiple of their number


def make_full_box(table: RuleTable) -> Box:
    return tuple((1 << variable.classes) - 1 for variable in table.variables)


def build_distribution(table: RuleTable) -> list[WeightedBox]:
    """Return integer weights from `case_counts`, else rule frequencies, else uniform."""
    case_weights: dict[Box, Number] = {}
    if table.case_counts:
        weighted = [(tuple(1 << c for c in case), n) for case, n in table.case_counts]
    else:
        weighted = []
        for rule_index, rule in enumerate(table.rules):
            if rule.frequency and all(rule.box):
                pieces = _find_decided_boxes(table, rule_index)
                cases = sum(map(compute_volume, pieces))
                weighted += [(box, Fraction(rule.frequency, cases)) for box in pieces]
    for box, weight in weighted:
        case_weights[box] = case_weights.get(box, 0) + weight
    scale = compute_common_denominator(case_weights.values())
    weighted_boxes = [
        WeightedBox(b, int(w * scale) * compute_volume(b))
        for b, w in case_weights.items()
        if w
    ]
    return weighted_boxes or [
        WeightedBox(make_full_box(table), compute_volume(make_full_box(table)))
    ]


def sum_weights(weighted_boxes: Sequence[WeightedBox]) -> int:
    return sum(weighted_box.weight for weighted_box in weighted_boxes)


def narrow_distribution(
    weighted_boxes: Sequence[WeightedBox], variable: int, classes: int
) -> list[WeightedBox]:
    """Return the parts of `weighted_boxes` in which `variable` is in `classes`."""
    remaining = []
    for weighted_box in weighted_boxes:
        box, weight = weighted_box
        box_classes = box[variable]
        if (kept := box_classes & classes) == box_classes:
            remaining.append(weighted_box)
        elif kept:
            kept_weight = weight // box_classes.bit_count() * kept.bit_count()
            remaining.append(
                WeightedBox(replace_classes(box, variable, kept), kept_weight)
            )
    return remaining


def compute_marginal(
    weighted_boxes: Sequence[WeightedBox], variable: int, groups: Sequence[int]
) -> list[int]:
    """Return the total weight of each of `groups`, which are class sets of `variable`."""
    by_set: Counter[int] = Counter()
    for box, weight in weighted_boxes:
        by_set[box[variable]] += weight
    if len(by_set) == 1:
        ((box_classes, weight),) = by_set.items()
        class_weight = weight // box_classes.bit_count()
        return [class_weight * (box_classes & group).bit_count() for group in groups]
    # The weight of a class changes only where some set starts or ends.
    changes = Counter({0: 0})
    for box_classes, weight in by_set.items():
        class_weight = weight // box_classes.bit_count()
        for boundary in find_run_boundaries(box_classes):
            changes[boundary] += class_weight
            class_weight = -class_weight
    starts = sorted(changes)
    levels = list(itertools.accumulate(changes[start] for start in starts))
    lengths = map(operator.sub, starts[1:], starts, strict=False)
    sums = list(
        itertools.accumulate(
            map(operator.mul, levels, lengths, strict=False), initial=0
        )
    )

    def sum_weights_below(boundary: int) -> int:
        run = bisect.bisect_right(starts, boundary) - 1
        return sums[run] + levels[run] * (boundary - starts[run])

    ends = (
        [sum_weights_below(boundary) for boundary in find_run_boundaries(group)]
        for group in groups
    )
    return [sum(end[1::2]) - sum(end[::2]) for end in ends]


def _find_decided_boxes(table: RuleTable, rule_index: int) -> list[Box]:
    """Return disjoint boxes of the cases that match the rule and no earlier rule."""
    box = table.rules[rule_index].box
    pieces = [box]
    if table.policy is Policy.FIRST:
        for earlier in table.rules[: min(rule_index, _MAX_RULES_SUBTRACTED)]:
            if has_overlap(box, earlier.box):
                rest = [
                    p for piece in pieces for p in _subtract_box(piece, earlier.box)
                ]
                if len(rest) > _MAX_PIECES:
                    break
                pieces = rest
    return pieces


def _subtract_box(box: Box, taken: Box) -> list[Box]:
    if not has_overlap(box, taken):
        return [box]
    pieces = []
    for variable, classes in enumerate(taken):
        if outside := box[variable] & ~classes:
            pieces.append(replace_classes(box, variable, outside))
            box = replace_classes(box, variable, box[variable] & classes)
    return pieces
