import numpy as np
import pytest

from treewright.runtime.training.numbering import encode_numbers

RANDOM = np.random.default_rng(0)
COLUMNS = {
    "small range": RANDOM.integers(-50, 50, 3000, dtype=np.int8),
    "256 values": np.arange(3000) % 256,
    "few floats": RANDOM.choice([0.0, -0.0, 0.25, np.inf, -np.inf, np.nan], 3000),
    "few wide integers": RANDOM.choice([-(2**63), 7, 2**53 + 1, 2**53], 3000),
    "distinct floats": RANDOM.normal(size=70_000),
    "floats and gaps": np.where(
        RANDOM.random(3000) < 0.2, np.nan, RANDOM.normal(size=3000)
    ),
    "neighbouring floats": RANDOM.permutation(
        np.append(-1 - np.arange(3000) * 2.0**-52, [0.0, -0.0, np.inf])
    ),
    "wide integers": np.append(2**62 + RANDOM.integers(0, 5000, 3000), 0),
    "unsigned": RANDOM.integers(0, 2**64, 3000, dtype=np.uint64),
    "strided single precision": RANDOM.random((3000, 2), dtype=np.float32)[::-1, 0],
    "all unknown": np.full(10, np.nan),
}


@pytest.mark.parametrize("name", COLUMNS)
@pytest.mark.parametrize("masked", [0, 0.3, 1])
def test_ids_are_ranks_in_the_narrowest_type(name, masked):
    column = COLUMNS[name]
    unknown = np.random.default_rng(1).random(len(column)) < masked
    ids, values = encode_numbers(column, unknown if masked else None)
    known = ~unknown & (column == column)
    expected, ranks = np.unique(column[known], return_inverse=True)
    assert values.tolist() == expected.tolist()
    assert np.array_equal(ids[known], ranks + 1) and not ids[~known].any()
    assert ids.itemsize == (
        1 if len(values) < 256 else 2 if len(values) < 65_536 else 4
    )
