"""Borders as Freeman chain codes and as points."""

import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, SupportsIndex, overload

import numpy as np
from numpy.typing import NDArray

from treewright.runtime.errors import ImageError
from treewright.runtime.image.array_types import Integers
from treewright.runtime.image.contours.simplifying import simplify_borders
from treewright.runtime.image.inputs import as_distance, resolve_spacing
from treewright.runtime.jit.decorators import allocating_kernel, kernel
from treewright.runtime.jit.instructions import get_pointer, get_unchecked_view

type Codes = NDArray[np.int8]
type Points = NDArray[np.int32]
type Selection = slice | Sequence[int] | NDArray[np.bool_ | np.integer[Any]]

# The (row, column) step of each code: 0 is east, increasing anticlockwise.
STEPS = np.array([(0, 1), (-1, 1), (-1, 0), (-1, -1), (0, -1), (1, -1), (1, 0), (1, 1)])
NO_STEP = -1  # the code of an isolated pixel
_MAX_UNREDUCED_POINTS = 256  # are quicker to simplify than to reduce to corners
BORDER_COLUMNS = 4  # in the output of `follow_borders`


@dataclass(frozen=True, eq=False)
class Contours:
    """Closed borders, concatenated in flat arrays.

    `contours[i]` is border i's points.
    """

    points: Points
    """A (row, column) pair for each point."""
    codes: Codes
    """The Freeman direction from each point to the next of its border.

    It is -1 for an isolated pixel, and for a simplified segment in no such direction.
    """
    offsets: Integers
    """Border i has the points from `offsets[i]` up to `offsets[i + 1]`."""
    labels: Integers
    """The label of each border's component."""
    is_hole: NDArray[np.bool_]
    """Whether each border surrounds a hole, rather than its component."""

    def __len__(self) -> int:
        return len(self.labels)

    @overload
    def __getitem__(self, index: Selection) -> Contours: ...
    @overload
    def __getitem__(self, index: SupportsIndex) -> Points: ...
    def __getitem__(self, index: Any) -> Points | Contours:
        """Return one border's points; or for a slice, mask or indices, those borders."""
        if hasattr(index, "__index__") and not getattr(index, "ndim", 0):
            return self.points[self._get_point_slice(index)]
        return self._select_borders(index)

    def __iter__(self) -> Iterator[Points]:
        return (self[index] for index in range(len(self)))

    def chain_code(self, index: SupportsIndex) -> Codes:
        """Return the direction of each unit step around border `index`."""
        point_slice = self._get_point_slice(index)
        points, codes = self.points[point_slice], self.codes[point_slice]
        if len(codes) > 1 and NO_STEP in codes:
            raise ImageError(
                f"border {index} has no chain code, because simplify() left a segment"
                " that is not horizontal, vertical or diagonal"
            )
        lengths = np.abs(np.roll(points, -1, axis=0) - points).max(axis=1)
        return codes.repeat(lengths)

    def corners(self) -> Contours:
        """Return the same borders with only the points at which the direction changes."""
        fields = _keep_corners(self.points, self.codes, self.offsets, False)
        return Contours(*fields, self.labels, self.is_hole)

    def simplify(
        self,
        tolerance: float,
        spacing: float | Sequence[float] | None = None,
        *,
        workers: int | None = None,
    ) -> Contours:
        """Return the same borders with fewer points, by Douglas and Peucker's method.

        Each border keeps its first point. A dropped point is at most `tolerance` from
        the segment that replaces it, in the units of `spacing`.
        """
        tolerance = as_distance("tolerance", tolerance)
        sizes = resolve_spacing(spacing, 2)
        points, offsets = self.points, self.offsets
        if len(points) > _MAX_UNREDUCED_POINTS:
            # The farthest point from a segment is always a corner.
            points, _, offsets = _keep_corners(points, self.codes, offsets, True)
        fields = simplify_borders(points, offsets, tolerance, sizes, workers)
        return Contours(*fields, self.labels, self.is_hole)

    def _select_borders(self, selection: Any) -> Contours:
        if not isinstance(selection, slice | tuple) and np.size(selection) == 0:
            selection = np.asarray(selection, np.intp)
        try:
            indices = np.arange(len(self))[selection]
        except IndexError as error:
            raise IndexError(
                f"cannot select among {len(self)} borders: {error}"
            ) from None
        if indices.ndim != 1:
            raise IndexError(
                "select borders by a slice, or a 1D array of indices or bools"
            )
        lengths = np.diff(self.offsets)[indices]
        offsets = np.cumulative_sum(lengths, include_initial=True)
        shifts = (self.offsets[indices] - offsets[:-1]).repeat(lengths)
        point_indices = np.arange(offsets[-1]) + shifts
        return Contours(
            self.points.take(point_indices, axis=0),
            self.codes[point_indices],
            offsets,
            self.labels[indices],
            self.is_hole[indices],
        )

    def _get_point_slice(self, index: SupportsIndex) -> slice:
        border = operator.index(index)
        if not -len(self) <= border < len(self):
            raise IndexError(
                f"border index {border} is out of range for {len(self)} borders"
            )
        border %= len(self)
        return slice(self.offsets[border], self.offsets[border + 1])


@kernel
def list_points(borders: Integers, codes: Codes, width: int, points: Points) -> None:
    """Fill `points` by following each border's codes from its start pixel.

    `borders` comes from `follow_borders`, on rows of `width` bits.
    """
    start = 0
    code_view = get_unchecked_view(codes)
    point_view = get_unchecked_view(points)
    for border_index in range(len(borders)):
        border = get_pointer(borders, BORDER_COLUMNS * border_index)
        row, column = divmod(border[0], width)
        for index in range(start, border[1]):
            point_view[2 * index], point_view[2 * index + 1] = row, column
            direction = code_view[index] & 7
            row += STEPS[direction, 0]
            column += STEPS[direction, 1]
        start = border[1]


@allocating_kernel
def _keep_corners(
    points: Points, codes: Codes, offsets: Integers, keeps_first: bool
) -> tuple[Points, Codes, Integers]:
    """Return the corners' points, codes and offsets.

    With `keeps_first`, each border's first point counts as a corner.
    """
    code_view, point_view = get_unchecked_view(codes), get_unchecked_view(points)
    # With `& 15`, NO_STEP equals no later code, so it starts and ends at a corner.
    # Add one per border: its first point may be a corner even if the previous border
    # ends with the same code.
    capacity = len(offsets)
    for index in range(1, len(codes)):
        capacity += code_view[index] != code_view[index - 1] & 15
    corners = np.empty((capacity, 2), np.int32)
    corner_codes = np.empty(capacity, np.int8)
    corner_view = get_unchecked_view(corners)
    corner_code_view = get_unchecked_view(corner_codes)
    corner_offsets = np.empty(len(offsets), np.int64)
    count = corner_offsets[0] = 0
    for border in range(1, len(offsets)):
        last_code = NO_STEP if keeps_first else code_view[offsets[border] - 1]
        previous_direction = last_code & 15
        for index in range(offsets[border - 1], offsets[border]):
            # Branch-free: write every point, and advance only at a corner.
            corner_view[2 * count], corner_view[2 * count + 1] = (
                point_view[2 * index],
                point_view[2 * index + 1],
            )
            corner_code_view[count] = direction = code_view[index]
            count += direction != previous_direction
            previous_direction = direction & 15
        corner_offsets[border] = count
    return corners[:count], corner_codes[:count], corner_offsets
