"""The order of a small tree's tests that costs least, where some attributes are lazy."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from treewright.compiler.analysis.column_partition import ColumnPartition
from treewright.compiler.analysis.rule_space import RuleSpace
from treewright.compiler.check.model_tables import (
    compute_mean_test_count,
    convert_model_to_table,
    get_attribute_type,
    make_input_variables,
)
from treewright.compiler.ir.identifiers import make_identifier
from treewright.compiler.ir.tree import Branch, Leaf, fold, merge_equal_subtrees
from treewright.compiler.lower.decisions import Decision, LeafResult
from treewright.compiler.lower.tables import CaseCounts, TablePlan, solve_table
from treewright.compiler.syntax.nodes import Declaration
from treewright.runtime.io.tabular.floats import to_printed_float64
from treewright.runtime.io.tabular.metadata import Attribute
from treewright.runtime.io.tabular.table import Column, DictionaryColumn, Table
from treewright.runtime.io.tabular.value_types import from_number
from treewright.runtime.model.tree import TreeModel
from treewright.runtime.training.encoding import get_weights


class FetchRates(NamedTuple):
    """The fractions of the training weight that fetch a lazy attribute."""

    before: float
    after: float


class Reordering(NamedTuple):
    table: TablePlan | None  # None if the trained order is as cheap
    columns: list[int]  # those of the table's parameters
    fetch_rates: dict[int, FetchRates]  # by column
    original_cost: float


def reorder_tests(
    declaration: Declaration,
    model: TreeModel,
    rows: Table | None,
    lazy: Mapping[int, Fraction],
) -> Reordering:
    """Without `rows` there are no joint frequencies, so the trained order stays."""
    before = {column: _compute_fetch_rate(model, column) for column in lazy}
    cost = compute_test_cost(model, lazy)
    unchanged_rates = {
        column: FetchRates(rate, rate) for column, rate in before.items()
    }
    unchanged = Reordering(None, [], unchanged_rates, cost)
    if rows is None:
        return unchanged

    name = make_identifier(declaration.name.text)
    inputs = make_input_variables(model, name, lazy)
    result = get_attribute_type(model.target, name)
    tested_variables = convert_model_to_table(
        declaration, model, inputs, result
    ).columns
    inputs = {
        column: item for column, item in inputs.items() if item in tested_variables
    }
    space = RuleSpace(convert_model_to_table(declaration, model, inputs, result))
    case_counts = _count_cases(space, list(inputs), model, rows)
    plan = solve_table(space, case_counts, by_rule=False)
    # Without their rule numbers, more leaves are equal, so more tests can merge.
    tree: Decision = fold(
        plan.tree, _strip_rules, lambda test, children: Branch(test, tuple(children))
    )
    plan = replace(plan, tree=merge_equal_subtrees(tree))

    fetch_counts = _count_fetches(plan, case_counts)
    total = sum(count for _, count in case_counts)
    after = {
        column: float(fetch_counts[index] / total)
        for index, column in enumerate(inputs)
    }
    fetches = {
        column: FetchRates(before[column], after.get(column, 0.0)) for column in lazy
    }
    # Past its budget, the optimiser may do worse than the learner did; and equal costs
    # may round apart.
    if plan.expected_cost < cost * (1 - 1e-9):
        return Reordering(plan, list(inputs), fetches, cost)
    return unchanged


def compute_test_cost(model: TreeModel, lazy: Mapping[int, Fraction]) -> float:
    """Return the mean cost of a training row's tests, given each `lazy` column's cost."""
    # As in a table, a cost above 1 is paid at the fetch, and one below at each test.
    cost = compute_mean_test_count(model)
    for column, lazy_cost in lazy.items():
        if lazy_cost > 1:
            rate = _compute_fetch_rate(model, column)
        else:
            rate = model.weights[model.split_columns == column].sum() / model.weights[0]
        cost += float((lazy_cost - 1) * rate)
    return cost


def _strip_rules(result: LeafResult) -> Decision:
    return Leaf(LeafResult(result.results))


def _compute_fetch_rate(model: TreeModel, column: int) -> float:
    """Return the fraction of the training weight whose path tests `column`."""
    weight, pending = 0.0, [0]
    for node in pending:
        if model.split_columns[node] == column:
            weight += float(model.weights[node])
        else:
            pending += model.get_children(node)
    return weight / float(model.weights[0])


def _count_fetches(plan: TablePlan, case_counts: CaseCounts) -> Counter[int]:
    """Return how many cases read each of the table's columns."""

    def iter_read_columns(case: tuple[int, ...]) -> Iterator[int]:
        node = plan.tree
        while isinstance(node, Branch):
            is_true = True
            for column, yes, _ in node.test.splits:
                if is_true:
                    yield column
                    is_true = bool(yes >> case[column] & 1)
            node = node.children[is_true]

    counts: Counter[int] = Counter()
    for case, count in case_counts:
        counts.update(dict.fromkeys(iter_read_columns(case), count))
    return counts


def _count_cases(
    space: RuleSpace, columns: list[int], model: TreeModel, rows: Table
) -> CaseCounts:
    """Count `rows` by the equivalence classes of their values in `columns`."""
    classes = np.zeros((rows.row_count, len(columns)), np.int32)
    for index, column in enumerate(columns):
        values = rows.columns[column]
        assert values is not None
        classes[:, index] = _classify_values(
            values, model.metadata[column], space.columns[index]
        )
    weights = get_weights(rows)
    cases, case_indices = np.unique(classes, axis=0, return_inverse=True)
    counts = np.bincount(case_indices.ravel(), weights)
    if weights is not None:  # the optimiser counts in integers
        counts = np.ceil(counts / counts.sum() * 2**40).astype(np.int64)
    pairs = zip(cases.tolist(), counts.tolist(), strict=True)
    return [(tuple(case), int(count)) for case, count in pairs if count]


def _classify_values(
    column: Column, attribute: Attribute, classes: ColumnPartition
) -> NDArray[Any]:
    values: list[Any]
    if isinstance(column, DictionaryColumn):
        codes, values = column.codes, list(column.values)
        if attribute.role == "discrete":
            seen = set(attribute.values)
            values = [value if value in seen else None for value in values]
    else:
        is_present, codes = ~column.get_missing_mask(), np.full(len(column.values), -1)
        numbers, codes[is_present] = np.unique(
            column.values[is_present], return_inverse=True
        )
        values = [
            from_number(attribute.type, number)
            for number in to_printed_float64(numbers).tolist()
        ]
    class_indices = [
        classes.find_class(classes.type.to_ordinal(value)) for value in [*values, None]
    ]
    return np.array(class_indices).take(codes)
