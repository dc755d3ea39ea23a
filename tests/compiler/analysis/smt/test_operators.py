"""The solver's encoding of every operator agrees with the interpreter."""

import decimal

import pytest

from tests.compiler.backends.operator_cases import list_operator_cases
from tests.compiler.check.specs import check_tables
from treewright.compiler.analysis.smt.formulas import (
    EVALUATION_ERRORS,
    Case,
    Not,
    Raises,
    Verdict,
)
from treewright.compiler.analysis.smt.operators import ENCODERS
from treewright.compiler.analysis.smt.solver import Solver
from treewright.compiler.ir.nodes import Constant, Operation
from treewright.compiler.ir.operators import Operator
from treewright.compiler.ir.types import BOOL

ROWS_PER_CASE = 3


def make_equality(variable, value):
    operands = variable.reference, Constant(value, variable.type)
    return Operation(Operator.EQUAL, operands, BOOL)


def test_every_strict_operator_has_an_encoder():
    assert set(Operator) - set(ENCODERS) == {"and", "or", "if"}


@pytest.mark.parametrize("operator", Operator)
def test_fixed_inputs_allow_the_interpreters_result_and_no_other(operator):
    for case in list_operator_cases():
        if case.operator != operator:
            continue
        table = check_tables(case.format_spec())[-1]
        (result,) = table.lets
        solver = Solver()
        rows = [
            row
            for row in case.rows
            if not any(isinstance(value, tuple) and len(value) > 4 for value in row)
        ]
        for row in rows[:: max(len(rows) // ROWS_PER_CASE, 1)]:
            inputs = dict(zip(table.parameters, row, strict=True))
            fixed = [make_equality(*pair) for pair in inputs.items()]
            try:
                expected = make_equality(result, Case(inputs)[result])
            except OverflowError, decimal.Overflow:
                if not result.type.numeric:  # a proof assumes that no number overflows
                    assert solver.is_impossible([*fixed, Not(Raises(result.reference))])
                continue
            except EVALUATION_ERRORS:
                expected = Raises(result.reference)
            verdict = solver.find_case([*fixed, expected]).verdict
            assert verdict != Verdict.IMPOSSIBLE, f"{case} at {row}"
            if str(case) != "string(a) for decimal":  # 1 and 1.00 are equal
                assert verdict == Verdict.POSSIBLE, f"{case} at {row}"
                assert solver.is_impossible([*fixed, Not(expected)]), f"{case} at {row}"
