"""Prints IR expressions as JavaScript for the navigator.

    let third = min(income * 0.3, 500)
    (scope) => findMinimum([DECIMAL.multiply(scope.getValue(0), ...), ...])

`navigator/values.js` describes how values are represented there, and
`navigator/operators.js` defines the functions that the printed code calls.
"""

import json
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime, time, timedelta

from treewright.compiler.ir.intervals import IntervalSet, Ordinal
from treewright.compiler.ir.nodes import (
    Aggregate,
    Call,
    Condition,
    Constant,
    Expression,
    FieldAccess,
    Operation,
    Variable,
    VariableRef,
)
from treewright.compiler.ir.operators import (
    NUMBER_CONSTRUCTORS,
    REDUCTION_OPERATORS,
    ROUNDINGS,
    Operator,
    Reduction,
)
from treewright.compiler.ir.types import (
    TEMPORAL,
    Scalar,
    Type,
    TypeKind,
    to_microseconds,
)

# Takes a node and the code of its operands, and returns the code of the node.
type OperatorPrinter = Callable[[Operation, Sequence[str]], str]

_ARITHMETIC_OBJECTS = {TypeKind.DECIMAL: "DECIMAL", TypeKind.FLOAT: "FLOAT"}
_STRING_CONVERTERS = {
    TypeKind.INT: "String",
    TypeKind.DECIMAL: "formatFixedPoint",
    TypeKind.DATE: "formatDate",
}
# In each template, {0} is a lazy iterator over the elements.
_SHORT_CIRCUIT_TEMPLATES = {
    Reduction.ANY: "BigInt({0}.some(Boolean))",
    Reduction.ALL: "BigInt({0}.every(Boolean))",
    Reduction.FIRST: "({0}.next().value ?? null)",
}


def to_script_json(value: object) -> str:
    """Return `value` as JSON with `<` escaped, so it cannot close a script element."""
    return json.dumps(value, separators=(",", ":")).replace("<", "\\u003c")


def encode_value_set(values: IntervalSet) -> list[object]:
    bounds = [[encode_ordinal(ordinal), above] for ordinal, above in values.bounds]
    return [bounds, values.unbounded_below, values.has_null]


def encode_ordinal(ordinal: Ordinal) -> str:
    """Return `ordinal` as text, because JavaScript reads JSON's numbers as floats."""
    if isinstance(ordinal, datetime | time | timedelta):
        return str(to_microseconds(ordinal))
    if isinstance(ordinal, float):
        return json.dumps(ordinal)  # Infinity, not inf
    return str(int(ordinal) if isinstance(ordinal, bool) else ordinal)


def format_function(
    expression: Expression, field_indices: Mapping[Variable, int]
) -> str:
    """Return a function that evaluates `expression` in a `Scope` of evaluation.js."""
    return f"(scope) => {_format_expression(expression, field_indices)}"


def _format_expression(
    expression: Expression, field_indices: Mapping[Variable, int]
) -> str:
    operands = [
        _format_expression(operand, field_indices) for operand in expression.operands
    ]
    match expression:
        case Constant(value, value_type):
            return _format_constant(value, value_type)
        case VariableRef(variable):
            if variable.definition and (variable.inline or variable.is_bound):
                return _format_expression(variable.definition, field_indices)
            if variable.is_bound:
                return _make_item_identifier(variable)
            return f"scope.getValue({field_indices[variable]})"
        case Condition(subject, values):
            value_set = to_script_json(encode_value_set(values))
            if not subject.variable.is_bound:
                index = field_indices[subject.variable]
                return f"BigInt(scope.isInSet({index}, {value_set}))"
            choices = subject.type.choices
            kind = "choice" if choices else subject.type.kind
            field = to_script_json({"type": kind, "choices": choices})
            return f"BigInt(isValueInSet({field}, {operands[0]}, {value_set}))"
        case Aggregate():
            return _format_aggregate(expression, operands)
        case FieldAccess(index):
            return f"({operands[0]}?.[{index}] ?? null)"
        case Call(table):
            getters = ", ".join(f"() => {operand}" for operand in operands)
            return f"callTable({to_script_json(table.name)}, [{getters}])"
        case Operation(operator):
            return OPERATOR_PRINTERS[operator](expression, operands)


def _make_item_identifier(item: Variable) -> str:
    """Encode the name of `item`, which need not be valid in JavaScript."""
    return f"item_{item.name.encode().hex()}"


def _format_aggregate(aggregate: Aggregate, operands: Sequence[str]) -> str:
    source, condition, element = operands
    item = _make_item_identifier(aggregate.item)
    elements = (
        f"{source}.values().filter(({item}) => {condition}).map(({item}) => {element})"
    )
    if template := _SHORT_CIRCUIT_TEMPLATES.get(aggregate.reduction):
        return template.format(elements)
    reduction = Operation(REDUCTION_OPERATORS[aggregate.reduction], (), aggregate.type)
    return OPERATOR_PRINTERS[reduction.operator](reduction, [f"{elements}.toArray()"])


def _format_constant(value: Scalar, value_type: Type) -> str:
    if value is None or isinstance(value, str):
        return to_script_json(value)
    if isinstance(value, tuple) and value_type.item:
        items = (_format_constant(item, value_type.item) for item in value)
        return f"[{', '.join(items)}]"
    text = encode_ordinal(value_type.to_ordinal(value))
    if value_type.kind == TypeKind.DECIMAL:
        return f'parseDecimal("{text}")'
    return text if value_type.kind == TypeKind.FLOAT else f"{text}n"


def _make_template_printer(template: str) -> OperatorPrinter:
    """In `template`, {0} is the first operand, and {operands} lists all of them."""
    return lambda _, operands: template.format(*operands, operands=", ".join(operands))


def _make_infix_printer(symbol: str) -> OperatorPrinter:
    return lambda _, operands: f"({f' {symbol} '.join(operands)})"


def _make_ordering_printer(symbol: str) -> OperatorPrinter:
    return _make_template_printer(f"BigInt(compareValues({{operands}}) {symbol} 0)")


def _make_arithmetic_printer(method: str) -> OperatorPrinter:
    """The kind of the result selects the object whose `method` is called."""

    def format_call(operation: Operation, operands: Sequence[str]) -> str:
        kind = operation.type.kind
        if kind == TypeKind.DATE:  # a date counts days, and a duration microseconds
            operands = [
                (
                    f"floorDivide({code}, MICROSECONDS_PER_DAY)"
                    if operand.type.kind == TypeKind.DURATION
                    else code
                )
                for code, operand in zip(operands, operation.operands, strict=True)
            ]
        call = f"{_get_arithmetic_object(kind)}.{method}({', '.join(operands)})"
        return f'checkTypeRange("{kind}", {call})' if kind in TEMPORAL else call

    return format_call


def _get_arithmetic_object(kind: TypeKind) -> str:
    return _ARITHMETIC_OBJECTS.get(kind, "INTEGER")


def _make_timestamp_printer(template: str) -> OperatorPrinter:
    """In `template`, {0} is the operand. A date is first converted to a timestamp."""

    def format_part(operation: Operation, operands: Sequence[str]) -> str:
        if operation.operands[0].type.kind == TypeKind.DATE:
            return template.format(f"dateToTimestamp({operands[0]})")
        return template.format(*operands)

    return format_part


def _format_list_sum(operation: Operation, operands: Sequence[str]) -> str:
    kind = operation.type.kind
    zero = _format_constant(NUMBER_CONSTRUCTORS[kind](0), operation.type)
    addition = f"{_get_arithmetic_object(kind)}.add(total, item)"
    return f"{operands[0]}.reduce((total, item) => {addition}, {zero})"


def _format_to_string(operation: Operation, operands: Sequence[str]) -> str:
    return f"{_STRING_CONVERTERS[operation.operands[0].type.kind]}({operands[0]})"


OPERATOR_PRINTERS: Mapping[Operator, OperatorPrinter] = {
    Operator.AND: _make_infix_printer("&&"),
    Operator.OR: _make_infix_printer("||"),
    Operator.NOT: _make_template_printer("BigInt(!{0})"),
    Operator.CONDITIONAL: _make_template_printer("({1} ? {0} : {2})"),
    Operator.EQUAL: _make_template_printer("BigInt(areEqual({0}, {1}))"),
    Operator.NOT_EQUAL: _make_template_printer("BigInt(!areEqual({0}, {1}))"),
    Operator.LESS: _make_ordering_printer("<"),
    Operator.LESS_EQUAL: _make_ordering_printer("<="),
    Operator.GREATER: _make_ordering_printer(">"),
    Operator.GREATER_EQUAL: _make_ordering_printer(">="),
    Operator.ADD: _make_arithmetic_printer("add"),
    Operator.SUBTRACT: _make_arithmetic_printer("subtract"),
    Operator.MULTIPLY: _make_arithmetic_printer("multiply"),
    Operator.DIVIDE: _make_arithmetic_printer("divide"),
    Operator.FLOOR_DIVIDE: _make_arithmetic_printer("floorDivide"),
    Operator.MODULO: _make_arithmetic_printer("modulo"),
    Operator.POWER: _make_arithmetic_printer("power"),
    Operator.NEGATE: _make_arithmetic_printer("negate"),
    Operator.ABS: _make_arithmetic_printer("abs"),
    Operator.CONVERT: _make_arithmetic_printer("convert"),
    Operator.MIN: _make_template_printer("findMinimum([{operands}])"),
    Operator.MAX: _make_template_printer("findMaximum([{operands}])"),
    **{
        operator: _make_template_printer(f'roundNumber("{mode}", {{operands}})')
        for operator, mode in ROUNDINGS.items()
    },
    Operator.DATE_DIFFERENCE: _make_infix_printer("-"),
    Operator.TIME_DIFFERENCE: _make_infix_printer("-"),
    Operator.DURATION_RATIO: _make_arithmetic_printer("divide"),
    Operator.YEARS: _make_template_printer("(countMonths({0}, {1}) / 12n)"),
    Operator.MONTHS: _make_template_printer("countMonths({0}, {1})"),
    Operator.MAKE_DATE: _make_template_printer("makeDate({operands})"),
    Operator.YEAR: _make_timestamp_printer("BigInt(toJsDate({0}).getUTCFullYear())"),
    Operator.MONTH: _make_timestamp_printer("BigInt(toJsDate({0}).getUTCMonth() + 1)"),
    Operator.DAY: _make_timestamp_printer("BigInt(toJsDate({0}).getUTCDate())"),
    Operator.WEEKDAY: _make_timestamp_printer("BigInt(toJsDate({0}).getUTCDay() || 7)"),
    Operator.HOUR: _make_timestamp_printer("BigInt(toJsDate({0}).getUTCHours())"),
    Operator.MINUTE: _make_timestamp_printer("BigInt(toJsDate({0}).getUTCMinutes())"),
    Operator.DATE: _make_timestamp_printer("timestampToDate({0})"),
    Operator.TIME: _make_timestamp_printer("floorModulo({0}, MICROSECONDS_PER_DAY)"),
    Operator.CONCATENATE: _make_template_printer("{0}.concat({1})"),
    Operator.LENGTH: _make_template_printer("BigInt([...{0}].length)"),
    Operator.TO_STRING: _format_to_string,
    Operator.UPPER: _make_template_printer("{0}.toUpperCase()"),
    Operator.LOWER: _make_template_printer("{0}.toLowerCase()"),
    Operator.SUBSTRING: _make_template_printer("getSubstring({operands})"),
    Operator.SUBSTRING_BEFORE: _make_template_printer("getSubstringBefore({0}, {1})"),
    Operator.SUBSTRING_AFTER: _make_template_printer("getSubstringAfter({0}, {1})"),
    Operator.STARTS_WITH: _make_template_printer("BigInt({0}.startsWith({1}))"),
    Operator.ENDS_WITH: _make_template_printer("BigInt({0}.endsWith({1}))"),
    Operator.CONTAINS: _make_template_printer("BigInt(containsItem({0}, {1}))"),
    Operator.MAKE_LIST: _make_template_printer("[{operands}]"),
    Operator.LIST_SUM: _format_list_sum,
    Operator.LIST_MIN: _make_template_printer("findMinimum({0})"),
    Operator.LIST_MAX: _make_template_printer("findMaximum({0})"),
}
