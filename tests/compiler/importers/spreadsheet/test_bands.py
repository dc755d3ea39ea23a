"""Columns of band edges, through `import` and through a `rows` line."""

import bisect
import random
import re
from datetime import date
from decimal import Decimal

import openpyxl
import pytest
from openpyxl.worksheet.table import Table

from tests.helpers import load_spec_module
from treewright.compiler.importers.checking import collect_diagnostics
from treewright.compiler.importers.importing import import_file
from treewright.runtime.errors import TreewrightError

FREIGHT = "Mass,Fee\n2,10\n8,20\n30,35\n,90\n"


@pytest.fixture
def write_sheet(tmp_path):
    def write(text):
        (path := tmp_path / "rate.csv").write_text(text, encoding="utf-8")
        return path

    return write


@pytest.fixture(params=[False, True], ids=["copy", "link"])
def import_rate(request, write_sheet, tmp_path):
    def import_function(text, **options):
        imported = import_file(write_sheet(text), link=request.param, **options)
        assert not imported.diagnostics
        return load_spec_module(imported.text, tmp_path).rate

    return import_function


@pytest.mark.parametrize(
    ("sheet", "mode", "expected"),
    [
        (FREIGHT, "upper", {"0.1": 10, "2": 10, "2.01": 20, "30": 35, "31": 90}),
        (FREIGHT, "lower", {"1": 90, "2": 10, "7.9": 10, "8": 20, "99": 35}),
        (FREIGHT, "exact", {"2": 10, "3": 90, "8": 20}),
        ("x,y\n500,3\n100,2\n0,1\n", "lower", {"0": 1, "499.5": 2, "500": 3}),
        ("x,y\n1 kg,1\n5 kg,2\nover 5 kg,3\n", "upper", {"1": 1, "5": 2, "6": 3}),
        ("x,y\nunder 1,1\n5,2\n∞,3\n", "upper", {"0.9": 1, "1": 2, "6": 3}),
        ("x,y\n0,1\n10,2\n50+,3\n", "lower", {"9": 1, "49": 2, "50": 3}),
        ("x,y\n1,1\n2,2\nelse,3\n", "upper", {"1.5": 2, "2.5": 3}),
        ("Floor,Cap,y\n0,99,1\n100,499,2\n500,,3\n", None, {"99": 1, "100": 2}),
        ("From,To,y\n500,No limit,3\n100,499,2\n0,99,1\n", None, {"0": 1, "900": 3}),
        ("Min x,Max x,y\n-inf,9,1\n10,Infinity,2\n", None, {"-4": 1, "10": 2}),
        ("a,b,y\n0,9,1\n10,19,2\nOver 19,,3\n", None, {"19": 2, "20": 3}),
        ("x,y\n(-inf..5),1\n5-inf,2\n", None, {"4.9": 1, "5": 2}),
        ("Over,Not over,y\n0,10,1\n10,40,2\n40,,3\n", "upper", {"0": 1, "40": 2}),
        ("Over,Not over,y\n0,10,1\n10,40,2\n40,,3\n", "lower", {"10": 2, "40": 3}),
        ("a,b,y\n$0,$9.99,1\n$10,$49.99,2\n$50,,3\n", "lower", {"9.995": 1, "10": 2}),
        ("a,b,y\n0,9,1\n10,19,2\n20,,3\n", "upper", {"9": 1, "9.5": 2}),
        ("x,y\n0-5,1\n5-9,2\n", "upper", {"5": 1, "9": 2}),
        ("Children: int in [0..),y\n0,1\n1,2\n2+,3\n", None, {"1": 2, "7": 3}),
    ],
)
def test_bands_give_expected_results(import_rate, sheet, mode, expected):
    rate = import_rate(sheet, bands=mode)
    arguments = {
        text: int(text) if text.isdigit() else Decimal(text) for text in expected
    }
    arguments |= {text: int(text) for text in expected if text.startswith("-")}
    assert {text: rate(value) for text, value in arguments.items()} == expected


@pytest.mark.parametrize("mode", ["upper", "lower"])
def test_shuffled_groups_agree_with_bisection(import_rate, mode):
    rng = random.Random(mode)
    edges = {zone: sorted(rng.sample(range(2, 40), 4)) for zone in (1, 2, 7)}
    search = bisect.bisect_left if mode == "upper" else bisect.bisect_right
    rows = [
        f"{zone},{edge},{10 * zone + index}\n"
        for zone, zone_edges in edges.items()
        for index, edge in enumerate(
            [*zone_edges, ""] if mode == "upper" else ["", *zone_edges]
        )
    ]
    rng.shuffle(rows)
    header = '"Zone: int in 1, 2, 7",Mass,Fee\n'
    rate = import_rate(header + "".join(rows), bands=f"mass={mode},exact")
    for zone, zone_edges in edges.items():
        for mass in (Decimal(halves) / 2 for halves in range(84)):
            assert rate(zone, mass) == 10 * zone + search(zone_edges, mass)


def test_two_columns_of_edges_nest_from_left_to_right(import_rate):
    sheet = "Km,Mass,Fee\n10,1,1\n10,,2\n50,4,3\n50,,4\n"
    rate = import_rate(sheet, bands="km=upper, mass=upper")
    assert [rate(10, 2), rate(11, 2), rate(50, 5)] == [2, 3, 4]


def test_two_ends_are_merged_within_groups(import_rate):
    sheet = "Status,Low,High,Tax\none,0,9,1\none,10,,2\ntwo,0,19,3\ntwo,20,,4\n"
    rate = import_rate(sheet)
    assert [rate("one", 10), rate("two", 10), rate("two", 20)] == [2, 3, 4]


@pytest.mark.parametrize(
    ("labels", "name"),
    [
        ("Mass from (kg),Mass up to (kg)", "mass_kg"),
        ("Profit over,Profit not over", "profit"),
        ("Net profit over,But not over", "net_profit"),
        ("From,To", "value"),
    ],
)
def test_merged_input_is_named_from_both_labels(write_sheet, labels, name):
    text = import_file(write_sheet(f"{labels},y\n0,9,1\n10,,2\n")).text
    assert f"input {name}: int in [0..)" in text


def test_dates_are_edges_and_values_beyond_the_bands_raise(import_rate):
    rate = import_rate("Effective,Vat\n2019-04-01,17\n2023-10-01,19\n", bands="lower")
    assert [rate(date(2023, 9, 30)), rate(date(2023, 10, 1))] == [17, 19]
    with pytest.raises(ValueError, match="effective"):
        rate(date(2019, 3, 31))


@pytest.mark.parametrize(
    ("sheet", "mode", "message"),
    [
        (FREIGHT, None, "line 1, column `Mass`: `2` may be the upper edge"),
        ("x,y\n1,1\n2,2\n> 2,3\n", None, "--bands upper, --bands lower or"),
        ("x,y\n1,1\n5,2\ndefault,3\n", None, "--bands exact"),
        ("x,y\n2020-01-01,1\n2021-01-01,2\n", None, "--bands lower"),
        ("a,b,y\n0,10,1\n10,40,2\n40,,3\n", None, "`10` ends one band and starts"),
        ("a,b,y\n0,9.99,1\n10,,2\n", None, "between `9.99` and `10`"),
        ("Zone,Mass,y\n1,1,1\n2,5,2\n", None, "--bands mass=upper"),
        ("Zone,Mass,y\n3,1,1\n3,5,2\n", "upper", "several columns may hold"),
        ("Band,Mass,y\ns,1,1\nm,5,2\n", "upper", "no two rules agree in `Band`"),
        (FREIGHT, "top", "takes upper, lower or exact"),
        (FREIGHT, "mas=upper", "names no input `mas`"),
        (FREIGHT, "upper,lower", "given twice"),
        ("x,y\na,1\n", "upper", "no input can hold upper edges"),
        ("x,y\na,1\n", "x=lower", "`x` cannot hold lower edges"),
    ],
)
def test_ambiguous_bands_and_invalid_options_are_rejected(
    write_sheet, sheet, mode, message
):
    with pytest.raises(TreewrightError, match=re.escape(message)):
        import_file(write_sheet(sheet), bands=mode)


def test_command_line_option_may_be_repeated(cli, write_sheet, tmp_path):
    path = write_sheet("Zone,Mass,Fee\n3,1,1\n3,5,2\n,,9\n")
    assert cli("import", path).status == 1 and not (tmp_path / "rate.tw").exists()
    assert cli("import", path, "--bands", "Mass=upper", "--bands", "exact").status == 0
    rate = load_spec_module(tmp_path / "rate.tw").rate
    assert [rate(3, 2), rate(3, 6), rate(4, 2)] == [2, 9, 9]


@pytest.mark.parametrize(
    ("option", "fee", "warning_count"),
    [
        ("", 90, 1),
        (" bands exact", 90, 0),
        (" bands upper", 20, 0),
        ("\n    bands lower", 10, 0),
    ],
)
def test_rows_line_reads_exact_values_by_default(
    write_sheet, tmp_path, option, fee, warning_count
):
    write_sheet(FREIGHT)
    spec = (
        "table rate:\n    input mass: decimal\n    output fee: int\n"
        f'    rows "rate.csv"{option}\n'
    )
    severities = [
        item.severity for item in collect_diagnostics(spec, tmp_path / "rate.tw")
    ]
    assert severities == ["warning"] * warning_count
    assert load_spec_module(spec, tmp_path).rate(3) == fee


@pytest.mark.parametrize(
    ("sheet", "expected"),
    [
        ("Lower,Upper,Fee\n,2,1\n3,3,2\n4,,3\n", 2),
        ("#,Size,Fee\n1,2,5\n2,3,6\n3,4,7\n4,,8\n", 6),
    ],
)
def test_rows_line_finds_the_column_of_its_input(
    write_sheet, tmp_path, sheet, expected
):
    write_sheet(sheet)
    spec = (
        'table rate:\n    input size: int\n    output fee: int\n    rows "rate.csv"\n'
    )
    assert load_spec_module(spec, tmp_path).rate(3) == expected


def test_totals_row_of_an_excel_table_is_no_rule(tmp_path):
    book = openpyxl.Workbook()
    for row in ["Size", "Fee"], ["small", 4], ["large", 9], [None, 13]:
        book.active.append(row)
    book.active.add_table(Table(displayName="Fees", ref="A1:B4", totalsRowCount=1))
    book.save(path := tmp_path / "rate.xlsx")
    for link in False, True:
        rate = load_spec_module(import_file(path, link=link).text, tmp_path).rate
        assert rate("large") == 9
        with pytest.raises(ValueError, match="size"):
            rate("medium")


def test_an_excluded_end_stays_excluded_beside_a_closed_bracket(import_rate):
    rate = import_rate("Min mass,Max mass,Fee\n,[..5),1\n5,9,2\n(9..],,3\n")
    assert [rate(mass) for mass in (4, 5, 9, 10)] == [1, 2, 2, 3]
