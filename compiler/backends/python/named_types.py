"""The classes for a spec's enums and records, and for a table's results."""

from collections.abc import Sequence
from functools import cache
from typing import Self

import libcst as cst

from treewright.compiler.backends.python import cst_builders as py
from treewright.compiler.backends.python.cst_builders import Expr, Line, Statement
from treewright.compiler.backends.python.module import Module
from treewright.compiler.ir.identifiers import NameAllocator, make_identifier
from treewright.compiler.ir.types import Scalar, Type

type Field = tuple[str, Expr]  # a name and its annotation


class EnumMember(str):
    """A choice of a declared `enum`, which is emitted as a member of its class."""

    enum_type: Type

    def __new__(cls, choice: str, enum_type: Type) -> Self:
        member = super().__new__(cls, choice)
        member.enum_type = enum_type.with_null(False)
        return member

    def __repr__(self) -> str:
        return f"{self.enum_type.type_name}.{self}"


def is_enum(value_type: Type) -> bool:
    """Return whether the type is a declared `enum`, and not a `one of`."""
    return bool(value_type.choices and value_type.nominal_name)


def is_literal_choice(value_type: Type) -> bool:
    """Return whether the type is a `one of`, which is emitted as a `Literal`."""
    return bool(value_type.choices) and not is_enum(value_type)


def tag_enum_members(value: Scalar, value_type: Type) -> Scalar:
    """Return `value` with each choice of a declared `enum` as an `EnumMember`."""
    if isinstance(value, tuple) and value_type.item:
        return tuple(tag_enum_members(item, value_type.item) for item in value)
    if isinstance(value, str) and is_enum(value_type):
        return EnumMember(value, value_type)
    return value


@cache
def allocate_member_names(choices: tuple[str, ...]) -> dict[str, str]:
    """Return the name of each choice's member; `Enum` reserves leading underscores."""
    names = NameAllocator(())
    return {
        choice: names.allocate_name(
            make_identifier(choice).upper().strip("_") or "VALUE"
        )
        for choice in choices
    }


def allocate_field_names(record_type: Type) -> list[str]:
    """Return the record's field names; a named tuple allows no leading underscore."""
    names = NameAllocator(())
    return [
        names.allocate_name(make_identifier(name).lstrip("_") or "value")
        for name, _ in record_type.fields
    ]


def build_enum_class(module: Module, name: str, enum_type: Type) -> Statement:
    members = [
        py.make_assignment(member_name, py.make_literal(choice))
        for choice, member_name in allocate_member_names(enum_type.choices).items()
    ]
    return py.make_class(name, module.add_import("enum", "StrEnum"), members)


def build_protocol(
    module: Module, name: str, docstring: str, fields: Sequence[Field], decorator: Expr
) -> Statement:
    """Return a class of read-only properties, which mutable attributes satisfy too."""
    body: list[Line] = [py.make_docstring(docstring)]
    for field_name, annotation in fields:
        body += [py.BLANK, py.make_property_stub(field_name, annotation, decorator)]
    return py.make_class(name, module.add_import("typing", "Protocol"), body)


def build_named_tuple(
    module: Module, name: str, docstring: str, fields: Sequence[Field]
) -> Statement:
    body: list[Line] = [py.make_docstring(docstring), py.BLANK]
    for field_name, annotation in fields:
        line = py.make_declaration(field_name, annotation)
        if field_name in ("count", "index"):  # these shadow tuple's methods
            ignore = cst.Comment("# type: ignore[assignment]")
            ending = line.trailing_whitespace.with_changes(comment=ignore)
            line = line.with_changes(trailing_whitespace=ending)
        body.append(line)
    return py.make_class(name, module.add_import("typing", "NamedTuple"), body)
