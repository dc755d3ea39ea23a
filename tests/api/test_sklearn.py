import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.datasets import load_iris
from sklearn.ensemble import AdaBoostClassifier
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

import treewright
from treewright.sklearn import C45Classifier, SmallTreeClassifier


@pytest.fixture
def loans():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "income": np.where(random.random(400) < 0.1, np.nan, random.random(400)),
            "region": random.choice(["north", "south", "NA"], 400),
            "branch": random.integers(0, 4, 400),
            "class": random.random(400),
        }
    )
    good = (frame.income > 0.5) | (frame.region == "NA") & (frame.branch % 2 == 0)
    return frame, np.where(good, "good", "bad")


@estimator_checks.parametrize_with_checks([C45Classifier(), SmallTreeClassifier()])
def test_estimator_checks(estimator, check):
    check(estimator)


def test_monotone_takes_the_index_of_a_feature():
    X = np.column_stack([np.zeros(300), np.arange(300)])
    y = (X[:, 1] // 75).astype(int) % 2
    free = SmallTreeClassifier(4).fit(X, y)
    assert np.diff(free.predict_proba(X)[:, 1]).min() < 0
    constrained = SmallTreeClassifier(4, monotone={1: 1}).fit(X, y)
    changes = np.diff(constrained.predict_proba(X)[:, 1])
    assert changes.min() == 0 < changes.max()
    with pytest.raises(treewright.TreewrightError, match="monotone needs a column"):
        SmallTreeClassifier(4, monotone={2: 1}).fit(X, y)


def test_feature_names_follow_scikit_learns_rules():
    estimator_checks.check_dataframe_column_names_consistency("C45", C45Classifier())


def test_it_learns_the_tree_that_train_does(loans):
    frame, y = loans
    fitted = C45Classifier(categorical_features=["branch"]).fit(frame, y)
    model = treewright.train(frame.assign(y=y), target="y", discrete=["branch"])
    assert fitted.model_.tree.thresholds == model.tree.thresholds
    assert fitted.predict(frame).tolist() == model.predict(frame).tolist()
    assert np.array_equal(fitted.predict_proba(frame), model.predict_proba(frame))
    assert (fitted.get_depth(), fitted.get_n_leaves()) == (model.levels, model.leaves)
    assert fitted.feature_names_in_.tolist() == list(frame)
    assert fitted.feature_importances_.argmax() == 0
    assert fitted.feature_importances_.sum() == pytest.approx(1)


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
def test_every_container_gives_the_same_answers(loans):
    frame, y = loans
    expected = (
        C45Classifier(categorical_features=[2]).fit(frame, y).predict_proba(frame)
    )
    forms = [
        pl.from_pandas(frame),
        pa.table(frame),
        pa.RecordBatch.from_pandas(frame),
        frame.astype({"region": "category"}),
        frame.set_axis(range(4), axis=1),
        frame.to_numpy(),
        frame.to_numpy().tolist(),
    ]
    for form in forms:
        fitted = C45Classifier(categorical_features=[2]).fit(form, y)
        for rows in forms:
            assert np.array_equal(fitted.predict_proba(rows), expected)


def test_pipelines_grid_search_and_pickles():
    X, y = load_iris(return_X_y=True)
    pipeline = make_pipeline(SimpleImputer(), C45Classifier(n_jobs=-1))
    grid = {
        "c45classifier__max_depth": [1, None],
        "c45classifier__prune": ["none", "graft"],
    }
    search = GridSearchCV(pipeline, grid).fit(X, y)
    assert search.best_params_["c45classifier__max_depth"] is None
    assert search.best_score_ > 0.9
    assert np.array_equal(
        pickle.loads(pickle.dumps(search)).predict(X), search.predict(X)
    )


def test_class_weights_are_sample_weights():
    X, y = load_iris(return_X_y=True)
    by_class = C45Classifier(class_weight={0: 0, 1: 5, 2: 1}).fit(X, y)
    by_row = C45Classifier().fit(X, y, sample_weight=np.array([0, 5, 1])[y])
    assert np.array_equal(by_class.predict_proba(X), by_row.predict_proba(X))
    assert by_class.predict_proba(X)[:, 0].tolist() == [0] * 150
    assert set(by_class.predict(X)) == {1, 2}


def test_boosting_weights_are_rescaled_with_a_warning():
    X, y = load_iris(return_X_y=True)
    with pytest.warns(UserWarning, match="weights' scale"):
        boosted = AdaBoostClassifier(C45Classifier(max_depth=2), n_estimators=5).fit(
            X, y
        )
    assert boosted.score(X, y) > 0.95


@pytest.mark.parametrize("features", [["nope"], [4], [True, 0]])
def test_an_unknown_categorical_feature_is_named(loans, features):
    with pytest.raises(ValueError, match=f"no feature {features[0]!r}"):
        C45Classifier(categorical_features=features).fit(*loans)


def test_every_way_to_choose_categorical_features(loans):
    frame, y = loans
    mask = frame.columns == "branch"
    for features in (
        mask,
        list(mask),
        mask.tolist(),
        frame.columns[mask],
        {-2},
        "branch",
    ):
        fitted = C45Classifier(categorical_features=features).fit(pa.table(frame), y)
        roles = [attribute.role for attribute in fitted.model_.metadata[:4]]
        assert roles == ["continuous", "discrete", "discrete", "continuous"]
        assert fitted.feature_names_in_.tolist() == list(frame)
    fitted = C45Classifier(categorical_features="from_dtype").fit(frame, y)
    assert fitted.model_.metadata[2].role == "continuous"
    with pytest.raises(ValueError, match="mask has 3 items"):
        C45Classifier(categorical_features=mask[:3]).fit(frame, y)


def test_a_float32_means_what_it_prints_as():
    fitted = C45Classifier().fit([[0.3]] * 4 + [[0.4]] * 4, [*"aaaabbbb"])
    for rows in np.float32([[0.3], [0.4]]), [[np.float32(0.3)], [0.4]]:
        assert fitted.predict(rows).tolist() == ["a", "b"]


def test_paths_and_log_probabilities():
    X, y = load_iris(return_X_y=True)
    fitted = C45Classifier().fit(X, y)
    assert np.allclose(np.exp(fitted.predict_log_proba(X)), fitted.predict_proba(X))
    paths, tree = fitted.decision_path(X).toarray(), fitted.model_.tree
    assert paths.sum(axis=0).tolist() == tree.weights.tolist()
    assert fitted.apply(X).tolist() == [np.flatnonzero(path)[-1] for path in paths]


def test_a_missing_class_is_rejected_by_row():
    with pytest.raises(ValueError, match=r"row 3.*class is unknown"):
        C45Classifier().fit([[1], [2], [3]], np.array(["a", "b", None], object))
