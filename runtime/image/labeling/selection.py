"""Choosing components by their statistics."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from treewright.runtime.errors import ImageError
from treewright.runtime.image.labeling.measuring import ComponentStats


class Criteria(NamedTuple):
    """The options of `keep_components` that choose components."""

    min_area: float
    max_area: float | None
    largest: int | None
    per_value: bool
    which: NDArray[np.bool_] | None

    @property
    def needs_stats(self) -> bool:
        return (
            self.min_area > 1 or self.max_area is not None or self.largest is not None
        )

    def select_flagged(self, count: int) -> NDArray[np.bool_]:
        """Return a new array with the flag of each of `count` components."""
        if self.which is None:
            return np.ones(count, bool)
        if len(self.which) != count:
            raise ImageError(
                f"there are {count:,} components but {len(self.which):,} flags in `which`;"
                " give one for each row of component_stats, with the same options"
            )
        return self.which.copy()

    def select(
        self,
        stats: ComponentStats,
        counts: NDArray[np.int64] | None = None,
        is_seeded: NDArray[np.bool_] | bool = True,
    ) -> NDArray[np.bool_]:
        """Return which components to keep.

        `counts` gives the number of components in each image of a stack; `largest`
        applies to each image.
        """
        is_kept = stats.area >= self.min_area
        if self.which is not None:
            is_kept &= self.select_flagged(len(stats))
        if is_seeded is not True:
            is_kept &= is_seeded
        if self.max_area is not None:
            is_kept &= stats.area <= self.max_area
        if self.largest is None:
            return is_kept
        group_keys: list[Any] = [stats.value] if self.per_value else []
        if counts is not None:
            group_keys.append(np.arange(len(counts)).repeat(counts))
        order = np.lexsort((-stats.area * is_kept, *group_keys))
        # A component is surplus if the one `largest` before it is in the same group.
        surplus = order[self.largest :]
        earlier = order[: len(surplus)]
        for key in group_keys:
            is_same = key[surplus] == key[earlier]
            surplus, earlier = surplus[is_same], earlier[is_same]
        is_kept[surplus] = False
        return is_kept

    def reject(self, stats: ComponentStats) -> NDArray[np.bool_]:
        return ~self.select(stats)


def select_open_background(
    shape: tuple[int, ...], max_area: int | None, background_stats: ComponentStats
) -> NDArray[np.bool_]:
    """Select the background components that touch the border or exceed `max_area`."""
    is_open = find_border_components(shape, background_stats)
    if max_area is not None:
        is_open |= background_stats.area > max_area
    return is_open


def select_border_objects(
    shape: tuple[int, ...], by_value: bool | None, stats: ComponentStats
) -> NDArray[np.bool_]:
    """Select the components that `clear_border` erases.

    In a mask, those are the components that touch the border. With `by_value`, or if
    it is None and `stats.value` has several positive ids, they are all the components of
    each id that touches it.
    """
    selected = find_border_components(shape, stats)
    if stats.value is None:
        return selected
    is_object = stats.value > 0
    if by_value or len(np.unique(stats.value[is_object])) > 1:
        selected = np.isin(stats.value, stats.value[selected])
    return np.logical_and(selected, is_object)


def find_border_components(
    shape: tuple[int, ...], stats: ComponentStats
) -> NDArray[np.bool_]:
    return np.asarray((stats.bbox == (0,) * len(shape) + shape).any(axis=1))
