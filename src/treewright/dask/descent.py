"""Sending a node's cases down the top of a tree, until each part fits one worker."""

from collections.abc import Callable
from typing import Any

import numpy as np

from treewright.dask.cases import (
    Job,
    ShardedCases,
    collect_results,
    start_jobs,
    wait_for_splits,
)
from treewright.runtime.io.progress import log_progress
from treewright.runtime.training.records import COUNT_DTYPE, NODE_DTYPE
from treewright.runtime.training.subtrees import GrownTree

_NODES_PER_ROUND_TRIP = 8  # nodes that share a trip to the scheduler


def descend_tree(
    root: ShardedCases, job: Callable[[int], Job], template: GrownTree | None = None
) -> tuple[GrownTree, dict[int, Any]]:
    """Return the counted nodes too large for a worker, and each job's result below them.

    Tests are the best ones, or those of `template`. `job` gets the node of `template`.
    """
    top, started = GrownTree(np.zeros(1, NODE_DTYPE), np.empty(0, COUNT_DTYPE)), []
    waiting: list[tuple[int, int, ShardedCases]] = []

    def enqueue(siblings: dict[int, ShardedCases], shift: int) -> None:
        waiting.extend(
            (n, n + shift, c) for n, c in siblings.items() if not c.fits_one_worker
        )
        if jobs := {
            n: job(n + shift) for n, c in siblings.items() if c.fits_one_worker
        }:
            started.extend(start_jobs(siblings, jobs))

    enqueue({0: root}, 0)
    while waiting:
        nodes, template_nodes, cases = zip(
            *waiting[-_NODES_PER_ROUND_TRIP:], strict=True
        )
        del waiting[-_NODES_PER_ROUND_TRIP:]
        log_progress(f"dividing {sum(node_cases.size for node_cases in cases):,} cases")
        splits = [
            node_cases.compact_shards().start_split(
                template.nodes[template_node : template_node + 1] if template else None
            )
            for template_node, node_cases in zip(template_nodes, cases, strict=True)
        ]
        for node, template_node, (stump, children) in zip(
            nodes, template_nodes, wait_for_splits(splits), strict=True
        ):
            first, shift = len(top.nodes), 0
            if template and children:  # an empty leaf keeps its class
                below = template.get_children(template_node)
                stump.nodes["label"][1:] = template.nodes["label"][below]
                shift = below.start - first
            top = top.replace_subtrees({node: stump})
            enqueue({first + child - 1: own for child, own in children.items()}, shift)
    return top, collect_results(started)
