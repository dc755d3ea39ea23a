"""C4.5 and small trees as scikit-learn classifiers."""

import contextlib
import logging
import warnings
from abc import abstractmethod
from collections.abc import Hashable, Iterable, Iterator, Mapping
from contextvars import ContextVar
from dataclasses import replace
from itertools import chain
from numbers import Integral
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from treewright.learning import Model
from treewright.runtime.errors import DataError
from treewright.runtime.io.progress import log
from treewright.runtime.io.tabular.arrays import has_ambiguous_equality
from treewright.runtime.io.tabular.metadata import Attribute
from treewright.runtime.io.tabular.names import make_default_names, make_unique_name
from treewright.runtime.io.tabular.options import Data
from treewright.runtime.io.tabular.screening import drop_uninformative_columns
from treewright.runtime.io.tabular.table import DictionaryColumn, Numbers, Table
from treewright.runtime.io.tabular.training import (
    make_class_attribute,
    read_features,
    read_labels,
)
from treewright.runtime.jit import kernel_cache
from treewright.runtime.jit.threads import resolve_worker_count
from treewright.runtime.model.diagnostics import warn_if_single_leaf
from treewright.runtime.model.options import (
    Costs,
    Criterion,
    Growth,
    MaxLeaves,
    Objective,
    Options,
    Pruning,
    normalize_costs,
    normalize_monotone,
    normalize_positive,
)
from treewright.runtime.training.dispatch import select_learner
from treewright.runtime.training.encoding import are_weights_too_small

try:
    from scipy.sparse import csr_matrix
    from sklearn.base import BaseEstimator, ClassifierMixin
    from sklearn.utils import assert_all_finite, check_array, column_or_1d
    from sklearn.utils.class_weight import compute_class_weight
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_is_fitted, validate_data
except ModuleNotFoundError as error:
    raise ImportError(
        "treewright.sklearn needs scikit-learn: pip install 'treewright[sklearn]'"
    ) from error

_CAPTURED_MESSAGES: ContextVar[list[str] | None] = ContextVar("messages", default=None)
_INTERNAL_FILE_PREFIXES = tuple(
    path.removesuffix(".py") for path in (__file__, contextlib.__file__)
)


def _capture_warning(record: logging.LogRecord) -> bool:
    """Filter a log record: divert warnings while `_reissue_warnings` is active."""
    messages = _CAPTURED_MESSAGES.get()
    if messages is None or record.levelno != logging.WARNING:
        return True
    if record.pathname == kernel_cache.__file__:
        return True  # a progress notice, not about the data
    # An estimator takes no reading options, so a hint about one does not apply.
    messages.append(
        record.getMessage().removesuffix(getattr(record, "option_hint", ""))
    )
    return False


log.addFilter(_capture_warning)


@contextlib.contextmanager
def _reissue_warnings() -> Iterator[None]:
    """Send the block's logged warnings through `warnings`, as scikit-learn expects."""
    messages: list[str] = []
    with _CAPTURED_MESSAGES.set(messages):
        yield
    for message in messages:
        warnings.warn(message, skip_file_prefixes=_INTERNAL_FILE_PREFIXES)


class _TreeClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """The base of the classifiers, which differ only in their options."""

    class_weight: Mapping[Any, float] | Literal["balanced"] | None
    categorical_features: Iterable[str | int] | None
    n_jobs: int | None

    @abstractmethod
    def _make_options(self, feature_names: list[str]) -> Options: ...

    @_reissue_warnings()
    def fit(
        self, X: Data, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        X = self._validate_input(X, is_fitting=True)
        table = read_features(X)
        feature_names = [item.name for item in table.metadata]
        options = self._make_options(feature_names)
        declared = self._find_categorical_columns(feature_names)
        if declared:
            metadata = list(table.metadata)
            for index in declared:
                metadata[index] = replace(metadata[index], role="discrete")
            table = read_features(X, tuple(metadata))
        self.classes_, codes = _encode_classes(y, table.row_count)
        name = str(getattr(y, "name", None) or "class")
        target = make_class_attribute(self.classes_, name, table.metadata)
        declared.add(len(table.metadata))  # scikit-learn has judged the classes
        table = _append_column(table, target, DictionaryColumn(codes, target.values))
        weights = self._compute_weights(codes, sample_weight)
        if weights is not None:
            taken = {item.name.casefold() for item in table.metadata}
            attribute = Attribute(
                make_unique_name("weight", taken), "double", "weights"
            )
            table = _append_column(table, attribute, Numbers(weights))
        train_tree = select_learner(options)
        self.model_ = Model(
            train_tree(
                drop_uninformative_columns(table, declared),
                options,
                self._get_worker_count(),
            )
        )
        warn_if_single_leaf(self.model_.tree, options.max_leaves == "auto")
        self.n_classes_, self.n_outputs_ = len(self.classes_), 1
        # The tree leaves out a class whose rows all have a weight of 0.
        code_of = {value: code for code, value in enumerate(target.values)}
        self._class_indices = np.array(
            [code_of[value] for value in self.model_.classes]
        )
        return self

    def predict(self, X: Data) -> NDArray[Any]:
        table = self._read_scoring_rows(X)
        labels = self.model_.scorer.predict_labels(table, self._get_worker_count())
        return np.asarray(self.classes_[self._class_indices].take(labels))

    def predict_proba(self, X: Data) -> NDArray[np.float64]:
        table = self._read_scoring_rows(X)
        model_probabilities = self.model_.scorer.predict_probabilities(
            table, self._get_worker_count()
        )
        if len(self._class_indices) == len(self.classes_):
            return model_probabilities
        probabilities = np.zeros((table.row_count, len(self.classes_)))
        probabilities[:, self._class_indices] = model_probabilities
        return probabilities

    def predict_log_proba(self, X: Data) -> NDArray[np.float64]:
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def apply(self, X: Data) -> NDArray[np.intp]:
        """Return each row's leaf, or else the first node that distributes it."""
        table = self._read_scoring_rows(X)
        return self.model_.scorer.find_terminal_nodes(table)

    def decision_path(self, X: Data) -> Any:
        """Return a sparse matrix of the nodes from the root to `apply`'s, by row."""
        nodes, tree = self.apply(X), self.model_.tree
        shape, rows = (len(nodes), tree.node_count), np.arange(len(nodes))
        steps = [(rows, nodes)]
        while (below_root := nodes > 0).any():
            rows, nodes = rows[below_root], tree.parents[nodes[below_root]]
            steps.append((rows, nodes))
        coordinates = np.concatenate(steps, axis=1)
        return csr_matrix((np.ones_like(coordinates[0]), tuple(coordinates)), shape)

    @property
    def feature_importances_(self) -> NDArray[np.float64]:
        """Each feature's fraction of the tree's total information gain."""
        check_is_fitted(self)
        importances, features = self.model_.importances, self.model_.metadata
        return np.array(
            [importances.get(a.name, 0.0) for a in features[: self.n_features_in_]]
        )

    def get_depth(self) -> int:
        check_is_fitted(self)
        return self.model_.levels

    def get_n_leaves(self) -> int:
        check_is_fitted(self)
        return self.model_.leaves

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_class_indices")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _validate_input(self, X: Data, is_fitting: bool) -> Data:
        """Return `X` with its column types if it is a frame, and else as an array."""
        if hasattr(X, "column_names"):  # Arrow's `columns` are the data, not names
            import polars as pl

            X = pl.DataFrame(X)
        is_frame = hasattr(X, "columns") and all(X.shape)
        rows = X if is_frame else _convert_to_array(X)
        validate_data(self, rows, reset=is_fitting, skip_check_array=True)
        if not is_frame:
            return rows
        if hasattr(self, "feature_names_in_") and all(
            isinstance(n, str) for n in X.columns
        ):
            return X
        if not is_fitting:
            names = [item.name for item in self.model_.metadata[: self.n_features_in_]]
        else:
            names = make_default_names(self.n_features_in_)
        return dict(zip(names, (X[column] for column in X.columns), strict=True))

    def _find_categorical_columns(self, names: list[str]) -> set[int]:
        """Return the column indices that `categorical_features` selects."""
        specification = self.categorical_features
        if specification is None or (
            isinstance(specification, str) and specification == "from_dtype"
        ):
            return set()
        features: list[Any] = (
            [specification] if isinstance(specification, str) else list(specification)
        )
        if features and all(isinstance(item, bool | np.bool_) for item in features):
            if len(features) != len(names):
                raise DataError(
                    f"categorical_features: the mask has {len(features)} items, but X "
                    f"has {len(names)} features"
                )
            return set(np.flatnonzero(features).tolist())
        selected_names = [_get_feature_name(feature, names) for feature in features]
        for name in selected_names:
            if name not in names:
                raise DataError(f"categorical_features: X has no feature {name!r}")
        return set(map(names.index, selected_names))

    @_reissue_warnings()
    def _read_scoring_rows(self, X: Data) -> Table:
        check_is_fitted(self)
        return self.model_.scorer.read(self._validate_input(X, is_fitting=False))

    def _compute_weights(
        self, codes: NDArray[Any], sample_weight: ArrayLike | None
    ) -> NDArray[np.float64] | None:
        if sample_weight is None and self.class_weight is None:
            return None
        weights = np.asarray(1 if sample_weight is None else sample_weight, np.float64)
        if weights.shape not in ((), codes.shape):
            raise DataError(
                f"sample_weight has the shape {weights.shape}, not {codes.shape}"
            )
        weights = np.broadcast_to(weights, codes.shape)
        if self.class_weight is not None:
            by_class = compute_class_weight(
                self.class_weight,
                classes=self.classes_,
                y=self.classes_[codes],
                sample_weight=weights,
            )
            weights = weights * np.nan_to_num(by_class, posinf=0)[codes]
        if not (np.isfinite(weights) & (weights >= 0)).all():
            raise DataError("each weight must be a finite number that is not negative")
        positive = weights[weights > 0]
        if len(positive) and are_weights_too_small(positive):
            # Boosting passes weights that add up to 1, and its user cannot change that.
            warnings.warn(
                "the weights' scale is too small here, where a weight of 1 counts as "
                "one case, so they were scaled to average 1",
                stacklevel=4,
            )
            return np.asarray(weights / positive.mean())
        return weights

    def _get_worker_count(self) -> int:
        """Resolve `n_jobs` as scikit-learn does: None is 1, and -1 is every core."""
        if self.n_jobs is not None and self.n_jobs < 0:
            return max(resolve_worker_count(None) + 1 + self.n_jobs, 1)
        return 1 if self.n_jobs is None else self.n_jobs


class C45Classifier(_TreeClassifier):
    """A C4.5 tree: a branch for each category, unknown values, and pruning.

    Columns of strings, booleans or categories are discrete, and so are those that
    `categorical_features` names, numbers or masks; of the former, identifiers and noise
    are left out. NaN and None are unknown. A weight of 1 counts as one case. The other
    parameters are those of `treewright.train`.

    After `fit`, `model_` is the `treewright.Model`, which can explain rows and be saved.
    """

    def __init__(
        self,
        *,
        criterion: Criterion = Options.criterion,
        prune: Pruning = Options.prune,
        min_cases: float = Options.min_cases,
        confidence: float = Options.confidence,
        max_depth: int | None = None,
        growth: Growth = Options.growth,
        class_weight: Mapping[Any, float] | Literal["balanced"] | None = None,
        categorical_features: Iterable[str | int] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.criterion = criterion
        self.prune = prune
        self.min_cases = min_cases
        self.confidence = confidence
        self.max_depth = max_depth
        self.growth = growth
        self.class_weight = class_weight
        self.categorical_features = categorical_features
        self.n_jobs = n_jobs

    def _make_options(self, feature_names: list[str]) -> Options:
        return Options(
            self.criterion,
            self.prune,
            self.min_cases,
            self.confidence,
            self.max_depth,
            self.growth,
        )


class SmallTreeClassifier(_TreeClassifier):
    """The best binary tree that a search finds with at most `max_leaves` leaves.

    "auto" chooses the size by cross-validation. Every leaf holds `min_cases`, and gives
    smoothed probabilities. `costs`, `objective`, `positive` and `monotone` are those of
    `treewright.train`, and a key of `monotone` may be a feature's index. Columns and
    weights are read as by `C45Classifier`.
    """

    def __init__(
        self,
        max_leaves: MaxLeaves = 16,
        *,
        min_cases: float = Options.min_cases,
        max_depth: int | None = None,
        costs: Costs | None = None,
        objective: Objective | None = None,
        positive: object = None,
        monotone: Mapping[Any, int] | None = None,
        class_weight: Mapping[Any, float] | Literal["balanced"] | None = None,
        categorical_features: Iterable[str | int] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.max_leaves = max_leaves
        self.min_cases = min_cases
        self.max_depth = max_depth
        self.costs = costs
        self.objective = objective
        self.positive = positive
        self.monotone = monotone
        self.class_weight = class_weight
        self.categorical_features = categorical_features
        self.n_jobs = n_jobs

    def _make_options(self, feature_names: list[str]) -> Options:
        if self.max_leaves is None:
            raise DataError(
                "max_leaves must be a number or 'auto'; C45Classifier has none"
            )
        monotone = tuple(
            (_get_feature_name(feature, feature_names), sign)
            for feature, sign in normalize_monotone(self.monotone)
        )
        return Options(
            min_cases=self.min_cases,
            max_depth=self.max_depth,
            max_leaves=self.max_leaves,
            costs=normalize_costs(self.costs),
            objective=self.objective,
            positive=normalize_positive(self.positive),
            monotone=monotone,
        )


def _convert_to_array(X: Data) -> NDArray[Any]:
    array: NDArray[Any] = check_array(X, dtype=None, ensure_all_finite=False)
    if isinstance(X, list | tuple) and (
        array.dtype.kind == "U"
        or (
            array.dtype == np.float64
            and has_ambiguous_equality([*chain.from_iterable(X)])
        )
    ):
        # One dtype would make strings of numbers, or widen a float32 by its bits.
        array = np.array([list(row) for row in X], object)
    if array.dtype == object:
        for cell_type in set(map(type, array.flat)):
            if not issubclass(cell_type, Hashable):
                raise TypeError(
                    "each cell of the X argument must be a string, a number, a boolean "
                    f"or a date, not {cell_type.__name__}"
                )
    return array


def _encode_classes(y: ArrayLike, row_count: int) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return the sorted classes, and each row's index among them."""
    labels = column_or_1d(y, warn=True)
    if len(labels) != row_count:
        raise DataError(f"X has {row_count} rows, but y has {len(labels)}")
    if labels.dtype.kind not in "OU":
        assert_all_finite(labels, input_name="y")
        classes = np.unique(labels)
        codes = classes.searchsorted(labels)
    else:
        first_codes, values = DictionaryColumn.from_values(labels.tolist())
        distinct = np.array(values, labels.dtype)
        read_labels(labels if len(set(map(type, values))) > 1 else distinct, "y")
        classes, sorted_codes = np.unique(distinct, return_inverse=True)
        codes = sorted_codes[first_codes]
    # Each class twice, or it warns that they are rare.
    check_classification_targets(classes.repeat(2))
    return classes, codes


def _get_feature_name(feature: Any, names: list[str]) -> Any:
    """Return the name at the index `feature`, or `feature` itself if it is no index."""
    return names[feature] if _is_valid_index(feature, len(names)) else feature


def _is_valid_index(feature: object, feature_count: int) -> bool:
    is_integer = isinstance(feature, Integral) and not isinstance(feature, bool)
    return is_integer and feature in range(-feature_count, feature_count)


def _append_column(
    table: Table, attribute: Attribute, column: DictionaryColumn | Numbers
) -> Table:
    return table._replace(
        metadata=(*table.metadata, attribute), columns=[*table.columns, column]
    )
