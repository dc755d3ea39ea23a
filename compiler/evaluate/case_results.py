"""Compares a table's results with those that a file of cases expects, or writes them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from functools import partial
from pathlib import Path
from typing import Any, cast

import numpy as np

from treewright.compiler.evaluate.case_cells import (
    RESULT_SEPARATOR,
    format_case_cell,
    parse_case_cell,
)
from treewright.compiler.evaluate.case_columns import map_distinct_rows
from treewright.compiler.evaluate.case_files import CaseFile
from treewright.compiler.evaluate.module_runner import (
    ErrorResult,
    Results,
    get_result_columns,
)
from treewright.compiler.ir.nodes import Table
from treewright.compiler.ir.policies import LISTING_POLICIES
from treewright.compiler.ir.types import Type, TypeKind
from treewright.runtime.errors import DataError
from treewright.runtime.io.tabular.cell_format import CellFormat
from treewright.runtime.io.tabular.cell_parsing import clean_cell, escape_formula
from treewright.runtime.io.tabular.names import make_unique_name, normalize_name
from treewright.runtime.io.tabular.table import DictionaryColumn

_MIN_SIMILARITY = 0.8  # of a misspelt name, by `SequenceMatcher.ratio`


def find_expected_column(table: Table, file: CaseFile, name: str) -> str | None:
    """Return the name of the column with the expected values of the output `name`."""
    names = [f"expected {name}", name]
    if len(get_result_columns(table)) == 1:
        names.append("expected")
    return next(
        (candidate for candidate in names if file.find_column(candidate) is not None),
        None,
    )


def reject_misnamed_columns(
    table: Table, file: CaseFile, *, writes_answers: bool
) -> None:
    """Raise DataError if an unused column looks like an untested output's expected values.

    With `writes_answers`, a column must resemble `expected OUTPUT` as a whole.
    """
    expected_columns = {
        name: find_expected_column(table, file, name)
        for name, _ in get_result_columns(table)
    }
    read_names = [
        *(
            name
            for p in table.parameters
            for name in file.list_input_columns(p.name, p.type)
        ),
        *filter(None, expected_columns.values()),
    ]
    used_indices = set(map(file.find_column, read_names))
    untested = [
        name for name, column_name in expected_columns.items() if column_name is None
    ]
    for index, label in enumerate(file.header if untested else ()):
        if not label or index in used_indices:
            continue
        tokens = normalize_name(file.derived_names[index]).split()
        rest = " ".join(token for token in tokens if not _resembles_expected(token))
        has_marker = rest != " ".join(tokens)
        name = max(
            untested, key=lambda name: _compute_similarity(rest, normalize_name(name))
        )
        is_similar = _compute_similarity(rest, normalize_name(name)) >= _MIN_SIMILARITY
        is_certain = has_marker and (is_similar or not rest)
        has_unit = normalize_name(label.partition("(")[0]) == normalize_name(name)
        if is_certain or (
            not writes_answers and (has_marker or is_similar or has_unit)
        ):
            alternative = "" if is_certain else ", or pass -o to write the answers only"
            raise DataError(
                f"{file.path}: column {label!r} is not read, so {name} is not tested; "
                f"rename it to 'expected {name}' if it holds the expected values"
                f"{alternative}"
            )


def _compute_similarity(first: str, second: str) -> float:
    return SequenceMatcher(None, first, second).ratio()


def _resembles_expected(word: str) -> bool:
    if word in ("exp", "expectation") or sorted(word) == sorted("expected"):
        return True
    return _compute_similarity(word, "expected") >= _MIN_SIMILARITY


def collect_copied_columns(table: Table, file: CaseFile) -> dict[str, DictionaryColumn]:
    """Return the file's columns, under names that no output's column will replace.

    A column of expected values named `OUTPUT` becomes `expected OUTPUT`.
    """
    outputs = [name for name, _ in get_result_columns(table)]
    labels = list(file.header)
    for name in outputs:
        if find_expected_column(table, file, name) == name:
            labels[cast(int, file.find_column(name))] = f"expected {name}"
    copied: dict[str, DictionaryColumn] = {}
    for label, column in zip(labels, file.columns, strict=True):
        if label or any(column.values):
            copied[make_unique_name(label or "unnamed", [*outputs, *copied])] = column
    return copied


def iter_case_errors(
    table: Table, file: CaseFile, results: DictionaryColumn
) -> Iterator[DictionaryColumn]:
    """Yield a column of evaluation errors, and then one of mismatches for each output.

    A case with no error has None.
    """
    yield results.map(
        lambda result: result.cause if isinstance(result, ErrorResult) else None
    )

    def describe_mismatch(
        index: int, actual: Results | ErrorResult, expected: Any
    ) -> str | None:
        (name, value_type), (cell, expected_value) = columns[index], expected
        value = _get_output(table, index, actual)
        if value == expected_value or isinstance(actual, ErrorResult):
            return None
        if (text := format_case_cell(value_type, value)) == cell:
            return None
        return f"{name} is {text or 'empty'}, not {cell or 'empty'}"

    columns = get_result_columns(table)
    for index, (name, value_type) in enumerate(columns):
        if column_name := find_expected_column(table, file, name):
            expected = _read_expected_column(table, file, column_name, value_type)
            yield map_distinct_rows(
                partial(describe_mismatch, index), results, expected
            )


def _read_expected_column(
    table: Table, file: CaseFile, column_name: str, value_type: Type
) -> DictionaryColumn:
    """Return each cell of the column `column_name`, paired with its parsed value."""
    returns_list = table.policy in LISTING_POLICIES
    # An out-of-range number is a mismatch, not a parse error.
    if not value_type.choices:
        value_type = value_type._replace(
            domain=Type(value_type.kind).domain, scale=None
        )
    value_type = value_type.with_null()

    def parse(cell: str, cell_format: CellFormat) -> tuple[str, object]:
        if not returns_list:
            return cell, parse_case_cell(cell, cell_format, value_type)
        if cell == "null" and table.default == ():
            return cell, None
        parts = [part.strip() for part in cell.split(RESULT_SEPARATOR) if cell]
        return cell, [parse_case_cell(part, cell_format, value_type) for part in parts]

    return file.read_column(
        column_name, parse, RESULT_SEPARATOR if returns_list else None
    )


def _get_output(table: Table, index: int, results: Results | ErrorResult) -> object:
    """Return output `index` of `results`: a list under a listing policy."""
    if results is None or isinstance(results, ErrorResult):
        return None
    if table.policy in LISTING_POLICIES:
        return [result[index] for result in results]
    return results[0][index]


def can_round_trip_cells(table: Table, arguments: Sequence[object]) -> bool:
    """Return whether `arguments` would be read back unchanged from a file of cases.

    Reading strips a cell's padding, and takes an empty cell for null where it can.
    """
    texts = (
        (parameter, format_case_cell(parameter.type, value))
        for parameter, value in zip(table.parameters, arguments, strict=True)
        if isinstance(value, str | tuple)
    )
    return all(
        clean_cell(escape_formula(text)) == text
        and bool(text or not (parameter.type.optional or parameter.lazy))
        for parameter, text in texts
    )


def write_results(
    table: Table,
    input_columns: Mapping[str, DictionaryColumn],
    results: DictionaryColumn,
    matched_rules: DictionaryColumn,
    path: Path | None,
    raw: bool,
) -> Iterable[str]:
    """Write `input_columns`, the outputs and the rule; without `path`, return CSV text."""
    from treewright.runtime.model.formats import predictions

    value_types = {
        parameter.name: parameter.type for parameter in table.parameters
    } | dict(get_result_columns(table))
    columns = dict(input_columns)
    for index, (name, _) in enumerate(get_result_columns(table)):
        columns[name] = results.map(partial(_get_output, table, index))
    used_names = set(map(str.casefold, columns))
    column_name = make_unique_name(
        "deciding rule" if "rule" in used_names else "rule", used_names
    )
    columns[column_name] = matched_rules.map(
        lambda rules: rules.format_rules(table) if rules else ""
    )
    is_typed = path is not None and path.suffix.lower() in (".parquet", ".xlsx")
    formatted = {
        name: _format_cells(
            column.drop_unused_values(), value_types.get(name), is_typed
        )
        for name, column in columns.items()
    }
    if path is None:
        return predictions.iter_csv_blocks(formatted, raw)
    dtypes: dict[str, Any] = {}
    if path.suffix.lower() == ".parquet":
        from treewright.compiler.backends.arrays.parquet import assign_parquet_dtypes

        formatted, dtypes = assign_parquet_dtypes(table, formatted, path)
    predictions.write_columns(formatted, path, raw, dtypes)
    return ()


def _format_cells(
    column: DictionaryColumn, value_type: Type | None, is_typed: bool
) -> DictionaryColumn:
    """Format values as text, except those that an `is_typed` file format can store."""
    if value_type is None:
        return column.deduplicate_values()
    if not is_typed or not (
        value_type.numeric or value_type.kind in (TypeKind.BOOL, TypeKind.DATE)
    ):
        return column.map(partial(format_case_cell, value_type)).deduplicate_values()
    cells = [
        format_case_cell(value_type, value) if isinstance(value, list) else value
        for value in column.values
    ]
    fill_value = next((cell for cell in cells if cell is not None), "")
    codes = np.where(column.compute_mask(lambda value: value is None), -1, column.codes)
    return DictionaryColumn(
        codes, [fill_value if cell is None else cell for cell in cells]
    )
