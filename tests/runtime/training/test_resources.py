"""The learner's work and memory, counted and never timed."""

import os
import signal
import tracemalloc

import numpy as np
import pytest

from tests.helpers import record_calls
from tests.runtime.training.tables import (
    assert_same_tree,
    make_random_problem,
    make_table,
)
from treewright.runtime.model.options import Options
from treewright.runtime.training import grafting, growth, jobs
from treewright.runtime.training.learner import train_c45


def make_stripes(rows):
    """Its tree is a chain, with a test for each stripe."""
    x = np.arange(rows)
    return make_table([x], [False], x // 100 % 2)


def make_stripes_with_gaps():
    """Each test shares out the same unknown cases, which changes every weight below."""
    x = np.arange(20_000)
    return make_table([np.where(x % 97 == 50, np.nan, x)], [False], x // 100 % 2)


def make_two_chains(rows):
    """The cases that leave the upper chain would go all the way down the lower."""
    x, half = np.arange(rows), rows // 2
    columns = [np.minimum(x, half), np.where(x < half, rows, x)]
    return make_table(columns, [False, False], x // 100 % 2)


@pytest.mark.parametrize("problem", [make_stripes, make_two_chains])
def test_grafting_a_deep_tree_takes_no_more_work_than_growing_it(monkeypatch, problem):
    grown = record_calls(monkeypatch, growth, "grow_nodes")
    grafted = record_calls(monkeypatch, grafting, "_walk_with_grafts")
    assert train_c45(problem(80_000), Options(prune="graft"), workers=1).depth > 350
    assert len(grafted) <= 2 * len(grown)


def test_unknown_values_in_a_chains_column_do_not_make_grafting_cubic(monkeypatch):
    grafted = record_calls(monkeypatch, grafting, "_walk_with_grafts")
    table = make_stripes_with_gaps()
    levels = train_c45(table, Options(prune="graft"), workers=1).depth
    assert levels > 150
    assert len(grafted) < 10 + 8 * table.row_count * levels / grafting.WORK_BUDGET
    assert max(len(arguments[4].rows) for arguments in grafted) <= 64 * table.row_count


@pytest.mark.parametrize(
    ("module", "name", "workers"),
    [
        (growth, "grow_nodes", 1),
        (growth, "grow_nodes", 2),
        (grafting, "_walk_with_grafts", 1),
    ],
)
def test_ctrl_c_is_handled_between_slices_of_work(monkeypatch, module, name, workers):
    def interrupt(calls):
        if len(calls) == 4:
            os.kill(os.getpid(), signal.SIGINT)

    monkeypatch.setattr(jobs, "MIN_PARALLEL_CELLS", 0)
    x = np.arange(120_000)
    table = make_table([x, x], [False, False], x // 100 % 2)
    calls = record_calls(monkeypatch, module, name, interrupt)
    with pytest.raises(KeyboardInterrupt):
        train_c45(table, Options(prune="graft"), workers)
    assert len(calls) < 20


def test_a_wide_node_is_scored_in_slices(monkeypatch):
    random = np.random.default_rng(0)
    columns = random.integers(0, 2, (300, 50_000), np.int8)
    table = make_table(columns, [False] * 300, columns[-1])
    calls = record_calls(monkeypatch, growth, "grow_nodes")
    assert train_c45(table, Options(), workers=1).split_columns.tolist() == [
        299,
        -1,
        -1,
    ]
    assert len(calls) > columns.size // growth.WORK_BUDGET


def test_memory_follows_the_classes_present_at_each_node():
    train_c45(make_stripes(300), Options(prune="graft"))
    x = np.arange(100_000)
    table = make_table([x], [False], x // 10)
    tracemalloc.start()
    tree = train_c45(table, Options(prune="graft"))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert tree.leaf_count == len(tree.classes) == 10_000
    assert peak < 50e6


def test_either_order_holds_at_most_twice_the_cases(monkeypatch):
    table = make_table(*make_random_problem(0, 30_000, missing_rate=0.2))
    calls = record_calls(monkeypatch, growth, "grow_nodes")
    orders = "depth_first", "breadth_first"
    assert_same_tree(*(train_c45(table, Options(growth=item), 1) for item in orders))
    assert max(len(arguments[3].rows) for arguments in calls) <= 2 * table.row_count
