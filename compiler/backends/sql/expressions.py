"""Translates the IR's expressions. Every condition is true or false, and never null."""

import functools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from decimal import Context, Decimal, Inexact

from sqlglot import exp

from treewright.compiler.backends.sql import functions
from treewright.compiler.backends.sql import nodes as sql
from treewright.compiler.backends.sql.aggregates import reduce_elements
from treewright.compiler.backends.sql.dialects import (
    DIVISION_BY_ZERO_MESSAGE,
    MAX_DECIMAL_DIGITS,
    Dialect,
    get_scale,
    is_int64,
    set_scale,
)
from treewright.compiler.backends.sql.nodes import (
    Sql,
    make_binary_op,
    make_call,
    make_cast,
    make_number,
)
from treewright.compiler.backends.sql.steps import InlineSteps, StepRegistry
from treewright.compiler.check.ranges import get_numeric_range
from treewright.compiler.ir.expressions import resolve_let
from treewright.compiler.ir.floats import MAX_EXACT_INTEGER
from treewright.compiler.ir.intervals import IntervalSet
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
    get_root_variable,
)
from treewright.compiler.ir.operators import (
    COMPARISONS,
    DATE_PARTS,
    EQUALITIES,
    MIRRORED,
    PERIOD_PARTS,
    ROUNDINGS,
    Operator,
    Reduction,
)
from treewright.compiler.ir.printing import format_expression
from treewright.compiler.ir.tree import sort_topologically
from treewright.compiler.ir.types import (
    BOOL,
    DECIMAL,
    DECIMAL_DIGITS,
    FLOAT,
    INT,
    NUMERIC,
    TEMPORAL,
    TEXT_KINDS,
    Scalar,
    Type,
    TypeKind,
)

type FieldPath = tuple[int, ...]  # the index of a field at each level of a record

_NUMBER_KINDS = {TypeKind.BOOL, *NUMERIC}
_ZERO = make_number(0)
_MAX_DISTRIBUTED_BRANCHES = 5


class ExpressionTranslator:
    """Translates the expressions of one table, and adds a step for each `let`.

    `callee_name` is None for the query's own table, whose `inputs` are its columns.

    A record has no single value. `inputs` has an entry for each field, and a `FieldPath`
    selects one. The value of the record itself is true, or null if the record is.
    """

    def __init__(
        self,
        steps: StepRegistry,
        inputs: Mapping[Variable, Sql],
        translate_call: Callable[[ExpressionTranslator, Call, int], Sql],
        callee_name: str | None,
    ) -> None:
        self.steps = steps
        self.dialect = steps.dialect
        self.inputs = inputs
        self.translate_call = translate_call
        self.callee_name = callee_name
        self.translate_variable = functools.cache(self._translate_variable)

    def add_step(self, name: str, value: Sql, value_type: Type) -> Sql:
        prefix = f"{self.callee_name}." if self.callee_name else ""
        return self.steps.add(prefix + name, value, value_type)

    def _translate_variable(self, variable: Variable, path: FieldPath = ()) -> Sql:
        field = _get_field_variable(variable, path)
        if variable.definition and field not in self.inputs:
            value = self.translate_expression(variable.definition, path)
            return (
                value
                if variable.inline
                else self.add_step(field.name, value, field.type)
            )
        if field.type.kind == TypeKind.DECIMAL and self.callee_name is None:
            value = self.dialect.convert_decimal_input(self.inputs[field], field)
            return self.add_step(f"decimal({field.name})", value, field.type)
        return self.inputs[field]

    def translate_expression(self, expression: Expression, path: FieldPath = ()) -> Sql:
        """Translate `expression` or, if it is a record, its field at `path`."""
        node = self._translate_node(expression, path)
        if not path and self.steps.is_large(node):  # an operator may repeat it
            return self.add_step(format_expression(expression), node, expression.type)
        return node

    def _translate_node(self, expression: Expression, path: FieldPath) -> Sql:
        value_type = _get_field_type(expression.type, path)
        match expression:
            case Constant(None) if value_type.element_type.fields:
                return exp.Null()
            case Constant(value):
                return self.dialect.make_literal(value, value_type)
            case VariableRef(variable):
                return self.translate_variable(variable, path)
            case Condition(subject, values):
                return self.translate_condition(subject, values)
            case FieldAccess(index, (record,)):
                return self.translate_expression(record, (index, *path))
            case Call() if not value_type.fields:
                return self.translate_call(self, expression, path[0] if path else 0)
            case Aggregate():
                return self._translate_aggregate(expression, path)
            case Operation(Operator.CONDITIONAL, (if_true, condition, if_false)):
                test = self.translate_expression(condition)
                branch = test, self.translate_expression(if_true, path)
                return self.dialect.make_typed_case(
                    [branch], self.translate_expression(if_false, path), value_type
                )
            case Operation(operator) if operator in OPERATOR_TRANSLATORS:
                node = OPERATOR_TRANSLATORS[operator](self, expression)
                if node is not None:
                    return node
        raise self.dialect.make_unsupported_error(
            f"evaluate `{format_expression(expression)}`"
        )

    def _translate_aggregate(self, aggregate: Aggregate, path: FieldPath) -> Sql:
        self.dialect.require_list_lambdas(f"evaluate `{format_expression(aggregate)}`")
        source, condition, element = aggregate.operands
        body = _LambdaTranslator(self, aggregate.item)
        items = self.translate_expression(source)
        if not (isinstance(condition, Constant) and condition.value):
            test = body.translate_expression(condition)
            items = sql.make_list_call("LIST_FILTER", items, [body.parameter], test)
        if aggregate.reduction == Reduction.COUNT and isinstance(element, VariableRef):
            return make_call("LEN", items)
        if aggregate.reduction == Reduction.SUM:
            value = body.translate_as_number(element, aggregate.type)
        else:
            value = body.translate_expression(element, path)
        elements = sql.make_list_call("LIST_TRANSFORM", items, [body.parameter], value)
        return reduce_elements(
            self, aggregate.reduction, elements, aggregate.type, get_scale(value)
        )

    def translate_operands(self, operation: Operation) -> list[Sql]:
        return list(map(self.translate_expression, operation.operands))

    # Conditions

    def translate_condition(self, subject: Expression, values: IntervalSet) -> Sql:
        value_type, definition = subject.type, resolve_let(subject)
        if isinstance(definition, Constant) and not value_type.choices:
            return self.dialect.make_literal(
                value_type.to_ordinal(definition.value) in values, BOOL
            )
        if value_type.kind == TypeKind.DECIMAL and isinstance(definition, Operation):
            if _should_distribute_test(definition):
                if_true, condition, if_false = definition.operands
                is_true = self.translate_expression(condition)
                branch = is_true, self.translate_condition(if_true, values)
                return sql.make_case(
                    [branch], self.translate_condition(if_false, values)
                )
            if _is_quotient(definition):
                test = functools.partial(self._compare_quotient, definition)
                return self._make_interval_test(test, value_type, values)
        while isinstance(subject, VariableRef):
            variable = subject.variable
            if variable in self.inputs:  # with no conversion, so at any scale
                return self.make_value_set_test(
                    self.inputs[variable], value_type, values
                )
            if not isinstance(variable.definition, VariableRef):
                break
            subject = variable.definition
        return self.make_value_set_test(
            self.translate_expression(subject), value_type, values
        )

    def make_value_set_test(
        self, node: Sql, value_type: Type, values: IntervalSet
    ) -> Sql:
        """Return a test, never null, that `node` is in `values`."""
        test = self._make_non_null_test(node, value_type, values)
        if not value_type.optional:
            return test
        non_null = values._replace(has_null=False)
        if values.has_null and not non_null:
            return sql.make_null_test(node)
        if not values.has_null and not ~values._replace(has_null=True):
            return sql.make_not_null_test(node)
        return make_call(
            "COALESCE", test, self.dialect.make_literal(values.has_null, BOOL)
        )

    def _make_non_null_test(
        self, node: Sql, value_type: Type, values: IntervalSet
    ) -> Sql:
        enumeration: tuple[list[Scalar], bool] | None
        if value_type.choices:
            choices = enumerate(value_type.choices)
            enumeration = [c for index, c in choices if index in values], False
        else:
            enumeration = value_type.with_null(False).enumerate_values(
                values._replace(has_null=values.unbounded_below)
            )
        is_decimal = value_type.kind == TypeKind.DECIMAL
        if enumeration is None or (is_decimal and len(enumeration[0]) > 1):
            compare = functools.partial(make_binary_op, node)
            return self._make_interval_test(compare, value_type, values)
        members, is_negated = enumeration
        if value_type.kind == TypeKind.BOOL and len(members) == 1:
            return node if members[0] != is_negated else sql.make_not(node)
        if not members:
            return sql.make_bool_op("and" if is_negated else "or", [])
        test = sql.make_membership_test(
            self.dialect.apply_binary_collation(node, value_type),
            [self.dialect.make_literal(member, value_type) for member in members],
        )
        return sql.make_not(test) if is_negated else test

    def _make_interval_test(
        self,
        compare: Callable[[Operator, Sql], Sql],
        value_type: Type,
        values: IntervalSet,
    ) -> Sql:
        def make_bound_test(operator: Operator, ordinal: object) -> Sql:
            return compare(
                operator,
                self.dialect.make_literal(value_type.from_ordinal(ordinal), value_type),
            )

        parts = []
        closed = value_type._replace(
            domain=value_type.canonicalize(values)
        ).get_closed_domain()
        for low, high in closed.iter_intervals():
            if low and high and low[0] == high[0]:
                parts.append(make_bound_test(Operator.EQUAL, low[0]))
                continue
            tests = []
            if low:
                operator = Operator.GREATER if low[1] else Operator.GREATER_EQUAL
                tests.append(make_bound_test(operator, low[0]))
            if high:
                operator = Operator.LESS_EQUAL if high[1] else Operator.LESS
                tests.append(make_bound_test(operator, high[0]))
            parts.append(sql.make_bool_op("and", tests))
        return sql.make_bool_op("or", parts)

    def _translate_comparison(self, operation: Operation) -> Sql:
        operator = operation.operator
        left, right = operation.operands
        if _is_quotient(right) and not _is_quotient(left):
            left, operator, right = right, MIRRORED[operator], left
        is_nullable = left.type.optional or right.type.optional
        if _is_quotient(left) and not is_nullable:
            other = self.translate_as_number(right, DECIMAL)
            return self._compare_quotient(resolve_let(left), operator, other)
        kinds = {left.type.kind, right.type.kind}
        if len(kinds) > 1 and kinds <= _NUMBER_KINDS:
            common_type = next(t for t in (FLOAT, DECIMAL, INT) if t.kind in kinds)
            left_node = self.translate_as_number(left, common_type, is_exact=True)
            right_node = self.translate_as_number(right, common_type, is_exact=True)
        else:
            left_node = self.translate_expression(left)
            left_node = self.dialect.apply_binary_collation(left_node, left.type)
            right_node = self.translate_expression(right)
        if not is_nullable:
            return make_binary_op(left_node, operator, right_node)
        if operator not in EQUALITIES:
            raise self.dialect.make_unsupported_error("order values that may be null")
        is_same = make_binary_op(left_node, "is not distinct from", right_node)
        return is_same if operator == Operator.EQUAL else sql.make_not(is_same)

    def _compare_quotient(
        self, quotient: Expression, operator: Operator, other: Sql
    ) -> Sql:
        """Compare `quotient` with `other` by multiplying: no engine divides to 34 digits.

        If b > 0, then `a / b > c` is `a > c * b`.
        """
        left, right = (
            self.translate_as_number(operand, DECIMAL) for operand in quotient.operands
        )
        left = self.dialect.check_decimal_operand(left)
        product = self.make_decimal_op(other, "*", right)
        mirrored = make_binary_op(left, MIRRORED[operator], product)
        branches = [
            (make_binary_op(right, ">", _ZERO), make_binary_op(left, operator, product))
        ]
        divisor = quotient.operands[1].type
        if divisor.kind == TypeKind.DURATION or get_numeric_range(divisor)[0] < 0:
            branches.append((make_binary_op(right, "<", _ZERO), mirrored))
        return sql.make_case(
            branches,
            self.dialect.make_operator_error(BOOL, DIVISION_BY_ZERO_MESSAGE),
        )

    # Arithmetic

    def translate_as_number(
        self, expression: Expression, value_type: Type, is_exact: bool = False
    ) -> Sql:
        """Translate `expression` and convert it to the numeric `value_type`.

        With `is_exact`, the query fails if an int would be rounded to a float.
        """
        actual_type = expression.type
        if isinstance(expression, Constant) and actual_type.kind != value_type.kind:
            value = expression.value
            if isinstance(value, int) and abs(value) <= MAX_EXACT_INTEGER:
                return self.dialect.make_literal(Decimal(value), value_type)
        node = self.translate_expression(expression)
        if (actual_type.kind, value_type.kind) == (TypeKind.DECIMAL, TypeKind.FLOAT):
            return self.dialect.convert_to_float(node)
        if actual_type.kind == TypeKind.FLOAT and value_type.kind != TypeKind.FLOAT:
            raise self.dialect.make_unsupported_error(
                f"convert a float to {value_type.kind}"
            )
        if actual_type.kind == TypeKind.DURATION:
            node = self.dialect.convert_to_microseconds(node)
        if actual_type.kind == TypeKind.BOOL:
            node = make_cast(make_cast(node, "INT"), "BIGINT")
        if actual_type.kind == value_type.kind or value_type.kind == TypeKind.INT:
            return node
        if value_type.kind == TypeKind.DECIMAL:
            return self.dialect.convert_int_to_decimal(node)
        converted = make_cast(node, "DOUBLE")
        if not is_exact or math.inf not in map(abs, get_numeric_range(actual_type)):
            return converted
        is_too_large = make_binary_op(
            make_call("ABS", node), ">", make_number(MAX_EXACT_INTEGER)
        )
        error = self.dialect.make_operator_error(
            FLOAT, "an int is too large for a float: ", node
        )
        return sql.make_case([(is_too_large, error)], converted)

    def make_decimal_op(self, left: Sql, operator: str, right: Sql) -> Sql:
        """Add, subtract or multiply two decimals, and check the result's precision."""
        if operator == Operator.MULTIPLY and _preserves_digit_count(right):
            left = self.dialect.remove_precision_check(left)
        scales = get_scale(left), get_scale(right)
        scale = sum(scales) if operator == Operator.MULTIPLY else max(scales)
        return self.dialect.check_decimal_precision(
            make_binary_op(self.dialect.widen_decimal(left), operator, right), scale
        )

    def _translate_bool_op(self, operation: Operation) -> Sql:
        """Translate `and` or `or`, as a CASE if it must short-circuit."""
        is_or = operation.operator == Operator.OR
        return sql.make_short_circuit(
            self.translate_operands(operation),
            is_or,
            self.dialect.make_literal(is_or, BOOL),
        )

    def _translate_not(self, operation: Operation) -> Sql:
        return sql.make_not(self.translate_expression(operation.operands[0]))

    def _translate_min_max(self, operation: Operation) -> Sql | None:
        if operation.type.kind in TEXT_KINDS:
            return None
        operands = self.translate_operands(operation)
        return self.make_min_max(operation.operator, operands, operation.type)

    def _translate_conversion(self, operation: Operation) -> Sql:
        return self.translate_as_number(operation.operands[0], operation.type)

    def _translate_numbers(self, operation: Operation) -> list[Sql]:
        """Return the operands, converted to the type of the result."""
        is_exact = operation.operator == Operator.DIVIDE and all(
            operand.type.kind != TypeKind.FLOAT for operand in operation.operands
        )
        first, *others = (
            self.translate_as_number(operand, operation.type, is_exact)
            for operand in operation.operands
        )
        if operation.type.kind == TypeKind.INT and not any(map(is_int64, others)):
            first = self.dialect.widen_int(first)
        return [first, *others]

    def _translate_unary_arithmetic(self, operation: Operation) -> Sql | None:
        if operation.type.kind in TEMPORAL:
            return functions.translate_temporal_arithmetic(self, operation)
        (operand,) = self._translate_numbers(operation)
        if operation.operator == Operator.ABS:
            node = make_call("ABS", operand)
        else:
            node = sql.make_unary_minus(operand)
        if operation.type.kind == TypeKind.DECIMAL:
            return self.dialect.check_decimal_precision(node, get_scale(operand))
        if operation.type.kind == TypeKind.INT:
            return self.dialect.check_int_overflow(node, operation.type)
        return node

    def _translate_binary_arithmetic(self, operation: Operation) -> Sql | None:
        if operation.type.kind in TEMPORAL:
            return functions.translate_temporal_arithmetic(self, operation)
        left, right = self._translate_numbers(operation)
        node = self.make_checked_op(left, operation.operator, right, operation.type)
        if _always_fits_precision(operation.type):
            return self.dialect.remove_precision_check(node)
        return node

    def _translate_division(self, operation: Operation) -> Sql | None:
        """Translate `/` of floats or decimals, or `//` or `%` of ints."""
        operator, value_type = operation.operator, operation.type
        is_true_division = operator == Operator.DIVIDE
        if is_true_division and value_type.kind == TypeKind.DECIMAL:
            return self._translate_decimal_division(operation)
        if value_type.kind != (TypeKind.FLOAT if is_true_division else TypeKind.INT):
            return None
        if any(operand.type.kind in TEMPORAL for operand in operation.operands):
            return None
        left, right = self._translate_numbers(operation)
        if is_true_division:
            node = self.make_checked_op(left, operator, right, value_type)
        else:
            node = self._make_floor_division(left, operator, right, operation)
        if 0 not in operation.operands[1].type.domain:
            return node
        return self.dialect.reject_zero_divisor(right, node, value_type)

    def _translate_decimal_division(self, operation: Operation) -> Sql | None:
        """Multiply by the reciprocal of a constant divisor, if that is a finite decimal."""
        dividend, divisor = self._translate_numbers(operation)
        if not isinstance(divisor, exp.Literal):
            return None
        context = Context(prec=MAX_DECIMAL_DIGITS, traps=[])
        reciprocal = context.divide(1, Decimal(divisor.this))
        if context.flags[Inexact] or not reciprocal.is_finite():
            return None
        factor = self.dialect.make_literal(reciprocal, DECIMAL)
        return self.make_decimal_op(dividend, "*", factor)

    def make_min_max(
        self, operator: Operator, values: Sequence[Sql], value_type: Type
    ) -> Sql:
        if len(values) > sql.MAX_CHAIN_LENGTH:  # SQLite limits a function's arguments
            halves = values[: len(values) // 2], values[len(values) // 2 :]
            values = [self.make_min_max(operator, half, value_type) for half in halves]
        values = self.dialect.unify_types(values, value_type)
        return set_scale(
            make_call(self.dialect.min_max_functions[operator], *values),
            get_scale(values[0]),
        )

    def make_checked_op(
        self, left: Sql, operator: str, right: Sql, value_type: Type
    ) -> Sql:
        if value_type.kind == TypeKind.DECIMAL:
            return self.make_decimal_op(left, operator, right)
        if value_type.kind == TypeKind.INT and not is_int64(right):
            left = self.dialect.widen_int(left)
        # NaN and overflow propagate, so only the outermost result needs a guard.
        node = make_binary_op(
            sql.remove_guard(left, value_type.kind),
            operator,
            sql.remove_guard(right, value_type.kind),
        )
        if value_type.kind == TypeKind.INT:
            return self.dialect.check_int_overflow(node, value_type)
        error = self.dialect.make_operator_error(value_type, "a float comes to NaN")
        return sql.add_guard(self.dialect.is_nan(node), error, node, "float")

    def _make_floor_division(
        self, left: Sql, operator: str, right: Sql, operation: Operation
    ) -> Sql:
        """Return `//` or `%`, corrected from SQL's truncation to Python's floor."""
        remainder = make_binary_op(left, "%", right)
        is_modulo = operator == Operator.MODULO
        node = remainder if is_modulo else self.dialect.divide_ints(left, right)
        if all(
            get_numeric_range(operand.type)[0] >= 0 for operand in operation.operands
        ):
            return node
        signs_differ = make_binary_op(
            make_binary_op(remainder, "<", _ZERO),
            "!=",
            make_binary_op(right, "<", _ZERO),
        )
        is_rounded_up = make_binary_op(
            make_binary_op(remainder, "!=", _ZERO), "and", signs_differ
        )
        correction = right if is_modulo else make_number(-1)
        node = make_binary_op(
            node, "+", sql.make_case([(is_rounded_up, correction)], _ZERO)
        )
        return (
            node if is_modulo else self.dialect.check_int_overflow(node, operation.type)
        )


class _LambdaTranslator(ExpressionTranslator):
    """Translates the condition and the element of an aggregate over `item`."""

    def __init__(self, outer: ExpressionTranslator, item: Variable) -> None:
        self._outer = outer
        steps = InlineSteps(outer.steps)
        # Neither a column nor an enclosing lambda's parameter can have this name.
        self.parameter = sql.make_identifier(f"{item.name} @{steps.lambda_depth}")
        super().__init__(
            steps,
            dict(_iter_item_values(outer.dialect, item, self.parameter)),
            outer.translate_call,
            None,
        )

    def _translate_variable(self, variable: Variable, path: FieldPath = ()) -> Sql:
        """Repeat a lazy variable, so that it can fail only for an item that reads it."""
        root = get_root_variable(variable)
        if variable in self.inputs or (root.lazy and root.definition):
            return super()._translate_variable(variable, path)
        value = self._outer.translate_variable(variable, path)
        return self.steps.expand_references(value) if root.lazy else value


def _iter_item_values(
    dialect: Dialect, variable: Variable, node: Sql
) -> Iterator[tuple[Variable, Sql]]:
    """Yield `variable` and its fields with their values, given the item or field `node`."""
    value_type = variable.type
    if value_type.fields:
        yield variable, sql.make_presence_marker(sql.make_null_test(node))
    elif value_type.item and value_type.item.fields:
        yield variable, node
    else:
        yield variable, dialect.read_column(node, value_type)
    for (name, _), field in zip(value_type.fields, variable.all_fields, strict=True):
        yield from _iter_item_values(dialect, field, sql.make_field_access(node, name))


def _get_field_variable(variable: Variable, path: FieldPath) -> Variable:
    for index in path:
        variable = variable.all_fields[index]
    return variable


def _get_field_type(value_type: Type, path: FieldPath) -> Type:
    for index in path:
        _, value_type = value_type.fields[index]
    return value_type


# `translate_expression` handles CONDITIONAL, whose branches may be records, and
# DURATION_RATIO is supported only in a comparison. Other absent operators have no exact
# equivalent: each engine has its own UPPER and LOWER beyond ASCII, for example.
OPERATOR_TRANSLATORS: dict[
    Operator, Callable[[ExpressionTranslator, Operation], Sql | None]
] = {
    Operator.AND: ExpressionTranslator._translate_bool_op,
    Operator.OR: ExpressionTranslator._translate_bool_op,
    Operator.NOT: ExpressionTranslator._translate_not,
    **dict.fromkeys(COMPARISONS, ExpressionTranslator._translate_comparison),
    Operator.ADD: ExpressionTranslator._translate_binary_arithmetic,
    Operator.SUBTRACT: ExpressionTranslator._translate_binary_arithmetic,
    Operator.MULTIPLY: ExpressionTranslator._translate_binary_arithmetic,
    Operator.DIVIDE: ExpressionTranslator._translate_division,
    Operator.FLOOR_DIVIDE: ExpressionTranslator._translate_division,
    Operator.MODULO: ExpressionTranslator._translate_division,
    Operator.POWER: functions.translate_power,
    Operator.NEGATE: ExpressionTranslator._translate_unary_arithmetic,
    Operator.ABS: ExpressionTranslator._translate_unary_arithmetic,
    Operator.MIN: ExpressionTranslator._translate_min_max,
    Operator.MAX: ExpressionTranslator._translate_min_max,
    Operator.CONVERT: ExpressionTranslator._translate_conversion,
    **dict.fromkeys(ROUNDINGS, functions.translate_rounding),
    Operator.DATE_DIFFERENCE: functions.translate_date_difference,
    Operator.TIME_DIFFERENCE: functions.translate_time_difference,
    **dict.fromkeys(DATE_PARTS, functions.translate_temporal_part),
    **dict.fromkeys(PERIOD_PARTS, functions.translate_period_count),
    Operator.MAKE_DATE: functions.translate_date_constructor,
    Operator.CONCATENATE: functions.translate_concatenation,
    Operator.LENGTH: functions.translate_length,
    Operator.SUBSTRING: functions.translate_substring,
    Operator.SUBSTRING_BEFORE: functions.translate_partition,
    Operator.SUBSTRING_AFTER: functions.translate_partition,
    Operator.STARTS_WITH: functions.translate_affix_test,
    Operator.ENDS_WITH: functions.translate_affix_test,
    Operator.CONTAINS: functions.translate_contains,
}


def _is_quotient(expression: Expression) -> bool:
    definition = resolve_let(expression)
    is_division = isinstance(definition, Operation) and definition.operator in (
        Operator.DIVIDE,
        Operator.DURATION_RATIO,
    )
    return is_division and definition.type.kind == TypeKind.DECIMAL


def _always_fits_precision(value_type: Type) -> bool:
    """Return whether a decimal's scale and range rule out a value with too many digits."""
    if value_type.scale is None:
        return False
    magnitude = max(map(abs, get_numeric_range(value_type)))
    return bool(magnitude < 10 ** (MAX_DECIMAL_DIGITS - value_type.scale))


def _preserves_digit_count(factor: Sql) -> bool:
    """Return whether a check of `x * factor` implies that `x` fits `DECIMAL_DIGITS`.

    A product loses a significant digit only for each 2 or 5 that divides `factor`.
    """
    if not isinstance(factor, exp.Literal):
        return False
    digits = "".join(map(str, Decimal(factor.this).as_tuple().digits)).strip("0")
    exponent = len(digits) + DECIMAL_DIGITS - MAX_DECIMAL_DIGITS
    return all(int(digits or 0) % prime**exponent for prime in (2, 5))


def _list_branches(expression: Expression) -> list[Expression]:
    if (
        isinstance(expression, Operation)
        and expression.operator == Operator.CONDITIONAL
    ):
        return list(map(resolve_let, expression.operands[::2]))
    return []


def _should_distribute_test(operation: Operation) -> bool:
    """Return whether a test of the decimal `operation` should move into its branches.

    A quotient has no value to test, and DuckDB can test an input at any scale. Moving
    the test repeats the `let`s that it passes, so it is otherwise done only for a few.
    """
    roots: list[Expression] = [operation]
    *branches, _ = sort_topologically(roots, _list_branches)
    return 0 < len(branches) <= _MAX_DISTRIBUTED_BRANCHES or any(
        map(_is_quotient, branches)
    )
