"""Operations on every id of a label image, against loops over the ids and other libraries."""

import itertools
from functools import partial
from typing import get_args

import cc3d
import dask.array as da
import fastremap
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from scipy import ndimage
from skimage import morphology, segmentation
from skimage.measure import regionprops_table

import treewright
from tests.helpers import run_mypy
from tests.labeling_oracles import GEOMETRY, graph_label, random_images
from treewright import TreewrightError
from treewright.runtime.image.labeling import components
from treewright.runtime.image.regions import properties, runs

# scikit-image sets the shapes of arrays.
pytestmark = pytest.mark.filterwarnings("ignore:Setting the shape:DeprecationWarning")
every_connectivity = pytest.mark.parametrize("connectivity", GEOMETRY)
every_dimension = pytest.mark.parametrize("dimensions", [2, 3])


@pytest.fixture(autouse=True)
def small_stripes(monkeypatch):
    monkeypatch.setattr(components, "MIN_PIXELS_PER_WORKER", 1)
    monkeypatch.setattr(runs, "BLOCK_PIXELS", 200)


def iter_cases(dimensions, count, seed=0):
    """Yield (labels, workers), in C order, in Fortran order and as strided views."""
    images = random_images(dimensions, count, values=3, seed=seed)
    for index, image in enumerate(images):
        if index % 2:  # one id with many holes
            image = np.where(image == 3, image, image != 2)
        views = image, image.T, np.asfortranarray(image), image[::-1], image[..., ::2]
        yield views[index % 5], 1 + index % 3


def make_structure(connectivity):
    return ndimage.generate_binary_structure(*GEOMETRY[connectivity])


def list_ids(labels):
    return np.unique(labels[labels != 0])


def fill_each_id(labels, connectivity, max_area=np.inf):
    structure = make_structure(connectivity)
    result, smallest_areas = labels.copy(), np.full(labels.shape, np.inf)
    for object_id in list_ids(labels):
        mask = labels == object_id
        is_hole = ndimage.binary_fill_holes(mask, structure) & ~mask
        holes = ndimage.label(is_hole, structure)[0]
        areas = np.bincount(holes.ravel())[holes]
        is_filled = is_hole & (labels == 0) & (areas <= max_area)
        is_filled &= areas < smallest_areas
        result[is_filled], smallest_areas[is_filled] = object_id, areas[is_filled]
    return result


def erode_ids_separately(labels, footprint, border=None):
    margins = [(side, side) for side in footprint.shape]
    crop = tuple(slice(side, -side) for side in footprint.shape)
    mode = {"wrap": "wrap", "nearest": "edge"}.get(border)
    result = np.zeros_like(labels)
    for object_id in list_ids(labels):
        options = {"mode": mode} if mode else {"constant_values": border != 0}
        mask = np.pad(labels == object_id, margins, **options)
        result[ndimage.binary_erosion(mask, footprint)[crop]] = object_id
    return result


def list_contacts(table):
    pairs = zip(table["label_a"].tolist(), table["label_b"].tolist(), strict=True)
    return list(zip(pairs, table["area"].tolist(), strict=True))


@every_connectivity
def test_fill_holes_by_value_equals_a_loop(connectivity):
    filled_count = 0
    for labels, workers in iter_cases(GEOMETRY[connectivity][0], 60):
        for max_area in (None, 2):
            filled = treewright.fill_holes(
                labels, connectivity, max_area=max_area, by_value=True, workers=workers
            )
            expected = fill_each_id(labels, connectivity, max_area or np.inf)
            assert_array_equal(filled, expected, strict=True)
            filled_count += np.count_nonzero(filled != labels)
    assert filled_count


@every_dimension
def test_nested_holes_go_to_the_innermost_object(dimensions):
    depth = np.abs(np.indices((15,) * dimensions) - 7).max(axis=0)
    labels = np.array([0, 9, 0, 4, 0, 9, 0, 2], np.uint8)[depth]
    expected = np.array([9, 9, 4, 4, 9, 9, 2, 2], np.uint8)[depth]
    assert_array_equal(treewright.fill_holes(labels, by_value=True), expected)
    stack = np.stack([labels, labels // 5])
    filled = treewright.fill_holes(stack, by_value=True, batch=True)
    assert_array_equal(filled, [expected, depth <= 5])


def test_a_gap_between_two_objects_is_no_hole():
    labels = np.array([[1, 1, 1], [1, 0, 2], [2, 2, 2]], np.uint8)
    assert_array_equal(treewright.fill_holes(labels, by_value=True), labels)


@every_connectivity
def test_holes_and_borders_of_masks_equal_scipy(connectivity):
    structure = make_structure(connectivity)
    for labels, workers in iter_cases(GEOMETRY[connectivity][0], 30):
        filled = treewright.fill_holes(labels, connectivity, workers=workers)
        assert_array_equal(filled, ndimage.binary_fill_holes(labels, structure))
        is_kept = segmentation.clear_border(ndimage.label(labels, structure)[0]) > 0
        cleared = treewright.clear_border(
            labels, by_value=False, connectivity=connectivity, workers=workers
        )
        assert_array_equal(cleared, labels * is_kept, strict=True)


@pytest.mark.parametrize("width", [1, 2, 24, 63, 64])
def test_the_holes_of_crops_equal_scipy(width):
    rng = np.random.default_rng(0)
    for height, density in itertools.product(
        [1, 3, 24, 64], [0, 0.05, 0.35, 0.42, 0.6, 1]
    ):
        image = (rng.random((height, width)) < density) * np.uint8(255)
        for crop in (image, image.T, image[::-1].view(np.int8), image.T[::2]):
            expected = ndimage.binary_fill_holes(crop)
            assert_array_equal(treewright.fill_holes(crop), expected, strict=True)


def test_by_value_says_how_clear_border_reads_an_image():
    labels = np.zeros((5, 7), np.uint8)
    labels[0, 1] = labels[2, 4] = 1
    touching = np.where(np.arange(7) == 1, [[1], [2], [0], [0], [0]], labels * 3)
    for image, by_value, expected in [
        (labels, True, 0),
        (touching.astype("u1"), False, 3),
    ]:
        for array in (image, da.from_array(image, 3)):
            assert (
                int(treewright.clear_border(array, by_value=by_value).sum()) == expected
            )


@every_dimension
def test_erode_by_value_equals_a_loop(dimensions):
    rng = np.random.default_rng(0)
    borders = itertools.cycle([None, 0, "wrap", None, 1, "nearest", None])
    for (labels, workers), border in zip(
        iter_cases(dimensions, 50), borders, strict=False
    ):
        box = np.ones((3,) * dimensions)
        shape = *rng.integers(1, 5, dimensions - 1), rng.choice([1, 4, 5, 140])
        footprint = rng.random(shape) < min(0.7, 8 / np.prod(shape))
        footprint[tuple(side // 2 for side in shape)] = True
        erode = partial(treewright.erode, border=border, by_value=True, workers=workers)
        assert_array_equal(
            erode(labels), erode_ids_separately(labels, box, border), strict=True
        )
        assert_array_equal(
            erode(labels, footprint), erode_ids_separately(labels, footprint, border)
        )
    stack = np.stack([labels, labels[::-1]])
    assert_array_equal(erode(stack, batch=True), [*map(erode, stack)])


@every_connectivity
def test_boundaries_equal_scikit_image(connectivity):
    dimensions, max_hops = GEOMETRY[connectivity]
    for labels, workers in iter_cases(dimensions, 15):
        for mode in ("thick", "inner", "outer"):
            assert_array_equal(
                treewright.find_boundaries(
                    labels, connectivity, mode=mode, workers=workers
                ),
                segmentation.find_boundaries(labels, max_hops, mode),
            )


@every_connectivity
def test_contacts_equal_cc3d(connectivity):
    dimensions = GEOMETRY[connectivity][0]
    spacing = (2, 3, 5)[:dimensions]
    for image, workers in iter_cases(dimensions, 40):
        labels = graph_label(image, connectivity)[0] if workers > 1 else image
        labels = np.asarray(labels, np.uint32, "F" if image.flags.f_contiguous else "C")
        table = treewright.contacts(labels, connectivity, spacing, workers=workers)
        expected = cc3d.contacts(np.pad(labels, 1), connectivity, anisotropy=spacing)
        assert list_contacts(table) == sorted(expected.items())


@every_dimension
def test_renumber_equals_fastremap(dimensions):
    for image, workers in iter_cases(dimensions, 30):
        labels = np.empty_like(image, np.uint32)
        labels[...] = graph_label(image, 2 * dimensions)[0] * 7919 % 101
        numbers, old_ids = treewright.renumber(labels, workers=workers)
        assert numbers.dtype == np.int32 and old_ids[0] == 0
        assert_array_equal(numbers, fastremap.renumber(labels.copy("C"))[0])
        assert_array_equal(old_ids[numbers], labels, strict=True)


def test_more_ids_than_the_first_hash_table_holds():
    labels = np.random.default_rng(0).integers(0, 9000, (6, 3000), np.uint32) << 18
    numbers, old_ids = treewright.renumber(labels, workers=1)
    assert_array_equal(numbers, fastremap.renumber(labels)[0])
    table = treewright.contacts(labels, workers=1)
    assert list_contacts(table) == sorted(cc3d.contacts(labels, 8).items())
    kept = treewright.keep_objects(labels, old_ids[::2].repeat(2))
    assert_array_equal(kept, labels * np.isin(labels, old_ids[::2]))
    with pytest.raises(TreewrightError, match="do not fit in uint8"):
        treewright.renumber(labels, dtype=np.uint8)


@every_connectivity
def test_keep_components_equals_a_loop(connectivity):
    structure, rng = make_structure(connectivity), np.random.default_rng(0)
    for labels, workers in iter_cases(GEOMETRY[connectivity][0], 25):
        keep = partial(
            treewright.keep_components, labels, connectivity, workers=workers
        )
        expected = np.zeros_like(labels)
        for object_id in list_ids(labels):
            pieces = ndimage.label(labels == object_id, structure)[0]
            areas = np.bincount(pieces.ravel())[1:]
            for index in np.argsort(-areas, kind="stable")[:2]:
                expected[pieces == index + 1] = object_id * (areas[index] >= 2)
        assert_array_equal(
            keep(largest=2, min_area=2, per_value=True), expected, strict=True
        )

        seeds = rng.random(labels.shape) < 0.05
        mask = labels > 0
        seeded = morphology.reconstruction(seeds & mask, mask, footprint=structure) > 0
        assert_array_equal(keep(seeds=seeds), seeded, strict=True)
        pieces, count = graph_label(labels, connectivity)
        flags = rng.random(count) < 0.5
        is_flagged = np.append(False, flags)[pieces]
        assert_array_equal(keep(by_value=True, which=flags), is_flagged)
        assert_array_equal(
            keep(by_value=True, which=flags, seeds=seeds * 1.5, max_area=labels.size),
            is_flagged & np.isin(pieces, pieces[seeds]),
        )


@every_dimension
def test_keep_components_on_stacks_and_chunks(dimensions):
    rng = np.random.default_rng(0)
    stack = rng.integers(0, 4, (3, *[6] * dimensions), np.uint8)
    keep = partial(
        treewright.keep_components,
        connectivity=2 * dimensions,
        largest=2,
        per_value=True,
    )
    seeds = rng.random(stack.shape) < 0.2
    expected = [
        keep(image, seeds=mask) for image, mask in zip(stack, seeds, strict=True)
    ]
    assert_array_equal(keep(stack, seeds=seeds, batch=True), expected)
    lazy = da.from_array(stack, 4)
    assert_array_equal(keep(lazy, batch=True), [*map(keep, stack)])
    assert_array_equal(keep(lazy[0]), keep(stack[0]), strict=True)
    flags = (
        rng.random(treewright.label(stack[0], 2 * dimensions, by_value=True)[1]) < 0.5
    )
    assert_array_equal(keep(lazy[0], which=flags), keep(stack[0], which=flags))
    assert_array_equal(keep(stack[0] + 1, background=1), keep(stack[0]) + 1)


@every_dimension
def test_medians_diameters_and_filled_areas_equal_scikit_image(dimensions):
    names = ["label", "intensity_median", "feret_diameter_max", "area_filled"]
    rng, spacing = np.random.default_rng(0), (0.5, 3, 1)[:dimensions]
    for index, (labels, workers) in enumerate(
        iter_cases(dimensions, 60 // dimensions**2)
    ):
        labels = np.pad(labels[:9, :9, ...][..., :70], 1)
        labels[(slice(2),) * dimensions] = labels[(slice(-2, None),) * dimensions] = 1
        labels[labels == 2] = 0 if dimensions == 3 else 2  # no flat objects
        labels[labels == 3] = 0 if dimensions == 3 else 3
        values = rng.integers(0, [4, 60000][index % 2], (*labels.shape, 2), np.uint16)
        table = treewright.measure(
            labels, values, [*names, "intensity_sum"], spacing, workers=workers
        )
        for key, column in regionprops_table(
            labels, values, names, spacing=spacing
        ).items():
            assert_allclose(table[key], column, err_msg=key)
        sums = ndimage.sum_labels(values[..., 1], labels, table["label"])
        assert_array_equal(table["intensity_sum-1"], sums)


def test_medians_of_short_sorted_and_non_finite_values():
    labels = np.tril(np.arange(1, 41, dtype=np.uint8)[:, None].repeat(40, 1))
    noise = np.random.default_rng(0).standard_normal(labels.shape)
    noise[7, 3], noise[9, 2], noise[1, 0] = np.nan, np.inf, -np.inf
    for values in (noise, np.sort(noise), noise.round()):
        expected = [np.median(values[labels == row]) for row in range(1, 41)]
        table = treewright.measure(labels, values, "intensity_median")
        assert_array_equal(table["intensity_median"], expected)


def test_the_diameter_of_a_ball_with_many_rows():
    ball = (np.linalg.norm(np.indices((21, 21, 21)) - 10, axis=0) <= 10).view(np.uint8)
    arguments = ball, None, ["feret_diameter_max"]
    assert_equal(treewright.measure(*arguments), regionprops_table(*arguments))


@every_dimension
def test_measurements_do_not_depend_on_the_memory_order(dimensions):
    names = [
        name
        for name, entry in properties.PROPERTIES.items()
        if dimensions in entry.dimensions
    ]
    rng = np.random.default_rng(0)
    labels = rng.integers(0, 4, (3, 4, 5)[-dimensions:], np.uint8)
    labels = ndimage.zoom(labels, 3, order=0)
    values = rng.integers(1, 255, (*labels.shape, 2), np.uint8)
    for spacing in (2, (1, 2, 5)[:dimensions]):
        expected = treewright.measure(labels, values, names, spacing)
        table = treewright.measure(labels.copy("F"), values.copy("F"), names, spacing)
        assert list(table) == list(expected)
        for key, column in expected.items():
            assert_allclose(table[key], column, rtol=1e-12, atol=1e-12, err_msg=key)
        names = [name for name in names if "perimeter" not in name]


IMAGE_FUNCTIONS = {
    "erode": partial(treewright.erode, by_value=True),
    "fill_holes": partial(treewright.fill_holes, by_value=True),
    "keep_components": partial(treewright.keep_components, largest=1, per_value=True),
    "clear_border": treewright.clear_border,
}


@pytest.mark.parametrize("dtype", [*"bBhHiIqQ", ">i4"])
def test_ids_of_every_dtype(dtype):
    small = np.random.default_rng(0).integers(0, 4, (6, 20)).repeat(4, 0).repeat(4, 1)
    small = np.pad(small * (np.arange(80) % 8 != 5), [(1, 1), (0, 1)]).astype(np.uint8)
    small[small == 1] *= np.indices(small.shape)[1][small == 1] > 9
    limits = np.iinfo(dtype)
    ids = np.array([0, 5, limits.max - 1, limits.max], limits.dtype.newbyteorder("="))
    labels = ids[small].astype(dtype)
    for function in IMAGE_FUNCTIONS.values():
        assert_array_equal(function(labels), ids[function(small)], strict=True)
    numbers, old_ids = treewright.renumber(labels)
    assert_array_equal(old_ids[numbers], labels)
    table, expected = treewright.contacts(labels), treewright.contacts(small)
    assert_equal(
        table, expected | {key: ids[expected[key]] for key in ("label_a", "label_b")}
    )
    if not limits.min:
        return
    ids[2] = limits.min
    labels = ids[small].astype(dtype)
    for name in ("erode", "fill_holes", "keep_components"):  # by value, it is an id
        assert_array_equal(
            IMAGE_FUNCTIONS[name](labels), ids[IMAGE_FUNCTIONS[name](small)]
        )
    numbers, old_ids = treewright.renumber(labels)  # in `labels`, it is background
    assert_array_equal(old_ids[numbers], labels.clip(0))
    assert_equal(treewright.contacts(labels), treewright.contacts(labels.clip(0)))
    assert_array_equal(treewright.keep_objects(labels, [5]), labels * (small != 3))


ALL_IMAGE_FUNCTIONS = [
    *IMAGE_FUNCTIONS.values(),
    treewright.erode,
    treewright.fill_holes,
    treewright.find_boundaries,
    partial(treewright.fill_holes, max_area=3),
    partial(treewright.clear_border, by_value=False),
    partial(treewright.keep_objects, which=[1]),
    partial(treewright.erode, by_value=True, border="wrap"),
    lambda labels: treewright.keep_components(labels, seeds=labels),
    lambda labels: treewright.renumber(labels)[0],
    lambda labels: treewright.label(labels, workers=1)[0],
]


@pytest.mark.parametrize("dtype", [bool, np.uint8])
@pytest.mark.parametrize("shape", [(6, 9), (4, 5, 6)])
def test_every_result_keeps_fortran_order(shape, dtype):
    labels = np.random.default_rng(0).integers(0, 3, shape).astype(dtype)
    for function in ALL_IMAGE_FUNCTIONS:
        result = function(labels.copy("F"))
        assert result.flags.f_contiguous, function
        assert_array_equal(result, function(labels), strict=True)


@pytest.mark.parametrize("shape", [(0, 5), (5, 0), (3, 0, 2), (0, 0, 0), (4, 4)])
def test_images_without_objects(shape):
    labels = np.zeros(shape, np.uint8)
    for function in ALL_IMAGE_FUNCTIONS:
        assert_array_equal(function(labels), labels)
    assert treewright.renumber(labels)[1].tolist() == [0]
    assert_equal(
        treewright.contacts(labels), {"label_a": [], "label_b": [], "area": []}
    )
    names = ["intensity_median", "feret_diameter_max", "area_filled"]
    assert_equal(treewright.measure(labels, labels, names), dict.fromkeys(names, ()))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("renumber", {}),
        ("contacts", {}),
        ("erode", {"by_value": True}),
        ("fill_holes", {"by_value": True}),
        ("keep_components", {"seeds": np.eye(4)}),
        ("measure", {"properties": "area_filled"}),
        ("measure", {"properties": "intensity_median", "intensity": np.eye(4)}),
    ],
)
def test_what_needs_the_whole_image_rejects_dask_at_once(name, options):
    with pytest.raises(TreewrightError, match="Dask array"):
        getattr(treewright, name)(da.ones((4, 4), dtype=int, chunks=2), **options)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("keep_components", {"which": [True, True]}, "1 components but 2 flags"),
        ("keep_components", {"which": [1]}, "one bool for each component"),
        ("keep_components", {"seeds": np.eye(2)}, r"seeds has shape \(2, 2\)"),
        ("keep_components", {"per_value": True, "background": -1}, "background -1"),
        ("keep_components", {"per_value": True, "background": None}, "needs a back"),
        ("erode", {"by_value": True, "footprint": [[1, 0, 1]]}, "center cell"),
        ("erode", {"by_value": True, "footprint": [[[1]]]}, "footprint is 3D"),
        ("fill_holes", {"by_value": True, "connectivity": 6}, "must be 4 or 8"),
        ("contacts", {"spacing": (1, 2, 3)}, "spacing must be"),
        ("renumber", {"workers": 0}, "at least 1"),
    ],
)
def test_invalid_arguments_are_named(name, options, message):
    with pytest.raises(TreewrightError, match=message):
        getattr(treewright, name)(np.ones((3, 3), np.uint8), **options)


def test_mypy_rejects_a_misspelt_property(tmp_path):
    names = get_args(treewright.PropertyName.__value__)
    assert sorted(names) == sorted([*properties.PROPERTIES, *properties.ALIASES])
    path = tmp_path / "measuring.py"
    path.write_text(
        "import treewright as tw\n"
        'table: tw.PropertyTable = tw.measure([[1]], properties=["area"])\n'
        'tw.measure([[1]], properties=["area", "perimiter"])\n'
        "stats: tw.ComponentStats = tw.component_stats([[1]])\n"
        "contacts: tw.Contacts = tw.contacts([[1]])\n"
    )
    lines = run_mypy(path).stdout.splitlines()
    errors = [line for line in lines if "measuring.py" in line and "error" in line]
    assert len(errors) == 1 and "measuring.py:3" in errors[0]


@pytest.mark.parametrize("dtype", ["int8", "uint16", "int32", "uint64"])
@pytest.mark.parametrize("width", [7, 63, 64, 65, 200])
def test_selection_carries_results_down_the_rows(width, dtype):
    rng = np.random.default_rng(width)
    cells = rng.integers(-2, 9, (9, 40)).repeat(5, axis=0).repeat(13, axis=1)
    labels = np.stack([np.roll(row, rng.integers(4))[:width] for row in cells])
    labels = labels.astype(dtype)
    is_listed = np.isin(labels, [2, 3, 7])
    for workers in 1, 3:
        kept = treewright.keep_objects(labels, [2, 3, 7], workers=workers)
        dropped = treewright.drop_objects(labels, [2, 3, 7], workers=workers)
        assert_array_equal(kept, np.where(is_listed | (labels < 0), labels, 0))
        assert_array_equal(dropped, np.where(is_listed, 0, labels))
