"""Binary morphology in 2D and 3D. Any non-zero pixel is foreground; results are new arrays.

A footprint is an array with the image's dimensions, centred at `shape // 2`; the default is
the 3x3 square or the 3x3x3 cube. `border` says what lies outside the image: 0, 1, "nearest"
or "wrap". By default the outside takes no part in erosion or dilation. With `batch`, the
first axis holds separate images.
"""

import functools
from collections.abc import Callable
from importlib import import_module
from typing import Any, Literal, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from treewright.runtime.errors import ImageError
from treewright.runtime.image.filters import footprints
from treewright.runtime.image.filters.footprints import BOXES, Border, Footprint
from treewright.runtime.image.inputs import as_image, validate_image_shape

# For each step of an operation, whether it erodes.
_ERODES = {
    "erode": (True,),
    "dilate": (False,),
    "opening": (True, False),
    "closing": (False, True),
}
# By the image's dimensions; the first is the default.
_THINNING_METHODS = {2: ("guo_hall", "zhang_suen", "chen_hsu"), 3: ("six_directions",)}


def thin(
    image: ArrayLike,
    method: (
        Literal["guo_hall", "zhang_suen", "chen_hsu", "six_directions"] | None
    ) = None,
    *,
    max_rounds: int | None = None,
    batch: bool = False,
    workers: int | None = None,
) -> NDArray[np.bool_]:
    """Thin shapes to curves one pixel wide; in 2D, as scikit-image's `thin` does."""
    dimensions = _count_dimensions(image, batch)
    methods = _THINNING_METHODS[dimensions]
    if method is not None and method not in methods:
        raise ImageError(
            f"method must be one of {', '.join(methods)} in {dimensions}D, not {method!r}"
        )
    generated_filter = _load_generated_filter(
        "thinning", dimensions, method or methods[0]
    )
    return generated_filter(image, max_rounds=max_rounds, batch=batch, workers=workers)


def end_points(
    image: ArrayLike, *, batch: bool = False, workers: int | None = None
) -> NDArray[np.bool_]:
    """Return a skeleton's pixels with one neighbour, or two that share a face."""
    dimensions = _count_dimensions(image, batch)
    generated_filter = _load_generated_filter("skeletons", dimensions, "end_points")
    return generated_filter(image, batch=batch, workers=workers)


def branch_points(
    image: ArrayLike, *, batch: bool = False, workers: int | None = None
) -> NDArray[np.bool_]:
    """Return the pixels of a skeleton at which three or more strokes meet."""
    dimensions = _count_dimensions(image, batch)
    generated_filter = _load_generated_filter("skeletons", dimensions, "branch_points")
    return generated_filter(image, batch=batch, workers=workers)


@overload
def erode(
    image: ArrayLike,
    footprint: ArrayLike | None = None,
    *,
    border: Border | None = None,
    by_value: Literal[False] = False,
    batch: bool = False,
    workers: int | None = None,
) -> NDArray[np.bool_]: ...
@overload
def erode(
    image: ArrayLike,
    footprint: ArrayLike | None = None,
    *,
    border: Border | None = None,
    by_value: bool,
    batch: bool = False,
    workers: int | None = None,
) -> NDArray[Any]: ...
def erode(
    image: ArrayLike,
    footprint: ArrayLike | None = None,
    *,
    border: Border | None = None,
    by_value: bool = False,
    batch: bool = False,
    workers: int | None = None,
) -> NDArray[Any]:
    """Return the positions at which `footprint` fits inside the foreground.

    With `by_value`, return a copy of the integer image with 0 wherever `footprint`,
    which must contain its center, covers more than one value.
    """
    if by_value:
        from treewright.runtime.image.regions.erosion import erode_by_value

        return erode_by_value(as_image(image), footprint, border, batch, workers)
    return _apply("erode", image, footprint, border, batch, workers)


def dilate(
    image: ArrayLike,
    footprint: ArrayLike | None = None,
    *,
    border: Border | None = None,
    batch: bool = False,
    workers: int | None = None,
) -> NDArray[np.bool_]:
    """Return the union of `footprint` placed at every foreground pixel."""
    return _apply("dilate", image, footprint, border, batch, workers)


def opening(
    image: ArrayLike,
    footprint: ArrayLike | None = None,
    *,
    border: Border | None = None,
    batch: bool = False,
    workers: int | None = None,
) -> NDArray[np.bool_]:
    """Erode, then dilate: removes what the footprint does not fit into."""
    return _apply("opening", image, footprint, border, batch, workers)


def closing(
    image: ArrayLike,
    footprint: ArrayLike | None = None,
    *,
    border: Border | None = None,
    batch: bool = False,
    workers: int | None = None,
) -> NDArray[np.bool_]:
    """Dilate, then erode: fills the gaps that the footprint does not fit into."""
    return _apply("closing", image, footprint, border, batch, workers)


def hit_or_miss(
    image: ArrayLike,
    hits: ArrayLike,
    misses: ArrayLike | None = None,
    *,
    border: Border = 0,
    batch: bool = False,
    workers: int | None = None,
) -> NDArray[np.bool_]:
    """Return where `hits` covers only foreground and `misses` only background.

    Without `misses`, the negative cells of `hits` are the misses, as in OpenCV. If it
    has none, its zeros are, as in SciPy.
    """
    miss_footprint = None if misses is None else Footprint.from_array(misses)
    match_filter = footprints.build_hit_or_miss_filter(
        Footprint.from_array(hits), miss_footprint, border
    )
    return match_filter.apply(image, workers, batch)


def _apply(
    operation: str,
    image: ArrayLike,
    footprint: ArrayLike | None,
    border: Border | None,
    batch: bool,
    workers: int | None,
) -> NDArray[np.bool_]:
    cells = None if footprint is None else Footprint.from_array(footprint)
    dimensions = len(cells.shape) if cells else _count_dimensions(image, batch)
    # On a mismatch, the footprint's own filter raises the error that names it.
    has_same_axes = getattr(image, "ndim", dimensions + batch) == dimensions + batch
    if border is None and has_same_axes and (not cells or footprints.is_box(cells)):
        generated_filter = _load_generated_filter("morphology", dimensions, operation)
        return generated_filter(image, batch=batch, workers=workers)
    cells = cells or BOXES[dimensions]
    morphology_filter = footprints.build_morphology_filter(
        cells, _ERODES[operation], border
    )
    return morphology_filter.apply(image, workers, batch)


def _count_dimensions(image: Any, batch: bool) -> int:
    shape = image.shape if hasattr(image, "shape") else as_image(image).shape
    return len(validate_image_shape(shape, batch))


@functools.cache
def _load_generated_filter(
    spec: str, dimensions: int, name: str
) -> Callable[..., NDArray[np.bool_]]:
    """Import the filter `name` from the module generated for `spec`."""
    suffix = "_3d" if dimensions == 3 else ""
    module = import_module(f"treewright.generated.{spec}{suffix}")
    generated_filter: Callable[..., NDArray[np.bool_]] = getattr(module, name)
    return generated_filter
