"""A float32 or float16 means its shortest round-trip decimal: float32 0.1 is 0.1.

That mapping is monotonic, so thresholds are converted instead of float32 columns.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray


def to_printed_float64(values: NDArray[Any]) -> NDArray[Any]:
    """Convert float16 and float32 through their decimal text. Other dtypes pass."""
    if values.dtype not in (np.float16, np.float32):
        return values
    return values.astype(np.bytes_).astype(np.float64)


def compute_float32_limits(thresholds: ArrayLike) -> NDArray[np.float32]:
    """Return the largest float32 whose decimal value is at most each threshold."""
    float64_thresholds = np.asarray(thresholds, np.float64)
    with np.errstate(over="ignore"):
        limits = np.nextafter(float64_thresholds.astype(np.float32), np.inf)
        for _ in range(2):  # the answer is the nearest float32, or a neighbour of it
            limits = np.where(
                to_printed_float64(limits) > float64_thresholds,
                np.nextafter(limits, -np.inf),
                limits,
            )
    return limits
