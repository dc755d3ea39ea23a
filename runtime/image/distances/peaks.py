"""The peaks of a distance map, found separately in each connected component."""

import functools
import math

import numpy as np
from numpy.typing import NDArray

from treewright.runtime.image.array_types import Integers
from treewright.runtime.image.bitrows import NONE, ONE, make_low_mask
from treewright.runtime.image.connectivities import Step
from treewright.runtime.image.distances.plans import PIXELS_PER_THREAD
from treewright.runtime.image.distances.transform import Distances
from treewright.runtime.image.distances.vectors import (
    LANES,
    broadcast,
    compare_at_least,
    load_lanes,
    max_lanes,
)
from treewright.runtime.image.labeling.union_find import union
from treewright.runtime.image.outputs import collect_rows
from treewright.runtime.image.raster_indices import to_volume_shape, unravel_index
from treewright.runtime.jit.decorators import fragment, large_kernel, separate
from treewright.runtime.jit.instructions import (
    clear_lowest_bit,
    count_trailing_zeros,
    get_pointer,
    get_unchecked_view,
)
from treewright.runtime.jit.threads import map_stripes

type ComponentLabels = NDArray[np.int32]

_PIXELS_PER_PEAK = 8  # sizes the first buffer; a denser image is scanned twice
_BOX_GROWTH = 4


def allocate_padded_distances(shape: tuple[int, ...]) -> Distances:
    """Allocate a distance map, with room for vector loads beyond both of its ends."""
    buffer = np.empty(math.prod(shape) + 2 * LANES, np.float32)
    return buffer[LANES:-LANES].reshape(shape)


def find_peaks(
    distances: Distances,
    labels: ComponentLabels,
    boxes: Integers,
    radii: Step,
    raster_strides: Step,
    workers: int | None,
) -> Integers:
    """Return the pixels that no pixel of their component within `radii` exceeds.

    Each is given as a key, `label * labels.size + raster index`, in ascending order.
    `distances` is from `allocate_padded_distances`, and `boxes` has the 3D bounding box
    of each label. All the arguments are in memory order.
    """
    shape = to_volume_shape(labels.shape)
    arguments = distances.reshape(shape), labels.reshape(shape), boxes, radii
    rows_per_plane = labels[0].size // shape[2]

    def scan_stripe(start: int, stop: int) -> Integers:
        rows = start * rows_per_plane, stop * rows_per_plane
        fill = functools.partial(_list_peaks, *arguments, raster_strides, *rows)
        capacity = labels[start:stop].size // _PIXELS_PER_PEAK
        return collect_rows(fill, capacity, np.int64)[0]

    keys = np.concatenate(map_stripes(scan_stripe, labels, PIXELS_PER_THREAD, workers))
    keys.sort()
    return keys


def merge_peaks(keys: Integers, shape: tuple[int, ...], radii: Step) -> Integers:
    """Return the first key of each chain of peaks that are within `radii` of each other.

    `shape` and `radii` are in the image's own axis order.
    """
    indices = np.arange(len(keys))
    parents = indices.copy()
    _join_peaks(keys, to_volume_shape(shape), radii, parents)
    return keys.compress(parents == indices)


@large_kernel
def _list_peaks(
    distances: Distances,
    labels: ComponentLabels,
    boxes: Integers,
    radii: Step,
    raster_strides: Step,
    first_row: int,
    stop_row: int,
    keys: Integers,
) -> int:
    """Store as many peaks as fit in `keys`, and return the number of all of them."""
    depth, height, width = labels.shape
    plane_size = height * width
    zeros = broadcast(np.float32(0))
    count = 0
    for row in range(first_row, stop_row):
        z, y = row // height, row % height
        for left in range(0, width, LANES):
            index = row * width + left
            centers = load_lanes(distances, index)
            candidates = make_low_mask(min(width - left, LANES))
            candidates &= ~compare_at_least(zeros, centers)
            if not candidates:
                continue
            # Face neighbours are in the same component, or else background.
            along_y = max_lanes(
                load_lanes(distances, index - width * (y > 0)),
                load_lanes(distances, index + width * (y < height - 1)),
            )
            along_z = max_lanes(
                load_lanes(distances, index - plane_size * (z > 0)),
                load_lanes(distances, index + plane_size * (z < depth - 1)),
            )
            along_x = max_lanes(
                load_lanes(distances, index - 1), load_lanes(distances, index + 1)
            )
            row_ends = ~make_low_mask(width - 1 - left) | (NONE if left else ONE)
            candidates &= compare_at_least(centers, max_lanes(along_y, along_z))
            candidates &= compare_at_least(centers, along_x) | row_ends
            while candidates:
                x = left + count_trailing_zeros(candidates)
                candidates = clear_lowest_bit(candidates)
                if _is_peak(distances, labels, boxes, radii, z, y, x):
                    if count < len(keys):
                        get_unchecked_view(keys)[count] = (
                            get_unchecked_view(labels)[row * width + x] * labels.size
                            + z * raster_strides[0]
                            + y * raster_strides[1]
                            + x * raster_strides[2]
                        )
                    count += 1
    return count


@separate
def _is_peak(
    distances: Distances,
    labels: ComponentLabels,
    boxes: Integers,
    radii: Step,
    z: int,
    y: int,
    x: int,
) -> bool:
    """Search boxes of growing size, because a higher pixel is usually near."""
    _, height, width = labels.shape
    label_view = get_unchecked_view(labels)
    center = (z * height + y) * width + x
    label = label_view[center]
    distance = broadcast(get_unchecked_view(distances)[center])
    box = get_pointer(boxes, 6 * (label - 1))
    max_radius = 1
    while True:
        front, back = _clip_range(z, min(radii[0], max_radius), box[0], box[3])
        top, bottom = _clip_range(y, min(radii[1], max_radius), box[1], box[4])
        left, right = _clip_range(x, min(radii[2], max_radius), box[2], box[5])
        for plane in range(front, back):
            for row in range(plane * height + top, plane * height + bottom):
                stop = row * width + right
                for index in range(row * width + left, stop, LANES):
                    higher = make_low_mask(min(stop - index, LANES))
                    higher &= ~compare_at_least(distance, load_lanes(distances, index))
                    while higher:
                        if label_view[index + count_trailing_zeros(higher)] == label:
                            return False
                        higher = clear_lowest_bit(higher)
        if max_radius >= max(radii[0], radii[1], radii[2]):
            return True
        max_radius *= _BOX_GROWTH


@fragment
def _clip_range(center: int, radius: int, start: int, stop: int) -> tuple[int, int]:
    return max(center - radius, start), min(center + radius + 1, stop)


@large_kernel
def _join_peaks(
    keys: Integers, shape: tuple[int, ...], radii: Step, parents: Integers
) -> None:
    """Join each peak to the earlier peaks in its box, skipping the keys outside it."""
    depth, height, width = shape
    size = depth * height * width
    key_view = get_unchecked_view(keys)
    first_peak = origin = 0
    for peak in range(len(keys)):
        if key_view[peak] >= origin + size:  # the first peak of a component
            first_peak, origin = peak, key_view[peak] // size * size
        z, y, x = unravel_index(key_view[peak] - origin, height, width)
        top, bottom = _clip_range(y, radii[1], 0, height)
        left, right = _clip_range(x, radii[2], 0, width)
        min_key = origin + (max(z - radii[0], 0) * height + top) * width + left
        other = _find_key(key_view, min_key, first_peak, peak)
        while other < peak:
            next_z, next_y, other_x = unravel_index(
                key_view[other] - origin, height, width
            )
            if top <= next_y < bottom and left <= other_x < right:
                union(parents, other, peak)
                other += 1
                continue
            next_y = max(next_y + (other_x >= right), top)
            if next_y >= bottom:
                next_z, next_y = next_z + 1, top
            min_key = origin + (next_z * height + next_y) * width + left
            other = _find_key(key_view, min_key, other + 1, peak)


@fragment
def _find_key(keys: Integers, min_key: int, start: int, stop: int) -> int:
    """Return the first index in `start:stop` with at least `min_key`, or else `stop`."""
    while start < stop:
        middle = (start + stop) >> 1
        if keys[middle] < min_key:
            start = middle + 1
        else:
            stop = middle
    return start
