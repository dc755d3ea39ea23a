import pickle
import runpy
from datetime import date, timedelta
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pytest

import treewright


@pytest.fixture(scope="module")
def weather():
    return pd.DataFrame(
        {
            "outlook": ["sunny"] * 6 + ["overcast"] * 4 + ["rainy"] * 2,
            "humidity": [60, 65, 70, 85, 90, 95, 60, 90, 75, 95, 70, 80],
            "day": 1,
            "play": ["yes"] * 3 + ["no"] * 3 + ["yes"] * 4 + ["no"] * 2,
        }
    )


@pytest.fixture(scope="module")
def model(weather):
    return treewright.train(weather, target="play")


def test_the_model_describes_itself(model):
    assert (model.nodes, model.leaves, model.levels) == (6, 4, 2)
    assert model.classes == ("no", "yes")
    assert [attribute.role for attribute in model.metadata] == [
        "discrete",
        "continuous",
        "continuous",
        "class",
    ]
    assert repr(model) == "<Model of 'play': 6 nodes, 4 leaves, 2 levels>"
    assert "humidity <= 75" in str(model)


def test_importances_are_shares_of_the_information_gained(model):
    root = 5 * np.log2(12 / 5) + 7 * np.log2(12 / 7)
    expected = {"outlook": 1 - 6 / root, "humidity": 6 / root, "day": 0}
    assert model.importances == pytest.approx(expected)


def test_columns_are_matched_by_name(model, weather):
    for rows in weather[["day", "humidity", "outlook"]], pl.from_pandas(weather):
        assert model.predict(rows).tolist() == weather.play.tolist()
    assert model.predict(weather[:0]).shape == (0,)
    assert model.predict_proba(weather[:0]).shape == (0, 2)
    with pytest.raises(treewright.TreewrightError, match="humidity"):
        model.predict(weather.drop(columns="humidity"))


def test_a_value_never_seen_is_unknown(model):
    rows = [{"outlook": value, "humidity": 90, "day": 1} for value in ("foggy", None)]
    assert model.predict_proba(rows) == pytest.approx(np.array([[2 / 3, 1 / 3]] * 2))


def test_explain_gives_the_path_and_its_support(model, weather):
    assert str(model.explain(weather.iloc[4])).splitlines() == [
        "outlook = sunny  (6 cases)",
        "humidity > 75  (3 cases)",
        "=> no  (probability 1.000, 3 cases)",
    ]
    incomplete = model.explain({"outlook": "sunny", "humidity": None, "day": 1})
    assert list(map(str, incomplete.steps)) == [
        "outlook = sunny",
        "humidity is unknown",
    ]
    assert (incomplete.prediction, incomplete.support) == ("no", 6)
    assert incomplete.probabilities == {"no": 0.5, "yes": 0.5}
    with pytest.raises(treewright.TreewrightError, match="one row, not 12"):
        model.explain(weather)


def test_evaluate_counts_classes_that_training_never_saw(model, weather):
    confusion = model.evaluate(weather.assign(play=["maybe", "no", *weather.play[2:]]))
    assert confusion.classes == ("no", "yes", "maybe")
    assert confusion.counts.tolist() == [[5, 1, 0], [0, 5, 0], [0, 1, 0]]
    with pytest.raises(treewright.TreewrightError, match=r"row 2 .*class is unknown"):
        model.evaluate(weather.assign(play=["no", None, *weather.play[2:]]))


def test_saved_and_pickled_models_predict_alike(model, weather, tmp_path):
    model.predict(weather)
    model.save(tmp_path / "play.twm")
    for copy in treewright.load_model(tmp_path / "play.twm"), pickle.loads(
        pickle.dumps(model)
    ):
        assert np.array_equal(copy.predict_proba(weather), model.predict_proba(weather))


def test_a_date_threshold_is_a_training_date():
    days = [date(2024, 1, 1) + timedelta(days=3 * i) for i in range(10)]
    model = treewright.train({"day": days, "late": [False] * 5 + [True] * 5})
    assert model.tree.thresholds[0] == days[4]
    assert model.predict({"day": [days[4], days[4] + timedelta(1)]}).tolist() == [
        False,
        True,
    ]


@pytest.mark.parametrize(
    ("midpoint", "expected"), [(None, "1/3"), (lambda a, b: (a + b) / 2, "1/2")]
)
def test_a_users_type_brings_its_own_order_and_midpoint(midpoint, expected):
    treewright.register_type("ratio", Fraction, midpoint=midpoint)
    # 1/2 lies between the two groups of "a" rows, but occurs only among the others.
    rows = (
        [("a", "1/3", "low")] * 5
        + [("a", "10/11", "high")] * 5
        + [("b", "1/2", "other")] * 10
    )
    metadata = [
        ("kind", "string", "discrete"),
        ("part", "ratio", "continuous"),
        ("y", "string", "class"),
    ]
    model = treewright.train(rows, metadata)
    assert model.tree.thresholds[1] == Fraction(expected)
    queries = [{"kind": "a", "part": part} for part in (expected, "3/5", None)]
    assert model.predict_proba(queries)[:, 0].tolist() == [0, 1, 0.5]


def test_weights_that_add_up_to_one_are_rejected():
    frame = pd.DataFrame({"x": range(1000), "w": 0.001, "y": np.arange(1000) > 500})
    with pytest.raises(
        treewright.TreewrightError, match="weights are on the wrong scale"
    ):
        treewright.train(frame, weights="w")
    assert treewright.train(frame.assign(w=1.5), weights="w").nodes == 3


def test_a_module_is_saved_but_never_over_the_users_own(model, tmp_path):
    path = tmp_path / "play.py"
    for _ in range(2):
        model.save(path)
    play = runpy.run_path(path)["play"]
    assert play(outlook="sunny", humidity=90, day=1) == "no"
    path.write_text("mine = 1\n")
    with pytest.raises(treewright.TreewrightError, match="did not generate"):
        model.save(path)
    assert path.read_text() == "mine = 1\n"
