"""Otsu's threshold on images that are sorted, counted by value or counted in bins."""

import numpy as np
import pytest

import treewright
from treewright.runtime.io.images.otsu import MIN_BINNED_PIXELS


def find_level_by_brute_force(image):
    values = np.sort(image[np.isfinite(image)]).astype(np.longdouble)
    totals = np.cumsum(values - values[0])
    below = np.arange(1, len(values))
    above = len(values) - below
    difference = totals[:-1] / below - (totals[-1] - totals[:-1]) / above
    return values[np.argmax(difference**2 * below * above)]


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32", "uint16"])
@pytest.mark.parametrize("seed", range(8))
def test_equals_brute_force(seed, dtype):
    rng = np.random.default_rng(seed)
    modes = [
        rng.normal(rng.uniform(15e3, 45e3), rng.uniform(1, 3e3), rng.integers(1, size))
        for size in rng.permutation([3, 9_000, 30_000, 30_000])[: seed % 4 + 2]
    ]
    image = rng.permutation(np.concatenate(modes)).astype(dtype)[np.newaxis]
    if image.dtype.kind == "f":
        image[0, :3] = np.nan, np.inf, -np.inf
    assert treewright.threshold_otsu(image) == find_level_by_brute_force(image)


@pytest.mark.parametrize("dtype", ["float32", ">f8", "int64", "uint64"])
@pytest.mark.parametrize(
    "kind", ["uniform", "exponential", "poisson", "standard_cauchy"]
)
def test_bins_give_the_exact_level(kind, dtype):
    samples = getattr(np.random.default_rng(0), kind)(size=2 * MIN_BINNED_PIXELS)
    image = np.abs(1e6 * samples).astype(dtype)
    if dtype == "uint64":
        image += np.uint64(2**63)
    assert treewright.threshold_otsu(image) == find_level_by_brute_force(image)


@pytest.mark.parametrize("seed", range(20))
def test_bytes_equal_brute_force(seed):
    rng = np.random.default_rng(seed)
    image = rng.choice(rng.integers(256, size=2 + seed), 41 + seed).astype(np.uint8)
    assert treewright.threshold_otsu(image) == find_level_by_brute_force(image)


@pytest.mark.parametrize("size", [1, MIN_BINNED_PIXELS])
@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32", "int64"])
def test_a_constant_image_gives_its_value(size, dtype):
    assert treewright.threshold_otsu(np.full(size, 7, dtype)) == 7


@pytest.mark.parametrize("size", [100, MIN_BINNED_PIXELS])
@pytest.mark.parametrize("outlier", [-1e9, 1e9])
def test_an_outlier_at_either_end_is_a_class(size, outlier):
    image = np.append(np.linspace(0, 1, size - 1), outlier)[np.newaxis]
    assert treewright.threshold_otsu(image) == min(outlier, 1)
