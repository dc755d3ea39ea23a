"""FEEL's functions on lists.

A list literal is a `ListValue`, and is unrolled. Any other list is a term of a `list of`
type, or is derived from one; `totals` reads those item by item.
"""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal

from treewright.compiler.importers.drafts import nodes
from treewright.compiler.importers.drafts.cells import UnsupportedError
from treewright.compiler.importers.feel.environment import Environment
from treewright.compiler.importers.feel.operators import check_ordered
from treewright.compiler.importers.feel.terms import (
    NULL,
    ZERO,
    ZERO_NODE,
    Term,
    apply_function,
    apply_operation,
    get_feel_type,
    get_item_type,
    is_list,
    make_constant,
    unify_types,
)
from treewright.compiler.importers.feel.totals import Totals, check_summable
from treewright.compiler.importers.feel.values import (
    DeferredTable,
    DerivedList,
    FeelValue,
    FilteredLiteral,
    ListValue,
    make_list_value,
)

_COLLECT_AGGREGATES = ("sum", "min", "max", "count")  # each has a `collect` hit policy


class ListFunctions:
    """The parameters of each function in `by_name` have FEEL's names."""

    def __init__(self, environment: Environment) -> None:
        self.environment = environment
        self.operators = environment.operators
        self.to_term = environment.to_term
        self.totals = Totals(environment)
        self.by_name: dict[str, Callable[..., FeelValue]] = {
            "list contains": self._build_list_contains,
            "append": lambda list, *items: self._concatenate_lists(
                list, ListValue(items)
            ),
            "concatenate": self._concatenate_lists,
            "flatten": self._flatten_list,
            "all": functools.partial(self.reduce_bools, "and"),
            "any": functools.partial(self.reduce_bools, "or"),
        }
        for name in (*_COLLECT_AGGREGATES, "mean"):
            self.by_name[name] = functools.partial(self._aggregate_arguments, name)

    def build_match_test(self, subject: Term, test: FeelValue) -> Term:
        """Return `subject in test`: a list matches its items, and a scalar itself."""
        if isinstance(test, ListValue):
            matches = (self._compare_item(subject, item) for item in test.items)
            return self.operators.build_bool_op("or", matches)
        if isinstance(test, DerivedList):
            return self.totals.build_membership_test(subject, test)
        term = self.to_term(test)
        if is_list(term.type) and subject.type != term.type:
            return self.operators.build_membership_test(subject, term)
        return self.operators.build_equality(subject, term)

    def _compare_item(self, subject: Term, item: FeelValue) -> Term:
        """Return whether `subject` equals `item`. A scalar never equals a nested list."""
        is_scalar = subject.type and not is_list(subject.type)
        if is_scalar and isinstance(item, ListValue):
            return make_constant(False)
        return self.operators.build_equality(subject, self.to_term(item))

    def _build_list_contains(self, list: FeelValue, element: FeelValue) -> Term:
        item = self.to_term(element)
        if isinstance(list, ListValue | DerivedList):
            return self.build_match_test(item, list)
        if isinstance(list, Term) and not list.type and item.type:
            unify_types([list], f"list of {get_feel_type(item.type)}")
        container = self.totals.to_list_operand(list)
        return self.operators.build_membership_test(item, container)

    def _flatten_list(self, list: FeelValue) -> FeelValue:
        if not isinstance(list, ListValue):
            return self.totals.to_list_operand(list)
        return self._concatenate_lists(*self._iter_flat_lists(list))

    def _iter_flat_lists(self, literal: ListValue) -> Iterator[FeelValue]:
        for item in map(self.environment.resolve_table, literal.items):
            if isinstance(item, ListValue):
                yield from self._iter_flat_lists(item)
            elif isinstance(item, Term) and is_list(item.type):
                yield self._require_non_null(item)
            elif isinstance(item, DeferredTable | DerivedList | FilteredLiteral):
                yield item
            else:
                yield ListValue((item,))

    def _concatenate_lists(self, *lists: FeelValue) -> FeelValue:
        segments: list[ListValue | Term] = []
        runs = itertools.groupby(lists, lambda value: isinstance(value, ListValue))
        for is_literal, run in runs:
            if is_literal:
                items = (i for v in run if isinstance(v, ListValue) for i in v.items)
                segments.append(make_list_value(items))
            else:
                segments += map(self.totals.to_list_operand, run)
        list_type = unify_types([s for s in segments if isinstance(s, Term)])
        if not list_type:
            return segments[0] if segments else ListValue(())
        return self._build_concatenation(segments, list_type)

    def build_list_term(self, literal: ListValue, list_type: str | None) -> Term:
        """Return `literal` as one term. If `list_type` is None, infer it from the items."""
        if not literal.items:
            return apply_operation(list_type, nodes.make_list)
        if any(map(self.environment.to_record, literal.items)):
            raise UnsupportedError(
                "it gives a list of structures, which no output can be"
            )
        item_type = get_feel_type(unify_types([*map(self.to_term, literal.items)]))
        if is_list(item_type) or item_type in (None, "months"):
            raise UnsupportedError(
                "a list inside a result can hold only numbers, text, bools, dates or times"
            )
        return self._build_concatenation([literal], list_type or f"list of {item_type}")

    def _build_concatenation(
        self, segments: Iterable[ListValue | Term], list_type: str
    ) -> Term:
        terms: list[Term] = []
        for segment in segments:
            if isinstance(segment, Term):
                terms.append(segment)
            else:
                terms += self._iter_list_displays(segment, list_type)
        return apply_operation(
            list_type, lambda *lists: nodes.make_chain("+", lists), *terms
        )

    def _iter_list_displays(self, literal: ListValue, list_type: str) -> Iterator[Term]:
        """Yield a `[...]` for each run of items that have the same choices.

        Beside a `one of`, the checker would take a string for one of its choices.
        """
        item_type = get_item_type(list_type)
        items = []
        for value in literal.items:
            item = self._require_non_null(self.to_term(value))
            unify_types([item], item_type)
            if item_type == "int" and not item.is_integral:
                raise UnsupportedError("a list of integers may get a fraction")
            if not item.is_literal:
                item = self.operators.convert_number(item, item_type)
            items.append(item)
        for _, run in itertools.groupby(items, lambda item: item.choices):
            yield apply_operation(list_type, nodes.make_list, *run)

    def _require_non_null(self, item: Term) -> Term:
        """Return `item` unless it may be null, which a spec's lists cannot hold."""
        if item.is_nullable:
            self.environment.require_input(item)
            raise UnsupportedError("it puts a value that may be null in a list")
        return item

    def reduce_bools(
        self, operator: str, /, *items: FeelValue, list: FeelValue | None = None
    ) -> Term:
        """Return the `and` or the `or` of a list or of several arguments."""
        values = self.environment.resolve_table(_get_list_argument(items, list))
        if isinstance(values, Term) and values.type == "bool":
            return values
        if isinstance(values, ListValue):
            terms = map(self.to_term, values.items)
            return self.operators.build_bool_op(operator, terms)
        return self.totals.reduce_bools(operator, values)

    def _aggregate_arguments(
        self, function: str, /, *items: FeelValue, list: FeelValue | None = None
    ) -> Term:
        """Aggregate a list or several arguments. Give null for none, or if one is null."""
        values = _get_list_argument(items, list)
        if (
            isinstance(values, DeferredTable)
            and function in _COLLECT_AGGREGATES
            and self.environment.returns_list(values)
        ):
            return self.environment.aggregate_table(function, values)
        if isinstance(values, ListValue):
            return self._aggregate_literal(function, values)
        if isinstance(values, FilteredLiteral) and function == "count":
            one = make_constant(Decimal(1))
            build = self.operators.build_conditional
            counts = tuple(build(test, one, ZERO) for test in values.conditions)
            return self._aggregate_literal("sum", ListValue(counts))
        if isinstance(values, DerivedList):
            return self.totals.build_aggregate(function, values)
        term = self.to_term(values)
        if is_list(term.type) or function == "count":
            return self._aggregate_term(function, self.totals.to_list_operand(term))
        return self._aggregate_literal(function, ListValue((term,)))

    def _aggregate_literal(self, function: str, literal: ListValue) -> Term:
        count = make_constant(Decimal(len(literal.items)))
        if function == "count":
            return count
        if not literal.items:
            return NULL
        terms = [self.operators.to_operand(self.to_term(i)) for i in literal.items]
        is_additive = function in ("sum", "mean")
        item_type = unify_types(terms, "decimal" if is_additive else None)
        check_ordered(item_type)
        if is_additive or len(terms) == 1:
            add = functools.partial(self.operators.build_arithmetic, "+")
            total = functools.reduce(add, terms)
            if function == "mean":
                return self.operators.build_arithmetic("/", total, count)
            return total
        extreme = apply_function(item_type, function, *terms)
        if extreme is NULL:
            return NULL
        return extreme._replace(is_integral=all(term.is_integral for term in terms))

    def _aggregate_term(self, function: str, values: Term) -> Term:
        count = apply_function("int", "length", values)
        if function == "count" or not count.value:
            return count
        item_type = get_item_type(values.type)
        check_ordered(item_type)
        if function in ("min", "max"):
            return apply_function(item_type, function, values).without_value()
        check_summable(function, item_type)
        is_not_empty = nodes.make_binary(count.value, "!=", ZERO_NODE)
        total = apply_function(item_type, "sum", values, guards=[is_not_empty])
        if function == "mean":
            return self.operators.build_arithmetic("/", total, count)
        return total


def _get_list_argument(
    items: tuple[FeelValue, ...], named_list: FeelValue | None
) -> FeelValue:
    if not items and named_list is None:
        raise UnsupportedError("a function of a list is called with no argument")
    return named_list or (items[0] if len(items) == 1 else ListValue(items))
