"""What the translator needs from the table that it writes, and from the DMN model."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Protocol
from xml.etree.ElementTree import Element

from treewright.compiler.importers.feel.operators import Operators
from treewright.compiler.importers.feel.parser import Expression
from treewright.compiler.importers.feel.terms import Term
from treewright.compiler.importers.feel.values import (
    DeclaredType,
    DeferredTable,
    FeelValue,
    Function,
    Lookup,
    Record,
    Symbols,
    Thunk,
)


class Environment(Protocol):
    operators: Operators

    @property
    def model(self) -> Symbols:
        """The model whose decision is being imported."""

    def to_term(self, value: FeelValue) -> Term:
        """Return `value` as one expression of a spec, or raise `UnsupportedError`."""

    def resolve_table(self, value: FeelValue) -> FeelValue:
        """Replace a `DeferredTable` that gives a single result with a call of it."""

    def returns_list(self, table: DeferredTable) -> bool: ...

    def aggregate_table(self, function: str, table: DeferredTable) -> Term:
        """Return the `sum`, `min`, `max` or `count` of the results of `table`."""

    def translate_box(self, box: Element, lookup: Lookup) -> FeelValue: ...

    def apply_type(
        self, value: FeelValue, declared: DeclaredType, label: str, is_nested: bool
    ) -> FeelValue:
        """Return `value`, or null where the type `declared` disallows it."""

    def to_record(self, value: FeelValue) -> Record | None:
        """Return the entries of `value`, if it is a context or has a record type."""

    def read_field(self, owner: Term, path: str) -> tuple[Term, str]:
        """Return the field of `owner` that starts `path`, and the rest of `path`."""

    def build_null_test(self, operand: Thunk) -> Term:
        """Return whether `operand` is null, which needs no type for a field."""

    def bind_loop_variable(
        self, label: str, item_type: str
    ) -> AbstractContextManager[Term]:
        """Provide the variable of a total, for the duration of the block."""

    def translate_loop_body(
        self, body: Expression, variable: str | None, item: FeelValue, lookup: Lookup
    ) -> FeelValue:
        """Translate `body` for one `item`, as an inner table if it needs a `let`."""

    def call_as_table(self, body: Expression, lookup: Lookup, label: str) -> FeelValue:
        """Return a call of a new inner table, named after `label`, that gives `body`."""

    def add_warning(self, message: str) -> None: ...

    def call_function(
        self, function: Function, arguments: Mapping[str, FeelValue], name: str
    ) -> FeelValue: ...

    def require_input(self, term: Term) -> None:
        """If `term` is an input of a decision, make it non-optional on the next pass."""

    def count_expansion(self) -> int:
        """Count one inlined call, loop iteration or inner table; return the total."""
