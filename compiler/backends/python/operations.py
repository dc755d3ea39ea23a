"""The Python form of each `Operator`."""

from collections.abc import Callable, Sequence

import libcst as cst

from treewright.compiler.backends.python import cst_builders as py
from treewright.compiler.backends.python.cst_builders import Expr
from treewright.compiler.backends.python.values import ValuePrinter
from treewright.compiler.ir.nodes import Constant, Operation
from treewright.compiler.ir.operators import (
    COMPARISONS,
    NUMBER_CONSTRUCTORS,
    ROUNDINGS,
    Operator,
)
from treewright.compiler.ir.types import Type, TypeKind

type Emitter = Callable[[ValuePrinter, Operation, Sequence[Expr]], Expr]

ARITHMETIC_OPERATORS = (
    Operator.ADD,
    Operator.SUBTRACT,
    Operator.MULTIPLY,
    Operator.DIVIDE,
    Operator.NEGATE,
)


def uses_decimal_context(operation: Operation) -> bool:
    """Return whether `operation` rounds to the decimal context. `emit_sum` records sums."""
    operators = (*ARITHMETIC_OPERATORS, Operator.ABS)
    return operation.type.kind == TypeKind.DECIMAL and operation.operator in operators


def emit_sum(printer: ValuePrinter, items: Expr, total_type: Type) -> Expr:
    if total_type.kind == TypeKind.INT:
        return py.make_call(printer.resolve_builtin("sum"), items)
    zero = printer.emit_unnamed_constant(NUMBER_CONSTRUCTORS[total_type.kind](0))
    if total_type.kind == TypeKind.DECIMAL:
        total = py.make_call(printer.resolve_builtin("sum"), items, zero)
        printer.decimal_nodes.add(total)
        return total
    # `sum` compensates for the rounding of floats, which the other back ends do not.
    add = printer.resolve_import("operator", "add")
    return py.make_call(printer.resolve_import("functools", "reduce"), add, items, zero)


def _call_builtin(name: str, **keywords: Expr) -> Emitter:
    return lambda printer, _, operands: py.make_call(
        printer.resolve_builtin(name), *operands, **keywords
    )


def _call_math(name: str) -> Emitter:
    return lambda printer, _, operands: py.make_call(
        printer.resolve_import("math", name), *operands
    )


def _call_support(name: str) -> Emitter:
    """Return an emitter that calls a copy of `name` from `ir/functions.py`."""
    return lambda printer, _, operands: py.make_call(
        printer.module.include_support(name, "functions"), *operands
    )


def _call_method(name: str) -> Emitter:
    return lambda _, __, operands: py.make_method_call(operands[0], name, *operands[1:])


def _read_attribute(name: str) -> Emitter:
    return lambda _, __, operands: py.make_attribute(operands[0], name)


def _apply_prefix(symbol: str) -> Emitter:
    return lambda _, __, operands: py.make_unary_op(symbol, operands[0])


def _apply_infix(symbol: str) -> Emitter:
    return lambda _, __, operands: py.make_binary_op(operands[0], symbol, operands[1])


def _apply_boolean(keyword: str) -> Emitter:
    return lambda _, __, operands: py.make_bool_op(keyword, operands)


def _call_constructor(
    printer: ValuePrinter, operation: Operation, operands: Sequence[Expr]
) -> Expr:
    return py.make_call(printer.emit_builtin_type(operation.type), *operands)


def _emit_not(_: ValuePrinter, __: Operation, operands: Sequence[Expr]) -> Expr:
    match operands[0]:
        case cst.Comparison(
            left=item, comparisons=[cst.ComparisonTarget(operator=cst.In()) as target]
        ):
            return py.make_comparison(item, "not in", target.comparator)
    return py.make_unary_op("not", operands[0])


def _emit_comparison(
    _: ValuePrinter, operation: Operation, operands: Sequence[Expr]
) -> Expr:
    symbol = operation.operator.value
    if any(isinstance(o, Constant) and o.value is None for o in operation.operands):
        symbol = "is" if operation.operator == Operator.EQUAL else "is not"
    return py.make_comparison(
        _parenthesize_comparison(operands[0]), symbol, operands[1]
    )


def _emit_contains(_: ValuePrinter, __: Operation, operands: Sequence[Expr]) -> Expr:
    container, item = operands
    return py.make_comparison(_parenthesize_comparison(item), "in", container)


def _parenthesize_comparison(node: Expr) -> Expr:
    """Keep `node` from becoming part of a chained comparison."""
    return py.parenthesize(node) if isinstance(node, cst.Comparison) else node


def _emit_power(
    printer: ValuePrinter, operation: Operation, operands: Sequence[Expr]
) -> Expr:
    emitters = {
        TypeKind.INT: _apply_infix("**"),
        TypeKind.FLOAT: _call_math("pow"),  # `**` can return a complex number
        TypeKind.DECIMAL: _call_support("raise_to_power"),
    }
    return emitters[operation.type.kind](printer, operation, operands)


def _round_with(to_integer: Emitter) -> Emitter:
    """Return the emitter of a rounding operator; `to_integer` is its form with no scale."""

    def emit(
        printer: ValuePrinter, operation: Operation, operands: Sequence[Expr]
    ) -> Expr:
        if len(operands) == 1:
            return to_integer(printer, operation, operands)
        if operation.operator != Operator.ROUND:
            mode = printer.resolve_import("decimal", ROUNDINGS[operation.operator])
            operands = [*operands, mode]
        return _call_support("round_decimal")(printer, operation, operands)

    return emit


def _emit_round_half_up(
    printer: ValuePrinter, operation: Operation, operands: Sequence[Expr]
) -> Expr:
    rounded = _call_support("round_decimal")(printer, operation, operands)
    return py.make_call(printer.resolve_builtin("int"), rounded)


def _emit_date_difference(
    _: ValuePrinter, __: Operation, operands: Sequence[Expr]
) -> Expr:
    return py.make_attribute(py.make_binary_op(operands[0], "-", operands[1]), "days")


def _emit_to_string(
    printer: ValuePrinter, operation: Operation, operands: Sequence[Expr]
) -> Expr:
    if operation.operands[0].type.kind != TypeKind.DECIMAL:
        return py.make_call(printer.resolve_builtin("str"), *operands)
    format_spec = py.make_literal("zf")  # no exponent and no negative zero
    return py.make_call(printer.resolve_builtin("format"), *operands, format_spec)


def _emit_concatenation(
    _: ValuePrinter, operation: Operation, operands: Sequence[Expr]
) -> Expr:
    if not operation.type.item:
        return py.make_binary_op(operands[0], "+", operands[1])
    return py.make_tuple(*(item for part in operands for item in _unpack_list(part)))


def _unpack_list(node: Expr) -> list[Expr]:
    """Return the elements that put the items of `node` into a longer tuple."""
    if not isinstance(node, cst.Tuple):
        return [cst.StarredElement(py.parenthesize(node))]
    return [
        element if isinstance(element, cst.StarredElement) else element.value
        for element in node.elements
    ]


EMITTERS: dict[Operator, Emitter] = {
    Operator.AND: _apply_boolean("and"),
    Operator.OR: _apply_boolean("or"),
    Operator.NOT: _emit_not,
    Operator.CONDITIONAL: lambda _, __, operands: py.make_conditional(*operands),
    **dict.fromkeys(COMPARISONS, _emit_comparison),
    Operator.ADD: _apply_infix("+"),
    Operator.SUBTRACT: _apply_infix("-"),
    Operator.MULTIPLY: _apply_infix("*"),
    Operator.DIVIDE: _apply_infix("/"),
    Operator.FLOOR_DIVIDE: _apply_infix("//"),
    Operator.MODULO: _apply_infix("%"),
    Operator.POWER: _emit_power,
    Operator.NEGATE: _apply_prefix("-"),
    Operator.ABS: _call_builtin("abs"),
    Operator.MIN: _call_builtin("min"),
    Operator.MAX: _call_builtin("max"),
    Operator.CONVERT: _call_constructor,
    Operator.ROUND: _round_with(_emit_round_half_up),
    Operator.ROUND_EVEN: _round_with(_call_builtin("round")),
    Operator.FLOOR: _round_with(_call_math("floor")),
    Operator.CEILING: _round_with(_call_math("ceil")),
    Operator.DATE_DIFFERENCE: _emit_date_difference,
    Operator.TIME_DIFFERENCE: _call_support("subtract_times"),
    Operator.DURATION_RATIO: _call_support("divide_durations"),
    Operator.YEARS: _call_support("count_years"),
    Operator.MONTHS: _call_support("count_months"),
    Operator.MAKE_DATE: _call_constructor,
    Operator.YEAR: _read_attribute("year"),
    Operator.MONTH: _read_attribute("month"),
    Operator.DAY: _read_attribute("day"),
    Operator.WEEKDAY: _call_method("isoweekday"),
    Operator.HOUR: _read_attribute("hour"),
    Operator.MINUTE: _read_attribute("minute"),
    Operator.DATE: _call_method("date"),
    Operator.TIME: _call_method("time"),
    Operator.CONCATENATE: _emit_concatenation,
    Operator.LENGTH: _call_builtin("len"),
    Operator.TO_STRING: _emit_to_string,
    Operator.UPPER: _call_method("upper"),
    Operator.LOWER: _call_method("lower"),
    Operator.SUBSTRING: _call_support("substring"),
    Operator.SUBSTRING_BEFORE: _call_support("substring_before"),
    Operator.SUBSTRING_AFTER: _call_support("substring_after"),
    Operator.STARTS_WITH: _call_method("startswith"),
    Operator.ENDS_WITH: _call_method("endswith"),
    Operator.CONTAINS: _emit_contains,
    Operator.MAKE_LIST: lambda _, __, operands: py.make_tuple(*operands),
    Operator.LIST_SUM: lambda printer, operation, operands: emit_sum(
        printer, operands[0], operation.type
    ),
    Operator.LIST_MIN: _call_builtin("min", default=py.NONE),
    Operator.LIST_MAX: _call_builtin("max", default=py.NONE),
}
