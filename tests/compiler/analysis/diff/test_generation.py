"""The search for cases that reach the bounds of called tables."""

import pytest

from tests.helpers import compile_test_spec
from treewright.compiler.analysis.diff.queries import CaseSolver
from treewright.compiler.analysis.diff.test_generation import find_covering_cases
from treewright.compiler.evaluate.batch_evaluator import BatchEvaluator

FIRST_TABLE = """
table t0:
    input x: int in [0..1000]
    output y: int
    default {formula}
"""
CALLING_TABLE = """
table t{index}:
    input x: int in [0..1000]
    output y: int
    let inner = t{callee}(x)
    | inner      | y         |
    | < {bound}  | inner + 1 |
    | >= {bound} | inner + 3 |
"""


@pytest.mark.parametrize("formula", ["x + 2", "1000 - x", "x * x // 1000"])
def test_the_bounds_of_a_chain_are_reached_without_the_solver(formula, monkeypatch):
    bounds = [100, 200, 300, 400]
    spec = FIRST_TABLE.format(formula=formula) + "".join(
        CALLING_TABLE.format(index=index + 1, callee=index, bound=bound)
        for index, bound in enumerate(bounds)
    )
    plans = compile_test_spec(spec).plans
    monkeypatch.setattr(CaseSolver, "find_case", lambda *_: pytest.fail("a query"))
    cases = find_covering_cases(plans[-1], BatchEvaluator(plans))
    values = {eval(formula, {"x": x}) for (x,) in cases}
    for bound in bounds:
        assert {bound - 1, bound} <= values
        values = {value + (1 if value < bound else 3) for value in values}
