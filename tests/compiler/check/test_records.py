"""Named types, records, aggregates, named arguments and the `async` and `trace` flags."""

import os
import random
import sys
from collections import namedtuple
from datetime import date, timedelta
from decimal import Decimal

import pytest
from dateutil.relativedelta import relativedelta

from tests.compiler.check.specs import check_tables, list_messages, make_table_spec
from tests.helpers import compile_test_spec, import_module_text
from treewright.compiler.ir.functions import count_months, count_years
from treewright.compiler.ir.interpreter import Environment
from treewright.compiler.ir.printing import format_type

TYPES = """\
record Order:
    zone: Zone
    express: bool
    parcels: list of Parcel
    coupon: optional Coupon
record Parcel:
    grams: int in [1..1000]
    price: Money
    sides: list of int
    coupon: optional Coupon
record Coupon:
    percent: int in [0..100]
    code: optional string
type Zone = enum inner, outer
type Money = decimal places 2 in [0..)
let heavy = 500
"""
Order = namedtuple("Order", "zone express parcels coupon")
Parcel = namedtuple("Parcel", "grams price sides coupon")
Coupon = namedtuple("Coupon", "percent code")


def make_random_order(rng):
    def make_coupon():
        return rng.choice([None, Coupon(rng.randint(0, 100), rng.choice([None, "a"]))])

    parcels = tuple(
        Parcel(
            rng.randint(1, 1000),
            Decimal(rng.randrange(1000)) / 100,
            tuple(rng.choices(range(-2, 5), k=rng.randrange(3))),
            make_coupon(),
        )
        for _ in range(rng.randrange(4))
    )
    return Order(
        rng.choice(["inner", "outer"]), rng.random() < 0.5, parcels, make_coupon()
    )


def make_formula_spec(formula, lines="input order: Order"):
    lines += f"; let value = {formula}; default 0"
    return TYPES + make_table_spec(lines, "true | 1", columns="flag").replace(
        "    output", "    input flag: bool\n    output"
    )


PYTHON_NAMES = {
    "count": lambda items: len([*items]),
    "first": lambda items: next(items, None),
    "min": lambda items: min(items, default=None),
    "max": lambda items: max(items, default=None),
    "length": len,
    "null": None,
    "heavy": 500,
    "outer": "outer",
}


@pytest.mark.parametrize(
    ("formula", "expected_type"),
    [
        ("count(p for p in order.parcels if p.grams > heavy)", "int in >= 0"),
        ("count(heavy for heavy in order.parcels if heavy.grams > 9)", "int in >= 0"),
        ("sum(p.price * 2 for p in order.parcels)", "decimal places 2 in >= 0"),
        ("sum(p.grams > heavy for p in order.parcels)", "int in >= 0"),
        ("sum(sum(s * p.grams for s in p.sides) for p in order.parcels)", "int"),
        ("min(p.grams for p in order.parcels)", "optional int in [1..1000]"),
        (
            "max(p.coupon.percent for p in order.parcels if p.coupon != null)",
            "optional int in [0..100]",
        ),
        (
            "any(p.coupon != null and p.coupon.code == null for p in order.parcels)",
            "bool",
        ),
        ("all(s != 0 and 4 // s > 1 for s in [0, 1])", "bool"),
        ("any(any(s < 0 for s in p.sides) for p in order.parcels)", "bool"),
        ("first(p for p in order.parcels if p.price > 5)", "optional Parcel"),
        ("order.coupon != null and order.coupon.percent > 50", "bool"),
        ("order.coupon if order.zone == outer else null", "optional Coupon"),
        ("length(order.parcels)", "int in >= 0"),
    ],
)
def test_a_formula_means_what_it_does_in_python(formula, expected_type):
    (table,) = check_tables(make_formula_spec(formula))
    (variable,) = (let for let in table.lets if let.name == "value")
    assert format_type(variable.type, with_domain=True) == expected_type
    assert not any(dependency.is_bound for dependency in variable.dependencies)
    rng = random.Random(formula)
    for _ in range(60):
        order = make_random_order(rng)
        expected = eval(formula, {**PYTHON_NAMES, "order": order})
        assert Environment({table.parameters[0]: order})[variable] == expected


def test_whole_months_and_years_agree_with_dateutil():
    rng = random.Random(0)
    for _ in range(2000):
        start = date(2019, 1, 1) + timedelta(rng.randrange(2000))
        end = start + timedelta(rng.randrange(1500))
        if start.day <= 28:  # dateutil counts the end of a shorter month as a whole one
            delta = relativedelta(end, start)
            assert count_years(start, end) == delta.years
            assert count_months(start, end) == delta.years * 12 + delta.months
        assert count_years(end, start) == -(count_months(start, end) // 12)
    leap_day = date(2020, 2, 29)
    assert count_years(leap_day, date(2021, 2, 28)) == 0
    assert count_years(leap_day, date(2021, 3, 1)) == 1


def test_fields_as_columns_are_proved_without_the_solver(monkeypatch):
    monkeypatch.setitem(sys.modules, "treewright.compiler.analysis.smt.solver", None)
    rows = ["inner | - | 1", "- | true | 2"]
    table = make_table_spec(
        "input order: Order", *rows, columns="order.zone | order.express"
    )
    assert [
        message.partition(" match")[2] for message in list_messages(TYPES + table)
    ] == [
        " order.zone = inner, order.express = true",
        "es order.zone = outer, order.express = false; nearest to it: rule 1 (line 21) and rule 2 (line 22)",
    ]


def test_a_cell_on_a_field_matches_only_if_its_record_is_present():
    rows = ["- | < 50 | 1", "- | >= 50 | order.coupon.percent", "null | - | 0"]
    columns = "order.coupon | order.coupon.percent"
    spec = TYPES + make_table_spec("input order: Order", *rows, columns=columns)
    (table,) = check_tables(spec)
    for coupon, expected in (None, 0), (Coupon(7, None), 1), (Coupon(70, None), 70):
        order = Order("inner", True, (), coupon)
        assert (
            Environment({table.parameters[0]: order}).evaluate_table(table) == expected
        )
    (message,) = list_messages(spec.replace("    | null | - | 0 |\n", ""))
    assert "no rule" in message and "null" in message


LETS = [
    "let big = first(p for p in order.parcels if p.grams > heavy)",
    "let coupon = order.coupon if order.express else null",
]
# For each column: its cells, and a result that any of them but `null` makes valid.
COLUMNS = {
    "order.zone": (["inner", "outer"], "length(order.parcels)"),
    "order.coupon": (["null", "not(null)"], "order.coupon.percent"),
    "order.coupon.percent": (["< 50", "not(< 20)"], "order.coupon.percent + 1"),
    "order.coupon.code": (["null", '"a"'], "length(order.coupon.code)"),
    "coupon.percent": (["> 30", "> length(order.parcels) * 30"], "coupon.percent"),
    "big": (["null", "not(null)"], "big.grams"),
    "big.coupon": (["null", "not(null)"], "big.coupon.percent"),
    "big.coupon.percent": (["> 30", "<= 60"], "big.grams + big.coupon.percent"),
}


def make_random_table(rng, name):
    columns = rng.sample(list(COLUMNS), 3)
    rows = []
    for number in range(3):
        cells = [rng.choice(["-", *COLUMNS[column][0]]) for column in columns]
        results = [
            COLUMNS[column][1]
            for column, cell in zip(columns, cells, strict=True)
            if cell not in ("-", "null")
        ]
        rows.append(" | ".join([*cells, rng.choice([str(number), *results])]))
    lines = "; ".join(["policy first", "input order: Order", *LETS, "default -1"])
    return make_table_spec(lines, *rows, columns=" | ".join(columns), name=name)


@pytest.mark.parametrize("seed", range(int(os.environ.get("TREEWRIGHT_ROUNDS", 1))))
def test_modules_agree_with_the_interpreter_on_optional_records(seed):
    rng = random.Random(seed)
    tables = (make_random_table(rng, f"f{index}") for index in range(6))
    compiled = compile_test_spec(TYPES + "".join(tables))
    module = import_module_text(compiled.text)
    for table in (plan.table for plan in compiled.plans):
        for order in (make_random_order(rng) for _ in range(60)):
            expected = Environment({table.parameters[0]: order}).evaluate_table(table)
            assert getattr(module, table.name)(order) == expected


def test_a_sheet_may_have_a_column_for_a_field(tmp_path):
    (tmp_path / "rows.csv").write_text("Order zone,order.express,fee\ninner,no,1\n")
    lines = ["input order: Order", "output fee: int", 'rows "rows.csv"', "default 2"]
    spec = TYPES + "\n    ".join(["table f:", *lines])
    module = import_module_text(compile_test_spec(spec, tmp_path).text)
    fees = [module.f(Order("inner", express, (), None)) for express in (False, True)]
    assert fees == [1, 2]


def test_an_example_writes_records_and_names_its_arguments():
    order = "Order(outer, parcels=[Parcel(1, 2.50, [3], null)], express=true)"
    lines = f"input order: Order; input x: int; example x=1, order={order} -> out=2"
    (table,) = check_tables(TYPES + make_table_spec(lines, "- | 2", columns="x"))
    expected = Order("outer", True, (Parcel(1, Decimal("2.50"), (3,), None),), None)
    assert table.examples[0][:2] == ((expected, 1), ((2,),))


def test_the_new_words_are_free_as_names():
    words = (
        "type, record, enum, from, import, as, for, async, trace, count, first, years"
    )
    formula = "sum(for for any in [type, as] if any > async) + count + first + trace"
    lines = f"input {words}: int; default {formula}"
    spec = make_table_spec(lines, "0 | months(enum)", columns="from")
    spec += make_table_spec("input x: int", "- | x", name="months")
    table, _ = check_tables(f"record r:\n    input, mask, let, type: int\n{spec}")
    values = dict(zip(table.parameters, range(1, 13), strict=True))
    assert Environment(values).evaluate_table(table) == 0 + 10 + 11 + 9


def test_a_named_type_keeps_its_ranking_and_its_choices_hide_constants():
    spec = "let low = 1\ntype Rank = int in 3, 1, 2\ntype Level = enum low, high\n"
    lines = "policy priority; input x: Level"
    (table,) = check_tables(
        spec + make_table_spec(lines, "- | 2", "low | 1", out="Rank")
    )
    assert [rule.number for rule in table.rules] == [2, 1]


def test_a_caller_of_an_async_table_is_async():
    spec = make_table_spec("input x: async lazy int; trace", "- | x")
    spec += make_table_spec("input x: int", "- | f(x)", name="caller")
    spec += make_table_spec("input x: lazy int", "- | x", name="plain")
    flags = [(table.is_async, table.trace) for table in check_tables(spec)]
    assert flags == [(True, True), (True, False), (False, False)]
    spec += make_table_spec("input x: int; let y = f(x)", "- | plain(y + 1)", name="g")
    assert list_messages(spec) == ["this argument is async, but `x` is only lazy"]


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("order.zones", "`Order` has no field `zones`"),
        ("order.parcels.grams", "list of Parcel has no `.grams`"),
        ("any(p.coupon.percent > 1 for p in order.parcels)", "`p.coupon` may be null"),
        ("count(p.grams > 1 for p in order.parcels)", "`count` counts items"),
        ("any(p.grams for p in order.parcels)", "must have type bool"),
        ("sum(p for p in order.parcels)", "expected a number, not record"),
        ("max(p.sides for p in order.parcels)", "`max` takes numbers"),
        ("sum(x for x in order.zone)", "`for` takes a list, not Zone"),
        ("sum(1 for flag in order.parcels)", "`flag` already has a meaning"),
        ("abs(p for p in order.parcels)", "takes no `for`"),
        ("abs(x=1)", "only a table takes named arguments"),
        ("order == order", "compared only with null"),
        ("order.parcels + order.parcels", "cannot be joined"),
        ("[order]", "only an example can write a list of records"),
        ("Coupon(1, null)", "only an example can write a record"),
        ("years(1, 2)", "`years` takes two dates"),
        ("date(2023, 2, 30) > 2020-01-01", "has no real value"),
        ("g(1, a=2)", "`a` is given twice"),
        ("g(a=1, 2)", "cannot follow a named one"),
        ("g(a=1)", "no value is given for `b`"),
        ("g(a=1, c=2)", "`c`"),
        ("g(1, order.zone)", "`b` is one of inner, outer, but `order.zone` is Zone"),
    ],
)
def test_errors_in_formulas(formula, message):
    callee = make_table_spec(
        "input a: int; input b: one of inner, outer", "- | - | a", name="g"
    )
    (actual,) = list_messages(make_formula_spec(formula) + callee)
    assert message in actual


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("record A:\n b: list of B\nrecord B:\n a: A", "contains itself: A -> B -> A"),
        ("enum A: x, y", "an `enum` is a `type`"),
        ("type A = A", "contains itself"),
        ("type A = optional int", "cannot be optional"),
        ("type A = Zone", "takes no other name"),
        ("type A = Money places 1", "already has 2 places"),
        ("type A = list of int\ntype B = list of A", "cannot hold lists"),
        ("type date = int", "already has a meaning"),
        ("type class = int", "cannot name a type"),
        ("type A = Monye\ntype B = A", "`Monye` is not a type"),
        ("record A:", "one field or more"),
        ("record A:\n x, x: int", "already declared"),
        ("record A:\n class: int", "cannot name a field"),
        ("record A:\n _id: int\n id: int", "`_id` starts with an underscore"),
        ("record A:\n x: lazy int", "only an input can be lazy"),
        (make_table_spec("input x: enum a, b", "- | 1"), "an `enum` needs a name"),
        (
            make_table_spec("input x: async int", "- | 1"),
            "only a lazy input can be async",
        ),
        (
            make_table_spec("input x: Order", "- | x", out="Order"),
            "cannot hold a record",
        ),
        (make_table_spec("input x: Order", "1 | 1"), "not of type record"),
        (
            make_table_spec("input x: date", "1 | 1", columns="x.year"),
            "a column is an input",
        ),
        (
            make_table_spec("input x: Coupon; example 5 -> 1", "- | 1"),
            "expected a record `Coupon`",
        ),
        (
            make_table_spec(
                "input x: Coupon; example Coupon(percent=101) -> 1", "- | 1"
            ),
            "outside the domain",
        ),
        (
            make_table_spec("input x: int; trace", "- | x") + "type f_trace = int",
            "`trace` adds the function `f_trace`",
        ),
    ],
)
def test_errors_in_declarations(text, message):
    (actual,) = list_messages(TYPES + text)
    assert message in actual
