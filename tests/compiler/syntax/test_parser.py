import pickle

import pytest

from tests.compiler.check.specs import parse_text
from tests.helpers import compile_test_spec, get_compile_errors, load_spec_module
from treewright.compiler.syntax import nodes as syntax
from treewright.compiler.syntax.diagnostics import Source, SpecError
from treewright.compiler.syntax.parser import MAX_SPEC_LENGTH

SPEC = '''\
# A comment.
table entry:
    """Who gets in.

    No # comment, and no | row.
    """
    input age: int  # in years
    output verdict: one of deny,
        "allow #1"

    | age   | verdict    |
    |:------|-----------:|
    | < 18  | deny       |  # by law
    | >= 18 | "allow #1" |
'''


@pytest.mark.parametrize(
    "text",
    [
        SPEC.replace("\n", "\r\n"),
        SPEC.replace("\n", "\r"),
        "\ufeff" + SPEC,
        SPEC.replace("\n        ", "\n\t\t").replace("\n    ", "\n\t"),
        SPEC.replace("\n    input", "\n\tinput"),
        SPEC.replace("\n", "  \n"),
        SPEC.rstrip(),
    ],
)
def test_line_endings_and_indentation_do_not_change_the_module(text):
    assert compile_test_spec(text).text == compile_test_spec(SPEC).text


def test_comments_and_bars_inside_text_are_text():
    entry = load_spec_module(SPEC).entry
    assert entry(18) == "allow #1"
    assert "No # comment, and no | row." in entry.__doc__


def test_masks_passes_fields_and_settings():
    (declaration,) = parse_text(
        "filter f:\n  mask:\n    a b / c .\n    . d / . .\n  repeat\n"
        '  pass one:\n    let n = a +\n      b\n  attribute x, "y z": string class\n'
    )
    mask, repeat, first, field = declaration.body
    names = [
        [[pixel and pixel.text for pixel in row] for row in plane]
        for plane in mask.planes
    ]
    assert names == [[["a", "b"], [None, "d"]], [["c", None], [None, None]]]
    assert (repeat.keyword, repeat.arguments) == ("repeat", ())
    assert (first.kind, first.body[0].expression.operator) == ("pass", "+")
    assert [value.text for value in field.names] == ["x", "y z"]
    assert isinstance(field, syntax.Field)


def test_an_error_shows_its_location_line_caret_and_hint():
    assert get_compile_errors(SPEC.replace("| < 18 ", "| =< 18")) == (
        "spec.tw:13:7: error: `=<` is not a comparison\n"
        "    | =< 18 | deny       |  # by law\n"
        "      ^^\n"
        "    fix: write `<=`"
    )


def test_the_caret_accounts_for_wide_characters():
    lines = get_compile_errors('table t:\n    | "年齢" | =< 1 |\n').split("\n")
    assert lines[2] == " " * 15 + "^^"


def test_several_errors_come_in_one_run_and_survive_pickling():
    with pytest.raises(SpecError) as raised:
        compile_test_spec(SPEC.replace("< 18", "=< 18").replace(">= 18", "=> 18"))
    assert len(raised.value.diagnostics) == 2
    assert str(pickle.loads(pickle.dumps(raised.value))) == str(raised.value)


@pytest.mark.parametrize(
    ("line", "hint"),
    [
        ("| => 1 | a |", "write `>=`"),
        ("| <> 1 | a |", "write `!=`"),
        ("| > = 1 | a |", "remove the space"),
        ("| = 1 | a |", "write the value alone"),
        ("| * | a |", "write `-`"),
        ("let x = a && b", "write `and`"),
        ("| 1 | 3 months |", "use days"),
        ("| > 5m | a |", "1h30min"),
        ("| 5:30 pm | a |", "write 17:30"),
        ("| 10:00Z | a |", "only an `instant`"),
        ("| > 2024-01-31 10:00 | a |", "2024-01-31T10:00"),
        ("let x = a[0]", "`count(x for x in items if"),
        ("let x = some a in b satisfies c", "`any(x > 1 for x in items)`"),
        ("let x = {a: 1}", "declare a `record`"),
        ('let x = a matches "b"', "`starts with`"),
        ("let x = a is null", "`== null`"),
        ("let x = a not in [1, 2]", "`not x in"),
        ("let x = a between 1 and 2", "`a <= x and"),
        ("let x = if a then 1 else 2", "`a if condition"),
        ("let x = 1 < a < 2", "`a < b and b < c`"),
        ("| ? > 1 | a |", "name the input"),
        ("input x: list of list of int", "`list of TYPE`"),
        ("let x = a ^ 2", "write `**`"),
        ("| 'gold' | a |", 'write "gold"'),
        ("| >= 1 and < 5 | a |", "`[1..5)`"),
        ("| 18..65 | a |", "`[18..65]`"),
        ("| 18-65 | a |", "`[18..65]`"),
        ("input a: int in 0..5", "`[0..5]`"),
        ("| [1, 5) | a |", "`[1..5)`"),
        ("| ]1..5] | a |", "round bracket"),
        ("| < 31/01/2024 | a |", "year-month-day"),
        ("| 1 | 5% |", "a fraction"),
        ("| New York | a |", '"New York"'),
        ("input a: one of x, 2nd", '"2nd"'),
        ("| 1 | a", "end the row with `|`"),
        ("input age int", "put `:`"),
        ('| "open | a |', 'end it with `"`'),
        ('data "C:\\data\\x.csv"', "for a backslash"),
        ("| \N{LESS-THAN OR EQUAL TO} 5 | a |", "write `<=`"),
        ("| \N{LESS-THAN OR EQUAL TO}5 | a |", "write `<=`"),
        ("| \N{EN DASH} | a |", "write `-`"),
        ('"""never closed', 'close it with `"""`'),
        ('policy any\n    """late"""', "move it up"),
        ("mask:", "draw its pixels"),
        ("mask:\n        a b\n        c", "fill the positions"),
        ("let x = " + "-" * 200 + "a", "several `let` lines"),
        ("let x = " + "(a + " * 5000 + "a" + ")" * 5000, "several `let` lines"),
        ("default 1e99999", "exponent"),
        ("input " + "a" * 300 + ": int", "200 characters"),
    ],
    ids=lambda text: text[:30],
)
def test_known_syntax_errors_get_their_hint(line, hint):
    assert hint in get_compile_errors(f"table t:\n    {line}\n").split("fix: ")[1]


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ("", "declares nothing"),
        ("table t\n    input a: int\n", "ends with a colon"),
        ("table my table:\n    input a: int\n", "`my table` is not a name"),
        ("tabel t:\n    input a: int\n", "did you mean `table`?"),
        ("table t:\ninput a: int\n", "belongs to no declaration"),
        ("table class:\n    input a: int\n", "cannot name a function"),
        ("table fi:\n    a\ntable \ufb01:\n    a\n", "Python reads the two alike"),
        (
            "".join(" " * index + "pass p:\n" for index in range(2000)),
            "nested too deep",
        ),
        ("#" * (MAX_SPEC_LENGTH + 1), "longer than 4,000,000"),
        ("table t:\n" + "  | 1 |\n" * 30_000, "more than 25,000 lines"),
        ("table t:\n  a " + "a, " * 200_000 + "a", "longer than 400,000"),
        ("".join(f"table t{index}:\n" for index in range(1001)), "at most 1,000"),
    ],
    ids=lambda text: text[:30],
)
def test_invalid_files_are_rejected(spec, expected):
    assert expected in get_compile_errors(spec)


def test_a_repeated_cell_has_its_own_span():
    cells = ["-", 'not("a|b", c)', "[1..-5), >= 2", "(..3]", "a or b", "-4", ""]
    rows = [f"    | {a} | {b} |\n" for a in cells for b in cells]
    text = "table t:\n" + "".join(rows)
    source = Source(text, "spec.tw")
    for row, row_text in zip(parse_text(text)[0].body, rows, strict=True):
        # Spaces in place of the rows above it leave nothing to repeat.
        padding = " " * (row.span.start - len("table t:\n\n    "))
        if len(padding) > 1:
            assert parse_text(f"table t:\n{padding}\n{row_text}")[0].body == (row,)
        excerpts = [source.get_excerpt(cell.span).strip("| ") for cell in row.cells]
        assert f"    | {excerpts[0]} | {excerpts[1]} |\n" == row_text
