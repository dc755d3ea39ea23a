"""Type-checks calls of the built-in functions."""

from collections.abc import Sequence
from dataclasses import replace

from treewright.compiler.check.operators import (
    check_arithmetic,
    convert_number,
    get_common_number_kind,
    is_assignable,
    make_operation,
    reject_optional_operands,
)
from treewright.compiler.check.ranges import infer_sum_type
from treewright.compiler.ir.nodes import Aggregate, Expression, Variable, VariableRef
from treewright.compiler.ir.operators import (
    LIST_EXTREMES,
    OPERATORS,
    ROUNDINGS,
    Notation,
    Operator,
    Reduction,
    list_overloads,
    resolve_overload,
)
from treewright.compiler.ir.printing import format_expression, format_type
from treewright.compiler.ir.types import BIT, BOOL, STRING, TypeKind
from treewright.compiler.syntax.diagnostics import Span, format_count, join_phrases
from treewright.compiler.syntax.syntax_errors import CompileError

# Each function's arguments, as a message describes them. A table hides a function of
# the same name.
FUNCTIONS = {
    **dict.fromkeys(["min", "max"], "two values or more, or a list"),
    **dict.fromkeys(["abs", "decimal"], "one value"),
    **dict.fromkeys(ROUNDINGS, "a number, and perhaps a number of places"),
    "sum": "a list of numbers",
    "length": "text or a list",
    "string": "an int, a decimal or a date",
    **dict.fromkeys(["upper", "lower"], "one text"),
    "substring": "text, an int to start at, and perhaps an int for its length",
    **dict.fromkeys(["substring_before", "substring_after"], "two texts"),
    **dict.fromkeys(["years", "months"], "two dates"),
    "date": "three ints: a year, a month and a day",
}
_HINTS = {
    "sum": "add single values with `+`",
    "date": "write `date(2024, month, 1)`, or a literal such as 2024-01-31",
    "string": "format other values in the caller",
}


def _make_usage_error(name: str, actual: str, span: Span) -> CompileError:
    expected = FUNCTIONS[name]
    hint = _HINTS.get(name, f"give it {expected}")
    return CompileError(span, f"`{name}` takes {expected}, not {actual}", hint)


def check_argument_count(name: str, count: int, span: Span) -> None:
    for operator in list_overloads(name, Notation.FUNCTION):
        definition = OPERATORS[operator]
        arities = {len(signature.operands) for signature in definition.signatures}
        if count in arities or (definition.is_variadic and count > max(arities)):
            return
    raise _make_usage_error(name, format_count(count, "argument"), span)


def check_function(name: str, operands: Sequence[Expression], span: Span) -> Expression:
    """Check a call of `name`, which has passed `check_argument_count`."""
    reject_optional_operands(operands, span)
    types = [operand.type for operand in operands]
    operator = list_overloads(name, Notation.FUNCTION)[0]
    is_extreme = operator in (Operator.MIN, Operator.MAX)
    if operator in ROUNDINGS:
        return _check_rounding(operator, operands, span)
    if operator == Operator.ABS or (is_extreme and len(operands) > 1):
        return check_arithmetic(operator, operands, span)
    if operator == Operator.CONVERT:
        if get_common_number_kind(operands, span) == TypeKind.FLOAT:
            message = f"`{format_expression(operands[0])}` is a float, so not exact"
            raise CompileError(span, message, "declare it `decimal`")
        return convert_number(operands[0], TypeKind.DECIMAL)
    if operator == Operator.TO_STRING and is_assignable(types[0], STRING):
        return operands[0]
    if overload := resolve_overload(name, Notation.FUNCTION, types):
        operator, signature = overload
        operation = make_operation(operator, operands, signature.result)
        if operator in LIST_EXTREMES:
            return replace(operation, type=operation.type.with_null())
        return operation
    actual = join_phrases(list(map(format_type, types)))
    if is_extreme and types[0].item:
        message = f"`{name}` takes a list of numbers, dates or times, not {actual}"
        raise CompileError(span, message, "test other lists with `contains`")
    raise _make_usage_error(name, actual, span)


def check_reduction(
    reduction: Reduction, item: Variable, operands: Sequence[Expression], span: Span
) -> Aggregate:
    """Check the element at `span`, the last of the `operands` of an `Aggregate`."""
    source, condition, element = operands
    if reduction != Reduction.FIRST:
        reject_optional_operands([element], span)
    match reduction:
        case Reduction.ANY | Reduction.ALL:
            result_type = BOOL
        case Reduction.COUNT:
            if not (isinstance(element, VariableRef) and element.variable is item):
                message = (
                    f"`count` counts items, so `{item.name}` must come before `for`"
                )
                hint = f"write `count({item.name} for {item.name} in ... if CONDITION)`"
                raise CompileError(span, message, hint)
            result_type = infer_sum_type(BIT)
        case Reduction.SUM:
            element = convert_number(element, get_common_number_kind([element], span))
            result_type = infer_sum_type(element.type)
        case Reduction.MIN | Reduction.MAX if not element.type.ordered:
            actual = format_type(element.type)
            message = f"`{reduction}` takes numbers, dates or times, not {actual}"
            raise CompileError(span, message, "use `first`, `any` or `all`")
        case _:
            result_type = element.type.with_null()
    return Aggregate(reduction, item, (source, condition, element), result_type)


def _check_rounding(
    operator: Operator, operands: Sequence[Expression], span: Span
) -> Expression:
    """Return an int or, with a scale as second operand, the type of the first."""
    number = operands[0]
    kind = get_common_number_kind([number], span)
    if len(operands) == 1:
        if kind == TypeKind.INT:
            return convert_number(number, kind)
        return make_operation(operator, operands, TypeKind.INT)
    scale = operands[1]
    if scale.type.kind != TypeKind.INT:
        message = f"the number of places must be an int, not {format_type(scale.type)}"
        raise CompileError(span, message, f"write `{operator}(x, 2)`")
    operands = [convert_number(number, kind), scale]
    return convert_number(make_operation(operator, operands, TypeKind.DECIMAL), kind)
