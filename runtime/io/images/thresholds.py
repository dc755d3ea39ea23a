"""Splits a grey image into foreground and background."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from treewright.runtime.errors import ImageError
from treewright.runtime.io.images.contents import MaskedImage
from treewright.runtime.io.images.histograms import Histogram, compute_histogram
from treewright.runtime.io.images.otsu import (
    find_otsu_level,
    reject_complex,
    split_histogram,
)

OTSU = "Otsu's level"


class Segmentation(NamedTuple):
    pixels: NDArray[Any]  # the array to label
    description: str  # which pixels are foreground, for the user
    background: float = 0


def binarise(
    masked_image: MaskedImage,
    level: float | None = None,
    side: str | None = None,
    count_values: Callable[[MaskedImage], Histogram] | None = None,
) -> Segmentation:
    """Select the pixels on one `side`: "light" (above `level`), "dark" or "opaque".

    `level` defaults to Otsu's threshold. An image that is not in memory needs
    `count_values`, which computes its histogram.
    """
    image, excluded_mask, has_transparency, _ = masked_image
    reject_complex(image)
    if side == "opaque":
        if excluded_mask is None:
            raise ImageError(
                "--foreground opaque needs an image with transparent pixels"
            )
        return Segmentation(~excluded_mask, "pixels that are at least half opaque")
    is_dark = side == "dark"
    may_be_drawing = has_transparency and level is None
    if image.dtype == bool and level is None:
        foreground = ~image if is_dark else image
        description = " of a binary image"
    else:
        source = "the given level"
        if level is None:
            level, source = _choose_threshold(masked_image, count_values)
        foreground = image <= level if is_dark else image > level
        description = f", {'<=' if is_dark else '>'} {level} ({source})"
    if excluded_mask is not None:
        if has_transparency and excluded_mask.all() and image.min() < image.max():
            raise ImageError(
                "every pixel is transparent, but their colours differ; save the image"
                " without its alpha channel or, if it is blank, give --foreground opaque"
            )
        if may_be_drawing and _is_drawing(foreground, excluded_mask, side):
            return binarise(masked_image, side="opaque")
        foreground = foreground & ~excluded_mask
        description = f"{description}, but none that is clear or has no data"
    return Segmentation(foreground, f"{side or 'light'} pixels{description}")


def _is_drawing(
    foreground: NDArray[np.bool_], excluded_mask: NDArray[np.bool_], side: str | None
) -> bool:
    """Return whether the threshold gives no edge between non-excluded pixels."""
    is_included = ~excluded_mask
    horizontal_edges = (
        np.diff(foreground, axis=-1) & is_included[..., 1:] & is_included[..., :-1]
    )
    vertical_edges = (
        np.diff(foreground, axis=-2)
        & is_included[..., 1:, :]
        & is_included[..., :-1, :]
    )
    if not (horizontal_edges.any() or vertical_edges.any()):
        return True
    if side is None and excluded_mask.mean() > 0.5:
        raise ImageError(
            "most of the image is transparent, and the rest has light and dark parts;"
            " choose with --foreground opaque, light or dark"
        )
    return False


def split_by_value(masked_image: MaskedImage, background: float | None) -> Segmentation:
    """Prepare to label by value, without the excluded pixels and `background`.

    `background` defaults to 0, except in a drawing, where every opaque colour is
    foreground.
    """
    image, excluded_mask, has_transparency, black_index = masked_image
    if black_index and background is None and excluded_mask is None:
        raise ImageError(
            f"the background may be the palette's first colour or black, which is {black_index};"
            f" choose with --background 0 or --background {black_index}"
        )
    description = f"every value but {background or 0}"
    if excluded_mask is None:
        return Segmentation(image, description, background or 0)
    description += ", and none that is clear or has no data"
    is_drawing = has_transparency and (
        excluded_mask.mean() > 0.5 or not image[~excluded_mask].any()
    )
    if background is None:
        background, description = (
            (-1, "every opaque colour") if is_drawing else (0, description)
        )
    dtype = np.result_type(image.dtype, background, "i1" if background < 0 else bool)
    try:
        return Segmentation(
            np.where(excluded_mask, dtype.type(background), image),
            description,
            background,
        )
    except OverflowError as error:
        raise ImageError(f"no pixel of {image.dtype} can be {background}") from error


def is_label_image(image: NDArray[Any]) -> bool:
    """Return whether sampled rows look like labels: constant regions on a background."""
    rows = image.reshape(-1, image.shape[-1])[:: image.size // 200_000 + 1]
    values, counts = compute_histogram(rows)
    if len(values) < 2:
        return False
    is_object = rows != values[counts.argmax()]
    value_changes = (rows[:, 1:] != rows[:, :-1])[is_object[:, 1:] & is_object[:, :-1]]
    return bool(value_changes.sum() <= 0.4 * value_changes.size)


def _choose_threshold(
    masked_image: MaskedImage, count_values: Callable[[MaskedImage], Histogram] | None
) -> tuple[float, str]:
    """Return the level that best splits the included pixels, and the method's name."""
    if count_values:
        values, counts = count_values(masked_image)
        level = split_histogram(values, counts)
    else:
        values, excluded_mask = masked_image.values, masked_image.excluded_mask
        values = values if excluded_mask is None else values[~excluded_mask]
        level = find_otsu_level(values)
    values = values[np.isfinite(values)] if values.dtype.kind == "f" else values
    if level is None or level == (highest := values.max()):
        return 0, "a constant image"
    if level == values.min() and not ((level < values) & (values < highest)).any():
        return level, "a binary image"
    return level, OTSU
