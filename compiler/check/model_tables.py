"""Converts a trained tree to a table, with a rule for the path to each leaf."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fractions import Fraction
from typing import Any

from treewright.compiler.ir import types
from treewright.compiler.ir.expressions import make_comparison_set
from treewright.compiler.ir.identifiers import NameAllocator, make_identifier
from treewright.compiler.ir.intervals import ALL_VALUES, IntervalSet
from treewright.compiler.ir.nodes import Output, Rule, Table, Variable
from treewright.compiler.ir.operators import Operator
from treewright.compiler.ir.policies import HitPolicy
from treewright.compiler.ir.types import Type, TypeKind, make_enum_type
from treewright.compiler.syntax.nodes import Declaration
from treewright.runtime.errors import DataError
from treewright.runtime.io.tabular.metadata import Attribute
from treewright.runtime.io.tabular.value_types import get_value_type
from treewright.runtime.model.formats import formatting
from treewright.runtime.model.tree import LEAF, Branch, TreeModel

MAX_LITERALS = 500  # more only slow the type checker down
TYPES = {
    "integer": types.INT,
    "float": types.FLOAT,
    "double": types.FLOAT,
    "string": types.STRING,
    "boolean": types.BOOL,
    "date": types.DATE,
    "datetime": types.DATETIME,
}


def get_parameter_names(
    model: TreeModel, reserved: Iterable[str] = ()
) -> dict[int, str]:
    """Return each attribute's parameter name by column, avoiding `reserved` names."""
    columns = {
        column: attribute.name
        for column, attribute in enumerate(model.metadata)
        if attribute.role in ("discrete", "continuous")
    }
    # Generated functions use only private helpers, so a column may be named `type` or
    # `date`. Names that are already identifiers are allocated first, and so kept.
    names = NameAllocator(name for name in reserved if name[0] == "_")
    order = sorted(
        columns, key=lambda column: make_identifier(columns[column]) != columns[column]
    )
    parameter_names = {column: names.allocate_name(columns[column]) for column in order}
    return {column: parameter_names[column] for column in columns}


def get_attribute_type(attribute: Attribute, label: str = "") -> Type:
    """Return the type that a generated module declares for `attribute`."""
    if attribute.type not in TYPES:
        raise DataError(
            f"column {attribute.name!r} has the added type {attribute.type!r}, "
            "whose code a module or a spec cannot hold; save the model as .twm instead"
        )
    is_enumerable = attribute.type in ("string", "integer")
    if is_enumerable and 0 < len(attribute.values) <= MAX_LITERALS:
        return make_enum_type(attribute.values, label)
    return TYPES[attribute.type]


def make_input_variables(
    model: TreeModel, name: str, lazy: Mapping[int, Fraction]
) -> dict[int, Variable]:
    """Return the parameters of the function `name` by column. `lazy` maps to costs."""
    return {
        column: Variable(
            parameter,
            get_attribute_type(
                model.metadata[column], f"{name}_{parameter}"
            ).with_null(),
            cost=lazy.get(column, Fraction(1)),
            lazy=column in lazy,
        )
        for column, parameter in get_parameter_names(model).items()
    }


def compute_mean_test_count(model: TreeModel) -> float:
    """Return the mean number of tests that a training row passes through."""
    test_count = math.fsum(model.weights[model.split_columns != LEAF].tolist())
    return test_count / float(model.weights[0])


def get_branch_values(branch: Branch, value_type: Type) -> IntervalSet:
    """Return the values that take `branch`. Null represents a missing value."""
    _, attribute, operator, operand, takes_missing = branch
    if operand is None:
        values = IntervalSet(unbounded_below=operator == "is known")
    elif operator == "in":
        values = IntervalSet.from_ordinals(map(value_type.to_ordinal, operand))
    else:
        if value_type.choices:
            operand = f"up to {get_value_type(attribute.type).format(operand)}"
        values = make_comparison_set(Operator(operator), value_type.to_ordinal(operand))
    return values._replace(has_null=takes_missing)


def convert_model_to_table(
    declaration: Declaration,
    model: TreeModel,
    inputs: Mapping[int, Variable],
    result: Type,
    by_leaf: bool = False,
) -> Table:
    """Return a table that predicts the class, testing only the `inputs` that affect it.

    With `by_leaf`, each leaf has its own rule, whose result is the leaf's id. A missing
    value that the model would divide among branches matches no rule.
    """
    column_types = {column: variable.type for column, variable in inputs.items()}
    answers = range(model.node_count) if by_leaf else model.labels.tolist()
    rows = list(_iter_rows(model, column_types, answers))
    tested_columns = [
        column for column in inputs if any(column in cells for cells, _ in rows)
    ]
    classes: Sequence[Any] = model.classes
    rules = []
    for number, (cells, nodes) in enumerate(rows, 1):
        total_weight = sum(float(model.weights[node]) for node in nodes)
        leaf = _find_first_leaf(model, nodes[0])
        label = int(model.labels[leaf])
        correct_weight = sum(float(model.counts[node][label]) for node in nodes)
        rules.append(
            Rule(
                number,
                tuple(cells.get(column, ALL_VALUES) for column in tested_columns),
                ((leaf if by_leaf else classes[label],),),
                declaration.span,
                comment=formatting.format_support(
                    total_weight, max(total_weight - correct_weight, 0)
                ),
            )
        )
    return Table(
        declaration,
        HitPolicy.UNIQUE,
        parameters=tuple(inputs.values()),
        lets=(),
        columns=tuple(inputs[column] for column in tested_columns),
        outputs=(Output(model.target.name, result),),
        rules=tuple(rules),
        is_model=True,
    )


def _find_first_leaf(model: TreeModel, node: int) -> int:
    while children := model.get_children(node):
        node = children[0]
    return node


def _iter_rows(
    model: TreeModel, column_types: Mapping[int, Type], answers: Sequence[int]
) -> Iterator[tuple[dict[int, IntervalSet], list[int]]]:
    """Yield each rule's cells by column, and its nodes: siblings with only one answer."""
    uniform_answers: dict[int, int | None] = {}  # None if leaves differ
    for node in reversed(range(model.node_count)):
        child_answers = {uniform_answers[child] for child in model.get_children(node)}
        child_answers = child_answers or {answers[node]}
        uniform_answers[node] = child_answers.pop() if len(child_answers) == 1 else None
    pending: list[tuple[dict[int, IntervalSet], list[int]]] = [({}, [0])]
    while pending:
        cells, nodes = pending.pop()
        if uniform_answers[nodes[0]] is not None:
            yield cells, nodes
            continue
        column = int(model.split_columns[nodes[0]])
        groups: dict[object, list[Branch]] = {}
        for branch in model.get_branches(nodes[0]):
            answer = uniform_answers[branch.child]
            key = ("node", branch.child) if answer is None else answer
            groups.setdefault(key, []).append(branch)
        value_type = column_types[column]
        group_values = [
            IntervalSet.union(
                [get_branch_values(branch, value_type) for branch in group]
            )
            for group in groups.values()
        ]
        if (
            model.metadata[column].values
            and not value_type.choices
            and value_type.kind != TypeKind.BOOL
        ):
            # A category that training never saw goes with the unknown ones.
            unseen = ~IntervalSet.union(group_values)
            group_values = [
                IntervalSet.union([values, unseen]) if values.has_null else values
                for values in group_values
            ]
        for values, group in reversed(
            list(zip(group_values, groups.values(), strict=True))
        ):
            cell = cells.get(column, ALL_VALUES) & values
            if value_type.restrict(cell).domain:
                pending.append(
                    ({**cells, column: cell}, [branch.child for branch in group])
                )
