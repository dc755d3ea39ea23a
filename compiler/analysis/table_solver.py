"""The solver for the checks of one table. It imports Z3 at its first query."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from treewright.compiler.analysis.smt.formulas import Answer, Case, Formula, Verdict
from treewright.compiler.ir.nodes import Table, Variable, collect_dependencies

if TYPE_CHECKING:
    from treewright.compiler.analysis.smt.solver import Solver

# Every table is checked, so expanding all indirect calls would take quadratic time.
_SHALLOW_RULE_LIMITS = (300, 30)  # for direct and for indirect calls
_MAX_EXHAUSTED_CHECKS = 6


class TableSolver:
    """Tries each query with few calls expanded, before expanding them all."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self._solvers: list[Solver] = []

    @property
    def exhausted_check_count(self) -> int:
        return sum(solver.exhausted_check_count for solver in self._solvers)

    @property
    def is_exhausted(self) -> bool:
        """Whether no further query should be tried for a warning."""
        return self.exhausted_check_count >= _MAX_EXHAUSTED_CHECKS

    def _make_solver(self, **options: Any) -> Solver:
        from treewright.compiler.analysis.smt.solver import Solver

        self._solvers.append(Solver(**options))
        return self._solvers[-1]

    @cached_property
    def _shallow(self) -> Solver:
        return self._make_solver(expansion_limits=_SHALLOW_RULE_LIMITS)

    @cached_property
    def _deep(self) -> Solver:
        return self._make_solver()

    def is_quickly_refuted(self, formulas: Sequence[Formula]) -> bool:
        """Return whether a cheap query proves that no case satisfies `formulas`."""
        return not self.is_exhausted and self._shallow.is_impossible(
            formulas, is_optional=True
        )

    def is_impossible(self, formulas: Sequence[Formula]) -> bool:
        return self._shallow.is_impossible(formulas) or (
            self._shallow.is_truncated and self._deep.is_impossible(formulas)
        )

    def _list_inputs(self, variables: Iterable[Variable]) -> list[Variable]:
        """Return the inputs that `variables` depend on."""
        dependencies = collect_dependencies(variables)
        return [
            parameter
            for parameter in self.table.parameters
            if parameter in dependencies
        ]

    def find_case(
        self,
        formulas: Sequence[Formula],
        variables: Iterable[Variable] = (),
        shrink: bool = True,
    ) -> Answer:
        """Return a case in which the table's columns and `variables` can be evaluated."""
        if self._shallow.is_impossible(formulas):
            return Answer(Verdict.IMPOSSIBLE)
        solver = self._deep if self._shallow.is_truncated else self._shallow
        inputs = self._list_inputs([*self.table.columns, *variables])
        return solver.find_case(formulas, inputs, shrink=shrink)

    def format_inputs(self, case: Case, variables: Iterable[Variable]) -> str:
        """Return the values in `case` of the inputs that `variables` depend on."""
        return case.format_values(self._list_inputs(variables)) or "any input"
