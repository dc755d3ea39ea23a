"""The thresholding options of `label` and `profile`."""

import math
from enum import StrEnum
from typing import Annotated

from typer import BadParameter, Option


class Side(StrEnum):
    LIGHT = "light"
    DARK = "dark"
    OPAQUE = "opaque"


Foreground = Annotated[
    Side | None,
    Option(description="The foreground pixels. [default: light; in a drawing, opaque]"),
]
Threshold = Annotated[
    str, Option(metavar="otsu|LEVEL", description="Grey values above this are light.")
]


def parse_threshold(threshold: str) -> float | None:
    """Parse --threshold; return None for Otsu's method."""
    if threshold.lower() == "otsu":
        return None
    level = parse_pixel_value(threshold)
    if level is None or level != level:  # NaN
        raise BadParameter(f"--threshold must be otsu or a number, not {threshold!r}")
    return level


def parse_pixel_value(text: str) -> float | None:
    """Parse a number, or return None. Integers stay exact, for 64-bit pixels."""
    try:
        value = float(text)
    except ValueError:
        return None
    return int(text) if math.isfinite(value) and text.lstrip("+-").isdigit() else value
