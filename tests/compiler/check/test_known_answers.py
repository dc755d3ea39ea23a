"""Small tables with known results, one for each class of bug."""

import math
import os
import random
import subprocess
import sys
from datetime import date, datetime
from decimal import Decimal

import numpy as np
import pytest

from tests.compiler.check.specs import make_table_spec
from tests.helpers import (
    assert_clean,
    compile_test_spec,
    get_compile_errors,
    import_module_text,
    load_spec_module,
)


def test_the_papers_figure(corpus):
    uniform, weighted = compile_test_spec(corpus.parent / "specs/figure1.tw").plans
    for plan, cost, root in [(uniform, 2.25, "a"), (weighted, 2.2, "b")]:
        size = plan.tree_size
        assert (size.tests, size.leaves, size.levels) == (4, 5, 3)
        assert (plan.expected_cost, plan.optimal) == (cost, True)
        assert plan.describe_test(plan.tree.test).subject == root


def test_the_loan_tables(corpus):
    result = compile_test_spec(corpus.parent / "specs/loans.tw")
    loans, calls = import_module_text(result.text), []

    def bureau():
        calls.append(1)
        return 750

    assert loans.offer(17, Decimal(50000), "employed", bureau).decision == "decline"
    assert loans.offer(30, Decimal(100), "student", bureau).decision == "refer"
    assert not calls
    offer = loans.offer(30, Decimal(39999), "employed", bureau)
    assert (offer, calls) == (("approve", Decimal("0.062")), [1])
    assert str(loans.fees(True, True, 1.0)) == "0.3"
    assert not result.warnings


def test_an_overlap_names_both_rows_and_the_value():
    message = get_compile_errors(
        make_table_spec("input x: int", ">= 1 | 1", "<= 1 | 2")
    )
    assert "rule 1 (line 5) and rule 2 (line 6) both match x = 1\n" in message


@pytest.mark.parametrize(
    ("type_name", "first", "second", "value"),
    [
        ("int", "< 1", "> 1", "1"),
        ("decimal", "< 1", "> 1", "1"),
        ("float", "<= 1", ">= 2", "1.5"),
        ("decimal", "<= 9.99", ">= 10", "9.995"),
        ("optional int", "<= 1", ">= 2", "null"),
        ("date", "< 2024-02-29", ">= 2024-03-01", "2024-02-29"),
        ("string", '"a"', '"other"', '"other 2"'),
        ("one of a, b, c", "a", "c", "b"),
    ],
)
def test_a_gap_names_a_value(type_name, first, second, value):
    message = get_compile_errors(
        make_table_spec(f"input x: {type_name}", f"{first} | 1", f"{second} | 2")
    )
    assert f"no rule of `f` matches x = {value};" in message


def test_there_is_no_gap_between_adjacent_ints():
    f = load_spec_module(make_table_spec("input x: int", "<= 1 | 1", ">= 2 | 2")).f
    assert (f(1), f(2)) == (1, 2)


def test_three_rules_can_conflict_where_no_two_do():
    spec = make_table_spec(
        "policy any; input x: int", "> 0 | 1 or 2", "< 9 | 2 or 3", "5 | 1 or 3"
    )
    assert "rule 3 (line 8) match x = 5, but do not agree" in get_compile_errors(spec)


def test_decimals_are_exact():
    f = load_spec_module(
        make_table_spec("input x: decimal; default 0", ">= 0.40 | 1")
    ).f
    assert [f(Decimal("0.40")), f(0.4), f(Decimal("0.3999")), f(1)] == [1, 1, 0, 1]
    spec = make_table_spec(
        "policy collect sum; input x: int", "> 0 | 0.1", "> 1 | 0.2", out="decimal"
    )
    assert load_spec_module(spec).f(2) == Decimal("0.3")


def test_collect_returns_empty_lists_and_keeps_duplicates():
    assert (
        load_spec_module(make_table_spec("policy collect; input x: int", "> 5 | 1")).f(
            1
        )
        == ()
    )
    spec = make_table_spec("policy rule order; input x: int", "> 5 | 1", "> 6 | 1")
    assert load_spec_module(spec).f(7) == (1, 1)


def test_not_matches_other_text():
    f = load_spec_module(
        make_table_spec("input x: string; default 0", 'not("a") | 1')
    ).f
    assert (f("b"), f("a")) == (1, 0)


@pytest.mark.parametrize(
    ("type_name", "cell", "invalid_values", "valid_values"),
    [
        ("int", "< 18", ["17", None, math.nan, 17.0, True], [np.int64(17)]),
        ("int in [0..130]", "< 18", [-1, 131, np.int64(200)], [0, np.uint8(3)]),
        (
            "float",
            "< 18",
            ["17", None, math.nan, np.float32("nan"), False],
            [17, -math.inf],
        ),
        ("float in (0..)", "< 18", [0, math.nan], [np.float32(1)]),
        (
            "decimal",
            "< 18",
            ["17", None, math.nan, Decimal("sNaN"), True],
            [np.float64(1)],
        ),
        ("bool", "true", ["false", None, 2, [], math.nan], [1, np.True_]),
        ("string", '"a"', [None, 1, b"a"], [np.str_("a")]),
        ("one of a, b", "a", ["A", "", None, 0, []], [np.str_("a")]),
        ("optional int", "null, < 18", ["17", math.nan], [None]),
        ("date", "< 2024-01-01", ["2023-01-01", datetime(2023, 1, 1)], [date.min]),
    ],
)
def test_an_invalid_value_never_matches_a_later_rule(
    type_name, cell, invalid_values, valid_values
):
    f = load_spec_module(
        make_table_spec(f"policy first; input x: {type_name}", f"{cell} | 1", "- | 2")
    ).f
    for value in invalid_values:
        with pytest.raises((TypeError, ValueError), match=r"x must be|unhashable"):
            f(value)
    assert {f(value) for value in valid_values} == {1}


def test_a_lazy_input_must_be_a_function_and_its_value_is_checked():
    spec = make_table_spec(
        "policy first; input x: bool; input y: lazy int",
        "1 | - | 1",
        "- | > 0 | 2",
        "- | - | 3",
    )
    f = load_spec_module(spec).f
    assert f(True, pytest.fail) == 1
    with pytest.raises(TypeError, match=r"y is lazy: pass a function .* not 5"):
        f(True, 5)
    with pytest.raises(TypeError, match="y must be an int, not '1'"):
        f(False, lambda: "1")


def make_independent_rules_spec(policy, count):
    names = ", ".join(f"x{n}" for n in range(count))
    rows = [
        " | ".join([*("true" if m == n else "-" for m in range(count)), str(n)])
        for n in range(count)
    ]
    return make_table_spec(f"policy {policy}; input {names}: bool; default -1", *rows)


@pytest.mark.parametrize(("policy", "count"), [("first", 43), ("collect", 30)])
def test_independent_rows_give_linear_code(policy, count):
    text = compile_test_spec(make_independent_rules_spec(policy, count)).text
    assert text.count("\n") < 8 * count + 40
    f, flags = import_module_text(text).f, [n in (7, 20) for n in range(count)]
    assert f(*flags) == (7 if policy == "first" else (7, 20))


def test_four_thousand_rows():
    rng = random.Random(2)
    boxes = [(rng.randrange(990), rng.randrange(990)) for _ in range(4000)]
    rows = [
        f"[{x}..{x + 9}] | [{y}..{y + 9}] | {n % 50}" for n, (x, y) in enumerate(boxes)
    ]
    text = compile_test_spec(
        make_table_spec("policy first; input x, y: int; default -1", *rows)
    ).text
    assert text.count("\n") < 20 * len(rows)
    f = import_module_text(text).f
    for x, y in [*boxes[::40], *((x + 10, y + 9) for x, y in boxes[::40])]:
        matches = (
            n for n, (a, b) in enumerate(boxes) if a <= x <= a + 9 and b <= y <= b + 9
        )
        assert f(x, y) == next((n % 50 for n in matches), -1)


def test_a_long_list_of_codes_becomes_a_dict():
    rows = [f'"c{n}" | {n}' for n in range(700)]
    text = compile_test_spec(make_table_spec("input x: string; default -1", *rows)).text
    assert "return _F_BY_X.get(x, -1)" in text
    f = import_module_text(text).f
    assert [f(f"c{n}") for n in range(701)] == [*range(700), -1]
    assert_clean(text)


def test_output_is_deterministic_and_compiling_imports_no_numpy():
    script = (
        "import sys, pathlib, treewright.compiler.pipeline as p;"
        "print(p.compile_file(pathlib.Path('examples/shipping.tw')).text, end='');"
        "assert not {'numpy', 'numba', 'polars'} & set(sys.modules)"
    )
    root = os.path.join(os.path.dirname(__file__), "../../..")
    for seed in "12":
        process = subprocess.run(
            [sys.executable, "-c", script],
            cwd=root,
            env={**os.environ, "PYTHONHASHSEED": seed},
            capture_output=True,
            check=True,
        )
        with open(os.path.join(root, "examples/shipping.py"), "rb") as checked_in:
            assert process.stdout == checked_in.read()
