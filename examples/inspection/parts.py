"""Synthetic images of small parts. Run this file to regenerate the training rows."""

import csv
from pathlib import Path

import numpy as np
from measures import measure_parts
from numpy.typing import NDArray

KINDS = ("coin", "pin", "washer")
CELL_SIZE = 64


def draw_part(kind: str, rng: np.random.Generator) -> NDArray[np.bool_]:
    y, x = np.indices((CELL_SIZE, CELL_SIZE)) - CELL_SIZE // 2
    size, angle = rng.uniform(12, 28), rng.uniform(0, np.pi)
    radius = np.hypot(y, x)
    mask: NDArray[np.bool_] = radius < size
    if kind == "washer":
        mask &= radius > size * rng.uniform(0.3, 0.6)
    if kind == "pin":
        mask &= abs(y * np.cos(angle) - x * np.sin(angle)) < rng.uniform(1.5, 3)
    return mask


def draw_tray(kinds: list[str], seed: int) -> NDArray[np.bool_]:
    """The parts one below another, so that they are labelled in this order."""
    rng = np.random.default_rng(seed)
    return np.vstack([draw_part(kind, rng) for kind in kinds])


if __name__ == "__main__":
    kinds = list(KINDS) * 30
    with Path(__file__).with_name("parts.csv").open("w", newline="") as file:
        rows = csv.writer(file, lineterminator="\n")
        rows.writerow(["area", "fill", "centre", "kind"])
        for part, kind in zip(
            measure_parts(draw_tray(kinds, seed=0)), kinds, strict=True
        ):
            rows.writerow([part.area, round(part.fill, 3), part.centre, kind])
