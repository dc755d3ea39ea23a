"""The printer is the inverse of the parser."""

import random
from pathlib import Path

import pytest

from tests.compiler.check.specs import parse_text
from treewright.compiler.syntax import nodes as syntax
from treewright.compiler.syntax.diagnostics import NO_SPAN, Span
from treewright.compiler.syntax.printer import format_node, format_spec, locate_table

EXAMPLES = sorted((Path(__file__).parents[3] / "examples").glob("*.tw"))
LITERALS = {
    "word": ["age", "größe", "null", "a_rather_long_name"],
    "text": ["", 'a "b"', "x, y if (z", "| # \\", "line\nbreak", "é"],
    "number": ["0", "12", "-3", "1.50", "2e3"],
    "duration": ["1h30min", "-2d"],
    "date": ["2024-02-29"],
    "time": ["08:15"],
    "instant": ["2024-02-29T08:15Z"],
}
OPERATORS = ["or", "and", "<", "==", "in", "starts with", "+", "-", "*", "//", "**"]


def strip_spans(node):
    if isinstance(node, Span):
        return None
    if isinstance(node, syntax.Setting) and node.expressions:
        node = node._replace(arguments=())  # a second parse of the same text
    if isinstance(node, tuple | list):
        return type(node).__name__, *map(strip_spans, node)
    return node


def make_word(text):
    return syntax.Value("word", text, NO_SPAN)


def make_value(rng):
    kind = rng.choice([*LITERALS])
    return syntax.Value(kind, rng.choice(LITERALS[kind]), NO_SPAN)


def make_expression(rng, depth):
    if depth == 0:
        return make_value(rng)
    a, b, c = (make_expression(rng, rng.randrange(depth)) for _ in range(3))
    is_signed_literal = isinstance(a, syntax.Value) and a.kind in ("number", "duration")
    return rng.choice(
        [
            *(syntax.Binary(op, a, b, NO_SPAN) for op in rng.sample(OPERATORS, 6)),
            syntax.Unary("not", a, NO_SPAN),
            a if is_signed_literal else syntax.Unary("-", a, NO_SPAN),
            syntax.Conditional(a, b, c, NO_SPAN),
            syntax.Call(make_word("f"), (a, b)[: rng.randrange(3)], NO_SPAN),
            syntax.Member(a, make_word("year"), NO_SPAN),
            syntax.Items((a, b)[: rng.randrange(3)], NO_SPAN),
        ]
    )


def make_test(rng):
    low, high = make_expression(rng, rng.randrange(3)), make_expression(rng, 1)
    includes_low, includes_high = rng.choices([True, False], k=2)
    return rng.choice(
        [
            make_expression(rng, 3),
            syntax.Comparison(rng.choice(["<", ">=", "ends with"]), low, NO_SPAN),
            syntax.Range(low, high, includes_low, includes_high, NO_SPAN),
            syntax.Range(None, high, includes_low, includes_high, NO_SPAN),
        ]
    )


def make_cell(rng):
    kind = rng.choice(["anything", "or", "not", "list", "list", "list"])
    if kind == "anything":
        return syntax.Cell(kind, (), NO_SPAN)
    if kind == "or":
        return syntax.Cell(kind, (make_value(rng), make_value(rng)), NO_SPAN)
    tests = tuple(make_test(rng) for _ in range(rng.randint(1, 2)))
    return syntax.Cell(kind, tests, NO_SPAN)


def make_table(rng):
    def make_values(count):
        return tuple(make_value(rng) for _ in range(count))

    choices = make_values(rng.choice([0, 2, 20]))
    domain = syntax.Cell("list", make_values(2), NO_SPAN)
    column = syntax.Column(
        "input",
        (make_word("a"), make_word("b")),
        make_word("one of" if choices else "int"),
        choices,
        None if choices else rng.choice([None, syntax.Value("number", "2", NO_SPAN)]),
        *rng.choices([True, False], k=2),
        rng.choice([None, domain]),
        rng.choice([None, syntax.Value("number", "3", NO_SPAN)]),
        NO_SPAN,
        rng.choice([True, False]),
    )
    rows = [
        syntax.Row((make_cell(rng), make_cell(rng)), NO_SPAN, rng.choice(["", "a | b"]))
        for _ in range(3)
    ]
    results = tuple(make_expression(rng, 3) for _ in range(rng.randint(1, 2)))
    body = (
        syntax.Setting("policy", (make_word("collect"), make_word("sum")), NO_SPAN),
        syntax.Field("attribute", make_values(2), (make_word("integer"),), NO_SPAN),
        column,
        syntax.Let(make_word("total"), make_expression(rng, 5), None, NO_SPAN),
        syntax.Assert(make_expression(rng, 5), "", None, NO_SPAN),
        syntax.Assert(make_expression(rng, 1), "decreases", make_word("a"), NO_SPAN),
        *rows,
        syntax.Setting("default", (), NO_SPAN, results),
        syntax.Example(
            make_values(2), (syntax.Items(make_values(2), NO_SPAN, False),), NO_SPAN
        ),
    )
    docstring = rng.choice([None, 'Say "so"', "One.\n\nTwo \\", "List:\n  item"])
    return syntax.Declaration("table", make_word("fee"), docstring, body, NO_SPAN)


def iter_spans(node):
    if isinstance(node, Span):
        yield node
    elif isinstance(node, tuple):
        for field in node:
            yield from iter_spans(field)


@pytest.mark.parametrize("seed", range(3))
def test_random_tables_survive_a_round_trip(seed):
    rng = random.Random(seed)
    for _ in range(100):
        table = make_table(rng)
        text = format_spec([table])
        assert strip_spans(parse_text(text)) == strip_spans([table]), text


def test_located_nodes_have_the_spans_that_the_parser_gives():
    rng = random.Random(0)
    for _ in range(100):
        table = make_table(rng)
        body = [s for s in table.body if isinstance(s, syntax.Row | syntax.Let)]
        text, located = locate_table(table._replace(body=tuple(body)))
        (parsed,) = parse_text(text)
        assert [*iter_spans(located)] == [*iter_spans(parsed)], text


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.name)
def test_example_specs_survive_a_round_trip(path):
    declarations = parse_text(path.read_text("utf-8"))
    assert strip_spans(parse_text(format_spec(declarations))) == strip_spans(
        declarations
    )


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("((a) + (b * c))", "a + b * c"),
        ("(a - b) - (c - d)", "a - b - (c - d)"),
        ("(a ** b) ** (c ** d)", "(a ** b) ** c ** d"),
        ("(-2) ** (-x)", "(-2) ** -x"),
        ("not (a < b)", "not a < b"),
        ("a if (b or c) else (d if e else f)", "a if b or c else d if e else f"),
        ("a and b or c and d", "(a and b) or (c and d)"),
    ],
)
def test_parentheses(text, expected):
    (table,) = parse_text(f"table t:\n    let x = {text}")
    assert format_node(table.body[0].expression) == expected


def test_layout_of_constants_comments_rows_and_masks():
    rate, table, labeler = parse_text(
        "let rate=2\ntable t:\n input a:int\n |a|b|\n |<10|1| # low\n ||rate|\n"
        "labeler l:\n mask:\n  up ./. .\n  a x/b c\n"
    )
    column, *rows = table.body
    table = table._replace(body=(column._replace(comment="kg"), *rows))
    comment = syntax.Comment("One\ntwo", NO_SPAN)
    assert format_spec([comment, rate, table, labeler]) == """\
# One
# two

let rate = 2

table t:
    input a: int  # kg

    | a    | b    |
    |------|------|
    | < 10 | 1    |  # low
    |      | rate |

labeler l:
    mask:
        up . / . .
        a  x / b c
"""
