"""Flattens a tree into a list of labelled entries, with parents first."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from treewright.compiler.ir.tree import Leaf, Node, expand_shared_subtrees
from treewright.compiler.lower.plan import AnyPlan
from treewright.compiler.optimise import distribution
from treewright.compiler.optimise.dense import compute_reach_probabilities
from treewright.compiler.optimise.problem import DenseTable, RuleTable

type AnyNode = Node[Any, Any]

MAX_EXPANDED_NODES = 100_000  # above this, a repeated subtree is listed once


@dataclass
class OutlineEntry:
    node: AnyNode
    parent: int | None
    branch_label: str  # of the branch from the parent
    text: str = ""  # a test's subject, or a leaf's result
    children: range = field(default=range(0))
    same_as: int | None = None  # the entry under which this subtree is written out
    probability: float | None = None


def build_outline(plan: AnyPlan) -> list[OutlineEntry]:
    """Return the entries breadth first, which is how a trained tree numbers nodes."""
    size = plan.tree_size
    model = plan.model
    is_expanded = model is not None or size.tests + size.leaves <= MAX_EXPANDED_NODES
    entries = [OutlineEntry(plan.tree, None, "")]
    first_indices: dict[AnyNode, int] = {}
    for index, entry in enumerate(entries):  # a queue: the loop appends to it
        if isinstance(entry.node, Leaf):
            entry.text = plan.format_leaf(entry.node.value)
            continue
        entry.text, labels = plan.describe_test(entry.node.test)
        if not is_expanded and first_indices.setdefault(entry.node, index) != index:
            entry.same_as = first_indices[entry.node]
            continue
        entry.children = range(len(entries), len(entries) + len(labels))
        for branch, label in zip(entry.node.children, labels, strict=True):
            entries.append(OutlineEntry(branch, index, label))
    if model is not None:
        for entry, weight in zip(entries, model.weights.tolist(), strict=True):
            entry.probability = weight / float(model.weights[0])
    elif is_expanded and plan.problems and isinstance(plan.problems[0], RuleTable):
        _assign_rule_probabilities(entries, plan.problems[0])
    elif is_expanded:
        _assign_pattern_probabilities(
            entries,
            [problem for problem in plan.problems if isinstance(problem, DenseTable)],
        )
    return entries


def _assign_rule_probabilities(entries: list[OutlineEntry], table: RuleTable) -> None:
    """Set each entry's probability.

    It is exact except in a linear scan, where the rules are assumed independent.
    """
    entries[0].probability = 1.0
    boxes_by_entry = {0: distribution.build_distribution(table)}
    for index, entry in enumerate(entries):
        weighted_boxes = boxes_by_entry.pop(index)
        if isinstance(entry.node, Leaf):
            continue
        splits = entry.node.test.splits
        true_boxes = false_boxes = weighted_boxes
        for variable, classes, _ in splits:
            true_boxes = distribution.narrow_distribution(true_boxes, variable, classes)
        if len(splits) == 1:
            false_boxes = distribution.narrow_distribution(
                weighted_boxes, splits[0].variable, splits[0].no
            )
        true_fraction = distribution.sum_weights(true_boxes) / (
            distribution.sum_weights(weighted_boxes) or 1
        )
        branches = (
            [(false_boxes, 1 - true_fraction), (true_boxes, true_fraction)]
            if len(entry.children) > 1
            else [(weighted_boxes, 1)]
        )
        for child, (child_boxes, fraction) in zip(
            entry.children, branches, strict=True
        ):
            boxes_by_entry[child] = child_boxes
            entries[child].probability = (entry.probability or 0) * fraction


def _assign_pattern_probabilities(
    entries: list[OutlineEntry], problems: Sequence[DenseTable]
) -> None:
    entries[0].probability = 1.0
    if not problems:
        for entry in entries[1:]:
            parent = entries[entry.parent or 0]
            entry.probability = (parent.probability or 0) / len(parent.children)
        return
    # The optimiser keys probabilities by node object, so each path needs its own copy.
    copies = [expand_shared_subtrees(entries[0].node)]
    for copy in copies:  # breadth first, as the entries are
        copies += copy.children
    entries_by_node = dict(zip(copies, entries, strict=True))
    roots = entries[0].children if len(problems) > 1 else [0]
    for root, problem in zip(roots, problems, strict=True):
        for copy, probability in compute_reach_probabilities(
            copies[root], problem
        ).items():
            entries_by_node[copy].probability = float(probability) / len(problems)
