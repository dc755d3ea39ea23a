"""Tables of weights for the patterns of `outlines`."""

import functools
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treewright.runtime.image.array_types import Floats
from treewright.runtime.image.connectivities import list_earlier_steps

_EARLIER_STEPS = np.array(list_earlier_steps(3))


@functools.cache
def build_pattern_table(
    rule: Callable[[Any], NDArray[np.bool_]], quarter_turns: int = 0
) -> Floats:
    """Return the 3x3 filter's output for each pattern, rotated by `quarter_turns`."""
    squares = np.rot90(
        _enumerate_patterns(9).reshape(512, 3, 3), quarter_turns, axes=(1, 2)
    )
    return rule(squares.reshape(-1, 3))[1::3, 1].astype(np.float64)


@functools.cache
def compute_euler_weights_3d() -> Floats:
    """Return a voxel's contribution to the Euler number of a union of closed cubes.

    That is its vertices - edges + faces - 1, counting only the cells that it shares
    with no earlier voxel.
    """
    weights = np.zeros(1 << 13)
    is_present = _enumerate_patterns(13)
    for cell in itertools.product((-1, 0, 1), repeat=3):
        is_sharing = ((_EARLIER_STEPS == 0) | (_EARLIER_STEPS == cell)).all(axis=1)
        weights += (-1) ** cell.count(0) * ~is_present[:, is_sharing].any(axis=1)
    return weights


@functools.lru_cache(maxsize=16)
def compute_surface_weights(spacing: tuple[float, ...]) -> Floats:
    """Return weights by Crofton's formula: area is four times the mean projected area.

    A projection is counted as the lines of voxels that enter the object. Each of the 13
    directions is weighted by the part of the sphere that is nearest to it.
    """
    steps = _EARLIER_STEPS * spacing
    lengths = np.linalg.norm(steps, axis=1)
    # A golden spiral spreads points evenly. Its mirror images keep the cube's symmetry.
    sample_index = np.arange(4000) + 0.5
    z = sample_index / len(sample_index)
    angle = sample_index * (5**0.5 - 1) / 2 % 1 * np.pi / 2
    xy_radius = np.sqrt(1 - z**2)
    axes = z, xy_radius * np.cos(angle), xy_radius * np.sin(angle)
    octant = np.hstack(list(itertools.permutations(axes))).T
    # Mirror images share a class.
    direction_classes = np.abs(_EARLIER_STEPS) @ [
        4,
        2,
        1,
    ]
    nearest = direction_classes[
        (octant @ (np.abs(steps) / lengths[:, None]).T).argmax(axis=1)
    ]
    sample_counts = (
        np.bincount(nearest, minlength=8)[direction_classes]
        / np.bincount(direction_classes)[direction_classes]
    )
    line_areas = np.prod(spacing) / lengths
    return np.asarray(
        ~_enumerate_patterns(13) @ (4 * sample_counts / len(octant) * line_areas)
    )


def _enumerate_patterns(count: int) -> NDArray[np.bool_]:
    """Return every pattern of `count` bits, lowest bit first."""
    return np.asarray(np.arange(1 << count)[:, None] >> np.arange(count) & 1, bool)
