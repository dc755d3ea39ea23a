"""Decides whether a table's rules can be tested in order, as the spec writes them."""

from collections.abc import Set as AbstractSet

from treewright.compiler.ir.intervals import ALL_VALUES
from treewright.compiler.ir.nodes import Variable
from treewright.compiler.ir.tree import Leaf
from treewright.compiler.lower.decisions import split_box
from treewright.compiler.lower.tables import TablePlan
from treewright.compiler.optimise.bits import find_lowest_bit, iter_set_bits
from treewright.compiler.optimise.boxes import narrow_box
from treewright.compiler.optimise.problem import Box

_MAX_VISITED_NODES = 20_000


def get_evaluation_rank(column: Variable) -> tuple[bool, int]:
    """Return a key that sorts a rule's cells, each after those that may guard it."""
    return column.lazy, len(column.fallible_inputs)


def scan_reads_like_tree(plan: TablePlan, fallible_columns: AbstractSet[int]) -> bool:
    """Return whether a scan provably reads `fallible_columns` where the tree does.

    It must read them nowhere else. The scan tests the rules in order, and
    a rule's cells by `get_evaluation_rank`.
    """
    space, rules = plan.space, plan.table.rules
    # A stable sort breaks ties by index.
    ranks = [
        (get_evaluation_rank(column), index)
        for index, column in enumerate(plan.table.columns)
    ]
    testing_rules = {
        column: sum(
            1 << index
            for index, rule in enumerate(rules)
            if rule.cells[column] != ALL_VALUES
        )
        for column in fallible_columns
    }

    def scan_always_reads(column: int, box: Box) -> bool:
        if not (candidates := space.find_intersecting_rules(box)):
            return False
        first = find_lowest_bit(candidates)
        matching_box = narrow_box(box, column, space.boxes[first][column])
        reaching_rules = space.find_covering_rules(matching_box) & testing_rules[column]
        return bool(reaching_rules >> first & 1)

    def scan_may_read(column: int, box: Box) -> bool:
        for rule in iter_set_bits(testing_rules[column]):
            reaching_box = tuple(
                classes & cell if ranks[index] < ranks[column] else classes
                for index, (classes, cell) in enumerate(
                    zip(box, space.boxes[rule], strict=True)
                )
            )
            earlier = (1 << rule) - 1
            if all(reaching_box) and not space.is_provably_covered(
                earlier, reaching_box
            ):
                return True
        return False

    pending = [(plan.tree, space.full_domain, fallible_columns)]
    for _ in range(_MAX_VISITED_NODES):
        if not pending:
            return True
        node, box, unread = pending.pop()
        if isinstance(node, Leaf):
            if any(scan_may_read(column, box) for column in unread):
                return False
            continue
        if_false, if_true = node.children
        for split in node.test.splits:
            if split.variable in unread:
                if not scan_always_reads(split.variable, box):
                    return False
                unread -= {split.variable}
            false_box, box = split_box(box, split)
            if unread:
                pending.append((if_false, false_box, unread))
        if unread:
            pending.append((if_true, box, unread))
    return False
