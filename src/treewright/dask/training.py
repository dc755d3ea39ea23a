"""C4.5 on a Dask frame. The top of the tree grows from counts.

Once a node's cases fit on one worker, the in-memory learner does the rest below it.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from dask.base import get_scheduler

from treewright.dask.cases import Limits, ShardedCases
from treewright.dask.descent import descend_tree
from treewright.dask.encoding import ShardedTrainingSet, encode_frame
from treewright.dask.grafting import prune_top_with_grafts
from treewright.runtime.io.progress import log_progress
from treewright.runtime.io.tabular.metadata import MetadataSource
from treewright.runtime.io.tabular.options import ReadOptions
from treewright.runtime.jit.threads import resolve_worker_count
from treewright.runtime.model.options import Options
from treewright.runtime.model.tree import TreeModel
from treewright.runtime.training.encoding import TrainingSet
from treewright.runtime.training.jobs import grow_tree
from treewright.runtime.training.learner import build_tree_model, prune_tree
from treewright.runtime.training.problem import Problem
from treewright.runtime.training.pruning import collapse_subtrees, prune_by_errors
from treewright.runtime.training.shards import ShardLearner
from treewright.runtime.training.subtrees import GrownTree
from treewright.runtime.training.thresholds import resolve_threshold_ids

DEFAULT_JOB_BYTES = 1 << 28  # where no worker states a limit
_BYTES_PER_CASE = 120  # that the in-memory learner needs, beside the ids
_MIN_DISTRIBUTED_ROWS = 1 << 21  # cases; one worker grows them sooner than several


def train_distributed(
    frame: Any,
    metadata: MetadataSource | None,
    roles: Mapping[str, Any],
    read_options: ReadOptions,
    options: Options,
    workers: int | None,
) -> TreeModel:
    """`roles` are the arguments of `train` that name columns."""
    threads = resolve_worker_count(1 if workers is None else workers)
    log_progress("encoding the partitions")
    data = encode_frame(frame, metadata, roles, read_options)
    problem = Problem.from_training_set(data.training, options, data.weight)
    learner = ShardLearner(problem.columns, problem.growth_options)
    cases = ShardedCases(
        data.shards, data.sizes, learner, _compute_limits(data), data.summary
    )
    if not cases.fits_one_worker:
        cases = cases.compact_shards()
    data = replace(data, shards=())  # or the workers would keep both copies
    log_progress("growing the tree")
    job = partial(_train_in_memory, data.make_training_set, options, threads)
    top, job_results = descend_tree(cases, lambda _: job)
    log_progress("pruning the tree")
    subtrees = {}
    for node, (errors, subtree) in job_results.items():
        top.nodes["error"][node], subtrees[node] = errors, subtree
    collapse_subtrees(top.nodes)
    resolve_threshold_ids(top.nodes, data.training)
    if options.prune == "graft":
        grown = prune_top_with_grafts(top, subtrees, cases, options.confidence)
    else:
        grown = prune_by_errors(top.replace_subtrees(subtrees), options)
    return build_tree_model(grown, data.training, options)


def _compute_limits(data: ShardedTrainingSet) -> Limits:
    """Derive row limits from the workers' memory. One partition always fits a worker."""
    memory = DEFAULT_JOB_BYTES
    threads = resolve_worker_count(None)
    rows = sum(data.sizes)
    client: Any = getattr(get_scheduler(), "__self__", None)
    if hasattr(client, "scheduler_info") and (
        worker_infos := client.scheduler_info(n_workers=-1)["workers"].values()
    ):
        memory = min(
            w["memory_limit"] // (8 * w["nthreads"]) or memory for w in worker_infos
        )
        threads = sum(w["nthreads"] for w in worker_infos)
    rows_in_memory = memory // (_BYTES_PER_CASE + 4 * len(data.training.columns))
    balanced_rows = max(2 * rows // threads, _MIN_DISTRIBUTED_ROWS)
    job = max(*data.sizes, min(rows_in_memory, balanced_rows))
    return Limits(job, min(job, rows // threads + 1))


def _train_in_memory(
    make_training_set: Callable[[Any], TrainingSet],
    options: Options,
    threads: int,
    problem: Problem,
    summary: Any,
) -> tuple[float, GrownTree]:
    """The unpruned errors, which collapsing above goes by, and the pruned subtree."""
    grown = grow_tree(problem, threads)
    errors = collapse_subtrees(grown.nodes)
    return errors, prune_tree(grown, problem, make_training_set(summary), options)
