"""The page gives the digits, the rules and the errors that `treewright run` gives."""

import itertools
import random
from datetime import date, timedelta
from decimal import Decimal

import pytest

from tests.compiler.report.navigator_driver import evaluate_in_navigator, submit_texts
from tests.helpers import load_spec_module
from tests.runtime.io.tabular.scalar_formats import INVALID_CELLS, VALID_CELLS
from treewright.compiler.ir.operators import Operator
from treewright.compiler.ir.types import TYPES
from treewright.compiler.report.javascript import OPERATOR_PRINTERS
from treewright.runtime.io.tabular.cell_parsing import CellParseError
from treewright.runtime.io.tabular.scalars import parse_scalar

DECIMAL_TEXTS = [
    *["0", "0.00", "-0.0", "0E+3", "1", "1.00", "-2", "2.5", "-0.125", "100", "0.10"],
    *["1E+2", "3E-9", "7", "9" * 34, "9" * 35, f"0.{'9' * 36}", "-12345.678901"],
]
INPUT_VALUES = {
    "decimal": list(map(Decimal, DECIMAL_TEXTS)),
    "int": [0, 1, -1, 2, -3, 7, 40],
    "float": [0.0, 1.0, -2.5, 0.1, 1e-5, 2.675, 1e16, 1e23, 123456.789],
    "date": [date.min, date(2024, 2, 29), date.max],
    "duration": [timedelta(), timedelta(hours=-36), timedelta(microseconds=5)],
}
# (type of a, type of b, type of the result, formula)
FORMULAS = [
    *(("decimal", "decimal", "decimal", f"a {symbol} b") for symbol in "+-*/"),
    *(("float", "float", "float", f"a {symbol} b") for symbol in "+-*/"),
    *(
        (value_type, "int", "decimal", f"{function}(a, b)")
        for function in ("round", "round_even", "floor", "ceiling")
        for value_type in ("decimal", "int")
    ),
    *(
        (value_type, "int", "int", f"{function}(a)")
        for function in ("round", "round_even", "floor", "ceiling")
        for value_type in ("decimal", "float")
    ),
    ("float", "int", "float", "round(a, b)"),
    ("decimal", "int", "decimal", "a ** b"),
    ("decimal", "int", "decimal", "a ** (b * 0.25)"),
    ("decimal", "int", "decimal", "(1 + a / 1000000) ** (b * 3650)"),
    ("decimal", "int", "decimal", "-a"),
    ("decimal", "int", "decimal", "max(abs(a), b)"),
    ("decimal", "int", "decimal", "b"),
    ("decimal", "decimal", "decimal", "sum([a, b])"),
    ("decimal", "decimal", "string", "string(a * b)"),
    ("int", "int", "float", "a / b"),
    ("date", "int", "date", "a - b * 1d"),
    ("duration", "int", "duration", "a / b"),
    ("duration", "duration", "decimal", "a / b"),
]


def format_formula_table(name, a_type, b_type, result_type, formula):
    return (
        f"table {name}:\n    input a: {a_type}\n    input b: {b_type}\n"
        f"    output result: {result_type}\n    default {formula}\n"
    )


def format_module_result(function, case, result_type):
    """Return the result as `run` prints it, or None if `function` raises."""
    try:
        return TYPES[result_type].format_literal(function(**case))
    except ArithmeticError, ValueError:
        return None


def test_every_operator_has_a_printer():
    assert set(OPERATOR_PRINTERS) == set(Operator)


def test_arithmetic_has_the_digits_and_the_errors_of_the_module(browser):
    formulas = {f"formula{index}": formula for index, formula in enumerate(FORMULAS)}
    spec = "\n".join(format_formula_table(name, *formulas[name]) for name in formulas)
    rng, cases = random.Random(0), {}
    for name, (a_type, b_type, _, _) in formulas.items():
        pairs = list(itertools.product(INPUT_VALUES[a_type], INPUT_VALUES[b_type]))
        cases[name] = [
            {"a": a, "b": b} for a, b in rng.sample(pairs, min(len(pairs), 40))
        ]
    outcomes = evaluate_in_navigator(browser, spec, cases)
    module = load_spec_module(spec)
    mismatches = []
    for name, (_, _, result_type, formula) in formulas.items():
        for case, outcome in zip(cases[name], outcomes[name], strict=True):
            expected = format_module_result(getattr(module, name), case, result_type)
            if outcome.result != expected:
                mismatches.append((formula, case, expected, outcome.message))
    assert not mismatches, "\n".join(map(str, mismatches))


CALLS = """
table fees:
    policy collect
    input n: int
    output fee: decimal
    | n   | fee      |
    | > 0 | 1.50     |
    | > 1 | n * 2.25 |

table total:
    input n: int
    output euros: decimal
    default sum(fees(n))

table surcharge:
    policy collect sum
    input n: int
    output euros: decimal
    | n   | euros    |
    | > 0 | n * 1.50 |
    | > 1 | 3        |

table band:
    input n: int in [0..9]
    input is_member: bool
    output level: int
    | is_member | level |
    | true      | 0     |
    default n

table member_band:
    input n: int
    output level: int
    default band(n, true)
"""


def test_lists_sums_and_domains_of_called_tables(browser):
    cases = [{"n": n} for n in (0, 1, 2, 10)]
    names = ["total", "surcharge", "member_band"]
    outcomes = evaluate_in_navigator(browser, CALLS, dict.fromkeys(names, cases))
    assert [[outcome.result for outcome in outcomes[name]] for name in names] == [
        ["0", "1.50", "6.00", "24.00"],
        ["0", "1.50", "6.00", "18.00"],
        ["0", "0", "0", None],
    ]
    assert outcomes["member_band"][-1].message.endswith("n: 10 is outside [0..9]")


def format_echo_table(value_type):
    return (
        f"table echo:\n    input value: {value_type}\n"
        f"    output result: {value_type}\n    default value\n"
    )


NUMBER_TEXTS = [
    "1,200.50",
    "1,200,000",
    "1,200",
    "+7",
    "12.0",
    "1e3",
    "1e999",
    "nan",
    "inf",
    "1,20,0",
    "-0",
    "x",
]
INPUT_TEXTS = {
    "int": NUMBER_TEXTS,
    "float": NUMBER_TEXTS,
    "decimal": NUMBER_TEXTS,
    "date": ["2024-02-29", "2023-02-29", "0000-01-01", "2024-01-31 23:30-05:00"],
    "time": ["9:05", "1:30 PM", "12:00 am", "12:15:01.25pm", "24:00", "9:60", "17"],
    "datetime": [
        "2024-01-31",
        "2024-01-31T9:30:05",
        "2024-01-31 5:30 PM",
        "2024-01-31 17:30Z",
        "2024-01-31 24:00",
    ],
    "instant": [
        "2024-01-31 23:30-05:00",
        "2024-01-31T17:30:00.5Z",
        "2024-01-31 17:30",
        "0001-01-01T00:00+01:00",
    ],
    "duration": [
        "1:30",
        "-26:30:00",
        "1h 30min",
        "1.5 h",
        "2w0.25s",
        "90",
        "1:60",
        "9999999999d",
    ],
}


@pytest.mark.parametrize("value_type", INPUT_TEXTS)
def test_text_is_parsed_as_parse_scalar_parses_it(open_spec, value_type):
    """The page accepts the common formats, and never gives a text another value."""
    common_texts = INPUT_TEXTS[value_type]
    cells = [*VALID_CELLS, *INVALID_CELLS]
    texts = common_texts + [
        text for kind, text, _ in cells if kind == value_type and text
    ]
    page = open_spec(format_echo_table(value_type))
    outcomes = submit_texts(page, [{"value": text} for text in texts])
    for text, outcome in zip(texts, outcomes, strict=True):
        try:
            expected = TYPES[value_type].format_literal(parse_scalar(text, value_type))
        except CellParseError:
            assert outcome.result is None, text
            assert outcome.message.startswith(f"value: '{text}' is ")
        else:
            if outcome.result is None and text not in common_texts:
                assert " such as " in outcome.message, text
            else:
                assert outcome.message == expected, text


TAGS = """
table count_tags:
    input tags: list of string
    output result: int
    | tags             | result       |
    | contains "rush"  | length(tags) |
    default -length(tags)
"""


def test_a_list_is_parsed_as_run_parses_it(open_spec, write_spec, cli):
    texts = [
        "['gift', 'rush']",
        '["a, b", "rush"]',
        "gift, rush,",
        "[]",
        '[""]',
        "[it's, rush]",
    ]
    texts += ["[gift, rush", "gift; rush", "['gift' 'rush']", "[rush, null]"]
    outcomes = submit_texts(open_spec(TAGS), [{"tags": text} for text in texts])
    assert [outcome.result for outcome in outcomes].count(None) == 4
    for text, outcome in zip(texts, outcomes, strict=True):
        run = cli("run", write_spec(TAGS), f"tags={text}")
        if outcome.result is None:
            assert run.status == 1, text
        else:
            assert run.out.startswith(f"result = {outcome.result}\n"), text


DISCOUNT = """
table discount:
    policy any
    input age: int in [0..130]
    input basket: decimal in [0..)
    input day: lazy date
    output percent: int
    | age   | basket | day          | percent |
    | < 18  | -      | -            | 10      |
    | < 6   | -      | -            | 10      |
    | >= 18 | > 100  | > 2024-01-01 | 5       |
    default 0
"""


def test_an_invalid_input_is_an_error_even_if_no_test_reads_it(open_spec):
    page = open_spec(DISCOUNT)
    cases = [
        {"age": "9"},
        {"age": "9", "basket": "-5"},
        {"age": "9", "day": "2024-02-30"},
    ]
    assert [outcome[:2] for outcome in submit_texts(page, cases)] == [
        ("10", "10by rule 1, after 1 test"),
        (None, "basket: -5 is outside >= 0"),
        (None, "day: '2024-02-30' is not a date such as 2024-01-31"),
    ]
    page.evaluate("new Promise(requestAnimationFrame)")
    assert page.locator(".card.on-path").count() == 0
    assert page.locator("[aria-invalid=true]").get_attribute("id") == "input-2"


def test_policy_any_names_every_matching_rule(open_spec):
    (outcome,) = submit_texts(open_spec(DISCOUNT), [{"age": "3"}])
    assert "by rule 1 and rule 2," in outcome.message


def test_an_input_with_too_many_decimal_places_is_an_error(open_spec):
    spec = format_formula_table("f", "decimal places 2", "int", "decimal", "a * b")
    cases = [{"a": text, "b": "2"} for text in ("1.500", "0E-9", "1.505", "1E-9")]
    outcomes = submit_texts(open_spec(spec), cases)
    assert [outcome.result for outcome in outcomes] == ["3.000", "0E-9", None, None]
    assert outcomes[2].message == "a: 1.505 has more than 2 decimal places"
