import inspect
import math
import subprocess
import sys
from datetime import date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest

import treewright
from tests.helpers import assert_clean, compile_test_spec, import_module_text
from tests.tree_models import (
    add_unseen_values,
    build_wide_model,
    build_zigzag_model,
    make_mixed_rows,
)
from treewright.compiler.pipeline import emit_model_module


def import_model_module(model, name="f"):
    return import_module_text(emit_model_module(model.tree, name))


def map_parameters_to_columns(function, model):
    columns = [a.name for a in model.metadata if a.role in ("discrete", "continuous")]
    return dict(zip(inspect.signature(function).parameters, columns, strict=True))


def assert_agrees(model, rows, text=None, name="f"):
    """Assert that the module's three functions match the model; return the classes."""
    module = import_module_text(text or emit_model_module(model.tree, name))
    predict, proba = getattr(module, name), getattr(module, f"{name}_proba")
    names = map_parameters_to_columns(predict, model)
    calls = [{p: row[column] for p, column in names.items()} for row in rows]
    expected = model.predict(rows).tolist()
    assert [predict(**call) for call in calls] == expected
    scores = [list(proba(**call).values()) for call in calls]
    assert scores == model.predict_proba(rows).tolist()
    assert getattr(module, f"{name}_frame")(rows).tolist() == expected
    _, *columns, leaves = getattr(module, f"{name}_frame")(
        rows, proba=True, leaf=True
    ).values()
    assert np.transpose(columns).tolist() == scores
    assert leaves.tolist() == model.apply(rows).tolist()
    return expected


@pytest.fixture(scope="module")
def mixed():
    return treewright.train(make_mixed_rows(900), discrete=["type"], prune="none")


def test_module_equals_model_on_present_missing_and_unseen_values(mixed):
    assert len(mixed.tree.used_columns) == 7
    rows = add_unseen_values(make_mixed_rows(300, seed=1)) + make_mixed_rows(
        500, seed=2, missing_rate=0
    )
    assert len(set(assert_agrees(mixed, rows))) > 2


def test_non_identifier_columns_get_distinct_parameters_and_a_key(mixed):
    function = import_model_module(mixed).f
    names = ["age_years", "age_years_2", "class_", "n2nd", "date", "größe", "type"]
    assert list(inspect.signature(function).parameters) == names
    assert "age_years: age (years)" in function.__doc__
    assert "age_years_2: age-years" in function.__doc__


def test_columns_named_like_the_modules_own_names():
    names = ["locals", "f_proba", "_f_tree", "_F", "float", "type", "F"]
    rows = [
        {name: (i >> bit) % 2 for bit, name in enumerate(names)}
        | {"y": "ab"[i.bit_count() > 3]}
        for i in range(128)
    ] * 3
    model = treewright.train(rows, prune="none")
    assert_agrees(model, [*rows, dict.fromkeys(rows[0])])


@pytest.mark.parametrize("low", [0.1, 2**53, -math.inf])
def test_values_next_to_a_threshold(low):
    step = low + 1 if isinstance(low, int) else math.nextafter(low, math.inf)
    rows = [{"x": low, "y": "a"}, {"x": step, "y": "b"}] * 5
    assert assert_agrees(treewright.train(rows), rows) == ["a", "b"] * 5


def test_deep_wide_single_leaf_and_mixed_trees_import_and_type_check(mixed):
    deep, wide = build_zigzag_model(400), build_wide_model(1000)
    leaf = treewright.train([{"x": None, "k": "same", "y": 1}] * 4)
    assert (deep.levels, leaf.nodes) == (400, 1)
    texts = [emit_model_module(model.tree, "f") for model in (deep, wide, leaf, mixed)]
    assert_agrees(deep, [{"x": x} for x in [*range(-1, 402), None]], texts[0])
    rows = [{"code": f"c{i}", "x": x} for i in range(1001) for x in (50.0, None)]
    assert_agrees(wide, rows, texts[1])
    assert assert_agrees(leaf, [{"x": "?", "k": "other"}], texts[2]) == [1]
    assert_clean(*texts)


def test_mypy_catches_a_wrong_category_and_a_missing_argument():
    rows = [{"sky": sky, "n": 1, "y": sky[0]} for sky in ("sun", "rain")] * 9
    text = emit_model_module(treewright.train(rows).tree, "f")
    with pytest.raises(AssertionError) as failure:
        assert_clean(f'{text}\n\nf(sky="snow", n=1)\nf(n=1)\nf(sky="sun")\n')
    assert "[arg-type]" in str(failure.value)
    assert 'Missing named argument "sky"' in str(failure.value)
    assert "Found 2 errors" in str(failure.value)


def test_one_row_functions_need_only_the_standard_library(tmp_path):
    rows = [{"x": x, "y": "ab"[x > 2]} for x in range(10)]
    treewright.train(rows).save(tmp_path / "my tree.py")
    script = "exec(open('my tree.py').read()); print(my_tree(x=1), my_tree(x=None))"
    process = subprocess.run(
        [sys.executable, "-I", "-S", "-c", script], cwd=tmp_path, capture_output=True
    )
    assert process.stdout.split() == [b"a", b"b"]


def test_a_registered_type_is_rejected_with_a_hint():
    treewright.register_type("hexadecimal", lambda text: int(text, 16), format=hex)
    rows = [{"x": f"{x:x}", "y": "ab"[x > 11]} for x in range(20)]
    metadata = [("x", "hexadecimal", "continuous"), ("y", "string", "class")]
    with pytest.raises(treewright.TreewrightError, match="save the model as"):
        emit_model_module(treewright.train(rows, metadata).tree, "f")


def test_census_compiles_as_written(corpus):
    result = compile_test_spec(corpus.parent / "specs" / "census.tw")
    module = import_module_text(result.text)
    assert module.play(outlook="sunny", temperature=1, humidity=75, windy=None) == "yes"
    assert module.income.__doc__.startswith("Whether a person earns")
    path = corpus / "training" / "adult.csv.gz"
    model = treewright.Model(result.plans[0].model)
    rows = pl.read_csv(path, null_values="?").head(3000).to_dicts()
    expected = assert_agrees(model, rows, result.text, "income")
    assert module.income_frame(pd.read_csv(path, nrows=3000)).tolist() == expected
    assert_clean(result.text)


def test_a_category_of_the_wrong_type_is_not_treated_as_missing():
    for seen, invalid in [(["true", "no"], True), ([1, 2], "1")]:
        model = treewright.train({"k": seen * 3, "y": ["a", "b"] * 3}, discrete="k")
        function = import_model_module(model).f
        assert function(k=math.nan) == function(k=pd.NA) == function(k=None)
        with pytest.raises(TypeError, match=f"k takes .* values, not {invalid!r}"):
            function(k=invalid)


@pytest.mark.parametrize("leaves", [None, 2])
@pytest.mark.parametrize(
    ("seen", "valid_value", "invalid"),
    [
        ([time(9), time(17)], 61200, [time(9), date(2024, 1, 1), "9:00"]),
        (
            [timedelta(0), timedelta(seconds=1)],
            np.True_,
            [timedelta(1), pd.Timedelta("1h"), np.timedelta64(5, "s"), [1], b"1"],
        ),
        (
            [date(2024, 1, 1), date(2024, 1, 2)],
            np.datetime64("2024-01-02T05:00", "ns"),
            [19724, time(9), timedelta(1)],
        ),
        (
            [datetime(2024, 1, 1, 9), datetime(2024, 1, 1, 17)],
            np.datetime64("2024-01-02"),
            [1.5, time(9)],
        ),
        ([False, True], np.True_, [time(9), "true"]),
    ],
)
def test_argument_of_another_type_raises_type_error(seen, valid_value, invalid, leaves):
    model = treewright.train({"x": seen * 9, "y": ["a", "b"] * 9}, max_leaves=leaves)
    module = import_model_module(model)
    assert module.f(x=valid_value) == model.predict({"x": [valid_value]})[0] == "b"
    for value in invalid:
        for function in module.f, module.f_proba:
            with pytest.raises(TypeError, match=r"^x takes \w+ values, not "):
                function(x=value)


def test_the_visible_tree_is_all_that_runs():
    rows = [{"x": x, "y": "ab"[x > 2]} for x in range(12)]
    text = emit_model_module(treewright.train(rows).tree, "f")
    edited = import_module_text(
        text.replace(", 2):", ", 7):").replace('"b": 9', '"b": 1')
    )
    assert edited.f(x=5) == edited.f_frame([{"x": 5}])[0] == "a"
    assert edited.f_proba(x=None) == {"a": 0.75, "b": 0.25}


def test_branches_that_no_case_reached_share_one_entry():
    rows = [{"x": 0, "k": k, "y": y} for k, y in ["pa", "qb", "qb"]] * 9
    rows += [{"x": 1, "k": k, "y": "c"} for k in "pqrstu"] * 9
    model = treewright.train(rows, criterion="gain_ratio")
    text = emit_model_module(model.tree, "f")
    assert (model.leaves, text.count('): {"')) == (7, 4)
    assert_agrees(model, [{"x": x, "k": k} for x in (0, 1, None) for k in "pqrz"], text)


@pytest.mark.parametrize("number", [np.float32, np.float64, Decimal, float])
def test_a_number_gets_the_same_class_for_every_type(number):
    rows = [{"x": 0.3, "k": "p", "y": "a"}, {"x": 0.4, "k": "p", "y": "b"}] * 9
    model = treewright.train([*rows, *[{"x": 0.3, "k": "q", "y": "c"}] * 9])
    cases = [{"x": number(x), "k": k} for x in ("0.3", "0.31") for k in ("p", "p ")]
    assert assert_agrees(model, cases) == ["a", "a", "b", "b"]
    assert_agrees(model, [{"x": pd.NA, "k": pd.NA}, {"x": number("nan"), "k": "q"}])


def test_a_wide_table_takes_its_keywords_as_one_typed_dict():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.random((200, 150))).add_prefix("c")
    model = treewright.train(frame.assign(y=frame.c3 + frame.c140 > 1))
    text = emit_model_module(model.tree, "f")
    rows = frame.mask(frame < 0.05).to_dict("records")
    module = import_module_text(text)
    assert [module.f(**row) for row in rows] == model.predict(rows).tolist()
    assert list(inspect.signature(module.f).parameters) == ["row"]
    assert_clean(text)
