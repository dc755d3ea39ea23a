import json
from xml.etree import ElementTree

import pytest

from tests.helpers import compile_test_spec
from treewright.compiler.report.outline import build_outline

CHOOSE = """
table choose:
    input a, b, c: bool
    output action: one of a1, a2, a3, a4
    | a | b | c | action   | frequency |
    | 0 | 0 | 0 | a1       | 0.1       |
    | 0 | 0 | 1 | a3       | 0.1       |
    | 0 | 1 | 0 | a1 or a3 | 0.1       |
    | 0 | 1 | 1 | a3       | 0.1       |
    | 1 | 0 | 0 | a2       | 0.1       |
    | 1 | 0 | 1 | a3       | 0.2       |
    | 1 | 1 | 0 | a2 or a4 | 0.1       |
    | 1 | 1 | 1 | a4       | 0.2       |
"""
PIXELS = """
labeler pixels:
    connectivity 8
    method tree
    mask:
        p q r
        s x .
    block x
"""
FEE = """
table fee:
    input age: int
    output label: string
    | age   | label   |
    | < 18  | "child" |
    | >= 18 | "adult" |
"""


def run_json_report(cli, *arguments):
    result = cli("report", *arguments, "--json")
    assert result.status == 0, result.err
    return json.loads(result.out)


def index_alternatives(record):
    return {alternative["tree"]: alternative for alternative in record["alternatives"]}


def test_json_has_the_expected_measures(cli, write_spec):
    table, labeler = run_json_report(cli, write_spec(CHOOSE + PIXELS))
    assert labeler.pop("solve_seconds") > 0
    del labeler["alternatives"]
    assert labeler == {
        "name": "pixels",
        "kind": "labeler",
        "tests": 7,
        "leaves": 8,
        "levels": 5,
        "expected_cost": 2.125,
        "optimal": True,
        "shared_tests": 7,
        "lines": compile_test_spec(PIXELS).text.count("\n"),
        "lower_bound": 2.125,
    }
    trees = index_alternatives(table)
    simpler_trees = ["declared order", "greedy", "fixed alternatives", "optimum"]
    assert list(trees) == [
        *simpler_trees,
        "rules in order",
        "profiled optimum",
        "merged graph",
    ]
    assert [name for name in trees if trees[name]["compiled"]] == ["profiled optimum"]
    assert table["expected_cost"] == pytest.approx(2.2)
    # Without the profile, it takes a third test in the rows 1 0 -, which weigh 0.3.
    assert trees["optimum"]["expected_cost"] == pytest.approx(2.3)
    assert all(trees[name]["expected_cost"] >= 2.2 for name in simpler_trees)


def test_only_the_trees_that_apply_are_listed(cli, write_spec):
    spec = write_spec(FEE + PIXELS)
    (record,) = run_json_report(cli, spec, "--only", "fee")
    assert list(index_alternatives(record)) == [
        "declared order",
        "greedy",
        "rules in order",
        "optimum",
        "merged graph",
    ]
    (record,) = run_json_report(cli, spec, "--only", "fee", "--brief")
    assert list(index_alternatives(record)) == ["optimum", "merged graph"]


def test_a_classifier_is_compared_across_prunings(cli, write_spec, corpus):
    data = corpus / "training"
    text = f'classifier income:\n    data "{data}/adult.csv.gz"\n    metadata "{data}/adult.names"\n    max_depth 5\n'
    (record,) = run_json_report(cli, write_spec(text))
    trees = index_alternatives(record)
    assert list(trees) == ["unpruned", "pruned", "grafted"]
    assert trees["unpruned"]["tests"] > trees["pruned"]["tests"] == record["tests"]
    assert trees["unpruned"]["lines"] > trees["pruned"]["lines"] == record["lines"]


@pytest.mark.parametrize("text", [CHOOSE, PIXELS])
def test_the_probabilities_of_the_tests_sum_to_the_expected_cost(text):
    (plan,) = compile_test_spec(text).plans
    entries = build_outline(plan)
    assert sum(e.probability for e in entries if not e.children) == pytest.approx(1)
    cost = sum(entry.probability for entry in entries if entry.children)
    assert cost == pytest.approx(plan.expected_cost)


def test_the_terminal_and_markdown_tables(cli, write_spec):
    spec, lines = write_spec(PIXELS), compile_test_spec(PIXELS).text.count("\n")
    assert cli("report", spec, "--brief").out.splitlines()[:3] == [
        "labeler pixels",
        "  tree                tests  leaves  levels  expected test cost  lines",
        f"  optimum (compiled)      7       8       5               2.125     {lines}",
    ]
    assert cli("report", spec, "--brief", "--markdown").out.splitlines()[:5] == [
        "### labeler `pixels`",
        "",
        "| tree               | tests | leaves | levels | expected test cost | lines |",
        "| ------------------ | ----: | -----: | -----: | -----------------: | ----: |",
        f"| optimum (compiled) |     7 |      8 |      5 |              2.125 |    {lines} |",
    ]


def test_two_specs_show_even_a_change_that_keeps_the_size(cli, write_spec):
    old = write_spec(FEE + CHOOSE + PIXELS, "old.tw")
    edited = (
        FEE.replace("child", "```\\u001b") + CHOOSE + PIXELS.replace("pixels", "scan")
    )
    new = write_spec(edited, "new.tw")
    changes = run_json_report(cli, old, new)
    assert [(change["name"], change["status"]) for change in changes] == [
        ("fee", "changed"),
        ("choose", "unchanged"),
        ("scan", "added"),
        ("pixels", "removed"),
    ]
    (region,) = changes[0]["regions"]
    assert (region["when"], region["before"]) == ("age < 18", '"child"')
    markdown = cli("report", old, new, "--markdown").out
    assert "````text\nrule 1, " in markdown
    assert '\nage < 18: "child" -> "```\\u001b"\n````' in markdown
    assert "```text\ntable choose: Unchanged.\n```" in markdown


def test_diagrams_keep_users_text(cli, write_spec, tmp_path):
    text = "<b>&amp; \\N"
    spec = write_spec(FEE.replace('"child"', json.dumps(text)) + PIXELS)
    svg, dot = tmp_path / "trees.svg", tmp_path / "trees.dot"
    result = cli("report", spec, "--brief", "--svg", svg, "--dot", dot)
    assert (result.status, result.err) == (0, f"wrote {dot}\nwrote {svg}\n")
    texts = [element.text for element in ElementTree.parse(svg).iterfind(".//{*}text")]
    assert {json.dumps(text), "age", "table fee", "labeler pixels"} <= set(texts)
    assert dot.read_text(encoding="utf-8").startswith("digraph")


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["--json", "--markdown"], 2, "not both"),
        (["--html", "spec.py"], 2, "must end in .html"),
        (["--html", "spec.tw"], 1, "is an input"),
        (["--html", "nowhere/page.html"], 1, "cannot write"),
        (["--only", "fees"], 1, "nothing is named 'fees'; it has fee"),
        (["missing.tw"], 1, "missing.tw: cannot read"),
    ],
)
def test_invalid_arguments(cli, write_spec, monkeypatch, arguments, status, message):
    spec = write_spec(FEE)
    monkeypatch.chdir(spec.parent)
    result = cli("report", spec.name, *arguments)
    assert result.status == status and message in result.err
    assert list(spec.parent.iterdir()) == [spec] and spec.read_text() == FEE
