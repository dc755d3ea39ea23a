"""A file's metadata takes precedence over the command's defaults."""

from pathlib import Path

import numpy as np
import pytest
import tifffile
from imagecodecs import png_encode
from numpy.testing import assert_array_equal
from PIL import Image
from scipy import ndimage

SPOTS = np.zeros((12, 20), bool)
SPOTS[1:4, 1:4] = SPOTS[6:9, 2:6] = SPOTS[3:6, 10:13] = True
LABELS = ndimage.label(SPOTS)[0]
GREY = SPOTS * np.uint8(200)
STRIPE = np.broadcast_to(np.arange(20) >= 17, SPOTS.shape)
STACK = np.stack([GREY] * 5)


@pytest.fixture
def run_label(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        result = cli("label", *arguments, "-o", "out.npy")
        assert result.status == 0, result.err
        return np.load("out.npy") if "hint" not in result.err else "a hint"

    return run


@pytest.mark.parametrize("options", [{}, {"metadata": None}, {"ome": True}])
def test_a_bool_array_is_read_as_it_was_saved(run_label, options):
    tifffile.imwrite("in.tif", SPOTS, **options)
    assert_array_equal(run_label("in.tif"), LABELS)


def test_a_fax_is_read_as_it_is_shown(run_label):
    tifffile.imwrite("in.tif", SPOTS, metadata=None, software="a scanner")
    assert_array_equal(run_label("in.tif", "--foreground", "dark"), LABELS)


BLUES = np.outer([0, 0, 257], np.arange(256)).astype(np.uint16)


@pytest.mark.parametrize(
    "options",
    [
        {"imagej": True, "colormap": BLUES},
        {"imagej": True, "photometric": "miniswhite"},
        {"ome": True, "colormap": BLUES},
    ],
)
def test_a_display_table_changes_no_value(run_label, options):
    tifffile.imwrite("in.tif", GREY, **options)
    assert_array_equal(run_label("in.tif", "--threshold", 100), LABELS)


def save_drawing(file_name, colours):
    rgba = np.array([(9, 99, 9, 0), *[(*colour, 255) for colour in colours]], np.uint8)
    if file_name == "deep.png":
        Path(file_name).write_bytes(png_encode(rgba[LABELS] * np.uint16(257)))
    elif file_name.startswith("palette"):
        image = Image.fromarray((3 - LABELS).astype(np.uint8))
        image.putpalette(rgba[::-1, :3].tobytes())
        image.save(file_name, transparency=3)
    elif file_name.startswith("keyed"):
        image = Image.fromarray(rgba[LABELS, :3]).convert(file_name[6:-4])
        image.save(file_name, transparency=image.getpixel((0, 0)))
    else:
        image = Image.fromarray(rgba[LABELS])
        image.convert("LA" if "grey" in file_name else "RGBA").save(
            file_name, lossless=True
        )


@pytest.mark.parametrize(
    "file_name",
    [
        "a.png",
        "a.tif",
        "a.webp",
        "grey.png",
        "grey.tif",
        "deep.png",
        "palette.png",
        "palette.gif",
        "keyed_L.png",
        "keyed_RGB.png",
    ],
)
@pytest.mark.parametrize(
    "colours",
    [[(0, 0, 0)] * 3, [(255, 0, 0)] * 3, [(0, 0, 0), (255, 255, 255), (0, 0, 99)]],
)
def test_a_drawing_is_its_opaque_pixels(run_label, file_name, colours):
    save_drawing(file_name, colours)
    for options in ([], ["--by-value"], ["--foreground", "dark"]):
        assert_array_equal(run_label(file_name, *options), LABELS)


@pytest.mark.parametrize("dtype", ["u1", "u2"])
def test_a_photograph_with_a_transparent_margin_is_thresholded(run_label, dtype):
    grey = np.where(STRIPE, 255, GREY // 2 + 50).astype(dtype)
    Path("in.png").write_bytes(
        png_encode(np.dstack([grey, (~STRIPE * 255).astype(dtype)]))
    )
    assert_array_equal(run_label("in.png"), LABELS)
    assert_array_equal(
        run_label("in.png", "--foreground", "dark") > 0, ~SPOTS & ~STRIPE
    )
    assert_array_equal(run_label("in.png", "--foreground", "opaque"), ~STRIPE)


def test_a_mostly_transparent_image_with_edges_needs_a_foreground_option(
    cli, run_label
):
    alpha = np.pad(np.full_like(GREY, 255), 10)
    Image.fromarray(np.dstack([np.pad(GREY, 10), alpha])).save("in.png")
    assert "--foreground opaque, light or dark" in cli("label", "in.png").err
    assert_array_equal(run_label("in.png", "--foreground", "light"), np.pad(LABELS, 10))


@pytest.mark.parametrize(
    ("dtype", "no_data_value", "text"),
    [
        ("u1", 255, "255"),
        ("i2", -9999, "-9999"),
        ("f4", np.nan, "nan"),
        ("f4", np.finfo("f4").min, "-3.40282e+38"),
        ("u8", 2**64 - 1, str(2**64 - 1)),
    ],
)
def test_no_data_is_never_foreground(run_label, dtype, no_data_value, text):
    image = SPOTS.astype(dtype)
    image[STRIPE] = no_data_value
    tifffile.imwrite("in.tif", image, extratags=[(42113, "s", 0, text)])
    assert_array_equal(run_label("in.tif"), LABELS)
    assert_array_equal(run_label("in.tif", "--by-value"), LABELS)
    for options in (["--foreground", "dark"], ["--by-value", "--background", 1]):
        assert_array_equal(run_label("in.tif", *options) > 0, ~SPOTS & ~STRIPE)


@pytest.mark.parametrize("planes", [1, 2])
@pytest.mark.parametrize("metadata", [None, {}])
def test_a_mask_page_hides_pixels(run_label, planes, metadata):
    with tifffile.TiffWriter("in.tif") as file:
        for _ in range(planes):
            file.write(GREY | STRIPE * np.uint8(200), metadata=metadata)
            file.write(~STRIPE, photometric="mask", subfiletype=4, metadata=metadata)
        file.write(GREY[::2, ::2], subfiletype=1, metadata=metadata)
    assert_array_equal(run_label("in.tif"), np.squeeze([LABELS] * planes))


@pytest.mark.parametrize("format_options", [{"imagej": True}, {"ome": True}, {}])
@pytest.mark.parametrize(
    ("axes", "message"), [("TYX", "5 frames"), ("CYX", "5 channels")]
)
def test_frames_and_channels_are_a_volume_only_if_asked(
    cli, run_label, format_options, axes, message
):
    tifffile.imwrite("in.tif", STACK, metadata={"axes": axes}, **format_options)
    assert message in cli("label", "in.tif").err
    assert_array_equal(run_label("in.tif", "--connectivity", 6), [LABELS] * 5)


def test_declared_planes_are_not_colours(run_label):
    options = {"photometric": "rgb", "planarconfig": "separate"}
    tifffile.imwrite("in.tif", STACK[:3], metadata={"axes": "ZYX"}, **options)
    assert_array_equal(run_label("in.tif"), [LABELS] * 3)


@pytest.mark.parametrize("shape", [(1, 1, 1, 12, 20), (1, 12, 20), (12, 20, 1)])
def test_axes_of_length_one_are_dropped(run_label, shape):
    np.save("in.npy", GREY.reshape(shape))
    assert_array_equal(run_label("in.npy", "--connectivity", 8), LABELS, strict=True)


def test_only_a_label_image_gets_the_hint(run_label):
    np.save("ids.npy", LABELS * 1000)
    np.save("photo.npy", GREY + np.random.default_rng(0).integers(0, 9, GREY.shape))
    assert run_label("ids.npy") == "a hint"
    assert_array_equal(run_label("ids.npy", "--by-value"), LABELS)
    assert_array_equal(run_label("photo.npy"), LABELS)


@pytest.mark.parametrize(("mode", "transparent_level"), [("1", 1), ("I;16", 999)])
def test_a_transparent_grey_level_at_any_depth(run_label, mode, transparent_level):
    image = Image.fromarray(
        ~SPOTS if mode == "1" else ~SPOTS * np.uint16(transparent_level)
    )
    image.save("in.png", transparency=transparent_level)
    assert_array_equal(run_label("in.png"), LABELS)
