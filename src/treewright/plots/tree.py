"""A trained tree, drawn from the top down. Lengths are in points, and y grows downward.

A node is three blocks of text: its branch's label, a coloured box, and the tested column.
"""

import re
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.font_manager import FontProperties
from matplotlib.patches import FancyBboxPatch
from matplotlib.textpath import text_to_path

from treewright.plots.layout import compute_node_centers
from treewright.plots.style import (
    LINE_COLOR,
    PLAIN_TEXT,
    POINTS_PER_INCH,
    RISK_COLORS,
    TEXT_COLOR,
)
from treewright.runtime.errors import DataError
from treewright.runtime.model.formats import formatting
from treewright.runtime.model.risk import compute_node_risks, select_risk_class
from treewright.runtime.model.tree import Branch, TreeModel

MAX_LEAVES = 150

_FONT_SIZE = 8.0
_LINE_HEIGHT = 10.0
_PADDING = 3.0  # inside a box, and around a label
_GAP = 6.0  # between neighbours, and along each piece of a connector
_LABEL_WIDTH, _COLUMN_WIDTH = 72.0, 108.0  # longer text is wrapped
_MAX_LINES = 12
_MAX_LISTED_CATEGORIES = 3
_HEADING_HEIGHT = 30.0
_MAX_SCALE = 1.5  # of the text, in axes that are larger than the drawing
_WORD_PATTERN = re.compile(r"or unknown|[≤>] \S+ ?|[^\s_/]*(?:[\s_/]|$)")


class _Line(NamedTuple):
    text: str
    weight: str = "normal"


class _NodeText(NamedTuple):
    label: list[_Line]
    box: list[_Line]
    column: list[_Line]


class TreeDrawing:
    """The layout of `tree`, coloured by the risk of `positive` or else by class."""

    def __init__(self, tree: TreeModel, positive: object = None) -> None:
        if tree.leaf_count > MAX_LEAVES:
            raise DataError(
                f"a plot holds at most {MAX_LEAVES} leaves, and the tree has "
                f"{tree.leaf_count:,}; set max_leaves, or save the model as .html"
            )
        self.tree, self.label = tree, select_risk_class(tree, positive)
        if self.label is None:
            self.rates = tree.sparse_distributions.take_from_rows(tree.labels)
        else:
            self.rates = compute_node_risks(tree, self.label)
        self.depths, self.texts = [0], [self._build_text(0, "")]
        for node in range(tree.node_count):
            branches = formatting.list_reachable_branches(tree, node)
            for branch in branches:
                branch_label = _format_label(branch, branches)
                self.depths.append(self.depths[node] + 1)
                self.texts.append(self._build_text(branch.child, branch_label))
        widths = [max(map(_measure_block, text)) + _GAP for text in self.texts]
        # At each depth: the height of the labels, and that of the rest of the nodes.
        heights = np.zeros((tree.depth + 1, 2))
        for depth, (label, box, column) in zip(self.depths, self.texts, strict=True):
            above = _get_block_height(label) + 2 * _GAP if depth else 0
            below = _get_block_height(box) + _get_block_height(column) + _GAP
            heights[depth] = np.maximum(heights[depth], (above, below))
        self.tops = heights.cumsum().reshape(-1, 2) - heights + _HEADING_HEIGHT
        centers = np.array(compute_node_centers(tree, widths))
        tree_width = (centers + np.divide(widths, 2)).max()
        self.heading = self._format_heading()
        self.width: float = max(tree_width, 1.25 * _measure_line(self.heading))
        self.height: float = heights.sum() + _HEADING_HEIGHT + _PADDING
        self.centers = centers + (self.width - tree_width) / 2

    def _format_heading(self) -> _Line:
        tree = self.tree
        target = formatting.format_model_value("string", tree.target.name)
        if self.label is None:
            return _Line(f"Predicted {target}, and its probability", "bold")
        value = formatting.format_model_value(
            tree.target.type, tree.classes[self.label]
        )
        return _Line(f"Probability that {target} is “{value}”", "bold")

    def _build_text(self, node: int, label: str) -> _NodeText:
        tree, column = self.tree, []
        box = [
            _Line(formatting.format_rate(self.rates[node]), "bold"),
            _Line(formatting.format_support(round(tree.weights[node], 1), 0)),
        ]
        prediction = formatting.format_node_class(tree, node)
        if tree.is_leaf[node]:
            box += [
                _Line(f"leaf {node}"),
                *_wrap_text(prediction, _LABEL_WIDTH, "bold"),
            ]
        else:
            name = formatting.format_tested_column(tree, node)
            column = _wrap_text(name, _COLUMN_WIDTH, "bold")
            box = box[1:] if self.label is None else box
        return _NodeText(_wrap_text(label, _LABEL_WIDTH), box, column)

    def draw(self, ax: Axes) -> None:
        """Fill `ax` with the tree, scaling the text to the present size of `ax`."""
        ax.set_axis_off()
        width, height = np.multiply(ax.bbox.size, POINTS_PER_INCH / ax.figure.dpi)
        scale = min(width / self.width, height / self.height, _MAX_SCALE)
        margin = (width / scale - self.width) / 2
        ax.set_xlim(-margin, self.width + margin)
        ax.set_ylim(height / scale, 0)
        _draw_lines(ax, [self.heading], self.width / 2, 2, 1.25 * scale)
        segments = []
        for node, (label, box, column) in enumerate(self.texts):
            x, (junction_y, top) = self.centers[node], self.tops[self.depths[node]]
            label_top = top - _GAP - _PADDING - len(label) * _LINE_HEIGHT
            bottom = top + _get_block_height(box)
            _draw_lines(ax, label, x, label_top, scale)
            self._draw_box(ax, node, top, bottom, scale)
            _draw_lines(ax, column, x, bottom + _PADDING, scale)
            if node:
                parent_x = self.centers[self.tree.parents[node]]
                segments.append(
                    [(parent_x, junction_y), (x, junction_y), (x, label_top - 2)]
                )
                segments.append([(x, top - _GAP), (x, top)])
            if column:
                start = bottom + _get_block_height(column)
                segments.append([(x, start), (x, self.tops[self.depths[node] + 1, 0])])
        lines = LineCollection(segments, colors=LINE_COLOR, linewidths=0.8 * scale)
        ax.add_collection(lines, autolim=False)

    def _draw_box(
        self, ax: Axes, node: int, top: float, bottom: float, scale: float
    ) -> None:
        lines, x = self.texts[node].box, self.centers[node]
        width, is_leaf = _measure_block(lines), not self.texts[node].column
        color: Any = "white"
        if self.label is not None:
            color = RISK_COLORS(self.rates[node] / (self.rates.max() or 1))
        elif is_leaf:
            color = colormaps["Set3"](self.tree.labels[node] % colormaps["Set3"].N)
        box = FancyBboxPatch(
            (x - width / 2, top),
            width,
            bottom - top,
            boxstyle=f"round,pad=0,rounding_size={2 if is_leaf else 7}",
            facecolor=color,
            edgecolor=TEXT_COLOR if is_leaf else LINE_COLOR,
            linewidth=(0.9 if is_leaf else 0.5) * scale,
        )
        ax.add_patch(box)
        luma = np.dot(box.get_facecolor()[:3], (0.299, 0.587, 0.114))
        text_color = "white" if luma < 0.5 else TEXT_COLOR
        _draw_lines(ax, lines, x, top + _PADDING, scale, text_color)


def _format_label(branch: Branch, siblings: list[Branch]) -> str:
    """Return a branch's label. The longer of two sets of categories is "any other"."""
    if branch.operator != "in":
        return re.sub("^<=", "≤", formatting.format_branch(branch))
    longest = max(siblings, key=lambda sibling: len(sibling.operand or ()))
    type_name = branch.attribute.type
    label = ", ".join(
        formatting.format_model_value(type_name, v) for v in branch.operand
    )
    if branch is longest and len(branch.operand) > _MAX_LISTED_CATEGORIES:
        label = "any other"
    return f"{label} or unknown" if branch.takes_missing else label


def _get_block_height(lines: list[_Line]) -> float:
    return len(lines) * _LINE_HEIGHT + 2 * _PADDING if lines else 0


def _draw_lines(
    ax: Axes,
    lines: list[_Line],
    x: float,
    top: float,
    scale: float,
    color: str = TEXT_COLOR,
) -> None:
    for index, (text, weight) in enumerate(lines):
        ax.text(
            x,
            top + (index + 0.78) * _LINE_HEIGHT,
            text,
            color=color,
            fontsize=_FONT_SIZE * scale,
            fontweight=weight,
            horizontalalignment="center",
            verticalalignment="baseline",
            **PLAIN_TEXT,
        )


def _measure_line(line: _Line) -> float:
    font = FontProperties(size=_FONT_SIZE, weight=line.weight)
    return text_to_path.get_text_width_height_descent(line.text, font, False)[0]


def _measure_block(lines: list[_Line]) -> float:
    return max(map(_measure_line, lines), default=0) + 3 * _PADDING


def _wrap_text(text: str, width: float, weight: str = "normal") -> list[_Line]:
    """Break `text` after spaces, underscores and slashes, and within a very long word."""
    lines = [""]
    for word in _WORD_PATTERN.findall(text):
        is_long = _measure_line(_Line(word, weight)) > 1.5 * width
        for piece in word if is_long else [word]:
            joined = _Line((lines[-1] + piece).rstrip(), weight)
            if lines[-1] and piece.strip() and _measure_line(joined) > width:
                lines.append("")
            lines[-1] += piece
    if len(lines) > _MAX_LINES:
        lines[_MAX_LINES - 2 : -1] = ["…"]
    return [_Line(line.strip(), weight) for line in lines if line]
