"""Every documented format of a value has the same meaning in every reader."""

import csv
import re
import subprocess
import sys
from datetime import date, datetime, time, timedelta
from pathlib import Path

import pytest

from tests.runtime.io.tabular.rows import to_column_lists
from tests.runtime.io.tabular.scalar_formats import INVALID_CELLS, VALID_CELLS
from treewright.runtime.errors import DataError
from treewright.runtime.io.tabular.cell_format import infer_cell_format
from treewright.runtime.io.tabular.scalars import parse_scalar
from treewright.runtime.io.tabular.training import read_training

TRAINING_TYPES = {
    "bool": "boolean",
    "int": "integer",
    "float": "double",
    "decimal": "double",
    "date": "date",
    "time": "double",
    "datetime": "datetime",
    "instant": "datetime",
    "duration": "double",
}


def format_literal(value):
    """Return `value` as a literal of a spec."""
    if isinstance(value, timedelta):
        return f"{value.total_seconds()}s"
    return value.isoformat() if isinstance(value, date | time) else str(value).lower()


def write_csv(path, *rows):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(rows)
    return path


@pytest.fixture(params=["run", "cases", "rows", "import"])
def read_cell(request, cli, write_spec, tmp_path):
    """Return a function that runs a command, which succeeds if `text` is `literal`."""

    def read_input(value_type, text, literal):
        spec = write_spec(
            f"table t:\n    input x: {value_type}\n    output y: int\n"
            f"    | x | y |\n    | {literal} | 1 |\n    default 0\n"
        )
        if request.param == "cases":
            cases = write_csv(tmp_path / "cases.csv", ["x", "y"], [text, 1])
            return cli("run", spec, "--cases", cases)
        result = cli("run", spec, f"x={text}")
        assert result.status or result.out.startswith("y = 1\n")
        return result

    def read_output(value_type, text, literal):
        rules = write_csv(tmp_path / "t.csv", ["k", "y"], ["yes", text], ["no", text])
        if request.param == "rows":
            write_spec(
                f"table t:\n    input k: bool\n    output y: {value_type}\n"
                '    rows "t.csv"\n',
                "t.tw",
            )
        elif (result := cli("import", rules, "--type", f"y={value_type}")).status:
            return result
        cases = write_csv(tmp_path / "cases.csv", ["k", "y"], ["true", literal])
        return cli("run", tmp_path / "t.tw", "--cases", cases)

    return read_input if request.param in ("run", "cases") else read_output


def read_training_cells(path, type_name, *texts):
    write_csv(path, ["x", "y"], *([text, "a"] for text in texts))
    metadata = type_name and [("x", type_name, "discrete"), ("y", "string", "class")]
    return to_column_lists(read_training(path, metadata, header=True))["x"]


@pytest.mark.parametrize("value_type, text, expected", VALID_CELLS)
def test_parse_scalar_returns_the_value(value_type, text, expected):
    value = parse_scalar(text, value_type, infer_cell_format([text], {}))
    assert repr(value) == repr(expected)


@pytest.mark.parametrize("value_type, text, expected", VALID_CELLS)
def test_commands_accept_every_format(read_cell, value_type, text, expected):
    result = read_cell(value_type, text, format_literal(expected))
    assert result.status == 0, result.out + result.err


@pytest.mark.parametrize("value_type, text, message", INVALID_CELLS)
def test_commands_reject_invalid_cells(read_cell, value_type, text, message):
    valid_value = next(cell[2] for cell in VALID_CELLS if cell[0] == value_type)
    result = read_cell(value_type, text, format_literal(valid_value))
    assert result.status == 1 and message in result.err


@pytest.mark.parametrize("value_type, text, expected", VALID_CELLS)
def test_training_accepts_every_format(tmp_path, value_type, text, expected):
    texts = [text]
    if value_type == "duration":
        expected = expected.total_seconds()
        texts += [] if ":" in text else ["1h30min"]
    elif value_type == "time":
        seconds = (datetime.combine(date.min, expected) - datetime.min).total_seconds()
        expected = int(text) if text.isdigit() else seconds
    elif value_type == "instant":
        expected = expected.replace(tzinfo=None)
    elif value_type == "decimal":
        expected = float(expected)
    type_name = TRAINING_TYPES[value_type]
    assert read_training_cells(tmp_path / "a.csv", type_name, *texts)[0] == expected


@pytest.mark.parametrize(
    "text, message", [cell[1:] for cell in INVALID_CELLS if cell[0] == "date"]
)
def test_training_rejects_invalid_dates(tmp_path, text, message):
    with pytest.raises(DataError, match=f"line 2.*{message}"):
        read_training_cells(tmp_path / "a.csv", "date", text)


def test_training_infers_durations_only_from_an_unambiguous_cell(tmp_path):
    path = tmp_path / "a.csv"
    assert read_training_cells(path, None, "2h", "1h30min", "45s") == [7200, 5400, 45]
    assert read_training_cells(path, None, "20s", "30s") == ["20s", "30s"]
    assert read_training_cells(path, None, "2024:01") == ["2024:01"]
    with pytest.raises(DataError, match="has the suffix 'min'"):
        read_training_cells(path, "double", "90min")


def test_one_colon_is_ambiguous_beside_two():
    texts = ["59:30", "1:02:10"]
    with pytest.raises(DataError, match="59:30:00 or 0:59:30"):
        parse_scalar("59:30", "duration", infer_cell_format(texts, {}))
    assert parse_scalar("9:30", "time", infer_cell_format(texts, {})) == time(9, 30)


def test_every_documented_format_is_tested():
    manual = (Path(__file__).parents[4] / "docs/cells.md").read_text(encoding="utf-8")
    table_rows = [line for line in manual.splitlines() if line.startswith("| `")]
    documented = {
        text.lower()
        for row in table_rows
        if row.count("|") == 4
        for text in re.findall("`(.+?)`", row.split("|")[2])
    }
    assert len(documented) > 40
    assert documented <= {text.lower() for _, text, _ in VALID_CELLS}


def test_the_parser_imports_neither_numpy_nor_polars():
    program = (
        "import sys, treewright.runtime.io.tabular.scalars\n"
        "assert not {'numpy', 'polars'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
