"""The squared distance from each pixel to its nearest source, a plane at a time.

That distance is a sum over the axes, so it is minimised one axis at a time. Along the
first axis it is a count of steps, which takes a sweep in each direction. A kernel calls
`sweep_forward`, then `load_plane` for each plane from last to first, and `transform_row`
for each row of that plane.

Arrays are flat and in C order. `steps` has an element for each pixel, and may share its
memory with the kernel's result. `counts` is one plane of running step counts. The
arguments that hold ids are None if only distances are needed.
"""

from typing import Any

from numpy.typing import NDArray

from treewright.runtime.image.array_types import Integers
from treewright.runtime.image.bitrows import make_low_mask
from treewright.runtime.image.distances.lines import (
    Ids,
    Squares,
    search_line,
    search_window,
)
from treewright.runtime.image.distances.plans import MAX_WINDOW_RADIUS, Layout, Metric
from treewright.runtime.image.distances.vectors import LANES
from treewright.runtime.jit.arrays import fill_array
from treewright.runtime.jit.decorators import fragment, separate
from treewright.runtime.jit.instructions import (
    get_pointer,
    get_unchecked_view,
    select_branchless,
)

type Steps = NDArray[Any]


@fragment
def sweep_forward(
    metric: Metric,
    pixels: NDArray[Any],
    steps: Steps,
    nearest_ids: Ids | None,
    counts: Steps,
    running_ids: Ids | None,
    values: Squares,
    start: int,
    stop: int,
) -> None:
    """Store the steps from earlier sources to planes `start:stop`, and their ids.

    Leave `counts` and `values` ready for `load_plane` on the last of those planes.
    """
    plane_size = len(counts)
    max_steps = int(metric.max_steps)
    fill_array(counts, metric.max_steps)
    for z in range(max(start - max_steps, 0), stop):
        plane = z * plane_size
        _advance_counts(metric, get_pointer(pixels, plane), counts, running_ids)
        if z >= start:
            _copy(counts, get_pointer(steps, plane))
            if nearest_ids is not None:
                _copy(running_ids, get_pointer(nearest_ids, plane))
    fill_array(counts, metric.max_steps)
    last = min(stop + max_steps, pixels.size // plane_size) - 1
    for z in range(last, stop - 1, -1):
        plane = z * plane_size
        _advance_counts(metric, get_pointer(pixels, plane), counts, running_ids)
    fill_array(values, metric.out_of_range)


@fragment
def load_plane(
    layout: Layout,
    metric: Metric,
    costs: Squares,
    steps: Steps,
    nearest_ids: Ids | None,
    counts: Steps,
    running_ids: Ids | None,
    values: Squares,
    ids: Ids | None,
    bounds: Integers,
    z: int,
) -> None:
    """Fill `along_y` in `values` and `ids` for plane `z`."""
    step_type, square_type = type(metric.max_steps), type(metric.weight_z)
    width = layout.width
    for y in range(layout.height):
        row = (z * layout.height + y) * width
        target = layout.along_z + y * layout.row_stride
        before, after = get_pointer(steps, row), get_pointer(counts, y * width)
        if nearest_ids is not None:
            ids_before = get_pointer(nearest_ids, row)
            ids_after: Any = get_pointer(running_ids, y * width)
            row_ids: Any = get_pointer(ids, target)
            for x in range(width):
                count = step_type(after[x] + 1)
                id_before, id_after = ids_before[x], ids_after[x]
                is_before = (before[x] < count) | (
                    (before[x] == count) & (id_before > id_after)
                )
                row_ids[x] = ids_after[x] = id_before if is_before else id_after
        squares = get_pointer(values, target)
        for x in range(width):
            after[x] = count = min(step_type(after[x] + 1), before[x])
            offset = square_type(count)
            square = square_type(offset * offset * metric.weight_z)
            squares[x] = square if count < metric.max_steps else metric.out_of_range
    if layout.height > 1:
        _transform_columns(layout, costs, values, ids, bounds)


@fragment
def transform_row(
    layout: Layout,
    costs: Squares,
    values: Squares,
    ids: Ids | None,
    bounds: Integers,
    y: int,
) -> None:
    """Fill `line` in `values` and `ids` for row `y` of the loaded plane."""
    width, max_radius = layout.width, layout.max_row_radius
    row_costs = get_pointer(costs, layout.costs_x)
    row, line = layout.along_y + y * layout.row_stride, layout.line
    for x in range(0, width, LANES):
        lanes = make_low_mask(width - x)
        if not search_window(
            values, ids, row_costs, row + x, line + x, 1, lanes, max_radius, width
        ):
            search_line(values, ids, row_costs, row, line, x, width, bounds)
            return


@separate
def _transform_columns(
    layout: Layout, costs: Squares, values: Squares, ids: Ids | None, bounds: Integers
) -> None:
    height, stride = layout.height, layout.row_stride
    column_costs = get_pointer(costs, layout.costs_y)
    for left in range(0, layout.width, LANES):
        lanes = make_low_mask(layout.width - left)
        top = 0
        while top < height and search_window(
            values,
            ids,
            column_costs,
            layout.along_z + top * stride + left,
            layout.along_y + top * stride + left,
            stride,
            lanes,
            MAX_WINDOW_RADIUS,
            height,
        ):
            top += 1
        if top == height:
            continue
        for x in range(left, min(left + LANES, layout.width)):
            column, line = layout.column, layout.line
            _copy_strided(values, ids, layout.along_z + x, stride, column, 1, height)
            search_line(values, ids, column_costs, column, line, top, height, bounds)
            target = layout.along_y + top * stride + x
            _copy_strided(values, ids, line + top, 1, target, stride, height - top)


@separate
def _advance_counts(
    metric: Metric, plane: NDArray[Any], counts: Steps, running_ids: Ids | None
) -> None:
    """Advance `counts`, the number of planes since the last source, by one plane."""
    step_type = type(metric.max_steps)
    count_view = get_unchecked_view(counts)
    for index in range(len(counts)):
        pixel = plane[index]
        is_source = (metric.min_source <= pixel) & (pixel <= metric.max_source)
        count = min(step_type(count_view[index] + 1), metric.max_steps)
        count_view[index] = select_branchless(is_source, step_type(0), count)
        if running_ids is not None:
            id_view = get_unchecked_view(running_ids)
            # The `min` only keeps LLVM from a masked store, which is slow on AMD.
            last_id = min(id_view[index], metric.max_source)
            id_view[index] = select_branchless(is_source, pixel, last_id)


@fragment
def _copy(source: Any, target: NDArray[Any]) -> None:
    for index in range(len(source)):
        target[index] = get_unchecked_view(source)[index]


@fragment
def _copy_strided(
    values: Squares,
    ids: Ids | None,
    source: int,
    source_stride: int,
    target: int,
    target_stride: int,
    count: int,
) -> None:
    value_view = get_unchecked_view(values)
    for _ in range(count):
        value_view[target] = value_view[source]
        if ids is not None:
            get_unchecked_view(ids)[target] = get_unchecked_view(ids)[source]
        source += source_stride
        target += target_stride
