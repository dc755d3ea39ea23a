"""`run`, `load_table`, examples and profiles, on specs with imports and records."""

import csv
import io
import json
import pickle
import sys
from pathlib import Path
from types import ModuleType

import polars as pl
import pytest

import treewright
from tests.helpers import compile_test_spec, get_compile_errors

QUOTES = Path(__file__).parents[2] / "examples/hotel/quotes.tw"
BOOKING = {
    "room": "family",
    "arrival": "2030-07-05",
    "nights": 2,
    "guests": [{"born": "1990-03-01", "name": "Ada"}, {"born": "2020-09-09"}],
}
PARCELS = """
record Address:
    country: string
    floor: optional int

record Parcel:
    value: decimal places 2
    address: optional Address

table duty:
    policy first
    input parcel: Parcel
    input tariff: async lazy decimal
    output euros: decimal
    | parcel.address.country | parcel.value | euros                 |
    | ""                     | -            | -1                    |
    | not("NL")              | > 150        | parcel.value * tariff |
    default 0
"""


def format_booking(**changes):
    return f"booking={json.dumps(BOOKING | changes)}"


def read_column(csv_text, name):
    return [row[name] for row in csv.DictReader(io.StringIO(csv_text))]


def test_a_trace_lists_each_table_with_its_rule_and_values(cli):
    result = cli("run", QUOTES, format_booking(), "past_stays=5", "--trace")
    summary, trace = result.out.split("\n\n")
    assert summary.startswith("price, tourist_tax = 297.00, 5.00\ndecided by rule 2")
    assert trace.splitlines() == [
        "rates.nightly_rate: family_high",
        *["  room = family", "  arrival = 2030-07-05", "  month = 7", "  rate = 165"],
        "quote: regular",
        "  booking = Booking(room=family, arrival=2030-07-05, nights=2, "
        "guests=[Guest(born=1990-03-01), Guest(born=2020-09-09)])",
        *["  full_price = 330", "  adults = 1", "  tax = 5.00", "  past_stays = 5"],
        *["  price = 297.00", "  tourist_tax = 5.00"],
    ]


def test_a_record_can_be_given_by_its_fields(cli):
    fields = ["booking.room=suite", "booking.arrival=2030-01-01", "booking.nights=1"]
    assert "= 240, 0.00" in cli("run", QUOTES, *fields, "booking.guests=[]").out
    assert "needs booking.guests (list of Guest)" in cli("run", QUOTES, *fields).err
    assert "both whole and by" in cli("run", QUOTES, *fields, format_booking()).err


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        (format_booking(), "it needs a value for past_stays"),
        (format_booking(nights=29), "booking.nights: 29 is outside [1..28]"),
        (format_booking(room=None), "booking.room: it is null, and not optional"),
        (format_booking(guests=[{"born": "x"}]), "booking.guests[0].born: "),
        (format_booking(guests=[{"bron": 1}]), "guests[0].born: the key is missing"),
        (format_booking(guests={}), "`{}` does not have the type list of Guest"),
        ('booking={"room": 1, "room": 2}', "has the key 'room' twice"),
        ("booking={room}", "booking: this is not JSON"),
        ("booking=" + "[" * 200_000, "booking: this"),
    ],
    ids=range(9),
)
def test_a_bad_record_is_named_by_its_path(cli, argument, message):
    result = cli("run", QUOTES, argument)
    assert result.status == 1 and message in result.err


def write_parquet(path):
    address = {"country": "US", "floor": None}
    parcels = [{"value": 200.1, "address": address}, {"value": 1, "address": None}]
    dtype = pl.Struct({"value": pl.Float32, "address": pl.Series([address]).dtype})
    pl.DataFrame(
        {"parcel": pl.Series(parcels, dtype=dtype), "tariff": [0.1, None]}
    ).write_parquet(path)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (
            "cases.jsonl",
            '\ufeff{"parcel": {"value": 200.1, "address": {"country": "US", "floor": null}}, '
            '"tariff": "0.1"}\r\n\r\n{"parcel": {"value": 1, "address": null}}',
        ),
        (
            "cases.csv",
            "parcel.value;parcel.address.country;parcel.address.floor;tariff\n"
            "200,1;US;;0,1\n1;;;\n",
        ),
        (
            "cases.csv",
            'parcel.value,parcel.address,tariff\n200.1,"{""country"": ""US"", ""floor"": 2}",0.1\n1,,\n',
        ),
        ("cases.parquet", None),
    ],
    ids=["json_lines", "dotted", "json_cell", "struct"],
)
def test_files_of_cases_hold_records(cli, write_spec, tmp_path, name, text):
    path = write_spec(text, name) if text else tmp_path / name
    if not text:
        write_parquet(path)
    result = cli("run", write_spec(PARCELS), "--cases", path)
    assert read_column(result.out, "euros") == ["20.01", "0"], result.err
    if "parcel" in result.out.partition("\n")[0].split(","):
        assert json.loads(read_column(result.out, "parcel")[1])["address"] is None


def test_json_lines_keep_digits_and_empty_strings_and_can_be_tests(cli, write_spec):
    cases = """\
{"parcel": {"value": 12345678901234567.89, "address": {"country": "US", "floor": 1}}, \
"tariff": 1, "euros": 12345678901234567.89}
{"parcel": {"value": 0, "address": {"country": "", "floor": 1}}, "euros": -1}
{"parcel": {"value": 0, "address": null}, "euros": 5}
"""
    result = cli("run", write_spec(PARCELS), "--cases", write_spec(cases, "a.jsonl"))
    assert "a.jsonl, line 3: euros is 0, not 5" in result.out
    assert result.status == 1 and "2 passed, 1 failed" in result.out


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.jsonl", '{"parcel": 1}\n[1]', "line 2: each line must be a JSON object"),
        (
            "a.jsonl",
            '\n{"parcel": {"value": 0.001, "address": null}}',
            "line 2, column 'parcel.value': 0.001 has more than 2",
        ),
        (
            "a.csv",
            "parcel.value,parcel.address.country,parcel.address.floor,tariff\n1,,,\n1,NL,x,",
            "line 3, column 'parcel.address.floor'",
        ),
        ("a.csv", "parcel.value,tariff\n1,1", "no column 'parcel.address'"),
    ],
)
def test_a_bad_case_is_named_by_line_and_path(cli, write_spec, name, text, message):
    result = cli("run", write_spec(PARCELS), "--cases", write_spec(text, name))
    assert result.status == 1 and message in result.err


def test_written_cases_with_records_pass_as_a_test(cli, tmp_path):
    path = tmp_path / "cases.csv"
    assert "every rule was reached" in cli("run", QUOTES, "--write-cases", path).out
    result = cli("run", QUOTES, "--cases", path)
    assert result.status == 0 and " 0 failed" in result.out


def test_a_profile_can_have_dotted_columns(write_spec, tmp_path):
    def get_expected_cost(row):
        write_spec(f"parcel.value,parcel.address\n{row}\n", "profile.csv")
        spec = f'{PARCELS}    profile "profile.csv"\n'
        return compile_test_spec(spec, tmp_path).plans[0].expected_cost

    abroad = '200,"{""country"": ""US"", ""floor"": 2}"'
    assert get_expected_cost("1,") < get_expected_cost(abroad)


@pytest.fixture
def write_project(write_spec):
    """Write specs in which three tables are called `rate`, and return the root."""

    def write_specs(factor, example=""):
        table = "table {}:\n    input x: {}\n    output y: {}\n    default {}\n".format
        write_spec(f"type Level = enum low, high\nlet factor = {factor}", "common.tw")
        write_spec(
            "from common import factor\n"
            + table("rate", "async lazy int", "int", "x * factor")
            + table("scale", "async lazy int", "int", "rate(x)"),
            "first.tw",
        )
        write_spec(table("rate", "int", "int", "x + 1"), "second.tw")
        return write_spec(
            "from common import Level\nfrom first import scale\n"
            "from second import rate as increment\n"
            + table("rate", "int", "int", "-x")
            + table("first_rate", "int", "Level", "high if x > 5 else low")
            + "table total:\n    input x: async lazy int\n"
            "    output y: int\n    output level: Level\n"
            f"    default rate(increment(scale(x))), first_rate(x)\n    {example}\n"
        )

    return write_specs


def test_loading_imports_no_module_by_name(write_project, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "common", ModuleType("common"))
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "first.py").write_text("raise RuntimeError('a stale module')")
    frame = pl.DataFrame({"x": [1, 7]})
    table = treewright.load_table(write_project(10), "total")
    assert table.apply(frame).rows() == [(-11, "low"), (-71, "high")]
    pickled = pickle.dumps(table)
    assert treewright.load_table(write_project(2), "total").apply(frame)["y"][0] == -3
    assert not {"first", "second", "tables"} & sys.modules.keys()
    for earlier_table in table, pickle.loads(pickled):
        assert earlier_table.apply(frame, rule=True)["y"][0] == -11


def test_examples_call_imported_async_tables(write_project):
    assert compile_test_spec(write_project(10, "example 1 -> -11, low")).plans
    errors = get_compile_errors(write_project(2, "example 1 -> -11, low"))
    assert "`total` gives -3, low here" in errors


def test_run_never_overwrites_an_imported_spec(cli, write_project, write_spec):
    spec, cases = write_project(2), write_spec("x\n1", "cases.csv")
    common = spec.with_name("common.tw")
    assert cli("run", spec, "--only", "total", "--cases", cases, "-o", common).status
    assert "factor" in common.read_text()


def test_an_imported_classifier_is_called(cli, write_spec):
    rows = "".join(f"{size},{'big' if size > 9 else 'small'}\n" for size in range(20))
    write_spec(f"size,label\n{rows}", "sizes.csv")
    write_spec('classifier kind:\n    data "sizes.csv"\n', "models.tw")
    spec = write_spec(
        "from models import kind\ntable models_kind:\n    input size: int\n"
        '    output is_big: bool\n    default kind(size) == "big"\n'
    )
    assert "is_big = true" in cli("run", spec, "size=15", "--trace").out
    assert "from models import kind\n" in compile_test_spec(spec).text
