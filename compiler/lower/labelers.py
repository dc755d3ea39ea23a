"""From a checked labeler to its plan. `run_labelers` lowers `method bitwise`."""

import time
from dataclasses import dataclass

from treewright.compiler.check.labelers import Labeler
from treewright.compiler.check.scope import Scope
from treewright.compiler.lower import run_labelers
from treewright.compiler.lower.masks import (
    MaskPlan,
    check_tree_size,
    load_profile_weights,
)
from treewright.compiler.masks.geometry import Mask
from treewright.compiler.masks.labeling import (
    LabelAction,
    derive_table,
    get_default_mask,
)
from treewright.compiler.optimise.dense import solve_dense
from treewright.compiler.optimise.problem import DenseTable


@dataclass(frozen=True, kw_only=True, eq=False)
class TreeLabelerPlan(MaskPlan):
    """A leaf holds an index into `actions`."""

    labeler: Labeler
    mask: Mask
    actions: tuple[LabelAction, ...]

    def format_leaf(self, action: int) -> str:
        return self.actions[action].describe(self.mask)


LabelerPlan = TreeLabelerPlan | run_labelers.RunLabelerPlan


def lower_labeler(labeler: Labeler, scope: Scope) -> LabelerPlan:
    if labeler.method == "bitwise":
        return run_labelers.lower_run_labeler(labeler, scope)
    mask = labeler.mask or get_default_mask(labeler.connectivity)
    actions, allowed = derive_table(mask, labeler.connectivity)
    weights = load_profile_weights(labeler.profile, mask, scope)
    table = DenseTable([1] * len(mask.pixels), allowed, weights)
    start = time.perf_counter()
    solution = solve_dense(table)
    check_tree_size(solution.tree, labeler.declaration, scope)
    return TreeLabelerPlan(
        declaration=labeler.declaration,
        tree=solution.tree,
        expected_cost=float(solution.expected_cost),
        lower_bound=float(solution.lower_bound),
        optimal=solution.optimal,
        solve_seconds=time.perf_counter() - start,
        problems=[table],
        variables=list(mask.variables.values()),
        labeler=labeler,
        mask=mask,
        actions=tuple(actions),
    )
