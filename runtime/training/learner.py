"""C4.5, from a table to a model: encode, grow, collapse, prune, and decode thresholds."""

import numpy as np

from treewright.runtime.io.progress import log_progress
from treewright.runtime.io.tabular.table import Table
from treewright.runtime.jit.threads import resolve_worker_count
from treewright.runtime.model.classes import find_positive_class
from treewright.runtime.model.options import Options
from treewright.runtime.model.rounding import round_counts
from treewright.runtime.model.sparse import SparseRows
from treewright.runtime.model.tree import LEAF, TreeModel
from treewright.runtime.training.encoding import (
    TrainingSet,
    encode_table,
    validate_weight_scale,
)
from treewright.runtime.training.grafting import prune_with_grafts
from treewright.runtime.training.jobs import grow_tree
from treewright.runtime.training.ordinals import convert_ordinal_tests
from treewright.runtime.training.problem import Problem
from treewright.runtime.training.pruning import collapse_subtrees, prune_by_errors
from treewright.runtime.training.subtrees import GrownTree
from treewright.runtime.training.thresholds import (
    decode_thresholds,
    resolve_threshold_ids,
)


def train_c45(table: Table, options: Options, workers: int | None = None) -> TreeModel:
    """Train C4.5's tree on the rows of `table`."""
    workers = resolve_worker_count(workers)
    log_progress(f"encoding {table.row_count:,} rows")
    training = encode_table(table, workers)
    del table  # unless the caller keeps it, its memory is free for growing
    validate_weight_scale(training.weights)
    log_progress("growing the tree")
    problem = Problem.from_training_set(training, options)
    grown = grow_tree(problem, workers)
    log_progress("pruning the tree")
    collapse_subtrees(grown.nodes)
    return build_tree_model(
        prune_tree(grown, problem, training, options), training, options
    )


def prune_tree(
    grown: GrownTree, problem: Problem, training: TrainingSet, options: Options
) -> GrownTree:
    """Prune `grown`, a collapsed tree or subtree, and resolve its threshold ids."""
    grown = prune_by_errors(grown, options)
    resolve_threshold_ids(grown.nodes, training)
    if options.prune == "graft":
        return prune_with_grafts(grown, problem, options.confidence)
    return grown


def build_tree_model(
    grown: GrownTree, training: TrainingSet, options: Options
) -> TreeModel:
    """Return the model for `grown`, which `prune_tree` has returned."""
    find_positive_class(options, training.target)  # reports a misspelled class
    nodes, entries = grown
    labels = nodes["label"].copy()
    counts = SparseRows(
        np.append(nodes["count_start"], len(entries)),
        entries["label"].astype(np.int32),
        entries["weight"].copy(),
        training.class_count,
    )
    tree = TreeModel(
        metadata=training.metadata,
        options=options,
        split_columns=np.array([*training.attributes, LEAF], np.int32)[
            nodes["attribute"]
        ],
        thresholds=decode_thresholds(nodes, training),
        counts=round_counts(counts, labels),
        labels=labels,
    )
    return convert_ordinal_tests(tree)
