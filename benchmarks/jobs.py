"""Four whole jobs, on their usual libraries, on the fastest mix of peers, and on ours.

python -m benchmarks.jobs [--quick] [nuclei | vessels | segmentation | page]...

Everything runs on one thread. Each job returns a few totals, which must agree before it
is timed. `--quick` uses small images.
"""

import sys
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import cc3d
import cv2
import diplib as dip
import fastmorph
import fastremap
import numpy as np
import skan
from scipy import ndimage
from skimage import filters, measure, morphology, segmentation

import treewright
from benchmarks.distances import (
    EXPANSION,
    MIN_DISTANCE,
    crop_center,
    expand_with_opencv,
    make_touching_balls,
    split_with_scikit_image,
)
from benchmarks.harness import load_real_images, print_table, time_interleaved

ONE_THREAD = {"workers": 1}
NUCLEUS_PROPERTIES = ["label", "area", "centroid", "intensity_mean"]
MIN_VESSEL_AREA = 100
MIN_LETTER_AREA = 8
LINE_FOOTPRINT = np.ones((3, 25), np.uint8)  # wide enough to join a line's words
POLYGON_TOLERANCE = 2


def make_nuclei_image(scale):
    mask = make_touching_balls((int(1536 * scale),) * 2, 12)
    noise = np.random.default_rng(0).normal(2000, 300, mask.shape)
    return (noise + 6000 * mask).astype(np.uint16)


def analyze_nuclei(image):
    """Threshold, split and measure nuclei; grow them to cells, and find neighbours."""
    mask = image > treewright.threshold_otsu(image, **ONE_THREAD)
    nuclei, count = treewright.split_objects(mask, MIN_DISTANCE, **ONE_THREAD)
    table = treewright.measure(nuclei, image, NUCLEUS_PROPERTIES, **ONE_THREAD)
    cells = treewright.expand_labels(nuclei, EXPANSION, **ONE_THREAD)
    pairs = treewright.contacts(cells, 4, **ONE_THREAD)["area"]
    return count, table["area"].mean(), table["intensity_mean"].mean(), len(pairs)


def analyze_nuclei_with_usual_libraries(image):
    nuclei = split_with_scikit_image(image > filters.threshold_otsu(image))
    table = measure.regionprops_table(nuclei, image, NUCLEUS_PROPERTIES)
    pairs = _list_contacts_with_numpy(segmentation.expand_labels(nuclei, EXPANSION))
    areas = table["area"]
    return len(areas), areas.mean(), table["intensity_mean"].mean(), len(pairs)


def analyze_nuclei_with_fastest_peers(image):
    mask = cv2.threshold(image, 0, 1, cv2.THRESH_OTSU)[1].astype(np.uint8)
    distances = cv2.distanceTransform(mask, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    maxima = cv2.dilate(distances, np.ones((2 * MIN_DISTANCE + 1,) * 2, np.uint8))
    # Dilation joins the peaks of equal height that are a few pixels apart.
    peaks = cv2.dilate((distances == maxima) & mask, np.ones((3, 3), np.uint8))
    markers = cv2.connectedComponents(peaks)[1].view(np.uint32)
    flags = {"labels", "high first", "no gaps"}
    flooded = dip.SeededWatershed(distances, markers, mask.view(bool), 1, -1, 0, flags)
    nuclei = np.asarray(flooded) * mask
    table = dip.MeasurementTool.Measure(nuclei, image, ["Size", "Center", "Mean"])
    cells = expand_with_opencv(nuclei, mask.view(bool))
    areas, means = np.asarray(table["Size"]), np.asarray(table["Mean"])
    return len(areas), areas.mean(), means.mean(), len(cc3d.contacts(cells, 4))


def _list_contacts_with_numpy(labels):
    pairs = []
    for axis in range(labels.ndim):
        view = labels.swapaxes(0, axis)
        is_contact = (view[1:] != view[:-1]) & (view[1:] > 0) & (view[:-1] > 0)
        first, second = view[1:][is_contact], view[:-1][is_contact]
        low, high = np.minimum(first, second), np.maximum(first, second)
        pairs.append(low.astype(np.int64) << 32 | high)
    return np.unique(np.concatenate(pairs))


def load_vessels(scale):
    mask = load_real_images("microscopy")["retina_vessels"].view(bool)
    return crop_center(mask, int(scale * len(mask)))


def analyze_vessels(mask):
    """Drop specks, close gaps, thin, and give each branch a length and a radius."""
    mask = treewright.keep_components(mask, min_area=MIN_VESSEL_AREA, **ONE_THREAD)
    mask = treewright.closing(mask, **ONE_THREAD)
    skeleton = treewright.thin(mask, **ONE_THREAD)
    radii = treewright.distance_transform(mask, **ONE_THREAD)
    branches = treewright.skeleton_branches(skeleton, radii, **ONE_THREAD)
    return _summarize_vessels(branches["length"], branches["mean_value"])


def analyze_vessels_with_usual_libraries(mask):
    mask = morphology.remove_small_objects(
        mask, max_size=MIN_VESSEL_AREA - 1, connectivity=2
    )
    mask = morphology.closing(mask, np.ones((3, 3)), mode="ignore")
    radii = ndimage.distance_transform_edt(mask)
    graph = skan.Skeleton(morphology.skeletonize(mask) * radii)
    table = skan.summarize(graph, separator="_")
    return _summarize_vessels(table["branch_distance"], table["mean_pixel_value"])


def analyze_vessels_with_fastest_peers(mask):
    mask = _drop_specks_with_opencv(mask.view(np.uint8), MIN_VESSEL_AREA)
    mask = cv2.morphologyEx(mask, cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8))
    radii = cv2.distanceTransform(mask, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    skeleton = dip.EuclideanSkeleton(mask.view(bool), "one neighbor")
    graph = skan.Skeleton(np.asarray(skeleton) * radii)
    return _summarize_vessels(graph.path_lengths(), graph.path_means())


def _summarize_vessels(lengths, radii):
    return lengths.sum(), np.average(radii, weights=lengths)


def _drop_specks_with_opencv(mask, min_area):
    _, labels, stats, _ = cv2.connectedComponentsWithStats(mask)
    is_kept = (stats[:, cv2.CC_STAT_AREA] >= min_area).astype(np.uint8)
    is_kept[0] = 0
    return is_kept.take(labels)


def make_segmentation(scale):
    """Return cells with sparse ids, stray voxels and holes, as a network predicts them."""
    rng = np.random.default_rng(0)
    seeds = np.zeros([int(side * scale) for side in (128, 256, 256)], np.uint32)
    ids = rng.choice(10**6, seeds.size // 15_000 + 2, replace=False) + 1
    seeds.flat[rng.choice(seeds.size, len(ids), replace=False)] = ids
    cells = treewright.expand_labels(seeds, 20)
    grid = cells[2::5, 2::5, 2::5]
    grid[rng.random(grid.shape) < 0.02] = 0
    is_stray = rng.random(grid.shape) < 0.002
    grid[is_stray] = rng.choice(ids, is_stray.sum())
    return cells


def clean_segmentation(labels):
    """Keep each id's largest piece, fill holes, find contacts, erode, and renumber."""
    labels = treewright.keep_components(
        labels, by_value=True, largest=1, per_value=True, **ONE_THREAD
    )
    labels = treewright.fill_holes(labels, by_value=True, **ONE_THREAD)
    pairs = treewright.contacts(labels, 6, **ONE_THREAD)["area"]
    labels = treewright.erode(labels, by_value=True, **ONE_THREAD)
    labels, _ = treewright.renumber(labels, **ONE_THREAD)
    volumes = treewright.measure(labels, **ONE_THREAD)["area"]
    return len(pairs), len(volumes), volumes.sum()


def clean_segmentation_with_usual_libraries(labels):
    pieces = _keep_largest_pieces_with_cc3d(labels)
    filled = np.zeros_like(pieces)
    for region in measure.regionprops(pieces):
        filled[region.slice][ndimage.binary_fill_holes(region.image)] = region.label
    pairs = cc3d.contacts(filled, 6)
    is_inside = ndimage.minimum_filter(filled, 3) == ndimage.maximum_filter(filled, 3)
    return len(pairs), *_count_voxels_with_fastremap(filled * is_inside)


def clean_segmentation_with_fastest_peers(labels):
    pieces = _keep_largest_pieces_with_cc3d(labels)
    filled, _ = fastmorph.fill_holes_v2(pieces, parallel=1)
    pairs = cc3d.contacts(filled, 6)
    eroded = fastmorph.erode(filled, parallel=1, erode_border=False)
    return len(pairs), *_count_voxels_with_fastremap(eroded)


def _keep_largest_pieces_with_cc3d(labels):
    pieces = cc3d.connected_components(labels)
    sizes = dict(zip(*fastremap.unique(pieces, return_counts=True), strict=True))
    ids = fastremap.component_map(pieces, labels)
    largest_pieces = {ids[piece]: piece for piece in sorted(sizes, key=sizes.get)}
    kept_ids = np.zeros(max(ids) + 1, labels.dtype)
    kept_ids[list(largest_pieces.values())] = list(largest_pieces)
    return kept_ids[pieces]


def _count_voxels_with_fastremap(labels):
    labels, _ = fastremap.renumber(labels, in_place=True)
    ids, volumes = fastremap.unique(labels, return_counts=True)
    return np.count_nonzero(ids), volumes[ids > 0].sum()


def load_page(scale):
    ink = load_real_images("documents")["magazine"]
    return crop_center(ink, int(scale * len(ink)))


def analyze_page(ink):
    """Drop specks, join letters into lines, box the lines, and outline them as polygons."""
    ink = treewright.keep_components(ink, min_area=MIN_LETTER_AREA, **ONE_THREAD)
    lines = treewright.dilate(ink, LINE_FOOTPRINT, **ONE_THREAD)
    boxes = treewright.component_stats(lines, **ONE_THREAD).bbox
    outlines = treewright.contours(lines, **ONE_THREAD)
    polygons = outlines.simplify(POLYGON_TOLERANCE, **ONE_THREAD)
    return len(boxes), (boxes[:, 2:] - boxes[:, :2]).sum(), len(polygons)


def analyze_page_with_usual_libraries(ink):
    ink = _drop_specks_with_opencv(ink, MIN_LETTER_AREA)
    lines = cv2.dilate(ink, LINE_FOOTPRINT)
    sizes = cv2.connectedComponentsWithStats(lines)[2][1:, 2:4]
    return len(sizes), sizes.sum(), len(_trace_polygons_with_opencv(lines)[0])


def analyze_page_with_fastest_peers(ink):
    ink = np.asarray(dip.BinaryAreaOpening(ink.view(bool), MIN_LETTER_AREA, 2))
    lines = cv2.dilate(ink.view(np.uint8), LINE_FOOTPRINT)
    polygons, outer_outlines = _trace_polygons_with_opencv(lines)
    sizes = np.array([cv2.boundingRect(outline)[2:] for outline in outer_outlines])
    return len(sizes), sizes.sum(), len(polygons)


def _trace_polygons_with_opencv(mask):
    """Return every border as a polygon, and the outer borders in full."""
    outlines, tree = cv2.findContours(mask, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    polygons = [cv2.approxPolyDP(line, POLYGON_TOLERANCE, True) for line in outlines]
    return polygons, [outlines[index] for index in np.flatnonzero(tree[0, :, 3] < 0)]


class Job(NamedTuple):
    make_input: Callable
    ours: Callable
    usual: Callable
    usual_libraries: str
    fastest: Callable
    fastest_peers: str
    tolerance: float = 0  # relative; libraries differ in ties, thinning and holes


JOBS = {
    "nuclei": Job(
        make_nuclei_image,
        analyze_nuclei,
        analyze_nuclei_with_usual_libraries,
        "scikit-image, SciPy",
        analyze_nuclei_with_fastest_peers,
        "OpenCV, DIPlib, cc3d",
        tolerance=0.03,
    ),
    "vessels": Job(
        load_vessels,
        analyze_vessels,
        analyze_vessels_with_usual_libraries,
        "scikit-image, SciPy, skan",
        analyze_vessels_with_fastest_peers,
        "OpenCV, DIPlib, skan",
        tolerance=0.1,
    ),
    "segmentation": Job(
        make_segmentation,
        clean_segmentation,
        clean_segmentation_with_usual_libraries,
        "cc3d, fastremap, SciPy",
        clean_segmentation_with_fastest_peers,
        "cc3d, fastremap, fastmorph",
        tolerance=0.001,
    ),
    "page": Job(
        load_page,
        analyze_page,
        analyze_page_with_usual_libraries,
        "OpenCV",
        analyze_page_with_fastest_peers,
        "OpenCV, DIPlib",
    ),
}


def measure_job(name, scale):
    job = JOBS[name]
    image = job.make_input(scale)
    contenders = {
        way: partial(getattr(job, way), image) for way in ("ours", "usual", "fastest")
    }
    totals = job.ours(image)
    for way in "usual", "fastest":
        np.testing.assert_allclose(
            totals, contenders[way](), job.tolerance, err_msg=f"{name}, {way}"
        )
    ours, usual, fastest = time_interleaved(contenders, rounds=2).values()
    return (
        *(name, 1e3 * ours),
        *(job.usual_libraries, usual / ours),
        *(job.fastest_peers, fastest / ours),
    )


def main(arguments):
    cv2.setNumThreads(1)
    dip.SetNumberOfThreads(1)
    scale = 0.3 if "--quick" in arguments else 1
    names = [name for name in arguments if name != "--quick"] or JOBS
    header = ["Job", "Ours, ms", "Usual libraries", "Times faster"]
    header += ["Fastest mix of peers", "Times faster"]
    print_table(header, (measure_job(name, scale) for name in names))


if __name__ == "__main__":
    main(sys.argv[1:])
