"""Reduces an image's channels to one value per pixel."""

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from treewright.runtime.errors import ImageError
from treewright.runtime.io.images.contents import MaskedImage

_LUMA_WEIGHTS = np.array([0.299, 0.587, 0.114])  # of red, green and blue, as in Pillow

# Convert colours to grey, to packed integers, or to a leading channel axis.
type ColourMode = Literal["grey", "numbers", "channels"]


def mix_channels(channels: NDArray[Any], colour_mode: ColourMode) -> MaskedImage:
    """Convert `channels`, whose last axis is grey or RGB, with optional alpha."""
    excluded_mask = None
    if channels.shape[-1] in (2, 4):
        alpha = channels[..., -1]
        is_transparent = (alpha < alpha.max() / 2) | (alpha == 0)
        excluded_mask = is_transparent if is_transparent.any() else None
    if colour_mode == "channels":
        values = np.moveaxis(channels[..., : 1 if channels.shape[-1] < 3 else 3], -1, 0)
        excluded_mask = (
            None
            if excluded_mask is None
            else np.broadcast_to(excluded_mask, values.shape)
        )
    elif channels.shape[-1] < 3:
        values = channels[..., 0]
    elif colour_mode == "numbers":
        values = _pack_rgb(channels[..., :3])
    elif channels.dtype == np.uint8:
        rows = Image.fromarray(channels.reshape(-1, *channels.shape[-2:]))
        values = np.asarray(rows.convert("L")).reshape(channels.shape[:-1])
    else:
        grey = np.einsum("...c,c->...", channels[..., :3], _LUMA_WEIGHTS)
        is_float = channels.dtype.kind == "f"
        values = np.asarray(grey if is_float else grey.round(), channels.dtype)
    return MaskedImage(values, excluded_mask, excluded_mask is not None)


def _pack_rgb(rgb: NDArray[Any]) -> NDArray[Any]:
    if rgb.dtype not in (np.uint8, np.uint16):
        raise ImageError(f"cannot label by value the colours of {rgb.dtype}")
    packed = np.zeros(rgb.shape[:-1], f"i{4 * rgb.itemsize}")
    for channel in np.moveaxis(rgb, -1, 0):
        packed <<= 8 * rgb.itemsize
        packed |= channel
    return packed
