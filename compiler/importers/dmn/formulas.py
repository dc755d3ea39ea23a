"""Tables for results that no decision table gives: a value, a record or a list literal."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence

from treewright.compiler.importers.dmn.library import (
    Callee,
    RecordShape,
    SeparateList,
    Shape,
)
from treewright.compiler.importers.dmn.scope import Scope
from treewright.compiler.importers.drafts.cells import Cell, UnsupportedError, Value
from treewright.compiler.importers.drafts.draft import Column, Formula, Row, Table
from treewright.compiler.importers.feel.lists import ListFunctions
from treewright.compiler.importers.feel.terms import (
    NULL,
    Term,
    get_item_type,
    is_list,
    is_record,
    make_variable,
    unify_types,
)
from treewright.compiler.importers.feel.values import FeelValue, ListValue
from treewright.compiler.ir.policies import HitPolicy

MAX_CELL_LENGTH = 60  # characters; a longer formula gets a `let`


def to_result_cell(term: Term) -> Value | Formula:
    return term.constant if term.is_constant else Formula(term.expression)


def build_formula_table(scope: Scope, value: FeelValue, label: str) -> Callee:
    """Return a table with only a default. A record gets an output for each leaf."""
    is_decision = scope is scope.outermost and scope.owner.tag == "decision"
    shape = _evaluate_shape(scope, value, "" if is_decision else None)
    leaves = dict(_iter_leaves(shape))
    if not leaves:
        raise UnsupportedError(
            "its result is a context with no component that an output can hold"
        )
    table = Table(scope.name)
    results = []
    output_variables = {}
    for path, term in leaves.items():
        if len(leaves) > 1 and term.text_length > MAX_CELL_LENGTH:
            term = scope.bind_let(term, f"{path} value")
        elif term.expression in scope.columns.lets:
            term = scope.bind_let(term, path)
        output = _declare_output(scope, path or label, [term])
        table.outputs.append(output)
        results.append(to_result_cell(term))
        output_variables[path] = make_variable(output).with_metadata_of(term)
    if shape is NULL:
        table.outputs[0].type = "string"
    if len(leaves) > 1 and isinstance(shape, RecordShape) and shape.is_nullable:
        is_null = scope.build_null_test(lambda: value)
        column = scope.columns.get_column(scope.bind_let(is_null, "is null"))
        table.tested_columns = [column]
        table.rows = [Row([Cell((False,))], results)]
        shape = shape._replace(is_nullable=False)  # the table's own result is null
    else:
        table.default = results
    return Callee(table, _replace_leaves(shape, output_variables))


def build_list_table(scope: Scope, literal: ListValue, label: str) -> Callee:
    """Return a table with one rule for each item, all of which always match."""
    shapes = [_evaluate_shape(scope, item, None) for item in literal.items]
    if any(isinstance(shape, RecordShape) and shape.is_nullable for shape in shapes):
        raise UnsupportedError("a structure in the resulting list may be null")
    rows = [dict(_iter_leaves(shape)) for shape in shapes]
    if not rows or not rows[0] or any(row.keys() != rows[0].keys() for row in rows):
        raise UnsupportedError("a list needs at least one item, and all of one type")
    table = Table(scope.name, policy=HitPolicy.RULE_ORDER)
    for path in rows[0]:
        output = _declare_output(scope, path or label, [row[path] for row in rows])
        table.outputs.append(output)
        for row in rows:
            if output.type == "decimal" and row[path].is_nullable:
                row[path] = scope.operators.convert_number(row[path], "decimal")
    table.rows = [
        Row([], [to_result_cell(row[path]) for path in rows[0]]) for row in rows
    ]
    return Callee(table, RecordShape({}))


def _declare_output(scope: Scope, label: str, terms: Sequence[Term]) -> Column:
    output = scope.columns.declare_output(label)
    output.type = unify_types(terms)
    reject_record_output(output.type)
    output.optional = any(term.is_nullable for term in terms)
    if len(terms) == 1:
        output.domain = Cell(terms[0].choices)
    return output


def reject_record_output(type_name: str | None) -> None:
    if is_record(get_item_type(type_name)):
        value = "a list of structures" if is_list(type_name) else "a structure"
        raise UnsupportedError(
            f"it gives {value} from an input, which no output can be"
        )


def _evaluate_shape(scope: Scope, value: FeelValue, path: str | None) -> Shape:
    """`path` leads to `value` in a decision's result. It is None in any other result."""
    if isinstance(value, ListValue):
        if path and any(map(scope.to_record, value.items)):
            return SeparateList(path)
        list_type = None if value.items else "list of string"
        return ListFunctions(scope).build_list_term(value, list_type)
    if not (record := scope.to_record(value)):
        return scope.to_term(value)
    entries = {
        name: _evaluate_shape(
            scope, thunk(), None if path is None else _join_path(path, name)
        )
        for name, thunk in record.entries.items()
    }
    with contextlib.suppress(UnsupportedError):
        return RecordShape(entries, record.build_null_test().constant is not False)
    return RecordShape(entries, is_nullable=True)


def iter_separate_lists(shape: Shape) -> Iterator[str]:
    if isinstance(shape, SeparateList):
        yield shape.path
    elif isinstance(shape, RecordShape):
        for entry in shape.entries.values():
            yield from iter_separate_lists(entry)


def _iter_leaves(shape: Shape, path: str = "") -> Iterator[tuple[str, Term]]:
    if isinstance(shape, Term):
        yield path, shape
    elif isinstance(shape, RecordShape):
        for name, entry in shape.entries.items():
            yield from _iter_leaves(entry, _join_path(path, name))


def _replace_leaves(
    shape: Shape, terms_by_path: Mapping[str, Term], path: str = ""
) -> Shape:
    if isinstance(shape, Term):
        return NULL if shape is NULL else terms_by_path[path]
    if isinstance(shape, SeparateList):
        return shape
    entries = {
        name: _replace_leaves(entry, terms_by_path, _join_path(path, name))
        for name, entry in shape.entries.items()
    }
    return shape._replace(entries=entries)


def _join_path(path: str, name: str) -> str:
    return f"{path}.{name}" if path else name
