"""Checks a table's `example` lines against its types."""

from collections.abc import Sequence
from functools import partial

from treewright.compiler.check.arguments import order_arguments
from treewright.compiler.check.cells import check_literal_in_domain
from treewright.compiler.check.scope import Scope
from treewright.compiler.ir.nodes import Example, Output, Table
from treewright.compiler.ir.policies import LISTING_POLICIES, HitPolicy
from treewright.compiler.ir.types import INT, Scalar, Type
from treewright.compiler.syntax import nodes as syntax
from treewright.compiler.syntax.diagnostics import Span, join_phrases
from treewright.compiler.syntax.syntax_errors import CompileError


def get_result_outputs(table: Table) -> Sequence[Output]:
    """Return the outputs of one result. A sum's or count's differ from a rule's."""
    if table.policy == HitPolicy.COLLECT_COUNT:
        return [Output("count", INT)]
    if table.policy == HitPolicy.COLLECT_SUM:
        return [table.outputs[0]._replace(type=table.result_type)]
    return table.outputs


def is_null(values: Sequence[syntax.Expression]) -> bool:
    return len(values) == 1 and syntax.is_null(values[0])


def check_count(
    values: Sequence[syntax.Expression],
    names: Sequence[str],
    line_span: Span,
    keyword: str,
) -> None:
    if len(values) != len(names):
        span = values[0].span.extend_to(values[-1].span) if values else line_span
        expected = "one value" if len(names) == 1 else f"{len(names)} values"
        message = f"this {keyword} needs {expected} here, but has {len(values)}"
        raise CompileError(span, message, f"give {join_phrases(names)}, in that order")


def _check_values(
    nodes: Sequence[syntax.Expression],
    columns: Sequence[tuple[str, Type]],
    span: Span,
    scope: Scope,
    keyword: str = "example",
) -> tuple[Scalar, ...]:
    """Return the value of each of `columns`, or with `keyword` "record", of each field."""
    names = [name for name, _ in columns]
    nullable_names = [
        name
        for name, value_type in columns
        if value_type.optional and keyword == "record"
    ]
    nodes = order_arguments(nodes, names, span, nullable_names)
    check_count(nodes, names, span, keyword)
    return tuple(
        _check_value(node, value_type, scope)
        for node, (_, value_type) in zip(nodes, columns, strict=True)
    )


def _check_value(node: syntax.Expression, expected_type: Type, scope: Scope) -> Scalar:
    if isinstance(node, syntax.Items) and node.square and expected_type.item:
        return tuple(
            _check_value(item, expected_type.item, scope) for item in node.items
        )
    if not expected_type.fields or syntax.is_null(node):
        return check_literal_in_domain(node, expected_type)
    name, fields = expected_type.label, expected_type.fields
    if isinstance(node, syntax.Call):
        actual_type = scope.find_type(node.function.text)
        # The record of a field need not be imported.
        if actual_type.fields == fields if actual_type else node.function.text == name:
            return _check_values(node.arguments, fields, node.span, scope, "record")
    hint = f"write `{name}({fields[0][0]}=...)`, with a value for each field"
    raise CompileError(node.span, f"expected a record `{name}`", hint)


def check_example(example: syntax.Example, table: Table, scope: Scope) -> Example:
    check_values = partial(_check_values, span=example.span, scope=scope)
    arguments = check_values(
        example.arguments,
        [(parameter.name, parameter.type) for parameter in table.parameters],
    )
    if table.default == () and is_null(example.results):
        return Example(arguments, None, example.span)
    columns = [(output.name, output.type) for output in get_result_outputs(table)]
    first, *rest = example.results
    list_node = first if isinstance(first, syntax.Items) and not rest else None
    if table.policy not in LISTING_POLICIES:
        if list_node and not columns[0][1].item:
            message = f"under `{table.policy}` a table gives one result"
            raise CompileError(example.span, message, "remove `[ ]`")
        return Example(
            arguments, (check_values(example.results, columns),), example.span
        )
    if not (list_node and list_node.square):
        hint = "write `-> [a, b]`, or `-> [(a, 1), (b, 2)]` for several outputs"
        raise CompileError(
            example.span, f"under `{table.policy}` a table gives a list", hint
        )
    results = (
        item.items if isinstance(item, syntax.Items) and not item.square else [item]
        for item in list_node.items
    )
    return Example(
        arguments,
        tuple(check_values(result, columns) for result in results),
        example.span,
    )
