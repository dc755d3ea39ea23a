"""Checks literals and constant cells against the type of their column."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from itertools import pairwise

from treewright.compiler.ir.expressions import make_comparison_set
from treewright.compiler.ir.intervals import ALL_VALUES, NOT_NULL, IntervalSet
from treewright.compiler.ir.operators import EQUALITIES, Operator
from treewright.compiler.ir.printing import format_scale_excess
from treewright.compiler.ir.types import Scalar, Type, TypeKind
from treewright.compiler.syntax import nodes as syntax
from treewright.compiler.syntax.diagnostics import Diagnostics, make_spelling_hint
from treewright.compiler.syntax.syntax_errors import CompileError
from treewright.runtime.io.tabular import cell_parsing
from treewright.runtime.io.tabular.scalars import CellTypeError, parse_scalar

MAX_COST = 10**9
MAX_COST_DENOMINATOR = 10**6  # six decimal places

_LITERAL_DESCRIPTIONS = {
    TypeKind.INT: "a whole number",
    TypeKind.FLOAT: "a number",
    TypeKind.DECIMAL: "a number",
    TypeKind.DATE: "a date such as 2024-01-31",
    TypeKind.DATETIME: "a date and a time with no zone, such as 2024-01-31T17:30",
    TypeKind.INSTANT: "a date, a time and a zone, such as 2024-01-31T17:30Z",
    TypeKind.TIME: "a time such as 17:30",
    TypeKind.DURATION: "a duration such as 30d, 1h30min or 45s",
    TypeKind.LIST: "a list in square brackets",
    TypeKind.RECORD: "the name of one field or output after a dot",
    TypeKind.BOOL: "`true` or `false`",
}
# (message, hint). The message is a template for the literal's text.
_INVALID_LITERAL_ERRORS = {
    TypeKind.INT: (
        "{} is not an int",
        "write a whole number, or make the type `decimal`",
    ),
    TypeKind.DATE: ("there is no such day as {}", "write year-month-day"),
}
_INVALID_TIME_ERROR = (
    "there is no such day or time as {}",
    "a day runs from 00:00 to 23:59:59; for its end, leave the range open",
)


class AlreadyReportedError(Exception):
    """The expression uses a declaration whose own error has been reported."""


@contextmanager
def report_errors(diagnostics: Diagnostics) -> Iterator[None]:
    """Report a `CompileError` raised in the block, and continue after the block."""
    try:
        yield
    except CompileError as error:
        error.report(diagnostics)
    except AlreadyReportedError:
        diagnostics.failure_count += 1


def check_literal(value: syntax.Expression, expected_type: Type) -> Scalar:
    """Return `value` as an `expected_type`, without checking that type's domain."""
    if isinstance(value, syntax.Items) and value.square and expected_type.item:
        return tuple(
            check_literal_in_domain(item, expected_type.item) for item in value.items
        )
    if not isinstance(value, syntax.Value):
        raise CompileError(
            value.span,
            f"expected a literal of type {expected_type.kind}",
            "write one value",
        )
    kind, text, span = value
    if syntax.is_null(value):
        if not expected_type.optional:
            is_choice = "null" in expected_type.choices
            hint = 'write "null"' if is_choice else "declare it `optional`"
            raise CompileError(span, "this cannot be null", hint)
        return None
    if expected_type.choices:
        if text not in expected_type.choices:
            message = f"`{text}` is not one of the choices"
            raise CompileError(
                span, message, make_spelling_hint(text, expected_type.choices)
            )
        return text
    if expected_type.kind == TypeKind.STRING:
        if kind != "text":
            raise CompileError(span, "a string is written in quotes", f'write "{text}"')
        return text
    if (
        expected_type.kind == TypeKind.BOOL
        and (truth := cell_parsing.parse_boolean(text)) is not None
    ):
        if kind == "number" or (kind == "word" and cell_parsing.is_boolean(text)):
            return truth
    if kind == expected_type.kind.value or (kind == "number" and expected_type.numeric):
        return _parse_literal(value, expected_type.kind)
    hint = f"write {_LITERAL_DESCRIPTIONS[expected_type.kind]}"
    if kind == "text":
        hint += ", without quotes"
    elif kind == "word" and expected_type.ordered:
        hint += ", or the name of an input or a `let`"
    raise CompileError(span, f"`{text}` is not of type {expected_type.kind}", hint)


def _parse_literal(value: syntax.Value, kind: TypeKind) -> Scalar:
    """Parse a number or a temporal literal, whose shape the grammar has checked."""
    try:
        # With a one-digit hour, `parse_scalar` accepts fewer UTC offsets than a spec.
        return parse_scalar(re.sub(r"T(?=\d:)", "T0", value.text), kind)
    except CellTypeError:
        message, hint = _INVALID_LITERAL_ERRORS.get(kind, _INVALID_TIME_ERROR)
    except cell_parsing.CellParseError:
        message = f"{{}} is out of range for type {kind}"
        hint = "use `decimal`" if kind == TypeKind.FLOAT else "correct it"
    raise CompileError(value.span, message.format(value.text), hint)


def check_literal_in_domain(value: syntax.Expression, expected_type: Type) -> Scalar:
    """Return `value` as an `expected_type`, if it fits that type's domain and scale."""
    scalar = check_literal(value, expected_type)
    if expected_type.to_ordinal(scalar) not in expected_type.domain:
        hint = f"keep to {expected_type.format_domain()}, or widen the declaration"
        raise CompileError(
            value.span,
            f"`{expected_type.format_literal(scalar)}` is outside the domain",
            hint,
        )
    if not expected_type.fits_scale(scalar):
        message = f"`{scalar}` has {format_scale_excess(expected_type)}"
        raise CompileError(value.span, message, "round it, or declare more `places`")
    return scalar


def read_cost(value: syntax.Value) -> Fraction:
    if value.kind == "number":
        cost = Fraction(value.text)
        if 0 <= cost <= MAX_COST and MAX_COST_DENOMINATOR % cost.denominator == 0:
            return cost
    hint = f"give a number from 0 to {MAX_COST:_}, with at most six decimals"
    raise CompileError(value.span, f"`{value.text}` is not a cost", hint)


def is_wildcard(cell: syntax.Cell) -> bool:
    if cell.kind == "empty":
        raise CompileError(
            cell.span, "this cell is empty", "write `-` to match anything"
        )
    return cell.kind == "anything"


def check_constant_cell(cell: syntax.Cell, column_type: Type) -> IntervalSet:
    """Return the ordinals that an input `cell` matches, with its bounds as written."""
    if is_wildcard(cell):
        return ALL_VALUES
    if cell.kind == "or":
        hint = "separate the values with commas"
        raise CompileError(
            cell.span, "`or` offers a choice of outputs, not of inputs", hint
        )
    reject_commas_in_numbers(cell, column_type)
    matching = IntervalSet.union(
        [_check_constant_test(test, column_type) for test in cell.tests]
    )
    return ~matching if cell.kind == "not" else matching


def reject_commas_in_numbers(cell: syntax.Cell, column_type: Type) -> None:
    """Reject `> 12,000` and `0,5`, which parse as lists but are meant as numbers."""
    for previous, current in pairwise(cell.tests if column_type.numeric else ()):
        if isinstance(current, syntax.Value) and current.kind == "number":
            is_unspaced = current.span.start == previous.span.end + 1
            is_thousands_group = re.fullmatch(r"\d{3}(\.\d+)?", current.text)
            if is_unspaced and (is_thousands_group or column_type.kind != TypeKind.INT):
                raise CompileError(
                    previous.span.extend_to(current.span),
                    "this could be one number or a list of two",
                    "write a number as 12000, 12_000 or 0.5; "
                    "in a list, put a space after each comma",
                )


def expand_comparisons(test: syntax.Test) -> list[tuple[Operator, syntax.Expression]]:
    """Return the comparisons that make up `test`: `[1..5)` is `>= 1` and `< 5`."""
    if isinstance(test, syntax.Comparison):
        return [(Operator(test.operator), test.value)]
    if not isinstance(test, syntax.Range):
        return [(Operator.EQUAL, test)]
    low = Operator.GREATER_EQUAL if test.includes_low else Operator.GREATER, test.low
    high = Operator.LESS_EQUAL if test.includes_high else Operator.LESS, test.high
    return [(operator, end) for operator, end in (low, high) if end]


def _check_constant_test(test: syntax.Test, column_type: Type) -> IntervalSet:
    comparisons = expand_comparisons(test)
    if comparisons and comparisons[0][0] in EQUALITIES:
        return make_comparison_set(
            comparisons[0][0],
            column_type.to_ordinal(check_literal(comparisons[0][1], column_type)),
        )
    if not column_type.ordered:
        hint = "list the values that match, or use `not(...)`"
        raise CompileError(
            test.span, f"values of type `{column_type.kind}` have no order", hint
        )
    values = NOT_NULL
    for operator, end in comparisons:
        if syntax.is_null(end):
            raise CompileError(
                end.span, "null has no order", "write `null` or `not(null)`"
            )
        values &= make_comparison_set(
            operator, column_type.to_ordinal(check_literal(end, column_type))
        )
    if not column_type.canonicalize(values):
        hint = "put the lower end first"
        if column_type.kind == TypeKind.TIME:
            hint += "; past midnight, write `>= 22:00, < 06:00`"
        raise CompileError(test.span, "this range is empty", hint)
    return values
