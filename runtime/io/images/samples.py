"""The stored sample values of the formats that Pillow would rescale or truncate."""

import math
import re
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ImageFile

from treewright.runtime.errors import ImageError

# By Pillow's raw mode, the factor by which libpng expands a grey sample to 8 bits.
_PNG_SCALES = {"1": 255, "L;2": 85, "L;4": 17}
_FITS_CARD_LENGTH = 80


def read_stored_samples(path: Path, file: ImageFile.ImageFile) -> NDArray[Any] | None:
    """Return the samples, with any channels last; or None if Pillow's are exact."""
    match file.format:
        case "PNG":
            return _read_png(path, file)
        case "PPM" if file.mode in ("L", "I", "RGB"):
            return _read_netpbm(path, file)
        case "JPEG2000" if file.mode in ("L", "I;16", "LA", "RGB", "RGBA"):
            from imagecodecs import jpeg2k_decode

            return np.asarray(jpeg2k_decode(path.read_bytes()))
        case "AVIF":
            from imagecodecs import avif_decode

            samples = np.asarray(avif_decode(path.read_bytes()))
            return samples if samples.itemsize > 1 else None
        case "FITS":
            return _read_fits(path, file)
        case "SGI" if path.read_bytes()[3] > 1:  # the number of bytes per sample
            raise ImageError("16-bit SGI is not supported; save it as TIFF or PNG")
    return None


def _read_png(path: Path, file: ImageFile.ImageFile) -> NDArray[Any] | None:
    """Pillow converts colour and low-depth grey to 8 bits, but not a transparent level."""
    raw_mode = str(file.tile[0].args)
    has_transparent_grey = file.mode in ("1", "L") and file.has_transparency_data
    if not (has_transparent_grey or raw_mode.endswith((";16B", "L;2", "L;4"))):
        return None
    from imagecodecs import png_decode

    samples = np.atleast_3d(png_decode(path.read_bytes()))
    if raw_mode in _PNG_SCALES:
        samples[..., 0] //= _PNG_SCALES[raw_mode]
    return samples


def _read_netpbm(path: Path, file: ImageFile.ImageFile) -> NDArray[Any] | None:
    """Pillow scales PGM and PPM samples by their maxval, unless its decoder is "raw"."""
    tile: Any = file.tile[0]
    if tile.codec_name == "raw":
        return None
    max_value = tile.args[-1]
    shape = (file.height, file.width, len(file.getbands()))
    dtype = np.min_scalar_type(max_value)
    count = math.prod(shape)
    raster = path.read_bytes()[tile.offset :]
    if tile.codec_name == "ppm_plain":
        samples = np.array(re.sub(rb"#[^\r\n]*", b"", raster).split()[:count], int)
    else:
        samples = np.frombuffer(raster, dtype.newbyteorder(">"), count)
    if samples.min() < 0 or samples.max() > max_value:
        raise ImageError(f"a sample is outside 0 to {max_value}, the header's maxval")
    return samples.astype(dtype).reshape(shape)


def _read_fits(path: Path, file: ImageFile.ImageFile) -> NDArray[Any]:
    """Pillow ignores BSCALE, BZERO, further planes and the sign of 16-bit samples."""
    tile = file.tile[0]
    content = path.read_bytes()
    if tile.codec_name != "raw":
        raise ImageError("compressed FITS is not supported; save it uncompressed")
    header: dict[bytes, float] = {}
    for offset in range(0, tile.offset, _FITS_CARD_LENGTH):
        card = content[offset : offset + _FITS_CARD_LENGTH]
        if match := re.match(rb"(BITPIX|BSCALE|BZERO|NAXIS[3-9]) *= *([^ /]+)", card):
            header[match[1]] = float(match[2].replace(b"D", b"E"))
    if any(length > 1 for key, length in header.items() if key.startswith(b"NAXIS")):
        raise ImageError("a FITS cube is not supported; save it as TIFF or .npy")
    bits = int(header[b"BITPIX"])
    dtype = np.dtype(
        "u1" if bits == 8 else f"{'f' if bits < 0 else 'i'}{abs(bits) // 8}"
    )
    count = file.height * file.width
    stored = np.frombuffer(content, dtype.newbyteorder(">"), count, tile.offset)
    samples = stored.reshape(file.height, file.width)[::-1].astype(dtype)  # bottom up
    scale, zero = header.get(b"BSCALE", 1), header.get(b"BZERO", 0)
    if (scale, zero) == (1, 0):
        return samples
    if bits > 0 and scale == 1 and zero.is_integer():
        return samples.astype(np.int64) + int(zero)
    return np.asarray(samples.astype(float) * scale + zero)
