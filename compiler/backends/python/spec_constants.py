"""Recovers the names of the spec's constants, which the checker has inlined."""

from collections.abc import Hashable, Iterator, Sequence
from decimal import Decimal
from typing import NamedTuple

from treewright.compiler.check.cells import check_literal
from treewright.compiler.ir.types import TEMPORAL, TYPES, Scalar
from treewright.compiler.syntax import nodes as syntax
from treewright.compiler.syntax.syntax_errors import CompileError

_KEYWORD_VALUES = {"true": True, "false": False, "null": None}


class SpecConstant(NamedTuple):
    name: str
    value: Scalar  # a number is an int or a Decimal, as written; a list is a tuple


class SpecConstants:
    """The constants that one table uses, indexed by value.

    Cells are sets of values, so a bound does not record how it was written. A value gets
    a name only if the table writes it in no other way: as a literal, or as another
    constant. A name in the module is then never a coincidence.
    """

    def __init__(self, declaration: syntax.Declaration | None = None) -> None:
        self.table_name = declaration.name.text if declaration else ""
        self._scalars: dict[Hashable, SpecConstant | None] = {}  # None if ambiguous
        self._lists: dict[str, SpecConstant] = {}
        if not (declaration and declaration.constant_uses):
            return
        for use in declaration.constant_uses:
            self._add_constant(use.name.text, use.expression)
        use_spans = {use.span for use in declaration.constant_uses}
        for literal in _iter_literals(declaration.body):
            if literal.span not in use_spans:
                self._scalars[_make_key(_parse_literal(literal))] = None

    def _add_constant(self, name: str, node: syntax.Expression) -> None:
        if isinstance(node, syntax.Items):
            items = tuple(map(_parse_literal, _iter_values(node.items)))
            self._lists[name] = SpecConstant(name, items)
        elif isinstance(node, syntax.Value) and node.kind != "word":
            constant = SpecConstant(name, _parse_literal(node))
            key = _make_key(constant.value)
            if self._scalars.setdefault(key, constant) != constant:
                self._scalars[key] = None

    def is_written(self, value: Scalar) -> bool:
        """Return whether the table has `value` as a literal or as a constant."""
        return _make_key(value) in self._scalars

    def find_constant(self, value: Scalar) -> SpecConstant | None:
        """Return the constant that `value` stands for in this table, if there is one."""
        if value is None or isinstance(value, bool):
            return None
        if isinstance(value, tuple):
            keys = list(map(_make_key, value))
            matches = (c for c in self._lists.values() if _list_keys(c) == keys)
            return next(matches, None)
        return self._scalars.get(_make_key(value))

    def partition_by_lists(
        self, values: Sequence[Scalar]
    ) -> tuple[dict[str, list[Scalar]], list[Scalar]]:
        """Split `values` into the named lists that they include, and the remainder."""
        remaining = {_make_key(value): value for value in values}
        lists: dict[str, list[Scalar]] = {}
        for constant in sorted(self._lists.values(), key=lambda c: -len(_list_keys(c))):
            keys = dict.fromkeys(_list_keys(constant))
            if keys.keys() <= remaining.keys():
                lists[constant.name] = [remaining.pop(key) for key in keys]
        return lists, list(remaining.values())


def _make_key(value: Scalar) -> Hashable:
    """Return a key that is equal for the int, float and Decimal of one literal."""
    return Decimal(repr(value)) if isinstance(value, float) else value


def _list_keys(constant: SpecConstant) -> list[Hashable]:
    assert isinstance(constant.value, tuple)
    return list(map(_make_key, constant.value))


def parse_constant(node: syntax.Value | syntax.Items) -> Scalar:
    """Return the value of a constant's literal; a list is a tuple."""
    if isinstance(node, syntax.Items):
        return tuple(map(parse_constant, _iter_values(node.items)))
    if node.kind == "word":
        return _KEYWORD_VALUES.get(node.text, node.text)
    return _parse_literal(node)


def _parse_literal(node: syntax.Value) -> Scalar:
    """Return the value of `node` in its own type; a word or a text is a str."""
    if node.kind == "number":
        number = Decimal(node.text)
        return int(number) if node.text.lstrip("-").isdigit() else number
    if node.kind in TEMPORAL:
        try:
            return check_literal(node, TYPES[node.kind])
        except CompileError:  # such as 2024-13-01, which is valid as a choice
            return node.text
    return node.text


def _iter_values(node: object) -> Iterator[syntax.Value]:
    """Yield each `Value` under `node`, except in lines that generate no code."""
    if isinstance(node, syntax.Value):
        yield node
    elif isinstance(node, tuple) and not isinstance(
        node, syntax.Example | syntax.Assert
    ):
        for child in node:
            yield from _iter_values(child)


def _iter_literals(body: Sequence[syntax.Statement]) -> Iterator[syntax.Value]:
    for statement in body:
        if isinstance(statement, syntax.Column | syntax.Let):
            statement = statement._replace(cost=None)
        if isinstance(statement, syntax.Column):
            statement = statement._replace(scale=None)
        yield from _iter_values(statement)
