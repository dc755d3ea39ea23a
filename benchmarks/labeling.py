"""Labeling and statistics beside OpenCV, cc3d and SciPy, allocation included.

python -m benchmarks.labeling [SECTION ...] [-v]
python -m benchmarks.widths avx2|128 labeling [SECTION ...]
"""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from statistics import geometric_mean
from typing import Any

import cc3d
import cv2
import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from skimage import color, data, filters

import treewright
from benchmarks.harness import (
    get_corpus_directory,
    load_real_images,
    make_noise_images,
    measure_working_memory,
    print_table,
    time_interleaved,
)
from treewright.runtime.image.connectivities import CONNECTIVITIES
from treewright.runtime.image.outputs import allocate_image
from treewright.runtime.jit.threads import map_threaded, split_range

Images = dict[str, NDArray[Any]]
Row = list[object]


def label_with_opencv(image: NDArray[Any], connectivity: int) -> object:
    return cv2.connectedComponents(image, connectivity=connectivity)


def measure_with_opencv(image: NDArray[Any], connectivity: int) -> object:
    return cv2.connectedComponentsWithStats(image, connectivity=connectivity)


def label_with_cc3d(image: NDArray[Any], connectivity: int) -> object:
    return cc3d.connected_components(
        image, connectivity=connectivity, binary_image=True
    )


def label_values_with_cc3d(image: NDArray[Any], connectivity: int) -> object:
    return cc3d.connected_components(image, connectivity=connectivity)


def label_with_scipy(image: NDArray[Any], connectivity: int) -> object:
    return ndimage.label(image, STRUCTURES[connectivity])


STRUCTURES = {
    c: ndimage.generate_binary_structure(*neighbourhood)
    for c, neighbourhood in CONNECTIVITIES.items()
}
ONE_THREAD = partial(treewright.label, workers=1)


def copy_to_int32(image: NDArray[Any], connectivity: int, workers: int = 1) -> object:
    """What any labeler must do at least: read the image and fill a new int32 one."""
    out = allocate_image(image.shape, np.dtype(np.int32))
    parts = [slice(*rows) for rows in split_range(0, len(image), workers**3)]
    return map_threaded(lambda rows: np.copyto(out[rows], image[rows]), parts, workers)


def compare(
    job: str,
    images: Images,
    connectivities: tuple[int, ...],
    ours: Callable[..., object],
    peers: dict[str, Callable[..., object]],
) -> Iterator[Row]:
    for connectivity in connectivities:
        calls = {"ours": ours, **peers}
        times = {
            name: time_interleaved(
                {
                    contender: partial(call, image, connectivity)
                    for contender, call in calls.items()
                },
                rounds=3,
            )
            for name, image in images.items()
        }
        if "-v" in sys.argv:
            for name, seconds in times.items():
                print(
                    name,
                    *(
                        f"{contender} {s * 1e6:.0f} us ({s / seconds['ours']:.1f}x)"
                        for contender, s in seconds.items()
                    ),
                    file=sys.stderr,
                )
        milliseconds = 1e3 * geometric_mean(t["ours"] for t in times.values())
        for peer in peers:
            gains = {name: t[peer] / t["ours"] for name, t in times.items()}
            worst = min(gains, key=gains.__getitem__)
            mean = geometric_mean(gains.values())
            yield [
                job,
                connectivity,
                milliseconds,
                peer,
                f"{mean:.1f}x",
                f"{gains[worst]:.1f}x ({worst})",
            ]


def load_volumes() -> Images:
    paths = sorted(get_corpus_directory().glob("images/volumes/*.npz"))
    return {path.stem: np.load(path)["volume"].astype(np.uint8) for path in paths}


def make_segmentation(image: NDArray[Any]) -> NDArray[np.uint32]:
    """Every pixel given the label of its nearest component: a dense segmentation."""
    nearest = ndimage.distance_transform_edt(
        image == 0, return_distances=False, return_indices=True
    )
    return ndimage.label(image)[0][tuple(nearest)].astype(np.uint32)


def benchmark_real() -> Iterator[Row]:
    peers = {
        "OpenCV": label_with_opencv,
        "cc3d": label_with_cc3d,
        "SciPy": label_with_scipy,
        "a copy": copy_to_int32,
    }
    return compare("real images", load_real_images(), (4, 8), ONE_THREAD, peers)


def benchmark_others() -> Iterator[Row]:
    """Label the sample images of scikit-image, mostly near 512x512, at Otsu's threshold."""
    names = (
        "astronaut brick camera chelsea coffee coins grass gravel moon page rocket text"
    )
    images = {}
    for name in names.split():
        sample = getattr(data, name)()
        grey = color.rgb2gray(sample) if sample.ndim == 3 else sample
        images[name] = (grey > filters.threshold_otsu(grey)).astype(np.uint8)
    outputs = {
        image.shape: np.empty(image.shape, np.int32) for image in images.values()
    }
    peers = {
        "OpenCV": label_with_opencv,
        "a copy": copy_to_int32,
        "ours with `out`": lambda image, connectivity: ONE_THREAD(
            image, connectivity, out=outputs[image.shape]
        ),
    }
    return compare("other images", images, (4, 8), ONE_THREAD, peers)


def make_crop_stacks(count: int) -> Images:
    """Seeded 64x64 crops of each real image."""
    rng, stacks = np.random.default_rng(0), {}
    for name, image in load_real_images().items():
        corners = rng.integers(0, np.subtract(image.shape, 63), (count, 2))
        stacks[name] = np.array([image[y : y + 64, x : x + 64] for y, x in corners])
    return stacks


def map_over_stack(call: Callable[..., object]) -> Callable[..., object]:
    return lambda stack, connectivity: [call(image, connectivity) for image in stack]


def fill_with_scipy(image: NDArray[Any], connectivity: int) -> object:
    return ndimage.binary_fill_holes(image, STRUCTURES[connectivity])


def benchmark_crops() -> Iterator[Row]:
    stacks = make_crop_stacks(16)
    ours, peers = map_over_stack(treewright.label), {
        "OpenCV": map_over_stack(label_with_opencv)
    }
    yield from compare("16 calls on 64x64 crops", stacks, (4, 8), ours, peers)
    ours, peers = map_over_stack(treewright.fill_holes), {
        "SciPy": map_over_stack(fill_with_scipy)
    }
    yield from compare("the same, `fill_holes`", stacks, (4,), ours, peers)


def benchmark_batch() -> Iterator[Row]:
    stacks = make_crop_stacks(128)
    for job, peer in (treewright.label, label_with_opencv), (
        treewright.component_stats,
        measure_with_opencv,
    ):
        ours = partial(job, batch=True, workers=1)
        name = f"`{job.__name__}`, 128 crops in a batch"
        yield from compare(name, stacks, (4, 8), ours, {"OpenCV": map_over_stack(peer)})


def benchmark_threads() -> Iterator[Row]:
    large = {
        name: image for name, image in load_real_images().items() if image.size > 4e6
    }
    cv2.setNumThreads(2)
    ours = partial(treewright.label, workers=2)
    peers = {"OpenCV": label_with_opencv, "a copy": partial(copy_to_int32, workers=2)}
    yield from compare("above 4 megapixels, two threads", large, (4, 8), ours, peers)
    cv2.setNumThreads(1)


def benchmark_noise() -> Iterator[Row]:
    for side in (1024, 64):
        yield from compare(
            f"noise, {side}x{side}",
            make_noise_images(side),
            (4, 8),
            ONE_THREAD,
            {"OpenCV": label_with_opencv},
        )


def benchmark_tiny() -> Iterator[Row]:
    return compare(
        "4x4",
        {"eye": np.eye(4, dtype=np.uint8)},
        (8,),
        treewright.label,
        {"SciPy": label_with_scipy},
    )


def benchmark_three_d() -> Iterator[Row]:
    return compare(
        "volumes", load_volumes(), (6, 18, 26), ONE_THREAD, {"cc3d": label_with_cc3d}
    )


def benchmark_values() -> Iterator[Row]:
    ours, peers = partial(ONE_THREAD, by_value=True), {"cc3d": label_values_with_cc3d}
    segmentations = {
        name: make_segmentation(image) for name, image in load_real_images().items()
    }
    yield from compare("several values", segmentations, (4, 8), ours, peers)


def make_segmented_volumes() -> Images:
    return {
        n: make_segmentation(rock[:256, :256, :256])
        for n, rock in load_volumes().items()
    }


def benchmark_volume_values() -> Iterator[Row]:
    ours, peers = partial(ONE_THREAD, by_value=True), {"cc3d": label_values_with_cc3d}
    return compare(
        "several values, volumes", make_segmented_volumes(), (6, 18, 26), ours, peers
    )


def benchmark_fortran() -> Iterator[Row]:
    rocks = {name: np.asfortranarray(rock) for name, rock in load_volumes().items()}
    yield from compare(
        "Fortran order", rocks, (6, 26), ONE_THREAD, {"cc3d": label_with_cc3d}
    )
    measure = partial(treewright.component_stats, workers=1)
    in_c_order = {"ours on the transpose": lambda rock, c: measure(rock.T, c)}
    yield from compare("the same, statistics", rocks, (26,), measure, in_c_order)


def benchmark_fortran_values() -> Iterator[Row]:
    rocks = {
        name: np.asfortranarray(rock) for name, rock in make_segmented_volumes().items()
    }
    ours, peers = partial(ONE_THREAD, by_value=True), {"cc3d": label_values_with_cc3d}
    return compare("Fortran order, several values", rocks, (6, 26), ours, peers)


def benchmark_stats() -> Iterator[Row]:
    ours = partial(treewright.component_stats, workers=1)
    return compare(
        "`component_stats`",
        load_real_images(),
        (4, 8),
        ours,
        {"OpenCV": measure_with_opencv},
    )


def compute_labels(image: NDArray[Any], connectivity: int) -> NDArray[Any]:
    return ONE_THREAD(image, connectivity)[0]


def main() -> None:
    cv2.setNumThreads(1)
    sections = {
        f.__name__.removeprefix("benchmark_"): f
        for f in (
            benchmark_real,
            benchmark_others,
            benchmark_threads,
            benchmark_noise,
            benchmark_tiny,
            benchmark_crops,
            benchmark_batch,
            benchmark_three_d,
            benchmark_values,
            benchmark_volume_values,
            benchmark_fortran,
            benchmark_fortran_values,
            benchmark_stats,
        )
    }
    selected = [name for name in sys.argv[1:] if name != "-v"] or [*sections, "memory"]
    header = ["Job", "Connectivity", "Our ms", "Peer", "Mean gain", "Worst gain"]
    print_table(
        header,
        (row for name in selected if name != "memory" for row in sections[name]()),
    )
    if "memory" in selected:
        worst, name = max(
            (
                measure_working_memory(partial(compute_labels, image, connectivity)),
                f"{name}, {connectivity}-connected",
            )
            for name, image in {**load_real_images(), **load_volumes()}.items()
            for connectivity in ((4, 8) if image.ndim == 2 else (6, 18, 26))
        )
        print(f"Working memory: at most {worst:.2f} bytes a pixel ({name})")


if __name__ == "__main__":
    main()
