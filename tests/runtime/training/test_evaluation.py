import numpy as np
import pytest
from sklearn import metrics

import treewright
from tests.runtime.training.tables import make_random_problem, make_table
from tests.tree_models import make_loan_rows, make_mixed_rows
from treewright.runtime.errors import DataError
from treewright.runtime.io.tabular.training import read_training
from treewright.runtime.model.options import Options
from treewright.runtime.training.encoding import take_rows
from treewright.runtime.training.evaluation import (
    cross_validate,
    evaluate_holdout,
    evaluate_table,
)
from treewright.runtime.training.learner import train_c45


def test_a_hold_out_takes_the_same_part_of_each_class():
    labels = np.repeat([0, 1, 2], [700, 200, 100])
    table = make_table([labels + 0.5], [False], labels)
    tree, confusion = evaluate_holdout(table, Options(), 0.3)
    assert confusion.counts.tolist() == np.diag([210, 60, 30]).tolist()
    assert tree.counts[0].tolist() == [490, 140, 70]


def test_leaving_one_out_equals_doing_so_by_hand():
    table = make_table(*make_random_problem(5, 40, missing_rate=0.1))
    rows, errors = np.arange(40), 0
    for row in rows:
        tree = train_c45(take_rows(table, np.delete(rows, row)), Options())
        errors += evaluate_table(tree, take_rows(table, rows[[row]])).errors
    confusion = cross_validate(table, Options(), folds=40)
    assert (confusion.rows, confusion.errors) == (40, errors)
    assert 0 < confusion.error_rate < 1


def test_folds_follow_the_seed_and_cope_with_rare_classes_and_values():
    columns, discrete, labels = make_random_problem(1, 500)
    labels[7], columns[1][9] = 9, 8
    table = make_table(columns, discrete, labels)
    first, again, other = (
        cross_validate(table, Options(), 5, seed) for seed in (1, 1, 2)
    )
    assert first.counts.tolist() == again.counts.tolist() != other.counts.tolist()
    assert first.classes == tuple(np.unique(labels))
    assert first.counts.sum(axis=1).tolist() == np.unique_counts(labels).counts.tolist()


@pytest.mark.parametrize(
    ("method", "amount", "message"),
    [
        (evaluate_holdout, 30, "between 0 and 1"),
        (evaluate_holdout, 0.001, "too few"),
        (cross_validate, 1, "from 2 folds"),
        (cross_validate, 21, "from 2 folds"),
    ],
)
def test_impossible_splits_are_rejected(method, amount, message):
    with pytest.raises(DataError, match=message):
        method(make_table(*make_random_problem(0, 20)), Options(), amount)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("leaves", [None, 9])
def test_figures_are_scikit_learns(weighted, leaves):
    train, test = (
        [
            {"w": index % 5 / 2} | row
            for index, row in enumerate(make_mixed_rows(500, seed))
        ]
        for seed in (0, 1)
    )
    model = treewright.train(train, weights="w", max_leaves=leaves)
    confusion = model.evaluate(test, weighted=weighted)
    y, probabilities = [row["answer"] for row in test], model.predict_proba(test)
    arguments = {"sample_weight": [row["w"] for row in test] if weighted else None}
    precision, recall, *_ = metrics.precision_recall_fscore_support(
        y, model.predict(test), zero_division=np.nan, **arguments
    )
    assert (confusion.weighted, confusion.rows) == (weighted, 500)
    np.testing.assert_allclose(list(confusion.precision.values()), precision)
    np.testing.assert_allclose(list(confusion.recall.values()), recall)
    accuracy = metrics.accuracy_score(y, model.predict(test), **arguments)
    assert confusion.error_rate == pytest.approx(1 - accuracy)
    area = metrics.roc_auc_score(y, probabilities, multi_class="ovr", **arguments)
    assert confusion.auc == pytest.approx(area)
    assert confusion.log_loss == pytest.approx(
        metrics.log_loss(y, probabilities.clip(0, 1), **arguments)
    )
    brier_score = metrics.brier_score_loss(y, probabilities.clip(0, 1), **arguments)
    assert confusion.brier_score == pytest.approx(brier_score)
    assert confusion.expected_cost == confusion.error_rate


def test_brier_score_and_expected_cost_of_two_classes():
    costs, test = {("bad", "good"): 7, ("good", "bad"): 0.5}, make_loan_rows(400, 1)
    model = treewright.train(make_loan_rows(900), max_leaves=5, costs=costs)
    confusion, actual = model.evaluate(test), [row["status"] for row in test]
    pairs = list(zip(actual, model.predict(test), strict=True))
    brier_score = metrics.brier_score_loss(
        actual, model.predict_proba(test)[:, 0], pos_label="bad"
    )
    assert confusion.brier_score == pytest.approx(brier_score)
    expected_cost = np.mean([costs.get(pair, 0) for pair in pairs])
    assert confusion.expected_cost == pytest.approx(expected_cost)
    without_false_positive_cost = model.evaluate(test, costs={("good", "bad"): 0})
    assert (
        without_false_positive_cost.expected_cost == pairs.count(("bad", "good")) / 400
    )
    lines = str(confusion).splitlines()
    assert lines[3].split() == ["bad", *map(str, confusion.counts[0])]
    assert f"Brier score {brier_score:.4f}, expected cost" in lines[-1]


def test_a_test_weight_must_be_a_weight():
    rows = {"w": [1, 2], "x": [1, 2], "y": ["a", "b"]}
    model = treewright.train(rows, weights="w")
    for bad in -1, None:
        with pytest.raises(treewright.TreewrightError, match="weight"):
            model.evaluate(rows | {"w": [1, bad]}, weighted=True)


@pytest.mark.parametrize(
    "options",
    [
        Options(positive="1"),
        Options(max_leaves=4, positive="1", monotone=(("x", 1),)),
        Options(max_leaves=4, costs=(("1.0", "0", 5),)),
    ],
)
def test_a_training_fold_may_lack_a_class_that_an_option_names(options):
    table = read_training({"x": np.arange(12) // 2, "y": [0] * 11 + [1]})
    confusion = cross_validate(table, options, folds=3)
    assert confusion.rows == 12 and confusion.recall[1] == 0
