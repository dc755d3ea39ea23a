"""The input entries of one rule as cells, including those that are computed."""

import functools
import itertools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from treewright.compiler.importers.dmn.formulas import MAX_CELL_LENGTH
from treewright.compiler.importers.drafts import cells, nodes
from treewright.compiler.importers.drafts.cells import MATCH_ALL, MATCH_NONE, Cell
from treewright.compiler.importers.feel import terms
from treewright.compiler.importers.feel.operators import (
    check_ordered,
    have_disjoint_choices,
)
from treewright.compiler.importers.feel.parser import (
    IMPLICIT_INPUT,
    Expression,
    Literal,
    Node,
    Translated,
    has_implicit_input,
    make_node,
    make_test_condition,
    make_truth_test,
)
from treewright.compiler.importers.feel.terms import NULL, Term, join_with_and
from treewright.compiler.importers.feel.translator import Translator
from treewright.compiler.ir.operators import EQUALITIES, MATCHES
from treewright.compiler.syntax import nodes as syntax
from treewright.compiler.syntax.diagnostics import NO_SPAN
from treewright.compiler.syntax.printer import Precedence, format_node, get_precedence
from treewright.runtime.io.tabular.cell_parsing import is_boolean

# The outcomes of comparing two values for which each operator is true.
_TRUE_OUTCOMES = {
    "<": {"less"},
    "<=": {"less", "equal"},
    ">": {"greater"},
    ">=": {"greater", "equal"},
    "==": {"equal"},
    "!=": {"less", "greater"},
}


class Bound(NamedTuple):
    """The comparison of a column with `limit`."""

    operator: str
    limit: Term

    @property
    def is_ordering(self) -> bool:
        return self.operator not in EQUALITIES

    def excludes(self, other: Bound) -> bool:
        outcomes = _TRUE_OUTCOMES[self.operator] & _TRUE_OUTCOMES[other.operator]
        return not outcomes and self.limit.expression == other.limit.expression


class ComputedEntry(NamedTuple):
    """An input entry that holds more than literals."""

    subject: Term
    cell: syntax.Cell | None  # for the column of `subject`, if it can be written there
    build_test: Callable[[], Term]
    bounds: tuple[Bound, ...] = ()  # comparisons that the entry implies
    required_names: tuple[str, ...] = ()  # `cell` assumes that these are not null

    @property
    def is_ordering(self) -> bool:
        return any(bound.is_ordering for bound in self.bounds)


def rewrite_bool_entry(
    translator: Translator, tests: Expression, is_negated: bool
) -> Expression:
    """Return `tests` with each bool expression that lacks `?` as a condition.

    This is Camunda's semantics in a column that is not bool: the expression matches if
    it is true, or if both it and the input are null. `is_negated` is true if the entry
    starts with `not`, which inverts the match; any other `not` is FEEL's function.
    """
    match tests:
        case Node("tests", items):
            is_negated = is_negated and len(items) == 1
            return make_node(
                "tests", *(rewrite_bool_entry(translator, i, is_negated) for i in items)
            )
        case Node("not", (operand,)) if is_negated:
            return make_node("not", rewrite_bool_entry(translator, operand, False))
        case Literal() | Node("not" | "range" | "open_range" | "list" | "anything"):
            return tests
    if has_implicit_input(tests):
        return tests
    term = translator.environment.resolve_table(translator.translate(tests))
    if not isinstance(term, Term) or term.type != "bool":
        return tests
    if term.is_nullable:
        term = translator.operators.bind_let(term, "condition")
    is_true = make_truth_test(Translated(term))
    null_tests = (
        make_node("==", operand, Literal(None))
        for operand in (Translated(term), IMPLICIT_INPUT)
    )
    return make_node("or", is_true, make_node("and", *null_tests))


def translate_input_entry(
    translator: Translator, subject: Term, tests: Expression
) -> ComputedEntry:
    build_test = functools.cache(
        functools.partial(translator.translate_tests, subject, tests)
    )
    condition = make_test_condition(IMPLICIT_INPUT, tests)
    if bounds := _find_bounds(translator, subject, condition):
        required_names = tuple(
            bound.limit.name
            for bound in bounds
            if bound.is_ordering and bound.limit.is_nullable
        )
        cell = _build_bounds_cell(subject, bounds)
        return ComputedEntry(subject, cell, build_test, bounds, required_names)
    guarded_names = build_test().guarded_names
    required_names = tuple(name for name in guarded_names if name != subject.name)
    cell = _build_test_cell(subject, build_test().assume_present(required_names))
    return ComputedEntry(subject, cell, build_test, (), required_names if cell else ())


def _build_test_cell(subject: Term, test: Term) -> syntax.Cell | None:
    """Return `test` as a cell in the column of `subject`, if it is short and simple."""
    match test.value:
        case syntax.Binary(operator, left, right) if (
            operator in MATCHES
            and left == subject.expression
            and not test.assume_present([subject.name]).guards
        ):
            return nodes.make_cell(syntax.Comparison(operator, right, NO_SPAN))
    condition = join_with_and(test.true_if)
    if (
        get_precedence(condition) in (Precedence.RELATION, Precedence.AND)
        and subject.type != "bool"
        and len(format_node(condition)) <= MAX_CELL_LENGTH
    ):
        return nodes.make_cell(condition)
    return None


def _find_bounds(
    translator: Translator, subject: Term, condition: Expression
) -> tuple[Bound, ...]:
    """Return the bounds of a `condition` that is one comparison or range; else ()."""
    match condition:
        case Node("or", (operand,)):
            return _find_bounds(translator, subject, operand)
        case Node("not", (Node("in", operands),)):
            return _find_bounds(translator, subject, Node("!=", operands))
        case Node("in", operands):
            return _find_bounds(translator, subject, Node("==", operands))
        case Node("and", (Node(">" | ">=") as low, Node("<" | "<=") as high)):
            lower = _find_bounds(translator, subject, low)
            upper = _find_bounds(translator, subject, high)
            return lower + upper if lower and upper else ()
        case Node(operator, (left, right)) if (
            operator in _TRUE_OUTCOMES
            and left == IMPLICIT_INPUT
            and not has_implicit_input(right)
        ):
            limit = translator.environment.resolve_table(translator.translate(right))
            if not isinstance(limit, Term) or limit is NULL:
                return ()
            if terms.is_list(limit.type):
                return ()
            type_name = terms.unify_types([subject, limit])
            if operator not in EQUALITIES:
                check_ordered(type_name)
            elif have_disjoint_choices(subject, limit):
                return ()
            if limit.is_nullable:
                limit = translator.operators.bind_let(limit, "limit")
            return (Bound(operator, limit),)
    return ()


def _build_bounds_cell(subject: Term, bounds: tuple[Bound, ...]) -> syntax.Cell | None:
    """Return the cell for `bounds`, unless it would read a limit's name as a value."""
    for _, limit in bounds:
        text = format_node(limit.expression)
        if text in subject.choices or (subject.type == "bool" and is_boolean(text)):
            return None
    if len(bounds) == 2:
        lower, upper = bounds
        interval = syntax.Range(
            low=lower.limit.expression,
            high=upper.limit.expression,
            includes_low=lower.operator == ">=",
            includes_high=upper.operator == "<=",
            span=NO_SPAN,
        )
        return nodes.make_cell(interval)
    operator, limit = bounds[0]
    if limit.is_variable and operator in EQUALITIES:
        return nodes.make_cell(limit.expression, negated=operator == "!=")
    return nodes.make_cell(syntax.Comparison(operator, limit.expression, NO_SPAN))


@dataclass
class Rule:
    number: int
    note: str
    row: dict[str, Cell | syntax.Cell] = field(default_factory=dict)  # by column name
    computed_entries: list[ComputedEntry] = field(default_factory=list)
    # The rule matches where all of these are true.
    tests: list[Callable[[], Term]] = field(default_factory=list)
    non_null_names: set[str] = field(default_factory=set)  # as its cells imply
    results: list[Term] = field(default_factory=list)

    def narrow_cell(self, name: str, cell: Cell) -> bool:
        """Intersect the cell in column `name` with `cell`. Return False if it computes."""
        current = self.row.get(name, MATCH_ALL)
        if not isinstance(current, Cell):
            return False
        if current != MATCH_ALL:
            cell = cells.intersect_cells(current, cell)
        self.row[name] = cell
        if not cell.make_matcher()(None):
            self.non_null_names.add(name)
        return True

    def assign_entry_columns(self, bind_let: Callable[[Term, str], Term]) -> None:
        """Put each computed entry in its subject's column if free, else in a new one."""
        required_names = [
            name for entry in self.computed_entries for name in entry.required_names
        ]
        for name in required_names:
            self.narrow_cell(name, cells.NOT_NULL)
        for entry in self.computed_entries:
            name = entry.subject.name
            current = self.row.get(name, MATCH_ALL)
            # An ordering implies `not(null)`, but that is no guard for another cell.
            implies_not_null = entry.is_ordering and name not in required_names
            is_free = current == MATCH_ALL or (
                implies_not_null and current == cells.NOT_NULL
            )
            if entry.cell and is_free:
                self.row[name] = entry.cell
                if entry.is_ordering:
                    self.non_null_names.add(name)
                continue
            condition = join_with_and(entry.build_test().true_if)
            test = terms.make_non_null_condition(condition)
            if not test.is_literal:
                column = bind_let(test, f"{name} fits rule {self.number}")
                if not self.narrow_cell(column.name, Cell((True,))):
                    raise cells.UnsupportedError(
                        f"the computed input entries of rule {self.number} conflict "
                        f"in column `{column.name}`"
                    )
            elif not test.constant:
                self.row[name] = MATCH_NONE

    def build_match_condition(self) -> syntax.Expression:
        return join_with_and(node for test in self.tests for node in test().true_if)

    def is_disjoint_from(self, other: Rule) -> bool:
        """Return True if no input can match both rules. False may mean unknown."""
        for name, cell in self.row.items():
            other_cell = other.row.get(name)
            if isinstance(cell, Cell) and isinstance(other_cell, Cell):
                if cells.intersect_cells(cell, other_cell) == MATCH_NONE:
                    return True
        entry_pairs = itertools.product(self.computed_entries, other.computed_entries)
        return any(
            bound.excludes(other_bound)
            for entry, other_entry in entry_pairs
            if entry.subject.expression == other_entry.subject.expression
            for bound, other_bound in itertools.product(
                entry.bounds, other_entry.bounds
            )
        )
