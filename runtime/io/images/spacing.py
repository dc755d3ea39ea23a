"""The physical size of a pixel or voxel."""

import math
from collections.abc import Sequence
from typing import NamedTuple

UNKNOWN_SIZE = math.nan

_MICRONS_PER_UNIT = {"pm": 1e-6, "Å": 1e-4, "nm": 1e-3, "um": 1.0, "mm": 1e3, "cm": 1e4}
_MICRONS_PER_UNIT |= {"m": 1e6, "inch": 25400.0}
_ALIASES_BY_UNIT = {
    "um": ("µm", "μm", "micron", "microns", "micrometer", "micrometre"),
    "nm": ("nanometer",),
    "mm": ("millimeter",),
    "cm": ("centimeter",),
    "m": ("meter",),
    "inch": ("in", "inches"),
    "Å": ("angstrom",),
    "": ("pixel", "pixels", "unknown"),
}
_UNITS_BY_ALIAS = {
    alias: unit for unit, aliases in _ALIASES_BY_UNIT.items() for alias in aliases
}


class Spacing(NamedTuple):
    sizes: tuple[float, ...]  # along each axis; NaN if unknown
    unit: str = ""
    is_dpi: bool = False  # a print resolution, unrelated to the objects' size

    def select_axes(self, axes: Sequence[int]) -> Spacing:
        return self._replace(sizes=tuple(self.sizes[axis] for axis in axes))

    def convert_sizes(self, unit: str) -> tuple[float, ...]:
        """Return the sizes in `unit`; NaN if there is no conversion."""
        return tuple(
            size * _get_conversion_factor(self.unit, unit) for size in self.sizes
        )


def make_spacing(
    sizes: Sequence[float | str | None], units: Sequence[str]
) -> Spacing | None:
    """Convert per-axis `sizes` and `units` to the unit of the last axis with a size.

    Return None if no size is known, or if all are 1 and have no unit.
    """
    numbers = [float(size or 0) for size in sizes]
    numbers = [size if 0 < size < math.inf else UNKNOWN_SIZE for size in numbers]
    names = [_UNITS_BY_ALIAS.get(unit.lower(), unit) for unit in units]
    known_units = [
        name for name, size in zip(names, numbers, strict=True) if not math.isnan(size)
    ]
    if not known_units:
        return None
    if not known_units[-1] and all(size == 1 or math.isnan(size) for size in numbers):
        return None
    factors = [_get_conversion_factor(name, known_units[-1]) for name in names]
    scaled = (size * factor for size, factor in zip(numbers, factors, strict=True))
    return Spacing(tuple(scaled), known_units[-1])


def are_sizes_known(sizes: Sequence[float]) -> bool:
    return not any(map(math.isnan, sizes))


def _get_conversion_factor(unit: str, target_unit: str) -> float:
    if unit == target_unit:
        return 1.0
    return _MICRONS_PER_UNIT.get(unit, UNKNOWN_SIZE) / _MICRONS_PER_UNIT.get(
        target_unit, UNKNOWN_SIZE
    )
