"""Sample calls that compile the kernels of each public function for the usual types.

A kernel's code depends on dtypes, dimensions and options. Some functions also choose
kernels by an array's size or memory order, so the samples cover those too.
"""

import functools
import itertools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

import treewright
from treewright.runtime.image.regions.properties import PROPERTIES

type Image = NDArray[Any]

LABEL_DTYPES = ("uint8", "uint16", "int32", "uint32", "int64", "uint64")
INTENSITY_DTYPES = ("uint8", "uint16", "float32", "float64")

_SHAPES = (24, 24), (1500, 1500), (12, 12, 12), (130, 130, 130)
_ROW_COUNTS = 200, 2_000, 100_000  # the widths of rank and index types differ

_TABLE = """table sample:
    policy first
    input count: int
    input ratio: float
    input price: decimal places 2
    input day: date
    input name: string
    output total: decimal

    | count | ratio | price | day          | name | total                 |
    | < 5   | < 0.5 | < 1   | < 2026-01-01 | "a"  | round(price * 0.2, 2) |
    default 0
"""


def _list_masks() -> list[NDArray[np.bool_]]:
    """Return images of separate squares, each with a hole, in both memory orders."""
    masks = []
    for shape in _SHAPES:
        offsets = np.indices(shape, np.uint8) % 8
        masks.append((offsets < 6).all(axis=0) & (offsets != 2).any(axis=0))
    return [*masks, *map(np.asfortranarray, masks)]


def _iter_label_images() -> Iterator[Image]:
    """Yield images of several ids and of one, which some functions treat as a mask."""
    for mask in _list_masks():
        for image in mask, treewright.label(mask)[0] % 5:
            yield from map(image.astype, LABEL_DTYPES)


def _call_on_masks(name: str, **options: Any) -> None:
    for mask in _list_masks():
        getattr(treewright, name)(mask, **options)


def _call_on_labels(name: str, **options: Any) -> None:
    for labels in _iter_label_images():
        getattr(treewright, name)(labels, **options)


def _precompile_components(name: str, **options: Any) -> None:
    _call_on_masks(name, **options)
    for mask in _list_masks():
        for connectivity in (4, 8) if mask.ndim == 2 else (6, 18, 26):
            getattr(treewright, name)(mask, connectivity, **options)
    _call_on_labels(name, by_value=True, **options)


def _precompile_keep_components(name: str) -> None:
    _precompile_components(name, min_area=2)
    _call_on_labels(name, by_value=True, per_value=True, largest=1)
    for mask in _list_masks():
        treewright.keep_components(mask, seeds=mask)


def _precompile_morphology(name: str) -> None:
    _call_on_masks(name)
    for mask, radius in itertools.product(_list_masks(), (2, 12)):
        offsets = np.indices([2 * radius + 1] * mask.ndim) - radius
        getattr(treewright, name)(mask, (offsets**2).sum(axis=0) <= radius**2)


def _precompile_erosion(name: str) -> None:
    _precompile_morphology(name)
    _call_on_labels(name, by_value=True)


def _precompile_hit_or_miss(_: str) -> None:
    for mask in _list_masks():
        treewright.hit_or_miss(mask, np.ones([3] * mask.ndim, bool))


def _precompile_contours(_: str) -> None:
    for image in itertools.chain(_list_masks(), _iter_label_images()):
        if image.ndim == 2:
            treewright.contours(image).simplify(1)
            treewright.contours(np.zeros_like(image))


def _precompile_measure(_: str) -> None:
    for labels in _iter_label_images():
        treewright.measure(labels)
    small_masks = [mask for mask in _list_masks() if mask.size < 10_000]
    for mask, dtype in itertools.product(small_masks, INTENSITY_DTYPES):
        for name, definition in PROPERTIES.items():
            if mask.ndim in definition.dimensions:
                treewright.measure(mask, mask.astype(dtype), cast(Any, name))


def _precompile_distances(name: str, call: Callable[..., None]) -> None:
    call(name)
    call(name, spacing=0.3)


def _precompile_splitting(name: str) -> None:
    """Only a component with several peaks is flooded."""
    for mask in _list_masks():
        mask[(slice(4, None, 8),) * (mask.ndim - 1)] = True  # joins the squares
        for spacing in None, 0.3:
            treewright.split_objects(mask[..., :24], 1, spacing)
    _precompile_distances(name, _call_on_masks)


def _precompile_branches(_: str) -> None:
    for mask in _list_masks():
        for values in None, mask.astype(np.float32):
            treewright.skeleton_branches(treewright.thin(mask), values)


def _precompile_pruning(_: str) -> None:
    for mask in _list_masks():
        treewright.prune_skeleton(treewright.thin(mask), min_length=2)


def _precompile_threshold(_: str) -> None:
    for dtype in INTENSITY_DTYPES:
        for shape in _SHAPES[:2]:
            treewright.threshold_otsu(np.eye(*shape, dtype=dtype))


def _precompile_training(_: str) -> None:
    import polars as pl

    rng = np.random.default_rng(0)
    leaf_limits: list[Any] = [None, 4, "auto"]
    for row_count, max_leaves in itertools.product(_ROW_COUNTS, leaf_limits):
        numbers = rng.random(row_count)
        rows = pl.DataFrame(
            {
                "float": numbers,
                "integer": rng.integers(100, size=row_count),
                "category": rng.choice(["a", "b", "c"], row_count),
                "class": np.where(numbers < 0.5, "low", "high"),
            }
        )
        model = treewright.train(rows, target="class", max_leaves=max_leaves)
        model.evaluate(rows)
        model.predict_proba(rows)


def _precompile_tables(_: str) -> None:
    import polars as pl

    values = {"count": 1, "ratio": 0.1, "price": "0.50", "day": 0, "name": "a"}
    rows = pl.DataFrame([values] * 100).cast(
        {"price": pl.Decimal(10, 2), "day": pl.Date}
    )
    treewright.Table(_TABLE, Path("sample.tw"), None).apply(rows)


# Each value takes its key, the name of a public function.
PRECOMPILERS: dict[str, Callable[[str], None]] = {
    "label": _precompile_components,
    "component_stats": _precompile_components,
    "fill_holes": _precompile_components,
    "keep_components": _precompile_keep_components,
    "erode": _precompile_erosion,
    **dict.fromkeys(["dilate", "opening", "closing"], _precompile_morphology),
    "hit_or_miss": _precompile_hit_or_miss,
    **dict.fromkeys(["thin", "end_points", "branch_points"], _call_on_masks),
    "contours": _precompile_contours,
    "measure": _precompile_measure,
    **dict.fromkeys(
        ["clear_border", "contacts", "find_boundaries", "renumber"], _call_on_labels
    ),
    **dict.fromkeys(
        ["keep_objects", "drop_objects"], functools.partial(_call_on_labels, which=[3])
    ),
    "distance_transform": functools.partial(_precompile_distances, call=_call_on_masks),
    "split_objects": _precompile_splitting,
    "expand_labels": functools.partial(_precompile_distances, call=_call_on_labels),
    "skeleton_branches": _precompile_branches,
    "prune_skeleton": _precompile_pruning,
    "threshold_otsu": _precompile_threshold,
    "train": _precompile_training,
    "load_table": _precompile_tables,
}
