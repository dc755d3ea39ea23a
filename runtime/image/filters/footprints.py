"""Erosion, dilation and hit-or-miss with a footprint given at run time.

All three require certain neighbours to be 1 and others 0; dilation negates the result.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from treewright.runtime.errors import ImageError
from treewright.runtime.image.filters.balls import BallFilter, find_squared_radius
from treewright.runtime.image.filters.bitmaps import BORDERS
from treewright.runtime.image.filters.matches import Match, Pattern, build_match_filter
from treewright.runtime.image.filters.passes import Filter
from treewright.runtime.image.inputs import as_image

type Border = Literal[0, 1, "nearest", "wrap"]

MAX_SIDE_LENGTH = 1 << 16
# So that a ball's radius fits in uint8 and its square in uint16.
MAX_CELLS = 1 << 26
MAX_CACHED_FOOTPRINT_BYTES = 1 << 20


class Footprint(NamedTuple):
    """A footprint array in hashable form, for use as a cache key."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    content: bytes

    @classmethod
    def from_array(cls, footprint: ArrayLike) -> Footprint:
        cells = as_image(footprint, name="footprint")
        if cells.size > MAX_CELLS:
            raise ImageError(
                f"a footprint may have at most {MAX_CELLS:,} cells, not {cells.size:,}"
            )
        return cls(cells.shape, cells.dtype, cells.tobytes())

    def to_array(self) -> NDArray[Any]:
        shape = self.shape
        if len(shape) not in (2, 3) or min(shape) < 1 or max(shape) > MAX_SIDE_LENGTH:
            raise ImageError(
                f"a footprint must be 2D or 3D, with 1 to {MAX_SIDE_LENGTH:,} along a side,"
                f" not of shape {shape}"
            )
        return np.frombuffer(self.content, self.dtype).reshape(shape)


# The default footprints, by number of dimensions.
BOXES = {
    dimensions: Footprint.from_array(np.ones((3,) * dimensions, np.uint8))
    for dimensions in (2, 3)
}


def is_box(footprint: Footprint) -> bool:
    """Return whether `footprint` is the 3x3 square or the 3x3x3 cube."""
    return footprint.shape in ((3, 3), (3, 3, 3)) and _is_full(footprint)


@functools.lru_cache(maxsize=64)
def _is_full(footprint: Footprint) -> bool:
    return bool(footprint.to_array().all())


def _cache_small_footprints(build: Callable[..., Filter]) -> Callable[..., Filter]:
    """Decorate `build` to cache its filters for small footprints."""
    cached = functools.lru_cache(maxsize=64)(build)

    def build_cached(footprint: Footprint, *options: object) -> Filter:
        if len(footprint.content) > MAX_CACHED_FOOTPRINT_BYTES:
            return build(footprint, *options)
        try:
            return cached(footprint, *options)
        except TypeError:  # an unhashable option, which `build` reports
            return build(footprint, *options)

    return functools.update_wrapper(build_cached, build)


@_cache_small_footprints
def build_morphology_filter(
    footprint: Footprint, erodes: tuple[bool, ...], border: Border | None
) -> Filter:
    """Build a filter with a pass for each of `erodes`: True erodes and False dilates.

    If `border` is None, the pixels outside the image have no effect.
    """
    cells = footprint.to_array() != 0
    if not cells.any():
        raise ImageError("the footprint has no cell set")
    steps = [
        (is_erosion, get_border_name(is_erosion if border is None else border))
        for is_erosion in erodes
    ]
    if squared_radius := find_squared_radius(cells):
        passes = [
            ((is_erosion, squared_radius), border_name)
            for is_erosion, border_name in steps
        ]
        return BallFilter(passes, reach=(math.isqrt(squared_radius),) * 3)
    parts = [cells]
    if cells.ndim == 3 and min(len(cells), cells.shape[2]) > 3 and cells.all():
        # A box is separable: one plane, then one line.
        parts = [cells[:1], cells[:, :1, :1]]
    return build_match_filter(
        [
            (_make_morphology_match(part, is_erosion), border_name)
            for is_erosion, border_name in steps
            for part in parts
        ]
    )


@_cache_small_footprints
def build_hit_or_miss_filter(
    hits: Footprint, misses: Footprint | None, border: Border
) -> Filter:
    hit_cells = hits.to_array()
    if misses is not None:
        miss_cells = misses.to_array()
    elif (hit_cells < 0).any():
        hit_cells, miss_cells = hit_cells > 0, hit_cells < 0
    else:
        miss_cells = hit_cells == 0
    if hit_cells.ndim != miss_cells.ndim:
        raise ImageError(f"hits is {hit_cells.ndim}D, but misses is {miss_cells.ndim}D")
    match = Match.from_patterns(
        _make_centered_pattern(hit_cells != 0, 1),
        _make_centered_pattern(miss_cells != 0, 0),
    )
    return build_match_filter([(match, get_border_name(border))])


def _make_morphology_match(cells: NDArray[np.bool_], erodes: bool) -> Match:
    if erodes:
        return Match.from_patterns(_make_centered_pattern(cells, 1))
    center = tuple((side - 1) // 2 for side in cells.shape)
    return Match.from_patterns(Pattern(np.flip(cells), center, 0), negated=True)


def _make_centered_pattern(cells: NDArray[np.bool_], value: int) -> Pattern:
    return Pattern(cells, tuple(side // 2 for side in cells.shape), value)


def get_border_name(border: Border | bool) -> str:
    border_name = str(int(border) if isinstance(border, bool) else border)
    if border_name not in BORDERS:
        raise ImageError(f"border must be 0, 1, 'nearest' or 'wrap', not {border!r}")
    return border_name
