import functools
import itertools
import math
import operator
import random
from collections import Counter
from fractions import Fraction

import pytest

from treewright.compiler.ir.tree import Branch, list_post_order, measure_tree
from treewright.compiler.optimise import exact, greedy, rules
from treewright.compiler.optimise.measure import compute_expected_cost
from treewright.compiler.optimise.problem import (
    LinearScan,
    Policy,
    Rule,
    RuleTable,
    Strategy,
    Variable,
)
from treewright.compiler.optimise.rules import solve_rules

BOOL = Variable(2)


def make_random_table(seed):
    rng = random.Random(seed)
    variables = []
    for _ in range(rng.randint(1, 3)):
        ordered, lazy = rng.random() < 0.5, rng.random() < 0.25
        nullable = ordered and rng.random() < 0.3
        cost = rng.choice([1, 1, 2, Fraction(1, 3)])
        fetch_cost = rng.choice([0, 5]) * lazy
        variables.append(
            Variable(rng.randint(2, 4), ordered, nullable, cost, lazy, fetch_cost)
        )
    policy, probability = rng.choice(list(Policy)), rng.choice(
        ["even", "rules", "case_counts"]
    )
    rows = []
    for _ in range(rng.randint(1, 8)):
        full_domains = [(1 << v.classes) - 1 for v in variables]
        box = tuple(
            rng.choice([w, rng.randint(1, w), rng.randint(1, w)]) for w in full_domains
        )
        actions = rng.choice([1, 2, 4, 8, 16] + [3, 6, 12] * (seed % 2))
        rows.append(
            Rule(box, actions, rng.randint(0, 5) if probability == "rules" else None)
        )
        trial = RuleTable(variables, rows, policy, 1)
        if policy is Policy.ANY and not all(
            get_allowed_actions(trial, c) for c in iter_cases(trial)
        ):
            rows.pop()
    case_counts = [
        (tuple(rng.randrange(v.classes) for v in variables), rng.randint(1, 9))
        for _ in range(6 * (probability == "case_counts"))
    ]
    return RuleTable(variables, rows, policy, rng.choice([1, 32]), sum, case_counts)


def iter_cases(table):
    return list(itertools.product(*(range(v.classes) for v in table.variables)))


def matches_rule(table, case):
    return tuple(
        number
        for number, rule in enumerate(table.rules)
        if all(cell >> c & 1 for cell, c in zip(rule.box, case, strict=True))
    )


def get_allowed_actions(table, case):
    matched = matches_rule(table, case)
    if table.policy is Policy.COLLECT:
        return 1 << table.combine(matched)
    matched = matched[:1] if table.policy is Policy.FIRST else matched
    sets = [table.rules[number].actions for number in matched] or [table.default]
    return functools.reduce(operator.and_, sets)


def compute_weights(table):
    matched = Counter()
    for case, count in table.case_counts:
        matched[case] += count
    for number, rule in enumerate(table.rules):
        limit = 1 if table.policy is Policy.FIRST else None
        decided = [
            c for c in iter_cases(table) if number in matches_rule(table, c)[:limit]
        ]
        for case in decided if rule.frequency else []:
            matched[case] += Fraction(rule.frequency, len(decided))
    return matched or Counter(iter_cases(table))


def run_tree(tree, table, case):
    """The action taken, and the variables consulted on the way to the leaf."""
    consulted = []
    while isinstance(tree, Branch):
        variable, yes, no = tree.test
        assert (yes ^ no) >> case[variable] & 1
        consulted.append(variable)
        tree = tree.children[yes >> case[variable] & 1]
    if not isinstance(tree.value, LinearScan):
        return tree.value, consulted
    matched = tuple(
        rule
        for rule, variables in tree.value.steps
        if all(table.rules[rule].box[v] >> case[v] & 1 for v in variables)
    )
    if table.policy is Policy.COLLECT:
        return table.combine(matched), consulted
    actions = table.rules[matched[0]].actions if matched else table.default
    return actions.bit_length() - 1, consulted


def assert_tree_is_correct(tree, table, sample_cases=None):
    for case in sample_cases or iter_cases(table):
        assert get_allowed_actions(table, case) >> run_tree(tree, table, case)[0] & 1


def is_settled_by_eager_inputs(table, case):
    choices = [
        range(v.classes) if v.lazy else [c]
        for v, c in zip(table.variables, case, strict=True)
    ]
    sets = (get_allowed_actions(table, other) for other in itertools.product(*choices))
    return functools.reduce(operator.and_, sets) != 0


def solve_by_brute_force(table):
    """The least cost and size, over trees that make only the rules' own distinctions."""
    weight = compute_weights(table)
    rows = table.rules
    if table.policy is Policy.FIRST:
        full_domain = tuple((1 << v.classes) - 1 for v in table.variables)
        rows = rows[
            : next((i for i, r in enumerate(rows) if r.box == full_domain), None)
        ]

    def list_yes_sides(number, held):
        variable = table.variables[number]
        kind = {c: [rule.box[number] >> c & 1 for rule in rows] for c in held}
        if variable.nullable and held[0] == 0 and len(held) > 1:
            return [(0,)] if any(0 in k for k in kind.values()) else []
        if variable.ordered:
            cuts = range(1, len(held))
            return [held[i:] for i in cuts if kind[held[i]] != kind[held[i - 1]]]
        return [
            yes
            for size in range(1, len(held))
            for yes in itertools.combinations(held, size)
            if all(kind[a] != kind[b] for a in yes for b in held if b not in yes)
        ]

    @functools.cache
    def find_best(box):
        inside = list(itertools.product(*box))
        if functools.reduce(
            operator.and_, (get_allowed_actions(table, c) for c in inside)
        ):
            return 0, 0
        options = []
        for number, (variable, held) in enumerate(
            zip(table.variables, box, strict=True)
        ):
            fetches = variable.lazy and len(held) == variable.classes
            if fetches and any(is_settled_by_eager_inputs(table, c) for c in inside):
                continue
            test_cost = variable.cost + variable.fetch_cost * fetches
            for yes in list_yes_sides(number, held):
                sides = tuple(c for c in held if c not in yes), yes
                a, b = (
                    find_best((*box[:number], s, *box[number + 1 :])) for s in sides
                )
                here = test_cost * sum(weight[c] for c in inside)
                options.append((here + a[0] + b[0], 1 + a[1] + b[1]))
        return min(options)

    cost, tests = find_best(tuple(tuple(range(v.classes)) for v in table.variables))
    return Fraction(cost) / sum(weight.values()), tests


def measure_code_size(tree):
    return sum(
        (
            len(node.value.steps)
            if not isinstance(node, Branch) and isinstance(node.value, LinearScan)
            else 1
        )
        for node in list_post_order(tree)
    )


@pytest.mark.parametrize("seed", range(200))
def test_equals_brute_force(seed):
    table = make_random_table(seed)
    solution = solve_rules(table)
    assert_tree_is_correct(solution.tree, table)
    assert solution.optimal
    assert (
        solution.expected_cost,
        measure_tree(solution.tree).tests,
    ) == solve_by_brute_force(table)
    assert compute_expected_cost(solution.tree, table) == solution.expected_cost


def test_compiled_and_interpreted_sweeps_agree(monkeypatch):
    wide = [
        Variable(7, True, True),
        Variable(4),
        Variable(5, True),
        Variable(3, lazy=True),
    ]
    rng = random.Random(0)
    boxes = [tuple(rng.randrange(1, 1 << v.classes) for v in wide) for _ in range(90)]
    table = RuleTable(
        wide, [Rule(b, 2 << i) for i, b in enumerate(boxes)], Policy.FIRST, 1
    )
    tables = [table, *map(make_random_table, range(60))]
    interpreted = list(map(solve_rules, tables))
    assert interpreted[0].optimal
    assert_tree_is_correct(interpreted[0].tree, table)
    monkeypatch.setattr(exact, "JIT_WORK_THRESHOLD", 0)
    assert repr(list(map(solve_rules, tables))) == repr(interpreted)


@pytest.mark.parametrize("budget", [0, 30])
@pytest.mark.parametrize("spare_copies", [-3, 400])
def test_past_the_budget_trees_are_right_and_bounds_sound(
    budget, spare_copies, monkeypatch
):
    tables = list(map(make_random_table, range(200)))
    min_costs = [solve_rules(table).expected_cost for table in tables]
    monkeypatch.setattr(exact, "WORK_BUDGET", budget)
    monkeypatch.setattr(rules, "_EXTRA_COPIES", spare_copies)
    for table, cost in zip(tables, min_costs, strict=True):
        solution = solve_rules(table)
        assert_tree_is_correct(solution.tree, table)
        assert solution.lower_bound <= cost
        assert not solution.optimal or solution.expected_cost == cost


@pytest.mark.parametrize("strategy", list(Strategy))
def test_every_strategy_is_right(strategy):
    for table in map(make_random_table, range(80)):
        assert_tree_is_correct(solve_rules(table, strategy).tree, table)


def test_a_lazy_input_is_not_fetched_where_the_others_settle_the_answer():
    """Fetching first would be cheaper on average, as it is rarely wasted."""
    variables = [Variable(2, lazy=True, fetch_cost=1), *[BOOL] * 5]
    rows = [Rule((3, 2, 2, 2, 2, 2), 1), Rule((2, 3, 3, 3, 3, 3), 1)]
    table = RuleTable(variables, rows, Policy.FIRST, 2)
    tree = solve_rules(table).tree
    for case in iter_cases(table):
        assert (0 in run_tree(tree, table, case)[1]) != is_settled_by_eager_inputs(
            table, case
        )


def make_independent_table(count, policy, width=1):
    rows = [
        Rule(tuple(2 if v // width == r else 3 for v in range(count * width)), 2 << r)
        for r in range(count)
    ]
    numbers = {}
    return RuleTable(
        [BOOL] * count * width,
        rows,
        policy,
        1,
        lambda matched: numbers.setdefault(matched, len(numbers)),
    )


def sample_cases(table, count=200):
    rng = random.Random(0)
    return [[rng.randrange(v.classes) for v in table.variables] for _ in range(count)]


def test_first_of_43_independent_rules_is_a_chain_and_provably_cheapest():
    table = make_independent_table(43, Policy.FIRST)
    solution = solve_rules(table)
    assert measure_tree(solution.tree).tests == 43
    assert solution.optimal
    assert_tree_is_correct(solution.tree, table, sample_cases(table))


@pytest.mark.parametrize(
    ("count", "policy", "width"),
    [
        (30, Policy.COLLECT, 1),
        (14, Policy.COLLECT, 1),
        (30, Policy.FIRST, 2),
        (100, Policy.FIRST, 1),
    ],
)
def test_independent_rules_give_linear_code(count, policy, width):
    table = make_independent_table(count, policy, width)
    tree = solve_rules(table).tree
    assert measure_code_size(tree) <= 2 * count * width
    assert_tree_is_correct(tree, table, sample_cases(table))


def test_many_overlapping_rules_give_near_linear_code():
    rng = random.Random(0)

    def make_interval():
        start = rng.randrange(280)
        return (1 << start + rng.randint(1, 20)) - (1 << start)

    rows = [
        Rule((make_interval(), make_interval(), rng.randrange(1, 1 << 30)), 2 << r % 50)
        for r in range(600)
    ]
    variables = [Variable(300, True), Variable(300, True), Variable(30)]
    table = RuleTable(variables, rows, Policy.FIRST, 1)
    solution = solve_rules(table)
    assert measure_code_size(solution.tree) <= 8 * len(rows)
    assert not solution.optimal
    assert 0 < solution.lower_bound < solution.expected_cost < 30
    assert_tree_is_correct(solution.tree, table, sample_cases(table))


def test_a_long_lookup_is_a_balanced_search():
    table = RuleTable([Variable(500)], [Rule((1 << c,), 1 << c) for c in range(500)])
    size = measure_tree(solve_rules(table).tree)
    assert (size.leaves, size.levels) == (500, math.ceil(math.log2(500)))


@pytest.mark.parametrize("policy", [Policy.FIRST, Policy.ANY])
@pytest.mark.parametrize("actions", [range(22), [0, 1] * 11, [0, 1, *[0] * 20]])
def test_a_chain_gets_the_tree_that_looking_ahead_finds(monkeypatch, policy, actions):
    boxes = (
        tuple(0b10 if column == rule else 0b11 for column in range(22))
        for rule in range(22)
    )
    rows = [Rule(box, 1 << action) for box, action in zip(boxes, actions, strict=True)]
    table = RuleTable([BOOL] * 22, rows, policy, 1)
    cost = solve_rules(table).expected_cost
    monkeypatch.setattr(greedy, "_find_chain_head", lambda _: None)
    assert cost == solve_rules(table).expected_cost
