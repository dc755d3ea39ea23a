import math
import pickle
from datetime import date
from decimal import Decimal

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest

import treewright
from tests.compiler.backends.cases import (
    COMPUTING_POLICIES,
    compute_expected_rows,
    iter_computed_tables,
    iter_let_tables,
    iter_random_tables,
    load_table,
    normalize_value,
)
from tests.compiler.check.random_tables import POLICIES
from treewright.compiler.backends.arrays import table_kernel
from treewright.compiler.backends.arrays.frames import FrameEvaluator

LOAN = """
table decide:
    policy first
    input age: int in [18..120]
    input tier: one of basic, gold
    input income, debt: decimal in [0..)
    input score: lazy int in [300..850]
    let burden = debt / income
    output rate: decimal
    | age  | tier | income | burden | score  | rate |
    | -    | -    | 0      | -      | -      | 0    |
    | -    | -    | -      | > 0.4  | -      | 0.20 |
    | < 30 | gold | -      | -      | >= 700 | 0.05 |
    default 0.1
"""
VALID_ROW = {"age": 25, "tier": "gold", "income": 10.0, "debt": 1.0, "score": 700}


def iter_frames(names, cases):
    columns = dict(zip(names, map(list, zip(*cases, strict=True)), strict=True))
    yield pl.DataFrame(columns)
    yield pd.DataFrame(columns)
    yield pd.DataFrame(columns, dtype=object)


def get_rows(frame):
    return normalize_value(
        list(zip(*(frame[name].to_list() for name in frame.columns), strict=True))
    )


@pytest.mark.parametrize("policy", POLICIES)
def test_random_tables_match_the_generated_function(policy, monkeypatch):
    monkeypatch.setattr(f"{FrameEvaluator.__module__}._BATCH_ROWS", 64)
    for random_spec, table, cases in iter_random_tables(policy, 3):
        expected = compute_expected_rows(random_spec.text, cases, rule=True)
        names = [column.name for column in random_spec.inputs]
        for frame in iter_frames(names, cases):
            assert get_rows(table.apply(frame, rule=True)) == expected, random_spec.text
        with monkeypatch.context() as patch:
            patch.setattr(table_kernel, "_MAX_LOOKUP_SIZE", 0)
            patch.setattr(table_kernel, "_MAX_COLLECTING_LOOKUP_SIZE", 0)
            walked = table.apply(next(iter_frames(names, cases)))
        assert get_rows(walked) == [row[:-1] for row in expected], random_spec.text


@pytest.mark.parametrize("text, names, cases", [*iter_let_tables()], ids=lambda _: "")
def test_lets_match_the_generated_function(text, names, cases):
    table, expected = load_table(text, "decide"), compute_expected_rows(text, cases)
    for frame in iter_frames(names, cases):
        assert get_rows(table.apply(frame)) == expected, text


@pytest.mark.parametrize("policy", COMPUTING_POLICIES)
def test_computed_cells_match_the_generated_function(policy):
    for text, table, names, cases in iter_computed_tables(policy):
        expected = compute_expected_rows(text, cases, rule=True)
        for frame in iter_frames(names, cases):
            assert get_rows(table.apply(frame, rule=True)) == expected, text


def test_only_ties_are_unresolved(unresolved_rows):
    changes = [{}, {"income": 0.0}, {"debt": 9.0, "score": None}, {"debt": 4.0}]
    frame = pl.DataFrame([VALID_ROW | change for change in changes])
    rates = load_table(LOAN).apply(frame)["rate"]
    assert rates.to_list() == list(map(Decimal, ["0.05", "0", "0.2", "0.05"]))
    assert rates.dtype == pl.Decimal(38, 2) and unresolved_rows == [3]


@pytest.mark.parametrize(
    "name, value, error",
    [
        ("age", 17, ValueError),
        ("age", None, TypeError),
        ("age", True, TypeError),
        ("tier", "Gold", ValueError),
        ("income", math.inf, ValueError),
        ("income", math.nan, TypeError),
        ("debt", -0.01, ValueError),
        ("debt", "1", TypeError),
        ("score", 299, ValueError),
        ("score", 700.5, TypeError),
        ("score", None, TypeError),
    ],
)
def test_an_invalid_value_names_its_row_and_column(name, value, error):
    table, cases = load_table(LOAN), [VALID_ROW, VALID_ROW | {name: value}, VALID_ROW]
    with pytest.raises(error, match=f"row 'b': {name} must be"):
        table.apply(pd.DataFrame(cases, index=list("abc")))
    if value not in (True, "1"):
        with pytest.raises(treewright.TreewrightError, match=f"row 1: {name} must be"):
            table.apply(pl.DataFrame(cases))


def test_an_unguarded_division_names_its_row():
    table = load_table(LOAN.replace("| 0      |", "| 1      |"))
    with pytest.raises(ArithmeticError, match="row 1: it divides by zero"):
        table.apply(pl.DataFrame([VALID_ROW, VALID_ROW | {"income": 0.0}]))


def test_decimals_are_exact_in_every_type_of_column():
    table = load_table(
        "table t:\n    input x: decimal\n    output y: bool\n"
        "    | x | y |\n    | > 0.1 | true |\n    default false\n"
    )
    just_above = Decimal("0.1000000000000000000001")
    for column in (
        pl.Series([0.1, math.nextafter(0.1, 1)]),
        pl.Series([0.1, 0.10000001], dtype=pl.Float32),
        pl.Series([Decimal("0.1"), just_above], dtype=pl.Decimal(38, 22)),
        pl.Series([0, 2**62]),
    ):
        frame = pl.DataFrame({"x": column})
        for library_frame in frame, frame.to_pandas():
            assert table.apply(library_frame)["y"].to_list() == [False, True]


@pytest.mark.parametrize("count, width", [(3, 1), (3, 12), (3, 13), (300, 4)])
def test_strings_in_every_type_of_column(count, width, unresolved_rows):
    strings = [f"{n:0{width}}" for n in range(count)]
    text = "table t:\n    input s: optional string\n    output y: int\n    | s | y |\n"
    text += "".join(f'    | "{string}" | {n} |\n' for n, string in enumerate(strings))
    table = load_table(f"{text}    | null | -2 |\n    default -1\n")
    unlisted_strings = ["", strings[0] + "\0", strings[0] + "0" * 12]
    parts = [
        pl.Series("s", ["skipped", *strings]),
        pl.Series("s", [*unlisted_strings, None]),
    ]
    column = pl.concat(parts, rechunk=False)[1:]
    for dtype in pl.String, pl.Categorical, pl.Enum(unlisted_strings + strings):
        frame = column.cast(dtype).to_frame()
        for library_frame in frame, frame.to_pandas():
            assert table.apply(library_frame)["y"].to_list() == [
                *range(count),
                -1,
                -1,
                -1,
                -2,
            ]
    assert not unresolved_rows


def test_pandas_floats_as_ints_and_midnights_as_dates(unresolved_rows):
    table = load_table(
        "table t:\n    input n: optional int\n    input d: date\n    output y: date\n"
        "    | n | y |\n    | null, 3 | d |\n    default 2000-01-01\n"
    )
    days = pd.to_datetime(["2024-02-29"] * 3)
    for ints in [np.nan, 3.0, 4.0], pd.array([None, 3, 4], "Int64"):
        actual = table.apply(pd.DataFrame({"n": ints, "d": days}, index=[7, 8, 9]))
        leap = date(2024, 2, 29)
        assert actual["y"].to_dict() == {7: leap, 8: leap, 9: date(2000, 1, 1)}
    assert not unresolved_rows
    with pytest.raises(TypeError, match="row 1: d must be a date with no time of day"):
        table.apply(pd.DataFrame({"n": 1, "d": days + pd.to_timedelta([0, 1, 0], "h")}))


def test_dask_is_lazy(tmp_path):
    (tmp_path / "loan.tw").write_text(LOAN)
    table = pickle.loads(pickle.dumps(treewright.load_table(tmp_path / "loan.tw")))
    frame = pd.DataFrame([VALID_ROW | {"age": age} for age in (20, 40, 50, 17)])
    lazy = table.apply(dd.from_pandas(frame, npartitions=2), rule=True)
    pd.testing.assert_frame_equal(
        lazy.partitions[0].compute(), table.apply(frame[:2], rule=True)
    )
    with pytest.raises(ValueError, match="partition 1, row 3: age"):
        lazy.compute()


@pytest.mark.parametrize("engine", ["in-memory", "streaming"])
def test_polars_lazy_frame_stays_lazy(engine):
    table = load_table(LOAN)
    frame = pl.DataFrame([VALID_ROW | {"age": age} for age in (20, 40, 50, 17, 25)])
    query = frame.lazy().with_columns(index=0)
    with pl.Config(streaming_chunk_size=2):
        lazy = table.apply(query.filter(pl.col("age") > 17), rule=True, workers=2)
        expected = table.apply(frame.filter(pl.col("age") > 17), rule=True)
        assert lazy.collect_schema() == expected.schema
        assert lazy.collect(engine=engine).rows() == expected.rows()
        assert lazy.select("rule").collect(engine=engine).equals(expected[["rule"]])
        assert table.apply(query.head(0)).collect(engine=engine).shape == (0, 1)
        invalid = table.apply(query)
        with pytest.raises(treewright.TreewrightError, match="row 3: age must be"):
            invalid.collect(engine=engine)


def test_polars_lazy_frame_with_no_inputs_or_with_object_outputs():
    head = "table t:\n    input n: int\n    output y: decimal\n"
    query = pl.LazyFrame({"n": [1, 6]})
    thirds = load_table(f"{head}    default decimal(n) / 3\n").apply(query).collect()
    assert thirds["y"].to_list() == [Decimal("0." + "3" * 34), 2]
    constant = load_table("table t:\n    output y: int\n    default 7\n")
    assert constant.apply(query).collect()["y"].to_list() == [7, 7]


def test_invalid_arguments_are_rejected():
    table = load_table(LOAN)
    assert table.apply(pl.DataFrame([VALID_ROW]).clear()).shape == (0, 1)
    with pytest.raises(ValueError, match="no columns named 'tier'"):
        table.apply(pl.DataFrame({"age": [20]}))
    with pytest.raises(ValueError, match="no columns named 'tier'"):
        table.apply(pl.LazyFrame({"age": [20]}))
    with pytest.raises(ValueError, match=r"apply takes a DataFrame.*, not a list"):
        table.apply([VALID_ROW])
    with pytest.raises(ValueError, match="no table `other`; it has decide"):
        load_table(LOAN, "other")


@pytest.mark.parametrize("policy", ["collect sum", "collect min", "collect"])
def test_collecting_inputs(policy):
    text = (
        f"table decide:\n    policy {policy}\n    input a: int\n    output y: int\n"
        "    | a | y |\n    | > 0 | a |\n    | < 3 | 2 |\n"
    )
    cases = [[0], [1], [3], [2**62]]
    for frame in iter_frames(["a"], cases):
        assert get_rows(load_table(text).apply(frame)) == compute_expected_rows(
            text, cases
        )


def test_dask_explains_objects_that_it_converted_to_strings():
    table = load_table(LOAN)
    frame = pd.DataFrame([VALID_ROW | {"debt": Decimal(1)}])
    with pytest.raises(TypeError, match=r"partition 0, row 0: debt.*convert-string"):
        table.apply(dd.from_pandas(frame, npartitions=1)).compute()
    frame = pd.DataFrame([VALID_ROW | {"age": 25.5}])
    with pytest.raises(TypeError, match=r"age must be .*25\.5$"):
        table.apply(dd.from_pandas(frame, npartitions=1)).compute()
