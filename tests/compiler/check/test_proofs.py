"""Checks that need the solver: known answers, and brute force on random tables."""

import itertools
import os
import random
import re
import subprocess
import sys

import pytest

from tests.compiler.check.specs import (
    check_tables,
    list_messages,
    make_formula_spec,
    make_table_spec,
)
from tests.helpers import load_spec_module
from treewright.compiler.analysis.cell_families import merge_cell_families
from treewright.compiler.analysis.rule_space import RuleSpace
from treewright.compiler.analysis.smt.formulas import Case
from treewright.compiler.analysis.smt.solver import Solver

ROUNDS = int(os.environ.get("TREEWRIGHT_ROUNDS", 1))
RATE_TABLE = """
table rate:
    input day: int in [1..10]
    output percent: int
    | day  | percent |
    | <= 5 | 19      |
    | > 5  | 20      |
"""


@pytest.mark.parametrize(
    ("lines", "cells"),
    [
        ("input x, y: int", ["> y", "< y + 1"]),
        ("input x, y: date", ["<= y", "(y..y + 30d]", "> y + 30d"]),
        ("input x, y: datetime", ["< y - 1h", "[y - 1h..y + 1h]", "> y + 60min"]),
        (
            "input x, y: decimal",
            ["< min(y, 5)", "[min(y, 5)..max(y, 5)]", "> max(5, y)"],
        ),
        ("input x: int; input y: decimal", ["<= floor(y)", "> y"]),
        ("input x, y: decimal places 2", ["<= y", ">= y + 0.01"]),
        ("input x, y: duration", ["x / 1h >= 3", "< 3h"]),
        ("input x, y: float", ["x - y > 0", "<= y"]),
        ("input x, y: string", ['x + "a" == "ba"', 'not("b")']),
        ("input x, y: date", ["x.month <= 6", "x.month > 6 and x.day <= 31"]),
    ],
)
def test_a_complete_table_has_no_findings(lines, cells):
    rows = (f"{cell} | {index}" for index, cell in enumerate(cells))
    assert list_messages(make_table_spec(lines, *rows, columns="x")) == []


@pytest.mark.parametrize(
    ("lines", "cells", "expected"),
    [
        ("input x, y: decimal", ["<= y", ">= y + 1"], "matches x = 0, y = -0.1"),
        ("input x: decimal in [1..2]", ["x / 3 * 3 == x"], "matches x = 1"),
        ("input x: float", ["x + 1 > x"], "no rule of `f` matches x = "),
        ("input x: string", ['upper(x) != "AB"'], 'matches x = "ab"'),
        ("input x: string", ["length(x) < 30"], 'matches x = "'),
    ],
)
def test_a_gap_has_a_case(lines, cells, expected):
    rows = (f"{cell} | {index}" for index, cell in enumerate(cells))
    (message,) = list_messages(make_table_spec(lines, *rows, columns="x"))
    assert expected in message


def test_a_proof_follows_called_tables():
    lines = "input day: int in [1..10]; let percent = rate(day)"
    rows = "<= 5 | 19 | 1", "> 5 | 20 | 2", "2 | 20 | 3"
    spec = RATE_TABLE + make_table_spec(lines, *rows, columns="day | percent")
    assert list_messages(spec) == [
        "rule 3 can never fire: no case matches all of its cells"
    ]


def test_a_proof_follows_a_long_chain_of_calls():
    spec = make_formula_spec("input x: int", "x").replace("table f", "table t0")
    for index in range(1, 40):
        link = make_formula_spec("input x: int", f"t{index - 1}(x) + 1")
        spec += link.replace("table f", f"table t{index}")
    caller = make_formula_spec("input x: int in [0..9]", "t39(x)", "int in [39..48]")
    assert list_messages(spec + caller) == []
    (message,) = list_messages(spec + caller.replace("48", "47"))
    assert message.endswith("it is 48 for x = 9")


def test_a_proof_holds_for_either_alternative_of_a_callee():
    callee = make_table_spec("input x: bool", "- | 1 or 2", name="pick")
    (message,) = list_messages(
        callee + make_formula_spec("input x: bool", "pick(x)", "int in [1..1]")
    )
    assert "may be outside the domain" in message


def test_a_shadowed_rule_names_only_the_rules_that_take_its_cases():
    lines = "policy first; input x: int; input y: int in [1..); default 0"
    rows = "> 9 * y | 1", "< 3 * y | 2", "< 2 * y | 3"
    (message,) = list_messages(make_table_spec(lines, *rows, columns="x"))
    assert re.fullmatch(r"rule 3 can never .* goes to rule 2 \(line \d+\)", message)


@pytest.mark.parametrize(
    ("lines", "formula", "output_type", "expected"),
    [
        ("input x: decimal in [0..100]", "x / 2", "decimal in [0..50]", None),
        ("input x: decimal in [0..300]", "x / 3", "decimal in [0..100]", None),
        ("input x: float in [0..100]", "x / 10", "float in [0..10]", None),
        (
            "input x: decimal in [0..)",
            "x - round(x * 0.2, 2)",
            "decimal in [0..)",
            None,
        ),
        ("input x: int in [0..9]", "x - 1", "int in [0..)", "it is -1 for x = 0"),
        ("input x: int", "6 // x", "int", "`6 // x` divides by zero for x = 0"),
        ("input x, y: int", "6 % (x - y - 2)", "int", "zero for x = 0, y = -2"),
        ("input x: int", "x ** -1", "decimal", "divides by zero for x = 0"),
        ("input x, y: int", "6 // (x - y) if x > y else 0", "int", None),
        ("input x: int", "6 // (2 * x + 1)", "int", None),
        ("input x: int; let q = 6 // x", "q if x != 0 else 0", "int", None),
        ("input x: int in [1..12]", "rate(x)", "int", "`rate(x)` fails for x = 11"),
        ("input x: int in [1..20]", "rate(x) if x < 11 else rate(x - 10)", "int", None),
    ],
)
def test_findings_in_a_formula(lines, formula, output_type, expected):
    messages = list_messages(
        RATE_TABLE + make_formula_spec(lines, formula, output_type)
    )
    assert [expected in message for message in messages] == [True] * bool(expected)


@pytest.mark.parametrize(
    ("definition", "guard"), [("60 // day", "0"), ("rate(day)", "< 1, > 10")]
)
def test_a_cell_guards_a_column(definition, guard):
    lines = f"policy first; input day: int; let value = {definition}; default 2"
    rows = f"{guard} | - | 0", "- | > 19 | 1"
    spec = RATE_TABLE + make_table_spec(lines, *rows, columns="day | value")
    assert list_messages(spec) == []
    assert load_spec_module(spec).f(0) == 0
    (message,) = list_messages(spec.replace(f"| {guard} |", "| 7 |"))
    assert "for day = 0" in message


def test_a_lazy_argument_counts_only_where_it_is_fetched():
    callee = make_table_spec(
        "input a: int; input b: lazy int", "0 | - | 0", "not(0) | - | b", name="pick"
    )
    assert (
        list_messages(callee + make_formula_spec("input x: int", "pick(x, 6 // x)"))
        == []
    )
    assert list_messages(callee + make_formula_spec("input x: int", "pick(1, 6 // x)"))


@pytest.mark.parametrize(
    ("body", "formula", "is_reported"),
    [
        ("high - low", "span(high, low)", True),
        ("high - low", "span(low, high)", False),
        ("abs(high - low)", "span(high, low)", False),
        ("high - low", "max(span(high, low), span(low, high))", False),
        ("high - low", "span(high, high + 1)", False),
    ],
)
def test_swapped_arguments(body, formula, is_reported):
    lines = "input low, high: int"
    callee = make_formula_spec(lines, body).replace("table f", "table span")
    expected = (
        "`span(high, low)` passes `high` and `low` to each other's inputs, "
        "which changes its result for low = 0, high = 1"
    )
    messages = list_messages(callee + make_formula_spec(lines, formula))
    assert messages == [expected] * is_reported


def test_strict_fails_on_a_warning_and_writes_nothing(cli, write_spec):
    spec = write_spec(make_formula_spec("input x: int", "6 // x"))
    result = cli("compile", "--strict", spec)
    assert result.status == 1 and "divides by zero" in result.err
    assert not spec.with_suffix(".py").exists()
    assert not cli("compile", spec).status
    assert cli("compile", "--check", "--strict", spec).status == 1
    assert not cli("compile", "--strict", write_spec(RATE_TABLE)).status


def test_plain_tables_do_not_import_z3():
    spec = RATE_TABLE + make_formula_spec("input x: int in [1..5]", "rate(x * 2) + 1")
    program = (
        "import sys; from treewright.compiler.pipeline import compile_spec; "
        "compile_spec(sys.argv[1]); print('z3' in sys.modules)"
    )
    command = [sys.executable, "-c", program, spec]
    assert subprocess.check_output(command, text=True) == "False\n"


# Each of these is both an expression of a spec and, with `FUNCTIONS`, one of Python.
FUNCTIONS = {"step": lambda n: 1 if n < 0 else 2 * n}
STEP_TABLE = make_table_spec("input n: int", "< 0 | 1", ">= 0 | 2 * n", name="step")
DOMAIN = range(-3, 4)


def make_random_term(rng, depth):
    if not depth:
        return rng.choice(["x", "y", "x", "y", str(rng.randint(0, 3))])
    left, right = (make_random_term(rng, rng.randrange(depth)) for _ in range(2))
    divisor = rng.choice([2, 3, -2])
    return rng.choice(
        [
            f"({left} + {right})",
            f"({left} - {right})",
            f"({left} * {right})",
            f"({left} // {divisor})",
            f"({left} % {divisor})",
            f"min({left}, {right})",
            f"max({left}, y)",
            f"abs({left})",
            f"step({left})",
            f"({left} if x < y else {right})",
        ]
    )


@pytest.mark.parametrize("policy", ["unique", "first"])
def test_every_verdict_equals_brute_force(policy):
    rng = random.Random(policy)
    points = [{"x": x, "y": y} for x, y in itertools.product(DOMAIN, repeat=2)]
    findings = set()
    for _ in range(20 * ROUNDS):
        shared = make_random_term(rng, 2)
        tests = [
            f"x {rng.choice(['<', '>=', '>', '<=', '==', '!='])} "
            f"{rng.choice([shared, make_random_term(rng, 2)])} + {rng.randint(0, 1)}"
            for _ in range(rng.randint(2, 4))
        ]
        divisor = f"(y + {make_random_term(rng, 1)})"
        rows = [f"{test} | 0" for test in tests[:-1]] + [
            f"{tests[-1]} | 9 // {divisor}"
        ]
        lines = f"policy {policy}; input x, y: int in [-3..3]"
        output_type = rng.choice(["int", "int in [-4..)"])
        spec = make_table_spec(lines, *rows, columns="x", out=output_type)

        expected, fired = set(), set()
        for point in points:
            values = FUNCTIONS | point
            rules = [n for n, test in enumerate(tests, 1) if eval(test, values)]
            rules = rules[:1] if policy == "first" else rules
            fired.update(rules)
            expected.update(f"overlap {number}" for number in rules[1:])
            if not rules:
                expected.add("gap")
            elif len(tests) in rules and not eval(divisor, values):
                expected.add("zero")
            elif len(tests) in rules and 9 // eval(divisor, values) < -4:
                expected.update(["domain"] * (output_type != "int"))
        expected.update(f"dead {n}" for n in range(1, len(tests) + 1) if n not in fired)
        if "domain" in expected:  # it is reported alone
            expected = {"domain"}

        actual = set()
        for message in list_messages(STEP_TABLE + spec):
            assert "cannot be proved" not in message, spec
            numbers = re.findall(r"rule (\d+)", message)
            for phrase, finding in [
                ("no rule of", "gap"),
                ("divides by zero", "zero"),
                ("outside the domain", "domain"),
                ("can never fire", f"dead {numbers[:1] and numbers[0]}"),
                ("both match", f"overlap {numbers[1:] and numbers[1]}"),
            ]:
                actual.update([finding] * (phrase in message))
        assert actual == expected, spec
        findings.update(finding.split()[0] for finding in actual)
    assert findings >= {"gap", "zero", "dead"}


def make_random_threshold(rng):
    bound = rng.choice(["{} * k", "k * {}", "{} * y", "k + {}", "k - {}"])
    operators = ["<", "<=", ">", ">="]
    tests = [
        f"x {rng.choice(operators)} {bound.format(rng.randint(-1, 2))}"
        for _ in range(rng.randint(1, 2))
    ]
    return rng.choice([" and ", " or "]).join(tests)


def make_random_affix_test(rng):
    affix = "".join(rng.choices("ab", k=rng.randrange(3)))
    return f'text {rng.choice(["starts", "ends"])} with "{affix}"'


def test_merged_families_allow_every_combination_of_matching_rules():
    rng = random.Random(0)
    lines = "policy first; input x, y: int in [-3..3]; input k: int in [0..2]"
    for make_test in [make_random_threshold] * 10 + [make_random_affix_test] * 3:
        rows = [f"({make_test(rng)}) | 0" for _ in range(6)]
        spec = make_table_spec(
            f"{lines}; input text: string; default 1", *rows, columns="x"
        )
        (table,) = check_tables(spec)
        space = RuleSpace(merge_cell_families(table))
        class_masks = ([1 << n for n in range(len(x.rules))] for x in space.columns)
        allowed = set(
            map(space.find_intersecting_rules, itertools.product(*class_masks))
        )
        points = itertools.product(DOMAIN, DOMAIN, range(3), ["a"])
        if make_test is make_random_affix_test:
            texts = map("".join, itertools.product(["", *"abc"], repeat=4))
            points = [(0, 0, 0, text) for text in set(texts)]
        conditions = list(map(table.get_rule_condition, table.rules))
        for point in points:
            case = Case(dict(zip(table.parameters, point, strict=True)))
            matches = sum(case.satisfies(x) << n for n, x in enumerate(conditions))
            assert matches in allowed, (spec, point)


@pytest.mark.parametrize(
    ("policy", "cell"),
    [
        ("first", "< {0} * k"),
        ("first", ">= k - {0}"),
        ("unique", "[{0} * k..{1} * k)"),
    ],
)
def test_the_solvers_work_is_linear_in_a_family_of_cells(monkeypatch, policy, cell):
    counts = []
    check = Solver.check

    def count_check(solver, *arguments, **options):
        result = check(solver, *arguments, **options)
        counts.append(solver.get_resource_count())
        return result

    monkeypatch.setattr(Solver, "check", count_check)
    lines = f"policy {policy}; input x: decimal; input k: decimal in [1..9]; default 0"
    totals = []
    for rule_count in (40, 160):
        rows = (f"{cell.format(n, n + 1)} | {n}" for n in range(1, rule_count + 1))
        assert list_messages(make_table_spec(lines, *rows, columns="x")) == []
        totals.append(counts[-1])
    assert totals[1] < 6 * totals[0]


def test_a_dead_rule_is_found_late_in_a_long_table():
    rows = [f"< {n} * k | {n}" for n in range(1, 321)] + ["< 7 * k - 1 | 0"]
    lines = "policy first; input x: int; input k: int in [1..9]; default 0"
    (message,) = list_messages(make_table_spec(lines, *rows, columns="x"))
    assert message.startswith("rule 321 can never fire")


@pytest.mark.parametrize(
    ("input_type", "first", "operator", "test"),
    [
        ("decimal", "x * 0.3", "*", "> 5"),
        ("int in [0..3]", "x", "*", "> 5"),
        ("int", "x", "*", "> 5"),
        ("string", "x", "+", 'starts with "a"'),
        ("list of int", "x", "+", "contains 1"),
    ],
)
def test_a_value_that_each_let_doubles_does_not_stall_a_check(
    input_type, first, operator, test
):
    lets = "; ".join(f"let v{n + 1} = v{n} {operator} v{n}" for n in range(40))
    lines = f"policy first; input x: {input_type}; let v0 = {first}; {lets}; default 0"
    assert list_messages(make_table_spec(lines, f"{test} | 1", columns="v40")) == []
