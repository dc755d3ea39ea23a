"""Matching of attributes to a source's columns."""

from collections import Counter
from collections.abc import Collection, Mapping
from typing import Any

from treewright.runtime.errors import DataError
from treewright.runtime.io.tabular.metadata import Metadata
from treewright.runtime.io.tabular.names import (
    format_name_hint,
    format_value_list,
    make_default_names,
    make_unique_name,
    match_names,
)
from treewright.runtime.io.tabular.source import RawColumn, ReadContext, Source
from treewright.runtime.io.tabular.table import DictionaryColumn

# The roles whose columns a source with no header may lack, in order of preference.
_OMITTABLE_ROLES = (
    (),
    ("class",),
    ("class", "weights"),
    ("class", "weights", "ignore"),
)


def get_column_names(source: Source) -> list[str]:
    """Return the source's column names, with `columnN` for each unnamed column."""
    header_names = source.names or [""] * source.width
    if all(header_names):
        return list(header_names)
    return [
        name or make_unique_name(default_name, header_names)
        for name, default_name in zip(
            header_names, make_default_names(source.width), strict=True
        )
    ]


def find_columns(
    source: Source, metadata: Metadata, required_indices: Collection[int]
) -> dict[int, int]:
    """Map each of `required_indices` in `metadata` to a column position in `source`.

    Columns match by name, or by position if the source has no header.
    """
    if source.names is None:
        return _match_by_position(source, metadata, required_indices)
    names = get_column_names(source)
    matches = match_names([attribute.name for attribute in metadata], names)
    missing_names = [
        metadata[index].name for index in required_indices if matches[index] is None
    ]
    # A frame that was made from an array has its column indices as names.
    if missing_names and names == list(map(str, range(len(names)))):
        return _match_by_position(source, metadata, required_indices)
    if missing_names:
        unmatched_names = [
            name for position, name in enumerate(names) if position not in matches
        ]
        hint = format_name_hint(missing_names[0], unmatched_names or names)
        if len(unmatched_names) == len(names) <= len(metadata):
            hint += ". If the first row is not a header, say so with --no-header"
        noun = "columns" if len(missing_names) > 1 else "column"
        raise DataError(
            f"{source.name}: missing {noun} {format_value_list(missing_names)}; {hint}"
        )
    positions = {
        index: position
        for index in required_indices
        if (position := matches[index]) is not None
    }
    validate_unique_names(source, positions.values())
    return positions


def validate_unique_names(source: Source, positions: Collection[int]) -> None:
    names = source.names
    if names is not None and len(set(names)) < len(names):
        counts = Counter(names)
        for position in positions:
            if names[position] and counts[names[position]] > 1:
                raise DataError(
                    f"{source.name}: {counts[names[position]]} columns are named "
                    f"{names[position]!r}; give each its own name"
                )


def reject_repeated_header(
    source: Source, columns: Mapping[int, RawColumn], context: ReadContext
) -> None:
    """Raise DataError at a row that equals the header, as in concatenated files."""
    if source.names is None or len(columns) < 2:
        return
    is_header_row: Any = True
    for position, (_, column) in columns.items():
        if (
            not isinstance(column, DictionaryColumn)
            or source.names[position] not in column.values
        ):
            return
        is_header_row &= column.codes == column.values.index(source.names[position])
    if is_header_row.any():
        location = context.format_location(int(is_header_row.argmax()))
        raise DataError(f"{location}: the header is repeated here; remove it")


def _match_by_position(
    source: Source, metadata: Metadata, required_indices: Collection[int]
) -> dict[int, int]:
    for roles in _OMITTABLE_ROLES:
        kept_indices = [
            index
            for index, attribute in enumerate(metadata)
            if attribute.role not in roles
        ]
        positions = {index: position for position, index in enumerate(kept_indices)}
        if len(kept_indices) == source.width and all(
            index in positions for index in required_indices
        ):
            return {index: positions[index] for index in required_indices}
    names = [attribute.name for attribute in metadata]
    raise DataError(
        f"{source.name}: found {source.width} column(s) and no header that names them, "
        f"but expected {len(names)}: {format_value_list(names)}"
    )
