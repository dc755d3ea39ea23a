"""The text of a table's module, and how an edit to the spec changes it."""

import difflib
import itertools
import math
from decimal import Decimal, localcontext

import pytest

from tests.compiler.check.specs import make_table_spec
from tests.helpers import (
    assert_clean,
    compile_test_spec,
    get_compile_errors,
    import_module_text,
    load_spec_module,
)


def test_every_input_is_checked_once_whatever_the_path():
    spec = make_table_spec(
        "policy first; input x: bool; input y: int in [0..9]",
        "1 | - | 1",
        "- | > 3 | 2",
        "- | - | 3",
    )
    text = compile_test_spec(spec).text
    assert text.count("type(y)") == 1
    with pytest.raises(ValueError, match=r"y must be in \[0..9\]"):
        import_module_text(text).f(True, 10)


def test_additive_rules_are_a_line_each():
    rows = ["1 | - | 5", "- | 1 | 7", "1 | 1 | 2"]
    text = compile_test_spec(
        make_table_spec("policy collect sum; input a, b: bool", *rows)
    ).text
    assert "    if a and b:\n        total += 2  # rule 3\n    return total\n" in text
    assert text.count("total +=") == 3


def test_the_callers_decimal_context_changes_nothing():
    lines = "policy collect sum; input a, b: decimal; let third = -abs(b) / 3"
    f = load_spec_module(
        make_table_spec(
            lines, "- | a", "- | b", "> 1e6 | third", out="decimal", columns="a"
        )
    ).f
    with localcontext(prec=6):
        assert f(Decimal("12345.67"), Decimal("0.01")) == Decimal("12345.68")
        assert str(f(Decimal(10**7), Decimal(1))) == "10000000." + "6" * 25 + "7"


@pytest.mark.parametrize("formula", ["a - b > 0", "min(a - b, 1) > 0", "a * 0 == b"])
def test_nan_inside_a_formula_is_rejected(formula):
    spec = make_table_spec(
        f"input a, b: float; let up = {formula}; default 0", "1 | 1", columns="up"
    )
    with pytest.raises(ValueError, match="up must be a number"):
        load_spec_module(spec).f(math.inf, math.inf)


def test_a_return_names_only_rules_that_can_apply_there():
    lines = "policy first; input c: one of de, fr, nl; input m, n: bool; default 0"
    rows = ["de | 1 | - | 2", "de | - | 1 | 1", "fr | - | 1 | 1"]
    text = compile_test_spec(
        make_table_spec(lines.replace("nl;", "nl cost 0;"), *rows)
    ).text
    assert "# rule 2\n" in text and "# rule 3\n" in text and "rule 2 or 3" not in text


def test_a_rules_name_or_comment_goes_with_its_return():
    spec = make_table_spec(
        "input x: int",
        "low | < 0 | 1",
        '"top end" | > 9 | 2',
        "- | [0..9] | 3",
        columns="rule | x",
    )
    text = compile_test_spec(
        spec.replace("2 |\n", "2 |  # agreed\n").replace("3 |\n", "3 | # type: x\n")
    ).text
    for line in ["1  # low", "2  # top end: agreed", "3  # (type: x)"]:
        assert f"return {line}\n" in text
    assert "rule 1 is already called `a`" in get_compile_errors(
        make_table_spec("input x: bool", "a | 0 | 1", "a | 1 | 2", columns="rule | x")
    )
    assert load_spec_module(make_table_spec("input rule: int", "- | rule")).f(4) == 4


def test_rows_in_order_fetch_nothing_where_other_inputs_determine_the_result():
    lines = (
        "policy first; method rules; input age: int; input member: lazy bool; default 2"
    )
    text = compile_test_spec(
        make_table_spec(lines, "< 12 | - | 0", "- | true | 1", "> 64 | - | 1")
    ).text
    f = import_module_text(text).f
    assert [f(age, pytest.fail) for age in (5, 70)] == [0, 1]
    assert [f(30, lambda m=m: m) for m in (True, False)] == [1, 2]
    body = text[text.index("if age < 12") :]
    assert body.index("# rule 1") < body.index("# rule 2") < body.index("# rule 3")


def test_rows_in_order_cannot_choose_between_overlapping_alternatives():
    spec = make_table_spec(
        "policy any; method rules; input x: int", "- | 1 or 2", "5 | 2"
    )
    assert "use `policy first` or `method tree`" in get_compile_errors(spec)


def test_the_price_list_stays_short_and_an_edit_stays_small(corpus):
    spec = (corpus.parent / "specs/pricing.tw").read_text()

    def compile_with(line, text=spec):
        return compile_test_spec(
            text.replace("policy first", f"policy first\n    {line}")
        ).text

    plain, in_order = compile_with(""), compile_with("method rules")
    assert plain.count("\n") <= 850
    assert compile_with("explain").count("\n") <= 1.25 * plain.count("\n")
    new = '| "SE" | gold | app | < 7 | > 99 | true | 0.77 |  # new\n    '
    edited = compile_with(
        "method rules", spec.replace('| "ES" | basic', new + '| "ES" | basic', 1)
    )
    diff = difflib.ndiff(in_order.split("\n"), edited.split("\n"))
    assert sum(line[0] in "+-" for line in diff) <= 15


def test_explaining_rules_that_share_results_stays_short():
    rows = [f"> {n} | < {(n * 7) % 40} | {n % 2}" for n in range(40, 0, -1)]
    spec = make_table_spec("policy first; explain; input x, y: int; default 0", *rows)
    module = load_spec_module(spec)
    for x, y in itertools.product(range(42), repeat=2):
        matching_rules = (
            41 - n for n in range(40, 0, -1) if x > n and y < (n * 7) % 40
        )
        assert module.f_rule(x, y) == next(matching_rules, None)


def test_an_example_whose_calls_double_is_rejected():
    def make_level(n):
        lets = f"let a = t{n + 1}(x); let b = t{n + 1}(x + 1); let c = a + b"
        return make_table_spec(
            f"input x: int; {lets}", "- | c", columns="x", name=f"t{n}"
        )

    spec = "".join(map(make_level, range(29))) + make_table_spec(
        "input x: int", "- | 1", name="t29"
    )
    message = get_compile_errors(
        spec.replace("input x", "example 1 -> 1\n    input x", 1)
    )
    assert "calls tables more than 100,000 times" in message


GUARDED = """
table pair:
    input x: optional int
    output low, high: int
    | x   | low | high |
    | > 0 | 1   | 2    |
    default null

table constant:
    output plan: one of basic, plus
    | plan  |
    | basic |

table f:
    policy first
    input a: optional decimal
    input b: LAZY optional int
    input flag: optional bool
    let ratio = a / b
        if a != null and b != null and b != 0
        else null
    let high = pair(b).high
    let plan = constant()
    let sure = flag != null and flag and plan == basic
    output out: optional decimal
    | a   | ratio | high | sure | out   |
    | 7   | -     | -    | true | -1    |
    | -   | > 1   | 2    | -    | ratio |
    | > 0 | null  | -    | -    | a     |
    default null
"""


def test_a_guard_lets_an_optional_value_be_used():
    texts = []
    for lazy, method in itertools.product(["", "lazy"], ["tree", "rules"]):
        spec = GUARDED.replace("LAZY", lazy).replace(
            "first", f"first\n    method {method}"
        )
        texts.append(compile_test_spec(spec).text)
        f = import_module_text(texts[-1]).f
        for a, b, flag in itertools.product(
            [None, 7, -4], [None, 0, 2, -2], [None, True]
        ):
            ratio = Decimal(a) / b if a is not None and b else None
            expected = a if a == 7 and ratio is None else None
            expected = ratio if ratio and ratio > 1 and b > 0 else expected
            argument = (lambda b=b: b) if lazy else b
            assert f(a, argument, flag) == (-1 if a == 7 and flag else expected)
    assert_clean(*texts)
