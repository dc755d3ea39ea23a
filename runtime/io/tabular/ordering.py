"""The order of a categorical column that is declared continuous."""

from collections.abc import Iterable, Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

from treewright.runtime.io.tabular.metadata import Attribute
from treewright.runtime.io.tabular.value_types import Value


def needs_order(attribute: Attribute) -> bool:
    """Return whether `attribute` takes its order from an ordered categorical column."""
    return _is_continuous_string(attribute) and not attribute.values


def has_order(attribute: Attribute) -> bool:
    """Return whether `attribute` is ordinal, with `values` in ascending order."""
    return _is_continuous_string(attribute) and bool(attribute.values)


def _is_continuous_string(attribute: Attribute) -> bool:
    return attribute.type == "string" and attribute.role == "continuous"


def merge_orders(orders: Iterable[Sequence[Value]]) -> list[Value] | None:
    """Return the only order that agrees with all `orders`, or None if there is none."""
    sorter: TopologicalSorter[Value] = TopologicalSorter()
    edges: set[tuple[Value, Value]] = set()
    for order in orders:
        for value in order:
            sorter.add(value)
        edges.update(pairwise(order))
    for lower, higher in edges:
        sorter.add(higher, lower)
    try:
        merged = list(sorter.static_order())
    except CycleError:
        return None
    return merged if edges.issuperset(pairwise(merged)) else None
