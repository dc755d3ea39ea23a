"""The page evaluates computed cells as the module does."""

import random

from tests.compiler.check.random_formulas import EXACT, INPUTS, OTHERS, RESULTS
from tests.compiler.report.navigator_driver import submit_values
from tests.helpers import load_spec_module

STRING_FORMULAS = [
    "string(round(d / 3, 2)) + string(d / 4) + string(day + b * 1w)",
    "string(round(a * 25, -1)) + string(floor(d, 1)) + string(ceiling(d))",
    "string(wait / 7 / 1s) + string(round_even(d)) + string(start.month + clock.minute)",
    'substring("é😀ß" + s, a, b) + upper("ß" + s) + substring_after(tier + s, s)',
]


def test_every_cell_and_result(open_spec):
    """Row n gives 1 only if the page computes the same text as the module."""
    texts = [
        *STRING_FORMULAS,
        *(f"string(round({r[0]}, 4) * 1.0)" for r in RESULTS if not r[2:]),
    ]
    cells = [
        (column, cell[0])
        for source in (EXACT, OTHERS)
        for column in source
        for cell in source[column]
        if not cell[2:]
    ]
    inputs = [f"input {name}: {value_type}" for name, (value_type, _) in INPUTS.items()]
    rows = [
        f"| {n} | {' | '.join(cell if column == name else '-' for name in INPUTS)} | - | 1 |"
        for n, (column, cell) in enumerate(cells)
    ]
    rows += [
        f"| {-n} | {'- | ' * len(INPUTS)} {text} | 1 |"
        for n, text in enumerate(texts, 1)
    ]
    lines = [
        "table pick:",
        "policy first",
        "method rules",
        "input row: int",
        *inputs,
        "input expected: string",
        "output out: int",
    ]
    lines += [f"| row | {' | '.join(INPUTS)} | expected | out |", *rows, "default 0"]
    spec = "\n  ".join(lines)
    oracle_lines = [
        "table format_expected:",
        "input row: int",
        *inputs,
        "output out: string",
        "| row | out |",
    ]
    oracle_lines += [
        *(f"| {-n} | {text} |" for n, text in enumerate(texts, 1)),
        'default "x"',
    ]
    module = load_spec_module(spec + "\n" + "\n  ".join(oracle_lines))
    rng, cases = random.Random(3), []
    for row in [*range(-len(texts), len(cells))] * 5:
        case = {"row": row, **{n: rng.choice(v) for n, (_, v) in INPUTS.items()}}
        cases.append({**case, "expected": module.format_expected(**case)})
    outcomes = submit_values(open_spec(spec), cases)
    for case, outcome in zip(cases, outcomes, strict=True):
        assert outcome.result == str(module.pick(**case)), (
            case,
            outcome,
            rows[case["row"]] if case["row"] >= 0 else texts[-case["row"] - 1],
        )
