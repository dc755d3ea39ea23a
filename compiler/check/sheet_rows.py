"""The `rows "FILE"` setting, which adds a sheet's rows to a table's body."""

from itertools import batched

from treewright.compiler.check.body import Body
from treewright.compiler.check.columns import Columns
from treewright.compiler.check.files import parse_read_options, resolve_file_path
from treewright.compiler.check.rows import MAX_ROWS, report_too_many_rows
from treewright.compiler.check.scope import Scope
from treewright.compiler.importers.spreadsheet.rows import (
    SheetRowTranslator,
    format_options_hint,
)
from treewright.compiler.syntax import nodes as syntax
from treewright.runtime.errors import DataError
from treewright.runtime.io.tabular.grid import Grid, read_grid

MAX_NON_RULE_ROWS = 1000  # titles and notes


def add_sheet_rows(
    body: Body, setting: syntax.Setting, declared: Columns, policy: str, scope: Scope
) -> bool:
    """Insert the rows into `body`, before `setting`. Return False after an error."""
    diagnostics = scope.diagnostics
    initial_error_count = len(diagnostics.errors)
    if own_rows := body.get_all(syntax.Row):
        message = "this table's rows are already in a file"
        hint = "keep either these rows or the `rows` line"
        diagnostics.add_error(own_rows[0].span, message, hint)
    if not declared.outputs:
        hint = "add an indented `output fee: decimal`"
        diagnostics.add_error(
            setting.span, "no output is declared for these rows", hint
        )
    grid, band_option = _load_grid(body, setting, scope)
    has_invalid_column = None in (*declared.inputs.values(), *declared.outputs.values())
    has_errors = len(diagnostics.errors) > initial_error_count
    if grid is None or has_invalid_column or has_errors:
        return False

    declaration = body.declaration
    inputs = {column.name: column.type for column in declared.inputs.values() if column}
    for name, value_type in list(inputs.items()):
        if value_type.nominal_name:
            inputs.update(value_type.iter_field_paths(name))
    outputs = {
        output.name: output.type for output in declared.outputs.values() if output
    }
    constants = list(scope.constants)
    translator = SheetRowTranslator(grid, inputs, outputs, constants, diagnostics)
    has_default = bool(body.get_all(syntax.Setting, "default"))
    statements = list(declaration.body)
    index = statements.index(setting)
    statements[index:index] = translator.build_statements(
        policy, band_option, has_default=has_default
    )
    body.declaration = declaration._replace(body=tuple(statements))
    return len(diagnostics.errors) == initial_error_count


def _load_grid(
    body: Body, setting: syntax.Setting, scope: Scope
) -> tuple[Grid | None, str]:
    """Return the file's grid, or None after an error, and the `bands` option.

    Options follow the file's name, or have lines of their own as in a classifier.
    """
    diagnostics = scope.diagnostics
    if not setting.arguments or setting.arguments[0].kind != "text":
        hint = 'write `rows "FILE"`, or `rows "FILE" sheet "NAME"`'
        diagnostics.add_error(
            setting.span, "`rows` takes a file's name in quotes", hint
        )
        return None, ""
    file_name, *arguments = setting.arguments
    options = tuple(
        syntax.Setting(pair[0].text, pair[1:], pair[0].span.extend_to(pair[-1].span))
        for pair in batched(arguments, 2, strict=False)
    )
    inline = Body(
        body.declaration._replace(kind="`rows` line", body=options), diagnostics
    )
    read_options = parse_read_options(body) | parse_read_options(inline)
    band_values = [body.get_name("bands"), inline.get_name("bands")]
    band_option = ",".join(value.text for value in band_values if value)
    inline.reject_unread_statements()

    if (path := resolve_file_path(file_name, scope)) is None:
        return None, ""
    try:
        grid = read_grid(path, **read_options)
    except DataError as error:
        diagnostics.add_error(setting.span, str(error), format_options_hint(error))
        return None, ""
    if len(grid.rows) > MAX_ROWS + MAX_NON_RULE_ROWS:
        report_too_many_rows(file_name.span, diagnostics)
        return None, ""
    return grid, band_option
