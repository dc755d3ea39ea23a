"""Skipping converged tiles gives the same result as running every pass in full."""

import itertools

import numpy as np
import pytest

from treewright.runtime.kernels import Filter, inline, shifted


@inline
def _combine_shifts(window):
    return shifted(window, (-1, 2, 3)) ^ shifted(window, (0, -2, 0)) & shifted(
        window, (1, 0, -3)
    )


def combine_shifts_reference(volume, border):
    fill = {"constant_values": int(border)} if border in "01" else {}
    mode = {"nearest": "edge", "wrap": "wrap"}.get(border, "constant")
    padded = np.pad(volume, 3, mode, **fill)

    def shift_volume(*offset):
        return np.roll(padded, np.negative(offset), (0, 1, 2))[3:-3, 3:-3, 3:-3]

    return shift_volume(-1, 2, 3) ^ shift_volume(0, -2, 0) & shift_volume(1, 0, -3)


@pytest.mark.parametrize(
    "borders",
    list(itertools.combinations_with_replacement(["0", "1", "nearest", "wrap"], 2)),
)
def test_any_borders_shape_and_order(borders):
    word_filter = Filter(
        [(_combine_shifts, border) for border in borders], reach=(1, 2, 3)
    )
    rng = np.random.default_rng(0)
    for shape in [(1, 1, 1), (2, 3, 64), (20, 90, 193), (130, 70, 5)]:
        volume = expected = np.zeros(shape, bool)
        volume.flat[rng.integers(volume.size, size=6)] = True
        for rounds in range(1, 8):
            for border in borders:
                expected = combine_shifts_reference(expected, border)
            for order in "CF":
                image = np.asarray(volume, order=order)
                assert np.array_equal(word_filter.repeat(image, 1, rounds), expected)
                assert rounds > 1 or np.array_equal(
                    word_filter.apply(image, 1), expected
                )
