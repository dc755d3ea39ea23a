"""The borders of the objects in a mask or a label image."""

from numpy.typing import ArrayLike

from treewright.generated import borders
from treewright.runtime.errors import ImageError
from treewright.runtime.image.contours.chains import Contours as Contours
from treewright.runtime.image.contours.following import MAX_SIDE_LENGTH
from treewright.runtime.image.contours.tracing import trace_contours
from treewright.runtime.image.inputs import as_image
from treewright.runtime.image.windows import compile_loop, make_word_loop

_FIND_STARTS = make_word_loop(borders._border_starts_word)


def contours(
    image: ArrayLike, *, by_value: bool | None = None, workers: int | None = None
) -> Contours:
    """Return the outer and hole borders of the 8-connected components, in raster order.

    Each has the points of OpenCV's `findContours`, as (row, column), and the number that
    `label` gives its component, with the same `by_value`.

    Args:
        image: A 2D array. As in `label`, every value but 0 is foreground.
        by_value: Join only neighbours of equal value, so that touching objects have a
            border each. By default, true if every value is an integer.
        workers: Threads for a large image; all cores by default.
    """
    array = as_image(image, 2)
    if max(array.shape) > MAX_SIDE_LENGTH:
        raise ImageError(
            f"contours takes sides of up to {MAX_SIDE_LENGTH:,} pixels, not {array.shape}"
        )
    return trace_contours(
        array, compile_loop(_FIND_STARTS), borders.turn, by_value, workers
    )
