"""A labeler that works on whole words, as generated for `method bitwise`."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from treewright.runtime.image.inputs import as_image, to_foreground_bytes
from treewright.runtime.image.labeling.components import (
    Components,
    count_labeling_threads,
)
from treewright.runtime.image.labeling.measuring import (
    COLUMNS,
    ComponentStats,
    build_component_stats,
)
from treewright.runtime.image.labeling.run_linker import RunLinker
from treewright.runtime.image.labeling.small_images import (
    CLEAR_BORDER,
    FILL_HOLES,
    KEEP_SEEDED,
    MAX_SMALL_IMAGE_PIXELS,
    NO_COUNTS,
    Output,
    SmallImageLabeler,
    make_small_labeler,
)
from treewright.runtime.image.labeling.transposed import build_components
from treewright.runtime.image.memory_order import get_memory_order
from treewright.runtime.image.outputs import INT32_MAX, Labels, allocate_image
from treewright.runtime.jit.threads import map_subranges

MAX_COPIED_PIXELS = 1 << 16  # up to here, an image is quicker to copy into C order

_INT32, _BOOL = np.dtype(np.int32), np.dtype(np.bool_)
_NO_SEEDS = np.empty(0, np.uint8)


def is_direct_output(out: object, image: NDArray[Any]) -> bool:
    """Return whether kernels can write the labels of `image` to `out` with no check."""
    return (
        type(out) is np.ndarray
        and out.dtype is _INT32
        and out.shape == image.shape
        and out.flags.carray
        and out.size <= INT32_MAX
    )


class RunLabeler(RunLinker):
    """Labels an image: a small one in one kernel call, a large one in stripes."""

    @functools.cached_property
    def _get_small_labeler(
        self,
    ) -> Callable[[Output, np.dtype[Any]], SmallImageLabeler | None]:
        return functools.cache(functools.partial(make_small_labeler, self))

    def _find_small_labeler(
        self, output: Output, image: NDArray[Any], max_size: int, workers: int | None
    ) -> SmallImageLabeler | None:
        """Return None unless one kernel call on one thread can label `image`."""
        if not (0 < image.size <= max_size and image.ndim == self.dimensions):
            return None
        if workers is not None and count_labeling_threads(image.size, workers) > 1:
            return None
        return self._get_small_labeler(output, image.dtype)

    def select(
        self,
        image: NDArray[Any],
        workers: int | None,
        action: int,
        seeds: NDArray[Any] = _NO_SEEDS,
    ) -> NDArray[np.bool_]:
        """Return a binary image after CLEAR_BORDER, FILL_HOLES or KEEP_SEEDED."""
        if not image.flags.c_contiguous and get_memory_order(image).is_fortran:
            return self.select(image.T, workers, action, seeds.T).T
        selector = self._find_small_labeler(
            "mask", image, MAX_SMALL_IMAGE_PIXELS, workers
        )
        if selector:
            mask = np.empty(image.shape, _BOOL)
            if action == KEEP_SEEDED:
                seeds = to_foreground_bytes(seeds).ravel()
            selector.label(image, mask.ravel(), NO_COUNTS, (action, seeds))
            return mask
        components = Components(self, image, workers, inverted=action == FILL_HOLES)
        if action == KEEP_SEEDED:
            return components.select(components.find_seeded_components(seeds))
        if action == CLEAR_BORDER:
            return components.select(~components.find_border_components())
        mask = components.select(components.find_border_components())
        return np.logical_not(mask, out=mask)

    def label(
        self,
        image: ArrayLike,
        workers: int | None,
        background: float | None = 0,
        out: NDArray[Any] | None = None,
    ) -> tuple[Labels, int]:
        """`out` must satisfy `is_direct_output`."""
        array = image if type(image) is np.ndarray else as_image(image)
        is_fortran = not array.flags.c_contiguous and get_memory_order(array).is_fortran
        max_size = MAX_COPIED_PIXELS if is_fortran else MAX_SMALL_IMAGE_PIXELS
        if (background == 0 or not self.by_value) and (
            labeler := self._find_small_labeler("labels", array, max_size, workers)
        ):
            labels = np.empty(array.shape, _INT32) if out is None else out
            count = labeler.label(array, labels.ravel())
            return labels.copy("F") if is_fortran and out is None else labels, count
        array = as_image(array, self.dimensions)
        components = build_components(self, array, workers, background=background)
        if out is None:
            return components.build_labels(), components.count
        components.paint(out)
        return out, components.count

    def measure_small_mask(
        self, image: NDArray[Any], workers: int | None
    ) -> ComponentStats | None:
        """Return the statistics of a binary image, or None if it is large."""
        labeler = self._find_small_labeler("stats", image, MAX_COPIED_PIXELS, workers)
        if not labeler:
            return None
        accumulators = np.empty((image.size // 2 + 1, COLUMNS))
        count = labeler.label(image, None, NO_COUNTS, None, accumulators)
        return build_component_stats(accumulators[:count], self.dimensions)

    def label_small_stack(
        self, stack: NDArray[Any], workers: int | None
    ) -> tuple[Labels, NDArray[np.int64]] | None:
        """Label `stack` in one call per thread; return None if its images are large."""
        if not stack.size or self.by_value:
            return None
        labeler = self._find_small_labeler(
            "labels", stack[0], MAX_SMALL_IMAGE_PIXELS, 1
        )
        if not labeler:
            return None
        labels = allocate_image(stack.shape, _INT32)
        counts = np.empty(len(stack), np.int64)

        def label_part(start: int, stop: int) -> None:
            part = slice(start, stop)
            labeler.label(stack[part], labels[part].ravel(), counts[part])

        thread_count = count_labeling_threads(stack.size, workers)
        map_subranges(label_part, len(stack), thread_count)
        return labels, counts
