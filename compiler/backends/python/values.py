"""The IR's types and constants as Python, and tests against those constants."""

from collections.abc import Collection, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import partial

import libcst as cst

from treewright.compiler.backends.python import cst_builders as py
from treewright.compiler.backends.python.cst_builders import Expr, Statement
from treewright.compiler.backends.python.linking import ModuleMode
from treewright.compiler.backends.python.module import Module
from treewright.compiler.backends.python.named_types import (
    EnumMember,
    Field,
    allocate_field_names,
    allocate_member_names,
    build_enum_class,
    build_named_tuple,
    build_protocol,
)
from treewright.compiler.backends.python.spec_constants import SpecConstants
from treewright.compiler.ir.identifiers import (
    make_class_name,
    make_identifier,
)
from treewright.compiler.ir.intervals import Interval
from treewright.compiler.ir.types import TYPES, Scalar, Type, TypeKind

# The module and the class of each type for which Python has no literal.
_CLASSES = {
    TypeKind.DECIMAL: ("decimal", "Decimal"),
    TypeKind.DATE: ("datetime", "date"),
    TypeKind.DATETIME: ("datetime", "datetime"),
    TypeKind.INSTANT: ("datetime", "datetime"),
    TypeKind.TIME: ("datetime", "time"),
    TypeKind.DURATION: ("datetime", "timedelta"),
}
MAX_CONSTANT_NAME_LENGTH = 48
MAX_INT_OPERAND = 10**18  # an integral decimal below this is written as an int
MAX_CHAINED_INTERVALS = 12  # more are tested by bisection
MAX_TUPLE_MEMBERS = 3  # more constructed values go in a frozenset


class ValuePrinter:
    """Emits types and values for one scope, in which `local_names` may shadow Python's."""

    def __init__(
        self,
        module: Module,
        local_names: Collection[str] = (),
        constants: SpecConstants | None = None,
    ) -> None:
        self.module = module
        self.local_names = local_names
        self.constants = constants or SpecConstants()
        # The emitted nodes that must be evaluated in the module's decimal context.
        self.decimal_nodes: set[cst.CSTNode] = set()

    def resolve_builtin(self, name: str) -> Expr:
        if name in self.local_names or name in self.module.exported_names:
            return self.module.add_import("builtins", name, f"_{name}")
        return py.make_name(name)

    def resolve_import(self, module_name: str, name: str) -> Expr:
        alias = f"_{name}" if name in self.local_names else ""
        return self.module.add_import(module_name, name, alias)

    def include_support(self, name: str) -> Expr:
        return self.module.include_support(name, "tables")

    # Types

    def emit_annotation(self, value_type: Type) -> Expr:
        if value_type.type_name:
            annotation = self._resolve_named_type(value_type)
        elif value_type.choices:
            annotation = self.define_choice_alias(value_type)
        elif value_type.fields:
            annotation = self._define_result_class(value_type)
        else:
            annotation = self.emit_builtin_type(value_type)
        return py.make_optional_type(annotation) if value_type.optional else annotation

    def emit_builtin_type(self, value_type: Type) -> Expr:
        """Return the type in Python's own terms, without its name and without null."""
        if value_type.choices:
            literal = self.module.add_import("typing", "Literal")
            return py.make_subscript(literal, *map(py.make_literal, value_type.choices))
        if value_type.item:
            sequence = self.resolve_import("collections.abc", "Sequence")
            return py.make_subscript(sequence, self.emit_annotation(value_type.item))
        if value_type.kind in _CLASSES:
            return self.resolve_import(*_CLASSES[value_type.kind])
        is_string = value_type.kind == TypeKind.STRING
        return self.resolve_builtin("str" if is_string else str(value_type.kind))

    def define_choice_alias(self, enum_type: Type) -> Expr:
        """Define `Label = Literal[...]`: no `type` statement, so that `get_args` works."""
        if enum_type.type_name:
            return self._resolve_named_type(enum_type)
        name = make_class_name(enum_type.label)
        table_name = self.constants.table_name
        return self.module.define_constant(
            name,
            self.emit_builtin_type(enum_type),
            key=enum_type.choices,
            fallback_name=make_class_name(table_name) + name if table_name else "",
        )

    def _resolve_named_type(self, value_type: Type) -> Expr:
        type_name = value_type.type_name
        assert type_name

        def build_definition(name: str) -> Statement:
            if type_name.kind == "enum":
                return build_enum_class(self.module, name, value_type)
            if type_name.kind == "record":
                summary = "Any object with these attributes, such as a dataclass."
                docstring = type_name.docstring or summary
                return self._build_protocol(name, docstring, value_type)
            target = ValuePrinter(self.module).emit_builtin_type(value_type)
            is_evident = value_type.choices or type_name.docstring == value_type.kind
            comment = "" if is_evident else type_name.docstring
            return py.make_assignment(name, target, comment or "")

        name = self.module.resolve_type(type_name, build_definition)
        if name.value in self.local_names:
            return self.module.define_constant(f"_{name.value}", name)
        return name

    def _define_result_class(self, record_type: Type) -> Expr:
        """Define the class of a table's results, or a protocol for an imported one's."""
        label = record_type.label
        name, docstring = make_class_name(label), f"A result of `{label}`."
        key = ("record", label)
        if "." in label and self.module.mode == ModuleMode.FILE:
            build = partial(
                self._build_protocol, docstring=docstring, record_type=record_type
            )
            return self.module.define_once(key, f"_{name}", build)
        build = partial(
            self.build_named_tuple, docstring=docstring, record_type=record_type
        )
        return self.module.define_once(key, name, build, f"{name}Result")

    def _build_protocol(
        self, name: str, docstring: str, record_type: Type
    ) -> Statement:
        printer, fields = self._emit_fields(record_type)
        decorator = printer.resolve_builtin("property")
        return build_protocol(self.module, name, docstring, fields, decorator)

    def build_named_tuple(
        self, name: str, docstring: str, record_type: Type
    ) -> Statement:
        _, fields = self._emit_fields(record_type)
        return build_named_tuple(self.module, name, docstring, fields)

    def _emit_fields(self, record_type: Type) -> tuple[ValuePrinter, list[Field]]:
        """Return a printer for the body of the record's class, and its fields."""
        field_names = allocate_field_names(record_type)
        printer = ValuePrinter(self.module, field_names, self.constants)
        self.module.reserve_local_names(field_names)
        annotations = (printer.emit_annotation(t) for _, t in record_type.fields)
        return printer, list(zip(field_names, annotations, strict=True))

    # Constants

    def emit_constructor(self, value: Scalar) -> Expr:
        """Return the expression that builds `value`, for use at module level."""
        if isinstance(value, tuple):
            return py.make_tuple(*map(self.emit_constructor, value))
        if isinstance(value, EnumMember):
            member_name = allocate_member_names(value.enum_type.choices)[value]
            return py.make_attribute(self.emit_annotation(value.enum_type), member_name)
        if not isinstance(value, Decimal | date | time | timedelta):
            return py.make_literal(value)
        constructor = self.module.add_import(*_CLASSES[_get_kind(value)])
        if isinstance(value, Decimal):
            text = str(value)
            is_integer = text.lstrip("-").isdigit() and text != "-0"
            argument = int(value) if is_integer and len(text) < 100 else text
            return py.make_call(constructor, py.make_literal(argument))
        if isinstance(value, timedelta):
            return py.make_call(constructor, **_emit_duration_units(value))
        arguments = map(py.make_literal, _list_temporal_fields(value))
        if isinstance(value, datetime) and value.tzinfo:
            utc = self.module.add_import("datetime", "UTC")
            return py.make_call(constructor, *arguments, tzinfo=utc)
        return py.make_call(constructor, *arguments)

    def emit_constant(self, value: Scalar) -> Expr:
        """Return `value` by the spec's name for it, if any, and else in place."""
        return self.emit_named_constant(value) or self.emit_unnamed_constant(value)

    def emit_unnamed_constant(self, value: Scalar) -> Expr:
        """Return a literal, or a lookup such as `_DATE["2024-01-31"]`.

        Constructing a decimal, date or duration takes about as long as a whole decision.
        """
        if isinstance(value, tuple):
            return py.make_tuple(*map(self.emit_unnamed_constant, value))
        if not isinstance(value, Decimal | date | time | timedelta):
            return self.emit_constructor(value)
        kind = _get_kind(value)
        text = TYPES[kind].format_literal(value)
        constructor = self.emit_constructor(value)
        return self.module.intern_literal(f"_{kind.upper()}", text, value, constructor)

    def emit_named_constant(self, value: Scalar) -> Expr | None:
        """Return the module's name for the spec's constant that `value` stands for."""
        constant = self.constants.find_constant(value)
        if constant is None or isinstance(value, EnumMember):
            return None
        if not isinstance(value, Decimal):
            return self._define_spec_constant(constant.name, value)
        if str(value) != str(constant.value):  # 2.50 is not 2.5 in a result
            return None
        if isinstance(constant.value, Decimal):
            return self._define_spec_constant(constant.name, value)
        integer = self._define_spec_constant(constant.name, constant.value)
        decimal = py.make_call(self.module.add_import("decimal", "Decimal"), integer)
        name = f"_{integer.value.removeprefix('_')}_DECIMAL"
        return self.module.define_constant(name, decimal, from_spec=True)

    def _import_constant(self, spec_name: str, value: Scalar) -> cst.Name | None:
        """Return the constant from another spec's module, if that has exactly `value`."""
        constant = self.module.imported_constants.get(spec_name)
        if not constant or repr(constant.value) != repr(value):
            return None
        if constant.name in self.local_names:
            return None
        return self.module.import_from_spec(constant.module, constant.name)

    def _define_spec_constant(self, spec_name: str, value: Scalar) -> cst.Name:
        """Define the constant once for each Python type that the spec uses it as."""
        if imported := self._import_constant(spec_name, value):
            return imported
        name = make_constant_name(spec_name)
        # Without `Final`, mypy would not accept a string as a `Literal`.
        final = isinstance(value, str) and self.module.add_import("typing", "Final")
        return self.module.define_constant(
            name,
            self.emit_constructor(value),
            final or None,
            key=(spec_name, repr(value)),
            fallback_name=f"{name}_{type(value).__name__.upper()}",
            from_spec=True,
        )

    def emit_operand(self, value: Scalar) -> Expr:
        """Return `value` for a comparison, where an int can replace an equal decimal."""
        if not isinstance(value, Decimal):
            return self.emit_constant(value)
        if constant := self.constants.find_constant(value):
            return self._define_spec_constant(constant.name, constant.value)
        return self.emit_unnamed_constant(_convert_integral_decimal(value))

    # Tests

    def emit_membership_test(
        self, subject: Expr, role: str, values: Sequence[Scalar], negated: bool = False
    ) -> Expr:
        """Return `subject in values`. `role` names the set, if it must be built once."""
        operator = "not in" if negated else "in"
        lists, remainder = self.constants.partition_by_lists(values)
        tests = [
            py.make_comparison(subject, operator, self._define_set(name, items))
            for name, items in lists.items()
        ]
        if len(remainder) == 1:
            tests.append(self._emit_equality_test(subject, remainder[0], negated))
        elif remainder:
            members = self._emit_members(remainder, role)
            tests.append(py.make_comparison(subject, operator, members))
        return py.make_bool_op("and" if negated else "or", tests)

    def _emit_equality_test(self, subject: Expr, value: Scalar, negated: bool) -> Expr:
        if value is None or isinstance(value, bool):
            operator = "is not" if negated else "is"
        else:
            operator = "!=" if negated else "=="
        return py.make_comparison(subject, operator, self.emit_operand(value))

    def _emit_members(self, values: Sequence[Scalar], role: str) -> Expr:
        values = list(map(_convert_integral_decimal, values))
        has_names = any(map(self.constants.find_constant, values))
        has_objects = any(
            isinstance(value, Decimal | date | time | timedelta | tuple | EnumMember)
            for value in values
        )
        if not (has_names or has_objects):  # CPython folds this set at compile time
            return py.make_set(*map(py.make_literal, values))
        if len(values) <= MAX_TUPLE_MEMBERS:
            return py.make_tuple(*map(self.emit_operand, values))
        name = make_constant_name(f"{role} values")
        return self.module.define_constant(
            name, self._emit_frozenset(values), key=repr(values)
        )

    def _define_set(self, spec_name: str, values: Sequence[Scalar]) -> Expr:
        name = make_constant_name(spec_name)
        members = self._import_constant(spec_name, tuple(values)) or py.make_set(
            *map(self.emit_constructor, values)
        )
        return self.module.define_constant(
            name,
            py.make_call(py.make_name("frozenset"), members),
            key=(spec_name, repr(values)),
            fallback_name=f"{name}_SET",
            from_spec=True,
        )

    def _emit_frozenset(self, values: Sequence[Scalar]) -> Expr:
        members = (
            self.emit_named_constant(value) or self.emit_constructor(value)
            for value in values
        )
        return py.make_call(py.make_name("frozenset"), py.make_set(*members))

    def emit_interval_test(
        self, subject: Expr, role: str, value_type: Type, intervals: Sequence[Interval]
    ) -> Expr:
        """Return a test that `subject`, which is not null, is in one of `intervals`."""

        def emit_bound_tests(interval: Interval) -> Expr:
            low, high = interval
            test = subject
            if low:
                start = self.emit_operand(value_type.from_ordinal(low[0]))
                if not high:
                    return py.make_comparison(subject, ">" if low[1] else ">=", start)
                test = py.make_comparison(start, "<" if low[1] else "<=", subject)
            assert high
            end = self.emit_operand(value_type.from_ordinal(high[0]))
            return py.make_comparison(test, "<=" if high[1] else "<", end)

        def emit_alternatives(ranges: Sequence[Interval]) -> list[Expr]:
            if len(ranges) <= MAX_CHAINED_INTERVALS:
                return list(map(emit_bound_tests, ranges))
            middle = len(ranges) // 2
            alternatives = []
            for half in ranges[:middle], ranges[middle:]:
                in_hull = emit_bound_tests((half[0][0], half[-1][1]))
                in_any = py.make_bool_op("or", emit_alternatives(half))
                alternatives.append(py.make_bool_op("and", [in_hull, in_any]))
            return alternatives

        points = [
            value_type.from_ordinal(interval[0][0])
            for interval in intervals
            if interval[0] and value_type.is_singleton(interval)
        ]
        ranges = [i for i in intervals if not value_type.is_singleton(i)]
        tests = [self.emit_membership_test(subject, role, points)] if points else []
        return py.make_bool_op("or", tests + emit_alternatives(ranges))


def make_constant_name(text: str) -> str:
    """Return `text` as the name of a private constant, such as `_NET_RATE`."""
    name = make_identifier(f"_{text}".upper())[:MAX_CONSTANT_NAME_LENGTH]
    return name.rstrip("_") or "_CONSTANT"


def _get_kind(value: Decimal | date | time | timedelta) -> TypeKind:
    match value:
        case Decimal():
            return TypeKind.DECIMAL
        case datetime():
            return TypeKind.INSTANT if value.tzinfo else TypeKind.DATETIME
        case date():
            return TypeKind.DATE
        case time():
            return TypeKind.TIME
    return TypeKind.DURATION


def _convert_integral_decimal(value: Scalar) -> Scalar:
    """Return an integral decimal as an int, and any other value unchanged."""
    is_small = isinstance(value, Decimal) and value.copy_abs() < MAX_INT_OPERAND
    if isinstance(value, Decimal) and is_small and value == int(value):
        return int(value)
    return value


def _list_temporal_fields(value: date | time) -> list[int]:
    """Return the constructor's positional arguments, without trailing zeros."""
    fields = [value.year, value.month, value.day] if isinstance(value, date) else []
    if isinstance(value, datetime | time):
        fields += [value.hour, value.minute, value.second, value.microsecond]
    while len(fields) > 2 and not fields[-1]:
        fields.pop()
    return fields


def _emit_duration_units(duration: timedelta) -> dict[str, Expr]:
    """Return the keyword arguments of `timedelta` for `duration`."""
    sign = -1 if duration < timedelta() else 1
    remainder = abs(duration)
    arguments = {}
    for unit in ("days", "hours", "minutes", "seconds", "microseconds"):
        count, remainder = divmod(remainder, timedelta(**{unit: 1}))
        if count:
            arguments[unit] = py.make_literal(sign * count)
    return arguments
