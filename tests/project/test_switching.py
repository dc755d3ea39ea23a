"""The rows about images in docs/switching.md, against the libraries that they name."""

from pathlib import Path

import cc3d
import cv2
import fastremap
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from skimage import filters, measure, morphology, segmentation

import treewright as tw

RANDOM = np.random.default_rng(0)
IMAGE = (RANDOM.random((40, 70)) < 0.4).astype(np.uint8)
BLOBS = (ndimage.gaussian_filter(RANDOM.random((40, 70)), 1.5) > 0.5).astype(np.uint8)
VALUES = RANDOM.integers(0, 4, (30, 40))
CROSS = ndimage.generate_binary_structure(2, 1).astype(np.uint8)
UNEVEN = [
    np.ones((2, 2), np.uint8),
    np.ones((3, 4), np.uint8),
    np.tri(3, dtype=np.uint8),
]


def test_opencv_components():
    n, theirs, boxes, centroids = cv2.connectedComponentsWithStats(IMAGE)
    labels, count = tw.label(IMAGE)
    assert count == n - 1 == cv2.connectedComponents(IMAGE)[0] - 1
    order = theirs.ravel()[np.unique(labels, return_index=True)[1]]
    assert_array_equal(order[labels], theirs)
    left, top, width, height, area = boxes[order[1:]].T
    stats = tw.component_stats(IMAGE)
    assert_array_equal(stats.area, area)
    assert_array_equal(stats.bbox.T, [top, left, top + height, left + width])
    assert_allclose(stats.centroid, centroids[order[1:], ::-1])


@pytest.mark.parametrize("kernel", [CROSS, *UNEVEN])
def test_opencv_morphology(kernel):
    assert_array_equal(tw.erode(BLOBS, kernel), cv2.erode(BLOBS, kernel))
    reflected = np.pad(kernel, [(0, 1 - side % 2) for side in kernel.shape])[::-1, ::-1]
    assert_array_equal(tw.dilate(BLOBS, reflected), cv2.dilate(BLOBS, kernel))
    for ours, operation in [
        (tw.dilate, cv2.MORPH_DILATE),
        (tw.opening, cv2.MORPH_OPEN),
        (tw.closing, cv2.MORPH_CLOSE),
    ]:
        theirs = cv2.morphologyEx(BLOBS, operation, kernel)
        assert np.array_equal(ours(BLOBS, kernel), theirs) == (kernel is CROSS)


@pytest.mark.parametrize("corner", [0, -1])
def test_opencv_hit_or_miss(corner):
    kernel = np.array([[corner, 0, 0], [1, 1, 0], [0, 1, 0]])
    theirs = cv2.morphologyEx(IMAGE * 255, cv2.MORPH_HITMISS, kernel) > 0
    ours, inner = tw.hit_or_miss(IMAGE, kernel > 0, kernel < 0), np.s_[1:-1, 1:-1]
    assert_array_equal(ours[inner], theirs[inner])
    assert not np.array_equal(ours, theirs)
    assert_array_equal(
        tw.erode(IMAGE, kernel > 0)
        & (tw.erode(1 - IMAGE, kernel < 0) if corner else True),
        theirs,
    )
    assert np.array_equal(tw.hit_or_miss(IMAGE, kernel), ours) == bool(corner)


def test_opencv_thinning():
    ours = tw.thin(BLOBS, method="zhang_suen")
    padded = cv2.ximgproc.thinning(np.pad(BLOBS, 1) * 255)
    assert_array_equal(ours, padded[1:-1, 1:-1] > 0)
    assert_array_equal(cv2.ximgproc.thinning(BLOBS * 255)[0] > 0, BLOBS[0])
    square = np.pad(np.ones((2, 2), np.uint8), 2)
    assert not cv2.ximgproc.thinning(square * 255).any()
    left = [tw.thin(square, m).sum() for m in ("guo_hall", "zhang_suen", "chen_hsu")]
    assert left == [1, 0, 0]


def test_labels():
    assert_array_equal(tw.label(IMAGE, connectivity=4)[0], ndimage.label(IMAGE)[0])
    labels = tw.label(VALUES, by_value=True)[0]
    assert_array_equal(labels, measure.label(VALUES))
    assert_array_equal(labels, cc3d.connected_components(VALUES))


def test_statistics():
    labels, count = ndimage.label(IMAGE, np.ones((3, 3)))
    stats = tw.component_stats(IMAGE)
    boxes = [
        (y.start, x.start, y.stop, x.stop) for y, x in ndimage.find_objects(labels)
    ]
    assert_array_equal(stats.bbox, boxes)
    centres = ndimage.center_of_mass(IMAGE, labels, range(1, count + 1))
    assert_allclose(stats.centroid, centres)
    assert_array_equal(stats.area, [item.area for item in measure.regionprops(labels)])


def make_images(shape):
    """Return masks, labels that touch, and labels whose ids have separate pieces."""
    noise = np.random.default_rng(3).random((6, *shape))
    smooth = ndimage.gaussian_filter(noise, (0, *[1] * len(shape)))
    pieces = np.array([0, 0, 0, 3, 4, 9], np.uint8)[smooth.argmax(axis=0)]
    pieces[(2,) * len(shape)] = 20
    mask = pieces == 3
    return {
        "bool": mask,
        "0/1": mask * np.uint8(1),
        "0/255": mask * np.uint8(255),
        "labels": measure.label(pieces).astype(np.int32),
        "pieces": pieces,
    }


IMAGES = {2: make_images((40, 70)), 3: make_images((14, 16, 18))}
PAGE = (Path(__file__).parents[2] / "docs/switching.md").read_text(encoding="utf-8")


@pytest.fixture(params=IMAGES[2])
def kind(request):
    return request.param


@pytest.fixture(params=IMAGES)
def image(request, kind):
    return IMAGES[request.param][kind]


def run_recipe(recipe, image, **variables):
    """Evaluate `recipe`, which must be on the page, as it advises for `image.ndim`."""
    assert f"`{recipe}`" in PAGE
    if image.ndim == 3:
        recipe = recipe.replace("connectivity=4", "connectivity=6")
    functions = {name: getattr(tw, name) for name in tw.__all__ if name in recipe}
    return eval(recipe, {**functions, "image": image, **variables})


def test_label_recipes(image):
    labels, _ = run_recipe("label(image, connectivity=4)", image)
    assert_array_equal(labels, ndimage.label(image)[0])
    labels, _ = run_recipe("label(image, by_value=True)", image)
    assert_array_equal(labels, measure.label(image))
    assert_array_equal(labels, cc3d.connected_components(image))


def test_measurement_recipes(image):
    labels = ndimage.label(image)[0] if image.dtype == bool else image
    table = run_recipe('measure(labels, properties=["bbox"])', image, labels=labels)
    boxes = [
        [side.start for side in box] + [side.stop for side in box]
        for box in ndimage.find_objects(labels)
        if box
    ]
    assert_array_equal(np.column_stack(list(table.values())), boxes)
    grey = np.random.default_rng(0).random(image.shape)
    table = run_recipe(
        'measure(labels, image, ["centroid_weighted"])', grey, labels=labels
    )
    centres = ndimage.center_of_mass(grey, labels, np.unique(labels)[1:])
    assert_allclose(np.column_stack(list(table.values())), centres)
    assert_array_equal(tw.find_boundaries(image), segmentation.find_boundaries(image))
    assert tw.threshold_otsu(labels) == filters.threshold_otsu(labels)


def test_clear_border_recipes(image, kind):
    expected = segmentation.clear_border(image)
    recipe = "image * (clear_border(label(image, by_value=True)[0]) > 0)"
    assert_array_equal(run_recipe(recipe, image), expected)
    if kind != "pieces":
        assert_array_equal(run_recipe("clear_border(image)", image), expected)


@pytest.mark.filterwarnings("ignore:Only one label")
def test_remove_small_objects_recipes(image):
    if image.dtype == bool:
        recipe = "keep_components(image, min_area=k + 1, connectivity=4)"
    else:
        recipe = 'keep_objects(image, measure(image)["area"] > k)'
    expected = morphology.remove_small_objects(image, max_size=4)
    assert_array_equal(run_recipe(recipe, image, k=4), expected, strict=True)


def test_largest_k_recipe(image):
    result = run_recipe("keep_components(image, largest=k, by_value=True)", image, k=2)
    assert_array_equal(result, cc3d.largest_k(image, 2) > 0)


def test_scipy_morphology_recipes(image):
    filled = run_recipe("fill_holes(image)", image)
    assert_array_equal(filled, ndimage.binary_fill_holes(image))
    cross = ndimage.generate_binary_structure(image.ndim, 1)
    eroded = run_recipe("erode(image, cross, border=0)", image, cross=cross)
    assert_array_equal(eroded, ndimage.binary_erosion(image))


def test_distance_recipes():
    image, spacing = IMAGES[2]["bool"], (2, 0.5)
    expected = cv2.distanceTransform(
        image.astype(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE
    )
    assert_allclose(run_recipe("distance_transform(image)", image), expected, 1e-6)
    result = run_recipe(
        "distance_transform(image, spacing=spacing)", image, spacing=spacing
    )
    assert_allclose(result, ndimage.distance_transform_edt(image, spacing), 1e-6)


def test_propagation_recipe():
    image = IMAGES[2]["bool"]
    seeds = np.random.default_rng(0).random(image.shape) < 0.05
    recipe = "keep_components(image, seeds=seeds, connectivity=4)"
    expected = ndimage.binary_propagation(seeds & image, mask=image)
    assert_array_equal(run_recipe(recipe, image, seeds=seeds), expected)


def test_renumber_recipe():
    labels = IMAGES[2]["labels"] * 7
    result, old_ids = run_recipe("renumber(labels)", labels, labels=labels)
    expected, new_ids = fastremap.renumber(labels)
    assert_array_equal(result, expected)
    assert {old_id: index for index, old_id in enumerate(old_ids)} == new_ids


def test_contacts_recipe():
    labels, spacing = IMAGES[2]["labels"], (2, 1)
    table = run_recipe(
        "contacts(labels, spacing=spacing)", labels, labels=labels, spacing=spacing
    )
    pairs = zip(table["label_a"], table["label_b"], strict=True)
    expected = cc3d.contacts(labels, anisotropy=spacing)
    assert dict(zip(pairs, table["area"], strict=True)) == expected


def test_recipes_for_2d_only(kind):
    image = IMAGES[2][kind]
    assert_array_equal(run_recipe("thin(image)", image), morphology.thin(image))
    pixels = image.astype(np.uint8)
    assert tw.label(pixels)[1] == cv2.connectedComponents(pixels)[0] - 1
    result = run_recipe("contours(image, by_value=False)", pixels)
    expected, _ = cv2.findContours(pixels, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
    assert sorted(border.tolist() for border in result) == sorted(
        border.reshape(-1, 2)[:, ::-1].tolist() for border in expected
    )
