"""Thresholds on ordered categories, rewritten as tests of set membership.

Every model format holds sets of categories, so none needs to compare them by rank.
"""

from dataclasses import replace

import numpy as np

from treewright.runtime.io.tabular.ordering import has_order
from treewright.runtime.model.tree import TreeModel


def convert_ordinal_tests(tree: TreeModel) -> TreeModel:
    """Make each ordinal attribute discrete, and each of its tests a pair of sets."""
    if not any(map(has_order, tree.metadata)):
        return tree
    metadata, thresholds, sets = [*tree.metadata], [*tree.thresholds], {**tree.sets}
    for column, attribute in enumerate(tree.metadata):
        if has_order(attribute):
            metadata[column] = replace(attribute, role="discrete")
            codes = list(range(len(attribute.values)))
            for node in np.flatnonzero(tree.split_columns == column).tolist():
                # A test with no threshold separates all categories from missing values.
                threshold, thresholds[node] = thresholds[node], None
                rank = codes[
                    -1 if threshold is None else attribute.values.index(threshold)
                ]
                sets[node] = [codes[: rank + 1], codes[rank + 1 :]]
    return replace(tree, metadata=tuple(metadata), thresholds=thresholds, sets=sets)
