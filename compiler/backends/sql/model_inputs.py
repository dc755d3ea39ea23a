"""Reads the input columns of a model's query as `predict` reads them."""

import string
import unicodedata
from collections.abc import Collection, Sequence

from sqlglot import exp

from treewright.compiler.backends.sql import nodes as sql
from treewright.compiler.backends.sql.decisions import TableTranslator
from treewright.compiler.backends.sql.inputs import read_input
from treewright.compiler.backends.sql.model_dialects import ModelDialect
from treewright.compiler.backends.sql.nodes import (
    Sql,
    make_binary_op,
    make_call,
    make_string,
)
from treewright.compiler.ir.nodes import Variable
from treewright.compiler.ir.types import Type, TypeKind

_ASCII_LOWERCASE = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
# Applied in order, these replace a run of up to four word separators by one space.
_SEPARATOR_REPLACEMENTS = (("_", " "), ("-", " "), ("  ", " "), ("  ", " "))


def read_feature(
    discrete_inputs: Collection[str],
    translator: TableTranslator,
    variable: Variable,
    column: Sql,
) -> tuple[Sql, list[Sql]]:
    """Return a feature's value, and the tests for an invalid one in evaluation order.

    NaN and a category that training never saw are missing, as null is.
    """
    dialect, value_type = translator.dialect, variable.type
    assert isinstance(dialect, ModelDialect)
    if value_type.choices:
        value, violations = _read_category(dialect, column, value_type)
    elif value_type.numeric:
        is_discrete = variable.name in discrete_inputs
        value, violations = _read_number(dialect, column, value_type, is_discrete)
    elif value_type.kind in (TypeKind.DATE, TypeKind.DATETIME):
        value, is_valid = dialect.read_timestamp(column)
        if value_type.kind == TypeKind.DATE:
            value = dialect.extract_part("date", value, value_type)
        violations = [sql.make_not(is_valid)]
    else:
        return read_input(translator, variable, column)
    violations = [sql.make_null_guarded_test(column, test) for test in violations]
    if not value_type.optional:
        violations.append(sql.make_null_test(value))
    return value, violations


def _read_number(
    dialect: ModelDialect, column: Sql, value_type: Type, is_discrete: bool
) -> tuple[Sql, list[Sql]]:
    """Accept any numeric column: ints with a missing value are often stored as floats."""
    number, is_valid = dialect.read_float(column)
    violations = [sql.make_not(is_valid)]
    is_nan = dialect.is_nan(number)
    if value_type.kind != TypeKind.INT:
        rounded_up = dialect.read_float_ceiling(column, number)
        return sql.make_case([(is_nan, exp.Null())], rounded_up), violations
    if is_discrete:  # `predict` rejects a fraction here
        value = sql.make_case([(is_nan, exp.Null())], number)
        violations.append(make_binary_op(value, "!=", make_call("ROUND", value)))
    return dialect.read_ceiling(column, number), violations


def _read_category(
    dialect: ModelDialect, column: Sql, value_type: Type
) -> tuple[Sql, list[Sql]]:
    text = dialect.read_column(column, value_type)
    text = make_call("REPLACE", text, make_string("\xa0"), make_string(" "))
    text = make_call("TRIM", text, make_string(" \t\n\r"))
    text = dialect.apply_binary_collation(text, value_type)
    literals = [dialect.make_literal(c, value_type) for c in value_type.choices]
    branches = [(sql.make_membership_test(text, literals), text)]
    for choice in value_type.choices:
        if (decomposed := unicodedata.normalize("NFD", choice)) != choice:
            is_decomposed = make_binary_op(text, "==", make_string(decomposed))
            branches.append((is_decomposed, make_string(choice)))
    value = sql.make_case(branches, exp.Null())
    value = dialect.apply_binary_collation(value, value_type)
    violations = [sql.make_not(dialect.has_type(column, value_type))]
    if value_type.optional:  # otherwise every unseen category is an error
        is_similar = _make_misspelling_test(dialect, text, value_type)
        violations.append(make_binary_op(sql.make_null_test(value), "and", is_similar))
    return value, violations


def _make_misspelling_test(dialect: ModelDialect, text: Sql, value_type: Type) -> Sql:
    """Test whether `text` is a choice but for case, separators or a final period."""
    folded = make_call("RTRIM", make_call("LOWER", text), make_string("."))
    for old, new in _SEPARATOR_REPLACEMENTS:
        folded = make_call("REPLACE", folded, make_string(old), make_string(new))
    spellings = _list_folded_spellings(value_type.choices)
    if not spellings:
        return sql.make_bool_op("or", [])
    return sql.make_string_membership_test(
        dialect.apply_binary_collation(folded, value_type), spellings
    )


def _list_folded_spellings(choices: Sequence[str]) -> list[str]:
    """Fold each choice as the query does, in each of the usual letter cases.

    LOWER converts only ASCII letters on SQLite, and under PostgreSQL's C collation.
    """
    spellings = set()
    for choice in choices:
        for convert_case in str, str.lower, str.upper, str.title, str.capitalize:
            folded = convert_case(choice).translate(_ASCII_LOWERCASE).rstrip(".")
            for old, new in _SEPARATOR_REPLACEMENTS:
                folded = folded.replace(old, new)
            spellings.add(folded)
    return sorted(spellings - {""})
