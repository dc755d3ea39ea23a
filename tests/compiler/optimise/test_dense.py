import functools
import itertools
import operator
import random
import subprocess
import sys
from fractions import Fraction

import pytest

from treewright.compiler.ir.tree import Branch, find_leaf_value, fold, measure_tree
from treewright.compiler.optimise import exact
from treewright.compiler.optimise.dense import (
    compute_dense_cost,
    compute_reach_probabilities,
    solve_dense,
)
from treewright.compiler.optimise.problem import DenseTable, Strategy

FIGURE_1 = [0b0001, 0b0010, 0b0101, 0b1010, 0b0100, 0b0100, 0b0100, 0b1000]


def solve_by_brute_force(table):
    """The least (cost, tests) and its tree, with ties to the earliest condition."""
    weights = table.weights or [1] * len(table.actions)

    @functools.cache
    def find_best(cells):
        if functools.reduce(operator.and_, (table.actions[c] for c in cells)):
            return 0, 0, None
        options = []
        for i, cost in enumerate(table.costs):
            sides = [tuple(c for c in cells if c >> i & 1 == bit) for bit in (0, 1)]
            if all(sides):
                no, yes = map(find_best, sides)
                here = cost * sum(weights[c] for c in cells)
                options.append(
                    (here + no[0] + yes[0], 1 + no[1] + yes[1], (i, no[2], yes[2]))
                )
        return min(options)

    cost, tests, get_shape = find_best(tuple(range(len(table.actions))))
    return Fraction(cost) / sum(weights), tests, get_shape


def make_random_table(seed, conditions=None, heaviest=9):
    rng = random.Random(seed)
    conditions = rng.randint(0, 6) if conditions is None else conditions
    actions = rng.choice([2, 3, 5, 200])
    pool = [
        sum(
            1 << a for a in rng.sample(range(actions), rng.randint(1, 1 + actions // 2))
        )
        for _ in range(6)
    ]
    weights = [
        rng.choice([0, rng.randint(1, heaviest)]) for _ in range(1 << conditions)
    ]
    weights[0] += 1
    return DenseTable(
        [rng.choice([0, 1, 1, 1, 3, Fraction(5, 7)]) for _ in range(conditions)],
        rng.choices(pool, k=1 << conditions),
        rng.choice([None, weights]) if heaviest == 9 else weights,
    )


def assert_tree_is_correct(tree, table):
    for cell, get_allowed_actions in enumerate(table.actions):
        assert (
            get_allowed_actions
            >> find_leaf_value(tree, lambda i, cell=cell: cell >> i & 1)
            & 1
        )


def get_shape(tree):
    return fold(tree, lambda _: None, lambda question, below: (question, *below))


@pytest.mark.parametrize(
    ("weights", "root", "cost"),
    [(None, 0, Fraction(9, 4)), ([1, 1, 1, 1, 1, 2, 1, 2], 1, Fraction(11, 5))],
)
def test_the_papers_worked_examples(weights, root, cost):
    solution = solve_dense(DenseTable([1, 1, 1], FIGURE_1, weights))
    size = measure_tree(solution.tree)
    assert (size.tests, size.leaves, size.levels) == (4, 5, 3)
    assert (solution.tree.test, solution.expected_cost) == (root, cost)
    assert solution.optimal


@pytest.fixture(scope="module")
def block_table():
    """Grana's mask, derived here independently of the compiler."""
    rows = [".bcde", "ghijk", "mnop.", ".rst."]
    pixels = [(y, x) for y in range(4) for x in range(5) if rows[y][x] != "."]
    blocks = [(y // 2, x // 2) for y, x in pixels]
    links = [
        (1 << i | 1 << j, blocks[i], blocks[j])
        for (i, p), (j, q) in itertools.combinations(enumerate(pixels), 2)
        if max(abs(p[0] - q[0]), abs(p[1] - q[1])) == 1 and blocks[i] != blocks[j]
    ]
    current = sum(1 << i for i, block in enumerate(blocks) if block == (1, 1))
    numbers = {"nothing": 0}

    @functools.cache
    def get_allowed_actions(joined):
        group = {block: frozenset([block]) for block in blocks}
        for pair in joined:
            if (1, 1) not in pair:
                both = group[pair[0]] | group[pair[1]]
                group.update(dict.fromkeys(both, both))
        touched = {group[b] for p in joined if (1, 1) in p for b in p if b != (1, 1)}
        choices = map(frozenset, itertools.product(*touched))
        return sum(1 << numbers.setdefault(choice, len(numbers)) for choice in choices)

    actions = [
        (
            get_allowed_actions(
                frozenset((a, b) for both, a, b in links if cell & both == both)
            )
            if cell & current
            else 1
        )
        for cell in range(1 << 16)
    ]
    return DenseTable([1] * 16, actions)


def test_the_block_mask_gives_the_papers_tree_and_merges_well(block_table):
    solution = solve_dense(block_table)
    size = measure_tree(solution.tree)
    assert (size.tests, size.leaves, size.levels) == (136, 137, 14)
    assert size.shared_tests <= 72
    assert solution.optimal
    assert solution.expected_cost == Fraction(371000, 65536)
    assert compute_dense_cost(solution.tree, block_table) == solution.expected_cost
    assert_tree_is_correct(solution.tree, block_table)


@pytest.mark.parametrize("seed", range(120))
def test_equals_brute_force(seed):
    table = make_random_table(seed, heaviest=9 if seed % 4 else 10**30)
    solution = solve_dense(table)
    assert_tree_is_correct(solution.tree, table)
    actual = (
        solution.expected_cost,
        measure_tree(solution.tree).tests,
        get_shape(solution.tree),
    )
    assert actual == solve_by_brute_force(table)
    assert solution.optimal


@pytest.mark.parametrize("seed", range(12))
def test_compiled_and_interpreted_sweeps_agree(seed, monkeypatch):
    table = make_random_table(seed, conditions=1 + seed % 8)
    interpreted = solve_dense(table)
    monkeypatch.setattr(exact, "JIT_WORK_THRESHOLD", 0)
    compiled = solve_dense(table)
    assert repr(compiled) == repr(interpreted)


def test_numbers_too_long_for_machine_words_are_rounded_and_say_so(monkeypatch):
    table = make_random_table(1, conditions=6, heaviest=10**40)
    min_cost = solve_dense(table).expected_cost
    monkeypatch.setattr(exact, "_MAX_BIG_INTEGER_WORK", 0)
    monkeypatch.setattr(exact, "JIT_WORK_THRESHOLD", 0)
    solution = solve_dense(table)
    assert_tree_is_correct(solution.tree, table)
    assert not solution.optimal
    assert (
        solution.lower_bound < min_cost <= solution.expected_cost < min_cost * 1.000001
    )


@pytest.mark.parametrize("seed", range(10))
def test_past_the_budget_the_optimum_lies_between_bound_and_cost(seed, monkeypatch):
    table = make_random_table(seed, conditions=6)
    min_cost = solve_dense(table).expected_cost
    monkeypatch.setattr(exact, "WORK_BUDGET", 400)
    solution = solve_dense(table)
    assert_tree_is_correct(solution.tree, table)
    assert solution.lower_bound <= min_cost <= solution.expected_cost
    assert solution.optimal == (solution.lower_bound == solution.expected_cost)


@pytest.mark.parametrize("strategy", list(Strategy))
@pytest.mark.parametrize("seed", range(10))
def test_every_strategy_is_right_and_none_beats_the_optimum(strategy, seed):
    table = make_random_table(seed)
    solution = solve_dense(table, strategy)
    assert_tree_is_correct(solution.tree, table)
    assert solution.expected_cost == compute_dense_cost(solution.tree, table)
    assert solution.expected_cost >= solve_by_brute_force(table)[0]


def test_reach_is_the_probability_of_each_node():
    table = DenseTable([1, 1], [1, 2, 1, 4], [1, 2, 3, 4])
    tree = solve_dense(table).tree
    reach = compute_reach_probabilities(tree, table)
    assert isinstance(tree.children[1], Branch)
    assert [reach[tree], reach[tree.children[1]]] == [1, Fraction(6, 10)]


def test_small_tables_import_neither_numpy_nor_numba():
    script = f"""
import sys
import treewright.compiler.optimise.rules
from treewright.compiler.optimise.dense import DenseTable, solve_dense
solve_dense(DenseTable([1, 1, 1], {FIGURE_1}))
sys.exit("numpy" in sys.modules or "numba" in sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
