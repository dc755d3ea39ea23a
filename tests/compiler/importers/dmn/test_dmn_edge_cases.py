"""Nested lists, function types, temporal literals, scales and output values in DMN."""

import datetime
from decimal import Decimal

import pytest

from tests.compiler.importers.dmn.dmn_text import (
    make_context,
    make_data,
    make_formula,
    make_function,
    make_item,
    make_knowledge,
    make_table,
)
from tests.helpers import load_spec_module
from treewright.runtime.errors import TreewrightError

COLLECT = 'hitPolicy="COLLECT"'
DECLARATIONS = [
    make_item("tRow", "number", is_list=True),
    make_item("tMatrix", "tRow", is_list=True),
    make_item("tAlias", "tRow"),
    *(
        f'<itemDefinition name="{name}"><functionItem outputTypeRef="{result_type}"/>'
        "</itemDefinition>"
        for name, result_type in {"tToRow": "tRow", "tToNumber": "number"}.items()
    ),
    make_data("n", "number"),
    make_data("scale", "integer"),
    make_data("t", "time"),
    make_data("row", "tRow"),
    make_data("alias", "tAlias"),
    make_data("matrix", "tMatrix"),
]


@pytest.fixture
def load_model(import_model):
    def load(*elements):
        return load_spec_module(import_model(*DECLARATIONS, *elements))

    return load


@pytest.mark.parametrize(
    ("expression", "arguments", "expected"),
    [
        ("list contains([[7, 1], [4]], 7)", (), False),
        ("list contains([[7], 4, 9], n)", (7,), False),
        ("list contains([[7], 4, 9], n)", (4,), True),
        ("n in [[7, 1], 4]", (7,), False),
        ("n in ([7, 1], 4)", (7,), True),
        ("n in [[1..7], 9]", (3,), True),
        ("{rows: [[7, 1], [4]], result: 7 in rows}.result", (), False),
        ("{pair: [7, 1], result: 7 in [pair]}.result", (), False),
        ("list contains(flatten([[7, [1]], [4]]), 1)", (), True),
        ("count([[7, 1], [4]])", (), 2),
        ("list contains(row, alias)", ([7], [7]), False),
        ("string(sqrt(400))", (), "20"),
        ("string(sqrt(n))", (Decimal("6.25"),), "2.5"),
        ("string(n ** 1.5)", (100,), "1000"),
        ("string(n ** 2)", (Decimal("1.50"),), "2.2500"),
        ("string(0 * -3)", (), "0"),
        ("string(n / -3)", (0,), "0"),
        ("string(n * 0)", (Decimal("-1.50"),), "0.00"),
        ("count(alias)", ([7, 1, 4],), 3),
        ("decimal(n, 6176)", (Decimal("2.5"),), Decimal("2.5")),
        ("decimal(n, -6111)", (Decimal("2.5"),), 0),
        ("floor(2.5, 6177)", (), None),
        ("ceiling(2.5, -6112)", (), None),
        ("round half up(2.5, scale)", (0,), 3),
        ("round half up(2.5, scale)", (6177,), None),
        ("round half up(2.5, scale - 1)", (-6111,), None),
        ('@"2023-02-28T24:00:00" = @"2023-03-01T00:00:00"', (), True),
        ('@"2023-05-01T14:00:00+14:00" = @"2023-05-01T00:00:00Z"', (), True),
        ('t <= @"23:59:59.999"', (datetime.time(13),), True),
    ],
)
def test_expression_result(load_model, expression, arguments, expected):
    assert load_model(make_formula("f", expression)).f(*arguments) == expected


@pytest.mark.parametrize(
    ("logic", "message"),
    [
        ("count(matrix)", "a list of lists"),
        ("list contains(matrix, 7)", "a list of lists"),
        ("7 in [row]", "mixes decimal and list of decimal"),
        ('t < time("24:00:00")', "`24:00:00` is not a valid"),
        ('@"2023-05-01T24:00:01"', "is not a valid"),
        ('@"2023-05-01T10:00:00+14:01"', "is not a valid"),
        ('@"2023-05-01T10:00:00-05:60"', "is not a valid"),
        ('@"9999-12-31T24:00:00"', "is not a valid"),
        ('date("20230501")', "is not a valid"),
        ('date("2023-W18-1")', "is not a valid"),
        ('@"08:00:00.25" = @"08:00:00.5"', "a fraction of a second"),
        (
            '{start: @"08:00:00.25", result: t != start}.result',
            "a fraction of a second",
        ),
        (
            make_table({"t": "time"}, {"": "number"}, [['@"08:00:00.25"', "1"]]),
            "rule 1.*a fraction of a second",
        ),
        (
            make_context(
                {"rows": make_table({"n": ""}, {"": ""}, [["> 1", "[1, 2]"]], COLLECT)},
                "count(flatten(rows))",
            ),
            "a list of lists",
        ),
    ],
)
def test_unsupported_logic_is_rejected(load_model, logic, message):
    with pytest.raises(TreewrightError, match=message):
        load_model(make_formula("f", logic))


def test_input_entry_does_not_search_a_nested_list(load_model):
    rules = [["[[7, 1], 4]", "true"], ["-", "false"]]
    logic = make_table({"n": "number"}, {"": "boolean"}, rules, 'hitPolicy="FIRST"')
    module = load_model(make_formula("f", logic))
    assert [module.f(7), module.f(4)] == [False, True]


def test_nested_list_keeps_its_depth_under_a_declared_type(load_model):
    logic = make_context({"rows: tMatrix": "[[7], [4]]"}, "list contains(rows, 7)")
    assert load_model(make_formula("f", logic)).f() is False
    with pytest.raises(TreewrightError, match="not of its declared type"):
        load_model(make_formula("f", "[[7], [4]]", kind="tRow"))


@pytest.mark.parametrize(
    ("function_type", "body", "expected"),
    [("tToRow", "7", (7,)), ("tToNumber", "[7]", 7)],
)
def test_function_type_converts_the_result(load_model, function_type, body, expected):
    variable = f'<variable name="k" typeRef="{function_type}"/>'
    model = make_knowledge("k", {}, body).replace("<encaps", f"{variable}<encaps")
    local = make_context({f"h: {function_type}": make_function({}, body)}, "h()")
    module = load_model(model, make_formula("f", "k()"), make_formula("g", local))
    assert [module.k(), module.f(), module.g()] == [expected] * 3


@pytest.mark.parametrize(
    ("output_values", "entries", "default", "location"),
    [
        ('"red","blue"', ['"red"', '"green"'], None, "rule 2"),
        ('"red","blue"', ['"red"', "null"], '"green"', "default"),
        ('not("red")', ['"red"', '"green"'], None, "rule 1"),
        ("> 5", ["9", "2"], None, "rule 2"),
    ],
)
def test_result_outside_output_values_is_located(
    load_model, output_values, entries, default, location
):
    rules = list(zip(["< 0", "> 0"], entries, strict=True))
    allowed = {"y": output_values}
    logic = make_table(
        {"n": "number"}, {"y": ""}, rules, allowed=allowed, default=default
    )
    with pytest.raises(TreewrightError) as error:
        load_model(make_formula("f", logic))
    assert f"{location}, output `y`" in str(error.value)
    assert f"not among the output values `{output_values}`" in str(error.value)
