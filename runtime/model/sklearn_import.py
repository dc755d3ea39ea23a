"""A fitted scikit-learn tree as a trained tree with the same answers."""

import copy
import math
from dataclasses import replace
from datetime import date, datetime
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treewright.runtime.errors import DataError
from treewright.runtime.io.tabular.convert import to_categories
from treewright.runtime.io.tabular.metadata import Attribute
from treewright.runtime.io.tabular.names import format_value_list, make_default_names
from treewright.runtime.io.tabular.source import ReadContext
from treewright.runtime.io.tabular.source_dispatch import read_column
from treewright.runtime.io.tabular.training import make_class_attribute
from treewright.runtime.model.options import Options
from treewright.runtime.model.tree import LEAF, TreeModel

# Anything beyond these may change predictions in a way that the import would miss.
_FITTED_ATTRIBUTES = frozenset(
    [
        "classes_",
        "feature_names_in_",
        "is_categorical_",
        "max_features_",
        "n_classes_",
        "n_features_in_",
        "n_outputs_",
        "tree_",
    ]
)
_NODE_FIELDS = frozenset(
    [
        "left_child",
        "right_child",
        "feature",
        "threshold",
        "left_cat_bitset",
        "impurity",
        "n_node_samples",
        "weighted_n_node_samples",
        "missing_go_to_left",
        "split_kind",
    ]
)
_SPLIT_KINDS = frozenset({-1, 0, 1, 2})  # leaf, threshold, category bitset and hash
_CATEGORY_TYPES = (
    (str, "string"),
    (bool | np.bool_, "boolean"),
    (Integral, "integer"),
    (Real, "double"),
    (datetime, "datetime"),
    (date, "date"),
)


def convert_sklearn_tree(classifier: Any, target: str) -> TreeModel:
    _validate_classifier(classifier)
    sklearn_tree = classifier.tree_
    names = getattr(
        classifier, "feature_names_in_", make_default_names(sklearn_tree.n_features)
    )
    metadata = [Attribute(str(name), "double", "continuous") for name in names]
    features = {
        column: _CategoricalFeature(metadata[column].name, categories)
        for column, categories in _get_categories(classifier).items()
    }
    for column, feature in features.items():
        metadata[column] = feature.attribute
    router = _SplitRouter(sklearn_tree)
    lefts, rights = sklearn_tree.children_left, sklearn_tree.children_right
    order = [0]
    thresholds: list[float | None] = [None] * sklearn_tree.node_count
    sets, missing_branch = {}, {}
    for index, node in enumerate(order):  # `order` grows, so this is breadth first
        if lefts[node] < 0:
            continue
        children = [lefts[node], rights[node]]
        column = sklearn_tree.feature[node]
        missing_side = 0 if sklearn_tree.missing_go_to_left[node] else 1
        if column in features:
            sides = router.route_codes(node, len(features[column].codes))
            sets[index] = features[column].partition(sides, missing_side)
            if not sets[index][0]:  # a test for missing values has them on the right
                sets[index].reverse()
                children.reverse()
                missing_side = 1 - missing_side
        elif (threshold := float(sklearn_tree.threshold[node])) < math.inf:
            thresholds[index] = _convert_threshold(threshold)
        missing_branch[index] = missing_side
        order += children
    probabilities = sklearn_tree.value[order, 0]
    is_test = lefts[order] >= 0
    counts = probabilities * sklearn_tree.weighted_n_node_samples[order, None]
    if counts.min() < 0:
        raise DataError(
            "a model cannot hold a tree that was fitted with negative weights"
        )
    rounded_counts = counts.round()
    return TreeModel(
        metadata=(
            *metadata,
            make_class_attribute(classifier.classes_, target, metadata),
        ),
        options=Options(),
        split_columns=np.where(is_test, sklearn_tree.feature[order], LEAF).astype(
            np.int32
        ),
        thresholds=thresholds[: len(order)],
        counts=np.where(
            np.isclose(counts, rounded_counts, 1e-12, 0), rounded_counts, counts
        ),
        labels=probabilities.argmax(axis=1).astype(np.int32),
        sets=sets,
        missing_branch=missing_branch,
        probabilities=probabilities,
    )


def _validate_classifier(classifier: Any) -> None:
    sklearn_tree = classifier.tree_
    if sklearn_tree.n_outputs != 1:
        raise DataError(
            f"a model has one output, but this tree has {sklearn_tree.n_outputs}"
        )
    attributes = {n for n in vars(classifier) if n.endswith("_") and n[0] != "_"}
    fields = set(sklearn_tree.__getstate__()["nodes"].dtype.names)
    unsupported = [
        *sorted(attributes - _FITTED_ATTRIBUTES),
        *(f"tree_.{field}" for field in sorted(fields - _NODE_FIELDS)),
        *(
            f"split_kind={k}"
            for k in set(sklearn_tree.split_kind.tolist()) - _SPLIT_KINDS
        ),
        *(
            method.__qualname__
            for method in (classifier.predict, classifier.predict_proba)
            if not method.__module__.startswith("sklearn.")
        ),
    ]
    if unsupported:
        raise DataError(
            f"from_sklearn does not support {format_value_list(unsupported)}, "
            "which may change this tree's predictions"
        )


def _get_categories(classifier: Any) -> dict[int, NDArray[Any]]:
    """Return each categorical column's categories, indexed by scikit-learn's codes."""
    if classifier.is_categorical_ is None:
        return {}
    if classifier._categorical_encoder is None:
        raise DataError(
            "from_sklearn cannot import a tree with categorical features from an "
            "ensemble: the tree holds their codes, but not the categories"
        )
    columns = np.flatnonzero(classifier.is_categorical_).tolist()
    encoded = classifier._categorical_encoder.categories_
    return {
        column: categories[: classifier._categorical_counts[column]]  # without NaN
        for column, categories in zip(columns, encoded, strict=True)
    }


class _CategoricalFeature:
    """A feature's categories as a model reads them, which may merge some."""

    def __init__(self, name: str, categories: NDArray[Any]) -> None:
        self.categories = categories.tolist()
        raw = read_column(categories)
        attribute = Attribute(name, _infer_type(name, categories), "discrete")
        column = to_categories(raw, attribute, ReadContext(lambda _: "the tree", {}))
        self.codes: list[int] = column.codes.tolist()  # -1 if read as missing
        self.attribute = replace(attribute, values=tuple(column.values))

    def partition(self, sides: list[int], missing_side: int) -> list[list[int]]:
        """Return the model's codes by branch, given each category's branch in `sides`."""
        first_by_code: dict[int, tuple[int, object]] = {-1: (missing_side, math.nan)}
        for category, code, side in zip(
            self.categories, self.codes, sides, strict=True
        ):
            other_side, other = first_by_code.setdefault(code, (side, category))
            if side != other_side:
                raise DataError(
                    f"feature {self.attribute.name!r}: the tree separates {category!r} "
                    f"from {other!r}, but a model reads them as one value; "
                    f"replace {category!r} with {other!r} and fit again"
                )
        del first_by_code[-1]
        return [
            sorted(code for code, (side, _) in first_by_code.items() if side == branch)
            for branch in (0, 1)
        ]


def _infer_type(name: str, categories: NDArray[Any]) -> str:
    if categories.dtype.kind == "M":
        return "datetime"
    values = [value for value in categories.tolist() if value is not None]
    for python_type, type_name in _CATEGORY_TYPES:
        if all(isinstance(value, python_type) for value in values):
            return type_name
    raise DataError(
        f"feature {name!r}: categories must be strings, numbers, booleans or dates, "
        f"not {type(values[0]).__name__}"
    )


class _SplitRouter:
    """Evaluates one categorical split with scikit-learn's own code, in a stump."""

    def __init__(self, sklearn_tree: Any) -> None:
        self._state = sklearn_tree.__getstate__()
        self._stump = copy.copy(sklearn_tree)
        self._leaf = int(sklearn_tree.children_left.argmin())

    def route_codes(self, node: int, code_count: int) -> list[int]:
        """Return the branch of each category code at `node`: 0 for left, 1 for right."""
        indices = [node, self._leaf, self._leaf]
        nodes, values = self._state["nodes"][indices], self._state["values"][indices]
        nodes["left_child"][0], nodes["right_child"][0], nodes["feature"][0] = 1, 2, 0
        self._stump.__setstate__(
            self._state | {"node_count": 3, "nodes": nodes, "values": values}
        )
        codes = np.arange(code_count, dtype=np.float32)[:, None]
        sides: list[int] = (self._stump.apply(codes) - 1).tolist()
        return sides


def _convert_threshold(threshold: float) -> float:
    """Return the largest double that is at most `threshold` once rounded to float32.

    scikit-learn rounds each input so, but keeps its thresholds as doubles.
    """
    low = np.float32(threshold)
    if float(low) > threshold:
        low = np.nextafter(low, np.float32(-np.inf))
    midpoint = (float(low) + float(np.nextafter(low, np.float32(np.inf)))) / 2
    return (
        midpoint if np.float32(midpoint) == low else math.nextafter(midpoint, -math.inf)
    )
