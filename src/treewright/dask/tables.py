"""Applies a decision table to a Dask frame, partition by partition."""

import functools
from typing import Any

from treewright.runtime.errors import DataError
from treewright.runtime.io.frames.errors import RowTypeError

_STRINGS_HINT = (
    "; Dask turns objects into strings unless dataframe.convert-string is off"
)


def apply_lazily(table: Any, frame: Any, rule: bool, workers: int) -> Any:
    apply = functools.partial(_apply_to_partition, table, rule, workers)
    # Applying it to the empty frame gives the dtypes, and reports a missing column now.
    return frame.map_partitions(apply, meta=apply(frame._meta))


def _apply_to_partition(
    table: Any, rule: bool, workers: int, partition: Any, partition_info: Any = None
) -> Any:
    try:
        return table.apply(partition, rule=rule, workers=workers)
    except DataError as error:
        if partition_info:
            message = f"partition {partition_info['number']}, {error}"
            if isinstance(error, RowTypeError) and error.has_unexpected_text:
                message += _STRINGS_HINT
            error.args = (message,)
        raise
