"""Loads a root spec with all that it imports, and checks each declaration on demand."""

import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from treewright.compiler.check.cells import report_errors
from treewright.compiler.check.imports import check_imported_name, locate_import
from treewright.compiler.check.scope import Scope, Symbol, normalize_identifier
from treewright.compiler.check.top_level import check_top_level, check_top_level_names
from treewright.compiler.declaration_kinds import DECLARATION_KINDS
from treewright.compiler.syntax import nodes as syntax
from treewright.compiler.syntax.diagnostics import Diagnostics, Source, SpecError
from treewright.compiler.syntax.parser import parse
from treewright.compiler.syntax.syntax_errors import CompileError
from treewright.runtime.errors import TreewrightError

MAX_IMPORT_DEPTH = 100
# A module makes one call for each level, and Python's default recursion limit is 1000.
MAX_CALL_DEPTH = 900
_FRAMES_PER_CALL = 60  # that the checker, the interpreter or a back end may use

type _Key = tuple[str, str]  # a declaration's module and normalized name


class Project:
    """Loads each spec once, and checks each declaration once, before its callers."""

    def __init__(self, read_spec: Callable[[Path], str], can_train: bool) -> None:
        self._read_spec = read_spec
        self._can_train = can_train
        self._scopes: dict[str, Scope] = {}  # by module
        # Both by resolved path.
        self._modules: dict[Path, str] = {}
        self._import_stack: list[Path] = []
        self._results: dict[_Key, object | None] = {}
        self._call_stack: list[_Key] = []
        self._call_depths: dict[_Key, int] = {}  # the longest chain of calls from each

    def load_root(
        self,
        statements: Sequence[syntax.TopLevel],
        diagnostics: Diagnostics,
        directory: Path,
    ) -> Scope:
        """Return the scope of the spec that has `statements`, or raise `SpecError`."""
        if any(isinstance(statement, syntax.Import) for statement in statements):
            path = directory / Path(diagnostics.source.name).name
            self._import_stack.append(path.resolve())
        return self._load_spec(statements, diagnostics, directory, "")

    def _load_spec(
        self,
        statements: Sequence[syntax.TopLevel],
        diagnostics: Diagnostics,
        directory: Path,
        module: str,
    ) -> Scope:
        check_top_level_names(statements, DECLARATION_KINDS, diagnostics)
        imports: dict[str, Symbol] = {}
        check_declaration = partial(self._check_declaration, module)
        scope = Scope(
            diagnostics,
            directory,
            {},
            check_declaration,
            module,
            imports=imports,
            scopes=self._scopes,
        )
        error_count = len(diagnostics.errors)
        for statement in statements:
            if isinstance(statement, syntax.Import):
                with report_errors(diagnostics):
                    imported_scope = self._load_import(statement.module, scope)
                    for name in statement.names:
                        with report_errors(diagnostics):
                            key = normalize_identifier(name.local_name.text)
                            imports[key] = check_imported_name(
                                name.name, imported_scope
                            )
        if len(diagnostics.errors) > error_count:
            diagnostics.raise_on_errors()
        self._scopes[module] = check_top_level(statements, scope)
        return self._scopes[module]

    def _load_import(self, name: syntax.Value, importer: Scope) -> Scope:
        path, module = locate_import(name, importer)
        resolved_path = path.resolve()
        self._check_import_stack(name, resolved_path)
        if (known_module := self._modules.setdefault(resolved_path, module)) != module:
            message = (
                f"{path.name} is imported as both `{known_module}` and `{module}`, "
                "which Python would load as two modules"
            )
            raise CompileError(
                name.span, message, "import it in the same way everywhere"
            )
        for other_path, other_module in self._modules.items():
            if other_module == module and other_path != resolved_path:
                message = f"the module `{module}` would be both {other_path} and {resolved_path}"
                raise CompileError(name.span, message, "rename one of them")
        if module in self._scopes:
            return self._scopes[module]
        import_span = importer.diagnostics.source.import_span or name.span
        try:
            source = Source(self._read_spec(path), str(path))
        except SpecError as error:
            error.diagnostics[0].source.import_span = import_span
            importer.diagnostics.errors += error.diagnostics
            raise
        except TreewrightError as error:
            hint = "an import names a .tw file, relative to this spec"
            raise CompileError(name.span, str(error), hint) from None
        source.import_span = import_span
        diagnostics = importer.diagnostics.derive_for_import(source)
        self._import_stack.append(resolved_path)
        scope = self._load_spec(parse(diagnostics), diagnostics, path.parent, module)
        self._import_stack.pop()
        return scope

    def _check_import_stack(self, name: syntax.Value, path: Path) -> None:
        stack = self._import_stack
        if path in stack:
            cycle = " -> ".join(
                spec.name for spec in [*stack[stack.index(path) :], path]
            )
            hint = "move what the specs share to a spec that imports neither"
            raise CompileError(name.span, f"the imports form a cycle: {cycle}", hint)
        if len(stack) > MAX_IMPORT_DEPTH:
            message = f"specs import each other more than {MAX_IMPORT_DEPTH} deep"
            raise CompileError(name.span, message, "merge some of them")

    def _check_declaration(self, module: str, name: syntax.Value) -> object | None:
        """Check the declaration `name` of `module`. `name.span` is in the caller's spec."""
        scope = self._scopes[module]
        stack = self._call_stack
        key = module, normalize_identifier(name.text)
        if key in stack:
            cycle = " -> ".join(
                callee for _, callee in [*stack[stack.index(key) :], key]
            )
            message = f"`{key[1]}` needs its own result: {cycle}"
            scope.diagnostics.add_error(name.span, message, "break the cycle")
            return None
        declaration = scope.declarations[key[1]]
        if stack and declaration.kind == "classifier" and not self._can_train:
            return None
        if key not in self._results:
            stack.append(key)
            _reserve_stack(len(stack))
            kind = DECLARATION_KINDS.get(declaration.kind)
            self._results[key] = kind and kind.check(declaration, scope)
            stack.pop()
        if stack:
            self._record_call(stack[-1], key, name)
        return self._results[key]

    def _record_call(self, caller: _Key, callee: _Key, name: syntax.Value) -> None:
        depth = self._call_depths.get(callee, 0) + 1
        if depth > MAX_CALL_DEPTH:
            diagnostics = self._scopes[caller[0]].diagnostics
            message = f"tables call each other more than {MAX_CALL_DEPTH} deep"
            diagnostics.add_error(name.span, message, "merge some of them")
            diagnostics.raise_on_errors()
        self._call_depths[caller] = max(depth, self._call_depths.get(caller, 0))
        _reserve_stack(depth)


def _reserve_stack(call_depth: int) -> None:
    """Raise the recursion limit if needed: every stage recurses into called tables."""
    sys.setrecursionlimit(max(sys.getrecursionlimit(), call_depth * _FRAMES_PER_CALL))
