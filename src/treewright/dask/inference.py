"""The types and roles of a Dask frame's columns."""

import functools
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from dask.base import compute
from dask.delayed import delayed

from treewright.dask.frames import (
    find_original_column,
    is_converted_string_dtype,
    map_column_values,
)
from treewright.dask.reducing import reduce_tree
from treewright.runtime.errors import DataError
from treewright.runtime.io.tabular.cell_parsing import is_number
from treewright.runtime.io.tabular.convert import parse_typed_values, to_categories
from treewright.runtime.io.tabular.inference import infer_attribute
from treewright.runtime.io.tabular.metadata import Attribute, Metadata
from treewright.runtime.io.tabular.names import match_names
from treewright.runtime.io.tabular.options import ReadOptions
from treewright.runtime.io.tabular.ordering import merge_orders, needs_order
from treewright.runtime.io.tabular.source import RawColumn, ReadContext
from treewright.runtime.io.tabular.source_dispatch import read_column
from treewright.runtime.io.tabular.training import read_training

_SAMPLE_ROWS = 1 << 16


def infer_metadata(
    frame: Any, roles: Mapping[str, Any], read_options: ReadOptions
) -> tuple[Metadata, Any]:
    """What would be inferred from all the rows, and the frame with its text parsed.

    No one partition can tell a column's type, its decimal mark or its order of dates.
    """
    blank = pd.DataFrame(np.ones((1, len(frame.columns))), columns=frame.columns)
    metadata = list(read_training(blank, **roles).metadata)
    typed = [i for i, a in enumerate(metadata) if a.role not in ("ignore", "weights")]
    samples = _summarise_text_columns(frame, typed)
    context = _make_context(read_options)
    for i in typed:
        name, role = metadata[i].name, metadata[i].role
        try:
            raw = read_column(samples.get(i, frame._meta.iloc[:, i]))
        except TypeError as error:
            raise DataError(f"the data frame: cannot use {name!r}: {error}") from None
        if isinstance(frame.dtypes.iloc[i], pd.CategoricalDtype):
            raw = raw._replace(kind="category")
        chosen, label = None if role == "continuous" else role, frame.columns[i]
        metadata[i] = attribute = infer_attribute(name, raw, chosen, context)
        values = raw.column.values
        if i not in samples or not any(isinstance(value, str) for value in values):
            continue
        if attribute.type != "string":
            frame = _parse_column(frame, label, raw, attribute, context)
        elif (
            not chosen
            and is_converted_string_dtype(frame.dtypes.iloc[i])
            and all(is_number(value) for value in values if isinstance(value, str))
            and infer_attribute(name, raw._replace(kind="text"), None, context).type
            != "string"
            and find_original_column(frame, label) is None
        ):
            raise DataError(
                f"the data frame, column {name!r}: Dask turns Python objects into "
                "strings, so these may be numbers or may be names. Give the column a "
                f"numeric dtype with astype, or pass discrete=[{name!r}]"
            )
    return tuple(metadata), frame


def parse_text_columns(
    frame: Any, attributes: Metadata, read_options: ReadOptions
) -> Any:
    """The frame with those attributes' numbers and dates read from their whole columns."""
    indices = _match_columns(frame, attributes)
    typed = {
        index: attribute
        for index, attribute in zip(indices, attributes, strict=True)
        if index is not None
        and attribute.type != "string"
        and attribute.role != "ignore"
    }
    context = _make_context(read_options)
    for index, sample in _summarise_text_columns(frame, typed).items():
        raw = read_column(sample)
        if any(isinstance(value, str) for value in raw.column.values):
            frame = _parse_column(
                frame, frame.columns[index], raw, typed[index], context
            )
    return frame


def add_category_orders(frame: Any, attributes: Metadata) -> Metadata:
    """Give continuous string attributes the categories of their ordered columns."""
    indices = _match_columns(frame, attributes)
    result = []
    for index, attribute in zip(indices, attributes, strict=True):
        if index is not None and needs_order(attribute):
            # Unless Dask knows the categories, each partition has its own.
            read = delayed(functools.partial(_read_order, attribute))
            parts = frame[frame.columns[index]].to_delayed()
            order = merge_orders(compute(*map(read, parts)))
            if order is None:
                raise DataError(
                    f"the data frame, column {attribute.name!r}: the partitions do not "
                    "determine one order; give the column a CategoricalDtype with astype"
                )
            attribute = replace(attribute, values=tuple(order))
        result.append(attribute)
    return tuple(result)


def _match_columns(frame: Any, attributes: Metadata) -> Sequence[int | None]:
    """Return the index of each attribute's column in `frame`, or None if it has none."""
    names = [attribute.name for attribute in attributes]
    return match_names(names, list(map(str, frame.columns)))


def _make_context(read_options: ReadOptions) -> ReadContext:
    return ReadContext(lambda _: "the data frame", read_options)


def _read_order(attribute: Attribute, column: Any) -> Sequence[Any]:
    raw, context = read_column(column), _make_context({})
    return (
        to_categories(raw, attribute, context).values if raw.kind == "ordered" else ()
    )


def _parse_column(
    frame: Any, label: Any, raw: RawColumn, attribute: Attribute, context: ReadContext
) -> Any:
    parsed = parse_typed_values(raw, attribute, context).values
    return map_column_values(
        frame, label, dict(zip(raw.column.values, parsed, strict=True))
    )


def _summarise_text_columns(frame: Any, indices: Iterable[int]) -> dict[int, Any]:
    """Return a representative sample of each column in `indices` that may hold text."""
    if not (
        text_columns := [
            i for i in indices if frame.dtypes.iloc[i].kind not in "iufbmM"
        ]
    ):
        return {}
    count = delayed(functools.partial(_count_values, text_columns))
    merged = reduce_tree(_merge_counts, list(map(count, frame.to_delayed()))).compute()
    return dict(zip(text_columns, map(_make_sample, merged), strict=True))


def _count_values(columns: Sequence[int], rows: Any) -> list[Counter[Any]]:
    counters = []
    for i in columns:
        codes, values = pd.factorize(rows.iloc[:, i])
        counts = np.bincount(codes + 1, minlength=1).tolist()
        counters.append(Counter(dict(zip([None, *values], counts, strict=True))))
    return counters


def _merge_counts(parts: list[list[Counter[Any]]]) -> list[Counter[Any]]:
    return [sum(column, Counter()) for column in zip(*parts, strict=True)]


def _make_sample(counts: Counter[Any]) -> Any:
    """A short column with the same values, in about the same proportions."""
    scale = max(counts.total() // _SAMPLE_ROWS, 1)
    repeats = [-(-count // scale) for count in counts.values()]
    return pd.Series(list(counts), dtype=object).repeat(repeats)
