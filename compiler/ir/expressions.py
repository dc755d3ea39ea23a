"""Analyses and rewrites of expressions."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import replace

from treewright.compiler.ir.intervals import IntervalSet, Ordinal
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
    make_bool_op,
)
from treewright.compiler.ir.operators import EQUALITIES, OPPOSITES, Operator
from treewright.compiler.ir.types import BOOL, Scalar, TypeKind


def make_comparison_set(operator: Operator, ordinal: Ordinal) -> IntervalSet:
    """Return the set of all `x` for which `x <operator> ordinal` is true."""
    if operator in EQUALITIES:
        singleton = IntervalSet.from_ordinals([ordinal])
        return singleton if operator == Operator.EQUAL else ~singleton
    bound = ordinal, operator in (Operator.LESS_EQUAL, Operator.GREATER)
    is_upper_bound = operator in (Operator.LESS, Operator.LESS_EQUAL)
    return IntervalSet((bound,), unbounded_below=is_upper_bound)


def negate(expression: Expression) -> Expression:
    match expression:
        case Condition(subject, values, opposite):
            return Condition(subject, opposite, values)
        case Constant(value):
            return Constant(not value, BOOL)
        case Operation(Operator.NOT, (operand,)):
            return operand
        case Operation(operator, operands) if operator in OPPOSITES:
            return Operation(OPPOSITES[operator], operands, BOOL)
    return Operation(Operator.NOT, (expression,), BOOL)


def iter_implied_domains(
    expression: Expression, truth: bool
) -> Iterator[tuple[Variable, IntervalSet]]:
    """Yield (variable, its possible values), given that `expression` equals `truth`."""
    match expression:
        case Condition(subject, values, opposite):
            yield subject.variable, values if truth else opposite
        case Operation(Operator.NOT, (operand,)):
            yield from iter_implied_domains(operand, not truth)
        case Operation(operator, operands) if operator == (
            Operator.AND if truth else Operator.OR
        ):
            for operand in operands:
                yield from iter_implied_domains(operand, truth)


def resolve_let(expression: Expression) -> Expression:
    """Follow references to `let` variables, and return the final definition."""
    while isinstance(expression, VariableRef) and expression.variable.definition:
        expression = expression.variable.definition
    return expression


def is_decimal_formatting(node: Expression) -> bool:
    """Return whether `node` converts a decimal to text, where 1.5 and 1.50 differ."""
    return (
        isinstance(node, Operation)
        and node.operator == Operator.TO_STRING
        and node.operands[0].type.kind == TypeKind.DECIMAL
    )


def list_unconditional_operands(expression: Expression) -> Sequence[Expression]:
    """Return the operands that every evaluation of `expression` evaluates."""
    match expression:
        case Operation(Operator.AND | Operator.OR, (first, *_)) | Operation(
            Operator.CONDITIONAL, (_, first, _)
        ):
            return [first]
        case Aggregate(_, _, (source, *_)):
            return [source]
        case Call(table, arguments):
            pairs = zip(arguments, table.parameters, strict=True)
            return [argument for argument, parameter in pairs if not parameter.lazy]
    return expression.operands


def get_must_read_variables(expression: Expression) -> list[Variable]:
    """Return the variables that every evaluation of `expression` reads."""
    if isinstance(expression, VariableRef):
        return [expression.variable]
    return [
        variable
        for operand in list_unconditional_operands(expression)
        for variable in get_must_read_variables(operand)
    ]


def map_references(
    expression: Expression, transform: Callable[[VariableRef], VariableRef]
) -> Expression:
    """Return `expression` with `transform` applied to each variable reference."""
    match expression:
        case Constant():
            return expression
        case VariableRef():
            return transform(expression)
        case Condition(subject):
            new_subject = transform(subject)
            return (
                expression
                if new_subject is subject
                else replace(expression, subject=new_subject)
            )
    operands = tuple(
        map_references(operand, transform) for operand in expression.operands
    )
    return replace(expression, operands=operands)


def inline_computed_cells(expression: Expression) -> Expression:
    """Return `expression` with each computed cell replaced by its definition."""
    match expression:
        case VariableRef(Variable(inline=True, definition=definition)) if definition:
            return definition
        case Condition(subject, values) if subject.variable.inline:
            if (True in values) == (False in values):
                return Constant(True in values, BOOL)
            return (
                inline_computed_cells(subject)
                if True in values
                else negate(inline_computed_cells(subject))
            )
        case Operation(Operator.AND | Operator.OR as operator, operands):
            return make_bool_op(operator, map(inline_computed_cells, operands))
        case Operation(Operator.NOT, (operand,)):
            return negate(inline_computed_cells(operand))
    return expression


def simplify(
    expression: Expression, domains: Mapping[Variable, IntervalSet]
) -> Expression:
    """Return `expression` without the tests that the variables' `domains` decide."""
    if isinstance(expression, Condition) and expression.subject.variable in domains:
        possible = expression.subject.variable.type.restrict(
            domains[expression.subject.variable]
        )
        for truth, excluded in (True, ~expression.values), (False, expression.values):
            if not possible.restrict(excluded).domain:
                return Constant(truth, BOOL)
    if isinstance(expression, Constant | VariableRef | Condition):
        return expression
    operands = tuple(simplify(operand, domains) for operand in expression.operands)
    match expression, operands:
        case Operation(Operator.EQUAL | Operator.NOT_EQUAL as operator), (
            VariableRef(left),
            VariableRef(right),
        ):
            if left.type.choices and right.type.choices:
                if _get_possible_choices(left, domains).isdisjoint(
                    _get_possible_choices(right, domains)
                ):
                    return Constant(operator == Operator.NOT_EQUAL, BOOL)
        case Operation(Operator.CONDITIONAL), (
            if_true,
            Constant(truth_value),
            if_false,
        ):
            return if_true if truth_value else if_false
        case Operation(Operator.NOT), (Constant() as operand,):
            return negate(operand)
        case Operation(Operator.AND | Operator.OR as operator), _:
            constants = {
                operand.value for operand in operands if isinstance(operand, Constant)
            }
            if (operator == Operator.OR) in constants:
                return Constant(operator == Operator.OR, BOOL)
            return make_bool_op(operator, operands)
    return replace(expression, operands=operands)


def _get_possible_choices(
    variable: Variable, domains: Mapping[Variable, IntervalSet]
) -> set[Scalar]:
    enum_type = variable.type
    domain = enum_type.domain & domains.get(variable, enum_type.domain)
    choices = (*enum_type.choices, None)
    return {choice for choice in choices if enum_type.to_ordinal(choice) in domain}


def make_structural_key(
    expression: Expression,
    identify: Callable[[Variable | Table], Hashable] = lambda node: node,
) -> Hashable:
    """Return a key that is equal for expressions with the same structure.

    `identify` returns the key of a variable or a called table.
    """
    node_key: Hashable
    match expression:
        case VariableRef(variable):
            return variable.name if variable.is_bound else identify(variable)
        case Constant(value, value_type):
            node_key = repr(value), value_type.kind
        case Condition(_, values):
            node_key = values
        case Operation(operator, _, value_type):
            node_key = operator, value_type.kind
        case Call(table):
            node_key = identify(table)
        case FieldAccess(index):
            node_key = index
        case Aggregate(reduction, item):
            node_key = reduction, item.name
    operands = expression.operands
    return node_key, *(make_structural_key(operand, identify) for operand in operands)
