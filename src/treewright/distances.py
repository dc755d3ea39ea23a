"""Euclidean distances in 2D and 3D: distance maps, expanded labels and split objects.

`spacing` is the size of a pixel: one number, or one for each axis. Distances are in its
unit. `workers` is the number of threads for a large image; all cores by default.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from treewright.labeling import Labels, find_components
from treewright.objects import to_label_image
from treewright.runtime.image.distances.expansion import expand_ids
from treewright.runtime.image.distances.plans import compute_weights
from treewright.runtime.image.distances.splitting import Splitter
from treewright.runtime.image.distances.transform import fill_distances
from treewright.runtime.image.inputs import (
    as_distance,
    as_image,
    as_label_image,
    check_same_shape,
    resolve_spacing,
    to_foreground_bytes,
    validate_image_shape,
)
from treewright.runtime.image.memory_order import get_memory_order
from treewright.runtime.image.outputs import allocate_image

_FLOAT32 = np.dtype(np.float32)


def distance_transform(
    mask: ArrayLike,
    spacing: float | Sequence[float] | None = None,
    *,
    workers: int | None = None,
) -> NDArray[np.float32]:
    """Return each non-zero pixel's distance to the nearest zero, and 0 at the zeros.

    The outside of the image is not background. With no zero, every distance is infinite.
    """
    image = as_image(mask, name="mask")
    validate_image_shape(image.shape, batch=False)
    order = get_memory_order(image)
    weights, unit = compute_weights(spacing, image.ndim, order)
    pixels = to_foreground_bytes(order.orient(image))
    distances = allocate_image(pixels.shape, _FLOAT32)
    fill_distances(pixels, distances, weights, unit, workers)
    return order.orient(distances)


def expand_labels(
    labels: ArrayLike,
    distance: float = 1,
    spacing: float | Sequence[float] | None = None,
    *,
    workers: int | None = None,
) -> NDArray[Any]:
    """Give each background pixel the id of the nearest object within `distance`.

    Of several equally near objects, the one with the largest id takes the pixel.
    """
    distance = as_distance("distance", distance)
    image = to_label_image(as_label_image(labels), None, workers)
    order = get_memory_order(image)
    weights, unit = compute_weights(spacing, image.ndim, order)
    expanded = expand_ids(order.orient(image), distance, weights, unit, workers)
    return order.orient(expanded)


def split_objects(
    mask: ArrayLike,
    min_distance: float = 7,
    spacing: float | Sequence[float] | None = None,
    *,
    markers: ArrayLike | None = None,
    connectivity: int | None = None,
    workers: int | None = None,
) -> tuple[Labels, int]:
    """Split touching objects at their necks; return the labels and their count.

    Each peak of the distance map seeds one object, and a watershed shares out the rest
    of its component. Objects are numbered from 1, in the raster order of their peaks.

    Args:
        mask: A 2D or 3D array, in which non-zero pixels are the foreground.
        min_distance: A peak is the highest point of its component within this distance
            along every axis. About the radius of the smallest object suits.
        spacing: The size of a pixel, in the unit of `min_distance`.
        markers: Labels to use instead of the peaks. The result has their ids and dtype,
            and is 0 in a component that has no marker.
        connectivity: Which pixels form a component. The default is the largest.
        workers: Threads for a large image; all cores by default.
    """
    min_distance = as_distance("min_distance", min_distance)
    image = as_image(mask, name="mask")
    validate_image_shape(image.shape, batch=False)
    if markers is not None:
        markers = to_label_image(as_label_image(markers), None, workers)
        check_same_shape("markers", np.asarray(markers), image.shape)
    order = get_memory_order(image)
    weights, _ = compute_weights(spacing, image.ndim, order)
    pixels = to_foreground_bytes(order.orient(image))
    components = find_components(pixels, connectivity, workers, False, False, 0)
    splitter = Splitter(components, weights, order, workers)
    if markers is not None:
        return splitter.split_at_markers(np.asarray(markers))
    sizes = resolve_spacing(spacing, image.ndim)
    return splitter.split_at_peaks(min_distance / sizes)
