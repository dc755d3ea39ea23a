"""Merging one result from each chunk, a few at a time."""

from collections.abc import Callable
from typing import Any

from dask.delayed import Delayed, delayed

FAN_IN = 8

Merge = Callable[[list[Any]], Any]


def reduce_tree(merge: Merge, parts: list[Delayed]) -> Delayed:
    """The order of merging is fixed, so sums of floats are the same on every run."""
    parts = reduce_partially(merge, parts)
    return delayed(merge)(parts) if len(parts) > 1 else parts[0]


def reduce_partially(merge: Merge, parts: list[Delayed]) -> list[Delayed]:
    """All but the last merge, which whoever uses the result can make without a task."""
    while len(parts) > FAN_IN:
        parts = [
            delayed(merge)(parts[first : first + FAN_IN])
            for first in range(0, len(parts), FAN_IN)
        ]
    return parts
