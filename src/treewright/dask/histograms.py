"""Counts the values of a Dask array, for Otsu's threshold."""

from typing import Any

import numpy as np
from dask.array.core import Array
from dask.delayed import Delayed, delayed

from treewright.dask.reducing import reduce_tree
from treewright.runtime.errors import ImageError
from treewright.runtime.io.images.histograms import Histogram, compute_histogram

MAX_DISTINCT_VALUES = 1 << 20


def build_lazy_histogram(image: Array) -> Delayed:
    blocks: Any = image.to_delayed().ravel()
    return reduce_tree(
        _merge_histograms, [delayed(_count_block_values)(block) for block in blocks]
    )


def _count_block_values(block: Any) -> Histogram:
    return _merge_histograms([compute_histogram(block)])


def _merge_histograms(parts: list[Histogram]) -> Histogram:
    values, indices = np.unique(
        np.concatenate([values for values, _ in parts]), return_inverse=True
    )
    if len(values) > MAX_DISTINCT_VALUES:
        raise ImageError(
            f"the image has more than {MAX_DISTINCT_VALUES:,} distinct values, too many to"
            " count for Otsu's threshold; give one with --threshold LEVEL"
        )
    counts = np.zeros(len(values), np.int64)
    np.add.at(counts, indices, np.concatenate([counts for _, counts in parts]))
    return values, counts
