"""Filters beside OpenCV, SciPy, scikit-image and fastmorph, one thread each.

python -m benchmarks.filters [SET ...] [memory] [-v]

The sets are real, noise, small, batch, fortran, disks, squares, volumes, balls, skeletons.
"""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from statistics import geometric_mean

import cv2
import fastmorph
import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from skimage.morphology import ball, disk, skeletonize

import treewright
from benchmarks.harness import (
    get_corpus_directory,
    load_real_images,
    make_noise_images,
    measure_working_memory,
    print_table,
    time_interleaved,
)

Image = NDArray[np.uint8]
Call = Callable[[Image], object]

Jobs = list[tuple[str, Call, str, Call]]  # a job, our call, the peer and its call

CUBE = np.ones((3, 3, 3), np.uint8)
SQUARE = np.ones((3, 3), np.uint8)
DISK = disk(5)
CORNER = np.array([[0, -1, -1], [1, 1, -1], [0, 1, 0]], np.int32)


def bind_one_thread(
    function: Callable[..., object], *arguments: object, **options: object
) -> Call:
    return lambda image: function(image, *arguments, workers=1, **options)


def map_over_stack(call: Call) -> Call:
    return lambda stack: [call(image) for image in stack]


def run_skeletonize(image: Image) -> object:
    return skeletonize(image.view(np.bool_))


def make_distance_erosion(radius: int) -> Call:
    return lambda image: (
        cv2.distanceTransform(image, cv2.DIST_L2, cv2.DIST_MASK_PRECISE) > radius
    )


def make_2d_jobs(**options: object) -> Jobs:
    erode = partial(cv2.erode, kernel=SQUARE)
    return [
        (
            "`thin`",
            bind_one_thread(treewright.thin, **options),
            "scikit-image `skeletonize`",
            run_skeletonize,
        ),
        (
            "`hit_or_miss`",
            bind_one_thread(treewright.hit_or_miss, CORNER, **options),
            "OpenCV",
            partial(cv2.morphologyEx, op=cv2.MORPH_HITMISS, kernel=CORNER),
        ),
        ("`erode`, 3x3", bind_one_thread(treewright.erode, **options), "OpenCV", erode),
        (
            "`erode`, 3x3 as a footprint",
            bind_one_thread(treewright.erode, SQUARE, **options),
            "OpenCV",
            erode,
        ),
        (
            "`dilate`, disk of radius 5",
            bind_one_thread(treewright.dilate, DISK, **options),
            "OpenCV",
            partial(cv2.dilate, kernel=DISK),
        ),
    ]


PLANES = make_2d_jobs()
BATCHES: Jobs = [
    (job, call, f"a loop over {peer}", map_over_stack(peer_call))
    for job, call, peer, peer_call in make_2d_jobs(batch=True)
]
OPENING, THINNING = bind_one_thread(treewright.opening), bind_one_thread(
    treewright.thin
)
# An array's transpose is the same job in C order.
FORTRAN: Jobs = [
    (job, call, "ours in C order", lambda image, call=call: call(image.T))
    for job, call in [("`opening`", OPENING), ("`thin`", THINNING)]
]
DISKS: Jobs = [
    (
        f"`erode`, disk of radius {radius}",
        bind_one_thread(treewright.erode, disk(radius)),
        "OpenCV `distanceTransform`",
        make_distance_erosion(radius),
    )
    for radius in (25, 100, 200)
]
SQUARES: Jobs = [
    (
        "`thin`",
        THINNING,
        "ours at half the side",
        lambda image: THINNING(image[::2, ::2]),
    )
]
VOLUMES: Jobs = [
    (
        "`opening`, 3x3x3",
        OPENING,
        "SciPy",
        partial(ndimage.binary_opening, structure=CUBE),
    ),
    (
        "`opening`, 3x3x3",
        OPENING,
        "fastmorph",
        lambda volume: fastmorph.opening(volume.view(np.bool_), parallel=1),
    ),
    (
        "`hit_or_miss`",
        bind_one_thread(treewright.hit_or_miss, ball(1)),
        "SciPy",
        partial(ndimage.binary_hit_or_miss, structure1=ball(1)),
    ),
]
BALLS: Jobs = [
    (
        f"`erode`, ball of radius {radius}",
        bind_one_thread(treewright.erode, ball(radius)),
        "fastmorph `spherical_erode`",
        lambda volume, radius=radius: fastmorph.spherical_erode(
            volume.view(np.bool_), radius, parallel=1
        ),
    )
    for radius in (4, 9, 10, 20, 40)
]


def load_rocks(side: int) -> dict[str, Image]:
    """A corner of each scanned volume."""
    volumes = {}
    for path in sorted(get_corpus_directory().glob("images/volumes/*.npz")):
        with np.load(path) as stored:
            volume = stored[stored.files[0]][:side, :side, :side]
        volumes[path.stem] = np.not_equal(volume, 0, order="C").view(np.uint8)
    return volumes


def make_crops() -> dict[str, Image]:
    return {"noise": np.array([*make_noise_images(64).values()] * 20)}


def load_fortran_images() -> dict[str, Image]:
    images = load_real_images("photos") | load_rocks(256)
    return {name: image.T for name, image in images.items()}


SETS: dict[str, tuple[str, Callable[[], dict[str, Image]], Jobs]] = {
    "real": ("real images", load_real_images, PLANES),
    "noise": ("noise, 512x512", partial(make_noise_images, 512), PLANES),
    "small": ("noise, 64x64", partial(make_noise_images, 64), PLANES),
    "batch": ("a stack of 64x64 crops", make_crops, BATCHES),
    "fortran": ("in Fortran order", load_fortran_images, FORTRAN),
    "disks": ("documents", partial(load_real_images, "documents"), DISKS),
    "squares": (
        "a solid square",
        lambda: {"8000": np.ones((8000, 8000), np.uint8)},
        SQUARES,
    ),
    "volumes": ("rock, 256^3", partial(load_rocks, 256), VOLUMES),
    "balls": ("rock, 200^3", partial(load_rocks, 200), BALLS),
    "skeletons": ("rock, 160^3", partial(load_rocks, 160), PLANES[:1]),
}


def compare(set_name: str) -> Iterator[list[object]]:
    title, load, jobs = SETS[set_name]
    images = load()
    for job, call, peer, peer_call in jobs:
        seconds, gains = [], {}
        for name, image in images.items():
            calls = {"ours": partial(call, image), "theirs": partial(peer_call, image)}
            # The peer needs many seconds to thin a page.
            times = time_interleaved(calls, rounds=1 if job == "`thin`" else 3)
            seconds.append(times["ours"])
            gains[name] = times["theirs"] / times["ours"]
            if "-v" in sys.argv:
                timing = f"{times['ours'] * 1e6:.1f} us ({gains[name]:.1f}x)"
                print(job, name, timing, file=sys.stderr)
        worst = min(gains, key=gains.__getitem__)
        mean = f"{geometric_mean(gains.values()):.1f}x"
        milliseconds = 1e3 * geometric_mean(seconds)
        yield [job, title, milliseconds, peer, mean, f"{gains[worst]:.1f}x ({worst})"]


def main() -> None:
    cv2.setNumThreads(1)
    selected = [name for name in sys.argv[1:] if name != "-v"] or [*SETS, "memory"]
    sets = [name for name in selected if name != "memory"]
    header = ["Job", "Images", "Our ms", "Peer", "Mean gain", "Worst gain"]
    print_table(header, (row for name in sets for row in compare(name)))
    if "memory" in selected:
        worst, name = max(
            (measure_working_memory(partial(call, image)), f"{job}, {name}")
            for name, image in load_real_images().items()
            for job, call, _, _ in PLANES
        )
        print(f"Working memory: at most {worst:.2f} bytes a pixel ({name})")


if __name__ == "__main__":
    main()
