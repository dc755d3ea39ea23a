"""Checks a `labeler`: its block must be connected, and its mask cover each neighbour."""

import itertools
import math
from dataclasses import dataclass

from treewright.compiler.check.body import Body
from treewright.compiler.check.masks import (
    MAX_TREE_PIXELS,
    Method,
    check_mask,
    check_method,
    check_pixel_count,
)
from treewright.compiler.check.scope import Scope
from treewright.compiler.masks.geometry import (
    Mask,
    Offset,
    format_direction,
    list_neighbours,
)
from treewright.compiler.syntax import nodes as syntax
from treewright.compiler.syntax.diagnostics import Diagnostics, Span, join_phrases
from treewright.runtime.image.connectivities import CONNECTIVITIES


@dataclass(frozen=True)
class Labeler:
    declaration: syntax.Declaration
    connectivity: int
    method: Method
    values: bool  # equal neighbours join, whatever their value
    mask: Mask | None
    profile: syntax.Value | None

    @property
    def dimensions(self) -> int:
        return CONNECTIVITIES[self.connectivity].dimensions


def check_labeler(declaration: syntax.Declaration, scope: Scope) -> Labeler | None:
    diagnostics = scope.diagnostics
    errors_before = len(diagnostics.errors)
    body = Body(declaration, diagnostics)
    connectivity = int(
        body.get_choice("connectivity", list(map(str, CONNECTIVITIES))) or 0
    )
    method = check_method(body)
    values = body.get_choice("pixels", ["binary", "values"]) == "values"
    profile = body.get_text("profile")
    mask_node = body.get_one(syntax.Mask)
    block = body.get_setting("block")
    body.reject_unread_statements()

    if not body.get_all(syntax.Setting, "connectivity"):
        hint = "add `connectivity 4` or `8`; for volumes, `6`, `18` or `26`"
        diagnostics.add_error(declaration.span, "a labeler needs a connectivity", hint)
    if values and method == "tree":
        span = body.get_all(syntax.Setting, "pixels")[0].span
        diagnostics.add_error(
            span, "a tree tests binary pixels only", "use `method bitwise`"
        )
    if profile and method == "bitwise":
        message = "a bitwise labeler does the same work whatever the profile"
        diagnostics.add_warning(
            profile.span, message, "add `method tree`, or remove this"
        )
    mask = None
    if block and not mask_node:
        diagnostics.add_error(
            block.span, "there is no mask for this block", "add `mask:`"
        )
    elif mask_node and not (block and block.arguments):
        hint = "name the pixels being labelled, as in `block x`"
        diagnostics.add_error(
            (block or mask_node).span, "this mask needs a block", hint
        )
    elif mask_node and block:
        mask = check_mask(mask_node, block.arguments, diagnostics)
        if mask and connectivity:
            _check_geometry(mask, connectivity, mask_node.span, block.span, diagnostics)
        if mask and method == "tree":
            check_pixel_count(
                mask, MAX_TREE_PIXELS, "`method tree`", mask_node.span, diagnostics
            )
    if len(diagnostics.errors) > errors_before:
        return None
    return Labeler(declaration, connectivity, method, values, mask, profile)


def _check_geometry(
    mask: Mask,
    connectivity: int,
    mask_span: Span,
    block_span: Span,
    diagnostics: Diagnostics,
) -> None:
    dimensions = CONNECTIVITIES[connectivity].dimensions
    if mask.dimensions != dimensions:
        message = f"connectivity {connectivity} needs a {dimensions}D mask"
        hint = (
            "draw its planes side by side, separated by `/`"
            if dimensions == 3
            else "draw one plane, or use connectivity 6, 18 or 26"
        )
        diagnostics.add_error(mask_span, message, hint)
        return
    for first, second in itertools.combinations(mask.block, 2):
        if mask.pixels[second] not in list_neighbours(mask.pixels[first], connectivity):
            message = (
                f"`{first}` and `{second}` do not touch under connectivity "
                f"{connectivity}, so one label cannot serve the whole block"
            )
            diagnostics.add_error(block_span, message, "use a smaller block")
            return
    if len(mask.block) != math.prod(mask.block_shape):
        message = "blocks must tile the image, and this one is not a full rectangle"
        diagnostics.add_error(block_span, message, "name every pixel of the rectangle")
        return
    offsets = set(mask.pixels.values())
    missing = {
        neighbour: _format_neighbour(neighbour, name, mask)
        for name in reversed(mask.block)
        for neighbour in list_neighbours(mask.pixels[name], connectivity)
        if mask.is_scanned(neighbour) and neighbour not in offsets
    }
    if missing:
        description = join_phrases(
            [missing[neighbour] for neighbour in sorted(missing)], max_count=4
        )
        message = f"the mask cannot see every scanned neighbour: it lacks {description}"
        diagnostics.add_error(mask_span, message, "give each such pixel a name")


def _format_neighbour(neighbour: Offset, name: str, mask: Mask) -> str:
    step = tuple(
        target - origin
        for target, origin in zip(neighbour, mask.pixels[name], strict=True)
    )
    return (
        f"the pixel {format_direction(step, '-')}{' of' if step[-1] else ''} `{name}`"
    )
