"""Otsu's method: the split of sorted values that maximises the between-class variance.

A large image of wide values is not sorted, but counted in bins. The variance is convex in
the count and the total below the split. Within a bin, those two stay in a triangle, whose
corners therefore bound the bin's variances. Only the values of the bins that can hold the
maximum are sorted, so the result is exact.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from treewright.runtime.errors import ImageError
from treewright.runtime.image.array_types import Floats
from treewright.runtime.image.inputs import as_bytes, as_volume
from treewright.runtime.io.images.histograms import (
    BYTE_TABLES_SIZE,
    PIXELS_PER_THREAD,
    Counts,
    compute_histogram,
    count_codes,
    has_short_codes,
    list_unmasked,
)
from treewright.runtime.jit.decorators import get_entry_point, inline, kernel
from treewright.runtime.jit.instructions import get_unchecked_view, stack_array

# Fewer pixels are quicker to sort.
MIN_COUNTED_PIXELS = 1 << 11
MIN_BINNED_PIXELS = 1 << 15
_BIN_COUNT = 1024
_BOUND_TOLERANCE = 1e-9  # relative; above the rounding error of a bound


class _Scale(NamedTuple):
    """Maps values to levels, whose sums and squares keep their precision."""

    shift: Any  # of the values' dtype
    factor: float

    @classmethod
    def from_range(cls, lowest: Any, highest: Any) -> _Scale:
        low, high = float(lowest), float(highest)
        is_shifted = abs(low) > 65536 * (high - low)
        magnitude = float(highest - lowest) if is_shifted else max(-low, high)
        # Scaling by a power of two is exact, so ties are preserved.
        factor = 2.0 ** -max(math.frexp(magnitude)[1], -1000)
        return cls(lowest if is_shifted else type(lowest)(0), factor)

    def to_levels(self, values: Any) -> Floats:
        shifted = values - self.shift if self.shift else values
        levels: Floats = np.multiply(shifted, self.factor, dtype=np.float64)
        return levels


def reject_complex(image: NDArray[Any]) -> None:
    if image.dtype.kind == "c":
        raise ImageError(
            f"cannot threshold {image.dtype}: complex values have no order"
        )


def find_otsu_level(image: NDArray[Any], workers: int | None = 1) -> Any:
    """Return the greatest value of the lower class; None if `image` has no finite value.

    A constant image gives its value.
    """
    pixels = list_unmasked(image)
    if pixels.dtype.char == "B" and 0 < len(pixels) < 2 * PIXELS_PER_THREAD:
        return _get_byte_splitter()(pixels)
    is_countable = has_short_codes(pixels.dtype) and len(pixels) >= MIN_COUNTED_PIXELS
    if is_countable or pixels.dtype.kind == "b":
        return split_histogram(*compute_histogram(pixels, workers))
    if len(pixels) >= MIN_BINNED_PIXELS and pixels.itemsize in (4, 8):
        lowest, highest = pixels.min(), pixels.max()
        if not (math.isfinite(lowest) and math.isfinite(highest)):
            return find_otsu_level(pixels[np.isfinite(pixels)])
        if lowest == highest:
            return lowest.item()
        return _split_in_bins(as_volume(pixels).ravel(), lowest, highest)
    values = np.sort(pixels)
    if len(values) and not (math.isfinite(values[0]) and math.isfinite(values[-1])):
        values = values[np.isfinite(values)]
    return split_histogram(values, np.ones(len(values), np.int64))


def split_histogram(values: NDArray[Any], counts: Counts) -> Any:
    """Like `find_otsu_level`, for ascending finite `values`, which may repeat."""
    if not len(values):
        return None
    if values[0] == values[-1]:
        return values[0].item()
    levels = _Scale.from_range(values[0], values[-1]).to_levels(values)
    return values[_find_split(levels, counts, len(counts))].item()


def _split_in_bins(pixels: NDArray[Any], lowest: Any, highest: Any) -> Any:
    scale = _Scale.from_range(lowest, highest)
    low, high = scale.to_levels(lowest), scale.to_levels(highest)
    binning = *scale, low, (_BIN_COUNT - 0.5) / (high - low)
    counts, totals = np.zeros(_BIN_COUNT, np.int64), np.zeros(_BIN_COUNT)
    _fill_bins(pixels, binning, counts, totals)
    edges = low + np.arange(_BIN_COUNT + 1) / binning[-1]
    is_candidate = _find_candidate_bins(counts, totals, edges)
    value_counts = np.cumsum(counts * is_candidate)
    values = np.empty(value_counts[-1], pixels.dtype)
    _gather_candidates(pixels, binning, is_candidate.view(np.uint8), values)
    values.sort()
    # Each other bin takes part as its mean.
    is_merged = ~is_candidate & (counts > 0)
    indices, merged_counts = value_counts[is_merged], counts[is_merged]
    means = totals[is_merged] / merged_counts
    levels = np.insert(scale.to_levels(values), indices, means)
    weights = np.insert(np.ones(len(values), np.int64), indices, merged_counts)
    split = _find_split(levels, weights, len(weights))
    merged_below = np.count_nonzero(indices + np.arange(len(indices)) < split)
    return values[split - merged_below].item()


def _find_candidate_bins(
    counts: Counts, totals: Floats, edges: Floats
) -> NDArray[np.bool_]:
    """Return which bins may hold the best split. The first and last are not empty."""
    counts_below, totals_below = counts.cumsum(dtype=np.float64), totals.cumsum()
    count, total = counts_below[-1], totals_below[-1]
    ends = counts_below[:-1], totals_below[:-1]
    at_ends = _compute_variance(*ends, count, total)
    lowest_totals = (totals_below - totals + counts * edges[:-1])[:-1]
    # The end of the last bin leaves the upper class empty, so its triangle is mirrored.
    last_corner = ends[0][-1], total - counts[-1] * edges[-1]
    bounds = np.append(
        np.maximum(_compute_variance(ends[0], lowest_totals, count, total), at_ends),
        _compute_variance(*last_corner, count, total),
    )
    bounds[1:] = np.maximum(bounds[1:], at_ends)
    return np.asarray(bounds >= at_ends.max() * (1 - _BOUND_TOLERANCE))


def _compute_variance(
    count_below: Any, total_below: Any, count: Any, total: Any
) -> Any:
    """Return the between-class variance, times the square of `count`."""
    deviation = total_below * count - total * count_below
    return deviation * deviation / (count_below * (count - count_below))


_compute_variance_inline = inline(_compute_variance)


@inline
def _find_bin(pixel: Any, binning: tuple[Any, ...]) -> tuple[int, float]:
    """Return the bin of `pixel`, and its level."""
    shift, factor, lowest_level, bins_per_level = binning
    level = np.float64(pixel - shift) * factor
    return int((level - lowest_level) * bins_per_level), level


@kernel
def _fill_bins(
    pixels: NDArray[Any], binning: tuple[Any, ...], counts: Counts, totals: Floats
) -> None:
    for index in range(len(pixels)):
        bin_index, level = _find_bin(get_unchecked_view(pixels)[index], binning)
        get_unchecked_view(counts)[bin_index] += 1
        get_unchecked_view(totals)[bin_index] += level


@kernel
def _gather_candidates(
    pixels: NDArray[Any],
    binning: tuple[Any, ...],
    is_candidate: NDArray[np.uint8],
    values: NDArray[Any],
) -> None:
    count = 0
    for index in range(len(pixels)):
        pixel = get_unchecked_view(pixels)[index]
        if get_unchecked_view(is_candidate)[_find_bin(pixel, binning)[0]]:
            get_unchecked_view(values)[count] = pixel
            count += 1


@kernel
def _find_split(levels: Floats | None, counts: Counts, length: int) -> int:
    """Return the index of the lower class's last level. Without `levels`, it is the index.

    Some counts may be 0. If only one is not, its index is returned.
    """
    count_view = get_unchecked_view(counts)
    count = total = 0.0
    best_index = 0
    for index in range(length):
        level = index if levels is None else get_unchecked_view(levels)[index]
        count += count_view[index]
        total += count_view[index] * level
        best_index = index if count_view[index] else best_index
    count_below = total_below = best_variance = 0.0
    for index in range(best_index):
        level = index if levels is None else get_unchecked_view(levels)[index]
        count_below += count_view[index]
        total_below += count_view[index] * level
        variance = _compute_variance_inline(count_below, total_below, count, total)
        if variance > best_variance:
            best_variance, best_index = variance, index
    return best_index


@functools.cache
def _get_byte_splitter() -> Callable[[NDArray[np.uint8]], int]:
    return get_entry_point(_split_bytes, as_bytes(np.empty(0, np.uint8)))


@kernel
def _split_bytes(pixels: NDArray[np.uint8]) -> int:
    counts = stack_array(BYTE_TABLES_SIZE)
    for index in range(BYTE_TABLES_SIZE):
        counts[index] = 0
    count_codes(pixels, counts)
    return _find_split(None, counts, 256)
