"""The work of `treewright label` on one image.

Outputs are committed only if all succeed.
"""

import sys
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from treewright.cli.label_table import (
    STANDARD_OUTPUT,
    Table,
    build_default_columns,
    build_value_column,
    get_measurement_spacing,
    write_table,
)
from treewright.runtime.errors import ImageError
from treewright.runtime.io.files import stage_file
from treewright.runtime.io.images.formats import get_suffix
from treewright.runtime.io.images.spacing import Spacing, make_spacing
from treewright.runtime.io.progress import log_progress

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from treewright.runtime.image.labeling.components import Components
    from treewright.runtime.image.labeling.measuring import ComponentStats
    from treewright.runtime.image.regions.properties import PropertyName
    from treewright.runtime.io.images.contents import MaskedImage
    from treewright.runtime.io.images.files import ImageReadOptions, LoadedImage
    from treewright.runtime.io.images.histograms import Histogram
    from treewright.runtime.io.images.thresholds import Segmentation


class LabelResult(NamedTuple):
    component_count: int
    connectivity: int
    foreground_description: str
    table: Table | None

    def format_summary(self) -> str:
        noun = "component" if self.component_count == 1 else "components"
        return f"{self.component_count} {noun}, {self.connectivity}-connected"


class LabelJob(NamedTuple):
    image: Path
    output: Path | None
    stats: Path | None
    preview: Path | None
    connectivity: int | None
    level: float | None
    side: str | None
    by_value: bool
    background: float | None
    wrap: bool
    channel: int | None
    intensity_channel: int | None
    dataset: str | None
    properties: list[PropertyName]
    spacing: Spacing | None
    min_area: int
    clear_border: bool
    split_distance: int | None  # with --split, in pixels of the finest axis
    prints_hints: bool = True

    @property
    def dimensions(self) -> int | None:
        """The number of dimensions that `connectivity` implies, if it is set."""
        from treewright.runtime.image.connectivities import CONNECTIVITIES

        neighbourhood = CONNECTIVITIES.get(self.connectivity or 0)
        return neighbourhood.dimensions if neighbourhood else None

    @property
    def read_options(self) -> ImageReadOptions:
        from treewright.runtime.io.images.files import ImageReadOptions

        channels = self.channel, self.intensity_channel
        return ImageReadOptions(self.by_value, self.dimensions, *channels, self.dataset)

    @property
    def filters_components(self) -> bool:
        return self.clear_border or self.min_area > 1

    def segment_image(
        self,
        image: MaskedImage,
        read_sample: Callable[[], Any],
        count_values: Callable[[MaskedImage], Histogram] | None = None,
    ) -> Segmentation:
        """Select the pixels to label.

        `read_sample` returns a part that fits in memory.
        """
        from treewright.runtime.io.images import thresholds

        if self.by_value:
            return thresholds.split_by_value(image, self.background)
        segmentation = thresholds.binarise(image, self.level, self.side, count_values)
        may_hint = self.prints_hints and thresholds.OTSU in segmentation.description
        if may_hint and thresholds.is_label_image(read_sample()):
            print(
                f"hint: {self.image} looks like a label image, and a threshold drops"
                " some of its objects; --by-value keeps them all",
                file=sys.stderr,
            )
        return segmentation

    def select_components(
        self, shape: tuple[int, ...], stats: ComponentStats
    ) -> NDArray[Any]:
        """Return which components pass --min-area and --clear-border."""
        from treewright.runtime.image.labeling.selection import find_border_components

        is_kept = stats.area >= self.min_area
        if self.clear_border:
            is_kept &= ~find_border_components(shape, stats)
        return is_kept

    def resolve_spacing(
        self, file_spacing: Spacing | None, dimensions: int
    ) -> Spacing | None:
        """Return the spacing from --spacing, or else `file_spacing`."""
        if self.spacing is None:
            return file_spacing
        sizes = self.spacing.sizes
        if len(sizes) not in (1, dimensions):
            raise ImageError(
                f"the image has {dimensions} axes, and --spacing has {len(sizes)} sizes"
            )
        return make_spacing(
            sizes * (dimensions // len(sizes)), [self.spacing.unit] * dimensions
        )

    def print_status(self, text: str) -> None:
        """Print `text`: to standard error if the table goes to standard output."""
        print(text, file=sys.stderr if self.stats == STANDARD_OUTPUT else sys.stdout)

    def print_result(self, result: LabelResult) -> None:
        self.print_status(
            f"{self.image}: {result.format_summary()}\nforeground: {result.foreground_description}"
        )


def label_single_image(
    job: LabelJob, planes: list[Path] | None, workers: int | None
) -> None:
    """Label one file, or the volume whose planes are the files in `planes`."""
    from treewright.runtime.io.images.files import load_image, read_series
    from treewright.runtime.jit.threads import resolve_worker_count

    def read_input() -> LoadedImage:
        log_progress(f"reading {job.image}")
        if planes:
            loaded = read_series(
                planes, job.read_options, resolve_worker_count(workers)
            )
        else:
            loaded = load_image(job.image, job.read_options)
        log_progress("labeling")
        return loaded

    with ExitStack() as staged_files:
        result = label_loaded_image(job, read_input(), workers, staged_files)
        if job.stats and result.table:
            write_table(staged_files, job.stats, [result.table])
    job.print_result(result)


def label_loaded_image(
    job: LabelJob, loaded: LoadedImage, workers: int | None, staged_files: ExitStack
) -> LabelResult:
    """Label and measure, and stage the images; closing `staged_files` commits them."""
    import numpy as np

    from treewright.labeling import find_components
    from treewright.runtime.image.labeling.measuring import ComponentStats
    from treewright.runtime.image.outputs import choose_label_dtype

    image, intensity, file_spacing, header, stored_axes = loaded
    spacing = job.resolve_spacing(file_spacing, image.values.ndim)
    pixels, description, background = job.segment_image(image, image.values.view)
    if intensity is None and job.properties:
        intensity = image.values
    del loaded, image  # free their memory for the labels
    if job.split_distance:
        components = _split_components(
            pixels, job.split_distance, spacing, job.connectivity, workers
        )
    else:
        options = job.connectivity, workers, job.wrap, job.by_value, background
        components = find_components(pixels, *options)
    count = components.count
    new_labels = None
    table = None
    if job.filters_components or (job.stats and (job.by_value or not job.properties)):
        stats = components.compute_stats(job.by_value)
        if job.filters_components:
            is_kept = job.select_components(pixels.shape, stats)
            columns = stats.area, stats.bbox, stats.centroid, stats.value
            stats = ComponentStats(
                *(column[is_kept] for column in columns if column is not None)
            )
            count = len(stats)
            new_labels = np.append(0, is_kept.cumsum() * is_kept).astype(
                choose_label_dtype(components.count)
            )
        table = build_default_columns(stats)
    if job.output or job.preview or job.properties:
        labels = components.paint_new_image(choose_label_dtype(count), new_labels)
        if job.properties:
            from treewright.regions import measure

            sizes, unit = get_measurement_spacing(spacing)
            measured = measure(
                labels, intensity, job.properties, sizes, workers=workers
            )
            value_column = build_value_column(stats.value if job.by_value else None)
            table = {**measured, "unit": unit, **value_column}
        header = None if job.spacing else header
        _write_images(job, labels, count, spacing, header, stored_axes, staged_files)
    return LabelResult(count, components.labeler.connectivity, description, table)


def _split_components(
    pixels: NDArray[Any],
    min_distance: int,
    spacing: Spacing | None,
    connectivity: int | None,
    workers: int | None,
) -> Components:
    """Return the objects of `split_objects` as components, with the same ids."""
    import numpy as np

    from treewright.distances import split_objects
    from treewright.labeling import find_components

    sizes, _ = get_measurement_spacing(spacing)
    labels, _ = split_objects(
        pixels,
        min_distance * min(sizes or [1]),
        sizes,
        connectivity=connectivity,
        workers=workers,
    )
    components = find_components(labels, connectivity, workers, False, True, 0)
    components.renumber(np.insert(components.read_values(), 0, 0))
    return components


def _write_images(
    job: LabelJob,
    labels: NDArray[Any],
    count: int,
    spacing: Spacing | None,
    header: Any,
    stored_axes: str,
    staged_files: ExitStack,
) -> None:
    from treewright.runtime.io.images.writing import (
        make_labels_writer,
        make_preview_writer,
    )

    if job.output and get_suffix(job.output) == ".zarr":
        from treewright.dask import zarr_files

        staged_array = staged_files.enter_context(zarr_files.stage_array(job.output))
        zarr_files.write_labels(staged_array, labels, count, spacing)
    elif job.output:
        write = make_labels_writer(
            job.output, labels, count, spacing, header, stored_axes
        )
        staged_files.enter_context(stage_file(job.output, write))
    if job.preview:
        write = make_preview_writer(job.preview, labels, count, spacing)
        staged_files.enter_context(stage_file(job.preview, write))
