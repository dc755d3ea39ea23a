"""A model's figure for a report: its tree, beside its calibration chart."""

from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

from treewright.runtime.errors import TreewrightError

if find_spec("matplotlib") is None:
    raise TreewrightError('plots need Matplotlib: pip install "treewright[plot]"')

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from treewright.plots.calibration import draw_calibration
from treewright.plots.style import POINTS_PER_INCH
from treewright.plots.tree import TreeDrawing
from treewright.runtime.io.files import write_file
from treewright.runtime.model.leaf_table import LeafTable

__all__ = ["TreeDrawing", "draw_calibration", "draw_figure", "save_figure"]

# All lengths are in points.
_MARGIN = 12
_MIN_CHART_SIDE = 230
_CHART_FRACTION = 0.33  # of the tree's height
_CHART_LEFT, _CHART_BOTTOM, _CHART_TOP = 70, 46, 26  # for its labels
_DOTS_PER_INCH = 200


def draw_figure(
    create_figure: Callable[..., Figure], drawing: TreeDrawing, table: LeafTable
) -> Axes:
    """Draw on a new figure of the size that `drawing` needs. Return the tree's axes."""
    side = max(_MIN_CHART_SIDE, _CHART_FRACTION * drawing.height)
    chart_left = _MARGIN + drawing.width + _CHART_LEFT
    width = chart_left + side + 2 * _MARGIN
    height = max(drawing.height, _CHART_BOTTOM + side + _CHART_TOP) + 2 * _MARGIN
    size = width / POINTS_PER_INCH, height / POINTS_PER_INCH
    figure = create_figure(figsize=size, layout="none")

    def add_axes(left: float, top: float, *sides: float) -> Axes:
        bottom = height - top - sides[1]
        return figure.add_axes(
            (left / width, bottom / height, sides[0] / width, sides[1] / height)
        )

    tree_axes = add_axes(_MARGIN, _MARGIN, drawing.width, drawing.height)
    drawing.draw(tree_axes)
    chart_axes = add_axes(chart_left, _MARGIN + _CHART_TOP, side, side)
    draw_calibration(chart_axes, table)
    return tree_axes


def save_figure(path: Path, drawing: TreeDrawing, table: LeafTable) -> None:
    """Write the figure in the format that the extension of `path` names."""
    figure = draw_figure(Figure, drawing, table).get_figure(root=True)
    assert figure is not None
    file_format = path.suffix[1:].lower()
    write_file(
        path, lambda file: figure.savefig(file, format=file_format, dpi=_DOTS_PER_INCH)
    )
