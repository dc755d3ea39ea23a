"""`NAME_reasons`, against the changes of risk that the training rows show."""

import re
from collections import Counter
from itertools import pairwise

import numpy as np
import pytest

import treewright
from tests.compiler.backends.python.classifiers.test_modules import import_model_module
from tests.helpers import assert_clean, load_spec_module
from tests.tree_models import make_loan_rows, make_mixed_rows, trace_path
from treewright.compiler.pipeline import emit_model_module

TRAINING = make_loan_rows(1500, intercept=0)


def get_reasons(module, row):
    return module.risk_reasons(
        income=row["income"], debt_ratio=row["debt ratio"], job=row["job"]
    )


def get_column(reason, row):
    """Return the column that `reason` names, after checking that it is true of `row`."""
    name, _, condition = reason.partition(" is ")
    value = row[name]
    assert (value is None) == (condition == "unknown")
    if isinstance(value, str):
        assert value in re.split(", | or ", condition) or condition == "known"
    elif value is not None:
        assert all(value > float(n) for n in re.findall(r"over (\S+)", condition))
        assert all(value <= float(n) for n in re.findall(r"at most (\S+)", condition))
    return name


@pytest.mark.parametrize("max_leaves", [None, 12])
def test_reasons_are_true_and_ranked_by_the_rise_in_risk(max_leaves):
    model = treewright.train(TRAINING, max_leaves=max_leaves, positive="bad")
    tree, module = model.tree, import_model_module(model, "risk")
    risks = [[] for _ in range(model.nodes)]
    for row, risk in zip(TRAINING, model.predict_proba(TRAINING)[:, 0], strict=True):
        for node in trace_path(tree, row):
            risks[node].append(risk)
    means = [np.mean(values) if values else None for values in risks]
    lengths = set()
    for row in make_loan_rows(300, seed=1, missing_rate=0.15):
        columns = [get_column(reason, row) for reason in get_reasons(module, row)]
        path, effects = trace_path(tree, row), Counter()
        if tree.get_children(path[-1]) or means[path[-1]] is None:
            continue
        for parent, child in pairwise(path):
            name = tree.metadata[tree.split_columns[parent]].name
            effects[name] += means[child] - means[parent]
        assert columns == [name for name, e in effects.most_common() if e > 1e-6]
        lengths.add(len(columns))
    assert lengths >= {0, 1, 2}


def test_c45_finds_reasons_below_a_missing_value():
    rows = [
        {"a": a, "b": b, "y": "bad" if a + b == 2 else "good"}
        for a, b in [(0, 0), (0, 1), (1, 0), (1, 1), (0, 1)] * 9
    ]
    model = treewright.train(rows, positive="bad")
    reasons = import_model_module(model).f_reasons
    assert reasons(a=1, b=1) == ["b is over 0", "a is over 0"]
    assert reasons(a=None, b=1) == ["b is over 0"]
    assert reasons(a=None, b=0) == []


@pytest.mark.parametrize("low, high", [(1, 9), (False, True)])
def test_the_safer_side_of_a_monotone_column_is_never_a_reason(low, high):
    def make_rows(bad_and_total_counts):
        return [
            {"income": income, "job": job, "y": "bad" if i < bad_count else "good"}
            for (income, job), (bad_count, total) in bad_and_total_counts.items()
            for i in range(total)
        ]

    cells = [(low, "a"), (low, "b"), (high, "a"), (high, "b")]
    rows = make_rows(
        dict(zip(cells, [(60, 100), (95, 100), (2, 100), (30, 100)], strict=True))
    )
    model = treewright.train(
        rows, max_leaves=4, positive="bad", monotone={"income": -1}
    )
    assert model.tree.get_branches(0)[0].attribute.name == "income"
    # High incomes now have the risky job, and so the higher mean risk.
    rows = make_rows(
        dict(zip(cells, [(50, 500), (45, 50), (1, 50), (400, 500)], strict=True))
    )
    reasons = import_model_module(model.refit(rows)).f_reasons
    assert reasons(income=high, job="b") == ["job is b"]


def test_a_lazy_attribute_is_fetched_at_most_once(tmp_path):
    model = treewright.train(TRAINING, max_leaves=8, positive="bad")
    model.save(tmp_path / "risk.twm")
    spec = 'classifier risk:\n    model "risk.twm"\n'
    eager = load_spec_module(spec, tmp_path)
    lazy = load_spec_module(f"{spec}    lazy income cost 9\n", tmp_path)
    for row in make_loan_rows(50, seed=1, missing_rate=0.2):
        get_income = iter([row["income"]]).__next__
        assert get_reasons(lazy, row | {"income": get_income}) == get_reasons(
            eager, row
        )


def test_modules_with_reasons_are_clean():
    rows, texts = make_mixed_rows(300), []
    rows = [row | {"values": i % 2, "leaf": i % 3} for i, row in enumerate(rows)]
    for options in {}, {"max_leaves": 12}, {"max_leaves": 1}:
        model = treewright.train(rows, None, "answer", positive='"""', **options)
        texts.append(emit_model_module(model.tree, "f"))
    assert_clean(*texts)
    model = treewright.train(rows, None, "answer")
    assert "_reasons" not in emit_model_module(model.tree, "f")
