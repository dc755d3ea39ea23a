"""Maps the nodes of a tree to lines of the generated module."""

from collections.abc import Sequence

from treewright.compiler.backends.python.cst_builders import BLANK
from treewright.compiler.backends.python.if_trees import SourceRange
from treewright.compiler.check.scope import Scope
from treewright.compiler.lower.plan import AnyPlan
from treewright.compiler.modules import build_module
from treewright.compiler.report.outline import OutlineEntry

type LineRange = tuple[int, int]  # the first and the last, counted from 1


class SourceMap:
    def __init__(
        self, plans: list[AnyPlan], source_name: str, scope: Scope | None = None
    ) -> None:
        self.module = build_module(plans, source_name, scope)
        self.rendered = self.module.render()
        self.lines = self.rendered.text.removesuffix("\n").split("\n")

    def get_declaration_lines(self, plan: AnyPlan) -> LineRange:
        functions = self.module.functions[plan.name]
        return self.rendered.get_line_range(functions[0], functions[-1])

    def get_entry_lines(
        self, plan: AnyPlan, entries: Sequence[OutlineEntry]
    ) -> list[LineRange | None]:
        """Return each entry's lines, or None if it has none, as in a merged `and` test."""
        root = self.module.source_ranges.get(plan.name, SourceRange())
        source_ranges: list[SourceRange] = []
        line_ranges: list[LineRange | None] = []
        for entry in entries:
            parent_range = root if entry.parent is None else source_ranges[entry.parent]
            source_range = (
                root if entry.parent is None else parent_range.children.get(entry.node)
            )
            source_ranges.append(source_range or parent_range)
            line_ranges.append(
                self.rendered.get_line_range(source_range.first, source_range.last)
                if source_range and source_range.first is not BLANK
                else None
            )
        return line_ranges
