"""Finds the rules, of a table and of the tables that it calls, that no case reaches."""

import numpy as np

from treewright.compiler.analysis.diff.calls import CallTracer
from treewright.compiler.evaluate.batch_evaluator import (
    BatchEvaluator,
    format_rule_name,
)
from treewright.compiler.evaluate.case_columns import CaseBatch
from treewright.compiler.ir.nodes import Table
from treewright.runtime.io.tabular.table import DictionaryColumn


def format_coverage(
    evaluator: BatchEvaluator,
    table: Table,
    cases: CaseBatch,
    matched_rules: DictionaryColumn,
    max_traced_cases: int,
) -> list[str]:
    """Return a line for each table with a rule that `cases` do not reach.

    `matched_rules` is the second result of `evaluator.evaluate_cases` for `cases`.
    Calls are followed for only the first `max_traced_cases`.
    """
    tracer = CallTracer(table, evaluator)
    arguments_by_callee: dict[Table, dict[tuple[object, ...], None]] = {
        callee: {} for callee in tracer.plans if callee is not table
    }
    lines = []
    if names := _format_unreached_rules(table, matched_rules):
        lines.append(f"no case reached {names}")
    if not arguments_by_callee:
        return lines or ["every rule was reached"]
    rows = np.flatnonzero(matched_rules.compute_mask(bool))  # the others fail
    traced = cases.take(rows[:max_traced_cases]).map_inputs(
        lambda *arguments: arguments, table.parameters
    )
    for arguments in traced.to_list():
        for call in tracer.iter_calls(arguments):
            arguments_by_callee.get(call.plan.table, {})[call.arguments] = None
    subject = "no case"
    if len(rows) > max_traced_cases:
        subject = f"none of the first {max_traced_cases:,} cases"
    for callee, callee_arguments in arguments_by_callee.items():
        batch = CaseBatch.from_rows(callee.parameters, list(callee_arguments))
        matches = tracer.evaluator.evaluate_cases(callee, batch)[1]
        if names := _format_unreached_rules(callee, matches):
            lines.append(f"in {callee.name}, {subject} reached {names}")
    return lines or ["every rule was reached"]


def _format_unreached_rules(table: Table, matched_rules: DictionaryColumn) -> str:
    matches = (matched_rules.values[code] for code in np.unique(matched_rules.codes))
    reached = {
        rule.number
        for match in matches
        if match and match.is_exact
        for rule in match.rules
    }
    unreached = (rule for rule in sorted(table.rules) if rule.number not in reached)
    return ", ".join(map(format_rule_name, unreached))
