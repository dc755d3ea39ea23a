"""The formulas that the solver takes, and the cases that it returns.

A formula is a bool expression of the IR, or a combination of them. An expression holds
if it evaluates to true without raising, so `Not(test)` holds where `test` raises and
`negate(test)` does not.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Any, NamedTuple

from treewright.compiler.ir.expressions import map_references
from treewright.compiler.ir.interpreter import (
    Environment,
    count_call,
)
from treewright.compiler.ir.nodes import (
    Aggregate,
    Call,
    Expression,
    FieldAccess,
    Operation,
    Table,
    Variable,
    VariableRef,
)
from treewright.compiler.ir.operators import Operator
from treewright.compiler.ir.policies import LISTING_POLICIES, HitPolicy
from treewright.compiler.ir.types import BOOL, Scalar, Type

EVALUATION_ERRORS = (ArithmeticError, ValueError)


@dataclass(frozen=True, eq=False)
class Raises:
    """Evaluating `expression`, of any type, raises an error."""

    expression: Expression


@dataclass(frozen=True, eq=False)
class InDomain:
    """`expression` evaluates to a value that an input of `value_type` accepts."""

    expression: Expression
    value_type: Type


@dataclass(frozen=True, eq=False)
class Not:
    operand: Formula


@dataclass(frozen=True, eq=False)
class AllOf:
    operands: Sequence[Formula]


@dataclass(frozen=True, eq=False)
class AnyOf:
    operands: Sequence[Formula]


class FieldUpdate(FieldAccess):
    """Its first operand, a record, with its second operand as the field at `index`."""


type Substitution = Callable[[Expression], Expression]
type Formula = Expression | Raises | InDomain | Not | AllOf | AnyOf


def make_self_calls(table: Table) -> list[Call]:
    """Return a call of `table` on its own inputs; one for each output, if it lists results."""
    tables = [table]
    if table.policy in LISTING_POLICIES:  # a call can list only one output
        tables = [_select_output(table, index) for index in range(len(table.outputs))]
    arguments = tuple(parameter.reference for parameter in table.parameters)
    return [Call(callee, arguments, callee.return_type) for callee in tables]


def _select_output(table: Table, index: int) -> Table:
    """Return the collecting `table` with only its output at `index`."""
    selection = slice(index, index + 1)
    return replace(
        table,
        outputs=table.outputs[selection],
        rules=tuple(
            rule._replace(results=(rule.results[0][selection],)) for rule in table.rules
        ),
        default=table.default and table.default[selection],
    )


def make_difference(left: Expression, right: Expression) -> Formula:
    """Return the formula that the two values differ, or that only one of them raises."""
    return AnyOf(
        [
            Operation(Operator.NOT_EQUAL, (left, right), BOOL),
            AllOf([Raises(left), Not(Raises(right))]),
            AllOf([Not(Raises(left)), Raises(right)]),
        ]
    )


def make_outside_domain(expression: Expression, value_type: Type) -> Formula:
    """Return the formula that `expression` has a value that `value_type` excludes."""
    return AllOf([Not(Raises(expression)), Not(InDomain(expression, value_type))])


def make_input_substitution(variable: Variable, value: Expression) -> Substitution:
    """Return the `make_substitution` that gives an input, or a field of one, `value`."""
    while variable.owner:
        assert isinstance(variable.definition, FieldAccess)
        index, variable = variable.definition.index, variable.owner
        value = FieldUpdate(index, (variable.reference, value), variable.type)
    return make_substitution({variable: value})


def make_substitution(
    replacements: Mapping[Variable, Expression],
) -> Substitution:
    """Return a function that applies `replacements` to an expression and its lets.

    Each let that depends on a replaced variable is copied once.
    """
    copies = {
        variable: Variable(variable.name, variable.type, definition=expression)
        for variable, expression in replacements.items()
    }

    def replace_reference(reference: VariableRef) -> VariableRef:
        variable = reference.variable
        if variable not in copies:
            if variable.is_bound or not variable.definition:
                return reference
            if variable.dependencies.isdisjoint(copies):
                return reference
            copies[variable] = Variable(
                variable.name,
                variable.type,
                definition=substitute(variable.definition),
                inline=variable.inline,
            )
        return replace(reference, variable=copies[variable])

    def substitute(expression: Expression) -> Expression:
        return map_references(expression, replace_reference)

    return substitute


def replace_item(items: tuple[Any, ...], index: int, item: Any) -> tuple[Any, ...]:
    return (*items[:index], item, *items[index + 1 :])


def is_in_domain(value: Any, value_type: Type) -> bool:
    """Return whether an input of `value_type` accepts `value`, which has its kind."""
    if value is None:
        return value_type.optional
    if value_type.item:
        return all(is_in_domain(item, value_type.item) for item in value)
    if value_type.fields:
        field_types = (field_type for _, field_type in value_type.fields)
        return all(map(is_in_domain, value, field_types, strict=True))
    if value_type.choices and value not in value_type.choice_indices:
        return False
    is_member = value_type.to_ordinal(value) in value_type.domain
    return is_member and value_type.fits_scale(value)


@dataclass
class Alternatives:
    """Which of a rule's `or` alternatives each call gives: by default, the first."""

    # By table and by the values of its `list_eager_parameters`.
    indices: Mapping[tuple[Table, tuple[Scalar, ...]], int]
    # Describes each later alternative that a call has given so far.
    descriptions: dict[str, None] = field(default_factory=dict)


def list_eager_parameters(table: Table) -> list[Variable]:
    return [parameter for parameter in table.parameters if not parameter.lazy]


class Case(Environment):
    """Values of inputs. Like a generated module, it checks the arguments of a call."""

    def __init__(
        self,
        values: Mapping[Variable, Any],
        alternatives: Alternatives | None = None,
        call_counter: Iterator[int] | None = None,
    ) -> None:
        super().__init__(values, call_counter)
        self.alternatives = alternatives or Alternatives({})
        self._truth_values: dict[Formula, bool] = {}

    def __getitem__(self, variable: Variable) -> Any:
        if any(self[required] is None for required in variable.non_null_requirements):
            raise ValueError(f"`{variable.name}` needs a value that is null")
        return super().__getitem__(variable)

    def evaluate_node(self, expression: Expression) -> Any:
        if isinstance(expression, FieldUpdate):
            record, value = map(self.evaluate_node, expression.operands)
            return replace_item(record, expression.index, value)
        if isinstance(expression, Aggregate) and expression.item in self.values:
            item = self.values[expression.item]  # a formula may read it as an input
            try:
                return super().evaluate_node(expression)
            finally:
                self.values[expression.item] = item
        if not isinstance(expression, Call):
            return super().evaluate_node(expression)
        count_call(self._call_counter)
        table = expression.table
        arguments = dict(zip(table.parameters, expression.operands, strict=True))
        callee = _CalleeCase(self, arguments, checks_arguments=not table.is_model)
        eager_values = tuple(
            callee[parameter] for parameter in list_eager_parameters(table)
        )
        if index := self.alternatives.indices.get((table, eager_values)):
            table = callee.select_alternative(table, index)
        return callee.evaluate_table(table)

    def satisfies(self, formula: Formula) -> bool:
        if formula not in self._truth_values:
            self._truth_values[formula] = self._evaluate_formula(formula)
        return self._truth_values[formula]

    def _evaluate_formula(self, formula: Formula) -> bool:
        match formula:
            case Not(operand):
                return not self.satisfies(operand)
            case AllOf(operands):
                return all(map(self.satisfies, operands))
            case AnyOf(operands):
                return any(map(self.satisfies, operands))
        try:
            match formula:
                case Raises(expression):
                    self.evaluate(expression)
                    return False
                case InDomain(expression, value_type):
                    return is_in_domain(self.evaluate(expression), value_type)
                case _:
                    return bool(self.evaluate(formula))
        except EVALUATION_ERRORS:
            return isinstance(formula, Raises)

    def format_values(self, variables: Iterable[Variable]) -> str:
        """Return the values of `variables`, as "age = 17, member = true"."""
        return ", ".join(
            f"{variable.name} = {variable.type.format_literal(self[variable])}"
            for variable in variables
        )


class _CalleeCase(Case):
    """The inputs of a called table. A lazy input's argument is evaluated on first use."""

    def __init__(
        self,
        caller: Case,
        arguments: Mapping[Variable, Expression],
        checks_arguments: bool,
    ) -> None:
        super().__init__({}, caller.alternatives, caller._call_counter)
        self._caller = caller
        self._arguments = arguments
        self._checks_arguments = checks_arguments

    def select_alternative(self, table: Table, index: int) -> Table:
        """Return `table` with only the alternative at `index`, if this case allows it."""
        matching_rules = self.iter_matching_rules(table)
        rule = next(matching_rules, None)
        if rule is None or index >= len(rule.results):
            return table
        result = rule.results[index]
        if table.policy == HitPolicy.ANY:
            if any(result not in other.results for other in matching_rules):
                return table
        description = f"rule {rule.number} of `{table.name}` gives `{table.format_result(result)}`"
        self.alternatives.descriptions[description] = None
        return replace(table, rules=(rule._replace(results=(result,)),))

    def _fetch_argument(self, parameter: Variable) -> None:
        value: Scalar = self._caller.evaluate_node(self._arguments[parameter])
        if self._checks_arguments and not is_in_domain(value, parameter.type):
            raise ValueError(f"`{parameter.name}` is outside its domain")
        self.values[parameter] = value

    def __getitem__(self, variable: Variable) -> Any:
        if variable in self._arguments and variable not in self.values:
            self._fetch_argument(variable)
        return super().__getitem__(variable)


class Verdict(Enum):
    IMPOSSIBLE = auto()  # proved: no case satisfies the formulas
    POSSIBLE = auto()  # a case satisfies them in the interpreter
    UNKNOWN = auto()


class Answer(NamedTuple):
    verdict: Verdict
    case: Case | None = None  # if the verdict is `POSSIBLE`
