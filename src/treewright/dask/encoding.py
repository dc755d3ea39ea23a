"""A Dask frame as the learner's ids, in one *shard* for each partition.

Each partition is encoded by itself. The lists of values are then merged, and the ids
changed to match, so that an id means in every shard what it would mean in memory.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
from dask.base import compute, persist
from dask.delayed import Delayed, delayed

from treewright.dask.frames import annotate_partition_errors, restore_object_columns
from treewright.dask.inference import (
    add_category_orders,
    infer_metadata,
    parse_text_columns,
)
from treewright.dask.reducing import reduce_tree
from treewright.runtime.errors import NoRowsError
from treewright.runtime.io.tabular.metadata import Attribute, Metadata, MetadataSource
from treewright.runtime.io.tabular.names import match_names
from treewright.runtime.io.tabular.options import ReadOptions
from treewright.runtime.io.tabular.screening import (
    check_target,
    needs_screening,
    screen_attribute,
)
from treewright.runtime.io.tabular.table import DictionaryColumn, Numbers
from treewright.runtime.io.tabular.training import (
    collect_role_choices,
    read_metadata_with_roles,
    read_training,
)
from treewright.runtime.model.memory import Array
from treewright.runtime.model.roles import has_weights
from treewright.runtime.training.encoding import (
    EncodedColumn,
    TrainingSet,
    build_training_set,
    encode_column,
    encode_table,
    get_weights,
    list_encoded_columns,
    validate_weight_scale,
)
from treewright.runtime.training.numbering import find_ids
from treewright.runtime.training.shards import (
    Shard,
    aggregate_shard,
    concatenate_shards,
    measure_shards,
)

Values = Any  # of a column, in order: an array of numbers, or a list of anything else


class _Partition(NamedTuple):
    shard: Shard
    values: list[Values]  # what its ids stand for: by attribute, then for the class


class _Summary(NamedTuple):
    """Of some partitions."""

    measures: Array  # the rows and weight of each
    values: list[Values]  # as in a `_Partition`; empty if they have no rows


@dataclass(frozen=True)
class ShardedTrainingSet:
    training: TrainingSet  # the values of every column, but no rows
    shards: Sequence[Delayed]
    sizes: Sequence[int]
    weight: float
    summary: Delayed  # on the workers already, so that `training` need not be sent
    make_training_set: Callable[[_Summary], TrainingSet]


def encode_frame(
    frame: Any,
    metadata: MetadataSource | None,
    roles: Mapping[str, Any],
    read_options: ReadOptions,
) -> ShardedTrainingSet:
    """`roles` are the arguments of `train` that name columns."""
    frame, choices = restore_object_columns(frame), collect_role_choices(**roles)
    if metadata is None:
        resolved_metadata, frame = infer_metadata(frame, roles, read_options)
    else:
        resolved_metadata = read_metadata_with_roles(metadata, choices, read_options)
        resolved_metadata = add_category_orders(frame, resolved_metadata)
        frame = parse_text_columns(frame, resolved_metadata, read_options)
    read = delayed(partial(_encode_partition, resolved_metadata, read_options))
    parts = [read(*part) for part in enumerate(frame.to_delayed())]
    encoded_columns = list_encoded_columns(resolved_metadata)
    merge = partial(_merge_summaries, [resolved_metadata[i] for i in encoded_columns])
    merged = reduce_tree(merge, list(map(delayed(_summarise_partition), parts)))
    merged, *shards = persist(
        merged, *(delayed(_recode_partition)(p, merged) for p in parts)
    )
    summary = merged.compute()
    sizes, weights = summary.measures.T
    rows, shards = int(sizes.sum()), list(compress(shards, sizes))
    if not rows:
        raise NoRowsError("the data frame: there are no rows to learn from")
    validate_weight_scale(np.broadcast_to(weights.sum() / rows, rows))
    column_values = dict(
        zip(encoded_columns, map(_widen_integers, summary.values), strict=True)
    )
    if metadata is None:
        named = [str(name) for name, role in choices if role == "discrete"]
        declared = match_names(
            named, [attribute.name for attribute in resolved_metadata]
        )
        resolved_metadata = _screen_attributes(
            resolved_metadata, column_values, declared, shards, rows
        )
    kept = [
        encoded_columns.index(column)
        for column in list_encoded_columns(resolved_metadata)
    ]
    if len(kept) < len(encoded_columns):
        shards = list(
            persist(*(shard.select_attributes(kept[:-1]) for shard in shards))
        )
    make_training_set = partial(_make_training_set, resolved_metadata, kept)
    nonempty_sizes = sizes[sizes > 0].astype(int).tolist()
    return ShardedTrainingSet(
        make_training_set(summary),
        shards,
        nonempty_sizes,
        weights.sum(),
        merged,
        make_training_set,
    )


def _make_training_set(
    metadata: Metadata, kept: list[int], merged_summary: _Summary
) -> TrainingSet:
    columns = [
        EncodedColumn(
            np.empty(0, np.uint8), _widen_integers(merged_summary.values[index])
        )
        for index in kept
    ]
    return build_training_set(metadata, columns, None)


def _screen_attributes(
    metadata: Metadata,
    column_values: Mapping[int, Values],
    declared: Sequence[int | None],
    shards: Sequence[Delayed],
    rows: int,
) -> Metadata:
    """The metadata, with identifiers and noise ignored as they are in memory."""
    *tested, target = column_values
    if target not in declared:
        check_target(metadata[target], column_values[target], rows)
    class_count, tables = len(column_values[target]), {}
    for index, column in enumerate(tested):
        if column not in declared and needs_screening(
            metadata[column], column_values[column]
        ):
            counts = map(delayed(partial(_count_rows, index, class_count)), shards)
            tables[column] = reduce_tree(
                lambda s: aggregate_shard(concatenate_shards(s), class_count), [*counts]
            )
    weighted, result = has_weights(metadata), list(metadata)
    for column, counted in zip(tables, compute(*tables.values()), strict=True):
        (ids,), labels, counts = counted
        present = ids[ids > 0], labels[ids > 0], counts[ids > 0]
        result[column] = screen_attribute(metadata[column], *present, weighted)
    return tuple(result)


def _count_rows(attribute: int, class_count: int, shard: Shard) -> Shard:
    return aggregate_shard(
        shard.select_attributes([attribute])._replace(weights=None), class_count
    )


def _encode_partition(
    metadata: Metadata, read_options: ReadOptions, partition_index: int, rows: Any
) -> _Partition | None:
    with annotate_partition_errors(partition_index):
        try:
            table = read_training(rows, metadata, **read_options)
        except NoRowsError:  # it is empty, or its rows were skipped
            return None
        weights = get_weights(table)
        if weights is not None and not weights.any():
            return None
        own = encode_table(table)
    shard = Shard([column.ids for column in own.columns], own.labels, own.weights)
    return _Partition(
        shard,
        [*(_narrow_integers(c.values) for c in own.columns), [*own.target.values]],
    )


def _narrow_integers(values: Values) -> Values:
    """Lists of integers are most of what crosses the network, and this halves them."""
    if getattr(values, "dtype", None) != np.int64 or not len(values):
        return values
    return (
        values.astype(np.int32)
        if -(2**31) <= values[0] <= values[-1] < 2**31
        else values
    )


def _widen_integers(values: Values) -> Values:
    narrow = getattr(values, "dtype", None) == np.int32
    return values.astype(np.int64) if narrow else values


def _summarise_partition(part: _Partition | None) -> _Summary:
    if part is None:
        return _Summary(np.zeros((1, 2)), [])
    return _Summary(measure_shards([part.shard]), part.values)


def _merge_summaries(
    attributes: Sequence[Attribute], parts: list[_Summary]
) -> _Summary:
    lists = zip(*(part.values for part in parts if part.values), strict=True)
    values = list(map(_merge_values, attributes, lists, strict=False))
    return _Summary(np.concatenate([part.measures for part in parts]), values)


def _merge_values(attribute: Attribute, lists: Sequence[Values]) -> Values:
    if all(isinstance(part, np.ndarray) for part in lists):
        # A partition with no known value may hold an integer column as floats.
        numbers = np.concatenate([part for part in lists if len(part)] or lists)
        return _narrow_integers(encode_column(attribute, Numbers(numbers)).values)
    # Integers are a list only in the partitions where they exceed 64 bits.
    lists = [part.tolist() if isinstance(part, np.ndarray) else part for part in lists]
    values = [value for part in lists for value in part]
    return encode_column(attribute, DictionaryColumn.from_values(values)).values


def _recode_partition(
    part: _Partition | None, merged_summary: _Summary
) -> Shard | None:
    if part is None:
        return None
    shard, values = part
    *ids, labels = map(
        _translate_ids,
        [*shard.ids, shard.labels + 1],
        values,
        merged_summary.values,
        strict=False,
    )
    return Shard(ids, labels - 1, shard.weights)


def _translate_ids(ids: Array, own: Values, merged_values: Values) -> Array:
    table = np.zeros(len(own) + 1, np.min_scalar_type(len(merged_values)))
    if isinstance(merged_values, np.ndarray):
        table[1:] = find_ids(own, merged_values)
    else:
        indices = {value: index for index, value in enumerate(merged_values, 1)}
        table[1:] = [indices[value] for value in own]
    return table.take(ids)
