"""Every Python scorer treats misspelled categories and untested columns alike."""

import warnings
from datetime import date

import dask.dataframe as dd
import pandas as pd
import pytest

import treewright
from tests.helpers import import_module_text
from treewright.compiler.pipeline import emit_model_module
from treewright.sklearn import C45Classifier, SmallTreeClassifier

ROWS = pd.DataFrame(
    {"job": ["part time", "TRUE"] * 9, "age": 30, "y": ["bad", "good"] * 9}
)


@pytest.fixture(scope="module", params=[None, 2])
def model(request):
    return treewright.train(ROWS, max_leaves=request.param)


@pytest.fixture(scope="module")
def scorers(model):
    """Functions of a frame that has only the tested column."""
    module = import_module_text(emit_model_module(model.tree, "f"))
    return [
        lambda frame: model.predict(frame)[0],
        lambda frame: model.classes[model.predict_proba(frame).argmax()],
        lambda frame: model.explain(frame).prediction,
        lambda frame: model.predict(dd.from_pandas(frame, 1)).compute()[0],
        lambda frame: module.f(job=frame.job[0]),
        lambda frame: module.f_frame(frame)[0],
    ]


@pytest.mark.parametrize(
    "job", ["Part time", "PART-TIME", "part_time", "part  time", "part time."]
)
def test_misspelled_category_raises(scorers, job):
    for score in scorers:
        with pytest.raises(ValueError, match=f"{job!r}; did you mean 'part time'"):
            score(pd.DataFrame({"job": [job]}))


@pytest.mark.parametrize(("job", "expected"), [(" part time", "bad"), ("true", "good")])
def test_untested_column_is_optional(scorers, job, expected):
    assert {score(pd.DataFrame({"job": [job]})) for score in scorers} == {expected}


def test_unseen_category_is_missing(scorers, model):
    expected = model.predict({"job": [None]})[0]
    assert {score(pd.DataFrame({"job": ["retired"]})) for score in scorers} == {
        expected
    }


def test_module_accepts_another_unicode_form():
    model = treewright.train({"k": ["a\xa0b", "cafe\u0301"] * 4, "y": [0, 1] * 4})
    function, texts = import_module_text(emit_model_module(model.tree, "f")).f, [
        "a b",
        "café",
    ]
    assert [function(k=text) for text in texts] == [0, 1]
    assert model.predict({"k": texts}).tolist() == [0, 1]


def test_misspelling_is_found_among_many_unseen_categories(model):
    jobs = [f"job{index}" for index in range(50)] * 2 + ["Part Time"]
    with pytest.raises(ValueError, match=r"row 101 .*'Part Time'"):
        model.predict({"job": jobs})


def test_file_with_only_the_tested_column(model, tmp_path):
    path = tmp_path / "rows.csv"
    path.write_text("job,y\npart time,bad\nTRUE,good\n")
    assert model.evaluate(path).errors == 0
    path.write_text("job\npart time\nTRUE\n")
    assert model.predict(path).tolist() == ["bad", "good"]
    with pytest.raises(ValueError, match="missing column 'job'"):
        model.predict({"age": [30]})


def test_single_leaf_does_not_take_a_row_for_the_header(tmp_path):
    model = treewright.train({"j": ["a"] * 4, "k": ["b"] * 4, "y": ["c"] * 4})
    assert model.predict({"other": [1, 2]}).tolist() == ["c", "c"]
    path = tmp_path / "rows.csv"
    path.write_text("p,q\n" + "a,b\n" * 5)
    with pytest.raises(ValueError, match="--no-header"):
        model.predict(path)
    assert len(model.predict(path, header=False)) == 6


@pytest.mark.parametrize(("max_leaves", "warns"), [("auto", True), (1, False)])
def test_train_warns_of_a_single_leaf_unless_it_was_requested(
    max_leaves, warns, caplog
):
    assert treewright.train(ROWS[["age", "y"]], max_leaves=max_leaves).leaves == 1
    assert ("one leaf" in caplog.text) == warns


@pytest.mark.parametrize("estimator", [C45Classifier, SmallTreeClassifier])
def test_estimators_use_python_warnings(estimator, caplog):
    fitted = estimator().fit(ROWS[["job"]], ROWS.y)
    unseen = pd.DataFrame({"job": ["retired"]})
    with pytest.warns(UserWarning, match="'retired'.*count as unknown$") as caught:
        fitted.predict(unseen)
    assert caught[0].filename == __file__
    with warnings.catch_warnings(action="ignore"):
        fitted.predict_proba(unseen)
    with pytest.warns(UserWarning, match="one leaf"):
        estimator().fit(ROWS[["age"]], ROWS.y)
    assert "retired" not in caplog.text and "one leaf" not in caplog.text
    with pytest.raises(ValueError, match="'Part time'; did you mean 'part time'"):
        fitted.predict(pd.DataFrame({"job": ["Part time"]}))


@pytest.mark.parametrize(
    ("classes", "keys"),
    [
        ((0.0, 1.0), (0, 1)),
        ((0, 1), (0.0, 1.0)),
        ((0, 1), (False, True)),
        ((False, True), (0, 1)),
        (("a ", "b "), ("a ", "b ")),
        ((date(2024, 1, 1), date(2024, 1, 2)), ("2024-01-01", date(2024, 1, 2))),
    ],
)
def test_cost_key_matches_an_equal_class(classes, keys):
    y = [classes[0]] * 8 + [classes[1]] * 2
    model = treewright.train(
        {"x": [0] * len(y), "y": y}, max_leaves=2, costs={(keys[1], keys[0]): 9}
    )
    assert model.predict({"x": [0]})[0] == model.classes[1]


def test_two_costs_for_one_pair_are_rejected():
    with pytest.raises(ValueError, match="two costs, 2 and 3"):
        treewright.train(
            {"x": [0, 1], "y": [0, 1]}, max_leaves=2, costs={(1, 0): 2, ("1.0", 0): 3}
        )
