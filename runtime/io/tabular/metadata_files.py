"""Parsing of metadata: YaDT's three columns, or a C4.5 .names file."""

import re
from collections.abc import Iterable, Sequence, Sized
from dataclasses import replace
from os import PathLike
from pathlib import Path

from treewright.runtime.errors import DataError
from treewright.runtime.io.tabular.cell_parsing import clean_cell
from treewright.runtime.io.tabular.databases import is_url, redact_url
from treewright.runtime.io.tabular.grid import read_grid
from treewright.runtime.io.tabular.metadata import (
    ROLES,
    Attribute,
    Metadata,
    MetadataSource,
    parse_attribute,
)
from treewright.runtime.io.tabular.names import normalize_name
from treewright.runtime.io.tabular.options import Location
from treewright.runtime.io.tabular.streams import (
    is_c45,
    is_workbook,
    read_text,
    strip_compression_suffix,
)
from treewright.runtime.io.tabular.value_types import is_known_type

_C45_DECLARATIONS = {
    "continuous": ("double", "continuous"),
    "date": ("date", "continuous"),
    "timestamp": ("datetime", "continuous"),
    "discrete": ("string", "discrete"),
    "ignore": ("string", "ignore"),
    "label": ("string", "ignore"),
}
_HEADER_ALIASES = (
    ("name", "column", "attribute", "column name", "attribute name", "field"),
    ("type", "datatype", "data type"),
    ("role", "attributetype", "attribute type", "kind"),
)


def read_metadata(source: MetadataSource, encoding: str | None = None) -> Metadata:
    if not isinstance(source, str | PathLike):
        entries = enumerate(source, 1)
        return _build_metadata(
            (f"the metadata, entry {number}", entry) for number, entry in entries
        )
    if is_url(source):
        from treewright.runtime.io.tabular.database_rows import fetch_table

        name, headings, rows = fetch_table(str(source))
        order = _find_column_order(headings) or range(len(headings))
        return _build_metadata(
            (f"{name}, row {number}", [str(row[index]).strip() for index in order])
            for number, row in enumerate(rows, 1)
        )
    text = "" if is_workbook(source) else read_text(source, encoding)
    if _is_c45(text):
        return _parse_c45_names(text, source)
    lines = read_grid(source, encoding=encoding).rows
    header_order = _find_column_order(lines[0].cells)
    return _build_metadata(
        (
            f"{source}, line {line}",
            [cells[index] for index in header_order] if header_order else cells[:3],
        )
        for line, cells in (lines[1:] if header_order else lines)
    )


def describe_metadata_source(source: MetadataSource) -> str:
    if not isinstance(source, str | PathLike):
        return "the metadata"
    return redact_url(str(source)) if is_url(source) else str(source)


def find_names_file(data: object) -> Path | None:
    """Return `STEM.names` for `STEM.data`, unless it is absent or is not metadata.

    UCI data sets often use that file for prose.
    """
    if not isinstance(data, str | PathLike) or is_url(data) or not is_c45(data):
        return None
    names = strip_compression_suffix(data).with_suffix(".names")
    try:
        read_metadata(names)
    except DataError:
        return None
    return names


def _find_column_order(cells: Sequence[str]) -> list[int] | None:
    """Return the indices of the name, type and role in a header, or None."""
    normalized_cells = [normalize_name(cell) for cell in cells]
    order = [
        index
        for aliases in _HEADER_ALIASES
        for index, name in enumerate(normalized_cells)
        if name in aliases
    ]
    return order if len(order) == len(_HEADER_ALIASES) else None


def _build_metadata(
    entries: Iterable[tuple[str, Attribute | Sequence[str]]],
) -> Metadata:
    """Validate `entries`, each of which is a location for messages and an attribute."""
    attributes: dict[str, Attribute] = {}
    for location, entry in entries:
        try:
            if isinstance(entry, Attribute):
                validated = parse_attribute(entry.name, entry.type, entry.role)
                attribute = replace(validated, values=entry.values)
            elif not (_is_triple(entry) and all(entry)):
                raise DataError(
                    "expected a name, a type and a role, as in age,integer,continuous"
                )
            else:
                attribute = parse_attribute(*map(str, entry))
            if attribute.name in attributes:
                raise DataError(f"{attribute.name!r} is described twice")
        except DataError as error:
            raise DataError(f"{location}: {error}") from None
        attributes[attribute.name] = attribute
    return tuple(attributes.values())


def _is_triple(entry: object) -> bool:
    return isinstance(entry, Sized) and not isinstance(entry, str) and len(entry) == 3


def _is_c45(text: str) -> bool:
    """Return whether `text` has colons, and no line with both a type and a role."""
    for line in text.lower().split("\n"):
        cells = {cell.strip(' "') for cell in re.split("[,;\t]", line)}
        if (
            "|" not in line
            and cells.intersection(ROLES)
            and any(map(is_known_type, cells))
        ):
            return False
    return ":" in text


def _parse_c45_names(text: str, path: Location) -> Metadata:
    """Parse the list of classes, then each `name: continuous.` or `name: a, b, c.`"""
    entries: list[tuple[int, str]] = []
    is_entry_complete = True
    for line_number, line in enumerate(text.split("\n"), 1):
        line = _split_unescaped(line, r"\|")[0]
        for part in filter(str.strip, _split_unescaped(line, r"\.(?=\s|$)")):
            if is_entry_complete or len(_split_unescaped(part, ":")) > 1:
                entries.append((line_number, part))
            else:
                entries[-1] = (entries[-1][0], f"{entries[-1][1]} {part}")
            is_entry_complete = not part.rstrip().endswith((",", ":"))
    if not entries or len(_split_unescaped(entries[0][1], ":")) > 1:
        raise DataError(f"{path}: a C4.5 names file must list the classes first")
    classes = _parse_c45_list(entries[0][1])
    located_attributes: list[tuple[str, Attribute]] = []
    for line_number, entry in entries[1:]:
        location = f"{path}, line {line_number}"
        name, *declaration = _split_unescaped(entry, ":")
        values = _parse_c45_list(":".join(declaration).replace("[ordered]", ""))
        if not values or values[0].startswith("="):
            raise DataError(
                f"{location}: expected `name: continuous.` or `name: a, b, c.`"
            )
        name = _unescape_name(name)
        type_and_role = (
            _C45_DECLARATIONS.get(values[0].split()[0].lower())
            if len(values) == 1
            else None
        )
        attribute = parse_attribute(
            name, *(type_and_role or _C45_DECLARATIONS["discrete"])
        )
        attribute = replace(attribute, values=() if type_and_role else values)
        # C5.0 names the class column in place of listing the classes.
        is_class = classes == (name,)
        located_attributes.append(
            (location, replace(attribute, role="class") if is_class else attribute)
        )
    if not any(attribute.role == "class" for _, attribute in located_attributes):
        taken_names = {attribute.name for _, attribute in located_attributes}
        name = "the class" if "class" in taken_names else "class"
        located_attributes.append(
            (str(path), Attribute(name, "string", "class", classes))
        )
    return _build_metadata(located_attributes)


def _split_unescaped(text: str, pattern: str) -> list[str]:
    return re.split(rf"(?<!\\){pattern}", text)


def _unescape_name(text: str) -> str:
    return clean_cell(re.sub(r"\\(.)", r"\1", text))


def _parse_c45_list(text: str) -> tuple[str, ...]:
    return tuple(filter(None, map(_unescape_name, _split_unescaped(text, ","))))
