"""C4.5's pruning with grafts: from the leaves up, a node's largest branch may replace it.

A *trial* estimates the errors of that branch if it had all the node's cases. It sends
down only the other branches' cases, and adds them to the stored counts. Unknown values
change the shares of the stored cases too, so a trial that meets one starts again with
all the cases. Neither kind, nor the pruning that follows a graft, enters a subtree whose
cases have not changed. If all the unknown values on the way were in one attribute, the
cases that lack it have been scaled alike, so the same rows and total weight prove that.
"""

import numpy as np

from treewright.runtime.jit.decorators import inline, kernel, routine
from treewright.runtime.model.memory import Array, Record, as_pointers, to_int64
from treewright.runtime.training.partitioning import (
    copy_cases,
    count_classes,
    distribute_missing_cases,
    partition_by_branch,
    partition_by_threshold,
    store_counts,
)
from treewright.runtime.training.problem import Problem
from treewright.runtime.training.pruning import (
    PRUNING_TOLERANCE,
    Confidence,
    estimate_errors,
    sum_child_errors,
)
from treewright.runtime.training.records import (
    ANY,
    COUNT_DTYPE,
    FINISHED,
    LEAF,
    NEEDS_CASES,
    NEEDS_COUNTS,
    NODE_DTYPE,
    NONE,
    PAUSED,
    PENDING,
    TIE_TOLERANCE,
    WEIGHT_TOLERANCE,
    WORK_BUDGET,
    Cases,
    Scratch,
    double_capacity,
)
from treewright.runtime.training.subtrees import GrownTree

KEEP, CUT, RAISE = range(3)
# From here on, a copy of the cases at each level would be too many.
_IN_PLACE_DEPTH = 32

_WALK_DTYPE = np.dtype(
    [
        ("node", np.int64),  # where the walk is, or -1 at its end
        ("count_size", np.int64),  # counts so far
        ("trial", np.int64),  # the branch on trial, or 0
        ("errors", np.float64),  # of its leaves so far
        # The trial carries only the other branches' cases:
        ("is_incremental", np.bool_),
        ("is_leaving", np.bool_),  # the node's children are done
        ("prunes", np.bool_),
    ],
    align=True,
)


def prune_with_grafts(
    grown: GrownTree, problem: Problem, confidence: float, prunes: bool = True
) -> GrownTree:
    """Return the pruned tree, recounted, with its estimated errors at the root.

    Without `prunes` it keeps its shape, and is only counted.
    """
    nodes, walk = grown.nodes.copy(), np.zeros(1, _WALK_DTYPE)
    walk["prunes"], nodes["is_in_place"] = prunes, False
    counts = np.empty(
        len(grown.counts) + problem.growth_options.class_count, COUNT_DTYPE
    )
    cases = problem.allocate_cases(nodes, capacity=2)
    scratch = problem.allocate_scratch()
    constant_arguments = (
        Confidence.from_level(confidence),
        problem.growth_options.class_count,
        problem.columns,
    )
    while status := _walk_with_grafts(
        walk,
        *constant_arguments,
        cases,
        scratch,
        nodes,
        counts,
        np.empty(1, NODE_DTYPE),
    ):
        if status == NEEDS_COUNTS:
            counts = double_capacity(counts)
        elif status == NEEDS_CASES:
            cases = Cases(*map(double_capacity, cases))
    return GrownTree(nodes, counts).extract_subtree(0)


@kernel
def _walk_with_grafts(
    walks: Array,
    confidence: Confidence,
    class_count: int,
    columns: Array,
    case_arrays: Cases,
    scratch_arrays: Scratch,
    nodes: Array,
    counts: Array,
    scratch_nodes: Array,
) -> int:
    """Walk the tree until the caller must act, and return the status that says how."""
    cases, scratch = as_pointers(case_arrays), as_pointers(scratch_arrays)
    walk, work, readable_address = walks[0], 0, to_int64(walks.ctypes.data)
    while walk.node >= 0:
        index, trial = walk.node, walk.trial > 0
        node, is_incremental = nodes[index], trial & walk.is_incremental
        parent, size = nodes[node.parent], node.stop - node.start
        if work > WORK_BUDGET:
            return PAUSED
        if node.free_index + parent.stop - parent.start > len(case_arrays.rows):
            return NEEDS_CASES
        if walk.count_size + class_count > len(counts):
            return NEEDS_COUNTS
        work += size + class_count
        is_unchanged = (node.reweighted_attribute != ANY) & (
            size == (0 if is_incremental else node.size)
        )
        if is_unchanged and node.reweighted_attribute != NONE and not walk.is_leaving:
            count_classes(node, cases, class_count, scratch.cells, readable_address)
            store_counts(
                scratch_nodes[0], class_count, scratch.cells, counts, walk.count_size
            )
            is_unchanged = (
                abs(scratch_nodes[0].weight - node.weight)
                <= TIE_TOLERANCE * node.weight
            )
        if walk.is_leaving:
            if not trial:
                node.subtree_errors = sum_child_errors(node, nodes)
                if walk.prunes:
                    best_child = find_heaviest_child(node, nodes)
                    _start_trial(
                        walk, best_child, nodes, cases, node.missing_count == 0
                    )
                    continue
        elif is_unchanged:
            walk.errors += node.subtree_errors
        else:
            if node.attribute == LEAF or not trial:
                counted = scratch_nodes[0] if trial else node
                count_classes(node, cases, class_count, scratch.cells, readable_address)
                for count_index in range(
                    node.count_start,
                    node.count_start + is_incremental * node.class_count,
                ):
                    scratch.cells[counts[count_index].label] += counts[
                        count_index
                    ].weight
                end = store_counts(
                    counted, class_count, scratch.cells, counts, walk.count_size
                )
                counted.size = size
                counted.subtree_errors = _estimate_leaf_errors(counted, confidence)
                walk.errors += counted.subtree_errors
                if not trial:
                    walk.count_size = end
            if node.attribute != LEAF:
                partition_by_branch(index, nodes, columns, cases, scratch)
                if not trial:
                    node.has_missing = node.missing_count > 0
                if is_incremental and (node.has_missing or node.missing_count):
                    _start_trial(walk, walk.trial, nodes, cases, not is_incremental)
                else:
                    _enter_node(walk, to_int64(node.first_child), nodes, cases)
                continue
        if trial and index == walk.trial:
            index, walk.trial = to_int64(node.parent), 0
            if apply_pruning_decision(parent, node, walk.errors, confidence) == RAISE:
                walk.node, walk.is_leaving = index, False
                continue
            parent = nodes[parent.parent]
        if nodes[index].is_in_place:
            _restore_parent_cases(nodes[index], parent, columns, cases, scratch)
        if index == 0:
            walk.node = -1
        elif index + 1 < parent.first_child + parent.child_count:
            _enter_node(walk, index + 1, nodes, cases)
        else:
            walk.node, walk.is_leaving = nodes[index].parent, True
    return FINISHED


@routine
def _enter_node(walk: Record, index: int, nodes: Array, cases: Cases) -> None:
    node = nodes[index]
    parent = nodes[node.parent]
    node.is_in_place = (node.depth > _IN_PLACE_DEPTH) & (
        0 < parent.missing_count <= node.stop - node.start
    )
    if node.is_in_place:
        _enter_in_place(node, parent, cases)
    else:
        distribute_missing_cases(node, parent, cases, parent.free_index)
    node.reweighted_attribute = _get_reweighted_attribute(
        parent, to_int64(parent.reweighted_attribute)
    )
    walk.node, walk.is_leaving = index, False


@routine
def _enter_in_place(node: Record, parent: Record, cases: Cases) -> None:
    """Put the missing-value cases just before the node's own, which do not move.

    The cases that were there are saved in the free part of the arrays.
    """
    start, own_start, free_index = (
        node.start - parent.missing_count,
        node.start,
        parent.free_index,
    )
    has_unit_weights, missing_start = parent.has_unit_weights, parent.start
    node.free_index = copy_cases(
        cases, start, own_start, has_unit_weights, 1.0, free_index
    )
    end = copy_cases(
        cases,
        missing_start,
        missing_start + parent.missing_count,
        has_unit_weights,
        node.weight_fraction,
        node.free_index,
    )
    node.start, node.has_unit_weights = start, False
    copy_cases(cases, node.free_index, end, node.has_unit_weights, 1.0, start)
    if has_unit_weights:
        copy_cases(cases, own_start, node.stop, has_unit_weights, 1.0, own_start)


@routine
def _restore_parent_cases(
    node: Record, parent: Record, columns: Array, cases: Cases, scratch: Scratch
) -> None:
    partition_by_threshold(
        columns[parent.attribute], node, node.stop, to_int64(0), cases, scratch
    )
    copy_cases(
        cases,
        parent.free_index,
        node.free_index,
        node.has_unit_weights,
        1.0,
        node.start,
    )
    node.is_in_place = False


@routine
def _start_trial(
    walk: Record, branch: int, nodes: Array, cases: Cases, is_incremental: bool
) -> None:
    """Give `branch` all its parent's cases or, if `is_incremental`, only its siblings'."""
    node = nodes[branch]
    parent = nodes[node.parent]
    start = parent.start
    stop = parent.stop
    free_index = parent.free_index
    has_unit_weights = parent.has_unit_weights
    if is_incremental:
        end = copy_cases(cases, start, node.start, has_unit_weights, 1.0, free_index)
        end = copy_cases(cases, node.stop, stop, has_unit_weights, 1.0, end)
        start, stop, free_index = free_index, end, end
    node.start = start
    node.stop = stop
    node.free_index = free_index
    node.has_unit_weights = has_unit_weights
    node.reweighted_attribute = _get_reweighted_attribute(parent, to_int64(NONE))
    walk.node, walk.trial, walk.is_leaving = branch, branch, False
    walk.errors, walk.is_incremental = 0.0, is_incremental


@inline
def _get_reweighted_attribute(node: Record, ancestor_attribute: int) -> int:
    if not node.missing_count:
        return ancestor_attribute
    return (
        to_int64(node.attribute)
        if (ancestor_attribute == NONE) | (ancestor_attribute == node.attribute)
        else ANY
    )


@inline
def _estimate_leaf_errors(node: Record, confidence: Confidence) -> float:
    return estimate_errors(node.weight, node.error, confidence)


@routine
def find_heaviest_child(node: Record, nodes: Array) -> int:
    """Return the last child among those with the most known weight."""
    best_child = to_int64(node.first_child)
    for child in range(best_child, best_child + node.child_count):
        if (
            nodes[child].present_weight
            >= nodes[best_child].present_weight - WEIGHT_TOLERANCE
        ):
            best_child = child
    return best_child


@routine
def apply_pruning_decision(
    node: Record, branch: Record, graft_errors: float, confidence: Confidence
) -> int:
    """Keep `node`, make it a leaf or replace it by `branch`; return KEEP, CUT or RAISE."""
    leaf_errors = _estimate_leaf_errors(node, confidence)
    if (
        leaf_errors <= node.subtree_errors + PRUNING_TOLERANCE
        and leaf_errors <= graft_errors + PRUNING_TOLERANCE
    ):
        node.attribute, node.subtree_errors = LEAF, leaf_errors
        return CUT
    if graft_errors > node.subtree_errors + PRUNING_TOLERANCE:
        return KEEP
    node.size = PENDING
    node.reweighted_attribute = _get_reweighted_attribute(node, to_int64(NONE))
    node.attribute, node.low = branch.attribute, branch.low
    node.first_child, node.child_count = branch.first_child, branch.child_count
    return RAISE
