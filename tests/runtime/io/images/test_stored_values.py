"""Readers return the stored sample values, along the axes that the file names."""

import io
import json
import struct
import sys
import zlib
from pathlib import Path
from types import SimpleNamespace

import imagecodecs
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

from treewright.runtime.errors import ImageError
from treewright.runtime.io.images import formats
from treewright.runtime.io.images.files import ImageReadOptions, load_image


@pytest.fixture(autouse=True)
def change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def make_samples(max_value, *channel_counts):
    return np.random.default_rng(0).integers(
        max_value + 1, size=(6, 8, *channel_counts)
    )


def read_values(content, **options):
    Path("image").write_bytes(content)
    return load_image(Path("image"), ImageReadOptions(**options)).image.values


@pytest.mark.parametrize("max_value", [1, 100, 255, 256, 4095, 65535])
@pytest.mark.parametrize("magic", ["P2", "P3", "P5", "P6"])
def test_netpbm_samples_are_not_scaled(magic, max_value):
    samples = make_samples(max_value, 3 if magic in ("P3", "P6") else 1)
    raster = samples.astype(">u2" if max_value > 255 else "u1").tobytes()
    if magic in ("P2", "P3"):
        raster = " # 7\n".join(map(str, samples.ravel())).encode()
    content = f"{magic}\n# comment\n8 6\n{max_value}\n".encode() + raster
    for channel in range(samples.shape[-1]):
        assert_array_equal(read_values(content, channel=channel), samples[..., channel])
    with pytest.raises(ImageError):
        read_values(content[:-20])


@pytest.mark.parametrize("bit_depth", [2, 4])
def test_low_depth_png_samples_are_not_scaled(bit_depth):
    samples = make_samples(2**bit_depth - 1).astype("u1")
    bits = np.unpackbits(samples[..., None], axis=-1)[..., -bit_depth:].reshape(6, -1)
    rows = np.pad(np.packbits(bits, axis=1), [(0, 0), (1, 0)])
    content = b"\x89PNG\r\n\x1a\n"
    for chunk in (
        b"IHDR" + struct.pack(">IIB4x", 8, 6, bit_depth),
        b"IDAT" + zlib.compress(rows.tobytes()),
        b"IEND",
    ):
        content += (len(chunk) - 4).to_bytes(4) + chunk + zlib.crc32(chunk).to_bytes(4)
    assert_array_equal(read_values(content), samples)


@pytest.mark.parametrize(
    ("codec", "bit_depth", "dtype"),
    [
        ("jpeg2k", 4, "u1"),
        ("jpeg2k", 12, "u2"),
        ("jpeg2k", 16, "i2"),
        ("avif", 10, "u2"),
        ("avif", 12, "u2"),
    ],
)
@pytest.mark.parametrize("channel_counts", [(), (3,)])
def test_compressed_samples_keep_their_depth(codec, bit_depth, dtype, channel_counts):
    samples = make_samples(2**bit_depth - 1, *channel_counts).astype(dtype)
    content = getattr(imagecodecs, f"{codec}_encode")(samples, bitspersample=bit_depth)
    assert_array_equal(read_values(content, channel=0), np.atleast_3d(samples)[..., 0])


def encode_fits(stored, **keywords):
    bits = 8 * stored.itemsize * (-1 if stored.dtype.kind == "f" else 1)
    header = {"SIMPLE": "T", "BITPIX": bits, "NAXIS": stored.ndim}
    header |= {f"NAXIS{i}": n for i, n in enumerate(stored.shape[::-1], 1)} | keywords
    cards = "".join(f"{key:8}= {value:>20}".ljust(80) for key, value in header.items())
    return f"{cards}END".ljust(2880).encode() + stored.tobytes().ljust(2880, b"\0")


@pytest.mark.parametrize(
    ("dtype", "scale", "zero"),
    [(">i2", 1, 0), (">i2", 1, 32768), (">i4", 0.5, 3), (">f8", 1, 0)],
)
def test_fits_samples_are_signed_and_calibrated(dtype, scale, zero):
    stored = ((make_samples(900) - 450) / 7).astype(dtype)
    values = read_values(encode_fits(stored, BSCALE=scale, BZERO=zero))
    assert_array_equal(values, stored[::-1].astype(float) * scale + zero)


def test_a_file_that_would_lose_data_is_rejected():
    with pytest.raises(ImageError, match="FITS cube"):
        read_values(encode_fits(np.ones((2, 3, 4), "u1")))
    Image.new("L", (3, 3)).save(stream := io.BytesIO(), "SGI", bpc=2)
    with pytest.raises(ImageError, match="16-bit SGI"):
        read_values(stream.getvalue())


@pytest.mark.parametrize(
    "axes", ["yxc", "cyx", "xy", "cxy", "xyz", "zyx", "yxz", "xyzc", "zyxc"]
)
@pytest.mark.parametrize("naming", ["labels", "uppercase", "axistags"])
def test_hdf5_axes_and_sizes_follow_their_names(cli, axes, naming):
    h5py = pytest.importorskip("h5py")
    starts, lengths = {"z": 1, "y": 2, "x": 3, "c": 0}, {"z": 4, "y": 5, "x": 6, "c": 2}
    data = np.zeros([lengths[axis] for axis in axes], "u1")
    data[*(starts[axis] for axis in axes)] = 1
    with h5py.File("in.h5", "w") as file:
        dataset = file.create_dataset("raw", data=data)
        dataset.attrs["element_size_um"] = 5, 0.5, 0.25
        if naming == "axistags":
            dataset.attrs[naming] = json.dumps({"axes": [{"key": a} for a in axes]})
        else:
            for dimension, axis in zip(dataset.dims, axes, strict=True):
                dimension.label = axis if naming == "labels" else axis.upper()
    command = "label", "in.h5", "--channel", 0, "--stats", "s.csv", "-o", "o.h5"
    assert cli(*command).status == 0
    spatial_axes = axes.replace("c", "")
    for axis in spatial_axes:
        assert pl.read_csv("s.csv")[f"centroid_{axis}"].item() == starts[axis]
    with h5py.File("o.h5") as file:
        assert (
            "".join(dimension.label for dimension in file["labels"].dims)
            == spatial_axes
        )
        assert_array_equal(
            file["labels"], data.max(axes.find("c")) if "c" in axes else data
        )
    expected = (5, 0.5, 0.25)[-len(spatial_axes) :]
    assert load_image(Path("o.h5"), ImageReadOptions()).spacing.sizes == expected
    assert cli(*command, "--properties", "area").status == 0
    assert pl.read_csv("s.csv")["area"].item() == np.prod(expected)


@pytest.mark.parametrize("shape", [(20, 20, 2), (2, 20, 20), (9, 20, 20, 2)])
def test_unnamed_hdf5_channels_take_no_element_size(shape):
    h5py = pytest.importorskip("h5py")
    with h5py.File("in.h5", "w") as file:
        file["raw"] = np.zeros(shape)
        file["raw"].attrs["element_size_um"] = 5, 0.5, 0.25
    spacing = load_image(Path("in.h5"), ImageReadOptions(channel=1)).spacing
    assert spacing.sizes == (5, 0.5, 0.25)[4 - len(shape) :]


@pytest.mark.parametrize(
    ("version", "message"),
    [((3, 14), "pip install 'treewright[volumes]'"), ((3, 15), "no build for Python")],
)
@pytest.mark.parametrize("arguments", ["in.h5", "in.npy -o o.h5"])
def test_missing_h5py_names_the_cause(cli, monkeypatch, version, message, arguments):
    Path("in.h5").write_bytes(b"\x89HDF")
    np.save("in.npy", np.eye(3))
    monkeypatch.setitem(sys.modules, "h5py", None)
    monkeypatch.setattr(formats, "sys", SimpleNamespace(version_info=version))
    result = cli("label", *arguments.split())
    assert result.status == 1
    assert message in result.err


@pytest.mark.parametrize("properties", ["area", "value,area"])
def test_by_value_keeps_the_value_column_with_properties(cli, properties):
    np.save("ids.npy", [[9, 0, 70, 70], [4, 4, 4, 0]])
    options = "--by-value", "--min-area", 2, "--properties", properties
    assert cli("label", "ids.npy", *options, "--stats", "s.csv").status == 0
    assert Path("s.csv").read_text().split() == [
        "label,area,unit,value",
        "1,2.0,pixel,70",
        "2,3.0,pixel,4",
    ]
