"""Warns of divisions, dates and calls that go wrong for some input, and names that input."""

from collections.abc import Sequence
from dataclasses import replace

from treewright.compiler.analysis.reachability import Evaluation, Reachability
from treewright.compiler.analysis.smt.formulas import (
    Case,
    Formula,
    Not,
    Raises,
    Verdict,
    make_difference,
    make_outside_domain,
)
from treewright.compiler.analysis.table_solver import TableSolver
from treewright.compiler.check.domains import drop_scale
from treewright.compiler.check.operators import is_assignable
from treewright.compiler.check.scope import normalize_identifier
from treewright.compiler.ir.expressions import make_structural_key
from treewright.compiler.ir.nodes import (
    Call,
    Constant,
    Expression,
    Operation,
    VariableRef,
)
from treewright.compiler.ir.operators import DIVISIONS, Operator
from treewright.compiler.ir.printing import format_expression
from treewright.compiler.ir.types import BOOL, INT
from treewright.compiler.syntax.diagnostics import Diagnostics, join_phrases

MAX_WARNINGS = 20  # of each kind, in one table


def warn_of_runtime_errors(
    solver: TableSolver, reachability: Reachability, diagnostics: Diagnostics
) -> None:
    checker = _WarningChecker(solver, diagnostics)
    for is_candidate, check in [
        (_may_divide_by_zero, checker.check_division),
        (_may_make_invalid_date, checker.check_date),
        (_may_exceed_callee_domain, checker.check_argument_domains),
        (_order_arguments_by_name, checker.check_argument_order),
    ]:
        limit = len(diagnostics.warnings) + MAX_WARNINGS
        for evaluation in reachability.iter_evaluations(is_candidate):
            if len(diagnostics.warnings) < limit and not solver.is_exhausted:
                check(evaluation)


def _may_divide_by_zero(node: Expression) -> bool:
    if not isinstance(node, Operation):
        return False
    if node.operator == Operator.POWER and 0 not in node.operands[0].type.domain:
        return False
    return node.operator in (*DIVISIONS, Operator.POWER) and bool(
        node.list_fallible_operands()
    )


def _may_make_invalid_date(node: Expression) -> bool:
    return (
        isinstance(node, Operation)
        and node.operator == Operator.MAKE_DATE
        and bool(node.list_fallible_operands())
    )


def _list_failure_formulas(node: Expression) -> list[Formula]:
    """Return formulas that hold where `node` raises and none of its operands does."""
    return [*(Not(Raises(operand)) for operand in node.operands), Raises(node)]


def _may_exceed_callee_domain(node: Expression) -> bool:
    return isinstance(node, Call) and bool(node.list_unproved_arguments())


def _order_arguments_by_name(node: Expression) -> Call | None:
    """Return the call `node` with its swapped arguments put back, if it has any.

    Arguments are swapped if they have the names of each other's parameters.
    """
    if not isinstance(node, Call):
        return None
    names = [
        normalize_identifier(parameter.name) for parameter in node.table.parameters
    ]
    swapped: dict[int, int] = {}  # from a parameter's index to its namesake's
    for index, argument in enumerate(node.operands):
        if isinstance(argument, VariableRef):
            name = normalize_identifier(argument.variable.name)
            if name in names and names[index] != name:
                swapped[names.index(name)] = index
    while unpaired := swapped.keys() - swapped.values():
        del swapped[unpaired.pop()]
    operands = tuple(
        node.operands[swapped.get(index, index)] for index in range(len(names))
    )
    is_well_typed = all(
        is_assignable(operand.type, parameter.type)
        for operand, parameter in zip(operands, node.table.parameters, strict=True)
    )
    return replace(node, operands=operands) if swapped and is_well_typed else None


class _WarningChecker:
    def __init__(self, solver: TableSolver, diagnostics: Diagnostics) -> None:
        self.solver = solver
        self.diagnostics = diagnostics

    def _find_case(
        self, evaluation: Evaluation, formulas: Sequence[Formula]
    ) -> Case | None:
        return self.solver.find_case(
            [evaluation.condition, *formulas], [evaluation.variable]
        ).case

    def _format_inputs(self, evaluation: Evaluation, case: Case) -> str:
        variables = [evaluation.variable, *self.solver.table.columns]
        return self.solver.format_inputs(case, variables)

    def check_division(self, evaluation: Evaluation) -> None:
        node = evaluation.node
        assert isinstance(node, Operation)
        formulas = _list_failure_formulas(node)
        if node.operator == Operator.POWER:  # it also raises for a negative base
            operands = node.operands[0], Constant(0, INT)
            formulas.append(Operation(Operator.EQUAL, operands, BOOL))
        if case := self._find_case(evaluation, formulas):
            self.diagnostics.add_warning(
                evaluation.variable.span,
                f"`{format_expression(node)}` divides by zero for "
                + self._format_inputs(evaluation, case),
                "exclude zero with a domain, a cell or `if`",
            )

    def check_date(self, evaluation: Evaluation) -> None:
        node = evaluation.node
        if case := self._find_case(evaluation, _list_failure_formulas(node)):
            year, month, day = map(case.evaluate, node.operands)
            self.diagnostics.add_warning(
                evaluation.variable.span,
                f"`{format_expression(node)}` fails for "
                f"{self._format_inputs(evaluation, case)}: "
                f"there is no date with year {year}, month {month} and day {day}",
                "exclude such cases with a domain, a cell or `if`",
            )

    def check_argument_domains(self, evaluation: Evaluation) -> None:
        call = evaluation.node
        assert isinstance(call, Call)
        for argument, parameter in call.list_unproved_arguments():
            formulas = [make_outside_domain(argument, drop_scale(parameter.type))]
            if parameter.lazy:  # its value is checked only if the callee fetches it
                formulas.append(Raises(call))
            if case := self._find_case(evaluation, formulas):
                value = argument.type.format_literal(case.evaluate(argument))
                domain = parameter.type.element_type.format_domain()
                self.diagnostics.add_warning(
                    evaluation.variable.span,
                    f"`{format_expression(call)}` fails for "
                    f"{self._format_inputs(evaluation, case)}: {value} is outside the "
                    f"domain of `{parameter.name}` in `{call.table.name}`, {domain}",
                    "widen that domain, or exclude such cases with a domain, a cell or `if`",
                )

    def check_argument_order(self, evaluation: Evaluation) -> None:
        call = evaluation.node
        ordered = _order_arguments_by_name(call)
        assert isinstance(call, Call) and ordered
        calls = (
            node for node in self.solver.table.walk_formulas() if isinstance(node, Call)
        )
        if make_structural_key(ordered) in map(make_structural_key, calls):
            return  # the table makes both calls, so the order is deliberate
        verdict, case = self.solver.find_case(
            [evaluation.condition, make_difference(call, ordered)],
            [evaluation.variable],
        )
        if verdict == Verdict.IMPOSSIBLE:
            return
        names = [
            f"`{format_expression(actual)}`"
            for actual, expected in zip(call.operands, ordered.operands, strict=True)
            if actual is not expected
        ]
        message = (
            f"`{format_expression(call)}` passes {join_phrases(names)} "
            "to each other's inputs"
        )
        if case:
            message += f", which changes its result for {self._format_inputs(evaluation, case)}"
        hint = (
            f"write `{format_expression(ordered)}` or, "
            "if the order is intended, rename an argument with a `let`"
        )
        self.diagnostics.add_warning(evaluation.variable.span, message, hint)
