"""Pixel neighbourhoods, each identified by its number of neighbours."""

import functools
import itertools
from typing import NamedTuple

import numpy as np

from treewright.runtime.image.array_types import Integers

type Step = tuple[int, ...]  # an offset in planes, rows and columns


class Neighbourhood(NamedTuple):
    dimensions: int
    max_hops: int  # how many coordinates may differ from a neighbour's


CONNECTIVITIES = {
    4: Neighbourhood(2, 1),
    8: Neighbourhood(2, 2),
    6: Neighbourhood(3, 1),
    18: Neighbourhood(3, 2),
    26: Neighbourhood(3, 3),
}
# In ascending order.
CONNECTIVITIES_BY_DIMENSIONS = {
    dimensions: [
        connectivity
        for connectivity, neighbourhood in CONNECTIVITIES.items()
        if neighbourhood.dimensions == dimensions
    ]
    for dimensions in (2, 3)
}
# Along one axis, `array[SHIFT_SLICES[step]]` are the neighbours at `step` of
# `array[SHIFT_SLICES[-step]]`.
SHIFT_SLICES = {-1: slice(None, -1), 0: slice(None), 1: slice(1, None)}


@functools.cache
def list_neighbour_steps(max_hops: int) -> list[Step]:
    """Return the steps that change at most `max_hops` coordinates, in raster order."""
    steps = itertools.product((-1, 0, 1), repeat=3)
    return [step for step in steps if 3 - step.count(0) <= max_hops]


@functools.cache
def list_earlier_steps(max_hops: int) -> list[Step]:
    """Return the steps to the neighbours that precede a pixel in raster order."""
    return [step for step in list_neighbour_steps(max_hops) if step < (0, 0, 0)]


@functools.cache
def list_adjacent_rows(connectivity: int) -> Integers:
    """Return (planes, rows, reach) for each other row with neighbours, in raster order.

    `reach` is 1 if the row also has diagonal neighbours, and else 0.
    """
    dimensions, max_hops = CONNECTIVITIES[connectivity]
    rows = [
        (dz, dy, abs(dz) + abs(dy) < max_hops)
        for dz, dy, dx in list_neighbour_steps(max_hops)
        if (dz or dy) and not dx and (dimensions == 3 or not dz)
    ]
    return np.array(rows, np.int64)
