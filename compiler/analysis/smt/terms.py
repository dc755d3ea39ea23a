"""Symbolic values, and the exact logic and arithmetic on them.

Every ordered value is a rational number: a date, a time or a duration counts days. A
term keeps its denominator apart, so that cents and microseconds stay Z3 integers. A
constant stays a Python bool or int, and is folded.
"""

import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from fractions import Fraction
from typing import Any, NamedTuple, Protocol

import z3

from treewright.compiler.ir.intervals import IntervalSet
from treewright.compiler.ir.types import (
    DECIMAL_CONTEXT,
    DECIMAL_DIGITS,
    EPOCH,
    MICROSECONDS_PER_DAY,
    Scalar,
    TypeKind,
    to_microseconds,
)
from treewright.runtime.io.tabular.cell_parsing import EXACT_DECIMAL_CONTEXT

type Boolean = Any  # a bool or a `z3.BoolRef`
type Relation = Callable[[Any, Any], Any]  # such as `operator.lt`
type ItemFunction = Callable[[Term], Term]

MAX_CANDIDATES = 64
MAX_PARTS = 1000  # of a list or a string; each `let` can double their number
_MAX_COEFFICIENT_BITS = 4000
_MAX_DEGREE = 32
_INFINITY = Fraction(10**400)  # above every float


class Text:
    """A string. `length`, indices and code points are ints or Z3 integers."""

    def __init__(
        self,
        length: Any,
        get_code: Callable[[Any], Any],
        constant: str | None = None,
        part_count: int = 1,
    ) -> None:
        self.length = length
        self.constant = constant
        self.part_count = part_count
        self._get_code = get_code
        self._codes: dict[object, tuple[Any, Any]] = {}

    def get_code(self, index: Any) -> Any:
        """Return the code point at `index`; it is arbitrary outside the string."""
        if (key := get_identity(index)) not in self._codes:
            self._codes[key] = index, self._get_code(index)
        return self._codes[key][1]


class Term(NamedTuple):
    """A value of any type. `value` is arbitrary where it is null or raises."""

    value: Any = None  # a bool, an int, a Z3 term or a `Text`; None in a list or record
    denominator: int = 1
    is_null: Boolean = False
    raises: Boolean = False
    is_inexact: bool = False  # a decimal that may use all of its 34 digits
    candidates: frozenset[Fraction] | None = None  # a number's values, if they are few
    degree: int = 1  # of a number as a polynomial, which Z3 expands
    # Of an enum or a constant string. `value` identifies one of them.
    choices: tuple[Any, ...] = ()
    fields: tuple[Term, ...] = ()  # of a record
    segments: tuple[Segment, ...] = ()  # of a list

    @property
    def is_constant(self) -> bool:
        return isinstance(self.value, int)

    @property
    def is_real(self) -> bool:
        """Whether the numerator of a number may be a non-integer."""
        return not self.is_constant and bool(self.value.is_real())

    @property
    def is_bool(self) -> bool:
        return isinstance(self.value, bool | z3.BoolRef)

    @property
    def is_text(self) -> bool:
        return isinstance(self.value, Text)


class ItemRun(Protocol):
    """Any number of unknown items. `runs.Run` implements it."""

    length: Term

    def encode_extreme(
        self, function: ItemFunction, relation: Relation | None = None
    ) -> Term: ...
    def encode_any(self, predicate: Callable[[Term], Boolean]) -> Boolean: ...
    def encode_total(self, function: ItemFunction) -> Term: ...


class Segment(NamedTuple):
    """A part of a list: one item, or a `run` that starts with it."""

    is_present: Boolean
    item: Term
    run: ItemRun | None = None


def conjoin(operands: Iterable[Boolean]) -> Boolean:
    return _combine(operands, z3.Z3_mk_and, identity=True)


def disjoin(operands: Iterable[Boolean]) -> Boolean:
    return _combine(operands, z3.Z3_mk_or, identity=False)


def _combine(
    operands: Iterable[Boolean], make_node: Callable[..., Any], identity: bool
) -> Boolean:
    symbolic = []
    for operand in operands:
        if not isinstance(operand, bool):
            symbolic.append(operand)
        elif operand != identity:
            return operand
    if len(symbolic) < 2:
        return symbolic[0] if symbolic else identity
    # `z3.And` and `z3.Or` spend ten times as long on checking their operands' sorts.
    context = symbolic[0].ctx
    nodes = (z3.Ast * len(symbolic))(*(operand.as_ast() for operand in symbolic))
    return z3.BoolRef(make_node(context.ref(), len(symbolic), nodes), context)


def invert(operand: Boolean) -> Boolean:
    return not operand if isinstance(operand, bool) else z3.Not(operand)


def imply(premise: Boolean, conclusion: Boolean) -> Boolean:
    return disjoin([invert(premise), conclusion])


def select(condition: Boolean, if_true: Any, if_false: Any) -> Any:
    """Return `if_true` where `condition` holds, and `if_false` elsewhere."""
    if isinstance(condition, bool):
        return if_true if condition else if_false
    if get_identity(if_true) == get_identity(if_false):
        return if_true
    return z3.If(condition, if_true, if_false)


def get_identity(value: Any) -> object:
    """Return a key that is equal for identical values, while they are referenced."""
    return (value.get_id(),) if isinstance(value, z3.AstRef) else value


def make_key(term: Term) -> Hashable:
    """Return a key that is equal for identical terms, while they are referenced."""
    return (
        *map(get_identity, (term.value, term.is_null, term.raises)),
        term.denominator,
        term.is_inexact,
        term.choices,
        *map(make_key, term.fields),
        *((get_identity(part[0]), make_key(part.item)) for part in term.segments),
    )


def to_fraction(value: Any) -> Fraction:
    """Return the number that represents the ordered `value`."""
    if isinstance(value, datetime | time | timedelta):
        days = Fraction(to_microseconds(value), MICROSECONDS_PER_DAY)
        return days + EPOCH.toordinal() if isinstance(value, datetime) else days
    if isinstance(value, date):
        return Fraction(value.toordinal())
    if value in (math.inf, -math.inf):
        return _INFINITY if value > 0 else -_INFINITY
    return Fraction(value)


def from_fraction(number: Fraction, kind: TypeKind) -> Scalar:
    """Return the value of the ordered `kind` that is nearest to `number`."""
    match kind:
        case TypeKind.INT:
            return round(number)
        case TypeKind.FLOAT:
            return float(number)
        case TypeKind.DECIMAL:
            quotient = DECIMAL_CONTEXT.divide(number.numerator, number.denominator)
            return EXACT_DECIMAL_CONTEXT.add(quotient, Decimal(0))
        case TypeKind.DATE:
            return date.fromordinal(round(number))
    duration = timedelta(microseconds=round(number * MICROSECONDS_PER_DAY))
    if kind == TypeKind.DURATION:
        return duration
    if kind == TypeKind.TIME:
        return (EPOCH + duration).time()
    timestamp = datetime.min + (duration - timedelta(days=1))
    return timestamp.replace(tzinfo=UTC if kind == TypeKind.INSTANT else None)


def _check_size(*coefficients: int) -> None:
    if max(map(int.bit_length, coefficients)) > _MAX_COEFFICIENT_BITS:
        raise OverflowError("a coefficient is too large to encode")


def make_number(number: Fraction | int) -> Term:
    _check_size(number.numerator, number.denominator)
    candidates = frozenset([Fraction(number)])
    return Term(number.numerator, number.denominator, candidates=candidates)


ZERO = make_number(0)
ONE = make_number(1)


def to_number(term: Term) -> Term:
    """Return `term`, with a bool converted to 0 or 1."""
    if not term.is_bool:
        return term
    candidates = frozenset([Fraction(0), Fraction(1)])
    return term._replace(value=select(term.value, 1, 0), candidates=candidates)


def align_numerators(left: Term, right: Term) -> tuple[Any, Any, int]:
    """Return the two numerators over their common denominator, and that denominator."""
    denominator = math.lcm(left.denominator, right.denominator)
    return (
        _multiply_value(left.value, denominator // left.denominator),
        _multiply_value(right.value, denominator // right.denominator),
        denominator,
    )


def _multiply_value(value: Any, factor: int) -> Any:
    return value if factor == 1 else value * factor if factor else 0


def compare(relation: Relation, left: Term, right: Term) -> Boolean:
    """Apply `relation` to two numbers."""
    left_value, right_value, _ = align_numerators(left, right)
    return relation(left_value, right_value)


def _collect_candidates(values: Iterable[Fraction]) -> frozenset[Fraction] | None:
    candidates = frozenset(values)
    return candidates if len(candidates) <= MAX_CANDIDATES else None


def select_number(condition: Boolean, if_true: Term, if_false: Term) -> Term:
    true_value, false_value, denominator = align_numerators(if_true, if_false)
    candidates = None
    if if_true.candidates and if_false.candidates:
        candidates = _collect_candidates(if_true.candidates | if_false.candidates)
    return Term(
        select(condition, true_value, false_value),
        denominator,
        is_inexact=if_true.is_inexact or if_false.is_inexact,
        candidates=candidates,
        degree=max(if_true.degree, if_false.degree),
    )


def add(left: Term, right: Term) -> Term:
    left_value, right_value, denominator = align_numerators(left, right)
    candidates = _collect_candidates(
        x + y for x in left.candidates or () for y in right.candidates or ()
    )
    return Term(
        left_value + right_value,
        denominator,
        candidates=candidates or None,
        degree=max(left.degree, right.degree),
    )


def subtract(left: Term, right: Term) -> Term:
    return add(left, scale(right, -1))


def scale(term: Term, factor: Fraction | int) -> Term:
    """Return `term` times the constant `factor`."""
    ratio = Fraction(factor) / term.denominator
    _check_size(ratio.numerator, ratio.denominator)
    return Term(
        _multiply_value(term.value, ratio.numerator),
        ratio.denominator,
        is_inexact=term.is_inexact,
        degree=term.degree,
        candidates=term.candidates and frozenset(x * factor for x in term.candidates),
    )


def split_by_candidates(term: Term, compute: Callable[[Fraction], Term]) -> Term:
    """Return `compute` of the value of `term`, which must have candidates."""
    first, *others = sorted(term.candidates or ())
    result = compute(first)
    for candidate in others:
        is_equal = compare(lambda x, y: x == y, term, make_number(candidate))
        result = select_number(is_equal, compute(candidate), result)
    return result


def multiply(left: Term, right: Term) -> Term:
    """Return the product, which is linear if either operand has candidates."""
    fewer, more = sorted(
        (left, right), key=lambda term: len(term.candidates or ()) or math.inf
    )
    if fewer.candidates:
        return split_by_candidates(fewer, lambda factor: scale(more, factor))
    if (degree := left.degree + right.degree) > _MAX_DEGREE:
        raise OverflowError("a product has too many factors to encode")
    return Term(
        left.value * right.value, left.denominator * right.denominator, degree=degree
    )


def divide(dividend: Term, divisor: Term) -> Term:
    """Return the exact quotient, which is arbitrary where `divisor` is zero."""
    if divisor.candidates:
        return split_by_candidates(
            divisor, lambda value: scale(dividend, 1 / value) if value else ZERO
        )
    if divisor.is_constant:
        return divide(
            dividend, make_number(Fraction(divisor.value, divisor.denominator))
        )
    left_value, right_value, _ = align_numerators(dividend, divisor)
    return Term(
        left_value / (right_value if divisor.is_real else z3.ToReal(right_value))
    )


def floor(term: Term) -> Term:
    candidates = term.candidates and frozenset(
        Fraction(math.floor(candidate)) for candidate in term.candidates
    )
    if term.is_constant:
        value = term.value // term.denominator
    else:  # Z3's integer division by a positive number rounds down
        value = term.value / term.denominator if term.denominator > 1 else term.value
    return Term(z3.ToInt(value) if term.is_real else value, candidates=candidates)


def ceil(term: Term) -> Term:
    return scale(floor(scale(term, -1)), -1)


def is_integer(term: Term) -> Boolean:
    if term.is_real:
        return z3.IsInt(term.value / term.denominator)
    return term.denominator == 1 or term.value % term.denominator == 0


def get_absolute_value(term: Term) -> Term:
    return select_number(term.value >= 0, term, scale(term, -1))


def is_in_intervals(term: Term, values: IntervalSet) -> Boolean:
    """Return whether the number `term` is in `values`, ignoring null."""
    tests = []
    for low, high in values.iter_intervals():
        ends: list[Boolean] = []
        if low:
            value, bound, _ = align_numerators(term, make_number(to_fraction(low[0])))
            ends.append(value > bound if low[1] else value >= bound)
        if high:
            value, bound, _ = align_numerators(term, make_number(to_fraction(high[0])))
            ends.append(value <= bound if high[1] else value < bound)
        tests.append(conjoin(ends))
    return disjoin(tests)


def get_list_length(segments: Sequence[Segment]) -> Term:
    length = ZERO
    for is_present, _, run in segments:
        count = select_number(is_present, run.length if run else ONE, ZERO)
        length = add(length, count)
    return length


def evaluate_bool(model: z3.ModelRef, value: Boolean) -> bool:
    if isinstance(value, bool):
        return value
    return bool(z3.is_true(model.eval(value, model_completion=True)))


def evaluate_number(model: z3.ModelRef, term: Term) -> Fraction:
    """Return the value of `term` in `model`; an irrational value is approximated."""
    if term.is_constant:
        return Fraction(term.value, term.denominator)
    numeral = model.eval(term.value, model_completion=True)
    if isinstance(numeral, z3.AlgebraicNumRef):
        numeral = numeral.approx(DECIMAL_DIGITS)
    if not isinstance(numeral, z3.IntNumRef | z3.RatNumRef):
        raise ValueError("the model does not determine the term")
    return Fraction(numeral.as_string()) / term.denominator
