"""The calibration chart: each leaf's observed rate against its predicted one."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, MaxNLocator
from numpy.typing import NDArray

from treewright.plots.style import (
    LINE_COLOR,
    PLAIN_TEXT,
    POINTS_PER_INCH,
    RISK_COLORS,
    TEXT_COLOR,
)
from treewright.runtime.model.formats.formatting import format_weight
from treewright.runtime.model.leaf_table import CONFIDENCE_LEVEL, LeafTable

_FONT_SIZE = 8
_MAX_MARKER_AREA = 160  # in square points
_SKEW_THRESHOLD = 5  # the ratio of the axes' limit to the median rate
_ROUND_RATES = [m * 10.0**e for e in range(0, -7, -1) for m in (1, 0.5, 0.2)]
_LABEL_SIZE = np.array([11.0, 7.0])  # in points


def draw_calibration(ax: Axes, table: LeafTable) -> None:
    """Plot each leaf of `table` that has rows, with its interval and its id."""
    names = "leaf", "rows", "predicted", "observed", "lower", "upper"
    leaves, rows, predicted, observed, lower, upper = (
        table[name][table["rows"] > 0] for name in names
    )
    limit = min(1.15 * max(predicted.max(), observed.max()), 1) or 1
    is_skewed = 0 < _SKEW_THRESHOLD * np.median(predicted) < limit
    _set_up_axes(ax, limit, is_skewed)
    ax.plot([0, limit], [0, limit], "--", color=LINE_COLOR, linewidth=0.8)
    ax.vlines(predicted, lower, upper, color=LINE_COLOR, linewidth=0.9)
    areas = (_MAX_MARKER_AREA * rows / rows.max()).clip(12)
    order = np.argsort(-rows, kind="stable")
    ax.scatter(
        predicted[order],
        observed[order],
        areas[order],
        RISK_COLORS(predicted[order] / (table["predicted"].max() or 1)),
        edgecolors=TEXT_COLOR,
        linewidths=0.6,
        zorder=3,
        clip_on=False,
    )
    points = np.column_stack([predicted, observed])
    _label_points(ax, points[order], np.sqrt(areas[order]) / 2, leaves[order])
    suffix = " (square-root scale)" if is_skewed else ""
    options = {"fontsize": _FONT_SIZE + 1, **PLAIN_TEXT}
    ax.set_xlabel(f"Predicted rate{suffix}", **options)
    ax.set_ylabel(f"Observed rate, with {CONFIDENCE_LEVEL:.0%} interval", **options)
    unit = "training cases" if table.is_from_training else "cases"
    title = f"Calibration by leaf, on {format_weight(round(rows.sum()))} {unit}"
    ax.set_title(title, fontweight="bold", pad=12, **options)


def _set_up_axes(ax: Axes, limit: float, is_skewed: bool) -> None:
    """Give both axes the range 0 to `limit`, on a square-root scale if `is_skewed`."""
    if is_skewed:
        functions = (lambda x: np.sign(x) * np.sqrt(abs(x)), lambda x: x * abs(x))
        ax.set_xscale("function", functions=functions)
        ax.set_yscale("function", functions=functions)
    for axis in ax.xaxis, ax.yaxis:
        if is_skewed:
            axis.set_ticks([0, *(r for r in _ROUND_RATES if limit / 25 < r <= limit)])
        else:
            axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
        axis.set_major_formatter(FuncFormatter(lambda rate, _: f"{100 * rate:g}%"))
    limits = limit * np.array([-0.001 if is_skewed else -0.03, 1.03])
    ax.set(xlim=limits, ylim=limits, box_aspect=1, axisbelow=True)
    ax.tick_params(labelsize=_FONT_SIZE)
    ax.grid(color="#ececec", linewidth=0.6)
    ax.spines[["top", "right"]].set_visible(False)


def _label_points(
    ax: Axes, points: NDArray[Any], radii: NDArray[Any], leaves: NDArray[Any]
) -> None:
    """Write each leaf's id beside its point, unless that would cover another."""
    ax.apply_aspect()
    centers = ax.transData.transform(points) * POINTS_PER_INCH / ax.figure.dpi
    left = ax.bbox.x0 * POINTS_PER_INCH / ax.figure.dpi
    obstacles = [*zip(centers, np.column_stack([radii, radii]), strict=True)]
    for point, center, radius, leaf in zip(points, centers, radii, leaves, strict=True):
        for side in 1, -1:
            offset = np.array([side * (radius + _LABEL_SIZE[0] / 2 + 0.5), 0])
            if (center + offset)[0] > left + _LABEL_SIZE[0] / 2 and all(
                (abs(center + offset - other) >= extent + _LABEL_SIZE / 2).any()
                for other, extent in obstacles
            ):
                obstacles.append((center + offset, _LABEL_SIZE / 2))
                ax.annotate(
                    str(leaf),
                    tuple(point),
                    tuple(offset),
                    textcoords="offset points",
                    fontsize=_FONT_SIZE - 1,
                    horizontalalignment="center",
                    verticalalignment="center",
                    **PLAIN_TEXT,
                )
                break
