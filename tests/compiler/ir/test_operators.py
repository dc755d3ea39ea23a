"""The table of operators agrees with the checker and with evaluated values."""

import itertools
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import pytest

from tests.compiler.check.specs import check_tables, make_formula_spec
from treewright.compiler.check.functions import FUNCTIONS
from treewright.compiler.ir.interpreter import Environment
from treewright.compiler.ir.nodes import Operation, walk
from treewright.compiler.ir.operators import (
    COMPARISONS,
    MIRRORED,
    OPERATORS,
    OPPOSITES,
    Notation,
    Operator,
    format_operation,
)
from treewright.compiler.ir.types import TypeKind

# Each kind's declaration, and sample values that include the ends of its domain.
SAMPLES = {
    TypeKind.BOOL: ("bool", [False, True]),
    TypeKind.INT: ("int in [-3..4]", [-3, -1, 0, 2, 4]),
    TypeKind.FLOAT: ("float in [-2.5..3]", [-2.5, 0.0, 0.5, 3.0]),
    TypeKind.DECIMAL: (
        "decimal in [-2.5..3]",
        [*map(Decimal, ["-2.5", "0", "0.50", "3"])],
    ),
    TypeKind.STRING: ("string", ["", "a", "Ab"]),
    TypeKind.ENUM: ("one of a, b", ["a", "b"]),
    TypeKind.DATE: ("date", [date(2024, 1, 1), date(2023, 12, 31)]),
    TypeKind.TIME: ("time", [time(0), time(23, 59)]),
    TypeKind.DATETIME: (
        "datetime",
        [datetime(2024, 1, 1), datetime(2023, 12, 31, 23, 59)],
    ),
    TypeKind.INSTANT: (
        "instant",
        [datetime(2024, 1, day, tzinfo=UTC) for day in (1, 2)],
    ),
    TypeKind.DURATION: ("duration", [timedelta(hours=hours) for hours in (-1, 0, 36)]),
}


def check_formula(input_lines, formula):
    lines = "; ".join([*input_lines, f"let result = {formula}"])
    return check_tables(make_formula_spec(lines, "0"))[0]


def is_writable(operator, signature):
    """Return whether a `let` over inputs alone can produce this node."""
    if operator == Operator.CONVERT:
        return signature.result == TypeKind.DECIMAL
    return TypeKind.RECORD not in (signature.result, signature.item)


def check_signature(operator, signature):
    """Return the checked table for `signature`, and each input's sample values."""
    names = [f"x{index}" for index in range(len(signature.operands))]
    input_lines = []
    samples = []
    for name, kind in zip(names, signature.operands, strict=True):
        if kind == TypeKind.LIST:
            item_type, items = SAMPLES[signature.item]
            input_lines.append(f"input {name}: list of {item_type}")
            samples.append([(), tuple(items[:1]), tuple(items)])
        else:
            input_lines.append(f"input {name}: {SAMPLES[kind][0]}")
            samples.append(SAMPLES[kind][1])
    if operator == Operator.POWER and signature.result == TypeKind.INT:
        names[1] = "true" if signature.operands[1] == TypeKind.BOOL else "3"
    if signature.result == TypeKind.DATE and TypeKind.DURATION in signature.operands:
        names[signature.operands.index(TypeKind.DURATION)] = "2d"
    return check_formula(input_lines, format_operation(operator, names)), samples


@pytest.mark.parametrize("operator", Operator)
def test_each_signature_checks_and_evaluates_within_its_inferred_type(operator):
    definition = OPERATORS[operator]
    signatures = [
        signature
        for signature in definition.signatures
        if is_writable(operator, signature)
    ]
    assert signatures
    for signature in signatures:
        table, samples = check_signature(operator, signature)
        (variable,) = table.lets
        (node,) = (
            node
            for node in walk(variable.definition)
            if isinstance(node, Operation) and node.operator is operator
        )
        assert node.type.kind is signature.result
        assert (
            tuple(operand.type.kind for operand in node.operands) == signature.operands
        )
        python_type = tuple
        if signature.result != TypeKind.LIST:
            python_type = type(SAMPLES[signature.result][1][0])
        for arguments in itertools.product(*samples):
            environment = Environment(
                dict(zip(table.parameters, arguments, strict=True))
            )
            try:
                value = environment.evaluate(node)
            except ArithmeticError, ValueError:
                assert variable.fallible_inputs, (signature, arguments)
                continue
            assert value is None or type(value) is python_type, (signature, arguments)
            assert node.type.to_ordinal(value) in node.type.domain, (
                signature,
                arguments,
            )


def test_each_function_has_a_description_for_error_messages():
    assert set(FUNCTIONS) == {
        definition.spelling
        for definition in OPERATORS.values()
        if definition.notation == Notation.FUNCTION
    }


@pytest.mark.parametrize("operator", COMPARISONS)
def test_opposite_and_mirrored_comparisons(operator):
    for left, right in itertools.product([1, 2], repeat=2):
        expected = eval(f"{left} {operator} {right}")
        assert OPERATORS[operator].evaluate(left, right) is expected
        assert OPERATORS[OPPOSITES[operator]].evaluate(left, right) is not expected
        assert OPERATORS[MIRRORED[operator]].evaluate(right, left) is expected


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("x / y", {"y"}),
        ("x % positive", set()),
        ("x // y if y != 0 else 0", set()),
        ("x ** 2", set()),
        ("x ** -1", {"x"}),
        ("x ** y", {"x", "y"}),
        ("1h / wait", {"wait"}),
    ],
)
def test_fallible_inputs(formula, expected):
    input_lines = [
        "input x, y: int",
        "input positive: int in > 0",
        "input wait: duration",
    ]
    (variable,) = check_formula(input_lines, formula).lets
    assert {fallible.name for fallible in variable.fallible_inputs} == expected
