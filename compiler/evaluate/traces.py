"""The steps of one case, as `run --trace` prints them."""

from collections.abc import Sequence

from treewright.compiler.backends.python.linking import ModuleMode
from treewright.compiler.evaluate.loaded_table import LoadedTable
from treewright.compiler.evaluate.module_runner import (
    UnfetchedInputError,
    describe_exception,
    trace_call,
)
from treewright.compiler.modules import emit_module
from treewright.compiler.syntax.diagnostics import escape_line
from treewright.runtime.errors import DataError


def format_trace(loaded: LoadedTable, arguments: Sequence[object]) -> list[str]:
    """Return a line for each step and each value, whether or not a table has `trace`."""
    text = emit_module(
        loaded.lowered_plans, loaded.path.name, mode=ModuleMode.TRACED_MEMORY
    )
    try:
        steps = trace_call(loaded.plan.table, arguments, text)
    except (ArithmeticError, UnfetchedInputError, ValueError) as error:
        cause = describe_exception(error)
        raise DataError(f"{loaded.plan.name} has no trace: {cause}") from None
    lines = [""]
    for table_name, rule, values in steps:
        table = loaded.plans[table_name].table
        if rule is None:
            rule = table.fallback_label
        lines.append(
            f"{table_name}: {f'rule {rule}' if isinstance(rule, int) else rule}"
        )
        types = {v.name: v.type for v in (*table.parameters, *table.lets)}
        types |= {output.name: output.type for output in table.outputs}
        lines += [
            f"  {name} = {types[name].format_literal(value)}"
            for name, value in values.items()
        ]
    return list(map(escape_line, lines))
