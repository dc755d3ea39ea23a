"""Profiles: how often each pattern of a mask occurs in some images.

The file is JSON with a pattern a line, in hexadecimal. A profile belongs to a mask's
shape, so renaming pixels or declarations does not spoil it.
"""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from treewright.compiler.masks.geometry import Mask, Offset, parse_drawing
from treewright.runtime.errors import TreewrightError

FORMAT = "treewright profile"
VERSION = 1
_BLOCKS_PER_SLAB = 1 << 20

type Shape = tuple[Offset, tuple[Offset, ...]]


class ProfileError(TreewrightError):
    """A profile is damaged, too new, or made for another mask."""


class Profile(NamedTuple):
    mask: Mask
    counts: Mapping[int, int]


def get_mask_shape(mask: Mask) -> Shape:
    return mask.block_shape, tuple(mask.pixels.values())


def count_patterns(mask: Mask, image: NDArray[np.bool_]) -> Counter[int]:
    """Count the pattern at each block of `image`, which is padded with background."""
    step, radius = mask.block_shape, mask.radius
    padded = np.pad(image, [(side, side) for side in radius])
    views = [
        padded[
            tuple(
                slice(side + offset, side + offset + size, stride)
                for side, offset, size, stride in zip(
                    radius, pixel_offset, image.shape, step, strict=True
                )
            )
        ]
        for pixel_offset in mask.pixels.values()
    ]
    totals = np.zeros(1 << len(views), np.int64)
    slab = max(1, _BLOCKS_PER_SLAB * len(views[0]) // max(views[0].size, 1))
    for start in range(0, len(views[0]), slab):
        patterns = np.zeros(views[0][start : start + slab].shape, np.int32)
        for view in reversed(views):
            patterns += patterns
            patterns += view[start : start + slab]
        totals += np.bincount(patterns.ravel(), minlength=len(totals))
    seen = np.flatnonzero(totals)
    return Counter(dict(zip(seen.tolist(), totals[seen].tolist(), strict=True)))


def serialize_profiles(profiles: Sequence[Profile]) -> str:
    entries = [
        {
            "mask": profile.mask.format_drawing(),
            "block": " ".join(profile.mask.block),
            "counts": {
                f"{pattern:0{-(-len(profile.mask.pixels) // 4)}x}": count
                for pattern, count in sorted(profile.counts.items())
            },
        }
        for profile in profiles
    ]
    document = {"format": FORMAT, "version": VERSION, "profiles": entries}
    return json.dumps(document, indent=0, ensure_ascii=False) + "\n"


def is_profile(path: Path) -> bool:
    """Return whether `path` is empty or starts like a profile, and so may be replaced."""
    with path.open("rb") as file:
        start = file.read(200)
    return not start or json.dumps(FORMAT).encode() in start


def read_weights(content: bytes, mask: Mask) -> list[int]:
    """Return the count of each pattern of `mask`, from a profile file's `content`."""
    try:
        document = json.loads(content)
        if document["format"] != FORMAT:
            raise ProfileError(f'its "format" is not "{FORMAT}"')
        if document["version"] > VERSION:
            raise ProfileError("it comes from a newer release of Treewright")
        for entry in document["profiles"]:
            stored_mask = parse_drawing(entry["mask"], entry["block"])
            if get_mask_shape(stored_mask) == get_mask_shape(mask):
                return _parse_weights(entry["counts"], len(mask.pixels))
    except json.JSONDecodeError as error:
        raise ProfileError(
            f"it is damaged at line {error.lineno}: {error.msg}"
        ) from error
    except (
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        RecursionError,
    ) as error:
        raise ProfileError("it is damaged, or is not a profile") from error
    raise ProfileError("it holds no counts for a mask of this shape")


def _parse_weights(counts: Mapping[str, object], pixels: int) -> list[int]:
    weights = [0] * (1 << pixels)
    for pattern, count in counts.items():
        if type(count) is not int or not 0 <= count < 1 << 63 or not pattern.isalnum():
            raise ProfileError(f"it is damaged at the pattern {pattern[:20]!r}")
        weights[int(pattern, 16)] += count
    if not any(weights):
        raise ProfileError("it counts no patterns")
    return weights
