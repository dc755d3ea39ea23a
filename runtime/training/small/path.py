"""The growth path: a tree for each size, each independent of `max_leaves`.

The tree of each size is the previous one with its best leaf split, unless the look-ahead
search proposes a better one. That search runs once for each power of two.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from treewright.runtime.model.memory import Array
from treewright.runtime.model.options import MAX_LEAVES, Options, resolve_objective
from treewright.runtime.training.small.binning import BinnedTable, OrderedFeature
from treewright.runtime.training.small.monotone import resolve_monotone
from treewright.runtime.training.small.nodes import BinTest, Node, NodeSplitter, Split
from treewright.runtime.training.small.objectives import (
    SearchLoss,
    build_search_loss,
)
from treewright.runtime.training.small.search import LookAheadSearch, SplitNode
from treewright.runtime.training.small.shuffling import shuffle_by_content
from treewright.runtime.training.small.splits import MIN_RELATIVE_LOSS

_MAX_DEPTH = 64
_MIN_LOOK_AHEAD_LEAVES = 4
# By objective. For the log loss, a wider search mostly fits noise.
_MAX_LOOK_AHEAD_LEAVES = {"log_loss": 4, "error": MAX_LEAVES}
_MAX_LOOK_AHEAD_ROWS = {"log_loss": 1 << 12, "error": 1 << 17}


class CandidateTree(NamedTuple):
    root: Node
    splits: dict[Node, Split]  # of the inner nodes
    leaves: list[Node]
    loss: float


def grow_path(
    table: BinnedTable,
    options: Options,
    max_leaves: int,
    workers: int,
    fold_rows: Array | None = None,
) -> list[CandidateTree]:
    """Return the trees of at most 1, 2, 3 and more leaves, until none is better.

    `fold_rows`, a subsequence of `shuffle_by_content`, limits the training rows. Only
    the largest look-ahead search is then run, and it proposes every size.
    """
    binned = table.data
    objective = resolve_objective(options, len(table.target.values))
    remaining_depth = (
        _MAX_DEPTH if options.max_depth is None else int(options.max_depth)
    )
    remaining_depth = min(remaining_depth, _MAX_DEPTH)
    rows = (
        np.arange(len(table.labels), dtype=np.uint32)
        if fold_rows is None
        else np.sort(fold_rows)
    )
    signs = _compute_cell_signs(table, options)
    if min(remaining_depth, len(table.features), binned.class_count - 1) == 0:
        counts = np.bincount(
            binned.labels[rows], binned.weights[rows], binned.class_count
        )
        root = Node(rows, counts, 0, 0)
        return [CandidateTree(root, {}, [root], 0)]
    sample = rows
    if (stride := -(-len(rows) // _MAX_LOOK_AHEAD_ROWS[objective])) > 1:
        shuffled = shuffle_by_content(table) if fold_rows is None else fold_rows
        sample = np.sort(shuffled[::stride])
    loss = build_search_loss(table, options, sample, remaining_depth)
    splitter = NodeSplitter(table, loss, signs)
    root = splitter.make_root(rows, remaining_depth)
    path = [CandidateTree(root, {}, [root], root.loss)]
    # The look-ahead search does not apply monotone constraints.
    last_size = 0 if options.monotone else _MAX_LOOK_AHEAD_LEAVES[objective]
    first_size = _MIN_LOOK_AHEAD_LEAVES if fold_rows is None else max_leaves
    proposals = _propose_trees(
        table, loss, sample, remaining_depth, first_size, last_size, workers
    )
    for size in range(2, max_leaves + 1):
        tree = _split_best_leaf(splitter, path[-1])
        if 2 < size <= last_size:
            proposed = _apply_tests(splitter, root, next(proposals))
            if (
                proposed.loss + loss.look_ahead_penalty * size**0.5
                < tree.loss * MIN_RELATIVE_LOSS
            ):
                tree = proposed
        elif size > last_size and tree is path[-1]:
            break
        path.append(tree)
    return path


def _compute_cell_signs(table: BinnedTable, options: Options) -> Array:
    """Return, by cell, the sign of the change in class 1's rate that its test may make."""
    starts = table.data.starts
    sign_by_column = resolve_monotone(options, table.metadata)
    signs = np.zeros(starts[-1], np.int8)
    for index, feature in enumerate(table.features):
        if feature.column in sign_by_column and isinstance(feature, OrderedFeature):
            # A cut next to the bin of missing values is not a threshold.
            is_present = ~np.isnan(feature.max_keys)
            signs[starts[index] : starts[index + 1] - 1] = sign_by_column[
                feature.column
            ] * (is_present[:-1] & is_present[1:])
    return signs


def _propose_trees(
    table: BinnedTable,
    loss: SearchLoss,
    rows: Array,
    remaining_depth: int,
    first_size: int,
    last_size: int,
    workers: int,
) -> Iterator[SplitNode | None]:
    """Yield the look-ahead search's trees of at most 3, 4 and more leaves."""
    size, search_size = 2, first_size
    while size < last_size:
        search_size = min(search_size, last_size)
        search = LookAheadSearch(
            table.data, loss.parameters, loss.look_ahead_penalty, search_size, workers
        )
        front = search.find_front(rows, search_size, search_size, remaining_depth)
        yield from map(front.build_tree, range(size + 1, search_size + 1))
        size, search_size = search_size, 2 * search_size


def _split_best_leaf(splitter: NodeSplitter, tree: CandidateTree) -> CandidateTree:
    """Return `tree` with one more leaf, or itself if no test gains."""
    leaf = max(tree.leaves, key=splitter.get_priority)
    if not leaf.priority:
        return tree
    assert leaf.best_test is not None
    split = splitter.split_node(leaf, leaf.best_test)
    assert split is not None
    left, right = split.children
    return CandidateTree(
        tree.root,
        tree.splits | {leaf: split},
        [*(other for other in tree.leaves if other is not leaf), left, right],
        tree.loss - leaf.loss + left.loss + right.loss + split.penalty,
    )


def _apply_tests(
    splitter: NodeSplitter, node: Node, tests: SplitNode | None
) -> CandidateTree:
    """Return the subtree that `tests` make of `node`, less any that does not gain."""
    if tests and (
        split := splitter.split_node(node, BinTest(tests.feature, tests.sides))
    ):
        left = _apply_tests(splitter, split.children[split.is_reversed], tests.left)
        right = _apply_tests(
            splitter, split.children[not split.is_reversed], tests.right
        )
        loss = left.loss + right.loss + split.penalty
        if loss < node.loss * MIN_RELATIVE_LOSS:
            splits = {node: split} | left.splits | right.splits
            return CandidateTree(node, splits, left.leaves + right.leaves, loss)
    return CandidateTree(node, {}, [node], node.loss)
