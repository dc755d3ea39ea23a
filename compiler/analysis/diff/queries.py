"""Asks the solver for a case. Z3 is imported by the first query."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from treewright.compiler.analysis.diff.search import Box
from treewright.compiler.analysis.diff.variables import (
    FailureVariable,
    InputValues,
    make_variable_test,
)
from treewright.compiler.analysis.smt.formulas import (
    AnyOf,
    Formula,
    Not,
    Raises,
    Verdict,
    is_in_domain,
)
from treewright.compiler.ir.intervals import IntervalSet
from treewright.compiler.ir.nodes import (
    Condition,
    Constant,
    Operation,
    Variable,
    make_membership_test,
)
from treewright.compiler.ir.operators import Operator
from treewright.compiler.ir.types import BOOL

if TYPE_CHECKING:
    from treewright.compiler.analysis.smt.solver import Solver

# Once Z3 has exceeded its resource limit this often, further queries are not tried.
MAX_EXHAUSTED_CHECKS = 8
_MAX_IMPLICATION_QUERIES = 500  # for all the boxes of one table
_MAX_UNSIMPLIFIED_TESTS = 3  # computed cells in one box


class SearchResult(NamedTuple):
    case: InputValues | None
    is_proved_empty: bool = False


class CaseSolver:
    def __init__(self, inputs: Iterable[Variable]) -> None:
        self.inputs = list(inputs)
        self._implication_query_count = 0

    @cached_property
    def _solver(self) -> Solver:
        from treewright.compiler.analysis.smt.solver import Solver

        return Solver()

    def find_case(self, formulas: Sequence[Formula]) -> SearchResult:
        if self._solver.exhausted_check_count >= MAX_EXHAUSTED_CHECKS:
            return SearchResult(None)
        verdict, case = self._solver.find_case(formulas, self.inputs, shrink=False)
        if case is None:
            return SearchResult(None, verdict == Verdict.IMPOSSIBLE)
        return SearchResult({variable.name: case[variable] for variable in self.inputs})

    def remove_implied_tests(self, box: Box) -> Box:
        """Return `box` without the computed cells that its other tests imply."""
        computed = [variable for variable in box if variable.inline]
        if len(computed) <= _MAX_UNSIMPLIFIED_TESTS:
            return box
        formulas = dict(zip(box, iter_box_formulas(box), strict=True))
        for variable in computed:
            if (
                self._implication_query_count >= _MAX_IMPLICATION_QUERIES
                or self._solver.exhausted_check_count >= MAX_EXHAUSTED_CHECKS
            ):
                break
            self._implication_query_count += 1
            formula = formulas.pop(variable)
            if not self._solver.is_impossible([*formulas.values(), Not(formula)]):
                formulas[variable] = formula
        return {variable: box[variable] for variable in box if variable in formulas}


def iter_box_formulas(box: Box) -> Iterator[Formula]:
    """Yield the formulas that `CaseEnvironment.is_in_box` tests."""
    for variable, values in box.items():
        if isinstance(variable, FailureVariable):
            raises = Raises(variable.subject.reference)
            yield raises if True in values else Not(raises)
        else:
            test = make_membership_test(variable.reference, values)
            yield AnyOf([test, Raises(variable.reference)])


def iter_case_tests(
    inputs: Iterable[Variable], case: InputValues
) -> Iterator[Condition]:
    """Yield a test that fixes each of `inputs` that can have its value in `case`."""
    for variable in inputs:
        value_type, value = variable.type, case.get(variable.name)
        if variable.name in case and is_in_domain(value, value_type):
            if isinstance(value, tuple):  # those with nulls have no order
                operands = variable.reference, Constant(value, value_type)
                yield make_variable_test(Operation(Operator.EQUAL, operands, BOOL))
            else:
                values = IntervalSet.from_ordinals([value_type.to_ordinal(value)])
                yield make_membership_test(variable.reference, values)
