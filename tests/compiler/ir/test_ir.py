"""The printed form of the IR, which tables, filters and classifiers share."""

import textwrap

import pytest

import treewright
from tests.compiler.check.specs import make_table_spec
from tests.helpers import compile_test_spec
from treewright.compiler.ir.printing import format_expression, format_table, format_type
from treewright.compiler.lower.classifiers import build_model_plan

FARE = """
table fare:
    policy first
    input age: int in [0..130]
    input day: one of weekday, weekend
    input member: lazy optional bool cost 20
    let months = age * 12
    output euros: decimal
    | rule  | months     | day     | member    | euros |
    | child | < 48       | -       | -         | 0     |
    | -     | [48..780)  | weekday | not(true) | 4.50  |
    default 9
"""


def dedent(text):
    return textwrap.dedent(text).strip()


def test_format_table():
    assert format_table(compile_test_spec(FARE).plans[0].table) == dedent("""
        table fare (first)
          input age: int in [0..130]
          input day: one of weekday, weekend
          input member: lazy optional bool
          let months: int in [0..1560] = age * 12
          output euros: decimal
          child: months < 48 -> 0
          2: day is weekday and member is not(true) and months in [48..780) -> 4.50
          default 9
        """)


def test_format_table_plan():
    assert str(compile_test_spec(FARE).plans[0]) == dedent("""
        table fare
          months < 48 -> 0
          months >= 48
            day is weekday
              months < 780
                member is not(true) -> 4.50
                member is true -> 9
              months >= 780 -> 9
            day is weekend -> 9
        """)


def test_a_filters_pass_is_a_table_and_has_a_tree():
    spec = (
        "filter f:\n  mask:\n    a x\n  center x\n  let n = a + x\n  let on = n and a"
    )
    (plan,) = compile_test_spec(
        f"{spec}\n  | n | result |\n  | 2 | 0 |\n  default on"
    ).plans
    assert format_table(plan.passes[0].checked.circuit.table) == dedent("""
        table f (any)
          input a: int in [0..1]
          input x: int in [0..1]
          let n: int in [0..2] = a + x
          let on: bool = n is not(0) and a is not(0)
          output result: int in [0..1]
          1: n is 2 -> 0
          default on
        """)
    assert str(plan) == dedent("""
        filter f
          a is 0 -> result 0
          a is 1
            x is 0 -> result 1
            x is 1 -> result 0
        """)


def test_format_classifier_plan():
    rows = [{"sky": "rain", "wind": wind, "play": wind < 3} for wind in range(6)] * 4
    rows += [{"sky": "sun", "wind": wind, "play": True} for wind in range(6)] * 9
    assert str(build_model_plan(treewright.train(rows).tree, "play")) == dedent("""
        classifier play
          sky is rain
            wind <= 2 -> True
            wind > 2 -> False
          sky is sun -> True
        """)


@pytest.mark.parametrize(
    ("source", "expected_text", "expected_type"),
    [
        ("n >= 1 and 5 > n", "n in [1..5)", "bool"),
        ("not (n == 1 or n == 3)", "n is not(1, 3)", "bool"),
        ("n > 2.5", "n > 2.5", "bool"),
        ("min(n, 2.5) * -d", "min(decimal(n), 2.5) * (-d)", "decimal"),
        ("n / 2", "n / 2", "float in [0..)"),
        ("decimal(n) / 2", "decimal(n) / 2", "decimal places 1 in [0..)"),
        ("n - 9 if n > 3 else 0", "(n - 9) if n > 3 else 0", "int in [-5..0]"),
        (
            "m + 1 if m != null else null",
            "(m + 1) if m is not(null) else null",
            "optional int",
        ),
        ("m == null or m < n", "m is null or (m < n)", "bool"),
    ],
)
def test_format_expression_and_type(source, expected_text, expected_type):
    inputs = "input n: int in [0..9]; input d: decimal; input m: optional int"
    spec = make_table_spec(f"{inputs}; let e = {source}", "- | 1", columns="e")
    (let,) = compile_test_spec(spec).plans[0].table.lets
    assert format_expression(let.definition) == expected_text
    assert format_type(let.type, with_domain=True) == expected_type.replace(
        "[0..)", ">= 0"
    )
