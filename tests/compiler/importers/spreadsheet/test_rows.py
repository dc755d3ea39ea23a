"""`rows "FILE"`: tables whose rows are in a workbook or CSV."""

import csv
import random
import re
import shlex
import shutil
import subprocess
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path

import openpyxl
import pytest
import xlsxwriter
import yaml

from tests.helpers import (
    assert_clean,
    compile_test_spec,
    get_compile_errors,
    import_module_text,
    load_spec_module,
)
from treewright.compiler.pipeline import check_spec, compile_file
from treewright.compiler.syntax.diagnostics import Diagnostics, Source, SpecError

HIRE = """table hire:
    input boat: one of canoe, yacht
    input hours: decimal in (0..12]
    output fee: decimal
    rows "hire.xlsx" sheet "Fees"
"""
FEES = [
    ["Boat hire", None, "summer"],
    [],
    ["Rule", "Boat", "Hours (whole day: 12)", "Fee", "Notes"],
    ["short", "Canoe", "up to 2", 7.5],
    ["long", None, "over 2", 20, "with a map"],
    [None, "yacht", None, 1200.25],
    [],
    ["Fees include tax."],
]


def save_sheet(path, rows, merged=(), formats=(), title="Fees"):
    if path.suffix == ".csv":
        with path.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows(rows)
        return
    book = openpyxl.Workbook()
    book.active.append(["Edit the next sheet."])
    sheet = book.create_sheet(title)
    for row in rows:
        sheet.append(row)
    for cells in merged:
        sheet.merge_cells(cells)
    for cell, number_format in dict(formats).items():
        sheet[cell].number_format = number_format
    book.save(path)


@pytest.fixture
def hire(tmp_path):
    """Return a function that saves a workbook with `edits`, and gives its spec's path."""

    def write_spec(**edits):
        save_sheet(path := tmp_path / "hire.xlsx", FEES, ["B4:B5"])
        book = openpyxl.load_workbook(path)
        for cell, value in edits.items():
            book["Fees"][cell] = value
        book.save(path)
        (tmp_path / "hire.tw").write_text(HIRE)
        return tmp_path / "hire.tw"

    return write_spec


@pytest.fixture
def write_table(tmp_path):
    """Return a function that writes a spec of `lines`, and a sheet of its `rows`."""

    def write_files(lines, rows, file="t.xlsx", options="", **save_options):
        save_sheet(tmp_path / file, rows, **save_options)
        lines = [*lines.split("; "), f'rows "{file}" {options}']
        text = "table t:\n" + "".join(f"    {line}\n" for line in lines)
        (tmp_path / "t.tw").write_text(text, encoding="utf-8")
        return tmp_path / "t.tw"

    return write_files


def check_table(spec):
    diagnostics = Diagnostics(Source(spec.read_text(encoding="utf-8"), str(spec)))
    return check_spec(diagnostics, spec.parent)[0][0]


def test_a_workbook_gives_the_module_of_the_same_rows_in_a_spec(hire):
    written = """\
    | rule  | boat  | hours | fee     |
    | short | canoe | <= 2  | 7.5     |
    | long  | canoe | > 2   | 20      |  # with a map
    | -     | yacht | -     | 1200.25 |
"""
    spec = hire()
    text = compile_test_spec(spec).text
    assert (
        load_spec_module(spec).hire("canoe", 3) == 20 and "# long: with a map" in text
    )
    spec.write_text(HIRE[: HIRE.index("    rows")] + written)
    assert text == compile_test_spec(spec).text


@pytest.mark.parametrize(
    ("edits", "message"),
    [
        ({"D5": "twenty"}, "hire.xlsx, Fees!D5: error: `twenty` is not a number"),
        ({"D5": None}, "Fees!A5:E5: error: this row has no result"),
        ({"D5": "#DIV/0!"}, "Fees!D5: error: '#DIV/0!' is a spreadsheet's error"),
        ({"B6": "=B4"}, "Fees!B6: error: '=B4' is a formula"),
        ({"B6": "yaught"}, "Fees!B6: error: `yaught` is not one of the choices"),
        ({"C5": "> hourz * 2"}, "Fees!C5: error: `hourz` is not declared"),
        ({"D5": "hours *"}, "Fees!D5: error: did not expect"),
        ({"D5": "hours | 3"}, "Fees!D5: error: did not expect `|`"),
        ({"D5": "hours # 3"}, "Fees!D5: error: did not expect `#`"),
        ({"C5": ">= 2"}, "Fees!A5:E5: error: rule 1 (Fees!A4:E4) and rule 2"),
        ({"C5": "> 3"}, "nearest to it: rule 1 (Fees!A4:E4)"),
        ({"A5": "short"}, "Fees!A5: error: rule 1 is already called `short`"),
        ({"C3": "Huors"}, "Fees!C3: error: `Huors` is not declared"),
        ({"D3": "Cost"}, "Fees!A3:E3: error: there is no column for `fee`"),
        ({"E3": "Boat"}, "Fees!E3: error: `Boat` already has a column"),
        ({"F4": "x"}, "Fees!F3: error: this column has no name"),
        ({"B7": "yacht", "A8": None}, "Fees!A7:E7: error: this row has no result"),
    ],
)
def test_an_error_names_its_cell(hire, edits, message):
    assert message in get_compile_errors(hire(**edits))


def test_a_warning_names_its_row(hire):
    (warning,) = compile_test_spec(hire(B7="canoe", C7="> 50", D7=1, A8=None)).warnings
    assert "hire.xlsx, Fees!A7:E7: warning: rule 4 can never fire" in str(warning)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("hire.xlsx", "gone.xlsx", "there is no file"),
        ('"Fees"', '"Fares"', "no sheet 'Fares'"),
        ('sheet "Fees"', "policy first", "a `rows` line has no `policy`"),
        ('sheet "Fees"', 'decimal "x"', "decimal must be"),
        ('"hire.xlsx"', "hire", "takes a file's name in quotes"),
        ('"Fees"\n', '"Fees"\n    | boat | fee |\n', "already in a file"),
        ("output fee", "input fee", "no output is declared"),
    ],
)
def test_an_invalid_rows_line_is_rejected(hire, old, new, message):
    assert message in get_compile_errors(HIRE.replace(old, new), hire().parent)


@pytest.mark.parametrize(
    ("type_name", "cell_text", "cell"),
    [
        ("decimal", "10-20%", "[0.10..0.20]"),
        ("decimal", "≥ cap", ">= cap"),
        ("decimal", "[cap..cap * 2)", "[cap..cap * 2)"),
        ("int", "1_000", "1000"),
        ("int", 7.0, "7"),
        ("bool", "Yes", "true"),
        ("bool", False, "false"),
        ("date", date(2024, 2, 1), "2024-02-01"),
        ("date", "before 31 Jan 2024", "< 2024-01-31"),
        ("datetime", datetime(2024, 2, 1, 9, 30), "2024-02-01T09:30"),
        ("datetime", ">= 2024-02-01", ">= 2024-02-01T00:00"),
        ("datetime", "< 2024-02-01T09:30", "< 2024-02-01T09:30"),
        ("time", time(9, 30), "09:30"),
        ("time", "8:00-17:59", "[08:00..17:59]"),
        ("time", "after 5:30 PM", "> 17:30"),
        ("duration", timedelta(hours=26, minutes=5), "1d2h5min"),
        ("duration", "[90min..3h)", "[1h30min..3h)"),
        ("string", 1234, '"1234"'),
        ("string", "a | b", '"a", "b"'),
        ("string", "cap", '"cap"'),
        ("string", '"home"', '"home"'),
        ("string", "== home", "== home"),
        ("string", "Starts with “A|”", 'starts with "A|"'),
        ("string", "length(x) > 3", "length(x) > 3"),
        ("optional string", "not(null)", "not(null)"),
        ("list of string", 'contains "a"', 'contains "a"'),
        ('one of "not begun", "a, b", c', "not begun", '"not begun"'),
        ('one of "not begun", "a, b", c', "a, b", '"a, b"'),
        ("one of red, dark_blue, c", "RED or Dark blue", None),
        ("one of red, dark_blue, c", "RED, Dark blue", "red, dark_blue"),
    ],
)
def test_conditions_by_declared_type(write_table, type_name, cell_text, cell):
    lines = (
        f"input x: {type_name}; input cap: decimal; input home: string; output y: int"
    )
    spec = write_table(f"{lines}; default 0", [["X", "Y"], [cell_text, 1]])
    if cell is None:
        assert "may be one value or several" in get_compile_errors(spec)
    else:
        assert check_table(spec).source_rows[1] == f"| {cell} | 1 |"


@pytest.mark.parametrize(
    ("type_name", "cell_text", "cell"),
    [
        ("decimal", "($1,200.50)", "-1200.50"),
        ("decimal", "round(x * 0.5, 2)", "round(x * 0.5, 2)"),
        ("decimal", "1 or 2", "1 or 2"),
        ("optional decimal", "-", "null"),
        ("one of a, b", "a or b", "a or b"),
        ("one of a, b", "a if x > 3 else b", "a if x > 3 else b"),
        ("string", '"Dear " + name', '"Dear " + name'),
        ("string", "(name)", "(name)"),
        (
            "string",
            "ask for a name, if any | # or not",
            '"ask for a name, if any | # or not"',
        ),
        ("string", "two\nlines", '"two\\nlines"'),
    ],
)
def test_results_by_declared_type(write_table, type_name, cell_text, cell):
    lines = f"input x: decimal; input name: string; output y: {type_name}"
    spec = write_table(lines, [["x", "y"], ["-", cell_text]])
    assert check_table(spec).source_rows[1] == f"| - | {cell} |"


@pytest.mark.parametrize(
    ("type_name", "cell_text", "message"),
    [
        ("string", "home", "write `== home` for the name"),
        ("string", "(blank)", "may be a value or a condition"),
        ("string", "Other", "may be a value or a condition"),
        ("string", "SW*", "looks like a condition"),
        ("string", "starts with SW", 'write `starts with "SW"`'),
        ("one of all, some", "All", "may be that choice or a condition"),
        ("date", "01/02/2024", "as `dates day_first` or `dates month_first`"),
        ("decimal", "1,200", 'write the option as `decimal "."`'),
        ("int", "2.5", "2.5 is not an int"),
        ("datetime", "2024-02-01 09:30Z", "has a time zone"),
        ("time", "25:00", "is not a time"),
    ],
)
def test_ambiguous_cells_are_rejected(write_table, type_name, cell_text, message):
    lines = f"input x: {type_name}; input home: string; output y: int; default 0"
    output = get_compile_errors(
        write_table(lines, [["x", "y"], [cell_text, 1]], "t.csv")
    )
    assert "t.csv, line 2, column `x`: error" in output and message in output


@pytest.mark.parametrize("separator", [" ", "\n    "])
def test_the_spec_gives_the_readers_options(write_table, separator):
    rows = [["Day", "Fee"], ["< 01/02/2024", "1,125"], ["else", "2"]]
    options = separator.join(["", "dates day_first", 'decimal ","'])
    t = load_spec_module(
        write_table("input day: date; output fee: decimal", rows, "t.csv", options)
    ).t
    assert [t(date(2024, 1, 31)), t(date(2024, 2, 1))] == [Decimal("1.125"), 2]


def test_table_is_found_among_titles_and_notes(write_table):
    rows = [
        [None, "Conditions", None, None, "Actions"],
        [None, "#", "Min age", "Max age", "Band", "Rate", "Frequency", None, "Tax"],
        [None, "Children"],
        [None, 1, None, 17, "low", 0.07, 5, None, 0.2],
        [None, "Adults"],
        [None, 2, 18, 64, "high", 0.125, 20],
        [None, 3, None, None, "low", 0, 1],
        [None, "* Rates are before tax"],
    ]
    lines = "input age: int; output rate: decimal; output band: string"
    merged, formats = ["B3:G3", "B5:G5"], {"F4": "0%", "F6": "0.0%"}
    t = load_spec_module(write_table(lines, rows, merged=merged, formats=formats)).t
    assert [t(17), t(18), t(65)] == [
        (Decimal("0.07"), "low"),
        (Decimal("0.125"), "high"),
        (0, "low"),
    ]


def test_a_default_is_given_once(write_table):
    rows = [["x", "y"], [1, 1], ["otherwise", 2]]
    output = get_compile_errors(
        write_table("input x: int; output y: int; default 3", rows)
    )
    assert "Fees!A3:B3: error: this row is a default" in output
    output = get_compile_errors(
        write_table("input x: int; output y: int in [0..1]", rows)
    )
    assert "Fees!B3: error: `2` is outside the domain" in output


def test_a_note_stays_a_comment(write_table):
    rows = [["rule", "x", "y", "note"], ['a"""\\', "-", 1, '"""\nraise Exception\\']]
    spec = write_table("input x: int; output y: int", rows)
    assert load_spec_module(spec).t(0) == 1
    assert_clean(compile_test_spec(spec).text)


def test_the_hook_follows_the_workbooks_answers(cli, hire, tmp_path, monkeypatch):
    hooks = Path(__file__).parents[4] / ".pre-commit-hooks.yaml"
    hook, _ = yaml.safe_load(hooks.read_text())
    assert hook["always_run"] and not hook["pass_filenames"]
    check = [*shlex.split(hook["entry"])[1:], *hook["args"]]
    monkeypatch.chdir(tmp_path)
    assert cli("compile", hire()).status == 0
    save_sheet(
        tmp_path / "hire.xlsx", [["Moved down"], *FEES], ["B5:B6"], {"D5": "0.00"}
    )
    assert cli(*check).status == 0
    hire(D4=8)
    stale = cli(*check)
    assert stale.status == 1 and "hire.py is stale" in stale.err


def save_with_formulas(path, value):
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet("Fees")
        for line, row in enumerate(FEES):
            sheet.write_row(line, 0, row)
        sheet.merge_range("B4:B5", "canoe")
        sheet.write_formula("D5", "=D4 * 8 / 3", None, value)


def test_a_formula_is_its_saved_value(hire, tmp_path):
    expected = compile_test_spec(spec := hire()).text
    save_with_formulas(tmp_path / "hire.xlsx", 20.000000000000004)
    assert compile_test_spec(spec).text == expected
    save_with_formulas(tmp_path / "hire.xlsx", 0)
    assert "Fees!D5: error: '=D4 * 8 / 3' is a formula" in get_compile_errors(spec)


@pytest.mark.skipif(not shutil.which("soffice"), reason="needs LibreOffice")
def test_saving_in_libreoffice_changes_no_byte(hire, tmp_path):
    expected = compile_test_spec(spec := hire()).text
    workbook_path = hire(D5="=D4 * 8 / 3").with_suffix(".xlsx")
    profile = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"
    convert = ["--headless", "--convert-to", "xlsx", "--outdir", tmp_path / "saved"]
    subprocess.run(
        ["soffice", profile, *convert, workbook_path], check=True, timeout=120
    )
    (tmp_path / "saved/hire.xlsx").replace(workbook_path)
    assert compile_test_spec(spec).text == expected


def test_random_sheets_give_the_results_of_their_rows(write_table):
    rng = random.Random(0)
    tests = {
        "under {}": lambda n, x, cap: x < n,
        "{}+": lambda n, x, cap: x >= n,
        "{}-9": lambda n, x, cap: n <= x <= 9,
        "<> {}": lambda n, x, cap: x != n,
        "> cap + {}": lambda n, x, cap: x > cap + n,
        "any": lambda n, x, cap: True,
    }
    lines = "policy first; input x, cap: int; output y: int; default -1"
    for file in ["t.csv", "t.xlsx"] * 5:
        rules = [(rng.choice([*tests]), rng.randrange(9)) for _ in range(4)]
        rows = [[test.format(n), y] for y, (test, n) in enumerate(rules)]
        t = load_spec_module(write_table(lines, [["X", "Y"], *rows], file)).t
        for x in range(-1, 11):
            hits = (y for y, (test, n) in enumerate(rules) if tests[test](n, x, 2))
            assert t(x, 2) == next(hits, -1), rows


def test_random_cells_give_only_errors_with_a_location(write_table):
    fragments = [
        *'<>=-,"()[]%|#\\é*+',
        *"1 2.5 .. a x y yes null not else 9:30 1h".split(),
    ]
    fragments += [" ", "\n", "2024-01-31", " or ", "contains ", "\u2028"]
    kinds = "int decimal bool string date datetime time duration".split()
    kinds += ["one of a, b", "list of int", "optional float"]
    rng, accepted = random.Random(0), 0
    for _ in range(400):
        cells = [
            "".join(rng.choices(fragments, k=rng.choice([1, 1, 2, 3]))) for _ in "ab"
        ]
        type_name = rng.choice(kinds)
        lines = f"policy collect; input x: {type_name}; output y: {type_name}"
        try:
            check_table(
                write_table(lines, [["x", "y"], cells], "t.csv", 'separator ","')
            )
            accepted += 1
        except SpecError as error:
            assert re.match(r".*t\.csv, line \d", str(error)), cells
    assert accepted > 5


def test_an_instant_is_read_with_its_zone(tmp_path):
    spec = tmp_path / "sale.tw"
    spec.write_text(
        'table sale:\n  input at: instant\n  output ends: instant\n  rows "sale.xlsx"\n'
    )
    rows = [
        ["At", "Ends"],
        ["before 2024-01-31 17:30 +01:00", "2024-02-01T00:00-05:00"],
        ["from 31 Jan 2024 16:30 UTC", "1 Mar 2024 9:00 PM +02:00"],
    ]
    save_sheet(tmp_path / "sale.xlsx", rows)
    sale = import_module_text(compile_file(spec).text).sale
    edge = datetime(2024, 1, 31, 16, 30, tzinfo=UTC)
    assert sale(edge - timedelta(seconds=1)) == datetime(2024, 2, 1, 5, tzinfo=UTC)
    assert sale(edge) == datetime(2024, 3, 1, 19, tzinfo=UTC)
    save_sheet(
        tmp_path / "sale.xlsx", [*rows[:2], [rows[2][0], datetime(2024, 3, 1, 9)]]
    )
    with pytest.raises(SpecError, match=r"Fees!B3.*has no time zone"):
        compile_file(spec)
