"""Modules of specs that import each other, with records, async inputs and traces."""

import asyncio
import decimal
import importlib
import inspect
import random
import re
import shutil
import subprocess
import sys
from collections import namedtuple
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from enum import StrEnum
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import black
import pytest

from tests.compiler.backends.python.test_random_formulas import (
    compute_expected,
    make_random_cases,
)
from tests.compiler.check import random_formulas
from tests.compiler.check.random_tables import POLICIES, RandomTable
from tests.helpers import ROUNDS, compile_test_spec, import_module_text, run_mypy
from treewright.compiler.backends.python import table_flow
from treewright.compiler.backends.python import tables as python_tables
from treewright.compiler.backends.python.if_trees import OutliningLimits
from treewright.compiler.ir.interpreter import Environment
from treewright.compiler.pipeline import compile_file
from treewright.compiler.syntax.diagnostics import SpecError

HOTEL = Path(__file__).parents[4] / "examples/hotel"

SPECS = {
    "model": """
type Price = decimal places 2 in [0..)
type Size = enum small, large, "extra large"
type Channel = one of web, shop
type Prices = list of Price

record Line:
    size: Size
    price: Price
    count: int in [1..99]
    note: optional string

record Address:
    name: string
    date: optional date

record Order:
    channel: Channel
    lines: list of Line
    address: optional Address

let free_from = 50
""",
    "fees": """
from .model import Size

table rate:
    trace
    input size: Size
    output factor: decimal
    output packed_as: Size
    | rule  | size          | factor | packed_as |
    | light | small         | 1      | small     |
    | -     | large         | 1.5    | large     |
    | bulky | "extra large" | 2      | large     |

table fee:
    policy first
    trace
    input size: Size
    input blocked: async lazy bool cost 10
    output euros: decimal
    | size  | blocked | euros |
    | small | -       | 0     |
    | -     | true    | 9     |
    default rate(size).factor / 3
""",
    "names": """
from .fees import rate as fee_rate
from .model import Line, Size

type Decimal = decimal in [0..1]
type level = enum low, mid, high, "_top", "1st", LOW, title, name
type Step = int
let extremes = [low, high]

record Sequence:
    level: level
    property, value, path, error: int
    type: string
    index: list of date

table rate:
    explain
    trace
    input level: level
    output Size: Size
    | level    | Size          |
    | low      | small         |
    | mid      | large         |
    | high     | small         |
    | "_top"   | "extra large" |
    | "1st"    | large         |
    | LOW      | small         |
    | title    | "extra large" |
    | name     | large         |

table weigh:
    trace
    input trace: Sequence
    input Line: lazy Line
    input share: Decimal
    let packing = fee_rate(Line.size)
    let late = count(date for date in trace.index if date.year > 2000)
    output weight: decimal
    output kinds: list of level
    | trace.level   | weight                                       | kinds              |
    | extremes      | share * late + trace.property + trace.value  | [low, trace.level] |
    | not(extremes) | packing.factor if share > 0.5 else trace.path | [mid]              |
""",
    "checkout": """
from .model import Order, Prices, Size, free_from
from .fees import fee

table rate:
    input fee_total: decimal
    output euros: decimal
    default fee_total * 2

table total:
    policy first
    trace
    input order: Order
    input blocked: async lazy bool cost 10
    let goods = sum(line.price * line.count for line in order.lines)
    let fees = sum(fee(line.size, blocked) for line in order.lines)
    output euros: decimal
    | rule | goods        | euros |
    | free | >= free_from | goods |
    default goods + rate(fees)

    example Order(web, [Line(large, 60, 1, null)], null), true -> 60
    example Order(shop, [Line(large, 2, 3, "")], null), true -> 24

table summary:
    input order: Order
    input tips: Prices
    output line_count, large_count: int
    output cheapest, dearest: optional decimal
    output has_note, is_small: bool
    output first_note: optional string
    default count(line for line in order.lines),
        count(line for line in order.lines if line.size != small),
        min(line.price for line in order.lines),
        max(tip for tip in tips if tip > 1),
        any(line.note != null and line.note != "" for line in order.lines),
        all(line.size == small for line in order.lines),
        first(line.note for line in order.lines if line.note != null)

table flags:
    input sizes: list of Size
    input blocked: async lazy bool
    output has_blocked, is_clear: bool
    output blocked_count: int
    output first_blocked: optional Size
    output negated, constant: decimal
    default any(size == large and blocked for size in sizes),
        all(size == small or not blocked for size in sizes),
        count(size for size in sizes if size != small and blocked),
        first(size for size in sizes if size != small and blocked),
        sum(fee(size, not blocked) for size in sizes),
        fee(large, true)

table double_fee:
    output euros: decimal
    default 2 * fee(large, true)

table delivery:
    policy first
    input order: async lazy Order
    input today: date
    output wait: int
    | order.address.date | wait                              |
    | not(null)          | months(today, order.address.date) |
    default years(date(2000, today.month, 1), today)
""",
}

APPLICATION = """
from dataclasses import dataclass
from datetime import date
from decimal import Decimal

from pydantic import BaseModel

from .checkout import Step, total, total_trace
from .model import Channel, Size


@dataclass
class Item:
    size: Size
    price: Decimal
    count: int
    note: str


class Recipient(BaseModel):
    name: str
    date: date | None


class Basket(BaseModel):
    channel: Channel
    lines: list[Item]
    address: Recipient | None = None


async def is_blocked() -> bool:
    return True


async def check_out(basket: Basket) -> tuple[Decimal, tuple[Step, ...]]:
    assert await total(basket, is_blocked) >= 0
    return await total_trace(basket, is_blocked)


async def pass_wrong_arguments(item: Item, basket: Basket) -> None:
    await total(item, is_blocked)  # type: ignore[arg-type]
    await total(basket, lambda: True)  # type: ignore[arg-type, return-value]
"""


@dataclass
class Line:
    size: object = "large"
    price: object = Decimal(2)
    count: object = 1
    note: object = None


@dataclass
class Order:
    lines: object = field(default_factory=list)
    channel: object = "web"
    address: object = None


class AsyncInput:
    """An async lazy input that suspends, and counts its calls."""

    def __init__(self, value):
        self.value, self.call_count = value, 0

    async def __call__(self):
        self.call_count += 1
        await asyncio.sleep(0)
        return self.value


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """The package of `SPECS` and `APPLICATION`, compiled and imported."""
    directory = tmp_path_factory.mktemp("project") / "generated_shop"
    directory.mkdir()
    (directory / "__init__.py").touch()
    (directory / "application.py").write_text(APPLICATION.lstrip())
    for name, text in SPECS.items():
        (directory / f"{name}.tw").write_text(text)
    for name in SPECS:
        module = compile_file(directory / f"{name}.tw").text
        (directory / f"{name}.py").write_text(module)
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.syspath_prepend(directory.parent)
        modules = {
            name: importlib.import_module(f"{directory.name}.{name}")
            for name in [*SPECS, "application"]
        }
    return SimpleNamespace(directory=directory, **modules)


def test_types_are_defined_once_and_imported(shop):
    size = shop.model.Size
    assert issubclass(size, StrEnum) and shop.fees.Size is size
    assert list(size.__members__) == ["SMALL", "LARGE", "EXTRA_LARGE"]
    assert shop.model.Price is Decimal and shop.model.FREE_FROM == 50
    assert shop.fees.rate("extra large").packed_as is size.LARGE
    assert shop.checkout.fee is shop.fees.fee
    assert "goods >= FREE_FROM" in inspect.getsource(shop.checkout.total)


def test_a_spec_may_reuse_the_names_that_modules_need(shop):
    names, level = shop.names, shop.names.level
    assert [names.rate(choice) for choice in level] == [
        *["small", "large", "small", "extra large"],
        *["large", "small", "extra large", "large"],
    ]
    assert names.rate_trace("LOW")[1][0].rule == names.rate_rule("LOW") == 6
    record = SimpleNamespace(
        level="high", property=1, value=2, path=3, error=4, type="", index=[date.max]
    )
    assert names.weigh(record, Line, 0.5) == (3.5, (level.LOW, level.HIGH))
    record.level = "mid"
    assert names.weigh(trace=record, Line=Line, share=1).weight == 1.5
    assert names.weigh_trace(record, Line, 0)[0].kinds[0] is level.MID


def test_a_pydantic_model_needs_no_conversion(shop):
    line = {"size": "large", "price": "2.50", "count": 2, "note": ""}
    basket = shop.application.Basket(channel="web", lines=[line])
    result, steps = asyncio.run(shop.application.check_out(basket))
    assert result == 23
    assert [step[:2] for step in steps] == [("fee", 2), ("total", None)]


@pytest.mark.parametrize(
    ("order", "error_type", "message"),
    [
        (
            Order([Line(), Line(price=-1)]),
            ValueError,
            "order.lines[1].price must be >=",
        ),
        (Order([Line(price=0.001)]), ValueError, "order.lines[0].price must have no"),
        (Order([Line(count=100)]), ValueError, "order.lines[0].count must be in"),
        (Order([Line(size="huge")]), ValueError, "order.lines[0].size must be one of"),
        (Order([Line(size=None)]), TypeError, "order.lines[0].size must be one of"),
        (Order([Line(note=1)]), TypeError, "order.lines[0].note must be a string"),
        (Order([None]), TypeError, "order.lines[0].size is missing: NoneType has"),
        (Order("abc"), TypeError, "order.lines must be a list"),
        (Order(channel="fax"), ValueError, "order.channel must be one of"),
        (Order(address=Line()), TypeError, "order.address.name is missing: Line has"),
        ({"lines": []}, TypeError, "order.channel is missing: dict has"),
    ],
)
def test_an_invalid_field_is_named_by_its_path(shop, order, error_type, message):
    with pytest.raises(error_type, match=re.escape(message)):
        shop.checkout.summary(order, [])


def test_totals_over_lists(shop):
    lines = [Line("small", 0.1, note=""), Line(price=7, note="b"), Line()]
    assert shop.checkout.summary(Order(lines), [1, 3, 2]) == (
        *(3, 2, Decimal("0.1"), 3),
        *(True, False, ""),
    )
    assert shop.checkout.summary(Order(), []) == (0, 0, None, None, False, True, None)
    with pytest.raises(ValueError, match=r"tips\[1\] must be >= 0"):
        shop.checkout.summary(Order(), [1, -1])


def test_fields_of_an_optional_record_and_date_functions(shop):
    def compute_wait(address):
        order = AsyncInput(Order(address=address))
        wait = asyncio.run(shop.checkout.delivery(order, date(2030, 1, 31)))
        assert order.call_count == 1
        return wait

    assert compute_wait(None) == 30
    assert compute_wait(SimpleNamespace(name="", date=None)) == 30
    assert compute_wait(SimpleNamespace(name="", date=date(2030, 3, 30))) == 1


@pytest.mark.parametrize(
    ("lines", "call_count"),
    [([Line(price=50)], 0), ([Line("small")] * 3, 0), ([Line()] * 3, 1)],
)
def test_a_called_table_awaits_an_input_once_and_only_if_needed(
    shop, lines, call_count
):
    for function in shop.checkout.total, shop.checkout.total_trace:
        blocked = AsyncInput(False)
        asyncio.run(function(Order(lines), blocked))
        assert blocked.call_count == call_count
    assert not inspect.iscoroutinefunction(shop.checkout.rate)


@pytest.mark.parametrize(
    ("sizes", "is_blocked", "expected", "call_count"),
    [
        (["small"], True, (False, True, 0, None, 0, 9), 0),
        (["small", "large", "large"], True, (True, False, 2, "large", 1, 9), 1),
        (["large"], False, (False, True, 0, None, 9, 9), 1),
    ],
)
def test_totals_and_arguments_can_await(shop, sizes, is_blocked, expected, call_count):
    blocked = AsyncInput(is_blocked)
    assert asyncio.run(shop.checkout.flags(sizes, blocked)) == expected
    assert blocked.call_count == call_count


def test_a_table_is_async_if_it_calls_one_that_is(shop):
    assert asyncio.run(shop.checkout.double_fee()) == 18


def test_the_decimal_context_stays_within_the_table(shop):
    precisions = []

    async def record_precision():
        for _ in range(3):
            precisions.append(decimal.getcontext().prec)
            await asyncio.sleep(0)

    async def is_blocked():
        await asyncio.gather(record_precision())  # a task that the input starts
        await record_precision()
        return False

    async def call_table():
        result = await shop.checkout.total(Order([Line(price=1.23)]), is_blocked)
        await record_precision()
        return result

    async def run_tasks():
        return await asyncio.gather(call_table(), record_precision())

    with decimal.localcontext(prec=2):
        assert asyncio.run(run_tasks())[0] == Decimal("2.23")
    assert precisions == [2] * 12


def test_a_record_is_read_before_anything_is_awaited(shop):
    order = Order([Line(), Line()])

    async def is_blocked():
        order.lines[1].size = "small"
        return True

    assert asyncio.run(shop.checkout.total(order, is_blocked)) == 4 + 2 * 18


def test_a_trace_has_the_steps_of_called_tables_in_other_modules(shop):
    order = Order([Line("small"), Line("extra large")])
    result, steps = asyncio.run(shop.checkout.total_trace(order, AsyncInput(False)))
    assert [(step.table, step.rule) for step in steps] == [
        *[("fee", 1), ("rate", "bulky"), ("fee", None)],
        ("total", None),
    ]
    assert all(type(step) is shop.checkout.Step for step in steps)
    assert steps[0].values == {"size": "small", "euros": 0}
    assert steps[1].values == {"size": "extra large", "factor": 2, "packed_as": "large"}
    assert list(steps[-1].values) == ["order", "goods", "blocked", "fees", "euros"]
    assert steps[-1].values["euros"] == result


def test_trace_leaves_the_plain_function_unchanged():
    def get_function_source(text):
        return inspect.getsource(import_module_text(compile_test_spec(text).text).fee)

    spec = SPECS["fees"].replace("from .model import Size", SPECS["model"])
    assert get_function_source(spec) == get_function_source(spec.replace("trace", ""))


def list_expected_rules(policy, numbers):
    is_single = policy in ("unique", "any", "first", "priority")
    return (numbers[:1] if is_single else numbers) or [None]


@pytest.fixture(scope="module")
def plain_tables():
    """Tables of constant cells with `trace`, each with its module's text."""
    rng, tables = random.Random(0), []
    for policy in POLICIES[2:] * ROUNDS:
        table = RandomTable(rng, policy, *rng.choice([(2, 4), (3, 7), (4, 9)]))
        table.default = table.default or ()
        table.lines = ["trace", *rng.choice([[], ["method rules"], ["explain"]])]
        tables.append((table, compile_test_spec(table.text).text))
    return tables


def test_random_traces_name_the_matching_rules(plain_tables):
    rng = random.Random(1)
    for table, text in plain_tables:
        module = import_module_text(text)
        for _ in range(150):
            case = [rng.choice(column.probes) for column in table.inputs]
            arguments = [
                (lambda value=value: value) if column.lazy else value
                for column, value in zip(table.inputs, case, strict=True)
            ]
            result, steps = module.decide_trace(*arguments)
            assert result == module.decide(*arguments), (table.text, case)
            expected = list_expected_rules(
                table.policy, table.find_matching_rules(case)
            )
            assert [step.rule for step in steps] == expected, (table.text, case)


def move_inputs_to_record(text, field_names, modifier):
    """Return the spec `text`, with those inputs as the fields of an input `row`."""
    types = {name: type_text for name, (type_text, _) in random_formulas.INPUTS.items()}
    types["tier"] = "Tier"
    lines = ["type Tier = enum a1, ab, x", "record Row:"]
    lines += [f"    {name}: {types[name]}" for name in field_names]
    pattern = rf'(?<![\w"])(?<![a-z]\.)({"|".join(field_names)})(?![\w"(])'
    for line in text.replace("one of a1, ab, x", "Tier").splitlines():
        if not (match := re.match(r" *input (\w+)", line)):
            lines.append(re.sub(pattern, r"row.\1", line))
        elif match[1] not in field_names:
            lines.append(line.replace("lazy", "async lazy"))
    lines.insert(lines.index("table decide:") + 1, f"    input row: {modifier} Row")
    return "\n".join(lines)


@pytest.fixture(scope="module")
def formula_tables():
    """Tables that compute with a record's fields and with async inputs, and their text."""
    rng, tables = random.Random(0), []
    while len(tables) < 7 * ROUNDS:
        policy = rng.choice(["first", "first", "collect", "collect sum", "collect max"])
        lines = ["trace", *rng.choice([[], ["method rules"], ["explain"]])]
        table = random_formulas.make_random_table(rng, policy, lines=lines)
        table.policy = policy
        table.field_names = rng.sample(list(random_formulas.INPUTS), 9)
        table.modifier = rng.choice(["", "", "lazy", "async lazy"])
        table.text = move_inputs_to_record(
            table.text, table.field_names, table.modifier
        )
        try:
            tables.append((table, compile_test_spec(table.text).text))
        except SpecError as error:
            assert "no rule of" in str(error), (table.text, str(error))
    return tables


async def call_formula_table(function, table, case):
    row = SimpleNamespace(**{name: case[name] for name in table.field_names})
    rows = {"": row, "lazy": lambda: row, "async lazy": AsyncInput(row)}
    arguments = {
        name: AsyncInput(value) if name in table.lazy else value
        for name, value in case.items()
        if name not in table.field_names
    }
    arguments["row"] = rows[table.modifier]
    result = function(**arguments)
    result = await result if inspect.isawaitable(result) else result
    assert all(a.call_count <= 1 for a in arguments.values() if type(a) is AsyncInput)
    return result


def test_random_formulas_on_fields_and_async_inputs(formula_tables):
    async def check_table(table, module):
        for case in make_random_cases(rng, 40):
            expected = compute_expected(table, table.policy, case)
            result = await call_formula_table(module.decide, table, case)
            traced, steps = await call_formula_table(module.decide_trace, table, case)
            assert result == traced == expected, (table.text, case)
            numbers = random_formulas.find_matching_rules(table, case)
            rules = [step.rule for step in steps]
            assert rules == list_expected_rules(table.policy, numbers), table.text

    rng = random.Random(2)
    for table, text in formula_tables:
        asyncio.run(check_table(table, import_module_text(text)))


NESTED_RECORDS = """
type Kind = enum x, y, z
record Inner:
    number: optional int
    kind: Kind
record Outer:
    inner: optional Inner
    number: int
    items: list of Inner
table echo:
    trace
    input number: async lazy int
    output result: int
    default number
table decide:
    policy {policy}
    {lines}
    input a: {0} optional Outer
    input b: {1} Outer
    let c = first(item for item in b.items if item.kind != z)
    output result: int
    | a.inner.number | a.inner.kind | a.number | b.inner.number | b.inner.kind | c.number | c.kind | result |
"""
NESTED_RESULTS = [
    "1",
    "b.number",
    "echo(b.inner.number) if b.inner != null and b.inner.number != null else 2",
    "3 if a == null or a.inner == null or a.inner.number == null else a.inner.number",
    "sum(echo(i.number) for i in b.items if i.number != null)",
]


@pytest.fixture(scope="module")
def nested_tables():
    """Checked tables that test the fields of optional and lazy records, and their text."""
    rng, tables = random.Random(0), []
    paths = re.findall(r"\| (\w\.[\w.]+)", NESTED_RECORDS)
    cells = {"number": ["0", "> 0", "< 2", "0, 2"], "kind": ["x", "y", "not(y)"]}
    for rule_count in [2, 3, 4] * ROUNDS:
        text = NESTED_RECORDS.format(
            *rng.choices(["", "", "lazy", "async lazy"], k=2),
            policy=rng.choice(["first", "first", "collect sum"]),
            lines=rng.choice(["", "trace", "method rules"]),
        )
        for _ in range(rule_count):
            row = {p: rng.choice(cells[p.split(".")[-1]]) for p in rng.sample(paths, 3)}
            numbers = [path for path in row if path.endswith("number")]
            results = [*NESTED_RESULTS, *numbers, *(f"echo({n})" for n in numbers)]
            texts = [*(row.get(path, "-") for path in paths), rng.choice(results)]
            text += f"    | {' | '.join(texts)} |\n"
        with pytest.MonkeyPatch.context() as monkeypatch:
            if rule_count == 4:  # emit it as a large table
                limits = partial(OutliningLimits, max_tests=8, max_depth=3)
                monkeypatch.setattr(python_tables, "OutliningLimits", limits)
                monkeypatch.setattr(table_flow, "MAX_UNSHARED_TESTS", 8)
            compiled = compile_test_spec(f"{text}    default 0\n")
        tables.append((compiled.plans[-1].table, compiled.text))
    return tables


def test_random_fields_of_optional_records_agree_with_the_interpreter(nested_tables):
    inner_type = namedtuple("Inner", "number kind")
    outer_type = namedtuple("Outer", "inner number items")

    def make_inner():
        return inner_type(rng.choice([None, 0, 1, 2]), rng.choice("xyz"))

    def make_outer():
        items = [make_inner() for _ in range(rng.randrange(3))]
        return outer_type(rng.choice([None, make_inner()]), rng.randrange(3), items)

    async def check_table(table, decide):
        for _ in range(200):
            values = [rng.choice([None, make_outer(), make_outer()]), make_outer()]
            case = dict(zip(table.parameters, values, strict=True))
            arguments = [
                AsyncInput(v) if p.is_async else (lambda v=v: v) if p.lazy else v
                for p, v in case.items()
            ]
            result = decide(*arguments)
            result = await result if table.is_async else result
            assert result == Environment(case).evaluate_table(table), values

    rng = random.Random(4)
    for table, text in nested_tables:
        asyncio.run(check_table(table, import_module_text(text).decide))


def test_modules_and_applications_pass_black_ruff_and_mypy(
    shop, plain_tables, formula_tables, nested_tables
):
    directory = shop.directory
    hotel = shutil.copytree(HOTEL, directory.with_name("hotel"))
    tables = [*plain_tables, *formula_tables, *nested_tables]
    for index, (_, text) in enumerate(tables):
        (directory / f"random_{index}.py").write_text(text)
    for path in [*directory.glob("*.py"), *hotel.glob("*.py")]:
        text = path.read_text()
        assert black.format_str(text, mode=black.Mode()) == text
    ruff = [sys.executable, "-m", "ruff", "check", "--isolated", "--no-cache"]
    ruff += ["--target-version=py314", "--output-format=concise"]
    ruff += ["--extend-ignore=PLR1716"]  # a random row may compare two columns twice
    lint = subprocess.run([*ruff, directory, hotel], capture_output=True, text=True)
    assert lint.returncode == 0, lint.stdout + lint.stderr
    process = run_mypy(directory, hotel)
    assert process.returncode == 0, process.stdout + process.stderr
