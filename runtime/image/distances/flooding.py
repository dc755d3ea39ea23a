"""A seeded watershed of a distance map, from its highest levels down.

Each component is flooded separately, with a first-in, first-out queue for each level.
The queues are linked lists, and a queued pixel's link replaces its distance.

Levels from 1 up spread across faces. Level 0 comes last and spreads to every neighbour,
which reaches the parts of a component that hang on by an edge or a corner.
"""

import functools

import numpy as np
from numpy.typing import NDArray

from treewright.runtime.image.array_types import Integers
from treewright.runtime.image.bitrows import NONE, Word
from treewright.runtime.image.connectivities import CONNECTIVITIES, list_neighbour_steps
from treewright.runtime.image.distances.peaks import ComponentLabels
from treewright.runtime.image.distances.transform import Distances
from treewright.runtime.image.memory_order import MemoryOrder
from treewright.runtime.image.raster_indices import to_volume_shape, unravel_index
from treewright.runtime.jit.decorators import fragment, large_kernel
from treewright.runtime.jit.instructions import (
    clear_lowest_bit,
    count_trailing_zeros,
    get_pointer,
    get_unchecked_view,
    select_branchless,
)
from treewright.runtime.jit.threads import choose_thread_count, map_threaded

PENDING = -1  # the label of a pixel that the flood has yet to reach
END_OF_QUEUE = 2**32 - 1
PIXELS_PER_THREAD = 1 << 15  # below this, starting a thread costs more than it saves

# Levels are merged if a component would have more than these allow.
_LEVELS_PER_PIXEL = 8
_MIN_LEVEL_COUNT = 1 << 10
_MAX_LEVEL_COUNT = 1 << 24
_MAX_DISTANCE = 1e19  # replaces infinity

type Links = NDArray[np.uint32]


def flood_components(
    labels: ComponentLabels,
    distances: Distances,
    seeds: Integers,
    seed_ids: ComponentLabels,
    jobs: Integers,
    resolution: float,
    connectivity: int,
    order: MemoryOrder,
    workers: int | None,
) -> None:
    """Replace each `PENDING` in `labels` by the id of a seed, and destroy `distances`.

    Both are in memory order, and `seeds` are flat indices into them. A row of `jobs` is
    a component's start and stop in `seeds`, and its area. A pixel's level is its
    squared distance times `resolution`.
    """
    neighbours = _build_neighbour_table(labels.shape, connectivity, order)
    volume = labels.reshape(to_volume_shape(labels.shape))
    arrays = volume, distances.ravel(), distances.ravel().view(np.uint32)
    face_count = 2 * labels.ndim
    areas = jobs[:, 2]
    thread_count = choose_thread_count(int(areas.sum()), PIXELS_PER_THREAD, workers)
    max_level = min(
        _LEVELS_PER_PIXEL * int(areas.max()) + _MIN_LEVEL_COUNT, _MAX_LEVEL_COUNT
    )

    def flood_batch(batch: Integers) -> None:
        queues = np.empty((max_level + 2, 2), np.uint32)
        _flood_jobs(
            *arrays, seeds, seed_ids, batch, resolution, neighbours, face_count, queues
        )

    # Several batches for each thread, because components differ in area.
    batches = np.array_split(jobs, 8 * thread_count) if thread_count > 1 else [jobs]
    map_threaded(flood_batch, batches, thread_count)


@functools.lru_cache(256)
def _build_neighbour_table(
    shape: tuple[int, ...], connectivity: int, order: MemoryOrder
) -> Integers:
    """Return each neighbour's offset in memory, and the image's faces that it crosses.

    Face neighbours come first, then the order is the image's raster order. Bits
    `2 * axis` and `2 * axis + 1` are the first and last face along an axis of memory.
    """
    dimensions, max_hops = CONNECTIVITIES[connectivity]
    _, height, width = to_volume_shape(shape)
    rows = []
    for step in sorted(list_neighbour_steps(max_hops), key=np.count_nonzero):
        if any(step) and not any(step[:-dimensions]):
            z, y, x = (0, *order.orient_axes(step[-dimensions:]))[-3:]
            faces = sum(
                1 << 2 * axis + (offset > 0)
                for axis, offset in enumerate((z, y, x))
                if offset
            )
            rows.append(((z * height + y) * width + x, faces))
    return np.array(rows, np.int64)


@large_kernel
def _flood_jobs(
    labels: ComponentLabels,
    distances: Distances,
    links: Links,
    seeds: Integers,
    seed_ids: ComponentLabels,
    jobs: Integers,
    resolution: float,
    neighbours: Integers,
    face_count: int,
    queues: Links,
) -> None:
    label_view, link_view = get_unchecked_view(labels), get_unchecked_view(links)
    distance_view, seed_view = get_unchecked_view(distances), get_unchecked_view(seeds)
    queue_view, table = get_unchecked_view(queues), get_unchecked_view(neighbours)
    for job in range(len(jobs)):
        row = get_pointer(jobs, 3 * job)
        start, stop, area = row[0], row[1], row[2]
        max_distance = np.float32(1)
        for seed in range(start, stop):
            max_distance = max(max_distance, distance_view[seed_view[seed]])
        max_level = min(_LEVELS_PER_PIXEL * area + _MIN_LEVEL_COUNT, _MAX_LEVEL_COUNT)
        scale = min(resolution, max_level / _compute_square(max_distance))
        level = _compute_level(max_distance, scale)
        for queue in range(level + 1):
            queue_view[2 * queue] = END_OF_QUEUE
        for seed in range(start, stop):
            pixel = seed_view[seed]
            label_view[pixel] = get_unchecked_view(seed_ids)[seed]
            seed_level = _compute_level(distance_view[pixel], scale)
            _enqueue_pixel(queue_view, link_view, seed_level, pixel)
        pending_count = area - (stop - start)
        # Dequeued pixels beside the background form the queue of level 0.
        last_boundary_pixel = queue_view[0] = queue_view[2 * level]
        neighbour_count = face_count
        while pending_count and level >= 0:
            pixel = queue_view[2 * level]
            if pixel == END_OF_QUEUE:
                level -= 1
                if not level:
                    queue_view[1] = last_boundary_pixel
                    link_view[last_boundary_pixel] = END_OF_QUEUE
                    neighbour_count = len(neighbours)
                continue
            queue_view[2 * level] = link_view[pixel]
            pending, is_on_boundary = _read_neighbours(
                labels, table, neighbour_count, pixel
            )
            if level:
                link_view[last_boundary_pixel] = pixel
                last_boundary_pixel = select_branchless(
                    is_on_boundary, np.int64(pixel), np.int64(last_boundary_pixel)
                )
            while pending:
                neighbour = pixel + table[2 * count_trailing_zeros(pending)]
                pending = clear_lowest_bit(pending)
                label_view[neighbour] = label_view[pixel]
                pending_count -= 1
                own_level = _compute_level(distance_view[neighbour], scale)
                _enqueue_pixel(queue_view, link_view, min(own_level, level), neighbour)


@fragment
def _read_neighbours(
    labels: ComponentLabels, table: Integers, count: int, pixel: int
) -> tuple[Word, bool]:
    """Return a bit for each pending neighbour, and whether any is background."""
    faces = _find_faces(labels.shape, pixel)
    pending, has_background = NONE, False
    for index in range(count):
        if not faces & table[2 * index + 1]:
            label = get_unchecked_view(labels)[pixel + table[2 * index]]
            pending |= np.uint64(label == PENDING) << np.uint64(index)
            has_background |= label == 0
    return pending, has_background


@fragment
def _compute_square(distance: np.float32) -> float:
    return min(float(distance), _MAX_DISTANCE) * min(float(distance), _MAX_DISTANCE)


@fragment
def _compute_level(distance: np.float32, scale: float) -> int:
    return int(_compute_square(distance) * scale + 0.5) + 1


@fragment
def _find_faces(shape: tuple[int, ...], pixel: int) -> int:
    """Return a bit for each face of the image that `pixel` lies on."""
    depth, height, width = shape
    z, y, x = unravel_index(pixel, height, width)
    first_faces = (z == 0) + 4 * (y == 0) + 16 * (x == 0)
    last_faces = (z == depth - 1) + 4 * (y == height - 1) + 16 * (x == width - 1)
    return first_faces + 2 * last_faces


@fragment
def _enqueue_pixel(queues: Links, links: Links, level: int, pixel: int) -> None:
    """Append `pixel`; `queues` holds each level's first pixel, then its last."""
    if queues[2 * level] == END_OF_QUEUE:
        queues[2 * level] = pixel
    else:
        links[queues[2 * level + 1]] = pixel
    queues[2 * level + 1] = pixel
    links[pixel] = END_OF_QUEUE
