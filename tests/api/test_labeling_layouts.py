"""Stacks of images, and images in Fortran order."""

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import ndimage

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
from treewright.runtime.image.labeling import components, run_labeler

every_connectivity = pytest.mark.parametrize("connectivity", GEOMETRY)


@pytest.fixture(autouse=True)
def small_stripes(monkeypatch):
    monkeypatch.setattr(components, "MIN_PIXELS_PER_WORKER", 1)
    monkeypatch.setattr(run_labeler, "MAX_COPIED_PIXELS", 0)


def assert_same_stats(actual, expected):
    for field in ("area", "bbox", "centroid"):
        assert_array_equal(
            getattr(actual, field), getattr(expected, field), strict=True
        )


@every_connectivity
def test_fortran_order_changes_no_result(connectivity):
    dimensions, rng = GEOMETRY[connectivity][0], np.random.default_rng(0)
    structure = ndimage.generate_binary_structure(*GEOMETRY[connectivity])
    for index, values in enumerate(random_images(dimensions, 60, values=2)):
        image = values.T[::-1] if index % 5 == 0 else values.T
        contiguous, by_value = np.ascontiguousarray(image), bool(index % 2)
        wrap = tuple(rng.random(dimensions) < 0.3) if index % 3 else False
        options = {"by_value": by_value, "wrap": wrap, "workers": 1 + index % 4}
        expected = graph_label(
            contiguous if by_value else contiguous > 0, connectivity, wrap
        )
        assert_same_labels(label(image, connectivity, **options), expected)
        for order in "CF":
            out = np.empty(image.shape, np.int32, order)
            assert_same_labels(label(image, connectivity, out=out, **options), expected)
        assert_same_stats(
            component_stats(image, connectivity, **options),
            component_stats(contiguous, connectivity, **options),
        )
        assert_array_equal(
            keep_components(image, connectivity, largest=2, **options),
            keep_components(contiguous, connectivity, largest=2, **options),
        )
        assert_array_equal(
            fill_holes(image, connectivity),
            ndimage.binary_fill_holes(contiguous, structure),
        )


def test_results_keep_fortran_order():
    image = np.asfortranarray(np.eye(5, 7))
    assert label(image)[0].flags.f_contiguous
    assert keep_components(image).flags.f_contiguous


@every_connectivity
def test_a_batch_equals_a_loop(connectivity):
    dimensions = GEOMETRY[connectivity][0]
    for index, stack in enumerate(random_images(dimensions + 1, 24, values=2)):
        stack[index % len(stack)] *= index % 3 > 0
        if index % 7 == 0:
            stack = np.asfortranarray(stack)
        options = {
            "by_value": bool(index % 2),
            "wrap": index % 5 == 0,
            "workers": 1 + index % 3,
        }
        selection_options = {
            "min_area": index % 3,
            "largest": [None, 2][index % 4 > 0],
            **options,
        }
        labels, counts = label(stack, connectivity, batch=True, **options)
        stats = component_stats(stack, connectivity, batch=True, **options)
        kept = keep_components(stack, connectivity, batch=True, **selection_options)
        filled = fill_holes(stack, connectivity, batch=True, workers=2)
        assert len(stats) == len(counts) == len(stack)
        for image_index, image in enumerate(stack):
            values = image if options["by_value"] else image > 0
            expected = graph_label(values, connectivity, options["wrap"])
            assert_same_labels((labels[image_index], counts[image_index]), expected)
            assert_same_stats(
                stats[image_index], component_stats(image, connectivity, **options)
            )
            assert_array_equal(
                kept[image_index],
                keep_components(image, connectivity, **selection_options),
            )
            assert_array_equal(filled[image_index], fill_holes(image, connectivity))


@every_connectivity
def test_a_batch_with_default_options(connectivity):
    for index, stack in enumerate(random_images(GEOMETRY[connectivity][0] + 1, 30)):
        labels, counts = label(stack, connectivity, batch=True, workers=1 + index % 3)
        for image_index, image in enumerate(stack):
            assert_same_labels(
                (labels[image_index], counts[image_index]),
                scipy_label(image, connectivity),
            )


def test_a_label_type_need_hold_only_one_images_count():
    stack = np.tile([[1, 0], [0, 0]], (5, 15, 17))
    labels, counts = label(stack, batch=True, dtype=np.uint8)
    assert counts.tolist() == labels.max(axis=(1, 2)).tolist() == [255] * 5
    with pytest.raises(TreewrightError, match="255 components do not fit in int8"):
        label(stack, batch=True, dtype=np.int8)


@pytest.mark.parametrize("shape", [(0, 4, 4), (3, 0, 4), (0, 2, 2, 2), (2, 2, 0, 2)])
def test_empty_stacks(shape):
    for stack in (np.zeros(shape), da.zeros(shape)):
        labels, counts = map(np.asarray, label(stack, batch=True))
        assert (labels.shape, counts.tolist()) == (shape, [0] * shape[0])
        assert np.asarray(fill_holes(stack, batch=True)).shape == shape
        assert np.asarray(keep_components(stack, largest=1, batch=True)).shape == shape
    assert len(component_stats(np.zeros(shape), batch=True)) == shape[0]


@pytest.mark.parametrize("run", [label, component_stats, keep_components, fill_holes])
def test_one_image_is_rejected_as_a_batch(run):
    with pytest.raises(TreewrightError, match="expected a stack of 2D or 3D images"):
        run(np.eye(3), batch=True)


@pytest.mark.parametrize("chunks", [(2, 9, 11), (3, 4, 5)])
def test_a_lazy_batch(chunks):
    stack = np.random.default_rng(0).random((5, 9, 11)) < 0.5
    lazy = da.from_array(stack, chunks)
    labels, counts = da.compute(*label(lazy, 4, batch=True))
    for image_index, image in enumerate(stack):
        assert_same_labels(
            (labels[image_index], counts[image_index]), scipy_label(image, 4)
        )
    assert_array_equal(fill_holes(lazy, batch=True), fill_holes(stack, batch=True))
    assert_array_equal(
        keep_components(lazy, 4, largest=2, batch=True),
        keep_components(stack, 4, largest=2, batch=True),
    )
    with pytest.raises(TreewrightError, match="must be 4 or 8"):
        label(lazy, 26, batch=True)
    with pytest.raises(TreewrightError, match=r"compute\(\) first"):
        component_stats(lazy, batch=True)


@pytest.mark.parametrize("wrap", [False, True])
@pytest.mark.parametrize("shape", [(9, 70), (5, 6, 7), (0, 4)])
@pytest.mark.parametrize(
    "palette", [[0, -1, 2**62 + 1], [0, np.nan, 0.5], [False, True]]
)
def test_statistics_by_value_give_each_components_value(shape, palette, wrap):
    image = np.random.default_rng(0).choice(palette, shape)
    options = {"by_value": True, "wrap": wrap}
    labels, _ = label(image, **options)
    numbers, first_indices = np.unique(labels, return_index=True)
    expected = image.ravel()[first_indices[numbers > 0]]
    results = [
        component_stats(image, workers=2, **options),
        component_stats(np.asfortranarray(image), **options),
        component_stats(image.astype(image.dtype.newbyteorder()), **options),
        component_stats(da.from_array(image, chunks=4), **options).compute(),
        component_stats(np.stack([np.flip(image), image]), batch=True, **options)[1],
    ]
    for stats in results:
        assert_array_equal(stats.value.astype(image.dtype, casting="equiv"), expected)
    assert component_stats(image).value is None
