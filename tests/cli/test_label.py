import numpy as np
import pytest
import tifffile
from imagecodecs import jpeg2k_encode, png_encode
from PIL import Image, ImageOps
from skimage.filters import threshold_otsu

from tests.labeling_oracles import scipy_label
from treewright.runtime.io.images import files
from treewright.runtime.io.images.contents import MaskedImage
from treewright.runtime.io.images.thresholds import binarise

DOTS = np.array([[0, 0, 1], [1, 0, 0], [1, 0, 1]], np.uint8)
VOLUME_16_BIT = np.arange(5 * 6 * 7, dtype=np.uint16).reshape(5, 6, 7)


def read_image(path):
    return files.read_image(path).values


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(DOTS * 255).save("dots.png")


@pytest.mark.parametrize("mode", ["1", "L", "P", "RGB", "RGBA", "LA", "I;16"])
@pytest.mark.parametrize("suffix", ["PNG", "tif"])
def test_any_image_mode_gives_the_same_labels(cli, mode, suffix):
    Image.fromarray(DOTS * 255).convert(mode).save(f"in.{suffix}")
    result = cli("label", f"in.{suffix}", "-o", "out.npy")
    assert "3 components, 8-connected" in result.out
    assert np.load("out.npy").tolist() == [[0, 0, 1], [2, 0, 0], [2, 0, 3]]


def test_a_drawing_on_a_transparent_background_is_dark_on_light(cli):
    Image.fromarray(np.dstack([0 * DOTS] * 3 + [255 * DOTS])).save("ink.png")
    assert "3 components" in cli("label", "ink.png", "--foreground", "dark").out


def test_statistics_and_preview(cli, tmp_path):
    assert (
        cli("label", "dots.png", "--stats", "s.csv", "--preview", "p.png").status == 0
    )
    assert (tmp_path / "s.csv").read_text().splitlines()[::2] == [
        "label,area,start_y,start_x,stop_y,stop_x,centroid_y,centroid_x",
        "2,2,1,0,3,1,1.5,0.0",
    ]
    assert len(Image.open("p.png").convert("RGB").getcolors()) == 4
    assert "3 components" in cli("label", "p.png", "--by-value").out


@pytest.mark.parametrize(
    ("dtype", "values"),
    [
        ("u1", ["7", "3"]),
        (">i2", ["-7", "3"]),
        ("u8", [str(2**64 - 1), "3"]),
        ("f2", ["0.1", "3.0"]),
        ("f4", ["0.1", "3.0"]),
    ],
)
def test_statistics_by_value_end_with_the_value(cli, dtype, values):
    def read_last_column(*arguments):
        rows = cli("label", *arguments, "--by-value", "--stats", "-").out.split()
        return [row.split(",")[-1] for row in rows]

    np.save("ids.npy", np.array([values]).astype(dtype)[:, [0, 1, 1]])
    np.save("mask.npy", np.ones((1, 2), bool))
    assert read_last_column("ids.npy") == ["value", *values]
    assert read_last_column("ids.npy", "--min-area", 2) == ["value", values[1]]
    assert read_last_column("ids.npy", "mask.npy") == ["value", *values, "1"]


@pytest.mark.parametrize("suffix", ["gif", "png"])
def test_an_ambiguous_palette_background_is_rejected(cli, suffix):
    image, name = Image.fromarray(1 - DOTS), f"p.{suffix}"
    image.putpalette([255, 255, 255, 0, 0, 0])
    image.save(name)
    assert "--background 0 or --background 1" in cli("label", name, "--by-value").err
    assert "3 components" in cli("label", name, "--by-value", "--background", 1).out
    image.putdata(DOTS.ravel())  # black ink on white
    image.save(name)
    assert "3 components" in cli("label", name, "--by-value").out


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_white_in_a_deep_jpeg_2000_stays_white(cli, tmp_path, channels):
    image = np.dstack([DOTS] * channels).astype(np.uint16) * 65535
    (tmp_path / "deep.jp2").write_bytes(jpeg2k_encode(image, level=0))
    assert "3 components" in cli("label", "deep.jp2").out


def test_a_zero_alpha_channel_over_several_colours_is_rejected(cli):
    Image.fromarray(np.dstack([255 * DOTS] * 3 + [0 * DOTS])).save("shot.png")
    assert "every pixel is transparent" in cli("label", "shot.png").err
    assert "0 components" in cli("label", "shot.png", "--foreground", "opaque").out
    Image.new("RGBA", (3, 3)).save("blank.png")
    assert "0 components" in cli("label", "blank.png").out


def test_empty_and_misnamed_files_get_the_cause(cli, tmp_path):
    (tmp_path / "empty.tif").touch()
    assert "empty.tif: the file is empty" in cli("label", "empty.tif").err
    (tmp_path / "dots.png").rename("dots.npy")
    assert "has the wrong suffix" in cli("label", "dots.npy").err
    cli("label", (tmp_path / "dots.npy").rename("dots.png"), "-o", "scan.Nii")
    assert "in one letter case" in cli("label", "scan.Nii").err


def test_the_value_of_a_colour_is_its_number(cli):
    Image.fromarray(DOTS[..., None] * np.uint8([1, 2, 3])).save("rgb.png")
    rows = cli("label", "rgb.png", "--by-value", "--stats", "-").out.split()
    assert [row.split(",")[-1] for row in rows] == ["value", *[str(0x010203)] * 3]


def test_reports_the_threshold(cli):
    Image.fromarray(np.array([[10, 200, 12, 90, 220]], np.uint8)).save("grey.png")
    assert "light pixels, > 90 (Otsu's level)" in cli("label", "grey.png").out
    result = cli("label", "grey.png", "--threshold", "50", "--foreground", "dark")
    assert "dark pixels, <= 50 (the given level)" in result.out
    assert "2 components" in result.out


@pytest.mark.parametrize("dtype", ["u1", "u2", "i4"])
def test_otsu_equals_scikit_image(dtype):
    image = np.random.default_rng(0).gamma(2, 20, (50, 50)).clip(0, 255).astype(dtype)
    np.testing.assert_array_equal(
        binarise(MaskedImage(image)).pixels, image > threshold_otsu(image)
    )


def test_pages_make_a_volume(cli):
    volume = np.random.default_rng(0).random((5, 9, 11)) < 0.2
    first, *rest = map(Image.fromarray, volume)
    first.save("volume.tif", save_all=True, append_images=rest)
    assert cli("label", "volume.tif", "--connectivity", 6, "-o", "out.tiff").status == 0
    np.testing.assert_array_equal(read_image("out.tiff"), scipy_label(volume, 6)[0])
    assert "cannot hold a volume" in cli("label", "volume.tif", "-o", "out.png").err


@pytest.mark.parametrize("dtype", ["i1", "u2", ">u4", "i8", "f8"])
def test_tiff_values_are_exact(dtype):
    image = (np.arange(-6, 6).reshape(3, 4) * 20).astype(dtype)
    tifffile.imwrite("in.tif", image, compression="lzw")
    np.testing.assert_array_equal(read_image("in.tif"), image)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"photometric": "miniswhite"}, 65535 - VOLUME_16_BIT),
        (
            {"imagej": True, "truncate": True, "metadata": {"axes": "ZYX"}},
            VOLUME_16_BIT,
        ),
        ({"ome": True, "metadata": {"axes": "ZYX"}}, VOLUME_16_BIT),
    ],
)
def test_stacks_from_microscopes(options, expected):
    tifffile.imwrite("in.tif", VOLUME_16_BIT, **options)
    np.testing.assert_array_equal(read_image("in.tif"), expected)


@pytest.mark.parametrize("metadata_format", ["imagej", "ome"])
def test_channels_are_not_planes(cli, metadata_format):
    tifffile.imwrite(
        "in.tif", VOLUME_16_BIT, metadata={"axes": "CYX"}, **{metadata_format: True}
    )
    assert "5 channels" in cli("label", "in.tif").err


def test_planes_are_not_mixed_as_colours(cli):
    tifffile.imwrite(
        "in.tif", VOLUME_16_BIT[:3], photometric="rgb", planarconfig="separate"
    )
    assert "may be colours or a volume" in cli("label", "in.tif").err


def test_a_truncated_stack_is_rejected(cli, tmp_path):
    tifffile.imwrite("in.tif", VOLUME_16_BIT, metadata=None, compression="zlib")
    with tifffile.TiffFile("in.tif") as file:
        end = file.pages[3].offset
    (tmp_path / "in.tif").write_bytes((tmp_path / "in.tif").read_bytes()[:end])
    assert "damaged or incomplete" in cli("label", "in.tif").err


def test_colours_keep_16_bits(tmp_path):
    colours = np.dstack([VOLUME_16_BIT[0]] * 3)
    tifffile.imwrite("in.tif", colours, photometric="rgb")
    (tmp_path / "in.png").write_bytes(png_encode(colours))
    for name in ("in.tif", "in.png"):
        np.testing.assert_array_equal(read_image(name), VOLUME_16_BIT[0])


@pytest.mark.parametrize("orientation", range(1, 9))
def test_the_exif_orientation_is_applied(orientation):
    exif = Image.Exif()
    exif[274] = orientation
    for name in ("in.png", "in.tif"):
        Image.fromarray(VOLUME_16_BIT[0].astype(np.uint8)).save(name, exif=exif)
        displayed = ImageOps.exif_transpose(Image.open("in.png"))
        np.testing.assert_array_equal(read_image(name), displayed)


def test_an_array_of_colours_is_not_taken_for_a_volume(cli):
    np.save("photo.npy", np.ones((20, 30, 3), np.uint8))
    assert "may be a colour image" in cli("label", "photo.npy").err
    assert "1 component" in cli("label", "photo.npy", "--connectivity", 26).out


def test_a_large_background_is_exact(cli):
    np.save("ids.npy", np.array([[2**63 + 1, 2**63, 2**63 + 1]], np.uint64))
    output = cli("label", "ids.npy", "--by-value", "--background", 2**63 + 1).out
    assert "1 component" in output and f"but {2**63 + 1}" in output


def test_no_output_changes_if_a_later_one_fails(cli, tmp_path):
    (tmp_path / "out.npy").write_text("old")
    (tmp_path / "directory").mkdir()
    assert cli("label", "dots.png", "-o", "out.npy", "--stats", "directory").status == 1
    assert (tmp_path / "out.npy").read_text() == "old"
    assert len(list(tmp_path.iterdir())) == 3


def test_labels_are_written_exactly_or_rejected(cli, tmp_path):
    image = np.tile([[1, 0], [0, 0]], (256, 256))
    np.save("many.npy", image)
    assert "65,535 labels" in cli("label", "many.npy", "-o", "out.png").err
    assert not (tmp_path / "out.png").exists()
    cli("label", "many.npy", "-o", "out.tif")
    np.testing.assert_array_equal(read_image("out.tif"), scipy_label(image, 8)[0])
    np.save("fewer.npy", image[2:])
    cli("label", "fewer.npy", "-o", "out.png")
    np.testing.assert_array_equal(read_image("out.png"), scipy_label(image[2:], 8)[0])


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["absent.png"], 1, "absent.png: No such file"),
        (["cut.png"], 1, "cut.png: cannot read"),
        (["pickled.npy"], 1, "pickled.npy: cannot read"),
        (["dots.png", "-o", "dots.png"], 1, "is an input"),
        (["dots.png", "-o", "no/such/directory.png"], 1, "cannot write"),
        (["dots.png", "--connectivity", "6"], 1, "4 or 8"),
        (["dots.png", "-o", "lossy.jpg"], 2, "must end in"),
        (["dots.png", "--threshold", "high"], 2, "otsu or a number"),
    ],
)
def test_invalid_arguments_report_an_error(cli, tmp_path, arguments, status, message):
    (tmp_path / "cut.png").write_bytes((tmp_path / "dots.png").read_bytes()[:45])
    np.save("pickled.npy", np.array([[None]]))
    result = cli("label", *arguments)
    assert result.status == status
    assert message in result.err
