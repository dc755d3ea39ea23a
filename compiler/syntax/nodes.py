"""The syntax tree of a spec, before name resolution and type checking.

Every node has a `span` for diagnostics. The nodes are named tuples, which cost far
less than data classes to define at start-up.
"""

from typing import Literal, NamedTuple

from treewright.compiler.syntax.diagnostics import NO_SPAN, Span

Temporal = Literal["date", "time", "datetime", "instant", "duration"]


class Value(NamedTuple):
    """A name or a literal. `true`, `false` and `null` are words."""

    kind: Literal["word", "text", "number"] | Temporal
    text: str  # without quotes, escapes or digit separators
    span: Span


class Unary(NamedTuple):
    operator: str  # "-" or "not"
    operand: Expression
    span: Span


class Binary(NamedTuple):
    operator: str  # the spelling of an infix `Operator`, or "in"
    left: Expression
    right: Expression
    span: Span


class Conditional(NamedTuple):
    then: Expression
    condition: Expression
    otherwise: Expression
    span: Span


class Call(NamedTuple):
    function: Value
    arguments: tuple[Expression, ...]
    span: Span


class Member(NamedTuple):
    """A record's field, a part of a date, or one output: `offer(age).rate`."""

    owner: Expression
    name: Value
    span: Span


class Items(NamedTuple):
    """`[a, b]`; in an example also `(a, b)`, one result with several outputs."""

    items: tuple[Expression, ...]
    span: Span
    square: bool = True


class Named(NamedTuple):
    """`name=value`, as an argument of a call or an item of an example."""

    name: Value
    value: Expression
    span: Span


class Generator(NamedTuple):
    """`element for variable in source if condition`, as the only argument of a call."""

    element: Expression
    variable: Value
    source: Expression
    condition: Expression | None
    span: Span


Expression = (
    Value | Unary | Binary | Conditional | Call | Member | Items | Named | Generator
)


def is_null(node: Expression) -> bool:
    return node[:2] == ("word", "null")


class Comparison(NamedTuple):
    operator: str  # the spelling of one of `COMPARISONS` or `MATCHES`
    value: Expression
    span: Span


class Range(NamedTuple):
    low: Expression | None
    high: Expression | None
    includes_low: bool
    includes_high: bool
    span: Span


type Test = Expression | Comparison | Range


class Cell(NamedTuple):
    """`-`, nothing, `a, < 3, [5..7)`, `not(a, b)` or `a or b`."""

    kind: Literal["anything", "empty", "list", "not", "or"]
    tests: tuple[Test, ...]
    span: Span


class Row(NamedTuple):
    cells: tuple[Cell, ...]
    span: Span
    comment: str = ""  # at the end of its line


class Setting(NamedTuple):
    """A keyword and its values, separated by spaces or commas: `block o, p`."""

    keyword: str
    arguments: tuple[Value, ...]
    span: Span
    expressions: tuple[Expression, ...] = ()  # of a `default` that parses so
    comment: str = ""


class Field(NamedTuple):
    """`attribute temperature, "rel. humidity": integer continuous`."""

    keyword: str
    names: tuple[Value, ...]
    words: tuple[Value, ...]  # after the colon
    span: Span
    comment: str = ""


class Column(NamedTuple):
    """Names with a type: an `input`, `output` or `type` line, or a record's field."""

    keyword: str  # "input", "output", "type" or "field"
    names: tuple[Value, ...]
    type: Value  # the word "one of" or "enum" when there are choices
    choices: tuple[Value, ...]
    scale: Value | None  # after `places`
    lazy: bool
    optional: bool
    domain: Cell | None
    cost: Value | None
    span: Span
    is_list: bool = False  # `list of` that type
    comment: str = ""
    is_async: bool = False


class ImportedName(NamedTuple):
    """`name`, or `name as alias`."""

    name: Value
    alias: Value | None
    span: Span

    @property
    def local_name(self) -> Value:
        return self.alias or self.name


class Import(NamedTuple):
    """`from common import Money, Region`."""

    module: Value  # a word, with its dots: `.common`
    names: tuple[ImportedName, ...]
    span: Span
    comment: str = ""


class Let(NamedTuple):
    name: Value
    expression: Expression
    cost: Value | None
    span: Span
    comment: str = ""


class Example(NamedTuple):
    # Values, lists, `Named`, and a `Call` for a record.
    arguments: tuple[Expression, ...]
    results: tuple[Expression, ...]
    span: Span
    comment: str = ""


class Assert(NamedTuple):
    """`assert net <= income`, or `assert net increases with income`."""

    expression: Expression
    direction: str  # "increases", "decreases", or "" if there is no `input`
    input: Expression | None
    span: Span
    comment: str = ""


class Comment(NamedTuple):
    """A whole-line comment, for the printer. The parser skips these."""

    text: str
    span: Span


class Mask(NamedTuple):
    """A rectangular grid: `planes[z][y][x]` is a pixel's name, or None for a dot."""

    planes: tuple[tuple[tuple[Value | None, ...], ...], ...]
    span: Span


class Declaration(NamedTuple):
    """A heading and what is indented under it; `pass NAME:` in a filter is one too.

    The body of a `record` is its fields, each a `Column`.
    """

    kind: str
    name: Value
    docstring: str | None
    body: tuple[Statement, ...]
    span: Span  # of the heading
    # After inlining, each use of a constant: its name, its literal and the use's span.
    constant_uses: tuple[Let, ...] = ()


def make_empty_declaration(kind: str, name: str) -> Declaration:
    """Return a heading for a table or a model that no spec declares."""
    return Declaration(kind, Value("word", name, NO_SPAN), None, (), NO_SPAN)


type Statement = (
    Setting
    | Field
    | Column
    | Import
    | Let
    | Row
    | Example
    | Assert
    | Comment
    | Mask
    | Declaration
)
type TopLevel = Import | Column | Let | Declaration
