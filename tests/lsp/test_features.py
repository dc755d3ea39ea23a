"""What the server reports, resolves and describes, without the protocol."""

import sys
from pathlib import Path

import openpyxl
import pytest

from treewright.compiler.check import classifiers
from treewright.lsp.checking import check_text
from treewright.lsp.documents import Snapshot, parse_document
from treewright.lsp.hover import describe_symbol
from treewright.lsp.symbols import find_reference

SPEC = '''\
let adult = 18
let senior = adult + 47
let benelux = [BE, NL]
let served = [benelux, DE]

table offer:
    """What to offer."""
    input age, years: int in [0..130]
    input country: one of served
    input tier: one of basic, gold
    output rate: decimal
    output upgrade: one of gold, none

    | rule | age     | country | tier | rate | upgrade |
    | age  | < adult | NL      | gold | 0.1  | gold |
    default 0, none

table quote:
    policy first
    input first, adult: int in [0..9]
    let terms = offer(first, adult, DE, basic)
    let price = terms.rate * max(first, 1)
    let broken = unknown + 1
    output total: decimal
    this line has a syntax error ?
    default offer(1, 2, BE, gold).rate + price + broken

filter thin:
    mask:
        n .
        x e
    center x
    let sides = n + e

    pass one:
        let kept = x and sides > 1
        default kept

    pass two:
        let kept = sides + x
        default kept # second
'''


def find_offset(marked, text=SPEC):
    """Return the offset in `text` of the `^` in the excerpt `marked`."""
    excerpt = marked.replace("^", "")
    assert text.count(excerpt) == 1
    return text.index(excerpt) + marked.index("^")


def find_marked_reference(marked, text=SPEC, snapshot=None):
    document = parse_document(text, Path("spec.tw"))
    return find_reference(document, find_offset(marked, text), snapshot or Snapshot({}))


@pytest.mark.parametrize(
    ("use", "definition"),
    [
        ("= ^adult + 47", "let ^adult"),
        ("< adult^ |", "let ^adult"),
        ("first, ^adult, DE", "first, ^adult:"),
        ("one of ^served", "let ^served"),
        ("| ^NL ", "BE, ^NL]"),
        ("| ^gold | 0.1", "basic, ^gold"),
        ("0.1  | ^gold", "of ^gold, none"),
        ("0, ^none", "gold, ^none"),
        ("| rule | ^age", "input ^age"),
        ("= ^offer(", "table ^offer"),
        ("terms.^rate", "output ^rate"),
        ("^terms.rate", "let ^terms"),
        (").^rate", "output ^rate"),
        ("table ^quote", "table ^quote"),
        ("center ^x", "  ^x e"),
        ("and ^sides", "let ^sides"),
        ("default ^kept\n", "let ^kept = x"),
        ("default ^kept #", "let ^kept = sides"),
    ],
)
def test_definitions(use, definition):
    reference = find_marked_reference(use)
    assert reference.symbol.name.span.start == find_offset(definition)


@pytest.mark.parametrize(
    "use",
    ["policy ^first", "| ^age  |", "^max(", "^unknown", "to ^offer.", "# ^second"],
)
def test_words_without_a_definition(use):
    assert find_marked_reference(use) is None


@pytest.mark.parametrize(
    ("use", "expected"),
    [
        ("age, ^years", "input years: int in [0..130]"),
        ("let ^senior", "let senior: int in 65 = adult + 47"),
        ("one of ^served", "let served = [benelux, DE]"),
        ("0, ^none", "output upgrade: one of gold, none"),
        ("+ ^price", "let price: decimal = terms.rate * max(first, 1)"),
        (
            "^terms.rate",
            "let terms: (rate: decimal, upgrade: one of gold, none)"
            " = offer(first, adult, DE, basic)",
        ),
        ("+ ^broken", "let broken = unknown + 1"),
        ("center ^x", "pixel x: int in [0..1]"),
        ("default ^kept\n", "let kept: bool = x and sides > 1"),
        ("default ^kept #", "let kept: int in [0..3] = sides + x"),
        (
            "= ^offer(",
            'table offer:\n    """What to offer."""\n'
            "    input age, years: int in [0..130]\n"
            "    input country: one of served\n"
            "    input tier: one of basic, gold\n"
            "    output rate: decimal\n"
            "    output upgrade: one of gold, none",
        ),
    ],
)
def test_descriptions(use, expected):
    assert describe_symbol(find_marked_reference(use).symbol, Snapshot({})) == expected


IMPORTED = """\
type Zone = enum inner, outer
type Parcels = list of Parcel
record Parcel:
    grams: int
record Order:
    zone: Zone
    parcels: Parcels
let limit = 500
table surcharge:
    input weight: int
    output cents: int
    default weight * 2
"""
IMPORTER = """\
from shipping import Order, limit, surcharge as extra
let doubled = limit * 2
table postage:
    input order: Order
    let heavy = first(item for item in order.parcels if item.grams > limit)
    let loop = loop.grams
    let same = order
    output euros: int
    | order.zone | euros |
    | outer      | extra(weight=heavy.grams) |
    example order=Order(zone=inner, parcels=[]) -> 1
"""


def make_snapshot():
    return Snapshot({Path("shipping.tw").resolve(): IMPORTED})


@pytest.mark.parametrize(
    ("use", "text", "definition"),
    [
        ("from ^shipping", IMPORTED, "^type Zone"),
        ("import ^Order", IMPORTED, "record ^Order"),
        ("as ^extra", IMPORTED, "table ^surcharge"),
        ("^extra(", IMPORTED, "table ^surcharge"),
        ("order: ^Order", IMPORTED, "record ^Order"),
        ("> ^limit", IMPORTED, "let ^limit"),
        ("order.^parcels", IMPORTED, "^parcels:"),
        ("item.^grams", IMPORTED, "^grams:"),
        ("heavy.^grams", IMPORTED, "^grams:"),
        ("| ^outer", IMPORTED, ", ^outer"),
        ("(^weight=", IMPORTED, "input ^weight"),
        ("(^zone=", IMPORTED, "^zone:"),
        ("example ^order", IMPORTER, "input ^order"),
        ("if ^item", IMPORTER, "for ^item"),
    ],
    ids=lambda text: text[:20],
)
def test_definitions_across_files(use, text, definition):
    symbol = find_marked_reference(use, IMPORTER, make_snapshot()).symbol
    assert symbol.document.text == text
    assert symbol.name.span.start == find_offset(definition, text)


def test_a_cyclic_definition_or_a_missing_import_has_no_symbol():
    assert find_marked_reference("loop.^grams", IMPORTER, make_snapshot()) is None
    assert find_marked_reference("order: ^Order", IMPORTER) is None


@pytest.mark.parametrize(
    ("use", "expected"),
    [
        ("order: ^Order", "record Order:\n    zone: Zone\n    parcels: Parcels"),
        ("item.^grams", "grams: int"),
        ("if ^item", "for item in order.parcels"),
        ("let ^same", "let same: Order = order"),
        ("let ^doubled", "let doubled: int in 1000 = limit * 2"),
        ("| ^outer", "type Zone = enum inner, outer"),
    ],
)
def test_descriptions_across_files(use, expected):
    symbol = find_marked_reference(use, IMPORTER, make_snapshot()).symbol
    assert describe_symbol(symbol, make_snapshot()) == expected


def summarize_diagnostics(text, directory):
    return [
        (severity, text[span.start : span.end], message)
        for severity, span, message in check_text(
            text, directory / "spec.tw", Snapshot({})
        )
    ]


def test_a_warning_is_reported_without_any_error(tmp_path):
    text = "table t:\n policy first\n input x: int\n output y: int\n"
    text += " | x | y |\n | - | 1 |\n | 2 | 3 |\n"
    ((severity, excerpt, _),) = summarize_diagnostics(text, tmp_path)
    assert (severity, excerpt) == ("warning", "| 2 | 3 |")


def test_a_called_classifier_is_not_trained(tmp_path, monkeypatch):
    monkeypatch.setattr(classifiers, "train_with_timing", pytest.fail)
    (tmp_path / "rows.csv").write_text("x,y\n1,a\n2,b\n")
    text = """\
table action:
    input x: int
    let label = kind(x)
    output y: int
    | label | y     |
    | a     | wrong |

classifier kind:
    data "rows.csv"
    colour red
"""
    summaries = [summary[:2] for summary in summarize_diagnostics(text, tmp_path)]
    assert summaries == [
        ("information", "kind"),
        ("error", "wrong"),
        ("error", "colour red"),
    ]


def test_an_error_in_a_sheet_is_shown_on_its_rows_line(tmp_path):
    workbook = openpyxl.Workbook()
    for title, value in [("Good", 1), ("Bad fees", "many")]:
        sheet = workbook.create_sheet(title)
        sheet.append(["x", "y"])
        sheet.append(["-", value])
    workbook.save(tmp_path / "fees.xlsx")
    text = "".join(
        f'table {name}:\n input x: int\n output y: int\n rows "fees.xlsx" sheet "{sheet}"\n'
        for name, sheet in [("good", "Good"), ("bad", "Bad fees")]
    )
    ((_, excerpt, message),) = summarize_diagnostics(text, tmp_path)
    assert excerpt == 'rows "fees.xlsx" sheet "Bad fees"'
    assert "fees.xlsx" in message and "!B2" in message


def test_a_missing_extra_is_named(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "pygls", None)
    result = cli("lsp")
    assert result.status == 1
    assert "pip install 'treewright[lsp]'" in result.err
