"""Reads and validates the columns of a table's inputs.

A record has a column for each field, named by its path, such as `person.income`. A list
of records is one column, of lists of structs.
"""

from collections.abc import Callable, Mapping, Sequence

from sqlglot import exp

from treewright.compiler.backends.sql import nodes as sql
from treewright.compiler.backends.sql.decisions import (
    TableTranslator,
    format_requirement,
)
from treewright.compiler.backends.sql.dialects import Dialect, get_type_name
from treewright.compiler.backends.sql.nodes import Sql, UnsupportedSqlError
from treewright.compiler.backends.sql.scheduling import Stage
from treewright.compiler.ir.nodes import Variable
from treewright.compiler.ir.types import BOOL, TEMPORAL, Type

type InputReader = Callable[[TableTranslator, Variable, Sql], tuple[Sql, list[Sql]]]


def list_column_variables(variable: Variable) -> list[Variable]:
    """Return `variable` or, if it is a record, the fields that have columns."""
    return [field for field in variable.walk_all_fields() if not field.type.fields]


def read_input(
    translator: TableTranslator, variable: Variable, column: Sql
) -> tuple[Sql, list[Sql]]:
    """Return an input's value, and the tests for an invalid one in evaluation order."""
    dialect, value_type = translator.dialect, variable.type
    if value_type.element_type.fields:
        value, violations = column, _make_struct_tests(translator, variable, column)
    else:
        value = dialect.read_column(column, value_type)
        violations = [
            sql.make_not(dialect.has_type(column, value_type)),
            *dialect.make_violation_tests(column, value_type),
        ]
    if value_type.scale is not None:
        violations.append(dialect.exceeds_scale(value, value_type.scale))
    if value_type.choices or value_type.bounded:
        violations.append(
            translator.make_out_of_domain_test(value, variable, Type(value_type.kind))
        )
    if value_type.kind in TEMPORAL:  # unbounded cells assume Python's range
        violations.append(sql.make_not(dialect.is_in_python_range(value, value_type)))
    if not value_type.optional:
        return value, [sql.make_null_test(column), *violations]
    return value, [
        sql.make_null_guarded_test(column, violation) for violation in violations
    ]


def _make_struct_tests(
    translator: TableTranslator, variable: Variable, node: Sql
) -> list[Sql]:
    """Return the tests for an invalid struct, or list of structs, in `node`."""
    dialect, value_type = translator.dialect, variable.type
    dialect.require_list_lambdas(f"read `{variable.name}`, a list of records")
    type_names = dialect.accepted_column_types[get_type_name(value_type)]
    tests = [sql.make_not(dialect.has_column_type(node, type_names))]
    for (name, _), field in zip(value_type.fields, variable.all_fields, strict=True):
        tests += read_input(translator, field, sql.make_field_access(node, name))[1]
    if value_type.item:
        parameter = sql.make_identifier("each item")
        item = Variable(f"{variable.name}[]", value_type.item)
        is_invalid = _join_tests(dialect, read_input(translator, item, parameter)[1])
        flags = sql.make_list_call("LIST_TRANSFORM", node, [parameter], is_invalid)
        tests.append(sql.make_call("LIST_CONTAINS", flags, exp.true()))
    return tests


def _join_tests(dialect: Dialect, tests: Sequence[Sql]) -> Sql:
    """Return the disjunction of `tests`, evaluated in order."""
    true = dialect.make_literal(True, BOOL)
    return sql.make_case([(test, true) for test in tests[:-1]], tests[-1])


class InputTranslator:
    """Accumulates the SELECT of the validated inputs, which reads `column_names`."""

    def __init__(
        self,
        translator: TableTranslator,
        keep: Sequence[str],
        column_names: Mapping[Variable, str],
        read_value: InputReader,
    ) -> None:
        self._translator = translator
        self._dialect = translator.dialect
        self._steps = translator.steps
        self._keep = keep
        self._column_names = column_names
        self._read_value = read_value
        self.values: dict[Variable, Sql] = {}  # of each input, and each of its fields
        self.selected_columns: Stage = {
            name: sql.make_column_reference(name) for name in keep
        }
        self.checks: list[tuple[Sql, Sql]] = []  # each is a violation and its error

    def add_parameter(self, parameter: Variable) -> None:
        error_type = parameter.type if parameter.lazy else BOOL
        values, checks = self._read_variable(parameter, error_type)
        if not parameter.lazy:
            self.checks += checks
            for variable, value in values.items():
                self.values[variable] = self._select_value(variable, value)
            return
        names = [self._column_names[x] for x in list_column_variables(parameter)]
        for name in (*names, *self._dialect.computed_columns):
            self.selected_columns[name] = sql.make_column_reference(name)
        if parameter.type.fields:  # reading one field validates them all
            is_valid = sql.make_case(checks, self._dialect.make_literal(True, BOOL))
            is_valid = self._steps.add(f"valid {parameter.name}", is_valid, BOOL)
            checks = [(sql.make_not(is_valid), exp.Null())]
        for variable, value in values.items():
            name = self._column_names.get(variable, variable.name)
            self.values[variable] = self._steps.add(
                f"checked {name}", sql.make_case(checks, value), variable.type
            )

    def _select_value(self, variable: Variable, value: Sql) -> Sql:
        """Add `value` to `selected_columns`, and return a reference to it."""
        if sql.is_constant(value):
            return value
        name = self._column_names.get(variable)
        if name is None or name in self._keep:  # a kept column is selected unchanged
            name = self._steps.allocate_name(f"checked {name or variable.name}")
        self.selected_columns[name] = value
        return exp.Column(this=sql.make_identifier(name))

    def _read_variable(
        self, variable: Variable, error_type: Type
    ) -> tuple[dict[Variable, Sql], list[tuple[Sql, Sql]]]:
        """Return the values of `variable` and its fields, and the checks of them."""
        if variable.type.fields:
            return self._read_record(variable)
        name = self._column_names[variable]
        column = sql.make_column_reference(name)
        value, violations = self._read_value(self._translator, variable, column)
        message = f"{name} must be {format_requirement(variable.type)}, not "
        error = self._dialect.make_runtime_error(error_type, message, column)
        return {variable: value}, [(_join_tests(self._dialect, violations), error)]

    def _read_record(
        self, record: Variable
    ) -> tuple[dict[Variable, Sql], list[tuple[Sql, Sql]]]:
        """An optional record is null if all its columns are."""
        values: dict[Variable, Sql] = {record: exp.true()}
        checks = []
        for field in record.all_fields:
            field_values, field_checks = self._read_variable(field, BOOL)
            values |= field_values
            checks += field_checks
        if not record.type.optional:
            return values, checks
        if not record.type.has_required_field:
            raise UnsupportedSqlError(
                f"all fields of the optional record `{record.name}` are optional, "
                "so their columns cannot show whether it is null"
            )
        names = (self._column_names[field] for field in list_column_variables(record))
        is_null = sql.make_bool_op(
            "and", [sql.make_null_test(sql.make_column_reference(x)) for x in names]
        )
        values[record] = sql.make_presence_marker(is_null)
        return values, [
            (sql.make_binary_op(sql.make_not(is_null), "and", violation), error)
            for violation, error in checks
        ]
