"""Checks a file's `type` lines and records, which may come in any order."""

from collections.abc import Iterator, Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import islice

from treewright.compiler.check.cells import report_errors
from treewright.compiler.check.constants import ConstantInliner
from treewright.compiler.check.scope import Scope, normalize_identifier
from treewright.compiler.check.types import check_column_names, check_type, get_ranking
from treewright.compiler.ir.identifiers import make_identifier
from treewright.compiler.ir.tree import sort_topologically
from treewright.compiler.ir.types import Type, TypeKind, TypeName
from treewright.compiler.syntax import nodes as syntax
from treewright.compiler.syntax.syntax_errors import CompileError

# Both include the fields of nested records.
MAX_FIELDS = 10_000
MAX_FIELD_DEPTH = 50

type TypeDefinition = syntax.Column | syntax.Declaration


def get_type_name(definition: TypeDefinition) -> syntax.Value:
    if isinstance(definition, syntax.Column):
        return definition.names[0]
    return definition.name


def check_named_types(
    definitions: Sequence[TypeDefinition], scope: Scope
) -> dict[str, Type]:
    """Return the type of each valid definition, after those that it refers to."""
    by_name = {
        normalize_identifier(get_type_name(definition).text): definition
        for definition in definitions
    }
    references = {
        key: [name for name in _list_references(definition) if name in by_name]
        for key, definition in by_name.items()
    }
    try:
        TopologicalSorter(references).prepare()
    except CycleError as error:
        cycle = error.args[1][::-1]
        scope.diagnostics.add_error(
            get_type_name(by_name[cycle[0]]).span,
            f"`{cycle[0]}` contains itself: {' -> '.join(cycle)}",
            "a type cannot be recursive; remove one of these references",
        )
        return {}
    types: dict[str, Type] = {}
    scope = scope._replace(types=types)
    inliner = ConstantInliner(scope.constants)
    for key in sort_topologically([*references], references.__getitem__):
        if not all(name in types for name in references[key]):
            continue  # that type's error is reported
        with report_errors(scope.diagnostics):
            definition = by_name[key]
            lines = list(map(inliner.inline_in_type, _list_lines(definition)))
            types[key] = (
                _check_record(definition, lines, scope)
                if isinstance(definition, syntax.Declaration)
                else _check_type_line(lines[0], scope)
            )
    return types


def _list_lines(definition: TypeDefinition) -> list[syntax.Column]:
    if isinstance(definition, syntax.Column):
        return [definition]
    return [line for line in definition.body if isinstance(line, syntax.Column)]


def _list_references(definition: TypeDefinition) -> list[str]:
    lines = _list_lines(definition)
    return [normalize_identifier(line.type.text) for line in lines if not line.choices]


def _check_type_line(line: syntax.Column, scope: Scope) -> Type:
    (name,) = line.names
    if line.optional:
        message = "a named type cannot be optional"
        hint = f"write `optional {name.text}` where it is used"
        raise CompileError(line.span, message, hint)
    value_type = check_type(line, name, scope)
    if value_type.nominal_name:
        message = (
            f"`{line.type.text}` is an enum or a record, so it takes no other name"
        )
        raise CompileError(line.type.span, message, f"use `{line.type.text}` itself")
    is_enum = bool(line.choices) and line.type.text == "enum"
    type_name = TypeName(
        name.text,
        "enum" if is_enum else "alias",
        scope.module,
        " ".join(
            scope.diagnostics.source.get_excerpt(line.span).partition("=")[2].split()
        ),
        ranking=() if value_type.choices else get_ranking(line, value_type),
    )
    return value_type._replace(type_name=type_name)


def _check_record(
    record: syntax.Declaration, lines: Sequence[syntax.Column], scope: Scope
) -> Type:
    name = record.name
    if not lines or len(lines) < len(record.body):
        message = f"the lines of record `{name.text}` must be one field or more"
        raise CompileError(record.span, message, "add an indented `age: int`")
    field_names = [field_name for line in lines for field_name in line.names]
    check_column_names(field_names, scope.diagnostics)
    fields = []
    for line in lines:
        for field_name in line.names:
            with report_errors(scope.diagnostics):
                _check_attribute_name(field_name)
                fields.append((field_name.text, check_type(line, field_name, scope)))
    record_type = Type(
        TypeKind.RECORD,
        fields=tuple(fields),
        label=name.text,
        type_name=TypeName(name.text, "record", scope.module, record.docstring),
    )
    depths = list(islice(_iter_field_depths(record_type), MAX_FIELDS + 1))
    if len(depths) > MAX_FIELDS or max(depths, default=0) > MAX_FIELD_DEPTH:
        message = (
            f"with its nested records, `{name.text}` has more than {MAX_FIELDS:,} "
            f"fields or {MAX_FIELD_DEPTH} levels"
        )
        raise CompileError(record.span, message, "keep only the fields that rules read")
    return record_type


def _check_attribute_name(name: syntax.Value) -> None:
    if name.text.startswith("_"):  # the checked copy is a named tuple
        message = f"`{name.text}` starts with an underscore, so it cannot name a field"
        hint = "rename it, and give the application's class a property of that name"
        raise CompileError(name.span, message, hint)
    identifier = make_identifier(name.text)
    if name.kind == "word" and identifier != normalize_identifier(name.text):
        message = f"`{name.text}` has a meaning in Python, so it cannot name a field"
        raise CompileError(name.span, message, f"call it `{identifier}`, for example")


def _iter_field_depths(value_type: Type, depth: int = 1) -> Iterator[int]:
    for _, field_type in value_type.element_type.fields:
        yield depth
        yield from _iter_field_depths(field_type, depth + 1)
