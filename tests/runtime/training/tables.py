"""Small typed tables for the learner's tests, made without any file reader."""

import numpy as np

from treewright.runtime.io.tabular.metadata import Attribute
from treewright.runtime.io.tabular.table import DictionaryColumn, Numbers, Table


def make_table(columns, discrete, labels, weights=None):
    """Columns are arrays; a discrete one holds small numbers, with NaN for unknown."""

    def encode_categories(values):
        codes = np.nan_to_num(values, nan=-1).astype(np.int64)
        return DictionaryColumn(codes, list(range(codes.max() + 1)))

    metadata, typed = [], []
    for i, (values, is_discrete) in enumerate(zip(columns, discrete, strict=True)):
        kind = "integer" if is_discrete or values.dtype.kind != "f" else "double"
        metadata.append(
            Attribute(f"x{i}", kind, "discrete" if is_discrete else "continuous")
        )
        typed.append(encode_categories(values) if is_discrete else Numbers(values))
    metadata.append(Attribute("y", "integer", "class"))
    typed.append(encode_categories(np.asarray(labels)))
    if weights is not None:
        metadata.append(Attribute("w", "double", "weights"))
        typed.append(Numbers(np.asarray(weights, float)))
    return Table(tuple(metadata), typed, len(labels), lambda row: f"row {row + 1}")


def make_random_problem(seed, rows, missing_rate=0.0):
    """Columns of every kind, and noisy classes that depend on most of them."""
    random = np.random.default_rng(seed)
    columns = [
        random.normal(size=rows),
        random.integers(0, 4, rows).astype(float),
        random.integers(0, 6, rows).astype(float),
        random.integers(0, max(rows // 2, 2), rows).astype(float),
        random.integers(0, 12, rows).astype(float),
    ]
    signal = columns[0] + (columns[1] == 2) + np.sin(columns[2]) + 4 * columns[3] / rows
    signal += columns[4] % 3 / 2 + random.normal(size=rows) / 3
    labels = (signal * random.uniform(0.5, 2)).astype(int) % random.integers(2, 7)
    for column in columns:
        column[random.random(rows) < missing_rate] = np.nan
    return columns, [False, True, False, False, True], labels


def assert_same_tree(tree, other):
    assert tree.split_columns.tolist() == other.split_columns.tolist()
    assert tree.thresholds == other.thresholds
    assert tree.labels.tolist() == other.labels.tolist()
    np.testing.assert_allclose(tree.counts, other.counts, atol=1e-9)
