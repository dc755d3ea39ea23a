import numpy as np
import pytest

from treewright.runtime.model.rounding import round_counts, round_probabilities
from treewright.runtime.model.sparse import SparseRows


def round_dense_counts(rows):
    counts = np.array(rows, float)
    labels = counts.argmax(axis=1).astype(np.int32)
    return round_counts(SparseRows.from_dense(counts), labels).tolist()


def test_counts_keep_four_decimals_and_six_digits():
    rows = [[1000 / 3, 1 / 3], [1 / 3e5, 0], [2**53 + 2, 1e-300], [0, 0]]
    expected = [[333.3333, 0.333333], [3.33333e-6, 0], *rows[2:]]
    assert round_dense_counts(rows) == expected


def test_rounding_never_changes_the_class_of_a_node():
    rows = [[1.0000001, 1.0000002], [1.0000002, 1.0000001]]
    assert round_dense_counts(rows) == [rows[0], [1, 1]]


@pytest.mark.parametrize("class_count", [1, 2, 6, 1000])
def test_probabilities_stay_positive_ordered_and_normalized(class_count):
    exact = np.random.default_rng(0).dirichlet([0.5] * class_count, 200)
    exact[0] = 1 / class_count
    rounded = round_probabilities(exact)
    np.testing.assert_allclose(rounded, exact, rtol=0.01)
    np.testing.assert_allclose(rounded, exact, rtol=0, atol=1e-4)
    np.testing.assert_allclose(rounded.sum(axis=1), 1, rtol=1e-12)
    in_exact_order = np.take_along_axis(rounded, exact.argsort(axis=1), axis=1)
    assert (np.diff(in_exact_order[1:], axis=1) >= 0).all()


def test_probabilities_are_short():
    exact = np.array([[1 / 3, 2 / 3], [1 / 3000, 2999 / 3000]])
    expected = [[0.3333, 0.6667], [0.000333, 0.999667]]
    assert round_probabilities(exact).tolist() == expected
