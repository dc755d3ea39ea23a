"""The formatter changes whitespace alone, and gives one result for any spacing."""

import random
import re
from pathlib import Path
from textwrap import dedent

import pytest

from treewright.compiler.syntax import formatter, printer
from treewright.compiler.syntax.diagnostics import Diagnostics, Source, SpecError
from treewright.compiler.syntax.formatter import format_source
from treewright.compiler.syntax.parser import parse
from treewright.runtime.errors import TreewrightError

ROOT = Path(__file__).parents[3]
CHECKED_IN_SPECS = sorted(
    [*ROOT.glob("examples/**/*.tw"), *ROOT.glob("generated/*.tw")]
)
MANUAL_SPECS = [
    spec
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    for spec in re.findall("^```tw\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)
]

EVERY_CONSTRUCT = '''\
# File comment.
let limit = 12_000  # trailing
let regions = [north,
    # between items
    "far south",  # after an item

    east
    ]

# Before a heading.
table offer:  # on a heading
    """First line.

        Indented  line, with # no comment.
    Last line.
    """
    policy collect sum
    input a, b: optional lazy decimal places 2 in [0..1e6), > 2e6 cost 5
    input region: one of regions,
        west
    input tags: list of one of x, y
    input 名前: string
    let c = ((a + b)) * 0.20 - -1 ** (2) + (-a) / (max(a, (b))) cost .5
    let d = (not a > b) and (a < 1 or not (b < 2))
        or 名前 starts with "a  #|b"  # in the middle
        or "\\u0041" in ["A", ("B")]
    let e = other(
        a, b
    ).rate if d
        else -(5)
    output fee: decimal

    | 名前     | a             | region           | fee     |
    |:---------|--------------:|:----------------:|---------|
    | "東京都" | < limit       | not(north, east) | 1 or 2  |  # wide
    # Between rows.
    | "e\u0301|"     | (1..b + 1.50] | self-employed    | (a - 1) |

    | -        |               | -                | -1      |
    | "short"  |
    | "x",  # continued
        "y" | 1 | - | 0 |
    default a - 1
    example 1, -2.50, [x], 2024-01-31T17:30Z, 1h30min -> [(1, 2)]
    assert fee increases with a
    assert fee <= a
        if d else true
    # At the end of a block.

filter thin:
    mask:  # drawn
        nw n / a .
        # inside a mask
        w  x / . long  # on a row
    center x

    pass first:
        default x
        # In the pass.
    # In the filter.
# In the file.

labeler blocks:
    block o p, s

classifier churn:
    query """SELECT *
  FROM t"""
    ignore a, "b c"
    attribute plan, "monthly fee": string discrete
    lazy a, b cost 5
    mistake yes as no cost 2
'''

_PROTECTED = re.compile(r'("""(?s:.*?)"""|"(?:[^"\\\n]|\\.)*"|#.*|\|[-:|]{3,}\|)')


def mangle_whitespace(text, generator):
    """Vary the indentation and the spacing of `text`, outside strings and comments."""
    indent = generator.choice([" ", "  ", "\t", " " * 7])

    def mangle_run(match):
        if match["indent"] is not None:
            blank_lines = match["blank"] and "\n \t" * generator.randint(1, 3)
            depth = len(match["indent"]) // 4
            trailing = " " * generator.randint(0, 2)
            return f"{trailing}{blank_lines}\n{indent * depth}{match['bar']}"
        if match["mark"]:
            return (
                generator.choice(["", " "])
                + match["mark"]
                + generator.choice(["", " "])
            )
        return generator.choice([" ", "   ", "\t"])

    pattern = (
        r"(?P<blank>\n?)\n(?P<indent> *)(?P<bar>\|?)| *(?P<mark>[,|*]\*?|[<>=!]=) *| +"
    )
    parts = _PROTECTED.split(text)
    for index in range(0, len(parts), 2):
        parts[index] = re.sub(pattern, mangle_run, parts[index])
    return "".join(parts)


def remove_whitespace(text):
    return re.sub("--+", "--", "".join(text.split()))


def test_formatted_text_is_a_fixed_point():
    assert format_source(EVERY_CONSTRUCT) == EVERY_CONSTRUCT


@pytest.mark.parametrize("seed", range(40))
def test_any_spacing_gives_the_same_result(seed):
    mangled = mangle_whitespace(EVERY_CONSTRUCT, random.Random(seed))
    assert mangled != EVERY_CONSTRUCT
    assert format_source(mangled) == EVERY_CONSTRUCT


@pytest.mark.parametrize("path", CHECKED_IN_SPECS, ids=lambda path: path.name)
def test_checked_in_specs_are_formatted(path):
    text = path.read_text("utf-8")
    assert format_source(mangle_whitespace(text, random.Random(0))) == text


def test_the_specs_of_the_manual_keep_their_characters():
    assert len(MANUAL_SPECS) > 10
    for seed, text in enumerate(MANUAL_SPECS):
        formatted = format_source(text)
        assert remove_whitespace(formatted) == remove_whitespace(text)
        mangled = mangle_whitespace(formatted, random.Random(seed))
        assert format_source(mangled) == formatted


def test_the_printers_output_is_formatted():
    for text in MANUAL_SPECS:
        printed = printer.format_spec(parse(Diagnostics(Source(text, "spec.tw"))))
        assert format_source(printed) == printed


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("let x=a+b*-c", "let x = a + b * -c"),
        (
            "let x = ( ( a ) )if( b )else f ( c ) . d",
            "let x = ((a)) if (b) else f(c).d",
        ),
        ("let x = ( not(a) )", "let x = (not (a))"),
        ("let x = - 5 -1", "let x = -5 - 1"),
        (
            "input x:optional  lazy int in[ 1 .. 2 )",
            "input x: optional lazy int in [1..2)",
        ),
        ('input x :one  of"a" ,b', 'input x: one of "a", b'),
        ("|not ( a,b )|<1||", "| not(a, b) | < 1 |  |"),
        ('|ends   with"a"|fare-1|', '| ends with "a" | fare - 1 |'),
        ("default self-employed,a-1", "default self-employed, a - 1"),
        ("let x = a-b", "let x = a - b"),
        ("let\tx = a\n  if b else c", "let x = a\n        if b else c"),
        ("default(a),b", "default (a), b"),
        ("example 1,[ ]->2#why", "example 1, [] -> 2  #why"),
        ('unknown"a","b"', 'unknown "a", "b"'),
    ],
)
def test_spacing(line, expected):
    assert format_source(f"table  t :\n {line}") == f"table t:\n    {expected}\n"


def test_a_docstring_moves_with_its_block():
    text = 'table t:\n\t"""One.\n\n\t  Two.  \n\tThree."""\n'
    expected = 'table t:\n    """One.\n\n      Two.  \n    Three."""\n'
    assert format_source(text) == expected


def test_rulers_fit_their_columns():
    text = "table t:\n |a|long_name|\n | :--: | -- | ----- |\n |1|2|\n"
    assert format_source(text) == dedent("""\
        table t:
            | a | long_name |
            |:--:|-----------|-----|
            | 1 | 2         |
        """)


@pytest.mark.parametrize("line_end", ["\r\n", "\r"])
def test_line_ends_and_the_byte_order_mark_are_kept(line_end):
    text = "\ufeff" + EVERY_CONSTRUCT.replace("\n", line_end)
    assert format_source(text.replace("policy", "policy  ")) == text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", ""),
        (" \n\n", ""),
        ("\n\n  # a\u2028b  ", "# a\u2028b\n"),
        ("let  a = 1 # b\n\n\n", "let a = 1  # b\n"),
    ],
)
def test_files_without_declarations(text, expected):
    assert format_source(text) == expected


def test_a_syntax_error_is_raised():
    with pytest.raises(SpecError, match=r"rules\.tw:2:"):
        format_source("table t:\n  | =< 1 |\n", "rules.tw")


def test_a_result_with_another_meaning_is_rejected():
    # Once it is indented like the line above it, the last line would continue that one.
    text = "table t:\n    let x = a\n  or b\n"
    with pytest.raises(TreewrightError, match=r"cannot format: .* different meaning"):
        format_source(text)


def test_a_result_that_does_not_parse_is_rejected(monkeypatch):
    monkeypatch.setattr(formatter, "_format_trailing_comment", lambda trivia: " ?")
    with pytest.raises(TreewrightError, match=r"cannot format: .* would not parse"):
        format_source("table t:\n    default 1\n")


def test_imports_types_records_and_generators():
    expected = """\
from ..shared.money import Money, fee as base_fee

type Zone = enum inner, outer

record Order:
    mask, input: optional list of Money

table t:
    input order: async lazy Order
    let total = sum(x * 2 for x in order.mask if x > 1) + base_fee(a=1, b=2)
    example order=Order(mask=[1, -2]) -> 3
"""
    messy = expected.replace(", ", ",").replace("=", " = ").replace(" ", "  ")
    assert format_source(messy) == expected
    assert printer.format_spec(parse(Diagnostics(Source(messy, "")))) == expected
