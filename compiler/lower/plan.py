"""The result of lowering a declaration: its decision graph and that graph's statistics."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from treewright.compiler.ir.nodes import Condition, Expression, Variable
from treewright.compiler.ir.printing import format_cell, format_expression
from treewright.compiler.ir.tree import (
    Leaf,
    Node,
    TreeSize,
    measure_tree,
)
from treewright.compiler.optimise.problem import DenseTable, RuleTable
from treewright.compiler.syntax.diagnostics import Span, format_count
from treewright.compiler.syntax.nodes import Declaration

if TYPE_CHECKING:
    from treewright.runtime.model.tree import TreeModel

type Problem = DenseTable | RuleTable


class BranchLabels(NamedTuple):
    """A test as reports show it: the subject "age", with the labels "< 18" and ">= 18"."""

    subject: str
    labels: Sequence[str]  # one for each branch


@dataclass(frozen=True, kw_only=True, eq=False)
class Plan[Test, Value](ABC):
    """Each kind of declaration subclasses this, adding what its back ends need."""

    declaration: Declaration
    tree: Node[Test, Value]
    variables: Sequence[Variable]  # those that its conditions and results may read
    expected_cost: float
    optimal: bool
    solve_seconds: float  # for reports only: it must never reach generated code
    lower_bound: float | None = None
    problems: Sequence[Problem] = ()  # what the optimiser solved: one for each pass
    word_logic: bool = False  # the module decides 64 pixels at once, and holds no ifs
    model: TreeModel | None = None

    @property
    def name(self) -> str:
        return self.declaration.name.text

    @property
    def kind(self) -> str:
        return self.declaration.kind

    @cached_property
    def tree_size(self) -> TreeSize:
        return measure_tree(self.tree)

    @abstractmethod
    def get_branch_conditions(self, test: Test) -> Sequence[Expression]:
        """Return, for each branch of `test`, the condition under which it is taken."""

    @abstractmethod
    def format_leaf(self, value: Value) -> str:
        """Return the text that reports show for a leaf with `value`."""

    def describe_test(self, test: Test) -> BranchLabels:
        conditions = self.get_branch_conditions(test)
        if not isinstance(last := conditions[-1], Condition):
            return BranchLabels(format_expression(last), ("no", "yes"))
        cells = [
            format_cell(condition)
            for condition in conditions
            if isinstance(condition, Condition)
        ]
        return BranchLabels(last.subject.variable.name, tuple(cells))

    def with_trees(self, trees: Sequence[Node[Any, Any]]) -> Self:
        """Return a copy of this plan with `trees` as the solutions of its `problems`."""
        return replace(self, tree=trees[0])

    def get_source_rows(self, value: Value) -> Sequence[Span]:
        """Return the spans of the spec's rows that produce a leaf with `value`."""
        return ()

    def format_tree_size(self) -> str:
        """Return the docstring sentence that states the tree's size and expected cost."""
        size = self.tree_size
        counts = [
            format_count(size.tests, "test"),
            format_count(size.leaves, "leaf", "leaves"),
            format_count(size.levels, "level"),
        ]
        proof = " (optimal)" if self.optimal else ""
        cost = f"expected cost {self.expected_cost:.6g}{proof}"
        return f"Size: {', '.join(counts)}; {cost}."

    def __str__(self) -> str:
        """Return the tree with shared subtrees expanded, one branch on each line."""
        lines = []
        pending = [(f"{self.kind} {self.name}", self.tree, 0)]
        while pending:
            heading, node, depth = pending.pop()
            if isinstance(node, Leaf):
                heading += f" -> {self.format_leaf(node.value)}"
            else:
                tests = map(format_expression, self.get_branch_conditions(node.test))
                branches = zip(tests, node.children, strict=True)
                pending += reversed(
                    [(test, child, depth + 1) for test, child in branches]
                )
            lines.append("  " * depth + heading)
        return "\n".join(lines)


type AnyPlan = Plan[Any, Any]  # each kind has its own tests and leaf values
