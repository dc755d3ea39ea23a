import itertools
import random

import pandas as pd
import pytest

import treewright
from tests.helpers import (
    assert_clean,
    compile_test_spec,
    get_compile_errors,
    import_module_text,
)
from treewright.compiler.report.comparison import build_report
from treewright.compiler.report.text_output import format_caveat

BUREAUS, JOBS = ["clean", "late", "lost", None], ["clerk", "cook", "pilot", None]


@pytest.fixture(scope="module")
def loans(tmp_path_factory):
    rng, rows = random.Random(0), []
    for _ in range(1500):
        bureau, job = rng.choice(BUREAUS), rng.choice(JOBS)
        age = rng.choice([None, *range(18, 30)])
        risk = 0.6 * (bureau == "lost") + 0.25 * (bureau == "late")
        risk += 0.3 * (job == "cook") + 0.3 * ((age or 0) < 21) - 0.3 * (job == "pilot")
        rows.append([bureau, age, job, 0, "bad" if rng.random() < risk else "good"])
    frame = pd.DataFrame(rows, columns=["credit bureau", "age", "job", "spare", "y"])
    directory = tmp_path_factory.mktemp("loans")
    frame.astype({"age": "Int64"}).to_csv(directory / "loans.csv", index=False)
    return directory, [tuple(row[:3]) for row in rows]


def make_spec(*lines):
    lines = ['data "loans.csv"', *lines]
    return "classifier risk:\n" + "".join(f"    {line}\n" for line in lines)


def make_counting_getter(calls, name, value):
    return lambda: calls.append(name) or value


def predict_cases(plan, cases):
    frame = pd.DataFrame(cases, columns=["credit bureau", "age", "job"]).assign(spare=0)
    model = treewright.Model(plan.model)
    return frame, model.predict(frame).tolist(), model.predict_proba(frame).tolist()


def test_a_lazy_attribute_is_fetched_only_where_it_can_change_the_class(loans):
    directory, training = loans
    result = compile_test_spec(
        make_spec("max_leaves 12", 'lazy "credit bureau" cost 50'), directory
    )
    module, plan = import_module_text(result.text), result.plans[0]
    cases = list(itertools.product([*BUREAUS, "new"], [None, *range(17, 31)], JOBS))
    frame, classes, scores = predict_cases(plan, cases)
    expected, fetches = dict(zip(cases, classes, strict=True)), {}
    for (bureau, age, job), probabilities in zip(cases, scores, strict=True):
        calls = []
        arguments = {
            "credit_bureau": make_counting_getter(calls, 1, bureau),
            "age": age,
            "job": job,
        }
        assert module.risk(**arguments) == expected[bureau, age, job]
        fetches[age, job] = len(calls)
        assert len(calls) == (len({expected[b, age, job] for b in BUREAUS}) > 1)
        calls.clear()
        assert list(module.risk_proba(**arguments).values()) == probabilities
        assert len(calls) <= 1
    assert module.risk_frame(frame).tolist() == classes

    fetch_rate = sum(fetches[age, job] for _, age, job in training) / len(training)
    report = build_report(plan)
    assert fetch_rate < 0.9 and "100.0% of the training cases" in format_caveat(report)
    assert report.as_json()["fetches"] == {
        "credit bureau": {"before": 1, "after": fetch_rate}
    }
    assert [alternative.tree for alternative in report.alternatives] == [
        "C4.5",
        "small",
        "reordered",
    ]
    with pytest.raises(TypeError, match="credit_bureau is lazy"):
        module.risk(credit_bureau="late", age=1, job=None)


def test_several_lazy_attributes_and_a_table_that_calls_them(loans):
    directory, training = loans
    lazy = ["lazy credit_bureau cost 50", "lazy age, spare cost 5"]
    text = """table offer:
    input bureau: lazy optional one of clean, late, lost
    input age: optional int
    input job: one of clerk, cook
    let verdict = risk(bureau, age, job, 0)
    output lend: bool
    | verdict | lend  |
    | good    | true  |
    | bad     | false |
    example lost, 19, cook -> false
    example clean, 29, clerk -> true
"""
    result = compile_test_spec(text + make_spec("max_leaves 12", *lazy), directory)
    module, plan = import_module_text(result.text), result.plans[1]
    all_calls = []
    for (bureau, age, job), expected_class in zip(
        training, predict_cases(plan, training)[1], strict=True
    ):
        calls = []
        get_bureau = make_counting_getter(calls, "credit bureau", bureau)
        get_age = make_counting_getter(calls, "age", age)
        assert (
            module.risk(credit_bureau=get_bureau, age=get_age, job=job)
            == expected_class
        )
        assert len(calls) == len(set(calls))
        all_calls += calls
        if job in ("clerk", "cook"):
            calls.clear()
            assert module.offer(get_bureau, age, job) == (expected_class == "good")
            assert len(calls) <= 1
    for name, (_, after) in build_report(plan, brief=True).fetches.items():
        assert after == all_calls.count(name) / len(training)
    c45 = compile_test_spec(text + make_spec(), directory).text
    assert import_module_text(c45).offer(lambda: None, None, "clerk") is True
    assert_clean(result.text, c45)


def test_auto_and_the_cost_of_a_mistake(loans):
    model = compile_test_spec(make_spec("max_leaves auto"), loans[0]).plans[0].model
    costed = compile_test_spec(
        make_spec("max_leaves 1", "mistake bad as good cost 9"), loans[0]
    )
    assert 1 < model.leaf_count < 30
    module = import_module_text(costed.text)
    assert module.risk() == "bad" and module.risk_proba()["bad"] < 0.5


@pytest.mark.parametrize(
    "lines, message",
    [
        (["lazy age cost 5"], "`lazy` needs a small tree"),
        (["mistake bad as good cost 5"], "`mistake` needs a small tree"),
        (["max_leaves 4", "lazy aeg cost 5"], "`age`"),
        (["max_leaves 4", "lazy y cost 5"], "not an attribute"),
        (["max_leaves 4", "lazy age"], "a name and a cost"),
        (["max_leaves 4", "lazy age cost -1"], "`-1` is not a cost"),
        (["max_leaves 4", "lazy age, age cost 1"], "already declared"),
        (["max_leaves 4", "mistake bad good 5"], "two classes and a cost"),
        (["max_leaves 4", "mistake poor as good cost 5"], "'poor' is not a class"),
        (["max_leaves 4", "prune none"], "an option of C4.5"),
        (["max_leaves 0"], "cannot be 0"),
        (["max_leaves many"], "auto"),
    ],
)
def test_invalid_option_is_reported(loans, lines, message):
    assert message in get_compile_errors(make_spec(*lines), loans[0])


def test_a_call_names_the_attributes_that_it_lacks(loans):
    table = "table t:\n    input a: int\n    let v = risk(a)\n    output o: int\n"
    table += "    | v | o |\n    | - | 1 |\n"
    assert "risk(credit_bureau, age, job, spare)" in get_compile_errors(
        table + make_spec(), loans[0]
    )


def test_a_table_calls_a_classifier_of_numbered_categories(tmp_path):
    rows = "".join(f"{k},{5 if k == 2 else 0}\n" for k in (1, 2, 3) * 9)
    (tmp_path / "loans.csv").write_text(f"k,y\n{rows}")
    table = "table t:\n    input k: int\n    let v = risk(k)\n    output o: bool\n"
    table += "    | v | o |\n    | 0 | false |\n    | 5 | true |\n"
    text = compile_test_spec(make_spec("discrete k") + table, tmp_path).text
    assert [import_module_text(text).t(k) for k in (1, 2, 3, 4)] == [
        False,
        True,
        False,
        False,
    ]
    assert_clean(text)


def test_weights_count_and_a_risk_that_changes_no_class_is_not_fetched(tmp_path):
    rows = [(b, a, 3 if a else 0.5, b and a) for b in (0, 1) for a in (0, 1)] * 30
    lines = [f"{b},{a},{w},{'yes' if y else 'no'}\n" for b, a, w, y in rows]
    lines += ["1,0,0.5,yes\n"] * 12
    (tmp_path / "loans.csv").write_text("b,a,w,y\n" + "".join(lines))
    lines = ["weights w", "max_leaves 4", "lazy b cost 50"]
    report = build_report(
        compile_test_spec(make_spec(*lines), tmp_path).plans[0], brief=True
    )
    assert report.fetches["b"].after == pytest.approx(180 / 216)
    costed = compile_test_spec(
        make_spec(*lines, "mistake no as yes cost 1e9"), tmp_path
    )
    assert costed.plans[0].model.leaf_count > 1
    assert import_module_text(costed.text).risk(a=1, b=lambda: 1 / 0) == "no"


@pytest.mark.parametrize("cost", [0.5, 2, 3, 7.3])
def test_an_order_that_saves_nothing_is_not_taken(tmp_path, cost):
    for good_row_count in range(70, 82):  # some sizes round the two costs apart
        # The bureau matters whatever the job, so it has to be fetched for everyone.
        rows = (
            ["a,x,good", "a,y,good"] * good_row_count
            + ["b,x,bad"] * 9
            + ["b,y,unsure"] * 5
        )
        (tmp_path / "loans.csv").write_text("\n".join(["bureau,job,y", *rows]))
        text = make_spec("max_leaves 4", f"lazy bureau cost {cost}")
        report = build_report(compile_test_spec(text, tmp_path).plans[0])
        assert "reordered" not in [
            alternative.tree for alternative in report.alternatives
        ]


@pytest.mark.parametrize("cost", [0.5, 50])
def test_the_c45_baseline_pays_for_a_lazy_attribute(tmp_path, cost):
    rows = ["a,good", "b,bad"] * 20
    (tmp_path / "loans.csv").write_text("\n".join(["bureau,y", *rows]))
    text = make_spec("max_leaves 2", f"lazy bureau cost {cost}")
    report = build_report(compile_test_spec(text, tmp_path).plans[0])
    costs = {row.tree: row.expected_cost for row in report.alternatives}
    assert costs == {"C4.5": cost, "small": cost}
