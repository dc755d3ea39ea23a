"""The components of a stack of separate images, for `batch=True`."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from treewright.runtime.image.inputs import drop_empty_chunks, validate_image_shape
from treewright.runtime.image.labeling.components import Components
from treewright.runtime.image.labeling.measuring import (
    ComponentStats,
    allocate_accumulators,
    build_component_stats,
)
from treewright.runtime.image.outputs import allocate_image, choose_label_dtype


def map_stack(function: Callable[[NDArray[Any]], Any], stack: Any) -> Any:
    """Apply `function` to a Dask array in chunks that hold whole images."""
    stack = drop_empty_chunks(stack)
    validate_image_shape(stack.shape, batch=True)
    # Calling it on an empty stack is free, and validates the options immediately.
    meta = function(np.empty((0, *stack.shape[1:]), stack.dtype))
    if stack.numblocks[1:] != (1,) * (stack.ndim - 1):
        stack = stack.rechunk(("auto", *stack.shape[1:]))
    return stack.map_blocks(function, meta=meta)


class StackComponents:
    """The components of all images, in image order; `counts` has the number in each.

    2D images that do not wrap are labeled together, as a volume whose planes are not
    connected.
    """

    def __init__(
        self,
        find_components: Callable[[NDArray[Any]], Components],
        stack: NDArray[Any],
        wraps: bool,
    ) -> None:
        self.shape, self.dtype = stack.shape, stack.dtype
        self.is_single_volume = stack.ndim == 3 and not wraps
        self.parts = (
            [find_components(stack)]
            if self.is_single_volume
            else list(map(find_components, stack))
        )
        if self.is_single_volume:
            self.counts = _count_components_by_plane(self.parts[0])
        else:
            self.counts = np.array([part.count for part in self.parts], np.int64)
        self.count = int(self.counts.max(initial=0))  # the maximum label
        self.starts = np.cumulative_sum(self.counts, include_initial=True)

    def allocate_output(self, dtype: DTypeLike) -> NDArray[Any]:
        return allocate_image(self.shape, np.dtype(dtype))

    def paint(self, out: NDArray[Any]) -> None:
        if self.is_single_volume:
            labels = np.arange(self.starts[-1] + 1)
            labels[1:] -= self.starts[:-1].repeat(self.counts)
            self.parts[0].paint(out, labels.astype(choose_label_dtype(self.count)))
        else:
            for part, image in zip(self.parts, out, strict=True):
                part.paint(image)

    def select(self, is_selected: NDArray[np.bool_]) -> NDArray[np.bool_]:
        if self.is_single_volume:
            return self.parts[0].select(is_selected)
        out = np.empty(self.shape, np.bool_)
        for index, (start, stop) in enumerate(pairwise(self.starts)):
            out[index] = self.parts[index].select(is_selected[start:stop])
        return out

    def find_border_components(self) -> NDArray[np.bool_]:
        return _concatenate(
            [part.find_border_components() for part in self.parts], bool
        )

    def find_seeded_components(self, seeds: NDArray[Any]) -> NDArray[np.bool_]:
        pairs = zip(
            self.parts, [seeds] if self.is_single_volume else seeds, strict=True
        )
        return _concatenate(
            [part.find_seeded_components(pixels) for part, pixels in pairs], bool
        )

    def compute_stats(self, with_values: bool = False) -> ComponentStats:
        values = None
        if with_values:
            values = _concatenate(
                [part.read_values() for part in self.parts], self.dtype
            )
        accumulators = [
            allocate_accumulators(0),
            *(part.compute_accumulators() for part in self.parts),
        ]
        return build_component_stats(
            np.concatenate(accumulators), len(self.shape) - 1, values
        )

    def compute_stats_by_image(self, with_values: bool) -> list[ComponentStats]:
        stats = self.compute_stats(with_values)
        return [
            ComponentStats(
                stats.area[start:stop],
                stats.bbox[start:stop],
                stats.centroid[start:stop],
                None if stats.value is None else stats.value[start:stop],
            )
            for start, stop in pairwise(self.starts.tolist())
        ]


def _concatenate(parts: list[NDArray[Any]], dtype: DTypeLike) -> NDArray[Any]:
    return np.concatenate([np.empty(0, dtype), *parts])


def _count_components_by_plane(components: Components) -> NDArray[np.int64]:
    """Count from the running maximum label, since labels increase from plane to plane."""
    max_labels = np.zeros(len(components.volume) + 1, np.int64)
    for stripe in components.stripes:
        _, _, ranks, (_, _, _, _, _, plane_stride, lead_words, _) = stripe.runs
        last_runs = ranks[lead_words + plane_stride :: plane_stride][
            stripe.own_rows[0] :
        ]
        max_labels[1:][stripe.region] = np.maximum.accumulate(stripe.labels)[last_runs]
    return np.diff(np.maximum.accumulate(max_labels))
