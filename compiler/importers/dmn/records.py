"""The types of inputs and of their parts. A structure becomes a `record`.

A declared structure has a field for each component that a spec can hold. An input that
has no type gets a record of the parts that the decisions read.
"""

import re
from collections.abc import Container, Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

from treewright.compiler.importers.dmn.columns import Evidence, Input
from treewright.compiler.importers.dmn.model import (
    NESTED_LIST_MESSAGE,
    get_description,
    get_name,
    validate_column_type,
)
from treewright.compiler.importers.drafts import cells
from treewright.compiler.importers.drafts.cells import UnsupportedError, quote_text
from treewright.compiler.importers.drafts.draft import (
    Column,
    RecordDraft,
    make_column_name_allocator,
    to_snake_case,
)
from treewright.compiler.importers.feel.cells import to_cell
from treewright.compiler.importers.feel.terms import (
    RECORD_PREFIX,
    get_item_type,
    is_record,
)
from treewright.compiler.importers.feel.values import (
    UNDECLARED,
    DeclaredType,
    Structure,
    Symbols,
)
from treewright.compiler.ir.identifiers import NameAllocator, make_class_name

_TYPE_PREFIX = re.compile("^t(?=[A-Z])")  # as in `tPerson`


@dataclass(eq=False)
class RecordType:
    type: str  # as a column or a term has it; unique among all the models
    name: str  # the preferred one in a spec
    label: str
    model: Symbols
    structure: Structure | None  # None if it is inferred
    fields: dict[str, Input] = field(default_factory=dict)  # by name in the model
    errors: dict[str, str] = field(default_factory=dict)  # of omitted components

    def get_columns(self) -> dict[str, Column]:
        """Return the fields as columns, by name in the model."""
        names = make_column_name_allocator()
        columns = {}
        for label, source in self.fields.items():
            columns[label] = source.to_column(names.allocate_name(to_snake_case(label)))
            columns[label].label = label
        return columns

    def list_warnings(self) -> list[str]:
        return [
            f"{quote_text(source.label)} is only tested against null, so it is read as "
            f"a string; pass --type {to_snake_case(source.label)}=TYPE for another type"
            for source in self.fields.values()
            if not source.type
        ]

    def to_draft(self, name: str) -> RecordDraft:
        structure = self.structure
        description = get_description(structure.definition) if structure else ""
        return RecordDraft(name, [*self.get_columns().values()], description)


class Records:
    """`type_overrides` holds the `--type` options, by snake-case name."""

    def __init__(self, type_overrides: Mapping[str, str]) -> None:
        self.type_overrides = type_overrides
        self.by_type: dict[str, RecordType] = {}
        self.version = 0  # increases when a field is added or gets its type
        self._by_key: dict[Hashable, RecordType] = {}
        self._unfinished: set[RecordType] = set()
        self._names = NameAllocator()

    def set_declared_type(
        self, source: Input, declared: DeclaredType, allows_null: bool
    ) -> None:
        """Give `source` its type and domain. `allows_null` adds null to the domain."""
        if declared.structure is None:
            declared = validate_column_type(declared)
        else:
            declared = DeclaredType(self.get_type_name(declared))
        allowed = to_cell(source.model.parser.parse_tests(declared.allowed_values))
        if allows_null and allowed != cells.MATCH_ALL:
            allowed = cells.union_cells([allowed, cells.NULL])
        source.constraints[allowed] = None
        source.infer_type(Evidence.MODEL, declared.name)
        override = self.type_overrides.get(to_snake_case(source.label))
        source.infer_type(
            Evidence.OPTION, "decimal" if override == "float" else override
        )

    def get_type_name(self, declared: DeclaredType) -> str:
        """Return the type in a spec of a structure, or of a list of them."""
        structure = declared.structure
        assert structure
        if declared.list_depth > 1:
            raise UnsupportedError(NESTED_LIST_MESSAGE)
        record = self._by_key.get(structure) or self._declare_structure(structure)
        if record in self._unfinished:
            name = quote_text(get_name(structure.definition))
            raise UnsupportedError(f"the type {name} contains itself")
        return "list of " * declared.list_depth + record.type

    def _declare_structure(self, structure: Structure) -> RecordType:
        label = _TYPE_PREFIX.sub("", get_name(structure.definition))
        record = self._add_record(structure, label, label, structure.model, structure)
        self._unfinished.add(record)
        for name in structure.components:
            try:
                declared = structure.resolve_component(name)
                if declared.name or declared.structure or declared.is_list:
                    self._add_field(record, name, declared)
            except UnsupportedError as error:
                record.errors[name] = str(error)
        self._unfinished.remove(record)
        return record

    def _add_record(
        self,
        key: Hashable,
        name: str,
        label: str,
        model: Symbols,
        structure: Structure | None = None,
    ) -> RecordType:
        name = make_class_name(to_snake_case(name))
        type_name = RECORD_PREFIX + self._names.allocate_name(name)
        record = RecordType(type_name, name, label, model, structure)
        self._by_key[key] = self.by_type[type_name] = record
        return record

    def _add_field(self, record: RecordType, name: str, declared: DeclaredType) -> None:
        source = Input(f"{record.label}.{name}", name, record.model, record)
        self.set_declared_type(source, declared, allows_null=True)
        record.fields[name] = source
        self.version += 1

    def get_field(self, record: RecordType, name: str) -> Input:
        """Return the field `name`. One that has no declared type is added on first use."""
        if name in record.errors:
            raise UnsupportedError(f"in {quote_text(name)}: {record.errors[name]}")
        if name not in record.fields:
            structure = record.structure
            if structure and name not in structure.components:
                raise UnsupportedError(
                    f"the type {quote_text(get_name(structure.definition))} has no "
                    f"component {quote_text(name)}"
                )
            declared = structure.resolve_component(name) if structure else UNDECLARED
            self._add_field(record, name, declared)
        return record.fields[name]

    def infer_type(self, source: Input, type_name: str) -> str | None:
        """Give `source` the type that a use implies, unless it has one; return its type."""
        if not source.type:
            if type_name == RECORD_PREFIX:
                key = source.model.module, source.owner, source.name
                if key not in self._by_key:
                    self._add_record(key, source.name, source.label, source.model)
                type_name = self._by_key[key].type
            source.infer_type(Evidence.USE, type_name)
            self.version += isinstance(source.owner, RecordType)
        return source.type

    @contextmanager
    def undo_on_error(self) -> Iterator[None]:
        """Remove the fields that the block adds to existing or inferred records."""
        fields = {record: dict(record.fields) for record in self.by_type.values()}
        try:
            yield
        except UnsupportedError:
            for record in self.by_type.values():
                if record in fields or not record.structure:
                    record.fields = fields.get(record, {})
            self.version += 1
            raise

    def list_reachable(
        self, type_names: Iterable[str | None], leaves: Container[RecordType] = ()
    ) -> list[RecordType]:
        """Return the records of `type_names`, each after those of its fields.

        The fields of `leaves` are not followed.
        """
        reachable: dict[RecordType, None] = {}
        for type_name in map(get_item_type, type_names):
            if is_record(type_name) and self.by_type[type_name] not in reachable:
                record = self.by_type[type_name]
                fields = () if record in leaves else record.fields.values()
                inner = self.list_reachable((f.type for f in fields), leaves)
                reachable |= dict.fromkeys([*inner, record])
        return [*reachable]
