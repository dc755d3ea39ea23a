import cv2
import numpy as np
import pytest
from scipy import ndimage
from skimage import measure

import treewright
from treewright.runtime.image.contours import simplifying, tracing
from treewright.runtime.image.labeling import components

STEPS = np.array([(0, 1), (-1, 1), (-1, 0), (-1, -1), (0, -1), (1, -1), (1, 0), (1, 1)])


def find_opencv_borders(image, method=cv2.CHAIN_APPROX_NONE):
    """Return each border's (row, column) points, with whether it is a hole's."""
    mask = np.ascontiguousarray(image != 0).astype(np.uint8)
    borders, hierarchy = cv2.findContours(mask, cv2.RETR_CCOMP, method)
    parents = [] if hierarchy is None else hierarchy.reshape(-1, 4)[:, 3].tolist()
    points = [border.reshape(-1, 2)[:, ::-1].tolist() for border in borders]
    return sorted(zip(points, [parent >= 0 for parent in parents], strict=True))


def list_borders(result):
    points = [border.tolist() for border in result]
    return sorted(zip(points, result.is_hole.tolist(), strict=True))


def assert_matches_opencv(image, **options):
    result = treewright.contours(image, **options)
    assert list_borders(result) == find_opencv_borders(image)
    assert list_borders(result.corners()) == find_opencv_borders(
        image, cv2.CHAIN_APPROX_SIMPLE
    )
    labels, count = ndimage.label(image != 0, np.ones((3, 3)))
    point_labels = result.labels.repeat(np.diff(result.offsets))
    np.testing.assert_array_equal(labels[tuple(result.points.T)], point_labels)
    assert result.labels[~result.is_hole].tolist() == list(range(1, count + 1))
    starts = [
        (*points[0], hole) for points, hole in zip(result, result.is_hole, strict=True)
    ]
    assert starts == sorted(starts)
    return result


def make_noise(seed, shape, density=0.5, block_size=1):
    mask = np.random.default_rng(seed).random(shape) < density
    return mask.repeat(block_size, 0).repeat(block_size, 1)


@pytest.mark.parametrize("width", [1, 2, 7, 62, 63, 64, 65, 127, 128, 200])
def test_random_images_match_opencv(width):
    for seed, density in enumerate([0, 0.1, 0.4, 0.5, 0.6, 0.75, 0.9, 1]):
        assert_matches_opencv(make_noise(seed, (1 + 5 * seed, width), density))
        assert_matches_opencv(
            make_noise(seed, (9, width), density, block_size=5)[:, :width]
        )


def test_every_four_by_four_image_matches_opencv():
    tiles = (np.arange(1 << 16)[:, None] >> np.arange(16) & 1).reshape(256, 256, 4, 4)
    framed = np.pad(tiles, [(0, 0), (0, 0), (0, 1), (0, 1)])
    image = framed.swapaxes(1, 2).reshape(1280, 1280).astype(np.uint8)
    borders, _ = cv2.findContours(image, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
    result = treewright.contours(image)
    expected = sorted(points.reshape(-1, 2)[:, ::-1].tobytes() for points in borders)
    assert sorted(border.tobytes() for border in result) == expected


def test_smooth_and_nested_shapes():
    field = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(300, 330)), 9)
    assert_matches_opencv(np.sin(field * 300) > 0)
    assert_matches_opencv(np.indices((40, 70)).sum(axis=0) % 2)
    assert_matches_opencv(np.abs(np.indices((41, 41)) - 20).max(axis=0) % 2 == 0)


def test_any_layout_and_type():
    image = make_noise(1, (40, 90), 0.6)
    true_is_255 = (image * np.uint8(255)).view(bool)
    for variant in image.T, image[::-1, ::2], true_is_255, image * 256, image * -0.5:
        assert_matches_opencv(variant)
    assert_matches_opencv(image.astype(">u2"))
    masked = np.ma.masked_array(np.ones_like(image), ~image)
    assert list_borders(treewright.contours(masked)) == find_opencv_borders(image)
    assert_matches_opencv(make_noise(2, (3, 70_000), 0.9))


@pytest.mark.parametrize("empty_rows", [[], [0], [59], [5, 6, 30], range(0, 60, 2)])
@pytest.mark.parametrize("workers", [2, 7, 100])
def test_results_do_not_depend_on_workers(monkeypatch, empty_rows, workers):
    monkeypatch.setattr(components, "MIN_PIXELS_PER_WORKER", 16)
    image = make_noise(3, (60, 70), 0.6)
    image[list(empty_rows)] = False
    assert_matches_opencv(image, workers=workers)


def test_chain_codes_trace_each_border():
    result = treewright.contours(make_noise(4, (30, 30), 0.4))
    corners = result.corners()
    assert 1 in np.diff(result.offsets)
    for index, border in enumerate(result):
        codes = result.chain_code(index)
        walked = np.cumsum([border[0], *STEPS[codes]], axis=0).tolist()
        assert walked == border.tolist() + [border[0].tolist()] * (len(border) > 1)
        walked = np.cumsum([corners[index][0], *STEPS[corners.chain_code(index)]], 0)
        assert sorted(walked[1:].tolist()) == sorted(border.tolist())[: len(codes)]
    assert list_borders(corners.corners()) == list_borders(corners)


@pytest.mark.parametrize("shape", [(0, 5), (5, 0), (3, 3)])
def test_an_empty_image_has_no_borders(shape):
    result = treewright.contours(np.zeros(shape)).corners()
    assert (len(result), result.points.shape, list(result.offsets)) == (0, (0, 2), [0])


def test_indexing():
    result = treewright.contours([[1, 0, 1]])
    assert result[-1].tolist() == result[np.int64(1)].tolist() == [[0, 2]]
    with pytest.raises(IndexError, match="border index 2 is out of range"):
        result[2]


def test_invalid_arguments_are_rejected():
    with pytest.raises(treewright.TreewrightError, match="2D"):
        treewright.contours(np.ones((2, 2, 2)))
    with pytest.raises(treewright.TreewrightError, match="workers"):
        treewright.contours([[1]], workers=0)
    with pytest.raises(treewright.TreewrightError, match="sides of up to"):
        treewright.contours(np.broadcast_to(True, (1, 2**27)))


def assert_each_id_matches_opencv(image, **options):
    result = treewright.contours(image, **options)
    ids = np.unique(image[image != 0])
    expected = [
        border for value in ids for border in find_opencv_borders(image == value)
    ]
    assert list_borders(result) == sorted(expected)
    labels = measure.label(np.searchsorted(ids, image, "right") * (image != 0))
    point_labels = result.labels.repeat(np.diff(result.offsets))
    np.testing.assert_array_equal(labels[tuple(result.points.T)], point_labels)
    assert result.labels[~result.is_hole].tolist() == list(range(1, labels.max() + 1))
    starts = result.points[result.offsets[:-1]].tolist()
    assert starts == sorted(starts)


@pytest.mark.parametrize("width", [1, 2, 7, 63, 64, 65, 128, 200])
def test_touching_labels_have_a_border_each(width):
    random = np.random.default_rng(width)
    for height in 1, 2, 3, 30:
        for ids in [1, 2], [0, 1, 2, 3], [0, 5, 5, 5, 5, 9], [0, 0, 0, 4, 256]:
            image = random.choice(ids, (height, width))
            assert_each_id_matches_opencv(image)
            assert_each_id_matches_opencv(image.repeat(3, 0).repeat(3, 1)[:, :width])


@pytest.mark.parametrize("dtype", ["u1", "i1", ">u2", "f4"])
def test_label_images_of_any_layout_and_type(dtype):
    image = np.random.default_rng(0).choice([0, -3, 1, 1, 2], (20, 70)).astype(int)
    for variant in image, image.T, image[::-1, ::2]:
        assert_each_id_matches_opencv(variant.astype(dtype))


@pytest.mark.parametrize("workers", [2, 3, 50])
def test_labels_that_touch_only_across_stripes(monkeypatch, workers):
    monkeypatch.setattr(components, "MIN_PIXELS_PER_WORKER", 16)
    image = np.repeat([1, 2], 6)[:, None] * make_noise(5, (12, 70), 0.8)
    image[2] = 0
    assert_each_id_matches_opencv(image, workers=workers)
    assert_matches_opencv((image > 0) * 255, workers=workers)


def test_by_value_overrides_the_default():
    mask = make_noise(6, (20, 70), 0.6)
    ids = mask * np.random.default_rng(0).integers(1, 4, mask.shape)
    assert_matches_opencv(ids, by_value=False)
    for grey in ids / 4, ids * 1j, np.where(mask, np.nan, 0):
        assert_matches_opencv(grey)
    assert_each_id_matches_opencv(ids / 4, by_value=True)


def test_selecting_borders():
    result = treewright.contours(make_noise(7, (20, 20), 0.6))
    is_odd = (np.arange(len(result)) % 2 == 1).tolist()
    for selection in (
        ~result.is_hole,
        is_odd,
        np.s_[::-2],
        [3, -1, 3],
        np.array([2]),
        [],
    ):
        indices, selected = np.arange(len(result))[selection], result[selection]
        assert [points.tolist() for points in selected] == [
            result[i].tolist() for i in indices
        ]
        assert selected.labels.tolist() == result.labels[indices].tolist()
        assert selected.is_hole.tolist() == result.is_hole[indices].tolist()
        assert list_borders(selected.corners()) == list_borders(
            result.corners()[selection]
        )
    for selection in [True], [len(result)], [[0]], 0.5, "area", (0, 1):
        with pytest.raises(IndexError, match="borders"):
            result[selection]


def measure_segment_distances(points, start, end):
    step = end - start
    fractions = ((points - start) @ step / (step @ step or 1)).clip(0, 1)
    return np.linalg.norm(points - start - fractions[:, None] * step, axis=1)


def simplify_recursively(points, tolerance):
    """Return the indices that Douglas and Peucker's method keeps, but for the last."""
    distances = measure_segment_distances(points, points[0], points[-1]).round(9)
    farthest = distances.argmax()
    if distances[farthest] <= tolerance:
        return [0]
    tail = simplify_recursively(points[farthest:], tolerance)
    return simplify_recursively(points[: farthest + 1], tolerance) + [
        farthest + index for index in tail
    ]


@pytest.mark.parametrize("spacing", [(1, 1), (2, 0.5)])
@pytest.mark.parametrize("tolerance", [0, 1, 2.3, np.inf])
def test_simplify_equals_the_recursive_method(tolerance, spacing, monkeypatch):
    monkeypatch.setattr(simplifying, "MIN_POINTS_PER_WORKER", 10)
    image = ndimage.gaussian_filter(make_noise(0, (50, 70)) * 1.0, 1.5) > 0.5
    borders = treewright.contours(image ^ make_noise(1, image.shape, 0.01))
    simplified = borders.simplify(tolerance, spacing, workers=3)
    np.testing.assert_array_equal(simplified.is_hole, borders.is_hole)
    for points, vertices in zip(borders, simplified, strict=True):
        closed = np.vstack([points, points[:1]]) * spacing
        expected = points[simplify_recursively(closed, tolerance)]
        np.testing.assert_array_equal(vertices, expected)


def test_simplified_borders_have_codes_only_in_the_eight_directions():
    image = np.zeros((30, 60), np.uint8)
    image[1:4, 1:9] = 1
    cv2.fillPoly(image, [np.array([[5, 8], [55, 15], [20, 28]])], 1)
    borders = treewright.contours(image)
    simplified = borders.simplify(1.5)
    np.testing.assert_array_equal(simplified.chain_code(0), borders.chain_code(0))
    peer_vertices = cv2.approxPolyDP(borders[1], 1.5, True).reshape(-1, 2)
    assert sorted(simplified[1].tolist()) == sorted(peer_vertices.tolist())
    np.testing.assert_array_equal(simplified.corners().points, simplified.points)
    with pytest.raises(treewright.TreewrightError, match="has no chain code"):
        simplified.chain_code(1)
    with pytest.raises(treewright.TreewrightError, match="tolerance must be"):
        borders.simplify(np.nan)
    assert len(treewright.contours(image * 0).simplify(1)) == 0


@pytest.mark.parametrize("shape", [(2, 3), (63, 64), (64, 129), (130, 65)])
@pytest.mark.parametrize("value_count", [1, 3])
def test_small_and_fortran_order_images_have_the_same_borders(
    shape, value_count, monkeypatch
):
    image = np.random.default_rng(0).integers(0, value_count + 1, shape, np.uint8) * 85
    results = [treewright.contours(image), treewright.contours(image.copy("F"))]
    monkeypatch.setattr(tracing, "MAX_SMALL_PIXELS", 0)
    expected = treewright.contours(image)
    for result in [*results, treewright.contours(image.copy("F"), workers=2)]:
        for name, field in vars(expected).items():
            np.testing.assert_array_equal(getattr(result, name), field, strict=True)
