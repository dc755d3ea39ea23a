from functools import partial

import numpy as np
import pytest
import skimage.morphology
from numpy.testing import assert_array_equal
from PIL import Image
from scipy import ndimage

import treewright
from tests.labeling_oracles import random_images
from treewright.generated import skeletons
from treewright.runtime.image.filters import bands, passes, rounds
from treewright.runtime.image.filters.balls import BallFilter
from treewright.runtime.image.filters.footprints import (
    Footprint,
    build_morphology_filter,
)

SQUARE = np.ones((3, 3), bool)
MODES = {0: "constant", 1: "constant", "nearest": "edge", "wrap": "wrap"}


def generate_footprints(count, dimensions=2):
    rng = np.random.default_rng(1)
    for number in range(count):
        shape = rng.integers(1, 12 - 2 * dimensions, dimensions)
        if number % 25 == 0:
            shape = (1, 2, 140)[-dimensions:]
        cells = rng.random(shape) < rng.choice([0.2, 0.5, 1])
        cells.flat[rng.integers(cells.size)] = True
        yield cells


def compute_neighbour_ring(image):
    """Return the 8 neighbours clockwise from north, their sum, and the 0-to-1
    transitions.
    """
    padded, (height, width) = np.pad(image, 1).astype(int), image.shape
    offsets = [(0, 1), (0, 2), (1, 2), (2, 2), (2, 1), (2, 0), (1, 0), (0, 0)]
    neighbours = np.array([padded[y : y + height, x : x + width] for y, x in offsets])
    return (
        neighbours,
        neighbours.sum(0),
        (neighbours < np.roll(neighbours, -1, 0)).sum(0),
    )


def thin_reference(image, method):
    image, previous = image > 0, None
    while not np.array_equal(image, previous):
        previous = image
        for turn in (0, 4):
            neighbours, count, arcs = compute_neighbour_ring(image)
            p2, _, p4, _, p6, p7, p8, p9 = np.roll(neighbours, turn, 0)
            is_deleted = (arcs == 1) & (p2 * p4 * p6 == 0) & (p4 * p6 * p8 == 0)
            if method == "chen_hsu":
                is_deleted |= (arcs == 2) & (p2 * p4 == 1) & (p6 + p7 + p8 == 0)
                is_deleted |= (arcs == 2) & (p4 * p6 == 1) & (p2 + p8 + p9 == 0)
            max_neighbours = 7 if method == "chen_hsu" else 6
            image = image & ~(is_deleted & (count >= 2) & (count <= max_neighbours))
    return image


def test_thin_equals_scikit_image():
    for image in random_images(2, 150):
        assert_array_equal(treewright.thin(image), skimage.morphology.thin(image))
        one_round = treewright.thin(image, max_rounds=1)
        assert_array_equal(one_round, skimage.morphology.thin(image, 1))


def test_thin_on_real_images(corpus):
    for name in ("documents/manuscript", "fingerprints/sfinge_1", "photos/cat"):
        image = np.array(Image.open(corpus / f"images/{name}.png"))
        expected = skimage.morphology.thin(image.astype(np.uint8) > 0)
        assert_array_equal(treewright.thin(image), expected)


def test_thin_keeps_small_objects():
    assert treewright.thin(np.ones((2, 2))).sum() == 1
    assert treewright.thin(np.eye(10) + np.eye(10, k=1)).sum() == 10


def test_thin_continues_across_kernel_calls(monkeypatch):
    monkeypatch.setattr(rounds, "MAX_VISITS_PER_CALL", 1)
    image = np.ones((120, 130))
    assert_array_equal(treewright.thin(image), skimage.morphology.thin(image))


def test_the_work_of_thinning_a_square_is_linear_in_its_area(monkeypatch):
    words = []
    monkeypatch.setattr(
        passes,
        "repeat_until_converged",
        lambda *job: words.append(rounds.repeat_until_converged(*job)),
    )
    for side in (1000, 2000):
        assert treewright.thin(np.ones((side, side), bool)).sum() == 1
    assert words[1] < 4.4 * words[0]


@pytest.mark.parametrize("method", ["zhang_suen", "chen_hsu"])
def test_other_thinnings(method):
    for image in random_images(2, 100):
        assert_array_equal(
            treewright.thin(image, method), thin_reference(image, method)
        )


def test_ends_and_branches():
    for image in random_images(2, 50):
        _, count, arcs = compute_neighbour_ring(image)
        assert_array_equal(
            treewright.end_points(image), image & (arcs == 1) & (count <= 2)
        )
        expected_branches = image & (arcs >= 3)
        padded = np.pad(image, (1, 2))
        for y, x in np.argwhere(image):
            window = padded[y : y + 4, x : x + 4]
            rim = np.r_[
                window[0, :3], window[:3, 3], window[3, :0:-1], window[:0:-1, 0]
            ]
            expected_branches[y, x] |= (
                window[1:3, 1:3].all() and (rim & ~np.roll(rim, 1)).sum() >= 3
            )
        assert_array_equal(treewright.branch_points(image), expected_branches)


def assert_like_scipy(image, footprint, **options):
    cells = np.ones((3,) * image.ndim) if footprint is None else footprint
    eroded = ndimage.binary_erosion(image, cells, border_value=1)
    dilated = ndimage.binary_dilation(image, cells)
    expected = {
        treewright.erode: eroded,
        treewright.dilate: dilated,
        treewright.opening: ndimage.binary_dilation(eroded, cells),
        treewright.closing: ndimage.binary_erosion(dilated, cells, border_value=1),
    }
    for function, expected_result in expected.items():
        assert_array_equal(function(image, footprint, **options), expected_result)


def generate_cases(dimensions, count):
    images = random_images(dimensions, count)
    return zip(images, generate_footprints(count, dimensions), strict=True)


@pytest.mark.parametrize("dimensions", [2, 3])
def test_the_default_and_other_footprints_equal_scipy(dimensions):
    for image, footprint in generate_cases(dimensions, 120):
        assert_like_scipy(image, None)
        assert_like_scipy(image, footprint)
        assert_like_scipy(np.asfortranarray(image), footprint)


def test_a_large_disk_takes_steps_linear_in_its_radius():
    points = np.random.default_rng(0).random((500, 700)) < 1e-5
    distances = ndimage.distance_transform_edt(~points)
    for radius in (40, 128, 300):
        disk = skimage.morphology.disk(radius)
        assert_array_equal(treewright.dilate(points, disk), distances <= radius)
        assert_array_equal(treewright.erode(~points, disk), distances > radius)
        [(match, _)] = build_morphology_filter(
            Footprint.from_array(disk), (True,), None
        ).passes
        assert match.operands[0][0] < 3 * radius


@pytest.mark.parametrize("border", [None, *MODES])
def test_large_balls_equal_the_distance_transform(monkeypatch, border):
    def morph_reference(image, erodes, squared_radius):
        outside = int(erodes) if border is None else border
        fill = {"constant_values": outside} if outside in (0, 1) else {}
        sources = np.pad(image, 12, MODES[outside], **fill) != erodes
        neighbours = (
            ndimage.distance_transform_edt(~sources) ** 2 < squared_radius + 0.5
        )
        return (neighbours & sources.any())[12:-12, 12:-12, 12:-12] != erodes

    monkeypatch.setattr(passes, "PIXELS_PER_THREAD", 100)
    rng = np.random.default_rng(0)
    for shape, side, squared_radius in [((45, 30, 37), 21, 100), ((3, 50, 8), 26, 131)]:
        ball = ((np.indices((side,) * 3) - side // 2) ** 2).sum(0) <= squared_radius
        assert (
            type(build_morphology_filter(Footprint.from_array(ball), (True,), 0))
            is BallFilter
        )
        points = np.zeros(shape, bool)
        points.flat[rng.integers(points.size, size=3)] = True
        options = {"border": border, "workers": 3}
        dilated = morph_reference(points, False, squared_radius)
        assert_array_equal(treewright.dilate(points, ball, **options), dilated)
        assert_array_equal(
            treewright.erode(np.asfortranarray(~points), ball, **options),
            morph_reference(~points, True, squared_radius),
        )
        assert_array_equal(
            treewright.closing(points, ball, **options),
            morph_reference(dilated, True, squared_radius),
        )


def test_a_near_ball_is_not_filtered_as_a_ball():
    ball, dot = skimage.morphology.ball(11), np.pad([[[1]]], 12)
    hollow = ball.copy()
    hollow[11, 11, 11] = 0
    for cells in (hollow, ball[1:], ball[1:-1], np.ones_like(ball)):
        assert treewright.dilate(dot, cells).sum() == cells.sum()


def test_a_ball_of_radius_128():
    line = np.zeros((2, 2, 300), bool)
    line[0, 0, 0] = True
    dilated = treewright.dilate(line, skimage.morphology.ball(128))
    assert dilated.sum(axis=2).tolist() == [[129, 128], [128, 128]]


@pytest.mark.parametrize("shape", [(5, 20, 70), (1, 1, 1), (0, 4, 4), (3, 4, 5, 66)])
def test_a_batch_is_filtered_image_by_image(shape):
    stack = np.random.default_rng(0).random(shape) < 0.8
    cells = np.ones((2,) * (len(shape) - 1))
    runs = [
        treewright.thin,
        treewright.opening,
        partial(treewright.erode, footprint=cells, border="wrap"),
        partial(treewright.hit_or_miss, hits=cells),
    ]
    if stack.ndim == 3:
        runs += [treewright.end_points, treewright.branch_points]
    for run in runs:
        expected = np.reshape([run(image) for image in stack], shape)
        assert_array_equal(run(stack, batch=True), expected)
        assert_array_equal(run(np.asfortranarray(stack), batch=True), expected)


@pytest.mark.parametrize("workers", [1, 3])
def test_bands_and_threads_do_not_change_results(monkeypatch, workers):
    # Filters cache their plan for a shape, so no other test may use these shapes.
    monkeypatch.setattr(bands, "BAND_WORDS", 1)
    monkeypatch.setattr(passes, "PIXELS_PER_THREAD", 100)
    noise = np.random.default_rng(0).random((500, 70))
    for image in (noise < 0.05, noise < 0.5, noise < 0.95):
        for footprint in (None, np.ones((1, 3)), np.ones((4, 6)), np.eye(5)):
            assert_like_scipy(image, footprint, workers=workers)
        for footprint in (None, np.ones((4, 2, 5)), skimage.morphology.ball(2)):
            assert_like_scipy(image.reshape(100, 5, 70), footprint, workers=workers)


@pytest.mark.parametrize("border", MODES)
@pytest.mark.parametrize("dimensions", [2, 3])
def test_borders(border, dimensions):
    fill = {"constant_values": border} if border in (0, 1) else {}
    for image, footprint in generate_cases(dimensions, 40):
        sides = [(side, side) for side in footprint.shape]
        padded = np.pad(image, sides, MODES[border], **fill)
        inside = tuple(slice(side, -side) for side in footprint.shape)
        for function, reference in [
            (treewright.erode, ndimage.binary_erosion),
            (treewright.dilate, ndimage.binary_dilation),
        ]:
            expected = reference(padded, footprint)[inside]
            assert_array_equal(function(image, footprint, border=border), expected)


@pytest.mark.parametrize("dimensions", [2, 3])
def test_hit_or_miss_takes_scipys_and_opencvs_footprints(dimensions):
    rng = np.random.default_rng(0)
    for image in random_images(dimensions, 100):
        signs = rng.choice([-1, 0, 0, 1], rng.integers(1, 4, dimensions))
        signs.flat[0] = -1
        hits, misses = signs > 0, signs < 0
        expected = ndimage.binary_hit_or_miss(image, hits, misses)
        assert_array_equal(treewright.hit_or_miss(image, hits, misses), expected)
        assert_array_equal(treewright.hit_or_miss(image, signs), expected)
        expected = ndimage.binary_hit_or_miss(image, hits)
        assert_array_equal(treewright.hit_or_miss(image, hits), expected)


@pytest.mark.parametrize("function", [treewright.erode, treewright.thin])
def test_any_dtype_and_layout(function):
    image = ndimage.binary_dilation(np.random.default_rng(0).random((30, 70)) < 0.2)
    for variant in [
        np.asfortranarray(image),
        np.asfortranarray(image.repeat(2, 0) * 0.5)[::2],
        (image * np.uint8(255)).view(bool),
        (image * 256).astype(">i4"),
        image * -0.5,
        image.repeat(2, 1)[:, ::2],
        image.tolist(),
    ]:
        assert_array_equal(function(variant), function(image))
    for shape in [(0, 5), (5, 0)]:
        assert function(np.zeros(shape)).shape == shape


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: treewright.erode(np.ones((2,) * 4)), "expected a 2D or 3D image"),
        (lambda: treewright.erode(np.ones((2, 2, 2)), SQUARE), "pass batch=True"),
        (lambda: skeletons.end_points(np.ones((2, 2, 2))), "defined only in 2D$"),
        (lambda: treewright.branch_points(np.ones((2,) * 4)), "a 2D or 3D image"),
        (lambda: treewright.erode(SQUARE, np.ones((2, 2, 2))), "expected a 3D image"),
        (lambda: treewright.thin(SQUARE, batch=True), "a stack of 2D or 3D images"),
        (lambda: treewright.thin(np.ones((2, 2, 2)), "guo_hall"), "in 3D, not"),
        (lambda: treewright.hit_or_miss(SQUARE, SQUARE, [[[1]]]), "misses is 3D"),
        (
            lambda: treewright.erode(SQUARE, np.indices((999, 999))[0] % 2),
            "too complex",
        ),
        (lambda: treewright.erode(SQUARE, [1, 1]), "a footprint must be 2D"),
        (lambda: treewright.erode(SQUARE, np.ones((1, 70_000))), "65,536 along"),
        (lambda: treewright.dilate(SQUARE, [[0]]), "no cell set"),
        (lambda: treewright.dilate(SQUARE, border="mirror"), "border must be"),
        (lambda: treewright.dilate(SQUARE, workers=0), "at least 1"),
        (lambda: treewright.thin(SQUARE, "lee"), "method must be one of"),
        (lambda: treewright.thin(SQUARE, max_rounds=-1), "cannot be negative"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(treewright.TreewrightError, match=message):
        call()


def test_a_dot_takes_the_shape_of_a_ball_or_a_box():
    dot = np.pad([[[True]]], 11)
    for cells in (skimage.morphology.ball(10), np.ones((5, 6, 7))):
        assert treewright.closing(dot, cells, border=0).sum() == 1
        assert treewright.dilate(dot, cells).sum() == cells.sum()
