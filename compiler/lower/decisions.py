"""The optimiser's tree in the table's own terms: each leaf knows its rules.

Each step of a linear scan becomes a test too, so that later stages see only a tree.
"""

from collections.abc import Sequence
from operator import or_
from typing import NamedTuple

from treewright.compiler.analysis.rule_space import RuleSpace
from treewright.compiler.ir.nodes import Result
from treewright.compiler.ir.policies import HitPolicy
from treewright.compiler.ir.tree import (
    Branch,
    Leaf,
    Node,
    expand_shared_subtrees,
    fold,
    list_post_order,
    measure_tree,
    merge_equal_subtrees,
)
from treewright.compiler.optimise.bits import iter_set_bits
from treewright.compiler.optimise.boxes import narrow_box
from treewright.compiler.optimise.problem import (
    Box,
    LinearScan,
    Outcome,
    RuleTable,
    Split,
)
from treewright.compiler.optimise.scans import build_scan_step

# Shared subtrees are expanded, so that each leaf has one path, within this growth.
MAX_EXPANSION_FACTOR = 4
EXPANSION_ALLOWANCE = 300
MAX_SHADOW_CHECKS = 40  # at one leaf, checked for being shadowed by earlier rules

type Splits = tuple[Split, ...]


class DecisionTest(NamedTuple):
    """Takes child 1 if every split holds, and else child 0.

    A test with an `accumulated_rule` has one child: if the splits hold, it accumulates
    that rule's result, and it continues either way.
    """

    splits: Splits
    accumulated_rule: int | None = None  # an index in `table.rules`
    shortcut: bool = False  # it only avoids a fetch, and identifies no rule


class LeafResult(NamedTuple):
    results: tuple[Result, ...] | None  # None stands for the accumulated results
    rules: tuple[int, ...] = ()  # that can give them, as indices in `table.rules`
    default: bool = False  # whether matching no rule can lead here
    # For `explain`: the tests, in order, that select each of `rules`.
    tiebreaks: tuple[Splits, ...] = ()


type Decision = Node[DecisionTest, LeafResult]


def split_box(box: Box, split: Split) -> list[Box]:
    """Return `box` narrowed to the false and to the true side of `split`."""
    return [narrow_box(box, split.variable, side) for side in (split.no, split.yes)]


def make_splits(cells: Box, columns: Sequence[int], box: Box) -> Splits:
    """Return the tests, in `columns`, that a case in `box` is within `cells`."""
    return tuple(
        Split(column, box[column] & cells[column], box[column] & ~cells[column])
        for column in columns
        if box[column] & ~cells[column]
    )


def expand_tiebreaks(tree: Decision) -> Decision:
    """Return `tree` with each leaf's tiebreaks as tests, and without its shortcuts."""

    def convert_branch(test: DecisionTest, children: Sequence[Decision]) -> Decision:
        return children[0] if test.shortcut else Branch(test, tuple(children))

    return merge_equal_subtrees(fold(tree, _expand_leaf, convert_branch))


def _expand_leaf(leaf: LeafResult) -> Decision:
    if leaf.results is None:
        return Leaf(leaf)
    last_rules = leaf.rules[len(leaf.tiebreaks) :]
    remaining_classes: dict[int, int] = {}  # by column, once earlier tests have failed
    steps = []
    for rule, tiebreak in zip(leaf.rules, leaf.tiebreaks, strict=False):
        narrowed = [
            Split(column, yes & classes, no & classes)
            for column, yes, no in tiebreak
            for classes in [remaining_classes.get(column, yes | no)]
        ]
        if not all(split.yes for split in narrowed):
            continue
        if not (splits := tuple(split for split in narrowed if split.no)):
            last_rules = (rule,)
            break
        steps.append((splits, rule))
        if len(splits) == 1:
            remaining_classes[splits[0].variable] = splits[0].no
    node: Decision = Leaf(LeafResult(leaf.results, last_rules, not last_rules))
    for splits, rule in reversed(steps):
        matched = Leaf(LeafResult(leaf.results, (rule,)))
        node = Branch(DecisionTest(splits), (node, matched))
    return node


class DecisionTreeBuilder:
    def __init__(
        self,
        space: RuleSpace,
        problem: RuleTable,
        actions: Sequence[tuple[Result, ...]],
    ) -> None:
        self.space = space
        self.problem = problem
        self.actions = actions
        self.table = space.table
        self.rules_by_action: dict[int, int] = {}  # masks of rules
        for index, rule in enumerate(problem.rules):
            for action in iter_set_bits(rule.actions):
                self.rules_by_action[action] = (
                    self.rules_by_action.get(action, 0) | 1 << index
                )

    def build_tree(self, solved: Node[Split, Outcome]) -> Decision:
        size = measure_tree(solved)
        if size.tests <= MAX_EXPANSION_FACTOR * size.shared_tests + EXPANSION_ALLOWANCE:
            solved = expand_shared_subtrees(solved)
        nodes = list_post_order(solved)
        # The bounding box of the cases that reach each node.
        boxes = {solved: self.space.full_domain}
        for node in reversed(nodes):
            if isinstance(node, Branch):
                child_boxes = split_box(boxes[node], node.test)
                for child, box in zip(node.children, child_boxes, strict=True):
                    boxes[child] = tuple(
                        map(or_, boxes.get(child, box), box, strict=False)
                    )
        subtrees: dict[Node[Split, Outcome], Decision] = {}
        for node in nodes:
            if isinstance(node, Branch):
                child_boxes = split_box(boxes[node], node.test)
                branches = (
                    (
                        self.build_leaf(child.value, box)
                        if isinstance(child, Leaf)
                        else subtrees[child]
                    )
                    for child, box in zip(node.children, child_boxes, strict=True)
                )
                subtrees[node] = Branch(DecisionTest((node.test,)), tuple(branches))
        if isinstance(solved, Leaf):
            return self.build_leaf(solved.value, self.space.full_domain)
        return merge_equal_subtrees(subtrees[solved])

    def build_leaf(self, outcome: Outcome, box: Box) -> Decision:
        if isinstance(outcome, LinearScan):
            if self.table.collects:
                return self.build_accumulation(outcome, box)
            return self.build_linear_scan(outcome, box)
        space = self.space
        results = self.actions[outcome]
        rules = intersecting_rules = space.find_intersecting_rules(box)
        if (
            self.table.policy in (HitPolicy.COLLECT_MIN, HitPolicy.COLLECT_MAX)
            and len(results) == 1
        ):
            winning_rules = (
                rule_index
                for rule_index in iter_set_bits(rules)
                if self.table.rules[rule_index].results == results
            )
            rules = sum(1 << rule for rule in winning_rules)
        elif not self.table.collects:
            rules &= self.rules_by_action.get(outcome, 0)
            if covering_rules := rules & space.find_covering_rules(box):
                # The first covering rule gives the result, and shadows later rules.
                first = covering_rules & -covering_rules
                rules &= 2 * first - 1 if self.table.explain else first
            if 1 < rules.bit_count() <= MAX_SHADOW_CHECKS:
                rules = sum(
                    1 << rule_index
                    for rule_index in iter_set_bits(rules)
                    if space.can_match_first(rule_index, box)
                )
        default = not rules or (
            results == (self.table.default,)
            and not space.is_provably_covered(intersecting_rules, box)
        )
        rule_indices = tuple(iter_set_bits(rules))
        if not self.table.explain or self.table.collects:
            return Leaf(LeafResult(results, rule_indices, default))
        tested_rules = rule_indices if default else rule_indices[:-1]
        steps = (
            build_scan_step(self.problem, rule_index, box)
            for rule_index in tested_rules
        )
        tiebreaks = tuple(
            make_splits(space.boxes[rule_index], columns, box)
            for rule_index, columns in steps
        )
        return Leaf(LeafResult(results, rule_indices, default, tiebreaks))

    def build_accumulation(self, scan: LinearScan, box: Box) -> Decision:
        node: Decision = Leaf(LeafResult(None, tuple(rule for rule, _ in scan.steps)))
        for rule, columns in reversed(scan.steps):
            splits = make_splits(self.space.boxes[rule], columns, box)
            if all(split.yes for split in splits):
                node = Branch(DecisionTest(splits, rule), (node,))
        return node

    def build_linear_scan(self, scan: LinearScan, box: Box) -> Decision:
        steps = []
        for rule, columns in scan.steps:
            splits = make_splits(self.space.boxes[rule], columns, box)
            if all(split.yes for split in splits):
                results = self.table.rules[rule].results[:1]
                steps.append((splits, Leaf(LeafResult(results, (rule,)))))
                if not splits:
                    break
                # In a tree, later steps need not test what this one excludes.
                if len(splits) == 1 and self.table.method == "tree":
                    box = narrow_box(box, splits[0].variable, splits[0].no)
        node: Decision
        if self.table.default is None or (steps and not steps[-1][0]):
            node = steps.pop()[1]  # the table has no gap, so the last step must match
        else:
            node = Leaf(LeafResult((self.table.default,), default=True))
        for splits, leaf in reversed(steps):
            node = Branch(DecisionTest(splits), (node, leaf))
        return node
