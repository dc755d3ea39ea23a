"""A checked-in model: its spec, its query, and the report on a change to it."""

import io
import json
import re
import sqlite3
from contextlib import closing

import numpy as np
import polars as pl
import pytest

import treewright
from tests.helpers import compile_test_spec, get_compile_errors, load_spec_module
from tests.tree_models import make_loan_rows

SPEC = 'classifier risk:\n    model "risk.twm"\n'
ROWS = pl.DataFrame(make_loan_rows(2000, intercept=-3))
LATER_ROWS = pl.DataFrame(make_loan_rows(2000, seed=1, intercept=-2.7))


@pytest.fixture(scope="module")
def model():
    return treewright.train(ROWS, max_leaves=6, min_cases=50, positive="bad")


@pytest.fixture(autouse=True)
def repository(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model.save("risk.twm")
    ROWS.write_csv("loans.csv")
    (tmp_path / "risk.tw").write_text(SPEC)


def test_check_notices_a_refitted_model(cli, model):
    assert cli("compile", "risk.tw").status == 0
    assert cli("compile", "--check", "risk.tw").status == 0
    assert cli("report", "risk.tw").status == 0
    LATER_ROWS.write_csv("later.csv")
    refit = "train", "later.csv", "--refit", "risk.twm", "-o", "risk.twm"
    assert "so not --max-leaves" in cli(*refit, "--max-leaves", "3").err
    assert "Brier score" in cli(*refit, "--test", "loans.csv").out
    assert str(treewright.load_model("risk.twm")) == str(model.refit(LATER_ROWS))
    result = cli("compile", "--check", "risk.tw")
    changed = [
        line for line in (result.out + result.err).split("\n") if line[:2] == "+ "
    ]
    assert result.status == 1 and changed
    assert not any(line[1:].strip().startswith("if ") for line in changed)


def test_a_spec_trains_as_the_function_does():
    spec = """classifier risk:
    data "loans.csv"
    max_leaves 6
    objective log_loss
    positive bad
    increasing "debt ratio"
    decreasing income
"""
    result = compile_test_spec(spec)
    options = result.plans[0].model.options
    assert (options.objective, options.positive) == ("log_loss", "bad")
    assert dict(options.monotone) == {"debt ratio": 1, "income": -1}
    assert (
        "non-decreasing in debt ratio\n        non-increasing in income" in result.text
    )


@pytest.mark.parametrize(
    "lines, message",
    [
        ('model "risk.twm"; max_leaves 4', "3:5: .*already trained"),
        ('model "risk.twm"; data "loans.csv"', "3:5: .*already trained"),
        ('model "risk.twm"; positive good', "3:14: .*positive class is 'bad'"),
        ('model "loans.csv"', "2:11: .*not a saved model"),
        ('model "absent.twm"', "there is no file"),
        ('data "loans.csv"; positive bda', "'bda' is not a class"),
        ('data "loans.csv"; increasing income', "`increasing` needs a small tree"),
        ('data "loans.csv"; objective error', "`objective` needs a small tree"),
        ('data "loans.csv"; max_leaves 3; increasing x; decreasing x', "a direction"),
    ],
)
def test_errors_name_the_line(lines, message):
    spec = "\n    ".join(["classifier risk:", *lines.split("; ")])
    assert re.search(message, get_compile_errors(f"{spec}\n"))


@pytest.mark.parametrize("options", [{"prune": "none"}, {"max_leaves": 6}])
def test_every_scorer_gives_the_same_probabilities_and_leaves(cli, options):
    model = treewright.train(ROWS, **options)
    model.save("risk.twm")
    columns = [model.predict(ROWS), *model.predict_proba(ROWS).T, model.apply(ROWS)]
    names = ["prediction", "probability_bad", "probability_good", "leaf"]
    expected = dict(zip(names, map(np.ndarray.tolist, columns), strict=True))
    assert len(set(expected["leaf"])) > 2

    scores = load_spec_module(SPEC).risk_frame(ROWS, proba=True, leaf=True)
    assert {name: column.tolist() for name, column in scores.items()} == expected
    output = cli("predict", "risk.twm", "loans.csv", "--proba", "--leaf").out
    assert pl.read_csv(io.StringIO(output)).to_dict(as_series=False) == expected
    assert cli("sql", "risk.tw", "--dialect", "sqlite", "--proba", "--leaf").status == 0
    with closing(sqlite3.connect(":memory:")) as database, open("risk.sql") as query:
        database.execute('CREATE TABLE cases (income, "debt ratio", job, status)')
        database.executemany("INSERT INTO cases VALUES (?, ?, ?, ?)", ROWS.rows())
        cursor = database.execute(query.read())
        assert [column[0] for column in cursor.description] == names
        assert list(map(list, zip(*cursor, strict=True))) == [*expected.values()]


def test_report_compares_the_probabilities_of_rare_class_models(cli):
    old = treewright.train(ROWS.drop("debt ratio"), max_leaves=3, min_cases=50)
    new = treewright.load_model("risk.twm")
    old.save("old.twm")
    arguments = "report", "old.twm", "risk.twm", "--cases", "loans.csv"
    (change,) = json.loads(cli(*arguments, "--json").out)
    shifts = abs(old.predict_proba(ROWS) - new.predict_proba(ROWS))[:, 0]
    assert (change["status"], change["cases_changed"]) == ("changed", 0)
    assert change["mean_shift"] == pytest.approx(shifts.mean())
    assert change["largest_shift"] == pytest.approx(shifts.max())
    region = change["probability_regions"][0]
    assert region["class"] == "bad"
    assert abs(region["after"] - region["before"]) == pytest.approx(shifts.max())
    assert "debt_ratio" in change["required"]
    assert "Now required: debt_ratio" in cli(*arguments).out
    assert "No longer accepted: debt_ratio." in cli("report", "risk.twm", "old.twm").out


@pytest.mark.parametrize("source", ['model "risk.twm"', 'data "loans.csv"'])
def test_report_does_not_prove_two_specs_equal_by_one_file(cli, source, tmp_path):
    spec = f"""classifier risk:
    {source}

table offer:
    input income: int
    let outlook = risk(income, 0.5, "cook")
    output approve: bool
    | outlook | approve |
    | good    | true    |
    default false
"""
    (tmp_path / "old").mkdir()
    for name in "risk.tw", "old.tw", "old/risk.tw":
        (tmp_path / name).write_text(spec)
    for name in "risk.twm", "loans.csv":
        (tmp_path / name).copy_into("old")

    def get_statuses(old_spec):
        result = cli("report", old_spec, "risk.tw", "--json")
        assert result.status == 0, result.err
        return [change["status"] for change in json.loads(result.out)]

    assert get_statuses("old/risk.tw") == ["unchanged", "unchanged"]
    treewright.load_model("risk.twm").refit(LATER_ROWS).save("risk.twm")
    LATER_ROWS.write_csv("loans.csv")
    assert get_statuses("old/risk.tw")[0] == "changed"
    assert get_statuses("old.tw") == ["unproved", "unproved"]
    assert "as it is now" in cli("report", "old.tw", "risk.tw").out
