"""Proves a table's assertions, or reports each with a replayed counterexample.

An assertion says nothing about an input on which the table itself raises.
"""

from collections.abc import Sequence

from treewright.compiler.analysis.bisection import bisect_pair
from treewright.compiler.analysis.imprecision import find_imprecision
from treewright.compiler.analysis.smt.formulas import (
    Alternatives,
    Case,
    Formula,
    InDomain,
    Not,
    Raises,
    Substitution,
    Verdict,
    make_input_substitution,
)
from treewright.compiler.analysis.smt.solver import RESOURCE_LIMIT, Solver
from treewright.compiler.check.cells import report_errors
from treewright.compiler.check.operators import make_constant, make_operation
from treewright.compiler.ir.intervals import NOT_NULL
from treewright.compiler.ir.nodes import (
    Assertion,
    Expression,
    Invariant,
    Monotonicity,
    Operation,
    Table,
    Variable,
    list_variables,
    make_membership_test,
)
from treewright.compiler.ir.operators import Operator
from treewright.compiler.ir.types import BOOL, INT, Scalar, TypeKind
from treewright.compiler.syntax.diagnostics import Diagnostics, join_phrases
from treewright.compiler.syntax.syntax_errors import CompileError

MAX_RESOURCE_LIMIT = 10 * RESOURCE_LIMIT


def prove_assertions(table: Table, diagnostics: Diagnostics) -> None:
    """Neither `table` nor a table that it calls may have an error, such as a gap."""
    for assertion in table.assertions:
        with report_errors(diagnostics):
            if isinstance(assertion.claim, Invariant):
                failure = _refute_invariant(assertion.claim, assertion, table)
            else:
                failure = _refute_monotonicity(assertion.claim, assertion, table)
            if failure:
                hint = "correct the rules or the assertion, or narrow an input's domain"
                diagnostics.add_error(assertion.span, failure, hint)


def _refute_invariant(
    claim: Invariant, assertion: Assertion, table: Table
) -> str | None:
    """Return the message for a counterexample, or None if `claim` is proved."""
    condition = claim.condition
    violation: list[Formula] = [
        Not(Raises(output.reference)) for output in assertion.outputs
    ]
    violation.append(Not(condition))
    case = _find_violation(assertion, violation, table.parameters)
    if case is None:
        return None
    verb = "raises an error" if case.satisfies(Raises(condition)) else "is false"
    message = f"this assertion {verb}"
    if table.parameters:
        message += f" for {case.format_values(table.parameters)}"
    # A variable that the condition did not evaluate may have no value.
    derived = [
        variable
        for variable in dict.fromkeys(list_variables(condition))
        if variable.definition and not variable.owner and variable in case.values
    ]
    if derived:
        message += f", where {case.format_values(derived)}"
    return message + _format_alternatives(case)


def _format_alternatives(case: Case) -> str:
    """Return the clause that names the later `or` alternatives that `case` has used."""
    descriptions = list(case.alternatives.descriptions)
    return f", if {join_phrases(descriptions)}" if descriptions else ""


def _refute_monotonicity(
    claim: Monotonicity, assertion: Assertion, table: Table
) -> str | None:
    """Return the message for a counterexample, or None if `claim` is proved."""
    parameter = claim.parameter
    lower_input, higher_input = (
        Variable(parameter.name, parameter.type) for _ in range(2)
    )
    substitutions = [
        make_input_substitution(parameter, variable.reference)
        for variable in (lower_input, higher_input)
    ]
    violation = _make_reversal(claim, substitutions, assertion.outputs)
    others = [variable for variable in table.parameters if variable is not parameter]
    inputs = [lower_input, higher_input, *others]
    preferences = []
    if lower_input.type.numeric:
        operands = lower_input.reference, make_constant(1, INT)
        successor = make_operation(Operator.ADD, operands, lower_input.type.kind)
        preferences.append(
            Operation(Operator.EQUAL, (higher_input.reference, successor), BOOL)
        )
    case = _find_violation(assertion, violation, inputs, preferences)
    if case is None:
        return None
    fixed_values = {variable: case[variable] for variable in others}

    def make_case(low: Scalar, high: Scalar) -> Case:
        values = {**fixed_values, lower_input: low, higher_input: high}
        return Case(values, Alternatives(case.alternatives.indices))

    pair = bisect_pair(
        lower_input.type,
        case[lower_input],
        case[higher_input],
        lambda low, high: all(map(make_case(low, high).satisfies, violation)),
    )
    final_case = make_case(*pair)

    def format_values(variables: Sequence[Variable], substitute: Substitution) -> str:
        values = {x: final_case.evaluate(substitute(x.reference)) for x in variables}
        return Case(values).format_values(variables)

    first, second = (
        f"{format_values([parameter], x)} gives {format_values([claim.subject], x)}"
        for x in substitutions
    )
    message = f"this assertion is false: {first}, but {second}"
    if others:
        clause = "otherwise" if parameter.owner else "both"
        message += f", {clause} with {format_values(others, substitutions[0])}"
    return message + _format_alternatives(final_case)


def _make_reversal(
    claim: Monotonicity,
    substitutions: Sequence[Substitution],
    outputs: Sequence[Variable],
) -> list[Formula]:
    """Return formulas that hold if the subject moves against the asserted direction.

    `substitutions` give the parameter a lower and a higher value. Nulls are not compared.
    """

    def substitute_both(expression: Expression) -> tuple[Expression, ...]:
        return tuple(substitute(expression) for substitute in substitutions)

    subject, parameter = claim.subject, claim.parameter
    violation: list[Formula] = []
    for variable in (
        parameter,
        *sorted(subject.non_null_requirements, key=_get_evaluation_order),
        subject,
    ):
        if variable.type.optional:
            violation += substitute_both(
                make_membership_test(variable.reference, NOT_NULL)
            )
    for output in outputs:
        violation += (Not(Raises(value)) for value in substitute_both(output.reference))
    opposite = Operator.GREATER if claim.is_increasing else Operator.LESS
    violation += [
        Operation(Operator.LESS, substitute_both(parameter.reference), BOOL),
        Operation(opposite, substitute_both(subject.reference), BOOL),
    ]
    return violation


def _get_evaluation_order(variable: Variable) -> tuple[int, str]:
    return len(variable.dependencies), variable.name


def _find_violation(
    assertion: Assertion,
    violation: Sequence[Formula],
    inputs: Sequence[Variable],
    preferences: Sequence[Formula] = (),
) -> Case | None:
    """Return a case that satisfies `violation`, or None if it is proved that none does.

    If that is undecided, let a case use later `or` alternatives. Then search only among
    integers that satisfy `preferences`, which is far easier, and last try the proof once
    more with a higher resource limit.
    """
    solver = Solver()
    verdict, case = solver.find_case(violation, inputs)
    if verdict != Verdict.UNKNOWN:
        return case
    if solver.encoder.choices:
        later_solver = Solver(allows_later_alternatives=True)
        if case := later_solver.find_case(violation, inputs).case:
            return case
    integer_tests = [
        InDomain(variable.reference, variable.type._replace(scale=0))
        for variable in inputs
        if variable.type.kind == TypeKind.DECIMAL
    ]
    if restrictions := [*integer_tests, *preferences]:
        if case := Solver().find_case([*violation, *restrictions], inputs).case:
            return case
    is_exhausted = solver.exhausted_check_count > 0
    if is_exhausted and Solver(resource_limit=MAX_RESOURCE_LIMIT).is_impossible(
        violation
    ):
        return None
    raise _make_undecided_error(assertion, is_exhausted)


def _make_undecided_error(assertion: Assertion, is_exhausted: bool) -> CompileError:
    claim = assertion.claim
    expression = (
        claim.condition if isinstance(claim, Invariant) else claim.subject.reference
    )
    message = "this assertion can be neither proved nor refuted: " + (
        "the solver reached its resource limit"
        if is_exhausted
        else "the solver's model of the table is not exact enough"
    )
    if cause := find_imprecision(expression):
        message += f"; {cause}"
    hint = "narrow the inputs' domains or give them `places`, or assert it of a smaller table"
    return CompileError(assertion.span, message, hint)
