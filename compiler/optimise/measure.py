"""The expected cost of any tree for a rule table."""

from collections.abc import Iterator
from fractions import Fraction
from typing import NamedTuple

from treewright.compiler.ir.tree import Branch, Node
from treewright.compiler.optimise import distribution
from treewright.compiler.optimise.distribution import WeightedBox
from treewright.compiler.optimise.problem import LinearScan, Outcome, RuleTable, Split
from treewright.compiler.optimise.scans import estimate_scan_cost
from treewright.compiler.optimise.subtable import IndexedRules

type RuleTree = Node[Split, Outcome]


class Visit(NamedTuple):
    node: RuleTree
    weighted_boxes: list[WeightedBox]
    fetched: frozenset[int]


def compute_expected_cost(tree: RuleTree, table: RuleTable) -> Fraction:
    """Return the expected cost of `tree`. It is exact, but a linear scan's is estimated."""
    rules, weighted_boxes = IndexedRules(table), distribution.build_distribution(table)
    return compute_weighted_cost(tree, rules, weighted_boxes) / (
        distribution.sum_weights(weighted_boxes) * rules.scale
    )


def compute_weighted_cost(
    tree: RuleTree, rules: IndexedRules, weighted_boxes: list[WeightedBox]
) -> Fraction:
    """Return the sum of integer weight times integer cost over all tests."""
    tests, scans = 0, Fraction(0)
    for node, node_boxes, fetched in iter_visits(tree, rules, weighted_boxes):
        if isinstance(node, Branch):
            axis = rules.axes[node.test.variable]
            fetch_cost = 0 if node.test.variable in fetched else axis.fetch_cost
            tests += (axis.cost + fetch_cost) * distribution.sum_weights(node_boxes)
        elif isinstance(node.value, LinearScan):
            scans += estimate_scan_cost(
                rules, node.value, node_boxes, fetched
            ) * distribution.sum_weights(node_boxes)
    return tests + scans


def iter_visits(
    tree: RuleTree, rules: IndexedRules, weighted_boxes: list[WeightedBox]
) -> Iterator[Visit]:
    """Yield each node of every path that has a non-zero weight."""
    pending = [Visit(tree, weighted_boxes, frozenset())]
    while pending:
        node, weighted_boxes, fetched = visit = pending.pop()
        yield visit
        if isinstance(node, Branch):
            variable, yes, no = node.test
            if rules.axes[variable].lazy:
                fetched |= {variable}
            for child, classes in zip(node.children, (no, yes), strict=True):
                if remaining := distribution.narrow_distribution(
                    weighted_boxes, variable, classes
                ):
                    pending.append(Visit(child, remaining, fetched))
