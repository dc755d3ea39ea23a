"""The cases of one node of a tree, held on the workers, and the tasks that use them.

Every task depends on its arguments alone, so Dask can repeat it if a worker is lost.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from dask.base import compute, persist
from dask.delayed import Delayed, delayed

from treewright.dask.reducing import reduce_partially
from treewright.runtime.model.memory import Array
from treewright.runtime.training.problem import Problem
from treewright.runtime.training.shards import (
    Shard,
    ShardLearner,
    build_child_shard,
    concatenate_shards,
    measure_shards,
)
from treewright.runtime.training.subtrees import GrownTree

Job = Callable[[Problem, Any], Any]  # it gets a node's cases, and the `context`
ShardSelector = Callable[[Any], Shard]

_CELLS_PER_TASK = 1 << 21  # attributes with few values share a task


class Limits(NamedTuple):
    """Limits on the number of rows."""

    max_job_rows: int  # the most that one worker is given
    min_shard_rows: int  # smaller shards are joined, since each costs tasks


@dataclass(frozen=True)
class ShardedCases:
    """A node's cases. If `shards` hold its siblings' cases too, `selector` extracts its own."""

    shards: Sequence[Delayed]
    sizes: Sequence[int]
    learner: ShardLearner
    limits: Limits
    context: Delayed
    selector: ShardSelector | None = None

    @property
    def size(self) -> int:
        return sum(self.sizes)

    @property
    def fits_one_worker(self) -> bool:
        return self.size <= self.limits.max_job_rows

    def map_shards(self, function: Callable[[Shard], Any]) -> list[Delayed]:
        """Return a task that applies `function` to each shard."""
        return list(
            map(
                delayed(partial(_apply_to_selection, self.selector, function)),
                self.shards,
            )
        )

    def compact_shards(self) -> ShardedCases:
        """The same cases, in fewer shards if that at least halves their number."""
        batches = _make_batches(dict(enumerate(self.sizes)), self.limits.min_shard_rows)
        if 2 * len(batches) > len(self.shards):
            return self
        own = (
            list(map(delayed(self.selector), self.shards))
            if self.selector
            else self.shards
        )
        shards = persist(
            *(delayed(concatenate_shards)([own[index] for index in b]) for b in batches)
        )
        sizes = [sum(self.sizes[index] for index in batch) for batch in batches]
        return replace(self, shards=shards, sizes=sizes, selector=None)

    def start_split(self, test: Array | None) -> PendingSplit:
        """Start to count the cases, and to send them down `test` or else the best one."""
        learner, scored = self.learner, []
        values = learner.columns["value_count"].tolist() if test is None else []
        cells = [
            min(count * learner.growth_options.class_count, self.size)
            for count in values
        ]
        for group in (
            _make_batches(dict(enumerate(cells)), _CELLS_PER_TASK) if cells else [[]]
        ):
            histograms = self.map_shards(partial(learner.compute_histograms, group))
            histograms = reduce_partially(
                partial(learner.merge_histograms, group), histograms
            )
            scored.append(delayed(partial(learner.score_group, group))(histograms))
        # Each task picks the test for itself, which spares a trip to the client.
        divide = delayed(partial(_split_shard, learner, self.selector, test))
        pieces = [divide(shard, scored) for shard in self.shards]
        measures = list(map(delayed(measure_shards), pieces))
        return PendingSplit(self, test, *persist(scored, pieces, measures))


class PendingSplit(NamedTuple):
    """A node that the workers are dividing."""

    cases: ShardedCases
    test: Array | None
    scored: list[Delayed]
    pieces: list[Delayed]
    measures: list[Delayed]


def wait_for_splits(
    splits: Sequence[PendingSplit],
) -> Iterator[tuple[GrownTree, dict[int, ShardedCases]]]:
    """Wait for `splits`; yield each node above empty leaves, and the cases of those."""
    results = compute(*([split.scored, split.measures] for split in splits))
    for (cases, test, _, pieces, _), (scored, measures) in zip(
        splits, results, strict=True
    ):
        stump, children = cases.learner.build_stump(test, scored), {}
        if len(stump.nodes) > 1:
            sizes, weights = np.transpose(measures)
            present_weights = weights.sum(axis=1)
            stump.nodes["present_weight"] = present_weights
            stump.nodes["has_missing"][0] = sizes[0].any()
            for child in (np.flatnonzero(sizes[1:].any(axis=1)) + 1).tolist():
                children[child] = replace(
                    cases,
                    shards=pieces,
                    sizes=(sizes[child] + sizes[0]).astype(int).tolist(),
                    learner=cases.learner.descend(),
                    selector=partial(
                        build_child_shard,
                        child,
                        present_weights[child] / present_weights[1:].sum(),
                    ),
                )
        yield stump, children


def start_jobs(
    siblings: Mapping[int, ShardedCases], jobs: Mapping[int, Job]
) -> list[Delayed]:
    """Gather each node's cases on one worker, and start its job there."""
    cases, started = siblings[next(iter(jobs))], []
    for batch in _make_batches(
        {n: siblings[n].size for n in jobs}, cases.limits.max_job_rows
    ):
        selectors = [
            selector for node in batch if (selector := siblings[node].selector)
        ]
        take = (
            delayed(partial(_select_all, selectors)) if selectors else lambda own: [own]
        )
        run = partial(_run_jobs, cases.learner, {node: jobs[node] for node in batch})
        started.append(delayed(run)(list(map(take, cases.shards)), cases.context))
    return list(persist(*started))


def collect_results(started: Sequence[Delayed]) -> dict[int, Any]:
    """Wait for jobs, and return each node's result."""
    return {
        node: result for batch in compute(*started) for node, result in batch.items()
    }


def _make_batches(sizes: Mapping[int, int], capacity: int) -> list[list[int]]:
    """Group the keys, in order. One that exceeds the capacity is a group by itself."""
    batches: list[list[int]] = []
    capacity_left = -1
    for key, size in sizes.items():
        if size > capacity_left:
            batches.append([])
            capacity_left = capacity
        batches[-1].append(key)
        capacity_left -= size
    return batches


def _apply_to_selection(
    selector: ShardSelector | None, function: Callable[[Shard], Any], stored: Any
) -> Any:
    return function(selector(stored) if selector else stored)


def _select_all(selectors: Sequence[ShardSelector], stored: Any) -> list[Shard]:
    return [selector(stored) for selector in selectors]


def _split_shard(
    learner: ShardLearner,
    selector: ShardSelector | None,
    test: Array | None,
    stored: Any,
    scored: Any,
) -> Any:
    nodes = learner.build_stump(test, scored).nodes
    return (
        _apply_to_selection(
            selector, partial(learner.partition_shard, nodes[:1]), stored
        )
        if len(nodes) > 1
        else []
    )


def _run_jobs(
    learner: ShardLearner,
    jobs: Mapping[int, Job],
    parts: list[list[Shard]],
    context: Any,
) -> dict[int, Any]:
    return {
        node: jobs[node](learner.build_problem(shards), context)
        for node, *shards in zip(jobs, *parts, strict=True)
    }
