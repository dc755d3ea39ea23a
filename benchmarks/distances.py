"""Distances, splitting and skeleton graphs beside their peers, on one thread each.

python -m benchmarks.distances [--quick] [transform | expand | split | branches]...

`--quick` crops every image. The last column is our speed on Fortran order, relative to
C order.
"""

import sys
from functools import partial

import cv2
import edt
import numpy as np
import skan
from scipy import ndimage
from skimage import feature, segmentation

import treewright
from benchmarks.harness import (
    get_corpus_directory,
    load_real_images,
    print_table,
    time_interleaved,
)

QUICK_SIDE = 48
MIN_DISTANCE = 7
EXPANSION = 5


def make_touching_balls(shape, radius, density=0.35):
    """Return a seeded mask of overlapping discs or balls, whose radii vary by a third."""
    rng = np.random.default_rng(0)
    mask = np.zeros(shape, bool)
    ball_size = {2: np.pi, 3: 4.19}[len(shape)] * radius ** len(shape)
    for _ in range(int(density * mask.size / ball_size) + 1):
        center, size = rng.uniform(0, shape), radius * rng.uniform(0.85, 1.15)
        box = tuple(
            slice(max(int(middle - size), 0), min(int(middle + size) + 1, side))
            for middle, side in zip(center, shape, strict=True)
        )
        offsets = zip(np.ogrid[box], center, strict=True)
        mask[box] |= sum((index - middle) ** 2 for index, middle in offsets) <= size**2
    return mask


def split_with_scikit_image(mask, spacing=None):
    """Split `mask` as scikit-image's tutorial on nuclei does, but keep the border."""
    distances = ndimage.distance_transform_edt(mask, spacing)
    peaks = feature.peak_local_max(distances, MIN_DISTANCE, exclude_border=False)
    markers = np.zeros(mask.shape, np.int32)
    markers[*peaks.T] = np.arange(1, len(peaks) + 1)
    return segmentation.watershed(-distances, markers, mask=mask)


def expand_with_opencv(labels, mask):
    """Expand `labels`; OpenCV finds the nearest pixel only by an approximate distance."""
    gaps, nearest = cv2.distanceTransformWithLabels(
        (~mask).view(np.uint8), cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL
    )
    return np.insert(labels[mask], 0, 0).take(nearest) * (gaps <= EXPANSION)


def load_masks():
    """Return each mask and its spacing, by name."""
    masks = {name: image.view(bool) for name, image in load_real_images().items()}
    with np.load(get_corpus_directory() / "images/volumes/ketton.npz") as stored:
        masks["ketton"] = stored["volume"]
    masks["nuclei"] = make_touching_balls((1536, 1536), 12)
    masks["nuclei, 24 x 24"] = make_touching_balls((24, 24), 6, 0.5)
    masks["nuclei in 3D"] = make_touching_balls((48, 192, 192), 10, 0.2)
    masks["large discs"] = make_touching_balls((2048, 2048), 300, 0.7)
    masks["noise"] = np.random.default_rng(0).random((1024, 1024)) < 0.9
    masks["page background"] = ~masks["book_page"]
    masks["around 20 points"] = np.ones((2048, 2048), bool)
    masks["around 20 points"][
        *np.random.default_rng(0).integers(2048, size=(2, 20))
    ] = 0
    masks["rock grains"] = ~masks["ketton"]
    return {name: (mask, None) for name, mask in masks.items()} | {
        "nuclei in 3D, spacing": (masks["nuclei in 3D"], (2.0, 0.7, 0.7))
    }


def prepare_transform(mask, spacing):
    peers = {"edt": partial(edt.edt, mask, spacing, parallel=1)}
    if mask.ndim == 2:
        peers["OpenCV"] = partial(
            cv2.distanceTransform,
            mask.view(np.uint8),
            cv2.DIST_L2,
            cv2.DIST_MASK_PRECISE,
        )
    return partial(treewright.distance_transform, spacing=spacing), mask, peers


def prepare_expansion(mask, spacing):
    labels, _ = treewright.label(mask)
    options = {"distance": EXPANSION, "spacing": spacing or 1}
    peers = {
        "scikit-image": partial(segmentation.expand_labels, labels, **options),
        "edt, distances only": partial(edt.edt, ~mask, spacing, parallel=1),
    }
    if mask.ndim == 2:
        peers["OpenCV, approximate"] = partial(expand_with_opencv, labels, mask)
    return partial(treewright.expand_labels, **options), labels, peers


def prepare_split(mask, spacing):
    def split_and_expand(image, workers):
        distance = MIN_DISTANCE * min(spacing or [1])
        labels, _ = treewright.split_objects(image, distance, spacing, workers=workers)
        return treewright.expand_labels(labels, EXPANSION, spacing, workers=workers)

    def split_and_expand_with_peer():
        labels = split_with_scikit_image(mask, spacing)
        return segmentation.expand_labels(labels, EXPANSION, spacing or 1)

    return split_and_expand, mask, {"scikit-image": split_and_expand_with_peer}


def prepare_branches(mask, spacing):
    skeleton = treewright.thin(mask)

    def summarize_with_skan():
        graph = skan.Skeleton(skeleton, spacing=spacing or 1)
        return skan.summarize(graph, separator="_")

    ours = partial(treewright.skeleton_branches, spacing=spacing)
    return ours, skeleton, {"skan": summarize_with_skan}


NUCLEI = ["nuclei", "nuclei, 24 x 24", "nuclei in 3D", "nuclei in 3D, spacing"]
TABLES = {
    "transform": (
        "`distance_transform`",
        prepare_transform,
        [
            *NUCLEI,
            *"book_page sfinge_4 coffee pollen retina_vessels noise ketton".split(),
            *["rock grains", "large discs", "page background", "around 20 points"],
        ],
    ),
    "expand": ("`expand_labels`", prepare_expansion, [*NUCLEI, "hubble"]),
    "split": (
        "`split_objects`, then `expand_labels`",
        prepare_split,
        [*NUCLEI, "pollen", "gravel"],
    ),
    "branches": (
        "`skeleton_branches`",
        prepare_branches,
        ["retina_vessels", "em_membranes", "sfinge_4", "book_page", "ketton"],
    ),
}


def measure_row(prepare, name, mask, spacing):
    ours, image, peers = prepare(mask, spacing)
    contenders = {
        order: partial(ours, np.asarray(image, order=order), workers=1)
        for order in "CF"
    }
    seconds = time_interleaved(contenders | peers, rounds=2)
    peer = min(peers, key=seconds.get)
    ratios = seconds[peer] / seconds["C"], seconds["C"] / seconds["F"]
    return name, 1e3 * seconds["C"], peer, 1e3 * seconds[peer], *ratios


def crop_center(image, side):
    box = [slice(max(n - side, 0) // 2, (n + side) // 2) for n in image.shape]
    return image[*box].copy()


def main(arguments):
    cv2.setNumThreads(1)
    masks = load_masks()
    if "--quick" in arguments:
        arguments.remove("--quick")
        masks = {
            name: (crop_center(mask, QUICK_SIDE), spacing)
            for name, (mask, spacing) in masks.items()
        }
    for title, prepare, names in map(TABLES.get, arguments or TABLES):
        header = [
            title,
            "Ours, ms",
            "Fastest peer",
            "Its ms",
            "Times faster",
            "Fortran",
        ]
        print_table(header, (measure_row(prepare, n, *masks[n]) for n in names))


if __name__ == "__main__":
    main(sys.argv[1:])
