"""Skeletons as graphs, in 2D and 3D. Pixels that share a face, edge or corner are joined.

`spacing` is the size of a pixel: one number, or one for each axis. Lengths are in its
unit. `workers` is the number of threads that scan a large image; all cores by default.
"""

from collections.abc import Sequence
from typing import Any, NotRequired, TypedDict

import numpy as np
from numpy.typing import ArrayLike, NDArray

from treewright.runtime.errors import ImageError
from treewright.runtime.image.array_types import Integers
from treewright.runtime.image.inputs import (
    as_distance,
    as_image,
    check_same_shape,
    resolve_spacing,
    validate_image_shape,
)
from treewright.runtime.image.raster_indices import list_foreground
from treewright.runtime.image.regions.sums import validate_unmasked
from treewright.runtime.image.skeletons.branches import find_spur_nodes, trace_branches
from treewright.runtime.image.skeletons.graphs import Graph, build_graph


class Branches(TypedDict):
    """Row i of each array describes one branch of a skeleton."""

    length: NDArray[np.float64]
    """The sum of the distances between the centres of consecutive pixels."""
    kind: NDArray[np.int64]
    """0 joins two ends, 1 an end and a junction, and 2 two junctions; 3 is a cycle."""
    ends: NDArray[np.int64]
    """The coordinates of the first and the last pixel: shape (branches, 2, axes)."""
    nodes: NDArray[np.int64]
    """The ids of those two pixels: their ranks in the skeleton's raster order."""
    mean_value: NotRequired[NDArray[np.float64]]
    """The mean of `values` over the branch's pixels, with both its ends."""


def skeleton_branches(
    skeleton: ArrayLike,
    values: ArrayLike | None = None,
    spacing: float | Sequence[float] | None = None,
    *,
    workers: int | None = None,
) -> Branches:
    """Return a table of the paths between the ends and junctions of `skeleton`.

    `values` is an image of the same shape to average along each branch, such as a
    distance map. An isolated pixel is not a branch.
    """
    image = as_image(skeleton, name="skeleton")
    pixels, graph = _build_graph(image, spacing, workers)
    paths = trace_branches(graph)
    ends = np.empty((len(paths.ends), 2, image.ndim), np.int64)
    end_pixels = pixels.take(paths.ends)
    for axis in reversed(range(image.ndim)):
        end_pixels, ends[..., axis] = np.divmod(end_pixels, image.shape[axis])
    branches = Branches(
        length=paths.lengths, kind=paths.kinds, ends=ends, nodes=paths.ends
    )
    if values is not None:
        value_image = _validate_values(values, image.shape)
        branches["mean_value"] = paths.compute_means(value_image.flat[pixels])
    return branches


def prune_skeleton(
    skeleton: ArrayLike,
    min_length: float,
    spacing: float | Sequence[float] | None = None,
    *,
    workers: int | None = None,
) -> NDArray[np.bool_]:
    """Return `skeleton` without its end-to-junction branches shorter than `min_length`.

    Junctions stay, so no component splits or vanishes. Pruning can leave new short
    branches, which another call removes.
    """
    min_length = as_distance("min_length", min_length)
    image = as_image(skeleton, name="skeleton")
    pixels, graph = _build_graph(image, spacing, workers)
    pruned: NDArray[np.bool_] = image != 0
    pruned.flat[pixels[find_spur_nodes(graph, min_length)]] = False
    return pruned


def _build_graph(
    image: NDArray[Any], spacing: float | Sequence[float] | None, workers: int | None
) -> tuple[Integers, Graph]:
    """Return the raster indices of the skeleton's pixels, and their graph."""
    validate_image_shape(image.shape, batch=False)
    sizes = resolve_spacing(spacing, image.ndim)
    pixels = list_foreground(image, workers)
    return pixels, build_graph(pixels, image.shape, sizes)


def _validate_values(values: ArrayLike, shape: tuple[int, ...]) -> NDArray[Any]:
    values = validate_unmasked(values, "values", "skeleton")
    image = as_image(values, name="image of values")
    check_same_shape("values", image, shape)
    if image.dtype.kind == "c":
        raise ImageError("values must be real numbers, not complex")
    return image
