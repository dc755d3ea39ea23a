"""Converts Lark's parse tree of one line to syntax nodes with spans."""

import inspect
import json
from typing import Any, get_args

from lark import Token, Tree

from treewright.compiler.syntax import nodes as syntax
from treewright.compiler.syntax.diagnostics import Source, Span
from treewright.compiler.syntax.syntax_errors import (
    CompileError,
    explain_invalid_name,
    reject_ambiguous_expression,
)

MAX_EXPRESSION_DEPTH = 100
MAX_NAME_LENGTH = 200
MAX_NUMBER_LENGTH = 100
MAX_EXPONENT_DIGITS = 3

_TEMPORAL_KINDS = {kind.upper(): kind for kind in get_args(syntax.Temporal)}
_COLUMN_KEYWORDS = {"type_definition": "type", "record_field": "field"}


def _list_subtrees(tree: Tree[Token]) -> list[Tree[Token]]:
    return [child for child in tree.children if isinstance(child, Tree)]


def _list_tokens(tree: Tree[Token]) -> list[Token]:
    return [child for child in tree.children if isinstance(child, Token)]


class NodeBuilder:
    """Builds the nodes of the line at `span`."""

    def __init__(self, span: Span, source: Source) -> None:
        self.span, self.source = span, source

    def get_span(self, first: Token, last: Token | None = None) -> Span:
        start = self.span.start
        return Span(
            start + (first.start_pos or 0), start + ((last or first).end_pos or 0)
        )

    def build_statement(self, tree: Tree[Token]) -> syntax.Statement:
        children = _list_subtrees(tree)
        tokens = _list_tokens(tree)
        match tree.data:
            case "row":
                return syntax.Row(self.build_cells(tree), self.span)
            case "heading":
                name, *extra_names = self.build_values(children[0])
                if extra_names or name.kind != "word":
                    span = name.span.extend_to((extra_names or [name])[-1].span)
                    hint = "use one word of letters, digits and `_`"
                    message = f"`{self.source.get_excerpt(span)}` is not a name"
                    raise CompileError(span, message, hint)
                return syntax.Declaration(str(tokens[0]), name, None, (), self.span)
            case "setting":
                arguments = self.build_values(children[0]) if children else ()
                return syntax.Setting(str(tokens[0]), arguments, self.span)
            case "field":
                names = self.build_values(children[0])
                words = tuple(map(self.build_value, children[1:]))
                return syntax.Field(str(tokens[0]), names, words, self.span)
            case "let":
                cost = self.build_values(children[1])[0] if len(children) > 1 else None
                expression = self.build_expression(children[0], 0)
                return syntax.Let(
                    self.build_token_value(tokens[0]), expression, cost, self.span
                )
            case "example":
                return syntax.Example(
                    self.build_expressions(children[0]),
                    self.build_expressions(children[1]),
                    self.span,
                )
            case "assert":
                return syntax.Assert(
                    self.build_expression(children[0], 0),
                    tokens[0].split()[0] if tokens else "",
                    self.build_expression(children[-1], 0) if tokens else None,
                    self.span,
                )
            case "import":
                module = syntax.Value("word", str(tokens[0]), self.get_span(tokens[0]))
                imported_names = tuple(map(self.build_imported_name, children))
                return syntax.Import(module, imported_names, self.span)
            case _:
                return self.build_column(tree)

    def build_imported_name(self, tree: Tree[Token]) -> syntax.ImportedName:
        tokens = _list_tokens(tree)
        name, *aliases = map(self.build_token_value, tokens)
        alias = aliases[0] if aliases else None
        return syntax.ImportedName(name, alias, self.get_span(*tokens))

    def build_column(self, tree: Tree[Token]) -> syntax.Column:
        children = {str(part.data): part for part in _list_subtrees(tree)}
        type_tree = children.get("enum") or children["type"]
        list_types = list(type_tree.find_data("list_type"))
        item_type = list_types[0] if list_types else type_tree
        tokens = {
            token.type: token
            for token in (*_list_tokens(type_tree), *_list_tokens(item_type))
        }
        type_arguments = {
            str(part.data): self.build_values(part)
            for part in _list_subtrees(item_type)
            if part.data != "value"
        }
        choices = type_arguments.get("choices", ())
        if choices:
            span = choices[0].span.extend_to(choices[-1].span)
            type_name = syntax.Value("word", "one of", span)
        elif "ENUM" in tokens:
            type_name = self.build_token_value(tokens["ENUM"])
            choices = self.build_values(type_tree)
        else:
            type_name = self.build_token_value(tokens["NAME"])
        return syntax.Column(
            keyword=_COLUMN_KEYWORDS.get(tree.data, str(tree.data)),
            names=(
                self.build_values(children["values"])
                if "values" in children
                else tuple(map(self.build_token_value, _list_tokens(tree)))
            ),
            type=type_name,
            choices=choices,
            scale=type_arguments.get("scale", (None,))[0],
            lazy="LAZY" in tokens,
            optional="OPTIONAL" in tokens,
            domain=(
                self.build_cell(_list_subtrees(children["domain"])[0])
                if "domain" in children
                else None
            ),
            cost=self.build_values(children["cost"])[0] if "cost" in children else None,
            span=self.span,
            is_list=bool(list_types),
            is_async="ASYNC" in tokens,
        )

    def build_cells(self, row: Tree[Token]) -> tuple[syntax.Cell, ...]:
        cells = []
        for previous, child in zip(row.children, row.children[1:], strict=False):
            if isinstance(child, Tree):
                cells.append(self.build_cell(child))
            elif isinstance(previous, Token):
                cells.append(syntax.Cell("empty", (), self.get_span(previous, child)))
        return tuple(cells)

    def build_cell(self, tree: Tree[Token]) -> syntax.Cell:
        if tree.data == "anything":
            return syntax.Cell("anything", (), self.get_span(*_list_tokens(tree)))
        if tree.data == "negation":
            first, *_, last = _list_tokens(tree)
            tests = self.build_cell(_list_subtrees(tree)[0]).tests
            return syntax.Cell("not", tests, self.get_span(first, last))
        tests = tuple(map(self.build_test, _list_subtrees(tree)))
        span = tests[0].span.extend_to(tests[-1].span)
        if len(tests) == 1 and (
            alternatives := self.build_alternatives(_list_subtrees(tree)[0])
        ):
            return syntax.Cell("or", alternatives, span)
        return syntax.Cell("list" if tree.data == "tests" else "or", tests, span)

    def build_alternatives(self, tree: Tree[Token]) -> tuple[syntax.Expression, ...]:
        """Return the values of `a or b`, or () if `tree` is any other expression."""
        operands: list[Tree[Token]] = []
        while tree.data == "binary" and _list_tokens(tree) == ["or"]:
            tree, last = _list_subtrees(tree)
            operands.insert(0, last)
        alternatives = tuple(
            map(self.build_operand, [tree, *operands] if operands else [])
        )
        return (
            alternatives
            if all(isinstance(operand, syntax.Value) for operand in alternatives)
            else ()
        )

    def build_operand(self, tree: Tree[Token]) -> syntax.Expression:
        """Build an expression in a cell, where `1-5` and `1/2/24` are errors."""
        if tree.data == "value":
            return self.build_value(tree)
        node = self.build_expression(tree, 0)
        if isinstance(node, syntax.Binary):
            if not (text := self.source.get_excerpt(node.span)).strip("0123456789./- "):
                reject_ambiguous_expression(text, node.span, numbers_only=True)
        return node

    def build_operands(self, tree: Tree[Token]) -> tuple[syntax.Expression, ...]:
        return tuple(map(self.build_operand, _list_subtrees(tree)))

    def build_test(self, tree: Tree[Token]) -> syntax.Test:
        if tree.data not in ("comparison", "range"):
            return self.build_operand(tree)
        tokens = _list_tokens(tree)
        values = self.build_operands(tree)
        if tree.data == "comparison":
            span = self.get_span(tokens[0]).extend_to(values[0].span)
            return syntax.Comparison(" ".join(tokens[0].split()), values[0], span)
        return syntax.Range(
            low=values[0] if isinstance(tree.children[1], Tree) else None,
            high=values[-1] if isinstance(tree.children[-2], Tree) else None,
            includes_low=tokens[0] == "[",
            includes_high=tokens[-1] == "]",
            span=self.get_span(tokens[0], tokens[-1]),
        )

    def build_expression(self, tree: Tree[Token], depth: int) -> syntax.Expression:
        if depth > MAX_EXPRESSION_DEPTH:
            raise CompileError(
                self.span,
                f"this expression is more than {MAX_EXPRESSION_DEPTH} operations deep",
                "split it into several `let` lines",
            )
        if tree.data == "value":
            return self.build_value(tree)
        children = [
            self.build_expression(part, depth + 1) for part in _list_subtrees(tree)
        ]
        if tree.data == "conditional":
            then, condition, otherwise = children
            span = then.span.extend_to(otherwise.span)
            return syntax.Conditional(then, condition, otherwise, span)
        token, *other_tokens = _list_tokens(tree)
        token_span = self.get_span(token, *other_tokens[-1:])
        match tree.data:
            case "group":
                return children[0]._replace(span=token_span)
            case "list" | "bracketed":
                return syntax.Items(tuple(children), token_span, token == "[")
            case "unary":
                operand = children[0]
                span = token_span.extend_to(operand.span)
                if token == "-" and isinstance(operand, syntax.Value):
                    if (
                        operand.kind in ("number", "duration")
                        and operand.text[0] != "-"
                    ):
                        return syntax.Value(operand.kind, f"-{operand.text}", span)
                return syntax.Unary(str(token), operand, span)
            case "binary":
                left, right = children
                operator = " ".join(token.split())
                return syntax.Binary(
                    operator, left, right, left.span.extend_to(right.span)
                )
            case "named":
                span = token_span.extend_to(children[0].span)
                return syntax.Named(self.build_token_value(token), children[0], span)
            case "generator":
                element, source, *conditions = children
                return syntax.Generator(
                    element,
                    self.build_token_value(token),
                    source,
                    conditions[0] if conditions else None,
                    element.span.extend_to(children[-1].span),
                )
            case "call":
                return syntax.Call(
                    self.build_token_value(token), tuple(children), token_span
                )
            case _:
                span = children[0].span.extend_to(token_span)
                return syntax.Member(children[0], self.build_token_value(token), span)

    def build_expressions(self, tree: Tree[Token]) -> tuple[syntax.Expression, ...]:
        return tuple(self.build_expression(part, 0) for part in _list_subtrees(tree))

    def build_values(self, tree: Tree[Token]) -> tuple[syntax.Value, ...]:
        return tuple(map(self.build_value, _list_subtrees(tree)))

    def build_value(self, tree: Tree[Token]) -> syntax.Value:
        *sign, token = _list_tokens(tree)
        value = self.build_token_value(token)
        if sign:
            return syntax.Value(
                value.kind, f"-{value.text}", self.get_span(sign[0], token)
            )
        return value

    def build_token_value(self, token: Token) -> syntax.Value:
        span = self.get_span(token)
        text = str(token)
        match token.type:
            case "NUMBER":
                exponent = text.lower().partition("e")[2].lstrip("+-")
                if len(text) > MAX_NUMBER_LENGTH or len(exponent) > MAX_EXPONENT_DIGITS:
                    limits = f"{MAX_NUMBER_LENGTH} digits, and an exponent of 999"
                    raise CompileError(
                        span, "this number is too long", f"keep to {limits}"
                    )
                return syntax.Value("number", text.replace("_", ""), span)
            case kind if kind in _TEMPORAL_KINDS:
                return syntax.Value(_TEMPORAL_KINDS[kind], text, span)
            case "LONG_TEXT":
                return syntax.Value("text", inspect.cleandoc(text[3:-3]).strip(), span)
            case "TEXT":
                return syntax.Value("text", _parse_string_literal(text, span), span)
        if not text.isidentifier():
            raise explain_invalid_name(text, span)
        if len(text) > MAX_NAME_LENGTH:
            hint = f"keep it to {MAX_NAME_LENGTH} characters"
            raise CompileError(span, f"this name has {len(text)} characters", hint)
        return syntax.Value("word", text, span)


def shift_cell(cell: syntax.Cell, offset: int) -> syntax.Cell:
    """Return `cell`, which holds only literals, with its spans moved by `offset`."""
    tests = tuple([_shift_test(test, offset) for test in cell.tests])
    return syntax.Cell(
        cell.kind, tests, Span(cell.span.start + offset, cell.span.end + offset)
    )


def _shift_test(test: Any, offset: int) -> Any:
    span = Span(test.span.start + offset, test.span.end + offset)
    if isinstance(test, syntax.Value):
        return syntax.Value(test.kind, test.text, span)
    if isinstance(test, syntax.Comparison):
        return syntax.Comparison(test.operator, _shift_test(test.value, offset), span)
    low, high = test.low and _shift_test(test.low, offset), test.high and _shift_test(
        test.high, offset
    )
    return syntax.Range(low, high, test.includes_low, test.includes_high, span)


def _parse_string_literal(quoted: str, span: Span) -> str:
    try:
        text: str = json.loads(quoted, strict=False)
        text.encode()
    except ValueError:
        raise CompileError(
            span,
            "this text has a backslash that starts no valid escape",
            "write `\\\\` for a backslash; in a path, `/` works on every system",
        ) from None
    return text
