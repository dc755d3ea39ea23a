"""Checks a `filter`: a mask, and one table or several passes that each have one."""

from dataclasses import dataclass

from treewright.compiler.check.body import Body
from treewright.compiler.check.masks import (
    MAX_TREE_PIXELS,
    Method,
    check_mask,
    check_method,
    check_pixel_count,
)
from treewright.compiler.check.passes import PixelChecker, check_pass
from treewright.compiler.check.scope import Scope, check_unique_names
from treewright.compiler.masks.circuits import Circuit
from treewright.compiler.masks.geometry import Mask
from treewright.compiler.syntax import nodes as syntax

MAX_PIXELS = 27
MAX_PASSES = 16
BORDERS = ("0", "1", "nearest", "wrap")


@dataclass(frozen=True)
class Pass:
    border: str
    circuit: Circuit

    @property
    def declaration(self) -> syntax.Declaration:
        """The `pass` declaration, or the filter's if it has no passes."""
        return self.circuit.table.declaration


@dataclass(frozen=True)
class Filter:
    declaration: syntax.Declaration
    method: Method
    mask: Mask
    passes: tuple[Pass, ...]
    repeats: bool
    profile: syntax.Value | None


def check_filter(declaration: syntax.Declaration, scope: Scope) -> Filter | None:
    diagnostics = scope.diagnostics
    errors_before = len(diagnostics.errors)
    body = Body(declaration, diagnostics)
    method = check_method(body)
    repeats = body.get_flag("repeat")
    profile = body.get_text("profile")
    border = body.get_choice("border", BORDERS) or "0"
    mask = _check_mask(body, needs_truth_table=method == "tree" or bool(profile))
    if mask is None:
        return None
    checker = PixelChecker(mask.variables, scope).extend_with_lets(body)
    headings = body.get_all(syntax.Declaration, "pass")
    check_unique_names([heading.name for heading in headings], diagnostics)
    if len(headings) > MAX_PASSES:
        message = f"a filter has at most {MAX_PASSES} passes"
        diagnostics.add_error(headings[MAX_PASSES].span, message, "make it two filters")
        return None
    passes = []
    for heading in headings:
        pass_body = Body(heading, diagnostics)
        pass_border = pass_body.get_choice("border", BORDERS) or border
        passes.append(
            _check_pass(pass_body, pass_border, checker.extend_with_lets(pass_body))
        )
    if headings:
        rows = body.get_all(syntax.Row)
        defaults = body.get_all(syntax.Setting, "default")
        for span in [row.span for row in rows[:1]] + [line.span for line in defaults]:
            message = "this filter has passes, and this line is in none of them"
            diagnostics.add_error(span, message, "indent it under a `pass NAME:`")
        body.reject_unread_statements()
    else:
        passes.append(_check_pass(body, border, checker))
    if len(diagnostics.errors) > errors_before:
        return None
    checked = tuple(filter(None, passes))
    return Filter(declaration, method, mask, checked, repeats, profile)


def _check_pass(body: Body, border: str, checker: PixelChecker) -> Pass | None:
    circuit = check_pass(body, checker)
    body.reject_unread_statements()
    return Pass(border, circuit) if circuit else None


def _check_mask(body: Body, needs_truth_table: bool) -> Mask | None:
    diagnostics = body.diagnostics
    mask_node = body.get_one(syntax.Mask)
    center = body.get_name("center")
    if mask_node is None:
        hint = "add `mask:`, with rows of pixel names under it"
        diagnostics.add_error(body.declaration.span, "a filter needs a mask", hint)
    elif center is None and not body.get_all(syntax.Setting, "center"):
        hint = "name the pixel being decided, as in `center x`"
        diagnostics.add_error(mask_node.span, "this mask needs a center", hint)
    elif center and (mask := check_mask(mask_node, [center], diagnostics)):
        max_pixels, subject = MAX_PIXELS, "a filter"
        if needs_truth_table:
            max_pixels, subject = MAX_TREE_PIXELS, "`method tree` or `profile`"
        return (
            mask
            if check_pixel_count(mask, max_pixels, subject, mask_node.span, diagnostics)
            else None
        )
    return None
