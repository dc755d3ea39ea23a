import math
from dataclasses import replace
from functools import reduce
from operator import add

import numpy as np
import pytest

from tests.runtime.training.tables import make_random_problem, make_table
from tests.tree_models import EVERY_CASE, build_model_with_every_test
from treewright.runtime.io.tabular.floats import to_printed_float64
from treewright.runtime.io.tabular.table import Numbers
from treewright.runtime.model import routing
from treewright.runtime.model.formats.formatting import walk_depth_first
from treewright.runtime.model.options import Options
from treewright.runtime.model.scoring import Scorer
from treewright.runtime.training.learner import train_c45


def compute_reference_scores(tree, row):
    """Return the scores by the rule that `tree.py` specifies, step by step."""
    scores = [0.0] * len(tree.classes)

    def visit(node, weight):
        children = tree.get_children(node)
        if not children:
            for label, probability in enumerate(tree.distributions[node].tolist()):
                scores[label] += weight * probability
        elif math.isnan(value := row[tree.split_columns[node]]):
            for child in children:
                visit(child, weight * float(tree.weight_fractions[child]))
        elif tree.thresholds[node] is None:
            visit(children[int(value)], weight)
        else:
            visit(children[int(value > tree.thresholds[node])], weight)

    visit(0, 1.0)
    return scores


@pytest.mark.parametrize("seed", range(4))
def test_scores_follow_the_rule_bit_for_bit(monkeypatch, seed):
    monkeypatch.setattr(routing, "BLOCK_SIZE", 128)
    tree = train_c45(
        make_table(*make_random_problem(seed, 900, 0.05)), Options(prune="none")
    )
    columns, discrete, labels = make_random_problem(seed + 10, 900, 0.15)
    table, scorer = make_table(columns, discrete, labels), Scorer(tree)
    expected = np.array(
        [compute_reference_scores(tree, row) for row in zip(*columns, strict=True)]
    )
    assert np.array_equal(scorer.predict_probabilities(table), expected)
    assert np.array_equal(scorer.predict_labels(table), expected.argmax(axis=1))
    assert expected.sum(axis=1) == pytest.approx(1)


def test_set_tests_missing_branches_and_missingness_tests():
    model = build_model_with_every_test()
    leaves = [3, 7, 7, 5, 5, 6, 3, 7, 7, 3, 8, 8, 3, 8, 8]
    assert "".join(model.predict(EVERY_CASE)) == "abbaababbabbabb"
    assert (model.predict_proba(EVERY_CASE) == model.tree.probabilities[leaves]).all()
    assert str(model).splitlines()[:4] == [
        "colour in {blue, red} or unknown",
        "|   x <= 5: a (6/1)",
        "|   x > 5 or unknown",
        "|   |   colour is known: b (7)",
    ]
    assert str(model.explain({"colour": "red", "x": None})).splitlines() == [
        "colour in {blue, red}  (18 cases)",
        "x is unknown  (12 cases)",
        "colour is known  (7 cases)",
        "=> b  (probability 0.938, 7 cases)",
    ]


def test_missing_branch_below_a_test_that_distributes():
    scores = build_model_with_every_test(distributes_missing=True).predict_proba(
        {"colour": [None], "x": [6]}
    )
    assert scores[0] == pytest.approx([0.6 * 3 / 5 + 0.4, 0.6 * 2 / 5])


def test_a_weight_is_the_sum_of_the_childrens_from_left_to_right():
    tree = train_c45(
        make_table(*make_random_problem(0, 900, 0.2)), Options(prune="none")
    )
    for node in range(tree.node_count):
        parts = (
            tree.weights[tree.get_children(node)].tolist() or tree.counts[node].tolist()
        )
        assert tree.weights[node] == reduce(add, parts)


def test_labels_do_not_depend_on_worker_count():
    scorer = Scorer(train_c45(make_table(*make_random_problem(1, 2000)), Options()))
    table = make_table(*make_random_problem(2, 200_001, 0.001))
    assert np.array_equal(
        scorer.predict_labels(table, workers=3), scorer.predict_labels(table, workers=1)
    )


THRESHOLDS = [
    0,
    -1,
    0.1,
    2.5,
    2**53 + 1,
    -(2**63),
    2**63 - 1,
    2**63 + 5,
    1e300,
    -math.inf,
]


@pytest.mark.parametrize("threshold", THRESHOLDS)
@pytest.mark.parametrize(
    "dtype", ["i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f4", "f8"]
)
def test_any_column_type_is_compared_exactly_with_any_threshold(threshold, dtype):
    grown = train_c45(
        make_table([np.repeat([0, 1], 4)], [False], [0] * 4 + [1] * 4), Options()
    )
    scorer = Scorer(replace(grown, thresholds=[threshold, None, None]))
    if dtype[0] == "f":
        with np.errstate(over="ignore"):
            near = np.array(float(threshold), dtype)
            values = np.array(
                [near, *np.nextafter(near, np.array([-np.inf, np.inf], dtype))]
            )
    else:
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        near = int(min(max(threshold, low + 1), high - 1))
        values = np.array([low, near - 1, near, near + 1, high], dtype)
    table = make_table([values[::-1]], [False], [0] * len(values))
    assert scorer.predict_labels(table).tolist() == [
        v > threshold for v in to_printed_float64(values[::-1]).tolist()
    ]


def test_a_masked_integer_is_unknown():
    table = make_table([np.repeat([0, 1], [2, 6])], [False], [0] * 2 + [1] * 6)
    scorer = Scorer(train_c45(table, Options()))
    table.columns[0] = Numbers(np.zeros(8, np.int16), np.arange(8) == 1)
    assert scorer.predict_probabilities(table)[:2].tolist() == [[1, 0], [0.25, 0.75]]


def test_printed_tree_shows_only_values_that_can_reach_a_branch():
    tree = build_model_with_every_test().tree
    nested = replace(
        tree,
        split_columns=np.array([1, 1, 0, -1, -1, 0, -1, -1, -1], np.int32),
        thresholds=[None, 100, *[None] * 7],
        sets={2: [[0, 2], [1]], 5: [[0], [1, 2]]},
        missing_branch={0: 1, 1: 1, 2: 1, 5: 1},
    )
    assert [label for _, _, label in walk_depth_first(nested)][1:] == [
        "is known",
        "<= 100",
        "> 100",
        "is unknown",
        "in {blue, red}",
        "= blue",
        "= red",
        "= green or unknown",
    ]
