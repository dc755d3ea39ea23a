"""Each leaf's rule and predicted rate, beside the rate observed in labelled rows."""

import math
from statistics import NormalDist

import numpy as np

from treewright.runtime.io.display import align_columns, escape_control_characters
from treewright.runtime.io.tabular.table import Table
from treewright.runtime.model.conditions import ColumnCondition, compute_path_conditions
from treewright.runtime.model.formats import formatting
from treewright.runtime.model.memory import Array
from treewright.runtime.model.scoring import Scorer
from treewright.runtime.model.tree import LEAF, TreeModel
from treewright.runtime.training.encoding import get_weights, take_rows
from treewright.runtime.training.evaluation import get_actual_classes

CONFIDENCE_LEVEL = 0.95


class LeafTable(dict[str, Array]):
    """A dict of columns, with a row for each leaf. It prints as a table."""

    is_from_training = False  # whether the observed rates are the training counts'

    def __str__(self) -> str:
        header = ["leaf", "rows", "prediction", "class", "predicted", "observed"]
        rows = [[*header, f"{CONFIDENCE_LEVEL:.0%} interval"]]
        for row in zip(*self.values(), strict=True):
            cells = dict(zip(self, row, strict=True))
            predicted, observed, lower, upper = (
                formatting.format_rate(cells[name])
                for name in ("predicted", "observed", "lower", "upper")
            )
            prediction = cells["prediction"]
            rows.append(
                [
                    str(cells["leaf"]),
                    formatting.format_weight(cells["rows"]),
                    (
                        "-"
                        if prediction is None
                        else escape_control_characters(str(prediction))
                    ),
                    escape_control_characters(str(cells["class"])),
                    predicted,
                    observed,
                    f"{lower} to {upper}" if cells["rows"] else "-",
                ]
            )
        pairs = zip(align_columns(rows), ["rule", *self["rule"]], strict=True)
        return "\n".join("  ".join([*cells, rule]) for cells, rule in pairs)


def build_leaf_table(
    scorer: Scorer, table: Table | None, label: int | None
) -> LeafTable:
    """Tabulate the rates of class `label` in `table`, or else in the training counts.

    If `label` is None, each leaf's rates are those of the class that it predicts. A test
    that distributes rows of `table` is listed too, with the mean of their probabilities.
    """
    tree = scorer.tree
    labels = tree.labels if label is None else np.full(tree.node_count, label)
    predicted = tree.sparse_distributions.take_from_rows(labels)
    is_listed = tree.is_leaf.copy()
    predictions = scorer.classes[tree.labels]
    totals: Array
    events: Array
    if table is None:
        totals, events = tree.weights, tree.sparse_counts.take_from_rows(labels)
    else:
        nodes, weights = scorer.find_terminal_nodes(table), get_weights(table)
        is_event = get_actual_classes(table).codes == labels[nodes]
        totals = np.bincount(nodes, weights, tree.node_count)
        events = np.bincount(
            nodes[is_event], None if weights is None else weights[is_event], len(totals)
        )
        for node in np.flatnonzero(~is_listed & (totals > 0)).tolist():
            rows = take_rows(table, np.flatnonzero(nodes == node))
            scores = scorer.predict_probabilities(rows)[:, labels[node]]
            predicted[node] = np.average(scores, weights=get_weights(rows))
            predictions = predictions.astype(object, copy=False)
            is_listed[node], predictions[node] = True, None
    listed = [n for n, _, _ in formatting.walk_depth_first(tree) if is_listed[n]]
    totals, events = totals[listed], events[listed]
    observed = events / np.where(totals > 0, totals, math.nan)
    lower, upper = compute_wilson_interval(observed, totals)
    leaf_table = LeafTable(
        {
            "leaf": np.array(listed),
            "rule": np.array(_format_rules(tree, listed), object),
            "rows": totals,
            "prediction": predictions[listed],
            "class": scorer.classes[labels[listed]],
            "events": events,
            "predicted": predicted[listed],
            "observed": observed,
            "lower": lower,
            "upper": upper,
        }
    )
    leaf_table.is_from_training = table is None
    return leaf_table


def compute_wilson_interval(rates: Array, totals: Array) -> tuple[Array, Array]:
    """Return the bounds of Wilson's score interval, for `rates` seen in `totals` trials."""
    z_squared = NormalDist().inv_cdf((1 + CONFIDENCE_LEVEL) / 2) ** 2
    variances = totals * (rates * (1 - rates)).clip(0)
    centers = (totals * rates + z_squared / 2) / (totals + z_squared)
    margins = np.sqrt(z_squared * (variances + z_squared / 4)) / (totals + z_squared)
    return (centers - margins).clip(0, rates), (centers + margins).clip(rates, 1)


def _format_rules(tree: TreeModel, nodes: list[int]) -> list[str]:
    """Return the rule for the rows whose path ends at each of `nodes`."""
    paths, rules = compute_path_conditions(tree), []
    for node in nodes:
        conditions = paths[node]
        if (column := int(tree.split_columns[node])) != LEAF:
            missing = ColumnCondition(tree.metadata[column], admits_present=False)
            conditions = conditions | {column: missing}
        rules.append(formatting.format_rule(list(conditions.values())))
    return rules
