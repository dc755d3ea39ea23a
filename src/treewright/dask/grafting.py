"""Pruning with grafts at the nodes whose cases do not fit one worker.

Those nodes are *pending* until their pruning is decided. Nearly all are kept as they
are, so one pass over the shards tries them all at once, as if that were certain.
"""

from functools import partial

import numpy as np
from dask.base import compute

from treewright.dask.cases import Job, ShardedCases, wait_for_splits
from treewright.dask.descent import descend_tree
from treewright.dask.reducing import reduce_partially
from treewright.runtime.training import shards
from treewright.runtime.training.grafting import KEEP, RAISE, prune_with_grafts
from treewright.runtime.training.problem import Problem
from treewright.runtime.training.pruning import Confidence, estimate_errors_as_leaves
from treewright.runtime.training.records import LEAF, PENDING
from treewright.runtime.training.subtrees import GrownTree


def prune_top_with_grafts(
    top: GrownTree, pruned: dict[int, GrownTree], cases: ShardedCases, confidence: float
) -> GrownTree:
    """Attach the `pruned` subtrees to `top`, and prune the nodes of `top`."""
    return _prune_pending_nodes(
        _assemble_tree(top, pruned, confidence), cases, confidence
    )


def _assemble_tree(
    top: GrownTree, below: dict[int, GrownTree], confidence: float
) -> GrownTree:
    top.nodes["size"] = PENDING * (top.nodes["attribute"] != LEAF)
    top.nodes["subtree_errors"] = estimate_errors_as_leaves(top.nodes, confidence)
    return top.replace_subtrees(below).extract_subtree(0)


def _prune_pending_nodes(
    tree: GrownTree, cases: ShardedCases, confidence: float
) -> GrownTree:
    confidence_limit = Confidence.from_level(confidence)
    while tree.nodes[0]["size"] == PENDING:
        nodes, trials = tree.nodes, _run_graft_trials(tree, cases, confidence)
        for node in sorted(trials, reverse=True):
            if not _list_pending_children(tree, node):
                before = nodes[node].copy()
                if (
                    shards.decide_pruning(nodes, node, trials[node], confidence_limit)
                    == KEEP
                ):
                    nodes["size"][node] = 0
                else:
                    nodes[node] = before
        if nodes[0]["size"] != PENDING:
            break
        if pending_children := _list_pending_children(tree, 0):
            ((_, children),) = wait_for_splits(
                [cases.compact_shards().start_split(nodes[:1])]
            )
            tree = tree.replace_subtrees(
                {
                    c: _prune_pending_nodes(
                        tree.extract_subtree(c), children[c], confidence
                    )
                    for c in pending_children
                }
            ).extract_subtree(0)
            trials = _run_graft_trials(tree, cases, confidence)
        if 0 not in trials:
            branch = tree.extract_subtree(shards.find_heaviest_branch(tree.nodes, 0))
            counted = _recount_cases(branch, cases, confidence, prunes=False).nodes
            trials[0] = counted["subtree_errors"][counted["attribute"] == LEAF].sum()
        tree.nodes["size"][0] = 0
        decision = shards.decide_pruning(tree.nodes, 0, trials[0], confidence_limit)
        tree = tree.extract_subtree(0)
        if decision == RAISE:
            tree = _recount_cases(tree, cases, confidence, prunes=True)
    return tree


def _list_pending_children(tree: GrownTree, node: int) -> list[int]:
    return [c for c in tree.get_children(node) if tree.nodes["size"][c] == PENDING]


def _recount_cases(
    tree: GrownTree, cases: ShardedCases, confidence: float, prunes: bool
) -> GrownTree:
    """Count `cases` in `tree` and, if `prunes`, prune the subtrees that fit a worker."""

    def make_job(node: int) -> Job:
        return partial(_prune_in_memory, tree.extract_subtree(node), confidence, prunes)

    return _assemble_tree(*descend_tree(cases, make_job, tree), confidence)


def _prune_in_memory(
    tree: GrownTree, confidence: float, prunes: bool, problem: Problem, _: object
) -> GrownTree:
    return prune_with_grafts(tree, problem, confidence, prunes)


def _run_graft_trials(
    tree: GrownTree, cases: ShardedCases, confidence: float
) -> dict[int, float]:
    """For each pending node, the errors of its largest branch if that had all its cases.

    A trial that meets an unknown value is left out: no one shard can tell its shares.
    """
    nodes, learner = tree.nodes, cases.learner
    if tree.has_missing_values:
        return {}
    best_children = {
        node: shards.find_heaviest_branch(nodes, node)
        for node in np.flatnonzero(nodes["size"] == PENDING).tolist()
    }
    histograms = cases.map_shards(
        partial(learner.run_graft_trials, tree, best_children)
    )
    extras = learner.merge_trials(
        compute(*reduce_partially(learner.merge_trials, histograms))
    )
    return {
        node: learner.estimate_errors(tree.extract_subtree(branch), extra, confidence)
        for (node, branch), extra in zip(best_children.items(), extras, strict=True)
        if extra is not None
    }
