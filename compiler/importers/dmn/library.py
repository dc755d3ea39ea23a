"""The tables of one model's spec, the names in that spec, and what it imports."""

import contextlib
import functools
from collections.abc import Hashable, Mapping
from types import MappingProxyType
from typing import NamedTuple
from xml.etree.ElementTree import Element

from treewright.compiler.check.functions import FUNCTIONS
from treewright.compiler.importers.checking import DraftChecker
from treewright.compiler.importers.dmn.columns import Input
from treewright.compiler.importers.dmn.model import Model, get_name
from treewright.compiler.importers.dmn.records import Records, RecordType
from treewright.compiler.importers.drafts.cells import Cell, UnsupportedError, Value
from treewright.compiler.importers.drafts.draft import (
    Column,
    Row,
    Spec,
    Table,
    to_snake_case,
)
from treewright.compiler.importers.feel.cells import to_cell
from treewright.compiler.importers.feel.terms import RECORD_PREFIX, Term, make_variable
from treewright.compiler.ir.identifiers import NameAllocator, make_class_name
from treewright.compiler.ir.policies import LISTING_POLICIES


class RecordShape(NamedTuple):
    entries: Mapping[str, Shape]
    is_nullable: bool = False  # it may be null, which gives null entries


class SeparateList(NamedTuple):
    """A list of structures inside a result. No output can hold it, so it is a table."""

    path: str


# A variable for each output of a table, nested as the model's result is.
type Shape = Term | RecordShape | SeparateList


class Callee(NamedTuple):
    table: Table
    shape: Shape
    inputs: Mapping[str, Input] = MappingProxyType({})  # by label
    list_tables: tuple[Table, ...] = ()  # one for each `SeparateList` of `shape`

    @property
    def returns_list(self) -> bool:
        return self.table.policy in LISTING_POLICIES

    @property
    def parameters(self) -> list[Column]:
        return [column for column in self.table.inputs if not column.formula]


class Library:
    """`records` and `callees` are shared with the libraries of the other models."""

    def __init__(
        self, model: Model, records: Records, callees: dict[Element, Callee]
    ) -> None:
        self.model = model
        self.records = records
        self.callees = callees
        self.errors: list[str] = []  # of the decisions that are left out
        self.warnings: list[str] = []
        self.checker = DraftChecker(self._build_draft_spec)
        self.parse_cell = functools.cache(
            lambda text: to_cell(self.model.parser.parse_tests(text))
        )
        self._names = NameAllocator()
        decisions_first = sorted(
            self.model.decisions, key=lambda element: element.tag != "decision"
        )
        self.table_names = {
            element: self._allocate_name(get_name(element) or model.path.stem)
            for element in decisions_first
        }
        self._inner_table_names: dict[Hashable, str] = {}
        self._aliases: dict[Table, str] = {}
        self._choice_tables: dict[frozenset[Value], Callee] = {}

    def _allocate_name(self, label: str) -> str:
        """Return an unused table name, which does not hide a built-in function."""
        name = to_snake_case(label)
        return self._names.allocate_name(f"{name}_" if name in FUNCTIONS else name)

    def get_inner_table_name(self, key: Hashable, label: str, owner_name: str) -> str:
        """Return a name that is the same for `key` on each pass over its owner."""
        if key not in self._inner_table_names:
            name = to_snake_case(label)
            suffix = "table" if name == owner_name else name
            self._inner_table_names[key] = self._allocate_name(f"{owner_name} {suffix}")
        return self._inner_table_names[key]

    def get_local_name(self, table: Table) -> str:
        """Return the name by which this spec calls `table`, which may be imported."""
        if table.module == self.model.module:
            return table.name
        if table not in self._aliases:
            prefix = table.module if table.name in self._names.taken else ""
            self._aliases[table] = self._allocate_name(f"{prefix} {table.name}")
        return self._aliases[table]

    def get_choice_table(self, parameter: Column) -> Callee:
        """Return a table that maps a string to a choice of `parameter`, or to null."""
        key = frozenset(parameter.choices)
        if key not in self._choice_tables:
            text = Column("text", "text", "string", optional=True)
            choice = Column("choice", "choice", "string", Cell((*parameter.choices,)))
            table = Table(
                self._allocate_name(f"as {parameter.name}"),
                inputs=[text],
                tested_columns=[text],
                outputs=[choice],
                rows=[Row([Cell((value,))], [value]) for value in choice.choices],
                has_gap=True,
                module=self.model.module,
            )
            self._choice_tables[key] = Callee(table, make_variable(choice))
        return self._choice_tables[key]

    def _build_draft_spec(self, table: Table) -> Spec:
        """Return a spec of `table` and the records that it needs, for the checker."""
        records = self.records.list_reachable(column.type for column in table.inputs)
        names = {r.type: r.type.removeprefix(RECORD_PREFIX) for r in records}
        drafts = [record.to_draft(names[record.type]) for record in records]
        return Spec([table], drafts, record_names=names)

    def build_spec(self, exported_names: dict[RecordType, str]) -> Spec:
        """Return the spec, and add the records that it declares to `exported_names`."""
        tables: dict[Table, None] = {}
        spec = Spec([])

        def add_table(name: str, table: Table) -> None:
            if table.module != self.model.module:
                spec.imports.setdefault(table.module, {})[name] = table.name
            elif table not in tables:
                for item in table.dependencies.items():
                    add_table(*item)
                tables[table] = None

        for element, callee in self.callees.items():
            if element in self.table_names:
                for table in callee.table, *callee.list_tables:
                    add_table(table.name, table)
        spec.tables = [*tables]
        type_names = [c.type for t in tables for c in t.inputs if not c.formula]
        self._add_records(
            spec, [*self._list_library_types(), *type_names], exported_names
        )
        return spec

    def _list_library_types(self) -> list[str]:
        """Return the structures of a model that has no decision, for others to import."""
        if any(element.tag == "decision" for element in self.model.decisions):
            return []
        type_names = []
        for name in self.model.type_definitions:
            with contextlib.suppress(UnsupportedError):
                if (declared := self.model.resolve_type(name)).structure:
                    type_names.append(self.records.get_type_name(declared))
        return type_names

    def _add_records(
        self,
        spec: Spec,
        type_names: list[str | None],
        exported_names: dict[RecordType, str],
    ) -> None:
        """Import each record that its own model's spec declares, and declare the others."""
        reachable = self.records.list_reachable(type_names, exported_names)
        for record in sorted(reachable, key=lambda r: r.model is not self.model):
            name = record.name
            if name in self._names.taken and record.model is not self.model:
                name = make_class_name(to_snake_case(f"{record.model.module} {name}"))
            spec.record_names[record.type] = self._names.allocate_name(name)
        for record in reachable:
            name = spec.record_names[record.type]
            if record in exported_names:
                imports = spec.imports.setdefault(record.model.module, {})
                imports[name] = exported_names[record]
                continue
            spec.records.append(record.to_draft(name))
            self.warnings += record.list_warnings()
            if record.model is self.model:
                exported_names[record] = name
