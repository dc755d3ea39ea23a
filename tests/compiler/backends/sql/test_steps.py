"""Each `let` and call is one step, which raises an error only where the function does."""

import functools
import itertools
import random
from decimal import Decimal

import pytest

from tests.compiler.backends.cases import get_function, load_table
from tests.compiler.backends.engines import parametrize_engine
from treewright.compiler.backends.sql import scheduling
from treewright.compiler.backends.sql.nodes import UnsupportedSqlError

CALLEES = """
table share:
    policy first
    input n: int in [0..99]
    let part = 60 // (n - 1)
    output low, high: int
    | n    | low  | high     |
    | 1    | 0    | n        |
    | <= 5 | part | part + n |
    default n, 2

table fallback:
    policy first
    input n: int
    input other: lazy int in [-1..99]
    output y: int
    | n   | other | y     |
    | > 0 | -     | n     |
    | -   | > 1   | other |
    default n
"""


def make_formula_table(lets, result, inputs="a, b, c: int", kind="int", callees=""):
    lines = "".join(f"    let {let}\n" for let in lets)
    return load_table(
        f"{callees}\ntable decide:\n    input {inputs}\n{lines}"
        f"    output y: {kind}\n    default {result}\n",
        "decide",
    )


def compare_with_function(engine, table, names, rows):
    """Check every row that has a result, and two that fail. Return both counts."""
    function = get_function(table)
    query = table.to_sql("cases", dialect=engine.dialect, keep=["id"])
    valid_rows, expected, failing_rows = [], [], []
    for row in rows:
        try:
            expected.append(function(*row))
            valid_rows.append(row)
        except ValueError, ZeroDivisionError:
            failing_rows.append(row)
    if valid_rows:
        engine.load(names, valid_rows)
        actual = sorted(engine.connection.execute(query).fetchall())
        assert [y for _, y in actual] == expected, table._spec[0]
    for row in failing_rows[:1] + failing_rows[-1:]:
        engine.load(names, [row])
        with pytest.raises(engine.error, match=r"must be|divides by zero"):
            engine.connection.execute(query).fetchall()
            pytest.fail(f"{row} does not fail: {table._spec[0]}")
    return len(valid_rows), len(failing_rows)


def make_random_formula(rng, names):
    x, y, z, w = (rng.choice(names[-rng.choice([3, 99]) :]) for _ in range(4))
    return rng.choice(
        [
            f"12 // {x}",
            f"{x} - {y}",
            f"{x} if {y} > 0 else {z}",
            f"{x} if {y} > 0 and {z} > 1 else {w}",
            f"{x} if {y} < 1 or ({z} > 0 and {w} < 3) else 1",
            f"1 if ({x} > 0 and {y} > 1) or ({z} > 0 and {y} < 1) else {w}",
            f"share({x}).low if {y} > 0 else share({z}).high",
            f"fallback({x}, {y})",
        ]
    )


def test_random_lets_and_calls_fail_only_where_the_function_does(engine):
    rows = list(itertools.product([-2, 0, 1, 3], repeat=3))
    mixed_count = 0
    for seed in range(12):
        rng, names, lets = random.Random(seed), ["a", "b", "c"], []
        for index in range(7):
            lets.append(f"v{index} = {make_random_formula(rng, names)}")
            names.append(f"v{index}")
        table = make_formula_table(lets, "v6 if a > 0 else v5", callees=CALLEES)
        mixed_count += all(compare_with_function(engine, table, "abc", rows))
    assert mixed_count >= 6


def test_steps_that_guard_each_other(engine):
    table = make_formula_table(
        ["p = 6 // b", "q = 6 // c"],
        "(q if p > 2 else 0) if a > 0 else (p if q > 2 else 1)",
    )
    rows = itertools.product([0, 1], [0, 1, 6], [0, 1, 6])
    assert compare_with_function(engine, table, "abc", rows) == (10, 8)


def test_a_chain_of_steps_that_guard_each_other(engine):
    lets = ["v0 = a", "v1 = 6 // b"] + [
        f"v{n} = v{n - 1} + 1 if v{n - 2} > 3 else v{n - 2} + 2" for n in range(2, 13)
    ]
    table = make_formula_table(lets, "v12")
    assert len(table.to_sql("cases", dialect=engine.dialect)) < 30_000
    rows = itertools.product([-99, -4, 9], [0, 1, -1], [0])
    assert compare_with_function(engine, table, "abc", rows) == (7, 2)


def test_a_let_that_no_rule_needs_cannot_overflow(engine):
    table = make_formula_table(["cube = a * a * a"], "cube if a < 99 else 0", "a: int")
    assert compare_with_function(engine, table, "a", [[3], [2**40]]) == (2, 0)


@pytest.mark.parametrize(
    "formula",
    [
        "({last} + {last}) % 1000",
        "{last} // 2 if {last} % 2 == 0 else {last} * 3 + 1",
        "{last} + {last} % 7 if b > -{index} else {index}",
        "{last} + {previous} if {previous} > {last} else {previous} + 2",
    ],
)
def test_chained_lets_have_linear_size(engine, formula):
    sizes = []
    for count in 16, 32:
        lets = ["v0 = a", "v1 = a + c"] + [
            f"v{index} = "
            + formula.format(
                last=f"v{index - 1}", previous=f"v{index - 2}", index=index
            )
            for index in range(2, count + 1)
        ]
        table = make_formula_table(lets, f"v{count}")
        sizes.append(len(table.to_sql("cases", dialect=engine.dialect)))
    assert sizes[1] < 2.2 * sizes[0]
    # An engine that substituted each step at its uses would never finish.
    rows = [[27, 0, 0], [-5, -30, 1], [1, -99, 1]]
    assert compare_with_function(engine, table, "abc", rows) == (3, 0)


def test_lets_that_need_exponentially_many_copies_are_rejected(monkeypatch):
    monkeypatch.setattr(scheduling, "_MAX_REWRITE_COUNT", 20)
    lets = ["v0 = a // b", "v1 = b // a"] + [
        f"v{n + 2} = v{n + 1} // v{n} if c > {n} and v{n} > 0 else 1" for n in range(14)
    ]
    with pytest.raises(UnsupportedSqlError, match="too many lets decide whether"):
        make_formula_table(lets, "v15").to_sql("cases", dialect="sqlite")


def test_a_long_chain_of_lets_needs_no_deep_recursion(engine):
    lets = ["v0 = a", *(f"v{n + 1} = v{n} + b" for n in range(120))]
    table = make_formula_table(lets, "v120")
    assert compare_with_function(engine, table, "abc", [[1, 2, 0]]) == (1, 0)


def test_nested_operators_that_repeat_an_operand_have_linear_size(engine):
    table = make_formula_table([], "(" * 14 + "a" + " // b)" * 14)
    assert len(table.to_sql("cases", dialect=engine.dialect)) < 60_000
    rows = [[-(10**9), -2, 0], [10**9, 3, 0], [1, 0, 0]]
    assert compare_with_function(engine, table, "abc", rows) == (2, 1)


def test_a_call_is_written_once_for_each_list_of_arguments():
    table = make_formula_table(
        ["low = share(a).low", "high = share(a).high"],
        "low + high + share(a).low + share(b).low",
        callees=CALLEES,
    )
    query = table.to_sql("cases", dialect="postgres")
    assert query.count('AS "share(a).low"') == query.count('AS "share(b).low"') == 1
    assert query.count("60 /") == 2


def test_a_step_never_hides_a_column_or_the_source(engine):
    long_name = "x" * 70
    table = make_formula_table(
        ["id = a + 1", "A = a * 2", f"{long_name}1 = a + 3", f"{long_name}2 = a + 4"],
        f"id + A * 10 + {long_name}1 * 100 + {long_name}2 * 1000",
        "a: int",
    )
    for source in "source", "inputs", "step 1":
        engine.load(["a"], [[2]], source=source)
        assert engine.run(table, source) == [[6543]]


@functools.cache
def load_rules(policy, rule_count, result):
    rules = "".join(
        f"    | {index}, {index + 1} | {result.format(index=index)} |\n"
        for index in range(rule_count)
    )
    return load_table(
        f"{CALLEES}\ntable decide:\n    policy {policy}\n    input a, b: int\n"
        f"    output y: int\n    | a | y |\n{rules}    default 0\n",
        "decide",
    )


@pytest.mark.parametrize("policy", ["first", "collect sum", "collect max"])
def test_a_thousand_rules_stay_within_the_engines_limits(engine, policy):
    table = load_rules(policy, 1000, "b")
    rows = [[0, 5], [500, 2], [1000, -3], [1001, 7]]
    assert compare_with_function(engine, table, "ab", rows) == (4, 0)


def test_each_rules_call_fails_only_if_the_rule_wins(engine):
    table = load_rules("first", 40, "fallback(600 // (b - {index}), a)")
    rows = [[0, 5], [39, 2], [39, 39], [3, 2], [39, 38], [99, 0]]
    assert compare_with_function(engine, table, "ab", rows) == (4, 2)


@parametrize_engine("duckdb", "postgres")
@pytest.mark.parametrize("formula", ["x / 2", "x / -0.16", "floor(x / 200)"])
def test_a_decimal_is_divided_by_a_constant_exactly(engine, formula):
    table = make_formula_table([], formula, "x: decimal", "decimal")
    rows = [[Decimal(text)] for text in ("0.000001", "-199.99", "123456789012345.67")]
    assert compare_with_function(engine, table, "x", rows) == (3, 0)


@parametrize_engine("postgres")
@pytest.mark.parametrize("factor, exponent", [("0.8", 3), ("0.128", 7), ("0.45", 0)])
def test_a_factor_never_hides_an_inexact_operand(engine, factor, exponent):
    """The sum has 35 digits, so the function rounds it, but the product may be shorter."""
    table = make_formula_table([], f"(x + 0) * {factor}", "x: decimal", "decimal")
    value = (10**34 // 5**exponent + 1) * 5**exponent
    engine.load(["x"], [[Decimal(value)]], ["NUMERIC"])
    with pytest.raises(engine.error, match="more than 32 digits"):
        engine.run(table)


def test_bounded_decimals_need_no_precision_check():
    inputs = "x, z: decimal places 2 in [0..1000000]"
    table = make_formula_table([], "(x - 10) * z + x", inputs, "decimal")
    assert '("x" - 10) * "z" + "x" AS "y"' in table.to_sql("t", dialect="postgres")


def test_a_quotient_that_may_not_terminate_is_rejected():
    with pytest.raises(UnsupportedSqlError, match="cannot evaluate `x / 3` exactly"):
        make_formula_table([], "x / 3", "x: decimal", "decimal").to_sql(
            "cases", dialect="postgres"
        )
