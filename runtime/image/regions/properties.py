"""Computes the columns of scikit-image's `regionprops_table` from the sums."""

import difflib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from treewright.runtime.errors import ImageError
from treewright.runtime.image.array_types import Floats
from treewright.runtime.image.connectivities import CONNECTIVITIES_BY_DIMENSIONS
from treewright.runtime.image.labeling.measuring import (
    AREA,
    HIGH,
    ComponentStats,
    build_component_stats,
)
from treewright.runtime.image.memory_order import MemoryOrder
from treewright.runtime.image.regions import hulls, moments
from treewright.runtime.image.regions.holes import find_holes
from treewright.runtime.image.regions.medians import compute_medians
from treewright.runtime.image.regions.runs import GroupedRuns, group_runs
from treewright.runtime.image.regions.sums import Sums, list_channels

type PropertyTable = dict[str, NDArray[Any]]
# The keys of PROPERTIES and of ALIASES.
type PropertyName = Literal[
    "label",
    "area",
    "num_pixels",
    "bbox",
    "area_bbox",
    "extent",
    "centroid",
    "equivalent_diameter_area",
    "axis_major_length",
    "axis_minor_length",
    "eccentricity",
    "orientation",
    "centroid_weighted",
    "intensity_mean",
    "intensity_std",
    "intensity_min",
    "intensity_max",
    "intensity_sum",
    "intensity_median",
    "perimeter",
    "perimeter_crofton",
    "surface_area",
    "euler_number",
    "area_convex",
    "solidity",
    "feret_diameter_max",
    "area_filled",
    "bbox_area",
    "convex_area",
    "equivalent_diameter",
    "filled_area",
    "major_axis_length",
    "minor_axis_length",
    "weighted_centroid",
    "mean_intensity",
    "std_intensity",
    "min_intensity",
    "max_intensity",
]


@dataclass
class ObjectMeasurements:
    """Intermediate results shared by several properties, with a row for each object.

    The fields and the results have the axes of the image after `order.orient`.
    """

    sums: Sums
    spacing: Floats
    order: MemoryOrder
    intensity: NDArray[Any] | None  # None if it is a Dask array
    has_channel_axis: bool
    needs_diameters: bool
    workers: int

    @property
    def ndim(self) -> int:
        return len(self.spacing)

    def scale_area(self, pixel_counts: NDArray[Any]) -> Floats:
        return np.asarray(pixel_counts * self.spacing.prod())

    @cached_property
    def stats(self) -> ComponentStats:
        return build_component_stats(self.sums.accumulators, self.ndim)

    @cached_property
    def area(self) -> Floats:
        return self.scale_area(self.stats.area)

    @cached_property
    def area_bbox(self) -> Floats:
        low, high = np.hsplit(self.stats.bbox, 2)
        return self.scale_area((high - low).prod(axis=1))

    @cached_property
    def runs(self) -> GroupedRuns:
        assert self.sums.runs is not None
        return group_runs(self.sums.runs)

    @cached_property
    def convex_hulls(self) -> hulls.Hulls:
        measure = hulls.measure_polygons if self.ndim == 2 else hulls.measure_polyhedra
        spacing = self.spacing if self.needs_diameters else None
        return measure(self.runs, self.sums.accumulators, spacing, self.workers)

    @cached_property
    def area_convex(self) -> Floats:
        return self.scale_area(self.convex_hulls.pixel_counts)

    def compute_filled_area(self) -> Floats:
        shape = tuple(map(int, self.sums.accumulators[:, HIGH:].max(axis=0, initial=0)))
        connectivity = CONNECTIVITIES_BY_DIMENSIONS[self.ndim][-1]
        holes = find_holes(self.runs, shape, connectivity, self.workers)
        return self.scale_area(self.stats.area + holes.object_areas)

    def restore_axes(self, values: NDArray[Any]) -> NDArray[Any]:
        """Return `values`, whose axis 1 has the coordinates, in the image's own order."""
        return values[:, ::-1] if self.order.is_fortran else values

    def compute_bbox(self) -> NDArray[Any]:
        return np.hstack([*map(self.restore_axes, np.hsplit(self.stats.bbox, 2))])

    @cached_property
    def covariance(self) -> Floats:
        assert self.sums.products is not None
        count = self.sums.accumulators[:, AREA, None, None]
        sums = moments.sum_box_coordinates(self.sums.accumulators)
        scaled_covariance = (
            count * self.sums.products - sums[:, :, None] * sums[:, None, :]
        )
        in_pixels = (scaled_covariance / count**2)[:, -self.ndim :, -self.ndim :]
        return np.asarray(in_pixels * np.outer(self.spacing, self.spacing))

    @cached_property
    def variances(self) -> Floats:
        """The variances along the principal axes, in ascending order."""
        if self.ndim == 3:
            return np.asarray(np.linalg.eigvalsh(self.covariance).clip(0))
        yy, yx, _, xx = self.covariance.reshape(-1, 4).T
        mean = (yy + xx) / 2
        half_difference = np.hypot((yy - xx) / 2, yx)
        return np.stack(
            [(mean - half_difference).clip(0), mean + half_difference], axis=1
        )

    def compute_axis_length(self, axis_index: int) -> Floats:
        """Return an axis length of the ellipsoid with the same second moments."""
        return np.sqrt(4 * (self.ndim + 2) * self.variances[:, axis_index])

    def compute_eccentricity(self) -> Floats:
        minor, major = self.variances.T
        return np.asarray(np.sqrt(1 - np.where(major > 0, minor / major, 1)))

    def compute_orientation(self) -> Floats:
        yy, yx, _, xx = self.restore_axes(self.covariance.reshape(-1, 4)).T
        diagonal = np.where(yx > 0, np.pi / 4, -np.pi / 4)
        return np.where(yy == xx, diagonal, np.arctan2(2 * yx, yy - xx) / 2)

    def map_channels(self, compute: Callable[[Floats], Floats]) -> Floats:
        return self.stack_channels([compute(sums) for sums in self.sums.channels])

    def stack_channels(self, channels: list[Floats]) -> Floats:
        return np.stack(channels, axis=-1) if self.has_channel_axis else channels[0]

    def compute_intensity_median(self) -> Floats:
        assert self.intensity is not None
        return self.stack_channels(
            [
                compute_medians(self.runs, self.stats.area, channel, self.workers)
                for channel in list_channels(self.intensity, self.ndim)
            ]
        )

    def compute_intensity_mean(self) -> Floats:
        return self.map_channels(lambda sums: sums[:, moments.TOTAL] / self.stats.area)

    def compute_intensity_std(self) -> Floats:
        return self.map_channels(
            lambda sums: np.sqrt(
                sums[:, moments.SQUARED_DEVIATION].clip(0) / self.stats.area
            )
        )

    def compute_weighted_centroid(self) -> Floats:
        centroids = self.map_channels(
            lambda sums: sums[:, -self.ndim :] / sums[:, [moments.TOTAL]] * self.spacing
        )
        return self.restore_axes(centroids)

    def get_ids(self) -> NDArray[Any]:
        ids = self.sums.ids
        return ids.astype(np.int64) if ids.max(initial=0) < 2**63 else ids


class Property(NamedTuple):
    compute: Callable[[ObjectMeasurements], NDArray[Any]]
    # "products", "intensity" for its sums, "runs", "pixels" for runs and the intensity
    # image, or "rule" for a rule named after the property.
    requirement: str = ""
    dimensions: tuple[int, ...] = (2, 3)


def _make_rule_property(name: str, *dimensions: int) -> Property:
    return Property(
        lambda objects: objects.sums.rules[name].astype(float), "rule", dimensions
    )


def _make_channel_property(column: int) -> Property:
    return Property(
        lambda objects: objects.map_channels(lambda sums: sums[:, column]), "intensity"
    )


PROPERTIES = {
    "label": Property(ObjectMeasurements.get_ids),
    "area": Property(lambda objects: objects.area),
    "num_pixels": Property(lambda objects: objects.stats.area),
    "bbox": Property(ObjectMeasurements.compute_bbox),
    "area_bbox": Property(lambda objects: objects.area_bbox),
    "extent": Property(lambda objects: objects.area / objects.area_bbox),
    "centroid": Property(
        lambda objects: objects.restore_axes(objects.stats.centroid * objects.spacing)
    ),
    "equivalent_diameter_area": Property(
        lambda objects: (2 * objects.ndim * objects.area / np.pi) ** (1 / objects.ndim)
    ),
    "axis_major_length": Property(
        lambda objects: objects.compute_axis_length(-1), "products"
    ),
    "axis_minor_length": Property(
        lambda objects: objects.compute_axis_length(0), "products"
    ),
    "eccentricity": Property(ObjectMeasurements.compute_eccentricity, "products", (2,)),
    "orientation": Property(ObjectMeasurements.compute_orientation, "products", (2,)),
    "centroid_weighted": Property(
        ObjectMeasurements.compute_weighted_centroid, "intensity"
    ),
    "intensity_mean": Property(ObjectMeasurements.compute_intensity_mean, "intensity"),
    "intensity_std": Property(ObjectMeasurements.compute_intensity_std, "intensity"),
    "intensity_min": _make_channel_property(moments.MINIMUM),
    "intensity_max": _make_channel_property(moments.MAXIMUM),
    "intensity_sum": _make_channel_property(moments.TOTAL),
    "intensity_median": Property(ObjectMeasurements.compute_intensity_median, "pixels"),
    "perimeter": _make_rule_property("perimeter", 2),
    "perimeter_crofton": _make_rule_property("perimeter_crofton", 2),
    "surface_area": _make_rule_property("surface_area", 3),
    "euler_number": Property(
        lambda objects: objects.sums.rules["euler_number"].astype(np.int64), "rule"
    ),
    "area_convex": Property(lambda objects: objects.area_convex, "runs"),
    "solidity": Property(lambda objects: objects.area / objects.area_convex, "runs"),
    "feret_diameter_max": Property(
        lambda objects: objects.convex_hulls.diameters, "runs"
    ),
    "area_filled": Property(ObjectMeasurements.compute_filled_area, "runs"),
}
# Names from earlier releases of scikit-image, which it still accepts.
ALIASES = {
    "bbox_area": "area_bbox",
    "convex_area": "area_convex",
    "equivalent_diameter": "equivalent_diameter_area",
    "filled_area": "area_filled",
    "major_axis_length": "axis_major_length",
    "minor_axis_length": "axis_minor_length",
    "weighted_centroid": "centroid_weighted",
    **{
        f"{statistic}_intensity": f"intensity_{statistic}"
        for statistic in ("mean", "std", "min", "max")
    },
}


def resolve_property_name(name: str) -> str:
    """Return the key in `PROPERTIES` for `name`, which may be an alias."""
    if (canonical_name := ALIASES.get(name, name)) in PROPERTIES:
        return canonical_name
    close_matches = difflib.get_close_matches(name, PROPERTIES, n=1, cutoff=0.8)
    hint = (
        f"did you mean {close_matches[0]}?"
        if close_matches
        else f"they are {', '.join(PROPERTIES)}"
    )
    raise ImageError(f"{name!r} is not one of the properties; {hint}")


# An object of zero intensity has no weighted centroid.
@np.errstate(invalid="ignore", divide="ignore")
def build_columns(objects: ObjectMeasurements, names: Sequence[str]) -> PropertyTable:
    table = {}
    for name in names:
        values = PROPERTIES[resolve_property_name(name)].compute(objects)
        for index in np.ndindex(values.shape[1:]):
            table["-".join([name, *map(str, index)])] = values[:, *index].copy()
    return table
