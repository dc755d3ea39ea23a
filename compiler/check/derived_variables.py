"""Makes the variables that have a definition: lets, computed cells and fields."""

from fractions import Fraction

from treewright.compiler.ir.intervals import NOT_NULL
from treewright.compiler.ir.nodes import (
    Call,
    Constant,
    Expression,
    FieldAccess,
    Operation,
    Variable,
    VariableRef,
    get_dependencies,
    get_root_variable,
    make_bool_op,
    make_membership_test,
    walk,
)
from treewright.compiler.ir.operators import Operator
from treewright.compiler.syntax.diagnostics import Span


def make_derived_variable(
    name: str,
    value: Expression,
    span: Span,
    cost: Fraction | None = None,
    *,
    inline: bool = False,
    non_null_requirements: frozenset[Variable] = frozenset(),
    owner: Variable | None = None,
) -> Variable:
    """Return a variable defined by `value`. It is lazy if any dependency is."""
    dependencies = get_dependencies(value)
    lazy_dependencies = [
        dependency for dependency in dependencies if get_root_variable(dependency).lazy
    ]
    has_call = any(isinstance(node, Call) for node in walk(value))
    lazy = bool(lazy_dependencies) or cost is not None or has_call
    if cost is None:
        # One for the test, plus each lazy input's cost in excess of one.
        extra_costs = (
            max(dependency.cost - 1, Fraction())
            for dependency in lazy_dependencies
            if not dependency.definition
        )
        cost = sum(extra_costs, Fraction(1))
    return Variable(
        name,
        value.type,
        span,
        cost,
        lazy,
        value,
        inline=inline,
        non_null_requirements=non_null_requirements,
        owner=owner,
    )


def get_or_add_field(owner: Variable, index: int, span: Span) -> Variable:
    """Return the variable for field `index` of the record `owner`, first read at `span`."""
    if index not in owner.fields:
        name, field_type = owner.type.fields[index]
        record = owner.reference
        non_null_requirements = owner.non_null_requirements
        if owner.type.optional:
            record = VariableRef(owner, owner.type.restrict(NOT_NULL), assumed=True)
            non_null_requirements |= {owner}
        owner.fields[index] = make_derived_variable(
            f"{owner.name}.{name}",
            FieldAccess(index, (record,), field_type),
            span,
            non_null_requirements=non_null_requirements,
            owner=owner,
        )
    return owner.fields[index]


def make_non_null_test(variables: frozenset[Variable]) -> Expression:
    """Return the test that none of `variables` is null, each record before its fields."""
    ordered = sorted(
        variables,
        key=lambda variable: (len(variable.non_null_requirements), variable.span),
    )
    tests = (make_membership_test(variable.reference, NOT_NULL) for variable in ordered)
    return make_bool_op(Operator.AND, tests)


def make_nullable_field(field: Variable) -> Variable:
    """Return a let that equals `field`, or null where a record on its path is null."""
    value_type = field.type.with_null()
    guard = make_non_null_test(field.non_null_requirements)
    operands = (field.reference, guard, Constant(None, value_type))
    value = Operation(Operator.CONDITIONAL, operands, value_type)
    return make_derived_variable(field.name, value, field.span)
