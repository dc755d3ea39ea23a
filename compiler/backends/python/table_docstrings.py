"""The docstrings of a table's functions, and the names of its outlined functions."""

import re
from collections.abc import Mapping
from operator import or_

from treewright.compiler.backends.python import cst_builders as py
from treewright.compiler.backends.python.cst_builders import Statement
from treewright.compiler.backends.python.text import wrap_paragraph
from treewright.compiler.ir.nodes import Table, Variable
from treewright.compiler.ir.policies import HitPolicy
from treewright.compiler.ir.printing import format_expression
from treewright.compiler.ir.tree import Branch, list_post_order
from treewright.compiler.lower.decisions import Decision, split_box
from treewright.compiler.lower.tables import TablePlan
from treewright.compiler.syntax.diagnostics import join_phrases

MAX_DOCSTRING_RULES = 40
MAX_NAME_SUFFIX_LENGTH = 40

_POLICY_SUMMARIES = {
    HitPolicy.UNIQUE: "At most one rule matches",
    HitPolicy.ANY: "Rules that match agree",
    HitPolicy.FIRST: "The first rule that matches decides",
    HitPolicy.PRIORITY: "Of the rules that match, the one whose output ranks highest decides",
    HitPolicy.COLLECT: "Gives the result of every rule that matches",
    HitPolicy.RULE_ORDER: "Gives the result of every rule that matches, in their order",
    HitPolicy.OUTPUT_ORDER: "Gives the result of every rule that matches, highest rank first",
    HitPolicy.COLLECT_SUM: "Gives the sum over the rules that match",
    HitPolicy.COLLECT_MIN: "Gives the least result of the rules that match",
    HitPolicy.COLLECT_MAX: "Gives the greatest result of the rules that match",
    HitPolicy.COLLECT_COUNT: "Gives the number of rules that match",
}
_SYMBOL_WORDS = {
    " >= ": " from ",
    " > ": " over ",
    " <= ": " up to ",
    " < ": " under ",
    " != ": " not ",
    " is ": " ",
    " in ": " ",
    "..": " to ",
}


def emit_table_docstring(
    plan: TablePlan, parameter_names: Mapping[Variable, str]
) -> Statement:
    table, summary = plan.table, plan.declaration.docstring
    if table.is_model:
        return py.make_docstring(summary)
    renames = ", ".join(
        f"`{variable.name}` is `{name}`"
        for variable, name in parameter_names.items()
        if name != variable.name
    )
    rename_note = wrap_paragraph(f"Here {renames}.") if renames else None
    assertions = _format_assertions(table)
    if not table.rules:
        names = join_phrases(
            [o.name for o in table.outputs], "and", MAX_DOCSTRING_RULES
        )
        return py.make_docstring(
            summary or f"Computes {names}.", assertions, rename_note
        )
    tree_size = wrap_paragraph(plan.format_tree_size())
    return py.make_docstring(
        summary, _format_rules(table), assertions, rename_note, tree_size
    )


def emit_trace_docstring(table: Table) -> Statement:
    return py.make_docstring(
        f"The result of `{table.name}` and its steps, from one evaluation."
    )


def _format_assertions(table: Table) -> str | None:
    if not table.assertions:
        return None
    return "Proved for every input:\n\n" + "\n".join(
        f"    {assertion.text}" for assertion in table.assertions
    )


def _format_rules(table: Table) -> str:
    """Return the policy, and the rows that the comments of the returns refer to."""
    policy = _POLICY_SUMMARIES[table.policy]
    if table.method != "tree":
        return f"{policy}."
    if len(table.rules) > MAX_DOCSTRING_RULES:
        return f"{policy}.\nThere are {len(table.rules):,} rules."
    header, *rows = table.source_rows
    is_numbered = table.explain or not all(rule.label for rule in table.rules)
    indent = "   " if is_numbered else ""
    lines = [indent + header]
    for rule, row in zip(sorted(table.rules), rows, strict=True):
        number = f"{rule.number:>2} " if is_numbered else ""
        comment = f"  # {rule.comment}" if rule.comment else ""
        lines.append(number + row + comment)
    if table.default is not None:
        lines.append(f"{indent}default {table.format_result(table.default)}")
    return f"{policy}:\n\n" + "\n".join(lines)


class SubtreeDescriber:
    """Describes a subtree by the conditions that hold on every path to it."""

    def __init__(self, plan: TablePlan) -> None:
        self._plan = plan
        self._boxes = {plan.tree: plan.space.full_domain}
        for node in reversed(list_post_order(plan.tree)):
            boxes = [self._boxes[node]] * len(node.children)
            if (
                isinstance(node, Branch)
                and len(boxes) == 2 * len(node.test.splits) == 2
            ):
                boxes = split_box(self._boxes[node], node.test.splits[0])
            for child, box in zip(node.children, boxes, strict=True):
                previous = self._boxes.get(child, box)
                self._boxes[child] = tuple(map(or_, previous, box, strict=True))

    def describe_subtree(self, node: Decision, function_name: str) -> tuple[str, str]:
        """Return a name and a docstring for the function that `node` is outlined into."""
        space, table_name = self._plan.space, self._plan.name
        conditions = [
            format_expression(partition.get_condition(classes, domain & ~classes))
            for partition, classes, domain in zip(
                space.columns, self._boxes[node], space.full_domain, strict=True
            )
            if 0 < classes < domain
        ]
        if not conditions:
            summary = f"Apply the remaining rules of `{table_name}`."
            return f"_{function_name}_remaining_rules", summary
        summary = f"Decide `{table_name}` where {'; '.join(conditions)}."
        text = " ".join(conditions)
        for symbol, word in _SYMBOL_WORDS.items():
            text = text.replace(symbol, word)
        suffix = "_".join(re.findall(r"\w+", text.lower()))
        if len(suffix) > MAX_NAME_SUFFIX_LENGTH:
            suffix = suffix[: MAX_NAME_SUFFIX_LENGTH + 1].rsplit("_", 1)[0]
        return f"_{function_name}_{suffix}", summary
