"""The modules of tables that compute: names, decimal contexts and shared calls."""

import itertools
import random
from datetime import date
from decimal import Decimal, getcontext, localcontext
from typing import get_args

import pytest

from tests.helpers import assert_clean, compile_test_spec, import_module_text
from treewright.compiler.backends.python.operations import EMITTERS
from treewright.compiler.ir.interpreter import Environment
from treewright.compiler.ir.operators import Operator

CONSTANTS = """
let nordic = ["DK", "NO", "SE"]
let free_limit = 1_200
let rate = 0.15
let last_day = 2031-01-01
let minimum_age = 18

table duty:
    policy first
    input country: string
    input worth: decimal
    input on: date in [2030-01-01..last_day)
    output euros: decimal
    | country      | worth         | on            | euros                       |
    | nordic, "FI" | -             | -             | 0                           |
    | -            | <= free_limit | -             | free_limit                  |
    | -            | -             | < 2030-06-01  | (worth - free_limit) * rate |
    default 2.50

table is_allowed:
    input age, item_count: int
    output allowed: bool
    | age            | item_count | allowed |
    | >= minimum_age | < 18       | true    |
    default false
"""

CALLS = """
table tariff:
    input km: int
    output fee, minutes: int
    | km    | fee | minutes |
    | < 100 | 8   | 10      |
    default 20, 30

table claim:
    policy first
    input km: int
    input cause: one of late, canceled, overbooked
    input delay, notice: optional int
    input excused: lazy bool cost 50
    let fee = tariff(km).fee
    let minutes = tariff(km).minutes
    output euros: int
    | cause          | notice | delay      | excused | euros   |
    | late           | -      | < 5        | -       | 0       |
    | canceled       | > 7    | -          | -       | 0       |
    | late, canceled | -      | -          | true    | 1       |
    | -              | -      | <= minutes | -       | fee - 1 |
    | -              | -      | -          | -       | fee     |
"""

LAZY_DECIMALS = """
table half:
    input amount: lazy optional decimal
    output result: decimal
    | amount    | result     |
    | not(null) | amount / 2 |
    default 0

table total:
    input base: decimal
    input amount: lazy optional decimal
    output result: decimal
    default base / 3 + half(amount)
"""


def test_every_operator_has_an_emitter():
    assert set(EMITTERS) == set(Operator)


def test_constants_and_lists_keep_their_names():
    text = compile_test_spec(CONSTANTS).text
    assert 'country in _NORDIC or country == "FI"' in text
    assert "(worth - _FREE_LIMIT) * _RATE" in text
    assert "<= on < _LAST_DAY" in text
    duty = import_module_text(text).duty
    assert repr(duty("US", 5, date(2030, 1, 1))) == "Decimal('1200')"
    assert repr(duty("US", 1300, date(2030, 1, 1))) == "Decimal('15.00')"
    assert repr(duty("US", 1300, date(2030, 12, 31))) == "Decimal('2.50')"
    with pytest.raises(ValueError, match="on must be in"):
        duty("US", 5, date(2031, 1, 1))


def test_literal_that_equals_a_constant_does_not_get_its_name():
    assert "item_count < 18" in compile_test_spec(CONSTANTS).text


def test_shared_call_and_fetch_are_emitted_once():
    result = compile_test_spec(CALLS)
    assert result.text.count("= tariff(km)") == 1
    assert result.text.count("excused()") == 1
    claim, table = import_module_text(result.text).claim, result.plans[1].table
    causes = ["late", "canceled", "overbooked"]
    numbers = [None, 2, 8, 20, 40]
    for case in itertools.product([5, 500], causes, numbers, numbers, [False, True]):
        inputs = dict(zip(table.parameters, case, strict=True))
        expected = Environment(inputs).evaluate_table(table)
        assert claim(*case[:-1], lambda case=case: case[-1]) == expected
    assert claim(5, "overbooked", 2, None, pytest.fail) == 7


def test_branches_that_fall_through_agree_with_the_interpreter():
    rng = random.Random(11)
    heading = CALLS[: CALLS.index("    | late  ")]
    cells = [
        ["-", "-", "late", "canceled", "late, canceled"],
        ["-", "-", "> 7", "null", "<= 2"],
        ["-", "< 5", "<= minutes", "not(null)", "null"],
        ["-", "-", "-", "true"],
        ["0", "1", "fee", "fee - 1", "minutes"],
    ]
    texts = []
    for _ in range(20):
        rows = [" | ".join(map(rng.choice, cells)) for _ in range(5)]
        spec = heading + "".join(f"    | {row} |\n" for row in rows) + "    default fee"
        result = compile_test_spec(spec)
        texts.append(result.text)
        claim, table = import_module_text(result.text).claim, result.plans[1].table
        causes, numbers = ["late", "canceled", "overbooked"], [None, 2, 6, 8, 40]
        for case in itertools.product([5], causes, numbers, numbers, [False, True]):
            inputs = dict(zip(table.parameters, case, strict=True))
            unfetched = [case[-1]]  # a second fetch raises IndexError
            actual = claim(*case[:-1], unfetched.pop)
            assert actual == Environment(inputs).evaluate_table(table), (spec, case)
    assert_clean(*texts)


def test_lazy_input_runs_in_the_callers_decimal_context():
    text = compile_test_spec(LAZY_DECIMALS).text
    assert "base / 3 + half(get_amount)" in text
    contexts = []

    def fetch_amount():
        contexts.append(getcontext())
        return Decimal(1) / 3

    with localcontext(prec=2) as context:
        assert import_module_text(text).total(1, fetch_amount) == Decimal(
            "0.498" + "3" * 31
        )
        assert getcontext() is context
    assert contexts == [context]


def test_clashing_alias_is_prefixed_with_its_table():
    module = import_module_text(compile_test_spec("""
table invoice:
    output status: one of paid, due
    default paid

table order:
    output status: one of open, closed
    default open
""").text)
    assert get_args(module.Status) == ("paid", "due")
    assert get_args(module.OrderStatus) == ("open", "closed")


def test_modules_pass_the_linters():
    assert_clean(
        *(compile_test_spec(spec).text for spec in (CONSTANTS, CALLS, LAZY_DECIMALS))
    )
