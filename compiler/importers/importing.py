"""Converts a DMN model or a spreadsheet to the text of a spec. Writes no file."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple, Unpack

from treewright.compiler.importers.checking import collect_diagnostics
from treewright.compiler.importers.drafts import nodes
from treewright.compiler.importers.drafts.declarations import build_spec
from treewright.compiler.importers.drafts.draft import (
    Spec,
    check_file_size,
    to_snake_case,
)
from treewright.compiler.ir.types import TYPES
from treewright.compiler.syntax import nodes as syntax
from treewright.compiler.syntax.diagnostics import (
    Diagnostic,
    join_phrases,
    make_spelling_hint,
)
from treewright.compiler.syntax.printer import format_spec
from treewright.runtime.errors import TreewrightError
from treewright.runtime.io.files import reject_path_conflicts
from treewright.runtime.io.tabular.options import ReadOptions

_XML_SUFFIXES = (".dmn", ".xml")


class ImportResult(NamedTuple):
    text: str
    diagnostics: list[Diagnostic]  # from checking `text` and `imported_specs`
    imported_specs: dict[Path, str]  # the text of each spec that `text` needs beside it


def import_file(
    path: Path,
    spec: Path | None = None,
    *,
    outputs: str | None = None,
    policy: str | None = None,
    types: Mapping[str, str] | None = None,
    link: bool | None = None,
    bands: str | None = None,
    **read_options: Unpack[ReadOptions],
) -> ImportResult:
    """Return a spec for the file at `path`. `spec` is where the caller will write it.

    With `link`, the spec names the file in place of copying its rows. That is the default
    for a workbook. `bands` is as for `--bands`: `upper`, or `weight=upper,zone=exact`.
    """
    spec = spec or path.with_suffix(".tw")
    suffix = path.suffix.lower()
    check_file_size(path)
    if suffix == ".tw":
        raise TreewrightError(f"{path}: this is a spec already; compile it")
    types = _normalize_types(types or {})
    rows_setting = None
    if suffix.startswith(_XML_SUFFIXES):
        from treewright.compiler.importers.dmn.importer import read_dmn

        options = {"outputs": outputs, "policy": policy, "link": link, "bands": bands}
        _reject_sheet_options(path, {**options, **read_options})
        drafts, source_paths, field_names = read_dmn(path, spec.stem, types)
    else:
        from treewright.compiler.importers.spreadsheet.importer import read_sheet
        from treewright.runtime.io.tabular.grid import read_grid

        grid = read_grid(path, **read_options)
        table, modes = read_sheet(grid, outputs, policy, types, bands or "")
        drafts = {spec.stem: Spec([table], comments=[f"Imported from {path.name}."])}
        source_paths, field_names = [path], []
        if link or (link is None and grid.sheet is not None):
            read_options.pop("sheet", None)
            bands = ", ".join(f"{name}={mode}" for name, mode in modes.items())
            settings = {"sheet": grid.sheet, **read_options, "bands": bands or None}
            rows_setting = _build_rows_setting(path, spec, settings)
    _reject_unused_types(path, types, drafts.values(), field_names)
    texts = {
        module: format_spec(build_spec(draft, rows_setting))
        for module, draft in drafts.items()
    }
    text = texts.pop(spec.stem)
    imported_specs = {spec.with_name(f"{name}.tw"): texts[name] for name in texts}
    reject_path_conflicts(source_paths, [spec, *imported_specs])
    return ImportResult(
        text, collect_diagnostics(text, spec, imported_specs), imported_specs
    )


def _normalize_types(types: Mapping[str, str]) -> dict[str, str]:
    """Return `types` keyed by snake-case name, after validating each type name."""
    for type_name in types.values():
        if type_name not in TYPES:
            valid_names = join_phrases([*TYPES], "or", len(TYPES))
            raise TreewrightError(
                f"--type takes NAME=TYPE; a type is {valid_names}, not {type_name!r}"
            )
    return {to_snake_case(name): type_name for name, type_name in types.items()}


def _reject_sheet_options(path: Path, options: Mapping[str, object]) -> None:
    for name, value in options.items():
        if value:
            option = name.replace("_", "-")
            raise TreewrightError(f"{path}: --{option} is for spreadsheets")


def _reject_unused_types(
    path: Path,
    types: Mapping[str, str],
    drafts: Iterable[Spec],
    field_names: Iterable[str],
) -> None:
    tables = (table for draft in drafts for table in draft.tables)
    names = [column.name for t in tables for column in (*t.inputs, *t.outputs)]
    names += field_names
    for name in types:
        if name not in names:
            hint = make_spelling_hint(name, names)
            raise TreewrightError(f"{path}: --type names no `{name}`: {hint}")


def _build_rows_setting(
    path: Path, spec: Path, options: Mapping[str, object]
) -> syntax.Setting:
    directory = os.path.relpath(path.parent.resolve(), spec.parent.resolve())
    arguments = [nodes.make_literal(Path(directory, path.name).as_posix())]
    for name, value in options.items():
        if value is not None:
            arguments += nodes.make_read_option(name, str(value))
    return nodes.make_setting("rows", *arguments)
