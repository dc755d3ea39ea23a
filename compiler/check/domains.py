"""Proves that computed results stay within their outputs' domains."""

from collections.abc import Sequence

from treewright.compiler.analysis.reachability import Reachability
from treewright.compiler.analysis.smt.formulas import Verdict, make_outside_domain
from treewright.compiler.analysis.table_solver import TableSolver
from treewright.compiler.check.computed import UnprovedResult
from treewright.compiler.ir.types import Type
from treewright.compiler.syntax.diagnostics import Diagnostics


def drop_scale(value_type: Type) -> Type:
    """Return `value_type` without its `places`, which `scales.py` checks."""
    item = value_type.item and drop_scale(value_type.item)
    return value_type._replace(scale=None, item=item)


def prove_output_domains(
    results: Sequence[UnprovedResult],
    solver: TableSolver,
    reachability: Reachability,
    diagnostics: Diagnostics,
) -> bool:
    """Report each of `results` that may leave its domain; return whether none may."""
    table = solver.table
    failures_before = diagnostics.failure_count
    indices = {rule.number: index for index, rule in enumerate(table.rules)}
    for variable, output, span, rule_number in results:
        rule = None if rule_number is None else indices[rule_number]
        is_outside = make_outside_domain(variable.reference, drop_scale(output.type))
        is_used = reachability.get_result_condition(rule)
        verdict, case = solver.find_case([is_used, is_outside], [variable])
        if verdict == Verdict.IMPOSSIBLE:
            continue
        text = diagnostics.source.get_excerpt(span)
        message = f"`{text}` may be outside the domain of `{output.name}`"
        if case:
            value = variable.type.format_literal(case[variable])
            inputs = solver.format_inputs(case, [variable, *table.columns])
            message += f": it is {value} for {inputs}"
        else:
            message += " (there may be no such case, but that cannot be proved)"
        hint = "widen that domain, or bound the value with `min` and `max`"
        diagnostics.add_error(span, message, hint)
    return diagnostics.failure_count == failures_before
