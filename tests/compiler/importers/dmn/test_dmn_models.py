"""Whole models: formulas, contexts, knowledge, structures, and the tables among them."""

import datetime
from decimal import Decimal
from types import SimpleNamespace

import pytest

from tests.compiler.importers.dmn.dmn_text import (
    make_context,
    make_data,
    make_formula,
    make_function,
    make_invocation,
    make_item,
    make_knowledge,
    make_table,
)
from tests.helpers import assert_clean, compile_test_spec, load_spec_module
from treewright.runtime.errors import TreewrightError

N, S = "number", "string"
COLLECT = 'hitPolicy="COLLECT"'
DAY = datetime.date.fromisoformat


BAND = make_table({"kg": N}, {"": S}, [["< 2", '"light"'], [">= 2", '"heavy"']])
POSTAGE = [
    make_item("tSize", {"Kg": N, "Metres": N}),
    make_item("tParcel", {"Size": "tSize", "Is Fragile": "boolean"}),
    make_data("Parcel", "tParcel"),
    make_knowledge("Band of", {"kg": N}, BAND),
    make_knowledge(
        "Fee for",
        {"p": "tParcel", "rate": N},
        make_context(
            {
                "Band": "Band of(p.Size.Kg)",
                "Base: number": make_table(
                    {"Band": S}, {"": N}, [['"light"', "rate"], ['"heavy"', "rate * 2"]]
                ),
            },
            "if p.Is Fragile then Base + 1 else Base",
        ),
    ),
    make_formula(
        "Quote",
        make_context(
            {
                "Price": make_context(
                    {
                        "Net": make_invocation(
                            "Fee for", {"rate": "2.5", "p": "Parcel"}
                        ),
                        "Tax": "decimal(Net * 0.15, 2)",
                    }
                ),
                "Note": '"Band: " + Band of(kg: Parcel.Size.Kg)',
            }
        ),
    ),
    make_formula("Total", "Quote.Price.Net + Quote.Price.Tax", ["Quote"]),
]


def make_parcel(kg, is_fragile):
    size = SimpleNamespace(kg=kg, metres=None)
    return SimpleNamespace(size=size, is_fragile=is_fragile)


def test_every_decision_is_a_function_of_the_models_inputs(import_model):
    text = import_model(*POSTAGE)
    module = load_spec_module(text)
    assert module.quote(make_parcel(1, True))._asdict() == {
        "price_net": Decimal("3.5"),
        "price_tax": Decimal("0.52"),  # a half goes to the even digit
        "note": "Band: light",
    }
    assert module.total(make_parcel(3, None)) == Decimal("5.75")
    assert module.total(make_parcel(None, True)) is None
    assert module.total(parcel=None) is None
    assert_clean(compile_test_spec(text).text)


def test_a_table_that_gives_the_result_keeps_its_rows_in_the_decision(import_model):
    rules = [["< Limit", "0"], [">= Limit", "Income * 0.2"]]
    logic = make_context(
        {"Limit": "12000", "Due": make_table({"Income": N}, {"": N}, rules)}, "Due"
    )
    assert import_model(make_data("Income", N), make_formula("Tax", logic)).endswith(
        "table tax:\n"
        "    input income: optional decimal\n"
        "    let limit = 12000\n"
        "    output tax: decimal\n"
        "\n"
        "    | income   | tax          |\n"
        "    |----------|--------------|\n"
        "    | < limit  | 0            |\n"
        "    | >= limit | income * 0.2 |\n"
        "    default null  # as in DMN, where no rule matches\n"
    )


def test_a_decision_that_is_left_out_blocks_only_those_that_need_it(
    import_model, cli, tmp_path
):
    import_model(
        make_data("s", S),
        make_formula("Loud", 'replace(s, "a", "A")'),
        make_formula("Shout", 'Loud + "!"', ["Loud"]),
        make_formula("Manual", ""),
        make_formula("Size", "string length(s)"),
    )
    process = cli("import", tmp_path / "model.dmn")
    text = (tmp_path / "model.tw").read_text()
    assert process.status == 0
    for cause in (
        "decision `Loud`: the function `replace` is not supported",
        "decision `Shout`: it needs `Loud`, which is left out",
        "decision `Manual`: it has no logic",
    ):
        assert cause in text
        assert cause in process.err
    assert load_spec_module(text).size("four") == 4


def test_a_decision_with_no_logic_is_an_input_of_those_that_need_it(
    import_model, caplog
):
    score = make_formula("Judge's Score", "", kind=N)
    text = import_model(
        score, make_formula("f", "Judge's Score * 2", ["Judge's Score"])
    )
    assert load_spec_module(text).f(judge_s_score=4) == 8
    assert "`Judge's Score` has no logic, so is an input" in caplog.text


LISTS = [
    *(make_item(f"t{kind}s", kind, is_list=True) for kind in (N, S, "integer", "date")),
    make_item("tSize", S, '"S", "L"'),
    *map(
        make_data,
        ["fees", "tags", "days"],
        ["tnumbers", "tstrings", "tdates"],
        strict=False,
    ),
    *map(
        make_data,
        ["counts", "s", "i", "size"],
        ["tintegers", S, "integer", "tSize"],
        strict=False,
    ),
    make_formula(
        "marks", make_table({"s": S}, {"": S}, [["-", '"+"'], ['"a"', '"x"']], COLLECT)
    ),
]
ON_LISTS = {
    "sum(fees)": {((0.1, 0.2),): Decimal("0.3"), ((),): None, (None,): None},
    "mean(counts)": {((1, 2),): Decimal("1.5"), ((),): None},
    "max(fees) + 1": {((3, 4),): 5, ((),): None, (None,): None},
    "min(days).year": {((DAY("2024-01-01"), DAY("2020-05-05")),): 2020},
    "max(append(fees, 0, i))": {((-2,), -1): 0, (None, 1): None},
    'concatenate(["z"], tags, tags)': {(("a",),): ("z", "a", "a"), (None,): None},
    'flatten([[tags], s, ["z"]])': {(("a", "b"), "c"): ("a", "b", "c", "z")},
    'append(marks, size, "z")': {("L", "a"): ("+", "x", "L", "z")},
    "count(flatten([marks, tags]))": {(("c", "d"), "b"): 3},
}


def test_lists_of_unknown_length_are_concatenated_and_summed(import_model):
    formulas = [
        make_formula(f"f{n}", text, ["marks"]) for n, text in enumerate(ON_LISTS)
    ]
    text = import_model(*LISTS, *formulas)
    module = load_spec_module(text)
    for n, cases in enumerate(ON_LISTS.values()):
        assert {case: getattr(module, f"f{n}")(*case) for case in cases} == cases
    assert_clean(compile_test_spec(text).text)


def test_a_list_never_silently_loses_a_null(import_model):
    logic = make_knowledge("k", {"xs": "tstrings", "x": S}, "count(append(xs, x))")
    text = import_model(
        *LISTS,
        logic,
        make_formula("f", "k(tags, s)"),
        make_formula("g", 'append(tags, s + "x")'),
    )
    assert "decision `g`: it puts a value that may be null in a list" in text
    assert load_spec_module(text).f(["a"], "b") == 2
    with pytest.raises(TypeError, match="s must be a string"):
        load_spec_module(text).f(["a"], None)


def test_an_argument_that_is_not_allowed_gives_null(import_model):
    rules = [['"a"', "-", "1"], ["-", "-", "2"]]
    first, allowed = 'hitPolicy="FIRST"', {"code": '"a", "b"', "n": "[0..9]"}
    logic = make_table({"code": S, "n": N}, {"": N}, rules, first, allowed)
    parts = [
        make_data("s", S),
        make_data("x", N),
        make_knowledge("k", {"code": S, "n": N}, logic),
    ]
    f = load_spec_module(import_model(*parts, make_formula("f", "k(s, x + 1)"))).f
    cases = [("a", 0), ("b", 8), ("c", 0), ("b", 9), (None, 0), ("a", None)]
    assert [f(*case) for case in cases] == [1, 2, None, None, None, None]


def test_a_result_that_its_type_does_not_allow_is_null(import_model):
    parts = [make_item("tShare", N, "[0..1]"), make_data("x", N)]
    f = load_spec_module(
        import_model(*parts, make_formula("f", "x / 4", kind="tShare"))
    ).f
    assert [f(4), f(5)] == [1, None]


def test_a_structure_that_no_rule_gives_is_null_as_a_whole(import_model):
    logic = make_table({"x": N}, {"a": N, "b": S}, [["> 0", "x", '"up"']])
    parts = [
        make_data("n", N),
        make_knowledge("k", {"x": N}, logic),
        make_formula("f", "k(n - 1)"),
    ]
    module = load_spec_module(import_model(*parts, make_formula("g", "f.b", ["f"])))
    assert [module.f(3), module.f(1), module.g(3), module.g(1)] == [
        (2, "up"),
        None,
        "up",
        None,
    ]


def test_lists_of_results_can_be_arguments_and_summed(import_model):
    logic = make_table({"x": N}, {"": N}, [["> 0", "1"], ["> 5", "x"]], COLLECT)
    parts = [
        make_data("n", N),
        make_knowledge("k", {"x": N}, logic),
        make_formula("fees", "k(n)"),
    ]
    totals = [
        make_formula(f"the {f}", f"{f}(fees)", ["fees"])
        for f in ("sum", "count", "max")
    ]
    module = load_spec_module(
        import_model(*parts, *totals, make_formula("pair", "flatten([[n], 2])"))
    )
    functions = (
        module.fees,
        module.the_sum,
        module.the_count,
        module.the_max,
        module.pair,
    )
    assert [f(7) for f in functions] == [(1, 7), 8, 2, 7, (7, 2)]
    assert [f(None) for f in functions] == [(), None, 0, None, (None, 2)]


def test_a_collecting_table_can_be_searched(import_model):
    perks = make_table(
        {"n": N}, {"": S}, [["> 0", '"tea"'], ["> 5", '"cake"']], COLLECT
    )
    f = load_spec_module(
        import_model(
            make_formula("perks", perks),
            make_formula("f", '"cake" in perks', ["perks"]),
        )
    ).f
    assert [f(6), f(5), f(None)] == [True, False, False]


def test_a_function_is_inlined_where_a_spec_cannot_call_it(import_model):
    same = make_knowledge("same", {"a": "", "b": ""}, "a = b")
    logic = make_context(
        {"abs": make_function({"v": N}, "v + n")}, 'same(abs(1), 3) and same("", "")'
    )
    f = load_spec_module(
        import_model(make_data("n", N), same, make_formula("f", logic))
    ).f
    assert [f(2), f(-4)] == [True, False]


@pytest.mark.parametrize("policy", ["SUM", "MIN", "MAX"])
@pytest.mark.parametrize("default", [None, "7"])
def test_a_total_with_a_null_in_it_is_null(import_model, policy, default):
    rules = [["> 0", "1"], ["> 5", "12 / y"], ["99", "null"]]
    logic = make_table(
        {"x": N}, {"": N}, rules, f'{COLLECT} aggregation="{policy}"', None, default
    )
    f = load_spec_module(import_model(make_data("y", N), make_formula("f", logic))).f
    assert [f(1, None), f(6, None), f(6, 0), f(99, 1)] == [1, None, None, None]
    assert f(6, 4) == {"SUM": 4, "MIN": 1, "MAX": 3}[policy]
    assert f(0, None) == (default and 7)


def test_a_total_of_an_input_that_its_own_entry_compares(import_model):
    rules = [["!= y", "x"], ["-", "1"]]
    logic = make_table({"x": N}, {"": N}, rules, f'{COLLECT} aggregation="SUM"')
    f = load_spec_module(import_model(make_data("y", N), make_formula("f", logic))).f
    assert [f(2, 0), f(2, 2), f(None, 0), f(None, None)] == [3, 1, None, 1]


def test_an_optional_bool_behind_a_cell_is_a_condition(import_model):
    logic = make_table({"p": "boolean"}, {"": S}, [["true, false", "string(p)"]])
    f = load_spec_module(import_model(make_formula("f", logic))).f
    assert [f(True), f(False), f(None)] == ["true", "false", None]


def test_rules_that_overlap_only_for_some_limits_give_null_there(import_model):
    logic = make_table({"x": N}, {"": N}, [["< low", "-1"], ["> high", "1"]])
    f = load_spec_module(
        import_model(
            make_data("low", N), make_data("high", N), make_formula("f", logic)
        )
    ).f
    assert [f(x=x, low=2, high=4) for x in (1, 3, 5)] == [-1, None, 1]
    assert [f(x=x, low=4, high=2) for x in (1, 3, 5)] == [-1, None, 1]


@pytest.mark.parametrize(
    ("expression", "arguments", "result"),
    [
        ("i * i", (10**17 + 1,), 10**34 + 2 * 10**17),
        ("i + 1", (10**34,), 10**34),
        ("n ** -1", (0,), None),
        ("n ** 0.5", (-4,), None),
        ("-n ** 2", (3,), 9),
        ("sqrt(n)", (16,), 4),
        ("modulo(n, 5)", (-12,), 3),
        ("round half up(n, 0)", (-2.5,), -3),
        ("mean(n, 1, 2)", (3,), 2),
        ('"No. " + string(decimal(n, 1))', (1200,), "No. 1200.0"),
        ("[10, n, 30][-2]", (20,), 20),
        ("some x in [1, 2] satisfies x = n", (2,), True),
        ("(if n > 0 then {a: 1, b: 2} else {b: 3, a: 4}).a", (0,), 4),
        ("list contains(tags, s)", (["a"], None), False),
        ('"a" in tags', (None,), None),
        ("count(tags)", (["a", "a"],), 2),
        ('d - date("2024-01-31")', (DAY("2024-03-01"),), datetime.timedelta(30)),
        ('(d - @"2024-01-31").days', (DAY("2024-01-01"),), -30),
        ('(d + duration("P2D")).weekday', (DAY("2024-01-05"),), 7),
        ('years and months duration(@"2000-03-15", d).years', (DAY("2024-03-14"),), 23),
        ('years and months duration(@"2000-03-15", d)', (DAY("1999-03-16"),), -11),
        ("span.hours", (-datetime.timedelta(hours=26.5),), -2),
        ('span / @"PT1H30M"', (datetime.timedelta(hours=3),), 2),
        ('term > duration("P1Y2M")', (15,), True),
        ('t between time("09:00:00") and @"17:00:00"', (datetime.time(17),), True),
        ("at.hour", (datetime.datetime(2024, 1, 1, 9),), 9),
        (
            'at < @"2024-01-01T09:00:00Z"',
            (datetime.datetime.fromisoformat("2024-01-01T09:30+01:00"),),
            True,
        ),
    ],
)
def test_functions_and_types(import_model, expression, arguments, result):
    types = {"i": "integer", "n": N, "s": S, "tags": "tTags", "d": "date", "t": "time"}
    types |= {"at": "dateTime", "span": "dayTimeDuration", "term": "yearMonthDuration"}
    parts = [
        make_item("tTags", S, is_list=True),
        *(make_data(*item) for item in types.items()),
    ]
    assert (
        load_spec_module(import_model(*parts, make_formula("f", expression))).f(
            *arguments
        )
        == result
    )


def test_a_result_declared_integer_stays_an_int(import_model):
    f = load_spec_module(
        import_model(
            make_data("i", "integer"), make_formula("f", "i * 2 + 1", kind="integer")
        )
    ).f
    assert repr(f(3)) == "7"


DOUBLING = {
    f"f{n}": make_function({"x": N}, f"f{n - 1}(x) + f{n - 1}(x + 1)")
    for n in range(1, 19)
}


@pytest.mark.parametrize(
    ("parts", "cause"),
    [
        ([make_knowledge("k", {"x": N}, "k(x - 1)", ["k"])], "`k` calls itself"),
        (
            [
                make_formula(
                    "f",
                    make_context(
                        {"f0": make_function({"x": N}, "0"), **DOUBLING}, "f18(1)"
                    ),
                )
            ],
            "over 2000 calls",
        ),
        ([make_formula("f", "rate * 2", ["elsewhere"])], "not in this file"),
        (
            ['<import name="lib"/>', make_formula("f", "lib.rate * 2")],
            "in another model",
        ),
        ([make_formula("f", '"a"', kind=N)], "mixes decimal and string"),
        (
            [make_formula("f", "if 1 > x then {a: 1, b: 2} else {a: 1}")],
            "the branches of `if` have different components",
        ),
        (
            [make_item("t", {"a": N}), make_formula("f", "{b: 1}", kind="t")],
            "lacks the declared component `a`",
        ),
        (
            [
                make_formula(
                    "f",
                    "<context><contextEntry>" * 3000
                    + "</contextEntry></context>" * 3000,
                )
            ],
            "nested too deeply",
        ),
    ],
)
def test_unsupported_logic_is_named_in_the_error(import_model, parts, cause):
    with pytest.raises(TreewrightError, match=cause):
        import_model(*parts)


def test_a_difference_of_numbers_is_not_taken_for_a_range(import_model):
    logic = make_table(
        {"x": N}, {"": N}, [["> 2.5 - 1", "9 - 0.5"], ["<= 2.5 - 1", "0"]]
    )
    f = load_spec_module(import_model(make_data("x", N), make_formula("f", logic))).f
    assert [f(2), f(1)] == [Decimal("8.5"), 0]


@pytest.mark.parametrize("kind", ["", "tCodes"])
def test_an_output_entry_may_be_a_written_list(import_model, kind):
    rules = [["> 1", "[1, 2.5]"], ["1", "[n]"], ["< 1", "[]"]]
    codes = make_formula("Codes", make_table({"n": N}, {"": ""}, rules), kind=kind)
    total = make_formula("Total", "sum(Codes)", ["Codes"])
    module = load_spec_module(
        import_model(
            make_item("tCodes", N, is_list=True), make_data("n", N), codes, total
        )
    )
    assert list(map(module.codes, [2, 1, 0])) == [(1, Decimal("2.5")), (1,), ()]
    assert list(map(module.total, [2, 1, 0])) == [Decimal("3.5"), 1, None]
