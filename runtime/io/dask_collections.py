"""Detection of Dask collections without importing Dask."""

import math
from typing import Any

from treewright.runtime.errors import ImageError


def is_lazy(data: Any) -> bool:
    """Return whether `data` is a Dask array or frame, or an xarray that wraps one."""
    if not hasattr(data, "__dask_graph__"):
        return False
    # On a frame, which has `expr`, __dask_graph__() would build the graph.
    return hasattr(data, "expr") or data.__dask_graph__() is not None


def validate_chunk_sizes(array: Any) -> None:
    """Raise ImageError if the Dask `array` has chunks of unknown size."""
    if math.isnan(array.size):
        raise ImageError(
            "the sizes of the array's chunks are unknown;"
            " call its compute_chunk_sizes() first"
        )
