import re

import numpy as np
import pandas as pd
import pytest
from scipy.stats import chi2_contingency, norm

import treewright
from treewright.runtime.errors import DataError
from treewright.runtime.io.tabular.screening import _compute_association_score
from treewright.runtime.io.tabular.training import read_training
from treewright.sklearn import C45Classifier


@pytest.fixture
def orders():
    random, n = np.random.default_rng(0), 1500
    shop, spend = random.integers(0, 60, n), random.random(n)
    late = random.random(n) < 0.05 + 0.6 * (shop % 3 == 0) + 0.3 * (spend > 0.7)
    return pd.DataFrame(
        {
            "reference": [f"R{number}" for number in random.permutation(n)],
            "mail": np.where(late, "none", [f"{i}@example.org" for i in range(n)]),
            "CustomerID": random.integers(0, 500, n),
            "postcode": [f"P{number}" for number in random.integers(0, 200, n)],
            "shop_id": [f"S{number}" for number in shop],
            "cents": random.permutation(n),
            "pipe id": spend,
            "late": late,
        }
    )


IGNORED_COLUMNS = ["reference", "mail", "CustomerID", "postcode"]


def get_ignored_names(table):
    return [
        attribute.name for attribute in table.metadata if attribute.role == "ignore"
    ]


@pytest.mark.parametrize("weight", [None, 1, 5000])
def test_identifiers_and_noise_are_left_out_and_named(orders, caplog, weight):
    if weight:
        orders.insert(0, "w", weight * (1 + 3 * orders.late))
    model = treewright.train(orders, weights=weight and "w")
    assert get_ignored_names(model) == IGNORED_COLUMNS
    assert re.findall(r"'(\w+)' is left out", caplog.text) == IGNORED_COLUMNS
    assert str(model) == str(
        treewright.train(orders.drop(columns=IGNORED_COLUMNS), weights=weight and "w")
    )


def test_declared_columns_are_kept(orders):
    assert get_ignored_names(read_training(orders, discrete=IGNORED_COLUMNS)) == []
    metadata = [("reference", "string", "discrete"), ("late", "boolean", "class")]
    assert get_ignored_names(read_training(orders, metadata)) == []


def test_scikit_learn_keeps_feature_indices(orders):
    X, y = orders.drop(columns="late"), orders.late
    fitted = C45Classifier(class_weight="balanced").fit(X, y)
    assert get_ignored_names(fitted.model_) == IGNORED_COLUMNS
    assert fitted.feature_importances_[:4].tolist() == [0] * 4
    assert fitted.feature_importances_[4] > 0
    unnamed = C45Classifier(categorical_features=[3]).fit(X.to_numpy(), y)
    assert get_ignored_names(unnamed.model_) == ["column1", "column2"]
    assert unnamed.predict(X.to_numpy()).shape == y.shape


def test_the_command_and_a_spec_also_warn(orders, cli, tmp_path):
    orders[["postcode", "late"]].to_csv(tmp_path / "rows.csv", index=False)
    (tmp_path / "late.tw").write_text('classifier late:\n    data "rows.csv"\n')
    for run in cli("train", tmp_path / "rows.csv"), cli(
        "compile", tmp_path / "late.tw"
    ):
        assert run.status == 0
        assert "'postcode' is left out" in run.err
        assert "one leaf: it answers" in run.err


def test_a_spec_warns_if_auto_chooses_one_leaf(cli, tmp_path):
    (tmp_path / "rows.csv").write_text("size,y\n" + "1,a\n1,b\n2,a\n2,b\n" * 10)
    spec = tmp_path / "flat.tw"
    spec.write_text('classifier flat:\n    data "rows.csv"\n    max_leaves auto\n')
    assert "one leaf: it answers" in cli("compile", spec).err


def test_a_table_of_counts_keeps_its_categories():
    rows = [
        {"town": f"T{town}", "n": 90 if town % 2 == y else 10, "y": y}
        for town in range(40)
        for y in (0, 1)
    ]
    assert treewright.train(rows, weights="n").leaves == 40


def test_the_score_is_chi_squareds_and_holds_for_sparse_tables():
    random = np.random.default_rng(0)

    def score(table):
        return _compute_association_score(*table.nonzero(), table[table > 0])

    dense = random.poisson(200, (30, 3)) + 25 * np.eye(30, 3, dtype=int)
    expected = norm.isf(chi2_contingency(dense).pvalue)
    assert score(dense) == pytest.approx(expected, abs=0.05)
    values, classes = random.zipf(1.3, 400) % 150, random.choice(
        3, 400, p=[0.7, 0.2, 0.1]
    )
    scores = []
    for _ in range(2000):
        table = np.zeros((150, 3), int)
        np.add.at(table, (values, random.permutation(classes)), 1)
        scores.append(score(table))
    assert (np.mean(scores), np.std(scores)) == pytest.approx((0, 1), abs=0.07)


@pytest.mark.parametrize("step", [0.37, 1000.0])
def test_a_continuous_target_is_rejected(tmp_path, step):
    frame = pd.DataFrame({"x": range(60), "price": np.arange(60) * step})
    frame.to_csv(tmp_path / "rows.csv", index=False)
    for rows in frame, tmp_path / "rows.csv":
        with pytest.raises(DataError, match="'price' holds 60 different numbers"):
            read_training(rows)
    assert read_training(frame, target="price", discrete=["price"]).row_count == 60
    assert read_training(frame.assign(price=frame.x % 9 / 2)).row_count == 60


def test_a_single_leaf_warns_unless_requested(caplog):
    rows = {"x": range(12), "w": [0.25] * 12, "y": [0] * 6 + [1] * 6}
    treewright.train(rows, max_depth=0)
    treewright.train(rows | {"y": [0] * 12})
    assert "one leaf" not in caplog.text
    assert treewright.train(rows, weights="w").nodes == 1
    assert "one leaf" in caplog.text and "scale for the weights" in caplog.text
