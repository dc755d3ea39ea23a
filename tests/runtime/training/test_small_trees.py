import itertools
import json
from datetime import date
from functools import cache

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits
from sklearn.metrics import roc_auc_score
from sklearn.tree import DecisionTreeClassifier

import treewright
from tests.tree_models import add_unseen_values, make_mixed_rows
from treewright.runtime.io.tabular.training import read_training
from treewright.runtime.model.formats.serialization import dumps, loads
from treewright.runtime.model.options import Options
from treewright.runtime.training.small import search
from treewright.runtime.training.small.learner import cross_validate_sizes
from treewright.runtime.training.small.rollouts import allocate_leaves


def get_leaf_weights(model):
    return model.tree.weights[model.tree.split_columns < 0]


@cache
def make_loans(rows, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 4))
    risk = 0.1 / (1 + np.exp(1.9 - 1.5 * X[:, 0] + X[:, 1]))
    return pd.DataFrame(X).add_prefix("x").assign(y=rng.random(rows) < risk)


def test_leaves_are_shared_out_as_by_brute_force():
    rng = np.random.default_rng(0)
    for low, high, max_leaves in itertools.product((1, 2, 5), (1, 3, 6), (2, 7, 14)):
        lows, highs = (np.sort(rng.random(n + 1))[::-1].copy() for n in (low, high))
        best, shares = np.full(max_leaves + 1, np.inf), np.zeros(
            max_leaves + 1, np.int16
        )
        allocate_leaves(lows, highs, 0.5, best, shares)
        for leaves in range(2, max_leaves + 1):
            pairs = itertools.product(range(1, low + 1), range(1, high + 1))
            sums = [lows[a] + highs[b] + 0.5 for a, b in pairs if a + b <= leaves]
            assert best[leaves] == min(sums)


def test_it_finds_what_greedy_growth_cannot():
    a, b, c = np.array(list(itertools.product((0, 1), repeat=3)) * 40).T
    correlated = (a ^ b) ^ (np.arange(len(a)) % 5 < 2)
    rows = {"decoy": correlated, "a": a, "b": b, "c": c, "y": a ^ b}
    model = treewright.train(rows, max_leaves=4)
    assert model.evaluate(rows).errors == 0 and model.tree.used_columns == (1, 2)


def test_a_threshold_is_exact_however_many_values_there_are():
    x = np.random.default_rng(0).random(20_000)
    rows = {"x": x, "y": x > 0.31372}
    model = treewright.train(rows, max_leaves=8)
    assert model.leaves == 2 and model.evaluate(rows).errors == 0


@pytest.mark.parametrize("objective", ["log_loss", "error"])
@pytest.mark.parametrize("seed", range(3))
def test_thresholds_below_the_root_are_exact_too(objective, seed):
    a, b = np.random.default_rng(seed).random((2, 5000))
    rows = {"a": a, "b": b, "y": (a > 0.4137) & (b > 0.9521)}
    model = treewright.train(rows, max_leaves=6, objective=objective)
    assert model.leaves <= 4 and model.evaluate(rows).errors == 0


@pytest.mark.parametrize(
    "low, high, threshold",
    [
        (0.11, 0.93, 0.5),
        (np.float32(0.1), np.float32(0.2), 0.15),
        (2**60, 2**60 + 1, 2**60),
        (1.0, np.nextafter(1, 2), 1.0),
        (-np.inf, np.inf, -np.inf),
        (date(2024, 1, 1), date(2024, 1, 5), date(2024, 1, 3)),
    ],
)
def test_a_threshold_is_a_short_value_midway(low, high, threshold):
    rows = {"x": [low, high] * 4, "y": ["a", "b"] * 4}
    model = treewright.train(rows, max_leaves=2)
    assert model.tree.thresholds[0] == threshold
    assert model.predict(rows).tolist() == rows["y"]


@pytest.mark.parametrize(
    "x, y, text",
    [
        ([1, 3, None], "aab", "x is known: a (12)\nx is unknown: b (6)\n"),
        (["p", "q", None], "aab", "x is known: a (12)\nx is unknown: b (6)\n"),
        ([1, 3, None], "aba", "x <= 2 or unknown: a (12)\nx > 2: b (6)\n"),
        ([1, 3, None], "abb", "x <= 2: a (6)\nx > 2 or unknown: b (12)\n"),
        ([1, 3, 4], "abb", "x <= 2: a (6)\nx > 2 or unknown: b (12)\n"),
        (["p", "q", "r"], "aba", "x = q: b (6)\nx in {p, r} or unknown: a (12)\n"),
    ],
)
def test_sets_and_unknown_values(x, y, text):
    model = treewright.train({"x": x * 6, "y": list(y) * 6}, max_leaves=2)
    assert str(model) == text


@pytest.mark.parametrize("seed", range(12))
def test_the_counts_are_those_of_the_rows_that_reach_each_leaf(seed):
    rng = np.random.default_rng(seed)
    leaves, min_cases, depth = rng.integers(1, [40, 30, 7]).tolist()
    rows = make_mixed_rows(int(rng.integers(30, 900)), seed)
    weights = [np.ones, lambda n: rng.integers(1, 4, n), lambda n: rng.random(n) + 0.5]
    weights = weights[seed % 3](len(rows))
    rows = [{"w": w} | row for w, row in zip(weights.tolist(), rows, strict=True)]
    model = treewright.train(
        rows, weights="w", max_leaves=leaves, min_cases=min_cases, max_depth=depth
    )
    tree = model.tree
    assert model.leaves <= leaves and model.levels <= depth
    assert not tree.distributes_missing and get_leaf_weights(model).min() >= min_cases
    stops = model.scorer.find_terminal_nodes(model.scorer.read(rows))
    labels = [model.classes.index(row["answer"]) for row in rows]
    counts = np.zeros((tree.node_count, len(model.classes)))
    np.add.at(counts, (stops, labels), weights)
    np.testing.assert_allclose(
        counts[tree.split_columns < 0], tree.counts[tree.split_columns < 0]
    )
    probabilities = model.predict_proba(rows)
    assert (probabilities > 0).all() and probabilities.sum(axis=1) == pytest.approx(1)
    mean, frequencies = (
        x / sum(weights) for x in (weights @ probabilities, tree.counts[0])
    )
    np.testing.assert_allclose(mean, frequencies, rtol=0, atol=1e-4)  # four decimals
    loaded, others = treewright.Model(loads(dumps(tree), "m")), add_unseen_values(rows)
    assert loaded.tree.options == tree.options
    assert (loaded.predict_proba(others) == model.predict_proba(others)).all()


def test_a_weight_of_three_is_three_copies():
    rows = make_mixed_rows(300)
    copies = [row for at, row in enumerate(rows) for _ in range(at % 3 + 1)]
    weighted = [{"w": at % 3 + 1} | row for at, row in enumerate(rows)]
    one = treewright.train(weighted, weights="w", discrete=["class"], max_leaves=12)
    assert str(one) == str(treewright.train(copies, discrete=["class"], max_leaves=12))


def test_threads_change_nothing(monkeypatch):
    monkeypatch.setattr(search, "_MIN_VALUES_PER_THREAD", 50)
    rows = make_mixed_rows(900)
    trees = [treewright.train(rows, max_leaves=20, workers=n).tree for n in (1, 2, 5)]
    assert len(set(map(dumps, trees))) == 1


@pytest.mark.parametrize("leaves", [1, 5, "auto"])
@pytest.mark.parametrize(
    "x, y",
    [([1, 2, 3], "aaa"), ([1, 1, 1, 1], "abab"), ([None] * 4, "abab"), ([1], "a")],
)
def test_nothing_to_learn_gives_one_leaf(x, y, leaves):
    assert treewright.train({"x": x, "y": list(y)}, max_leaves=leaves).leaves == 1


def test_more_categories_and_classes_than_a_byte_holds():
    codes = np.concatenate([np.arange(400), np.repeat([7, 399], 300)])
    rows = {"code": codes, "y": codes}
    metadata = [("code", "integer", "discrete"), ("y", "integer", "class")]
    model = treewright.train(rows, metadata, max_leaves=3)
    assert model.predict({"code": [7, 399]}).tolist() == [7, 399]


def test_fewer_errors_than_scikit_learn_at_equal_leaves():
    X, y = load_digits(return_X_y=True)
    rows = pd.DataFrame(X).add_prefix("x").assign(y=y)
    model = treewright.train(rows[::2], max_leaves=16)
    peer = DecisionTreeClassifier(max_leaf_nodes=16, random_state=0).fit(X[::2], y[::2])
    peer_score = (peer.predict(X[1::2]) != y[1::2]).sum()
    assert model.evaluate(rows[1::2]).errors < 0.95 * peer_score


def test_a_rare_class_is_ranked_and_costs_leave_the_probabilities_true():
    rows, test = make_loans(20_000, 0), make_loans(20_000, 1)
    model = treewright.train(rows, max_leaves=8)
    risk = model.predict_proba(test)[:, 1]
    peer = DecisionTreeClassifier(max_leaf_nodes=8, random_state=0)
    peer.fit(rows.iloc[:, :-1], rows.y)
    peer_score = roc_auc_score(test.y, peer.predict_proba(test.iloc[:, :-1])[:, 1])
    assert roc_auc_score(test.y, risk) > peer_score
    cost_sensitive = treewright.train(rows, max_leaves=8, costs={(True, False): 24})
    assert cost_sensitive.tree.thresholds != model.tree.thresholds
    assert cost_sensitive.predict_proba(rows)[:, 1].mean() == pytest.approx(
        rows.y.mean(), 0.01
    )
    risk = cost_sensitive.predict_proba(test)[:, 1]
    assert (
        cost_sensitive.predict(test) == (risk > 1 / 25)
    ).all() and cost_sensitive.predict(test).any()
    assert json.loads(dumps(cost_sensitive.tree))["options"]["costs"] == [
        ["True", "False", 24]
    ]
    assert treewright.train(rows, max_leaves="auto").evaluate(test).auc > 0.7


def test_auto_takes_the_smallest_size_near_the_best():
    rng = np.random.default_rng(0)
    a, b, c = rng.integers(0, 20, (3, 3000))
    rows = {"a": a, "b": b, "c": c, "y": ((a > 9) & (b > 6)) ^ (rng.random(3000) < 0.1)}
    sizes = cross_validate_sizes(read_training(rows, None), Options(max_leaves="auto"))
    assert sizes.errors[0] == pytest.approx(rows["y"].mean())
    assert sizes.errors[2] == pytest.approx(0.1, abs=0.015)
    assert (
        treewright.train(rows, max_leaves="auto").leaves == sizes.best_leaf_count == 3
    )


@pytest.mark.parametrize(
    "options, message",
    [
        ({"max_leaves": 0}, "from 1 to 1,000"),
        ({"max_leaves": 2.5}, "whole number"),
        ({"max_leaves": 4, "prune": "graft"}, "prune is an option of C4.5"),
        ({"costs": {("a", "b"): 2}}, "only to a tree with max_leaves"),
        ({"max_leaves": 4, "costs": {("a", "c"): 2}}, "'c' is not a class"),
        ({"max_leaves": 4, "costs": {("a", "b"): -2}}, "0 or more"),
        ({"max_leaves": 4, "costs": {"a": 2}}, "pairs of"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(treewright.TreewrightError, match=message):
        treewright.train({"x": [1, 2], "y": ["a", "b"]}, **options)
