"""Reading one image from a file of any format, or from a series of them."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from treewright.runtime.errors import ImageError, TreewrightError
from treewright.runtime.image.inputs import as_image
from treewright.runtime.io.images import formats
from treewright.runtime.io.images.axes import choose_axes
from treewright.runtime.io.images.colours import ColourMode
from treewright.runtime.io.images.contents import (
    DecodedFile,
    MaskedImage,
    validate_pixel_count,
)
from treewright.runtime.io.images.pillow import read_with_pillow
from treewright.runtime.io.images.spacing import UNKNOWN_SIZE, Spacing
from treewright.runtime.jit.threads import map_threaded

_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


class ImageReadOptions(NamedTuple):
    """Options that select an image from a file."""

    keep_colours: bool = False  # a packed integer per colour, not a grey value
    dimensions: int | None = None  # frames or channels make a volume only if this is 3
    channel: int | None = None
    intensity_channel: int | None = None
    dataset: str | None = None  # in HDF5


class LoadedImage(NamedTuple):
    """A 2D or 3D image, with its intensity channel and metadata."""

    image: MaskedImage
    intensity: NDArray[Any] | None = None
    spacing: Spacing | None = None
    header: Any = None
    stored_axes: str = "zyx"  # their order in the file


def read_image(
    path: str | os.PathLike[str],
    *,
    keep_colours: bool = False,
    dimensions: int | None = None,
) -> MaskedImage:
    return load_image(Path(path), ImageReadOptions(keep_colours, dimensions)).image


def load_image(path: Path, options: ImageReadOptions) -> LoadedImage:
    try:
        return _decode_and_select(path, options)
    except TreewrightError as error:
        raise ImageError(f"{path}: {error}") from error
    except MemoryError as error:
        raise ImageError(f"{path}: it does not fit in memory; use Zarr") from error
    # Decoders raise many exception types for a damaged file.
    except Exception as error:
        cause = getattr(error, "strerror", None)
        cause = cause or (
            "cannot read it as an image; it is damaged, has the wrong suffix or is in"
            f" another format ({' '.join(str(error).split())})"
        )
        raise ImageError(f"{path}: {cause}") from error


def read_series(
    paths: Sequence[Path], options: ImageReadOptions, workers: int
) -> LoadedImage:
    """Read a volume that has one plane in each of `paths`."""
    options = options._replace(dimensions=2)
    first = load_image(paths[0], options)
    first_plane = first.image.values
    validate_pixel_count(len(paths) * first_plane.size)
    values = np.empty((len(paths), *first_plane.shape), first_plane.dtype)
    excluded_mask = np.zeros(values.shape, bool)  # takes no memory until it is written
    intensity = None
    if first.intensity is not None:
        intensity = np.empty(values.shape, first.intensity.dtype)

    def read_plane(z: int) -> tuple[bool, bool]:
        loaded = load_image(paths[z], options) if z else first
        plane = loaded.image.values
        if plane.ndim != 2:
            raise ImageError(f"{paths[z]}: this is a volume, not one plane of a series")
        if (plane.shape, plane.dtype) != (first_plane.shape, first_plane.dtype):
            raise ImageError(f"{paths[z]}: it differs from {paths[0]} in size or type")
        values[z] = plane
        if intensity is not None:
            intensity[z] = loaded.intensity
        if loaded.image.excluded_mask is not None:
            excluded_mask[z] = loaded.image.excluded_mask
        return loaded.image.excluded_mask is not None, loaded.image.has_transparency

    has_excluded_pixels, has_transparency = np.any(
        map_threaded(read_plane, range(len(paths)), workers), 0
    )
    image = MaskedImage(
        values,
        excluded_mask if has_excluded_pixels else None,
        bool(has_transparency),
        first.image.black_index,
    )
    spacing = first.spacing
    spacing = spacing and spacing._replace(sizes=(UNKNOWN_SIZE, *spacing.sizes))
    return LoadedImage(image, intensity, spacing)


def _decode_and_select(path: Path, options: ImageReadOptions) -> LoadedImage:
    keep_colours, dimensions, channel, intensity_channel, dataset = options
    single_channel_mode: ColourMode = "numbers" if keep_colours else "grey"
    decoded = _decode_file(
        path, single_channel_mode if channel is None else "channels", dataset
    )
    loaded = _select_image(decoded, channel, dimensions)
    if intensity_channel is None:
        return loaded
    if channel is None:
        decoded = _decode_file(path, "channels", dataset)
    intensity = _select_image(decoded, intensity_channel, dimensions).image.values
    return loaded._replace(intensity=intensity)


def _select_image(
    decoded: DecodedFile, channel: int | None, dimensions: int | None
) -> LoadedImage:
    image, names, spacing, header, is_spacing_per_axis = decoded
    shape = image.values.shape
    image_axes, channel_axis = choose_axes(shape, names, dimensions, channel)
    index = [slice(None) if axis in image_axes else 0 for axis in range(len(shape))]
    if channel_axis is not None and channel:
        index[channel_axis] = channel
    order = [sorted(image_axes).index(axis) for axis in image_axes]
    selected = image.map_arrays(lambda array: array[*index].transpose(order))
    if spacing and not is_spacing_per_axis:
        is_unnamed_volume = names is None and channel_axis is None and len(shape) == 3
        spatial_axes = [0, 1, 2] if is_unnamed_volume else image_axes
        sizes = dict(zip(spatial_axes[::-1], spacing.sizes[::-1], strict=False))
        spacing = spacing._replace(
            sizes=tuple(sizes.get(axis, UNKNOWN_SIZE) for axis in image_axes)
        )
    elif spacing:
        spacing = spacing.select_axes(image_axes)
    axis_names = dict(zip(image_axes, "zyx"[-len(image_axes) :], strict=True))
    stored_axes = "".join(axis_names[axis] for axis in sorted(image_axes))
    return LoadedImage(selected, None, spacing, header, stored_axes)


def _decode_file(
    path: Path, colour_mode: ColourMode, dataset: str | None
) -> DecodedFile:
    with path.open("rb") as file:
        if not (signature := file.read(4)):
            raise ImageError("the file is empty")
    formats.require_library(path)
    suffix = formats.get_suffix(path)
    if suffix == ".npy":
        return DecodedFile(
            MaskedImage(as_image(np.lib.format.open_memmap(path, mode="r")))
        )
    if suffix in formats.NIFTI_SUFFIXES:
        from treewright.runtime.io.images.nifti import read_nifti

        return read_nifti(path)
    if suffix in formats.HDF5_SUFFIXES:
        from treewright.runtime.io.images.hdf5 import read_hdf5

        return read_hdf5(path, dataset)
    if signature in _TIFF_SIGNATURES:
        from treewright.runtime.io.images.tiff import read_tiff

        return read_tiff(path, colour_mode)
    return read_with_pillow(path, colour_mode)
