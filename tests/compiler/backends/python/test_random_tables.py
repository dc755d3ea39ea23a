"""Generated code, errors and warnings, against a plain reading of random tables."""

import itertools
import random
import re

import pytest

from tests.compiler.check.random_tables import POLICIES, RandomTable
from tests.helpers import ROUNDS, assert_clean, compile_test_spec, import_module_text
from treewright.compiler.syntax.diagnostics import SpecError

OTHER_LINES = [[], ["method rules"], ["method rules", "explain"]]


def check_calls(table, module, cases):
    for case in cases:
        fetch_log = []
        arguments = [
            (
                (lambda n=n, v=value, log=fetch_log: log.append(n) or v)
                if column.lazy
                else value
            )
            for n, (column, value) in enumerate(zip(table.inputs, case, strict=True))
        ]
        assert module.decide(*arguments) in table.list_correct_results(case), (
            table.text,
            case,
        )
        assert len(fetch_log) == len(set(fetch_log)), (table.text, case)
        numbers = table.find_matching_rules(case)
        if "explain" not in table.lines:
            continue
        if table.policy in ("unique", "any", "first", "priority"):
            assert module.decide_rule(*arguments) == next(iter(numbers), None)
        else:
            assert module.decide_rule(*arguments) == tuple(numbers)


@pytest.mark.parametrize("policy", POLICIES)
def test_small_tables_at_and_around_every_boundary(policy):
    rng, accepted_count = random.Random(policy), 0
    forbids_overlap = policy in ("unique", "any")
    for _ in range(ROUNDS * (50 if forbids_overlap else 16)):
        wildcard_probability = 0.1 if policy == "unique" else 0.35
        rows = rng.randint(1, 4 if forbids_overlap else 7)
        table = RandomTable(
            rng,
            policy,
            rng.randint(1, 3),
            rows,
            wildcard_probability=wildcard_probability,
        )
        cases = list(itertools.product(*(column.probes for column in table.inputs)))
        correct_results = [table.list_correct_results(case) for case in cases]
        try:
            result = compile_test_spec(table.text)
        except SpecError as error:
            assert ("no rule of" in str(error)) == (
                "gap" in correct_results
            ), table.text
            has_conflict = "both match" in str(error) or "do not agree" in str(error)
            assert has_conflict == ("clash" in correct_results), table.text
            assert has_conflict or "gap" in correct_results, error
            continue
        accepted_count += 1
        assert (
            "gap" not in correct_results and "clash" not in correct_results
        ), table.text
        check_calls(table, import_module_text(result.text), cases)
        if policy != "any":  # whose alternatives may not suit rows in order
            table.lines = rng.choice(OTHER_LINES)
            check_calls(
                table, import_module_text(compile_test_spec(table.text).text), cases
            )

        max_matches = 1 if policy in ("first", "priority") else None
        reachable_rules = {
            number
            for case in cases
            for number in table.find_matching_rules(case)[:max_matches]
        }
        warnings = " ".join(warning.message for warning in result.warnings)
        unreachable_rules = set(
            map(int, re.findall(r"rule (\d+) can never fire", warnings))
        )
        assert (
            unreachable_rules == set(range(1, rows + 1)) - reachable_rules
        ), table.text
    assert accepted_count >= 5


def test_tables_past_the_budget_are_correct_and_well_typed():
    rng, texts = random.Random(7), []
    for policy in POLICIES[2:] * ROUNDS:
        table = RandomTable(
            rng, policy, rng.randint(7, 12), 30, wildcard_probability=0.75
        )
        if table.default is None and policy not in ("collect", "collect sum"):
            table.default = ()
        table.lines = rng.choice([table.lines, *OTHER_LINES])
        texts.append(compile_test_spec(table.text).text)
        cases = [
            [rng.choice(column.probes) for column in table.inputs] for _ in range(400)
        ]
        check_calls(table, import_module_text(texts[-1]), cases)
    for policy in POLICIES[2:] * 2 * ROUNDS:
        table = RandomTable(rng, policy, 3, 5)
        table.default = table.default or ()
        table.lines = rng.choice([table.lines, *OTHER_LINES])
        texts.append(compile_test_spec(table.text).text)
    assert_clean(*texts)


@pytest.mark.parametrize("policy", ["first", "priority", "collect", "collect sum"])
def test_nothing_is_fetched_where_the_other_inputs_determine_the_result(policy):
    rng, determined_count = random.Random(policy), 0
    for _ in range(5 * ROUNDS):
        size, rows = rng.choice([(3, 5), (3, 5), (9, 20)])
        table = RandomTable(rng, policy, size, rows, wildcard_probability=0.6)
        table.default = table.default or ()
        table.rules = [(cells, results[:1]) for cells, results in table.rules]
        for column in table.inputs:
            column.lazy = column is table.inputs[0]
        decide = import_module_text(compile_test_spec(table.text).text).decide
        for _ in range(100):
            eager_values = [rng.choice(column.probes) for column in table.inputs[1:]]
            matches = {
                tuple(
                    table.find_matching_rules([value, *eager_values])[
                        : None if "coll" in policy else 1
                    ]
                )
                for value in table.inputs[0].probes
            }
            if len(matches) == 1:
                determined_count += 1
                decide(lambda table=table: pytest.fail(table.text), *eager_values)
    assert determined_count > 20


@pytest.mark.parametrize("policy", ["first", "collect sum", "collect max"])
@pytest.mark.parametrize("lines", [["explain"], *OTHER_LINES])
def test_nothing_is_fetched_where_other_rules_give_the_same_result(policy, lines):
    rng, avoided_fetches = random.Random(policy), 0
    for _ in range(12 * ROUNDS):
        table = RandomTable(rng, policy, 3, 5, wildcard_probability=0.6)
        table.default, table.lines = table.default or (), lines
        table.rules = [(cells, results[:1]) for cells, results in table.rules]
        for column in table.inputs:
            column.lazy = column is table.inputs[0]
        decide = import_module_text(compile_test_spec(table.text).text).decide
        for eager_values in itertools.product(
            *(column.probes for column in table.inputs[1:])
        ):
            cases = [[value, *eager_values] for value in table.inputs[0].probes]
            if len({repr(table.list_correct_results(case)) for case in cases}) == 1:
                avoided_fetches += (
                    len({tuple(table.find_matching_rules(case)) for case in cases}) > 1
                )
                decide(lambda table=table: pytest.fail(table.text), *eager_values)
    assert avoided_fetches > 0
