"""From a `method bitwise` labeler to its plan.

The optimiser chooses among the table's alternatives, as it does for a tree labeler. Its
tree then says exactly where each run is joined, and that is minimised to word logic.
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass

from treewright.compiler.check.labelers import Labeler
from treewright.compiler.check.scope import Scope
from treewright.compiler.ir.nodes import Variable
from treewright.compiler.ir.tree import Node
from treewright.compiler.ir.types import BIT
from treewright.compiler.lower.masks import MaskPlan, evaluate_bitwise
from treewright.compiler.masks.geometry import Offset, format_direction
from treewright.compiler.masks.labeling import encode_action_sets
from treewright.compiler.masks.logic.gates import Gate, build_truth_columns, make_wire
from treewright.compiler.masks.logic.minimise import minimise_with_gate_inputs
from treewright.compiler.masks.runs import RunTable, derive_run_table
from treewright.compiler.optimise.dense import solve_dense
from treewright.compiler.optimise.problem import DenseTable


@dataclass(frozen=True, kw_only=True, eq=False)
class RunLabelerPlan(MaskPlan):
    """A leaf indexes `actions`. The rest have an entry for each of the table's offsets."""

    labeler: Labeler
    table: RunTable
    actions: Sequence[tuple[Offset, ...]]  # the runs to join
    # A bit for each possible case in which the tree joins, and in which it does not.
    cases: Sequence[tuple[int, int]]
    joins: Sequence[Gate]  # the same, as logic

    def format_leaf(self, action: int) -> str:
        directions = [format_direction(offset, "-") for offset in self.actions[action]]
        return f"join {', '.join(directions)}" if directions else "nothing"


def lower_run_labeler(labeler: Labeler, scope: Scope) -> RunLabelerPlan:
    table = derive_run_table(labeler.connectivity, labeler.mask, labeler.values)
    count = len(table.conditions)
    allowed = {
        case: list(table.find_minimal_joins(case))
        for case in table.find_feasible_cases()
    }
    feasible_cases = sum(1 << case for case in allowed)
    actions, action_sets = encode_action_sets(
        allowed.values(),
        lambda joined_offsets: (
            len(joined_offsets),
            sorted(map(table.offsets.index, joined_offsets)),
        ),
    )
    by_case, all_actions = (
        dict(zip(allowed, action_sets, strict=True)),
        (1 << len(actions)) - 1,
    )
    problem = DenseTable(
        [1] * count,
        [by_case.get(case_index, all_actions) for case_index in range(1 << count)],
    )
    start = time.perf_counter()
    solution = solve_dense(problem)
    cases, joins = [], []
    for offset in table.offsets:
        on = _find_cases(solution.tree, [offset in action for action in actions], count)
        cases.append((on & feasible_cases, ~on & feasible_cases))
        logic = minimise_with_gate_inputs(table.conditions, *cases[-1])
        joins.append(make_wire(f"join_{format_direction(offset, '_')}", logic))
    return RunLabelerPlan(
        declaration=labeler.declaration,
        tree=solution.tree,
        variables=[Variable(condition.name, BIT) for condition in table.conditions],
        expected_cost=float(solution.expected_cost),
        optimal=solution.optimal,
        solve_seconds=time.perf_counter() - start,
        problems=[problem],
        word_logic=True,
        mask=None,
        labeler=labeler,
        table=table,
        actions=actions,
        cases=cases,
        joins=joins,
    )


def _find_cases(tree: Node[int, int], chosen: Sequence[bool], count: int) -> int:
    """Return the bitset of the cases of `count` conditions that reach a `chosen` action."""
    columns, all_cases = build_truth_columns(count), (1 << (1 << count)) - 1
    return int(evaluate_bitwise(tree, columns, lambda index: all_cases * chosen[index]))
