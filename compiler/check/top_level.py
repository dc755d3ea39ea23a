"""Checks the top level of a spec: its names, then its constants, then its types."""

from collections.abc import Collection, Sequence

from treewright.compiler.check.cells import report_errors
from treewright.compiler.check.constants import ConstantInliner, check_constants
from treewright.compiler.check.named_types import (
    TypeDefinition,
    check_named_types,
    get_type_name,
)
from treewright.compiler.check.scope import (
    Scope,
    check_unique_names,
    normalize_identifier,
)
from treewright.compiler.ir.identifiers import BUILTINS, make_identifier
from treewright.compiler.ir.types import RESERVED_WORDS, TYPES
from treewright.compiler.syntax import nodes as syntax
from treewright.compiler.syntax.diagnostics import (
    NO_SPAN,
    Diagnostics,
    Span,
    make_spelling_hint,
)

MAX_DECLARATIONS = 1000  # including records

_TYPE_WORDS = (*TYPES, "one", "list", "lazy", "optional")


def _list_declarations(
    statements: Sequence[syntax.TopLevel],
) -> list[syntax.Declaration]:
    """Return the declarations that become functions: all but the records."""
    return [
        statement
        for statement in statements
        if isinstance(statement, syntax.Declaration) and statement.kind != "record"
    ]


def _list_type_definitions(
    statements: Sequence[syntax.TopLevel],
) -> list[TypeDefinition]:
    return [
        statement
        for statement in statements
        if isinstance(statement, syntax.Column)
        or (isinstance(statement, syntax.Declaration) and statement.kind == "record")
    ]


def check_top_level_names(
    statements: Sequence[syntax.TopLevel],
    kinds: Collection[str],
    diagnostics: Diagnostics,
) -> None:
    """Check the names of `statements`, and that each declaration is of one of `kinds`."""
    if all(isinstance(statement, syntax.Import) for statement in statements):
        hint = "begin with a heading such as `table NAME:`"
        diagnostics.add_error(NO_SPAN, "this spec declares nothing", hint)
    headings = [line for line in statements if isinstance(line, syntax.Declaration)]
    if len(headings) > MAX_DECLARATIONS:
        message = f"a spec holds at most {MAX_DECLARATIONS:,} declarations"
        span = headings[MAX_DECLARATIONS].span
        diagnostics.add_error(span, message, "split it into several files")
    declarations = _list_declarations(statements)
    type_names = list(map(get_type_name, _list_type_definitions(statements)))
    imported_names = [
        name.local_name
        for line in statements
        if isinstance(line, syntax.Import)
        for name in line.names
    ]
    # A constant may have the name of a declaration, which only a call can refer to.
    for names in (
        [declaration.name for declaration in declarations],
        [line.name for line in statements if isinstance(line, syntax.Let)],
    ):
        names += [*imported_names, *type_names]
        check_unique_names(sorted(names, key=lambda name: name.span), diagnostics)
    diagnostics.raise_on_errors()
    for declaration in declarations:
        kind, span = declaration.kind, declaration.span
        if kind not in kinds:
            diagnostics.add_error(
                Span(span.start, span.start + len(kind)),
                f"`{kind}` is not a kind of declaration",
                make_spelling_hint(kind, [*kinds, "record"]),
            )
        _check_python_name(declaration.name, "function", kind, diagnostics)
    for name in type_names:
        if name.text in _TYPE_WORDS:
            message = f"`{name.text}` already has a meaning in a type"
            diagnostics.add_error(name.span, message, "choose another name")
        else:
            _check_python_name(name, "type", "type", diagnostics)
    for name in imported_names:
        if name.text in RESERVED_WORDS:
            message = f"`{name.text}` is reserved, and cannot name an import"
            diagnostics.add_error(name.span, message, "choose another name")


def _check_python_name(
    name: syntax.Value, noun: str, suffix: str, diagnostics: Diagnostics
) -> None:
    key = normalize_identifier(name.text)
    if make_identifier(name.text) != key or key in BUILTINS:
        message = f"`{name.text}` has a meaning in Python, so it cannot name a {noun}"
        hint = f"call it `{name.text.strip('_')}_{suffix}`, for example"
        diagnostics.add_error(name.span, message, hint)


def check_top_level(statements: Sequence[syntax.TopLevel], scope: Scope) -> Scope:
    """Return `scope`, which has only its imports, with the definitions of `statements`.

    Each table has a literal in place of each constant's name, and is not yet checked.
    """
    diagnostics = scope.diagnostics
    error_count = len(diagnostics.errors)
    imported_constants = {
        key: symbol.scope.constants[symbol.name]
        for key, symbol in scope.imports.items()
        if symbol.name in symbol.scope.constants
    }
    lets = (statement for statement in statements if isinstance(statement, syntax.Let))
    constants = check_constants(lets, scope._replace(constants=imported_constants))
    scope = scope._replace(constants=constants)
    scope = scope._replace(
        types=check_named_types(_list_type_definitions(statements), scope)
    )
    inliner = ConstantInliner(constants)
    declarations = {}
    with report_errors(diagnostics):
        for declaration in _list_declarations(statements):
            has_constants = constants and declaration.kind == "table"
            declarations[normalize_identifier(declaration.name.text)] = (
                inliner.inline_in_table(declaration, scope)
                if has_constants
                else declaration
            )
    if len(diagnostics.errors) > error_count:
        diagnostics.raise_on_errors()
    return scope._replace(declarations=declarations)
