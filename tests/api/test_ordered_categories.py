import runpy
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import treewright
from treewright.runtime.io.tabular.ordering import merge_orders

LEVELS = ["none", "low", "mid", "high", "top"]
METADATA = [
    ("level", "string", "continuous"),
    ("size", "integer", "continuous"),
    ("y", "string", "class"),
]


@pytest.fixture(scope="module")
def frame():
    random = np.random.default_rng(0)
    ranks, sizes = random.choice([-1, 0, 1, 2, 4], 300), random.integers(0, 9, 300)
    labels = np.where((ranks >= 2) | ((ranks == 1) & (sizes > 4)), "yes", "no")
    levels = pd.Categorical.from_codes(ranks, LEVELS, ordered=True)
    return pd.DataFrame({"level": levels, "size": sizes, "y": labels})


def replace_with_ranks(frame):
    ranks = frame["level"].cat.codes
    return frame.assign(level=ranks.where(ranks >= 0))


def write_parquet(frame, path):
    frame.to_parquet(path, row_group_size=100)
    return path


def convert_to_polars(frame):
    return (
        pl.from_pandas(frame)
        .cast({"level": pl.String})
        .cast({"level": pl.Enum(LEVELS)})
    )


def write_polars_parquet(frame, path):
    convert_to_polars(frame).write_parquet(path)
    return path


@pytest.mark.parametrize(
    "convert",
    [
        lambda frame, _: frame,
        lambda frame, _: convert_to_polars(frame),
        lambda frame, _: pa.table(frame),
        lambda frame, _: pa.table(frame).to_pandas(types_mapper=pd.ArrowDtype),
        write_parquet,
        write_polars_parquet,
    ],
)
def test_ordered_column_trains_like_its_ranks(frame, convert, tmp_path):
    model = treewright.train(convert(frame, tmp_path / "t.parquet"), METADATA)
    ranks = replace_with_ranks(frame)
    expected = treewright.train(ranks).predict_proba(ranks)
    assert (model.predict_proba(frame) == expected).all()
    assert model.predict({"level": "high", "size": 0}) == ["yes"]  # in no training row


@pytest.mark.parametrize("options", [{}, {"max_leaves": 4}])
def test_exports_keep_the_order(frame, options, tmp_path):
    model = treewright.train(frame, METADATA, **options)
    known = frame.dropna()
    assert model.predict(known).tolist() == known["y"].tolist()
    expected = model.predict(frame).tolist()
    model.save(tmp_path / "grade.twm")
    assert (
        treewright.load_model(tmp_path / "grade.twm").predict(frame).tolist()
        == expected
    )
    with closing(sqlite3.connect(":memory:")) as connection:
        known.astype({"level": str}).to_sql("cases", connection)
        answers = connection.execute(model.to_sql("cases", dialect="sqlite"))
        assert [row[-1] for row in answers] == known["y"].tolist()
    model.save(tmp_path / "grade.py")
    module = runpy.run_path(tmp_path / "grade.py")
    rows = frame.drop(columns="y").to_dict("records")
    assert [module["grade"](**row) for row in rows] == expected
    assert module["grade_frame"](frame).tolist() == expected
    probabilities = [list(module["grade_proba"](**row).values()) for row in rows]
    assert probabilities == model.predict_proba(frame).tolist()


def test_orders_are_merged_only_if_they_determine_one():
    assert merge_orders(["ac", "bc", "ab", ""]) == ["a", "b", "c"]
    assert merge_orders(["ab", "ba"]) is None
    assert merge_orders(["ab", "ac"]) is None


@pytest.mark.parametrize("options", [{}, {"max_leaves": 2}])
def test_integers_above_64_bits_are_ordered_exactly(options, tmp_path):
    values = pl.Series([10**30 + n for n in range(20)], dtype=pl.UInt128)
    frame = pl.DataFrame({"x": values, "y": ["a"] * 10 + ["b"] * 10})
    treewright.train(frame, **options).save(tmp_path / "wide.twm")
    model = treewright.load_model(tmp_path / "wide.twm")
    assert model.predict(frame).tolist() == frame["y"].to_list()
    assert model.predict({"x": [5, 2**63]}).tolist() == ["a", "a"]
    model.save(tmp_path / "wide.py")
    function = runpy.run_path(tmp_path / "wide.py")["wide"]
    assert [function(x=value) for value in values] == frame["y"].to_list()
