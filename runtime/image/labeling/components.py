"""The components of an in-memory image, stored as runs: a few bits per pixel.

Each stripe is labeled independently on a thread. A stripe starts with the last band or
plane of the previous one, and the runs in that overlap determine which pieces to merge.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from treewright.runtime.image.connectivities import Step, list_earlier_steps
from treewright.runtime.image.inputs import to_foreground_bytes
from treewright.runtime.image.labeling import flags, measuring
from treewright.runtime.image.labeling.joining import (
    NO_PAIRS,
    Face,
    enumerate_sets,
    find_adjacent_pairs,
)
from treewright.runtime.image.labeling.layout import Layout
from treewright.runtime.image.labeling.run_linker import RunLinker
from treewright.runtime.image.labeling.stripes import Span, Stripe, count_buffer_words
from treewright.runtime.image.labeling.union_find import Indices
from treewright.runtime.image.labeling.values import to_comparable_volume
from treewright.runtime.image.outputs import (
    Labels,
    allocate_image,
    choose_label_dtype,
    is_zero_initialized,
)
from treewright.runtime.jit.threads import (
    choose_thread_count,
    map_threaded,
    split_range,
)

# Below this, starting a thread costs more than it saves.
MIN_PIXELS_PER_WORKER = 1 << 20
# With by_value, stripes are small enough for their pixels to stay cached until linked.
STRIPE_PIXELS = 1 << 21
MIN_STRIPE_UNITS = 16  # bands or planes in such a stripe; one of them is labeled twice


def count_labeling_threads(size: int, workers: int | None) -> int:
    return choose_thread_count(size, MIN_PIXELS_PER_WORKER, workers)


class Components:
    def __init__(
        self,
        labeler: RunLinker,
        image: NDArray[Any],
        workers: int | None,
        *,
        wrap: Sequence[int] = (),
        background: float | None = 0,
        inverted: bool = False,
    ) -> None:
        """Find the components of `image`.

        `wrap` lists the axes, among (z, y, x), whose opposite edges are adjacent.
        `inverted` labels the zeros of a binary image instead of its foreground.
        """
        self.labeler = labeler
        self.image = image
        self.shape = image.shape
        self.axis = axis = 3 - image.ndim  # the axis that is split into stripes
        self.volume = image[None] if axis else image
        background_array = None
        if labeler.by_value:
            self.volume, background_array = to_comparable_volume(image, background)
        self.thread_count = count_labeling_threads(image.size, workers)
        stripe_plans, buffer_offsets = _plan_stripes(
            labeler, image.shape, self.thread_count
        )
        # One allocation for all stripes, because small ones would each cause page
        # faults.
        buffer = np.empty(buffer_offsets[-1], np.uint64)

        def label_stripe(index: int) -> Stripe:
            stripe_buffer = buffer[buffer_offsets[index] : buffer_offsets[index + 1]]
            return Stripe(
                labeler,
                self.volume,
                axis,
                *stripe_plans[index],
                stripe_buffer,
                background_array,
                inverted,
            )

        self.stripes = map_threaded(
            label_stripe, range(len(stripe_plans)), self.thread_count
        )
        self.count = sum(stripe.count for stripe in self.stripes)
        if len(self.stripes) > 1:
            self._join_stripes()
        if wrap and self.count:
            self._join_opposite_edges(wrap)

    def allocate_output(self, dtype: DTypeLike) -> NDArray[Any]:
        """Allocate an array of the image's shape, in the fastest order to paint."""
        return allocate_image(self.shape, np.dtype(dtype))

    def build_labels(self) -> Labels:
        """Return the label image: int32, or int64 if there are too many components."""
        return self.paint_new_image(choose_label_dtype(self.count))

    def paint_new_image(
        self, dtype: DTypeLike, values: Indices | None = None
    ) -> NDArray[Any]:
        """Return a new image with i, or `values[i]` if given, at component i's pixels."""
        out = self.allocate_output(dtype)
        self.paint(out, values, is_zero_initialized(out))
        return out

    def paint(
        self, out: NDArray[Any], values: Indices | None = None, is_zeroed: bool = False
    ) -> None:
        """Write the labels into the integer array `out`; `is_zeroed` if it holds zeros."""
        if not (out.flags.c_contiguous and out.dtype.isnative):
            contiguous = np.empty(out.shape, out.dtype.newbyteorder("="))
            Components.paint(self, contiguous, values)
            out[...] = contiguous
            return
        volume = out.view(f"i{out.itemsize}", np.ndarray).reshape(self.volume.shape)
        map_threaded(
            lambda stripe: stripe.paint(volume, values, is_zeroed),
            self.stripes,
            self.thread_count,
        )

    def select(self, is_selected: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Return the mask of each component i + 1 for which `is_selected[i]` is true."""
        values = np.zeros(self.count + 1, np.int32)
        values[1:] = is_selected
        return self.paint_new_image(np.int8, values).view(np.bool_)

    def find_border_components(self) -> NDArray[np.bool_]:
        """Return whether each component reaches the border of its image."""
        depth, height, _ = self.volume.shape
        is_flagged = np.zeros(self.count + 1, np.int32)
        for stripe in self.stripes:
            z, y = stripe.origin
            is_volume = self.labeler.dimensions == 3
            front, back = (-z, depth - 1 - z) if is_volume else (-1, -1)
            faces = front, back, -y, height - 1 - y
            flags.flag_border_components(
                stripe.runs, stripe.labels, stripe.own_rows, faces, is_flagged
            )
        return is_flagged[1:].astype(np.bool_)

    def find_seeded_components(self, seeds: NDArray[Any]) -> NDArray[np.bool_]:
        """Return whether each component has a pixel at which `seeds` is non-zero."""
        volume = seeds.reshape(self.volume.shape)
        is_flagged = np.zeros(self.count + 1, np.int32)

        def flag_stripe(stripe: Stripe) -> None:
            pixels = to_foreground_bytes(volume[stripe.region]).ravel()
            flags.flag_seeded_components(
                stripe.runs, stripe.labels, stripe.own_rows, pixels, is_flagged
            )

        map_threaded(flag_stripe, self.stripes, self.thread_count)
        return is_flagged[1:].astype(np.bool_)

    def compute_stats(self, with_values: bool = False) -> measuring.ComponentStats:
        return self.prepare_stats(with_values)()

    def prepare_stats(
        self, with_values: bool
    ) -> Callable[[], measuring.ComponentStats]:
        """Return a function that builds the statistics without referring to the runs."""
        values = self.read_values() if with_values else None
        return partial(
            measuring.build_component_stats,
            self.compute_accumulators(),
            self.labeler.dimensions,
            values,
        )

    def read_values(self) -> NDArray[Any]:
        """Return the image's value at each component's first pixel."""
        _, height, width = self.volume.shape
        return self.image.flat[self.find_first_pixels((height * width, width, 1))]

    def compute_accumulators(self) -> measuring.Accumulators:
        accumulators = measuring.allocate_accumulators(self.count)
        by_value = self.labeler.by_value
        for stripe in self.stripes:
            measuring.accumulate_rows(
                stripe.runs,
                stripe.labels,
                stripe.own_rows,
                stripe.origin,
                by_value,
                accumulators,
            )
        return accumulators

    def find_first_pixels(self, strides: Step) -> NDArray[np.int64]:
        """Return each component's minimum of `strides` @ (z, y, x) over its pixels."""
        first_pixels = np.full(self.count + 1, 2**63 - 1)
        by_value = self.labeler.by_value
        for stripe in self.stripes:
            measuring.find_first_pixels(
                stripe.runs,
                stripe.labels,
                stripe.origin,
                by_value,
                strides,
                first_pixels,
            )
        return first_pixels[1:]

    def extract_face(self, axis: int, side: int) -> Face:
        """Return the labels of the first (`side` 0) or last (-1) slice along `axis`."""
        stripes = [self.stripes[side]] if axis == self.axis else self.stripes
        labels = np.concatenate(
            [stripe.extract_face(axis, side) for stripe in stripes], self.axis
        )
        values = self.volume.take([side], axis) if self.labeler.by_value else None
        return Face(labels.astype(np.min_scalar_type(self.count)), values)

    def renumber(self, table: Indices) -> None:
        """Give component i the label `table[i]`."""
        for stripe in self.stripes:
            stripe.renumber(table)

    def _join_stripes(self) -> None:
        label_offsets = list(
            itertools.accumulate((stripe.count for stripe in self.stripes), initial=0)
        )
        pairs = []
        for index, (upper, lower) in enumerate(itertools.pairwise(self.stripes)):
            overlap_labels = lower.get_overlap_labels()
            label_pairs = (
                upper.run_labels[len(upper.run_labels) - len(overlap_labels) :],
                overlap_labels,
            )
            pairs.append(
                np.add(
                    label_pairs, [[label_offsets[index]], [label_offsets[index + 1]]]
                )
            )
        labels = self._merge_pairs(pairs)
        for stripe, start in zip(self.stripes, label_offsets, strict=False):
            stripe.renumber(labels[start:])

    def _join_opposite_edges(self, axes: Sequence[int]) -> None:
        faces = {
            axis: (self.extract_face(axis, 0), self.extract_face(axis, -1))
            for axis in axes
        }
        pairs = [
            find_adjacent_pairs(*faces[step.index(-1)], step, self.labeler.max_hops)
            for step in list_earlier_steps(self.labeler.max_hops)
            if all(axis in axes for axis in range(3) if step[axis])
        ]
        self.renumber(self._merge_pairs(pairs))

    def _merge_pairs(self, pairs: list[NDArray[np.int64]]) -> Indices:
        """Merge `pairs` of pieces, update `count`, and return each piece's label."""
        labels, set_count = enumerate_sets(
            self.count + 1, np.hstack([NO_PAIRS, *pairs])
        )
        self.count = set_count - 1  # set 0 is the background
        return labels


def _plan_stripes(
    labeler: RunLinker, shape: tuple[int, ...], thread_count: int
) -> tuple[list[tuple[Span, Layout]], list[int]]:
    """Return each stripe's span and layout, and their buffer offsets with the total."""
    size = math.prod(shape)
    unit_length = labeler.band_rows if len(shape) == 2 else 1
    unit_count = -(-shape[0] // unit_length)
    stripe_count = 1
    if labeler.by_value:
        stripe_count = max(
            min(size // STRIPE_PIXELS, unit_count // MIN_STRIPE_UNITS), 1
        )
    stripe_count = min(
        -(-stripe_count // thread_count) * thread_count, max(unit_count // 2, 1)
    )
    stripe_plans, buffer_offsets = [], [0]
    for first, last in split_range(0, unit_count, stripe_count) if size else ():
        start = max(first - 1, 0) * unit_length
        stop = min(last * unit_length, shape[0])
        layout = labeler.get_layout((1, stop - start, *shape[1:])[-3:])
        stripe_plans.append(((start, first * unit_length, stop), layout))
        buffer_offsets.append(buffer_offsets[-1] + count_buffer_words(layout))
    return stripe_plans, buffer_offsets
