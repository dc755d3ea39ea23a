"""FEEL's operators, on terms."""

import contextlib
import functools
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime, time, timedelta
from decimal import Decimal

from treewright.compiler.importers.drafts import cells, nodes
from treewright.compiler.importers.drafts.cells import (
    UNORDERED_TYPE_MESSAGE,
    UnsupportedError,
    Value,
    quote_text,
)
from treewright.compiler.importers.feel.terms import (
    FALSE_NODE,
    NULL,
    TRUE_NODE,
    ZERO_NODE,
    LoopBindingError,
    Term,
    apply_binary,
    apply_operation,
    convert_number,
    get_feel_type,
    get_item_type,
    is_list,
    is_record,
    join_with_and,
    join_with_or,
    make_bool_op,
    make_comparison,
    make_constant,
    make_guarded_term,
    make_non_null_condition,
    unify_types,
)
from treewright.compiler.ir.operators import (
    OPERATORS,
    Notation,
    Operator,
    list_overloads,
)
from treewright.compiler.ir.types import TEMPORAL, TypeKind
from treewright.compiler.syntax import nodes as syntax
from treewright.compiler.syntax.printer import format_node

MAX_REPEATED_OPERAND_LENGTH = 24  # characters

_ONE_DAY = nodes.make_literal(timedelta(days=1))
# The overloads that the table of operators lacks: it has no months.
_EXTRA_RESULT_TYPES = {
    ("string", "+", "string"): "string",
    ("months", "+", "months"): "months",
    ("months", "-", "months"): "months",
}
# For each property of a duration, its divisor and its modulus.
_DURATION_PROPERTIES: dict[tuple[str | None, str], tuple[Value, Value]] = {
    ("duration", "days"): (timedelta(days=1), None),
    ("duration", "hours"): (timedelta(hours=1), Decimal(24)),
    ("duration", "minutes"): (timedelta(minutes=1), Decimal(60)),
    ("months", "years"): (Decimal(12), None),
    ("months", "months"): (None, Decimal(12)),
}


class Operators:
    """`bind_let` names a term, which can then be guarded or repeated."""

    def __init__(self, bind_let: Callable[[Term, str], Term]) -> None:
        self.bind_let = bind_let

    def bind_let_if_possible(self, term: Term, label: str) -> Term:
        """Name `term` for readability, unless it reads the variable of a total."""
        with contextlib.suppress(LoopBindingError):
            return self.bind_let(term, label)
        return term

    def to_operand(self, term: Term, label: str = "") -> Term:
        """Return an equal term that is `NULL` or has a `value`."""
        if term.value or term is NULL:
            return term
        return self.bind_let(term, label or term.label)

    def to_short_operand(self, term: Term, label: str) -> Term:
        """Return an operand that is short enough to repeat."""
        if term.value and len(format_node(term.value)) > MAX_REPEATED_OPERAND_LENGTH:
            return self.bind_let(term, label)
        return self.to_operand(term, label)

    def convert_number(self, term: Term, type_name: str) -> Term:
        if term.type == type_name:
            return term
        return convert_number(self.to_operand(term), type_name)

    def to_condition(self, term: Term) -> Term:
        unify_types([term], "bool")
        return term if term.true_if else self.bind_let(term, "condition")

    def build_bool_op(self, operator: str, terms: Iterable[Term]) -> Term:
        return make_bool_op(operator, [self.to_condition(term) for term in terms])

    def build_conditional(self, condition: Term, if_true: Term, if_false: Term) -> Term:
        """Return `if_true` where `condition` is true; where false or null, `if_false`."""
        condition = self.to_condition(condition)
        type_name = unify_types([if_true, if_false])
        if condition.is_constant or if_true is if_false is NULL:
            return if_true if condition.constant else if_false
        if (if_true.constant, if_false.constant, type_name) == (True, False, "bool"):
            return make_non_null_condition(join_with_and(condition.true_if))
        branches = [term for term in (if_true, if_false) if term is not NULL]
        metadata = NULL._replace(
            domain=cells.union_cells(term.domain for term in branches),
            choices=_find_common_choices(branches),
            is_integral=all(term.is_integral for term in branches),
            type_callbacks=if_true.type_callbacks + if_false.type_callbacks,
        )
        if not metadata.choices and any(term.choices for term in branches):
            # Beside a `one of`, the checker would take a string for one of its choices.
            if_true, if_false = (
                term if term.choices else self.bind_let(term, "text")
                for term in (if_true, if_false)
            )
        if type_name == "decimal":
            if_true, if_false = (
                self.convert_number(term, type_name) if term.is_nullable else term
                for term in (if_true, if_false)
            )
        if if_true.value and if_false is NULL:
            guards = condition.true_if + if_true.guards
            term = make_guarded_term(type_name, if_true.value, guards)
            return term.with_metadata_of(metadata)
        if if_true.value and set(if_true.guards) <= set(condition.true_if):
            if_true = if_true._replace(expression=if_true.value, guards=())
        expression = nodes.make_conditional(
            if_true.expression, join_with_and(condition.true_if), if_false.expression
        )
        term = make_guarded_term(type_name, expression, ()).with_metadata_of(metadata)
        if if_true.is_nullable or if_false.is_nullable:
            return term.without_value()
        return term

    def build_equality(self, *operands: Term) -> Term:
        """Return `left = right`. Null equals only null, so the result is never null."""
        left, right = (
            self.bind_let_if_possible(term, term.label) if term.is_nullable else term
            for term in operands
        )
        type_name = unify_types([left, right])
        if NULL not in operands:
            if is_record(get_item_type(type_name)):
                raise UnsupportedError("a structure can be compared only with null")
            for term in operands:
                if term.domain.is_list:
                    reject_fractional_seconds(term.domain.iter_values())
        if all(term.is_constant for term in operands):
            return make_constant(left.constant == right.constant)
        for term, other in (left, right), (right, left):
            if other.is_constant and not term.can_be(other.constant):
                return make_constant(False)
        if have_disjoint_choices(left, right):
            null_tests = (self.build_equality(term, NULL) for term in (left, right))
            return self.build_bool_op("and", null_tests)
        return make_comparison("==", left.expression, right.expression)

    def build_ordering(self, operator: str, *operands: Term) -> Term:
        left, right = map(self.to_operand, operands)
        check_ordered(unify_types(operands))
        if not left.value or not right.value:
            return NULL
        if left.is_literal and right.is_literal:
            compare = OPERATORS[Operator(operator)].get_evaluator(TypeKind.BOOL)
            return make_constant(bool(compare(left.constant, right.constant)))
        guards = left.guards + right.guards
        return make_comparison(operator, left.value, right.value, guards)

    def build_membership_test(self, item: Term, container: Term) -> Term:
        """Return whether the list `container`, of non-null scalars, contains `item`."""
        if is_record(get_item_type(container.type)):
            raise UnsupportedError("a list of structures cannot be searched for one")
        if is_list(item.type):
            item = NULL
        unify_types([item], get_item_type(container.type))
        item = self.to_operand(item)
        container = self.to_operand(container)
        if not item.value or not container.value:
            is_null = self.build_equality(container, NULL)
            return self.build_conditional(is_null, NULL, make_constant(False))
        test = nodes.make_binary(container.value, Operator.CONTAINS, item.value)
        guarded_test = join_with_and([*item.guards, test])
        return make_guarded_term("bool", guarded_test, container.guards)

    def build_arithmetic(self, operator: str, left: Term, right: Term) -> Term:
        left = self.to_operand(left)
        if operator == "/":
            right = self.to_short_operand(right, "divisor")
        else:
            right = self.to_operand(right)
        if not left.value or not right.value:
            return NULL
        guards = []
        if operator == "/":
            if right.is_literal and not right.constant:
                return NULL
            zero = timedelta() if right.type == "duration" else Decimal(0)
            if not right.is_within(cells.make_comparison_cell("!=", zero)):
                guards.append(
                    nodes.make_binary(right.value, "!=", nodes.make_literal(zero))
                )
        overload = (str(left.type), operator, str(right.type))
        if overload == ("string", "+", "string"):
            if left.is_literal and right.is_literal:
                return make_constant(f"{left.constant}{right.constant}")
        if overload == ("date", "-", "date"):
            return apply_operation("duration", _build_date_difference, left, right)
        if result_type := _find_non_numeric_result_type(overload):
            return apply_binary(result_type, left, operator, right, guards)
        expected_type = "decimal" if operator in ("*", "/") else None
        common_type = unify_types([left, right], expected_type)
        result_type = get_feel_type(common_type)
        if left.type and right.type and result_type != "decimal":
            raise UnsupportedError(
                f"`{operator}` is not supported for {common_type} values"
            )
        if left.type == right.type == "int":  # FEEL keeps only 34 digits
            if left.is_literal and not right.is_literal:
                right = convert_number(right, "decimal")
            else:
                left = convert_number(left, "decimal")
        term = apply_binary(result_type, left, operator, right, guards)
        is_integral = left.is_integral and right.is_integral and operator != "/"
        return term._replace(is_integral=is_integral)

    def build_power(self, base: Term, exponent: Term) -> Term:
        """Give null for a negative power of 0, or a fractional one of a negative base."""
        unify_types([base, exponent], "decimal")
        base = self.to_short_operand(base, "base")
        exponent = self.to_short_operand(exponent, "exponent")
        if not base.value or not exponent.value:
            return NULL
        guards = [_compare_any_with_zero((base, "!="), (exponent, ">="))]
        if not exponent.is_integral:
            guard = _compare_any_with_zero((base, ">="))
            if guard != TRUE_NODE and not exponent.is_literal:
                floor = nodes.make_call("floor", exponent.value)
                is_integer = nodes.make_binary(floor, "==", exponent.value)
                guard = join_with_or([guard, is_integer])
            guards.append(guard)
        if FALSE_NODE in guards:
            return NULL
        base = convert_number(base, "decimal")
        return apply_binary("decimal", base, "**", exponent, guards)

    def build_negation(self, term: Term) -> Term:
        return self._apply_sign_op(functools.partial(nodes.make_unary, "-"), term)

    def build_abs(self, term: Term) -> Term:
        return self._apply_sign_op(functools.partial(nodes.make_call, "abs"), term)

    def _apply_sign_op(
        self, build: Callable[[syntax.Expression], syntax.Expression], term: Term
    ) -> Term:
        is_duration = term.type in ("duration", "months")
        type_name = term.type if is_duration else unify_types([term], "decimal")
        result = apply_operation(type_name, build, self.to_operand(term))
        if result is NULL:
            return NULL
        return result._replace(is_integral=term.is_integral)

    def build_property_access(self, term: Term, name: str) -> Term:
        if _is_int_attribute(term.type, name):
            build = functools.partial(nodes.make_member, name=name)
            return apply_operation("int", build, self.to_operand(term))
        if (term.type, name) not in _DURATION_PROPERTIES:
            owner = quote_text(format_node(term.expression))
            raise UnsupportedError(
                f"{owner} has type {term.type}, whose property {quote_text(name)} "
                "is undefined or not supported"
            )
        match name, term.value:
            case "years", syntax.Call(syntax.Value("word", Operator.MONTHS), dates):
                years = nodes.make_call(Operator.YEARS, *dates)
                return make_guarded_term("int", years, term.guards)
        divisor, modulus = _DURATION_PROPERTIES[term.type, name]
        zero = nodes.make_literal(timedelta()) if term.type == "duration" else ZERO_NODE

        def count_units(duration: syntax.Expression) -> syntax.Expression:
            if divisor:
                duration = nodes.make_binary(
                    duration, "//", nodes.make_literal(divisor)
                )
            if modulus:
                duration = nodes.make_binary(duration, "%", nodes.make_literal(modulus))
            return duration

        def count_towards_zero(duration: syntax.Expression) -> syntax.Expression:
            return nodes.make_conditional(
                count_units(duration),
                nodes.make_binary(duration, ">=", zero),
                nodes.make_unary("-", count_units(nodes.make_call("abs", duration))),
            )

        operand = self.to_short_operand(term, "span")
        return apply_operation("int", count_towards_zero, operand)


def check_ordered(type_name: str | None) -> None:
    if type_name in ("string", "bool") or is_list(type_name) or is_record(type_name):
        raise UnsupportedError(UNORDERED_TYPE_MESSAGE)


def reject_fractional_seconds(values: Iterable[Value]) -> None:
    """Raise for a time with microseconds: engines differ on whether `=` ignores them."""
    if any(isinstance(v, time | datetime) and v.microsecond for v in values):
        raise UnsupportedError(
            "a time with a fraction of a second cannot be tested for equality; "
            "compare it with `<` or `>`"
        )


def have_disjoint_choices(left: Term, right: Term) -> bool:
    if not left.choices or not right.choices:
        return False
    return set(left.choices).isdisjoint(right.choices)


def _build_date_difference(
    end: syntax.Expression, start: syntax.Expression
) -> syntax.Expression:
    """Return a duration. In a spec, the difference of two dates is a number of days."""
    return nodes.make_binary(nodes.make_binary(end, "-", start), "*", _ONE_DAY)


def _find_non_numeric_result_type(overload: tuple[str, str, str]) -> str | None:
    left_type, spelling, right_type = overload
    if left_type in TEMPORAL or right_type in TEMPORAL:
        for operator in list_overloads(spelling, Notation.INFIX):
            for signature in OPERATORS[operator].signatures:
                if signature.operands == (left_type, right_type):
                    return signature.result.value
    return _EXTRA_RESULT_TYPES.get(overload)


def _is_int_attribute(type_name: str | None, name: str) -> bool:
    return any(
        signature.operands[0] == type_name and signature.result == TypeKind.INT
        for operator in list_overloads(name, Notation.ATTRIBUTE)
        for signature in OPERATORS[operator].signatures
    )


def _compare_any_with_zero(*comparisons: tuple[Term, str]) -> syntax.Expression:
    """Return the condition that `term operator 0` holds for one of `comparisons`."""
    if any(
        term.is_within(cells.make_comparison_cell(operator, Decimal(0)))
        for term, operator in comparisons
    ):
        return TRUE_NODE
    return join_with_or(
        nodes.make_binary(term.value, operator, ZERO_NODE)
        for term, operator in comparisons
        if term.value and not term.is_literal
    )


def _find_common_choices(branches: Sequence[Term]) -> tuple[Value, ...]:
    """Return the choices of one branch, if they include every value of the other."""
    superset_choices = max((term.choices for term in branches), key=len)
    for term in branches:
        values = (term.constant,) if term.is_literal else term.choices
        if not values or not set(values) <= set(superset_choices):
            return ()
    return superset_choices
