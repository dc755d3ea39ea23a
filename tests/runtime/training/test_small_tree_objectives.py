import itertools
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss

import treewright
from tests.tree_models import make_mixed_rows
from treewright.runtime.model.formats.serialization import dumps
from treewright.runtime.training.small import path
from treewright.runtime.training.small.leaves import fit_leaves
from treewright.sklearn import SmallTreeClassifier

GRADES = ["low", "medium", "high", "extreme"]
MONOTONE = {"income": -1, "debt": 1, "grade": 1, "owner": -1}
COSTS = {("bad", "good"): 10}


def make_applications(row_count, seed, intercept=-0.5):
    """Return rows whose risk mostly follows MONOTONE, but violates it in some regions."""
    rng = np.random.default_rng(seed)
    income, debt = rng.normal(size=row_count), rng.integers(0, 12, row_count)
    grade, region, owner = rng.integers(0, [[4], [3], [2]], (3, row_count))
    log_odds = (
        intercept
        - income
        + 1.5 * np.sin(4 * income)
        + (debt - 6) * np.array([0.4, 0.1, -0.3])[region]
        + np.array([-1, 1, 0, 1])[grade]
        + owner * np.where(income > 0, 1, -1.5)
    )
    frame = pd.DataFrame(
        {
            "income": income,
            "debt": pd.array(debt, "Int64"),
            "grade": pd.Categorical.from_codes(grade, GRADES, ordered=True),
            "region": np.array(["north", "south", "west"])[region],
            "owner": pd.array(owner == 1, "boolean"),
        }
    )
    is_bad = rng.random(row_count) < 1 / (1 + np.exp(-log_odds))
    # Missing values are informative, so that some tests ask only for them.
    is_missing = rng.random(frame.shape) < np.where(is_bad, 0.15, 0.05)[:, None]
    return frame.mask(is_missing).assign(y=np.where(is_bad, "bad", "good"))


def count_monotone_violations(model):
    """Count the steps against MONOTONE, over every combination of intervals and values."""
    tree = model.tree
    axes = {"grade": GRADES, "region": ["north", "south", "west"]}
    axes["owner"] = [False, True]
    for column, name in enumerate(["income", "debt"]):
        nodes = np.flatnonzero(tree.split_columns == column)
        axes[name] = [*sorted({tree.thresholds[node] for node in nodes} - {None}), 99]
    combinations = itertools.product(*([*values, None] for values in axes.values()))
    rows = dict(zip(axes, map(list, zip(*combinations, strict=True)), strict=True))
    risks = model.predict_proba(rows)[:, model.classes.index("bad")]
    risks = risks.reshape([len(values) + 1 for values in axes.values()])
    return sum(
        (MONOTONE[name] * np.diff(np.delete(risks, -1, axis), axis=axis) < 0).sum()
        for axis, name in enumerate(axes)
        if name in MONOTONE
    )


@pytest.mark.parametrize("seed", range(12))
def test_monotone_holds_for_every_input(seed):
    rows = make_applications([150, 2500][seed % 2], seed)
    options = [{}, {"objective": "error"}, {"costs": COSTS}][seed % 3]
    options |= {"positive": "bad", "monotone": MONOTONE}
    if seed % 4 == 3:
        options |= {
            "positive": "good",
            "monotone": {k: -v for k, v in MONOTONE.items()},
        }
    model = treewright.train(rows, max_leaves=[40, 12, "auto"][seed // 4], **options)
    assert model.leaves > 1 and count_monotone_violations(model) == 0
    mean_risk = model.predict_proba(rows)[:, 0].mean()
    assert mean_risk == pytest.approx((rows.y == "bad").mean(), abs=1e-4)


def test_monotone_removes_violations_and_keeps_the_constrained_columns():
    rows = make_applications(2500, 0)
    assert count_monotone_violations(treewright.train(rows, max_leaves=40)) > 0
    model = treewright.train(rows, max_leaves=40, positive="bad", monotone=MONOTONE)
    tree = model.tree
    assert tree.used_columns == (0, 1, 2, 3, 4)
    for node in np.flatnonzero(tree.split_columns >= 0):
        children = list(tree.get_children(node))
        if (tree.split_columns[children] < 0).all():
            assert len(set(tree.probabilities[children, 0])) == 2


@pytest.mark.parametrize("seed", range(8))
def test_monotone_holds_for_any_counts_on_any_tests(seed):
    rng = np.random.default_rng(seed)
    rows = make_applications(2500, seed)
    metadata = list(treewright.train(rows, max_leaves=1).metadata)
    metadata[2] = replace(metadata[2], role="continuous", values=())  # cut in its order
    tree = treewright.train(rows, metadata, max_leaves=30).tree
    options = treewright.train(rows, max_leaves=1, positive="bad", monotone=MONOTONE)
    counts = rng.integers(0, 4, tree.counts.shape) * (tree.split_columns < 0)[:, None]
    for node in range(tree.node_count - 1, 0, -1):
        counts[tree.parents[node]] += counts[node]
    tree = replace(tree, options=options.tree.options)
    assert (
        count_monotone_violations(treewright.Model(fit_leaves(tree, counts * 1.0))) == 0
    )


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"costs": COSTS},
        {"objective": "error"},
        {"objective": "error", "costs": COSTS},
        {"positive": "bad", "monotone": MONOTONE},
        {"positive": "bad", "monotone": MONOTONE, "objective": "error"},
    ],
)
@pytest.mark.parametrize("seed", range(2))
def test_a_larger_max_leaves_is_never_worse_on_the_training_rows(options, seed):
    rows, scores = make_applications([300, 1200][seed], seed, -2), []
    row_costs = np.where(rows.y == "bad", 10 if "costs" in options else 1, 1)
    for max_leaves in range(1, 20):
        model = treewright.train(rows, max_leaves=max_leaves, **options)
        if "objective" in options:
            scores.append(row_costs @ (model.predict(rows) != rows.y))
        else:
            scores.append(log_loss(rows.y, model.predict_proba(rows)))
    assert np.diff(scores).max() < 1e-12 and scores[-1] < scores[1]


@pytest.mark.parametrize("objective", ["log_loss", "error"])
def test_a_larger_max_leaves_is_never_worse_with_many_classes(objective):
    rows = pd.DataFrame(make_mixed_rows(300))
    results = [
        treewright.train(rows, max_leaves=count, objective=objective).evaluate(rows)
        for count in range(1, 20)
    ]
    scores = [r.errors if objective == "error" else r.log_loss for r in results]
    assert np.diff(scores).max() < 1e-12 and scores[-1] < scores[1]


@pytest.mark.parametrize("objective", ["log_loss", "error"])
@pytest.mark.parametrize("seed", range(4))
def test_the_row_order_does_not_change_the_model(monkeypatch, objective, seed):
    monkeypatch.setitem(path._MAX_LOOK_AHEAD_ROWS, objective, 400)
    rows, options = make_applications(900, seed), {}
    if seed == 1:  # many equal rows
        rows = rows.drop(columns=["income", "debt"])
    if seed > 1:
        weights = np.random.default_rng(seed).random(len(rows)) + 0.5
        rows.insert(0, "weight", weights if seed == 2 else np.ceil(weights))
        options["weights"] = "weight"
    models = [
        treewright.train(frame, max_leaves="auto", objective=objective, **options)
        for frame in (rows, rows.sample(frac=1, random_state=0), rows.sort_values("y"))
    ]
    assert models[0].leaves > 1 and len({dumps(model.tree) for model in models}) == 1


@pytest.mark.parametrize("objective", ["log_loss", "error"])
@pytest.mark.parametrize("seed", range(3))
def test_auto_with_costs_beats_predicting_one_class(objective, seed):
    rows, test = (make_applications(2000, s, -3) for s in (seed, 99))
    model = treewright.train(rows, max_leaves="auto", objective=objective, costs=COSTS)
    row_costs = np.where(test.y == "bad", 10, 1)
    cost = row_costs @ (model.predict(test) != test.y)
    assert cost < 0.85 * min(row_costs @ (test.y != y) for y in ("bad", "good"))
    mean_risk = model.predict_proba(test)[:, 0].mean()
    assert mean_risk == pytest.approx((test.y == "bad").mean(), abs=0.03)


def test_each_objective_is_best_by_its_own_measure():
    # a isolates many rows of one class. b makes fewer errors, but leaves no pure leaf.
    cells = [(0, 0, "n", 200), (1, 0, "n", 110), (1, 1, "n", 90)]
    cells += [(1, 0, "y", 90), (1, 1, "y", 310)]
    rows = pd.DataFrame(cells, columns=["a", "b", "y", "weight"])
    used_columns = [
        treewright.train(
            rows, weights="weight", max_leaves=2, objective=o
        ).tree.used_columns
        for o in (None, "log_loss", "error")
    ]
    assert used_columns == [(0,), (0,), (1,)]


def test_the_estimator_and_the_command_take_the_options(cli, tmp_path):
    rows = make_applications(400, 0)[["income", "debt", "y"]]
    options = {"objective": "error", "positive": "bad"}
    options["monotone"] = {"debt": 1, "income": -1}
    expected = treewright.train(rows, max_leaves=6, **options)
    estimator = SmallTreeClassifier(6, **options).fit(rows[["income", "debt"]], rows.y)
    rows.to_csv(tmp_path / "rows.csv", index=False)
    flags = "--objective error --positive bad --increasing debt --decreasing income"
    output = tmp_path / "model.twm"
    cli(
        "train",
        tmp_path / "rows.csv",
        "--max-leaves",
        "6",
        *flags.split(),
        "-o",
        output,
    )
    for model in estimator.model_, treewright.load_model(output):
        assert model.tree.options == expected.tree.options
        assert str(model) == str(expected)


@pytest.mark.parametrize("classes", [(0, 1), (False, True)])
def test_monotone_constrains_class_1_of_0_and_1_by_default(classes):
    rows = {"x": [1, 2] * 30, "y": [*classes] * 30}
    leaf_counts = [
        treewright.train(rows, max_leaves=2, monotone={"x": sign}).leaves
        for sign in (1, -1)
    ]
    assert leaf_counts == [2, 1]


@pytest.mark.parametrize(
    "options, message",
    [
        ({"objective": "auc"}, "objective must be one of"),
        ({"objective": "error", "max_leaves": None}, "only to a tree with max_leaves"),
        ({"monotone": {"debt": 1}, "max_leaves": None}, "only to a tree with"),
        ({"positive": "worse"}, "positive: 'worse' is not a class"),
        ({"positive": "worse", "max_leaves": None}, "'worse' is not a class"),
        ({"monotone": {"debt": 1}}, "needs positive.*'bad' or 'good'"),
        ({"monotone": {"debt": 2}}, "a column name and 1 or -1"),
        ({"monotone": ["debt"]}, "must map column names"),
        ({"monotone": {"dept": 1}}, "no column 'dept'"),
        ({"monotone": {"region": 1}}, "'region' is discrete"),
        ({"monotone": {"y": 1}}, "'y' is the class column"),
    ],
)
def test_invalid_options(options, message):
    with pytest.raises(treewright.TreewrightError, match=message):
        treewright.train(make_applications(60, 0), **{"max_leaves": 4} | options)


def test_monotone_needs_two_classes():
    rows = {"x": [1, 2, 3], "y": ["a", "b", "c"]}
    with pytest.raises(treewright.TreewrightError, match="two classes, but 'y' has 3"):
        treewright.train(rows, max_leaves=2, positive="a", monotone={"x": 1})
