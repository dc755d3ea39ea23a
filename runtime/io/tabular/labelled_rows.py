"""Handling of rows with no class: an error, unless `skip_unlabelled` is set."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from treewright.runtime.io.progress import log
from treewright.runtime.io.tabular.cell_parsing import (
    POSSIBLE_MISSING_MARKERS,
    CellParseError,
)
from treewright.runtime.io.tabular.convert import parse_distinct_values
from treewright.runtime.io.tabular.metadata import Attribute
from treewright.runtime.io.tabular.options import get_unknown_texts
from treewright.runtime.io.tabular.source import (
    CATEGORY_KINDS,
    LoadedColumns,
    RawColumn,
    ReadContext,
    Source,
)
from treewright.runtime.io.tabular.table import Column, Numbers

# Excludes the markers that are often real classes.
_MISSING_CLASS_MARKERS = POSSIBLE_MISSING_MARKERS - {"none", "-", "--", "."} | {"nan"}
_SKIP_HINT = "leave such rows out with --skip-unlabelled"


def load_labelled(
    source: Source, selected_columns: Mapping[int, Attribute | None]
) -> LoadedColumns:
    """Load `selected_columns`. If one is the class, apply `skip_unlabelled`."""
    loaded = source.load(selected_columns)
    for index, attribute in selected_columns.items():
        if attribute and attribute.role == "class":
            return _drop_unlabelled_rows(loaded, index, attribute)
    return loaded


def _drop_unlabelled_rows(
    loaded: LoadedColumns, class_index: int, attribute: Attribute
) -> LoadedColumns:
    kind, column = loaded.columns[class_index]
    context = loaded.context
    should_skip = context.read_options.get("skip_unlabelled")
    is_declared = kind in CATEGORY_KINDS or "?" in get_unknown_texts(
        context.read_options
    )

    def parse_class(value: object) -> object:
        text = value.strip() if isinstance(value, str) else ""
        if (
            is_declared
            or text.lower() not in _MISSING_CLASS_MARKERS
            or text in attribute.values
        ):
            return value
        if should_skip:
            return None
        raise CellParseError(
            f"{text!r} may be a class or the lack of one. If it is a class, say that "
            f"only ? is unknown: --unknown '?'. If not, {_SKIP_HINT}"
        )

    if isinstance(column, Numbers):
        missing_mask = column.get_missing_mask()
    else:
        classes = parse_distinct_values(
            column, parse_class, attribute.name, attribute.type, context
        )
        missing_mask = np.array([*(value is None for value in classes), True])[
            column.codes
        ]
    if not missing_mask.any():
        return loaded
    first_row = int(missing_mask.argmax())
    missing_count = int(missing_mask.sum())
    if not should_skip:
        message = f"the class is unknown in {missing_count} row(s); fill it in, or {_SKIP_HINT}"
        raise context.make_error(first_row, attribute.name, message)
    log.warning(
        f"skipped {missing_count} row(s) with no class, "
        f"the first at {context.format_location(first_row)}"
    )
    kept_rows = np.flatnonzero(~missing_mask)
    columns = {
        index: RawColumn(raw.kind, _take_rows(raw, kept_rows))
        for index, raw in loaded.columns.items()
    }
    return LoadedColumns(columns, len(kept_rows), _remap_locations(context, kept_rows))


def _remap_locations(context: ReadContext, rows: NDArray[np.intp]) -> ReadContext:
    """Return a context that reports row i at the location of `rows[i]`."""
    remapped = context._replace(
        format_location=lambda row: context.format_location(int(rows[row]))
    )
    if (format_cell_location := context.format_cell_location) is None:
        return remapped
    return remapped._replace(
        format_cell_location=lambda row, name: format_cell_location(
            int(rows[row]), name
        )
    )


def _take_rows(raw: RawColumn, rows: NDArray[np.intp]) -> Column:
    column = raw.column.take(rows)
    if isinstance(column, Numbers) or raw.kind == "ordered":
        return column
    # Values that only skipped rows held must not affect type inference.
    return column.drop_unused_values()
