"""Erosion and dilation of a volume by a large ball, as a threshold on distances.

A source is a background voxel for erosion, or a foreground voxel for dilation. A voxel
changes if its squared distance to a source is at most the squared radius, which fits in
16 bits for every footprint.
"""

import functools
import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from treewright.runtime.image.bitrows import Bytes
from treewright.runtime.image.distances.plans import build_plan
from treewright.runtime.image.distances.transform import run_transform
from treewright.runtime.image.filters.bands import Runner
from treewright.runtime.image.filters.loops import Loop
from treewright.runtime.image.filters.passes import Filter, run_in_stripes
from treewright.runtime.image.inputs import as_bytes

MIN_BALL_RADIUS = 10  # below this, matching the footprint's runs is faster


def find_squared_radius(footprint: NDArray[np.bool_]) -> int | None:
    """Return the squared radius if `footprint` is a large centred ball, else None."""
    if footprint.ndim != 3 or min(footprint.shape) <= 2 * MIN_BALL_RADIUS:
        return None
    z, y, x = ((np.arange(side) - side // 2) ** 2 for side in footprint.shape)
    row_lengths = np.count_nonzero(footprint, axis=2)
    squared_distances = z[:, None] + y
    squared_radius = int(
        (squared_distances + (row_lengths // 2) ** 2)[row_lengths > 0].max()
    )
    is_radius_in_range = (
        MIN_BALL_RADIUS <= math.isqrt(squared_radius) < min(footprint.shape) / 2
    )
    is_ball = is_radius_in_range and np.array_equal(
        footprint, x <= squared_radius - squared_distances[..., None]
    )
    return squared_radius if is_ball else None


class BallFilter(Filter):
    """A filter whose passes are ((erodes, squared radius), border name) pairs."""

    passes: Sequence[tuple[tuple[bool, int], str]]

    def get_loop(self, logic: object) -> Loop:
        return run_transform

    def build_runner(self, shape: tuple[int, ...], is_reversed: bool) -> Runner:
        return functools.partial(self.fill, is_reversed=is_reversed, workers=1)

    def fill(
        self,
        pixels: Bytes,
        result: NDArray[np.bool_],
        is_reversed: bool,
        workers: int | None,
    ) -> None:
        radius = self.radius[0]
        source = pixels
        for index, ((erodes, squared_radius), border) in enumerate(self.passes):
            if border == "wrap":
                source = np.pad(source, radius, "wrap")
                target = np.empty(source.shape, np.bool_)
            else:
                source = source.copy() if index else source  # `result` is overwritten
                target = result
            arrays = as_bytes(source), target.view(np.uint8)
            filter_stripe = functools.partial(
                _filter_planes, *arrays, erodes, squared_radius
            )
            run_in_stripes(filter_stripe, source, workers)
            if border == "wrap":
                result[:] = target[(slice(radius, -radius),) * 3]
            elif border == ("0" if erodes else "1"):  # the outside is a source
                for axis in range(3):
                    faces = result.swapaxes(0, axis)
                    faces[:radius] = faces[-radius:] = not erodes
            source = result.view(np.uint8)


def _filter_planes(
    pixels: Bytes,
    result: Bytes,
    erodes: bool,
    squared_radius: int,
    start: int,
    stop: int,
) -> None:
    plan = build_plan(
        pixels.shape,
        (1, 1, 1),
        squared_radius + 1,
        (0, 0) if erodes else (1, 255),
        np.uint8,
        np.uint8,
        np.uint16,
    )
    steps = flat_result = result.ravel()
    run_transform(plan, pixels.ravel(), steps, flat_result, None, erodes, start, stop)
