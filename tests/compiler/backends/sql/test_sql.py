import math
import random
import re
import struct
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import numpy as np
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
)
from tests.compiler.backends.engines import parametrize_engine
from tests.compiler.check.random_tables import POLICIES
from treewright.compiler.backends.sql.nodes import UnsupportedSqlError

LISTING_POLICIES = ("collect", "rule order", "output order")


def make_one_input_table(declaration, cell="-", output="int", result="1", let=""):
    return load_table(
        f"table t:\n    policy first\n    input {declaration}\n    {let}\n"
        f"    output y: {output}\n    | x | y |\n    | {cell} | {result} |\n"
        "    default null\n"
    )


@pytest.mark.parametrize("policy", POLICIES)
def test_random_tables_match_the_generated_function(engine, policy):
    for random_spec, table, cases in iter_random_tables(policy, 3):
        engine.load([column.name for column in random_spec.inputs], cases[:60])
        if engine.dialect == "sqlite" and policy in LISTING_POLICIES:
            with pytest.raises(UnsupportedSqlError, match="SQLite cannot hold a list"):
                engine.run(table)
            continue
        rule = engine.dialect != "sqlite" or not policy.startswith("collect")
        expected = engine.convert_for_storage(
            compute_expected_rows(random_spec.text, cases[:60], rule)
        )
        assert engine.run(table, rule=rule) == expected, random_spec.text


@pytest.mark.parametrize("text, names, cases", [*iter_let_tables()], ids=lambda _: "")
def test_lets_match_the_generated_function_or_are_rejected(engine, text, names, cases):
    table = load_table(text, "decide")
    is_unsupported = "v = p / q" in text and "| - | v |" in text
    is_unsupported |= bool(re.search(r"v = (upper|substring\(s, a|l \+|\w+\(\[)", text))
    is_unsupported_by_sqlite = {*"pwculi", "delay"} & {*names} or re.search(
        r"1d|marks\(", text
    )
    if is_unsupported or (engine.dialect == "sqlite" and is_unsupported_by_sqlite):
        with pytest.raises(UnsupportedSqlError, match=r"cannot .* exactly"):
            engine.run(table)
    else:
        engine.load(names, cases)
        assert engine.run(table) == engine.convert_for_storage(
            compute_expected_rows(text, cases)
        ), text


@pytest.mark.parametrize("policy", COMPUTING_POLICIES)
def test_computed_cells_match_the_generated_function_or_are_rejected(engine, policy):
    run_count = 0
    for text, table, names, cases in iter_computed_tables(policy):
        rule = engine.dialect != "sqlite"
        try:
            table.to_sql("cases", dialect=engine.dialect, rule=rule)
        except UnsupportedSqlError as error:
            assert "exactly" in str(error)
            continue
        engine.load(names, cases)
        expected = engine.convert_for_storage(compute_expected_rows(text, cases, rule))
        run_count += 1
        assert engine.run(table, rule=rule) == expected, text
    assert run_count or engine.dialect == "sqlite"


@pytest.mark.parametrize("lazy", ["", "lazy "])
@pytest.mark.parametrize(
    "type_name, column, value",
    [
        ("int in [0..9]", "INTEGER", 10),
        ("int", "INTEGER", None),
        ("int", "DOUBLE PRECISION", 1.5),
        ("optional int in [0..9]", "INTEGER", -1),
        ("bool", "INTEGER", 2),
        ("one of a, b", "TEXT", "A"),
        ("one of a, b", "TEXT", "a "),
        ("string", "INTEGER", 1),
        ("float", "DOUBLE PRECISION", math.nan),
        ("float", "TEXT", "1"),
        ("decimal", "DOUBLE PRECISION", math.inf),
        ("decimal in (0..1]", "DOUBLE PRECISION", 0.0),
        ("date", "TEXT", "2023-02-30"),
        ("date in >= 2020-01-01", "DATE", date(2019, 12, 31)),
    ],
)
def test_an_invalid_value_fails_the_query(engine, lazy, type_name, column, value):
    cell = {"boo": "true", "one": "a", "str": '"a"', "dat": "2024-01-01"}.get(
        type_name[:3]
    )
    engine.load(["x"], [[value]], [column])
    with pytest.raises(engine.error, match=r"x must be|Cannot compare"):
        engine.run(make_one_input_table(f"x: {lazy}{type_name}", cell or "1"))


def test_names_and_values_stay_text(engine):
    texts = ["it's", 'a "b"', "back\\", "-- /* ;", "é\nnew line", "$$ {x} ?"]
    texts += ["(\n  a\n  )", "a\n  WHEN b\n  THEN c\n  END"]  # as the printer joins
    source = 'my "cases".t; -- \''
    for text in texts:
        escaped = text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
        engine.load(["x"], [[text], [text.upper() + "x"]], source=source)
        table = make_one_input_table(
            "x: string", f'"{escaped}"', "string", f'"{escaped}"'
        )
        assert engine.run(table, source) == [[text], [None]]


def test_a_columns_collation_changes_nothing(engine):
    type_name = "TEXT COLLATE NOCASE"
    if engine.dialect == "postgres":
        engine.connection.execute(
            "CREATE COLLATION pg_temp.nocase "
            "(provider = icu, locale = 'und-u-ks-level2', deterministic = false)"
        )
        type_name = "TEXT COLLATE pg_temp.nocase"
    engine.load(["x"], [["a"], ["A"], ["B"]], [type_name])
    for cell in '"a"', '"a", "b"':
        assert engine.run(make_one_input_table("x: string", cell)) == [
            [1],
            [None],
            [None],
        ]


def test_a_missing_column_is_an_error(engine):
    engine.load(["other"], [["a"]])
    with pytest.raises(engine.error):
        engine.run(make_one_input_table("x: string", '"a"'))


def test_floats_keep_their_last_bit(engine):
    rng = random.Random(0)
    floats = [round(rng.uniform(-9, 9), rng.randint(1, 17)) for _ in range(150)]
    floats += struct.unpack("50d", rng.randbytes(400))
    floats = sorted({value for value in floats if math.isfinite(value)})
    rows = "".join(f"    | {value!r} | {value!r} |\n" for value in floats)
    header = "table t:\n    input x: float\n    output y: float\n    | x | y |\n"
    engine.load(["x"], [[value] for value in floats])
    actual = engine.run(load_table(f"{header}{rows}    default 0\n"))
    assert actual == [[value] for value in floats]


@pytest.mark.parametrize(
    "type_name, let, value, message",
    [
        ("int", "x * x * x", 2**30, "(?i)overflow|out of range"),
        ("int", "7 // x", 0, "divides by zero"),
        ("int", "7 % x", 0, "divides by zero"),
        ("float", "1 / x", 0.0, "divides by zero"),
        ("float", "x - x", math.inf, "NaN"),
        ("decimal", "x * x * x * x", Decimal("123456.654321"), "digits|out of range"),
    ],
)
def test_arithmetic_that_would_be_wrong_fails_the_query(
    engine, type_name, let, value, message
):
    table = make_one_input_table(
        f"x: {type_name}", "-", type_name, "v", f"let v = {let}"
    )
    engine.load(["x"], [[value]])
    with pytest.raises(
        (engine.error, UnsupportedSqlError), match=f"{message}|SQLite cannot"
    ):
        engine.run(table)


@pytest.mark.parametrize("column", ["DECIMAL(38, 0)", "BIGINT", "DOUBLE PRECISION"])
def test_decimals_are_not_rounded_to_their_columns_type(engine, column):
    engine.load(["x"], [[0], [1], [2]], [column])
    table = load_table(
        "table t:\n    policy first\n    input x: decimal\n    output y: decimal\n"
        "    | x | y |\n    | 0.4, 0.6 | 9 |\n    | > 1.5 | x |\n    default 0.25\n"
    )
    assert engine.run(table) == [[0.25], [0.25], [2]]


def test_a_decimal_with_a_scale_above_places_fails_on_duckdb(engine):
    table = make_one_input_table("x: decimal", "-", "decimal", "x")
    engine.load(["x"], [[0.1234567]])
    assert engine.run(table, places=7) == engine.convert_for_storage(
        [[Decimal("0.1234567")]]
    )
    if engine.dialect == "duckdb":
        with pytest.raises(engine.error, match="at most 6 decimal places"):
            engine.run(table)


@pytest.mark.parametrize("lazy", ["", "lazy "])
@pytest.mark.parametrize("column", ["DECIMAL(30, 12)", "DOUBLE PRECISION", "REAL"])
def test_a_declared_scale_is_checked_on_input(engine, lazy, column):
    table = make_one_input_table(f"x: {lazy}optional decimal places 2", "> 1")
    valid = [Decimal("1.500"), Decimal("-0.07"), Decimal("1234.29"), None]
    engine.load(["x"], [[value] for value in valid], [column])
    assert engine.run(table) == [[1], [None], [1], [None]]
    engine.load(["x"], [[Decimal("1.005")]], [column])
    with pytest.raises(engine.error, match="with no more than 2 decimal places"):
        engine.run(table)


def test_a_declared_scale_accepts_a_large_integer(engine):
    engine.load(["x"], [[2**60 + 1]], ["BIGINT"])
    assert engine.run(make_one_input_table("x: decimal places 2")) == [[1]]


@parametrize_engine("duckdb", "postgres")
@pytest.mark.parametrize("policy", ["first", "collect sum", "collect"])
def test_a_declared_scale_is_the_scale_of_the_result(engine, policy):
    table = load_table(
        f"table t:\n    policy {policy}\n    input x: decimal places 8\n"
        "    output y: decimal places 9\n"
        "    | x | y |\n    | > 0 | x |\n    | <= 0 | 5 |\n"
    )
    engine.load(["x"], [[Decimal("1.00000001")], [Decimal(0)]])
    query = table.to_sql("cases", dialect=engine.dialect)
    results = [y for (y,) in engine.connection.execute(query).fetchall()]
    if policy == "collect":
        results = [y for (y,) in results]
    assert list(map(str, results)) == ["1.000000010", "5.000000000"]


@pytest.mark.parametrize("policy", ["collect sum", "collect min", "collect max"])
def test_aggregates_of_inputs(engine, policy):
    text = (
        f"table decide:\n    policy {policy}\n    input a, b: int\n    output y: int\n"
        "    | a | b | y |\n    | > 0 | - | a |\n    | - | > 0 | b |\n"
        "    | 3 | - | 2 |\n    default -9\n"
    )
    cases = [[a, b] for a in (0, 1, 3) for b in (0, 1, 5)]
    engine.load(["a", "b"], cases)
    assert engine.run(load_table(text)) == compute_expected_rows(text, cases)


def test_invalid_names_dialects_and_sizes_are_rejected():
    table = make_one_input_table("x, X: int")
    with pytest.raises(UnsupportedSqlError, match="two columns named 'X'"):
        table.to_sql("cases", dialect="duckdb")
    with pytest.raises(UnsupportedSqlError, match="truncate the name"):
        table.to_sql("c" * 64, dialect="postgres")
    with pytest.raises(ValueError, match="not 'oracle'"):
        table.to_sql("cases", dialect="oracle")
    # Each table doubles the number of distinct calls.
    formulas = ["x", *(f"t{n}(x + 1) + t{n}(x * 2)" for n in range(12))]
    spec = "".join(
        f"table t{n}:\n    input x: int\n    output y: int\n    default {formula}\n"
        for n, formula in enumerate(formulas)
    )
    with pytest.raises(UnsupportedSqlError, match="too long"):
        load_table(spec, "t12").to_sql("cases", dialect="duckdb")


@pytest.mark.parametrize(
    "type_name, column, value",
    [
        ("duration", "INTERVAL", "1 month"),
        ("time", "TIME", "24:00:00"),
        ("datetime", "TIMESTAMPTZ", "2024-01-01 00:00:00+00"),
        ("datetime", "TIMESTAMP", "infinity"),
        ("list of string", "TEXT[]", ["a", None]),
        ("list of one of a, b", "TEXT[]", ["a", "c"]),
    ],
)
def test_a_value_outside_pythons_types_fails_the_query(
    engine, type_name, column, value
):
    if engine.dialect != "sqlite":
        engine.load(["x"], [[value]], [column])
    with pytest.raises(
        (engine.error, UnsupportedSqlError), match=r"x must be|SQLite cannot"
    ):
        engine.run(make_one_input_table(f"x: {type_name}"))


@pytest.mark.parametrize("max_leaves", [8, None])
def test_a_models_query_matches_predict(engine, max_leaves):
    rng, names = random.Random(1), ["size in m", "rooms", "town"]
    towns = ["Zürich", "St. John's", "Oslo"]
    cases = [[rng.random(), rng.randint(1, 6), rng.choice(towns)] for _ in range(300)]
    rows = pl.DataFrame(cases, names, orient="row")
    classes = [
        "yes" if [size > 0.4, rooms > 3, town == towns[0]].count(True) > 1 else "no"
        for size, rooms, town in cases
    ]
    model = treewright.train(
        rows.with_columns(y=pl.Series(classes)), target="y", max_leaves=max_leaves
    )
    cases += [[0.9, 1, " Zu\u0308rich "]]
    missing_cases = [[None, 5, "Oslo"], [math.nan, None, "Zürich"], [0.9, 2, "Bern"]]
    if max_leaves:
        cases += missing_cases
    engine.load(names, cases)
    expected = model.predict(pl.DataFrame(cases, names, orient="row"))
    assert engine.run(model) == [[label] for label in expected]
    frame = pl.DataFrame(cases, names, orient="row")
    outputs = expected, *model.predict_proba(frame).T, model.apply(frame)
    assert engine.run(model, proba=True, leaf=True) == list(
        map(list, zip(*outputs, strict=True))
    )
    # C4.5 would distribute these among branches.
    for case in [] if max_leaves else missing_cases:
        engine.load(names, [cases[0], case])
        with pytest.raises(engine.error, match="must be"):
            engine.run(model)


def make_let_table(declaration, output_type, expression):
    return make_one_input_table(
        declaration, "-", output_type, "v", f"let v = {expression}"
    )


@pytest.mark.parametrize(
    "output_type, expression, expected",
    [
        ("int", "(200000 if x > 0 else 7) * 30000", 6 * 10**9),
        ("int", "(200000 if x > 0 else 7) ** 2", 4 * 10**10),
        ("int", "-(-2147483648 if x > 0 else 7)", 2**31),
        ("int", "abs(-2147483648 if x > 0 else 7)", 2**31),
        ("int", "(-2147483648 if x > 0 else 7) // -1", 2**31),
        ("decimal", "(decimal(200000) if x > 0 else 7) * 30000", 6 * 10**9),
        ("int", "ceiling(x, -1) // 7", 4),
        ("int", "floor(x, -1) // 7", 2),
        ("int", "round(x, 1) // 7", 3),
        ("int", "round_even(x, -1) // 7", 2),
    ],
)
def test_int_arithmetic_has_64_bits(engine, output_type, expression, expected):
    table = make_let_table("x: int", output_type, expression)
    engine.load(["x"], [[23]])
    if engine.dialect == "sqlite" and re.match(r"[a-z_]+\(x|\(decimal", expression):
        with pytest.raises(UnsupportedSqlError, match="decimal arithmetic"):
            engine.run(table)
    else:
        assert engine.run(table) == [[expected]]


def test_a_sum_of_constants_has_64_bits(engine):
    table = load_table(
        "table t:\n    policy collect sum\n    input x: int\n    output y: int\n"
        "    | x | y |\n    | > 0 | 2100000000 |\n    | > 1 | 1900000000 |\n"
    )
    engine.load(["x"], [[2]])
    assert engine.run(table) == [[4 * 10**9]]


@parametrize_engine("duckdb", "postgres")
def test_a_float32_is_the_decimal_that_it_prints_as(engine):
    engine.load(["x"], [[0.3], [200000.75]], ["REAL"])
    for input_type in "float", "decimal", "lazy decimal":
        table = make_one_input_table(
            f"x: {input_type}", "(0.299999999..0.3], (200000.7..200000.8)"
        )
        assert engine.run(table) == [[1], [1]]
    assert engine.run(make_let_table("x: decimal", "decimal", "x * 2")) == [
        [Decimal("0.6")],
        [Decimal("400001.5")],
    ]


@parametrize_engine("duckdb", "postgres")
@pytest.mark.parametrize(
    "dtype, column_type", [(np.float32, "REAL"), (np.float64, "DOUBLE PRECISION")]
)
def test_floats_are_read_with_their_shortest_digits(engine, dtype, column_type):
    limits = np.finfo(dtype)
    exponents = np.arange(limits.minexp - limits.nmant, limits.maxexp)
    samples = np.frombuffer(random.Random(2).randbytes(4000), dtype)
    values = [0, *np.ldexp(dtype(1), exponents), *samples[np.isfinite(samples)]]
    engine.load(["x"], [[float(value)] for value in values], [column_type])
    # A DuckDB decimal has too few digits for this range.
    name, parse = (
        ("float", float) if engine.dialect == "duckdb" else ("decimal", Decimal)
    )
    table = make_one_input_table(f"x: {name}", "-", name, "x")
    assert engine.run(table) == [[parse(str(value))] for value in values]


@parametrize_engine("duckdb", "postgres")
def test_a_lists_collation_changes_nothing(engine):
    collation = "NOCASE"
    if engine.dialect == "postgres":
        collation = "pg_temp.list_nocase"
        engine.connection.execute(
            f"CREATE COLLATION {collation} "
            "(provider = icu, locale = 'und-u-ks-level2', deterministic = false)"
        )
    engine.load_expressions(*(f"ARRAY['{s}' COLLATE {collation}]" for s in ("A", "a")))
    assert engine.run(make_one_input_table("x: list of string", 'contains "a"')) == [
        [None],
        [1],
    ]
    with pytest.raises(engine.error, match="x must be"):
        engine.run(make_one_input_table("x: list of one of a, b", "contains a"))


@pytest.mark.parametrize(
    "condition", ['== "a"', 'in ["a", "c"]', 'contains "a"', 'starts with "a"']
)
def test_computed_text_ignores_the_default_collation(engine, condition):
    engine.load(["x"], [[0], [1]])
    table = make_let_table("x: int", "bool", f'("A" if x > 0 else "a") {condition}')
    assert engine.run(table) == [[True], [False]]


@parametrize_engine("duckdb", "postgres")
@pytest.mark.parametrize(
    "input_type, expression, value",
    [
        ("date", "x + 2d", date(9999, 12, 30)),
        ("date", "x - 2d", date(1, 1, 2)),
        ("datetime", "x + 1h", datetime(9999, 12, 31, 23)),
        ("instant", "x + 1h", datetime(9999, 12, 31, 23, tzinfo=UTC)),
        ("duration", "x * 2", timedelta(days=6 * 10**8)),
    ],
)
def test_temporal_overflow_fails_the_query(engine, input_type, expression, value):
    engine.load(["x"], [[value]])
    with pytest.raises(engine.error, match=r"out of range|Could not convert"):
        engine.run(make_let_table(f"x: {input_type}", input_type, expression))


@parametrize_engine("duckdb", "postgres")
def test_a_duration_is_multiplied_exactly(engine):
    factors = [2**53 + 1, -(2**53) - 1, 3 * 10**9, -1, 0]
    engine.load(["x"], [[factor] for factor in factors], ["BIGINT"])
    assert engine.run(make_let_table("x: int", "duration", "x * 0.000001s")) == [
        [timedelta(microseconds=factor)] for factor in factors
    ]


@parametrize_engine("sqlite")
def test_text_with_a_nul_is_never_truncated(engine):
    engine.load(["x"], [["ab\0c"]])
    assert engine.run(make_one_input_table("x: string", '"ab"')) == [[None]]
    assert engine.run(make_one_input_table("x: string", 'contains "c"')) == [[1]]
    for condition in "length(x) > 2", 'x ends with "c"', 'substring(x, 4) == "c"':
        with pytest.raises(engine.error, match="contains a NUL"):
            engine.run(make_let_table("x: string", "bool", condition))


@pytest.mark.parametrize(
    "condition",
    [
        "id IN (SELECT id FROM selected)",
        "EXISTS (SELECT 1 FROM selected WHERE selected.id = cases.id)",
        None,
    ],
)
def test_a_row_that_a_view_excludes_is_not_checked(engine, condition):
    engine.load(["x"], [[1], [-5], [2]])
    execute = engine.connection.execute
    execute("CREATE TEMP TABLE selected AS SELECT id FROM cases WHERE x > 0")
    clause = f"WHERE {condition}" if condition else "JOIN selected USING (id)"
    execute(f"CREATE TEMP VIEW joined AS SELECT id, x FROM cases {clause}")
    try:
        assert engine.run(make_one_input_table("x: int in [0..9]", "1"), "joined") == [
            [1],
            [None],
        ]
    finally:
        execute("DROP VIEW joined")
        execute("DROP TABLE selected")


@parametrize_engine("postgres")
def test_a_domain_is_read_as_its_base_type(engine):
    for index, (base_type, value, input_type, cell) in enumerate(
        [
            ("INT", "41", "int", "41"),
            ("pg_temp.domain0", "41", "decimal", "41"),
            ("REAL", "0.1", "float", "0.1"),
            ("DATE", "'2021-04-07'", "date", "2021-04-07"),
            ("TEXT[]", "'[0:0]={a}'", "list of string", 'contains "a"'),
        ]
    ):
        engine.connection.execute(f"CREATE DOMAIN pg_temp.domain{index} {base_type}")
        engine.load_expressions(f"CAST({value} AS pg_temp.domain{index})")
        assert engine.run(make_one_input_table(f"x: {input_type}", cell)) == [[1]]
        with pytest.raises(engine.error, match="x must be a string"):
            engine.run(make_one_input_table("x: string", '"41"'))


@parametrize_engine("duckdb")
@pytest.mark.parametrize(
    "expression, input_type, cell",
    [
        *[
            (f"41::{column_type}", input_type, "41")
            for column_type in ("HUGEINT", "UHUGEINT")
            for input_type in ("int", "float", "decimal")
        ],
        ("41::BIGNUM", "int", "41"),
        ("'08:59:59.9999999'::TIME_NS", "time", "(08:59..09:00)"),
        (
            "'1960-01-01 08:59:59.9999999'::TIMESTAMP_NS",
            "datetime",
            "< 1960-01-01T09:00",
        ),
        (
            "'2020-01-01 08:59:59.9999999Z'::TIMESTAMPTZ_NS",
            "instant",
            "< 2020-01-01T09:00Z",
        ),
        ("['a']::ENUM('a', 'b)')[]", "list of string", 'contains "a"'),
        ("['a']::TEXT[1]", "list of string", 'contains "a"'),
    ],
)
def test_duckdbs_own_column_types_are_read(engine, expression, input_type, cell):
    engine.load_expressions(expression)
    assert engine.run(make_one_input_table(f"x: {input_type}", cell)) == [[1]]


@pytest.mark.parametrize(
    "start, step, column_type",
    [
        (
            datetime(2021, 7, 4, 23, tzinfo=UTC),
            timedelta(microseconds=1),
            "TIMESTAMPTZ",
        ),
        (datetime(1961, 7, 4), timedelta(hours=5), "TIMESTAMP"),
        (date(2021, 7, 4), timedelta(days=1), "DATE"),
        (datetime(2021, 7, 4, 9), timedelta(seconds=70.1), "TIME"),
        (timedelta(hours=-40), timedelta(hours=5, microseconds=1), "INTERVAL"),
        (2**60, 1, "BIGINT"),
        (-(2**60), 1, "NUMERIC(30)"),
        (0.1, 0.1, "REAL"),
    ],
)
def test_a_model_reads_the_types_that_it_trained_on(engine, start, step, column_type):
    values = [start + step * index for index in range(20)]
    if column_type == "TIME":
        values = [value.time() for value in values]
    if column_type == "REAL":
        values = [round(value, 1) for value in values]
    frame = pl.DataFrame({"x": values, "y": ["low"] * 10 + ["high"] * 10})
    model = treewright.train(frame, target="y", max_leaves=2)
    expected = [*frame["y"], *model.predict(frame.clear(1))]
    if engine.dialect == "sqlite" and column_type == "INTERVAL":
        values = [value.total_seconds() for value in values]
    if engine.dialect == "sqlite" and column_type == "TIME":
        values = list(map(str, values))
    engine.load(["x"], [[value] for value in [*values, None]], [column_type])
    assert engine.run(model) == [[label] for label in expected]


@pytest.mark.parametrize("max_leaves", [3, None])
def test_a_model_compares_a_fraction_in_an_integer_column(engine, max_leaves):
    frame = pl.DataFrame({"x": [-1, 0, 1] * 20, "y": ["a", "b", "c"] * 20})
    model = treewright.train(frame, target="y", max_leaves=max_leaves)
    values = [-math.inf, -1e30, -1.0, -0.5, 0.0, 1e-9, 0.5, 2.5, 1e30, math.inf]
    engine.load(["x"], [[value] for value in values])
    expected = model.predict(pl.DataFrame({"x": values}))
    assert engine.run(model) == [[label] for label in expected]


@parametrize_engine("postgres")
def test_computed_columns_have_unique_names(engine):
    table = make_let_table("x, X: float", "float", "x - X")
    engine.load(["x", "X", "value 1"], [[5.0, 2.0, 9.0]])
    query = table.to_sql("cases", dialect="postgres", keep=["value 1"])
    assert engine.connection.execute(query).fetchall() == [(9.0, 3.0)]


def train_stump(values, labels):
    frame = pl.DataFrame({"x": values * 20, "y": labels * 20})
    return treewright.train(frame, target="y", max_leaves=2)


@pytest.mark.parametrize("center", [2**53, 2**60, -(2**60), 3 * 2**60 + 2**10])
def test_a_float_feature_compares_large_integers_exactly(engine, center):
    neighbors = [float(center), math.nextafter(center, math.inf)]
    model = train_stump(neighbors, ["low", "high"])
    values = [center + offset for offset in (-257, -1, 0, 1, 2, 63, 129, 257, 600)]
    expected = list(model.predict(pl.DataFrame({"x": values})))
    assert expected == ["low"] * 3 + ["high"] * 6
    engine.load(["x"], [[value] for value in values], ["BIGINT"])
    assert engine.run(model) == [[label] for label in expected]


def test_a_misspelled_category_fails_a_models_query(engine):
    model = train_stump(["Zürich", "New York", "A-"], ["a", "b", "b"])
    for misspelled in "ZÜRICH", "zürich", "new_york", "New - York", "New York.", "a-":
        with pytest.raises(ValueError, match="did you mean"):
            model.predict(pl.DataFrame({"x": [misspelled]}))
        engine.load(["x"], [[misspelled]])
        with pytest.raises(engine.error, match="x must be one of"):
            engine.run(model)
    values = ["Zürich", "New York", "NewYork", "Zurich", "A", "A+", None]
    engine.load(["x"], [[value] for value in values])
    expected = model.predict(pl.DataFrame({"x": values}))
    assert engine.run(model) == [[label] for label in expected]


@parametrize_engine("sqlite")
def test_the_hour_24_fails_a_models_query(engine):
    model = train_stump([datetime(2024, 1, 1, 8), datetime(2024, 1, 3)], ["a", "b"])
    engine.load(["x"], [["2024-01-01"], ["2024-01-03T23:59:59.5"]])
    assert engine.run(model) == [["a"], ["b"]]
    for text in "2024-01-01 24:00:00", "2024-01-01T24:30":
        with pytest.raises(ValueError, match="24:"):
            model.predict(pl.DataFrame({"x": [text]}))
        engine.load(["x"], [[text]])
        with pytest.raises(engine.error, match="x must be"):
            engine.run(model)
