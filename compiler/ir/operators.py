"""The operators of the IR, and `OPERATORS`, the table that defines each of them.

The checker, the interpreter, the printer and range inference read the table. A back
end maps each `Operator` to its own implementation of the table's signatures.
"""

import functools
import math
import operator as builtin_operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import MAXYEAR, date, timedelta
from decimal import Decimal
from enum import Enum, StrEnum, auto
from typing import Any, NamedTuple

from treewright.compiler.ir import functions, ranges, scales
from treewright.compiler.ir.intervals import IntervalSet
from treewright.compiler.ir.ranges import NumericRange
from treewright.compiler.ir.types import NUMERIC, TEMPORAL, Scalar, Type, TypeKind

type Evaluator = Callable[..., Any]


class Operator(StrEnum):
    """An operator or function of the language, after overloads are resolved."""

    AND = "and"
    OR = "or"
    NOT = "not"
    CONDITIONAL = "if"  # operands: value if true, condition, value if false

    EQUAL = "=="
    NOT_EQUAL = "!="
    LESS = "<"
    LESS_EQUAL = "<="
    GREATER = ">"
    GREATER_EQUAL = ">="

    ADD = "+"
    SUBTRACT = "-"
    MULTIPLY = "*"
    DIVIDE = "/"
    FLOOR_DIVIDE = "//"
    MODULO = "%"
    POWER = "**"
    NEGATE = "negate"
    ABS = "abs"
    MIN = "min"
    MAX = "max"
    CONVERT = "convert"  # a number to the type of the node

    # Each gives an int or, with a scale as its second operand, a decimal.
    ROUND = "round"
    ROUND_EVEN = "round_even"
    FLOOR = "floor"
    CEILING = "ceiling"

    DATE_DIFFERENCE = "days"  # date - date, as an int
    TIME_DIFFERENCE = "elapsed"  # time - time, as a duration
    DURATION_RATIO = "ratio"  # duration / duration, as a decimal
    YEARS = "years"  # whole years from one date to another, rounded toward zero
    MONTHS = "months"
    MAKE_DATE = "make_date"  # operands: year, month, day
    YEAR = "year"
    MONTH = "month"
    DAY = "day"
    WEEKDAY = "weekday"
    HOUR = "hour"
    MINUTE = "minute"
    DATE = "date"
    TIME = "time"

    CONCATENATE = "join"  # two strings or two lists
    LENGTH = "length"
    TO_STRING = "string"
    UPPER = "upper"
    LOWER = "lower"
    SUBSTRING = "substring"
    SUBSTRING_BEFORE = "substring_before"
    SUBSTRING_AFTER = "substring_after"
    STARTS_WITH = "starts with"
    ENDS_WITH = "ends with"
    CONTAINS = "contains"

    MAKE_LIST = "list"
    LIST_SUM = "sum"
    LIST_MIN = "least"  # null for an empty list
    LIST_MAX = "greatest"


OPPOSITES = {  # `not a < b` is `a >= b`
    Operator.EQUAL: Operator.NOT_EQUAL,
    Operator.NOT_EQUAL: Operator.EQUAL,
    Operator.LESS: Operator.GREATER_EQUAL,
    Operator.LESS_EQUAL: Operator.GREATER,
    Operator.GREATER: Operator.LESS_EQUAL,
    Operator.GREATER_EQUAL: Operator.LESS,
}
MIRRORED = {  # `a < b` is `b > a`
    Operator.EQUAL: Operator.EQUAL,
    Operator.NOT_EQUAL: Operator.NOT_EQUAL,
    Operator.LESS: Operator.GREATER,
    Operator.LESS_EQUAL: Operator.GREATER_EQUAL,
    Operator.GREATER: Operator.LESS,
    Operator.GREATER_EQUAL: Operator.LESS_EQUAL,
}
COMPARISONS = tuple(OPPOSITES)
EQUALITIES = (Operator.EQUAL, Operator.NOT_EQUAL)
ORDERINGS = tuple(operator for operator in COMPARISONS if operator not in EQUALITIES)
MATCHES = (Operator.STARTS_WITH, Operator.ENDS_WITH, Operator.CONTAINS)
ROUNDINGS = {  # the `decimal` module's rounding mode
    Operator.ROUND: "ROUND_HALF_UP",
    Operator.ROUND_EVEN: "ROUND_HALF_EVEN",
    Operator.FLOOR: "ROUND_FLOOR",
    Operator.CEILING: "ROUND_CEILING",
}
# The days in each part of a date, if every month had 32. In that calendar, `years` and
# `months` are the difference of two dates over the weight of a part, truncated.
CALENDAR_WEIGHTS = {Operator.YEAR: 12 * 32, Operator.MONTH: 32, Operator.DAY: 1}
PERIOD_PARTS = {Operator.YEARS: Operator.YEAR, Operator.MONTHS: Operator.MONTH}
LIST_EXTREMES = {Operator.LIST_MIN: Operator.MIN, Operator.LIST_MAX: Operator.MAX}


class Reduction(StrEnum):
    """A function of a generator, as in `sum(x.pay for x in people)`."""

    COUNT = "count"
    SUM = "sum"
    MIN = "min"
    MAX = "max"
    ANY = "any"
    ALL = "all"
    FIRST = "first"


# These reductions apply an operator to the list of all elements. The others stop early.
REDUCTION_OPERATORS = {
    Reduction.COUNT: Operator.LENGTH,
    Reduction.SUM: Operator.LIST_SUM,
    Reduction.MIN: Operator.LIST_MIN,
    Reduction.MAX: Operator.LIST_MAX,
}

NUMBER_CONSTRUCTORS: dict[TypeKind, Callable[[Any], Scalar]] = {
    TypeKind.INT: int,
    TypeKind.FLOAT: float,
    TypeKind.DECIMAL: Decimal,
}


class Notation(Enum):
    INFIX = auto()  # a + b
    PREFIX = auto()  # -a
    FUNCTION = auto()  # abs(a)
    ATTRIBUTE = auto()  # a.year
    CONDITIONAL = auto()  # a if b else c
    LIST = auto()  # [a, b]


class Signature(NamedTuple):
    """The type kinds of an `Operation` node. An enum is accepted for a string."""

    operands: tuple[TypeKind, ...]
    result: TypeKind
    item: TypeKind | None = None  # of every list among the operands and the result


class OperatorDefinition(NamedTuple):
    spelling: str  # in a spec; the overloads of one symbol share it
    notation: Notation
    signatures: Sequence[Signature]
    # One function of the operands' values, or one for each kind of result. It must be
    # called in the interpreter's decimal context.
    evaluate: Evaluator | Mapping[TypeKind, Evaluator]
    # The range of a numeric result, from the range of each operand.
    infer_range: Callable[..., NumericRange] = lambda *_: ranges.UNBOUNDED
    # From the type of each operand, the indices of those whose value can make it raise.
    find_fallible_operands: Callable[..., Sequence[int]] = lambda *_: ()
    is_variadic: bool = False  # the last operand of a signature may repeat
    # The scale of a decimal result, from the type of each operand.
    infer_scale: Callable[..., int | None] = lambda *_: None

    def get_evaluator(self, result_kind: TypeKind) -> Evaluator:
        return self.evaluate if callable(self.evaluate) else self.evaluate[result_kind]


_BOOL = TypeKind.BOOL
_INT = TypeKind.INT
_FLOAT = TypeKind.FLOAT
_DECIMAL = TypeKind.DECIMAL
_STRING = TypeKind.STRING
_DATE = TypeKind.DATE
_TIME = TypeKind.TIME
_DATETIME = TypeKind.DATETIME
_DURATION = TypeKind.DURATION
_LIST = TypeKind.LIST

_INTEGERS = (_BOOL, _INT)
_ORDERED = (*NUMERIC, *TEMPORAL)
_SCALARS = (_BOOL, _STRING, TypeKind.ENUM, *_ORDERED)
_TIMESTAMPS = (_DATETIME, TypeKind.INSTANT)


def _make_number_signatures(
    kinds: Sequence[TypeKind] = (_BOOL, *NUMERIC), integer_result: TypeKind = _INT
) -> list[Signature]:
    """Return the binary signatures over `kinds`, where a float and a decimal do not mix.

    A bool counts as an int. The result has the non-integer operand's kind, if any.
    """
    signatures = []
    for left in kinds:
        for right in kinds:
            results = {left, right}.difference(_INTEGERS) or {integer_result}
            if len(results) == 1:
                signatures.append(Signature((left, right), results.pop()))
    return signatures


def _make_uniform_signatures(
    kinds: Iterable[TypeKind], operand_count: int, result: TypeKind | None = None
) -> list[Signature]:
    """Return a signature for each of `kinds`, which is also the default `result`."""
    return [Signature((kind,) * operand_count, result or kind) for kind in kinds]


def _find_zero_divisor(_dividend: Type, divisor: Type) -> Sequence[int]:
    zero = timedelta() if divisor.kind == _DURATION else 0
    return (1,) if zero in divisor.domain else ()


def _find_fallible_power_operands(_base: Type, exponent: Type) -> Sequence[int]:
    """Return both indices, unless `exponent` has one value, a non-negative integer."""
    match list(exponent.domain.iter_intervals()):
        case [((low, _), _) as interval] if exponent.kind in _INTEGERS:
            if low >= 0 and exponent.is_singleton(interval):
                return ()
    return (0, 1)


def _find_fallible_date_operands(*operands: Type) -> Sequence[int]:
    """Return all indices, unless each year, month and day of `operands` forms a date."""
    for operand, maximum in zip(operands, (MAXYEAR, 12, 28), strict=True):
        valid_values = IntervalSet.from_bounds((1, False), (maximum, True))
        if operand.restrict(~valid_values).domain:
            return (0, 1, 2)
    return ()


def _sum_items(kind: TypeKind, items: Iterable[Any]) -> Any:
    """Add `items` from left to right. `sum` would compensate for float rounding."""
    return functools.reduce(builtin_operator.add, items, NUMBER_CONSTRUCTORS[kind](0))


def _define_comparison(operator: Operator, evaluate: Evaluator) -> OperatorDefinition:
    signatures = [
        *(Signature(number.operands, _BOOL) for number in _make_number_signatures()),
        *_make_uniform_signatures(TEMPORAL, 2, _BOOL),
    ]
    if operator in EQUALITIES:
        signatures += _make_uniform_signatures([_STRING, TypeKind.ENUM], 2, _BOOL)
        signatures += [Signature((_LIST, _LIST), _BOOL, item) for item in _SCALARS]
    return OperatorDefinition(operator.value, Notation.INFIX, signatures, evaluate)


def _define_rounding(operator: Operator, to_int: Evaluator) -> OperatorDefinition:
    to_decimal = functools.partial(
        functions.round_decimal, rounding=ROUNDINGS[operator]
    )
    return OperatorDefinition(
        operator.value,
        Notation.FUNCTION,
        [
            *_make_uniform_signatures([_FLOAT, _DECIMAL], 1, _INT),
            *(Signature((kind, _INT), _DECIMAL) for kind in NUMERIC),
        ],
        {_INT: to_int, _DECIMAL: to_decimal},
        ranges.infer_rounded,
        infer_scale=scales.infer_rounded,
    )


def _define_int_part(
    name: str, owner: TypeKind, low: int, high: int, evaluate: Evaluator | None = None
) -> OperatorDefinition:
    """Define the attribute `name` of a datetime and of `owner`, from `low` to `high`."""
    return OperatorDefinition(
        name,
        Notation.ATTRIBUTE,
        _make_uniform_signatures([owner, _DATETIME], 1, _INT),
        evaluate or builtin_operator.attrgetter(name),
        lambda _: NumericRange(low, high),
    )


OPERATORS: dict[Operator, OperatorDefinition] = {
    # The interpreter evaluates only the operands of these three that it needs.
    Operator.AND: OperatorDefinition(
        "and",
        Notation.INFIX,
        [Signature((_BOOL, _BOOL), _BOOL)],
        lambda *operands: all(operands),
        is_variadic=True,
    ),
    Operator.OR: OperatorDefinition(
        "or",
        Notation.INFIX,
        [Signature((_BOOL, _BOOL), _BOOL)],
        lambda *operands: any(operands),
        is_variadic=True,
    ),
    Operator.CONDITIONAL: OperatorDefinition(
        "if",
        Notation.CONDITIONAL,
        [
            *(
                Signature((kind, _BOOL, kind), kind)
                for kind in (*_SCALARS, TypeKind.RECORD)
            ),
            *(Signature((_LIST, _BOOL, _LIST), _LIST, item) for item in _SCALARS),
        ],
        lambda if_true, condition, if_false: if_true if condition else if_false,
    ),
    Operator.NOT: OperatorDefinition(
        "not", Notation.PREFIX, [Signature((_BOOL,), _BOOL)], builtin_operator.not_
    ),
    Operator.EQUAL: _define_comparison(Operator.EQUAL, builtin_operator.eq),
    Operator.NOT_EQUAL: _define_comparison(Operator.NOT_EQUAL, builtin_operator.ne),
    Operator.LESS: _define_comparison(Operator.LESS, builtin_operator.lt),
    Operator.LESS_EQUAL: _define_comparison(Operator.LESS_EQUAL, builtin_operator.le),
    Operator.GREATER: _define_comparison(Operator.GREATER, builtin_operator.gt),
    Operator.GREATER_EQUAL: _define_comparison(
        Operator.GREATER_EQUAL, builtin_operator.ge
    ),
    Operator.ADD: OperatorDefinition(
        "+",
        Notation.INFIX,
        [
            *_make_number_signatures(),
            *(Signature((kind, _DURATION), kind) for kind in (_DATE, *_TIMESTAMPS)),
            *(Signature((_DURATION, kind), kind) for kind in (_DATE, *_TIMESTAMPS)),
            Signature((_DURATION, _DURATION), _DURATION),
        ],
        builtin_operator.add,
        ranges.infer_sum,
        infer_scale=scales.infer_maximum,
    ),
    Operator.SUBTRACT: OperatorDefinition(
        "-",
        Notation.INFIX,
        [
            *_make_number_signatures(),
            *_make_uniform_signatures((*_TIMESTAMPS, _DURATION), 2, _DURATION),
            *(Signature((kind, _DURATION), kind) for kind in (_DATE, *_TIMESTAMPS)),
        ],
        builtin_operator.sub,
        ranges.infer_difference,
        infer_scale=scales.infer_maximum,
    ),
    Operator.MULTIPLY: OperatorDefinition(
        "*",
        Notation.INFIX,
        [
            *_make_number_signatures(),
            Signature((_DURATION, _INT), _DURATION),
            Signature((_INT, _DURATION), _DURATION),
        ],
        builtin_operator.mul,
        ranges.infer_product,
        infer_scale=scales.infer_product,
    ),
    Operator.DIVIDE: OperatorDefinition(
        "/",
        Notation.INFIX,
        [
            *_make_number_signatures(integer_result=_FLOAT),
            Signature((_DURATION, _INT), _DURATION),
        ],
        builtin_operator.truediv,
        ranges.infer_quotient,
        _find_zero_divisor,
        infer_scale=scales.infer_quotient,
    ),
    Operator.FLOOR_DIVIDE: OperatorDefinition(
        "//",
        Notation.INFIX,
        [*_make_number_signatures(_INTEGERS), Signature((_DURATION, _DURATION), _INT)],
        builtin_operator.floordiv,
        ranges.infer_floor_quotient,
        _find_zero_divisor,
    ),
    Operator.MODULO: OperatorDefinition(
        "%",
        Notation.INFIX,
        [
            *_make_number_signatures(_INTEGERS),
            Signature((_DURATION, _DURATION), _DURATION),
        ],
        builtin_operator.mod,
        ranges.infer_remainder,
        _find_zero_divisor,
    ),
    Operator.POWER: OperatorDefinition(
        "**",
        Notation.INFIX,
        [
            *_make_number_signatures(integer_result=_DECIMAL),
            *_make_number_signatures(_INTEGERS),  # only with a small constant exponent
        ],
        {_INT: pow, _FLOAT: math.pow, _DECIMAL: functions.raise_to_power},
        ranges.infer_power,
        _find_fallible_power_operands,
        infer_scale=scales.infer_power,
    ),
    Operator.NEGATE: OperatorDefinition(
        "-",
        Notation.PREFIX,
        [
            Signature((_BOOL,), _INT),
            *_make_uniform_signatures((*NUMERIC, _DURATION), 1),
        ],
        builtin_operator.neg,
        ranges.infer_negation,
        infer_scale=scales.infer_maximum,
    ),
    Operator.ABS: OperatorDefinition(
        "abs",
        Notation.FUNCTION,
        _make_uniform_signatures((*NUMERIC, _DURATION), 1),
        abs,
        ranges.infer_absolute_value,
        infer_scale=scales.infer_maximum,
    ),
    Operator.MIN: OperatorDefinition(
        "min",
        Notation.FUNCTION,
        _make_uniform_signatures(_ORDERED, 2),
        min,
        ranges.infer_minimum,
        infer_scale=scales.infer_maximum,
        is_variadic=True,
    ),
    Operator.MAX: OperatorDefinition(
        "max",
        Notation.FUNCTION,
        _make_uniform_signatures(_ORDERED, 2),
        max,
        ranges.infer_maximum,
        infer_scale=scales.infer_maximum,
        is_variadic=True,
    ),
    # A spec can write only `decimal(x)`. The checker inserts the other conversions.
    Operator.CONVERT: OperatorDefinition(
        "decimal",
        Notation.FUNCTION,
        [
            *_make_uniform_signatures(_INTEGERS, 1, _DECIMAL),
            *_make_uniform_signatures((*_INTEGERS, _DECIMAL), 1, _FLOAT),
            *_make_uniform_signatures((_BOOL, _DECIMAL), 1, _INT),
        ],
        NUMBER_CONSTRUCTORS,
        ranges.infer_rounded,
        infer_scale=scales.infer_maximum,
    ),
    Operator.ROUND: _define_rounding(
        Operator.ROUND, lambda number: int(functions.round_decimal(number))
    ),
    Operator.ROUND_EVEN: _define_rounding(Operator.ROUND_EVEN, round),
    Operator.FLOOR: _define_rounding(Operator.FLOOR, math.floor),
    Operator.CEILING: _define_rounding(Operator.CEILING, math.ceil),
    Operator.DATE_DIFFERENCE: OperatorDefinition(
        "-",
        Notation.INFIX,
        [Signature((_DATE, _DATE), _INT)],
        lambda end, start: (end - start).days,
    ),
    Operator.TIME_DIFFERENCE: OperatorDefinition(
        "-",
        Notation.INFIX,
        [Signature((_TIME, _TIME), _DURATION)],
        functions.subtract_times,
    ),
    Operator.DURATION_RATIO: OperatorDefinition(
        "/",
        Notation.INFIX,
        [Signature((_DURATION, _DURATION), _DECIMAL)],
        functions.divide_durations,
        find_fallible_operands=_find_zero_divisor,
    ),
    Operator.YEARS: OperatorDefinition(
        "years",
        Notation.FUNCTION,
        [Signature((_DATE, _DATE), _INT)],
        functions.count_years,
    ),
    Operator.MONTHS: OperatorDefinition(
        "months",
        Notation.FUNCTION,
        [Signature((_DATE, _DATE), _INT)],
        functions.count_months,
    ),
    Operator.MAKE_DATE: OperatorDefinition(
        "date",
        Notation.FUNCTION,
        [Signature((_INT, _INT, _INT), _DATE)],
        date,
        find_fallible_operands=_find_fallible_date_operands,
    ),
    Operator.YEAR: _define_int_part("year", _DATE, 1, 9999),
    Operator.MONTH: _define_int_part("month", _DATE, 1, 12),
    Operator.DAY: _define_int_part("day", _DATE, 1, 31),
    Operator.WEEKDAY: _define_int_part(
        "weekday", _DATE, 1, 7, builtin_operator.methodcaller("isoweekday")
    ),
    Operator.HOUR: _define_int_part("hour", _TIME, 0, 23),
    Operator.MINUTE: _define_int_part("minute", _TIME, 0, 59),
    Operator.DATE: OperatorDefinition(
        "date",
        Notation.ATTRIBUTE,
        [Signature((_DATETIME,), _DATE)],
        builtin_operator.methodcaller("date"),
    ),
    Operator.TIME: OperatorDefinition(
        "time",
        Notation.ATTRIBUTE,
        [Signature((_DATETIME,), _TIME)],
        builtin_operator.methodcaller("time"),
    ),
    Operator.CONCATENATE: OperatorDefinition(
        "+",
        Notation.INFIX,
        [
            Signature((_STRING, _STRING), _STRING),
            *(Signature((_LIST, _LIST), _LIST, item) for item in _SCALARS),
        ],
        builtin_operator.add,
    ),
    Operator.LENGTH: OperatorDefinition(
        "length",
        Notation.FUNCTION,
        [
            Signature((_STRING,), _INT),
            *(Signature((_LIST,), _INT, item) for item in (*_SCALARS, TypeKind.RECORD)),
        ],
        len,
        lambda _: ranges.NON_NEGATIVE,
    ),
    Operator.TO_STRING: OperatorDefinition(
        "string",
        Notation.FUNCTION,
        _make_uniform_signatures((_INT, _DECIMAL, _DATE), 1, _STRING),
        lambda value: format(value, "zf" if isinstance(value, Decimal) else ""),
    ),
    Operator.UPPER: OperatorDefinition(
        "upper", Notation.FUNCTION, [Signature((_STRING,), _STRING)], str.upper
    ),
    Operator.LOWER: OperatorDefinition(
        "lower", Notation.FUNCTION, [Signature((_STRING,), _STRING)], str.lower
    ),
    Operator.SUBSTRING: OperatorDefinition(
        "substring",
        Notation.FUNCTION,
        [
            Signature((_STRING, _INT), _STRING),
            Signature((_STRING, _INT, _INT), _STRING),
        ],
        functions.substring,
    ),
    Operator.SUBSTRING_BEFORE: OperatorDefinition(
        "substring_before",
        Notation.FUNCTION,
        [Signature((_STRING, _STRING), _STRING)],
        functions.substring_before,
    ),
    Operator.SUBSTRING_AFTER: OperatorDefinition(
        "substring_after",
        Notation.FUNCTION,
        [Signature((_STRING, _STRING), _STRING)],
        functions.substring_after,
    ),
    Operator.STARTS_WITH: OperatorDefinition(
        "starts with",
        Notation.INFIX,
        [Signature((_STRING, _STRING), _BOOL)],
        str.startswith,
    ),
    Operator.ENDS_WITH: OperatorDefinition(
        "ends with",
        Notation.INFIX,
        [Signature((_STRING, _STRING), _BOOL)],
        str.endswith,
    ),
    Operator.CONTAINS: OperatorDefinition(
        "contains",
        Notation.INFIX,
        [
            Signature((_STRING, _STRING), _BOOL),
            *(
                Signature((_LIST, item), _BOOL, item)
                for item in (_STRING, TypeKind.ENUM, *TEMPORAL)
            ),
            *(
                Signature((_LIST, number.operands[1]), _BOOL, number.operands[0])
                for number in _make_number_signatures()
            ),
        ],
        builtin_operator.contains,
    ),
    Operator.MAKE_LIST: OperatorDefinition(
        "[]",
        Notation.LIST,
        [Signature((item,), _LIST, item) for item in _SCALARS],
        lambda *items: items,
        is_variadic=True,
    ),
    Operator.LIST_SUM: OperatorDefinition(
        "sum",
        Notation.FUNCTION,
        [Signature((_LIST,), item, item) for item in NUMERIC],
        {kind: functools.partial(_sum_items, kind) for kind in NUMERIC},
        infer_scale=scales.infer_maximum,
    ),
    Operator.LIST_MIN: OperatorDefinition(
        "min",
        Notation.FUNCTION,
        [Signature((_LIST,), item, item) for item in _ORDERED],
        functools.partial(min, default=None),
        infer_scale=scales.infer_maximum,
    ),
    Operator.LIST_MAX: OperatorDefinition(
        "max",
        Notation.FUNCTION,
        [Signature((_LIST,), item, item) for item in _ORDERED],
        functools.partial(max, default=None),
        infer_scale=scales.infer_maximum,
    ),
}

DIVISIONS = tuple(
    operator
    for operator, definition in OPERATORS.items()
    if definition.find_fallible_operands is _find_zero_divisor
)
DATE_PARTS = tuple(
    operator
    for operator, definition in OPERATORS.items()
    if definition.notation == Notation.ATTRIBUTE
)


def _accepts_kind(expected: TypeKind | None, actual: TypeKind) -> bool:
    return actual == expected or (actual, expected) == (TypeKind.ENUM, _STRING)


def find_signature(
    operator: Operator, operand_types: Sequence[Type]
) -> Signature | None:
    """Return the first signature of `operator` that accepts `operand_types`, if any."""
    definition = OPERATORS[operator]
    for signature in definition.signatures:
        kinds = signature.operands
        if definition.is_variadic:
            kinds += kinds[-1:] * (len(operand_types) - len(kinds))
        if len(kinds) == len(operand_types) and all(
            _accepts_kind(kind, actual.kind)
            and (not actual.item or _accepts_kind(signature.item, actual.item.kind))
            for kind, actual in zip(kinds, operand_types, strict=True)
        ):
            return signature
    return None


@functools.cache
def list_overloads(spelling: str, notation: Notation) -> tuple[Operator, ...]:
    """Return the operators that a spec writes as `spelling` in `notation`."""
    return tuple(
        operator
        for operator, definition in OPERATORS.items()
        if (definition.spelling, definition.notation) == (spelling, notation)
    )


def resolve_overload(
    spelling: str, notation: Notation, operand_types: Sequence[Type]
) -> tuple[Operator, Signature] | None:
    """Return the overload of `spelling` that accepts `operand_types`, if any."""
    for operator in list_overloads(spelling, notation):
        if signature := find_signature(operator, operand_types):
            return operator, signature
    return None


def format_operation(operator: Operator, operands: Sequence[str]) -> str:
    """Return the source text of `operator` on `operands`, without adding parentheses."""
    definition = OPERATORS[operator]
    spelling = definition.spelling
    match definition.notation:
        case Notation.INFIX:
            return f" {spelling} ".join(operands)
        case Notation.PREFIX:
            separator = " " if spelling.isalpha() else ""
            return f"{spelling}{separator}{operands[0]}"
        case Notation.FUNCTION:
            return f"{spelling}({', '.join(operands)})"
        case Notation.ATTRIBUTE:
            return f"{operands[0]}.{spelling}"
        case Notation.CONDITIONAL:
            return "{} if {} else {}".format(*operands)
        case Notation.LIST:
            return f"[{', '.join(operands)}]"
