"""HDF5 files, through h5py."""

import io
import json
from pathlib import Path
from typing import Any, BinaryIO

import h5py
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

_SPACING_ATTRIBUTE = "element_size_um"  # along z, y and x
_LABELS_DATASET = "labels"


def read_hdf5(path: Path, name: str | None) -> DecodedFile:
    """Read the dataset `name` or, if it is None, the file's only image."""
    with h5py.File(path, "r") as file:
        images = [
            dataset_name
            for dataset_name, data in _collect_datasets(file).items()
            if len(data.shape or ()) > 1
        ]
        dataset = file.get(name or (images[0] if len(images) == 1 else "/"))
        if not isinstance(dataset, h5py.Dataset):
            problem = f"no dataset {name!r}" if name else f"{len(images)} images"
            image_list = "".join(f"\n  {image}" for image in images[:10])
            raise ImageError(f"it holds {problem}; name one with --dataset{image_list}")
        validate_pixel_count(dataset.size)
        names = [axis.label for axis in dataset.dims]
        if not any(names) and "axistags" in dataset.attrs:  # written by ilastik
            names = [
                tag["key"] for tag in json.loads(dataset.attrs["axistags"])["axes"]
            ]
        sizes = np.ravel(
            dataset.attrs.get(
                _SPACING_ATTRIBUTE, file.attrs.get(_SPACING_ATTRIBUTE, [])
            )
        ).tolist()
        masked_image = MaskedImage(as_image(dataset[()]))
    names = [name.lower() for name in names]
    is_per_axis = len(sizes) == len(names) > 3
    if not is_per_axis and len({*"zyx"} & {*names}) > 1:
        size_by_name = dict(zip("xyz", sizes[::-1], strict=False))
        sizes = [size_by_name.get(name) for name in names]
        is_per_axis = True
    spacing = make_spacing(sizes, ["um"] * len(sizes))
    return DecodedFile(
        masked_image, names if any(names) else None, spacing, None, is_per_axis
    )


def write_hdf5(
    stream: BinaryIO, labels: NDArray[Any], spacing: Spacing | None, stored_axes: str
) -> None:
    """Write `labels` with their axes in the order `stored_axes`, such as "xyz"."""
    labels = labels.transpose([*map("zyx"[-labels.ndim :].index, stored_axes)])
    buffer = io.BytesIO()  # the HDF5 library crashes after a failed write
    with h5py.File(buffer, "w") as file:
        compression = (
            {"compression": "gzip", "compression_opts": 1} if labels.size else {}
        )
        dataset = file.create_dataset(_LABELS_DATASET, data=labels, **compression)
        for axis, name in zip(dataset.dims, stored_axes, strict=True):
            axis.label = name
        if spacing and are_sizes_known(sizes := spacing.convert_sizes("um")):
            dataset.attrs[_SPACING_ATTRIBUTE] = sizes
    stream.write(buffer.getbuffer())


def reject_other_datasets(path: Path) -> None:
    """Raise ImageError if overwriting `path` would lose datasets other than labels."""
    if path.is_file() and h5py.is_hdf5(path):
        with h5py.File(path, "r") as file:
            if other_names := sorted({*file} - {_LABELS_DATASET}):
                raise ImageError(
                    f"{path}: this file holds {other_names[0]!r}, which would be lost;"
                    " choose another name"
                )


def _collect_datasets(file: Any) -> dict[str, Any]:
    members: dict[str, Any] = {}
    file.visititems(members.__setitem__)
    return {
        dataset_name: member
        for dataset_name, member in members.items()
        if isinstance(member, h5py.Dataset)
    }
