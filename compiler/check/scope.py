"""The context in which a declaration is checked: its file and other declarations."""

import unicodedata
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from treewright.compiler.ir.types import Type
from treewright.compiler.syntax.diagnostics import Diagnostics
from treewright.compiler.syntax.nodes import Declaration, Items, Value

type ConstantLiteral = Value | Items


class Symbol(NamedTuple):
    """A top-level name, and the spec that defines it."""

    scope: Scope
    name: str  # normalized


class Scope(NamedTuple):
    """One spec. Each mapping but `scopes` is keyed by normalized name."""

    diagnostics: Diagnostics
    directory: Path  # paths in the spec are relative to this
    declarations: dict[str, Declaration]  # its own, except records
    # Returns one of `declarations`, checked, or None after reporting its errors.
    check_declaration: Callable[[Value], object | None]
    module: str = ""  # as the root spec would import it; "" for the root
    constants: Mapping[str, ConstantLiteral] = {}  # its own, and those that it imports
    types: Mapping[str, Type] = {}  # its own, each after those that it refers to
    imports: Mapping[str, Symbol] = {}
    scopes: Mapping[str, Scope] = {}  # of the root and every imported spec, by `module`

    def get_scope(self, module: str) -> Scope:
        """Return the scope of a `Table.module` or a `TypeName.module`."""
        return self if module == self.module else self.scopes[module]

    def resolve_name(self, name: str) -> Symbol:
        """Return where `name` is defined, if it is defined at all."""
        key = normalize_identifier(name)
        return self.imports.get(key) or Symbol(self, key)

    def find_type(self, name: str) -> Type | None:
        scope, key = self.resolve_name(name)
        return scope.types.get(key)

    def find_declaration(self, name: str) -> Declaration | None:
        scope, key = self.resolve_name(name)
        return scope.declarations.get(key)


def normalize_identifier(name: str) -> str:
    """Return `name` in NFKC form, by which Python compares identifiers."""
    return unicodedata.normalize("NFKC", name)


def check_unique_names(
    names: Iterable[Value], diagnostics: Diagnostics
) -> dict[str, Value]:
    """Report duplicates among `names`, and return the first of each by normalized name."""
    names_by_key: dict[str, Value] = {}
    for name in names:
        first = names_by_key.setdefault(normalize_identifier(name.text), name)
        if first is not name:
            line = diagnostics.source.get_line_number(first.span)
            message = f"`{name.text}` is already declared on line {line}"
            if first.text != name.text:
                message += f", as `{first.text}`: Python reads the two alike"
            diagnostics.add_error(name.span, message, "rename one of them")
    return names_by_key
