"""A one-formula table, with seeded inputs, for the signatures of every operator."""

import functools
import itertools
import random
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import NamedTuple

from tests.helpers import ROUNDS
from treewright.compiler.ir.operators import (
    OPERATORS,
    PERIOD_PARTS,
    ROUNDINGS,
    Operator,
    Signature,
    format_operation,
)
from treewright.compiler.ir.types import TypeKind

LARGE_INT = 2**53 + 1  # the first that no float holds
LONG_DECIMAL = Decimal("123456789012.654321")  # has more digits than a float
SAMPLE_SIZE = 8

EDGE_VALUES = {
    TypeKind.BOOL: [False, True],
    TypeKind.INT: [0, -7, -1, 1, 2, 25, LARGE_INT],
    TypeKind.FLOAT: [0.0, -2.5, 0.1, 0.30000000000000004, 1.0, 2.675, 2.0**53],
    TypeKind.DECIMAL: [
        *map(Decimal, ["0", "-2.5", "0.1", "0.125", "1.00", "2.675"]),
        LONG_DECIMAL,
    ],
    TypeKind.STRING: ["", "it's", "IT'S", "t", "%_", "Straße 😀 t, stored out of line"],
    TypeKind.ENUM: ["red", "green"],
    TypeKind.DATE: [date.min, date(1969, 12, 28), date(2024, 2, 29), date.max],
    TypeKind.TIME: [time.min, time(8, 30), time.max],
    TypeKind.DATETIME: [
        datetime.min,
        datetime(1969, 12, 28, 23, 59, 1, 5),
        datetime(2024, 2, 29, 8),
        datetime.max,
    ],
    TypeKind.INSTANT: [
        datetime(1969, 12, 31, 23, 59, 59, 999_999, UTC),
        datetime(2024, 3, 31, 1, tzinfo=UTC),
        datetime(9999, 12, 31, tzinfo=UTC),
    ],
    TypeKind.DURATION: [
        timedelta(),
        timedelta(minutes=-1500),
        timedelta(microseconds=3),
        timedelta(minutes=90),
        timedelta(days=2),
    ],
}
SMALL_INTS = [0, -7, -1, 1, 2, 25]
RECORD_TABLE = """
table pair:
    policy first
    input n: int
    output first, second: int
    | n   | first | second |
    | > 0 | 1     | n      |
    default 0, 5
"""


class OperatorCase(NamedTuple):
    operator: Operator
    signature: Signature
    formula: str
    input_types: dict[str, str]
    output_type: str
    rows: list[tuple]
    constants: tuple[int, ...]  # in place of the last operands

    def __str__(self):
        return f"{self.formula} for {', '.join(self.input_types.values())}"

    def format_table(self, name, cell="-", result="v", output_type=None):
        """Return a table that gives `result` if the formula matches `cell`."""
        lines = [
            "policy first",
            *(f"input {name}: {text}" for name, text in self.input_types.items()),
            f"let v = {self.formula}",
            f"output y: {output_type or self.output_type}",
            "| v | y |",
            f"| {cell} | {result} |",
        ]
        if cell != "-":
            lines.append("default null")
        return f"table {name}:\n" + "".join(f"    {line}\n" for line in lines)

    def format_spec(self, **options):
        """Return the table `decide`, after any table that it calls."""
        callees = RECORD_TABLE if self.signature.result == TypeKind.RECORD else ""
        return callees + self.format_table("decide", **options)


def format_shared_table(name, cases):
    """Return a table with an output for each of `cases`, which have the same inputs."""
    inputs = cases[0].input_types.items()
    lines = [f"input {input_name}: {text}" for input_name, text in inputs]
    for index, case in enumerate(cases):
        lines.append(f"let v{index} = {case.formula}")
        lines.append(f"output y{index}: {case.output_type}")
    lines.append(f"default {', '.join(f'v{index}' for index in range(len(cases)))}")
    return f"table {name}:\n" + "".join(f"    {line}\n" for line in lines)


def format_type(kind, item_kind):
    if kind == TypeKind.LIST:
        return f"list of {format_type(item_kind, None)}"
    if kind == TypeKind.ENUM:
        return "one of red, green"
    return "int" if kind == TypeKind.RECORD else str(kind)


def list_values(kind, item_kind):
    if kind == TypeKind.LIST:
        items = EDGE_VALUES[item_kind]
        return [tuple(items), (), (items[1],), tuple(items[::-1])]
    return SMALL_INTS if kind == TypeKind.RECORD else EDGE_VALUES[kind]


def list_constant_operands(operator, signature):
    """Return the variants of the last operands: some back ends need constants there."""
    if operator in ROUNDINGS and len(signature.operands) == 2:
        return [(), (2,), (-1,)]
    if operator == Operator.POWER and signature.result == TypeKind.INT:
        return [(2,)] if signature.operands[1] == TypeKind.INT else []
    if operator == Operator.POWER and signature.operands[1] == TypeKind.INT:
        return [(), (2,)] if signature.operands[0] in ("float", "decimal") else [()]
    if operator == Operator.SUBSTRING:
        if len(signature.operands) == 2:
            return [(), (2,), (-2,)]
        return [(), (0, 2), (-5, 3), (2, -1)]
    return [()]


def make_case(operator, signature, constants):
    kinds = signature.operands[: len(signature.operands) - len(constants)]
    if OPERATORS[operator].is_variadic:
        kinds += kinds[-1:]
    names = "abc"[: len(kinds)]
    formula = format_operation(operator, [*names, *map(str, constants)])
    output_type = format_type(signature.result, signature.item)
    values = [list_values(kind, signature.item) for kind in kinds]

    if signature.result == TypeKind.RECORD:
        formula = "(pair(a) if b else pair(c)).second"
    elif operator == Operator.CONVERT and signature.result != TypeKind.DECIMAL:
        # The checker inserts these, to unify two branches or to end a rounding.
        if kinds[0] == TypeKind.DECIMAL:
            formula, kinds = "round(a, 1)", (signature.result,)
        else:
            formula, kinds = "a if c else b", (*kinds, signature.result, TypeKind.BOOL)
        values = [EDGE_VALUES[kind] for kind in kinds]
    elif signature.result == TypeKind.DATE and TypeKind.DURATION in kinds:
        # A date moves only by a duration that is known to be whole days.
        index = kinds.index(TypeKind.DURATION)
        formula = formula.replace(names[index], f"{names[index]} * 1d")
        kinds = (*kinds[:index], TypeKind.INT, *kinds[index + 1 :])
        values[index] = SMALL_INTS
    elif operator in ROUNDINGS and len(signature.operands) == 2:
        output_type = str(kinds[0])
    elif operator == Operator.MAKE_DATE:
        values = [
            [2024, 1, 9999, 2023, 0, 10_000],
            [2, 1, 12, 2, 1, 13],
            [29, 1, 31, 29, 1, 0],
        ]
    elif operator in PERIOD_PARTS:  # add the days around an anniversary of 29 February
        values = [[*values[0], date(2025, 2, 28), date(2025, 3, 1)]] * 2
    elif operator in (Operator.LIST_MIN, Operator.LIST_MAX):
        output_type = f"optional {output_type}"
    if operator in (Operator.POWER, *ROUNDINGS) and kinds[1:] == (TypeKind.INT,):
        values[1] = SMALL_INTS

    rows = list(itertools.product(*values))
    if len(rows) > 2 * SAMPLE_SIZE and operator not in PERIOD_PARTS:
        # Always keep the equal operands, the zeros, and the pair of extremes.
        diagonal = list(zip(*values, strict=False))
        required = [*diagonal, (values[0][1], *rows[0][1:]), rows[-1]]
        rng = random.Random(" ".join(kinds))
        rows = list(dict.fromkeys([*required, *rng.sample(rows, SAMPLE_SIZE)]))
    input_types = {
        name: format_type(kind, signature.item)
        for name, kind in zip("abc", kinds, strict=False)
    }
    return OperatorCase(
        operator, signature, formula, input_types, output_type, rows, constants
    )


def select_signatures(operator):
    """Return a seeded subset of signatures that has each type in each position.

    With TREEWRIGHT_ROUNDS above 1, return every signature.
    """
    signatures = [
        signature
        for signature in OPERATORS[operator].signatures
        if signature.item != TypeKind.RECORD
    ]
    if ROUNDS > 1:
        return signatures
    random.Random(operator.value).shuffle(signatures)
    selected, covered = [], set()
    for signature in signatures:
        features = {*enumerate([signature.result, signature.item, *signature.operands])}
        if not features <= covered:
            selected.append(signature)
            covered |= features
    return selected


@functools.cache
def list_operator_cases():
    return [
        make_case(operator, signature, constants)
        for operator in Operator
        for signature in select_signatures(operator)
        for constants in list_constant_operands(operator, signature)
    ]
