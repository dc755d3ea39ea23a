"""A labeler's decision table, derived from the geometry of its mask.

An empty block needs nothing. Otherwise the scanned blocks fall into groups that the
visible pixels connect, and which therefore share a label already. A block that touches
no group gets a new label; else any one block of each touched group will do.
"""

import itertools
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from treewright.compiler.masks.geometry import (
    Mask,
    Offset,
    list_neighbours,
    parse_drawing,
)

_DEFAULT_MASKS = {
    4: (". q\n s x", "x"),
    8: (". b c d e\n g h i j k\n m n o p .\n . r s t .", "o p s t"),
    6: (". . / . q\n . e / s x", "x"),
    18: (". b . / p q r\n d e f / s x .\n . h . / . . .", "x"),
    26: ("a b c / p q r\n d e f / s x .\n g h i / . . .", "x"),
}


@dataclass(frozen=True)
class LabelAction:
    """An action: the block takes the labels of `sources`, merging them if several."""

    sources: tuple[Offset, ...] = ()  # in blocks, from the current one
    is_background: bool = False

    def describe(self, mask: Mask) -> str:
        if not self.sources:
            return "nothing" if self.is_background else "new label"
        *others, last = (
            "+".join(
                n
                for n, offset in mask.pixels.items()
                if mask.get_block_offset(offset) == source
            )
            for source in self.sources
        )
        return f"merge {', '.join(others)} and {last}" if others else f"take {last}"


def get_default_mask(connectivity: int) -> Mask:
    """Return Grana's 2x2 block mask for 8-connectivity, else a one-pixel mask."""
    drawing, block = _DEFAULT_MASKS[connectivity]
    return parse_drawing(drawing.splitlines(), block)


def derive_table(mask: Mask, connectivity: int) -> tuple[list[LabelAction], list[int]]:
    """Return the actions, and for each pattern the bitset of its allowed actions."""
    origin = (0,) * mask.dimensions
    patterns = np.arange(1 << len(mask.pixels))
    visible = {
        offset: patterns >> index & 1
        for index, (name, offset) in enumerate(mask.pixels.items())
        if name in mask.block or mask.is_scanned(offset)
    }
    links = {
        (origin, origin): np.bitwise_or.reduce(
            [visible[mask.pixels[n]] for n in mask.block]
        )
    }
    for offset in visible:
        for other in list_neighbours(offset, connectivity):
            pair = mask.get_block_offset(other), mask.get_block_offset(offset)
            if other in visible and pair[0] < pair[1]:
                links[pair] = links.get(pair, 0) | visible[offset] & visible[other]
    # Patterns that link the same blocks have the same actions, and they are few.
    packed = np.packbits(np.array(list(links.values()), np.uint8).T, axis=1)
    keys = np.ascontiguousarray(packed).view(f"V{packed.shape[1]}").ravel()
    _, samples, group_indices = np.unique(keys, return_index=True, return_inverse=True)
    linked = np.unpackbits(packed[samples], axis=1).tolist()
    allowed = [
        list(_iter_allowed_actions(list(itertools.compress(links, row)), origin))
        for row in linked
    ]
    actions, sets = encode_action_sets(
        allowed,
        lambda a: (
            not a.is_background,
            len(a.sources),
            [[-i for i in s] for s in a.sources],
        ),
    )
    return actions, [sets[group] for group in group_indices.tolist()]


def encode_action_sets[Action](
    allowed: Collection[Sequence[Action]], order: Callable[[Action], Any]
) -> tuple[list[Action], list[int]]:
    """Return all actions sorted by `order`, and each case's allowed ones as a bitset."""
    actions = sorted({action for choices in allowed for action in choices}, key=order)
    bits = {action: 1 << index for index, action in enumerate(actions)}
    return actions, [sum(map(bits.__getitem__, choices)) for choices in allowed]


def _iter_allowed_actions(
    links: list[tuple[Offset, Offset]], origin: Offset
) -> Iterator[LabelAction]:
    if (origin, origin) not in links:
        yield LabelAction(is_background=True)
        return
    touched = [first for first, second in links if second == origin != first]
    connected = [pair for pair in links if pair[1] != origin]
    choices = iter_group_representatives(
        touched, connected, origin, lambda b: max(map(abs, b)) == 1
    )
    yield from map(LabelAction, choices)


def iter_group_representatives(
    touched: Iterable[Offset],
    connected: Iterable[tuple[Offset, Offset]],
    origin: Offset,
    usable: Callable[[Offset], bool],
) -> Iterator[tuple[Offset, ...]]:
    """Yield each choice of one `usable` block from every touched group without `origin`."""
    groups = {block: frozenset([block]) for block in touched}
    touched_blocks = list(groups)
    for first, second in connected:
        joined = groups.get(first, frozenset([first])) | groups.get(second, {second})
        groups.update(dict.fromkeys(joined, joined))
    new = {groups[block] for block in touched_blocks if origin not in groups[block]}
    for choice in itertools.product(*(filter(usable, group) for group in new)):
        yield tuple(sorted(choice))
