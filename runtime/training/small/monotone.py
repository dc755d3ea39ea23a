"""Monotone constraints: the order that they impose on leaves, and isotonic pooling."""

from dataclasses import replace

import numpy as np

from treewright.runtime.errors import DataError
from treewright.runtime.io.tabular.metadata import Metadata
from treewright.runtime.io.tabular.names import format_name_hint, match_names
from treewright.runtime.io.tabular.table import Table
from treewright.runtime.io.tabular.value_types import get_value_type
from treewright.runtime.model.classes import find_risk_class
from treewright.runtime.model.memory import Array
from treewright.runtime.model.options import Options
from treewright.runtime.model.roles import get_target
from treewright.runtime.model.tree import TreeModel

_MIN_LEAF_WEIGHT = 1e-9  # for a leaf that no row reaches


def find_monotone_columns(options: Options, metadata: Metadata) -> dict[int, int]:
    """Return the sign of each constrained column, by index into `metadata`."""
    names, signs = [attribute.name for attribute in metadata], dict[int, int]()
    for name, sign in options.monotone:
        (column,) = match_names([name], names)
        if column is None:
            hint = format_name_hint(name, names)
            raise DataError(f"monotone: no column {name!r}; {hint}")
        if signs.setdefault(column, sign) != sign:
            raise DataError(f"monotone: {name!r} is both increasing and decreasing")
    return signs


def order_monotone_columns(table: Table, options: Options) -> Table:
    """Return `table` with each constrained discrete attribute's values in ascending order."""
    metadata = list(table.metadata)
    for index in find_monotone_columns(options, table.metadata):
        attribute, column = metadata[index], table.columns[index]
        if attribute.role in ("class", "weights"):
            raise DataError(
                f"monotone: {attribute.name!r} is the {attribute.role} column"
            )
        if attribute.role != "discrete":
            continue
        if attribute.type == "boolean":
            metadata[index] = replace(attribute, values=(False, True))
        elif column and index in table.ordered_indices:
            metadata[index] = replace(attribute, values=tuple(column.values))
        else:
            raise DataError(
                f"monotone: {attribute.name!r} is discrete, so its values have no order; "
                "give it as numbers, or as an ordered categorical column"
            )
    return table._replace(metadata=tuple(metadata))


def resolve_monotone(options: Options, metadata: Metadata) -> dict[int, int]:
    """Return, by column index, the direction of the probability of class 1."""
    if not options.monotone:
        return {}
    target = get_target(metadata)
    if len(target.values) != 2:
        raise DataError(
            f"monotone needs two classes, but {target.name!r} has {len(target.values)}"
        )
    positive = find_risk_class(options, target)
    if positive is None:
        raise DataError(
            "monotone needs positive, the class whose probability it constrains: "
            f"{target.values[0]!r} or {target.values[1]!r}"
        )
    signs = find_monotone_columns(options, metadata)
    return {column: sign if positive else -sign for column, sign in signs.items()}


def enforce_monotone(tree: TreeModel, probabilities: Array) -> None:
    """Pool leaves' `probabilities` in place, until `tree.options.monotone` holds."""
    signs = resolve_monotone(tree.options, tree.metadata)
    if not signs.keys() & set(tree.used_columns):
        return
    leaves = np.flatnonzero(tree.is_leaf)
    regions = {c: _compute_regions(tree, c)[leaves] for c in tree.used_columns}
    overlaps = {column: region @ region.T for column, region in regions.items()}
    disjoint_counts = sum(~overlap for overlap in overlaps.values())
    # Whether a change in one constrained column, upwards in risk, leads from i to j.
    precedes = np.zeros((len(leaves), len(leaves)), np.bool_)
    for column in signs.keys() & regions.keys():
        present = regions[column][:, :-1][:, :: signs[column]]
        has_values, first = present.any(axis=1), present.argmax(axis=1)
        precedes |= (
            (disjoint_counts == 1)
            & ~overlaps[column]
            & np.outer(has_values, has_values)
            & (first[:, None] < first)
        )
    weights = np.maximum(tree.weights[leaves], _MIN_LEAF_WEIGHT)
    risks = _pool_violators(probabilities[leaves, 1], weights, precedes)
    probabilities[leaves] = np.column_stack([1 - risks, risks])


def _compute_regions(tree: TreeModel, column: int) -> Array:
    """Return, by node, which of `column`'s intervals or categories reach it.

    They are in ascending order, if the column has one, and missing values are last.
    """
    attribute = tree.metadata[column]
    nodes = np.flatnonzero(tree.split_columns == column).tolist()
    if attribute.role == "continuous":
        thresholds = [t for node in nodes if (t := tree.thresholds[node]) is not None]
        values = sorted({*thresholds}, key=get_value_type(attribute.type).key)
    else:
        values = list(attribute.values)
    rank_by_value = {value: rank for rank, value in enumerate(values)}
    ranks = np.arange(len(values) + (attribute.role == "continuous"))
    regions = np.ones((tree.node_count, len(ranks) + 1), np.bool_)
    for node in nodes:
        for branch in tree.get_branches(node):
            region = regions[branch.child]
            region[-1] = branch.takes_missing
            if branch.operator == "in":
                region[:-1] = np.isin(ranks, [rank_by_value[v] for v in branch.operand])
            elif branch.operand is None:
                region[:-1] = branch.operator == "is known"
            else:
                is_low = ranks <= rank_by_value[branch.operand]
                region[:-1] = is_low == (branch.operator == "<=")
    for node, parent in enumerate(tree.parents.tolist()):
        regions[node] &= regions[parent]
    return regions


def _pool_violators(values: Array, weights: Array, precedes: Array) -> Array:
    """Return `values`, averaged in blocks so that none is below a predecessor's.

    This is the generalised pool-adjacent-violators algorithm. It visits the acyclic
    relation `precedes` in topological order, lowest value first.
    """
    values, blocks = values.copy(), np.arange(len(values))
    pending_counts = precedes.sum(axis=0)
    for _ in range(len(values)):
        index = np.where(pending_counts == 0, values, np.inf).argmin()
        pending_counts -= precedes[index]
        pending_counts[index] = -1
        while True:
            members = blocks == index
            violations = np.where(precedes[:, members].any(axis=1), values, -np.inf)
            if violations.max() <= values[index]:
                break
            members |= blocks == blocks[violations.argmax()]
            # Clipped, so that rounding cannot put the mean outside its values' range.
            mean = np.average(values[members], weights=weights[members])
            values[members] = np.clip(mean, values[index], violations.max())
            blocks[members] = index
    return values
