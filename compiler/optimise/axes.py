"""The states of one variable: the sets of its classes that tests can narrow it to.

    bool        {0} {1} {0,1}                 the paper's 0, 1 and dash
    ordered     every interval                split at each threshold inside it
    unordered   every subset                  split into any two parts

Class c alone is state c, each state comes after its parts, and the last holds them all.
"""

import functools
from typing import NamedTuple

MAX_ORDERED_CLASSES = 60
MAX_UNORDERED_CLASSES = 10


class Axis(NamedTuple):
    """A variable with integer costs. `lazy` is true until its value is fetched."""

    classes: int
    cost: int
    ordered: bool = False
    nullable: bool = False
    lazy: bool = False
    fetch_cost: int = 0

    @property
    def exceeds_class_limit(self) -> bool:
        """Whether merely listing the states and splits would take too long."""
        limit = MAX_ORDERED_CLASSES if self.ordered else MAX_UNORDERED_CLASSES
        return self.classes > limit

    @property
    def state_count(self) -> int:
        if not self.ordered:
            return (1 << self.classes) - 1
        values = self.classes - self.nullable
        return values * (values + 1) // 2 + 2 * self.nullable

    @property
    def split_count(self) -> int:
        if not self.ordered:
            return (int(3**self.classes) + 1) // 2 - (1 << self.classes)
        values = self.classes - self.nullable
        return (values - 1) * values * (values + 1) // 6 + self.nullable

    @property
    def states(self) -> States:
        return _enumerate_states(self.classes, self.ordered, self.nullable)

    def is_first_test(self, state: int) -> bool:
        return state == self.state_count - 1

    def get_test_cost(self, state: int) -> int:
        return self.cost + self.fetch_cost * self.is_first_test(state)


class States(NamedTuple):
    classes: list[int]  # the set that each state holds
    splits: list[list[tuple[int, int]]]  # each state's (no, yes) pairs of states


@functools.cache
def _enumerate_states(classes: int, ordered: bool, nullable: bool) -> States:
    parts = (
        _enumerate_interval_splits(classes, nullable)
        if ordered
        else _enumerate_subset_splits(classes)
    )
    sets = sorted(parts, key=lambda bits: (bits.bit_count(), bits))
    state = {bits: index for index, bits in enumerate(sets)}
    splits = [[(state[bits ^ yes], state[yes]) for yes in parts[bits]] for bits in sets]
    return States(sets, splits)


def _enumerate_interval_splits(classes: int, nullable: bool) -> dict[int, list[int]]:
    """Map each interval of classes to the "yes" side of each of its splits."""
    parts = {
        (1 << end)
        - (1 << start): [(1 << end) - (1 << cut) for cut in range(start + 1, end)]
        for start in range(nullable, classes)
        for end in range(start + 1, classes + 1)
    }
    if nullable:
        parts |= {1: [], (1 << classes) - 1: [1]}
    return parts


def _enumerate_subset_splits(classes: int) -> dict[int, list[int]]:
    """Map each subset of classes to the "yes" side of each of its splits.

    The lowest class is always on the "no" side, so no split is listed twice.
    """
    parts: dict[int, list[int]] = {}
    for bits in range(1, 1 << classes):
        rest = bits & (bits - 1)
        parts[bits] = (
            [rest, *parts[rest], *(rest ^ yes for yes in parts[rest])] if rest else []
        )
        parts[bits].sort(key=lambda yes: (yes.bit_count(), yes))
    return parts
