"""The kernel that grows a tree, depth first or breadth first.

It never allocates. When it needs more capacity, or meets a node large enough to score on
several threads, it returns to `jobs.py`, which calls it again to go on.

Depth first, the case arrays are a stack and the last branch is grown first, so a child
needs room only for its share of the unknown cases. Breadth first, such a child needs a
copy of all its cases; its subtree is then finished at once, which frees the copy.
"""

import numpy as np

from treewright.runtime.jit.decorators import fragment, inline, large_kernel, separate
from treewright.runtime.jit.instructions import get_unchecked_view
from treewright.runtime.model.memory import Array, Record, as_pointers, to_int64
from treewright.runtime.training.gain import choose_attribute, score_histogram
from treewright.runtime.training.histogram import build_histogram
from treewright.runtime.training.partitioning import (
    count_classes,
    distribute_missing_cases,
    partition_by_branch,
    store_counts,
)
from treewright.runtime.training.records import (
    DEFERRED,
    EPSILON,
    FINISHED,
    LABEL_BITS,
    LEAF,
    NEEDS_CASES,
    NEEDS_COUNTS,
    NEEDS_NODES,
    NEEDS_SCORES,
    NO_GAIN,
    PAUSED,
    UNGROWN,
    WEIGHT_TOLERANCE,
    WORK_BUDGET,
    Cases,
    GrowthOptions,
    NodeSummary,
    Scratch,
)
from treewright.runtime.training.vectors import fetch_and_increment

NEW, SCORING, SCORED = range(3)

WALK_DTYPE = np.dtype(
    [
        ("node", np.int64),  # the one to grow next
        # The root of the subtree being grown depth first, or -1:
        ("depth_first_root", np.int64),
        ("node_count", np.int64),  # nodes so far
        ("count_size", np.int64),  # counts so far
        ("free_index", np.int64),  # breadth first: where the case arrays are free
        # Threads score the nodes with more cases than this:
        ("parallel_size", np.int64),
        # Nodes between this and `parallel_size` are DEFERRED:
        ("deferred_size", np.int64),
        ("stage", np.int64),  # how far `node` has come
    ]
)


@large_kernel
def grow_nodes(
    walks: Array,
    options: GrowthOptions,
    columns: Array,
    case_arrays: Cases,
    scratch_arrays: Scratch,
    nodes: Array,
    counts: Array,
    varying: Array,
    scores: Array,
    queue: Array,
) -> int:
    """Grow until the caller must act, and return the status that says how.

    `varying[node]` marks the attributes not yet found to be constant there or above.
    While the stage is SCORING, any number of threads may call this: each only scores
    the attributes that it takes from `queue`, until it has FINISHED.
    """
    cases, scratch = as_pointers(case_arrays), as_pointers(scratch_arrays)
    walk, attribute_count, work = walks[0], len(columns), 0
    while walk.node < walk.node_count:
        index = walk.node
        node = nodes[index]
        is_varying = get_unchecked_view(varying[index])
        if work > WORK_BUDGET:
            return PAUSED
        if walk.stage == NEW:
            if node.attribute != UNGROWN:
                walk.node = index + 1
                continue
            parent = nodes[node.parent]
            start, stop = node.start, node.stop
            target = walk.free_index if walk.depth_first_root < 0 else start
            end = target + stop - start + parent.missing_count
            if parent.missing_count and end > len(case_arrays.rows):
                return NEEDS_CASES
            if walk.count_size + options.class_count > len(counts):
                return NEEDS_COUNTS
            distribute_missing_cases(node, parent, cases, target)
            node.attribute, node.subtree_errors, node.label = LEAF, 0.0, parent.label
            count_classes(
                node,
                cases,
                options.class_count,
                scratch.cells,
                to_int64(walks.ctypes.data),
            )
            walk.count_size = store_counts(
                node, options.class_count, scratch.cells, counts, walk.count_size
            )
            size = node.stop - node.start
            work += size + options.class_count
            if not _can_split(node, options):
                _advance_walk(walk, nodes)
                continue
            inherited = get_unchecked_view(varying[node.parent])
            for attribute in range(attribute_count):
                is_varying[attribute] = inherited[attribute]
            if size > walk.parallel_size:
                walk.free_index = node.free_index
            elif size > walk.deferred_size:
                # Its job will copy the unknown cases again, which saves room here.
                node.attribute, node.start, node.stop = DEFERRED, start, stop
                _advance_walk(walk, nodes)
                continue
            elif (walk.depth_first_root < 0) & (node.free_index > target):
                walk.depth_first_root = index
            if (size > walk.parallel_size) | (size * attribute_count > WORK_BUDGET):
                walk.stage = SCORING
                return NEEDS_SCORES
        if walk.stage != SCORED:
            summary = _renumber_classes(
                node, counts, options.class_count, cases, scratch
            )
            attribute, is_single_threaded = -1, walk.stage == NEW
            while is_single_threaded or work <= WORK_BUDGET:
                attribute = (
                    attribute + 1 if is_single_threaded else fetch_and_increment(queue)
                )
                if attribute >= attribute_count:
                    break
                attribute = attribute if is_single_threaded else queue[attribute + 1]
                column, score = columns[attribute], scores[attribute]
                score.gain = NO_GAIN
                if is_varying[attribute]:
                    is_varying[attribute] = _score_attribute(
                        column, node, summary, options, cases, scratch, score
                    )
                work += node.stop - node.start
            if not is_single_threaded:
                return FINISHED if attribute >= attribute_count else PAUSED
            walk.stage = SCORED
        apply_best_test(node, columns, scores, options)
        if node.attribute != LEAF:
            if walk.node_count + node.child_count > len(nodes):
                return NEEDS_NODES
            node.first_child = walk.node_count
            walk.node_count += node.child_count
            partition_by_branch(index, nodes, columns, cases, scratch)
            for child in range(node.first_child, walk.node_count):
                nodes[child].attribute = UNGROWN
        walk.stage = NEW
        _advance_walk(walk, nodes)
    return FINISHED


@inline
def _can_split(node: Record, options: GrowthOptions) -> bool:
    """With next to no error, any subtree would be collapsed again."""
    can_split: bool = (
        (node.error > EPSILON)
        & (node.weight >= 2 * options.min_cases - WEIGHT_TOLERANCE)
        & (node.depth < options.max_depth)
    )
    return can_split


@fragment
def _renumber_classes(
    node: Record, counts: Array, class_count: int, cases: Cases, scratch: Scratch
) -> NodeSummary:
    """Renumber the classes present in `node` from 0, so that absent ones cost nothing."""
    for label in range(class_count):
        scratch.new_labels[label] = 0  # a case's weight may have underflowed to 0
    for present in range(node.class_count):
        count = counts[node.count_start + present]
        scratch.new_labels[count.label] = present
        scratch.totals[present] = count.weight
    start = node.start
    for i in range(node.stop - start):
        scratch.labels[i] = scratch.new_labels[cases.labels[start + i]]
    return NodeSummary(to_int64(node.class_count), node.weight, node.has_unit_weights)


@separate
def _score_attribute(
    column: Record,
    node: Record,
    summary: NodeSummary,
    options: GrowthOptions,
    cases: Cases,
    scratch: Scratch,
    score: Record,
) -> bool:
    """Score an attribute if it varies among the node's cases, and tell whether it does."""
    size, is_unweighted = build_histogram(
        column, node, summary.class_count, cases, scratch
    )
    if size == 0 or (scratch.entries[0] ^ scratch.entries[size - 1]) >> LABEL_BITS == 0:
        return False
    score_histogram(
        size, is_unweighted, column.discrete, summary, options, scratch, score
    )
    return True


@fragment
def apply_best_test(
    node: Record, columns: Array, scores: Array, options: GrowthOptions
) -> None:
    """Give the node the best of the scored tests, or make it a leaf."""
    node.attribute = attribute = choose_attribute(scores, columns, options.by_ratio)
    if attribute != LEAF:
        column, score = columns[attribute], scores[attribute]
        node.low, node.high = score.low, score.high
        node.child_count = column.value_count if column.discrete else 2


@fragment
def _advance_walk(walk: Record, nodes: Array) -> None:
    """Move to the next node to grow.

    Depth first, once the leaves so far make as many errors as their ancestor would
    alone, it is bound to be collapsed, and its other branches are never grown.
    """
    index = walk.node
    if walk.depth_first_root >= 0:
        if nodes[index].attribute != LEAF:
            walk.node = walk.node_count - 1
            return
        errors = nodes[index].error
        while index != walk.depth_first_root:
            parent = nodes[nodes[index].parent]
            parent.subtree_errors += errors
            if parent.subtree_errors >= parent.error - EPSILON:
                parent.attribute, parent.subtree_errors = LEAF, parent.error
                walk.node_count = parent.first_child
                walk.count_size = parent.count_start + parent.class_count
            elif index > parent.first_child:
                walk.node = index - 1
                return
            index, errors = nodes[index].parent, parent.subtree_errors
    walk.node, walk.depth_first_root = index + 1, -1
