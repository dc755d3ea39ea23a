"""The dtypes that `apply` reads, and those that `apply` and `run` write."""

import math
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from fractions import Fraction

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest

from tests.compiler.backends.cases import load_table
from tests.helpers import load_spec_module

CALLEE = """
table price:
    input x: decimal
    output third: decimal
    output tenth: decimal
    default x / 3, x * 0.1
"""


def make_spec(output_type, formula, policy="first", input_type="int"):
    return CALLEE + (
        f"table decide:\n    policy {policy}\n    input n: {input_type}\n"
        f"    output y: {output_type}\n    | n | y |\n    | > 4 | {formula} |\n"
        "    default null\n"
    )


def make_threshold_spec(input_type, cell):
    return (
        f"table decide:\n    input x: {input_type}\n    output y: bool\n"
        f"    | x | y |\n    | {cell} | true |\n    default false\n"
    )


OUTPUTS = [
    ("decimal", "round(n * 0.375, 2)", "first", pl.Decimal(38, 2)),
    ("decimal", "n * 0.25 * 1.5 + 0.1", "first", pl.Decimal(38, 3)),
    ("decimal", "decimal(n) / 8", "first", pl.Decimal(38, 3)),
    ("decimal", "(n * 0.5) ** 3", "first", pl.Decimal(38, 3)),
    ("decimal", "price(n).tenth", "first", pl.Decimal(38, 1)),
    ("decimal", "price(n).third", "first", pl.Object),
    ("decimal", "0." + "1" * 30, "first", pl.Decimal(38, 30)),
    ("decimal", "1" + "0" * 40, "first", pl.Object),
    ("decimal", "n * 0.05", "collect sum", pl.Decimal(38, 2)),
    ("decimal", "n * 0.05", "collect", pl.List(pl.Decimal(38, 2))),
    ("list of decimal", "[n * 0.05, 1]", "first", pl.List(pl.Decimal(38, 2))),
    ("list of int", "[n]", "first", pl.List(pl.Int64)),
    ("list of time", "[07:15]", "first", pl.List(pl.Time)),
    ("int", "n * n", "first", pl.Int64),
    ("int", f"n * {10**20}", "first", pl.Object),
    ("float", "n / 3", "first", pl.Float64),
    ("bool", "n > 6", "first", pl.Boolean),
    ("string", "string(n)", "first", pl.String),
    ("one of low, high", "high", "first", pl.Enum(["low", "high"])),
    ("date", "2031-05-06 + n * 1d", "first", pl.Date),
    ("time", "07:15", "first", pl.Time),
    ("datetime", "2031-05-06T07:15", "first", pl.Datetime("us")),
    ("instant", "2031-05-06T07:15Z", "first", pl.Datetime("us", "UTC")),
    ("duration", "n * 1h", "first", pl.Duration("us")),
]


@pytest.mark.parametrize("output_type, formula, policy, dtype", OUTPUTS)
def test_output_dtype_is_the_same_for_every_batch(output_type, formula, policy, dtype):
    spec = make_spec(output_type, formula, policy)
    table, function = load_table(spec, "decide"), load_spec_module(spec).decide
    frame = pl.DataFrame({"n": [1, 8, 13]})
    batches = [frame[:0], frame[:1], frame[1:2], frame[2:]]
    results = [table.apply(batch)["y"] for batch in batches]
    assert [result.dtype for result in results] == [dtype] * len(batches)
    expected = [function(n) for n in frame["n"]]
    assert pl.concat(results).to_list() == [
        list(value) if isinstance(value, tuple) else value for value in expected
    ]
    lazy = table.apply(dd.from_pandas(frame.to_pandas(), npartitions=3))
    for batch in batches:
        assert table.apply(batch.to_pandas())["y"].dtype == lazy["y"].dtype
    pd.testing.assert_frame_equal(lazy.compute(), table.apply(frame.to_pandas()))


@pytest.mark.parametrize("output_type, formula, policy, dtype", OUTPUTS)
def test_parquet_dtype_is_the_same_for_every_file(
    output_type, formula, policy, dtype, tmp_path, cli
):
    spec = make_spec(output_type, formula, policy)
    paths = [tmp_path / name for name in ("spec.tw", "cases.csv", "results.parquet")]
    paths[0].write_text(spec)
    is_typed = dtype.is_numeric() or dtype in (pl.Boolean, pl.Date)
    for n in 1, 13:
        paths[1].write_text(f"n\n{n}\n")
        result = cli("run", paths[0], "--cases", paths[1], "-o", paths[2])
        assert result.status == 0, result.err
        column = pl.read_parquet(paths[2])["y"]
        assert column.dtype == (dtype if is_typed else pl.String)
        expected = load_spec_module(spec).decide(n)
        if is_typed:
            assert column[0] == expected
        elif dtype == pl.Object:
            assert (column[0] and Decimal(column[0])) == expected


def test_decimal_input_gives_scale_20():
    table = load_table(make_spec("decimal", "n * 0.5", input_type="decimal"), "decide")
    values = [Decimal("5.25" + "0" * 25), Decimal("7E+3"), Decimal(f"5.{1:019}")]
    column = table.apply(pl.DataFrame({"n": pl.Series(values, dtype=pl.Object)}))["y"]
    assert column.dtype == pl.Decimal(38, 20)
    assert column.to_list() == [value / 2 for value in values]


@pytest.mark.parametrize(
    "value_type, value, message",
    [
        ("decimal", Decimal(f"5.{1:021}"), "is 5.0+1, with over 20 decimal places"),
        ("decimal", Decimal(10**18), "is 10+, with over 18 digits"),
        ("int", 2**63, "does not fit in a 64-bit integer"),
    ],
)
@pytest.mark.parametrize("policy", ["first", "collect"])
def test_result_that_does_not_fit_is_an_error(value_type, value, message, policy):
    table = load_table(make_spec(value_type, "n", policy, value_type), "decide")
    frame = pl.DataFrame({"n": pl.Series([6, value], dtype=pl.Object)})
    with pytest.raises(ArithmeticError, match=f"row 1: y {message}"):
        table.apply(frame)


def test_parquet_result_that_does_not_fit_writes_no_file(tmp_path, cli, write_spec):
    spec = write_spec(make_spec("int", "n * n"))
    cases, output = tmp_path / "cases.csv", tmp_path / "results.parquet"
    cases.write_text(f"n\n6\n{2**40}\n")
    result = cli("run", spec, "--cases", cases, "-o", output)
    assert "y does not fit in a 64-bit integer" in result.err and not output.exists()


@pytest.mark.parametrize("threshold", ["2.125", str(10**45)])
@pytest.mark.parametrize("scale", ["", ".5"])
def test_generated_parquet_cases_keep_every_digit(threshold, scale, cli, write_spec):
    cell = f"> {threshold}, < -1{scale}"
    spec = write_spec(make_threshold_spec("optional decimal", cell))
    cases = spec.with_name("cases.parquet")
    assert cli("run", spec, "--write-cases", cases).status == 0
    assert Decimal(threshold) in map(Decimal, pl.read_parquet(cases)["x"].drop_nulls())


def test_declared_domain_admits_wide_integers():
    table = load_table(
        make_spec("int", "n", input_type=f"int in [0..{2**100}]"), "decide"
    )
    frame = pl.DataFrame({"n": pl.Series([1, 6, 2**100], dtype=pl.UInt128)})
    assert table.apply(frame)["y"].to_list() == [None, 6, 2**100]


def make_float_frames(values):
    series = pd.Series(values)
    yield pl.DataFrame({"x": values})
    for column in (
        series,
        series.astype(pd.SparseDtype(values.dtype)),
        series.astype(pd.SparseDtype(values.dtype, values[0])),
        pd.Series(list(values), dtype=object),
        pd.arrays.ArrowExtensionArray(pa.array(values)),
    ):
        yield pd.DataFrame({"x": column})
    if values.dtype == np.float32:
        encoded = pd.arrays.ArrowExtensionArray(pa.array(values).dictionary_encode())
        runs = pd.arrays.ArrowExtensionArray(pc.run_end_encode(pa.array(values)))
        for column in (
            series.astype("category"),
            series.astype("Float32"),
            encoded,
            runs,
        ):
            yield pd.DataFrame({"x": column})


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("input_type", ["float", "decimal"])
def test_narrow_float_means_the_decimal_that_it_prints_as(dtype, input_type):
    centers = np.array([0.7, 0.3, -0.2, 0], dtype)
    values = np.concatenate(
        [centers, np.nextafter(centers, dtype(1)), np.nextafter(centers, dtype(-1))]
    )
    printed = [Decimal(str(value)) for value in values]
    low, high = Decimal("0.3"), Decimal("0.7")
    expected = [low < x < high or x == Decimal("-0.2") or x == 0 for x in printed]
    tested = make_threshold_spec(input_type, "(0.3..0.7), -0.2, 0")
    head = f"table decide:\n    input x: {input_type}\n    output y: {input_type}\n"
    doubled = [2 * (x if input_type == "decimal" else float(x)) for x in printed]
    for spec, results, count in (
        (tested, expected, len(values)),
        (f"{head}    default x * 2\n", doubled, 7),
    ):
        function, table = load_spec_module(spec).decide, load_table(spec)
        assert list(map(function, values)) == results
        for frame in make_float_frames(values[:count]):
            assert table.apply(frame)["y"].to_list() == results[:count]


def test_float32_at_the_ends_of_its_range():
    values = np.float32([-math.inf, -3.4028235e38, 3.4028235e38, math.inf])
    table = load_table(make_threshold_spec("float", "< -1e300, [3.4028235e38..1e300]"))
    result = table.apply(pl.DataFrame({"x": values}))
    assert result["y"].to_list() == [True, False, True, False]


@pytest.mark.parametrize("dtype", [pl.Float32, pl.Float16])
def test_narrow_floats_in_lists(dtype):
    table = load_table(
        make_threshold_spec("optional list of float", "null")
        .replace("output y: bool", "output y: optional list of float")
        .replace("true", "null")
        .replace("false", "x")
    )
    for container in pl.List(dtype), pl.Array(dtype, 2):
        frame = pl.DataFrame({"x": pl.Series([[0.1, 0.7], None]).cast(container)})
        assert table.apply(frame)["y"].to_list() == [[0.1, 0.7], None]


@pytest.mark.parametrize("make_list_type", [pa.list_, pa.list_view])
def test_float32_in_arrow_lists(make_list_type):
    table = load_table(make_threshold_spec("list of float", "contains 0.7"))
    array = pa.array([[0.7], [0.5]], make_list_type(pa.float32()))
    frame = pd.DataFrame({"x": pd.arrays.ArrowExtensionArray(array)})
    assert table.apply(frame)["y"].to_list() == [True, False]


def test_fraction_is_a_float_but_not_a_decimal():
    assert load_spec_module(make_threshold_spec("float", "> 0.3")).decide(
        Fraction(1, 3)
    )
    with pytest.raises(TypeError, match="x must be a Decimal"):
        load_spec_module(make_threshold_spec("decimal", "> 0.3")).decide(Fraction(1, 3))


NOON = datetime(2031, 5, 6, 12, tzinfo=UTC)
INSTANTS = [NOON, NOON + timedelta(seconds=1), None]
DECIMALS = [Decimal("0.3"), Decimal("0.31"), None]
DATES = [date(2031, 5, 6), date(2031, 5, 7), None]


@pytest.mark.parametrize(
    "input_type, threshold, values, arrow_type",
    [
        ("decimal", "0.3", DECIMALS, pa.decimal128(5, 2)),
        ("decimal", "0.3", DECIMALS, pa.decimal256(10, 2)),
        ("decimal", "0.3", DECIMALS, pa.decimal256(60, 45)),
        ("decimal", "300", [Decimal(300), Decimal(400), None], pa.decimal128(5, -2)),
        ("date", "2031-05-06", DATES, pa.date64()),
        ("date", "1970-01-01", [0, 86_400, None], pa.timestamp("s")),
        ("instant", "2031-05-06T12:00Z", INSTANTS, pa.timestamp("s", "+05:45")),
        ("instant", "2031-05-06T12:00Z", INSTANTS, pa.timestamp("ns", "-03:30")),
        ("int", "7", [7, 2**64 - 1, None], pa.uint64()),
    ],
)
def test_arrow_and_categorical_inputs(input_type, threshold, values, arrow_type):
    table = load_table(make_threshold_spec(f"optional {input_type}", f"> {threshold}"))
    array = pa.array(values, arrow_type)
    for column in (
        pd.arrays.ArrowExtensionArray(array),
        pd.arrays.ArrowExtensionArray(array.dictionary_encode()),
        array.to_pandas(integer_object_nulls=True),
        array.to_pandas(integer_object_nulls=True).astype("category"),
    ):
        result = table.apply(pd.DataFrame({"x": column}))
        assert result["y"].to_list() == [False, True, False]
