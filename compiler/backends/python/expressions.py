"""The IR's expressions as Python."""

import math
from collections.abc import Collection, Mapping
from functools import cache, partial

import libcst as cst

from treewright.compiler.backends.python import cst_builders as py
from treewright.compiler.backends.python.aggregates import emit_reduction
from treewright.compiler.backends.python.cst_builders import Expr
from treewright.compiler.backends.python.module import Module
from treewright.compiler.backends.python.named_types import (
    allocate_field_names,
    tag_enum_members,
)
from treewright.compiler.backends.python.operations import (
    ARITHMETIC_OPERATORS,
    EMITTERS,
    uses_decimal_context,
)
from treewright.compiler.backends.python.spec_constants import SpecConstants
from treewright.compiler.backends.python.values import ValuePrinter
from treewright.compiler.check.ranges import get_numeric_range
from treewright.compiler.ir.identifiers import NameAllocator
from treewright.compiler.ir.nodes import (
    Aggregate,
    Call,
    Condition,
    Constant,
    Expression,
    FieldAccess,
    Operation,
    Table,
    Variable,
    VariableRef,
    get_root_variable,
    list_variables,
    walk,
)
from treewright.compiler.ir.operators import COMPARISONS, Operator, Reduction
from treewright.compiler.ir.types import Scalar, TypeKind


class ExpressionPrinter(ValuePrinter):
    def __init__(
        self,
        module: Module,
        local_names: Collection[str] = (),
        constants: SpecConstants | None = None,
    ) -> None:
        super().__init__(module, local_names, constants)
        self.locals: Mapping[Variable, str] = {}  # the local that holds each value
        self.getters: Mapping[Variable, str] = {}  # the function for a deferred read
        self.names = NameAllocator()  # of the scope's locals
        self.async_variables: Collection[Variable] = ()  # their functions are awaited
        self.trace_name = ""  # the local that collects the steps, in `NAME_trace`
        # A deferred test for null assigns the local of these, for the reads it guards.
        self.guarded_variables: set[Variable] = set()
        self._allocate_temporary = cache(lambda name: self.names.allocate_name(name))
        self.emit_condition = cache(self._emit_condition)

    def emit_expression(self, expression: Expression, role: str = "") -> Expr:
        """Return `expression`, with a check if it may be NaN, which fails every test.

        `role` is the `let` or output that it defines, for the error message.
        """
        if not role and _is_formula(expression):
            role = next((variable.name for variable in list_variables(expression)), "")
        node = self._emit_unchecked(expression, role)
        if _may_be_nan(expression):
            check = self.include_support("_coerce_float")
            return py.make_call(check, py.make_literal(role), node)
        return node

    def _emit_unchecked(self, expression: Expression, role: str) -> Expr:
        match expression:
            case Constant(value, value_type):
                return self.emit_constant(tag_enum_members(value, value_type))
            case VariableRef():
                return self._emit_reference(expression)
            case Condition():
                return self.emit_condition(expression)
            case Operation():
                return self._emit_operation(expression, role)
            case Call():
                return self._emit_call(expression, role)
            case FieldAccess():
                return self._emit_field_access(expression, role)
            case Aggregate():
                return self._emit_aggregate(expression, role)

    def _emit_aggregate(self, aggregate: Aggregate, role: str) -> Expr:
        source, condition, element = aggregate.operands
        is_unfiltered = isinstance(condition, Constant) and condition.value
        is_count = aggregate.reduction == Reduction.COUNT
        generator = py.make_generator(
            py.make_literal(1) if is_count else self.emit_expression(element, role),
            self.locals[aggregate.item],
            self.emit_expression(source, role),
            None if is_unfiltered else self.emit_expression(condition),
        )
        return emit_reduction(self, aggregate, generator)

    def emit_fetch(self, variable: Variable, function: Expr) -> Expr:
        """Return a call of `function`, which is the lazy input or getter of `variable`."""
        call = py.make_call(function)
        return py.make_await(call) if variable in self.async_variables else call

    def emit_trace_call(self, method: str, *arguments: Expr) -> Expr:
        return py.make_method_call(py.make_name(self.trace_name), method, *arguments)

    def _emit_call(self, call: Call, role: str) -> Expr:
        table = call.table
        arguments = {
            parameter.name: self._emit_argument(operand, parameter, table, role)
            for operand, parameter in zip(call.operands, table.parameters, strict=True)
        }
        with_trace = bool(self.trace_name) and self.module.is_traced(table)
        function = self.module.resolve_function(table, with_trace)
        if table.is_model:
            return py.make_call(function, **arguments)
        result = py.make_call(function, *arguments.values())
        if self.module.is_async(table):
            result = py.make_await(result)
        return self.emit_trace_call("include", result) if with_trace else result

    def _emit_argument(
        self, operand: Expression, parameter: Variable, table: Table, role: str
    ) -> Expr:
        # A classifier declares a category as a `Literal`, and accepts any value.
        needs_cast = (
            table.is_model and parameter.type.label and not parameter.type.choices
        )
        is_async = self.module.is_async(parameter)
        if (
            parameter.lazy
            and not needs_cast
            and isinstance(operand, VariableRef)
            and _is_plain_getter_call(operand)
            and is_async == (operand.variable in self.async_variables)
        ):
            return py.make_name(self.getters[operand.variable])
        value = self.emit_expression(operand, role)
        if needs_cast:
            cast_function = self.resolve_import("typing", "cast")
            any_type = self.resolve_import("typing", "Any")
            value = py.make_call(cast_function, any_type, value)
        return self._emit_thunk(operand, value, is_async) if parameter.lazy else value

    def _emit_thunk(self, operand: Expression, value: Expr, is_async: bool) -> Expr:
        """Return a function that gives `value`, as a lazy input of a called table."""
        include_support = partial(self.module.include_support, file="awaitables")
        if is_async and py.has_await(value):
            once = py.make_call(self.resolve_builtin("range"), py.make_literal(1))
            items = py.make_generator(value, "_", once)
            return py.make_call(include_support("_defer"), items)
        if is_async:
            value = py.make_call(include_support("_make_awaitable"), value)
        item_names = [self.locals[item] for item in _list_outer_items(operand)]
        function = py.make_lambda(value, item_names)
        if not item_names:
            return function
        # Linters reject a closure over a loop's variable.
        bind = self.resolve_import("functools", "partial")
        return py.make_call(bind, function, *map(py.make_name, item_names))

    def _emit_field_access(self, access: FieldAccess, role: str) -> Expr:
        (operand,) = access.operands
        record = self.emit_expression(operand, role)
        field_name = allocate_field_names(operand.type)[access.index]
        if not operand.type.optional:
            return py.make_attribute(record, field_name)
        condition = record
        if not isinstance(record, cst.Name):
            temporary = self.names.allocate_name(f"{operand.type.label}_result")
            condition = py.make_named_expression(temporary, record)
            record = py.make_name(temporary)
        field = py.make_attribute(record, field_name)
        return py.make_conditional(field, condition, py.NONE)

    def emit_path(self, variable: Variable) -> Expr:
        """Return the local of `variable`, or for a field, its path from a local."""
        if not variable.owner:
            return py.make_name(self.locals[variable])
        return _emit_field(self.emit_path(variable.owner), variable)

    def _emit_deferred_value(self, variable: Variable) -> Expr:
        if owner := variable.owner:
            record = self._emit_deferred_value(owner)
            if owner.type.optional:
                record = py.make_call(self.include_support("_require_not_none"), record)
            return _emit_field(record, variable)
        if variable not in self.getters:  # an eager input, or a list's item
            return self.emit_path(variable)
        return self.emit_fetch(variable, py.make_name(self.getters[variable]))

    def _emit_tested_value(self, reference: VariableRef) -> Expr:
        """Return the value of `reference` again, after a test for null has read it."""
        if reference.deferred:
            return py.make_name(self._get_temporary(reference.variable))
        return self.emit_path(reference.variable)

    def _get_temporary(self, variable: Variable) -> str:
        """Return the local to which a deferred test assigns `variable`."""
        return self.locals.get(variable) or self._allocate_temporary(variable.name)

    def _emit_reference(self, reference: VariableRef) -> Expr:
        variable = reference.variable
        is_guarded = variable.type.optional and not reference.type.optional
        if reference.deferred and (reference.assumed or not is_guarded):
            value = self._emit_deferred_value(variable)
        else:
            value = self.emit_path(variable)
        if reference.assumed:  # not null, but the path does not prove that to mypy
            return py.make_call(self.include_support("_require_not_none"), value)
        return value

    def _emit_operation(self, operation: Operation, role: str) -> Expr:
        operands = [
            self._emit_operation_operand(operand, operation.operator, role)
            for operand in operation.operands
        ]
        node = EMITTERS[operation.operator](self, operation, operands)
        if uses_decimal_context(operation):
            self.decimal_nodes.add(node)
        return node

    def _emit_operation_operand(
        self, operand: Expression, operator: Operator, role: str
    ) -> Expr:
        if isinstance(operand, Constant) and operator in COMPARISONS:
            return self.emit_operand(tag_enum_members(operand.value, operand.type))
        if operator in ARITHMETIC_OPERATORS:  # NaN propagates, so check the result only
            return self._emit_unchecked(operand, role)
        return self.emit_expression(operand, role)

    def _emit_condition(self, condition: Condition) -> Expr:
        reference, values = condition.subject, condition.values
        value_type, name = reference.type, reference.variable.name
        subject = self._emit_reference(reference)
        enumerated = value_type.enumerate_values(values)
        if value_type.optional and reference.deferred:
            is_one_test = enumerated and not _has_null_and_others(enumerated[0])
            if not is_one_test or reference.variable in self.guarded_variables:
                temporary = self._get_temporary(reference.variable)  # it is read again
                subject = py.make_named_expression(temporary, subject)
        if enumerated:
            return self._emit_enumerated_test(subject, reference, *enumerated)
        intervals = list(values.iter_intervals())
        if not value_type.optional:
            return self.emit_interval_test(subject, name, value_type, intervals)
        in_range = self.emit_interval_test(
            self._emit_tested_value(reference), name, value_type, intervals
        )
        null_test = self.emit_membership_test(
            subject, name, [None], not values.has_null
        )
        operator = "or" if values.has_null else "and"
        return py.make_bool_op(operator, [null_test, in_range])

    def _emit_enumerated_test(
        self, subject: Expr, reference: VariableRef, values: list[Scalar], negated: bool
    ) -> Expr:
        """Return `subject in values`, or with `negated`, `subject not in values`."""
        value_type, name = reference.type, reference.variable.name
        if not values:
            return py.make_literal(negated)
        values = [tag_enum_members(value, value_type) for value in values]
        if value_type.kind == TypeKind.BOOL and not value_type.optional:
            if len(values) == 1:
                return subject if values[0] else py.make_unary_op("not", subject)
        if not _has_null_and_others(values):
            return self.emit_membership_test(subject, name, values, negated)
        # mypy does not narrow on a set that holds None.
        local = self._emit_tested_value(reference)
        non_null_values = [value for value in values if value is not None]
        tests = [
            self.emit_membership_test(subject, name, [None], negated),
            self.emit_membership_test(local, name, non_null_values, negated),
        ]
        return py.make_bool_op("and" if negated else "or", tests)


def _list_outer_items(expression: Expression) -> list[Variable]:
    """Return the items that `expression` reads, of the aggregates that enclose it."""
    nodes = list(walk(expression))
    inner_items = {node.item for node in nodes if isinstance(node, Aggregate)}
    roots = (get_root_variable(n.variable) for n in nodes if isinstance(n, VariableRef))
    return [v for v in dict.fromkeys(roots) if v.is_bound and v not in inner_items]


def _emit_field(record: Expr, field: Variable) -> Expr:
    assert field.owner and isinstance(field.definition, FieldAccess)
    field_names = allocate_field_names(field.owner.type)
    return py.make_attribute(record, field_names[field.definition.index])


def _has_null_and_others(values: list[Scalar]) -> bool:
    return None in values and len(values) > 1


def _is_plain_getter_call(reference: VariableRef) -> bool:
    """Return whether `reference` is emitted as just a call of its getter."""
    is_narrowed = reference.type.optional != reference.variable.type.optional
    return reference.deferred and not (is_narrowed or reference.variable.owner)


def _is_formula(expression: Expression) -> bool:
    """Return whether `expression` computes a value, and is not just a group of tests."""
    if isinstance(expression, Operation):
        return expression.operator not in (Operator.AND, Operator.OR)
    return isinstance(expression, Call | FieldAccess | Aggregate)


def _may_be_nan(expression: Expression) -> bool:
    """Return whether float arithmetic can give NaN, as `inf - inf` and `inf * 0` do."""
    if expression.type.kind != TypeKind.FLOAT:
        return False
    if not isinstance(expression, Operation):
        return (
            isinstance(expression, Aggregate) and expression.reduction == Reduction.SUM
        )
    operator, operands = expression.operator, expression.operands
    if operator not in ARITHMETIC_OPERATORS:
        return operator == Operator.LIST_SUM
    may_be_infinite = [
        operand.type.kind == TypeKind.FLOAT
        and math.inf in map(abs, get_numeric_range(operand.type))
        for operand in operands
    ]
    if operator == Operator.MULTIPLY:
        pairs = zip(may_be_infinite, reversed(operands), strict=True)
        creates_nan = any(
            infinite and 0 in other.type.domain for infinite, other in pairs
        )
    else:
        creates_nan = may_be_infinite == [True, True]
    return creates_nan or any(map(_may_be_nan, operands))
