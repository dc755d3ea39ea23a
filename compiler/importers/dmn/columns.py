"""The inputs, lets and outputs of one table of the spec, and their names.

An input's type and domain may be inferred only after its first use, so a decision is
translated in passes, until one changes neither.
"""

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import IntEnum

from treewright.compiler.importers.drafts.cells import (
    Cell,
    intersect_cells,
    quote_text,
)
from treewright.compiler.importers.drafts.draft import (
    Column,
    make_column_name_allocator,
    to_snake_case,
)
from treewright.compiler.importers.drafts.nodes import make_name
from treewright.compiler.importers.feel.terms import (
    NULL,
    LoopBindingError,
    Term,
    iter_nodes,
    make_variable,
)
from treewright.compiler.importers.feel.values import Symbols
from treewright.compiler.syntax import nodes as syntax

MAX_LET_NAME_LENGTH = 40


class Evidence(IntEnum):
    """The source of an input's type, weakest first."""

    NONE, USE, COLUMN, MODEL, CALL, OPTION = range(6)


@dataclass
class Input:
    """An input of a table, or a field of a record."""

    label: str  # qualified by its record, or by the prefix of its imported model
    name: str
    model: Symbols = field(repr=False)
    # Its knowledge model or its record. None for input data.
    owner: Hashable = field(repr=False)
    type: str | None = None
    evidence: Evidence = Evidence.NONE
    constraints: dict[Cell, None] = field(default_factory=dict)  # all of these hold
    is_null_tested: bool = False  # an entry tests for null
    is_required: bool = False  # null would raise further on

    def infer_type(self, evidence: Evidence, type_name: str | None) -> None:
        """Set the type, if `evidence` is stronger or a second callee needs an int."""
        is_second_call = evidence == self.evidence == Evidence.CALL
        is_narrower = self.type == "decimal" and type_name == "int"
        if type_name and (evidence > self.evidence or (is_second_call and is_narrower)):
            self.type = type_name
            self.evidence = evidence

    def to_column(self, name: str) -> Column:
        domain = intersect_cells(*self.constraints)
        allows_null = self.is_null_tested or domain.make_matcher()(None)
        optional = allows_null and not self.is_required
        return Column(name, self.label, self.type, domain, optional)


class Columns:
    def __init__(self) -> None:
        self.inputs: dict[str, Input] = {}  # by label
        self.output_names: dict[str, str] = {}  # by label
        self.reset()

    def reset(self) -> None:
        """Start a pass. The names of inputs, and then outputs, are allocated first."""
        self._names = make_column_name_allocator()
        self.input_names = {path: self._allocate_name(path) for path in self.inputs}
        self.output_names = {
            label: self._allocate_name(label) for label in self.output_names
        }
        self.lets: dict[syntax.Expression, Column] = {}
        self.parameters: dict[syntax.Expression, Column] = {}  # by their arguments
        self.untyped_inputs: list[Input] = []  # read by an expression while untyped
        self._loop_names: dict[tuple[str, int], str] = {}  # by label and depth
        self._loop_variables: list[syntax.Value] = []  # those in scope

    def get_state_key(self) -> str:
        return repr((self.inputs, list(self.output_names)))

    def _allocate_name(self, label: str) -> str:
        return self._names.allocate_name(to_snake_case(label))

    def list_columns(self) -> list[Column]:
        inputs = (
            entry.to_column(self.input_names[path])
            for path, entry in self.inputs.items()
        )
        return [*inputs, *self.parameters.values(), *self.lets.values()]

    def get_column(self, variable: Term) -> Column:
        return next(c for c in self.list_columns() if c.name == variable.name)

    def add_input(self, new_input: Input) -> None:
        self.inputs[new_input.label] = new_input
        self.input_names[new_input.label] = self._allocate_name(new_input.label)

    def find_input(self, term: Term) -> Input | None:
        """Return the input that `term` is a plain reference to, if any."""
        for path, name in self.input_names.items():
            if term.expression == make_name(name):
                return self.inputs[path]
        return None

    def declare_output(self, label: str) -> Column:
        if label not in self.output_names:
            self.output_names[label] = self._allocate_name(label)
        return Column(self.output_names[label], label)

    def bind_let(self, term: Term, label: str) -> Term:
        """Return a variable equal to `term`, named after `label` if it is new."""
        if term.is_variable or term is NULL:
            return term
        if self._loop_variables and self._reads_loop_variable(term):
            raise LoopBindingError(
                f"{quote_text(label)} may be null, and is used inside a total over a "
                "list in a way that is not supported"
            )
        column = self.lets.get(term.expression)
        if column is None:
            stem = to_snake_case(label)[:MAX_LET_NAME_LENGTH].rstrip("_")
            name = self._names.allocate_name(stem)
            domain = Cell(term.choices)
            column = Column(name, label, term.type, domain, formula=term.expression)
            self.lets[term.expression] = column
        column.optional = term.is_nullable
        return make_variable(column).with_metadata_of(term)

    def _reads_loop_variable(self, term: Term) -> bool:
        """Return whether `term` reads a variable of a total that encloses it."""
        nodes = [*iter_nodes(term.expression)]
        bound = [node.variable for node in nodes if isinstance(node, syntax.Generator)]
        return any(name in nodes and name not in bound for name in self._loop_variables)

    @contextmanager
    def bind_loop_variable(self, label: str, item_type: str) -> Iterator[Term]:
        key = label, len(self._loop_variables)
        if key not in self._loop_names:
            self._loop_names[key] = self._allocate_name(label)
        name = self._loop_names[key]
        self._loop_variables.append(make_name(name))
        try:
            yield make_variable(Column(name, label, item_type))
        finally:
            self._loop_variables.pop()

    def declare_parameter(self, argument: Term, label: str) -> Term:
        """Return the input of an inner table that receives the caller's `argument`."""
        if argument.expression not in self.parameters:
            name = self._allocate_name(argument.name if argument.is_variable else label)
            self.parameters[argument.expression] = Column(
                name, name, argument.type, Cell(argument.choices), argument.is_nullable
            )
        column = self.parameters[argument.expression]
        return make_variable(column).with_metadata_of(argument)
