import inspect
import math
import random
import re
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeClassifier

import treewright
from tests.compiler.backends.python.classifiers.test_modules import (
    assert_agrees,
    import_model_module,
    map_parameters_to_columns,
)
from tests.helpers import assert_clean, import_module_text, load_spec_module
from tests.tree_models import add_unseen_values, make_mixed_rows
from treewright.compiler.pipeline import emit_model_module


def make_rows_with_informative_nulls(count, seed):
    """Return rows whose class depends mostly on which values are missing."""
    rng, rows = random.Random(seed), []
    for _ in range(count):
        row = {"x": rng.random(), "k": rng.choice("pqr"), "b": rng.random() < 0.5}
        row["n"] = rng.randrange(9)
        row = {name: None if rng.random() < 0.4 else v for name, v in row.items()}
        votes = sum(v is None for v in row.values()) + ((row["x"] or 0) > 0.5)
        rows.append(row | {"y": votes + 4 * (row["k"] == "p" and row["b"] is True)})
    return rows


@pytest.fixture(scope="module")
def mixed():
    return treewright.train(make_mixed_rows(900), discrete=["type"], max_leaves=60)


@pytest.fixture(scope="module")
def null_model():
    return treewright.train(make_rows_with_informative_nulls(600, 0), max_leaves=24)


@pytest.fixture(scope="module")
def deep():
    """scikit-learn's tree, which is too large for one function."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.random((900, 3)), columns=["a", "zip", "leaf"])
    frame = frame.mask(rng.random(frame.shape) < 0.15)
    fitted = DecisionTreeClassifier(random_state=0).fit(
        frame, rng.integers(2, size=900)
    )
    return fitted, treewright.from_sklearn(fitted), frame


def test_modules_give_the_models_predictions_and_type_check(mixed, null_model, deep):
    fitted, model, frame = deep
    texts = [
        emit_model_module(trained.tree, "f") for trained in (mixed, null_model, model)
    ]
    assert len(mixed.tree.used_columns) == 7
    assert_agrees(mixed, add_unseen_values(make_mixed_rows(600, seed=1)), texts[0])
    assert_agrees(null_model, make_rows_with_informative_nulls(600, 1), texts[1])
    answers = assert_agrees(model, frame.to_dict("records"), texts[2])
    assert answers == fitted.predict(frame).tolist()
    assert re.search("if n is (not )?None:", texts[1]) and "_f_subtree" in texts[2]
    assert not any("class _" in text for text in texts)
    assert_clean(*texts)


def test_costs_change_the_class_and_not_the_probabilities():
    rows = [{"x": x, "y": "ab"[x > 49 and x % 4 == 0]} for x in range(100)] * 9
    model = treewright.train(rows, max_leaves=2, costs={("b", "a"): 9})
    module = import_model_module(model)
    assert module.f(x=9) == "a"
    assert module.f(x=80) == "b" and module.f_proba(x=80)["b"] < 0.5
    assert_agrees(model, rows)


def test_one_leaf():
    model = treewright.train([{"x": 1, "y": "a"}, {"x": 2, "y": "b"}] * 2, max_leaves=1)
    assert assert_agrees(model, [{"x": 2}]) == ["a"]


@pytest.mark.parametrize("number", [np.float32, Decimal, float])
def test_a_number_gets_the_same_class_for_every_type(number):
    model = treewright.train(
        [{"x": 0.2, "y": "a"}, {"x": 0.4, "y": "b"}] * 9, max_leaves=2
    )
    rows = [{"x": number(x)} for x in ("0.3", "0.30001")]
    assert assert_agrees(model, rows) == ["a", "b"]


def test_row_functions_run_the_ifs_and_frame_function_reads_the_literal():
    rows = [{"x": x, "y": "ab"[x > 6]} for x in range(12)]
    text = emit_model_module(treewright.train(rows, max_leaves=2).tree, "f")
    rows = [{"x": 1}, {"x": 5}, {"x": None}]
    edited_ifs = import_module_text(text.replace("x <= 6:", "x <= 2:"))
    assert [edited_ifs.f(**row) for row in rows] == ["a", "b", "a"]
    edited_literal = import_module_text(text.replace('"<=", 6', '"<=", 2'))
    assert edited_literal.f_frame(rows).tolist() == ["a", "b", "a"]


def test_a_wide_table():
    frame = pd.DataFrame(np.random.default_rng(0).random((200, 120))).add_prefix("c")
    model = treewright.train(frame.assign(y=frame.c3 + frame.c110 > 1), max_leaves=5)
    rows = frame.mask(frame < 0.05).to_dict("records")
    function = import_model_module(model).f
    assert [function(**row) for row in rows] == model.predict(rows).tolist()


def assert_table_agrees(model, rows, path):
    model.save(path)
    table = getattr(load_spec_module(path), path.stem)
    names = map_parameters_to_columns(import_model_module(model).f, model)
    table_parameters = inspect.signature(table).parameters
    actual = [
        table(**{name: row[names[name]] for name in table_parameters}) for row in rows
    ]
    assert actual == model.predict(rows).tolist()


def test_saved_tables_give_the_same_predictions(mixed, null_model, deep, tmp_path):
    assert_table_agrees(
        null_model, make_rows_with_informative_nulls(400, 1), tmp_path / "gaps.tw"
    )
    rows = deep[2].astype(object).where(deep[2].notna(), None).to_dict("records")
    assert_table_agrees(deep[1], rows, tmp_path / "deep.tw")
    assert_table_agrees(mixed, make_mixed_rows(400, seed=1), tmp_path / "mixed.tw")


def test_c45s_table_requires_present_values(tmp_path):
    model = treewright.train(make_mixed_rows(300), discrete=["type"])
    assert_table_agrees(
        model, make_mixed_rows(400, 1, missing_rate=0), tmp_path / "risk.tw"
    )
    text = (tmp_path / "risk.tw").read_text()
    assert "known values" in text and "optional" not in text


@pytest.mark.parametrize("low", [0.1, 1e-300, 2**70, -math.inf, 1e22])
def test_a_table_keeps_its_thresholds_exactly(low, tmp_path):
    step = low + 1 if isinstance(low, int) else math.nextafter(low, math.inf)
    rows = [{"x": low, "y": "x"}, {"x": step, "y": "or"}] * 5
    assert_table_agrees(treewright.train(rows), rows, tmp_path / "edge.tw")


def test_a_table_of_one_leaf(tmp_path):
    rows = [{"x": 1, "y": True}] * 4
    assert_table_agrees(treewright.train(rows), rows, tmp_path / "same.tw")


def test_only_an_unedited_spec_is_overwritten(null_model, tmp_path):
    path = tmp_path / "risk.tw"
    other = treewright.train(make_rows_with_informative_nulls(99, 1))
    other.save(path)
    null_model.save(path)
    saved = path.read_text()
    assert "600 cases" in saved
    for text in (saved + "# mine\n", saved.replace("\n", " mine\n", 1), "table t:\n"):
        path.write_text(text)
        with pytest.raises(treewright.TreewrightError, match="by hand"):
            other.save(path)
        assert path.read_text() == text
