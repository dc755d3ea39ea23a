import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import ndimage
from skimage.morphology import ball

import treewright
from tests.helpers import load_spec_module

IMAGE = np.random.default_rng(0).random((23, 31)) < 0.7
CHUNKS = [((1, 9, 0, 12, 1), (2, 1, 20, 8)), (23, 7), (12, 31)]


@pytest.mark.parametrize("chunks", CHUNKS)
@pytest.mark.parametrize("border", [None, 0, 1, "nearest", "wrap"])
def test_filters_agree_with_memory(chunks, border):
    chunked = da.from_array(IMAGE, chunks)
    for run, footprint in [
        (treewright.erode, None),
        (treewright.opening, [[1, 0, 0, 1], [0, 1, 0, 0]]),
        (treewright.closing, np.eye(5)),
    ]:
        result = run(chunked, footprint, border=border)
        assert result.chunks == tuple(tuple(filter(None, c)) for c in chunked.chunks)
        assert_array_equal(result, run(IMAGE, footprint, border=border), strict=True)


@pytest.mark.parametrize("border", [None, 0, "wrap"])
def test_volumes_and_stacks_agree_with_memory(border):
    volume = np.random.default_rng(0).random((30, 26, 12)) < 0.97
    chunked = da.from_array(volume, (14, 11, 7))
    for run, options in [
        (treewright.opening, {}),
        (treewright.closing, {"footprint": np.ones((4, 1, 5))}),
        (treewright.opening, {"batch": True}),
    ]:
        options["border"] = border
        assert_array_equal(run(chunked, **options), run(volume, **options), strict=True)
    specks = np.zeros_like(volume)
    specks[13, 1, 6] = True
    assert_array_equal(
        treewright.dilate(da.from_array(specks, 12), ball(10), border=border),
        treewright.dilate(specks, ball(10), border=border),
    )


def test_a_compiled_filter_in_which_one_pass_wraps(client):
    module = load_spec_module("""
filter drift:
    mask:
        n .
        x e
    center x
    pass down:
        border wrap
        default n
    pass left:
        border 1
        let edge = e and not n
        default edge
""")
    result = module.drift(da.from_array(IMAGE, (8, 11)))
    assert_array_equal(result.compute(scheduler="synchronous"), module.drift(IMAGE))
    assert_array_equal(result, module.drift(IMAGE))


def test_on_a_cluster(client):
    result = treewright.erode(da.from_array(IMAGE, 10))
    expected = ndimage.binary_erosion(IMAGE, np.ones((3, 3)), border_value=1)
    assert_array_equal(result, expected)
