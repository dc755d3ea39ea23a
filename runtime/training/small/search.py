"""The look-ahead search, on bins, for the best tree of every size.

At a node, each of several promising tests is judged by a rollout: the best subtrees that
greedy growth finds below it. The winner's two children are then searched in the same
way, and the leaves are shared out between them exactly. Every tree met on the way stays
a candidate for its size. Work is split by test, so threads cannot change the answer.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from treewright.runtime.jit.threads import choose_thread_count, map_threaded
from treewright.runtime.model.memory import Array
from treewright.runtime.training.small.binning import BinnedData
from treewright.runtime.training.small.rollouts import (
    AS_LEAF,
    AS_STUMP,
    Rollout,
    allocate_leaves,
    run_rollout,
)
from treewright.runtime.training.small.splits import (
    FINAL,
    GROWING,
    LossParameters,
    SplitScores,
    score_node,
)

_CANDIDATE_FEATURE_COUNT = 5
_MIN_VALUES_PER_THREAD = 50_000  # fewer are counted sooner than a thread starts


class SplitNode(NamedTuple):
    """A test of one feature's bins. A leaf is None."""

    feature: int
    sides: Array  # by bin: whether it goes right
    left: SplitNode | None
    right: SplitNode | None


class ParetoFront(NamedTuple):
    """The best trees found, by the most leaves that they may have."""

    losses: Array
    build_tree: Callable[[int], SplitNode | None]


class LookAheadSearch:
    """Searches for trees of up to `max_leaves` leaves."""

    def __init__(
        self,
        binned: BinnedData,
        parameters: LossParameters,
        look_ahead_penalty: float,
        max_leaves: int,
        workers: int,
    ) -> None:
        self.binned, self.parameters, self.look_ahead_penalty = (
            binned,
            parameters,
            look_ahead_penalty,
        )
        self.split_scores = SplitScores.allocate(binned)
        self.shape = binned.class_count, int(binned.starts[-1])
        max_threads = min(workers, _CANDIDATE_FEATURE_COUNT + 3)
        thread_count = choose_thread_count(
            binned.by_row.size, _MIN_VALUES_PER_THREAD, max_threads
        )
        rows = len(binned.labels)
        self.workspaces = [
            (
                SplitScores.allocate(binned),
                np.empty(rows, np.uint32),
                np.empty(rows, np.uint32),
                np.empty((max_leaves, *self.shape), np.int32),
            )
            for _ in range(thread_count)
        ]

    def compute_greedy_losses(
        self, rows: Array, leaves: int, remaining_depth: int
    ) -> Array:
        """Return the loss of greedy growth on `rows`, by size up to `leaves`."""
        histogram = np.empty(self.shape, np.int32)
        loss = score_node(
            self.binned, self.parameters, rows, histogram, self.split_scores
        )
        cell = int(self.split_scores.scores[GROWING].argmin())
        if self.split_scores.scores[GROWING, cell] == np.inf:
            return np.full(leaves + 1, loss)
        (greedy,) = self._run_rollouts(
            rows, histogram, [cell], leaves, leaves, remaining_depth
        )
        return np.asarray(greedy.losses[0])

    def find_front(
        self, rows: Array, leaves: int, max_leaves: int, remaining_depth: int
    ) -> ParetoFront:
        """Aim at trees of `leaves` leaves, and keep those of up to `max_leaves`."""
        histogram = np.empty(self.shape, np.int32)
        loss = score_node(
            self.binned, self.parameters, rows, histogram, self.split_scores
        )
        cells = self._list_candidates(leaves) if loss and remaining_depth else []
        if not cells:
            return ParetoFront(np.full(max_leaves + 1, loss), lambda _: None)
        rollouts = self._run_rollouts(
            rows, histogram, cells, leaves, max_leaves, remaining_depth
        )
        greedy = self.split_scores.scores[GROWING].argmin()
        for cell, rollout in zip(cells, rollouts, strict=True):
            if cell != greedy and leaves > 2:
                look_ahead_penalty = self.look_ahead_penalty * leaves**0.5
                rollout.losses[0, 2:] += look_ahead_penalty
                rollout.nodes["penalty"][0] += look_ahead_penalty
        fronts = list(map(_make_front, rollouts))
        best_rollout = min(rollouts, key=lambda rollout: rollout.losses[0, leaves])
        low = int(best_rollout.left_leaf_counts[0, leaves])
        if leaves > 2 and low != AS_LEAF:
            fronts.append(
                self._search_children(
                    best_rollout, rows, low, leaves - low, remaining_depth - 1
                )
            )
        return _merge_fronts(fronts)

    def _list_candidates(self, leaves: int) -> list[int]:
        """Return the cells of the best stump and of the best tests to grow from.

        Those are the best of several features, and for the first of these, the best on
        each side that divides the rows quite differently.
        """
        scores, starts = self.split_scores.scores, self.binned.starts
        cells = [int(scores[FINAL].argmin())]
        if leaves > 2:
            growing = scores[GROWING]
            ranked = np.minimum.reduceat(growing, starts[:-1]).argsort(kind="stable")
            spans = [
                slice(*starts[index : index + 2])
                for index in ranked[:_CANDIDATE_FEATURE_COUNT]
            ]
            cells += [int(span.start + growing[span].argmin()) for span in spans]
            first = spans[0]
            lefts = self.split_scores.sizes[first]
            best = self.split_scores.sizes[cells[1]]
            for is_distant in (
                lefts <= 0.7 * best,
                lefts >= 0.7 * best + 0.3 * lefts[-1],
            ):
                cells.append(
                    int(
                        first.start
                        + np.where(is_distant, growing[first], np.inf).argmin()
                    )
                )
        return [cell for cell in dict.fromkeys(cells) if scores[FINAL, cell] < np.inf]

    def _run_rollouts(
        self,
        rows: Array,
        histogram: Array,
        cells: list[int],
        leaves: int,
        max_leaves: int,
        remaining_depth: int,
    ) -> list[Rollout]:
        rollouts = [Rollout.allocate(leaves, max_leaves) for _ in cells]
        values = len(rows) * len(self.binned.by_feature)
        thread_count = choose_thread_count(
            values, _MIN_VALUES_PER_THREAD, len(self.workspaces)
        )

        def run_thread(thread: int) -> None:
            for index in range(thread, len(cells), thread_count):
                root = (
                    rows,
                    histogram,
                    self.split_scores.order,
                    cells[index],
                    remaining_depth,
                )
                run_rollout(
                    self.binned,
                    self.parameters,
                    root,
                    self.workspaces[thread],
                    rollouts[index],
                )

        map_threaded(run_thread, range(thread_count), thread_count)
        return rollouts

    def _search_children(
        self,
        best_rollout: Rollout,
        rows: Array,
        low: int,
        high: int,
        remaining_depth: int,
    ) -> ParetoFront:
        """Search again on each side of a rollout's first test."""
        feature, sides = (
            int(best_rollout.features[0, GROWING]),
            best_rollout.sides[0, GROWING],
        )
        right = sides.take(self.binned.by_feature[feature].take(rows))
        max_leaves, fronts = best_rollout.losses.shape[1] - 1, []
        for child, part, leaves in (1, ~right, low), (2, right, high):
            front = _make_front(best_rollout, child)
            if leaves > 1:
                kept = min(max_leaves, 2 * leaves + 8)
                child_front = self.find_front(
                    rows.compress(part), leaves, kept, remaining_depth
                )
                front = _merge_fronts([front, _extend_front(child_front, max_leaves)])
            fronts.append(front)
        lows, highs = fronts
        losses = np.full(max_leaves + 1, np.inf)
        left_leaf_counts = np.zeros(max_leaves + 1, np.int16)
        allocate_leaves(
            lows.losses,
            highs.losses,
            best_rollout.nodes["penalty"][0],
            losses,
            left_leaf_counts,
        )

        def build_tree(leaves: int) -> SplitNode:
            low = int(left_leaf_counts[leaves])
            return SplitNode(
                feature, sides, lows.build_tree(low), highs.build_tree(leaves - low)
            )

        return ParetoFront(losses, build_tree)


def _make_front(rollout: Rollout, root: int = 0) -> ParetoFront:
    def build_tree(leaves: int, node: int = root) -> SplitNode | None:
        low = int(rollout.left_leaf_counts[node, leaves])
        left = int(rollout.nodes["left"][node])
        if low == AS_LEAF:
            return None
        score_kind = FINAL if low == AS_STUMP else GROWING
        test = int(rollout.features[node, score_kind]), rollout.sides[node, score_kind]
        if low == AS_STUMP:
            return SplitNode(*test, None, None)
        return SplitNode(
            *test, build_tree(low, left), build_tree(leaves - low, left + 1)
        )

    return ParetoFront(rollout.losses[root], build_tree)


def _extend_front(front: ParetoFront, max_leaves: int) -> ParetoFront:
    losses = front.losses.take(np.arange(max_leaves + 1), mode="clip")
    last = len(front.losses) - 1
    return ParetoFront(losses, lambda leaves: front.build_tree(min(leaves, last)))


def _merge_fronts(fronts: list[ParetoFront]) -> ParetoFront:
    losses = np.array([front.losses for front in fronts])
    trees = [fronts[index].build_tree for index in losses.argmin(axis=0).tolist()]
    return ParetoFront(losses.min(axis=0), lambda leaves: trees[leaves](leaves))
