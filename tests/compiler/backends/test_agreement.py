"""Every operator and type, on every back end, against the interpreter."""

import functools
from datetime import date, timedelta
from decimal import Decimal
from itertools import compress

import pandas as pd
import polars as pl

from tests.compiler.backends.cases import get_function, load_table, normalize_value
from tests.compiler.backends.operator_cases import (
    LARGE_INT,
    LONG_DECIMAL,
    RECORD_TABLE,
    format_shared_table,
    list_operator_cases,
)
from tests.compiler.report.navigator_driver import evaluate_in_navigator
from treewright.compiler.backends.sql.nodes import UnsupportedSqlError
from treewright.compiler.ir.interpreter import Environment
from treewright.compiler.ir.operators import DIVISIONS, ROUNDINGS, Operator
from treewright.compiler.ir.types import TEMPORAL, TypeKind

CASES = list_operator_cases()
ERROR = "an error"


def call_or_error(function, *arguments):
    try:
        return function(*arguments)
    except ArithmeticError, ValueError:
        return ERROR


@functools.cache
def load_case(index):
    """Return the public table of `CASES[index]`, and the interpreter's results."""
    case = CASES[index]
    table = load_table(case.format_spec(), "decide")
    checked = table._load(False).plan.table

    def interpret(row):
        inputs = dict(zip(checked.parameters, row, strict=True))
        return Environment(inputs).evaluate_table(checked)

    return table, [call_or_error(interpret, row) for row in case.rows]


def iter_cases():
    for index, case in enumerate(CASES):
        yield case, *load_case(index)


def split_rows(case, results):
    """Return the rows that have a result, those results, and the rows that fail."""
    pairs = list(zip(case.rows, results, strict=True))
    return (
        [row for row, result in pairs if result is not ERROR],
        [result for result in results if result is not ERROR],
        [row for row, result in pairs if result is ERROR],
    )


def list_mismatches(case, rows, actual, expected, key=repr):
    return [
        f"{case}: {row} gives {left!r}, not {right!r}"
        for row, left, right in zip(rows, actual, expected, strict=True)
        if key(left) != key(right)
    ]


def assert_no_mismatches(mismatches):
    assert not mismatches, "\n".join(mismatches)


def test_every_operator_has_a_case_with_a_result():
    operators = {
        case.operator
        for case, _, results in iter_cases()
        if any(result is not ERROR for result in results)
    }
    assert operators == set(Operator)


def test_the_generated_module_agrees():
    mismatches = []
    for case, table, expected in iter_cases():
        function = get_function(table)
        actual = [call_or_error(function, *row) for row in case.rows]
        mismatches += list_mismatches(case, case.rows, actual, expected)
    assert_no_mismatches(mismatches)


def test_the_navigator_agrees(browser):
    """Formulas that fail on the same rows share a table: each row redraws the page."""
    groups = {}
    for case, table, results in iter_cases():
        (output_type,) = table._load(False).output_types
        texts = [
            None if result is ERROR else output_type.format_literal(result)
            for result in results
        ]
        key = repr((case.input_types, case.rows, [text is None for text in texts]))
        groups.setdefault(key, []).append((case, texts))
    spec = RECORD_TABLE
    inputs, expectations = {}, []
    for index, group in enumerate(groups.values()):
        cases, columns = zip(*group, strict=True)
        spec += format_shared_table(f"t{index}", cases)
        names, rows = cases[0].input_types, cases[0].rows
        inputs[f"t{index}"] = [dict(zip(names, row, strict=True)) for row in rows]
        expected = [
            None if None in texts else ", ".join(texts)
            for texts in zip(*columns, strict=True)
        ]
        expectations.append(("; ".join(map(str, cases)), rows, expected))
    outcomes = evaluate_in_navigator(browser, spec, inputs).values()
    mismatches = []
    for (label, rows, expected), outcome in zip(expectations, outcomes, strict=True):
        actual = [row_outcome.result for row_outcome in outcome]
        mismatches += list_mismatches(label, rows, actual, expected)
    assert_no_mismatches(mismatches)


def make_pandas_frame(case, rows):
    return pd.DataFrame(rows, columns=list(case.input_types), dtype=object)


def make_polars_frame(case, rows):
    columns = zip(*(normalize_value(row) for row in rows), strict=True)
    return pl.DataFrame(dict(zip(case.input_types, map(list, columns), strict=True)))


def convert_pandas_scalar(value):
    if isinstance(value, pd.Timestamp):
        return value.to_pydatetime()
    if isinstance(value, pd.Timedelta):
        return timedelta(microseconds=int(value.to_numpy().astype("int64")))
    return normalize_value(value)


def exceeds_column_type(result):
    """Return whether `result` may be too large for a column, which is then an error."""
    if isinstance(result, Decimal):
        return abs(result) >= 10**18
    if isinstance(result, timedelta):
        result //= timedelta.resolution
    return isinstance(result, int) and abs(result) >= 2**63


def test_frames_agree():
    mismatches = []
    for case, table, results in iter_cases():
        rows, expected, failing_rows = split_rows(case, results)
        fits = [not exceeds_column_type(result) for result in expected]
        rows, expected = list(compress(rows, fits)), list(compress(expected, fits))
        # Objects keep their digits, but a Polars column has one scale for all rows.
        column = table.apply(make_pandas_frame(case, rows))["y"]
        actual = list(map(convert_pandas_scalar, column.to_list()))
        mismatches += list_mismatches(case, rows, actual, normalize_value(expected))
        if case.operator != Operator.TO_STRING:
            actual = table.apply(make_polars_frame(case, rows))["y"].to_list()
            mismatches += list_mismatches(
                case, rows, actual, expected, key=normalize_value
            )
        for row in failing_rows:
            if call_or_error(table.apply, make_pandas_frame(case, [row])) is not ERROR:
                mismatches.append(f"{case}: {row} does not fail")
    assert_no_mismatches(mismatches)


def test_frames_agree_on_a_test_of_the_result():
    """Arrays compute a decimal, a time or text only to test it, not to return it."""
    mismatches = []
    for case, table, results in iter_cases():
        (output_type,) = table._load(False).output_types
        if output_type.kind not in (TypeKind.DECIMAL, TypeKind.STRING, *TEMPORAL):
            continue
        rows, values, _ = split_rows(case, results)
        if output_type.optional or case.operator == Operator.TO_STRING:
            continue  # always computed by the generated function
        median = sorted(values)[len(values) // 2]
        literal = output_type.format_literal(median)
        if output_type.kind == TypeKind.STRING:
            cell, expected = literal, [1 if v == median else None for v in values]
        else:
            cell = f"<= {literal}"
            expected = [1 if value <= median else None for value in values]
        spec = case.format_spec(cell=cell, result="1", output_type="int")
        actual = load_table(spec, "decide").apply(make_polars_frame(case, rows))["y"]
        mismatches += list_mismatches(case, rows, actual.to_list(), expected)
    assert_no_mismatches(mismatches)


def is_documented_as_unsupported(case, dialect):
    """Return whether the table in docs/many-rows.md says that `dialect` rejects `case`."""
    operator, signature = case.operator, case.signature
    kinds = {*signature.operands, signature.result}
    is_rounding = operator in ROUNDINGS or case.formula.startswith("round")
    has_constant = bool(case.constants)
    if (
        (operator in DIVISIONS and kinds & {TypeKind.DECIMAL, TypeKind.DURATION})
        or (is_rounding and TypeKind.FLOAT in kinds)
        or (operator in ROUNDINGS and len(case.input_types) == 2)
        or operator in (Operator.TO_STRING, Operator.UPPER, Operator.LOWER)
        or (operator == Operator.SUBSTRING and not has_constant)
        or (
            operator == Operator.POWER and (TypeKind.FLOAT in kinds or not has_constant)
        )
        or signature.item not in (None, TypeKind.STRING, TypeKind.ENUM)
        or (signature.item and operator in (Operator.CONCATENATE, Operator.MAKE_LIST))
    ):
        return True
    if dialect != "sqlite":
        return False
    is_decimal_arithmetic = signature.result == TypeKind.DECIMAL and operator not in (
        Operator.CONDITIONAL,
        Operator.CONVERT,
        Operator.MIN,
        Operator.MAX,
    )
    unsupported_kinds = {TypeKind.LIST, *TEMPORAL} - {TypeKind.DATE}
    return is_rounding or is_decimal_arithmetic or bool(kinds & unsupported_kinds)


def may_exceed_sql_limits(case, row, result):
    """Return whether the manual lets a query stop at `row`, in place of `result`."""
    has_float = TypeKind.FLOAT in (*case.signature.operands, case.signature.result)
    return exceeds_column_type(result) or (has_float and LARGE_INT in row)


def select_results(engine, query, case, rows):
    """Return the result of `query` for each of `rows`, or ERROR for all if it stops."""
    engine.load(list(case.input_types), rows, engine.infer_types(case.rows))
    try:
        records = engine.connection.execute(query).fetchall()
    except engine.error:
        return [ERROR] * len(rows)
    results = [result for _, result in sorted(records)]
    if case.output_type == "decimal":  # SQLite has a float that prints as it
        return [Decimal(str(result)) for result in results]
    if case.output_type == "date" and engine.dialect == "sqlite":
        return list(map(date.fromisoformat, results))
    return results


def test_sql_agrees(engine):
    """Decimals are compared by value, because a column has one scale for all rows."""
    mismatches = []
    for case, table, results in iter_cases():
        try:
            query = table.to_sql("cases", dialect=engine.dialect, keep=["id"])
        except UnsupportedSqlError as error:
            if not is_documented_as_unsupported(case, engine.dialect):
                mismatches.append(f"{case}: {error}")
            continue
        safe_pairs, failing_pairs, limit_pairs = [], [], []
        for row, result in zip(case.rows, results, strict=True):
            if engine.dialect == "sqlite" and LONG_DECIMAL in row:
                continue  # it cannot be stored
            if result is ERROR:
                failing_pairs.append((row, result))
            elif may_exceed_sql_limits(case, row, result):
                limit_pairs.append((row, result))
            else:
                safe_pairs.append((row, result))
        # One row stops a whole query, so a row that may do so runs alone.
        for pairs in filter(None, [safe_pairs, failing_pairs[:1], limit_pairs[-1:]]):
            rows, expected = zip(*pairs, strict=True)
            actual = select_results(engine, query, case, rows)
            if actual != [ERROR] or pairs[0] not in limit_pairs:
                mismatches += list_mismatches(
                    case, rows, actual, expected, key=normalize_value
                )
    assert_no_mismatches(mismatches)
