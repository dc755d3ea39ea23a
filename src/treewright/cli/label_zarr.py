"""`treewright label` on a Zarr array, chunk by chunk on a Dask cluster."""

from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np

from treewright.cli.label_job import LabelJob, LabelResult
from treewright.cli.label_table import (
    build_default_columns,
    build_value_column,
    get_measurement_spacing,
    write_table,
)
from treewright.dask import zarr_files, zarr_labeling
from treewright.dask.cluster import connect_client
from treewright.labeling import find_chunked_components
from treewright.regions import measure


def label_on_cluster(
    job: LabelJob, scheduler: str | None, workers: int | None, memory_limit: int | None
) -> None:
    source = intensity_source = zarr_files.open_image(
        job.image, job.dimensions, job.channel
    )
    if job.intensity_channel is not None:
        intensity_source = zarr_files.open_image(
            job.image, job.dimensions, job.intensity_channel
        )
    spacing = job.resolve_spacing(source.spacing, source.ndim)
    sizes, unit = get_measurement_spacing(spacing if job.properties else None)
    intensity = zarr_labeling.to_dask_image(intensity_source).values
    if job.properties:  # validate them before the first pass
        measure(intensity.astype(int), intensity, job.properties, sizes)
    options = job.connectivity, 1, job.wrap, job.by_value
    with ExitStack() as staged_files:
        if job.output:
            staged_array = staged_files.enter_context(
                zarr_files.stage_array(job.output)
            )
        # Entered last, so that the workers stop before `staged_array` is removed.
        client = staged_files.enter_context(
            connect_client(scheduler, workers, memory_limit)
        )
        pixels, description, background = job.segment_image(
            zarr_labeling.to_dask_image(source),
            source.read_center_sample,
            partial(zarr_labeling.count_values, client),
        )
        if job.filters_components:
            all_components = find_chunked_components(
                pixels, *options, background, measure=True
            )
            zarr_labeling.run_first_pass(client, all_components)
            is_kept: Any = all_components.select(
                partial(job.select_components, source.shape)
            )
            pixels = np.where(is_kept, pixels, background) if job.by_value else is_kept
        uses_default_columns = bool(job.stats and not job.properties)
        needs_stats = uses_default_columns or bool(job.stats and job.by_value)
        components = find_chunked_components(
            pixels, *options, background, measure=needs_stats
        )
        count = zarr_labeling.run_first_pass(client, components)
        if job.output:
            zarr_labeling.write_labels(
                client, components, count, source, staged_array, spacing
            )
        if job.stats:
            if uses_default_columns:
                table = build_default_columns(
                    components.compute_stats().compute(scheduler=client)
                )
            else:
                lazy_table: Any = measure(
                    components.build_labels(), intensity, job.properties, sizes
                )
                table = {**lazy_table.compute(scheduler=client), "unit": unit}
                if job.by_value:
                    stats = components.compute_stats().compute(scheduler=client)
                    table |= build_value_column(stats.value)
            write_table(staged_files, job.stats, [table])
    job.print_result(
        LabelResult(count, components.labeler.connectivity, description, None)
    )
