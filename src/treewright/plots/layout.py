"""Horizontal positions for a top-down tree, with its subtrees packed closely."""

from collections.abc import Sequence

from treewright.runtime.model.tree import TreeModel

type _Contour = list[tuple[float, float]]  # the left and right edge at each depth


def compute_node_centers(tree: TreeModel, widths: Sequence[float]) -> list[float]:
    """Return each node's x, so that no two overlap and the leftmost edge is at 0."""
    offsets = [0.0] * tree.node_count  # from the parent's center
    contours: dict[int, _Contour] = {}
    for node in reversed(range(tree.node_count)):
        children = tree.get_children(node)
        below: _Contour = []
        for child in children:
            contour = contours.pop(child)
            pairs = zip(below, contour, strict=False)
            offsets[child] = max((a[1] - b[0] for a, b in pairs), default=0)
            contour = _shift_contour(contour, offsets[child])
            shared = [(a[0], b[1]) for a, b in zip(below, contour, strict=False)]
            below = [*shared, *below[len(shared) :], *contour[len(shared) :]]
        center = offsets[children[-1]] / 2 if children else 0
        for child in children:
            offsets[child] -= center
        own = -widths[node] / 2, widths[node] / 2
        contours[node] = [own, *_shift_contour(below, -center)]
    centers = [-min(left for left, _ in contours[0])]
    for node in range(1, tree.node_count):
        centers.append(centers[tree.parents[node]] + offsets[node])
    return centers


def _shift_contour(contour: _Contour, distance: float) -> _Contour:
    return [(left + distance, right + distance) for left, right in contour]
