"""Tables with cases, and the generated function's results for them."""

import itertools
import random
import re
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path

from tests.compiler.check.random_formulas import INPUTS, make_random_table
from tests.compiler.check.random_tables import RandomTable
from tests.helpers import ROUNDS, load_spec_module
from treewright.compiler.syntax.diagnostics import SpecError
from treewright.tables import Table

COMPUTING_POLICIES = ["first", "collect", "collect sum", "collect max"]
CALLEES = """
table marks:
    policy collect
    input n: int
    output mark: string
    | n    | mark |
    | > 0  | "+"  |
    | != 0 | "x"  |

table grade:
    policy first
    input n: lazy int in [-7..7]
    output band: one of good, poor
    output size: int
    | n    | band | size |
    | > 2  | good | n    |
    | >= 0 | poor | 1    |
    default null
"""
INPUT_VALUES = {
    "a: int": [-7, -2, 0, 3, 7],
    "b: int": [-3, 0, 2],
    "x: float": [-2.5, 0.0, 0.1, 0.30000000000000004, 7.0],
    "p: decimal": [Decimal(text) for text in ("-1.5", "0", "0.1", "0.12", "2.675")],
    "q: decimal": [Decimal(text) for text in ("-3", "0", "0.2", "0.3")],
    "o: optional int": [None, 0, 3],
    "w: datetime": [datetime(1969, 12, 28, 23, 59, 1, 5), datetime(2024, 2, 29, 8)],
    "c: time": [time(0), time(8), time(17, 59, 59, 999_999)],
    "u: duration": [timedelta(minutes=m) for m in (-1500, 0, 90, 2880)],
    "l: list of string": [["it's"], ["", "IT'S", "x"], []],
    "i: instant": [datetime(2024, 3, 30, hour, tzinfo=UTC) for hour in (11, 12)],
    "t: bool": [False, True],
    "d: date": [date(2024, 2, 28), date(2023, 3, 1)],
    "s: string": ["", "it's", "IT'S", "é long enough to be stored apart"],
}
# Each has a formula, its type, and a cell that tests it.
LETS = [
    ("a // b if b != 0 else 0", "int", "< -1"),
    ("a % b if b != 0 else a * a - 1", "int", "1, -1"),
    ("a / b if b != 0 else 0", "float", "> 1.5"),
    ("max(a, b, -1) + min(abs(a), 2) + t", "int", ">= 4"),
    ("x * 3 - 0.3 + -x / 7", "float", "> 0"),
    ("x > a or not t and b != 0", "bool", "true"),
    ("p + q", "decimal", "<= 0.3"),
    ("p * q - decimal(a)", "decimal", "0.02, > 3"),
    ("max(p, q) if t else abs(-p)", "decimal", "> 0.2"),
    ("p + 0.1 == q", "bool", "true"),
    ("p / q if q != 0 else 0", "decimal", ">= 0.4"),
    ("o + 1 if o != null else null", "optional int", "null, > 2"),
    ("o == a", "bool", "false"),
    ("d - 2024-02-28", "int", "< 0"),
    ("max(d, 2023-06-01)", "date", "> 2023-06-01"),
    ('s if s != "it\'s" else "other"', "string", '"other", ""'),
    ("round(p, 2)", "decimal", "2.68"),
    ("round(p * q, 1) + floor(p, 1) - ceiling(q * p, 2)", "decimal", "> 0.1"),
    ("round(p) + floor(p) * ceiling(q) + round_even(p * 5)", "int", "< 0"),
    ("round_even(p, 2) + round(p * 100, -1)", "decimal", "> 10"),
    ("round(p / q, 2) if q != 0 else 0", "decimal", "> 0.33"),
    ("p ** 2", "decimal", "0.01"),
    ("a ** 3", "int", "< -8"),
    ('s starts with "it" or s ends with "T\'S"', "bool", "true"),
    ('s contains "é l" or s ends with s + "x"', "bool", "true"),
    ('length(s + "é")', "int", "5"),
    ("substring(s, 2, 3) + substring(s, -5) + substring(s, 0, -1)", "string", '""'),
    ("substring(s, -2, 1) + substring(s, 9) + substring(s, 0, 0)", "string", '"\'"'),
    ("substring(s, a, b)", "string", '"it"'),
    ('substring_before(s, "\'") + substring_before("it", s)', "string", '"it"'),
    ('substring_after(s, "t") + substring_after("it\'s é", s)', "string", '"\'s é"'),
    ('upper(s) == s or lower(s) starts with "é"', "bool", "true"),
    ('l + ["é"] contains s', "bool", "true"),
    ("sum([a, b])", "int", "> 0"),
    ("max([p, q])", "optional decimal", "> 0.1"),
    ("l contains s", "bool", "true"),
    ("length(l)", "int", "0, 3"),
    ("a in [3, 7]", "bool", "true"),
    ("d.year + d.month * d.day - d.weekday", "int", "> 2030"),
    ("d + a * 1d", "date", "> 2024-02-28"),
    ("w.hour * 100 + w.minute + w.weekday + w.day", "int", "> 1000"),
    ("w + u", "datetime", ">= 2024-02-29T09:30"),
    ("i + u", "instant", "> 2024-04-01T13:00+02:00"),
    ("length(marks(b))", "int", "0"),
    ("w.date", "date", "1969-12-28"),
    ("w.time - c", "duration", "[0s..8h]"),
    ("w - 2024-03-01T07:00 + abs(u) * 2", "duration", "> -20h"),
    ("max(c, 08:00)", "time", "08:00"),
    ("u / 1h > 1.5", "bool", "true"),
    ("grade(a).size", "optional int", "not(1, null)"),
    ("grade(b + 1).band", "optional one of good, poor", "good"),
]


REFUND = """
table decide:
    policy first
    input delay: duration
    input flight: string
    input tags: list of one of flex, aisle
    input fare, cap: decimal in [0..)
    input voucher: optional decimal
    output euros: decimal
    | flight           | delay | tags          | fare  | voucher   | euros       |
    | starts with "X%" | -     | -             | -     | -         | 0           |
    | -                | >= 1h | -             | -     | > fare    | voucher + 1 |
    | -                | >= 1h | contains flex | -     | -         | fare        |
    | -                | >= 3h | -             | > cap | -         | cap         |
    default round(fare * 0.5, 2)
"""
REFUND_INPUTS = {
    "delay": [timedelta(hours=hours) for hours in (0, 1, 3)],
    "flight": ["X%1", "X1", "x%"],
    "tags": [["aisle", "flex"], []],
    "fare": [Decimal("100.05"), Decimal(400)],
    "cap": [Decimal("100.05")],
    "voucher": [Decimal(400), None],
}


def load_table(text, name=None):
    return Table(text, Path("spec.tw"), name)


def iter_let_tables():
    """Yield a table that tests each let, and one that returns it, with all cases."""
    yield REFUND, [*REFUND_INPUTS], [*itertools.product(*REFUND_INPUTS.values())]
    for definition, output_type, cell in LETS:
        identifiers = re.findall(r"\w+", re.sub('".*?"', "", definition))
        inputs = [
            declaration
            for declaration in INPUT_VALUES
            if declaration.split(":")[0] in identifiers
        ]
        header = (
            CALLEES if {"grade", "marks"} & {*identifiers} else ""
        ) + "table decide:\n    policy first\n"
        header += "".join(f"    input {declaration}\n" for declaration in inputs)
        header += f"    let v = {definition}\n"
        cases = list(
            itertools.product(*(INPUT_VALUES[declaration] for declaration in inputs))
        )
        names = [declaration.split(":")[0] for declaration in inputs]
        testing_body = (
            f"output y: int\n    | v | y |\n    | {cell} | 1 |\n    default 0"
        )
        for body in (
            testing_body,
            f"output y: {output_type}\n    | v | y |\n    | - | v |",
        ):
            yield f"{header}    {body}\n", names, cases


def iter_random_tables(policy, count, inputs=3, rows=5):
    rng = random.Random(policy)
    while count:
        random_spec = RandomTable(rng, policy, inputs, rng.randint(1, rows))
        if rng.random() < 0.3:
            random_spec.lines.append("method rules")
        try:
            table = load_table(random_spec.text)
        except SpecError:
            continue
        count -= 1
        cases = [
            [rng.choice(column.probes) for column in random_spec.inputs]
            for _ in range(150)
        ]
        yield random_spec, table, cases


def iter_computed_tables(policy):
    """Yield random tables whose cells compute, with only the inputs that they use."""
    rng = random.Random(policy)
    count = 4 * ROUNDS
    while count:
        lines = ["explain", "method rules"] if rng.random() < 0.3 else ["explain"]
        text = make_random_table(rng, policy, lines=lines).text
        if "string(d)" in text:  # a column gives all its decimals the same places
            continue
        if count % 4 and re.search(r"\(fees|upper|lower|substring\(|\+ tags", text):
            continue  # SQL rejects these, so only one table in four may have them
        identifiers = re.findall(r"\w+", re.sub('input .*|".*?"', "", text))
        names = [name for name in INPUTS if name in identifiers]
        for name in INPUTS.keys() - names:
            text = re.sub(rf" +input {name}\b.*\n", "", text)
        try:
            table = load_table(text)
        except SpecError:
            continue
        count -= 1
        yield text, table, names, [
            [rng.choice(INPUTS[n][1]) for n in names] for _ in range(60)
        ]


def compute_expected_rows(text, cases, rule=False):
    """Return the generated function's result for each case, as a list of outputs."""
    module = load_spec_module(text)
    table = load_table(text, "decide")._load(False).plan.table
    output_count = len(table.result_type.fields) or 1
    returns_list = table.policy in ("collect", "rule order", "output order")
    rows = []
    for case in cases:
        pairs = zip(table.parameters, case, strict=True)
        arguments = [(lambda v=v: v) if parameter.lazy else v for parameter, v in pairs]
        result = module.decide(*arguments)
        if result is None or output_count == 1:
            row = [result] * output_count
        else:
            row = [
                [record[n] for record in result] if returns_list else result[n]
                for n in range(output_count)
            ]
        rows.append(
            normalize_value(row + ([module.decide_rule(*arguments)] if rule else []))
        )
    return rows


def normalize_value(value):
    """Convert tuples to lists, and NaN, NaT and NA to None."""
    if isinstance(value, list | tuple):
        return [normalize_value(item) for item in value]
    return value if str(value == value) == "True" else None


def get_function(table):
    """Return the generated function of a `treewright.Table`."""
    (function,) = table._load(False).functions
    return function
