"""The voxel size in a TIFF: from OME or ImageJ metadata, or the resolution tags."""

import re
from typing import Any

import tifffile
from defusedxml import ElementTree

from treewright.runtime.io.images.spacing import Spacing, are_sizes_known, make_spacing

_RESOLUTION_UNITS = {2: "inch", 3: "cm", 4: "mm", 5: "um"}
_ESCAPE = re.compile(r"\\u([0-9A-Fa-f]{4})")  # how ImageJ escapes µ


def read_spacing(page: Any, axes: str) -> Spacing | None:
    """Return the spacing along `axes`, in tifffile's codes.

    An unnamed page axis is z.
    """
    try:
        return _read_spacing(page, axes)
    # The pixel data is still valid.
    except ElementTree.ParseError, TypeError, ValueError:
        return None


def _read_spacing(page: Any, axes: str) -> Spacing | None:
    file = page.parent
    is_dpi = False
    sizes: dict[str, Any] = {axis: _read_pixel_size(page, axis) for axis in "XY"}
    if file.is_ome:
        pixels = ElementTree.fromstring(file.ome_metadata).find(".//{*}Pixels")
        metadata = {} if pixels is None else pixels.attrib
        sizes = {axis: metadata.get(f"PhysicalSize{axis}") for axis in "XYZ"}
        units = {axis: metadata.get(f"PhysicalSize{axis}Unit", "um") for axis in "XYZ"}
    elif file.is_imagej and {"unit", "spacing"} & set(metadata := file.imagej_metadata):
        sizes["Z"] = abs(metadata.get("spacing", 1))  # ImageJ omits a spacing of 1
        units = {
            axis: _unescape_unit(
                metadata.get(f"{axis.lower()}unit", metadata.get("unit", ""))
            )
            for axis in "XYZ"
        }
    elif unit := _RESOLUTION_UNITS.get(page.tags.valueof("ResolutionUnit", 2)):
        units = dict.fromkeys("XY", unit)
        is_dpi = unit == "inch"
    else:
        return None
    axis_codes = axes.replace("Q", "Z").replace("I", "Z")
    spacing = make_spacing(
        [sizes.get(axis) for axis in axis_codes],
        [units.get(axis, "") for axis in axis_codes],
    )
    return spacing and spacing._replace(is_dpi=is_dpi)


def build_spacing_tags(
    spacing: Spacing | None, shape: tuple[int, ...]
) -> dict[str, Any]:
    """Return the `tifffile.imwrite` arguments that store `spacing`."""
    if spacing is None:
        return {}
    sizes = spacing.sizes
    tags = dict[str, Any](resolutionunit="NONE")
    if spacing.is_dpi or not are_sizes_known(sizes):
        sizes = spacing.convert_sizes("inch" if spacing.is_dpi else "cm")
        tags["resolutionunit"] = "INCH" if spacing.is_dpi else "CENTIMETER"
    else:
        unit = "".join(
            character if " " <= character <= "~" else f"\\u{ord(character):04X}"
            for character in spacing.unit
        )
        depth_metadata: dict[str, Any] = (
            {"spacing": sizes[0]} if len(shape) == 3 else {}
        )
        tags["description"] = tifffile.imagej_description(
            shape,
            "ZYX"[-len(shape) :],
            rgb=False,
            unit=unit or "pixel",
            **depth_metadata,
        )
    if not all(2**-32 < size < 2**32 for size in sizes[-2:]):  # tags hold 32 bits
        return {}
    return tags | {"resolution": (1 / sizes[-1], 1 / sizes[-2])}


def _read_pixel_size(page: Any, axis: str) -> float | None:
    pixels, length = page.tags.valueof(f"{axis}Resolution", (0, 0))[:2]
    return length / pixels if pixels else None


def _unescape_unit(unit: object) -> str:
    return _ESCAPE.sub(lambda escape: chr(int(escape[1], 16)), str(unit))
