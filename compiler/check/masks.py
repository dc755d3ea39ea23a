"""Checks the statements that labelers and filters share: mask, block and method."""

from collections.abc import Sequence
from typing import Literal

from treewright.compiler.check.body import Body
from treewright.compiler.check.scope import check_unique_names, normalize_identifier
from treewright.compiler.masks.geometry import GAP, Mask, build_mask
from treewright.compiler.syntax import nodes as syntax
from treewright.compiler.syntax.diagnostics import Diagnostics, Span, make_spelling_hint

type Method = Literal["tree", "bitwise"]

MAX_MASK_WIDTH = 31  # pixels along any axis
MAX_TREE_PIXELS = 18  # a tree is solved from a table with a row for every pattern


def check_method(body: Body) -> Method:
    methods: Sequence[Method] = ("tree", "bitwise")
    return body.get_choice("method", methods) or "bitwise"


def check_mask(
    mask_node: syntax.Mask, block: Sequence[syntax.Value], diagnostics: Diagnostics
) -> Mask | None:
    """Return the mask positioned around `block`, which must not be empty."""
    errors_before = len(diagnostics.errors)
    planes = mask_node.planes
    names = [cell for plane in planes for row in plane for cell in row if cell]
    pixels = check_unique_names(names, diagnostics)
    if max(len(planes), len(planes[0]), len(planes[0][0])) > MAX_MASK_WIDTH:
        message = f"a mask spans at most {MAX_MASK_WIDTH} pixels along each axis"
        diagnostics.add_error(mask_node.span, message, "draw a smaller one")
    for name in block:
        if name.kind != "word" or normalize_identifier(name.text) not in pixels:
            message = f"the mask has no pixel `{name.text}`"
            diagnostics.add_error(
                name.span, message, make_spelling_hint(name.text, pixels)
            )
    if len(diagnostics.errors) > errors_before:
        return None
    cells = [
        [
            [normalize_identifier(cell.text) if cell else GAP for cell in row]
            for row in plane
        ]
        for plane in planes
    ]
    return build_mask(cells, [normalize_identifier(name.text) for name in block])


def check_pixel_count(
    mask: Mask, max_pixels: int, subject: str, span: Span, diagnostics: Diagnostics
) -> bool:
    """Return whether `mask` has at most `max_pixels`, and report an error if not."""
    if len(mask.pixels) > max_pixels:
        message = f"{subject} takes a mask of at most {max_pixels} pixels, not {len(mask.pixels)}"
        diagnostics.add_error(span, message, "replace some pixels by dots")
    return len(mask.pixels) <= max_pixels
