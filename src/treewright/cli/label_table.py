"""The table of `treewright label`: a row for each component."""

import sys
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

from treewright.runtime.errors import ImageError
from treewright.runtime.io.files import stage_file

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from treewright.runtime.image.labeling.measuring import ComponentStats
    from treewright.runtime.io.images.spacing import Spacing

# An array for each column, or one string for all of its rows.
type Table = dict[str, Any]

STANDARD_OUTPUT = Path("-")


def build_default_columns(stats: ComponentStats) -> Table:
    """Return the label, area, box and centroid columns in pixels, and any values."""
    import numpy as np

    axes = "zyx"[-stats.centroid.shape[1] :]
    names = [
        f"{prefix}_{axis}" for prefix in ("start", "stop", "centroid") for axis in axes
    ]
    coordinates = dict(zip(names, [*stats.bbox.T, *stats.centroid.T], strict=True))
    table = {"label": np.arange(1, len(stats) + 1), "area": stats.area, **coordinates}
    return table | build_value_column(stats.value)


def build_value_column(values: NDArray[Any] | None) -> Table:
    """Return the `value` column of --by-value, or no column if `values` is None."""
    if values is None:
        return {}
    return {"value": values.astype("u1") if values.dtype == bool else values}


def get_measurement_spacing(
    spacing: Spacing | None,
) -> tuple[Sequence[float] | None, str]:
    """Return the pixel size to measure with, and its unit."""
    from treewright.runtime.io.images.spacing import are_sizes_known

    if spacing is None or spacing.is_dpi:
        return None, "pixel"
    if not are_sizes_known(spacing.sizes):
        sizes = ",".join(f"{size:g}" for size in spacing.sizes).replace("nan", "?")
        raise ImageError(
            f"the voxel size is {sizes} {spacing.unit}; give all of it with --spacing,"
            " or measure in pixels with --spacing 1"
        )
    return spacing.sizes, spacing.unit or "unknown"


def write_table(staged_files: ExitStack, path: Path, tables: Sequence[Table]) -> None:
    """Write `tables` as one CSV. Rows from 2D images leave the z columns empty."""
    import numpy as np
    import polars as pl

    from treewright.runtime.io.tabular.cell_parsing import escape_formula

    lengths = [len(table["label"]) for table in tables]
    table_indices = np.arange(len(tables)).repeat(lengths)
    tables_by_width = sorted(tables, key=len, reverse=True)
    columns = []
    for name in dict.fromkeys(name for table in tables_by_width for name in table):
        parts = [table[name] for table in tables if name in table]
        if isinstance(parts[0], str):
            texts = [escape_formula(_escape_undecodable(part)) for part in parts]
            columns.append(pl.Series(name, texts).gather(table_indices))
            continue
        dtypes = {part.dtype for part in parts}
        # A common dtype could round some values, and Polars prints float16 as float32.
        if len(dtypes) > 1 or np.dtype(np.float16) in dtypes:
            parts = [part.astype(str) for part in parts]
        column = pl.Series(name, np.concatenate(parts))
        if len(parts) < len(tables):
            has_column = np.repeat([name in table for table in tables], lengths)
            column = column.gather(
                pl.Series(has_column.cumsum() - 1).set(pl.Series(~has_column), None)
            )
        columns.append(column)
    if path == STANDARD_OUTPUT:
        sys.stdout.write(pl.DataFrame(columns).write_csv())
        sys.stdout.flush()  # if this fails, the staged images are discarded
    else:
        staged_files.enter_context(stage_file(path, pl.DataFrame(columns).write_csv))


def _escape_undecodable(name: str) -> str:
    """Escape the bytes of a file name that are not valid UTF-8."""
    return name.encode(errors="backslashreplace").decode()
