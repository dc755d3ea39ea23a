"""Records, aggregates and imports on every back end, against the compiled modules."""

import asyncio
import importlib
import random
import sys
from datetime import date, timedelta
from decimal import Decimal
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from tests.compiler.backends import cases as table_cases
from tests.compiler.backends.cases import get_function, normalize_value
from tests.compiler.report.navigator_driver import evaluate_in_navigator
from treewright import load_table
from treewright.compiler.pipeline import compile_file
from treewright.runtime.errors import DataError

SPEC = Path(__file__).parent / "orders" / "quotes.tw"
MODULE_NAMES = ("common", "rates", "quotes")
ZONES = ("inner", "outer", "island")
INPUT_NAMES = {"membership": ["customer", "on", "blocked"], "quote": ["order", "on"]}


def make_case(rng):
    def make_date():
        return date(2020, 1, 1) + timedelta(rng.randrange(2000))

    def make_money():
        return Decimal(rng.randrange(10_000)).scaleb(-2)

    def make_parcel():
        insurance = {"value": make_money(), "since": make_date()}
        return {
            "grams": rng.choice([1, 500, 501, 2000]),
            "price": make_money(),
            "litres": rng.randrange(100) / 10,
            "zone": rng.choice(ZONES),
            "tags": rng.sample(["glass", "gift", "Glass"], rng.randrange(3)),
            "insurance": rng.choice([None, insurance]),
        }

    coupon = {"percent": rng.choice([0, 10, 11]), "code": rng.choice([None, "x"])}
    customer = {
        "zone": rng.choice(ZONES),
        "joined": make_date(),
        "credit": make_money(),
        "coupon": rng.choice([None, coupon]),
    }
    parcels = [make_parcel() for _ in range(rng.randrange(4))]
    return {
        "customer": customer,
        "order": {"customer": customer, "parcels": parcels},
        "on": make_date(),
        "blocked": rng.random() < 0.3,
    }


def make_cases(count=200):
    rng = random.Random(0)
    return [make_case(rng) for _ in range(count)]


def convert_to_objects(value):
    if isinstance(value, dict):
        return SimpleNamespace(**{k: convert_to_objects(v) for k, v in value.items()})
    return list(map(convert_to_objects, value)) if isinstance(value, list) else value


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    """The results of the compiled modules for `make_cases()`, by table name."""
    directory = tmp_path_factory.mktemp("orders")
    for name in MODULE_NAMES:
        (directory / f"{name}.py").write_text(compile_file(SPEC.with_stem(name)).text)
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.syspath_prepend(directory)
        quotes = importlib.import_module("quotes")
    for name in MODULE_NAMES:
        del sys.modules[name]

    async def call_membership(cases):
        return [
            await quotes.membership(
                case.customer, case.on, lambda case=case: asyncio.sleep(0, case.blocked)
            )
            for case in cases
        ]

    cases = convert_to_objects(make_cases())
    return {
        "membership": asyncio.run(call_membership(cases)),
        "quote": [quotes.quote(case.order, case.on) for case in cases],
    }


@pytest.fixture(scope="module")
def tables():
    return {name: load_table(SPEC, name) for name in INPUT_NAMES}


def make_struct_frame(cases):
    return pl.from_arrow(pa.Table.from_pylist(cases))


def make_dotted_frame(cases):
    table = pa.Table.from_pylist(cases)
    return pl.from_arrow(table.flatten().flatten().flatten())


def make_arrow_frame(cases):
    return pa.Table.from_pylist(cases).to_pandas(types_mapper=pd.ArrowDtype)


def list_rows(frame):
    if isinstance(frame, pd.DataFrame):
        return list(frame.itertuples(index=False, name=None))
    return frame.lazy().collect().rows()


FRAME_FACTORIES = {
    "structs": make_struct_frame,
    "lazy structs": lambda cases: make_struct_frame(cases).lazy(),
    "dotted names": make_dotted_frame,
    "lazy dotted names": lambda cases: make_dotted_frame(cases).lazy(),
    "pandas, Arrow": make_arrow_frame,
    "pandas, dotted names": lambda cases: make_dotted_frame(cases).to_pandas(),
    "pandas, dicts": pd.DataFrame,
    "pandas, objects": lambda cases: pd.DataFrame(map(vars, convert_to_objects(cases))),
}


@pytest.mark.parametrize("layout", FRAME_FACTORIES)
def test_frames_agree_without_calling_the_function(
    layout, tables, expected, unresolved_rows, monkeypatch
):
    monkeypatch.setattr("treewright.compiler.backends.arrays.frames._BATCH_ROWS", 120)
    frame = FRAME_FACTORIES[layout](make_cases())
    for name, table in tables.items():
        assert list_rows(table.apply(frame)) == expected[name]
    assert not unresolved_rows


def test_pandas_keeps_the_digits_of_an_aggregate(tables, expected):
    actual = list_rows(tables["quote"].apply(make_arrow_frame(make_cases())))
    assert repr(actual) == repr(list(map(tuple, expected["quote"])))


def test_a_row_that_arrays_cannot_hold_goes_to_the_function(tables, unresolved_rows):
    cases = make_cases(20)
    parcels = cases[7]["order"]["parcels"] = [dict(cases[0]["order"]["parcels"][0])]
    parcels[0] |= {"grams": 2**53 + 1, "zone": "island", "tags": ["glass"]}
    assert tables["quote"].apply(make_struct_frame(cases))["grams"][7] == 2**53 + 1
    assert list(unresolved_rows) == [7]


def make_invalid_cases(field, value):
    cases = make_cases(20)
    parcel = cases[0]["order"]["parcels"][0]
    invalid_parcel = {**parcel, field: value} if field else value
    cases[7]["order"]["parcels"] = [parcel, invalid_parcel]
    return cases


INVALID_FIELDS = [
    ("grams", 0, r"parcels\[1\].grams must be >= 1, not 0"),
    ("price", Decimal("0.001"), r"parcels\[1\].price must have no more than 2 decimal"),
    ("zone", "moon", r"parcels\[1\].zone must be one of"),
    ("litres", None, r"parcels\[1\].litres must be a"),
    ("tags", [None], r"parcels\[1\].tags\[0\] must be a"),
    (None, None, r"parcels\[\] must be a record, not None"),
]


@pytest.mark.parametrize(("field", "value", "message"), INVALID_FIELDS)
def test_an_invalid_item_names_its_row_and_path(tables, field, value, message):
    frame = make_struct_frame(make_invalid_cases(field, value))
    with pytest.raises(DataError, match=f"row 7: order.{message}"):
        tables["quote"].apply(frame)


def test_a_frame_with_missing_or_conflicting_fields_is_rejected(tables):
    table, frame = tables["membership"], make_struct_frame(make_cases(20))
    with pytest.raises(DataError, match="customer has no field named 'joined': 'zone'"):
        table.apply(frame.with_columns(customer=pl.struct(zone=pl.lit("inner"))))
    with pytest.raises(DataError, match="both the column 'customer' and columns for"):
        table.apply(frame.with_columns(pl.lit("inner").alias("customer.zone")))


@pytest.mark.parametrize("make_frame", [make_struct_frame, make_dotted_frame])
def test_run_reads_records_from_parquet(
    make_frame, cli, expected, tmp_path, monkeypatch
):
    monkeypatch.setattr(
        "treewright.compiler.evaluate.batch_evaluator._MIN_ARRAY_CASES", 1
    )
    cases, results = tmp_path / "cases.parquet", tmp_path / "results.parquet"
    make_frame(make_cases()).write_parquet(cases)
    outcome = cli("run", SPEC, "--only", "quote", "--cases", cases, "-o", results)
    assert outcome.status == 0, outcome.err
    actual = pl.read_parquet(results).select(expected["quote"][0]._fields)
    assert actual.rows() == expected["quote"]


def load_cases(engine, cases):
    """Create the table `cases`, with a column for each field of a record."""
    frame = make_dotted_frame(cases)
    if engine.dialect == "duckdb":
        engine.connection.register("frame", frame.with_row_index("id").to_arrow())
        engine.connection.execute("CREATE OR REPLACE TEMP TABLE cases AS FROM frame")
    else:
        frame = frame.drop("order.parcels")
        engine.load(frame.columns, frame.rows())


def test_sql_agrees_on_records(engine, tables, expected):
    load_cases(engine, make_cases())
    assert engine.run(tables["membership"]) == normalize_value(expected["membership"])


def test_sql_agrees_on_aggregates_or_names_the_cause(engine, tables, expected):
    if engine.dialect != "duckdb":
        with pytest.raises(
            DataError, match=r"read `order\.parcels`, a list of records"
        ):
            engine.run(tables["quote"])
        return
    load_cases(engine, make_cases())
    assert engine.run(tables["quote"]) == normalize_value(expected["quote"])
    for field, value, _ in INVALID_FIELDS:
        load_cases(engine, make_invalid_cases(field, value))
        with pytest.raises(
            engine.error, match="parcels must be a list of valid Parcel"
        ):
            engine.run(tables["quote"])


def test_sql_rejects_a_partly_null_record(engine, tables):
    cases = make_cases(20)
    cases[7]["customer"] = {**cases[7]["customer"], "coupon": {"code": "x"}}
    load_cases(engine, cases)
    with pytest.raises(engine.error, match=r"coupon\.percent must be an int"):
        engine.run(tables["membership"])


def test_the_navigator_agrees(browser, tables, expected):
    cases = make_cases(25)
    inputs = {
        name: [{key: case[key] for key in keys} for case in cases]
        for name, keys in INPUT_NAMES.items()
    }
    inputs["quote"].append(make_invalid_cases("grams", 0)[7])
    outcomes = evaluate_in_navigator(browser, SPEC.read_text(), inputs, SPEC)
    message = outcomes["quote"].pop().message
    assert message == "order.parcels: item 2, grams: 0 is outside >= 1"
    for name, table in tables.items():
        types = table._load(False).output_types
        assert [outcome.result for outcome in outcomes[name]] == [
            ", ".join(t.format_literal(v) for t, v in zip(types, result, strict=True))
            for result in expected[name][: len(cases)]
        ]


FORMULA_SPEC = """
record Item:
    n: int
    price: decimal
    name: string

record Basket:
    limit: int
    items: list of Item

table scale:
    input items: list of Item
    input factor: int in [0..9]
    output total: int
    default sum(item.n * factor for item in items)

table decide:
    input basket: {}
    input divisor: int
    input texts: list of string
    let ratio = 12 // divisor
    let square = divisor * divisor
    let value = {}
    output y: {}
    default value
"""
FORMULAS = [
    ("Basket", "sum(x.n * ratio for x in basket.items if divisor != 0)", "int"),
    ("Basket", "sum(scale(basket.items, item.n) for item in basket.items)", "int"),
    (
        "Basket",
        "count(a for a in basket.items if all(a.n >= b.n for b in basket.items))",
        "int",
    ),
    (
        "Basket",
        "sum(x.price * x.n for x in basket.items if x.name in texts)",
        "decimal",
    ),
    ("Basket", "min(x.price for x in basket.items if x.price > 1)", "optional decimal"),
    ("Basket", "first(x.name for x in basket.items if x.n > 5)", "optional string"),
    ("Basket", "max(x.n for x in basket.items if x.n > 99)", "optional int"),
    ("Basket", "sum(square if x.n > 4 else 1 for x in basket.items)", "int"),
    (
        "lazy Basket",
        "count(x for x in texts if divisor != 0 and basket.limit > 1)",
        "int",
    ),
    ("Basket", "any(x.n > basket.limit for x in basket.items)", "bool"),
    ("lazy Basket", "length(basket.items) if divisor != 0 else -1", "int"),
    (
        "optional Basket",
        "sum(x.n for x in basket.items) if basket != null else -1",
        "int",
    ),
]


@pytest.mark.parametrize("engine", ["duckdb"], indirect=True)
@pytest.mark.parametrize(("input_type", "formula", "output_type"), FORMULAS)
def test_an_aggregate_agrees(engine, input_type, formula, output_type):
    rng = random.Random(0)
    spec = FORMULA_SPEC.format(input_type, formula, output_type)
    table = table_cases.load_table(spec, "decide")
    function = get_function(table)
    cases, results = [], []
    for _ in range(40):
        items = [
            (
                rng.randrange(10),
                Decimal(rng.randrange(300)).scaleb(-2),
                rng.choice("ab"),
            )
            for _ in range(rng.randrange(4))
        ]
        divisor, texts = rng.randrange(3), rng.sample("ab", rng.randrange(3))
        basket = None if input_type != "Basket" and not divisor else (4, items)
        argument = (lambda value=basket: value) if "lazy" in input_type else basket
        results.append(function(argument, divisor, texts))
        records = [dict(zip(("n", "price", "name"), x, strict=True)) for x in items]
        record = basket and {"limit": 4, "items": records}
        cases.append({"basket": record, "divisor": divisor, "texts": texts})
    assert table.apply(make_struct_frame(cases))["y"].to_list() == results
    assert table.apply(make_dotted_frame(cases))["y"].to_list() == results
    load_cases(engine, cases)
    assert engine.run(table) == [[result] for result in results]
