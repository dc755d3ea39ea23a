"""Operations on label images beside their fastest peers, all on one thread.

python -m benchmarks.label_images [--quick] [WORD]

Each row gives our time in C and in Fortran order, and the fastest peer's in the same
order. WORD selects the operations whose names contain it.
"""

import argparse
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import cc3d
import cv2
import diplib
import fastmorph
import fastremap
import fill_voids
import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from skimage import measure, segmentation

import treewright
from benchmarks.harness import (
    get_corpus_directory,
    load_real_images,
    print_table,
    time_interleaved,
)

type Image = NDArray[Any]
type Call = Callable[[], object]
# The operation's name, our call, and each peer's.
type Job = tuple[str, Call, dict[str, Call]]

CROP_SIDE = 24
NEW_PROPERTIES = ["intensity_median", "feret_diameter_max", "area_filled"]


def make_cells(shape: tuple[int, ...], cell_side: int) -> Image:
    """Return seeded Voronoi cells that touch, with large ids, holes and stray pieces."""
    rng = np.random.default_rng(0)
    is_center = rng.random(shape, np.float32) < cell_side ** -len(shape)
    ids = rng.integers(1, 2**32, shape, np.uint32)
    nearest = ndimage.distance_transform_edt(~is_center, None, False, True)
    labels: Image = ids[tuple(nearest)]
    flat = labels.ravel()
    holes, strays, sources = rng.integers(0, flat.size, (3, flat.size // 2000 + 1))
    flat[holes], flat[strays] = 0, flat[sources]
    return labels


def make_ring(side: int) -> Image:
    radius = np.hypot(*(np.indices((side, side)) - side / 2))
    return np.asarray((radius > side / 6) & (radius < side / 2.5), np.uint8)


def load_inputs(is_quick: bool) -> tuple[dict[str, Image], dict[str, Image]]:
    """Return the masks and the label images, by name."""
    side, volume_side = (96, 20) if is_quick else (1536, 128)
    images = load_real_images("microscopy") | load_real_images("documents")
    volume = np.load(get_corpus_directory() / "images/volumes/ketton.npz")["volume"]
    masks = {
        "pollen": images["pollen"][:side, :side],
        "book page": images["book_page"][400:, 200:][:side, :side],
        "rock": volume[(slice(volume_side),) * 3].astype(np.uint8),
        "crop": make_ring(CROP_SIDE),
    }
    label_images = {
        "pollen": treewright.label(masks["pollen"])[0].view(np.uint32),
        "cells": make_cells((side, side), 30),
        "cells 3D": make_cells((volume_side,) * 3, min(24, volume_side // 2)),
        "crop": make_cells((CROP_SIDE, CROP_SIDE), 10),
    }
    return masks, label_images


def keep_largest_with_cc3d(labels: Image) -> Image:
    pieces = cc3d.connected_components(labels)
    areas = cc3d.statistics(pieces, no_slice_conversion=True)["voxel_counts"]
    largest: dict[int, int] = {}
    for piece, value in fastremap.component_map(pieces, labels).items():
        if areas[piece] >= areas[largest.get(value, piece)]:
            largest[value] = piece
    is_kept = np.zeros(len(areas), bool)
    is_kept[list(largest.values())] = True
    return np.asarray(labels * is_kept[pieces])


def keep_seeded_with_opencv(mask: Image, seeds: Image) -> Image:
    count, pieces = cv2.connectedComponents(mask)
    is_kept = np.zeros(count, bool)
    is_kept[pieces[seeds]] = True
    is_kept[0] = False
    return is_kept.take(pieces)


def iter_label_jobs(labels: Image) -> Iterator[Job]:
    def bind(name: str, *arguments: Any, **options: Any) -> Call:
        return partial(
            getattr(treewright, name), labels, *arguments, workers=1, **options
        )

    volume = np.atleast_3d(labels)
    peers: dict[str, Call] = {"fastremap": partial(fastremap.renumber, labels)}
    yield "renumber to int32", bind("renumber"), peers
    smallest_dtype = fastremap.renumber(labels)[0].dtype
    yield "renumber to the peer's dtype", bind("renumber", dtype=smallest_dtype), peers
    ids = np.unique(labels)[1::2]
    peers = {"fastremap": partial(fastremap.mask_except, labels, ids.tolist())}
    yield "keep_objects", bind("keep_objects", ids), peers
    peers = {"cc3d, fastremap": partial(keep_largest_with_cc3d, labels)}
    yield "keep_components per value", bind(
        "keep_components", largest=1, per_value=True
    ), peers
    peers = {"fastmorph": partial(fastmorph.erode, labels, parallel=1)}
    yield "erode by value", bind("erode", by_value=True, border=0), peers
    peers = {"fastmorph": partial(fastmorph.fill_holes_v2, volume, parallel=1)}
    if labels.ndim == 3:  # a single plane has no holes for fastmorph
        yield "fill_holes by value", bind("fill_holes", by_value=True), peers
    for connectivity in (4, 8) if labels.ndim == 2 else (6, 26):
        peers = {"cc3d": partial(cc3d.contacts, labels, connectivity)}
        yield f"contacts, {connectivity}", bind("contacts", connectivity), peers
    peers = {"DIPlib": partial(diplib.EdgeObjectsRemove, labels)}
    yield "clear_border", bind("clear_border"), peers
    peers = {"scikit-image": partial(segmentation.find_boundaries, labels)}
    yield "find_boundaries", bind("find_boundaries"), peers


def iter_measuring_jobs(labels: Image) -> Iterator[Job]:
    """Measure a corner of `labels`, because scikit-image takes seconds on the whole."""
    corner = labels[(slice(400 if labels.ndim == 2 else 40),) * labels.ndim]
    numbers = treewright.renumber(corner)[0]
    values = np.empty_like(numbers, np.uint16)
    values[...] = np.random.default_rng(0).integers(0, 4096, numbers.shape)
    for names in [
        ["centroid", "bbox", "intensity_mean"],
        *([name] for name in NEW_PROPERTIES),
    ]:
        if labels.ndim == 2 or names != [
            "feret_diameter_max"
        ]:  # it fails on flat objects
            arguments: Any = numbers, values, names
            peer = partial(measure.regionprops_table, *arguments)
            ours = partial(treewright.measure, *arguments, workers=1)
            yield f"measure {names[0]}", ours, {"scikit-image": peer}


def iter_mask_jobs(mask: Image) -> Iterator[Job]:
    bools = mask.view(bool)
    seeds = np.empty_like(bools)
    seeds[...] = bools & (np.random.default_rng(0).random(mask.shape) < 0.001)
    peers: dict[str, Call] = {
        "DIPlib": partial(
            diplib.BinaryPropagation, seeds, bools, mask.ndim, 0, "background"
        )
    }
    if mask.ndim == 2:
        peers["OpenCV"] = partial(keep_seeded_with_opencv, mask, seeds)
    ours: Call = partial(treewright.keep_components, bools, seeds=seeds, workers=1)
    yield "keep_components by seeds", ours, peers
    peers = {
        "fill_voids": partial(fill_voids.fill, bools),
        "DIPlib": partial(diplib.FillHoles, bools),
    }
    yield "fill_holes", partial(treewright.fill_holes, bools, workers=1), peers
    peers = {"DIPlib": partial(diplib.EdgeObjectsRemove, bools, mask.ndim)}
    yield "clear_border of a mask", partial(
        treewright.clear_border, bools, workers=1
    ), peers
    if mask.ndim == 3:
        return
    trace = partial(cv2.findContours, mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
    yield "contours", partial(treewright.contours, mask, workers=1), {"OpenCV": trace}
    borders, peer_borders = treewright.contours(mask), trace()[0]
    peers = {
        "OpenCV": lambda: [
            cv2.approxPolyDP(points, 1.5, True) for points in peer_borders
        ]
    }
    yield "simplify", partial(borders.simplify, 1.5, workers=1), peers


def time_job(job: Job) -> tuple[float, str, float]:
    """Return our time in milliseconds, the fastest peer, and its time over ours."""
    _, ours, peers = job
    seconds = time_interleaved({"": ours, **peers}, rounds=2, min_round_seconds=0.01)
    peer = min(peers, key=seconds.__getitem__)
    return 1e3 * seconds[""], peer, seconds[peer] / seconds[""]


def measure_rows(is_quick: bool, word: str) -> Iterator[tuple[object, ...]]:
    masks, label_images = load_inputs(is_quick)
    for iter_jobs, images in [
        (iter_label_jobs, label_images),
        (iter_measuring_jobs, label_images),
        (iter_mask_jobs, masks),
    ]:
        for image_name, image in images.items():
            jobs = (iter_jobs(np.array(image, order=order)) for order in ("C", "F"))
            for c_job, fortran_job in zip(*jobs, strict=True):
                if word in c_job[0]:
                    milliseconds, peer, gain = time_job(c_job)
                    fortran_milliseconds, _, fortran_gain = time_job(fortran_job)
                    speed = milliseconds / fortran_milliseconds
                    yield c_job[
                        0
                    ], image_name, milliseconds, peer, gain, speed, fortran_gain


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("word", nargs="?", default="")
    parser.add_argument("--quick", action="store_true", help="use tiny images")
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    diplib.SetNumberOfThreads(1)
    header = (
        "operation",
        "image",
        "ms",
        "fastest peer",
        "gain",
        "Fortran / C speed",
        "gain, Fortran",
    )
    print_table(header, measure_rows(arguments.quick, arguments.word))
