"""Resolves the files that a declaration names, and reads their format options."""

import os
from pathlib import Path
from typing import Any

from treewright.compiler.check.body import Body
from treewright.compiler.check.scope import Scope
from treewright.compiler.syntax.nodes import Value


def resolve_file_path(name: Value, scope: Scope) -> Path | None:
    """Return the path `name`, relative to the spec, or None after reporting no file."""
    path = Path(scope.directory, name.text)
    # `import` checks a spec before it creates the spec's directory.
    if not scope.directory.exists():
        path = Path(os.path.normpath(path))
    if os.path.isfile(path):
        return path
    hint = "a path is relative to the directory of the spec"
    scope.diagnostics.add_error(name.span, f"there is no file {path}", hint)
    return None


def parse_read_options(body: Body) -> dict[str, Any]:
    """Return the options of `body` that apply to any text file or workbook."""
    options: dict[str, Any] = {}
    if name := body.get_name("sheet"):
        options["sheet"] = name.text
    for keyword in ("encoding", "separator", "quote", "decimal"):
        if text := body.get_text(keyword):
            options[keyword] = text.text
    if year := body.get_integer("first_year", 1, 9900):
        options["first_year"] = year
    if order := body.get_choice("dates", ["day_first", "month_first"]):
        options["dates"] = order.replace("_", "-")
    return options
