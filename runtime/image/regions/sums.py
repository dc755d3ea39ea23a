"""The additive measurements of objects: computed for each block, then merged."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from treewright.runtime.errors import ImageError
from treewright.runtime.image.array_types import Floats
from treewright.runtime.image.inputs import as_volume
from treewright.runtime.image.labeling.measuring import (
    AREA,
    HIGH,
    LOW,
    Accumulators,
    add_accumulators,
    allocate_accumulators,
)
from treewright.runtime.image.regions import moments, outlines
from treewright.runtime.image.regions.hash_tables import index_ids
from treewright.runtime.image.regions.runs import (
    ObjectRuns,
    find_runs,
    split_into_slabs,
)
from treewright.runtime.jit.threads import map_threaded

_BLOCKS_PER_MERGE = 256


class SumPlan(NamedTuple):
    """Which sums to compute, besides the area, bounding box and centroid."""

    products: bool
    rules: Mapping[str, Floats]
    # Selects the patterns that count for "perimeter".
    is_border: NDArray[np.bool_] | None
    keeps_runs: bool

    @property
    def halo(self) -> int:
        """The number of pixels that a block must read beyond its edges."""
        if self.is_border is not None:
            return 2
        return 1 if self.rules else 0


class Sums(NamedTuple):
    """Arrays with a row for each id.

    Sums that are not in the plan are empty or None.
    """

    ids: NDArray[Any]
    accumulators: Accumulators
    products: Floats | None
    channels: list[Floats]
    rules: dict[str, Floats]
    runs: ObjectRuns | None


def validate_unmasked(
    values: Any, name: str = "the intensity image", image_name: str = "labels"
) -> Any:
    """Return `values`, unless some are masked; errors call them `name`."""
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        raise ImageError(f"{name} has masked pixels; mask the {image_name} instead")
    return values


def list_channels(intensity: NDArray[Any], dimensions: int) -> list[NDArray[Any]]:
    """Return a view of each channel of `intensity`, with `dimensions` axes."""
    return (
        [intensity]
        if intensity.ndim == dimensions
        else [*np.moveaxis(intensity, -1, 0)]
    )


def sum_image(
    labels: NDArray[Any], intensity: NDArray[Any] | None, plan: SumPlan, workers: int
) -> Sums:
    def sum_slab(bounds: tuple[int, int]) -> Sums:
        start, stop = bounds
        halo = min(start, plan.halo)
        other_axes = [0] * (labels.ndim - 1)
        return sum_block(
            labels[start - halo : stop + plan.halo],
            None if intensity is None else intensity[start:stop],
            plan,
            origin=[start, *other_axes],
            shape=[stop - start, *labels.shape[1:]],
            halo=[halo, *other_axes],
        )

    slabs = split_into_slabs(labels.shape)
    return merge_sums(
        [
            merge_sums(
                map_threaded(
                    sum_slab, slabs[first : first + _BLOCKS_PER_MERGE], workers
                )
            )
            for first in range(0, len(slabs), _BLOCKS_PER_MERGE)
        ]
    )


@np.errstate(invalid="ignore")  # an infinite intensity has a NaN variance
def sum_block(
    labels: NDArray[Any],
    intensity: NDArray[Any] | None,
    plan: SumPlan,
    origin: Sequence[int],
    shape: Sequence[int],
    halo: Sequence[int],
) -> Sums:
    """Return the sums of the block at `origin`; in `labels` it starts at `halo`."""
    volume = as_volume(labels)
    missing_axes = 3 - labels.ndim
    corner = np.array([0] * missing_axes + [*halo])
    box = (*corner.tolist(), *(corner + ([1] * missing_axes + [*shape])).tolist())
    offset = np.array([0] * missing_axes + [*origin]) - corner
    runs = find_runs(volume, box)
    accumulators = moments.accumulate_runs(runs)
    products = (
        moments.sum_coordinate_products(runs, accumulators) if plan.products else None
    )

    channels = []
    if intensity is not None:
        for channel in list_channels(intensity, labels.ndim):
            sums = moments.sum_channel(runs, accumulators, channel, box)
            sums[:, moments.WEIGHTED :] += sums[:, moments.TOTAL, None] * offset
            channels.append(sums)

    rules = {}
    if plan.rules:
        outline = outlines.find_outline(volume, runs, labels.ndim)
    for name, weights in plan.rules.items():
        rule_outline = outline
        if name == "perimeter" and plan.is_border is not None:
            rule_outline = outlines.restrict_to_border(
                volume, box, outline, plan.is_border
            )
        rules[name] = outlines.add_rule(rule_outline, runs, weights)

    kept_runs = None
    if plan.keeps_runs:
        kept_runs = runs._replace(coordinates=runs.coordinates + offset[[0, 1, 2, 2]])
    image_accumulators = allocate_accumulators(len(accumulators))
    add_accumulators(
        image_accumulators,
        np.arange(1, len(image_accumulators) + 1),
        accumulators,
        tuple(offset.tolist()),
    )
    return Sums(runs.ids, image_accumulators, products, channels, rules, kept_runs)


@np.errstate(invalid="ignore")
def merge_sums(parts: list[Sums]) -> Sums:
    first = parts[0]
    if len(parts) == 1:
        return first
    rows, ids = index_ids(np.concatenate([part.ids for part in parts]))
    part_accumulators = np.concatenate([part.accumulators for part in parts])
    accumulators = allocate_accumulators(len(ids))
    add_accumulators(accumulators, rows + 1, part_accumulators, (0, 0, 0))

    products: NDArray[Any] | None = None
    if part_products := [part.products for part in parts if part.products is not None]:
        corners = accumulators[rows, LOW:HIGH]
        translated = moments.translate_products(
            np.concatenate(part_products), part_accumulators, corners
        )
        totals = [np.bincount(rows, column) for column in translated.reshape(-1, 9).T]
        products = np.stack(totals, axis=1).reshape(-1, 3, 3)
    channels = [
        moments.merge_channel(
            np.concatenate(sums), part_accumulators[:, AREA], rows, len(ids)
        )
        for sums in zip(*(part.channels for part in parts), strict=True)
    ]
    rules: dict[str, NDArray[Any]] = {
        name: np.bincount(rows, np.concatenate([part.rules[name] for part in parts]))
        for name in first.rules
    }
    runs = None
    if kept_runs := [part.runs for part in parts if part.runs is not None]:
        object_indices = [
            np.searchsorted(ids, part_runs.ids)[part_runs.object_indices]
            for part_runs in kept_runs
        ]
        coordinates = np.concatenate([part_runs.coordinates for part_runs in kept_runs])
        runs = ObjectRuns(coordinates, np.concatenate(object_indices), ids)
    return Sums(ids, accumulators, products, channels, rules, runs)
