"""`treewright run`: a table's answer for one case, or for a file of them."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from treewright.cli import read_options as shared
from treewright.runtime.errors import DataError, TreewrightError
from treewright.runtime.io.files import reject_path_conflicts

if TYPE_CHECKING:
    from treewright.compiler.evaluate.batch_evaluator import BatchEvaluator
    from treewright.compiler.evaluate.case_columns import CaseBatch
    from treewright.compiler.evaluate.case_files import CaseFile
    from treewright.compiler.ir.nodes import Table
    from treewright.compiler.lower.tables import TablePlan
    from treewright.runtime.io.tabular.table import DictionaryColumn

MAX_PRINTED_DIFFERENCES = 50
MAX_TRACED_CASES = 1000  # of a test; the interpreter follows their calls, slowly


def run_command(
    context: typer.Context,
    spec: Annotated[Path, Argument(metavar="SPEC", description="A spec with a table.")],
    values: Annotated[
        list[str] | None, Argument(metavar="[NAME=VALUE]...", description="One case.")
    ] = None,
    only: Annotated[
        str | None,
        Option(metavar="NAME", description="The table, if there are several."),
    ] = None,
    cases: Annotated[
        Path | None,
        Option(
            metavar="FILE", description="Run each row, and check any expected outputs."
        ),
    ] = None,
    output: Annotated[
        Path | None,
        Option(
            "--output",
            "-o",
            metavar="FILE",
            description="The answers to --cases, as CSV, .xlsx or .parquet.",
        ),
    ] = None,
    write_cases: Annotated[
        Path | None,
        Option(
            metavar="FILE", description="Write cases that reach every rule and bound."
        ),
    ] = None,
    trace: Annotated[
        bool,
        Option(
            "--trace", description="Print each table's rule and values, for one case."
        ),
    ] = False,
    raw: shared.Raw = False,
    encoding: shared.Encoding = None,
    separator: shared.Separator = None,
    quote: shared.Quote = None,
    decimal: shared.DecimalMark = None,
    dates: shared.Dates = None,
    first_year: shared.FirstYear = None,
    unknown: shared.Unknown = None,
    sheet: shared.Sheet = None,
) -> None:
    """Print a table's result and its deciding rule, or test it on a file of cases."""
    if sum(map(bool, (values, cases, write_cases))) > 1:
        raise typer.BadParameter("give one of NAME=VALUE, --cases and --write-cases")
    if output and not cases:
        raise typer.BadParameter("--output goes with --cases")
    if trace and (cases or write_cases):
        raise typer.BadParameter("--trace goes with NAME=VALUE")
    if malformed := [
        assignment for assignment in values or () if "=" not in assignment
    ]:
        raise typer.BadParameter(f"write {malformed[0]!r} as NAME=VALUE")
    reject_path_conflicts([spec, cases], [output, write_cases])
    if write_cases and write_cases.exists():
        raise TreewrightError(
            f"{write_cases}: this file may hold your own tests; delete it first"
        )

    from treewright.compiler.evaluate.batch_evaluator import BatchEvaluator
    from treewright.compiler.evaluate.case_arguments import parse_assignments
    from treewright.compiler.evaluate.case_files import CaseFile, is_json_lines
    from treewright.compiler.evaluate.loaded_table import LoadedTable
    from treewright.compiler.pipeline import read_spec

    if (target := output or write_cases) and is_json_lines(target):
        raise TreewrightError(f"{target}: cases are written as CSV, .xlsx or .parquet")
    read_options = shared.get_read_options(context)
    file = CaseFile(cases, **read_options) if cases else None
    names = [assignment.partition("=")[0] for assignment in values or ()]
    if file:
        names = [*file.header, *file.derived_names]
    # An example that fails must not stop the command that shows why.
    loaded = LoadedTable(
        read_spec(spec), spec, only, case_names=names, check_examples=False
    )
    reject_path_conflicts(loaded.files, [output])
    evaluator = BatchEvaluator(loaded.lowered_plans)
    if write_cases:
        _write_cases(evaluator, loaded.plan, write_cases, raw)
    elif file:
        _run_file(evaluator, loaded.plan.table, file, output, raw)
    else:
        arguments = parse_assignments(loaded.plan.table, values or [], read_options)
        _run_case(evaluator, loaded.plan.table, arguments)
        if trace:
            from treewright.compiler.evaluate.traces import format_trace

            print(*format_trace(loaded, arguments), sep="\n")


def _run_case(evaluator: BatchEvaluator, table: Table, arguments: list[object]) -> None:
    from treewright.compiler.evaluate.case_columns import CaseBatch
    from treewright.compiler.evaluate.module_runner import (
        ErrorResult,
        format_results,
        get_result_columns,
    )
    from treewright.compiler.syntax.diagnostics import escape_line

    columns = evaluator.evaluate_cases(
        table, CaseBatch.from_rows(table.parameters, [arguments])
    )
    results, rules = (column.get_value(0) for column in columns)
    if isinstance(results, ErrorResult):
        raise DataError(f"{table.name} has no answer: {results.cause}")
    outputs = ", ".join(name for name, _ in get_result_columns(table))
    lines = [
        f"{outputs} = {format_results(table, results)}",
        f"decided by {rules.format_rules(table)}",
    ]
    if rules.rules:
        numbers = [0, *(rule.number for rule in rules.rules)]
        lines += [f"  {table.source_rows[number]}" for number in numbers]
    print(*map(escape_line, lines), sep="\n")


def _run_file(
    evaluator: BatchEvaluator,
    table: Table,
    file: CaseFile,
    output: Path | None,
    raw: bool,
) -> None:
    import numpy as np

    from treewright.compiler.evaluate import case_results
    from treewright.compiler.evaluate.module_runner import get_result_columns
    from treewright.compiler.syntax.diagnostics import escape_line

    def format_cause(row: int) -> str:
        return (
            f", by {rules.format_rules(table)}"
            if (rules := matched_rules.get_value(row))
            else ""
        )

    cases = file.read_cases(table.parameters)
    case_results.reject_misnamed_columns(table, file, writes_answers=output is not None)
    results, matched_rules = evaluator.evaluate_cases(table, cases)
    outputs = [name for name, _ in get_result_columns(table)]
    untested = [
        name
        for name in outputs
        if not case_results.find_expected_column(table, file, name)
    ]
    error_columns = list(case_results.iter_case_errors(table, file, results))
    failed = np.flatnonzero(
        np.any([column.compute_mask(bool) for column in error_columns], axis=0)
    )
    lines = [
        escape_line(f"{file.format_location(row)}: {error}{format_cause(row)}")
        for row in failed[:MAX_PRINTED_DIFFERENCES]
        for error in filter(None, (column.get_value(row) for column in error_columns))
    ]
    is_test = untested != outputs
    if lines and not is_test:
        raise DataError(lines[0])
    if output or not is_test:
        input_columns = case_results.collect_copied_columns(table, file)
        sys.stdout.writelines(
            case_results.write_results(
                table, input_columns, results, matched_rules, output, raw
            )
        )
    if untested:
        names = ", ".join(untested)
        print(f"{file.path} has no column for {names}: not tested", file=sys.stderr)
    if not is_test:
        return
    summary = (
        f"{table.name}: {file.row_count - len(failed):,} passed, {len(failed):,} failed"
    )
    print(*lines[:MAX_PRINTED_DIFFERENCES], summary, sep="\n")
    _print_unreached(evaluator, table, cases, matched_rules, MAX_TRACED_CASES)
    if lines:
        raise typer.Exit(1)


def _write_cases(
    evaluator: BatchEvaluator, plan: TablePlan, path: Path, raw: bool
) -> None:
    import numpy as np

    from treewright.compiler.analysis.diff.test_generation import find_covering_cases
    from treewright.compiler.evaluate import case_results
    from treewright.compiler.evaluate.case_columns import CaseBatch

    table, covering = plan.table, find_covering_cases(plan, evaluator)
    writable_cases = [
        case for case in covering if case_results.can_round_trip_cells(table, case)
    ]
    cases = CaseBatch.from_rows(table.parameters, writable_cases)
    results, matched_rules = evaluator.evaluate_cases(table, cases)
    rows = np.flatnonzero(matched_rules.compute_mask(bool))  # the others fail
    input_columns = {
        parameter.name: column for parameter, column in cases.take(rows).columns.items()
    }
    case_results.write_results(
        table, input_columns, results.take(rows), matched_rules.take(rows), path, raw
    )
    noun = "case" if len(rows) == 1 else "cases"
    print(f"wrote {len(rows):,} {noun} to {path}")
    _print_unreached(evaluator, table, cases, matched_rules, cases.size)


def _print_unreached(
    evaluator: BatchEvaluator,
    table: Table,
    cases: CaseBatch,
    matched_rules: DictionaryColumn,
    max_traced_cases: int,
) -> None:
    from treewright.compiler.analysis.diff.coverage import format_coverage
    from treewright.compiler.syntax.diagnostics import escape_line

    lines = format_coverage(evaluator, table, cases, matched_rules, max_traced_cases)
    print(*map(escape_line, lines), sep="\n")
