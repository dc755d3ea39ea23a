"""Checks a spec as `compile` does, but trains no model and generates no code."""

from pathlib import Path
from typing import Literal, NamedTuple

from treewright.compiler.check.scope import Scope
from treewright.compiler.pipeline import build_scope, check_scope
from treewright.compiler.syntax import nodes as syntax
from treewright.compiler.syntax.diagnostics import (
    NO_SPAN,
    Diagnostic,
    Diagnostics,
    SheetOrigin,
    Source,
    Span,
    SpecError,
    escape_line,
)
from treewright.compiler.syntax.parser import parse
from treewright.lsp.documents import Snapshot
from treewright.lsp.symbols import walk_nodes

type Severity = Literal["error", "warning", "information"]


class EditorDiagnostic(NamedTuple):
    severity: Severity
    span: Span  # always in the spec's own text, never in a sheet or an imported spec
    message: str


def check_text(text: str, path: Path, snapshot: Snapshot) -> list[EditorDiagnostic]:
    """Return the diagnostics of `text`, whose file names are relative to `path`."""
    diagnostics = Diagnostics(Source(text, str(path)))
    declarations = []
    scope = None
    try:
        statements = parse(diagnostics)
        declarations = [
            statement
            for statement in statements
            if isinstance(statement, syntax.Declaration)
        ]
        scope = build_scope(
            statements,
            diagnostics,
            path.parent,
            can_train=False,
            read_imported_spec=snapshot.read_spec,
        )
        check_scope(scope)
    except SpecError:
        pass  # its diagnostics are in `diagnostics` too
    unique = dict.fromkeys([*diagnostics.errors, *diagnostics.warnings])
    results = [_convert_diagnostic(diagnostic, declarations) for diagnostic in unique]
    if scope:
        results += _report_classifier_calls(declarations, scope)
    return sorted(results, key=lambda diagnostic: diagnostic.span)


def _convert_diagnostic(
    diagnostic: Diagnostic, declarations: list[syntax.Declaration]
) -> EditorDiagnostic:
    source, span = diagnostic.source, diagnostic.span
    lines = [diagnostic.message]
    if origin := source.origins.get(source.get_line_number(span)):
        lines = [f"{origin.file}, {source.format_location(span)}: {diagnostic.message}"]
        span = source.import_span or _find_rows_setting(origin, declarations)
    elif source.import_span:
        lines = [f"{source.name}:{source.get_line_number(span)}: {diagnostic.message}"]
        span = source.import_span
    if diagnostic.hint:
        lines.append(f"fix: {diagnostic.hint}")
    message = "\n".join(map(escape_line, lines))
    return EditorDiagnostic(diagnostic.severity, span, message)


def _find_rows_setting(
    origin: SheetOrigin, declarations: list[syntax.Declaration]
) -> Span:
    """Return the span of the `rows` line that names the file and sheet of `origin`."""
    sheet = origin.row.rpartition("!")[0].strip("'")
    candidates = [
        statement
        for declaration in declarations
        for statement in declaration.body
        if isinstance(statement, syntax.Setting)
        and statement.keyword == "rows"
        and statement.arguments
        and Path(statement.arguments[0].text).name == Path(origin.file).name
    ]
    for setting in candidates:
        if any(argument.text == sheet for argument in setting.arguments):
            return setting.span
    return candidates[0].span if candidates else NO_SPAN


def _report_classifier_calls(
    declarations: list[syntax.Declaration], scope: Scope
) -> list[EditorDiagnostic]:
    """Mark each call of a classifier, so that no diagnostics is not taken for no gaps."""
    names = {
        name
        for name in (*scope.declarations, *scope.imports)
        if (declaration := scope.find_declaration(name))
        and declaration.kind == "classifier"
    }
    return [
        EditorDiagnostic(
            "information",
            node.function.span,
            f"the types of `{node.function.text}` are known only after training, so "
            "only `treewright compile` checks the rules that depend on this call",
        )
        for declaration in declarations
        for node in walk_nodes(declaration.body if names else ())
        if isinstance(node, syntax.Call) and node.function.text in names
    ]
