import numpy as np
import pytest
from scipy import ndimage

import treewright


def test_a_cross_with_a_square_centre_has_one_junction():
    cross = np.eye(8, dtype=bool) | np.eye(8, dtype=bool)[::-1]
    assert np.argwhere(treewright.branch_points(cross)).tolist() == [[3, 3]]
    for turns in range(4):
        branch = cross.copy()
        branch[:3, :3] = False
        assert treewright.branch_points(np.rot90(branch, turns)).sum() == 1


def test_a_square_on_a_stroke_is_no_junction():
    stroke = np.eye(8, dtype=bool)
    stroke[3:5, 3:5] = True
    assert not treewright.branch_points(stroke).any()


@pytest.mark.parametrize(("shape", "density"), [((600, 600), 0.36), ((90,) * 3, 0.08)])
def test_every_skeleton_with_three_ends_has_a_junction(shape, density):
    skeleton = treewright.thin(np.random.default_rng(0).random(shape) < density)
    labels = ndimage.label(skeleton, np.ones((3,) * len(shape)))[0]
    branched_labels = np.flatnonzero(
        np.bincount(labels[treewright.end_points(skeleton)]) >= 3
    )
    assert len(branched_labels) > 1000
    assert set(branched_labels) <= set(labels[treewright.branch_points(skeleton)])


def test_a_cross_in_3d_has_six_ends_and_one_junction():
    cross = np.zeros((7, 7, 7), bool)
    cross[3, 3, :] = cross[3, :, 3] = cross[:, 3, 3] = True
    assert treewright.end_points(cross).sum() == 6
    assert np.argwhere(treewright.branch_points(cross)).tolist() == [[3, 3, 3]]


def test_points_in_3d_follow_their_definitions():
    volume = np.random.default_rng(0).random((9, 10, 70)) < 0.15
    expected_ends, expected_branches = np.zeros((2, *volume.shape), bool)
    padded = np.pad(volume, 1)
    for z, y, x in np.argwhere(volume):
        steps = np.argwhere(padded[z : z + 3, y : y + 3, x : x + 3]) - 1
        steps = steps[steps.any(axis=1)]
        lengths = (steps**2).sum(axis=1)
        gaps = ((steps[:, None] - steps) ** 2).sum(axis=2)
        has_detour = (np.maximum(gaps, lengths) < lengths[:, None]).any(axis=1)
        is_pair = len(steps) == 2 and gaps[0, 1] == 1
        expected_ends[z, y, x] = len(steps) == 1 or is_pair
        expected_branches[z, y, x] = (~has_detour).sum() >= 3
    assert (treewright.end_points(volume) == expected_ends).all()
    assert (treewright.branch_points(volume) == expected_branches).all()
