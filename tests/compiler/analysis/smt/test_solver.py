"""The solver's queries: copies of inputs, two versions of a table, opacity and limits."""

import random
from datetime import date, timedelta

import pytest

from tests.compiler.check.specs import check_tables, make_formula_spec
from treewright.compiler.analysis.smt.formulas import (
    Not,
    Raises,
    Verdict,
    make_difference,
)
from treewright.compiler.analysis.smt.solver import Solver
from treewright.compiler.ir.functions import count_months, count_years
from treewright.compiler.ir.nodes import Call, Constant, Operation
from treewright.compiler.ir.operators import Operator
from treewright.compiler.ir.types import BOOL


def check_formula(inputs, formula, output_type):
    """Return the table whose let `value`, and whose result, is `formula`."""
    lines = f"input {inputs}; let value = {formula}"
    return check_tables(make_formula_spec(lines, "value", output_type))[0]


def make_table_difference(old, new):
    arguments = [parameter.reference for parameter in old.parameters]
    calls = (Call(table, tuple(arguments), table.return_type) for table in (old, new))
    return make_difference(*calls)


@pytest.mark.parametrize(
    ("inputs", "output_type", "old", "new", "differs"),
    [
        ("x: int", "int", "x * 2", "x + x", False),
        ("x: int", "int", "6 // x * 0", "x - x", True),
        ("x: int in [0..99]", "int", "floor(decimal(x) / 3)", "x // 3", False),
        ("x: decimal", "decimal", "round(x, 2)", "round(x, 3)", True),
        ("x: decimal", "int", "round(x)", "round_even(x)", True),
        ("x: decimal", "decimal", "x / 3 * 3", "x", True),
        ("x: decimal", "decimal", "x * 0.3333333333333333333333 * 0", "x - x", False),
        ("x: float", "float", "x + 0.1 + 0.2", "x + 0.3", True),
        ("a, b: float", "float", "a + b", "b + a", False),
        ("a, b: string", "string", "a + b", "b + a", True),
        ("a: string", "bool", 'a starts with "x"', 'substring(a, 1, 1) == "x"', False),
        ("a: list of int", "int", "length(a + a)", "2 * length(a)", False),
        ("a: list of int", "list of int", "a + [1]", "[1] + a", True),
    ],
)
def test_two_versions_of_a_formula(inputs, output_type, old, new, differs):
    old, new = (check_formula(inputs, text, output_type) for text in (old, new))
    difference = make_table_difference(old, new)
    verdict, case = Solver().find_case([difference], old.parameters, shrink=False)
    assert verdict == (Verdict.POSSIBLE if differs else Verdict.IMPOSSIBLE)
    assert not differs or case.satisfies(difference)


def test_a_product_is_decided_for_each_value_of_its_factor():
    inputs = "n: int in [1..20]\n  input income: decimal in [0..10_000]"
    old, new = (
        check_formula(
            inputs, f"floor(({base} + 826.8 * n) * floor(income / 100) / 100)", "int"
        )
        for base in ("421.2", "421.2001")
    )
    assert Solver().is_impossible([make_table_difference(old, new)])


@pytest.mark.parametrize("function", [count_years, count_months])
def test_whole_periods_agree_with_the_interpreter_near_month_ends(function):
    name = function.__name__.removeprefix("count_")
    table = check_formula("a, b: date", f"{name}(a, b)", "int")
    rng = random.Random(0)
    for _ in range(15):
        pair = [
            date(rng.choice([2, 1900, 2000, 2023, 9999]), rng.choice([1, 3]), 1)
            + timedelta(rng.randint(-3, 1))
            for _ in range(2)
        ]
        *fixed, expected = (
            Operation(Operator.EQUAL, (x.reference, Constant(value, x.type)), BOOL)
            for x, value in zip(
                (*table.parameters, *table.lets), (*pair, function(*pair)), strict=True
            )
        )
        assert Solver().is_impossible([*fixed, Not(expected)]), pair
        assert not Solver().is_impossible([*fixed, expected]), pair


def test_a_list_or_a_text_too_long_for_a_case_is_not_proved_impossible():
    for inputs in ("a: list of int", "a: string"):
        table = check_formula(inputs, "length(a) > 5000", "bool")
        assert Solver().find_case([table.lets[0].reference]).verdict == Verdict.UNKNOWN


def test_a_query_past_the_resource_limit_is_unknown():
    (value,) = check_formula("x, z: int", "6 // (3 * x - 5 * z - 1)", "int").lets
    formulas = [Raises(value.reference)]
    assert Solver().find_case(formulas).verdict == Verdict.POSSIBLE
    assert Solver(resource_limit=1).find_case(formulas).verdict == Verdict.UNKNOWN
