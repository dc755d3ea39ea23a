"""NIfTI files, through nibabel.

Its axes (i, j, k) are x, y, z, so arrays are transposed.
"""

import gzip
from pathlib import Path
from typing import Any, BinaryIO

import nibabel
import numpy as np
from numpy.typing import NDArray

from treewright.runtime.errors import ImageError
from treewright.runtime.image.inputs import as_image
from treewright.runtime.io.images.contents import (
    DecodedFile,
    MaskedImage,
    validate_pixel_count,
)
from treewright.runtime.io.images.spacing import Spacing, are_sizes_known, make_spacing

_nibabel: Any = nibabel
_AXES = "x", "y", "z", "t", "c", "other", "other"
_UNITS = {"m": "meter", "mm": "mm", "um": "micron", "": "unknown"}


def read_nifti(path: Path) -> DecodedFile:
    """Read a NIfTI file, with its values scaled as the header specifies."""
    try:
        file = _nibabel.load(path)
    except FileNotFoundError:  # for scan.Nii, nibabel opens scan.nii
        raise ImageError("write its suffix in one letter case, as .nii") from None
    validate_pixel_count(int(np.prod(file.shape, dtype=object)))
    values, header = as_image(np.asanyarray(file.dataobj)).T, file.header
    # Shortest float32 repr.
    sizes = [float(str(size)) for size in header.get_zooms()[:3]]
    sizes += [0] * (values.ndim - len(sizes))
    spacing = make_spacing(sizes[::-1], [header.get_xyzt_units()[0]] * values.ndim)
    return DecodedFile(
        MaskedImage(values), [*_AXES[: values.ndim]][::-1], spacing, header
    )


def write_nifti(
    stream: BinaryIO,
    is_compressed: bool,
    labels: NDArray[Any],
    spacing: Spacing | None,
    header: Any,
) -> None:
    """Write `labels`, in the coordinates of the source image's `header` if given."""
    is_large = max(labels.shape) >= 2**15
    image_class = _nibabel.Nifti2Image if is_large else _nibabel.Nifti1Image
    if header is None:
        sizes, unit = _convert_to_nifti_units(spacing or Spacing(()))
        affine = np.diag([*(*sizes[::-1], 1, 1, 1)[:3], 1])
        file = image_class(labels.T, affine, dtype=labels.dtype)
    else:
        shape, unit = header.get_data_shape()[:3], header.get_xyzt_units()[0]
        if labels.size != np.prod(shape):  # frames were read as depth
            shape = labels.shape[::-1]
        file = image_class(labels.T.reshape(shape), None, dtype=labels.dtype)
        file.header.set_qform(header.get_qform(), int(header["qform_code"]))
        file.header.set_sform(header.get_sform(), int(header["sform_code"]))
    file.header.set_xyzt_units(unit)
    file.header.set_intent("label")
    if is_compressed:
        with gzip.GzipFile("", "wb", 1, stream) as compressed:
            file.to_stream(compressed)
    else:
        file.to_stream(stream)


def _convert_to_nifti_units(spacing: Spacing) -> tuple[list[float], str]:
    unit = spacing.unit if spacing.unit in _UNITS else "um"
    sizes = spacing.convert_sizes(unit)
    # NIfTI cannot represent an unknown size.
    return [size if are_sizes_known([size]) else 1 for size in sizes], _UNITS[unit]
