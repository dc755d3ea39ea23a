"""FEEL's implicit conversions: a value that its declared type disallows becomes null."""

import dataclasses
import functools
from collections.abc import Mapping

from treewright.compiler.importers.dmn.library import Library
from treewright.compiler.importers.dmn.model import get_name, validate_column_type
from treewright.compiler.importers.drafts.cells import UnsupportedError, quote_text
from treewright.compiler.importers.feel.environment import Environment
from treewright.compiler.importers.feel.parser import Name, Translated, make_node
from treewright.compiler.importers.feel.terms import (
    NULL,
    Term,
    get_feel_type,
    get_item_type,
    is_list,
    is_record,
    unify_types,
)
from treewright.compiler.importers.feel.totals import ITEM_NAME
from treewright.compiler.importers.feel.translator import Translator
from treewright.compiler.importers.feel.values import (
    UNDECLARED,
    DeclaredType,
    DeferredTable,
    DerivedList,
    FeelValue,
    FilteredLiteral,
    Function,
    ListValue,
    Record,
    Structure,
    Thunk,
)


class Coercer:
    def __init__(self, environment: Environment, library: Library) -> None:
        self.environment = environment
        self.operators = environment.operators
        self.library = library

    def coerce(
        self,
        value: FeelValue,
        declared: DeclaredType,
        label: str,
        is_nested: bool = False,
    ) -> FeelValue:
        """Return `value` as the type `declared`. Messages call it `label`.

        `is_nested` is true for an item or a component, which FEEL never converts to or
        from a singleton list.
        """
        if declared == UNDECLARED or value is NULL:
            return value
        if isinstance(value, DeferredTable):
            unconstrained_types = (UNDECLARED, DeclaredType(declared.name))
            own_type = value.declared_type
            if own_type.item_type in unconstrained_types or own_type == declared:
                return dataclasses.replace(value, declared_type=declared)
        match self.environment.resolve_table(value):
            case (
                ListValue(items) | FilteredLiteral(items) as literal
            ) if declared.is_list:
                item_type = declared.item_type
                items = tuple(self.coerce(i, item_type, label, True) for i in items)
                return literal._replace(items=items)
            case DerivedList() as values if declared.is_list:
                body = make_node(
                    "coerced item",
                    Name(ITEM_NAME),
                    Translated(declared.item_type),
                    Name(label),
                )
                return DerivedList(values, ITEM_NAME, body, values.lookup)
            case ListValue((item,)) if not is_nested:
                return self.coerce(item, declared, label, isinstance(item, ListValue))
            case Record() as record if declared.structure and not declared.is_list:
                entries = self._coerce_entries(record.entries, declared.structure)
                return record._replace(entries=entries)
            case Record() if declared == DeclaredType("context"):
                return value
            case Term() as term:
                if declared.is_list and not is_nested and _is_non_null_scalar(term):
                    return self.coerce(ListValue((term,)), declared, label)
                if not declared.structure and not is_record(get_item_type(term.type)):
                    column_type = validate_column_type(declared)
                    return self._coerce_term(term, column_type, label, is_nested)
                if self._is_conforming_record(term, declared):
                    return term
            case DeferredTable() if declared.is_list:
                return value
            case Function(parameters, body, lookup) if declared.result_type:
                body = make_node(
                    "coerced", body, Translated(declared.result_type), Name(label)
                )
                return Function(parameters, body, lookup)
            case Function() if declared.name == "function":
                return value
        type_name = declared.name or "Any"
        if declared.structure is not None:
            type_name = get_name(declared.structure.definition)
        type_name = "list of " * declared.list_depth + type_name
        raise UnsupportedError(
            f"{quote_text(label)} is not of its declared type, {quote_text(type_name)}"
        )

    def _is_conforming_record(self, term: Term, declared: DeclaredType) -> bool:
        """Return whether `term`, a record or a list of them, has the type `declared`."""
        records = self.library.records
        if not term.type:
            unify_types([term], records.get_type_name(declared))
            return True
        if not (record := records.by_type.get(get_item_type(term.type))):
            return False
        list_depth = int(is_list(term.type))
        actual = DeclaredType("context", "", record.structure, list_depth)
        return _is_subtype(actual, declared)

    def _coerce_entries(
        self, entries: Mapping[str, Thunk], structure: Structure
    ) -> dict[str, Thunk]:
        for name in structure.components:
            if name not in entries:
                raise UnsupportedError(
                    f"the context lacks the declared component {quote_text(name)}"
                )

        def coerce_entry(name: str) -> FeelValue:
            return self.coerce(
                entries[name](), structure.resolve_component(name), name, True
            )

        return {name: functools.partial(coerce_entry, name) for name in entries}

    def _coerce_term(
        self, term: Term, declared: DeclaredType, label: str, is_nested: bool
    ) -> Term:
        unify_types([term], declared.name)
        allowed = self.library.parse_cell(declared.allowed_values)
        if term.is_within(allowed):
            if declared.name == "int" and term.is_integral:
                return self.operators.convert_number(term, "int")
            return term
        if is_nested:  # FEEL would make the enclosing structure or list null
            raise UnsupportedError(
                f"{quote_text(label)} may be outside its allowed values"
            )
        if not term.is_literal:
            term = self.operators.bind_let(term, f"unchecked {label}")
        tests = self.library.model.parser.parse_tests(declared.allowed_values)
        is_allowed = Translator(self.environment).translate_tests(term, tests)
        checked = self.operators.build_conditional(is_allowed, term, NULL)
        return checked if checked is NULL else checked._replace(domain=allowed)


def _is_non_null_scalar(term: Term) -> bool:
    return bool(term.type) and not term.is_nullable and not is_list(term.type)


def _is_subtype(actual: DeclaredType, expected: DeclaredType) -> bool:
    """Return whether every value of the type `actual` conforms to `expected`."""
    if expected == UNDECLARED:
        return True
    if actual.list_depth != expected.list_depth:
        return False
    if expected.allowed_values not in ("", actual.allowed_values):
        return False
    if not expected.structure:
        return expected.name in (None, actual.name, get_feel_type(actual.name))
    if not actual.structure:
        return False
    return actual.structure == expected.structure or all(
        name in actual.structure.components
        and _is_subtype(
            actual.structure.resolve_component(name),
            expected.structure.resolve_component(name),
        )
        for name in expected.structure.components
    )
