"""Proves that each output and each argument of a call fits its declared `places`.

Most formulas' inferred scales settle it. The solver decides the rest.
"""

from collections.abc import Iterator
from typing import NamedTuple

from treewright.compiler.analysis.reachability import Reachability
from treewright.compiler.analysis.smt.formulas import (
    Formula,
    Verdict,
    make_outside_domain,
)
from treewright.compiler.analysis.table_solver import TableSolver
from treewright.compiler.check.examples import get_result_outputs
from treewright.compiler.check.operators import make_constant
from treewright.compiler.ir.nodes import (
    Call,
    Constant,
    Expression,
    Output,
    Variable,
    get_dependencies,
)
from treewright.compiler.ir.printing import format_expression, format_scale_excess
from treewright.compiler.ir.scales import get_scale
from treewright.compiler.ir.types import DECIMAL, Type, make_list_type
from treewright.compiler.syntax.diagnostics import Diagnostics, Span


class _Assignment(NamedTuple):
    """`value` goes to `target`, an output or a callee's input, if `condition` holds."""

    value: Expression
    target: Output | Variable
    condition: Formula
    span: Span


def prove_scales(
    solver: TableSolver, reachability: Reachability, diagnostics: Diagnostics
) -> None:
    for value, target, condition, span in (
        *_iter_unproved_results(reachability),
        *_iter_unproved_arguments(reachability),
    ):
        expected_type = DECIMAL._replace(scale=get_scale(target.type))
        accepted_type = (
            make_list_type(expected_type) if target.type.item else expected_type
        )
        is_excess = make_outside_domain(value, accepted_type.with_null())
        variables = get_dependencies(value)
        verdict, case = (
            (Verdict.POSSIBLE, None)
            if isinstance(value, Constant)
            else solver.find_case([condition, is_excess], variables)
        )
        if verdict == Verdict.IMPOSSIBLE:
            continue
        verb = "may give" if verdict == Verdict.UNKNOWN else "gives"
        message = (
            f"`{format_expression(value)}` {verb} `{target.name}` "
            + format_scale_excess(expected_type)
        )
        if case:
            actual = value.type.format_literal(case.evaluate(value))
            inputs = solver.format_inputs(case, [*variables, *solver.table.columns])
            message += f": it is {actual} for {inputs}"
        hint = f"round it, as in `round(x, {expected_type.scale})`, or declare more `places`"
        diagnostics.add_error(span, message, hint)


def _may_exceed_scale(actual: Type, expected: Type) -> bool:
    limit, scale = expected.element_type.scale, get_scale(actual)
    return limit is not None and (scale is None or scale > limit)


def _iter_unproved_results(reachability: Reachability) -> Iterator[_Assignment]:
    table = reachability.table
    if all(output.type.element_type.scale is None for output in table.outputs):
        return
    for index, rule in [*enumerate(table.rules), (None, None)]:
        results = rule.results if rule else [table.default or ()]
        outputs = table.outputs if rule else get_result_outputs(table)
        span = rule.span if rule else table.default_span or table.declaration.span
        for result in results:
            for cell, output in zip(result, outputs, strict=False):
                value = (
                    cell.reference
                    if isinstance(cell, Variable)
                    else make_constant(cell, output.type)
                )
                if _may_exceed_scale(value.type, output.type):
                    condition = reachability.get_result_condition(index)
                    yield _Assignment(value, output, condition, span)


def _iter_unproved_arguments(reachability: Reachability) -> Iterator[_Assignment]:
    for variable, call, condition in reachability.iter_evaluations(
        _list_unproved_arguments
    ):
        for argument, parameter in _list_unproved_arguments(call):
            yield _Assignment(argument, parameter, condition, variable.span)


def _list_unproved_arguments(node: Expression) -> list[tuple[Expression, Variable]]:
    """Return each argument of a call that may exceed its parameter's scale, with it."""
    if not isinstance(node, Call):
        return []
    return [
        (argument, parameter)
        for argument, parameter in zip(
            node.operands, node.table.parameters, strict=True
        )
        if _may_exceed_scale(argument.type, parameter.type)
    ]
