"""One table of a spec, compiled in memory with all that it calls."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from treewright.compiler.backends.python.linking import ModuleMode
from treewright.compiler.check.scope import normalize_identifier
from treewright.compiler.evaluate.examples import run_examples
from treewright.compiler.evaluate.module_runner import (
    execute_module,
    get_result_columns,
    get_result_types,
)
from treewright.compiler.ir.identifiers import make_identifier
from treewright.compiler.ir.nodes import Table
from treewright.compiler.ir.types import Type
from treewright.compiler.lower.plan import AnyPlan
from treewright.compiler.lower.tables import TablePlan
from treewright.compiler.modules import emit_module, lower_callee, lower_callees
from treewright.compiler.pipeline import (
    check_scope,
    list_imported_specs,
    parse_scope,
    read_spec,
)
from treewright.compiler.syntax.diagnostics import Diagnostics, Source, join_phrases
from treewright.runtime.errors import DataError
from treewright.runtime.io.tabular.names import make_unique_name, normalize_name


def _select_table(
    tables: list[Table], name: str | None, case_names: Sequence[str], path: Path
) -> Table:
    """Return the table `name`, the only table, or the best match for `case_names`."""
    matches = [
        table
        for table in tables
        if name is None
        or normalize_identifier(table.name) == normalize_identifier(name)
    ]
    if len(matches) > 1:
        matches = _find_matching_tables(tables, case_names)
    if len(matches) == 1:
        return matches[0]
    if not tables:
        raise DataError(f"{path}: there is no table")
    cause = f"there is no table `{name}`" if name else "name one table, as with --only"
    raise DataError(
        f"{path}: {cause}; it has {join_phrases([table.name for table in tables])}"
    )


def _find_matching_tables(
    tables: list[Table], case_names: Sequence[str]
) -> list[Table]:
    """Return the tables whose required inputs are in `case_names`, and that use most."""
    record_names = (name.partition(".")[0] for name in case_names)
    names = set(map(normalize_name, [*case_names, *record_names]))
    match_counts = {}
    for table in tables:
        if case_names and all(
            parameter.lazy or normalize_name(parameter.name) in names
            for parameter in table.parameters
        ):
            table_names = [
                *(parameter.name for parameter in table.parameters),
                *dict(get_result_columns(table)),
            ]
            match_counts[table] = len(
                names.intersection(map(normalize_name, table_names))
            )
    return [
        table
        for table in match_counts
        if match_counts[table] == max(match_counts.values())
    ]


class LoweredTable:
    """The plan `name` among `plans`, which include those of the tables that it calls.

    `path` is the location for error messages. `with_rule` adds a column for the
    deciding rule.
    """

    def __init__(
        self, plans: Iterable[AnyPlan], name: str, path: Path, with_rule: bool = False
    ) -> None:
        self.path = path
        self.with_rule = with_rule
        self.plans = {plan.name: plan for plan in plans if isinstance(plan, TablePlan)}
        self.plan = self.plans[name]

    @cached_property
    def output_types(self) -> list[Type]:
        """The type of each output column."""
        return get_result_types(self.plan.table)

    @cached_property
    def column_names(self) -> list[str]:
        """The name of each output column, and then of the rule's column."""
        names = [name for name, _ in get_result_columns(self.plan.table)]
        if self.with_rule:
            names.append(make_unique_name("rule", names))
        return names


class LoadedTable(LoweredTable):
    """The table `name` of the spec `text`, lowered with everything that it calls.

    `with_rule` adds `explain` to the table, and a column for the deciding rule. Without
    a `name`, the input and output names in `case_names` select the table. With
    `check_examples`, the spec's `example` lines must hold. `read_imported_spec` gives the
    text of each spec that it imports.
    """

    def __init__(
        self,
        text: str,
        path: Path,
        name: str | None,
        with_rule: bool = False,
        case_names: Sequence[str] = (),
        check_examples: bool = True,
        read_imported_spec: Callable[[Path], str] = read_spec,
    ) -> None:
        diagnostics = Diagnostics(Source(text, str(path)), needs_warnings=False)
        scope = parse_scope(diagnostics, path.parent, read_imported_spec)
        checked = check_scope(scope)
        tables = [item for item in checked if isinstance(item, Table)]
        selected = _select_table(tables, name, case_names, path)
        selected_tables = [replace(selected, explain=True) if with_rule else selected]
        selected_tables += [
            table
            for table in tables
            if check_examples and table.examples and table is not selected
        ]
        self.lowered_plans = lower_callees(
            [lower_callee(table, scope) for table in selected_tables], scope
        )
        super().__init__(self.lowered_plans, selected.name, path, with_rule)
        # The imported specs, and the files that any spec's tables name.
        self.files = set(list_imported_specs(scope))
        for other in (scope, *scope.scopes.values()):
            origins = other.diagnostics.source.origins.values()
            self.files |= {Path(origin.file) for origin in origins}
        self.files |= {
            scope.get_scope(table.module).directory / table.profile.text
            for table in (*tables, *(plan.table for plan in self.plans.values()))
            if table.profile
        }
        if check_examples and any(table.examples for table in selected_tables):
            lowered = [p.table for p in self.plans.values() if not p.table.module]
            run_examples(lowered, self._module_text, diagnostics)
            diagnostics.raise_on_errors()

    @cached_property
    def _module_text(self) -> str:
        return emit_module(self.lowered_plans, self.path.name, mode=ModuleMode.MEMORY)

    @cached_property
    def functions(self) -> list[Callable[..., Any]]:
        """The generated function, and then the one that names the rule."""
        module = execute_module(self._module_text, str(self.path))
        name = make_identifier(self.plan.name)
        if self.with_rule:
            return [module[name], module[f"{name}_rule"]]
        return [module[name]]
