import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy import ndimage
from scipy.sparse.csgraph import connected_components
from skimage import feature, segmentation

import treewright
from treewright.runtime.image.distances import expansion, flooding, peaks, transform

# Around the vector width and the window's limit, along each axis.
SHAPES = [
    (1, 1),
    (1, 200),
    (200, 1),
    (33, 31),
    (64, 32),
    (150, 290),
    (1, 40, 65),
    (9, 1, 33),
    (5, 170, 1),
    (20, 21, 22),
    (3, 160, 100),
]


@pytest.fixture(autouse=True)
def threads_on_small_images(monkeypatch):
    for module in expansion, flooding, peaks, transform:
        monkeypatch.setattr(module, "PIXELS_PER_THREAD", 50)


def make_points(shape, count, rng):
    """Return an image with ids from 1 to 5 at up to `count` random pixels."""
    points = np.zeros(shape, np.int32)
    points.flat[rng.integers(points.size, size=count)] = rng.integers(1, 6, count)
    return points


def make_blobs(shape, grain):
    noise = np.random.default_rng(0).standard_normal(shape)
    return ndimage.gaussian_filter(noise, grain) > 0.01


def make_balls(shape, centers, radius):
    z, y, x = np.indices(shape, sparse=True)
    squares = [(z - cz) ** 2 + (y - cy) ** 2 + (x - cx) ** 2 for cz, cy, cx in centers]
    return np.min(squares, axis=0) <= radius**2


@pytest.mark.parametrize("shape", SHAPES)
def test_distances_equal_scipy(shape):
    rng = np.random.default_rng(0)
    for count in 1, 3, 40, np.prod(shape) // 2 + 1:
        mask = make_points(shape, count, rng) == 0
        expected = ndimage.distance_transform_edt(mask).astype(np.float32)
        assert_array_equal(treewright.distance_transform(mask), expected, strict=True)
        spacing = rng.uniform(0.1, 4, len(shape))
        expected = ndimage.distance_transform_edt(mask, spacing)
        for order, workers in ("C", 3), ("F", 1):
            image = np.asarray(mask, order=order)
            actual = treewright.distance_transform(image, spacing, workers=workers)
            assert_allclose(actual, expected, rtol=1e-6)
            assert actual.flags[order]


def test_distances_beyond_float32_integers_stay_accurate():
    mask = np.ones((3, 70_000), bool)
    mask[0, 5] = mask[2, 41_000] = False
    for image in mask, mask.T.copy():
        expected = ndimage.distance_transform_edt(image)
        assert_allclose(treewright.distance_transform(image), expected, rtol=1e-6)


def test_a_ball_wider_than_the_search_window():
    ball = make_balls((141,) * 3, [(70, 70, 70)], 70)
    points = make_points((4, 200, 230), 3, np.random.default_rng(0))
    expected = ndimage.distance_transform_edt(points == 0) <= 70
    assert_array_equal(treewright.dilate(points, ball), expected)
    assert_array_equal(treewright.erode(points == 0, ball), ~expected)


def test_expansion_across_more_rows_than_16_bits_count():
    labels = np.zeros((70_000, 1), np.int32)
    labels[0] = 3
    assert treewright.expand_labels(labels, 68_000).sum() == 3 * 68_001


def test_every_non_zero_value_is_foreground():
    mask = make_blobs((40, 50), 3)
    distances = treewright.distance_transform(mask)
    labels, _ = treewright.split_objects(mask)
    pillow_mask = np.array(Image.fromarray(mask))
    assert pillow_mask.view(np.uint8).max() == 255
    for image in pillow_mask, mask * -0.5, mask * 256, mask.repeat(2, 1)[:, ::2]:
        assert_array_equal(treewright.distance_transform(image), distances)
        assert_array_equal(treewright.split_objects(image)[0], labels)


@pytest.mark.parametrize("shape", [(0, 4), (4, 0), (2, 0, 3), (5, 70), (3, 4, 5)])
def test_uniform_and_empty_images(shape):
    zeros, ones = np.zeros(shape, np.int32), np.ones(shape, np.int32)
    assert_array_equal(treewright.distance_transform(zeros), zeros)
    assert_array_equal(treewright.distance_transform(ones), ones * np.inf)
    for image in zeros, ones:
        assert_array_equal(treewright.expand_labels(image, np.inf), image)
        for markers in None, image:
            labels, count = treewright.split_objects(image, markers=markers)
            assert_array_equal(labels, image, strict=True)
            assert count == image.any()


@pytest.mark.parametrize("shape", SHAPES)
def test_expansion_gives_ties_to_the_largest_id(shape):
    rng = np.random.default_rng(0)
    for count, spacing in (3, None), (40, (2, 0.5, 1)[: len(shape)]):
        labels = make_points(shape, count, rng)
        ids = np.unique(labels[labels > 0])[::-1]
        distances = np.array(
            [ndimage.distance_transform_edt(labels != id_, spacing) for id_ in ids]
        )
        for distance in 0, 1, 5 - 1e-9, 5, 13**0.5, 70, np.inf:
            expected = ids[distances.argmin(0)] * (distances.min(0) <= distance)
            for order, workers in ("C", 3), ("F", 1):
                image = np.asarray(labels, order=order)
                actual = treewright.expand_labels(
                    image, distance, spacing, workers=workers
                )
                assert_array_equal(actual, expected, strict=True)
                assert actual.flags[order]


def test_expansion_equals_scikit_image_where_there_are_no_ties():
    labels, _ = treewright.label(make_blobs((90, 100), 4))
    spacing = 0.31, 0.47
    actual = treewright.expand_labels(labels, 2.5, spacing)
    expected = segmentation.expand_labels(labels, 2.5, spacing)
    assert_array_equal(actual > 0, expected > 0)
    assert (actual >= expected).all() and (actual == expected).mean() > 0.995


def test_expansion_follows_the_rule_for_labels():
    huge_id = 2**64 - 1
    labels = np.array([[huge_id, 0, 0, 0, 2**40]], ">u8")
    expected = [[huge_id, huge_id, huge_id, 2**40, 2**40]]
    assert treewright.expand_labels(labels, 2).tolist() == expected
    negative = np.array([[-3, 0, 0, -1, 7]], np.int32)
    assert treewright.expand_labels(negative).tolist() == [[0, 0, 0, 7, 7]]
    mask = np.array([[1, 0, 0, 0, 0, 1]], bool)
    assert treewright.expand_labels(mask).tolist() == [[1, 1, 0, 0, 2, 2]]


@pytest.mark.parametrize(
    ("shape", "grain", "spacing"),
    [((150, 170), 5, None), ((150, 170), 3, (1, 1.5)), ((30, 40, 50), 2, (2, 1, 1))],
)
def test_splitting_equals_scikit_image(shape, grain, spacing):
    mask = make_blobs(shape, grain)
    distances = ndimage.distance_transform_edt(mask, spacing)
    components, _ = treewright.label(mask)
    radii = (6 / np.array(spacing or (1, 1))).astype(int)
    all_peaks = feature.peak_local_max(
        distances,
        footprint=np.ones(2 * radii + 1),
        labels=components,
        exclude_border=False,
    )
    labels, count = treewright.split_objects(mask, 6, spacing, workers=3)
    assert_array_equal(labels > 0, mask)

    # The first peak of each chain of nearby peaks is a seed.
    all_peaks = np.sort(np.ravel_multi_index(all_peaks.T, shape))
    coordinates = np.array(np.unravel_index(all_peaks, shape))
    gaps = np.abs(coordinates[:, :, None] - coordinates[:, None])
    peak_components = components.flat[all_peaks]
    is_near = (gaps < radii[:, None, None]).all(0)
    is_near &= peak_components[:, None] == peak_components
    _, chains = connected_components(is_near)
    seeds = all_peaks[np.unique(chains, return_index=True)[1]]
    assert_array_equal(labels.flat[seeds], np.arange(1, count + 1))

    markers = np.zeros(shape, np.int32)
    markers.flat[seeds] = labels.flat[seeds]
    expected = segmentation.watershed(-distances, markers, mask=mask)
    assert (labels == expected)[expected > 0].mean() > 0.999
    for image in mask, np.asfortranarray(mask):
        flooded, _ = treewright.split_objects(image, spacing=spacing, markers=markers)
        assert_array_equal(flooded, labels)


@pytest.mark.parametrize("shape", [(1, 90), (90, 1), (70, 80), (20, 25, 35)])
@pytest.mark.parametrize("is_fully_connected", [False, True])
def test_split_objects_are_connected_and_alike_in_any_order(shape, is_fully_connected):
    mask = make_blobs(shape, 0.7)
    connectivity = 3 ** len(shape) - 1 if is_fully_connected else 2 * len(shape)
    arguments = 1, (0.29, 0.26, 0.26)[: len(shape)]
    labels, count = treewright.split_objects(
        mask, *arguments, connectivity=connectivity, workers=1
    )
    assert_array_equal(labels > 0, mask)
    assert count == labels.max() == len(np.unique(labels)) - 1
    assert count == treewright.label(labels, connectivity, by_value=True)[1]
    fortran_labels, _ = treewright.split_objects(
        np.asfortranarray(mask), *arguments, connectivity=connectivity, workers=3
    )
    assert_array_equal(fortran_labels, labels)
    assert fortran_labels.flags.f_contiguous


def test_touching_balls_are_split_unless_their_centres_are_near():
    mask = make_balls((24, 24, 40), [(12, 12, 11), (12, 12, 26)], 9)
    labels, count = treewright.split_objects(mask)
    assert count == 2
    assert_array_equal(labels, mask * np.where(np.arange(40) <= 18, 1, 2))
    assert treewright.split_objects(mask, 16)[1] == 1
    assert treewright.split_objects(mask, 8, spacing=0.5)[1] == 1
    assert treewright.split_objects(mask, np.inf)[1] == 1


def test_a_plateau_is_one_object_and_a_speck_is_kept():
    mask = np.zeros((20, 200), bool)
    mask[3:15, 5:190] = mask[16, 50] = True
    assert_array_equal(treewright.split_objects(mask)[0], treewright.label(mask)[0])


def test_markers_keep_their_ids():
    mask = np.array([[1, 1, 1, 1, 0, 1, 1, 0, 1, 0]])
    markers = np.array([[2**62, 0, 0, 5, 9, -1, 0, 0, 5, 0]])
    labels, count = treewright.split_objects(mask, markers=markers)
    assert labels.tolist() == [[2**62, 2**62, 2**62, 5, 0, 0, 0, 0, 5, 0]]
    assert count == 2
    is_marker = np.array([[1, 0, 0, 0, 1, 1]], bool)
    labels, _ = treewright.split_objects(np.ones((1, 6)), markers=is_marker)
    assert labels.tolist() == [[1, 1, 1, 2, 2, 2]]


def test_a_distance_beyond_float64_is_infinite():
    assert treewright.expand_labels([[0, 0, 3]], 10**400).tolist() == [[3, 3, 3]]
    assert treewright.split_objects([[1, 1, 0]], 10**400)[1] == 1


IMAGE = np.ones((3, 4), np.int32)
LAZY_IMAGE = da.from_array(IMAGE)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: treewright.distance_transform(LAZY_IMAGE), "compute"),
        (lambda: treewright.expand_labels(LAZY_IMAGE), "compute"),
        (lambda: treewright.split_objects(LAZY_IMAGE), "compute"),
        (lambda: treewright.split_objects(IMAGE, markers=LAZY_IMAGE), "compute"),
        (lambda: treewright.distance_transform([1, 0]), "a 2D or 3D image"),
        (lambda: treewright.distance_transform(IMAGE, (1, 0)), "spacing must be"),
        (lambda: treewright.distance_transform(IMAGE, (1, 1e30)), "factor of at most"),
        (lambda: treewright.distance_transform(IMAGE, 1e200), "use another unit"),
        (lambda: treewright.distance_transform(IMAGE, 1e-200), "use another unit"),
        (lambda: treewright.distance_transform(IMAGE, workers=0), "workers must be"),
        (lambda: treewright.distance_transform(IMAGE, ((1, 2), 3)), "spacing must be"),
        (lambda: treewright.expand_labels(IMAGE, -1), "distance must be"),
        (lambda: treewright.expand_labels(IMAGE / 2), "must be integers"),
        (lambda: treewright.split_objects(IMAGE, np.nan), "min_distance must be"),
        (lambda: treewright.split_objects(IMAGE, markers=IMAGE.T), r"shape \(4, 3\)"),
    ],
)
def test_invalid_arguments(call, message):
    with pytest.raises(treewright.TreewrightError, match=message):
        call()
