"""The measurements of the objects of a label image."""

from __future__ import annotations  # `inspect.signature` evaluates them otherwise

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, overload

import numpy as np
from numpy.typing import ArrayLike

from treewright.labeling import Chunked
from treewright.objects import to_array, to_label_image, validate_labels
from treewright.runtime.errors import ImageError
from treewright.runtime.image.array_types import Floats
from treewright.runtime.image.inputs import (
    as_image,
    resolve_spacing,
)
from treewright.runtime.image.memory_order import C_ORDER, get_memory_order
from treewright.runtime.image.regions import rules
from treewright.runtime.image.regions.properties import (
    PROPERTIES,
    ObjectMeasurements,
    build_columns,
    resolve_property_name,
)
from treewright.runtime.image.regions.properties import PropertyName as PropertyName
from treewright.runtime.image.regions.properties import PropertyTable as PropertyTable
from treewright.runtime.image.regions.sums import (
    SumPlan,
    Sums,
    sum_image,
    validate_unmasked,
)
from treewright.runtime.io.dask_collections import is_lazy
from treewright.runtime.jit.threads import resolve_worker_count

if TYPE_CHECKING:
    from dask.delayed import Delayed


@overload
def measure(
    labels: Chunked,
    intensity: ArrayLike | None = None,
    properties: PropertyName | Iterable[PropertyName] = ("label", "area"),
    spacing: float | Sequence[float] | None = None,
    *,
    connectivity: int | None = None,
    workers: int | None = None,
) -> Delayed: ...
@overload
def measure(
    labels: ArrayLike,
    intensity: ArrayLike | None = None,
    properties: PropertyName | Iterable[PropertyName] = ("label", "area"),
    spacing: float | Sequence[float] | None = None,
    *,
    connectivity: int | None = None,
    workers: int | None = None,
) -> PropertyTable: ...
def measure(
    labels: Any,
    intensity: Any = None,
    properties: PropertyName | Iterable[PropertyName] = ("label", "area"),
    spacing: float | Sequence[float] | None = None,
    *,
    connectivity: int | None = None,
    workers: int | None = None,
) -> PropertyTable | Delayed:
    """Return the columns of scikit-image's `regionprops_table`, with a row for each id.

    Rows are in ascending order of id. Given a Dask array, the table is lazy.

    Args:
        labels: A 2D or 3D array of ids, or a bool image.
        intensity: An array of the same shape, with an optional last axis of channels.
        properties: Their names in scikit-image, "intensity_sum" or "surface_area".
        spacing: The size of a pixel: one number, or one for each axis.
        connectivity: For a bool image, the connectivity with which it is labelled.
        workers: Threads for a large image; all cores by default.
    """
    image, image_workers = validate_labels(labels, workers)
    thread_count = resolve_worker_count(image_workers)
    is_single_name = isinstance(properties, str) or not isinstance(properties, Iterable)
    names = [str(name) for name in ([properties] if is_single_name else properties)]
    requirements = dict(_get_requirement(name, image.ndim) for name in names)
    order = C_ORDER if is_lazy(image) else get_memory_order(image)
    sizes = order.orient_axes(resolve_spacing(spacing, image.ndim)).copy()
    intensity = None if intensity is None else _validate_intensity(intensity, image)
    for name, requirement in requirements.items():
        if requirement in ("intensity", "pixels") and intensity is None:
            raise ImageError(f"{name} needs an intensity image")
        if requirement in ("runs", "pixels") and is_lazy(image):
            raise ImageError(
                f"{name} does not add up across the chunks of a Dask array"
            )
    plan = _build_sum_plan(requirements, sizes)
    has_channels = intensity is not None and intensity.ndim > image.ndim
    if intensity is not None and order.is_fortran:
        intensity = intensity.swapaxes(0, image.ndim - 1)  # channels stay last
    describe = functools.partial(
        ObjectMeasurements,
        spacing=sizes,
        order=order,
        intensity=None if is_lazy(image) else intensity,
        has_channel_axis=has_channels,
        needs_diameters="feret_diameter_max" in requirements,
        workers=thread_count,
    )
    build_table = functools.partial(_build_table, describe, names)
    ids = to_label_image(image, connectivity, workers)
    if "intensity" not in requirements.values():
        intensity = None
    if is_lazy(image):
        from treewright.dask.regions import measure_chunks

        return measure_chunks(ids, intensity, plan, build_table)
    return build_table(sum_image(order.orient(ids), intensity, plan, thread_count))


def _validate_intensity(intensity: Any, image: Any) -> Any:
    if is_lazy(image):
        values = to_array(validate_unmasked(intensity))
    else:
        values = as_image(validate_unmasked(intensity), name="intensity image")
    channels = values.shape[image.ndim :]
    if values.shape[: image.ndim] != image.shape or len(channels) > 1 or 0 in channels:
        raise ImageError(
            f"the intensity image has shape {values.shape}, but the labels have"
            f" {image.shape}; channels go along one more axis, the last"
        )
    if values.dtype.kind == "c":
        raise ImageError("intensities must be real numbers, not complex")
    return values


def _get_requirement(name: str, dimensions: int) -> tuple[str, str]:
    """Return the canonical name of the property `name`, and its requirement."""
    canonical_name = resolve_property_name(name)
    if dimensions not in PROPERTIES[canonical_name].dimensions:
        raise ImageError(f"{name} is not defined for a {dimensions}D image")
    return canonical_name, PROPERTIES[canonical_name].requirement


def _build_sum_plan(requirements: dict[str, str], sizes: Floats) -> SumPlan:
    from treewright.generated import outlines

    weights = {
        name: _compute_rule_weights(name, sizes)
        for name, requirement in requirements.items()
        if requirement == "rule"
    }
    is_border = None
    if "perimeter" in weights:
        is_border = rules.build_pattern_table(outlines.border_pixels) > 0
    required = requirements.values()
    return SumPlan(
        "products" in required,
        weights,
        is_border,
        "runs" in required or "pixels" in required,
    )


def _compute_rule_weights(name: str, sizes: Floats) -> Floats:
    """Return the contribution of each pixel pattern to the property `name`."""
    from treewright.generated import outlines

    build_table = rules.build_pattern_table
    sqrt2 = 2**0.5
    if name == "surface_area":
        return rules.compute_surface_weights(tuple(sizes))
    if name == "euler_number":
        if len(sizes) == 3:
            return rules.compute_euler_weights_3d()
        return build_table(outlines.beginnings) - build_table(outlines.meetings)
    if sizes[0] != sizes[1]:
        raise ImageError(
            f"{name} needs square pixels, not sides of {sizes.min()} and {sizes.max()}"
        )
    if name == "perimeter":
        lengths = build_table(outlines.straight_steps) + sqrt2 * build_table(
            outlines.diagonal_steps
        )
        lengths += (1 + sqrt2) / 2 * build_table(outlines.bent_steps)
    else:
        straight, diagonal = outlines.straight_entries, outlines.diagonal_entries
        lengths = build_table(straight) + build_table(straight, 1)
        lengths = (
            np.pi
            / 4
            * (lengths + (build_table(diagonal) + build_table(diagonal, 1)) / sqrt2)
        )
    return np.asarray(lengths * sizes[0])


def _build_table(
    describe: Callable[[Sums], ObjectMeasurements], names: list[str], sums: Sums
) -> PropertyTable:
    return build_columns(describe(sums), names)
