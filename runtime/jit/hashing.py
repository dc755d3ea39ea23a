"""Multiplicative hashing of 64-bit words, for kernels."""

import numpy as np

from treewright.runtime.jit.decorators import inline

_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # 2^64 divided by the golden ratio


@inline
def hash_word(word: np.uint64) -> np.uint64:
    """Return the Fibonacci hash of `word`. Only its high bits depend on all of `word`."""
    return word * _MULTIPLIER
