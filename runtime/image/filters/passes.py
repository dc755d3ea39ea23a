"""A filter: passes of word logic, each with its border."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from treewright.runtime.image.bitrows import Bytes
from treewright.runtime.image.filters.bands import (
    BoolArray,
    Runner,
    make_band_runner,
    split_into_bands,
)
from treewright.runtime.image.filters.bitmaps import BORDERS, WRAP, to_volume_geometry
from treewright.runtime.image.filters.chunks import filter_chunks
from treewright.runtime.image.filters.loops import Loop, Program, make_pass_loop
from treewright.runtime.image.filters.rounds import repeat_until_converged
from treewright.runtime.image.inputs import (
    as_image,
    check_count,
    is_contiguous_bytes,
    validate_image_shape,
)
from treewright.runtime.image.memory_order import C_ORDER, get_memory_order
from treewright.runtime.image.outputs import MMAP_THRESHOLD_BYTES, allocate_image
from treewright.runtime.image.windows import compile_loop
from treewright.runtime.io.dask_collections import is_lazy
from treewright.runtime.jit.threads import map_stripes, resolve_worker_count

PIXELS_PER_THREAD = 1 << 22  # below this, starting a thread costs more than it saves

_BOOL = np.dtype(np.bool_)


class Filter:
    """A sequence of passes, each a (logic, border name) pair.

    `logic` maps a window to its new word. `reach` is the mask's radius along each axis;
    generated modules pass it by that name.
    """

    extra_axis_hint = "; this filter is defined only in {dimensions}D"

    def __init__(
        self, passes: Sequence[tuple[Any, str]], *, reach: tuple[int, ...]
    ) -> None:
        self.passes = passes
        self.radius = reach
        self.loops = [self.get_loop(logic) for logic, _ in passes]
        self.borders = {BORDERS[border] for _, border in passes}
        self.wraps = WRAP in self.borders
        # Cached, because on a small image planning takes longer than filtering.
        self.get_program = functools.cache(self._build_program)
        self.get_runner = functools.lru_cache(256)(self.build_runner)
        self.get_fast_runner = functools.lru_cache(1024)(self._find_fast_runner)

    def __reduce__(self) -> tuple[Callable[..., Filter], tuple[Any, ...]]:
        # Pickle without the caches: a loop's address is invalid in another process.
        return functools.partial(type(self), reach=self.radius), (self.passes,)

    def get_loop(self, logic: Any) -> Loop:
        return make_pass_loop(logic)

    def get_operands(self, logic: Any, is_reversed: bool) -> ArrayLike:
        """Return the operands that the pass's loop reads from the program."""
        return ()

    @property
    def halo(self) -> tuple[int, ...]:
        """The total radius of all passes, along each axis."""
        return tuple(len(self.passes) * axis_radius for axis_radius in self.radius)

    def apply(
        self, image: ArrayLike, workers: int | None, batch: bool = False
    ) -> NDArray[np.bool_]:
        """Apply each pass once. The result is lazy if `image` is."""
        if type(image) is np.ndarray:
            run = self.get_fast_runner(image.shape, image.strides, image.dtype, batch)
            if run and (workers is None or resolve_worker_count(workers)):
                return run(image)
        elif is_lazy(image):
            self._validate_shape(np.shape(image), batch)
            apply = functools.partial(self.apply, workers=workers or 1, batch=batch)
            halo = [0, *self.halo] if batch else list(self.halo)
            return cast(
                NDArray[np.bool_], filter_chunks(apply, image, halo, self.wraps)
            )
        return self._run(self.fill, image, workers, batch)

    def repeat(
        self,
        image: ArrayLike,
        workers: int | None,
        max_rounds: int | None,
        batch: bool = False,
    ) -> NDArray[np.bool_]:
        """Repeat the passes until the image stops changing, at most `max_rounds` times."""
        check_count("max_rounds", max_rounds)

        def fill(
            pixels: Bytes, result: BoolArray, is_reversed: bool, _: int | None
        ) -> None:
            radius = self.radius[::-1] if is_reversed else self.radius
            volume = to_volume_geometry(pixels.shape, radius)
            program = self.get_program(is_reversed)
            repeat_until_converged(
                program, self.borders, *volume, pixels, result, max_rounds
            )

        return self._run(fill, image, workers, batch)

    def fill(
        self,
        pixels: Bytes,
        result: NDArray[np.bool_],
        is_reversed: bool,
        workers: int | None,
    ) -> None:
        """Filter `pixels`, a non-empty image, volume or stack of images, into `result`."""
        run = self.get_runner(pixels.shape, is_reversed)
        is_one_band = self.wraps and pixels.ndim == len(self.radius)
        run_in_stripes(
            functools.partial(run, pixels, result),
            pixels,
            1 if is_one_band else workers,
        )

    def build_runner(self, shape: tuple[int, ...], is_reversed: bool) -> Runner:
        """Return a function that filters an image of `shape` on one thread."""
        axis_order = -1 if is_reversed else 1
        volume, radius = to_volume_geometry(shape, self.radius[::axis_order])
        halo, _, _ = to_volume_geometry(shape, self.halo[::axis_order])[1]
        bands = split_into_bands(volume, radius, halo, self.wraps)
        return make_band_runner(self.get_program(is_reversed), bands)

    def _build_program(self, is_reversed: bool) -> Program:
        """Build the program.

        Each axis order has its own loops, so shifts are constants.
        """
        rows = [
            np.append(
                [compile_loop(loop, int(is_reversed)), BORDERS[border]],
                np.asarray(self.get_operands(logic, is_reversed), np.int64),
            )
            for loop, (logic, border) in zip(self.loops, self.passes, strict=True)
        ]
        max_length = max(map(len, rows))
        return np.array([np.resize(row, max_length) for row in rows], np.int64)

    def _find_fast_runner(
        self,
        shape: tuple[int, ...],
        strides: tuple[int, ...],
        dtype: np.dtype[Any],
        batch: bool,
    ) -> Callable[[Bytes], BoolArray] | None:
        """Return the filter for such an array, if it needs one thread and no copy."""
        is_small = 0 < math.prod(shape) < 2 * PIXELS_PER_THREAD
        has_expected_dimensions = len(shape) == len(self.radius) + batch < 4
        if not (is_small and has_expected_dimensions and dtype.char in "?bB"):
            return None
        if strides == _compute_strides(shape):
            run = self.get_runner(shape, False)

            def filter_image(image: Bytes) -> BoolArray:
                result = np.empty(shape, _BOOL)
                run(image, result)
                return result

        elif strides[::-1] == _compute_strides(shape[::-1]) and not batch:
            run = self.get_runner(shape[::-1], True)

            def filter_image(image: Bytes) -> BoolArray:
                result = np.empty(shape, _BOOL, "F")
                run(image.T, result.T)
                return result

        else:
            return None
        return filter_image

    def _run(
        self,
        fill: Callable[[Bytes, NDArray[np.bool_], bool, int | None], None],
        image: ArrayLike,
        workers: int | None,
        batch: bool,
    ) -> NDArray[np.bool_]:
        """Call `fill` on `image`.

        A Fortran-order image is filtered as its transpose.
        """
        pixels = as_image(image)
        if pixels.ndim != len(self.radius) + batch:
            self._validate_shape(pixels.shape, batch)
        if workers is not None:
            resolve_worker_count(workers)
        order = C_ORDER if batch else get_memory_order(pixels)
        pixels = order.orient(pixels)
        if not is_contiguous_bytes(pixels):
            pixels = np.not_equal(pixels, 0, order="C")
        allocate = np.empty if pixels.size < MMAP_THRESHOLD_BYTES else allocate_image
        result: NDArray[np.bool_] = allocate(pixels.shape, _BOOL)
        if not pixels.size:
            pass
        elif pixels.ndim < 4:
            fill(pixels, result, order.is_fortran, workers)
        else:
            _filter_volumes(fill, pixels, result, workers)
        return order.orient(result)

    def _validate_shape(self, shape: tuple[int, ...], batch: bool) -> None:
        has_extra_axis = not batch and len(shape) == len(self.radius) + 1
        hint = ""
        if has_extra_axis:
            hint = self.extra_axis_hint.format(dimensions=len(self.radius))
        validate_image_shape(shape, batch, len(self.radius), hint)


def _compute_strides(shape: tuple[int, ...]) -> tuple[int, ...]:
    """Return the strides of an array of bytes in C order."""
    return tuple(math.prod(shape[1 + axis :]) for axis in range(len(shape)))


def run_in_stripes(
    run: Callable[[int, int], None], pixels: Bytes, workers: int | None
) -> None:
    """Call `run(start, stop)` in parallel on stripes along the first axis of `pixels`."""
    map_stripes(run, pixels, PIXELS_PER_THREAD, workers)


def _filter_volumes(
    fill: Callable[..., None],
    stack: Bytes,
    result: NDArray[np.bool_],
    workers: int | None,
) -> None:
    def run(start: int, stop: int) -> None:
        for index in range(start, stop):
            fill(stack[index], result[index], False, 1)

    run_in_stripes(run, stack, workers)
