"""The types of values.

`Type.to_ordinal` maps a value to an ordinal, so that an `IntervalSet` can describe
any domain: a bool is 0 or 1, a choice is its index, a date is its day number, and
any other value is itself.
"""

import json
import math
import operator
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, date, datetime, time, timedelta
from decimal import (
    ROUND_CEILING,
    ROUND_FLOOR,
    ROUND_HALF_EVEN,
    Context,
    Decimal,
)
from enum import StrEnum
from itertools import count, groupby
from typing import Any, Literal, NamedTuple

from treewright.compiler.ir.functions import exceeds_scale, subtract_times
from treewright.compiler.ir.intervals import Bound, Interval, IntervalSet, Ordinal
from treewright.runtime.io.tabular.cell_parsing import EXACT_DECIMAL_CONTEXT
from treewright.runtime.io.tabular.dates import DURATION_UNIT_SECONDS

type Scalar = (
    bool
    | int
    | float
    | Decimal
    | str
    | date
    | time
    | timedelta
    | tuple[Any, ...]
    | None
)

DECIMAL_DIGITS = 34  # that arithmetic keeps, as in IEEE 754's decimal128
MAX_SCALE = 30  # of a type, declared or inferred
DECIMAL_CONTEXT = Context(prec=DECIMAL_DIGITS, rounding=ROUND_HALF_EVEN)
EPOCH = datetime(1970, 1, 1)
MICROSECONDS_PER_DAY = timedelta(days=1) // timedelta.resolution
RESERVED_WORDS = ("true", "false", "null", "not", "or")


class TypeKind(StrEnum):
    """A type without its parameters, as a spec spells it."""

    BOOL = "bool"
    INT = "int"
    FLOAT = "float"
    DECIMAL = "decimal"
    STRING = "string"
    DATE = "date"
    TIME = "time"
    DATETIME = "datetime"
    INSTANT = "instant"
    DURATION = "duration"
    ENUM = "one of"
    LIST = "list"
    RECORD = "record"


NUMERIC = (TypeKind.INT, TypeKind.FLOAT, TypeKind.DECIMAL)
TEMPORAL = (
    TypeKind.DATE,
    TypeKind.TIME,
    TypeKind.DATETIME,
    TypeKind.INSTANT,
    TypeKind.DURATION,
)
TEXT_KINDS = (TypeKind.STRING, TypeKind.ENUM)  # whose values are strings
DISCRETE = (TypeKind.BOOL, TypeKind.ENUM, TypeKind.INT, TypeKind.DATE)


class TypeName(NamedTuple):
    """Identifies a `type` line or a `record`. An enum is a nominal type."""

    name: str
    kind: Literal["alias", "enum", "record"]
    module: str = ""  # of its spec, as the root spec would import it; "" for the root
    docstring: str | None = None  # of a `type` line, its text after `=`
    ranking: tuple[Scalar, ...] = ()  # the values of `int in 3, 2, 1`, as listed


class Type(NamedTuple):
    kind: TypeKind
    domain: IntervalSet = IntervalSet(unbounded_below=True)
    choices: tuple[Any, ...] = ()  # strings, or a trained model's int categories
    choice_indices: Mapping[object, int] = {}
    fields: tuple[tuple[str, Type], ...] = ()  # of a record, whose values are tuples
    label: str = ""  # the author's name for a `one of` or a record
    item: Type | None = None  # of a list, whose values are tuples
    # Of a decimal: the most decimal places that a value has, if that is declared or can
    # be inferred. `domain` keeps its bounds as written, and `discrete` stays false.
    scale: int | None = None
    type_name: TypeName | None = None  # None for a table's result, which has a `label`

    @property
    def nominal_name(self) -> TypeName | None:
        """The name of a declared `enum` or `record`. Messages use it for the type."""
        type_name = self.type_name
        return type_name if type_name and type_name.kind != "alias" else None

    @property
    def element_type(self) -> Type:
        """The type of a list's items; for any other type, itself."""
        return self.item or self

    @property
    def optional(self) -> bool:
        return self.domain.has_null

    @property
    def numeric(self) -> bool:
        return self.kind in NUMERIC

    @property
    def ordered(self) -> bool:
        return self.numeric or self.kind in TEMPORAL

    @property
    def discrete(self) -> bool:
        return self.kind in DISCRETE

    @property
    def bounded(self) -> bool:
        """Whether the type is ordered, and its domain excludes some values."""
        return self.ordered and bool(self.get_closed_domain().bounds)

    @property
    def has_required_field(self) -> bool:
        """Whether each value of the record has a scalar or a list that is not null."""
        return any(
            not field.optional and (not field.fields or field.has_required_field)
            for _, field in self.fields
        )

    @property
    def quantum(self) -> Decimal | None:
        """The difference between adjacent values, if the type has a `scale`."""
        return None if self.scale is None else Decimal(f"1e-{self.scale}")

    def fits_scale(self, value: Scalar) -> bool:
        """Return whether `value` has at most `scale` decimal places."""
        if self.scale is None or not isinstance(value, Decimal):
            return True
        return not exceeds_scale(value, self.scale)

    def quantize_interval(self, interval: Interval) -> Interval | None:
        """Return `interval` from its least to its greatest value at `scale`, inclusive.

        Return None if it contains no such value, and `interval` if there is no scale.
        """
        if (quantum := self.quantum) is None:
            return interval
        low, high = interval
        if low:
            first = Decimal(low[0]).quantize(
                quantum, ROUND_CEILING, EXACT_DECIMAL_CONTEXT
            )
            low = (
                EXACT_DECIMAL_CONTEXT.add(
                    first, quantum if (first, False) < low else 0
                ),
                False,
            )
        if high:
            last = Decimal(high[0]).quantize(
                quantum, ROUND_FLOOR, EXACT_DECIMAL_CONTEXT
            )
            high = (
                EXACT_DECIMAL_CONTEXT.subtract(
                    last, quantum if (last, True) > high else 0
                ),
                True,
            )
        return None if low and high and low > high else (low, high)

    def with_null(self, has_null: bool = True) -> Type:
        return self._replace(domain=self.domain._replace(has_null=has_null))

    def to_ordinal(self, value: Scalar) -> Ordinal:
        if self.choices and value is not None:
            return self.choice_indices[value]
        if self.kind == TypeKind.DATE and isinstance(value, date):
            return value.toordinal()
        return value

    def from_ordinal(self, ordinal: Ordinal) -> Scalar:
        if ordinal is None:
            return None
        if self.kind == TypeKind.DATE:
            return date.fromordinal(ordinal)
        if self.kind == TypeKind.BOOL:
            return bool(ordinal)
        value: Scalar = self.choices[ordinal] if self.choices else ordinal
        return value

    def get_bound_after(self, ordinal: Ordinal) -> Bound:
        """Return the bound above `ordinal`; in a discrete type, that below its successor."""
        return (ordinal + 1, False) if self.discrete else (ordinal, True)

    def canonicalize(self, values: IntervalSet) -> IntervalSet:
        """Return the canonical form of `values`: for an int, `<= 17` becomes `< 18`."""
        if not self.discrete:
            return values
        shifted = (
            self.get_bound_after(bound[0]) if bound[1] else bound
            for bound in values.bounds
        )
        bounds = (
            bound for bound, duplicates in groupby(shifted) if len(list(duplicates)) % 2
        )
        return values._replace(bounds=tuple(bounds))

    def restrict(self, values: IntervalSet) -> Type:
        domain = self.domain & self.canonicalize(values)
        if self.scale is not None:
            empty_intervals = [
                IntervalSet.from_bounds(*interval)
                for interval in domain.iter_intervals()
                if not self.quantize_interval(interval)
            ]
            domain &= ~IntervalSet.union(empty_intervals)
        return self._replace(domain=domain)

    def may_exceed(self, expected: Type) -> bool:
        """Return whether this type, or its items, has values outside `expected`'s range."""
        if self.item and expected.item:
            return self.item.may_exceed(expected.item)
        return expected.ordered and bool(self.domain & ~expected.domain)

    def is_singleton(self, interval: Interval) -> bool:
        """Return whether `interval` contains only the ordinal of its low bound."""
        low, high = interval
        if low is None or low[1]:
            return False
        return high in ((low[0], True), self.get_bound_after(low[0]))

    def enumerate_values(self, values: IntervalSet) -> tuple[list[Scalar], bool] | None:
        """Return (members, False) or (non-members, True); None if both have a range."""
        if self.kind == TypeKind.BOOL:
            universe: list[Scalar] = (
                [False, True, None] if self.optional else [False, True]
            )
            members: list[Scalar] = [value for value in universe if value in values]
            if len(members) == 2 and self.optional:
                return [value for value in universe if value not in values], True
            return members, False
        finite = ~values if values.unbounded_below else values
        if not all(map(self.is_singleton, finite.iter_intervals())):
            return None
        ordinals = [bound[0] for bound in finite.bounds[::2]]
        if finite.has_null and (self.optional or not ordinals):
            ordinals.append(None)
        return list(map(self.from_ordinal, ordinals)), values.unbounded_below

    def sample(self, interval: Interval) -> Ordinal:
        """Return an ordinal in `interval`, near a bound, where errors are likeliest."""
        low, high = self.quantize_interval(interval) or interval
        if self.fields:
            return tuple(field.make_sample_value() for _, field in self.fields)
        if self.kind == TypeKind.DATE and low == DATE.domain.bounds[0]:
            if high == DATE.domain.bounds[1]:
                return date(2000, 1, 1).toordinal()
            return self.sample((None, high))
        if low is not None and not low[1]:
            return low[0]
        if high is not None and high[1]:
            return high[0]
        if low is None:
            return get_adjacent_ordinal(high[0], -1) if high else _ZEROS[self.kind]
        if high is None or get_adjacent_ordinal(low[0], 1) < high[0]:
            return get_adjacent_ordinal(low[0], 1)
        if self.kind in TEMPORAL:
            subtract = subtract_times if self.kind == TypeKind.TIME else operator.sub
            return add_clamped(low[0], subtract(high[0], low[0]) / 2)
        if self.kind == TypeKind.FLOAT:
            return low[0] / 2 + high[0] / 2
        return EXACT_DECIMAL_CONTEXT.multiply(
            EXACT_DECIMAL_CONTEXT.add(low[0], high[0]), Decimal("0.5")
        )

    def iter_field_paths(self, path: str) -> Iterator[tuple[str, Type]]:
        """Yield each field of the record at `path`, and each of a nested record."""
        for name, field_type in self.fields:
            yield f"{path}.{name}", field_type
            yield from field_type.iter_field_paths(f"{path}.{name}")

    def make_sample_value(self) -> Scalar:
        """Return one value of the domain, other than null."""
        if self.kind == TypeKind.STRING:
            return make_unlisted_string(())
        return self.from_ordinal(self.sample(next(self.domain.iter_intervals())))

    def format_literal(self, value: Scalar) -> str:
        """Return `value` as a spec writes it."""
        if isinstance(value, str) and self.choices:
            if value.isidentifier() and value not in RESERVED_WORDS:
                return value
        if isinstance(value, tuple) and self.item:
            return f"[{', '.join(map(self.item.format_literal, value))}]"
        if isinstance(value, tuple) and self.fields:
            fields = (
                f"{name}={field_type.format_literal(field)}"
                for (name, field_type), field in zip(self.fields, value, strict=True)
            )
            return f"{self.label}({', '.join(fields)})"
        if isinstance(value, timedelta):
            return format_duration(value)
        if isinstance(value, datetime | time):
            omits_seconds = not (value.second or value.microsecond)
            text = value.isoformat(timespec="minutes" if omits_seconds else "auto")
            return text.replace("+00:00", "Z")
        if isinstance(value, Decimal | date):
            return str(value)
        return json.dumps(value, ensure_ascii=False).removesuffix(".0")

    def format_set(self, values: IntervalSet) -> str:
        """Return `values` as a cell writes them."""
        if enumeration := self.enumerate_values(values):
            literals, is_complement = enumeration
            text = ", ".join(map(self.format_literal, literals))
            if not is_complement:
                return text
            return f"not({text})" if text else "-"
        tests = list(map(self._format_interval, values.iter_intervals()))
        if values.has_null and self.optional:
            tests.append("null")
        return ", ".join(tests)

    def format_domain(self) -> str:
        """Return the domain, without null, as a cell writes it."""
        if self.choices:
            return ", ".join(map(self.format_literal, self.choices))
        return self.with_null(False).format_set(self.get_closed_domain())

    def _format_interval(self, interval: Interval) -> str:
        low, high = interval
        first, last = (
            end and self.format_literal(self.from_ordinal(end[0])) for end in interval
        )
        if self.is_singleton(interval):
            return str(first)
        if low and high:
            return f"{'(' if low[1] else '['}{first}..{last}{']' if high[1] else ')'}"
        if low:
            return f"{'>' if low[1] else '>='} {first}"
        return f"{'<=' if high and high[1] else '<'} {last}"

    def get_closed_domain(self) -> IntervalSet:
        """Return the domain with inclusive discrete bounds: `<= 130`, not `< 131`."""
        parts = [
            self._close_interval(interval) for interval in self.domain.iter_intervals()
        ]
        bounds = tuple(bound for part in parts for bound in part if bound)
        return IntervalSet(bounds, bool(parts) and parts[0][0] is None)

    def _close_interval(self, interval: Interval) -> Interval:
        low, high = interval
        if self.kind == TypeKind.DATE and not self.is_singleton(interval):
            low, high = (None if end in DATE.domain.bounds else end for end in interval)
        if self.kind == TypeKind.TIME and not high and low == TIME.domain.bounds[0]:
            low = None
        return low, (high[0] - 1, True) if high and self.discrete else high


def format_duration(duration: timedelta) -> str:
    text = "-" if duration < timedelta() else ""
    remainder = abs(duration)
    for unit in ("d", "h", "min"):
        unit_length = timedelta(seconds=DURATION_UNIT_SECONDS[unit])
        unit_count, remainder = divmod(remainder, unit_length)
        if unit_count:
            text += f"{unit_count}{unit}"
    if remainder or not duration:
        seconds = f"{remainder.total_seconds():f}".rstrip("0").rstrip(".")
        text += f"{seconds}s"
    return text


def to_microseconds(value: datetime | time | timedelta) -> int:
    """Return microseconds: since the epoch for a datetime, since midnight for a time."""
    if isinstance(value, time):
        value = datetime.combine(EPOCH, value)
    if isinstance(value, datetime):
        value = value - EPOCH.replace(tzinfo=value.tzinfo and UTC)
    return value // timedelta.resolution


def add_clamped(ordinal: Ordinal, duration: timedelta) -> Ordinal:
    """Return `ordinal + duration`. A time stops at `time.max`; overflow adds nothing."""
    try:
        if not isinstance(ordinal, time):
            return ordinal + duration
        timestamp = datetime.combine(date.min, ordinal) + duration
        return timestamp.time() if timestamp.date() == date.min else time.max
    except OverflowError:
        return ordinal


def get_adjacent_ordinal(ordinal: Ordinal, direction: int) -> Ordinal:
    """Return an ordinal slightly above `ordinal`, or below it if `direction` is -1."""
    if isinstance(ordinal, datetime | time | timedelta):
        return add_clamped(ordinal, timedelta(minutes=direction))
    if isinstance(ordinal, Decimal):
        return EXACT_DECIMAL_CONTEXT.add(ordinal, direction)
    if isinstance(ordinal, float) and ordinal + direction == ordinal:
        return math.nextafter(ordinal, direction * math.inf)
    return ordinal + direction


def make_list_type(item: Type) -> Type:
    return Type(TypeKind.LIST, item=item)


def make_unlisted_string(listed: Iterable[Ordinal]) -> str:
    """Return the first of "other", "other 2", ... that is not in `listed`."""
    excluded = set(listed)
    candidates = (f"other {number}" if number > 1 else "other" for number in count(1))
    return next(candidate for candidate in candidates if candidate not in excluded)


def make_enum_type(choices: Sequence[object], label: str = "") -> Type:
    domain = IntervalSet(((0, False), (len(choices), False)))
    indices = {choice: index for index, choice in enumerate(choices)}
    return Type(TypeKind.ENUM, domain, tuple(choices), indices, label=label)


BOOL = Type(TypeKind.BOOL, IntervalSet(((0, False), (2, False))))
INT = Type(TypeKind.INT)
FLOAT = Type(TypeKind.FLOAT)
DECIMAL = Type(TypeKind.DECIMAL)
STRING = Type(TypeKind.STRING)
DATE = Type(TypeKind.DATE, IntervalSet(((1, False), (date.max.toordinal() + 1, False))))
BIT = Type(TypeKind.INT, BOOL.domain)  # a pixel
DATETIME = Type(TypeKind.DATETIME)
TIME = Type(TypeKind.TIME, IntervalSet(((time.min, False),)))
DURATION = Type(TypeKind.DURATION)
INSTANT = Type(TypeKind.INSTANT)  # in UTC, where a datetime has no time zone
_SCALAR_TYPES = (
    BOOL,
    STRING,
    INT,
    FLOAT,
    DECIMAL,
    DATE,
    TIME,
    DATETIME,
    INSTANT,
    DURATION,
)
TYPES: dict[str, Type] = {scalar.kind: scalar for scalar in _SCALAR_TYPES}

_ZEROS = {
    TypeKind.INT: 0,
    TypeKind.FLOAT: 0.0,
    TypeKind.DECIMAL: Decimal(0),
    TypeKind.DATETIME: datetime(2000, 1, 1),
    TypeKind.INSTANT: datetime(2000, 1, 1, tzinfo=UTC),
    TypeKind.DURATION: timedelta(),
    TypeKind.LIST: (),
}
