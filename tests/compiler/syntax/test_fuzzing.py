"""Any spec text either compiles or raises `SpecError`."""

import contextlib
import os
import random
import re
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.helpers import compile_test_spec, import_module_text
from treewright.compiler.syntax.diagnostics import SpecError

ROUNDS = int(os.environ.get("TREEWRIGHT_ROUNDS", "1"))
EXAMPLES = Path(__file__).parents[3] / "examples"
FRAGMENTS = [
    *'| - , .. ( ) [ ] < >= == != " """ # : = -> / // % * + . \\ \n \t \0'.split(" "),
    *"null true not or and lazy optional cost in default policy let example".split(),
    *"int float decimal date bool string min abs frequency explain".split(),
    *["0", "-1", "0.5", "1e400", "2024-02-30", "0001-01-01", "9999-12-31", '"a"', ""],
    *["one of", "collect sum", "collect count", "priority", "rule order", "any"],
]


def test_mutated_specs_compile_or_raise_spec_error():
    rng, accepted_count = random.Random(1), 0
    specs = [(EXAMPLES / f"{name}.tw").read_text() for name in ("shipping", "triage")]
    for _ in range(300 * ROUNDS):
        tokens = re.findall(r"\w+| +|.|\n", rng.choice(specs))
        for _ in range(rng.choice([1, 1, 2])):
            index = rng.choice(
                [position for position, token in enumerate(tokens) if token.strip()]
            )
            tokens[index] = rng.choice(rng.choice([FRAGMENTS, tokens]))
        try:
            import_module_text(compile_test_spec("".join(tokens), EXAMPLES).text)
            accepted_count += 1
        except SpecError as error:
            assert re.match(r".*spec\.tw:\d+:\d+: error: ", str(error))
    assert 10 < accepted_count < 250 * ROUNDS


@settings(max_examples=200 * ROUNDS)
@given(st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=3), max_size=12))
def test_an_arbitrary_line_raises_spec_error(fragments):
    with contextlib.suppress(SpecError):
        result = compile_test_spec(f"table t:\n    {' '.join(fragments)}\n")
        raise AssertionError(f"a table with no rules compiled: {result.text}")
