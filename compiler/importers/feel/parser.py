"""Parses FEEL, DMN's expression language, into a syntax tree.

Unary tests become conditions on `IMPLICIT_INPUT`: `< 5, 9` means `? < 5 or ? = 9`.
"""

import contextlib
import datetime
import functools
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from decimal import Decimal
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element

from lark import Lark, Token, Transformer, UnexpectedToken, v_args

from treewright import grammar
from treewright.compiler.importers.drafts.cells import (
    Months,
    UnsupportedError,
    Value,
    quote_text,
)

MAX_EXPRESSION_DEPTH = 60
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|U[0-9a-fA-F]{6}|.)", re.DOTALL)
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t", '"': '"', "'": "'", "\\": "\\"}
# FEEL uses XML Schema's lexical forms, a subset of those that `fromisoformat` accepts.
_DATE = r"\d{4}-\d\d-\d\d"
_TIME = r"([01]\d|2[0-3]):\d\d:\d\d(\.\d{1,6})?"
_END_OF_DAY = r"24:00:00(\.0{1,6})?"  # after a date, midnight of the next day
_OFFSET = r"Z|[-+]((0\d|1[0-3]):[0-5]\d|14:00)"
_TEMPORAL_PATTERNS = {
    "date": _DATE,
    "time": _TIME,
    "date and time": rf"{_DATE}(T({_TIME}|{_END_OF_DAY})({_OFFSET})?)?",
    "duration": r"-?P(?=.)((?P<years>\d{1,6}Y)?(?P<months>\d{1,6}M)?"
    r"|(?P<days>\d{1,6}D)?(T(?=.)(?P<hours>\d{1,6}H)?(?P<minutes>\d{1,8}M)?"
    r"(?P<seconds>\d{1,9}(\.\d{1,6})?S)?)?)",
}
_TEMPORAL_PARSERS: dict[str, Callable[[str], Value]] = {
    "date": datetime.date.fromisoformat,
    "time": datetime.time.fromisoformat,
    "date and time": datetime.datetime.fromisoformat,
}
_TEST_KINDS = ("tests", "not", "range", "open_range")
_NAMES_WITH_KEYWORDS = ("date and time", "years and months duration", "index of")


class Literal(NamedTuple):
    value: Value


class Name(NamedTuple):
    text: str  # a path keeps its dots


class Boxed(NamedTuple):
    element: Element  # a boxed expression: a context, an invocation, a table...


class Translated(NamedTuple):
    value: Any  # a `FeelValue`


class Node(NamedTuple):
    kind: str  # an operator, or the name of a rule of the grammar
    operands: tuple[Expression, ...] = ()
    depth: int = 1


type Expression = Literal | Name | Boxed | Translated | Node
IMPLICIT_INPUT = Node("?")


def make_node(kind: str, *operands: Expression) -> Node:
    depth = max(
        (operand.depth for operand in operands if isinstance(operand, Node)), default=0
    )
    if depth >= MAX_EXPRESSION_DEPTH:
        raise UnsupportedError(f"it is over {MAX_EXPRESSION_DEPTH} operations deep")
    return Node(kind, operands, depth + 1)


def make_truth_test(condition: Expression) -> Node:
    """Return an expression that is true where `condition` is, and otherwise false."""
    return make_node("conditional", condition, Literal(True), Literal(False))


def make_test_condition(subject: Expression, test: Expression) -> Expression:
    """Return the condition that `subject` passes the unary `test`."""
    match test:
        case Node("anything"):
            return Literal(True)
        case Node("tests", tests):
            return make_node(
                "or", *(make_test_condition(subject, item) for item in tests)
            )
        case Node("list", items):
            return make_node("or", *(_make_item_test(subject, item) for item in items))
        case Node("not", (inner,)):
            return make_node("not", make_test_condition(subject, inner))
        case Node("range", (low, high)):
            return make_node(
                "and",
                make_test_condition(subject, low),
                make_test_condition(subject, high),
            )
        case Node("open_range", (Name(operator), end)):
            return make_node(operator, subject, end)
    if condition := _substitute_input(test, subject):
        return condition
    return make_node("==" if isinstance(test, Literal) else "in", subject, test)


def _make_item_test(subject: Expression, item: Expression) -> Expression:
    """Return the condition that `subject` matches `item`, which is not searched."""
    is_test = isinstance(item, Node) and item.kind in _TEST_KINDS
    if is_test or isinstance(item, Literal) or has_implicit_input(item):
        return make_test_condition(subject, item)
    return make_node("in", subject, make_node("list", item))


def has_implicit_input(test: Expression) -> bool:
    return _substitute_input(test, IMPLICIT_INPUT) is not None


def _substitute_input(test: Expression, subject: Expression) -> Expression | None:
    """Return `test` with `subject` for each `?`, or None if it has no `?`."""
    if test == IMPLICIT_INPUT:
        return subject
    if not isinstance(test, Node):
        return None
    replacements = [_substitute_input(operand, subject) for operand in test.operands]
    if not any(replacements):
        return None
    pairs = zip(replacements, test.operands, strict=True)
    return make_node(test.kind, *(new or old for new, old in pairs))


class Parser:
    """Parses FEEL. `names` must be declared, since a name may hold spaces and signs."""

    def __init__(self, names: Iterable[str] = ()) -> None:
        self._names_by_first_token: dict[str, set[tuple[str, ...]]] = {}
        self.parse_tests = functools.cache(
            functools.partial(self._parse, start="tests")
        )
        self.declare(*_NAMES_WITH_KEYWORDS, *names)

    def declare(self, *names: str) -> None:
        for name in names:
            tokens = list(_load_grammar().lex(name))
            if len(tokens) > 1 and any(token.type == "WORD" for token in tokens):
                candidates = self._names_by_first_token.setdefault(tokens[0], set())
                if _get_token_texts(tokens) not in candidates:
                    candidates.add(_get_token_texts(tokens))
                    self.parse_tests.cache_clear()

    def parse_expression(self, text: str) -> Expression:
        return self._parse(text, "expression")

    def _parse(self, text: str, start: str) -> Expression:
        parser = _load_grammar().parse_interactive(start=start)
        try:
            for token in self._join_name_tokens(list(_load_grammar().lex(text))):
                parser.feed_token(token)
            tree: Expression = parser.feed_token(Token("$END", ""))
        except UnexpectedToken as error:
            token = error.token
            cause = (
                f"unexpected {quote_text(token)}"
                if token
                else "unexpected end of input"
            )
            raise UnsupportedError(
                f"invalid or unsupported FEEL syntax: {cause}"
            ) from None
        return tree

    def _join_name_tokens(self, tokens: Sequence[Token]) -> Iterator[Token]:
        """Merge the tokens of each declared name into one. The longest match wins."""
        index = 0
        while index < len(tokens):
            candidates = (
                texts
                for texts in self._names_by_first_token.get(tokens[index], ())
                if texts == _get_token_texts(tokens[index : index + len(texts)])
            )
            if name := max(candidates, key=len, default=()):
                yield Token("WORD", "".join(name))
                index += len(name)
            else:
                yield tokens[index]
                index += 1


def _get_token_texts(tokens: Sequence[Token]) -> tuple[str, ...]:
    """Return the text of each token, after one space if whitespace precedes it."""
    return tuple(
        (
            f" {token}"
            if index and token.start_pos != tokens[index - 1].end_pos
            else str(token)
        )
        for index, token in enumerate(tokens)
    )


@v_args(inline=True)
class _TreeBuilder(Transformer[Token, Expression]):
    """Lark calls the method that has the name of each rule of the grammar."""

    def __default__(self, rule: str, children: list[Any], meta: object) -> Any:
        if rule.startswith("_"):  # Lark splices these into their parents
            return super().__default__(rule, children, meta)  # type: ignore[no-untyped-call]
        return make_node(str(rule), *(c for c in children if not isinstance(c, Token)))

    def name(self, *words: str) -> Name:
        return Name(" ".join(words))

    def path(self, owner: Expression, member: Name) -> Expression:
        if isinstance(owner, Name):
            return Name(f"{owner.text}.{member.text}")
        return make_node("path", owner, member)

    def number(self, digits: str) -> Literal:
        return Literal(Decimal(digits))

    def word(self, word: str) -> Literal:
        return Literal(None if word == "null" else word == "true")

    def text(self, token: str) -> Literal:
        text = _ESCAPE.sub(_decode_escape, token[1:-1])
        # An escaped surrogate pair is one character.
        return Literal(
            text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        )

    def temporal(self, token: str) -> Expression:
        return _parse_temporal(token[1:-1])

    def entry(self, key: Name | str, value: Expression) -> Node:
        name = key if isinstance(key, Name) else Name(str(self.text(key).value))
        return make_node("entry", name, value)

    def quantifier(self, keyword: str, *operands: Expression) -> Node:
        return make_node(str(keyword), *operands)

    def tested(self) -> Node:
        return IMPLICIT_INPUT

    def negative(self, _: str, operand: Expression) -> Expression:
        if isinstance(operand, Literal) and isinstance(operand.value, Decimal):
            return Literal(operand.value.copy_negate())
        return make_node("negative", operand)

    def binary(self, left: Expression, operator: str, right: Expression) -> Node:
        return make_node(_normalize_operator(operator), left, right)

    def conjunction(self, *operands: Expression) -> Node:
        return make_node("and", *operands)

    def disjunction(self, *operands: Expression) -> Node:
        return make_node("or", *operands)

    def group(self, *tests: Expression) -> Expression:
        return tests[0] if len(tests) == 1 else make_node("tests", *tests)

    def negation(self, *tests: Expression) -> Node:
        return make_node("not", self.group(*tests))

    def open_range(self, operator: str, end: Expression) -> Node:
        return make_node("open_range", Name(_normalize_operator(operator)), end)

    def range(
        self, opening: str, low: Expression, _: str, high: Expression, closing: str
    ) -> Node:
        return make_node(
            "range",
            self.open_range(">=" if opening == "[" else ">", low),
            self.open_range("<=" if closing == "]" else "<", high),
        )

    def between(self, subject: Expression, low: Expression, high: Expression) -> Node:
        return make_node(
            "and", make_node(">=", subject, low), make_node("<=", subject, high)
        )

    def membership(self, subject: Expression, test: Expression) -> Expression:
        return make_test_condition(subject, test)

    def call(self, function: Expression, *arguments: Expression) -> Expression:
        match function, arguments:
            case Name(name), (Literal(str(text)),) if name in _TEMPORAL_PATTERNS:
                return _parse_temporal(text, name)
        return make_node("call", function, *arguments)


def _normalize_operator(token: str) -> str:
    return "==" if token == "=" else str(token)


def _parse_temporal(text: str, function: str | None = None) -> Expression:
    """Parse a date, time or duration. `function` is None for `@"..."`."""
    for name, pattern in _TEMPORAL_PATTERNS.items():
        if function in (name, None) and (match := re.fullmatch(pattern, text, re.A)):
            with contextlib.suppress(ValueError):
                return Literal(
                    _make_duration(match)
                    if name == "duration"
                    else _TEMPORAL_PARSERS[name](text)
                )
    return make_node("temporal", Name(text))


def _make_duration(match: re.Match[str]) -> Value:
    sign = -1 if match[0].startswith("-") else 1
    units = {unit: sign * float(n[:-1]) for unit, n in match.groupdict().items() if n}
    if units.keys() & {"years", "months"}:
        return Months(12 * units.get("years", 0) + units.get("months", 0))
    return datetime.timedelta(**units)


def _decode_escape(match: re.Match[str]) -> str:
    if len(match[1]) > 1:
        return chr(min(int(match[1][1:], 16), sys.maxunicode))
    return _ESCAPES.get(match[1], match[0])


@functools.cache
def _load_grammar() -> Lark:
    return grammar.load(
        "feel",
        lexer="basic",
        start=["expression", "tests", "stray"],
        transformer=_TreeBuilder(),
    )
