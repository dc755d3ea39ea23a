"""Label an image, measure its components, classify them and send each to a bin."""

import numpy as np
from inspection import Bin, Kind, destination, kind
from measures import measure_parts
from numpy.typing import NDArray
from parts import draw_tray


def sort_tray(image: NDArray[np.bool_]) -> list[tuple[Kind, Bin]]:
    decisions = []
    for part in measure_parts(image):
        part_kind = kind(area=part.area, fill=part.fill, centre=part.centre)
        decisions.append((part_kind, destination(part_kind, part.area)))
    return decisions


if __name__ == "__main__":
    for part_kind, bin_ in sort_tray(draw_tray(["washer", "pin", "coin"], seed=1)):
        print(f"{part_kind} -> {bin_}")
