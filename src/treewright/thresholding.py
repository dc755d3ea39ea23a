"""Otsu's threshold, which splits a grey image into foreground and background."""

from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from treewright.runtime.errors import ImageError
from treewright.runtime.image.inputs import as_image
from treewright.runtime.io.dask_collections import is_lazy
from treewright.runtime.io.images.histograms import Histogram
from treewright.runtime.io.images.otsu import (
    find_otsu_level,
    reject_complex,
    split_histogram,
)
from treewright.runtime.jit.threads import resolve_worker_count


def threshold_otsu(image: ArrayLike, *, workers: int | None = None) -> float:
    """Return Otsu's threshold, a value of `image`: `image > level` is the light side.

    Masked, infinite and NaN pixels are ignored. Given a Dask array, the result is lazy.
    """
    if workers is not None:
        resolve_worker_count(workers)
    array: Any = image
    if type(image) is not np.ndarray and is_lazy(image):
        from dask.array.core import from_delayed
        from dask.delayed import delayed

        from treewright.dask.histograms import build_lazy_histogram

        reject_complex(array)
        level = delayed(_compute_level)(build_lazy_histogram(array))
        return cast(float, from_delayed(level, (), array.dtype))
    if not isinstance(image, np.ndarray) or image.dtype.kind not in "buif":
        array = as_image(image)
        reject_complex(array)
    return _check_level(find_otsu_level(array, workers))


def _compute_level(histogram: Histogram) -> Any:
    return histogram[0].dtype.type(_check_level(split_histogram(*histogram)))


def _check_level(level: float | None) -> float:
    if level is None:
        raise ImageError("the image has no finite value, so no threshold")
    return level
