"""Checks a file's `let` constants and lists, and inlines them wherever they are named."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from treewright.compiler.check.cells import report_errors
from treewright.compiler.check.expressions import ExpressionChecker
from treewright.compiler.check.operators import fold_constant
from treewright.compiler.check.scope import (
    ConstantLiteral,
    Scope,
    normalize_identifier,
)
from treewright.compiler.ir.nodes import Constant
from treewright.compiler.ir.types import DECIMAL, RESERVED_WORDS, Type, TypeKind
from treewright.compiler.syntax import nodes as syntax
from treewright.compiler.syntax.diagnostics import Span
from treewright.compiler.syntax.syntax_errors import CompileError

MAX_LIST_ITEMS = 10_000  # in one list
MAX_SUBSTITUTIONS = 1_000_000  # items, in one file

# The field of each node in which a named list is replaced by its items.
_SPLICED_FIELDS: dict[type, str] = {
    syntax.Cell: "tests",
    syntax.Items: "items",
    syntax.Column: "choices",
}
_NON_EXPRESSION_FIELDS = ("name", "names", "function", "type", "span")


def check_constants(
    lets: Iterable[syntax.Let], scope: Scope
) -> dict[str, ConstantLiteral]:
    """Return `scope.constants`, which are imported, and the literal of each of `lets`."""
    constants = dict(scope.constants)
    inliner = ConstantInliner(constants)
    checker = ExpressionChecker({}, scope._replace(declarations={}, imports={}))
    for let in lets:
        with report_errors(scope.diagnostics):
            hint = "write `let adult = 18`"
            if let.name.text in RESERVED_WORDS:
                message = f"`{let.name.text}` is reserved, and cannot name a constant"
                raise CompileError(let.span, message, hint)
            if let.cost:
                message = f"constant `{let.name.text}` cannot have a `cost`"
                raise CompileError(let.span, message, hint)
            value = _fold_to_literal(inliner.substitute(let.expression), checker)
            constants[normalize_identifier(let.name.text)] = value
    return constants


def _fold_to_literal(
    node: syntax.Expression, checker: ExpressionChecker
) -> ConstantLiteral:
    """Return the value of `node` as a literal, which takes its type from each use."""
    if isinstance(node, syntax.Items):
        return _fold_list(node, checker)
    if isinstance(node, syntax.Value) and syntax.is_null(node):
        return node
    constant = fold_constant(checker.check(node, DECIMAL), node.span)
    if isinstance(node, syntax.Value):
        return node
    assert isinstance(constant, Constant)
    value, value_type = constant.value, constant.type
    if value_type.item:
        raise CompileError(node.span, "a named list is written out", "write `[a, b]`")
    if isinstance(value, str):
        return syntax.Value("text", value, node.span)
    text = value_type.format_literal(value)
    if value is None or value_type.kind == TypeKind.BOOL:
        return syntax.Value("word", text, node.span)
    if value_type.numeric:
        if value_type.kind != TypeKind.INT and text.lstrip("-").isdigit():
            text += ".0"
        return syntax.Value("number", text, node.span)
    temporal_kind: Any = value_type.kind.value
    return syntax.Value(temporal_kind, text, node.span)


def _fold_list(node: syntax.Items, checker: ExpressionChecker) -> syntax.Items:
    if not 0 < len(node.items) <= MAX_LIST_ITEMS:
        message = (
            f"a named list holds from 1 to {MAX_LIST_ITEMS:,} values, "
            f"not {len(node.items):,}"
        )
        raise CompileError(node.span, message, "change its length")
    items: list[syntax.Expression] = []
    for item in node.items:
        if isinstance(item, syntax.Items):
            raise CompileError(item.span, "a list cannot hold lists", "remove `[ ]`")
        is_literal = isinstance(item, syntax.Value)  # a word in a list is a choice
        items.append(item if is_literal else _fold_to_literal(item, checker))
    return node._replace(items=tuple(items))


def _iter_choices(value_type: Type) -> Iterator[str]:
    """Yield the choices of `value_type`, of its items and of its fields."""
    value_type = value_type.element_type
    yield from value_type.choices
    for _, field_type in value_type.fields:
        yield from _iter_choices(field_type)


class ConstantInliner:
    def __init__(self, values: Mapping[str, ConstantLiteral]) -> None:
        self.values = values
        self._shadowed_names: set[str] = set()
        self._uses: list[syntax.Let] = []
        self._substitution_count = 0

    def inline_in_table(
        self, table: syntax.Declaration, scope: Scope
    ) -> syntax.Declaration:
        """The table's own inputs, outputs, lets and choices shadow the file's constants."""
        columns = [line for line in table.body if isinstance(line, syntax.Column)]
        names = [line.name for line in table.body if isinstance(line, syntax.Let)]
        for column in columns:
            names += (*column.names, *self._expand_choices(column))
        self._shadowed_names = {normalize_identifier(name.text) for name in names}
        for column in columns:
            if named_type := scope.find_type(column.type.text):
                self._shadowed_names.update(_iter_choices(named_type))
        self._uses = []
        body = []
        for line in table.body:
            is_option = isinstance(line, syntax.Setting) and line.keyword != "default"
            use_count = len(self._uses)
            body.append(line if is_option else self.substitute(line))
            if isinstance(line, syntax.Example | syntax.Assert):
                del self._uses[use_count:]  # they generate no code
        return table._replace(body=tuple(body), constant_uses=tuple(self._uses))

    def inline_in_type(self, line: syntax.Column) -> syntax.Column:
        """Inline in a `type` line or a field, whose own choices shadow the constants."""
        choices = self._expand_choices(line)
        self._shadowed_names = {normalize_identifier(name.text) for name in choices}
        inlined: syntax.Column = self.substitute(line)
        return inlined

    def _expand_choices(self, column: syntax.Column) -> Iterator[syntax.Value]:
        for choice in column.choices:
            value = self.values.get(normalize_identifier(choice.text))
            items = value.items if isinstance(value, syntax.Items) else [choice]
            yield from (item for item in items if isinstance(item, syntax.Value))

    def substitute(self, node: Any) -> Any:
        """Return `node`, a syntax node or any of its fields, with the constants inlined."""
        if isinstance(node, syntax.Value):
            key = normalize_identifier(node.text)
            is_name = node.kind == "word" and key not in self._shadowed_names
            if not is_name or key not in self.values:
                return node
            literal = self._relocate_literal(self.values[key], node.span)
            self._uses.append(
                syntax.Let(node._replace(text=key), literal, None, node.span)
            )
            return literal
        if not isinstance(node, tuple):
            return node
        if not hasattr(node, "_fields"):
            return tuple(map(self.substitute, node))
        if isinstance(node, syntax.Generator):
            return self._substitute_in_generator(node)
        changes: dict[str, Any] = {}
        for field, child in zip(node._fields, node, strict=True):
            if field == _SPLICED_FIELDS.get(type(node)):
                changes[field] = tuple(
                    item for test in child for item in self._splice_named_list(test)
                )
            elif field not in _NON_EXPRESSION_FIELDS:
                changes[field] = self.substitute(child)
        return node._replace(**changes)  # type: ignore[attr-defined]

    def _substitute_in_generator(self, node: syntax.Generator) -> syntax.Generator:
        source = self.substitute(node.source)
        outer_names = self._shadowed_names
        self._shadowed_names = {*outer_names, normalize_identifier(node.variable.text)}
        element, condition = self.substitute((node.element, node.condition))
        self._shadowed_names = outer_names
        return node._replace(element=element, source=source, condition=condition)

    def _splice_named_list(self, node: syntax.Test) -> tuple[syntax.Test, ...]:
        """Return the items of `node` if it names a list, and else `node` substituted."""
        result = self.substitute(node)
        if isinstance(node, syntax.Value) and isinstance(result, syntax.Items):
            return result.items
        return (result,)

    def _relocate_literal(self, literal: Any, span: Span) -> Any:
        """Return `literal` at `span`, so that a type error points to the use."""
        self._substitution_count += 1
        if self._substitution_count > MAX_SUBSTITUTIONS:
            message = f"the constants come to more than {MAX_SUBSTITUTIONS:,} values"
            raise CompileError(span, message, "split the file")
        if isinstance(literal, syntax.Items):
            items = tuple(self._relocate_literal(item, span) for item in literal.items)
            return syntax.Items(items, span)
        return literal._replace(span=span)
