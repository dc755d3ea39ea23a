"""The options of training."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, Literal, get_args

from treewright.runtime.errors import DataError

Criterion = Literal["gain_ratio", "gain"]
Pruning = Literal["none", "error", "graft"]
Growth = Literal["depth_first", "breadth_first"]
Objective = Literal["log_loss", "error"]
MaxLeaves = int | Literal["auto"]
Costs = Mapping[tuple[Any, Any], float]  # (actual class, predicted class) -> cost
Monotone = Mapping[str, int]  # column -> 1 for increasing, or -1 for decreasing

MAX_LEAVES = 1000
SMALL_TREE_OPTIONS = ("costs", "objective", "monotone")


@dataclass(frozen=True)
class Options:
    """The defaults are those of C4.5, except that grafting is off, as in YaDT.

    `max_leaves` asks for a small tree, to which C4.5's own options do not apply.
    """

    criterion: Criterion = "gain_ratio"
    prune: Pruning = "error"
    # The weight that two branches of a test must get; in a small tree, every leaf.
    min_cases: float = 2.0
    confidence: float = 0.25  # a lower one prunes more
    max_depth: int | None = None  # tests on the longest path
    growth: Growth = "depth_first"  # both orders give the same tree
    max_leaves: MaxLeaves | None = None
    # The actual class, the predicted class and the cost.
    costs: tuple[tuple[str, str, float], ...] = ()
    objective: Objective | None = None  # None is log_loss for two classes, else error
    positive: str | None = None  # the class whose probability is the risk, as its text
    # A column, and 1 if the risk may only rise with it or -1 if it may only fall.
    monotone: tuple[tuple[str, int], ...] = ()

    def __post_init__(self) -> None:
        _check_choice("criterion", self.criterion, get_args(Criterion))
        _check_choice("prune", self.prune, get_args(Pruning))
        _check_choice("growth", self.growth, get_args(Growth))
        _check_between("min_cases", self.min_cases, math.inf, "above 0")
        _check_between("confidence", self.confidence, 1, "between 0 and 1")
        _check_depth(self.max_depth)
        object.__setattr__(self, "costs", _validate_costs(self.costs))
        object.__setattr__(self, "monotone", _validate_monotone(self.monotone))
        if self.objective is not None:
            _check_choice("objective", self.objective, get_args(Objective))
        if not isinstance(self.positive, str | None):
            raise DataError(f"positive must be a class's text, not {self.positive!r}")
        if self.max_leaves is None:
            for name in SMALL_TREE_OPTIONS:
                if getattr(self, name) != getattr(Options, name):
                    verb = "apply" if name == "costs" else "applies"
                    raise DataError(f"{name} {verb} only to a tree with max_leaves")
            return
        object.__setattr__(self, "max_leaves", _validate_max_leaves(self.max_leaves))
        for name in ("criterion", "prune", "confidence", "growth"):
            if getattr(self, name) != getattr(Options, name):
                raise DataError(f"{name} is an option of C4.5, so not with max_leaves")


def resolve_objective(options: Options, class_count: int) -> Objective:
    """Return `options.objective`, or its default for `class_count` classes."""
    return options.objective or ("log_loss" if class_count == 2 else "error")


def normalize_costs(costs: Costs | None) -> tuple[tuple[str, str, float], ...]:
    """Return `costs` as `Options` holds them, with each class as its text."""
    if costs is None:
        return ()
    if not isinstance(costs, Mapping) or not all(
        isinstance(pair, tuple) and len(pair) == 2 for pair in costs
    ):
        raise DataError(
            "costs must map pairs of (actual, predicted) classes to numbers"
        )
    return tuple(
        (str(actual), str(predicted), cost)
        for (actual, predicted), cost in costs.items()
    )


def normalize_positive(positive: object) -> str | None:
    """Return the class `positive` as `Options` holds it."""
    return None if positive is None else str(positive)


def normalize_monotone(monotone: Monotone | None) -> tuple[tuple[str, int], ...]:
    """Return `monotone` as `Options` holds it, without the columns mapped to 0."""
    if monotone is None:
        return ()
    if not isinstance(monotone, Mapping):
        raise DataError(f"monotone must map column names to 1 or -1, not {monotone!r}")
    return tuple((name, sign) for name, sign in monotone.items() if sign != 0)


def _validate_monotone(monotone: Any) -> tuple[tuple[str, int], ...]:
    signs: dict[str, int] = {}
    for entry in monotone if isinstance(monotone, list | tuple) else [monotone]:
        match entry:
            case [str() as name, 1 | -1 as sign] if not isinstance(sign, bool):
                if signs.setdefault(name, int(sign)) != sign:
                    raise DataError(
                        f"monotone: {name!r} is both increasing and decreasing"
                    )
            case _:
                raise DataError(f"monotone needs a column name and 1 or -1: {entry!r}")
    return tuple(signs.items())


def _validate_costs(costs: Any) -> tuple[tuple[str, str, float], ...]:
    for entry in costs if isinstance(costs, list | tuple) else [costs]:
        match entry:
            case [str(), str(), Real() as cost] if 0 <= float(cost) < math.inf:
                continue
        raise DataError(f"a cost needs two classes and a number, 0 or more: {entry!r}")
    return tuple((actual, predicted, float(cost)) for actual, predicted, cost in costs)


def _validate_max_leaves(max_leaves: object) -> MaxLeaves:
    if isinstance(max_leaves, str) and max_leaves == "auto":
        return "auto"
    if (
        isinstance(max_leaves, Integral)
        and str(max_leaves).isdigit()
        and 1 <= int(max_leaves) <= MAX_LEAVES
    ):
        return int(max_leaves)
    raise DataError(
        f"max_leaves must be 'auto' or a whole number from 1 to {MAX_LEAVES:,}, not {max_leaves!r}"
    )


def _check_choice(name: str, value: object, choices: tuple[str, ...]) -> None:
    if not isinstance(value, str) or value not in choices:
        choice_list = ", ".join(map(repr, choices))
        raise DataError(f"{name} must be one of {choice_list}, not {value!r}")


def _check_between(
    name: str, value: object, upper_bound: float, description: str
) -> None:
    if not isinstance(value, Real) or not 0 < float(value) < upper_bound:
        raise DataError(f"{name} must be a number {description}, not {value!r}")


def _check_depth(depth: object) -> None:
    if depth is not None and (not isinstance(depth, Integral) or int(depth) < 0):
        raise DataError(f"max_depth must be a whole number, 0 or more, not {depth!r}")
