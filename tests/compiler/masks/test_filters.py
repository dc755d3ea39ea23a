import itertools
import random

import numpy as np
import pytest
from scipy import ndimage

from tests.helpers import (
    assert_clean,
    compile_test_spec,
    get_compile_errors,
    import_module_text,
    load_spec_module,
)
from tests.labeling_oracles import random_images
from treewright import TreewrightError
from treewright.compiler.ir.tree import find_leaf_value
from treewright.compiler.masks.logic.gates import compute_truth_tables, make_input

SQUARE = "mask:\n  a b c\n  d x e\n  f g h\ncenter x\n"
LIFE = """\
let neighbours = a + b + c + d + e + f + g + h
| x | neighbours | result |
| 1 | 2, 3       | 1      |
| 0 | 3          | 1      |
default 0
"""


def make_filter_spec(*parts, name="run"):
    lines = "\n".join(parts).splitlines()
    return f"filter {name}:\n" + "".join(f"    {line}\n" for line in lines)


def step_life(image, **border):
    near = ndimage.correlate(image.astype(int), np.ones((3, 3), int), **border) - image
    return (near == 3) | (near == 2) & (image > 0)


@pytest.mark.parametrize(
    ("lines", "border"),
    [
        ("", {"mode": "constant"}),
        ("method tree\nborder nearest", {"mode": "nearest"}),
    ],
)
def test_life(lines, border):
    run = load_spec_module(make_filter_spec(SQUARE, lines, LIFE)).run
    for image in random_images(2, 100):
        result = run(image)
        assert result.dtype == bool
        np.testing.assert_array_equal(result, step_life(image, **border))


@pytest.fixture(scope="module")
def endless_life():
    return load_spec_module(make_filter_spec(SQUARE, "border wrap\nrepeat", LIFE)).run


def test_sleeping_rows_wake_in_time(endless_life):
    rng = np.random.default_rng(0)
    for shape in [(60, 9), (40, 64), (1, 5), (2, 70), (33, 127)]:
        image = np.zeros(shape, bool)
        image[:7] = rng.random(image[:7].shape) < 0.4
        expected = image
        for rounds in range(80):
            np.testing.assert_array_equal(
                endless_life(image, max_rounds=rounds), expected
            )
            expected = step_life(expected, mode="wrap")


@pytest.mark.parametrize("shape", [[[1, 1, 1]], [[0, 1, 0], [0, 0, 1], [1, 1, 1]]])
def test_a_filter_that_never_settles_is_an_error(endless_life, shape):
    with pytest.raises(TreewrightError, match="does not settle"):
        endless_life(np.pad(shape, [(9, 20), (9, 25)]))


def test_passes_that_undo_each_other_settle():
    passes = (
        "pass shrink:\n  border 1\n  let v = d and x and e\n  default v\n"
        "pass grow:\n  let v = d or x or e\n  default v"
    )
    run = load_spec_module(make_filter_spec(SQUARE, "repeat", passes)).run
    assert run([[0, 1, 1, 1, 0, 1, 1, 0]]).tolist() == [[0, 1, 1, 1, 0, 0, 0, 0]]


def test_a_5x5_majority():
    names = [f"p{i}" for i in range(25)]
    rows = "".join(f"  {' '.join(names[i : i + 5])}\n" for i in range(0, 25, 5))
    rule = f"let most = {' + '.join(names)} > 12\ndefault most"
    run = load_spec_module(
        make_filter_spec(f"mask:\n{rows}center p12\nborder 1", rule)
    ).run
    image = np.random.default_rng(0).random((900, 191)) < 0.5
    counts = ndimage.correlate(1 * image, np.ones((5, 5), int), mode="constant", cval=1)
    np.testing.assert_array_equal(run(image), counts > 12)


VOXELS = [f"v{i}" for i in range(27)]
CUBE = (
    "mask:\n"
    + "".join(
        f"  {' / '.join(' '.join(row) for row in rows)}\n"
        for rows in np.reshape(VOXELS, (3, 3, 3)).swapaxes(0, 1)
    )
    + f"center v13\nlet lit = {' + '.join(VOXELS)}"
)


@pytest.mark.parametrize("order", "CF")
def test_a_mask_of_27_voxels(order):
    rule = "let most = lit + 3 * v2 + v15 > 15\ndefault most"
    run = load_spec_module(make_filter_spec(CUBE, "border nearest", rule)).run
    volume = np.random.default_rng(0).random((9, 20, 70)) < 0.5
    weights = np.ones((3, 3, 3), int)
    weights.flat[[2, 15]] = 4, 2
    counts = ndimage.correlate(1 * volume, weights, mode="nearest")
    np.testing.assert_array_equal(run(np.asarray(volume, order=order)), counts > 15)


def test_gaps_and_contradictions_among_27_voxels():
    header = "| lit | v26 | result |\n| < 2 | - | 0 |\n"
    assert not compile_test_spec(
        make_filter_spec(CUBE, header + "| 2 | - | 1 |\n| > 2 | - | 0 |")
    ).warnings
    # No pattern has 27 voxels lit and one of them dark.
    compile_test_spec(
        make_filter_spec(CUBE, header + "| [2..26] | - | 1 |\n| 27 | 1 | 0 |")
    )
    gap = get_compile_errors(
        make_filter_spec(CUBE, header + "| > 2 | - | 1 |\n| 2 | 0 | 1 |")
    )
    assert "only v0 and v26 are 1" in gap
    overlap_errors = get_compile_errors(
        make_filter_spec(CUBE, header + "| >= 1 | 1 | 1 |\ndefault 0")
    )
    assert "only v26 is 1, but do not agree" in overlap_errors


def test_too_much_logic_on_27_voxels_is_rejected(monkeypatch):
    monkeypatch.setattr("treewright.compiler.masks.logic.bdd.MAX_BDD_STEPS", 100)
    errors = get_compile_errors(
        make_filter_spec(CUBE, "let most = lit > 13\ndefault most")
    )
    assert "too much logic" in errors


def test_a_tree_over_voxels_that_repeats_and_wraps():
    mask = "mask:\n  . . / u . / . .\n  b . / x e / . .\ncenter x"
    rule = "method tree\nrepeat\nborder wrap\nlet v = b and not u or x and e\ndefault v"
    run = load_spec_module(make_filter_spec(mask, rule)).run
    volume = expected = np.zeros((9, 40, 130), bool)
    volume[3:5, :3, -9:] = np.random.default_rng(0).random((2, 3, 9)) < 0.7
    for rounds in range(30):
        np.testing.assert_array_equal(run(volume, max_rounds=rounds), expected)
        b, u = np.roll(expected, 1, 0), np.roll(expected, 1, 1)
        expected = b & ~u | expected & np.roll(expected, -1, 2)


def test_a_tree_too_large_for_numba_is_rejected():
    names = "abcdxefghijkm"
    rule = f"method tree\nlet most = {' + '.join(names)} > 6\ndefault most"
    errors = get_compile_errors(
        make_filter_spec(f"mask:\n  {' '.join(names)}\ncenter x", rule)
    )
    assert "3,431 tests" in errors and "use `method bitwise`" in errors


def make_random_expression(rng, depth):
    """The same expression for a filter and for Python."""
    if not depth:
        return (rng.choice("a b c x a b c x 0 1 3".split()),) * 2
    (left, one), (right, other) = (
        make_random_expression(rng, rng.randrange(depth)) for _ in "12"
    )
    operator = rng.choice("+ + - * < <= > >= == != and or not min max abs if".split())
    if operator in ("min", "max"):
        return f"{operator}({left}, {right})", f"{operator}({one}, {other})"
    if operator == "abs":
        return f"abs({left} - {right})", f"abs({one} - {other})"
    if operator == "if":
        return f"({left} if a else {right})", f"({one} if a else {other})"
    if operator == "not":
        return f"(not {left})", f"(not {one})"
    python = f"({one} {operator} {other})"
    return f"({left} {operator} {right})", "bool" * operator.isalpha() + python


def test_random_expressions_mean_what_they_do_in_python():
    rng = random.Random(0)
    cells = {
        "1": lambda v: v == 1,
        "< 0, > 2": lambda v: v < 0 or v > 2,
        "(-2..1]": lambda v: -2 < v <= 1,
        "not(0, 2)": lambda v: v not in (0, 2),
    }
    cases = [
        (*make_random_expression(rng, 5), rng.choice(list(cells))) for _ in range(80)
    ]
    text = "".join(
        make_filter_spec(
            f"mask:\n  a b\n  c x\ncenter x\nlet v = {expression}",
            f"| v | result |\n| {cell} | 1 |\ndefault 0",
            name=f"f{number}",
        )
        for number, (expression, _, cell) in enumerate(cases)
    )
    result = compile_test_spec(text)
    for plan, (_, python, cell) in zip(result.plans, cases, strict=True):
        [table] = compute_truth_tables(
            [plan.passes[0].logic], [make_input(n) for n in "abcx"]
        )
        for pattern, bits in enumerate(itertools.product((0, 1), repeat=4)):
            bits = bits[::-1]
            expected = cells[cell](eval(python, dict(zip("abcx", bits, strict=True))))
            assert (
                table >> pattern & 1
                == find_leaf_value(plan.tree, bits.__getitem__)
                == expected
            )


def test_alternatives_and_first_policy_make_less_logic():
    either = "| x | a | result |\n| 1 | 1 | 1 |\n| 1 | 0 | 0 or 1 |\n| 0 | - | 0 |"
    assert "    return x\n" in compile_test_spec(make_filter_spec(SQUARE, either)).text
    first = "policy first\n| x | a | result |\n| 1 | - | 0 |\n| - | 1 | 1 |\ndefault 0"
    assert (
        "    return a & ~x\n" in compile_test_spec(make_filter_spec(SQUARE, first)).text
    )


def test_a_filter_keeps_its_authors_names():
    rule = "let corner = a and b and d\nlet keep = x and not corner\ndefault keep"
    text = compile_test_spec(make_filter_spec(SQUARE, rule)).text
    assert "    corner = a & b & d\n    keep = x & ~corner\n    return keep\n" in text


def test_a_pass_quotes_the_lets_that_it_uses_line_by_line():
    text = compile_test_spec("""filter f:
    mask:
        w x e
    center x
    let both = w
        and e
    let either = w or e
    pass grow:
        default either
    pass shrink:
        let kept = both and x
        default kept
""").text
    grow, shrink = text.split("@inline")[1:]
    assert "# let either = w or e\n" in grow and "both" not in grow
    assert "# let both = w\n    #     and e\n" in shrink and "either" not in shrink


def test_columns_that_depend_on_each_other_leave_no_false_gap_or_clash():
    rows = (
        "| n | a | result |\n| 0 | 0 | 0 |\n| 1 | - | x |\n| 2 | 1 | 1 |\n| 2 | - | x |"
    )
    result = compile_test_spec(make_filter_spec(SQUARE, "let n = a + x", rows))
    assert not result.warnings
    assert "only a and x are 1" in get_compile_errors(
        make_filter_spec(SQUARE, "let n = a + x", rows[:-3] + "0 |")
    )


def test_a_cell_may_name_another_pixel():
    rows = "| x | result |\n| a | 1 |\n| < a, > a | 0 |"
    (plan,) = compile_test_spec(make_filter_spec("mask:\n  a x\ncenter x", rows)).plans
    results = [
        find_leaf_value(plan.tree, bits.__getitem__)
        for bits in itertools.product((0, 1), repeat=2)
    ]
    assert results == [1, 0, 0, 1]


def test_a_long_table_of_first_matches():
    rng = random.Random(0)
    names = "abcdxefghijkm"
    rows = [[rng.choice("01-") for _ in names] + [rng.choice("01")] for _ in range(200)]
    table = "".join(f"| {' | '.join(row)} |\n" for row in [[*names, "result"], *rows])
    mask = f"mask:\n  {' '.join(names)}\ncenter x\npolicy first"
    text = compile_test_spec(make_filter_spec(mask, table, "default x")).text
    word = import_module_text(text)._run_word.py_func
    for _ in range(300):
        bits = [rng.randrange(2) for _ in names]
        word.__globals__["shifted"] = lambda _, at, bits=bits: -bits[at[1] + 4]
        matching = (
            int(row[-1])
            for row in rows
            if all(
                cell in ("-", str(bit)) for cell, bit in zip(row, bits, strict=False)
            )
        )
        assert -word(None) == next(matching, bits[4])


def test_awkward_names_and_constant_results():
    names = "mask:\n  row look ALL\n  sum_1 if add_bits\n  _ größe case_1\ncenter if\n"
    rule = LIFE.replace("| x |", "| if |").replace(
        "a + b + c + d + e + f + g + h",
        "row + look + ALL + sum_1 + add_bits + _ + größe + case_1",
    )
    text = compile_test_spec(
        make_filter_spec(names, rule, name="add_bits")
        + make_filter_spec(names, "method tree\nrepeat", rule, name="image")
        + make_filter_spec("mask:\n  x\ncenter x\ndefault 1", name="np")
        + make_filter_spec("mask:\n  x\ncenter x\nmethod tree\ndefault 0", name="look")
    ).text
    assert_clean(text)
    image = np.random.default_rng(0).random((20, 20)) < 0.4
    np.testing.assert_array_equal(
        import_module_text(text).add_bits(image), step_life(image, mode="constant")
    )


def test_a_row_that_never_applies_is_a_warning():
    [warning] = compile_test_spec(
        make_filter_spec(SQUARE, "| x | result |\n| 2 | 1 |\ndefault x")
    ).warnings
    assert "rule 1 can never fire" in str(warning)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (
            "| x | result |\n| 0 | 1 |",
            "no rule of `run` matches the pattern in which only x is 1",
        ),
        (
            "| x | a | result |\n| 1 | - | 1 |\n| - | 1 | 0 |\ndefault 0",
            "rule 2 (line 10) match the pattern in which only a and x are 1, but do not",
        ),
        ("", "nothing here gives a result"),
        ("default 2", "a result is a pixel's new value"),
        ("default", "`default` takes one value"),
        ("let n = a + b\ndefault n", "a result is a pixel's new value"),
        ("let n = a / b\ndefault 0", "a filter cannot compute this"),
        ("let n = 0.5\ndefault 0", "a filter cannot compute this"),
        ("let n = 100 * (100 * a)\ndefault 0", "within 4,096 of zero"),
        ("let x = a\ndefault 0", "`x` is already a pixel"),
        ("let n = z\ndefault 0", "`z` is not declared above"),
        ("| x | a |\n| 1 | 1 |", "the last column must be `result`"),
        ("| 1 | 1 |\ndefault 0", "not the name of a column"),
        ("| x | result |\n| 1 |\ndefault 0", "the header has 2 cells"),
        ("| x | result |\n|  | 1 |\ndefault 0", "this cell is empty"),
        ("border mirror\ndefault 0", "`border` cannot be `mirror`"),
        ("default 0\npass one:\n  default 1", "this line is in none of them"),
        ('profile "missing.json"\ndefault 0', "there is no such file"),
    ],
)
def test_errors(lines, message):
    assert message in get_compile_errors(make_filter_spec(SQUARE, lines))


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("", "a filter needs a mask"),
        ("mask:\n  a x", "this mask needs a center"),
        (
            f"mask:\n  {' '.join('abcdefghijklmnopqrstuvwxyz')} A B\ncenter x",
            "at most 27",
        ),
    ],
)
def test_mistaken_masks(lines, message):
    assert message in get_compile_errors(make_filter_spec(lines, "default 0"))


def test_the_reference_spec_of_life(corpus):
    expected = compile_test_spec(make_filter_spec(SQUARE, LIFE))
    actual = compile_test_spec(corpus.parent / "specs/life.tw")
    assert actual.plans[0].problems == expected.plans[0].problems
