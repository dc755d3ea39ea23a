"""Training a classifier's tree. A plan's tests and leaves are node indices."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import TYPE_CHECKING, Any

from treewright.compiler.check.classifiers import (
    Classifier,
    TrainingSetup,
    train_with_timing,
)
from treewright.compiler.check.model_tables import (
    TYPES,
    compute_mean_test_count,
    get_branch_values,
)
from treewright.compiler.check.scope import Scope
from treewright.compiler.ir.identifiers import NameAllocator
from treewright.compiler.ir.nodes import Condition, Variable, make_membership_test
from treewright.compiler.ir.tree import Branch, Leaf, Node
from treewright.compiler.ir.types import Type, make_enum_type
from treewright.compiler.lower.plan import AnyPlan, BranchLabels, Plan
from treewright.compiler.syntax.nodes import Declaration, make_empty_declaration
from treewright.runtime.io.tabular.options import Location
from treewright.runtime.io.tabular.table import Table
from treewright.runtime.io.tabular.value_types import get_value_type
from treewright.runtime.model.formats import formatting
from treewright.runtime.model.options import SMALL_TREE_OPTIONS, Options, Pruning
from treewright.runtime.model.tree import LEAF, TreeModel

if TYPE_CHECKING:
    from treewright.compiler.lower.reordering import Reordering


@dataclass(frozen=True, kw_only=True, eq=False)
class ClassifierPlan(Plan[int, int]):
    model: TreeModel
    table: Table | None  # the training rows, unless the model was made elsewhere
    variables_by_column: dict[int, Variable]
    location: Location | None = None  # of the rows or saved model that a spec names
    lazy: Mapping[int, Fraction] = field(default_factory=dict)  # each column's cost
    reordering: Reordering | None = None  # present if any column is lazy

    def retrain_with_pruning(self, prune: Pruning) -> ClassifierPlan:
        """Return the plan that C4.5 gives for the same rows and costs, with `prune`."""
        from treewright.compiler.lower.reordering import compute_test_cost

        assert self.table is not None
        defaults = {name: getattr(Options, name) for name in SMALL_TREE_OPTIONS}
        options = replace(self.model.options, prune=prune, max_leaves=None, **defaults)
        model, seconds = train_with_timing(self.table, options)
        plan = _build_plan(self.declaration, model, self.table, seconds)
        return replace(plan, expected_cost=compute_test_cost(model, self.lazy))

    @property
    def compiled(self) -> AnyPlan:
        """The plan by which the module finds the class."""
        if self.reordering and self.reordering.table:
            return self.reordering.table
        return self

    def get_branch_conditions(self, node: int) -> Sequence[Condition]:
        """Return the conditions, where null is missing. If none admits it, all share it."""
        variable = self.variables_by_column[int(self.model.split_columns[node])]
        return [
            make_membership_test(
                variable.reference, get_branch_values(branch, variable.type)
            )
            for branch in self.model.get_branches(node)
        ]

    def describe_test(self, node: int) -> BranchLabels:
        model = self.model
        return BranchLabels(
            formatting.format_tested_column(model, node),
            formatting.format_branch_labels(model, node),
        )

    def format_leaf(self, node: int) -> str:
        return formatting.format_node_class(self.model, node)


def _get_variable_type(model: TreeModel, column: int) -> Type:
    attribute = model.metadata[column]
    if attribute.role == "discrete" and attribute.type != "boolean":
        return make_enum_type(attribute.values, attribute.name)
    if attribute.type in TYPES:
        return TYPES[attribute.type]
    # Only Python can compare values of a user's type, so the choices are its ranges.
    value_type = get_value_type(attribute.type)
    pairs = zip(model.thresholds, model.split_columns, strict=True)
    thresholds: set[Any] = {
        threshold
        for threshold, index in pairs
        if index == column and threshold is not None
    }
    ranges = [
        f"up to {value_type.format(threshold)}"
        for threshold in sorted(thresholds, key=value_type.key)
    ]
    return make_enum_type(
        [
            *ranges,
            (
                f"above {value_type.format(max(thresholds, key=value_type.key))}"
                if thresholds
                else "any"
            ),
        ]
    )


def lower_classifier(classifier: Classifier, scope: Scope) -> ClassifierPlan:
    from treewright.runtime.model.diagnostics import warn_if_single_leaf

    model, seconds = classifier.training_result
    if isinstance(classifier.source, TrainingSetup):
        warn_if_single_leaf(model, classifier.source.options.max_leaves == "auto")
    plan = _build_plan(classifier.declaration, model, classifier.rows, seconds)
    plan = replace(plan, location=classifier.location)
    if not (lazy := classifier.resolve_lazy_columns(scope.diagnostics)):
        return plan
    from treewright.compiler.lower.reordering import reorder_tests

    reordering = reorder_tests(classifier.declaration, model, classifier.rows, lazy)
    return replace(
        plan,
        lazy=lazy,
        reordering=reordering,
        expected_cost=reordering.original_cost,
        solve_seconds=(
            seconds + reordering.table.solve_seconds if reordering.table else seconds
        ),
    )


def build_model_plan(model: TreeModel, name: str) -> ClassifierPlan:
    """Return the plan for a model that no spec declares, with `name` made valid."""
    declaration = make_empty_declaration(
        "classifier", NameAllocator().allocate_name(name)
    )
    return _build_plan(declaration, model, None, 0.0)


def _build_plan(
    declaration: Declaration, model: TreeModel, table: Table | None, seconds: float
) -> ClassifierPlan:
    nodes: dict[int, Node[int, int]] = {}
    for node in reversed(range(model.node_count)):
        children = tuple(nodes.pop(child) for child in model.get_children(node))
        nodes[node] = Branch(node, children) if children else Leaf(node)
    # The columns that are tested nearest the root come first.
    variables = {
        column: Variable(
            model.metadata[column].name, _get_variable_type(model, column).with_null()
        )
        for column in dict.fromkeys(model.split_columns.tolist())
        if column != LEAF
    }
    return ClassifierPlan(
        variables=list(variables.values()),
        variables_by_column=variables,
        declaration=declaration,
        tree=nodes[0],
        expected_cost=compute_mean_test_count(model),
        optimal=False,
        solve_seconds=seconds,
        model=model,
        table=table,
    )
