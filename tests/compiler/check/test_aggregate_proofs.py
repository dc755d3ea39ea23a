"""Proofs over records, lists and totals: known answers, and brute force."""

import itertools
import os
import random
import re
from types import SimpleNamespace

import pytest

from tests.compiler.check.specs import list_messages, make_formula_spec, make_table_spec

ROUNDS = int(os.environ.get("TREEWRIGHT_ROUNDS", 1))
RECORDS = """
record Line:
    quantity: int in [0..2]
    is_taxed: bool

record Order:
    discount: int in [0..1]
    lines: list of Line

record Visit:
    day: date
    fee: decimal places 2 in [0..)
    weight: float in [0..)
"""
INPUTS = "input order: Order; input visits: list of Visit; input on: date"
TAXED = "for line in order.lines if line.is_taxed"


def list_assertion_messages(assertion, formula="0", output_type="int"):
    table = make_formula_spec(INPUTS, formula, output_type)
    return list_messages(f"{RECORDS}{table}    assert {assertion}\n")


@pytest.mark.parametrize(
    "assertion",
    [
        f"count(line {TAXED}) <= length(order.lines)",
        f"any(true {TAXED}) == (count(line {TAXED}) > 0)",
        f"sum(line.quantity {TAXED}) <= sum(line.quantity for line in order.lines)",
        f"count(line {TAXED}) + count(x for x in order.lines if not x.is_taxed) == length(order.lines)",
        "all(x.quantity > 0 for x in order.lines) != any(x.quantity == 0 for x in order.lines)",
        "sum(visit.fee for visit in visits) >= 0",
        "sum(visit.weight for visit in visits) >= 0",
        "count(x for x in visits if x.day < on) increases with on",
        "count(x for x in visits if years(x.day, on) < 16) <= count(x for x in visits if years(x.day, on) < 18)",
        "count(x for x in order.lines if x.quantity > order.discount) decreases with order.discount",
        "years(2000-02-29, on) increases with on",
        "on < 2000-02-29 or months(2000-02-29, on) // 12 == years(2000-02-29, on)",
        "date(on.year, 1, 1) <= on",
    ],
)
def test_a_true_assertion_is_proved(assertion):
    assert list_assertion_messages(assertion) == []


@pytest.mark.parametrize(
    ("assertion", "line_count"),
    [
        (f"count(line {TAXED}) < 7", 7),
        (f"sum(line.quantity {TAXED}) < 30", 15),
        (f"length(order.lines) < 6 or not all(line.quantity == 2 {TAXED})", 6),
    ],
)
def test_a_counterexample_has_the_shortest_list(assertion, line_count):
    (message,) = list_assertion_messages(assertion)
    assert message.startswith("this assertion is false for order = Order(discount=0, ")
    assert message.split(", where")[0].count("Line(") == line_count


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        (f"sum(6 // line.quantity {TAXED})", "[Line(quantity=0, is_taxed=true)]"),
        (f"sum(6 // line.quantity {TAXED} and line.quantity > 0)", None),
        (f"sum(6 // (line.quantity + line.is_taxed) {TAXED})", None),
        (f"6 // count(line {TAXED})", "lines=[])"),
        (f"6 // count(line {TAXED}) if any(true {TAXED}) else 0", None),
        ("date(2001, on.month, on.day).day", "year 2001, month 2 and day 29"),
        ("date(2004, on.month, on.day).day", None),
    ],
)
def test_a_runtime_error_has_a_case(formula, expected):
    messages = list_assertion_messages("true", formula)
    assert [expected in message for message in messages] == [True] * bool(expected)


def test_a_reversal_in_a_field_has_a_case():
    formula = f"count(line {TAXED}) - order.discount * any(true {TAXED})"
    assert list_assertion_messages("out decreases with order.discount", formula) == []
    (message,) = list_assertion_messages("out increases with order.discount", formula)
    assert message.startswith(
        "this assertion is false: order.discount = 0 gives out = 1, but "
        "order.discount = 1 gives out = 0, otherwise with order = "
        "Order(discount=0, lines=[Line(quantity=0, is_taxed=true)]), visits = []"
    )


LINES = [
    SimpleNamespace(quantity=quantity, is_taxed=is_taxed)
    for quantity in range(3)
    for is_taxed in (False, True)
]
# No total depends on the order of the lines, or on more than the first few repeats.
ORDERS = [
    SimpleNamespace(discount=discount, lines=lines)
    for length in range(7)
    for lines in itertools.combinations_with_replacement(LINES, length)
    for discount in range(2)
]
FUNCTIONS = {"count": lambda items: len(list(items))}


def make_random_test(rng):
    """Return a condition that is an expression both of a spec and of Python."""
    conditions = ["x.is_taxed", "x.quantity > 0", "x.quantity > order.discount"]
    conditions += [f"not ({condition})" for condition in conditions]
    source = "for x in order.lines"
    filtered = rng.choice([source, f"{source} if {rng.choice(conditions)}"])
    if rng.random() < 0.4:
        return f"{rng.choice(['any', 'all'])}({rng.choice(conditions)} {filtered})"
    total = rng.choice([f"count(x {filtered})", f"sum(x.quantity {filtered})"])
    bound = rng.choice(["0", "1", "order.discount", f"count(x {source})"])
    return f"{total} {rng.choice(['<', '>', '==', '>='])} {bound}"


def test_every_verdict_equals_brute_force():
    rng = random.Random(0)
    findings = set()
    for _ in range(12 * ROUNDS):
        tests = [make_random_test(rng) for _ in range(3)]
        codes = [compile(test, "<test>", "eval") for test in tests]
        outcomes = {
            tuple(eval(code, FUNCTIONS | {"order": order}) for code in codes)
            for order in ORDERS
        }
        # Each row is one combination of truth values, and one of them is left out.
        rows = list(itertools.product([False, True], repeat=3))
        missing_row = rows.pop(rng.randrange(len(rows)))
        lets = "; ".join(f"let t{index} = {test}" for index, test in enumerate(tests))
        spec = make_table_spec(
            f"input order: Order; {lets}",
            *(" | ".join(map(str, (*row, 0))).lower() for row in rows),
            columns="t0 | t1 | t2",
        )
        expected = {f"dead {n}" for n, row in enumerate(rows, 1) if row not in outcomes}
        expected.update(["gap"] * (missing_row in outcomes))
        actual = set()
        for message in list_messages(RECORDS + spec):
            assert "cannot be proved" not in message, spec
            dead_rule = re.match(r"rule (\d+) can never fire", message)
            assert dead_rule or message.startswith("no rule of"), message
            actual.add(f"dead {dead_rule[1]}" if dead_rule else "gap")
        assert actual == expected, spec
        findings.update(finding.split()[0] for finding in actual)
    assert findings == {"gap", "dead"}
