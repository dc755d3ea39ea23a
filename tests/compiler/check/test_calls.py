"""Tables that call each other: the depth limit, and errors in a callee."""

import subprocess
import sys

import pytest

from tests.helpers import get_compile_errors
from treewright.compiler import pipeline, project

HEADER = "    input x: int\n    output y: int\n"
BROKEN_CALLEE = (
    "table broken:\n    input x: int\n    output y: int in [0..)\n    default x\n"
)


def make_chain(depth, callees_first):
    tables = [f"table t0:\n{HEADER}    default x\n"] + [
        f"table t{level}:\n{HEADER}    default t{level - 1}(x) + 1\n"
        for level in range(1, depth + 1)
    ]
    return "\n".join(tables if callees_first else reversed(tables))


@pytest.mark.parametrize("callees_first", [True, False])
def test_the_call_depth_limit_holds_in_any_order(monkeypatch, callees_first):
    monkeypatch.setattr(project, "MAX_CALL_DEPTH", 5)
    assert len(pipeline.compile_spec(make_chain(5, callees_first)).plans) == 6
    assert "more than 5 deep" in get_compile_errors(make_chain(6, callees_first))


@pytest.mark.parametrize("callees_first", [True, False])
def test_a_deep_chain_runs_under_the_default_recursion_limit(write_spec, callees_first):
    program = (
        "import sys, polars, treewright\n"
        "table = treewright.load_table(sys.argv[1], 't300')\n"
        "print(table.apply(polars.DataFrame({'x': [2]}))['y'][0])"
    )
    command = [
        sys.executable,
        "-c",
        program,
        write_spec(make_chain(300, callees_first)),
    ]
    assert subprocess.check_output(command, text=True) == "302\n"


@pytest.mark.parametrize(
    "body",
    [
        "default broken(x)",
        "let z = broken(x)\n    default z",
        "| x | y |\n    | < 0 | broken(x) |\n    | >= 0 | 1 |",
        "| x | y |\n    | < broken(x) | 0 |\n    | >= broken(x) | 1 |",
    ],
)
def test_an_error_in_a_callee_causes_none_in_its_callers(body):
    callers = "".join(f"table {name}:\n{HEADER}    {body}\n" for name in "ab")
    message = get_compile_errors(BROKEN_CALLEE + callers)
    assert message.count("error:") == 1
    assert "outside the domain of `y`" in message
