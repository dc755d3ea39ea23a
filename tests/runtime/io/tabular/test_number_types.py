"""A value gets one answer, whatever type holds it."""

from datetime import UTC, datetime
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import treewright
from tests.runtime.io.tabular.rows import to_column_lists
from treewright.runtime.io.tabular.floats import compute_float32_limits
from treewright.runtime.io.tabular.training import read_training

CONTAINERS = {
    "float64": np.float64,
    "float32": np.float32,
    "float16": np.float16,
    "big-endian": lambda xs: np.array(xs, ">f4"),
    "scalars": lambda xs: list(np.float32(xs)),
    "decimals": lambda xs: [Decimal(str(x)) for x in xs],
    "pandas nullable": lambda xs: pd.Series(xs, dtype="Float32"),
    "pandas arrow": lambda xs: pd.Series(xs, dtype="float32[pyarrow]"),
    "pandas objects": lambda xs: pd.Series(list(np.float32(xs)), dtype=object),
    "pandas categories": lambda xs: pd.Series(np.float32(xs), dtype="category"),
    "polars": lambda xs: pl.Series(xs, dtype=pl.Float32),
    "polars float16": lambda xs: pl.Series(xs, dtype=pl.Float16),
    "polars decimals": lambda xs: pl.Series(map(str, xs)).cast(pl.Decimal(9, 2)),
    "arrow": lambda xs: pa.array(xs, pa.float32()),
}


@pytest.mark.parametrize("role", ["continuous", "discrete"])
@pytest.mark.parametrize("container", CONTAINERS)
def test_the_same_tree_and_answers(container, role):
    random = np.random.default_rng(0)
    xs = (random.integers(-40, 40, 600) / 10).tolist()
    zs = random.integers(0, 6, 600)
    ys = (np.round(np.multiply(xs, 10)) // (zs + 1) % 2).astype(int)
    metadata = [
        ("x", "float", role),
        ("z", "integer", "discrete"),
        ("y", "integer", "class"),
    ]
    list_columns = {"x": xs, "z": zs, "y": ys}
    container_columns = list_columns | {"x": CONTAINERS[container](xs)}
    options = {"prune": "none", "min_cases": 1}
    model = treewright.train(list_columns, metadata, **options)
    assert model.leaves > 20
    assert str(treewright.train(container_columns, metadata, **options)) == str(model)
    assert np.array_equal(
        model.predict_proba(container_columns), model.predict_proba(list_columns)
    )


def test_one_row_and_parquet(tmp_path):
    frame = pd.DataFrame({"x": [0.3] * 5 + [0.4] * 5, "y": [*"aaaaabbbbb"]})
    model, narrow = treewright.train(frame), frame[["x"]].astype(np.float32)
    narrow.to_parquet(tmp_path / "rows")
    for rows in tmp_path / "rows", narrow.iloc[0], {"x": np.float32(0.3)}:
        assert model.predict(rows)[0] == "a"


def test_a_limit_is_the_last_float32_that_prints_no_higher():
    bits = np.random.default_rng(0).integers(0, 0x7F000000, 2000, dtype=np.uint32)
    printed = np.array([float(str(value)) for value in bits.view(np.float32)])
    thresholds = [*printed, *-printed, *np.nextafter(printed, 0), 0, 1e300, -1e300]
    with np.errstate(over="ignore"):
        for threshold, limit in zip(
            thresholds, compute_float32_limits(thresholds), strict=True
        ):
            following = np.nextafter(limit, np.inf)
            assert float(str(limit)) <= threshold < float(str(following))


def test_a_whole_decimal_keeps_its_digits_only_among_integers():
    rows = {"x": [Decimal(f"{2**53 + 1}.0"), Decimal(2**53 + 1)], "y": [1, 2]}
    for type_name, expected in ("integer", 2**53 + 1), ("double", 2.0**53):
        metadata = [("x", type_name, "continuous"), ("y", "integer", "class")]
        assert (
            read_training(rows, metadata).columns[0].values.tolist() == [expected] * 2
        )


@pytest.mark.parametrize("container", [list, lambda xs: pd.Series(xs, dtype=object)])
def test_unknown_values_spaces_and_zones(container):
    unknown = [pd.NA, pd.NaT, None, np.nan, np.float32("nan"), Decimal("NaN")]
    timestamps = [datetime(2023, 11, 5, hour, 30) for hour in (5, 6)]
    local = [
        t.replace(tzinfo=UTC).astimezone(ZoneInfo("America/Toronto"))
        for t in timestamps
    ]
    present_values = {"x": [1.5, 2], "k": ["p ", " p"], "t": local}
    rows = {name: container((xs + unknown) * 5) for name, xs in present_values.items()}
    expected = {"x": [1.5, 2], "k": ["p", "p"], "t": timestamps}
    actual = to_column_lists(read_training(rows | {"y": [1] * 40}))
    for name, xs in expected.items():
        assert actual[name] == (xs + [None] * 6) * 5
