import tracemalloc
from functools import partial

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from skimage import filters, segmentation
from skimage.measure import regionprops_table

import treewright
from treewright import TreewrightError, measure
from treewright.runtime.image.regions import runs

ADDITIVE = [
    "label",
    "area",
    "num_pixels",
    "bbox",
    "area_bbox",
    "extent",
    "centroid",
    "equivalent_diameter_area",
    "axis_major_length",
    "axis_minor_length",
    "centroid_weighted",
    "intensity_mean",
    "intensity_std",
    "intensity_min",
    "intensity_max",
    "euler_number",
]
ONLY_2D = ["eccentricity", "orientation", "perimeter", "perimeter_crofton"]
CONVEX = ["area_convex", "solidity"]


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(runs, "BLOCK_PIXELS", 500)


def make_labels(shape, seed, sigma=1.5):
    """Return objects that touch, have holes, and consist of several components."""
    noise = np.random.default_rng(seed).random((6, *shape))
    smooth = ndimage.gaussian_filter(noise, (0, *[sigma] * len(shape)))
    return np.array([0, 0, 3, 4, 9, 70], np.int32)[smooth.argmax(axis=0)]


def make_intensity(shape, dtype="f8"):
    return (np.random.default_rng(1).random(shape) * 250 + 1).astype(dtype)


def assert_tables_equal(actual, expected):
    assert list(actual) == list(expected)
    for key, column in expected.items():
        assert actual[key].dtype == column.dtype, key
        if key == "orientation":  # an axis, so angles are equal modulo pi
            assert_allclose(np.sin(actual[key] - column), 0, atol=1e-7)
        else:
            assert_allclose(actual[key], column, rtol=1e-9, atol=2e-6, err_msg=key)


@pytest.mark.parametrize(
    "shape", [(40, 150), (9, 64), (7, 63), (30, 1), (1, 125), (2, 2)]
)
@pytest.mark.parametrize("sigma", [0, 1.5, 12])
def test_2d_properties_equal_scikit_image(shape, sigma):
    labels, values = make_labels(shape, 0, sigma), make_intensity(shape)
    arguments = labels, values, ADDITIVE + ONLY_2D + CONVEX
    assert_tables_equal(measure(*arguments), regionprops_table(*arguments))


def test_many_small_objects_equal_scikit_image():
    image = np.random.default_rng(0).random((60, 90)) < 0.33
    labels = ndimage.label(image, np.ones((3, 3)))[0]
    names = ["label", "perimeter", "perimeter_crofton", "euler_number", *CONVEX]
    expected = regionprops_table(labels, None, names, spacing=0.5)
    assert_tables_equal(measure(image, None, names, 0.5), expected)


@pytest.mark.parametrize("sigma", [0, 1.5])
def test_volumes_equal_scikit_image(sigma):
    labels = make_labels((9, 12, 70), 2, sigma)
    arguments = labels, make_intensity((*labels.shape, 2), "u2"), ADDITIVE + CONVEX
    expected = regionprops_table(*arguments, spacing=(3, 0.5, 1))
    assert_tables_equal(measure(*arguments, spacing=(3, 0.5, 1)), expected)


def test_anisotropic_spacing_and_aliases():
    labels = make_labels((30, 40), 3)
    names = ["mean_intensity", "major_axis_length", "weighted_centroid", *ONLY_2D[:2]]
    arguments = labels, make_intensity((30, 40, 1), "u2"), names
    expected = regionprops_table(*arguments, spacing=(2, 0.3))
    assert_tables_equal(measure(*arguments, spacing=(2, 0.3)), expected)


def test_symmetric_objects_have_exact_orientations():
    labels = np.zeros((40, 200), np.int32)
    labels[1:4, 100:190], labels[5:38, 3:6], labels[10:31, 150:171] = 1, 2, 3
    labels[np.arange(5, 35), np.arange(50, 80)] = 4
    table = measure(labels, properties=["orientation", "eccentricity"])
    assert (table["orientation"] / np.pi).tolist() == [0.5, 0, -0.25, 0.25]
    assert table["eccentricity"][2:].tolist() == [0, 1]


def test_flat_objects_in_a_volume_have_hulls():
    labels = np.zeros((3, 5, 5), np.int32)
    labels[0, 0, 0], labels[1, ::4, ::4], labels[2, 1, ::2] = 1, 2, 3
    assert measure(labels, None, ["area_convex"])["area_convex"].tolist() == [1, 25, 5]


@pytest.mark.parametrize("spacing", [(1, 1, 1), (2, 1, 0.7)])
def test_the_surface_of_a_ball(spacing):
    z, y, x = np.ogrid[-30:31, -30:31, -30:31]
    ball = (z * spacing[0]) ** 2 + (y * spacing[1]) ** 2 + (
        x * spacing[2]
    ) ** 2 < 19.5**2
    table = measure(ball.astype(np.int32), None, ["surface_area"], spacing)
    assert_allclose(table["surface_area"], 4 * np.pi * 19.5**2, rtol=0.01)


def test_any_ids_take_little_memory():
    small = make_labels((30, 40), 4)
    ids = np.zeros(71, np.uint64)
    ids[[3, 4, 9, 70]] = 5, 2**40, 2**63, 2**63 + 1
    labels, names = ids[small], ["label", "area", "centroid"]
    measure(labels, None, names)
    tracemalloc.start()
    table = measure(labels, None, names)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1_000_000
    assert table["label"].tolist() == [5, 2**40, 2**63, 2**63 + 1]
    assert_array_equal(table["area"], measure(small)["area"])
    assert_array_equal(treewright.keep_objects(labels, [2**63]), labels * (small == 9))


def test_layouts_and_threads_do_not_change_results():
    labels, values = make_labels((40, 50), 5), make_intensity((40, 50))
    expected = measure(labels, values, ADDITIVE + ONLY_2D, workers=1)
    for variant in (
        labels.astype(">i4"),
        np.where(labels == 0, -1, labels),
        np.ma.masked_equal(np.where(labels == 0, 5, labels), 5),
    ):
        table = measure(variant, values.astype(">f8"), ADDITIVE + ONLY_2D, workers=3)
        np.testing.assert_equal(table, expected)
    assert labels.flags.writeable
    table = measure(np.asfortranarray(labels), values, ADDITIVE + ONLY_2D, workers=3)
    for key, column in expected.items():  # floats are added in another order
        assert_allclose(table[key], column, rtol=1e-13, err_msg=key)


def test_more_runs_than_the_initial_capacity(monkeypatch):
    monkeypatch.setattr(runs, "BLOCK_PIXELS", 1 << 20)
    labels = np.arange(1, 60_001, dtype=np.int32).reshape(200, 300)
    assert_array_equal(measure(labels)["label"], labels.ravel())


def test_large_and_non_finite_intensities():
    labels = np.repeat([[1, 2, 3, 4]], 300, axis=0).astype(np.int32)
    values = np.tile([[1e12, 1, 1, 0], [1e12 + 1, 1, 1, 0]], (150, 1))
    values[0, 1], values[0, 2] = np.nan, np.inf
    table = measure(labels, values, ADDITIVE)
    assert_allclose(table["intensity_std"], [0.5, np.nan, np.nan, 0], rtol=1e-6)
    assert_array_equal(table["intensity_mean"], values.mean(axis=0))
    assert_array_equal(table["intensity_min"], values.min(axis=0))
    assert_array_equal(table["intensity_max"], values.max(axis=0))
    assert np.isnan(table["centroid_weighted-0"][1:]).all()


@pytest.mark.parametrize("shape", [(0, 5), (5, 0), (40, 40)])
def test_no_objects(shape):
    names = ADDITIVE + ONLY_2D + CONVEX
    expected = regionprops_table(np.zeros((3, 3), int), np.zeros((3, 3)), names)
    assert_tables_equal(
        measure(np.zeros(shape, np.int32), np.zeros(shape), names), expected
    )
    assert treewright.clear_border(np.zeros(shape, np.int32)).shape == shape


@pytest.mark.parametrize(
    ("shape", "chunks"), [((20, 31), (7, 10)), ((2, 7), 1), ((7, 8, 9), (4, 3, 5))]
)
def test_chunks_give_the_same_answers(shape, chunks):
    labels, values = make_labels(shape, 6, 1), make_intensity((*shape, 2))
    names = ADDITIVE + (ONLY_2D if len(shape) == 2 else ["surface_area"])
    lazy, compute_options = da.from_array(labels, chunks), {"scheduler": "synchronous"}
    table = measure(lazy, da.from_array(values, 5), names).compute(**compute_options)
    assert_tables_equal(table, measure(labels, values, names))
    for function in (
        treewright.clear_border,
        treewright.find_boundaries,
        lambda image: treewright.find_boundaries(image, mode="outer"),
        lambda image: treewright.drop_objects(image, [4, 9]),
        lambda image: treewright.keep_objects(image, table["label"] > 3),
        treewright.threshold_otsu,
    ):
        assert_array_equal(function(lazy).compute(**compute_options), function(labels))
    assert_tables_equal(
        measure(lazy > 3).compute(**compute_options), measure(labels > 3)
    )
    with pytest.raises(TreewrightError, match="does not add up"):
        measure(lazy, properties=["solidity"])


def test_objects_are_chosen_by_any_condition():
    image = np.random.default_rng(0).random((50, 60)) < 0.3
    labels = ndimage.label(image, np.ones((3, 3)))[0] * 7
    table = measure(labels, properties=["label", "area", "extent"])
    is_selected = (table["area"] > 2) & (table["extent"] < 0.6)
    kept = np.isin(labels, table["label"][is_selected])
    for which in (
        is_selected,
        table["label"][is_selected],
        set(table["label"][is_selected]),
    ):
        assert_array_equal(
            treewright.keep_objects(labels, which), labels * kept, strict=True
        )
        assert_array_equal(treewright.drop_objects(labels, which), labels * ~kept)
    assert_array_equal(treewright.keep_objects(image, is_selected), kept, strict=True)
    assert not treewright.keep_objects(labels, []).any()
    with pytest.raises(TreewrightError, match="but 2 flags"):
        treewright.keep_objects(labels, [True, False])


@pytest.mark.parametrize("shape", [(40, 50), (10, 12, 14)])
def test_borders_and_boundaries_equal_scikit_image(shape):
    labels = treewright.label(make_labels(shape, 7, 0.5), by_value=True)[0]
    for image in (labels, labels % 9 == 1):
        assert_array_equal(
            treewright.clear_border(image),
            segmentation.clear_border(image),
            strict=True,
        )
        for rank, connectivity in enumerate(
            [None, 8] if len(shape) == 2 else [6, 18, 26], 1
        ):
            for mode in ("thick", "inner", "outer"):
                assert_array_equal(
                    treewright.find_boundaries(image, connectivity, mode=mode),
                    segmentation.find_boundaries(image, rank, mode),
                )


@pytest.mark.parametrize("dtype", ["u1", "i1", ">u2", "i2", "i4"])
def test_otsu_equals_scikit_image(dtype):
    image = np.random.default_rng(0).gamma(2, 12, (50, 50)).clip(0, 127)
    image = (image - 50 * ("i" in dtype)).astype(dtype)
    level = filters.threshold_otsu(image.astype(int))
    assert treewright.threshold_otsu(image) == level
    assert treewright.threshold_otsu(np.append(image, np.nan)) == level
    assert treewright.threshold_otsu(np.full((2, 2), 7, dtype)) == 7


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"labels": np.ones((2, 2))}, "integers or bool, not float64"),
        ({"labels": [1, 2]}, "2D or 3D"),
        ({"properties": ["perimiter"]}, "did you mean perimeter"),
        ({"properties": ["surface_area"]}, "not defined for a 2D"),
        ({"properties": ["intensity_max"]}, "needs an intensity image"),
        ({"intensity": np.ones((3, 2, 2))}, "one more axis, the last"),
        ({"intensity": np.ma.masked_all((2, 2))}, "masked pixels"),
        ({"spacing": (1, 0)}, "positive number"),
        ({"spacing": (1, 2), "properties": ["perimeter"]}, "square pixels"),
        ({"workers": 0}, "at least 1"),
    ],
)
def test_invalid_arguments_raise_a_clear_error(options, message):
    with pytest.raises(TreewrightError, match=message):
        measure(**{"labels": np.ones((2, 2), int)} | options)


@pytest.mark.parametrize(
    ("scale", "shift"), [(1e-200, 0), (1e307, 0), (1, 2**62), (1.0, -(2**52))]
)
def test_otsu_follows_a_change_of_scale(scale, shift):
    image = np.repeat([1, 2, 3, 8, 9], 1000) * scale + shift
    assert treewright.threshold_otsu(image) == 3 * scale + shift


def test_ids_of_any_size_may_share_a_list():
    labels = np.array([[2**64 - 1, 5, 2**64 - 2]], np.uint64)
    kept = treewright.keep_objects(labels, iter([5, 2**64 - 1, -1, 2**70]))
    assert kept.tolist() == [[2**64 - 1, 5, 0]]


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("measure", {"properties": None}, "not one of the properties"),
        ("measure", {"properties": [["area"]]}, "not one of the properties"),
        ("measure", {"intensity": ["area"]}, "intensity image must .* not of text"),
        ("keep_objects", {"which": [[1], [1, 2]]}, "a list of ids"),
        ("keep_components", {"min_area": "3"}, "min_area must be a number"),
        ("keep_components", {"largest": 0.5}, "largest must be an integer"),
        ("fill_holes", {"max_area": np.nan}, "max_area must be a number"),
        ("label", {"dtype": "whole"}, "an integer type, not 'whole'"),
        ("erode", {"border": [0]}, "border must be"),
        ("erode", {"footprint": "disk"}, "footprint must be an array"),
        ("thin", {"max_rounds": 1.5}, "max_rounds must be an integer"),
    ],
)
def test_an_option_of_the_wrong_type_is_named(name, options, message):
    with pytest.raises(TreewrightError, match=message):
        getattr(treewright, name)(np.ones((2, 2), int), **options)


def assert_eager_and_lazy_equal(function, image, expected):
    assert_array_equal(function(image), expected, strict=True)
    lazy = function(da.from_array(image, 7))
    assert lazy.dtype == expected.dtype
    assert_array_equal(lazy.compute(scheduler="sync"), expected, strict=True)


@pytest.mark.parametrize("value", [True, np.uint8(1), np.uint8(255), np.int32(70_000)])
@pytest.mark.parametrize("shape", [(20, 30), (8, 9, 10)])
def test_clear_border_treats_one_value_as_a_mask(value, shape):
    mask = (np.random.default_rng(0).random(shape) < 0.6 / len(shape) ** 1.5) * value
    expected = segmentation.clear_border(mask)
    assert 0 < expected.sum() < mask.sum()
    assert_eager_and_lazy_equal(treewright.clear_border, mask, expected)


def test_clear_border_erases_every_piece_of_an_id():
    labels = np.zeros((30, 30), np.int32)
    labels[0, 3], labels[4, 4], labels[28, 9], labels[29, 0] = 5, 5, 2, -1
    expected = labels * (labels != 5)
    assert_eager_and_lazy_equal(treewright.clear_border, labels, expected)
    masked = np.ma.masked_equal(labels, 2)
    expected[4, 4], expected[28, 9] = 5, 0
    assert_eager_and_lazy_equal(treewright.clear_border, masked, expected)


def test_connectivity_numbers_the_objects_of_a_bool_image():
    mask = np.random.default_rng(0).random((20, 30)) < 0.4
    labels = ndimage.label(mask)[0]
    area = treewright.component_stats(mask, 4).area
    assert_array_equal(measure(mask, connectivity=4)["area"], area)
    ids = np.flatnonzero(area > 3) + 1
    kept = np.isin(labels, ids)
    for function, expected in [
        (partial(treewright.keep_objects, which=ids), kept),
        (partial(treewright.keep_objects, which=area > 3), kept),
        (partial(treewright.drop_objects, which=ids), mask & ~kept),
        (treewright.clear_border, segmentation.clear_border(labels) > 0),
    ]:
        assert_eager_and_lazy_equal(partial(function, connectivity=4), mask, expected)
    with pytest.raises(TreewrightError, match="pass image > 0"):
        treewright.keep_objects(mask * 255, ids, connectivity=4)


def test_the_hint_for_float_ids_keeps_every_object():
    labels = np.array([[0.99998, 0, 1.99997]])
    with pytest.raises(TreewrightError, match="round its ids with") as error:
        measure(labels)
    rounded = eval(str(error.value).split(" with ")[-1], {"np": np, "labels": labels})
    assert measure(rounded)["label"].tolist() == [1, 2]


@pytest.mark.parametrize(
    "name", ["measure", "clear_border", "contours", "label", "thin", "threshold_otsu"]
)
def test_the_tuple_from_label_is_named(name):
    for result in (
        treewright.label(np.eye(2)),
        treewright.label(np.ones((2, 2, 2)), batch=True),
        treewright.label(da.eye(2)),
    ):
        with pytest.raises(TreewrightError, match=r"tuple .* \(labels, count\)"):
            getattr(treewright, name)(result)
