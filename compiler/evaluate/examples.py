"""Runs a spec's `example` lines against the code that was generated from it."""

from collections.abc import Sequence

from treewright.compiler.evaluate.module_runner import (
    ErrorResult,
    ModuleRunner,
    format_results,
)
from treewright.compiler.ir.interpreter import CallLimitError
from treewright.compiler.ir.nodes import Table
from treewright.compiler.syntax.diagnostics import Diagnostics


def run_examples(tables: Sequence[Table], text: str, diagnostics: Diagnostics) -> None:
    runner = ModuleRunner(tables, text)
    for table in tables:
        for arguments, expected, span in table.examples:
            try:
                results = runner.try_call(table, arguments)
            except CallLimitError as error:
                hint = "call each table once, in a `let`, and use that let again"
                diagnostics.add_error(span, f"this example is refused: {error}", hint)
                return
            if isinstance(results, ErrorResult):
                hint = "correct the example, or give such a case a rule of its own"
                diagnostics.add_error(
                    span, f"this example fails: {results.cause}", hint
                )
            elif results != expected:
                message = (
                    f"`{table.name}` gives {format_results(table, results)} here, "
                    f"not {format_results(table, expected)}"
                )
                diagnostics.add_error(span, message, "correct the example or the rules")
