import itertools

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import ndimage
from skimage.measure import euler_number
from skimage.morphology import skeletonize

import treewright
from treewright.generated import thinning_3d

CUBE = np.ones((3, 3, 3))


def generate_volumes():
    rng = np.random.default_rng(0)
    for blur, density in itertools.product((0, 1, 2), (0.2, 0.5, 0.6, 0.85)):
        noise = ndimage.gaussian_filter(rng.random((14, 33, 70)), blur)
        yield noise < np.quantile(noise, density)


def compute_topology(volume):
    padded = np.pad(volume, 1)
    cavities = ndimage.label(~padded)[1] - 1
    return ndimage.label(padded, CUBE)[1], cavities, euler_number(padded, 3)


def test_skeletons_keep_the_topology_and_are_thin():
    for volume in generate_volumes():
        skeleton = treewright.thin(volume)
        assert not (skeleton & ~volume).any()
        assert compute_topology(skeleton) == compute_topology(volume)
        assert skeleton.sum() <= 1.5 * skeletonize(volume).sum()
        assert_array_equal(treewright.thin(skeleton), skeleton)


def test_skipping_converged_tiles_does_not_change_results():
    volume = stepped = list(generate_volumes())[-1]
    for _ in range(20):
        stepped = treewright.thin(stepped, max_rounds=1)
    assert_array_equal(treewright.thin(volume), stepped)


def test_a_bar_becomes_its_axis_and_a_curve_stays():
    skeleton = treewright.thin(np.ones((5, 5, 40)))
    assert skeleton.sum() == skeleton[2, 2].sum() >= 35
    diagonal = np.eye(9, dtype=bool)[None] & np.eye(9, dtype=bool)[..., None]
    assert_array_equal(treewright.thin(diagonal), diagonal)


# All 2^25 patterns around a voxel that has nothing right above it, 64 to a word. A
# neighbour's column is an array that is 2 long on its own axis only, or a pattern of bits.
CENTER, ABOVE = (0, 0, 0), (-1, 0, 0)
OTHERS = [
    offset for offset in np.ndindex(3, 3, 3) if offset not in [(1, 1, 1), (0, 1, 1)]
]
OTHERS = [tuple(step - 1 for step in offset) for offset in OTHERS]
ALL = ~np.uint64(0)
COLUMNS = {CENTER: ALL, ABOVE: ~ALL}
for index, offset in enumerate(OTHERS[:19]):
    COLUMNS[offset] = np.array([0, ALL], np.uint64).reshape(2, *[1] * (18 - index))
for index, offset in enumerate(OTHERS[19:]):
    COLUMNS[offset] = np.uint64(sum(1 << bit for bit in range(64) if bit >> index & 1))


def is_one_component(members, seeds, are_adjacent):
    """Return, per pattern, whether there are `seeds` and `members` connect them all."""
    reached, has_seed = dict.fromkeys(members, ~ALL), ~ALL
    for offset in seeds:
        reached[offset], has_seed = (
            members[offset] & ~has_seed,
            has_seed | members[offset],
        )
    reached = {offset: flatten_column(column) for offset, column in reached.items()}
    members = {offset: flatten_column(column) for offset, column in members.items()}
    has_changed = True
    while has_changed:
        has_changed = False
        for offset in members:
            expanded = reached[offset].copy()
            for other in members:
                if are_adjacent(np.abs(np.subtract(offset, other))):
                    expanded |= reached[other]
            expanded &= members[offset]
            has_changed |= not np.array_equal(expanded, reached[offset])
            reached[offset] = expanded
    has_seed = flatten_column(has_seed)
    for offset in seeds:
        has_seed &= reached[offset] | ~members[offset]
    return has_seed


def flatten_column(column):
    return np.broadcast_to(column, (2,) * 19).flatten()


@pytest.fixture(scope="module")
def deletable_patterns():
    """The patterns whose center stays simple, whichever earlier neighbours are deleted."""
    steps = {offset: np.abs(offset).sum() for offset in [ABOVE, *OTHERS]}
    foreground = {offset: COLUMNS[offset] for offset in OTHERS}
    background = {offset: ~COLUMNS[offset] for offset in steps if steps[offset] < 3}
    faces = [offset for offset in background if steps[offset] == 1]
    simple = is_one_component(
        foreground, foreground, lambda difference: difference.max() == 1
    )
    simple &= is_one_component(
        background, faces, lambda difference: difference.sum() == 1
    )
    simple = simple.reshape((2,) * 19)
    for axis, (z, y, x) in enumerate(OTHERS[:12]):  # those before the center
        covered = COLUMNS[-1, y, x] if z == 0 else ~ALL
        simple &= simple.take([0], axis) | covered
    return simple.ravel()


@pytest.mark.parametrize(
    ("side", "axis", "sign"),
    [
        ("up", 0, 1),
        ("down", 0, -1),
        ("north", 1, 1),
        ("south", 1, -1),
        ("west", 2, 1),
        ("east", 2, -1),
    ],
)
def test_a_pass_deletes_just_the_safe_voxels_that_are_not_ends(
    monkeypatch, deletable_patterns, side, axis, sign
):
    def read_shifted(columns, offset):
        return columns[sign * offset[axis], *offset[:axis], *offset[axis + 1 :]]

    monkeypatch.setattr(thinning_3d, "shifted", read_shifted)
    monkeypatch.setattr(thinning_3d, "add_bits", thinning_3d.add_bits.py_func)
    word = getattr(thinning_3d, f"_six_directions_{side}_word").py_func
    columns = {offset: flatten_column(column) for offset, column in COLUMNS.items()}
    has_one_neighbour = has_two_neighbours = ~ALL
    for offset in OTHERS:
        has_one_neighbour, has_two_neighbours = (
            has_one_neighbour | columns[offset],
            has_two_neighbours | has_one_neighbour & columns[offset],
        )
    assert_array_equal(~word(columns), deletable_patterns & has_two_neighbours)
    assert (word(columns | {ABOVE: ALL}) == ALL).all()
    assert not word(columns | {CENTER: ~ALL}).any()
