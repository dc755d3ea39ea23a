import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.tree import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreeClassifier,
)

import treewright
from tests.helpers import import_module_text
from treewright.compiler.pipeline import emit_model_module
from treewright.learning import from_sklearn
from treewright.runtime.model.formats.serialization import dumps, loads


def make_rows_near_thresholds(tree, X):
    """Rows with a value at, or a step of either width from, each threshold."""
    for node in np.flatnonzero(np.isfinite(tree.threshold) & (tree.feature >= 0)):
        cut, row = (
            tree.threshold[node],
            X[tree.decision_path(X)[:, node].nonzero()[0][0]],
        )
        near = np.nextafter(np.float32(cut), np.float32([-np.inf, cut, np.inf]))
        near = near.astype(float)
        for value in (cut, np.nan, *near, *(near[1:] + near[:-1]) / 2):
            for item in np.nextafter(value, [-np.inf, value, np.inf]):
                yield np.where(
                    np.arange(len(row)) == tree.feature[node], item, row.astype(float)
                )


@pytest.mark.parametrize("seed", range(4))
def test_the_answers_are_scikit_learns_exactly(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(400, 4)) * [1, 1e-3, 1e9, 10]
    X[:, 3] = X[:, 3].round()
    X[rng.random(400) < 0.2 * (seed > 0), seed] = np.nan
    y = np.array(["p", "q", "r"])[
        np.where(np.isnan(X[:, seed]), 2, rng.integers(0, 3, 400))
    ]
    fitted = DecisionTreeClassifier(
        min_samples_leaf=3,
        random_state=0,
        class_weight="balanced" if seed % 2 else None,
    ).fit(X, y)
    model = treewright.Model(loads(dumps(from_sklearn(fitted).tree), "m"))
    rows = np.array(
        [*X, *make_rows_near_thresholds(fitted.tree_, X.astype(np.float32))]
    )
    for inputs in rows, rows.astype(np.float32):
        assert (model.predict(inputs) == fitted.predict(inputs)).all()
        assert (model.predict_proba(inputs) == fitted.predict_proba(inputs)).all()


def make_categorical_rows(seed, category_count):
    rng = np.random.default_rng(seed)
    codes = rng.integers(category_count, size=(4, 250))
    frame = pd.DataFrame(
        {
            "amount": rng.normal(size=250).round(1),
            "city": pd.Categorical([f"city{code}" for code in codes[0]]),
            "zone": codes[1] * 7 - 20,
            "rate": codes[2] / 10,
            "member": codes[3] % 2 == 0,
        }
    )
    for name in "amount", "city", "rate":
        frame[name] = frame[name].mask(rng.random(250) < 0.2)
    return frame, rng.integers(2, size=250) | frame.city.isna()


@pytest.mark.parametrize("estimator", [DecisionTreeClassifier, ExtraTreeClassifier])
@pytest.mark.parametrize(("seed", "category_count"), [(0, 3), (1, 40)])
def test_categorical_splits_match_scikit_learn(estimator, seed, category_count):
    X, y = make_categorical_rows(seed, category_count)
    fitted = estimator(
        categorical_features=[1, 2, 3, 4], max_depth=7, random_state=seed
    ).fit(X, y)
    model = treewright.Model(loads(dumps(from_sklearn(fitted).tree), "m"))
    assert model.tree.sets
    rows = make_categorical_rows(9, category_count + 2)[0]  # with unseen categories
    assert (model.predict_proba(rows) == fitted.predict_proba(rows)).all()
    expected = fitted.predict(rows).tolist()
    module = import_module_text(emit_model_module(model.tree, "f"))
    assert [module.f(**row) for row in rows.to_dict("records")] == expected
    assert module.f_frame(rows).tolist() == expected


@pytest.mark.parametrize("labels", [[0, 0, 1], [1, 1, 0]])
def test_categorical_split_on_missingness(labels):
    X = np.array([["a"], ["b"], [np.nan]], object)
    fitted = DecisionTreeClassifier(categorical_features=[0]).fit(X, labels)
    model = treewright.Model(loads(dumps(from_sklearn(fitted).tree), "m"))
    assert model.predict(X).tolist() == labels


@pytest.mark.parametrize("category", ["a ", "?", None])
def test_separated_categories_that_a_model_merges_are_rejected(category):
    X = np.array([["a"], ["a"], ["a"], [category]], object)
    fitted = DecisionTreeClassifier(categorical_features=[0]).fit(X, [0, 0, 0, 1])
    with pytest.raises(ValueError, match="reads them as one value"):
        from_sklearn(fitted)


def test_unsupported_state_is_rejected():
    class Inverted(DecisionTreeClassifier):
        def predict(self, X):
            return 1 - super().predict(X)

    X, y = np.array([[0], [1]] * 4), [0, 1] * 4
    with pytest.raises(ValueError, match=r"Inverted\.predict"):
        from_sklearn(Inverted().fit(X, y))
    fitted = DecisionTreeClassifier().fit(X, y)
    fitted.calibration_ = 0.3
    with pytest.raises(ValueError, match="'calibration_'"):
        from_sklearn(fitted)
    forest = RandomForestClassifier(1, categorical_features=[0]).fit(X, y)
    with pytest.raises(ValueError, match="from an ensemble"):
        from_sklearn(forest.estimators_[0])


def test_names_classes_and_a_test_of_missingness():
    X = pd.DataFrame({"class": [1, 2, None, None]})
    model = from_sklearn(DecisionTreeClassifier().fit(X, [7, 7, 3, 3]))
    assert str(model) == "class is known: 7 (2)\nclass is unknown: 3 (2)\n"
    assert model.classes == (3, 7) and model.tree.target.name == "class_"


@pytest.mark.parametrize(
    "classifier, message",
    [
        (DecisionTreeClassifier(), "call its fit"),
        (DecisionTreeRegressor(), "not a DecisionTreeRegressor"),
        (DecisionTreeClassifier().fit([[0], [1]], [[0, 1], [1, 0]]), "one output"),
    ],
)
def test_invalid_input_is_rejected(classifier, message):
    with pytest.raises(treewright.TreewrightError, match=message):
        from_sklearn(classifier)
