"""`contours` beside OpenCV's `findContours`, both on one thread.

python -m benchmarks.contours [SIDE]
"""

import sys
from collections.abc import Iterator
from typing import Any

import cv2
from numpy.typing import NDArray

import treewright
from benchmarks.harness import (
    load_real_images,
    make_noise_images,
    print_table,
    time_interleaved,
)


def compare(name: str, image: NDArray[Any]) -> tuple[object, ...]:
    def run_opencv(method: int) -> Any:
        return cv2.findContours(image, cv2.RETR_LIST, method)[0]

    contours = treewright.contours(image)
    assert len(contours.points) == sum(
        map(len, run_opencv(cv2.CHAIN_APPROX_NONE))
    ), name
    points, peer_points, corners, peer_corners = time_interleaved(
        {
            "points": lambda: treewright.contours(image, workers=1),
            "OpenCV points": lambda: run_opencv(cv2.CHAIN_APPROX_NONE),
            "corners": lambda: treewright.contours(image, workers=1).corners(),
            "OpenCV corners": lambda: run_opencv(cv2.CHAIN_APPROX_SIMPLE),
        },
        rounds=2,
    ).values()
    gains = peer_points / points, peer_corners / corners
    return (
        name,
        len(contours),
        len(contours.points),
        1e3 * points,
        1e3 * peer_points,
        *gains,
    )


def measure_rows(side: int) -> Iterator[tuple[object, ...]]:
    noise = {
        n: i for n, i in make_noise_images(side).items() if n.endswith((" 1", " 16"))
    }
    for name, image in (load_real_images() | noise).items():
        yield compare(name, image[: 4 * side, : 4 * side].copy())


if __name__ == "__main__":
    cv2.setNumThreads(1)
    header = "image", "borders", "points", "ms", "OpenCV ms", "gain", "gain, corners"
    print_table(header, measure_rows(int(sys.argv[1]) if len(sys.argv) > 1 else 1024))
