"""Splits connected components among seeds: the peaks of their distance map, or markers."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treewright.runtime.errors import ImageError
from treewright.runtime.image.array_types import Floats, Integers
from treewright.runtime.image.distances.flooding import (
    END_OF_QUEUE,
    PENDING,
    flood_components,
)
from treewright.runtime.image.distances.peaks import (
    ComponentLabels,
    allocate_padded_distances,
    find_peaks,
    merge_peaks,
)
from treewright.runtime.image.distances.plans import Weights
from treewright.runtime.image.distances.transform import fill_distances
from treewright.runtime.image.inputs import to_foreground_bytes
from treewright.runtime.image.labeling.components import Components
from treewright.runtime.image.memory_order import MemoryOrder
from treewright.runtime.image.raster_indices import (
    compute_raster_strides,
    list_foreground,
)

# Weights are rounded to multiples of 1 / this. Their sums are then exact in float32, so
# equal distances compare equal in every memory order.
_WEIGHT_DENOMINATOR = 1024
_FRACTIONAL_RESOLUTION = 16.0  # levels for each unit, if squares are not integers
_RADIUS_TOLERANCE = 1e-9  # 0.3 / 0.1 counts as 3 pixels


class Splitter:
    """Holds an image's components and distance map in memory order, for one split."""

    def __init__(
        self,
        components: Components,
        weights: Weights,
        order: MemoryOrder,
        workers: int | None,
    ) -> None:
        self.components = components
        self.order = order
        self.workers = workers
        self.shape = order.orient_axes(components.shape)
        if math.prod(self.shape) > END_OF_QUEUE:
            raise ImageError(
                f"split_objects takes at most {END_OF_QUEUE:,} pixels, and the mask has"
                f" shape {self.shape}"
            )
        weights = tuple(
            round(weight * _WEIGHT_DENOMINATOR) / _WEIGHT_DENOMINATOR
            for weight in weights
        )
        has_integer_squares = all(weight.is_integer() for weight in weights)
        self.resolution = 1.0 if has_integer_squares else _FRACTIONAL_RESOLUTION
        self.stats = components.compute_stats()
        self.labels = components.paint_new_image(np.int32)
        self.distances = allocate_padded_distances(components.shape)
        pixels = to_foreground_bytes(components.image)
        fill_distances(pixels, self.distances, weights, 1.0, workers)

    def split_at_peaks(self, min_distances: Floats) -> tuple[ComponentLabels, int]:
        """Return the labels and their count; `min_distances` is in pixels, by axis."""
        if self.stats.area.sum() in (0, self.labels.size):  # no distance varies
            return self.order.orient(self.labels), self.components.count
        limits = np.minimum(min_distances, self.shape).tolist()
        radii = tuple(max(int(limit + _RADIUS_TOLERANCE), 1) for limit in limits)
        open_radii = [max(int(limit - _RADIUS_TOLERANCE), 1) for limit in limits]
        boxes = self.stats.bbox
        if len(self.shape) == 2:
            boxes = np.empty((len(boxes), 2, 3), np.int64)
            boxes[:, :, 0] = 0, 1
            boxes[:, :, 1:] = self.stats.bbox.reshape(-1, 2, 2)
        peaks = find_peaks(
            self.distances,
            self.labels,
            boxes.ravel(),
            (0, *self.order.orient_axes(radii))[-3:],
            compute_raster_strides(self.shape, self.order),
            self.workers,
        )
        keys = merge_peaks(peaks, self.shape, (0, *open_radii)[-3:])
        seed_labels, seeds = np.divmod(keys, self.labels.size)
        seed_ids = np.empty(len(seeds), np.int32)
        seed_ids[seeds.argsort()] = np.arange(1, len(seeds) + 1)
        self._flood(seed_labels, seeds, seed_ids)
        return self.order.orient(self.labels), len(seeds)

    def split_at_markers(self, markers: NDArray[Any]) -> tuple[NDArray[Any], int]:
        """Return the labels, with the ids and dtype of `markers`, and their count."""
        seeds = list_foreground(markers > 0, self.workers)
        size = self.labels.size
        keys = self.order.orient(self.labels).flat[seeds] * np.int64(size) + seeds
        seed_labels, seeds = np.divmod(np.sort(keys[keys >= size]), max(size, 1))
        ids, id_indices = np.unique(markers.flat[seeds], return_inverse=True)
        self._flood(seed_labels, seeds, id_indices.astype(np.int32) + 1)
        return self.order.orient(np.insert(ids, 0, 0)[self.labels]), len(ids)

    def _flood(
        self, seed_labels: Integers, seeds: Integers, seed_ids: ComponentLabels
    ) -> None:
        """Overwrite `labels` with ids. `seeds` are raster indices, grouped by label."""
        seed_counts = np.bincount(seed_labels, minlength=self.components.count + 1)
        stops = seed_counts.cumsum()
        ids_by_label = np.zeros(len(seed_counts), np.int32)
        ids_by_label[seed_labels] = seed_ids
        # A component whose seeds all have one id needs no flood.
        ids_by_label[seed_labels[ids_by_label[seed_labels] != seed_ids]] = PENDING
        self.components.paint(self.labels, ids_by_label)
        (contested,) = (ids_by_label == PENDING).nonzero()
        if not len(contested):
            return
        jobs = np.empty((len(contested), 3), np.int64)
        jobs[:, 0], jobs[:, 1] = stops[contested - 1], stops[contested]
        jobs[:, 2] = self.stats.area[contested - 1]
        if self.order.is_fortran:
            coordinates = np.unravel_index(seeds, self.shape)
            seeds = np.ravel_multi_index(coordinates, self.shape, order="F")
        flood_components(
            self.labels,
            self.distances,
            seeds,
            seed_ids,
            jobs,
            self.resolution,
            self.components.labeler.connectivity,
            self.order,
            self.workers,
        )
