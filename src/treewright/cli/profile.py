"""`treewright profile`: count the patterns of a spec's masks in sample images."""

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from treewright.cli.foreground import Foreground, Threshold, parse_threshold
from treewright.runtime.errors import ImageError, TreewrightError


def run_command(
    spec: Annotated[
        Path, typer.Argument(description="A spec with labelers or filters.")
    ],
    images: Annotated[
        list[Path], typer.Argument(description="Typical images: PNG, TIFF or .npy.")
    ],
    output: Annotated[
        Path,
        typer.Option("--output", "-o", description="The profile to write, as JSON."),
    ],
    threshold: Threshold = "otsu",
    foreground: Foreground = None,
) -> None:
    """Count how often each pattern of a mask occurs, for a `profile` line to use."""
    from treewright.compiler.evaluate.profiled_masks import load_masks
    from treewright.compiler.masks.profiles import (
        Profile,
        count_patterns,
        is_profile,
        serialize_profiles,
    )
    from treewright.runtime.io.files import reject_path_conflicts, write_text
    from treewright.runtime.io.images.files import read_image
    from treewright.runtime.io.images.thresholds import binarise
    from treewright.runtime.io.progress import log_progress

    level = parse_threshold(threshold)
    reject_path_conflicts([spec, *images], [output])
    if output.is_file() and not is_profile(output):
        raise TreewrightError(
            f"{output}: this file is not a profile; choose another name"
        )
    masks = load_masks(spec)
    counts: list[Counter[int]] = [Counter() for _ in masks]
    dimensions = 3 if all(mask.dimensions == 3 for mask in masks) else None
    for path in images:
        log_progress(f"counting the patterns in {path}")
        masked_image = read_image(path, dimensions=dimensions)
        image = binarise(masked_image, level, foreground).pixels
        if all(mask.dimensions != image.ndim for mask in masks):
            raise ImageError(f"{path}: this is {image.ndim}D, and no mask in {spec} is")
        for mask, total in zip(masks, counts, strict=True):
            if mask.dimensions == image.ndim:
                total.update(count_patterns(mask, image))
    profiles = [Profile(*pair) for pair in zip(masks, counts, strict=True) if pair[1]]
    if not profiles:
        raise ImageError("these images have no pixels to count")
    write_text(output, serialize_profiles(profiles))
    for mask, pattern_counts in profiles:
        print(
            f"mask of {len(mask.pixels)} pixels around {' '.join(mask.block)}: "
            f"{len(pattern_counts):,} of its {1 << len(mask.pixels):,} patterns "
            f"in {sum(pattern_counts.values()):,} places"
        )
    print(f"wrote {output}")
