"""Comparisons and generated cases for records, lists of records and imported specs."""

import itertools
import json
import random
from types import SimpleNamespace

import pytest

from tests.helpers import compile_test_spec, import_module_text
from treewright.compiler.report.changes import SpecComparison, Version
from treewright.compiler.report.comparison import Report

FILES = {
    "common": """
type Cents = int in [0..)
type Size = enum small, large
record Parcel:
    size: Size
    kilograms: int in [1..30]
record Order:
    value: Cents
    parcels: list of Parcel
let free_value = 5000
""",
    "rates": """
from common import Size
table rate:
    input size: Size
    output cents: int in [0..)
    | size       | cents |
    | small      | 300   |
    | not(small) | 700   |
""",
    "postage": """
from common import Cents, Order, free_value
from rates import rate
table postage:
    policy first
    input order: Order
    let heavy_count = count(x for x in order.parcels if x.kilograms > 20)
    output cents: Cents
    | heavy_count | order.value   | cents |
    | > 5         | -             | 9000  |
    | 0           | >= free_value | 0     |
    default sum(rate(x.size) for x in order.parcels)
""",
}


def write_project(directory, old_text="", new_text=""):
    directory.mkdir()
    for name, text in FILES.items():
        (directory / f"{name}.tw").write_text(text.replace(old_text, new_text))
    return directory / "postage.tw"


def compare_paths(cli, *paths):
    result = cli("report", *paths, "--json")
    assert result.status == 0, result.err
    return {change["name"]: change for change in json.loads(result.out)}


@pytest.mark.parametrize(
    ("old_text", "new_text", "name", "edits", "condition"),
    [
        ("700", "750", "rates.rate", ["rule 2, cents: 700 -> 750"], "size is large"),
        (
            "5000",
            "6000",
            "postage",
            ["let free_value: 5000 -> 6000"],
            "order.value in [5000..6000)",
        ),
        (
            "[1..30]",
            "[1..40]",
            "postage",
            [],
            "not all(item.kilograms < 31 for item in order.parcels)",
        ),
    ],
)
def test_an_edit_to_an_imported_spec(
    cli, tmp_path, old_text, new_text, name, edits, condition
):
    old = write_project(tmp_path / "old")
    changes = compare_paths(
        cli, old, write_project(tmp_path / "new", old_text, new_text)
    )
    assert changes["postage"]["status"] == changes[name]["status"] == "changed"
    assert changes[name]["edits"] == edits
    assert all(condition in region["when"] for region in changes[name]["regions"])
    assert all(region["certain"] for region in changes["postage"]["regions"])


def test_an_import_that_both_versions_share_is_not_called_unchanged(cli, tmp_path):
    path = write_project(tmp_path / "project")
    change = compare_paths(cli, path, path)["postage"]
    assert change["status"] == "unproved"
    assert change["notes"][0].startswith("Both versions read rates.tw as it is now")


def test_written_cases_reach_long_lists_and_the_bounds_of_a_filter(cli, tmp_path):
    path, cases = write_project(tmp_path / "old"), tmp_path / "cases.csv"
    output = cli("run", path, "--write-cases", cases).out
    assert output.endswith("every rule was reached\n")
    assert cli("run", path, "--cases", cases).status == 0
    for index, edit in enumerate([("> 5 ", "> 6 "), ("> 20", "> 21"), ("700", "701")]):
        edited = write_project(tmp_path / str(index), *edit)
        assert cli("run", edited, "--cases", cases).status == 1, edit


RANDOM_SPEC = """
record Line:
    quantity: int in [0..{top}]
record Order:
    discount: int in [0..{discount}]
    lines: list of Line
table f:
    policy first
    input order: Order
    let total = {total}
    output out: int
    | total   | order.discount | out   |
    | {first} | {second}       | total |
    default 1
"""
CHOICES = {
    "top": [2, 3],
    "discount": [1, 2],
    "total": [
        "count(x for x in order.lines if x.quantity > 0)",
        "count(x for x in order.lines if x.quantity >= 1)",
        "sum(min(x.quantity, 1) for x in order.lines)",
        "sum(x.quantity for x in order.lines if x.quantity > order.discount)",
    ],
    "first": ["> 0", "> 1", ">= 1", "< 5", "< 6"],
    "second": ["0", "< 1", "> 0"],
}
ORDERS = [
    SimpleNamespace(
        discount=discount, lines=[SimpleNamespace(quantity=x) for x in quantities]
    )
    for length in range(7)
    for quantities in itertools.combinations_with_replacement(range(4), length)
    for discount in range(3)
]


def list_results(compiled):
    function = import_module_text(compiled.text).f

    def try_call(order):
        try:
            return function(order)
        except ValueError:
            return None

    return list(map(try_call, ORDERS))


def test_the_status_of_a_random_edit_equals_brute_force():
    rng = random.Random(0)
    statuses = set()
    for key in [*CHOICES, "total", "total", "first"]:
        old = {name: rng.choice(choices) for name, choices in CHOICES.items()}
        new = old | {key: rng.choice([x for x in CHOICES[key] if x != old[key]])}
        specs = [compile_test_spec(RANDOM_SPEC.format(**x)) for x in (old, new)]
        versions = [Version(x.plans, [Report(x.plans[-1], [])], x) for x in specs]
        (change,) = SpecComparison(*versions, None, {}).compute_changes()
        before, after = map(list_results, specs)
        expected = "unchanged" if before == after else "changed"
        assert change.difference.status == expected, (old, new)
        assert all(region.certain for region in change.difference.regions), (old, new)
        statuses.add(expected)
    assert statuses == {"changed", "unchanged"}
