"""Where Camunda departs from DMN, and the causes in error messages."""

import datetime
import itertools
from types import SimpleNamespace

import pytest

from tests.compiler.importers.dmn.dmn_text import (
    make_data,
    make_decision,
    make_formula,
    make_item,
    make_table,
    write_model,
)
from tests.helpers import load_spec_module
from treewright.compiler.importers.importing import import_file
from treewright.runtime.errors import TreewrightError


def load_model(directory, *elements):
    path = write_model(directory / "model.dmn", *elements)
    return load_spec_module(import_file(path).text)


def make_match_decision(column_type, entry):
    rules = [(entry, "true"), ("-", "false")]
    return make_decision(
        "Matches", {"x": column_type}, {"hit": "boolean"}, rules, 'hitPolicy="FIRST"'
    )


@pytest.mark.parametrize("is_negated", [False, True])
@pytest.mark.parametrize("alternatives", [[], ["web"]])
def test_bool_entry_is_a_condition(tmp_path, is_negated, alternatives):
    entry = ", ".join(['list contains(tags, "new")', *map('"{}"'.format, alternatives)])
    module = load_model(
        tmp_path,
        make_item("tTags", "string", is_list=True),
        make_data("tags", "tTags"),
        make_match_decision("string", f"not({entry})" if is_negated else entry),
    )
    for x, tags in itertools.product(["web", "fax", None], [["new"], ["old"], None]):
        expected = x in alternatives or (x is None if tags is None else "new" in tags)
        assert module.matches(x=x, tags=tags) == (expected != is_negated), (x, tags)


def test_bool_entry_in_bool_column_is_compared(tmp_path):
    decision = make_match_decision("boolean", "n > 1")
    module = load_model(tmp_path, make_data("n", "number"), decision)
    for x, n in itertools.product([False, True], [0, 2]):
        assert module.matches(x=x, n=n) == (x == (n > 1))


def test_date_column_keeps_time_of_day(tmp_path):
    decision = make_match_decision("date", '< date and time("2024-03-01T12:00:00")')
    module = load_model(tmp_path, decision)
    assert module.matches(datetime.datetime(2024, 3, 1, 11, 59))
    assert not module.matches(datetime.datetime(2024, 3, 1, 12))


@pytest.mark.parametrize(
    ("exporter", "expected"), [("Camunda Modeler", ["aa", "cc"]), ("", ["aa", None])]
)
def test_camunda_does_not_enforce_listed_values(tmp_path, exporter, expected):
    allowed = {"lower case(s)": '"a", "b"', "y": '"aa", "bb"'}
    rules = [["-", "lower case(s + s)"]]
    table = make_table({"lower case(s)": "string"}, {"y": "string"}, rules, "", allowed)
    path = tmp_path / "model.dmn"
    decision = make_formula("f", table)
    write_model(path, decision, exporter=exporter)
    f = load_spec_module(import_file(path).text).f
    assert [f("A"), f("C")] == expected


def test_an_input_variable_names_the_value_of_its_column(tmp_path):
    inputs = {"": "string", "n + 1": "number"}
    table = make_table(inputs, {"y": "string"}, [['"a"', "next > 2", "caseState"]])
    namespace = 'xmlns:c="http://camunda.org/schema/1.0/dmn"'
    for variable in "caseState", "next":
        attributes = f'label="The {variable}" {namespace} c:inputVariable="{variable}"'
        table = table.replace("<input>", f"<input {attributes}>", 1)
    f = load_model(tmp_path, make_formula("f", table)).f
    assert [f(case_state="a", n=2), f(case_state="a", n=1)] == ["a", None]


def test_a_column_that_tests_nothing_does_not_make_its_variable_a_string(tmp_path):
    table = make_table({"": "string"}, {"y": "string"}, [["-", "order.code"]])
    attributes = 'xmlns:c="http://camunda.org/schema/1.0/dmn" c:inputVariable="order"'
    table = table.replace("<input>", f"<input {attributes}>")
    f = load_model(tmp_path, make_formula("f", table)).f
    assert f(order=SimpleNamespace(code="a")) == "a"


def test_context_type_accepts_any_context(tmp_path):
    module = load_model(tmp_path, make_formula("Fee", "{net: 3}", kind="context"))
    assert module.fee() == 3


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("rates.convert(1)", "`rates.convert` is in another model: no .dmn file"),
        ("order.total", "cannot infer the type of `order.total`"),
        ("count(order)", "`order` is used as a list"),
    ],
)
def test_error_names_its_cause(tmp_path, expression, message):
    with pytest.raises(TreewrightError, match=message):
        load_model(tmp_path, '<import name="rates"/>', make_formula("Fee", expression))


def test_error_names_an_imported_type(tmp_path):
    decision = make_formula("Fees", "[1, 2]", kind="rates.tFeeList")
    with pytest.raises(
        TreewrightError, match=r"tFeeList` is in another model: no .dmn file"
    ):
        load_model(tmp_path, '<import name="rates"/>', decision)
