"""The result types shared by every format's reader."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from treewright.runtime.errors import ImageError
from treewright.runtime.io.images.spacing import Spacing

# Pillow's own limit is a twentieth of this, which large scans and slides exceed.
MAX_PIXELS = 2**32


class MaskedImage(NamedTuple):
    """An image, and the pixels that its file excludes.

    The arrays may be Dask arrays.
    """

    values: NDArray[Any]
    # Transparent, masked, or equal to the no-data value.
    excluded_mask: NDArray[np.bool_] | None = None
    has_transparency: bool = False
    # The palette index of black, if it is more likely than 0 to be the background.
    black_index: int = 0

    def map_arrays(
        self, transform: Callable[[NDArray[Any]], NDArray[Any]]
    ) -> MaskedImage:
        excluded_mask = (
            None if self.excluded_mask is None else transform(self.excluded_mask)
        )
        return self._replace(values=transform(self.values), excluded_mask=excluded_mask)

    def exclude_pixels(self, mask: NDArray[np.bool_]) -> MaskedImage:
        return self._replace(
            excluded_mask=(
                mask if self.excluded_mask is None else self.excluded_mask | mask
            )
        )


class DecodedFile(NamedTuple):
    """A decoded file's image and metadata."""

    image: MaskedImage
    axis_names: list[str] | None = None
    spacing: Spacing | None = None
    header: Any = None  # a NIfTI header, with the scanner coordinates
    # If false, `spacing` ends with the sizes along z, y and x, wherever those axes are.
    is_spacing_per_axis: bool = True

    def apply_orientation(self, orientation: int) -> DecodedFile:
        """Return the image as displayed under the EXIF `orientation`."""
        image, spacing = self.image, self.spacing
        if orientation in (5, 6, 7, 8):
            image = image.map_arrays(lambda array: array.swapaxes(-1, -2))
            axes = [*range(image.values.ndim - 2), -1, -2]
            spacing = spacing and spacing.select_axes(axes)
        y_step = -1 if orientation in (3, 4, 7, 8) else 1
        x_step = -1 if orientation in (2, 3, 6, 7) else 1
        image = image.map_arrays(lambda array: array[..., ::y_step, ::x_step])
        return self._replace(image=image, spacing=spacing)


def validate_pixel_count(pixel_count: int) -> None:
    if pixel_count > MAX_PIXELS:
        raise ImageError(f"more than {MAX_PIXELS:,} pixels; use .npy or Zarr")


def is_no_data(values: NDArray[Any], no_data_value: float) -> Any:
    if abs(no_data_value) > 1e38:  # a float's limit, often written with few digits
        return values * np.sign(no_data_value) >= abs(no_data_value) * (1 - 1e-5)
    return (
        values == no_data_value if no_data_value == no_data_value else values != values
    )
