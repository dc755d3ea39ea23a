"""The compiler's stages, from a spec's text to a module's. Nothing here writes a file."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from treewright.compiler.backends.python.linking import ModuleMode
from treewright.compiler.check.scope import Scope
from treewright.compiler.declaration_kinds import DECLARATION_KINDS
from treewright.compiler.evaluate.examples import run_examples
from treewright.compiler.ir.nodes import Table
from treewright.compiler.lower.plan import AnyPlan
from treewright.compiler.modules import emit_module, lower_callees
from treewright.compiler.project import Project
from treewright.compiler.syntax.diagnostics import (
    Diagnostic,
    Diagnostics,
    Source,
    Span,
    SpecError,
)
from treewright.compiler.syntax.nodes import TopLevel
from treewright.compiler.syntax.parser import MAX_SPEC_LENGTH, parse
from treewright.runtime.errors import TreewrightError
from treewright.runtime.io.progress import log

if TYPE_CHECKING:
    from treewright.runtime.model.tree import TreeModel


class Compiled(NamedTuple):
    text: str
    plans: list[AnyPlan]
    source: Source
    warnings: list[Diagnostic]
    scope: Scope
    imported_specs: tuple[Path, ...] = ()  # also those that it imports indirectly
    is_standalone: bool = True  # whether `ModuleRunner` can run `text` as it is


def read_spec(path: Path) -> str:
    try:
        with path.open(encoding="utf-8", errors="surrogateescape") as file:
            text = file.read(MAX_SPEC_LENGTH + 2)  # enough to see that it is too long
    except OSError as error:
        raise TreewrightError(f"{path}: cannot read: {error.strerror}") from None
    diagnostics = Diagnostics(Source(text, str(path)))
    if invalid_byte := re.search("[\udc80-\udcff]", diagnostics.source.text):
        message = "this byte is not UTF-8"
        diagnostics.add_error(
            Span(*invalid_byte.span()), message, "save the file as UTF-8"
        )
    diagnostics.raise_on_errors()
    return text


def compile_file(path: Path) -> Compiled:
    return compile_spec(read_spec(path), path)


def compile_spec(text: str, path: Path | None = None) -> Compiled:
    """Compile `text`. Diagnostics name `path`, and the spec's paths are relative to it."""
    read_imported_spec = read_spec if path else _reject_import
    path = path or Path("spec.tw")
    diagnostics = Diagnostics(Source(text, str(path)))
    scope = parse_scope(diagnostics, path.parent, read_imported_spec)
    checked = check_scope(scope)
    plans = lower_spec(checked, scope)
    module = emit_module(plans, path.name, scope)
    tables = {
        plan: table
        for plan, table in zip(plans, checked, strict=True)
        if isinstance(table, Table)
    }
    is_standalone = not (
        scope.imports
        or scope.types
        or any(checked_table.is_async for checked_table in tables.values())
    )
    if any(table.examples for table in tables.values()):
        callable_plans = [plan for plan in plans if plan in tables or plan.model]
        example_module = module
        if callable_plans != plans or not is_standalone:
            callable_plans = lower_callees(callable_plans, scope)
            example_module = emit_module(
                callable_plans, path.name, mode=ModuleMode.MEMORY
            )
        run_examples([*tables.values()], example_module, diagnostics)
        diagnostics.raise_on_errors()
    imported_specs = tuple(list_imported_specs(scope))
    return Compiled(
        module,
        plans,
        diagnostics.source,
        diagnostics.warnings,
        scope,
        imported_specs,
        is_standalone,
    )


def _reject_import(path: Path) -> str:
    raise TreewrightError(
        f"this text has no path beside which to find {path}: pass `path` to `compile_spec`"
    )


def list_imported_specs(scope: Scope) -> list[Path]:
    """Return the path of each spec that the root `scope` imports, however indirectly."""
    scopes = scope.scopes.values()
    return [Path(other.diagnostics.source.name) for other in scopes if other.module]


def parse_scope(
    diagnostics: Diagnostics,
    directory: Path,
    read_imported_spec: Callable[[Path], str] = read_spec,
) -> Scope:
    """Parse `diagnostics.source`. The scope checks each declaration on demand."""
    return build_scope(
        parse(diagnostics),
        diagnostics,
        directory,
        read_imported_spec=read_imported_spec,
    )


def build_scope(
    statements: list[TopLevel],
    diagnostics: Diagnostics,
    directory: Path,
    *,
    can_train: bool = True,
    read_imported_spec: Callable[[Path], str] = read_spec,
) -> Scope:
    """Without `can_train`, what depends on a call of a classifier is left unchecked."""
    return Project(read_imported_spec, can_train).load_root(
        statements, diagnostics, directory
    )


def check_spec(diagnostics: Diagnostics, directory: Path) -> tuple[list[object], Scope]:
    """Parse and check `diagnostics.source`, or raise `SpecError`."""
    scope = parse_scope(diagnostics, directory)
    return check_scope(scope), scope


def check_scope(scope: Scope) -> list[object]:
    """Check each declaration of `scope` and prove its assertions, or raise `SpecError`."""
    diagnostics = scope.diagnostics
    checked = [
        scope.check_declaration(declaration.name)
        for declaration in scope.declarations.values()
    ]
    diagnostics.raise_on_errors()
    for table in checked:
        if isinstance(table, Table) and table.assertions:
            # This imports Z3, which most specs do not need.
            from treewright.compiler.check.assertion_proofs import prove_assertions

            log.info("table %s: proving its assertions", table.name)
            prove_assertions(table, diagnostics)
    diagnostics.raise_on_errors()
    return checked


def lower_spec(checked: list[object], scope: Scope) -> list[AnyPlan]:
    """Lower the result of `check_spec`, or raise `SpecError`."""
    plans = []
    diagnostics = scope.diagnostics
    for declaration, checked_declaration in zip(
        scope.declarations.values(), checked, strict=True
    ):
        log.info("%s %s: finding its tree", declaration.kind, declaration.name.text)
        try:
            plans.append(
                DECLARATION_KINDS[declaration.kind].lower(checked_declaration, scope)
            )
        except SpecError:
            raise
        except TreewrightError as error:  # from a file that the declaration names
            diagnostics.add_error(declaration.name.span, str(error))
    diagnostics.raise_on_errors()
    return plans


def emit_model_module(model: TreeModel, name: str) -> str:
    """Return the text of a module for a `model` that no spec declares."""
    from treewright.compiler.lower.classifiers import build_model_plan

    return emit_module([build_model_plan(model, name)], "a trained model")
