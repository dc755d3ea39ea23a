"""`treewright label` on a directory beside an OpenCV script, start-up included.

python -m benchmarks.directories [FILES]
"""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from benchmarks.harness import print_table
from benchmarks.processes import TREEWRIGHT, run_warm
from treewright.runtime.jit.threads import resolve_worker_count

SCRIPT = """
import csv, sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
import cv2

def measure_components(path):
    grey = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)
    _, mask = cv2.threshold(grey, 0, 255, cv2.THRESH_BINARY | cv2.THRESH_OTSU)
    _, _, stats, centroids = cv2.connectedComponentsWithStats(mask)
    pairs = zip(stats[1:].tolist(), centroids[1:].tolist())
    return [[path, n, *box, *centroid] for n, (box, centroid) in enumerate(pairs, 1)]

cv2.setNumThreads(1)
with open("peer.csv", "w", newline="") as file, ThreadPoolExecutor(int(sys.argv[1])) as pool:
    table = csv.writer(file)
    table.writerow("file label left top width height area x y".split())
    for rows in pool.map(measure_components, sorted(Path("images").iterdir())):
        table.writerows(rows)
"""


def make_images(directory: Path, file_count: int, side: int = 1024) -> None:
    """Bright, round cells on a noisy ground."""
    directory.mkdir()
    rng = np.random.default_rng(0)
    for number in range(file_count):
        grey = np.full((side, side), 30, np.uint8)
        for x, y, radius in rng.integers(
            (0, 0, 4), (side, side, 14), (300, 3)
        ).tolist():
            cv2.circle(grey, (x, y), radius, (170,), -1)
        grey = cv2.blur(grey, (3, 3)) + rng.integers(
            12, size=grey.shape, dtype=np.uint8
        )
        cv2.imwrite(str(directory / f"well{number}.png"), grey)


def measure_rows(directory: Path) -> Iterator[tuple[object, ...]]:
    for threads in map(str, sorted({1, resolve_worker_count(None)})):
        command = TREEWRIGHT, "label", "images", "--stats", "ours.csv"
        ours = run_warm([*command, "--workers", threads], directory)
        peer = run_warm([sys.executable, "-c", SCRIPT, threads], directory)
        lines = [
            (directory / n).read_bytes().count(b"\n") for n in ("ours.csv", "peer.csv")
        ]
        assert lines[0] == lines[1], lines
        yield threads, ours.seconds, peer.seconds, peer.seconds / ours.seconds


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        make_images(
            Path(scratch, "images"), int(sys.argv[1]) if len(sys.argv) > 1 else 200
        )
        header = "threads", "Treewright s", "OpenCV s", "gain"
        print_table(header, measure_rows(Path(scratch)))
