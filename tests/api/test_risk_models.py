"""Leaf ids, the leaf table, refitting and plots."""

import itertools
import math
import re

import numpy as np
import polars as pl
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from scipy.stats import binomtest

import treewright
from tests.tree_models import make_loan_rows, make_mixed_rows, trace_path
from treewright.runtime.model.formats.serialization import dumps

TRAINING = make_loan_rows(1500, intercept=0, missing_rate=0.05)
TEST = make_loan_rows(600, seed=1, intercept=0.7, missing_rate=0.05)


@pytest.fixture(scope="module", params=[None, 10], ids=["c45", "small"])
def model(request):
    return treewright.train(TRAINING, max_leaves=request.param)


def list_tests(model):
    return [model.tree.get_branches(node) for node in range(model.nodes)]


def matches_rule(rule, row):
    """Evaluate the text of `rule` as Python."""
    for test in rule.split(" and "):
        name = next(name for name in row if name in test)
        if row[name] is None:
            if "unknown" not in test:
                return False
            continue
        test = test.strip("()").removesuffix(" or unknown").replace(name, "x")
        test = test.replace("is unknown", "is None").replace("is known", "is not None")
        test = re.sub("clerk|cook|nurse|pilot", r"'\g<0>'", test)
        if not eval(test.replace(" = ", " == "), {"x": row[name]}):
            return False
    return True


def test_apply_gives_the_end_of_each_rows_path(model):
    expected = [trace_path(model.tree, row)[-1] for row in TEST]
    assert model.apply(TEST).tolist() == expected


def test_leaf_table_counts_each_rules_rows_with_scipys_interval(model):
    table = pl.DataFrame({k: v.tolist() for k, v in model.leaf_table(TEST).items()})
    leaves, risks = model.apply(TEST), model.predict_proba(TEST)[:, 0]
    is_bad = np.array([row["status"] == "bad" for row in TEST])
    assert table["rows"].sum() == len(TEST) and set(table["class"]) == {"bad"}
    for leaf in table.filter(pl.col("rows") > 0).to_dicts():
        is_inside = leaves == leaf["leaf"]
        assert [matches_rule(leaf["rule"], row) for row in TEST] == is_inside.tolist()
        events, count = is_bad[is_inside].sum(), is_inside.sum()
        assert (leaf["events"], leaf["rows"]) == (events, count)
        assert leaf["observed"] == events / count
        assert leaf["predicted"] == pytest.approx(risks[is_inside].mean())
        interval = binomtest(events, count).proportion_ci(method="wilson")
        assert (leaf["lower"], leaf["upper"]) == pytest.approx(tuple(interval))


def test_leaf_table_lists_leaves_with_no_rows(model):
    table = model.leaf_table([TEST[0] | {"income": 50}], positive="good")
    assert len(table["leaf"]) >= model.leaves and set(table["class"]) == {"good"}
    for name in "observed", "lower", "upper":
        assert np.isnan(table[name]).tolist() == (table["rows"] == 0).tolist()
    header, *lines = str(table).splitlines()
    assert header.split()[:3] == ["leaf", "rows", "prediction"]
    assert all(map(str.endswith, lines, table["rule"], strict=True))
    with pytest.raises(treewright.TreewrightError, match="'god' is not a class"):
        model.leaf_table(positive="god")


def test_leaf_table_of_many_classes_rates_each_leafs_own_class():
    rows = [row | {"w": 1 + i % 3} for i, row in enumerate(make_mixed_rows(300))]
    model = treewright.train(rows, target="answer", weights="w", max_leaves=8)
    stored, counted = model.leaf_table(), model.leaf_table(rows, weighted=True)
    assert stored["class"].tolist() == stored["prediction"].tolist()
    for name in stored:
        assert stored[name].tolist() == counted[name].tolist()
    assert model.leaf_table(rows)["rows"].sum() == 300 < stored["rows"].sum()


def test_refit_on_the_training_rows_gives_the_same_model(model):
    assert dumps(model.refit(TRAINING).tree) == dumps(model.tree)


def test_refit_keeps_the_tests_and_follows_the_new_rates(model):
    rows = make_loan_rows(4000, seed=2, intercept=1.5)
    before, refitted = dumps(model.tree), model.refit(rows)
    assert list_tests(refitted) == list_tests(model) and dumps(model.tree) == before
    table = refitted.leaf_table(rows)
    is_large = table["rows"] > 200
    assert is_large.any() and refitted.tree.weights[0] == pytest.approx(4000, abs=0.1)
    assert abs(table["predicted"] - table["observed"])[is_large].max() < 0.03


def test_refit_keeps_the_estimate_of_a_leaf_with_no_rows(model, tmp_path, caplog):
    rows = [row for row in make_loan_rows(600, 3, 2) if row["debt ratio"] > 0.7]
    refitted = model.refit(rows)
    assert "get no row, and keep their earlier estimates" in caplog.text
    old, new = (m.leaf_table(rows, positive="bad") for m in (model, refitted))
    is_empty = old["rows"] == 0
    assert is_empty.sum() > 1
    assert new["predicted"][is_empty] == pytest.approx(old["predicted"][is_empty], 1e-5)
    for suffix in "twm", "py", "tw", "sql", "pmml", "txt", "dot", "html":
        refitted.save(tmp_path / f"risk.{suffix}")
    loaded = treewright.load_model(tmp_path / "risk.twm")
    assert (loaded.predict_proba(TEST) == refitted.predict_proba(TEST)).all()
    assert loaded.predict_proba(TEST).sum(axis=1) == pytest.approx(1)


def test_refit_keeps_monotone_constraints_against_the_new_rows():
    monotone = {"income": -1, "debt ratio": 1}
    model = treewright.train(TRAINING, max_leaves=12, positive="bad", monotone=monotone)
    axes = range(10, 100), np.linspace(0, 1, 101), ["clerk", "cook", "nurse", None]
    grid = pl.DataFrame(
        list(itertools.product(*axes)), ["income", "debt ratio", "job"], orient="row"
    )
    for row_count in 25, 2000:  # the fewer leave some leaves empty
        rows = make_loan_rows(row_count, seed=4, intercept=0.5)
        rows = [row | {"income": 109 - row["income"]} for row in rows]
        risks = model.refit(rows).predict_proba(grid)[:, 0].reshape(90, 101, 4)
        assert np.diff(risks, axis=0).max() <= 0 <= np.diff(risks, axis=1).min()
        assert np.ptp(risks) > 0


def test_refit_uses_the_weights_and_costs():
    rows = [row | {"w": 1} for row in TRAINING]
    costs = {("bad", "good"): 9}
    model = treewright.train(
        rows, None, "status", weights="w", max_leaves=6, costs=costs
    )
    doubled = model.refit([row | {"w": 2} for row in TEST])
    assert dumps(doubled.tree) == dumps(
        model.refit([r | {"w": 1} for r in TEST] * 2).tree
    )
    is_bad = doubled.predict(TEST) == "bad"
    assert (is_bad == (doubled.predict_proba(TEST)[:, 0] > 0.1)).all()


def test_refit_rejects_a_new_class_and_a_single_class(model):
    with pytest.raises(treewright.TreewrightError, match="cannot add the class 'late'"):
        model.refit([*TEST, TEST[0] | {"status": "late"}])
    with pytest.raises(treewright.TreewrightError, match="two or more of the classes"):
        model.refit([row for row in TEST if row["status"] == "good"])


def test_plot_shows_every_leaf_with_no_overlapping_text():
    name = r"income in $\notmath$ over the_last_twelve_months_before_the_application"
    rows, test = (pl.DataFrame(r).rename({"income": name}) for r in (TRAINING, TEST))
    model = treewright.train(rows, max_depth=5, prune="none")
    figure = model.plot(data=test).figure
    pyplot.close(figure)
    figure.draw_without_rendering()
    tree_axes, chart_axes = figure.axes
    texts = [text.get_text() for text in tree_axes.texts]
    assert name.replace(" ", "") in "".join(texts).replace(" ", "")
    table = model.leaf_table()
    assert {f"leaf {leaf}" for leaf in table["leaf"]} <= set(texts)
    boxes = [text.get_window_extent().padded(-1) for text in tree_axes.texts]
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)
    assert all(tree_axes.bbox.contains(*p) for box in boxes for p in box.corners())
    table = model.leaf_table(test)
    points = np.column_stack([table["predicted"], table["observed"]]).tolist()
    expected = sorted(point for point in points if not math.isnan(point[1]))
    assert sorted(chart_axes.collections[-1].get_offsets().tolist()) == expected


def test_plots_use_the_given_axes_and_save_by_extension(tmp_path):
    model = treewright.train(make_mixed_rows(200), max_leaves=3)
    left, right = Figure().subplots(1, 2)
    assert model.plot(left) is left and len(left.patches) == model.nodes
    assert model.plot_calibration(ax=right) is right
    assert "200 training cases" in right.get_title()
    model.save(tmp_path / "tree.png")
    assert (tmp_path / "tree.png").read_bytes().startswith(b"\x89PNG")
