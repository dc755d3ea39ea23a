"""Replaces a subtree that only matches one value against many constants by a dict."""

from collections.abc import Iterator
from typing import NamedTuple

from treewright.compiler.analysis.rule_space import RuleSpace
from treewright.compiler.backends.python import cst_builders as py
from treewright.compiler.backends.python.named_types import tag_enum_members
from treewright.compiler.backends.python.table_results import ResultEmitter
from treewright.compiler.backends.python.table_scopes import BasicBlock
from treewright.compiler.ir.nodes import get_output_variables
from treewright.compiler.ir.tree import Branch, Leaf, list_post_order
from treewright.compiler.lower.decisions import Decision, LeafResult

MIN_LOOKUP_TESTS = 6


class Lookup(NamedTuple):
    column_index: int
    entries: list[tuple[int, LeafResult]]  # a mask of classes, and their leaf


def find_lookups(tree: Decision, space: RuleSpace) -> dict[Decision, Lookup]:
    """Return the largest subtrees that can be lookups, by their roots."""
    # The columns that each subtree tests; None if it cannot be part of a lookup.
    tested_columns: dict[Decision, frozenset[int] | None] = {}
    test_counts: dict[Decision, int] = {}
    nodes = list_post_order(tree)
    for node in nodes:
        if isinstance(node, Leaf):
            tested_columns[node] = frozenset() if _is_constant(node.value) else None
            test_counts[node] = 0
            continue
        child_columns = [tested_columns[child] for child in node.children]
        columns = frozenset(split.variable for split in node.test.splits)
        columns = columns.union(*filter(None, child_columns))
        is_lookup = (
            len(columns) == len(node.test.splits) == 1
            and node.test.accumulated_rule is None
            and not node.test.shortcut
            and not space.columns[min(columns)].ordered
            and None not in child_columns
        )
        tested_columns[node] = columns if is_lookup else None
        test_counts[node] = 1 + sum(test_counts[child] for child in node.children)

    lookups: dict[Decision, Lookup] = {}
    reachable = {tree}
    for node in reversed(nodes):
        if node in reachable and isinstance(node, Branch):
            if tested_columns[node] and test_counts[node] >= MIN_LOOKUP_TESTS:
                ((column_index, true_classes, false_classes),) = node.test.splits
                lookups[node] = Lookup(
                    column_index,
                    list(_iter_entries(node, true_classes | false_classes)),
                )
            else:
                reachable.update(node.children)
    return lookups


def _is_constant(leaf: LeafResult) -> bool:
    if leaf.results is None:
        return False
    return not (get_output_variables(leaf.results) or leaf.tiebreaks)


def _iter_entries(root: Decision, classes: int) -> Iterator[tuple[int, LeafResult]]:
    pending = [(root, classes)]
    while pending:
        node, classes = pending.pop()
        if not classes:
            continue
        if isinstance(node, Leaf):
            yield classes, node.value
        else:
            ((_, true_classes, false_classes),) = node.test.splits
            pending += zip(
                node.children,
                (classes & false_classes, classes & true_classes),
                strict=True,
            )


def emit_lookup(lookup: Lookup, results: ResultEmitter, block: BasicBlock) -> None:
    """End `block` by returning the result from a dict."""
    scope, plan = results.scope, results.plan
    printer = scope.module_printer
    column = plan.table.columns[lookup.column_index]
    partition = plan.space.columns[lookup.column_index]
    subject = scope.prepare_expression(column.reference, block)
    items = []
    fallback = None  # for the strings that no cell lists
    for classes, leaf in sorted(lookup.entries, key=lambda entry: entry[1].rules):
        value = results.emit_results(leaf, block)
        value, comment = results.build_outcome(value, leaf)
        if plan.table.explain:
            value = py.parenthesize(value)
        if classes & partition.unlisted_class:
            fallback = value, comment
        for ordinal in partition.list_ordinals(classes & ~partition.unlisted_class):
            constant = column.type.from_ordinal(ordinal)
            key = printer.emit_constant(tag_enum_members(constant, column.type))
            items.append((key, value, comment))
    key_type = printer.emit_annotation(column.type)
    dictionary = scope.module.define_constant(
        f"_{scope.function_name}_by_{column.name}".upper(),
        py.make_commented_dict(items),
        py.make_generic_type("dict", key_type, results.emit_outcome_type()),
        key=repr(lookup.entries),
    )
    key = scope.printer.emit_expression(subject)
    if fallback:
        value, comment = fallback
        outcome = py.make_method_call(dictionary, "get", key, value)
        comment = f"else {comment}"
    else:
        outcome, comment = py.make_subscript(dictionary, key), ""
    block.code.append(py.make_return(results.wrap_outcome(outcome), comment))
