from fractions import Fraction

import numpy as np
import pytest
from PIL import Image

from tests.helpers import (
    assert_clean,
    compile_test_spec,
    get_compile_errors,
    import_module_text,
    load_spec_module,
)
from tests.labeling_oracles import (
    GEOMETRY,
    assert_same_labels,
    random_images,
    scipy_label,
)
from treewright import TreewrightError
from treewright.compiler.masks.labeling import derive_table, get_default_mask


def make_labeler_spec(connectivity, drawing=None, block="x", name="label", extra=""):
    text = f"labeler {name}:\n  connectivity {connectivity}\n  method tree\n{extra}"
    if drawing:
        rows = "".join(f"    {row}\n" for row in drawing.split(";"))
        text += f"  mask:\n{rows}  block {block}\n"
    return text


@pytest.fixture(scope="module")
def paper():
    return compile_test_spec(
        make_labeler_spec(8, "p q r;s x .", name="pixels")
        + make_labeler_spec(8, name="blocks")
    )


@pytest.fixture(scope="module")
def blocks(paper):
    return import_module_text(paper.text).blocks


def test_the_papers_trees_have_their_known_sizes(paper):
    sizes = [
        (p.tree_size.tests, p.tree_size.leaves, p.tree_size.levels, p.expected_cost)
        for p in paper.plans
    ]
    assert sizes == [(7, 8, 5, 2.125), (136, 137, 14, Fraction(371000, 65536))]
    assert len(paper.plans[1].actions) == 16


def test_the_voxel_mask_has_77_actions():
    assert len(derive_table(get_default_mask(26), 26)[0]) == 77


def test_blocks_equal_scipy(blocks):
    for image in random_images(2, 400):
        assert_same_labels(blocks(image), scipy_label(image, 8))


@pytest.mark.parametrize(
    ("connectivity", "drawing", "block"),
    [
        (8, "p q r;s x .", "x"),
        (4, ". a;b x;c y", "x, y"),
        (6, ". . / . a / . b;. c / d x / e y", "x, y"),
        (26, None, None),
    ],
)
def test_other_masks_equal_scipy(connectivity, drawing, block):
    label = load_spec_module(make_labeler_spec(connectivity, drawing, block)).label
    for image in random_images(GEOMETRY[connectivity][0], 200):
        assert_same_labels(label(image), scipy_label(image, connectivity))


@pytest.mark.parametrize(
    "image",
    [
        np.zeros((0, 5)),
        np.zeros((5, 0)),
        np.ones((1, 1)),
        np.ones((31, 87)),
        [[1, 0, 1, 0, 1]],
        np.asfortranarray([[0, 0, 1], [1, 0, 0]]),
        np.array([[0, 0, 1], [1, 0, 0]])[::-1, ::-1],
        np.tile([[1, 0], [0, 0]], (256, 256)),
        np.array([[256, 0, -1, 0, 0.5]], ">f8"),
        (np.eye(9, dtype=np.uint8) * 255).view(bool),
        np.arange(140_000).reshape(2, -1) % 7 > 2,
    ],
)
def test_awkward_images(blocks, image):
    labels, count = blocks(image, workers=2)
    assert labels.dtype == np.int32
    assert_same_labels((labels, count), scipy_label(image, 8))


def test_a_volume_is_not_an_image(blocks):
    with pytest.raises(TreewrightError, match="expected a 2D image"):
        blocks(np.ones((2, 2, 2)))


def test_real_images(blocks, corpus):
    for path in sorted(corpus.glob("images/*/*.png")):
        image = np.array(Image.open(path))
        assert_same_labels(blocks(image), scipy_label(image, 8))


def test_pixel_names_never_capture_ours(paper):
    text = compile_test_spec(
        make_labeler_spec(8, "bit LEFT look;_label_tree if .", "if")
    ).text
    assert_clean(text, paper.text)
    image = next(random_images(2, 1, seed=3))
    assert_same_labels(import_module_text(text).label(image), scipy_label(image, 8))


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (make_labeler_spec(8, "p q .;s x ."), "it lacks the pixel above-right of `x`"),
        (
            make_labeler_spec(4, ". a b;c o p;d s t", "o, p, s, t"),
            "`o` and `t` do not touch",
        ),
        (
            make_labeler_spec(8, "a b c d;e o p .;f s . .", "o, p, s"),
            "not a full rectangle",
        ),
        (make_labeler_spec(26, "p q r;s x ."), "connectivity 26 needs a 3D mask"),
        (make_labeler_spec(8, "p q r;s x .", "y"), "the mask has no pixel `y`"),
        (make_labeler_spec(8, "p q r;p x ."), "`p` is already declared"),
        (make_labeler_spec(5), "`connectivity` cannot be `5`"),
        (make_labeler_spec(8, extra="  block x\n"), "there is no mask for this block"),
        (make_labeler_spec(8, extra="  mask:\n    a x\n"), "this mask needs a block"),
        (
            make_labeler_spec(8, extra="  pixels values\n"),
            "a tree tests binary pixels only",
        ),
        ("labeler a:\n  method tree\n", "a labeler needs a connectivity"),
        (
            make_labeler_spec(4, ". " * 31 + "q;" + ". " * 30 + "s x"),
            "at most 31 pixels",
        ),
        (
            make_labeler_spec(4, "a b c d e f g h i j;k l m n o p q r s x"),
            "at most 18 pixels, not 20",
        ),
    ],
)
def test_errors(spec, message):
    assert message in get_compile_errors(spec)


def test_the_reference_spec_gives_the_papers_trees(corpus, paper):
    plans = compile_test_spec(corpus.parent / "specs/labelers.tw").plans
    assert [plan.name for plan in plans] == ["pixels", "blocks", "fastest"]
    assert [plan.tree_size for plan in plans[:2]] == [p.tree_size for p in paper.plans]
