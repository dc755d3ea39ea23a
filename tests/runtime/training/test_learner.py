import numpy as np
import pytest

from tests.runtime.training import plain_c45
from tests.runtime.training.tables import (
    assert_same_tree,
    make_random_problem,
    make_table,
)
from treewright.runtime.errors import DataError
from treewright.runtime.io.tabular.floats import to_printed_float64
from treewright.runtime.model.options import Options
from treewright.runtime.model.scoring import Scorer
from treewright.runtime.training import jobs
from treewright.runtime.training.encoding import encode_table
from treewright.runtime.training.learner import train_c45
from treewright.runtime.training.problem import Problem
from treewright.runtime.training.pruning import Confidence, prune_subtrees
from treewright.runtime.training.records import LEAF, NODE_DTYPE

MODES = ["none", "error", "graft"]


def assert_matches(tree, index, node):
    exact_counts = list(node.counts.values())  # the model rounds them to six digits
    assert tree.counts[index].tolist() == pytest.approx(exact_counts, rel=5e-6)
    assert len(tree.get_children(index)) == len(node.children)
    if node.children:
        assert (tree.split_columns[index], tree.thresholds[index]) == (
            node.attribute,
            node.threshold,
        )
    elif node.weight == 0:
        assert tree.classes[tree.labels[index]] == node.label
    for child, expected in zip(tree.get_children(index), node.children, strict=True):
        assert_matches(tree, child, expected)


@pytest.mark.parametrize("seed", range(48))
def test_equals_a_plain_implementation(seed):
    random = np.random.default_rng(seed)
    rows = int(random.choice([12, 40, 90, 160]))
    columns, discrete, labels = make_random_problem(
        seed, rows, random.choice([0, 0, 0.15])
    )
    weights = [None, random.integers(1, 40, rows), random.uniform(0.2, 3, rows)][
        seed // 3 % 3
    ]
    choices = {
        "min_cases": float(
            random.choice([1, 2, 2, 5, 40 if seed // 3 % 3 == 1 else 3])
        ),
        "criterion": str(random.choice(["gain_ratio", "gain"])),
    }
    cases = [
        (
            (*(None if np.isnan(c[i]) else c[i] for c in columns), labels[i]),
            1 if weights is None else weights[i],
        )
        for i in range(rows)
    ]
    prune = MODES[seed % 3]
    tree = train_c45(
        make_table(columns, discrete, labels, weights), Options(prune=prune, **choices)
    )
    assert_matches(tree, 0, plain_c45.Learner(cases, discrete, **choices).train(prune))


@pytest.mark.parametrize("sign", [1, -1])
def test_grafting_a_deep_chain_with_unknown_values(sign):
    x, labels = sign * np.arange(103.0), np.arange(103) // 2 % 2
    x[100:], weights = np.nan, np.random.default_rng(0).uniform(40, 41, 103)
    rows = zip([*x[:100], None, None, None], labels, strict=True)
    plain = plain_c45.Learner(list(zip(rows, weights, strict=True)), [False])
    tree = train_c45(make_table([x], [False], labels, weights), Options(prune="graft"))
    assert tree.depth > 40
    assert_matches(tree, 0, plain.train("graft"))


@pytest.mark.parametrize("missing_rate", [0, 0.1])
@pytest.mark.parametrize("prune", MODES)
def test_threads_jobs_and_growth_order_change_nothing(monkeypatch, prune, missing_rate):
    table = make_table(*make_random_problem(1, 20_000, missing_rate))
    alone = train_c45(table, Options(prune=prune, max_depth=12), workers=1)
    assert alone.node_count > 200
    monkeypatch.setattr(jobs, "_MAX_JOB_ROWS", 1500)
    monkeypatch.setattr(jobs, "MIN_PARALLEL_CELLS", 0)
    for workers, growth in (1, "breadth_first"), (2, "depth_first"), (5, "depth_first"):
        tree = train_c45(
            table, Options(prune=prune, max_depth=12, growth=growth), workers
        )
        assert_same_tree(tree, alone)
        assert np.array_equal(tree.counts, alone.counts)


def test_the_early_cut_off_saves_nodes():
    table = make_table(*make_random_problem(2, 3000))
    depth_first, breadth_first = (
        jobs.grow_tree(
            Problem.from_training_set(encode_table(table), Options(growth=order))
        )
        for order in ("depth_first", "breadth_first")
    )
    assert len(depth_first.nodes) < len(breadth_first.nodes)


def test_a_cut_is_found_among_ids_that_lie_far_apart():
    # Each group holds few of very many values, so their ranks take several passes.
    random = np.random.default_rng(0)
    groups, values = np.arange(600_000) % 15_000, random.random(600_000)
    labels = np.where(groups < 20, values > 0.5, groups % 2)
    tree = train_c45(
        make_table([groups, values], [True, False], labels), Options(criterion="gain")
    )
    for group in range(20):
        node, own = tree.get_children(0)[group], values[groups == group]
        assert own[own <= 0.5].max() <= tree.thresholds[node] < own[own > 0.5].min()


@pytest.mark.parametrize("prune", MODES)
def test_a_weight_of_three_is_three_copies_and_zero_is_none(prune):
    columns, discrete, labels = make_random_problem(3, 600, missing_rate=0.05)
    weights = np.random.default_rng(0).integers(0, 4, 600)
    copies = make_table(
        [c.repeat(weights) for c in columns], discrete, labels.repeat(weights)
    )
    weighted = make_table(columns, discrete, labels, weights)
    assert_same_tree(
        *(train_c45(table, Options(prune=prune)) for table in (weighted, copies))
    )


@pytest.mark.parametrize("weight", [0.001, 1e200])
def test_weights_on_the_wrong_scale_are_rejected(weight):
    table = make_table(*make_random_problem(0, 1000), weights=np.full(1000, weight))
    with pytest.raises(DataError, match="weights are on the wrong scale: 1,000 rows"):
        train_c45(table, Options())


@pytest.mark.parametrize("prune", MODES)
@pytest.mark.parametrize(
    ("columns", "labels"),
    [
        ([np.arange(8.0)], [1] * 8),
        ([np.full(8, 2.0), np.full(8, np.nan)], [0, 1] * 4),
        ([], [0, 1] * 4),
        ([np.ones(1)], [0]),
    ],
)
def test_nothing_to_learn_gives_a_single_leaf(columns, labels, prune):
    for discrete in False, True:
        tree = train_c45(
            make_table(columns, [discrete] * len(columns), labels), Options(prune=prune)
        )
        assert (tree.node_count, tree.leaf_count, tree.depth) == (1, 1, 0)


@pytest.mark.parametrize(
    "values",
    [
        1 + np.arange(20) * 1e-9,
        1 + np.arange(20) * 2.0**-52,
        np.arange(20) * 5e-324,
        np.linspace(1e308, 1.7e308, 20),
        np.repeat([-np.inf, np.inf], 10),
        np.arange(20) - 1008,
        2**60 + np.arange(20),
        np.repeat([-(2**63), 2**63 - 1], 10),
        2**63 - 10 + np.arange(20, dtype=np.uint64),
        np.arange(20, dtype=np.float32) / 7,
    ],
)
def test_a_column_splits_at_any_scale(values):
    tree = train_c45(make_table([values], [False], [0] * 10 + [1] * 10), Options())
    assert tree.thresholds == [to_printed_float64(values)[9].item(), None, None]


@pytest.mark.parametrize("depth", [0, 1, 4])
def test_the_depth_limit_holds(depth):
    x, y = np.random.default_rng(0).random((2, 3000))
    table = make_table([x, y], [False, False], x > y)
    assert train_c45(table, Options(max_depth=depth)).depth == depth


def test_too_many_classes_are_rejected():
    with pytest.raises(DataError, match="'y' has 20,000 different values"):
        train_c45(make_table([np.ones(20_000)], [False], np.arange(20_000)), Options())


@pytest.mark.parametrize(
    "choice",
    [
        {"prune": "yes"},
        {"criterion": "gini"},
        {"growth": None},
        {"min_cases": 0},
        {"min_cases": "2"},
        {"confidence": 25},
        {"confidence": float("nan")},
        {"max_depth": -1},
        {"max_depth": 1.5},
    ],
)
def test_a_bad_option_is_named(choice):
    with pytest.raises(DataError, match=f"{next(iter(choice))} must be"):
        Options(**choice)


@pytest.mark.parametrize(
    ("weight", "errors", "expected"),
    [
        (1, 0, 0.75),
        (6, 0, 1.2378),
        (16, 1, 2.5069),
        (14, 5, 6.7950),
        (2, 0.5, 1.3981),
        (100, 10, 12.8147),
    ],
)
def test_error_estimates_are_those_of_release_8(weight, errors, expected):
    nodes = np.zeros(1, NODE_DTYPE)
    nodes["attribute"], nodes["weight"], nodes["error"] = LEAF, weight, errors
    prune_subtrees(nodes, Confidence.from_level(0.25), True)
    assert nodes["subtree_errors"][0] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("prune", MODES)
def test_a_very_deep_tree_is_grown_pruned_and_scored(prune):
    groups = np.arange(3000) % 150
    table = make_table([(groups == g) * 1.0 for g in range(150)], [False] * 150, groups)
    tree = train_c45(table, Options(prune=prune))
    assert tree.depth == 149
    assert np.array_equal(Scorer(tree).predict_labels(table), groups)
