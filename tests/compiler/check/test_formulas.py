"""Computed cells, formulas, times, lists and constants, against hand-computed results."""

from datetime import UTC, datetime, time, timedelta
from decimal import Decimal, localcontext
from zoneinfo import ZoneInfo

import pytest

from tests.compiler.check.specs import make_formula_spec, make_table_spec
from tests.helpers import (
    assert_clean,
    compile_test_spec,
    get_compile_errors,
    import_module_text,
    load_spec_module,
)
from treewright.compiler.syntax.diagnostics import SpecError

# inputs, output, expression, and an example, which the compile runs
FORMULAS = [
    ("x: decimal", "decimal", "round(x, 2)", "-2.665 -> -2.67"),
    ("x: decimal", "decimal", "round_even(x, 2)", "-2.665 -> -2.66"),
    ("x: decimal", "decimal", "floor(x, 1) + ceiling(x, 1)", "-2.61 -> -5.3"),
    ("x: decimal", "decimal", "round(x, 50)", "1e40 -> 1e40"),
    ("x: decimal", "int", "round(x) * 10 + round_even(x)", "2.5 -> 32"),
    ("x: decimal", "string", "string(round(x, 2))", '-0.001 -> "0.00"'),
    ("x: decimal", "string", "string(round(x, -2))", '1250 -> "1300"'),
    ("x: float", "float", "round(x, 2)", "2.675 -> 2.68"),
    ("x: float", "float", "x ** 0.5 + floor(x)", "6.25 -> 8.5"),
    ("x: int", "int", "round(x, -1) - x ** 2 + (x + 1) ** 3", "5 -> 201"),
    ("x: int", "decimal", "-2 ** 2 + x ** 0 + 0 ** x + 2 ** 3 ** 2", "0 -> 510"),
    ("x: int", "decimal", "1 / x", f"3 -> 0.{'3' * 34}"),
    ("x: int", "int", "x -1", "3 -> 2"),
    ("x: optional int", "optional decimal", "x if x == 1 else 2.5", "1 -> 1"),
    ("x: optional int", "optional decimal", "x", "null -> null"),
    ("x: one of a, b", "string", 'x if x == a else "z"', 'b -> "z"'),
    ("x: one of a, b", "list of one of a, b", "[x, a]", "b -> [b, a]"),
    ("x: date", "string", '"due " + string(x + 2d)', '2024-02-28 -> "due 2024-03-01"'),
    ("x: datetime", "int", "x.weekday * 100 + x.hour", "2024-03-03T17:30 -> 717"),
    ("x: datetime", "duration", "x - 2024-03-03T9:30", "2024-03-03T9:45 -> 15min"),
    ("x: instant", "duration", "x - 2024-03-03T9:30Z", "2024-03-03T9:45Z -> 15min"),
    ("x: time", "duration", "x - 8:15", "07:00 -> -1h15min"),
    ("x: duration", "decimal", "x / 1h + x // 1d", "1d1.5h -> 26.5"),
    ("x: duration", "duration", "max(abs(x) / 4, 1s) % 1h", "-5h -> 15min"),
    ("x: instant", "instant", "x + 1h", "2024-01-01T00:00+02:00 -> 2023-12-31T23:00Z"),
    ("x: instant", "bool", "x == 2024-01-02T3:00+21:00", "2024-01-01T06:00Z -> true"),
    ("x: lazy list of decimal", "bool", "1.5 in x", "[1, 1.50] -> true"),
    (
        "x: optional list of int in [0..5]",
        "bool",
        "x != null and x == [1]",
        "[1] -> true",
    ),
]


def test_formulas_match_their_examples_in_any_decimal_context_and_pass_mypy():
    spec = "".join(
        make_formula_spec(
            f"input {inputs}",
            f"{expression}\n    example {example}",
            output,
            f"f{index}",
        )
        for index, (inputs, output, expression, example) in enumerate(FORMULAS)
    )
    spec += make_table_spec(
        "policy first; input tier: one of a, b, c; input x: int",
        "a | > 1 | 1 if tier == b else 2",
        "- | - | 3 if tier == a else 4",
        name="restated",
    )
    spec += make_table_spec(
        "policy first; input a, b: one of x, y; default 0",
        "x | y | 1 if a == b else 2",
        "b | - | 3",
        name="compared",
    )
    with localcontext(prec=2, rounding="ROUND_DOWN"):
        text = compile_test_spec(spec).text
    assert_clean(text)


def test_the_module_keeps_the_authors_comparisons():
    rows = "- | null | 0", "> cap | not(null) | cap * 2", "<= cap | not(null) | x"
    text = compile_test_spec(
        make_table_spec("input x: int; input cap: optional int", *rows)
    ).text
    assert """
    if cap is None:
        return 0  # rule 1
    if x > cap:
        return cap * 2  # rule 2
    return x  # rule 3
""" in text


@pytest.mark.parametrize(
    ("lines", "cells", "expected"),
    [
        ("input x, y: int", ["< y", "y", "> y"], None),
        ("input x, y: int", ["< y", "> y"], "matches x = 0, y = 0"),
        ("input x, y: int", ["<= y", ">= y"], "both match x = 0, y = 0"),
        ("input x, y: int", ["<= y", ">= y + 1"], None),
        ("input x: int; input y: int in [0..9]", ["< 0", "[0..y]", "> y"], None),
        ("input x, y: int", ["< 0", "[0..y]", "> y"], "rule 3 (line 7) both match"),
        ("input x: optional int; input y: int", ["> y", "<= y"], "x = null"),
        ("input x, y: optional int", ["y", "!= y"], None),
        ("input x, y: string", ['starts with "a"', 'not(starts with "a")'], None),
        ("input x, y: string", ['starts with "a"', 'ends with "b"'], 'x = "ab"'),
        ("input x, y: time", ["< 12:00", "[12:00..)"], None),
        ("input x, y: time", ["(00:00..)"], "x = 00:00"),
        ("input x, y: list of int", ["contains 1", "contains 2"], "x = [1, 2]"),
    ],
)
def test_gaps_and_overlaps_of_computed_cells(lines, cells, expected):
    spec = make_table_spec(
        lines, *(f"{cell} | {index}" for index, cell in enumerate(cells)), columns="x"
    )
    assert (
        expected in get_compile_errors(spec)
        if expected
        else compile_test_spec(spec).plans[0].optimal
    )


def test_a_gap_is_found_when_the_first_candidate_is_infeasible():
    lines = (
        "policy first; input a: int in [5..9]; input b: int in [0..3]; input p, q: bool"
    )
    rows = "> b | - | 1 | 1 | 1", "> b | - | 0 | 0 | 2", "> b | - | 1 | 1 | 3"
    assert "no rule" in get_compile_errors(make_table_spec(lines, *rows))


@pytest.mark.parametrize(
    ("type_name", "cell", "expected"),
    [
        ("string", "self-employed", '"self-employed"'),
        ("one of a, b", "not a", "`not(a)`"),
        ("int", "1-5", "`[1..5]`"),
        ("int", "[1, 5]", "`[1..5]`"),
        ("int", "> y", "`y` may be null"),
        ("int", "9 ** 9 ** 9 ** 9", "too large"),
        ("int", "contains 1", "takes text"),
        ("date", "< today()", "reads no clock"),
        ("date", "> x + 1h", "whole days"),
        ("time", "[22:00..06:00)", "past midnight"),
        ("time", "< 24:00", "leave the range open"),
        ("datetime", "< 2024-01-31T24:00", "leave the range open"),
        ("instant", "< 2024-01-31T24:00Z", "leave the range open"),
        ("time", "> x + 1h", "`+` is not defined for time and duration"),
        ("datetime", "> 2024-01-01T00:00Z", "with no zone"),
        ("datetime", "> 2024-01-01T00:00Z + 1h", "only an instant has a time zone"),
        ("instant", "x.hour > 1", "depend on the zone"),
    ],
)
def test_cell_errors(type_name, cell, expected):
    lines = f"policy first; input x: {type_name}; input y: optional int; default 0"
    assert expected in get_compile_errors(make_table_spec(lines, f"{cell} | - | 1"))


def test_a_null_must_be_ruled_out_in_every_row_that_uses_a_let():
    lines = "policy first; input x: optional int; let y = x + 1; default 0"
    assert "`x` may be null" in get_compile_errors(
        make_table_spec(lines, "> 0 | 1", columns="y")
    )
    assert "`x` may be null" in get_compile_errors(make_table_spec(lines, "not(1) | y"))
    f = load_spec_module(
        make_table_spec(lines, "not(null) | > 2 | y", columns="x | y")
    ).f
    assert [f(None), f(1), f(2)] == [0, 0, 3]


def test_a_result_stays_in_its_domain():
    rows = "> 0 | x - 1", "<= 0 | -x"
    assert (
        load_spec_module(make_table_spec("input x: int", *rows, out="int in [0..)")).f(
            -3
        )
        == 3
    )
    assert "outside the domain" in get_compile_errors(
        make_table_spec("input x: int", *rows, out="int in [1..)")
    )


def test_time_zones():
    f = load_spec_module(
        make_formula_spec("input a, b: instant", "b - a", "duration")
    ).f
    noon = datetime(2024, 3, 30, 12, tzinfo=ZoneInfo("Europe/Rome"))
    assert f(noon, noon + timedelta(days=1)) == timedelta(hours=23)
    with pytest.raises(ValueError, match="a must have a time zone"):
        f(noon.replace(tzinfo=None), noon)
    for type_name, aware in ("datetime", noon), ("time", time(12, tzinfo=UTC)):
        with pytest.raises(ValueError, match="x must have no time zone"):
            load_spec_module(
                make_formula_spec(f"input x: {type_name}", "x.hour", "int")
            ).f(aware)


def test_lists_are_checked():
    f = load_spec_module(
        make_formula_spec("input x: list of one of a, b", "length(x)", "int")
    ).f
    assert f({"a"}) == f(["b"]) == 1
    for invalid_value in "ab", {"a": 1}, None, [1], ["c"]:
        with pytest.raises((TypeError, ValueError), match="x must be"):
            f(invalid_value)


def test_a_collecting_table_gives_a_list():
    spec = make_table_spec(
        "policy collect; input x: int", "> 1 | x", "> 2 | 5", name="g"
    )
    f = load_spec_module(
        spec + make_formula_spec("input x: int", "length(g(x)) + (5 in g(x))", "int")
    ).f
    assert [f(0), f(2), f(3)] == [0, 1, 3]


def test_constants():
    spec = (
        "let eu = [DE, FR]\nlet known = [eu, US]\nlet old = 6 * 12\nlet third = 1 / 3\n"
    )
    lines = "policy first; input c: one of known; input age: int in [0..old]; default 0"
    spec += make_table_spec(
        lines, "eu | - | third", "not(eu) | >= old - 1 | old", out="decimal"
    )
    spec += make_formula_spec(
        "input old: int; input c: one of known", "old > 1 and c in eu", "bool", "g"
    )
    module = import_module_text(compile_test_spec(spec).text)
    assert module.f("FR", 1) == Decimal(f"0.{'3' * 34}")
    assert [module.f("US", 70), module.f("US", 71)] == [0, 72]
    assert [module.g(2, "DE"), module.g(1, "DE"), module.g(2, "US")] == [
        True,
        False,
        False,
    ]
    assert "already declared" in get_compile_errors("let old = 1\n" + spec)
    assert "`y` is not declared" in get_compile_errors("let x = y\n" + spec)


def test_keywords_of_expressions_are_valid_names():
    lines = (
        "input contains, starts, round, time, list: int; let z = contains - 1 + time + list; "
        "input w: one of contains, ends, in, if; policy first; default round"
    )
    rows = (
        "contains | 1 | 1",
        "if, ends | > contains | floor(round / 2)",
        "in | contains | z",
    )
    f = load_spec_module(make_table_spec(lines, *rows, columns="w | starts")).f
    assert [f(5, 6, 9, 1, 1, choice) for choice in ("contains", "ends")] == [9, 4]
    assert f(5, 5, 9, 1, 1, "in") == 6
    two_output_spec = "table f:\n input a: int\n output b, c: int\n | b | c |\n | 1 | 1 |\n default a -1"
    assert compile_test_spec(two_output_spec).plans[0].table.default[1] == -1


def test_a_profile_reads_temporal_and_list_columns(tmp_path):
    lines = 'input t: time; input w: duration; input at: datetime; input tags: list of string; profile "p.csv"; policy first; default 0'
    spec = make_table_spec(
        lines, '< 9:00 | > 1h | > 2024-01-01T00:00 | contains "a" | 1'
    )
    cases = 't,w,at,tags\n8:00,1:30:00,2024-02-01 10:00,"[b, c]"\n08:30,2h,2024-02-01 11:00,\n'
    (tmp_path / "p.csv").write_text(cases)
    assert (
        compile_test_spec(spec, tmp_path).plans[0].expected_cost == 1
    )  # `tags` settles both
    (tmp_path / "p.csv").write_text(cases.replace("11:00", "11:00Z"))
    assert "has a time zone; write the local time" in get_compile_errors(spec, tmp_path)


def test_a_gap_is_shown_where_datetimes_and_instants_meet():
    lines = "input local: datetime; input due, sent: instant"
    rows = (
        "< 2024-01-31T17:30 | - | > due | 1",
        ">= 2024-01-31T17:30 | - | > 2024-01-31T17:30Z | 1",
    )
    assert "local = 2000-01-01T00:00, due = 2000-01-01T00:00Z," in get_compile_errors(
        make_table_spec(lines, *rows)
    )


def test_a_test_decided_by_its_guard_passes_mypy():
    text = """table f:
        input p: optional bool
        input t: one of a, b, c
        input n: int
        let x = p != false and n > 0 and p != false
        let y = t == a and n > 1 and t != b or t == c and (n > 2 or t == a)
        output out: int
        default x + 2 * y + (4 if t != a else 8 if t == b else 0)
    """
    f = load_spec_module(text).f
    assert [f(None, "a", 2), f(False, "c", 3), f(True, "c", 2)] == [3, 6, 5]
    assert_clean(compile_test_spec(text).text)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("sum(n, n)", "`sum` takes a list of numbers"),
        ("sum(tags)", "`sum` takes a list of numbers"),
        ("max(n)", "`max` takes two values or more, or a list"),
        ("max(tags)", "`max` takes a list of numbers, dates or times"),
        ("max([n]) + 1", "a value here may be null"),
        ("upper(n)", "`upper` takes one text"),
        ('substring("a", 1.5)', "`substring` takes text, an int"),
        ("abs(n, n)", "`abs` takes one value, not 2 arguments"),
        ("length(n)", "`length` takes text or a list, not int"),
        ("n % 2.5", "`%` is not defined for int and decimal"),
        ("round(tags)", "expected a number, not list"),
        ("n > 1 / (2 - 2)", r"constant expression `1 / \(2 - 2\)` divides by zero"),
        ("n > (0 - 1) ** 0.5", "has no real value"),
        ("tags + [n]", "list of string cannot be joined to list of int"),
    ],
)
def test_misused_functions_of_text_and_lists(formula, message):
    lines = ["input n: int", "input tags: list of string", f"let v = {formula}"]
    with pytest.raises(SpecError, match=message):
        compile_test_spec(
            "\n  ".join(["table f:", *lines, "output y: int", "default 0"])
        )


@pytest.mark.parametrize(
    "type_name, value", [("list of int", "[1]"), ("one of a, b", "a")]
)
@pytest.mark.parametrize("line", ["default {}", "example 1 -> {}"])
def test_only_numbers_are_summed(type_name, value, line):
    lines = f"policy collect sum; input n: int; {line.format(value)}"
    assert "needs one output, a number" in get_compile_errors(
        make_table_spec(lines, f"1 | {value}", out=type_name)
    )


def test_an_invalid_cell_is_reported_in_each_row():
    message = get_compile_errors(
        make_table_spec("input n: int", '"a" | 1', '  "a" | 2')
    )
    assert ":5:7: error" in message and ":6:9: error" in message
