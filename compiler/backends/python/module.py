"""One generated module: its header, imports, names and definitions."""

import ast
import re
import sys
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from enum import IntEnum, auto
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

import libcst as cst

from treewright.compiler.backends.python import cst_builders as py
from treewright.compiler.backends.python.cst_builders import Expr, Line, Statement
from treewright.compiler.backends.python.if_trees import SourceRange
from treewright.compiler.backends.python.linking import (
    TRACE_SUFFIX,
    ImportedConstant,
    ModuleMode,
    make_flat_name,
)
from treewright.compiler.backends.python.render import (
    RenderedModule,
    render_module,
    validate_names,
)
from treewright.compiler.generated_files import format_module_header
from treewright.compiler.ir.identifiers import BUILTINS, NameAllocator, make_identifier
from treewright.compiler.ir.nodes import Table, Variable
from treewright.compiler.ir.types import TypeName

# Files that Treewright itself runs, and that generated modules copy from.
_SHARED_SOURCES = {
    "functions": "treewright.compiler.ir.functions",
    "folding": "treewright.runtime.io.tabular.folding",
}


class _ConstantGroup(IntEnum):
    """The order of a run of constants. Each group may refer to earlier ones."""

    TYPE_ALIAS = auto()
    FROM_SPEC = auto()
    PRIVATE = auto()
    ANNOTATED = auto()


class Module:
    """The declarations' names are allocated first; any other that clashes is renamed."""

    def __init__(
        self,
        source_name: str,
        declared_names: Iterable[str],
        mode: ModuleMode = ModuleMode.FILE,
    ) -> None:
        self.source_name = source_name
        self.mode = mode
        # By the name that the spec has for each.
        self.imported_constants: Mapping[str, ImportedConstant] = {}
        self.ignored_type_errors: set[str] = set()  # mypy's error codes
        self.contents = "decisions"  # for the docstring
        self.exported_names = list(map(make_flat_name, declared_names))
        self._reserved_names = {*BUILTINS, *self.exported_names}
        self.names = NameAllocator(self._reserved_names)
        # For reports, by declaration: its functions, and the lines of its tree's nodes.
        self.functions: dict[str, list[Statement]] = {}
        self.source_ranges: dict[str, SourceRange] = {}
        # A report renders one declaration without those that it calls.
        self.callee_names: set[str] = set()
        self._imports: dict[tuple[str, str, str], str] = {}
        self._spec_modules: set[str] = set()  # those of the other specs
        self._names_by_key: dict[Hashable, str] = {}
        # By the name of a dict, and then its key: the value, and its constructor.
        self._literals: dict[str, dict[str, tuple[Any, Expr]]] = {}
        # These are emitted ahead of the next definition.
        self._pending_constants: dict[_ConstantGroup, dict[str, Statement]] = {}
        self._sections: list[list[Statement]] = []
        self._support: list[Statement] = []
        self._verbatim_statements: list[Statement] = []
        self._final_statements: list[Statement] = []

    def allocate_export(self, requested_name: str) -> str:
        """Allocate a public name, such as that of a result type."""
        self.exported_names.append(self.names.allocate_name(requested_name))
        return self.exported_names[-1]

    def _allocate_name(self, requested_name: str, fallback_name: str) -> str:
        """Allocate `requested_name`, or `fallback_name` if it is taken, before `NAME_2`."""
        if fallback_name and make_identifier(requested_name) in self.names.taken:
            requested_name = fallback_name
        if requested_name.startswith("_"):
            return self.names.allocate_name(requested_name)
        return self.allocate_export(requested_name)

    def add_import(self, module: str, name: str = "", alias: str = "") -> cst.Name:
        """Import `name` from `module`, or else the module, and return its local name."""
        key = (module, name, alias)
        if key not in self._imports:
            self._imports[key] = self.names.allocate_name(alias or name or module)
        return py.make_name(self._imports[key])

    def make_getter_type(self, result: Expr, is_async: bool = False) -> Expr:
        """Return the type of a function of no arguments, such as a lazy input."""
        if is_async:
            awaitable = self.add_import("collections.abc", "Awaitable")
            result = py.make_subscript(awaitable, result)
        callable_type = self.add_import("collections.abc", "Callable")
        return py.make_subscript(callable_type, py.make_list([]), result)

    def is_traced(self, table: Table) -> bool:
        if self.mode == ModuleMode.TRACED_MEMORY:
            return not table.is_model
        return table.trace

    def is_async(self, node: Table | Variable) -> bool:
        """Return whether the function of a table or of a lazy input must be awaited."""
        return node.is_async and self.mode == ModuleMode.FILE

    def get_function_name(self, table: Table, with_trace: bool = False) -> str:
        """Return the name of `table`'s function or `NAME_trace`, where that is defined."""
        is_file = self.mode == ModuleMode.FILE
        name = make_flat_name(table.declaration.name.text if is_file else table.name)
        return name + TRACE_SUFFIX if with_trace else name

    def resolve_function(self, table: Table, with_trace: bool = False) -> cst.Name:
        name = self.get_function_name(table, with_trace)
        if table.module and self.mode == ModuleMode.FILE:
            return self.import_from_spec(table.module, name)
        self.callee_names.add(name)
        return py.make_name(name)

    def resolve_type(
        self, type_name: TypeName, build_definition: Callable[[str], Statement]
    ) -> cst.Name:
        """Import a named type from its spec's module, or else define it once."""
        name = make_identifier(type_name.name)
        if type_name.module and self.mode == ModuleMode.FILE:
            return self.import_from_spec(type_name.module, name)
        if name not in self.exported_names or type_name.module:
            return self.define_once(type_name, name, build_definition)
        if type_name not in self._names_by_key:  # declared, so its name is reserved
            self._names_by_key[type_name] = name
            self.add_definitions(build_definition(name))
        return py.make_name(name)

    def import_from_spec(self, module: str, name: str) -> cst.Name:
        """Import `name` from another spec's module, as `module_name` if it is taken."""
        self._spec_modules.add(module)
        key = (module, name, "")
        if key not in self._imports:
            qualified_name = f"{module.rpartition('.')[2]}_{name}"
            self._imports[key] = self.names.allocate_name(
                qualified_name if name in self.names.taken else name
            )
        return py.make_name(self._imports[key])

    def add_definitions(
        self, *definitions: Statement, declaration_name: str = ""
    ) -> None:
        """Append `definitions`, which are functions of `declaration_name` if given."""
        for _, constants in sorted(self._pending_constants.items()):
            # Sorted, so that an edit to the spec moves none of them.
            names = sorted(constants, key=_make_natural_key)
            self._sections.append([constants[name] for name in names])
        self._pending_constants = {}
        self._sections += [[definition] for definition in definitions]
        self.functions.setdefault(declaration_name, []).extend(definitions)

    def add_section(self, statements: Iterable[Statement]) -> None:
        """Append `statements` with no blank line between them."""
        self._sections.append(list(statements))

    def add_final_statement(self, statement: Statement) -> None:
        """Append a statement that runs support code, and so must follow it."""
        self._final_statements.append(statement)

    def get_defined_names(self) -> set[str]:
        """Return the names of the types, constants and helpers defined so far."""
        return self.names.taken - self._reserved_names - set(self._imports.values())

    def reserve_local_names(self, local_names: Iterable[str]) -> None:
        """Keep later definitions from taking a name that `local_names` would shadow."""
        names = {name for name in local_names if not name[0].islower()}
        self._reserved_names |= names
        self.names.taken |= names

    def define_constant(
        self,
        name: str,
        value: Expr,
        annotation: Expr | None = None,
        *,
        key: Hashable = None,
        fallback_name: str = "",
        from_spec: bool = False,
    ) -> cst.Name:
        """Assign `value` once for each (`name`, `key`). Without `_`, it is exported."""
        key = (name, key)
        if key not in self._names_by_key:
            name = self._names_by_key[key] = self._allocate_name(name, fallback_name)
            if from_spec:
                group = _ConstantGroup.FROM_SPEC
            elif annotation:
                group = _ConstantGroup.ANNOTATED
            elif name.startswith("_"):
                group = _ConstantGroup.PRIVATE
            else:
                group = _ConstantGroup.TYPE_ALIAS
            self._pending_constants.setdefault(group, {})[name] = (
                py.make_declaration(name, annotation, value)
                if annotation
                else py.make_assignment(name, value)
            )
        return py.make_name(self._names_by_key[key])

    def intern_literal(
        self, dict_name: str, text: str, value: object, constructor: Expr
    ) -> Expr:
        """Return `dict_name[text]`, and put `constructor` in that dict at the top."""
        key = ("literals", dict_name)
        if key not in self._names_by_key:
            self._names_by_key[key] = self._allocate_name(dict_name, f"{dict_name}S")
        name = self._names_by_key[key]
        self._literals.setdefault(name, {})[text] = value, constructor
        return py.make_subscript(py.make_name(name), py.make_literal(text))

    def define_once(
        self,
        key: Hashable,
        name: str,
        build_definition: Callable[[str], Statement],
        fallback_name: str = "",
    ) -> cst.Name:
        """Define a function or class once for each `key`, and return its name.

        A public definition comes ahead of its first use, and a private one at the end.
        """
        if key not in self._names_by_key:
            name = self._names_by_key[key] = self._allocate_name(name, fallback_name)
            definition = build_definition(name)
            if name.startswith("_"):
                self._support.append(definition)
            else:
                self.add_definitions(definition)
        return py.make_name(self._names_by_key[key])

    def include_support(self, name: str, file: str) -> cst.Name:
        """Copy the definition of `name` from `support/{file}.py`, with all that it uses.

        `file` may also be a key of `_SHARED_SOURCES`. Its names are made private.
        """
        source = _read_support_source(file)

        def copy_definition(_: str) -> Statement:
            statement, used_names = source.definitions[name]
            renames = {}
            for used_name in used_names:
                origin = source.imports.get(used_name)
                if origin is None:
                    local = self.include_support(used_name, file)
                elif origin in _SHARED_SOURCES.values():
                    local = self.include_support(used_name, origin.split(".")[-1])
                else:
                    local = self.add_import(origin, used_name)
                if local.value != used_name:
                    renames[used_name] = local.value
            if renames:
                renamed = statement.visit(_Renamer(renames))
                assert isinstance(
                    renamed, cst.SimpleStatementLine | cst.BaseCompoundStatement
                )
                statement = renamed
            self._verbatim_statements.append(statement)
            return statement

        private_name = f"_{name}" if file in _SHARED_SOURCES else name
        return self.define_once((file, name), private_name, copy_definition)

    def render(self) -> RenderedModule:
        header = cst.Comment(format_module_header(self.source_name))
        summary = py.make_docstring(
            f"The {self.contents} of {self.source_name}.", depth=0
        )
        directives = (
            cst.Comment(f'# mypy: disable-error-code="{code}"')
            for code in sorted(self.ignored_type_errors)
        )
        lines: list[Line] = [cst.EmptyLine(comment=c) for c in (header, *directives)]
        lines += [summary, py.BLANK]
        for imports in self._emit_imports():
            lines += [*imports, py.BLANK]
        exported_names = sorted(
            self.exported_names,
            key=lambda name: (_rank_case(name), _make_natural_key(name)),
        )
        exports = py.make_list(map(py.make_literal, exported_names))
        lines.append(py.make_assignment("__all__", exports))
        sections: list[Sequence[Line]] = [self._emit_literals(), *self._sections]
        sections += [[definition] for definition in self._support]
        for section in filter(None, [*sections, self._final_statements]):
            lines.append(py.BLANK)
            neighbors = (lines[-2], section[0])
            if any(isinstance(n, cst.FunctionDef | cst.ClassDef) for n in neighbors):
                lines.append(py.BLANK)
            lines += section
        rendered = render_module(lines, self._verbatim_statements)
        validate_names(rendered.text, self.callee_names)
        return rendered

    def _emit_literals(self) -> list[Line]:
        if not self._literals:
            return []
        lines: list[Line] = [py.make_comment("Constructed once, and not on each call.")]
        for name, entries in sorted(self._literals.items()):
            ordered = sorted(entries.items(), key=lambda item: (item[1][0], item[0]))
            items = [(py.make_literal(text), node) for text, (_, node) in ordered]
            lines.append(py.make_assignment(name, py.make_dict(items)))
        return lines

    def _emit_imports(self) -> list[list[Statement]]:
        """Return the sections of imports, in the order that isort gives them."""
        groups: dict[tuple[int, bool, str, str], dict[str, str]] = {}
        ordered = sorted(self._imports.items(), key=lambda i: _rank_import(i[0][1]))
        for (module, name, _), local in ordered:
            alias = "" if local == name else local  # each alias has its own statement
            group = self._get_import_section(module), bool(name), module, alias
            groups.setdefault(group, {})[name] = local
        sections: dict[int, list[Statement]] = {}
        for key in sorted(
            groups,
            key=lambda key: (*key[:3], _rank_import(next(iter(groups[key]))), key[3]),
        ):
            sections.setdefault(key[0], []).append(py.make_import(key[2], groups[key]))
        return list(sections.values())

    def _get_import_section(self, module: str) -> int:
        """Return 0 for the standard library, then others, first-party and relative ones."""
        package = module.partition(".")[0]
        if not package:
            return 3
        if package == "treewright" or module in self._spec_modules:
            return 2
        return 0 if package in sys.stdlib_module_names else 1


class _SupportSource(NamedTuple):
    imports: dict[str, str]  # the module that each name comes from
    definitions: dict[str, tuple[Statement, list[str]]]  # with the names that each uses


@cache
def _read_support_source(file: str) -> _SupportSource:
    module = _SHARED_SOURCES.get(file, f"{__package__}.support.{file}")
    text = (files(module.rpartition(".")[0]) / f"{file}.py").read_text("utf-8")
    source = _SupportSource({}, {})
    for node, statement in zip(
        ast.parse(text).body, cst.parse_module(text).body, strict=True
    ):
        if isinstance(node, ast.ImportFrom):
            source.imports.update(
                (alias.name, node.module or "") for alias in node.names
            )
        elif not isinstance(node, ast.Expr):
            names = [
                child.id for child in ast.walk(node) if isinstance(child, ast.Name)
            ]
            name = (
                node.name
                if isinstance(
                    node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
                )
                else names[0]
            )
            defined = {*source.imports, *source.definitions}
            uses = [name, *(used for used in names if used in defined)]
            source.definitions[name] = statement, list(dict.fromkeys(uses))
    return source


class _Renamer(cst.CSTTransformer):
    def __init__(self, names: dict[str, str]) -> None:
        self.names = names

    def leave_Name(self, original_node: cst.Name, updated_node: cst.Name) -> cst.Name:
        new_name = self.names.get(original_node.value)
        return updated_node.with_changes(value=new_name) if new_name else updated_node


def _rank_case(name: str) -> int:
    """Return 0 for a constant, 1 for a class and 2 for any other name."""
    if len(name) > 1 and name.isupper():
        return 0
    return 1 if name[:1].isupper() else 2


def _rank_import(name: str) -> tuple[int, str]:
    return _rank_case(name), name.lower()


def _make_natural_key(name: str) -> str:
    """Return a sort key that puts `x4` before `x18`."""
    return re.sub("[0-9]+", lambda digits: digits[0].zfill(20), name)
