"""Compares filters and labelers by their results on images."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from treewright.compiler.analysis.diff.formatting import format_box
from treewright.compiler.analysis.diff.regions import (
    ChangedBox,
    Difference,
    Region,
    merge_boxes,
)
from treewright.compiler.analysis.diff.search import Search
from treewright.compiler.check.labelers import Labeler
from treewright.compiler.ir.expressions import make_comparison_set
from treewright.compiler.ir.nodes import Variable
from treewright.compiler.ir.operators import Operator
from treewright.compiler.ir.tree import Branch, Leaf, Node, list_post_order
from treewright.compiler.ir.types import BIT
from treewright.compiler.lower.filters import FilterPlan, PassPlan
from treewright.compiler.lower.masks import evaluate_bitwise
from treewright.compiler.masks.geometry import Mask, Offset
from treewright.compiler.masks.logic.bdd import BddManager, BddStepLimitError
from treewright.compiler.masks.logic.gates import evaluate_gates

_SAMPLE_IMAGE_COUNT = 256
_SAMPLE_IMAGE_SIDE = 10
_MAX_ITERATIONS = 50
_PADDINGS: dict[str, dict[str, Any]] = {
    "0": {"constant_values": False},
    "1": {"constant_values": True},
    "nearest": {"mode": "edge"},
    "wrap": {"mode": "wrap"},
}


def compare_labelers(old: Labeler, new: Labeler) -> Difference:
    """Compare the options. The mask and the method never change the labels."""
    notes = []
    if old.connectivity != new.connectivity:
        notes.append(f"Connectivity was {old.connectivity}, and is {new.connectivity}.")
    if old.values != new.values:
        notes.append(f"Unequal values {'no longer' if new.values else 'now'} join.")
    return Difference("changed" if notes else "unchanged", [], not notes, notes)


def compare_filters(old: FilterPlan, new: FilterPlan) -> Difference:
    if old.mask.dimensions != new.mask.dimensions:
        note = f"It was {old.mask.dimensions}D, and is {new.mask.dimensions}D."
        return Difference("changed", complete=False, notes=[note])
    pixels = _match_pixels(old.mask, new.mask)
    regions, notes = [], []
    complete = True
    if old.repeats != new.repeats:
        notes.append(f"It {'now' if new.repeats else 'no longer'} repeats.")
    if len(old.passes) != len(new.passes):
        notes.append(f"The passes were {len(old.passes)}, and are {len(new.passes)}.")
    for old_pass, new_pass in zip(old.passes, new.passes, strict=False):
        name = new_pass.checked.declaration.name.text
        prefix = f"pass {name}: " if len(new.passes) > 1 else ""
        try:
            manager = BddManager(len(pixels))
            columns = dict(zip(pixels, manager.columns, strict=True))
            trees: list[Node[int, int]] = [
                _evaluate_pass(pass_plan, plan.mask, columns, manager.full_set).tree
                for pass_plan, plan in ((old_pass, old), (new_pass, new))
            ]
        except BddStepLimitError:
            complete = False
            continue
        variables = list(pixels.values())
        boxes, is_merge_complete = merge_boxes(
            list(_iter_changed_boxes(*trees, variables=variables)), variables
        )
        complete &= is_merge_complete
        for box, result in boxes:
            condition = prefix + format_box(box)
            regions.append(Region(condition, str(int(not result)), str(result), box))
        tested_indices = [
            node.test for node in list_post_order(trees[1]) if isinstance(node, Branch)
        ]
        borders = old_pass.checked.border, new_pass.checked.border
        if borders[0] != borders[1] and any(
            any([*pixels][index]) for index in tested_indices
        ):
            notes.append(f"{prefix}The border was {borders[0]}, and is {borders[1]}.")
    difference = Difference.from_regions(regions, complete)
    difference.notes += notes
    difference.complete &= not notes
    is_single_pass = all(
        not plan.repeats and len(plan.passes) == 1 for plan in (old, new)
    )
    if (notes or difference.status != "unchanged") and not (is_single_pass and regions):
        difference.status = "changed" if _has_differing_sample(old, new) else "unproved"
    return difference


def _match_pixels(old: Mask, new: Mask) -> dict[Offset, Variable]:
    """Return a variable for each offset of either mask, with its name in `new`."""
    names = {
        offset: f"old {name}" if name in new.pixels else name
        for name, offset in old.pixels.items()
    } | {offset: name for name, offset in new.pixels.items()}
    return {offset: Variable(names[offset], BIT) for offset in sorted(names)}


def _evaluate_pass(
    pass_plan: PassPlan, mask: Mask, columns: Mapping[Offset, Any], ones: Any
) -> Any:
    """Evaluate `pass_plan` on `columns` of any type that has the bitwise operators."""
    pixels = [columns[offset] for offset in mask.pixels.values()]
    if pass_plan.logic is not None:
        inputs = dict(zip(pass_plan.checked.circuit.pixels, pixels, strict=True))
        return evaluate_gates([pass_plan.logic], inputs, ones)[0]
    return evaluate_bitwise(
        pass_plan.tree, pixels, lambda result: ones if result else ones ^ ones
    )


def _iter_changed_boxes(
    *trees: Node[int, int], variables: list[Variable]
) -> Iterator[ChangedBox]:
    search = Search()

    def advance(old: Node[int, int], new: Node[int, int]) -> Any:
        if old is new:
            return None
        if isinstance(old, Leaf) and isinstance(new, Leaf):
            return new.value
        top = max(node.test for node in (old, new) if isinstance(node, Branch))
        is_set = search.test_membership(
            variables[top], make_comparison_set(Operator.EQUAL, 1)
        )
        children = (
            (
                node.children[is_set]
                if isinstance(node, Branch) and node.test == top
                else node
            )
            for node in (old, new)
        )
        return partial(advance, *children)

    return search.iter_outcomes(partial(advance, *trees), {})


def _has_differing_sample(old: FilterPlan, new: FilterPlan) -> bool:
    """Return whether `old` and `new` differ on a seeded random image.

    A later pass or iteration may undo a change, so only an image can prove one.
    """
    rng = np.random.default_rng(0)
    for side in (_SAMPLE_IMAGE_SIDE // 2, _SAMPLE_IMAGE_SIDE):
        shape = (_SAMPLE_IMAGE_COUNT, *[side] * new.mask.dimensions)
        density = rng.random((_SAMPLE_IMAGE_COUNT, *[1] * new.mask.dimensions))
        images = rng.random(shape) < density
        old_results, old_converged = _apply_filter(old, images)
        new_results, new_converged = _apply_filter(new, images)
        if (old_results != new_results)[old_converged & new_converged].any():
            return True
    return False


def _apply_filter(plan: FilterPlan, images: Any) -> tuple[Any, Any]:
    """Return the results for a stack of `images`, and which of them have converged."""
    radii = plan.mask.radius
    ones = np.ones_like(images)
    for _ in range(_MAX_ITERATIONS if plan.repeats else 1):
        start = images
        for pass_plan in plan.passes:
            margins = [(0, 0), *((margin, margin) for margin in radii)]
            padded = np.pad(images, margins, **_PADDINGS[pass_plan.checked.border])
            columns = {}
            for offset in plan.mask.pixels.values():
                axes = zip(radii, offset, images.shape[1:], strict=True)
                window = (
                    slice(radius + step, radius + step + size)
                    for radius, step, size in axes
                )
                columns[offset] = padded[(slice(None), *window)]
            images = _evaluate_pass(pass_plan, plan.mask, columns, ones)
        converged = (images == start).reshape(len(images), -1).all(axis=1)
        if converged.all():
            break
    return images, converged | (not plan.repeats)
