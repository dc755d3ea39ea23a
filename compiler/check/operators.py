"""Type-checks operators against their signatures, and inserts conversions."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import timedelta
from decimal import Overflow

from treewright.compiler.check.ranges import get_numeric_range, infer_result_type
from treewright.compiler.ir.expressions import make_comparison_set
from treewright.compiler.ir.floats import MAX_EXACT_INTEGER
from treewright.compiler.ir.interpreter import Environment
from treewright.compiler.ir.intervals import NOT_NULL, IntervalSet
from treewright.compiler.ir.nodes import (
    Aggregate,
    Call,
    Condition,
    Constant,
    Expression,
    Operation,
    Variable,
    VariableRef,
    make_membership_test,
    walk,
)
from treewright.compiler.ir.operators import (
    COMPARISONS,
    DATE_PARTS,
    DIVISIONS,
    EQUALITIES,
    MIRRORED,
    NUMBER_CONSTRUCTORS,
    OPERATORS,
    Notation,
    Operator,
    find_signature,
    format_operation,
    resolve_overload,
)
from treewright.compiler.ir.printing import format_expression, format_type
from treewright.compiler.ir.scales import infer_maximum, measure_scale, set_scale
from treewright.compiler.ir.types import (
    BOOL,
    NUMERIC,
    STRING,
    TEMPORAL,
    TYPES,
    Scalar,
    Type,
    TypeKind,
    make_enum_type,
    make_list_type,
)
from treewright.compiler.syntax import nodes as syntax
from treewright.compiler.syntax.diagnostics import Span, join_phrases
from treewright.compiler.syntax.syntax_errors import CompileError

MAX_INT_EXPONENT = 9  # with a larger or a variable exponent, a power is a decimal
MAX_FOLDED_SIZE = 10_000  # bits of an int, or characters of any other value

_ARITHMETIC_KINDS = {TypeKind.BOOL, *NUMERIC}
# These return one of their operands, or its negation, so all must have one type.
_SELECTIONS = (Operator.MIN, Operator.MAX, Operator.ABS)
# These return whole days if each of their duration operands is whole days.
_WHOLE_DAY_OPERATORS = (
    Operator.ADD,
    Operator.SUBTRACT,
    Operator.MULTIPLY,
    Operator.NEGATE,
    Operator.CONDITIONAL,
    Operator.MIN,
    Operator.MAX,
)
_SAME_TYPE_HINT = "give both the same type"


class PossibleNullError(CompileError):
    """An error unless a guard or a cell excludes null for each of `variables`."""

    def __init__(self, span: Span, variables: Iterable[Variable]) -> None:
        self.variables = frozenset(variables)
        name = min((variable.name for variable in self.variables), default="x")
        subject = f"`{name}`" if self.variables else "a value here"
        hint = f"guard it, as in `{name} != null and ...` or `... if {name} != null else 0`"
        if self.variables:
            hint += ", or give the row a cell for it, such as `not(null)`"
        super().__init__(span, f"{subject} may be null", hint)


def make_constant(value: Scalar, value_type: Type) -> Constant:
    """Return a constant whose type's domain contains only `value`."""
    singleton = IntervalSet.from_ordinals([value_type.to_ordinal(value)])
    domain = value_type.canonicalize(singleton)
    value_type = set_scale(value_type, measure_scale(value))
    return Constant(value, value_type._replace(domain=domain))


def make_operation(
    operator: Operator, operands: Sequence[Expression], result_kind: TypeKind
) -> Operation:
    """Return the node for `operator`, with its scalar result's range and scale inferred."""
    operand_types = [operand.type for operand in operands]
    result_type = infer_result_type(operator, result_kind, operand_types)
    if result_kind == TypeKind.DECIMAL:
        scale = OPERATORS[operator].infer_scale(*operand_types)
        result_type = set_scale(result_type, scale)
    return Operation(operator, tuple(operands), result_type)


def fold_constant(expression: Expression, span: Span) -> Expression:
    """Return `expression` evaluated, unless it reads a variable or calls a table."""
    if isinstance(expression, Constant):
        return expression
    own_items = set()
    for node in walk(expression):
        if isinstance(node, Aggregate):
            own_items.add(node.item)
        elif isinstance(node, Call) or (
            isinstance(node, VariableRef) and node.variable not in own_items
        ):
            return expression
    try:
        value = Environment({}).evaluate(expression)
        size = value.bit_length() if isinstance(value, int) else len(str(value))
        if size > MAX_FOLDED_SIZE or (
            isinstance(value, float) and not math.isfinite(value)
        ):
            raise OverflowError
        return make_constant(value, expression.type)
    except OverflowError, Overflow:
        problem = "is too large"
    except ZeroDivisionError:
        problem = "divides by zero"
    except ArithmeticError, ValueError:
        problem = "has no real value"
    message = f"constant expression `{format_expression(expression)}` {problem}"
    raise CompileError(span, message, "correct its operands")


def is_assignable(actual: Type, expected: Type) -> bool:
    """Return whether mypy accepts an `actual` for an `expected`. Ranges are ignored."""
    if actual.optional and not expected.optional:
        return False
    if actual.item and expected.item:
        return is_assignable(actual.item, expected.item)
    if actual.choices:
        return expected.kind == TypeKind.STRING or (
            actual.nominal_name == expected.nominal_name
            and set(actual.choices) <= set(expected.choices)
        )
    return actual.kind == expected.kind and actual.fields == expected.fields


def check_comparison(
    operator: Operator, operands: Sequence[Expression], span: Span
) -> Expression:
    """Return the comparison, as a `Condition` if it is of a variable and a constant."""
    if operator not in EQUALITIES:
        reject_optional_operands(operands, span)
    _check_comparable(operator, operands, span)
    comparison = Operation(operator, tuple(operands), BOOL)
    match operands:
        case [Constant(), Constant()] if _are_numbers(operands):
            return make_constant(Environment({}).evaluate_node(comparison), BOOL)
        case [Constant(), Constant()]:
            message = f"`{format_expression(comparison)}` compares two constants"
            raise CompileError(span, message, "name an input on one side")
        case [VariableRef() as subject, Constant() as bound]:
            return _make_condition(operator, subject, bound) or comparison
        case [Constant() as bound, VariableRef() as subject]:
            return _make_condition(MIRRORED[operator], subject, bound) or comparison
    return comparison


def _check_comparable(
    operator: Operator, operands: Sequence[Expression], span: Span
) -> None:
    left, right = (operand.type for operand in operands)
    if _are_numbers(operands):
        get_common_number_kind(operands, span)
    elif operator in EQUALITIES and left.choices and right.choices:
        if left.nominal_name != right.nominal_name:
            message = (
                f"{format_type(left)} and {format_type(right)} are different types"
            )
            raise CompileError(span, message, "declare both with the same `enum`")
        if set(left.choices).isdisjoint(right.choices):
            message = f"{format_type(left)} and {format_type(right)} are never equal"
            raise CompileError(span, message, "compare values that share a choice")
    elif left.element_type.nominal_name and left.element_type.fields:
        if not any(
            isinstance(value, Constant) and value.value is None for value in operands
        ):
            message = f"{format_type(left)} can be compared only with null"
            raise CompileError(span, message, "compare the fields of the records")
    elif left.fields or not (
        is_assignable(left.with_null(False), right)
        or is_assignable(right.with_null(False), left)
    ):
        message = f"{format_type(left)} cannot be compared with {format_type(right)}"
        if {left.kind, right.kind} == {TypeKind.DATETIME, TypeKind.INSTANT}:
            raise CompileError(span, message, "only an instant has a time zone")
        raise CompileError(span, message, "compare values of one type")
    elif not find_signature(operator, [left, right]):
        message = f"values of type `{left.kind}` have no order"
        raise CompileError(span, message, "use `==` or `!=`")


def _make_condition(
    operator: Operator, subject: VariableRef, bound: Constant
) -> Condition | None:
    """Return None if `subject`'s type has no ordinal for `bound`, as int for 2.5."""
    subject_type = subject.type
    value = bound.value
    if isinstance(value, int) and subject_type.kind in _ARITHMETIC_KINDS:
        if subject_type.kind == TypeKind.FLOAT and abs(value) > MAX_EXACT_INTEGER:
            return None
        value = NUMBER_CONSTRUCTORS.get(subject_type.kind, int)(value)
    elif subject_type.kind != bound.type.kind:
        return None
    elif subject_type.item and value is not None:
        return None
    values = make_comparison_set(operator, subject_type.to_ordinal(value))
    return make_membership_test(subject, values)


def check_match(
    operator: Operator, operands: Sequence[Expression], span: Span
) -> Expression:
    """Check one of `MATCHES`."""
    reject_optional_operands(operands, span)
    container, part = (operand.type for operand in operands)
    if container.item and operator == Operator.CONTAINS:
        item = Variable("", container.item).reference
        _check_comparable(Operator.EQUAL, [item, operands[1]], span)
    elif not find_signature(operator, [container, part]):
        expected = "text"
        if operator == Operator.CONTAINS:
            expected += ", or a list and an item"
        message = f"`{operator}` takes {expected}, not {container.kind} and {part.kind}"
        raise CompileError(span, message, "convert a number or a date with `string(x)`")
    return Operation(operator, tuple(operands), BOOL)


def check_arithmetic(
    operator: Operator, operands: Sequence[Expression], span: Span
) -> Expression:
    """Check `operator`, or the overload of its spelling that accepts `operands`."""
    reject_optional_operands(operands, span)
    last = operands[-1]
    if operator in DIVISIONS and isinstance(last, Constant) and not last.value:
        raise CompileError(span, "this divides by zero", "use a non-zero divisor")
    if operator == Operator.ADD and all(operand.type.item for operand in operands):
        list_type = _get_common_list_type(operands, span)
        return Operation(Operator.CONCATENATE, tuple(operands), list_type)
    if _are_numbers(operands):
        common_kind = get_common_number_kind(operands, span)
        if operator in _SELECTIONS:
            operands = [convert_number(operand, common_kind) for operand in operands]
    definition = OPERATORS[operator]
    types = [operand.type for operand in operands]
    overload = resolve_overload(definition.spelling, definition.notation, types)
    if overload is None:
        raise _make_operand_error(operator, operands, span)
    operator, signature = overload
    if operator == Operator.POWER and _is_int_power(*operands):
        return make_operation(operator, operands, TypeKind.INT)
    if signature.result == TypeKind.DATE:
        for offset in _list_durations(operands):
            if not _is_whole_days(offset):
                text = format_expression(offset)
                message = f"a date moves by whole days, and `{text}` may not be"
                hint = "write `30d` or `n * 1d`, or use a datetime"
                raise CompileError(span, message, hint)
    return make_operation(operator, operands, signature.result)


def _make_operand_error(
    operator: Operator, operands: Sequence[Expression], span: Span
) -> CompileError:
    definition = OPERATORS[operator]
    kinds = [operand.type.kind for operand in operands]
    message = f"`{definition.spelling}` is not defined for {join_phrases(kinds)}"
    if _are_numbers(operands):
        return CompileError(span, message, "use ints, or divide with `/`")
    if set(kinds).isdisjoint(TEMPORAL):
        hint = "use numbers; `+` also joins text to text, and a list to a list"
        return CompileError(span, message, hint)
    alternatives = [
        f"`{format_operation(other, signature.operands)}`"
        for other, other_definition in OPERATORS.items()
        if other_definition.notation == Notation.INFIX and other not in COMPARISONS
        for signature in other_definition.signatures
        if signature.operands[0] == kinds[0]
        and not set(signature.operands).isdisjoint(TEMPORAL)
    ]
    if not alternatives:
        return CompileError(span, message, "use numbers")
    hint = f"there is {join_phrases(alternatives, max_count=len(alternatives))}"
    return CompileError(span, message, hint)


def _is_int_power(base: Expression, exponent: Expression) -> bool:
    return (
        {base.type.kind, exponent.type.kind} <= {TypeKind.BOOL, TypeKind.INT}
        and isinstance(exponent, Constant)
        and not isinstance(base, Constant)
        and 0 <= get_numeric_range(exponent.type).low <= MAX_INT_EXPONENT
    )


def _list_durations(operands: Sequence[Expression]) -> list[Expression]:
    return [operand for operand in operands if operand.type.kind == TypeKind.DURATION]


def _is_whole_days(duration: Expression) -> bool:
    match duration:
        case Constant(timedelta() as value):
            return not value % timedelta(days=1)
        case Operation(operator, operands) if operator in _WHOLE_DAY_OPERATORS:
            durations = _list_durations(operands)
            return bool(durations) and all(map(_is_whole_days, durations))
    return False


def _get_common_list_type(operands: Sequence[Expression], span: Span) -> Type:
    types = [operand.type for operand in operands]
    if any(actual.item and actual.item.fields for actual in types):
        hint = "apply `sum` or `count` to each list"
        raise CompileError(span, "lists of records cannot be joined", hint)
    for candidate in (*types, make_list_type(STRING)):
        item = candidate.item
        if item and all(is_assignable(actual, candidate) for actual in types):
            list_type = make_list_type(item if item.choices else TYPES[item.kind])
            return set_scale(list_type, infer_maximum(*types))
    message = f"{format_type(types[0])} cannot be joined to {format_type(types[1])}"
    raise CompileError(span, message, _SAME_TYPE_HINT)


def get_date_parts(owner_type: Type) -> dict[Operator, TypeKind]:
    """Return each of `DATE_PARTS` that `owner_type` has, with the kind of its value."""
    return {
        operator: signature.result
        for operator in DATE_PARTS
        if (signature := find_signature(operator, [owner_type]))
    }


def check_date_part(owner: Expression, name: syntax.Value) -> Expression:
    parts = get_date_parts(owner.type)
    if name.text not in parts:
        hint = f"it has {join_phrases([f'`{part}`' for part in parts])}"
        raise CompileError(name.span, f"a {owner.type.kind} has no `{name.text}`", hint)
    operator = Operator(name.text)
    return make_operation(operator, [owner], parts[operator])


def check_conditional(
    if_true: Expression, condition: Expression, if_false: Expression, span: Span
) -> Expression:
    branches = [if_true, if_false]
    if if_true.type.kind != if_false.type.kind and _are_numbers(branches):
        common_kind = get_common_number_kind(branches, span)
        # `convert_number` accepts null only in a variable.
        computed = [
            branch
            for branch in branches
            if branch.type.kind != common_kind and not isinstance(branch, VariableRef)
        ]
        reject_optional_operands(computed, span)
        branches = [convert_number(branch, common_kind) for branch in branches]
    first, second = (branch.type.with_null(False) for branch in branches)
    wider = second if is_assignable(first, second) else first
    if wider.choices and is_assignable(second, wider):
        result_type = make_enum_type(wider.choices, wider.label)
        result_type = result_type._replace(type_name=wider.type_name)
    elif is_assignable(first, STRING) and is_assignable(second, STRING):
        result_type = STRING
    elif first.item and is_assignable(second, wider):
        result_type = wider._replace(domain=NOT_NULL)
    elif is_assignable(first, second):
        domain = IntervalSet.union([first.domain, second.domain])
        result_type = first._replace(domain=domain)
    else:
        message = (
            f"one side is {format_type(first)}, but the other {format_type(second)}"
        )
        raise CompileError(span, message, _SAME_TYPE_HINT)
    result_type = set_scale(result_type, infer_maximum(first, second))
    is_optional = any(branch.type.optional for branch in branches)
    operands = (branches[0], condition, branches[1])
    return Operation(Operator.CONDITIONAL, operands, result_type.with_null(is_optional))


def convert_number(number: Expression, kind: TypeKind) -> Expression:
    """Return `number` converted to `kind`. An optional variable's null stays null."""
    if number.type.kind == kind:
        return number
    if isinstance(number, VariableRef) and number.type.optional:
        non_null = replace(number, type=number.type.with_null(False))
        converted = convert_number(non_null, kind)
        result_type = converted.type.with_null()
        guard = make_membership_test(number, NOT_NULL)
        operands = (converted, guard, make_constant(None, result_type))
        return Operation(Operator.CONDITIONAL, operands, result_type)
    conversion = make_operation(Operator.CONVERT, [number], kind)
    if isinstance(number, Constant) and conversion.type.domain.bounds:
        return make_constant(NUMBER_CONSTRUCTORS[kind](number.value), conversion.type)
    return conversion


def reject_optional_operands(operands: Sequence[Expression], span: Span) -> None:
    if optional := [operand for operand in operands if operand.type.optional]:
        references = (node for node in optional if isinstance(node, VariableRef))
        raise PossibleNullError(span, (reference.variable for reference in references))


def _are_numbers(operands: Sequence[Expression]) -> bool:
    return all(operand.type.kind in _ARITHMETIC_KINDS for operand in operands)


def get_common_number_kind(operands: Sequence[Expression], span: Span) -> TypeKind:
    """Return the kind that the numeric `operands` widen to. A bool counts as an int."""
    kinds = {operand.type.kind for operand in operands} - {TypeKind.INT, TypeKind.BOOL}
    if others := kinds - _ARITHMETIC_KINDS:
        raise CompileError(span, f"expected a number, not {min(others)}", "use numbers")
    if len(kinds) > 1:
        raise CompileError(span, "float and decimal do not mix", _SAME_TYPE_HINT)
    return kinds.pop() if kinds else TypeKind.INT
