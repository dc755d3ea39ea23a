"""`decimal places N`: checked on inputs, inferred in formulas, proved on outputs."""

import itertools
import random
from contextlib import suppress
from decimal import Decimal, localcontext
from fractions import Fraction

import pytest

from tests.compiler.check.specs import check_tables, list_messages, make_table_spec
from tests.helpers import get_compile_errors, load_spec_module
from treewright.compiler.evaluate.case_cells import parse_case_cell
from treewright.compiler.ir.interpreter import Environment
from treewright.compiler.ir.types import DECIMAL
from treewright.compiler.syntax.diagnostics import SpecError
from treewright.runtime.io.tabular.cell_format import CellFormat

INPUTS = "input a: decimal places 2; input b: decimal places 1; input n: int in [0..3]"


def check_let(formula):
    spec = make_table_spec(f"{INPUTS}; let e = {formula}", "- | 1", columns="e")
    return check_tables(spec)[0]


@pytest.mark.parametrize("modifier", ["", "optional", "lazy", "list of"])
def test_the_module_rejects_an_input_with_more_places(modifier):
    value = "sum(x)" if modifier == "list of" else "x"
    spec = (
        f"table f:\n    input x: {modifier} decimal places 2\n"
        f"    output y: optional decimal places 2\n    default {value}\n"
    )
    function = load_spec_module(spec).f

    def call_function(number):
        wrapped = {"lazy": lambda: number, "list of": [number]}
        with localcontext(prec=2):
            return function(wrapped.get(modifier, number))

    for number in [*map(Decimal, ["1.500", "-0.01", "0E-9", "1E+30"]), 7, 0.25]:
        assert call_function(number) == number
    for number in [*map(Decimal, ["1.505", "1E-999999", f"1.{'0' * 40}1"]), 0.1 + 0.2]:
        with pytest.raises(ValueError, match="x must have no more than 2 decimal pl"):
            call_function(number)


def test_a_case_cell_with_more_places_is_rejected():
    value_type = DECIMAL._replace(scale=1)
    assert parse_case_cell("1.50", CellFormat(), value_type) == Decimal("1.5")
    with pytest.raises(ValueError, match=r"1\.55 has more than 1 decimal place$"):
        parse_case_cell("1.55", CellFormat(), value_type)


@pytest.mark.parametrize(
    ("lines", "cell", "expected"),
    [
        ("input x: int places 2", "1", "only a decimal takes `places`"),
        ("input x: decimal places -1", "1", "`places` cannot be `-1`"),
        ("input x: decimal places 31", "1", "`places` cannot be `31`"),
        ("input x: decimal places 1 in (0..0.1)", "1", "no value is in this domain"),
        ("input x: decimal places 1; example 0.25 -> 1", "1", "`0.25` has more than 1"),
        ("input x: decimal", "0.125", "`0.125` has more than 2 decimal places"),
        ("input x: decimal", "0.5 * 0.25", "`out` more than 2 decimal places"),
        ("input x: decimal", "x", "`out` more than 2 decimal places"),
        ("input x: decimal places 2", "x * 1.5", "`out` more than 2 decimal places"),
    ],
)
def test_errors(lines, cell, expected):
    spec = make_table_spec(lines, f"- | {cell}", out="decimal places 2")
    assert expected in get_compile_errors(spec)


def test_the_solver_decides_what_inference_cannot():
    half = make_table_spec("input n: int", "- | n / 2", out="decimal", name="half")
    callee = make_table_spec("input fee: decimal places 0", "- | 1", name="g")

    def list_formula_messages(cell, formula):
        lines = "policy first; input n: int in [0..9]; default 0"
        spec = make_table_spec(lines, f"{cell} | {formula}", out="decimal places 0")
        return list_messages(half + callee + spec)

    for formula in "half(n)", "g(half(n))":
        assert list_formula_messages("2, 4", formula) == []
        assert list_formula_messages("-", f"{formula} if n % 2 == 0 else 1") == []
        (message,) = list_formula_messages("2, 5", formula)
        assert message.endswith("more than 0 decimal places: it is 2.5 for n = 5")


def test_the_items_of_a_list_and_a_default_must_fit():
    lines = "input x: decimal places 2 in 0.25, 0.5; default {}"
    for default, out in ("[x]", "list of decimal"), ("x", "optional decimal"):
        spec = make_table_spec(
            lines.format(default), "> 9 | " + default, out=f"{out} places 1"
        )
        assert "for x = 0.25" in list_messages(spec)[0]
        assert check_tables(spec.replace("0.25", "0.20"))


def test_an_argument_must_fit_the_places_of_the_callee():
    callee = make_table_spec("input fee: decimal places 2", "- | 1", name="g")
    assert check_tables(callee + make_table_spec(INPUTS, "- | - | - | g(b * b)"))
    errors = get_compile_errors(
        callee + make_table_spec(INPUTS, "- | - | - | g(a * b)")
    )
    assert "`fee` more than 2 decimal places" in errors


@pytest.mark.parametrize(
    ("formula", "expected_scale"),
    [
        ("a + b - 0.1250", 3),
        ("a * b * n", 3),
        ("a / 8", 5),
        ("a / 0.01", 0),
        ("a / 3", None),
        ("a / b", None),
        ("b ** 3", 3),
        ("b ** -1", None),
        ("round(a / 3, 1)", 1),
        ("floor(a / 3, n)", 3),
        ("ceiling(b, 4)", 1),
        ("round(a, -2)", 0),
        ("b if n > 1 else a", 2),
        ("b if n > 1 else a / 3", None),
        ("sum([b] + [a, 0.125])", 3),
    ],
)
def test_inferred_scale(formula, expected_scale):
    assert check_let(formula).lets[0].type.scale == expected_scale


def make_random_formula(rng, depth):
    if not depth:
        return rng.choice(["a", "b", "a", "b", "decimal(n)", "0.25", "3.0", "1e33"])
    template = rng.choice(
        [
            *["{} + {}", "{} - {}", "{} * {}", "{} / {}", "{} / 16", "{} ** 2", "-{}"],
            *["min({}, {})", "abs({})", "round({}, 1)", "floor({}, n)"],
            *["{} if n > 1 else {}", "sum([{}] + [{}])"],
        ]
    )
    operands = (make_random_formula(rng, rng.randrange(depth)) for _ in range(2))
    return f"({template.format(*operands)})"


def test_no_value_exceeds_its_inferred_scale():
    rng = random.Random(1)
    inferred_count = 0
    for _ in range(150):
        table = check_let(make_random_formula(rng, 3))
        (let,) = table.lets
        if let.type.scale is None:
            continue
        inferred_count += 1
        for a, b, n in itertools.product(["-1.37", "0.01"], ["0.3", "-7.9"], [0, 3]):
            values = zip(table.parameters, [Decimal(a), Decimal(b), n], strict=True)
            with suppress(ArithmeticError):
                result = Fraction(Environment(dict(values))[let])
                assert (result * 10**let.type.scale).denominator == 1
    assert inferred_count > 100


def test_gaps_overlaps_and_results_agree_with_enumeration():
    rng = random.Random(2)
    values = [Decimal(tenths) / 10 for tenths in range(11)]
    accepted_count = 0
    for _ in range(80):
        low = Decimal(rng.randint(2, 18)) / 20
        high = low + Decimal(rng.randint(-1, 3)) / 20
        cells = [
            f"{rng.choice(['<', '<='])} {low}",
            f"{rng.choice(['>', '>='])} {high}",
        ]
        matches = {
            x: [i for i, cell in enumerate(cells) if eval(f"{x} {cell}")]
            for x in values
        }
        rows = [f"{cell} | {index}" for index, cell in enumerate(cells)]
        spec = make_table_spec("input x: decimal places 1 in [0..1]", *rows)
        invalid_values = [x for x in values if len(matches[x]) != 1]
        if invalid_values:
            with pytest.raises(SpecError) as error:
                check_tables(spec)
            witness = str(error.value).split("x = ")[1].split()[0].rstrip(";")
            assert Decimal(witness) in invalid_values
        else:
            function = load_spec_module(spec).f
            assert {x: [function(x)] for x in values} == matches
            accepted_count += 1
    assert 10 < accepted_count < 70


def test_the_new_words_are_free_as_names():
    spec = """
let digits = 1
table f:
    input assert, with: decimal places digits
    input increases: one of places, assert
    output decreases: decimal places 1
    | assert | increases | decreases |
    | -      | places    | assert    |
    | -      | assert    | with      |
"""
    function = load_spec_module(spec).f
    assert [function(1, 2, choice) for choice in ("places", "assert")] == [1, 2]
