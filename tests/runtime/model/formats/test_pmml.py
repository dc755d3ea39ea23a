import math
import shutil
from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest

import treewright
from tests.tree_models import (
    EVERY_CASE,
    add_unseen_values,
    build_model_with_every_test,
    build_zigzag_model,
    make_mixed_rows,
)
from treewright.runtime.model.formats.pmml import format_pmml


@pytest.fixture(scope="module", params=["pypmml", "jpmml"])
def engine(request):
    """Turns a document into a function that scores a row."""
    if shutil.which("java") is None:
        pytest.skip("the PMML engines need Java, which is not installed")
    if request.param == "jpmml":
        import jpmml_evaluator

        backend = jpmml_evaluator.make_backend("py4j")
        yield lambda text: jpmml_evaluator.make_evaluator(
            text.encode(), backend
        ).evaluate
        backend.destroyGateway()
    else:
        import pypmml

        yield lambda text: pypmml.Model.fromString(text).predict
        pypmml.Model.close()


def convert_to_input(value):
    if isinstance(value, datetime):
        return (value - datetime(1970, 1, 1)).total_seconds()
    if isinstance(value, date):
        return (value - date(1970, 1, 1)).days
    return None if value != value else value


def assert_agrees(engine, model, rows, rounding=0):
    score = engine(format_pmml(model.tree))
    inputs = [
        {name: convert_to_input(value) for name, value in row.items()} for row in rows
    ]
    results = [dict(score(row)) for row in inputs]
    predicted = [result[f"predicted_{model.tree.target.name}"] for result in results]
    assert predicted == model.predict(rows).tolist()
    scores = [[r[f"probability_{name}"] for name in model.classes] for r in results]
    np.testing.assert_allclose(scores, model.predict_proba(rows), rtol=rounding)


def test_every_type_with_unknown_and_unseen_values(engine):
    model = treewright.train(make_mixed_rows(500), discrete=["type"], prune="none")
    assert len(model.tree.used_columns) == 7
    rows = add_unseen_values(make_mixed_rows(100, seed=1)) + make_mixed_rows(
        60, seed=2, missing_rate=0
    )
    assert_agrees(engine, model, rows)


def test_a_small_tree(engine):
    model = treewright.train(make_mixed_rows(500), discrete=["type"], max_leaves=24)
    # JPMML divides a leaf's probabilities by their sum.
    assert_agrees(
        engine, model, add_unseen_values(make_mixed_rows(100, seed=1)), rounding=1e-15
    )


def test_ties_thresholds_and_extreme_shapes(engine):
    above = math.nextafter(0.1, 1)
    rows = [{"x": 0.1, "y": 7}, {"x": above, "y": 3}] * 4
    assert_agrees(engine, treewright.train(rows), [*rows, {"x": None}])
    assert_agrees(engine, treewright.train([{"x": 1, "y": "a"}] * 3), [{"x": 2}])
    assert_agrees(
        engine, build_zigzag_model(120), [{"x": x} for x in (0, 59, 60, 61, None)]
    )


@pytest.mark.parametrize("name", ["soybean", "hypothyroid", "labor", "anneal"])
def test_real_sets_with_many_unknown_values(engine, corpus, name):
    path = corpus / "training" / f"{name}.csv.gz"
    model = treewright.train(path, path.with_name(f"{name}.names"))
    rows = pl.read_csv(path, null_values="?", infer_schema_length=None).to_dicts()
    assert_agrees(engine, model, rows[:: len(rows) // 50])


@pytest.mark.parametrize("distributes_missing", [False, True])
def test_sets_trained_sides_and_missingness(engine, distributes_missing):
    assert_agrees(engine, build_model_with_every_test(distributes_missing), EVERY_CASE)


@pytest.mark.parametrize(
    "low, high, discrete",
    [
        (2**53 - 1, 2**53, []),
        (-(2**53), 1 - 2**53, []),
        (2**60, 2**60 + 1, ["x"]),
        (-math.inf, 0.0, []),
        (datetime(2200, 1, 1), datetime(2200, 1, 1, microsecond=1), []),
        (date(1, 1, 1), date(1, 1, 2), []),
        ("a  b", "a b", []),
        ("a\tb", "a\rb", []),
    ],
)
def test_neighbouring_values_stay_apart(engine, low, high, discrete):
    rows = [{"x": low, "y": 2**35}, {"x": high, "y": 2**35 + 1}] * 4
    model = treewright.train(rows, discrete=discrete)
    assert model.leaves == 2
    assert_agrees(engine, model, rows[:2])


@pytest.mark.parametrize("low", [2**53, -(2**60), datetime(9000, 1, 1)])
def test_values_that_doubles_would_merge_are_rejected(low):
    high = low + (timedelta(microseconds=1) if isinstance(low, datetime) else 1)
    rows = [{"x": low, "y": "a"}, {"x": high, "y": "b"}] * 4
    with pytest.raises(treewright.TreewrightError, match="'x': a double cannot"):
        format_pmml(treewright.train(rows).tree)


def test_outputs_give_way_to_columns_of_the_same_name(engine):
    names = ["predicted_y", "probability_a", "_best", "y"]
    rows = [(0, 0, 0, "a"), (1, 0, 0, "a_"), (1, 1, 0, "a"), (1, 1, 1, "a_")] * 9
    rows = [dict(zip(names, row, strict=True)) for row in rows]
    model = treewright.train(rows)
    assert len(model.tree.used_columns) == 3
    result = engine(format_pmml(model.tree))(dict.fromkeys(names[:3], 1))
    assert result["predicted_y_"] == "a_"
    assert (result["probability_a__"], result["probability_a_"]) == (0, 1)


@pytest.mark.parametrize("max_leaves", [None, 6])
def test_text_is_cleaned_as_the_model_cleans_it(engine, max_leaves):
    categories = [" a", "b\t", "New\xa0York", "cafe\u0301", "\u2003e\n"]
    rows = [{"k": k, "y": f"c{i}"} for i, k in enumerate(categories)] * 9
    rows += [{"k": "common", "y": "default"}] * 40
    model = treewright.train(rows, max_leaves=max_leaves)
    assert model.leaves == 6
    others = ["a", "a  ", "New York", "café", "unseen", " ", "?", None]
    assert_agrees(engine, model, [{"k": k} for k in categories + others], 1e-15)


@pytest.mark.parametrize("max_leaves", [None, 3])
def test_a_misspelled_category_gets_no_prediction(engine, max_leaves):
    categories = ["Self-employed", "Größe", "part time."]
    rows = [{"k": k, "y": f"c{i}"} for i, k in enumerate(categories)] * 9
    model = treewright.train(rows, max_leaves=max_leaves)
    score = engine(format_pmml(model.tree))
    for text in "self-employed", " Self  employed.", "GRÖSSE", "größe", "Part_time":
        with pytest.raises(ValueError, match="did you mean"):
            model.predict([{"k": text}])
        result = dict(score({"k": text}))
        for name in "predicted_y", "probability_c0":
            assert result.get(name) is None or math.isnan(result[name]), result
    assert_agrees(engine, model, [{"k": "Selfemployed"}, *rows[:3]], 1e-15)


def test_what_xml_cannot_hold_is_rejected():
    model = treewright.train([{"x": 1, "y": "a\x01"}] * 3)
    with pytest.raises(treewright.TreewrightError, match="control character"):
        format_pmml(model.tree)
