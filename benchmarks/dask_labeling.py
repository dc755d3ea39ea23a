"""Labeling beside dask-image, on the same chunks and the same worker processes.

python -m benchmarks.dask_labeling [MEGAPIXELS [CHUNKS]]

dask-image makes hundreds of tasks for each chunk, so many chunks take minutes.
"""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask_image import ndmeasure
from distributed import Client, wait
from numpy.typing import NDArray

import treewright
from benchmarks.clusters import time_without_cached_results
from benchmarks.harness import load_real_images, print_table
from treewright.dask.cluster import start_local_cluster


def tile_mirrored(sample: NDArray[Any], megapixels: float) -> NDArray[Any]:
    """A square or cube, mirrored at each repeat so that components run across."""
    side = round((megapixels * 1e6) ** (1 / sample.ndim))
    part = sample[(slice(side),) * sample.ndim]
    return np.pad(part, [(0, side - length) for length in part.shape], "symmetric")


def iter_samples() -> Iterator[tuple[str, NDArray[Any]]]:
    for category in ("documents", "microscopy"):
        yield next(iter(load_real_images(category).items()))
    rng = np.random.default_rng(0)
    for name, density in (("sparse grains", 0.05), ("connected grains", 0.3)):
        grains = (rng.random((110, 110, 110)) < density).astype(np.uint8)
        yield name, np.kron(grains, np.ones((4, 4, 4), np.uint8))


def run(label: Callable[[Any], Any], image: Any, expected: int | None) -> None:
    """Build the graph, and leave all the labels on the workers."""
    labels, count = dask.persist(*label(image))
    wait(labels)
    assert expected is None or count.compute() == expected


def measure_rows(megapixels: float = 84, chunks: float = 16) -> Iterator[list[object]]:
    for name, sample in iter_samples():
        chunks_per_axis = int(1e-9 + chunks ** (1 / sample.ndim))
        pixels = tile_mirrored(sample, megapixels)
        image = da.from_array(pixels, -(-len(pixels) // chunks_per_axis)).persist()
        wait(image)
        full = np.ones((3,) * image.ndim)
        count = treewright.label(pixels)[1]
        peer_call = partial(ndmeasure.label, structure=full)
        corner = image.blocks[(0,) * image.ndim]
        time_without_cached_results(
            partial(run, peer_call, corner, None), runs=1
        )  # to warm up
        best = time_without_cached_results(
            partial(run, treewright.label, image, count), runs=4
        )
        peer = time_without_cached_results(
            partial(run, peer_call, image, count), runs=1
        )
        times = best, peer, peer / best
        yield [name, "x".join(map(str, image.shape)), image.npartitions, count, *times]


def main() -> None:
    header = ["Image", "Shape", "Chunks", "Components", "Our s", "dask-image s", "Gain"]
    with start_local_cluster(workers=None) as cluster, Client(cluster):
        print_table(header, measure_rows(*map(float, sys.argv[1:])))


if __name__ == "__main__":
    main()
