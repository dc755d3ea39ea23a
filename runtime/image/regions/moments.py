"""Sums over each object's pixels: of their coordinates, and of their intensities."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from treewright.runtime.image.array_types import Floats, Integers
from treewright.runtime.image.inputs import as_volume
from treewright.runtime.image.labeling.measuring import (
    AREA,
    COLUMNS,
    LOW,
    SUM,
    Accumulators,
    accumulate_run,
    allocate_accumulators,
)
from treewright.runtime.image.regions.runs import (
    Box,
    ObjectRuns,
    get_run_coordinates,
    prefetch_run,
)
from treewright.runtime.jit.decorators import kernel
from treewright.runtime.jit.instructions import get_pointer, get_unchecked_view

# The columns of a channel's sums. SQUARED_DEVIATION is the sum of squared differences
# from the mean, and WEIGHTED is three sums of intensity times coordinate: z, y and x.
TOTAL, SQUARED_DEVIATION, MINIMUM, MAXIMUM, WEIGHTED, CHANNEL_COLUMNS = 0, 1, 2, 3, 4, 7


def accumulate_runs(runs: ObjectRuns) -> Accumulators:
    accumulators = allocate_accumulators(len(runs.ids))
    _accumulate_coordinates(runs.coordinates, runs.object_indices, accumulators)
    return accumulators


def sum_coordinate_products(runs: ObjectRuns, accumulators: Accumulators) -> Floats:
    """Return each object's 3x3 sums of coordinate products within its bounding box.

    They are small integers, so a symmetric object's axis lengths are exactly equal.
    """
    sums = np.zeros((len(runs.ids), 3, 3))
    _add_products(runs.coordinates, runs.object_indices, accumulators, sums)
    return sums


def sum_box_coordinates(accumulators: Accumulators) -> Floats:
    """Return each object's sums of coordinates, relative to its bounding box."""
    corners = accumulators[:, AREA, None] * accumulators[:, LOW : LOW + 3]
    return accumulators[:, SUM : SUM + 3] - corners


def translate_products(
    sums: Floats, accumulators: Accumulators, corners: Floats
) -> Floats:
    """Return the `sums` of coordinate products, relative to `corners` instead."""
    offsets = accumulators[:, LOW : LOW + 3] - corners
    cross_terms = offsets[:, :, None] * sum_box_coordinates(accumulators)[:, None, :]
    squares = (
        offsets[:, :, None] * offsets[:, None, :] * accumulators[:, AREA, None, None]
    )
    return np.asarray(sums + cross_terms + cross_terms.swapaxes(1, 2) + squares)


def as_intensity_volume(channel: NDArray[Any]) -> NDArray[Any]:
    """Like `as_volume`, in the first of four dtypes that holds every value."""
    dtypes = (
        dtype for dtype in ("u1", "u2", "f4") if np.can_cast(channel.dtype, dtype)
    )
    return as_volume(channel, next(dtypes, "f8"))


def sum_channel(
    runs: ObjectRuns, accumulators: Accumulators, channel: NDArray[Any], box: Box
) -> Floats:
    """Return CHANNEL_COLUMNS sums for each object.

    `channel` holds the pixels of `box`.
    """
    values = as_intensity_volume(channel)
    # Integer sums are vectorised, and cannot overflow in a run of this length.
    is_integer = values.dtype.kind == "u" and values.shape[2] < 1 << 23
    shifts: NDArray[Any] = np.zeros(
        len(runs.ids), np.int64 if is_integer else np.float64
    )
    sums = allocate_channel_sums(len(runs.ids))
    _add_intensities(runs.coordinates, runs.object_indices, values, box, shifts, sums)
    area = accumulators[:, AREA]
    sums[np.isnan(sums[:, SQUARED_DEVIATION]), MINIMUM:WEIGHTED] = np.nan
    sums[:, SQUARED_DEVIATION] -= sums[:, TOTAL] ** 2 / area
    sums[:, TOTAL] += shifts * area
    sums[:, WEIGHTED:] += shifts[:, None] * accumulators[:, SUM : SUM + 3]
    return sums


def allocate_channel_sums(count: int) -> Floats:
    sums = np.zeros((count, CHANNEL_COLUMNS))
    sums[:, MINIMUM], sums[:, MAXIMUM] = np.inf, -np.inf
    return sums


def merge_channel(parts: Floats, areas: Floats, rows: Integers, count: int) -> Floats:
    """Merge `parts[i]`, a sum over `areas[i]` pixels, into row `rows[i]` of the result."""
    sums = allocate_channel_sums(count)
    for column in range(CHANNEL_COLUMNS):
        merge = {MINIMUM: np.minimum, MAXIMUM: np.maximum}.get(column, np.add)
        merge.at(sums[:, column], rows, parts[:, column])
    means = sums[:, TOTAL] / np.bincount(rows, areas)
    mean_differences = parts[:, TOTAL] / areas - means[rows]
    sums[:, SQUARED_DEVIATION] += np.bincount(rows, areas * mean_differences**2)
    return sums


@kernel
def _accumulate_coordinates(
    coordinates: Integers, object_indices: Integers, accumulators: Accumulators
) -> None:
    for run in range(len(coordinates)):
        z, y, start, stop = get_run_coordinates(coordinates, run)
        accumulate_run(
            get_pointer(accumulators, object_indices[run] * COLUMNS), z, y, start, stop
        )


@kernel
def _add_products(
    coordinates: Integers,
    object_indices: Integers,
    accumulators: Accumulators,
    sums: Floats,
) -> None:
    for run in range(len(coordinates)):
        object_index = object_indices[run]
        length = float(coordinates[run, 3] - coordinates[run, 2])
        center = (
            coordinates[run, 0] - accumulators[object_index, LOW],
            coordinates[run, 1] - accumulators[object_index, LOW + 1],
            coordinates[run, 2]
            - accumulators[object_index, LOW + 2]
            + (length - 1) / 2,
        )
        for i in range(3):
            for j in range(3):
                get_unchecked_view(sums)[9 * object_index + 3 * i + j] += (
                    length * center[i] * center[j]
                )
        sums[object_index, 2, 2] += (length * length - 1) * length / 12


@kernel
def _add_intensities(
    coordinates: Integers,
    object_indices: Integers,
    values: NDArray[Any],
    box: Box,
    shifts: NDArray[Any],
    sums: Floats,
) -> None:
    """Sum each value minus `shifts[object]`, one of its values, to avoid cancellation."""
    _, height, width = values.shape
    pixels, sum_view = get_unchecked_view(values), get_unchecked_view(sums)
    box_offset = (box[0] * height + box[1]) * width + box[2]
    for run in range(len(coordinates)):
        prefetch_run(values, coordinates, run, -box_offset)
        z, y, start, stop = get_run_coordinates(coordinates, run)
        first_pixel = (z * height + y) * width + start - box_offset
        object_index = object_indices[run]
        row_offset = CHANNEL_COLUMNS * object_indices[run]
        minimum = maximum = pixels[first_pixel]
        if (
            sum_view[row_offset + MINIMUM] == np.inf
            and sum_view[row_offset + MAXIMUM] == -np.inf
            and np.isfinite(minimum)
        ):
            shifts[object_index] = minimum
        shift = shifts[object_index]
        total = squares = weighted = shift - shift
        for x_offset in range(stop - start):
            value = pixels[first_pixel + x_offset]
            minimum = min(minimum, value)
            maximum = max(maximum, value)
            total += value - shift
            squares += (value - shift) * (value - shift)
            weighted += (value - shift) * x_offset
        sum_view[row_offset + TOTAL] += total
        sum_view[row_offset + SQUARED_DEVIATION] += squares
        sum_view[row_offset + MINIMUM] = min(sum_view[row_offset + MINIMUM], minimum)
        sum_view[row_offset + MAXIMUM] = max(sum_view[row_offset + MAXIMUM], maximum)
        sum_view[row_offset + WEIGHTED] += float(total) * z
        sum_view[row_offset + WEIGHTED + 1] += float(total) * y
        sum_view[row_offset + WEIGHTED + 2] += float(total) * start + weighted
