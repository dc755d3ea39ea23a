"""`measure` and its neighbours beside scikit-image, on one thread each.

python -m benchmarks.measuring [SIDE]
"""

import sys
from functools import partial

import numpy as np
from scipy import ndimage
from skimage import filters, measure, segmentation

import treewright
from benchmarks.harness import print_table, time_interleaved

COMMON_PROPERTIES = (
    """label area bbox centroid intensity_mean intensity_max axis_major_length
    axis_minor_length eccentricity perimeter""".split()
)
SHAPE_PROPERTIES = ["label", "perimeter_crofton", "euler_number", "solidity"]
VOLUME_PROPERTIES = [*COMMON_PROPERTIES[:-2], "extent", "euler_number"]


def make_nuclei(shape, grain):
    """A seeded 16-bit image of blobs, and their labels."""
    noise = np.random.default_rng(0).standard_normal(shape, np.float32)
    smooth = ndimage.gaussian_filter(noise, grain)
    smooth /= smooth.std()
    intensity = (2000 + 6000 * (smooth > 1.1) + 200 * noise).astype(np.uint16)
    return intensity, treewright.label(smooth > 1.1)[0]


def iter_jobs(side):
    for name, shape, grain, properties in [
        ("ten usual properties", (side, side), 6, COMMON_PROPERTIES),
        ("the same, small objects", (side // 2, side // 2), 2, COMMON_PROPERTIES),
        ("the same, large objects", (side, side), 25, COMMON_PROPERTIES),
        ("Crofton, Euler number, solidity", (side, side), 6, SHAPE_PROPERTIES),
        ("ten properties in 3D", (side // 12,) * 3, 2, VOLUME_PROPERTIES),
    ]:
        intensity, labels = make_nuclei(shape, grain)
        yield (
            f"{name}: {labels.max()} objects",
            partial(treewright.measure, labels, intensity, properties, workers=1),
            partial(measure.regionprops_table, labels, intensity, properties),
        )
    intensity, labels = make_nuclei((side, side), 6)
    for peer_call, image in [
        (segmentation.clear_border, labels),
        (segmentation.find_boundaries, labels),
        (filters.threshold_otsu, intensity),
    ]:
        ours = getattr(treewright, peer_call.__name__)
        yield peer_call.__name__, partial(ours, image, workers=1), partial(
            peer_call, image
        )


def measure_rows(side):
    for name, ours, peer_call in iter_jobs(side):
        best = time_interleaved({"ours": ours, "theirs": peer_call}, rounds=2)
        yield name, 1e3 * best["ours"], 1e3 * best["theirs"], best["theirs"] / best[
            "ours"
        ]


if __name__ == "__main__":
    header = ["Job", "Treewright, ms", "scikit-image, ms", "Times faster"]
    print_table(header, measure_rows(int(sys.argv[1]) if len(sys.argv) > 1 else 2048))
