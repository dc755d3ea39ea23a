"""Tables whose cells compute, against a row-by-row reading."""

import random
import re
from fractions import Fraction

import pytest

from tests.compiler.check.random_formulas import (
    INPUTS,
    evaluate_oracle,
    find_matching_rules,
    make_random_table,
)
from tests.helpers import ROUNDS, assert_clean, compile_test_spec, import_module_text
from treewright.compiler.ir.interpreter import Environment
from treewright.compiler.syntax.diagnostics import SpecError

POLICIES = ["unique", "any", "first", "collect", "collect sum", "collect max"]
LINES = [[], ["explain"], ["method rules"], ["method rules", "explain"]]


def make_random_cases(rng, count):
    return [{n: rng.choice(v) for n, (_, v) in INPUTS.items()} for _ in range(count)]


def compute_expected(table, policy, case):
    results = [
        table.rules[number - 1][1] for number in find_matching_rules(table, case)
    ]
    if table.default and not results:
        results = [table.default]
    values = [Fraction(evaluate_oracle(result[1], case)) for result in results]
    if policy.startswith("collect"):
        return {"collect": tuple, "collect sum": sum, "collect max": max}[policy](
            values
        )
    assert policy != "unique" or len(values) == 1
    assert policy != "any" or len(set(values)) == 1
    return values[0]


def check_calls(table, policy, result, cases):
    module, checked = import_module_text(result.text), result.plans[0].table
    for case in cases:
        fetch_log = []
        arguments = {
            name: (
                (lambda n=name, v=value, log=fetch_log: log.append(n) or v)
                if name in table.lazy
                else value
            )
            for name, value in case.items()
        }
        actual = module.decide(**arguments)
        assert actual == compute_expected(table, policy, case), (table.text, case)
        assert len(fetch_log) == len(set(fetch_log)), (table.text, case)
        values = {p: case[p.name] for p in checked.parameters}
        assert Environment(values).evaluate_table(checked) == actual, (table.text, case)
        if checked.explain:
            numbers = find_matching_rules(table, case)
            rule = tuple(numbers) if checked.collects else next(iter(numbers), None)
            assert module.decide_rule(**arguments) == rule, (table.text, case)


def parse_witness(message):
    """Parse the inputs that `message` names, by compiling them as an example."""
    literals = dict(re.findall(r'(\w+) = (\[.*?\]|"[^"]*"|[^,; ]+)', message))
    literals.pop("more", None)
    lines = [f"input {name}: {INPUTS[name][0]}" for name in literals]
    lines += ["output out: int", "default 0"]
    if literals:
        lines.append(f"example {', '.join(literals.values())} -> 0")
    examples = (
        compile_test_spec("\n  ".join(["table t:", *lines])).plans[0].table.examples
    )
    return dict(zip(literals, examples[0].arguments, strict=True)) if literals else {}


@pytest.mark.parametrize("policy", POLICIES)
def test_results_proofs_and_warnings(policy):
    rng, accepted_count = random.Random(policy), 0
    for iteration in range(ROUNDS * (40 if policy in ("unique", "any") else 14)):
        exact = iteration % 2
        table = make_random_table(rng, policy, exact, rng.choice(LINES))
        cases = make_random_cases(rng, 120)
        try:
            result = compile_test_spec(table.text)
        except SpecError as error:
            for message in (d.message for d in error.diagnostics):
                if "there may be none" in message:
                    assert not exact, (table.text, message)
                elif "never" not in message:
                    numbers = find_matching_rules(
                        table, cases[0] | parse_witness(message)
                    )
                    if message.startswith("no rule of"):
                        assert not numbers, (table.text, message)
                    else:
                        named = set(map(int, re.findall(r"rule (\d+)", message)))
                        assert named and named <= set(numbers), (table.text, message)
            continue
        accepted_count += 1
        check_calls(table, policy, result, cases)
        warnings = " ".join(warning.message for warning in result.warnings)
        unreachable_rules = set(
            map(int, re.findall(r"rule (\d+) can never fire", warnings))
        )
        max_matches = 1 if policy == "first" else None
        assert not unreachable_rules & {
            n for c in cases for n in find_matching_rules(table, c)[:max_matches]
        }, table.text
    assert accepted_count >= 2


def test_modules_are_well_typed():
    rng, texts = random.Random(5), []
    while len(texts) < 25 * ROUNDS:
        table = make_random_table(
            rng, rng.choice(POLICIES[2:]), lines=rng.choice(LINES)
        )
        if table.default:
            texts.append(compile_test_spec(table.text).text)
    assert_clean(*texts)
