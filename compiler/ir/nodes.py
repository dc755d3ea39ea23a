"""The nodes of the IR: variables, typed expressions, and tables of rules.

    age >= 18 and age < 65    Condition(age, [18..65))
    debt / income > limit     Operation(GREATER, Operation(DIVIDE, debt, income), limit)

Every comparison of a variable with constants is a `Condition`, whether it comes from a
table's cell, a trained model's test, a pixel or a `let`. The node types are mutually
recursive, since an expression can call a table. Expressions compare by identity.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import ClassVar, NamedTuple

from treewright.compiler.ir.intervals import ALL_VALUES, IntervalSet
from treewright.compiler.ir.operators import OPERATORS, Operator, Reduction
from treewright.compiler.ir.policies import LISTING_POLICIES, SINGLE_POLICIES, HitPolicy
from treewright.compiler.ir.types import (
    BOOL,
    INT,
    TYPES,
    Scalar,
    Type,
    TypeKind,
    make_list_type,
)
from treewright.compiler.syntax import nodes as syntax
from treewright.compiler.syntax.diagnostics import NO_SPAN, Span

_MAX_LINEAR_MERGE = 17  # operands of `make_bool_op`


class Variable:
    """An input, a pixel, a model's attribute, or a `let` with its `definition`.

    An `inline` variable is a computed cell, and its `name` is the cell's text.

    A variable with an `owner` is a field of that record. Its `name` is its path, such as
    `person.income`, and its `definition` a `FieldAccess`. The fields that a table reads
    are among its `lets`.

    A bound variable is the `item` of an `Aggregate`, or a field of one. It has a value
    for each item of the list, so it is not among the `lets`, and is never cached.
    """

    def __init__(
        self,
        name: str,
        type: Type,
        span: Span | None = None,
        cost: Fraction = Fraction(1),
        lazy: bool = False,
        definition: Expression | None = None,
        *,
        inline: bool = False,
        non_null_requirements: frozenset[Variable] = frozenset(),
        is_async: bool = False,
        owner: Variable | None = None,
        item_of: Expression | None = None,
    ) -> None:
        self.name = name
        self.type = type
        self.span = span or NO_SPAN
        self.cost = cost
        self.definition = definition
        self.inline = inline
        self.is_async = is_async  # only of a lazy input
        self.owner = owner
        self.fields: dict[int, Variable] = {}  # by index, those that the spec reads
        self.is_bound: bool = item_of is not None or bool(owner and owner.is_bound)
        # This variable is evaluated only where none of these is null.
        self.non_null_requirements = non_null_requirements
        # The variables whose values can make its evaluation raise, as a divisor can.
        self.fallible_inputs: frozenset[Variable] = non_null_requirements.union(
            _iter_fallible_inputs(definition) if definition else ()
        )
        # A variable that can raise must not be evaluated before it is needed.
        self.lazy = lazy or bool(self.fallible_inputs)
        # The free variables that its evaluation may read, transitively, and itself.
        source = definition or item_of
        self.dependencies: frozenset[Variable] = frozenset(
            [] if self.is_bound else [self]
        ).union(get_dependencies(source) if source else ())
        self.reference = VariableRef(self, type)

    @property
    def is_independent(self) -> bool:
        """Whether it is an input or a field of one, and can take any value of its type."""
        if self.owner:
            return self.owner.is_independent and not self.non_null_requirements
        return self.definition is None

    def walk_fields(self) -> Iterator[Variable]:
        """Yield this variable, then its `fields` and theirs, in declaration order."""
        yield self
        for index in sorted(self.fields):
            yield from self.fields[index].walk_fields()

    @cached_property
    def all_fields(self) -> tuple[Variable, ...]:
        """A variable for every field, read or not. Use it only on a checked table."""
        return tuple(
            self.fields.get(index)
            or Variable(
                f"{self.name}.{name}",
                field_type,
                definition=FieldAccess(index, (self.reference,), field_type),
                owner=self,
            )
            for index, (name, field_type) in enumerate(self.type.fields)
        )

    def walk_all_fields(self) -> Iterator[Variable]:
        """Yield this variable, then its `all_fields` and theirs, in declaration order."""
        yield self
        for field in self.all_fields:
            yield from field.walk_all_fields()

    def can_guard(self, column: Variable) -> bool:
        """Return whether a module tests this column before the fallible `column`."""
        return bool(column.fallible_inputs) and (
            not self.lazy
            or self in column.fallible_inputs
            or not (
                self.fallible_inputs
                or self.dependencies.isdisjoint(column.fallible_inputs)
            )
        )


@dataclass(frozen=True, eq=False)
class Constant:
    value: Scalar
    type: Type
    operands: ClassVar[tuple[()]] = ()


@dataclass(frozen=True, eq=False)
class VariableRef:
    """A read of `variable`. `type` is narrowed by the tests that guard the read."""

    variable: Variable
    type: Type
    deferred: bool = False  # the variable may not have been evaluated before this node
    assumed: bool = False  # null is excluded by a cell of the row, not by a guard
    operands: ClassVar[tuple[()]] = ()


@dataclass(frozen=True, eq=False)
class Condition:
    """A test of whether `subject` is in `values`.

    `opposite` is the set that the negation tests. A value that cannot occur here may
    be in both sets or in neither, whichever makes them shorter to write.
    """

    subject: VariableRef
    values: IntervalSet
    opposite: IntervalSet
    type: ClassVar[Type] = BOOL

    @property
    def operands(self) -> tuple[VariableRef]:
        return (self.subject,)


@dataclass(frozen=True, eq=False)
class Operation:
    operator: Operator
    operands: tuple[Expression, ...]
    type: Type

    def list_fallible_operands(self) -> list[Expression]:
        """Return the operands whose values can make the operator raise."""
        types = (operand.type for operand in self.operands)
        indices = OPERATORS[self.operator].find_fallible_operands(*types)
        return [self.operands[index] for index in indices]


@dataclass(frozen=True, eq=False)
class Call:
    table: Table
    operands: tuple[Expression, ...]
    type: Type

    def list_unproved_arguments(self) -> list[tuple[Expression, Variable]]:
        """Return each argument whose range exceeds its parameter's, with the parameter."""
        pairs = zip(self.operands, self.table.parameters, strict=True)
        return [
            (argument, parameter)
            for argument, parameter in pairs
            if argument.type.may_exceed(parameter.type) and not self.table.is_model
        ]


@dataclass(frozen=True, eq=False)
class FieldAccess:
    """One field of the record that is its only operand; null if the record is."""

    index: int
    operands: tuple[Expression, ...]
    type: Type


@dataclass(frozen=True, eq=False)
class Aggregate:
    """`sum(element for item in source if condition)`, or another `Reduction`.

    `condition` is the constant true if the spec has none. `ANY`, `ALL` and `FIRST` stop
    at the element that decides them. With no elements, `MIN`, `MAX` and `FIRST` are null.
    """

    reduction: Reduction
    item: Variable
    operands: tuple[Expression, ...]  # source, condition, element
    type: Type


type Expression = (
    Constant | VariableRef | Condition | Operation | Call | FieldAccess | Aggregate
)


type Result = tuple[Scalar | Variable, ...]  # a value for each output; () is null


class Output(NamedTuple):
    name: str
    type: Type
    ranking: tuple[Scalar, ...] = ()  # highest priority first


class Rule(NamedTuple):
    number: int  # from 1, in the order written
    cells: tuple[IntervalSet, ...]  # one for each of the table's columns
    results: tuple[Result, ...]  # alternatives: the table may return any of them
    span: Span
    frequency: Fraction | None = None
    name: str = ""  # from the `rule` column
    comment: str = ""

    @property
    def label(self) -> str:
        """The rule's name or comment, which unlike its number survives an edit."""
        return self.name or self.comment


class Example(NamedTuple):
    arguments: tuple[Scalar, ...]
    results: tuple[tuple[Scalar, ...], ...] | None  # None if null is expected
    span: Span


class Invariant(NamedTuple):
    """The claim of `assert CONDITION`."""

    condition: Expression


class Monotonicity(NamedTuple):
    """The claim of `assert SUBJECT increases with PARAMETER`, or `decreases with`."""

    subject: Variable  # named by its source text
    parameter: Variable
    is_increasing: bool


class Assertion(NamedTuple):
    claim: Invariant | Monotonicity
    # The claim reads each output as a variable that a call of the table defines.
    outputs: tuple[Variable, ...]
    text: str  # the line, as the spec has it
    span: Span


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    """A checked `table`, one pass of a `filter`, or a classifier's rules."""

    declaration: syntax.Declaration
    policy: HitPolicy
    parameters: tuple[Variable, ...]
    lets: tuple[Variable, ...]
    # The parameters and lets that have a column, then the computed input cells.
    columns: tuple[Variable, ...]
    outputs: tuple[Output, ...]
    rules: tuple[Rule, ...]  # in the order in which they win, or are listed
    default: Result | None = None
    default_span: Span | None = None
    examples: tuple[Example, ...] = ()
    profile: syntax.Value | None = None
    explain: bool = False
    method: str = "tree"
    source_rows: tuple[str, ...] = ()  # the header and the rows, as the spec has them
    assertions: tuple[Assertion, ...] = ()  # each is proved, or the compile fails
    is_model: bool = False  # it represents a classifier, which checks its own inputs
    trace: bool = False
    module: str = ""  # of its spec, as the root spec would import it; "" for the root

    @property
    def name(self) -> str:
        """The declared name or, in an imported spec, a qualified one: `tax.rates`."""
        name = self.declaration.name.text
        return f"{self.module.removeprefix('.')}.{name}" if self.module else name

    @cached_property
    def is_async(self) -> bool:
        """Whether it has an async input, or calls a table that is async."""
        return any(parameter.is_async for parameter in self.parameters) or any(
            isinstance(node, Call) and node.table.is_async
            for node in self.walk_formulas()
        )

    @property
    def collects(self) -> bool:
        return self.policy not in SINGLE_POLICIES

    @property
    def result_type(self) -> Type:
        """The type of one result or of the aggregate, ignoring a null default."""
        first = self.outputs[0].type
        if self.policy == HitPolicy.COLLECT_COUNT:
            counts = IntervalSet.from_bounds((0, False), (len(self.rules), True))
            return INT if self.default else INT.restrict(counts)
        # The checker rejects a sum of anything but numbers.
        if self.policy == HitPolicy.COLLECT_SUM and first.numeric:
            return TYPES[first.kind]._replace(scale=first.scale)
        fields = tuple((output.name, output.type) for output in self.outputs)
        return (
            Type(TypeKind.RECORD, fields=fields, label=self.name)
            if len(fields) > 1
            else first
        )

    @property
    def return_type(self) -> Type:
        """The type of a call: `result_type` or a list of it, optional by the default."""
        value_type = self.result_type
        if self.policy in LISTING_POLICIES:
            value_type = make_list_type(value_type)
        return value_type.with_null() if self.default == () else value_type

    @cached_property
    def results(self) -> tuple[Result, ...]:
        """Each result of each rule, then the default, which is () if there is none."""
        results = (result for rule in self.rules for result in rule.results)
        return *results, self.default or ()

    @property
    def fallback_label(self) -> str:
        """What reports show in place of a rule's name, where no rule matches."""
        return "no rule" if self.default is None else "default"

    @property
    def has_alternatives(self) -> bool:
        """Whether some rule offers several results, with `or`."""
        return any(len(rule.results) > 1 for rule in self.rules)

    @cached_property
    def computed(self) -> tuple[Variable, ...]:
        """The inline variables among the columns, the results and the default."""
        variables = dict.fromkeys([*self.columns, *get_output_variables(self.results)])
        return tuple(variable for variable in variables if variable.inline)

    @property
    def derived(self) -> tuple[Variable, ...]:
        """The variables that have a definition: the lets, then the computed cells."""
        return *self.lets, *self.computed

    def walk_formulas(self) -> Iterator[Expression]:
        """Yield every node of every `let` and computed cell."""
        for variable in self.derived:
            if variable.definition:
                yield from walk(variable.definition)

    def get_rule_condition(self, rule: Rule) -> Expression:
        """Return the conjunction of `rule`'s cells, guards before fallible columns."""
        pairs = zip(self.columns, rule.cells, strict=True)
        cells = sorted(
            ((column, values) for column, values in pairs if values != ALL_VALUES),
            key=lambda cell: len(cell[0].fallible_inputs),
        )
        tests = (
            make_membership_test(column.reference, values) for column, values in cells
        )
        return make_bool_op(Operator.AND, tests)

    def format_result(self, result: Result) -> str:
        """Return `result` as a spec writes it."""
        values = (
            (
                value.name
                if isinstance(value, Variable)
                else output.type.format_literal(value)
            )
            for output, value in zip(self.outputs, result, strict=False)
        )
        return ", ".join(values) or "null"


def get_output_variables(results: Iterable[Result]) -> list[Variable]:
    """Return the variables among the values of `results`."""
    return [
        value for result in results for value in result if isinstance(value, Variable)
    ]


def make_field_access(record: Expression, index: int) -> FieldAccess:
    """Return a read of the field at `index`, which is optional if `record` is."""
    _, field_type = record.type.fields[index]
    if record.type.optional:
        field_type = field_type.with_null()
    return FieldAccess(index, (record,), field_type)


def make_membership_test(subject: VariableRef, values: IntervalSet) -> Condition:
    return Condition(subject, values, ~values)


def make_bool_op(operator: Operator, expressions: Iterable[Expression]) -> Expression:
    """Return the flattened `AND` or `OR` of `expressions`.

    Adjacent conditions on one variable are merged into one.
    """
    identity = operator == Operator.AND
    operands = list(expressions)
    if len(operands) > _MAX_LINEAR_MERGE:  # merging one at a time is quadratic
        middle = len(operands) // 2
        halves = operands[:middle], operands[middle:]
        operands = [make_bool_op(operator, half) for half in halves]
    terms: list[Expression] = []
    for operand in operands:
        is_nested = isinstance(operand, Operation) and operand.operator == operator
        for term in operand.operands if is_nested else [operand]:
            if isinstance(term, Constant) and term.value == identity:
                continue
            if terms and (merged := _merge_conditions(operator, terms[-1], term)):
                terms[-1] = merged
            else:
                terms.append(term)
    if not terms:
        return Constant(identity, BOOL)
    return Operation(operator, tuple(terms), BOOL) if len(terms) > 1 else terms[0]


def _merge_conditions(
    operator: Operator, first: Expression, second: Expression
) -> Condition | None:
    if not (isinstance(first, Condition) and isinstance(second, Condition)):
        return None
    if first.subject.variable is not second.subject.variable:
        return None
    if operator == Operator.AND:
        union = IntervalSet.union([first.opposite, second.opposite])
        return Condition(first.subject, first.values & second.values, union)
    union = IntervalSet.union([first.values, second.values])
    return Condition(first.subject, union, first.opposite & second.opposite)


def walk(expression: Expression) -> Iterator[Expression]:
    yield expression
    for operand in expression.operands:
        yield from walk(operand)


def list_variables(expression: Expression) -> list[Variable]:
    """Return the variables that `expression` reads, except the bound ones."""
    return [
        node.variable
        for node in walk(expression)
        if isinstance(node, VariableRef) and not node.variable.is_bound
    ]


def get_dependencies(expression: Expression) -> frozenset[Variable]:
    """Return the free variables on which the value of `expression` depends."""
    return collect_dependencies(
        node.variable for node in walk(expression) if isinstance(node, VariableRef)
    )


def collect_dependencies(variables: Iterable[Variable]) -> frozenset[Variable]:
    """Return the free `variables`, and all those that their evaluation may read."""
    return frozenset().union(*(variable.dependencies for variable in variables))


def get_root_variable(variable: Variable) -> Variable:
    """Return the outermost record of a field, and any other variable itself."""
    return get_root_variable(variable.owner) if variable.owner else variable


def _iter_fallible_inputs(expression: Expression) -> Iterator[Variable]:
    for node in walk(expression):
        if isinstance(node, VariableRef) and not node.variable.is_bound:
            # A guard or the reader's `non_null_requirements` covers a field's records.
            yield from get_root_variable(node.variable).fallible_inputs
        elif isinstance(node, Operation):
            for operand in node.list_fallible_operands():
                yield from get_dependencies(operand)
        elif isinstance(node, Call):
            for argument, _ in node.list_unproved_arguments():
                yield from get_dependencies(argument)
