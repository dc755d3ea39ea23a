"""Decimal arithmetic in scaled integers, against the generated function."""

import random
from decimal import Decimal

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from tests.compiler.backends.cases import get_function, load_table
from tests.helpers import ROUNDS
from treewright.compiler.evaluate import batch_evaluator

ROUNDINGS = ["round", "round_even", "floor", "ceiling"]
CALLEES = """
table fee:
    policy collect sum
    input amount: decimal
    output euros: decimal
    | amount | euros                      |
    | > 0    | min(amount, 20) * 0.125    |
    | > 20   | (amount - 20) * 0.3        |
    | > 5.5  | 1.25                       |
    | < -3   | amount                     |
    | < -9   | amount                     |

table cap:
    policy collect min
    input amount: decimal
    output euros: decimal
    | amount | euros        |
    | > 1    | amount * 0.5 |
    | > 4    | 7.75         |
    default -amount

table rebate:
    policy first
    input amount: decimal
    input n: int
    output euros: decimal
    | amount | n   | euros      |
    | <= 2.5 | -   | 0.05       |
    | -      | > 0 | amount * n |
    default amount / 4
"""


def make_spec(formula, input_type="decimal", output_type="decimal"):
    return (
        f"table decide:\n    input x: {input_type}\n    output y: {output_type}\n"
        f"    default {formula}\n"
    )


def make_formula(rng, depth, names):
    """Return a random decimal formula that terminates, and reads one of `names`."""
    if not depth:
        return rng.choice(names)
    left = make_formula(rng, depth - 1, names)
    constant = rng.choice(["0.5", "3", "-1.25", "0.075", "100"])
    right = rng.choice([constant, make_formula(rng, rng.randrange(depth), names)])
    rounding, scale = rng.choice(ROUNDINGS), rng.randint(-1, 3)
    return rng.choice(
        [
            f"({left} {rng.choice('+-*')} {right})",
            f"({left} {rng.choice('+-*')} {right})",
            f"({left} {rng.choice('+-*')} n)",
            f"{rng.choice(['min', 'max'])}({left}, {right})",
            f"{rng.choice(['abs', '-', 'fee', 'cap'])}({left})",
            f"rebate({left}, n)",
            f"({left} / {rng.choice(['2', '-8', '0.4', '100'])})",
            f"{rounding}({left}, {scale})",
            f"decimal({rounding}({left}))",
            f"{rounding}({left} / {rng.choice(['3', '12', '-0.7'])}, {scale})",
            f"({rounding}({left} / q, {scale}) if q != 0 else {right})",
            f"({left} if p {rng.choice(['<', '<=', '=='])} {right} else {constant})",
        ]
    )


def make_decimal(rng, is_extreme):
    """Return a decimal that often ties, or if `is_extreme` one that may overflow."""
    if is_extreme:
        units = rng.randrange(10 ** rng.randint(6, 17))
    else:
        units = rng.choice([0, 5, 25, 50, 100]) * rng.randrange(50)
    return Decimal(rng.choice([-1, 1]) * units).scaleb(-2)


@pytest.mark.parametrize("seed", range(3 * ROUNDS))
def test_random_formulas_match_the_generated_function(seed, unresolved_rows):
    rng = random.Random(seed)
    formulas = [make_formula(rng, 3, ["p", "q", "v"]) for _ in range(8)]
    formulas[-1] = f"{rng.choice(ROUNDINGS)}({formulas[-1]}, 2)"
    text = CALLEES + "".join(
        f"\ntable t{index}:\n    input p, q: decimal\n    input n: int\n"
        f"    let v = {make_formula(rng, 1, ['p', 'q'])}\n"
        f"    output y: decimal\n    default {formula}\n"
        for index, formula in enumerate(formulas)
    )
    for index in range(len(formulas)):
        table = load_table(text, f"t{index}")
        function = get_function(table)
        # A few rows that overflow are unresolved. Many make the batch approximate.
        for extreme_count in 0, 4, 150:
            rows = [
                [*(make_decimal(rng, row < extreme_count) for _ in "pq"), row % 7 - 3]
                for row in range(300)
            ]
            rows = [row for row in rows if is_storable(function(*row))]
            expected = [function(*row) for row in rows]
            frame = pl.DataFrame(rows, schema=["p", "q", "n"], orient="row")
            unresolved_rows.clear()
            assert table.apply(frame)["y"].to_list() == expected, formulas[index]
            if not extreme_count:
                assert not unresolved_rows, formulas[index]
            # Objects keep their digits, which here differ from row to row.
            for row in rows[::2]:
                row[0] = Decimal(f"{row[0].normalize():f}")
            objects = table.apply(pd.DataFrame(rows, columns=frame.columns))["y"]
            expected = [function(*row) for row in rows]
            assert list(map(repr, objects)) == list(map(repr, expected))


def is_storable(result):
    return abs(result) < 10**18 and result.as_tuple().exponent >= -20


@pytest.mark.parametrize(
    "rounding, expected",
    [
        ("round", "-2.69 -2.68 0.00 2.68 2.69 1.01"),
        ("round_even", "-2.68 -2.68 0.00 2.68 2.68 1.00"),
        ("floor", "-2.69 -2.68 -0.01 2.67 2.68 1.00"),
        ("ceiling", "-2.68 -2.67 0.00 2.68 2.69 1.01"),
    ],
)
@pytest.mark.parametrize("operand", ["x", "x * 3 / 3"])
def test_ties_are_rounded_in_arrays(rounding, operand, expected, unresolved_rows):
    table = load_table(make_spec(f"{rounding}({operand}, 2)"))
    frame = pl.DataFrame({"x": [-2.685, -2.675, -0.001, 2.675, 2.685, 1.005]})
    for library_frame in frame, frame.to_pandas():
        assert " ".join(map(str, table.apply(library_frame)["y"])) == expected
    assert not unresolved_rows


def test_only_rows_that_overflow_or_are_inexact_are_unresolved(unresolved_rows):
    table = load_table(make_spec("x * 1.19"))
    values = [index / 100 for index in range(1000)]
    values[3], values[500], values[700] = 99_999_999_999.99, 0.1 + 0.2, 1e17
    expected = list(map(get_function(table), values))
    assert table.apply(pl.DataFrame({"x": values}))["y"].to_list() == expected
    assert unresolved_rows == [3, 500, 700]


def test_long_floats_are_rounded_in_arrays(unresolved_rows):
    table, rng = load_table(make_spec("round(x * 1.19, 2)")), random.Random(0)
    values = [rng.uniform(0, 1000) for _ in range(300)]
    expected = list(map(get_function(table), values))
    assert table.apply(pl.DataFrame({"x": values}))["y"].to_list() == expected
    assert not unresolved_rows


def test_every_numeric_dtype_is_computed_in_arrays(unresolved_rows):
    table = load_table(CALLEES + make_spec("round(fee(x), 2)"), "decide")
    amounts, expected = pl.Series("x", [1, 21, -70_000]), [0.13, 4.05, -140_000]
    dtypes = [pl.Int32, pl.Float32, pl.Float64, pl.Decimal(9, 2), pl.Decimal(38, 18)]
    frames = [amounts.cast(dtype).to_frame() for dtype in dtypes]
    arrow = pa.array(list(map(Decimal, amounts)), pa.decimal128(9, 2))
    frames.append(pd.DataFrame({"x": pd.arrays.ArrowExtensionArray(arrow)}))
    for frame in frames:
        assert list(map(float, table.apply(frame)["y"])) == expected
    assert not unresolved_rows


@pytest.mark.parametrize(
    "values",
    [
        [30.0, 2.5, 0.00001, -4.125, 0.0],
        [30, 2, -4, 0],
        [Decimal(text) for text in ("30", "20.000", "2.50", "-4.1", "0.00")],
        pd.arrays.ArrowExtensionArray(pa.array([Decimal("30.00"), Decimal("-4.10")])),
    ],
)
def test_decimal_objects_keep_their_digits_in_arrays(values, unresolved_rows):
    formula = "max(fee(x) + x * 1.10, -x, 2.500) - round(x, 1)"
    table = load_table(CALLEES + make_spec(formula), "decide")
    objects = table.apply(pd.DataFrame({"x": values}))["y"]
    assert list(map(repr, objects)) == [repr(get_function(table)(x)) for x in values]
    assert not unresolved_rows


def test_negative_zero_keeps_its_sign():
    values = list(map(Decimal, ["-0.0", "0", "-2", "2"]))
    for formula in "x", "x * 0", "x * -1.5", "-x * -1", "min(x, 0) * -1":
        table = load_table(make_spec(formula))
        objects = table.apply(pd.DataFrame({"x": values}))["y"]
        assert list(map(str, objects)) == [str(get_function(table)(x)) for x in values]


def test_long_choices_are_checked_once_for_called_tables(unresolved_rows):
    declaration = "    input zone: optional one of near, beyond_the_last_stop\n"
    table = load_table(
        f"table fare:\n{declaration}    output y: decimal\n"
        "    | zone | y |\n    | near | 2.5 |\n    | null | 0 |\n    default 9\n"
        f"table decide:\n{declaration}    output y: decimal\n"
        "    default fare(zone) * 2\n",
        "decide",
    )
    frame = pl.DataFrame({"zone": ["beyond_the_last_stop", None, "near", "far"]})
    assert table.apply(frame[:3])["y"].to_list() == [18, 0, 5]
    assert not unresolved_rows
    with pytest.raises(ValueError, match="row 3: zone must be"):
        table.apply(frame)


def test_sum_is_not_rounded_by_terms_that_cancel():
    rules = "".join(f"    | - | {term} |\n" for term in [*["x"] * 11, *["-x"] * 10])
    for kind in "int", "decimal":
        table = load_table(
            f"table decide:\n    policy collect sum\n    input x: {kind}\n"
            f"    output y: {kind}\n    | x | y |\n{rules}"
        )
        values = [10**15 - 1, 3]
        assert table.apply(pl.DataFrame({"x": values}))["y"].to_list() == values


@pytest.mark.parametrize(
    "input_type, formula, output_type, scale",
    [
        ("decimal places 2", "x", "decimal", 2),
        ("decimal places 2", "x * 0.125", "decimal", 5),
        ("decimal places 2", "x * 1.000", "decimal places 2", 2),
        ("decimal places 2", "x", "decimal places 4", 4),
        ("decimal places 25", "x + 1", "decimal places 25", 25),
        ("decimal", "1.5", "decimal places 3", 3),
    ],
)
def test_declared_scale_fixes_the_dtype(input_type, formula, output_type, scale):
    table = load_table(make_spec(formula, input_type, output_type))
    values = [Decimal("1.250"), Decimal(-7), Decimal(10**12)]
    column = table.apply(pl.DataFrame({"x": values}))["y"]
    assert column.dtype == pl.Decimal(38, scale)
    assert column.to_list() == list(map(get_function(table), values))


@pytest.mark.parametrize("input_type", ["decimal", "lazy optional decimal"])
@pytest.mark.parametrize("scale", [0, 2, 6])
def test_input_with_excess_scale_is_an_error(input_type, scale, unresolved_rows):
    table = load_table(
        f"table decide:\n    input x: {input_type} places {scale}\n"
        "    output y: bool\n    | x | y |\n    | > 1 | true |\n    default false\n"
    )
    values = pl.Series("x", [Decimal(1), 1 + Decimal(1).scaleb(-scale)])
    invalid = pl.Series("x", [Decimal(1), Decimal(1).scaleb(-scale - 1)])
    for dtype in pl.Decimal(38, 9), pl.Float64, pl.Float32:
        unresolved_rows.clear()
        assert table.apply(values.cast(dtype).to_frame())["y"].to_list() == [0, 1]
        assert not unresolved_rows
        with pytest.raises(ValueError, match=r"row 1: x must .*decimal places"):
            table.apply(invalid.cast(dtype).to_frame())


@pytest.mark.parametrize("min_array_cases", [0, 100])
def test_run_rejects_excess_scale(min_array_cases, cli, write_spec, monkeypatch):
    monkeypatch.setattr(batch_evaluator, "_MIN_ARRAY_CASES", min_array_cases)
    spec = write_spec(make_spec("1.5", "decimal places 2", "decimal places 3"))
    cases, output = spec.with_name("cases.csv"), spec.with_name("results.parquet")
    cases.write_text("x\n1.25\n1.500\n")
    assert cli("run", spec, "--cases", cases, "-o", output).status == 0
    assert pl.read_parquet(output)["y"].dtype == pl.Decimal(38, 3)
    cases.write_text("x\n1.25\n1.255\n")
    result = cli("run", spec, "--cases", cases)
    assert result.status and "2 decimal places" in result.out + result.err
