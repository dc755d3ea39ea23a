"""`treewright label`: the connected components of image files."""

import math
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast

import typer
from typer import Argument, Option

from treewright.cli.foreground import (
    Foreground,
    Side,
    Threshold,
    parse_pixel_value,
    parse_threshold,
)
from treewright.cli.label_batch import label_batch
from treewright.cli.label_job import LabelJob, label_single_image
from treewright.cli.label_paths import (
    check_outputs,
    expand_image_paths,
    is_image_directory,
    make_image_job,
)
from treewright.runtime.errors import ImageError
from treewright.runtime.io.images.formats import is_zarr, sort_series
from treewright.runtime.io.images.spacing import Spacing

if TYPE_CHECKING:
    from treewright.runtime.image.regions.properties import PropertyName

# Below this, imported libraries alone can pause a worker.
MIN_MEMORY_BYTES = 500_000_000

_DEFAULT_MIN_DISTANCE = 7
_DEFAULT_INTENSITY_PROPERTIES = (
    "area,bbox,centroid,intensity_mean,intensity_min,intensity_max"
)


def run_command(
    images: Annotated[
        list[Path],
        Argument(
            metavar="IMAGE...",
            description="PNG, TIFF, NIfTI, HDF5 or .npy files, directories of them, or a Zarr array.",
        ),
    ],
    output: Annotated[
        Path | None,
        Option(
            "--output",
            "-o",
            description="Exact labels: .png, .tif, .npy, .nii, .nii.gz, .h5 or .zarr."
            " {name} stands for each image's name.",
        ),
    ] = None,
    stats: Annotated[
        Path | None, Option(description="Area, box and centroid, as CSV; - prints it.")
    ] = None,
    preview: Annotated[
        Path | None, Option(description="The components in colours: .png or .tif.")
    ] = None,
    connectivity: Annotated[
        int | None,
        Option(description="4 or 8; in 3D 6, 18 or 26. [default: the largest]"),
    ] = None,
    threshold: Threshold = "otsu",
    foreground: Foreground = None,
    by_value: Annotated[
        bool,
        Option("--by-value", description="Join equal values instead of thresholding."),
    ] = False,
    background: Annotated[
        str | None,
        Option(
            metavar="VALUE",
            description="With --by-value, the background value. [default: 0]",
        ),
    ] = None,
    wrap: Annotated[
        bool, Option("--wrap", description="Let opposite edges touch.")
    ] = False,
    channel: Annotated[
        int | None, Option(ge=0, description="The channel to label, counted from 0.")
    ] = None,
    intensity_channel: Annotated[
        int | None,
        Option(ge=0, description="The channel to measure. [default: what is labeled]"),
    ] = None,
    properties: Annotated[
        list[str] | None,
        Option(
            metavar="NAME,...",
            description="Other columns for --stats, as in measure().",
        ),
    ] = None,
    spacing: Annotated[
        str | None,
        Option(
            metavar="SIZES",
            description="The voxel size along z, y and x, such as 2,0.5,0.5um. [default: the file's]",
        ),
    ] = None,
    split: Annotated[
        bool, Option("--split", description="Split touching objects by a watershed.")
    ] = False,
    min_distance: Annotated[
        int | None,
        Option(
            ge=1,
            description="With --split, the minimum distance between objects' centers, in"
            f" pixels. [default: {_DEFAULT_MIN_DISTANCE}]",
        ),
    ] = None,
    min_area: Annotated[
        int, Option(ge=0, description="Drop the components of fewer pixels.")
    ] = 0,
    clear_border: Annotated[
        bool,
        Option("--clear-border", description="Drop the components that reach an edge."),
    ] = False,
    series: Annotated[
        bool,
        Option(
            "--series", description="The files are the numbered planes of one volume."
        ),
    ] = False,
    dataset: Annotated[
        str | None, Option(metavar="NAME", description="For HDF5, the dataset to read.")
    ] = None,
    workers: Annotated[
        int | None,
        Option(ge=1, description="Threads; for Zarr, processes. [default: all cores]"),
    ] = None,
    scheduler: Annotated[
        str | None,
        Option(
            metavar="ADDRESS",
            description="For Zarr, a Dask cluster to use. [default: a local one]",
        ),
    ] = None,
    memory_limit: Annotated[
        str | None,
        Option(
            metavar="SIZE",
            description="For Zarr, each local worker's memory, such as 4GB.",
        ),
    ] = None,
) -> None:
    """Label the connected components of images or volumes."""
    level = parse_threshold(threshold)
    if by_value and (level is not None or foreground not in (None, Side.LIGHT)):
        raise typer.BadParameter("--by-value takes no --threshold or --foreground")
    if foreground is Side.OPAQUE and level is not None:
        raise typer.BadParameter("--foreground opaque takes no --threshold")
    if background is not None and not by_value:
        raise typer.BadParameter("--background needs --by-value")
    if clear_border and wrap:
        raise typer.BadParameter("with --wrap there is no border to clear")
    if split and (by_value or wrap):
        raise typer.BadParameter("--split takes no --by-value or --wrap")
    if min_distance and not split:
        raise typer.BadParameter("--min-distance needs --split")
    if not stats and (properties or intensity_channel is not None):
        raise typer.BadParameter("--properties and --intensity-channel need --stats")
    is_batch = not series and (len(images) > 1 or is_image_directory(images[0]))
    is_chunked = not (series or is_batch) and is_zarr(images[0])
    if is_chunked and (preview or split):
        option = "--preview" if preview else "--split"
        raise typer.BadParameter(
            f"{option} needs an image that fits in memory, not Zarr"
        )
    if not is_chunked and (scheduler or memory_limit):
        raise typer.BadParameter("--scheduler and --memory-limit need a Zarr image")
    if scheduler and (workers or memory_limit):
        raise typer.BadParameter("--scheduler takes no --workers or --memory-limit")
    if intensity_channel is not None:
        properties = properties or [_DEFAULT_INTENSITY_PROPERTIES]
    job = LabelJob(
        image=images[0],
        output=output,
        stats=stats,
        preview=preview,
        connectivity=connectivity,
        level=level,
        side=foreground,
        by_value=by_value,
        background=_parse_background(background),
        wrap=wrap,
        channel=channel,
        intensity_channel=intensity_channel,
        dataset=dataset,
        properties=_parse_properties(properties, by_value) if properties else [],
        spacing=None if spacing is None else _parse_spacing(spacing),
        min_area=min_area,
        clear_border=clear_border,
        split_distance=(min_distance or _DEFAULT_MIN_DISTANCE) if split else None,
    )
    files = expand_image_paths(images)
    jobs = [
        make_image_job(job, path, is_batch)
        for path in (files if is_batch else images[:1])
    ]
    check_outputs(files, jobs)
    if is_batch:
        label_batch(jobs, workers)
    elif is_chunked:
        from treewright.cli.label_zarr import label_on_cluster

        label_on_cluster(jobs[0], scheduler, workers, _parse_memory_limit(memory_limit))
    else:
        label_single_image(jobs[0], sort_series(files) if series else None, workers)


def _parse_properties(arguments: list[str], by_value: bool) -> list[PropertyName]:
    """Return the distinct property names in `arguments`, with `label` first."""
    from treewright.runtime.image.regions.properties import resolve_property_name

    names = ["label", *" ".join(arguments).replace(",", " ").lower().split()]
    if by_value:  # the table always has this column
        names = [name for name in names if name != "value"]
    try:
        for name in names:
            resolve_property_name(name)
    except ImageError as error:
        raise typer.BadParameter(f"--properties: {error}") from None
    return cast("list[PropertyName]", list(dict.fromkeys(names)))


def _parse_spacing(text: str) -> Spacing:
    numbers = text.strip()
    unit = ""
    if match := re.search(r"\s*([^\W\d]+)$", numbers):
        numbers, unit = numbers[: match.start()], match[1]
    sizes = tuple(parse_pixel_value(number) or 0 for number in numbers.split(","))
    if len(sizes) > 3 or not all(0 < size < math.inf for size in sizes):
        raise typer.BadParameter(
            "--spacing must be one size or one for each axis, and then perhaps a unit,"
            f" such as 0.5 or 2,0.5,0.5um; not {text!r}"
        )
    return Spacing(sizes, unit)


def _parse_memory_limit(size: str | None) -> int | None:
    from dask.utils import parse_bytes

    try:
        limit = None if size is None else parse_bytes(size)
    except ValueError:
        limit = 0
    if limit is not None and limit < MIN_MEMORY_BYTES:
        raise typer.BadParameter(
            f"--memory-limit must be a size of 500MB or more, such as 4GB, not {size!r}"
        )
    return limit


def _parse_background(text: str | None) -> float | None:
    value = None if text is None else parse_pixel_value(text)
    if value is None and text is not None:
        raise typer.BadParameter(f"--background must be a number, not {text!r}")
    return value
