"""Factory functions for LibCST nodes.

    make_comparison(make_name("x"), "<", make_literal(0))      x < 0

An operand gets parentheses where its operator binds less tightly. Constructing a
node is slow, so equal expressions are interned.
"""

import dataclasses
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple, cast

import libcst as cst

from treewright.compiler.backends.python import text

type Expr = cst.BaseExpression
type Statement = cst.SimpleStatementLine | cst.BaseCompoundStatement
type Line = Statement | cst.EmptyLine  # blank, or a comment

BLANK = cst.EmptyLine(indent=False)
ELLIPSIS = cst.Ellipsis()
NONE: Expr = cst.Name("None")

# Precedence levels; those of the binary operators lie between them.
_LOWEST = 0
_OR = 1
_AND = 2
_NOT = 3
_COMPARE = 4
_UNARY = 10
_AWAIT = 11
_ATOM = 12
_BINARY: dict[str, tuple[cst.BaseBinaryOp, int]] = {
    "|": (cst.BitOr(), 5),
    "^": (cst.BitXor(), 6),
    "&": (cst.BitAnd(), 7),
    "+": (cst.Add(), 8),
    "-": (cst.Subtract(), 8),
    "*": (cst.Multiply(), 9),
    "/": (cst.Divide(), 9),
    "//": (cst.FloorDivide(), 9),
    "%": (cst.Modulo(), 9),
    "**": (cst.Power(), 11),
}
_PRECEDENCES = {type(operator): precedence for operator, precedence in _BINARY.values()}
_BOOLEAN: dict[str, cst.BaseBooleanOp] = {"or": cst.Or(), "and": cst.And()}
_PREFIXES: dict[str, cst.BaseUnaryOp] = {
    "not": cst.Not(),
    "-": cst.Minus(),
    "~": cst.BitInvert(),
}
_COMPARISONS: dict[str, cst.BaseCompOp] = {
    "==": cst.Equal(),
    "!=": cst.NotEqual(),
    "<": cst.LessThan(),
    "<=": cst.LessThanEqual(),
    ">": cst.GreaterThan(),
    ">=": cst.GreaterThanEqual(),
    "in": cst.In(),
    "not in": cst.NotIn(),
    "is": cst.Is(),
    "is not": cst.IsNot(),
}
# By default, LibCST would construct and validate these again for every node.
_NO_SPACE, _SPACE, _COMMENT_GAP = map(cst.SimpleWhitespace, ("", " ", "  "))
_NEWLINE = cst.Newline()
_PARENTHESES = (cst.LeftParen(),), (cst.RightParen(),)
_KEYWORD_EQUAL = cst.AssignEqual(_NO_SPACE, _NO_SPACE)

_intern = lru_cache(maxsize=1 << 15, typed=True)

format_node = cst.Module([]).code_for_node


def _get_precedence(node: Expr) -> int:
    if node.lpar:
        return _ATOM
    if isinstance(node, cst.BinaryOperation):
        return _PRECEDENCES[type(node.operator)]
    if isinstance(node, cst.BooleanOperation):
        return _AND if isinstance(node.operator, cst.And) else _OR
    if isinstance(node, cst.UnaryOperation):
        return _NOT if isinstance(node.operator, cst.Not) else _UNARY
    if isinstance(node, cst.Comparison):
        return _COMPARE
    if isinstance(node, cst.Await):
        return _AWAIT
    is_lowest = isinstance(node, cst.IfExp | cst.Lambda | cst.Tuple | cst.GeneratorExp)
    return _LOWEST if is_lowest else _ATOM


def parenthesize(node: Expr, min_precedence: int = _ATOM) -> Expr:
    """Return `node`, in parentheses if its precedence is below `min_precedence`."""
    if _get_precedence(node) >= min_precedence:
        return node
    return node.with_changes(lpar=_PARENTHESES[0], rpar=_PARENTHESES[1])


@_intern
def make_name(identifier: str) -> cst.Name:
    return cst.Name(identifier)


@_intern
def make_literal(value: str | float | None) -> Expr:
    if isinstance(value, str):
        return cst.SimpleString(text.format_string_literal(value))
    if value is None or isinstance(value, bool):
        return make_name(repr(value))
    if value < 0:
        return make_unary_op("-", make_literal(-value))
    if isinstance(value, int):
        return cst.Integer(repr(value))
    digits = "1e999" if math.isinf(value) else repr(float(value) + 0.0)
    return cst.Float(digits.replace("e+", "e"))


@_intern
def make_attribute(owner: Expr, member: str) -> Expr:
    return cst.Attribute(parenthesize(owner), make_name(member))


@_intern
def make_subscript(owner: Expr, *indices: Expr) -> Expr:
    elements = [
        cst.Index(i.value, "*") if isinstance(i, cst.StarredElement) else cst.Index(i)
        for i in indices
    ]
    return cst.Subscript(parenthesize(owner), list(map(cst.SubscriptElement, elements)))


@_intern
def make_call(function: Expr, /, *arguments: Expr, **keywords: Expr) -> Expr:
    keyword_arguments = (
        cst.Arg(value, make_name(key), _KEYWORD_EQUAL)
        for key, value in keywords.items()
    )
    if len(arguments) + len(keywords) > 1:
        arguments = tuple(
            parenthesize(a) if isinstance(a, cst.GeneratorExp) else a for a in arguments
        )
    positional = (
        cst.Arg(a.value, star="*") if isinstance(a, cst.StarredElement) else cst.Arg(a)
        for a in arguments
    )
    return cst.Call(function, [*positional, *keyword_arguments])


def make_method_call(owner: Expr, method: str, *arguments: Expr) -> Expr:
    return make_call(make_attribute(owner, method), *arguments)


_make_element = _intern(cst.Element)


@_intern
def make_tuple(*items: Expr, bare: bool = False) -> Expr:
    lpar, rpar = ((), ()) if bare and len(items) > 1 else _PARENTHESES
    return cst.Tuple(list(map(_make_element, items)), lpar, rpar)


def make_literal_tuple(values: Iterable[str | float | None]) -> Expr:
    return make_tuple(*map(make_literal, values))


@_intern
def make_set(*items: Expr) -> Expr:
    return cst.Set(list(map(cst.Element, items)))


def make_list(items: Iterable[Expr]) -> Expr:
    return cst.List(list(map(cst.Element, items)))


def make_generator(
    element: Expr, target: str | Expr, items: Expr, condition: Expr | None = None
) -> cst.GeneratorExp:
    """Return a generator expression with no parentheses; `make_call` adds any needed."""
    node = make_name(target) if isinstance(target, str) else target
    assert isinstance(node, cst.BaseAssignTargetExpression)
    filters = [cst.CompIf(parenthesize(condition, _OR))] if condition else []
    loop = cst.CompFor(node, parenthesize(items, _OR), filters)
    return cst.GeneratorExp(element, loop, lpar=(), rpar=())


def make_dict(items: Iterable[tuple[Expr, Expr]]) -> Expr:
    return cst.Dict([cst.DictElement(key, value) for key, value in items])


def make_commented_dict(items: Sequence[tuple[Expr, Expr, str]]) -> Expr:
    """Return a module-level dict with one (key, value, comment) entry on each line."""

    def make_line_break(comment: str, indent: int) -> cst.ParenthesizedWhitespace:
        margin = cst.SimpleWhitespace(" " * indent)
        return cst.ParenthesizedWhitespace(_make_line_ending(comment), last_line=margin)

    commas = [
        cst.Comma(
            whitespace_after=make_line_break(comment, 4 if number < len(items) else 0)
        )
        for number, (_, _, comment) in enumerate(items, 1)
    ]
    pairs = zip(items, commas, strict=True)
    entries = [cst.DictElement(key, value, comma) for (key, value, _), comma in pairs]
    return cst.Dict(entries, cst.LeftCurlyBrace(make_line_break("", 4)))


@_intern
def make_unary_op(operator: str, operand: Expr) -> Expr:
    min_precedence = _NOT if operator == "not" else _UNARY
    if operator == "-" and isinstance(operand, cst.UnaryOperation):
        min_precedence += 1  # `--a` reads as a decrement
    return cst.UnaryOperation(
        _PREFIXES[operator], parenthesize(operand, min_precedence)
    )


def _is_dotted_name(node: Expr) -> bool:
    if isinstance(node, cst.Attribute):
        return _is_dotted_name(node.value)
    return isinstance(node, cst.Name)


@_intern
def make_binary_op(left: Expr, operator: str, right: Expr) -> Expr:
    node, precedence = _BINARY[operator]
    if operator == "**":  # Black puts no spaces between simple operands
        if _is_dotted_name(left) and (
            _is_dotted_name(right) or isinstance(right, cst.Integer)
        ):
            node = cst.Power(_NO_SPACE, _NO_SPACE)
        left = parenthesize(left)
    return cst.BinaryOperation(
        parenthesize(left, precedence), node, parenthesize(right, precedence + 1)
    )


@_intern
def make_comparison(left: Expr, operator: str, right: Expr) -> Expr:
    """Return a comparison, which extends `left` if that is one with no parentheses."""
    target = cst.ComparisonTarget(
        _COMPARISONS[operator], parenthesize(right, _COMPARE + 1)
    )
    if isinstance(left, cst.Comparison) and not left.lpar:
        return left.with_changes(comparisons=[*left.comparisons, target])
    return cst.Comparison(parenthesize(left, _COMPARE + 1), [target])


def make_bool_op(operator: str, operands: Sequence[Expr]) -> Expr:
    """Join `operands` by `and` or `or`, with parentheses around the other operator."""
    if len(operands) == 1:
        return operands[0]
    precedence = _AND if operator == "and" else _OR
    middle = len(operands) // 2  # a balanced tree keeps LibCST's recursion shallow
    halves = [make_bool_op(operator, h) for h in (operands[:middle], operands[middle:])]
    left, right = (
        half if _get_precedence(half) == precedence else parenthesize(half, _NOT)
        for half in halves
    )
    return cst.BooleanOperation(left, _BOOLEAN[operator], right)


def make_conditional(if_true: Expr, condition: Expr, if_false: Expr) -> Expr:
    return cst.IfExp(parenthesize(condition, _OR), parenthesize(if_true, _OR), if_false)


def make_lambda(body: Expr, parameter_names: Iterable[str] = ()) -> Expr:
    parameters = [cst.Param(make_name(name)) for name in parameter_names]
    return cst.Lambda(cst.Parameters(parameters), body)


def make_await(awaitable: Expr) -> Expr:
    return cst.Await(parenthesize(awaitable))


def has_await(node: cst.CSTNode) -> bool:
    """Return whether evaluating `node` can suspend the enclosing function."""
    if isinstance(node, cst.Await | cst.Lambda):
        return isinstance(node, cst.Await)
    return any(map(has_await, list_children(node)))


def make_named_expression(target: str, value: Expr) -> Expr:
    return cst.NamedExpr(make_name(target), value, *_PARENTHESES)


def make_generic_type(name: str, *arguments: Expr) -> Expr:
    """Return `name[arguments]`, for a builtin type that no local shadows."""
    return make_subscript(make_name(name), *arguments)


def make_optional_type(annotation: Expr) -> Expr:
    return make_binary_op(annotation, "|", NONE)


def make_tuple_type(item: Expr) -> Expr:
    return make_generic_type("tuple", item, ELLIPSIS)


# Statements. Each is a new object, so that a source map can tell them apart.


def _make_line_ending(comment: str) -> cst.TrailingWhitespace:
    if not comment:
        return cst.TrailingWhitespace(_NO_SPACE, None, _NEWLINE)
    return cst.TrailingWhitespace(
        _COMMENT_GAP, cst.Comment(text.format_comment(comment)), _NEWLINE
    )


def make_statement_line(
    statement: cst.BaseSmallStatement, comment: str = ""
) -> cst.SimpleStatementLine:
    return cst.SimpleStatementLine(
        [statement], trailing_whitespace=_make_line_ending(comment)
    )


def copy_statement(statement: Statement) -> Statement:
    """Return a copy that has its own entry in the source map."""
    if isinstance(statement, cst.SimpleStatementLine):
        ending = statement.trailing_whitespace.with_changes()
        return statement.with_changes(trailing_whitespace=ending)
    return statement.with_changes(
        body=statement.body.with_changes(header=_make_line_ending(""))
    )


def make_comment(comment: str, indent: int = 0) -> cst.EmptyLine:
    formatted = text.format_comment(comment).replace("# ", "# " + " " * indent, 1)
    return cst.EmptyLine(comment=cst.Comment(formatted))


def make_docstring(
    prose: str | None, *preformatted: str | None, depth: int = 1
) -> Statement:
    return make_expression_statement(
        cst.SimpleString(text.format_docstring(prose, *preformatted, depth=depth))
    )


def make_expression_statement(value: Expr, comment: str = "") -> Statement:
    return make_statement_line(cst.Expr(value), comment)


def make_assignment(target: str | Expr, value: Expr, comment: str = "") -> Statement:
    node = make_name(target) if isinstance(target, str) else target
    assert isinstance(node, cst.BaseAssignTargetExpression)
    return make_statement_line(cst.Assign([cst.AssignTarget(node)], value), comment)


def make_declaration(
    target: str, annotation: Expr, value: Expr | None = None
) -> cst.SimpleStatementLine:
    return make_statement_line(
        cst.AnnAssign(make_name(target), cst.Annotation(annotation), value)
    )


def make_increment(target: str, value: Expr, comment: str) -> cst.SimpleStatementLine:
    return make_statement_line(
        cst.AugAssign(make_name(target), cst.AddAssign(), value), comment
    )


_make_return_node = _intern(cst.Return)


def make_return(value: Expr, comment: str = "") -> Statement:
    return make_statement_line(_make_return_node(value), comment)


def make_assert(test: Expr) -> Statement:
    return make_statement_line(cst.Assert(test))


def make_raise(error: Expr, cause: Expr | None = None) -> Statement:
    return make_statement_line(cst.Raise(error, cst.From(cause) if cause else None))


def make_import(module: str, names: Mapping[str, str]) -> Statement:
    """`names` maps each member to its local name; the key "" is the module itself."""
    first, *rest = module.lstrip(".").split(".")
    dots = [cst.Dot()] * (len(module) - len(module.lstrip(".")))
    path: cst.Name | cst.Attribute = make_name(first)
    for part in rest:
        path = cst.Attribute(path, make_name(part))
    aliases = [
        cst.ImportAlias(
            make_name(member) if member else path,
            None if local == (member or module) else cst.AsName(make_name(local)),
        )
        for member, local in names.items()
    ]
    return make_statement_line(
        cst.Import(aliases) if "" in names else cst.ImportFrom(path, aliases, dots)
    )


def make_suite(lines: Iterable[Line]) -> list[Statement]:
    """Return the statements, with each blank line and comment attached to the next."""
    statements: list[Statement] = []
    leading_lines: list[cst.EmptyLine] = []
    for line in lines:
        if isinstance(line, cst.EmptyLine):
            leading_lines.append(line)
        else:
            statements.append(
                line.with_changes(leading_lines=leading_lines)
                if leading_lines
                else line
            )
            leading_lines = []
    return statements


def _make_block(body: Iterable[Line]) -> cst.IndentedBlock:
    return cst.IndentedBlock(make_suite(body), _make_line_ending(""))


def make_if(
    condition: Expr, body: Iterable[Line], else_body: Sequence[Statement] = ()
) -> Statement:
    return cst.If(
        condition,
        _make_block(body),
        cst.Else(_make_block(else_body)) if else_body else None,
        whitespace_before_test=_SPACE,
        whitespace_after_test=_NO_SPACE,
    )


def make_with(context_manager: Expr, body: Iterable[Line]) -> Statement:
    return cst.With([cst.WithItem(context_manager)], _make_block(body))


def make_try(
    body: Iterable[Line], error_type: Expr, error_name: str, handler: Iterable[Line]
) -> Statement:
    alias = cst.AsName(make_name(error_name))
    clause = cst.ExceptHandler(_make_block(handler), error_type, alias)
    return cst.Try(_make_block(body), [clause])


def is_single_if(suite: Sequence[cst.CSTNode]) -> bool:
    return len(suite) == 1 and isinstance(suite[0], cst.If)


def map_suites(
    statement: cst.If, transform: Callable[[Sequence[Statement]], Sequence[Statement]]
) -> Statement:
    """Return `statement` with each suite transformed, and its source map entry kept."""

    def transform_clause[Clause: (cst.If, cst.Else)](clause: Clause) -> Clause:
        suite = cast(Sequence[Statement], clause.body.body)
        return clause.with_changes(body=clause.body.with_changes(body=transform(suite)))

    if isinstance(statement.orelse, cst.Else):
        statement = statement.with_changes(orelse=transform_clause(statement.orelse))
    return transform_clause(statement)


def list_children(node: cst.CSTNode) -> list[cst.CSTNode]:
    """Return the child nodes; `node.children` is slower, since it rebuilds `node`."""
    children = []
    for field in dataclasses.fields(node):
        value = getattr(node, field.name)
        values = value if isinstance(value, list | tuple) else [value]
        children += [child for child in values if isinstance(child, cst.CSTNode)]
    return children


class Parameter(NamedTuple):
    name: str  # starts with `**` if it collects the remaining keyword arguments
    annotation: Expr
    default: Expr | None = None


def make_forwarding_call(
    function: str | Expr, parameters: Iterable[Parameter], **keywords: Expr
) -> Expr:
    """Return a call that passes each of `parameters` by position."""
    callee = make_name(function) if isinstance(function, str) else function
    return make_call(
        callee, *(make_name(parameter.name) for parameter in parameters), **keywords
    )


def make_function(
    name: str,
    parameters: Iterable[Parameter],
    returns: Expr,
    body: Iterable[Line],
    *,
    keywords: Iterable[Parameter] = (),
    decorator: Expr | None = None,
    is_async: bool = False,
) -> cst.FunctionDef:
    def make_parameter(parameter: Parameter) -> cst.Param:
        annotation = cst.Annotation(parameter.annotation)
        return cst.Param(
            make_name(parameter.name.lstrip("*")), annotation, default=parameter.default
        )

    keywords = list(keywords)
    rest = keywords.pop() if keywords and keywords[-1].name[0] == "*" else None
    signature = cst.Parameters(
        list(map(make_parameter, parameters)),
        kwonly_params=list(map(make_parameter, keywords)),
        star_kwarg=make_parameter(rest) if rest else None,
    )
    return cst.FunctionDef(
        make_name(name),
        signature,
        cst.IndentedBlock(make_suite(body)),
        [cst.Decorator(decorator)] if decorator else [],
        cst.Annotation(returns),
        cst.Asynchronous() if is_async else None,
    )


def make_property_stub(name: str, annotation: Expr, decorator: Expr) -> Statement:
    """Return `def name(self) -> annotation: ...`, under `decorator`."""
    return cst.FunctionDef(
        make_name(name),
        cst.Parameters([cst.Param(make_name("self"))]),
        cst.SimpleStatementSuite([cst.Expr(ELLIPSIS)]),
        [cst.Decorator(decorator)],
        cst.Annotation(annotation),
    )


def make_class(name: str, base: Expr, body: Iterable[Line]) -> Statement:
    return cst.ClassDef(
        make_name(name), cst.IndentedBlock(make_suite(body)), [cst.Arg(base)]
    )


def collect_names(nodes: Iterable[cst.CSTNode]) -> set[str]:
    """Return every identifier in `nodes`."""
    names = set()
    stack = list(nodes)
    while stack:
        node = stack.pop()
        if isinstance(node, cst.Name):
            names.add(node.value)
        else:
            stack += list_children(node)
    return names
