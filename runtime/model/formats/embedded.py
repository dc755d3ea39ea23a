"""The tree literal of a generated module, and the function that `NAME_frame` calls.

Checked-in modules rely on `predict_frame` and on this format. A split is a dict from
each of its tests to a subtree. A test is `(parameter, operator, *operands)`:

    ("age", "<=", 30), ("age", ">", 30)
    ("job", "==", "cook"), ("job", "in", "clerk", "pilot")
    ("age", "is not", None), ("age", "is", None)

A last operand of None means that missing values take that branch; if no test has one,
they follow every branch. A leaf is `{class: training weight}`, or `(class, probabilities)`.
Categories whose leaves have no weight may share a test; each still has its own leaf id.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import date, datetime
from threading import Lock
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treewright.runtime.io.tabular.metadata import Attribute, Metadata, parse_attribute
from treewright.runtime.model.formats.formatting import list_output_names
from treewright.runtime.model.options import Options
from treewright.runtime.model.roles import find_class_column
from treewright.runtime.model.scoring import Scorer
from treewright.runtime.model.sparse import SparseRows
from treewright.runtime.model.tree import LEAF, TreeModel

type ColumnSpec = str | tuple[str, str, str]

_MAX_CACHED_SCORERS = 256
_TYPE_NAMES = {
    int: "integer",
    float: "double",
    str: "string",
    bool: "boolean",
    date: "date",
    datetime: "datetime",
}

# By `id(domains)`. Each entry holds that dict, so that its id is not reused.
_scorers: dict[int, tuple[object, Scorer]] = {}
_scorers_lock = Lock()


def predict_frame(
    frame: Any,
    columns: Sequence[Any],
    domains: Mapping[str, Any],
    tree: object,
    classes: Sequence[Any],
    proba: bool = False,
    leaf: bool = False,
) -> NDArray[Any] | dict[str, NDArray[Any]]:
    """Return the class of each row of `frame`, which is any source of rows.

    With `proba` or `leaf`, return a dict of the columns that `list_output_names` names.

    `domains` maps each tested parameter to its type or its categories. `columns` lists
    the training columns in order. A bare name is that of the next of `domains`, and
    after those of the target; any other column is `(name, type, role)`.
    """
    with _scorers_lock:
        if id(domains) not in _scorers:
            if len(_scorers) == _MAX_CACHED_SCORERS:
                del _scorers[next(iter(_scorers))]
            metadata, indices = _parse_columns(columns, domains, classes)
            _scorers[id(domains)] = domains, Scorer(
                _parse_tree(tree, metadata, indices)
            )
        _, scorer = _scorers[id(domains)]
    if not (proba or leaf):
        return scorer.predict(frame, None)
    table = scorer.read(frame)
    outputs = [scorer.classes.take(scorer.predict_labels(table, None))]
    if proba:
        outputs += list(scorer.predict_probabilities(table, None).T)
    if leaf:
        outputs.append(scorer.find_terminal_nodes(table, None))
    return dict(zip(list_output_names(scorer.tree, proba, leaf), outputs, strict=True))


def _parse_columns(
    columns: Sequence[ColumnSpec], domains: Mapping[str, Any], classes: Sequence[Any]
) -> tuple[Metadata, dict[str, int]]:
    """Return the model's metadata, and the column index of each tested parameter."""
    metadata: list[Attribute] = []
    indices, parameters = {}, iter(domains)
    for index, column in enumerate(columns):
        if not isinstance(column, str):
            attribute = parse_attribute(*column)
        elif (parameter := next(parameters, None)) is None:
            attribute = Attribute(column, _TYPE_NAMES[type(classes[0])], "class")
        else:
            indices[parameter] = index
            attribute = _make_attribute(column, domains[parameter])
        if attribute.role == "class":
            attribute = replace(attribute, values=tuple(classes))
        metadata.append(attribute)
    return tuple(metadata), indices


def _make_attribute(name: str, domain: Any) -> Attribute:
    if isinstance(domain, type):
        return Attribute(name, _TYPE_NAMES[domain], "continuous")
    categories = tuple(domain)
    return Attribute(name, _TYPE_NAMES[type(categories[0])], "discrete", categories)


def _parse_tree(
    root: object, metadata: Metadata, column_indices: Mapping[str, int]
) -> TreeModel:
    """Return a model that predicts as `root` does. Only its leaves have counts."""
    codes = [{value: code for code, value in enumerate(a.values)} for a in metadata]
    class_codes = codes[find_class_column(metadata)]
    split_columns, thresholds, labels = [], [], []
    starts, count_labels, count_weights = [0], [], []
    sets, missing_branch = {}, {}
    probabilities: dict[int, Sequence[float]] = {}
    nodes: list[Any] = [root]
    for index, node in enumerate(nodes):  # grows during the loop: breadth first
        if isinstance(node, tuple):
            node, probabilities[index] = node
        entries = node if isinstance(node, dict) else {node: 1}
        tests = [key for key in entries if isinstance(key, tuple)]
        column, threshold, label = LEAF, None, 0
        if tests:
            parameter, operator, operand, *_ = tests[0]
            column = column_indices[parameter]
            entries = _expand_empty_leaves(entries, codes[column])
            tests = list(entries)
            nodes += entries.values()
            if operator == "<=":
                threshold = operand
            elif metadata[column].role == "discrete":
                sets[index] = [_list_codes(test, codes[column]) for test in tests]
            for branch, test in enumerate(tests):
                if test[-1] is None and test[1] != "is not":
                    missing_branch[index] = branch
        else:
            label = class_codes[max(entries, key=entries.__getitem__)]
            count_labels += [class_codes[key] for key in entries if entries[key]]
            count_weights += [weight for weight in entries.values() if weight]
        split_columns.append(column)
        thresholds.append(threshold)
        labels.append(label)
        starts.append(len(count_labels))
    counts = SparseRows(
        np.array(starts),
        np.array(count_labels, np.int32),
        np.array(count_weights, np.float64),
        len(class_codes),
    )
    distributions = None
    if probabilities:
        distributions = np.zeros((len(nodes), len(class_codes)))
        distributions[list(probabilities)] = list(probabilities.values())
    return TreeModel(
        metadata,
        Options(),
        np.array(split_columns, np.int32),
        thresholds,
        counts,
        np.array(labels, np.int32),
        sets,
        missing_branch,
        distributions,
    )


def _expand_empty_leaves(
    split: dict[Any, Any], codes: Mapping[Any, int]
) -> dict[Any, Any]:
    """Return `split` with the model's own branches: an empty leaf has one category."""
    empty_leaves = {
        test: subtree
        for test, subtree in split.items()
        if isinstance(subtree, dict) and list(subtree.values()) == [0]
    }
    if not (empty_leaves and codes):
        return split
    branches = {test: split[test] for test in split if test not in empty_leaves}
    for (parameter, _, *categories), subtree in empty_leaves.items():
        branches |= {(parameter, "==", category): subtree for category in categories}
    return dict(sorted(branches.items(), key=lambda item: codes[item[0][2]]))


def _list_codes(test: tuple[Any, ...], codes: Mapping[Any, int]) -> list[int]:
    """Return the codes of the categories that pass `test`."""
    _, operator, *categories = test
    if operator == "is not":
        return list(codes.values())
    return [codes[category] for category in categories if category is not None]
