"""Labeling from Zarr to Zarr, in steps that each show their progress."""

from typing import Any

import dask.array as da
import numpy as np
from distributed import Client

from treewright.dask.cluster import wait_with_progress
from treewright.dask.histograms import build_lazy_histogram
from treewright.dask.labeling import ChunkedComponents
from treewright.dask.zarr_files import (
    StagedArray,
    ZarrImage,
    create_array_without_metadata,
    write_array_metadata,
)
from treewright.dask.zarr_metadata import read_no_data_value
from treewright.runtime.image.outputs import choose_label_dtype
from treewright.runtime.io.images.contents import MaskedImage, is_no_data
from treewright.runtime.io.images.histograms import Histogram
from treewright.runtime.io.images.spacing import Spacing


def to_dask_image(image: ZarrImage) -> MaskedImage:
    meta = np.empty((0,) * image.ndim, image.dtype)
    chunked = da.from_array(image, image.compute_task_shape(), name=False, meta=meta)
    no_data_value = read_no_data_value(image.array)
    return MaskedImage(
        chunked, None if no_data_value is None else is_no_data(chunked, no_data_value)
    )


def count_values(client: Client, masked_image: MaskedImage) -> Histogram:
    image: Any = masked_image.values
    if masked_image.excluded_mask is not None:
        image = da.ma.masked_array(image, masked_image.excluded_mask)
    future = client.compute(build_lazy_histogram(image))
    wait_with_progress("choosing the threshold", future)
    counted: Histogram = future.result()
    return counted


def run_first_pass(client: Client, components: ChunkedComponents) -> int:
    """Run the first pass, whose results `components` then keeps. Return the count."""
    wait_with_progress("finding components", components.persist(client))
    return int(client.compute(components.count()).result())


def write_labels(
    client: Client,
    components: ChunkedComponents,
    count: int,
    source: ZarrImage,
    staged: StagedArray,
    spacing: Spacing | None,
) -> None:
    """Run the second pass, into an array with the source's chunks, and one channel."""
    sides = enumerate(source.array.shape)
    shape = tuple(side if axis in source.axes else 1 for axis, side in sides)
    target: Any = create_array_without_metadata(
        staged, shape, choose_label_dtype(count), source
    )
    storing = da.store(
        components.build_labels(target.dtype), target, lock=False, compute=False
    )
    written = client.persist(storing)
    wait_with_progress("writing labels", written)
    client.gather(client.futures_of(written))  # raises a worker's error
    write_array_metadata(target, count, spacing)
