import datetime
import random
import re
from decimal import Decimal
from pathlib import Path

import openpyxl
import pytest

from tests.helpers import load_spec_module
from treewright.compiler.importers.importing import import_file
from treewright.compiler.ir.intervals import ALL_VALUES
from treewright.compiler.pipeline import check_spec
from treewright.compiler.syntax.diagnostics import Diagnostics, Source
from treewright.compiler.syntax.parser import parse
from treewright.runtime.errors import TreewrightError

CLEAN = 'Weight,Zone,Fee\n<= 2.5,"a, b",4.90\n> 2.5,"a, b",1200.5\n-,c,0\n'


def get_rules(text, directory):
    """A spec's rules and default; under `first`, a default is a last rule."""
    (table,), _ = check_spec(Diagnostics(Source(text, "fees.tw")), directory)
    rules = [(rule.cells, rule.results) for rule in table.rules]
    wildcards = (ALL_VALUES,) * len(table.columns)
    return rules + [(wildcards, (table.default,))] * (table.default is not None)


def assert_linking_agrees(copied, path, **options):
    if not copied.diagnostics:
        linked = import_file(path, link=True, **options).text
        assert get_rules(linked, path.parent) == get_rules(copied.text, path.parent)


@pytest.fixture
def import_csv(tmp_path):
    def import_text(text, **options):
        path = tmp_path / "fees.csv"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        copied = import_file(path, **options)
        assert_linking_agrees(copied, path, **options)
        return copied.text

    return import_text


def test_a_clean_sheet(import_csv):
    assert import_csv(CLEAN) == (
        "# Imported from fees.csv.\n"
        "\n"
        "table fees:\n"
        "    input weight: decimal\n"
        "    input zone: one of a, b, c\n"
        "    output fee: decimal\n"
        "\n"
        "    | weight | zone | fee    |\n"
        "    |--------|------|--------|\n"
        "    | <= 2.5 | a, b | 4.90   |\n"
        "    | > 2.5  | a, b | 1200.5 |\n"
        "    | -      | c    | 0      |\n"
    )
    assert load_spec_module(import_csv(CLEAN)).fees(Decimal("2.5"), "b") == Decimal(
        "4.9"
    )


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "Shipping fees 2024,,\n,,\n" + CLEAN + ",,\n\n",
        "Conditions,,Actions\n" + CLEAN,
        "Weight;Zone;Fee\n<= 2,5;a, b;4,90\n> 2,5;a,b;1.200,5\n;c;0\n",
        "WEIGHT\tzone\tFee\n≤2.5\ta, b\t$4.90\n>2.5\ta, b\t$1,200.5\nany\tc\t$0\n",
        '#, Weight, Zone, Fee,\n1, <= 2.5, "a, b", 4.90,\n2, > 2.5, "a, b", 1200.5,\n3, *, c, 0,\n',
        'out: Fee,Weight,Zone\n4.90,<= 2.5,"a, b"\n1200.5,> 2.5,"a, b"\n0,-,c\n',
    ],
)
def test_csv_variants_give_the_same_spec(import_csv, saved):
    assert import_csv(saved) == import_csv(CLEAN)


@pytest.mark.parametrize(
    ("typed", "cell"),
    [
        ("18-64", "[18..64]"),
        ("18 to 64", "[18..64]"),
        ("-5 - -1", "[-5..-1]"),
        ("]1..2[", "(1..2)"),
        ("[1..)", ">= 1"),
        (">= 18 and < 65", "[18..65)"),
        ("65+", ">= 65"),
        ("<> 0", "not(0)"),
        ("1,2,3", "1, 2, 3"),
        ("1-3,5-7", "[1..3], [5..7]"),
        ("< 12,000.5", "< 12000.5"),
        ("18\N{EM DASH}64", "[18..64]"),
        ("'gold'", '"gold"'),
        (">= EUR 5", ">= 5"),
        ("10-20%", "[0.10..0.20]"),
        ("0-2 kg", "[0..2]"),
        ("0.5kg - 2kg", "[0.5..2]"),
        ("$5 to $10", "[5..10]"),
        ("5+ years", ">= 5"),
        ("Under 18", "< 18"),
        ("65 and over", ">= 65"),
        ("3 or less", "<= 3"),
        ("< 3 or over 9", "< 3, > 9"),
        ("between 1 and 5", "[1..5]"),
        ("> 1 <= 5", "(1..5]"),
        ("< ($5.00)", "< -5.00"),
        ("not 3", "not(3)"),
        ("gold or silver", '"gold", "silver"'),
        ("in (a; b)", '"a", "b"'),
        ("all except gold", 'not("gold")'),
        ('""SW*""', '"SW*"'),
        ("> 4.5%", "> 0.045"),
        ("NOT(a, b c)", 'not("a", "b c")'),
        ("007", '"007"'),
        ("10-A", '"10-A"'),
        ("TRUE", "true"),
        ("< 31.01.2024", "< 2024-01-31"),
        (">= Jan 5, 2024", ">= 2024-01-05"),
        ("2024-01-01 to 2024-02-01", "[2024-01-01..2024-02-01]"),
    ],
)
def test_informal_condition_syntax(import_csv, typed, cell):
    text = import_csv(f'x,y\n"{typed}",1\n,2\n')
    assert re.search(rf"\| {re.escape(cell)} +\| 1 \|\n    default 2\n", text), text
    load_spec_module(text)


@pytest.mark.parametrize("header", ["Min age,Max age", "Age from,Age to"])
def test_two_ends_make_one_input(import_csv, header):
    text = import_csv(f"{header},Fee\n,17,0\n18,64,12\n65,,6\n")
    assert text == import_csv("Age,Fee\n<= 17,0\n18-64,12\n65+,6\n")


def test_options_and_marks_choose_outputs_and_policy(import_csv):
    sheet = "Day,Rate,Tier\n>= 01/02/2024,5%,gold\n>= 01/01/2023,2%,basic\n,0%,none\n"
    text = import_csv(sheet, outputs="rate,TIER", policy="first", dates="day-first")
    fees = load_spec_module(text).fees
    assert fees(datetime.date(2024, 2, 1)) == (Decimal("0.05"), "gold")
    assert fees(datetime.date(2024, 1, 31)).tier == "basic"
    assert load_spec_module(import_csv("C+,x,y\n1,>1,2\n2,-,3\n")).fees(5) == 5
    assert "größe" in import_csv("Größe,y\nS,2\n".encode("cp1252"), encoding="cp1252")


@pytest.mark.parametrize(
    ("sheet", "message"),
    [
        ("x,y\na,#REF!\nb,1\n", "line 2, column `y`: '#REF!' is a spreadsheet's error"),
        ("x,y\na,=B1*2\n", "is a formula"),
        ("x,y\n1,x * 0.02\n2,5\n", "line 2, column `y`: `x * 0.02` is not a number"),
        ("x,y\n1,x*0.02\n2,x/4\n", "line 3, column `y`: `x/4` looks like a formula"),
        ("x,y\n1,free\n2,ask\n3,4.90\n", "`4.90` is a number or a date among text"),
        ("x;y\na;1.125\n", "1125 with --decimal ,"),
        ("x;y;z\na;0,5;1.125\n", "1125 with --decimal ,"),
        ('x,y\n"1,2",1\n', "may be a list or hold a number"),
        ('x,y\n">= 18, < 65",1\n', "takes every value"),
        ("x,y\n< 500 g,1\n> 2 kg,2\n", "`2 kg` is not in `g`"),
        ("x,y\na,5%\nb,10\n", "`10` is not in `%`"),
        ("x,y\n> 10k,1\n", "a unit or a multiple"),
        ("x,y\n20-10,1\n", "runs backwards"),
        ("x,y\na,1\nb,2\nTotal,3\n", "line 4, column `x`: a row of totals"),
        ('x,y\n"New\nYork",1\n', "one value or several"),
        ('x,y\n"(1,5)",1\n', "line 2, column `x`"),
        ("x,y\n1,x\n", "looks like a formula"),
        ("x,y\n1,£1.5m\n", "a unit or a multiple"),
        ("x,y\ngold/silver,1\n,2\n", "may be a value or a condition"),
        ("x,y\nSW*,1\n", "`SW*` looks like a condition"),
        ("x,y\nstarts with A,1\n", "looks like a condition"),
        ("x,y\n08:00-17:59,1\n", "compares with no number"),
        ("x,y\nMon-Fri,1\n", "compares with no number"),
        ("x,y\n01000-01999,1\n", "compares with no number"),
        ("x,y\nnot started,1\ndone,2\n", "may be a value or a condition"),
        ("x,y\na,1\nb,1\nnot a or b,2\n", "may be a value or a condition"),
        ("x,y\nno or very low income,1\n", "one value or several"),
        ("x,y\na,1\na/b,2\n", "may be a value or a condition"),
        ("x,z,y\nother,a,1\n,b,2\n", "`other` may be a value or a condition"),
        ("x,z,y\na,p,1\nb,q,2\na,else,3\n", "which values it leaves out"),
        ("ID,x,y\n101,a,1\n205,b,2\n", "may name the rules or be an input"),
        ("x: int from 0,y\n1,1\n", "only `in` can follow"),
        ("x,y\n1,1\n2,1\nthree,2\n", "line 4, column `x`: `three` is not a number"),
        ('x,y\n"100,200",1\n', "may be a list or hold a number"),
        ('x,y\n0.5,1\n"> 1,5",2\n', "as its decimal mark"),
        ("x,y\n01/02/2024,1\n", "--dates day-first"),
        ("x,y\ngold,1\nGold,2\n", "line 3, column `x`: `Gold` is `gold` above"),
        ("x,y\n< high,1\n", "compares with no number"),
        ("x,y\na,1\nsee the manual,\n", "line 3: this row has no result"),
        ("x,x,y\n1,2,3\n", "two columns"),
        ("x,y\nblank,1\nnot blank,2\n", "`blank` may be a value or a condition"),
        ('x,y\na,1\n"""",2\n', "may mean the cell above"),
        ("x,y\n1-Feb,1\n3-Apr,2\n", "took for a date"),
        ("x,y\n", "no rules"),
        ("x\n1\n", "an input and an output"),
    ],
)
def test_errors_name_the_invalid_or_ambiguous_cell(import_csv, sheet, message):
    with pytest.raises(TreewrightError, match=re.escape(message)):
        import_csv(sheet)


def test_spec_name_is_importable_and_a_gap_is_reported(cli, tmp_path):
    (tmp_path / "2024 rates.csv").write_text("x,y\n>=1,a\n")
    process = cli("import", tmp_path / "2024 rates.csv")
    assert process.status == 1 and "matches x = 0" in process.err
    assert "default" not in (tmp_path / "n2024_rates.tw").read_text()


@pytest.mark.parametrize(
    ("sheet", "options", "message_part"),
    [
        ("x,y\n< 9,low\n,high\n", ["--policy", "any"], "do not agree"),
        ("row,x,y\n0,a,1\n1,a,2\n", [], "both match"),
        ("ID,x,y\n1,a,1\n2,a,2\n", [], "both match"),
        ("x: decimal in [0..),y\n0-9,1\n10+,2\n", [], "matches x = 9.5"),
        ("x,y\n<= 9,1\n10+,2\n", ["--type", "x=decimal"], "matches x = 9.5"),
    ],
)
def test_gaps_and_overlaps_are_reported(cli, tmp_path, sheet, options, message_part):
    (tmp_path / "t.csv").write_text(sheet)
    process = cli("import", tmp_path / "t.csv", *options)
    assert process.status == 1 and message_part in process.err


def test_wildcard_and_else_keywords(import_csv):
    sheet = "Zone,Tier,Fee\nEU,gold,1\nelse,,9\nEU,else,2\nUS,gold,3\nUK,All,4\n"
    fees = load_spec_module(import_csv(sheet)).fees
    cases = [("EU", "gold"), ("EU", "tin"), ("UK", "tin"), ("US", "tin")]
    assert [fees(*case) for case in cases] == [1, 2, 4, 9]
    assert (
        load_spec_module(import_csv("Tier,Fee\ngold,1\nnot gold,2\n")).fees("tin") == 2
    )
    assert (
        load_spec_module(import_csv("Sex,Fee\nf,1\nm,2\nother,3\n")).fees("other") == 3
    )


def test_results_in_accounting_formats(import_csv):
    fees = load_spec_module(import_csv('x,y\na,($5.00)\nb,"$1,200.50"\n')).fees
    assert [fees("a"), fees("b")] == [-5, Decimal("1200.5")]
    assert load_spec_module(import_csv("x;y\na;1.125\n", decimal=".")).fees(
        "a"
    ) == Decimal("1.125")


def test_a_header_can_list_and_rank_the_values(import_csv):
    sheet = 'x,"y: one of high, low"\n-,low\n> 1,high\n'
    assert load_spec_module(import_csv(sheet, policy="priority")).fees(2) == "high"


def test_two_ends_can_stay_two_inputs(import_csv, caplog):
    assert "input zone: int" in import_csv("Zone from,Zone to,Fee\n1,2,3\n3,4,5\n")
    assert "put `in:` before" in caplog.text
    assert "input zone_to" in import_csv(
        "in: Zone from,in: Zone to,Fee\n1,2,3\n", bands="exact"
    )


@pytest.mark.parametrize(
    "terms",
    [
        ["on receipt", "14 days", "60 days"],
        ["48 hours", "14 days", "3 months"],
        ["on receipt", "by agreement", "60 days"],
    ],
)
def test_quantities_among_phrases_are_text(import_csv, terms):
    rows = "".join(f"{k},{term}\n" for k, term in zip("abc", terms, strict=True))
    assert [
        *map(load_spec_module(import_csv(f"Client,Due\n{rows}")).fees, "abc")
    ] == terms


def test_quantities_in_one_unit_are_numbers(import_csv):
    assert (
        load_spec_module(import_csv("Client,Due\na,1 day\nb,14 days\n")).fees("b") == 14
    )
    with pytest.raises(TreewrightError, match="`6O days` is not a number"):
        import_csv("Client,Due\na,1 day\nb,14 days\nc,6O days\n")


@pytest.mark.parametrize("corner", ["", "P"])
def test_dmn_allowed_values_give_domains_and_ranking(import_csv, corner):
    text = import_csv(
        f'P,Cabin,Bags,Lane\n{corner},"economy, club, first",[0..9],"fast, slow"\n'
        "1,-,-,slow\n2,club,< 2,fast\n"
    )
    assert "one of economy, club, first" in text and "decimal in [0..9]" in text
    fees = load_spec_module(text).fees
    assert [fees("club", 1), fees("club", 2), fees("first", 0)] == [
        "fast",
        "slow",
        "slow",
    ]


def test_workbook_cells_are_read_as_displayed(tmp_path):
    book = openpyxl.Workbook()
    sheet = book.create_sheet("Rates")
    for row in ["Zone", "Tier", "Rate"], ["EU", "a", 0.125], [None, "b", 0.07]:
        sheet.append(row)
    sheet.merge_cells("A2:A3")
    sheet["C2"].number_format = sheet["C3"].number_format = "0.0%"
    book.save(path := tmp_path / "rates.xlsx")
    for link in True, False:
        text = import_file(path, sheet="Rates", link=link).text
        assert "zone: one of EU" in text and ("0.07" in text) != link
        assert load_spec_module(text, tmp_path).rates("EU", "b") == Decimal("0.07")
    sheet["B3"] = "b*"
    book.save(path)
    with pytest.raises(TreewrightError, match="Rates!B3, column `Tier`"):
        import_file(path, sheet="Rates")


def test_a_workbook_stays_the_source(cli, tmp_path):
    book = openpyxl.Workbook()
    rows = [["Day", "Fee"], ["< 01/02/2024", 1], ["else", 2], [], ["Fees include tax"]]
    for row in rows:
        book.active.append(row)
    book.save(path := tmp_path / "fees.xlsx")
    spec = tmp_path / "specs/fees.tw"
    assert cli("import", path, "-o", spec, "--dates", "day-first").status == 0
    assert spec.read_text().endswith(
        "    output fee: int\n"
        '    rows "../fees.xlsx" sheet "Sheet" dates day_first\n'
    )
    book.active["B3"] = 5
    book.save(path)
    assert load_spec_module(spec).fees(datetime.date(2024, 2, 1)) == 5


def test_overlapping_rules_are_written_and_shown(cli, tmp_path):
    (tmp_path / "t.csv").write_text("x,y\n>=1,a\n<=1,b\n")
    process = cli("import", tmp_path / "t.csv")
    assert process.status == 1
    assert "t.tw:10:5: error" in process.err and "will not compile" in process.err
    assert (tmp_path / "t.tw").exists()


def test_the_manuals_example_is_what_the_importer_writes(tmp_path, monkeypatch, capsys):
    page = (Path(__file__).parents[4] / "docs/import.md").read_text(encoding="utf-8")
    script, spec = re.findall(r"```(?:python|tw)\n(.*?)```", page, re.DOTALL)[-2:]
    monkeypatch.chdir(tmp_path)
    exec(script, {})
    assert capsys.readouterr().out == f"{spec}\n"


def test_random_sheets_raise_only_our_own_errors_and_give_valid_syntax(tmp_path):
    words = [
        *'<>=-,"()[]%|#\\é',
        "1",
        "2.5",
        "1e99",
        "..",
        " ",
        "a",
        "yes",
        "null",
        "not",
    ]
    words += ["2024-01-31", "13/13/13", "\n", "inf", " and ", "out:", ": int", "\x00"]
    rng, accepted = random.Random(0), 0

    def make_cell():
        text = "".join(rng.choices(words, k=rng.choice([1, 1, 1, 2, 4])))
        return '"' + text.replace('"', '""') + '"'

    for _ in range(500):
        rows = [f"{make_cell()},{make_cell()}" for _ in range(rng.randint(2, 3))]
        (tmp_path / "fuzz.csv").write_text("\n".join(rows), encoding="utf-8")
        try:
            text = import_file(tmp_path / "fuzz.csv").text
        except TreewrightError:
            continue
        diagnostics = Diagnostics(Source(text, "fuzz.tw"))
        assert len(parse(diagnostics)) == 1 and not diagnostics.errors
        accepted += 1
    assert 50 < accepted < 450
