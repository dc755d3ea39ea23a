"""The kinds of declaration, and the three stages of each.

A stage is imported when it is first called: a table needs no NumPy, and a spec with
errors no LibCST.
"""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any

from treewright.compiler.check.scope import Scope
from treewright.compiler.lower.plan import AnyPlan
from treewright.compiler.syntax.nodes import Declaration

if TYPE_CHECKING:
    from treewright.compiler.backends.python.module import Module
    from treewright.compiler.check.classifiers import Classifier
    from treewright.compiler.check.filters import Filter
    from treewright.compiler.check.labelers import Labeler
    from treewright.compiler.ir.nodes import Table
    from treewright.compiler.lower.classifiers import ClassifierPlan
    from treewright.compiler.lower.filters import FilterPlan
    from treewright.compiler.lower.labelers import LabelerPlan
    from treewright.compiler.lower.tables import TablePlan


class DeclarationKind[Checked, Plan: AnyPlan](ABC):
    @abstractmethod
    def check(self, declaration: Declaration, scope: Scope) -> Checked | None:
        """Return the checked `declaration`, or None after reporting its errors."""

    @abstractmethod
    def lower(self, checked: Checked, scope: Scope) -> Plan:
        """Return the decision graph of `checked`. This may report errors too."""

    @abstractmethod
    def emit(self, plan: Plan, module: Module) -> None:
        """Add the functions of `plan` to `module`."""


class _TableKind(DeclarationKind["Table", "TablePlan"]):
    def check(self, declaration: Declaration, scope: Scope) -> Table | None:
        from treewright.compiler.check.tables import check_table

        return check_table(declaration, scope)

    def lower(self, checked: Table, scope: Scope) -> TablePlan:
        from treewright.compiler.lower.tables import lower_table

        return lower_table(checked, scope)

    def emit(self, plan: TablePlan, module: Module) -> None:
        from treewright.compiler.backends.python.tables import emit_table

        emit_table(plan, module)


class _LabelerKind(DeclarationKind["Labeler", "LabelerPlan"]):
    def check(self, declaration: Declaration, scope: Scope) -> Labeler | None:
        from treewright.compiler.check.labelers import check_labeler

        return check_labeler(declaration, scope)

    def lower(self, checked: Labeler, scope: Scope) -> LabelerPlan:
        from treewright.compiler.lower.labelers import lower_labeler

        return lower_labeler(checked, scope)

    def emit(self, plan: LabelerPlan, module: Module) -> None:
        from treewright.compiler.backends.python.labelers import emit_labeler

        emit_labeler(plan, module)


class _FilterKind(DeclarationKind["Filter", "FilterPlan"]):
    def check(self, declaration: Declaration, scope: Scope) -> Filter | None:
        from treewright.compiler.check.filters import check_filter

        return check_filter(declaration, scope)

    def lower(self, checked: Filter, scope: Scope) -> FilterPlan:
        from treewright.compiler.lower.filters import lower_filter

        return lower_filter(checked, scope)

    def emit(self, plan: FilterPlan, module: Module) -> None:
        from treewright.compiler.backends.python.filters import emit_filter

        emit_filter(plan, module)


class _ClassifierKind(DeclarationKind["Classifier", "ClassifierPlan"]):
    def check(self, declaration: Declaration, scope: Scope) -> Classifier | None:
        from treewright.compiler.check.classifiers import check_classifier

        return check_classifier(declaration, scope)

    def lower(self, checked: Classifier, scope: Scope) -> ClassifierPlan:
        from treewright.compiler.lower.classifiers import lower_classifier

        return lower_classifier(checked, scope)

    def emit(self, plan: ClassifierPlan, module: Module) -> None:
        from treewright.compiler.backends.python.classifiers import emit_classifier

        emit_classifier(plan, module)


DECLARATION_KINDS: dict[str, DeclarationKind[Any, Any]] = {
    "table": _TableKind(),
    "labeler": _LabelerKind(),
    "filter": _FilterKind(),
    "classifier": _ClassifierKind(),
}
