import os
import weakref
from functools import partial

import dask
import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import ndimage

import treewright
from treewright import TreewrightError
from treewright.labeling import find_components
from treewright.runtime.image.labeling import chunks as tasks
from treewright.runtime.image.labeling.measuring import build_component_stats

RANKS = {4: (2, 1), 8: (2, 2), 6: (3, 1), 18: (3, 2), 26: (3, 3)}
FIND_COMPONENTS = partial(
    find_components, connectivity=8, workers=1, wrap=False, by_value=False, background=0
)


def label_with_scipy(image, connectivity):
    return ndimage.label(image, ndimage.generate_binary_structure(*RANKS[connectivity]))


def chunk_randomly(image, rng):
    """Uneven chunks, some one pixel thick and some empty."""
    cuts = (np.sort(rng.integers(0, n + 1, rng.integers(4))) for n in image.shape)
    chunks = tuple(
        tuple(np.diff([0, *offsets, n]).tolist())
        for offsets, n in zip(cuts, image.shape, strict=True)
    )
    return da.from_array(image, chunks)


def make_noise(rng, connectivity, values=1):
    axes = RANKS[connectivity][0]
    shape = rng.integers(1, 80 if axes == 2 else 11, axes)
    is_set = rng.random(shape) < rng.uniform(0.05, 0.7)
    return (is_set * rng.integers(1, values + 1, shape)).astype(np.uint8)


@pytest.mark.parametrize("connectivity", RANKS)
def test_labels_are_scipys_whatever_the_chunks(connectivity):
    rng = np.random.default_rng(connectivity)
    for _ in range(15):
        image = make_noise(rng, connectivity)
        chunked = chunk_randomly(image, rng)
        labels, count = treewright.label(chunked, connectivity)
        assert labels.dtype == np.int32
        assert labels.chunks == tuple(tuple(filter(None, c)) for c in chunked.chunks)
        labels, count = dask.compute(labels, count)
        expected, expected_count = label_with_scipy(image, connectivity)
        assert count == expected_count
        assert_array_equal(labels, expected, strict=True)


@pytest.mark.parametrize("connectivity", RANKS)
def test_chunks_of_one_pixel(connectivity):
    shape = (7, 6) if connectivity in (4, 8) else (3, 4, 4)
    image = np.random.default_rng(3).random(shape) < 0.3
    labels, _ = treewright.label(da.from_array(image, 1), connectivity)
    assert_array_equal(labels, label_with_scipy(image, connectivity)[0])


def test_a_corner_joins_two_chunks():
    assert int(treewright.label(da.from_array(np.eye(2), 1))[1]) == 1


@pytest.mark.parametrize("connectivity", RANKS)
def test_options_and_statistics_agree_with_memory(connectivity):
    rng = np.random.default_rng(connectivity)
    for trial in range(8):
        image = make_noise(rng, connectivity, values=2)
        by_value = bool(trial % 2)
        options = {
            "wrap": (rng.random(image.ndim) < 0.6).tolist(),
            "by_value": by_value,
            "background": [0, 0, 2, None if by_value else 1][trial // 2],
        }
        chunked = chunk_randomly(image, rng)
        labels, _ = treewright.label(chunked, connectivity, **options)
        assert_array_equal(labels, treewright.label(image, connectivity, **options)[0])
        stats = treewright.component_stats(chunked, connectivity, **options).compute()
        expected = treewright.component_stats(image, connectivity, **options)
        for field in ("area", "bbox", "centroid"):
            assert_array_equal(getattr(stats, field), getattr(expected, field))


def test_selection_agrees_with_memory():
    rng = np.random.default_rng(0)
    image = rng.random((40, 50)) < 0.55
    chunked = da.from_array(image, (13, 9))
    assert_array_equal(treewright.fill_holes(chunked), ndimage.binary_fill_holes(image))
    assert_array_equal(
        treewright.keep_components(chunked, 4, max_area=30, largest=5),
        treewright.keep_components(image, 4, max_area=30, largest=5),
    )


@pytest.mark.parametrize("shape", [(0, 5), (5, 0), (1, 1), (3, 0, 2), (9, 9)])
def test_nothing_to_label(shape):
    image = da.zeros(shape, chunks=2)
    labels, count = dask.compute(*treewright.label(image))
    assert (labels.shape, labels.any(), count) == (shape, False, 0)
    assert len(treewright.component_stats(image).compute()) == 0


def test_label_types():
    huge = da.zeros((2000, 2000, 2000), dtype=bool, chunks=1000)
    assert treewright.label(huge)[0].dtype == np.int32  # at most 10**9 components
    assert treewright.label(huge, 6)[0].dtype == np.int64
    dots = da.from_array(np.tile([[1, 0], [0, 0]], (16, 16)), 10)
    for dtype in ("u2", "i8", ">u4"):
        labels = treewright.label(dots, dtype=dtype)[0]
        assert (labels.blocks[0, 0].compute().dtype, labels.max().compute()) == (
            dtype,
            256,
        )
    with pytest.raises(TreewrightError, match="256 components do not fit in uint8"):
        treewright.label(dots, dtype=np.uint8)[0].compute()


def test_labels_past_32_bits():
    image, earlier = np.array([[1, 0, 1]]), 5_000_000_000
    earlier_record = tasks.ChunkRecord(
        0, (0, 0, 0), rows=np.array([0]), sizes=np.array([earlier])
    )
    last = tasks.summarise_chunk(FIND_COMPONENTS, image, (0, 1, 0), 2, [], False).record
    numbering = tasks.join_chunks([earlier_record, last])
    labels = tasks.label_chunk(FIND_COMPONENTS, image, numbering, 1, np.dtype(np.int64))
    assert labels.tolist() == [[earlier + 1, 0, earlier + 2]]
    with pytest.raises(TreewrightError, match="do not fit in int32"):
        tasks.label_chunk(FIND_COMPONENTS, image, numbering, 1, np.dtype(np.int32))


def fail_if_computed(block):
    raise AssertionError("computed")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: treewright.label(x, 6), r"shape \(4, 4\) it must be 4 or 8"),
        (lambda x: treewright.label(x, dtype=float), "integer type"),
        (lambda x: treewright.label(x, out=np.empty((4, 4), int)), "take no out"),
        (lambda x: treewright.label(x, background=None), "needs by_value"),
        (lambda x: treewright.label(x[x[:, 0] > 0]), "compute_chunk_sizes"),
        (lambda x: treewright.erode(x[x[:, 0] > 0]), "compute_chunk_sizes"),
        (lambda x: treewright.erode(x[None, None]), "2D or 3D"),
        (treewright.thin, "needs the whole array"),
    ],
)
def test_invalid_arguments_are_rejected_without_computing(call, message):
    with pytest.raises(TreewrightError, match=message):
        call(
            da.ones((4, 4), chunks=2).map_blocks(
                fail_if_computed, meta=np.empty((0, 0))
            )
        )


def test_an_image_that_changes_is_rejected():
    rng = np.random.default_rng(0)
    image = da.empty((20, 20), chunks=10).map_blocks(
        lambda block: rng.random(block.shape) < 0.5, dtype=bool
    )
    with pytest.raises(TreewrightError, match="changed between the two passes"):
        treewright.label(image)[0].compute()


@pytest.mark.parametrize("axis", [0, 1])
def test_values_that_move_within_the_same_foreground_are_rejected(axis):
    edges = iter(range(1, 100))

    def split_in_half(block):
        values = np.indices(block.shape)[axis] < next(edges)
        return values + 1

    image = da.empty((100, 100), chunks=100).map_blocks(
        split_in_half, meta=np.empty((0, 0), int)
    )
    with pytest.raises(TreewrightError, match="changed between the two passes"):
        treewright.label(image, by_value=True)[0].compute(scheduler="synchronous")


class Source:
    """An array on disk, as it were, that knows how many of its chunks are in memory."""

    shape, ndim, dtype = (160, 160), 2, np.dtype(bool)

    def __init__(self):
        self.alive, self.max_alive = [], 0

    def __getitem__(self, region):
        block = np.ones(self.shape, bool)[region].copy()
        self.alive = [
            *(ref for ref in self.alive if ref() is not None),
            weakref.ref(block),
        ]
        self.max_alive = max(self.max_alive, len(self.alive))
        return block


def test_chunks_are_not_kept_between_the_passes():
    source = Source()
    labels, _ = treewright.label(da.from_array(source, 16, name=False))
    assert labels.sum().compute(scheduler="threads", num_workers=2) == 160 * 160
    assert source.max_alive <= 6  # of 100


def test_the_graph_grows_with_the_number_of_chunks():
    labels, _ = treewright.label(da.ones((12, 12, 12), chunks=1))
    dependencies = labels.__dask_graph__().get_all_dependencies()
    assert len(dependencies) <= 5 * 12**3 + 1
    assert sum(map(len, dependencies.values())) <= 19 * 12**3


def test_on_a_cluster_from_stored_shuffled_and_persisted_arrays(client, tmp_path):
    image = np.random.default_rng(0).random((20, 30, 40)) < 0.2
    da.from_array(image, 12).to_zarr(tmp_path / "in.zarr")
    stored = da.from_zarr(tmp_path / "in.zarr")
    expected, expected_count = label_with_scipy(image, 18)
    for chunked in (stored, stored.rechunk(17, method="p2p") > 0, stored.persist()):
        labels, count = dask.compute(*treewright.label(chunked, 18))
        assert count == expected_count
        assert_array_equal(labels, expected)


@pytest.mark.parametrize("fatal_reading", [1, 2])
def test_a_worker_killed_in_either_pass(client, tmp_path, fatal_reading):
    def read(block, block_id=None):
        if block_id == (3, 2):
            with open(tmp_path / "readings", "ab") as readings:
                readings.write(b".")
                fatal = readings.tell() == fatal_reading
            if fatal:
                os.kill(os.getpid(), 9)
        return block

    image = np.random.default_rng(0).random((120, 100)) < 0.45
    before = set(client.run(os.getpid).values())
    chunked = da.from_array(image, 20).map_blocks(read, meta=image[:0, :0])
    assert_array_equal(treewright.label(chunked)[0], label_with_scipy(image, 8)[0])
    assert before - set(client.run(os.getpid).values())


def test_masked_pixels_at_the_border_are_no_holes():
    image = np.ma.array([[1, 1, 1]], mask=[[0, 1, 0]])
    filled = treewright.fill_holes(da.from_array(image, 2))
    assert filled.compute(scheduler="sync").tolist() == [[True, False, True]]


@pytest.mark.parametrize(
    "run",
    [
        lambda image: treewright.label(image)[0],
        treewright.keep_components,
        treewright.fill_holes,
        treewright.dilate,
    ],
)
def test_results_can_be_sliced_and_reduced_despite_empty_chunks(run):
    rng = np.random.default_rng(0)
    for _ in range(12):
        image = rng.random(rng.integers(1, 9, 2)) < 0.5
        lazy, expected = run(chunk_randomly(image, rng)), run(image)
        assert_array_equal(lazy[::-1, ::-1], expected[::-1, ::-1])
        assert lazy.max().compute() == expected.max()


def test_centroids_whose_sums_pass_64_bits():
    image, far = np.ones((1, 64), bool), 2**60
    records = [
        tasks.summarise_chunk(FIND_COMPONENTS, image, (0, 0, far), 1, [], True).record
    ]
    accumulators = tasks.join_accumulators(tasks.join_chunks(records), records)
    assert build_component_stats(accumulators, 2).centroid.tolist() == [[0, far + 31.5]]
