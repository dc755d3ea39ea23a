"""Cells on the fields of an optional record, against a direct reading of the rows."""

import itertools
import random
from collections import namedtuple

import polars as pl
import pytest

from tests.compiler.check.specs import list_messages
from tests.helpers import compile_test_spec, import_module_text
from treewright import load_table

Coupon = namedtuple("Coupon", "percent uses kind shop")
Shop = namedtuple("Shop", "floor")
HEADER = """\
record Shop:
    floor: int in [0..4]
record Coupon:
    percent: int in [0..9]
    uses: optional int in [0..4]
    kind: one of a, b, c
    shop: optional Shop
table price:
    policy first
    input coupon: optional Coupon
    input member: lazy bool
    output y: int
    default 0
    | coupon.percent | coupon.uses | coupon.kind | coupon.shop.floor | member | y |
"""
COUPONS = [
    None,
    *itertools.starmap(
        Coupon,
        itertools.product(
            range(10), [None, *range(5)], "abc", [None, Shop(0), Shop(2), Shop(4)]
        ),
    ),
]


def make_random_rule(rng):
    """Return a row's input cells, each with the test of the coupon that it means."""
    low, bound = rng.randrange(7), rng.randrange(4)
    choices_by_column = [
        {
            f"[{low}..{low + 3}]": lambda c: low <= c.percent <= low + 3,
            f"not({low})": lambda c: c.percent != low,
        },
        {
            "null": lambda c: c.uses is None,
            f"> {bound}": lambda c: c.uses is not None and c.uses > bound,
            f"!= {bound}": lambda c: c.uses != bound,
        },
        {"a": lambda c: c.kind == "a", "not(b)": lambda c: c.kind != "b"},
        {f"<= {bound}": lambda c: c.shop is not None and c.shop.floor <= bound},
    ]
    return [rng.choice([("-", None), *cells.items()]) for cells in choices_by_column]


@pytest.mark.parametrize("seed", range(4))
def test_random_tables_agree_with_their_rows(seed, tmp_path):
    rng = random.Random(seed)
    rules = [(make_random_rule(rng), rng.random() < 0.4) for _ in range(4)]
    text = HEADER
    for number, (cells, needs_member) in enumerate(rules, 1):
        output = f"{number}0 + coupon.percent" if cells[0][1] else f"{number}0"
        row = [*(cell for cell, _ in cells), "true" if needs_member else "-", output]
        text += f"    | {' | '.join(row)} |\n"

    def get_expected(coupon, member):
        for number, (cells, needs_member) in enumerate(rules, 1):
            tests = [test for _, test in cells if test]
            if all(coupon and test(coupon) for test in tests):
                if member or not needs_member:
                    return 10 * number + (coupon.percent if cells[0][1] else 0)
        return 0

    price = import_module_text(compile_test_spec(text).text).price
    for coupon, member in itertools.product(COUPONS, [False, True]):
        assert price(coupon, member.__bool__) == get_expected(coupon, member)

    spec = tmp_path / "price.tw"
    spec.write_text(text)
    structs = [
        c and c._asdict() | {"shop": c.shop and c.shop._asdict()} for c in COUPONS
    ]
    frame = pl.DataFrame(
        [{"coupon": struct, "member": True} for struct in structs],
        infer_schema_length=None,
    )
    expected = [get_expected(coupon, True) for coupon in COUPONS]
    assert load_table(spec).apply(frame)["y"].to_list() == expected


def test_the_cells_of_a_field_share_one_column():
    rows = "".join(f"    | < {n} | - | - | - | - | {n} |\n" for n in range(1, 10))
    (plan,) = compile_test_spec(HEADER + rows).plans
    tested = [column for column in plan.table.columns if not column.owner]
    assert [column.name for column in tested] == ["member", "coupon.percent"]


@pytest.mark.parametrize("cell", ["> 5", "coupon.percent * 2 > 10"])
def test_a_lazy_input_is_not_fetched_where_a_field_determines_the_result(cell):
    rows = f"""\
    | -      | - | - | -    | true | 1 |
    | {cell} | - | - | -    | -    | 1 |
"""
    price = import_module_text(compile_test_spec(HEADER + rows).text).price
    assert price(Coupon(6, None, "a", None), lambda: 1 / 0) == 1
    assert price(None, lambda: True) == 1


@pytest.mark.parametrize("cell", ["not(null)", "> 0"])
def test_a_gap_names_each_field_at_most_once(cell):
    rows = "".join(f"    | - | {uses} | - | - | - | 1 |\n" for uses in ["null", cell])
    (message,) = list_messages(HEADER.replace("    default 0\n", "") + rows)
    assert "no rule of `price` matches coupon = " in message
    assert message.count("coupon.uses =") <= 1
