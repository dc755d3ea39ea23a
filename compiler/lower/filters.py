"""From a checked filter to its plan: for each pass a tree and, if bitwise, its gates."""

import functools
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from statistics import fmean
from typing import Any, NamedTuple, Self

import numpy as np

from treewright.compiler.check.filters import Filter, Pass
from treewright.compiler.check.masks import MAX_TREE_PIXELS
from treewright.compiler.check.scope import Scope
from treewright.compiler.ir.nodes import Variable
from treewright.compiler.ir.tree import Branch, Leaf, Node, fold
from treewright.compiler.ir.types import make_enum_type
from treewright.compiler.lower.masks import (
    MaskPlan,
    check_tree_size,
    load_profile_weights,
)
from treewright.compiler.masks.circuits import Circuit
from treewright.compiler.masks.geometry import Mask
from treewright.compiler.masks.logic.gates import Gate, count_gates
from treewright.compiler.masks.logic.minimise import minimise, minimise_over
from treewright.compiler.optimise.dense import solve_dense
from treewright.compiler.optimise.problem import DenseTable, Solution
from treewright.compiler.syntax.diagnostics import Source

PASS_TEST = -1  # the test at the root, in a filter of several passes
MAX_MINIMISED_PIXELS = 12  # inputs of a table whose logic is searched for
# Fewer gates than this take no measurable time beside packing and unpacking a word. A
# filter that repeats packs only once for all its rounds.
MIN_GATES_SAVED = 24
MIN_GATES_SAVED_PER_ROUND = 6


class PassPlan(NamedTuple):
    checked: Pass
    tree: Node[int, int]
    logic: Gate | None  # None for `method tree`


@dataclass(frozen=True, kw_only=True, eq=False)
class FilterPlan(MaskPlan):
    """A leaf holds the pixel's new value. Costs are the mean of the passes'."""

    mask: Mask
    passes: tuple[PassPlan, ...]
    repeats: bool
    source: Source

    def format_leaf(self, action: int) -> str:
        return f"result {action}"

    def with_trees(self, trees: Sequence[Node[Any, Any]]) -> Self:
        pairs = zip(self.passes, trees, strict=True)
        passes = tuple(filter_pass._replace(tree=tree) for filter_pass, tree in pairs)
        return replace(self, tree=_join_passes(trees), passes=passes)


def _join_passes(trees: Sequence[Node[int, int]]) -> Node[int, int]:
    return Branch(PASS_TEST, tuple(trees)) if len(trees) > 1 else trees[0]


def lower_filter(checked: Filter, scope: Scope) -> FilterPlan:
    variables = list(checked.mask.variables.values())
    pixels, bitwise = len(variables), checked.method == "bitwise"
    weights = load_profile_weights(checked.profile, checked.mask, scope)
    start = time.perf_counter()
    passes, problems, solutions = [], [], []
    for filter_pass in checked.passes:
        circuit, logic = filter_pass.circuit, filter_pass.circuit.sets
        if circuit.has_truth_tables:
            on, off = circuit.compute_truth_tables(circuit.sets, circuit.clears)
            logic = (
                _choose_logic(circuit, on, off, checked.repeats) if bitwise else logic
            )
            if pixels <= MAX_TREE_PIXELS:
                problems.append(_make_problem(on, off, pixels, weights))
                solution = solve_dense(problems[-1])
            else:
                solution = _make_unoptimised_solution(
                    _build_fixed_order_tree(on, off, pixels)
                )
        else:
            solution = _make_unoptimised_solution(circuit.build_bdd(circuit.sets).tree)
        if not bitwise:
            check_tree_size(solution.tree, filter_pass.declaration, scope)
        passes.append(PassPlan(filter_pass, solution.tree, logic if bitwise else None))
        solutions.append(solution)
    if len(passes) > 1:
        names = [filter_pass.declaration.name.text for filter_pass in checked.passes]
        variables.append(Variable("pass", make_enum_type(names)))
    return FilterPlan(
        declaration=checked.declaration,
        tree=_join_passes([filter_pass.tree for filter_pass in passes]),
        variables=variables,
        expected_cost=fmean(solution.expected_cost for solution in solutions),
        lower_bound=fmean(solution.lower_bound for solution in solutions),
        optimal=all(solution.optimal for solution in solutions),
        solve_seconds=time.perf_counter() - start,
        problems=problems,
        word_logic=bitwise,
        mask=checked.mask,
        passes=tuple(passes),
        repeats=checked.repeats,
        source=scope.diagnostics.source,
    )


def _make_problem(
    on: int, off: int, pixels: int, weights: list[int] | None
) -> DenseTable:
    """Pose a pass as a table. `on` and `off` are the patterns that must give 1 and 0."""
    patterns = 1 << pixels
    ones, zeros = (
        np.unpackbits(
            np.frombuffer(cases.to_bytes(patterns + 7 >> 3, "little"), np.uint8),
            count=patterns,
            bitorder="little",
        )
        for cases in (on, off)
    )
    return DenseTable([1] * pixels, (3 - ones - 2 * zeros).tolist(), weights)


def _build_fixed_order_tree(on: int, off: int, pixels: int) -> Node[int, int]:
    """Return the tree that reads pixels from last to first, for reports on large masks."""
    leaves: list[Node[int, int]] = [Leaf(0), Leaf(1)]

    @functools.cache
    def build(on: int, off: int, count: int) -> Node[int, int]:
        if not (on and off):
            return leaves[bool(on)]
        half = 1 << count - 1
        low = (1 << half) - 1
        no = build(on & low, off & low, count - 1)
        yes = build(on >> half, off >> half, count - 1)
        return no if no is yes else Branch(count - 1, (no, yes))

    return build(on, off, pixels)


def _make_unoptimised_solution(tree: Node[int, int]) -> Solution[int, int]:
    cost = fold(
        tree, lambda _: Fraction(0), lambda _, costs: 1 + (costs[0] + costs[1]) / 2
    )
    return Solution(tree, cost, lower_bound=Fraction(0), optimal=False)


def _choose_logic(circuit: Circuit, on: int, off: int, repeats: bool) -> Gate:
    """Return minimal logic over the spec's columns, or over pixels if much smaller."""
    column_logic, pixels = circuit.sets, circuit.pixels
    if len(circuit.column_bits) <= MAX_MINIMISED_PIXELS:
        over_columns = minimise_over(circuit.column_bits, pixels, on, off)
        column_logic = min(column_logic, over_columns or column_logic, key=count_gates)
    min_saving = MIN_GATES_SAVED_PER_ROUND if repeats else MIN_GATES_SAVED
    if len(pixels) > MAX_MINIMISED_PIXELS or count_gates(column_logic) < min_saving:
        return column_logic
    minimal = minimise(pixels, on, off)
    return (
        minimal
        if count_gates(column_logic) - count_gates(minimal) >= min_saving
        else column_logic
    )
