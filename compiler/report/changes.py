"""Compares the results of each declaration in two versions of a spec or a model."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

from treewright.compiler.analysis.diff.edits import list_edits
from treewright.compiler.analysis.diff.fingerprints import Fingerprints
from treewright.compiler.analysis.diff.masks import compare_filters, compare_labelers
from treewright.compiler.analysis.diff.regions import Difference
from treewright.compiler.analysis.diff.tables import TableComparison
from treewright.compiler.analysis.diff.trees import compare_trees, count_rows
from treewright.compiler.analysis.diff.variables import InputValues
from treewright.compiler.backends.python.linking import make_flat_name
from treewright.compiler.check.scope import Scope
from treewright.compiler.evaluate.batch_evaluator import BatchEvaluator
from treewright.compiler.evaluate.case_files import CaseFile
from treewright.compiler.evaluate.module_runner import iter_calls
from treewright.compiler.ir.nodes import Table
from treewright.compiler.ir.tree import sort_topologically
from treewright.compiler.ir.types import Type
from treewright.compiler.lower.classifiers import ClassifierPlan
from treewright.compiler.lower.filters import FilterPlan
from treewright.compiler.lower.labelers import LabelerPlan
from treewright.compiler.lower.plan import AnyPlan
from treewright.compiler.lower.tables import TablePlan
from treewright.compiler.pipeline import Compiled
from treewright.compiler.report.comparison import Report
from treewright.compiler.syntax.diagnostics import Source
from treewright.runtime.errors import DataError
from treewright.runtime.io.progress import log
from treewright.runtime.io.tabular.options import Location, ReadOptions


class Version(NamedTuple):
    plans: list[AnyPlan]  # also of the imported declarations that the spec calls
    reports: list[Report]  # of the declarations to compare
    spec: Compiled | None = None  # None for a saved model


class Change(NamedTuple):
    name: str
    before: Report | None
    after: Report | None
    difference: Difference

    def as_json(self, counted: bool) -> dict[str, object]:
        difference = self.difference
        keys = ["when", "before", "after", "certain", "example", "answers"]
        if counted:
            keys.append("cases")
        counts = {"cases": difference.cases, "cases_changed": difference.cases_changed}
        model_keys: dict[str, object] = {}
        if all(report and report.plan.model for report in (self.before, self.after)):
            model_keys["required"] = difference.required
            model_keys["probability_regions"] = [
                {"when": when, "class": label, "before": before, "after": after}
                for when, label, before, after in difference.probability_regions
            ]
            if counted:
                model_keys["mean_shift"] = difference.mean_shift
                model_keys["largest_shift"] = difference.largest_shift
        return {
            "name": self.name,
            "status": difference.status,
            **(counts if counted else {}),
            "regions": [
                {key: getattr(region, key) for key in keys}
                for region in difference.regions
            ],
            **model_keys,
            "complete": difference.complete,
            "notes": difference.notes,
            "edits": difference.edits,
            "changed_callees": difference.changed_callees,
            "before": self.before.as_json() if self.before else None,
            "after": self.after.as_json() if self.after else None,
        }


class SpecComparison:
    def __init__(
        self, old: Version, new: Version, cases: Path | None, read_options: ReadOptions
    ) -> None:
        self.versions = old, new
        self.cases = cases
        self.read_options = read_options
        self.scopes = [version.spec.scope for version in self.versions if version.spec]
        self.fingerprints = Fingerprints([*old.plans, *new.plans])
        self.evaluators = [
            BatchEvaluator(
                version.plans,
                (
                    version.spec.text
                    if version.spec and version.spec.is_standalone
                    else None
                ),
            )
            for version in self.versions
        ]
        self.case_errors: list[DataError] = []
        self.changed_cases: dict[str, list[InputValues]] = {}  # by table name

    @cached_property
    def file(self) -> CaseFile:
        assert self.cases
        return CaseFile(self.cases, **self.read_options)

    def compute_changes(self) -> list[Change]:
        """Match the declarations by name, and return them in the newer spec's order."""
        changes = list(self._iter_changes())
        self._report_shared_sources(changes)
        if self.cases and all(change.difference.cases is None for change in changes):
            no_table_error = DataError(
                f"{self.cases}: both specs need a table or a classifier"
            )
            raise next(iter(self.case_errors), no_table_error)
        return changes

    def _report_shared_sources(self, changes: list[Change]) -> None:
        """Withdraw `unchanged` where both versions read the same data, model or import.

        The old version was then built from today's file, not from its own.
        """
        old, new = (
            {plan.name: plan for plan in version.plans} for version in self.versions
        )
        notes: dict[str, list[str]] = {}
        for name in sort_topologically(list(new), partial(_list_callees, new)):
            notes[name] = [n for c in _list_callees(new, name) for n in notes[c]]
            if not (self.scopes and name in old and name in new):
                continue
            old_locations = _list_locations(old[name], self.scopes[0])
            for location in _list_locations(new[name], self.scopes[1]):
                if location not in old_locations:
                    continue
                source = location.name if isinstance(location, Path) else "a database"
                subject = (
                    f"Both versions of {name}" if new[name].model else "Both versions"
                )
                notes[name].append(
                    f"{subject} read {source} as it is now, so a change "
                    "to that is not compared. Give the old spec its own copy, as "
                    "`git worktree add` does."
                )
        for name, _, after, difference in changes:
            if after and notes[name] and difference.status == "unchanged":
                difference.status, difference.complete = "unproved", False
            if after and (difference.status == "unproved" or after.plan.model):
                difference.notes += dict.fromkeys(notes[name])

    def _iter_changes(self) -> Iterator[Change]:
        old, new = (
            {report.plan.name: report for report in version.reports}
            for version in self.versions
        )
        tables = self._compare_tables(list(new))
        for name in {**new, **old}:
            before, after = old.get(name), new.get(name)
            if name in tables:
                comparison, difference = tables[name]
                if self.cases and self._check_columns(
                    difference, list(comparison.inputs)
                ):
                    comparison.count_cases(difference, self.file)
            elif before and after:
                log.info("%s: comparing the answers", name)
                difference = self._compare_plans(before.plan, after.plan)
            else:
                difference = Difference(
                    "removed" if before else "added", complete=False
                )
            yield Change(name, before, after, difference)

    def _compare_tables(
        self, names: Sequence[str]
    ) -> dict[str, tuple[TableComparison, Difference]]:
        """Compare the tables among `names`, each after the tables that it calls."""
        old, new = (
            {plan.name: plan for plan in version.plans if isinstance(plan, TablePlan)}
            for version in self.versions
        )
        results = {}
        for name in sort_topologically(names, partial(_list_callees, new)):
            if name not in old or name not in new:
                continue
            log.info("%s: comparing the answers", name)
            plans = old[name], new[name]
            comparison = TableComparison(plans, self.evaluators, self.fingerprints)
            sources = list(
                map(_get_source, comparison.tables, self.scopes, strict=True)
            )
            edits = list_edits([plan.table.declaration for plan in plans], sources)
            difference = comparison.compute_difference(edits, self.changed_cases)
            if difference.status == "unchanged":
                self.fingerprints.mark_equivalent(*comparison.tables)
            self.changed_cases[name] = comparison.changed_cases
            results[name] = comparison, difference
        return results

    def _compare_plans(self, old: AnyPlan, new: AnyPlan) -> Difference:
        if old.model and new.model:
            difference = compare_trees(old.model, new.model)
            if self.cases:
                try:
                    count_rows(
                        difference, old.model, new.model, self.cases, self.read_options
                    )
                except DataError as error:
                    self._record_case_error(difference, error)
            return difference
        if isinstance(old, FilterPlan) and isinstance(new, FilterPlan):
            return compare_filters(old, new)
        if isinstance(old, LabelerPlan) and isinstance(new, LabelerPlan):
            return compare_labelers(old.labeler, new.labeler)
        note = f"It was a {old.kind}, and is a {new.kind}."
        return Difference("changed", complete=False, notes=[note])

    def _check_columns(self, difference: Difference, inputs: list[str]) -> bool:
        """Return whether the case file has all `inputs`, and record an error if not.

        A spec's tables have different inputs, so one file may not fit them all.
        """
        for name in inputs:
            if self.file.find_column(name) is None:
                self._record_case_error(
                    difference, self.file.make_missing_column_error(name)
                )
                return False
        return True

    def _record_case_error(self, difference: Difference, error: DataError) -> None:
        self.case_errors.append(error)
        difference.notes.append(f"No cases were counted. {error}")


def _list_callees(plans: Mapping[str, AnyPlan], name: str) -> list[str]:
    plan = plans.get(name)
    calls = iter_calls(plan.table) if isinstance(plan, TablePlan) else ()
    return [
        make_flat_name(table.name) if table.is_model and table.module else table.name
        for table in (call.table for call in calls)
    ]


def _get_source(table: Table, scope: Scope) -> Source:
    return scope.get_scope(table.module).diagnostics.source


def _list_locations(plan: AnyPlan, scope: Scope) -> list[Location]:
    """Return the resolved paths or URLs, other than the root spec, that define `plan`."""
    locations: list[Location | None] = []
    if isinstance(plan, ClassifierPlan):
        locations.append(plan.location)
    if isinstance(plan, TablePlan):
        locations += (
            Path(scope.get_scope(module).diagnostics.source.name)
            for module in _iter_defining_modules(plan.table, scope)
            if module
        )
    return [x.resolve() if isinstance(x, Path) else x for x in locations if x]


def _iter_defining_modules(table: Table, scope: Scope) -> Iterator[str]:
    """Yield the module of `table`, and those of its constants and named types."""
    yield table.module
    for use in table.declaration.constant_uses:
        yield scope.get_scope(table.module).resolve_name(use.name.text).scope.module
    value_types: list[Type] = [x.type for x in table.parameters]
    value_types += (output.type for output in table.outputs)
    for value_type in value_types:  # a worklist, extended by the loop
        if value_type.type_name:
            yield value_type.type_name.module
        value_types += filter(
            None, [value_type.item, *dict(value_type.fields).values()]
        )
