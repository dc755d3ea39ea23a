"""Linear scans of the rules, in place of the optimiser's tree.

`method rules` scans the whole table, and a collecting table scans wherever its rules
overlap. A scan could fetch a lazy input for a case that the eager inputs decide. The
optimiser's tree identifies those cases, and each box of them gets a shortcut test.
"""

from collections.abc import Iterator
from itertools import islice

from treewright.compiler.analysis.rule_space import RuleSpace
from treewright.compiler.ir.tree import Branch, Leaf
from treewright.compiler.lower.decisions import (
    Decision,
    DecisionTest,
    DecisionTreeBuilder,
    make_splits,
    split_box,
)
from treewright.compiler.optimise.bits import iter_set_bits
from treewright.compiler.optimise.boxes import intersect_boxes, replace_classes
from treewright.compiler.optimise.measure import RuleTree
from treewright.compiler.optimise.problem import Box, LinearScan, RuleTable
from treewright.compiler.optimise.rules import MAX_RULE_GROWTH, compute_rule_copy_limit
from treewright.compiler.optimise.scans import build_scan_step

MAX_UNSPLIT_RULES = 12  # so few rules read more easily as a scan than as a tree
MAX_SHORTCUT_PATHS = 20_000  # of the optimiser's tree


def make_linear_scan(space: RuleSpace, problem: RuleTable, box: Box) -> RuleTree:
    return Leaf(
        LinearScan(
            tuple(
                build_scan_step(problem, rule, box)
                for rule in iter_set_bits(space.find_intersecting_rules(box))
            )
        )
    )


def build_accumulating_tree(
    solved: RuleTree, space: RuleSpace, problem: RuleTable
) -> RuleTree:
    """Keep the upper tests of `solved` while they reduce the rules to scan."""

    def truncate_tree(node: RuleTree, box: Box, rule_budget: int) -> RuleTree:
        live_rules = space.find_intersecting_rules(box)
        overlaps = (
            space.find_intersecting_rules(intersect_boxes(box, space.boxes[rule]))
            ^ 1 << rule
            for rule in iter_set_bits(live_rules)
        )
        if not (space.table.explain or any(overlaps)):
            return node  # each leaf is one rule's result, and not a total
        if isinstance(node, Branch) and live_rules.bit_count() > MAX_UNSPLIT_RULES:
            boxes = split_box(box, node.test)
            sizes = [
                space.find_intersecting_rules(child_box).bit_count()
                for child_box in boxes
            ]
            if sum(sizes) <= min(
                rule_budget, int(live_rules.bit_count() * MAX_RULE_GROWTH)
            ):
                budgets = (rule_budget * size // sum(sizes) for size in sizes)
                return Branch(
                    node.test,
                    tuple(
                        map(truncate_tree, node.children, boxes, budgets, strict=False)
                    ),
                )
        return make_linear_scan(space, problem, box)

    return truncate_tree(
        solved, space.full_domain, compute_rule_copy_limit(len(space.boxes))
    )


def add_shortcuts(
    tree: Decision, solved: RuleTree, decisions: DecisionTreeBuilder
) -> Decision:
    """Return `tree` below a test for each box that `solved` decides with no fetch."""
    space = decisions.space
    table = decisions.table
    lazy_columns = [index for index, column in enumerate(table.columns) if column.lazy]
    fetching_rules = 0
    for index in lazy_columns:
        fetching_rules |= space.columns[index].find_failing_rules(
            space.full_domain[index]
        )
    eager_rules = space.all_rules_mask & ~fetching_rules
    if table.default is None and not table.collects:
        # The last rule is taken with no test.
        fetching_rules &= space.all_rules_mask >> 1

    def may_fetch(box: Box) -> bool:
        rules = iter_set_bits(fetching_rules & space.find_intersecting_rules(box))
        return any(
            table.collects or space.can_match_first(rule, box, eager_rules)
            for rule in rules
        )

    shortcuts: dict[Box, int] = {}
    paths = _iter_eager_leaves(solved, space.full_domain, lazy_columns)
    for box, action in islice(paths, MAX_SHORTCUT_PATHS if fetching_rules else 0):
        if may_fetch(box) and not any(
            intersect_boxes(box, wider_box) == box for wider_box in shortcuts
        ):
            box = box if table.collects else _widen_box(box, action, decisions)
            shortcuts = {
                other_box: other_action
                for other_box, other_action in shortcuts.items()
                if intersect_boxes(other_box, box) != other_box
            }
            shortcuts[box] = action
    for box, action in reversed(shortcuts.items()):
        splits = make_splits(box, range(len(box)), space.full_domain)
        leaf = decisions.build_leaf(action, box)
        if not splits and not (table.explain and table.collects):
            return leaf
        tree = Branch(DecisionTest(splits, shortcut=table.collects), (tree, leaf))
    return tree


def _iter_eager_leaves(
    root: RuleTree, domain: Box, lazy_columns: list[int]
) -> Iterator[tuple[Box, int]]:
    """Yield the box and action of each leaf whose path tests none of `lazy_columns`."""
    pending = [(root, domain)]
    while pending:
        node, box = pending.pop()
        if isinstance(node, Leaf):
            if not isinstance(node.value, LinearScan):
                yield box, node.value
        elif node.test.variable not in lazy_columns:
            pending += zip(node.children, split_box(box, node.test), strict=True)


def _widen_box(box: Box, action: int, decisions: DecisionTreeBuilder) -> Box:
    """Return `box` without the bounds that `action` does not depend on."""
    space = decisions.space
    problem = decisions.problem
    for index, all_classes in enumerate(space.full_domain):
        wider_box = replace_classes(box, index, all_classes)
        conflicting_rules = space.find_intersecting_rules(
            wider_box
        ) & ~decisions.rules_by_action.get(action, 0)
        if not any(
            space.can_match_first(rule, wider_box)
            for rule in iter_set_bits(conflicting_rules)
        ):
            default_agrees = not problem.default or problem.default >> action & 1
            if default_agrees or space.is_provably_covered(
                space.all_rules_mask, wider_box
            ):
                box = wider_box
    return box
