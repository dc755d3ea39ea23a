"""The optimiser's inputs and results.

Sets are Python integers throughout: bit i of a set of actions stands for action i, and
bit c of a set of classes for class c.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum
from fractions import Fraction
from typing import NamedTuple

from treewright.compiler.ir.tree import Node

type Number = int | Fraction
type Box = tuple[int, ...]  # a set of classes for each variable


class Strategy(Enum):
    """How to choose tests. All but the first exist to be compared with it."""

    OPTIMAL = "optimal"
    DECLARED_ORDER = "declared order"
    GREEDY = "greedy"
    FIXED_ALTERNATIVES = "fixed alternatives"


@dataclass(frozen=True)
class Solution[Test, Action]:
    """A tree with equal subtrees shared. No tree costs less than `lower_bound`."""

    tree: Node[Test, Action]
    expected_cost: Fraction
    lower_bound: Fraction
    optimal: bool


@dataclass(frozen=True)
class DenseTable:
    """Every combination of some conditions: bit i of an index is condition i."""

    costs: Sequence[Number]  # of testing each condition
    actions: Sequence[int]  # for each combination, the set of allowed actions
    weights: Sequence[int] | None = None  # how often each occurs; equally, by default


@dataclass(frozen=True)
class Variable:
    """An input, whose values fall into classes that no rule tells apart.

    An ordered variable is tested by thresholds, any other by membership. A bool has two
    classes, false and true. If an ordered variable is nullable, class 0 is its null,
    which is ruled out before any threshold is tested.

    A lazy variable also pays `fetch_cost` at its first test on a path, and is not
    fetched where the variables that are not lazy settle the answer. One that can fail,
    such as a quotient, also waits for its `guards`, a set of other variables.
    """

    classes: int
    ordered: bool = False
    nullable: bool = False
    cost: Number = 1
    lazy: bool = False
    fetch_cost: Number = 0
    guards: int = 0


class Policy(Enum):
    ANY = "any"  # an action that every matching rule allows; also serves `unique`
    FIRST = "first"  # the first match; also serves `priority`, once rules are sorted
    COLLECT = "collect"  # every match


class Rule(NamedTuple):
    box: Box
    actions: int = 0  # the set of allowed actions; unused when collecting
    frequency: Number | None = None  # spread evenly over the cases that it decides


@dataclass(frozen=True)
class RuleTable:
    """Rules over variables. A case is one class of each variable.

    Cases are equally likely, unless rules have frequencies or there are `case_counts`: real
    cases, each with its count. A case that nothing matches takes a `default` action, or
    any action if there is none. When collecting, `combine` turns the indices of the
    matching rules, perhaps none, into the number of an action.
    """

    variables: Sequence[Variable]
    rules: Sequence[Rule]
    policy: Policy = Policy.ANY
    default: int = 0
    combine: Callable[[tuple[int, ...]], int] | None = None
    case_counts: Sequence[tuple[tuple[int, ...], Number]] = ()


class Split(NamedTuple):
    """Branch 1 if the variable's class is in `yes`, branch 0 if it is in `no`.

    No other class can reach this test. For a threshold, `yes` is every class from the
    threshold up and `no` every class below it, null apart. For a null test, `yes` is 1.
    """

    variable: int
    yes: int
    no: int


class Step(NamedTuple):
    """A rule, and the variables on which the path has not yet shown it to match."""

    rule: int
    variables: tuple[int, ...]  # in the order to test them: cheap first, lazy last


@dataclass(frozen=True)
class LinearScan:
    """A leaf that goes through rules one by one, where a tree would blow up.

    Take the first step that matches, or else the default; or collect every one.
    """

    steps: tuple[Step, ...]


type Outcome = int | LinearScan  # an action's number, or the rules still to try
