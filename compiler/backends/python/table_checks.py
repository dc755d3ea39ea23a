"""The validation of a table's arguments.

A typical value passes one inline test. Only a value that fails it reaches a function
that coerces it to the declared type, or raises.
"""

import re
from collections.abc import Hashable
from typing import NamedTuple, Self

import libcst as cst

from treewright.compiler.backends.python import cst_builders as py
from treewright.compiler.backends.python.cst_builders import (
    Expr,
    Line,
    Parameter,
    Statement,
)
from treewright.compiler.backends.python.linking import ModuleMode
from treewright.compiler.backends.python.named_types import (
    allocate_field_names,
    is_enum,
    is_literal_choice,
)
from treewright.compiler.backends.python.values import ValuePrinter, make_constant_name
from treewright.compiler.ir.identifiers import BUILTINS, NameAllocator, make_identifier
from treewright.compiler.ir.intervals import Bound, IntervalSet
from treewright.compiler.ir.nodes import Variable
from treewright.compiler.ir.printing import format_scale_excess, format_type
from treewright.compiler.ir.types import Type, TypeKind


class _Subject(NamedTuple):
    """A value to validate: an input, a field or a list's item."""

    name: str  # for the functions and constants that its check needs
    type: Type
    path: str  # for errors, as the text of an f-string: `age`, or `{path}.born`

    @classmethod
    def from_input(cls, variable: Variable) -> Self:
        return cls(variable.name, variable.type, make_identifier(variable.name))

    def emit_path(self) -> Expr:
        if self.path == "{path}":
            return py.make_name("path")
        if "{" in self.path:
            return cst.FormattedString([cst.FormattedStringText(self.path)])
        return py.make_literal(self.path)


def emit_argument_check(
    printer: ValuePrinter, variable: Variable, parameter: str
) -> Statement:
    """Return the statement that validates `parameter`; a lazy one must be callable."""
    subject = _Subject.from_input(variable)
    if not variable.lazy:
        return _emit_local_check(printer, subject, parameter)
    value = py.make_name(parameter)
    make_error = printer.include_support("_make_lazy_input_error")
    error = py.make_call(make_error, subject.emit_path(), value)
    is_callable = py.make_call(printer.resolve_builtin("callable"), value)
    return py.make_if(py.make_unary_op("not", is_callable), [py.make_raise(error)])


def emit_validated_value(
    printer: ValuePrinter, variable: Variable, value: Expr
) -> Expr:
    """Return a call that validates `value`, such as the result of a lazy input."""
    return _emit_coercion(printer, _Subject.from_input(variable), value)


def _emit_local_check(
    printer: ValuePrinter, subject: _Subject, local: str
) -> Statement:
    """Return the statement that validates `local`, and replaces it if it is coerced."""
    value = py.make_name(local)
    value_type = subject.type.with_null(False)
    if value_type.type_name:  # the table's constants do not name its bounds
        printer = ValuePrinter(printer.module, printer.local_names)
    if value_type.item:  # always copied, as a tuple
        return py.make_assignment(local, _emit_coercion(printer, subject, value))
    tests = (
        [py.make_comparison(value, "is not", py.NONE)] if subject.type.optional else []
    )
    subject = subject._replace(type=value_type)
    if is_literal_choice(value_type):
        choices = _define_choice_set(printer, value_type)
        tests.append(py.make_comparison(value, "not in", choices))
        slow_path = py.make_raise(_emit_choice_error(printer, subject, value))
    else:
        if not value_type.fields:
            tests.append(
                py.make_bool_op("or", _emit_slow_path_tests(printer, subject, value))
            )
        slow_path = py.make_assignment(local, _emit_coercion(printer, subject, value))
    return (
        py.make_if(py.make_bool_op("and", tests), [slow_path]) if tests else slow_path
    )


def _emit_slow_path_tests(
    printer: ValuePrinter, subject: _Subject, value: Expr
) -> list[Expr]:
    """Return tests of which one holds if `value` cannot be used as it is."""
    value_type = subject.type
    actual_type = py.make_call(printer.resolve_builtin("type"), value)
    emit_class = (
        printer.emit_annotation if is_enum(value_type) else printer.emit_builtin_type
    )
    tests = [py.make_comparison(actual_type, "is not", emit_class(value_type))]
    time_zone = py.make_attribute(value, "tzinfo")
    match value_type.kind:
        case TypeKind.DECIMAL:
            is_finite = py.make_method_call(value, "is_finite")
            tests.append(py.make_unary_op("not", is_finite))
            if value_type.scale is not None:
                tests.append(_emit_scale_test(printer, value, value_type.scale))
        case TypeKind.TIME | TypeKind.DATETIME:
            tests.append(py.make_comparison(time_zone, "is not", py.NONE))
        case TypeKind.INSTANT:
            utc = printer.resolve_import("datetime", "UTC")
            tests.append(py.make_comparison(time_zone, "is not", utc))
        case TypeKind.FLOAT if not value_type.bounded:
            # Only NaN fails this comparison, which is faster than a call of `isnan`.
            infinity = printer.resolve_import("math", "inf")
            is_number = py.make_comparison(value, "<=", infinity)
            tests.append(py.make_unary_op("not", is_number))
    if value_type.bounded:
        tests.append(_emit_outside_domain_test(printer, subject, value))
    return tests


def _emit_coercion(printer: ValuePrinter, subject: _Subject, value: Expr) -> Expr:
    """Return a call that gives `value` as the subject's type, or raises."""
    value_type = subject.type
    has_members = value_type.item or value_type.fields or is_literal_choice(value_type)
    if not (has_members or _has_limits(value_type) or value_type.optional):
        return _emit_type_coercion(printer, subject, value)
    type_name = value_type.type_name or (value_type.item and value_type.item.type_name)
    key: Hashable
    arguments = [value]
    if type_name or "{" in subject.path:  # the function is shared, and takes the path
        arguments.insert(0, subject.emit_path())
        printer = ValuePrinter(printer.module)
        name = _convert_to_snake_case(type_name.name) if type_name else subject.name
        name = f"optional_{name}" if value_type.optional else name
        subject, key = _Subject(name, value_type, "{path}"), (name, repr(value_type))
    else:
        key = subject.name, format_type(value_type, with_domain=True)
    is_list = value_type.item and not value_type.type_name
    suffix = subject.name.lstrip("_") + ("_list" if is_list else "")
    table_name = printer.constants.table_name
    function = printer.module.define_once(
        key,
        f"_check_{suffix}",
        lambda name: _build_check_function(printer, name, subject),
        f"_check_{table_name}_{suffix}" if table_name else "",
    )
    return py.make_call(function, *arguments)


def _convert_to_snake_case(name: str) -> str:
    return re.sub("(?<=[a-z0-9])(?=[A-Z])", "_", name).lower()


def _has_limits(value_type: Type) -> bool:
    return value_type.bounded or value_type.scale is not None


def _emit_scale_test(printer: ValuePrinter, value: Expr, scale: int) -> Expr:
    exceeds_scale = printer.module.include_support("exceeds_scale", "functions")
    return py.make_call(exceeds_scale, value, py.make_literal(scale))


def _emit_type_coercion(printer: ValuePrinter, subject: _Subject, value: Expr) -> Expr:
    if is_enum(subject.type):
        enum = printer.emit_annotation(subject.type.with_null(False))
        coerce = printer.include_support("_coerce_enum")
        return py.make_call(coerce, subject.emit_path(), value, enum)
    coerce = printer.include_support(f"_coerce_{subject.type.kind}")
    return py.make_call(coerce, subject.emit_path(), value)


def _build_check_function(
    caller: ValuePrinter, name: str, subject: _Subject
) -> Statement:
    value_type, value = subject.type, py.make_name("value")
    parameter_names = ["path", "value"] if subject.path == "{path}" else ["value"]
    printer = ValuePrinter(caller.module, parameter_names, caller.constants)
    body: list[Line] = []
    if value_type.optional:
        is_null = py.make_comparison(value, "is", py.NONE)
        body.append(py.make_if(is_null, [py.make_return(py.NONE)]))
    if value_type.fields and value_type.optional:
        record = subject._replace(type=value_type.with_null(False))
        body.append(py.make_return(_emit_coercion(printer, record, value)))
    elif value_type.fields:
        body += _emit_record_checks(printer, subject)
    elif is_literal_choice(value_type):
        choices = _define_choice_set(printer, value_type)
        is_choice = py.make_comparison(value, "in", choices)
        body.append(py.make_if(is_choice, [py.make_return(value)]))
        body.append(py.make_raise(_emit_choice_error(printer, subject, value)))
    elif value_type.item:
        body.append(py.make_return(_emit_checked_items(printer, subject)))
    elif _has_limits(value_type):
        body += _emit_limit_checks(printer, subject, value)
    else:
        body.append(py.make_return(_emit_type_coercion(printer, subject, value)))
    result_type = printer.emit_annotation(value_type)
    is_typed = value_type.choices or value_type.fields
    parameters = [
        Parameter("value", result_type if is_typed else py.make_name("object"))
    ]
    if "path" in parameter_names:
        parameters.insert(0, Parameter("path", py.make_name("str")))
    return py.make_function(name, parameters, result_type, body)


def _emit_checked_items(printer: ValuePrinter, subject: _Subject) -> Expr:
    """Return a tuple of the items of `value`, each validated."""
    assert subject.type.item
    items = _emit_type_coercion(printer, subject, py.make_name("value"))
    item_subject = subject._replace(type=subject.type.item)
    item = py.make_name("item")
    target: Expr = item
    if subject.path == "{path}":
        item_subject = item_subject._replace(path="{path}[{index}]")
        items = py.make_call(py.make_name("enumerate"), items)
        target = py.make_tuple(py.make_name("index"), item, bare=True)
    item_printer = ValuePrinter(
        printer.module, {*printer.local_names, "index", "item"}, printer.constants
    )
    checked_item = _emit_coercion(item_printer, item_subject, item)
    generator = py.make_generator(checked_item, target, items)
    return py.make_call(py.make_name("tuple"), generator)


def _emit_record_checks(caller: ValuePrinter, subject: _Subject) -> list[Line]:
    """Return statements that copy the fields of `value`, validated, to a named tuple.

    The copy holds the coerced values, and cannot change while a table awaits an input.
    """
    module, record_type, value = caller.module, subject.type, py.make_name("value")
    field_names = allocate_field_names(record_type)
    names = NameAllocator([*BUILTINS, "AttributeError", "path", "value", "error"])
    local_names = list(map(names.allocate_name, field_names))
    printer = ValuePrinter(
        module, {*caller.local_names, "error", *local_names}, caller.constants
    )
    label = record_type.label
    copy_class = module.define_once(
        ("checked", record_type.type_name),
        f"_Checked{label}",
        lambda name: printer.build_named_tuple(
            name, f"A copy of a valid `{label}`.", record_type
        ),
    )
    actual_type = py.make_call(py.make_name("type"), value)
    is_checked = py.make_comparison(actual_type, "is", copy_class)
    reads, checks = [], []
    fields = zip(record_type.fields, field_names, local_names, strict=True)
    for (_, field_type), field_name, local in fields:
        reads.append(py.make_assignment(local, py.make_attribute(value, field_name)))
        field = _Subject(
            f"{subject.name}_{field_name}", field_type, f"{{path}}.{field_name}"
        )
        checks.append(_emit_local_check(printer, field, local))
    copy = py.make_return(py.make_call(copy_class, *map(py.make_name, local_names)))
    if module.mode != ModuleMode.FILE:
        targets = py.make_tuple(*map(py.make_name, local_names))
        return [py.make_assignment(targets, value), *checks, copy]
    error = py.make_name("error")
    make_error = printer.include_support("_make_record_error")
    record_error = py.make_call(make_error, subject.emit_path(), value, error)
    handler = [py.make_raise(record_error, error)]
    return [
        py.make_if(is_checked, [py.make_return(value)]),
        py.make_try(reads, py.make_name("AttributeError"), "error", handler),
        *checks,
        copy,
    ]


def _emit_limit_checks(
    printer: ValuePrinter, subject: _Subject, value: Expr
) -> list[Statement]:
    """Return statements that coerce `value`, check its scale and domain, and return it."""
    value_type = subject.type
    coerced = py.make_name("coerced")
    body = [py.make_assignment(coerced, _emit_type_coercion(printer, subject, value))]
    if value_type.scale is not None:
        requirement = f"must have no {format_scale_excess(value_type)}"
        error = _emit_value_error(subject, requirement, value)
        exceeds_scale = _emit_scale_test(printer, coerced, value_type.scale)
        body.append(py.make_if(exceeds_scale, [py.make_raise(error)]))
    if not value_type.bounded:
        return [*body, py.make_return(coerced)]
    intervals = list(_get_written_domain(printer, value_type).iter_intervals())
    in_domain = printer.emit_interval_test(coerced, subject.name, value_type, intervals)
    return [
        *body,
        py.make_if(in_domain, [py.make_return(coerced)]),
        py.make_raise(_emit_domain_error(subject, value)),
    ]


def _define_choice_set(printer: ValuePrinter, enum_type: Type) -> Expr:
    alias = printer.define_choice_alias(enum_type)
    choices = py.make_call(printer.module.add_import("typing", "get_args"), alias)
    label, table_name = enum_type.label, printer.constants.table_name
    return printer.module.define_constant(
        make_constant_name(f"{label} choices"),
        py.make_call(py.make_name("frozenset"), choices),
        key=enum_type.choices,
        fallback_name=make_constant_name(f"{table_name} {label} choices"),
    )


def _emit_choice_error(printer: ValuePrinter, subject: _Subject, value: Expr) -> Expr:
    alias = printer.define_choice_alias(subject.type)
    make_error = printer.include_support("_make_choice_error")
    return py.make_call(make_error, subject.emit_path(), value, alias)


def _get_written_domain(printer: ValuePrinter, value_type: Type) -> IntervalSet:
    """Return the closed domain, but keep an exclusive end that is a named constant."""
    domain = value_type.get_closed_domain()
    if not value_type.discrete:
        return domain

    def restore_bound(bound: Bound) -> Bound:
        ordinal, is_above = bound
        if is_above and not printer.constants.is_written(
            value_type.from_ordinal(ordinal)
        ):
            if printer.constants.find_constant(value_type.from_ordinal(ordinal + 1)):
                return ordinal + 1, False
        return bound

    return domain._replace(bounds=tuple(map(restore_bound, domain.bounds)))


def _emit_outside_domain_test(
    printer: ValuePrinter, subject: _Subject, value: Expr
) -> Expr:
    name, value_type = subject.name, subject.type.with_null(False)
    domain = _get_written_domain(printer, value_type)
    if enumerated := value_type.enumerate_values(domain):
        values, is_complement = enumerated
        return printer.emit_membership_test(value, name, values, not is_complement)
    # NaN fails every comparison, so a float needs the negated form.
    if len(domain.bounds) == 1 and value_type.kind != TypeKind.FLOAT:
        outside = list((~domain).iter_intervals())
        return printer.emit_interval_test(value, name, value_type, outside)
    inside = list(domain.iter_intervals())
    return py.make_unary_op(
        "not", printer.emit_interval_test(value, name, value_type, inside)
    )


def _emit_domain_error(subject: _Subject, value: Expr) -> Expr:
    domain = subject.type.format_domain()
    requirement = domain if domain.startswith(("<", ">", "not")) else f"in {domain}"
    return _emit_value_error(subject, f"must be {requirement}", value)


def _emit_value_error(subject: _Subject, requirement: str, value: Expr) -> Expr:
    text = cst.FormattedStringText(f"{subject.path} {requirement}, not ")
    message = cst.FormattedString([text, cst.FormattedStringExpression(value, "r")])
    return py.make_call(py.make_name("ValueError"), message)
