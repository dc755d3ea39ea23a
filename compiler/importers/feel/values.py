"""FEEL's values that a spec has no type for. They exist only while a model is read."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple, Protocol
from xml.etree.ElementTree import Element

from treewright.compiler.importers.drafts.cells import UnsupportedError
from treewright.compiler.importers.feel.parser import Expression, Parser
from treewright.compiler.importers.feel.terms import Term, make_constant
from treewright.compiler.ir.policies import HitPolicy

MAX_LIST_LENGTH = 1000


class Symbols(Protocol):
    """What one model declares."""

    module: str  # the name of its spec
    is_camunda: bool  # its engine does not enforce input values or output values
    parser: Parser
    input_types: dict[str, str]  # the `typeRef` of each input
    function_names: set[str]  # these hide FEEL's built-in functions

    def is_declared(self, name: str) -> bool: ...

    def resolve_type(self, reference: str) -> DeclaredType: ...

    def resolve_definition(self, definition: Element) -> DeclaredType: ...


class Structure(NamedTuple):
    """A type that has components."""

    definition: Element
    components: Mapping[str, Element]
    model: Symbols

    def __hash__(self) -> int:
        return hash(self.definition)

    def resolve_component(self, name: str) -> DeclaredType:
        if name not in self.components:
            return UNDECLARED
        return self.model.resolve_definition(self.components[name])


class DeclaredType(NamedTuple):
    """The type that a model's `typeRef` names."""

    name: str | None = None  # as a spec spells it, if it can
    allowed_values: str = ""  # FEEL unary tests, parsed only if the type is used
    structure: Structure | None = None
    list_depth: int = 0  # 1 for a list, 2 for a list of lists
    result_type: DeclaredType | None = None  # of a function type

    @property
    def is_list(self) -> bool:
        return self.list_depth > 0

    @property
    def item_type(self) -> DeclaredType:
        """The type of a list's items; any other type is returned unchanged."""
        return self._replace(list_depth=max(self.list_depth - 1, 0))


UNDECLARED = DeclaredType()


class Record(NamedTuple):
    """A FEEL context. Each entry is translated when it is first needed."""

    entries: Mapping[str, Thunk]
    build_null_test: Callable[[], Term] = lambda: make_constant(False)
    logic: Thunk | None = None  # computes the result of a call that may be null


class ListValue(NamedTuple):
    """A list whose length is known."""

    items: tuple[FeelValue, ...]


class FilteredLiteral(NamedTuple):
    """The items of a list literal whose conditions, never null, are true."""

    items: tuple[FeelValue, ...]
    conditions: tuple[Term, ...]


class DerivedList(NamedTuple):
    """A filter or a `for` over a list of unknown length. Only a total can read it."""

    source: Term | DerivedList
    variable: str | None  # None for a filter, whose `body` is its condition
    body: Expression
    lookup: Lookup  # resolves the free names of `body`


class Function(NamedTuple):
    parameters: Mapping[str, DeclaredType]
    body: Expression
    lookup: Lookup  # resolves the free names of `body`
    knowledge: Element | None = None  # its `businessKnowledgeModel`, if it has one


@dataclass(frozen=True, eq=False)
class DeferredTable:
    """A decision table that has not been read yet, with the names in its scope."""

    element: Element
    lookup: Lookup
    label: str = "result"
    declared_type: DeclaredType = UNDECLARED
    policy: HitPolicy | None = None  # overrides that of `element`


class Lookup(NamedTuple):
    """The names that are in scope for some logic of `model`."""

    model: Symbols
    resolve: Callable[[str], FeelValue]  # takes a name, or a dotted path


type FeelValue = (
    Term | Record | ListValue | FilteredLiteral | DerivedList | Function | DeferredTable
)
type Thunk = Callable[[], FeelValue]


def make_list_value(items: Iterable[FeelValue]) -> ListValue:
    collected: list[FeelValue] = []
    for item in items:
        if len(collected) == MAX_LIST_LENGTH:
            raise UnsupportedError(f"a list may have up to {MAX_LIST_LENGTH} items")
        collected.append(item)
    return ListValue(tuple(collected))


def split_path(path: str, names: Mapping[str, object]) -> tuple[str, str] | None:
    """Split `path` after the longest of `names` that starts it. A name may have dots."""
    head = path
    while head and head not in names:
        head = head.rpartition(".")[0]
    return (head, path[len(head) + 1 :]) if head else None
