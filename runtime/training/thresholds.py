"""Turning a cut between two ids into C4.5's threshold.

That is the largest value in the whole training set that is not above the midpoint of
the two. It is found by binary search, and only for the tests that the tree keeps.
"""

from bisect import bisect_right
from collections.abc import Iterator, Sequence

import numpy as np

from treewright.runtime.io.tabular.floats import (
    compute_float32_limits,
    to_printed_float64,
)
from treewright.runtime.io.tabular.ordering import has_order
from treewright.runtime.io.tabular.value_types import Value, from_number, get_value_type
from treewright.runtime.model.memory import Array
from treewright.runtime.training.encoding import TrainingSet
from treewright.runtime.training.records import LEAF


def resolve_threshold_ids(nodes: Array, training: TrainingSet) -> None:
    """Raise each continuous test's `low` to the id of its threshold."""
    low, high = nodes["low"], nodes["high"]
    for attribute, tests in _group_continuous_tests(nodes, training, high - low > 1):
        values = training.columns[attribute].values
        lows, highs = low[tests], high[tests]
        if isinstance(values, np.ndarray):
            midpoints = _compute_midpoints(
                to_printed_float64(values[lows - 1]),
                to_printed_float64(values[highs - 1]),
            )
            if values.dtype == np.float32:
                midpoints = compute_float32_limits(midpoints)
            threshold_ids = values.searchsorted(midpoints, "right")
        elif has_order(training.get_attribute(attribute)):
            threshold_ids = lows
        else:
            value_type = get_value_type(training.get_attribute(attribute).type)
            threshold_ids = np.array(
                [
                    bisect_right(
                        values,
                        value_type.key(
                            value_type.midpoint(values[a - 1], values[b - 1])
                        ),
                        key=value_type.key,
                    )
                    for a, b in zip(lows, highs, strict=True)
                ]
            )
        # A midpoint can be rounded up to the higher value, which must stay above.
        low[tests] = np.maximum(lows, np.minimum(threshold_ids, highs - 1))


def decode_thresholds(nodes: Array, training: TrainingSet) -> list[Value | None]:
    """Return each node's threshold, in its attribute's own type."""
    thresholds: list[Value | None] = [None] * len(nodes)
    for attribute, tests in _group_continuous_tests(nodes, training, True):
        values, indices = training.columns[attribute].values, nodes["low"][tests] - 1
        decoded: Sequence[Value]
        if isinstance(values, np.ndarray):
            type_name = training.get_attribute(attribute).type
            numbers = to_printed_float64(values[indices]).tolist()
            decoded = [from_number(type_name, number) for number in numbers]
        else:
            decoded = [values[index] for index in indices]
        for node, value in zip(tests.tolist(), decoded, strict=True):
            thresholds[node] = value
    return thresholds


def _group_continuous_tests(
    nodes: Array, training: TrainingSet, node_mask: Array | bool
) -> Iterator[tuple[int, Array]]:
    """Yield each continuous attribute, with the nodes of `node_mask` that test it."""
    tests = np.flatnonzero((nodes["attribute"] != LEAF) & node_mask)
    tested = nodes["attribute"][tests]
    for attribute in np.flatnonzero(np.bincount(tested)).tolist():
        if training.get_attribute(attribute).role == "continuous":
            yield attribute, tests[tested == attribute]


def _compute_midpoints(lows: Array, highs: Array) -> Array:
    """Return midpoints. Halving first avoids overflow, and keeps large integers exact."""
    if lows.dtype.kind == "f":
        with np.errstate(invalid="ignore"):  # between the two infinities
            return np.asarray(lows / 2 + highs / 2)
    return np.asarray((lows >> 1) + (highs >> 1) + (lows & highs & 1))
