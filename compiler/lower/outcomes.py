"""A plan's tree with one result, and on request one rule, at each leaf."""

from collections.abc import Sequence
from typing import NamedTuple

from treewright.compiler.ir.nodes import Result, get_output_variables
from treewright.compiler.ir.tree import Branch, Leaf, Node, fold
from treewright.compiler.lower.decisions import (
    DecisionTest,
    LeafResult,
    Splits,
    expand_tiebreaks,
)
from treewright.compiler.lower.tables import TablePlan


class Outcome(NamedTuple):
    results: tuple[Result, ...]  # one, unless the table collects
    rules: tuple[int, ...] = ()  # rule numbers; empty for the default

    @property
    def is_computed(self) -> bool:
        """Whether one of its values is a variable, and not a constant."""
        return bool(get_output_variables(self.results))


type OutcomeTree = Node[Splits, Outcome]


def build_outcome_tree(plan: TablePlan, with_rule: bool) -> OutcomeTree:
    """The table must not collect, and must have `explain` if `with_rule` is true."""

    def convert_leaf(leaf: LeafResult) -> OutcomeTree:
        assert leaf.results is not None
        rules = leaf.rules[:1] if with_rule else ()
        numbers = tuple(plan.table.rules[rule].number for rule in rules)
        return Leaf(Outcome(leaf.results, numbers))

    def convert_branch(
        test: DecisionTest, children: Sequence[OutcomeTree]
    ) -> OutcomeTree:
        return Branch(test.splits, tuple(children))

    tree = expand_tiebreaks(plan.tree) if with_rule else plan.tree
    return fold(tree, convert_leaf, convert_branch)
