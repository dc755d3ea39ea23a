"""Entered values highlight the path that the generated module takes."""

import itertools
import linecache
import math
import random
import re
import sys
from datetime import date, datetime, timedelta
from decimal import Decimal

import numpy as np
import polars as pl
import pytest

import treewright
from tests.compiler.report.navigator_driver import (
    format_input,
    submit_texts,
    submit_values,
)
from tests.helpers import compile_test_spec, import_module_text, load_spec_module
from treewright.compiler.ir.tree import find_leaf_value
from treewright.compiler.ir.types import TYPES


def trace_call(function, arguments):
    """Return the result of `function`, and the lines of its module that returned."""
    lines, previous = set(), sys.gettrace()

    def record_return(frame, event, _):
        if frame.f_code.co_filename == function.__code__.co_filename:
            # Inside `with`, the return event has the line of the `with` statement.
            source = linecache.getline(frame.f_code.co_filename, frame.f_lineno)
            if event == "return" or source.lstrip().startswith("return "):
                lines.add(frame.f_lineno)
            return record_return

    sys.settrace(record_return)
    try:
        return function(**arguments), lines
    finally:
        sys.settrace(previous)


def parse_line_numbers(heading):
    first, *last = map(int, re.findall(r"\d+", heading.rpartition(", line")[2]))
    return set(range(first, max([first, *last]) + 1))


def assert_same_paths(page, function, cases):
    results = set()
    for case, outcome in zip(cases, submit_values(page, cases), strict=True):
        result, returns = trace_call(function, case)
        assert outcome.result == format_input(result), case
        assert returns & parse_line_numbers(outcome.code_heading), case
        results.add(result)
    return results


ALL_TYPES = """
table pick:
    policy first
    input price: optional decimal
    input big: int
    input ratio: float
    input day: optional date
    input code: optional string
    input tier: optional one of gold, "a b", tin
    input flag: bool
    output rule: int

    | price      | big                | ratio | day           | code     | tier      | flag | rule |
    | 0.40       | -                  | -     | -             | -        | -         | true | 1    |
    | (0.1..0.3] | > 9007199254740992 | -     | -             | -        | -         | -    | 2    |
    | null       | -                  | > 0.1 | -             | -        | not(gold) | -    | 3    |
    | -          | -                  | -     | <= 2024-02-29 | not("x") | -         | -    | 4    |
    | -          | < -5               | -     | null          | -        | null      | -    | 5    |
    | -          | -                  | < 0.1 | -             | "😀", "｡" | -         | -    | 6    |
    default 0
"""


def test_every_type_at_its_boundaries(open_spec):
    prices = ["0.1", "0.30", "0.4", "4E-1", *(f"0.{n}{1:020}" for n in (1, 3, 4))]
    values = {
        "price": [None, *map(Decimal, prices)],
        "big": [-6, -5, 2**53, 2**53 + 1],
        "ratio": [0.1, math.nextafter(0.1, 0), math.nextafter(0.1, 1), -1e300],
        "day": [None, date(1, 1, 1), date(2024, 2, 29), date(2024, 3, 1), date.max],
        "code": [None, "x", "X", " x", "😀", "｡", "null"],
        "tier": [None, "gold", "a b", "tin"],
        "flag": [False, True],
    }
    rng = random.Random(1)
    cases = [{k: rng.choice(v) for k, v in values.items()} for _ in range(500)]
    assert assert_same_paths(
        open_spec(ALL_TYPES), load_spec_module(ALL_TYPES).pick, cases
    ) == {*range(7)}


LETS = """
table band:
    input code: one of a, b, c
    input amount: lazy decimal
    output level: one of low, high
    output limit: decimal
    | code | amount | level | limit  |
    | a    | -      | low   | 0.5    |
    | b, c | < 1    | low   | amount |
    | b, c | >= 1   | high  | 2      |

table pick:
    policy first
    input code: one of b, a
    input x, y: decimal
    input n, m: int
    input w: float
    input start, end: date
    input flag: optional bool
    let both = band(code, x / y)
    let level = both.level
    let value = FORMULA
    output rule: int
    | level | value  | rule |
    | high  | CELL   | 1    |
    | -     | CELL   | 2    |
    default 0
"""


@pytest.mark.parametrize(
    ("formula", "cell"),
    [
        ("x / 3 * 3 - x + both.limit * 0", "0"),
        ("max(-x / y, abs(y - n), both.limit) + 0.1", "(0.4..2.1]"),
        ("n // m * 10 + n % m", "-28, -32, 21, 19"),
        ("n / m + w * 3", "<= 0.3"),
        ("end - start + min(n, 1)", ">= 2"),
        ("flag == null or not (code == a and x > n) and w != m", "true"),
    ],
)
def test_lets_are_evaluated_as_in_the_module(open_spec, formula, cell):
    spec = LETS.replace("FORMULA", formula).replace("CELL", cell)
    decimals = [*map(Decimal, ["0.3", "1", "-2", "2", "0.1", f"1.{5:028}", "3"])]
    days = [date(2024, 2, 28), date(2024, 3, 1)]
    values = {"code": "ab", "x": decimals, "y": decimals, "w": [0.0, 0.1, 3.0]}
    values |= {"n": [0, 7, -7, 2**70], "m": [3, -3], "start": days, "end": days}
    values |= {"flag": [None, True, False]}
    rng = random.Random(4)
    cases = [{k: rng.choice(v) for k, v in values.items()} for _ in range(150)]
    page = open_spec(spec)
    page.get_by_role("button", name="pick").click()
    assert assert_same_paths(page, load_spec_module(spec).pick, cases) == {0, 1, 2}


def make_independent_rules(policy, count):
    """Return a spec with too many rules for a tree, and cases for it."""
    names = [f"x{n}" for n in range(2 * count)]
    rows = [[*names, "out"]] + [
        ["true" if n // 2 == rule else "-" for n in range(2 * count)] + [str(rule + 1)]
        for rule in range(count)
    ]
    lines = [f"policy {policy}", f"input {', '.join(names)}: bool", "output out: int"]
    lines += [*(f"| {' | '.join(row)} |" for row in rows), "default 0"]
    rng = random.Random(2)
    cases = [{name: rng.random() < 0.25 for name in names} for _ in range(40)]
    return "\n    ".join(["table pick:", *lines]) + "\n", cases


def test_a_linear_scan_of_rules(open_spec):
    spec, cases = make_independent_rules("first", 20)
    assert (
        len(assert_same_paths(open_spec(spec), load_spec_module(spec).pick, cases)) > 8
    )


def test_a_linear_scan_that_collects(open_spec):
    spec, cases = make_independent_rules("collect", 20)
    pick = load_spec_module(spec).pick
    for case, outcome in zip(cases, submit_values(open_spec(spec), cases), strict=True):
        assert tuple(map(int, outcome.result.split(";"))) == pick(**case)


TOTALS = """
table extras:
    policy POLICY
    input a, b, c: bool
    input x: KIND
    output euros: KIND
    | a    | b    | c    | euros |
    | true | -    | -    | 0.1   |
    | -    | true | -    | 3.25  |
    | -    | -    | true | x     |
    | true | true | -    | x * 2 |
    DEFAULT

table bill:
    input a, b, c: bool
    input x: KIND
    let extra = extras(a, b, c, x)
    output euros: optional RESULT
    default extra
"""


@pytest.mark.parametrize(
    ("policy", "kind", "default"),
    [
        ("collect sum", "decimal", ""),
        ("collect sum", "float", "default x + 7"),
        ("collect min", "decimal", "default null"),
        ("collect max", "float", "default -1"),
        ("collect count", "decimal", ""),
    ],
)
def test_results_are_aggregated_as_in_the_module(open_spec, policy, kind, default):
    replacements = {"POLICY": policy, "KIND": kind, "DEFAULT": default}
    replacements["RESULT"] = "int" if policy == "collect count" else kind
    spec = re.sub("|".join(replacements), lambda match: replacements[match[0]], TOTALS)
    number = Decimal if kind == "decimal" else float
    values = itertools.product(
        *[(False, True)] * 3, map(number, ["0.2", "-0.1", "1e40"])
    )
    cases = [dict(zip("abcx", row, strict=True)) for row in values]
    page, module = open_spec(spec), load_spec_module(spec)
    for name in ["extras", "bill"]:
        page.get_by_role("button", name=name).click()
        for case, outcome in zip(cases, submit_values(page, cases), strict=True):
            expected = TYPES[replacements["RESULT"]].format_literal(
                getattr(module, name)(**case)
            )
            assert outcome.result == expected, (name, case)


COMPUTED = """
table offer:
    policy first
    explain
    input code: string
    input income: decimal
    input cap: optional int
    input day: date
    let third = min(income * 0.3, 20_000)
    output limit: decimal
    output until: date
    output note: string
    | code            | cap       | income    | limit        | until    | note       |
    | starts with "A" | -         | > 100     | third        | day      | code + "!" |
    | -               | not(null) | > cap * 2 | income / 8   | day + 1d | "capped"   |
    | "B"             | -         | -         | 0            | day      | "none"     |
    | -               | -         | < 1       | 0            | day      | "none"     |
    default 500, day, code
"""


def test_computed_results_and_their_rules(open_spec):
    values = {"code": ["AB", "B", "C"], "income": [Decimal(50000), Decimal("0.5")]}
    values |= {"cap": [None, 7], "day": [date(2024, 2, 28)]}
    cases = [
        dict(zip(values, v, strict=True)) for v in itertools.product(*values.values())
    ]
    module, rules = load_spec_module(COMPUTED), set()
    for case, outcome in zip(
        cases, submit_values(open_spec(COMPUTED), cases), strict=True
    ):
        limit, until, note = module.offer(**case)
        rule = module.offer_rule(**case)
        assert outcome.result == f'{limit}, {until}, "{note}"'
        assert (f"by rule {rule}," if rule else "no rule matches") in outcome.message
        rules.add(rule)
    assert rules == {1, 2, 3, 4, None}


@pytest.mark.parametrize("method", ["rules", "tree"])
def test_a_leafs_rule_holds_for_just_the_cases_that_reach_it(open_spec, method):
    rng = random.Random(5)
    sizes = [
        (a, b, c)
        for a in range(4)
        for b in range(4)
        for c in range(4)
        if a + b + c in (4, 5)
    ]
    rng.shuffle(sizes)
    sizes.sort(key=sum, reverse=True)  # so that no rule hides a later one
    rows = "".join(
        f"    | {' | '.join(f'>= {n}' if n else '-' for n in row)} | {out} |\n"
        for out, row in enumerate(sizes[::2], 1)
    )
    page = open_spec(
        f"table pick:\n    policy first\n    method {method}\n    input a, b, c: int\n"
        f"    output out: int\n    | a | b | c | out |\n{rows}    default 0\n"
    )
    cases = [
        dict(zip("abc", v, strict=True)) for v in itertools.product(range(4), repeat=3)
    ]
    rules = [" and ".join(outcome.steps[:-1]) for outcome in submit_values(page, cases)]
    assert len(set(rules)) > 10
    for rule in set(rules):
        assert [eval(rule, {}, case) for case in cases] == [r == rule for r in rules]


def test_a_let_that_calls_a_table_left_off_the_page_is_typed(open_page, write_page):
    spec = LETS.replace("FORMULA", "n").replace("CELL", "1")
    page = open_page(write_page(spec, "--only", "pick"))
    page.locator("#inputs").get_by_label("level").select_option(label="high")
    page.get_by_label("n", exact=True).fill("1")
    assert page.locator("#outcome strong").text_content() == "1"


def test_an_invalid_value_is_an_error(open_spec):
    spec = """
table pick:
    policy first
    input age: int in [0..130]
    input day: date
    output rule: int
    | age  | day          | rule |
    | < 18 | -            | 1    |
    | -    | > 2024-01-01 | 2    |
    default 0
"""
    cases = [("131", ""), ("17.5", ""), ("x", ""), ("20", "2023-02-29"), ("20", "")]
    texts = [{"age": age, "day": day} for age, day in cases]
    assert [outcome.message for outcome in submit_texts(open_spec(spec), texts)] == [
        "age: 131 is outside [0..130]",
        "age: '17.5' is not an integer such as 1200",
        "age: 'x' is not an integer such as 1200",
        "day: '2023-02-29' is not a date such as 2024-01-31",
        "The next test needs day.",
    ]


CLICK_PATTERNS = """patterns => patterns.map((pattern) => {
  document.querySelectorAll(".pixel").forEach((pixel, index) => {
    pixel.ariaPressed = Boolean(pattern[index]) !== (index === 0);
  });
  document.querySelector(".pixel").click();
  const read = [...document.querySelectorAll(".pixel.accessed")].map((p) => p.textContent);
  return [document.querySelector("#outcome strong").textContent, read];
})"""


def test_a_filters_pixels_give_the_modules_result(open_spec):
    spec = """
filter edge:
    method tree
    mask:
        a b .
        d x e
    center x
    let around = a + b + d + e
    | x | around | a | result |
    | 1 | 1, 2   | - | 1      |
    | 0 | 3      | 1 | 1      |
    default 0
"""
    patterns = list(itertools.product((0, 1), repeat=5))
    edge = load_spec_module(spec).edge
    outcomes = open_spec(spec).evaluate(CLICK_PATTERNS, patterns)
    for (a, b, d, x, e), (result, _) in zip(patterns, outcomes, strict=True):
        assert result == f"result {int(edge(np.array([[a, b, 0], [d, x, e]]))[1, 1])}"


@pytest.mark.parametrize("connectivity", [8, 6])
def test_a_labelers_pixels_are_read_as_the_tree_reads_them(open_spec, connectivity):
    drawing = {8: "p q r\n        s x .", 6: ". . / . q\n        . p / s x"}[
        connectivity
    ]
    spec = f"""
labeler scan:
    connectivity {connectivity}
    method tree
    mask:
        {drawing}
    block x
"""
    (plan,) = compile_test_spec(spec).plans
    names = list(plan.mask.pixels)
    patterns = list(itertools.product((0, 1), repeat=len(names)))
    outcomes = open_spec(spec).evaluate(CLICK_PATTERNS, patterns)
    for pattern, (result, read) in zip(patterns, outcomes, strict=True):
        tested_names = set()
        action = find_leaf_value(
            plan.tree, lambda q, a=tested_names, p=pattern: a.add(names[q]) or p[q]
        )
        assert (result, set(read)) == (plan.format_leaf(action), tested_names)


def test_a_model_with_missing_values(open_page, tmp_path):
    rng = random.Random(3)
    values = {
        "size": [0.1, math.nextafter(0.1, 0), math.nextafter(0.1, 1), 7.5],
        "serial": [2**53 + n for n in range(4)],
        "day": [date(1969, 12, 30) + timedelta(days=n) for n in range(4)],
        "moment": [datetime(2024, 1, 1, 12, 0, 0, n) for n in range(4)],
        "colour": ["red", "green", "blue", "grey"],
    }
    ranks = [{name: rng.randrange(4) for name in values} for _ in range(3000)]
    rows = [
        {
            **{k: values[k][n] for k, n in row.items()},
            "label": f"c{sum(row.values()) // 4}",
        }
        for row in ranks
    ]
    model = treewright.train(pl.DataFrame(rows), target="label")
    model.save(tmp_path / "guess.html")
    model.save(tmp_path / "guess.py")
    module = import_module_text((tmp_path / "guess.py").read_text(encoding="utf-8"))
    assert len(model.tree.used_columns) == len(values)

    cases = [
        {k: None if rng.random() < 0.25 else rng.choice(v) for k, v in values.items()}
        for _ in range(200)
    ]
    blank = {name: "?" if name == "size" else "" for name in values}
    texts = [
        {k: format_input(v) or blank[k] for k, v in case.items()} for case in cases
    ]
    outcomes = submit_texts(open_page(tmp_path / "guess.html"), texts)
    for case, outcome in zip(cases, outcomes, strict=True):
        result = module.guess(**case)
        assert outcome.result == result, case
        percent = float(re.search(r"([\d.]+)%", outcome.message)[1])
        best = max(module.guess_proba(**case).values())
        assert percent == pytest.approx(100 * best, abs=0.51)
        if None not in case.values():
            line_numbers = parse_line_numbers(outcome.code_heading)
            leaf = "".join(linecache.getline(module.__file__, n) for n in line_numbers)
            assert f'"{result}": ' in leaf, case
