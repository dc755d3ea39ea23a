"""Resolves an import's module to a file, and its names to that file's definitions."""

import keyword
import os
import sys
from pathlib import Path

from treewright.compiler.check.scope import Scope, Symbol, normalize_identifier
from treewright.compiler.syntax import nodes as syntax
from treewright.compiler.syntax.diagnostics import make_spelling_hint
from treewright.compiler.syntax.syntax_errors import CompileError


def _split_module(module: str) -> tuple[int, list[str]]:
    """Return the number of leading dots of `module`, and its components."""
    path = module.lstrip(".")
    return len(module) - len(path), path.split(".")


def get_import_path(module: str, directory: Path) -> Path:
    """Return the path of the spec that one in `directory` imports as `module`."""
    level, components = _split_module(module)
    parents = [os.pardir] * (level - 1)
    return directory.joinpath(*parents, *components).with_suffix(".tw")


def locate_import(name: syntax.Value, importer: Scope) -> tuple[Path, str]:
    """Return the spec that `importer` calls `name`, and the root spec's name for it."""
    level, components = _split_module(name.text)
    for component in components:
        if (
            keyword.iskeyword(component)
            or not component.isidentifier()
            or (component != normalize_identifier(component))
        ):
            message = f"Python cannot import a module named `{component}`"
            raise CompileError(name.span, message, "rename that file or directory")
    if not level and components[0] in sys.stdlib_module_names:
        message = f"`{components[0]}` is a module of Python's standard library"
        hint = f"rename it, or in a package write `from .{name.text} import ...`"
        raise CompileError(name.span, message, hint)
    path = get_import_path(name.text, importer.directory)
    if not (level and importer.module):
        return path, name.text
    importer_level, importer_components = _split_module(importer.module)
    package = importer_components[:-level]
    if not (importer_level or package):
        message = (
            f"this spec is imported as `{importer.module}`, "
            f"so it is in no package that could hold `{name.text}`"
        )
        hint = "use relative imports in all of these specs, or in none"
        raise CompileError(name.span, message, hint)
    dot_count = importer_level + max(0, level - len(importer_components))
    return path, "." * dot_count + ".".join([*package, *components])


def check_imported_name(name: syntax.Value, scope: Scope) -> Symbol:
    """Return the symbol `name`, which `scope` must define itself."""
    key = normalize_identifier(name.text)
    file_name = Path(scope.diagnostics.source.name).name
    if symbol := scope.imports.get(key):
        message = f"{file_name} does not define `{name.text}`, but imports it"
        hint = f"import it from {Path(symbol.scope.diagnostics.source.name).name}"
        raise CompileError(name.span, message, hint)
    names = [*scope.declarations, *scope.types, *scope.constants]
    if key not in names:
        own_names = (other for other in names if other not in scope.imports)
        message = f"{file_name} does not define `{name.text}`"
        raise CompileError(name.span, message, make_spelling_hint(key, own_names))
    declaration = scope.declarations.get(key)
    if declaration and declaration.kind in ("labeler", "filter"):
        message = f"`{name.text}` is a {declaration.kind}, which a spec cannot call"
        raise CompileError(name.span, message, "import it in Python instead")
    return Symbol(scope, key)
