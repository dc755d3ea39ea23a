"""Describes a symbol by its declared type, or by the type that the checker infers."""

from collections.abc import Mapping
from contextlib import suppress

from treewright.compiler.check.body import Body
from treewright.compiler.check.columns import read_columns
from treewright.compiler.check.expressions import ExpressionChecker
from treewright.compiler.check.scope import Scope, normalize_identifier
from treewright.compiler.ir.nodes import Variable
from treewright.compiler.ir.printing import format_type
from treewright.compiler.ir.types import BIT, Type
from treewright.compiler.pipeline import build_scope
from treewright.compiler.syntax import nodes as syntax
from treewright.compiler.syntax.diagnostics import Diagnostics, Source, SpecError
from treewright.compiler.syntax.printer import INDENT, format_node
from treewright.compiler.syntax.syntax_errors import CompileError
from treewright.lsp.documents import Snapshot
from treewright.lsp.symbols import Symbol, walk_nodes


def describe_symbol(symbol: Symbol, snapshot: Snapshot) -> str:
    """Return a few lines in the syntax of a spec."""
    source = Source(symbol.document.text, str(symbol.document.path))
    match symbol.statement:
        case syntax.Import():
            return f"# {symbol.document.path}"
        case syntax.Generator(_, item, items):
            return f"for {item.text} in {format_node(items)}"
        case syntax.Declaration() as declaration:
            return _format_signature(declaration)
        case syntax.Column() as column if symbol.kind == "column":
            return format_node(column._replace(names=(symbol.name,)))
        case syntax.Column() as column:
            return format_node(column)
        case syntax.Let() as let:
            value_type = _infer_type(symbol, source, snapshot)
            annotation = f": {_format_value_type(value_type)}" if value_type else ""
            expression = source.get_excerpt(let.expression.span)
            return f"let {let.name.text}{annotation} = {expression}"
    return f"pixel {symbol.name.text}: {_format_value_type(BIT)}"


def _format_signature(declaration: syntax.Declaration) -> str:
    lines = [f'"""{declaration.docstring}"""'] if declaration.docstring else []
    lines += [
        format_node(statement)
        for statement in declaration.body
        if isinstance(statement, syntax.Column | syntax.Field)
    ]
    text = "\n".join([f"{declaration.kind} {declaration.name.text}:", *lines])
    return text.replace("\n", f"\n{INDENT}")


def _format_value_type(value_type: Type) -> str:
    if not value_type.fields or value_type.nominal_name:
        return format_type(value_type, with_domain=True)
    fields = (f"{name}: {_format_value_type(item)}" for name, item in value_type.fields)
    return f"{'optional ' if value_type.optional else ''}({', '.join(fields)})"


def _infer_type(symbol: Symbol, source: Source, snapshot: Snapshot) -> Type | None:
    """Return the type of the `let` of `symbol`, or None if errors prevent inference."""
    key = normalize_identifier(symbol.name.text)
    with suppress(SpecError, CompileError):
        scope = build_scope(
            symbol.document.statements,
            Diagnostics(source),
            symbol.document.path.parent,
            can_train=False,
            read_imported_spec=snapshot.read_spec,
        )
        if not symbol.parents:
            return ExpressionChecker({}, scope).check(scope.constants[key]).type
        if symbol.parents[0].kind == "table":
            variables: Mapping[str, Variable | None]
            # The scope's declaration has the file's constants inlined.
            table = scope.declarations[
                normalize_identifier(symbol.parents[0].name.text)
            ]
            variables = read_columns(Body(table, scope.diagnostics), scope).inputs
        else:
            variables = _check_filter_lets(symbol.parents, scope)
        if variable := variables.get(key):
            return variable.type
    return None


def _check_filter_lets(
    parents: tuple[syntax.Declaration, ...], scope: Scope
) -> Mapping[str, Variable | None]:
    from treewright.compiler.check.passes import PixelChecker  # it imports NumPy

    masks = [line for line in parents[0].body if isinstance(line, syntax.Mask)]
    pixels = walk_nodes(tuple(mask.planes for mask in masks))
    names = [normalize_identifier(pixel.text) for pixel in pixels]
    checker = PixelChecker({name: Variable(name, BIT) for name in names}, scope)
    for declaration in parents:
        checker = checker.extend_with_lets(Body(declaration, scope.diagnostics))
    return checker.variables
