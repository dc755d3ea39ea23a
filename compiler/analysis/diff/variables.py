"""One set of variables for the versions of a table.

Inputs are matched by name. A `let` or a computed cell is shared if its definitions are
structurally equal, and otherwise each version has its own.
"""

import contextlib
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from treewright.compiler.analysis.column_partition import ColumnPartition
from treewright.compiler.analysis.diff.fingerprints import Fingerprints
from treewright.compiler.analysis.diff.search import Box
from treewright.compiler.evaluate.batch_evaluator import CallFunction, ModuleEnvironment
from treewright.compiler.ir.expressions import make_structural_key
from treewright.compiler.ir.intervals import NOT_NULL, IntervalSet
from treewright.compiler.ir.nodes import (
    Aggregate,
    Condition,
    Constant,
    Expression,
    FieldAccess,
    Operation,
    Table,
    Variable,
    VariableRef,
    get_root_variable,
    make_bool_op,
    make_membership_test,
)
from treewright.compiler.ir.operators import Operator, Reduction
from treewright.compiler.ir.printing import format_expression
from treewright.compiler.ir.types import (
    BOOL,
    DECIMAL,
    INT,
    STRING,
    TEXT_KINDS,
    Scalar,
    Type,
    make_enum_type,
)

type InputValues = Mapping[str, Scalar]  # the value of each input, by name

TRUE = IntervalSet.from_ordinals([True])
# A LookupError comes from an argument that failed, and a TypeError from evaluating a
# formula outside its null guards.
EVALUATION_ERRORS = (ArithmeticError, LookupError, TypeError, ValueError)


class FailureVariable(Variable):
    """True where evaluating `subject` raises an error."""

    def __init__(self, subject: Variable) -> None:
        super().__init__("", BOOL, definition=subject.reference)
        self.subject = subject


class CaseEnvironment(ModuleEnvironment):
    """Also evaluates each `FailureVariable`."""

    def __getitem__(self, variable: Variable) -> Any:
        if not isinstance(variable, FailureVariable):
            return super().__getitem__(variable)
        try:
            self[variable.subject]
        except EVALUATION_ERRORS:
            return True
        return False

    def is_in_box(self, box: Box) -> bool:
        """Test each variable of `box` that has a value."""
        for variable, values in box.items():
            with contextlib.suppress(*EVALUATION_ERRORS):
                if variable.type.to_ordinal(self[variable]) not in values:
                    return False
        return True


class SharedVariables:
    def __init__(self, tables: Sequence[Table], fingerprints: Fingerprints) -> None:
        """`tables` has one table, or its old version and then its new one."""
        self.fingerprints = fingerprints
        self.inputs: dict[str, Variable] = {}  # with the values that any version takes
        self.retyped_inputs: set[str] = set()
        self.failures: dict[Variable, FailureVariable] = {}  # by shared variable
        self._shared: dict[Variable, Variable] = {}
        self.list_domain_tests = cache(self._list_domain_tests)

        self._derived_by_key: dict[Hashable, Variable] = {}
        for table in reversed(tables):
            for parameter in table.parameters:
                self._add_input(parameter)

    def _add_input(self, parameter: Variable) -> None:
        other = self.inputs.get(parameter.name, parameter)
        if (value_type := unify_types(other.type, parameter.type)) is None:
            self.retyped_inputs.add(parameter.name)
        self.inputs[parameter.name] = Variable(
            parameter.name, value_type or other.type, lazy=parameter.lazy or other.lazy
        )

    def add_versions(self, old: Table, new: Table) -> None:
        """Share all variables, and add "old" or "new" to each ambiguous name."""
        new_variables, old_variables = (
            {self.get_shared_variable(variable) for variable in table.derived}
            for table in (new, old)
        )
        counts = Counter(variable.name for variable in old_variables | new_variables)
        for variable in old_variables ^ new_variables:
            if counts[variable.name] > 1:
                version = "old" if variable in old_variables else "new"
                name = f"({variable.name})" if variable.inline else variable.name
                variable.name = f"{version} {name}"

    def get_shared_variable(self, variable: Variable) -> Variable:
        """Return the shared variable for a version's `variable`."""
        if variable.owner and not get_root_variable(variable).definition:
            assert isinstance(variable.definition, FieldAccess)
            owner = self.get_shared_variable(variable.owner)
            return owner.all_fields[variable.definition.index]
        if variable.definition is None:
            is_item = variable.is_bound
            return self._shared[variable] if is_item else self.inputs[variable.name]
        if variable not in self._shared:
            self._shared[variable] = self._add_derived(variable, variable.definition)
        return self._shared[variable]

    def _add_derived(self, variable: Variable, definition: Expression) -> Variable:
        value_type = variable.type
        can_fail = self.fingerprints.can_evaluation_fail(definition)
        definition = self._translate_expression(definition)
        key = (
            make_structural_key(definition, self._get_identity),
            value_type.kind,
            frozenset(value_type.choices),
        )
        if (shared := self._derived_by_key.get(key)) is None:
            shared = self._derived_by_key[key] = Variable(
                variable.name, value_type, definition=definition, inline=variable.inline
            )
        elif shared.type != value_type:  # its inputs have other domains
            shared.type = unify_types(shared.type, value_type) or value_type
            shared.reference = VariableRef(shared, shared.type)
        if can_fail and shared not in self.failures:
            self.failures[shared] = FailureVariable(shared)
        return shared

    def _list_domain_tests(self, parameter: Variable) -> list[Condition]:
        """Return tests that exclude the values that only another version accepts."""
        tests = self._iter_domain_tests(self.inputs[parameter.name], parameter.type)
        return list(map(make_variable_test, tests))

    def _iter_domain_tests(
        self, shared: Variable, value_type: Type
    ) -> Iterator[Expression]:
        domain = convert_values(value_type.domain, value_type, shared.type)
        if shared.type.domain & ~domain:
            partition = ColumnPartition(shared, [domain])
            (classes,) = partition.cells
            yield partition.get_condition(classes, partition.all_classes & ~classes)
        tests = list(self._iter_non_null_tests(shared, value_type))
        if tests and shared.type.optional:
            is_null = make_membership_test(shared.reference, ~NOT_NULL)
            tests = [make_bool_op(Operator.AND, tests)]
            tests = [make_bool_op(Operator.OR, [is_null, *tests])]
        yield from tests

    def _iter_non_null_tests(
        self, shared: Variable, value_type: Type
    ) -> Iterator[Expression]:
        """Yield the tests of a non-null value's scale, fields and items."""
        value = VariableRef(shared, shared.type.with_null(False))
        if (scale := value_type.scale) not in (None, shared.type.scale):
            operands = value, Constant(scale, INT)
            rounded = Operation(Operator.ROUND, operands, DECIMAL._replace(scale=scale))
            yield Operation(Operator.EQUAL, (value, rounded), BOOL)
        for index, (_, field_type) in enumerate(value_type.fields):
            yield from self._iter_domain_tests(shared.all_fields[index], field_type)
        if value_type.item and shared.type.item:
            item = Variable("item", shared.type.item, item_of=value)
            if tests := list(self._iter_domain_tests(item, value_type.item)):
                is_valid = make_bool_op(Operator.AND, tests)
                yield Aggregate(
                    Reduction.ALL, item, (value, Constant(True, BOOL), is_valid), BOOL
                )

    def _get_identity(self, node: Variable | Table) -> Hashable:
        return self.fingerprints.hash_table(node) if isinstance(node, Table) else node

    def _translate_expression(self, expression: Expression) -> Expression:
        """Return `expression` over the shared variables."""
        match expression:
            case Constant():
                return expression
            case VariableRef():
                return self._translate_reference(expression)
            case Condition(subject, values, opposite):
                reference = self._translate_reference(subject)
                return Condition(
                    reference,
                    convert_values(values, subject.type, reference.type),
                    convert_values(opposite, subject.type, reference.type),
                )
            case Aggregate(_, item, (source, *others)):
                source = self._translate_expression(source)
                shared_item = self._shared[item] = Variable(
                    item.name, source.type.item or item.type, item_of=source
                )
                operands = source, *map(self._translate_expression, others)
                return replace(expression, item=shared_item, operands=operands)
        operands = tuple(map(self._translate_expression, expression.operands))
        return replace(expression, operands=operands)

    def _translate_reference(self, reference: VariableRef) -> VariableRef:
        shared = self.get_shared_variable(reference.variable)
        if shared.type == reference.variable.type:
            return VariableRef(shared, reference.type)
        return VariableRef(shared, shared.type.with_null(reference.type.optional))

    def make_environment(
        self, case: InputValues, call: CallFunction
    ) -> CaseEnvironment:
        return CaseEnvironment(
            {variable: case[name] for name, variable in self.inputs.items()}, call
        )


def make_variable_test(test: Expression) -> Condition:
    """Return `test` as a test of a variable, which a box can constrain."""
    if isinstance(test, Condition):
        return test
    variable = Variable(format_expression(test), BOOL, definition=test, inline=True)
    return make_membership_test(variable.reference, TRUE)


def contains_value(value_type: Type, values: IntervalSet, value: Scalar) -> bool:
    """Return whether `values`, a set of ordinals of `value_type`, has `value`."""
    if value is not None and value_type.choices and value not in value_type.choices:
        return False
    return value_type.fits_scale(value) and value_type.to_ordinal(value) in values


def convert_values(values: IntervalSet, source: Type, target: Type) -> IntervalSet:
    """Convert `values` from the ordinals of `source` to those of `target`."""
    if source.choices == target.choices:
        return values
    return IntervalSet.from_ordinals(
        target.to_ordinal(choice)
        for choice in target.choices or source.choices
        if contains_value(source, values, choice)
    )._replace(has_null=values.has_null)


def unify_types(first: Type, second: Type) -> Type | None:
    """Return a type for the values of both types, or None if their kinds differ."""
    if first == second:
        return first
    optional = first.optional or second.optional
    if first.choices and second.choices:
        choices = dict.fromkeys(first.choices + second.choices)
        return make_enum_type(list(choices)).with_null(optional)
    if {first.kind, second.kind} == set(TEXT_KINDS):
        return STRING.with_null(optional)
    if first.kind != second.kind or list(dict(first.fields)) != list(
        dict(second.fields)
    ):
        return None
    if first.item and second.item:
        if (item := unify_types(first.item, second.item)) is None:
            return None
        first = first._replace(item=item)
    fields = []
    for (name, left), (_, right) in zip(first.fields, second.fields, strict=True):
        if (field_type := unify_types(left, right)) is None:
            return None
        fields.append((name, field_type))
    scale = (
        None
        if first.scale is None or second.scale is None
        else max(first.scale, second.scale)
    )
    domain = IntervalSet.union([first.domain, second.domain])
    return first._replace(domain=domain, scale=scale, fields=tuple(fields))
