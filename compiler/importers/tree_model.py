"""Converts a trained tree to a `table` declaration, for a spec or for SQL."""

import hashlib
import math
import sys
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from pathlib import Path
from typing import Any

from treewright.compiler.check.model_tables import (
    convert_model_to_table,
    get_attribute_type,
    get_parameter_names,
)
from treewright.compiler.check.scope import Scope
from treewright.compiler.declaration_kinds import DECLARATION_KINDS
from treewright.compiler.importers.checking import collect_diagnostics
from treewright.compiler.importers.drafts import draft
from treewright.compiler.importers.drafts.cells import MATCH_ALL, Cell, Range
from treewright.compiler.importers.drafts.declarations import build_declaration
from treewright.compiler.importers.drafts.nodes import make_name
from treewright.compiler.ir.identifiers import NameAllocator
from treewright.compiler.ir.intervals import IntervalSet
from treewright.compiler.ir.nodes import Table, Variable
from treewright.compiler.ir.types import INT, Type, TypeKind, make_enum_type
from treewright.compiler.lower.tables import TablePlan
from treewright.compiler.syntax.diagnostics import (
    NO_SPAN,
    Diagnostic,
    Diagnostics,
    Source,
    SpecError,
)
from treewright.compiler.syntax.nodes import Declaration
from treewright.compiler.syntax.printer import format_spec, locate_table
from treewright.runtime.errors import DataError
from treewright.runtime.io.files import write_text
from treewright.runtime.io.tabular.metadata import Attribute
from treewright.runtime.model.formats import formatting
from treewright.runtime.model.tree import TreeModel

_LOWEST_FLOAT_BOUND = (-sys.float_info.max, False)  # a spec has no literal for infinity


def save_spec(model: TreeModel, path: Path) -> None:
    """Write a table named after `path`. Raise if that would replace a user's edits."""
    if path.exists() and not _is_unedited(path):
        raise DataError(
            f"{path}: this file was written or edited by hand, and is not replaced; "
            "move it, or choose another name"
        )
    table = _build_draft(model, NameAllocator().allocate_name(path.stem))
    text = format_spec([build_declaration(table)])
    _raise_first_error(collect_diagnostics(text, path))
    write_text(path, _prepend_checksum(f"\n{text}"))


def lower_model_table(
    model: TreeModel, name: str, proba: bool, leaf: bool
) -> tuple[TablePlan, dict[str, str]]:
    """Return the plan of the table that `save_spec` writes, and each input's column.

    `proba` adds an output for each class's probability, and `leaf` one for the leaf id.
    """
    table = _build_draft(model, name, proba, leaf)
    text, declaration = locate_table(build_declaration(table))
    diagnostics = Diagnostics(Source(text, name))
    scope = Scope(diagnostics, Path(), {name: declaration}, lambda _: None)  # no calls
    checked_table = None
    with suppress(SpecError):
        checked_table = DECLARATION_KINDS["table"].check(declaration, scope)
    _raise_first_error(diagnostics.errors)
    plan = DECLARATION_KINDS["table"].lower(checked_table, scope)
    diagnostics.raise_on_errors()
    return plan, {column.name: column.label for column in table.inputs}


def _raise_first_error(diagnostics: Iterable[Diagnostic]) -> None:
    for diagnostic in diagnostics:
        if diagnostic.severity == "error":
            raise DataError(f"a table cannot hold this tree: {diagnostic.message}")


def _is_unedited(path: Path) -> bool:
    if not path.is_file():
        return False
    text = path.read_text("utf-8-sig", "replace")
    return not text or text == _prepend_checksum(text.partition("\n")[2])


def _prepend_checksum(text: str) -> str:
    digest = hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]
    return (
        f"# Saved from a model. Once edited, it is never saved over ({digest}).\n{text}"
    )


def _build_draft(
    model: TreeModel, name: str, proba: bool = False, leaf: bool = False
) -> draft.Table:
    parameter_names = get_parameter_names(model)
    names = draft.make_column_name_allocator()
    variables = {
        index: Variable(
            names.allocate_name(parameter_names[index]),
            _get_spec_type(model.metadata[index]).with_null(
                not model.distributes_missing
            ),
        )
        for index in model.used_columns
    }
    declaration = Declaration("table", make_name(name), None, (), NO_SPAN)
    result_type = _get_spec_type(model.target)
    by_leaf = proba or leaf
    table = convert_model_to_table(
        declaration, model, variables, INT if by_leaf else result_type, by_leaf
    )
    inputs = [
        _build_column(variable.name, model.metadata[index], variable.type)
        for index, variable in variables.items()
        if variable in table.columns
    ]
    output_name = names.allocate_name(model.target.name)
    outputs = [_build_column(output_name, model.target, result_type)]
    for label in formatting.list_output_names(model, proba, leaf)[1:]:
        type_name = TypeKind.INT if label == "leaf" else TypeKind.FLOAT
        outputs.append(draft.Column(names.allocate_name(label), label, type_name))

    def list_results(leaf_result: Any) -> list[Any]:
        if not by_leaf:
            return [leaf_result]
        probabilities = (
            model.sparse_distributions[leaf_result].tolist() if proba else []
        )
        prediction = model.classes[model.labels[leaf_result]]
        return [prediction, *probabilities, *([leaf_result] if leaf else [])]

    column_types = [column.type for column in table.columns]
    rows = [
        draft.Row(
            [*map(_build_cell, rule.cells, column_types, strict=True)],
            list(map(_to_draft_value, list_results(rule.results[0][0]))),
            rule.comment,
        )
        for rule in table.rules
    ]
    return draft.Table(
        name,
        _format_description(model, table),
        inputs=inputs,
        tested_columns=inputs,
        outputs=outputs,
        rows=rows,
    )


def _format_description(model: TreeModel, table: Table) -> str:
    support = formatting.format_support(float(model.weights[0]), 0)
    summary = f"Predicts {model.target.name}, as a tree learnt from {support} does"
    if model.distributes_missing:
        return (
            f"{summary} for known values. The tree sends an unknown value down every "
            "branch, which a table cannot do, so it takes none."
        )
    description = f"{summary}. Give null for an unknown value"
    if any(column.type.choices for column in table.columns):
        description += ", and for a category that is not listed"
    return f"{description}."


def _get_spec_type(attribute: Attribute) -> Type:
    """Return an enum for string categories, however many; otherwise the plain type."""
    if attribute.type == "string" and attribute.values:
        return make_enum_type(attribute.values)
    return get_attribute_type(replace(attribute, values=()))


def _build_column(name: str, attribute: Attribute, value_type: Type) -> draft.Column:
    """List the categories as its domain, unless the rules for null take unseen ones."""
    is_open = value_type.optional or value_type.kind == TypeKind.BOOL
    domain = MATCH_ALL
    if value_type.choices or not is_open:
        domain = Cell(tuple(map(_to_draft_value, attribute.values)))
    type_name = TypeKind.STRING if value_type.choices else value_type.kind
    return draft.Column(name, attribute.name, type_name, domain, value_type.optional)


def _build_cell(values: IntervalSet, value_type: Type) -> Cell:
    if not value_type.domain & ~value_type.canonicalize(values):
        return MATCH_ALL
    if value_type.choices:
        included = _list_choices(values, value_type)
        excluded = _list_choices(~values, value_type)
        if len(excluded) < len(included) - 1:
            return Cell(excluded, negated=True)
        return Cell(included)
    if enumeration := value_type.enumerate_values(values):
        members, negated = enumeration
        return Cell(tuple(map(_to_draft_value, members)), negated)
    bounds = tuple(
        _LOWEST_FLOAT_BOUND if bound == (-math.inf, True) else bound
        for bound in values.bounds
    )
    tests: list[Range | None] = []
    for low, high in values._replace(bounds=bounds).iter_intervals():
        low_value, high_value = (
            None if end is None else _to_draft_value(value_type.from_ordinal(end[0]))
            for end in (low, high)
        )
        low_included = low is not None and not low[1]
        high_included = high is not None and high[1]
        tests.append(Range(low_value, high_value, low_included, high_included))
    if values.has_null and value_type.optional:
        tests.append(None)
    return Cell(tuple(tests))


def _list_choices(values: IntervalSet, enum_type: Type) -> tuple[str | None, ...]:
    possible = enum_type.domain & values
    return tuple(
        choice
        for choice in (*enum_type.choices, None)
        if enum_type.to_ordinal(choice) in possible
    )


def _to_draft_value(value: Any) -> Any:
    """Return a number as a `Decimal`, unless it is a float that needs an exponent."""
    if type(value) in (int, float) and "e" not in repr(value):
        return Decimal(repr(value).removesuffix(".0"))
    return value
