"""Kernels read C order, so a Fortran-order image is processed as its transpose.

    order = get_memory_order(image)
    result = compute(order.orient(image), order.orient_axes(spacing))
    return order.orient(result)

Nothing is copied, and the result has the order of the image.
"""

from typing import Any, NamedTuple

from numpy.typing import NDArray


class MemoryOrder(NamedTuple):
    """Converts between an image's axes and a kernel's. Each method is its own inverse."""

    is_fortran: bool

    def orient[Array: NDArray[Any]](self, array: Array) -> Array:
        """Return `array` with its axes reversed if the order is Fortran."""
        return array.T if self.is_fortran else array

    def orient_axes[Items: (tuple[int, ...], NDArray[Any])](
        self, items: Items
    ) -> Items:
        """Return `items`, one for each axis, reversed if the order is Fortran."""
        return items[::-1] if self.is_fortran else items


C_ORDER, FORTRAN_ORDER = MemoryOrder(False), MemoryOrder(True)


def get_memory_order(image: NDArray[Any]) -> MemoryOrder:
    """Return Fortran order if the first axis has a smaller stride than the last."""
    flags = image.flags
    if flags.c_contiguous:
        return C_ORDER
    if flags.f_contiguous or 0 < abs(image.strides[0]) < abs(image.strides[-1]):
        return FORTRAN_ORDER
    return C_ORDER
