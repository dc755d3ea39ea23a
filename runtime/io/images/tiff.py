"""TIFF files from scanners and microscopes. Several pages form a volume."""

import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import tifffile
from numpy.typing import NDArray
from PIL import Image
from tifffile import PHOTOMETRIC

from treewright.runtime.errors import ImageError
from treewright.runtime.io.images.colours import ColourMode, mix_channels
from treewright.runtime.io.images.contents import (
    DecodedFile,
    MaskedImage,
    is_no_data,
    validate_pixel_count,
)
from treewright.runtime.io.images.spacing import Spacing
from treewright.runtime.io.images.tiff_spacing import build_spacing_tags, read_spacing

_GREY_MODELS = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.PALETTE)
# tifffile's axis codes. Q and I are the page axis of a file with no axis metadata.
_KNOWN_AXES = "XYZQITC"
# The errors logged while the current thread reads a file.
_LOGGED_ERRORS: ContextVar[list[str] | None] = ContextVar("tiff_errors", default=None)


def read_tiff(path: Path, colour_mode: ColourMode) -> DecodedFile:
    with _reject_logged_errors(), tifffile.TiffFile(path) as file:
        full_resolution: list[Any] = [
            series for series in file.series if not series.keyframe.is_reduced
        ]
        masks = [series for series in full_resolution if _is_mask(series.keyframe)]
        parts = [
            series for series in full_resolution if series not in masks
        ] or file.series[:1]
        if len(parts) > 1:
            if file.is_ome:
                raise ImageError(f"it holds {len(parts)} images; save each on its own")
            if not file.is_shaped:  # tifffile's series may reorder the pages
                pages = (page.aspage() for page in file.pages)
                parts = [
                    page for page in pages if not (page.is_reduced or _is_mask(page))
                ]
        if not parts:
            raise ImageError("it holds no image")
        samples, axes = _stack_parts(
            parts, file.is_shaped and colour_mode != "channels"
        )
        page = parts[0].keyframe
        # Before `_decode_channels`, which may invert the samples in place.
        no_data_mask = _find_no_data_mask(samples, page)
        image = _build_image(samples, page, colour_mode)
        if colour_mode == "channels":
            axes = "C" + axes
        if no_data_mask is not None:
            image = image.exclude_pixels(
                np.broadcast_to(no_data_mask, image.values.shape)
            )
        if masks:
            mask = _stack_parts(masks, False)[0][..., 0]
            if mask.shape not in (samples.shape[:-1], samples.shape[-3:-1]):
                raise ImageError("its mask and its image differ in size")
            image = image.exclude_pixels(np.broadcast_to(mask == 0, image.values.shape))
        spacing = read_spacing(page, axes)
        orientation = page.tags.valueof("Orientation", 1)
    names = [axis if axis in _KNOWN_AXES else "other" for axis in axes]
    return DecodedFile(image, names, spacing).apply_orientation(orientation)


def write_tiff(
    stream: BinaryIO,
    image: NDArray[Any],
    spacing: Spacing | None,
    palette: NDArray[np.uint8] | None,
) -> None:
    """`palette` has a row of red, green and blue for each of 256 values."""
    tifffile.imwrite(
        stream,
        image,
        photometric="minisblack" if palette is None else "palette",
        colormap=None if palette is None else palette.T.astype(np.uint16) * 257,
        bigtiff=image.nbytes > 2**32 - 2**25,
        compression="zlib",
        compressionargs={"level": 1},
        metadata=None,
        **build_spacing_tags(spacing, image.shape),
    )


def _is_mask(page: Any) -> bool:
    return bool(page.is_mask or page.photometric == PHOTOMETRIC.MASK)


def _find_no_data_mask(samples: NDArray[Any], page: Any) -> NDArray[np.bool_] | None:
    text = page.tags.valueof("GDAL_NODATA", "").strip().replace(",", ".")
    if not text:
        return None
    no_data_value = int(text) if text.lstrip("-").isdigit() else float(text)
    return np.asarray(is_no_data(samples[..., :3], no_data_value).all(axis=-1))


def _stack_parts(parts: list[Any], is_shaped: bool) -> tuple[NDArray[Any], str]:
    """Return pages or series as one array with samples last, and its other axes' codes."""
    first = parts[0]
    for number, part in enumerate(parts, 1):
        if (part.shape, part.dtype) != (first.shape, first.dtype):
            raise ImageError(f"page {number} differs from page 1 in size or type")
    axes, shape = first.axes, first.shape
    if is_shaped and axes.endswith("SYX"):  # how tifffile saves 3 or 4 planes
        raise ImageError(
            f"its {shape[-3]} planes may be colours or a volume; save a volume"
            " with photometric='minisblack', or a colour image with its colours last"
        )
    lengths = [length for axis, length in zip(axes, shape, strict=True) if axis != "S"]
    validate_pixel_count(len(parts) * math.prod(lengths))
    if len(parts) == 1:
        samples = first.asarray()
    else:
        samples = np.stack([part.asarray() for part in parts])
        axes = "I" + axes
    if "S" not in axes:
        return samples[..., None], axes
    return np.moveaxis(samples, axes.index("S"), -1), axes.replace("S", "")


def _build_image(
    samples: NDArray[Any], page: Any, colour_mode: ColourMode
) -> MaskedImage:
    # tifffile marks the last of any four channels as alpha.
    is_array = page.parent.is_shaped or page.photometric in _GREY_MODELS
    if colour_mode == "channels" and samples.shape[-1] > 1 and is_array:
        return MaskedImage(np.moveaxis(samples, -1, 0))
    return mix_channels(
        _decode_channels(samples, page, colour_mode == "numbers"), colour_mode
    )


def _decode_channels(
    samples: NDArray[Any], page: Any, keep_colours: bool
) -> NDArray[Any]:
    """Return grey or RGB channels, followed by alpha if there is one."""
    model = page.photometric
    sample_count = samples.shape[-1]
    file = page.parent
    # ImageJ stores its display table as a palette or, if inverted, as "white is 0",
    # which is also how tifffile marks every bool array.
    is_bool_array = samples.dtype == bool and page.software.startswith("tifffile")
    keeps_stored_values = keep_colours or file.is_imagej or is_bool_array
    if model == PHOTOMETRIC.PALETTE and not (keeps_stored_values or file.is_ome):
        table = page.colormap.T >> 8 if page.colormap.max() > 255 else page.colormap.T
        rgb = table.astype(np.uint8).take(samples[..., 0], axis=0)
        return np.concatenate([rgb, samples[..., 1:2].astype(np.uint8)], axis=-1)
    if model == PHOTOMETRIC.MINISWHITE and not keeps_stored_values:
        white = -1 if samples.dtype.kind in "if" else (1 << page.bitspersample) - 1
        samples[..., 0] = white - samples[..., 0]
    if sample_count == 1:
        return samples
    if model == PHOTOMETRIC.SEPARATED and sample_count * samples.itemsize == 4:
        cmyk = Image.frombytes(
            "CMYK",
            (samples.shape[-2], math.prod(samples.shape[:-2])),
            samples.tobytes(),
        )
        return np.asarray(cmyk.convert("RGB")).reshape(*samples.shape[:-1], 3)
    if model not in (*_GREY_MODELS, PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR):
        raise ImageError(f"its colours are {model.name}; save it as grey or RGB")
    if model == PHOTOMETRIC.YCBCR and page.compression != tifffile.COMPRESSION.JPEG:
        return samples[..., :1]  # luma; only the JPEG decoder converts to RGB
    has_alpha = all(page.extrasamples[:1])  # OpenCV does not mark its alpha
    colour_count = 1 if model in _GREY_MODELS else 3
    channel_count = colour_count + 1 if has_alpha else colour_count
    if model in _GREY_MODELS and sample_count > channel_count:
        raise ImageError(f"it holds {sample_count} channels; choose one with --channel")
    return samples[..., :channel_count]


@contextmanager
def _reject_logged_errors() -> Iterator[None]:
    """Raise ImageError if tifffile logs an error.

    For missing pages it only logs, and then returns zeros or fewer planes.
    """
    errors: list[str] = []
    token = _LOGGED_ERRORS.set(errors)
    tifffile.logger().addFilter(_capture_log_record)
    try:
        yield
    finally:
        _LOGGED_ERRORS.reset(token)
    if errors:
        raise ImageError(f"the file is damaged or incomplete: {errors[0]}")


def _capture_log_record(record: logging.LogRecord) -> bool:
    errors = _LOGGED_ERRORS.get()
    message = record.getMessage()
    if errors is None:
        return True
    if record.levelno >= logging.ERROR or "is missing" in message:
        errors.append(message.split("> ", 1)[-1])
    return False
