"""Running the growth kernel: its memory, its threads, and splitting it into jobs.

A large tree is grown in two stages. At the top, threads share the attributes of each
node. The subtrees below are then independent jobs, each with its own copy of its rows
if that makes them fit the cache. Every node sees the same cases in the same order
whichever way it is reached, so the tree does not depend on the number of threads.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from threading import Event

import numpy as np

from treewright.runtime.jit.threads import map_threaded
from treewright.runtime.training import growth
from treewright.runtime.training.problem import NO_LIMIT, Problem
from treewright.runtime.training.records import (
    COUNT_DTYPE,
    DEFERRED,
    NEEDS_CASES,
    NEEDS_COUNTS,
    NEEDS_NODES,
    NEEDS_SCORES,
    NO_GAIN,
    NODE_DTYPE,
    SCORE_DTYPE,
    UNGROWN,
    Cases,
    Scratch,
    double_capacity,
)
from treewright.runtime.training.subtrees import GrownTree

# With fewer cells, starting threads costs more than it saves.
MIN_PARALLEL_CELLS = 300_000
_MAX_JOB_ROWS = 1 << 17
_MIN_JOB_ROWS = 256  # a smaller subtree is grown sooner than a job is set up
_CACHED_ROWS = 1024  # so few rows fit the cache however far apart they lie


def grow_tree(
    problem: Problem, workers: int = 1, stop: Event | None = None
) -> GrownTree:
    """Grow the whole tree, unless `stop` is set first. It still has to be collapsed."""
    attribute_count, stop = len(problem.columns), stop or Event()
    if problem.size * attribute_count < MIN_PARALLEL_CELLS:
        workers = 1
    max_job_rows = _MAX_JOB_ROWS
    if workers > 1:
        min_parallel_rows = MIN_PARALLEL_CELLS // (2 * attribute_count)
        max_job_rows = max(problem.size // (3 * workers), min_parallel_rows)
    if problem.size <= max_job_rows:
        return Grower(problem).run(1, stop)
    top = Grower(
        problem,
        deferred_size=min(_MIN_JOB_ROWS, max_job_rows),
        parallel_size=max_job_rows,
    )
    grown = top.run(workers, stop)
    deferred = np.flatnonzero(grown.nodes["attribute"] == DEFERRED)
    sizes = (grown.nodes["stop"] - grown.nodes["start"])[deferred]
    roots = deferred[np.argsort(-sizes)].tolist()
    subtrees = _map_until_stopped(
        lambda root: grow_tree(top.make_subproblem(root), 1, stop), roots, workers, stop
    )
    return grown.replace_subtrees(dict(zip(roots, subtrees, strict=True)))


def _map_until_stopped[Job, Result](
    function: Callable[[Job], Result], jobs: Sequence[Job], workers: int, stop: Event
) -> list[Result]:
    """Call `map_threaded`, and set `stop` for the running jobs on an error or Ctrl-C."""

    @contextmanager
    def stop_on_error() -> Iterator[None]:
        try:
            yield
        except BaseException:
            stop.set()
            raise

    with stop_on_error():
        return map_threaded(stop_on_error()(function), jobs, workers)


class Grower:
    """The memory of one run of the kernel. `growth.WALK_DTYPE` explains the sizes."""

    def __init__(
        self,
        problem: Problem,
        deferred_size: int = NO_LIMIT,
        parallel_size: int = NO_LIMIT,
    ) -> None:
        columns, class_count = problem.columns, problem.growth_options.class_count
        capacity = 16 + min(problem.size // 4, 4096)
        self.problem = problem
        self.nodes = np.zeros(capacity, NODE_DTYPE)
        self.nodes["attribute"][0] = UNGROWN
        self.counts = np.empty(2 * capacity + class_count, COUNT_DTYPE)
        self.varying = np.empty((capacity, len(columns)), np.uint8)
        self.varying[0] = True if problem.varying is None else problem.varying
        self.cases = problem.allocate_cases(self.nodes, capacity=2)
        self.scores = np.zeros(len(columns), SCORE_DTYPE)
        self.scores["gain"] = NO_GAIN
        # How many have been taken, and then the attributes with the slowest first.
        self.queue = np.append(0, np.argsort(-columns["value_count"]))
        is_depth_first = problem.growth_options.depth_first
        top = 0 if is_depth_first and parallel_size == NO_LIMIT else -1
        self.walk = np.array(
            [(0, top, 1, 0, problem.size, parallel_size, deferred_size, growth.NEW)],
            growth.WALK_DTYPE,
        )

    @property
    def tree(self) -> GrownTree:
        walk = self.walk[0]
        return GrownTree(
            self.nodes[: walk["node_count"]], self.counts[: walk["count_size"]]
        )

    def run(self, workers: int, stop: Event) -> GrownTree:
        workers = max(min(workers, len(self.problem.columns)), 1)
        scratches = [self.problem.allocate_scratch() for _ in range(workers)]

        def score(scratch: Scratch) -> None:
            while self.run_kernel(scratch) and not stop.is_set():
                pass

        while not stop.is_set() and (status := self.run_kernel(scratches[0])):
            if status == NEEDS_NODES:
                self.nodes = double_capacity(self.nodes)
                self.varying = double_capacity(self.varying)
            elif status == NEEDS_COUNTS:
                self.counts = double_capacity(self.counts)
            elif status == NEEDS_CASES:
                self.cases = Cases(*map(double_capacity, self.cases))
            elif status == NEEDS_SCORES:
                self.queue[0] = 0
                _map_until_stopped(score, scratches, workers, stop)
                self.walk["stage"] = growth.SCORED
        return self.tree

    def run_kernel(self, scratch: Scratch) -> int:
        """Run the kernel until it returns, and return its status."""
        return growth.grow_nodes(
            self.walk,
            self.problem.growth_options,
            self.problem.columns,
            self.cases,
            scratch,
            self.nodes,
            self.counts,
            self.varying,
            self.scores,
            self.queue,
        )

    def make_subproblem(self, index: int) -> Problem:
        """Return the problem of growing the deferred node at `index`."""
        node, problem = self.nodes[index], self.problem
        parent = self.nodes[node["parent"]]
        own = slice(node["start"], node["stop"])
        missing = slice(parent["start"], parent["start"] + parent["missing_count"])
        rows, labels = (
            np.append(array[own], array[missing]) for array in self.cases[:2]
        )
        weights = None
        if not node["has_unit_weights"]:
            weights = (
                np.ones(len(rows))
                if parent["has_unit_weights"]
                else np.append(self.cases.weights[own], self.cases.weights[missing])
            )
            weights[own.stop - own.start :] *= node["weight_fraction"]
        part = replace(
            problem,
            growth_options=problem.growth_options.descend(int(node["depth"])),
            rows=rows,
            labels=labels,
            weights=weights,
            varying=self.varying[index],
        )
        is_scattered = len(problem.ids[0]) > max(4 * part.size, 2 * _MAX_JOB_ROWS)
        return (
            part.compact_rows() if is_scattered and part.size > _CACHED_ROWS else part
        )
