"""Measuring errors on a test set, on a hold-out, or by stratified cross-validation."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Unpack

import numpy as np

from treewright.runtime.errors import DataError
from treewright.runtime.io.progress import log_progress
from treewright.runtime.io.tabular.options import Data, ReadOptions
from treewright.runtime.io.tabular.scoring import RowReader
from treewright.runtime.io.tabular.table import DictionaryColumn, Numbers, Table
from treewright.runtime.io.tabular.value_types import Value, get_value_type
from treewright.runtime.model.classes import build_cost_matrix, find_class
from treewright.runtime.model.memory import Array
from treewright.runtime.model.options import Costs, Options, normalize_costs
from treewright.runtime.model.roles import (
    find_class_column,
    find_weights_column,
    get_target,
)
from treewright.runtime.model.scoring import Scorer
from treewright.runtime.model.tree import TreeModel
from treewright.runtime.training.dispatch import select_learner
from treewright.runtime.training.encoding import (
    get_weights,
    select_weighted_rows,
    take_rows,
)
from treewright.runtime.training.metrics import Confusion, ScoredRows

# Outcomes times classes; past this, no AUC or log loss.
_MAX_PROBABILITY_CELLS = 1 << 26


def evaluate_tree(
    tree: TreeModel,
    data: Data,
    weighted: bool = False,
    costs: Costs | None = None,
    **read_options: Unpack[ReadOptions],
) -> Confusion:
    """Compare the tree's predictions for `data` with its class column.

    `costs` replace the tree's own in the expected cost.
    """
    table = read_labelled_rows(tree, data, weighted, read_options)
    confusion = replace(evaluate_table(tree, table), weighted=weighted)
    if costs is None:
        return confusion
    options = Options(max_leaves="auto", costs=normalize_costs(costs))
    return _assign_costs(confusion, options)


def _assign_costs(confusion: Confusion, options: Options) -> Confusion:
    return replace(confusion, costs=build_cost_matrix(options, confusion.target))


def read_labelled_rows(
    tree: TreeModel, data: Data, weighted: bool, read_options: ReadOptions
) -> Table:
    """Read the tested columns, the class column and, if `weighted`, the weights."""
    columns = [*tree.used_columns, find_class_column(tree.metadata)]
    if weighted:
        if (weights_column := find_weights_column(tree.metadata)) is None:
            raise DataError(
                "weighted figures need a model that was trained with weights"
            )
        columns.append(weights_column)
    table = RowReader(tree.metadata, columns).read(data, **read_options)
    if table.row_count == 0:
        raise DataError("there are no rows to test or refit the tree on")
    if weighted and isinstance(weights := table.columns[columns[-1]], Numbers):
        is_invalid = weights.get_missing_mask() | ~np.isfinite(weights.values)
        is_invalid |= weights.values < 0
        if is_invalid.any():
            location = table.format_location(int(is_invalid.argmax()))
            raise DataError(f"{location}: a weight must be a finite number, 0 or more")
    return table


def get_actual_classes(table: Table) -> DictionaryColumn:
    return _get_categories(table, find_class_column(table.metadata))


def evaluate_table(
    tree: TreeModel, table: Table, classes: tuple[Value, ...] = ()
) -> Confusion:
    """Evaluate `tree` on rows that are already read, with any category codes.

    The matrix lists `classes` first, then any others of the tree or the rows.
    """
    classes = tuple(
        dict.fromkeys([*classes, *tree.classes, *_list_present_classes(table)])
    )
    columns = list(table.columns)
    for index in tree.used_columns:
        attribute = tree.metadata[index]
        if attribute.role == "discrete":
            columns[index] = _recode_column(
                _get_categories(table, index), attribute.values
            )
    scorer, table = Scorer(tree), table._replace(columns=columns)
    outcomes, examples = _group_by_outcome(scorer, table)
    labels = DictionaryColumn(scorer.predict_labels(examples), tree.classes)
    probabilities = None
    if examples.row_count * len(classes) <= _MAX_PROBABILITY_CELLS:
        probabilities = np.zeros((examples.row_count, len(classes)))
        tree_classes = _recode_column(
            labels._replace(codes=np.arange(len(tree.classes))), classes
        )
        probabilities[:, tree_classes.codes] = scorer.predict_probabilities(examples)
    actual = _recode_column(get_actual_classes(table), classes).codes
    weights, predicted = get_weights(table), _recode_column(labels, classes).codes
    copied_weights = None if weights is None else weights.copy()
    part = ScoredRows(actual, outcomes, copied_weights, predicted, probabilities)
    confusion = Confusion(replace(tree.target, values=classes), [part])
    return _assign_costs(confusion, tree.options)


def _group_by_outcome(scorer: Scorer, table: Table) -> tuple[Array, Table]:
    """Return the outcome index of each row, and a table with one row per outcome.

    Rows that reach one leaf share an outcome; a row divided among branches has its own.
    """
    terminal_nodes, nodes = scorer.find_terminal_nodes(table), scorer.tree.node_count
    distributed_rows = np.flatnonzero(~scorer.tree.is_leaf[terminal_nodes])
    terminal_nodes[distributed_rows] = nodes + np.arange(len(distributed_rows))
    examples = np.full(nodes + len(distributed_rows), -1)
    examples[terminal_nodes] = np.arange(table.row_count)
    is_used = examples >= 0
    return (is_used.cumsum() - 1)[terminal_nodes], take_rows(table, examples[is_used])


def evaluate_holdout(
    table: Table,
    options: Options,
    fraction: float,
    seed: int = 0,
    workers: int | None = None,
) -> tuple[TreeModel, Confusion]:
    """Set `fraction` of each class aside, learn from the rest, and test on that part."""
    if not 0 < fraction < 1:
        raise DataError(f"the hold-out must be between 0 and 1, not {fraction}")
    indices = _shuffle_stratified(table, seed)
    is_test = np.floor((indices + 1) * fraction + 0.5) > np.floor(
        indices * fraction + 0.5
    )
    if is_test.all() or not is_test.any():
        raise DataError(
            f"{table.row_count} rows are too few for a hold-out of {fraction}"
        )
    return _train_and_test(table, is_test, options, workers)


def cross_validate(
    table: Table,
    options: Options,
    folds: int = 10,
    seed: int = 0,
    workers: int | None = None,
) -> Confusion:
    """Predict each row with a tree trained from the folds that do not hold it."""
    if not 2 <= folds <= table.row_count:
        raise DataError(
            f"cross-validation needs from 2 folds to one a row ({table.row_count}), not {folds}"
        )
    row_folds, confusions = _shuffle_stratified(table, seed) % folds, []
    for fold in range(folds):
        log_progress(f"testing fold {fold + 1} of {folds}")
        confusions.append(
            _train_and_test(table, row_folds == fold, options, workers)[1]
        )
    return replace(
        confusions[0], parts=[confusion.parts[0] for confusion in confusions]
    )


def _shuffle_stratified(table: Table, seed: int) -> Array:
    """Return each row's index in a random order that keeps each class contiguous."""
    if seed < 0:
        raise DataError(f"the seed must be 0 or more, not {seed}")
    # By the classes' order, not their codes, which depend on how the rows were read.
    labels = _recode_column(
        get_actual_classes(table), _list_present_classes(table)
    ).codes
    shuffled = np.random.RandomState(seed % 2**32).permutation(len(labels))
    order = shuffled[np.argsort(labels[shuffled], kind="stable")]
    indices = np.empty(len(labels), np.intp)
    indices[order] = np.arange(len(labels))
    return indices


def _train_and_test(
    table: Table, is_test: Array, options: Options, workers: int | None
) -> tuple[TreeModel, Confusion]:
    training = take_rows(table, np.flatnonzero(~is_test))
    training_options = _drop_absent_classes(options, table, training)
    tree = select_learner(options)(training, training_options, workers)
    test = take_rows(table, np.flatnonzero(is_test))
    confusion = evaluate_table(tree, test, _list_present_classes(table))
    return tree, _assign_costs(confusion, options)


def _drop_absent_classes(options: Options, table: Table, training: Table) -> Options:
    """Return `options` without the classes of `table` that `training` has no row of."""
    classes = _list_present_classes(table)
    present = set(_list_present_classes(select_weighted_rows(training)))
    if len(present) == len(classes):
        return options
    target = replace(get_target(table.metadata), values=classes)

    def is_present(name: str, option_name: str) -> bool:
        return classes[find_class(name, target, option_name)] in present

    positive = options.positive
    if positive is not None and not is_present(positive, "positive"):
        positive = None
    return replace(
        options,
        costs=tuple(
            cost
            for cost in options.costs
            if all(is_present(name, "costs") for name in cost[:2])
        ),
        positive=positive,
        monotone=options.monotone if len(present) > 1 else (),
    )


def _recode_column(
    column: DictionaryColumn, values: Sequence[Value]
) -> DictionaryColumn:
    """Return `column` coded by `values`. Any other value becomes missing."""
    code_of = {value: code for code, value in enumerate(values)}
    codes = np.array([*(code_of.get(value, -1) for value in column.values), -1])
    return DictionaryColumn(codes[column.codes], values)


def _list_present_classes(table: Table) -> tuple[Value, ...]:
    codes, values = get_actual_classes(table)
    present = [values[code] for code in np.flatnonzero(np.bincount(codes)).tolist()]
    key = get_value_type(get_target(table.metadata).type).key
    return tuple(sorted(present, key=key))


def _get_categories(table: Table, index: int) -> DictionaryColumn:
    column = table.columns[index]
    assert isinstance(column, DictionaryColumn)
    return column
