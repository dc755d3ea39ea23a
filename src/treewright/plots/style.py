"""The units, colours and text options that the tree and the calibration chart share."""

from typing import Any

from matplotlib import colormaps
from matplotlib.colors import ListedColormap

POINTS_PER_INCH = 72
LINE_COLOR = "#8a8a8a"
TEXT_COLOR = "#1a1a1a"
RISK_COLORS = ListedColormap(colormaps["YlOrRd"](range(230)))
# Users' text is never markup, whatever Matplotlib's settings are.
PLAIN_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}
