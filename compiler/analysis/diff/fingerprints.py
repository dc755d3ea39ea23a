"""Integer fingerprints that are equal for structurally equal parts of two specs."""

from collections.abc import Hashable, Sequence
from functools import cache
from typing import TYPE_CHECKING

from treewright.compiler.ir.expressions import (
    is_decimal_formatting,
    make_structural_key,
)
from treewright.compiler.ir.nodes import (
    Call,
    Constant,
    Expression,
    Operation,
    Result,
    Rule,
    Table,
    Variable,
    VariableRef,
    walk,
)
from treewright.compiler.ir.policies import UNORDERED_POLICIES, HitPolicy
from treewright.compiler.ir.tree import fold
from treewright.compiler.ir.types import Type, TypeKind
from treewright.compiler.lower.plan import AnyPlan
from treewright.compiler.lower.tables import TablePlan

if TYPE_CHECKING:
    from treewright.runtime.model.tree import TreeModel


class Fingerprints:
    def __init__(self, plans: Sequence[AnyPlan]) -> None:
        # The plan of an imported classifier has a renamed copy of its declaration.
        self.plans = {id(plan.declaration.body): plan for plan in plans}
        self.has_decimal_formatting = _has_decimal_formatting(plans)
        self.ids: dict[Hashable, int] = {}
        self._table_hashes: dict[Table, int] = {}
        self.hash_rules = cache(self._hash_rules)
        self.hash_variable = cache(self._hash_variable)
        self.can_fail = cache(self._can_fail)
        self._can_variable_fail = cache(
            lambda variable: variable.definition
            and self.can_evaluation_fail(variable.definition)
        )

    def hash_table(self, table: Table) -> int:
        if table not in self._table_hashes:
            self._table_hashes[table] = self._hash_table(table)
        return self._table_hashes[table]

    def mark_equivalent(self, old: Table, new: Table) -> None:
        """Record that `old` and `new` give equal results, before callers are hashed.

        This is skipped where a caller could observe more than the results: the digits
        of a decimal, or the error of a lazy argument that only one version fetches.
        """
        if self.has_decimal_formatting and any(
            output.type.element_type.kind == TypeKind.DECIMAL for output in new.outputs
        ):
            return
        if any(parameter.lazy for parameter in new.parameters) and any(
            isinstance(plan, TablePlan) and self.can_fail(plan.table)
            for plan in self.plans.values()
        ):
            return
        self._table_hashes[new] = self.hash_table(old)

    def intern(self, *parts: Hashable) -> int:
        return self.ids.setdefault(parts, len(self.ids))

    def get_value_key(self, value: Hashable) -> Hashable:
        return repr(value) if self.has_decimal_formatting else value

    def hash_signature(self, table: Table) -> int:
        """Hash all of `table` but its rules. The single-hit policies hash alike."""
        default = None if table.default is None else self.hash_results([table.default])
        inputs = map(self.hash_variable, table.parameters)
        policy = table.policy if table.collects else None
        return self.intern(policy, default, *inputs)

    def _hash_rules(self, table: Table) -> list[tuple[int, Rule]]:
        """Return each rule with its hash, sorted by hash if their order is irrelevant."""
        rules = [(self._hash_rule(table, rule), rule) for rule in table.rules]
        unordered = table.policy in UNORDERED_POLICIES
        return sorted(rules, key=lambda pair: pair[0]) if unordered else rules

    def _hash_rule(self, table: Table, rule: Rule) -> int:
        condition = self.hash_expression(table.get_rule_condition(rule))
        return self.intern(condition, self.hash_results(rule.results))

    def _hash_table(self, table: Table) -> int:
        plan = self.plans[id(table.declaration.body)]
        if plan.model:
            return self.intern(
                repr(get_prediction_state(plan.model)), self.hash_signature(table)
            )
        assert isinstance(plan, TablePlan)
        tree = None
        if self.is_tree_dependent(table):
            tree = fold(
                plan.tree,
                lambda leaf: (
                    -1 if leaf.results is None else self.hash_results(leaf.results)
                ),
                lambda test, children: self.intern(
                    self.hash_expression(plan.make_condition(test.splits)),
                    test.accumulated_rule,
                    *children,
                ),
            )
        rules = (rule_hash for rule_hash, _ in self.hash_rules(table))
        return self.intern(self.hash_signature(table), tree, *rules)

    def is_tree_dependent(self, table: Table) -> bool:
        """Return whether the results depend on the compiled tree, not only the rules.

        The tree chooses among `or` alternatives, and decides which fallible formulas
        are evaluated.
        """
        if self.has_decimal_formatting and table.policy == HitPolicy.ANY:
            return True  # overlapping rules may give 1.5 and 1.50
        return self.can_fail(table) or table.has_alternatives

    def _can_fail(self, table: Table) -> bool:
        return any(map(self._can_variable_fail, table.derived))

    def can_evaluation_fail(self, expression: Expression) -> bool:
        """Return whether a divisor may be zero, or a callee may reject an argument."""
        return any(map(self._can_node_fail, walk(expression)))

    def _can_node_fail(self, node: Expression) -> bool:
        match node:
            case VariableRef(variable):
                return bool(self._can_variable_fail(variable))
            case Call(table, arguments):
                return self.can_fail(table) or any(
                    map(_may_reject_argument, table.parameters, arguments, strict=True)
                )
            case Operation():
                operands = node.list_fallible_operands()
                return any(not isinstance(operand, Constant) for operand in operands)
        return False

    def hash_results(self, results: Sequence[Result]) -> int:
        return self.intern(
            *(
                tuple(
                    (
                        self.hash_variable(value)
                        if isinstance(value, Variable)
                        else (self.get_value_key(value),)
                    )
                    for value in result
                )
                for result in results
            )
        )

    def _hash_variable(self, variable: Variable) -> int:
        if variable.definition:
            return self.hash_expression(variable.definition)
        return self.intern(variable.name, variable.lazy, _get_type_key(variable.type))

    def hash_expression(self, expression: Expression) -> int:
        return self.intern(make_structural_key(expression, self._get_identity))

    def _get_identity(self, node: Variable | Table) -> Hashable:
        """Return a key for `node` that does not depend on which spec it is in."""
        if isinstance(node, Table):
            return Table, self.hash_table(node)
        # A condition on a choice holds indices, so their order is part of the key.
        return Variable, self.hash_variable(node), node.type.choices


def get_prediction_state(tree: TreeModel) -> list[object]:
    """Return all the data of `tree` that a prediction depends on."""
    rows = tree.sparse_distributions
    arrays = (tree.labels, tree.weights, rows.starts, rows.columns, rows.values)
    tests = [
        [
            (branch.attribute.name, branch.attribute.type, *branch[2:])
            for branch in tree.get_branches(node)
        ]
        for node in range(tree.node_count)
    ]
    categories = {
        tree.metadata[column].name: sorted(map(repr, tree.metadata[column].values))
        for column in tree.used_columns
    }
    return [tree.classes, tests, categories, *(array.tolist() for array in arrays)]


def _has_decimal_formatting(plans: Sequence[AnyPlan]) -> bool:
    tables = (plan.table for plan in plans if isinstance(plan, TablePlan))
    return any(
        is_decimal_formatting(node)
        for table in tables
        for node in table.walk_formulas()
    )


def _get_type_key(value_type: Type) -> Hashable:
    item_key = value_type.item and _get_type_key(value_type.item)
    return (
        value_type.kind,
        value_type.domain,
        value_type.choices,
        value_type.scale,
        item_key,
        tuple((name, _get_type_key(field)) for name, field in value_type.fields),
    )


def _may_reject_argument(parameter: Variable, argument: Expression) -> bool:
    expected_type, actual_type = parameter.type, argument.type
    if actual_type.choices and (expected_type.optional or not actual_type.optional):
        return bool(
            expected_type.choices
            and set(actual_type.choices) - set(expected_type.choices)
        )
    return bool(expected_type.choices or actual_type.domain & ~expected_type.domain)
