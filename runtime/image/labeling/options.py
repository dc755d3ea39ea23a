"""Checks the options of a labeling call."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from treewright.runtime.errors import ImageError
from treewright.runtime.image.connectivities import CONNECTIVITIES_BY_DIMENSIONS
from treewright.runtime.image.inputs import as_image, validate_image_shape

type Wrap = bool | Sequence[bool]


def resolve_connectivity(shape: tuple[int, ...], connectivity: int | None) -> int:
    """Validate `connectivity` for an image of `shape`; for None, return the largest."""
    validate_image_shape(shape, batch=False)
    allowed = CONNECTIVITIES_BY_DIMENSIONS[len(shape)]
    if connectivity is None:
        return allowed[-1]
    if isinstance(connectivity, np.ndarray) or connectivity not in allowed:
        raise ImageError(
            f"connectivity counts a pixel's neighbours, so for an image of shape {shape}"
            f" it must be {' or '.join(map(str, allowed))}, not {connectivity!r}"
        )
    return int(connectivity)


def resolve_wrapped_axes(wrap: Wrap, dimensions: int) -> list[int]:
    """Return the indices, among (z, y, x), of the axes that wrap."""
    if wrap is False:
        return []
    flags = np.asarray(wrap)
    if flags.dtype != bool or flags.shape not in ((), (dimensions,)):
        raise ImageError(
            f"wrap must be True, False or {dimensions} such flags, not {wrap!r}"
        )
    axes = np.flatnonzero(np.broadcast_to(flags, dimensions))
    return [3 - dimensions + int(axis) for axis in axes]


def prepare_pixels(
    image: ArrayLike, by_value: bool, background: float | None
) -> NDArray[Any]:
    """Return `image`, or its foreground if it is binary and `background` is not 0."""
    array = as_image(image)
    if background == 0:
        return array
    if background is None and not by_value:
        raise ImageError("background=None needs by_value=True")
    if not isinstance(background, Real | np.bool_ | None):
        raise ImageError(f"background must be a number, not {background!r}")
    masked = np.ma.getmask(image)
    if not by_value:
        is_integral = isinstance(background, float) and background.is_integer()
        if array.dtype.kind in "iu" and background and is_integral:
            # Compared as floats, large integers would equal their neighbours.
            background = int(background)
        is_nan = background != background
        foreground = array == array if is_nan else array != background
        return np.asarray(foreground & ~masked if masked.any() else foreground)
    if masked.any():
        raise ImageError(
            "with by_value, masked pixels need background=0; fill them first"
        )
    return array


def check_output(out: Any, dtype: DTypeLike | None, shape: tuple[int, ...]) -> None:
    if not isinstance(out, np.ndarray):
        raise ImageError(f"out must be a NumPy array, not {type(out).__name__}")
    if dtype is not None and np.dtype(dtype) != out.dtype:
        raise ImageError(f"dtype is {np.dtype(dtype)}, but out holds {out.dtype}")
    if out.shape != shape:
        raise ImageError(f"out has shape {out.shape}, but the image has {shape}")
    if not out.flags.writeable:
        raise ImageError("out is read-only")
