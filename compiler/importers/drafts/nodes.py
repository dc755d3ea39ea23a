"""Factories for the syntax nodes that importers build. The nodes have no spans."""

import functools
from collections.abc import Iterable, Iterator, Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal

from treewright.compiler.importers.drafts.cells import Value
from treewright.compiler.ir.identifiers import make_identifier
from treewright.compiler.ir.types import TIME, format_duration
from treewright.compiler.syntax import nodes as syntax
from treewright.compiler.syntax.diagnostics import NO_SPAN

_QUOTED_WORDS = ("true", "false", "null", "in", "cost", "one", "of", "lazy", "optional")

WILDCARD_CELL = syntax.Cell("anything", (), NO_SPAN)


def make_name(name: str) -> syntax.Value:
    return syntax.Value("word", name, NO_SPAN)


def make_literal(value: Value | float, *, bare: bool = False) -> syntax.Value:
    """Return the node for `value`. With `bare`, an identifier gets no quotes."""
    match value:
        case None:
            return make_name("null")
        case bool():
            return make_name("true" if value else "false")
        case str():
            if bare and make_identifier(value) == value and value not in _QUOTED_WORDS:
                return make_name(value)
            return syntax.Value("text", value, NO_SPAN)
        case Decimal():
            return syntax.Value("number", f"{value:f}", NO_SPAN)
        case timedelta():
            return syntax.Value("duration", format_duration(value), NO_SPAN)
        case datetime():
            text = TIME.format_literal(value)
            return syntax.Value(
                "instant" if value.tzinfo else "datetime", text, NO_SPAN
            )
        case time():
            return syntax.Value("time", TIME.format_literal(value), NO_SPAN)
        case date():
            return syntax.Value("date", value.isoformat(), NO_SPAN)
    return syntax.Value("number", str(value), NO_SPAN)


def make_unary(operator: str, operand: syntax.Expression) -> syntax.Unary:
    return syntax.Unary(operator, operand, NO_SPAN)


def make_binary(
    left: syntax.Expression, operator: str, right: syntax.Expression
) -> syntax.Binary:
    return syntax.Binary(operator, left, right, NO_SPAN)


def make_chain(
    operator: str, operands: Iterable[syntax.Expression]
) -> syntax.Expression:
    """Join `operands` with an associative `operator`, flattening nested chains of it."""
    flattened = (
        inner for operand in operands for inner in iter_chain(operator, operand)
    )
    return functools.reduce(lambda a, b: make_binary(a, operator, b), flattened)


def iter_chain(operator: str, node: syntax.Expression) -> Iterator[syntax.Expression]:
    right_operands = []
    while isinstance(node, syntax.Binary) and node.operator == operator:
        right_operands.append(node.right)
        node = node.left
    yield node
    yield from reversed(right_operands)


def make_conditional(
    if_true: syntax.Expression,
    condition: syntax.Expression,
    if_false: syntax.Expression,
) -> syntax.Conditional:
    return syntax.Conditional(if_true, condition, if_false, NO_SPAN)


def make_call(function: str, *arguments: syntax.Expression) -> syntax.Call:
    return syntax.Call(make_name(function), arguments, NO_SPAN)


def make_member(owner: syntax.Expression, name: str) -> syntax.Member:
    return syntax.Member(owner, make_name(name), NO_SPAN)


def make_total(
    function: str,
    element: syntax.Expression,
    variable: str,
    source: syntax.Expression,
    condition: syntax.Expression | None,
) -> syntax.Call:
    """Return `function(element for variable in source if condition)`."""
    name = make_name(variable)
    generator = syntax.Generator(element, name, source, condition, NO_SPAN)
    return make_call(function, generator)


def make_import(module: str, names: Mapping[str, str]) -> syntax.Import:
    """Return an import of the values of `names`, each under the name of its key."""
    imported = tuple(
        syntax.ImportedName(
            make_name(name), None if alias == name else make_name(alias), NO_SPAN
        )
        for alias, name in sorted(names.items())
    )
    return syntax.Import(make_name(module), imported, NO_SPAN)


def make_list(*items: syntax.Expression) -> syntax.Items:
    return syntax.Items(items, NO_SPAN)


def make_cell(*tests: syntax.Test, negated: bool = False) -> syntax.Cell:
    return syntax.Cell("not" if negated else "list", tests, NO_SPAN)


def make_setting(keyword: str, *arguments: syntax.Value) -> syntax.Setting:
    return syntax.Setting(keyword, arguments, NO_SPAN)


def make_default(results: Iterable[syntax.Expression]) -> syntax.Setting:
    """Return a `default` line. As in the parser, plain values are its arguments too."""
    expressions = tuple(results)
    values = tuple(node for node in expressions if isinstance(node, syntax.Value))
    arguments = values if len(values) == len(expressions) else ()
    return syntax.Setting("default", arguments, NO_SPAN, expressions)


def make_read_option(name: str, value: str) -> tuple[syntax.Value, syntax.Value]:
    """Return an option of a `rows` line, such as `dates day_first` or `decimal ","`."""
    if name == "first_year":
        return make_name(name), syntax.Value("number", value, NO_SPAN)
    if name == "dates":
        return make_name(name), make_name(value.replace("-", "_"))
    return make_name(name), make_literal(value)
