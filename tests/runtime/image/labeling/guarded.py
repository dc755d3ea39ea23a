"""A program that labels and filters arrays which touch a page that cannot be accessed."""

import ctypes
import mmap

import numpy as np
from numpy.testing import assert_array_equal
from scipy import ndimage

import treewright
from tests.labeling_oracles import assert_same_labels, graph_label, random_images


def copy_beside_guard_page(array, at_end):
    """Return a copy of `array` that ends at a guard page if `at_end`, else starts after
    one.
    """
    size = (array.nbytes // mmap.PAGESIZE + 1) * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, size + 2 * mmap.PAGESIZE), np.uint8)
    for guard in (0, mmap.PAGESIZE + size):
        address = ctypes.c_void_p(memory.ctypes.data + guard)
        assert ctypes.CDLL(None).mprotect(address, mmap.PAGESIZE, 0) == 0
    start = mmap.PAGESIZE + (size - array.nbytes if at_end else 0)
    copy = memory[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def check_results(values, at_end):
    image = copy_beside_guard_page(values, at_end)
    out = copy_beside_guard_page(np.full(image.shape, -1, np.int32), at_end)
    expected = graph_label(values > 0, 8)
    assert_same_labels(treewright.label(image), expected)
    assert_same_labels(treewright.label(image, out=out), expected)
    by_value = treewright.label(image, by_value=True, out=out)
    assert_same_labels(by_value, graph_label(values, 8))
    stack = copy_beside_guard_page(np.stack([values, values]), at_end)
    assert_array_equal(treewright.label(stack, batch=True)[0], [expected[0]] * 2)
    narrow = copy_beside_guard_page(np.full(image.shape, -1, np.int16), at_end)
    assert_same_labels(treewright.label(image, out=narrow), expected)
    dilated = ndimage.binary_dilation(values, np.ones((3, 3)))
    assert_array_equal(treewright.dilate(image), dilated)


if __name__ == "__main__":
    for index, values in enumerate(random_images(2, 120, values=2)):
        check_results(values, at_end=index % 4 > 0)
    # Every pattern of eight run starts, at every offset in a vector.
    starts = np.unpackbits(np.arange(256, dtype=np.uint8))
    for shift in range(16):
        check_results(
            np.pad(np.cumsum(starts) % 3, (shift, 0)).astype(np.uint8)[None], True
        )
