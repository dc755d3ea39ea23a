import itertools
import random

import pytest

from treewright.compiler.backends.python import cst_builders as py
from treewright.compiler.backends.python.gates import GateEmitter
from treewright.compiler.backends.python.render import render_module
from treewright.compiler.ir.identifiers import NameAllocator
from treewright.compiler.masks.logic.minimise import minimise_function


def emit_word_logic(names, allowed):
    """Python that assigns `x` the least logic found."""
    root = minimise_function(names, lambda facts: allowed(*facts.values()))
    steps, result = GateEmitter(
        NameAllocator(names), {n: n for n in names}, py.make_name
    ).emit_root(root)
    return render_module([*steps, py.make_assignment("x", result)]).text


def run(logic, names, values):
    scope = {"ALL": -1, "NONE": 0} | {n: -v for n, v in zip(names, values, strict=True)}
    exec(logic, scope)
    return bool(scope["x"])


@pytest.mark.parametrize("count", range(8))
@pytest.mark.parametrize("slack", [0, 1, 6])
def test_random_tables_get_an_allowed_answer(count, slack):
    generator = random.Random(count)
    names = "abcdefgh"[:count]
    choices = [{False}, {True}] + [{False, True}] * slack
    for _ in range(20 if count < 6 else 1):
        cases = itertools.product([False, True], repeat=count)
        table = {case: generator.choice(choices) for case in cases}
        logic = emit_word_logic(names, lambda *case, table=table: table[case])
        assert all(run(logic, names, case) in table[case] for case in table)


@pytest.mark.parametrize(
    ("allowed", "text"),
    [
        (lambda a, b, c, d: {(a or b) and (c or d)}, "(a | b) & (c | d)"),
        (lambda a, b, c, d: {a ^ b ^ c ^ d}, "a ^ b ^ c ^ d"),
        (lambda a, b, c, d: {a and b} if a == c else {False, True}, "a & b"),
        (lambda a, b, c, d: {False, True}, "NONE"),
    ],
)
def test_known_tables_come_out_minimal(allowed, text):
    assert emit_word_logic("abcd", allowed) == f"x = {text}\n"
