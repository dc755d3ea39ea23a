"""Runs the compiler's checks on what an importer has built."""

import contextlib
import dataclasses
from collections.abc import Callable, Hashable, Mapping
from pathlib import Path
from typing import NamedTuple

from treewright.compiler.declaration_kinds import DECLARATION_KINDS
from treewright.compiler.importers.drafts.declarations import build_spec
from treewright.compiler.importers.drafts.draft import Spec, Table
from treewright.compiler.ir.policies import HitPolicy
from treewright.compiler.pipeline import (
    check_scope,
    parse_scope,
    read_spec,
)
from treewright.compiler.syntax.diagnostics import (
    Diagnostic,
    Diagnostics,
    Source,
    SpecError,
)
from treewright.compiler.syntax.nodes import Value
from treewright.compiler.syntax.printer import format_spec


def collect_diagnostics(
    text: str, spec_path: Path, imported_specs: Mapping[Path, str] | None = None
) -> list[Diagnostic]:
    """Return the errors and warnings for the spec `text`, which imports `imported_specs`."""
    diagnostics = Diagnostics(Source(text, str(spec_path)))
    read_imported_spec = imported_specs.__getitem__ if imported_specs else read_spec
    with contextlib.suppress(SpecError):
        check_scope(parse_scope(diagnostics, spec_path.parent, read_imported_spec))
    return [*diagnostics.errors, *diagnostics.warnings]


class _CheckResult(NamedTuple):
    table: object | None
    errors: list[str]


class DraftChecker:
    """Checks drafts one at a time, caching the results for the tables that they call.

    A draft is checked in its printed form, so that one which exceeds a limit of the
    parser is left out, and does not make the whole spec invalid. `make_spec` gives a
    spec of one table and its records.
    """

    def __init__(self, make_spec: Callable[[Table], Spec]) -> None:
        self._make_spec = make_spec
        self._callee_cache: dict[Hashable, _CheckResult] = {}

    def find_errors(self, table: Table, policy: HitPolicy) -> list[str]:
        """Return the error messages for `table` under `policy`, in place of its own."""
        return self._check_table(table, policy).errors

    def _check_table(self, table: Table, policy: HitPolicy) -> _CheckResult:
        spec = self._make_spec(dataclasses.replace(table, policy=policy))
        diagnostics = Diagnostics(
            Source(format_spec(build_spec(spec)), table.name), needs_warnings=False
        )
        callee_errors: list[str] = []

        def check_dependency(name: Value) -> object | None:
            result = self._check_callee(table.dependencies[name.text])
            callee_errors.extend(result.errors)
            return result.table

        checked_table = None
        with contextlib.suppress(SpecError):
            scope = parse_scope(diagnostics, Path())
            (declaration,) = scope.declarations.values()
            # A call reads only the `kind` of its callee's declaration.
            scope = scope._replace(
                declarations=dict.fromkeys(table.dependencies, declaration),
                check_declaration=check_dependency,
            )
            checked_table = DECLARATION_KINDS["table"].check(declaration, scope)
        errors = [error.message for error in diagnostics.errors]
        return _CheckResult(checked_table, errors + callee_errors)

    def _check_callee(self, table: Table) -> _CheckResult:
        """Check `table`, allowing overlaps: those must not make its callers fail."""
        # A caller can set the type of an input, or add a field to a record.
        records = repr(self._make_spec(table).records)
        key = table, records, *(column.type for column in table.inputs)
        if key not in self._callee_cache:
            policy = table.policy
            if table.rows and policy in (HitPolicy.UNIQUE, HitPolicy.ANY):
                policy = HitPolicy.FIRST
            self._callee_cache[key] = self._check_table(table, policy)
        return self._callee_cache[key]
