"""`assert` lines: their verdicts, their counterexamples and their errors."""

import itertools
import random
import re
from decimal import ROUND_HALF_UP, Decimal

import pytest

from tests.compiler.check.specs import check_tables, make_table_spec
from tests.helpers import get_compile_errors, load_spec_module
from treewright.compiler.check import assertion_proofs
from treewright.compiler.syntax.diagnostics import SpecError

TAKE_HOME = """
let allowance = 9_000
table take_home:
    input pay: decimal places 2 in [0..)
    let tax = round(max(pay - allowance, 0) * 0.25, 2)
    output net: decimal places 2
    default pay - tax

    assert net <= pay and (tax == 0 or pay > allowance)
    assert net increases with pay
    assert pay - net increases with pay
"""
PAIR_PATTERN = re.compile(
    r"false: \w+ = (\S+) gives .* = (\S+), but \w+ = (\S+) gives .*? = ([^\s,]+)"
)


def list_errors(spec):
    try:
        check_tables(spec)
    except SpecError as error:
        return [x.message for x in error.diagnostics if x.severity == "error"]
    return []


def test_the_docstring_states_the_assertions():
    function = load_spec_module(TAKE_HOME).take_home
    assert function(Decimal("9000.02")) == Decimal("9000.01")
    assert [line.strip() for line in function.__doc__.splitlines()[2:7]] == [
        "Proved for every input:",
        "",
        *re.findall("assert .*", TAKE_HOME),
    ]


def test_a_cliff_is_found():
    spec = TAKE_HOME.replace(
        "max(pay - allowance, 0)", "(pay if pay > allowance else 0)"
    )
    assert list_errors(spec) == [
        "this assertion is false: pay = 9000.00 gives net = 9000.00, "
        "but pay = 9000.01 gives net = 6750.01"
    ]


def test_rounding_breaks_monotonicity_between_whole_cents():
    spec = TAKE_HOME.replace(" places 2", "")
    (message,) = list_errors(spec)
    low, low_net, high, high_net = map(Decimal, PAIR_PATTERN.search(message).groups())
    function = load_spec_module(re.sub("assert .*", "", spec)).take_home
    assert 0 < high - low <= Decimal("0.01")
    assert function(low) == low_net > high_net == function(high)


@pytest.mark.parametrize(
    ("input_type", "bound", "low", "high"),
    [
        ("decimal places 2", "50_000", "50000.00", "50000.01"),
        ("decimal places 0 in [0..)", "7.5", "7", "8"),
        ("decimal", "0.5", "0.50", "0.51"),
        ("float", "0.5", "0.5", "0.51"),
        ("optional int", "-40", "-40", "-39"),
        ("lazy int in 1, 5, [90..99]", "20", "5", "90"),
        ("date", "2024-02-29", "2024-02-29", "2024-03-01"),
        ("time", "17:30", "17:30", "17:30:00.000001"),
        ("duration", "2h", "2h", "2h0.000001s"),
        (
            "instant",
            "2024-01-31T17:30Z",
            "2024-01-31T17:30Z",
            "2024-01-31T17:30:00.000001Z",
        ),
    ],
)
def test_a_reversal_is_shown_at_adjacent_inputs(input_type, bound, low, high):
    lines = f"policy first; input x: {input_type}; input member: bool"
    lines += "; assert out increases with x; assert out decreases with x"
    spec = make_table_spec(lines, f"> {bound} | true | 1", "- | - | 2")
    assert list_errors(spec) == [
        f"this assertion is false: x = {low} gives out = 2, but x = {high} gives out = 1, both with member = true"
    ]


def test_a_counterexample_names_the_inputs_and_what_they_give():
    lines = "input x: int in [0..9]; let y = x * 2; assert out + y != 15"
    assert list_errors(make_table_spec(lines, "< 5 | 0", ">= 5 | 1")) == [
        "this assertion is false for x = 7, where out = 1, y = 14"
    ]


@pytest.mark.parametrize(
    ("lines", "out", "true_assertion", "false_assertion"),
    [
        ("policy first; default null", "int", "out != null or x < 1", "out != null"),
        (
            "policy first; default null",
            "int",
            "out + 1 increases with x",
            "out decreases with x",
        ),
        (
            "policy priority; default 3",
            "int in 3, 2, 1",
            "x < 4 or out == 2",
            "out == 1 or x < 1",
        ),
        ("policy collect sum", "int", "out in [0, 1, 3]", "out <= 2"),
        ("policy collect count", "int", "count increases with x", "out < 2"),
        ("policy collect min; default 9", "int", "out decreases with x", "out == 1"),
        ("policy collect max; default 0", "int", "out increases with x", "out < 2"),
        ("policy collect", "int", "length(out) increases with x", "out contains 1"),
        ("policy rule order", "int", "x < 4 or out == [1, 2]", "sum(out) < 3"),
        ("policy output order", "int in 2, 1", "x < 4 or out == [2, 1]", "out != [1]"),
    ],
)
def test_each_hit_policy(lines, out, true_assertion, false_assertion):
    rows = [">= 1 | 1", ">= 4 | 2"]
    if "first" in lines:
        rows.reverse()

    def list_assertion_errors(assertion):
        return list_errors(
            make_table_spec(
                f"{lines}; input x: int; assert {assertion}", *rows, out=out
            )
        )

    assert list_assertion_errors(true_assertion) == []
    (message,) = list_assertion_errors(false_assertion)
    assert message.startswith("this assertion is false")


@pytest.mark.parametrize(
    ("policy", "true_assertion", "false_assertion", "expected_values"),
    [
        ("any", "low <= high", "low < high", "low = 3, high = 3"),
        ("collect", "sum(low) <= sum(high)", "low != high", "low = [3], high = [3]"),
    ],
)
def test_several_outputs(policy, true_assertion, false_assertion, expected_values):
    spec = f"""
table f:
    policy {policy}
    input x: int
    output low, high: int
    | x    | low | high |
    | <= 3 | x   | 3    |
    | > 3  | 3   | x    |
    assert {true_assertion}
    assert {false_assertion}
"""
    assert list_errors(spec) == [
        f"this assertion is false for x = 3, where {expected_values}"
    ]


def test_an_assertion_must_hold_for_every_alternative():
    def make_spec(assertion):
        return make_table_spec(
            f"input x: int; assert {assertion}", "< 0 | 1 or 5", ">= 0 | 3"
        )

    assert list_errors(make_spec("out <= 5")) == []
    for assertion, expected in [
        ("out <= 3", " for x = -1, where out = 5"),
        ("out increases with x", ": x = -1 gives out = 5, but x = 0 gives out = 3"),
    ]:
        assert list_errors(make_spec(assertion)) == [
            f"this assertion is false{expected}, if rule 1 of `f` gives `5`"
        ]


def test_an_input_on_which_the_table_raises_hides_no_reversal():
    lines = "input x: int in [-2..2]; assert out != 0; assert out decreases with x"
    (message,) = list_errors(make_table_spec(lines, "- | 4 // x"))
    low, _, high, _ = map(int, PAIR_PATTERN.search(message).groups())
    assert low < 0 < high


def test_an_undecided_assertion_is_an_error(monkeypatch):
    monkeypatch.setattr(assertion_proofs, "MAX_RESOURCE_LIMIT", 1000)
    lines = "input x: decimal in [1..); assert out increases with x"
    (message,) = list_errors(make_table_spec(lines, "- | x ** 1.5", out="decimal"))
    assert message.startswith("this assertion can be neither proved nor refuted")
    assert message.endswith("`x ** 1.5` is not linear")


@pytest.mark.parametrize(
    ("assertion", "expected"),
    [
        ("out", "a condition must have type bool, not int"),
        ("outt > 0", "did you mean `out`?"),
        ("out increases with y", "`y` is not an input of `f`"),
        ("out increases with s", "`s` is string, which has no order"),
        ("s decreases with x", "`s` is string, which has no order"),
        ("out increases x", "`assert net increases with income`"),
        ("out // x < 9", "this assertion raises an error for x = 0"),
    ],
)
def test_errors(assertion, expected):
    lines = f"input x: int; input s: string; let y = x + 1; assert {assertion}"
    assert expected in get_compile_errors(make_table_spec(lines, "- | - | 1"))


def test_a_gap_in_a_called_table_is_the_only_error():
    callee = make_table_spec("input x: int", "> 0 | 1", name="g")
    caller = make_table_spec("input x: int; assert out + 1 > 9", "- | g(x)")
    for spec in callee + caller, caller + callee:
        (message,) = list_errors(spec)
        assert message.startswith("no rule of `g` matches")


def test_the_words_of_an_assertion_are_free_as_names():
    lines = "input with, increases, assert: int; let decreases = -with"
    lines += (
        "; assert decreases decreases with with; assert increases increases with assert"
    )
    assert list_errors(make_table_spec(lines, "- | - | - | 1")) == []


TENTHS = [Decimal(count) / 10 for count in range(-5, 16)]
COUNTS = range(4)
# Each is also valid Python, with the functions of `evaluate_formula`.
CELLS = ["x > 0.45", "x <= 0.7", "x < n", "n == 2", "n >= 1", "x * 2 >= n - 1", "x < 9"]
FORMULAS = [
    *["x", "x + n", "x * n", "n - x", "round(x * 0.25, 1)", "x - round(x * 0.4, 1)"],
    *["max(x, 0.3)", "abs(x)", "1.5", "0.0", "round(x / 3, 2)", "min(x * 3, n) + 0.0"],
]
CONDITIONS = ["out >= x", "out >= -0.5", "out <= 4.5", "out != 0.6", "n > 0 or out < 2"]
AGGREGATES = {"first": next, "collect sum": sum, "collect min": min, "collect max": max}


def evaluate_formula(text, **variables):
    def round_half_up(number, scale):
        return number.quantize(Decimal(10) ** -scale, ROUND_HALF_UP)

    source = re.sub(r"\d+\.\d+", r"Decimal('\g<0>')", text)
    return eval(source, {"Decimal": Decimal, "round": round_half_up}, variables)


@pytest.mark.parametrize("seed", range(16))
def test_verdicts_agree_with_enumeration(seed):
    rng = random.Random(seed)
    policy = rng.choice(list(AGGREGATES))
    rules = [
        (cell, rng.choice(FORMULAS)) for cell in rng.sample(CELLS, rng.randint(1, 3))
    ]
    default = rng.choice(FORMULAS)
    results = {}
    for x, n in itertools.product(TENTHS, COUNTS):
        formulas = [
            formula for cell, formula in rules if evaluate_formula(cell, x=x, n=n)
        ]
        values = (evaluate_formula(text, x=x, n=n) for text in formulas or [default])
        results[x, n] = AGGREGATES[policy](values)

    def list_assertion_errors(assertion):
        lines = f"policy {policy}; input x: decimal places 1 in [-0.5..1.5]"
        lines += f"; input n: int in [0..3]; default ({default}); assert {assertion}"
        rows = [f"{cell} | {formula}" for cell, formula in rules]
        return list_errors(make_table_spec(lines, *rows, out="decimal", columns="x"))

    condition = rng.choice(CONDITIONS)
    counterexamples = [
        (x, n)
        for (x, n), out in results.items()
        if not evaluate_formula(condition, x=x, n=n, out=out)
    ]
    messages = list_assertion_errors(condition)
    assert len(messages) == bool(counterexamples)
    for message in messages:
        witness = re.search(r"false for x = (\S+), n = (\d)", message).groups()
        assert tuple(map(Decimal, witness)) in counterexamples

    direction, sign = rng.choice(
        [("increases", 1), ("increases", 1), ("decreases", -1)]
    )
    for name, step in ("x", (Decimal("0.1"), 0)), ("n", (0, 1)):
        reversals = []
        for (x, n), result in results.items():
            successor = x + step[0], n + step[1]
            if sign * (results.get(successor, result) - result) < 0:
                low, high, other = (
                    (x, successor[0], n) if name == "x" else (n, successor[1], x)
                )
                reversals.append((low, result, high, results[successor], other))
        messages = list_assertion_errors(f"out {direction} with {name}")
        assert len(messages) == bool(reversals)
        for message in messages:
            witness = *PAIR_PATTERN.search(message).groups(), message.split()[-1]
            assert tuple(map(Decimal, witness)) in reversals
