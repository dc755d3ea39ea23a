"""One case from a command line's `NAME=VALUE` arguments."""

from collections.abc import Sequence

from treewright.compiler.evaluate.case_cells import get_error_path, parse_case_cell
from treewright.compiler.evaluate.module_runner import UNFETCHED
from treewright.compiler.ir.nodes import Table
from treewright.compiler.ir.printing import format_type
from treewright.compiler.ir.types import Type
from treewright.compiler.syntax.diagnostics import escape_line, join_phrases
from treewright.runtime.errors import DataError
from treewright.runtime.io.tabular.cell_format import infer_cell_format
from treewright.runtime.io.tabular.names import format_name_hint, match_names
from treewright.runtime.io.tabular.options import ReadOptions, get_unknown_texts


def parse_assignments(
    table: Table, assignments: Sequence[str], read_options: ReadOptions
) -> list[object]:
    """Return the arguments of `table`. A record is JSON, or a `NAME.FIELD` for each field."""
    cells = _match_assignments(table, assignments)
    missing: list[str] = []

    def parse_value(path: str, value_type: Type, is_lazy: bool = False) -> object:
        if any(name.startswith(f"{path}.") for name in cells):
            if path in cells:
                raise DataError(f"{path} is given both whole and by its fields")
            return tuple(
                parse_value(f"{path}.{name}", field_type)
                for name, field_type in value_type.fields
            )
        if path not in cells:
            if not is_lazy:
                missing.append(f"{path} ({format_type(value_type, True)})")
            return UNFETCHED
        cell = "" if cells[path] in get_unknown_texts(read_options) else cells[path]
        try:
            cell_format = infer_cell_format([cell], read_options)
            return parse_case_cell(cell, cell_format, value_type, is_lazy)
        except ValueError as error:
            message = f"{path}{get_error_path(error)}: {error}"
            raise DataError(escape_line(message)) from None

    arguments = [parse_value(p.name, p.type, p.lazy) for p in table.parameters]
    if missing:
        raise DataError(f"{table.name} needs {join_phrases(missing)}; write NAME=VALUE")
    return arguments


def _match_assignments(table: Table, assignments: Sequence[str]) -> dict[str, str]:
    """Return the text that is assigned to each input or field, by its path."""
    paths = [field.name for p in table.parameters for field in p.walk_all_fields()]
    cells = {}
    for name, _, text in (assignment.partition("=") for assignment in assignments):
        if (index := match_names([name], paths)[0]) is None:
            raise DataError(
                f"{table.name} has no input {name!r}; {format_name_hint(name, paths)}"
            )
        if paths[index] in cells:
            raise DataError(f"{paths[index]} is given twice")
        cells[paths[index]] = text
    return cells
