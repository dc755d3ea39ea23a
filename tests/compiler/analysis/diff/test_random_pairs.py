"""Seeded pairs of versions, compared with what their modules give for every input."""

import itertools
import json
import random
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import treewright
from tests.helpers import compile_test_spec, import_module_text, load_spec_module
from treewright.compiler.analysis.diff.masks import compare_filters
from treewright.compiler.analysis.diff.trees import compare_trees
from treewright.compiler.analysis.diff.variables import FailureVariable
from treewright.compiler.analysis.smt.formulas import Case, Raises
from treewright.compiler.evaluate.batch_evaluator import BatchEvaluator
from treewright.compiler.evaluate.case_columns import CaseBatch
from treewright.compiler.report.changes import SpecComparison, Version
from treewright.compiler.report.comparison import Report
from treewright.compiler.syntax.diagnostics import SpecError
from treewright.runtime.model.formats.serialization import load
from treewright.runtime.model.scoring import Scorer

CELLS = {
    "n": ["< 2", ">= 3", "[1..4)", "0, 5", "not(2)", "> m", "<= m"],
    "m": ["0", "> 0", "< 3", "2"],
    "colour": ["red", "green, blue", "not(blue)", "null"],
    "code": ['"a"', '"a", "b"', 'not("b")'],
    "derived": ["< 2", ">= 4", "3"],
}
FORMULAS = ["n + m", "m + n", "n * 2", "n - 1", "n // m", "inner(n)", "inner(n + m)"]
FORMULAS += ["n if m > 1 else 3", "min(n, 3)"]
POLICIES = ["first"] * 4 + ["collect", "collect sum", "collect max", "collect count"]
GRID = [range(7), range(4), ["red", "green", "blue", None], ["a", "b", "z"]]


def make_random_row(rng, policy):
    cells = [
        rng.choice(choices) if rng.random() < 0.35 else "-"
        for choices in CELLS.values()
    ]
    results = ["1", "2", "3", "n", "derived"]
    if policy == "first":
        results.append("1 or 2")
    return f"| {' | '.join(cells)} | {rng.choice(results)} |"


def make_random_parts(rng):
    policy = rng.choice(POLICIES)
    return {
        "policy": policy,
        "method": rng.choice(["tree", "rules"]),
        "top": rng.choice([5, 6]),
        "cost": rng.choice([1, 9]),
        "colours": ", ".join(rng.sample(["red", "green", "blue"], 3)),
        "formula": rng.choice(FORMULAS),
        "limit": rng.randrange(1, 5),
        "default": rng.choice(
            ["default 1", "default 2", *([] if policy == "first" else [""])]
        ),
        "rows": [make_random_row(rng, policy) for _ in range(rng.randrange(2, 6))],
    }


def apply_random_edit(rng, parts):
    rows, index = list(parts["rows"]), rng.randrange(len(parts["rows"]))
    key = rng.choice([*parts, "rows", "rows"])
    if key != "rows":
        return parts | {key: make_random_parts(rng)[key]}
    row = rng.choice(
        [rows.pop(rng.randrange(len(rows))), make_random_row(rng, parts["policy"])]
    )
    rows.insert(index, row)
    return parts | {"rows": rows}


def format_spec(parts):
    return """
table inner:
    input k: int in [0..7]
    output v: int
    | k         | v |
    | < {limit} | 4 |
    default 1

table outer:
    policy {policy}
    method {method}
    input n: int in [0..{top}]
    input m: int in [0..3] cost {cost}
    input colour: optional one of {colours}
    input code: string
    let derived = {formula}
    output v: int
    | n | m | colour | code | derived | v |
    {lines}
    {default}
""".format(lines="\n    ".join(parts["rows"]), **parts)


def call_outer(module, row):
    try:
        return module.outer(*row)
    except ArithmeticError, ValueError:
        return "an error"


def iter_containing_regions(regions, values):
    for region in regions:
        inputs = {s for v in region.box for s in v.dependencies if not s.definition}
        case = Case({variable: values[variable.name] for variable in inputs})
        if all(is_satisfied(case, *test) for test in region.box.items()):
            yield region


def is_satisfied(case, variable, values):
    if isinstance(variable, FailureVariable):
        return case.satisfies(Raises(variable.subject.reference)) in values
    return (
        case.satisfies(Raises(variable.reference))
        or variable.type.to_ordinal(case[variable]) in values
    )


def check_tables(seed):
    rng = random.Random(seed)
    while True:
        parts = make_random_parts(rng)
        try:
            sides = [
                compile_test_spec(format_spec(version))
                for version in (parts, apply_random_edit(rng, parts))
            ]
            break
        except SpecError:
            continue
    versions = [
        Version(version.plans, [Report(version.plans[-1], [])], version)
        for version in sides
    ]
    (change,) = SpecComparison(*versions, None, {}).compute_changes()
    difference = change.difference
    modules = [import_module_text(side.text) for side in sides]
    differs = False
    for row in itertools.product(*GRID):
        before, after = (call_outer(module, row) for module in modules)
        regions = list(
            iter_containing_regions(
                difference.regions, dict(zip(CELLS, row, strict=False))
            )
        )
        if before != after and not (difference.notes or difference.is_inherited):
            assert regions, row
        differs |= before != after
        for region in regions if row[0] <= max(parts["top"], 5) else ():
            if region.before.isdigit() and region.after.isdigit():
                assert (region.before, region.after) == (str(before), str(after)), row
    for region in difference.regions:
        assert region.certain
        row = [json.loads(region.example[name]) for name in ("n", "m")]
        colour = region.example["colour"]
        row += [
            None if colour == "null" else colour,
            json.loads(region.example["code"]),
        ]
        assert call_outer(modules[0], row) != call_outer(modules[1], row)
    if differs:
        assert difference.status == "changed"
    elif not difference.notes:
        assert difference.status == "unchanged"
    return difference.status


def test_tables():
    statuses = [check_tables(seed) for seed in range(30)]
    assert set(statuses) == {"changed", "unchanged"}


@pytest.mark.parametrize("seed", range(8))
def test_a_run_names_the_rules_that_explain_does(seed):
    rng = random.Random(seed)
    parts = make_random_parts(rng) | {
        "formula": rng.choice(FORMULAS[:4]),
        "default": "default 2",
    }
    parts["rows"] = [row.replace("1 or 2", "1") for row in parts["rows"]]
    plans = compile_test_spec(format_spec(parts)).plans
    explained = load_spec_module(format_spec(parts) + "    explain\n").outer_rule
    table, rows = plans[-1].table, list(itertools.product(range(6), *GRID[1:]))
    _, origins = BatchEvaluator(plans).evaluate_cases(
        table, CaseBatch.from_rows(table.parameters, rows)
    )
    for row, origin in zip(rows, origins.to_list(), strict=True):
        numbers = explained(*row) or ()
        expected = numbers if isinstance(numbers, tuple) else (numbers,)
        assert tuple(rule.number for rule in origin.rules) == expected, row


def train_random_model(seed, path):
    rng = np.random.default_rng(seed)
    x, y = rng.integers(0, 6, (2, 150))
    kind = rng.choice(["p", "q", "r", "s"][: 3 + seed % 2], 150)
    noisy = x + y + 3 * (kind == "q") + rng.integers(-1, 2, 150)
    rows = pl.DataFrame(
        {"x": x, "y": y, "kind": kind, "c": np.where(noisy > 6, "hi", "lo")}
    )
    model = treewright.train(rows, target="c")
    model.save(path)
    return model, load(path)


@pytest.mark.parametrize("seed", range(3))
def test_trained_trees(seed, tmp_path):
    old, old_tree = train_random_model(seed, tmp_path / "old.twm")
    new, new_tree = train_random_model(seed + 1, tmp_path / "new.twm")
    difference = compare_trees(old_tree, new_tree)
    assert difference.status == "changed"
    grid = itertools.product(range(-1, 7), range(-1, 7), "pqrs")
    rows = pl.DataFrame(list(grid), ["x", "y", "kind"], orient="row")
    for row, before, after in zip(
        rows.to_dicts(), old.predict(rows), new.predict(rows), strict=True
    ):
        changes = {
            (r.before, r.after)
            for r in iter_containing_regions(difference.regions, row)
        }
        assert changes == ({(before, after)} if before != after else set()), row


@pytest.mark.parametrize("seed", range(3))
def test_unknown_values_under_other_weights(seed, tmp_path):
    old, tree = train_random_model(seed, tmp_path / "old.twm")
    factors = np.random.default_rng(seed).integers(1, 9, (tree.node_count, 1))
    other = replace(tree, counts=np.asarray(tree.counts) * factors)
    difference = compare_trees(tree, other)

    grid = itertools.product([*range(6), None], [*range(6), None], [*"pqr", None])
    rows = pl.DataFrame(list(grid), ["x", "y", "kind"], orient="row")
    answers = old.predict(rows), Scorer(other).predict(rows)
    scores = old.predict_proba(rows), treewright.Model(other).predict_proba(rows)
    assert difference.status == ("unchanged" if np.allclose(*scores) else "changed")
    for row, before, after in zip(rows.to_dicts(), *answers, strict=True):
        changes = {
            (r.before, r.after)
            for r in iter_containing_regions(difference.regions, row)
        }
        assert changes == ({(before, after)} if before != after else set()), row


def make_random_filter(rng, rows, border):
    names = rng.sample("abcde", 5)
    lines = [f"| {' | '.join(cells)} | {result} |" for cells, result in rows]
    return """
filter f:
    policy first
    method {method}
    border {border}
    mask:
        . {0} .
        {1} {2} {3}
        . {4} .
    center {2}
    | {0} | {1} | {2} | {3} | {4} | result |
    {lines}
    default 0
""".format(
        *names,
        method=rng.choice(["tree", "bitwise"]),
        border=border,
        lines="\n    ".join(lines),
    )


@pytest.mark.parametrize("seed", range(12))
def test_filters(seed):
    rng = random.Random(seed)
    rows = [(rng.choices("01--", k=5), rng.choice("011")) for _ in range(4)]
    versions = rows, rng.sample(rows, 4)
    difference = compare_filters(
        *(
            compile_test_spec(make_random_filter(rng, version, 0)).plans[0]
            for version in versions
        )
    )

    def evaluate_rules(rows, pattern):
        matching_results = (
            r
            for c, r in rows
            if all(a in ("-", b) for a, b in zip(c, pattern, strict=True))
        )
        return next(matching_results, "0")

    patterns = list(itertools.product("01", repeat=5))
    changed = [
        p
        for p in patterns
        if evaluate_rules(versions[0], p) != evaluate_rules(versions[1], p)
    ]
    assert difference.status == ("changed" if changed else "unchanged")
    assert bool(difference.regions) == bool(changed)
