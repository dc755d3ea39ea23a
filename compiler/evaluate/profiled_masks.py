"""The masks of a spec that a profile can weight."""

from pathlib import Path

from treewright.compiler.check.filters import Filter
from treewright.compiler.check.labelers import Labeler
from treewright.compiler.check.masks import MAX_TREE_PIXELS
from treewright.compiler.masks.geometry import Mask
from treewright.compiler.masks.labeling import get_default_mask
from treewright.compiler.masks.profiles import Shape, get_mask_shape
from treewright.compiler.pipeline import check_spec, read_spec
from treewright.compiler.syntax.diagnostics import Diagnostics, Source
from treewright.runtime.errors import TreewrightError


def load_masks(spec: Path) -> list[Mask]:
    """Return one mask of each shape. The spec's own profiles need not exist yet."""
    diagnostics = Diagnostics(Source(read_spec(spec), str(spec)))
    masks: dict[Shape, Mask] = {}
    for checked in check_spec(diagnostics, spec.parent)[0]:
        if isinstance(checked, Labeler):
            mask = checked.mask or get_default_mask(checked.connectivity)
        elif isinstance(checked, Filter):
            mask = checked.mask
        else:
            continue
        if len(mask.pixels) <= MAX_TREE_PIXELS:
            masks.setdefault(get_mask_shape(mask), mask)
    if not masks:
        raise TreewrightError(
            f"{spec}: nothing to profile: there is no labeler or filter "
            f"with a mask of at most {MAX_TREE_PIXELS} pixels"
        )
    return list(masks.values())
