"""One row's path through a tree, and each attribute's importance."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from treewright.runtime.errors import DataError
from treewright.runtime.io.tabular.options import Data
from treewright.runtime.io.tabular.value_types import Value
from treewright.runtime.model.memory import Array
from treewright.runtime.model.scoring import Scorer
from treewright.runtime.model.tree import LEAF, Operator, TreeModel


class Step(NamedTuple):
    """A test on the path, and the weight of the training cases that passed it too."""

    attribute: str
    operator: Literal["=", Operator]
    value: Value | None  # a tuple of categories after "in"
    support: float

    def __str__(self) -> str:
        value = "" if self.value is None else f" {self.value}"
        if self.operator == "in" and isinstance(self.value, tuple):
            value = f" {{{', '.join(map(str, self.value))}}}"
        return f"{self.attribute} {self.operator}{value}"


@dataclass(frozen=True)
class Explanation:
    """The path ends at a leaf, or at a test that distributes a missing value."""

    steps: tuple[Step, ...]
    prediction: Value
    probabilities: dict[Value, float]
    support: float  # the training weight where the path ends

    def __str__(self) -> str:
        lines = [f"{step}  ({step.support:,.6g} cases)" for step in self.steps]
        probability = self.probabilities[self.prediction]
        ending = f"=> {self.prediction}  (probability {probability:.3f}, {self.support:,.6g} cases)"
        return "\n".join([*lines, ending])


def explain_row(scorer: Scorer, row: Data) -> Explanation:
    tree, table = scorer.tree, scorer.read(row)
    if table.row_count != 1:
        raise DataError(f"explain takes one row, not {table.row_count}")
    path, steps = [int(scorer.find_terminal_nodes(table)[0])], []
    while path[-1]:
        path.append(int(tree.parents[path[-1]]))
    for child, node in zip([path[0], *path], path, strict=False):
        if (column := tree.split_columns[node]) == LEAF:
            continue
        operator: Literal["=", Operator] = "is unknown"
        value = None
        if (cells := table.columns[column]) and not cells.get_missing_mask()[0]:
            _, _, operator, value, _ = tree.get_incoming_branch(child)
        if operator == "in" and value and len(value) == 1:
            operator, value = "=", value[0]
        name = tree.metadata[column].name
        steps.append(Step(name, operator, value, float(tree.weights[child])))
    scores = scorer.predict_probabilities(table)[0]
    return Explanation(
        steps=tuple(reversed(steps)),
        prediction=tree.classes[scorer.predict_labels(table)[0]],
        probabilities=dict(zip(tree.classes, scores.tolist(), strict=True)),
        support=float(tree.weights[path[0]]),
    )


def compute_importances(tree: TreeModel) -> dict[str, float]:
    """Return each attribute's fraction of the tree's total information gain."""
    counts = tree.sparse_counts
    entropies = _compute_n_log_n(tree.weights) - counts.sum_rows(
        _compute_n_log_n(counts.values)
    )
    gains = entropies - np.bincount(tree.parents[1:], entropies[1:], tree.node_count)
    is_test = ~tree.is_leaf
    sums = np.bincount(
        tree.split_columns[is_test], gains[is_test].clip(0), len(tree.metadata)
    )
    return {
        attribute.name: float(fraction)
        for attribute, fraction in zip(
            tree.metadata, sums / (sums.sum() or 1), strict=True
        )
        if attribute.role in ("discrete", "continuous")
    }


def _compute_n_log_n(counts: Array) -> Array:
    return np.asarray(counts * np.log2(np.where(counts > 0, counts, 1)))
