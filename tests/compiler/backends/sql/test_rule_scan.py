"""A query reads a lazy input on exactly the rows where the function fetches it."""

import itertools
import random

import pytest

from tests.compiler.backends.cases import load_table
from tests.compiler.backends.engines import parametrize_engine
from treewright.compiler.backends.sql.rule_scan import scan_reads_like_tree

INVALID = 9


def make_random_table(rng):
    rules = "".join(
        f"    | {' | '.join(rng.choices(['-', '-', '0', '> 0', '2'], k=4))} "
        f"| {rng.randrange(4)} |\n"
        for _ in range(rng.randint(1, 4))
    )
    return load_table(
        "table t:\n    policy first\n    input a, b: int in [0..2]\n"
        "    input p, q: lazy int in [0..2] cost 9\n    output y: int\n"
        f"    | a | p | b | q | y |\n{rules}    default 0\n"
    )


def call_with_fetched_values(function, a, b, *lazy_values):
    """Return the result, and each lazy value if it is fetched, or else `INVALID`."""
    fetched = [INVALID, INVALID]

    def fetch(index):
        fetched[index] = lazy_values[index]
        return lazy_values[index]

    return function(a, b, lambda: fetch(0), lambda: fetch(1)), (a, b, *fetched)


@parametrize_engine("sqlite")
def test_a_lazy_input_is_checked_only_where_it_is_fetched(engine):
    scan_flags = []
    for seed in range(40):
        table = make_random_table(random.Random(seed))
        loaded = table._load(False)
        columns = enumerate(loaded.plan.table.columns)
        lazy_columns = frozenset(index for index, column in columns if column.lazy)
        scan_flags.append(scan_reads_like_tree(loaded.plan, lazy_columns))
        outcomes = {
            call_with_fetched_values(*loaded.functions, *row)
            for row in itertools.product(range(3), repeat=4)
        }
        query = table.to_sql("cases", dialect="sqlite")
        engine.load("abpq", [row for _, row in outcomes])
        actual = engine.connection.execute(query).fetchall()
        assert actual == [(result,) for result, _ in outcomes], table._spec[0]
        for (_, row), index in itertools.product(outcomes, [2, 3]):
            if row[index] != INVALID:
                engine.load("abpq", [[*row[:index], INVALID, *row[index + 1 :]]])
                with pytest.raises(engine.error, match="must be an int"):
                    engine.connection.execute(query).fetchall()
    assert 5 <= sum(scan_flags) <= 35
