"""Identifies and orders image files by name."""

import itertools
import re
import sys
from collections.abc import Iterable
from importlib.util import find_spec
from pathlib import Path

from treewright.runtime.errors import ImageError

TIFF_SUFFIXES = (".tif", ".tiff")
NIFTI_SUFFIXES = (".nii", ".nii.gz")
HDF5_SUFFIXES = (".h5", ".hdf5", ".hdf")
PREVIEW_SUFFIXES = (".png", *TIFF_SUFFIXES)
LABEL_SUFFIXES = (*PREVIEW_SUFFIXES, ".npy", *NIFTI_SUFFIXES, *HDF5_SUFFIXES, ".zarr")
# A file named explicitly may have any suffix. In a directory, only these are read.
_IMAGE_SUFFIXES = {
    *LABEL_SUFFIXES,
    *(".jpg", ".jpeg", ".jp2", ".bmp", ".gif", ".webp", ".pbm", ".pgm", ".ppm", ".pnm"),
}

_MAX_H5PY_PYTHON = 3, 14  # on later versions, the `volumes` extra omits h5py
_NUMBER = re.compile(r"([0-9]+)")


def get_suffix(path: Path) -> str:
    """Return the lower-case suffix, treating `.nii.gz` as one."""
    return ".nii.gz" if path.name.lower().endswith(".nii.gz") else path.suffix.lower()


def get_stem(path: Path) -> str:
    return path.name[: len(path.name) - len(get_suffix(path))]


def is_zarr(path: Path) -> bool:
    metadata_names = "zarr.json", ".zarray", ".zgroup"
    return get_suffix(path) == ".zarr" or any(
        (path / name).is_file() for name in metadata_names
    )


def require_library(path: Path) -> None:
    """Raise ImageError if the format of `path` needs a library that is not installed."""
    suffix = get_suffix(path)
    hint = "pip install 'treewright[volumes]'"
    if suffix in NIFTI_SUFFIXES and not find_spec("nibabel"):
        raise ImageError(f"NIfTI needs an extra: {hint}")
    if suffix in HDF5_SUFFIXES and not find_spec("h5py"):
        if sys.version_info[:2] > _MAX_H5PY_PYTHON:
            raise ImageError(
                "HDF5 needs h5py, which has no build for Python 3.15; install"
                " 'treewright[volumes]' on Python 3.14, or use another format"
            )
        raise ImageError(f"HDF5 needs an extra: {hint}")


def list_images(directory: Path) -> list[Path]:
    """List the non-hidden image files in `directory`, with `2.png` before `10.png`."""
    candidates = (
        path for path in directory.iterdir() if get_suffix(path) in _IMAGE_SUFFIXES
    )
    images = sort_naturally(
        path for path in candidates if not path.name.startswith(".")
    )
    if not images:
        raise ImageError(f"{directory}: this directory holds no image, and is not Zarr")
    return images


def sort_naturally(paths: Iterable[Path]) -> list[Path]:
    def get_sort_key(path: Path) -> tuple[list[tuple[str, int]], Path]:
        text, numbers = _split_name(path)
        return list(zip(text, [*numbers, 0], strict=True)), path

    return sorted(paths, key=get_sort_key)


def sort_series(paths: Iterable[Path]) -> list[Path]:
    """Sort a volume's planes; their names must differ in one evenly increasing number."""
    planes = sort_naturally(paths)
    text, numbers = _split_name(planes[0])
    first_steps = None
    for previous, plane in itertools.pairwise(planes):
        plane_text, plane_numbers = _split_name(plane)
        steps = [new - old for old, new in zip(numbers, plane_numbers, strict=False)]
        changed_count = sum(step != 0 for step in steps)
        if plane_text != text or changed_count != 1:
            raise ImageError(
                f"{plane}: its name must differ from {previous.name} in just one number,"
                " to be the next plane of a series"
            )
        if first_steps is None:
            first_steps = steps
        elif steps != first_steps:
            raise ImageError(
                f"{plane}: the numbers of the series do not rise evenly from"
                f" {planes[0].name} to here; is a plane missing?"
            )
        numbers = plane_numbers
    return planes


def _split_name(path: Path) -> tuple[list[str], list[int]]:
    """Return the text parts of `path`, and the numbers between them."""
    parts = _NUMBER.split(str(path).casefold())
    return parts[::2], [int(number) for number in parts[1::2]]
