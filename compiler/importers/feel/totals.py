"""Totals over lists of unknown length: `sum(x.pay for x in staff if x.age > 30)`.

A filter or a `for` is a `DerivedList`, which is translated where a total reads it.
"""

import contextlib
from collections.abc import Iterator
from decimal import Decimal
from typing import NamedTuple

from treewright.compiler.importers.drafts import nodes
from treewright.compiler.importers.drafts.cells import UnsupportedError, quote_text
from treewright.compiler.importers.feel.environment import Environment
from treewright.compiler.importers.feel.operators import check_ordered
from treewright.compiler.importers.feel.parser import Literal, Name, make_node
from treewright.compiler.importers.feel.terms import (
    NULL,
    TRUE_NODE,
    ZERO_NODE,
    Term,
    get_item_type,
    is_list,
    join_with_and,
    make_constant,
    make_guarded_term,
    make_three_valued,
    unify_types,
)
from treewright.compiler.importers.feel.values import DerivedList, FeelValue, Lookup
from treewright.compiler.syntax import nodes as syntax
from treewright.compiler.syntax.printer import format_node

ITEM_NAME = "item"  # FEEL's name for the item that a filter tests
INDEX_MESSAGE = "a list's index must be an integer literal"
_ITEM_OR_ZERO = make_node(
    "conditional",
    make_node("!=", Name(ITEM_NAME), Literal(None)),
    Name(ITEM_NAME),
    Literal(Decimal(0)),
)


class Loop(NamedTuple):
    """The clauses of a total."""

    source: Term
    variable: Term
    conditions: tuple[syntax.Expression, ...]
    item: FeelValue  # valid where `conditions` hold

    def make_total(
        self, function: str, element: syntax.Expression, *guards: syntax.Expression
    ) -> syntax.Expression:
        """Return `function` over the items that also pass `guards`."""
        assert self.source.value
        condition = join_with_and([*self.conditions, *guards])
        return nodes.make_total(
            function,
            element,
            self.variable.name,
            self.source.value,
            None if condition == TRUE_NODE else condition,
        )

    def make_term(
        self,
        type_name: str | None,
        total: syntax.Expression,
        *guards: syntax.Expression,
    ) -> Term:
        """Return `total`, or null if the list is null or one of `guards` fails."""
        return make_guarded_term(type_name, total, [*self.source.guards, *guards])


class Totals:
    def __init__(self, environment: Environment) -> None:
        self.environment = environment
        self.operators = environment.operators
        self.to_term = environment.to_term

    def to_list_operand(self, value: FeelValue) -> Term:
        term = self.to_term(value)
        if not is_list(term.type):
            cause = "no declared collection type"
            raise UnsupportedError(
                f"{quote_text(format_node(term.expression))} is used as a list, "
                f"but has {f'type {term.type}' if term.type else cause}"
            )
        return self.operators.to_operand(term, "items")

    def to_source(self, value: FeelValue) -> Term | DerivedList:
        return value if isinstance(value, DerivedList) else self.to_list_operand(value)

    @contextlib.contextmanager
    def open_loop(self, values: FeelValue) -> Iterator[Loop]:
        """Translate the filters and `for`s of `values`, for one item of their list."""
        stages: list[DerivedList] = []
        while isinstance(values, DerivedList):
            stages.insert(0, values)
            values = values.source
        source = self.to_list_operand(values)
        label = next((stage.variable for stage in stages if stage.variable), ITEM_NAME)
        item_type = get_item_type(source.type)
        with self.environment.bind_loop_variable(label, item_type) as variable:
            item: FeelValue = variable
            conditions: list[syntax.Expression] = []
            for _, name, body, lookup in stages:
                value = self.environment.translate_loop_body(body, name, item, lookup)
                if name:
                    item = value
                else:
                    conditions += self.list_filter_conditions(value)
            yield Loop(source, variable, tuple(conditions), item)

    def list_filter_conditions(self, value: FeelValue) -> tuple[syntax.Expression, ...]:
        """Return the conjunction under which a filter keeps an item."""
        term = self.to_term(value)
        if term.type in ("int", "decimal"):
            raise UnsupportedError(INDEX_MESSAGE)
        return self._list_truth_conditions(term, True)

    def _list_truth_conditions(
        self, term: Term, expected: bool
    ) -> tuple[syntax.Expression, ...]:
        """Return the conjunction under which `term` is `expected`, without a `let`."""
        unify_types([term], "bool")
        conditions = term.true_if if expected else term.false_if
        literal = make_constant(expected)
        return conditions or self.operators.build_equality(term, literal).true_if

    def build_first(self, values: FeelValue) -> Term:
        with self.open_loop(values) as loop:
            item = self.to_term(loop.item)
        if item is NULL:
            return NULL
        first = loop.make_term(item.type, loop.make_total("first", item.expression))
        return first.without_value().with_metadata_of(item)._replace(label="first item")

    def build_membership_test(self, subject: Term, values: DerivedList) -> Term:
        if not subject.is_literal:
            subject = self.operators.bind_let_if_possible(subject, "element")
        with self.open_loop(values) as loop:
            test = self.operators.build_equality(self.to_term(loop.item), subject)
        return loop.make_term("bool", loop.make_total("any", test.expression))

    def reduce_bools(self, operator: str, values: FeelValue) -> Term:
        """Return the three-valued `and` or `or` of the items of `values`."""
        if values is NULL:
            return NULL
        with self.open_loop(values) as loop:
            item = self.to_term(loop.item)
            true_if = join_with_and(self._list_truth_conditions(item, True))
            false_if = join_with_and(self._list_truth_conditions(item, False))
        if_true, if_false = ("all", "any") if operator == "and" else ("any", "all")
        if not item.is_nullable:
            return loop.make_term("bool", loop.make_total(if_true, true_if))
        return make_three_valued(
            (*loop.source.guards, loop.make_total(if_true, true_if)),
            (*loop.source.guards, loop.make_total(if_false, false_if)),
        )

    def build_aggregate(self, function: str, values: DerivedList) -> Term:
        """Return a `count`, or else null if `values` is empty or has a null item."""
        with self.open_loop(values) as loop:
            count = loop.make_total("count", loop.variable.expression)
            if function == "count":
                return loop.make_term("int", count)
            item = self.to_term(loop.item)
            if item is NULL:
                return NULL
            check_ordered(item.type)
            if function in ("sum", "mean"):
                check_summable(function, unify_types([item], item.type or "decimal"))
            if item.value:
                element, item_guards = item.value, item.guards
                conditions = tuple(g for g in item.guards if g not in loop.conditions)
            else:
                element, item_guards = self._replace_null(item), ()
                conditions = self.operators.build_equality(item, NULL).false_if
        guards = []
        if conditions:
            guards.append(loop.make_total("all", join_with_and(conditions)))
        if function in ("min", "max"):
            total = loop.make_total(function, element, *item_guards)
            extreme = loop.make_term(item.type, total, *guards)
            return extreme.without_value().with_metadata_of(item)
        guards.append(nodes.make_binary(count, "!=", ZERO_NODE))
        total = loop.make_total("sum", element, *item_guards)
        term = loop.make_term(item.type, total, *guards)
        if function == "mean":
            divisor = loop.make_term("int", count)
            return self.operators.build_arithmetic("/", term, divisor)
        return term._replace(is_integral=item.is_integral)

    def _replace_null(self, item: Term) -> syntax.Expression:
        """Return `item`, or 0 for null. Only a table can test and then use a result."""
        if item.type not in ("int", "decimal"):
            raise UnsupportedError(
                f"a total of computed {item.type} values that may be null is not supported"
            )
        lookup = Lookup(self.environment.model, lambda _: item)
        call = self.environment.call_as_table(_ITEM_OR_ZERO, lookup, "or zero")
        return self.to_term(call).expression


def check_summable(function: str, item_type: str | None) -> None:
    if item_type not in ("int", "decimal"):
        raise UnsupportedError(f"`{function}` is not supported for {item_type} values")
