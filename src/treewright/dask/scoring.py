"""Predictions for a Dask frame, partition by partition."""

import functools
from contextlib import nullcontext
from typing import Any, Literal

import pandas as pd

from treewright.dask.frames import annotate_partition_errors, restore_object_columns
from treewright.dask.inference import parse_text_columns
from treewright.runtime.io.tabular.options import ReadOptions
from treewright.runtime.model.scoring import Scorer
from treewright.runtime.model.tree import TreeModel

type Output = Literal["prediction", "probabilities", "leaf"]


def score_lazily(
    tree: TreeModel,
    frame: Any,
    workers: int | None,
    read_options: ReadOptions,
    output: Output,
) -> Any:
    """Return a lazy series of classes or leaf ids, or a frame of probabilities."""
    tested = tuple(tree.metadata[column] for column in tree.used_columns)
    frame = parse_text_columns(restore_object_columns(frame), tested, read_options)
    score = functools.partial(
        _score_partition, tree, workers or 1, read_options, output
    )
    # Scoring no rows gives the result's type, and reports a missing column now.
    return frame.map_partitions(score, meta=score(frame._meta))


def _score_partition(
    tree: TreeModel,
    workers: int,
    read_options: ReadOptions,
    output: Output,
    rows: Any,
    partition_info: Any = None,
) -> Any:
    scorer = Scorer(tree)
    with (
        annotate_partition_errors(partition_info["number"])
        if partition_info
        else nullcontext()
    ):
        table = scorer.read(rows, **read_options)
    if output == "leaf":
        nodes = scorer.find_terminal_nodes(table, workers)
        return pd.Series(nodes, rows.index, name="leaf", copy=False)
    if output == "probabilities":
        scores = scorer.predict_probabilities(table, workers)
        return pd.DataFrame(scores, rows.index, list(tree.classes), copy=False)
    classes = pd.Series(scorer.classes).array.take(
        scorer.predict_labels(table, workers)
    )
    return pd.Series(classes, rows.index, name="prediction", copy=False)
