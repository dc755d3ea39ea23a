import csv
import io
import os
import shutil
import sys
from pathlib import Path

import h5py
import nibabel
import numpy as np
import polars as pl
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy import ndimage
from skimage import measure, segmentation

from treewright.runtime.io.images import formats
from treewright.runtime.io.images.files import ImageReadOptions, load_image

RANDOM = np.random.default_rng(0)
MASKS = RANDOM.random((12, 30, 41)) < 0.3
VOLUME = (RANDOM.random((9, 10, 11)) < 0.1).astype(np.uint8)
CHANNELS = np.stack([MASKS[0] * 200, RANDOM.integers(256, size=(30, 41)), MASKS[1] * 9])
CHANNELS = CHANNELS.astype(np.uint8)
SIZES = 2.0, 0.5, 0.25


@pytest.fixture(autouse=True)
def image_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in").mkdir()
    for number, mask in enumerate(MASKS):
        Image.fromarray(mask).save(f"in/cell{number}.png")


def label_with_scipy(mask):
    return ndimage.label(mask, np.ones((3,) * mask.ndim))[0]


def compute_areas(mask):
    return np.bincount(label_with_scipy(mask).ravel())[1:].tolist()


def parse_printed_table(result):
    assert result.status == 0, result.err
    return pl.read_csv(io.StringIO(result.out))


def test_a_directory_gives_one_table_in_number_order(cli):
    Path("in/notes.txt").write_text("not an image")
    Path("in/._cell1.png").write_text("what macOS leaves")
    Path("out").mkdir()
    result = cli("label", "in", "--stats", "in/all.csv", "-o", "out/{name}.npy")
    assert (result.status, len(result.out.splitlines())) == (0, 12)
    table = pl.read_csv("in/all.csv")
    assert table.columns[:3] == ["file", "label", "area"]
    parts = table.partition_by("file")
    for number, (part, mask) in enumerate(zip(parts, MASKS, strict=True)):
        assert part["file"][0] == str(Path(f"in/cell{number}.png"))
        single_table = parse_printed_table(
            cli("label", f"in/cell{number}.png", "--stats", "-")
        )
        assert part.drop("file").equals(single_table)
        assert part["area"].to_list() == compute_areas(mask)
        assert_array_equal(np.load(f"out/cell{number}.npy"), label_with_scipy(mask))


def test_a_bad_file_is_named_and_loses_no_other_result(cli):
    Path("cut.png").write_bytes(Path("in/cell0.png").read_bytes()[:60])
    tifffile.imwrite("whole.tif", VOLUME, metadata=None)
    Path("cut.tif").write_bytes(Path("whole.tif").read_bytes()[:-700])
    np.save("complex.npy", np.ones((2, 2), complex))
    invalid_files = ["cut.png", "absent.png", "cut.tif", "complex.npy"]
    result = cli(
        "label", *invalid_files, "in", "whole.tif", "--stats", "s.csv", "--workers", 4
    )
    assert result.status == 1
    assert [line.split(":")[0] for line in result.err.splitlines()][-5:] == [
        *invalid_files,
        "4 of 17 files could not be labeled",
    ]
    table = pl.read_csv("s.csv", infer_schema_length=None)
    assert table["area"].to_list() == [
        a for m in (*MASKS, VOLUME) for a in compute_areas(m)
    ]
    z_starts = [box[0].start for box in ndimage.find_objects(label_with_scipy(VOLUME))]
    assert (
        table["start_z"].to_list() == [None] * (len(table) - len(z_starts)) + z_starts
    )


def test_an_old_table_stays_if_every_file_fails(cli):
    Path("s.csv").write_text("old")
    assert cli("label", "a.png", "b.png", "--stats", "s.csv").status == 1
    assert Path("s.csv").read_text() == "old"


def test_file_names_stay_text(cli):
    names = ["=1+1.png", 'a,"b".png', os.fsdecode(b"\xff.png")]
    for name in names:
        shutil.copy("in/cell0.png", name)
    rows = csv.DictReader(io.StringIO(cli("label", *names, "--stats", "-").out))
    assert {row["file"] for row in rows} == {"'=1+1.png", names[1], "\\udcff.png"}


def test_a_terminal_gets_a_progress_bar(cli, monkeypatch):
    assert "12/12" not in cli("label", "in").err
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert "12/12" in cli("label", "in").err


def test_small_and_border_components_are_dropped(cli):
    options = "--min-area", 3, "--clear-border", "-o", "out.npy", "--stats", "-"
    table = parse_printed_table(cli("label", "in/cell0.png", *options))
    inner = segmentation.clear_border(label_with_scipy(MASKS[0]))
    kept = (np.bincount(inner.ravel()) >= 3)[inner] & (inner > 0)
    assert_array_equal(np.load("out.npy"), label_with_scipy(kept))
    assert table["area"].to_list() == compute_areas(kept)
    assert table["label"].to_list() == list(range(1, len(table) + 1))
    assert parse_printed_table(
        cli("label", "in", "--min-area", 9999, "--stats", "-")
    ).is_empty()


def save_hdf5(path, data, axes="", **attributes):
    with h5py.File(path, "w") as file:
        dataset = file.create_dataset("scan/raw", data=data)
        dataset.attrs.update(attributes)
        for axis, name in zip(dataset.dims, axes, strict=False):
            axis.label = name


CHANNELS_LAST = np.moveaxis(CHANNELS, 0, -1)
CHANNEL_WRITERS = {
    "rgb.png": lambda path: Image.fromarray(CHANNELS_LAST).save(path),
    "rgb.tif": lambda path: Image.fromarray(CHANNELS_LAST).save(path),
    "planes.tif": lambda path: tifffile.imwrite(
        path, CHANNELS, photometric="rgb", planarconfig="separate"
    ),
    "four.tif": lambda path: tifffile.imwrite(path, CHANNELS_LAST[..., [0, 1, 2, 1]]),
    "pages.tif": lambda path: tifffile.imwrite(
        path, CHANNELS, photometric="minisblack"
    ),
    "fiji.tif": lambda path: tifffile.imwrite(path, CHANNELS, imagej=True),
    "x.ome.tif": lambda path: tifffile.imwrite(
        path, CHANNELS, metadata={"axes": "CYX"}
    ),
    "first.npy": lambda path: np.save(path, CHANNELS),
    "last.npy": lambda path: np.save(path, CHANNELS_LAST),
    "named.h5": lambda path: save_hdf5(path, CHANNELS_LAST, "yxc"),
}


@pytest.mark.parametrize("name", CHANNEL_WRITERS)
def test_one_channel_is_labeled_and_another_measured(cli, name):
    CHANNEL_WRITERS[name](name)
    properties = ["label", "intensity_mean", "centroid", "perimeter"]
    options = "--intensity-channel", 1, "--properties", ",".join(properties[1:])
    table = parse_printed_table(
        cli("label", name, "--channel", 2, *options, "--stats", "-")
    )
    expected = measure.regionprops_table(
        label_with_scipy(MASKS[1]), CHANNELS[1], properties
    )
    assert table.columns == [*expected, "unit"]
    for column, values in expected.items():
        assert_allclose(table[column], values)
    assert "channels 0 to" in cli("label", name, "--channel", 4).err


def test_intensity_comes_from_the_labeled_image_by_default(cli):
    np.save("grey.npy", CHANNELS[1])
    options = "--threshold", 200, "--properties", "intensity_max", "--stats", "-"
    labels = label_with_scipy(CHANNELS[1] > 200)
    expected = ndimage.maximum(CHANNELS[1], labels, range(1, labels.max() + 1))
    assert_array_equal(
        parse_printed_table(cli("label", "grey.npy", *options))[:, 1], expected
    )


def save_nifti(path):
    affine = np.array([[0, -0.5, 0, 7], [0.25, 0, 0, -3], [0, 0, 2, 1], [0, 0, 0, 1]])
    file = nibabel.Nifti1Image(VOLUME.T * np.float32(7.5), affine, dtype="i2")
    file.header.set_xyzt_units("micron")
    nibabel.save(file, path)


CALIBRATED_WRITERS = {
    "fiji.tif": lambda path: tifffile.imwrite(
        path,
        VOLUME,
        imagej=True,
        resolution=(4, 2),
        metadata={"axes": "ZYX", "spacing": 2000, "unit": "\\u00B5m", "zunit": "nm"},
    ),
    "x.ome.tif": lambda path: tifffile.imwrite(
        path,
        VOLUME,
        metadata={"axes": "ZYX"}
        | {f"PhysicalSize{axis}": s for axis, s in zip("ZYX", SIZES, strict=True)},
    ),
    "scan.nii": save_nifti,
    "SCAN.NII.GZ": save_nifti,
    "scan.h5": lambda path: save_hdf5(path, VOLUME, element_size_um=SIZES),
}


@pytest.mark.parametrize("name", CALIBRATED_WRITERS)
@pytest.mark.parametrize("output", ["o.tif", "o.nii.gz", "o.h5"])
def test_voxel_size_is_measured_with_and_kept(cli, name, output):
    CALIBRATED_WRITERS[name](name)
    options = "-o", output, "--properties", "area,centroid", "--stats", "-"
    table = parse_printed_table(cli("label", name, *options))
    expected = measure.regionprops_table(
        label_with_scipy(VOLUME), properties=["area", "centroid"], spacing=SIZES
    )
    for column, values in expected.items():
        assert_allclose(table[column], values)
    assert set(table["unit"]) == {"um"}
    if output == "o.tif":
        with tifffile.TiffFile(output) as file:
            labels, metadata = file.asarray(), file.imagej_metadata
            assert (metadata["spacing"], metadata["unit"]) == (2, "um")
            assert file.pages[0].get_resolution() == (4, 2)
    elif output == "o.h5":
        with h5py.File(output) as file:
            labels = file["labels"][()]
            assert tuple(file["labels"].attrs["element_size_um"]) == SIZES
    else:
        file = nibabel.load(output)
        labels = np.asarray(file.dataobj).T
        assert_allclose(file.header.get_zooms(), SIZES[::-1])
        assert file.header.get_xyzt_units()[0] == "micron"
        if "nii" in name.lower():
            assert_allclose(file.affine, nibabel.load(name).affine)
    assert_array_equal(labels, label_with_scipy(VOLUME))
    assert load_image(Path(output), ImageReadOptions()).spacing == (SIZES, "um", False)
    assert parse_printed_table(cli("label", name, "--stats", "-"))[
        "area"
    ].to_list() == compute_areas(VOLUME)


def test_many_labels_keep_their_spacing_in_a_tiff(cli):
    image = np.tile([[1, 0], [0, 0]], (256, 256))
    np.save("many.npy", image)
    cli("label", "many.npy", "-o", "o.tif", "--spacing", "2e-1,0.1 Å")
    loaded = load_image(Path("o.tif"), ImageReadOptions())
    assert_array_equal(loaded.image.values, label_with_scipy(image))
    assert loaded.spacing == ((0.2, 0.1), "Å", False)


@pytest.mark.parametrize("source", ["page.png", "page.tif"])
@pytest.mark.parametrize("output", ["o.png", "o.tif"])
def test_dots_per_inch_are_kept_but_measure_nothing(cli, source, output):
    Image.fromarray(MASKS[0]).save(source, dpi=(300, 150))
    options = "-o", output, "--properties", "area", "--stats", "-"
    assert parse_printed_table(cli("label", source, *options))[
        "area"
    ].to_list() == compute_areas(MASKS[0])
    with Image.open(output) as file:
        assert_allclose(np.array(file.info["dpi"], float), (300, 150), rtol=1e-3)


def test_a_numbered_series_is_one_volume(cli):
    assert cli("label", "in", "--series", "-o", "o.npy").status == 0
    assert_array_equal(np.load("o.npy"), label_with_scipy(MASKS))
    Image.fromarray(MASKS[5, 1:]).save("in/cell5.png")
    assert "cell5.png: it differs" in cli("label", "in", "--series").err
    os.remove("in/cell5.png")
    assert "is a plane missing?" in cli("label", "in", "--series").err
    shutil.copy("in/cell0.png", "in/a_preview.png")
    assert "just one number" in cli("label", "in", "--series").err


def test_the_depth_of_a_series_is_not_guessed(cli):
    names = [f"z{z:03}.tif" for z in range(len(VOLUME))]
    for name, plane in zip(names, VOLUME, strict=True):
        tifffile.imwrite(
            name, plane, resolution=(2e4, 2e4), resolutionunit="CENTIMETER"
        )
    command = "label", *names[::-1], "--series", "--properties", "area", "--stats", "-"
    assert "?,5e-05,5e-05 cm" in cli(*command).err
    table = parse_printed_table(cli(*command, "--spacing", "3,0.5,0.5um"))
    assert_allclose(table["area"], np.multiply(compute_areas(VOLUME), 0.75))
    cli("label", *names, "--series", "-o", "o.tif")
    assert_allclose(
        load_image(Path("o.tif"), ImageReadOptions()).spacing.sizes,
        [np.nan, 5e-5, 5e-5],
    )


def test_an_hdf5_file_of_several_images(cli):
    with h5py.File("both.h5", "w") as file:
        file["a/mask"], file["volume"], file["note"] = MASKS[0], VOLUME, "text"
    assert "--dataset\n  a/mask\n  volume" in cli("label", "both.h5").err
    assert "no dataset 'b'" in cli("label", "both.h5", "--dataset", "b").err
    table = parse_printed_table(
        cli("label", "both.h5", "--dataset", "a/mask", "--stats", "-")
    )
    assert table["area"].to_list() == compute_areas(MASKS[0])
    assert "would be lost" in cli("label", "in/cell0.png", "-o", "both.h5").err


def test_a_missing_library_names_its_extra(cli, monkeypatch):
    save_nifti("scan.nii")
    monkeypatch.setattr(formats, "find_spec", lambda _: None)
    assert "treewright[volumes]" in cli("label", "scan.nii").err
    assert "treewright[volumes]" in cli("label", "in/cell0.png", "-o", "o.h5").err


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("in -o labels.tif", 2, "needs {name}"),
        ("in -o in/{name}.png", 1, "is an input"),
        ("in cell0.tif -o {name}.npy", 1, "already an output"),
        ("in --stats in/cell3.png", 1, "is an input"),
        ("in --stats - --properties aera", 2, "'aera' is not one of the properties"),
        ("in --properties area", 2, "need --stats"),
        ("in --spacing 0", 2, "--spacing must"),
        ("in --spacing um", 2, "--spacing must"),
        ("in/cell0.png --spacing 1,2,3", 1, "has 2 axes"),
        ("in/cell0.png --channel 1", 1, "only channel 0"),
        ("in --wrap --clear-border", 2, "no border"),
        (".", 1, "holds no image"),
    ],
)
def test_invalid_arguments_report_an_error(cli, arguments, status, message):
    result = cli("label", *arguments.split())
    assert (result.status, message in result.err) == (status, True), result.err


def test_a_voxel_size_that_is_not_numeric_is_ignored(cli):
    metadata = {"axes": "ZYX", "spacing": "thin", "unit": "um"}
    tifffile.imwrite("odd.tif", VOLUME, imagej=True, metadata=metadata)
    table = parse_printed_table(
        cli("label", "odd.tif", "--properties", "area", "--stats", "-")
    )
    assert (table["area"].to_list(), set(table["unit"])) == (
        compute_areas(VOLUME),
        {"pixel"},
    )
