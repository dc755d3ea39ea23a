import datetime
import decimal
import random
import re
from decimal import Decimal
from types import SimpleNamespace

import pytest

from tests.compiler.importers.dmn.dmn_text import (
    make_data,
    make_decision,
    make_element,
    write_model,
)
from tests.helpers import load_spec_module
from treewright.compiler.importers.drafts.draft import to_snake_case
from treewright.compiler.importers.importing import import_file
from treewright.runtime.errors import TreewrightError

NAMESPACES = [
    "http://www.omg.org/spec/DMN/20151101/dmn.xsd",
    "http://www.omg.org/spec/DMN/20180521/MODEL/",
    "https://www.omg.org/spec/DMN/20191111/MODEL/",
    "https://www.omg.org/spec/DMN/20211108/MODEL/",
    "https://www.omg.org/spec/DMN/20230324/MODEL/",
]


@pytest.fixture
def import_model(tmp_path):
    def import_elements(*elements, namespace=NAMESPACES[2], **options):
        path = write_model(tmp_path / "model.dmn", *elements, xmlns=namespace)
        return import_file(path, **options).text

    return import_elements


@pytest.mark.parametrize(
    ("label", "name"),
    [
        ("RiskCategory", "risk_category"),
        ("isAffordable", "is_affordable"),
        ("NumOfYears", "num_of_years"),
        ("Approved/Declined", "approved_declined"),
        ("HTTPCode", "http_code"),
        ("Age (years)", "age_years"),
        ("Class", "class_"),
        ("Größe", "größe"),
    ],
)
def test_names_become_snake_case(label, name):
    assert to_snake_case(label) == name


def test_a_negated_comparison_does_not_match_null(import_model):
    rules = [["not(< 5)", "1"], ["null", "2"], ["< 5", "3"]]
    f = load_spec_module(
        import_model(make_decision("f", {"x": "number"}, {"y": "number"}, rules))
    ).f
    assert [f(x) for x in (5, None, 4)] == [1, 2, 3]


@pytest.mark.parametrize("ranking", ["true,false", "false,true"])
def test_bools_may_list_their_values(import_model, ranking):
    rules = [["true", "false"], ["-", "true"]]
    xml = make_decision(
        "f", {"x": "boolean"}, {"y": "boolean"}, rules, 'hitPolicy="PRIORITY"'
    )
    xml = xml.replace("</input>", f"{make_element('inputValues', ranking)}</input>")
    xml = xml.replace("</output>", f"{make_element('outputValues', ranking)}</output>")
    assert load_spec_module(import_model(xml)).f(True) is ranking.startswith("true")


@pytest.mark.parametrize("namespace", NAMESPACES)
def test_the_spec_has_the_expected_text(import_model, namespace):
    rules = [
        ["<=4", '"Spring","Late summer"', '"Salad"', "keep it\nlight"],
        ["]4..8]", 'not("Winter")', '"Stew"'],
    ]
    inputs = {"guestCount": "integer", "Season": "feel:string"}
    description = "<description>What to cook.</description>"
    dish = make_decision(
        "Main Dish", inputs, {"dish": "string"}, rules, extra_xml=description
    )
    assert import_model(dish, namespace=namespace) == (
        "# Imported from model.dmn.\n"
        "\n"
        "table main_dish:\n"
        '    """What to cook."""\n'
        "    input guest_count: optional int\n"
        "    input season: optional string\n"
        "    output dish: one of Salad, Stew\n"
        "\n"
        "    | guest_count | season                  | dish  |\n"
        "    |-------------|-------------------------|-------|\n"
        '    | <= 4        | "Spring", "Late summer" | Salad |  # keep it light\n'
        '    | (4..8]      | not("Winter")           | Stew  |\n'
        "    default null  # as in DMN, where no rule matches\n"
    )


@pytest.mark.parametrize(
    ("entry", "matching"),
    [
        ("[1..3]", [1, 2, 3]),
        ("]1..3[", [2]),
        ("(1..3]", [2, 3]),
        ("[ 1 .. 3 )", [1, 2]),
        ("[-1..1[", [-1, 0]),
        ("<0, >=3", [-1, 3, 4]),
        ("not([0..3], 4)", [-1]),
        ("!= 2", [None, -1, 0, 1, 3, 4]),
        ("? > 0 and ? <= 2", [1, 2]),
        ("[1, 4]", [1, 4]),
        ("2.0 // two", [2]),
        (">.5", [1, 2, 3, 4]),
        ("null, 1", [None, 1]),
        ("not(1, 2)", [None, -1, 0, 3, 4]),
        ("not(null)", [-1, 0, 1, 2, 3, 4]),
        ("? < 0 or 3 < ? /* either end */", [-1, 4]),
        ("? between 1 and 3 and ? != 2", [1, 3]),
        ("not(? > 0 and ? != null)", [None, -1, 0]),
        ("? in (0, [2..4[)", [0, 2, 3]),
        ("!= 1, null", [None, -1, 0, 2, 3, 4]),
    ],
)
def test_entries_match_what_feel_says(import_model, entry, matching):
    table = make_decision("t", {"x": "number"}, {"y": "boolean"}, [[entry, "true"]])
    function = load_spec_module(import_model(table)).t
    values = [None, *range(-1, 5)]
    assert [x for x in values if function(x)] == matching


def test_dates_and_text_that_needs_escapes(import_model):
    rules = [
        ['[date("2024-01-01")..@"2024-02-01")', r'"a|b # \"c\" // \u00e9\n"'],
        ["-", '"\\"\\"\\""', 'a note\n    default "x"'],
    ]
    description = '<description>Ends in """ and \\</description>'
    table = make_decision(
        "t",
        {"day": "date"},
        {"y": "string"},
        rules,
        'hitPolicy="FIRST"',
        extra_xml=description,
    )
    function = load_spec_module(import_model(table)).t
    assert function(datetime.date(2024, 1, 31)) == 'a|b # "c" // é\n'
    assert function(datetime.date(2024, 2, 1)) == '"""'


@pytest.mark.parametrize(
    "word", "input output lazy cost one of null type in let true policy".split()
)
def test_dsl_keywords_can_be_names_and_values(import_model, word):
    inputs = {word.title(): "string"}
    table = make_decision(word, inputs, {"y": "string"}, [[f'"{word}"', f'"{word}"']])
    text = import_model(table)
    assert (
        getattr(load_spec_module(text), re.search(r"table (\w+):", text)[1])(word)
        == word
    )


def test_decisions_use_each_other_and_parts_of_structures(import_model):
    types = (
        '<itemDefinition name="tPerson"><itemComponent name="Monthly Income">'
        "<typeRef>number</typeRef></itemComponent></itemDefinition>"
        '<inputData name="Applicant"><variable typeRef="tPerson"/></inputData>'
    )
    risk = make_decision(
        "Risk Level",
        {"Applicant.Monthly Income * 12": "number"},
        {"level": "string"},
        [["<24000", '"high"'], [">=24000", '"low"']],
    )
    limit = make_decision(
        "Limit",
        {"Risk Level": "string", "age": "integer"},
        {"limit": "number"},
        [['"high"', "-", "0"], ['"low"', "", "Applicant.Monthly Income * 3 + -age"]],
        requires=["RiskLevel"],
    )
    function = load_spec_module(import_model(types, limit, risk)).limit
    assert function(applicant=SimpleNamespace(monthly_income=1999), age=30) == 0
    assert function(applicant=SimpleNamespace(monthly_income=2000), age=30) == 5970


def test_an_output_is_used_by_its_name_and_may_be_null(import_model):
    """As Camunda writes it: no input data, no types, and a first table with a gap."""
    sort = make_decision(
        "Sort",
        {"urgent": "", "kind": ""},
        {"queue": "", "days": ""},
        [["true", '"bug"', '"fast"', "1"], ["false", "", '"slow"', "9"]],
    )
    owners = make_decision(
        "Owners",
        {"queue": "string"},
        {"owner": "string"},
        [['"fast"', '"lead"'], ["", '"team"']],
        'hitPolicy="COLLECT"',
        requires=["Sort"],
    )
    function = load_spec_module(import_model(sort, owners)).owners
    assert function(True, "bug") == ("lead", "team")
    assert function(True, "wish") == ("team",)


def test_two_columns_of_one_input_make_a_range(import_model):
    inputs = [("age", "integer"), ("age", "integer")]
    rules = [["-", "<18", "1"], [">=18", "<65", "2"], [">=65", "-", "3"]]
    text = import_model(make_decision("t", inputs, {"y": "integer"}, rules))
    assert "[18..65)" in text


def test_a_sum_of_no_rules_is_null(import_model):
    policy = 'hitPolicy="COLLECT" aggregation="SUM"'
    rules = [[">1", "0.1"], [">2", "0.2"]]
    function = load_spec_module(
        import_model(
            make_decision("t", {"x": "number"}, {"y": "number"}, rules, policy)
        )
    ).t
    assert [function(0), function(3)] == [None, Decimal("0.3")]


FIRST = 'hitPolicy="FIRST"'


def make_expression_decision(expression, kind=""):
    """A decision whose result is the expression."""
    return make_decision("f", {}, {"y": kind}, [[expression]])


@pytest.mark.parametrize(
    ("expression", "arguments", "result"),
    [
        ("i / j * 100", (7, 100), 7),
        ("i / j", (2, 3), Decimal("0." + "6" * 33 + "7")),
        ("i / j", (1, 0), None),
        ("i * (7 / 100)", (100,), 7),
        ("d * 3 - 0.3", (0.1,), 0),
        ("i + j", (None, 1), None),
        ("i = j", (None, None), True),
        ("i > 0 or j > 0", (None, 1), True),
        ("i > 0 or j > 0", (None, 0), None),
        ("i > 0 and j > 0", (None, 0), False),
        ("not(i > 0)", (None,), None),
        ("if i > 0 then 1 else 2", (None,), 2),
        ("max(i, j)", (None, 1), None),
        ("Profit/Loss / Years in Trade", (6, 4), Decimal("1.5")),
        ("Owner's Age - Owner's Age", (6,), 0),
    ],
)
def test_expressions_compute_as_feel_does(import_model, expression, arguments, result):
    names = ["Profit/Loss", "Years in Trade", "Owner's Age"]
    declared = [
        make_data("i", "integer"),
        make_data("j", "long"),
        make_data("d", "double"),
    ]
    text = import_model(
        *declared,
        *(make_data(n, "number") for n in names),
        make_expression_decision(expression),
    )
    with decimal.localcontext(prec=3):
        assert load_spec_module(text).f(*arguments) == result


def test_a_decision_may_have_no_input(import_model):
    assert (
        load_spec_module(import_model(make_expression_decision('"basic"'))).f()
        == "basic"
    )


def test_null_is_an_input_unless_the_allowed_values_leave_it_out(import_model):
    table = ("f", {"x": "string"}, {"y": "integer"}, [['"a"', "1"], ["-", "0"]], FIRST)
    assert load_spec_module(import_model(make_decision(*table))).f(None) == 0
    with pytest.raises((TypeError, ValueError)):
        load_spec_module(
            import_model(make_decision(*table, allowed={"x": '"a", "b"'}))
        ).f(None)


def test_allowed_values_hold_for_what_is_computed_too(import_model):
    allowed = {"x * 2": "[0..10]", "y": "> 1"}
    rules = [["-", "x + 1"]]
    table = make_decision("f", {"x * 2": ""}, {"y": ""}, rules, allowed=allowed)
    assert list(map(load_spec_module(import_model(table)).f, [0, 5, 6])) == [
        None,
        6,
        None,
    ]


def test_an_outputs_name_hides_no_input(import_model):
    fee = make_decision("Fee", {"sum": ""}, {"sum": "", "k": ""}, [["> 0", "5", "1"]])
    rules = [["> 99", "-", "Fee.sum"], ["-", "-", "0"]]
    both = make_decision("f", {"sum": "", "k": ""}, {"y": ""}, rules, FIRST, ["Fee"])
    module = load_spec_module(import_model(make_data("sum", "number"), fee, both))
    assert [module.f(100), module.f(5), module.fee(0)] == [5, 0, None]


def test_ranges_of_output_values_rank_and_ties_use_the_next_output(import_model):
    rules = [["-", "5", '"a"'], ["> 0", "60", '"b"'], ["> 1", "50", '"a"']]
    allowed = {"r": "[50..99], [0..49]", "s": '"a", "b"'}
    table = ("f", {"x": "number"}, {"r": "", "s": ""}, rules)
    f = load_spec_module(
        import_model(make_decision(*table, 'hitPolicy="PRIORITY"', allowed=allowed))
    ).f
    assert [f(0), f(1), f(2)] == [(5, "a"), (60, "b"), (50, "a")]


def test_a_type_is_inferred_from_its_use_or_required(import_model, caplog):
    assert (
        load_spec_module(import_model(make_expression_decision('a = b and b = "x"'))).f(
            "x", "x"
        )
        is True
    )
    with pytest.raises(TreewrightError, match=r"type of `a`.* --type a="):
        import_model(make_expression_decision("a = b"))
    assert (
        load_spec_module(
            import_model(make_expression_decision("a = b"), types={"a": "string"})
        ).f("EU", "EU")
        is True
    )
    rules = [["< 18", "5"], [">= 18", "2"]]
    assert (
        load_spec_module(
            import_model(make_decision("f", {"x": "string"}, {"y": "string"}, rules))
        ).f(9)
        == 5
    )
    assert "`x` is declared as string, but read as decimal" in caplog.text


def test_a_blank_adds_nothing_to_a_sum(import_model):
    rules = [["> 5", "x * 2"], ["> 0", ""]]
    policy = 'hitPolicy="COLLECT" aggregation="SUM"'
    f = load_spec_module(
        import_model(
            make_decision("f", {"x": "integer"}, {"y": "integer"}, rules, policy)
        )
    ).f
    assert [f(7), f(1)] == [14, None]


def test_unsupported_entries_are_rejected_with_their_location(import_model):
    rules = [['matches(?, "a")', "1"], ["> 2 * 3", "1 +"]]
    with pytest.raises(TreewrightError) as raised:
        import_model(make_decision("Fee", {"Code": "string"}, {"y": "number"}, rules))
    first, second, third = str(raised.value).splitlines()
    assert "model.dmn: decision `Fee`, rule 1, input `Code`" in first
    assert "the function `matches`" in first
    assert "rule 2, input `Code`: `> 2 * 3`" in second
    assert "rule 2, output `y`: `1 +`: invalid or unsupported FEEL" in third


@pytest.mark.parametrize(
    ("expression", "cause"),
    [
        ("for x in 1..n return x * 2", "iteration over a range"),
        ("[1, 2][n]", "index must be an integer literal"),
        ('{a: 1, "b c": {}}', "a structure is used where a single value"),
        ("[1, 2][item > n]", "a filter"),
        ("function(a, b: number) a + b", "can only be called"),
        ("n instance of number", "`instance of`"),
        ('time("10:00:00+01:00")', "time zone"),
        ("decimal(n: n, places: 2)", "parameters of `decimal`"),
        ("decimal(n, n)", "`scale` must be an integer"),
        ("today()", "function `today`"),
        ("day + day", "`+` is not supported for date"),
        ('day + @"P1M"', "mixes date and months"),
        ("day.hour", "property `hour`"),
        ('n = "1"', "mixes decimal and string"),
        ("n mod 2", "unsupported FEEL syntax"),
        ("n eq n", "not declared in the model"),
        ("-" * 5000 + "n", "deep"),
    ],
)
def test_unsupported_expressions_are_named_in_the_error(
    import_model, expression, cause
):
    with pytest.raises(TreewrightError, match=re.escape(cause)):
        import_model(
            make_data("n", "number"),
            make_data("day", "date"),
            make_expression_decision(expression),
        )


def test_a_script_is_not_taken_for_feel(import_model):
    xml = make_expression_decision("n / 2").replace(
        "<outputEntry", '<outputEntry expressionLanguage="groovy"'
    )
    with pytest.raises(TreewrightError, match="written in `groovy`"):
        import_model(xml)


@pytest.mark.parametrize(
    ("xml", "cause"),
    [
        ('<!DOCTYPE d [<!ENTITY a "b">]><definitions>&a;</definitions>', "entities"),
        ("<definitions>", "not well-formed"),
        ('<?xml version="1.0" encoding="nonsense"?><definitions/>', "encoding"),
        ("<html/>", "not DMN"),
        ("<definitions/>", "no decision"),
        (
            f"<definitions>{make_decision('a', {}, {}, [], requires=['a'])}</definitions>",
            "each other",
        ),
        (
            f"<definitions>{make_decision('a', {'x': 'context'}, {'y': ''}, [['', '1']])}</definitions>",
            "`context`",
        ),
    ],
)
def test_invalid_files_are_rejected(tmp_path, xml, cause):
    (tmp_path / "bad.dmn").write_text(xml)
    with pytest.raises(TreewrightError, match=cause):
        import_file(tmp_path / "bad.dmn")


def test_an_existing_spec_is_replaced_only_with_force(cli, import_model, tmp_path):
    import_model(make_decision("t", {"x": "boolean"}, {"y": "number"}, [["true", "1"]]))
    model, spec = tmp_path / "model.dmn", tmp_path / "model.tw"
    assert [cli("import", model).status for _ in range(2)] == [0, 0]
    spec.write_text("# mine")
    process = cli("import", model)
    assert (process.status, spec.read_text()) == (1, "# mine")
    assert "--force" in process.err
    assert cli("import", model, "-o", model, "--force").status == 1
    assert cli("import", model, "--force").status == 0
    assert "table t:" in spec.read_text()


def test_damaged_models_raise_only_our_own_errors(tmp_path):
    rules = [["[1..5)", '"a", null', "x * 2"], ["not(<1)", "-", "1.5", "note"]]
    first = make_decision(
        "a", {"x": "number", "s": "tS"}, {"y": "number"}, rules, 'hitPolicy="FIRST"'
    )
    second = make_decision(
        "b", {"a + 1": "number"}, {"z": "date"}, [[">1", '@"2020-01-01"']], requires="a"
    )
    types = f'<itemDefinition name="tS"><typeRef>string</typeRef>{make_element("allowedValues", chr(34) + "a" + chr(34))}</itemDefinition>'
    tokens = re.findall(
        r"</?\w+|\w+|.", f"<definitions>{types}{first}{second}</definitions>"
    )
    editable = [i for i, token in enumerate(tokens) if token[0] not in "<>="]
    replacements = [
        *"(),.-?[]*\\'é",
        "",
        "null",
        "not",
        "1e999",
        "tS",
        "b",
        "true",
        " and ",
    ]
    rng, accepted = random.Random(0), 0
    for _ in range(400):
        damaged = list(tokens)
        for index in rng.sample(editable, rng.randint(1, 2)):
            damaged[index] = rng.choice([*replacements, tokens[rng.choice(editable)]])
        (tmp_path / "fuzz.dmn").write_text("".join(damaged), encoding="utf-8")
        try:
            accepted += bool(import_file(tmp_path / "fuzz.dmn").text)
        except TreewrightError:
            continue
    assert 20 < accepted < 380
