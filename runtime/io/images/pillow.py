"""PNG, JPEG and the other formats that Pillow reads."""

import threading
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageFile

from treewright.runtime.errors import ImageError
from treewright.runtime.io.images.colours import ColourMode, mix_channels
from treewright.runtime.io.images.contents import DecodedFile, validate_pixel_count
from treewright.runtime.io.images.samples import read_stored_samples
from treewright.runtime.io.images.spacing import UNKNOWN_SIZE, Spacing

_GREY_MODES = ("1", "L", "I", "F", "I;16", "I;16B", "I;16L")
_LIMIT_LOCK = threading.Lock()


def read_with_pillow(path: Path, colour_mode: ColourMode) -> DecodedFile:
    with _open_without_size_limit(path) as file:
        validate_pixel_count(file.width * file.height)
        # A phone's JPEG is an MPO, whose further frames are only depth or gain maps.
        if getattr(file, "is_animated", False) and file.format != "MPO":
            raise ImageError("it is an animation; save one frame alone")
        uses_palette_index = colour_mode == "numbers" and file.mode == "P"
        is_grey = file.mode in _GREY_MODES
        has_alpha = file.has_transparency_data
        if (samples := read_stored_samples(path, file)) is not None:
            channels = samples
        elif has_alpha:
            channels = np.asarray(file.convert("LA" if is_grey else "RGBA"))
        elif is_grey or uses_palette_index:
            channels = np.asarray(file)
        else:
            channels = np.asarray(file.convert("L" if colour_mode == "grey" else "RGB"))
        image = mix_channels(np.atleast_3d(channels), colour_mode)
        if uses_palette_index:
            image = image._replace(
                values=np.asarray(file), black_index=_find_black_index(file)
            )
        orientation = file.getexif().get(ExifTags.Base.Orientation, 1)
        x_dpi, y_dpi = file.info.get("dpi", (0, 0))
    names = ["c", "y", "x"][-image.values.ndim :]
    spacing = None
    if x_dpi > 0 and y_dpi > 0:
        sizes = UNKNOWN_SIZE, 1 / float(y_dpi), 1 / float(x_dpi)
        spacing = Spacing(sizes[-len(names) :], "inch", is_dpi=True)
    return DecodedFile(image, names, spacing).apply_orientation(orientation)


def _find_black_index(file: Image.Image) -> int:
    """Return black's palette index if it has more pixels than index 0, else 0."""
    palette = np.reshape(file.getpalette() or [], (-1, 3))
    indices = [0, *np.flatnonzero(~palette.any(axis=1)).tolist()]
    if len(indices) == 1 or indices[1] == 0:
        return 0
    return max(indices, key=file.histogram().__getitem__)


def _open_without_size_limit(path: Path) -> ImageFile.ImageFile:
    """Open `path` with Pillow's process-wide pixel limit disabled."""
    with _LIMIT_LOCK:
        saved_limit = Image.MAX_IMAGE_PIXELS
        Image.MAX_IMAGE_PIXELS = None
        try:
            return Image.open(path)
        finally:
            Image.MAX_IMAGE_PIXELS = saved_limit
