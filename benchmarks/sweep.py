"""Each 2D image function beside its fastest peer, by size, on one thread.

python -m benchmarks.sweep [WORD]

A cell is the worst gain over the usual dtypes and both memory orders. WORD selects the
operations whose names contain it.
"""

import sys
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from itertools import chain

import cc3d
import cv2
import diplib
import edt
import numpy as np
from skimage import filters

import treewright
from benchmarks.filters import make_2d_jobs
from benchmarks.harness import print_table
from benchmarks.label_images import (
    Image,
    Job,
    iter_label_jobs,
    iter_mask_jobs,
    iter_measuring_jobs,
    make_cells,
    time_job,
)

SIDES = 24, 96, 384, 1536
LABEL_DTYPES = "uint16", "uint32", "uint64"
INTENSITY_DTYPES = "uint8", "uint16", "float32"


def iter_binary_jobs(mask: Image) -> Iterator[Job]:
    for name, call, peer_name, peer_call in make_2d_jobs():
        yield name.replace("`", ""), partial(call, mask), {
            peer_name: partial(peer_call, mask)
        }
    for name, peers in {
        "label": {
            "OpenCV": cv2.connectedComponents,
            "cc3d": partial(cc3d.connected_components, binary_image=True),
        },
        "component_stats": {"OpenCV": cv2.connectedComponentsWithStats},
        "distance_transform": {
            "OpenCV": partial(
                cv2.distanceTransform,
                distanceType=cv2.DIST_L2,
                maskSize=cv2.DIST_MASK_PRECISE,
            ),
            "edt": edt.edt,
        },
    }.items():
        ours = partial(getattr(treewright, name), mask, workers=1)
        yield name, ours, {peer: partial(call, mask) for peer, call in peers.items()}


def iter_value_jobs(labels: Image) -> Iterator[Job]:
    ours = partial(treewright.label, labels, by_value=True, workers=1)
    yield "label by value", ours, {"cc3d": partial(cc3d.connected_components, labels)}


def iter_intensity_jobs(image: Image) -> Iterator[Job]:
    peers = {"scikit-image": partial(filters.threshold_otsu, image)}
    if image.dtype.kind == "u":
        peers["OpenCV"] = partial(cv2.threshold, image, 0, 1, cv2.THRESH_OTSU)
    yield "threshold_otsu", partial(treewright.threshold_otsu, image, workers=1), peers


def iter_jobs(side: int, order: str) -> Iterator[tuple[str, Job]]:
    """Yield each job with the dtype of its input."""
    cells = make_cells((side, side), 10 if side < 100 else 30)
    mask = np.array(
        treewright.erode(cells, by_value=True) % 3 > 0, np.uint8, order=order
    )
    for job in chain(iter_binary_jobs(mask), iter_mask_jobs(mask)):
        yield "mask", job
    for dtype in LABEL_DTYPES:
        labels = cells.astype(dtype, order)
        for job in chain(iter_label_jobs(labels), iter_value_jobs(labels)):
            yield dtype, job
    for job in iter_measuring_jobs(np.array(cells, order=order)):
        yield "int32", job
    levels = np.random.default_rng(0).normal(80 + 90.0 * mask, 12)
    for dtype in INTENSITY_DTYPES:
        for job in iter_intensity_jobs(levels.astype(dtype, order)):
            yield dtype, job


def main() -> None:
    cv2.setNumThreads(1)
    diplib.SetNumberOfThreads(1)
    results = defaultdict(lambda: defaultdict(list))
    for side in SIDES:
        for order in "CF":
            for dtype, job in iter_jobs(side, order):
                if "".join(sys.argv[1:]) in job[0]:
                    _, peer, gain = time_job(job)
                    results[job[0]][side].append((gain, f"{peer}, {dtype}, {order}"))
    rows = (
        [name, *("{:.1f} ({})".format(*min(gains[side])) for side in SIDES)]
        for name, gains in results.items()
    )
    print_table(["Operation", *(f"{side}x{side}" for side in SIDES)], rows)


if __name__ == "__main__":
    main()
