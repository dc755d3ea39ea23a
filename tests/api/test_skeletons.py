import dask.array as da
import numpy as np
import pytest
import skan
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import treewright
from treewright.runtime.image import raster_indices


def parse_image(text):
    return np.array([[cell == "#" for cell in row] for row in text.split()])


@pytest.mark.parametrize(
    ("shape", "density", "is_thinned"),
    [
        ((60, 130), 0.55, True),
        ((40, 64), 0.5, False),  # large clusters of junction pixels
        ((1, 90), 0.7, False),
        ((90, 1), 0.7, False),
        ((20, 22, 24), 0.2, True),
        ((9, 2, 70), 0.4, False),
    ],
)
def test_branches_equal_skan(monkeypatch, shape, density, is_thinned):
    monkeypatch.setattr(raster_indices, "PIXELS_PER_THREAD", 20)
    rng = np.random.default_rng(0)
    skeleton = rng.random(shape) < density
    skeleton = treewright.thin(skeleton) if is_thinned else skeleton
    values = rng.integers(200, 256, shape, np.uint8)
    for spacing in 1, rng.uniform(0.3, 3, len(shape)):
        graph = skan.Skeleton(skeleton, spacing=spacing)
        expected = skan.summarize(graph, separator="_")
        nodes = expected[["node_id_src", "node_id_dst"]].to_numpy()
        means = [
            values[*graph.path_coordinates(index).T].mean()
            for index in range(graph.n_paths)
        ]
        for order, workers in ("C", 3), ("F", 2):
            images = [np.asarray(image, order=order) for image in (skeleton, values)]
            branches = treewright.skeleton_branches(*images, spacing, workers=workers)
            assert_allclose(branches["length"], expected["branch_distance"])
            assert_array_equal(branches["kind"], expected["branch_type"])
            assert_array_equal(branches["nodes"], nodes)
            assert_array_equal(branches["ends"], graph.coordinates[nodes])
            assert_allclose(branches["mean_value"], means)


def test_cycles_and_isolated_pixels():
    skeleton = parse_image("""
        .#....#.....
        #.#..#.###..
        .#....#....#
        """)
    for image in skeleton, np.array(Image.fromarray(skeleton)), skeleton * -2.5:
        branches = treewright.skeleton_branches(image)
        assert branches["kind"].tolist() == [3, 1, 3]
        assert_allclose(branches["length"], [32**0.5, 2, 32**0.5])
        assert branches["ends"][1].tolist() == [[1, 7], [1, 9]]
        assert "mean_value" not in branches


@pytest.mark.parametrize("shape", [(0, 5), (5, 0), (4, 4), (1, 1), (2, 0, 2)])
def test_no_branches(shape):
    skeleton = np.zeros(shape, bool)
    skeleton[:1, :1] = True
    branches = treewright.skeleton_branches(skeleton, np.ones(shape))
    assert {len(column) for column in branches.values()} == {0}
    assert branches["ends"].shape == (0, 2, len(shape))
    assert_array_equal(treewright.prune_skeleton(skeleton, 9), skeleton)


def test_pruning_removes_only_short_spurs():
    skeleton = parse_image("""
        ....#.......##
        ....#.........
        ###########...
        ......#.......
        ......#.......
        ......#.......
        """)
    expected = skeleton.copy()
    assert_array_equal(treewright.prune_skeleton(skeleton, 2), expected)
    assert_array_equal(treewright.prune_skeleton(skeleton, 3, (2, 1)), expected)
    expected[:2, 4] = False
    pruned = treewright.prune_skeleton(np.asfortranarray(skeleton), 3)
    assert_array_equal(pruned, expected)
    assert pruned.flags.f_contiguous


@pytest.mark.parametrize(("shape", "density"), [((90, 90), 0.5), ((25,) * 3, 0.12)])
def test_pruning_keeps_the_components(shape, density):
    skeleton = treewright.thin(np.random.default_rng(0).random(shape) < density)
    pruned = treewright.prune_skeleton(skeleton, 4)
    assert pruned.sum() < skeleton.sum()
    assert treewright.label(pruned)[1] == treewright.label(skeleton)[1]


LINE = np.ones((1, 4), bool)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: treewright.skeleton_branches(da.from_array(LINE)), "compute"),
        (lambda: treewright.skeleton_branches(LINE, da.from_array(LINE)), "compute"),
        (lambda: treewright.prune_skeleton(da.from_array(LINE), 1), "compute"),
        (lambda: treewright.skeleton_branches(LINE[0]), "a 2D or 3D image"),
        (lambda: treewright.skeleton_branches(LINE, LINE.T), r"shape \(4, 1\)"),
        (lambda: treewright.skeleton_branches(LINE, LINE * 1j), "not complex"),
        (
            lambda: treewright.skeleton_branches(LINE, np.ma.array(LINE, mask=True)),
            "values has masked pixels; mask the skeleton",
        ),
        (lambda: treewright.skeleton_branches(LINE, spacing=-1), "spacing must be"),
        (lambda: treewright.prune_skeleton(LINE, "3"), "min_length must be"),
    ],
)
def test_invalid_arguments(call, message):
    with pytest.raises(treewright.TreewrightError, match=message):
        call()
