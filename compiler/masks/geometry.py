"""Masks: named pixels, placed around the block that a scan is deciding."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from treewright.compiler.ir.nodes import Variable
from treewright.compiler.ir.types import BIT
from treewright.runtime.image.connectivities import CONNECTIVITIES

type Offset = tuple[int, ...]  # (row, column), or (plane, row, column)

GAP = "."
NEXT_PLANE = "/"


@dataclass(frozen=True)
class Mask:
    """Offsets count from the block's first pixel. A filter's block is its center."""

    pixels: Mapping[str, Offset]  # in reading order: by plane, row, then column
    block: tuple[str, ...]

    @cached_property
    def variables(self) -> dict[str, Variable]:
        return {name: Variable(name, BIT) for name in self.pixels}

    @property
    def dimensions(self) -> int:
        return len(self.pixels[self.block[0]])

    @property
    def block_shape(self) -> Offset:
        axes = zip(*(self.pixels[name] for name in self.block), strict=True)
        return tuple(max(axis) + 1 for axis in axes)

    @property
    def radius(self) -> Offset:
        """The largest distance of a pixel from the origin, along each axis."""
        axes = zip(*self.pixels.values(), strict=True)
        return tuple(max(map(abs, axis)) for axis in axes)

    def get_block_offset(self, offset: Offset) -> Offset:
        """Return the offset, in blocks, of the block that holds the pixel at `offset`."""
        return tuple(a // b for a, b in zip(offset, self.block_shape, strict=True))

    def is_scanned(self, offset: Offset) -> bool:
        return self.get_block_offset(offset) < (0,) * self.dimensions

    def format_drawing(self) -> list[str]:
        """Return the lines of the mask as a spec draws it."""
        texts = {offset: name for name, offset in self.pixels.items()}
        width = max(map(len, texts.values()))
        *depth, rows, columns = (
            range(min(axis), max(axis) + 1) for axis in zip(*texts, strict=True)
        )
        return [
            f" {NEXT_PLANE} ".join(
                " ".join(texts.get((*plane, y, x), GAP).ljust(width) for x in columns)
                for plane in itertools.product(*depth)
            ).rstrip()
            for y in rows
        ]


def build_mask(planes: Sequence[Sequence[Sequence[str]]], block: Sequence[str]) -> Mask:
    """Build the mask whose pixel names, or gaps, are `planes[z][y][x]`."""
    positions: dict[str, Offset] = {
        cell: (z, y, x) if len(planes) > 1 else (y, x)
        for z, plane in enumerate(planes)
        for y, row in enumerate(plane)
        for x, cell in enumerate(row)
        if cell != GAP
    }
    corner = [min(axis) for axis in zip(*(positions[n] for n in block), strict=True)]
    pixels = {
        name: tuple(a - b for a, b in zip(offset, corner, strict=True))
        for name, offset in positions.items()
    }
    return Mask(pixels, tuple(name for name in pixels if name in block))


def parse_drawing(lines: Sequence[str], block: str) -> Mask:
    """Parse the result of `Mask.format_drawing`; `block` is space-separated names."""
    rows = [[part.split() for part in line.split(NEXT_PLANE)] for line in lines]
    return build_mask(list(zip(*rows, strict=True)), block.split())


def list_neighbours(offset: Offset, connectivity: int) -> list[Offset]:
    dimensions, axes = CONNECTIVITIES[connectivity]
    return [
        tuple(a + b for a, b in zip(offset, step, strict=True))
        for step in itertools.product((-1, 0, 1), repeat=dimensions)
        if 0 < sum(map(abs, step)) <= axes
    ]


def format_direction(step: Offset, separator: str) -> str:
    """Return a name such as "above-left" for `step`. The previous plane is "behind"."""
    directions = [("behind", "ahead"), ("above", "below"), ("left", "right")][
        -len(step) :
    ]
    moves = zip(directions, step, strict=True)
    return separator.join(names[move > 0] for names, move in moves if move)
