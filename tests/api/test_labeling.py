import multiprocessing
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

import treewright
from tests.labeling_oracles import (
    GEOMETRY,
    assert_same_labels,
    graph_label,
    random_images,
    scipy_label,
)
from treewright import (
    TreewrightError,
    component_stats,
    fill_holes,
    keep_components,
    label,
)
from treewright.runtime.image import outputs
from treewright.runtime.image.labeling import components, measuring, stripes
from treewright.runtime.jit.decorators import kernel

every_connectivity = pytest.mark.parametrize("connectivity", GEOMETRY)


def make_images(connectivity, count, values=1):
    return random_images(GEOMETRY[connectivity][0], count, values, seed=connectivity)


@pytest.fixture
def small_stripes(monkeypatch):
    """Make small images use the code paths of large ones: stripes and blocks."""
    monkeypatch.setattr(components, "MIN_PIXELS_PER_WORKER", 1)
    monkeypatch.setattr(components, "STRIPE_PIXELS", 50)
    monkeypatch.setattr(components, "MIN_STRIPE_UNITS", 3)
    monkeypatch.setattr(stripes, "BLOCK_PIXELS", 100)


@every_connectivity
def test_equals_scipy(connectivity):
    for image in make_images(connectivity, 400):
        assert_same_labels(label(image, connectivity), scipy_label(image, connectivity))


@every_connectivity
def test_no_result_depends_on_workers(connectivity, small_stripes):
    for index, image in enumerate(make_images(connectivity, 60, values=2)):
        workers = 2 + index % 7
        expected = scipy_label(image, connectivity)
        for variant in (image, np.asfortranarray(image, float)):
            assert_same_labels(label(variant, connectivity, workers=workers), expected)
        by_value = label(image, connectivity, workers=workers, by_value=True)
        assert_same_labels(by_value, graph_label(image, connectivity))


@every_connectivity
@pytest.mark.parametrize("background", [0, 2, None])
def test_equal_values_join(connectivity, background):
    for image in make_images(connectivity, 60, values=3):
        result = label(image, connectivity, by_value=True, background=background)
        assert_same_labels(
            result, graph_label(image, connectivity, background=background)
        )


@every_connectivity
@pytest.mark.parametrize("values", [1, 2])
def test_edges_wrap(connectivity, values):
    rng = np.random.default_rng(1)
    for image in make_images(connectivity, 60, values):
        for wrap in (True, tuple(rng.random(image.ndim) < 0.5)):
            result = label(image, connectivity, wrap=wrap, by_value=values > 1)
            assert_same_labels(result, graph_label(image, connectivity, wrap))


@pytest.mark.parametrize(
    ("row", "background", "expected"),
    [
        (np.array([2**62, 2**62 + 1, -1, -1]), -1, [1, 2, 0, 0]),
        (np.array([255, 255, 0, 1], np.uint8), -1, [1, 1, 2, 3]),
        (np.array([0, 0, 1, 1], np.uint8), 0.5, [1, 1, 2, 2]),
        (np.array([256, 256, 1, 0], ">i8"), 1, [1, 1, 0, 2]),
        (np.array([0.0, -0.0, 0.5, 0.5]), 0, [0, 0, 1, 1]),
        (np.array([np.nan, np.nan, 0, 0]), np.nan, [0, 0, 1, 1]),
        (np.array([1, 255, 0, 1], np.uint8).view(bool), 0, [1, 1, 0, 2]),
    ],
)
def test_values_compare_as_numbers(row, background, expected):
    labels, _ = label(row[None], by_value=True, background=background)
    assert labels[0].tolist() == expected


def test_another_background_in_a_binary_image():
    assert label([[255, 0, 7, 255, 3]], background=255)[0].tolist() == [[0, 1, 1, 0, 2]]


@pytest.mark.parametrize("shape", [(0, 5), (5, 0), (1, 1), (31, 87), (3, 0, 4)])
@pytest.mark.parametrize("by_value", [False, True])
def test_empty_images(shape, by_value, small_stripes):
    image = np.zeros(shape, np.uint8)
    labels, count = label(image, workers=4, wrap=True, by_value=by_value)
    assert (labels.shape, labels.dtype, labels.any(), count) == (
        shape,
        np.int32,
        False,
        0,
    )
    assert component_stats(image).bbox.shape == (0, 2 * len(shape))
    assert fill_holes(image).shape == keep_components(image).shape == shape


def test_a_single_row_or_column():
    row = np.array([[1, 0, 1, 0, 1]])
    assert label(row)[1] == label(row.T)[1] == 3


def test_numbering_ignores_memory_layout():
    image = np.array([[0, 0, 1], [1, 0, 0]], np.uint8)
    reversed_view = image[::-1, ::-1].copy()[::-1, ::-1]
    for variant in (
        image,
        np.asfortranarray(image),
        reversed_view,
        image.repeat(2, 1)[:, ::2],
    ):
        assert label(variant)[0].tolist() == [[0, 0, 1], [2, 0, 0]]


@pytest.mark.parametrize(
    "image",
    [
        np.array([[255, 0, 255]], np.uint8).view(bool),
        np.array([[256, 0, -1]]),
        np.array([[0.5, -0.0, np.nan]]),
        np.array([[256, 0, 1]], ">u2"),
        np.array([[1j, 0, 1]]),
        np.frombuffer(b"\x02\x00\x80", np.int8).reshape(1, 3),
        np.ma.array([[1, 1, 1]], mask=[[0, 1, 0]]),
        [[True, False, True]],
    ],
)
def test_every_non_zero_value_is_foreground(image):
    assert label(image)[0].tolist() == [[1, 0, 2]]


def test_a_type_too_small_is_an_error():
    image = np.tile([[1, 0], [0, 0]], (256, 256))
    out = np.full(image.shape, 7, np.uint16)
    with pytest.raises(TreewrightError, match="65,536 components do not fit in uint16"):
        label(image, out=out)
    assert (out == 7).all()
    assert label(image[1:], dtype=np.uint16)[0].max() == 65_280
    assert label(image)[0].max() == 65_536


@pytest.mark.parametrize("dtype", ["u1", "u2", "u4", "i8", ">i4"])
def test_output_types(dtype):
    image = np.random.default_rng(2).random((9, 75)) < 0.4
    labels, count = label(image, dtype=dtype)
    assert labels.dtype == dtype
    assert_same_labels((labels, count), scipy_label(image, 8))


@pytest.mark.parametrize("by_value", [False, True])
def test_out_may_be_strided_or_the_input(by_value):
    image = (np.random.default_rng(3).random((20, 70)) < 0.4).astype(np.int64)
    expected = scipy_label(image, 8)
    for out in (np.empty((70, 20), np.int32).T, image):
        assert label(image, out=out, by_value=by_value)[0] is out
        np.testing.assert_array_equal(out, expected[0])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"out": np.zeros((2, 2), bool)}, "integer type, not bool"),
        ({"out": np.zeros((2, 3), int)}, r"shape \(2, 3\)"),
        ({"out": np.broadcast_to(0, (2, 2))}, "read-only"),
        ({"out": [[0, 0], [0, 0]]}, "NumPy array"),
        ({"out": np.zeros((2, 2), "i4"), "dtype": "u2"}, "but out holds int32"),
        ({"connectivity": 2}, "must be 4 or 8, not 2"),
        ({"wrap": (0, 1)}, "wrap must be"),
        ({"workers": 0}, "at least 1"),
        ({"background": None}, "needs by_value"),
        ({"image": np.ones(3)}, "2D or 3D"),
        ({"image": [["a"]]}, "array of numbers"),
        ({"image": [[1], [1, 0]]}, "differ in length"),
    ],
)
def test_bad_calls_name_the_cause(options, message):
    with pytest.raises(TreewrightError, match=message):
        label(**{"image": np.eye(2), **options})


def assert_stats_describe(stats, labels, count):
    numbers = np.arange(1, count + 1)
    assert stats.area.tolist() == np.bincount(labels.ravel())[1:].tolist()
    boxes = ndimage.find_objects(labels)
    assert stats.bbox.tolist() == [
        [s.start for s in b] + [s.stop for s in b] for b in boxes
    ]
    centres = ndimage.center_of_mass(labels > 0, labels, numbers)
    np.testing.assert_allclose(
        stats.centroid, np.reshape(centres, (count, labels.ndim))
    )


@every_connectivity
@pytest.mark.parametrize("values", [1, 3])
def test_statistics_equal_scipys(connectivity, values):
    for image in make_images(connectivity, 60, values):
        stats = component_stats(image, connectivity, by_value=values > 1)
        assert_stats_describe(stats, *graph_label(image, connectivity))


@pytest.mark.parametrize("values", [1, 2])
def test_rows_wider_than_sixteen_bits(values):
    image = np.random.default_rng(4).integers(0, values + 1, (3, 70_001), np.uint8)
    expected = graph_label(image, 8)
    assert_same_labels(label(image, by_value=values > 1), expected)
    assert_stats_describe(component_stats(image, by_value=values > 1), *expected)


def test_all_foreground():
    stats = component_stats(np.ones((5, 128)))
    assert (len(stats), stats.area[0]) == (1, 640)
    assert stats.bbox.tolist() == [[0, 0, 5, 128]]
    assert stats.centroid.tolist() == [[2, 63.5]]


@kernel
def accumulate_one_row(accumulators, width):
    measuring.accumulate_run(accumulators[0], 0, 0, 0, width)


@pytest.mark.parametrize("width", [3_200_000_000, 5_000_000_000_001])
def test_the_centroid_of_a_very_long_row(width):
    accumulators = measuring.allocate_accumulators(1)
    accumulate_one_row(accumulators, width)
    stats = measuring.build_component_stats(accumulators, 2)
    assert (stats.area[0], stats.bbox.tolist()) == (width, [[0, 0, 1, width]])
    assert stats.centroid.tolist() == [[0, (width - 1) / 2]]


@every_connectivity
def test_stripes_agree_on_statistics_selection_and_wrapping(
    connectivity, small_stripes
):
    for index, image in enumerate(make_images(connectivity, 40, values=2)):
        by_value, wrap = bool(index % 2), bool(index % 3)
        options = {"by_value": by_value, "wrap": wrap, "workers": 2 + index % 3}
        labels, count = graph_label(
            image if by_value else image > 0, connectivity, wrap
        )
        assert_same_labels(label(image, connectivity, **options), (labels, count))
        stats = component_stats(image, connectivity, **options)
        assert_stats_describe(stats, labels, count)
        kept = keep_components(image, connectivity, min_area=3, **options)
        np.testing.assert_array_equal(kept, np.append(False, stats.area >= 3)[labels])


def test_keeping_components():
    row = np.array([[1, 0, 1, 1, 0, 1, 1, 1, 0, 1, 1]])

    def list_kept_labels(**options):
        return np.unique(label(row)[0][keep_components(row, **options)]).tolist()

    assert list_kept_labels(min_area=2) == [2, 3, 4]
    assert list_kept_labels(min_area=2, max_area=2) == [2, 4]
    assert list_kept_labels(largest=2) == [2, 3]
    assert list_kept_labels(largest=1, max_area=2) == [2]
    assert list_kept_labels(largest=9, min_area=3) == [3]
    assert list_kept_labels(largest=0) == []


@every_connectivity
def test_filling_holes_equals_scipy(connectivity):
    structure = ndimage.generate_binary_structure(*GEOMETRY[connectivity])
    for image in make_images(connectivity, 60):
        expected = ndimage.binary_fill_holes(image, structure)
        np.testing.assert_array_equal(fill_holes(image, connectivity), expected)


def test_large_holes_can_stay_open():
    image = np.pad([[0, 1, 0, 0]], 1, constant_values=1)
    assert fill_holes(image, max_area=1)[1].tolist() == [1, 1, 1, 0, 0, 1]


def count_on_threads(seed):
    return label(np.random.default_rng(seed).random((300, 300)) < 0.4, workers=3)[1]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_safe_from_threads_and_after_fork(small_stripes):
    seeds = range(8)
    expected = [
        scipy_label(np.random.default_rng(s).random((300, 300)) < 0.4, 8)[1]
        for s in seeds
    ]
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(count_on_threads, seeds)) == expected
    child = multiprocessing.get_context("fork").Process(
        target=lambda: os._exit(count_on_threads(0) != expected[0])
    )
    child.start()
    child.join(60)
    assert child.exitcode == 0


def test_corpus(corpus):
    images = [np.array(Image.open(p)) for p in corpus.glob("images/*/*.png")]
    volume = np.load(corpus / "images/volumes/ketton.npz")["volume"]
    assert len(images) == 23
    for image in [*images, volume]:
        for connectivity, (dimensions, _) in GEOMETRY.items():
            if dimensions == image.ndim:
                result = treewright.label(image, connectivity)
                assert_same_labels(result, scipy_label(image, connectivity))


def test_an_integral_float_background_is_compared_exactly():
    assert label([[2**53, 2**53 + 1]], background=2.0**53)[0].tolist() == [[0, 1]]


@pytest.mark.parametrize(
    "option",
    [{"background": "1"}, {"background": (1, 1, 1)}, {"connectivity": np.ones((3, 3))}],
)
def test_options_of_other_libraries_are_rejected(option):
    with pytest.raises(TreewrightError, match=r"must be"):
        label(np.ones((2, 3)), **option)


def test_masked_pixels_are_background_whatever_its_value():
    image = np.ma.array([[1, 1, 1, 7]], mask=[[0, 1, 0, 0]])
    assert label(image, background=7)[0].tolist() == [[1, 0, 2, 0]]


@pytest.mark.skipif(
    "TREEWRIGHT_HUGE" not in os.environ, reason="needs 12 GB: set TREEWRIGHT_HUGE"
)
def test_more_pixels_than_int32_can_count():
    image = np.zeros((46_400, 46_400), bool)
    image[:, 5] = image[-1, -3:] = image[-3, -1] = True
    labels, count = label(image)
    assert (count, labels[-1, 5], labels[-3, -1], labels[-1, -2]) == (3, 1, 2, 3)
    assert np.count_nonzero(labels) == 46_404
    assert component_stats(image).area.tolist() == [46_400, 1, 3]


@every_connectivity
def test_empty_words_of_a_zeroed_output_are_skipped(
    connectivity, small_stripes, monkeypatch
):
    monkeypatch.setattr(outputs, "MMAP_THRESHOLD_BYTES", 1)
    for image in make_images(connectivity, 20):
        image = np.pad(image, [(0, 0)] * (image.ndim - 1) + [(70, 130)])
        expected = scipy_label(image, connectivity)
        assert_same_labels(label(image, connectivity, workers=3), expected)
        assert np.array_equal(keep_components(image, connectivity), image > 0)
        dirty_output = np.full(image.shape, 7, np.int32)
        assert_same_labels(label(image, connectivity, out=dirty_output), expected)
