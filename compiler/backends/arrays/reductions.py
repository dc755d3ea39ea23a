"""Reduces the items of each row's list to one value, for all rows at once."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from treewright.compiler.backends.arrays.merging import PartialColumn, aggregate_columns
from treewright.compiler.ir.operators import Operator, Reduction
from treewright.compiler.ir.types import TypeKind
from treewright.runtime.io.frames.columns import (
    Column,
    ListItems,
    Mask,
    Rows,
    flatten_lists,
    list_item_rows,
    make_unresolved_column,
)
from treewright.runtime.io.frames.scaling import try_scale

_EXTREME_UFUNCS = {Reduction.MIN: np.fmin, Reduction.MAX: np.fmax}


class ExplodedLists(NamedTuple):
    items: PartialColumn  # its `rows` has the row of each item's list
    unresolved_mask: Mask  # of the rows, where a null list counts too


def explode_lists(column: Column) -> ExplodedLists | None:
    """Return the items of the lists in `column`, or None if it does not hold them."""
    lists = column.items
    if column.dictionary is not None:
        offsets, texts = flatten_lists(column.dictionary)
        lists = ListItems(offsets, Column(None, dictionary=texts))
    if lists is None:
        return None
    unresolved_mask = np.isnan(column.get_values())
    rows = np.flatnonzero(~unresolved_mask)
    codes = column.get_values().take(rows).astype(np.intp)
    item_rows, lengths = list_item_rows(lists.offsets, codes)
    items = lists.column.take(item_rows)
    return ExplodedLists(
        PartialColumn(np.repeat(rows, lengths), items), unresolved_mask
    )


def reduce_elements(
    reduction: Reduction, kind: TypeKind, elements: PartialColumn, unresolved_mask: Mask
) -> Column:
    """Apply `reduction`, whose result has the type `kind`, to each row's `elements`.

    A row is unresolved if it is in `unresolved_mask`, or has an unresolved element.
    """
    rows, column = elements
    row_count = len(unresolved_mask)
    if kind == TypeKind.DECIMAL:
        column = try_scale(column)
    values = column.get_values_or_codes()
    unresolved_mask = unresolved_mask.copy()
    unresolved_mask[rows[np.isnan(values)]] = True
    match reduction:
        case Reduction.COUNT:
            result = Column(_count_occurrences(rows, row_count))
        case Reduction.ANY:
            result = Column(np.sign(_count_occurrences(rows[values == 1], row_count)))
        case Reduction.ALL:
            false_counts = _count_occurrences(rows[values == 0], row_count)
            result = Column(1 - np.sign(false_counts))
        case Reduction.SUM if kind == TypeKind.FLOAT:
            result = Column(np.zeros(row_count))
            np.add.at(result.get_values(), rows, values)  # from left to right
        case Reduction.SUM:
            result = aggregate_columns(
                Operator.ADD,
                [PartialColumn(rows, column)],
                row_count,
                kind == TypeKind.INT,
                int(np.bincount(rows).max(initial=1)),
            )
        case Reduction.FIRST:
            result = _take_first(rows, column, row_count)
        case _ if column.error_bound is None:
            extremes = np.full(row_count, np.nan)
            _EXTREME_UFUNCS[reduction].at(extremes, rows, values)
            # Equal decimals can differ in their exponents, and Python keeps the first.
            indices = np.flatnonzero(values == extremes.take(rows))
            result = _take_first(rows.take(indices), column.take(indices), row_count)
        case _:
            result = make_unresolved_column(row_count)
    return result.mask_rows(unresolved_mask)


def _count_occurrences(rows: Rows, row_count: int) -> NDArray[np.float64]:
    return np.bincount(rows, minlength=row_count).astype(np.float64)


def _take_first(rows: Rows, column: Column, row_count: int) -> Column:
    """Return each row's first value in `column`, or null. `rows` has each value's row."""
    first_indices = np.flatnonzero(np.diff(rows, prepend=-1))
    indices = np.full(row_count, -1)
    indices[rows.take(first_indices)] = first_indices
    null_mask = indices < 0
    if not len(rows):
        return make_unresolved_column(row_count)._replace(null_mask=null_mask)
    return column.take(np.maximum(indices, 0)).mask_rows(null_mask, null_mask)
