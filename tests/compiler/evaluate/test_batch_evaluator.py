"""Batches evaluated as arrays, against the generated module's result for each case."""

import random

import pytest

from tests.compiler.backends.cases import (
    COMPUTING_POLICIES,
    iter_computed_tables,
    iter_let_tables,
    iter_random_tables,
)
from tests.compiler.check.random_tables import POLICIES
from tests.helpers import compile_test_spec
from treewright.compiler.analysis.column_partition import ColumnPartition
from treewright.compiler.analysis.diff.coverage import format_coverage
from treewright.compiler.evaluate import batch_evaluator, case_files
from treewright.compiler.evaluate.case_columns import CaseBatch, map_distinct_rows
from treewright.compiler.evaluate.module_runner import UNFETCHED, ModuleRunner
from treewright.compiler.ir.interpreter import Environment
from treewright.runtime.io.tabular.table import DictionaryColumn


def assert_arrays_match_module(text, cases, monkeypatch):
    plans, rng = compile_test_spec(text).plans, random.Random(text)
    evaluator, table = batch_evaluator.BatchEvaluator(plans), plans[-1].table

    def convert_to_logged_value(parameter, value):
        if parameter.lazy and not parameter.type.optional and rng.random() < 0.2:
            return UNFETCHED
        return tuple(value) if isinstance(value, list) else value

    rows = [
        list(map(convert_to_logged_value, table.parameters, case, strict=False))
        for case in cases
    ]
    batch = CaseBatch.from_rows(table.parameters, rows)
    expected = [column.to_list() for column in evaluator.evaluate_cases(table, batch)]
    with monkeypatch.context() as patch:
        patch.setattr(batch_evaluator, "_MIN_ARRAY_CASES", 0)
        results, matched_rules = (
            column.to_list() for column in evaluator.evaluate_cases(table, batch)
        )
    assert repr(results) == repr(expected[0]) and matched_rules == expected[1], text


@pytest.mark.parametrize("policy", POLICIES)
def test_random_tables(policy, monkeypatch):
    for random_spec, _, cases in iter_random_tables(policy, 3):
        assert_arrays_match_module(random_spec.text, cases, monkeypatch)


def test_lets(monkeypatch):
    for text, _, cases in list(iter_let_tables())[1::2]:
        assert_arrays_match_module(text, cases, monkeypatch)


@pytest.mark.parametrize("policy", COMPUTING_POLICIES)
def test_computed_cells(policy, monkeypatch):
    for text, _, _, cases in iter_computed_tables(policy):
        assert_arrays_match_module(text, cases, monkeypatch)


@pytest.mark.parametrize("policy", POLICIES)
def test_matched_rules_agree_with_the_interpreter(policy):
    for random_spec, _, cases in iter_random_tables(policy, 2):
        plans = compile_test_spec(random_spec.text).plans
        table = plans[-1].table
        batch = CaseBatch.from_rows(table.parameters, cases)
        _, matches = batch_evaluator.BatchEvaluator(plans).evaluate_cases(table, batch)
        for case, match in zip(cases, matches.to_list(), strict=True):
            environment = Environment(dict(zip(table.parameters, case, strict=False)))
            expected = tuple(
                rule
                for rule in table.rules
                if environment.evaluate(table.get_rule_condition(rule))
            )
            if policy in ("first", "priority"):
                expected = expected[:1]
            assert match == (expected, True), (random_spec.text, case)


def record_calls(monkeypatch, owner, method_name):
    """Return a list that receives the arguments of each call of the method."""
    calls, method = [], getattr(owner, method_name)
    monkeypatch.setattr(
        owner,
        method_name,
        lambda *arguments: calls.append(arguments) or method(*arguments),
    )
    return calls


def test_a_case_evaluates_only_the_cells_of_rules_with_its_result(monkeypatch):
    rule_count = 12
    plans = compile_test_spec(
        "table band:\n policy first\n input x: int\n input k: int in [1..9]\n"
        " output y: int\n | x | y |\n"
        + "".join(f" | < {n + 1} * k | {n // 2} |\n" for n in range(rule_count))
        + " default 0\n"
    ).plans
    table, evaluator = plans[0].table, batch_evaluator.BatchEvaluator(plans)
    rows = [(x, 1) for x in range(rule_count + 1)]
    calls = record_calls(monkeypatch, ColumnPartition, "find_class")
    _, matches = evaluator.evaluate_cases(
        table, CaseBatch.from_rows(table.parameters, rows)
    )
    expected = [*(f"rule {n + 1}" for n in range(rule_count)), "default"]
    assert [match.format_rules(table) for match in matches.to_list()] == expected
    assert len(calls) == 2 * len(rows)


def test_coverage_runs_each_callee_in_a_chain_once_for_a_case(monkeypatch):
    table_count, header = 8, " input x: int\n output y: int\n"
    plans = compile_test_spec(
        f"table t0:\n{header} default x\n"
        + "".join(
            f"table t{n}:\n{header} let inner = t{n - 1}(x)\n"
            " | inner | y |\n | < 500 | inner + 1 |\n | >= 500 | inner |\n"
            for n in range(1, table_count)
        )
    ).plans
    table, evaluator = plans[-1].table, batch_evaluator.BatchEvaluator(plans)
    batch = CaseBatch.from_rows(table.parameters, [(0,), (499,)])
    _, matches = evaluator.evaluate_cases(table, batch)
    calls = record_calls(monkeypatch, ModuleRunner, "_call_with_limit")
    lines = format_coverage(evaluator, table, batch, matches, batch.size)
    assert lines == ["in t1, no case reached rule 2"]
    assert len(calls) == (table_count - 1) * batch.size


def test_only_unresolved_cases_call_the_module(monkeypatch):
    plans = compile_test_spec("""
table grade:
    input a, b: int
    let share = a / b
    output n: int
    | share | n |
    | > 1   | 1 |
    default 0
""").plans
    monkeypatch.setattr(batch_evaluator, "_MIN_ARRAY_CASES", 0)
    calls = record_calls(monkeypatch, ModuleRunner, "try_call")
    table = plans[0].table
    cases = CaseBatch.from_rows(table.parameters, [(3, 2), (1, 0), (1, 2)])
    results = (
        batch_evaluator.BatchEvaluator(plans).compute_results(table, cases).to_list()
    )
    assert results == [((1,),), ("it divides by zero", False), ((0,),)]
    assert [arguments for _, _, arguments in calls] == [(1, 0)]


def test_code_combinations_that_overflow_int64():
    rng = random.Random(0)
    rows = [tuple(rng.randrange(300) for _ in range(12)) for _ in range(400)] * 2
    actual = map_distinct_rows(
        lambda *row: row, *map(DictionaryColumn.from_values, zip(*rows, strict=True))
    )
    assert actual.to_list() == rows and len(actual.values) == 400


@pytest.mark.parametrize(
    "text, is_regular",
    [
        ("a,b\n1,x\n2,y\n1,x", True),
        ('Title\n\na;b;\n 1 ;\'=x;\n;;\n\xa0;\n\n1,5;"y\n;z";;\n1;=x\n', True),
        ("a\n1\n\n?\n1\n", True),
        ("a\tb\r\n'p q'\t\r\nnull\t\"\"\r\n", True),
        ("a,b\n1\n2,y\n", False),
        ("a,b\n1,x,3\n", False),
    ],
)
def test_a_large_file_is_read_as_a_small_one_is(
    text, is_regular, tmp_path, monkeypatch
):
    def read_contents():
        file = case_files.CaseFile(path)
        columns = [(column.to_list(), column.values) for column in file.columns]
        return (
            file.header,
            columns,
            list(map(file.format_location, range(file.row_count))),
        )

    path = tmp_path / "cases.csv"
    path.write_bytes(text.encode())
    expected = read_contents()
    monkeypatch.setattr(case_files, "_LARGE_FILE_THRESHOLD", 0)
    if is_regular:
        monkeypatch.delattr(case_files, "read_grid")
    assert read_contents() == expected
