"""What OME-Zarr and xarray say about an array: its axes, voxel size and no-data value."""

import base64
import math
import struct
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import zarr
from zarr.storage import LocalStore

from treewright.runtime.errors import ImageError
from treewright.runtime.io.images.spacing import Spacing, make_spacing

_TRANSFORMS = "coordinateTransformations"


def read_axis_names(array: zarr.Array[Any], directory: Path) -> list[str] | None:
    """The type or name of each axis of the array in `directory`, if anything gives them."""
    names: Any = getattr(array.metadata, "dimension_names", None)
    try:
        names = (
            _read_ome_axes(directory) or names or array.attrs.get("_ARRAY_DIMENSIONS")
        )
    except (AttributeError, KeyError, TypeError) as error:
        raise ImageError(f"its OME metadata is damaged: {error!r}") from error
    if names and len(names) != array.ndim:
        raise ImageError(f"it has {array.ndim} axes, but its metadata names {names}")
    return [str(name) for name in names] if names else None


def read_voxel_size(directory: Path, axes: Sequence[int]) -> Spacing | None:
    """Along those axes of the array in `directory`, if it is a level of an OME-Zarr."""
    pyramid, level = _find_ome_level(directory)
    try:
        steps = [*level.get(_TRANSFORMS, []), *pyramid.get(_TRANSFORMS, [])]
        scales = [step["scale"] for step in steps if "scale" in step]
        if not scales:
            return None
        sizes = [math.prod(scale[axis] for scale in scales) for axis in axes]
        return make_spacing(
            sizes, [_get_axes(pyramid)[a].get("unit", "") for a in axes]
        )
    except AttributeError, LookupError, TypeError, ValueError:
        return None  # the pixels are still good


def _read_ome_axes(directory: Path) -> list[str]:
    pyramid, _ = _find_ome_level(directory)
    if pyramid.get("version") in ("0.1", "0.2"):
        return list("tczyx")
    return [_get_axis_name(axis) for axis in _get_axes(pyramid)]


def _find_ome_level(directory: Path) -> tuple[Any, Any]:
    """What is said of the array's pyramid and of its own level; empty if it has none."""
    for parent in directory.parents[:3]:
        attributes: Any = {}
        with suppress(OSError, ValueError):  # it is not a group
            attributes = zarr.open_group(
                LocalStore(parent, read_only=True), mode="r"
            ).attrs
        for pyramid in attributes.get("ome", attributes).get("multiscales", []):
            for level in pyramid["datasets"]:
                if parent / level["path"] == directory:
                    return pyramid, level
    return {}, {}


def _get_axes(pyramid: Any) -> Any:
    return pyramid.get("coordinateSystems", [pyramid])[0].get("axes", [])


def _get_axis_name(axis: str | dict[str, str]) -> str:
    if isinstance(axis, str):
        return axis
    kind = axis.get("type")
    if kind == "space" and axis.get("name", "").lower() in ("z", "y", "x"):
        return axis["name"]
    return (
        kind
        if kind in ("space", "time", "channel")
        else "other" if kind else axis["name"]
    )


def read_no_data_value(array: zarr.Array[Any]) -> float | None:
    attributes = array.attrs
    no_data_value: Any = attributes.get(
        "_FillValue", attributes.get("missing_value", attributes.get("nodata"))
    )
    if no_data_value is None and "_ARRAY_DIMENSIONS" in attributes:
        # In format 2, xarray keeps it as the fill value, where other writers leave 0.
        no_data_value = array.fill_value or None
    if isinstance(no_data_value, str):  # in format 3, xarray encodes a float's bytes
        with suppress(ValueError, struct.error):
            no_data_value = struct.unpack("<d", base64.b64decode(no_data_value))[0]
    return None if isinstance(no_data_value, str | list | dict) else no_data_value
