"""Writing label images, and previews of them."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from treewright.runtime.errors import ImageError
from treewright.runtime.io.files import Writer
from treewright.runtime.io.images.formats import (
    HDF5_SUFFIXES,
    NIFTI_SUFFIXES,
    get_suffix,
)
from treewright.runtime.io.images.spacing import Spacing, are_sizes_known


def make_labels_writer(
    path: Path,
    labels: NDArray[np.integer[Any]],
    count: int,
    spacing: Spacing | None,
    header: Any,
    stored_axes: str,
) -> Writer:
    """Return a lossless writer, or raise ImageError if the format has none."""
    suffix = get_suffix(path)
    if suffix == ".npy":
        return lambda stream: np.save(stream, labels)
    if suffix == ".png" and count > 0xFFFF:
        raise ImageError(
            f"{path}: PNG holds 65,535 labels, not {count:,}; use .tif or .npy"
        )
    image = labels if count > 0xFFFF else labels.astype(np.uint16)
    if suffix in NIFTI_SUFFIXES:
        from treewright.runtime.io.images.nifti import write_nifti

        return lambda stream: write_nifti(
            stream, suffix != ".nii", image, spacing, header
        )
    if suffix in HDF5_SUFFIXES:
        from treewright.runtime.io.images.hdf5 import reject_other_datasets, write_hdf5

        reject_other_datasets(path)
        return lambda stream: write_hdf5(stream, image, spacing, stored_axes)
    return _make_png_or_tiff_writer(path, image, spacing)


def make_preview_writer(
    path: Path, labels: NDArray[np.integer[Any]], count: int, spacing: Spacing | None
) -> Writer:
    """Return a writer of coloured components on black; a PNG shows the middle plane."""
    if path.suffix.lower() == ".png" and labels.ndim == 3:
        labels = labels[len(labels) // 2 :][:1]
    # Hues are a golden angle apart, so that consecutive labels contrast.
    hsv = [(i * 97 % 256, 140 + i * 37 % 100, 255 - i % 3 * 30) for i in range(255)]
    palette_row = Image.frombytes(
        "HSV", (256, 1), np.array([(0, 0, 0), *hsv], "u1").tobytes()
    )
    palette_indices = np.append(0, np.arange(count) % 255 + 1).astype(np.uint8)
    return _make_png_or_tiff_writer(
        path,
        palette_indices[labels],
        spacing,
        np.asarray(palette_row.convert("RGB"))[0],
    )


def _make_png_or_tiff_writer(
    path: Path,
    image: NDArray[Any],
    spacing: Spacing | None,
    palette: NDArray[np.uint8] | None = None,
) -> Writer:
    if not image.size:
        raise ImageError(f"{path}: only .npy can hold an image with no pixels")
    if path.suffix.lower() != ".png":
        from treewright.runtime.io.images.tiff import write_tiff

        return lambda stream: write_tiff(stream, image, spacing, palette)
    if image.ndim == 3 and len(image) > 1:
        raise ImageError(f"{path}: PNG cannot hold a volume; use .tif or .npy")
    pillow_image = Image.fromarray(image.reshape(image.shape[-2:]))
    if palette is not None:
        pillow_image.putpalette(palette.tobytes())
    dpi = (
        [1 / size for size in spacing.convert_sizes("inch")[:-3:-1]] if spacing else []
    )
    # PNG stores integer pixels per metre, in 31 bits.
    is_representable = (
        dpi and are_sizes_known(dpi) and min(dpi) >= 1 and max(dpi) < 2**31 * 0.0254
    )
    return lambda stream: pillow_image.save(
        stream, "PNG", compress_level=1, dpi=dpi if is_representable else None
    )
