"""Writes a subtable out as a grid, with a cell for each combination of its groups."""

import functools
import math
import operator
from collections.abc import Sequence

from treewright.compiler.optimise.bits import union
from treewright.compiler.optimise.boxes import compute_volume
from treewright.compiler.optimise.grid import Grid
from treewright.compiler.optimise.subtable import Subtable


def tabulate_subtable(subtable: Subtable, max_actions: int) -> Grid | None:
    """Return the grid of `subtable`, or None if it forces more than `max_actions`."""
    matching = [subtable.live]
    for column in subtable.columns:
        matching = [rules & low for rules in column.admitted for low in matching]
    allowed, forced = {}, set()
    for rules in dict.fromkeys(matching):
        allowed[rules] = subtable.rules.get_allowed_actions(rules)
        if allowed[rules].bit_count() == 1:
            forced.add(allowed[rules])
        if len(forced) > max_actions:
            return None
    all_actions = union(actions for actions in allowed.values() if actions > 0)
    allowed = {rules: a if a > 0 else all_actions for rules, a in allowed.items()}
    actions = list(map(allowed.__getitem__, matching))
    shape = tuple(column.axis.classes for column in subtable.columns)
    eager_cell_count = math.prod(
        c.axis.classes for c in subtable.columns if not c.axis.lazy
    )
    return Grid(
        shape,
        actions,
        _compute_cell_weights(subtable),
        _mark_wasted_fetches(actions, eager_cell_count),
    )


def _compute_cell_weights(subtable: Subtable) -> list[int]:
    columns = subtable.columns
    weights = [0] * math.prod(column.axis.classes for column in columns)
    for box, weight in subtable.weighted_boxes:
        cells = [(0, weight // compute_volume(tuple(box[c.variable] for c in columns)))]
        stride = 1
        for column in columns:
            box_classes = box[column.variable]
            cells = [
                (
                    cell + group_index * stride,
                    cell_weight * (box_classes & group).bit_count(),
                )
                for group_index, group in enumerate(column.groups)
                if box_classes & group
                for cell, cell_weight in cells
            ]
            stride *= column.axis.classes
        for cell, cell_weight in cells:
            weights[cell] += cell_weight
    return weights


def _mark_wasted_fetches(actions: Sequence[int], eager_cell_count: int) -> list[int]:
    """Mark the cells whose eager variables allow one action for all lazy values."""
    if eager_cell_count == len(actions):
        return []
    shared = (
        functools.reduce(operator.and_, actions[cell::eager_cell_count])
        for cell in range(eager_cell_count)
    )
    return [int(bool(common)) for common in shared] * (len(actions) // eager_cell_count)
