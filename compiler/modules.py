"""Assembles plans into a module: the file for a spec, or one to run in memory."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from treewright.compiler.backends.python.linking import ModuleMode, make_flat_name
from treewright.compiler.check.scope import Scope
from treewright.compiler.declaration_kinds import DECLARATION_KINDS
from treewright.compiler.evaluate.module_runner import iter_calls
from treewright.compiler.ir.nodes import Table
from treewright.compiler.lower.plan import AnyPlan
from treewright.compiler.lower.tables import TablePlan
from treewright.runtime.io.progress import log

if TYPE_CHECKING:
    from treewright.compiler.backends.python.module import Module


def emit_module(
    plans: Sequence[AnyPlan],
    source_name: str,
    scope: Scope | None = None,
    mode: ModuleMode = ModuleMode.FILE,
) -> str:
    if mode == ModuleMode.FILE:
        log.info("writing the module for %s", source_name)
    else:
        log.info("generating code in memory")
    return build_module(plans, source_name, scope, mode).render().text


def build_module(
    plans: Sequence[AnyPlan],
    source_name: str,
    scope: Scope | None = None,
    mode: ModuleMode = ModuleMode.FILE,
) -> Module:
    """With a `scope`, the module also defines what other specs can import from it."""
    # LibCST and Black are slow to import, and a spec with errors needs neither.
    from treewright.compiler.backends.python.exports import (
        emit_exports,
        find_imported_constants,
        get_exported_constants,
    )
    from treewright.compiler.backends.python.module import Module

    names = [plan.name for plan in plans]
    if scope:
        names += [*scope.types, *get_exported_constants(scope).values()]
    module = Module(source_name, names, mode)
    for plan in plans:
        if isinstance(plan, TablePlan) and module.is_traced(plan.table):
            module.allocate_export(
                module.get_function_name(plan.table, with_trace=True)
            )
    if scope:
        module.imported_constants = find_imported_constants(scope)
        emit_exports(scope, module)
    for plan in plans:
        DECLARATION_KINDS[plan.kind].emit(plan, module)
    return module


def lower_callees(plans: Sequence[AnyPlan], scope: Scope) -> list[AnyPlan]:
    """Return `plans`, and then those of all else that they call, in any spec."""
    result = list(plans)
    names = {plan.name for plan in plans}
    for plan in result:  # a worklist, extended by the loop
        for call in iter_calls(plan.table) if isinstance(plan, TablePlan) else ():
            if call.table.name not in names:
                names.add(call.table.name)
                result.append(lower_callee(call.table, scope))
    return result


def lower_callee(table: Table, scope: Scope) -> AnyPlan:
    """Lower a table or classifier of the spec of `scope`, or of one that it imports."""
    scope = scope.get_scope(table.module)
    declaration = table.declaration
    checked = scope.check_declaration(declaration.name) if table.is_model else table
    plan: AnyPlan = DECLARATION_KINDS[declaration.kind].lower(checked, scope)
    scope.diagnostics.raise_on_errors()
    if not (table.is_model and table.module):
        return plan
    name = declaration.name._replace(text=make_flat_name(table.name))
    return replace(plan, declaration=declaration._replace(name=name))
