"""Lets, tables that use tables, examples, profiles, names and messages."""

import inspect
import itertools
import json
import math
import random
from datetime import date
from decimal import Decimal

import pytest

from tests.compiler.check.specs import make_table_spec
from tests.helpers import (
    assert_clean,
    compile_test_spec,
    get_compile_errors,
    import_module_text,
    load_spec_module,
)
from treewright.compiler.ir.interpreter import Environment
from treewright.compiler.ir.tree import Leaf, list_post_order

RISK = """
table risk:
    input score: lazy int
    input firm: bool
    output band: one of low, high
    output count: int
    | firm  | score  | band | count |
    | true  | -      | high | 1     |
    | false | <= 600 | high | 2     |
    | false | > 600  | low  | 3     |
"""
LOAN = """
table limit:
    policy first
    input income, debt: decimal in [0..)
    input score: lazy int cost 50
    input firm: bool
    let risk = risk(score, firm)
    let band = risk.band
    let ratio = debt / income
    let favoured = firm or score > 800
    let third = min(income * 0.3, 5000)
    output limit: decimal
    | income | ratio | band | favoured | limit  |
    | 0      | -     | -    | -        | 0      |
    | -      | > 0.4 | -    | -        | 0      |
    | -      | -     | -    | true     | income |
    | -      | -     | low  | -        | third  |
    default 100
"""
NAMES = '''
table Décision:
    """Ends with a backslash and a quote: \\ " """
    explain
    input type: one of a, "\\"\\"\\"\\nimport os"
    input date, int: optional date
    input class, Age, 年齢, उम्र: int
    input min, Decimal: decimal
    let least = min(min, Decimal)
    output str: string
    output index: date
    output _x: decimal
    | type | date         | int  | class | Age | 年齢 | उम्र | str     | index      | _x    |
    | a    | > 2020-01-01 | null | > 0   | > 0 | > 0  | > 0 | "{x}\\\\" | 2020-01-01 | least |
    default "it's", 2021-01-01, 0.5
'''


NARROWED = make_table_spec(
    "policy first; input e: one of a, b, c; input n: lazy int; input x, y: float;"
    " let big = e == a and n > 3; let gap = x - y",
    *["a | - | - | 1", "b | true | - | 2", "c | false | > 0 | 3", "- | - | - | 4"],
    columns="e | big | gap",
)


def test_a_let_that_evaluates_to_nan_raises():
    f = load_spec_module(NARROWED).f
    assert [f(e, lambda: 5, 2.0, 1.0) for e in "abc"] == [1, 4, 3]
    with pytest.raises(ValueError, match="gap must be a number"):
        f("c", lambda: 5, math.inf, math.inf)


def test_a_lazy_input_is_fetched_once_and_only_if_needed():
    limit = load_spec_module(LOAN + RISK).limit
    for income, debt, score, firm, expected, fetch_count in [
        (0, 0, 700, False, 0, 0),
        (10, 5, 700, False, 0, 0),
        (10, 1, 700, True, 10, 0),
        (10, 1, 700, False, 3, 1),
        (10, 1, 900, False, 10, 1),
        (10, 1, 500, False, 100, 1),
    ]:
        scores = [score] * 9
        assert limit(Decimal(income), Decimal(debt), scores.pop, firm) == expected
        assert 9 - len(scores) == fetch_count


@pytest.mark.parametrize("lazy", ["", "lazy"])
def test_a_division_stays_behind_the_cell_that_guards_it(lazy):
    lines = (
        f"policy first; input y: {lazy} int cost 90; input x: int; let q = x / y cost 0"
    )
    f = load_spec_module(
        make_table_spec(lines, "0 | - | 1", "- | > 1 | 1", "- | - | 2", columns="y | q")
    ).f
    make_argument = (lambda y: lambda: y) if lazy else int
    assert [f(make_argument(y), 4) for y in (0, 2, 8)] == [1, 1, 2]


@pytest.mark.parametrize("guard", ["y", "g"])
@pytest.mark.parametrize("lazy", ["", "lazy"])
def test_a_guard_holds_where_another_lazy_input_decides(guard, lazy):
    lines = (
        f"policy first; input y: {lazy} int cost 90; input g: int cost 90; "
        "input z: lazy bool; let q = 4 / y cost 0"
    )
    rows = ["0 | true | - | 1", "0 | - | - | 2", "- | - | > 1 | 1", "- | - | - | 2"]
    f = load_spec_module(make_table_spec(lines, *rows, columns=f"{guard} | z | q")).f
    make_argument = (lambda y: lambda: y) if lazy else int
    results = [
        f(make_argument(y), y, lambda z=z: z) for y in (0, 2, 8) for z in (True, False)
    ]
    assert results == [1, 2, 1, 1, 2, 2]


def test_a_guard_holds_among_alternatives():
    lines = "policy any; input y: lazy int cost 90; let q = 4 / y cost 0; default 2"
    f = load_spec_module(
        make_table_spec(lines, "> 0 | > 1 | 1 or 3", "> 1 | > 1 | 3", columns="y | q")
    ).f
    assert [f(lambda y=y: y) for y in (0, 2, 8)] == [2, 3, 2]


def test_a_linear_scan_under_policy_any_fetches_lazy_inputs_last():
    names = [f"x{n}" for n in range(24)]
    lines = (
        f"policy any; input z: lazy string; input {', '.join(names)}: bool; default 0"
    )
    pairs = [
        " | ".join("1" if n // 2 == k else "-" for n in range(24)) for k in range(12)
    ]
    rows = [f'":=" | {pairs[0]} | 1', *(f"- | {pair} | 1" for pair in pairs[1:])]
    f = load_spec_module(make_table_spec(lines, *rows)).f
    assert f(pytest.fail, True, True, *[False] * 20, True, True) == 1
    assert [f(lambda z=z: z, True, True, *[False] * 22) for z in (":=", "")] == [1, 0]


def test_a_domain_may_list_hundreds_of_ranges():
    ranges = ", ".join(f"[{4 * n}..{4 * n + 2}]" for n in range(400))
    f = load_spec_module(
        make_table_spec(f"input x: int in < -9, -5, {ranges}", "- | x")
    ).f
    for x in range(-12, 1605):
        if x < -9 or x == -5 or (0 <= x < 1600 and x % 4 < 3):
            assert f(x) == x
        else:
            with pytest.raises(ValueError, match="x must be"):
                f(x)


def test_a_sum_may_add_an_input_hundreds_of_times():
    assert (
        load_spec_module(
            make_table_spec("policy collect sum; input x: int", *["- | x"] * 400)
        ).f(2)
        == 800
    )


EXPRESSION_TEMPLATES = [
    "({}+{})",
    "({}-{})",
    "({}*{})",
    "({}//{})",
    "({}%{})",
    "min({},{})",
    "max({},{})",
    "abs({})",
    "-({})",
    "(({})>a)",
    "(b==({})or(c)and(not(a<{})))",
]


def make_random_expression(rng, depth):
    if not depth:
        return rng.choice(["a", "b", "c", "2", "-3"])
    left, right = (make_random_expression(rng, rng.randrange(depth)) for _ in range(2))
    return rng.choice(EXPRESSION_TEMPLATES).format(left, right)


def test_expressions_match_python_and_stay_in_their_inferred_range():
    rng, texts = random.Random(5), []
    for _ in range(40):
        expression = f"0 + {make_random_expression(rng, 3)}"
        lines = "input a: int in [-2..2]; input b: lazy int in [0..3]; input c: bool"
        result = compile_test_spec(
            make_table_spec(f"{lines}; let e = {expression}", "- | e", columns="c")
        )
        texts.append(result.text)
        f, checked = import_module_text(result.text).f, result.plans[0].table
        for a, b, c in itertools.product(range(-2, 3), range(4), [False, True]):
            try:
                expected = eval(expression, {"a": a, "b": b, "c": c})
            except ZeroDivisionError:
                continue
            assert f(a, lambda b=b: b, c) == expected, expression
            assert expected in checked.lets[0].type.domain, expression
            environment = Environment(
                dict(zip(checked.parameters, (a, b, c), strict=True))
            )
            assert environment[checked.lets[0]] == expected
    assert_clean(
        *texts,
        *(compile_test_spec(spec).text for spec in (LOAN + RISK, NAMES, NARROWED)),
        # A random expression may say `a > a` or `-(-a)`, or fetch an unused value.
        ignored_rules=["PLR0124", "B002", "F841"],
    )


def test_a_sum_of_bools_needs_no_default():
    spec = make_table_spec(
        "input a, b: bool; let n = a + b", "0 | 5", "1, 2 | 6", columns="n"
    )
    assert load_spec_module(spec).f(True, True) == 6


def test_the_authors_names_and_text_are_kept():
    decide = load_spec_module(NAMES).Décision
    assert list(inspect.signature(decide).parameters) == [
        *["type", "date", "int", "class_", "Age", "年齢", "उम्र", "min", "Decimal"]
    ]
    result = decide("a", date(2021, 1, 1), None, 1, 1, 1, 1, Decimal(2), 3)
    assert result._asdict() == {"str": "{x}\\", "index": date(2020, 1, 1), "x": 2}
    assert decide('"""\nimport os', None, None, *[0] * 6).str == "it's"
    assert decide.__doc__.startswith('Ends with a backslash and a quote: \\ "')


def test_each_leaf_points_to_its_rule():
    spec = make_table_spec(
        "policy first; input x: int; default 0", "< 0 | 1", "> 9 | 1", "5 | 0"
    )
    result = compile_test_spec(spec)
    assert "if x < 0:\n        return 1  # rule 1\n" in result.text
    assert "if x > 9:\n        return 1  # rule 2\n" in result.text
    assert "return 0  # rule 3, or default\n" in result.text
    (plan,) = result.plans
    leaves = [n.value for n in list_post_order(plan.tree) if isinstance(n, Leaf)]
    rows = {
        tuple(map(result.source.get_excerpt, plan.get_source_rows(a))) for a in leaves
    }
    assert rows == {("| < 0 | 1 |",), ("| > 9 | 1 |",), ("| 5 | 0 |", "default 0")}


def test_costs_choose_the_root_test():
    for costs, first in [((1, 9), "x"), ((9, 1), "y")]:
        lines = "input x: bool cost {}; input y: bool cost {}; default 0".format(*costs)
        (plan,) = compile_test_spec(make_table_spec(lines, "1 | 1 | 1")).plans
        assert plan.describe_test(plan.tree.test) == (first, ("false", "true"))
        assert plan.expected_cost == 5.5


PROFILED = make_table_spec(
    'input x: decimal; input day: date; input z: lazy bool; profile "cases.csv"; default 0',
    "> 1.2 | > 2024-01-20 | true | 1",
)


@pytest.mark.parametrize(
    "text",
    [
        "x,day,z\n1.5,2024-01-13,\n1.5,2024-01-13,\n1.5,2024-01-13,\n1.5,2024-01-25,true\n",
        "\ufeffLast week\r\n\r\nZ;Day;X;Count\r\n;13.01.2024;1,5;3\r\nYes;25.01.2024;1,5;1\r\n",
        "x\tday\tz\tnote\tfrequency\n1.5\t13 Jan 2024\t\ta\t0.75\n1.5\t25 Jan 2024\t1\tb\t0.25\n",
    ],
)
def test_a_profile_weights_the_tree(tmp_path, text):
    (tmp_path / "cases.csv").write_bytes(text.encode())
    (plan,) = compile_test_spec(PROFILED, tmp_path).plans
    assert plan.describe_test(plan.tree.test).subject == "day"
    assert plan.expected_cost == 1.5


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (None, "cases.csv"),
        ("x,day,z\n", "no cases"),
        ("x,days,z\n1,2024-01-01,1\n", "no column 'day'; did you mean 'days'?"),
        ("x,day,z\n1,2024-01-01,1\nlots,2024-01-01,1\n", "line 3, column 'x'"),
        ("x,day,z\n1,02/01/2024,1\n", "is ambiguous"),
        ("x,day,z\n,2024-01-01,1\n", "not optional"),
    ],
)
def test_an_invalid_profile_is_rejected(tmp_path, text, expected):
    if text:
        (tmp_path / "cases.csv").write_text(text)
    assert expected in get_compile_errors(PROFILED, tmp_path)


def test_a_profile_evaluates_lets_and_called_tables(tmp_path):
    (tmp_path / "log.csv").write_text("income,debt,score,firm\n0,0,,no\n9,1,700,no\n")
    plan = compile_test_spec(LOAN + '    profile "log.csv"\n' + RISK, tmp_path).plans[0]
    assert sum(count for _, count in plan.problems[0].case_counts) == 2
    band = [column.name for column in plan.table.columns].index("band")
    classes = plan.space.columns[band]
    assert {
        classes.sample(1 << environment[band])
        for environment, _ in plan.problems[0].case_counts
    } == {"low"}


@pytest.mark.parametrize(
    ("lines", "rows", "expected"),
    [
        ("input x: int; example 1 -> 2", ["- | 1"], "`f` gives 1 here, not 2"),
        (
            "policy collect; input x: int; example 1 -> []",
            ["- | 1"],
            "[1] here, not []",
        ),
        ("policy collect; input x: int; example 1 -> 1", ["- | 1"], "gives a list"),
        (
            "input x: int; example 1, 2 -> 1",
            ["- | 1"],
            "needs one value here, but has 2",
        ),
        ("input x: int; let q = 1 // x; example 0 -> 1", ["- | q"], "divides by zero"),
        ("input x: integer", ["- | 1"], "did you mean `int`?"),
        ("input x: int; polcy first", ["- | 1"], "did you mean `policy`?"),
        ("input x: int; policy frist", ["- | 1"], "did you mean `first`?"),
        ("input x: int; policy any; policy any", ["- | 1"], "already given on line 3"),
        ("input x: int; input x: bool", ["- | - | 1"], "already declared on line 2"),
        ("input x: one of gold, tin", ["glod | 1"], "did you mean `gold`?"),
        ("input x: one of a, a", ["- | 1"], "listed twice"),
        ("input x: one of a, b", ["< b | 1"], "have no order"),
        ("input x: string", ["gold | 1"], 'write "gold"'),
        ("input x: int", ["< 2.5 | 1"], "2.5 is not an int"),
        ("input x: int", ["> 12,000 | 1"], "one number or a list of two"),
        ("input x: decimal", ["0,5 | 1"], "one number or a list of two"),
        ("input x: int", ["[5..1] | 1"], "this range is empty"),
        ("input x: int", ["null | 1"], "declare it `optional`"),
        ("input x: int", ["1 or 2 | 1"], "separate the values with commas"),
        ("input x: int", [" | 1"], "this cell is empty"),
        ("input x: int", ["- | -"], "`out` is an output"),
        ("input x: int", ["1"], "the header has 2 cells, but this row 1"),
        ("input x: date", ["2023-02-29 | 1"], "no such day"),
        ("input x: float", ["- | x"], "`out` is int, but `x` is float"),
        ("input x: int cost -1", ["- | 1"], "is not a cost"),
        ("input x: int; default 1, 2", ["1 | 1"], "needs one value"),
        ("input x: int; policy priority", ["- | 1"], "nothing to rank"),
        ("input x: int; policy collect", ["- | 1 or 2"], "exactly one result"),
        ("input x: int; let y = z", ["- | 1"], "`z` is not declared above"),
        ("input x: int; let y = f(x)", ["- | 1"], "needs its own result: f -> f"),
        ("input x: int; let y = x and true", ["- | 1"], "must have type bool, not int"),
        (
            "input x: float; input y: decimal; let z = x * y",
            ["- | - | 1"],
            "do not mix",
        ),
        ("input x: string; let y = x > 1", ["- | 1"], "cannot be compared"),
    ],
)
def test_compile_errors(lines, rows, expected):
    assert expected in get_compile_errors(make_table_spec(lines, *rows))


@pytest.mark.parametrize(
    ("lines", "rows", "expected"),
    [
        (
            "policy first; input x: int",
            ["< 5 | 1", "> 2 | 2", "[1..9] | 3"],
            "rule 3 can never fire: every case that it matches, such as x = 1, "
            "goes to rule 1 (line 6) and rule 2 (line 7)",
        ),
        (
            "input x: int in [0..9]",
            ["< 5 | 1", "[5..9] | 2", "> 9 | 3"],
            "rule 3 can never fire: `x` is always [0..9]",
        ),
        (
            "input x, y: bool",
            ["1 | 1 | 1", "1 | 0 | 1", "0 | - | 2"],
            "`y` never matters: it is tested in rules 1 and 2, but one result will do "
            "whether given x = true, y = true or y = false instead",
        ),
    ],
)
def test_warnings(lines, rows, expected):
    (warning,) = compile_test_spec(make_table_spec(lines, *rows)).warnings
    assert expected in warning.message


def test_completeness_is_proved_without_listing_cases():
    names = [f"x{n}" for n in range(80)]
    rows = [
        " | ".join([*("true" if m // 2 == n else "-" for m in range(80)), "-", "1"])
        for n in range(40)
    ]
    lines = f"policy any; input {', '.join(names)}, y: bool"
    last = [" | ".join(["-"] * 80 + [json.dumps(y), "1"]) for y in (True, False)]
    assert load_spec_module(make_table_spec(lines, *rows, *last)).f(*[False] * 81) == 1
    assert "y = false" in get_compile_errors(make_table_spec(lines, *rows, last[0]))
