"""Reading of training data, with declared or inferred metadata."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from treewright.runtime.errors import DataError, NoRowsError
from treewright.runtime.io.progress import log
from treewright.runtime.io.tabular.arrays import make_row_locator
from treewright.runtime.io.tabular.cell_parsing import normalize_category
from treewright.runtime.io.tabular.convert import (
    check_declared_values,
    convert_column,
    to_categories,
)
from treewright.runtime.io.tabular.inference import infer_attribute
from treewright.runtime.io.tabular.labelled_rows import load_labelled
from treewright.runtime.io.tabular.matching import (
    find_columns,
    get_column_names,
    validate_unique_names,
)
from treewright.runtime.io.tabular.metadata import (
    Attribute,
    Metadata,
    MetadataSource,
    Role,
)
from treewright.runtime.io.tabular.metadata_files import (
    describe_metadata_source,
    find_names_file,
    read_metadata,
)
from treewright.runtime.io.tabular.names import (
    format_name_hint,
    format_value_list,
    make_unique_name,
    match_names,
)
from treewright.runtime.io.tabular.options import Data, ReadOptions
from treewright.runtime.io.tabular.ordering import needs_order
from treewright.runtime.io.tabular.screening import drop_uninformative_columns
from treewright.runtime.io.tabular.source import LoadedColumns, ReadContext, Source
from treewright.runtime.io.tabular.source_dispatch import open_source, read_column
from treewright.runtime.io.tabular.table import Column, DictionaryColumn, Numbers, Table

# A column's name or position, and the role that the caller assigns to it.
RoleChoice = tuple[str | int, Role]


def read_training(
    data: Data,
    metadata: MetadataSource | None = None,
    *,
    target: str | int | None = None,
    weights: str | int | None = None,
    ignore: Sequence[str] = (),
    discrete: Sequence[str] = (),
    **read_options: Unpack[ReadOptions],
) -> Table:
    """Read a table with one class column, which has no missing values.

    Without metadata, types and roles are inferred, and the class is the last column
    unless `target` names another. Identifiers and noise are then left out.
    """
    choices = collect_role_choices(target, weights, ignore, discrete)
    if metadata is None:
        metadata = find_names_file(data)
    with ExitStack() as exit_stack:
        if metadata is None:
            expected_names = [name for name, _ in choices if isinstance(name, str)]
            source = open_source(data, expected_names, read_options, exit_stack)
            names = get_column_names(source)
            roles = _resolve_role_choices(names, choices, source.name)
            for position, name in enumerate(source.names or ()):
                # The row labels that pandas and R write.
                if (position == 0 and not name) or name.startswith("__index_level_"):
                    roles.setdefault(position, "ignore")
            if target is None:
                unassigned_positions = [
                    position for position in range(len(names)) if position not in roles
                ]
                roles.update(dict.fromkeys(unassigned_positions[-1:], "class"))
            table = _load_inferred_table(source, names, roles)
        else:
            attributes = read_metadata_with_roles(metadata, choices, read_options)
            source = open_source(
                data,
                [attribute.name for attribute in attributes],
                read_options,
                exit_stack,
            )
            table = _load_described_table(source, attributes)
    _validate_training_table(table, source.name)
    if not table.is_inferred:
        return table
    discrete_choices = [choice for choice in choices if choice[1] == "discrete"]
    return drop_uninformative_columns(
        table, _resolve_role_choices(names, discrete_choices, source.name)
    )


def collect_role_choices(
    target: str | int | None,
    weights: str | int | None,
    ignore: Sequence[str],
    discrete: Sequence[str],
) -> list[RoleChoice]:
    choices: list[RoleChoice] = [(name, "discrete") for name in _to_name_list(discrete)]
    choices += [(name, "ignore") for name in _to_name_list(ignore)]
    if weights is not None:
        choices.append((weights, "weights"))
    if target is not None:
        choices.append((target, "class"))
    return choices


def read_metadata_with_roles(
    source: MetadataSource, choices: Sequence[RoleChoice], read_options: ReadOptions
) -> Metadata:
    attributes = read_metadata(source, read_options.get("encoding"))
    return _apply_role_choices(attributes, choices, describe_metadata_source(source))


def read_features(data: Data, metadata: Metadata | None = None) -> Table:
    """Read a table whose classes are supplied separately."""
    with ExitStack() as exit_stack:
        source = open_source(data, (), {}, exit_stack)
        if metadata is None:
            return _load_inferred_table(source, get_column_names(source), {})
        return _load_described_table(source, metadata)


def read_labels(labels: Any, name: str) -> tuple[Attribute, DictionaryColumn]:
    """Read the class column for a table from `read_features`."""
    context = ReadContext(make_row_locator("the classes"), {})
    try:
        raw = read_column(labels)
    except TypeError as error:
        raise DataError(f"the classes must be one column of values ({error})") from None
    attribute = infer_attribute(name, raw, "class", context)
    column = to_categories(raw, attribute, context)
    _validate_class_or_weights(column, name, context)
    return attribute, column


def make_class_attribute(
    classes: Any, name: str, features: Sequence[Attribute]
) -> Attribute:
    """Build the class attribute from distinct `classes`, with a name no feature has."""
    taken_names = {feature.name.casefold() for feature in features}
    attribute, column = read_labels(
        classes, make_unique_name(name, taken_names, str.casefold)
    )
    values = tuple(column.values[code] for code in column.codes)
    if len(set(values)) < len(values):
        raise DataError("there are classes that differ only in the spaces around them")
    return replace(attribute, values=values)


def _to_name_list(names: Sequence[str]) -> Sequence[str]:
    return [names] if isinstance(names, str) else names


def _resolve_role_choices(
    names: Sequence[str], choices: Sequence[RoleChoice], location: str
) -> dict[int, Role]:
    roles: dict[int, Role] = {}
    for column, role in choices:
        if not isinstance(column, str | int | np.integer):
            raise DataError(
                f"{location}: a column is given by its name or position, not by a "
                f"{type(column).__name__}; put the values in a column of the data"
            )
        (position,) = match_names([str(column)], names)
        if position is None and column in range(-len(names), len(names)):
            position = int(column) % len(names)
        if position is None:
            hint = format_name_hint(str(column), names)
            raise DataError(f"{location}: no column {column!r}; {hint}")
        if roles.get(position, role) not in (role, "discrete"):
            raise DataError(
                f"{location}: {names[position]!r} cannot be {roles[position]} and {role}"
            )
        roles[position] = role
    return roles


def _apply_role_choices(
    metadata: Metadata, choices: Sequence[RoleChoice], location: str
) -> Metadata:
    """Return `metadata` with its roles overridden by `choices`."""
    attributes = list(metadata)
    target = next((column for column, role in choices if role == "class"), None)
    if isinstance(target, str) and attributes:
        # A C4.5 names file lists the classes but does not name their column.
        (position,) = match_names(
            [target], [attribute.name for attribute in attributes]
        )
        last_attribute = attributes[-1]
        if (
            position is None
            and last_attribute.role == "class"
            and last_attribute.values
        ):
            attributes[-1] = replace(last_attribute, name=target)
    roles = _resolve_role_choices(
        [attribute.name for attribute in attributes], choices, location
    )
    replaced_roles = {"class", "weights"}.intersection(roles.values())
    attributes = [
        replace(
            attribute,
            role=roles.get(
                position,
                "ignore" if attribute.role in replaced_roles else attribute.role,
            ),
        )
        for position, attribute in enumerate(attributes)
    ]
    for role in ("class", "weights"):
        names = [attribute.name for attribute in attributes if attribute.role == role]
        if len(names) > 1:
            raise DataError(
                f"{location}: only one of {format_value_list(names)} can be the {role}"
            )
        if not names and role == "class":
            raise DataError(
                f"{location}: no column is the class; name one with --target"
            )
    return tuple(attributes)


def _load_inferred_table(
    source: Source, names: Sequence[str], roles: Mapping[int, Role]
) -> Table:
    # Of the columns with chosen roles, only the weights are read as numbers.
    selected_columns = {
        position: (
            Attribute(name, "double", roles[position]) if position in roles else None
        )
        for position, name in enumerate(names)
        if roles.get(position) != "ignore"
    }
    validate_unique_names(source, selected_columns)
    loaded = load_labelled(source, selected_columns)
    metadata = [Attribute(name, "string", "ignore") for name in names]
    for position, raw in loaded.columns.items():
        metadata[position] = infer_attribute(
            names[position], raw, roles.get(position), loaded.context
        )
    table = _convert_columns(
        loaded, tuple(metadata), {position: position for position in selected_columns}
    )
    return table._replace(is_inferred=True)


def _load_described_table(source: Source, metadata: Metadata) -> Table:
    required_indices = [
        index for index, attribute in enumerate(metadata) if attribute.role != "ignore"
    ]
    positions = find_columns(source, metadata, required_indices)
    selected_columns = {
        position: metadata[index] for index, position in positions.items()
    }
    return _convert_columns(
        load_labelled(source, selected_columns), metadata, positions
    )


def _convert_columns(
    loaded: LoadedColumns, metadata: Metadata, positions: Mapping[int, int]
) -> Table:
    columns: list[Column | None] = [None] * len(metadata)
    attributes, ordered_indices = list(metadata), []
    for index, position in positions.items():
        attribute = metadata[index]
        column = columns[index] = convert_column(
            loaded.columns[position], attribute, loaded.context
        )
        if isinstance(column, DictionaryColumn):
            _check_categories(column, attribute, loaded.context)
            if loaded.columns[position].kind == "ordered":
                ordered_indices.append(index)
                if needs_order(attribute):
                    attributes[index] = replace(attribute, values=tuple(column.values))
    return Table(
        tuple(attributes),
        columns,
        loaded.row_count,
        loaded.context.format_location,
        ordered_indices=tuple(ordered_indices),
    )


def _check_categories(
    column: DictionaryColumn, attribute: Attribute, context: ReadContext
) -> None:
    """Reject undeclared values, and warn of values that look like duplicates."""
    check_declared_values(column, attribute, context)
    if attribute.type == "string" and not attribute.values:
        value_by_normalized_text: dict[str, object] = {}
        for value in column.values:
            other = value_by_normalized_text.setdefault(
                normalize_category(str(value)), value
            )
            if other != value and len(str(value)) > 1:
                first, second = sorted(map(str, (other, value)))
                log.warning(
                    f"column {attribute.name!r} holds both {first!r} and {second!r}, "
                    "which count as different values"
                )
                break


def _validate_training_table(table: Table, name: str) -> None:
    if table.row_count == 0 or not any(a.role == "class" for a in table.metadata):
        raise NoRowsError(f"{name}: there are no rows to learn from")
    if len(table.metadata) == 1:
        raise DataError(
            f"{name}: there is only one column, so nothing to learn from; if its "
            "cells should be split, name the separator with --separator"
        )
    for attribute, column in zip(table.metadata, table.columns, strict=True):
        if column and attribute.role in ("class", "weights"):
            _validate_class_or_weights(
                column, attribute.name, ReadContext(table.format_location, {})
            )


def _validate_class_or_weights(column: Column, name: str, context: ReadContext) -> None:
    """Raise DataError at a missing class, or a missing, infinite or negative weight."""
    is_invalid = column.get_missing_mask()
    message = "the class is unknown; give the row its class, or remove it"
    if isinstance(column, Numbers):
        is_invalid = is_invalid | ~np.isfinite(column.values) | (column.values < 0)
        message = "a weight must be a known, finite number that is not negative"
    if is_invalid.any():
        raise context.make_error(int(is_invalid.argmax()), name, message)
