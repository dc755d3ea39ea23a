import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import treewright
from treewright.compiler.analysis.diff import search
from treewright.compiler.analysis.diff.trees import compare_trees
from treewright.runtime.model.formats.serialization import load

FEE = """
table zone:
    input country: string
    output area: one of home, away
    | country    | area |
    | "NL", "BE" | home |
    default away

table fee:
    policy first
    input country: string
    input age: int in [0..120]
    input amount: decimal in [0..)
    let area = zone(country)
    let doubled = age * 2
    output euros: decimal
    | area | doubled | amount | euros |
    | -    | < 36    | -      | 0     |
    | home | -       | >= 100 | 1.50  |
    | home | -       | -      | 3     |
    default 9
"""
FILTER = """
filter grow:
    mask:
        w x e
    center x
    | w | x | e | result |
    | 1 | - | - | 1      |
    | - | 1 | - | 1      |
    default 0
"""


@pytest.fixture
def compare_specs(cli, write_spec):
    def run(old, *edits, options=(), index=-1):
        new = old
        for before, after in edits:
            assert before in new
            new = new.replace(before, after)
        paths = write_spec(old, "old.tw"), write_spec(new, "new.tw")
        result = cli("report", *paths, "--json", *options)
        assert result.status == 0, result.err
        return json.loads(result.out)[index]

    return run


def format_regions(change):
    return [
        f"{region['when']}: {region['before']} -> {region['after']}"
        for region in change["regions"]
    ]


@pytest.mark.parametrize(
    "edits",
    [
        [("[0..120]", "[0..120] cost 50")],
        [("policy first", "policy first\n    method rules  # easier to read")],
        [("1.50", "1.5"), ("home, away", "away, home")],
        [("age * 2", "age + 1"), ("< 36", "<= 18")],
        [("| home | -       | -  ", "| home | - | < 100")],
    ],
)
def test_equal_answers_are_proved(compare_specs, edits):
    change = compare_specs(FEE, *edits)
    assert (change["status"], change["regions"]) == ("unchanged", [])


@pytest.mark.parametrize(
    "edit, regions",
    [
        (("default 9", "default 8"), ["doubled >= 36 and area is away: 9 -> 8"]),
        (
            ("age * 2", "age * 3"),
            [
                "amount < 100 and old doubled < 36 and new doubled >= 36 and area is home: 0 -> 3",
                "amount >= 100 and old doubled < 36 and new doubled >= 36 and area is home: 0 -> 1.50",
                "old doubled < 36 and new doubled >= 36 and area is away: 0 -> 9",
            ],
        ),
        (("[0..120]", "[1..120]"), ["age is 0 and doubled < 36: 0 -> an error"]),
    ],
)
def test_regions(compare_specs, edit, regions):
    change = compare_specs(FEE, edit)
    assert (change["status"], change["complete"]) == ("changed", True)
    assert sorted(format_regions(change)) == regions


@pytest.mark.parametrize(
    "edit",
    [
        ("    output euros", "    input rush: bool\n    output euros"),
        ("age: int", "age: lazy int"),
        ("amount: decimal", "amount: float"),
        ("euros: decimal", "euros: float"),
    ],
)
def test_another_signature_is_a_change(compare_specs, edit):
    change = compare_specs(FEE, edit)
    assert change["status"] == "changed" and change["notes"]


RATIO = """
table risk:
    input debt, income: decimal in (0..)
    let share = debt / income
    output high: bool
    | share | high |
    | > 0.4 | true |
    default false
"""


def test_a_formula_changes_only_with_an_example(compare_specs, cli, write_spec):
    change = compare_specs(RATIO, ("> 0.4", ">= 0.4"))
    (region,) = change["regions"]
    assert format_regions(change) == ["share is 0.4: false -> true"]
    example = [f"{name}={value}" for name, value in region["example"].items()]
    assert "high = false" in cli("run", write_spec(RATIO), *example).out
    change = compare_specs(RATIO, ("debt / income", "(debt / income) ** 1.0"))
    assert change["status"] == "unproved"
    assert not any(region["certain"] for region in change["regions"])


@pytest.mark.parametrize(
    "edit, region",
    [
        (("> limit", ">= limit"), 'wait == limit and code starts with "X": 0 -> 5'),
        (("> limit", "not (wait <= limit)"), None),
        (("| 5 ", "| 2 + 3 "), None),
    ],
)
def test_computed_cells(compare_specs, edit, region):
    spec = """
table late:
    input wait, limit: duration
    input code: string
    output fine: int
    | wait    | code            | fine |
    | > limit | starts with "X" | 5    |
    default 0
"""
    change = compare_specs(spec, edit)
    assert change["status"] == ("changed" if region else "unchanged")
    assert format_regions(change) == ([region] if region else [])


def test_implied_computed_cells_are_left_out(compare_specs):
    spec = "table t:\n    policy first\n    input x, k: int in [1..)\n"
    spec += "    output y: int\n    | x | y |\n"
    spec += "".join(f"    | < k * {n} | {n} |\n" for n in range(2, 8))
    change = compare_specs(spec + "    default 0\n", ("| 7 |", "| 8 |"))
    assert format_regions(change) == ["x < (k * 7) and x >= (k * 6): 7 -> 8"]


@pytest.mark.parametrize(
    "value_type, low, high",
    [
        ("decimal", f"{10**45}", f"{10**46}"),
        ("int", f"{10**45}", f"{10**46}"),
        ("float", "1e308", "1.7e308"),
        ("float", "0.1", "0.10000000001"),
        ("date", "0001-01-01", "9999-12-31"),
        ("time", "00:00", "23:59:59"),
        ("datetime", "2024-01-01T00:00", "2024-01-01T00:00:01"),
        ("duration", "-1s", "0s"),
    ],
)
def test_extreme_ranges_have_an_example(compare_specs, value_type, low, high):
    spec = f"table t:\n    input x: {value_type}\n    output y: int\n    | x | y |\n"
    spec += f"    | ({low}..{high}) | 1 |\n    default 0\n"
    change = compare_specs(spec, ("| 1 |", "| 2 |"))
    assert [region["answers"] for region in change["regions"]] == [["1", "2"]]


def test_another_rounding_is_found(compare_specs):
    spec = "table t:\n    input x: decimal\n    output y: decimal\n    default round(x, 2)\n"
    assert compare_specs(spec, ("2)", "1)"))["status"] == "changed"


@pytest.mark.parametrize(
    "value_type, old, new, status",
    [
        ("decimal", "round(a, 2) + b", "round(a, 3) + b", "changed"),
        ("decimal", "round(a, 2) + b", "round_even(a, 2) + b", "changed"),
        ("string", "a + b", "b + a", "changed"),
        ("int", "a * 2 + b", "a + a + b", "unchanged"),
        ("int", "a + b", "a + b + (a == 123_456 - b)", "changed"),
    ],
)
def test_formulas_are_compared_by_value(compare_specs, value_type, old, new, status):
    spec = f"table t:\n    input a, b: {value_type}\n    output y: {value_type}\n"
    change = compare_specs(f"{spec}    default {old}\n", (old, new))
    assert (change["status"], change["complete"]) == (status, True)
    assert change["edits"] == [f"- default {old}", f"+ default {new}"]


def test_a_smaller_scale_rejects_inputs(compare_specs):
    spec = "table t:\n    input x: decimal places 3\n    output y: decimal\n    default x\n"
    change = compare_specs(spec, ("places 3", "places 2"))
    assert format_regions(change) == ["x != round(x, 2): x -> an error"]


PAY = """
let nordic = ["DK", "NO", "SE"]
let ceiling_pay = 5000

table allowance:
    policy first
    input country: string
    input base: int in [0..)
    output amount: int
    | country | base           | amount |
    | nordic  | <= ceiling_pay | 300    |
    | nordic  | -              | 200    |
    default 100

table is_eligible:
    input country: string
    input base: int in [0..)
    output eligible: bool
    default allowance(country, base) > 150

table net_pay:
    input country: string
    input gross: int in [0..)
    let base = max(gross - 777, 0)
    output net: int
    default base + allowance(country, base)
"""


def test_a_caller_has_a_proof_or_a_replayed_case(cli, write_spec):
    old = write_spec(PAY, "old.tw")
    new = write_spec(PAY.replace("<= ceiling_pay", "< ceiling_pay "), "new.tw")
    assert cli("report", old, new).out.splitlines()[-6:] == [
        "  Changed.",
        "  rule 1, base: <= ceiling_pay -> < ceiling_pay",
        "  country is nordic and base is ceiling_pay: 300 -> 200",
        "",
        "table is_eligible: Unchanged, as proved for every input.",
        'table net_pay: Changed. For country = "DK", gross = 5777: 5300 -> 5200',
    ]
    (change,) = json.loads(cli("report", old, new, "--only", "net_pay", "--json").out)
    assert (change["changed_callees"], change["complete"]) == (["allowance"], False)
    assert change["regions"][0]["example"] == {"country": '"DK"', "gross": "5777"}


@pytest.mark.parametrize(
    "edit, description, region",
    [
        (
            ('"NO", "SE"', '"SE", "FI"'),
            'let nordic: removed "NO"; added "FI"',
            'country is "FI" and base > ceiling_pay: 100 -> 200',
        ),
        (
            ("= 5000", "= 5100"),
            "let ceiling_pay: 5000 -> 5100",
            "country is nordic and base in (5000..5100]: 200 -> 300",
        ),
    ],
)
def test_an_edited_constant_is_named(compare_specs, edit, description, region):
    change = compare_specs(PAY, edit, index=0)
    assert change["edits"] == [description]
    assert region in format_regions(change)


def test_a_chain_of_callers_has_no_inlined_formula(cli, write_spec):
    spec = "table t0:\n    input x: int\n    output y: int\n    default max(x, 0)\n"
    for index in range(1, 12):
        spec += f"table t{index}:\n    input x: int\n    output y: int\n"
        spec += f"    default t{index - 1}(x) + 1\n"
    paths = write_spec(spec, "old.tw"), write_spec(spec.replace("0)", "1)"), "new.tw")
    lines = cli("report", *paths).out.splitlines()
    assert lines[-1] == "table t11: Changed. For x = -7: 11 -> 12"


def test_plain_tables_are_compared_without_z3(write_spec):
    spec = FEE[: FEE.index("table fee")]
    paths = write_spec(spec, "old.tw"), write_spec(spec.replace("BE", "LU"), "new.tw")
    command = [sys.executable, "-X", "importtime", "-m", "treewright", "report", *paths]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert 'country is "LU": away -> home' in result.stdout
    assert " z3" not in result.stderr


def test_a_new_cost_may_settle_an_alternative_differently(compare_specs):
    spec = """
table pick:
    input a: bool cost 1
    input b: bool cost 5
    output n: int
    | a | b | n      |
    | 0 | 0 | 1      |
    | 0 | 1 | 1 or 2 |
    | 1 | 0 | 1 or 2 |
    | 1 | 1 | 2      |
"""
    assert len(compare_specs(spec, ("cost 1", "cost 9"))["regions"]) == 2
    assert compare_specs(spec, ("cost 1", "cost 2"))["status"] == "unchanged"


def test_one_of_many_added_amounts_is_one_region(compare_specs):
    names = [f"a{n}" for n in range(24)]
    rows = [
        [*("true" if a == b else "-" for a in names), str(2**n)]
        for n, b in enumerate(names)
    ]
    spec = f"table t:\n    policy collect sum\n    input {', '.join(names)}: bool\n"
    spec += "    output s: int\n"
    spec += "".join(f"    | {' | '.join(row)} |\n" for row in [[*names, "s"], *rows])
    change = compare_specs(spec, ("| 8 |", "| 9 |"))
    assert format_regions(change) == ["a3 is true: the rest + 8 -> the rest + 9"]


def test_a_search_over_its_limit_is_unproved(compare_specs, monkeypatch):
    monkeypatch.setattr(search, "MAX_SPLITS", 1)
    change = compare_specs(FEE, ("| home | -       | -  ", "| home | - | < 100"))
    assert (change["status"], change["complete"]) == ("unproved", False)


def test_cases_are_counted_by_region(compare_specs, tmp_path):
    cases = tmp_path / "cases.csv"
    cases.write_text(
        "Country;Age;Amount\nBE;30;99,5\nBE;30;99,5\nBE;40;100\nBE;3;1\nFR;30;1\n"
    )
    edit = (
        "| home | -       | >= 100 | 1.50  |\n    | home | -       | -      | 3     |"
    )
    change = compare_specs(
        FEE, (edit, "| home | - | - | 2 |"), options=["--cases", cases]
    )
    assert (change["cases"], change["cases_changed"]) == (5, 3)
    assert [(region["before"], region["cases"]) for region in change["regions"]] == [
        ("3", 2),
        ("1.50", 1),
    ]
    caller = compare_specs(FEE, ('"NL", "BE"', '"NL"'), options=["--cases", cases])
    assert (caller["cases"], caller["cases_changed"]) == (5, 3)


def test_a_null_output_and_a_null_default_are_one_answer(compare_specs, tmp_path):
    spec = """
table cap:
    input n: int
    output most: optional int
    | n    | most |
    | > 0  | 1    |
    | <= 0 | null |
"""
    (cases := tmp_path / "cases.csv").write_text("n\n0\n1\n")
    edit = ("| <= 0 | null |", "default null")
    change = compare_specs(spec, edit, options=["--cases", cases])
    assert (change["status"], change["cases_changed"]) == ("unchanged", 0)


def test_cases_that_fit_no_table_are_rejected(cli, write_spec, tmp_path):
    (tmp_path / "cases.csv").write_text("debt,incom\n1,2\n")
    spec = write_spec(RATIO)
    result = cli("report", spec, spec, "--cases", tmp_path / "cases.csv")
    assert (
        result.status == 1 and "no column 'income'; did you mean 'incom'?" in result.err
    )


@pytest.mark.parametrize(
    "edit, status",
    [
        (("center x", "center x\n    method tree"), "unchanged"),
        (("| - | 1 | - |", "| 0 | 1 | - |"), "unchanged"),
        (("        w x e", "        . n .\n        w x e"), "unchanged"),
        (("        w x e", "        e x w"), "changed"),
        (("center x", "center x\n    border 1"), "changed"),
        (("center x", "center x\n    repeat"), "changed"),
        (("center x", "center x\n    border nearest"), "unproved"),
    ],
)
def test_filters(compare_specs, edit, status):
    assert compare_specs(FILTER, edit)["status"] == status


def test_a_filter_lists_its_patterns(compare_specs):
    change = compare_specs(FILTER, ("| 1 | - | - |", "| 1 | - | 1 |"))
    assert format_regions(change) == ["w is 1 and x is 0 and e is 0: 1 -> 0"]


def test_labelers(compare_specs):
    spec = "labeler parts:\n    connectivity 8\n"
    assert compare_specs(spec, ("8", "8\n    method tree"))["status"] == "unchanged"
    assert compare_specs(spec, ("8", "4"))["status"] == "changed"


def test_a_called_classifier_is_followed(compare_specs, tmp_path):
    for name, limit in [("old", 5), ("new", 7)]:
        rows = "".join(
            f"{x},{'lo' if x <= limit else 'hi'}\n" for x in [*range(12)] * 3
        )
        (tmp_path / f"{name}.csv").write_text(f"x,level\n{rows}")
    (tmp_path / "cases.csv").write_text("size\n5\n6\n")
    spec = """
classifier level:
    data "old.csv"

table price:
    input size: int
    let kind = level(size)
    output euros: int
    | kind | euros |
    | lo   | 1     |
    | hi   | 2     |
"""
    change = compare_specs(
        spec, ("old.", "new."), options=["--cases", tmp_path / "cases.csv"]
    )
    assert (format_regions(change), change["cases_changed"]) == (
        ["size = 7: 2 -> 1"],
        1,
    )


def save_stump(path, low_count, high_count, limit=5):
    """Train on `low_count` rows of class a at x = `limit`, and `high_count` of b above."""
    x = np.repeat([limit, limit + 1], [low_count, high_count])
    model = treewright.train(
        pl.DataFrame({"x": x, "c": np.where(x > limit, "b", "a")}), target="c"
    )
    model.save(path)
    return path


def test_saved_models_and_their_cases(cli, tmp_path):
    old, new = save_stump(tmp_path / "old.twm", 20, 10), save_stump(
        tmp_path / "new.twm", 10, 20, 7
    )
    cases = tmp_path / "cases.csv"
    cases.write_text("id,x\n1,5\n2,6\n3,7\n4,8\n5,?\n")
    (change,) = json.loads(cli("report", old, new, "--cases", cases, "--json").out)
    assert format_regions(change) == ["x in [6..8): b -> a"]
    assert (
        change["cases"],
        change["cases_changed"],
        change["regions"][0]["cases"],
    ) == (5, 3, 2)
    assert "in no region  (1 case)" in cli("report", old, new, "--cases", cases).out
    assert "Unchanged." in cli("report", old, old).out


def test_the_same_tests_may_share_an_unknown_value_differently(tmp_path):
    old, alike, other = (
        load(save_stump(tmp_path / "m.twm", *counts))
        for counts in [(20, 10), (21, 10), (10, 20)]
    )
    difference = compare_trees(old, alike)
    assert (difference.status, difference.regions) == ("changed", [])
    assert difference.probability_regions == [("x is null", "b", 10 / 30, 10 / 31)]
    assert (
        compare_trees(old, replace(old, counts=2 * np.asarray(old.counts))).status
        == "unchanged"
    )
    (region,) = compare_trees(old, other).regions
    assert (region.when, region.before, region.after) == ("x is null", "a", "b")
    assert compare_trees(other, replace(old, missing_branch={0: 1})).regions == []


DECIMAL_TEXT = """
table rate:
    policy any
    input n: int in [1..9]
    output r: decimal
    | n   | r    |
    | < 5 | 2.5  |
    | < 7 | 2.50 |
    default 4.5

table label:
    input n: int in [1..9]
    let low = min(n * 1.0, n * 1.00)
    output text: string
    default string(n * 1.5) + string(rate(n)) + string(low)
"""


@pytest.mark.parametrize(
    "edit",
    [
        ("n * 1.5)", "n * 1.50)"),
        ("default 4.5", "default 4.50"),
        ("| 2.5  |", "| 2.500 |"),
        ("n * 1.0, n * 1.00", "n * 1.00, n * 1.0"),
        ("< 5 | 2.5  |\n    | < 7 | 2.50", "< 7 | 2.50 |\n    | < 5 | 2.5 "),
    ],
)
def test_zeros_that_reach_a_text_change_the_answer(compare_specs, edit):
    assert compare_specs(DECIMAL_TEXT, edit)["status"] == "changed"


def test_other_edits_beside_a_decimal_in_text_are_still_proved(compare_specs):
    assert compare_specs(DECIMAL_TEXT, ("< 7", "<= 6"))["status"] == "unchanged"
