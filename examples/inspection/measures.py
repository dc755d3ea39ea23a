"""The features that the classifier gets for each part in an image."""

from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

import treewright


class Part(NamedTuple):
    area: int
    fill: float  # the area, over that of a disc whose diameter is its box's diagonal
    centre: Literal["open", "solid"]


def measure_parts(image: NDArray[np.bool_]) -> list[Part]:
    labels, count = treewright.label(image)
    stats = treewright.component_stats(image)
    parts = []
    for index in range(count):
        top, left, bottom, right = stats.bbox[index]
        disc_area = np.pi / 4 * ((bottom - top) ** 2 + (right - left) ** 2)
        y, x = stats.centroid[index].round().astype(int)
        area, is_solid = int(stats.area[index]), labels[y, x] == index + 1
        parts.append(
            Part(area, float(area / disc_area), "solid" if is_solid else "open")
        )
    return parts
