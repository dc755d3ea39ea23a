"""Evaluates a decision over a box of cases, and splits the box where they differ."""

from collections.abc import Callable, Iterator, Mapping
from enum import Enum
from functools import cache
from typing import Any

from treewright.compiler.ir.intervals import IntervalSet
from treewright.compiler.ir.nodes import Variable

# The limits count steps, not time, so that every machine reaches the same verdict.
MAX_STEPS = 2_000_000
MAX_SPLITS = 50_000

type Box = Mapping[Variable, IntervalSet]  # an absent variable is unconstrained
type Step = Callable[[], Any]  # returns the next step, or the outcome


class SpecialOutcome(Enum):
    ERROR = "an error"
    UNEXPLORED = "not explored"


class SplitRequiredError(Exception):
    """A test has both outcomes in the box. `args` are a variable and its two sets."""


class EvaluationError(Exception):
    """Every case in the box raises an error."""


class UnsupportedExpressionError(Exception):
    """The search cannot compute the outcome in this box."""


class Search:
    def __init__(self) -> None:
        self.box: Box = {}
        self.steps, self.splits = MAX_STEPS, MAX_SPLITS  # remaining
        self._split_values = cache(_split_values)

    def get_values(self, variable: Variable) -> IntervalSet:
        return self.box.get(variable, variable.type.domain)

    def test_membership(self, variable: Variable, values: IntervalSet) -> bool:
        """Return whether `variable` is in `values`, or raise `SplitRequiredError`."""
        domain = self.get_values(variable)
        self.steps -= 1 + (len(domain.bounds) + len(values.bounds)) // 16
        yes, no = self._split_values(variable, domain, values)
        if yes and no:
            raise SplitRequiredError(variable, no, yes)
        return bool(yes)

    def iter_outcomes(self, step: Step, box: Box) -> Iterator[tuple[Box, Any]]:
        """Yield a partition of `box`, with the outcome of `step` in each part."""
        pending = [(step, box)]
        while pending:
            step, box = pending.pop()
            self.box, self.steps = box, self.steps - 1
            if min(self.steps, self.splits) < 0:
                yield box, SpecialOutcome.UNEXPLORED
                continue
            try:
                outcome = step()
            except SplitRequiredError as split:
                variable, *parts = split.args
                pending += [(step, {**box, variable: part}) for part in parts]
                self.splits -= 1
            except UnsupportedExpressionError:
                yield box, SpecialOutcome.UNEXPLORED
            except EvaluationError:
                yield box, SpecialOutcome.ERROR
            else:
                if callable(outcome):
                    pending.append((outcome, box))
                else:
                    yield box, outcome

    def iter_outcome_pairs(
        self, old: Step, new: Step, box: Box
    ) -> Iterator[tuple[Box, Any, Any]]:
        """Yield a partition of `box`, with the outcomes of `old` and `new` in each."""
        for outer, old_outcome in self.iter_outcomes(old, box):
            for inner, new_outcome in self.iter_outcomes(new, outer):
                yield inner, old_outcome, new_outcome


def _split_values(
    variable: Variable, domain: IntervalSet, values: IntervalSet
) -> tuple[IntervalSet, IntervalSet]:
    values = variable.type.canonicalize(values)
    matching, others = domain & values, domain & ~values
    if variable.type.scale is None:
        return matching, others
    return (
        variable.type.restrict(matching).domain,
        variable.type.restrict(others).domain,
    )
