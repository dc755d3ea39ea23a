"""The runs of a label image: the ranges of a row that hold one id."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from treewright.runtime.image.array_types import Integers
from treewright.runtime.image.bitrows import ONE, Word, compare_pixel_words
from treewright.runtime.image.inputs import as_volume
from treewright.runtime.image.outputs import allocate_image, collect_rows, get_max_id
from treewright.runtime.image.regions.hash_tables import index_ids
from treewright.runtime.jit.decorators import inline, kernel
from treewright.runtime.jit.instructions import (
    clear_lowest_bit,
    count_trailing_zeros,
    get_pointer,
    get_unchecked_view,
    prefetch,
)
from treewright.runtime.jit.threads import (
    choose_thread_count,
    map_subranges,
    map_threaded,
)

type Box = tuple[int, ...]  # the first z, y and x, then one past the last of each

BLOCK_PIXELS = 1 << 19
_PREFETCH_RUNS = 16
_PIXELS_PER_RUN = 32  # a run takes about as long to process as this many pixels
_COORDINATES_DTYPE = np.dtype((np.int64, 4))
_UNSIGNED_DTYPES = {size: np.dtype(f"u{size}") for size in (1, 2, 4, 8)}


class ObjectRuns(NamedTuple):
    coordinates: Integers  # a row for each run, in raster order: z, y, start and stop
    object_indices: Integers  # each run's index in `ids`
    ids: NDArray[Any]  # ascending


class GroupedRuns(NamedTuple):
    coordinates: Integers  # as in ObjectRuns, but sorted by object first
    offsets: Integers  # object i has the runs from `offsets[i]` to `offsets[i + 1]`


def split_into_slabs(shape: tuple[int, ...]) -> list[tuple[int, int]]:
    """Return (start, stop) ranges of the first axis.

    They do not depend on the thread count, so neither does the rounding of any sum.
    """
    slab_length = max(BLOCK_PIXELS // max(math.prod(shape[1:]), 1), 1)
    return [
        (start, min(start + slab_length, shape[0]))
        for start in range(0, max(shape[0], 1), slab_length)
    ]


def map_ranges[Result](
    function: Callable[[int, int], Result], length: int, size: int, workers: int | None
) -> list[Result]:
    """Call `function(start, stop)` for each thread's part of `range(length)`.

    `size` is the total number of pixels.
    """
    thread_count = choose_thread_count(size, BLOCK_PIXELS, workers)
    return map_subranges(function, length, thread_count)


def map_objects(
    function: Callable[..., None],
    runs: GroupedRuns,
    workers: int | None,
    *arguments: Any,
) -> None:
    """Call `function(*runs, first_object, stop_object, *arguments)` on each thread."""

    def process_runs(start: int, stop: int) -> None:
        function(*runs, *runs.offsets.searchsorted((start, stop)).tolist(), *arguments)

    run_count = len(runs.coordinates)
    map_ranges(process_runs, run_count, _PIXELS_PER_RUN * run_count, workers)


def copy_image(image: NDArray[Any], workers: int | None) -> NDArray[Any]:
    """Return a native-endian copy in C order."""
    result = allocate_image(image.shape, image.dtype.newbyteorder("="))

    def copy_slab(start: int, stop: int) -> None:
        result[start:stop] = image[start:stop]

    map_ranges(copy_slab, len(image), image.size, workers)
    return result


def as_unsigned(labels: NDArray[Any]) -> NDArray[Any]:
    return labels.view(_UNSIGNED_DTYPES[labels.itemsize])


def as_id_volume(labels: NDArray[Any]) -> NDArray[Any]:
    """Like `as_volume`, but unsigned, so that kernels compile once for each width."""
    if labels.dtype.kind == "b":
        labels = as_unsigned(labels) != 0  # a true byte can be 255
    return as_unsigned(as_volume(labels))


def find_runs(labels: NDArray[Any], box: Box | None = None) -> ObjectRuns:
    """Return the runs of positive ids within `box` of a volume from `as_volume`."""
    coordinates, ids = _list_box_runs(labels, box or (0, 0, 0, *labels.shape))
    return ObjectRuns(coordinates, *index_ids(ids))


def find_runs_threaded(labels: NDArray[Any], workers: int | None) -> ObjectRuns:
    """Return what `find_runs` does for the whole volume."""
    depth, height, width = labels.shape
    if labels.size <= BLOCK_PIXELS:
        return find_runs(labels)
    boxes = [
        (start, 0, 0, stop, height, width)
        for start, stop in split_into_slabs(labels.shape)
    ]
    if depth == 1:
        boxes = [
            (0, start, 0, 1, stop, width)
            for start, stop in split_into_slabs((height, width))
        ]
    thread_count = choose_thread_count(labels.size, BLOCK_PIXELS, workers)
    parts = map_threaded(functools.partial(_list_box_runs, labels), boxes, thread_count)
    coordinates, ids = map(np.concatenate, zip(*parts, strict=True))
    return ObjectRuns(coordinates, *index_ids(ids))


def _list_box_runs(labels: NDArray[Any], box: Box) -> tuple[Integers, NDArray[Any]]:
    """Return the coordinates and the id of each run."""
    volume = as_unsigned(labels)
    fill = functools.partial(_list_runs, volume, box, get_max_id(labels.dtype))
    capacity = min(labels.size, 1 << 15)
    coordinates, ids = collect_rows(fill, capacity, _COORDINATES_DTYPE, volume.dtype)
    return coordinates, ids.view(labels.dtype)


def group_runs(runs: ObjectRuns) -> GroupedRuns:
    offsets = np.zeros(len(runs.ids) + 2, np.int64)
    grouped = np.empty_like(runs.coordinates)
    _sort_runs(runs.coordinates, runs.object_indices, offsets, grouped)
    return GroupedRuns(grouped, offsets[:-1])


@kernel
def _sort_runs(
    coordinates: Integers,
    object_indices: Integers,
    offsets: Integers,
    grouped: Integers,
) -> None:
    """A counting sort. `offsets` starts as zeros, two more than there are objects."""
    offset_view, index_view = get_unchecked_view(offsets), get_unchecked_view(
        object_indices
    )
    for run in range(len(coordinates)):
        offset_view[index_view[run] + 2] += 1
    for index in range(2, len(offsets)):
        offset_view[index] += offset_view[index - 1]
    for run in range(len(coordinates)):
        cursor = get_pointer(offsets, index_view[run] + 1)
        target = get_pointer(grouped, 4 * cursor[0])
        cursor[0] += 1
        target[0], target[1], target[2], target[3] = get_run_coordinates(
            coordinates, run
        )


@inline
def find_run_starts(pixels: NDArray[Any], index: int) -> Word:
    """Return which of 64 pixels differ from their predecessor; bit 0 is always set."""
    capacity = pixels.size - index - 1
    return ~compare_pixel_words(pixels, index, pixels, index + 1, capacity) << ONE | ONE


@inline
def find_differences(volume: NDArray[Any], index: int, distance: int) -> Word:
    """Return which of 64 pixels from `index` differ from the pixel `distance` earlier."""
    capacity = volume.size - index
    return ~compare_pixel_words(volume, index, volume, index - distance, capacity)


@inline
def read_id(volume: NDArray[Any], index: int) -> Any:
    return np.int64(get_unchecked_view(volume)[index])


@inline
def get_run_coordinates(coordinates: Integers, run: int) -> tuple[int, int, int, int]:
    coordinate_view = get_unchecked_view(coordinates)
    offset = 4 * run
    return (
        coordinate_view[offset],
        coordinate_view[offset + 1],
        coordinate_view[offset + 2],
        coordinate_view[offset + 3],
    )


@inline
def prefetch_run(
    image: NDArray[Any], coordinates: Integers, run: int, offset: int
) -> None:
    """Prefetch 64 pixels of a later run, whose address the hardware cannot predict."""
    z, y, start, _ = get_run_coordinates(
        coordinates, min(run + _PREFETCH_RUNS, len(coordinates) - 1)
    )
    first = (z * image.shape[1] + y) * image.shape[2] + start + offset
    for step in range(0, 65, 16):
        prefetch(image, first + step)


@kernel
def _list_runs(
    labels: NDArray[Any],
    box: Box,
    max_id: Any,
    coordinates: Integers,
    ids: NDArray[Any],
) -> int:
    front, top, left, back, bottom, right = box
    _, height, width = labels.shape
    pixels = get_unchecked_view(labels)
    count = 0
    for z in range(front, back if left < right else front):
        for y in range(top, bottom):
            row = (z * height + y) * width
            start = left
            for x in range(left + 1, right + 1, 64):
                capacity = labels.size - row - x
                ends = ~compare_pixel_words(
                    labels, row + x, labels, row + x - 1, capacity
                )
                if right - x < 64:
                    ends |= ONE << np.uint64(right - x)
                while ends and start < right:
                    stop = x + count_trailing_zeros(ends)
                    ends = clear_lowest_bit(ends)
                    if count < len(ids):
                        run = get_pointer(coordinates, 4 * count)
                        run[0], run[1], run[2], run[3] = z, y, start, stop
                        get_unchecked_view(ids)[count] = pixels[row + start]
                    # Branch-free: a background run is written, then overwritten.
                    count += np.uint64(pixels[row + start]) - ONE < max_id
                    start = stop
    return count
