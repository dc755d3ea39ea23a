"""The tests on the path to a node, merged into one condition for each column."""

from typing import NamedTuple

from treewright.runtime.io.tabular.metadata import Attribute
from treewright.runtime.io.tabular.value_types import Value, get_value_type
from treewright.runtime.model.tree import Branch, TreeModel


class ColumnCondition(NamedTuple):
    """The values of `attribute` that pass some tests. A bound of None is no bound."""

    attribute: Attribute
    lower: Value | None = None  # exclusive
    upper: Value | None = None  # inclusive
    categories: tuple[Value, ...] | None = None
    admits_present: bool = True
    admits_missing: bool = True

    def restrict(self, branch: Branch) -> ColumnCondition:
        """Return the condition for the values that also take `branch`."""
        _, lower, upper, categories, admits_present, admits_missing = self
        operand, key = branch.operand, get_value_type(self.attribute.type).key
        match branch.operator:
            case "<=":
                upper = operand if upper is None else min(upper, operand, key=key)
            case ">":
                lower = operand if lower is None else max(lower, operand, key=key)
            case "in":
                admitted = set(operand if categories is None else categories)
                categories = tuple(value for value in operand if value in admitted)
                admits_present &= bool(categories)
            case "is unknown":
                admits_present = False
        admits_missing &= branch.takes_missing
        return ColumnCondition(
            self.attribute, lower, upper, categories, admits_present, admits_missing
        )


type PathConditions = dict[int, ColumnCondition]  # by column, from the root down


def compute_path_conditions(tree: TreeModel) -> list[PathConditions]:
    """Return, for each node, the conditions on a row that reaches it undistributed."""
    paths: list[PathConditions] = [{}]
    for node, column in enumerate(tree.split_columns.tolist()):
        for branch in tree.get_branches(node):
            condition = paths[node].get(column, ColumnCondition(branch.attribute))
            paths.append(paths[node] | {column: condition.restrict(branch)})
    return paths
