"""Resolves the name at an offset to its definition, from the syntax trees alone."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal, NamedTuple

from treewright.compiler.check.scope import normalize_identifier
from treewright.compiler.syntax import nodes as syntax
from treewright.compiler.syntax.diagnostics import NO_SPAN, Span
from treewright.lsp.documents import Document, Snapshot

# The arguments of other settings are keywords, or the columns of a data file.
_SETTINGS_WITH_REFERENCES = ("default", "center", "block")
_MAX_DEFINITION_DEPTH = 12  # a spec that is being edited may have cyclic definitions


class Symbol(NamedTuple):
    kind: Literal[
        "declaration",
        "column",
        "let",
        "pixel",
        "choice",
        "constant",
        "type",
        "item",
        "module",
    ]
    name: syntax.Value  # where it is defined
    statement: syntax.Statement | syntax.Generator  # that defines it
    document: Document
    parents: tuple[syntax.Declaration, ...] = ()  # of `statement`, outermost first


class Reference(NamedTuple):
    span: Span
    symbol: Symbol


def walk_nodes(node: object) -> Iterator[Any]:
    """Yield the syntax nodes in `node`, which may be a tuple of them, in pre-order."""
    if isinstance(node, tuple):
        if hasattr(node, "span"):
            yield node
        for child in node:
            yield from walk_nodes(child)


def find_reference(
    document: Document, offset: int, snapshot: Snapshot
) -> Reference | None:
    """Return the name that contains or ends at `offset`, with its symbol."""
    statements: Sequence[syntax.Statement] = document.statements
    parents: tuple[syntax.Declaration, ...] = ()
    while preceding := [line for line in statements if line.span.start <= offset]:
        statement = max(preceding, key=lambda line: line.span.start)
        if not isinstance(statement, syntax.Declaration):
            resolver = _Resolver(snapshot, document, parents)
            return resolver.resolve_in_statement(statement, offset)
        if _contains(statement.name.span, offset):
            symbol = Symbol("declaration", statement.name, statement, document, parents)
            return Reference(statement.name.span, symbol)
        parents += (statement,)
        statements = statement.body
    return None


def _contains(span: Span, offset: int) -> bool:
    return span.start <= offset <= span.end


def _find_symbol(name: syntax.Value, symbols: Iterable[Symbol]) -> Symbol | None:
    key = normalize_identifier(name.text)
    for symbol in symbols:
        if normalize_identifier(symbol.name.text) == key:
            return symbol
    return None


def _iter_definitions(document: Document) -> Iterator[Symbol]:
    """Yield the top-level symbols that `document` itself defines."""
    for statement in document.statements:
        match statement:
            case syntax.Declaration(_, name):
                yield Symbol("declaration", name, statement, document)
            case syntax.Column(names=(name,)):
                yield Symbol("type", name, statement, document)
            case syntax.Let(name):
                yield Symbol("constant", name, statement, document)


def _iter_variables(
    document: Document, parents: tuple[syntax.Declaration, ...]
) -> Iterator[Symbol]:
    """Yield the columns, lets and pixels of `parents`, the innermost first."""
    while parents:
        for statement in parents[-1].body:
            match statement:
                case syntax.Column(names=names):
                    for name in names:
                        yield Symbol("column", name, statement, document, parents)
                case syntax.Let(name):
                    yield Symbol("let", name, statement, document, parents)
                case syntax.Mask(planes):
                    for name in walk_nodes(planes):
                        yield Symbol("pixel", name, statement, document, parents)
        parents = parents[:-1]


def _find_member(name: syntax.Value, owner: Symbol | None) -> Symbol | None:
    """Return the field or column `name` of the record or table `owner`."""
    if owner is None or not isinstance(owner.statement, syntax.Declaration):
        return None
    return _find_symbol(name, _iter_variables(owner.document, (owner.statement,)))


class _Resolver(NamedTuple):
    """Resolves the names in a statement of `document` that is nested in `parents`."""

    snapshot: Snapshot
    document: Document
    parents: tuple[syntax.Declaration, ...]

    def enter_definition(self, symbol: Symbol) -> _Resolver:
        return _Resolver(self.snapshot, symbol.document, symbol.parents)

    def resolve_in_statement(
        self, statement: syntax.Statement, offset: int
    ) -> Reference | None:
        if isinstance(statement, syntax.Import):
            return self.resolve_in_import(statement, offset)
        if isinstance(statement, syntax.Field) or (
            isinstance(statement, syntax.Setting)
            and statement.keyword not in _SETTINGS_WITH_REFERENCES
        ):
            return None
        callee = None  # of the innermost call around `offset`
        for node in walk_nodes(statement):
            match node:
                case syntax.Call(name) if _contains(node.span, offset):
                    symbol = callee = self.find_global(name, ["declaration"])
                    if not _contains(name.span, offset):
                        continue
                case syntax.Named(name) if _contains(name.span, offset):
                    symbol = (
                        _find_member(name, callee)
                        if callee
                        else self.find_variable(name)
                    )
                case syntax.Member(_, name) if _contains(name.span, offset):
                    symbol = self.resolve_path(node)
                case syntax.Value("word", _, span) if _contains(span, offset):
                    name = node
                    if isinstance(statement, syntax.Column) and node is statement.type:
                        if statement.choices:
                            continue
                        symbol = self.find_global(name, ["type", "declaration"])
                    else:
                        symbol = _find_symbol(
                            name, self.iter_candidates(name, statement)
                        )
                        symbol = symbol or self.find_constant_or_type(name, statement)
                case _:
                    continue
            return Reference(name.span, symbol) if symbol else None
        return None

    def resolve_in_import(self, line: syntax.Import, offset: int) -> Reference | None:
        if _contains(line.module.span, offset):
            if document := self.snapshot.load_import(line.module, self.document):
                name = line.module._replace(span=NO_SPAN)
                return Reference(
                    line.module.span, Symbol("module", name, line, document)
                )
        for imported in line.names:
            if _contains(imported.span, offset):
                symbol = self.find_global(imported.local_name)
                return Reference(imported.span, symbol) if symbol else None
        return None

    def find_global(
        self, name: syntax.Value, kinds: Sequence[str] = ()
    ) -> Symbol | None:
        """Return the top-level or imported symbol `name`, of one of `kinds` if given."""
        document: Document | None = self.document
        key = normalize_identifier(name.text)
        for line in self.document.statements:
            if isinstance(line, syntax.Import):
                for imported in line.names:
                    if normalize_identifier(imported.local_name.text) == key:
                        document = self.snapshot.load_import(line.module, self.document)
                        name = imported.name
        symbols = _iter_definitions(document) if document else ()
        return _find_symbol(
            name, (symbol for symbol in symbols if not kinds or symbol.kind in kinds)
        )

    def find_constant_or_type(
        self, name: syntax.Value, statement: syntax.Statement
    ) -> Symbol | None:
        if isinstance(statement, syntax.Row):
            heading = _find_column_heading(name, statement, self.parents[-1])
            if heading and heading[:2] == ("word", "rule"):
                return None
        if self.parents and self.parents[0].kind not in ("table", "record"):
            return None
        is_definition = isinstance(statement, syntax.Column) and name in statement.names
        return self.find_global(name, ["type" if is_definition else "constant"])

    def find_variable(self, name: syntax.Value) -> Symbol | None:
        """Return the item of a generator around `name`, or a variable of `parents`."""
        lines = self.parents[-1].body if self.parents else self.document.statements
        enclosing = tuple(
            line for line in lines if _contains(line.span, name.span.start)
        )
        items = [
            Symbol("item", node.variable, node, self.document, self.parents)
            for node in walk_nodes(enclosing)
            if isinstance(node, syntax.Generator)
            and _contains(node.span, name.span.start)
            and not _contains(node.source.span, name.span.start)
        ]
        return _find_symbol(
            name, [*items, *_iter_variables(self.document, self.parents)]
        )

    def iter_candidates(
        self, name: syntax.Value, statement: syntax.Statement
    ) -> Iterator[Symbol]:
        """Yield the variables and choices that `name` can refer to, by precedence."""
        if isinstance(statement, syntax.Column) and name in statement.choices:
            column = Symbol("column", name, statement, self.document, self.parents)
            yield from self.iter_choices(column)
            return
        if isinstance(statement, syntax.Row) and (
            heading := _find_column_heading(name, statement, self.parents[-1])
        ):
            if heading_symbol := self.resolve_path(heading):
                yield from self.iter_choices(heading_symbol)
            elif heading[:2] == ("word", "rule"):
                return
        if variable := self.find_variable(name):
            yield variable
        for variable in _iter_variables(self.document, self.parents):
            yield from self.iter_choices(variable)
        for node in walk_nodes(statement):
            if isinstance(node, syntax.Member) and (field := self.resolve_path(node)):
                yield from self.iter_choices(field)

    def iter_choices(self, variable: Symbol) -> Iterator[Symbol]:
        """Yield the choices of `variable`, with each named list replaced by its items."""
        definition = self.resolve_type(variable)
        if not (definition and isinstance(definition.statement, syntax.Column)):
            return
        pending = [
            definition._replace(kind="choice", name=choice)
            for choice in definition.statement.choices
        ]
        for choice in pending:
            constant = self.enter_definition(choice).find_global(
                choice.name, ["constant"]
            )
            match constant:
                case Symbol(_, _, syntax.Let(expression=syntax.Items(items)), document):
                    symbols = (
                        choice._replace(name=item, document=document)
                        for item in items
                        if isinstance(item, syntax.Value)
                    )
                    pending += [symbol for symbol in symbols if symbol not in pending]
                case _:
                    yield choice

    def resolve_path(self, node: syntax.Expression, depth: int = 0) -> Symbol | None:
        """Return the variable, field or called table from which `node` takes its type."""
        match node:
            case syntax.Value("word" | "text"):
                return self.find_variable(node)
            case syntax.Member(owner, name):
                owner_symbol = self.resolve_path(owner, depth)
                return _find_member(name, self.resolve_type(owner_symbol, depth))
            case syntax.Call(_, (syntax.Generator(element),)):
                return self.resolve_path(element, depth)
            case syntax.Call(function):
                return self.find_global(function, ["declaration"])
            case syntax.Conditional(then, _, otherwise):
                return self.resolve_path(
                    otherwise if syntax.is_null(then) else then, depth
                )
        return None

    def resolve_type(self, symbol: Symbol | None, depth: int = 0) -> Symbol | None:
        """Return what lists the fields, outputs or choices of `symbol` or of its items."""
        if symbol is None or depth > _MAX_DEFINITION_DEPTH:
            return None
        resolver = self.enter_definition(symbol)
        match symbol.statement:
            case syntax.Column(type=type_name, choices=()):
                source = resolver.find_global(type_name, ["type", "declaration"])
            case syntax.Let(expression=expression) | syntax.Generator(
                source=expression
            ):
                source = resolver.resolve_path(expression, depth + 1)
            case _:
                return symbol
        return self.resolve_type(source, depth + 1)


def _find_column_heading(
    name: syntax.Value, row: syntax.Row, declaration: syntax.Declaration
) -> syntax.Value | syntax.Member | None:
    """Return the header's name above `name`, or None if `row` is the header."""
    header = next(line for line in declaration.body if isinstance(line, syntax.Row))
    for cell, heading in zip(row.cells, header.cells, strict=False):
        if row is not header and cell.tests and _contains(cell.span, name.span.start):
            match heading.tests:
                case [syntax.Value() | syntax.Member() as heading_name]:
                    return heading_name
    return None
