"""A pseudorandom order of rows that does not depend on their order in the input."""

import numpy as np

from treewright.runtime.jit.decorators import kernel
from treewright.runtime.jit.hashing import hash_word
from treewright.runtime.model.memory import Array, get_address, load
from treewright.runtime.training.numbering import sort_with_rows
from treewright.runtime.training.small.binning import BinnedTable, OrderedFeature


def shuffle_by_content(table: BinnedTable, seed: int = 0) -> Array:
    """Return the rows by class, and then by a hash of their values.

    Only equal rows tie, so the sequence of values is the same for any input order.
    """
    hashes = np.full(len(table.labels), seed % 2**64, np.uint64)
    columns = {
        feature.column: (
            feature.source.keys if isinstance(feature, OrderedFeature) else bins
        )
        for feature, bins in zip(table.features, table.data.by_feature, strict=True)
    }
    for values in (table.data.weights, *columns.values()):
        keys = np.asarray(values, np.float64)
        _update_hashes(get_address(keys), hashes)
    label_bits = np.uint64((len(table.label_by_class) - 1).bit_length() or 1)
    hashes >>= label_bits
    hashes |= table.labels.astype(np.uint64) << np.uint64(64) - label_bits
    return sort_with_rows(hashes)[0].astype(np.uint32)


@kernel
def _update_hashes(keys: int, hashes: Array) -> None:
    for row in range(len(hashes)):
        key = load(np.float64, keys + 8 * row)
        # Every NaN has one hash, and adding 0 makes 0.0 of -0.0.
        bits = np.float64(np.nan if key != key else key + 0.0).view(np.uint64)
        word = hash_word(hashes[row] ^ bits ^ bits >> np.uint64(32))
        hashes[row] = hash_word(word ^ word >> np.uint64(29))
