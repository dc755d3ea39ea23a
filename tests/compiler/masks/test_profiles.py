import json
from collections import Counter

import numpy as np
import pytest
from PIL import Image

from tests.helpers import compile_test_spec, get_compile_errors
from treewright.compiler.ir.tree import find_leaf_value
from treewright.compiler.masks.labeling import get_default_mask
from treewright.compiler.masks.profiles import count_patterns

SPEC = """\
labeler scan:
    connectivity 8
    method tree
    mask:
        p q r
        s x .
    block x
    profile "seen.json"

filter edge:
    method tree
    mask:
        a x
    center x
    profile "seen.json"
    let both = a and x
    default both
"""


@pytest.fixture
def directory(tmp_path, cli):
    stripes = np.zeros((20, 30), bool)
    stripes[::2, :25] = True
    Image.fromarray(stripes).save(tmp_path / "stripes.png")
    (tmp_path / "spec.tw").write_text(SPEC)
    assert run_profile(cli, tmp_path, "seen.json").status == 0
    return tmp_path


def run_profile(cli, directory, output, *more):
    images = [directory / "stripes.png", *more]
    return cli("profile", directory / "spec.tw", *images, "-o", directory / output)


@pytest.mark.parametrize(("connectivity", "shape"), [(8, (7, 9)), (26, (3, 4, 5))])
def test_counts_equal_a_walk_over_the_image(connectivity, shape):
    mask = get_default_mask(connectivity)
    image = np.random.default_rng(0).random(shape) < 0.3
    set_pixels = set(map(tuple, np.argwhere(image)))
    expected = Counter(
        sum(
            (tuple(np.add(at, to)) in set_pixels) << i
            for i, to in enumerate(mask.pixels.values())
        )
        for at in np.ndindex(shape)
        if not np.mod(at, mask.block_shape).any()
    )
    assert count_patterns(mask, image) == expected


def test_a_profile_changes_the_tree_but_no_answer(directory):
    scan, edge = compile_test_spec(SPEC, directory).plans
    assert scan.expected_cost == pytest.approx(1 + (240 * 2 + 10 * 4) / 600)
    assert edge.expected_cost == pytest.approx(1 + 250 / 600)
    for pattern, allowed in enumerate(scan.problems[0].actions):
        assert (
            allowed >> find_leaf_value(scan.tree, lambda i, p=pattern: p >> i & 1) & 1
        )


def test_renaming_and_windows_line_ends_do_not_spoil_a_profile(directory):
    before = compile_test_spec(SPEC, directory).plans[0].expected_cost
    file = directory / "seen.json"
    file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
    renamed = compile_test_spec(SPEC.replace("p q r", "u v w"), directory)
    assert renamed.plans[0].expected_cost == before


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text[:-20], "it is damaged"),
        (lambda text: "[]", "it is damaged"),
        (lambda text: text.replace('"00":', '"-1":'), "it is damaged"),
        (lambda text: text.replace('"00":', '"ff":'), "it is damaged"),
        (lambda text: text.replace('"version": 1', '"version": 2'), "newer release"),
        (lambda text: text.replace("p q r", ". q r"), "a mask of this shape"),
    ],
)
def test_unusable_profiles(directory, change, message):
    file = directory / "seen.json"
    file.write_text(change(file.read_text()))
    assert message in get_compile_errors(SPEC, directory)


def test_the_command_adds_up_images_and_can_take_dark_pixels(directory, cli):
    dark = directory / "stripes.png", "--foreground", "dark"
    assert run_profile(cli, directory, "seen.json", *dark).status == 0
    edge = json.loads((directory / "seen.json").read_text())["profiles"][1]
    assert edge["counts"] == {"0": 500, "2": 40, "3": 660}


def test_the_command_replaces_only_profiles(directory, cli):
    (directory / "notes.txt").write_text("mine")
    for name in ("notes.txt", "spec.tw", "stripes.png"):
        before = (directory / name).read_bytes()
        assert run_profile(cli, directory, name).status == 1
        assert (directory / name).read_bytes() == before
