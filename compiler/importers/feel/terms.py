"""FEEL's scalar values as spec expressions, with FEEL's three-valued logic.

FEEL gives null where a spec would raise, so each term carries the guards under which it
has a value: `a / b` becomes `a / b if a != null and b != null and b != 0 else null`.
A condition is true, false or null, so it carries one test for true and one for false.
"""

import itertools
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from decimal import Decimal
from typing import NamedTuple

from treewright.compiler.importers.drafts import cells, nodes
from treewright.compiler.importers.drafts.cells import (
    MATCH_ALL,
    Cell,
    UnsupportedError,
    Value,
)
from treewright.compiler.importers.drafts.draft import Column
from treewright.compiler.ir.operators import OPPOSITES, Operator
from treewright.compiler.syntax import nodes as syntax
from treewright.compiler.syntax.printer import format_node

# Guards repeat operands, so nested expressions can grow exponentially.
MAX_NODE_COUNT = 10_000

TRUE_NODE = nodes.make_literal(True)
FALSE_NODE = nodes.make_literal(False)
NULL_NODE = nodes.make_literal(None)
ZERO_NODE = nodes.make_literal(Decimal(0))
# A record's type is this and a name. By itself, it asks for an inferred record type.
RECORD_PREFIX = "record "


class LoopBindingError(UnsupportedError):
    """A term that reads the variable of a total needs a `let`, which cannot read it."""


class Term(NamedTuple):
    type: str | None  # None for null, and for an input whose type is not yet inferred
    expression: syntax.Expression  # may give null, but never raises
    # Valid where `guards` hold. None if the term needs a `let` before it can be guarded.
    value: syntax.Expression | None
    guards: tuple[syntax.Expression, ...] = ()
    # Conjunctions that hold where it is true, or false. Empty if it needs a `let` first.
    true_if: tuple[syntax.Expression, ...] = (FALSE_NODE,)
    false_if: tuple[syntax.Expression, ...] = (FALSE_NODE,)
    domain: Cell = MATCH_ALL  # contains every non-null value that it can have
    choices: tuple[Value, ...] = ()  # if its type in the spec is `one of` these
    is_integral: bool = False  # it has no fraction, whatever its type
    is_literal: bool = False
    label: str = "part"  # the default name of its `let`
    # Each infers the type of an untyped input or field that the term reads.
    type_callbacks: tuple[Callable[[str], str | None], ...] = ()

    @property
    def is_nullable(self) -> bool:
        return self.value is None or bool(self.guards)

    @property
    def is_constant(self) -> bool:
        return self.is_literal or self is NULL

    @property
    def constant(self) -> Value:
        """The value of a literal, and None for any other term."""
        return next(self.domain.iter_values()) if self.is_literal else None

    @property
    def is_variable(self) -> bool:
        return _is_word(self.expression) and not self.is_constant

    @property
    def name(self) -> str:
        """The name of a term that is a variable."""
        assert isinstance(self.expression, syntax.Value)
        return self.expression.text

    @property
    def text_length(self) -> int:
        return len(format_node(self.expression))

    @property
    def guarded_names(self) -> list[str]:
        """The variables that `guards` require to be non-null."""
        names = []
        for guard in self.guards:
            match guard:
                case syntax.Binary("!=", syntax.Value("word", name), right):
                    if right == NULL_NODE:
                        names.append(name)
        return names

    def with_metadata_of(self, other: Term) -> Term:
        """Return this term with what is known of the values of `other`."""
        return self._replace(
            domain=other.domain,
            choices=other.choices,
            is_integral=other.is_integral,
            type_callbacks=other.type_callbacks,
        )

    def without_value(self) -> Term:
        """Return this term as one that may be null for a reason that no guard states."""
        return self._replace(value=None, true_if=(), false_if=())

    def is_within(self, allowed: Cell) -> bool:
        """Return whether `allowed` matches every non-null value of this term."""
        domain = Cell((True, False)) if self.type == "bool" else self.domain
        outside = cells.intersect_cells(
            domain, cells.negate_cell(allowed), cells.NOT_NULL
        )
        return allowed == MATCH_ALL or outside == cells.MATCH_NONE

    def can_be(self, value: Value) -> bool:
        if value is None:
            return self.is_nullable
        return not self.choices or value in self.choices

    def assume_present(self, names: Collection[str]) -> Term:
        """Return this term, simplified for where the variables `names` are not null."""
        satisfied = {make_not_null_guard(nodes.make_name(name)) for name in names}
        if not self.value or satisfied.isdisjoint(self.guards):
            return self
        guards = (guard for guard in self.guards if guard not in satisfied)
        return make_guarded_term(self.type, self.value, guards).with_metadata_of(self)


NULL = Term(None, NULL_NODE, None)


def _is_word(node: syntax.Expression) -> bool:
    return isinstance(node, syntax.Value) and node.kind == "word"


def iter_nodes(*roots: syntax.Expression) -> Iterator[syntax.Expression]:
    stack = [*roots]
    while stack:
        yield (node := stack.pop())
        match node:
            case syntax.Binary(_, left, right):
                stack += (left, right)
            case syntax.Unary(_, operand) | syntax.Member(operand):
                stack.append(operand)
            case syntax.Conditional(if_true, condition, if_false):
                stack += (if_true, condition, if_false)
            case syntax.Call(_, operands) | syntax.Items(operands):
                stack += operands
            case syntax.Generator(element, _, source, condition):
                stack += (element, source, condition or TRUE_NODE)


def _check_size(*roots: syntax.Expression) -> None:
    if any(itertools.islice(iter_nodes(*roots), MAX_NODE_COUNT, None)):
        raise UnsupportedError(
            f"it expands to over {MAX_NODE_COUNT:,} operations and operands; "
            "split it into several decisions"
        )


def make_not_null_guard(operand: syntax.Expression) -> syntax.Expression:
    return nodes.make_binary(operand, "!=", NULL_NODE)


def make_variable(column: Column) -> Term:
    name = nodes.make_name(column.name)
    guards = [make_not_null_guard(name)] if column.optional else []
    return make_guarded_term(column.type, name, guards)._replace(
        expression=name, domain=column.domain, choices=tuple(column.choices)
    )


def make_field(owner: Term, column: Column) -> Term:
    """Return the field `column` of `owner`, a record that has a `value`."""
    assert owner.value
    member = nodes.make_member(owner.value, column.name)
    expression = make_guarded_term(column.type, member, owner.guards).expression
    is_present = make_not_null_guard(member)
    term = make_guarded_term(column.type, member, [*owner.guards, is_present])
    return term._replace(expression=expression).with_metadata_of(make_variable(column))


def make_constant(value: Value) -> Term:
    if value is None:
        return NULL
    node = nodes.make_literal(value)
    type_name = cells.infer_common_type([value])
    is_integral = type_name == "decimal" and cells.are_all_integers([value])
    if type_name == "decimal" and "." not in node.text:
        type_name = "int"
    negation = FALSE_NODE if value is True else TRUE_NODE
    return make_guarded_term(type_name, node, (), negation)._replace(
        domain=Cell((value,)), is_literal=True, is_integral=is_integral
    )


def make_guarded_term(
    type_name: str | None,
    value: syntax.Expression,
    guards: Iterable[syntax.Expression],
    negation: syntax.Expression | None = None,
) -> Term:
    """Return a term that is `value` where all `guards` hold, and null elsewhere."""
    _check_size(value)
    guards = tuple(guard for guard in dict.fromkeys(guards) if guard != TRUE_NODE)
    expression = value
    if guards:
        expression = nodes.make_conditional(value, join_with_and(guards), NULL_NODE)
    negation = negation or nodes.make_unary("not", value)
    return Term(
        type_name,
        expression,
        value,
        guards,
        true_if=(*guards, value),
        false_if=(*guards, negation),
        is_integral=type_name == "int",
    )


ZERO = make_constant(Decimal(0))


def apply_operation(
    type_name: str | None,
    build: Callable[..., syntax.Expression],
    *operands: Term,
    guards: Iterable[syntax.Expression] = (),
) -> Term:
    """Return `build` of the operands' values, or null where an operand is null.

    Each of `operands` must be `NULL` or have a `value`.
    """
    values = [operand.value for operand in operands if operand.value]
    if len(values) < len(operands):
        return NULL
    operand_guards = [guard for operand in operands for guard in operand.guards]
    term = make_guarded_term(type_name, build(*values), [*operand_guards, *guards])
    if type_name:
        return term
    callbacks = (callback for t in operands for callback in t.type_callbacks)
    return term._replace(type_callbacks=tuple(callbacks))


def apply_function(
    type_name: str | None,
    function: str,
    *operands: Term,
    guards: Iterable[syntax.Expression] = (),
) -> Term:
    def build(*values: syntax.Expression) -> syntax.Expression:
        return nodes.make_call(function, *values)

    return apply_operation(type_name, build, *operands, guards=guards)


def apply_binary(
    type_name: str | None,
    left: Term,
    operator: str,
    right: Term,
    guards: Iterable[syntax.Expression] = (),
) -> Term:
    def build(a: syntax.Expression, b: syntax.Expression) -> syntax.Expression:
        return nodes.make_binary(a, operator, b)

    return apply_operation(type_name, build, left, right, guards=guards)


def convert_number(term: Term, type_name: str) -> Term:
    """Convert a `term` that has a `value` to decimal, or to int if it is integral."""
    if term.type == type_name or term.type not in ("int", "decimal"):
        return term
    function = "decimal" if type_name == "decimal" else "round"
    return apply_function(type_name, function, term).with_metadata_of(term)


def is_list(type_name: str | None) -> bool:
    return type_name is not None and type_name.startswith("list of ")


def is_record(type_name: str | None) -> bool:
    return type_name is not None and type_name.startswith(RECORD_PREFIX)


def get_item_type(type_name: str | None) -> str:
    return str(type_name).removeprefix("list of ")


def get_feel_type(type_name: str | None) -> str | None:
    """Return `type_name` as FEEL sees it, with one type for all numbers."""
    return "decimal" if type_name == "int" else type_name


def unify_types(terms: Sequence[Term], expected: str | None = None) -> str | None:
    """Return the common type of `terms`, and give it to their untyped inputs."""
    type_names = {expected, *(term.type for term in terms)}
    common_type = cells.get_single_type(map(get_feel_type, type_names))
    if not common_type:
        return None
    for term in terms:
        for set_type in term.type_callbacks:
            set_type(common_type)
    if {term.type for term in terms if term is not NULL} == {"int"}:
        return "int"
    return common_type


def make_comparison(
    operator: str,
    left: syntax.Expression,
    right: syntax.Expression,
    guards: Iterable[syntax.Expression] = (),
) -> Term:
    comparison = nodes.make_binary(left, operator, right)
    negation = nodes.make_binary(left, OPPOSITES[Operator(operator)], right)
    return make_guarded_term("bool", comparison, guards, negation)


def make_non_null_condition(condition: syntax.Expression) -> Term:
    if condition in (TRUE_NODE, FALSE_NODE):
        return make_constant(condition == TRUE_NODE)
    return make_guarded_term("bool", condition, ())


def negate(term: Term) -> Term:
    if term is NULL:
        return NULL
    if term.is_literal:
        return make_constant(not term.constant)
    if term.value:
        return make_guarded_term(
            "bool", term.false_if[-1], term.guards, term.true_if[-1]
        )
    return make_three_valued(term.false_if, term.true_if)


def make_bool_op(operator: str, terms: Sequence[Term]) -> Term:
    """Return the `and` or `or` of `terms`: `false and null` is false, as in SQL."""
    if len(terms) == 1:
        return terms[0]
    if operator == "or":
        return negate(make_bool_op("and", [negate(term) for term in terms]))
    if any(term.constant is False for term in terms):
        return make_constant(False)
    terms = [term for term in terms if not term.is_literal]
    if not terms:
        return make_constant(True)
    if all(term.value and term.guards == terms[0].guards for term in terms):
        conjunction = join_with_and(term.true_if[-1] for term in terms)
        negation = join_with_or(term.false_if[-1] for term in terms)
        return make_guarded_term("bool", conjunction, terms[0].guards, negation)
    return make_three_valued(
        tuple(condition for term in terms for condition in term.true_if),
        (join_with_or(join_with_and(term.false_if) for term in terms),),
    )


def make_three_valued(
    true_if: tuple[syntax.Expression, ...], false_if: tuple[syntax.Expression, ...]
) -> Term:
    otherwise = nodes.make_conditional(FALSE_NODE, join_with_and(false_if), NULL_NODE)
    expression = nodes.make_conditional(TRUE_NODE, join_with_and(true_if), otherwise)
    return Term("bool", expression, None, (), true_if, false_if)


def join_with_and(conditions: Iterable[syntax.Expression]) -> syntax.Expression:
    return _join_conditions(conditions, "and", TRUE_NODE)


def join_with_or(conditions: Iterable[syntax.Expression]) -> syntax.Expression:
    return _join_conditions(conditions, "or", FALSE_NODE)


def _join_conditions(
    conditions: Iterable[syntax.Expression], operator: str, identity: syntax.Expression
) -> syntax.Expression:
    flattened = (n for node in conditions for n in nodes.iter_chain(operator, node))
    operands = [node for node in dict.fromkeys(flattened) if node != identity]
    _check_size(*operands)
    return nodes.make_chain(operator, operands) if operands else identity
